"""Spreadsheets and images, crossed with parts of blocks, change and missing blocks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bidsapp
from bidsapp import Dataset
from bidsapp.demo.people import draw_people, write_clinical_tables
from bidsapp.demo.simulation import write_images
from bidsapp.errors import InputError
from bidsapp.evaluation import plan_analysis
from bidsapp.findings.people import IncompletePeople
from bidsapp.settings import Resources
from tests.facts import naming, of_class
from tests.questions.frames import HIPPOCAMPI, evaluate, only_model, people
from tests.studies import COARSE, STRUCTURES, TableStudy, alzlearn, write_tsv

KEEP = {"missing_blocks": "keep"}


def visits(months=(0, 12), n_people=24):
    """Everyone's nfl rises by 3 a year, and by their number."""
    rng = np.random.default_rng(0)
    tables = []
    for month in months:
        table = people(n_people).assign(session_id=f"M{month:02d}", age=70.25 + month / 12)
        table[STRUCTURES] *= rng.lognormal(0, 0.01, (n_people, len(STRUCTURES)))
        tables.append(table.assign(nfl=20.5 + (3 + table.index) * month / 12))
    return pd.concat(tables, ignore_index=True)


def analysed(dataset, **options):
    return plan_analysis(dataset, "auto", {"folds": 3, **options}).load("auto", Resources(n_cpus=1), None)


def feature(analysis, name):
    (block,) = (block for block in analysis.matrix.layout.features if name in block.geometry.names)
    return analysis.matrix.values[:, block.columns[block.geometry.names.index(name)]]


def features_by_role(cohort):
    return {use.column for use in cohort.column_uses if use.blocks}


@pytest.mark.parametrize("block", ["csf", "fluid"])
def test_a_value_that_is_nearest_to_two_visits_counts_once_and_at_its_own_time(tmp_path, block):
    # Tau rises by 0.1 a day. The first eight people had only the first lumbar puncture.
    rows = [
        {"participant_id": person, "days_since_entry": day, "tau": 200 + number + day / 10}
        for number, person in enumerate(people(24)["participant_id"])
        for day in ((40,) if number < 8 else (40, 500))
    ]
    table = visits((0, 6, 12)).replace({"M00": "d0", "M06": "d180", "M12": "d365"})
    clinical = write_tsv(tmp_path / "punctures.tsv", rows)
    dataset = Dataset.from_frame(table, clinical=[clinical], block={"fluid": "tau"})
    analysis = analysed(dataset, change=True, features=["subcortical", block], **KEEP)
    assert_allclose(feature(analysis, "tau"), [np.nan] * 8 + [36.525] * 16, rtol=1e-5)
    assert naming(analysis.summary.notes, "24 have subcortical", f"16 have {analysis.summary.title_of(block)}")
    assert analysed(dataset, change=True, features=[block]).cohort.n_people == 16


def test_columns_that_cannot_change_leave_their_block():
    table = visits().assign(risk=np.tile(np.linspace(0.1, 0.7, 24), 2))
    table["gfap"] = np.where(table["session_id"] == "M00", table["Left-Caudate"] / 30, np.nan)
    analysis = analysed(Dataset.from_frame(table), change=True)
    assert analysis.summary.blocks["features"].n_features == 1
    assert features_by_role(analysis.cohort) == {*STRUCTURES, "nfl"}
    assert naming(analysis.summary.notes, "Skipped", "change", "gfap, risk")


def test_ages_alone_tell_a_sheets_visits_apart():
    table = visits((18, 0, 6)).drop(columns="session_id")
    analysis = analysed(Dataset.from_frame(table), change=True)
    assert_allclose(feature(analysis, "nfl"), 3 + np.arange(24), rtol=1e-5)
    assert (analysis.cohort_table["age"] == 70.25).all()
    with pytest.raises(InputError, match="several rows"):
        Dataset.from_frame(table.assign(age=70))


def test_a_number_for_each_person_is_no_feature_of_their_visits():
    table = visits(n_people=30).assign(folder=np.tile(np.arange(30) + 101, 2))
    assert features_by_role(Dataset.from_frame(table).everyone) == {*STRUCTURES, "nfl"}


def test_the_caudate_is_no_date_and_fluid_is_no_id():
    table = people(24).rename(columns={"Left-Caudate": "Caudate_L", "Right-Caudate": "fluid_volume"})
    features = features_by_role(Dataset.from_frame(table.assign(mridate=table["eTIV"], loniuid=table["eTIV"])).everyone)
    assert features - set(STRUCTURES) == {"Caudate_L", "fluid_volume"}


def test_only_a_parts_columns_are_listed_as_features():
    analysis = analysed(Dataset.from_frame(people(24)), features=["subcortical:*hippocampus"])
    assert features_by_role(analysis.cohort) == set(HIPPOCAMPI)


def test_an_outcome_in_a_part_still_gets_the_model_without_it():
    table = visits((12,)).assign(converted=np.arange(24) % 3 == 0)
    dataset = Dataset.from_frame(table, block={"mixed": ["converted", "nfl", "Left-Caudate"]})
    (task,) = analysed(dataset, features=["mixed:converted,nfl"]).tasks
    (twin,) = (model for model in task.models if model.part == "without_scores")
    assert twin.blocks[0].geometry.names == ("nfl",)


def test_keeping_incomplete_people_costs_nobody_a_block():
    table = visits()
    table.loc[[*range(12), *range(24, 30)], "nfl"] = np.nan  # six never have it, and six only at month 12
    dataset = Dataset.from_frame(table, block={"subcortical": STRUCTURES, "blood": "nfl"})
    result = evaluate(dataset, folds=3, **KEEP)
    sessions = ["ses-M00"] * 6 + ["ses-M12"] * 6 + ["ses-M00"] * 12
    assert result.tables["cohort"]["session_id"].tolist() == sessions

    unnamed = Dataset.from_frame(table)
    assert only_model(result).predict(unnamed)["session_id"].tolist() == sessions
    assert not any("has no block" in note for note in only_model(result).select(unnamed)[0].notes)


def test_a_block_of_other_visits_alone_is_skipped_with_a_note():
    table = visits()
    table.loc[:23, "nfl"] = table.loc[24:, STRUCTURES] = np.nan
    analysis = analysed(Dataset.from_frame(table), **KEEP)
    assert list(analysis.summary.blocks) == ["subcortical"]
    assert naming(analysis.summary.notes, "Skipped", "features", "other visits")


def test_a_block_that_the_user_made_is_used_though_few_have_it():
    table = visits((12,))
    table.loc[:9, "nfl"] = np.nan
    summary = analysed(Dataset.from_frame(table, block={"subcortical": STRUCTURES, "blood": "nfl"})).summary
    assert list(summary.blocks) == ["subcortical", "blood"]
    assert [len(finding.participants) for finding in of_class(IncompletePeople, summary.findings)] == [10]


def test_a_model_finds_its_columns_in_a_study_with_scans(tmp_path):
    study = TableStudy(tmp_path, n_people=16)
    write_tsv(study.root / "participants.tsv", study.people.assign(nfl=np.linspace(10.5, 40, 16)))
    assert alzlearn(study.root, study.output, "participant") == 0
    named = bidsapp.load_dataset(study.root, study.output, block={"blood": "nfl"})
    model = only_model(evaluate(named, folds=3, **KEEP))
    scores = model.predict(bidsapp.load_dataset(study.root, study.output, apply_model=model))
    assert (scores["missing_blocks"] == "none").all()
    assert_allclose(scores["score"], model.predict(named)["score"])


def test_a_part_of_an_images_regions_is_titled_as_one(tmp_path):
    cohort = [person for person in draw_people(24, 0) if person.diagnosis in ("AD", "CN")]
    write_clinical_tables(tmp_path / "study", cohort)
    for person in cohort:
        write_images(tmp_path / "study/derivatives", person, COARSE)
    assert (
        alzlearn(tmp_path / "study", tmp_path / "out", "participant", "--voxel-size", COARSE, "--measures", "gm") == 0
    )
    analysis = analysed(bidsapp.load_dataset(tmp_path / "study", tmp_path / "out"), features=["gm_regions:Hippo*"])
    assert analysis.summary.blocks["gm_regions"].title == "Grey matter by region (Hippocampus_L and Hippocampus_R)"
