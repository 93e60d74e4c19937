"""Prepare an analysis before any model is fitted: its people, its questions and its features."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.analysis import checks
from bidsapp.analysis.checks import cohort_table, with_descriptive_columns
from bidsapp.analysis.selection import RecipeQuestion, needs_of
from bidsapp.analysis.subgroups import subgroup_columns, with_subgroup_columns
from bidsapp.analysis.summary import Summary, summarise
from bidsapp.analysis.tasks import Members, Task, scored_among_holders
from bidsapp.blocks.registry import BLOCKS
from bidsapp.clinical.column_roles import volume_columns
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.features import FeatureMatrix, load_matrix
from bidsapp.cohort.layout import Layout, plan_layout
from bidsapp.cohort.passed_over import passed_over
from bidsapp.cohort.relevance import confounders_of
from bidsapp.cohort.steps import screen_cohort, select_cohort
from bidsapp.errors import InputError, listing
from bidsapp.recipes.building import Preparation
from bidsapp.recipes.given import GivenEstimator
from bidsapp.recipes.schema import Recipe, check_question
from bidsapp.settings import Resources
from bidsapp.targets import Target


@dataclass(frozen=True, eq=False)
class Analysis:
    """An analysis is ready to be validated. Its `summary` has its fingerprint."""

    cohort: Cohort
    recipe: Recipe
    matrix: FeatureMatrix
    tasks: list[Task]
    cohort_table: pd.DataFrame
    summary: Summary


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan holds all of an analysis that can be settled without reading the features."""

    cohort: Cohort
    question: RecipeQuestion
    preparation: Preparation

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        recipe: Recipe,
        *,
        strict: bool,
        folds_are_asked: bool,
        given: GivenEstimator | None = None,
    ) -> "Plan":
        """Select the cohort and lay out its features. Raise what is already known to stop the analysis."""
        recipe = _with_cohort_of(dataset.everyone, recipe)
        check_question(recipe)
        question = RecipeQuestion(recipe, strict, folds_are_asked)
        cohort = select_cohort(dataset, needs_of(recipe), question)
        if given:
            for target in question.targets:
                given.check_against(target)
        recipe = recipe.with_column_names(cohort.covariate_name)
        subgroup_columns(cohort, question.targets[0], recipe.subgroups)  # to stop before anything is read
        in_baseline = [*recipe.covariates, *recipe.match_on, *recipe.baseline]
        layout = plan_layout(cohort, cohort.covariates, in_baseline, _further(recipe))
        layout = replace(layout, logged=_logged_levels(cohort, recipe), keeps_incomplete=recipe.keeps_incomplete)
        cohort = cohort.noting(*_head_size_notes(cohort, layout), *_part_notes(layout))
        if recipe.statistics.kinds and not question.targets[0].traits.compares_groups:
            recipe = _with_statistics(recipe, [])
            cohort = cohort.noting("No statistics of group differences: they need classes.")
        if recipe.change and "surface" in recipe.statistics.kinds:
            recipe = _with_statistics(recipe, [kind for kind in recipe.statistics.kinds if kind != "surface"])
            cohort = cohort.noting("No surface statistics: they describe one visit, and not change.")
        return cls(cohort, question, Preparation(layout, recipe, given))

    @property
    def targets(self) -> list[Target]:
        """Return the questions that the cohort can answer."""
        return self.question.targets

    def check_models(self) -> None:
        """Build the splits and the models for a dry run, to raise what a real run would."""
        rows = np.arange(len(self.cohort.visits))
        for target in self.targets:
            self._task(target, self.cohort, rows, self.cohort.covariates)

    def load(self, name: str, resources: Resources, matrix_file: Path | None) -> Analysis:
        """Read the features and screen them, and make a task of each target."""
        matrix = load_matrix(self.cohort, self.cohort.covariates, self.preparation.layout, resources, matrix_file)
        question = replace(self.question)  # a copy, since screening may drop a target
        cohort = screen_cohort(self.cohort, matrix, question)
        # The covariates keep a row for each row of the matrix.
        described, covariates = with_descriptive_columns(replace(cohort, visits=self.cohort.visits), matrix)
        rows = matrix.rows_of(cohort.visits)
        tasks = [scored_among_holders(self._task(each, cohort, rows, covariates), matrix) for each in question.targets]
        cohort = cohort.noting(*described.notes, *(str(model) for task in tasks for model in task.skipped))
        cohort = replace(cohort, findings=(*checks.duplicate_data(cohort), *cohort.findings))
        summary = summarise(name, cohort, matrix, [task.summary() for task in tasks])
        if given := self.preparation.given:
            summary.estimator = given.description
            summary.versions |= given.versions
        if not self.preparation.recipe.blocks and not cohort.plan.blocks:
            outcomes = [*self.preparation.recipe.question_columns, *question.targets[0].columns]
            summary.passed_over = passed_over(cohort, outcomes, scores_are_circular=question.scores_are_circular)
        table = cohort_table(cohort, covariates, matrix).join(cohort.image_likeness.add_prefix("likeness_"))
        table = with_subgroup_columns(table, cohort, question.targets[0], self.preparation.recipe.subgroups)
        analysis = Analysis(cohort, self.preparation.recipe, matrix, tasks, table, summary)
        summary.fingerprint = _fingerprint(analysis)
        return analysis

    def _task(self, target: Target, cohort: Cohort, rows: np.ndarray, covariates: pd.DataFrame) -> Task:
        confounders = confounders_of(cohort, self.preparation.recipe.match_on)

        def members(*, train: bool) -> Members | None:
            judged = [visit.trains == train and target.outcome_of(visit) is not None for visit in cohort.visits]
            visits = list(compress(cohort.visits, judged))
            return Members.of(target, visits, rows[judged], covariates, confounders) if visits else None

        trainers = members(train=True)
        assert trainers
        return Task.of(trainers, self.preparation, members(train=False))


def _further(recipe: Recipe) -> list[str]:
    """Return the covariates that the recipe's corrections, models and group statistics read."""
    forced = [name for model in recipe.models for name in model.forced]
    return [*recipe.adjust, *forced, *(recipe.statistics.covariates if recipe.statistics.kinds else ())]


def _with_statistics(recipe: Recipe, kinds: Sequence[str]) -> Recipe:
    return recipe.model_copy(update={"statistics": recipe.statistics.model_copy(update={"kinds": kinds})})


def _logged_levels(cohort: Cohort, recipe: Recipe) -> tuple[str, ...]:
    """Return the blocks of sizes whose change is that of their logarithm. Negative values are no sizes."""
    if not recipe.change or recipe.volumes != "log":
        return ()
    sizes = [name for name, spec in cohort.specs.items() if spec.scales_with_head_size and not spec.geometry.is_map]
    return tuple(name for name in sizes if not (cohort.levels.table_of(name) < 0).any(axis=None))


def _part_notes(layout: Layout) -> list[str]:
    """Say what each pattern matched."""
    notes = []
    for text, blocks in layout.parts.items():
        geometry = blocks[0].geometry
        if blocks[0].seed:
            notes.append(f"A part holds the seeds {listing(block.seed for block in blocks)} (--features {text}).")
        else:
            notes.append(f"A part holds {geometry.contents} (--features {text}).")
    return notes


def _with_cohort_of(cohort: Cohort, recipe: Recipe) -> Recipe:
    """Give the recipe the options with which the dataset was loaded, since it is written with the result."""
    for key, wanted in recipe.cohort.model_dump(exclude_defaults=True).items():
        if wanted != getattr(cohort.plan, key):
            raise InputError(
                f"The recipe's [cohort] has {key} = {wanted!r}, but the dataset was loaded otherwise. "
                "Give load_dataset the recipe too."
            )
    return recipe.model_copy(update={"cohort": cohort.plan})


def _fingerprint(analysis: Analysis) -> str:
    """Return a digest that is equal for two analyses only if their results are."""
    digest = hashlib.sha256(analysis.matrix.values.data)
    texts = [
        analysis.recipe.as_toml(),
        analysis.summary.model_dump_json(exclude={"name"}),
        analysis.cohort_table.to_csv(),
        analysis.cohort.exclusions.to_csv(),
        analysis.cohort.column_table.to_csv(),
        *(record.model_dump_json() for visit in analysis.cohort.visits for record in visit.records),
    ]
    for text in texts:
        digest.update(text.encode())
    return digest.hexdigest()[:16]


def _head_size_notes(cohort: Cohort, layout: Layout) -> list[str]:
    """Say which of the user's tables were taken for volumes, and where head size could not be corrected for."""
    is_known = "head_size" in layout.covariates
    notes = []
    for name, spec in cohort.specs.items():
        if name in BLOCKS or spec.image:
            continue
        volumes = volume_columns(name, cohort.table_of(name), cohort.entries_of(name))
        if spec.scales_with_head_size:
            ending = ", so it is corrected for head size." if is_known else "."
            notes.append(f"By its names or units, the block {spec.title} holds volumes or areas{ending}")
        elif volumes:
            notes.append(
                f"The block {spec.title} is not corrected for head size, since few of its columns are volumes or areas "
                f"({listing(volumes, most=4)}). To correct those, make them a block of their own."
            )

    scaling = listing(spec.noun for spec in cohort.specs.values() if spec.scales_with_head_size)
    if scaling and not is_known:
        notes.append(
            f"The correction of {scaling} for head size was skipped, since head size is unknown, constant or the "
            "label. Add a column eTIV, or name yours (--columns head_size=NAME)."
        )
    elif scaling:
        n_unknown = cohort.covariates["head_size"].isna().sum()
        if n_unknown:
            notes.append(f"Head size is unknown for {n_unknown} of the visits, so their correction was skipped.")
    return notes
