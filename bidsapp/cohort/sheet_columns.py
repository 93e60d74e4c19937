"""A column of a study's tables, with its role and its numbers, and the blocks that such columns make."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsapp.clinical.dictionary import Column, Dictionary, Role
from bidsapp.clinical.freesurfer_names import Feature
from bidsapp.clinical.sheet_values import SheetValues
from bidsapp.cohort.lookups import Lookup

_ROUNDING = 1e-3  # the share by which two columns may differ in one value


class SheetColumn(NamedTuple):
    """One column.

    Attributes
    ----------
    entry : Column
        What the dictionary says of it.
    source : SheetValues or None
        The numbers of its table at each visit. None unless it can be a feature.
    position : int
        Its place in those.
    region : Feature or None
        What FreeSurfer or ENIGMA mean by its name.
    blocks : tuple of str
        The blocks that it is in.
    """

    entry: Column
    source: SheetValues | None = None
    position: int = 0
    region: Feature | None = None
    blocks: tuple[str, ...] = ()

    @property
    def table(self) -> str:
        return self.entry.table

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def role(self) -> Role:
        return self.entry.role

    @property
    def key(self) -> tuple[str, str]:
        """What tells it from the study's other columns."""
        return self.entry.key

    @property
    def values(self) -> np.ndarray:
        """Its number at each `Visit.row`."""
        assert self.source
        return self.source.values[self.position]

    def with_role(self, role: Role, evidence: str) -> "SheetColumn":
        """Return the column in another role."""
        return self._replace(entry=self.entry._replace(role=role, evidence=evidence))

    def until_scan(self) -> "SheetColumn":
        """Return the column without the values that were measured after their scan."""
        return self._replace(source=self.source.until_scan) if self.source and self.source.earlier else self

    def name_in(self, block: str) -> str:
        """What a block calls it. A region in its usual block has FreeSurfer's current name."""
        return self.region.region if self.region and self.region.measure == block else self.name


@dataclass(frozen=True)
class ColumnUse:
    """What became of a column in one analysis. `blocks` are those of its blocks that the analysis has."""

    table: str
    column: str
    role: Role
    blocks: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.blocks:
            return f"{self.role}, a feature in {' and '.join(self.blocks)}"
        return f"{self.role}, not used" if self.role is Role.MEASUREMENT else str(self.role)


def column_uses(columns: Sequence[SheetColumn], dictionary: Dictionary, blocks: Collection[str]) -> list[ColumnUse]:
    """Return what became of each column in an analysis with this dictionary and these blocks."""
    roles = {entry.key: entry.role for entry in dictionary.columns}
    return [
        ColumnUse(*column.key, roles[column.key], tuple(name for name in column.blocks if name in blocks))
        for column in columns
    ]


def placed_in(block: str, members: Iterable[SheetColumn], columns: Iterable[SheetColumn]) -> list[SheetColumn]:
    """Return the columns, of which the `members` and no others are in the block."""
    inside = {column.key for column in members}

    def placed(column: SheetColumn) -> SheetColumn:
        if (column.key in inside) == (block in column.blocks):
            return column
        others = tuple(name for name in column.blocks if name != block)
        return SheetColumn(*column[:4], others if block in column.blocks else (*others, block))

    return list(map(placed, columns))


def without_features(block: str, dropped: Collection[str], columns: Sequence[SheetColumn]) -> tuple[SheetColumn, ...]:
    """The columns, of which those that gave the `dropped` features have left the block."""
    features = by_feature(block, [column for column in columns if block in column.blocks])
    members = [column for name, givers in features.items() if name not in dropped for column in givers]
    return tuple(placed_in(block, members, columns))


def by_feature(block: str, columns: Sequence[SheetColumn]) -> dict[str, list[SheetColumn]]:
    """The block's features, sorted, each with the columns that give it."""
    features: dict[str, list[SheetColumn]] = {}
    counts = Counter(column.name for column in columns)
    for column in columns:
        # Two tables' columns of one name are two variables, unless the name is that of one of the block's regions.
        is_region = column.region and column.region.measure == block
        name = f"{column.name} ({column.table})" if counts[column.name] > 1 and not is_region else column.name_in(block)
        features.setdefault(name, []).append(column)
    return dict(sorted(features.items()))


def joined(features: Mapping[str, Sequence[SheetColumn]]) -> Lookup:
    """Return one look-up with a column for each feature. Several columns of one feature must agree."""
    values = []
    joins = {}
    earlier: dict[tuple[int, str], float] = {}
    faults: dict[int, str] = {}
    n_bounds: Counter[int] = Counter()
    for name, columns in features.items():
        first, *others = columns
        values.append(first.values)
        for column in columns:
            assert column.source
            source, position = column.source, column.position
            if position in source.faults:
                faults = source.faults[position] | faults
            if position in source.bounds:
                n_bounds.update(source.bounds[position])
            if position in source.joins and column is first:
                joins[name] = source.joins[position]
            if position in source.earlier:
                known = reduce(_either, (other.until_scan().values for other in columns))
                earlier |= {(row, name): known[row] for row in source.earlier[position]}
        for column in others:
            # A table over several FreeSurfer versions has both names of a structure, and 0 under the other one.
            are_given = np.nan_to_num(values[-1] * column.values) != 0
            differs = are_given & ~np.isclose(values[-1], column.values, rtol=_ROUNDING)
            message = (
                f"The columns {first.name} of {first.table} and {column.name} of {column.table} both hold {name}, but "
                "differ. Remove one, choose with --block, or make each table a block by naming it in --features."
            )
            faults = dict.fromkeys(np.flatnonzero(differs).tolist(), message) | faults
            values[-1] = _either(values[-1], column.values)
    table = pd.DataFrame(np.array(values).T, columns=list(features)) if values else pd.DataFrame()
    entries = {name: columns[0].entry for name, columns in features.items()}
    return Lookup(table, faults, n_bounds, joins=joins, earlier=earlier, entries=entries)


def _either(first: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.where((np.nan_to_num(first) != 0) | np.isnan(other), first, other)
