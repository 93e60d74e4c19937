"""Student's two-sample t from class sums, read straight from the rows of a larger matrix."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy import special

from bidsapp.compiled import compiled

_TILE = 1024  # columns whose running sums stay in the processor's cache


def class_sums(matrix: np.ndarray, rows: np.ndarray, columns: range, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sums that a t-test needs, for part of a matrix, without copying it.

    Parameters
    ----------
    matrix : ndarray of shape (n_all_rows, n_all_columns)
        NaN values are skipped.
    rows : ndarray of int, shape (n_rows,)
        The rows to use.
    columns : range
        The adjacent columns to use.
    y : ndarray of int, shape (n_rows,)
        Each row's class, from 0.
    weights : ndarray of shape (n_rows,)
        Each row's weight.

    Returns
    -------
    sums : ndarray of shape (3, n_classes, n_columns)
        The total weight, weighted sum and weighted sum of squares of each class's known values.
    """
    sums = np.zeros((3, y.max() + 1, len(columns)))
    for code in range(y.max() + 1):
        _accumulate(matrix, rows[y == code], columns.start, weights[y == code], *sums[:, code])
    return sums


def t_from_sums(first: Iterable, second: Iterable) -> tuple[np.ndarray, np.ndarray]:
    """Return Student's two-sample t, with pooled variance.

    Parameters
    ----------
    first, second : three arrays of shape (n_columns,)
        A group's total weight, sum and sum of squares, as `class_sums` gives them.

    Returns
    -------
    t : ndarray of shape (n_columns,)
        It is positive where the first group is higher, and 0 where it is undefined.
    freedom : ndarray of shape (n_columns,)
        The degrees of freedom.
    """
    return _t(*first, *second)


@compiled
def _t(
    n1: np.ndarray, sum1: np.ndarray, squares1: np.ndarray, n2: np.ndarray, sum2: np.ndarray, squares2: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    t, freedom = np.empty(len(n1)), np.empty(len(n1))
    for j in range(len(t)):
        freedom[j] = n1[j] + n2[j] - 2
        mean1 = sum1[j] / n1[j]
        mean2 = sum2[j] / n2[j]
        squares = squares1[j] + squares2[j]
        # The floor makes a constant column 0 and a perfect separator large, whatever rounding leaves.
        within = max(squares - sum1[j] * mean1 - sum2[j] * mean2, 1e-13 * squares)
        value = (mean1 - mean2) / np.sqrt(within * (n1[j] + n2[j]) / (freedom[j] * n1[j] * n2[j]))
        t[j] = value if (abs(value) < np.inf) & (min(n1[j], n2[j]) >= 1e-6) else 0.0
    return t, freedom


def exceeds(t: np.ndarray, freedom: np.ndarray, p: float) -> np.ndarray:
    """Threshold t statistics at a p value.

    Parameters
    ----------
    t : ndarray of shape (n_columns,)
        Student's t.
    freedom : ndarray of shape (n_columns,)
        The degrees of freedom. They are rounded down.
    p : float
        The two-sided threshold.

    Returns
    -------
    signs : ndarray of int8, shape (n_columns,)
        The sign of t where its p value is below `p`, and 0 elsewhere.
    """
    return _signs(t, freedom, _critical_values(int(max(freedom.max(), 0) + 1e-6), p))


@compiled
def _signs(t: np.ndarray, freedom: np.ndarray, critical_values: np.ndarray) -> np.ndarray:
    signs = np.empty(len(t), dtype=np.int8)
    for j in range(len(t)):
        critical = critical_values[np.uint64(max(freedom[j] + 1e-6, 0))]
        signs[j] = np.int8(t[j] > critical) - np.int8(t[j] < -critical)
    return signs


def two_sided_p(t: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Return the two-sided p value of Student's t.

    Parameters
    ----------
    t : ndarray of shape (n_columns,)
        Student's t.
    freedom : ndarray of shape (n_columns,), or float
        The degrees of freedom.

    Returns
    -------
    p : ndarray of shape (n_columns,)
        The values lie from 0 to 1.
    """
    return 2 * special.stdtr(freedom, -np.abs(t))


@lru_cache
def _critical_values(most_freedom: int, p: float) -> np.ndarray:
    return np.append(np.inf, -special.stdtrit(np.arange(1, most_freedom + 1), p / 2))


@compiled
def _accumulate(
    matrix: np.ndarray,
    rows: np.ndarray,
    start: int,
    weights: np.ndarray,
    count: np.ndarray,
    total: np.ndarray,
    squares: np.ndarray,
) -> None:
    last = len(rows) - 1
    for low in range(0, len(count), _TILE):
        # Four rows at a time spare three of four passes over the sums. Beyond the last row, the weight is zero.
        for i in range(0, len(rows), 4):
            a, b, c, d = rows[i], rows[min(i + 1, last)], rows[min(i + 2, last)], rows[min(i + 3, last)]
            of_b, of_c, of_d = _weight(weights, i + 1), _weight(weights, i + 2), _weight(weights, i + 3)
            of_a = weights[i]
            for j in range(np.uint64(low), np.uint64(min(low + _TILE, len(count)))):
                column = np.uint64(start) + j
                sums = _added((count[j], total[j], squares[j]), matrix[a, column], of_a)
                sums = _added(sums, matrix[b, column], of_b)
                sums = _added(sums, matrix[c, column], of_c)
                count[j], total[j], squares[j] = _added(sums, matrix[d, column], of_d)


@compiled
def _weight(weights: np.ndarray, row: int) -> float:
    return weights[row] if row < len(weights) else 0.0


@compiled
def _added(sums: tuple[float, float, float], value: float, weight: float) -> tuple[float, float, float]:
    is_known = not np.isnan(value)
    number = np.float64(value) if is_known else 0.0
    return sums[0] + (weight if is_known else 0.0), sums[1] + weight * number, sums[2] + weight * number * number
