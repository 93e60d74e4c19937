"""Volumes as rows of axial slices, with plain `imshow`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bidsapp.inputs.template import anatomy, grey_matter
from bidsapp.report.canvas import figure_file

HEIGHTS_MM = (-30, -18, -6, 6, 18, 30, 42, 54)


def slice_row(volume: np.ndarray, voxel_size: float) -> np.ndarray:
    """Side by side, anterior at the top and the person's left on the left."""
    bottom, margin = grey_matter(voxel_size).affine[2, 3], int(12 // voxel_size)
    levels = [round((height - bottom) / voxel_size) for height in HEIGHTS_MM]
    return np.hstack(
        [volume[margin : len(volume) - margin, margin : volume.shape[1] - margin, k].T[::-1] for k in levels]
    )


def draw_maps(
    path: Path,
    maps: Mapping[str, np.ndarray],
    voxel_size: float,
    label: str,
    *,
    limits: tuple[float, float] | None = None,
    colours: str = "RdBu_r",
) -> None:
    """One row per map, over the template. NaN is transparent; by default the colours are symmetric about zero."""
    rows = [slice_row(volume, voxel_size) for volume in maps.values()]
    if limits is None:
        sizes = np.abs(np.array(rows)[np.isfinite(rows)])
        reach = float(np.quantile(sizes, 0.998)) if sizes.any() else 1.0
        limits = (-reach, reach)
    (row_height, row_width), width = rows[0].shape, 11.0
    left, right, bottom = 1.75, 0.95, 0.25
    height = (width - left - right) * row_height / row_width * len(rows)
    with figure_file(path, width, height + bottom + 0.05, layout=None, dpi=110) as figure:
        tall = height + bottom + 0.05
        axes = figure.add_axes((left / width, bottom / tall, 1 - (left + right) / width, height / tall))
        background = np.tile(slice_row(anatomy(voxel_size), voxel_size), (len(rows), 1))
        axes.imshow(
            np.where(background > 0.05, background, np.nan),
            cmap="gray",
            vmin=-1.2,
            vmax=1.1,
            interpolation="nearest",
        )
        image = axes.imshow(np.vstack(rows), cmap=colours, vmin=limits[0], vmax=limits[1], interpolation="nearest")
        axes.set_yticks((np.arange(len(rows)) + 0.5) * row_height, list(maps))
        axes.set_xticks(
            (np.arange(len(HEIGHTS_MM)) + 0.5) * row_width / len(HEIGHTS_MM), [f"z = {z}" for z in HEIGHTS_MM]
        )
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        if label:
            bar = min(0.9 * height, 2.5) / tall
            place = (1 - (right - 0.1) / width, (bottom + height / 2) / tall - bar / 2, 0.012, bar)
            figure.colorbar(image, figure.add_axes(place), label=label)
