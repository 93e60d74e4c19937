"""When a person's visits were, in years."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bidsapp.clinical.moments import DAYS_PER_YEAR, Moment
from bidsapp.cohort.visits import Visit

Clock = Literal["dates", "days in the study", "the study's schedule", "ages"]


@dataclass(frozen=True, eq=False)
class Timeline:
    """Some visits of one person, the earliest first, with the `years` since that one and what told them."""

    visits: tuple[Visit, ...]
    years: np.ndarray
    clock: Clock

    @classmethod
    def of(cls, visits: Sequence[Visit], moments: Sequence[Moment], ages: Sequence[float]) -> "Timeline | None":
        """By the most exact clock that knows all of the visits, or else the most. None unless one tells two apart."""
        is_scheduled = any(moment.is_scheduled for moment in moments)
        elapsed: Clock = "the study's schedule" if is_scheduled else "days in the study"
        clocks: dict[Clock, np.ndarray] = {
            "dates": np.array([moment.date for moment in moments]) / DAYS_PER_YEAR,
            elapsed: np.array([moment.elapsed for moment in moments]) / DAYS_PER_YEAR,
            "ages": np.array(ages, dtype=float),
        }
        # One age for all visits is the age at entry, and one date for all may be too.
        running = [clock for clock, times in clocks.items() if len(set(times[np.isfinite(times)])) > 1]
        if not running:
            return None
        clock = max(running, key=lambda clock: np.isfinite(clocks[clock]).sum())
        times = clocks[clock]
        order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
        return cls(tuple(visits[position] for position in order), times[order] - times[order[0]], clock)

    @property
    def interval(self) -> float:
        """The years from the first visit to the last."""
        return float(self.years[-1])
