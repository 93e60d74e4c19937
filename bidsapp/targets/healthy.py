"""Who gives the norms, where the question is not about diagnoses."""

from collections.abc import Sequence

import numpy as np

from bidsapp.clinical.diagnoses import standard_diagnosis
from bidsapp.cohort.visits import Visit
from bidsapp.targets.base import Controls


def healthy_among(visits: Sequence[Visit], without_labels: Controls) -> Controls:
    """Those who are labelled as controls, unless nobody has a label."""
    if not any(visit.label for visit in visits):
        return without_labels
    is_control = np.array([standard_diagnosis(visit.label or "") == "CN" for visit in visits])
    return Controls("CN", is_control, is_healthy=True)
