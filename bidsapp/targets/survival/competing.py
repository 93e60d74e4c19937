"""Who had the event that rules out the other, which is mostly death, and when."""

import math
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bidsapp.clinical import cells
from bidsapp.clinical.column_roles import words_of
from bidsapp.clinical.deaths import is_about_death, is_death, mentions_death
from bidsapp.clinical.dictionary import DATE, NONE, Column, Role
from bidsapp.clinical.moments import DAYS_PER_YEAR, per_year
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.timeline import Contact
from bidsapp.cohort.cohort import Cohort
from bidsapp.errors import InputError, listing

DEATH = "death"
YES = cells.YES | {"1"}
NO = cells.NO | {"0"}
_ALIVE = {"alive", "living"}
_FEWEST_TO_JUDGE = 10  # people
_AGE = re.compile(r"\bage|(death|naccd)age")
_NOT_OUTCOMES = (Role.MEASUREMENT, Role.TEST, Role.COVARIATE, Role.BACKGROUND, Role.IGNORED)
_CALENDAR_YEARS = (1900, 2200)
_POSSIBLE_YEARS = (-1, 60)  # since the scan. Any other number stands for "alive" or "unknown".


@dataclass(frozen=True)
class Competing:
    """This says what rules out the event in a study.

    Parameters
    ----------
    cohort : Cohort
    asked : str or None
        The user named this column, label or code, or `NONE`. Death counts unasked.
    outcome_columns : sequence of str
        These name the event itself, and then the column of its times or labels. If the event is death, no other
        death counts.
    start : callable, optional
        It gives each scan's date, in days. By default those are the visits' own.
    """

    cohort: Cohort
    asked: str | None
    outcome_columns: Sequence[str] = ()
    start: Callable[[], np.ndarray] | None = None

    @property
    def is_off(self) -> bool:
        """Tell whether every end without the event counts as a last contact."""
        return (self.asked or "").casefold() == NONE

    def names(self, text: str) -> bool:
        """Tell whether the user named this column, label or code."""
        return bool(self.asked) and column_key(text) == column_key(self.asked or "")

    def is_meant_by(self, text: str) -> bool:
        """Tell whether a label or a status is a death, or what the user named."""
        return is_death(text) or self.names(text)

    @cached_property
    def columns(self) -> list[str]:
        """Return the columns that record it."""
        named = [name for name in self.cohort.study.columns if self.names(name) and not self._is_own(name)][:1]
        return [] if self.is_off else list(dict.fromkeys([*named, *self.death_columns]))

    @cached_property
    def death_columns(self) -> list[str]:
        """Return the columns that record deaths. One that only may do so is asked about, unless another does."""
        if self.is_off or any(map(is_about_death, self.outcome_columns[:1])):
            return []
        entries = [self.cohort.entry_of(name) for name in self.cohort.study.endings if not self._is_own(name)]
        entries = [entry for entry in entries if not (entry.is_declared and entry.stated.role in _NOT_OUTCOMES)]
        found = [
            entry.name
            for entry in entries
            if is_about_death(entry.name) or any(map(is_death, self._meanings_in(entry).unique()))
        ]
        for entry in () if found or self.asked else entries:
            if entry.units == DATE or self._flags_in(entry) is not None:
                raise InputError(
                    f"The column {entry.name} may record who died. If so, add --competing {shlex.quote(entry.name)}. "
                    "Otherwise add --competing none."
                )
        # Beside the year of a death, its month and day are no times since the scan.
        has_year = any("year" in words_of(name).split() for name in found)
        return [name for name in found if not (has_year and {"month", "day"} & set(words_of(name).split()))]

    @cached_property
    def years(self) -> np.ndarray:
        """Return the years from each scan to it: infinite for those who did not have it, and NaN where unknown."""
        other = [name for name in self.columns if name not in self.death_columns]
        deaths, others = self._years_by(self.death_columns), self._years_by(other)
        return np.where(np.isinf(deaths), others, np.where(np.isinf(others), deaths, np.fmin(deaths, others)))

    def _is_own(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.outcome_columns)

    def _years_by(self, columns: list[str]) -> np.ndarray:
        """Join the columns of one event. A yes or no says who had it, and the most exact of the times says when."""
        is_named = any(map(self.names, columns))
        rows = range(len(self.cohort.visits))
        said, implied, times = [], [], []
        for entry in sorted(map(self.cohort.entry_of, columns), key=lambda entry: entry.units != DATE):
            table, flags = self._cells_of(entry.name), self._flags_in(entry)
            if flags is None:
                years = self._as_years(entry, table, is_needed=self.names(entry.name) or not is_named)
                # A time that counts down from each visit is longest at the first.
                times.append(years.groupby(level=0).max())
                implied.append(pd.Series(1.0, times[-1].index))
            elif self.names(entry.name) or not is_named:
                # Where a column only ever says yes, an empty cell says no.
                said.append(flags.groupby(level=0).max().reindex(rows, fill_value=0 if flags.all() else np.nan))
                times.append(table["years"][flags.to_numpy() == 1].groupby(level=0).min())

        def by_visit(parts: list[pd.Series], how: str) -> pd.Series:
            return pd.concat([pd.Series(), *parts]).astype(float).groupby(level=0).agg(how).reindex(rows)

        has_had, years = by_visit(said, "max").fillna(by_visit(implied, "max")) == 1, by_visit(times, "first")
        if has_had.any() and not is_named:
            if has_had.all() and len({visit.person for visit in self.cohort.visits}) >= _FEWEST_TO_JUDGE:
                raise _unclear(columns, "says that everyone died. Empty the cells of the living", "if all did die")
            if not said and years.isna().all():
                problem = "has nothing to count from. Give the date of each scan, or the age at it"
                raise _unclear(columns, problem, "to put each death at the end of the person's follow-up")
        return np.where(has_had, years, np.inf)

    def _meanings_in(self, entry: Column) -> pd.Series:
        return self._cells_of(entry.name)["label"].map(lambda text: entry.levels.get(text, text))

    def _flags_in(self, entry: Column) -> pd.Series | None:
        """Return 1 for each cell that says yes and 0 for the others, or None if the column holds something else."""
        meanings = self._meanings_in(entry)
        if deaths := list(filter(mentions_death, meanings.unique())):
            return meanings.isin(deaths).astype(float)
        texts = self._cells_of(entry.name)["label"]
        meant, own = (part.map(lambda text: text.casefold().removesuffix(".0")) for part in (meanings, texts))
        words = meant.where(meant.isin(YES | NO | _ALIVE), own.to_numpy())
        if not words.isin(YES | NO | _ALIVE).all():
            return None
        if "vital" in entry.name.casefold() and words.isin(YES).any():
            raise InputError(
                f"The column {entry.name} does not say which of its codes means dead. Write dead and alive in it, or "
                "give its units in a --dictionary, as in 0=alive;1=dead."
            )
        return words.isin(YES if _ALIVE.isdisjoint(words_of(entry.name).split()) else NO).astype(float)

    def _cells_of(self, column: str) -> pd.DataFrame:
        """Return the person's cells as the fields of `Contact`, indexed by the position of each of their visits."""
        visits = self.cohort.visits
        if column in self.cohort.study.endings:
            histories = self.cohort.study.endings[column].column_of(visits).tolist()
        else:  # a dataset from Python has looked it up only at the visits
            values = self.cohort.cells_of(column).dropna()
            texts = values.map(lambda cell: cell if isinstance(cell, str) else f"{cell:.10g}")
            by_person = texts.groupby([visits[row].person for row in values.index]).unique()
            histories = [[Contact(math.nan, math.nan, text) for text in by_person.get(v.person, ())] for v in visits]
        rows = [row for row, history in enumerate(histories) for _ in history]
        return pd.DataFrame([cell for history in histories for cell in history], rows, Contact._fields)

    def _as_years(self, entry: Column, table: pd.DataFrame, *, is_needed: bool) -> pd.Series:
        """Read dates, calendar years, ages, or times since the scan. What cannot be counted from the scan is NaN."""
        table = table[~table["label"].str.casefold().str.removesuffix(".0").isin(NO | _ALIVE)]
        texts = table["label"]
        rows = texts.index.to_numpy()
        numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").to_numpy(dtype=float)
        are_numbers = np.isfinite(numbers).all()
        units = per_year(entry.units) or per_year(entry.name)
        if entry.units == DATE:
            try:
                years = (cells.dates(texts.reset_index(drop=True)).to_numpy() - self._start[rows]) / DAYS_PER_YEAR
            except cells.BadCell as bad:
                raise InputError(f"In the column {entry.name}, {bad}") from None
        elif are_numbers and _AGE.search(words_of(entry.name)):
            years = numbers - self.cohort.cells_of("age").to_numpy(dtype=float)[rows]
        elif (
            are_numbers
            and (units or 1) == 1
            and _CALENDAR_YEARS[0] < numbers[numbers > 0].min(initial=np.inf) < _CALENDAR_YEARS[1]
        ):
            years = numbers + 0.5 - 1970 - self._start[rows] / DAYS_PER_YEAR
        elif are_numbers and units:
            years = np.where(numbers > 0, numbers / units + table["years"].fillna(0).to_numpy(float), -np.inf)
        elif not is_needed:
            return pd.Series()  # the user has said which column to trust
        else:
            raise InputError(
                f"The column {entry.name} seems to record an event that rules out the other, but holds "
                f"{listing(sorted(texts.unique()), most=4)}. It needs 1 and 0, dates, ages, or times with "
                "their units. Mend it, name a better column with --competing, or use --competing none."
            )
        is_impossible = (years < _POSSIBLE_YEARS[0]) | (years > _POSSIBLE_YEARS[1])
        return pd.Series(years.round(2), rows)[~is_impossible]

    @cached_property
    def _start(self) -> np.ndarray:
        return (
            self.start() if self.start else np.array([moment.date for moment in self.cohort.values_of("scan_moment")])
        )


def _unclear(columns: Sequence[str], problem: str, purpose: str) -> InputError:
    return InputError(f"The column {columns[0]} {problem}, or add --competing {shlex.quote(columns[0])} {purpose}.")
