"""Hold a table in memory. Its cells stay as written, and its columns of plain numbers are parsed together."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.clinical import cells
from bidsapp.clinical.dictionary import Statement
from bidsapp.errors import InputError, listing

_CELLS_AT_ONCE = 200_000
_MANY_CELLS = 20_000
_GAPS = dict.fromkeys((*cells.MISSING, *map(str.upper, cells.MISSING), " ", None, pd.NA), np.nan)
_ONE_CELL_A_LINE: dict[str, Any] = {
    "sep": "\x1f",
    "quoting": csv.QUOTE_NONE,
    "skip_blank_lines": False,
    "keep_default_na": False,
    "na_values": [gap for gap in _GAPS if isinstance(gap, str)],
}
_NOT_IN_A_KEY = re.compile(r"[\W_]")


@lru_cache(maxsize=2**18)
def column_key(name: str) -> str:
    """Return a column's name without the case, spacing and punctuation in which spellings differ."""
    return _NOT_IN_A_KEY.sub("", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True, eq=False)
class Table:
    """A table holds cells as they were `written`, and reads its columns as text, numbers or dates.

    Attributes
    ----------
    path : Path
        It is the file, or a name for messages if the table came from a data frame and is `in_memory`.
    lines : list of int
        They give each row's line in the file. Without a file of text, the rows are counted from 1.
    written : ndarray of object, shape (n_rows, n_columns)
        It holds text from a file, and any value from a data frame.
    stated : mapping of str to Statement
        The file itself says this of its columns, as SPSS, Stata and SAS files do.
    """

    path: Path
    columns: list[str]
    lines: list[int]
    written: np.ndarray
    in_memory: bool = False
    stated: Mapping[str, Statement] = field(default_factory=dict)

    def __post_init__(self) -> None:
        repeated = [name for name, count in Counter(self.columns).items() if count > 1]
        if repeated:
            raise InputError(f"{self.path} has more than one column called {listing(repeated)}. Rename or remove one.")

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "Table":
        """Make the table that a file with the data frame's values would give."""
        lines = list(range(1, len(frame) + 1))
        return cls(
            Path("the data frame"), list(frame.columns), lines, frame.to_numpy(object, copy=True), in_memory=True
        )

    def has(self, *names: str) -> bool:
        """Tell whether a column has any of these names, however it is spelt."""
        return any(column_key(name) in self.columns_by_key for name in names)

    def find(self, *names: str) -> str | None:
        """Return the column that has the first of these names, however it is spelt."""
        for name in names:
            if name in self.position:
                return name
            matches = self.columns_by_key.get(column_key(name), [])
            if len(matches) > 1:
                raise InputError(f"{self.path}: {listing(matches)} could each be '{name}'. Rename one.")
            if matches:
                return matches[0]
        return None

    def texts(self, column: str) -> dict[int, str]:
        """Return the column's filled cells as text, by line."""
        if column not in self._texts:
            texts = map(cells.cell_text, self.written[:, self.position[column]])
            self._texts[column] = {line: text for line, text in zip(self.lines, texts, strict=True) if text}
        return self._texts[column]

    def text(self, column: str) -> pd.Series:
        """Return the column as text, indexed by line, with None where it is missing."""
        return pd.Series(list(map(self.texts(column).get, self.lines)), self.lines, dtype=object)

    def is_plain(self, column: str) -> bool:
        """Tell whether each of the column's cells is an ordinary number, or is empty."""
        return self._parsed[1][self.position[column]]

    def is_numeric(self, column: str) -> bool:
        """Tell whether most of the column's filled cells are meant as numbers."""
        if self.is_plain(column):
            return bool(self.n_numbers[self.position[column]])
        texts = self.texts(column).values()
        return 2 * sum(map(cells.looks_numeric, texts)) > len(texts)

    def is_yes_or_no(self, column: str) -> bool:
        """Tell whether the column has filled cells, all of which say yes or no in words."""
        texts = () if self.is_plain(column) else self.texts(column).values()
        return bool(texts) and all(text.casefold() in cells.YES_OR_NO for text in texts)

    @cached_property
    def values(self) -> np.ndarray:
        """Return the cells that are numbers, of shape (n_rows, n_columns). Any other is NaN, and no error."""
        values, is_plain = self._parsed
        for position in np.flatnonzero(np.logical_not(is_plain)):
            texts = self.texts(self.columns[position])
            numbers = {text: cells.number(text, self.has_decimal_commas) for text in set(texts.values())}
            values[:, position] = [numbers[texts[line]] if line in texts else None for line in self.lines]
        return values

    @cached_property
    def n_numbers(self) -> list[int]:
        """Return how many numbers each column holds."""
        return np.isfinite(self.values).sum(axis=0).tolist()

    def values_of(self, column: str) -> np.ndarray:
        """Return one column of `values`."""
        return self.values[:, self.position[column]]

    def numbers(self, column: str) -> pd.Series:
        """Return the column as floats, indexed by line. A filled cell that is no number is an error."""
        if self.is_plain(column):
            return pd.Series(self._parsed[0][:, self.position[column]], self.lines)
        try:
            return cells.numbers(self.text(column), self.has_decimal_commas)
        except cells.BadCell as bad:
            raise self.error(bad.line, column, str(bad)) from None

    def matrix(self, columns: Iterable[str]) -> np.ndarray:
        """Return these columns' `numbers`, of shape (n_rows, n_columns)."""
        names = list(columns)
        values = self._parsed[0][:, [self.position[name] for name in names]]
        for position, name in enumerate(names):
            if not self.is_plain(name):
                values[:, position] = self.numbers(name)
        return values

    def dates(self, column: str) -> pd.Series:
        """Return the column as days since 1970, indexed by line, with NaN where it is missing."""
        try:
            return cells.dates(self.text(column))
        except cells.BadCell as bad:
            raise self.error(bad.line, column, str(bad)) from None

    def with_rows(self, rows: Sequence[int]) -> "Table":
        """Return the table with only the rows at these positions."""
        return replace(self, lines=[self.lines[row] for row in rows], written=self.written[list(rows)])

    def with_column(self, name: str, texts: Sequence[str | None]) -> "Table":
        """Return the table with one more column."""
        column = np.array(texts, dtype=object).reshape(-1, 1)
        return replace(self, columns=[*self.columns, name], written=np.hstack([self.written, column]))

    def blank(self, column: str, is_missing: np.ndarray) -> None:
        """Empty some of a column's cells in place, since a copy would have to be parsed again."""
        position = self.position[column]
        self.values[is_missing, position] = np.nan
        self.written[is_missing, position] = None
        self.n_numbers[position] = int(np.isfinite(self.values[:, position]).sum())
        self._texts.pop(column, None)

    def locate(self, line: int, column: str) -> str:
        """Say where a cell is, for a message."""
        return f"{self.path}, {'row' if self.in_memory else 'line'} {line}, column {column}"

    def error(self, line: int, column: str, problem: str) -> InputError:
        """Return the error to raise for a problem with one cell."""
        return InputError(f"{self.locate(line, column)}: {problem}")

    @cached_property
    def position(self) -> dict[str, int]:
        """Return each column's place."""
        return {name: position for position, name in enumerate(self.columns)}

    @cached_property
    def columns_by_key(self) -> dict[str, list[str]]:
        """Return the columns that have each `column_key`."""
        grouped: dict[str, list[str]] = {}
        for name in self.columns:
            grouped.setdefault(column_key(name), []).append(name)
        return grouped

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Tell whether the table writes decimals with a comma."""
        others = (self.written[:, position] for position, is_plain in enumerate(self._with_points[1]) if not is_plain)
        return any(
            isinstance(cell, str) and "," in cell and cells.has_decimal_comma(cell.strip())
            for column in others
            for cell in column
        )

    @cached_property
    def _texts(self) -> dict[str, dict[int, str]]:
        return {}

    @cached_property
    def _with_points(self) -> tuple[np.ndarray, list[bool]]:
        return _parse(self.written)

    @cached_property
    def _parsed(self) -> tuple[np.ndarray, list[bool]]:
        if not self.has_decimal_commas:
            return self._with_points
        # Beside decimal commas, a point may group thousands. That is left to `cells.numbers`.
        swap = str.maketrans({",": ".", ".": "?"})
        swapped = [cell.translate(swap) if isinstance(cell, str) else cell for cell in self.written.flat]
        return _parse(np.fromiter(swapped, object).reshape(self.written.shape))


def _parse(written: np.ndarray) -> tuple[np.ndarray, list[bool]]:
    """Return the numbers of the plain columns, of shape (n_rows, n_columns), and which columns those are."""
    values = np.full(written.shape, np.nan)
    # Python would read 1_02 as a number.
    is_plain = np.array(["_" not in str(cell) for cell in written[0]] if len(written) else [True] * written.shape[1])
    # Row by row, the cells are read in the order in which they lie in memory. The first row shows most columns of text.
    step = max(_CELLS_AT_ONCE // written.shape[1], 1)
    for start, stop in pairwise([0, *range(1, len(written), step), len(written)]):
        rows = written[start:stop]
        numbers = _as_floats(rows[:, is_plain])
        if numbers is None:
            is_plain[is_plain] = [_as_floats(column) is not None for column in rows.T[is_plain]]
            numbers = _as_floats(rows[:, is_plain])
        values[start:stop, is_plain] = numbers
    is_plain &= ~np.isinf(values).any(axis=0)
    values[:, ~is_plain] = np.nan
    return values, is_plain.tolist()


def _as_floats(written: np.ndarray) -> np.ndarray | None:
    """Return the cells as numbers, or None if one is neither a number nor a usual gap."""
    flat = written.ravel().tolist()
    if len(flat) >= _MANY_CELLS:
        # For text, pandas's parser is three times as fast as Python's.
        with suppress(ValueError, TypeError):
            lines = io.BytesIO("\n".join([*flat, ""]).encode())
            column = pd.read_csv(lines, names=["cell"], dtype=float, **_ONE_CELL_A_LINE)
            return column.to_numpy().reshape(written.shape)
    with suppress(ValueError, TypeError, OverflowError):
        return np.fromiter(map(_GAPS.get, flat, flat), float, len(flat)).reshape(written.shape)
    return None
