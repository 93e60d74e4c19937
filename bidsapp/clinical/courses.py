"""Keep each person's values of a column at all of their clinical visits, whether or not they were scanned then."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from bidsapp.clinical.dictionary import NONE, Dictionary
from bidsapp.clinical.lookups import VisitKey
from bidsapp.clinical.moments import DAYS_PER_YEAR, Moment
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.sheets import Sheet
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.timeline import place
from bidsapp.clinical.variables import MEASUREMENTS, VARIABLES
from bidsapp.clinical.visit_columns import measure_in, years_of_visit
from bidsapp.errors import InputError

_KNOWN = {column_key(column): name for name in MEASUREMENTS for column in VARIABLES[name].columns}


class Course(NamedTuple):
    """A course holds one person's values, by their years since a scan."""

    years: np.ndarray
    values: np.ndarray

    def since(self, years: float) -> "Course":
        """Return the part from this time on."""
        return Course(self.years[self.years >= years], self.values[self.years >= years])


class _Column(NamedTuple):
    """This holds a number for each row of a table, or why they cannot be read. A wide table's has its visit's years."""

    name: str
    values: np.ndarray | str
    years: float | None = None


class _Row(NamedTuple):
    """This is one row of a table, whose `columns` go by what they measure. A `moment` in words cannot be read."""

    columns: Mapping[str, list[_Column]]
    position: int
    moment: Moment | str
    age: float


@dataclass(frozen=True, eq=False)
class Courses:
    """This holds the rows of everyone who may have been measured twice, in a long table or a wide one."""

    rows_of: Mapping[str, list[_Row]] = field(default_factory=dict)
    first_visits: Collection[int] = ()  # by `VisitKey.row`

    @classmethod
    def read(
        cls, clinical: Clinical, dictionary: Dictionary, visits: Sequence[VisitKey], wanted: Collection[str] | None
    ) -> "Courses":
        """Read the `wanted` columns, or all if that is None."""
        keys = None if wanted is None else {key for name in wanted for key in _keys(name)}
        columns_of = {sheet: _columns(sheet, clinical, dictionary, keys) for sheet in clinical.sheets}
        positions = {sheet: {line: row for row, line in enumerate(sheet.table.lines)} for sheet in columns_of}
        first_visits = {visit.person: visit.row for visit in reversed(visits)}
        rows_of = {}
        for person in first_visits:
            sheets = filter(columns_of.get, clinical.tables.sheets_of(person))
            lines = [(sheet, line) for sheet in sheets for line in sheet.lines[person]]
            if len(lines) > 1 or not all(sheet.has_visits for sheet, _ in lines):
                ages = _ages(clinical, person)
                rows_of[person] = [
                    _Row(
                        columns_of[sheet], positions[sheet][line], _moment(sheet, line), ages.get((sheet, line), np.nan)
                    )
                    for sheet, line in lines
                ]
        return cls(rows_of, frozenset(first_visits.values()))

    def wide_columns(self, name: str) -> dict[str, float]:
        """Return the columns that hold a measure at one visit each, with its years since entry, or NaN if unknown."""
        found = (column for _, column in _holding(chain(*self.rows_of.values()), name))
        return {column.name: column.years for column in found if column.years is not None}

    def of(self, name: str, visit: VisitKey, moment: Moment, age: float) -> Course:
        """Return the course of a measure from a scan at this moment and age. Values of an unknown time are left out."""
        cells = []
        for row, column in _holding(self.rows_of.get(visit.person, []), name):
            if isinstance(column.values, str):
                raise InputError(column.values)
            if isinstance(row.moment, str):
                raise InputError(row.moment)
            if np.isfinite(column.values[row.position]):
                cells.append((row.moment, row.age, column.years, column.values[row.position]))
        if not cells:
            return Course(np.empty(0), np.empty(0))
        moments, ages, since_entry, values = zip(*cells, strict=True)
        years = place([moment, *moments], [age, *ages], origin=0)[0][1:]
        years[np.isnan(years) & (np.array(ages) == age)] = 0
        start = 0 if math.isnan(moment.elapsed) and visit.row in self.first_visits else moment.elapsed / DAYS_PER_YEAR
        years = np.array(
            [own if fixed is None else fixed - start for own, fixed in zip(years, since_entry, strict=True)]
        )
        # A visit that two tables hold counts once.
        is_timed = np.isfinite(years)
        times, visits = np.unique(years[is_timed].round(4), return_inverse=True)
        return Course(times, np.bincount(visits, np.array(values)[is_timed]) / np.bincount(visits))


def _key(name: str) -> str:
    return _KNOWN.get(column_key(name), column_key(name))


def _keys(name: str) -> tuple[str, str]:
    """Return the keys by which a name may mean a measure: as it is, and without its visit."""
    return _key(name), _key(measure_in(name) or name)


def _holding(rows: Iterable[_Row], name: str) -> Iterator[tuple[_Row, _Column]]:
    key, measure = _keys(name)
    for row in rows:
        wide = [column for column in row.columns.get(measure, ()) if column.years is not None]
        yield from ((row, column) for column in row.columns.get(key, wide))


def _columns(
    sheet: Sheet, clinical: Clinical, dictionary: Dictionary, keys: Collection[str] | None
) -> dict[str, list[_Column]]:
    """Return a table's columns that follow a wanted measure over time, by that measure."""
    years_of: dict[str, dict[str, float | None]] = {}
    if sheet.has_visits:
        for name in filter(sheet.dialect.trusts, sheet.table.columns):
            years_of.setdefault(_key(name), {name: None})
    for entry in () if sheet.has_visits else dictionary.columns:
        if entry.table == sheet.name and entry.visit.casefold() not in ("", NONE):
            measure = measure_in(entry.name) or entry.name.rstrip("0123456789")
            at_entry = sheet.table.find(measure)
            years_of.setdefault(_key(measure), {at_entry: 0} if at_entry else {})[entry.name] = years_of_visit(entry)
    return {
        key: [_Column(name, _numbers(sheet, name, clinical), years) for name, years in columns.items()]
        for key, columns in years_of.items()
        if keys is None or key in keys
    }


def _numbers(sheet: Sheet, column: str, clinical: Clinical) -> np.ndarray | str:
    table = sheet.table
    try:
        if column_key(column) in _KNOWN:
            decoded = clinical.variable(_key(column)).decode(sheet, column)
            return decoded.reindex(table.lines).to_numpy(dtype=float, na_value=np.nan)
        return table.values_of(column) if table.is_plain(column) else table.matrix([column])[:, 0]
    except InputError as error:
        return str(error)


def _moment(sheet: Sheet, line: int) -> Moment | str:
    try:
        return sheet.moment(line) if sheet.has_visits else Moment()
    except InputError as error:
        return str(error)


def _ages(clinical: Clinical, person: str) -> dict[tuple[Sheet, int], float]:
    try:
        cells = clinical.history(clinical.variable("age"), person)
    except InputError:
        return {}  # whatever needs the age will name the cell
    return {(cell.sheet, cell.line): cell.value for cell in cells if cell.is_of_a_visit}
