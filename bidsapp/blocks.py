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
    """One column per pair of regions, in the order of `numpy.tril_indices`.

    `centres` (regions, 3) are in mm, where the atlas is known.
    """

    regions: tuple[str, ...]
    centres: np.ndarray | None = None

    @property
    def n_columns(self) -> int:
        return len(self.regions) * (len(self.regions) - 1) // 2

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return np.tril_indices(len(self.regions), k=-1)


@dataclass(frozen=True, eq=False)
class Variables(_Shared):
    """One column per named region or variable."""

    names: tuple[str, ...]

    @property
    def n_columns(self) -> int:
        return len(self.names)


Geometry = Voxels | Edges | Variables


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
