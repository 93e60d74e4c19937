"""Ridge classification and regression, tuned by leaving out one person at a time in closed form.

The decomposition is made in the smaller of two dimensions, rows or features. It holds no labels, so one serves every
penalty and every permutation.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from bidsapp.learn.base import Classifier, LinearScores, Regressor, Step, memberships
from bidsapp.learn.constraints import NON_NEGATIVE, Constraint, is_sequence
from bidsapp.learn.preprocessing import is_wide
from bidsapp.learn.samples import Samples

_ROUNDING = 1e-10  # an eigenvalue below this share of the data's sum of squares counts as zero

PENALTIES = tuple(10.0 ** (np.arange(-6, 5) / 2))
_PENALTY_LIST = Constraint(
    "a list of one or more numbers of at least 0",
    lambda values: is_sequence(values) and len(values) > 0 and all(map(NON_NEGATIVE.accepts, values)),
)


@dataclass(frozen=True)
class Spectrum:
    """A spectrum holds the eigenpairs of the centred Gram matrix, with rows scaled by the root of their weight.

    A fit is linear in a row's `inputs`. These are its features if the training set has more rows than features, and
    otherwise its inner products with the training rows.

    Attributes
    ----------
    values : ndarray of shape (rank,)
        The eigenvalues above zero.
    vectors : ndarray of shape (n_rows, rank)
        The eigenvectors of those eigenvalues.
    basis : ndarray of shape (n_inputs, rank)
        It turns a fit's weights for the eigenvectors into coefficients of the inputs.
    mean_inputs : ndarray of shape (n_inputs,)
        The weighted mean over the training rows.
    train : Samples
        The training rows.
    """

    values: np.ndarray
    vectors: np.ndarray
    basis: np.ndarray
    mean_inputs: np.ndarray
    train: Samples

    @classmethod
    def of(cls, train: Samples) -> "Spectrum":
        """Return the spectrum of the training rows, which is computed once for each view."""
        return train.remember("spectrum", lambda: (cls._of_features if _is_tall(train) else cls._of_rows)(train))

    @classmethod
    def _of_rows(cls, train: Samples) -> "Spectrum":
        gram = _products(train, train)
        shares = train.weights / train.weights.sum()
        means = shares @ gram
        sqrt_weights = np.sqrt(train.weights)[:, None]
        centred = (gram - means - means[:, None] + means @ shares) * sqrt_weights * sqrt_weights.T
        values, vectors = _eigenpairs(centred, train.weights @ np.diag(gram))
        return cls(values, vectors, sqrt_weights * vectors, means, train)

    @classmethod
    def _of_features(cls, train: Samples) -> "Spectrum":
        """Decompose the features' scatter matrix, which has the Gram matrix's eigenvalues."""
        centred = train.values()
        means = train.weights @ centred / train.weights.sum()
        centred -= means
        centred *= np.sqrt(train.weights)[:, None]
        scatter = centred.T @ centred
        values, axes = _eigenpairs(scatter, np.trace(scatter) + train.weights.sum() * (means @ means))
        return cls(values, centred @ (axes / np.sqrt(values)), axes * np.sqrt(values), means, train)

    @property
    def spread(self) -> float:
        """Return the rows' mean squared distance from their centre."""
        return self.values.sum() / self.train.weights.sum()

    def inputs(self, samples: Samples) -> np.ndarray:
        """Return the values (n_samples, n_inputs) in which a fit is linear."""
        return samples.values() if _is_tall(self.train) else _products(samples, self.train)

    def per_feature(self, coefficients: np.ndarray) -> np.ndarray:
        """Turn coefficients of the inputs (n_inputs, n_fits) into coefficients of the features (n_features, n_fits)."""
        return coefficients if _is_tall(self.train) else self.train.combine(coefficients)

    def leave_out(self, shrinkage: np.ndarray) -> list["LeaveOut"]:
        """Return one for each penalty. `shrinkage` (n_penalties, rank) is the share of each eigenvector that stays."""
        return LeaveOut.of(self.train, lambda a, b: np.tensordot(shrinkage, self.vectors[a] * self.vectors[b], (1, -1)))


@dataclass(frozen=True)
class LeaveOut:
    """This matrix turns residuals into left-out ones. It is the inverse of I - H within each person.

    So it is diagonal, but for a block for each of the `shared_rows`.
    """

    diagonal: np.ndarray
    shared_rows: list[np.ndarray]
    blocks: list[np.ndarray]

    @classmethod
    def of(cls, train: Samples, hats: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> list["LeaveOut"]:
        """Return one for each of some fits to centred rows.

        `hats` takes arrays of rows and of columns, and stacks these entries of each fit's hat matrix.
        """
        shares = train.weights / train.weights.sum()
        everyone = np.arange(len(train))
        diagonals = 1 / (1 - hats(everyone, everyone) - shares)
        inverses = []
        for rows in _shared_rows(train):
            within = np.stack([hats(rows, column[:, None]) for column in rows.T], axis=2)
            inverses.append(np.linalg.inv(np.eye(rows.shape[1]) - within - shares[rows][..., None]))
        return [
            cls(diagonal, _shared_rows(train), [blocks[position] for blocks in inverses])
            for position, diagonal in enumerate(diagonals)
        ]

    def __matmul__(self, residuals: np.ndarray) -> np.ndarray:
        left_out = self.diagonal[:, None] * residuals
        for rows, blocks in zip(self.shared_rows, self.blocks, strict=True):
            left_out[rows] = blocks @ residuals[rows]
        return left_out


def _shared_rows(train: Samples) -> list[np.ndarray]:
    """Return the rows of those people who have several, in one (n_people, count) array for each count."""

    def compute() -> list[np.ndarray]:
        order = np.argsort(train.people, kind="stable")
        counts = np.bincount(train.people)[train.people[order]]
        return [order[counts == count].reshape(-1, count) for count in np.unique(counts[counts > 1])]

    return train.remember("shared rows", compute)


def held_out_from(errors: np.ndarray, targets: np.ndarray, train: Samples) -> np.ndarray:
    """Return the held-out scores (n_rows, n_fits), from left-out errors that are scaled by the root of the weights."""
    weights = train.weights[:, None]
    # Leaving a person out moves the mean target away from their own, which would bias their score.
    mean_shifts = weights / (weights.sum() - np.bincount(train.people, train.weights)[train.people, None]) * targets
    for rows in _shared_rows(train):
        mean_shifts[rows] = mean_shifts[rows].sum(axis=1, keepdims=True)
    return targets - errors / np.sqrt(weights) + mean_shifts


def _is_tall(train: Samples) -> bool:
    return train.n_columns < len(train)


def _eigenpairs(symmetric: np.ndarray, sum_of_squares: float) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = linalg.eigh(symmetric, driver="evd")
    is_nonzero = values > _ROUNDING * sum_of_squares
    return values[is_nonzero], vectors[:, is_nonzero]


def _products(samples: Samples, train: Samples) -> np.ndarray:
    return samples.inner_products(train, train.matrix.dtype if is_wide(train) else np.float64)


@dataclass(frozen=True)
class RidgeFit:
    """This is a ridge's fit to many labelings, with a column for each pair of a labeling and a score.

    Its scores are those of the centred `targets`, so they still lack their offsets.
    """

    best_penalty: np.ndarray  # (labelings,)
    targets: np.ndarray  # (rows, columns)
    held_out: np.ndarray  # (rows, columns)
    coefficients: np.ndarray  # (the spectrum's inputs, columns)

    def scores(self, train: Samples, test: Samples) -> np.ndarray:
        """Return the scores of other rows, as (rows, columns)."""
        spectrum = Spectrum.of(train)
        return spectrum.inputs(test) @ self.coefficients - spectrum.mean_inputs @ self.coefficients


class Ridge(LinearScores, Step):
    """The ridge classifiers and regressors share this solver."""

    exported: ClassVar[tuple[str, ...]] = ("coef_", "intercept_")
    takes_batches = True
    constraints: ClassVar = {"penalties": _PENALTY_LIST}

    def __init__(self, penalties: Sequence[float] = PENALTIES) -> None:
        self.penalties = penalties

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        fit = self._solve(samples, y[None])
        self._keep(samples, fit, self._offsets(y[None], fit, samples.weights))

    def score_batch(self, train: Samples, test: Samples, labelings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the held-out training scores and the test scores, each (n_labelings, n_rows, n_scores)."""
        fit = self._solve(train, labelings)
        offsets = self._offsets(labelings, fit, train.weights)

        def by_labeling(scores: np.ndarray) -> np.ndarray:
            return (scores + offsets).reshape(len(scores), len(labelings), -1).transpose(1, 0, 2)

        return by_labeling(fit.held_out), by_labeling(fit.scores(train, test))

    def notes(self) -> dict[str, float]:
        return {"penalty": self.penalty_}

    @abstractmethod
    def _targets(self, labelings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the targets (rows, labelings, scores) of the regression. Their weighted mean is 0."""

    @abstractmethod
    def _offsets(self, labelings: np.ndarray, fit: RidgeFit, weights: np.ndarray) -> np.ndarray:
        """Return the constant that is added to each of the fit's columns."""

    def _keep(self, samples: Samples, fit: RidgeFit, offsets: np.ndarray) -> None:
        """Keep the fit to one labeling as fitted attributes."""
        spectrum = Spectrum.of(samples)
        self.penalty_ = self.penalties[fit.best_penalty[0]]
        self.held_out_scores_ = fit.held_out + offsets
        self.coef_ = spectrum.per_feature(fit.coefficients).T
        self.intercept_ = offsets - spectrum.mean_inputs @ fit.coefficients

    def _solve(self, samples: Samples, labelings: np.ndarray) -> RidgeFit:
        if (samples.people == samples.people[0]).all():
            raise ValueError("The ridge leaves out each person or family in turn, so it needs two or more.")
        spectrum = Spectrum.of(samples)
        ridges = np.asarray(self.penalties) * spectrum.spread
        shrinkage = spectrum.values / (spectrum.values + ridges[:, None])
        leave_out = samples.remember(("leave out", tuple(self.penalties)), lambda: spectrum.leave_out(shrinkage))
        weights = samples.weights
        sqrt_weights = np.sqrt(weights)[:, None]

        # From here on, each pair of a labeling and a score is one column of targets.
        targets = self._targets(labelings, weights)
        shape = targets.shape
        targets = targets.reshape(len(samples), -1)
        scaled = sqrt_weights * targets
        rotated = spectrum.vectors.T @ scaled

        best_loss = np.full(shape[1], np.inf)
        best_penalty = np.zeros(shape[1], dtype=int)
        errors = np.zeros(shape)
        for position, kept in enumerate(shrinkage):
            residuals = spectrum.vectors @ (-kept[:, None] * rotated)
            residuals += scaled
            left_out = (leave_out[position] @ residuals).reshape(shape)
            loss = np.einsum("nlc,nlc->l", left_out, left_out)
            better = loss < best_loss * (1 - 1e-9)
            best_loss[better] = loss[better]
            best_penalty[better] = position
            if better.all():
                errors = left_out
            elif better.any():
                np.copyto(errors, left_out, where=better[:, None])

        held_out = held_out_from(errors.reshape(targets.shape), targets, samples)
        if not len(spectrum.values):
            held_out[:] = 0  # no feature varies, and the rounding errors that are left would follow the labels
        chosen_ridges = np.repeat(ridges[best_penalty], shape[2])
        coefficients = spectrum.basis @ (rotated / (spectrum.values[:, None] + chosen_ridges))
        return RidgeFit(best_penalty, targets, held_out, coefficients)


class GramRidge(Ridge, Classifier):
    """Classify by one ridge regression per class, on targets that weigh the class and the rest equally.

    The class weights are in the targets (1 / share, with a sign) and not in the loss. The decomposition then
    holds no labels, so one serves every penalty and every permutation. The threshold lies midway between the
    classes' left-out scores.

    It decomposes the Gram matrix of the rows or that of the features, whichever is smaller.

    Parameters
    ----------
    penalties : sequence of float, default=PENALTIES
        The candidates, as multiples of the rows' mean squared distance from their centre. By default they run from
        0.001 to 100 in steps of half a power of ten.

    Attributes
    ----------
    penalty_ : float
        The candidate with the smallest squared error when each person in turn is left out.
    coef_ : ndarray of shape (n_scores, n_features)
        The change in score per unit of each feature. n_scores is 1 for two classes, and otherwise n_classes.
    intercept_ : ndarray of shape (n_scores,)
        The constant term of each score.
    held_out_scores_ : ndarray of shape (n_samples, n_scores)
        Each training row's score from a fit without its person.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from bidsapp.learn import GramRidge
    >>> X, y = make_blobs(40, n_features=500, centers=2, random_state=0)
    >>> ridge = GramRidge().fit(X, y, groups=range(40))
    >>> ridge.coef_.shape, ridge.held_out_scores_.shape
    ((1, 500), (40, 1))
    """

    def _targets(self, labelings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        in_class = np.ascontiguousarray(memberships(labelings).transpose(1, 0, 2))
        share = np.tensordot(weights, in_class, axes=1) / weights.sum()
        return np.where(in_class, 0.5 / share, -0.5 / (1 - share))

    def _offsets(self, labelings: np.ndarray, fit: RidgeFit, weights: np.ndarray) -> np.ndarray:
        return -(weights @ (np.abs(fit.targets) * fit.held_out)) / weights.sum()


class GramRidgeRegressor(Ridge, Regressor):
    """Predict a number by ridge regression, with the penalty that does best when each person in turn is left out.

    As in `GramRidge`, one decomposition serves every penalty and every permutation.

    Parameters
    ----------
    penalties : sequence of float, default=PENALTIES
        The candidates are given as for `GramRidge`.

    Attributes
    ----------
    penalty_ : float
        The candidate with the smallest squared error.
    coef_ : ndarray of shape (1, n_features)
        The change in the prediction per unit of each feature.
    intercept_ : ndarray of shape (1,)
        The constant term.
    held_out_scores_ : ndarray of shape (n_samples, 1)
        Each training row's prediction from slopes that were fitted without its person.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from bidsapp.learn import GramRidgeRegressor
    >>> X, y = make_regression(60, n_features=5, random_state=0)
    >>> round(GramRidgeRegressor().fit(X, y).score(X, y), 3)
    1.0
    """

    def _targets(self, labelings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (labelings.T - labelings @ weights / weights.sum())[..., None]

    def _offsets(self, labelings: np.ndarray, fit: RidgeFit, weights: np.ndarray) -> np.ndarray:
        return labelings @ weights / weights.sum()
