"""Class-weighted support vector machines that tune from one Gram matrix, and recursive feature elimination."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from bidsapp.compiled import compiled
from bidsapp.learn.base import Classifier, LinearScores, Selector, memberships
from bidsapp.learn.constraints import POSITIVE, integer
from bidsapp.learn.fitting import with_params
from bidsapp.learn.kernels import KernelScores, absolute_gamma, squared_distances
from bidsapp.learn.preprocessing import by_feature
from bidsapp.learn.samples import Samples
from bidsapp.learn.svm_solver import refine, solve_svm
from bidsapp.learn.tuning import Grid


class LinearSVM(LinearScores, Classifier):
    """Classify with a linear support vector machine in which all classes weigh the same.

    It equals scikit-learn's `SVC(kernel="linear", class_weight="balanced")`, with each class against the rest.
    Where a range of intercepts is optimal, it takes the middle one.

    Parameters
    ----------
    C : float, default=1.0
        The SVM's cost of a margin violation. Smaller values regularise more.

    Attributes
    ----------
    coef_ : ndarray of shape (n_scores, n_features)
        The change in score per unit of each feature. n_scores is 1 for two classes, and otherwise n_classes.
    intercept_ : ndarray of shape (n_scores,)
        The constant term of each score.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.
    """

    exported = ("coef_", "intercept_")
    path_parameters = ("C",)
    constraints: ClassVar = {"C": POSITIVE}

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        dual, intercept, self.converged_ = svm_path(samples.inner_products(samples), samples, y, [self.C])
        self.coef_ = samples.combine(dual[0]).T
        self.intercept_ = intercept[0]

    def decide_path(self, train: Samples, y: np.ndarray, test: Samples, grid: Grid) -> np.ndarray:
        dual, intercept, _ = svm_path(train.inner_products(train), train, y, grid["C"])
        return test.inner_products(train) @ dual + intercept[:, None]


class RBFSVM(KernelScores, Classifier):
    """Classify with a Gaussian-kernel support vector machine in which all classes weigh the same.

    Parameters
    ----------
    C : float, default=1.0
        The SVM's cost of a margin violation. Smaller values regularise more.
    gamma : float, default=1.0
        The kernel's inverse squared width, as a multiple of 1 / (the features' total variance).

    Attributes
    ----------
    vectors_ : ndarray of shape (n_vectors, n_features)
        The support vectors. They are training rows, so a saved model holds people's data.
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
    """

    path_parameters = ("gamma", "C")
    constraints: ClassVar = {"C": POSITIVE, "gamma": POSITIVE}

    def __init__(self, C: float = 1.0, gamma: float = 1.0) -> None:
        self.C = C
        self.gamma = gamma

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        gamma = absolute_gamma(self.gamma, samples)
        kernel = np.exp(-gamma * squared_distances(samples, samples))
        dual, intercept, self.converged_ = svm_path(kernel, samples, y, [self.C])
        self._store(samples, gamma, dual[0], intercept[0])

    def decide_path(self, train: Samples, y: np.ndarray, test: Samples, grid: Grid) -> np.ndarray:
        scores = []
        for relative_gamma in grid.get("gamma", [self.gamma]):
            gamma = absolute_gamma(relative_gamma, train)
            kernel = np.exp(-gamma * squared_distances(train, train))
            test_kernel = np.exp(-gamma * squared_distances(test, train))
            dual, intercept, _ = svm_path(kernel, train, y, grid.get("C", [self.C]))
            scores.append(test_kernel @ dual + intercept[:, None])
        return np.concatenate(scores)


def svm_path(
    kernel: np.ndarray, samples: Samples, y: np.ndarray, penalties: Sequence[float]
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the dual coefficients (penalties, rows, scores), the intercepts, and whether all fits converged."""
    problems = _one_against_rest(samples, y)
    dual = np.empty((len(penalties), len(samples), len(problems)))
    intercept = np.empty((len(penalties), len(problems)))
    converged = True
    for score, (signs, weights) in enumerate(problems):
        coefficients = None
        is_hard_margin = False
        for position in sorted(range(len(penalties)), key=penalties.__getitem__):
            # Once no row is at its bound, a larger C changes nothing.
            if not is_hard_margin:
                bounds = penalties[position] * weights
                coefficients, constant, is_solved = solve_svm(kernel, signs, bounds, coefficients)
                is_hard_margin = is_solved and bool((np.abs(coefficients) < 0.999 * bounds).all())
                converged &= is_solved
            dual[position, :, score] = coefficients
            intercept[position, score] = constant
    return dual, intercept, converged


def _one_against_rest(samples: Samples, y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return for each score the rows' signs, and weights under which its two sides weigh the same."""
    return [(2.0 * side - 1, samples.balanced_weights(side.astype(int))) for side in memberships(y).T]


class SVMRFE(Selector):
    """Select features by recursive elimination with a linear support vector machine.

    It keeps what scikit-learn's `RFE` keeps around `SVC(kernel="linear", class_weight="balanced")`, if that
    is given a tight `tol`.

    The SVM is solved from a Gram matrix, from which each round subtracts the features that leave. All rounds
    together then cost two Gram matrices, and one elimination gives the answer for every size. Each round's SVM
    starts from the one before, and is solved exactly.

    Parameters
    ----------
    n_features : int, default=100
        How many to keep; all that vary, if there are no more.
    per_round : float, default=0.02
        How many are removed in each round, or if below 1, their share of the original number.
    C : float, default=1.0
        The SVM's cost of a margin violation. Smaller values regularise more.

    Attributes
    ----------
    kept_ : ndarray of int, shape (n_kept,)
        The positions of the kept features, in ascending order.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    References
    ----------
    Guyon et al. (2002).
    """

    path_parameters = ("n_features",)
    constraints: ClassVar = {"n_features": integer(at_least=1), "per_round": POSITIVE, "C": POSITIVE}

    def __init__(self, n_features: int = 100, per_round: float = 0.02, C: float = 1.0) -> None:
        self.n_features = n_features
        self.per_round = per_round
        self.C = C

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        self.kept_ = np.sort(self._eliminate(samples, y, self.n_features)[-self.n_features :])

    def learn_path(self, samples: Samples, y: np.ndarray, grid: Grid) -> list["SVMRFE"]:
        order = self._eliminate(samples, y, min(grid["n_features"]))
        # Sizes above the number of features share one fit, so that later steps run once for all of them.
        sizes = [min(size, len(order)) for size in grid["n_features"]]
        fits = {size: with_params(self, n_features=size) for size in sizes}
        for size, fitted in fits.items():
            fitted.kept_ = np.sort(order[-size:])
        return [fits[size] for size in sizes]

    def _eliminate(self, samples: Samples, y: np.ndarray, n_kept: int) -> np.ndarray:
        """Return the features that vary, in the order in which they leave. It is valid down to `n_kept` of them."""
        features, is_varying = by_feature(samples)
        remaining = self._candidates(is_varying)
        step = int(max(1, self.per_round * len(remaining)) if self.per_round < 1 else self.per_round)
        if len(remaining) < len(features):
            features = features[remaining]
        gram = features.T @ features
        problems = [(signs, self.C * weights) for signs, weights in _one_against_rest(samples, y)]
        duals = np.zeros((len(problems), len(samples)))
        gone: list[np.ndarray] = []
        self.converged_ = True
        while len(remaining) > n_kept:
            for dual, (signs, bounds) in zip(duals, problems, strict=True):
                if not (gone and refine(gram, signs, bounds, dual)):
                    dual[:] = self._solve_anew(gram, signs, bounds)
            weakest = _weakest(_squared_weights(features, duals), remaining, step)
            gone.append(remaining[weakest])
            features, remaining = _without(weakest, features, remaining, gram)
        return np.concatenate([*gone, np.sort(remaining)])

    def _solve_anew(self, gram: np.ndarray, signs: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Return one SVM's dual coefficients. They must be exact, as near-copies of a voxel differ little in weight."""
        rough, _, converged = solve_svm(gram, signs, bounds)
        exact = rough.copy()
        is_exact = refine(gram, signs, bounds, exact)
        self.converged_ &= converged or is_exact
        return exact if is_exact else rough


@compiled
def _squared_weights(features: np.ndarray, duals: np.ndarray) -> np.ndarray:
    """Return each feature's squared weight, summed over the scores."""
    squares = np.zeros(len(features))
    for score in range(len(duals)):
        squares += (features @ duals[score]) ** 2
    return squares


def _weakest(strengths: np.ndarray, names: np.ndarray, count: int) -> np.ndarray:
    """Return the places of the `count` least strengths in rising order. Among equals the lower name comes first."""
    last = min(count, len(strengths)) - 1
    (places,) = (strengths <= np.partition(strengths, last)[last]).nonzero()
    return places[np.lexsort((names[places], strengths[places]))[:count]]


@compiled
def _without(
    places: np.ndarray, features: np.ndarray, names: np.ndarray, gram: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take some features out of the Gram matrix, and return the others. The last ones move into the gaps."""
    leaving = features[places]
    gram -= leaving.T @ leaving
    names[places] = -1
    last = len(names) - 1
    n_left = len(names) - len(places)
    for gap in places:
        if gap < n_left:
            while names[last] < 0:
                last -= 1
            names[gap] = names[last]
            for row in range(features.shape[1]):
                features[gap, row] = features[last, row]
            last -= 1
    return features[:n_left], names[:n_left]
