"""The table that `--exclude` names: people, sessions or scans to leave out or to keep, with reasons."""

from dataclasses import dataclass
from pathlib import Path

from bidsapp.clinical.files import read_table
from bidsapp.clinical.sheets import KEYS
from bidsapp.clinical.tables import Table, column_key
from bidsapp.errors import InputError

# The columns that the quality overview's table has too.
MARK = "exclude"
REASON = "reason"
SCAN = "scan"
JUDGEMENT = "judgement"

_YES = ("yes", "y", "x", "1", "1.0", "true")
_NO = ("no", "n", "0", "0.0", "false")
_COLUMNS = {
    "person": KEYS["participant_id"],
    "session": (*KEYS["session_id"], "ses"),
    "run": ("run", "run_id"),
    "scan": (SCAN,),
    "reason": (REASON, "reasons"),
}


@dataclass(frozen=True)
class Entry:
    """One row's cells as they are written. `place` names the row for a message."""

    place: str
    person: str
    session: str | None
    run: str | None
    scan: str | None
    reason: str | None
    is_kept: bool = False


def read_exclusion_list(path: Path) -> list[Entry]:
    """Read the rows that hold a decision in a column `exclude`. Without that column, every row leaves something out."""
    table = _read(path)
    columns = {role: table.find(*names) for role, names in _COLUMNS.items()}
    entries = []
    for line, is_kept in _decisions(table).items():
        cells = {role: table.texts(column).get(line) if column else None for role, column in columns.items()}
        person = cells.pop("person")
        if person is None and is_kept:
            continue
        if person is None:
            raise table.error(line, str(columns["person"]), "the row names nobody. Fill in the ID, or delete the row.")
        entries.append(Entry(f"{path}, line {line}", person, **cells, is_kept=is_kept))
    return entries


def holds_decisions(path: Path) -> bool:
    """Whether anything is written in a table's columns `exclude` and `reason`."""
    table = _read(path)
    columns = [column for column in (table.find(MARK), table.find(REASON)) if column]
    return any(map(table.texts, columns))


def _read(path: Path) -> Table:
    ids = set(map(column_key, _COLUMNS["person"]))
    expected = "a column called participant_id. Put that name above the IDs"
    return read_table(path, lambda row: not ids.isdisjoint(map(column_key, row)), expected)


def _decisions(table: Table) -> dict[int, bool]:
    """Return, by line, whether a row that is marked keeps what it names."""
    mark_column = table.find(MARK, "excluded")
    reason_column = table.find(*_COLUMNS["reason"])
    remedy = f"Write yes in the column {MARK} of each row to leave out"
    if mark_column is None:
        if table.has(JUDGEMENT):
            raise InputError(f"{table.path} is a quality overview that has lost its column {MARK}. {remedy}.")
        return dict.fromkeys(table.lines, False)

    marks = table.text(mark_column)
    for line, mark in marks.items():
        if mark is None and reason_column and line in table.texts(reason_column):
            raise table.error(line, mark_column, "the row has a reason, but no decision. Write yes or no.")
        if mark is not None and mark.casefold() not in (*_YES, *_NO):
            raise table.error(line, mark_column, f"'{mark}' is neither yes nor no. Write one of those, or nothing.")
    if len(marks) and marks.isna().all():
        raise InputError(f"No row of {table.path} is marked. {remedy}, or run without --exclude.")
    return {line: mark.casefold() in _NO for line, mark in marks.dropna().items()}
