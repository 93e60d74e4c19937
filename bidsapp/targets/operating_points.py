"""A threshold on the first score that aims at some sensitivity or specificity, and what its calls achieve.

With one threshold for each, a person gets one of three calls. Those between them are in the intermediate *zone*.
"""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bidsapp.targets.metrics import Estimate, Metric, Predictions, Ratio
from bidsapp.wording import exact_percent, in_words

POSITIVE = "positive"
NEGATIVE = "negative"
INTERMEDIATE = "intermediate"
CALL = "call"  # the column of predictions.tsv with the three-way call
BOTH = "both"  # its aim in calls.tsv
CALL_METRICS = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}


@dataclass(frozen=True)
class Aim:
    """A user asks of a threshold that it give this `share` in this `metric`."""

    metric: Literal["sensitivity", "specificity"]
    share: float

    def __str__(self) -> str:
        return f"{exact_percent(self.share)} {self.metric}"

    @property
    def flag(self) -> str:
        """Return the option that asks for it."""
        return f"--at-{self.metric}"

    @property
    def column(self) -> str:
        """Return the column of predictions.tsv that holds its calls."""
        return f"call_at_{self.metric}"

    @property
    def people_needed(self) -> int:
        """Return how many people it must count. With fewer, even their most extreme score falls short."""
        return int(np.ceil(round(self.share / (1 - self.share), 6)))

    def counts(self, is_case: np.ndarray) -> np.ndarray:
        """Tell whose scores settle the threshold."""
        return is_case if self.metric == "sensitivity" else ~is_case

    def threshold(self, scores: np.ndarray, weights: np.ndarray) -> float:
        """Learn the threshold from the held-out scores of those whom it `counts`, with weights above 0.

        A new person falls below the k-th of n scores with the chance k / (n + 1). The usual quantiles ignore that, and
        would miss the aim in a small cohort.
        """
        order = np.argsort(scores, kind="stable")
        weights = weights[order]
        newcomer = weights @ weights / weights.sum()
        chances_below = (np.cumsum(weights) - weights / 2 + newcomer / 2) / (weights.sum() + newcomer)
        if self.metric == "sensitivity":
            return float(np.interp(1 - self.share, chances_below, scores[order]))
        # Controls who tie at the threshold must be negative.
        return float(np.nextafter(np.interp(self.share, chances_below, scores[order]), np.inf))


@dataclass(frozen=True)
class OperatingPoint:
    """A score at the `threshold` or above is called positive."""

    aim: Aim
    threshold: float


def has_zone(aims: Sized) -> bool:
    """Tell whether these aims, or their points, make a three-way call."""
    return len(aims) == 2


def aims_in_words(points: Sequence[OperatingPoint]) -> str:
    """Name the points' aims, as in "90% sensitivity and 95% specificity"."""
    return in_words(str(point.aim) for point in points)


def call_limits(points: Sequence[OperatingPoint]) -> tuple[float, float]:
    """Return the score below which the one call is negative, and that from which it is positive.

    They are equal for one point, and for two that cross. Any threshold between those meets both aims, and their
    midpoint leaves the most room on either side.
    """
    thresholds = {point.aim.metric: point.threshold for point in points}
    middle = float(np.mean(list(thresholds.values())))
    return min(thresholds.get("sensitivity", middle), middle), max(thresholds.get("specificity", middle), middle)


def do_cross(points: Sequence[OperatingPoint]) -> bool:
    """Tell whether there are two aims, and one threshold meets both."""
    return has_zone(points) and len(set(call_limits(points))) == 1


def call_columns(points: Sequence[OperatingPoint], scores: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns of predictions.tsv with the calls, from scores of the shape (n_rows, n_scores)."""
    first = scores[:, 0].astype(float)
    calls = {point.aim.column: np.where(first >= point.threshold, POSITIVE, NEGATIVE) for point in points}
    if has_zone(points):
        low, high = call_limits(points)
        calls[CALL] = np.select([first >= high, first >= low], [POSITIVE, INTERMEDIATE], NEGATIVE)
    return {column: own.astype(object) for column, own in calls.items()}


def call_estimates(
    predictions: Predictions, calls: np.ndarray, is_case: np.ndarray, stands_for: np.ndarray, n_units: int
) -> dict[str, Estimate]:
    """Estimate those `CALL_METRICS` that are defined, among the people who are not intermediate.

    See `Scorer.states` for `is_case` and `stands_for`.
    """
    if not (stands_for[is_case].any() and stands_for[~is_case].any()):
        return {}
    counts_for = stands_for * (calls != INTERMEDIATE)
    ratios = {name: call_ratio(name, is_case, calls == POSITIVE, counts_for) for name in CALL_METRICS}
    return {name: estimate for name, ratio in ratios.items() if (estimate := _share(ratio, predictions, n_units))}


def intermediate_share(predictions: Predictions, calls: np.ndarray, stands_for: np.ndarray, n_units: int) -> Estimate:
    """Estimate the share of intermediate calls, in a population in which each row stands for so many people."""
    estimate = _share(Ratio(stands_for * (calls == INTERMEDIATE), stands_for), predictions, n_units)
    assert estimate
    return estimate


def _share(ratio: Ratio, predictions: Predictions, n_units: int) -> Estimate | None:
    return Metric("share", "Share", lambda _: [ratio]).estimate(predictions, n_units)


def call_ratio(name: str, is_case: np.ndarray, is_positive: np.ndarray, stands_for: np.ndarray | float = 1.0) -> Ratio:
    """Return one of the `CALL_METRICS`, as the share of right calls among the rows that it counts."""
    is_counted = {"sensitivity": is_case, "specificity": ~is_case, "ppv": is_positive, "npv": ~is_positive}[name]
    return Ratio(stands_for * (is_counted & (is_positive == is_case)), stands_for * is_counted)
