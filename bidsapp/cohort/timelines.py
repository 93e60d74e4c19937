"""When a person's visits were, in years."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsapp.clinical.moments import Moment
from bidsapp.clinical.timeline import Clock, place
from bidsapp.cohort.visits import Visit


@dataclass(frozen=True, eq=False)
class Timeline:
    """Some visits of one person, the earliest first, with the `years` since that one and what told them."""

    visits: tuple[Visit, ...]
    years: np.ndarray
    clock: Clock

    @classmethod
    def of(cls, visits: Sequence[Visit], moments: Sequence[Moment], ages: Sequence[float]) -> "Timeline | None":
        """Place the visits on the study's timeline. Return None unless some clock tells two of them apart."""
        times, clock = place(moments, ages)
        if clock is None:
            return None
        order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
        return cls(tuple(visits[position] for position in order), times[order] - times[order[0]], clock)

    @property
    def interval(self) -> float:
        """The years from the first visit to the last."""
        return float(self.years[-1])
