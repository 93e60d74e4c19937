"""The risk of an event, from any regressor."""

from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from bidsapp.learn.constraints import as_seed
from bidsapp.learn.fitting import decide_shared, fit_shared, held_out_scores, score_batch
from bidsapp.learn.holders import Wrapper
from bidsapp.learn.preprocessing import reciprocal, without_rounding
from bidsapp.learn.samples import Samples
from bidsapp.stats.risk_sets import RiskSets, cox_coefficients, martingale_residuals
from bidsapp.stats.survival import CENSORED, EVENT, survival_outcomes

_MIN_SLOPE = 0.01  # in log hazard per standard deviation. Calibration may flatten risks, but never reverse them.
_PENALTY = 1.0  # keeps the slope finite where the scores order all events rightly
_STEPS_PER_YEAR = 12


class MartingaleRisk(Wrapper):
    """Rank people by how soon they will have an event, and give their risk at any time.

    A regressor learns the martingale residuals of the model without features (Therneau et al. 1990). That ranks people
    about as well as Cox's regression, and with a ridge one decomposition serves all permutations. A Cox model of the
    held-out scores then turns a score into a risk.

    y is a structured array, such as scikit-survival's. Its first field is 1 or true for the event and 0 or false for a
    last contact without it, and its second is the years until then. Plain numbers are the years until an event that
    everyone had.

    Parameters
    ----------
    estimator : regressor
        It may be a pipeline, or come from another library.
    random_state : int, RandomState or None, default=0
        It seeds the inner folds of an estimator that gives no held-out predictions of its own.

    Attributes
    ----------
    members_ : list of one regressor
        This is the estimator, fitted to all rows.
    scale_ : float
        It turns the predictions into scores, which are in standard deviations of the held-out ones.
    slope_ : float
        This is the log hazard ratio per unit of the score.
    hazard_ : ndarray of shape (n_months,)
        This is the cumulative hazard at a score of 0, at each whole month from 0 until the longest follow-up is over.
    longest_years_ : float
        This is the longest follow-up. It is rounded up to a whole month, since it is one person's.
    n_features_in_ : int
        So many columns were seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        These are their names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from bidsapp.learn import GramRidgeRegressor, MartingaleRisk
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(3000, 1))
    >>> years = rng.exponential(10 * np.exp(-X[:, 0]))
    >>> y = np.rec.fromarrays([years < 5, np.minimum(years, 5)], names="event,time")
    >>> model = MartingaleRisk(GramRidgeRegressor()).fit(X, y)
    >>> model.risk(model.predict([[-1], [1]]), years=3).round(1)
    array([0.1, 0.6])
    """

    exported = ("members_", "scale_", "slope_", "hazard_", "longest_years_")

    def learn(self, samples: Samples, codes: np.ndarray) -> None:
        weights = samples.weights
        outcomes, years = codes[None], codes["time"]
        residuals = martingale_residuals(outcomes, weights)[0]
        self.members_ = [fit_shared(self.estimator, samples, residuals)]
        held_out = held_out_scores(self.estimator, samples, residuals, as_seed(self.random_state))
        self.scale_ = _scales(held_out[None], weights).item()
        scores = held_out * self.scale_
        self.slope_ = max(cox_coefficients(scores, outcomes, weights, _PENALTY).item(), _MIN_SLOPE)

        hazard = RiskSets(outcomes, weights).baseline_hazard(self.slope_ * scores.T)[0]
        months = np.arange(np.ceil(years.max() * _STEPS_PER_YEAR) + 1) / _STEPS_PER_YEAR
        self.longest_years_ = float(months[-1])
        # The hazard never falls, so it sorts as the times do.
        self.hazard_ = np.append(0, np.sort(hazard))[np.searchsorted(np.sort(years), months, side="right")]

    def decide(self, samples: Samples) -> np.ndarray:
        return decide_shared(self.members_[0], samples) * self.scale_

    def score_batch(self, train: Samples, test: Samples, labelings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the held-out training scores and the test scores, each of the shape (n_labelings, n_rows, 1)."""
        residuals = martingale_residuals(labelings, train.weights)
        held_out, scores = score_batch(self.estimator, train, test, residuals)
        scales = _scales(held_out, train.weights)
        return held_out * scales, scores * scales

    def predict(self, X: Any) -> np.ndarray:
        """Score each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            These are the features.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            A score is higher for an earlier event.
        """
        return self.decide(self._checked(X))[:, 0]

    def risk(self, scores: Any, years: float) -> np.ndarray:
        """Return the chance of the event within some time, for someone whom nothing else takes first.

        Parameters
        ----------
        scores : array-like
            They come from `predict`.
        years : float
            Beyond `longest_years_`, the risk rises no further.

        Returns
        -------
        risk : ndarray
            It runs from 0 to 1, and has the shape of the scores.
        """
        hazard = np.interp(years * _STEPS_PER_YEAR, np.arange(len(self.hazard_)), self.hazard_)
        log_ratios = np.minimum(self.slope_ * np.asarray(scores), 100)  # so that a wild score cannot overflow
        return -np.expm1(-hazard * np.exp(log_ratios))

    def notes(self) -> dict[str, float]:
        return super().notes() | {"hazard ratio per SD": float(np.exp(self.slope_))}

    def _encoded(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, None]:
        event, time = _event_and_time(y)
        X, time = validate_data(self, X, time, ensure_min_samples=2, y_numeric=True, **self._checks)
        if (time < 0).any():
            raise ValueError(
                "y has negative times. To mark who was censored, give a structured array of the event and the time."
            )
        return X, survival_outcomes(event, time), None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def _event_and_time(y: Any) -> tuple[Any, Any]:
    fields = getattr(getattr(y, "dtype", None), "names", None)
    if not fields:
        return EVENT, y
    if len(fields) != 2 or y.dtype[0].kind not in "biu" or not np.isin(y[fields[0]], (CENSORED, EVENT)).all():
        raise ValueError("A structured y must have two fields: the event, as a boolean or 0 and 1, and then the time.")
    return y[fields[0]], y[fields[1]]


def _scales(held_out: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return 1 / the spread of each labeling's held-out scores, in an array of the shape (n_labelings, 1, 1).

    Without it, a training set would look surest when the held-out people contradict it most; see `Fusion`.
    """
    return reciprocal(without_rounding(np.sqrt(np.average(held_out**2, axis=1, weights=weights, keepdims=True)), 1))
