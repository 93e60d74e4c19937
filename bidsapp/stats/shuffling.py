"""Permutations of people's outcomes that respect strata, families and confounders.

This is the conditional permutation test's sampler (Berrett and others 2020): pairs swap outcomes with the odds that the
confounders give. One walk of swaps leads from the true labeling to a hub, and every permutation is the reverse walk
from there with random numbers of its own. The truth and the permutations are thus exchangeable, however short the walk.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bidsapp.compiled import compiled_in_order

_ROUNDS = 50
_WALKS_AT_ONCE = 128


@dataclass(frozen=True)
class _Swaps:
    """These swaps are disjoint. Each exchanges the outcomes of a stretch of `left` and `right`, from its start."""

    left: np.ndarray
    right: np.ndarray
    starts: np.ndarray

    def propose(self, labelings: np.ndarray, log_propensities: np.ndarray, rng: np.random.Generator) -> None:
        """Make each swap of groups in place, with the chance that its odds give. `labelings` is (people, walks)."""
        if not len(self.starts):
            return
        on_left = labelings[self.left]
        on_right = labelings[self.right]
        n_groups = log_propensities.shape[1]
        preference = log_propensities[self.left] - log_propensities[self.right]
        # A table of each pair's log-odds of swapping, by the group on its left and that on its right.
        gains = (preference[:, None, :] - preference[:, :, None]).ravel()
        entries = (np.arange(len(self.left)) * n_groups**2)[:, None] + (on_left * n_groups + on_right)
        if len(self.starts) == len(self.left):
            is_swapped = rng.random(entries.shape) < special.expit(gains).take(entries)
        else:
            log_odds = np.add.reduceat(gains.take(entries), self.starts, axis=0)
            is_accepted = rng.random(log_odds.shape) < special.expit(log_odds)
            is_swapped = np.repeat(is_accepted, np.diff(self.starts, append=len(self.left)), axis=0)
        change = (on_right - on_left) * is_swapped
        labelings[self.left] = on_left + change
        labelings[self.right] = on_right - change

    def propose_rows(self, sources: np.ndarray, likelihood: "Likelihood", rng: np.random.Generator) -> None:
        """Make such swaps for outcomes of any kind. `sources` (rows, walks) holds the row whose outcome each has."""
        preference = likelihood.linear_predictors[self.left] - likelihood.linear_predictors[self.right]
        bounds = np.append(self.starts, len(self.left))
        draws = rng.uniform(1e-300, 1, (len(self.starts), sources.shape[1]))
        thresholds = np.log((1 - draws) / draws)
        _swap_rows(sources, self.left, self.right, bounds, preference, likelihood.traits, thresholds)


@dataclass(frozen=True)
class Likelihood:
    """A likelihood says how well any row's outcome would suit any row's confounders.

    The log-likelihood of row k's outcome for row i is `linear_predictors[i] @ traits[k]`, but for terms that belong
    to either alone.

    Attributes
    ----------
    linear_predictors, traits : ndarray of shape (n_rows, n_terms)
    residuals : ndarray of shape (n_rows,)
        The true outcomes' residuals tell how alike relatives, and a person's visits, are.
    """

    linear_predictors: np.ndarray
    traits: np.ndarray
    residuals: np.ndarray


def shuffled_groups(
    groups: np.ndarray,
    strata: np.ndarray,
    families: np.ndarray,
    n_permutations: int,
    seed: int | list[int],
    propensities: np.ndarray | None = None,
) -> np.ndarray:
    """Return the true labeling, followed by permuted ones.

    Groups move only within a stratum. A family swaps with a whole family that has as many people in each stratum, and
    relatives swap among themselves, so relatives stay as alike as they are.

    Parameters
    ----------
    groups, strata, families : ndarray of int, shape (n_people,)
        They are coded from 0.
    n_permutations : int
        Asking for more leaves the first ones as they were.
    seed : int or list of int
    propensities : ndarray of shape (n_people, n_groups), optional
        Each person's chance of being in each group, given the confounders. By default all are alike.

    Returns
    -------
    ndarray of int, shape (1 + n_permutations, n_people)
    """
    if propensities is None:
        propensities = np.tile(np.bincount(groups) / len(groups), (len(groups), 1))
    residuals = np.eye(propensities.shape[1])[groups] - propensities
    log_propensities = np.log(np.maximum(propensities, 1e-300)) / _design_effects(residuals, families)[:, None]
    rng = np.random.default_rng(seed)
    walk = _walk(strata, np.arange(len(groups)), families, rng)
    start = groups.astype(np.min_scalar_type(-(propensities.shape[1] ** 2)))  # narrow integers are quicker to move
    labelings = _walked(start, walk, n_permutations, lambda swaps, state: swaps.propose(state, log_propensities, rng))
    return labelings.astype(groups.dtype)


def shuffled_rows(
    likelihood: Likelihood,
    strata: np.ndarray,
    people: np.ndarray,
    families: np.ndarray,
    n_permutations: int,
    seed: int | list[int],
) -> np.ndarray:
    """Permute outcomes that are numbers or times, as `shuffled_groups` permutes groups.

    A person swaps all of their visits, in order, with someone who has as many.

    Parameters
    ----------
    likelihood : Likelihood
    strata, people, families : ndarray of int, shape (n_rows,)
        They are coded from 0. Someone without relatives has a family of their own.
    n_permutations : int
        Asking for more leaves the first ones as they were.
    seed : int or list of int

    Returns
    -------
    ndarray of int, shape (1 + n_permutations, n_rows)
        The row whose outcome each row takes. At first it is its own.
    """
    effects = _design_effects(likelihood.residuals[:, None], families)
    tempered = replace(likelihood, linear_predictors=likelihood.linear_predictors / effects[:, None])
    rng = np.random.default_rng(seed)
    walk = _walk(strata, people, families, rng)
    start = np.arange(len(people), dtype=np.int32)
    return _walked(start, walk, n_permutations, lambda swaps, state: swaps.propose_rows(state, tempered, rng))


def _walked(
    truth: np.ndarray, walk: list[_Swaps], n_permutations: int, propose: Callable[[_Swaps, np.ndarray], None]
) -> np.ndarray:
    hub = truth[:, None].copy()
    for swaps in reversed(walk):
        propose(swaps, hub)
    parts = [truth[None]]
    for _ in range(0, n_permutations, _WALKS_AT_ONCE):
        state = np.repeat(hub, _WALKS_AT_ONCE, axis=1)
        for swaps in walk:
            propose(swaps, state)
        parts.append(state.T)
    return np.concatenate(parts)[: 1 + n_permutations]


@compiled_in_order
def _swap_rows(
    sources: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    bounds: np.ndarray,
    preference: np.ndarray,
    traits: np.ndarray,
    thresholds: np.ndarray,
) -> None:
    """Make each swap whose log-odds exceed its threshold. Those are logistic, so it happens with the right chance."""
    for swap in range(len(thresholds)):
        for walk in range(sources.shape[1]):
            log_odds = 0.0
            for pair in range(bounds[swap], bounds[swap + 1]):
                on_left = sources[left[pair], walk]
                on_right = sources[right[pair], walk]
                for term in range(traits.shape[1]):
                    log_odds += preference[pair, term] * (traits[on_right, term] - traits[on_left, term])
            if log_odds > thresholds[swap, walk]:
                for pair in range(bounds[swap], bounds[swap + 1]):
                    on_left = sources[left[pair], walk]
                    sources[left[pair], walk] = sources[right[pair], walk]
                    sources[right[pair], walk] = on_left


def _design_effects(residuals: np.ndarray, families: np.ndarray) -> np.ndarray:
    """Return each row's design effect. Twins who always share their outcome say no more than one person does."""
    sizes = np.bincount(families)
    n_pairs = np.sum(sizes * (sizes - 1))
    if not n_pairs:
        return np.ones(len(families))
    family_sums = np.array([np.bincount(families, column) for column in residuals.T])
    squares = np.sum(residuals**2)
    correlation = (np.sum(family_sums**2) - squares) / n_pairs / (squares / len(families))
    return 1 + np.clip(correlation, 0, 1) * (sizes[families] - 1)


def _walk(strata: np.ndarray, people: np.ndarray, families: np.ndarray, rng: np.random.Generator) -> list[_Swaps]:
    by_person = _Sets(np.argsort(people, kind="stable"), people, strata)
    person_shapes = by_person.shapes[people]
    by_family = _Sets(np.lexsort([people, person_shapes, families]), families, person_shapes)
    family_of_person = families[np.unique(people, return_index=True)[1]]
    shape_in_family = family_of_person * (by_person.shapes.max() + 1) + by_person.shapes

    walk = []
    for _ in range(_ROUNDS):
        walk.append(by_family.swaps(*_random_pairs(by_family.shapes, rng)))
        if len(by_family.shapes) < len(by_person.shapes):
            walk.append(by_person.swaps(*_random_pairs(shape_in_family, rng)))
    return walk


class _Sets:
    """A set is a person's or a family's rows, which move together. Sets of the same `kinds` have one shape."""

    def __init__(self, order: np.ndarray, sets: np.ndarray, kinds: np.ndarray) -> None:
        self._order = order
        self._sizes = np.bincount(sets)
        self._starts = np.cumsum(self._sizes) - self._sizes
        shapes = [tuple(members) for members in np.split(kinds[order], self._starts[1:])]
        code_of = {shape: code for code, shape in enumerate(sorted(set(shapes)))}
        self.shapes = np.array([code_of[shape] for shape in shapes])

    def swaps(self, first: np.ndarray, second: np.ndarray) -> _Swaps:
        sizes = self._sizes[first]
        starts = np.cumsum(sizes) - sizes
        offsets = np.arange(sizes.sum()) - np.repeat(starts, sizes)
        left = self._order[np.repeat(self._starts[first], sizes) + offsets]
        right = self._order[np.repeat(self._starts[second], sizes) + offsets]
        return _Swaps(left, right, starts)


def _random_pairs(kinds: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pair positions at random with others of their kind. An odd one is left over."""
    order = np.lexsort([rng.permutation(len(kinds)), kinds])
    sorted_kinds = kinds[order]
    place_in_kind = np.arange(len(kinds)) - np.searchsorted(sorted_kinds, sorted_kinds)
    seconds = np.flatnonzero(place_in_kind % 2)
    return order[seconds - 1], order[seconds]
