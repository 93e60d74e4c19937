"""--decline MMSE on PAQUID's visits, against scikit-learn's ridge on each person's slope, on the same folds.

Each is judged on two outcomes: our slope of the later scores, and the usual slope of all scores, which the ridge is
also trained on. `weighted` counts people by their slope's precision, as our metrics do.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bidsapp import evaluate, load_dataset

FEATURES = (["CEP", "CESD", "HIER"], ["CEP", "CESD", "HIER", "BVRT", "IST", "MMSE"])  # the first are taken unasked
TOLERANCE = 0.01


def compared(path, features):
    visits = pd.read_csv(path).sort_values("age")
    by_person = visits.groupby("sub-" + visits["ID"].astype(str))
    result = evaluate(load_dataset(path, block={"tests": features}), decline="MMSE", permutations=0, n_cpus=1)
    weights = result.tables["matching"].set_index("participant_id")["weight"]
    ridge = make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(-2, 4, 13)))
    figures = []
    for _, rows in result.predictions.query("model == 'fusion'").groupby("repeat"):
        people = [by_person.get_group(person) for person in rows["participant_id"]]
        X = np.array([own[features].iloc[0] for own in people])
        scored = [own.dropna(subset="MMSE") for own in people]
        outcomes = {"later": rows["truth"], "all": [np.polyfit(own["age"], own["MMSE"], 1)[0] for own in scored]}
        for name, y in outcomes.items():
            stock = cross_val_predict(ridge, X, y, cv=PredefinedSplit(rows["fold"]))
            for model, predicted in (("ours", rows["predicted"]), ("ridge", stock)):
                weighted = r2_score(y, predicted, sample_weight=weights[rows["participant_id"]])
                figures.append((name, model, weighted, r2_score(y, predicted), np.corrcoef(y, predicted)[0, 1]))
    table = pd.DataFrame(figures, columns=["scores", "model", "weighted R²", "R²", "r"])
    table = table.groupby(["scores", "model"]).mean()
    print(f"{len(weights)} people, {', '.join(features)}", table.round(3), sep="\n", flush=True)
    return table.loc[("later", "ours"), "weighted R²"] - table.loc[("later", "ridge"), "weighted R²"]


if __name__ == "__main__":
    gains = [compared(Path(sys.argv[1]) / "paquid/sourcedata/paquid.csv", features) for features in FEATURES]
    sys.exit(int(min(gains) < -TOLERANCE))
