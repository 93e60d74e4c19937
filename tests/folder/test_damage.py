"""Each kind of output file is damaged in turn. The next run gives the undisturbed result, or a clear error."""

import json
import os
import shutil
from pathlib import Path

import pytest

import bidsapp
from bidsapp.analysis import permutations
from bidsapp.errors import InputError
from bidsapp.store import manifest
from bidsapp.store.records import read_records
from tests.facts import naming
from tests.studies import COARSE, alzlearn, one_run, snapshot

MODEL = "contrast-ADvsCN_model"
STORED = Path(__file__).parents[1] / "stored/format-1/output.tar.gz"
DAMAGES = {
    "deleted": lambda path, other: path.unlink(),
    "empty": lambda path, other: path.write_bytes(b""),
    "cut": lambda path, other: path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3]),
    "swapped": lambda path, other: shutil.copy2(other, path),
}


def ours(folder):
    """Return the content of our files, without the damaged versions that were kept in case they were edits."""
    return {path: content for path, content in snapshot(folder).items() if not path.name.startswith("yours")}


def results(study):
    """Return all of our files but those that hold how long the fits took."""
    timed = ("analysis.json", "digests.json")
    return {path: content for path, content in ours(study.output).items() if path.name not in timed}


def test_a_persons_files_are_refused_and_then_made_again(original, tiny, capsys):
    whole = results(original)
    kinds = ["anat/*_morph.tsv", "anat/*_record.json", "func/*_timeseries.tsv"]
    never_analysed = ["anat/*_morph.json", "*_digests.json", "../sub-??.html"]
    for kind in kinds + never_analysed:
        path, other = (
            next(path for path in (tiny.output / person).glob(kind) if path.name.startswith(person))
            for person in ("sub-01", "sub-02")
        )
        for name, damage in DAMAGES.items():
            damage(path, other)
            if kind in kinds:
                assert tiny.group("--participant-label", "01") == 2, (kind, name)
                assert naming(capsys.readouterr().err.splitlines(), "damaged", path, "participant level")
            assert tiny.participant() == 0
            assert ours(tiny.output / "sub-01") == snapshot(original.output / "sub-01"), (kind, name)
            assert (tiny.output / "sub-01.html").read_bytes() == whole[Path("sub-01.html")], (kind, name)


@pytest.fixture(scope="module")
def run_features(tmp_path_factory):
    root = tmp_path_factory.mktemp("run")
    one_run(root / "fmriprep")
    arguments = (root / "fmriprep", root / "out", "participant", "--voxel-size", COARSE, "--measures", "alff")
    assert alzlearn(*arguments) == 0
    return root / "out", arguments


@pytest.mark.parametrize("has_digests", [True, False])
def test_every_file_of_a_run_is_checked(run_features, has_digests):
    output, _ = run_features
    (record,) = read_records(output, "001")
    record.digests = record.digests if has_digests else {}
    paths = [output / file for file in record.files.values()]
    assert {path.suffix for path in paths} == {".gz", ".npy", ".tsv"}
    for path, other in zip(paths, paths[1:] + paths[:1], strict=True):
        content = path.read_bytes()
        for name in list(DAMAGES)[: 4 if has_digests else 3]:
            DAMAGES[name](path, other)
            assert record.damaged_files(output) == [path], name
            path.write_bytes(content)
    assert record.damaged_files(output) == []


def test_a_large_file_is_read_only_if_something_has_touched_it(run_features, monkeypatch):
    output, arguments = run_features
    (record,) = read_records(output, "001")
    carpet = output / record.files["carpet"]
    content = carpet.read_bytes()
    read = []
    digest_of = manifest.digest_of
    monkeypatch.setattr(manifest, "digest_of", lambda path: read.append(path) or digest_of(path))

    def is_read():
        read.clear()
        assert alzlearn(*arguments) == 0
        return carpet in read

    os.utime(output / record.path, (1e9, 1e9))  # as after a copy that keeps the times
    assert [is_read(), is_read()] == [True, False]
    times = carpet.stat()
    carpet.write_bytes(content[:-9] + bytes(9))
    os.utime(carpet, ns=(times.st_atime_ns, times.st_mtime_ns))
    (figure,) = output.glob("sub-001/figures/*_run.png")
    figure.write_bytes(b"")
    assert is_read()
    assert carpet.read_bytes() == content
    assert figure.read_bytes()


@pytest.mark.parametrize(
    "kind",
    [
        *("metrics.tsv", "null.tsv", "cohort.json", "analysis.json", "digests.json", "recipe.toml"),
        *(f"{MODEL}/model.json", f"{MODEL}/arrays.npz", "methods.md", "../../group_main.html"),
        *(f"figures/flow.{suffix}" for suffix in ("png", "svg", "tsv", "json")),
    ],
)
def test_an_analysis_is_made_again(original, tiny, kind):
    path = tiny.analysis / kind
    other = tiny.output / "group/other" / kind.replace("main", "other")
    if path.read_bytes() == other.read_bytes():
        other = tiny.output / "README"
    whole = results(original)
    for name, damage in DAMAGES.items():
        damage(path, other)
        if path.suffix not in (".md", ".html") and path.parent.name != "figures":
            with pytest.raises(InputError, match=r"Run the analysis again|does not exist"):
                bidsapp.Result.read(tiny.output, "main")
        assert tiny.group() == 0
        assert results(tiny) == whole, name


def test_a_lost_model_does_not_cost_the_permutations(tiny, capsys):
    shutil.rmtree(tiny.analysis / MODEL)
    assert tiny.group() == 0
    assert "Permuting" not in capsys.readouterr().err
    assert bidsapp.load_model(tiny.analysis / MODEL).card.groups == {"AD": 8, "CN": 8}


def test_a_rerun_with_nothing_to_do_computes_and_writes_no_result(tiny, monkeypatch):
    def run_everything():
        apply = ("--apply-model", tiny.analysis / MODEL)
        assert (tiny.participant(), tiny.group(), alzlearn(tiny.root, tiny.output, "group", *apply)) == (0, 0, 0)
        patterns = ("*.html", "group/**/*.tsv", "group/**/*.html", "sub-*/**/*.tsv")
        return {path: path.stat().st_mtime_ns for pattern in patterns for path in tiny.output.glob(pattern)}

    before = run_everything()
    monkeypatch.delattr(permutations.PermutationTest, "run")
    assert run_everything() == before


def test_damaged_checkpoints_are_computed_again(tiny, monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    assert tiny.group("--repeats", 3) == 0
    expected = results(tiny)
    shutil.rmtree(tiny.analysis)
    with monkeypatch.context() as patch:
        patch.setattr(permutations, "null_table", interrupt)
        assert tiny.group("--repeats", 3) == 130
    paths = sorted(tiny.output.glob("group/.main.permutations/*/*.npy"))
    for damage, path in zip(DAMAGES.values(), paths[:4], strict=True):
        damage(path, paths[4])
    assert tiny.group("--repeats", 3) == 0
    assert naming(capsys.readouterr().err, f"{len(paths) - 4} of {len(paths)}", "saved")
    assert results(tiny) == expected


@pytest.mark.parametrize("file", ["model.json", "arrays.npz"])
def test_a_model_takes_only_its_own_files(original, tmp_path, file):
    for name, damage in DAMAGES.items():
        model = shutil.copytree(original.analysis / MODEL, tmp_path / name)
        damage(model / file, original.output / "group/other" / MODEL / file)
        with pytest.raises(InputError, match=str(model)):
            bidsapp.load_model(model)


def test_the_description_is_refused_with_a_remedy_that_works(tiny, capsys):
    path = tiny.output / "dataset_description.json"
    for name in ("empty", "cut", "deleted"):
        DAMAGES[name](path, None)
        assert tiny.group() == 2
        assert "the participant level" in capsys.readouterr().err
        path.unlink(missing_ok=True)
        assert tiny.participant("--participant-label", "01") == 0
        assert json.loads(path.read_text())["GeneratedBy"][0]["Name"] == "alzlearn"


def test_the_released_format_is_refused_where_it_shows_damage(tmp_path):
    shutil.unpack_archive(STORED, tmp_path, filter="data")
    output = tmp_path / "output"
    path = next(output.glob("sub-*/*/anat/*_morph.tsv"))
    assert bidsapp.load_dataset(tmp_path / "study", output).n_people
    for name in ("cut", "empty", "deleted"):
        DAMAGES[name](path, None)
        with pytest.raises(InputError, match=f"Missing or damaged: {path}"):
            bidsapp.load_dataset(tmp_path / "study", output)

    shutil.copy(tmp_path / "models/elm/arrays.npz", tmp_path / "models/fusion")
    with pytest.raises(InputError, match="not the one that was saved"):
        bidsapp.load_model(tmp_path / "models/fusion")
