"""Metrics of out-of-fold predictions, with intervals.

Each person has an influence on a metric: for AUC, DeLong's placement. Influences are summed within a family and
averaged over repeats. People also act through the training sets, and the repeats show how much: a person's influence
varies with who was trained on. That *luck* is added to the variance, and the interval is formed on a scale that has no
bounds.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import special, stats

from bidsapp import wording
from bidsapp.learn.preprocessing import without_rounding

# The training sets' luck is at most this multiple of the tested people's variance, as it is on noise. It is taken to be
# that where it cannot be estimated. The estimate can be far higher, since a count of right calls moves in steps.
MOST_LUCK = 1.0
_LEAST_LEFT = 0.05  # one less a leverage counts as at least this
Z_95 = float(stats.norm.ppf(0.975))
# The values that a metric can take: 0 to 1, -1 to 1, 0 or more, 1 or less, and any.
Scale = Literal["share", "correlation", "error", "explained", "unbounded"]


@dataclass(frozen=True, eq=False)
class Predictions:
    """This record holds held-out predictions, with all that metrics need to know of their rows.

    Parameters
    ----------
    scores : ndarray of shape (n_rows, n_scores)
    outcomes : ndarray of shape (n_rows,)
    groups, people, units, sites : ndarray of int, shape (n_rows,)
        These are codes from 0. The groups' sizes count as given. A unit is a family, or a person without relatives.
    overlap : ndarray of shape (n_rows,)
        This is the person's weight in matched metrics.
    strata : ndarray of int, shape (n_rows,)
        Matched metrics count only pairs within one.
    adjustment : ndarray of shape (n_rows, n_columns), optional
        See `Matching.adjustment`.
    lines, precisions : ndarray of shape (n_rows,), optional
        Outcomes that are slopes have their `stats.slopes.LINE`, and a precision whose mean is about 1.
    probabilities : ndarray of shape (n_rows, n_columns), optional
        See `AnswerRules.probabilities`.
    peer_scores : ndarray of shape (n_rows,), optional
        See `Matching.peer_scores`. Matched metrics count the score from these.
    repeats : ndarray of int, shape (n_rows,), optional
        These are codes from 0. By default all rows are of one repeat.
    training_ratio : float, default=nan
        A model was trained on so many people for each that it scored, and each repeat drew them anew. It is 0 for a
        saved model, and NaN if the repeats do not show what other training sets would give.
    is_matched : bool, default=False
        If true, `weights` and `pair_strata` are those of matched metrics.
    """

    scores: np.ndarray
    outcomes: np.ndarray
    groups: np.ndarray
    people: np.ndarray
    units: np.ndarray
    sites: np.ndarray
    overlap: np.ndarray
    strata: np.ndarray
    adjustment: np.ndarray | None = None
    lines: np.ndarray | None = None
    precisions: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    peer_scores: np.ndarray | None = None
    repeats: np.ndarray | None = None
    training_ratio: float = math.nan
    is_matched: bool = False

    @cached_property
    def weights(self) -> np.ndarray:
        """Return each row's weight. A person's rows weigh 1, or their `overlap` when matched, times any precision."""
        weights = (self.overlap if self.is_matched else 1) / np.bincount(self.people)[self.people]
        return weights if self.precisions is None else weights * self.precisions

    @property
    def pair_strata(self) -> np.ndarray | None:
        """Return the strata within which pairs count, or None if all pairs do."""
        return self.strata if self.is_matched and self.strata.any() else None

    @cached_property
    def matched(self) -> "Predictions":
        """Return these predictions as matched metrics see them."""
        scores = self.scores if self.peer_scores is None else from_peers(self.scores, self.peer_scores[:, None])
        return replace(self, scores=scores, peer_scores=None, is_matched=True)

    def among(self, rows: np.ndarray) -> "Predictions":
        """Return the predictions of these rows."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays: dict[str, Any] = {name: value[rows] for name, value in values.items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays)


def from_peers(scores: np.ndarray, peer_scores: np.ndarray) -> np.ndarray:
    """Count scores from their `Matching.peer_scores`. A model that gives everyone the same score then gives 0."""
    return without_rounding(scores - peer_scores, np.abs(scores))


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimate holds a metric's value, and each person's or family's influence on it.

    Parameters
    ----------
    value : float
    influence : ndarray of shape (n_units,)
        Its sum of squares is the variance that is owed to the tested people.
    n_counted : float
        So many people are in the ratio's denominator. This stands in where the variance says nothing.
    scale : {"share", "correlation", "error", "explained", "unbounded"}, default="share"
    luck : ndarray of shape (n_repeats, n_units), optional
        Its sum of squares is the variance that is owed to the training sets. It has no rows for a saved model, and is
        None where the design gives no way to estimate it.
    chance : float, default=-inf
        See `Metric`.
    """

    value: float
    influence: np.ndarray
    n_counted: float
    scale: Scale = "share"
    luck: np.ndarray | None = None
    chance: float = -math.inf

    @classmethod
    def of_rows(
        cls, value: float, influences: np.ndarray, predictions: Predictions, n_units: int, n_counted: float
    ) -> "Estimate":
        """Return an unbounded estimate from each row's weighted influence. The rows may be those of several repeats."""
        repeats = np.zeros(len(influences), dtype=int) if predictions.repeats is None else predictions.repeats
        cells = (repeats - repeats.min()) * n_units + predictions.units
        size = (np.ptp(repeats) + 1) * n_units
        is_tested = np.bincount(cells, minlength=size).reshape(-1, n_units) > 0
        # A person's rows share one weight over all repeats.
        by_repeat = np.bincount(cells, influences, size).reshape(-1, n_units) * is_tested.sum(axis=0)
        return cls.of_repeats(value, by_repeat, is_tested, predictions.training_ratio, n_counted)

    @classmethod
    def of_repeats(
        cls, value: float, influences: np.ndarray, is_tested: np.ndarray, ratio: float, n_counted: float
    ) -> "Estimate":
        """Return an unbounded estimate from the (n_repeats, n_units) influences and `Predictions.training_ratio`.

        Leaving out a share q of the training people moves an influence by q / (1 - q) of the variance that drawing
        all of them anew would give it. So the variance over the repeats is multiplied by `ratio`.
        """
        n_tests = is_tested.sum(axis=0)
        mean = influences.sum(axis=0) / np.maximum(n_tests, 1)
        share_retested = np.mean(n_tests[n_tests > 0] > 1)
        luck = None
        if ratio == 0:
            luck = influences[:0]
        elif ratio > 0 and share_retested:
            luck = (influences - mean) * is_tested * np.sqrt(ratio / share_retested / np.maximum(n_tests - 1, 1))
        return cls(float(value), mean, float(n_counted), "unbounded", luck)

    def without(self, basis: np.ndarray) -> "Estimate":
        """Return the estimate without the part of its variance that these orthonormal (n_units, n) columns explain."""
        # What is left of a unit's influence is too small by its own leverage.
        scales = 1 / np.sqrt(np.maximum(1 - np.sum(basis**2, axis=1), _LEAST_LEFT))

        def rest(values: np.ndarray) -> np.ndarray:
            return (values - values @ basis @ basis.T) * scales

        return replace(self, influence=rest(self.influence), luck=None if self.luck is None else rest(self.luck))

    @property
    def is_of_saved_model(self) -> bool:
        """Tell whether the model was fixed beforehand, so that no training set's luck enters."""
        return self.luck is not None and not len(self.luck)

    def variance_factor(self, most_luck: float = MOST_LUCK) -> float:
        """Return the whole variance as a multiple of that which is owed to the tested people."""
        if self.is_of_saved_model:
            return 1.0
        of_tested = np.sum(self.influence**2)
        if self.luck is None or of_tested < 1e-12:
            return 1 + most_luck
        # A cohort often lacks the few large errors that carry an error's variance, so that is at least doubled.
        least_luck = MOST_LUCK if self.scale in ("error", "explained") else 0
        return 1 + float(np.clip(np.sum(self.luck**2) / of_tested, least_luck, most_luck))

    @property
    def variance(self) -> float:
        """Return the variance that the tested people and the training sets give together."""
        return self.variance_factor() * float(np.sum(self.influence**2))

    @property
    def degrees_of_freedom(self) -> float:
        """Return Satterthwaite's degrees of freedom of the variance, which are few where a few people carry it."""
        squares = self.influence**2
        return float(2 * squares.sum() ** 2 / np.sum(squares**2)) if squares.any() else math.inf

    def interval(self) -> tuple[float, float]:
        """Return the 95% interval, formed on the logit scale, on Fisher's, or on that of the unexplained part's log."""
        value = self.value
        if self.scale == "share":
            return self._interval_of_share()
        if self.scale == "correlation":
            return self._interval_of_correlation()
        margins = self._standard_errors * np.sqrt(self.variance) * np.array([-1, 1])
        if self.scale == "unbounded":
            low, high = value + margins
        elif self.scale == "error":
            low, high = value * np.exp(margins / value) if value > 0 else (0, 0)
        else:
            low, high = 1 - (1 - value) * np.exp(-margins / (1 - value)) if value < 1 else (1, 1)
        return float(low), float(high)

    @property
    def _standard_errors(self) -> float:
        """Return how many standard errors the interval spans on each side. A few large errors can carry a metric."""
        return Z_95 if self.scale == "unbounded" else float(stats.t.ppf(0.975, self.degrees_of_freedom))

    @property
    def _upper_centre(self) -> float:
        """Return the value from which the upper limit is counted.

        Each fold's errors oppose those of its training set, which can take a useless model well below chance.
        """
        return self.value if self.is_of_saved_model else max(self.value, self.chance)

    def _interval_of_correlation(self) -> tuple[float, float]:
        if abs(self.value) >= 1 - 1e-12:
            return float(self.value), float(self.value)
        # Constant predictions have no influences to go by.
        variance = self.variance or self.variance_factor() / self.n_counted
        margin = self._standard_errors * np.sqrt(variance) / (1 - self.value**2)
        low, high = np.tanh(np.arctanh([self.value, self._upper_centre]) + np.array([-margin, margin]))
        return float(low), float(high)

    def _interval_of_share(self) -> tuple[float, float]:
        """Return the interval on the logit scale, or Wilson's at 0 and 1, where there is no logit."""
        value, variance = self.value, self.variance
        if 1e-9 < value < 1 - 1e-9 and variance > 1e-12:
            margin = Z_95 * np.sqrt(variance) / (value * (1 - value))
            low, high = special.expit(special.logit([value, self._upper_centre]) + np.array([-margin, margin]))
        else:
            n = self.n_counted / self.variance_factor()
            margin = Z_95 * np.sqrt(max(value * (1 - value), 0) / n + Z_95**2 / (4 * n**2))
            low, high = (value + Z_95**2 / (2 * n) + np.array([-margin, margin])) / (1 + Z_95**2 / n)
        return max(float(low), 0), min(float(high), 1)


@dataclass(frozen=True, eq=False)
class Ratio:
    """A ratio is the weighted sum of `numerator` over that of `denominator`, which have one value per row.

    A sum over pairs holds every pair under both of its rows, and has `rows_per_term=2`.
    """

    numerator: np.ndarray
    denominator: np.ndarray
    rows_per_term: int = 1

    @classmethod
    def of_influences(cls, value: float, influences: np.ndarray) -> "Ratio":
        """Write any smooth statistic as the mean that it is to first order. The influences' mean must be 0."""
        return cls(value + influences, np.ones(len(influences)))


@dataclass(frozen=True)
class Metric:
    """A metric is one formula, with its names.

    Parameters
    ----------
    name, title : str
        Files use the name, and reports the title.
    ratios : callable
        It turns `Predictions` into ratios, whose mean is the metric. Those with an empty denominator are passed over.
    is_matched : bool, default=False
        If true, it compares people who are alike in the confounders.
    scale : {"share", "correlation", "error", "explained"}, default="share"
    chance : float, default=-inf
        If cross-validation tends to put a useless model below chance in this metric, this is the value of chance.
    is_minor : bool, default=False
        If true, it stays out of a report's tables of models.
    """

    name: str
    title: str
    ratios: Callable[[Predictions], list[Ratio]]
    is_matched: bool = False
    scale: Scale = "share"
    chance: float = -math.inf
    is_minor: bool = False

    @property
    def words(self) -> str:
        """Return the title as it stands within a sentence."""
        first, space, rest = self.title.partition(" ")
        return (first.lower() if first.isalpha() and first.istitle() and first != "Brier" else first) + space + rest

    @property
    def plain_name(self) -> str:
        """Return the name of the same formula without matching."""
        return self.name.removesuffix("_matched")

    def written(self, value: float) -> str:
        """Format a value for people to read. An error is in its number's units, which can be of any size."""
        return wording.quantity(value) if self.scale == "error" else wording.estimate(value)

    def matched(self, title: str) -> "Metric":
        """Return the metric that has the same formula, among people who are alike."""
        return replace(self, name=f"{self.name}_matched", title=title, is_matched=True)

    def estimate(self, predictions: Predictions, n_units: int) -> Estimate | None:
        """Estimate the metric from some predictions, or return None where it is not defined."""
        if self.is_matched:
            predictions = predictions.matched
        if not predictions.weights.any():
            return None
        ratios = [ratio for ratio in self.ratios(predictions) if predictions.weights @ ratio.denominator]
        if not ratios:
            return None
        values, influences, counts = zip(*(_estimate_ratio(ratio, predictions) for ratio in ratios), strict=True)
        influence = np.mean(influences, axis=0)
        estimate = Estimate.of_rows(float(np.mean(values)), influence, predictions, n_units, sum(counts))
        return replace(estimate, scale=self.scale, chance=self.chance)


def estimate_metrics(metrics: Sequence[Metric], repeats: Iterable[Predictions], n_units: int) -> dict[str, Estimate]:
    """Estimate each metric that is defined in at least one repeat, as its mean over those."""
    estimates: dict[str, list[Estimate]] = {metric.name: [] for metric in metrics}
    tested: dict[str, list[np.ndarray]] = {metric.name: [] for metric in metrics}
    ratio = math.nan
    for predictions in repeats:
        ratio = predictions.training_ratio
        is_tested = np.bincount(predictions.units, minlength=n_units) > 0
        for metric in metrics:
            estimate = metric.estimate(predictions, n_units)
            if estimate:
                estimates[metric.name].append(estimate)
                tested[metric.name].append(is_tested)
    return {name: _over_repeats(parts, np.array(tested[name]), ratio) for name, parts in estimates.items() if parts}


def _estimate_ratio(ratio: Ratio, predictions: Predictions) -> tuple[float, np.ndarray, float]:
    """Return the ratio's value, each row's weighted influence, and the number of people in its denominator."""
    weights = predictions.weights
    groups = predictions.groups
    total = weights @ ratio.denominator
    value = weights @ ratio.numerator / total
    influence = (ratio.numerator - value * ratio.denominator) * ratio.rows_per_term / total
    group_weights = np.maximum(np.bincount(groups, weights), 1e-300)
    influence -= (np.bincount(groups, weights * influence) / group_weights)[groups]
    return value, weights * influence, weights @ (ratio.denominator > 0) / ratio.rows_per_term


def _over_repeats(parts: list[Estimate], is_tested: np.ndarray, ratio: float) -> Estimate:
    """Average the repeats. `is_tested` is (n_repeats, n_units), as a holdout tests only some, who then weigh more."""
    share_tested = is_tested.sum(axis=1) / is_tested.any(axis=0).sum()
    influences = share_tested[:, None] * np.array([part.influence for part in parts])
    n_counted = np.mean(np.array([part.n_counted for part in parts]) / share_tested)
    value = np.mean([part.value for part in parts])
    estimate = Estimate.of_repeats(float(value), influences, is_tested, ratio, float(n_counted))
    return replace(estimate, scale=parts[0].scale, chance=parts[0].chance)
