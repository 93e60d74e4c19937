"""Solvers of a support vector machine's dual problem.

The unknowns are signed coefficients that add up to zero. Each lies between 0 and its row's sign times its bound, which
is C times the row's weight. A row's shortfall is its sign less its score without the intercept.
"""

import numpy as np
from scipy import linalg

from bidsapp.compiled import compiled
from bidsapp.learn.cholesky import part_system, solve_system

_PAIRS_PER_ROW = 30
_PAIR_TOLERANCE = 1e-6  # for scores, where the margin is 1
_NEWTON_STEPS = 100
_TOLERANCE = 1e-3  # libsvm's, and the least that counts as converged; also for the relative duality gap

# The rest are for `refine`.
_STEPS_PER_ROW = 2
_MOST_WORK = 50  # in linear systems of all rows; beyond it, solving anew is quicker
_NEAR = 1e-6  # of the largest coefficient
_EXACT_TOLERANCE = 1e-8  # for scores
_JITTER = 1e-12  # of the kernel's diagonal; it gives a direction where rows are linearly dependent


def solve_svm(
    kernel: np.ndarray, signs: np.ndarray, bounds: np.ndarray, start: np.ndarray | None = None
) -> tuple[np.ndarray, float, bool]:
    """Return the coefficients, the intercept and whether they converged. `start` may be those of a smaller C."""
    dual = np.zeros(len(kernel)) if start is None else start.copy()
    intercept, error = _optimise_pairs(kernel, signs, bounds, dual, _PAIRS_PER_ROW * len(kernel))
    if error < _PAIR_TOLERANCE:
        return dual, intercept, True
    exact = dual.copy()
    if refine(kernel, signs, bounds, exact):
        return exact, _intercept(signs - kernel @ exact, signs, bounds, exact), True
    # Overlapping classes at a large C take millions of pairs, and Newton's method about twenty steps.
    return (dual, intercept, True) if error < _TOLERANCE else _interior_point(kernel, signs, bounds)


@compiled
def _optimise_pairs(
    kernel: np.ndarray, signs: np.ndarray, bounds: np.ndarray, dual: np.ndarray, most_pairs: int
) -> tuple[float, float]:
    """Improve `dual` two rows at a time, and return the intercept and the largest error that is left in a score.

    This is sequential minimal optimisation, with the choice of pairs of Fan, Chen and Lin (2005).
    """
    n = len(dual)
    lower, upper = _limits(signs, bounds)
    # The start is first stretched as far as helps, since rows that were at their bounds mostly stay there.
    scores = kernel @ dual
    size, stretch, diagonal = 0.0, np.inf, np.empty(n)
    for k in range(n):
        size += abs(dual[k])
        stretch = min(stretch, bounds[k] / abs(dual[k]))
        diagonal[k] = kernel[k, k]
    stretch = max(min(stretch, size / (dual @ scores)), 1.0) if size else 1.0
    shortfall = np.empty(n)
    for k in range(n):
        dual[k] = min(max(stretch * dual[k], lower[k]), upper[k])
        shortfall[k] = signs[k] - stretch * scores[k]

    gains = np.empty(n)
    error = np.inf
    for _ in range(most_pairs):
        rising, highest, lowest = 0, -np.inf, np.inf
        for k in range(n):
            if shortfall[k] > highest and dual[k] < upper[k]:
                rising, highest = k, shortfall[k]
            lowest = min(lowest, shortfall[k] if dual[k] > lower[k] else np.inf)
        error = highest - lowest
        if error < _PAIR_TOLERANCE:
            break
        for k in range(n):
            gap = highest - shortfall[k]
            curvature = max(diagonal[rising] + diagonal[k] - 2 * kernel[rising, k], 1e-12)
            gains[k] = gap * gap / curvature if (gap > 0) & (dual[k] > lower[k]) else 0.0
        falling = gains.argmax()
        room_up, room_down = upper[rising] - dual[rising], dual[falling] - lower[falling]
        step = min(gains[falling] / (highest - shortfall[falling]), room_up, room_down)
        dual[rising] = upper[rising] if step == room_up else dual[rising] + step
        dual[falling] = lower[falling] if step == room_down else dual[falling] - step
        for k in range(n):
            shortfall[k] -= step * (kernel[rising, k] - kernel[falling, k])
    return _intercept(shortfall, signs, bounds, dual), error


@compiled
def _limits(signs: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.minimum(signs * bounds, 0), np.maximum(signs * bounds, 0)


@compiled
def _intercept(shortfall: np.ndarray, signs: np.ndarray, bounds: np.ndarray, dual: np.ndarray) -> float:
    """Return the middle of the intercepts that are optimal. There is only one if some row is off its limits."""
    lower, upper = _limits(signs, bounds)
    rounding = 1e-10 * np.abs(dual).max()
    highest, lowest = -np.inf, np.inf
    for k in range(len(dual)):
        if dual[k] < upper[k] - rounding:
            highest = max(highest, shortfall[k])
        if dual[k] > lower[k] + rounding:
            lowest = min(lowest, shortfall[k])
    return (highest + lowest) / 2


def _interior_point(kernel: np.ndarray, signs: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float, bool]:
    """Minimise a'Qa / 2 - sum(a) with 0 <= a <= bounds and signs'a = 0, along the central path."""
    # Centring leaves the solution as it is, and keeps features far from zero from swamping it in rounding error.
    means = kernel.mean(axis=0)
    centred = kernel - means - means[:, None] + means.mean()
    hessian = centred * np.outer(signs, signs)
    jitter = 1e-15 * np.trace(kernel) / len(signs)
    slacks = np.stack([bounds, bounds]) / 2  # the distances to the lower and to the upper bound
    multipliers = np.ones_like(slacks)
    intercept = 0.0
    centring = 0.2
    converged = False
    for _ in range(_NEWTON_STEPS):
        gradient = hessian @ slacks[0] - 1 + intercept * signs
        complementarity = np.mean(slacks * multipliers)
        residual = np.abs(gradient - multipliers[0] + multipliers[1]).max()
        converged = complementarity < 1e-9 * slacks[0].mean() and residual < 1e-5
        if converged:
            break
        barrier = centring * complementarity / slacks
        try:
            diagonal = (multipliers / slacks).sum(axis=0) + jitter
            factor = linalg.cho_factor(hessian + np.diag(diagonal), check_finite=False)
        except linalg.LinAlgError:
            # Jitter shortens the steps, so it grows only as far as rounding demands.
            jitter *= 10
            continue
        unconstrained_step, constraint_direction = linalg.cho_solve(
            factor, np.column_stack([barrier[0] - barrier[1] - gradient, signs])
        ).T
        intercept_step = signs @ (unconstrained_step + slacks[0]) / (signs @ constraint_direction)
        slack_step = np.outer([1, -1], unconstrained_step - intercept_step * constraint_direction)
        multiplier_step = barrier - multipliers - multipliers / slacks * slack_step
        step_size = min(1, 0.99 / max(np.max(-slack_step / slacks), np.max(-multiplier_step / multipliers), 1e-12))
        slacks = slacks + step_size * slack_step
        multipliers = multipliers + step_size * multiplier_step
        intercept = intercept + step_size * intercept_step
        centring = max((1 - step_size) ** 2, 0.05)

    dual = slacks[0] * signs
    # Rows outside the margin have coefficients near zero, but at a large C even those can move the scores.
    negligible = np.where(slacks[0] > 1e-7 * slacks[0].max(), 0, dual)
    if np.abs(centred @ negligible).max() < _TOLERANCE:
        dual = dual - negligible
    scores = centred @ dual + intercept
    converged = converged or _relative_gap(dual, scores, intercept, signs, bounds) < _TOLERANCE
    # Where rounding in the kernel moves the scores by a hundredth of the margin, neither test can be trusted.
    rounding = np.finfo(float).eps * np.diag(kernel).mean() * np.linalg.norm(dual)
    return dual, float(intercept - means @ dual), bool(converged and rounding < 0.01)


def _relative_gap(
    dual: np.ndarray, scores: np.ndarray, intercept: float, signs: np.ndarray, bounds: np.ndarray
) -> float:
    """Return the primal objective less the dual one, as a share of the primal. It is 0 at the solution."""
    half_norm = dual @ (scores - intercept) / 2
    primal = half_norm + bounds @ np.maximum(1 - signs * scores, 0)
    return abs((primal - np.abs(dual).sum() + half_norm) / primal)


@compiled
def refine(kernel: np.ndarray, signs: np.ndarray, bounds: np.ndarray, dual: np.ndarray) -> bool:
    """Move `dual` to the exact solution by an active-set method, and return whether it got there.

    It is quick from a near point, such as the solution for a kernel that differs little. Each step solves for all rows
    that are not held at a limit, and then holds one more or frees some.
    """
    n = len(dual)
    lower, upper = _limits(signs, bounds)
    # An interior-point method leaves each coefficient a little short of its limit.
    near = _NEAR * np.abs(dual).max()
    is_free = np.empty(n, dtype=np.bool_)
    for k in range(n):
        dual[k] = lower[k] if dual[k] < lower[k] + near else upper[k] if dual[k] > upper[k] - near else dual[k]
        is_free[k] = lower[k] < dual[k] < upper[k]
    scale = np.trace(kernel) / n or 1.0
    work_left = _MOST_WORK * float(n) ** 3
    shortfall = signs - kernel @ dual
    earlier_shortfall = np.full(n, np.inf)
    for _ in range(_STEPS_PER_ROW * n):
        if not is_free.any():
            # One row at least must be free to fix the intercept: that whose score is furthest below its target.
            is_free[np.where(dual < upper, shortfall, -np.inf).argmax()] = True
        free = np.flatnonzero(is_free)
        work_left -= float(len(free)) ** 3
        if work_left < 0:
            break
        direction, intercept = _free_step(kernel, free, shortfall, -dual.sum(), scale)
        length, held = 1.0, -1
        for place, row in enumerate(free):
            room = (upper[row] if direction[place] > 0 else lower[row]) - dual[row]
            if len(free) > 1 and abs(room) < length * abs(direction[place]):
                length, held = abs(room / direction[place]), place
        for place, row in enumerate(free):
            dual[row] = min(max(dual[row] + length * direction[place], lower[row]), upper[row])
        if held >= 0:
            dual[free[held]] = upper[free[held]] if direction[held] > 0 else lower[free[held]]
            is_free[free[held]] = False
        shortfall = signs - kernel @ dual
        if held >= 0:
            continue
        errors = intercept - shortfall
        for k in range(n):
            can_move = dual[k] > lower[k] if errors[k] > 0 else dual[k] < upper[k]
            errors[k] = abs(errors[k]) if can_move else 0.0
        if errors.max() <= _EXACT_TOLERANCE:
            return abs(dual.sum()) <= _EXACT_TOLERANCE * np.abs(dual).max()
        # Rows that are freed together can block each other. The worst one alone can always move.
        is_stuck = np.abs(shortfall - earlier_shortfall).max() < _EXACT_TOLERANCE
        least_error = errors.max() if is_stuck else _EXACT_TOLERANCE
        for k in range(n):
            is_free[k] |= errors[k] >= least_error
        earlier_shortfall = shortfall
    return False


@compiled
def _free_step(
    kernel: np.ndarray, free: np.ndarray, shortfall: np.ndarray, total: float, scale: float
) -> tuple[np.ndarray, float]:
    """Return the changes, adding up to `total`, that put the free rows on their margins, and the intercept there."""
    size = len(free)
    system = part_system(kernel, free, 2)
    for i in range(size):
        # As the total is fixed, a constant may be added to the kernel. That of centred features is singular without.
        for j in range(size):
            system[i, j] += scale
        system[i, i] += _JITTER * scale
        system[i, size] = shortfall[free[i]]
        system[i, size + 1] = 1
    solved = solve_system(system, 0.0)
    multiplier = (solved[0].sum() - total) / solved[1].sum()
    return solved[0] - multiplier * solved[1], multiplier + scale * total
