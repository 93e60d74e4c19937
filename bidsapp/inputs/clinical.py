"""A study's clinical tables, and the value that a variable had at a scan. Rows join by key, never by place."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bidsapp.derivatives.dataset import participant_labels
from bidsapp.errors import InputError, choices_hint, listing
from bidsapp.inputs import variables
from bidsapp.inputs.identifiers import Roster
from bidsapp.inputs.sheets import KEYS, Moment, Sheet
from bidsapp.inputs.sources import is_listed
from bidsapp.inputs.tables import column_key, read_table
from bidsapp.inputs.variables import VARIABLES, Decoder, Variable

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".tsv", ".csv", ".xlsx")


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
    """

    def __init__(
        self,
        root: Path,
        further: Iterable[Path],
        people: list[str],
        renamed: Mapping[str, str],
        window_days: float,
    ) -> None:
        self.root, self.window_days, self._renamed = root, window_days, renamed
        roster = Roster(people)
        main = [path for suffix in TABLE_SUFFIXES if is_listed(path := root / f"participants{suffix}")][:1]
        phenotype = sorted(p for p in root.glob("phenotype/[!.~]*") if p.suffix.lower() in TABLE_SUFFIXES)
        extra = list(further)
        paths = {path.resolve(): path for path in (*main, *phenotype, *extra)}
        by_path = {key: Sheet(path, roster, renamed) for key, path in paths.items()}
        self.tables = {path.stem: by_path[path.resolve()] for path in (*phenotype, *extra)}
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
            own = self._renamed.get(known.name)
            return replace(known, columns=(own,), entry_columns=()) if own else known
        return Variable(name, decode, (name,))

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
        cells = self.history(variable, person)
        if variable.is_constant:
            return _agreed(cells, variable)
        of_visits = [cell for cell in cells if cell.is_of_a_visit]
        if matched := self._of_this_visit(of_visits, person, session):
            return _agreed(matched, variable)
        lasts = variable.name in ("age", "site")  # an earlier value still tells much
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
        moment = replace(Moment.of_session(session), date=self._scans_file_date(person, session))
        for sheet in self._sheets_of.get(person, []):
            for line in sheet.lines[person]:
                if sheet.is_session(line, session) or not (session or sheet.has_visits):
                    moment = moment.completed_by(sheet.moment(line))
        return moment

    def _of_this_visit(self, cells: list[Cell], person: str, session: str | None) -> list[Cell]:
        if not cells or (same := [cell for cell in cells if cell.sheet.is_session(cell.line, session)]):
            return cells and same
        scan = self.scan_moment(person, session)
        gaps = [cell.sheet.moment(cell.line).since(scan) for cell in cells]
        if near := [gap for gap in gaps if abs(gap) <= self.window_days]:
            nearest = min(near, key=lambda gap: (abs(gap), gap))
            return [cell for cell, gap in zip(cells, gaps, strict=True) if gap == nearest]
        # Nothing dates the scan, but then it matters only if the visits differ.
        is_undated = session is None and all(map(math.isnan, gaps))
        return cells if is_undated and len({cell.value for cell in cells}) == 1 else []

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
                if column and not (variables.is_cognitive(column) and _is_clinicas_oasis3(sheet))
            ]
        return self._decoded[sheet, variable]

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
        if isinstance(first, str):
            return (variables.standard_diagnosis(first) or first.casefold()) == (
                variables.standard_diagnosis(second) or second.casefold()
            )
        return abs(first - second) <= variable.tolerance

    for cell in cells[1:]:
        if not agree(cells[0].value, cell.value):
            raise InputError(f"{cells[0]} and {cell} give one person different values. Correct or remove one.")
    # Not the first row, so that the order of rows cannot matter.
    return min(cells, key=lambda cell: cell.value, default=None)
