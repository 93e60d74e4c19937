"""Newton's method for small logistic regressions: stepwise search and the import vector machine run thousands.

A design is (columns, rows) in C order. `y` holds 0 and 1, and the loss is the weighted negative log-likelihood.
"""

import numpy as np

from bidsapp.compiled import compiled
from bidsapp.learn.cholesky import ridge_system, solve_system

_MAX_STEPS = 50
DEPENDENT = 1e-12  # a column of which the earlier ones leave no more than this share gets 0, where R gives NA


@compiled
def loss_of(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Return the loss of the rows' scores."""
    loss = 0.0
    for i in range(len(y)):
        loss += weights[i] * (max(scores[i], 0.0) - y[i] * scores[i] + np.log(1 + np.exp(-abs(scores[i]))))
    return loss


@compiled
def derivatives(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss's first and second derivative in each row's score."""
    first_derivative, second_derivative = np.empty(len(y)), np.empty(len(y))
    # The exponential has a loop to itself, since it would keep the rest off the processor's vectors.
    for i in range(len(y)):
        second_derivative[i] = np.exp(-abs(scores[i]))
    for i in range(len(y)):
        larger = 1 / (1 + second_derivative[i])
        smaller = second_derivative[i] * larger
        first_derivative[i] = weights[i] * ((larger if scores[i] > 0 else smaller) - y[i])
        second_derivative[i] = weights[i] * larger * smaller
    return first_derivative, second_derivative


@compiled
def weighted_products(design: np.ndarray, row_weights: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the weighted inner products of a design's columns with another's, such as the loss's Hessian."""
    weighted = np.empty(design.shape)
    for column in range(len(design)):
        for i in range(len(row_weights)):
            weighted[column, i] = design[column, i] * row_weights[i]
    return weighted @ other.T


@compiled
def _bounds_the_minimum(first_derivative: np.ndarray, weights: np.ndarray, y: np.ndarray, fall: np.ndarray) -> bool:
    """Return whether the objective can fall by no more than Newton's decrement. The step lowers the scores by `fall`.

    It is so if the step's linear forecasts of the probabilities lie from 0 to 1. They are then a point of the dual
    problem, whose gap is a Kullback-Leibler divergence, and that is at most their chi-squared distance: the decrement.
    """
    n_outside = 0
    for i in range(len(y)):
        p = y[i] + first_derivative[i] / weights[i]
        n_outside += (fall[i] * (1 - p) > 1) | (fall[i] * p < -1)
    return not n_outside


@compiled
def fit_logistic(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray, ridge: np.ndarray, start: np.ndarray, to_beat: float
) -> tuple[np.ndarray, float, bool]:
    """Return the coefficients that minimise loss + sum(ridge * coef^2) / 2, that minimum, and whether it converged.

    Under perfect separation it stops, with finite coefficients, once the loss has all but vanished. It also stops,
    with an objective above `to_beat`, as soon as the minimum is proven to lie above that.
    """
    coef = start.copy()
    scores = coef @ design
    loss = loss_of(scores, y, weights)
    if loss > weights.sum() * np.log(2):  # the start fits worse than all zeros
        coef[:] = 0
        scores[:] = 0
        loss = weights.sum() * np.log(2)
    objective = loss + _ridge_penalty(ridge, coef)
    for _ in range(_MAX_STEPS):
        first_derivative, second_derivative = derivatives(scores, y, weights)
        gradient = design @ first_derivative + ridge * coef
        system = ridge_system(weighted_products(design, second_derivative, design), ridge, gradient.reshape(-1, 1))
        step = solve_system(system, DEPENDENT)[0]
        decrement = gradient @ step
        fall = step @ design
        if objective - decrement > to_beat and _bounds_the_minimum(first_derivative, weights, y, fall):
            return coef, objective, False
        is_last = decrement < 1e-7 * (objective + 0.1)
        length = 1.0
        for _ in range(30):
            moved, moved_scores = coef - length * step, scores - length * fall
            new_objective = loss_of(moved_scores, y, weights) + _ridge_penalty(ridge, moved)
            if new_objective <= objective + 1e-12:
                break
            length /= 2
        coef, scores, objective = moved, moved_scores, new_objective
        if is_last:
            return coef, objective, True
    return coef, objective, False


@compiled
def least_losses(
    design: np.ndarray, coef: np.ndarray, candidates: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a floor under the loss with each candidate column added to a fit, and whether it is proven.

    The floors come from the first Newton step of all those fits at once.
    """
    scores = coef @ design
    first_derivative, second_derivative = derivatives(scores, y, weights)
    hessian = weighted_products(design, second_derivative, design)
    no_ridge = np.zeros(len(design))
    gradient = design @ first_derivative
    step = solve_system(ridge_system(hessian, no_ridge, gradient.reshape(-1, 1)), DEPENDENT)[0]
    crossed = weighted_products(design, second_derivative, candidates)
    novelties = candidates - solve_system(ridge_system(hessian, no_ridge, crossed), DEPENDENT) @ design
    floors = np.full(len(candidates), loss_of(scores, y, weights) - gradient @ step)
    is_proven = np.empty(len(candidates), dtype=np.bool_)
    shared_fall, fall = step @ design, np.empty(len(y))
    for column in range(len(candidates)):
        slope, curvature = 0.0, 1e-300
        for i in range(len(y)):
            slope += first_derivative[i] * novelties[column, i]
            curvature += second_derivative[i] * novelties[column, i] ** 2
        for i in range(len(y)):
            fall[i] = shared_fall[i] + slope / curvature * novelties[column, i]
        floors[column] -= slope**2 / curvature
        is_proven[column] = _bounds_the_minimum(first_derivative, weights, y, fall)
    return floors, is_proven


@compiled
def _ridge_penalty(ridge: np.ndarray, coef: np.ndarray) -> float:
    penalty = 0.0
    for j in range(len(coef)):
        penalty += ridge[j] * coef[j] ** 2 / 2
    return penalty
