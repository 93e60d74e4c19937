"""Which voxels of a mask touch each other."""

import numpy as np
from scipy import ndimage

_SHARED_DIMENSIONS = {6: 1, 18: 2, 26: 3}


def structure(connectivity: int) -> np.ndarray:
    """The 3 x 3 x 3 footprint of a voxel and its 6, 18 or 26 neighbours."""
    if connectivity not in _SHARED_DIMENSIONS:
        raise ValueError(f"connectivity must be 6, 18 or 26, not {connectivity}")
    return ndimage.generate_binary_structure(3, _SHARED_DIMENSIONS[connectivity])


def neighbour_table(mask: np.ndarray, connectivity: int) -> np.ndarray:
    """(voxels, connectivity + 1): each voxel's neighbours and itself, by rank in the mask, or -1."""
    padded = np.pad(mask, 1)
    positions = np.flatnonzero(padded)
    ranks = np.full(padded.size, -1, dtype=np.int32)
    ranks[positions] = np.arange(len(positions))
    strides = (padded.shape[1] * padded.shape[2], padded.shape[2], 1)
    offsets = (np.argwhere(structure(connectivity)) - 1) @ strides
    return ranks[positions[:, None] + offsets]
