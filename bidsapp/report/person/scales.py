"""Turns numbers into places in a chart, and into words."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bidsapp.wording import percent

_MARGIN = 0.08  # of the values' range
_MOST_STEPS = 5


@dataclass(frozen=True)
class Scale:
    """The values from `low` to `high` lie from `start` to `end`: by default in percent of a width."""

    low: float
    high: float
    start: float = 0
    end: float = 100
    is_share: bool = False

    @classmethod
    def around(cls, values: ArrayLike, start: float = 0, end: float = 100) -> "Scale":
        """Return a scale with some room beyond the values. At least one of them must be known."""
        low = float(np.nanmin(np.asarray(values, dtype=float)))
        high = float(np.nanmax(np.asarray(values, dtype=float)))
        margin = _MARGIN * (high - low or abs(high) or 1)
        return cls(low - margin, high + margin, start, end)

    def __call__(self, value: float) -> float:
        """Return a value's place. One beyond the scale stands at its end."""
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(float(self.start + share * (self.end - self.start)), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Return the places and the labels of a few round values."""
        least_step = (self.high - self.low) / _MOST_STEPS
        decade = 10 ** math.floor(math.log10(least_step))
        step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= least_step)
        values = [count * step for count in range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)]
        return [(self(value), percent(value) if self.is_share else f"{value:,.7g}") for value in values]


def chances(low: float, high: float) -> str:
    """Write the interval of a probability."""
    return f"{chance(low)} to {chance(high)}"


def chance(share: float) -> str:
    """Write a probability in whole percent, so that it never reads as certain."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else percent(share)
