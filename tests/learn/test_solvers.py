"""The compiled solvers against LAPACK and scikit-learn, on each of their ways."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.svm import SVC

from bidsapp import learn
from bidsapp.learn import elm_solver
from bidsapp.learn.cholesky import solve_side_by_side, solve_system
from bidsapp.learn.logistic import ElasticNetPath
from bidsapp.learn.samples import Memo, Samples
from bidsapp.learn.sparse_coding import sparse_code


def positive_definite_systems(size, count):
    rng = np.random.default_rng(size)
    factors = rng.normal(size=(count, size, size + 3))
    return np.concatenate([factors @ factors.mT, rng.normal(size=(count, size, 2))], axis=2)


@pytest.mark.parametrize("size", [1, 7, 64, 150])
def test_small_systems_are_solved_as_lapack_does(size):
    systems = positive_definite_systems(size, 11)
    expected = np.linalg.solve(systems[..., :size], systems[..., size:])
    assert_allclose(solve_system(np.triu(systems[0]), 0.0).T, expected[0], atol=1e-9)
    side_by_side = np.ascontiguousarray(np.triu(systems).transpose(1, 2, 0))
    solve_side_by_side(side_by_side)
    assert_allclose(side_by_side[:, size:].transpose(2, 0, 1), expected, atol=1e-9)


def test_a_first_run_rounds_as_a_run_from_the_cache(tmp_path):
    code = (
        "import numpy as np; from bidsapp.learn import ELM; X = np.random.default_rng(0).normal(size=(90, 30));"
        "print(*ELM().fit(X, X[:, 0] > 0).decision_function(X))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(2))
    assert list(tmp_path.rglob("*.nbi"))
    assert first == second


def test_loops_run_where_no_cache_can_be_written():
    code = "import bidsapp.evaluation; from bidsapp.compiled import aligned_zeros as f; print(f(1, 8).size, f.stats[0])"
    # numba may then use only a folder that the user names.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split() == ["8", "None"]


def test_the_sigmoid_is_that_of_scipy():
    inputs = np.append(np.linspace(-60, 60, 99_996), [-1e30, 1e30, -np.inf, np.inf]).reshape(2, 5, -1)
    assert_allclose(elm_solver.sigmoid(inputs.copy()), special.expit(inputs), rtol=0, atol=1e-14)


def test_a_dependent_unknown_gets_zero():
    design = np.random.default_rng(0).normal(size=(20, 4))
    design[:, 2] = design[:, 0] - design[:, 1]
    target = np.arange(20.0)
    solution = solve_system(design.T @ np.column_stack([design, target]), 1e-12)[0]
    assert_allclose(solution, np.insert(np.linalg.lstsq(design[:, [0, 1, 3]], target)[0], 2, 0))


def test_kept_random_layers_are_those_drawn_anew(monkeypatch):
    memo = Memo()
    for n_features, most_kept in ((5, 10**6), (1500, 10**6), (40, 10**6), (1500, 0)):
        monkeypatch.setattr(elm_solver, "MOST_KEPT_WEIGHTS", most_kept)
        values = np.random.default_rng(0).normal(size=(9, n_features))
        layers = np.array([elm_solver.random_layer(4, draw, 30, n_features) for draw in range(3)])
        expected = special.expit(layers[..., :-1] @ values.T + layers[..., -1:])
        assert_allclose(np.concatenate(list(elm_solver.activations(values, 4, 3, 30, memo))), expected)


@pytest.mark.parametrize("widths", [[1, 20, 45], [1, 33, 200], [10], [90]])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_elm_path_is_a_ridge_regression_at_each_width(make_data, widths, n_classes):
    X, y = make_data(60, 8, n_classes=n_classes)
    samples = Samples.of(X, np.append([0, 0, 0], np.arange(57)))
    train, test = samples.take_rows(np.arange(41)), samples.take_rows(np.arange(41, 60))
    scores = learn.ELM(n_draws=1).decide_path(train, y[:41], test, {"C": [0.1, 100], "n_hidden": widths})
    layer = elm_solver.random_layer(0, 0, max(widths), 8)
    hidden = special.expit(X @ layer[:, :-1].T + layer[:, -1])
    targets = np.where(y[:41, None] == ([1] if n_classes == 2 else [0, 1, 2]), 1, -1)
    for ours, (C, width) in zip(scores, [(C, width) for C in (0.1, 100) for width in widths], strict=True):
        ridge = Ridge(1 / C, fit_intercept=False).fit(hidden[:41, :width], targets, train.balanced_weights(y[:41]))
        assert_allclose(ours.squeeze(), ridge.predict(hidden[41:, :width]).squeeze(), atol=1e-8)


@pytest.mark.parametrize("n_features", [2, 6, 80])
def test_sparse_codes_rebuild_rows_as_the_lasso_does_among_dependent_atoms(make_data, n_features):
    rows = make_data(60, 80)[0][:, :n_features]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    atoms = np.vstack([rows[10:], rows[10:14]])
    lasso = Lasso(0.1 / n_features, positive=True, fit_intercept=False, tol=1e-12, max_iter=10**7)
    codes = np.array([sparse_code(atoms, atoms.T.copy(), row.copy(), 0.1)[1] for row in rows[:10]])
    assert (codes >= 0).all()
    assert_allclose(codes @ atoms, lasso.fit(atoms.T, rows[:10].T).coef_ @ atoms, atol=1e-6)


@pytest.mark.parametrize("gamma", [0.001, 0.1, 10])
def test_the_svm_path_is_nearer_to_a_tight_libsvm_than_its_default_is(make_data, gamma):
    X, y = make_data(70, 6)
    penalties = [0.1, 1, 10, 100, 1000]
    samples = Samples.of(X)
    train, test = samples.take_rows(np.arange(51)), samples.take_rows(np.arange(51, 70))
    ours = learn.RBFSVM(gamma=gamma).decide_path(train, y[:51], test, {"C": penalties})[..., 0]

    def libsvm(tol):
        settings = {"gamma": gamma / X[:51].var(axis=0).sum(), "class_weight": "balanced", "tol": tol}
        return np.array([SVC(C=C, **settings).fit(X[:51], y[:51]).decision_function(X[51:]) for C in penalties])

    tight = libsvm(1e-12)
    # At a small C a range of intercepts is optimal, so each fit's mean is left out.
    assert (ours - tight).std(axis=1).max() < (libsvm(1e-3) - tight).std(axis=1).max() < 0.02
    assert_allclose(ours[-1], tight[-1], atol=1e-3)


def test_an_svm_with_every_row_at_its_bound_takes_the_middle_intercept(make_data):
    X, y = make_data(51, 6)
    scores = learn.LinearSVM(1e-5).fit(X, y).decision_function(X)
    # The intercept can rise until the highest case meets its margin, and fall until the lowest control does.
    assert_allclose(1 - scores[y == 1].max(), scores[y == 0].min() + 1, atol=1e-9)


@pytest.mark.parametrize(("tol", "limit"), [(1e-3, 0.03), (1e-8, 1e-5)])
def test_an_elastic_net_with_more_features_than_people_is_near_a_tight_fit(make_data, tol, limit):
    X, y = make_data(30, 150)
    X += X[:, :1]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    path = ElasticNetPath(X, y.astype(float), np.ones(30), tol=tol)
    lambdas = path.lambdas(50)
    for strength, ours in list(zip(lambdas, path.coefficients(lambdas), strict=True))[9::20]:
        tight = LogisticRegression(C=1 / (30 * strength), l1_ratio=0.5, solver="saga", tol=1e-10, max_iter=10**6)
        assert_allclose(ours[0] + X @ ours[1:], tight.fit(X, y).decision_function(X), atol=limit)


def test_a_view_gives_its_own_numbers_however_it_keeps_them():
    matrix = np.random.default_rng(0).normal(size=(40, 20_000)).astype(np.float32)
    rows, columns = np.arange(3, 30), np.arange(7, 20_000, 50)
    view = Samples.of(matrix).take_rows(rows).take_columns(columns)
    view.values()[:] = 0
    assert view.gathered().matrix.shape == (27, 400)
    for samples in (view, view.gathered()):
        assert_array_equal(samples.values(), matrix[np.ix_(rows, columns)])
