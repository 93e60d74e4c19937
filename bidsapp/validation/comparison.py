"""Differences between models that were judged on the same people, and the test of what features add to a baseline."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bidsapp.stats.confounding import Adjustment
from bidsapp.targets.matching import Matching
from bidsapp.targets.metrics import Estimate, Predictions

_MOST_PAIRED_LUCK = 2.0  # pairing cancels much of the tested people's variance, but little of the luck
_LEAST_VARIANCE = 1e-6  # someone whose outcome is certain still needs a weight


@dataclass(frozen=True)
class Difference:
    """A difference holds one model's metric minus another's, with its 95% interval and two-sided p."""

    value: float
    ci_low: float
    ci_high: float
    p_value: float


def difference(first: Estimate, second: Estimate) -> Difference:
    """Compare two estimates by DeLong's paired test, with the luck of the training sets added to its variance."""
    value = first.value - second.value
    paired = Estimate(
        value, first.influence - second.influence, first.n_counted, first.scale, _paired_luck(first, second)
    )
    error = np.sqrt(paired.variance_factor(_MOST_PAIRED_LUCK) * np.sum(paired.influence**2))
    # A few large errors can carry a number's metric, as in `Estimate.interval`.
    distribution = stats.norm if first.scale == "share" else stats.t(paired.degrees_of_freedom)
    p = 2 * distribution.sf(abs(value) / error) if error > 1e-12 else float(abs(value) < 1e-12)
    widest = {"share": 1, "correlation": 2}.get(first.scale, np.inf)
    low, high = np.clip(value + error * distribution.ppf([0.025, 0.975]), -widest, widest)
    return Difference(value, float(low), float(high), float(p))


def _paired_luck(first: Estimate, second: Estimate) -> np.ndarray | None:
    if first.luck is None or second.luck is None:
        return None
    if first.luck.shape == second.luck.shape:
        return first.luck - second.luck
    return np.concatenate([first.luck, second.luck])  # repeats that cannot be paired count as independent


def added_value_p(predictions: Predictions, matching: Matching, entries: np.ndarray, n_units: int) -> float:
    """Test whether held-out scores say anything of the outcome beyond the matching's variables, and return p.

    The statistic is the covariance of what those variables leave of the outcome and of the score (Shah and Peters
    2020). It is the score test of adding the score to their regression. It is one-sided, since a useful model's scores
    rise with the outcome. `entries` gives each row's place in the matching.
    """
    weights = predictions.weights
    design = matching.design[entries]
    products = np.zeros(len(weights))
    for residuals, variances, scores in zip(
        matching.residuals[entries].T, matching.variances[entries].T, predictions.matched.scores.T, strict=False
    ):
        adjustment = Adjustment(design, weights * np.maximum(variances, _LEAST_VARIANCE))
        products += residuals * adjustment.standardised(scores)
    n_people = weights.sum()
    n_free = n_people - adjustment.rank - 1
    if n_free < 1 or not products.any():
        return 1.0
    value = weights @ products / n_people
    # Each of the design's columns costs a degree of freedom, which the residuals do not show.
    influences = weights * (products - value) / np.sqrt(n_people * n_free)
    estimate = Estimate.of_rows(value, influences, predictions, n_units, n_people)
    return float(stats.t.sf(value / np.sqrt(estimate.variance), estimate.degrees_of_freedom))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust p values for their number (Holm 1979)."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)
