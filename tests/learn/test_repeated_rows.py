"""Someone with five visits counts once: repeating a person's row changes no fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from bidsapp import learn
from bidsapp.learn.fitting import chain
from bidsapp.measures.connectomes import shrunk_covariance
from bidsapp.stats.survival import survival_outcomes

RIDGE = chain([learn.Standardize(), learn.GramRidge()])
ESTIMATORS = [
    learn.ClusterTTest(),
    learn.ColumnRange(),
    learn.ColumnSubset([1, 4]),
    learn.ComBat(3, 1),
    learn.Concatenate([("all", learn.Standardize())]),
    learn.CorrelationFilter(),
    learn.CurvedRidge(),
    learn.ELM(n_hidden=60, n_draws=2),
    learn.ForwardSelector(max_features=3),
    learn.Fusion([("all", RIDGE), ("some", chain([learn.ColumnRange(0, 5), learn.ELM(5, n_draws=1)]))]),
    learn.GramRidge(),
    learn.Hierarchy(RIDGE),
    learn.ImportVectorMachine(),
    learn.LassoSelector(),
    learn.LinearSVM(),
    learn.Logarithm(),
    learn.LogisticElasticNet(n_lambdas=10, n_folds=3),
    learn.MRMR(n_features=10),
    learn.PartialFusion([("all", RIDGE), ("some", chain([learn.ColumnRange(0, 5), RIDGE]))]),
    learn.PrincipalComponents(),
    learn.RBFSVM(),
    learn.RegressOut(2),
    learn.SVMRFE(n_features=10, per_round=0.3),
    learn.SparseFallbackELM(n_hidden=20, n_draws=2, threshold=1),
    learn.Standardize(),
    learn.StepwiseLogistic(),
    learn.TTestFilter(),
    learn.TangentSpace(),
    learn.Tuned(learn.ELM(n_draws=2), {"n_hidden": [3, 10]}),
]
REGRESSION = chain([learn.Standardize(), learn.GramRidgeRegressor()])
REGRESSORS = [
    learn.CurvedRidgeRegressor(),
    learn.GapRegressor(REGRESSION),
    learn.GramRidgeRegressor(),
    learn.MartingaleRisk(REGRESSION),
    learn.RegressionFusion([("all", REGRESSION), ("some", chain([learn.ColumnRange(0, 5), REGRESSION]))]),
    learn.TunedRegressor(learn.GramRidgeRegressor(), {"penalties": [[0.1], [10.0]]}),
]


def test_every_estimator_is_listed():
    listed = {type(estimator).__name__ for estimator in (*ESTIMATORS, *REGRESSORS)}
    assert listed == set(learn.__all__) - {"tangent_input"}


@pytest.mark.parametrize("estimator", REGRESSORS, ids=lambda estimator: type(estimator).__name__)
def test_repeating_rows_changes_no_regression(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(48, 50))
    y = np.exp(X[:, 0] + rng.normal(0, 0.5, 48)) * np.where(np.arange(48) % 3, 1, -1)
    if isinstance(estimator, learn.MartingaleRisk):
        y = survival_outcomes(y > 0, np.abs(y))
    people = np.repeat(np.arange(48), np.where(np.arange(48) % 4 == 0, 5, 1))
    once = clone(estimator).fit(X, y)
    repeated = clone(estimator).fit(X[people], y[people], groups=people)
    # Efron's rule takes copies of an event for ties.
    tolerance = 0.1 if isinstance(once, learn.MartingaleRisk) else 1e-5
    assert_allclose(repeated.predict(X), once.predict(X), atol=tolerance)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_repeating_rows_changes_nothing(make_data, estimator, n_classes):
    rng = np.random.default_rng(0)
    X, y = make_data(48, 8 if isinstance(estimator, learn.StepwiseLogistic) else 50, n_classes)
    if estimator.allows_missing and not hasattr(estimator, "decide"):
        X[::7, 1] = np.nan
    if isinstance(estimator, learn.ComBat):
        X[:, -4:-1] = np.eye(3)[np.repeat([0, 1, 2], [2, 20, 26])]  # the first site is too small
    if isinstance(estimator, learn.Logarithm):
        X = np.exp(X)
    if isinstance(estimator, learn.TangentSpace):
        X = np.array([learn.tangent_input(shrunk_covariance(rng.normal(size=(30, 4)) @ X[:4, :4])) for _ in y])
    people = np.repeat(np.arange(48), np.where(np.arange(48) % 4 == 0, 5, 1))
    once = clone(estimator).fit(X, y)
    repeated = clone(estimator).fit(X[people], y[people], groups=people)

    method = "transform" if hasattr(once, "transform") else "decision_function"
    tolerance = 5e-3 if isinstance(once, learn.LinearSVM | learn.RBFSVM) else 1e-5  # libsvm stops at 1e-3
    assert_allclose(getattr(repeated, method)(X), getattr(once, method)(X), atol=tolerance)
    assert repeated.notes() == pytest.approx(once.notes())
