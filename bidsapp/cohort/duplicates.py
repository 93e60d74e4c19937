"""Two participant IDs with the same data, which would put one person on both sides of a split."""

import hashlib

import numpy as np

from bidsapp.cohort.features import Layout
from bidsapp.cohort.funnel import (
    DUPLICATE,
    Cohort,
)
from bidsapp.cohort.visits import Visit
from bidsapp.settings import CLINICAL_BLOCKS

_LEAST_DISTINCT_VALUES = 10  # fewer can agree by chance


def data_digests(row: np.ndarray, layout: Layout) -> dict[str, str]:
    """By block: a digest of one visit's values, from which they cannot be recovered."""
    digests = {}
    for block in layout.features:
        values = np.nan_to_num(row[block.columns.start : block.columns.stop])
        if (
            block.family not in CLINICAL_BLOCKS
            and len(np.unique(values[:: len(values) // 2000 + 1])) >= _LEAST_DISTINCT_VALUES
        ):
            digests[block.name] = hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:20]
    return digests


def exclude_duplicates(cohort: Cohort, matrix: np.ndarray, layout: Layout) -> None:
    """Keep the first ID of those with the same data, or none if their labels differ."""
    alike: dict[tuple[str, str], list[Visit]] = {}
    for visit, row in zip(cohort.visits, matrix, strict=True):
        for key in data_digests(row, layout).items():
            alike.setdefault(key, []).append(visit)
    reasons: dict[Visit, str] = {}
    for (block, _), visits in alike.items():
        conflict = len({visit.label for visit in visits}) > 1
        for visit in visits:
            other = next((twin for twin in visits if twin.person != visit.person), None)
            if other and (conflict or visit.person != visits[0].person):
                ending = ", but another label" if conflict else ""
                reasons.setdefault(visit, f"has the same {block} data as {other.participant_id}{ending}")
    cohort.exclude(DUPLICATE, reasons.get)
