import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bidsapp import Dataset, Result
from bidsapp.errors import InputError
from bidsapp.evaluation import plan_analysis
from bidsapp.measures.across_scans import yearly_change
from bidsapp.settings import Resources
from tests.facts import naming
from tests.questions.frames import HIPPOCAMPI, evaluate, people, reloaded, value
from tests.studies import STRUCTURES


def followed(n_people=60, months=(0, 12, 24), seed=0):
    """The patients' hippocampi shrink by 3% a year, from the same start as the controls'."""
    rng = np.random.default_rng(seed)
    visits = []
    for month in months:
        table = people(n_people, seed).assign(session_id=f"ses-M{month:02d}")
        table[STRUCTURES] *= rng.lognormal(0, 0.01, (n_people, len(STRUCTURES)))
        table.loc[table["diagnosis"] == "AD", HIPPOCAMPI] *= 0.97 ** (month / 12)
        visits.append(table)
    return pd.concat(visits, ignore_index=True)


def dataset_of(table, **blocks):
    return Dataset.from_frame(table, block={"subcortical": STRUCTURES, **blocks})


def planned(dataset, **options):
    return plan_analysis(dataset, "auto", {"change": True, **options})


def test_slopes_are_those_of_a_line_through_the_known_visits():
    years = np.array([0, 0.1, 1.2, 3])
    levels = np.random.default_rng(0).normal(size=(4, 4))
    levels[1, 1] = levels[2:, 2] = levels[:, 3] = np.nan
    expected = [np.polyfit(years, levels[:, 0], 1)[0], np.polyfit(years[[0, 2, 3]], levels[[0, 2, 3], 1], 1)[0]]
    assert_allclose(yearly_change(levels, years), [*expected, np.nan, np.nan])


def test_change_finds_atrophy_that_one_visit_cannot_show(tmp_path):
    table = followed().drop(index=[60, 120])
    assert value(evaluate(dataset_of(table))) < 0.65
    result = evaluate(dataset_of(table), change=True, output_dir=tmp_path)
    assert value(result) > 0.95
    assert result.exclusions[["participant_id", "reason"]].to_numpy().tolist() == [
        ["sub-0x000", "has one usable visit, and change needs two"]
    ]
    assert Result.read(tmp_path, "auto").summary.change.median_years == 2
    assert result.summary.blocks["subcortical"].is_logged
    assert naming((tmp_path / "group/auto/methods.md").read_text(), "slope", "logarithm")

    # Other people, seen at other times and without labels.
    others = followed(20, months=(0, 18), seed=1)
    model = reloaded(result, tmp_path / "model")
    scores = model.predict(dataset_of(others.drop(columns="diagnosis")), same_site=True)
    assert (scores["predicted"] == others["diagnosis"][:20]).mean() >= 0.9
    with pytest.raises(InputError, match="one usable visit"):
        model.predict(dataset_of(others[:20]))


@pytest.mark.parametrize("clock", ["dates", "days in the study", "the study's schedule", "ages"])
def test_times_come_from_any_clock_and_the_logarithm_is_of_the_levels(clock):
    table = followed(20, months=(0, 24))
    is_later = table["session_id"] == "ses-M24"
    table["Left-Caudate"] = np.where(is_later, 3600, 4000)
    if clock != "the study's schedule":
        names = ("ses-d0730", "ses-d0000") if clock == "days in the study" else ("ses-2", "ses-1")
        table["session_id"] = np.where(is_later, *names)
    table["age"] = 70 + 2 * is_later
    if clock == "dates":
        table["acq_time"] = np.where(is_later, "2012-03-01", "2010-03-01")
    analysis = planned(dataset_of(table)).load("auto", Resources(n_cpus=1), None)
    assert analysis.summary.change.clocks == {clock: 20}
    assert (analysis.cohort_table["age"] == 70).all()
    column = analysis.matrix.layout.features[0].geometry.names.index("Left-Caudate")
    assert_allclose(analysis.matrix.values[:, column], np.log((3600 + 190) / (4000 + 190)) / 2, rtol=2e-3)


def test_visits_without_times_and_studies_without_visits_are_refused():
    table = followed(20, months=(0, 12)).replace({"ses-M00": "ses-1", "ses-M12": "ses-2"}).assign(age=70)
    with pytest.raises(InputError, match="when the visits were"):
        planned(dataset_of(table))
    with pytest.raises(InputError, match="two or more visits"):
        planned(dataset_of(people(20)))


def test_the_interval_and_a_new_scanner_are_confounders_and_fixed_blocks_are_skipped():
    table = followed(24).drop(index=range(48, 56)).assign(site="north", gene=lambda rows: rows.index % 3)
    table.loc[68:, "site"] = "south"
    analysis = planned(dataset_of(table, genes="gene")).load("auto", Resources(n_cpus=1), None)
    assert analysis.summary.contrasts[0].matching.confounders == ["interval", "change of site or method"]
    assert analysis.cohort_table["change_interval"].tolist() == [1] * 8 + [2] * 16
    assert list(analysis.summary.blocks) == ["subcortical"]


def test_no_scan_from_or_after_the_conversion_enters():
    months = (0, 6, 12, 24, 36)
    courses = ["MCI MCI MCI AD AD", "MCI MCI AD MCI MCI", "MCI MCI MCI MCI MCI", "MCI AD AD AD AD"]
    table = followed(32, months)
    table["diagnosis"] = [courses[person % 4].split()[visit] for visit in range(5) for person in range(32)]
    cohort = planned(dataset_of(table), contrast="MCIc:MCIs").cohort
    last = {visit.person: visit.session for visit in cohort.levels.visits}
    assert [last.get(f"0x00{person}") for person in range(4)] == ["M12", "M06", "M24", None]

    table["diagnosis"] = np.where(table.index % 2, "MCIc", "MCIs")
    with pytest.raises(InputError, match="when is not known"):
        planned(dataset_of(table), contrast="MCIc:MCIs")
