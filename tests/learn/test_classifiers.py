import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from bidsapp import learn
from bidsapp.learn.elm_solver import random_layer
from bidsapp.learn.folds import inner_splits
from bidsapp.learn.samples import Samples
from bidsapp.learn.sparse_coding import sparse_code


def plain_elm(X, y, new, n_hidden, C, n_draws):
    targets = np.where(y[:, None] == (np.unique(y) if y.max() > 1 else 1), 1, -1)
    outputs = []
    for draw in range(n_draws):
        layer = random_layer(0, draw, n_hidden, X.shape[1])
        train, test = (special.expit(rows @ layer[:, :-1].T + layer[:, -1]) for rows in (X, new))
        ridge = Ridge(1 / C, fit_intercept=False).fit(train, targets, compute_sample_weight("balanced", y))
        outputs.append(ridge.predict(test).reshape(len(new), -1))
    return np.mean(outputs, axis=0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_elm_and_its_path_equal_a_plain_elm(make_data, n_classes):
    X, y = make_data(70, n_classes=n_classes)
    grid = {"C": [1.0, 100.0], "n_hidden": [1, 17, 50, 400]}
    path = iter(learn.ELM().decide_path(Samples.of(X[:50]), y[:50], Samples.of(X[50:]), grid))
    for C in grid["C"]:
        for width in grid["n_hidden"]:
            expected = plain_elm(X[:50], y[:50], X[50:], width, C, 3)
            assert_allclose(next(path), expected, atol=1e-9)
            assert_allclose(learn.ELM(width, C, 3).fit(X[:50], y[:50]).decide(Samples.of(X[50:])), expected, atol=1e-9)


@pytest.mark.parametrize("n_features", [3, 5000])
def test_the_sigmoid_is_not_saturated(n_features):
    inputs = np.random.default_rng(0).normal(size=(200, n_features)) @ random_layer(0, 0, 300, n_features)[:, :-1].T
    assert inputs.std() == pytest.approx(1, abs=0.1)


def test_saved_elms_depend_on_this_random_stream():
    expected = [[23757, -8503, -2795, -15065], [7660, -8136, 17293, 7335]]
    assert (random_layer(seed=7, draw=1, n_hidden=2, n_features=3) * 2**15).tolist() == expected


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("C", [0.05, 100.0])
def test_svms_equal_scikit_learns(make_data, n_classes, C):
    X, y = make_data(n_features=6, n_classes=n_classes)  # the classes overlap, so C = 100 is the slow case
    pairs = {"linear": learn.LinearSVM(C), "rbf": learn.RBFSVM(C, gamma=0.5)}
    for kernel, ours in pairs.items():
        theirs = OneVsRestClassifier(SVC(C=C, kernel=kernel, gamma=0.5 / 6, class_weight="balanced", tol=1e-7))
        expected = theirs.fit(X, y).decision_function(X + 0.1)
        assert_allclose(ours.fit(X, y).decision_function(X + 0.1), expected, atol=0.02)
        path = ours.decide_path(Samples.of(X), y, Samples.of(X + 0.1), {"C": [1e4, C, 1e-3]})
        assert_allclose(path[1].squeeze(), expected, atol=0.02)


def test_ivm_with_every_row_is_kernel_logistic_regression(make_data):
    X, y = make_data(50, 6)
    kernel = rbf_kernel(X, gamma=1 / 6)
    to_features = np.linalg.inv(linalg.sqrtm(kernel))
    theirs = LogisticRegression(C=5, class_weight="balanced", solver="newton-cholesky", tol=1e-12)
    theirs.fit(kernel @ to_features, y)
    ours = learn.ImportVectorMachine(C=5, gamma=1, tol=0).fit(X, y)
    assert len(ours.vectors_) == 50
    expected = theirs.predict_proba(rbf_kernel(X + 0.2, X, gamma=1 / 6) @ to_features)
    assert_allclose(ours.predict_proba(X + 0.2), expected, atol=1e-6)

    sparse = learn.ImportVectorMachine(C=5, gamma=1, tol=0.01).fit(X, y)
    assert len(sparse.vectors_) < 30
    assert np.abs(sparse.predict_proba(X + 0.2) - expected).mean() < 0.03


def test_sparse_code_is_the_non_negative_lasso(make_data):
    rows = make_data(n_features=10)[0]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    expected = Lasso(0.1 / 10, positive=True, fit_intercept=False, tol=1e-12).fit(rows[1:].T, rows[0]).coef_
    assert_allclose(sparse_code(rows[1:], rows[1:].T.copy(), rows[0], 0.1)[1], expected, atol=1e-7)


def test_only_doubtful_rows_go_to_the_class_of_least_residual(make_data):
    X, y = make_data(160, 10, n_classes=3)
    train, new = slice(60), X[60:]
    plain = learn.ELM(30, 1, 3).fit(X[train], y[train])
    top = np.sort(plain.decision_function(new))
    doubtful = top[:, -1] - top[:, -2] < 0.4
    atoms, rows = (part / np.linalg.norm(part, axis=1, keepdims=True) for part in (X[train], new))
    codes = [sparse_code(atoms, atoms.T.copy(), row, 0.1)[1] for row in rows]
    by_residual = np.argmin(
        [np.linalg.norm(rows - (codes * (y[train] == c)) @ atoms, axis=1) for c in range(3)], axis=0
    )
    predicted = learn.SparseFallbackELM(30, 1, 0.4, n_draws=3).fit(X[train], y[train]).predict(new)
    assert_array_equal(predicted, np.where(doubtful, by_residual, plain.predict(new)))
    assert (predicted != plain.predict(new)).any()


@pytest.mark.parametrize(("scoring", "theirs"), [("balanced_accuracy", "balanced_accuracy"), ("auc", "roc_auc")])
def test_the_tuner_equals_gridsearchcv_along_paths_and_loops(make_data, scoring, theirs):
    X, y = make_data(n_features=80)
    steps = [("best", SelectKBest()), ("rfe", learn.SVMRFE(per_round=0.2)), ("elm", learn.ELM(n_draws=2))]
    grid = {"best__k": [30, 60], "rfe__n_features": [5, 20], "elm__n_hidden": [3, 10, 30]}
    ours = learn.Tuned(Pipeline(steps), grid, scoring=scoring).fit(X, y)
    search = GridSearchCV(Pipeline(steps), grid, scoring=theirs, cv=inner_splits(np.arange(60), y, 5, 0)).fit(X, y)
    expected = search.cv_results_["mean_test_score"].reshape(2, 3, 2).transpose(0, 2, 1)  # it sorts the keys
    assert_allclose(ours.mean_scores_, expected.ravel())
    best = Pipeline(steps).set_params(**ours.best_params_)
    held_out = cross_val_predict(best, X, y, cv=search.cv, method="decision_function")
    midpoint = (held_out[y == 0].mean() + held_out[y == 1].mean()) / 2
    assert_array_equal(ours.predict(X + 0.3), best.fit(X, y).decision_function(X + 0.3) > midpoint)


def test_class_sizes_do_not_shift_a_tuned_models_threshold():
    X, y = np.random.default_rng(0).normal(size=(480, 500)), np.arange(80) % 4 == 0
    assert learn.LinearSVM().fit(X[:80], y).predict(X[80:]).mean() < 0.1
    assert learn.Tuned(learn.LinearSVM()).fit(X[:80], y).predict(X[80:]).mean() == pytest.approx(0.5, abs=0.15)


def test_hierarchy_follows_its_nodes_and_prunes_absent_labels(make_data):
    X, codes = make_data(90, n_classes=3, effect=1.2)
    y = np.array(["AD", "CN", "LMCI"])[codes]
    node = make_pipeline(learn.TTestFilter(), learn.LinearSVM(0.1))
    tree = learn.Hierarchy(node, ("AD", ("CN", ("EMCI", "LMCI")))).fit(X, y)
    is_ad = node.fit(X, y == "AD").predict(X)
    rest = node.fit(X[y != "AD"], y[y != "AD"]).predict(X)
    assert len(tree.members_) == 2
    assert_array_equal(tree.predict(X), np.where(is_ad, "AD", rest))
    with pytest.raises(ValueError, match="must hold each"):
        learn.Hierarchy(node, ("AD", "CN")).fit(X, y)
