"""A table's numbers at each scan. Columns that have their gaps in the same rows of a person are joined together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bidsapp.clinical.cells import is_bound
from bidsapp.clinical.clinical_cells import Cell
from bidsapp.clinical.joins import Join
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.sheets import Sheet
from bidsapp.clinical.variables import Variable, as_number
from bidsapp.errors import InputError

Scan = tuple[str, str | None]  # the person and the session
_ANY_NUMBER = Variable("", as_number, ())


@dataclass(frozen=True, eq=False)
class SheetValues:
    """Some columns of one table, with a value for each scan. Each mapping goes by a column's position.

    Attributes
    ----------
    values : ndarray of shape (n_columns, n_scans)
        NaN is missing.
    faults : dict
        The message for each scan whose value could not be read.
    bounds : dict
        The scans whose value is a bound, such as >1700.
    joins : dict
        For each scan of someone who has several, the `Join` behind its value.
    earlier : dict
        For each scan whose value was measured after it, what was known at it.
    """

    values: np.ndarray
    faults: dict[int, dict[int, str]] = field(default_factory=dict)
    bounds: dict[int, list[int]] = field(default_factory=dict)
    joins: dict[int, list[Join | None]] = field(default_factory=dict)
    earlier: dict[int, dict[int, float]] = field(default_factory=dict)

    @cached_property
    def until_scan(self) -> "SheetValues":
        """The values without those that were measured after the scan. An earlier one takes their place."""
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


def values_at_scans(sheet: Sheet, columns: Sequence[str], scans: Sequence[Scan], clinical: Clinical) -> SheetValues:
    """Return the columns' values at each scan, by the rules of `Clinical.at_scan`."""
    numbers, errors = _numbers(sheet, columns)
    row_of = {line: row for row, line in enumerate(sheet.table.lines)}
    result = SheetValues(np.full((len(columns), len(scans)), np.nan))
    sources = np.zeros(result.values.shape, dtype=int)

    def join(scan: int, block: np.ndarray, together: np.ndarray) -> None:
        """`block` is the person's numbers, of shape (n_columns, n_lines)."""
        person, session = scans[scan]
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

    for scan, (person, _) in enumerate(scans):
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
            if not table.is_plain(name):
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
    """`sources` are the lines that gave the values, of shape (n_columns, n_scans)."""
    return {
        position: [
            scan for scan, line in enumerate(sources[position].tolist()) if is_bound(sheet.texts(name).get(line, ""))
        ]
        for position, name in enumerate(columns)
        if not sheet.table.is_plain(name)
    }


def _joins(
    sheet: Sheet, sources: np.ndarray, scans: Sequence[Scan], clinical: Clinical
) -> dict[int, list[Join | None]]:
    n_scans = Counter(person for person, _ in scans)
    if len(n_scans) == len(scans):
        return {}
    by_lines: dict[bytes, list[Join | None]] = {}
    for lines in sources:
        if lines.tobytes() not in by_lines:
            by_lines[lines.tobytes()] = [
                clinical.joiner.join(sheet, line, *scan, by_visit=sheet.has_visits)
                if line and n_scans[scan[0]] > 1
                else None
                for line, scan in zip(lines.tolist(), scans, strict=True)
            ]
    return {column: by_lines[lines.tobytes()] for column, lines in enumerate(sources)}
