"""--exclude, the reasons of exclusions, and advice."""

import logging
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import bidsapp
from bidsapp.analysis.checks import motion_limit, remedy_for
from bidsapp.cohort.availability import require_blocks
from bidsapp.cohort.covariates import COVARIATES
from bidsapp.cohort.scans import LACKS_BLOCK, MOTION, NO_FEATURES, would_give
from bidsapp.cohort.screening import naming_poor_scans
from bidsapp.recipes.schema import load_recipe
from bidsapp.store.records import participant_record, read_records
from bidsapp.targets import Classes
from tests.facts import naming
from tests.folder.conftest import original, plain_figures, tiny  # noqa: F401
from tests.folder.tiny import LABELS
from tests.studies import alzlearn, read_tsv, write_tsv

# ruff: noqa: F811


def listed(folder, text):
    (folder / "out.csv").write_text(text)
    return folder / "out.csv"


def test_the_edited_overview_reaches_the_tables_and_the_report_and_so_does_a_change(tiny, capsys):
    path = tiny.output / "quality.tsv"
    options = ("--exclude", path, "--permutations", 0)
    assert tiny.group(*options) == 2
    assert f"No row of {path} is marked" in capsys.readouterr().err
    table = read_tsv(path)
    for reason in ("<ringing>", "a tumour"):
        table[["exclude", "reason"]] = [("Yes", reason) if scan == "sub-03" else ("", "") for scan in table["scan"]]
        table.to_csv(path, sep=";", decimal=",", index=False)
        assert tiny.group(*options) == 0
        (row,) = tiny.table("exclusions").itertuples()
        assert (row.participant_id, row.stage) == ("sub-03", "On the exclusion list")
        assert row.reason == f"FreeSurfer is on the exclusion list: {reason}"
        assert reason.replace("<", "&lt;").replace(">", "&gt;") in (tiny.output / "group_main.html").read_text()
    assert bidsapp.load_dataset(tiny.root, tiny.output, recipe=tiny.analysis / "recipe.toml").plan.exclude == str(path)


def test_a_saved_model_leaves_them_out_too_and_counts_no_empty_groups(tiny, caplog):
    write_tsv(tiny.root / "participants.tsv", {"participant_id": [f"sub-{label}" for label in LABELS]})
    options = ("--apply-model", tiny.analysis / "contrast-ADvsCN_model", "--exclude", listed(tiny.folder, "ID\n7\n"))
    with caplog.at_level(logging.INFO):
        assert alzlearn(tiny.root, tiny.output, "group", *options) == 0
    assert read_tsv(tiny.output / "group/applied/exclusions.tsv")["participant_id"].tolist() == ["sub-07"]
    assert naming(caplog.messages, "Left out", "exclusion list", 1)
    assert "0 AD" not in caplog.text


@pytest.mark.parametrize("row", ["run,reason\nsub-01,2,slept", "scan,reason\nsub-01,task-rest_run-02,slept"])
def test_one_of_two_runs(tiny, row):
    for path in list(tiny.series("01").parent.iterdir()):
        path.with_name(path.name.replace("rest", "rest_run-02")).write_bytes(path.read_bytes())
        path.rename(path.with_name(path.name.replace("rest", "rest_run-01")))
    assert tiny.participant("--participant-label", "01") == 0
    dataset = bidsapp.load_dataset(tiny.root, tiny.output, exclude=listed(tiny.folder, f"participant_id,{row}\n"))
    assert [run.entities.get("run") for run in dataset.visits[0].runs] == ["01"]
    (reason,) = dataset.exclusions["reason"]
    assert "run 02" in reason
    assert reason.endswith(": slept")
    assert naming_poor_scans(require_blocks(dataset.everyone, ["subcortical"])).exclusions.empty


def test_a_session_of_a_data_frame(tmp_path):
    frame = pd.DataFrame({"participant_id": list("aabb"), "session_id": ["M00", "M12"] * 2, "x": [1.5, 2.1, 3.2, 4.7]})
    dataset = bidsapp.Dataset.from_frame(frame, exclude=listed(tmp_path, "subject,visit,reason\na,ses-M000,stroke\n"))
    assert [visit.title for visit in dataset.visits] == ["sub-a ses-M12", "sub-b ses-M00", "sub-b ses-M12"]
    assert dataset.exclusions[["session_id", "reason"]].to_numpy().tolist() == [["ses-M00", "stroke"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("participant_id\nsub-01\nsub-99\n", "line 3: nobody has the ID 'sub-99'"),
        ("participant_id,session_id\nsub-01,ses-B\n", "sub-01 has no session 'ses-B'"),
        ("participant_id,run\nsub-01,3\n", "no scan that matches 'run 3'"),
        ("participant_id,scan\nsub-01,fMRI\n", "no scan that matches 'fMRI'"),
        ("participant_id,exclude\nsub-01,perhaps\n", "neither yes nor no"),
        ("participant_id,exclude,reason\nsub-01,,moved\nsub-02,yes,\n", "a reason, but no decision"),
        ("participant_id,judgement\nsub-01,pass\n", "has lost its column exclude"),
        ("sub-01\nsub-02\n", "Put that name above the IDs"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(original, tmp_path, text, message):
    with pytest.raises(bidsapp.InputError, match=message):
        bidsapp.load_dataset(original.root, original.output, exclude=listed(tmp_path, text))


def test_a_list_without_effect_says_so(original, tmp_path):
    path = listed(tmp_path, "participant_id\nsub-01\n")
    dataset = bidsapp.load_dataset(original.root, original.output, exclude=path, participant_label=["02", "03"])
    assert any("leaves out nothing" in note for note in dataset.notes)


def test_motion_is_the_reason_where_it_cost_the_block_and_only_there(tiny):
    series = read_tsv(tiny.series("02"))
    series[:40] = np.nan
    write_tsv(tiny.series("02"), series)
    assert tiny.participant("--participant-label", "02") == 0
    dataset = bidsapp.load_dataset(tiny.root, tiny.output)
    exclusions = require_blocks(dataset.everyone, ["correlation", "subcortical"]).exclusions.set_index("participant_id")
    assert exclusions.at["sub-02", "stage"] == "Too much motion"
    assert "40 of 100 volumes (40.0%) are censored for motion" in exclusions.at["sub-02", "reason"]
    assert exclusions.loc["sub-05", ["stage", "reason"]].tolist() == ["Lacks a block", "has no data for fMRI"]
    assert require_blocks(dataset.everyone, ["subcortical"]).exclusions.empty
    unchecked = bidsapp.load_dataset(tiny.root, tiny.output, include=["retained_volumes>50"]).exclusions
    assert unchecked.set_index("participant_id").loc["sub-02"].equals(exclusions.loc["sub-02"])


def having(original, *visits):
    """Gives the study's cohort, in which the first person has a visit for each of these lists of scans."""
    cohort = bidsapp.load_dataset(original.root, original.output).everyone
    first, *others = cohort.visits
    (run,) = first.runs
    scans = {"anat": first.records[0], "run": run}
    lost = {
        "moved": run.model_copy(update={"status": "excluded", "quality": {"volumes": 100, "retained_volumes": 60}}),
        "failed": run.model_copy(update={"status": "failed"}),
        "unfound": participant_record("01").model_copy(update={"status": "failed", "measures": run.measures}),
    }
    own = [
        replace(
            first,
            records=tuple(scans[name] for name in names if name in scans),
            unusable=tuple(lost[name] for name in names if name in lost),
        )
        for names in map(str.split, visits)
    ]
    return replace(cohort, visits=(*own, *others))


@pytest.mark.parametrize(
    ("visits", "blocks", "keeps_incomplete", "stage"),
    [
        (["moved"], ["correlation"], False, MOTION),
        (["moved"], ["subcortical"], False, LACKS_BLOCK),
        (["moved"], [], False, LACKS_BLOCK),  # too few have fMRI for it to be taken unasked
        (["moved"], ["correlation", "subcortical"], False, LACKS_BLOCK),
        (["moved"], ["correlation", "subcortical"], True, MOTION),
        (["anat failed moved"], ["correlation"], False, MOTION),
        (["anat failed"], ["correlation"], False, NO_FEATURES),
        (["anat", "anat moved"], ["correlation"], False, MOTION),
        (["anat unfound"], ["correlation"], False, NO_FEATURES),
        (["unfound"], ["subcortical"], False, LACKS_BLOCK),
        ([""], ["subcortical"], False, NO_FEATURES),
    ],
)
def test_one_row_gives_the_cause_and_blames_no_scan_that_is_not_used(original, visits, blocks, keeps_incomplete, stage):
    exclusions = require_blocks(having(original, *visits), blocks, keeps_incomplete=keeps_incomplete).exclusions
    assert exclusions.loc[exclusions["participant_id"] == "sub-01", "stage"].tolist() == [stage]


def test_a_doubt_about_the_atlas_costs_only_the_runs(tiny):
    for path in list(tiny.series("01").parent.iterdir()):
        path.with_name(path.name.replace("Gordon", "Glasser")).write_bytes(path.read_bytes())
    assert tiny.participant("--participant-label", "01") == 1
    (failure,) = (record for record in read_records(tiny.output, "01") if not record.is_scan)
    assert [would_give(failure, [block]) for block in ("correlation", "subcortical")] == [True, False]


def test_a_failed_scan_is_named_only_if_it_is_analysed(original):
    dataset = bidsapp.load_dataset(original.root, original.output, participant_label=["01"])
    (visit,) = dataset.visits
    moving = tuple(record.model_copy(update={"quality": {"mean_fd": 1.0}}) for record in visit.runs)
    dataset = bidsapp.Dataset(replace(dataset.everyone, visits=(replace(visit, records=(*moving, visit.records[0])),)))
    (finding,) = naming_poor_scans(require_blocks(dataset.everyone, ["correlation"])).findings
    (reason,) = finding.reasons.values()
    assert naming([reason], "moved", "1.00 mm")
    assert naming_poor_scans(require_blocks(dataset.everyone, ["subcortical"])).findings == ()


@pytest.mark.parametrize(
    ("largest", "expected"),
    [([0.1], ""), ([0.25], '1 of the 11 visits (--include "mean_fd<0.2")'), ([0.35], "<0.3"), ([0.6] * 9, "")],
)
def test_a_limit_on_motion_is_suggested_only_if_it_leaves_out_a_few(largest, expected):
    advice = motion_limit(pd.Series([0.1] * 10 + largest))
    assert expected in advice if expected else advice == ""


def test_advice_repeats_no_option_that_was_given():
    matching = SimpleNamespace(names=["site"], overlaps=True, stratified_by=["site"])
    members = SimpleNamespace(problem=SimpleNamespace(matching=matching), target=Classes.parse("AD:CN", {"AD", "CN"}))
    plain = load_recipe("auto")
    done = load_recipe("auto", {"adjust": ["education"], "validation": {"cv": "site"}})
    for name, option in (("site", "--cv site"), ("education", "--adjust education")):
        suggested = [option in remedy_for(COVARIATES[name], members, recipe) for recipe in (plain, done, None)]
        assert suggested == [True, False, False]
