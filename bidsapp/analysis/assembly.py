"""Assembles a result from scored people, whether cross-validation or a saved model scored them.

The permutation tests of a trained model take long, and follow in `permutations.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsapp.analysis.checks import (
    best_column,
    cohort_table,
    confounding,
    covariates_in_use,
    demographics_table,
    uneven_exclusions,
)
from bidsapp.analysis.coefficients import coefficients_table
from bidsapp.analysis.crossvalidation import (
    CrossValidation,
    cross_validate,
    learning_table,
    scored_models,
    validation_tables,
)
from bidsapp.analysis.differences import differences_table
from bidsapp.analysis.error_tables import error_tables
from bidsapp.analysis.explanation_files import add_explanation, saved_corrections, saved_steps, summarise_explanation
from bidsapp.analysis.feature_maps import add_selections, add_weights
from bidsapp.analysis.final_model import fit_final_model
from bidsapp.analysis.group_statistics import add_group_differences, add_region_statistics, add_surface_statistics
from bidsapp.analysis.halves import scored_halves
from bidsapp.analysis.performance import Scored, Tables, performance_tables
from bidsapp.analysis.permutations import null_table, why_no_test
from bidsapp.analysis.plan import Analysis
from bidsapp.analysis.products import Products
from bidsapp.analysis.subgroups import ages_table, compared_groupings, subgroups_table, with_subgroup_columns
from bidsapp.analysis.summary import ContrastSummary, GroupStatistics, ModelSummary, Summary, summarise
from bidsapp.analysis.tasks import FEWEST_TESTED, Members, Task
from bidsapp.analysis.transfer import counts_of_answers, transfer_table
from bidsapp.analysis.verdict import Verdict
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.relevance import confounders_of
from bidsapp.cohort.steps import screen_cohort
from bidsapp.findings.saved_model import NoRecordOfIds
from bidsapp.learn.fitting import takes_batches
from bidsapp.models.answers import ModelAnswers
from bidsapp.models.marker import with_marker
from bidsapp.models.recognition import TRAINING
from bidsapp.models.saved_model import SavedModel
from bidsapp.models.scoring import study_findings
from bidsapp.recipes.schema import Recipe
from bidsapp.settings import Resources
from bidsapp.store.names import RECIPE_FILE, SUMMARY_FILE
from bidsapp.targets import Target
from bidsapp.targets.operating_points import Aim, OperatingPoint, call_columns
from bidsapp.targets.trials import enrichment
from bidsapp.validation.permutation import labelings, null_statistics


@dataclass(frozen=True)
class ExternalPlan:
    """Holds the options that apply to a saved model, under their keywords."""

    match_on: Sequence[str] = ()
    subgroups: Sequence[str] = ()
    same_site: bool = False
    local_controls: Sequence[str] = ()
    prevalence: float | None = None
    horizon: Sequence[float] = ()
    permutations: int = 1000
    seed: int = 0


@dataclass
class _Assembly:
    """Collects the tables, findings and facts that every result has. A saved model has no `recipe`."""

    summary: Summary
    cohort: Cohort
    cohort_table: pd.DataFrame
    recipe: Recipe | None
    prevalence: float | None
    permutations: int
    seed: int
    subgroups: Sequence[str]

    def __post_init__(self) -> None:
        self.products = Products(settings_file=RECIPE_FILE if self.recipe else SUMMARY_FILE)
        self.products.add_rows("cohort", [self.cohort_table])
        self.products.add_rows("exclusions", [self.cohort.exclusions])
        self.products.add_rows("columns", [self.cohort.column_table])

    def judge(self, contrast: ContrastSummary, models: list[Scored], aims: Sequence[Aim], sizes: list[int]) -> Tables:
        """Judge one question's models, of which the first is the primary one, and return the tables that were added.

        `aims` are those of its operating points, and `sizes` those of the groups that it was trained on.
        """
        members = models[0].members
        covariates = covariates_in_use(self.cohort, members, self.summary)
        demographics = demographics_table(self.cohort, members, covariates, self.summary)
        tables = performance_tables(models, aims, self.prevalence, sizes)
        tables |= error_tables(models[0], self.cohort, self.cohort_table, covariates, self.seed)
        tables["demographics"] = [demographics]
        # Changes are measured while the outcome comes about, so no trial could admit people by them.
        if (endpoint := members.target.endpoint) and not self.cohort.timelines:
            plans = enrichment(endpoint, members.target.scorer, models[0].pooled, self.prevalence)
            tables["enrichment"] = [models[0].keyed(plans)]
        tables["subgroups"] = [subgroups_table(models[0], self.cohort, self.subgroups)]
        tables["ages"] = [ages_table(models[0])]
        contrast.named_groupings = list(dict.fromkeys(map(self.cohort.covariate_name, self.subgroups)))
        contrast.compared_groupings = compared_groupings(tables["subgroups"][0], contrast.headline_metric)
        self.add(contrast, tables)
        self.summary.findings += confounding(members, demographics, self.recipe)
        self.summary.findings += uneven_exclusions(self.cohort, members)
        contrast.metrics = list(models[0].estimates)
        contrast.prevalence = self.prevalence if "prevalence" in contrast.tables else None
        contrast.permutation_note = why_no_test(
            members.problem, self.permutations, has_covariates=bool(contrast.covariates)
        )
        return tables

    def add(self, contrast: ContrastSummary, tables: Tables) -> None:
        """Add one question's rows to the tables, and note in which of them it has any."""
        for kind, parts in tables.items():
            self.products.add_rows(kind, parts)
            if any(map(len, parts)) and kind not in contrast.tables:
                contrast.tables.append(kind)


def validate(analysis: Analysis, resources: Resources) -> tuple[Summary, Products, dict[str, SavedModel]]:
    """Cross-validate each question, and return the completed summary, the products and the final models."""
    summary = analysis.summary.model_copy(deep=True)
    recipe, plan = analysis.recipe, analysis.recipe.validation
    matrix = analysis.matrix.values
    assembly = _Assembly(
        summary,
        analysis.cohort,
        analysis.cohort_table,
        recipe,
        recipe.prevalence,
        plan.permutations,
        plan.seed,
        recipe.subgroups,
    )
    products = assembly.products
    models = {}
    for task, contrast in zip(analysis.tasks, summary.contrasts, strict=True):
        validation = cross_validate(task, matrix, resources)
        scored = scored_models(task, validation)
        tables = assembly.judge(contrast, scored, task.aims, list(contrast.groups.values()))
        own_tables = validation_tables(task, validation, scored)
        own_tables |= _answer_tables(contrast.target, task.primary.name, own_tables["predictions"])
        contrast.risk_covariates = task.preparation.beside_score(contrast.target)
        own_tables["coefficients"] = [coefficients_table(task, scored, analysis.cohort)]
        if plan.learning_curve:
            own_tables["learning"] = [learning_table(task, validation, scored[0], matrix, resources)]
            if own_tables["learning"][0].empty:
                summary.notes.append(f"No learning curve of {contrast.target.text}: half of its people are too few.")
        assembly.add(contrast, own_tables)
        add_weights(products, task, validation)
        add_selections(products, task, validation)
        contrast.statistics, notes = _add_statistics(products, task, matrix, resources)
        if summary.estimator:
            contrast.points = _typical_points(task, validation)
        else:
            gain = Verdict.of(summary, contrast, products).gain if contrast.covariates else None
            model = fit_final_model(
                task, summary, contrast, validation, tables, gain, analysis.cohort, analysis.matrix, resources
            )
            models[contrast.name] = model = with_marker(model, matrix, task.members.problem.rows, analysis.cohort)
            contrast.points, contrast.marker = model.card.points, model.card.marker

        summary.notes = list(dict.fromkeys([*summary.notes, *notes]))
        contrast.best_column = best_column(task, analysis.cohort, matrix)
        contrast.fit_events = validation.event_counts()
        contrast.compares_gaps = any(gaps["difference"].notna().any() for gaps in own_tables.get("gaps", []))
        contrast.refits_for_points = not takes_batches(task.primary.estimator)
        contrast.has_patterns = validation.patterns.count > 0
        contrast.seconds_per_fit = validation.median_seconds()
    return summary, products, models


def _answer_tables(target: Target, model: str, predictions: list[pd.DataFrame]) -> Tables:
    """Return the target's further tables of one model's answers."""
    own = pd.concat(part for part in predictions if part["model"].eq(model).all())
    keys = {"contrast": target.name, "model": model}
    return {
        kind: [pd.DataFrame(keys | dict(table.items()))] for kind, table in target.answers.answer_tables(own).items()
    }


def _typical_points(task: Task, validation: CrossValidation) -> list[OperatingPoint]:
    """Return the median of the folds' thresholds for each aim, where no model is fitted to everyone."""
    notes = pd.DataFrame(fit.notes for fit in validation.fits[task.primary.name])
    return [OperatingPoint(aim, float(notes[f"threshold for {aim.metric}"].median())) for aim in task.aims]


def _add_statistics(
    products: Products, task: Task, matrix: np.ndarray, resources: Resources
) -> tuple[list[GroupStatistics], list[str]]:
    """Add the tests of group differences, and return those that ran, with notes on those that could not."""
    kinds = task.recipe.statistics.kinds
    notes: list[str] = []
    tests, clusters = add_group_differences(products, task, matrix, resources)
    if "regions" in kinds:
        tests += add_region_statistics(products, task, matrix)
    if "surface" in kinds:
        surface_tests, surface_clusters, notes = add_surface_statistics(products, task, matrix)
        tests += surface_tests
        clusters += surface_clusters
    found = [table for table in clusters if len(table)]
    if found:
        largest_first = pd.concat(found).sort_values("size", ascending=False, kind="stable")
        products.add_rows("clusters", [largest_first], task.members.prefix)
    return tests, notes


def validate_externally(
    explanation: ModelAnswers, name: str, plan: ExternalPlan
) -> tuple[Summary, Products, pd.DataFrame | None]:
    """Judge a saved model's answers, and return the summary, the products, and the rows of null.tsv if there are any.

    The metrics are those of the labelled people who are new to the model and were answered, if they fill every group.
    """
    card = explanation.model.card
    target = explanation.target
    scoring = explanation.scoring
    cohort = screen_cohort(scoring.cohort, scoring.matrix, is_answered=scoring.table["withheld"].isna().tolist())
    covariates = cohort.covariates
    summary = summarise(name, cohort, scoring.matrix, [])
    summary.card = card.model_copy(
        update={"training_data": [], "local_sites": [site.model_copy(update={"data": []}) for site in card.local_sites]}
    )
    summary.explanation = summarise_explanation(explanation)
    summary.explanation.same_site = plan.same_site
    summary.explanation.local_controls = list(plan.local_controls)
    summary.explanation.steps = saved_steps(explanation.model.halves.get("features", explanation.model.estimator))
    summary.explanation.corrections = saved_corrections(explanation.model.estimator, explanation.model.layout)
    summary.findings += study_findings(card, target, scoring)
    cohort_rows = cohort_table(cohort, cohort.descriptors, scoring.matrix)
    cohort_rows = with_subgroup_columns(cohort_rows, cohort, target, plan.subgroups)
    assembly = _Assembly(
        summary, cohort, cohort_rows, None, plan.prevalence, plan.permutations, plan.seed, plan.subgroups
    )
    products = assembly.products
    products.add_rows("predictions", [scoring.table])
    for kind, parts in _answer_tables(target, card.model, [scoring.table]).items():
        products.add_rows(kind, parts)
    summary.notes += add_explanation(products, explanation)

    if card.local_sites:
        products.add_rows("transfer", [counts_of_answers(explanation)])

    unseen_rows = np.flatnonzero(counts_in_metrics(scoring.table))
    unseen = [cohort.visits[row] for row in unseen_rows]
    if target.limiting_people(unseen) < FEWEST_TESTED:
        return summary, products, None

    members = Members.of(target, unseen, unseen_rows, covariates, confounders_of(cohort, plan.match_on))
    scored = _scored(members, explanation, scoring.scores)
    if not any(person.role == TRAINING for person in explanation.model.people or ()):
        summary.findings.append(NoRecordOfIds())
    model = ModelSummary(name=card.model, title=card.title, part="primary", blocks=card.blocks)
    halves, scored_alone = scored_halves(explanation, scored)
    contrast = members.summary([model, *halves], scored.rows)
    contrast.training_ratio = scored.training_ratio
    contrast.risk_covariates = card.risk_covariates
    summary.contrasts.append(contrast)
    assembly.judge(contrast, [scored, *scored_alone], [point.aim for point in card.points], list(card.groups.values()))
    if halves:
        contrast.tests_added_value = members.problem.matching.overlaps
        parts = [one.part for one in contrast.models]
        assembly.add(
            contrast, {"differences": [differences_table([scored, *scored_alone], parts, contrast.covariates)]}
        )
    frozen = _scored(members, explanation, explanation.frozen_scores) if card.local_sites else None
    assembly.add(contrast, {"transfer": [transfer_table(explanation, scored, frozen)]})
    contrast.points, contrast.marker = (card.points, card.marker) if "calls" in contrast.tables else ([], None)
    if contrast.permutation_note:
        return summary, products, None
    outcomes = labelings(members.problem, plan.permutations, plan.seed)
    statistics = null_statistics(members.problem, scored.scores[None, None], outcomes)
    return summary, products, null_table(target, [card.model], statistics)


def counts_in_metrics(predictions: pd.DataFrame) -> pd.Series:
    """Return whether each row of an applied model's predictions has an answer, for someone new to the model."""
    is_known = predictions.filter(["in_training_set", "relative_in_training_set", "local_control"]).any(axis=1)
    return ~is_known & predictions["withheld"].isna()


def _scored(members: Members, answers: ModelAnswers, scores: np.ndarray) -> Scored:
    card, rows = answers.model.card, members.problem.rows
    sizes = np.array(list(card.groups.values()))
    background = answers.scoring.background.among(rows)
    probabilities = answers.target.answers.probabilities(answers.model.estimator, scores[rows], sizes, background)
    first = np.zeros(len(rows), dtype=int)
    return Scored(
        members,
        card.model,
        "primary",
        rows=np.arange(len(rows)),
        repeat=first,
        fold=first,
        scores=scores[rows],
        probabilities=probabilities,
        training_ratio=0,
        columns=call_columns(card.points, scores[rows]),
    )
