"""Steps that take columns apart and put them together."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.learn.base import Transformer
from bidsapp.learn.fitting import apply_shared, fit_shared, uses_labels
from bidsapp.learn.samples import Samples, side_by_side


class ColumnRange(Transformer):
    """The columns from `start` up to `stop`."""

    exported = ("start", "stop")
    allows_missing = True
    uses_labels = False

    def __init__(self, start: int = 0, stop: int = 1) -> None:
        self.start = start
        self.stop = stop

    def learn(self, samples: Samples, codes: None) -> None:
        if not 0 <= self.start < self.stop <= samples.n_columns:
            raise ValueError(f"X has {samples.n_columns} feature(s), so no columns {self.start} to {self.stop}.")

    def apply(self, samples: Samples, transient: bool) -> Samples:
        return samples.take_columns(range(self.start, self.stop))


class Concatenate(Transformer):
    """The outputs of several named transformers, side by side.

    Unlike scikit-learn's `FeatureUnion`, it makes no copy of columns that were only selected.
    """

    exported = ("members_",)
    allows_missing = True

    def __init__(self, parts: Sequence[tuple[str, BaseEstimator]] = ()) -> None:
        self.parts = parts

    @property
    def uses_labels(self) -> bool:
        return any(uses_labels(part) for _, part in self.parts)

    def learn(self, samples: Samples, codes: np.ndarray | None) -> None:
        self.members_ = [fit_shared(part, samples, codes) for _, part in self.parts]
        self.widths_ = [apply_shared(member, samples).n_columns for member in self.members_]

    def apply(self, samples: Samples, transient: bool) -> Samples:
        return side_by_side([apply_shared(member, samples) for member in self.members_])
