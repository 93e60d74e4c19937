"""Tables as people save them: TSV, CSV with commas or semicolons, and xlsx. Every cell stays text."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.clinical import cells
from bidsapp.errors import InputError, listing
from bidsapp.input_files import require_file

MAX_BYTES = 200_000_000
MAX_TITLE_ROWS = 20

Row = tuple[int, list[str]]  # line number, cells


class NoHeader(InputError):
    """The file is not the kind of table that was looked for."""


@lru_cache(maxsize=16384)
def column_key(name: str) -> str:
    """A column's name without the case, spacing and punctuation in which spellings differ."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True, eq=False)
class Table:
    """A table of text, which is read as numbers or dates column by column.

    Attributes
    ----------
    path : Path
        The file, or a name for messages if the table is `in_memory`.
    frame : DataFrame of str or None, shape (n_rows, n_columns)
        Indexed by line number, with None where a value is missing.
    in_memory : bool
        Whether it came from a data frame. Its "lines" are then the rows, counted from 1.
    """

    path: Path
    frame: pd.DataFrame
    in_memory: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns' names, as they are written."""
        return list(self.frame.columns)

    def has(self, *names: str) -> bool:
        """Whether a column has any of these names, however it is spelt."""
        return any(column_key(name) in self._columns_by_key for name in names)

    def find(self, *names: str) -> str | None:
        """The column that has the first of these names, however it is spelt."""
        for name in names:
            if name in self.frame.columns:
                return name
            matches = self._columns_by_key.get(column_key(name), [])
            if len(matches) > 1:
                raise InputError(f"{self.path}: {listing(matches)} could each be '{name}'. Rename one.")
            if matches:
                return matches[0]
        return None

    def numbers(self, column: str) -> pd.Series:
        """The column as floats, with NaN where it is missing."""
        text = self.frame[column]
        try:
            return cells.numbers(text, lambda: self.has_decimal_commas)
        except cells.BadCell as bad:
            raise self.error(bad.line, column, str(bad)) from None

    def matrix(self, columns: Iterable[str]) -> np.ndarray:
        """These columns as floats, of shape (n_rows, n_columns)."""
        names = list(columns)
        text = self.frame[names].to_numpy()
        if not self.has_decimal_commas:
            try:
                values = text.astype(float)
                if not np.isinf(values).any():
                    return values
            except ValueError:
                pass  # the slower reading below finds the cell, or knows its spelling
        return np.array([self.numbers(name) for name in names]).reshape(len(names), len(self.frame)).T

    def dates(self, column: str, missing: Iterable[str] = ()) -> pd.Series:
        """The column as days since 1970, with NaN where it is missing or holds one of the `missing` codes."""
        text = self.frame[column]
        try:
            return cells.dates(text.mask(text.isin(list(missing))))
        except cells.BadCell as bad:
            raise self.error(bad.line, column, str(bad)) from None

    def locate(self, line: int, column: str) -> str:
        """Where a cell is, for a message."""
        return f"{self.path}, {'row' if self.in_memory else 'line'} {line}, column {column}"

    def error(self, line: int, column: str, problem: str) -> InputError:
        """The error to raise for a problem with one cell."""
        return InputError(f"{self.locate(line, column)}: {problem}")

    @cached_property
    def _columns_by_key(self) -> dict[str, list[str]]:
        grouped: dict[str, list[str]] = {}
        for name in self.columns:
            grouped.setdefault(column_key(name), []).append(name)
        return grouped

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether the table writes decimals with a comma."""
        return any(cells.has_decimal_comma(cell) for cell in self.frame.to_numpy().flat if cell and "," in cell)


def read_table(
    path: Path,
    is_header: Callable[[list[str]], bool],
    expected: str,
    *,
    delimiters: str = "\t;,",
    complete_rows: bool = False,
) -> Table:
    """Read a TSV, CSV or xlsx file, from its header down.

    Parameters
    ----------
    path : Path
        The file. Titles may stand above the header.
    is_header : callable
        Given a row's cells, says whether that row is the header.
    expected : str
        Describes the header, for the message if there is none.
    delimiters : str
        The characters that may separate cells.
    complete_rows : bool
        Whether a short row is an error, as in tables that programs write.

    Raises
    ------
    NoHeader
        If no row near the top is the header.
    """
    require_file(path)
    is_workbook = path.suffix.lower() == ".xlsx"
    size = _unpacked_size(path) if is_workbook else path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 1e6:.0f} MB, over the limit of {MAX_BYTES / 1e6:.0f} MB for a table. "
            "Keep only the rows and columns that are needed."
        )
    found = []
    try:
        for rows in _sheets(path) if is_workbook else _splittings(path, delimiters):
            first = next((row for row in islice(rows, MAX_TITLE_ROWS) if is_header(row[1])), None)
            if first:
                found.append((*first, rows))
        if not found:
            raise NoHeader(f"{path} has no header row with {expected}.")
        if is_workbook and len(found) > 1:
            raise InputError(f"{path} has a table on several sheets. Save each as a file of its own.")
        # The right delimiter finds the header first, and splits it into the most cells.
        _, header, rows = min(found, key=lambda candidate: (candidate[0], -sum(map(bool, candidate[1]))))
        return Table(path, _frame(path, header, rows, complete_rows))
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table ({error}). Check its quotation marks.") from error


def table_from_frame(frame: pd.DataFrame) -> Table:
    """A data frame, whose column names are text, as the table that a file with its values would give."""
    name = Path("the data frame")
    _check_names_differ(name, list(frame.columns))
    rows = [[cells.cell_text(value) for value in row] for row in frame.astype(object).to_numpy()]
    text = pd.DataFrame(rows, index=range(1, len(frame) + 1), columns=frame.columns, dtype=object)
    return Table(name, text.dropna(how="all"), in_memory=True)


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without any byte order mark."""
    try:
        return require_file(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).') from error


def _splittings(path: Path, delimiters: str) -> list[Iterator[Row]]:
    text = read_text(path)

    def split(delimiter: str) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            if any("\n" in cell and delimiter in cell.partition("\n")[2] for cell in row[-1:]):
                raise csv.Error(f"a quotation that is never closed reaches line {reader.line_num}")
            yield reader.line_num, [cell.strip() for cell in row]

    return [split(delimiter) for delimiter in delimiters if delimiter in text or delimiter == delimiters[0]]


def _unpacked_size(path: Path) -> int:
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is not an xlsx workbook. Save it again as xlsx or CSV.") from error


def _sheets(path: Path) -> list[Iterator[Row]]:
    def as_text(cell: object) -> str:
        return cell.isoformat() if isinstance(cell, datetime) else str(cell).strip()

    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    return [enumerate(sheet.map(as_text).to_numpy().tolist(), start=1) for sheet in sheets.values()]


def _check_names_differ(path: Path, columns: list[str]) -> None:
    repeated = [name for name, count in Counter(columns).items() if count > 1]
    if repeated:
        raise InputError(f"{path} has more than one column called {listing(repeated)}. Rename or remove one.")


def _frame(path: Path, header: list[str], rows: Iterator[Row], complete_rows: bool) -> pd.DataFrame:
    named = [position for position, name in enumerate(header) if name]
    _check_names_differ(path, [header[position] for position in named])
    width = named[-1] + 1
    body = {}
    for line, row in rows:
        if not any(row) or row == header:
            continue
        if any(row[len(header) :]) or (complete_rows and len(row) < width):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under a header of {width}. "
                "Look for a stray or missing separator, or a file that was cut short."
            )
        row += [""] * (width - len(row))
        body[line] = [None if row[i].casefold() in cells.MISSING else cells.one_form(row[i]) for i in named]
    columns = [header[position] for position in named]
    return pd.DataFrame(list(body.values()), index=list(body), columns=columns, dtype=object)
