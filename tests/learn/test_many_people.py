"""Nothing in the default recipe works in people by people, and the memory estimate says what is used."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from bidsapp import learn
from bidsapp.learn.fitting import chain, fit_shared
from bidsapp.learn.memory import fitting_bytes
from bidsapp.learn.samples import Samples
from bidsapp.targets import Classes
from bidsapp.targets.matching import Confounder
from bidsapp.validation import permutation
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import blind_splits

AUTO = learn.Fusion([("all", chain([learn.Standardize(), learn.GramRidge()]))])


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def problem_of(y):
    rows = np.arange(len(y))
    age = Confounder.of_numbers("age", np.random.default_rng(0).normal(size=len(y)) + y)
    return Problem(Classes.parse("AD:CN", {"AD", "CN"}), rows, y, rows, np.zeros_like(rows), None, [age])


def test_a_ridge_of_many_rows_and_dependent_features_is_scikit_learns(make_data):
    X, y = make_data(6000, 10)
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.ones(6000)]) + 100
    people = np.arange(6000) // 2
    ridge = learn.GramRidge()
    assert peak_bytes(lambda: ridge.fit(X, y, people)) < 6000**2  # an eighth of a Gram matrix
    targets = np.where(y, 0.5 / y.mean(), -0.5 / (1 - y.mean()))
    expected = Ridge(ridge.penalty_ * X.var(axis=0).sum()).fit(X, targets, np.full(6000, 0.5))
    assert_allclose(ridge.coef_[0], expected.coef_, atol=1e-9)


@pytest.mark.parametrize("most_visits", [1, 3])
def test_columns_of_zeros_move_the_ridge_to_the_rows_and_change_nothing(make_data, most_visits):
    X, y = make_data(60, 12, n_classes=3)
    people = np.arange(60) if most_visits == 1 else np.random.default_rng(0).integers(30, size=60)
    labelings = np.array([np.roll(y[:50], shift) for shift in range(6)])

    def scores(values):
        return learn.GramRidge().score_batch(Samples.of(values[:50], people[:50]), Samples.of(values[50:]), labelings)

    for by_features, by_rows in zip(scores(X + 3), scores(np.pad(X + 3, [(0, 0), (0, 50)])), strict=True):
        assert_allclose(by_features, by_rows, atol=1e-10)


def test_labelings_in_parts_give_what_they_give_together(make_data, monkeypatch):
    X, y = make_data(40, 5)
    problem = problem_of(y)
    labelings = permutation.labelings(problem, 10, 0)
    splits = blind_splits(problem, 0)
    labelings[3, splits[0].train] = 0  # nothing can be learned from this one
    labelings[3, splits[0].test] = 1

    def statistics():
        units = permutation.permutation_units(splits, {"auto": AUTO}, 10)
        scores = [permutation.score_labelings(problem, {"auto": AUTO}, unit.split, labelings, X) for unit in units]
        ((_, found),) = permutation.batch_statistics(problem, zip(units, scores, strict=True), labelings)
        return found

    together = statistics()
    monkeypatch.setattr(permutation, "_labelings_at_once", lambda n_rows: 4)
    for name, values in statistics().items():
        assert_allclose(values, together[name], atol=1e-8)


def test_the_memory_of_permutations_is_as_estimated(make_data):
    X, y = make_data(2000, 20)
    problem = problem_of(y)
    split = blind_splits(problem, 0)[0]

    def permute():
        labelings = np.random.default_rng(0).integers(2, size=(1001, 2000))
        permutation.score_labelings(problem, {"auto": AUTO}, split, labelings, X)

    used = peak_bytes(permute)
    assert used <= fitting_bytes([AUTO], *X.shape) + permutation.permuting_bytes(problem, 1) <= 2 * used


@pytest.mark.parametrize(
    ("steps", "shape"),
    [
        ([learn.GramRidge()], (5000, 200)),
        ([learn.GramRidge()], (700, 800)),
        ([learn.RegressOut(), learn.Standardize(), learn.GramRidge()], (100, 40_000)),
        ([learn.Tuned(learn.ELM(n_draws=1), {"n_hidden": [1, 400]}, n_folds=2)], (20, 30_000)),
        ([learn.Tuned(learn.RBFSVM(), {"C": [0.1, 1]})], (600, 10)),
        ([learn.Tuned(learn.LinearSVM(), {"C": [0.01, 0.1]})], (600, 10)),
        ([learn.Standardize(), learn.SVMRFE(per_round=0.2), learn.ELM(n_draws=1)], (80, 30_000)),
        ([learn.Standardize(), learn.LassoSelector(n_lambdas=2, least_ratio=0.8), learn.ELM(n_draws=1)], (80, 30_000)),
    ],
)
def test_the_memory_of_a_fit_is_as_estimated(make_data, steps, shape):
    X, y = make_data(*shape)
    samples = Samples.of(X.astype("f4"))
    used = peak_bytes(lambda: fit_shared(chain(steps), samples, y))
    assert 0.8 * used <= fitting_bytes([chain(steps)], *shape) <= 3 * used
