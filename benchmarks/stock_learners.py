"""`auto` beside the learners that people would tune by hand, on the same folds of every real cohort.

Each stock learner gets all blocks side by side, prepared and standardised within its training set as `auto`'s are. For
a time to an event the learners are scikit-survival's. A CPU time is that of fitting and scoring on all folds, with the
tuning and without the preparation, which all share. A number's matched correlation is not counted from peers here, so
it is a little lower than a report's for all learners.
"""

import argparse
import logging
import sys
import tempfile
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, svm
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.svm import FastSurvivalSVM
from sksurv.util import Surv
from timing import timed

import bidsapp
from bidsapp.cli.main import main as command
from bidsapp.evaluation import plan_analysis
from bidsapp.learn import Standardize
from bidsapp.learn.fitting import apply_shared, chain, decide_shared, fit_shared, reseeded
from bidsapp.parallel import run_tasks
from bidsapp.settings import Resources

MOST_BEHIND = {"auc": 0.01, "c_index": 0.01, "mae": 0.05}  # the last is a share of the best error
OLDER = ["age>=60"]


@dataclass(frozen=True)
class Question:
    """`cohort` holds the keywords of `load_dataset`, and `asked` those of `evaluate`."""

    study: str
    asked: dict
    cohort: dict = field(default_factory=dict)
    repeats: int = 3


TO_DEMENTIA = {"time_to": "dementia", "follow_up": "years"}
SEX = {"label_column": "sex"}
QUESTIONS = {
    "OASIS-1, AD, 60 and over": Question("oasis1", {"contrast": "AD:CN"}, {"include": OLDER}),
    "OASIS-1, AD, with thickness": Question(
        "oasis1", {"contrast": "AD:CN", "features": ["subcortical", "ants_thickness"]}, {"include": OLDER}
    ),
    "OASIS-1, very mild AD": Question("oasis1", {"contrast": "AD:CN"}, {"include": [*OLDER, "cdr<=0.5"]}),
    "OASIS-1, AD, all ages": Question("oasis1", {"contrast": "AD:CN"}, {"label_column": "diagnosis_all_ages"}),
    "CSF panel, impairment": Question("csf_panel/csf_panel.csv", {}),
    "ABIDE, autism, connectome": Question("abide", {"features": "tangent"}, repeats=1),
    "ABIDE, autism, morphometry": Question("abide", {"features": ["thickness", "subcortical"]}),
    "FCON 1000, sex": Question("fcon1000/fcon1000.csv", {"contrast": "1:0"}, SEX, repeats=1),
    "ds004604, sex": Question("ds004604", {"contrast": "M:F"}, SEX),
    "OASIS-1, age": Question("oasis1", {"predict": "age"}, {"include": ["diagnosis_all_ages=CN"]}),
    "OASIS-1, MMSE": Question("oasis1", {"predict": "mmse"}, {"include": OLDER}),
    "FCON 1000, age": Question("fcon1000/fcon1000.csv", {"predict": "age"}, repeats=1),
    "ABIDE, age": Question("abide", {"predict": "age", "features": ["thickness", "subcortical"]}, repeats=1),
    "ds004604, age": Question("ds004604", {"predict": "age"}),
    "PAQUID, tests": Question("paquid", {**TO_DEMENTIA, "features": "tests"}),
    "PAQUID 1000, schooling": Question("paq1000/paq1000.csv", TO_DEMENTIA, repeats=1),
}


def stock_learners(metric, n_features):
    """Return the linear model, the kernel SVM, the forest and the boosting for one kind of outcome."""
    kernels = {"C": [0.3, 3, 30], "gamma": np.array([0.1, 1]) / n_features}
    if metric == "auc":
        return {
            "linear": GridSearchCV(
                linear_model.LogisticRegression(class_weight="balanced", max_iter=1000),
                {"C": np.logspace(-4, 1, 6)},
                scoring="neg_log_loss",
            ),
            "SVM": GridSearchCV(svm.SVC(class_weight="balanced"), kernels, scoring="roc_auc"),
            "forest": ensemble.RandomForestClassifier(random_state=0),
            "boosting": ensemble.HistGradientBoostingClassifier(random_state=0),
        }
    if metric == "mae":
        kernel_svm = GridSearchCV(svm.SVR(), kernels, scoring="neg_mean_absolute_error")
        return {
            "linear": linear_model.RidgeCV(np.logspace(-2, 5, 15)),
            "SVM": TransformedTargetRegressor(kernel_svm, transformer=StandardScaler()),
            "forest": ensemble.RandomForestRegressor(max_features=1 / 3, random_state=0),
            "boosting": ensemble.HistGradientBoostingRegressor(random_state=0),
        }
    # scikit-survival's exact kernel SVM takes minutes for one cohort.
    kernel_svm = Pipeline(
        [("kernel", Nystroem(n_components=50, random_state=0)), ("svm", FastSurvivalSVM(random_state=0))]
    )
    return {
        "linear": GridSearchCV(CoxPHSurvivalAnalysis(), {"alpha": [1, 10, 100]}, cv=3),
        "SVM": GridSearchCV(kernel_svm, {"kernel__gamma": kernels["gamma"], "svm__alpha": [0.001, 0.03]}, cv=3),
        "forest": RandomSurvivalForest(min_samples_leaf=15, low_memory=True, random_state=0),
        "boosting": GradientBoostingSurvivalAnalysis(random_state=0),
    }


def analysis_of(question, data, derivatives):
    logging.getLogger("bidsapp").setLevel(logging.ERROR)
    study = data / question.study
    output = derivatives / question.study if (study / "derivatives").is_dir() else None
    dataset = bidsapp.load_dataset(study, output, **question.cohort)
    plan = plan_analysis(dataset, "auto", question.asked | {"repeats": question.repeats})
    return plan.load("auto", Resources(1), None)


def stock_scores(learner, train, outcomes, test):
    if outcomes.dtype.names:
        outcomes = Surv.from_arrays(outcomes["event"] == 1, outcomes["time"])
    # Rows come sorted by site, which would lie in single inner folds.
    order = np.random.default_rng(0).permutation(len(train))
    fitted = clone(learner).fit(train[order], outcomes[order])
    if outcomes.dtype.names:
        # A risk score has no scale of its own, and the folds' scores are pooled.
        own = fitted.predict(train)
        return (fitted.predict(test)[:, None] - own.mean()) / (own.std() or 1)
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(test)[:, 1:] - 0.5
    return getattr(fitted, "decision_function", fitted.predict)(test)[:, None]


def auto_scores(estimator, train, outcomes, test):
    return decide_shared(fit_shared(estimator, train, outcomes), test)


def compared(data, derivatives, names, title):
    """Return a row for each learner, with its plain and matched metric and its CPU seconds."""
    warnings.simplefilter("ignore")
    analysis = analysis_of(QUESTIONS[title], data, derivatives)
    (task,) = analysis.tasks
    problem, scorer = task.members.problem, task.members.target.scorer
    metric = "mae" if scorer.main.name == "r" else scorer.main.name
    features = chain([task.preparation.inputs(task.primary.blocks), Standardize()])
    scores = {name: np.zeros((QUESTIONS[title].repeats, len(problem.rows), 1)) for name in names}
    seconds = dict.fromkeys(names, 0.0)
    for split in task.splits:
        samples = problem.samples(analysis.matrix.values)
        train, test = (samples.take_rows(rows, transient=False) for rows in (split.train, split.test))
        outcomes = problem.outcomes[split.train]
        prepared = fit_shared(features, train, None)
        X_train, X_test = (apply_shared(prepared, side).values() for side in (train, test))
        calls = {
            name: partial(stock_scores, learner, X_train, outcomes, X_test)
            for name, learner in stock_learners(metric, X_train.shape[1]).items()
        }
        calls["auto"] = partial(auto_scores, reseeded(task.primary.estimator, split.seed), train, outcomes, test)
        for name in names:
            spent, scores[name][split.repeat, split.test] = timed(calls[name])
            seconds[name] += spent
    rows = []
    for name in names:
        repeats = [problem.predictions(problem.target.answers.scores(own)) for own in scores[name]]
        estimates = problem.estimates(
            [item for item in scorer.metrics if item.name in (metric, scorer.matched.name)], repeats
        )
        matched = estimates[scorer.matched.name].value if scorer.matched.name in estimates else np.nan
        rows.append([title, name, metric, estimates[metric].value, matched, seconds[name]])
    return pd.DataFrame(rows, columns=["question", "learner", "metric", "value", "matched", "seconds"])


def report(table):
    """Print the comparison, and return whether `auto` is close to the best on each question and ranks best."""
    is_error = table["metric"] == "mae"
    losses = table["value"].where(is_error, -table["value"])
    by_question = losses.groupby(table["question"])
    behind = (losses - by_question.transform("min")) / by_question.transform("min").where(is_error, 1)
    table = table.assign(rank=losses.round(3).groupby(table["question"]).rank())
    table = table.assign(is_close=behind <= table["metric"].map(MOST_BEHIND))
    for column in ("value", "matched", "seconds"):
        print(column, table.pivot_table(column, "question", "learner", sort=False).round(3).to_string(), sep="\n")
    overall = table.groupby("learner", sort=False).agg({"rank": "mean", "is_close": "sum", "seconds": "sum"})
    print(overall.round(2).to_string())
    return table.loc[table["learner"] == "auto", "is_close"].all() and overall["rank"].idxmin() == "auto"


def main():
    learners = ["auto", "linear", "SVM", "forest", "boosting"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the test data")
    parser.add_argument("--n-cpus", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for study in {question.study for question in QUESTIONS.values()}:
            if (arguments.data / study / "derivatives").is_dir():
                command([str(arguments.data / study), str(Path(folder, study)), "participant"])
        compare = partial(compared, arguments.data, Path(folder), learners)
        table = pd.concat(run_tasks(compare, list(QUESTIONS), Resources(arguments.n_cpus), "Comparing", "questions"))
    return int(not report(table.reset_index(drop=True)))


if __name__ == "__main__":
    sys.exit(main())
