"""Refits the primary model on everyone, and writes its card."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bidsapp.analysis.crossvalidation import CrossValidation
from bidsapp.analysis.summary import ContrastSummary, Summary
from bidsapp.analysis.tasks import Task
from bidsapp.analysis.verdict import Gain
from bidsapp.blocks import Block
from bidsapp.blocks.variables import Variables
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.layout import Layout
from bidsapp.learn import Concatenate, Standardize
from bidsapp.learn.fitting import chain, decide_shared, fit_shared, fitted_steps, reseeded
from bidsapp.learn.inspection import FORCED, has_curved, has_normed
from bidsapp.learn.samples import Samples
from bidsapp.models.card import AddedValue, Card, Conformal, ControlGroup, Performance, TrainingCohort, ValidationScheme
from bidsapp.models.contributions import contribution_covariances, score_covariances
from bidsapp.models.encoding import Encoder
from bidsapp.models.flags import usual_distance
from bidsapp.models.norms import LEAST_CONTROLS, Norm, ages_in, covariates_in
from bidsapp.models.prepared import PreparedModel
from bidsapp.models.recognition import TRAINING, digests_of, people_of, study_digest
from bidsapp.models.saved_model import SavedModel, encoded
from bidsapp.models.sites import acquisitions_of, shared_levels
from bidsapp.parallel import run_tasks
from bidsapp.settings import Resources
from bidsapp.stats.calibration import CONFIDENCE
from bidsapp.targets.base import Controls
from bidsapp.targets.operating_points import OperatingPoint
from bidsapp.validation.problem import Problem
from bidsapp.validation.thresholds import learn_points

# A person is far from the training data at this multiple of the distance that 95% of it stays within.
_FAR = 1.5


@dataclass(frozen=True)
class _Fitted:
    """A worker sends back only this, which is what prediction needs."""

    trees: dict[str, Any]
    arrays: dict[str, np.ndarray]
    holds_individuals: bool
    far: dict[str, float]
    controls: ControlGroup
    points: list[OperatingPoint]
    scores: np.ndarray
    has_normed: bool


def fit_final_model(
    task: Task,
    summary: Summary,
    contrast: ContrastSummary,
    validation: CrossValidation,
    tables: Mapping[str, list[pd.DataFrame]],
    gain: Gain | None,
    cohort: Cohort,
    features: FeatureMatrix,
    resources: Resources,
) -> SavedModel:
    """Fit the model that is saved. In the validation's `tables`, the primary model's part comes first.

    `gain` is what its features add to its covariates, if it holds any.
    """
    members = task.members
    recipe = task.recipe
    layout = task.preparation.layout
    typical = {block.name: task.preparation.standardized(block) for block in task.primary.blocks}
    forced = (*recipe.primary.forced, *recipe.covariates)
    for_norm = ("age",) if task.preparation.has_norm(recipe.primary, members.target) else ()
    if forced or for_norm:
        typical[FORCED] = chain([task.preparation.inputs([], forced or for_norm), Standardize()])
    estimator = reseeded(task.primary.estimator, recipe.validation.seed)
    problem = members.problem
    points = partial(
        learn_points,
        task.aims,
        members.target,
        outcomes=problem.outcomes,
        weights=problem.weights,
        seed=recipe.validation.seed,
    )
    people = [visit.person for visit in members.visits]
    covariates = list(dict.fromkeys([*recipe.adjust, *forced, *contrast.risk_covariates]))
    removed = [*covariates, *(["site"] if recipe.harmonize else [])]
    matrix = _without_values_of_one_person(
        features, problem, [*task.primary.blocks, *filter(None, map(layout.covariates.get, removed))]
    )
    controls = members.target.controls(members.visits)
    fit = partial(_fit, problem, controls, ages_in(members.covariates), layout, typical, points)
    (fitted,) = run_tasks(
        fit, [estimator], resources, "Fitting on everyone", "models", matrix=matrix, task_mb=task.worker_mb
    )

    rows = np.concatenate([split.test for split in validation.splits])
    scores = np.concatenate([fit.scores for fit in validation.fits[task.primary.name]])
    limits = problem.target.answers.conformal_limits(problem.predictions(scores, rows))
    is_control = controls.is_member[rows]
    if not fitted.controls.no_norms and is_control.any():
        fitted.controls.optimism = (fitted.scores[rows] - scores)[is_control].mean(axis=0).tolist()
    covariates += for_norm if fitted.has_normed else ()
    layout = _shareable(layout, covariates, members.covariates, people)
    levels = {name: layout.covariates[name].geometry.names for name in recipe.covariates}
    card = Card(
        target=members.target.kind,
        contrast=members.target.text,
        question=members.target.as_record(),
        label_column=summary.label_column,
        classes=contrast.groups,
        model=task.primary.name,
        title=task.primary.title,
        recipe=recipe.title,
        dataset=summary.dataset,
        is_simulated=summary.is_simulated,
        blocks=[block.name for block in task.primary.blocks],
        harmonize=recipe.harmonize,
        covariates=covariates,
        model_covariates=recipe.covariates,
        risk_covariates=contrast.risk_covariates,
        levels={name: list(filter(None, names)) for name, names in levels.items() if len(names) > 1},
        has_norm_for_age=fitted.has_normed,
        added_value=_added_value(gain) if gain else None,
        cohort=_training_cohort(members.covariates, people),
        validation=ValidationScheme(cv=recipe.validation.cv, repeats=contrast.repeats, folds=contrast.folds),
        headline_metric=contrast.headline_metric,
        performance=_performance(tables["metrics"][0]),
        points=fitted.points,
        performance_of_points={calls["aim"].iloc[0]: _performance(calls) for calls in tables["calls"] if len(calls)},
        versions=summary.versions,
        matched_on=contrast.matching.confounders,
        inseparable_from=contrast.matching.inseparable_from,
        patterns=layout.patterns,
        is_change=layout.is_change,
        logged=list(layout.logged),
        keeps_incomplete=layout.keeps_incomplete,
        holds_individuals=fitted.holds_individuals,
        far=fitted.far,
        columns=summary.models_columns,
        conformal=Conformal(confidence=CONFIDENCE, limits=limits),
        controls=fitted.controls,
        class_order=list(contrast.groups),
        study_digest=study_digest(cohort.study),
        training_data=digests_of(features, problem.rows),
    )
    model = SavedModel.decoded(card, fitted.trees, layout, fitted.arrays)
    return replace(model, people=people_of(members.visits, cohort.study, TRAINING))


def _without_values_of_one_person(features: FeatureMatrix, problem: Problem, blocks: Sequence[Block]) -> np.ndarray:
    """Return the matrix without the measures and categories of only one person, since a fit would store theirs."""
    matrix = features.values
    for block in blocks:
        is_category = block.name in features.layout.covariates and len(block.columns) > 1
        n_people = np.zeros(len(block.columns), dtype=int)
        for rows in pd.Series(problem.rows).groupby(problem.people).agg(list):
            values = matrix[rows, block.span]
            n_people += (values == 1 if is_category else ~np.isnan(values)).any(axis=0)
        alone = block.columns.start + np.flatnonzero(n_people == 1)
        if len(alone):
            matrix = np.array(matrix) if matrix is features.values else matrix
            if is_category:
                matrix[(matrix[:, alone] == 1).any(axis=1), block.span] = np.nan
            else:
                matrix[:, alone] = np.nan
    return matrix


def _shareable(layout: Layout, read: Sequence[str], covariates: pd.DataFrame, people: Sequence[str]) -> Layout:
    """Return the layout with only the covariates that a saved model reads, and no name that describes one person."""
    kept = {}
    for name, block in layout.covariates.items():
        if name in (*read, "age", "sex", "head_size", "site"):
            names = block.geometry.names
            shared = shared_levels(covariates[name], people) if len(names) > 1 else names
            kept[name] = replace(block, geometry=Variables(tuple(level if level in shared else "" for level in names)))
    sites = ["", *(shared_levels(covariates["site"], people) if "site" in covariates else ())]
    lengths = {key: length for key, length in layout.lengths.by_protocol.items() if key.rsplit("|", 2)[0] in sites}
    outside = tuple(name for name in layout.outside_baseline if name in kept)
    return replace(
        layout, covariates=kept, outside_baseline=outside, lengths=replace(layout.lengths, by_protocol=lengths)
    )


def _fit(
    problem: Problem,
    controls: Controls,
    ages: np.ndarray,
    layout: Layout,
    typical: Mapping[str, BaseEstimator],
    points_of: Callable[[BaseEstimator, Samples], list[OperatingPoint]],
    estimator: BaseEstimator,
    matrix: np.ndarray,
) -> _Fitted:
    samples = problem.samples(matrix)
    points = points_of(estimator, samples)
    estimator = fit_shared(estimator, samples, problem.outcomes)
    scores = problem.target.answers.scores(decide_shared(estimator, samples))
    blocks = {block.name: block for block in layout.features if block.name in typical}
    fitted = {}
    far = {}
    covariances = {}
    reads_covariates = any(
        FORCED in dict(step.parts) for step in fitted_steps(estimator) if isinstance(step, Concatenate)
    )
    for name, steps in typical.items():
        if name == FORCED and not reads_covariates:
            continue
        rows = _holders(samples, blocks[name]) if layout.keeps_incomplete and name in blocks else slice(None)
        holders = samples if isinstance(rows, slice) else samples.take_rows(rows, transient=False)
        fitted[name] = fit_shared(steps, holders, None)
        covariances[name] = score_covariances(fitted[name], holders, scores[rows])
        if name in blocks:
            far[name] = _FAR * usual_distance(fitted[name], holders)
    samples.memo.clear()
    if has_curved(estimator):
        prepared = PreparedModel(estimator, layout, fitted, problem.target)
        covariances |= contribution_covariances(prepared, matrix, problem.rows[problem.first_rows])
    control_group, norms = _norms(problem, controls, ages, layout, list(blocks.values()), matrix)
    encoder = Encoder()
    trees = encoded(encoder, estimator, fitted, covariances, norms)
    saved_steps = [step for tree in (estimator, *fitted.values()) for step in fitted_steps(tree)]
    holds_individuals = any(step.holds_individuals for step in saved_steps)
    return _Fitted(trees, encoder.arrays, holds_individuals, far, control_group, points, scores, has_normed(estimator))


def _performance(rows: pd.DataFrame) -> dict[Any, Any]:
    return rows.set_index("metric")[["value", "ci_low", "ci_high"]].to_dict("index")


def _added_value(gain: Gain) -> AddedValue:
    difference = gain.difference
    return AddedValue(
        is_clear=gain.is_clear,
        metric=difference.metric,
        without_features=gain.baseline.value,
        gain=Performance(value=difference.value, ci_low=difference.ci_low, ci_high=difference.ci_high),
        p_value=gain.p_value,
    )


def _holders(samples: Samples, block: Block) -> np.ndarray | slice:
    """Return the rows that have the block, on which alone the model prepares it. If none has it, return all."""
    has_block = np.array([not np.isnan(samples.matrix[row, block.span]).all() for row in samples.rows])
    return np.flatnonzero(has_block) if 0 < has_block.sum() < len(samples) else slice(None)


def _norms(
    problem: Problem, controls: Controls, ages: np.ndarray, layout: Layout, blocks: Sequence[Block], matrix: np.ndarray
) -> tuple[ControlGroup, dict[str, Norm]]:
    """Fit the norms to each control's first visit."""
    first_visits = problem.first_rows[controls.is_member[problem.first_rows]]
    rows = problem.rows[first_visits]
    group = partial(ControlGroup, name=controls.name, n_people=len(rows))
    if not controls.is_healthy:
        return group(no_norms="not_healthy"), {}
    if len(rows) < LEAST_CONTROLS:
        return group(no_norms="too_few"), {}
    covariates = covariates_in(matrix, layout, rows, ages[first_visits])
    norms = {}
    for block in blocks:
        norm = Norm.fit(block, matrix[rows, block.span], covariates, is_change=layout.is_change)
        if norm:
            norms[block.name] = norm
    return group(no_norms=None if norms else "no_measures"), norms


def _training_cohort(covariates: pd.DataFrame, people: Sequence[str]) -> TrainingCohort:
    known = covariates.reindex(columns=["age", "sex", "site"])

    def counts(name: str) -> dict[str, int] | None:
        return {level: int((known[name] == level).sum()) for level in shared_levels(known[name], people)} or None

    ages = known["age"].dropna()
    sites = counts("site")
    at_site = {site: (known["site"] == site).to_numpy() for site in sites or ()}
    return TrainingCohort(
        age=(ages.min(), ages.max()) if len(ages) else None,
        sex=counts("sex"),
        site=sites,
        acquisition=acquisitions_of(covariates, people),
        by_site={
            site: acquisitions_of(covariates[rows], list(compress(people, rows))) for site, rows in at_site.items()
        },
    )
