"""Where each block and each covariate stands in the feature matrix."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.blocks import Block, BlockSpec, Geometry, Variables
from bidsapp.blocks.choice import Choice, united
from bidsapp.blocks.registry import BLOCKS
from bidsapp.clinical.dictionary import Column
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.connectomes import Lengths, series_regions
from bidsapp.cohort.covariates import COVARIATES, covariate_spec
from bidsapp.cohort.relevance import relevant_covariates
from bidsapp.cohort.scans import shared_settings
from bidsapp.cohort.table_blocks import spec_of_table, with_scores
from bidsapp.sources.valid_values import measured


@dataclass(frozen=True)
class Layout:
    """A layout holds all that another cohort needs to build the same columns.

    Attributes
    ----------
    features : tuple of Block
        In the order of their columns.
    covariates : dict of str to Block
        They follow the features. A category has one column for each level.
    settings : dict
        The participant level's.
    lengths : Lengths
        To which runs are cut for connectomes.
    outside_baseline : tuple of str
        The covariates that the baseline model does not take, such as those that are only removed from the features.
    patterns : dict of str to str
        By the spec's name, the pattern of each block of which the features are only a part.
    parts : dict of str to tuple of Block
        The parts that were named, by their text. They read the features' columns, and have none of their own.
    is_change : bool
        Whether the features are changes per year.
    logged : tuple of str
        The blocks whose change is that of their logarithm.
    keeps_incomplete : bool
        Whether a row may lack whole blocks.
    """

    features: tuple[Block, ...]
    covariates: dict[str, Block]
    settings: dict[str, Any]
    lengths: Lengths
    outside_baseline: tuple[str, ...] = ()
    patterns: dict[str, str] = field(default_factory=dict)
    parts: dict[str, tuple[Block, ...]] = field(default_factory=dict)
    is_change: bool = False
    logged: tuple[str, ...] = ()
    keeps_incomplete: bool = False

    @property
    def baseline(self) -> list[str]:
        """Return the covariates that the baseline model takes."""
        return [name for name in self.covariates if name not in self.outside_baseline]

    @property
    def blocks(self) -> list[Block]:
        return [*self.features, *self.covariates.values()]

    def nouns_of(self, names: Iterable[str]) -> dict[str, str]:
        """Return what a sentence calls each of these blocks of features. A spec's name stands for all its maps."""
        known = {block.spec.name: block.spec.noun for block in self.features}
        known |= {block.name: block.noun for block in self.features}
        return {name: known.get(name, name) for name in names}

    @property
    def n_columns(self) -> int:
        return self.blocks[-1].columns.stop


class _Stored:
    """Tells geometries which features a cohort has, from its tables and the headers of its files."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort = cohort
        self.settings: Mapping[str, Any] = shared_settings(cohort.visits, list(cohort.specs.values()))

    def measured_names(self, spec: BlockSpec) -> list[str]:
        return list(measured(spec, self._cohort.table_of(spec.name)).dropna(axis=1, how="all").columns)

    def series_regions(self) -> tuple[tuple[str, ...], np.ndarray | None]:
        return series_regions(self._cohort.visits)


def plan_layout(
    cohort: Cohort, covariates: pd.DataFrame, baseline: Sequence[str] = (), further: Sequence[str] = ()
) -> Layout:
    """Lay out a cohort's blocks, and those covariates that vary and bear on them.

    `baseline` names covariates for the baseline model, and `further` those that are read for another purpose. Both are
    placed whatever the blocks are.
    """
    levels = cohort.levels
    stored = _Stored(levels)
    blocks: list[Block] = []

    def place(spec: BlockSpec, geometry: Geometry, seed: str = "") -> Block:
        start = blocks[-1].columns.stop if blocks else 0
        blocks.append(Block(spec, range(start, start + geometry.n_stored(spec)), geometry, seed))
        return blocks[-1]

    chosen = {name: united(cohort.choices, name) for name in cohort.specs}
    for spec in cohort.specs.values():
        whole = spec.geometry.of(spec, stored)
        choice = chosen[spec.name]
        if spec.per_seed:
            for seed in _seeds(choice, stored.settings["seeds"]):
                place(spec, whole, seed)
        elif not choice.pattern or whole.is_tabular:  # the cohort has dropped a table's other columns
            place(spec, whole)
        elif spec.in_tangent_space:
            # Each of its values depends on all regions, so the whole is stored and projected.
            part = whole.part(choice)
            blocks[-1] = place(spec, whole).part(spec.of_part(_names_in(part)), part)
        else:
            part = whole.part(choice)
            place(spec.of_part(_names_in(part)), part)
    features = tuple(blocks)

    relevant = relevant_covariates(cohort, baseline)
    in_baseline = [*(name for name, spec in COVARIATES.items() if spec.in_baseline and name in relevant), *baseline]
    placed = {}
    for name in dict.fromkeys([*in_baseline, *further]):
        if name in covariates and covariates[name].nunique() > 1:
            covariate = covariate_spec(name, covariates[name])
            categories = sorted(covariates[name].dropna().unique()) if covariate.is_category else [name]
            placed[name] = place(covariate.block_spec, Variables(tuple(categories)))
    outside = tuple(name for name in placed if name not in in_baseline)
    return Layout(
        features,
        placed,
        dict(stored.settings),
        Lengths.of(levels.visits, levels.covariates if cohort.timelines else covariates),
        outside,
        patterns={name: choice.pattern for name, choice in chosen.items() if choice.pattern},
        parts={
            str(choice): _part(choice, chosen[choice.block], features, levels)
            for choice in cohort.choices
            if choice.pattern and choice.block in chosen
        },
        is_change=bool(cohort.timelines),
    )


def _seeds(choice: Choice, seeds: Sequence[str]) -> list[str]:
    if not choice.pattern:
        return list(seeds)
    return [seed for seed, matches in zip(seeds, choice.among(seeds, "seed"), strict=True) if matches]


def _part(choice: Choice, of_block: Choice, features: Sequence[Block], cohort: Cohort) -> tuple[Block, ...]:
    """Return the blocks that read one named part. `of_block` is all that was chosen of the part's block."""
    blocks = [block for block in features if block.spec.name == choice.block]
    block = blocks[0]
    if choice == of_block:
        return tuple(blocks)
    if block.spec.per_seed:
        seeds = _seeds(choice, [block.seed for block in blocks])
        return tuple(block for block in blocks if block.seed in seeds)
    geometry = block.geometry.part(choice)
    if geometry.n_columns == block.geometry.n_columns:
        return (block,)
    spec = block.spec.of_part(_names_in(geometry))
    if choice.block in cohort.block_tables:
        spec = spec_of_columns(spec, cohort.table_of(choice.block)[list(geometry.names)], cohort.entries_of(spec.name))
    return (block.part(spec, geometry),)


def _names_in(geometry: Geometry) -> tuple[str, ...]:
    """Return the names of the features or, where they have none, of their regions."""
    return geometry.names or geometry.by_region.names


def spec_of_columns(spec: BlockSpec, values: pd.DataFrame, entries: Mapping[str, Column]) -> BlockSpec:
    """Return the spec of some of a table's columns, which may hold volumes or tests where the rest do not."""
    if spec.name not in BLOCKS:
        spec = replace(spec, scales_with_head_size=spec_of_table(spec.name, values, entries).scales_with_head_size)
    return with_scores(spec, values, spec.score_columns)
