"""Checks of whether a result could be something other than the disease, in words and with a remedy."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bidsapp.analysis.cohort_tables import MISSING_SHARE
from bidsapp.analysis.tasks import SIGNIFICANCE, Members
from bidsapp.cohort.funnel import (
    DUPLICATE,
    LACKS_BLOCK,
    NO_FEATURES,
    Cohort,
)
from bidsapp.errors import listing
from bidsapp.stats.demographics import compare_counts

COLUMNS = ["contrast", "finding", "evidence", "advice"]

_ADJUST = "Read the result beside the baseline, or rerun with --adjust {}."
_SCANNER = "Harmonise or match the groups on it; the model may be telling scanners apart."
_DIFFERENCES = {
    "age": ("age", "Match the groups with --include, or rerun with --adjust age."),
    "sex": ("sex", _ADJUST.format("sex")),
    "education": ("education", _ADJUST.format("education")),
    "mean_fd": (
        "head motion",
        'Rerun with --adjust mean_fd, or with a limit such as --include "mean_fd<0.3".',
    ),
    "retained_volumes": ("retained volumes", _ADJUST.format("retained_volumes")),
    "coverage": ("brain coverage", "Look at the coverage on the participants' pages."),
    "site": ("site", "The headline counts only pairs from one site. Test transfer with --cv site."),
    "repetition_time": ("repetition time", _SCANNER),
    "source_voxel_size": ("voxel size", _SCANNER),
    "freesurfer_version": ("FreeSurfer version", "Process everyone with one version."),
    "freesurfer_stream": ("FreeSurfer stream", "Use the longitudinal stream for everyone, or for nobody."),
    MISSING_SHARE: (
        "missing features",
        "Imputed values can hint at the group. Leave out the block with the gaps.",
    ),
}


def contrast_findings(cohort: Cohort, members: Members, demographics: pd.DataFrame) -> pd.DataFrame:
    found = [*_group_differences(demographics), *_uneven_exclusions(cohort, members)]
    return pd.DataFrame([(members.contrast.name, *finding) for finding in found], columns=COLUMNS)


def cohort_findings(cohort: Cohort) -> pd.DataFrame:
    twins = [exclusion for exclusion in cohort.exclusions if exclusion.stage == DUPLICATE]
    evidence = listing((f"{twin.visit.participant_id} {twin.reason}" for twin in twins), most=3)
    finding = (
        None,
        "Different IDs have the same data",
        evidence,
        "They were left out. Check how the files were copied.",
    )
    return pd.DataFrame([finding] if twins else [], columns=COLUMNS)


def _group_differences(demographics: pd.DataFrame) -> Iterator[tuple[str, str, str]]:
    for variable, rows in demographics.groupby("variable", sort=False) if len(demographics) else ():
        if variable in _DIFFERENCES and (p := rows["p_value"].iloc[0]) < SIGNIFICANCE:
            what, advice = _DIFFERENCES[str(variable)]
            means = [
                f"{row['class']} {row['summary'].split(' ±')[0]}" for _, row in rows.iterrows() if "±" in row["summary"]
            ]
            yield f"The groups differ in {what}", ", ".join([*means, _p(p)]), advice


def _uneven_exclusions(cohort: Cohort, members: Members) -> Iterator[tuple[str, str, str]]:
    lost = [e.visit for e in cohort.reported_exclusions() if e.stage in (NO_FEATURES, LACKS_BLOCK)]
    analysed = {visit.person for visit in members.visits}
    codes = {v.person: members.contrast.code_of(v.conversion, v.label) for v in lost if v.person not in analysed}
    kept = list(map(len, members.by_class(members.problem.people)))
    out = [sum(code == position for code in codes.values()) for position in range(len(kept))]
    if any(out):
        p = compare_counts([np.repeat([0, 1], counts) for counts in zip(kept, out, strict=True)]).p_value
        if p < SIGNIFICANCE:
            shares = [f"{name} {n} of {n + m}" for name, n, m in zip(members.class_names, out, kept, strict=True)]
            advice = "Those who remain may be the milder cases. See the exclusions."
            yield "Exclusions fall unevenly on the groups", ", ".join([*shares, _p(p)]), advice


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"
