"""The conditional permutation test.

Its null is that the features say nothing of the outcome beyond the confounders. Permuted labelings keep their relation
to the confounders. For each one, on folds drawn without the labels, everything that saw a label is refitted, and so
are the matching weights. Over several repeats of the folds, the statistic is the mean of theirs.

A model that must be refitted for one labeling at a time is tested only until it is plain that p is above 0.05, by the
sequential rule of Besag and Clifford (1991, Biometrika 78:301-304).
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.learn.fitting import decide_shared, fit_shared, held_out_scores, reseeded, score_batch, takes_batches
from bidsapp.targets.metrics import from_peers
from bidsapp.validation.evaluation import peer_scores
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import LABEL_STREAM, Split

# How many labelings make one unit of work, and so one saved step.
_BATCH_WHERE_SHARED = 1024
_BATCH_OTHERWISE = 10
# Labelings times rows that are worked on at once. More would fill the memory, and leave the processor's cache.
_CELLS_AT_ONCE = 1 << 18
_LEAST_LABELINGS_AT_ONCE = 64  # fewer would slow the matrix products
_ARRAYS_AT_ONCE = 16  # of that size, beside three for each block
_LEAST_TO_STOP = 20  # with fewer, p would be rough


@dataclass(frozen=True, eq=False)
class Unit:
    """A unit of work is one split with some labelings, given by their numbers. Number 0 is the true one."""

    split: Split
    numbers: range

    @property
    def place(self) -> tuple[int, int, int]:
        """Return its first labeling, its repeat and its fold, by which units are ordered."""
        return self.numbers.start, self.split.repeat, self.split.fold


def labelings(problem: Problem, n_permutations: int, seed: int) -> np.ndarray:
    """Return the true outcomes and then permuted ones, in an array of the shape (1 + n_permutations, n_rows)."""
    rows = problem.entry_rows
    permuted = problem.matching.permuted(
        _permutation_strata(problem), problem.people[rows], problem.units[rows], n_permutations, [seed, LABEL_STREAM]
    )
    return permuted.take(problem.entries, axis=1)


def can_permute(problem: Problem) -> bool:
    """Tell whether any site and scanner holds more than one outcome."""
    strata = _permutation_strata(problem)
    return len(set(zip(strata, problem.matching.outcomes.tolist(), strict=True))) > len(set(strata))


def _permutation_strata(problem: Problem) -> np.ndarray:
    """Return each entry's stratum. Outcomes stay within a site, and within the strata of the matching."""
    return np.unique([problem.sites[problem.entry_rows], problem.matching.strata], axis=1, return_inverse=True)[1]


def permutation_units(splits: list[Split], estimators: Mapping[str, BaseEstimator], permutations: int) -> list[Unit]:
    """Cut the whole test into units of work."""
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
    """Refit each model to each labeling, and return the scores as (n_models, n_labelings, n_test_rows, n_scores).

    If the matching `has_peer_scores`, they follow as one more score.
    """
    target = problem.target
    n_scores = target.answers.n_scores
    has_peers = problem.matching.has_peer_scores
    samples = problem.samples(matrix, split.train)
    train = samples.take_rows(split.train, transient=False)
    test = samples.take_rows(split.test, transient=False)
    models = [reseeded(estimator, split.seed) for estimator in estimators.values()]
    outcomes = labelings.take(split.train, axis=1)  # indexing is slow for outcomes with named fields
    # Blind folds allow a training set from which nothing can be learned. It scores everyone alike.
    learnable = np.flatnonzero(target.is_learnable(outcomes, train.people))

    scores = np.zeros((len(models), len(labelings), len(split.test), n_scores + has_peers))
    one_by_one = [position for position, model in enumerate(models) if not takes_batches(model)]
    for part in _parts(len(learnable), len(train)):
        samples.memo.transient.clear()
        batch = outcomes.take(learnable[part], axis=0)
        for position, model in enumerate(models):
            if position not in one_by_one:
                held_out, decisions = score_batch(model, train, test, batch)
                scores[position, learnable[part], :, :n_scores] = target.answers.scores(decisions)
                if has_peers and split.is_blind:
                    scores[position, learnable[part], :, n_scores] = peer_scores(problem, split, held_out)
    for number in learnable if one_by_one else ():
        samples.memo.transient.clear()
        for position in one_by_one:
            fitted = fit_shared(models[position], train, outcomes[number])
            scores[position, number, :, :n_scores] = target.answers.scores(decide_shared(fitted, test))
            if has_peers and split.is_blind:
                held_out = held_out_scores(models[position], train, outcomes[number], split.seed)
                scores[position, number, :, n_scores] = peer_scores(problem, split, held_out)
    samples.memo.clear()
    return scores


def permuting_bytes(problem: Problem, n_blocks: int) -> int:
    """Estimate the memory that `score_labelings` needs for labelings and scores, beside what one fit needs."""
    n_rows = len(problem.rows)
    n_scores = len(problem.target.answers.score_names)
    at_once = min(_labelings_at_once(n_rows), _BATCH_WHERE_SHARED)
    of_labelings = 3 * _BATCH_WHERE_SHARED * problem.outcomes.itemsize
    return n_rows * (of_labelings + 8 * (_ARRAYS_AT_ONCE + 3 * n_blocks) * at_once * n_scores)


def _labelings_at_once(n_rows: int) -> int:
    return max(_CELLS_AT_ONCE // max(n_rows, 1), _LEAST_LABELINGS_AT_ONCE)


def _parts(n_labelings: int, n_rows: int) -> list[slice]:
    size = _labelings_at_once(n_rows)
    return [slice(start, start + size) for start in range(0, n_labelings, size)]


def batch_statistics(
    problem: Problem, scored_units: Iterable[tuple[Unit, np.ndarray]], labelings: np.ndarray
) -> Iterator[tuple[range, dict[str, np.ndarray]]]:
    """Yield the numbers of each batch of labelings with their `null_statistics`, averaged over the repeats.

    The units come in the order of `permutation_units`, each with what `score_labelings` gave for it.
    """
    for numbers, of_batch in groupby(scored_units, key=lambda scored: scored[0].numbers):
        by_repeat = []
        for _, of_repeat in groupby(of_batch, key=lambda scored: scored[0].split.repeat):
            units, scores = zip(*of_repeat, strict=True)
            order = np.argsort(np.concatenate([unit.split.test for unit in units]))
            pooled = np.concatenate(scores, axis=2).take(order, axis=2)
            by_repeat.append(null_statistics(problem, pooled, labelings[numbers.start : numbers.stop]))
        yield numbers, {name: np.mean([own[name] for own in by_repeat], axis=0) for name in by_repeat[0]}


def null_statistics(problem: Problem, scores: np.ndarray, labelings: np.ndarray) -> dict[str, np.ndarray]:
    """Return the target's main metric and its matched form by name, each of the shape (n_models, n_labelings).

    `scores` are as `score_labelings` gives them. A fixed model's, which no labeling changes, may have 1 labeling.
    """
    scores = np.broadcast_to(scores, (len(scores), len(labelings), *scores.shape[2:]))
    parts = [_statistics(problem, scores[:, part], labelings[part]) for part in _parts(*labelings.shape[:2])]
    return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}


def _statistics(problem: Problem, scores: np.ndarray, labelings: np.ndarray) -> dict[str, np.ndarray]:
    scorer = problem.target.scorer
    of_entries = labelings.take(problem.entry_rows, axis=1)
    scores, peers = np.split(scores, [problem.target.answers.n_scores], axis=-1)
    matched_scores = from_peers(scores, peers) if peers.size else scores
    matched = problem.matching.statistic(matched_scores, of_entries, problem.entries, problem.weights)
    return {scorer.main.name: scorer.statistic(scores, labelings, problem.weights), scorer.matched.name: matched}


def as_good(statistics: np.ndarray) -> np.ndarray:
    """Tell which permutations did as well as the true labeling, whose statistic comes first."""
    return statistics[1:] >= statistics[0] - 1e-12


def enough_to_stop(n_planned: int) -> int:
    """Return how many permutations must do as well as the true labels before neither rule can give a significant p."""
    return max(_LEAST_TO_STOP, int(SIGNIFICANCE * (n_planned + 1)) + 1)


def stopping_point(statistics: np.ndarray, n_planned: int) -> int | None:
    """Return the number of the permutation at which the test stops, or None if it is not among these."""
    numbers = np.flatnonzero(as_good(statistics)) + 1
    enough = enough_to_stop(n_planned)
    return int(numbers[enough - 1]) if len(numbers) >= enough else None


def p_value(statistics: np.ndarray, n_planned: int = 0) -> float:
    """Return p from the true labeling's statistic, followed by those of the permuted ones.

    If those are fewer than `n_planned`, they end at the `stopping_point`, and p is Besag and Clifford's.
    """
    n_run = len(statistics) - 1
    n_as_good = int(as_good(statistics).sum())
    if n_run < n_planned:
        return n_as_good / n_run
    return (n_as_good + 1) / (n_run + 1)
