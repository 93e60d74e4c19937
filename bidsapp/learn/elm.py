"""The extreme learning machine (Huang et al. 2006, 2012), and the variant that defers to sparse representation."""

from itertools import chain
from typing import ClassVar

import numpy as np

from bidsapp.learn.base import Classifier, Variants, memberships, one_hot, per_class, predicted_codes
from bidsapp.learn.constraints import NON_NEGATIVE, POSITIVE, RANDOM_STATE, RandomStateLike, as_seed, integer
from bidsapp.learn.elm_solver import activations, node_terms, output_weights
from bidsapp.learn.preprocessing import reciprocal
from bidsapp.learn.samples import Samples
from bidsapp.learn.sparse_coding import class_residuals
from bidsapp.learn.tuning import Grid


def signed_targets(y: np.ndarray) -> np.ndarray:
    """Return targets (n_samples, n_scores) that are 1 if the row is in the score's class, and -1 otherwise."""
    return np.where(memberships(y), 1.0, -1.0)


class ELM(Classifier):
    """Classify with an extreme learning machine, which is ridge regression on a random layer of sigmoid nodes.

    The output is the mean over several random layers. It expects standardised features. All classes weigh the same.

    Parameters
    ----------
    n_hidden : int, default=100
        The number of sigmoid nodes.
    C : float, default=100.0
        The inverse of the ridge penalty: the output weights are (H'H + I / C)^-1 H'T, for the nodes' activations H and
        targets T of -1 and 1.
    n_draws : int, default=100
        The number of random layers that are averaged.
    tuning_draws : int, default=3
        The number that are averaged while `Tuned` compares values of `n_hidden` or `C`.
    random_state : int, RandomState or None, default=0
        The seed of the random layers. An integer gives the same fit every time.

    Attributes
    ----------
    output_weights_ : ndarray of shape (n_draws, n_hidden, n_scores)
        n_scores is 1 for two classes, and otherwise n_classes.
    random_state_ : int
        The seed of this fit. The layers are not stored, but drawn again from it.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    References
    ----------
    Huang et al. (2006, 2012).

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from bidsapp.learn import ELM, Standardize
    >>> X, y = make_blobs(60, centers=[[-3, -3], [3, 3]], random_state=0)
    >>> X = Standardize().fit_transform(X)
    >>> ELM(n_hidden=20, n_draws=5).fit(X[:40], y[:40]).score(X[40:], y[40:])
    1.0
    """

    exported: ClassVar[tuple[str, ...]] = ("output_weights_", "random_state_")
    path_parameters: tuple[str, ...] = ("C", "n_hidden")
    constraints: ClassVar = {
        "n_hidden": integer(at_least=1),
        "C": POSITIVE,
        "n_draws": integer(at_least=1),
        "tuning_draws": integer(at_least=1),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_hidden: int = 100,
        C: float = 100.0,
        n_draws: int = 100,
        tuning_draws: int = 3,
        random_state: RandomStateLike = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.C = C
        self.n_draws = n_draws
        self.tuning_draws = tuning_draws
        self.random_state = random_state

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        self.random_state_ = as_seed(self.random_state)
        problem = samples.balanced_weights(y), signed_targets(y), np.array([self.C], dtype=float)
        values = samples.values(samples.matrix.dtype)
        weights = []
        outputs = []
        for hidden in activations(values, self.random_state_, self.n_draws, self.n_hidden, samples.memo):
            weights.append(output_weights(hidden, *problem)[:, 0].mT)
            outputs.append(hidden.mT @ weights[-1])
        self.output_weights_ = np.concatenate(weights)
        samples.remember(("draws", self), lambda: np.concatenate(outputs), transient=True)

    def decide(self, samples: Samples) -> np.ndarray:
        return self._outputs(samples).mean(axis=0)

    def predict_variants(self, train: Samples, y: np.ndarray, test: Samples) -> Variants:
        """Return what each random layer would predict alone."""
        answers = predicted_codes(self._outputs(test))
        return {("draw", str(draw + 1)): one_hot(answer, y.max() + 1) for draw, answer in enumerate(answers)}

    def decide_path(self, train: Samples, y: np.ndarray, test: Samples, grid: Grid) -> np.ndarray:
        """Score every width and penalty from the same activations, since a narrower layer is part of a wider one."""
        penalties = np.array(grid.get("C", [self.C]), dtype=float)
        widths = np.array(grid.get("n_hidden", [self.n_hidden]))
        problem = train.balanced_weights(y), signed_targets(y), penalties
        values = np.concatenate([side.values(train.matrix.dtype) for side in (train, test)])
        n_draws = min(self.tuning_draws, self.n_draws)
        layers = activations(values, as_seed(self.random_state), n_draws, widths.max(), train.memo)
        if len(widths) == 1:
            scores = (output_weights(hidden, *problem) @ hidden[:, None, :, len(train) :] for hidden in layers)
            return np.concatenate(list(scores)).sum(axis=0).mT / n_draws
        terms = np.sum([node_terms(hidden, *problem) for hidden in layers], axis=0)
        return (terms.cumsum(axis=1)[:, widths - 1] / n_draws).reshape(-1, *terms.shape[2:])

    def _outputs(self, samples: Samples) -> np.ndarray:
        """Return each random layer's scores, in the shape (draws, rows, scores)."""

        def compute() -> np.ndarray:
            n_draws, n_hidden = self.output_weights_.shape[:2]
            values = samples.values(samples.matrix.dtype)
            layers = chain.from_iterable(activations(values, self.random_state_, n_draws, n_hidden, samples.memo))
            return np.array([hidden.T @ weights for hidden, weights in zip(layers, self.output_weights_, strict=True)])

        return samples.remember(("draws", self), compute, transient=True)


class SparseFallbackELM(ELM):
    """Classify with an ELM that defers where the gap between its two largest outputs is below `threshold`.

    Such a row is coded sparsely over the training rows, and goes to the class whose rows leave the least
    residual (Wright et al. 2009). Its score stays within the doubtful range. The code is non-negative: among
    centred features, minus a control looks like a patient.

    Parameters
    ----------
    n_hidden : int, default=100
        The number of sigmoid nodes.
    C : float, default=1.0
        The inverse of the ridge penalty, as in `ELM`.
    threshold : float, default=0.2
        The outputs aim at -1 and 1, so a sure answer has a gap of 2. At 0 it never defers.
    sparsity : float, default=0.1
        The L1 penalty of the code, for rows of unit length.
    n_draws : int, default=100
        The number of random layers that are averaged.
    tuning_draws : int, default=3
        The number that are averaged while `Tuned` compares values of `n_hidden` or `C`.
    random_state : int, RandomState or None, default=0
        The seed of the random layers. An integer gives the same fit every time.

    Attributes
    ----------
    output_weights_ : ndarray of shape (n_draws, n_hidden, n_scores)
        n_scores is 1 for two classes, and otherwise n_classes.
    random_state_ : int
        The seed of this fit. The layers are not stored, but drawn again from it.
    atoms_ : ndarray of shape (n_samples, n_features)
        The training rows at unit length, so a saved model holds people's data.
    atom_classes_ : ndarray of int, shape (n_samples,)
        The position of each one's label in `classes_`.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    References
    ----------
    Lama et al. (2017); Wright et al. (2009).
    """

    exported = (*ELM.exported, "atoms_", "atom_classes_", "threshold", "sparsity")
    holds_individuals = True
    path_parameters = ("threshold", *ELM.path_parameters)
    constraints: ClassVar = {**ELM.constraints, "threshold": NON_NEGATIVE, "sparsity": NON_NEGATIVE}

    def __init__(
        self,
        n_hidden: int = 100,
        C: float = 1.0,
        threshold: float = 0.2,
        sparsity: float = 0.1,
        n_draws: int = 100,
        tuning_draws: int = 3,
        random_state: RandomStateLike = 0,
    ) -> None:
        super().__init__(n_hidden, C, n_draws, tuning_draws, random_state)
        self.threshold = threshold
        self.sparsity = sparsity

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        super().learn(samples, y)
        self.atoms_ = _unit_length(samples.values())
        self.atom_classes_ = y

    def decide(self, samples: Samples) -> np.ndarray:
        scores = super().decide(samples)[None]
        return self._deferred(scores, [self.threshold], samples, self.atoms_, self.atom_classes_)[0]

    def decide_path(self, train: Samples, y: np.ndarray, test: Samples, grid: Grid) -> np.ndarray:
        scores = super().decide_path(train, y, test, grid)
        thresholds = list(grid.get("threshold", [self.threshold]))
        return self._deferred(scores, thresholds, test, _unit_length(train.values()), y)

    def _deferred(
        self,
        scores: np.ndarray,
        thresholds: list[float],
        samples: Samples,
        atoms: np.ndarray,
        classes: np.ndarray,
    ) -> np.ndarray:
        """Replace the doubtful scores (candidates, rows, scores) at each threshold, and stack the results on axis 0."""
        sorted_scores = np.sort(per_class(scores), axis=-1)
        gaps = sorted_scores[..., -1] - sorted_scores[..., -2]
        sparse_scores = np.zeros(scores.shape[1:])
        doubtful = (gaps < max(thresholds)).any(axis=0)
        if doubtful.any():
            rows = _unit_length(samples.values()[doubtful])
            residuals = class_residuals(np.ascontiguousarray(atoms), classes, rows, float(self.sparsity))
            totals = residuals.sum(axis=1, keepdims=True)
            leads = (totals / residuals.shape[1] - residuals) * reciprocal(totals)
            sparse_scores[doubtful] = leads[:, -scores.shape[2] :]
        limits = np.reshape(thresholds, (-1, 1, 1, 1))
        return np.where(gaps[..., None] < limits, limits * sparse_scores, scores).reshape(-1, *scores.shape[1:])


def _unit_length(rows: np.ndarray) -> np.ndarray:
    return np.multiply(rows, reciprocal(np.sqrt(np.vecdot(rows, rows)))[:, None], order="C")
