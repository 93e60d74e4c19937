"""What each feature adds to one person's score, and how much of a model each feature carries."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from bidsapp.learn.fitting import apply_shared
from bidsapp.learn.inspection import FORCED, sampled_shapley
from bidsapp.learn.preprocessing import reciprocal
from bidsapp.learn.samples import Samples
from bidsapp.models.prepared import Input, PreparedModel

Method = Literal["linear", "slopes", "shapley"]

_MOST_SINGLE_FEATURES = 300  # of a map or connectome; beyond that, Shapley values are those of its regions
# How much is computed for one person: pairs of orders, the scores that they take, and the values that those read.
_MOST_PAIRS = 16
_MOST_SCORES = 1000
_MOST_VALUES = 20_000_000


@dataclass(frozen=True, eq=False)
class Attribution:
    """It splits one score into a `constant` and each block's `by_region`, in the order of the geometry's regions.

    `by_feature` has the same sums, for the blocks whose single features were told apart.
    """

    method: Method
    constant: float
    by_region: dict[str, np.ndarray]
    by_feature: dict[str, np.ndarray]


def attribute(model: PreparedModel, row: np.ndarray, score: int) -> Attribution:
    """Split up the score at this position, for one row of the feature matrix. The reference is the training mean."""
    values = model.prepare(row)
    # What a person lacks, the model fills in as it always does. That adds nothing.
    start = np.where(np.isnan(values), np.nan, model.mean)
    deviations = np.nan_to_num(values.astype(float) - model.mean)
    constant = float(model.scores(start[None, model.used])[0, score])
    weights = model.weights_towards(values)
    if weights is None:
        return Attribution("shapley", constant, *_shapley_values(model, start, deviations, score))
    products = weights[:, score] * deviations
    by_feature = {name: products[part.span] for name, part in model.inputs.items()}
    by_region = {name: part.geometry.by_region.shares @ by_feature[name] for name, part in model.inputs.items()}
    return Attribution("slopes" if model.weights is None else "linear", constant, by_region, by_feature)


def _shapley_values(
    model: PreparedModel, start: np.ndarray, deviations: np.ndarray, score: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the values by region and by feature. A player that joins moves its features to the person's values."""
    is_used = model.is_used
    candidates = {name: _candidates(part, is_used[part.span]) for name, part in model.inputs.items()}
    shares = sparse.block_diag(list(candidates.values()), format="csr")[:, model.used]
    players = np.flatnonzero(shares.sum(axis=1))
    moves = shares[players] @ sparse.diags_array(deviations[model.used])

    def worth(coalitions: np.ndarray) -> np.ndarray:
        batches = np.array_split(coalitions, min(len(coalitions), len(coalitions) * len(model.used) // 2**22 + 1))
        return np.concatenate([model.scores(start[model.used] + batch @ moves)[:, score] for batch in batches])

    values = np.zeros(shares.shape[0])
    if len(players):
        n_scores = min(_MOST_SCORES, _MOST_VALUES // len(model.used))
        n_pairs = int(np.clip(n_scores // (2 * len(players)), 1, _MOST_PAIRS))
        values[players] = sampled_shapley(worth, len(players), n_pairs)

    by_region = {}
    by_feature = {}
    ends = np.cumsum([block.shape[0] for block in candidates.values()])
    for (name, part), own in zip(model.inputs.items(), np.split(values, ends[:-1]), strict=True):
        if _plays_singly(part, is_used[part.span]):
            by_feature[name] = own
            own = part.geometry.by_region.shares @ own
        by_region[name] = own
    return by_region, by_feature


def _plays_singly(part: Input, is_used: np.ndarray) -> bool:
    return part.geometry.is_tabular or is_used.sum() <= _MOST_SINGLE_FEATURES


def _candidates(part: Input, is_used: np.ndarray) -> sparse.csr_array:
    """Return the shares of the possible players in the input's features, of shape (n_players, n_features)."""
    if _plays_singly(part, is_used):
        return sparse.eye_array(len(is_used), format="csr")
    return part.geometry.by_region.shares


_MOST_PROBED = 2000  # features
_PROBE = 2  # SDs to either side of the mean
_MOST_SAMPLED = 150  # training people, whose contributions stand for everyone's
_OF_CONTRIBUTIONS = "contributions of {}"  # among a model's covariances


def score_covariances(typical: BaseEstimator, samples: Samples, scores: np.ndarray) -> np.ndarray:
    """Return the covariances of a block's standardised features with the scores, of shape (n_features, n_scores)."""
    weights = samples.weights / samples.weights.sum()
    return apply_shared(typical, samples).combine(weights[:, None] * (scores - weights @ scores)).astype(np.float32)


def contribution_covariances(model: PreparedModel, matrix: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return the covariances of a curved model's contributions with its scores, among some of the training rows.

    A feature that matters at both of its extremes has no slope, and no covariance of its own with the score.
    """
    sampled = rows[:: -(-len(rows) // _MOST_SAMPLED)]
    # Running sums, as the maps of so many people would not fit in memory.
    totals = products = np.zeros(1)
    for row in sampled:
        values = model.prepare(matrix[row])
        weights = model.weights_towards(values)
        if weights is None:
            return {}
        contributions = weights * np.nan_to_num(values - model.mean)[:, None]
        totals = totals + contributions
        products = products + contributions * contributions.sum(axis=0)
    means = totals / len(sampled)
    covariances = (products / len(sampled) - means * means.sum(axis=0)).astype(np.float32)
    return {_OF_CONTRIBUTIONS.format(name): covariances[part.span] for name, part in model.inputs.items()}


def feature_shares(model: PreparedModel, covariances: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return each feature's share of the variance of the training people's scores. The shares add up to 1.

    It is the feature's slope times its covariance with the score (Pratt 1987), whatever the sign, or else its
    `contribution_covariances`. A model of format 1 has no `covariances`, and its features are taken to be independent.
    """
    importance = _importance(model, covariances)
    weights = model.weights_towards(model.mean) if covariances and FORCED in model.inputs else None
    if weights is not None:
        # A covariate that cancels noise leaves no trace in the score, until it is missing.
        span = model.inputs[FORCED].span
        importance[span] = np.maximum(importance[span], np.square(weights[span] * model.sd[span, None]).sum(axis=1))
    return importance * reciprocal(importance.sum(keepdims=True))


def _importance(model: PreparedModel, covariances: Mapping[str, np.ndarray]) -> np.ndarray:
    keys = [_OF_CONTRIBUTIONS.format(name) for name in model.inputs]
    if set(keys) <= covariances.keys():
        return np.abs(np.concatenate([covariances[key] for key in keys])).sum(axis=1, dtype=float)
    slopes = _slopes(model)
    together = np.concatenate([covariances[name] for name in model.inputs]) if covariances else slopes
    if slopes is not None:
        return np.abs(slopes * together).sum(axis=1)
    # As if each feature that is read counted by how closely it follows the score.
    importance = np.zeros(model.n_features)
    importance[model.used] = 1 if together is None else np.square(together[model.used]).sum(axis=1)
    return importance


def _slopes(model: PreparedModel) -> np.ndarray | None:
    """Return each score's slope per SD of each feature, or None if the model is neither linear nor small."""
    if model.weights is not None:
        return model.weights * model.sd[:, None]
    if not 0 < len(model.used) <= _MOST_PROBED:
        return None
    mean = model.mean[model.used]
    steps = np.diag(_PROBE * model.sd[model.used])
    differences = model.scores(mean + steps) - model.scores(mean - steps)
    slopes = np.zeros((model.n_features, differences.shape[1]))
    slopes[model.used] = differences / (2 * _PROBE)
    return slopes
