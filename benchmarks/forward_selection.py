"""Forward selection against scikit-learn's SequentialFeatureSelector around the same ELM."""

import sys

import numpy as np
from sklearn.feature_selection import SequentialFeatureSelector
from timing import timed

from bidsapp.learn import ELM, ForwardSelector
from bidsapp.learn.folds import inner_splits

PEOPLE, CANDIDATES, CHOSEN = 160, 60, 30  # 16 of each class in a fold, so that tied scores are exactly equal


def main():
    y = np.arange(PEOPLE) % 2
    X = np.random.default_rng(0).normal(size=(PEOPLE, CANDIDATES)) + np.outer(y - 0.5, np.linspace(0, 0.5, CANDIDATES))
    selector = ForwardSelector(CHOSEN)
    stock = SequentialFeatureSelector(
        ELM(selector.n_hidden, selector.C, selector.n_draws),
        n_features_to_select=CHOSEN,
        scoring="balanced_accuracy",
        cv=inner_splits(np.arange(PEOPLE), y, selector.n_folds, 0),
    )
    ours, _ = timed(lambda: selector.fit(X, y), repeats=3)
    theirs, _ = timed(lambda: stock.fit(X, y))
    same = np.array_equal(np.sort(selector.order_), stock.get_support(indices=True))
    print(f"ours {ours:.3f} s, scikit-learn {theirs:.1f} s, ratio 1/{theirs / ours:.0f}, same choices: {same}")
    return int(not same or ours > theirs / 300)


if __name__ == "__main__":
    sys.exit(main())
