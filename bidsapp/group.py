"""The group level: written features in; validated models, statistics and a report out."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.analysis import cohort_tables, findings, provenance
from bidsapp.analysis.crossvalidation import cross_validate
from bidsapp.analysis.feature_maps import write_feature_maps
from bidsapp.analysis.final_model import save_final_model
from bidsapp.analysis.group_differences import write_group_differences
from bidsapp.analysis.morphometry_statistics import write_region_statistics, write_surface_statistics
from bidsapp.analysis.outcome_tables import outcome_tables
from bidsapp.analysis.permutations import PermutationTest, announce, why_no_test
from bidsapp.analysis.tasks import Members, Task
from bidsapp.analysis.workspace import analysis_name, describe_cohort, matrix_file
from bidsapp.cohort.duplicates import exclude_duplicates
from bidsapp.cohort.features import load_matrix, plan_layout
from bidsapp.cohort.funnel import (
    Cohort,
    open_cohort,
)
from bidsapp.cohort.selection import drop_small_contrasts, select_cohort
from bidsapp.derivatives.files import write_text
from bidsapp.derivatives.results import Results, Summary
from bidsapp.errors import InputError
from bidsapp.recipes.preparation import Preparation
from bidsapp.recipes.schema import Recipe, load_recipe
from bidsapp.report.group_report import publish_report, render_report, report_path
from bidsapp.report.headline import plain_headlines
from bidsapp.settings import RECIPES, GroupSettings, Resources
from bidsapp.validation.permutation import p_value

log = logging.getLogger(__name__)


def run_group_level(settings: GroupSettings) -> Path | None:
    """Returns the report's path; None after a dry run."""
    recipe, name = load_recipe(settings.recipe, settings.overrides), analysis_name(settings)
    strict = "contrasts" in settings.overrides or (settings.recipe not in RECIPES and len(recipe.contrasts) == 1)
    cohort = open_cohort(settings.bids_dir, settings.output_dir, recipe.cohort, recipe.paper_denoising)
    select_cohort(cohort, recipe.contrasts, recipe.blocks, strict=strict, by_site=recipe.validation.cv == "site")
    _check_folds(cohort, recipe, is_asked="folds" in settings.overrides.get("validation", {}))
    covariates = cohort.covariates()
    layout = plan_layout(cohort, covariates)
    preparation = Preparation(layout, recipe)
    rows = {visit: row for row, visit in enumerate(cohort.visits)}
    describe_cohort(cohort, in_full=settings.dry_run)
    if settings.dry_run:
        for contrast in cohort.contrasts:
            Task.of(Members.of(cohort, contrast, covariates, rows), preparation)  # raises what a real run would
        return None

    results = Results.named(settings.output_dir, name)
    with matrix_file(settings, name) as path:
        matrix = load_matrix(cohort, covariates, layout, path, settings.resources)
        covariates = cohort_tables.with_descriptive_columns(covariates, cohort, matrix, layout)
        exclude_duplicates(cohort, matrix, layout)
        drop_small_contrasts(cohort, strict=strict)
        tasks = [Task.of(Members.of(cohort, contrast, covariates, rows), preparation) for contrast in cohort.contrasts]
        cohort.notes += [note for task in tasks for note in task.notes]

        tables = {
            "cohort": cohort_tables.cohort_table(cohort, covariates, rows),
            "exclusions": cohort_tables.exclusions_table(cohort),
        }
        summary = provenance.summarise(name, settings.bids_dir, cohort, layout, [task.summary() for task in tasks])
        recipe_text = recipe.as_toml()
        summary.fingerprint = provenance.fingerprint(
            matrix, cohort, list(tables.values()), recipe_text, summary.model_dump_json()
        )
        if results.holds(summary.fingerprint):
            log.info("The predictions in %s are up to date", results.folder)
        else:
            with results.replacement() as draft:
                write_text(draft.folder / "recipe.toml", recipe_text)
                _validate(
                    draft,
                    tasks,
                    cohort,
                    summary,
                    {kind: [table] for kind, table in tables.items()},
                    matrix,
                    settings.resources,
                )
                render_report(draft)
        publish_report(results, settings.output_dir)
        _permute(results, tasks, matrix, settings)
    for line in plain_headlines(results):
        log.info("%s", line)
    return report_path(settings.output_dir, name)


def _check_folds(cohort: Cohort, recipe: Recipe, *, is_asked: bool) -> None:
    """Every fold needs someone of every class. A recipe's number gives way, but the user's does not."""
    for contrast in cohort.contrasts if recipe.validation.cv == "kfold" else ():
        if (smallest := min(cohort.class_sizes(contrast).values())) < recipe.validation.folds:
            problem = f"The smallest class of {contrast.text} has {smallest} people"
            if is_asked:
                raise InputError(
                    f"{problem}, too few for {recipe.validation.folds} folds. Lower --folds, or use --cv loo."
                )
            cohort.notes.append(f"{problem}, so it has {smallest} folds.")


def _validate(
    draft: Results,
    tasks: list[Task],
    cohort: Cohort,
    summary: Summary,
    tables: dict[str, list[pd.DataFrame]],
    matrix: np.ndarray,
    resources: Resources,
) -> None:
    """Everything but the permutation tests."""
    tables["findings"] = [findings.cohort_findings(cohort)]
    for task, contrast in zip(tasks, summary.contrasts, strict=True):
        outcome = cross_validate(task, matrix, resources)
        own = outcome_tables(task, outcome)
        own["demographics"] = [cohort_tables.demographics_table(task.members)]
        own["findings"] = [findings.contrast_findings(cohort, task.members, own["demographics"][0])]
        for kind, parts in own.items():
            tables.setdefault(kind, []).extend(parts)
        write_feature_maps(draft, task, outcome)
        summary.notes += _write_statistics(draft, task, matrix, resources)
        save_final_model(draft, task, summary, own["metrics"][0], matrix, resources)
        contrast.seconds_per_fit = {
            name: float(np.median([fit.seconds for fit in fits])) for name, fits in outcome.fits.items()
        }
        contrast.permutation_note = why_no_test(task)
    draft.write_all(tables)
    summary.notes = list(dict.fromkeys(summary.notes))
    draft.write_summary(summary)


def _write_statistics(draft: Results, task: Task, matrix: np.ndarray, resources: Resources) -> list[str]:
    kinds = task.preparation.recipe.statistics.kinds
    notes: list[str] = []
    clusters = write_group_differences(draft, task, matrix, resources)
    if "regions" in kinds:
        write_region_statistics(draft, task, matrix)
    if "surface" in kinds:
        on_surface, notes = write_surface_statistics(draft, task, matrix)
        clusters += on_surface
    if found := [table for table in clusters if len(table)]:
        draft.write(
            "clusters",
            pd.concat(found).sort_values("size", ascending=False, kind="stable"),
            task.members.prefix,
        )
    return notes


def _permute(results: Results, tasks: list[Task], matrix: np.ndarray, settings: GroupSettings) -> None:
    """Adds each contrast's p value to the published analysis as soon as its test ends."""
    summary = results.summary
    assert summary
    checkpoints = results.checkpoints / summary.fingerprint
    waiting = [(task, own) for task, own in zip(tasks, summary.contrasts, strict=True) if own.awaits_permutations]
    tests = [PermutationTest(task, checkpoints, own.seconds_per_fit) for task, own in waiting]
    if tests:
        log.info("The report is at %s; p values will follow", report_path(settings.output_dir, summary.name))
        announce(tests, settings.resources)
    for test, (task, contrast) in zip(tests, waiting, strict=True):
        null, metrics, earlier = (
            test.run(matrix, settings.resources),
            results.read("metrics"),
            results.read("null"),
        )
        assert metrics is not None
        for model, aucs in null.groupby("model")["auc"]:
            row = (metrics["contrast"] == contrast.name) & (metrics["model"] == model) & (metrics["metric"] == "auc")
            metrics.loc[row, "p_value"] = p_value(aucs.to_numpy())
        others = [] if earlier is None else [earlier[earlier["contrast"] != contrast.name]]
        results.write_all({"null": [*others, null], "metrics": [metrics]})
        contrast.permutations = task.preparation.recipe.validation.permutations
        results.write_summary(summary)
        render_report(results)
        publish_report(results, settings.output_dir)
    shutil.rmtree(results.checkpoints, ignore_errors=True)
