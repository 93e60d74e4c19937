"""The one tuner: a grid search in inner folds of people, which uses a step's path where it offers one.

A step lists `path_parameters`. A transformer then has `learn_path(samples, codes, grid)`, which returns one
fitted copy per candidate; a classifier has `decide_path(train, codes, test, grid)`, which returns the scores
of every candidate. `grid` maps parameters to values, and candidates come in `itertools.product` order.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, Literal

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from bidsapp.learn.base import Classifier, memberships, winners
from bidsapp.learn.fitting import (
    apply_shared,
    decide_shared,
    fingerprint,
    fit_shared,
    odds_factor,
    with_params,
)
from bidsapp.learn.folds import inner_splits
from bidsapp.learn.samples import Samples

Grid = Mapping[str, Sequence[Any]]
Scoring = Literal["balanced_accuracy", "auc"]


class Tuned(Classifier):
    """Chooses a pipeline's settings by their mean score over inner folds, and refits it with the best.

    Among equals the first wins, so list simpler values first. Steps that need no refitting between candidates
    are fitted once.

    Scores are then centred midway between the classes' inner held-out scores, since class weights do nothing once
    a model separates its training set. They are scaled to a root mean square of 1, so that outer folds which
    chose differently can be pooled. With an empty grid it does only this.

    Parameters
    ----------
    estimator : a classifier, or a pipeline that ends in one.
    grid : values by parameter; `step__parameter` for a pipeline.
    """

    exported = ("members_", "offset_", "scale_", "odds_factor_")
    allows_missing = True

    def __init__(
        self,
        estimator: BaseEstimator = None,
        grid: Grid | None = None,
        n_folds: int = 5,
        scoring: Scoring = "balanced_accuracy",
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.n_folds = n_folds
        self.scoring = scoring
        self.random_state = random_state

    @property
    def best_estimator_(self) -> Any:
        return self.members_[0]

    def learn(self, samples: Samples, codes: np.ndarray) -> None:
        stages = self._stages()
        candidates = _combinations({key: values for stage in stages for key, values in stage.full_grid.items()})
        held_out = np.zeros((len(candidates), len(samples), memberships(codes).shape[1]))
        by_fold = []
        for train, test in inner_splits(samples.people, codes, self.n_folds, self.random_state):
            held = samples.take_rows(test)
            scores = np.concatenate(list(_search(stages, samples.take_rows(train), codes[train], held)))
            held_out[:, test] = scores
            by_fold.append(inner_score(self.scoring, scores, codes[test], held.weights))
        self.mean_scores_ = np.mean(by_fold, axis=0)
        best = first_best(self.mean_scores_)
        self.best_params_ = candidates[best]
        self.members_ = [fit_shared(clone(self.estimator).set_params(**self.best_params_), samples, codes)]
        factor, sides = odds_factor(self.best_estimator_), memberships(codes)
        means = [
            np.average(held_out[best], axis=0, weights=samples.weights[:, None] * side) for side in (sides, ~sides)
        ]
        # Log-odds are centred already.
        self.offset_ = np.zeros(sides.shape[1]) if factor else np.mean(means, axis=0)
        self.scale_ = float(1 / (np.sqrt(np.mean((held_out[best] - self.offset_) ** 2)) or 1))
        self.odds_factor_ = factor and factor / self.scale_
        self.held_out_scores_ = (held_out[best] - self.offset_) * self.scale_

    def decide(self, samples: Samples) -> np.ndarray:
        return (decide_shared(self.best_estimator_, samples) - self.offset_) * self.scale_

    def notes(self) -> dict[str, float]:
        chosen = self.best_params_.items()
        return {key.replace("__", " "): value for key, value in chosen if isinstance(value, int | float)}

    def _stages(self) -> list["_Stage"]:
        is_pipeline = isinstance(self.estimator, Pipeline)
        named = [(f"{name}__", step) for name, step in self.estimator.steps] if is_pipeline else [("", self.estimator)]
        grid = self.grid or {}
        if unknown := set(grid) - set(self.estimator.get_params()):
            raise ValueError(f"The estimator has no parameters {sorted(unknown)}.")
        return [_Stage(prefix, step, grid) for prefix, step in named]


def first_best(scores: np.ndarray) -> int:
    """Rounding keeps the order of a sum from deciding between equals."""
    return int(np.argmax(np.round(scores, 10)))


def inner_score(scoring: Scoring, scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One value per candidate, from scores of the shape (candidates, rows, scores)."""
    if scoring == "balanced_accuracy":
        totals = np.bincount(codes, weights)
        return (winners(scores) == codes) @ (weights / totals[codes]) / np.count_nonzero(totals)
    members = codes[:, None] == (np.arange(scores.shape[2]) if scores.shape[2] > 1 else 1)
    inside = members.sum(axis=0)
    pairs = np.maximum(inside * (len(codes) - inside), 1)
    return (((stats.rankdata(scores, axis=1) * members).sum(axis=1) - inside * (inside + 1) / 2) / pairs).mean(axis=1)


class _Stage:
    """One step of the pipeline, with its part of the grid."""

    def __init__(self, prefix: str, step: BaseEstimator, grid: Grid) -> None:
        own = {key.removeprefix(prefix): list(values) for key, values in grid.items() if key.startswith(prefix)}
        along_path = getattr(step, "path_parameters", ())
        looped = {key: values for key, values in own.items() if key not in along_path}
        self.path = {key: own[key] for key in along_path if key in own}
        self.variants = [clone(step).set_params(**params) for params in _combinations(looped)] if looped else [step]
        self.full_grid = {prefix + key: values for key, values in (looped | self.path).items()}


def _combinations(grid: Grid) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _search(stages: list[_Stage], train: Samples, codes: np.ndarray, test: Samples) -> Iterator[np.ndarray]:
    """Stacks of test scores, in the order of the candidates."""
    stage, *later = stages
    for step in stage.variants:
        if later:
            for fitted in _fit_path(step, train, codes, stage.path):
                yield from _search(later, apply_shared(fitted, train), codes, apply_shared(fitted, test))
        elif stage.path:
            key = ("path", fingerprint(step), fingerprint(stage.path), codes.tobytes(), test)
            yield train.remember(key, lambda: step.decide_path(train, codes, test, stage.path), True)  # noqa: B023
        else:
            yield decide_shared(fit_shared(step, train, codes), test)[None]


def _fit_path(step: Any, train: Samples, codes: np.ndarray, path: Grid) -> list[Any]:
    if not path:
        return [fit_shared(step, train, codes)]
    template = with_params(step)
    template.n_features_in_ = train.n_columns
    key = ("path", fingerprint(step), fingerprint(path), codes.tobytes())
    return train.remember(key, lambda: template.learn_path(train, codes if step.uses_labels else None, path), True)
