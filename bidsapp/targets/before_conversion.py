"""Change that is to foretell dementia must be measured before it."""

import math
from itertools import groupby

from bidsapp.clinical.diagnoses import standard_diagnosis
from bidsapp.cohort.change import timelines_of
from bidsapp.cohort.dataset import CHANGED, NO_CHANGE, Dataset
from bidsapp.cohort.visits import Visit
from bidsapp.targets.conversion import CONVERTING, follow_up_of, horizon_months

_UNDATED = f"is {CONVERTING}, but when is not known, so --label-column must give the diagnosis at each visit"


def before_conversion(dataset: Dataset, horizon: float) -> Dataset:
    """Without the visits of converting or stable MCI that lie at or after the first diagnosis of dementia.

    Where we work out who converts, the horizon ends everyone's visits too. Otherwise only stable people would have
    late ones, and those would be from after the time that the question is about.
    """
    limit = horizon_months(horizon)
    timelines = timelines_of(dataset)
    late: dict[Visit, str] = {}
    undated = set()
    for person, group in groupby(dataset.visits, key=lambda visit: visit.person):
        visits = list(group)
        first = next((visit for visit in visits if visit.blocks), visits[0])
        if not first.conversion and standard_diagnosis(first.label or "") != CONVERTING:
            continue
        dementia = _months_with_dementia(dataset, first)
        if not first.conversion and not dementia:
            undated.add(person)
        timeline = timelines.get(person)
        years = dict(zip(timeline.visits, timeline.years, strict=True)) if timeline else {}
        for visit in visits:
            # If the first visit has no time, the later ones cannot be placed before the conversion.
            months = round(12 * (years[visit] - years[first])) if {visit, first} <= years.keys() else None
            has_reverted = bool(visit.label) and len(_months_with_dementia(dataset, visit)) < len(dementia)
            if has_reverted or (months is not None and months >= min(dementia, default=math.inf)):
                late[visit] = "is from the time of the conversion or later"
            elif first.conversion and months is not None and months >= limit:
                late[visit] = f"is {limit} months or more after the first visit"
            elif years and months is None and visit is not first:
                late[visit] = "cannot be placed before the conversion"
    dataset = dataset.without(NO_CHANGE, lambda visit: _UNDATED if visit.person in undated else None)
    return dataset.without(CHANGED, late.get)


def _months_with_dementia(dataset: Dataset, visit: Visit) -> list[float]:
    return [months for months, label in follow_up_of(dataset, visit) if standard_diagnosis(label) == "AD"]
