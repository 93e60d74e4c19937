"""The group level with --apply-model: a saved model scores another dataset's participants."""

import logging
from pathlib import Path

import pandas as pd

from bidsapp.analysis import cohort_tables, findings, provenance, scoring
from bidsapp.analysis.performance import performance_tables
from bidsapp.analysis.workspace import analysis_name, describe_cohort, matrix_file
from bidsapp.cohort.features import load_matrix
from bidsapp.cohort.funnel import (
    open_cohort,
)
from bidsapp.cohort.plan import CohortPlan
from bidsapp.derivatives.results import ModelSummary, Results
from bidsapp.errors import InputError
from bidsapp.recipes.saving import load_model
from bidsapp.report.group_report import publish_report, render_report, report_path
from bidsapp.report.headline import plain_headlines
from bidsapp.settings import GroupSettings

log = logging.getLogger(__name__)


def apply_model(settings: GroupSettings) -> Path | None:
    """Returns the report's path; None after a dry run."""
    assert settings.apply_model
    model, name = load_model(settings.apply_model), analysis_name(settings)
    plan = CohortPlan(**settings.overrides.get("cohort", {}))
    denoising = model.layout.settings.get("denoising_name")
    cohort = open_cohort(settings.bids_dir, settings.output_dir, plan, denoising, model.card["label_column"])
    scoring.select_for_model(cohort, model)
    describe_cohort(cohort, in_full=settings.dry_run)
    if settings.dry_run:
        return None
    results = Results.named(settings.output_dir, name)
    if (results.folder / "recipe.toml").exists():
        raise InputError(f"{results.folder} holds a validated analysis and its models. Choose another --name.")

    covariates, layout = cohort.covariates(), scoring.used_layout(model)
    rows = {visit: row for row, visit in enumerate(cohort.visits)}
    with matrix_file(settings, name) as path:
        matrix = load_matrix(cohort, covariates, layout, path, settings.resources)
        predictions = scoring.score_people(model, cohort, matrix, settings.ids_are_new)
        found = scoring.scoring_findings(model, cohort, predictions, matrix)
    tables: dict[str, list[pd.DataFrame]] = {
        "predictions": [predictions],
        "cohort": [cohort_tables.cohort_table(cohort, covariates, rows)],
        "exclusions": [cohort_tables.exclusions_table(cohort)],
        "findings": [found],
    }
    contrasts = []
    if scored := scoring.external_validation(cohort, covariates, predictions, rows):
        tables |= performance_tables([scored], settings.overrides.get("prevalence"))
        tables["demographics"] = [cohort_tables.demographics_table(scored.members)]
        imbalances = findings.contrast_findings(cohort, scored.members, tables["demographics"][0])
        tables["findings"].append(
            imbalances.assign(advice="The metrics may reflect this. Match the groups with --include.")
        )
        about = ModelSummary(name=scored.model, title=model.card["title"], role="primary", blocks=model.card["blocks"])
        contrasts.append(scored.members.summary([about]))
        contrasts[0].permutation_note = "a fixed model needs no permutation test"

    summary = provenance.summarise(name, settings.bids_dir, cohort, layout, contrasts)
    summary.model_card = {key: value for key, value in model.card.items() if not key.startswith("training_")}
    with results.replacement() as draft:
        draft.write_all(tables, Settings="analysis.json")
        draft.write_summary(summary)
        render_report(draft)
    publish_report(results, settings.output_dir)
    for line in plain_headlines(results):
        log.info("%s", line)
    return report_path(settings.output_dir, name)
