"""When a scan or a clinical visit was, as far as dates, days and the names of visits tell."""

import math
import re
from dataclasses import dataclass

from bidsapp.clinical.cohorts import PLAIN
from bidsapp.clinical.dialects import Dialect
from bidsapp.clinical.identifiers import session_key

DAYS_PER_YEAR = 365.25
DAYS_PER_MONTH = DAYS_PER_YEAR / 12

# How many of each unit make a year, by the words for it.
_PER_YEAR = {
    r"y|yrs?|years?": 1.0,
    r"m|mos?|mon|mths?|months?": 12.0,
    r"wks?|weeks?": DAYS_PER_YEAR / 7,
    r"d|dys?|days?": DAYS_PER_YEAR,
}


def per_year(name: str) -> float | None:
    """Return how many of the units of time that a name speaks of make a year, or None if it speaks of none."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return next((count for unit, count in _PER_YEAR.items() if any(re.fullmatch(unit, word) for word in words)), None)


@dataclass(frozen=True)
class Moment:
    """A point in one person's time in a study.

    Attributes
    ----------
    date : float
        Days since 1970, or NaN.
    elapsed : float
        Days since the person entered the study, or NaN.
    is_scheduled : bool
        Whether `elapsed` is only what the study's schedule says, as for month 6.
    """

    date: float = math.nan
    elapsed: float = math.nan
    is_scheduled: bool = False

    @classmethod
    def of_session(cls, session: str | None, dialect: Dialect = PLAIN) -> "Moment":
        """What a session's name says: d0129 is day 129, and m06 or M006 is month 6."""
        key = session_key(session or "", dialect)
        if key in dialect.entry_visits:
            return cls(elapsed=0, is_scheduled=True)
        if re.fullmatch(r"d-?\d+", key):
            return cls(elapsed=float(key[1:]))
        if re.fullmatch(r"m\d+", key):
            return cls(elapsed=float(key[1:]) * DAYS_PER_MONTH, is_scheduled=True)
        if re.fullmatch(r"year\d+", key):
            return cls(elapsed=float(key[4:]) * DAYS_PER_YEAR, is_scheduled=True)
        return cls()

    @property
    def is_known(self) -> bool:
        """Whether it has a date or a time since entry."""
        return not (math.isnan(self.date) and math.isnan(self.elapsed))

    def since(self, other: "Moment") -> float:
        """Days from the other moment to this one: by date if both have one. NaN if they cannot be compared."""
        days = self.date - other.date
        return self.elapsed - other.elapsed if math.isnan(days) else days

    def completed_by(self, other: "Moment") -> "Moment":
        """This moment, with what it lacks taken from the other."""
        date = other.date if math.isnan(self.date) else self.date
        timed = other if math.isnan(self.elapsed) else self
        return Moment(date, timed.elapsed, timed.is_scheduled)
