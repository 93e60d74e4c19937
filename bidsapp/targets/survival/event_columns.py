"""Reads a time to an event from two columns, one for who had it and one for when, and asks what they leave open."""

import re
import shlex
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from bidsapp.clinical import cells
from bidsapp.clinical.column_roles import words_of
from bidsapp.clinical.deaths import is_about_death
from bidsapp.clinical.dictionary import DATE, Column, Question, Role
from bidsapp.clinical.missing_values import OLDEST
from bidsapp.clinical.moments import DAYS_PER_YEAR, per_year
from bidsapp.clinical.variables import is_dementia
from bidsapp.cohort.cohort import Cohort
from bidsapp.errors import InputError, listing
from bidsapp.stats.auc import auc
from bidsapp.targets.survival.competing import NO, YES, Competing

_EVENT_WORDS = YES | {"event"}
_NO_EVENT_WORDS = NO | {"none", "censored", "alive"}
_NEGATION = re.compile(r"(no|not|non)\W?(event|dement\w+|conver\w+)|(event|dementia)\W?free")
_UNITS = {1: "years", 12: "months", round(DAYS_PER_YEAR / 7): "weeks", round(DAYS_PER_YEAR): "days"}
_NOT_THE_EVENT = {"cens", "censor", "censored", "censoring", "cnsr", "alive", "stable", "free", "no", "non", "not"}
_LONGEST_YEARS = 60
_LONG_YEARS = 20  # under a name that gives no unit
_VERY_OLD = 105  # which hardly anyone is when they are last seen
_LEAST_PEOPLE = 10  # to judge the columns by


class EventColumns:
    """This class reads the two columns at each of a dataset's visits.

    Parameters
    ----------
    cohort : Cohort
    event, time : str
        These are the columns' names, as the user wrote them.
    competing : str, optional
        See `Competing`.

    Attributes
    ----------
    has_event : ndarray of float, shape (n_visits,)
        Each is 1, 0 or NaN.
    years : ndarray of float, shape (n_visits,)
        They count from the scan, and are NaN where unknown.
    competing : Competing
    competing_years : ndarray of float, shape (n_visits,)
        They are those of `Competing.years`, or NaN where the event's column itself records the competing event.
    named_status : bool
        The user has named one of the statuses as the competing event.
    notes : list of str
        These sentences say how the columns were read.
    """

    def __init__(self, cohort: Cohort, event: str, time: str, competing: str | None = None) -> None:
        self.notes: list[str] = []
        self._cohort = cohort
        self._open: list[Question] = []
        self._people = pd.Series([visit.person for visit in cohort.visits])
        self._event, self._time = cohort.entry_of(event), cohort.entry_of(time)
        start = (lambda: self._start) if self._time.units == DATE else None
        self.competing = Competing(cohort, competing, (event, time), start)
        self.has_event, has_competing = self._read_events(event)
        has_competing = pd.Series(has_competing).groupby(self._people).transform("max").to_numpy()
        self.competing_years = np.where(has_competing, np.nan, self.competing.years)
        self.years = self._read_years(time)
        self._differs = pd.Series(self.has_event).groupby(self._people).transform("nunique").to_numpy() > 1
        if self._differs.any() and self._event.is_declared:
            self._join_intervals()

    @property
    def questions(self) -> list[Question]:
        """Return what must be answered before the columns can be trusted."""
        if self._open:
            return self._open
        is_judged = self._people.nunique() >= _LEAST_PEOPLE
        return [*self._on_meaning(is_judged), *self._on_censored(is_judged), *self._on_units()]

    def _read_events(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Return `has_event`, and whether each status is that of the competing event."""
        entry = self._event
        texts = self._cohort.cells_of(column).map(
            lambda cell: cell if isinstance(cell, str) else f"{cell:g}", na_action="ignore"
        )
        meanings = {text: entry.levels.get(text, text) for text in texts.dropna()}
        rivals = [text for text, meaning in meanings.items() if any(map(self.competing.is_meant_by, (meaning, text)))]
        codes = {text: _event_code(meaning, text) for text, meaning in meanings.items() if text not in rivals}
        for text in (text for text, code in codes.items() if code is None):
            raise InputError(
                f"{self._cohort.visits[texts.eq(text).argmax()].title} has '{text}' as {column}, which must be 1 or "
                f"yes for the event, and 0 or no for none. If it means death, give the column the units "
                f"{text}=death in a --dictionary. In training, --competing {shlex.quote(text)} names any event that "
                "rules out the other."
            )
        if 1 not in codes.values() and not any(map(self.competing.names, rivals)):
            codes, rivals = codes | dict.fromkeys(rivals, 1.0), []  # death is the event itself
        self.named_status = any(self.competing.names(word) for text in rivals for word in (text, meanings[text]))
        has_competing = texts.isin(rivals).to_numpy() & (not self.competing.is_off)
        has_event = texts.map(codes | dict.fromkeys(rivals, float(entry.role is Role.CENSORED))).to_numpy(dtype=float)
        if entry.role is not Role.CENSORED:
            return has_event, has_competing
        self.notes.append(f"{column} marks those without the event, as the dictionary says.")
        return 1 - has_event, has_competing

    def _read_years(self, column: str) -> np.ndarray:
        years = self._years_in(column)
        is_lacking = (self.has_event == 0) & np.isnan(years)
        others = [entry for entry in self._cohort.dictionary.columns if entry.role is Role.LAST_CONTACT]
        if self._time.units == DATE and self._cohort.cells_of(column)[self.has_event == 0].nunique() == 1:
            is_lacking = self.has_event == 0  # one date stands in for "never"
        years = np.where(is_lacking & np.isfinite(self.competing_years), self.competing_years, years)
        is_living = is_lacking & ~np.isfinite(self.competing_years)
        if not others and self._time.units == DATE and is_living.any():
            # One date for everyone is that of the export, or of the study's end, and not of a contact.
            varying = (entry for entry in self._other_dates if self._cohort.cells_of(entry.name).nunique() > 1)
            others = [entry for entry in varying if np.mean(self._years_in(entry.name)[is_living] > 0) > 0.8]
        if len(others) == 1 and is_lacking.any():
            self.notes.append(f"For those without the event, the follow-up ends at {others[0].name}.")
            ends = self._years_in(others[0].name)
            return np.where(is_living | (is_lacking & np.isfinite(ends)), ends, years)
        return years

    def _years_in(self, column: str) -> np.ndarray:
        values = self._cohort.cells_of(column)
        entry = self._cohort.entry_of(column)
        if entry.units == DATE:
            return ((self._days_in(column) - self._start) / DAYS_PER_YEAR).round(2)
        for visit, cell in zip(self._cohort.visits, values, strict=True):
            if isinstance(cell, str):
                raise InputError(f"{visit.title} has '{cell}' as {column}, which must be a number of years, or n/a.")
        units = per_year(entry.units) or per_year(column) or 1
        if units != 1:
            source = "as is declared" if per_year(entry.units) else "as its name says"
            self.notes.append(f"{column} was read as {_UNITS[round(units)]}, {source}.")
        return values.to_numpy(dtype=float) / units

    def _days_in(self, column: str) -> np.ndarray:
        try:
            return cells.dates(self._cohort.cells_of(column).map(str, na_action="ignore")).to_numpy()
        except cells.BadCell as bad:
            raise InputError(f"In the column {column} of {self._cohort.visits[bad.line].title}, {bad}") from None

    @cached_property
    def _other_dates(self) -> list[Column]:
        dates = (entry for entry in self._cohort.dictionary.columns if entry.units == DATE and not entry.variable)
        others = (entry for entry in dates if not (is_about_death(entry.name) or self.competing.names(entry.name)))
        return [entry for entry in others if entry.name != self._time.name and entry.role is not Role.IGNORED]

    @cached_property
    def _start(self) -> np.ndarray:
        """Return the day of each scan. Where no column is known to give it, the one before the follow-up does."""
        moments = self._cohort.values_of("scan_moment")
        days = np.array([moment.date for moment in moments])
        if np.isfinite(days).any() and self._time.variable != "date":
            self.notes.append(f"The years were counted from the date of the analysed visit to {self._time.name}.")
            return days
        end = self._days_in(self._time.name)
        gaps = {entry.name: (end - self._days_in(entry.name))[np.isfinite(end)] for entry in self._other_dates}
        longest = _LONGEST_YEARS / 2 * DAYS_PER_YEAR
        earlier = [name for name, gap in gaps.items() if np.mean((gap > 0) & (gap < longest)) > 0.8]
        if len(earlier) == 1:
            self.notes.append(f"The years were counted from {earlier[0]} to {self._time.name}.")
            return self._days_in(earlier[0])
        text = (
            f"the years until {self._time.name} need a date to count from. Give the first visit's date the role date."
        )
        asked = [entry for entry in self._other_dates if entry.name in earlier] or [self._time]
        self._open += [Question(entry.table, entry.name, "role", text) for entry in asked]
        return np.full(len(days), np.nan)

    def _join_intervals(self) -> None:
        """Give each of a person's rows the time of their first row with the event, or else their longest time."""
        table = pd.DataFrame({"event": self.has_event, "years": self.years}).groupby(self._people)
        first_event = (
            pd.Series(np.where(self.has_event == 1, self.years, np.nan)).groupby(self._people).transform("min")
        )
        self.has_event = table["event"].transform("max").to_numpy()
        self.years = first_event.fillna(table["years"].transform("max")).to_numpy()
        self.notes.append(
            f"Each person's time is that of their first row with {self._event.name}, or else their longest "
            f"{self._time.name}, counted from their first visit."
        )

    def _on_meaning(self, is_judged: bool) -> Iterator[Question]:
        event = self._event
        if event.is_declared:
            return
        remedy = "Give it the role event if 1 is the event, or censored if 1 is none."
        with_event, without = (self.years[(self.has_event == code) & (self.years > 0)] for code in (1, 0))
        if not _NOT_THE_EVENT.isdisjoint(words_of(event.name).split()):
            text = f"a column of this name is probably the opposite of the event. {remedy}"
            yield Question(event.table, event.name, "role", text)
        elif is_judged and not self._differs.any() and _are_followed_longer(with_event, without):
            text = f"those with 1 were followed longer than those with 0, as if 1 meant censored. {remedy}"
            yield Question(event.table, event.name, "role", text)
        if self._differs.any():
            text = (
                f"the event differs between the rows of {self._people[self._differs].nunique()} people. If each row is "
                f"an interval that ends at {self._time.name}, give it the role event. Otherwise give all of a person's "
                "rows their final outcome."
            )
            yield Question(event.table, event.name, "role", text)

    def _on_censored(self, is_judged: bool) -> Iterator[Question]:
        is_timed = np.isfinite(self.years)
        is_free = self.has_event == 0
        n_timed, n_untimed = (is_free & is_timed).sum(), (is_free & ~is_timed).sum()
        if not is_judged or not (is_timed & (self.has_event == 1)).any():
            return
        if (
            n_untimed > n_timed
            and is_timed[self.has_event == 1].mean() > 0.8
            and not (n_timed and self._time.is_declared)
        ):
            who = f"{n_untimed} of the {n_timed + n_untimed}" if n_timed else f"all {n_untimed}"
            text = (
                f"{who} without the event lack a time in it, and leaving them out would inflate every risk. Fill in "
                "when they were last seen, or add a row that gives the column with that the role last contact."
            )
            yield Question(self._time.table, self._time.name, "role", text)
        elif not is_free.any() and not self._event.is_declared:
            text = "nobody is without the event. Write 0 for those who are, or give it the role event if all had it."
            yield Question(self._event.table, self._event.name, "role", text)

    def _on_units(self) -> Iterator[Question]:
        time = self._time
        years = self.years[np.isfinite(self.years)]
        if not len(years):
            return
        last_ages = (self._cohort.cells_of("age").to_numpy(float) + self.years)[~self._people.duplicated()]
        is_too_long = np.quantile(years, 0.9) > _LONGEST_YEARS
        if not (time.units or per_year(time.name)):
            are_quarters = len(set(years)) > 2 and not (years % 3).any()
            is_too_long |= years.max() > _LONG_YEARS or are_quarters
        if not time.units:
            is_too_long |= (last_ages > _VERY_OLD).sum() > max(1, 0.03 * len(years))
        if is_too_long and not (time.is_declared or time.stated.units):
            text = (
                f"it reaches {years.max():g}, which is unlikely for the years of follow-up. Give its units: years, "
                "months, weeks or days. If it is an age, subtract the age at the scan. Write dates as YYYY-MM-DD."
            )
            yield Question(time.table, time.name, "units", text)
        elif years.max() > _LONGEST_YEARS or (last_ages > OLDEST).any():
            rows = np.flatnonzero(~self._people.duplicated())[last_ages > OLDEST].tolist() or [np.nanargmax(self.years)]
            visits = self._cohort.visits
            places = (f" (line {visits[row].line})" if visits[row].line else "" for row in rows)
            times = listing(
                (f"{self.years[row]:g} years{place}" for row, place in zip(rows, places, strict=True)), most=3
            )
            text = f"nobody can be followed for {times}. Mend the cell, or list the code as its missing_codes."
            yield Question(time.table, time.name, "missing_codes", text)


def _event_code(meaning: str, text: str) -> float | None:
    """Return 1 or 0 for a status, by what its code means or else by itself, or None if it is neither."""
    for word in (meaning.casefold(), text.casefold()):
        if word in _NO_EVENT_WORDS or _NEGATION.fullmatch(word):
            return 0.0
        if word in _EVENT_WORDS or is_dementia(word):
            return 1.0
    return None


def _are_followed_longer(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether the first times are the longer in most pairs, by the one-sided test of Mann and Whitney at 1%."""
    if min(len(first), len(second)) < _LEAST_PEOPLE / 2:
        return False
    times = np.concatenate([first, second])
    share = auc(times, np.arange(len(times)) < len(first), np.ones(len(times)))
    error = np.sqrt((len(times) + 1) / (12 * len(first) * len(second)))
    return bool(share > max(0.6, 0.5 + 2.33 * error))
