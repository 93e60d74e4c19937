"""What an analysis was made from."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp import __version__
from bidsapp.cohort.features import Layout
from bidsapp.cohort.funnel import (
    Cohort,
)
from bidsapp.derivatives.dataset import SIMULATOR, description_of, generator_of
from bidsapp.derivatives.results import ContrastSummary, Summary
from bidsapp.inputs.study import study_root

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "nilearn", "nibabel")


def summarise(name: str, bids_dir: Path, cohort: Cohort, layout: Layout, contrasts: list[ContrastSummary]) -> Summary:
    root = study_root(bids_dir)
    description = description_of(root)
    return Summary(
        name=name,
        dataset=str(description.get("Name") or root.resolve().name),
        is_simulated=generator_of(root) == SIMULATOR,
        acknowledgement=str(description.get("HowToAcknowledge") or "") or None,
        versions={"alzlearn": __version__} | {library: version(library) for library in _LIBRARIES},
        settings=layout.settings,
        label_column=cohort.label_column or None,
        blocks={block.name: block.geometry.n_columns for block in layout.features},
        contrasts=contrasts,
        notes=cohort.all_notes,
    )


def fingerprint(matrix: np.ndarray, cohort: Cohort, tables: list[pd.DataFrame], *texts: str) -> str:
    """Equal for two analyses only if their results are."""
    digest = hashlib.sha256(matrix.data)
    records = (record.model_dump_json() for visit in cohort.visits for record in visit.records)
    for text in (*texts, *records, *(table.to_csv() for table in tables)):
        digest.update(text.encode())
    return digest.hexdigest()[:16]
