"""The Gaussian kernel, with its width relative to the spread of the training rows, and the import vector machine."""

from typing import ClassVar

import numpy as np
from scipy.linalg import blas

from bidsapp.compiled import compiled
from bidsapp.learn.base import ProbabilisticClassifier, memberships
from bidsapp.learn.cholesky import factorise, ridge_system
from bidsapp.learn.constraints import NON_NEGATIVE, POSITIVE
from bidsapp.learn.logistic_solver import derivatives, fit_logistic, weighted_products
from bidsapp.learn.samples import Samples

_LOOK_BACK = 3  # additions over which the objective's change is judged


def squared_distances(samples: Samples, train: Samples) -> np.ndarray:
    """Return the squared Euclidean distances to the training rows, in the shape (n_samples, n_train)."""

    def compute() -> np.ndarray:
        return np.maximum(
            _squared_norms(samples)[:, None] + _squared_norms(train) - 2 * samples.inner_products(train), 0
        )

    return samples.remember(("squared distances", train), compute, train.is_transient)


def absolute_gamma(gamma: float, train: Samples) -> float:
    """Divide `gamma` by the total variance, which on standardised data is the number of features."""
    shares = train.weights / train.weights.sum()
    return gamma / (shares @ squared_distances(train, train) @ shares / 2 or 1)


class KernelScores:
    """This mixin computes scores as a weighted sum of Gaussians around some of the training rows."""

    exported: ClassVar[tuple[str, ...]] = ("vectors_", "dual_coef_", "intercept_", "gamma_")
    holds_individuals = True

    def _store(self, samples: Samples, gamma: float, dual: np.ndarray, intercept: np.ndarray) -> None:
        used = np.flatnonzero(dual.any(axis=1))
        self.vectors_ = samples.values(samples.matrix.dtype)[used]
        self.dual_coef_ = dual[used]
        self.intercept_ = intercept
        self.gamma_ = gamma

    def decide(self, samples: Samples) -> np.ndarray:
        vectors = self.vectors_.astype(float)
        distances = _squared_norms(samples)[:, None] + np.vecdot(vectors, vectors) - 2 * samples.times(vectors.T)
        return np.exp(-self.gamma_ * np.maximum(distances, 0)) @ self.dual_coef_ + self.intercept_


def _squared_norms(samples: Samples) -> np.ndarray:
    def compute() -> np.ndarray:
        return np.sum([np.square(samples.values(part=strip)).sum(axis=1) for strip in samples.strips()], axis=0)

    return samples.remember("squared norms", compute)


class ImportVectorMachine(KernelScores, ProbabilisticClassifier):
    """Classify by class-weighted kernel logistic regression on a few training rows, each class against the rest.

    Each round imports the row for which one Newton step promises the largest fall in the objective.

    Parameters
    ----------
    C : float, default=10.0
        The penalty on the function's squared norm is 1 / (2 C).
    gamma : float, default=0.3
        The kernel's inverse squared width, as a multiple of 1 / (the features' total variance).
    tol : float, default=0.005
        It stops when the objective's relative change is smaller than this. At 0 every row is imported.

    Attributes
    ----------
    vectors_ : ndarray of shape (n_vectors, n_features)
        The imported training rows, so a saved model holds people's data.
    dual_coef_ : ndarray of shape (n_vectors, n_scores)
        Each vector's weight. n_scores is 1 for two classes, and otherwise n_classes.
    intercept_ : ndarray of shape (n_scores,)
        The constant term of each score.
    gamma_ : float
        The kernel is exp(-gamma_ * squared distance).
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    References
    ----------
    Zhu and Hastie (2005).
    """

    constraints: ClassVar = {"C": POSITIVE, "gamma": POSITIVE, "tol": NON_NEGATIVE}

    def __init__(self, C: float = 10.0, gamma: float = 0.3, tol: float = 0.005) -> None:
        self.C = C
        self.gamma = gamma
        self.tol = tol

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        gamma = absolute_gamma(self.gamma, samples)
        kernel = np.exp(-gamma * squared_distances(samples, samples))
        in_class = memberships(y)
        dual = np.zeros(in_class.shape)
        intercept = np.zeros(in_class.shape[1])
        self.converged_ = True
        for score, positive in enumerate(in_class.T):
            weights = samples.balanced_weights(positive.astype(int))
            imported, design, coef, converged = _grow(
                kernel, positive.astype(float), weights, 1 / self.C, float(self.tol)
            )
            self.converged_ &= converged
            dual[imported, score] = blas.dtrsv(design[1:, imported], coef[1:])
            intercept[score] = coef[0]
        self._store(samples, gamma, dual, intercept)

    def notes(self) -> dict[str, float]:
        return super().notes() | {"import vectors": len(self.vectors_)}


@compiled
def _grow(
    kernel: np.ndarray, y: np.ndarray, weights: np.ndarray, ridge: float, tol: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Import rows one by one. It works in their Cholesky basis, where the norm penalty is a plain ridge."""
    n = len(y)
    design = np.ones((n + 1, n))
    coef = np.zeros(n + 1)
    penalties = np.full(n + 1, ridge)
    penalties[0] = 0
    residual = kernel.copy()  # what the imported rows leave unexplained
    imported = np.empty(n, dtype=np.int64)
    objectives = [weights.sum() * np.log(2)]
    count = 0
    converged = True
    while count < n:
        gains = _gains(design[: count + 1], coef[: count + 1], residual, y, weights, penalties)
        row = gains.argmax()
        if gains[row] < 0:
            break
        imported[count] = row
        count += 1
        design[count] = residual[row] / np.sqrt(residual[row, row])
        for i in range(n):
            for j in range(n):
                residual[i, j] -= design[count, i] * design[count, j]
        coef[: count + 1], objective, converged = fit_logistic(
            design[: count + 1], y, weights, penalties[: count + 1], coef[: count + 1], np.inf
        )
        objectives.append(objective)
        if count >= _LOOK_BACK and abs(objectives[-1 - _LOOK_BACK] - objective) < tol * objective:
            break
    return imported[:count], design[: count + 1], coef[: count + 1], converged


@compiled
def _gains(
    design: np.ndarray,
    coef: np.ndarray,
    residual: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """Return the fall in the objective that one Newton step promises if a row is imported, or -1 if it adds nothing."""
    size, n = design.shape
    first_derivative, second_derivative = derivatives(coef @ design, y, weights)
    hessian = weighted_products(design, second_derivative, design)
    system = ridge_system(hessian, penalties, weighted_products(design, second_derivative, residual))
    factorise(system, 0.0)
    slopes, curvatures = np.zeros(n), np.zeros(n)
    for i in range(n):
        for row in range(n):
            slopes[row] += first_derivative[i] * residual[i, row]
            curvatures[row] += second_derivative[i] * residual[i, row] ** 2
    for i in range(size):
        whitened = system[i, size:]
        for row in range(n):
            curvatures[row] -= whitened[row] ** 2
    gains = np.full(n, -1.0)
    for row in range(n):
        if residual[row, row] > 1e-10:
            gains[row] = slopes[row] ** 2 / max(curvatures[row] + penalties[size] * residual[row, row], 1e-300)
    return gains
