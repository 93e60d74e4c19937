"""The voxels by whose mean an image is divided."""

import hashlib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import numpy as np

from bidsapp.errors import InputError, choices_hint
from bidsapp.input_files import is_listed
from bidsapp.inputs.atlas import Atlas, mask_voxels


@dataclass(frozen=True, eq=False)
class Reference:
    """`name` is for records and reports, and `voxels` are positions on the grid, in C order."""

    name: str
    voxels: np.ndarray

    @property
    def checksum(self) -> str:
        """A digest of the voxels, which tells apart two masks of the same name."""
        return hashlib.sha256(self.voxels.astype("<i8").tobytes()).hexdigest()[:12]


@cache
def load_reference(scale: str, atlas: Atlas) -> Reference:
    """`scale` is "mean" for all grey matter, a mask file, or patterns for the atlas's regions, joined by commas."""
    if scale == "mean":
        return Reference(scale, np.flatnonzero(atlas.grid.mask))
    if is_listed(Path(scale)):
        reference = Reference(Path(scale).name, mask_voxels(Path(scale), atlas.grid))
    else:
        rows = [row for pattern in scale.split(",") for row in _matching_regions(pattern.strip(), atlas)]
        reference = Reference(scale, np.unique(atlas.membership[rows].indices))
    if not len(reference.voxels):
        raise InputError(f"--image-scale: {scale} has no voxel in the template's space. Give a region in MNI space.")
    return reference


def _matching_regions(pattern: str, atlas: Atlas) -> list[int]:
    rows = [row for row, name in enumerate(atlas.regions) if fnmatchcase(name.casefold(), pattern.casefold())]
    if not rows:
        raise InputError(
            f"--image-scale: '{pattern}' is neither none, mean, a mask file nor a region of the atlas {atlas.name}. "
            f"{choices_hint(pattern, atlas.regions)}"
        )
    return rows
