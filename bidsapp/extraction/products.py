"""The maps and region tables that our own denoising and imported runs both end in."""

from typing import Any

import numpy as np
import pandas as pd

from bidsapp.blocks import Voxels
from bidsapp.extraction.output import ScanOutput
from bidsapp.measures.connectomes import correlation, usable_regions
from bidsapp.measures.spatial import smooth, zscore
from bidsapp.settings import CONNECTOME_BLOCKS

MAP_DESCRIPTIONS = {
    "reho": "Regional homogeneity: Kendall's W over 27 voxels",
    "alff": "Amplitude of low-frequency fluctuation",
    "falff": "Fractional amplitude of low-frequency fluctuation",
    "dc": "Degree centrality: sum of correlations above 0.25",
    "seedfc": "Correlation with the seed's mean series",
}


def write_map(output: ScanOutput, measure: str, values: np.ndarray, voxels: Voxels, seed: str = "") -> None:
    """Standardise (seed maps stay Fisher z), smooth by `voxels.fwhm` and write."""
    volume = voxels.volume(values if seed else zscore(values))
    if voxels.fwhm:
        volume = smooth(volume, voxels.fwhm / voxels.voxel_size[0])
    output.record.blocks = sorted({*output.record.blocks, measure})
    output.image(
        f"{measure}_{seed}" if seed else measure,
        f"label-{seed}_stat-{measure}" if seed else f"stat-{measure}",
        "boldmap",
        volume,
        voxels.affine,
        Description=f"{MAP_DESCRIPTIONS[measure]}. NaN marks voxels without a value.",
        Units="Fisher z" if seed else "z-score within the mask",
    )


def write_regions(output: ScanOutput, atlas: str, series: pd.DataFrame, **metadata: Any) -> None:
    """`series` is (volumes, regions), with NaN in censored volumes."""
    values = series.to_numpy(dtype=np.float32, copy=True)
    retained = np.isfinite(values).any(axis=1)
    usable = usable_regions(values[retained])
    values[:, ~usable] = np.nan
    output.record.blocks += CONNECTOME_BLOCKS
    output.record.quality["region_coverage"] = float(usable.mean())
    output.table(
        "timeseries",
        f"seg-{atlas}_stat-mean",
        "timeseries",
        pd.DataFrame(values, columns=series.columns),
        Description="Denoised mean series. Censored volumes and regions without data are n/a.",
        Units="as the source",
        **metadata,
    )
    matrix = pd.DataFrame(correlation(values[retained]).astype(np.float32), columns=series.columns)
    matrix.insert(0, "Node", series.columns, allow_duplicates=True)
    output.table(
        "relmat",
        f"seg-{atlas}_stat-pearsoncorrelation",
        "relmat",
        matrix,
        Description="Correlations between regions over all retained volumes.",
        Units="Pearson r",
    )
