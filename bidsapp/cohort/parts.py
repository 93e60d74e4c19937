"""Parts of blocks, as in `subcortical:*hippocampus*`: the regions, columns, seeds, edges or voxels of a pattern."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from bidsapp.block_specs import BLOCKS
from bidsapp.blocks import Block, BlockSpec, Edges, Geometry, Variables, Voxels
from bidsapp.clinical.dictionary import Column
from bidsapp.cohort.clinical_blocks import spec_of_table, with_scores
from bidsapp.errors import InputError, listing
from bidsapp.inputs.atlas import load_atlas
from bidsapp.settings import DEFAULT_ATLAS


@dataclass(frozen=True)
class Choice:
    """One entry of `--features`: a block, and the globs that choose a part of it. Without any, it is the whole."""

    block: str
    pattern: str = ""

    @classmethod
    def parse(cls, text: str) -> "Choice":
        block, colon, pattern = text.partition(":")
        choice = cls(block, pattern.strip())
        if colon and not all(choice.globs):
            raise InputError(f"'{text}' lacks a pattern. Write one such as {block}:*hippocampus*, or only {block}.")
        return choice

    @property
    def globs(self) -> list[str]:
        return [glob.strip() for glob in self.pattern.split(",")]

    @property
    def in_title(self) -> str:
        """What follows the block's title."""
        return f" ({self.pattern})"

    def __str__(self) -> str:
        return f"{self.block}:{self.pattern}" if self.pattern else self.block

    def among(self, names: Sequence[str], noun: str) -> np.ndarray:
        """(names,): whether any glob matches, in any letter case. Each glob must match something."""
        return self._matching([names], names, noun)

    def narrow(self, geometry: Geometry) -> Geometry:
        """The features that match. A map's voxels go by the atlas, and an edge by its name or either of its regions."""
        if isinstance(geometry, Variables):
            matches = self.among(geometry.names, "region or column")
            return Variables(tuple(name for name, match in zip(geometry.names, matches, strict=True) if match))
        if isinstance(geometry, Edges):
            first, second = (np.array(geometry.regions, dtype=object)[end].tolist() for end in geometry.pairs)
            aliases: list[Sequence[str]] = [geometry.names, first, second]
            if not geometry.directed:
                aliases.append([f"{other} - {one}" for one, other in zip(first, second, strict=True)])
            matches = self._matching(aliases, geometry.regions, "region or connection")
            return replace(geometry, kept=_edge_positions(geometry)[matches])
        atlas = load_atlas(DEFAULT_ATLAS, float(geometry.voxel_size[0]))
        matches = self.among(atlas.regions, f"{DEFAULT_ATLAS} region")
        mask = geometry.mask & (matches @ atlas.membership > 0).reshape(geometry.mask.shape)
        if not mask.any():
            raise InputError(f"The regions of {self} hold none of the map's voxels. Choose larger ones.")
        return replace(geometry, mask=mask)

    def _matching(self, aliases: Sequence[Sequence[str]], known: Sequence[str], noun: str) -> np.ndarray:
        """`aliases` holds lists of one length: each gives every feature a name."""
        found = np.zeros(len(aliases[0]), dtype=bool)
        for glob in self.globs:
            matches = np.any([[_matches(name, glob) for name in names] for names in aliases], axis=0)
            if not matches.any():
                raise InputError(f"In the block {self.block}, '{glob}' matches no {noun}. {_hint(glob, known)}")
            found |= matches
        return found


def united(choices: Iterable[Choice], block: str) -> Choice:
    """All that is chosen of one block, which is what the recipe's models get. So no feature counts twice."""
    patterns = [choice.pattern for choice in choices if choice.block == block]
    return Choice(block, ",".join(dict.fromkeys(patterns)) if all(patterns) else "")


def spec_of_part(
    spec: BlockSpec, choice: Choice, values: pd.DataFrame | None = None, entries: Mapping[str, Column] | None = None
) -> BlockSpec:
    """`values` are those of a part of a table. It may hold volumes or test scores where most of the table does not."""
    part = replace(spec, title=spec.title + choice.in_title)
    if values is None:
        return part
    if spec.name not in BLOCKS:
        part = replace(
            part, scales_with_head_size=spec_of_table(spec.name, values, entries or {}).scales_with_head_size
        )
    return with_scores(part, values, spec.score_columns)


def part_of(block: Block, spec: BlockSpec, geometry: Geometry) -> Block:
    """A block that reads another's columns, and keeps only the features of a narrower geometry."""
    whole = block.geometry
    if isinstance(whole, Variables) and isinstance(geometry, Variables):
        kept = np.flatnonzero(np.isin(whole.names, geometry.names))
    elif isinstance(whole, Voxels) and isinstance(geometry, Voxels):
        kept = np.flatnonzero(geometry.mask[whole.mask])
    else:
        assert isinstance(whole, Edges) and isinstance(geometry, Edges)
        kept = _edge_positions(geometry)
        if not spec.in_tangent_space:  # which always gives all pairs
            kept = np.searchsorted(_edge_positions(whole), kept)
    return replace(block, spec=spec, geometry=geometry, kept=tuple(kept.tolist()))


def _edge_positions(edges: Edges) -> np.ndarray:
    return np.arange(edges.n_columns) if edges.kept is None else edges.kept


def _matches(name: str, glob: str) -> bool:
    return name.casefold() == glob.casefold() or fnmatchcase(name.casefold(), glob.casefold())


def _hint(glob: str, names: Sequence[str]) -> str:
    word = glob.strip("*").casefold()
    containing = [name for name in names if word in name.casefold()]
    if containing:
        return f"Did you mean '*{glob.strip('*')}*', which matches {listing(containing, most=4)}?"
    by_key = {name.casefold(): name for name in names}
    close = [by_key[key] for key in get_close_matches(word, by_key, n=4, cutoff=0.5)]
    return f"The nearest are {listing(close)}." if close else f"Choose from: {listing(names, most=20)}."
