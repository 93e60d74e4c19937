"""When each person had the event, died, or was last seen: from their visits' labels, or from two columns."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bidsapp.clinical.dictionary import Question
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.timeline import History
from bidsapp.clinical.variables import is_dementia, standard_diagnosis
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.scans import HAD_EVENT, NO_FOLLOW_UP, NO_LABEL
from bidsapp.stats.survival import CENSORED, COMPETING, EVENT, survival_outcomes
from bidsapp.targets.labels import labels_by_class, names_in
from bidsapp.targets.survival.competing import Competing
from bidsapp.targets.survival.event_columns import EventColumns

_LONGEST_YEARS = 50  # between two visits
_LONGEST_UNSEEN = 3  # years from the last contact to a death, unless the study's visits lie further apart
_AT_ONCE = 0.1  # years
_BEFORE_MCI = re.compile("sc[di]|subjective.*|impairednotmci")


@dataclass(frozen=True)
class EventTime:
    """This is one scan's outcome with its evidence. Without an outcome, it gives the exclusion's reason and stage."""

    outcome: np.void | None
    note: str
    stage: str = ""
    has_reverted: bool = False
    was_last_seen_at_start: bool = False
    has_late_death: bool = False


def _outcome(event: int, years: float) -> np.void:
    return survival_outcomes([event], [years])[0]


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


def _questions_on_labels(cohort: Cohort, text: str, competing: str | None) -> Iterator[Question]:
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
        return bool(
            label in known or standard_diagnosis(label) or is_milder or Competing(cohort, competing).is_meant_by(label)
        )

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


def questions_on_history(cohort: Cohort, text: str, competing: str | None = None) -> Iterator[Question]:
    """Ask about the later labels that may mean the event, and about visits too far apart to be right."""
    yield from _questions_on_labels(cohort, text, competing)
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


def times_from_labels(cohort: Cohort, text: str, competing: Competing) -> list[EventTime]:
    """Return each visit's time to the first label that means the event, whatever follows it."""
    events = event_labels(text, labels_in_histories(cohort))
    histories = [cohort.history(visit) if visit.label else () for visit in cohort.visits]
    gaps = [gap for history in histories for gap in np.diff(np.unique([years for years, *_ in history])) if gap > 0]
    longest_unseen = max(_LONGEST_UNSEEN, np.quantile(gaps or [0], 0.95))
    times = []
    for visit, history, in_columns in zip(cohort.visits, histories, competing.years, strict=True):
        if not visit.label:
            times.append(EventTime(None, str(visit.why_unlabelled), NO_LABEL))
            continue
        # A death is no diagnosis, so the visit before it was the last contact.
        ends = [contact for contact in history if contact.label not in events and competing.is_meant_by(contact.label)]
        time = _from_history(visit.label, tuple(contact for contact in history if contact not in ends), events)
        if ends and not competing.is_off:
            by_label = np.fmin.reduce([contact.years for contact in ends])
            time = _with_competing(time, by_label if not np.isfinite(in_columns) else in_columns, math.inf)
        else:
            time = _with_competing(time, in_columns, longest_unseen)
        times.append(time)
    return times


def _with_competing(time: EventTime, years: float, longest_unseen: float) -> EventTime:
    """End the follow-up of someone without the event at the competing one, which came after so many `years`.

    At an unknown time, it follows the last contact at once. Long after that, nobody knows which event came first.
    """
    if years == math.inf or (time.outcome is not None and time.outcome["event"] == EVENT):
        return time
    if time.outcome is None and not time.was_last_seen_at_start:
        return time
    last_contact = 0.0 if time.outcome is None else float(time.outcome["time"])
    if years - last_contact > longest_unseen:
        return replace(time, has_late_death=True)
    end = (last_contact or _AT_ONCE) if math.isnan(years) else float(max(years, last_contact))
    return EventTime(_outcome(COMPETING, end), f"had the competing event after {end:g} years") if end > 0 else time


def _from_history(label: str, history: History, events: Collection[str]) -> EventTime:
    if label in events:
        return EventTime(None, f"has {label} at the start of follow-up", HAD_EVENT)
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
        return EventTime(None, f"has no later visit{untimed}", NO_FOLLOW_UP, was_last_seen_at_start=True)
    years, last = timed[-1]
    return EventTime(_outcome(CENSORED, years), f"last seen with {last} after {years:g} years")


def times_from_columns(cohort: Cohort, event_column: str, years_column: str, columns: EventColumns) -> list[EventTime]:
    """Read each visit's time from two columns. A time that a person's visits all repeat counts from the first."""
    has_event = [None if math.isnan(code) else bool(code) for code in columns.has_event]
    lengths = pd.Series(columns.years)
    first_row: dict[str, int] = {}
    for visit in (*cohort.visits, *(exclusion.visit for exclusion in cohort.left_out)):
        first_row[visit.person] = min(visit.row, first_row.get(visit.person, visit.row))
    n_different = lengths.groupby([visit.person for visit in cohort.visits]).nunique()
    # Where many were followed until the day that they died, a later death came after the person had left the study.
    unseen = (columns.competing_years - columns.years)[columns.has_event == 0]
    runs_to_deaths = 3 * np.sum(unseen <= _AT_ONCE) > np.sum(unseen <= _LONGEST_UNSEEN)

    times = []
    for visit, is_event, years, competing in zip(
        cohort.visits, has_event, lengths, columns.competing_years, strict=True
    ):
        if is_event is None or math.isnan(years):
            time = EventTime(None, f"has no {event_column if is_event is None else years_column}", NO_FOLLOW_UP)
        elif years <= 0 and is_event:
            time = EventTime(None, f"had the event by the start of follow-up ({years_column} is {years:g})", HAD_EVENT)
        elif years <= 0:
            time = EventTime(None, f"has no follow-up ({years_column} is {years:g})", NO_FOLLOW_UP)
            time = replace(time, was_last_seen_at_start=visit.row == first_row[visit.person])
        elif visit.row != first_row[visit.person] and n_different[visit.person] == 1:
            time = EventTime(None, f"{years_column} counts from an earlier visit than this one", NO_FOLLOW_UP)
        else:
            time = EventTime(_outcome(EVENT if is_event else CENSORED, years), "")
        times.append(_with_competing(time, competing, _AT_ONCE if runs_to_deaths else _LONGEST_UNSEEN))
    return times
