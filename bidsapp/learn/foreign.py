"""The steps that run a user's own estimator whole, as scikit-learn would.

Nothing here or elsewhere looks into that estimator, takes its pipeline apart or changes a parameter that was set.
"""

import threading
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from bidsapp.learn.base import Classifier, Regressor, Step, as_columns, memberships
from bidsapp.learn.constraints import RandomStateLike, as_seed
from bidsapp.learn.fitting import HELD_OUT_FOLDS, foreign_scores
from bidsapp.learn.folds import inner_splits
from bidsapp.learn.preprocessing import reciprocal, without_rounding
from bidsapp.learn.samples import Samples

_WARNED: set[str] = set()  # thousands of fits would each repeat a warning
_GLOBAL_STATE = threading.RLock()  # the threads of a Dask worker share one generator, and one record of warnings


class Foreign(Step):
    """This step fits a new copy of a user's estimator to an array, on one core and reproducibly.

    Parameters
    ----------
    estimator : callable
        It returns an unfitted copy. As a function, it is closed to all that walks or rebuilds a tree of estimators.
    description : str
        This is the estimator with its settings, as text.
    random_state : int, RandomState or None, default=0
        It seeds whatever the user has left unseeded.
    """

    def __init__(
        self, estimator: Callable[[], Any] | None = None, description: str = "", random_state: RandomStateLike = 0
    ) -> None:
        self.estimator = estimator
        self.description = description
        self.random_state = random_state

    @abstractmethod
    def _scores(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        """Return a fitted copy's answers, in the shape (n_rows, n_scores)."""

    def notes(self) -> dict[str, float]:
        chosen = getattr(self.fitted_, "best_params_", {}).items()
        numbers = {key.replace("__", " "): float(value) for key, value in chosen if isinstance(value, Real)}
        return super().notes() | numbers

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        self.seed_ = as_seed(self.random_state)
        self.fitted_ = self._fitted_copy(samples, y)

    def decide(self, samples: Samples) -> np.ndarray:
        return self._answers(self.fitted_, samples)

    def _fitted_copy(self, samples: Samples, y: np.ndarray) -> Any:
        assert self.estimator
        copy = self.estimator()
        seeds = {key: value for key, value in copy.get_params().items() if key.split("__")[-1] == "random_state"}
        copy.set_params(**{key: self.seed_ for key, value in seeds.items() if value is None})
        with self._running(samples):
            copy.fit(samples.values(), y.copy(), **dict.fromkeys(_names_for_groups(copy), samples.people))
        return copy

    def _answers(self, fitted: Any, samples: Samples) -> np.ndarray:
        with self._running(samples):
            scores = np.asarray(self._scores(fitted, samples.values()), dtype=float)
            if not np.isfinite(scores).all():
                raise ValueError("The estimator's answers hold NaN or infinity.")
        return scores

    @contextmanager
    def _running(self, samples: Samples) -> Iterator[None]:
        """Run the user's code. What it cannot converge on is noted for the report, and other warnings show once."""
        try:
            with _seeded(self.seed_), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ConvergenceWarning)
                with joblib.parallel_config("sequential"):
                    yield
        except Exception as error:
            error.add_note(
                f"This came from the estimator {self.description}. It was given an array of {len(samples)} rows and "
                f"{samples.n_columns} standardised features."
            )
            raise
        for warning in caught:
            if issubclass(warning.category, ConvergenceWarning):
                self.converged_ = False
            elif str(warning.message) not in _WARNED:
                _WARNED.add(str(warning.message))
                warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)


class ForeignClassifier(Foreign, Classifier):
    """Run a user's classifier. The classes are numbered from the last, so that the first of two is its positive one.

    Its scores are counted from midway between the classes, in standard deviations of the training rows' own. Fits
    that saw other shares of the classes, or chose another penalty, can then share a calibration and be pooled.
    """

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        super().learn(samples, y.max() - y)
        scores = super().decide(samples)
        sides = (memberships(y) * samples.weights[:, None], ~memberships(y) * samples.weights[:, None])
        self.centre_ = np.mean([np.average(scores, axis=0, weights=side) for side in sides], axis=0)
        spread = np.sqrt(scores.var(axis=0).mean(keepdims=True))
        self.gain_ = reciprocal(without_rounding(spread, np.abs(scores).max()))

    def decide(self, samples: Samples) -> np.ndarray:
        return (super().decide(samples) - self.centre_) * self.gain_

    def _scores(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        scores = foreign_scores(fitted, X)
        return -scores if scores.shape[1] == 1 else scores[:, ::-1]


class ForeignRegressor(Foreign, Regressor):
    """Run a user's regressor, and leave its predictions as they are."""

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        super().learn(samples, y)
        # Peers, gaps and risks all need these. As a part of the fit, they count in the estimate of a test's time.
        self.held_out_scores_ = np.zeros(as_columns(y).shape)
        for train, test in inner_splits(samples.people, y, HELD_OUT_FOLDS, self.seed_):
            fitted = self._fitted_copy(samples.take_rows(train), y[train])
            self.held_out_scores_[test] = self._answers(fitted, samples.take_rows(test))

    def _scores(self, fitted: Any, X: np.ndarray) -> np.ndarray:
        return foreign_scores(fitted, X)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator for a while. A score function that draws from it has no parameter to set."""
    with _GLOBAL_STATE:
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002


def _names_for_groups(estimator: Any) -> list[str]:
    """Return the keywords under which `fit` wants each row's person: as ours do, or for a splitter of groups."""
    if isinstance(estimator, Pipeline):
        return [f"{name}__{keyword}" for name, step in estimator.steps for keyword in _names_for_groups(step)]
    if not hasattr(estimator, "fit"):
        return []
    splits_groups = get_routing_for_object(getattr(estimator, "cv", None)).consumes("split", ["groups"])
    return ["groups"] if splits_groups or has_fit_parameter(estimator, "groups") else []
