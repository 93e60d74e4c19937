"""--forget."""

import re
import shutil
import sys
import tomllib
from functools import partial

import pytest

import bidsapp
from bidsapp.store.analysis_folder import AnalysisFolder
from bidsapp.store.mentions import Mentions
from tests.facts import naming
from tests.studies import QUICK, alzlearn, people_frame, read_tsv, snapshot

MODEL = "contrast-ADvsCN_model"


def forget(study, *options, level="participant"):
    return alzlearn(study.root, study.output, level, "--forget", *options)


def traces(study, text):
    files = [path for path in study.output.rglob("*") if not path.is_dir()]
    return [path for path in files if text in str(path.relative_to(study.output)) or text.encode() in path.read_bytes()]


def test_nothing_names_the_person_afterwards_and_the_others_are_untouched(tiny, capsys):
    apply = ("--apply-model", tiny.output / "group/other" / MODEL)
    assert alzlearn(tiny.root, tiny.output, "group", *apply) == 0
    assert tiny.group("--name", "without", "--include", "participant_id!=sub-02", "--permutations", 0) == 0
    (tiny.output / "logs/slurm-7_0.txt").write_text("sub-02 failed: no /scans/x.nii\nsub-021 done\n")
    (tiny.output / "sub-02/anat/.partial-0a1b2c3d-sub-02_record.json").write_text("{")
    (tiny.output / "group/.killed.features").mkdir()
    (tiny.output / "group/.killed.features/matrix.npy").write_text("sub-02")
    others = snapshot(tiny.output / "sub-01"), snapshot(tiny.output / "group/other")
    predictions = tiny.table("predictions")
    assert tiny.output / "group_applied.html" in traces(tiny, "sub-02")
    capsys.readouterr()

    assert forget(tiny, "sub-02") == 0
    assert traces(tiny, "sub-02") == [tiny.output / "logs/slurm-7_0.txt"]
    assert (tiny.output / "logs/slurm-7_0.txt").read_text() == "[forgotten]\nsub-021 done\n"
    assert (snapshot(tiny.output / "sub-01"), snapshot(tiny.output / "group/other")) == others
    assert tiny.table("predictions").score.tolist() == predictions.query("participant_id != 'sub-02'").score.tolist()
    printed = capsys.readouterr()
    assert re.findall(r"again.*analysis '(\w+)'", printed.out) == ["applied", "main"]
    assert [str(tiny.analysis / MODEL) in line for line in printed.out.splitlines() if "the model" in line] == [True]
    assert "warning" not in printed.err

    assert bidsapp.Result.read(tiny.output, "without").exclusions.empty
    with pytest.raises(bidsapp.InputError, match="Run the analysis again"):
        bidsapp.Result.read(tiny.output, "main")
    table = tiny.root / "participants.tsv"
    table.write_text(table.read_text().replace("sub-02\tCN\n", ""))
    assert tiny.group() == 0
    assert bidsapp.load_model(tiny.analysis / MODEL).card.groups == {"AD": 8, "CN": 7}
    assert not list(tiny.analysis.glob("yours*"))


def test_a_recipe_that_lists_the_person_can_be_run_again(tiny):
    assert forget(tiny, "05", "06", level="group") == 0
    assert tiny.group("--recipe", tiny.output / "group/other/recipe.toml") == 0
    assert len(read_tsv(tiny.analysis / "cohort.tsv")) == 12
    assert tiny.table("exclusions").empty


def test_the_users_files_are_named_and_left(tiny, capsys):
    mine = [tiny.output / "sub-02/anat/sub-02_ratings.tsv", tiny.analysis / "notes.txt"]
    for path in mine:
        path.write_text("sub-02 moved")
    assert forget(tiny, "02") == 0
    assert sorted(traces(tiny, "sub-02")) == sorted(mine)
    log = capsys.readouterr().err
    assert naming(log, f"{tiny.output / 'sub-02'} may")
    assert naming(log, f"{mine[1]} may")


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["02", "--dry-run"], 0, "would delete"),
        (["02", "2"], 2, "holds nothing of sub-2"),
        (["02", "--seed", 1], 2, "--forget only removes people"),
    ],
)
def test_a_dry_run_or_a_mistake_removes_nothing(tiny, capsys, options, status, message):
    before = snapshot(tiny.output)
    assert forget(tiny, *options) == status
    assert message in "".join(capsys.readouterr())
    assert snapshot(tiny.output) == before


def test_a_running_analysis_could_write_the_person_back(tiny, capsys):
    with AnalysisFolder(tiny.output, "other").lock():
        assert forget(tiny, "02") == 2
    assert "Another job is writing" in capsys.readouterr().err
    assert (tiny.output / "sub-02.html").exists()


def test_someone_whose_folder_was_deleted_by_hand_is_still_found(tiny):
    shutil.rmtree(tiny.output / "sub-02")
    (tiny.output / "sub-02.html").unlink()
    assert forget(tiny, "02") == 0
    assert traces(tiny, "sub-02") == []


def test_labels_are_found_as_logs_spell_them(tmp_path):
    log = tmp_path / "run.log"
    log.write_text(
        "alzlearn 1: alzlearn in out participant --participant-label 11 12 --n-cpus 12\n"
        "12:12:12 Cohort: 12 people\nrow 002_s_0413 was passed over\nrow 002_S_04131 was passed over\n"
    )
    assert Mentions(["12", "002S0413"]).without_them(log).decode() == (
        "alzlearn 1: alzlearn in out participant --participant-label 11 [forgotten] --n-cpus 12\n"
        "12:12:12 Cohort: 12 people\n[forgotten]\nrow 002_S_04131 was passed over\n"
    )


def sheet(tmp_path, ids, **columns):
    """Write a spreadsheet, and return a function that runs the group level on it."""
    table = people_frame(n_people=len(ids)).drop(columns="participant_id")
    table.assign(id=ids, **columns).to_csv(tmp_path / "study.csv", index=False)
    return partial(alzlearn, tmp_path / "study.csv", tmp_path / "out", "group")


@pytest.mark.parametrize(("step", "is_kept"), [("linear_svm", True), ("rbf_svm", False)])
def test_a_model_goes_only_if_it_stores_the_persons_features(tmp_path, step, is_kept):
    group = sheet(tmp_path, [f"P{number:02d}" for number in range(24)])
    recipe = tmp_path / "mine.toml"
    steps = f'[{{ step = "standardize" }}, {{ step = "{step}" }}]'
    recipe.write_text(f'[[models]]\nname = "svm"\nrole = "primary"\nsteps = {steps}\n')
    assert group("--recipe", recipe, *QUICK, "--folds", "2") == 0
    (arrays,) = tmp_path.glob("out/group/*/*_model/arrays.npz")
    assert bidsapp.load_model(arrays.parent).card.holds_individuals != is_kept
    assert group("--forget", "P03") == 0
    assert arrays.exists() == is_kept


def files_with(folder, word):
    pattern = re.compile(rf"(?<![\w+/.]){word}(?![\w+/.])".encode())
    return [path for path in folder.rglob("*") if path.is_file() and pattern.search(path.read_bytes())]


@pytest.mark.parametrize("form", ["sub-{:03d}", "Q{:02d}", "731{:02d}"])
def test_relatives_keep_their_rows_and_no_family_or_criterion_keeps_the_id(tmp_path, form, monkeypatch, capsys):
    ids = [form.format(number) for number in range(30, 72)]
    group = sheet(tmp_path, ids, family_id=[ids[row - row % 3] for row in range(len(ids))])
    options = ("--include", f"id!={ids[3]},{ids[4]}", f"family_id!={ids[6]}", *QUICK, "--folds", "2")
    monkeypatch.setattr(sys, "argv", ["alzlearn", *map(str, options)])  # which the log repeats
    assert group(*options) == 0
    (tmp_path / "out/dictionary2.tsv").write_text(f"column\tevidence\nage\tis 999 where id={ids[0]}\n")
    analysis = tmp_path / "out/group/auto"
    before = read_tsv(analysis / "cohort.tsv")
    capsys.readouterr()

    assert group("--forget", ids[0], ids[3], ids[6]) == 0
    after = read_tsv(analysis / "cohort.tsv")
    assert after["participant_id"].tolist() == before["participant_id"][1:].tolist()
    assert after["family"][:2].tolist() == ["[forgotten]"] * 2
    assert len(read_tsv(analysis / "exclusions.tsv")) == 3
    assert [files_with(tmp_path / "out", ids[row]) for row in (0, 3, 6)] == [[], [], []]
    assert tomllib.loads((analysis / "recipe.toml").read_text())["cohort"]["include"] == [
        f"id!={ids[4]}",
        "family_id!=[forgotten]",
    ]
    assert "warning" not in capsys.readouterr().err


def test_a_file_that_may_keep_a_bare_id_is_named(tmp_path, caplog):
    group = sheet(tmp_path, [f"Q{number:02d}" for number in range(30)])
    assert group(*QUICK, "--folds", 2) == 0
    notes = tmp_path / "out/paper/notes.md"
    notes.parent.mkdir()
    notes.write_text("Q07 moved away.")
    caplog.clear()
    assert group("--forget", "Q07") == 0
    assert [record.args for record in caplog.records if record.levelname == "WARNING"] == [(notes,)]


def test_an_edited_file_loses_only_the_id_and_still_counts_as_edited(tiny):
    methods = tiny.analysis / "methods.md"
    methods.write_text("My own words about sub-02.")
    assert forget(tiny, "02") == 0
    assert tiny.group("--include", "participant_id!=sub-02", "--permutations", 0) == 0
    assert [path.read_text() for path in tiny.output.rglob("yours*")] == ["My own words about [forgotten]."]


def test_a_page_loses_only_the_rows_that_are_about_the_person(tmp_path):
    rows = [
        ("<a href='sub-01.html'>sub-01</a>", "x"),
        ("sub-02", "sub-01"),
        ("sub-01, sub-03", "x"),
        ("a", "not sub-01"),
    ]
    page = tmp_path / "page.html"
    page.write_text("".join(f"<tr><td>{first}</td><td>{second}</td></tr>" for first, second in rows))
    cells = re.findall("<td>(.*?)</td>", Mentions(["01"]).without_them(page).decode())
    assert cells == ["sub-02", "[forgotten]", "[forgotten], sub-03", "x", "a", "not [forgotten]"]


def test_markup_and_other_columns_are_not_taken_for_a_short_id(tmp_path):
    page = tmp_path / "page.html"
    page.write_text('<g id="7"/><script>id=7</script>age=7; id!=17,7,3_ses-7; ID is 07')
    assert Mentions(["07"], {"id": "participant_id"}).without_them(page).decode() == (
        '<g id="7"/><script>id=7</script>age=7; id!=17,[forgotten],3_ses-7; ID is [forgotten]'
    )
