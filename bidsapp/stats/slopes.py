"""Each person's straight line through their scores, and how much its slope can be trusted.

In a random-slope model, a fitted slope varies by `between + residual / spread`. The first term is the variance of
people's true slopes, the second that of a score around its line, and the spread is that of the visits' times.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

# `time` is that of the last score, and `spread` the times' sum of squares about their mean. `squares` are those of the
# residuals, which have `freedom` degrees of freedom.
LINE = np.dtype([(name, float) for name in ("slope", "time", "spread", "squares", "freedom")])


def fit_line(years: np.ndarray, values: np.ndarray) -> np.void:
    """Return the `LINE` that least squares fits to values at two or more different times.

    Parameters
    ----------
    years, values : ndarray of shape (n_visits,)

    Returns
    -------
    line : record of `LINE`
    """
    values = values - values[0]  # so that equal values have a slope of exactly 0
    times, values = years - years.mean(), values - values.mean()
    spread = times @ times
    slope = times @ values / spread
    return np.array([(slope, years.max(), spread, np.sum((values - slope * times) ** 2), len(years) - 2)], LINE)[0]


class SlopeVariance(NamedTuple):
    """This record holds the two parts of a fitted slope's variance.

    Attributes
    ----------
    between : float
        This is the variance of people's true slopes.
    residual : float
        This is the variance of a score around its line.
    """

    between: float
    residual: float

    @classmethod
    def of(cls, lines: np.ndarray, shares: np.ndarray | None = None) -> "SlopeVariance":
        """Estimate both parts from people's lines.

        The residuals are pooled, and `between` brings the slopes' chi-squared to its degrees of freedom (Paule and
        Mandel 1982). Lines through two scores have no residuals, and then all variance is taken for noise.

        Parameters
        ----------
        lines : ndarray of `LINE`, shape (n_rows,)
        shares : ndarray of shape (n_rows,), optional
            Each line stands for this share of one person. The default is 1.

        Returns
        -------
        SlopeVariance
        """
        shares = np.ones(len(lines)) if shares is None else shares
        slopes = lines["slope"]

        def excess(between: float, residual: float) -> float:
            """Return the slopes' chi-squared for each degree of freedom."""
            weights = shares / cls(between, residual).at(lines["spread"])
            return weights @ (slopes - np.average(slopes, weights=weights)) ** 2 / max(shares.sum() - 1, 1)

        freedom = shares @ lines["freedom"]
        if not freedom:
            return cls(0.0, excess(0, 1))
        residual, most = shares @ lines["squares"] / freedom, 2 * excess(1, 0)
        least = 1e-12 * most
        if not most or excess(least, residual) <= 1:
            return cls(0.0, residual)
        return cls(optimize.brentq(lambda between: excess(between, residual) - 1, least, most, xtol=least), residual)

    def at(self, spread: np.ndarray) -> np.ndarray:
        """Return the variance of fitted slopes. Where nothing varies, all are equal.

        Parameters
        ----------
        spread : ndarray
            This is the sum of squares of each slope's times about their mean.

        Returns
        -------
        variance : ndarray
        """
        return self.between + self.residual / spread if any(self) else np.ones(np.shape(spread))


def precisions(lines: np.ndarray, among: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Return each slope's inverse variance.

    Parameters
    ----------
    lines : ndarray of `LINE`, shape (n_rows,)
    among : ndarray of int, or slice
        Only these rows estimate the variances, and their precisions have a mean of 1. By default all rows do.

    Returns
    -------
    precisions : ndarray of shape (n_rows,)
    """
    inverse = 1 / SlopeVariance.of(lines[among]).at(lines["spread"])
    return inverse / inverse[among].mean()
