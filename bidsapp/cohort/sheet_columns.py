"""A column of a study's tables, with its role and its numbers, and the blocks that such columns make."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from bidsapp.clinical.column_roles import Role
from bidsapp.clinical.freesurfer_names import Feature
from bidsapp.cohort.lookups import Lookup

_ROUNDING = 1e-3  # the share by which two columns may differ in one value


@dataclass(frozen=True, eq=False)
class SheetColumn:
    """One column.

    Attributes
    ----------
    table, name : str
        The file's name, and the column's as it is written.
    role : Role
        What it is for.
    values : Lookup or None
        Its numbers, in one column. None unless it can be a feature.
    region : Feature or None
        What FreeSurfer or ENIGMA mean by its name.
    blocks : tuple of str
        The blocks that it is in.
    """

    table: str
    name: str
    role: Role
    values: Lookup | None = None
    region: Feature | None = None
    blocks: tuple[str, ...] = ()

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


def column_uses(
    columns: Sequence[SheetColumn], blocks: Collection[str], covariates: Collection[str]
) -> list[ColumnUse]:
    """For an analysis with these blocks, and with these further columns as covariates."""
    uses = []
    for column in columns:
        role = Role.COVARIATE if column.name in covariates else column.role
        uses.append(ColumnUse(column.table, column.name, role, tuple(name for name in column.blocks if name in blocks)))
    return uses


def placed_in(block: str, members: Iterable[SheetColumn], columns: Iterable[SheetColumn]) -> list[SheetColumn]:
    """The columns, of which the `members` and no others are in the block."""
    inside = {(column.table, column.name) for column in members}
    placed = []
    for column in columns:
        others = [name for name in column.blocks if name != block]
        blocks = [*others, block] if (column.table, column.name) in inside else others
        placed.append(replace(column, blocks=tuple(blocks)))
    return placed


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
        is_shared = counts[column.name] > 1
        # Two tables' columns of one name are two variables, unless the name is a region's.
        name = f"{column.name} ({column.table})" if is_shared and not column.region else column.name_in(block)
        features.setdefault(name, []).append(column)
    return dict(sorted(features.items()))


def joined(features: Mapping[str, Sequence[SheetColumn]]) -> Lookup:
    """One look-up with a column for each feature. Several columns of one feature must agree."""
    values = {}
    joins = {}
    earlier: dict[tuple[int, str], float] = {}
    faults: dict[int, str] = {}
    n_bounds: dict[int, int] = {}
    for name, columns in features.items():
        parts = [column.values for column in columns if column.values]
        for part in parts:
            faults = {**part.faults, **faults}
            for row, count in part.n_bounds.items():
                n_bounds[row] = n_bounds.get(row, 0) + count
        values[name] = parts[0].values.iloc[:, 0]
        if columns[0].name in parts[0].joins:
            joins[name] = parts[0].joins[columns[0].name]
        for column, part in zip(columns[1:], parts[1:], strict=True):
            first = values[name]
            other = part.values.iloc[:, 0]
            # A table over several FreeSurfer versions has both names of a structure, and 0 under the other one.
            is_given = first.fillna(0) != 0
            differs = is_given & (other.fillna(0) != 0) & ~np.isclose(first, other, rtol=_ROUNDING)
            message = (
                f"The columns {columns[0].name} of {columns[0].table} and {column.name} of {column.table} both hold "
                f"{name}, but differ. Remove one, or choose with --block."
            )
            faults = dict.fromkeys(np.flatnonzero(differs).tolist(), message) | faults
            values[name] = _either(first, other)
        later_rows = {row for part in parts for row, _ in part.earlier}
        if later_rows:
            known = reduce(_either, (part.until_scan().values.iloc[:, 0] for part in parts))
            earlier |= {(row, name): known.iloc[row] for row in later_rows}
    return Lookup(pd.DataFrame(values), faults, n_bounds, joins=joins, earlier=earlier)


def _either(first: pd.Series, other: pd.Series) -> pd.Series:
    return first.where((first.fillna(0) != 0) | other.isna(), other)
