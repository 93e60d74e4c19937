"""A block is a named set of feature columns, with the geometry that says where each column lies."""

from dataclasses import dataclass
from typing import Self

import numpy as np


class _Shared:
    """Geometry never changes, so the clones of an estimator all hold the same object."""

    def __deepcopy__(self, memo: dict) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Voxels(_Shared):
    """One column per voxel of a 3-D mask, in C order. `fwhm` is the smoothing applied, in mm."""

    mask: np.ndarray
    affine: np.ndarray
    fwhm: float = 0.0

    @property
    def n_columns(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def voxel_size(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def volume(self, values: np.ndarray) -> np.ndarray:
        """The columns' values on the grid, with NaN outside the mask."""
        volume = np.full(self.mask.shape, np.nan, dtype=np.float32)
        volume[self.mask] = values
        return volume


@dataclass(frozen=True, eq=False)
class Edges(_Shared):
    """One column per pair of regions, in the order of `pairs`.

    A directed edge runs from the pair's first region to its second. `centres` (regions, 3) are in mm,
    where the atlas is known.
    """

    regions: tuple[str, ...]
    centres: np.ndarray | None = None
    directed: bool = False

    @property
    def n_columns(self) -> int:
        return len(self.pairs[0])

    @property
    def names(self) -> tuple[str, ...]:
        link = " > " if self.directed else " - "
        return tuple(self.regions[i] + link + self.regions[j] for i, j in zip(*self.pairs, strict=True))

    @property
    def pairs(self) -> tuple[np.ndarray, ...]:
        size = len(self.regions)
        return np.nonzero(~np.eye(size, dtype=bool) if self.directed else np.tri(size, k=-1))


@dataclass(frozen=True, eq=False)
class Variables(_Shared):
    """One column per named region or variable."""

    names: tuple[str, ...]

    @property
    def n_columns(self) -> int:
        return len(self.names)


_TITLES = {
    "reho": "ReHo", "alff": "ALFF", "falff": "fALFF", "dc": "Degree centrality", "seedfc": "Seed connectivity",
    "correlation": "Correlation", "tangent": "Tangent connectome", "corrtf": "CorrTF", "corrtf_welch": "Welch CorrTF",
    "thickness": "Cortical thickness", "area": "Cortical area", "volume": "Cortical volume",
    "folding": "Folding index", "curvature": "Mean curvature", "subcortical": "Subcortical volumes",
    "csf": "CSF", "apoe": "APOE e4", "mmse": "MMSE",
    "head_size": "head size", "mean_fd": "motion", "retained_volumes": "retained volumes",
}  # fmt: skip


def block_title(name: str) -> str:
    """What reports call a block."""
    return f"Seed {name.removeprefix('seedfc_')}" if name.startswith("seedfc_") else _TITLES.get(name, name)


Geometry = Voxels | Edges | Variables
COVARIATES = "covariates"  # the family of age, sex, site and the like


@dataclass(frozen=True)
class Block:
    """Where a block stands in the cohort's feature matrix.

    `family` is the name that users give; it differs from `name` only where one measure makes several maps.
    `geometry` describes the features that models see. For `tangent` these are derived from `columns`
    inside each fold; for every other block they are the columns themselves.
    """

    name: str
    family: str
    columns: range
    geometry: Geometry
