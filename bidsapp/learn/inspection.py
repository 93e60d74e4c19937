"""Inspecting a fitted tree: its features' weights, which of them were selected, and their Shapley values.

A model's pipeline begins with a `Concatenate` that names its blocks. Everything after that is traced back.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bidsapp.learn.base import LinearScores, Selector
from bidsapp.learn.columns import Concatenate
from bidsapp.learn.curved import Curved
from bidsapp.learn.fitting import apply_shared, chain, fitted_steps, steps_of
from bidsapp.learn.fusion import Stacking
from bidsapp.learn.holders import Hierarchy, Wrapper
from bidsapp.learn.preprocessing import Standardize
from bidsapp.learn.projections import PrincipalComponents
from bidsapp.learn.samples import Samples
from bidsapp.learn.trends import Detrended
from bidsapp.learn.tuning import GridSearch, Tuned

ByBlock = dict[str, np.ndarray]
# A fit notes these if it `has_curved`, and if it `has_normed`.
CURVED_NOTE = "curved"
NORMED_NOTE = "allowed for age"
FORCED = "forced covariates"  # the name of a part whose columns are no candidates for selection


def linear_weights(fitted: Any, samples: Samples | None = None) -> ByBlock | None:
    """Return each block's weights (features, scores) per unit of a prepared feature, or None if it is not linear.

    Given `samples` of the model's input, a ridge that has curved counts with its `mean_slopes` for them.
    """
    first, *later = steps_of(fitted)
    if isinstance(first, Wrapper):
        by_block = linear_weights(first.members_[0], samples)
        if by_block and isinstance(first, Detrended) and first.reads_covariates:
            by_block[FORCED] = by_block.get(FORCED, 0) + steps_of(first.members_[1])[-1].gain_[:, None] * first.slopes_
        return by_block and {name: weights * first.scale_ for name, weights in by_block.items()}
    if isinstance(first, Stacking):
        return _fused_weights(first, samples)
    weights = _input_weights(later, _through([first], samples)) if isinstance(first, Concatenate) else None
    if weights is None:
        return None
    return dict(zip(_names(first), np.split(weights, np.cumsum(first.widths_)[:-1]), strict=True))


def has_curved(fitted: Any) -> bool:
    """Return whether some ridge within the model has curved."""
    return any(isinstance(step, Curved) and not step.is_linear for step in fitted_steps(fitted))


def has_normed(fitted: Any) -> bool:
    """Return whether some member within the model has chosen to count from a norm. A saved model's card tells."""
    return any(
        isinstance(step, Detrended) and step.reads_covariates and not step.in_full for step in fitted_steps(fitted)
    )


def selected_features(fitted: Any) -> ByBlock | None:
    """Return the positions of each block's varying features that reach a classifier, or None if nothing selects."""
    steps = _unwrapped(fitted)
    if isinstance(steps[0], Concatenate):
        kept = _kept(steps[1:])
        if kept is None:
            return None
        starts = np.cumsum([0, *steps[0].widths_])
        within = np.split(kept, np.searchsorted(kept, starts[1:-1]))
        named = zip(_names(steps[0]), within, starts, strict=False)
        return {name: part - start for name, part, start in named if name != FORCED}
    parts = [selected_features(member) or {} for member in getattr(steps[-1], "members_", [])]
    names = {name for part in parts for name in part}
    return {name: np.unique(np.concatenate([p[name] for p in parts if name in p])) for name in names} or None


def collect_notes(fitted: Any) -> dict[str, float]:
    """Return the notes of all steps. Where several note the same, the median counts, or the worst of a failure."""
    gathered: dict[str, list[float]] = {}
    for step in fitted_steps(fitted):
        notes = step.notes() if hasattr(step, "notes") else {}
        for name, value in notes.items():
            gathered.setdefault(name, []).append(float(value))
    failures = ("fallback", "unconverged")
    notes = {name: max(values) if name in failures else float(np.median(values)) for name, values in gathered.items()}
    return notes | {name: 1.0 for name, has in ((CURVED_NOTE, has_curved), (NORMED_NOTE, has_normed)) if has(fitted)}


def _unwrapped(fitted: Any) -> list[Any]:
    """Return the steps, with each tuner, wrapper or hierarchy of one node replaced by the pipeline that it holds."""
    *leading, last = steps_of(fitted)
    if isinstance(last, GridSearch | Wrapper | Hierarchy) and len(last.members_) == 1:
        return [*leading, *_unwrapped(last.members_[0])]
    return [*leading, last]


def _names(features: Concatenate) -> list[str]:
    return [name for name, _ in features.parts]


def _through(steps: list[Any], samples: Samples | None) -> Samples | None:
    return None if samples is None else apply_shared(chain(steps), samples)


def _input_weights(steps: list[Any], samples: Samples | None) -> np.ndarray | None:
    """Return the weights (features, scores) of the first step's input, or None unless every step is linear."""
    *leading, last = steps
    weights = _classifier_weights(last, _through(leading, samples))
    if weights is None:
        return None
    for step in reversed(leading):
        if isinstance(step, Selector):
            kept_weights = weights
            weights = np.zeros((step.n_features_in_, weights.shape[1]))
            weights[step.kept_] = kept_weights
        elif isinstance(step, Standardize):
            weights = step.gain_[:, None] * weights
        elif isinstance(step, PrincipalComponents):
            weights = step.components_.T @ weights
        else:
            return None
    return weights


def _classifier_weights(classifier: Any, samples: Samples | None) -> np.ndarray | None:
    if isinstance(classifier, Curved) and not classifier.is_linear:
        return None if samples is None else classifier.mean_slopes(samples)
    if isinstance(classifier, LinearScores):
        return classifier.coef_.T
    if not isinstance(classifier, GridSearch | Hierarchy) or len(classifier.members_) > 1:
        return None
    weights = _input_weights(steps_of(classifier.members_[0]), samples)
    if weights is not None and isinstance(classifier, Tuned):
        return weights * classifier.scale_
    return weights


def _fused_weights(fusion: Stacking, samples: Samples | None) -> ByBlock | None:
    total: ByBlock = {}
    holders = [None] * len(fusion.members_) if samples is None else fusion.holders(samples)
    for member, weight, own in zip(fusion.members_, fusion.weights_, holders, strict=True):
        weights = linear_weights(member, own if own is None or len(own) else samples)
        if weights is None:
            return None
        for name, values in weights.items():
            total[name] = total.get(name, 0) + values * weight * fusion.slope_
    return total


def _kept(steps: list[Any]) -> np.ndarray | None:
    kept = None
    placeholder = -1  # the constant column that a selector keeps when it has no other
    for step in steps:
        if hasattr(step, "kept_"):
            chosen = step.kept_
        elif hasattr(step, "members_"):
            by_member = [_kept(_unwrapped(member)) for member in step.members_]
            parts = [part for part in by_member if part is not None]
            chosen = np.unique(np.concatenate(parts)) if parts else None
        elif getattr(step, "keeps_columns", False):
            continue
        else:
            break
        if chosen is not None:
            kept = chosen if kept is None else kept[chosen]
            if getattr(step, "all_constant_", False):
                kept = np.append(placeholder, kept[1:])
    return None if kept is None else kept[kept != placeholder]


def sampled_shapley(worth: Callable[[np.ndarray], np.ndarray], n_players: int, n_pairs: int) -> np.ndarray:
    """Estimate Shapley values from random orders of the players (Castro, Gomez and Tejada 2009).

    Each order is also taken in reverse, which makes the values exact unless three players or more interact. They always
    add up to the worth of all players minus that of none. The orders are the same in every call.

    Parameters
    ----------
    worth : callable
        It takes coalitions as booleans (n_coalitions, n_players), and returns the worth of each.
    n_players : int
    n_pairs : int
        The number of random orders.

    Returns
    -------
    ndarray of shape (n_players,)
    """
    # NumPy keeps this raw stream the same in every version.
    draws = np.random.PCG64(0).random_raw((n_pairs, n_players))
    turns = draws.argsort(axis=1)
    turns = np.concatenate([turns, n_players - 1 - turns])
    coalitions = turns[:, None, :] < np.arange(n_players + 1)[:, None]
    worths = worth(coalitions.reshape(-1, n_players)).reshape(len(turns), -1)
    return np.take_along_axis(np.diff(worths, axis=1), turns, axis=1).mean(axis=0)
