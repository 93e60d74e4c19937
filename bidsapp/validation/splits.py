"""Outer splits. A person's visits, and a family's members, are always on one side."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bidsapp.errors import InputError
from bidsapp.learn.folds import assign_folds
from bidsapp.settings import Scheme
from bidsapp.validation.problem import Problem

PERMUTATION_FOLDS = 10
# By default a cohort is split until its limiting group has been tested this often in all, within these bounds.
_TESTS_WANTED = 500
_REPEATS = (2, 5)  # two are the fewest that show the training sets' luck
_MOST_DRAWS = 20  # of blind folds for one repeat
# Separate streams of random numbers.
_OUTER = 0
_BLIND = 1
LABEL_STREAM = 2
_THINNING = 3

_Sides = tuple[np.ndarray, np.ndarray]  # whether each unit trains, and whether it is tested


@dataclass(frozen=True, eq=False)
class Split:
    """A split's `train` and `test` are positions among the problem's rows, and its `seed` is for its models.

    `others` are those whom these models score among the people who do not train. If it `is_blind`, it is one
    of some folds that were drawn at random, without the outcomes.
    """

    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray
    seed: int
    others: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))
    is_blind: bool = False


def repeats_for(problem: Problem) -> int:
    """Return the default number of repeats. The larger the cohort, the less its figure depends on the split."""
    size = problem.target.limiting_sample_size(problem.outcomes, problem.units)
    return int(np.clip(math.ceil(_TESTS_WANTED / max(size, 1)), *_REPEATS))


def outer_splits(
    problem: Problem, scheme: Scheme, *, folds: int, repeats: int, test_share: float, seed: int, is_blind: bool = False
) -> list[Split]:
    """Return the splits that give the metrics. They are balanced on the target's bands and, within those, on sites.

    Folds for which `is_blind` is true are balanced on sites alone, so that a permutation test can use them too.
    """
    if scheme == "site":
        return _site_splits(problem, seed)
    kinds = _bands_of_units(problem)
    n_folds = max(min(folds, problem.target.limiting_sample_size(problem.outcomes, problem.units)), 1)
    sites = problem.sites[problem.unit_rows]
    splits = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, _BLIND if is_blind else _OUTER, repeat])
        if is_blind:
            # Chance can put nearly all of a rare outcome into one fold, whose training set could then learn nothing.
            for _ in range(_MOST_DRAWS):
                drawn = _blind_splits(problem, repeat, n_folds, rng, seed)
                if all(_can_train(problem, split) for split in drawn):
                    break
            splits += drawn
        elif scheme == "kfold":
            splits += _splits(problem, repeat, _folds([kinds, sites], n_folds, rng), seed)
        elif scheme == "holdout":
            is_held_out = _holdout(kinds, test_share, rng)
            splits += _splits(problem, repeat, [(~is_held_out, is_held_out)], seed)
        else:
            splits += _splits(problem, repeat, [_leave_one_out(kinds, unit, rng) for unit in range(len(kinds))], seed)
    if not all(_can_train(problem, split) for split in splits):
        raise InputError(
            f"{problem.target.text} has too few families: every training set needs two or more for each group. "
            "If the family column does not name relatives, rename it."
        )
    return splits


def blind_splits(problem: Problem, seed: int) -> list[Split]:
    """Return folds for the permutation test alone. Stratified ones would favour the true labels over permuted ones."""
    return _blind_splits(
        problem, 0, min(PERMUTATION_FOLDS, problem.n_units), np.random.default_rng([seed, _BLIND]), seed
    )


def thinned_splits(problem: Problem, splits: list[Split], n_kept: int, n_parts: int) -> list[Split]:
    """Deal each training set into balanced parts, and keep some of them. Fewer parts lie within more."""
    kinds = _bands_of_units(problem)
    sites = problem.sites[problem.unit_rows]
    thinned = []
    for split in splits:
        units, unit_of_row = np.unique(problem.units[split.train], return_inverse=True)
        parts = assign_folds([kinds[units], sites[units]], n_parts, np.random.default_rng([split.seed, _THINNING]))
        thinned.append(replace(split, train=split.train[parts[unit_of_row] < n_kept]))
    return thinned


def _bands_of_units(problem: Problem) -> np.ndarray:
    """Return each unit's band. Units with rows of several bands are balanced as one more."""
    bands = problem.target.fold_bands(problem.outcomes)
    has_band = np.zeros((problem.n_units, bands.max() + 1), dtype=bool)
    has_band[problem.units, bands] = True
    return np.where(has_band.sum(axis=1) > 1, has_band.shape[1], has_band.argmax(axis=1))


def _can_train(problem: Problem, split: Split) -> bool:
    return bool(problem.target.is_learnable(problem.outcomes[None, split.train], problem.units[split.train])[0])


def _folds(strata: list[np.ndarray], n_folds: int, rng: np.random.Generator) -> list[_Sides]:
    fold_of = assign_folds(strata, n_folds, rng)
    return [(fold_of != fold, fold_of == fold) for fold in np.unique(fold_of)]


def _blind_splits(problem: Problem, repeat: int, n_folds: int, rng: np.random.Generator, seed: int) -> list[Split]:
    sides = _folds([problem.sites[problem.unit_rows]], n_folds, rng)
    return [replace(split, is_blind=True) for split in _splits(problem, repeat, sides, seed)]


def _splits(problem: Problem, repeat: int, sides: list[_Sides], seed: int) -> list[Split]:
    units = problem.units
    return [_split(problem, repeat, fold, train[units], test[units], seed) for fold, (train, test) in enumerate(sides)]


def _split(problem: Problem, repeat: int, fold: int, train: np.ndarray, test: np.ndarray, seed: int) -> Split:
    """Return a split, from one boolean per row in each of `train` and `test`."""
    split_seed = int(np.random.SeedSequence([seed, repeat, fold]).generate_state(1)[0])
    return Split(repeat, int(fold), np.flatnonzero(train), np.flatnonzero(test), split_seed)


def _holdout(kinds: np.ndarray, test_share: float, rng: np.random.Generator) -> np.ndarray:
    is_held_out = np.zeros(len(kinds), dtype=bool)
    for kind in np.unique(kinds):
        members = np.flatnonzero(kinds == kind)
        n_held_out = max(1, min(round(test_share * len(members)), len(members) - 2))
        is_held_out[rng.choice(members, n_held_out, replace=False)] = True
    return is_held_out


def _leave_one_out(kinds: np.ndarray, unit: int, rng: np.random.Generator) -> _Sides:
    """Hold out a unit, and drop one of every other kind from training, lest the groups' sizes give it away."""
    test = np.arange(len(kinds)) == unit
    train = ~test
    for kind in np.setdiff1d(kinds, kinds[unit]):
        train[rng.choice(np.flatnonzero(kinds == kind))] = False
    return train, test


def _site_splits(problem: Problem, seed: int) -> list[Split]:
    """Hold out each site in turn. Someone with a relative at that site does not train its model."""
    if not problem.sites.any():
        raise InputError("--cv site needs two sites or more. Give each person's site in a column called site.")
    splits = []
    for site in np.unique(problem.sites):
        test = problem.sites == site
        splits.append(_split(problem, 0, site, ~np.isin(problem.units, problem.units[test]), test, seed))
    if not all(_can_train(problem, split) for split in splits):
        raise InputError(
            "With one of the sites left out, a group has fewer than two people to train on. Use --cv kfold."
        )
    return splits
