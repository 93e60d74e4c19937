"""auto's 1000 permutations against permutation_test_score around the same pipeline from stock parts.

The classes and the MMSE are OASIS-1's, and the times to dementia and the decline are PAQUID's.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, RidgeClassifierCV, RidgeCV
from sklearn.model_selection import permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from timing import timed

from bidsapp import Dataset
from bidsapp.analysis.permutations import PermutationTest
from bidsapp.evaluation import plan_analysis
from bidsapp.learn.ridge import PENALTIES
from bidsapp.settings import Resources

PERMUTATIONS, STOCK_PERMUTATIONS = 1000, 3


class PlainHeadSize(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.model_ = LinearRegression().fit(X[:, -1:], X[:, :-1])
        return self

    def transform(self, X):
        return X[:, :-1] - self.model_.predict(X[:, -1:])


def ratio(title, table, features, question, X, stock, y, scoring):
    """Our CPU time over theirs, on auto's own repeated folds. Ours includes the labelings, and the matching of each."""
    if "participant_id" not in table:
        table = table.assign(participant_id=[f"sub-{row:03d}" for row in range(len(table))])  # keeps the rows in order
    dataset = Dataset.from_frame(table, block=features)
    analysis = plan_analysis(dataset, "auto", question).load("", Resources(1), None)
    (task,) = analysis.tasks
    assert len(task.members.visits) == len(X)
    splits = task.permutation_splits

    def test():
        return PermutationTest(task, {task.primary.name: 0}, None).run(analysis.matrix.values, Resources(1))

    ours, _ = timed(test, repeats=2)
    folds = [(split.train, split.test) for split in splits]
    seconds, _ = timed(
        lambda: permutation_test_score(stock, X, y, cv=folds, n_permutations=STOCK_PERMUTATIONS, scoring=scoring)
    )
    theirs = seconds * (PERMUTATIONS + 1) / (STOCK_PERMUTATIONS + 1)
    print(f"{title}: ours {ours:.2f} s, stock {theirs:.0f} s extrapolated, ratio 1/{theirs / ours:.0f}", flush=True)
    return ours / theirs


def on_oasis(root):
    volumes = pd.read_csv(root / "derivatives/freesurfer/aseg_table.tsv", sep="\t", index_col=0).dropna(axis=1)
    people = pd.read_csv(root / "participants.tsv", sep="\t", index_col=0).query("age >= 60").join(volumes, how="inner")
    structures = list(volumes.loc[:, volumes.nunique() > 1].filter(regex="^(?!Brain(Mask|Seg)|Intra)"))
    X = people[[*structures, "IntraCranialVol"]].to_numpy("f4")
    table = people[["age", "sex", "diagnosis", "mmse", *structures]].assign(eTIV=people["IntraCranialVol"])
    features = {"volumes": structures}
    prepared = (SimpleImputer(), FunctionTransformer(np.log1p), PlainHeadSize(), StandardScaler())
    penalties = np.multiply(PENALTIES, X.shape[1])

    y = (people["diagnosis"] == "CN").to_numpy(int)
    calibrated = CalibratedClassifierCV(RidgeClassifierCV(penalties, class_weight="balanced"), ensemble=False)
    stock = make_pipeline(*prepared, calibrated)
    of_classes = ratio("classes", table, features, {"contrast": "AD:CN"}, X, stock, y, "roc_auc")

    y = people["mmse"].to_numpy(float)
    stacked = StackingRegressor([("ridge", RidgeCV(penalties))], LinearRegression(positive=True))
    stock = make_pipeline(*prepared, stacked)
    return of_classes, ratio("a number", table, features, {"predict": "mmse"}, X, stock, y, "r2")


def on_paquid(root):
    tests = pd.read_csv(root / "phenotype/tests.tsv", sep="\t", index_col=0)
    people = pd.read_csv(root / "participants.tsv", sep="\t", index_col=0).query("years > 0").join(tests)
    table = people[["age", "sex", "dementia", "years", *tests]]
    question = {"time_to": "dementia", "follow_up": "years", "features": ["tests"]}
    stock = make_pipeline(SimpleImputer(), StandardScaler(), CoxPHSurvivalAnalysis())
    y = Surv.from_arrays(people["dementia"] == 1, people["years"])
    return ratio(
        "a time", table, {"tests": list(tests)}, question, people[tests.columns].to_numpy("f4"), stock, y, None
    )


def with_deaths(path):
    """The stock side fits only the model of dementia, since the test needs no other."""
    table = pd.read_csv(path).drop(columns="id")
    question = {"time_to": "dementia", "follow_up": "years"}
    stock = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis())
    X, y = table[["certificate"]].to_numpy("f4"), Surv.from_arrays(table["dementia"] == 1, table["years"])
    return ratio("a time with deaths", table, {"schooling": ["certificate"]}, question, X, stock, y, None)


def on_paquids_visits(root):
    table = pd.read_csv(root / "sourcedata/paquid.csv").rename(columns={"ID": "participant_id"})
    tests = ["BVRT", "IST", "HIER", "CESD", "CEP"]
    cohort = plan_analysis(Dataset.from_frame(table, block={"tests": tests}), "auto", {"decline": "MMSE"}).cohort
    X, y = cohort.table_of("tests").to_numpy("f4"), np.array([visit.outcome for visit in cohort.visits])
    stacked = StackingRegressor(
        [("ridge", RidgeCV(np.multiply(PENALTIES, len(tests))))], LinearRegression(positive=True)
    )
    stock = make_pipeline(SimpleImputer(), StandardScaler(), stacked)
    return ratio("a decline", table, {"tests": tests}, {"decline": "MMSE"}, X, stock, y, "r2")


if __name__ == "__main__":
    data = Path(sys.argv[1])
    of_classes, of_number = on_oasis(data / "oasis1")
    of_time = max(on_paquid(data / "paquid"), with_deaths(data / "paq1000/paq1000.csv"))
    of_decline = on_paquids_visits(data / "paquid")
    sys.exit(int(of_classes > 1 / 200 or max(of_number, of_time, of_decline) > 1 / 100))
