"""Every value that an analysis could need from the clinical tables, looked up once for each visit.

A fault in a table is kept beside the values and raised when they are used. So a column, or a person, that an
analysis does not need cannot stop it.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.clinical.cells import is_bound
from bidsapp.clinical.clinical_cells import Cell
from bidsapp.clinical.dictionary import Column
from bidsapp.clinical.joins import Join, UndatedScan
from bidsapp.clinical.moments import DAYS_PER_YEAR
from bidsapp.clinical.records import CARRIED_FORWARD, Clinical
from bidsapp.clinical.variables import Variable
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError


@dataclass(frozen=True, eq=False)
class Lookup:
    """Some columns' values, with one row for each `Visit.row`.

    `faults` holds the message for each row that could not be read. `n_bounds` counts each row's values such as >1700.
    `spare` holds a table's columns that are not among its features here, but may be among a saved model's.
    `joins` has, by column and `Visit.row`, the `Join` behind each value of someone who has several visits.
    `earlier` has, by `Visit.row` and column, what was known at the scan wherever the value was measured after it.
    `entries` has what the dictionary says of each column.
    """

    values: pd.DataFrame
    faults: Mapping[int, str] = field(default_factory=dict)
    n_bounds: Mapping[int, int] = field(default_factory=dict)
    spare: Mapping[str, "Lookup"] = field(default_factory=dict)
    joins: Mapping[str, Sequence[Join | None]] = field(default_factory=dict)
    earlier: Mapping[tuple[int, str], Any] = field(default_factory=dict)
    entries: Mapping[str, Column] = field(default_factory=dict)

    @classmethod
    def refused(cls, visits: Sequence[Visit], message: str) -> "Lookup":
        """One that raises the message whenever it is used."""
        return cls(pd.DataFrame(), {visit.row: message for visit in visits})

    def of(self, visits: Sequence[Visit]) -> pd.DataFrame:
        """A new table with one row for each of these visits."""
        for visit in visits:
            if visit.row in self.faults:
                raise InputError(self.faults[visit.row])
        return self.values.iloc[[visit.row for visit in visits]].reset_index(drop=True)

    def with_columns(self, names: Sequence[str]) -> "Lookup":
        """With exactly these columns, from its own and the spare ones. One that it lacks is unknown."""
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
        """Without the values that were measured after the scan. An earlier one within the window takes their place."""
        values = self.values.copy() if self.earlier else self.values
        for (row, name), value in self.earlier.items():
            values.iat[row, values.columns.get_loc(name)] = np.nan if value is None else value
        return replace(self, values=values, spare={name: other.until_scan() for name, other in self.spare.items()})

    def with_each_value_once(self, visits: Sequence[Visit]) -> "Lookup":
        """Where one cell was joined to several of these visits, only the nearest keeps it."""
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

    def years_after(self, visits: Sequence[Visit]) -> pd.DataFrame:
        """(visits, columns): how long after each visit its value was measured; 0 where that is not known."""
        days = {}
        for name, joins in self.joins.items():
            of_visits = (joins[visit.row] for visit in visits)
            days[name] = [join.gap_days or 0 if join else 0 for join in of_visits]
        table = pd.DataFrame(days, index=range(len(visits)))
        return table.reindex(columns=self.values.columns, fill_value=0) / DAYS_PER_YEAR


def look_up(variables: Sequence[Variable], visits: Sequence[Visit], clinical: Clinical, dtype: type = float) -> Lookup:
    """The variables' values at each visit's scan."""
    if not any(clinical.may_know(variable) for variable in variables):
        unknown = [[None] * len(variables)] * len(visits)
        return Lookup(pd.DataFrame(unknown, columns=[variable.name for variable in variables], dtype=dtype))
    n_bounds = {}
    earlier = {}
    n_visits = Counter(visit.person for visit in visits)
    joins: dict[str, list[Join | None]] = {variable.name: [None] * len(visits) for variable in variables}

    def read(visit: Visit) -> list[Any]:
        cells = [clinical.at_scan(variable, visit.person, visit.session) for variable in variables]
        if dtype is float:
            n_bounds[visit.row] = sum(is_bound(cell.text) for cell in cells if cell)
        for variable, cell in zip(variables, cells, strict=True):
            # Sex, age and site say nothing of what happened after the scan, whenever they were written down.
            can_change = not variable.is_constant and variable.name not in CARRIED_FORWARD
            if cell and can_change and clinical.is_after_scan(cell, visit.person, visit.session):
                history = clinical.history(variable, visit.person)
                known = clinical.until_scan(history, visit.person, visit.session)
                earlier[visit.row, variable.name] = known.value if known else None
            if cell and n_visits[visit.person] > 1:
                by_visit = cell.is_of_a_visit and not variable.is_constant
                join = clinical.joiner.join(cell.sheet, cell.line, visit.person, visit.session, by_visit=by_visit)
                joins[variable.name][visit.row] = join
        return [cell.value if cell else None for cell in cells]

    rows, faults = _each_visit(read, visits, len(variables))
    values = pd.DataFrame(rows, columns=[variable.name for variable in variables], dtype=dtype)
    earlier = {cell: value for cell, value in earlier.items() if cell[0] not in faults}
    return Lookup(values, faults, n_bounds, joins=joins, earlier=earlier)


def look_up_each(name: str, value_at: Callable[[Visit], Any], visits: Sequence[Visit]) -> Lookup:
    """One column of values of any type."""
    rows, faults = _each_visit(lambda visit: [value_at(visit)], visits, 1)
    return Lookup(pd.DataFrame({name: [row[0] for row in rows]}, dtype=object), faults)


def cell_of(variable: Variable, visit: Visit, clinical: Clinical) -> Cell | None:
    """Do as `Clinical.at_scan`, but describe someone without any features by their first clinical visit."""
    try:
        return clinical.at_scan(variable, visit.person, visit.session)
    except UndatedScan:
        if visit.records or visit.line:
            raise
    return clinical.earliest(clinical.history(variable, visit.person), visit.person)


def _each_visit(
    read: Callable[[Visit], list[Any]], visits: Sequence[Visit], n_columns: int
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
