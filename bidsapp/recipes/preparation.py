"""From a block's stored columns to the features that models see. All of it is fitted inside the folds."""

from collections.abc import Sequence
from dataclasses import dataclass

from sklearn.base import BaseEstimator

from bidsapp.blocks import Block, Variables
from bidsapp.cohort.features import Layout
from bidsapp.cohort.variables import CATEGORIES
from bidsapp.errors import InputError
from bidsapp.inputs.variables import is_cognitive
from bidsapp.learn import ColumnRange, ComBat, Concatenate, RegressOut, Standardize, TangentSpace
from bidsapp.learn.fitting import chain
from bidsapp.learn.inspection import FORCED
from bidsapp.recipes.schema import Recipe
from bidsapp.settings import IMAGING_BLOCKS

SCALE_WITH_HEAD_SIZE = ("area", "volume", "subcortical")
KEPT_BY_COMBAT = ("age", "sex")


@dataclass(frozen=True)
class Preparation:
    layout: Layout
    recipe: Recipe

    def __post_init__(self) -> None:
        needed = [*self.recipe.adjust, *(["site"] if self.recipe.harmonize else [])]
        if absent := [name for name in needed if name not in self.layout.covariates]:
            raise InputError(
                f"--harmonize and --adjust need {absent[0]}, which is unknown, constant or the label. "
                f"Add it to participants.tsv, or name its column with --columns {absent[0]}=NAME."
            )

    def inputs(self, blocks: list[Block], forced: tuple[str, ...] = ()) -> Concatenate:
        """The first step of a model: its blocks' features, then any covariates that are forced in."""
        parts = [(block.name, self._prepared(block)) for block in blocks]
        return Concatenate([*parts, (FORCED, Concatenate(self._regressors(forced)))] if forced else parts)

    def standardized(self, block: Block) -> BaseEstimator:
        return chain([self.inputs([block]), Standardize()])

    def width(self, covariates: Sequence[str]) -> int:
        return sum(part.stop - part.start for _, part in self._regressors(covariates))

    def _prepared(self, block: Block) -> BaseEstimator:
        known = self.layout.covariates
        features = _columns(block)
        if block.family == "tangent":
            features = chain([features, TangentSpace()])
        removed = list(self.recipe.adjust) if block.name not in known else []
        if block.family in SCALE_WITH_HEAD_SIZE and "head_size" in known and "head_size" not in removed:
            removed.append("head_size")
        if self.recipe.harmonize and block.family in IMAGING_BLOCKS:
            # What is regressed out next must keep its effect until then.
            kept = [name for name in dict.fromkeys([*KEPT_BY_COMBAT, *removed]) if name in known and name != "site"]
            joined = Concatenate([(block.name, features), ("site", _columns(known["site"])), *self._regressors(kept)])
            features = chain([joined, ComBat(len(known["site"].columns), self.width(kept))])
        if removed:
            joined = Concatenate([(block.name, features), *self._regressors(removed)])
            features = chain([joined, RegressOut(self.width(removed))])
        return features

    def _regressors(self, names: Sequence[str]) -> list[tuple[str, ColumnRange]]:
        """A category's first level is its reference, and has no column."""
        blocks = [self.layout.covariates[name] for name in names]
        return [(b.name, ColumnRange(b.columns.start + (b.name in CATEGORIES), b.columns.stop)) for b in blocks]


def _columns(block: Block) -> BaseEstimator:
    return ColumnRange(block.columns.start, block.columns.stop)


def is_cognitive_block(block: Block) -> bool:
    """Whether it holds a test score, of the kind that helps define the diagnosis."""
    if block.family in IMAGING_BLOCKS or not isinstance(block.geometry, Variables):
        return False
    return any(map(is_cognitive, (block.name, *block.geometry.names)))
