"""A table's column of the years or months since each person entered the study."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bidsapp.clinical.cells import looks_numeric
from bidsapp.clinical.moments import DAYS_PER_MONTH, DAYS_PER_YEAR
from bidsapp.clinical.tables import Table

DAYS_PER_UNIT = {"years": DAYS_PER_YEAR, "months": DAYS_PER_MONTH}
_SINCE_ENTRY = ("bl", "since_bl", "since_baseline", "from_baseline", "since_entry")
_NAMES = {
    "years": [f"{unit}_{start}" for start in _SINCE_ENTRY for unit in ("years", "year")],
    "months": [f"{unit}_{start}" for start in _SINCE_ENTRY for unit in ("months", "month")],
}
# These may be of the calendar, which has no 0. A plain "years" is absent, as it may count down to an event.
_VAGUE_NAMES = {"years": ["visit_year", "year"], "months": ["visit_month", "month"]}


@dataclass(frozen=True)
class ClockColumn:
    """The column's name, and its unit: a key of `DAYS_PER_UNIT`."""

    name: str
    unit: str


def clock_column(table: Table, people: Iterable[list[int]], renamed: Mapping[str, str]) -> ClockColumn | None:
    """The one that the user named, or else one with a usual name that tells someone's rows apart.

    `people` are the lines of each person. With one row each, such a column is the length of their follow-up.
    """
    for unit in DAYS_PER_UNIT:
        name = table.find(renamed[unit]) if unit in renamed else None
        if name:
            return ClockColumn(name, unit)
    repeated = [lines for lines in people if len(lines) > 1]
    if not repeated:
        return None
    for names in (_NAMES, _VAGUE_NAMES):
        for unit in DAYS_PER_UNIT:
            for name in filter(None, map(table.find, names[unit])):
                cells = table.text(name)
                is_running = any(cells[lines].nunique() > 1 for lines in repeated)
                if is_running and (names is _NAMES or _counts_from_zero(table, name)):
                    return ClockColumn(name, unit)
    return None


def _counts_from_zero(table: Table, name: str) -> bool:
    return all(map(looks_numeric, table.texts(name).values())) and bool((table.numbers(name) == 0).any())
