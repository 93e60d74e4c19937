"""The one table that is a whole study, from a file or a data frame. Each of its rows is a person or a visit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from bidsapp.clinical.cells import looks_numeric
from bidsapp.clinical.freesurfer_names import is_subject_column
from bidsapp.clinical.identifiers import session_key
from bidsapp.clinical.moments import Moment
from bidsapp.clinical.sheets import KEYS, Sheet, key_spellings
from bidsapp.clinical.tables import NoHeader, Table, column_key, read_table, table_from_frame
from bidsapp.clinical.variables import LABEL_COLUMNS, VARIABLES
from bidsapp.errors import InputError, listing

# Too vague to join tables by, but better than counting rows.
_OTHER_IDS = ("subid", "subj", "personid", "individualid", "recordid", "eid")


class StudySheet(Sheet):
    """A sheet that lists the study's people, as participants.tsv does, and may have a row for each visit.

    Parameters
    ----------
    table : Table
        Without an ID column, its rows are people numbered from 1.
    renamed : mapping of str to str
        Our names for keys, and the user's columns that hold them.

    Attributes
    ----------
    written_columns : list of str
        The table's own columns, without the keys that were made for it.
    has_ids : bool
        False if the people are only numbered by their rows.
    """

    def __init__(self, table: Table, renamed: Mapping[str, str]) -> None:
        self.written_columns = table.columns
        table = replace(table, frame=table.frame.dropna(how="all"))
        if table.frame.empty:
            raise InputError(f"{table.path} has no rows. Give it one for each person or visit.")
        usual = key_spellings("participant_id", renamed)
        self.has_ids = any(column_key(column) in usual for column in table.columns)
        if not self.has_ids:
            other = next(filter(_is_other_id, table.columns), None)
            self.has_ids = other is not None
            if other:
                renamed = {**renamed, "participant_id": other}
            else:
                table = _with_column(table, "participant_id", [str(row + 1) for row in range(len(table.frame))])

        super().__init__(_with_sessions(table, renamed), None, renamed)
        self._check_visits()

    @classmethod
    def read(cls, path: Path, renamed: Mapping[str, str], label_column: str | None) -> "StudySheet":
        """From a TSV, CSV or xlsx file. Its header is the row that names the IDs, or else other known columns."""
        ids = key_spellings("participant_id", renamed)
        names = (*LABEL_COLUMNS, label_column or "dx", *VARIABLES["age"].columns, *renamed.values())
        known = set(map(column_key, names))
        ways: list[Callable[[list[str]], bool]] = [
            lambda row: any(column_key(cell) in ids or _is_other_id(cell) for cell in row),
            lambda row: any(column_key(cell) in known for cell in row),
            lambda row: sum(map(bool, row)) > 1 and not any(map(looks_numeric, row)),
        ]
        for is_header in ways:
            try:
                table = read_table(path, is_header, "the columns' names")
            except NoHeader:
                continue
            return cls(table, renamed)
        raise InputError(f"{path} has no header row. Name the columns in its first row, as in participant_id.")

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, renamed: Mapping[str, str]) -> "StudySheet":
        """From a data frame, whose keys may be in its index."""
        frame = frame.copy(deep=False)
        frame.columns = [str(name).strip() for name in frame.columns]
        for key in KEYS:
            spellings = key_spellings(key, renamed)
            columns = [name for name in frame.columns if column_key(name) in spellings]
            levels = [name for name in frame.index.names if name is not None and column_key(str(name)) in spellings]
            is_requested = renamed.get(key) in levels and renamed[key] not in columns
            if is_requested or not columns:
                for level in levels:
                    frame[str(level)] = frame.index.get_level_values(level)
        return cls(table_from_frame(frame), renamed)

    @property
    def lists_participants(self) -> bool:
        return True

    def _check_visits(self) -> None:
        if not self.has_ids and len(set(self.sessions.values()) - {None}) > 1:
            raise InputError(
                f"{self.path} has several visits in the column {self.keys['session_id']}, but no IDs that say whose "
                "they are. Name their column with --columns participant_id=NAME."
            )
        for person, lines in self.lines.items():
            visits = {session_key(self.sessions[line] or "") for line in lines}
            if len(lines) > 1 and len(visits - {""}) < len(lines):
                place = f"rows {listing(lines)}, counted from 1" if self.table.in_memory else f"lines {listing(lines)}"
                raise InputError(
                    f"{self.path} has several rows for sub-{person} ({place}). "
                    "Keep one, or give each its own visit in a column called session_id. If a column counts the time "
                    "since the first visit, name it with --columns years=NAME, months=NAME or day=NAME."
                )


def _is_other_id(column: str) -> bool:
    return column_key(column) in _OTHER_IDS or is_subject_column(column)


def _with_sessions(table: Table, renamed: Mapping[str, str]) -> Table:
    """Where only dates, times in the study or ages tell a person's rows apart, those name the visits."""
    sheet = Sheet(table, None, renamed)
    if sheet.keys["session_id"] or any(sheet.sessions.values()) or len(sheet.lines) == len(table.frame):
        return table

    def session(moment: Moment) -> str | None:
        if not math.isnan(moment.date):
            return f"{date(1970, 1, 1) + timedelta(moment.date):%Y%m%d}"
        return None if math.isnan(moment.elapsed) else f"d{moment.elapsed:.0f}"

    sessions = [session(sheet.moment(line)) for line in table.frame.index]
    age = table.find(*([renamed["age"]] if "age" in renamed else VARIABLES["age"].columns))
    if age and not any(sessions) and all(map(looks_numeric, sheet.texts(age).values())):
        ages = table.numbers(age).reindex(table.frame.index)
        sessions = [None if math.isnan(years) else f"age{years:.2f}".replace(".", "p") for years in ages]
    return _with_column(table, "session_id", sessions)


def _with_column(table: Table, name: str, cells: list[str] | list[str | None]) -> Table:
    column = pd.Series(cells, index=table.frame.index, name=name, dtype=object)
    return replace(table, frame=pd.concat([table.frame, column], axis=1))
