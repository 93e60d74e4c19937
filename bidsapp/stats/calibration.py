"""The calibration of predictions: slope and intercept (Van Calster et al. 2019), shares, and conformal limits."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bidsapp.stats.regression import logistic_regression

_SUREST = 1e-9  # a probability of 0 or 1 has no logit

CONFIDENCE = 0.9
_ROUNDING = 1e-9


class Coefficient(NamedTuple):
    """This record holds a calibration's slope or intercept.

    Attributes
    ----------
    value : float
        The estimate.
    influences : ndarray of shape (n_rows,)
        The estimate's error is, to first order, their weighted mean.
    """

    value: float
    influences: np.ndarray


def linear_calibration(predicted: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> dict[str, Coefficient]:
    """Regress a number on its prediction.

    Parameters
    ----------
    predicted, truth, weights : ndarray of shape (n_rows,)

    Returns
    -------
    dict of str to Coefficient
        The "slope", unless all predictions are the same, and the "intercept" at a slope of 1, in the number's units.
    """
    shares = weights / weights.sum()
    x = predicted - shares @ predicted
    y = truth - shares @ truth
    intercept = Coefficient(float(shares @ (truth - predicted)), y - x)
    if not np.ptp(predicted):
        return {"intercept": intercept}
    variance = shares @ x**2
    slope = float(shares @ (x * y) / variance)
    return {"slope": Coefficient(slope, x * (y - slope * x) / variance), "intercept": intercept}


def logistic_calibration(risks: np.ndarray, is_case: np.ndarray, weights: np.ndarray) -> dict[str, Coefficient]:
    """Fit the logistic regression of an outcome on the logit of its predicted probability.

    Parameters
    ----------
    risks : ndarray of shape (n_rows,)
    is_case : ndarray of bool, shape (n_rows,)
    weights : ndarray of shape (n_rows,)
        A row may weigh 0.

    Returns
    -------
    dict of str to Coefficient
        The "slope", unless the risks separate the cases from the others, and the "intercept" at a slope of 1, in
        log-odds. It is empty if there are no cases, or no others.
    """
    logits = special.logit(np.clip(risks.astype(float), _SUREST, 1 - _SUREST))
    shares = weights / weights.sum()
    of_cases = logits[is_case & (weights > 0)]
    of_others = logits[~is_case & (weights > 0)]
    if not len(of_cases) or not len(of_others):
        return {}
    constant = np.ones((len(logits), 1))
    found = {}
    if of_cases.min() < of_others.max() and of_others.min() < of_cases.max():
        design = np.column_stack([logits - shares @ logits, constant])
        found["slope"] = _first_coefficient(design, np.zeros(len(logits)), is_case, shares)
    return found | {"intercept": _first_coefficient(constant, logits, is_case, shares)}


def _first_coefficient(design: np.ndarray, offset: np.ndarray, is_case: np.ndarray, shares: np.ndarray) -> Coefficient:
    fit = logistic_regression(design, is_case, shares, offset=offset)
    return Coefficient(float(fit.coefficients[0]), fit.influences[:, 0])


def share_interval(is_case: np.ndarray, weights: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """Return Wilson's 95% interval of a weighted share, on the effective number of units.

    Repeats, visits and relatives are no new evidence. The number is Kish's, from each unit's whole weight, or that
    which the share's sandwich variance implies if this is smaller.

    Parameters
    ----------
    is_case : ndarray of bool, shape (n_rows,)
    weights : ndarray of shape (n_rows,)
    units : ndarray of int, shape (n_rows,)
        A unit is a family, or a person without relatives.

    Returns
    -------
    low, high : float
    """
    shares = weights / weights.sum()
    share = np.clip(shares @ is_case, 0, 1)
    n = 1 / np.sum(np.bincount(units, shares) ** 2)
    variance = np.sum(np.bincount(units, shares * (is_case - share)) ** 2)
    if variance > _ROUNDING**2:
        n = min(n, share * (1 - share) / variance)
    z = stats.norm.ppf(0.975)
    margin = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    low, high = np.clip((share + z**2 / (2 * n) + np.array([-margin, margin])) / (1 + z**2 / n), 0, 1)
    return float(low), float(high)


def conformal_limit(
    errors: np.ndarray,
    people: np.ndarray,
    units: np.ndarray,
    confidence: float = CONFIDENCE,
    weights: np.ndarray | None = None,
) -> float | None:
    """Return the split conformal limit that a new person's error stays within, with at least this confidence.

    Repeats, visits and relatives are no new evidence. So each unit weighs 1, shared equally among its people and then
    among their rows, and the new person counts as one more unit (Lee, Barber and Willett 2023). With one row a unit,
    this is the error of rank ceil(confidence * (n + 1)).

    Parameters
    ----------
    errors : ndarray of shape (n_rows,)
        How badly each held-out prediction fitted the truth. Higher is worse.
    people, units : ndarray of int, shape (n_rows,)
        A unit is a family, or a person without relatives.
    confidence : float, default=0.9
    weights : ndarray of shape (n_rows,), optional
        The number of people for whom each row stands. The new person then counts as the heaviest of them.

    Returns
    -------
    float or None
        It is None if the units are too few for any limit: under 9 at 90%.
    """
    _, first_rows, person_of, n_rows = np.unique(people, return_index=True, return_inverse=True, return_counts=True)
    _, unit_of, n_people = np.unique(units[first_rows], return_inverse=True, return_counts=True)
    stands_for = np.ones(len(errors)) if weights is None else weights
    shares = stands_for / (n_rows * n_people[unit_of])[person_of]
    order = np.argsort(errors)
    rank = np.searchsorted(
        np.cumsum(shares[order]), confidence * (shares.sum() + stands_for.max(initial=1)) - _ROUNDING
    )
    return float(errors[order[rank]]) if rank < len(errors) else None
