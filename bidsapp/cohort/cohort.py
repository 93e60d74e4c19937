"""A `Cohort` is who and what one analysis uses, and who was left out. Nobody leaves without a reason."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.choice import Choice
from bidsapp.clinical.courses import Course, Courses
from bidsapp.clinical.dictionary import SIZE, Column, Dictionary, Role
from bidsapp.clinical.lookups import Lookup
from bidsapp.clinical.sheet_columns import ColumnUse, SheetColumn, is_the_label, joined
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.timeline import History
from bidsapp.cohort.covariates import COVARIATES, MISSING_BLOCKS, as_kind, covariates_of, holds_categories, one_spelling
from bidsapp.cohort.scans import STAGES, Exclusion
from bidsapp.cohort.visits import CohortPlan, Timeline, Visit
from bidsapp.errors import InputError, choices_hint
from bidsapp.findings.base import AnyFinding


@dataclass(frozen=True, eq=False, repr=False)
class StudyData:
    """This is what was read from a study, apart from its visits and blocks. Its look-ups go by `Visit.row`."""

    name: str
    plan: CohortPlan
    has_scans: bool = True
    has_ids: bool = True  # False if the people are only numbered by their rows
    is_simulated: bool = False
    acknowledgement: str | None = None
    tables: tuple[Path, ...] = ()
    columns: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # on columns that cannot be trusted
    label_column: str | None = None
    label_doubt: str | None = None  # why no column was taken for the labels, if several could hold them
    variables: Mapping[str, Lookup] = field(default_factory=dict)  # the usual covariates, and the visits' times
    further_columns: Mapping[str, Lookup | SheetColumn] = field(default_factory=dict)  # which an analysis may name
    courses: Courses = field(default_factory=Courses)  # their values at all of a person's clinical visits
    endings: Mapping[str, Lookup] = field(default_factory=dict)  # the histories of the columns that may hold deaths
    known_names: Mapping[str, str] = field(default_factory=dict)  # the known variable that a `column_key` means
    row_digests: Mapping[str, str] = field(default_factory=dict)  # of everyone in the tables, whoever was chosen

    def lookup_of(self, column: str) -> Lookup | None:
        """Return the values of one of the further columns, however it is spelt."""
        key = column_key(column)
        found = next((lookup for name, lookup in self.further_columns.items() if column_key(name) == key), None)
        return joined({found.name: [found]}) if isinstance(found, SheetColumn) else found


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """A cohort holds the visits, blocks and covariates of one analysis. It never changes: each step returns another.

    Attributes
    ----------
    study : StudyData
        This is what all cohorts of one study share.
    visits : tuple of Visit
        They are sorted by person, and then by time.
    specs : mapping of str to BlockSpec
        These are the blocks in use or, until they are chosen, all that can be asked for.
    dictionary : Dictionary
        It says what each column of the tables was taken for.
    """

    study: StudyData
    visits: tuple[Visit, ...]
    specs: Mapping[str, BlockSpec]
    dictionary: Dictionary

    # The features
    block_tables: Mapping[str, Lookup] = field(default_factory=dict)  # the values of the blocks that tables give
    sheet_columns: tuple[SheetColumn, ...] = ()  # of the tables that were divided into blocks
    choices: tuple[Choice, ...] = ()  # the blocks and parts that the analysis named
    kept_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of blocks of which only a part is used
    skipped_blocks: tuple[BlockSpec, ...] = ()  # those that a recipe would have taken, but could not
    timelines: Mapping[int, Timeline] = field(default_factory=dict)  # by `Visit.row`, if the features are changes

    # The covariates
    named_covariates: Mapping[str, bool] = field(default_factory=dict)  # and whether each is a category
    derived: Mapping[str, Mapping[int, Any]] = field(default_factory=dict)  # those that steps add, by `Visit.row`
    label_covariates: tuple[str, ...] = ()  # those that are the outcome, as sex is when sex is classified

    # What the report must say
    left_out: tuple[Exclusion, ...] = ()
    listed_parts: tuple[Exclusion, ...] = ()  # sessions and scans that were left out, whose people may stay
    notes: tuple[str, ...] = ()
    findings: tuple[AnyFinding, ...] = ()
    image_likeness: pd.DataFrame = field(default_factory=pd.DataFrame)  # (visits, blocks of images)

    @property
    def plan(self) -> CohortPlan:
        """Return the options with which the study was loaded."""
        return self.study.plan

    @property
    def label_column(self) -> str | None:
        """Return the column that gave the labels, if any."""
        return self.study.label_column

    # People

    @property
    def n_people(self) -> int:
        """Return the number of people, each of whom may have several visits."""
        return len({visit.person for visit in self.visits})

    @property
    def first_visits(self) -> dict[str, Visit]:
        """Return each person's earliest visit, by the person."""
        return {visit.person: visit for visit in reversed(self.visits)}

    @property
    def trainers(self) -> list[Visit]:
        """Return the visits that models may learn from."""
        return [visit for visit in self.visits if visit.trains]

    @property
    def has_families(self) -> bool:
        """Tell whether anyone's family is known."""
        return any(visit.family for visit in self.visits)

    @property
    def levels(self) -> Self:
        """Return the cohort with every visit whose features are read. It differs only if the features are changes."""
        if not self.timelines:
            return self
        visits = tuple(visit for first in self.visits for visit in self.timelines[first.row].visits)
        return replace(self, visits=visits, timelines={}, derived={})

    def without(self, stage: str, reason_of: Callable[[Visit], str | None]) -> Self:
        """Leave out, at this stage, the visits for which `reason_of` gives a reason."""
        reasons = {visit: reason_of(visit) for visit in self.visits}
        return self.excluding([Exclusion(visit, stage, reason) for visit, reason in reasons.items() if reason])

    def excluding(self, lost: Sequence[Exclusion]) -> Self:
        """Leave out the visits of these exclusions. Raise `InputError` if nobody is left."""
        leaving = {exclusion.visit for exclusion in lost}
        kept = [visit for visit in self.visits if visit not in leaving]
        if lost and not kept:
            commonest = Counter(exclusion.reason for exclusion in lost).most_common(1)[0][0]
            raise InputError(f"Nobody is left to analyse. The commonest reason: {commonest}.")
        return replace(self, visits=tuple(kept), left_out=(*self.left_out, *lost))

    def with_planned_sessions(self, *, keeps_incomplete: bool = False) -> Self:
        """Keep only each person's first visit, unless the plan asks for all.

        With `keeps_incomplete` it is the first of their fullest visits, so that nobody loses a block by that option.
        """
        if self.plan.sessions == "all":
            return self
        by_person = groupby(self.visits, key=lambda visit: visit.person)
        n_blocks = Counter(visit for name in self.specs if keeps_incomplete for visit in self.holders(name))
        return replace(self, visits=tuple(max(visits, key=n_blocks.__getitem__) for _, visits in by_person))

    # Features

    def table_of(self, block: str) -> pd.DataFrame:
        """Return the values of a block of regions or variables, of shape (n_visits, n_features)."""
        if block in self.block_tables:
            table = self.block_tables[block].of(self.visits)
        else:
            rows: list[dict] = [
                visit.regional_values[block].to_dict() if block in visit.blocks else {} for visit in self.visits
            ]
            table = pd.DataFrame(rows).sort_index(axis=1)
        return table.reindex(columns=list(self.kept_columns[block])) if block in self.kept_columns else table

    def years_after(self, block: str) -> pd.DataFrame:
        """Return how long after each visit each of a table's features was measured. Scans give no columns."""
        if block in self.block_tables:
            return self.block_tables[block].years_after(self.visits)
        return pd.DataFrame(index=range(len(self.visits)))

    def holders(self, block: str) -> set[Visit]:
        """Return the visits that have any value of the block."""
        if block not in self.block_tables and block not in self.kept_columns:
            return {visit for visit in self.visits if block in visit.blocks}
        has_any = self.table_of(block).notna().any(axis=1)
        return {visit for visit, has_values in zip(self.visits, has_any, strict=True) if has_values}

    def entries_of(self, block: str) -> Mapping[str, Column]:
        """Return what the dictionary says of each feature of a block. Scans give none."""
        return self.block_tables[block].entries if block in self.block_tables else {}

    def with_blocks(self, blocks: Mapping[BlockSpec, Lookup]) -> Self:
        """Add blocks whose values come from tables, in the place of any that have their names."""
        specs = {**self.specs, **{spec.name: spec for spec in blocks}}
        tables = {**self.block_tables, **{spec.name: lookup for spec, lookup in blocks.items()}}
        return replace(self, specs=specs, block_tables=tables)

    # Covariates and other columns

    @property
    def descriptors(self) -> pd.DataFrame:
        """Return the covariates of each visit, even one that is the outcome. Nothing that predicts may see them."""
        table = covariates_of(self.visits, self.study.variables)
        for name, is_category in self.named_covariates.items():
            values = as_kind(self._column(name), is_category=is_category)
            if name in table:
                values = table[name].where(table[name].notna(), values)
            table[name] = one_spelling(values) if is_category else values
        for name, by_row in self.derived.items():
            dtype = object if COVARIATES[name].is_category else float
            table[name] = pd.Series([by_row.get(visit.row) for visit in self.visits], dtype=dtype)
        return table.dropna(axis=1, how="all")

    @property
    def covariates(self) -> pd.DataFrame:
        """Return the covariates of each visit, without any that is the outcome."""
        return self.descriptors.drop(columns=list(self.label_covariates), errors="ignore")

    def covariate_name(self, name: str) -> str:
        """Return what `covariates` calls a column or a known variable, however the user spelt it."""
        key = column_key(name)
        named = (column for column in self.named_covariates if column_key(column) == key)
        written = (column for column in self.study.columns if column_key(column) == key)
        return next(named, None) or self.study.known_names.get(key) or next(written, name)

    def using_columns(self, names: Sequence[str]) -> Self:
        """Add columns of the tables, or known variables, to the covariates. A missing value drops nobody.

        Text is a category, and so are a few whole-number codes. It is an `InputError` to name a column that does not
        exist, that nobody here has, or that holds the labels or the families.
        """
        if not names:
            return self
        wanted = list(dict.fromkeys(map(self.covariate_name, names)))
        kinds = {}
        for name in wanted:
            self._check_column(name)
            if name not in self.named_covariates and self.study.lookup_of(name):
                kinds[name] = holds_categories(name, self._column(name))
        cohort = self.using_kinds(kinds)
        covariates = cohort.covariates
        for name in wanted:
            if name not in covariates:
                remedy = "Fill it in, or name another column."
                if name in self.study.variables:
                    remedy = f"Add it to participants.tsv, or name its column with --columns {name}=NAME."
                raise InputError(f"Nobody in this cohort has a value of {name}. {remedy}")
            if covariates[name].nunique() == 1:
                cohort = cohort.noting(f"{name} is the same for everyone who has it, so it explains nothing.")
        return cohort

    def using_kinds(self, is_category: Mapping[str, bool]) -> Self:
        """Add these columns as covariates of the given kinds. One that the study lacks stays unknown."""
        added = {
            name: kind for name, kind in is_category.items() if self.study.lookup_of(name) and not self.is_label(name)
        }
        keys = set(map(column_key, added))
        kept = {name: kind for name, kind in self.named_covariates.items() if column_key(name) not in keys}
        return replace(self, named_covariates=kept | added)

    def values_of(self, variable: str) -> pd.Series:
        """Return a known variable's value at each visit."""
        return self.study.variables[variable].column_of(self.visits)

    def history(self, visit: Visit) -> History:
        """Return the person's label at every clinical visit, with the years since this scan."""
        return self.study.variables["history"].column_of([visit]).iat[0]

    def courses_of(self, name: str) -> list[Course]:
        """Return, for each visit, the person's values of a column at every clinical visit."""
        timed = zip(self.visits, self.values_of("scan_moment"), self.values_of("age"), strict=True)
        return [self.study.courses.of(name, *scan) for scan in timed]

    def has_column(self, name: str) -> bool:
        """Tell whether `cells_of` knows the name."""
        name = self.covariate_name(name)
        return self.is_label(name) or name in COVARIATES or self.study.lookup_of(name) is not None

    def is_label(self, name: str) -> bool:
        """Tell whether the name is that of the labels' column."""
        return self.label_column is not None and column_key(name) == column_key(self.label_column)

    def cells_of(self, name: str) -> pd.Series:
        """Return any column or known variable at each visit: a float, a text, or missing."""
        name = self.covariate_name(name)
        if self.is_label(name):
            return pd.Series([visit.label for visit in self.visits], dtype=object)
        if name == "mmse":
            return self.values_of(name)
        if name in COVARIATES:
            return covariates_of(self.visits, self.study.variables).reindex(columns=[name])[name]
        self._check_column(name)
        return self._column(name)

    def bounds_of(self, name: str) -> Mapping[int, str]:
        """Return, by `Visit.row`, a column's cells that give only a limit, such as >1700."""
        name = self.covariate_name(name)
        lookup = self.study.variables.get(name) if name in COVARIATES else self.study.lookup_of(name)
        return lookup.bounds if lookup else {}

    def entry_of(self, name: str) -> Column:
        """Return what the dictionary says of a column, however it is spelt, or of a known variable's column."""
        entries = self.dictionary.columns
        entry = next((entry for entry in entries if column_key(entry.name) == column_key(name)), None)
        entry = entry or next((entry for entry in entries if entry.variable == self.covariate_name(name)), None)
        return entry or Column("", name, Role.EMPTY, "")

    # What the report must say

    def noting(self, *notes: str) -> Self:
        """Add notes on what was passed over or assumed."""
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def with_findings(self, *findings: AnyFinding) -> Self:
        """Add what a check has found."""
        return replace(self, findings=(*self.findings, *findings))

    def reported_exclusions(self) -> list[Exclusion]:
        """Return one exclusion for each person who is out or, if all sessions are analysed, for each visit.

        It is from the scan that got furthest, since a visit to the clinic alone does not say why a scan was of no use.
        """
        by_person = sorted(self.left_out, key=lambda exclusion: exclusion.visit.person)
        if self.plan.sessions == "all":
            return by_person
        included = {visit.person for visit in self.visits}
        measured_rows = {
            row
            for name, lookup in self.block_tables.items()
            if name in self.specs and self.specs[name].is_automatic
            for row in np.flatnonzero(lookup.values.notna().any(axis=1))
        }

        def was_scanned(visit: Visit) -> bool:
            return bool(visit.records or visit.unusable or visit.listed) or visit.row in measured_rows

        furthest: dict[str, Exclusion] = {}
        for exclusion in sorted(by_person, key=lambda item: (not was_scanned(item.visit), -STAGES.index(item.stage))):
            furthest.setdefault(exclusion.visit.person, exclusion)
        return [furthest[person] for person in sorted(furthest.keys() - included)]

    @property
    def exclusions(self) -> pd.DataFrame:
        """Return the rows of `exclusions.tsv`: the people who are out, and the lost scans of those who stay."""
        reported = self.reported_exclusions()
        rows_told = {item.visit.row for item in reported}
        included = {visit.person for visit in self.visits}
        parts = [
            item for item in self.listed_parts if item.visit.person in included and item.visit.row not in rows_told
        ]
        rows = [
            (item.visit.participant_id, item.visit.session_id, item.visit.label, item.reason, item.stage)
            for item in (*reported, *parts)
        ]
        return pd.DataFrame(rows, columns=["participant_id", "session_id", "label", "reason", "stage"])

    @property
    def column_uses(self) -> list[ColumnUse]:
        """Return the role of each column of a spreadsheet, and the blocks in which it is a feature."""
        roles = {entry.key: entry.role for entry in self._dictionary_in_use.columns}
        return [
            ColumnUse(*column.key, roles[column.key], tuple(name for name in column.blocks if name in self.specs))
            for column in self.sheet_columns
        ]

    @cached_property
    def column_table(self) -> pd.DataFrame:
        """Return the rows of `columns.tsv`. The table is shared, so do not change it."""
        return self._dictionary_in_use.to_frame()

    @cached_property
    def _dictionary_in_use(self) -> Dictionary:
        """Return the dictionary with this analysis's covariates, and the volumes that it corrects for head size."""
        sizes = [self.entries_of(name) for name, spec in self.specs.items() if spec.scales_with_head_size]
        corrected = {entry.key for entries in sizes for entry in entries.values() if not entry.units}
        dictionary = self.dictionary.revised(
            entry._replace(units=SIZE) for entry in self.dictionary.columns if entry.key in corrected
        )
        return dictionary.with_covariates(
            entry for entry in dictionary.columns if entry.name in self.named_covariates and not entry.variable
        )

    def _column(self, name: str) -> pd.Series:
        lookup = self.study.lookup_of(name)
        assert lookup
        return lookup.column_of(self.visits)

    def _check_column(self, name: str) -> None:
        study = self.study
        if name in self.label_covariates or self.is_label(name):
            raise InputError(is_the_label(name))
        if study.known_names.get(column_key(name)) == "family":
            raise InputError("The family is no covariate: relatives are kept together in any case. Leave it out.")
        if name == MISSING_BLOCKS and not study.lookup_of(name):
            raise InputError(
                "No model may know which blocks are missing, and they are matched on anyway. Leave it out."
            )
        if name in COVARIATES or study.lookup_of(name):
            return
        if name in study.columns or name in study.known_names.values():
            raise InputError(f"The column {name} was not loaded. Give load_dataset the keyword that names it too.")
        choices = {column.casefold(): column for column in (*self.covariates, *study.columns)}
        close = get_close_matches(name.casefold(), choices, n=1)
        hint = choices_hint(choices[close[0]] if close else name, choices.values())
        raise InputError(f"No clinical table has the column '{name}'. {hint}")
