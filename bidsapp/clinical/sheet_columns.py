"""Read the columns of a study's tables at its visits, each with its role, and join them into blocks."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsapp.blocks.registry import BLOCKS
from bidsapp.clinical.cells import is_bound, number
from bidsapp.clinical.dictionary import Column, Dictionary, Role
from bidsapp.clinical.freesurfer_names import Feature, regional_feature
from bidsapp.clinical.leakage import roles_by_values
from bidsapp.clinical.lookups import (
    Lookup,
    SheetValues,
    VisitKey,
    look_up,
    look_up_each,
    values_at_scans,
    values_in_rows,
)
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.sheets import Sheet
from bidsapp.clinical.study_sheet import StudySheet
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import MEASUREMENTS, VARIABLES

_ROUNDING = 1e-3  # the share by which two columns may differ in one value


class SheetColumn(NamedTuple):
    """This is one column of a table, with its `entry` in the dictionary and the `blocks` that it is in.

    If it can be a feature, `source` holds its table's numbers at each visit, among which it has a `position`. `region`
    is what FreeSurfer or ENIGMA mean by its name.
    """

    entry: Column
    source: SheetValues | None = None
    position: int = 0
    region: Feature | None = None
    blocks: tuple[str, ...] = ()

    @property
    def table(self) -> str:
        """Return the name of its table."""
        return self.entry.table

    @property
    def name(self) -> str:
        """Return its name as it is written."""
        return self.entry.name

    @property
    def role(self) -> Role:
        """Return what it is for."""
        return self.entry.role

    @property
    def key(self) -> tuple[str, str]:
        """Return its table and its name, which tell it from the study's other columns."""
        return self.entry.key

    @property
    def values(self) -> np.ndarray:
        """Return its number at each `VisitKey.row`."""
        assert self.source
        return self.source.values[self.position]

    def until_scan(self) -> "SheetColumn":
        """Return the column without the values that were measured after their scan."""
        return self._replace(source=self.source.until_scan) if self.source and self.source.earlier else self


@dataclass(frozen=True)
class ColumnUse:
    """This says what became of a column in one analysis, and in which of its `blocks` it is a feature."""

    table: str
    column: str
    role: Role
    blocks: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.blocks:
            return f"{self.role}, a feature in {' and '.join(self.blocks)}"
        return f"{self.role}, not used" if self.role is Role.MEASUREMENT else str(self.role)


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
    """Return the columns, after those that gave the `dropped` features have left the block."""
    features = by_feature(block, [column for column in columns if block in column.blocks])
    members = [column for name, givers in features.items() if name not in dropped for column in givers]
    return tuple(placed_in(block, members, columns))


def by_feature(block: str, columns: Sequence[SheetColumn]) -> dict[str, list[SheetColumn]]:
    """Return the block's features, sorted, each with the columns that give it."""
    features: dict[str, list[SheetColumn]] = {}
    counts = Counter(column.name for column in columns)
    for column in columns:
        # Two tables' columns of one name are two variables, unless the name is that of one of the block's regions.
        name = f"{column.name} ({column.table})" if counts[column.name] > 1 else column.name
        if column.region and column.region.measure == block:
            name = column.region.region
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


class SheetReader:
    """A reader reads each table of a study at most once, at all of its `visits`."""

    def __init__(self, clinical: Clinical, dictionary: Dictionary, visits: Sequence[VisitKey]) -> None:
        self._clinical = clinical
        self._entries = {entry.key: entry for entry in dictionary.columns}
        self._visits = visits
        self._read: dict[Sheet, list[SheetColumn]] = {}

    def columns_of(self, *sheets: Sheet) -> list[SheetColumn]:
        """Return the columns of these tables, with the numbers of those that can be features."""
        for sheet in sheets:
            if sheet not in self._read:
                self._read[sheet] = self._columns(sheet)
        return [column for sheet in sheets for column in self._read[sheet]]

    def _columns(self, sheet: Sheet) -> list[SheetColumn]:
        entries = [self._entries[sheet.name, name] for name in sheet.written_columns]
        names = [entry.name for entry in entries if entry.can_be_feature]
        if isinstance(sheet, StudySheet):
            source = values_in_rows(sheet, names, [visit.line for visit in self._visits])
        else:
            source = values_at_scans(sheet, names, self._visits, self._clinical)
        positions = {name: position for position, name in enumerate(names)}
        blocks: dict[str, tuple[str, ...]] = {}
        for spec in BLOCKS.values():
            for variable in map(self._clinical.variable, spec.variables):
                givers = variable.columns if sheet.table.has(*variable.columns) else variable.entry_columns
                blocks |= {key: (*blocks.get(key, ()), spec.name) for key in set(map(column_key, givers))}
        return [
            SheetColumn(
                entry,
                source,
                positions[entry.name],
                regional_feature(entry.name),
                blocks.get(column_key(entry.name), ()),
            )
            if entry.can_be_feature
            else SheetColumn(entry)
            for entry in entries
        ]


def judged_by_values(
    columns: Sequence[SheetColumn], visits: Sequence[VisitKey], diagnoses: Sequence[str | None]
) -> list[SheetColumn]:
    """Return the columns in the roles that their values at these visits give away. Regions are judged as blocks."""
    positions = [
        position
        for position, column in enumerate(columns)
        if column.source and column.role is Role.MEASUREMENT and not (column.region or column.entry.is_declared)
    ]
    if not positions:
        return list(columns)
    values = np.array([columns[position].values for position in positions])[:, [visit.row for visit in visits]]
    labels = pd.factorize(pd.Series(diagnoses, dtype=object))[0]
    verdicts = roles_by_values(values, labels)

    firsts = np.flatnonzero(~pd.Series([visit.person for visit in visits]).duplicated())
    if len(firsts) < len(visits):
        # What is repeated at every visit, such as a number for each person, shows in one row a person.
        varies = np.fmax.reduceat(values, firsts, axis=1) > np.fmin.reduceat(values, firsts, axis=1)
        fixed = np.flatnonzero(~varies.any(axis=1))
        once = roles_by_values(values[fixed][:, firsts], labels[firsts])
        verdicts = {int(fixed[column]): verdict for column, verdict in once.items()} | verdicts
    judged = list(columns)
    for index, (role, evidence) in verdicts.items():
        old = columns[positions[index]]
        judged[positions[index]] = old._replace(entry=old.entry._replace(role=role, evidence=evidence))
    return judged


def look_up_columns(
    visits: Sequence[VisitKey],
    clinical: Clinical,
    reader: SheetReader,
    label_column: str | None,
    wanted: Collection[str] | None,
) -> dict[str, Lookup | SheetColumn]:
    """Look up the `wanted` columns, or all if that is None. A cell is a float if it is a number, and else text."""
    keys = None if wanted is None else set(map(column_key, wanted))
    if keys:
        keys |= _ends_of_follow_up(clinical, keys)
    known = set(map(column_key, VARIABLES.keys() - {"family", "birth_date"}))
    numeric = _plain_columns(clinical, reader) if keys is None else {}
    lookups: dict[str, Lookup | SheetColumn] = {}
    for key, column in {column_key(column): column for column in reversed(clinical.tables.columns)}.items():
        if key not in known and (keys is None or key in keys):
            lookups[column] = numeric.get(column) or _look_up_column(column, visits, clinical)
    for name in MEASUREMENTS:
        if label_column and clinical.is_read_from(name, label_column):
            lookups[name] = Lookup.refused(visits, is_the_label(name))
        elif keys is None or name in keys:
            lookups[name] = look_up([clinical.variable(name)], visits, clinical)
    return lookups


def is_the_label(name: str) -> str:
    """Return the message for a covariate that is the label."""
    return f"{name} is the label, so it cannot be matched on, adjusted for or put in a model. Name another column."


def _ends_of_follow_up(clinical: Clinical, keys: Collection[str]) -> set[str]:
    """Return the keys of the columns that a time to an event may need, although no option names them."""
    dates = {column_key(name) for sheet in clinical.sheets for name in sheet.date_columns}
    declared = (
        name for sheet in clinical.sheets for name, said in sheet.declared.items() if said.role is Role.LAST_CONTACT
    )
    return set(map(column_key, declared)) | (set() if dates.isdisjoint(keys) else dates)


def _plain_columns(clinical: Clinical, reader: SheetReader) -> dict[str, SheetColumn]:
    """Return the columns of plain numbers that one table alone has. Their table is read at once, as for a block."""
    n_tables = Counter(column_key(name) for sheet in clinical.sheets for name in sheet.table.columns)
    return {
        column.name: column
        for sheet in clinical.sheets
        if not sheet.owner
        for column in reader.columns_of(sheet)
        if column.source and sheet.table.is_plain(column.name) and n_tables[column_key(column.name)] == 1
    }


def _look_up_column(column: str, visits: Sequence[VisitKey], clinical: Clinical) -> Lookup:
    earlier = {}
    bounds = {}

    def value_at(visit: VisitKey) -> str | float | None:
        cell = clinical.column_at_scan(column, visit.person, visit.session, _number_or_text)
        if cell and clinical.is_after_scan(cell, visit.person, visit.session):
            history = clinical.cells_in(column, visit.person, _number_or_text)
            known = clinical.until_scan(history, visit.person, visit.session)
            earlier[visit.row, column] = known.value if known else None
        if cell and is_bound(cell.text):
            bounds[visit.row] = cell.text
        return cell.value if cell else None

    lookup = look_up_each(column, value_at, visits)
    return replace(lookup, earlier=earlier, bounds=bounds)


def _number_or_text(text: str, has_decimal_commas: bool) -> str | float:
    value = number(text, has_decimal_commas)
    return text if value is None else value
