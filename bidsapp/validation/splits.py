"""Outer splits of people, and permuted labels."""

from dataclasses import dataclass

import numpy as np

from bidsapp.errors import InputError
from bidsapp.learn.folds import deal
from bidsapp.settings import Scheme
from bidsapp.validation.problem import Problem

PERMUTATION_FOLDS = 10
_OUTER, _BLIND, _LABELS = range(3)  # separate streams of random numbers


@dataclass(frozen=True, eq=False)
class Split:
    """`train` and `test` are positions among the problem's rows. `seed` is for the models fitted on it."""

    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray
    seed: int


def outer_splits(
    problem: Problem, scheme: Scheme, *, folds: int, repeats: int, test_share: float, seed: int
) -> list[Split]:
    classes, sites = problem.classes[problem.first_rows], problem.sites[problem.first_rows]
    if scheme == "site":
        return _site_splits(problem, seed)
    splits = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, _OUTER, repeat])
        if scheme == "kfold":
            assigned = deal([classes, sites], min(folds, np.bincount(classes).min()), rng)
            sides = [(assigned != fold, assigned == fold) for fold in np.unique(assigned)]
        elif scheme == "holdout":
            held = _holdout(classes, test_share, rng)
            sides = [(~held, held)]
        else:
            sides = [_leave_one_out(classes, person, rng) for person in range(problem.n_people)]
        splits += [_split(problem, repeat, fold, *side, seed) for fold, side in enumerate(sides)]
    return splits


def blind_splits(problem: Problem, scheme: Scheme, seed: int) -> list[Split]:
    """The permutation test's folds. Stratified ones would favour the true labels over permuted ones."""
    if scheme == "site":
        return _site_splits(problem, seed)
    rng = np.random.default_rng([seed, _BLIND])
    assigned = deal([problem.sites[problem.first_rows]], min(PERMUTATION_FOLDS, problem.n_people), rng)
    return [_split(problem, 0, k, assigned != k, assigned == k, seed) for k in np.unique(assigned)]


def labelings(problem: Problem, numbers: range, seed: int) -> np.ndarray:
    """(labelings, rows). Number 0 is the truth; in the others, labels move between people within a site."""
    classes, sites = problem.classes[problem.first_rows], problem.sites[problem.first_rows]
    by_site = np.argsort(sites, kind="stable")
    result = np.tile(classes, (len(numbers), 1))
    for labels, number in zip(result, numbers, strict=True):
        if number:
            shuffled = np.random.default_rng([seed, _LABELS, number]).permutation(len(sites))
            labels[by_site] = classes[np.lexsort([shuffled, sites])]
    return result[:, problem.people]


def can_permute(problem: Problem) -> bool:
    """Whether any site holds more than one class."""
    return len(set(zip(problem.sites, problem.classes, strict=True))) > len(set(problem.sites))


def _split(problem: Problem, repeat: int, fold: int, train: np.ndarray, test: np.ndarray, seed: int) -> Split:
    own_seed = int(np.random.SeedSequence([seed, repeat, fold]).generate_state(1)[0])
    return Split(
        repeat,
        int(fold),
        np.flatnonzero(train[problem.people]),
        np.flatnonzero(test[problem.people]),
        own_seed,
    )


def _holdout(classes: np.ndarray, test_share: float, rng: np.random.Generator) -> np.ndarray:
    held = np.zeros(len(classes), dtype=bool)
    for code in np.unique(classes):
        members = np.flatnonzero(classes == code)
        held[rng.choice(members, np.clip(round(test_share * len(members)), 1, len(members) - 2), replace=False)] = True
    return held


def _leave_one_out(classes: np.ndarray, person: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One person of every other class leaves training too; else its class counts would give the label away."""
    test = np.arange(len(classes)) == person
    train = ~test
    for code in np.setdiff1d(classes, classes[person]):
        train[rng.choice(np.flatnonzero(classes == code))] = False
    return train, test


def _site_splits(problem: Problem, seed: int) -> list[Split]:
    classes, sites = problem.classes[problem.first_rows], problem.sites[problem.first_rows]
    if not sites.any():
        raise InputError("--cv site needs two sites or more. Give each person's site in a column called site.")
    if any(np.bincount(classes[sites != site], minlength=problem.n_classes).min() < 2 for site in np.unique(sites)):
        raise InputError(
            "With one of the sites left out, a class has fewer than two people to train on. Use --cv kfold."
        )
    return [_split(problem, 0, site, sites != site, sites == site, seed) for site in np.unique(sites)]
