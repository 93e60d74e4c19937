"""Selectors that need no classifier. With more than two classes, a t-test sets each against the rest."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from bidsapp.blocks import Voxels
from bidsapp.learn.base import Selector, are_numbers
from bidsapp.learn.constraints import (
    NON_NEGATIVE,
    POSITIVE_FRACTION,
    Constraint,
    integer,
    is_sequence,
    one_of,
    optional,
)
from bidsapp.learn.preprocessing import MIN_RELATIVE_STD, check_n_forced, column_moments, reciprocal
from bidsapp.learn.samples import Samples
from bidsapp.stats.clusters import cluster_sizes, monte_carlo_size
from bidsapp.stats.ttest import class_sums, exceeds, t_from_sums

TTests = list[tuple[np.ndarray, np.ndarray]]  # t and its degrees of freedom, for each class against the rest

_MAPS = Constraint(
    "a list of Voxels", lambda maps: is_sequence(maps) and all(isinstance(item, Voxels) for item in maps)
)


class FallbackSelector(Selector):
    """Where no feature passes, this selector keeps the `n_fallback` strongest and sets `fell_back_`."""

    n_fallback: int

    def notes(self) -> dict[str, float]:
        return super().notes() | {"fallback": self.fell_back_}

    def _keep(self, passed: np.ndarray, strength: np.ndarray, is_varying: np.ndarray) -> None:
        candidates = self._candidates(is_varying)
        self.kept_ = np.flatnonzero(passed & is_varying)
        self.fell_back_ = len(self.kept_) == 0
        if self.fell_back_:
            count = min(self.n_fallback, len(candidates))
            cutoff = np.partition(strength[candidates], -count)[-count]
            strongest = candidates[strength[candidates] >= cutoff]
            self.kept_ = np.sort(strongest[np.argsort(-strength[strongest], kind="stable")[:count]])


class TTestFilter(FallbackSelector):
    """Keep the features whose two-sample t-test has a two-sided p value below `p`.

    With more than two classes, a feature passes if it does so for any class against the rest.

    Parameters
    ----------
    p : float, default=0.05
        The threshold, above 0 and at most 1. It is not corrected for the number of features.
    n_fallback : int, default=20
        How many of the strongest features to keep if none passes.

    Attributes
    ----------
    kept_ : ndarray of int, shape (n_kept,)
        The positions of the kept features, in ascending order.
    fell_back_ : bool
        Whether no feature passed, so that the strongest were kept.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from bidsapp.learn import TTestFilter
    >>> y = np.arange(40) % 2
    >>> X = np.random.default_rng(0).normal(size=(40, 10))
    >>> X[:, 3] += 3 * y
    >>> TTestFilter(p=0.001).fit(X, y).get_support(indices=True)
    array([3])
    """

    allows_missing = True
    constraints: ClassVar = {"p": POSITIVE_FRACTION, "n_fallback": integer(at_least=1)}

    def __init__(self, p: float = 0.05, n_fallback: int = 20) -> None:
        self.p = p
        self.n_fallback = n_fallback

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        tests, is_varying = t_tests(samples, y)
        self._keep(np.any([exceeds(*test, self.p) for test in tests], axis=0), _largest_abs_t(tests), is_varying)


class ClusterTTest(FallbackSelector):
    """Keep the voxels that pass a t-test and lie in a large enough cluster of one sign.

    Parameters
    ----------
    maps : list of bidsapp.blocks.Voxels, default=()
        The geometry of each map in X, in order. Without any, every column that passes the t-test is kept.
    p : float, default=0.05
        The two-sided threshold for each voxel.
    min_size : int, optional
        The smallest cluster to keep, in voxels. By default the size that 5% of smooth noise fields reach.
    connectivity : {6, 18, 26}, default=18
        Neighbours share a face (6), at least an edge (18) or at least a corner (26).
    n_fallback : int, default=20
        How many of the strongest features to keep if none passes.

    Attributes
    ----------
    kept_ : ndarray of int, shape (n_kept,)
        The positions of the kept features, in ascending order.
    fell_back_ : bool
        Whether no feature passed, so that the strongest were kept.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    References
    ----------
    Ward (2000), AFNI's AlphaSim.
    """

    allows_missing = True
    constraints: ClassVar = {
        "maps": _MAPS,
        "p": POSITIVE_FRACTION,
        "min_size": optional(integer(at_least=1)),
        "connectivity": one_of(6, 18, 26),
        "n_fallback": integer(at_least=1),
    }

    def __init__(
        self,
        maps: Sequence[Voxels] = (),
        p: float = 0.05,
        min_size: int | None = None,
        connectivity: int = 18,
        n_fallback: int = 20,
    ) -> None:
        self.maps = maps
        self.p = p
        self.min_size = min_size
        self.connectivity = connectivity
        self.n_fallback = n_fallback

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        maps: Sequence[Voxels | None] = self.maps or (None,)
        widths = [voxels.n_columns if voxels else samples.n_columns for voxels in maps]
        if sum(widths) != samples.n_columns:
            raise ValueError(f"The maps have {sum(widths)} voxels, but X has {samples.n_columns} columns.")
        passed = []
        strength = []
        varying = []
        start = 0
        for width, voxels in zip(widths, maps, strict=True):
            # Map by map, so that models of one map and of all share their t statistics.
            tests, is_varying = t_tests(samples.take_columns(range(start, start + width)), y)
            passed.append(np.any([self._in_large_clusters(exceeds(*test, self.p), voxels) for test in tests], axis=0))
            strength.append(_largest_abs_t(tests))
            varying.append(is_varying)
            start += width
        self._keep(np.concatenate(passed), np.concatenate(strength), np.concatenate(varying))

    def notes(self) -> dict[str, float]:
        return super().notes() | ({"least cluster": self._min_size(self.maps[0])} if self.maps else {})

    def _min_size(self, voxels: Voxels) -> int:
        return self.min_size or monte_carlo_size(voxels, self.p, self.connectivity)

    def _in_large_clusters(self, signs: np.ndarray, voxels: Voxels | None) -> np.ndarray:
        if voxels is None:
            return signs != 0
        return cluster_sizes(signs, voxels, self.connectivity) >= self._min_size(voxels)


class CorrelationFilter(FallbackSelector):
    """Keep the features whose absolute Pearson correlation with the label, or with a number, exceeds `threshold`.

    Parameters
    ----------
    threshold : float, default=0.35
        With more than two classes, it applies to each class against the rest.
    n_fallback : int, default=36
        How many of the strongest features to keep if none passes.
    n_forced : int, default=0
        The number of columns at the end of X that are always kept.

    Attributes
    ----------
    kept_ : ndarray of int, shape (n_kept,)
        The positions of the kept features, in ascending order.
    fell_back_ : bool
        Whether no feature passed, so that the strongest were kept.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.
    """

    allows_missing = True
    allows_numbers = True
    constraints: ClassVar = {
        "threshold": NON_NEGATIVE,
        "n_fallback": integer(at_least=1),
        "n_forced": integer(at_least=0),
    }

    def __init__(self, threshold: float = 0.35, n_fallback: int = 36, n_forced: int = 0) -> None:
        self.threshold = threshold
        self.n_fallback = n_fallback
        self.n_forced = n_forced

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        check_n_forced(self.n_forced, samples, n_free=1)
        n_free = samples.n_columns - self.n_forced
        free = samples.take_columns(range(n_free))
        if are_numbers(y):
            r, is_varying = _absolute_correlations(free, y)
        else:
            tests, is_varying = t_tests(free, y)
            r = np.max([np.abs(t) / np.sqrt(t * t + np.maximum(freedom, 1)) for t, freedom in tests], axis=0)
        self._keep(r > self.threshold, r, is_varying)
        self.kept_ = np.append(self.kept_, np.arange(n_free, samples.n_columns))


def t_tests(samples: Samples, y: np.ndarray) -> tuple[TTests, np.ndarray]:
    """Return the t-tests between the classes, and whether each feature varies.

    A test is t and its degrees of freedom, each (n_features,). Two classes have one test, and more have one each.
    """

    def compute() -> tuple[TTests, np.ndarray]:
        if isinstance(samples.columns, range) and samples.centre is None:
            source = samples.matrix, samples.rows, samples.columns
        else:
            source = samples.values(samples.matrix.dtype), np.arange(len(samples)), range(samples.n_columns)
        sums = class_sums(*source, y, samples.weights)
        total = sums.sum(axis=1)
        weight, total_sum, squares = total
        is_varying = weight * squares > (1 + MIN_RELATIVE_STD**2) * total_sum**2
        if sums.shape[1] == 2:
            return [t_from_sums(sums[:, 1], sums[:, 0])], is_varying
        return [t_from_sums(of_class, total - of_class) for of_class in sums.transpose(1, 0, 2)], is_varying

    return samples.remember(("t", y.tobytes()), compute, transient=True)


def _absolute_correlations(samples: Samples, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's absolute correlation with the numbers where it is known, and whether it varies."""
    correlations = np.empty(samples.n_columns)
    is_varying = np.empty(samples.n_columns, dtype=bool)
    for strip in samples.strips():
        values = samples.values(part=strip)
        is_missing = np.isnan(values)
        mean, std = column_moments(values, samples.weights)
        numbers_std = column_moments(np.where(is_missing, np.nan, numbers[:, None]), samples.weights)[1]
        products = (samples.weights * numbers) @ np.where(is_missing, 0, values - mean)
        correlations[strip] = products * reciprocal(samples.weights @ ~is_missing * std * numbers_std)
        is_varying[strip] = std > 0
    return np.abs(correlations), is_varying


def _largest_abs_t(tests: TTests) -> np.ndarray:
    return np.max([np.abs(t) for t, _ in tests], axis=0)


def three_levels(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Code each value as 0, 1 or 2: below, within or above half a standard deviation from its column's mean.

    A constant column has one level.
    """
    mean, std = column_moments(values, weights)
    deviations = values - mean
    half_std = np.where(std > 0, std / 2, np.inf)
    return (deviations >= -half_std).astype(np.int8) + (deviations > half_std)


def _entropy_terms(shares: np.ndarray) -> np.ndarray:
    return -shares * np.log(shares + 1e-300)


class MRMR(Selector):
    """Select features by minimum redundancy and maximum relevance.

    It adds, one at a time, the feature whose mutual information with the label most exceeds its mean mutual information
    with those already chosen. For this, each feature is cut into three levels, at half a standard deviation either side
    of its mean.

    Parameters
    ----------
    n_features : int, default=60
        How many to keep; all that vary, if there are no more.

    Attributes
    ----------
    order_ : ndarray of int, shape (n_kept,)
        The kept features, in the order of their choice.
    kept_ : ndarray of int, shape (n_kept,)
        The positions of the kept features, in ascending order.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    References
    ----------
    Peng et al. (2005).
    """

    constraints: ClassVar = {"n_features": integer(at_least=1)}

    def __init__(self, n_features: int = 60) -> None:
        self.n_features = n_features

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        levels = three_levels(samples.values(), samples.weights)
        shares = samples.weights / samples.weights.sum()
        indicators = (levels[:, None] == np.arange(3)[:, None]).reshape(len(samples), -1).astype(float)
        feature_entropy = _entropy_terms((shares @ indicators).reshape(3, -1)).sum(axis=0)

        def information(other: np.ndarray) -> np.ndarray:
            weighted = (other == np.arange(other.max() + 1)[:, None]) * shares
            joint = _entropy_terms(weighted @ indicators).reshape(-1, samples.n_columns).sum(axis=0)
            return feature_entropy + _entropy_terms(weighted.sum(axis=1)).sum() - joint

        relevance = information(y)
        redundancy = np.zeros(samples.n_columns)
        is_varying = (levels != 1).any(axis=0)
        n_kept = min(self.n_features, len(self._candidates(is_varying)))
        # A constant feature is never redundant, and would beat every weak one.
        relevance[~is_varying] = -np.inf
        order: list[int] = []
        while len(order) < n_kept:
            merit = np.round(relevance - redundancy / max(len(order), 1), 12)
            merit[order] = -np.inf
            order.append(int(merit.argmax()))
            redundancy += information(levels[:, order[-1]])
        self.order_ = np.array(order)
        self.kept_ = np.sort(order)
