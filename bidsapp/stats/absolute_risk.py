"""One person's risk of an event by some time, from a score and covariates, where another event may come first.

The event and the competing event each have a Cox model of their own hazard. The risk adds up, month by month, the
chance of still being free of both and then having the event (Benichou and Gail 1990).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from bidsapp.stats.risk_sets import RiskSets, cox_coefficients
from bidsapp.stats.survival import COMPETING, EVENT, cumulative_incidence, ending_in, is_event

STEPS_PER_YEAR = 12
_MIN_SLOPE = 0.01  # in log hazard per standard deviation. Calibration may flatten hazards, but never reverse them.
_PENALTY = 1.0  # keeps a coefficient finite where its column orders all events rightly
_FEWEST_COMPETING = 5  # with fewer, their model would describe those very people
_MOST_LOG_RATIO = 100  # so that a wild score cannot overflow
_NEAREST = 1e-15  # to a risk of 0 or 1, on the scale of the intervals
_Z_95 = stats.norm.ppf(0.975)


class Risks(NamedTuple):
    """This record holds each person's risks at one horizon.

    Attributes
    ----------
    risk, low, high : ndarray
        This is the chance of the event, with its 95% interval.
    competing : ndarray
        This is the chance that the competing event comes first. It is NaN if no training person had one.
    cohort : ndarray
        This share of the training people had the event. It is the same for everyone.
    """

    risk: np.ndarray
    low: np.ndarray
    high: np.ndarray
    competing: np.ndarray
    cohort: np.ndarray


class RiskModel(NamedTuple):
    """This record holds the two Cox models, the event's first. Their columns are the score and then the covariates.

    Attributes
    ----------
    means, gains : ndarray of shape (n_covariates,)
        They standardise the covariates.
    coefficients : ndarray of shape (2, n_columns)
    covariances : ndarray of shape (2, n_columns, n_columns)
        These are those of the coefficients.
    centres : ndarray of shape (2, n_columns)
        The hazard is known best for someone with these values.
    hazards, variances : ndarray of shape (2, n_months)
        These are the cumulative hazards where all columns are 0, at each whole month from 0, and their variances.
    incidence : ndarray of shape (n_months,)
        This share of the training people had the event by then.
    score_variance : float
        The training people leave a score this uncertain.
    """

    means: np.ndarray
    gains: np.ndarray
    coefficients: np.ndarray
    covariances: np.ndarray
    centres: np.ndarray
    hazards: np.ndarray
    variances: np.ndarray
    incidence: np.ndarray
    score_variance: float

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        covariates: np.ndarray,
        outcomes: np.ndarray,
        weights: np.ndarray,
        score_variance: float,
    ) -> Self:
        """Fit both models.

        Parameters
        ----------
        scores : ndarray of shape (n_rows,)
            They must be held out, and have a spread of about 1.
        covariates : ndarray of shape (n_rows, n_covariates)
            NaN is unknown.
        outcomes, weights : ndarray of shape (n_rows,)
        score_variance : float

        Returns
        -------
        RiskModel
        """
        known = weights[:, None] * ~np.isnan(covariates)
        shares = known / np.maximum(known.sum(axis=0), 1e-300)
        means = np.nansum(shares * covariates, axis=0)
        sds = np.sqrt(np.nansum(shares * (covariates - means) ** 2, axis=0))
        gains = np.divide(1, sds, out=np.zeros(len(sds)), where=sds > 1e-6 * np.abs(means))
        design = np.column_stack([scores, np.nan_to_num((covariates - means) * gains)])
        months = np.arange(np.ceil(outcomes["time"].max() * STEPS_PER_YEAR) + 1) / STEPS_PER_YEAR
        causes = [_fit_cause(code, design, outcomes, weights, months) for code in (EVENT, COMPETING)]
        coefficients, covariances, centres, hazards, variances = map(np.array, zip(*causes, strict=True))
        curve = cumulative_incidence(outcomes, weights)
        incidence = np.append(0, curve.incidence)[np.searchsorted(curve.years, months, side="right")]
        return cls(
            means, gains, coefficients, covariances, centres, hazards, variances, incidence, float(score_variance)
        )

    @property
    def longest_years(self) -> float:
        """Return the time beyond which no risk rises."""
        return (len(self.incidence) - 1) / STEPS_PER_YEAR

    def risks(
        self, scores: np.ndarray, covariates: np.ndarray, years: float, score_variance: np.ndarray | float = 0.0
    ) -> Risks:
        """Return the risks at a horizon.

        An interval allows for the errors of the hazards, of the coefficients and of the score itself, and for the
        spread of any covariate that is unknown.

        Parameters
        ----------
        scores : ndarray of shape (n_rows,)
        covariates : ndarray of shape (n_rows, n_covariates)
        years : float
        score_variance : float or ndarray of shape (n_rows,), default=0
            It adds to the model's own.

        Returns
        -------
        Risks
        """
        design = np.column_stack([scores, np.nan_to_num((covariates - self.means) * self.gains)])
        doubts = np.column_stack([np.full(len(scores), self.score_variance) + score_variance, np.isnan(covariates)])
        log_ratios = self.coefficients @ design.T
        risk, competing = self._incidences(log_ratios, years)

        # Before the first event, the risk may still be as high as just after it.
        first = np.argmax(self.hazards[0] > 0) / STEPS_PER_YEAR
        low, high = self._interval(design, doubts, log_ratios, max(years, first))
        competing = competing if self.hazards[1].any() else np.full(len(risk), np.nan)
        cohort = np.full(len(risk), _at(years, self.incidence))
        return Risks(risk, np.minimum(low, risk), np.maximum(high, risk), competing, cohort)

    def _incidences(self, log_ratios: np.ndarray, years: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the chances of the event and of the competing one, from their (2, n_rows) log hazard ratios."""
        times = np.minimum(np.arange(np.ceil(years * STEPS_PER_YEAR) + 1) / STEPS_PER_YEAR, years)
        event, competing = (_at(times, hazard) for hazard in self.hazards)
        of_event, of_competing = np.exp(np.minimum(log_ratios, _MOST_LOG_RATIO))[..., None]
        months = np.flatnonzero(np.diff(event))
        free = np.exp(-of_event * event[months] - of_competing * competing[months])
        risk = np.vecdot(free, -np.expm1(-of_event * np.diff(event)[months]))
        either = -np.expm1(-of_event * event[-1] - of_competing * competing[-1])[:, 0]
        return np.minimum(risk, either), np.maximum(either - risk, 0)

    def _interval(self, design: np.ndarray, doubts: np.ndarray, log_ratios: np.ndarray, years: float) -> np.ndarray:
        """Move each hazard to its own limits, and join the two effects on the risk as independent errors."""
        offsets = design - self.centres[:, None]
        variances = np.vecdot(offsets @ self.covariances, offsets) + self.coefficients**2 @ doubts.T
        for variance, hazard, of_hazard in zip(variances, self.hazards, self.variances, strict=True):
            variance += _at(years, of_hazard) / (_at(years, hazard) ** 2 or 1)
        # A higher competing hazard lowers the risk.
        shifts = np.diag([1, -1])[..., None] * _Z_95 * np.sqrt(variances)

        def log_log(shift: np.ndarray | float) -> np.ndarray:
            risk = self._incidences(log_ratios + shift, years)[0]
            return np.log(-np.log1p(-np.clip(risk, _NEAREST, 1 - _NEAREST)))

        middle = log_log(0.0)
        ends = [middle + side * np.hypot(*(log_log(side * shift) - middle for shift in shifts)) for side in (-1, 1)]
        return -np.expm1(-np.exp(ends))


def _fit_cause(
    code: int, design: np.ndarray, outcomes: np.ndarray, weights: np.ndarray, months: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return one cause's parts of a `RiskModel`, from `coefficients` to `variances`."""
    own = ending_in(code, outcomes)[None]
    events = weights * is_event(own[0])
    if code == COMPETING and events.sum() < _FEWEST_COMPETING:
        design = 0 * design
    coefficients = cox_coefficients(design, own, weights, _PENALTY)
    if code == EVENT and coefficients[0, 0] < _MIN_SLOPE:
        coefficients[0] = _MIN_SLOPE, *cox_coefficients(design[:, 1:], own, weights, _PENALTY)[0]
    sets, log_ratios = RiskSets(own, weights), coefficients @ design.T
    covariance = np.linalg.inv(sets.derivatives(design, log_ratios)[1][0] + _PENALTY * np.eye(design.shape[1]))

    # The hazard never falls, so it sorts as the times do.
    order = np.argsort(outcomes["time"])
    positions = np.searchsorted(outcomes["time"][order], months, side="right")
    hazard = np.append(0, np.sort(sets.baseline_hazard(log_ratios)[0]))[positions]
    n_events = np.diff(np.append(0, np.cumsum(events[order]))[positions], prepend=0)
    variance = np.cumsum(np.diff(hazard, prepend=0) ** 2 / np.where(n_events > 0, n_events, 1))
    return coefficients[0], covariance, events @ design / (events.sum() or 1), hazard, variance


def _at(years: np.ndarray | float, by_month: np.ndarray) -> np.ndarray:
    return np.interp(np.multiply(years, STEPS_PER_YEAR), np.arange(len(by_month)), by_month)
