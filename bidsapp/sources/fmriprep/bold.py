"""Denoising fMRIPrep's BOLD runs, and making their maps, region series and quality measures."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.blocks import BlockSpec, Voxels
from bidsapp.blocks.voxels import Atlas, grey_matter
from bidsapp.errors import InputError
from bidsapp.input_files import require_file
from bidsapp.measures.denoising import Denoiser
from bidsapp.measures.runs import VoxelSeries
from bidsapp.measures.spatial import linear_resampler, region_means, resample
from bidsapp.settings import DEFAULT_ATLAS, ParticipantSettings
from bidsapp.sources.atlas import load_atlas, load_seeds
from bidsapp.sources.base import Scan
from bidsapp.sources.fmri import (
    MAX_CENSORED_SHARE,
    MIN_DEGREES_OF_FREEDOM,
    MIN_MINUTES,
    FunctionalSource,
    check_length,
    empty_volumes,
    map_specs,
    motion_summary,
    named_for_output,
    some_functional_files,
    volume_counts,
    wants_connectomes,
    write_map,
    write_motion,
    write_regions,
)
from bidsapp.sources.fmriprep.confounds import Confounds, read_confounds
from bidsapp.sources.fmriprep.derivatives import BoldRun, find_runs, read_bids_filter
from bidsapp.sources.nifti import header_repetition_time, load_resampled_run, load_volume, open_image, reading
from bidsapp.sources.output import ScanOutput, describe_gaps, describe_placement
from bidsapp.sources.valid_values import Excluded
from bidsapp.store.dataset import generator_of
from bidsapp.store.records import REMOVED, Record
from bidsapp.wording import in_words

_CONFOUND_PHRASES = {
    "motion": "six motion parameters",
    "motion_derivatives": "the first derivatives of motion",
    "motion_derivatives2": "the second derivatives of motion",
    "friston24": "Friston's 24 motion regressors",
    "wm_csf": "the mean white-matter and CSF signals",
    "global": "the global signal",
    "acompcor": "anatomical CompCor components with their cosines",
}

CARPET_ROWS = 150
_LEAST_SIGNAL = 0.05  # of the brightest volume's


class FMRIPrep(FunctionalSource):
    """This source reads BOLD runs in an MNI space, with their masks and confounds. A scan's `inputs` is a `BoldRun`."""

    kind = "bold"
    title = "fMRIPrep"
    dataset_name = "fmriprep"
    folder_option = "--fmriprep-dir"
    options = (
        *("--bids-filter-file", "--atlas", "--seed-regions", "--voxel-size", "--fwhm"),
        *("--denoise", "--drop-volumes", "--confounds", "--band", "--fd-threshold"),
    )

    def further_folders(self, folders: list[Path], settings: ParticipantSettings) -> list[Path]:
        # fMRIPrep runs FreeSurfer too. It keeps that output in sourcedata, or before 21.0 beside its own.
        further = [folder / name for folder in folders for name in ("fmriprep", "sourcedata/freesurfer")]
        if self.holds(settings.bids_dir):
            further.append(settings.bids_dir.resolve().parent / "freesurfer")
        if self.folder_option in settings.tool_folders:
            further.append(settings.tool_folders[self.folder_option] / "sourcedata/freesurfer")
        return further

    def holds(self, folder: Path) -> bool:
        if "fmriprep" in generator_of(folder):
            return any(folder.glob("sub-*/"))
        return any("_desc-preproc_bold.nii" in path.name for path in some_functional_files(folder))

    def check_settings(self, settings: ParticipantSettings) -> None:
        _atlas_and_seeds(settings)
        read_bids_filter(settings.bids_filter_file)

    def find_scans(self, folder: Path, label: str, found: Any, settings: ParticipantSettings) -> list[Scan]:
        scans = [
            Scan(run.entities | {"desc": settings.denoising.name}, run.sources, _run_settings(run, settings), run)
            for run in find_runs(folder, label, settings)
        ]
        return named_for_output(scans, label, settings)

    def memory_mb(self, folder: Path, labels: list[str], settings: ParticipantSettings) -> float:
        # A confounds table has a line for each volume.
        tables = [path for label in labels for path in (folder / f"sub-{label}").glob("**/*_desc-confounds_*.tsv")]
        n_volumes = max((path.read_bytes().count(b"\n") for path in tables if path.is_file()), default=0)
        # At its peak, a run holds a few float32 copies of its voxels' series.
        return 150 + 6 * 4 * grey_matter(settings.voxel_size).n_columns * n_volumes / 1e6 if n_volumes else 0

    def check(self, scan: Scan, record: Record, settings: ParticipantSettings) -> None:
        _plan_bold(record, scan.inputs, settings)

    def extract(self, scan: Scan, output: ScanOutput, settings: ParticipantSettings) -> None:
        """Denoise a run, and write the maps and region series that its record asks for."""
        try:
            _extract_run(output, scan.inputs, settings)
        except Excluded:
            if "carpet" not in output.record.files:
                _show_excluded_run(output, scan.inputs, settings)
            raise

    def lacks_pictures(self, record: Record) -> bool:
        return record.status == "excluded" and record.reason != REMOVED and "coverage" not in record.quality

    def denoising_sentences(self, settings: dict[str, Any], specs: list[BlockSpec]) -> list[str]:
        n_dropped = settings["denoising_drop_volumes"]
        threshold = settings["denoising_fd_threshold"]
        dropped = "Any non-steady volumes"
        if n_dropped:
            first = "volume" if n_dropped == 1 else f"{n_dropped} volumes"
            dropped = f"The first {first}, and any further non-steady ones,"
        censoring = ""
        limits = [f"{MIN_MINUTES} minutes of data", f"{MIN_DEGREES_OF_FREEDOM} degrees of freedom left"]
        if threshold:
            censoring = f", and any with a framewise displacement over {threshold:g} mm were censored"
            limits.append(f"at most {MAX_CENSORED_SHARE:.0%} of its volumes censored")
        sentences = [
            f"BOLD runs from fMRIPrep (Esteban 2019) in {settings['space']} space were resampled linearly to a "
            f"{settings['voxel_size']:g} mm grid.",
            f"{dropped} were dropped{censoring}.",
            _cleaning_sentence(settings, specs),
            f"To be used, a run needed {in_words(limits)}.",
        ]
        if (
            settings["denoising_smooth_regions"]
            and settings["fwhm"]
            and any(spec.geometry.is_connectome for spec in specs)
        ):
            sentences.append(f"Volumes were smoothed by {settings['fwhm']:g} mm FWHM before regions were averaged.")
        return sentences


@dataclass(frozen=True)
class _Signal:
    """This says where a run has signal, as a mask of the `brain` and as its `voxels` of grey matter.

    The carpet plot shows the voxels at `carpet_rows`, whose series are in `raw_carpet` (rows, all volumes).
    """

    brain: np.ndarray
    voxels: Voxels
    carpet_rows: np.ndarray
    raw_carpet: np.ndarray

    @classmethod
    def of(cls, path: Path, run: np.ndarray, scanned: np.ndarray, used: np.ndarray, grid: Voxels) -> "_Signal":
        """Find the signal in the `used` volumes of `run` (volumes, voxels), whose voxels are those of `scanned`."""
        lowest = run.min(axis=0, where=used[:, None], initial=np.inf)
        highest = run.max(axis=0, where=used[:, None], initial=-np.inf)
        brain = scanned.copy()
        brain[scanned] = np.isfinite(lowest) & np.isfinite(highest) & (lowest < highest)
        voxels = Voxels(brain & grid.mask, grid.affine)
        if voxels.n_columns < 2:
            raise InputError(f"{path} has no signal in the template's grey matter. Check it and its brain mask.")
        rows = np.linspace(0, voxels.n_columns - 1, CARPET_ROWS).astype(int)
        return cls(brain, voxels, rows, run[:, np.flatnonzero(voxels.mask[scanned])[rows]].T)


def _extract_run(output: ScanOutput, run: BoldRun, settings: ParticipantSettings) -> None:
    record = output.record
    confounds, denoiser = _plan_bold(record, run, settings, output)
    atlas, seeds = _atlas_and_seeds(settings)
    denoising = settings.denoising
    template = atlas.grid
    tr = record.acquisition["repetition_time"]
    retained = confounds.retained

    whole_run, scanned = _load(run, template.mask | atlas.mask | seeds.mask, template.affine)
    if scanned.any():
        _check_no_empty_volumes(whole_run, np.pad(retained, (confounds.n_dropped, 0)))
    whole_run = whole_run[confounds.n_dropped :]
    signal = _Signal.of(run.image, whole_run, scanned, retained, template)
    brain = signal.brain
    voxels = Voxels(signal.voxels.mask, template.affine, denoising.fwhm)
    kept = whole_run[retained]
    # Each copy of the run is freed as soon as it has served, which keeps the peak of memory low.
    del whole_run
    series = np.ascontiguousarray(kept.T[brain[scanned]])
    del kept

    region_series = None
    if wants_connectomes(record.measures):
        fwhm_voxels = denoising.fwhm / settings.voxel_size if denoising.smooth_regions else 0
        region_series = denoiser.clean(region_means(series, brain, atlas.membership, fwhm_voxels))
    voxel_series = VoxelSeries(
        raw=series[voxels.mask[brain]],
        raw_seeds=region_means(series, brain, seeds.membership),
        mask=voxels.mask,
        denoiser=denoiser,
        retained=retained,
        tr=tr,
        band=denoising.band,
    )
    del series

    _write_coverage(output, signal, template)
    describe_placement(output, _one_volume(run, confounds.n_dropped + int(retained.argmax()), template))
    _write_carpet(output, signal.raw_carpet, retained, voxel_series.cleaned[signal.carpet_rows])
    # The regions can still exclude the run, so they come before any map.
    if region_series is not None:
        table = pd.DataFrame(region_series.T, index=np.flatnonzero(retained), columns=atlas.regions)
        centres = [None if np.isnan(centre[0]) else centre.round(1).tolist() for centre in atlas.centres]
        write_regions(output, atlas.name, table.reindex(range(len(retained))), RepetitionTime=tr, Centres=centres)
    for spec in sorted(map_specs(), key=lambda spec: not spec.is_unfiltered):
        if spec.name in record.measures:
            _write_maps(output, spec, voxel_series, voxels, seeds.regions)


def _show_excluded_run(output: ScanOutput, run: BoldRun, settings: ParticipantSettings) -> None:
    """Write the pictures of a run that is not denoised. A fault in its image changes nothing about the exclusion."""
    output.record.quality["coverage"] = None  # so that an image that cannot be read is not tried at every run
    template = grey_matter(settings.voxel_size)
    try:
        confounds = read_confounds(run.confounds, open_image(run.image, 4).shape[3], settings.denoising)
        whole_run, scanned = _load(run, template.mask, template.affine)
        whole_run = whole_run[confounds.n_dropped :]
        has_data = ~_is_empty(whole_run, np.ones(len(whole_run), dtype=bool))
        # The retained volumes set the scale, as for a run that is used, unless there are too few of them.
        used = has_data & confounds.retained
        used = used if used.sum() > MIN_DEGREES_OF_FREEDOM else has_data
        signal = _Signal.of(run.image, whole_run, scanned, used, template)
        _write_coverage(output, signal, template)
        describe_placement(output, _one_volume(run, confounds.n_dropped + int(used.argmax()), template))
        _write_carpet(output, signal.raw_carpet, used)
    except InputError as error:
        output.record.warnings.append(f"The run has no pictures: {error}")


def _cleaning_sentence(settings: dict[str, Any], specs: list[BlockSpec]) -> str:
    low, high = settings["denoising_band"]
    band = f"{low:g} to {high:g} Hz"
    confounds = in_words(_CONFOUND_PHRASES[name] for name in settings["denoising_confounds"])
    regression = f", and regressed on {confounds}" if confounds else ""
    unfiltered = [spec.title for spec in specs if spec.is_unfiltered]
    if len(unfiltered) == len(specs):
        return f"Series were detrended{regression}. They stayed unfiltered, and amplitudes were measured at {band}."
    filtering = f"band-passed at {band}" if low else f"low-passed at {high:g} Hz"
    likewise = ", filtered likewise" if confounds else ""
    exception = f"; {in_words(unfiltered)} used the unfiltered series" if unfiltered else ""
    return f"Series were detrended and {filtering}{regression}{likewise}{exception}."


def _run_settings(run: BoldRun, settings: ParticipantSettings) -> dict[str, Any]:
    atlas, seeds = _atlas_and_seeds(settings)
    return {
        "denoising": asdict(settings.denoising),
        "space": run.entities["space"],
        "voxel_size": settings.voxel_size,
        "atlas": atlas.name,
        "atlas_checksum": atlas.checksum,
        "seeds": list(seeds.regions),
        "seeds_checksum": seeds.checksum,
    }


def _atlas_and_seeds(settings: ParticipantSettings) -> tuple[Atlas, Atlas]:
    """Return the chosen atlas and seeds, on the common grid."""
    atlas = load_atlas(settings.atlas or DEFAULT_ATLAS, settings.voxel_size)
    return atlas, load_seeds(settings.seed_regions, settings.voxel_size)


def _plan_bold(
    record: Record, run: BoldRun, settings: ParticipantSettings, output: ScanOutput | None = None
) -> tuple[Confounds, Denoiser]:
    """Check a run and design its denoising, without reading the image's data. Raises `Excluded` for a poor run."""
    denoising = settings.denoising
    require_file(run.mask, "fMRIPrep writes one for each run; copy it too.")
    image = open_image(run.image, 4)
    tr = run.repetition_time()
    header_tr = header_repetition_time(image)
    if not math.isclose(header_tr, tr, rel_tol=0.01):
        record.warnings.append(
            f"The repetition time is {header_tr:g} s in the image's header and {tr:g} s in its sidecar. "
            "The sidecar's was taken; check it against the protocol."
        )
    confounds = read_confounds(run.confounds, image.shape[3], denoising)
    record.acquisition = {
        "repetition_time": tr,
        "acquired_volumes": int(image.shape[3]),
        "source_voxel_size": " x ".join(f"{size:.3g}" for size in image.header.get_zooms()[:3]),
    }
    record.quality |= volume_counts(confounds.retained, tr)
    record.quality |= motion_summary(confounds.displacement)
    if output:
        write_motion(output, confounds.displacement, confounds.retained)
    check_length(confounds.retained, tr)
    denoiser = Denoiser.design(confounds.regressors, confounds.retained, tr, denoising.band)
    record.quality["degrees_of_freedom"] = denoiser.degrees_of_freedom
    _check_degrees_of_freedom(denoiser, confounds.retained)
    return confounds, denoiser


def _write_maps(output: ScanOutput, spec: BlockSpec, run: VoxelSeries, voxels: Voxels, seeds: tuple[str, ...]) -> None:
    assert spec.compute
    values = spec.compute(run)
    if spec.per_seed:
        for seed, seed_values in zip(seeds, values, strict=True):
            write_map(output, spec, seed_values, voxels, seed)
    else:
        write_map(output, spec, values, voxels)


def _load(run: BoldRun, target: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Read the target's voxels that lie in the run's brain mask, as (volumes, voxels), and return their mask too."""
    image = open_image(run.image, 4)
    mask, mask_affine = load_volume(run.mask)
    if mask.shape != image.shape[:3] or not np.allclose(mask_affine, image.affine, atol=1e-2):
        raise InputError(f"{run.mask} is not on the grid of {run.image.name}. Use both as fMRIPrep wrote them.")
    resampler, scanned = linear_resampler(mask > 0.5, image.affine, target, affine)
    return load_resampled_run(run.image, resampler), scanned


def _one_volume(run: BoldRun, index: int, template: Voxels) -> np.ndarray:
    """Read one volume onto the common grid. The brain mask is not applied, since it may be as wrong as the run."""
    image = open_image(run.image, 4)
    with reading(run.image):
        volume = np.asarray(image.dataobj[:, :, :, index], dtype=np.float32).reshape(image.shape[:3])
    return resample(volume, image.affine, template.mask.shape, template.affine)


def _write_coverage(output: ScanOutput, signal: _Signal, template: Voxels) -> None:
    voxels = signal.voxels
    output.record.quality["coverage"] = voxels.n_columns / template.n_columns
    describe_gaps(output.record, signal.brain)
    output.image(
        "coverage",
        "",
        "coverage",
        voxels.mask.astype(np.uint8) + template.mask,
        template.affine,
        Description="The template's grey matter: 2 where this run has signal, 1 where it has none.",
        Units="category",
    )


def _write_carpet(output: ScanOutput, raw: np.ndarray, retained: np.ndarray, cleaned: np.ndarray | None = None) -> None:
    """Write the carpet plot's data, from `raw` (rows, all volumes) and any `cleaned` (rows, retained volumes)."""
    carpets = np.full((1 if cleaned is None else 2, CARPET_ROWS, len(retained)), np.nan, dtype=np.float32)
    carpets[0] = raw
    if cleaned is not None:
        carpets[1][:, retained] = cleaned
    kept = carpets[..., retained]
    scores = (carpets - kept.mean(axis=-1, keepdims=True)) / np.maximum(kept.std(axis=-1, keepdims=True), 1e-30)
    stages = "before denoising" if cleaned is None else "before and after denoising"
    description = f"Evenly spaced grey-matter voxels: ({stages}, voxels, volumes)."
    output.array(
        "carpet", scores.clip(-100, 100).astype(np.float16), Description=description, Units="z-score per voxel"
    )


def _check_degrees_of_freedom(denoiser: Denoiser, retained: np.ndarray) -> None:
    """Raise `Excluded` if denoising leaves too few degrees of freedom."""
    degrees = denoiser.degrees_of_freedom
    if degrees < MIN_DEGREES_OF_FREEDOM:
        raise Excluded(
            f"{degrees:.1f} degrees of freedom remain after denoising; {MIN_DEGREES_OF_FREEDOM} are needed. "
            f"In the {retained.sum()} of {len(retained)} volumes that are retained, the band leaves "
            f"{degrees + denoiser.n_regressors:.1f}, and {denoiser.n_regressors} regressors take one each. "
            "For the whole study, choose fewer --confounds, a higher --fd-threshold or a wider --band"
        )


def _check_no_empty_volumes(run: np.ndarray, is_used: np.ndarray) -> None:
    """Raise `Excluded` if a volume of `run` (volumes, voxels) that `is_used` has no signal.

    The step from signal to none is common to all voxels, and would make every correlation nearly 1.
    """
    is_empty = _is_empty(run, is_used)
    if is_empty[is_used].any():
        raise Excluded(f"{empty_volumes(is_empty)}. Check the raw run, and preprocess it again")


def _is_empty(run: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Mark the volumes of `run` (volumes, voxels) that have next to no signal, beside the brightest that `is_used`."""
    signal = np.array([np.abs(volume[np.isfinite(volume)]).sum(dtype=float) for volume in run])
    return signal <= _LEAST_SIGNAL * signal[is_used].max(initial=0)
