"""Find and read a study's clinical tables, check their IDs, and find the column of the labels."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from bidsapp.clinical.declarations import Declaration
from bidsapp.clinical.dialects import PLAIN, Dialect
from bidsapp.clinical.dictionary import Role
from bidsapp.clinical.files import TABLE_SUFFIXES, NoHeader
from bidsapp.clinical.identifiers import Roster, bare_id, cohort_of, split_visit
from bidsapp.clinical.moments import DAYS_PER_UNIT
from bidsapp.clinical.sheets import KEYS, Sheet
from bidsapp.clinical.study_sheet import StudySheet
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import (
    ENTRY_LABEL_COLUMNS,
    LABEL_COLUMNS,
    OTHER_LABEL_COLUMNS,
    VARIABLES,
    Variable,
    as_label,
)
from bidsapp.errors import InputError, choices_hint, listing
from bidsapp.input_files import is_listed
from bidsapp.store.dataset import participant_labels

log = logging.getLogger(__name__)
_COLUMNS_IN_A_DIGEST = 32

# The roles that --columns and a dictionary can give to one column.
NAMED_ROLES = (*KEYS, *DAYS_PER_UNIT, *VARIABLES)

# What a label loses of an ID: the marks between two numbers, and letters outside ASCII.
_LOST_IN_A_LABEL = re.compile(r"\d[\W_]+\d|[^\x00-\x7f]")


class StudyTables:
    """These are a study's participants.tsv, sessions files, `phenotype/` and any further tables.

    Attributes
    ----------
    root : Path or None
        It is the study's folder, or None for a spreadsheet or a data frame.
    renamed : mapping of str to str
        It maps our names for keys and variables to the user's columns that hold them.
    sheets, further : list of Sheet
        They hold every table, and those that the user named.
    by_stem : dict of str to list of Sheet
        It holds the phenotype and further tables, by their file's stem.
    listed : list of str
        These people are in participants.tsv.
    roster : Roster
        It holds those, and the people who have features.
    notes, warnings : list of str
        They say what was ignored or assumed, and why some columns cannot be trusted.
    """

    def __init__(self, root: Path | None, renamed: Mapping[str, str]) -> None:
        self.root = root
        self.renamed = renamed
        self.sheets: list[Sheet] = []
        self.by_stem: dict[str, list[Sheet]] = {}
        self.further: list[Sheet] = []
        self.listed: list[str] = []
        self.roster = Roster([])
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._sheets_of: dict[str, list[Sheet]] = {}

    @classmethod
    def read(
        cls,
        root: Path,
        further: Iterable[Path],
        people: Collection[str],
        renamed: Mapping[str, str],
        declarations: Sequence[Declaration] = (),
    ) -> "StudyTables":
        """Read all tables of the study in `root`, and the `further` ones. Match their IDs with the `people`."""
        tables = cls(root, renamed)
        tables.roster = Roster(people)
        for label in participant_labels(root):
            path = root / f"sub-{label}" / f"sub-{label}_sessions.tsv"
            if is_listed(path):
                tables._add(Sheet(path, tables.roster, renamed, label, declarations))

        participants = list(filter(is_listed, (root / f"participants{suffix}" for suffix in TABLE_SUFFIXES)))[:1]
        phenotype = sorted(p for p in root.glob("phenotype/[!.~]*") if p.suffix.lower() in TABLE_SUFFIXES)
        named = {path.resolve(): path for path in further}
        distinct = {path.resolve(): path for path in (*participants, *phenotype)} | named
        for resolved, path in distinct.items():
            try:
                sheet = Sheet(path, tables.roster, renamed, declarations=declarations)
            except NoHeader:
                if path not in phenotype or resolved in named:
                    raise
                tables.notes.append(f"Ignored phenotype/{path.name}, which has no column participant_id.")
                continue
            tables._add(sheet)
            if participants and resolved == participants[0].resolve():
                tables._list(sheet)
            if path not in participants:
                tables.by_stem.setdefault(path.stem, []).append(sheet)
            if resolved in named:
                tables.further.append(sheet)
            if not (people or participants) and path in phenotype:
                # Nothing else says who is in the study.
                tables.roster = Roster({*tables.roster.labels, *sheet.lines})
        tables._check(declarations)
        return tables

    @classmethod
    def of_sheet(
        cls,
        sheet: StudySheet,
        further: Iterable[Path],
        renamed: Mapping[str, str],
        declarations: Sequence[Declaration] = (),
    ) -> "StudyTables":
        """Read the `further` tables of a study whose own sheet takes the part of participants.tsv."""
        tables = cls(None, renamed)
        tables._add(sheet)
        tables._list(sheet)
        if not sheet.has_ids:
            tables.notes.append(
                f"There is no ID column in {sheet.path.name}, so each row is one person, numbered from 1. If a "
                "column does hold IDs, name it (--columns participant_id=NAME)."
            )
        for resolved, path in {path.resolve(): path for path in further}.items():
            if resolved == sheet.path.resolve():
                raise InputError(f"{path} is the study itself. Leave it out of --clinical.")
            if not sheet.has_ids:
                raise InputError(
                    f"{path} cannot be joined to {sheet.path}, which has no ID column. Add one, or name yours with "
                    "--columns participant_id=NAME."
                )
            other = Sheet(path, tables.roster, renamed, declarations=declarations)
            tables._add(other)
            tables.by_stem.setdefault(path.stem, []).append(other)
            tables.further.append(other)
        tables._check(declarations)
        return tables

    @cached_property
    def columns(self) -> list[str]:
        """Return the columns of all tables."""
        return sorted({column for sheet in self.sheets for column in sheet.table.columns})

    @cached_property
    def tells_times(self) -> bool:
        """Tell whether any table has visits or dates."""
        return any(sheet.has_visits or sheet.is_dated for sheet in self.sheets)

    @property
    def people(self) -> list[str]:
        """Return the labels of everyone who has a row in any table."""
        return list(self._sheets_of)

    def sheets_of(self, person: str) -> list[Sheet]:
        """Return the tables in which the person has a row."""
        return self._sheets_of.get(person, [])

    def dialect_of(self, person: str) -> Dialect:
        """Return the dialect in which the person's sessions are named: that of their ID, or else of their tables."""
        dialects = (cohort_of(person), *(sheet.dialect for sheet in self.sheets_of(person)))
        return next((dialect for dialect in dialects if dialect.visit_codes and dialect is not PLAIN), PLAIN)

    def holding(self, column: str) -> list[Sheet]:
        """Return the tables that have the column, however it is spelt, and can be trusted for it."""
        return [sheet for sheet in self.sheets if sheet.table.find(column) and sheet.dialect.trusts(column)]

    def require(self, column: str, others: Iterable[str] = ()) -> None:
        """Raise `InputError` unless some table has the column. `others` are further names to suggest."""
        if self.holding(column):
            return
        for sheet in self.sheets:
            if sheet.table.has(column):
                raise InputError(f"The column {column} cannot be used. {sheet.dialect.warning}")
        raise InputError(
            f"No clinical table has the column '{column}'. {choices_hint(column, [*self.columns, *others])}"
        )

    def missing_code_notes(self) -> list[str]:
        """Say how many of the study's cells were read as missing, for each table and reason."""
        counts: dict[tuple[str, str], dict[str, Counter[str]]] = {}
        for sheet in self.sheets:
            lines = {line for person in sheet.lines.keys() & self.roster.labels for line in sheet.lines[person]}
            for column, found in sheet.blanks.items():
                for blanks in found:
                    if n_cells := len(lines.intersection(blanks.lines)):
                        by_codes = counts.setdefault((sheet.name, blanks.reason), {}).setdefault(column, Counter())
                        by_codes[", ".join(blanks.codes)] += n_cells
        notes = []
        for (table, reason), columns in counts.items():
            places = [f"{cells.total()} in {column} ({', '.join(cells)})" for column, cells in columns.items()]
            notes.append(f"In {table}, cells that {reason} count as missing: {listing(places)}.")
        return notes

    def row_digests(self) -> dict[str, str]:
        """Return a digest of each person's first rows, by which the study is known again after it has grown.

        Only the first columns count, and of the tables that the user added none does.
        """
        cells: dict[str, list[str]] = {}
        for sheet in self.sheets:
            if sheet not in self.further or sheet is self.sheets[0]:
                rows = dict(zip(sheet.table.lines, sheet.table.written[:, :_COLUMNS_IN_A_DIGEST], strict=True))
                for person, lines in sheet.lines.items():
                    cells.setdefault(person, []).extend(map(str, rows[lines[0]]))
        return {person: hashlib.sha256("\t".join(own).encode()).hexdigest()[:20] for person, own in cells.items()}

    def _check(self, declarations: Sequence[Declaration]) -> None:
        """Raise `InputError` if the user names a column that is not there, or if IDs would make one person of two."""
        for name, column in self.renamed.items():
            if name not in NAMED_ROLES:
                raise InputError(f"--columns does not know '{name}'. {choices_hint(name, NAMED_ROLES)}")
            self.require(column)
        for row in declarations:
            if row.place and not any(row.column_in(sheet.table, sheet.name) for sheet in self.sheets):
                self._refuse_or_pass_over(row)
        _check_two_are_not_one(self)

    def _refuse_or_pass_over(self, row: Declaration) -> None:
        """Refuse a column that its table lacks. A dictionary may still describe tables that are not read."""
        names = {sheet.name for sheet in self.sheets}
        if row.table and not any(row.is_about(name) for name in names):
            if not self.holding(row.column):
                return
            raise InputError(f"{row.place}: no table is called {row.table}. {choices_hint(row.table, sorted(names))}")
        raise InputError(f"{row.place}: there is no column {row.column}. {choices_hint(row.column, self.columns)}")

    def _add(self, sheet: Sheet) -> None:
        self.sheets.append(sheet)
        self.notes += sheet.notes
        for person in sheet.lines:
            self._sheets_of.setdefault(person, []).append(sheet)
        if sheet.dialect.warning and sheet.dialect.warning not in self.warnings:
            log.warning("%s", sheet.dialect.warning)
            self.warnings.append(sheet.dialect.warning)
        if sheet.is_assumed:
            self.notes.append(
                f"{sheet.path.name} does not say which cohort it is from. Its column {sheet.keys['participant_id']} "
                f"was read as {sheet.dialect.name}'s, because it fits nobody else in the study."
            )

    def _list(self, participants: Sheet) -> None:
        self.listed = sorted(participants.lines)
        self.roster = Roster({*self.roster.labels, *self.listed})


def _check_two_are_not_one(tables: StudyTables) -> None:
    """Raise `InputError` where IDs that may be different people would be joined to one of the study's."""
    for person in sorted(tables.roster.labels):
        sheets = [sheet for sheet in tables.sheets_of(person) if not sheet.owner]
        if cohort_of(person) is not PLAIN or not sheets:
            continue
        spellings = {
            (sheet, bare_id(split_visit(sheet.written_id(line))[0])): (sheet, line)
            for sheet in sheets
            for line in sheet.lines[person]
        }
        # A bare number fits the people of any cohort that has roster numbers.
        _require_one(person, {sheet.dialect.name: row for (sheet, _), row in spellings.items() if _is_numbered(sheet)})
        # 1-11 and 11-1 have one label.
        marked = {_parts(text): row for (_, text), row in spellings.items() if _LOST_IN_A_LABEL.search(text)}
        _require_one(person, marked)
        # Where each person has one row, 1 and 01 are two people.
        for sheet in sheets:
            if not sheet.has_visits:
                _require_one(person, {text: row for (other, text), row in spellings.items() if other is sheet})


def _is_numbered(sheet: Sheet) -> bool:
    """Tell whether the table is surely that of a cohort with roster numbers."""
    return bool(sheet.dialect.roster_number) and sheet.is_surely_its_cohorts


def _parts(text: str) -> str:
    return " ".join(re.findall(r"\d+|[^\W\d_]+", text.casefold()))


def _require_one(person: str, rows: dict[str, tuple[Sheet, int]]) -> None:
    if len(rows) > 1:
        first, second, *_ = (
            f"{sheet.table.locate(line, str(sheet.keys['participant_id']))} ('{sheet.written_id(line)}')"
            for sheet, line in rows.values()
        )
        raise InputError(
            f"{first} and {second} could be two people, but both would be sub-{person}. If they are one person, "
            "write the ID in one way. If not, give each a label of their own, in the scans' names too."
        )


class AmbiguousLabels(InputError):
    """Several columns have a usual name for the diagnosis."""


def label_variable(tables: StudyTables, column: str | None) -> Variable | None:
    """Return the label's variable: the named column, or the one usual diagnosis column that there is."""
    if column:
        tables.require(column)
    column = column or _declared_column(tables) or _usual_column(tables)
    if column is None:
        return None
    for sheet in tables.holding(column):
        sheet.blank_words(str(sheet.table.find(column)))
    if column_key(column) in map(column_key, ENTRY_LABEL_COLUMNS):
        return Variable(column, as_label, (), entry_columns=(column,), is_constant=True)
    further = _spread_over(tables, column)
    if not further:
        return Variable(column, as_label, (column,))

    def decode(sheet: Sheet, found: str) -> pd.Series:
        is_label = column_key(found) in (column_key(column), *sheet.dialect.label_columns)
        return as_label(sheet, found) if is_label else pd.Series()

    return Variable(column, decode, (column, *further), reads_every_column=True)


def _spread_over(tables: StudyTables, column: str) -> list[str]:
    """Return the further columns in which cohorts keep the diagnosis of that name, unless it is the user's own."""
    sheets = tables.holding(column) or tables.sheets
    groups = [sheet.dialect.label_columns for sheet in sheets]
    return list(dict.fromkeys(name for group in groups if group[:1] == (column_key(column),) for name in group[1:]))


def _declared_column(tables: StudyTables) -> str | None:
    """Return the column that is declared to hold the label. Several may be, if a cohort spreads it over them."""
    declared = {
        column_key(name): name
        for sheet in tables.sheets
        for name, said in sheet.declared.items()
        if said.role is Role.LABEL
    }
    groups = [group for sheet in tables.sheets if declared.keys() <= set(group := sheet.dialect.label_columns)]
    if len(declared) > 1 and not groups:
        raise AmbiguousLabels(f"The dictionary gives {listing(declared.values())} the role label. Give it to one.")
    return next(iter(declared.values()), None) if len(declared) < 2 else groups[0][0]


def _usual_column(tables: StudyTables) -> str | None:
    for names in (LABEL_COLUMNS, OTHER_LABEL_COLUMNS, ENTRY_LABEL_COLUMNS):
        found = [name for name in names if any(_may_hold_labels(sheet, name) for sheet in tables.holding(name))]
        if len(found) == 1:
            return found[0]
        if found:
            groups = (sheet.dialect.label_columns for sheet in tables.sheets)
            group = next((group for group in groups if set(found) <= set(group)), None)
            if group is None:
                raise AmbiguousLabels(f"The labels could be in {listing(found)}. Choose with --label-column.")
            return group[0]
    return None


def _may_hold_labels(sheet: Sheet, name: str) -> bool:
    return not sheet.is_declared_otherwise(str(sheet.table.find(name)), "")
