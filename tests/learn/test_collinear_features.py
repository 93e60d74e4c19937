"""The selectors are exact where features are near-copies of each other, as neighbouring voxels are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate, ndimage, special
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression, Ridge, lars_path
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from bidsapp.learn import ELM, SVMRFE, LassoSelector, StepwiseLogistic, lasso, svm_solver
from bidsapp.learn.elm_solver import random_layer
from bidsapp.learn.folds import inner_splits
from bidsapp.learn.lasso import lasso_fits


def smooth_maps(n_rows, n_voxels, seed=0):
    """Standardised. Neighbours correlate at 0.99, and the classes differ nearly everywhere."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    noise = ndimage.gaussian_filter1d(rng.normal(size=(n_rows, n_voxels)), 5)
    disease = ndimage.gaussian_filter1d(rng.normal(size=n_voxels), 20)
    X = noise / noise.std() + rng.normal(0.8 * y, 0.35)[:, None] * disease / disease.std()
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def lars_coefficients(X, y, lambdas):
    """(lambdas, features). The path is linear between its knots."""
    knots, _, path = lars_path(X - X.mean(axis=0), y - y.mean(), method="lasso", alpha_min=lambdas[-1] / 1.1)
    return interpolate.make_interp_spline(knots[::-1], path.T[::-1], k=1)(np.minimum(lambdas, knots[0]))


@pytest.mark.parametrize("newcomers", [300, 2])
def test_every_lasso_solution_is_on_the_path_of_lars(monkeypatch, newcomers):
    monkeypatch.setattr(lasso, "_NEWCOMERS", newcomers)
    X, y = smooth_maps(50, 2000)
    X += 10
    lambdas = np.geomspace(0.5, 0.005, 12)
    seen = np.array([np.arange(50) < 50, np.arange(50) < 40])
    path = list(lasso_fits(X.T, y.astype(float), seen.astype(float), lambdas, 1e-9))
    for number, rows in enumerate(seen):
        for fits, expected in zip(path, lars_coefficients(X[rows], y[rows], lambdas), strict=True):
            assert_array_equal(fits.supports[number], np.flatnonzero(np.abs(expected) > 1e-12))
            predicted = (X - X[rows].mean(axis=0)) @ expected + y[rows].mean()
            assert_allclose(fits.residuals[number], y - predicted, atol=1e-8)


def test_the_lasso_selects_what_lars_does_in_the_same_folds():
    X, y = smooth_maps(60, 3000, seed=1)
    lambdas = np.abs((y - y.mean()) @ X).max() / 60 * np.geomspace(1, 0.05, 20)
    errors = 0
    for train, test in inner_splits(np.arange(60), y, 5, 0):
        predicted = lars_coefficients(X[train], y[train], lambdas) @ (X[test] - X[train].mean(axis=0)).T
        errors += np.mean((predicted + y[train].mean() - y[test]) ** 2, axis=1)
    lasso = LassoSelector().fit(X, y)
    assert_allclose(lasso.lambda_, lambdas[errors.argmin()])
    assert_array_equal(lasso.kept_, np.flatnonzero(np.abs(lars_coefficients(X, y, lambdas)[errors.argmin()]) > 1e-12))
    assert not lasso.fell_back_


@pytest.mark.parametrize("kind", ["copies", "rounded copies", "low rank", "two levels", "repeated rows", "units"])
@pytest.mark.parametrize("seed", range(3))
def test_the_lasso_is_optimal_where_its_solution_is_not_unique(kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, 40))
    X = {
        "copies": np.hstack([X, -X, X[:, :20] / 2 + X[:, 20:] / 2, np.ones((12, 1))]),
        "rounded copies": np.hstack([X, X.astype("f4")]),
        "low rank": X[:, :3] @ rng.normal(size=(3, 400)),
        "two levels": (X > 0).astype(float),
        "repeated rows": X[np.arange(12) % 7],
        "units": X * np.geomspace(1e-2, 1e2, 40),
    }[kind]
    y = np.arange(12) % 2.0
    weights = rng.choice([0.5, 1], 12)
    shares = weights / weights.sum()
    lambdas = np.geomspace(1, 1e-4, 6)
    for penalty, fits in zip(lambdas, lasso_fits(X.T, y, weights[None], lambdas, 0), strict=True):
        (support,) = fits.supports
        (residuals,) = fits.residuals
        covariances = (shares * residuals) @ X
        coefficients = np.linalg.lstsq(np.column_stack([X[:, support], np.ones(12)]), y - residuals)[0][:-1]
        assert fits.converged == [True]
        assert np.abs(covariances).max() <= penalty * (1 + 1e-6)
        is_clear = np.abs(coefficients) > 1e-12
        assert_allclose(covariances[support][is_clear], penalty * np.sign(coefficients[is_clear]), rtol=1e-6)


@pytest.mark.parametrize("n_voxels", [2000, 60])
def test_elimination_keeps_what_a_tightly_converged_svm_does(n_voxels):
    X, y = smooth_maps(45, n_voxels)
    svm = SVC(kernel="linear", class_weight="balanced", tol=1e-8)
    expected = RFE(svm, n_features_to_select=10, step=0.02).fit(X, y).get_support(indices=True)
    assert_array_equal(SVMRFE(10).fit(X, y).kept_, expected)


@pytest.mark.parametrize(("n_voxels", "C"), [(500, 1), (3, 1), (20, 0.01), (20, 1e-5)])
def test_refinement_closes_the_duality_gap_from_any_start(monkeypatch, n_voxels, C):
    monkeypatch.setattr(svm_solver, "_STEPS_PER_ROW", 20)
    monkeypatch.setattr(svm_solver, "_MOST_WORK", 500)
    refine = svm_solver.refine.py_func  # the compiled function holds its own copy of the limits
    X, y = smooth_maps(30, 500)
    X = X[:, :: 500 // n_voxels]
    signs = 2.0 * y - 1
    for dual in (np.zeros(30), C * signs, C * signs / 2):
        assert refine(X @ X.T, signs, np.full(30, float(C)), dual)
        assert ((dual * signs >= 0) & (dual * signs <= C)).all()
        assert abs(dual.sum()) < 1e-12
        weights = dual @ X
        # The best intercept puts some row on its margin.
        hinge = min(np.maximum(1 - signs * (X @ weights + intercept), 0).sum() for intercept in signs - X @ weights)
        assert_allclose(weights @ weights / 2 + C * hinge, np.abs(dual).sum() - weights @ weights / 2, rtol=1e-7)


def test_stepwise_search_passes_over_no_better_move():
    X, y = smooth_maps(80, 600)
    X = X[:, ::40]
    stepwise = StepwiseLogistic().fit(X, y)

    def aic(features):
        values = X[:, sorted(features)]
        fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(values, y)
        return 2 * log_loss(y, fit.predict_proba(values), normalize=False) + 2 * (len(features) + 1)

    included = set()
    for move in range(3):
        by_feature = [aic(included ^ {feature}) if included != {feature} else np.inf for feature in range(15)]
        assert stepwise.moves_[0][move][1] == np.argmin(by_feature)
        assert_allclose(stepwise.aic_trace_[0][move + 1], min(by_feature), rtol=1e-6)
        included ^= {int(np.argmin(by_feature))}


def test_an_elm_on_more_voxels_than_one_strip_is_a_ridge_on_its_whole_layer():
    X, y = smooth_maps(30, 2500)
    layer = random_layer(0, 0, 20, 2500)
    hidden = special.expit(X @ layer[:, :-1].T + layer[:, -1])
    expected = Ridge(0.01, fit_intercept=False).fit(hidden, 2 * y - 1).predict(hidden)
    assert_allclose(ELM(20, n_draws=1).fit(X, y).decision_function(X), expected, atol=1e-9)
