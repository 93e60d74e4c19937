"""Another tool's tables with a row per volume: region series, motion and outliers."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.blocks import LARGEST_VALUE
from bidsapp.clinical.cells import MISSING, looks_numeric
from bidsapp.clinical.files import MAX_BYTES, read_table, read_text
from bidsapp.clinical.tables import Table
from bidsapp.errors import InputError
from bidsapp.inputs.atlas import check_region_count

# XCP-D's multiverse layout appends the hash of its options to every column.
_HASH = re.compile(r"_hash-[A-Za-z0-9+]+$", re.IGNORECASE)
_EXPECTED = "a name for each region, and does not begin with numbers between tabs either"


def positions(n_regions: int) -> tuple[str, ...]:
    """The names of regions that are known only by their place in a table, as giga_connectome writes them."""
    return tuple(map(str, range(n_regions)))


def read_series_table(path: Path) -> pd.DataFrame:
    """(volumes, regions). Without a header, the regions are named by their `positions`."""
    table = _without_header(path) or read_table(path, _names_regions, _EXPECTED, complete_rows=True)
    if not table.lines:
        raise InputError(f"{path} has no volumes. Make it again.")
    check_region_count(path, len(table.columns))
    values = table.matrix(table.columns)
    for row, column in np.argwhere(np.abs(values) > LARGEST_VALUE):
        problem = f"{values[row, column]:g} is too large to be a signal. Make the file again."
        raise table.error(table.lines[row], table.columns[column], problem)
    return pd.DataFrame(values, columns=[_plain_name(column) for column in table.columns])


def read_volume_column(path: Path, *names: str) -> np.ndarray:
    """(volumes,): the first of these columns that the table has."""
    table = read_table(path, lambda row: any(_plain_name(cell) in names for cell in row), f"the column {names[-1]}")
    columns = {_plain_name(column): column for column in table.columns}
    return table.matrix([next(columns[name] for name in names if name in columns)])[:, 0]


def _plain_name(column: str) -> str:
    name = _HASH.sub("", column)
    return str(int(float(name))) if _is_label(name) and not name.isdigit() else name


def _is_label(cell: str) -> bool:
    """Whether it is a whole number, written as 7, 7.0 or 7.0e+00."""
    return bool(re.fullmatch(r"\d+(\.\d+)?([eE]\+?0?\d)?", cell, re.ASCII)) and float(cell).is_integer()


def _names_regions(row: list[str]) -> bool:
    names = [cell for cell in row if cell]
    if len(names) < 2:
        return False
    if all(map(_is_label, names)):
        # Labels may be numbers, but no two are the same. With a decimal point, only their order tells them from data.
        rises = all(first < second for first, second in pairwise(map(float, names)))
        return rises or (all(map(str.isdigit, names)) and len(set(names)) == len(names))
    return not all(map(_is_value, names)) and not any(re.fullmatch(r"-?\d*[.,]\d+([eE].*)?", name) for name in names)


def _is_value(cell: str) -> bool:
    return cell.casefold() in MISSING or looks_numeric(cell.replace("\N{MINUS SIGN}", "-"))


def _without_header(path: Path) -> Table | None:
    """The table, if its first line already holds a volume."""
    if path.exists() and path.stat().st_size > MAX_BYTES:
        return None  # `read_table` refuses it
    lines = [(number, line) for number, line in enumerate(read_text(path).splitlines(), start=1) if line.strip()]
    first = _cells(lines[0][1]) if lines else []
    if len(first) < 2 or not all(map(_is_value, first)) or _names_regions(first):
        return None
    rows = {number: _cells(line) for number, line in lines}
    for number, row in rows.items():
        if len(row) != len(first):
            raise InputError(f"{path}, line {number} has {len(row)} cells, and the first {len(first)}. Make it again.")
    cells = np.array(list(rows.values()), dtype=object)
    if (cells[:, -1] == "").all():
        cells = cells[:, :-1]  # a tab ends each line
    return Table(path, list(positions(cells.shape[1])), list(rows), cells)


def _cells(line: str) -> list[str]:
    return [cell.strip(' "') for cell in line.split("\t")]
