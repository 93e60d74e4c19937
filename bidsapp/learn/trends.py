"""Counting a score from what is usual for a person's covariates, as a clinician reads a volume against the age."""

from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.learn.base import Transformer, as_columns
from bidsapp.learn.constraints import BOOLEAN, RANDOM_STATE, RandomStateLike, as_seed
from bidsapp.learn.fitting import apply_shared, decide_shared, fit_shared, held_out_scores, score_batch
from bidsapp.learn.holders import Wrapper
from bidsapp.learn.preprocessing import column_moments, reciprocal
from bidsapp.learn.samples import Samples

_LEAST_GAIN = 2  # in units of chi-squared. It is what Akaike's criterion asks of one more fitted number.


class Winsorize(Transformer):
    """Hold each column within two SDs of its training mean, so that no trend is carried beyond those who showed it."""

    exported = ("lowest_", "highest_")
    allows_missing = True
    keeps_columns = True
    uses_labels = False

    def learn(self, samples: Samples, y: None) -> None:
        mean, sd = column_moments(samples.values(), samples.weights)
        self.lowest_, self.highest_ = mean - 2 * sd, mean + 2 * sd

    def apply(self, samples: Samples, transient: bool) -> Samples:
        return samples.holding(np.clip(samples.values(), self.lowest_, self.highest_), transient=transient)


class Detrended(Wrapper):
    """Take from a model's scores the part that follows some covariates. It serves as a member of a fusion.

    Age shrinks a brain as disease does. Where patients and controls are equally old, its part in a score is noise.

    Parameters
    ----------
    estimator : classifier or regressor
    covariates : transformer
        It gives the standardised covariates.
    in_full : bool, default=False
        By default only the share of the trend goes that the outcome does not follow too, and only if that lowers the
        error of held-out training people. So the scores never gain a trend that they did not have.
    random_state : int, RandomState or None, default=0
        It seeds the inner folds of an estimator that gives no held-out scores of its own.

    Attributes
    ----------
    members_ : list
        The fitted estimator comes first. The fitted `covariates` follow, unless nothing is taken off.
    slopes_ : ndarray of shape (n_covariates, n_scores)
        The scores change by this much for each SD of a covariate.
    """

    exported = ("members_", "slopes_")
    constraints: ClassVar = {"in_full": BOOLEAN, "random_state": RANDOM_STATE}

    def __init__(
        self,
        estimator: BaseEstimator = None,
        covariates: BaseEstimator = None,
        in_full: bool = False,
        random_state: RandomStateLike = 0,
    ) -> None:
        super().__init__(estimator, random_state)
        self.covariates = covariates
        self.in_full = in_full

    @property
    def reads_covariates(self) -> bool:
        """Return whether the fit takes anything off."""
        return len(self.members_) > 1

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        covariates = fit_shared(self.covariates, samples, None)
        design = apply_shared(covariates, samples).values()
        held_out = held_out_scores(self.estimator, samples, y, as_seed(self.random_state))
        self.slopes_ = self._slopes(design, held_out[None], y[None], samples.weights)[0]
        self.held_out_scores_ = held_out + design @ self.slopes_
        self.members_ = [fit_shared(self.estimator, samples, y), *([covariates] if self.slopes_.any() else [])]

    def decide(self, samples: Samples) -> np.ndarray:
        scores = decide_shared(self.members_[0], samples)
        return scores + apply_shared(self.members_[1], samples).times(self.slopes_) if self.reads_covariates else scores

    def score_batch(self, train: Samples, test: Samples, labelings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the held-out training scores and the test scores, each (n_labelings, n_rows, n_scores)."""
        covariates = fit_shared(self.covariates, train, None)
        design, test_design = (apply_shared(covariates, side).values() for side in (train, test))
        held_out, scores = score_batch(self.estimator, train, test, labelings)
        slopes = self._slopes(design, held_out, labelings, train.weights)
        return held_out + _times(design, slopes), scores + _times(test_design, slopes)

    def _slopes(self, design: np.ndarray, scores: np.ndarray, labelings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the (labelings, covariates, scores) slopes that take the trend off the held-out `scores`."""
        shares = weights / weights.sum()
        weighted = design.T * shares
        inverse = np.linalg.pinv(weighted @ design, hermitian=True)
        with_scores = np.tensordot(scores, weighted, (1, 1))  # from here on, (labelings, scores, covariates)
        slopes = with_scores @ inverse
        if self.in_full:
            return -slopes.mT

        def covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.einsum("n,lnc,lnc->lc", shares, first, second)

        # A score is its trend plus a rest, which are uncorrelated. The outcome has a slope on each.
        outcomes, scores = (values - (shares @ values)[:, None] for values in (as_columns(labelings), scores))
        trend_variance = np.vecdot(slopes, with_scores)
        rest_variance = covariance(scores, scores) - trend_variance
        with_trend = np.vecdot(slopes, np.tensordot(outcomes, weighted, (1, 1)))
        with_rest = covariance(outcomes, scores) - with_trend
        on_trend, on_rest = with_trend * reciprocal(trend_variance), with_rest * reciprocal(rest_variance)
        removed = np.clip(1 - on_trend * reciprocal(on_rest), 0, 1) * (on_rest > 0)

        def explained(kept: np.ndarray | float) -> np.ndarray:
            return (with_rest + kept * with_trend) ** 2 * reciprocal(rest_variance + kept**2 * trend_variance)

        unexplained = covariance(outcomes, outcomes) - explained(1 - removed)
        gain = weights.sum() * (explained(1 - removed) - explained(1)) * reciprocal(unexplained)
        return -(slopes * (removed * (1 - _LEAST_GAIN / np.maximum(gain, _LEAST_GAIN)))[..., None]).mT


def _times(design: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    return np.tensordot(slopes, design, (1, 1)).mT
