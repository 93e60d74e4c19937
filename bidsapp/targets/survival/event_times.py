"""When each person had the event, or was last seen without it: from their visits' labels, or from two columns."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsapp.clinical.dictionary import Question
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.timeline import History
from bidsapp.clinical.variables import is_dementia, standard_diagnosis
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.scans import HAD_EVENT, NO_FOLLOW_UP, NO_LABEL
from bidsapp.stats.survival import CENSORED, EVENT, survival_outcomes
from bidsapp.targets.labels import labels_by_class, names_in
from bidsapp.targets.survival.event_columns import EventColumns

_LONGEST_YEARS = 50  # between two visits
_BEFORE_MCI = re.compile("sc[di]|subjective.*|impairednotmci")


@dataclass(frozen=True)
class EventTime:
    """This is one scan's outcome with its evidence. Without an outcome, it gives the exclusion's reason and stage."""

    outcome: np.void | None
    note: str
    stage: str = ""
    has_reverted: bool = False


def _outcome(event: int, years: float) -> np.void:
    return survival_outcomes([event], [years])[0]


def is_death(label: str) -> bool:
    """Tell whether a label records a death. That is no diagnosis, so the visit before it was the last."""
    return column_key(label) in ("dead", "death", "died", "deceased")


def labels_in_histories(cohort: Cohort) -> set[str]:
    """Return every label that these people have at any visit."""
    at_scans = {visit.label for visit in cohort.visits if visit.label}
    return at_scans | {contact.label for visit in cohort.visits if visit.label for contact in cohort.history(visit)}


def event_labels(text: str, labels: Collection[str]) -> frozenset[str]:
    """Return the labels that mean the event.

    Dementia means one of any cause, and whoever is first seen with it has passed through MCI.
    """
    names = names_in(text, labels)
    takes_any = any(
        "MCI" in (standard_diagnosis(name) or "") or column_key(name) in ("dementia", "demented") for name in names
    )
    return labels_by_class([text], labels)[text] | {label for label in labels if takes_any and is_dementia(label)}


def _questions_on_labels(cohort: Cohort, text: str) -> Iterator[Question]:
    """Ask about each later label that is not known to be the event, not to be it, or to be no diagnosis."""
    events = event_labels(text, labels_in_histories(cohort))
    entry = next((visit.label_origin for visit in cohort.visits if visit.label_origin), None)
    if entry is None or not events:
        return
    column = cohort.entry_of(entry.column)
    is_about_dementia = all(map(is_dementia, events))
    # What people at risk have at their scan is not the event.
    first_labels = {visit.person: visit.label for visit in reversed(cohort.visits) if visit.label}
    known = {label for label in first_labels.values() if not is_dementia(label)} | set(column.stated.levels.values())

    def is_known(label: str) -> bool:
        key = column_key(label)
        is_milder = _BEFORE_MCI.fullmatch(key) or (is_about_dementia and key.endswith("mci"))
        return bool(label in known or standard_diagnosis(label) or is_milder or is_death(label))

    unknown: dict[str, set[str]] = {}
    for visit in cohort.visits:
        later = sorted(cohort.history(visit) if visit.label and visit.label not in events else ())
        for contact in later:
            if contact.label in events:
                break
            if contact.years != 0 and contact.label != visit.label and not is_known(contact.label):
                unknown.setdefault(contact.label, set()).add(visit.person)
    if unknown:
        counts = Counter({label: len(people) for label, people in unknown.items()}).most_common()
        example = counts[0][0]
        question = (
            f"later visits have labels that may or may not mean {text}: "
            f"{', '.join(f'{label} ({count})' for label, count in counts)}. Say what each means, with semicolons "
            f"between them, as its units: {example}={names_in(text, events)[0]} for the event, or {example}={example} "
            "for another diagnosis. List one that is no diagnosis as its missing_codes."
        )
        yield Question(column.table, column.name, "units", question)


def questions_on_history(cohort: Cohort, text: str) -> Iterator[Question]:
    """Ask about the later labels that may mean the event, and about visits too far apart to be right."""
    yield from _questions_on_labels(cohort, text)
    for visit in cohort.visits:
        years = [abs(contact.years) for contact in (cohort.history(visit) if visit.label else ())]
        if max(filter(math.isfinite, years), default=0) > _LONGEST_YEARS:
            clocks = (cohort.entry_of(name) for name in ("date", "day", "years", "months", "age"))
            column = next((entry for entry in clocks if entry.table), cohort.entry_of("session_id"))
            line = f" of the person on line {visit.line}" if visit.line else ""
            question = (
                f"it puts two visits{line} {max(filter(math.isfinite, years)):.0f} years apart. Mend the cell, or list "
                "what means missing as its missing_codes."
            )
            yield Question(column.table, column.name, "missing_codes", question)
            return


def times_from_labels(cohort: Cohort, text: str) -> list[EventTime]:
    """Return each visit's time to the first label that means the event, whatever follows it."""
    events = event_labels(text, labels_in_histories(cohort))
    return [
        _from_history(visit.label, cohort.history(visit), events)
        if visit.label
        else EventTime(None, str(visit.why_unlabelled), NO_LABEL)
        for visit in cohort.visits
    ]


def _from_history(label: str, history: History, events: Collection[str]) -> EventTime:
    if label in events:
        return EventTime(None, f"has {label} at the start of follow-up", HAD_EVENT)
    history = tuple(contact for contact in history if contact.label in events or not is_death(contact.label))
    if any(math.isnan(years) and other in events for years, _, other in history):
        return EventTime(None, "has the event at a visit whose time is unknown", NO_FOLLOW_UP)
    timed = sorted((years, other) for years, _, other in history if not math.isnan(years))
    first = next(((years, other) for years, other in timed if other in events), None)
    if first and first[0] <= 0:
        return EventTime(None, f"had {first[1]} by the start of follow-up", HAD_EVENT)
    if first:
        years, other = first
        has_reverted = any(later > years and next_label not in events for later, next_label in timed)
        note = f"{other} after {years:g} years" + (", and another label later" if has_reverted else "")
        return EventTime(_outcome(EVENT, years), note, has_reverted=has_reverted)
    if not timed or timed[-1][0] <= 0:
        untimed = " whose time is known" if len(timed) < len(history) else ""
        return EventTime(None, f"has no later visit{untimed}", NO_FOLLOW_UP)
    years, last = timed[-1]
    return EventTime(_outcome(CENSORED, years), f"last seen with {last} after {years:g} years")


def times_from_columns(cohort: Cohort, event_column: str, years_column: str) -> list[EventTime]:
    """Read each visit's time from two columns. A time that a person's visits all repeat counts from the first."""
    columns = EventColumns(cohort, event_column, years_column)
    has_event = [None if math.isnan(code) else bool(code) for code in columns.has_event]
    lengths = pd.Series(columns.years)
    first_row: dict[str, int] = {}
    for visit in (*cohort.visits, *(exclusion.visit for exclusion in cohort.left_out)):
        first_row[visit.person] = min(visit.row, first_row.get(visit.person, visit.row))
    n_different = lengths.groupby([visit.person for visit in cohort.visits]).nunique()

    times = []
    for visit, is_event, years in zip(cohort.visits, has_event, lengths, strict=True):
        if is_event is None or math.isnan(years):
            time = EventTime(None, f"has no {event_column if is_event is None else years_column}", NO_FOLLOW_UP)
        elif years <= 0 and is_event:
            time = EventTime(None, f"had the event by the start of follow-up ({years_column} is {years:g})", HAD_EVENT)
        elif years <= 0:
            time = EventTime(None, f"has no follow-up ({years_column} is {years:g})", NO_FOLLOW_UP)
        elif visit.row != first_row[visit.person] and n_different[visit.person] == 1:
            time = EventTime(None, f"{years_column} counts from an earlier visit than this one", NO_FOLLOW_UP)
        else:
            time = EventTime(_outcome(EVENT if is_event else CENSORED, years), "")
        times.append(time)
    return times
