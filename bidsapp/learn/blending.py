"""The arithmetic of stacking: non-negative weights for members' scores (Breiman 1996), and their calibration.

Every function serves many labelings at once. The members' scores have the shape (members, labelings, rows, scores),
and are 0 where `has_block`, of shape (rows, members), says that a row lacks the member's block.

Lacking a block must say nothing about the outcome. So the weights are learned within each pattern of missing blocks,
and no pattern has an intercept of its own.

`teams`, of shape (teams, members), marks sets of members. Each set is weighed by itself, and the weights are averaged.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize

from bidsapp.learn.base import memberships
from bidsapp.learn.preprocessing import reciprocal, without_rounding

# In log-odds per standard deviation. Calibration may flatten scores, but never reverse or erase their order.
_MIN_SLOPE = 0.01
_NEWTON_STEPS = 30
_MIN_EIGENVALUE = 1e-6
# Where none of a person's blocks seems to help, their scores still keep their order.
MIN_CLASS_WEIGHT = 0.01
# In standard errors of a correlation. Below this, a fold's weight would be mostly luck, and highest where the held-out
# people contradict it most. Pooled over folds, predictions of noise would then correlate negatively with the truth.
_MIN_NUMBER_WEIGHT = 1.5


@dataclass(frozen=True)
class Moments:
    """The weights of any combination of members follow from these scales and correlations of their scores."""

    gains: np.ndarray  # (labelings, members)
    validities: np.ndarray  # (labelings, members)
    correlations: np.ndarray  # (labelings, members, members)
    least_weight: float

    @classmethod
    def fit(
        cls, scores: np.ndarray, has_block: np.ndarray, targets: np.ndarray, weights: np.ndarray, least_weight: float
    ) -> Self:
        """Estimate each moment from the rows that have it. `targets` and `weights` are (labelings, rows, scores)."""
        weighted = scores * weights
        products = np.einsum("alnc,blnc->lab", weighted, scores)
        squares = np.einsum("alnc,alnc->lan", weighted, scores) @ has_block  # of one member, among holders of another
        per_holder = reciprocal(weights.sum(axis=2) @ has_block)
        gains = reciprocal(np.sqrt(np.diagonal(squares, axis1=1, axis2=2) * per_holder))
        validities = np.einsum("alnc,lnc->la", weighted, targets) * per_holder * gains
        # A negative correlation among a few people would let two members take huge weights that cancel.
        correlations = np.maximum(products * reciprocal(np.sqrt(squares * squares.mT)), np.eye(len(scores)))
        return cls(gains, validities, correlations, least_weight)

    def weights(self, pattern: np.ndarray) -> np.ndarray:
        """Return the weights (labelings, members) for someone who has the blocks that `pattern` marks."""
        values, vectors = np.linalg.eigh(self.correlations[:, pattern][:, :, pattern])
        # Correlations from different people need not fit together.
        roots = np.sqrt(np.maximum(values, _MIN_EIGENVALUE))
        designs = roots[:, :, None] * vectors.mT
        targets = np.einsum("lab,la->lb", vectors, self.validities[:, pattern]) / roots
        own = np.einsum("lab,lb->la", vectors, targets / roots)
        own[(self.validities[:, pattern] <= 0).all(axis=1)] = 0
        for labeling in np.flatnonzero((own < 0).any(axis=1)):
            own[labeling] = optimize.nnls(designs[labeling], targets[labeling])[0]
        own += np.maximum(self.least_weight - own.sum(axis=1, keepdims=True), 0) / pattern.sum()
        weights = np.zeros(self.gains.shape)
        weights[:, pattern] = own
        return weights * self.gains


@dataclass(frozen=True)
class Blend:
    """A blend is the weighted sum of the members' centred scores, times a slope, plus an intercept."""

    weights: np.ndarray  # (labelings, members), for someone who has every block
    moments: Moments | None = None  # give the weights for someone who lacks a block
    centres: np.ndarray | None = None  # (labelings, members); classifiers' scores are centred already
    slope: np.ndarray | float = 1.0  # (labelings, 1, scores)
    intercept: np.ndarray | float = 0.0  # (labelings, 1, scores)
    odds_factor: np.ndarray | None = None  # (labelings,)
    converged: bool = True

    def apply(self, scores: np.ndarray, has_block: np.ndarray) -> np.ndarray:
        """Return the fused scores (labelings, rows, scores). Someone who has no block gets the intercept."""
        if self.centres is not None:
            scores = scores - self.centres.T[..., None, None]
        fused = np.einsum("lb,blnc->lnc", self.weights, scores)
        if self.moments and not has_block.all():
            for pattern in np.unique(has_block[~has_block.all(axis=1)], axis=0):
                rows = (has_block == pattern).all(axis=1)
                weights = self.moments.weights(pattern) if pattern.any() else np.zeros_like(self.weights)
                fused[:, rows] = np.einsum("lb,blnc->lnc", weights, scores[:, :, rows])
        return fused * self.slope + self.intercept


def blend_classes(
    scores: np.ndarray, has_block: np.ndarray, labelings: np.ndarray, row_weights: np.ndarray, teams: np.ndarray
) -> Blend:
    """Fit the weights and the calibration of classifiers, for rows that all have every block."""
    in_class = memberships(labelings)
    class_weight = np.einsum("n,lnc->lc", row_weights, in_class)[:, None]
    balanced = row_weights[:, None] * np.where(in_class, 0.5 / class_weight, 0.5 / (row_weights.sum() - class_weight))
    weights = np.zeros(scores.shape[1::-1])
    for team in teams if len(scores) > 1 else ():
        weights[:, team] += _nonnegative_weights(scores[team], in_class, balanced) / len(teams)
    weights[~weights.any(axis=1)] = 1
    blend = Blend(weights)
    return _calibrated(blend, blend.apply(scores, has_block), in_class, row_weights, balanced)


def blend_incomplete_classes(
    scores: np.ndarray, has_block: np.ndarray, labelings: np.ndarray, row_weights: np.ndarray, teams: np.ndarray
) -> Blend:
    """Fit the weights and the calibration of classifiers, for rows that may lack blocks."""
    in_class = memberships(labelings)
    shares = _pattern_means(in_class, has_block, row_weights).round(12)
    # Overlap weights: within a pattern, a class and the rest weigh the same, and nothing if either is absent.
    balanced = (row_weights * has_block.any(axis=1))[:, None] * np.where(in_class, 1 - shares, shares)
    balanced *= reciprocal(balanced.sum(axis=1, keepdims=True))
    moments = Moments.fit(scores, has_block, np.where(in_class, 1.0, -1.0), balanced, MIN_CLASS_WEIGHT)
    blend = Blend(np.mean([moments.weights(team) for team in teams], axis=0), moments)
    return _calibrated(blend, blend.apply(scores, has_block), in_class, row_weights, balanced)


def blend_numbers(
    scores: np.ndarray, has_block: np.ndarray, labelings: np.ndarray, row_weights: np.ndarray, teams: np.ndarray
) -> Blend:
    """Fit the weights of regressors. Each one's predictions count from the mean of those who have its block."""
    shares = row_weights / row_weights.sum()
    holder_shares = shares[:, None] * has_block
    centres = labelings @ holder_shares * reciprocal(holder_shares.sum(axis=0))
    deviations = labelings[..., None] - _pattern_means(labelings[..., None], has_block, row_weights)
    spread = np.sqrt(deviations[..., 0] ** 2 @ shares)[:, None, None]
    # A member whose block too few people have made no held-out predictions.
    is_given = has_block.T[:, None, :, None] & scores.any(axis=2, keepdims=True)
    origins = centres.T[..., None, None]
    centred = without_rounding(scores - origins, spread + np.abs(origins)) * is_given
    targets = deviations * reciprocal(spread)
    least_weight = float(_MIN_NUMBER_WEIGHT / np.sqrt(row_weights.sum()))
    moments = Moments.fit(centred, has_block, targets, np.broadcast_to(shares[:, None], targets.shape), least_weight)
    weights = np.mean([moments.weights(team) for team in teams], axis=0)
    return Blend(weights, moments, centres, slope=spread, intercept=(labelings @ shares)[:, None, None])


def _pattern_means(values: np.ndarray, has_block: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Replace each of the values (labelings, rows, scores) by their mean among the rows that have the same blocks."""
    patterns = np.unique(has_block, axis=0, return_inverse=True)[1]
    in_pattern = (patterns[:, None] == np.unique(patterns)) * row_weights[:, None]
    return np.einsum("np,lnc->lpc", in_pattern / in_pattern.sum(axis=0), values)[:, patterns]


def _calibrated(
    blend: Blend, fused: np.ndarray, in_class: np.ndarray, row_weights: np.ndarray, balanced: np.ndarray
) -> Blend:
    """Add Platt's calibration (1999). Under the weights `balanced`, a class and the rest each add up to a half."""
    class_weight = np.einsum("n,lnc->lc", row_weights, in_class)[:, None]
    # Platt's targets stop short of 0 and 1, so separable classes get a finite slope.
    smoothing = 1 / (np.minimum(class_weight, row_weights.sum() - class_weight) + 2)
    slope, intercept, converged = _platt(fused, np.where(in_class, 1 - smoothing, smoothing), balanced)
    shares = row_weights / row_weights.sum()
    variance = shares @ (fused - (shares @ fused)[:, None]) ** 2
    factor = np.sqrt(np.mean(slope**2 * variance, axis=1, keepdims=True))
    intercept = np.where(factor == 0, 0, intercept)  # everyone scores alike, in every fold
    factor[factor == 0] = 1
    slope, intercept = (slope / factor)[:, None], (intercept / factor)[:, None]
    return replace(blend, slope=slope, intercept=intercept, odds_factor=factor[:, 0], converged=converged)


def _nonnegative_weights(scores: np.ndarray, in_class: np.ndarray, balanced: np.ndarray) -> np.ndarray:
    n_members, n_labelings = scores.shape[:2]
    signs = np.where(in_class, 1.0, -1.0)
    if n_members == 1:
        weighted = scores[0] * balanced
        slopes = np.einsum("lnc,lnc->l", weighted, signs) * reciprocal(np.einsum("lnc,lnc->l", weighted, scores[0]))
        return np.maximum(slopes, 0)[:, None]
    sqrt_weights = np.sqrt(balanced)
    designs = (scores * sqrt_weights).reshape(n_members, n_labelings, -1).transpose(1, 2, 0)
    targets = (signs * sqrt_weights).reshape(n_labelings, -1)
    return np.array([optimize.nnls(design, target)[0] for design, target in zip(designs, targets, strict=True)])


def _platt(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the slopes, intercepts and convergence of logistic regressions along axis 1. The weights sum to 1."""
    shape = (len(scores), scores.shape[2])
    # From here on each row is one regression of y on x, with the weights w.
    x, y, w = (np.ascontiguousarray(array.mT).reshape(-1, scores.shape[1]) for array in (scores, targets, weights))
    mean = np.vecdot(w, x)
    x = x - mean[:, None]
    inverse_std = reciprocal(np.sqrt(np.vecdot(w * x, x)))
    x *= inverse_std[:, None]

    wx = w * x
    wxx = wx * x
    slope_gradient_at_zero = np.vecdot(wx, y - 0.5)
    intercept_gradient_at_zero = np.vecdot(w, y - 0.5)
    # Newton's first step from zero. If its slope is negative, so is the best one, and the floor applies.
    slope = 4 * slope_gradient_at_zero
    intercept = 4 * intercept_gradient_at_zero
    active = np.arange(len(slope))
    goes_on = slope > _MIN_SLOPE
    slope = np.maximum(slope, _MIN_SLOPE)
    for _ in range(_NEWTON_STEPS):
        if not goes_on.any():
            break
        if not goes_on.all():
            active, x, w, wx, wxx = (array[goes_on] for array in (active, x, w, wx, wxx))
        p_minus_half = 0.5 * np.tanh(0.5 * (x * slope[active, None] + intercept[active, None]))
        variance = 0.25 - p_minus_half * p_minus_half
        slope_hessian = np.vecdot(wxx, variance)
        cross_hessian = np.vecdot(wx, variance)
        intercept_hessian = np.vecdot(w, variance)
        slope_gradient = slope_gradient_at_zero[active] - np.vecdot(wx, p_minus_half)
        intercept_gradient = intercept_gradient_at_zero[active] - np.vecdot(w, p_minus_half)
        determinant = slope_hessian * intercept_hessian - cross_hessian**2
        step = (intercept_hessian * slope_gradient - cross_hessian * intercept_gradient) / determinant
        slope[active] += step
        intercept[active] += (slope_hessian * intercept_gradient - cross_hessian * slope_gradient) / determinant
        goes_on = np.abs(step) > 1e-4  # the remaining error is about the square of the step
    converged = not goes_on.any() and bool(np.isfinite(slope).all())
    return (slope * inverse_std).reshape(shape), (intercept - slope * inverse_std * mean).reshape(shape), converged
