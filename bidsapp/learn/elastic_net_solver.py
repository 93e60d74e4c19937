"""The elastic net's path for a logistic regression, by proximal Newton steps (Lee, Sun and Saunders 2014).

Neighbouring lambdas have nearly the same solution and Hessian. So each starts on the line through the last two
solutions, and the Hessian is computed anew only when the rows' curvatures have drifted. It covers a working set: the
columns that have a coefficient, or are about to. Designs and losses are those of `logistic_solver`.
"""

import numpy as np

from bidsapp.compiled import aligned_zeros, compiled
from bidsapp.learn.cholesky import part_system, solve_system
from bidsapp.learn.logistic_solver import DEPENDENT, derivatives, loss_of, weighted_products

_MAX_STEPS = 50
_MAX_SWEEPS = 2000
_SATURATED = 1e-3  # as in glmnet, a path stops once the loss falls to this share of that of a guess
_SAFE_CHANGE = 0.5  # a step that moves no score further cannot overshoot, and needs no line search
_MOST_DRIFT = 0.12  # of the curvatures, as a share of their sum
_SPARE_PLACES = 24  # in the Hessian, for columns that join before it is computed anew


@compiled
def elastic_net_steps(
    design: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    lasso: np.ndarray,
    ridge: np.ndarray,
    lambdas: np.ndarray,
    tol: float,
) -> tuple[np.ndarray, bool]:
    """Minimise loss + lambda * sum(lasso * |coef| + ridge * coef^2 / 2) at each lambda, giving (lambdas, columns).

    Newton's method stops after a step that promised to lower the objective by less than `tol`. The second
    result is whether it converged for the last lambda.
    """
    n_columns, n_rows = design.shape
    path = np.zeros((len(lambdas), n_columns))
    least_loss = _SATURATED * weights.sum() * np.log(2)
    # The last step errs by its length times the drift, which is then no more than with a Hessian of its own.
    most_drift = min(8 * np.sqrt(tol), _MOST_DRIFT)
    sweep_tolerance = max(tol**2 / 100, 1e-24)  # Newton's last step leaves an error of the order of tol squared
    members = np.empty(n_columns, dtype=np.int64)  # the working set comes first
    is_member = np.zeros(n_columns, dtype=np.bool_)
    working, hessian, curvatures = np.empty((0, n_rows)), np.empty((0, 0)), np.zeros(n_rows)
    count = 0
    promised = 0.0
    for position, strength in enumerate(lambdas):
        coef = path[position]
        _extrapolate(path, lambdas, position)
        for _ in range(_MAX_STEPS):
            scores = _scores(design, coef)
            first_derivative, second_derivative = derivatives(scores, y, weights)
            gradient = design @ first_derivative
            known = count
            for j in range(n_columns):
                if not is_member[j] and (coef[j] or abs(gradient[j]) >= strength * lasso[j]):
                    members[count], is_member[j] = j, True
                    count += 1
            drift = np.abs(second_derivative - curvatures).sum() / second_derivative.sum()
            if drift > most_drift or count > len(hessian):
                count = _prune(members, count, is_member, coef, gradient, strength * lasso)
                places = min(count + _SPARE_PLACES, n_columns)
                working, hessian = np.empty((places, n_rows)), aligned_zeros(places, places)
                known, curvatures = 0, second_derivative
            _extend(hessian, working, design, members[:count], known, curvatures)

            start, slopes, l1, l2 = np.zeros((4, hessian.shape[1]))
            for place in range(count):
                j = members[place]
                start[place], slopes[place] = coef[j], gradient[j]
                l1[place], l2[place] = strength * lasso[j], strength * ridge[j]
            change, promised = _newton_step(hessian[:count], slopes, l1, l2, start, sweep_tolerance)
            rise = change[:count] @ working[:count]
            length = 1.0
            if np.abs(rise).max() > _SAFE_CHANGE:
                length = _step_length(scores, rise, y, weights, start, change, l1, l2)
            for place in range(count):
                coef[members[place]] += length * change[place]
            if promised < tol:
                break
        # The errors' sizes add up to less than the loss, and are at hand.
        may_be_saturated = np.abs(first_derivative).sum() < 2 * least_loss
        if may_be_saturated and loss_of(scores + length * rise, y, weights) <= least_loss:
            for later in range(position + 1, len(lambdas)):
                for j in range(n_columns):
                    path[later, j] = coef[j]
            return path, True
    # A tolerance below rounding error is never met, though the result is right.
    return path, promised < max(tol, 1e-8)


@compiled
def _extrapolate(path: np.ndarray, lambdas: np.ndarray, position: int) -> None:
    """Start a solution on the line through the last two, over the logarithm of lambda. No sign changes."""
    if not position:
        return
    last, earlier = position - 1, max(position - 2, 0)
    span = np.log(lambdas[earlier] / lambdas[last])
    reach = min(np.log(lambdas[last] / lambdas[position]) / span, 1.0) if span > 0 else 0.0
    for j in range(path.shape[1]):
        guess = path[last, j] + reach * (path[last, j] - path[earlier, j])
        path[position, j] = guess if guess * path[last, j] > 0 else 0.0


@compiled
def _scores(design: np.ndarray, coef: np.ndarray) -> np.ndarray:
    scores = np.zeros(design.shape[1])
    for j in range(len(coef)):
        if coef[j]:
            for i in range(len(scores)):
                scores[i] += coef[j] * design[j, i]
    return scores


@compiled
def _prune(
    members: np.ndarray, count: int, is_member: np.ndarray, coef: np.ndarray, gradient: np.ndarray, l1: np.ndarray
) -> int:
    """Take the columns that rest at zero out of the working set, and return its new size."""
    kept = 0
    for j in members[:count]:
        is_member[j] = coef[j] != 0 or abs(gradient[j]) >= l1[j]
        members[kept] = j
        kept += is_member[j]
    return kept


@compiled
def _extend(
    hessian: np.ndarray,
    working: np.ndarray,
    design: np.ndarray,
    members: np.ndarray,
    known: int,
    curvatures: np.ndarray,
) -> None:
    """Add the members after the first `known` to the working design, and to the loss's Hessian."""
    count = len(members)
    if known == count:
        return
    for place in range(known, count):
        for i in range(len(curvatures)):
            working[place, i] = design[members[place], i]
    products = weighted_products(working[known:count], curvatures, working[:count])
    for place in range(known, count):
        for other in range(count):
            hessian[place, other] = products[place - known, other]
        for other in range(known):
            hessian[other, place] = products[place - known, other]


@compiled
def _newton_step(
    hessian: np.ndarray, gradient: np.ndarray, l1: np.ndarray, l2: np.ndarray, start: np.ndarray, tol: float
) -> tuple[np.ndarray, float]:
    """Return the change that minimises the loss's quadratic model plus the penalty, and the fall that it promises.

    It sweeps by coordinate descent. Correlated features would take that thousands of sweeps, so whenever the sweeps
    have cost as much as solving for all coefficients that are not zero, it does that.
    """
    count, width = hessian.shape
    state = aligned_zeros(3, width)
    coef, slopes, inverse = state[0], state[1], state[2]
    for j in range(count):
        coef[j], slopes[j] = start[j], gradient[j]
        inverse[j] = 1 / (hessian[j, j] + l2[j]) if hessian[j, j] > 0 else 0.0
    for sweep in range(1, _MAX_SWEEPS):
        gain = 0.0
        for j in range(count):
            unshrunk = coef[j] * hessian[j, j] - slopes[j]
            change = (unshrunk - min(max(unshrunk, -l1[j]), l1[j])) * inverse[j] - coef[j]
            if change:
                gain += change * change * (hessian[j, j] + l2[j])
                _shift(hessian, coef, slopes, j, change)
        if gain <= tol:
            break
        if sweep % (2 + count // 8) == 0:
            _solve_active(hessian, slopes, l1, l2, coef)
    promised = 0.0
    for j in range(count):
        coef[j] -= start[j]
        promised += coef[j] * (slopes[j] - gradient[j] + l2[j] * coef[j])
    return coef, promised


@compiled
def _shift(hessian: np.ndarray, coef: np.ndarray, slopes: np.ndarray, j: int, change: float) -> None:
    coef[j] += change
    for k in range(len(slopes)):
        slopes[k] += change * hessian[j, k]


@compiled
def _solve_active(hessian: np.ndarray, slopes: np.ndarray, l1: np.ndarray, l2: np.ndarray, coef: np.ndarray) -> None:
    """Move the coefficients that are not zero to their joint optimum, but stop where the first would change sign."""
    count = len(hessian)
    active = np.flatnonzero((coef[:count] != 0) | (l1[:count] == 0))
    system = part_system(hessian, active, 1)
    for place, j in enumerate(active):
        system[place, place] += l2[j]
        system[place, len(active)] = -(slopes[j] + l2[j] * coef[j] + l1[j] * np.sign(coef[j]))
    step = solve_system(system, DEPENDENT)[0]
    length, crossing = 1.0, -1
    for place, j in enumerate(active):
        if l1[j] > 0 and coef[j] * (coef[j] + length * step[place]) < 0:
            length, crossing = -coef[j] / step[place], place
    for place, j in enumerate(active):
        _shift(hessian, coef, slopes, int(j), -coef[j] if place == crossing else length * step[place])


@compiled
def _step_length(
    scores: np.ndarray,
    rise: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    change: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
) -> float:
    """Halve a step until it does not raise the objective."""
    before = loss_of(scores, y, weights) + _penalty(start, l1, l2)
    length = 1.0
    for _ in range(30):
        if loss_of(scores + length * rise, y, weights) + _penalty(start + length * change, l1, l2) <= before + 1e-13:
            break
        length /= 2
    return length


@compiled
def _penalty(coef: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> float:
    penalty = 0.0
    for j in range(len(coef)):
        penalty += l1[j] * abs(coef[j]) + l2[j] * coef[j] ** 2 / 2
    return penalty
