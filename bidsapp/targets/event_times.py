"""When each person had the event, or was last seen without it: from their visits' labels, or from two columns.

An outcome is the years since the scan: positive until the event, and negative until a last contact without it.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from bidsapp.clinical.diagnoses import standard_diagnosis
from bidsapp.clinical.moments import DAYS_PER_YEAR
from bidsapp.cohort.dataset import HAD_EVENT, NO_FOLLOW_UP, NO_LABEL, Dataset
from bidsapp.cohort.histories import History
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError
from bidsapp.targets.contrasts import labels_by_class, names_in
from bidsapp.targets.giveaways import holds_words_of

_EVENT_CODES = {"1": True, "yes": True, "true": True, "0": False, "no": False, "false": False}
_PER_YEAR = {"years": 1.0, "months": 12.0, "weeks": DAYS_PER_YEAR / 7, "days": DAYS_PER_YEAR}
_LONGEST_YEARS = 60  # for nine people in ten; more are months or days


@dataclass(frozen=True)
class EventTime:
    """One scan's outcome with its evidence; or no outcome, with the reason and the stage of the exclusion."""

    outcome: float | None
    note: str
    stage: str = ""
    has_reverted: bool = False


def labels_in_histories(dataset: Dataset) -> set[str]:
    """Every label that these people have at any visit."""
    at_scans = {visit.label for visit in dataset.visits if visit.label}
    return at_scans | {label for visit in dataset.visits if visit.label for _, label in dataset.history(visit)}


def event_labels(text: str, labels: Collection[str]) -> frozenset[str]:
    """Those that mean the event. Whoever is first seen with dementia has passed through MCI."""
    is_mci = any("MCI" in (standard_diagnosis(name) or "") for name in names_in(text, labels))
    beyond = {label for label in labels if is_mci and standard_diagnosis(label) == "AD"}
    return labels_by_class([text], labels)[text] | beyond


def times_from_labels(dataset: Dataset, text: str) -> list[EventTime]:
    """For each visit. The first label that means the event counts, whatever follows it."""
    events = event_labels(text, labels_in_histories(dataset))
    return [
        _from_history(visit.label, dataset.history(visit), events)
        if visit.label
        else EventTime(None, str(visit.why_unlabelled), NO_LABEL)
        for visit in dataset.visits
    ]


def _from_history(label: str, history: History, events: Collection[str]) -> EventTime:
    if label in events:
        return EventTime(None, f"has {label} at the scan", HAD_EVENT)
    if any(math.isnan(years) and other in events for years, other in history):
        return EventTime(None, "has the event at a visit whose time is unknown", NO_FOLLOW_UP)
    timed = sorted((years, other) for years, other in history if not math.isnan(years))
    first = next(((years, other) for years, other in timed if other in events), None)
    if first and first[0] <= 0:
        return EventTime(None, f"had {first[1]} at or before the scan", HAD_EVENT)
    if first:
        years, other = first
        has_reverted = any(later > years and next_label not in events for later, next_label in timed)
        note = f"{other} after {years:g} years" + (", and another label later" if has_reverted else "")
        return EventTime(years, note, has_reverted=has_reverted)
    if not timed or timed[-1][0] <= 0:
        untimed = " whose time is known" if len(timed) < len(history) else ""
        return EventTime(None, f"has no visit after the scan{untimed}", NO_FOLLOW_UP)
    years, last = timed[-1]
    return EventTime(-years, f"last seen with {last} after {years:g} years")


def times_from_columns(dataset: Dataset, event_column: str, years_column: str) -> list[EventTime]:
    """For each visit. A time that a person's visits all repeat counts from the first of them."""
    cells = dataset.cells_of(event_column)
    has_event = [_is_event(visit, cell, event_column) for visit, cell in zip(dataset.visits, cells, strict=True)]
    lengths = _years(dataset, years_column)
    first_row: dict[str, int] = {}
    for visit in (*dataset.visits, *(exclusion.visit for exclusion in dataset.left_out)):
        first_row[visit.person] = min(visit.row, first_row.get(visit.person, visit.row))
    n_different = lengths.groupby([visit.person for visit in dataset.visits]).nunique()

    times = []
    for visit, is_event, years in zip(dataset.visits, has_event, lengths, strict=True):
        if is_event is None or math.isnan(years):
            time = EventTime(None, f"has no {event_column if is_event is None else years_column}", NO_FOLLOW_UP)
        elif years <= 0 and is_event:
            time = EventTime(None, f"had the event at or before the scan ({years_column} is {years:g})", HAD_EVENT)
        elif years <= 0:
            time = EventTime(None, f"has no follow-up ({years_column} is {years:g})", NO_FOLLOW_UP)
        elif visit.row != first_row[visit.person] and n_different[visit.person] == 1:
            time = EventTime(None, f"{years_column} counts from an earlier visit than this one", NO_FOLLOW_UP)
        else:
            time = EventTime(years if is_event else -years, "")
        times.append(time)
    return times


def unit_of(column: str) -> str:
    """That of a column of follow-up: years, unless its name says days, weeks or months."""
    named = (unit for unit in _PER_YEAR if holds_words_of(column, unit) or holds_words_of(column, unit[:-1]))
    return next(named, "years")


def _is_event(visit: Visit, cell: str | float | None, column: str) -> bool | None:
    if pd.isna(cell):
        return None
    text = cell if isinstance(cell, str) else f"{cell:g}"
    if text.casefold() not in _EVENT_CODES:
        raise InputError(
            f"{visit.title} has '{text}' as {column}, which must be 1 or yes for the event, and 0 or no for none. "
            "Write 0 for a death without the event."
        )
    return _EVENT_CODES[text.casefold()]


def _years(dataset: Dataset, column: str) -> pd.Series:
    cells = dataset.cells_of(column)
    for visit, cell in zip(dataset.visits, cells, strict=True):
        if isinstance(cell, str):
            raise InputError(f"{visit.title} has '{cell}' as {column}, which must be a number of years, or n/a.")
    years = cells.astype(float) / _PER_YEAR[unit_of(column)]
    if years.quantile(0.9) > _LONGEST_YEARS:
        raise InputError(
            f"{column} reaches {years.max():g}, too long for the years since a scan. If it counts months or days, "
            f"say so in its name, as in {column}_months. If it is an age, subtract the age at the scan."
        )
    return years
