"""Tabulates how well the primary model did in parts of the cohort."""

import numpy as np
import pandas as pd

from bidsapp.analysis.performance import Scored, with_intervals
from bidsapp.targets.base import FEWEST_FOR_VALIDATION
from bidsapp.targets.metrics import estimate_metrics

_AGE_BANDS = 3


def subgroups_table(scored: Scored) -> pd.DataFrame:
    """Return the metrics for each sex, site and band of age that has enough people."""
    rows = []
    for grouping, values in _subgroups(scored.members.covariates).items():
        for level in values.dropna().sort_values().unique():
            among = (values == level).to_numpy()
            rows += subgroup_rows(scored, grouping, level, among)
    return pd.DataFrame(rows)


def subgroup_rows(scored: Scored, grouping: str, level: str, among: np.ndarray) -> list[dict]:
    """Return the plain metrics of some members, or no rows if they are too few."""
    problem = scored.members.problem
    people = problem.people[among]
    n_tested = scored.members.count_people(scored.rows[among[scored.rows]])
    if problem.target.limiting_sample_size(problem.outcomes[among], people) < FEWEST_FOR_VALIDATION or not n_tested:
        return []
    # Weights that make the whole cohort's groups alike do not do so for a part of it.
    plain = [metric for metric in problem.target.scorer.metrics if not metric.is_matched]
    estimates = estimate_metrics(plain, scored.by_repeat(among), problem.n_units)
    keys = scored.keys | {"grouping": grouping, "level": level, "n": n_tested}
    return [keys | row for row in with_intervals(estimates)]


def _subgroups(covariates: pd.DataFrame) -> dict[str, pd.Series]:
    groupings = {name: covariates[name] for name in ("sex", "site") if name in covariates}
    if "age" in covariates and covariates["age"].nunique() > 2:
        ages = covariates["age"]
        bands = pd.qcut(ages, _AGE_BANDS, labels=False, duplicates="drop")
        titles = {band: f"{within.min():.3g} to {within.max():.3g}" for band, within in ages.groupby(bands)}
        groupings["age"] = bands.map(titles).astype(pd.CategoricalDtype(list(dict.fromkeys(titles.values()))))
    return {name: values for name, values in groupings.items() if values.nunique() > 1}
