"""Impossible values, seeds, and nested parameters."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline

from bidsapp import learn
from bidsapp.learn.base import Classifier
from bidsapp.learn.fitting import with_params

CLASSES = [getattr(learn, name) for name in learn.__all__ if name[0].isupper()]
SVM = learn.LinearSVM()


@pytest.mark.parametrize("estimator", CLASSES)
def test_every_parameter_has_a_constraint_that_its_default_meets(estimator):
    assert set(estimator.constraints) == set(estimator().get_params())
    member = learn.GramRidge() if issubclass(estimator, Classifier) else learn.GramRidgeRegressor()
    held = {"estimator": member, "members": [("only", member)], "parts": [("only", learn.Standardize())]}
    required = {name: value for name, value in held.items() if name in estimator.constraints}
    estimator(**required).check_parameters()
    for name in estimator.constraints:
        for value in (-1, np.nan, "text", 1 if isinstance(getattr(estimator(), name), bool) else True):
            with pytest.raises(ValueError, match=f"^{name} of {estimator.__name__} must be"):
                estimator(**required | {name: value}).check_parameters()


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (learn.LinearSVM(C=-1), "C of LinearSVM must be a positive number, not -1"),
        (learn.TTestFilter(p=1.5), "p of"),
        (learn.LassoSelector(n_folds=1), "n_folds of"),
        (learn.PrincipalComponents(0), "n_components of"),
        (learn.ELM(n_hidden=2.5), "n_hidden of"),
        (learn.GramRidge([]), "penalties of"),
        (learn.ClusterTTest(connectivity=7), "connectivity of ClusterTTest must be one of 6, 18, 26"),
        (learn.ColumnRange(3, 2), "stop of"),
        (learn.CorrelationFilter(n_forced=30), "n_forced is 30"),
        (learn.LogisticElasticNet(n_forced=30), "n_forced is 30"),
        (learn.StepwiseLogistic(n_forced=31), "n_forced is 31"),
        (learn.Fusion([]), "members of"),
        (learn.Fusion([("a", SVM), ("a", SVM)]), "members of"),
        (learn.Fusion([("a", make_pipeline(learn.TTestFilter(0), SVM))]), "p of"),
        (learn.Concatenate([("a", SVM)]), "parts of"),
        (learn.Hierarchy(), "estimator of"),
        (learn.Tuned(), "estimator of"),
        (learn.Tuned(LinearRegression()), "estimator of"),
        (learn.Tuned(SVM, scoring="f1"), "scoring of Tuned must be one of .* not 'f1'"),
        (learn.Tuned(SVM, {"C": []}), "grid of"),
        (learn.Tuned(SVM, {"C": [1, -1]}), "C of"),
        (learn.Tuned(learn.ELM(), {"n_draws": [1, 0]}), "n_draws of"),
        (learn.Tuned(SVM, {"gamma": [1]}), "gamma"),
        (learn.Tuned(make_pipeline(SVM), {"svm__C": [1]}), "svm__C"),
    ],
)
def test_fit_names_an_impossible_parameter(make_data, estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*make_data())


@pytest.mark.parametrize(
    ("estimator", "attribute"),
    [
        (learn.ELM(10, n_draws=2), "output_weights_"),
        (learn.SparseFallbackELM(10, n_draws=2), "output_weights_"),
        (learn.ForwardSelector(3), "scores_"),
        (learn.LassoSelector(), "lambda_"),
        (learn.LogisticElasticNet(n_lambdas=20, n_folds=3), "lambda_"),
        (learn.Fusion([("svm", SVM)]), "held_out_scores_"),
        (learn.Tuned(SVM), "held_out_scores_"),
    ],
)
def test_a_random_state_gives_the_fit_of_the_seed_drawn_from_it(make_data, estimator, attribute):
    X, y = make_data(n_features=8)
    seed = np.random.RandomState(3).randint(2**31 - 1)
    expected = clone(estimator).set_params(random_state=seed).fit(X, y)
    fitted = clone(estimator).set_params(random_state=np.random.RandomState(3)).fit(X, y)
    assert_array_equal(getattr(fitted, attribute), getattr(expected, attribute))
    assert clone(estimator).set_params(random_state=None).fit(X, y).random_state is None


def test_an_unseeded_elm_differs_between_fits_but_not_between_calls(make_data):
    X, y = make_data()
    first = learn.ELM(10, n_draws=2, random_state=None).fit(X, y)
    assert_array_equal(first.decision_function(X), first.decision_function(X))
    assert not np.allclose(first.decision_function(X), clone(first).fit(X, y).decision_function(X))


def test_members_are_reached_and_replaced_by_name():
    fusion = learn.Fusion([("ridge", learn.GramRidge()), ("svm", make_pipeline(learn.Standardize(), SVM))])
    assert fusion.get_params()["svm__linearsvm__C"] == 1
    fusion.set_params(svm__linearsvm__C=5, ridge=learn.ELM(), ridge__n_hidden=7, random_state=2)
    assert fusion.members[0][1].n_hidden == 7
    assert fusion.members[1][1][-1].C == 5
    assert fusion.random_state == 2
    with pytest.raises(ValueError, match="lasso"):
        fusion.set_params(lasso__C=1)


def test_changing_a_copy_leaves_the_original_alone():
    fusion = learn.Fusion([("svm", learn.LinearSVM())])
    copy.copy(fusion).set_params(svm__C=5)
    copy.copy(fusion).set_params(svm=learn.ELM())
    with_params(learn.Tuned(fusion), estimator__svm__C=5)
    assert fusion.get_params()["svm__C"] == 1


def test_searches_tune_the_members_of_holders(make_data):
    X, y = make_data()

    def model(n_components=1, penalties=(1.0,)):
        features = learn.Concatenate([("pca", learn.PrincipalComponents(n_components))])
        return Pipeline([("features", features), ("fusion", learn.Fusion([("ridge", learn.GramRidge(penalties))]))])

    grid = {"features__pca__n_components": [1, 10], "fusion__ridge__penalties": [(0.001,), (100.0,)]}
    candidates = [model(count, penalties) for count in (1, 10) for penalties in grid["fusion__ridge__penalties"]]
    search = GridSearchCV(model(), grid, scoring="roc_auc").fit(X, y)
    expected = [cross_val_score(candidate, X, y, scoring="roc_auc").mean() for candidate in candidates]
    assert len(set(expected)) > 2
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    expected = [learn.Tuned(candidate, scoring="auc").fit(X, y).mean_scores_[0] for candidate in candidates]
    assert_allclose(learn.Tuned(model(), grid, scoring="roc_auc").fit(X, y).mean_scores_, expected)
