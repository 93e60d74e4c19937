import numpy as np
import pytest


@pytest.fixture
def make_data():
    """Standardised features, of which the first few differ between unequal classes."""

    def make(n_rows=60, n_features=30, n_classes=2, effect=0.8, seed=0):
        rng = np.random.default_rng(seed)
        y = rng.permutation(np.arange(n_rows) % (n_classes + 1) % n_classes)
        X = rng.normal(size=(n_rows, n_features)) + 0.5 * rng.normal(size=(n_rows, 1))
        X[:, :5] += effect * rng.normal(size=(n_classes, 5))[y][:, :n_features]
        return (X - X.mean(axis=0)) / X.std(axis=0), y

    return make
