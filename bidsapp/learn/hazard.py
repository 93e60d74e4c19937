"""The risk of an event, from any regressor."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from bidsapp.learn.constraints import SEQUENCE, RandomStateLike, as_seed
from bidsapp.learn.fitting import decide_shared, fit_shared, held_out_scores, score_batch
from bidsapp.learn.holders import Wrapper
from bidsapp.learn.preprocessing import reciprocal, without_rounding
from bidsapp.learn.samples import Samples
from bidsapp.stats.absolute_risk import RiskModel, Risks
from bidsapp.stats.risk_sets import martingale_residuals
from bidsapp.stats.survival import CENSORED, COMPETING, EVENT, survival_outcomes

# A model that fits its training people exactly would seem to know nothing of anyone's score.
_MOST_SCORE_VARIANCE = 1.0


class MartingaleRisk(Wrapper):
    """Rank people by how soon they will have an event, and give their risk at any time.

    A regressor learns the martingale residuals of the model without features (Therneau et al. 1990). That ranks people
    about as well as Cox's regression, and with a ridge one decomposition serves all permutations. Cox models of the
    held-out scores, one for the event and one for a competing event such as death, then turn a score into a risk.

    y is a structured array, such as scikit-survival's. Its first field is 1 or true for the event, 2 for the competing
    event, and 0 or false for a last contact without either. Its second is the years until then. Plain numbers are the
    years until an event that everyone had.

    Parameters
    ----------
    estimator : regressor
        It may be a pipeline, or come from another library.
    random_state : int, RandomState or None, default=0
        It seeds the inner folds of an estimator that gives no held-out predictions of its own.
    covariate_columns : sequence of int, default=()
        The risks use the columns of X at these positions beside the score, such as age and sex. They may have gaps.

    Attributes
    ----------
    members_ : list of one regressor
        This is the estimator, fitted to all rows.
    scale_ : float
        It turns the predictions into scores, which are in standard deviations of the held-out ones.
    risk_model_ : tuple
        It holds the Cox models.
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

    exported = ("members_", "scale_", "covariate_columns", "risk_model_")
    constraints: ClassVar = Wrapper.constraints | {"covariate_columns": SEQUENCE}

    def __init__(
        self, estimator: BaseEstimator = None, random_state: RandomStateLike = 0, covariate_columns: Sequence[int] = ()
    ) -> None:
        self.estimator = estimator
        self.random_state = random_state
        self.covariate_columns = covariate_columns

    def learn(self, samples: Samples, codes: np.ndarray) -> None:
        weights = samples.weights
        residuals = martingale_residuals(codes[None], weights)[0]
        self.members_ = [fit_shared(self.estimator, samples, residuals)]
        held_out = held_out_scores(self.estimator, samples, residuals, as_seed(self.random_state))
        self.scale_ = _scales(held_out[None], weights).item()
        # How far each person pulls their own score shows how loosely the data hold it. For a ridge, this is the
        # posterior variance of a new person's score.
        pulls = (decide_shared(self.members_[0], samples) - held_out)[:, 0] * (residuals - held_out[:, 0])
        score_variance = np.clip(np.average(pulls, weights=weights) * self.scale_**2, 0, _MOST_SCORE_VARIANCE)
        covariates = samples.take_columns(np.array(self.covariate_columns, dtype=int)).values()
        self.risk_model_ = RiskModel.fit(held_out[:, 0] * self.scale_, covariates, codes, weights, score_variance)

    @property
    def slope_(self) -> float:
        return float(self._risk_model.coefficients[0, 0])

    @property
    def hazard_(self) -> np.ndarray:
        return self._risk_model.hazards[0]

    @property
    def longest_years_(self) -> float:
        return self._risk_model.longest_years

    @property
    def _risk_model(self) -> RiskModel:
        return RiskModel(*self.risk_model_)  # a saved model gives it back as a plain tuple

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

    def risk(self, scores: Any, years: float, covariates: Any = None) -> np.ndarray:
        """Return the chance of the event within some time, before any competing event.

        Parameters
        ----------
        scores : array-like
            They come from `predict`.
        years : float
            Beyond `longest_years_`, the risk rises no further.
        covariates : array-like of shape (n_samples, n_covariates), optional
            These are the `covariate_columns` of X. The training mean stands in for what is unknown.

        Returns
        -------
        risk : ndarray
            It runs from 0 to 1, and has the shape of the scores.
        """
        return self.risks(np.ravel(scores), years, covariates).risk.reshape(np.shape(scores))

    def risks(self, scores: Any, years: float, covariates: Any = None, score_variance: Any = 0.0) -> Risks:
        """Return each `risk` with its 95% interval, the risk of the competing event, and the training people's rate.

        Parameters
        ----------
        scores : array-like of shape (n_samples,)
        years, covariates
            These are as for `risk`.
        score_variance : float or array-like of shape (n_samples,), default=0
            The intervals allow for this much more error in the scores.

        Returns
        -------
        Risks
            Its fields `risk`, `low`, `high`, `competing` and `cohort` have the shape of the scores.
        """
        shape = len(scores), len(self.covariate_columns)
        known = np.full(shape, np.nan) if covariates is None else np.asarray(covariates, dtype=float).reshape(shape)
        return self._risk_model.risks(np.asarray(scores, dtype=float), known, years, score_variance)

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
    codes = CENSORED, EVENT, COMPETING
    if len(fields) != 2 or y.dtype[0].kind not in "biu" or not np.isin(y[fields[0]], codes).all():
        raise ValueError(
            "A structured y must have two fields: the event, as a boolean or 0, 1 and 2, and then the time."
        )
    return y[fields[0]], y[fields[1]]


def _scales(held_out: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return 1 / the spread of each labeling's held-out scores, in an array of the shape (n_labelings, 1, 1).

    Without it, a training set would look surest when the held-out people contradict it most; see `Fusion`.
    """
    return reciprocal(without_rounding(np.sqrt(np.average(held_out**2, axis=1, weights=weights, keepdims=True)), 1))
