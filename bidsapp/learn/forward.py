"""Sequential forward selection around an ELM."""

from itertools import pairwise
from typing import ClassVar

import numpy as np

from bidsapp.compiled import aligned_empty, aligned_zeros, compiled
from bidsapp.learn.base import Selector, Variants, one_hot, predicted_codes
from bidsapp.learn.cholesky import solve_side_by_side, subtract_rows
from bidsapp.learn.constraints import POSITIVE, RANDOM_STATE, RandomStateLike, as_seed, integer
from bidsapp.learn.elm import ELM, signed_targets
from bidsapp.learn.elm_solver import random_layer, sigmoid
from bidsapp.learn.fitting import fit_copy
from bidsapp.learn.folds import inner_splits
from bidsapp.learn.preprocessing import varies
from bidsapp.learn.samples import Samples
from bidsapp.learn.tuning import first_best, recall_credits

_CANDIDATES_AT_ONCE = 32


class ForwardSelector(Selector):
    """Add, in turn, the feature that gives an ELM the best inner balanced accuracy, and keep the best subset.

    It chooses as scikit-learn's `SequentialFeatureSelector` does around `ELM(n_hidden, C, n_draws)`. The
    candidates of a round are solved side by side. Their hidden layers are computed once for all folds, and so is each
    row's part in the normal equations.

    Parameters
    ----------
    max_features : int, default=60
        The size of the largest subset to try.
    n_hidden : int, default=25
        The number of the ELM's sigmoid nodes.
    C : float, default=10.0
        The inverse of the ELM's ridge penalty.
    n_draws : int, default=1
        The number of random layers that are averaged.
    n_folds : int, default=5
        The number of inner folds of people, at least 2. Fewer are used if a class is small.
    random_state : int, RandomState or None, default=0
        The seed of the inner folds and the random layers. An integer gives the same fit every time.

    Attributes
    ----------
    order_ : ndarray of int, shape (n_added,)
        The features in the order in which they were added.
    scores_ : ndarray of shape (n_added,)
        The inner balanced accuracy after each addition. It is optimistic, since it chose the features.
    kept_ : ndarray of int, shape (n_kept,)
        The positions of the features of the best subset, in ascending order.
    random_state_ : int
        The seed of this fit.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.
    """

    constraints: ClassVar = {
        "max_features": integer(at_least=1),
        "n_hidden": integer(at_least=1),
        "C": POSITIVE,
        "n_draws": integer(at_least=1),
        "n_folds": integer(at_least=2),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        max_features: int = 60,
        n_hidden: int = 25,
        C: float = 10.0,
        n_draws: int = 1,
        n_folds: int = 5,
        random_state: RandomStateLike = 0,
    ) -> None:
        self.max_features = max_features
        self.n_hidden = n_hidden
        self.C = C
        self.n_draws = n_draws
        self.n_folds = n_folds
        self.random_state = random_state

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        self.random_state_ = as_seed(self.random_state)
        folds = _Folds(samples, y, self.n_folds, self.random_state_)
        values = samples.values()[folds.order]
        is_candidate = np.zeros(samples.n_columns, dtype=bool)
        is_candidate[self._candidates(varies(values, folds.weights))] = True
        order: list[int] = []
        scores = []
        while len(order) < self.max_features and is_candidate.any():
            candidates = np.flatnonzero(is_candidate)
            merits = self._merits(folds, values, np.array(sorted(order), dtype=int), candidates)
            order.append(int(candidates[first_best(merits)]))
            scores.append(merits.max())
            is_candidate[order[-1]] = False
        self.order_ = np.array(order)
        self.scores_ = np.array(scores)
        self.kept_ = np.sort(self.order_[: first_best(self.scores_) + 1])

    def _merits(self, folds: "_Folds", values: np.ndarray, chosen: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Return the inner balanced accuracy of the chosen features with each candidate."""
        shape = self.n_hidden, len(chosen) + 1
        layers = [random_layer(self.random_state_, draw, *shape).T.copy() for draw in range(self.n_draws)]
        merits = []
        for start in range(0, len(candidates), _CANDIDATES_AT_ONCE):
            some = candidates[start : start + _CANDIDATES_AT_ONCE]
            hidden = (sigmoid(_inputs(values, chosen, some, layer)) for layer in layers)
            outputs = np.sum([folds.outputs(of_draw, self.C) for of_draw in hidden], axis=0)
            merits.append((predicted_codes(outputs[: len(some)]) == folds.y) @ folds.credits)
        return np.concatenate(merits)

    def predict_variants(self, train: Samples, y: np.ndarray, test: Samples) -> Variants:
        """Return what the ELM predicts for held-out people from each number of features."""
        elm = ELM(self.n_hidden, self.C, self.n_draws, random_state=self.random_state_)
        variants = {}
        for size in range(1, len(self.order_) + 1):
            columns = np.sort(self.order_[:size])
            fitted = fit_copy(elm, train.take_columns(columns, transient=True), y)
            answers = predicted_codes(fitted.decide(test.take_columns(columns, transient=True)))
            variants["features", str(size)] = one_hot(answers, y.max() + 1)
        return variants


class _Folds:
    """The rows are sorted into cells of one fold and one class, within which the class weight is one number."""

    def __init__(self, samples: Samples, y: np.ndarray, n_folds: int, seed: int) -> None:
        splits = inner_splits(samples.people, y, n_folds, seed)
        fold_of = np.full(len(samples), len(splits))  # the last holds rows that are never tested
        for fold, (_, test) in enumerate(splits):
            fold_of[test] = fold
        self.order = np.lexsort([y, fold_of])
        fold_of = fold_of[self.order]
        self.y = y[self.order]
        self.weights = samples.weights[self.order]
        starts = np.flatnonzero(np.diff(fold_of * (y.max() + 1) + self.y, prepend=-1))
        self.cell_edges = np.append(starts, len(samples))
        self.fold_edges = np.searchsorted(fold_of, np.arange(len(splits) + 1))
        self.credits = recall_credits(self.y, self.weights, [slice(*ends) for ends in pairwise(self.fold_edges)])
        self.targets = signed_targets(self.y)

        # (folds, cells): the class weight with which each cell enters each fold's training set.
        in_training = fold_of != np.arange(len(splits))[:, None]
        totals = np.array([np.bincount(self.y, self.weights * rows) for rows in in_training])
        self.cell_weights = in_training[:, starts] * (totals.mean(axis=1, keepdims=True) / totals)[:, self.y[starts]]

    def outputs(self, hidden: np.ndarray, penalty: float) -> np.ndarray:
        """Return each row's output from the fit without its fold, in the shape (candidates, rows, scores)."""
        systems = _fold_systems(hidden, self.targets, self.weights, self.cell_edges, self.cell_weights)
        return _held_out_outputs(hidden, systems, self.fold_edges, 1 / penalty).transpose(2, 0, 1)


@compiled
def _inputs(values: np.ndarray, chosen: np.ndarray, candidates: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Return the nodes' inputs (rows, nodes, candidates) for a layer (features + 1, nodes). Zeros pad the last axis.

    Features meet the layer in ascending order, so a candidate moves the chosen ones after it on by one place.
    """
    n_chosen, n_hidden = len(chosen), layer.shape[1]
    places = np.searchsorted(chosen, candidates)
    inputs = aligned_zeros(len(values) * n_hidden, len(candidates)).reshape(len(values), n_hidden, -1)
    of_others = np.empty(n_hidden)
    for row in range(len(values)):
        for node in range(n_hidden):
            of_others[node] = layer[n_chosen + 1, node]
        for place in range(n_chosen):
            value = values[row, chosen[place]]
            for node in range(n_hidden):
                of_others[node] += value * layer[place + 1, node]
        place = 0
        for lane in range(len(candidates)):
            while place < places[lane]:
                value = values[row, chosen[place]]
                for node in range(n_hidden):
                    of_others[node] += value * (layer[place, node] - layer[place + 1, node])
                place += 1
            value = values[row, candidates[lane]]
            for node in range(n_hidden):
                inputs[row, node, lane] = of_others[node] + value * layer[place, node]
    return inputs


@compiled
def _fold_systems(
    hidden: np.ndarray, targets: np.ndarray, weights: np.ndarray, cell_edges: np.ndarray, cell_weights: np.ndarray
) -> np.ndarray:
    """Return the normal equations of each fold and candidate, as (folds, nodes, nodes + scores, candidates)."""
    _, n_hidden, n_lanes = hidden.shape
    n_folds, n_cells = cell_weights.shape
    width = n_hidden + targets.shape[1]
    systems = aligned_empty(n_folds * n_hidden * width, n_lanes).reshape(n_folds, n_hidden, width, n_lanes)
    buffer = aligned_empty(n_cells * width, n_lanes).reshape(-1)
    for i in range(n_hidden):
        by_cell = buffer[: n_cells * (width - i) * n_lanes].reshape(n_cells, -1)
        by_cell[:] = 0
        for cell in range(n_cells):
            products = by_cell[cell].reshape(-1, n_lanes)
            last = cell_edges[cell + 1] - 1
            # Three rows at a time spare passes over the products. Beyond the last row, the weight is zero.
            for a in range(cell_edges[cell], last + 1, 3):
                b, c = min(a + 1, last), min(a + 2, last)
                of_a, of_b, of_c = weights[a], weights[b] * (b > a), weights[c] * (c > b)
                for j in range(i, n_hidden):
                    for lane in range(n_lanes):
                        products[j - i, lane] += (
                            of_a * hidden[a, i, lane] * hidden[a, j, lane]
                            + of_b * hidden[b, i, lane] * hidden[b, j, lane]
                            + of_c * hidden[c, i, lane] * hidden[c, j, lane]
                        )
                for score in range(targets.shape[1]):
                    target = targets[a, score]  # a cell has one class
                    for lane in range(n_lanes):
                        products[n_hidden - i + score, lane] += target * (
                            of_a * hidden[a, i, lane] + of_b * hidden[b, i, lane] + of_c * hidden[c, i, lane]
                        )
        for fold in range(n_folds):
            of_fold = systems[fold, i, i:].reshape(-1)
            of_fold[:] = 0
            subtract_rows(of_fold, by_cell, -cell_weights[fold], 0, n_cells, 0)
    return systems


@compiled
def _held_out_outputs(hidden: np.ndarray, systems: np.ndarray, fold_edges: np.ndarray, ridge: float) -> np.ndarray:
    """Solve each fold's systems, and return the outputs of its held-out rows as (rows, scores, candidates)."""
    n_folds, n_hidden, width, n_lanes = systems.shape
    outputs = np.zeros((len(hidden), width - n_hidden, n_lanes))
    for fold in range(n_folds):
        for node in range(n_hidden):
            for lane in range(n_lanes):
                systems[fold, node, node, lane] += ridge
        solve_side_by_side(systems[fold])
        for row in range(fold_edges[fold], fold_edges[fold + 1]):
            for score in range(width - n_hidden):
                for node in range(n_hidden):
                    for lane in range(n_lanes):
                        weight = systems[fold, node, n_hidden + score, lane]
                        outputs[row, score, lane] += weight * hidden[row, node, lane]
    return outputs
