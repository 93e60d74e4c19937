"""Who was analysed, who was not, and how the classes compare."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bidsapp.analysis.tasks import Members
from bidsapp.cohort.features import Layout
from bidsapp.cohort.funnel import (
    Cohort,
)
from bidsapp.cohort.variables import CATEGORIES, SCANNER_SETTINGS
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError
from bidsapp.stats.demographics import GroupTest, compare_counts, compare_means, compare_ranks

MISSING_SHARE = "missing_share"


def exclusions_table(cohort: Cohort) -> pd.DataFrame:
    rows = [
        (e.visit.participant_id, e.visit.session_id, e.visit.label, e.reason, e.stage)
        for e in cohort.reported_exclusions()
    ]
    return pd.DataFrame(rows, columns=["participant_id", "session_id", "label", "reason", "stage"])


def cohort_table(cohort: Cohort, covariates: pd.DataFrame, rows: dict[Visit, int]) -> pd.DataFrame:
    def describe(visit: Visit) -> dict:
        cell = visit.label_cell
        source = {"label_table": cell.sheet.path.name, "label_column": cell.column} if cell else {}
        when = cell and ("entry" if cell.at_entry else cell.sheet.describe_visit(cell.line))
        return (
            {"participant_id": visit.participant_id, "session_id": visit.session_id, "label": visit.label}
            | source
            | {
                "label_visit": when,
                "conversion": visit.conversion,
                "conversion_evidence": visit.conversion_note,
            }
            | {"runs": len(visit.runs)}
        )

    own = covariates.iloc[[rows[visit] for visit in cohort.visits]].reset_index(drop=True)
    return pd.concat([pd.DataFrame(map(describe, cohort.visits)), own], axis=1)


def with_descriptive_columns(
    covariates: pd.DataFrame, cohort: Cohort, matrix: np.ndarray, layout: Layout
) -> pd.DataFrame:
    """Adds what is compared between the classes but is no covariate: MMSE, and the share of missing features."""
    spans = [slice(block.columns.start, block.columns.stop) for block in layout.features]
    missing = [np.mean([np.isnan(row[span]).mean() for span in spans]) for row in matrix]
    try:
        mmse = [cohort.clinical.value("mmse", visit.person, visit.session) for visit in cohort.visits]
    except InputError as error:  # here it only describes the groups
        cohort.notes.append(f"MMSE is not described. {error}")
        mmse = [None] * len(cohort.visits)
    return covariates.assign(mmse=np.array(mmse, dtype=float), **{MISSING_SHARE: missing}).dropna(axis=1, how="all")


def demographics_table(members: Members) -> pd.DataFrame:
    """One row per variable and class. `auc` is how well a number alone tells the first class from the rest."""
    rows = []
    for name, values in members.covariates.items():
        groups = [own[pd.notna(own)] for own in members.by_class(values.to_numpy())]
        if min(map(len, groups)) < 2 or len(set(np.concatenate(groups))) < 2:
            continue
        is_category = name in (*CATEGORIES, *SCANNER_SETTINGS)
        compare: Callable[[list[np.ndarray]], GroupTest] = compare_ranks
        if is_category or name in ("age", "education", "head_size"):
            compare = compare_counts if is_category else compare_means
        test = compare([own.astype(str if is_category else float) for own in groups])
        shared = {"test": test.name, "statistic": test.statistic, "p_value": test.p_value}
        if not is_category:
            rest = np.concatenate(groups[1:])
            auc = compare_ranks([groups[0], rest]).statistic / (len(groups[0]) * len(rest))
            shared["auc"] = max(auc, 1 - auc)
        for label, own in zip(members.class_names, groups, strict=True):
            keys = {"contrast": members.contrast.name, "variable": name, "class": label, "n": len(own)}
            rows.append(keys | (_counts(own) if is_category else _moments(own)) | shared)
    return pd.DataFrame(rows)


def _counts(values: np.ndarray) -> dict:
    levels, counts = np.unique(values.astype(str), return_counts=True)
    text = ", ".join(f"{level}: {count}" for level, count in zip(levels, counts, strict=True))
    return {"summary": text if len(levels) <= 6 else f"{len(levels)} levels"}


def _moments(values: np.ndarray) -> dict:
    mean, sd = values.mean(), values.std(ddof=1)
    digits = int(np.clip(1 - np.floor(np.log10(sd or 1)), 0, 4))
    return {"summary": f"{mean:,.{digits}f} ± {sd:,.{digits}f}", "mean": mean, "sd": sd}
