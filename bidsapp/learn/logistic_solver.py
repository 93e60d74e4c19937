"""Newton's method for small logistic regressions, compiled: stepwise search and lambda paths run thousands.

A design is (columns, rows) in C order. `y` holds 0 and 1, and the loss is the weighted negative log-likelihood.
"""

import numpy as np
from numba import njit

_MAX_STEPS = 50
_SATURATED = 1e-3  # of the first loss; as in glmnet, a path goes no further


@njit(cache=True)
def loss_and_slopes(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss, and its first and second derivative in each row's score."""
    loss, first, second = 0.0, np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        small = np.exp(-abs(scores[i]))
        p = (1.0 if scores[i] > 0 else small) / (1 + small)
        loss += weights[i] * (max(scores[i], 0.0) - y[i] * scores[i] + np.log1p(small))
        first[i], second[i] = weights[i] * (p - y[i]), weights[i] * small / (1 + small) ** 2
    return loss, first, second


@njit(cache=True, fastmath=True)
def _solve_symmetric(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """By Cholesky. A column that the earlier ones explain gets 0, as R gives it NA."""
    size = len(vector)
    lower, x = np.zeros((size, size)), vector.copy()
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = rest * lower[j, j]
            elif rest > 1e-12 * matrix[i, i]:
                lower[i, i] = 1 / np.sqrt(rest)  # the diagonal holds reciprocals
        for k in range(i):
            x[i] -= lower[i, k] * x[k]
        x[i] *= lower[i, i]
    for i in range(size - 1, -1, -1):
        x[i] *= lower[i, i]
        for k in range(i):
            x[k] -= lower[i, k] * x[i]
    return x


@njit(cache=True)
def _hessian(design: np.ndarray, second: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    hessian = (design * second) @ design.T
    for j in range(len(ridge)):
        hessian[j, j] += ridge[j]
    return hessian


@njit(cache=True)
def fit_logistic(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray, ridge: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """The coefficients that minimise loss + sum(ridge * b^2) / 2, and that minimum.

    Under perfect separation it stops, with finite coefficients, once the loss has all but vanished.
    """
    b = start.copy()
    loss, first, second = loss_and_slopes(b @ design, y, weights)
    if loss > weights.sum() * np.log(2):  # a start worse than none
        b[:] = 0
        loss, first, second = loss_and_slopes(b @ design, y, weights)
    objective = loss + ridge @ b**2 / 2
    for _ in range(_MAX_STEPS):
        gradient = design @ first + ridge * b
        step = _solve_symmetric(_hessian(design, second, ridge), gradient)
        is_last = gradient @ step < 1e-7 * (objective + 0.1)
        for _ in range(30):
            loss, first, second = loss_and_slopes((b - step) @ design, y, weights)
            reached = loss + ridge @ (b - step) ** 2 / 2
            if reached <= objective + 1e-12:
                break
            step /= 2
        b, objective = b - step, reached
        if is_last:
            break
    return b, objective


@njit(cache=True)
def _penalised_quadratic(hessian: np.ndarray, gradient: np.ndarray, lasso: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Minimises the quadratic model around `start` plus sum(lasso * |b|).

    A sweep of coordinate descent finds which coefficients are zero, and the rest are then solved exactly.
    Correlated features would take descent alone thousands of sweeps.
    """
    b, slope = start.copy(), gradient.copy()
    is_exact = False
    for _ in range(10 * _MAX_STEPS):
        for j in range(len(b)):
            if hessian[j, j] > 0 and not (is_exact and (b[j] != 0 or abs(slope[j]) <= lasso[j] + 1e-13)):
                free = b[j] * hessian[j, j] - slope[j]
                change = np.sign(free) * max(abs(free) - lasso[j], 0.0) / hessian[j, j] - b[j]
                b[j] += change
                for k in range(len(b)):
                    slope[k] += change * hessian[j, k]
                is_exact = False
        if is_exact:
            break
        active = np.flatnonzero((b != 0) | (lasso == 0))
        step = -_solve_symmetric(hessian[active][:, active], slope[active] + lasso[active] * np.sign(b[active]))
        length, crossing = 1.0, -1
        for place in range(len(active)):
            j = int(active[place])
            if lasso[j] > 0 and b[j] * (b[j] + length * step[place]) < 0:
                length, crossing = -b[j] / step[place], j
        for place in range(len(active)):
            j = int(active[place])
            b[j] += length * step[place]
            for k in range(len(b)):
                slope[k] += length * step[place] * hessian[j, k]
        is_exact = crossing < 0
        if not is_exact:
            b[crossing] = 0
    return b


@njit(cache=True)
def elastic_net_steps(
    design: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    lasso: np.ndarray,
    ridge: np.ndarray,
    lambdas: np.ndarray,
    tol: float,
) -> np.ndarray:
    """(lambdas, columns): the minimisers of loss + lambda * sum(lasso * |b| + ridge * b^2 / 2), warm-started.

    Newton's method stops after a step that promised to lower the objective by less than `tol`.
    """
    path = np.zeros((len(lambdas), len(design)))
    b = np.zeros(len(design))
    loss, first, second = loss_and_slopes(b @ design, y, weights)
    first_loss = loss
    for position, strength in enumerate(lambdas):
        l1, l2 = strength * lasso, strength * ridge
        for _ in range(_MAX_STEPS if loss > _SATURATED * first_loss else 0):
            objective = loss + l1 @ np.abs(b) + l2 @ b**2 / 2
            gradient = design @ first + l2 * b
            working = np.flatnonzero((b != 0) | (np.abs(gradient) >= l1))
            hessian = _hessian(design[working], second, l2[working])
            change = _penalised_quadratic(hessian, gradient[working], l1[working], b[working]) - b[working]
            is_last = change @ hessian @ change < tol
            for _ in range(30):
                moved = b.copy()
                moved[working] += change
                loss, first, second = loss_and_slopes(moved @ design, y, weights)
                if loss + l1 @ np.abs(moved) + l2 @ moved**2 / 2 <= objective + 1e-13:
                    break
                change /= 2
            b = moved
            if is_last and not ((b == 0) & (np.abs(design @ first) > l1 + np.sqrt(tol))).any():
                break
        path[position] = b
    return path
