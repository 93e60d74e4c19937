"""Weighted linear, logistic and Cox regressions, with each row's influence on the coefficients.

A design has the shape (n_rows, n_columns), and its columns should be roughly centred and scaled. A `penalty` is that of
a ridge. A tiny one changes no finite estimate, and leaves one that would be infinite with a huge variance.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bidsapp.stats.risk_sets import RiskSets, cox_coefficients

_NEWTON_STEPS = 100
_ROUNDING = 1e-9


class Regression(NamedTuple):
    """This record holds a fitted regression.

    Attributes
    ----------
    coefficients : ndarray of shape (n_columns,)
        These are slopes, log odds ratios or log hazard ratios.
    influences : ndarray of shape (n_rows, n_columns)
        The coefficients' errors are, to first order, their sums under the rows' weights.
    variances : ndarray of shape (n_columns,)
        These hold if the model is right, and each weight counts independent observations.
    """

    coefficients: np.ndarray
    influences: np.ndarray
    variances: np.ndarray


def linear_regression(design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> Regression:
    """Fit least squares. The design must hold any constant itself.

    Parameters
    ----------
    design : ndarray of shape (n_rows, n_columns)
    values, weights : ndarray of shape (n_rows,)

    Returns
    -------
    Regression
    """
    inverse = np.linalg.pinv(design.T * weights @ design)
    coefficients = inverse @ (design.T @ (weights * values))
    residuals = values - design @ coefficients
    variance = weights @ residuals**2 / max(weights.sum() - design.shape[1], 1)
    return Regression(coefficients, design * residuals[:, None] @ inverse, variance * np.diag(inverse))


def logistic_regression(
    design: np.ndarray, is_case: np.ndarray, weights: np.ndarray, penalty: float = 0.0, offset: np.ndarray | float = 0.0
) -> Regression:
    """Fit a logistic regression by Newton's method. The design must hold any constant itself.

    Parameters
    ----------
    design : ndarray of shape (n_rows, n_columns)
    is_case : ndarray of bool, shape (n_rows,)
    weights : ndarray of shape (n_rows,)
    penalty : float, default=0
    offset : ndarray of shape (n_rows,), optional
        It is added to the log-odds.

    Returns
    -------
    Regression
    """
    signs = np.where(is_case, 1, -1)

    def likelihood(coefficients: np.ndarray) -> float:
        fit = weights @ special.log_expit(signs * (design @ coefficients + offset))
        return fit - penalty * coefficients @ coefficients / 2

    coefficients = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        fitted = special.expit(design @ coefficients + offset)
        information = design.T * (weights * fitted * (1 - fitted)) @ design
        inverse = np.linalg.pinv(information + penalty * np.eye(len(coefficients)))
        influences = design * (is_case - fitted)[:, None] @ inverse
        step = weights @ influences - penalty * inverse @ coefficients
        # An offset from another cohort's risks can be far off, so a step is halved until it helps.
        before = likelihood(coefficients)
        while likelihood(coefficients + step) < before:
            step /= 2
        coefficients += step
        if np.abs(step).max() < _ROUNDING:
            break
    return Regression(coefficients, influences, np.diag(inverse))


@np.errstate(over="raise", divide="raise", invalid="raise")
def cox_regression(
    design: np.ndarray, outcomes: np.ndarray, weights: np.ndarray, penalty: float, strata: np.ndarray
) -> Regression:
    """Fit Cox's regression. The influences follow from its score residuals (Therneau et al. 1990).

    Parameters
    ----------
    design : ndarray of shape (n_rows, n_columns)
    outcomes : ndarray of shape (n_rows,)
        See `survival_outcomes`.
    weights : ndarray of shape (n_rows,)
    penalty : float
        It must be above 0.
    strata : ndarray of int, shape (n_rows,)
        Each stratum has risk sets of its own.

    Returns
    -------
    Regression

    Raises
    ------
    ArithmeticError
        If the fit does not converge or overflows, as it may where the columns order all events rightly.
    """
    coefficients = cox_coefficients(design, outcomes[None], weights, penalty, strata)
    information = penalty * np.eye(design.shape[1])
    residuals = np.zeros(design.shape)
    for rows in (strata == stratum for stratum in np.unique(strata)):
        sets, log_ratios = RiskSets(outcomes[rows][None], weights[rows]), coefficients @ design[rows].T
        information += sets.derivatives(design[rows], log_ratios)[1][0]
        residuals[rows] = sets.score_residuals(design[rows], log_ratios)[0]
    inverse = np.linalg.pinv(information)
    return Regression(coefficients[0], residuals @ inverse, np.diag(inverse))


def independent_columns(design: np.ndarray) -> np.ndarray:
    """Mark the columns that are not constant, and that the earlier ones do not explain.

    Parameters
    ----------
    design : ndarray of shape (n_rows, n_columns)

    Returns
    -------
    ndarray of bool, shape (n_columns,)
    """
    centred = design - design.mean(axis=0)
    left = centred.T @ centred
    is_kept = np.zeros(len(left), dtype=bool)
    for column, squares in enumerate(np.einsum("nc,nc->c", design, design)):
        is_kept[column] = left[column, column] > _ROUNDING * squares
        if is_kept[column]:
            left -= np.outer(left[column], left[column]) / left[column, column]
    return is_kept
