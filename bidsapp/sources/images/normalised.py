"""Checking one spatially normalised image, and making its map on the common grid and its regional means."""

import hashlib
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from bidsapp.blocks import LARGEST_VALUE, BlockSpec, Voxels
from bidsapp.blocks.registry import QUANTITIES, Quantity
from bidsapp.blocks.template import template_brain
from bidsapp.blocks.voxels import Atlas, grey_matter
from bidsapp.errors import InputError, choices_hint
from bidsapp.input_files import is_listed, require_file
from bidsapp.measures.placement import signal_and_overlap
from bidsapp.measures.spatial import MIN_COVERAGE, blur, region_means, resample, smooth
from bidsapp.sources.atlas import mask_voxels
from bidsapp.sources.nifti import open_image, reading
from bidsapp.sources.output import ScanOutput, describe_gaps, describe_placement
from bidsapp.sources.valid_values import Excluded
from bidsapp.store.records import Record

# The spaces in which each person has their own coordinates, in lower case.
_NATIVE_SPACES = ("t1w", "t2w", "anat", "orig", "native", "fsnative", "individual", "scanner", "acpc", "petref")

LEVEL = "level"  # its key in `Record.quality`
_LEAST_OVERLAP = 0.5
_DOUBTFUL_OVERLAP = 0.75
_MOST_FILLED = 0.7  # an image with signal in more of the grid has no outline, as a map of Jacobians has none
_NORMALISE = "Normalise it to an MNI template, or check how that went"


@dataclass(frozen=True)
class ImageFile:
    """This describes one image of one person.

    Parameters
    ----------
    path : Path
        The file with its voxels.
    block : str
        The name of the block that it gives.
    session : str or None
        The session's label, without "ses-".
    space : str
        The space that its name states; by default one of the MNI's.
    variant : dict of str
        What else must agree between people, such as a PET image's reference region.
    quantity : str or None
        What it shows, as a key of `blocks.registry.QUANTITIES`, where that differs from its source's other images.
    """

    path: Path
    block: str
    session: str | None
    space: str = "MNI"
    variant: dict[str, str] = field(default_factory=dict)
    quantity: str | None = None

    @property
    def files(self) -> list[Path]:
        """Return the image's files, with the header of a pair and the .mat in which SPM may keep its orientation."""
        if ".img" not in self.path.suffixes[-2:]:
            return [self.path]
        start, _, compression = self.path.name.rpartition(".img")
        orientation = self.path.with_name(f"{start}.mat")
        return [self.path, self.path.with_name(f"{start}.hdr{compression}"), *filter(is_listed, [orientation])]


def is_mni(space: str) -> bool:
    """Return whether a BIDS label names a template in MNI space. Ixi549Space is SPM's."""
    return space.casefold().startswith(("mni", "ixi549", "icbm"))


@dataclass(frozen=True, eq=False)
class Reference:
    """An image is divided by its mean in a reference region. `voxels` are positions on the grid, in C order."""

    name: str
    voxels: np.ndarray

    @property
    def checksum(self) -> str:
        """Return a digest of the voxels, which tells apart two masks of the same name."""
        return hashlib.sha256(self.voxels.astype("<i8").tobytes()).hexdigest()[:12]


@cache
def load_reference(scale: str, atlas: Atlas) -> Reference:
    """Load "mean" for all grey matter, a mask file, or patterns for the atlas's regions that are joined by commas."""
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


def checked_image(file: ImageFile, record: Record) -> nib.Nifti1Image:
    """Open an image, leaving its data on disk, and raise for any fault in its name or its header."""
    if file.space.casefold() in _NATIVE_SPACES:
        raise Excluded(f"{file.path} is in the space {file.space}. {_NORMALISE}")
    for path in file.files:
        require_file(path, "An .img file needs its .hdr file, and the reverse.")
    image = open_image(file.path, 3, "Average its frames or fit a model to them, and give that map with --images.")
    if isinstance(image, nib.Nifti1Pair):
        is_oriented = image.header["sform_code"] or image.header["qform_code"]
    else:
        is_oriented = isinstance(image, nib.MGHImage) or any(path.suffix == ".mat" for path in file.files)
    if not is_oriented:
        record.warnings.append("The header does not say which side is left. The first voxel was taken for the right.")
    return image


def extract_image(
    output: ScanOutput, file: ImageFile, specs: list[BlockSpec], atlas: Atlas, reference: Reference | None
) -> None:
    """Write the blocks of one image. `specs` are those of its voxels and of its regions."""
    record = output.record
    grid = atlas.grid
    voxel_size = record.settings["voxel_size"]
    quantity = QUANTITIES[record.settings["image_of"]]
    image = checked_image(file, record)
    with reading(file.path):
        values = image.get_fdata(dtype=np.float32, caching="unchanged").reshape(image.shape[:3])
    if quantity.zero_is_unknown:
        values = np.where(values == 0, np.nan, values)
    volume = resample(values, image.affine, grid.mask.shape, grid.affine)
    if not (np.abs(volume) > 0).any():
        if (np.abs(values) > 0).any():
            raise Excluded(f"{file.path} lies wholly outside the template. {_NORMALISE}")
        raise Excluded(f"{file.path} is empty: every voxel is 0 or NaN. Make it again")

    # Before the image is judged, so that the page shows why one was left out.
    describe_placement(output, volume)
    _check_alignment(record, file, volume, voxel_size)
    if not is_mni(file.space):
        _check_own_template(record, file)
    _check_level(record, file, volume[grid.mask], quantity)
    if reference:
        volume /= _reference_mean(volume, reference, file)

    voxels, regions = specs
    _write_means(output, regions, volume, atlas)
    volume = _smoothed_grey_matter(volume, grid, record.settings["fwhm"] / voxel_size)
    description = f"{voxels.title}, in the template's grey matter. NaN marks voxels without a value."
    output.image(voxels.name, "", "map", volume, grid.affine, Description=description, Units=voxels.units)
    record.blocks = [voxels.name, regions.name]


def _check_alignment(record: Record, file: ImageFile, volume: np.ndarray, voxel_size: float) -> None:
    has_signal, overlap = signal_and_overlap(volume, template_brain(voxel_size))
    coverage = float(has_signal[grey_matter(voxel_size).mask].mean())
    record.quality |= {"coverage": coverage, "template_overlap": overlap}
    describe_gaps(record, has_signal)
    if coverage < MIN_COVERAGE:
        raise Excluded(
            f"{file.path} has signal in {coverage:.0%} of the template's grey matter, where {MIN_COVERAGE:.0%} is "
            f"needed, so it is cut short or not in MNI space. {_NORMALISE}"
        )
    if has_signal.mean() > _MOST_FILLED:
        return
    if overlap < _LEAST_OVERLAP:
        raise Excluded(
            f"{file.path} overlaps the template's brain by {overlap:.2f}, where {_LEAST_OVERLAP} is needed, so it is "
            f"not in MNI space. {_NORMALISE}"
        )
    if overlap < _DOUBTFUL_OVERLAP:
        record.quality["doubtful_overlap"] = overlap
        record.warnings.append(
            f"The overlap with the template is under {_DOUBTFUL_OVERLAP}. Look at the picture on the person's page."
        )


def _check_own_template(record: Record, file: ImageFile) -> None:
    """Require that the image's position was measured, since nothing else says that it lies near MNI space."""
    if "shift" not in record.quality:
        raise Excluded(
            f"{file.path} is in the space {file.space}, and shows too little anatomy to tell whether that lies close "
            f"to MNI space. {_NORMALISE}"
        )
    record.warnings.append(f"The space {file.space} is taken for MNI space, so the atlas's regions fit only roughly.")


def _check_level(record: Record, file: ImageFile, values: np.ndarray, quantity: Quantity) -> None:
    known = values[np.isfinite(values)]
    if np.abs(known).max() > LARGEST_VALUE:
        raise Excluded(f"{file.path} has values over {LARGEST_VALUE:g}, which cannot be right. Make it again")
    # A map of either sign has a mean near 0 on any scale.
    level = float(np.abs(known).mean())
    record.quality[LEVEL] = level
    if quantity.levels and not quantity.levels[0] <= level <= quantity.levels[1]:
        raise Excluded(
            f"{file.path} has a mean of {level:.3g} in grey matter, where {quantity.phrase} has "
            f"{quantity.levels[0]:g} to {quantity.levels[1]:g}. Make it again"
        )


def _reference_mean(volume: np.ndarray, reference: Reference, file: ImageFile) -> float:
    values = volume.ravel()[reference.voxels]
    known = values[np.isfinite(values)]
    if np.count_nonzero(known) < MIN_COVERAGE * len(values):
        raise Excluded(f"{file.path} has no signal in most of its reference region. Choose another --image-scale")
    if known.mean() < np.abs(known).mean() / 2:
        raise Excluded(f"{file.path} is often negative in its reference region. Choose another --image-scale")
    return float(known.mean(dtype=float))


def _smoothed_grey_matter(volume: np.ndarray, grid: Voxels, fwhm_voxels: float) -> np.ndarray:
    values = volume[grid.mask]
    if np.isnan(values).any():
        return smooth(grid.volume(values), fwhm_voxels)
    # The same in half the time, for the usual image that has every voxel.
    blurred = blur(np.where(grid.mask, volume, 0), fwhm_voxels)
    return grid.volume(blurred[grid.mask] / _share_in_mask(grid, fwhm_voxels))


@cache
def _share_in_mask(grid: Voxels, fwhm_voxels: float) -> np.ndarray:
    return blur(grid.mask.astype(np.float32), fwhm_voxels)[grid.mask]


def _write_means(output: ScanOutput, spec: BlockSpec, volume: np.ndarray, atlas: Atlas) -> None:
    is_known = np.isfinite(volume)
    means = region_means(volume[is_known][:, None], is_known, atlas.membership)[:, 0]
    table = pd.DataFrame({"measure": spec.name, "region": atlas.regions, "value": means, "unit": spec.units})
    description = "The image's mean in each region, before smoothing. A region that is mostly unknown has none."
    output.table(
        "morph", f"seg-{atlas.name}", "morph", table[~np.isnan(means)], Description=description, Units=spec.units
    )
