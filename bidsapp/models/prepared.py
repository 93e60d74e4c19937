"""A fitted model, cut in two: the preparation of each block, and the classifier of the prepared features.

Logarithms, head size, harmonisation and the tangent space all lie in the first half. So a score can be traced to
features that still have their names and places.
"""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from bidsapp.blocks import Geometry, Variables
from bidsapp.blocks.base import Regions
from bidsapp.cohort.layout import Layout
from bidsapp.learn import ColumnRange, Concatenate, PrincipalComponents
from bidsapp.learn.base import Selector
from bidsapp.learn.fitting import apply_shared, chain, decide_shared, steps_of
from bidsapp.learn.fusion import Stacking
from bidsapp.learn.inspection import FORCED, linear_weights, selected_features
from bidsapp.learn.samples import Memo, Samples
from bidsapp.targets import Target


@dataclass(frozen=True, eq=False)
class _Covariates(Variables):
    """Each column has its covariate's name, so the levels of a category add up to one contribution."""

    @cached_property
    def by_region(self) -> Regions:
        covariates = list(dict.fromkeys(self.names))
        return Regions.of(covariates, sparse.csr_array(np.equal.outer(covariates, self.names).astype(float)))


@dataclass(frozen=True, eq=False)
class Input:
    """An input is one block, or the covariates that were forced in. `span` is its place among the prepared features."""

    name: str
    geometry: Geometry
    preparation: BaseEstimator
    span: slice


class PreparedModel:
    """It is a model as a function of its prepared features, which lie side by side in the order of `inputs`.

    Parameters
    ----------
    estimator, layout, typical
        As in `FittedModel`.
    target : Target
        It turns the estimator's decisions into scores.
    absent : collection of str
        The blocks that the person lacks, for a model that keeps such people.

    Attributes
    ----------
    inputs : dict of str to Input
    mean, sd : ndarray of shape (n_features,)
        The mean and the SD of the training people's prepared features.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        layout: Layout,
        typical: Mapping[str, BaseEstimator],
        target: Target,
        absent: Collection[str] = (),
    ) -> None:
        self._layout = layout
        self._target = target
        self._absent = absent
        self.inputs: dict[str, Input] = {}
        self.n_features = 0
        self._classifier = self._rewired(estimator)
        # A model of format 1 does not know its forced covariates' means, so their contributions count from 0.
        self.mean = np.zeros(self.n_features, dtype=np.float32)
        self.sd = np.ones(self.n_features)
        for name in self.inputs.keys() & typical.keys():
            standardize = steps_of(typical[name])[-1]
            self.mean[self.inputs[name].span] = standardize.mean_
            self.sd[self.inputs[name].span] = 1 / np.where(standardize.gain_ > 0, standardize.gain_, np.inf)

    def prepare(self, row: np.ndarray) -> np.ndarray:
        """Turn one row of the feature matrix into the prepared features. What is missing stays NaN."""
        samples = Samples.of(row[None])
        parts = [apply_shared(part.preparation, samples).values(np.float32)[0] for part in self.inputs.values()]
        samples.memo.clear()
        return np.concatenate(parts)

    def is_missing(self, row: np.ndarray) -> np.ndarray:
        """Mark the features that the model uses, and that were not measured in this row of the feature matrix."""
        is_unknown = np.isnan(self.prepare(row))
        if FORCED in self.inputs:
            is_unknown[self.inputs[FORCED].span] = False  # covariates have a flag of their own, and are never adapted
        for block in self._layout.features:
            if block.name in self.inputs:
                is_unknown[self.inputs[block.name].span] |= block.geometry.imputed_by_preparation(
                    block, row[block.span]
                )
        return is_unknown & self.is_used

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return the scores, of shape (n_rows, n_scores), for rows of the `used` features."""
        samples = self._samples(values)
        decisions = decide_shared(self._classifier, samples)
        samples.memo.clear()
        return self._target.answers.scores(decisions)

    def weights_towards(self, values: np.ndarray) -> np.ndarray | None:
        """Return the `weights`, or a curved ridge's mean slopes from the training mean to one row of the features."""
        if self.weights is not None:
            return self.weights
        samples = self._samples(values[None, self.used])
        slopes = self._weights(samples)
        samples.memo.clear()
        return slopes

    def _samples(self, values: np.ndarray) -> Samples:
        rows = np.arange(len(values))
        # The features that nothing reads all point at one further column, so a row is never as wide as the brain.
        matrix = np.column_stack([values.astype(np.float32), np.zeros(len(values), dtype=np.float32)])
        return Samples(matrix, rows, self._columns, rows, Memo())

    @cached_property
    def used(self) -> np.ndarray:
        """Return the positions that `is_used` marks."""
        return np.flatnonzero(self.is_used)

    @cached_property
    def is_used(self) -> np.ndarray:
        """Mark the features that the model's selectors kept, or all if it has none."""
        selected = selected_features(self._classifier)
        is_used = np.full(self.n_features, selected is None)
        for name, positions in (selected or {}).items():
            is_used[self.inputs[name].span][positions] = True
        if FORCED in self.inputs:
            is_used[self.inputs[FORCED].span] = True
        return is_used

    @cached_property
    def weights(self) -> np.ndarray | None:
        """Return the change in each score per unit of each feature, or None if the model is not linear."""
        return self._weights(None)

    def _weights(self, samples: Samples | None) -> np.ndarray | None:
        by_input = linear_weights(self._classifier, samples)
        if by_input is None:
            return None
        weights = np.concatenate([by_input[name] for name in self.inputs])
        return self._target.answers.scores(weights) - self._target.answers.scores(np.zeros_like(weights[:1]))

    @cached_property
    def _columns(self) -> range | np.ndarray:
        if len(self.used) == self.n_features:
            return range(self.n_features)
        columns = np.full(self.n_features, len(self.used))
        columns[self.used] = np.arange(len(self.used))
        return columns

    def _rewired(self, fitted: BaseEstimator) -> BaseEstimator:
        """Return a copy that reads prepared features, with the names and widths that a saved model does not store."""
        first, *later = steps_of(fitted)
        if not isinstance(first, Concatenate):
            holder = copy.copy(first)
            if isinstance(first, Stacking) and first.spans:
                blocks = [self._block_at(start) for start, _ in first.spans]
                holder = first.for_blocks(np.array([name not in self._absent for name in blocks]))
            holder.members_ = [self._rewired(member) for member in holder.members_]
            return holder
        parts = [self._input(preparation) for preparation in first.members_]
        joined = Concatenate([(part.name, ColumnRange(part.span.start, part.span.stop)) for part in parts])
        joined.members_ = [columns for _, columns in joined.parts]
        joined.widths_ = [part.geometry.n_columns for part in parts]
        return chain([joined, *_with_widths(later, sum(joined.widths_))])

    def _input(self, preparation: BaseEstimator) -> Input:
        name = self._block_at(_first_columns(preparation).start)
        if name not in self.inputs:
            geometries = {block.name: block.geometry for block in self._layout.features}
            geometry = self._forced_columns(preparation) if name == FORCED else geometries[name]
            span = slice(self.n_features, self.n_features + geometry.n_columns)
            self.inputs[name] = Input(name, geometry, preparation, span)
            self.n_features = span.stop
        return self.inputs[name]

    def _block_at(self, column: int) -> str:
        return next((block.name for block in self._layout.features if column in block.columns), FORCED)

    def _forced_columns(self, preparation: Any) -> Variables:
        names = {column: name for name, block in self._layout.covariates.items() for column in block.columns}
        ranges = map(_first_columns, preparation.members_)
        return _Covariates(tuple(names[column] for part in ranges for column in range(part.start, part.stop)))


def _first_columns(preparation: BaseEstimator) -> ColumnRange:
    """Return the columns that a preparation reads first, which are its block's. Any covariates follow."""
    first = steps_of(preparation)[0]
    return first if isinstance(first, ColumnRange) else _first_columns(first.members_[0])


def _with_widths(steps: list[Any], width: int) -> list[Any]:
    """Return copies of the steps that know how many columns they get."""
    steps = [copy.copy(step) for step in steps]
    for step in steps:
        step.n_features_in_ = width
        if hasattr(step, "members_"):
            step.members_ = [chain(_with_widths(steps_of(member), width)) for member in step.members_]
        elif isinstance(step, Selector):
            width = len(step.kept_)
        elif isinstance(step, PrincipalComponents):
            width = len(step.components_)
    return steps


def absent_blocks(row: np.ndarray, layout: Layout) -> tuple[str, ...]:
    """Return the blocks that the model does without for this row of the matrix. Nothing is imputed for them."""
    if not layout.keeps_incomplete:
        return ()
    present = {block.spec.name for block in layout.features if not np.isnan(row[block.span]).all()}
    return tuple(block.name for block in layout.features if block.spec.name not in present)
