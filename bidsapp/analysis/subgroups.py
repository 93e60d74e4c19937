"""Tabulates how well the primary model did in parts of the cohort, and tests whether the parts differ."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsapp.analysis.performance import Scored, with_intervals
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import as_kind, beside, holds_categories, one_spelling
from bidsapp.errors import InputError
from bidsapp.stats.confounding import Adjustment
from bidsapp.targets import Target
from bidsapp.targets.base import FEWEST_FOR_VALIDATION
from bidsapp.targets.heterogeneity import heterogeneity_p
from bidsapp.targets.metrics import Estimate, Metric, estimate_metrics

_USUAL_GROUPINGS = ("sex", "site", "age")
ALL_AGES = "all"
_BANDS = 3


class _Subgroup(NamedTuple):
    """Holds a subgroup's metrics, whose influences run over the whole cohort's units.

    It `is_comparable` if a repeat tests enough of its people. Its matched metrics allow for `n_adjusted` columns.
    """

    n_people: int
    estimates: dict[str, Estimate]
    is_comparable: bool
    n_adjusted: int


def subgroup_columns(cohort: Cohort, target: Target, names: Sequence[str]) -> pd.DataFrame:
    """Return the named columns, with a row for each visit, or raise `InputError` if one is of no use.

    They are read beside the cohort, and never join its covariates. So no model, matching or check can see them.
    """
    columns = {}
    for name in map(cohort.covariate_name, names):
        is_of_labels = cohort.is_label(name) or name in cohort.label_covariates
        if (name in target.columns if target.columns else is_of_labels) and target.traits.compares_groups:
            raise InputError(f"--subgroups cannot take {name}: each of its values is within one class. Leave it out.")
        cells = cohort.cells_of(name)
        is_category = holds_categories(name, cells)
        values = as_kind(cells, is_category=is_category)
        values = one_spelling(values) if is_category else values
        if values.nunique() < 2:
            fault = "is the same for everyone who has it" if values.nunique() else "is unknown for everyone"
            raise InputError(f"In this cohort {name} {fault}, so --subgroups cannot divide by it. Leave it out.")
        columns[name] = values
    return pd.DataFrame(columns, index=range(len(cohort.visits)))


def with_subgroup_columns(table: pd.DataFrame, cohort: Cohort, target: Target, names: Sequence[str]) -> pd.DataFrame:
    """Return the rows of cohort.tsv with the named columns."""
    return beside(table, subgroup_columns(cohort, target, names).add_prefix("subgroup_"))


def subgroups_table(scored: Scored, cohort: Cohort, names: Sequence[str]) -> pd.DataFrame:
    """Return the metrics of each subgroup that has enough people: first by the named columns, then by the usual."""
    members = scored.members
    named = subgroup_columns(cohort, members.target, names).set_axis([visit.row for visit in cohort.visits])
    groupings = {str(name): values for name, values in named.loc[[visit.row for visit in members.visits]].items()}
    groupings |= {name: members.covariates[name] for name in _USUAL_GROUPINGS if name in members.covariates}
    rows = []
    for grouping, values in groupings.items():
        if values.nunique() > 1:
            rows += grouping_rows(scored, grouping, levels_of(values))
    return pd.DataFrame(rows)


def ages_table(scored: Scored) -> pd.DataFrame:
    """Return the predicted and the observed risks of all people, and of each third of age."""
    members = scored.members
    ages = members.covariates.get("age")
    bands = {ALL_AGES: np.ones(len(members.visits), dtype=bool)}
    bands |= levels_of(ages) if ages is not None and ages.nunique() > 1 else {}
    tables = []
    for name, is_member in bands.items():
        rows = is_member[scored.rows]
        table = members.target.scorer.observed_risks(scored.pooled.among(rows)) if rows.any() else pd.DataFrame()
        if len(table):
            tables.append(pd.DataFrame({"ages": name, "n": members.count_people(scored.rows[rows]), **table}))
    return scored.keyed(pd.concat(tables, ignore_index=True)) if tables else pd.DataFrame()


def compared_groupings(table: pd.DataFrame, metric: str) -> list[str]:
    """Return the groupings that have this metric in several of their subgroups."""
    groupings = table.loc[table["metric"] == metric, "grouping"] if len(table) else pd.Series()
    return list(dict.fromkeys(groupings[groupings.duplicated()]))


def levels_of(values: pd.Series) -> dict[str, np.ndarray]:
    """Return who is in each level of a category, or in each third of a number. Equal numbers stay together."""
    if not pd.api.types.is_float_dtype(values):
        # Codes sort as numbers do: 9 before 10.
        levels = sorted(values.dropna().unique(), key=lambda level: (level.isdigit() and len(level), level))
        return {level: (values == level).to_numpy() for level in levels}
    bands = ((values.rank() - 0.5) * _BANDS // values.count()).to_numpy()
    masks = [bands == band for band in np.unique(bands[~np.isnan(bands)])]
    ends = _written({end for mask in masks for end in (values[mask].min(), values[mask].max())})
    return {" to ".join(dict.fromkeys((ends[values[mask].min()], ends[values[mask].max()]))): mask for mask in masks}


def _written(numbers: set[float]) -> dict[float, str]:
    """Write numbers with three digits, or with as many as it takes to keep their whole parts and tell them apart."""
    for digits in count(max(3, *(len(f"{abs(number):.0f}") for number in numbers))):
        texts = {number: f"{number:.{digits}g}" for number in numbers}
        if len(set(texts.values())) == len(numbers):
            break
    return texts


def grouping_rows(scored: Scored, grouping: str, levels: dict[str, np.ndarray]) -> list[dict]:
    """Return the rows of one grouping. `levels` choose members, and `p_difference` tests a metric between them."""
    subgroups = {level: found for level, among in levels.items() if (found := _subgroup(scored, among))}
    p_values = {
        metric.name: _p_difference(subgroups.values(), metric) for metric in scored.members.target.scorer.metrics
    }
    rows = []
    for level, subgroup in subgroups.items():
        keys = scored.keys | {"grouping": grouping, "level": level, "n": subgroup.n_people}
        rows += [keys | row | {"p_difference": p_values[row["metric"]]} for row in with_intervals(subgroup.estimates)]
    return rows


def _p_difference(subgroups: Iterable[_Subgroup], metric: Metric) -> float:
    compared = [each for each in subgroups if each.is_comparable and metric.name in each.estimates]
    n_adjusted = [each.n_adjusted for each in compared] if metric.is_matched else None
    return heterogeneity_p([each.estimates[metric.name] for each in compared], n_adjusted)


def _subgroup(scored: Scored, among: np.ndarray) -> _Subgroup | None:
    """Judge some members, or return None if they are too few."""
    whole, target = scored.members.problem, scored.members.target
    n_tested = scored.members.count_people(scored.rows[among[scored.rows]])
    if target.limiting_sample_size(whole.outcomes[among], whole.people[among]) < FEWEST_FOR_VALIDATION or not n_tested:
        return None
    # Weights that make the whole cohort's groups alike do not do so for a part of it, so it is matched anew.
    own = scored.of_only(scored.members.among(among))
    problem = own.members.problem
    in_whole = whole.units[among][problem.unit_rows]
    repeats = [replace(predictions, units=in_whole[predictions.units]) for predictions in own.by_repeat()]
    # A holdout tests only some of the people at a time.
    sizes = [target.limiting_sample_size(predictions.outcomes, predictions.people) for predictions in repeats]
    is_comparable = bool(np.median(sizes) >= FEWEST_FOR_VALIDATION)
    is_matched = is_comparable and whole.matching.overlaps
    metrics = [metric for metric in target.scorer.metrics if is_matched or not metric.is_matched]
    n_adjusted = Adjustment(problem.matching.adjustment, np.ones(len(problem.entry_rows))).rank
    # Among so few people, crediting the matching as `Problem.estimates` does would rest on too little.
    return _Subgroup(n_tested, estimate_metrics(metrics, repeats, whole.n_units), is_comparable, n_adjusted)
