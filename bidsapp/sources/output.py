"""Writing one scan's files, with the pictures and measures by which its placement is judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import compress, filterfalse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.registry import BLOCKS
from bidsapp.blocks.template import anatomy, common_grid, template_brain
from bidsapp.blocks.voxels import grey_matter
from bidsapp.clinical.freesurfer_names import HEAD_SIZE
from bidsapp.errors import listing
from bidsapp.measures.placement import FRONT_BACK, UP_DOWN, TemplateMatcher, cut_off, overview_slices, saturated
from bidsapp.measures.spatial import resample
from bidsapp.sources.valid_values import check_regional_values, is_possible_head_size, is_unmeasured
from bidsapp.store.files import array_bytes, write_bytes, write_image, write_sidecar, write_table
from bidsapp.store.names import entities_of, for_output, stem
from bidsapp.store.records import Record

# Keys in `Record.files`.
SLICES = "slices"
THUMBNAIL = "thumbnail"

_BRAIN_MM3 = 1.9e6  # the template's
_COARSE_MM = 6.0
_SHADES = "shades of grey from 0 to 255"
_LEAST_FIT = 0.25  # an image that fits no better in any position shows no anatomy, as a map of a statistic does not


@dataclass(frozen=True)
class ScanOutput:
    """This names and writes one scan's files in the output folder `root`, and enters each in the scan's record.

    In its methods, `key` is the file's name in `record.files`, `entities` is what its file name adds to the scan's
    (such as "stat-reho"), and `metadata` goes into its sidecar.
    """

    root: Path
    record: Record

    def regional_values(
        self,
        values: Mapping[str, Mapping[str, float]],
        atlas: str | None = None,
        description: str = "One value for each measure and region.",
    ) -> None:
        """Write the scan's one table of regional values, and enter its blocks in the record.

        Parameters
        ----------
        values : mapping of mappings
            The values by block and then by region, in the units of each block's spec. Blocks that were not asked for
            are left out. `HEAD_SIZE`, in mm^3, is always kept. A 0 for a structure that every brain has is left out,
            with a warning.
        atlas : str, optional
            A BIDS label for the set of regions.
        description : str, optional
            The sidecar's description of the table.

        Raises
        ------
        Excluded
            If a value lies outside a block's valid range.
        """
        check_regional_values(values, self.record.measures)
        rows = []
        for measure in sorted(values):
            if measure == HEAD_SIZE:
                rows += [(measure, region, size, "mm^3") for region, size in values[measure].items()]
                self._warn_of_head_sizes(values[measure])
            elif measure in self.record.measures:
                measured = self._measured(BLOCKS[measure], values[measure])
                rows += [(measure, region, value, BLOCKS[measure].units) for region, value in sorted(measured.items())]
        table = pd.DataFrame(rows, columns=["measure", "region", "value", "unit"])
        self.record.blocks = sorted({*self.record.blocks, *table["measure"]} - {HEAD_SIZE})
        entities = f"seg-{atlas}" if atlas else ""
        self.table("morph", entities, "morph", table, Description=description, Units="see the column unit")

    def table(self, key: str, entities: str, suffix: str, table: pd.DataFrame, **metadata: Any) -> None:
        """Write a TSV file with its sidecar."""
        write_table(self.enter(key, entities, f"{suffix}.tsv"), table, self.sidecar(metadata))

    def image(
        self, key: str, entities: str, suffix: str, volume: np.ndarray, affine: np.ndarray, **metadata: Any
    ) -> None:
        """Write a NIfTI image with its sidecar."""
        write_image(self.enter(key, entities, f"{suffix}.nii.gz"), volume, affine, self.sidecar(metadata))

    def array(self, key: str, array: np.ndarray, **metadata: Any) -> None:
        """Write a NumPy file with its sidecar. Its suffix is `key`."""
        path = self.enter(key, "", f"{key}.npy")
        write_sidecar(path, self.sidecar(metadata))
        write_bytes(path, array_bytes(array))

    def enter(self, key: str, entities: str, ending: str) -> Path:
        """Enter a file in the record, and return the path at which the caller must write it."""
        own = entities_of(Path(f"{entities}_{ending}"))
        name = f"{stem(for_output(self.record.entities | own))}_{ending}"
        self.record.files[key] = (self.record.folder / name).as_posix()
        return self.root / self.record.files[key]

    def sidecar(self, metadata: dict[str, Any]) -> dict[str, Any]:
        """Return the metadata with the scan's inputs and settings added."""
        return {**metadata, "Sources": list(self.record.sources), "Settings": self.record.settings}

    def _measured(self, spec: BlockSpec, values: Mapping[str, float]) -> dict[str, float]:
        is_zero = is_unmeasured(spec, list(values), np.array(list(values.values()), dtype=float))
        zeros = list(compress(values, is_zero))
        if zeros:
            self.record.warnings.append(f"In {spec.noun}, the 0 of {listing(zeros)} counts as missing.")
            self.record.quality["empty_regions"] = max(len(zeros), self.record.quality.get("empty_regions") or 0)
        return {region: value for region, value in values.items() if region not in zeros}

    def _warn_of_head_sizes(self, sizes: Mapping[str, float]) -> None:
        for size in filterfalse(is_possible_head_size, sizes.values()):
            self.record.warnings.append(f"A head size of {size:.10g} mm^3 is impossible, and counts as unknown.")
            self.record.quality["impossible_head_size"] = size


def describe_placement(output: ScanOutput, volume: np.ndarray) -> None:
    """Write the slices and the thumbnail of a whole image on the common grid, and enter how it lies in the record."""
    voxel_size = output.record.settings["voxel_size"]
    _write_slices(output, volume)
    coarse = _coarse(volume, voxel_size)
    if not coarse.any():
        return
    shades = saturated(coarse, round(_BRAIN_MM3 / _COARSE_MM**3))
    description = "The image at every 12 mm, by which it is compared with other people's."
    output.array(THUMBNAIL, (255 * shades[::2, ::2, ::2]).astype(np.uint8), Description=description, Units=_SHADES)

    matches = _matcher(voxel_size).matches(shades)
    if max(match.fit for match in matches.values()) < _LEAST_FIT:
        return
    own = matches[()]
    best_flip = max(matches, key=lambda axes: matches[axes].fit)
    gain = matches[best_flip].fit / own.fit
    output.record.quality |= {
        "shift": own.shift,
        "gain_if_shifted": own.fit / max(own.unshifted_fit, 0.01),
        "gain_if_flipped_front_back": gain if FRONT_BACK[0] in best_flip else 1.0,
        "gain_if_flipped_up_down": gain if UP_DOWN[0] in best_flip else 1.0,
    }


def describe_gaps(record: Record, has_signal: np.ndarray) -> None:
    """Enter in the record how much of the brain is cut off. `has_signal` is a mask on the common grid."""
    voxel_size = record.settings["voxel_size"]
    share, share_above = cut_off(has_signal, grey_matter(voxel_size).mask, voxel_size)
    record.quality |= {"cut_off": share, "cut_off_above": share_above}


def _coarse(volume: np.ndarray, voxel_size: float) -> np.ndarray:
    known = np.nan_to_num(volume, posinf=0, neginf=0)
    return np.nan_to_num(resample(known, grey_matter(voxel_size).affine, *common_grid(_COARSE_MM)))


@cache
def _matcher(voxel_size: float) -> TemplateMatcher:
    tissues = [grey_matter(voxel_size).mask, anatomy(voxel_size), template_brain(voxel_size)]
    return TemplateMatcher([_coarse(tissue, voxel_size) for tissue in tissues], _COARSE_MM)


def _write_slices(output: ScanOutput, volume: np.ndarray) -> None:
    slices = np.nan_to_num(overview_slices(volume)).astype(float)
    low, high = np.quantile(slices, [0.005, 0.995])
    shades = np.interp(slices, [low, high], [0, 255]) if high > low else 255 * (slices != 0)
    description = "Slices of the unsmoothed image, for the person's page."
    output.array(SLICES, shades.astype(np.uint8), Description=description, Units=_SHADES)
