"""From a run that another tool has denoised to the same files as our own. Nothing is denoised again."""

from typing import Any

import numpy as np
import pandas as pd

from bidsapp.blocks import Voxels
from bidsapp.derivatives.records import Record
from bidsapp.errors import InputError
from bidsapp.extraction import quality
from bidsapp.extraction.output import ScanOutput
from bidsapp.extraction.products import write_map, write_regions
from bidsapp.inputs.images import load_volume
from bidsapp.inputs.imported import ImportedRun
from bidsapp.inputs.template import grey_matter
from bidsapp.measures.connectomes import usable_regions
from bidsapp.measures.spatial import linear_resampler
from bidsapp.settings import CONNECTOME_BLOCKS, ParticipantSettings


def imported_settings(run: ImportedRun, tool: str, settings: ParticipantSettings) -> dict[str, Any]:
    return {
        "denoised_by": tool or "another tool",
        "space": run.entities.get("space"),
        "atlas": run.atlas,
        "voxel_size": settings.voxel_size,
        "fwhm": settings.denoising.fwhm,
    }


def plan_imported(record: Record, run: ImportedRun) -> pd.DataFrame | None:
    """The region series, if the run has any. Raises `Excluded` for a poor run."""
    tr = run.repetition_time()
    record.acquisition = {"repetition_time": tr}
    if (displacement := run.displacement("motion")) is not None:
        record.quality |= quality.motion_summary(displacement)
    if not run.series:
        return None
    series = run.read_series()
    retained = series.notna().any(axis=1).to_numpy()
    record.quality |= quality.volume_counts(retained, tr)
    quality.check_length(retained, tr)
    if usable_regions(series.to_numpy()[retained]).sum() < 2:
        raise quality.Excluded("fewer than two regions have a signal")
    return series


def extract_imported(output: ScanOutput, run: ImportedRun, settings: ParticipantSettings) -> None:
    record = output.record
    series, tr = plan_imported(record, run), record.acquisition["repetition_time"]
    if series is not None and set(record.measures).intersection(CONNECTOME_BLOCKS):
        write_regions(output, str(run.atlas), series, **({"RepetitionTime": tr} if tr else {}))

    for measure, path in run.maps.items():
        if measure in record.measures:
            template = grey_matter(settings.voxel_size)
            values, affine = load_volume(path)
            # Both measures are positive in the brain, and zero outside it.
            resampler, covered = linear_resampler(values > 0, affine, template.mask, template.affine)
            if covered.sum() < 2:
                raise InputError(f"{path} has no values in the template's grey matter. Check its space.")
            record.quality["coverage"] = np.count_nonzero(covered) / template.n_columns
            voxels = Voxels(covered, template.affine, settings.denoising.fwhm)
            write_map(output, measure, resampler @ values.ravel(order="F"), voxels)
