"""Where each block and each covariate stands in the feature matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import pandas as pd

from bidsapp.blocks import Block, BlockSpec, Edges, Geometry, Variables, Voxels
from bidsapp.cohort.connectomes import Lengths, edges_of, stored_width
from bidsapp.cohort.covariates import COVARIATES, covariate_spec
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.parts import Choice, part_of, spec_of_part, united
from bidsapp.cohort.pooling import shared_settings
from bidsapp.inputs.template import grey_matter
from bidsapp.inputs.valid_values import measured


@dataclass(frozen=True)
class Layout:
    """All that another cohort needs to build the same columns.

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
        The covariates that are there only to be removed from the features.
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
        """The covariates that the baseline model takes."""
        return [name for name in self.covariates if name not in self.outside_baseline]

    @property
    def blocks(self) -> list[Block]:
        return [*self.features, *self.covariates.values()]

    @property
    def n_columns(self) -> int:
        return self.blocks[-1].columns.stop


def plan_layout(
    dataset: Dataset, covariates: pd.DataFrame, baseline: Sequence[str] = (), adjust: Sequence[str] = ()
) -> Layout:
    """The layout for a dataset's blocks, and for those covariates that vary.

    `baseline` names further covariates for the baseline model, and `adjust` those that are removed from the features.
    """
    levels = dataset.levels
    settings = shared_settings(levels.visits, list(dataset.specs.values()))
    blocks: list[Block] = []

    def place(spec: BlockSpec, geometry: Geometry, seed: str = "") -> Block:
        start = blocks[-1].columns.stop if blocks else 0
        width = stored_width(spec, geometry) if isinstance(geometry, Edges) else geometry.n_columns
        blocks.append(Block(spec, range(start, start + width), geometry, seed))
        return blocks[-1]

    def place_chosen(spec: BlockSpec, whole: Geometry, choice: Choice) -> None:
        if not choice.pattern:
            place(spec, whole)
        elif spec.in_tangent_space:
            # Each of its values depends on all regions, so the whole is stored and projected.
            blocks[-1] = part_of(place(spec, whole), spec_of_part(spec, choice), choice.narrow(whole))
        else:
            place(spec_of_part(spec, choice), choice.narrow(whole))

    chosen = {name: united(dataset.choices, name) for name in dataset.specs}
    for spec in dataset.specs.values():
        if spec.per_seed:
            for seed in _seeds(chosen[spec.name], settings["seeds"]):
                place(spec, _smoothed_grid(settings["voxel_size"], settings[spec.setting("fwhm")]), seed)
        elif spec.kind == "voxels":
            place_chosen(
                spec, _smoothed_grid(settings["voxel_size"], settings[spec.setting("fwhm")]), chosen[spec.name]
            )
        elif spec.kind == "edges":
            place_chosen(spec, edges_of(levels.visits, spec), chosen[spec.name])
        else:
            names = measured(spec, levels.table_of(spec.name)).dropna(axis=1, how="all").columns
            # With the test scores last, the rest is one range of columns too.
            place(spec, Variables(tuple(sorted(names, key=spec.score_columns.__contains__))))
    features = tuple(blocks)

    in_baseline = [*(name for name, spec in COVARIATES.items() if spec.in_baseline), *baseline]
    placed = {}
    for name in dict.fromkeys([*in_baseline, *adjust]):
        if name in covariates and covariates[name].nunique() > 1:
            covariate = covariate_spec(name, covariates[name])
            categories = sorted(covariates[name].dropna().unique()) if covariate.is_category else [name]
            placed[name] = place(covariate.block_spec, Variables(tuple(categories)))
    outside = tuple(name for name in placed if name not in in_baseline)
    return Layout(
        features,
        placed,
        settings,
        Lengths.of(levels.visits, levels.covariates if dataset.timelines else covariates),
        outside,
        patterns={name: choice.pattern for name, choice in chosen.items() if choice.pattern},
        parts={
            str(choice): _part(choice, chosen[choice.block], features, levels)
            for choice in dataset.choices
            if choice.pattern and choice.block in chosen
        },
        is_change=bool(dataset.timelines),
    )


def _seeds(choice: Choice, seeds: Sequence[str]) -> list[str]:
    if not choice.pattern:
        return list(seeds)
    return [seed for seed, matches in zip(seeds, choice.among(seeds, "seed"), strict=True) if matches]


def _part(choice: Choice, of_block: Choice, features: Sequence[Block], dataset: Dataset) -> tuple[Block, ...]:
    """`of_block` is all that was chosen of the part's block."""
    blocks = [block for block in features if block.spec.name == choice.block]
    block = blocks[0]
    if choice == of_block:
        return tuple(blocks)
    if block.spec.per_seed:
        seeds = _seeds(choice, [block.seed for block in blocks])
        return tuple(block for block in blocks if block.seed in seeds)
    geometry = choice.narrow(block.geometry)
    if geometry.n_columns == block.geometry.n_columns:
        return (block,)
    values = None
    if isinstance(geometry, Variables) and choice.block in dataset.block_tables:
        values = dataset.table_of(choice.block)[list(geometry.names)]
    whole = replace(block.spec, title=block.spec.title.removesuffix(of_block.in_title))
    return (part_of(block, spec_of_part(whole, choice, values, dataset.entries_of(choice.block)), geometry),)


@cache
def _smoothed_grid(voxel_size: float, fwhm: float) -> Voxels:
    """One object for all maps, so that they share neighbour tables and cluster sizes."""
    return replace(grey_matter(voxel_size), fwhm=fwhm)
