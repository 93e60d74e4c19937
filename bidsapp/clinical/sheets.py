"""A clinical table with its keys worked out: whose each row is, of which visit, and in which cohort's dialect."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import pandas as pd

from bidsapp.clinical.clocks import DAYS_PER_UNIT, clock_column
from bidsapp.clinical.cohorts import DIALECTS, PLAIN, dialect_of
from bidsapp.clinical.dialects import Dialect
from bidsapp.clinical.identifiers import Roster, bare_id, session_key, split_visit
from bidsapp.clinical.moments import DAYS_PER_YEAR, Moment
from bidsapp.clinical.tables import NoHeader, Table, column_key, read_table
from bidsapp.derivatives.dataset import read_json
from bidsapp.derivatives.names import as_label, sidecar_of
from bidsapp.errors import InputError

_SCAN_DATES = ("acq_time", "scan_date", "acq_date")
# The names that are recognised in any table, in order of preference. A column called ID may only number the rows.
KEYS = {
    "participant_id": (
        *("participant_id", "ptid", "rid", "subject_id", "subjid", "subject", "participant", "patient_id", "id"),
    ),
    "session_id": ("session_id", "viscode2", "viscode", "session", "visit"),
    "date": ("acq_time", "scan_date", "examination_date", "examdate", "visdate", "visit_date", "date"),
    "day": ("days_to_visit", "days_since_entry"),
}


class Sheet:
    """A clinical table whose rows are assigned to people and visits.

    Parameters
    ----------
    source : Path or Table
        The file to read, or a table that is already in memory.
    roster : Roster or None
        The people with whom the IDs are matched. With None, the IDs stand as they are.
    renamed : mapping of str to str
        Our names for keys, and the user's columns that hold them.
    owner : str, optional
        The participant, for a sessions file.

    Attributes
    ----------
    dialect : Dialect
        The conventions of the cohort that the table comes from.
    keys : dict of str to str or None
        The column that holds each of `KEYS`.
    clock : ClockColumn or None
        The column of the years or months since entry. It places the visits that no day or session's name does.
    lines : dict of str to list of int
        Each person's rows, by line number.
    sessions : dict of int to str or None
        Each row's session, as it is written.
    is_assumed : bool
        Whether only the study's people say whose roster numbers the table holds.
    """

    def __init__(
        self, source: Path | Table, roster: Roster | None, renamed: Mapping[str, str], owner: str | None = None
    ) -> None:
        self.table = source if isinstance(source, Table) else _read(source, renamed, owner)
        self.path = self.table.path
        self.owner = owner
        self.is_assumed = False
        self.dialect = dialect_of(self.table)
        id_column = self.table.find(*_column_names("participant_id", renamed, self.dialect))
        rows = dict.fromkeys(self.table.frame.index, (owner, None)) if owner else self._identify_rows(id_column, roster)
        self.lines: dict[str, list[int]] = {}
        for line, (person, _) in rows.items():
            self.lines.setdefault(person, []).append(line)
        if not self.is_assumed:
            # Some tables can be recognised only by their people.
            self.dialect = dialect_of(self.table, self.lines)

        self.keys = {key: self.table.find(*_column_names(key, renamed, self.dialect)) for key in KEYS}
        self.keys["participant_id"] = id_column
        self.clock = clock_column(self.table, self.lines.values(), renamed)
        self._moments: dict[int, Moment] = {}
        self._texts: dict[str, dict[int, str]] = {}
        self._visit_names = self._name_visits({line: session for line, (_, session) in rows.items()})
        self.sessions: dict[int, str | None] = {
            line: next(filter(None, (*in_columns, in_name)), None)
            for line, (in_name, *in_columns) in self._visit_names.items()
        }

    @property
    def lists_participants(self) -> bool:
        """Whether it is the study's list of people."""
        return self.path.name.startswith("participants.")

    @cached_property
    def has_visits(self) -> bool:
        """Whether a row describes one visit. In a table of participants, a date is that of the scan."""
        is_dated = bool(self.keys["date"] or self.keys["day"] or self._date_parts or self.clock)
        return any(self.sessions.values()) or (is_dated and not self.lists_participants)

    @cached_property
    def dates_scans(self) -> bool:
        """Whether its dates are those of scans, and not of clinical visits."""
        is_scan_date = column_key(self.keys["date"] or "") in map(column_key, _SCAN_DATES)
        return is_scan_date or not self.has_visits

    @cached_property
    def is_surely_its_cohorts(self) -> bool:
        """Whether the table itself says which cohort it is from."""
        return dialect_of(self.table, must_be_sure=True) is self.dialect

    @cached_property
    def key_columns(self) -> list[str]:
        """The columns that say whose a row is, and of when."""
        further = map(self.table.find, (*self.dialect.id_columns, *self.dialect.visit_columns))
        return [*filter(None, (*self.keys.values(), *further)), *self._date_parts]

    def written_id(self, line: int) -> str:
        """The row's ID as it is written; for a sessions file, that of its folder."""
        return f"sub-{self.owner}" if self.owner else str(self._cells[str(self.keys["participant_id"])][line])

    def lines_of_session(self, person: str, session: str | None) -> list[int]:
        """The person's rows of that session: those that have its name, or else one of the cohort's codes for it."""
        for dialect in (PLAIN, self.dialect) if session else ():
            key = session_key(str(session), dialect)
            names_by_line = {line: self._visit_names[line] for line in self.lines.get(person, [])}
            for names in zip(*names_by_line.values(), strict=True):
                named = zip(names_by_line, names, strict=True)
                lines = [line for line, name in named if name and session_key(name, dialect) == key]
                if lines:
                    return lines
        return []

    def moment(self, line: int) -> Moment:
        """When the row's visit was, from its date, its day, the names of its session and its years or months."""
        if line not in self._moments:
            moment = Moment(self._dates.get(line, math.nan), self._days.get(line, math.nan))
            named = [Moment.of_session(name, self.dialect) for name in self._visit_names[line]]
            for other in sorted(named, key=lambda other: other.is_scheduled):
                moment = moment.completed_by(other)
            if math.isnan(moment.elapsed) and self.clock:
                moment = Moment(moment.date, self._clock_days.get(line, math.nan))
            self._moments[line] = moment
        return self._moments[line]

    def describe_visit(self, line: int) -> str | None:
        """The row's session, or else its date or day, as it is written."""
        if self.sessions[line] or not self.has_visits:
            return self.sessions[line]
        columns = [self.keys["date"] or self.keys["day"] or (self.clock.name if self.clock else "")]
        if self._date_parts and not self.keys["date"]:
            columns = self._date_parts
        return "-".join(self._cells[column][line] or "" for column in columns).strip("-") or None

    def repeats_entry_value(self, column: str) -> bool:
        """Whether the column gives the value at entry on every visit's row, as ADNI's AGE does."""
        if column in self.dialect.entry_columns:
            return True
        if column_key(column) not in map(column_key, self.dialect.entry_columns):
            return False
        # ADNI's own Age is the age at the scan, but a user's age may be AGE in lower case.
        texts = self.texts(column)
        are_constant = []
        for lines in self.lines.values():
            filled = [line for line in lines if line in texts]
            named = [Moment.of_session(self.sessions[line], self.dialect).elapsed for line in filled]
            days = [day for day in named if not math.isnan(day)]
            if days and max(days) - min(days) >= DAYS_PER_YEAR:
                are_constant.append(len({texts[line] for line in filled}) == 1)
        return bool(are_constant) and all(are_constant)

    def levels(self, column: str) -> dict[str, str]:
        """What the JSON sidecar says that the column's codes mean."""
        sidecar = sidecar_of(self.path)
        if self.table.in_memory or not sidecar.is_file():
            return {}
        entry = read_json(sidecar).get(column)
        levels = entry.get("Levels") if isinstance(entry, dict) else None
        if not isinstance(levels, dict):
            return {}
        return {code: str(text.get("Description") if isinstance(text, dict) else text) for code, text in levels.items()}

    def texts(self, column: str) -> dict[int, str]:
        """By line: the column's cells as they are written, without the dialect's codes for missing values."""
        if column not in self._texts:
            texts = {line: text for line, text in self._cells[column].items() if isinstance(text, str)}
            codes = self._missing_codes(column)
            # Among other negative values, such as z-scores, a negative code is a value.
            if codes and any(text.startswith("-") for text in set(texts.values()) - codes):
                codes = {code for code in codes if not code.startswith("-")}
            self._texts[column] = {line: text for line, text in texts.items() if text not in codes}
        return self._texts[column]

    def count_missing_codes(self, column: str, lines: list[int]) -> int:
        """How many of the column's cells in these rows hold one of the dialect's codes for a missing value."""
        codes = self._missing_codes(column)
        coded = [line for line in lines if self._cells[column][line] in codes]
        return sum(line not in self.texts(column) for line in coded)

    def _missing_codes(self, column: str) -> set[str]:
        codes = self.dialect.missing_codes_in(column)
        return {text for code in codes for text in (f"{code}", f"{code:.1f}", f"{code:.1f}".replace(".", ","))}

    @cached_property
    def _cells(self) -> dict[str, dict[int, str | None]]:
        # Without pandas, which takes long over each column of each person's sessions file.
        lines = self.table.frame.index.tolist()
        by_column = zip(self.table.columns, self.table.frame.to_numpy().T.tolist(), strict=True)
        return {column: dict(zip(lines, cells, strict=True)) for column, cells in by_column}

    @cached_property
    def _date_parts(self) -> list[str]:
        columns = list(filter(None, map(self.table.find, self.dialect.date_parts)))
        return columns if len(columns) == len(self.dialect.date_parts) else []

    @cached_property
    def _dates(self) -> dict[int, float]:
        column = self.keys["date"]
        if column:
            return self.table.dates(column, self._missing_codes(column)).to_dict()
        if not self._date_parts:
            return {}
        # Parts that make no date are the cohort's codes for an unknown day or month.
        parts = dict(zip(("year", "month", "day"), map(self.table.numbers, self._date_parts), strict=True))
        dates = pd.to_datetime(pd.DataFrame(parts), errors="coerce")
        return (dates - pd.Timestamp(0)).dt.days.astype(float).to_dict()

    @cached_property
    def _days(self) -> dict[int, float]:
        column = self.keys["day"]
        return self.table.numbers(column).to_dict() if column else {}

    @cached_property
    def _clock_days(self) -> dict[int, float]:
        assert self.clock
        times = self.table.numbers(self.clock.name)
        return {line: times[line] * DAYS_PER_UNIT[self.clock.unit] for line in self.texts(self.clock.name)}

    def _identify_rows(self, column: str | None, roster: Roster | None) -> dict[int, tuple[str, str | None]]:
        """Each row's person, and the session if the ID holds one."""
        if column is None:
            raise NoHeader(f"{self.path} has no column participant_id. Name yours with --columns participant_id=NAME.")
        roster_number = self._whose_numbers(column, roster).roster_number_in(column) if roster else None
        roster = roster or Roster([])
        rows = {}
        for line, text in self.table.frame[column].items():
            if text is None:
                raise self.table.error(line, column, "the row names no participant. Fill it in, or remove the row.")
            person, session = split_visit(roster_number.as_id(text) if roster_number else text)
            try:
                rows[line] = roster.resolve(person), session
            except InputError as error:
                raise self.table.error(line, column, str(error)) from None
        return rows

    def _whose_numbers(self, column: str, roster: Roster) -> Dialect:
        """The cohort whose roster numbers the ID column holds: by the table, or else by whom the numbers can name."""
        if not any(dialect.roster_number_in(column) for dialect in DIALECTS.values()):
            return PLAIN
        id_columns = filter(None, map(self.table.find, KEYS["participant_id"]))
        written = {as_label(bare_id(text)) for name in id_columns for text in self.table.frame[name].dropna()}
        proven = dialect_of(self.table, written, must_be_sure=True)
        if proven.roster_number_in(column):
            return proven
        examples: dict[Dialect, str] = {}
        for text in sorted(set(self.table.frame[column].dropna())):
            for cohort, labels in roster.numbered(text).items():
                if cohort is PLAIN or cohort.roster_number_in(column):
                    examples.setdefault(cohort, f"{text} could be sub-{labels[0]}")
        if len(examples) > 1:
            prefixes = " or ".join(f"{cohort.name.lower()}_" for cohort in examples if cohort is not PLAIN)
            raise InputError(
                f"Nothing in {self.path} says which cohort's people the column {column} numbers: "
                f"{', and '.join(examples.values())}. Begin the file's name with {prefixes}, "
                "or add a column participant_id."
            )
        cohort = next(iter(examples), PLAIN)
        if cohort is not PLAIN:
            self.dialect = cohort
            self.is_assumed = True
        return cohort

    def _name_visits(self, in_ids: dict[int, str | None]) -> dict[int, list[str | None]]:
        """Each row's names for its visit: the one within its ID or its scan's name, then one from each column."""
        scan_column = self.table.find(*self.dialect.scan_columns)
        columns = dict.fromkeys(
            filter(None, (self.keys["session_id"], *map(self.table.find, self.dialect.visit_columns)))
        )
        names = {}
        for line, in_name in in_ids.items():
            if scan_column and not in_name:
                in_name = split_visit(self._cells[scan_column][line] or "")[1]
            in_columns = [self.texts(column).get(line) for column in columns]
            names[line] = [in_name, *(self._unless_at_odds(name, in_columns[0]) for name in in_columns)]
        return names

    def _unless_at_odds(self, name: str | None, first_name: str | None) -> str | None:
        """A phase's own baseline is not the baseline if the row's first name puts it in another month."""
        if name == first_name:
            return name
        own, first = (Moment.of_session(text, self.dialect) for text in (name, first_name))
        return None if own.is_scheduled and first.is_scheduled and own.elapsed != first.elapsed else name


def _column_names(key: str, renamed: Mapping[str, str], *dialects: Dialect) -> list[str]:
    """The names that a key's column may have, in order of preference."""
    names = list(KEYS[key])
    if key == "participant_id":
        # A cohort's own ID comes after BIDS's name, and before the vaguer ones.
        names[1:1] = [column for dialect in dialects for column in dialect.id_columns]
    names += [column for dialect in dialects for column in dialect.key_columns.get(key, ())]
    return [renamed[key], *names] if key in renamed else names


def key_spellings(key: str, renamed: Mapping[str, str]) -> set[str]:
    """Every `column_key` that the key's column may have while the dialect is not yet known."""
    return set(map(column_key, _column_names(key, renamed, *DIALECTS.values())))


def _read(path: Path, renamed: Mapping[str, str], owner: str | None) -> Table:
    key = "session_id" if owner else "participant_id"
    spellings = key_spellings(key, renamed)
    return read_table(
        path,
        lambda row: any(column_key(cell) in spellings for cell in row),
        f"a column called {key}. Name yours with --columns {key}=NAME",
    )
