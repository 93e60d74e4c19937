"""The test of whether a metric differs between subgroups of one cohort.

All subgroups are scored by the same models, so the training sets' luck is common to them, and cancels in their
differences. Only the tested people's influences count.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from bidsapp.targets.metrics import Estimate

_TINY = 1e-9


def heterogeneity_p(estimates: Sequence[Estimate], n_adjusted: Sequence[int] | None = None) -> float:
    """Test the null that a metric is the same in all subgroups, by Welch's (1951) test on the scale of its interval.

    Parameters
    ----------
    estimates : sequence of Estimate
        There is one for each subgroup. Their influences run over the same units, so that a person or a family that is
        in two subgroups makes those covary.
    n_adjusted : sequence of int, optional
        Each partial correlation allows for so many columns. By default it is none.

    Returns
    -------
    float
        It is NaN unless two of the estimates have a variance.
    """
    subgroups = zip(estimates, n_adjusted or [0] * len(estimates), strict=True)
    usable = [(estimate, found) for estimate, n in subgroups if (found := _without_bounds(estimate, n))]
    if len(usable) < 2:
        return math.nan
    values, slopes, variances = np.array([found for _, found in usable]).T
    influences = slopes[:, None] * np.array([estimate.influence for estimate, _ in usable])
    covariance = influences @ influences.T
    np.fill_diagonal(covariance, variances)
    return welch_p(values, covariance, np.array([estimate.degrees_of_freedom for estimate, _ in usable]))


def welch_p(values: np.ndarray, covariance: np.ndarray, freedoms: np.ndarray) -> float:
    """Test that some estimates have one mean. Wald's statistic gets Welch's allowance for uncertain variances.

    Parameters
    ----------
    values : ndarray of shape (n_estimates,)
    covariance : ndarray of shape (n_estimates, n_estimates)
    freedoms : ndarray of shape (n_estimates,)
        These are the variances' degrees of freedom, which may be infinite.

    Returns
    -------
    float
    """
    k = len(values)
    contrasts = np.diff(np.eye(k), axis=0)
    differences = contrasts @ values
    wald = differences @ np.linalg.pinv(contrasts @ covariance @ contrasts.T) @ differences
    precisions = 1 / np.diag(covariance)
    doubt = max(np.sum((1 - precisions / precisions.sum()) ** 2 / freedoms), _TINY) / (k**2 - 1)
    return float(stats.f.sf(wald / (k - 1) / (1 + 2 * (k - 2) * doubt), k - 1, 1 / (3 * doubt)))


def _without_bounds(estimate: Estimate, n_adjusted: int) -> tuple[float, float, float] | None:
    """Return the value on its interval's scale, that scale's slope there, and the variance on it, if there is any."""
    value, n = estimate.value, estimate.n_counted
    variance = float(np.sum(estimate.influence**2))
    if estimate.scale == "share":
        # Centring the influences costs about two of the people who carry the variance, who are half its freedom.
        variance *= 1 + 4 / estimate.degrees_of_freedom
        if variance < _TINY**2 or not _TINY < value < 1 - _TINY:
            # Half a person keeps the logit finite where all are right, or all wrong.
            value = (value * n + 0.5) / (n + 1)
            variance = value * (1 - value) / n
        unbounded, slope = special.logit(value), 1 / (value * (1 - value))
    elif not variance:
        return None
    elif estimate.scale == "correlation":
        freedom = n - 3 - n_adjusted
        if freedom < 1 or abs(value) > 1 - _TINY:
            return None
        unbounded, slope = math.atanh(value), 1 / (1 - value**2)
        # Among few people the influences understate the variance, so it is at least Fisher's.
        variance = max(variance, 1 / freedom / slope**2)
    elif estimate.scale == "error":
        unbounded, slope = math.log(value), 1 / value
    elif estimate.scale == "explained":
        unbounded, slope = -math.log(1 - value), 1 / (1 - value)
    else:
        unbounded, slope = value, 1
    return unbounded, slope, slope**2 * variance
