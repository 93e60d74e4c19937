"""nguyen2019's primary model against the same pipeline and grid from stock parts under GridSearchCV.

scikit-learn has no cluster filter and no ELM, so those two are written plainly here, on SciPy and `Ridge`. The
grid has 8 widths, where the recipe has 400: ours takes no longer for them, and the stock side 50 times.
The data are one correlated whole-brain map for each person.
"""

import sys
import warnings

import numpy as np
from scipy import ndimage, special, stats
from simulated_maps import grey_matter, simulated_maps
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from tight_svm import refining_seconds, tight_rfe
from timing import timed

from bidsapp import learn
from bidsapp.learn.elm_solver import random_layer
from bidsapp.learn.folds import inner_splits

TRAIN, TEST, LEAST_CLUSTER, DRAWS = 100, 60, 228, 3
SIZES, WIDTHS = [10, 30, 100, 300, 1000, 3000], list(range(50, 401, 50))
VOXELS = grey_matter()


class PlainClusters(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        t, p = stats.ttest_ind(X[y == 0], X[y == 1])
        self.keep_ = np.zeros(t.shape, bool)
        for sign in (1, -1):
            passed = VOXELS.volume((p < 0.05) & (sign * t > 0)) > 0
            labels = ndimage.label(passed, ndimage.generate_binary_structure(3, 2))[0][VOXELS.mask]
            self.keep_ |= (labels > 0) & (np.bincount(labels)[labels] >= LEAST_CLUSTER)
        return self

    def transform(self, X):
        return X[:, self.keep_]


class PlainELM(ClassifierMixin, BaseEstimator):
    def __init__(self, n_hidden=100):
        self.n_hidden = n_hidden

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.layers_ = [random_layer(0, draw, self.n_hidden, X.shape[1]) for draw in range(DRAWS)]
        ridge = {"alpha": 0.01, "fit_intercept": False, "class_weight": "balanced"}
        self.ridges_ = [RidgeClassifier(**ridge).fit(hidden, y) for hidden in self._hidden(X)]
        return self

    def decision_function(self, X):
        return sum(r.decision_function(h) for r, h in zip(self.ridges_, self._hidden(X), strict=True))

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)

    def _hidden(self, X):
        return [special.expit(X @ layer[:, :-1].T + layer[:, -1]) for layer in self.layers_]


def stock_predictions(search, X, y, new):
    """With the threshold midway between the classes' inner scores, as ours has it."""
    best = search.fit(X, y).best_estimator_
    inner = cross_val_predict(best, X, y, cv=search.cv, method="decision_function")
    return best.decision_function(new) > (inner[y == 0].mean() + inner[y == 1].mean()) / 2


def main():
    y = np.arange(TRAIN + TEST) % 2
    maps = simulated_maps(VOXELS.mask, y).astype(float)
    X, new, y = maps[:TRAIN], maps[TRAIN:], y[:TRAIN]

    steps = [
        learn.ClusterTTest([VOXELS], min_size=LEAST_CLUSTER),
        learn.Standardize(),
        learn.SVMRFE(),
        learn.ELM(n_draws=DRAWS),
    ]
    names = ("clusters", "scale", "rfe", "elm")
    tuned = learn.Tuned(
        Pipeline(list(zip(names, steps, strict=True))), {"rfe__n_features": SIZES, "elm__n_hidden": WIDTHS}
    )
    steps = [
        PlainClusters(),
        StandardScaler(),
        tight_rfe(),
        PlainELM(),
    ]
    search = GridSearchCV(
        Pipeline(list(zip(names, steps, strict=True))),
        [{"rfe__n_features_to_select": [size], "elm__n_hidden": WIDTHS} for size in SIZES],
        scoring="balanced_accuracy",
        cv=inner_splits(np.arange(TRAIN), y, 5, 0),
        refit=lambda results: int(np.round(results["mean_test_score"], 10).argmax()),
    )
    ours, predicted = timed(lambda: tuned.fit(X, y).predict(new), repeats=3)
    warnings.filterwarnings("ignore", "Found n_features_to_select")
    theirs, expected = timed(lambda: stock_predictions(search, X, y, new))
    theirs -= sum(refining_seconds)
    same = np.array_equal(predicted, expected) and np.allclose(
        tuned.mean_scores_, search.cv_results_["mean_test_score"]
    )
    print(f"ours {ours:.2f} s, stock {theirs:.0f} s, ratio 1/{theirs / ours:.0f}, same scores and predictions: {same}")
    return int(not same or ours > theirs / 1000)


if __name__ == "__main__":
    sys.exit(main())
