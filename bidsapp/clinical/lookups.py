"""Look up, once for each visit, every value that an analysis could need from the clinical tables.

A fault in a table is kept beside the values and raised when they are used. So a column, or a person, that an
analysis does not need cannot stop it.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bidsapp.clinical.cells import YES_OR_NO, is_bound
from bidsapp.clinical.dictionary import Column
from bidsapp.clinical.joins import Cell, Join
from bidsapp.clinical.moments import DAYS_PER_YEAR
from bidsapp.clinical.records import CARRIED_FORWARD, Clinical
from bidsapp.clinical.sheets import Sheet
from bidsapp.clinical.variables import Variable, as_number
from bidsapp.errors import InputError

_ANY_NUMBER = Variable("", as_number, ())


@dataclass(frozen=True, eq=False)
class VisitKey:
    """A key names one person at one session, for which values are looked up."""

    person: str  # without "sub-"
    session: str | None  # without "ses-"; None where the study has none
    row: int = field(default=0, kw_only=True)  # its place in every look-up
    line: int = field(default=0, kw_only=True)  # in a study of tables, its line in the first one that has it


_Visit = TypeVar("_Visit", bound=VisitKey)


@dataclass(frozen=True, eq=False)
class Lookup:
    """A look-up holds some columns' values, with one row for each `VisitKey.row`.

    `faults` holds the message for each row that could not be read. `n_bounds` counts each row's values such as >1700.
    `spare` holds a table's columns that are not among its features here, but may be among a saved model's. `joins` has,
    by column and row, the `Join` behind each value of someone who has several visits. `earlier` has, by row and column,
    what was known at the scan wherever the value was measured after it. `entries` has what the dictionary says of each
    column. `bounds` has, by row, the text of each value such as >1700 in a look-up of one column.
    """

    values: pd.DataFrame
    faults: Mapping[int, str] = field(default_factory=dict)
    n_bounds: Mapping[int, int] = field(default_factory=dict)
    spare: Mapping[str, "Lookup"] = field(default_factory=dict)
    joins: Mapping[str, Sequence[Join | None]] = field(default_factory=dict)
    earlier: Mapping[tuple[int, str], Any] = field(default_factory=dict)
    entries: Mapping[str, Column] = field(default_factory=dict)
    bounds: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def refused(cls, visits: Sequence[VisitKey], message: str) -> "Lookup":
        """Return a look-up that raises the message whenever it is used."""
        faults = {visit.row: message for visit in visits}
        return cls(pd.DataFrame(index=range(max(faults, default=-1) + 1)), faults)

    def of(self, visits: Sequence[VisitKey]) -> pd.DataFrame:
        """Return a new table with one row for each of these visits."""
        for visit in visits:
            if visit.row in self.faults:
                raise InputError(self.faults[visit.row])
        return self.values.iloc[[visit.row for visit in visits]].reset_index(drop=True)

    def column_of(self, visits: Sequence[VisitKey]) -> pd.Series:
        """Return the only column's value at each of these visits."""
        return self.of(visits).iloc[:, 0]

    def with_columns(self, names: Sequence[str]) -> "Lookup":
        """Return exactly these columns, from its own and the spare ones. One that it lacks is unknown."""
        values = self.values.reindex(columns=list(names))
        faults = dict(self.faults)
        joins = {name: self.joins[name] for name in names if name in self.joins}
        earlier = {cell: value for cell, value in self.earlier.items() if cell[1] in values}
        for name in self.spare.keys() & names:
            values[name] = self.spare[name].values.get(name, np.nan)
            faults = {**self.spare[name].faults, **faults}
            joins |= self.spare[name].joins
            earlier |= self.spare[name].earlier
        return Lookup(values, faults, self.n_bounds, self.spare, joins, earlier, self.entries)

    def until_scan(self) -> "Lookup":
        """Replace each value that was measured after its scan by an earlier one within the window, or by NaN."""
        values = self.values.copy() if self.earlier else self.values
        for (row, name), value in self.earlier.items():
            values.iat[row, values.columns.get_loc(name)] = np.nan if value is None else value
        return replace(self, values=values, spare={name: other.until_scan() for name, other in self.spare.items()})

    def with_each_value_once(self, visits: Sequence[VisitKey]) -> "Lookup":
        """Keep a cell that was joined to several of these visits only at the nearest."""
        values = self.values.copy()
        for name, joins in self.joins.items():
            takers: dict[tuple, list[tuple[bool, int, int]]] = {}
            for visit in visits:
                join = joins[visit.row]
                if join:
                    distance = (join.rule == "nearest visit", abs(join.gap_days or 0), visit.row)
                    takers.setdefault((visit.person, join.table, join.visit), []).append(distance)
            repeats = [row for distances in takers.values() for *_, row in sorted(distances)[1:]]
            values.loc[values.index[repeats], name] = np.nan
        return replace(self, values=values)

    def years_after(self, visits: Sequence[VisitKey]) -> pd.DataFrame:
        """Return how long after each visit each column's value was measured, with 0 where that is not known."""
        days = {}
        for name, joins in self.joins.items():
            of_visits = (joins[visit.row] for visit in visits)
            days[name] = [join.gap_days or 0 if join else 0 for join in of_visits]
        table = pd.DataFrame(days, index=range(len(visits)))
        return table.reindex(columns=self.values.columns, fill_value=0) / DAYS_PER_YEAR


def look_up(
    variables: Sequence[Variable], visits: Sequence[VisitKey], clinical: Clinical, dtype: type = float
) -> Lookup:
    """Return the variables' values at each visit's scan."""
    if not any(clinical.may_know(variable) for variable in variables):
        unknown = [[None] * len(variables)] * len(visits)
        return Lookup(pd.DataFrame(unknown, columns=[variable.name for variable in variables], dtype=dtype))
    n_bounds = {}
    bounds = {}
    earlier = {}
    n_visits = Counter(visit.person for visit in visits)
    joins: dict[str, list[Join | None]] = {variable.name: [None] * len(visits) for variable in variables}

    def read(visit: VisitKey) -> list[Any]:
        cells = [clinical.at_scan(variable, visit.person, visit.session) for variable in variables]
        if dtype is float:
            n_bounds[visit.row] = sum(is_bound(cell.text) for cell in cells if cell)
            if n_bounds[visit.row] and len(cells) == 1 and cells[0]:
                bounds[visit.row] = cells[0].text
        for variable, cell in zip(variables, cells, strict=True):
            # Sex, age and site say nothing of what happened after the scan, whenever they were written down.
            can_change = not variable.is_constant and variable.name not in CARRIED_FORWARD
            if cell and can_change and clinical.is_after_scan(cell, visit.person, visit.session):
                history = clinical.history(variable, visit.person)
                known = clinical.until_scan(history, visit.person, visit.session)
                earlier[visit.row, variable.name] = known.value if known else None
            if cell and n_visits[visit.person] > 1:
                joins[variable.name][visit.row] = clinical.join_of(cell, variable, visit.person, visit.session)
        return [cell.value if cell else None for cell in cells]

    rows, faults = _each_visit(read, visits, len(variables))
    values = pd.DataFrame(rows, columns=[variable.name for variable in variables], dtype=dtype)
    earlier = {cell: value for cell, value in earlier.items() if cell[0] not in faults}
    return Lookup(values, faults, n_bounds, joins=joins, earlier=earlier, bounds=bounds)


def look_up_each(name: str, value_at: Callable[[_Visit], Any], visits: Sequence[_Visit]) -> Lookup:
    """Look up one column, whose values may be of any type, by calling `value_at` for each visit."""
    rows, faults = _each_visit(lambda visit: [value_at(visit)], visits, 1)
    return Lookup(pd.DataFrame({name: [row[0] for row in rows]}, dtype=object), faults)


def _each_visit(
    read: Callable[[_Visit], list[Any]], visits: Sequence[_Visit], n_columns: int
) -> tuple[list[list[Any]], dict[int, str]]:
    rows = []
    faults = {}
    for visit in visits:
        try:
            rows.append(read(visit))
        except InputError as error:
            rows.append([np.nan] * n_columns)
            faults[visit.row] = str(error)
    return rows, faults


@dataclass(frozen=True, eq=False)
class SheetValues:
    """This holds some columns of one table, with a value for each scan. Each mapping goes by a column's position.

    `values` has the shape (n_columns, n_scans), with NaN where one is missing. `bounds` lists the scans whose value is
    a bound, such as >1700. `faults`, `joins` and `earlier` go by scan, and mean the same as in `Lookup`.
    """

    values: np.ndarray
    faults: dict[int, dict[int, str]] = field(default_factory=dict)
    bounds: dict[int, list[int]] = field(default_factory=dict)
    joins: dict[int, list[Join | None]] = field(default_factory=dict)
    earlier: dict[int, dict[int, float]] = field(default_factory=dict)

    @cached_property
    def until_scan(self) -> "SheetValues":
        """Return the values with an earlier one in the place of each that was measured after its scan."""
        values = self.values.copy() if self.earlier else self.values
        for column, by_scan in self.earlier.items():
            values[column, list(by_scan)] = list(by_scan.values())
        return replace(self, values=values)


def values_in_rows(sheet: Sheet, columns: Sequence[str], lines: Sequence[int]) -> SheetValues:
    """Return the columns' values, where each scan is one of the table's `lines`."""
    numbers, errors = _numbers(sheet, columns)
    row_of = {line: row for row, line in enumerate(sheet.table.lines)}
    faults = {column: dict.fromkeys(range(len(lines)), message) for column, message in errors.items()}
    sources = np.broadcast_to(lines, (len(columns), len(lines)))
    return SheetValues(numbers[:, [row_of[line] for line in lines]], faults, _bounds(sheet, columns, sources))


def values_at_scans(sheet: Sheet, columns: Sequence[str], scans: Sequence[VisitKey], clinical: Clinical) -> SheetValues:
    """Return the columns' values at each scan, by the rules of `Clinical.at_scan`."""
    numbers, errors = _numbers(sheet, columns)
    row_of = {line: row for row, line in enumerate(sheet.table.lines)}
    result = SheetValues(np.full((len(columns), len(scans)), np.nan))
    sources = np.zeros(result.values.shape, dtype=int)

    def join(scan: int, block: np.ndarray, together: np.ndarray) -> None:
        """Join some columns `together` from the person's `block` of numbers, of shape (n_columns, n_lines)."""
        person, session = scans[scan].person, scans[scan].session
        lines = sheet.lines[person]
        # Among several columns, rows agree if all of their values do, so a row's value is the first row like it.
        contents = [values.tobytes() for values in block[together].T]
        stand_ins = block[together[0]].tolist() if len(together) == 1 else list(map(contents.index, contents))
        cells = [
            Cell(stand_ins[position], sheet, columns[together[0]], lines[position], at_entry=False)
            for position in np.flatnonzero(np.isfinite(block[together[0]]))
        ]
        try:
            cell = clinical.choose(cells, _ANY_NUMBER, person, session)
        except InputError as error:
            if len(together) == 1:
                result.faults.setdefault(int(together[0]), {})[scan] = str(error)
            for column in together[:, None] if len(together) > 1 else ():
                join(scan, block, column)
            return
        if cell is None:
            return
        result.values[together, scan] = block[together, lines.index(cell.line)]
        sources[together, scan] = cell.line
        if clinical.is_after_scan(cell, person, session):
            known = clinical.until_scan(cells, person, session)
            values = block[together, lines.index(known.line)] if known else np.full(len(together), np.nan)
            for column, value in zip(together.tolist(), values.tolist(), strict=True):
                result.earlier.setdefault(column, {})[scan] = value

    for scan, person in enumerate(visit.person for visit in scans):
        if person in sheet.lines:
            block = numbers[:, [row_of[line] for line in sheet.lines[person]]]
            for together in _with_the_same_gaps(block):
                join(scan, block, together)
            for column, message in errors.items():
                result.faults.setdefault(column, {})[scan] = message
    return replace(result, bounds=_bounds(sheet, columns, sources), joins=_joins(sheet, sources, scans, clinical))


def _numbers(sheet: Sheet, columns: Sequence[str]) -> tuple[np.ndarray, dict[int, str]]:
    """Return the numbers, of shape (n_columns, n_rows), and the message for each column that cannot be read."""
    table = sheet.table
    numbers = table.values.T[[table.position[name] for name in columns]]
    errors = {}
    for position, name in enumerate(columns):
        try:
            if table.is_yes_or_no(name):
                numbers[position] = table.text(name).str.casefold().map(YES_OR_NO)
            elif not table.is_plain(name):
                numbers[position] = table.numbers(name)
        except InputError as error:
            numbers[position] = np.nan
            errors[position] = str(error)
    return numbers, errors


def _with_the_same_gaps(block: np.ndarray) -> Iterator[np.ndarray]:
    packed = np.packbits(np.isfinite(block), axis=1)
    patterns = packed[:, 0] if packed.shape[1] == 1 else np.unique(packed, axis=0, return_inverse=True)[1]
    for pattern in np.unique(patterns):
        yield np.flatnonzero(patterns == pattern)


def _bounds(sheet: Sheet, columns: Sequence[str], sources: np.ndarray) -> dict[int, list[int]]:
    """Find the scans whose value is a bound. `sources` are the values' lines, of shape (n_columns, n_scans)."""
    return {
        position: [
            scan for scan, line in enumerate(sources[position].tolist()) if is_bound(sheet.texts(name).get(line, ""))
        ]
        for position, name in enumerate(columns)
        if not sheet.table.is_plain(name)
    }


def _joins(
    sheet: Sheet, sources: np.ndarray, scans: Sequence[VisitKey], clinical: Clinical
) -> dict[int, list[Join | None]]:
    n_scans = Counter(scan.person for scan in scans)
    if len(n_scans) == len(scans):
        return {}
    by_lines: dict[bytes, list[Join | None]] = {}
    for lines in sources:
        if lines.tobytes() not in by_lines:
            by_lines[lines.tobytes()] = [
                clinical.joiner.join(sheet, line, scan.person, scan.session, by_visit=sheet.has_visits)
                if line and n_scans[scan.person] > 1
                else None
                for line, scan in zip(lines.tolist(), scans, strict=True)
            ]
    return {column: by_lines[lines.tobytes()] for column, lines in enumerate(sources)}
