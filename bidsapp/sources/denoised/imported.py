"""Importing runs that another tool has denoised. Only series that are plainly raw are cleaned here."""

from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bidsapp.blocks import BlockSpec, Voxels
from bidsapp.blocks.voxels import grey_matter
from bidsapp.errors import InputError
from bidsapp.measures.connectomes import usable_regions
from bidsapp.measures.denoising import Denoiser, looks_raw
from bidsapp.measures.spatial import linear_resampler, resample
from bidsapp.settings import DENOISING_PRESETS, ParticipantSettings
from bidsapp.sources.base import Scan
from bidsapp.sources.denoised.xcpd import ImportedRun, find_imported, is_importable, strategy_of
from bidsapp.sources.fmri import (
    MAX_CENSORED_SHARE,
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
from bidsapp.sources.nifti import load_volume
from bidsapp.sources.output import THUMBNAIL, ScanOutput, describe_gaps, describe_placement
from bidsapp.sources.valid_values import Excluded
from bidsapp.store.dataset import GENERATOR, generator_of
from bidsapp.store.records import Record

UNKNOWN_TOOL = "another tool"
_STATED_TIME = "stated_repetition_time"
# The tools that write only denoised series, and the word in a file's desc.
_SIGNS_OF_DENOISING = ("xcp", "giga", "denois")

WAS_RAW = "was_raw"  # its key in `Record.acquisition`
RAW_BAND = DENOISING_PRESETS["default"].band


class ImportedSeries(FunctionalSource):
    """This source takes runs as they are, unless they are plainly raw. A scan's `inputs` is an `ImportedRun`."""

    kind = "imported"
    title = "Imported series"
    dataset_name = "timeseries"
    contents = "region time series"
    folder_option = "--timeseries-dir"
    options: ClassVar[tuple[str, ...]] = ("--atlas", "--voxel-size", "--fwhm", "--repetition-time")
    folder_hint = (
        "It reads only XCP-D's and giga_connectome's names, such as "
        "sub-01/func/sub-01_task-rest_seg-AAL_stat-mean_timeseries.tsv. Give other files with --timeseries, as in "
        '--timeseries "signals/ROISignals_{participant}.txt" --repetition-time 2.'
    )

    def holds(self, folder: Path) -> bool:
        # Our own output follows the same naming scheme.
        return generator_of(folder) != GENERATOR and any(map(is_importable, some_functional_files(folder)))

    def find_scans(self, folder: Path, label: str, found: Any, settings: ParticipantSettings) -> list[Scan]:
        scans = []
        for run in find_imported(folder, label, settings):
            run_settings = {
                "denoised_by": generator_of(folder) or UNKNOWN_TOOL,
                "space": run.entities.get("space"),
                "atlas": run.atlas,
                "voxel_size": settings.voxel_size,
                "fwhm": settings.denoising.fwhm,
                **stated_settings(settings),
            }
            scans.append(Scan(run.entities | {"desc": "imported"}, run.sources, run_settings, run))
        return named_for_output(scans, label, settings)

    def check(self, scan: Scan, record: Record, settings: ParticipantSettings) -> None:
        checked_series(record, scan.inputs)

    def extract(self, scan: Scan, output: ScanOutput, settings: ParticipantSettings) -> None:
        """Write the region series and maps that the run has and its record asks for."""
        run: ImportedRun = scan.inputs
        record = output.record
        try:
            series = checked_series(record, run)
            tr = record.acquisition["repetition_time"]
            if series is not None and wants_connectomes(record.measures):
                write_regions(output, str(run.atlas), series, **({"RepetitionTime": tr} if tr else {}))
        except Excluded:
            _show_excluded_run(output, run, settings.voxel_size)
            raise

        wanted = {spec.name: spec for spec in map_specs() if spec.name in record.measures}
        for measure, path in run.maps.items():
            if measure in wanted:
                template = grey_matter(settings.voxel_size)
                values, affine = load_volume(path)
                # ReHo and ALFF are positive in the brain, and zero outside it.
                resampler, covered = linear_resampler(values > 0, affine, template.mask, template.affine)
                if covered.sum() < 2:
                    raise InputError(f"{path} has no values in the template's grey matter. Check its space.")
                record.quality["coverage"] = np.count_nonzero(covered) / template.n_columns
                if THUMBNAIL not in record.files:  # a run's maps all lie alike
                    describe_gaps(record, covered)
                    describe_placement(output, resample(values, affine, template.mask.shape, template.affine))
                voxels = Voxels(covered, template.affine, settings.denoising.fwhm)
                write_map(output, wanted[measure], resampler @ values.ravel(order="F"), voxels)

    def decisive_settings(self, record: Record, specs: list[BlockSpec]) -> dict[str, Any]:
        settings = super().decisive_settings(record, specs)
        settings.pop(_STATED_TIME, None)  # sites may differ in it, and it is checked as a confounder
        settings["strategy"] = strategy_of(Path(next(iter(record.sources))))
        if specs and all(spec.geometry.is_connectome for spec in specs):
            # Only imported maps are resampled and smoothed.
            return {name: value for name, value in settings.items() if name not in ("voxel_size", "fwhm")}
        return settings

    def denoising_sentences(self, settings: dict[str, Any], specs: list[BlockSpec]) -> list[str]:
        tool = settings["denoised_by"]
        sentences = [f"The fMRI data came from {tool}, whose files do not say how they had been cleaned."]
        if any(word in f"{tool} {settings.get('strategy')}".lower() for word in _SIGNS_OF_DENOISING):
            sentences = [f"The fMRI data had been denoised by {tool}."]
        if any(spec.geometry.is_map for spec in specs):
            sentences.append("That tool had also computed the maps, which were resampled linearly.")
        if any(spec.geometry.is_connectome for spec in specs):
            sentences.append(
                f"To be used, a run's series needed at most {MAX_CENSORED_SHARE:.0%} of its volumes censored and, "
                f"where its repetition time was known, {MIN_MINUTES} minutes of data."
            )
        return sentences


def stated_settings(settings: ParticipantSettings) -> dict[str, Any]:
    """Return the scan's setting for `--repetition-time`, so that another value has it processed again."""
    return {_STATED_TIME: settings.repetition_time} if settings.repetition_time else {}


def checked_series(record: Record, run: ImportedRun) -> pd.DataFrame | None:
    """Return a run's region series, if it has any, and enter its quality. Raises `Excluded` for a poor run."""
    tr = run.repetition_time()
    record.acquisition = {"repetition_time": tr}
    displacement = run.displacement()
    if displacement is not None:
        record.quality |= motion_summary(displacement)
    elif run.mean_displacement() is not None:
        record.quality["mean_fd"] = run.mean_displacement()
    if not run.series:
        return None
    series = _without_empty_volumes(record, run.read_series())
    retained = series.notna().any(axis=1).to_numpy()
    of_whole_run = np.pad(retained, (0, run.n_unplaced_volumes()))
    record.quality |= volume_counts(of_whole_run, tr)
    check_length(of_whole_run, tr)
    if usable_regions(series.to_numpy()[retained]).sum() < 2:
        raise Excluded("fewer than two regions have a signal")
    return _cleaned_if_raw(record, run, series, retained)


def _show_excluded_run(output: ScanOutput, run: ImportedRun, voxel_size: float) -> None:
    """Write the trace of a run's motion and the slices of one of its maps, as far as the tool gave them."""
    displacement = run.displacement()
    if displacement is not None:
        retained = run.read_series().notna().any(axis=1).to_numpy()
        if len(retained) == len(displacement):
            write_motion(output, displacement, retained)
    if run.maps:
        template = grey_matter(voxel_size)
        with suppress(InputError):  # a fault in the map changes nothing about the exclusion
            values, affine = load_volume(next(iter(run.maps.values())))
            describe_placement(output, resample(values, affine, template.mask.shape, template.affine))


def _cleaned_if_raw(record: Record, run: ImportedRun, series: pd.DataFrame, retained: np.ndarray) -> pd.DataFrame:
    """Detrend and filter raw series, whose drift would otherwise pass for connectivity."""
    tr = record.acquisition["repetition_time"]
    values = series.to_numpy(dtype=float)
    part = np.ix_(retained, usable_regions(values[retained]))
    if not looks_raw(values[part], retained):
        return series
    if tr is None:
        raise InputError(f"{run.series} looks raw, and filtering it needs its repetition time. Give --repetition-time.")
    cleaned = np.full_like(values, np.nan)
    cleaned[part] = Denoiser.design(np.empty((len(values), 0)), retained, tr, RAW_BAND).clean(values[part].T).T
    record.acquisition[WAS_RAW] = True
    record.warnings.append("The series look raw, so they were detrended and filtered. No confounds were removed.")
    return pd.DataFrame(cleaned, columns=series.columns)


def _without_empty_volumes(record: Record, series: pd.DataFrame) -> pd.DataFrame:
    """Count a few empty volumes as censored, since some tools fill censored volumes with zeros."""
    is_empty = (series.eq(0).any(axis=1) & series.fillna(0).eq(0).all(axis=1)).to_numpy()
    if is_empty.mean() > MAX_CENSORED_SHARE:
        raise Excluded(empty_volumes(is_empty))
    if is_empty.any():
        record.warnings.append(f"{empty_volumes(is_empty)}, and count as censored.")
        series.loc[is_empty] = np.nan
    return series
