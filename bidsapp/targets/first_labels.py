"""A person's class is that of their first scanned visit, whichever contrasts are asked for."""

from dataclasses import replace

from bidsapp.clinical.diagnoses import same_diagnosis
from bidsapp.cohort.dataset import CHANGED, Dataset
from bidsapp.cohort.visits import Visit


def with_first_labels(dataset: Dataset) -> Dataset:
    """Without the visits that have another label. The rest take over the first one's conversion and code."""
    first_of: dict[str, Visit] = {}
    for visit in sorted(dataset.visits, key=lambda visit: not visit.blocks):
        if visit.label:
            first_of.setdefault(visit.person, visit)

    def change(visit: Visit) -> str | None:
        first = first_of.get(visit.person, visit)
        if not visit.label or same_diagnosis(visit.label, str(first.label)):
            return None
        return f"labelled {visit.label}, but {first.label} at the first visit"

    def as_first(visit: Visit) -> Visit:
        first = first_of.get(visit.person, visit)
        if (first.conversion_note, first.written_label) == (visit.conversion_note, visit.written_label):
            return visit
        written_label = first.written_label if visit.label else None
        return replace(
            visit, conversion=first.conversion, conversion_note=first.conversion_note, written_label=written_label
        )

    dataset = dataset.without(CHANGED, change)
    return replace(dataset, visits=tuple(map(as_first, dataset.visits)))
