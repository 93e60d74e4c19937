"""How far someone's features lie from the training people's."""

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.learn.fitting import apply_shared
from bidsapp.learn.samples import Samples


def usual_distance(typical: BaseEstimator, samples: Samples) -> float:
    """The distance that 95% of the rows stay within. Those without the block lie at 0, and do not count."""
    values = distances(typical, samples)
    return float(np.quantile(values[values > 0], 0.95)) if values.any() else 0.0


def standard_scores(typical: BaseEstimator, samples: Samples) -> np.ndarray:
    """Return each feature's distance from the training mean in SDs, of shape (n_rows, n_features)."""
    return apply_shared(typical, samples).values()


def distances(typical: BaseEstimator, samples: Samples) -> np.ndarray:
    """(rows,): the root mean square of each row's standardised features, which is about 1 in the training data."""
    features = apply_shared(typical, samples)
    squares = sum(np.square(features.values(part=strip)).sum(axis=1) for strip in features.strips())
    return np.sqrt(squares / features.n_columns)
