"""Read the one table that is a whole study, from a file or a data frame. Each row is a person or a visit."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from bidsapp.clinical.cells import cell_text, looks_like_date, looks_numeric
from bidsapp.clinical.covariate_columns import is_named_age
from bidsapp.clinical.declarations import Declaration
from bidsapp.clinical.files import NoHeader, read_table
from bidsapp.clinical.freesurfer_names import is_subject_column
from bidsapp.clinical.identifiers import Roster, session_key
from bidsapp.clinical.moments import Moment
from bidsapp.clinical.sheets import KEYS, Sheet, key_spellings, names_ids
from bidsapp.clinical.tables import Table, column_key
from bidsapp.clinical.variables import LABEL_COLUMNS, VARIABLES
from bidsapp.errors import InputError, listing

# Too vague to join tables by, but better than counting rows.
_OTHER_IDS = (
    *("subid", "subj", "personid", "individualid", "recordid", "eid", "usubjid", "fsidbase", "mrn"),
    *(who + word for who in ("patient", "subject", "participant") for word in ("no", "nr", "num", "number", "code")),
)
_MOST_COLUMNS_TRIED = 100
_LEAST_PEOPLE = 10
_ROW_NUMBER = "participant_id"


class StudySheet(Sheet):
    """A study sheet lists the study's people, as participants.tsv does, and may have a row for each visit.

    Without an ID column, its rows are people numbered from 1, and `has_ids` is false.
    """

    def __init__(self, table: Table, renamed: Mapping[str, str], declarations: Sequence[Declaration] = ()) -> None:
        filled = [row for row, cells in enumerate(table.written) if any(map(cell_text, cells))]
        if len(filled) < len(table.lines):
            table = table.with_rows(filled)
        if not table.lines:
            raise InputError(f"{table.path} has no rows. Give it one for each person or visit.")
        self.has_ids = True
        super().__init__(table, None, renamed, declarations=declarations)
        if not (self.keys["session_id"] or any(self.sessions.values()) or len(self.lines) == len(self.table.lines)):
            self._name_visits_by_time(renamed)
        self._check_visits()

    @classmethod
    def read(
        cls, path: Path, renamed: Mapping[str, str], label_column: str | None, declarations: Sequence[Declaration] = ()
    ) -> "StudySheet":
        """Read a file. Its header is the row that names the IDs, or else other known columns."""
        ids = key_spellings("participant_id", renamed, declarations) | set(_OTHER_IDS)
        names = (*LABEL_COLUMNS, label_column or "dx", *VARIABLES["age"].columns, *renamed.values())
        known = set(map(column_key, names))
        ways: list[Callable[[list[str]], bool]] = [
            lambda row: names_ids(row, ids) or any(map(is_subject_column, row)),
            lambda row: any(column_key(cell) in known for cell in row),
            lambda row: sum(map(bool, row)) > 1 and not any(map(looks_numeric, row)),
        ]
        for is_header in ways:
            try:
                table = read_table(path, is_header, "the columns' names")
            except NoHeader:
                continue
            return cls(table, renamed, declarations)
        raise InputError(f"{path} has no header row. Name the columns in its first row, as in participant_id.")

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, renamed: Mapping[str, str], declarations: Sequence[Declaration] = ()
    ) -> "StudySheet":
        """Make the sheet from a data frame, whose keys may be in its index."""
        frame = frame.copy(deep=False)
        frame.columns = [str(name).strip() for name in frame.columns]
        for key in KEYS:
            spellings = key_spellings(key, renamed, declarations)
            columns = [name for name in frame.columns if column_key(name) in spellings]
            levels = [name for name in frame.index.names if name is not None and column_key(str(name)) in spellings]
            is_requested = renamed.get(key) in levels and renamed[key] not in columns
            if is_requested or not columns:
                for level in levels:
                    frame[str(level)] = frame.index.get_level_values(level)
        return cls(Table.of_frame(frame), renamed, declarations)

    @property
    def lists_participants(self) -> bool:
        return True

    @property
    def written_columns(self) -> list[str]:
        return self.table.columns if self.has_ids else self.table.columns[:-1]

    def _find_ids(self, renamed: Mapping[str, str]) -> str | None:
        usual = key_spellings("participant_id", {}) | set(_OTHER_IDS)
        others = (name for name in self.table.columns if column_key(name) in usual or is_subject_column(name))
        allowed = (name for name in others if not self.is_declared_otherwise(name, "participant_id"))
        return super()._find_ids(renamed) or next(allowed, None) or self._column_of_people(renamed)

    def _column_of_people(self, renamed: Mapping[str, str]) -> str | None:
        """Return the one column of a table of several visits whose values recur, but never at the same visit."""
        session = self._find_key("session_id", renamed)
        visits = self.texts(session) if session else {}
        if len(set(visits.values())) < 2:
            return None
        found = []
        for column in self.table.columns[:_MOST_COLUMNS_TRIED]:
            pairs = {(text, visits[line]) for line, text in self.texts(column).items() if line in visits}
            n_people = len({text for text, _ in pairs})
            is_whole = not (self.table.values_of(column) % 1 > 0).any() and column not in self.declared
            is_whole = is_whole and not any(map(looks_like_date, self.texts(column).values()))
            if len(pairs) == len(visits) and _LEAST_PEOPLE <= n_people <= 0.9 * len(visits) and is_whole:
                found.append(column)
        if len(found) != 1:
            return None
        self.notes.append(f"The column {found[0]} of {self.name} was taken for the IDs, as each has a visit only once.")
        return found[0]

    def _settle_rows(self, id_column: str | None) -> str | None:
        if super()._settle_rows(id_column):
            return id_column
        self.has_ids = False
        self.table = self.table.with_column(_ROW_NUMBER, [str(row + 1) for row in range(len(self.table.lines))])
        return _ROW_NUMBER

    def _name_visits_by_time(self, renamed: Mapping[str, str]) -> None:
        """Name the visits by their dates, times in the study or ages, where nothing else tells rows apart."""
        sessions = {line: _session_at(self.moment(line)) for line in self.table.lines}
        declared = [column for column, stated in self.stated.items() if stated.variable == "age"]
        named = (column for column in self.table.columns if is_named_age(column))
        age = self.table.find(*([renamed["age"]] if "age" in renamed else (*declared, *VARIABLES["age"].columns)))
        age = age or next(named, None)
        if age and not any(sessions.values()) and all(map(looks_numeric, self.texts(age).values())):
            sessions |= {
                line: f"age{years:.2f}".replace(".", "p") for line, years in self.table.numbers(age).dropna().items()
            }
        self.sessions = sessions
        self._visit_names = {line: [session] for line, session in sessions.items()}

    def _check_visits(self) -> None:
        if not self.has_ids and len(set(self.sessions.values()) - {None}) > 1:
            raise InputError(
                f"{self.path} has several visits in the column {self.keys['session_id']}, but no IDs that say whose "
                "they are. Name their column with --columns participant_id=NAME."
            )
        spellings = Roster(self.lines).spelt_twice() if len(self.lines) < len(self.table.lines) else []
        if spellings:
            first, second, *_ = (self.lines[label][0] for label in spellings)
            raise InputError(
                f"{self.table.locate(first, str(self.keys['participant_id']))} has '{self.written_id(first)}', and "
                f"another row '{self.written_id(second)}'. If they are one person, write the ID in one way. If not, "
                "give them IDs that differ more."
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


def _session_at(moment: Moment) -> str | None:
    if not math.isnan(moment.date):
        return f"{date(1970, 1, 1) + timedelta(moment.date):%Y%m%d}"
    return None if math.isnan(moment.elapsed) else f"d{moment.elapsed:.0f}"
