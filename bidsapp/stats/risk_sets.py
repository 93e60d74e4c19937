"""Who is still free of the event at each event's time, and the Cox model that rests on that.

Many labelings of the same people are answered at once. Someone whose last contact is at an event's time was still free
of it then.
"""

import numpy as np

from bidsapp.compiled import compiled_in_order
from bidsapp.stats.survival import events_first, is_event

_NEWTON_STEPS = 100
_HALVINGS = 30
_CELLS_AT_ONCE = 100_000  # more would leave the processor's cache


class RiskSets:
    """Risk sets order the rows of each labeling, from the shortest time to the longest.

    Events at one time follow Efron (1977), since yearly visits make many of them.

    Parameters
    ----------
    outcomes : ndarray of shape (n_labelings, n_rows)
        See `survival_outcomes`.
    weights : ndarray of shape (n_rows,)
    """

    def __init__(self, outcomes: np.ndarray, weights: np.ndarray) -> None:
        n_labelings, n_rows = outcomes.shape
        years = events_first(outcomes)
        self._order = np.argsort(years, axis=1)
        self._labelings = np.arange(n_labelings)[:, None]
        self._weights = weights[self._order]
        # Each row lies in a run of equal times, from its start up to its stop.
        is_new_time = np.diff(self._sorted(years), axis=1, prepend=-np.inf, append=np.inf) > 0
        positions = np.arange(n_rows)
        self._start = np.maximum.accumulate(np.where(is_new_time[:, :-1], positions, 0), axis=1)
        stops = np.where(is_new_time[:, 1:], positions + 1, n_rows)
        self._stop = np.minimum.accumulate(stops[:, ::-1], axis=1)[:, ::-1]
        self._share_left = (self._stop - positions) / (self._stop - self._start)
        events = self._sorted(is_event(outcomes))
        self._events = events * self._event_weights()
        self._terms = events * self._term_weights()

    def baseline_hazard(self, log_ratios: np.ndarray) -> np.ndarray:
        """Return the cumulative hazard up to each row's own time, of someone whose log hazard ratio is 0.

        Parameters
        ----------
        log_ratios : ndarray of shape (n_labelings, n_rows)

        Returns
        -------
        ndarray of shape (n_labelings, n_rows)
        """
        steps = self._terms / self._at_risk(self._risks(log_ratios))
        return self._unsorted(self._take(self._before(steps), self._stop))

    def expected_events(self, log_ratios: np.ndarray) -> np.ndarray:
        """Return the events that each row could expect while it was followed, given its log hazard ratio.

        Parameters
        ----------
        log_ratios : ndarray of shape (n_labelings, n_rows)

        Returns
        -------
        ndarray of shape (n_labelings, n_rows)
        """
        risks = self._risks(log_ratios)
        return self._unsorted(risks / self._weights * self._exposed_to(self._terms / self._at_risk(risks)))

    def log_likelihood(self, log_ratios: np.ndarray) -> np.ndarray:
        """Return Cox's partial log-likelihood of the rows' log hazard ratios.

        Parameters
        ----------
        log_ratios : ndarray of shape (n_labelings, n_rows)

        Returns
        -------
        ndarray of shape (n_labelings,)
        """
        at_risk = self._at_risk(self._risks(log_ratios))
        return np.vecdot(self._events, self._sorted(log_ratios)) - np.vecdot(self._terms, np.log(at_risk))

    def derivatives(self, design: np.ndarray, log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Differentiate the partial log-likelihood with respect to the coefficients of the design's columns.

        Parameters
        ----------
        design : ndarray of shape (n_rows, n_columns)
        log_ratios : ndarray of shape (n_labelings, n_rows)
            These are the design times each labeling's coefficients.

        Returns
        -------
        gradient : ndarray of shape (n_labelings, n_columns)
        information : ndarray of shape (n_labelings, n_columns, n_columns)
            This is the negative of the Hessian.
        """
        columns = design.T[:, self._order]
        risks = self._risks(log_ratios)
        at_risk = self._at_risk(risks)
        expected = risks * self._exposed_to(self._terms / at_risk)
        means = (self._at_risk(risks * columns) * (np.sqrt(self._terms) / at_risk)).transpose(1, 0, 2)
        columns = columns.transpose(1, 0, 2)
        gradient = np.vecdot(columns, (self._events - expected)[:, None])
        return gradient, (columns * expected[:, None]) @ columns.mT - means @ means.mT

    def score_residuals(self, design: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
        """Return each row's part in the gradient of `derivatives`, per unit of its weight.

        Parameters
        ----------
        design, log_ratios : ndarray
            These are as for `derivatives`.

        Returns
        -------
        ndarray of shape (n_labelings, n_rows, n_columns)
        """
        risks = self._risks(log_ratios)
        at_risk = self._at_risk(risks)
        hazards = self._terms / at_risk
        residuals = []
        for column in design.T[:, self._order]:
            means = self._at_risk(risks * column) / at_risk
            before = self._before(means)
            of_ties = (self._take(before, self._stop) - self._take(before, self._start)) / (self._stop - self._start)
            expected = risks * (column * self._exposed_to(hazards) - self._exposed_to(hazards * means))
            residuals.append(self._unsorted((self._events * (column - of_ties) - expected) / self._weights))
        return np.stack(residuals, axis=-1)

    def _event_weights(self) -> np.ndarray:
        return self._weights

    def _term_weights(self) -> np.ndarray:
        """Return the weight of each event's risk set in the likelihood. Events at one time share theirs."""
        before = self._before(self._weights)
        return (self._take(before, self._stop) - self._take(before, self._start)) / (self._stop - self._start)

    def _at_risk(self, values: np.ndarray) -> np.ndarray:
        """Return for each row the sum over the rows that its event is set against."""
        after = self._after(values)
        later = self._take(after, self._stop)
        return later + self._share_left * (self._take(after, self._start) - later)

    def _exposed_to(self, values: np.ndarray) -> np.ndarray:
        """Return for each row the sum over the events that are set against it."""
        of_runs = self._before(values * self._share_left)
        own_run = self._take(of_runs, self._stop) - self._take(of_runs, self._start)
        return self._take(self._before(values), self._start) + own_run

    def _risks(self, log_ratios: np.ndarray) -> np.ndarray:
        return self._weights * np.exp(self._sorted(log_ratios))

    def _sorted(self, values: np.ndarray) -> np.ndarray:
        return self._take(values, self._order)

    def _unsorted(self, values: np.ndarray) -> np.ndarray:
        result = np.empty(values.shape)
        result[self._labelings, self._order] = values
        return result

    def _take(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        flat = values.reshape(*values.shape[:-2], -1)
        return flat.take(positions + self._labelings * values.shape[-1], axis=-1)

    @staticmethod
    def _before(values: np.ndarray) -> np.ndarray:
        """Return the sum over the positions before each, in an array of the shape (..., n_rows + 1)."""
        sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        np.cumsum(values, axis=-1, out=sums[..., 1:])
        return sums

    @staticmethod
    def _after(values: np.ndarray) -> np.ndarray:
        """Return the sum from each position on, in an array of the shape (..., n_rows + 1)."""
        sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        np.cumsum(values[..., ::-1], axis=-1, out=sums[..., -2::-1])
        return sums


class ComparablePairs(RiskSets):
    """These risk sets are those of the concordance index: an event counts once for each row that outlasts it.

    Under the hazard ratios that are fitted to these, the earlier and the later rows of the matched pairs have exactly
    the same means, whether or not hazards are proportional.

    Parameters
    ----------
    outcomes, weights : ndarray
        These are as for `RiskSets`.
    """

    def _event_weights(self) -> np.ndarray:
        return self._weights * self._at_risk(self._weights)

    def _term_weights(self) -> np.ndarray:
        return self._event_weights()

    def _at_risk(self, values: np.ndarray) -> np.ndarray:
        return values + self._take(self._after(values), self._stop)

    def _exposed_to(self, values: np.ndarray) -> np.ndarray:
        return values + self._take(self._before(values), self._start)


def martingale_residuals(outcomes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's event, less those expected of anyone who was followed for as long (Therneau et al. 1990).

    Parameters
    ----------
    outcomes : ndarray of shape (n_labelings, n_rows)
        See `survival_outcomes`.
    weights : ndarray of shape (n_rows,)

    Returns
    -------
    ndarray of shape (n_labelings, n_rows)
        A residual is near 1 for an early event, and negative for a long time without one. The weighted mean is 0.
    """
    years = events_first(outcomes)
    events = np.ascontiguousarray(is_event(outcomes))
    return _null_residuals(years, events, weights.astype(float), np.argsort(years, axis=1))


@compiled_in_order
def _null_residuals(years: np.ndarray, events: np.ndarray, weights: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Do the work of `RiskSets.expected_events` in one pass, since every fold needs it for every permutation."""
    residuals = np.empty(years.shape)
    for labeling, rows in enumerate(order):
        at_risk = weights.sum()
        hazard = 0.0
        start = 0
        while start < len(rows):
            stop = start
            of_run = 0.0
            while stop < len(rows) and years[labeling, rows[stop]] == years[labeling, rows[start]]:
                of_run += weights[rows[stop]]
                stop += 1
            residual = -hazard
            if events[labeling, rows[start]]:
                residual += 1
                for n_gone in range(stop - start):
                    share_gone = n_gone / (stop - start)
                    step = of_run / (stop - start) / (at_risk - share_gone * of_run)
                    hazard += step
                    residual -= (1 - share_gone) * step
            for position in range(start, stop):
                residuals[labeling, rows[position]] = residual
            at_risk -= of_run
            start = stop
    return residuals


def cox_coefficients(
    design: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    strata: np.ndarray | None = None,
    kind: type[RiskSets] = RiskSets,
    start: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Fit Cox's (1972) regression with a ridge penalty to each labeling.

    Parameters
    ----------
    design : ndarray of shape (n_rows, n_columns)
        It should be roughly centred and scaled.
    outcomes : ndarray of shape (n_labelings, n_rows)
        See `survival_outcomes`.
    weights : ndarray of shape (n_rows,)
    penalty : float
        It must be above 0, and is `alpha` of scikit-survival's `CoxPHSurvivalAnalysis`.
    strata : ndarray of int, shape (n_rows,), optional
        Each stratum has risk sets of its own.
    kind : type, default=RiskSets
        It may also be `ComparablePairs`.
    start : ndarray of shape (n_columns,), optional
        The search starts from this guess.

    Returns
    -------
    ndarray of shape (n_labelings, n_columns)
        These are log hazard ratios per unit.
    """
    coefficients = np.zeros((len(outcomes), design.shape[1])) + start
    if not design.size:
        return coefficients
    strata = np.zeros(len(design), dtype=int) if strata is None else strata
    of_strata = [strata == stratum for stratum in np.unique(strata)]
    at_once = max(1, _CELLS_AT_ONCE // design.size)
    for part in (slice(first, first + at_once) for first in range(0, len(outcomes), at_once)):
        sets = [(design[rows], kind(outcomes[part].compress(rows, axis=1), weights[rows])) for rows in of_strata]
        coefficients[part] = _newton(sets, coefficients[part], penalty)
    return coefficients


def _newton(strata: list[tuple[np.ndarray, RiskSets]], coefficients: np.ndarray, penalty: float) -> np.ndarray:
    def loss(coefficients: np.ndarray) -> np.ndarray:
        # A step that overshoots far can overflow. It is halved like any other.
        with np.errstate(all="ignore"):
            likelihood = sum(sets.log_likelihood(coefficients @ design.T) for design, sets in strata)
        return np.where(np.isfinite(likelihood), penalty * (coefficients**2).sum(axis=1) / 2 - likelihood, np.inf)

    before = loss(coefficients)
    for _ in range(_NEWTON_STEPS):
        parts = [sets.derivatives(design, coefficients @ design.T) for design, sets in strata]
        gradient = sum(part[0] for part in parts) - penalty * coefficients
        information = sum(part[1] for part in parts) + penalty * np.eye(coefficients.shape[1])
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        for _ in range(_HALVINGS):
            after = loss(coefficients + step)
            overshoots = after > before + 1e-9 * (1 + np.abs(before))
            if not overshoots.any():
                break
            step[overshoots] /= 2
        coefficients = coefficients + step
        before = after
        if np.abs(step).max() < 1e-3:  # the error that is left is about the square of this
            return coefficients
    raise ArithmeticError("The Cox model did not converge.")
