"""Survival outcomes, their curves, and the weights that make up for people who were lost to follow-up.

Outcomes are structured arrays, as in scikit-survival. The field `event` holds a code for how the follow-up ended, and
`time` holds the years until then.

A competing event, such as death, rules the event out. Someone whose last contact is at a time was free of both at that
time. So at equal times, events come first, then competing events, and then last contacts.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

CENSORED = 0
EVENT = 1
COMPETING = 2
_MOMENT = 1e-12
# A narrower code would leave the times unaligned, which slows every copy.
OUTCOME = np.dtype([("event", np.int64), ("time", np.float64)])


def survival_outcomes(event: ArrayLike, time: ArrayLike) -> np.ndarray:
    """Return a structured array of outcomes.

    Parameters
    ----------
    event : array-like of int or bool
        Each code is `EVENT` (or true), `CENSORED` (or false), or `COMPETING`.
    time : array-like of the same shape
        These are the years until either event, or until the last contact.

    Returns
    -------
    ndarray of dtype `OUTCOME`
    """
    outcomes = np.empty(np.shape(time), OUTCOME)
    outcomes["event"] = event
    outcomes["time"] = time
    return outcomes


def is_event(outcomes: np.ndarray) -> np.ndarray:
    """Tell which follow-ups ended in the event.

    Parameters
    ----------
    outcomes : ndarray of dtype `OUTCOME`

    Returns
    -------
    ndarray of bool
    """
    return outcomes["event"] == EVENT


def events_first(outcomes: np.ndarray) -> np.ndarray:
    """Return the times, with each end without the event the least step later, and so after any event then.

    Parameters
    ----------
    outcomes : ndarray of dtype `OUTCOME`

    Returns
    -------
    ndarray of float
    """
    years = outcomes["time"]
    return np.ascontiguousarray(np.where(is_event(outcomes), years, np.nextafter(years, np.inf)))


def ending_in(code: int, outcomes: np.ndarray) -> np.ndarray:
    """Return outcomes whose event is one way for a follow-up to end, so that a Cox model gives that one's hazard.

    Parameters
    ----------
    code : int
        It is `EVENT`, `COMPETING` or `CENSORED`.
    outcomes : ndarray of dtype `OUTCOME`

    Returns
    -------
    ndarray of dtype `OUTCOME`
    """
    earlier = {EVENT: (), COMPETING: (EVENT,), CENSORED: (EVENT, COMPETING)}[code]
    # Whoever ended in an earlier way at the same time is no longer at risk.
    years = np.where(np.isin(outcomes["event"], earlier), outcomes["time"] * (1 - _MOMENT), outcomes["time"])
    return survival_outcomes(outcomes["event"] == code, years)


@dataclass(frozen=True)
class IncidenceCurve:
    """A curve holds the share who have had the event, at each time at which someone's follow-up ended.

    It is the estimate of Aalen and Johansen (1978). Without competing events, that is one less Kaplan and Meier's.

    Attributes
    ----------
    years : ndarray of shape (n_times,)
        The times ascend.
    at_risk, events, competing : ndarray of shape (n_times,)
        These are the weights of those followed until then, and of those who had each kind of event then.
    """

    years: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    competing: np.ndarray

    @cached_property
    def incidence(self) -> np.ndarray:
        """Return the share who have had the event just after each time."""
        return np.minimum(np.cumsum(self._free[:-1] * self.events / self.at_risk), 1)

    @cached_property
    def competing_incidence(self) -> np.ndarray:
        """Return the share who have had the competing event first, just after each time."""
        return np.cumsum(self._free[:-1] * self.competing / self.at_risk)

    @cached_property
    def _free(self) -> np.ndarray:
        """Return the share who have had neither event at the start, and then just after each time."""
        return np.cumprod(np.append(1, 1 - (self.events + self.competing) / self.at_risk))

    def at(self, horizon: float, values: np.ndarray) -> float:
        """Return the value of a curve that starts from 0, such as `incidence`, at a horizon.

        Parameters
        ----------
        horizon : float
            It is in years.
        values : ndarray of shape (n_times,)

        Returns
        -------
        float
            It is NaN if the last people were lost before the horizon.
        """
        if horizon > self.years[-1] and self._free[-1] > _MOMENT:
            return np.nan
        return float(np.append(0, values)[np.searchsorted(self.years, horizon, side="right")])

    @property
    def variance(self) -> np.ndarray:
        """Return the variance of `incidence` by the delta method, which is Greenwood's without competing events."""
        incidence, before, ended = self.incidence, self._free[:-1], self.events + self.competing
        is_left = self.at_risk > ended
        of_hazard = is_left * ended / (self.at_risk * np.where(is_left, self.at_risk - ended, 1))
        of_step = before**2 * self.events * (self.at_risk - self.events) / self.at_risk**3
        shared = before * self.events / self.at_risk**2
        # These are sums over earlier times of the rise since then, and of its square.
        rises = incidence * np.cumsum(shared) - np.cumsum(incidence * shared)
        first, second, third = (np.cumsum(of_hazard * incidence**power) for power in range(3))
        squares = incidence**2 * first - 2 * incidence * second + third
        return np.maximum(squares + np.cumsum(of_step) - 2 * rises, 0)

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the 95% interval of `incidence`, on the log-log scale of the rest. The weights must count people."""
        rest = 1 - self.incidence
        is_inner = (rest > _MOMENT) & (rest < 1)
        errors = np.sqrt(self.variance[is_inner]) / (rest[is_inner] * -np.log(rest[is_inner]))
        factor = np.ones(len(rest))
        factor[is_inner] = np.exp(stats.norm.ppf(0.975) * errors)
        # That scale has no room for 0 or 1, where Clopper and Pearson's limits stand in, for as many as were followed.
        exact = 0.025 ** (self._free[:-1] / self.at_risk)
        low, high = 1 - rest ** (1 / factor), 1 - rest**factor
        return np.where(rest > _MOMENT, low, exact), np.where(rest < 1, high, 1 - exact)


def cumulative_incidence(outcomes: np.ndarray, weights: np.ndarray) -> IncidenceCurve:
    """Estimate the share who have had the event, over time.

    Parameters
    ----------
    outcomes, weights : ndarray of shape (n_rows,)

    Returns
    -------
    IncidenceCurve
    """
    times, positions = np.unique(outcomes["time"], return_inverse=True)
    at_risk = np.cumsum(np.bincount(positions, weights)[::-1])[::-1]
    events, competing = (np.bincount(positions, weights * (outcomes["event"] == code)) for code in (EVENT, COMPETING))
    return IncidenceCurve(times, at_risk, events, competing)


def state_at_horizon(outcomes: np.ndarray, weights: np.ndarray, horizon: float) -> tuple[np.ndarray, np.ndarray]:
    """Return who had the event by the horizon, and for how many people each known state stands (Graf et al. 1999).

    Whoever had the competing event first is known not to have had the event (Blanche et al. 2013).

    Parameters
    ----------
    outcomes, weights : ndarray of shape (n_rows,)
    horizon : float
        It is in years.

    Returns
    -------
    has_event : ndarray of bool, shape (n_rows,)
    censoring_weights : ndarray of shape (n_rows,)
        Each is 1 / the chance of being followed until either event or the horizon, or 0 for someone lost before.
    """
    years = outcomes["time"]
    curve = cumulative_incidence(outcomes, weights)
    free_then = curve.at_risk - curve.events - curve.competing
    followed_on = np.append(curve.at_risk[1:], 0)
    still_followed = np.cumprod(np.append(1, followed_on / np.maximum(free_then, 1e-300)))
    is_known = (outcomes["event"] != CENSORED) | (years >= horizon)
    chances = still_followed[np.searchsorted(curve.years, np.minimum(years, horizon))]
    return is_event(outcomes) & (years <= horizon), is_known / chances
