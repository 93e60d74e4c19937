"""How much memory it takes to fit some estimators side by side, told before they are fitted.

What a step remembers stays until the split is done. Its working arrays go when it ends, so only the largest count.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from sklearn.base import BaseEstimator

from bidsapp.learn.columns import ColumnRange, Concatenate
from bidsapp.learn.combat import ComBat
from bidsapp.learn.curved import MOST_FEATURES, Curved
from bidsapp.learn.elm import ELM
from bidsapp.learn.elm_solver import MOST_KEPT_WEIGHTS
from bidsapp.learn.filters import MRMR, ClusterTTest, CorrelationFilter, TTestFilter
from bidsapp.learn.fitting import fingerprint, steps_of, with_params
from bidsapp.learn.fourier import n_frequencies
from bidsapp.learn.fusion import Stacking
from bidsapp.learn.holders import Hierarchy, Wrapper
from bidsapp.learn.kernels import KernelScores
from bidsapp.learn.preprocessing import Logarithm, RegressOut, Standardize
from bidsapp.learn.projections import TangentSpace
from bidsapp.learn.ridge import Ridge
from bidsapp.learn.samples import STRIP_CELLS
from bidsapp.learn.svm import SVMRFE, LinearSVM
from bidsapp.learn.tuning import GridSearch

_DOUBLE = 8
_SINGLE = 4
_LAYER_WEIGHT = 2  # an ELM draws 16-bit integers
_ARRAYS_PER_COLUMN = 5  # such as t, its degrees of freedom, the mean and the gain


def fitting_bytes(estimators: Iterable[BaseEstimator], n_rows: int, n_columns: int) -> int:
    """Return the peak memory for one split of a float32 matrix, without that matrix, if filters keep every feature."""
    account = _Account(n_rows)
    for estimator in estimators:
        account.add(estimator, n_columns, history=(), n_fits=1)
    return sum(account.remembered.values()) + account.working


@dataclass
class _Account:
    n_rows: int
    remembered: dict[Hashable, int] = field(default_factory=dict)
    working: int = 0

    def add(self, estimator: BaseEstimator, width: int, history: Hashable, n_fits: int) -> int:
        """Count an estimator in, and return its output's width. Equal steps with an equal `history` count once."""
        for step in steps_of(estimator):
            if isinstance(step, ColumnRange):
                width = step.stop - step.start
            elif isinstance(step, Concatenate):
                width = sum(self.add(part, width, history, n_fits) for _, part in step.parts)
            elif isinstance(step, Stacking):
                for _, member in step.members:
                    self.add(member, width, history, n_fits)
            elif isinstance(step, Wrapper):
                self.add(step.estimator, width, history, n_fits)
            elif isinstance(step, GridSearch):
                self.add(_largest_candidate(step), width, history, n_fits * (step.n_folds + 1))
            elif isinstance(step, Hierarchy):
                self.add(step.estimator, width, history, 2 * n_fits)  # later nodes have fewer rows
            else:
                remembered, working = _needs(step, self.n_rows, width)
                self.remembered[history, fingerprint(step)] = n_fits * remembered
                self.working = max(self.working, working)
                width = _width_after(step, width)
            history = history, fingerprint(step)
        return width


def _largest_candidate(tuned: GridSearch) -> BaseEstimator:
    grid = tuned.grid or {}
    counts = {key: max(values) for key, values in grid.items() if all(isinstance(value, int) for value in values)}
    return with_params(tuned.estimator, **counts)


def _needs(step: Any, n_rows: int, width: int) -> tuple[int, int]:
    """Return the bytes that one fit remembers, and the bytes of its working arrays."""
    values = _DOUBLE * n_rows * width
    kernel = _DOUBLE * n_rows**2
    if isinstance(step, Standardize):
        return _ARRAYS_PER_COLUMN * _DOUBLE * width, 0
    if isinstance(step, TTestFilter | ClusterTTest | CorrelationFilter):
        gathered = _SINGLE * min(n_rows * width, STRIP_CELLS)
        return _ARRAYS_PER_COLUMN * _DOUBLE * width + gathered, 0
    if isinstance(step, Logarithm | RegressOut | ComBat | TangentSpace):
        return 2 * _SINGLE * n_rows * width, values  # their input is often a copy too
    if isinstance(step, Ridge):
        remembered, working = (values, 3 * values) if width < n_rows else (3 * kernel, 3 * kernel)
        has_waves = isinstance(step, Curved) and width <= MOST_FEATURES
        n_waves = 2 * n_frequencies(n_rows, width) * has_waves
        waves = 2 * _SINGLE * n_rows * n_waves + _DOUBLE * min(n_rows, n_waves) ** 2
        return remembered + waves, max(working, waves)
    if isinstance(step, LinearSVM):
        return kernel, 4 * kernel
    if isinstance(step, KernelScores):
        return 2 * kernel, 5 * kernel + values
    if isinstance(step, SVMRFE):
        return 0, 4 * kernel + 2 * values
    if isinstance(step, ELM):
        kept = 2 * _SINGLE * min(step.n_draws * step.n_hidden * width, MOST_KEPT_WEIGHTS)  # to tune, and to fit
        return 0, values + kept + _LAYER_WEIGHT * step.n_hidden * width + 4 * _DOUBLE * step.n_hidden * n_rows
    return 0, 2 * values


def _width_after(step: Any, width: int) -> int:
    if isinstance(step, TangentSpace):
        return width // 2
    return min(width, step.n_features) if isinstance(step, MRMR | SVMRFE) else width
