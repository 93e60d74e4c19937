"""Converting and stable MCI, from a person's whole history."""

import math

from bidsapp.cohort.visits import Visit
from bidsapp.inputs.clinical import Clinical
from bidsapp.inputs.diagnoses import standard_diagnosis
from bidsapp.inputs.sheets import DAYS_PER_MONTH, Moment
from bidsapp.inputs.variables import Variable

CONVERTING, STABLE = "MCIc", "MCIs"
HORIZON_MONTHS = 36


def conversion_of(visit: Visit, labels: Variable, clinical: Clinical) -> tuple[str | None, str | None]:
    """MCIc, MCIs or None, and the evidence for it. Both are None for a visit that is not MCI."""
    if standard_diagnosis(visit.label or "") not in ("MCI", "EMCI", "LMCI") or visit.label_cell is None:
        return None, None
    start = clinical.scan_moment(visit.person, visit.session)
    if visit.label_cell.is_of_a_visit:
        start = visit.label_cell.sheet.moment(visit.label_cell.line).completed_by(start)

    later = []
    for cell in clinical.history(labels, visit.person):
        if cell.is_of_a_visit and (months := _months(cell.sheet.moment(cell.line), start)) > 0:
            later.append((months, standard_diagnosis(cell.value)))
    if not later:
        return None, "MCI with no later dated visit"
    last = max(months for months, _ in later)
    demented = min((months for months, diagnosis in later if diagnosis == "AD"), default=math.inf)
    if demented <= HORIZON_MONTHS:
        return CONVERTING, f"dementia after {demented} months"
    spared = max((months for months, diagnosis in later if months < demented and diagnosis), default=0)
    if spared >= HORIZON_MONTHS:
        return STABLE, f"no dementia after {spared} months"
    if demented <= last:
        return None, f"MCI, with dementia at some time between {spared} and {demented} months"
    return None, f"MCI, followed for only {spared} of {HORIZON_MONTHS} months"


def _months(moment: Moment, start: Moment) -> float:
    """By the study's schedule where there is one: a 36-month visit is rarely on the very day."""
    days = moment.elapsed - start.elapsed
    days = moment.since(start) if math.isnan(days) else days
    return days if math.isnan(days) else round(days / DAYS_PER_MONTH)
