"""From one FreeSurfer reconstruction to a table of regional measures."""

import pandas as pd

from bidsapp.extraction.output import ScanOutput
from bidsapp.extraction.surfaces import extract_surfaces
from bidsapp.inputs.freesurfer import Reconstruction
from bidsapp.inputs.freesurfer_stats import HEAD_SIZE, UNITS
from bidsapp.settings import SURFACE


def extract_morphometry(output: ScanOutput, reconstruction: Reconstruction) -> None:
    record, morphometry = output.record, reconstruction.read()
    record.acquisition = {
        "parcellation": morphometry.parcellation,
        "freesurfer_version": morphometry.version,
        "freesurfer_stream": "longitudinal" if reconstruction.is_longitudinal else "cross-sectional",
    }
    rows = [
        (measure, region, value, UNITS[measure])
        for (measure, region), value in sorted(morphometry.values.items())
        if measure in (*record.measures, HEAD_SIZE)
    ]
    record.blocks = sorted({measure for measure, *_ in rows} - {HEAD_SIZE})
    output.table(
        "morph",
        f"seg-{morphometry.parcellation or 'aseg'}",
        "morph",
        pd.DataFrame(rows, columns=["measure", "region", "value", "unit"]),
        Description="Regional measures from FreeSurfer, under its current names for the regions.",
        Units="see the column unit",
    )
    if reconstruction.folder and SURFACE in record.measures:
        extract_surfaces(output, reconstruction.folder)
