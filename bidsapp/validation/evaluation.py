"""The unit of work: all models on one outer split, with the true labels."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.learn.base import Variants
from bidsapp.learn.fitting import (
    apply_shared,
    decide_shared,
    fit_shared,
    held_out_scores,
    reseeded,
    steps_of,
)
from bidsapp.learn.inspection import ByBlock, collect_notes, linear_weights, selected_features
from bidsapp.learn.preprocessing import reciprocal
from bidsapp.learn.samples import Samples
from bidsapp.targets import Target
from bidsapp.targets.answers import Background
from bidsapp.targets.matching import PEER_COLUMN
from bidsapp.targets.operating_points import Aim, call_columns
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import Split
from bidsapp.validation.thresholds import learn_points


@dataclass
class Answers:
    """This record holds what one fitted model says of some rows."""

    scores: np.ndarray  # (rows, scores)
    probabilities: np.ndarray | None  # at the training set's group sizes
    columns: dict[str, np.ndarray]  # see `AnswerRules.fit_columns`


@dataclass
class Fit(Answers):
    """This is one model on one split. Its rows follow `Split.test`, and those of `others` follow `Split.others`."""

    notes: dict[str, float]
    seconds: float
    selected: ByBlock | None
    variants: Variants
    weights: ByBlock | None = None  # (features, the target's score names), per standard deviation
    patterns: ByBlock | None = None
    others: Answers | None = None


@dataclass(frozen=True)
class Models:
    """This record holds the estimators by name. The first is the primary one.

    `features` holds, for each of its blocks, a pipeline that prepares the block and ends in `Standardize`. `aims` are
    those of its operating points.
    """

    estimators: Mapping[str, BaseEstimator]
    features: Mapping[str, BaseEstimator] = field(default_factory=dict)
    aims: Sequence[Aim] = ()


def fit_models(
    problem: Problem, models: Models, split: Split, matrix: np.ndarray
) -> tuple[Samples, Samples, dict[str, tuple[Any, float]]]:
    """Return the two sides of the split, and each fitted model with the seconds that it took."""
    samples = problem.samples(matrix, split.train)
    train = samples.take_rows(split.train, transient=False)
    test = samples.take_rows(split.test, transient=False)
    fitted = {}
    for name, estimator in models.estimators.items():
        started = time.perf_counter()
        model = fit_shared(reseeded(estimator, split.seed), train, problem.outcomes[split.train])
        fitted[name] = model, time.perf_counter() - started
    return train, test, fitted


def evaluate_split(
    problem: Problem, models: Models, split: Split, matrix: np.ndarray, others: Problem | None = None
) -> dict[str, Fit]:
    """Return every model's fit by name. The primary one's has weights and patterns if it is linear, or a ridge.

    `others` are the people who are scored but do not train.
    """
    target = problem.target
    train, test, fitted = fit_models(problem, models, split, matrix)
    outcomes = problem.outcomes[split.train]
    group_sizes = np.bincount(target.group_codes(outcomes), train.weights)

    def answers(model: BaseEstimator, samples: Samples, truth: np.ndarray) -> Answers:
        scores = target.answers.scores(decide_shared(model, samples))
        probabilities = target.answers.probabilities(model, scores, group_sizes, Background.of(matrix, samples.rows))
        return Answers(scores, probabilities, target.answers.fit_columns(model, scores, truth))

    fits = {}
    for name, (model, seconds) in fitted.items():
        held_out = answers(model, test, problem.outcomes[split.test])
        fits[name] = _describe(target, model, seconds, train, outcomes, test, held_out)
        if problem.matching.has_peer_scores and split.is_blind:
            own = held_out_scores(reseeded(models.estimators[name], split.seed), train, outcomes, split.seed)
            fits[name].columns[PEER_COLUMN] = peer_scores(problem, split, own)
    if others and len(split.others):
        samples = others.samples(matrix).take_rows(split.others, transient=False)
        for name, (model, _) in fitted.items():
            fits[name].others = answers(model, samples, others.outcomes[split.others])
        samples.memo.clear()

    name, (primary, _) = next(iter(fitted.items()))
    estimator = reseeded(models.estimators[name], split.seed)
    points = learn_points(models.aims, target, estimator, train, outcomes, problem.weights[split.train], split.seed)
    fits[name].notes |= {f"threshold for {point.aim.metric}": point.threshold for point in points}
    for scored in filter(None, (fits[name], fits[name].others)):
        scored.columns |= call_columns(points, scored.scores)

    weights = linear_weights(primary, train) if models.features else None
    if weights:
        named = slice(len(target.answers.score_names))
        features = {block: fit_shared(steps, train, None) for block, steps in models.features.items()}
        fits[name].weights = {
            block: target.answers.scores(_per_std(weights[block], steps))[:, named].astype("f4")
            for block, steps in features.items()
        }
        scores = target.answers.scores(decide_shared(primary, train))[:, named]
        fits[name].patterns = {block: _pattern(apply_shared(steps, train), scores) for block, steps in features.items()}
    train.memo.clear()
    return fits


def peer_scores(problem: Problem, split: Split, held_out: np.ndarray) -> np.ndarray:
    """Return the test rows' `Matching.peer_scores`, from the (..., n_train, n_scores) held-out training scores."""
    return problem.matching.peer_scores(held_out[..., 0], problem.entries[split.train], problem.entries[split.test])


def _describe(
    target: Target, model: Any, seconds: float, train: Samples, outcomes: np.ndarray, test: Samples, answers: Answers
) -> Fit:
    training_scores = target.answers.scores(decide_shared(model, train))
    notes = collect_notes(model)
    notes[target.scorer.training_note] = target.scorer.training_fit(training_scores, outcomes, train.weights)
    selected = selected_features(model)
    if selected is not None:
        notes["features"] = sum(map(len, selected.values()))
    variants = _variants(model, train, outcomes, test)
    return Fit(**vars(answers), notes=notes, seconds=seconds, selected=selected, variants=variants)


def _variants(model: Any, train: Samples, outcomes: np.ndarray, test: Samples) -> Variants:
    """Return what the steps that have variants, such as single random draws, would have predicted with each."""
    found: Variants = {}
    for step in steps_of(model):
        if hasattr(step, "predict_variants"):
            found |= step.predict_variants(train, outcomes, test)
        if hasattr(step, "best_estimator_"):
            found |= _variants(step.best_estimator_, train, outcomes, test)
        elif step is not steps_of(model)[-1]:
            train = apply_shared(step, train)
            test = apply_shared(step, test)
    return found


def _per_std(weights: np.ndarray, features: BaseEstimator) -> np.ndarray:
    """Turn weights per unit into weights per standard deviation, as the fitted `features` measure it."""
    return weights * reciprocal(steps_of(features)[-1].gain_)[:, None]


def _pattern(features: Samples, scores: np.ndarray) -> np.ndarray:
    """Return how each standardised feature covaries with the score (Haufe et al. 2014), as a correlation."""
    shares = features.weights / features.weights.sum()
    centred = scores - shares @ scores
    standardised = centred / np.maximum(np.sqrt(shares @ centred**2), 1e-300)
    return features.combine(shares[:, None] * standardised).astype("f4")
