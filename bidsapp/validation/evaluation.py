"""The unit of work: all models on one outer split, with the true labels."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.learn.base import Variants, per_class, probabilities, winners
from bidsapp.learn.fitting import apply_shared, decide_shared, fit_shared, odds_factor, reseeded, steps_of
from bidsapp.learn.inspection import ByBlock, collect_notes, linear_weights, selected_features
from bidsapp.learn.samples import Samples
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import Split


@dataclass
class Fit:
    """One model on one split. Arrays over rows follow `Split.test`."""

    scores: np.ndarray  # (rows, classes)
    probabilities: np.ndarray | None  # at the training set's class shares
    notes: dict[str, float]
    seconds: float
    selected: ByBlock | None
    variants: Variants
    weights: ByBlock | None = None  # (features, scores)
    patterns: ByBlock | None = None


@dataclass(frozen=True)
class Models:
    """Estimators by name. The first is the primary one.

    `features` holds, for each of its blocks, a pipeline that gives the block's standardised features.
    """

    estimators: Mapping[str, BaseEstimator]
    features: Mapping[str, BaseEstimator] = field(default_factory=dict)


def fit_models(
    problem: Problem, models: Models, split: Split, matrix: np.ndarray
) -> tuple[Samples, Samples, dict[str, tuple[Any, float]]]:
    """The two sides of the split, and each fitted model with the seconds that it took."""
    samples = problem.samples(matrix)
    train, test = (samples.take_rows(rows, transient=False) for rows in (split.train, split.test))
    fitted = {}
    for name, estimator in models.estimators.items():
        started = time.perf_counter()
        model = fit_shared(reseeded(estimator, split.seed), train, problem.classes[split.train])
        fitted[name] = model, time.perf_counter() - started
    return train, test, fitted


def evaluate_split(problem: Problem, models: Models, split: Split, matrix: np.ndarray) -> dict[str, Fit]:
    train, test, fitted = fit_models(problem, models, split, matrix)
    codes = problem.classes[split.train]
    fits = {name: _describe(model, seconds, train, codes, test) for name, (model, seconds) in fitted.items()}
    name, (primary, _) = next(iter(fitted.items()))
    if models.features and (weights := linear_weights(primary)):
        # With two classes the one score favours the second; everything that users see favours the first.
        sign = np.float32(-1 if problem.n_classes == 2 else 1)
        fits[name].weights = {block: sign * weights[block].astype("f4") for block in models.features}
        scores = sign * decide_shared(primary, train)
        fits[name].patterns = {block: _pattern(steps, train, scores) for block, steps in models.features.items()}
    train.memo.clear()
    return fits


def _describe(model: Any, seconds: float, train: Samples, codes: np.ndarray, test: Samples) -> Fit:
    scores = per_class(decide_shared(model, test))
    notes = collect_notes(model)
    notes["training accuracy"] = np.average(winners(decide_shared(model, train)) == codes, weights=train.weights)
    if (selected := selected_features(model)) is not None:
        notes["features"] = sum(map(len, selected.values()))
    factor = odds_factor(model)
    shifted = probabilities(scores * factor, np.bincount(codes, train.weights)) if factor else None
    return Fit(scores, shifted, notes, seconds, selected, _variants(model, train, codes, test))


def _variants(model: Any, train: Samples, codes: np.ndarray, test: Samples) -> Variants:
    """What the steps that have variants (single random draws, say) would have predicted with each."""
    found: Variants = {}
    for step in steps_of(model):
        if hasattr(step, "predict_variants"):
            found |= step.predict_variants(train, codes, test)
        if hasattr(step, "best_estimator_"):
            found |= _variants(step.best_estimator_, train, codes, test)
        elif step is not steps_of(model)[-1]:
            train, test = apply_shared(step, train), apply_shared(step, test)
    return found


def _pattern(features: BaseEstimator, train: Samples, scores: np.ndarray) -> np.ndarray:
    """Haufe et al. (2014): how each standardised feature covaries with the score, here as a correlation."""
    centred = scores - scores.mean(axis=0)
    unit = centred / np.maximum(centred.std(axis=0), 1e-300) / len(train)
    return apply_shared(fit_shared(features, train, None), train).combine(unit).astype("f4")
