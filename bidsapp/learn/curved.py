"""A ridge regression that curves only where its training people show a clear gain.

It can curve in two ways. A second ridge, on random Fourier features, finds effects that are not straight or that
depend on each other. For a number, a rising curve turns the score into the prediction, as floors, ceilings and the
brain's uneven ageing need. Both are judged on the errors of people who were left out, for many labelings at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bidsapp.learn.constraints import BOOLEAN
from bidsapp.learn.fourier import WaveRidge, Waves
from bidsapp.learn.preprocessing import column_moments, reciprocal
from bidsapp.learn.ridge import PENALTIES, GramRidge, GramRidgeRegressor, Ridge, RidgeFit, Spectrum
from bidsapp.learn.samples import Samples

LEAST_PEOPLE = 30
MOST_FEATURES = 1000  # for the waves. Among more, a Gaussian kernel is all but linear.
# In units of chi-squared. A curve starts to count at the first, which about 1 fit in 50 reaches by luck, and counts in
# full at the second. A sudden switch would make folds differ by luck, which blurs their pooled scores.
_CLEAR_GAIN = (10, 20)
_SEGMENTS = 6
_LEAST_SLOPE = 0.1  # so that a curve keeps everyone's order


@dataclass(frozen=True)
class RisingCurves:
    """Each curve is made of straight segments, and the outer two go on for ever.

    `knots` is (curves, segments - 1), `slopes` is (curves, segments), and `levels` is (curves,).
    """

    knots: np.ndarray
    slopes: np.ndarray
    levels: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> "RisingCurves":
        """Fit one curve to each column by least squares, with as much weight in each segment."""
        shares = weights / weights.sum()
        order = np.argsort(scores.T)
        reached = np.cumsum(shares[order], axis=1)
        # The margin keeps rounding from deciding between two people.
        places = np.column_stack([(reached < end / _SEGMENTS + 1e-9).sum(axis=1) for end in range(1, _SEGMENTS)])
        knots = np.take_along_axis(scores.T, np.take_along_axis(order, places, axis=1), axis=1)
        segments = _segments(scores, knots)
        means = segments @ shares
        segments -= means[..., None]
        segments *= np.sqrt(shares)
        products = segments @ segments.mT
        # A segment between tied scores has no length, and keeps the slope 1.
        products += np.eye(_SEGMENTS) * (1e-9 * np.trace(products, axis1=1, axis2=2)[:, None, None] + 1e-300)
        changes = np.linalg.solve(products, segments @ ((targets - scores).T * np.sqrt(shares))[..., None])
        slopes = np.maximum(1 + changes[..., 0], _LEAST_SLOPE)
        return cls(knots, slopes, shares @ targets - np.vecdot(slopes, means))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Return each curve's values at its column of the (n_rows, curves) scores."""
        return (self.slopes[:, None] @ _segments(scores, self.knots))[:, 0].T + self.levels

    def weakened(self, shares: np.ndarray) -> "RisingCurves":
        """Return curves that move a score by only these shares of the way."""
        levels = shares * self.levels - (1 - shares) * self.knots.sum(axis=1)
        return RisingCurves(self.knots, 1 + shares[:, None] * (self.slopes - 1), levels)

    def among(self, chosen: np.ndarray) -> "RisingCurves":
        """Return some of the curves."""
        return RisingCurves(self.knots[chosen], self.slopes[chosen], self.levels[chosen])


def _segments(scores: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the scores held within each segment, as (curves, segments, n_rows)."""
    ends = np.full((len(knots), 1), np.inf)
    lower, upper = np.hstack([-ends, knots])[..., None], np.hstack([knots, ends])[..., None]
    return np.clip(np.ascontiguousarray(scores.T)[:, None], lower, upper)


def _clarity(before: np.ndarray, after: np.ndarray, weights: np.ndarray, n_fitted: int = 0) -> np.ndarray:
    """Return, from 0 to 1, how clearly each column's errors fell. `n_fitted` more numbers were fitted to them."""
    squares_before, squares_after = (np.einsum("n,nc,nc->c", weights, errors, errors) for errors in (before, after))
    gain = weights.sum() * (squares_before - squares_after) * reciprocal(squares_after) - n_fitted
    return np.interp(gain, _CLEAR_GAIN, (0, 1))


def _slopes_through_zero(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("n,nc,nc->c", weights, x, y) * reciprocal(np.einsum("n,nc,nc->c", weights, x, x))


@dataclass(frozen=True)
class _CurvedFit(RidgeFit):
    """This fit's `coefficients` are those of its linear part.

    `wave_targets` are what the waves were fitted to in the columns `waved`, times their share of the score. `curves`
    belong to the columns `bent`.
    """

    waved: np.ndarray
    wave_targets: np.ndarray
    bent: np.ndarray
    curves: RisingCurves | None

    def scores(self, train: Samples, test: Samples) -> np.ndarray:
        scores = super().scores(train, test)
        if len(self.waved):
            scores[:, self.waved] += WaveRidge.of(train).scores(test, self.wave_targets)
        if self.curves:
            scores[:, self.bent] = self.curves(scores[:, self.bent])
        return scores


class Curved(Ridge):
    """The curved classifier and the curved regressor share this solver."""

    exported = (*Ridge.exported, "mean_", "sd_", "wave_coef_", "knots_", "slopes_", "levels_")
    bends = False

    @property
    def is_linear(self) -> bool:
        """Return whether the fitted score is exactly the features times `coef_`, plus `intercept_`."""
        return not (self.wave_coef_.size or self.knots_.size)

    def _solve(self, samples: Samples, labelings: np.ndarray) -> _CurvedFit:
        line = super()._solve(samples, labelings)
        targets, weights = line.targets, samples.weights
        can_curve = weights.sum() >= LEAST_PEOPLE and Spectrum.of(samples).spread > 0
        held_out, clarity, wave_shares = line.held_out, np.zeros(targets.shape[1]), np.zeros(targets.shape[1])
        if can_curve and samples.n_columns <= MOST_FEATURES:
            step = WaveRidge.of(samples).held_out(targets) - held_out
            wave_shares = np.clip(_slopes_through_zero(step, targets - held_out, weights), 0, 1)
            clarity = self._clarity_of_waves(held_out, held_out + wave_shares * step, targets, weights)
            wave_shares *= clarity
            held_out = held_out + wave_shares * step

        curves, bent = None, np.empty(0, dtype=int)
        if can_curve and self.bends:
            curves = RisingCurves.fit(held_out, targets, weights)
            on_curves = curves(held_out)
            on_lines = held_out * _slopes_through_zero(held_out, targets, weights)
            # Once the waves have taken away the exact weights, a curve has nothing more to prove.
            clarity = np.maximum(clarity, _clarity(targets - on_lines, targets - on_curves, weights, _SEGMENTS - 1))
            held_out = held_out + clarity * (on_curves - held_out)
            bent = np.flatnonzero(clarity)
            curves = curves.weakened(clarity).among(bent) if len(bent) else None

        waved = np.flatnonzero(wave_shares)
        mixed = replace(line, held_out=held_out, coefficients=line.coefficients * (1 - wave_shares))
        wave_targets = targets[:, waved] * wave_shares[waved]
        return _CurvedFit(**vars(mixed), waved=waved, wave_targets=wave_targets, bent=bent, curves=curves)

    def _clarity_of_waves(
        self, line: np.ndarray, mixed: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return how clearly the held-out scores with the waves beat those without."""
        clarity = _clarity(targets - line, targets - mixed, weights)
        clear = np.flatnonzero(clarity)
        if len(clear) and not self.bends:
            # A probability or a risk is a curve of the score anyway, so waves that find only that curve add nothing.
            own = targets[:, clear]
            errors = [own - RisingCurves.fit(s, own, weights)(s) for s in (line[:, clear], mixed[:, clear])]
            clarity[clear] = np.minimum(clarity[clear], _clarity(errors[0], errors[1], weights))
        return clarity

    def _keep(self, samples: Samples, fit: RidgeFit, offsets: np.ndarray) -> None:
        assert isinstance(fit, _CurvedFit)
        super()._keep(samples, fit, offsets)
        self.mean_, self.sd_ = np.empty((2, 0))
        self.wave_coef_, self.knots_, self.slopes_ = np.empty((3, len(offsets), 0))
        self.levels_ = np.zeros(len(offsets))
        if len(fit.waved) or fit.curves:
            moments = [column_moments(samples.values(part=strip), samples.weights) for strip in samples.strips()]
            self.mean_, self.sd_ = np.hstack(moments)
        if len(fit.waved):
            ridge = WaveRidge.of(samples)
            self.wave_coef_ = np.zeros((len(offsets), len(ridge.mean_waves)))
            self.wave_coef_[fit.waved] = ridge.coefficients(fit.wave_targets).T
            self.intercept_ -= self.wave_coef_ @ ridge.mean_waves
        if fit.curves:
            # The offset is in the intercept, so the curve moves by as much along both axes.
            self.knots_, self.slopes_ = fit.curves.knots + offsets[:, None], fit.curves.slopes
            self.levels_ = fit.curves.levels + offsets * (1 - self.slopes_.sum(axis=1))

    def decide(self, samples: Samples) -> np.ndarray:
        scores = self._before_the_curve(samples)
        return self._curves(scores) if self.knots_.size else scores

    def mean_slopes(self, samples: Samples) -> np.ndarray:
        """Return each score's slopes (n_features, n_scores) between the training mean and these rows, on average.

        For one row, the slopes times its distances from the mean add up to the change in its score. Within the waves
        they are integrated gradients (Sundararajan et al. 2017), and the rising curve scales them all alike.
        """
        shares = np.tile(samples.weights / samples.weights.sum(), (len(self.coef_), 1))
        if self.knots_.size:
            scores, start = self._before_the_curve(samples), self._before_the_curve(Samples.of(self.mean_[None]))
            shares *= ((self._curves(scores) - self._curves(start)) * reciprocal(scores - start)).T
        slopes = self.coef_ * shares.sum(axis=1, keepdims=True)
        if self.wave_coef_.size:
            values = samples.values()
            slopes += [
                own @ self._waves.slopes(values, coef) for own, coef in zip(shares, self.wave_coef_, strict=True)
            ]
        return slopes.T

    def _before_the_curve(self, samples: Samples) -> np.ndarray:
        scores = super().decide(samples)
        return scores + self._waves.times(samples.values(), self.wave_coef_.T) if self.wave_coef_.size else scores

    @property
    def _waves(self) -> Waves:
        return Waves(self.mean_, self.sd_, self.wave_coef_.shape[1] // 2)

    @property
    def _curves(self) -> RisingCurves:
        return RisingCurves(self.knots_, self.slopes_, self.levels_)


class CurvedRidge(Curved, GramRidge):
    """Classify as `GramRidge` does, and add a ridge on random Fourier features if that clearly does better.

    The second ridge stands in for one with a Gaussian kernel, but keeps nobody's data. It is tried with 30 people or
    more, and 1000 features or fewer. Standardise the features first.

    Parameters
    ----------
    penalties : sequence of float, default=PENALTIES
        The candidates for the linear part are given as for `GramRidge`.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (n_scores, n_features) and (n_scores,)
        The linear part. n_scores is 1 for two classes, and otherwise n_classes.
    wave_coef_ : ndarray of shape (n_scores, n_waves)
        The weight of each cosine and sine. It has no columns if they gave no clear gain.
    mean_, sd_ : ndarray of shape (n_features,)
        The features' training moments, which place the waves. They are empty if the fit `is_linear`.
    knots_, slopes_, levels_ : ndarray
        They hold no curve, since that would change no class.
    penalty_, held_out_scores_, classes_, n_features_in_, feature_names_in_
        They are those of `GramRidge`.

    References
    ----------
    Rahimi and Recht (2007).

    Examples
    --------
    >>> from sklearn.datasets import make_blobs, make_circles
    >>> from bidsapp.learn import CurvedRidge
    >>> CurvedRidge().fit(*make_blobs(200, centers=[[0, 0], [1, 1]], random_state=0)).is_linear
    True
    >>> X, y = make_circles(200, noise=0.1, factor=0.4, random_state=0)
    >>> CurvedRidge().fit(X, y).predict([[0, 0], [1, 0], [-1, 0]])
    array([1, 0, 0])
    """


class CurvedRidgeRegressor(Curved, GramRidgeRegressor):
    """Predict a number as `GramRidgeRegressor` does, and curve where that clearly does better.

    It may add a ridge on random Fourier features as `CurvedRidge` does, and pass the sum through a rising curve.

    Parameters
    ----------
    penalties : sequence of float, default=PENALTIES
        The candidates for the linear part are given as for `GramRidge`.
    bends : bool, default=True
        Whether to try the rising curve. It changes nobody's rank, so turn it off where only ranks count.

    Attributes
    ----------
    coef_, intercept_, wave_coef_, mean_, sd_ : ndarray
        They are those of `CurvedRidge`, with one score.
    knots_, slopes_, levels_ : ndarray of shape (1, 5), (1, 6) and (1,)
        The rising curve's straight segments. The first two have no columns if it gave no clear gain.
    penalty_, held_out_scores_, n_features_in_, feature_names_in_
        They are those of `GramRidgeRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> from bidsapp.learn import CurvedRidgeRegressor
    >>> X = np.linspace(-2, 2, 200)[:, None]
    >>> CurvedRidgeRegressor().fit(X, 10 + X[:, 0] ** 2).predict([[-1], [0], [1]]).round()
    array([11., 10., 11.])
    """

    constraints: ClassVar = GramRidgeRegressor.constraints | {"bends": BOOLEAN}

    def __init__(self, penalties: Sequence[float] = PENALTIES, bends: bool = True) -> None:
        self.penalties = penalties
        self.bends = bends
