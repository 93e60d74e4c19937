"""Which of a block's values are measurements, judged by the valid range in its spec."""

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np
import pandas as pd

from bidsapp.blocks import LARGEST_VALUE, BlockSpec, ValidRange
from bidsapp.blocks.registry import registered_specs
from bidsapp.clinical.freesurfer_names import current_name, enigma_feature, is_total

SMALLEST_HEAD = 3e5  # mm^3
LARGEST_HEAD = 3e6


class Excluded(Exception):
    """The scan was read without fault, but falls short. The message gives its numbers."""


def is_possible_head_size(value: float) -> bool:
    """Return whether a head can have this volume, in mm^3."""
    return SMALLEST_HEAD <= value <= LARGEST_HEAD


def is_unmeasured(spec: BlockSpec, names: Sequence[str], values: np.ndarray) -> np.ndarray:
    """Mark the 0s in `values` (..., n_names) of structures that every brain has. Tools write 0 for one they lack."""
    low, _ = _limits(spec.valid_range, tuple(names))
    return (values == 0) & (low > 0)


def measured(spec: BlockSpec, table: pd.DataFrame) -> pd.DataFrame:
    """Return a block's table (visits, features), with NaN where a value `is_unmeasured`."""
    return table.mask(is_unmeasured(spec, list(table.columns), table.to_numpy(dtype=float)))


def why_impossible(spec: BlockSpec, names: Sequence[str], values: np.ndarray) -> str | None:
    """Return why one scan's `values` (n_names,) cannot be right, or None if they can. NaN is merely missing."""
    low, high = _limits(spec.valid_range, tuple(names))
    block = f"impossible values in {spec.noun}"
    is_zero = is_unmeasured(spec, names, values)
    outside = np.flatnonzero(((values < low) | (values > high)) & ~is_zero)
    if len(outside):
        first = outside[0]
        others = f", and {len(outside) - 1} more are out of range" if len(outside) > 1 else ""
        limits = f"{_shown(low[first])} to {_shown(high[first])} {spec.units if spec.is_imaging else ''}".strip()
        return f"{block}: {names[first]} is {_shown(values[first])}, outside {limits}{others}"

    is_known = ~np.isnan(values)
    is_expected = (low > 0) & is_known
    if is_zero.any() and 2 * is_zero.sum() >= is_expected.sum():
        share = f"{is_zero.sum()} of {is_expected.sum()} structures that every brain has are 0"
        return f"{block}: {names[int(is_zero.argmax())]} is 0 ({share})"
    if spec.is_regional and is_known.sum() > 2 and not values[is_known].any():
        return f"{block}: {names[int(is_known.argmax())]} is 0, like all the others"

    present = np.flatnonzero(is_expected & ~is_zero)
    least = spec.valid_range.least_median
    if len(present) and np.median(values[present]) < least:
        first = present[values[present].argmin()]
        return f"{block}: {names[first]} is {_shown(values[first])}, and most are under {_shown(least)} {spec.units}"
    return None


@lru_cache(maxsize=64)
def _limits(valid: ValidRange, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and the highest valid value of each feature."""
    limits = np.array([_limits_of(valid, name) for name in names]).reshape(-1, 2)
    return limits[:, 0], limits[:, 1]


def _limits_of(valid: ValidRange, name: str) -> tuple[float, float]:
    feature = enigma_feature(name)
    region = feature.region if feature else current_name(re.sub(r"(?i)[_ .]vol$", "", name))
    if is_total(region):
        return -LARGEST_VALUE, LARGEST_VALUE  # a data frame's block may hold totals beside its regions
    for pattern, low, high in valid.by_region:
        if fnmatchcase(region, pattern):
            return low, high
    return valid.low, valid.high


def _shown(value: float) -> str:
    return f"{value:.10g}"


def check_regional_values(values: Mapping[str, Mapping[str, float]], measures: Collection[str]) -> None:
    """Raise `Excluded` if one of these measures' values, by region, lies outside its block's valid range."""
    for spec in registered_specs(values.keys() & measures):
        regions = values[spec.name]
        reason = why_impossible(spec, list(regions), np.array(list(regions.values()), dtype=float))
        if reason:
            raise Excluded(f"it has {reason}")
