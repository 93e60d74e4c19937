"""Who had the event that rules out the other, which is mostly death, and when."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bidsapp.clinical import cells
from bidsapp.clinical.column_roles import words_of
from bidsapp.clinical.deaths import is_about_death, is_death
from bidsapp.clinical.dictionary import DATE, NONE, Column, Role
from bidsapp.clinical.moments import DAYS_PER_YEAR, per_year
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.timeline import Contact
from bidsapp.cohort.cohort import Cohort
from bidsapp.errors import InputError, listing

DEATH = "death"
_YES = {"1", "yes", "y", "true"}
_NO = {"0", "no", "n", "false", "alive", "living"}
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
        These name the event itself, and then any column of its times. If the event is death, no other death counts.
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
        own = set(map(column_key, self.outcome_columns))
        if self.is_off:
            return []
        found = [] if any(map(is_about_death, self.outcome_columns[:1])) else self._about_death
        named = [name for name in self.cohort.study.columns if self.names(name)][:1]
        return [name for name in dict.fromkeys([*named, *found]) if column_key(name) not in own]

    @cached_property
    def _about_death(self) -> list[str]:
        entries = map(self.cohort.entry_of, filter(is_about_death, self.cohort.study.endings))
        return [entry.name for entry in entries if not (entry.is_declared and entry.stated.role in _NOT_OUTCOMES)]

    @cached_property
    def years(self) -> np.ndarray:
        """Return the years from each scan to it: infinite for those who did not have it, and NaN where unknown."""
        of_death = [name for name in self.columns if is_about_death(name)]
        other = [name for name in self.columns if name not in of_death]
        deaths, others = self._years_by(of_death), self._years_by(other)
        return np.where(np.isinf(deaths), others, np.where(np.isinf(others), deaths, np.fmin(deaths, others)))

    def _years_by(self, columns: list[str]) -> np.ndarray:
        """Join the columns of one event. A yes or no says who had it, and the most exact of the times says when."""
        said, implied, times = [], [], []
        for entry in sorted(map(self.cohort.entry_of, columns), key=lambda entry: entry.units != DATE):
            table = self._cells_of(entry.name)
            flags = pd.Series([_as_flag(entry.levels.get(text, text), text) for text in table["label"]], table.index)
            if flags.notna().all():
                said.append(flags)
                times.append(table["years"][flags.to_numpy() == 1])
            else:
                times.append(self._as_years(entry, table["label"]))
                implied.append(pd.Series(1.0, times[-1].index))

        def by_visit(parts: list[pd.Series], how: str) -> pd.Series:
            values = pd.concat([pd.Series(), *parts]).astype(float)
            return values.groupby(level=0).agg(how).reindex(range(len(self.cohort.visits)))

        has_had = by_visit(said, "max").fillna(by_visit(implied, "max"))
        return np.where(has_had == 1, by_visit([part.groupby(level=0).min() for part in times], "first"), np.inf)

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

    def _as_years(self, entry: Column, texts: pd.Series) -> pd.Series:
        """Read dates, calendar years, ages, or times since the scan. What cannot be counted from the scan is NaN."""
        texts = texts[~texts.str.casefold().isin(_NO - {"0"})]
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
            years = np.where(numbers > 0, numbers / units, -np.inf)
        elif self.asked and not self.names(entry.name) and is_about_death(self.asked):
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


def _as_flag(meaning: str, text: str) -> float:
    """Return 1 or 0 for a cell that says yes or no, by what its code means or else by itself. Others give NaN."""
    for word in (meaning.casefold(), text.casefold().removesuffix(".0")):
        if word in _YES or word in _NO or is_death(word):
            return float(word not in _NO)
    return math.nan
