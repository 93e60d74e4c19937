from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsapp.errors import InputError
from bidsapp.learn.folds import inner_splits
from bidsapp.validation.permutation import labelings
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import blind_splits, outer_splits
from tests.studies import classes as classes_target

seeded = settings(derandomize=True, deadline=None, max_examples=60)


@st.composite
def problems(draw):
    sizes = draw(st.lists(st.integers(5, 25), min_size=2, max_size=4))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    classes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    people = np.repeat(np.arange(len(classes)), rng.integers(1, draw(st.integers(2, 4)), len(classes)))
    sites = rng.integers(draw(st.integers(1, 4)), size=len(classes))
    return Problem(classes_target(len(sizes)), np.arange(len(people)), classes[people], people, sites[people])


def people_per_class(problem, rows):
    return np.bincount(
        problem.outcomes[problem.first_rows][np.unique(problem.people[rows])], minlength=problem.n_groups
    )


def splits_of(problem, scheme):
    return outer_splits(problem, scheme, folds=10, repeats=2, test_share=0.3, seed=1)


@seeded
@given(problems(), st.sampled_from(["kfold", "loo", "holdout"]))
def test_a_person_is_on_one_side_with_all_visits(problem, scheme):
    splits = splits_of(problem, scheme)
    for split in splits:
        held = np.isin(problem.people, problem.people[split.test])
        assert np.array_equal(np.flatnonzero(held), split.test)
        assert not held[split.train].any()
        assert people_per_class(problem, split.train).min() >= 2
    if scheme != "holdout":
        assert (np.bincount(np.concatenate([split.test for split in splits])) == 2).all()


@seeded
@given(problems())
def test_folds_are_stratified_and_leave_one_out_fixes_the_class_counts(problem):
    held = [people_per_class(problem, split.test) for split in splits_of(problem, "kfold")]
    assert np.ptp(held, axis=0).max() <= 1
    assert np.min(held) >= 1
    everyone = people_per_class(problem, problem.rows)
    assert all((people_per_class(problem, split.train) == everyone - 1).all() for split in splits_of(problem, "loo"))


@seeded
@given(problems())
def test_inner_folds_keep_people_whole(problem):
    splits = inner_splits(problem.people, problem.outcomes, 5, 0)
    assert sorted(np.concatenate([test for _, test in splits])) == list(problem.rows)
    assert all(set(problem.people[train]).isdisjoint(problem.people[test]) for train, test in splits)


@seeded
@given(problems())
def test_labels_move_between_people_of_one_site_and_never_shape_the_test_folds(problem):
    truth, *permuted = labelings(problem, 5, 0)
    assert np.array_equal(truth, problem.outcomes)
    first = problem.first_rows
    for labels in permuted:
        assert np.array_equal(labels, labels[first][problem.people])
        assert sorted(zip(problem.sites[first], labels[first], strict=True)) == sorted(
            zip(problem.sites[first], truth[first], strict=True)
        )
    assert np.array_equal(labelings(problem, 300, 0)[1:6], permuted)

    relabelled = Problem(problem.target, problem.rows, permuted[0], problem.people, problem.sites)
    pairs = zip(blind_splits(problem, 0), blind_splits(relabelled, 0), strict=True)
    assert all(np.array_equal(ours.test, theirs.test) for ours, theirs in pairs)


@seeded
@given(st.integers(0, 99), st.sampled_from(["kfold", "loo", "holdout", "site"]))
def test_relatives_are_never_on_both_sides(seed, scheme):
    """Families of one to several people, who may differ in class and site."""
    rng = np.random.default_rng(seed)
    people = np.repeat(np.arange(60), rng.integers(1, 3, 60))
    families = np.unique(rng.integers(40, size=60), return_inverse=True)[1][people]
    sites = rng.integers(4, size=60)[people]
    problem = Problem(classes_target(), np.arange(len(people)), people % 2, people, sites, families)
    splits = splits_of(problem, scheme)
    for split in (*splits, *blind_splits(problem, 0)):
        assert set(families[split.train]).isdisjoint(families[split.test])
    if scheme != "holdout":
        assert set(np.concatenate([split.test for split in splits])) == set(problem.rows)


def test_patients_from_one_family_cannot_be_validated():
    rows = np.arange(20)
    problem = Problem(classes_target(), rows, rows % 2, rows, np.zeros(20, int))
    with pytest.raises(InputError, match="too few families"):
        splits_of(replace(problem, families=np.where(rows % 2, rows // 2 + 1, 0)), "kfold")
