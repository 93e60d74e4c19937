"""A study's clinical tables, and the value that a variable had at a scan. Rows join by key, never by place."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bidsapp.derivatives.dataset import participant_labels
from bidsapp.errors import InputError, choices_hint, listing
from bidsapp.inputs import variables
from bidsapp.inputs.cells import looks_numeric
from bidsapp.inputs.diagnoses import same_diagnosis
from bidsapp.inputs.identifiers import Roster
from bidsapp.inputs.sheets import KEYS, Moment, Sheet
from bidsapp.inputs.sources import is_listed
from bidsapp.inputs.tables import NoHeader, column_key, read_table
from bidsapp.inputs.variables import VARIABLES, Decoder, Variable

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".tsv", ".csv", ".xlsx")


class UndatedScan(InputError):
    """A person's visits differ, and nothing says which one the scan belongs to."""


@dataclass(frozen=True)
class Cell:
    value: Any
    sheet: Sheet
    column: str
    line: int
    at_entry: bool

    @property
    def text(self) -> str:
        return str(self.sheet.table.frame.at[self.line, self.column])

    @property
    def is_of_a_visit(self) -> bool:
        return self.sheet.has_visits and not self.at_entry

    def __str__(self) -> str:
        return f"{self.sheet.path}, line {self.line}, column {self.column} ('{self.text}')"


class Clinical:
    """participants.tsv, the sessions files, `phenotype/` and any further tables.

    `people` are the labels that have features. `renamed` maps our names for keys and variables to columns.
    `default_session` is taken for scans that have none. `notes` tell of what was passed over.
    """

    def __init__(
        self,
        root: Path,
        further: Iterable[Path],
        people: list[str],
        renamed: Mapping[str, str],
        window_days: float,
        default_session: str | None = None,
    ) -> None:
        self.root, self.window_days, self._renamed = root, window_days, renamed
        self._default_session = default_session
        self.notes: list[str] = []
        roster = Roster(people)
        main = [path for suffix in TABLE_SUFFIXES if is_listed(path := root / f"participants{suffix}")][:1]
        phenotype = sorted(p for p in root.glob("phenotype/[!.~]*") if p.suffix.lower() in TABLE_SUFFIXES)
        extra = list(further)
        paths = {path.resolve(): path for path in (*main, *phenotype, *extra)}
        by_path = {}
        for key, path in paths.items():
            try:
                by_path[key] = Sheet(path, roster, renamed)
            except NoHeader:
                if path not in phenotype:
                    raise
                self.notes.append(f"Ignored phenotype/{path.name}, which has no column participant_id.")
        self.tables = {path.stem: by_path[key] for key, path in paths.items() if key in by_path and path not in main}
        self.listed = sorted(by_path[main[0].resolve()].lines) if main else []
        visits = [
            Sheet(path, roster, renamed, owner=label)
            for label in participant_labels(root)
            if is_listed(path := root / f"sub-{label}" / f"sub-{label}_sessions.tsv")
        ]
        # Sessions files first: their dates are those of the scans.
        self.sheets = [*visits, *by_path.values()]
        self._sheets_of: dict[str, list[Sheet]] = {}
        for sheet in self.sheets:
            for person in sheet.lines:
                self._sheets_of.setdefault(person, []).append(sheet)
        self._decoded: dict[tuple[Sheet, Variable], list[tuple[str, bool, dict[int, Any]]]] = {}
        self._check_renamed()
        if any(map(_is_clinicas_oasis3, visits)):
            log.warning("Ignoring the scores in Clinica's OASIS-3 sessions files, which can be someone else's")

    @property
    def columns(self) -> list[str]:
        return sorted({column for sheet in self.sheets for column in sheet.table.columns})

    def has(self, column: str) -> bool:
        return any(sheet.table.find(column) for sheet in self.sheets)

    def variable(self, name: str, decode: Decoder = variables.as_text) -> Variable:
        """A known variable, under any of its names, or else the column of that name."""
        if known := VARIABLES.get(name.casefold()):
            own = self._renamed.get(known.name) or (self._site_column if known.name == "site" else None)
            return replace(known, columns=(own,), entry_columns=()) if own else known
        return Variable(name, decode, (name,))

    def is_read_from(self, name: str, column: str) -> bool:
        """Whether the known variable can come from that column."""
        usual = VARIABLES.get(name) or self.variable(name)
        return column_key(column) in map(
            column_key, (*usual.columns, *usual.entry_columns, *self.variable(name).columns)
        )

    def label_variable(self, column: str | None) -> Variable | None:
        """The named column, or the one usual diagnosis column that there is."""
        if column and not self.has(column):
            raise InputError(f"No clinical table has the column '{column}'. {choices_hint(column, self.columns)}")
        if not column:
            tiers = (variables.LABEL_COLUMNS, variables.OTHER_LABEL_COLUMNS, variables.ENTRY_LABEL_COLUMNS)
            found = next(filter(None, ([name for name in tier if self.has(name)] for tier in tiers)), [])
            if len(found) > 1:
                raise InputError(f"The labels could be in {listing(found)}. Choose with --label-column.")
            if not found:
                return None
            column = found[0]
        at_entry = column_key(column) in map(column_key, variables.ENTRY_LABEL_COLUMNS)
        columns, entry_columns = ((), (column,)) if at_entry else ((column,), ())
        return Variable(column, variables.as_label, columns, entry_columns, is_constant=at_entry)

    def history(self, variable: Variable, person: str) -> list[Cell]:
        """Every value that any table gives the person."""
        return [
            Cell(values[line], sheet, column, line, at_entry)
            for sheet in self._sheets_of.get(person, [])
            for column, at_entry, values in self._decode(sheet, variable)
            for line in sheet.lines[person]
            if line in values
        ]

    def at_scan(self, variable: Variable, person: str, session: str | None) -> Cell | None:
        """The value of the scan's own visit: by session, or else the nearest within the window.

        A value given for the person as a whole serves only if no table has one per visit.
        """
        cells, session = self.history(variable, person), session or self._default_session
        if variable.is_constant:
            return _agreed(cells, variable)
        of_visits = [cell for cell in cells if cell.is_of_a_visit]
        lasts = variable.name in ("age", "site")  # an earlier value still tells much
        matched = self._of_this_visit(of_visits, person, session)
        if matched is None and len({cell.value for cell in of_visits}) == 1:
            matched = of_visits
        elif matched is None and not lasts:
            # Leaving out only these people would select those who did not change.
            raise UndatedScan(
                f"{of_visits[0].sheet.path} gives sub-{person} several values of {of_visits[0].column}, and their scan "
                "has no session or date to choose by. Name the scans' visit, as in --session-label bl, or add their "
                "dates to participants.tsv as acq_time."
            )
        if matched:
            return _agreed(matched, variable)
        if of_visits and not lasts:
            return None
        if general := [cell for cell in cells if not cell.is_of_a_visit and not cell.at_entry]:
            return _agreed(general, variable)
        entry = _agreed([cell for cell in cells if cell.at_entry], variable)
        if entry is None:
            return of_visits[0] if of_visits and variable.name == "site" else None
        elapsed = self.scan_moment(person, session).elapsed
        if variable.name == "age":
            return entry if math.isnan(elapsed) else replace(entry, value=entry.value + elapsed / 365.25)
        return None if elapsed > self.window_days else entry

    def value(self, name: str, person: str, session: str | None) -> Any:
        cell = self.at_scan(self.variable(name), person, session)
        return None if cell is None else cell.value

    def scan_moment(self, person: str, session: str | None) -> Moment:
        date = self._scans_file_date(person, session)
        is_sessionless, session = not session or session == self._default_session, session or self._default_session
        moment = replace(Moment.of_session(session), date=date)
        for sheet in self._sheets_of.get(person, []):
            for line in sheet.lines[person]:
                if sheet.is_session(line, session) or (is_sessionless and not sheet.has_visits):
                    moment = moment.completed_by(sheet.moment(line))
        return moment

    def _of_this_visit(self, cells: list[Cell], person: str, session: str | None) -> list[Cell] | None:
        """None if nothing says when the scan was."""
        if not cells or (same := [cell for cell in cells if cell.sheet.is_session(cell.line, session)]):
            return cells and same
        scan = self.scan_moment(person, session)
        gaps = [cell.sheet.moment(cell.line).since(scan) for cell in cells]
        if near := [gap for gap in gaps if abs(gap) <= self.window_days]:
            nearest = min(near, key=lambda gap: (abs(gap), gap))
            return [cell for cell, gap in zip(cells, gaps, strict=True) if gap == nearest]
        return None if session is None and all(map(math.isnan, gaps)) else []

    def _scans_file_date(self, person: str, session: str | None) -> float:
        parts = [f"sub-{person}", *([f"ses-{session}"] if session else [])]
        path = self.root.joinpath(*parts, f"{'_'.join(parts)}_scans.tsv")
        if not path.is_file():
            return math.nan
        table = read_table(path, lambda row: "filename" in row, "the column filename")
        return table.dates("acq_time").min() if "acq_time" in table.columns else math.nan

    def _decode(self, sheet: Sheet, variable: Variable) -> list[tuple[str, bool, dict[int, Any]]]:
        if (sheet, variable) not in self._decoded:
            found = [
                (sheet.table.find(*variable.columns), False),
                (sheet.table.find(*variable.entry_columns), True),
            ]
            self._decoded[sheet, variable] = [
                # ADNI's AGE is the age at entry, on every row.
                (
                    column,
                    at_entry or (sheet.is_adni and column == "AGE"),
                    pd.Series(variable.decode(sheet, column)).to_dict(),
                )
                for column, at_entry in found
                if column and self._is_usable(sheet, column, variable)
            ]
        return self._decoded[sheet, variable]

    @cached_property
    def _site_column(self) -> str | None:
        """One name for all tables: ADNI's SITE and SITEID number the sites differently."""
        return next(filter(self.has, VARIABLES["site"].columns), None)

    def _is_usable(self, sheet: Sheet, column: str, variable: Variable) -> bool:
        text = sheet.table.frame[column].dropna()
        if variable.name in ("age", "education") and len(text) and not text.map(looks_numeric).any():
            self.notes.append(f"Ignored the column {column} of {sheet.path.name}, which holds categories, not numbers.")
            return False
        return not (variables.is_cognitive(column) and _is_clinicas_oasis3(sheet))

    def _check_renamed(self) -> None:
        for name, column in self._renamed.items():
            if name not in (*KEYS, *VARIABLES):
                raise InputError(f"--columns does not know '{name}'. {choices_hint(name, [*KEYS, *VARIABLES])}")
            if not self.has(column):
                raise InputError(f"No clinical table has the column '{column}'. {choices_hint(column, self.columns)}")


def _is_clinicas_oasis3(sheet: Sheet) -> bool:
    """Its converter merges scores on the session alone, without the participant."""
    return sheet.path.name.startswith("sub-OAS3") and {"sumbox", "dx1"} <= set(sheet.table.columns)


def _agreed(cells: list[Cell], variable: Variable) -> Cell | None:
    def agree(first: Any, second: Any) -> bool:
        return same_diagnosis(first, second) if isinstance(first, str) else abs(first - second) <= variable.tolerance

    for cell in cells[1:]:
        if not agree(cells[0].value, cell.value):
            raise InputError(f"{cells[0]} and {cell} give one person different values. Correct or remove one.")
    # Not the first row, so that the order of rows cannot matter.
    return min(cells, key=lambda cell: cell.value, default=None)
