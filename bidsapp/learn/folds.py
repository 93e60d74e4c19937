"""Folds of people, or of families: one group's rows are never on both sides."""

import numpy as np

from bidsapp.learn.base import are_numbers

Split = tuple[np.ndarray, np.ndarray]  # training rows, held-out rows


def assign_folds(strata: list[np.ndarray], n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return a fold for each person, balanced on the first of the strata and then on the next within it."""
    n_people = len(strata[0])
    order = np.lexsort([rng.permutation(n_people), *reversed(strata)])
    folds = np.empty(n_people, dtype=int)
    folds[order] = np.arange(n_people) % n_folds
    return rng.permutation(n_folds)[folds]


def inner_splits(people: np.ndarray, y: np.ndarray, n_folds: int, seed: int | list[int]) -> list[Split]:
    """Return stratified splits of the rows, fewer where a class is small. Every training set has every class.

    A "person" may be a family, with rows of several classes. Numbers are split at random.
    """
    if are_numbers(y):
        y = np.zeros(len(y), dtype=int)
    person_of_row = np.unique(people, return_inverse=True)[1]
    n_people, n_classes = person_of_row.max() + 1, y.max() + 1
    counts = np.bincount(person_of_row * n_classes + y, minlength=n_people * n_classes).reshape(n_people, n_classes)
    has_class = counts > 0
    n_folds = max(2, min(n_folds, has_class.sum(axis=0).min()))
    rng = np.random.default_rng(seed)
    if has_class.sum(axis=1).max() == 1:
        folds = assign_folds([has_class.argmax(axis=1)], n_folds, rng)
    else:
        folds = _assign_mixed(counts / counts.sum(axis=1, keepdims=True), n_folds, rng)
    for in_class in has_class.T:
        (members,) = in_class.nonzero()
        if len(set(folds[members].tolist())) == 1:
            folds[members[0]] = -1  # never held out, or that fold's training set would lack the class
    fold_of_row = folds[person_of_row]
    if (fold_of_row < 0).all():
        raise ValueError("Inner validation needs a class with two people or more, from different families.")
    tested = sorted({*folds.tolist()} - {-1})
    return [((fold_of_row != fold).nonzero()[0], (fold_of_row == fold).nonzero()[0]) for fold in tested]


def _assign_mixed(class_weights: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Put each row of the weights (groups, classes) into the fold that so far has the least of its classes."""
    shares = class_weights / np.maximum(class_weights.sum(axis=0), 1e-300)
    # Groups that hold much of a class go first, while the others can still make up for them.
    order = np.lexsort([rng.permutation(len(shares)), -shares.max(axis=1)])
    filled = np.zeros((n_folds, shares.shape[1]))
    folds = np.empty(len(shares), dtype=int)
    for group in order:
        folds[group] = np.lexsort([filled.sum(axis=1), filled @ shares[group]])[0]
        filled[folds[group]] += shares[group]
    return folds
