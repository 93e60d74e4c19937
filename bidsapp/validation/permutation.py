"""The permutation test: on folds drawn without the labels, refit all that saw a label."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.learn.base import per_class
from bidsapp.learn.fitting import decide_shared, fit_shared, reseeded, score_batch, takes_batches
from bidsapp.validation.metrics import pooled_auc
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import Split

# How many labelings make one unit of work, and so one saved step.
_BATCH_WHERE_SHARED = 1024
_BATCH_OTHERWISE = 10


@dataclass(frozen=True, eq=False)
class Unit:
    split: Split
    numbers: range  # of the labelings; 0 is the true one


def permutation_units(splits: list[Split], estimators: Mapping[str, BaseEstimator], permutations: int) -> list[Unit]:
    size = _BATCH_WHERE_SHARED if all(map(takes_batches, estimators.values())) else _BATCH_OTHERWISE
    numbers = range(permutations + 1)
    return [Unit(split, numbers[start : start + size]) for start in numbers[::size] for split in splits]


def score_labelings(
    problem: Problem,
    estimators: Mapping[str, BaseEstimator],
    split: Split,
    labelings: np.ndarray,
    matrix: np.ndarray,
) -> np.ndarray:
    """(models, labelings, test rows, classes)."""
    samples = problem.samples(matrix)
    train, test = (samples.take_rows(rows, transient=False) for rows in (split.train, split.test))
    models = [reseeded(estimator, split.seed) for estimator in estimators.values()]
    codes = labelings[:, split.train]
    # A training set with almost nobody of some class, which blind folds allow, scores everyone alike.
    people = codes[:, np.unique(train.people, return_index=True)[1]]
    usable = np.flatnonzero((people[..., None] == np.arange(problem.n_classes)).sum(axis=1).min(axis=1) >= 2)

    scores = np.zeros((len(models), len(labelings), len(split.test), problem.n_classes))
    looped = [position for position, model in enumerate(models) if not takes_batches(model)]
    for position, model in enumerate(models):
        if position not in looped and len(usable):
            scores[position, usable] = per_class(score_batch(model, train, test, codes[usable])[1])
    for number in usable if looped else ():
        samples.memo.transient.clear()
        for position in looped:
            fitted = fit_shared(models[position], train, codes[number])
            scores[position, number] = per_class(decide_shared(fitted, test))
    samples.memo.clear()
    return scores


def null_aucs(problem: Problem, units: list[Unit], scores: list[np.ndarray], labelings: np.ndarray) -> np.ndarray:
    """(models, labelings), from each unit's scores."""
    pooled = np.zeros((len(scores[0]), len(labelings), len(problem.rows), problem.n_classes))
    for unit, part in zip(units, scores, strict=True):
        pooled[:, unit.numbers.start : unit.numbers.stop, unit.split.test] = part
    return np.array([pooled_auc(model, labelings, problem.people) for model in pooled])


def p_value(aucs: np.ndarray) -> float:
    """From the true labeling's AUC, followed by the permuted ones'."""
    return float(np.mean(aucs >= aucs[0] - 1e-12))
