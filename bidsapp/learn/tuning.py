"""Grid search in inner folds of people, which uses a step's path where it offers one.

A path answers every candidate value of some parameters from one fit. A step that offers one is a `PathTransformer` or
a `PathClassifier`, and lists in `path_parameters` the parameters that its path covers. The `grid` that it is given maps
some of them to their values, and it answers for every combination, in the order of `itertools.product`.
"""

import math
from abc import abstractmethod
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, ClassVar, Literal, Protocol, get_args

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from bidsapp.learn.base import (
    Classifier,
    ProbabilisticClassifier,
    Regressor,
    Step,
    as_columns,
    memberships,
    predicted_codes,
)
from bidsapp.learn.constraints import RANDOM_STATE, Constraint, RandomStateLike, as_seed, integer, one_of, optional
from bidsapp.learn.fitting import (
    apply_shared,
    decide_shared,
    fingerprint,
    fit_shared,
    odds_factor,
    steps_of,
    uses_labels,
    with_params,
)
from bidsapp.learn.folds import inner_splits
from bidsapp.learn.holders import CLASSIFIER, REGRESSOR
from bidsapp.learn.preprocessing import reciprocal
from bidsapp.learn.samples import Samples
from bidsapp.stats.auc import auc

Grid = Mapping[str, Sequence[Any]]

Scoring = Literal["balanced_accuracy", "auc", "roc_auc"]


class PathTransformer(Protocol):
    """This transformer or selector fits all candidates at once."""

    @property
    def path_parameters(self) -> tuple[str, ...]:
        """Return the parameters that the path covers. The last one varies fastest."""

    def learn_path(self, samples: Samples, y: Any, grid: Grid) -> Sequence[Any]:
        """Return one fitted copy for each candidate. `y` is None for a step that does not use labels."""


class PathClassifier(Protocol):
    """This classifier scores all candidates at once."""

    @property
    def path_parameters(self) -> tuple[str, ...]:
        """Return the parameters that the path covers. The last one varies fastest."""

    def decide_path(self, train: Samples, y: np.ndarray, test: Samples, grid: Grid) -> np.ndarray:
        """Return the test scores of each candidate's fit to `train`, as (n_candidates, n_test_samples, n_scores)."""


def _is_grid(grid: Any) -> bool:
    return isinstance(grid, Mapping) and all(
        isinstance(key, str) and isinstance(values, Collection) and not isinstance(values, str) and len(values) > 0
        for key, values in grid.items()
    )


GRID = Constraint("a dict from parameter names to lists of one or more values", _is_grid)


class GridSearch(Step):
    """The tuners of classes and of numbers share this search. A subclass says how to `_judge` the candidates."""

    allows_missing = True
    constraints: ClassVar = {"grid": optional(GRID), "n_folds": integer(at_least=2), "random_state": RANDOM_STATE}

    def __init__(
        self,
        estimator: BaseEstimator = None,
        grid: Grid | None = None,
        n_folds: int = 5,
        random_state: RandomStateLike = 0,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.n_folds = n_folds
        self.random_state = random_state

    @property
    def best_estimator_(self) -> Any:
        return self.members_[0]

    def check_parameters(self) -> None:
        super().check_parameters()
        stages = self._stages()
        unknown = set(self.grid or {}) - {key for stage in stages for key in stage.full_grid}
        if unknown:
            raise ValueError(f"The estimator has no parameters {sorted(unknown)}, which grid names.")
        for stage in stages:
            stage.check_parameters()

    @abstractmethod
    def _judge(self, held_out: np.ndarray, y: np.ndarray, samples: Samples, folds: list[np.ndarray]) -> np.ndarray:
        """Return each candidate's merit, from its scores (candidates, rows, scores). `folds` holds each fold's rows."""

    def _choose(self, samples: Samples, y: np.ndarray) -> np.ndarray:
        """Refit the best candidate to all rows, and return its inner held-out scores."""
        stages = self._stages()
        grid = {key: values for stage in stages for key, values in stage.full_grid.items()}
        shape = [len(values) for values in grid.values()]
        held_out = np.zeros((math.prod(shape), *as_columns(y).shape))
        splits = inner_splits(samples.people, y, self.n_folds, as_seed(self.random_state))
        for train, test in splits:
            scores = _search(stages, samples.take_rows(train), y[train], samples.take_rows(test))
            held_out[:, test] = np.concatenate(list(scores))
        self.mean_scores_ = self._judge(held_out, y, samples, [test for _, test in splits])
        best = first_best(self.mean_scores_)
        places = np.unravel_index(best, shape)
        self.best_params_ = {key: grid[key][place] for key, place in zip(grid, places, strict=True)}
        self.members_ = [fit_shared(_configured(self.estimator, self.best_params_), samples, y)]
        return held_out[best]

    def notes(self) -> dict[str, float]:
        chosen = self.best_params_.items()
        return {key.replace("__", " "): value for key, value in chosen if isinstance(value, int | float)}

    def _stages(self) -> list["_Stage"]:
        grid = self.grid or {}
        if isinstance(self.estimator, Pipeline):
            return [_Stage(name, step, grid) for name, step in self.estimator.steps]
        return [_Stage("", self.estimator, grid)]


class Tuned(GridSearch, Classifier):
    """Choose a pipeline's settings by their mean score over inner folds, and refit it with the best.

    Among equals the first wins, so list simpler values first. Steps that need no refitting between candidates
    are fitted once.

    Scores are then centred midway between the classes' inner held-out scores, since class weights do nothing once
    a model separates its training set. They are scaled to a root mean square of 1, so that outer folds which
    chose differently can be pooled. With an empty grid it does only this.

    It has `predict_proba` if the estimator is one of ours that gives probabilities. `Fusion` calibrates any other.

    Parameters
    ----------
    estimator : classifier
        It may be a pipeline, or come from another library.
    grid : dict of str to sequence, optional
        The values to try for each parameter. For a pipeline, a key is `step__parameter`, or `step` to try other steps
        in its place.
    n_folds : int, default=5
        The number of inner folds of people, at least 2. Fewer are used if a class is small.
    scoring : {"balanced_accuracy", "auc", "roc_auc"}, default="balanced_accuracy"
        The last two are the same: the area under the ROC curve, averaged over each class against the rest. Each person
        weighs 1, however many rows they have.
    random_state : int, RandomState or None, default=0
        The seed of the inner folds. An integer gives the same fit every time.

    Attributes
    ----------
    best_estimator_ : classifier
        The estimator with the best parameters, fitted to all rows. Its own scores are not centred or scaled, so near
        the threshold its predictions can differ from the tuner's.
    best_params_ : dict
        The chosen value of each parameter.
    mean_scores_ : ndarray of shape (n_candidates,)
        Each candidate's mean inner score. The best is optimistic, since it made the choice.
    members_ : list of one classifier
        It holds `best_estimator_`, as other holders list theirs.
    offset_ : ndarray of shape (n_scores,)
        It is subtracted from the best estimator's scores. n_scores is 1 for two classes, and otherwise n_classes.
    scale_ : float
        The factor by which they are then multiplied.
    odds_factor_ : float or None
        The scores times this factor are log-odds. It is None unless one of our estimators gives probabilities.
    held_out_scores_ : ndarray of shape (n_samples, n_scores)
        The best candidate's inner held-out scores, centred and scaled.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.svm import SVC
    >>> from bidsapp.learn import Tuned
    >>> X, y = make_circles(60, factor=0.3, random_state=0)
    >>> Tuned(SVC(), {"kernel": ["linear", "rbf"]}).fit(X, y).best_params_
    {'kernel': 'rbf'}
    """

    exported = ("members_", "offset_", "scale_", "odds_factor_")
    constraints: ClassVar = GridSearch.constraints | {"estimator": CLASSIFIER, "scoring": one_of(*get_args(Scoring))}

    def __init__(
        self,
        estimator: BaseEstimator = None,
        grid: Grid | None = None,
        n_folds: int = 5,
        scoring: Scoring = "balanced_accuracy",
        random_state: RandomStateLike = 0,
    ) -> None:
        super().__init__(estimator, grid, n_folds, random_state)
        self.scoring = scoring

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        held_out = self._choose(samples, y)
        factor = odds_factor(self.best_estimator_)
        in_class = memberships(y)
        class_mean = np.average(held_out, axis=0, weights=samples.weights[:, None] * in_class)
        rest_mean = np.average(held_out, axis=0, weights=samples.weights[:, None] * ~in_class)
        # Log-odds are centred already.
        self.offset_ = np.zeros(in_class.shape[1]) if factor else np.mean([class_mean, rest_mean], axis=0)
        mean_square = np.average((held_out - self.offset_) ** 2, axis=0, weights=samples.weights).mean()
        self.scale_ = float(1 / (np.sqrt(mean_square) or 1))
        self.odds_factor_ = factor and factor / self.scale_
        self.held_out_scores_ = (held_out - self.offset_) * self.scale_

    def _judge(self, held_out: np.ndarray, y: np.ndarray, samples: Samples, folds: list[np.ndarray]) -> np.ndarray:
        return inner_score(self.scoring, held_out, y, samples.weights, folds)

    def decide(self, samples: Samples) -> np.ndarray:
        return (decide_shared(self.best_estimator_, samples) - self.offset_) * self.scale_

    def _gives_probabilities(self) -> bool:
        if hasattr(self, "members_"):
            return self.odds_factor_ is not None
        steps = steps_of(self.estimator)
        return bool(steps) and isinstance(steps[-1], Step) and hasattr(steps[-1], "predict_proba")

    predict_proba = available_if(_gives_probabilities)(ProbabilisticClassifier.predict_proba)


def first_best(scores: np.ndarray) -> int:
    """Return the position of the first highest score. Rounding keeps floating-point error from breaking ties."""
    return int(np.argmax(np.round(scores, 10)))


def inner_score(
    scoring: Scoring,
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    folds: Sequence[np.ndarray | slice] = (slice(None),),
) -> np.ndarray:
    """Return each candidate's weighted balanced accuracy or AUC, from scores (n_candidates, n_samples, n_scores).

    `folds` holds each fold's rows. A class's recall or AUC is averaged over the folds in which it is defined.
    """
    if scoring == "balanced_accuracy":
        return (predicted_codes(scores) == y) @ recall_credits(y, weights, folds)
    by_class: dict[int, list[np.ndarray]] = {}
    for rows in folds:
        for code, score in _class_areas(scores[:, rows], y[rows], weights[rows]).items():
            by_class.setdefault(code, []).append(score)
    if not by_class:
        return np.zeros(len(scores))
    return np.mean([np.mean(by_fold, axis=0) for by_fold in by_class.values()], axis=0)


def recall_credits(y: np.ndarray, weights: np.ndarray, folds: Sequence[np.ndarray | slice]) -> np.ndarray:
    """Return what a right answer for each row adds to the balanced accuracy of `inner_score`."""
    shares = np.zeros(len(y))
    for rows in folds:
        shares[rows] = weights[rows] * reciprocal(np.bincount(y[rows], weights[rows]))[y[rows]]
    n_folds_by_class = np.bincount(y, shares)
    return shares * reciprocal(n_folds_by_class * np.count_nonzero(n_folds_by_class))[y]


def _class_areas(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> dict[int, np.ndarray]:
    """Return each candidate's AUC, for each class that has one in this fold."""
    present = np.flatnonzero(np.bincount(y, weights))
    if len(present) < 2:
        return {}
    if scores.shape[2] == 1:
        present = np.array([1])
    else:
        scores = scores[..., present]
    areas = auc(scores.transpose(0, 2, 1), y == present[:, None], weights)
    return dict(zip(present, areas.T, strict=True))


class _Stage:
    """A stage is one step of the pipeline with its part of the grid. `name` is empty for a lone estimator.

    `variants` holds a copy of the step for each combination of the parameters that its path does not cover, and
    `path` the values of those that it does. `keys` names each variant's path in the memo.
    """

    def __init__(self, name: str, step: Any, grid: Grid) -> None:
        prefix = f"{name}__" if name else ""
        step_grid = {key.removeprefix(prefix): list(values) for key, values in grid.items() if key.startswith(prefix)}
        # A key that is the step's own name lists other steps to take its place.
        is_replaced = name in grid
        alternatives = list(grid[name]) if is_replaced else [step]
        path_parameters = () if is_replaced else getattr(step, "path_parameters", ())
        looped = {key: values for key, values in step_grid.items() if key not in path_parameters}

        self.path = {key: step_grid[key] for key in path_parameters if key in step_grid}
        self.variants = [
            _configured(alternative, params) if params else alternative
            for alternative in alternatives
            for params in _combinations(looped)
        ]
        self.keys = [("path", fingerprint(variant), fingerprint(self.path)) for variant in self.variants]
        self.full_grid = {name: alternatives} if is_replaced else {}
        self.full_grid |= {prefix + key: values for key, values in (looped | self.path).items()}

    def check_parameters(self) -> None:
        for variant in self.variants:
            for key, values in self.path.items():
                for value in values:
                    variant.check_value(key, value)
            for step in steps_of(variant):
                if isinstance(step, Step):
                    step.check_parameters()


def _configured(estimator: Any, params: dict[str, Any]) -> Any:
    """Return a copy with these parameters of the grid."""
    if not hasattr(estimator, "set_params"):
        raise ValueError(f"grid names the parameters {sorted(params)}, but {estimator!r} has none.")
    if not isinstance(estimator, Pipeline) or {key.partition("__")[0] for key in params} - {*estimator.named_steps}:
        return with_params(estimator, **params)
    # Cloning a whole pipeline would take as long as a small fit.
    steps = []
    for name, original in estimator.steps:
        step = params.get(name, original)
        own = {key.removeprefix(f"{name}__"): value for key, value in params.items() if key.startswith(f"{name}__")}
        steps.append((name, _configured(step, own) if own else step))
    return Pipeline(steps)


def _combinations(grid: Grid) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _search(stages: list[_Stage], train: Samples, y: np.ndarray, test: Samples) -> Iterator[np.ndarray]:
    """Yield stacks of test scores, in the order of the candidates."""
    stage, *later = stages
    for step, key in zip(stage.variants, stage.keys, strict=True):
        if later:
            fits = _learn_path(step, train, y, stage.path, key) if stage.path else [fit_shared(step, train, y)]
            for fitted in fits:
                yield from _search(later, apply_shared(fitted, train), y, apply_shared(fitted, test))
        elif stage.path:
            yield _decide_path(step, train, y, test, stage.path, key)
        else:
            yield decide_shared(fit_shared(step, train, y), test)[None]


def _decide_path(
    step: PathClassifier, train: Samples, y: np.ndarray, test: Samples, path: Grid, key: Hashable
) -> np.ndarray:
    return train.remember((key, y.tobytes(), test), lambda: step.decide_path(train, y, test, path), transient=True)


def _learn_path(step: PathTransformer, train: Samples, y: np.ndarray, path: Grid, key: Hashable) -> Sequence[Any]:
    template = with_params(step)
    template.n_features_in_ = train.n_columns
    labels = y if uses_labels(step) else None
    return train.remember((key, y.tobytes()), lambda: template.learn_path(train, labels, path), transient=True)


class TunedRegressor(GridSearch, Regressor):
    """Choose a pipeline's settings by their squared error in inner folds, and refit it with the best.

    Parameters
    ----------
    estimator : regressor
        It may be a pipeline, or come from another library.
    grid : dict of str to sequence, optional
        The grid is given as for `Tuned`. Among equals the first wins.
    n_folds : int, default=5
        The number of inner folds of people, at least 2.
    random_state : int, RandomState or None, default=0
        The seed of the inner folds.

    Attributes
    ----------
    best_estimator_ : regressor
        The estimator with the best parameters, fitted to all rows.
    best_params_ : dict
        The chosen value of each parameter.
    mean_scores_ : ndarray of shape (n_candidates,)
        Each candidate's R² over the inner folds. The best is optimistic, since it made the choice.
    members_ : list of one regressor
        It holds `best_estimator_`, as other holders list theirs.
    held_out_scores_ : ndarray of shape (n_samples, 1)
        The best candidate's inner held-out predictions.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.
    """

    exported = ("members_",)
    constraints: ClassVar = GridSearch.constraints | {"estimator": REGRESSOR}

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        self.held_out_scores_ = self._choose(samples, y)

    def decide(self, samples: Samples) -> np.ndarray:
        return decide_shared(self.best_estimator_, samples)

    def _judge(self, held_out: np.ndarray, y: np.ndarray, samples: Samples, folds: list[np.ndarray]) -> np.ndarray:
        weights = samples.weights
        total = weights @ (y - np.average(y, weights=weights)) ** 2
        return 1 - (held_out[..., 0] - y) ** 2 @ weights / (total or 1)
