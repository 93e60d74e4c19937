"""The dual problem of a support vector machine, from its kernel matrix."""

import warnings

import numpy as np
from scipy import linalg
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

_ITERATIONS_PER_ROW = 30
_NEWTON_STEPS = 100


def solve_svm(kernel: np.ndarray, positive: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    """Signed dual coefficients and the intercept. `bounds` is C times each row's weight."""
    machine = SVC(kernel="precomputed", max_iter=_ITERATIONS_PER_ROW * len(kernel))
    with config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        machine.fit(kernel, positive, sample_weight=bounds)
    if machine.fit_status_:
        # Overlapping classes at a large C take libsvm millions of steps, and Newton's method about twenty.
        return _interior_point(kernel, np.where(positive, 1.0, -1.0), bounds)
    dual = np.zeros(len(kernel))
    dual[machine.support_] = machine.dual_coef_[0]
    return dual, float(machine.intercept_[0])


def _interior_point(kernel: np.ndarray, signs: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    """Minimises a'Qa / 2 - sum(a) with 0 <= a <= bounds and signs'a = 0, along the central path."""
    hessian = kernel * np.outer(signs, signs)
    jitter = 1e-11 * np.trace(hessian) / len(signs)
    gaps = np.stack([bounds, bounds]) / 2  # to the lower and to the upper bound
    prices = np.ones_like(gaps)
    intercept, shrink = 0.0, 0.2
    for _ in range(_NEWTON_STEPS):
        gradient = hessian @ gaps[0] - 1 + intercept * signs
        complementarity = np.mean(gaps * prices)
        if complementarity < 1e-9 * gaps[0].mean() and np.abs(gradient - prices[0] + prices[1]).max() < 1e-5:
            break
        barrier = shrink * complementarity / gaps
        factor = linalg.cho_factor(hessian + np.diag((prices / gaps).sum(axis=0) + jitter), check_finite=False)
        free, along = linalg.cho_solve(factor, np.column_stack([barrier[0] - barrier[1] - gradient, signs])).T
        shift = signs @ (free + gaps[0]) / (signs @ along)
        gap_step = np.outer([1, -1], free - shift * along)
        price_step = barrier - prices - prices / gaps * gap_step
        length = min(1, 0.99 / max(np.max(-gap_step / gaps), np.max(-price_step / prices), 1e-12))
        gaps, prices, intercept = (
            gaps + length * gap_step,
            prices + length * price_step,
            intercept + length * shift,
        )
        shrink = max((1 - length) ** 2, 0.05)
    return np.where(gaps[0] > 1e-7 * gaps[0].max(), gaps[0], 0) * signs, intercept
