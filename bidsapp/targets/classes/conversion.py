"""Converting and stable MCI, from a person's later diagnoses."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from bidsapp.clinical.deaths import is_death
from bidsapp.clinical.dictionary import Question
from bidsapp.clinical.variables import standard_diagnosis
from bidsapp.cohort.change import timelines_of
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.scans import CHANGED, NO_CHANGE
from bidsapp.cohort.visits import Visit
from bidsapp.findings.people import ShortFollowUp
from bidsapp.settings import DEFAULT_HORIZON
from bidsapp.targets.labels import names_in
from bidsapp.targets.survival.event_times import questions_on_history

CONVERTING = "MCIc"
STABLE = "MCIs"
_AT_RISK = ("MCI", "EMCI", "LMCI")

FollowUp = tuple[tuple[float, str], ...]  # later clinical visits: the months since the scan, and the label


def foretells_conversion(cohort: Cohort, contrasts: Sequence[str]) -> bool:
    """Tell whether a contrast asks who will convert, of a study that has people with MCI."""
    named = {standard_diagnosis(name) for text in contrasts for name in names_in(text)}
    return CONVERTING in named and any(
        "MCI" in (standard_diagnosis(visit.label or "") or "") for visit in cohort.visits
    )


def questions_on_conversion(cohort: Cohort) -> Iterator[Question]:
    """Ask about the later labels of people with MCI, as for the time to AD."""
    at_risk = tuple(visit for visit in cohort.visits if standard_diagnosis(visit.label or "") in _AT_RISK)
    return questions_on_history(replace(cohort, visits=at_risk), "AD")


def follow_up_of(cohort: Cohort, visit: Visit) -> FollowUp:
    """Return the person's labels after this visit."""
    return tuple(sorted((contact.months, contact.label) for contact in cohort.history(visit) if contact.months > 0))


def with_conversions(
    cohort: Cohort, contrasts: Sequence[str], labels: set[str], horizon: float
) -> tuple[Cohort, set[str]]:
    """Work out MCIc and MCIs if a contrast names them and the study's `labels` do not. Return all labels too."""
    derived = {CONVERTING, STABLE}
    named = {standard_diagnosis(name) for text in contrasts for name in names_in(text)}
    if not named & derived or derived & set(map(standard_diagnosis, labels)):
        return cohort, labels

    def converted(visit: Visit) -> Visit:
        if standard_diagnosis(visit.label or "") not in _AT_RISK:
            return visit
        conversion, evidence = conversion_of(follow_up_of(cohort, visit), horizon)
        return replace(visit, conversion=conversion, conversion_note=evidence)

    visits = tuple(map(converted, cohort.visits))
    has_mci = any(visit.conversion_note for visit in visits)
    return replace(cohort, visits=visits), labels | derived if has_mci else labels


def short_follow_up(cohort: Cohort, members: Sequence[Visit], contrast: str, horizon: float) -> Iterator[ShortFollowUp]:
    """Yield a finding if a contrast's `members` lack people with MCI who are neither converting nor stable."""
    everyone = [*cohort.visits, *(exclusion.visit for exclusion in cohort.left_out)]
    unknown = {visit.person for visit in everyone if visit.conversion_note and not visit.conversion}
    unknown -= {visit.person for visit in members}
    if unknown:
        n_with_mci = len({visit.person for visit in everyone if visit.conversion_note})
        yield ShortFollowUp(contrast=contrast, n_left_out=len(unknown), n_with_mci=n_with_mci, horizon=horizon)


def conversion_of(follow_up: FollowUp, horizon: float = DEFAULT_HORIZON) -> tuple[str | None, str]:
    """Return MCIc, MCIs or None for someone with MCI, and the evidence for it. The horizon is in years."""
    limit = horizon_months(horizon)
    later = [(months, standard_diagnosis(label)) for months, label in follow_up if not is_death(label)]
    if not later:
        return None, "MCI with no later dated visit"
    first_dementia = min((months for months, diagnosis in later if diagnosis == "AD"), default=math.inf)
    if first_dementia <= limit:
        return CONVERTING, f"dementia after {first_dementia} months"
    last_without = max((months for months, diagnosis in later if months < first_dementia), default=0)
    if last_without >= limit:
        return STABLE, f"no dementia after {last_without} months"
    if first_dementia < math.inf:
        return None, f"MCI, with dementia at some time between {last_without} and {first_dementia} months"
    return None, f"MCI, followed for only {last_without} of {limit} months"


def horizon_months(horizon: float) -> int:
    """Return the horizon in whole months, in which visits are timed."""
    return round(12 * horizon)


_UNDATED = f"is {CONVERTING}, but when is not known, so --label-column must give the diagnosis at each visit"


def before_conversion(cohort: Cohort, horizon: float) -> Cohort:
    """Leave out the visits of converting or stable MCI that lie at or after the first diagnosis of dementia.

    Where we work out who converts, the horizon ends everyone's visits too. Otherwise only stable people would have
    late ones, and those would be from after the time that the question is about.
    """
    limit = horizon_months(horizon)
    timelines = timelines_of(cohort)
    late: dict[Visit, str] = {}
    undated = set()
    for person, group in groupby(cohort.visits, key=lambda visit: visit.person):
        visits = list(group)
        first = next((visit for visit in visits if visit.blocks), visits[0])
        if not first.conversion and standard_diagnosis(first.label or "") != CONVERTING:
            continue
        dementia = _months_with_dementia(cohort, first)
        if not first.conversion and not dementia:
            undated.add(person)
        timeline = timelines.get(person)
        years = dict(zip(timeline.visits, timeline.years, strict=True)) if timeline else {}
        for visit in visits:
            # If the first visit has no time, the later ones cannot be placed before the conversion.
            months = round(12 * (years[visit] - years[first])) if {visit, first} <= years.keys() else None
            has_reverted = bool(visit.label) and len(_months_with_dementia(cohort, visit)) < len(dementia)
            if has_reverted or (months is not None and months >= min(dementia, default=math.inf)):
                late[visit] = "is from the time of the conversion or later"
            elif first.conversion and months is not None and months >= limit:
                late[visit] = f"is {limit} months or more after the first visit"
            elif years and months is None and visit is not first:
                late[visit] = "cannot be placed before the conversion"
    cohort = cohort.without(NO_CHANGE, lambda visit: _UNDATED if visit.person in undated else None)
    return cohort.without(CHANGED, late.get)


def within_horizon(cohort: Cohort, horizon: float) -> Cohort:
    """Leave out the visits from the horizon on, for a saved model, whatever anyone's diagnosis.

    Someone who had converted by one of the other visits is still scored, but counts in no metric.
    """
    limit = horizon_months(horizon)
    months = {
        visit: round(12 * years)
        for timeline in filter(None, timelines_of(cohort).values())
        for visit, years in zip(timeline.visits, timeline.years, strict=True)
    }
    reason = f"is {limit} months or more after the first visit"
    cohort = cohort.without(CHANGED, lambda visit: reason if months.get(visit, 0) >= limit else None)
    visits = []
    n_converted = 0
    for _, group in groupby(cohort.visits, key=lambda visit: visit.person):
        own = list(group)
        dementia = _months_with_dementia(cohort, own[0]) if own[0].label else []
        if min(dementia, default=math.inf) <= max(months.get(visit, 0) for visit in own):
            own = [replace(visit, outcome_note="had converted by a visit that the model read") for visit in own]
            n_converted += 1
        visits += own
    note = f"{n_converted} people count in no metric, as they had converted by a visit that the model read."
    return replace(cohort, visits=tuple(visits)).noting(*[note] * bool(n_converted))


def _months_with_dementia(cohort: Cohort, visit: Visit) -> list[float]:
    return [months for months, label in follow_up_of(cohort, visit) if standard_diagnosis(label) == "AD"]
