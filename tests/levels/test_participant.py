"""The participant level on fMRIPrep's and XCP-D's files."""

import json
import re

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.registry import BLOCKS
from bidsapp.measures.denoising import bandpass
from bidsapp.report import participant_page
from bidsapp.settings import DENOISING_PRESETS
from bidsapp.sources import SOURCES, Source, source_of
from bidsapp.sources.atlas import load_atlas
from bidsapp.store.records import read_records
from tests.facts import naming
from tests.studies import COARSE, alzlearn, one_run, read_tsv, snapshot, write_tsv


@pytest.fixture
def image(tmp_path):
    return one_run(tmp_path / "fmriprep")


def process(image, name, *options, status=0):
    output = image.parents[4] / name
    assert alzlearn(image.parents[3], output, "participant", "--voxel-size", COARSE, *options) == status
    (record,) = read_records(output, "001")
    return record, {key: output / file for key, file in record.files.items()}


def values(files):
    maps = [nib.load(path).get_fdata().ravel() for key, path in sorted(files.items()) if "boldmap" in path.name]
    assert len(maps) == 10
    return np.concatenate([*maps, read_tsv(files["timeseries"]).to_numpy().ravel()])


def confounds_of(image):
    return next(image.parent.glob("*confounds*.tsv"))


def mask_of(image):
    return next(image.parent.glob("*mask*"))


def rewrite(path, change):
    loaded = nib.load(path)
    change(nib.Nifti1Image(loaded.get_fdata(dtype="f4"), loaded.affine)).to_filename(path)


def test_features_equal_a_plain_computation(image):
    _, files = process(image, "out", "--denoise", "nguyen2019", "--fwhm", 0)
    atlas, brain = load_atlas("AAL", COARSE), nib.load(mask_of(image)).get_fdata() > 0
    run, mask = nib.load(image).get_fdata()[..., 10:], brain & atlas.grid.mask
    confounds = read_tsv(confounds_of(image)).filter(regex="^trans|^rot|white|csf").to_numpy()[10:]

    def residual(series, regressors):
        design = np.column_stack([np.ones(130), regressors])
        return series - (design @ np.linalg.lstsq(design, series.T)[0]).T

    def cleaned(series):
        return residual(bandpass(series, 3, (0.01, 0.08)), bandpass(confounds.T, 3, (0.01, 0.08)).T)

    def written(key):
        volume = nib.load(files[key]).get_fdata()
        assert np.array_equal(np.isfinite(volume), mask)
        return volume[mask]

    precuneus = cleaned(run[(atlas.membership[[66]].toarray().reshape(brain.shape) > 0) & brain].mean(axis=0)[None])
    assert_allclose(read_tsv(files["timeseries"])["Precuneus_L"], precuneus[0], atol=1e-2)
    r = np.corrcoef(np.vstack([cleaned(run[mask]), precuneus]))
    assert_allclose(written("seedfc_PrecuneusL"), np.arctanh(r[-1, :-1]), atol=1e-3)
    assert_allclose(written("dc"), stats.zscore((r * (r > 0.25))[:-1, :-1].sum(axis=1), ddof=1), atol=0.02)
    amplitude = np.abs(
        np.fft.rfft(signal.detrend(residual(run[mask], np.column_stack([np.arange(130), confounds]))), 256)
    )
    assert_allclose(
        written("falff"), stats.zscore(amplitude[:, 8:62].sum(axis=1) / amplitude[:, 1:].sum(axis=1), ddof=1), atol=1e-3
    )


def test_whatever_a_censored_volume_holds_the_features_are_the_same(image):
    table = read_tsv(confounds_of(image))
    censored = [1, 2, 40, 99, 138, 139]
    table.loc[censored, "framewise_displacement"] = 0.9
    write_tsv(confounds_of(image), table)
    before = values(process(image, "before")[1])

    def spoil(loaded):
        loaded.dataobj[..., [0, *censored]] = [1e6, 0, -1e4, 1e5, np.nan, 7, np.inf]
        return loaded

    rewrite(image, spoil)
    table.loc[censored, "csf"] = 1e4
    write_tsv(confounds_of(image), table)
    np.testing.assert_array_equal(values(process(image, "after")[1]), before)


def test_orientation_compression_and_the_headers_tr_change_nothing(image):
    before = values(process(image, "before")[1])
    for path in (image, mask_of(image)):
        turned = nib.load(path).as_reoriented([[2, -1], [0, -1], [1, 1]])
        turned.header["pixdim"][4] = 3000
        turned.to_filename(path.with_suffix(""))
        path.unlink()
    assert_allclose(values(process(image, "after")[1]), before, atol=1e-4)


def test_outside_a_persons_mask_values_are_missing_and_regions_keep_their_column(image):
    def cut(loaded):
        loaded.dataobj[:, :, :5] = 0
        return loaded

    rewrite(mask_of(image), cut)
    record, files = process(image, "out")
    series = read_tsv(files["timeseries"])
    assert tuple(series.columns) == load_atlas("AAL", COARSE).regions
    assert series["Cerebelum_8_L"].isna().all()
    assert series["Precuneus_L"].notna().sum() == record.quality["retained_volumes"]
    assert np.isnan(nib.load(files["reho"]).get_fdata()[:, :, :5]).all()
    assert 0.7 < record.quality["coverage"] < 0.95


@pytest.mark.parametrize("preset", DENOISING_PRESETS)
def test_the_papers_shortest_acquisition_passes_every_preset(tmp_path, preset):
    record, _ = process(
        one_run(tmp_path / "fmriprep", n_volumes=90), "out", "--denoise", preset, "--measures", "tangent"
    )
    assert record.status == "done"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--fd-threshold", 0.1], r"\d+ of 139 volumes \(.*%\) are censored"),
        (["--drop-volumes", 85, "--fd-threshold", 0], r"55 volumes \(165 s\) remain"),
        (["--band", 0.01, 0.03], r"[\d.]+ degrees of freedom remain"),
    ],
)
def test_a_poor_run_is_excluded_with_its_numbers(image, options, reason):
    record, files = process(image, "out", *options, status=1)  # nothing else gave features
    assert record.status == "excluded"
    assert re.match(reason, record.reason)
    assert (record.blocks, set(files)) == ([], {"motion", "coverage", "slices", "thumbnail", "carpet"})


def test_a_run_that_moved_is_pictured_as_if_it_were_used_and_an_older_record_is_completed_once(image):
    used, used_files = process(image, "used", "--measures", "alff")
    options = ("--measures", "alff", "--fd-threshold", 0.1)
    record, files = process(image, "out", *options, status=1)
    output = image.parents[4] / "out"
    older = record.model_copy(update={"files": {"motion": record.files["motion"]}, "quality": {"volumes": 139}})
    older.write(output)
    assert process(image, "out", *options, status=1)[0] == record
    written = files["carpet"].stat().st_mtime_ns
    process(image, "out", *options, status=1)
    assert files["carpet"].stat().st_mtime_ns == written

    assert record.quality["coverage"] == used.quality["coverage"]
    (carpet,) = np.load(files["carpet"]).astype(float)
    assert_allclose(stats.zscore(carpet.T), stats.zscore(np.load(used_files["carpet"])[0].astype(float).T), atol=0.02)
    for page in ("sub-001.html", "quality.html"):
        assert (output / page).read_text().count("data:image/png") == 3


def test_a_damaged_image_does_not_hide_that_the_head_moved(image):
    image.write_bytes(image.read_bytes()[: image.stat().st_size // 2])
    record, files = process(image, "out", "--fd-threshold", 0.1, status=1)
    assert (record.status, list(files)) == ("excluded", ["motion"])
    assert naming(record.warnings, image.name, "damaged")
    assert not source_of(record.kind).lacks_pictures(record)


def claim_absurd_size(image):
    header = nib.load(image).header
    header["dim"][1:5] = 30000
    image.unlink()
    image.with_suffix("").write_bytes(header.binaryblock + bytes(100))


def flip_a_byte(image):
    content = bytearray(image.read_bytes())
    content[-6] ^= 1  # in the checksum, where only reading to the end finds it
    image.write_bytes(content)


def drop_content(image):
    image.unlink()
    image.symlink_to("../.git/annex/objects/missing")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda image: write_tsv(confounds_of(image), read_tsv(confounds_of(image))[:-3]),
            "137 rows, but its image has 140",
        ),
        (
            lambda image: write_tsv(
                confounds_of(image), read_tsv(confounds_of(image)).drop(columns=["csf", "white_matter"])
            ),
            "lacks the columns white_matter, csf",
        ),
        (lambda image: image.write_bytes(image.read_bytes()[:50000]), "damaged or cut short"),
        (
            lambda image: next(image.parent.glob("*bold.json")).write_text('{"RepetitionTime": 3000}'),
            "number of seconds",
        ),
        (lambda image: mask_of(image).unlink(), "brain_mask.nii.gz does not exist"),
        (flip_a_byte, "CRC"),
        (claim_absurd_size, "claims the shape"),
        (drop_content, "not downloaded"),
    ],
)
def test_a_bad_run_is_named_with_its_cause(image, capsys, damage, message):
    damage(image)
    record, _ = process(image, "out", status=1)
    assert message in record.reason
    assert message in capsys.readouterr().err
    assert message in (image.parents[4] / "out/sub-001.html").read_text()


def test_finished_work_is_skipped_until_its_inputs_or_settings_change(image):
    def changed(*options):
        return process(image, "out", *options)[1]["reho"].stat().st_mtime_ns

    inputs = snapshot(image.parents[3])
    first = changed("--measures", "reho")
    assert changed("--measures", "reho") == first
    assert snapshot(image.parents[3]) == inputs
    second = changed("--measures", "dc")
    assert second != first  # and ReHo is still there
    confounds_of(image).touch()
    assert changed("--measures", "dc") == second
    write_tsv(confounds_of(image), read_tsv(confounds_of(image)).assign(unused=0))
    third = changed("--measures", "dc")
    assert third != second
    fourth = changed("--measures", "dc", "--seed-regions", "Angular_L")
    assert fourth != third
    drop_content(image)
    assert changed("--measures", "dc", "--seed-regions", "Angular_L") == fourth


def test_names_and_sidecars(features):
    files = [path for path in (features / "sub-001").rglob("*.*") if path.suffix not in (".json", ".png")]
    assert len(files) == 17 + 9
    for path in files:
        assert re.fullmatch(r"sub-001_ses-M000(_[a-z]+-[A-Za-z0-9]+)+_[a-z]+(\.[a-z]+)+", path.name)
        sidecar = json.loads(path.with_name(path.name.split(".")[0] + ".json").read_text())
        assert {"Sources", "Settings", "Units", "FormatVersion", "Description"} <= sidecar.keys()
    start = "sub-001_ses-M000_task-rest_space-MNI152NLin2009cAsym"
    expected = [
        f"{start}_stat-reho_desc-default_boldmap.nii.gz",
        f"{start}_label-PrecuneusL_stat-seedfc_desc-default_boldmap.nii.gz",
    ]
    assert set(expected) < {path.name for path in files}
    assert (features / "sub-001.html").read_text().count("data:image/png") == 4


@pytest.mark.parametrize(
    ("series_name", "map_name", "is_cut"),
    [
        ("seg-Gordon_stat-mean_timeseries", "stat-reho_boldmap", True),
        ("atlas-Gordon_stat-mean_timeseries", "stat-reho_boldmap", False),
        ("atlas-Gordon_timeseries", "reho", False),
    ],
)
def test_xcpd_files_are_taken_as_they_are(tmp_path, series_name, map_name, is_cut):
    rng, folder = np.random.default_rng(0), tmp_path / "study/derivatives/xcp_d/sub-001/func"
    start = folder / "sub-001_task-rest_run-1_space-MNI152NLin6Asym"
    series = pd.DataFrame(rng.normal(size=(100, 4)).round(3), columns=list("abcd")).assign(c=np.nan)
    outliers = np.isin(np.arange(100), [3, 50])
    for name in (
        f"{start}_{series_name}.tsv",
        f"{start}_{series_name}.tsv".replace("_run-1", ""),
    ):  # and the runs joined
        write_tsv(folder / name, series[~outliers] if is_cut else series)
    write_tsv(folder / "sub-001_task-rest_run-1_outliers.tsv", {"framewise_displacement": outliers.astype(int)})
    write_tsv(folder / "sub-001_task-rest_run-1_motion.tsv", {"framewise_displacement": 0.1 + outliers})
    (folder / f"{start}_desc-denoised_bold.json").write_text('{"RepetitionTime": 2}')
    grid = load_atlas("AAL", COARSE).grid
    volume = rng.uniform(0.1, 1, grid.mask.shape)
    nib.Nifti1Image(volume, grid.affine).to_filename(f"{start}_{map_name}.nii.gz")
    nib.Nifti1Image(volume, grid.affine).to_filename(f"{start}_stat-alff_desc-smooth_boldmap.nii.gz")

    output = tmp_path / "study/derivatives/alzlearn"
    for _ in range(2):  # our own files have the same names, and must not be taken for inputs
        assert alzlearn(tmp_path / "study", output, "participant", "--voxel-size", COARSE, "--fwhm", 0) == 0
    (record,) = read_records(output, "001")
    assert (
        record.quality["retained_volumes"],
        record.quality["mean_fd"],
        record.acquisition["repetition_time"],
    ) == pytest.approx((98, 0.12, 2))
    series[outliers] = np.nan
    assert_allclose(read_tsv(output / record.files["timeseries"]), series)
    assert_allclose(
        nib.load(output / record.files["reho"]).get_fdata()[grid.mask],
        stats.zscore(volume[grid.mask], ddof=1),
        atol=1e-5,
    )
    assert "alff" not in record.files


def test_an_imported_run_that_moved_keeps_its_motion_and_its_slices(tmp_path):
    folder = tmp_path / "study/derivatives/xcp_d/sub-001/func"
    start = folder / "sub-001_task-rest_space-MNI152NLin6Asym"
    rng, moved = np.random.default_rng(0), np.arange(100) % 2
    write_tsv(folder / f"{start}_atlas-Gordon_timeseries.tsv", {name: rng.normal(size=100) for name in "abc"})
    write_tsv(folder / "sub-001_task-rest_outliers.tsv", {"framewise_displacement": moved})
    write_tsv(folder / "sub-001_task-rest_motion.tsv", {"framewise_displacement": 0.1 + moved})
    grid = load_atlas("AAL", COARSE).grid
    nib.Nifti1Image(grid.mask.astype("f4"), grid.affine).to_filename(f"{start}_reho.nii.gz")
    assert alzlearn(tmp_path / "study", tmp_path / "out", "participant", "--voxel-size", COARSE) == 1
    (record,) = read_records(tmp_path / "out", "001")
    assert (record.status, record.blocks, set(record.files)) == ("excluded", [], {"motion", "slices", "thumbnail"})
    assert read_tsv(tmp_path / "out" / record.files["motion"]).retained.tolist() == list(1 - moved)


class IronTool(Source):
    kind = "irontool"
    title = "IronTool"
    blocks = ("iron",)
    file_pattern = "*_iron.tsv"

    def extract(self, scan, output, settings):
        table = pd.read_csv(scan.files[0], sep="\t", index_col="region")
        output.regional_values({"iron": table["iron"].to_dict()})


def test_a_new_tool_needs_only_its_entries(volumes, monkeypatch):
    monkeypatch.setitem(BLOCKS, "iron", BlockSpec("iron", "Iron content", "regions", "ppm", "regional iron"))
    monkeypatch.setitem(SOURCES, "irontool", IronTool())
    table = {"region": ["putamen", "caudate"], "iron": [0.125, 0.5]}
    write_tsv(volumes.root / "derivatives/irontool/sub-01/anat/sub-01_iron.tsv", table)
    volumes.write()

    records = {record.kind: record for record in read_records(volumes.output, "01")}
    assert {kind: record.blocks for kind, record in records.items()} == {
        "irontool": ["iron"],
        "morphometry": ["subcortical"],
    }
    written = volumes.output / records["irontool"].files["morph"]
    assert read_tsv(written).to_numpy().tolist() == [["iron", "caudate", 0.5, "ppm"], ["iron", "putamen", 0.125, "ppm"]]
    page = (volumes.output / "sub-01.html").read_text()
    assert [text for text in ("Iron content (ppm)", "0.125", "Hippocampus") if text not in page] == []
    (sentence,) = source_of("irontool").methods_sentences({}, [BLOCKS["iron"]])
    assert naming([sentence], "IronTool", BLOCKS["iron"].phrase)

    written_at = written.stat().st_mtime_ns
    assert alzlearn(volumes.root, volumes.output, "participant", "--measures", "iron") == 0
    assert written.stat().st_mtime_ns == written_at


def test_a_new_map_needs_only_its_entry(image, monkeypatch):
    spec = BlockSpec(
        "sd", "Variability", "voxels", "z-score", "signal variability", compute=lambda run: run.cleaned.std(axis=1)
    )
    monkeypatch.setitem(BLOCKS, "sd", spec)
    rows = []
    draw_maps = participant_page.draw_maps

    def draw_and_note(path, maps, *arguments, **keywords):
        rows.append(list(maps))
        draw_maps(path, maps, *arguments, **keywords)

    monkeypatch.setattr(participant_page, "draw_maps", draw_and_note)
    _, by_default = process(image, "all")
    record, alone = process(image, "alone", "--measures", "sd")
    assert record.blocks == ["sd"]
    assert by_default["sd"].read_bytes() == alone["sd"].read_bytes()
    assert np.nanstd(nib.load(alone["sd"]).get_fdata()) > 0.1
    assert rows[-1] == ["Variability"]


def test_stored_series_serve_a_connectome_that_is_added_later(image, monkeypatch):
    with_series, _ = process(image, "series", "--measures", "tangent")
    without_series, _ = process(image, "map", "--measures", "alff")
    spec = BlockSpec(
        "cov", "Covariance", "edges", "unitless", "covariances", compute=lambda run: np.cov(run.retained.T)
    )
    monkeypatch.setitem(BLOCKS, "cov", spec)
    assert "cov" in source_of("bold").blocks_of(with_series)
    assert source_of("bold").blocks_of(without_series) == {"alff"}
    assert "cov" in process(image, "new", "--measures", "cov")[0].blocks


def test_the_methods_name_only_the_steps_behind_the_blocks_in_use(image):
    record, _ = process(image, "out", "--measures", "alff", "--fd-threshold", 0)
    source = source_of(record.kind)

    def steps_named(*names):
        specs = [BLOCKS[name] for name in names]
        text = " ".join(source.methods_sentences(source.decisive_settings(record, specs), specs))
        return {word for word in ("z-scored", "smoothed", "seed", "unfiltered", "atlas", "censored") if word in text}

    assert steps_named("tangent") == {"atlas"}
    assert steps_named("seedfc") == {"seed", "smoothed"}
    assert steps_named("alff") == {"z-scored", "smoothed", "unfiltered"}


def test_a_damaged_record_is_made_again(volumes):
    (volumes.output / "sub-01/anat/sub-01_record.json").write_text("{")
    (record,) = read_records(volumes.output, "01")
    assert (record.status, record.is_scan) == ("failed", False)
    assert alzlearn(volumes.root, volumes.output, "participant") == 0
    (record,) = read_records(volumes.output, "01")
    assert (record.status, record.blocks) == ("done", ["subcortical"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--measures", "thikness"], "Did you mean 'thickness'?"),
        (["--fmriprep-dir", ".", "--timeseries-dir", "."], "Give either --fmriprep-dir or --timeseries-dir"),
        ([], "Found no fMRIPrep output, FreeSurfer output or region time series"),
    ],
)
def test_a_mistake_stops_the_run_before_anything_is_written(tmp_path, capsys, options, message):
    assert alzlearn(tmp_path, tmp_path / "out", "participant", *options) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
