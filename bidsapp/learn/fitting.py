"""Fitting trees of estimators so that equal steps on equal data run once.

A step that does not use labels is not given any, and its fit serves every labeling of the same rows.

Pipelines and other libraries' estimators may stand anywhere in a tree. Such an estimator gets a data frame where the
columns have names, and the user's own labels where they are known. It gets no sample weights, so each of a person's
rows counts in full.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from bidsapp.learn.base import Step, as_columns
from bidsapp.learn.folds import inner_splits
from bidsapp.learn.samples import Samples

HELD_OUT_FOLDS = 3
_SCALAR_TYPES = {int, float, str, bool}
_PARAMETER_NAMES: dict[type, list[str]] = {}


def steps_of(estimator: BaseEstimator) -> list[BaseEstimator]:
    """Return a pipeline's steps as a flat list without any "passthrough". Any other estimator is its own only step."""
    if isinstance(estimator, Pipeline):
        return [step for _, part in estimator.steps for step in steps_of(part)]
    return [] if _is_passthrough(estimator) else [estimator]


def chain(steps: list[BaseEstimator]) -> Pipeline:
    """Return a pipeline of the steps, which are named step0, step1 and so on."""
    return Pipeline([(f"step{position}", step) for position, step in enumerate(steps)])


def uses_labels(estimator: BaseEstimator) -> bool:
    """Return whether any step needs y. Other libraries' estimators are assumed to, as their tags are not reliable."""
    return any(not isinstance(step, Step) or step.uses_labels for step in steps_of(estimator))


def odds_factor(fitted: BaseEstimator) -> float | None:
    """Return the factor that turns the model's scores into log-odds, or None if it gives no probabilities."""
    return getattr(steps_of(fitted)[-1], "odds_factor_", None)


def fit_shared(estimator: BaseEstimator, samples: Samples, y: np.ndarray | None) -> Any:
    """Return a fitted copy of the estimator. An equal estimator on the same samples and targets gets the same copy."""
    if isinstance(estimator, Pipeline):
        fitted_pairs = []
        previous = None
        for name, step in estimator.steps:
            samples = apply_shared(previous, samples)
            previous = fit_shared(step, samples, y)
            fitted_pairs.append((name, previous))
        return Pipeline(fitted_pairs)
    if _is_passthrough(estimator):
        return estimator

    labels = y if uses_labels(estimator) else None
    key = ("fit", fingerprint(estimator), None if labels is None else labels.tobytes())
    result = samples.remember(key, lambda: fit_copy(estimator, samples, labels), labels is not None)
    if labels is None and not samples.is_transient:
        samples.memo.lasting_steps.add(result)
    return result


def fit_copy(estimator: BaseEstimator, samples: Samples, y: np.ndarray | None) -> Any:
    """Return a fitted copy of one step, without the checks of `fit` and without remembering it."""
    if not isinstance(estimator, Step):
        return _fit_foreign(estimator, samples, y)
    fitted = copy.copy(estimator)
    fitted.n_features_in_ = samples.n_columns
    if samples.classes is not None and y is not None:
        fitted.classes_ = samples.classes
    if samples.feature_names is not None:
        fitted.feature_names_in_ = samples.feature_names
    elif hasattr(fitted, "feature_names_in_"):
        del fitted.feature_names_in_
    fitted.learn(samples, y)
    return fitted


def apply_shared(fitted: BaseEstimator, samples: Samples) -> Samples:
    """Transform the samples with a fitted transformer, or a pipeline of them. Each step's result is remembered."""
    for step in steps_of(fitted):
        transient = step not in samples.memo.lasting_steps
        samples = samples.remember(("apply", step), lambda: _apply(step, samples, transient), transient)  # noqa: B023
    return samples


def decide_shared(fitted: BaseEstimator, samples: Samples) -> np.ndarray:
    """Return the scores (n_samples, n_scores) of a fitted classifier or regressor, or a pipeline that ends in one."""
    *leading, last = steps_of(fitted)
    samples = apply_shared(chain(leading), samples)

    def decide() -> np.ndarray:
        if isinstance(last, Step):
            return last.decide(samples)
        return foreign_scores(last, _table(samples))

    return samples.remember(("decide", last), decide, transient=True)


def foreign_scores(fitted: Any, X: np.ndarray | pd.DataFrame) -> np.ndarray:
    """Return another library's predictions or decision function, or else its probabilities less those of a guess."""
    if is_regressor(fitted):
        return np.reshape(fitted.predict(X), (len(X), 1))
    if hasattr(fitted, "decision_function"):
        scores = np.reshape(fitted.decision_function(X), (len(X), -1))
        if scores.shape[1] > 1 and getattr(fitted, "decision_function_shape", None) == "ovo":
            raise ValueError("decision_function_shape must be 'ovr', which gives one score for each class.")
        return scores
    if hasattr(fitted, "predict_proba"):
        # Forests and nearest neighbours give probabilities of 0 and 1, whose log-odds would be infinite.
        probabilities = np.asarray(fitted.predict_proba(X))
    else:
        probabilities = np.reshape(fitted.predict(X), (len(X), 1)) == fitted.classes_
    n_classes = probabilities.shape[1]
    scores = probabilities - 1 / n_classes
    return scores[:, 1:] if n_classes == 2 else scores


def held_out_scores(estimator: BaseEstimator, samples: Samples, y: np.ndarray, seed: int) -> np.ndarray:
    """Return each row's scores from a fit without its person, in the shape (n_samples, n_scores)."""
    head, tail = _split_at_labels(estimator)
    if head:
        samples = apply_shared(fit_shared(chain(head), samples, None), samples)
    if len(tail) == 1:
        fitted = fit_shared(tail[0], samples, y)
        if hasattr(fitted, "held_out_scores_"):
            return fitted.held_out_scores_
    scores = np.zeros(as_columns(y).shape)
    for train, test in inner_splits(samples.people, y, HELD_OUT_FOLDS, seed):
        fitted = fit_shared(chain(tail), samples.take_rows(train), y[train])
        scores[test] = decide_shared(fitted, samples.take_rows(test))
    return scores


def takes_batches(estimator: BaseEstimator) -> bool:
    """Return whether the estimator can fit many labelings for about the cost of one."""
    tail = _split_at_labels(estimator)[1]
    return len(tail) == 1 and getattr(tail[0], "takes_batches", False)


def score_batch(
    estimator: BaseEstimator, train: Samples, test: Samples, labelings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each labeling's held-out training scores and test scores, for an estimator that `takes_batches`."""
    head, (last,) = _split_at_labels(estimator)
    if head:
        fitted = fit_shared(chain(head), train, None)
        train = apply_shared(fitted, train)
        test = apply_shared(fitted, test)
    key = ("batch", fingerprint(last), test, labelings.tobytes())
    return train.remember(key, lambda: last.score_batch(train, test, labelings), transient=True)


def fingerprint(value: Any) -> Any:
    """Return a hashable value that is equal for estimators that would fit alike."""
    if type(value) in _SCALAR_TYPES:
        return value
    if isinstance(value, list | tuple):
        is_plain = _SCALAR_TYPES.issuperset(map(type, value))  # as a grid of hundreds of values is
        return tuple(value if is_plain else map(fingerprint, value))
    if isinstance(value, BaseEstimator) and not isinstance(value, FrozenEstimator):
        params = _parameters(value)
        if isinstance(value, Step | Pipeline):
            return type(value), fingerprint(params)
        # Python holds 1 and 1.0 equal, but as a forest's max_features they mean one feature and all.
        return type(value), fingerprint(params), tuple(map(type, params.values()))
    if isinstance(value, dict):
        return tuple((key, fingerprint(item)) for key, item in value.items())
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    try:
        hash(value)
    except TypeError:
        return object()  # equal to nothing else, so the fit is not shared
    return value


def with_params(estimator: BaseEstimator, **params: Any) -> Any:
    """Return a copy with these parameters. One of our steps shares its other arguments, which `clone` would copy."""
    if isinstance(estimator, Step) and params.keys() <= _parameters(estimator).keys():
        changed = copy.copy(estimator)
        for name, value in params.items():
            setattr(changed, name, value)
        return changed
    # Estimators among the values are cloned too, as nested keys would change them.
    copies = {key: clone(value) if isinstance(value, BaseEstimator) else value for key, value in params.items()}
    return clone(estimator).set_params(**copies)


def reseeded(value: Any, seed: int) -> Any:
    """Return a copy of a tree of estimators in which every `random_state` is the seed."""
    if isinstance(value, BaseEstimator):
        params = _parameters(value)
        return type(value)(**{k: seed if k == "random_state" else reseeded(v, seed) for k, v in params.items()})
    return type(value)(reseeded(item, seed) for item in value) if isinstance(value, list | tuple) else value


def fitted_steps(fitted: BaseEstimator) -> Iterator[Any]:
    """Yield every step of a fitted tree, parents first."""
    for step in steps_of(fitted):
        yield step
        for member in getattr(step, "members_", []):
            yield from fitted_steps(member)


def _parameters(estimator: BaseEstimator) -> dict[str, Any]:
    """Return the estimator's own parameters. `get_params` reads the signature anew each time, which outlasts a fit."""
    if not isinstance(estimator, Step | Pipeline):
        return estimator.get_params(deep=False)
    if type(estimator) not in _PARAMETER_NAMES:
        _PARAMETER_NAMES[type(estimator)] = list(estimator.get_params(deep=False))
    return {name: getattr(estimator, name) for name in _PARAMETER_NAMES[type(estimator)]}


def _is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _apply(step: BaseEstimator, samples: Samples, transient: bool) -> Samples:
    if isinstance(step, Step):
        return step.apply(samples, transient)
    return _apply_foreign(step, samples, transient)


def _split_at_labels(estimator: BaseEstimator) -> tuple[list[Any], list[Any]]:
    steps = steps_of(estimator)
    first = next(position for position, step in enumerate(steps) if uses_labels(step))
    return steps[:first], steps[first:]


def _fit_foreign(estimator: Any, samples: Samples, y: np.ndarray | None) -> Any:
    """Return a fitted clone of another library's estimator."""
    labels = y if y is None or samples.classes is None else samples.classes[y]
    fitted = clone(estimator)
    fitted.fit(_table(samples), labels)
    return fitted


def _apply_foreign(fitted: Any, samples: Samples, transient: bool) -> Samples:
    """Return the output of another library's transformer, as a dense matrix."""
    output = fitted.transform(_table(samples))
    names = None
    # From unnamed input come made-up names, which later steps should not insist on.
    if samples.feature_names is not None and isinstance(output, pd.DataFrame):
        names = output.columns.astype(str).to_numpy(dtype=object)
    matrix = output.toarray() if sparse.issparse(output) else np.asarray(output)
    if matrix.dtype.kind != "f":
        matrix = matrix.astype(float)
    return samples.holding(matrix, transient=transient, feature_names=names)


def _table(samples: Samples) -> np.ndarray | pd.DataFrame:
    if samples.feature_names is None:
        return samples.values()
    return pd.DataFrame(samples.values(), columns=samples.feature_names, copy=False)
