"""Describes the analysed people, and checks whether something other than the disease could explain a result."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from bidsapp.analysis.summary import BestColumn, Summary
from bidsapp.analysis.tasks import Members, Task
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import MISSING_BLOCKS, MISSING_SHARE, CovariateSpec, as_kind, beside, covariate_spec
from bidsapp.cohort.evidence import evidence_columns
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.relevance import relevant_covariates
from bidsapp.cohort.scans import DUPLICATE, FOR_THEIR_DATA
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError
from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.findings.people import DuplicateData, GroupsDiffer, OutcomeFollows, SpreadsDiffer, UnevenExclusions
from bidsapp.recipes.schema import Recipe
from bidsapp.stats.auc import auc
from bidsapp.stats.group_tests import GroupTest, compare_counts, compare_means, compare_ranks
from bidsapp.stats.slopes import LINE

LINE_COLUMNS = [f"line_{name}" for name in LINE.names or ()]  # of cohort.tsv
_MOST_LEVELS_SHOWN = 6
_MOST_FEATURES_DESCRIBED = 15  # of one block
_SIGNIFICANCE_OF_SPREADS = 0.01  # stricter, as it is a second look at each confounder
_MOTION_LIMITS = (0.5, 0.3, 0.2)  # mm
_MOST_LOST = 0.2  # of the visits
_MOST_TRIED = 5  # columns, of those whose ranks follow the outcome most closely
_LEAST_KNOWN = 0.9  # of a column's values, for it to be tried

_Variable = tuple[str | None, CovariateSpec, pd.Series]  # a feature's block, a spec, and a value for each visit


def cohort_table(cohort: Cohort, covariates: pd.DataFrame, matrix: FeatureMatrix) -> pd.DataFrame:
    """Return the rows of cohort.tsv, one for each visit. `covariates` has the matrix's rows."""
    visits = pd.DataFrame(map(_describe, cohort.visits))
    for name, values in evidence_columns(cohort.visits).items():
        visits[name] = values
    if cohort.timelines:
        timelines = [cohort.timelines[visit.row] for visit in cohort.visits]
        visits["change_sessions"] = [", ".join(str(visit.session_id) for visit in line.visits) for line in timelines]
        visits["change_times_from"] = [line.clock for line in timelines]
    if any(visit.outcome_note for visit in cohort.visits):
        visits["outcome_evidence"] = [visit.outcome_note for visit in cohort.visits]
    if any(visit.line_fit is not None for visit in cohort.visits):
        lines = [() if visit.line_fit is None else visit.line_fit.item() for visit in cohort.visits]
        visits[LINE_COLUMNS] = pd.DataFrame(lines)
    if cohort.has_families:
        visits["family"] = [visit.family for visit in cohort.visits]
    return beside(visits, covariates.iloc[matrix.rows_of(cohort.visits)].reset_index(drop=True))


def with_descriptive_columns(cohort: Cohort, matrix: FeatureMatrix) -> tuple[Cohort, pd.DataFrame]:
    """Add to the covariates what is only described: MMSE, the share of missing features, and a predicted age."""
    blocks = matrix.layout.features
    shares = np.array([[np.isnan(row[block.span]).mean() for block in blocks] for row in matrix.values])
    if matrix.layout.keeps_incomplete:
        shares[shares == 1] = 0  # a block that is missing as a whole is not imputed
    missing = shares.mean(axis=1)
    try:
        mmse = cohort.values_of("mmse")
    except InputError as error:
        cohort = cohort.noting(f"MMSE is not described. {error}")
        mmse = np.nan
    covariates = cohort.covariates.assign(mmse=mmse, **{MISSING_SHARE: missing})
    if "age" in cohort.label_covariates:
        covariates.insert(0, "age", cohort.values_of("age"))
    return cohort, covariates.dropna(axis=1, how="all")


def covariates_in_use(cohort: Cohort, members: Members, summary: Summary) -> pd.DataFrame:
    """Return the members' covariates, without those that neither bear on the blocks nor were named for a purpose."""
    named = [*summary.covariates, *(spec.name for spec in members.confounders)]
    idle = cohort.covariates.columns.difference(relevant_covariates(cohort, named))
    covariates = members.covariates.drop(columns=idle, errors="ignore")
    if MISSING_BLOCKS in covariates:
        titles = {name: block.title for name, block in summary.blocks.items()}
        covariates[MISSING_BLOCKS] = [
            " + ".join(titles.get(name, name) for name in names.split(" + ")) if isinstance(names, str) else None
            for names in covariates[MISSING_BLOCKS]
        ]
    return covariates


def demographics_table(cohort: Cohort, members: Members, covariates: pd.DataFrame, summary: Summary) -> pd.DataFrame:
    """Return a row for each variable and group. `auc` is how well a number alone tells the first from the rest.

    The variables are the `covariates` in use, the outcome, and the features of small clinical blocks, which have a
    `block`.
    """
    # MMSE is looked up for every cohort, but plays no part unless it is named.
    is_named = "mmse" in summary.covariates or "mmse" in members.problem.matching.names
    described = covariates.drop(columns=[] if is_named else ["mmse"], errors="ignore")
    described = described.assign(**members.target.demographics(members.problem.outcomes))
    variables: list[_Variable] = [(None, covariate_spec(str(name), each), each) for name, each in described.items()]
    variables += [item for item in _clinical_features(cohort, members) if item[1].name not in described]
    rows = []
    for block, spec, values in variables:
        by_group = zip(members.target.groups, members.by_group(values.to_numpy()), strict=True)
        known = {label: group[pd.notna(group)] for label, group in by_group if len(group)}
        groups = list(known.values())
        if min(map(len, groups)) < 2 or len(set(np.concatenate(groups))) < 2:
            continue
        shared: dict[str, Any] = {}
        # How long each was followed makes those with and without an event no groups to be tested.
        if members.target.traits.compares_groups:
            test = _compare(spec, groups)
            shared = {"test": test.name, "statistic": test.statistic, "p_value": test.p_value}
            shared |= {} if spec.is_category else {"auc": _auc_alone(groups)}
        for label, group in known.items():
            keys = {"contrast": members.target.name, "variable": spec.name, "class": label, "n": len(group)}
            rows.append(keys | (_counts(group) if spec.is_category else _moments(group)) | shared | {"block": block})
    return pd.DataFrame(rows)


def _clinical_features(cohort: Cohort, members: Members) -> Iterator[_Variable]:
    """Yield the block, a spec and the values of each feature of the clinical blocks that are small enough to list."""
    at_visits = replace(cohort, visits=tuple(members.visits))
    for block, spec in cohort.specs.items():
        table = pd.DataFrame() if spec.is_imaging else at_visits.table_of(block).dropna(axis=1, how="all")
        if len(table.columns) <= _MOST_FEATURES_DESCRIBED:
            for name, values in table.items():
                is_category = bool(values.dropna().isin((0, 1)).all())
                spec_of_feature = CovariateSpec(str(name), str(name), is_category=is_category)
                yield block, spec_of_feature, as_kind(values, is_category=is_category)


def _decimals_for(sd: float) -> int:
    """Return the decimal places that show two digits of a standard deviation."""
    return int(np.clip(1 - np.floor(np.log10(sd or 1)), 0, 4))


def _describe(visit: Visit) -> dict[str, Any]:
    origin = visit.label_origin
    source = {"label_table": origin.table, "label_column": origin.column} if origin else {}
    return {
        "participant_id": visit.participant_id,
        "session_id": visit.session_id,
        "label": visit.label,
        **source,
        "label_visit": origin and origin.visit,
        "conversion": visit.conversion,
        "conversion_evidence": visit.conversion_note,
        "runs": len(visit.runs),
    }


def _compare(spec: CovariateSpec, groups: list[np.ndarray]) -> GroupTest:
    if spec.is_category:
        return compare_counts([group.astype(str) for group in groups])
    numbers = [group.astype(float) for group in groups]
    return compare_means(numbers) if spec.is_normal else compare_ranks(numbers)


def _auc_alone(groups: list[np.ndarray]) -> float:
    """Return the AUC of a number for the first group, in whichever direction that group differs."""
    values = np.concatenate(groups).astype(float)
    area = float(auc(values, np.arange(len(values)) < len(groups[0]), np.ones(len(values))))
    return max(area, 1 - area)


def _counts(values: np.ndarray) -> dict[str, Any]:
    levels, counts = np.unique(values.astype(str), return_counts=True)
    text = ", ".join(f"{level}: {count}" for level, count in zip(levels, counts, strict=True))
    return {"summary": text if len(levels) <= _MOST_LEVELS_SHOWN else f"{len(levels)} levels"}


def _moments(values: np.ndarray) -> dict[str, Any]:
    mean = values.mean()
    sd = values.std(ddof=1)
    decimals = _decimals_for(sd)
    return {"summary": f"{mean:,.{decimals}f} ± {sd:,.{decimals}f}", "mean": mean, "sd": sd}


def duplicate_data(cohort: Cohort) -> Iterator[DuplicateData]:
    """Yield one finding for all the IDs that were left out as copies."""
    reasons = {item.visit.participant_id: item.reason for item in cohort.left_out if item.stage == DUPLICATE}
    if reasons:
        yield DuplicateData(reasons=reasons)


def confounding(
    members: Members, demographics: pd.DataFrame, recipe: Recipe | None
) -> Iterator[GroupsDiffer | SpreadsDiffer | OutcomeFollows]:
    """Yield what goes with the outcome besides the features, from one contrast's rows of demographics.tsv.

    A saved model has no `recipe`.
    """
    if not members.target.traits.compares_groups:
        yield from _outcome_follows(members, recipe)
    elif len(demographics):
        is_covariate = demographics["block"].isna() & ~demographics["variable"].isin(members.target.columns)
        yield from _group_differences(members, demographics[is_covariate], recipe)


def _outcome_follows(members: Members, recipe: Recipe | None) -> Iterator[OutcomeFollows]:
    matching = members.problem.matching
    for spec in map(covariate_spec, matching.names):
        p_value = matching.on([spec.name]).p_value()
        if p_value < SIGNIFICANCE:
            yield OutcomeFollows(
                contrast=members.target.name,
                outcome=members.target.wording.subject,
                variable=spec.name,
                title=spec.title,
                p_value=p_value,
                remedy=remedy_for(spec, members, recipe),
            )


def _group_differences(
    members: Members, demographics: pd.DataFrame, recipe: Recipe | None
) -> Iterator[GroupsDiffer | SpreadsDiffer]:
    matching = members.problem.matching
    for variable, rows in demographics.groupby("variable", sort=False):
        spec = covariate_spec(str(variable))
        is_number = "mean" in rows and rows["mean"].notna().all()
        is_confounder = spec.name in matching.names
        remedy = remedy_for(spec, members, recipe)
        facts: dict[str, Any] = {
            "contrast": members.target.name,
            "variable": spec.name,
            "title": spec.title,
            "decimals": _decimals_for(rows["sd"].max()) if is_number else 0,
            "remedy": remedy,
        }
        p_value = rows["p_value"].iloc[0]
        if remedy and p_value < SIGNIFICANCE:
            means = dict(zip(rows["class"], rows["mean"], strict=True)) if is_number else {}
            yield GroupsDiffer(means=means, p_value=p_value, **facts)
        elif is_confounder and is_number:
            # Patients from the middle of the age range have the controls' mean age.
            p_value = matching.on([spec.name]).p_value()
            if p_value < _SIGNIFICANCE_OF_SPREADS:
                yield SpreadsDiffer(sds=dict(zip(rows["class"], rows["sd"], strict=True)), p_value=p_value, **facts)


def uneven_exclusions(cohort: Cohort, members: Members) -> Iterator[UnevenExclusions]:
    """Yield a finding if one group lost more people for want of a usable scan or block, or by the user's list."""
    target = members.target
    analysed_people = {visit.person for visit in cohort.visits if target.outcome_of(visit) is not None}
    lost = [
        exclusion.visit
        for exclusion in cohort.reported_exclusions()
        if exclusion.stage in FOR_THEIR_DATA and exclusion.visit.person not in analysed_people
    ]
    analysed = target.group_sizes(members.visits)
    excluded = target.group_sizes(lost)
    groups = [group for group in target.groups if analysed[group]]
    if len(groups) < 2 or not any(excluded[group] for group in groups):
        return
    was_excluded = [np.repeat([False, True], [analysed[group], excluded[group]]) for group in groups]
    p_value = compare_counts(was_excluded).p_value
    if p_value < SIGNIFICANCE:
        yield UnevenExclusions(contrast=target.name, excluded=excluded, analysed=analysed, p_value=p_value)


def remedy_for(spec: CovariateSpec, members: Members, recipe: Recipe | None) -> str:
    """Say what to do where the groups differ in a covariate, or return an empty string if that is no finding.

    Nothing is suggested that was done, or that would do nothing. A saved model has no `recipe`, and can only be
    matched anew.
    """
    matching = members.problem.matching
    if spec.name in matching.names:
        target = members.target
        if not matching.overlaps:
            return f"The study needs people who are alike in it, and differ in {target.wording.subject}."
        can_test_transfer = spec.name == "site" and recipe and recipe.validation.cv != "site"
        transfer = " Test how the model transfers (--cv site)." if can_test_transfer else ""
        if spec.name not in matching.stratified_by:
            return f"The matched figures allow for this; the plain ones do not.{transfer}"
        return f"The {target.scorer.matched.words} compares only people who share it.{transfer}"
    if not spec.advice:
        return ""
    if recipe is None:
        return f"The metrics may reflect this. Compare only people alike in it (--match-on {spec.name})."
    if spec.name in recipe.adjust:
        return (
            f"The features are adjusted for it. You can also compare only people alike in it (--match-on {spec.name})."
        )
    return spec.advice + (motion_limit(members.covariates["mean_fd"]) if spec.name == "mean_fd" else "")


def motion_limit(mean_fd: pd.Series) -> str:
    """Suggest the mildest usual limit on motion that leaves anyone out, unless it would cost too many visits."""
    for limit in _MOTION_LIMITS:
        if (mean_fd >= limit).any():
            n_lost = int((~(mean_fd < limit)).sum())  # a criterion also leaves out those whose value is unknown
            if n_lost > _MOST_LOST * len(mean_fd):
                return ""
            return f' Or leave out {n_lost} of the {len(mean_fd)} visits (--include "mean_fd<{limit}").'
    return ""


def best_column(task: Task, cohort: Cohort, matrix: np.ndarray) -> BestColumn | None:
    """Return the primary model's column with the highest plain metric, if the model has several features."""
    target, problem = task.members.target, task.members.problem
    blocks = [block for block in task.primary.blocks if block.spec.name in cohort.block_tables]
    blocks = [block for block in blocks if block.geometry.is_tabular and not block.kept]
    if not blocks or len(target.groups) > 2 or sum(len(block.columns) for block in task.primary.blocks) < 2:
        return None
    names = [name for block in blocks if block.geometry.is_tabular for name in block.geometry.names]
    values = np.hstack([matrix[problem.rows, block.span] for block in blocks])
    is_tried = np.isfinite(values).mean(axis=0) >= _LEAST_KNOWN
    if not is_tried.any():
        return None
    values = values[:, is_tried]
    values = np.where(np.isnan(values), np.nanmedian(values, axis=0), values)

    truth = target.group_codes(problem.outcomes) if len(target.groups) == 2 else problem.outcomes
    closeness = np.abs((truth - truth.mean()) @ rankdata(values, axis=0))
    tried = np.argsort(-closeness, kind="stable")[:_MOST_TRIED]
    figures = [
        max(_metric_of_column(task, sign * values[:, column].astype(float)) for sign in (1, -1))
        for column in tried.tolist()
    ]
    best = int(np.argmax(figures))
    return BestColumn(name=names[np.flatnonzero(is_tried)[tried[best]]], value=figures[best])


def _metric_of_column(task: Task, values: np.ndarray) -> float:
    """Return the main metric of a model whose score for the first class, or whose only score, is these values."""
    target, problem = task.members.target, task.members.problem
    scores = np.column_stack([values, -values])[:, : len(target.answers.score_names)]
    return float(np.nan_to_num(target.scorer.statistic(scores, problem.outcomes, problem.weights)))
