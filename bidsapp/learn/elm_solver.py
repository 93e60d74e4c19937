"""The arithmetic of an extreme learning machine: its random layers, and ridge regressions on their nodes.

Activations have the shape (draws, nodes, rows), with the training rows first. `weights` and `targets` (rows, scores)
are those of the training rows. `penalties` holds values of C, the inverse of the ridge.
"""

from collections.abc import Iterator
from math import factorial

import numpy as np

from bidsapp.compiled import aligned_zeros, compiled
from bidsapp.learn.cholesky import factorise, ridge_system, solve_system
from bidsapp.learn.samples import Memo

MOST_KEPT_WEIGHTS = 1 << 22  # random layers that are no larger together are drawn once for all fits of a split
_STRIP = 1024  # features
_ACTIVATIONS_AT_ONCE = 1 << 16  # they stay in the processor's cache
_SATURATED = 40.0  # beyond this input, the sigmoid is within 1e-17 of 0 or 1
_TAYLOR_COEFFICIENTS = tuple(1 / factorial(power) for power in range(15, -1, -1))


def random_layer(seed: int, draw: int, n_hidden: int, n_features: int) -> np.ndarray:
    """Draw uniform input weights (nodes, features + 1), with the bias last. A narrower layer is its first rows.

    Standardised features give each node's input a variance of about 1, where the sigmoid is not saturated.
    """
    return _random_integers(seed, draw, n_hidden * (n_features + 1)).reshape(n_hidden, -1) * _scales(n_features)


def _random_integers(seed: int, draw: int, size: int) -> np.ndarray:
    """Return the start of PCG64's raw stream, which NumPy keeps the same in every version, as 16-bit integers."""
    return np.random.PCG64([seed, draw]).random_raw(-(-size // 4)).astype("<u8", copy=False).view("<i2")[:size]


def _scales(n_features: int) -> np.ndarray:
    scales = np.full(n_features + 1, np.sqrt(3 / n_features) / 2**15)
    scales[-1] = 1 / 2**15
    return scales


@compiled
def sigmoid(inputs: np.ndarray) -> np.ndarray:
    """Overwrite a contiguous array of doubles with its sigmoid, to within 1e-14, and return it.

    Without AVX-512, numpy and SciPy take one double at a time, which would be half of a small machine's cost. So exp(x)
    is Taylor's series of exp(x / 64), squared six times.
    """
    values = inputs.reshape(-1)
    for i in range(len(values)):
        small = -min(max(values[i], -_SATURATED), _SATURATED) / 64
        exponential = 0.0
        for coefficient in _TAYLOR_COEFFICIENTS:
            exponential = exponential * small + coefficient
        for _ in range(6):
            exponential *= exponential
        values[i] = 1 / (1 + exponential)
    return inputs


def activations(values: np.ndarray, seed: int, n_draws: int, n_hidden: int, memo: Memo) -> Iterator[np.ndarray]:
    """Yield the activations of each `random_layer` for the values (rows, features), several draws at a time."""
    n_rows, n_features = values.shape
    inputs = np.ones((n_rows, n_features + 1), values.dtype)
    inputs[:, :-1] = values
    inputs *= _scales(n_features).astype(values.dtype)
    size = n_hidden * (n_features + 1)
    if n_draws * size <= MOST_KEPT_WEIGHTS:
        layers = _kept_integers(seed, n_draws, size, values.dtype, memo).reshape(n_draws, n_hidden, -1)
        at_once = max(_ACTIVATIONS_AT_ONCE // (n_hidden * n_rows), 1)
        for first in range(0, n_draws, at_once):
            yield sigmoid(np.asarray(layers[first : first + at_once] @ inputs.T, float))
        return
    # A layer for whole maps is large, so only a strip of it is in floating point at a time.
    strips = [slice(start, start + _STRIP) for start in range(0, n_features + 1, _STRIP)]
    for draw in range(n_draws):
        layer = _random_integers(seed, draw, size).reshape(1, n_hidden, -1)
        node_inputs = np.zeros((1, n_hidden, n_rows), values.dtype)
        for strip in strips:
            node_inputs += layer[..., strip].astype(values.dtype) @ inputs[:, strip].T
        del layer
        yield sigmoid(np.asarray(node_inputs, float))


def _kept_integers(seed: int, n_draws: int, size: int, dtype: np.dtype, memo: Memo) -> np.ndarray:
    """Return each draw's `_random_integers`. A layer of any shape is the start of the same stream, so one is kept."""
    key = ("random integers", seed, n_draws, dtype)
    if key not in memo.lasting or memo.lasting[key].shape[1] < size:
        ample = min(2 * size, MOST_KEPT_WEIGHTS // n_draws) if key in memo.lasting else size
        memo.lasting[key] = np.empty((n_draws, ample), dtype)
        for draw, integers in enumerate(memo.lasting[key]):
            integers[:] = _random_integers(seed, draw, ample)
    return memo.lasting[key][:, :size]


def output_weights(hidden: np.ndarray, weights: np.ndarray, targets: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the ridge's weights (draws, penalties, scores, nodes), solved in nodes or rows, whichever are fewer."""
    n_draws, n_hidden, _ = hidden.shape
    trained = hidden[..., : len(targets)]
    if n_hidden <= len(targets):
        design = trained * np.sqrt(weights)
        ridges = np.outer(1 / penalties, np.ones(n_hidden))
        return _solve_each(design @ design.mT, ridges, trained @ (weights[:, None] * targets))
    duals = _solve_each(trained.mT @ trained, 1 / (penalties[:, None] * weights), targets[None].repeat(n_draws, axis=0))
    return (duals.reshape(n_draws, -1, len(targets)) @ trained.mT).reshape(*duals.shape[:3], -1)


@compiled
def _solve_each(grams: np.ndarray, ridges: np.ndarray, sides: np.ndarray) -> np.ndarray:
    n_draws, size, n_scores = sides.shape
    solutions = np.empty((n_draws, len(ridges), n_scores, size))
    for draw in range(n_draws):
        for position in range(len(ridges)):
            solved = solve_system(ridge_system(grams[draw], ridges[position], sides[draw]), 0.0)
            for score in range(n_scores):
                for i in range(size):
                    solutions[draw, position, score, i] = solved[score, i]
    return solutions


def node_terms(hidden: np.ndarray, weights: np.ndarray, targets: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return what each node adds to the test rows' scores, summed over the draws, as (penalties, nodes, rows, scores).

    The sum of the first terms is the score of a machine that has only those nodes.
    """
    n_train = len(targets)
    _, n_hidden, n_rows = hidden.shape
    terms = np.zeros((len(penalties), n_hidden, n_rows - n_train, targets.shape[1]))
    for layer in hidden:
        if 2 * n_train < n_hidden:
            for of_penalty, penalty in zip(terms, penalties, strict=True):
                _add_node_by_node(layer, penalty * weights, targets, of_penalty)
            continue
        # A narrower layer's Cholesky factor is a corner of the widest one's.
        design = layer[:, :n_train] * np.sqrt(weights)
        gram = design @ design.T
        sides = np.hstack([layer[:, :n_train] @ (weights[:, None] * targets), layer[:, n_train:]])
        for of_penalty, penalty in zip(terms, penalties, strict=True):
            system = ridge_system(gram, np.full(n_hidden, 1 / penalty), sides)
            factorise(system, 0.0)
            of_targets, of_rows = np.split(system[:, n_hidden:], [targets.shape[1]], axis=1)
            of_penalty += of_rows[:, :, None] * of_targets[:, None]
    return terms


@compiled
def _add_node_by_node(layer: np.ndarray, costs: np.ndarray, targets: np.ndarray, terms: np.ndarray) -> None:
    """Add each node's term by recursive least squares, which works in the training rows where those are few.

    With K the kernel of the nodes so far, the state is (K + diag(1 / costs))^-1 times: the identity, the kernel with
    the test rows, and the targets. A node changes it by rank one (Sherman and Morrison).
    """
    n_hidden, n_rows = layer.shape
    n_train, n_scores = targets.shape
    state = aligned_zeros(n_train, n_rows + n_scores)
    for i in range(n_train):
        state[i, i] = costs[i]
        for score in range(n_scores):
            state[i, n_rows + score] = costs[i] * targets[i, score]
    width = state.shape[1]
    change, novelty = aligned_zeros(1, width)[0], aligned_zeros(1, width)[0]
    gain = 0.0
    for node in range(n_hidden):
        for j in range(width):
            change[j] = novelty[j]
            novelty[j] = 0
        # One pass makes the last node's change, and multiplies by this node.
        for i in range(n_train):
            share = gain * change[i]
            activation = layer[node, i]
            for j in range(width):
                state[i, j] -= share * change[j]
                novelty[j] += activation * state[i, j]
        leverage = 0.0
        for i in range(n_train):
            leverage += novelty[i] * layer[node, i]
        gain = 1 / (1 + leverage)
        for row in range(n_train, n_rows):
            novelty[row] -= layer[node, row]
            for score in range(n_scores):
                terms[node, row - n_train, score] -= gain * novelty[row] * novelty[n_rows + score]
