"""A clinical table with its keys worked out: whose each row is, and of which visit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from bidsapp.derivatives.dataset import read_json
from bidsapp.derivatives.names import sidecar_of
from bidsapp.errors import InputError
from bidsapp.inputs.identifiers import Roster, adni_id, is_adni_id, session_day, session_key, session_month, split_visit
from bidsapp.inputs.tables import Table, column_key, read_table

DAYS_PER_MONTH = 365.25 / 12
# In order of preference: ADNI's tables also have an ID, which numbers their rows.
KEYS = {
    "participant_id": (
        *("participant_id", "ptid", "rid", "oasis_session_label", "adrc_adrcclinicaldata_id", "oasisid"),
        *("subject_id", "subject", "participant", "patient_id", "id"),
    ),
    "session_id": ("session_id", "viscode2", "viscode", "session", "visit"),
    "date": ("acq_time", "scan_date", "examination_date", "examdate", "visdate", "visit_date", "date"),
    "day": ("days_to_visit", "days_since_entry"),
}


@dataclass(frozen=True)
class Moment:
    """When a visit was, on two clocks that count days. NaN where a clock is not known."""

    date: float = math.nan
    elapsed: float = math.nan  # since the person's entry

    @classmethod
    def of_session(cls, session: str | None) -> "Moment":
        day, month = session_day(session), session_month(session)
        return cls(elapsed=day if day is not None else math.nan if month is None else month * DAYS_PER_MONTH)

    def since(self, other: "Moment") -> float:
        days = self.date - other.date
        return self.elapsed - other.elapsed if math.isnan(days) else days

    def completed_by(self, other: "Moment") -> "Moment":
        pairs = ((self.date, other.date), (self.elapsed, other.elapsed))
        return Moment(*(theirs if math.isnan(ours) else ours for ours, theirs in pairs))


class Sheet:
    """`owner` is the participant, for a sessions file. `renamed` maps our names to the user's columns."""

    def __init__(self, path: Path, roster: Roster, renamed: Mapping[str, str], owner: str | None = None) -> None:
        self._renamed = renamed
        key = "session_id" if owner else "participant_id"
        names = {column_key(name) for name in self._names(key)}
        self.table: Table = read_table(
            path,
            lambda row: any(column_key(cell) in names for cell in row),
            f"a column called {key}. Name yours with --columns {key}=NAME",
        )
        self.path = path
        self.keys = {key: self.table.find(*self._names(key)) for key in KEYS}
        self.lines: dict[str, list[int]] = {}
        self.sessions: dict[int, str | None] = {}
        frame, session_column = self.table.frame, self.keys["session_id"]
        for line in frame.index:
            person, session = (owner, None) if owner else self._identify(line, roster)
            self.lines.setdefault(person, []).append(line)
            self.sessions[line] = (session_column and frame.at[line, session_column]) or session

    @cached_property
    def is_adni(self) -> bool:
        """Other studies call their IDs PTID or RID too, and code their diagnoses otherwise."""
        if not self.table.find("ptid", "rid"):
            return False
        known = (person for person in self.lines if not person.startswith("000S"))
        return bool(self.table.find("viscode", "viscode2", "colprot")) or any(map(is_adni_id, known))

    @cached_property
    def has_visits(self) -> bool:
        """Whether a row describes one visit. In participants.tsv a date is that of the scan."""
        is_dated = self.keys["date"] or self.keys["day"]
        return any(self.sessions.values()) or bool(is_dated and not self.path.name.startswith("participants."))

    def is_session(self, line: int, session: str | None) -> bool:
        own = self.sessions[line]
        return bool(own and session) and session_key(str(own)) == session_key(str(session))

    def moment(self, line: int) -> Moment:
        own = Moment(*(clock.get(line, math.nan) for clock in self._clocks))
        return own.completed_by(Moment.of_session(self.sessions[line]))

    def describe_visit(self, line: int) -> str | None:
        dated = self.keys["date"] or self.keys["day"]
        return self.sessions[line] or (self.table.frame.at[line, dated] if dated and self.has_visits else None)

    def levels(self, column: str) -> dict[str, str]:
        """What the JSON sidecar says that the column's codes mean."""
        sidecar = sidecar_of(self.path)
        entry = read_json(sidecar).get(column) if sidecar.is_file() else None
        levels = entry.get("Levels") if isinstance(entry, dict) else None
        if not isinstance(levels, dict):
            return {}
        return {code: str(text.get("Description") if isinstance(text, dict) else text) for code, text in levels.items()}

    @cached_property
    def _clocks(self) -> tuple[pd.Series | dict, pd.Series | dict]:
        date, day = self.keys["date"], self.keys["day"]
        return self.table.dates(date) if date else {}, self.table.numbers(day) if day else {}

    def _names(self, key: str) -> tuple[str, ...]:
        return (self._renamed[key], *KEYS[key]) if key in self._renamed else KEYS[key]

    def _identify(self, line: int, roster: Roster) -> tuple[str, str | None]:
        column = str(self.keys["participant_id"])
        if (text := self.table.frame.at[line, column]) is None:
            raise self.table.error(line, column, "the row names no participant. Fill it in, or remove the row.")
        person, session = split_visit(adni_id(text) if column_key(column) == "rid" else text)
        try:
            return roster.resolve(person), session
        except InputError as error:
            raise self.table.error(line, column, str(error)) from None
