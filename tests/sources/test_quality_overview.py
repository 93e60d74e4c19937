"""When the quality overview is made, and what only the cohort shows."""

import re

import numpy as np
import pandas as pd
import pytest

from bidsapp import overview
from bidsapp.store.person_folder import PersonFolder
from tests.facts import naming
from tests.folder.conftest import original, plain_figures, tiny  # noqa: F401
from tests.folder.test_upgrade import as_released
from tests.studies import alzlearn, read_tsv, write_tsv

# ruff: noqa: F811

FILES = ("quality.html", "quality.tsv", "quality.json", "quality_digests.json")
UNCOMPARED = "have not yet been compared"


def test_a_swap_and_a_poor_surface_are_found_and_atrophy_is_not(tmp_path):
    rng = np.random.default_rng(0)
    names = [*(f"region{letter}" for letter in "abcdefghijklmnopqrst"), "Hippocampus", "Lateral-Ventricle"]
    usual = rng.lognormal(8, 0.8, len(names)) * rng.lognormal(0, 0.1, (2, len(names)))
    sizes = usual * rng.lognormal(0, 0.04, (12, *usual.shape))
    sizes[0] = sizes[0, ::-1]
    sizes[1] *= 0.8 * np.array([*[1] * 20, 0.5, 4])
    columns = [f"{side}-{name}" for side in ("Left", "Right") for name in names]
    table = pd.DataFrame(sizes.reshape(12, -1), ["swapped", "atrophic", "holes", *"abcdefghi"], columns)
    table["SurfaceHoles"] = [25, 40, 150, *rng.integers(20, 40, 9)]
    write_tsv(tmp_path / "study/derivatives/freesurfer/aseg.tsv", table.rename_axis("Measure:volume").reset_index())
    assert alzlearn(tmp_path / "study", tmp_path / "out", "participant") == 0

    ranked = read_tsv(tmp_path / "out/quality.tsv")
    assert set(ranked["participant_id"][:2]) == {"sub-swapped", "sub-holes"}
    assert ranked["judgement"].tolist() == ["check", "check", *["pass"] * 10]
    assert naming((tmp_path / "out/sub-swapped.html").read_text(), "left", "right", "flipped")
    assert naming((tmp_path / "out/sub-holes.html").read_text(), "Euler number", "is -148")
    links = set(re.findall(r'href="([^"#]+)"', (tmp_path / "out/quality.html").read_text()))
    assert links == {"quality.tsv", *(path.name for path in (tmp_path / "out").glob("sub-*.html"))}


def test_a_job_for_one_person_leaves_the_cohort_to_the_group_level(original, tiny):
    for name in (*FILES, "sub-01.html"):
        (tiny.output / name).unlink()
    assert tiny.participant("--participant-label", "01") == 0
    assert not (tiny.output / "quality.html").exists()
    assert UNCOMPARED in (tiny.output / "sub-01.html").read_text()
    assert tiny.group() == 0
    for name in (*FILES, "sub-01.html"):
        assert (tiny.output / name).read_bytes() == (original.output / name).read_bytes()


def test_someone_whom_another_job_has_is_not_waited_for(tiny):
    tiny.stats("05").write_text(tiny.stats("05").read_text().replace("Left-Putamen ", "Left-Putamen 1"))
    assert tiny.participant("--participant-label", "05") == 0
    with PersonFolder(tiny.output, "05").lock():
        overview.refresh_overview(tiny.root, tiny.output)
    assert UNCOMPARED in (tiny.output / "sub-05.html").read_text()
    overview.refresh_overview(tiny.root, tiny.output)
    assert UNCOMPARED not in (tiny.output / "sub-05.html").read_text()


def test_with_nothing_changed_no_scan_is_read(tiny, monkeypatch):
    monkeypatch.delattr(overview, "compare_scans")
    assert tiny.participant() == 0


@pytest.mark.parametrize("name", FILES)
def test_damaged_files_are_made_again(tiny, name):
    path = tiny.output / name
    whole = path.read_bytes()
    for content in (b"", whole[: len(whole) // 2]):
        path.write_bytes(content)
        overview.refresh_overview(tiny.root, tiny.output)
        assert path.read_bytes() == whole


def test_decisions_in_the_table_outlast_reruns_and_other_peoples_withdrawal(tiny):
    path = tiny.output / "quality.tsv"
    table = read_tsv(path)
    write_tsv(path, table.assign(exclude=np.where(table["participant_id"] == "sub-07", "yes", "")))
    assert tiny.participant() == 0
    assert alzlearn(tiny.root, tiny.output, "participant", "--forget", "02") == 0
    assert "sub-02" not in path.read_text() + (tiny.output / "quality.html").read_text()
    assert "of 15 people" in (tiny.output / "quality.html").read_text()
    assert read_tsv(path).query("exclude == 'yes'")["participant_id"].tolist() == ["sub-07"]

    path.write_text(path.read_text(), encoding="utf-16")
    unreadable = path.read_bytes()
    assert tiny.participant() == 0
    assert (tiny.output / "yours_quality.tsv").read_bytes() == unreadable


def test_released_features_get_an_overview_and_their_euler_number(tiny):
    stats = tiny.stats("01")
    stats.write_text("# Measure SurfaceHoles, SurfaceHoles, Total number of holes, 19, unitless\n" + stats.read_text())
    assert tiny.participant() == 0
    as_released(tiny.output)
    record = tiny.output / "sub-01/anat/sub-01_record.json"
    record.write_text(record.read_text().replace('"euler_number": -17.0', ""))
    (tiny.output / ".bidsignore").unlink()
    overview.refresh_overview(tiny.root, tiny.output)
    assert "euler_number" not in read_tsv(tiny.output / "quality.tsv")
    assert "*quality.*" in (tiny.output / ".bidsignore").read_text()
    assert tiny.participant() == 0
    assert read_tsv(tiny.output / "quality.tsv").set_index("scan").at["sub-01", "euler_number"] == -17


def test_motion_that_only_the_participants_table_has_is_judged(tiny):
    path = tiny.root / "participants.tsv"
    write_tsv(path, read_tsv(path).assign(mean_fd=[0.1, 0.9, *[0.1] * 14]))
    assert tiny.participant() == 0
    worst = read_tsv(tiny.output / "quality.tsv").iloc[0]
    assert worst[["participant_id", "kind", "judgement", "mean_fd"]].tolist() == ["sub-02", "fMRI", "fail", 0.9]
