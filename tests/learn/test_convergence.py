"""A solver reaches the solution, or says that it did not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from bidsapp import learn
from bidsapp.learn import blending, combat, elastic_net_solver, kernels, lasso, logistic, logistic_solver, svm_solver
from bidsapp.learn.fitting import chain
from bidsapp.learn.inspection import collect_notes

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def overlapping_classes():
    y = np.arange(80) % 2
    return np.random.default_rng(0).normal(size=(80, 2)) + 0.3 * y[:, None], y


@pytest.mark.parametrize(("scale", "shift", "C"), [(1, 0, 1e8), (1e4, 0, 1), (100, 10, 1e4), (1e3, 10, 100)])
def test_an_svm_on_large_features_reaches_the_least_hinge_loss(scale, shift, C):
    X, y = overlapping_classes()
    signs = 2 * y - 1
    # At this cost the norm no longer counts, and the SVM is a linear programme.
    margins = np.column_stack([signs[:, None] * X, signs, np.eye(80)])
    costs = np.append(np.zeros(3), np.ones(80))
    least = optimize.linprog(costs, -margins, -np.ones(80), bounds=[(None, None)] * 3 + [(0, None)] * 80).fun
    X = (X + shift) * scale
    svm = learn.LinearSVM(C).fit(X, y)
    assert_allclose(np.maximum(1 - signs * svm.decision_function(X), 0).sum(), least, rtol=1e-4)
    assert svm.notes() == {}


def assert_says_so(model, X, y):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model.fit(X, y)
    assert collect_notes(model)["unconverged"] == 1


@pytest.mark.parametrize(
    "model",
    [
        learn.LinearSVM(1e8),
        learn.SVMRFE(1, C=1e8),
        learn.Fusion([("ridge", learn.GramRidge()), ("svm", chain([learn.ColumnRange(0, 2), learn.LinearSVM(1e8)]))]),
    ],
)
def test_an_svm_beyond_double_precision_says_so(model):
    X, y = overlapping_classes()
    assert_says_so(model, X * 1e6, y)


def test_an_svm_is_not_fooled_by_rounding_in_its_kernel():
    X, y = overlapping_classes()
    assert_says_so(learn.LinearSVM(1e4), (X + 10) * 1e4, y)


@pytest.mark.parametrize(
    ("model", "module", "limits"),
    [
        (learn.RBFSVM(100), svm_solver, ["_PAIRS_PER_ROW", "_STEPS_PER_ROW", "_NEWTON_STEPS"]),
        (learn.Fusion([("ridge", learn.GramRidge())]), blending, ["_NEWTON_STEPS"]),
        (learn.ComBat(2), combat, ["_MAX_STEPS"]),
        (learn.LassoSelector(n_lambdas=2), lasso, ["_MOST_STEPS"]),
        (learn.LogisticElasticNet(n_lambdas=4), elastic_net_solver, ["_MAX_STEPS"]),
        (learn.StepwiseLogistic(), logistic_solver, ["_MAX_STEPS"]),
        (learn.ImportVectorMachine(), logistic_solver, ["_MAX_STEPS"]),
    ],
)
def test_a_solver_that_runs_out_of_steps_says_so(make_data, monkeypatch, model, module, limits):
    X, y = make_data(n_features=10)
    X[:, :8] += 3 * X[:, 7:8]
    X[:, 8:] = np.eye(2)[np.arange(60) % 2]
    assert "unconverged" not in model.fit(X, y).notes()

    for limit in limits:
        monkeypatch.setattr(module, limit, 0 if limit == "_STEPS_PER_ROW" else 1)
    # Compiled functions hold their own copy of the limit.
    compiled = {logistic: ["elastic_net_steps", "_best_among", "fit_logistic"], kernels: ["_grow", "fit_logistic"]}
    compiled[svm_solver] = ["refine"]
    for owner, names in compiled.items():
        for name in names:
            monkeypatch.setattr(owner, name, getattr(owner, name).py_func)
    assert_says_so(model, X, y)


def test_a_tolerance_of_zero_is_no_failure(make_data):
    X, y = make_data(n_features=5)
    assert learn.LogisticElasticNet(n_lambdas=4, n_folds=2, tol=0).fit(X, y).converged_
    assert learn.LassoSelector(tol=0).fit(X, y).converged_
