"""From one fMRIPrep run to its maps, region series and quality measures."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.blocks import Voxels
from bidsapp.derivatives.files import replacing, write_sidecar
from bidsapp.derivatives.records import Record
from bidsapp.errors import InputError
from bidsapp.extraction import quality
from bidsapp.extraction.output import ScanOutput
from bidsapp.extraction.products import write_map, write_regions
from bidsapp.inputs.atlas import Atlas, load_atlas, load_seeds
from bidsapp.inputs.confounds import Confounds, read_confounds
from bidsapp.inputs.fmriprep import BoldRun
from bidsapp.inputs.images import load_resampled_run, load_volume, open_image
from bidsapp.inputs.sources import require_file
from bidsapp.measures.amplitude import low_frequency_amplitude
from bidsapp.measures.correlation import degree_centrality, seed_connectivity
from bidsapp.measures.denoising import Denoiser
from bidsapp.measures.regions import region_means
from bidsapp.measures.reho import regional_homogeneity
from bidsapp.measures.spatial import linear_resampler, narrowed
from bidsapp.settings import CONNECTOME_BLOCKS, DEFAULT_ATLAS, ParticipantSettings

CARPET_ROWS = 150


def regions_of(settings: ParticipantSettings) -> tuple[Atlas, Atlas]:
    """The atlas and the seeds."""
    atlas = load_atlas(settings.atlas or DEFAULT_ATLAS, settings.voxel_size)
    return atlas, load_seeds(settings.seed_regions, settings.voxel_size)


def bold_settings(run: BoldRun, settings: ParticipantSettings) -> dict[str, Any]:
    """All that decides the features' meaning."""
    atlas, seeds = regions_of(settings)
    return {
        "denoising": asdict(settings.denoising),
        "space": run.entities["space"],
        "voxel_size": settings.voxel_size,
        "atlas": atlas.name,
        "atlas_checksum": atlas.checksum,
        "seeds": list(seeds.regions),
        "seeds_checksum": seeds.checksum,
    }


def memory_mb(n_volumes: int, settings: ParticipantSettings) -> float:
    """About what a run needs at its peak: a few float32 copies of its voxels' series."""
    return 150 + 6 * 4 * regions_of(settings)[0].grid.n_columns * n_volumes / 1e6


def plan_bold(
    record: Record, run: BoldRun, settings: ParticipantSettings, output: ScanOutput | None = None
) -> tuple[Confounds, Denoiser]:
    """All that can be decided without the image's data. Raises `Excluded` for a poor run."""
    denoising = settings.denoising
    require_file(run.mask, "fMRIPrep writes one for each run; copy it too.")
    image, tr = open_image(run.image, 4), run.repetition_time()
    confounds = read_confounds(run.confounds, image.shape[3], denoising)
    record.acquisition = {
        "repetition_time": tr,
        "acquired_volumes": int(image.shape[3]),
        "source_voxel_size": " x ".join(f"{size:.3g}" for size in image.header.get_zooms()[:3]),
    }
    record.quality |= quality.volume_counts(confounds.retained, tr)
    record.quality |= quality.motion_summary(confounds.displacement)
    if output:
        _write_motion(output, confounds.displacement, confounds.retained)
    quality.check_length(confounds.retained, tr)
    denoiser = Denoiser.design(confounds.regressors, confounds.retained, tr, denoising.band)
    record.quality["degrees_of_freedom"] = denoiser.degrees_of_freedom
    quality.check_degrees_of_freedom(denoiser.degrees_of_freedom)
    return confounds, denoiser


def extract_bold(output: ScanOutput, run: BoldRun, settings: ParticipantSettings) -> None:
    confounds, denoiser = plan_bold(output.record, run, settings, output)
    atlas, seeds = regions_of(settings)
    denoising, measures, template = settings.denoising, set(output.record.measures), atlas.grid
    tr, retained = output.record.acquisition["repetition_time"], confounds.retained

    whole_run, scanned = _load(run, template.mask | atlas.mask | seeds.mask, template.affine)
    whole_run = whole_run[confounds.n_dropped :]
    kept = whole_run[retained]
    has_signal = np.isfinite(kept).all(axis=0) & (kept != kept[0]).any(axis=0)
    brain = narrowed(scanned, has_signal)
    voxels = Voxels(brain & template.mask, template.affine, denoising.fwhm)
    if voxels.n_columns < 2:
        raise InputError(f"{run.image} has no signal in the template's grey matter. Check it and its brain mask.")
    series = np.ascontiguousarray(kept.T[has_signal])
    in_grey = voxels.mask[brain]
    components = denoiser.compress(series[in_grey])
    cleaned = denoiser.expand(components)

    _write_coverage(output, voxels, template)
    _write_carpet(output, whole_run, np.flatnonzero(voxels.mask[scanned]), cleaned, retained)
    del whole_run, kept

    if measures & {"alff", "falff"}:
        amplitudes = low_frequency_amplitude(denoiser.regress(series[in_grey]), tr, denoising.band, retained)
        for measure, values in zip(("alff", "falff"), amplitudes, strict=True):
            if measure in measures:
                write_map(output, measure, values, voxels)
    if "reho" in measures:
        write_map(output, "reho", regional_homogeneity(cleaned, voxels.mask), voxels)
    if "dc" in measures:
        write_map(output, "dc", degree_centrality(components, centre=False), voxels)
    if "seedfc" in measures:
        seed_series = denoiser.clean(region_means(series, brain, seeds.membership))
        for seed, values in zip(seeds.regions, seed_connectivity(cleaned, seed_series), strict=True):
            write_map(output, "seedfc", values, voxels, seed)
    if measures.intersection(CONNECTOME_BLOCKS):
        fwhm_voxels = denoising.fwhm / settings.voxel_size if denoising.smooth_regions else 0
        means = denoiser.clean(region_means(series, brain, atlas.membership, fwhm_voxels))
        table = pd.DataFrame(means.T, index=np.flatnonzero(retained), columns=atlas.regions)
        centres = [None if np.isnan(centre[0]) else centre.round(1).tolist() for centre in atlas.centres]
        write_regions(output, atlas.name, table.reindex(range(len(retained))), RepetitionTime=tr, Centres=centres)


def _load(run: BoldRun, target: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(volumes, voxels) for those of the target's voxels that lie in the run's brain mask, and their mask."""
    image = open_image(run.image, 4)
    mask, mask_affine = load_volume(run.mask)
    if mask.shape != image.shape[:3] or not np.allclose(mask_affine, image.affine, atol=1e-2):
        raise InputError(f"{run.mask} is not on the grid of {run.image.name}. Use both as fMRIPrep wrote them.")
    resampler, scanned = linear_resampler(mask > 0.5, image.affine, target, affine)
    return load_resampled_run(run.image, resampler), scanned


def _write_coverage(output: ScanOutput, voxels: Voxels, template: Voxels) -> None:
    output.record.quality["coverage"] = voxels.n_columns / template.n_columns
    output.image(
        "coverage",
        "",
        "coverage",
        voxels.mask.astype(np.uint8) + template.mask,
        template.affine,
        Description="The template's grey matter: 2 where this run has signal, 1 where it has none.",
        Units="category",
    )


def _write_carpet(
    output: ScanOutput, whole_run: np.ndarray, grey: np.ndarray, cleaned: np.ndarray, retained: np.ndarray
) -> None:
    rows = np.linspace(0, len(grey) - 1, CARPET_ROWS).astype(int)
    carpets = np.full((2, CARPET_ROWS, len(retained)), np.nan, dtype=np.float32)
    carpets[0] = whole_run[:, grey[rows]].T
    carpets[1][:, retained] = cleaned[rows]
    kept = carpets[..., retained]
    scores = (carpets - kept.mean(axis=-1, keepdims=True)) / np.maximum(kept.std(axis=-1, keepdims=True), 1e-30)
    path = output.enter("carpet", "", "carpet.npy")
    description = "Evenly spaced grey-matter voxels: (before and after denoising, voxels, volumes)."
    write_sidecar(path, output.sidecar({"Description": description, "Units": "z-score per voxel"}))
    with replacing(path) as partial:
        np.save(partial, scores.clip(-100, 100).astype(np.float16))


def _write_motion(output: ScanOutput, displacement: np.ndarray, retained: np.ndarray) -> None:
    output.table(
        "motion",
        "",
        "motion",
        pd.DataFrame({"framewise_displacement": displacement, "retained": retained.astype(int)}),
        Description="One row per volume, after those dropped at the start.",
        Units={"framewise_displacement": "mm"},
    )
