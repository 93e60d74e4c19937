"""NIfTI files, with their size checked before anything is allocated."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from isal.isal_zlib import IsalError
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from scipy import sparse

from bidsapp.errors import InputError
from bidsapp.input_files import require_file

MAX_VOXELS = 512**3
MAX_VOLUMES = 5000
_TIME_UNIT_BITS = 0b111000
_SECONDS_PER_UNIT = {16: 1e-3, 24: 1e-6}  # NIfTI's codes for milliseconds and microseconds
_DAMAGE: tuple = (OSError, EOFError, ValueError, zlib.error, IsalError, ImageFileError, HeaderDataError)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the errors of a damaged image into a message."""
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy or make it again.") from error


def open_image(path: Path, dimensions: int, remedy: str = "") -> nib.Nifti1Image:
    """The image with its data still on disk. `remedy` is for one with other dimensions."""
    with reading(require_file(path)):
        image = nib.load(path)
    shape = tuple(int(size) for size in image.shape)
    if len(shape) < dimensions or math.prod(shape[dimensions:]) != 1:
        raise InputError(f"{path} has the shape {shape}, where a {dimensions}-D image is needed. {remedy}".strip())
    if math.prod(shape[:3]) > MAX_VOXELS or math.prod(shape[3:]) > MAX_VOLUMES or min(shape) < 1:
        raise InputError(
            f"{path} claims the shape {shape}; the limits are {MAX_VOXELS:,} voxels and {MAX_VOLUMES} "
            "volumes. Check its header."
        )
    if not np.isfinite(image.affine).all() or np.linalg.det(image.affine) == 0:
        raise InputError(f"{path} has no usable voxel-to-world affine. Check its header.")
    return image


def header_repetition_time(image: nib.Nifti1Image) -> float:
    """What a run's header says, in seconds."""
    time_unit = int(image.header["xyzt_units"]) & _TIME_UNIT_BITS
    return float(image.header.get_zooms()[3]) * _SECONDS_PER_UNIT.get(time_unit, 1)


def load_volume(path: Path, remedy: str = "") -> tuple[np.ndarray, np.ndarray]:
    """A 3-D image's values, as float32, and its affine. `remedy` is for one with other dimensions."""
    image = open_image(path, 3, remedy)
    with reading(path):
        return image.get_fdata(dtype=np.float32).reshape(image.shape[:3]), image.affine


def load_resampled_run(path: Path, resampler: sparse.csr_array) -> np.ndarray:
    """(volumes, target voxels), read one volume at a time so that the source is never held whole."""
    data = open_image(path, 4).dataobj
    needed = np.unique(resampler.indices)
    compact = resampler[:, needed]
    run = np.empty((data.shape[3], resampler.shape[0]), dtype=np.float32)
    volume = np.empty(resampler.shape[1], dtype=data.dtype)
    # Decompression is much of a run's cost, and ISA-L does it about twice as fast as zlib.
    with reading(path), igzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
        stream.seek(data.offset)
        for resampled in run:
            if stream.readinto(volume.view(np.uint8).data) != volume.nbytes:
                raise EOFError("it ends before its last volume")
            resampled[:] = compact @ volume.take(needed).astype(np.float32, copy=False)
        stream.read(1)  # gzip verifies its checksum only at the end
    run *= data.slope
    run += data.inter
    return run
