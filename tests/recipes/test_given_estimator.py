"""A user's own estimator is judged under the same rules as a recipe's model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.multiclass import OutputCodeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import bidsapp
from bidsapp import InputError, Result
from bidsapp.analysis import permutations
from bidsapp.learn import GramRidge
from bidsapp.recipes.given import GivenEstimator
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.methods import assert_methods_match, watching

FEATURES = ["first", "second", "third"]
AD_CN = {"contrast": "AD:CN"}
SURVIVAL = {"time_to": "dementia", "follow_up": "years"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    severity = rng.permutation(np.repeat([0, 1, 2], [64, 16, 20]))
    table = pd.DataFrame(rng.normal(size=(100, 3)) + 0.8 * severity[:, None], columns=FEATURES)
    return table.assign(
        participant_id=[f"sub-{number:03d}" for number in range(100)],
        diagnosis=np.array(["CN", "MCI", "AD"])[severity],
        age=70 + rng.normal(0, 5, 100),
        memory=table["first"] + rng.normal(size=100),
        dementia=rng.random(100) < 0.8,
        years=rng.uniform(1, 9, 100) / (1 + 2 * severity),
    )


@pytest.fixture(scope="module")
def judge(table):
    dataset = bidsapp.Dataset.from_frame(table, block={"features": FEATURES})

    def evaluate(estimator, **options):
        quick = {"folds": 3, "repeats": 1, "permutations": 0, "n_cpus": 1}
        return bidsapp.evaluate(dataset, estimator=estimator, **quick | options)

    return evaluate


def primary(result):
    return result.predictions[result.predictions["model"] == result.summary.contrasts[0].models[0].name]


def value(result, metric):
    return result.metrics.set_index(["model", "metric"]).loc[("estimator", metric), "value"]


def folds_of(result, table):
    """Yield each fold's predictions, with its training and its test rows of the table."""
    people = table.set_index("participant_id").loc[primary(result)["participant_id"]]
    for _, rows in primary(result).groupby("fold"):
        yield rows, people.drop(rows["participant_id"]), people.loc[rows["participant_id"]]


def test_a_regressors_predictions_are_its_own_on_the_folds_of_auto(judge, table):
    result = judge(Ridge(alpha=30), predict="memory")
    places = ["participant_id", "repeat", "fold"]
    assert primary(result)[places].equals(primary(judge(None, predict="memory"))[places])
    for rows, train, test in folds_of(result, table):
        model = make_pipeline(StandardScaler(), Ridge(alpha=30)).fit(train[FEATURES], train["memory"])
        np.testing.assert_allclose(rows["predicted"], model.predict(test[FEATURES]), rtol=1e-4, atol=1e-5)


def test_a_classifier_keeps_its_order_but_not_its_lean_towards_the_larger_class(judge, table):
    # The class 1 is the contrast's first. With this penalty and these weights, it predicts CN for everyone.
    timid = LogisticRegression(C=1e-3, class_weight={1: 0.1})
    with watching() as observed:
        result = judge(timid, **AD_CN)
    assert_methods_match(result.methods, observed)
    for rows, train, test in folds_of(result, table):
        model = make_pipeline(StandardScaler(), timid).fit(train[FEATURES], train["diagnosis"] == "AD")
        assert not model.predict(test[FEATURES]).any()
        assert np.corrcoef(rows["score"], model.decision_function(test[FEATURES]))[0, 1] == pytest.approx(1, abs=1e-6)
    assert min(value(result, "sensitivity"), value(result, "specificity")) > 0.75
    assert primary(result)["probability"].mean() == pytest.approx(20 / 84, abs=0.05)


def test_the_folds_shares_and_means_leave_no_trace_in_the_pooled_metric(judge):
    assert value(judge(DummyClassifier(), **AD_CN), "auc") == 0.5
    result = judge(DummyRegressor(), predict="memory", folds=10, permutations=2)
    matched = result.summary.target.scorer.matched.name
    assert np.corrcoef(primary(result)["predicted"], primary(result)["truth"])[0, 1] < -0.15
    assert value(result, matched) > -0.1
    assert result.tables["null"][matched].iloc[0] == pytest.approx(value(result, matched), abs=1e-4)


@pytest.mark.parametrize(
    ("estimator", "question"),
    [
        (SVC(), {"contrast": "AD:MCI:CN"}),
        (OutputCodeClassifier(LogisticRegression(), code_size=4), {"contrast": "AD:MCI:CN"}),
        (GridSearchCV(SVC(), {"C": [1, 2]}, cv=GroupKFold(2)), AD_CN),
        (GramRidge(), AD_CN | {"at_sensitivity": 0.8}),
        (Ridge(), SURVIVAL),
        (Ridge(), {"predict": "memory", "train_on": "diagnosis=CN"}),
    ],
)
def test_each_kind_of_estimator_finds_the_effect(judge, estimator, question):
    result = judge(estimator, **question)
    metric = result.summary.target.scorer.main.name
    assert value(result, metric) > (0.3 if "predict" in question else 0.62)


def test_what_is_left_unseeded_is_reproducible_and_the_users_object_is_untouched(judge):
    def by_chance(X, y):
        return np.random.rand(X.shape[1])  # noqa: NPY002

    forest = GridSearchCV(RandomForestClassifier(2, n_jobs=2), {"max_depth": [2]}, cv=KFold(2, shuffle=True))
    estimator = make_pipeline(SelectKBest(by_chance, k=2), forest).fit(np.eye(12), np.arange(12) % 2)
    before = pickle.dumps(estimator[-1]), np.random.get_state()[1].tolist()  # noqa: NPY002
    alone = judge(estimator, **AD_CN)
    assert (pickle.dumps(estimator[-1]), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
    assert judge(estimator, **AD_CN, n_cpus=2).fingerprint == alone.fingerprint


def test_the_files_say_what_ran_and_hold_no_model(judge, tmp_path):
    estimator = make_pipeline(FunctionTransformer(lambda X, tag: X, kw_args={"tag": "<b>"}), SVC(C=3))
    judge(None, **AD_CN, output_dir=tmp_path)
    result = judge(estimator, **AD_CN, repeats=2, permutations=3, output_dir=tmp_path)
    folder = tmp_path / "group/SVC"
    assert not list(folder.glob("*_model*"))
    assert (result.summary.contrasts[0].n_splits, result.summary.contrasts[0].permutation_folds) == (6, 3)
    page = (tmp_path / "group_SVC.html").read_text()
    assert "SVC(C=3)" in page
    assert "&lt;b&gt;" in page

    read = Result.read(tmp_path, "SVC")
    assert read.methods == result.methods
    assert not read.models
    with pytest.raises(InputError, match="hold no code"):
        read.models["ADvsCN"]
    assert "not saved" in read.tripod.set_index("item").loc["22", "answer"]
    assert bidsapp.compare(["auto", "SVC"], tmp_path).differences["n"].tolist() == [84]

    recipe = {"recipe": folder / "recipe.toml", "repeats": None, "permutations": None}
    assert judge(estimator, **recipe).metrics.equals(result.metrics)
    with pytest.raises(InputError, match=r"needs the estimator .*SVC\(C=3\)"):
        judge(None, **recipe)
    with pytest.raises(InputError, match="holds a model"):
        judge(estimator, **AD_CN, output_dir=tmp_path, name="auto")


def test_permutations_are_resumed_only_for_the_same_behaviour(judge, tmp_path, monkeypatch):
    class Tree(DecisionTreeRegressor):
        columns = slice(2)  # which no description shows

        def fit(self, X, y):
            return super().fit(X[:, self.columns], y)

        def predict(self, X):
            return super().predict(X[:, self.columns])

    tests = []
    labelings = permutations.labelings
    monkeypatch.setattr(permutations, "labelings", lambda *given: tests.append(given) or labelings(*given))
    for columns, n_tests in ((slice(2), 1), (slice(2), 1), (slice(1), 2)):
        Tree.columns = columns
        judge(Tree(), predict="memory", permutations=2, output_dir=tmp_path)
        assert len(tests) == n_tests


def test_the_default_test_is_short_and_ends_early(judge):
    result = judge(DummyClassifier(), **AD_CN, permutations=None, folds=2)
    assert result.recipe.validation.permutations == 99
    assert result.summary.contrasts[0].stopped_after == {"estimator": 20}


def test_a_description_has_the_settings_but_no_addresses():
    estimator = make_pipeline(SelectKBest(chi2), SVC(C=10, kernel="rbf"))
    assert GivenEstimator.of(estimator).description == (
        "Pipeline(steps=[('selectkbest', SelectKBest(score_func=<function chi2>)), ('svc', SVC(C=10))])"
    )


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (SVC, AD_CN, r"Give an instance: SVC\(\)"),
        (make_pipeline(StandardScaler, SVC()), AD_CN, r"Give an instance: StandardScaler\(\)"),
        ("auto", AD_CN, "no scikit-learn estimator"),
        (StandardScaler(), AD_CN, "neither a classifier nor a regressor"),
        (make_pipeline(FrozenEstimator(StandardScaler().fit([[0]])), SVC()), AD_CN, "may have seen"),
        (Ridge(), AD_CN, "needs a classifier"),
        (SVC(), {"predict": "memory"}, "needs a regressor"),
        (SVC(), SURVIVAL, "needs a regressor"),
        (SVC(decision_function_shape="ovo"), {"contrast": "AD:MCI:CN"}, "ovr"),
        (SVC(), {"recipe": "lama2017"}, "a paper's method"),
        (SVC(), {"apply_model": "somewhere"}, "trains nothing"),
        (SVC(), {"missing_blocks": "keep"}, "a model for each block"),
    ],
)
def test_what_cannot_serve_is_refused_before_any_work(judge, tmp_path, estimator, options, message):
    with pytest.raises(InputError, match=message):
        judge(estimator, **options, output_dir=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_error_in_the_fit_keeps_its_traceback_and_a_failure_to_converge_is_counted(judge):
    with pytest.raises(ValueError, match="non-negative") as raised:
        judge(make_pipeline(SelectKBest(chi2, k=1), SVC()), **AD_CN)
    assert "chi2" in [entry.name for entry in raised.traceback]
    result = judge(LogisticRegression(max_iter=1), **AD_CN)
    assert result.summary.contrasts[0].fit_events["estimator"] == {"unconverged": 3}
