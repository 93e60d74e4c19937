"""--time-to, from visits and from columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bidsapp
from bidsapp.cohort.scans import HAD_EVENT, NO_FOLLOW_UP
from bidsapp.errors import InputError
from bidsapp.targets import TimeToEvent
from tests.analysis.verdicts import verdict_of
from tests.facts import naming
from tests.questions.frames import HIPPOCAMPI, evaluate, only_model, people, reloaded, value
from tests.studies import alzlearn, first_screen, read_tsv, write_tsv


def followed(n_people=60, seed=0):
    """One row a person. Those with smaller hippocampi reach dementia sooner."""
    rng = np.random.default_rng([seed, 1])
    table = people(n_people, seed).drop(columns="diagnosis")
    loss = rng.normal(size=n_people)
    table[HIPPOCAMPI] = table[HIPPOCAMPI].mul(np.exp(-0.15 * loss), axis=0)
    onset, last_visit = np.ceil(rng.lognormal(1.2 - 0.8 * loss, 0.4)), rng.integers(2, 7, n_people)
    return table.assign(
        age=rng.normal(72, 5, n_people).round(1),
        years=np.minimum(onset, last_visit),
        dementia=1 * (onset <= last_visit),
    )


def with_visits(table, **histories):
    """One row a yearly visit; only the first has a scan. `histories` gives the first people other (month, label)s."""
    rows = []
    special = iter(histories.items())
    for person in table.to_dict("records"):
        last, has_event = int(person.pop("years")), person.pop("dementia")
        usual = [(12 * year, "Dementia" if has_event and year == last else "MCI") for year in range(last + 1)]
        name, history = next(special, (person["participant_id"].removeprefix("sub-"), usual))
        for month, label in history:
            date = pd.Timestamp("2015-03-01") + pd.DateOffset(months=month)
            visit = {
                "participant_id": f"sub-{name}",
                "visit": f"v{month + 100}",
                "date": date.date(),
                "diagnosis": label,
            }
            rows.append((person if month == 0 else {}) | visit)
    return pd.DataFrame(rows)


def outcomes(result):
    return result.predictions.drop_duplicates("participant_id").set_index("participant_id")[["event", "years"]]


def test_visits_and_columns_give_the_same_analysis():
    table = followed()
    by_columns = evaluate(bidsapp.Dataset.from_frame(table), time_to="dementia", follow_up="years")
    by_visits = evaluate(bidsapp.Dataset.from_frame(with_visits(table)), time_to="AD")
    pd.testing.assert_frame_equal(
        by_visits.metrics.drop(columns="contrast"), by_columns.metrics.drop(columns="contrast")
    )
    assert value(by_visits, metric="c_index_matched", column="ci_low") > 0.6
    assert list(by_visits.predictions)[6:10] == ["event", "years", "score", "risk"]


def test_every_kind_of_history():
    histories = {
        "reverts": [(0, "MCI"), (12, "AD"), (24, "MCI"), (36, "AD")],
        "recovers": [(0, "MCI"), (18, "CN")],
        "late": [(-24, "CN"), (0, "MCI"), (30, "AD")],
        "prevalent": [(0, "AD"), (12, "AD")],
        "before": [(-12, "AD"), (0, "MCI"), (12, "AD")],
        "lost": [(-12, "MCI"), (0, "MCI")],
        "undiagnosed": [(0, "MCI"), (12, "MCI"), (24, None)],
    }
    dataset = bidsapp.Dataset.from_frame(with_visits(followed(), **histories))
    result = evaluate(dataset, time_to="AD")
    expected = {"sub-reverts": [1, 1], "sub-recovers": [0, 1.51], "sub-late": [1, 2.51], "sub-undiagnosed": [0, 1]}
    assert outcomes(result).loc[list(expected)].to_numpy().tolist() == list(expected.values())
    stages = result.exclusions.set_index("participant_id")["stage"]
    assert stages.to_dict() == {"sub-prevalent": HAD_EVENT, "sub-before": HAD_EVENT, "sub-lost": NO_FOLLOW_UP}
    assert naming(result.summary.notes, 1, "another label", "AD")


def test_dementia_counts_as_having_reached_mci_and_ages_can_tell_the_time():
    visits = with_visits(followed()).replace({"MCI": "CN"})
    visits.loc[visits.index[visits["diagnosis"] == "Dementia"][::2], "diagnosis"] = "LMCI"
    by_dates = evaluate(bidsapp.Dataset.from_frame(visits), time_to="MCI")
    assert outcomes(by_dates)["event"].sum() == followed()["dementia"].sum()
    visits["age"] = visits["age"].ffill() + (visits["visit"].str[1:].astype(int) - 100) / 12
    by_ages = evaluate(bidsapp.Dataset.from_frame(visits.drop(columns="date")), time_to="MCI")
    pd.testing.assert_frame_equal(outcomes(by_ages), outcomes(by_dates))


def test_nothing_measured_after_the_scan_reaches_a_model(tmp_path):
    table = followed().assign(date="2015-03-01")
    rng = np.random.default_rng(1)
    earlier = table[["participant_id"]].assign(
        date="2014-11-01", marker=rng.normal(size=60), mmse=rng.integers(24, 31, 60)
    )
    later = earlier.assign(date="2015-04-10", marker=table["years"] + rng.normal(size=60), mmse=20 + table["years"])

    def analysed(name, tests):
        clinical = write_tsv(tmp_path / name / "blood.tsv", tests)
        dataset = bidsapp.Dataset.from_frame(table.assign(visit="bl"), clinical=clinical, block={"plasma": "marker"})
        features = ["blood", "plasma", "mmse"]
        return dataset, evaluate(dataset, time_to="dementia", follow_up="years", features=features, baseline="marker")

    dataset, result = analysed("both", pd.concat([earlier, later]))
    assert_allclose(dataset.everyone.table_of("plasma")["marker"], later["marker"])  # the nearest, for other questions
    without_later = analysed("earlier", earlier)
    pd.testing.assert_frame_equal(result.predictions, without_later[1].predictions)
    assert naming(result.summary.notes, "marker", "after follow-up began")
    model = reloaded(result, tmp_path / "model")
    pd.testing.assert_frame_equal(model.predict(dataset), model.predict(without_later[0]))


def test_columns_that_tell_the_outcome_leave_a_named_block():
    table = followed()
    table = table.assign(span=table["years"] * 12, converted=1 - table["dementia"], p_tau=table["age"] % 1)
    table = table.assign(p_tau_m24=table["years"] + table["age"] % 2, family_dementia=np.arange(60) % 2)
    dataset = bidsapp.Dataset.from_frame(table, block={"all": "p_tau*,span,years,converted,family_dementia"})
    result = evaluate(dataset, time_to="dementia", follow_up="years")
    assert set(result.tables["contrast-dementia_weights"]["feature"]) == {"p_tau", "family_dementia"}


def test_follow_up_in_months_and_events_in_words():
    table = followed()
    plain = evaluate(bidsapp.Dataset.from_frame(table), time_to="dementia", follow_up="years")
    table = table.assign(months_followed=12 * table.pop("years"), dementia=np.where(table["dementia"], "Yes", "no"))
    result = evaluate(bidsapp.Dataset.from_frame(table), time_to="dementia", follow_up="months_followed")
    pd.testing.assert_frame_equal(result.predictions, plain.predictions)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"horizon": 6.5}, "horizon of 6.5 years lies beyond the follow-up, which ends after 6 years"),
        ({"dementia": [2, 1, 0] * 20}, {}, "has '2' as dementia"),
        ({"dementia": [1] * 3 + [0] * 57}, {}, "3 of 60 reach dementia"),
        ({"years": np.arange(60) * 30.0}, {}, "unlikely for the years"),
        ({}, {"follow_up": None}, "name the column of the years with `follow_up`"),
        ({}, {"follow_up": "yeras"}, "Did you mean 'years'"),
        ({}, {"baseline": "years"}, "years is the label"),
        ({}, {"change": True}, "nothing from after the first"),
        ({}, {"predict": "age"}, "ask different questions"),
        ({}, {"prevalence": 0.1}, "`prevalence` needs classes"),
        ({}, {"recipe": "lama2017"}, r"^The step \w+ of the recipe's model \w+ needs classes[^.]*\.$"),
    ],
)
def test_what_cannot_be_answered_is_refused(changes, options, message):
    dataset = bidsapp.Dataset.from_frame(followed().assign(**changes))
    with pytest.raises(InputError, match=message):
        evaluate(dataset, **{"time_to": "dementia", "follow_up": "years"} | options)


def test_the_horizon_sets_who_converts_and_the_loss_is_a_finding(tmp_path):
    table = followed(90)
    dataset = bidsapp.Dataset.from_frame(with_visits(table))
    for horizon in (2, 4):
        result = evaluate(dataset, contrast="MCIc:MCIs", horizon=horizon)
        converts = (table["dementia"] == 1) & (table["years"] <= horizon)
        is_stable = ~converts & (table["years"] >= horizon)
        assert result.summary.contrasts[0].groups == {"MCIc": converts.sum(), "MCIs": is_stable.sum()}
    (finding,) = (finding for finding in result.findings if finding.kind == "short_follow_up")
    assert (finding.n_left_out, finding.n_with_mci) == (90 - converts.sum() - is_stable.sum(), 90)
    assert "--time-to" in finding.advice
    assert reloaded(result, tmp_path).predict(dataset)["truth"].value_counts()["MCIc"] == converts.sum()
    with pytest.raises(InputError, match="`horizon` has no effect"):
        evaluate(bidsapp.Dataset.from_frame(people()), horizon=2)


def test_a_test_from_after_the_scan_does_not_tell_who_converts(tmp_path):
    table = followed()
    earlier = table[["participant_id"]].assign(date="2014-11-01", marker=np.random.default_rng(1).normal(size=60))
    later = earlier.assign(date="2015-06-01", marker=earlier["marker"] + table["years"])

    def analysed(name, tests):
        clinical = write_tsv(tmp_path / name / "blood.tsv", tests)
        dataset = bidsapp.Dataset.from_frame(with_visits(table), clinical=clinical)
        return dataset, evaluate(dataset, contrast="MCIc:MCIs", features="blood")

    dataset, result = analysed("both", pd.concat([earlier, later]))
    without_later, expected = analysed("earlier", earlier)
    pd.testing.assert_frame_equal(result.predictions, expected.predictions)
    assert naming(result.summary.notes, "marker", "after follow-up began")
    model = reloaded(result, tmp_path / "model")
    assert_allclose(*(model.predict(each).dropna(subset="truth")["score"] for each in (dataset, without_later)))


def test_a_named_table_gives_no_outcome_unless_it_is_declared_a_measurement(tmp_path):
    table = people()
    rng = np.random.default_rng(1)
    blood = table[["participant_id"]].assign(nfl=rng.normal(size=60), converted=rng.integers(2, size=60))
    clinical = write_tsv(tmp_path / "blood.tsv", blood)
    dictionary = write_tsv(tmp_path / "mine.tsv", pd.DataFrame({"column": ["converted"], "role": ["measurement"]}))
    for options, expected in (({}, ["nfl"]), ({"dictionary": dictionary}, ["converted", "nfl"])):
        dataset = bidsapp.Dataset.from_frame(table, clinical=clinical, **options)
        assert dataset.to_frame(features="blood").attrs["blocks"]["blood"] == expected


def test_the_command_reports_saves_and_applies(tmp_path):
    study = write_tsv(tmp_path / "study.tsv", with_visits(followed()))
    new = write_tsv(tmp_path / "new.tsv", with_visits(followed(seed=1), prevalent=[(0, "AD")]))
    output = tmp_path / "out"
    assert alzlearn(study, output, "group", "--time-to", "AD", "--repeats", 1, "--folds", 3, "--permutations", 39) == 0
    screen = first_screen((output / "group_auto.html").read_text())
    assert verdict_of(bidsapp.Result.read(output)).is_clear
    assert TimeToEvent("AD", None, 3.0).wording.claim in screen
    assert screen.count("stays alive") == 1
    assert read_tsv(output / "group/auto/metrics.tsv").dropna()["metric"].tolist() == ["c_index_matched"]
    at_start = read_tsv(output / "group/auto/survival.tsv").groupby("risk_group")["at_risk"].max()
    assert at_start.tolist() == [20, 20, 20]

    model = output / "group/auto/contrast-AD_model"
    assert alzlearn(new, output, "group", "--apply-model", model, "--same-site", "--permutations", 0) == 0
    applied = bidsapp.Result.read(output, "applied")
    assert applied.predictions["risk"].between(0, 1).all()
    assert value(applied, metric="c_index") > 0.7
    assert value(applied, metric="c_index", column="n") == 59

    loaded, dataset = bidsapp.load_model(model), bidsapp.load_dataset(new)
    assert (loaded.predict(dataset, horizon=5, same_site=True)["risk"] > applied.predictions["risk"]).mean() > 0.9
    with pytest.raises(InputError, match="beyond the model's follow-up"):
        loaded.predict(dataset, horizon=7)


def test_people_whose_outcome_is_unknown_get_a_risk_and_a_report(tmp_path):
    result = evaluate(bidsapp.Dataset.from_frame(followed()), time_to="dementia", follow_up="years")
    new = bidsapp.Dataset.from_frame(followed(4, seed=1).drop(columns=["dementia", "years"]))
    applied = bidsapp.evaluate(new, apply_model=only_model(result), same_site=True, output_dir=tmp_path, n_cpus=1)
    assert applied.predictions[["event", "years"]].isna().all(axis=None)
    assert applied.predictions["risk"].between(0, 1).all()
    assert (tmp_path / "group_applied.html").read_text().count("stays alive") >= 1
