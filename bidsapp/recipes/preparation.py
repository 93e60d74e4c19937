"""From a block's stored columns to the features that models see. All of it is fitted inside the folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.blocks import Block
from bidsapp.clinical.variables import VARIABLES
from bidsapp.cohort.layout import Layout
from bidsapp.errors import InputError, listing
from bidsapp.learn import (
    ColumnRange,
    ColumnSubset,
    ComBat,
    Concatenate,
    Logarithm,
    RegressOut,
    Standardize,
    TangentSpace,
)
from bidsapp.learn.fitting import chain
from bidsapp.learn.inspection import FORCED
from bidsapp.recipes.schema import Recipe

KEPT_BY_COMBAT = ("age", "sex")
_HEAD_SIZE_OFFSET = 1e-6  # of the mean: no head is near zero, so it needs none to speak of


@dataclass(frozen=True)
class Preparation:
    """Builds the steps with which every model of an analysis begins."""

    layout: Layout
    recipe: Recipe

    def __post_init__(self) -> None:
        needed = [*self.recipe.adjust, *(["site"] if self.recipe.harmonize else [])]
        absent = [name for name in needed if name not in self.layout.covariates]
        if absent:
            remedy = f"Add it to participants.tsv, or name its column with --columns {absent[0]}=NAME."
            raise InputError(
                f"--harmonize and --adjust need {absent[0]}, which is unknown, constant or the label. "
                f"{remedy if absent[0] in VARIABLES else 'Leave it out.'}"
            )
        if self.recipe.harmonize and not any(block.spec.is_harmonized for block in self.layout.features):
            raise InputError(
                f"--harmonize would change nothing: {listing(block.name for block in self.layout.features)} "
                "holds clinical measures, which are not harmonised. Leave it out, or use --adjust site."
            )

    def inputs(self, blocks: Sequence[Block], forced: tuple[str, ...] = ()) -> Concatenate:
        """The first step of a model: its blocks' features, then any covariates that are forced in."""
        parts = [(block.name, self._prepared(block)) for block in blocks]
        if forced:
            parts.append((FORCED, Concatenate(self._regressors(forced))))
        return Concatenate(parts)

    def covariate_inputs(self) -> Concatenate:
        """The first step of the baseline model: each of its covariates as it is."""
        return Concatenate([(name, _columns(self.layout.covariates[name])) for name in self.layout.baseline])

    def standardized(self, block: Block) -> BaseEstimator:
        """A pipeline that gives one block's prepared and standardised features."""
        return chain([self.inputs([block]), Standardize()])

    def width(self, covariates: Sequence[str]) -> int:
        """The number of columns that these covariates have as regressors."""
        return sum(part.stop - part.start for _, part in self._regressors(covariates))

    def _prepared(self, block: Block) -> BaseEstimator:
        known = self.layout.covariates
        features = _columns(block)
        if block.spec.in_tangent_space:
            features = chain([features, TangentSpace()])
        if block.kept:
            features = chain([features, ColumnSubset(np.array(block.kept))])
        # A change can be negative. The logarithm was taken of its levels.
        is_logged = block.spec.scales_with_head_size and self.recipe.volumes == "log" and not self.layout.is_change
        if is_logged:
            features = chain([features, Logarithm()])

        def regressors(names: Sequence[str]) -> list[tuple[str, BaseEstimator]]:
            return [
                (name, chain([part, Logarithm(_HEAD_SIZE_OFFSET)]) if is_logged and name == "head_size" else part)
                for name, part in self._regressors(names)
            ]

        removed: list[str] = list(self.recipe.adjust)
        if block.spec.scales_with_head_size and "head_size" in known and "head_size" not in removed:
            removed.append("head_size")
        if self.recipe.harmonize and block.spec.is_harmonized:
            # What is regressed out next must keep its effect until then.
            kept = [name for name in dict.fromkeys([*KEPT_BY_COMBAT, *removed]) if name in known and name != "site"]
            joined = Concatenate([(block.name, features), ("site", _columns(known["site"])), *regressors(kept)])
            features = chain([joined, ComBat(len(known["site"].columns), self.width(kept))])
        if removed:
            joined = Concatenate([(block.name, features), *regressors(removed)])
            features = chain([joined, RegressOut(self.width(removed))])
        return features

    def _regressors(self, names: Sequence[str]) -> list[tuple[str, ColumnRange]]:
        regressors = []
        for name in names:
            columns = self.layout.covariates[name].columns
            if len(columns) > 1:
                columns = columns[1:]  # a category's first level is its reference
            regressors.append((name, ColumnRange(columns.start, columns.stop)))
        return regressors


def _columns(block: Block) -> BaseEstimator:
    return ColumnRange(block.columns.start, block.columns.stop)
