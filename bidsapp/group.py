"""The group level turns written features into validated models, statistics and a report."""

import logging
from itertools import chain, count
from pathlib import Path

import pandas as pd

from bidsapp.clinical.dictionary import OpenQuestions
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.evidence import inexact_joins
from bidsapp.comparison import Comparison
from bidsapp.evaluation import evaluate, log_cohort, plan_analysis
from bidsapp.loading import load_dataset, load_model
from bidsapp.options import ANALYSIS_KEYWORDS, COHORT_KEYWORDS, COLUMN_KEYWORDS, recipe_overrides
from bidsapp.settings import CompareSettings, GroupSettings
from bidsapp.store.analysis_folder import AnalysisFolder
from bidsapp.store.dataset import check_output_folder
from bidsapp.store.files import table_text, write_text
from bidsapp.store.names import PEOPLE_FOLDER

log = logging.getLogger(__name__)


def run_group_level(settings: GroupSettings) -> Path | None:
    """Run one analysis, and return its report's path, or None after a dry run."""
    try:
        return _analyse(settings)
    except OpenQuestions as asked:
        if settings.dry_run:
            raise
        raise OpenQuestions(asked.questions, asked.draft, str(_write_draft(asked.draft, settings.output_dir))) from None


def _write_draft(draft: pd.DataFrame, output_dir: Path) -> Path:
    """Write a draft dictionary under a name that no other has, since the user may have begun to fill that in."""
    check_output_folder(output_dir, [])
    text = table_text(draft)
    paths = (output_dir / f"dictionary{number or ''}.tsv" for number in chain([0], count(2)))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == text.encode())
    write_text(path, text)
    return path


def _analyse(settings: GroupSettings) -> Path | None:
    cohort_options = {key: value for key, value in settings.options.items() if key in COHORT_KEYWORDS}
    analysis_options = {key: value for key, value in settings.options.items() if key in ANALYSIS_KEYWORDS}
    model = load_model(settings.apply_model) if settings.apply_model else None
    dataset = load_dataset(
        settings.bids_dir,
        settings.output_dir,
        recipe=None if model and settings.local_controls else settings.recipe,  # their criteria may name any column
        features=analysis_options.get("features"),
        apply_model=model,
        **{key: analysis_options.get(key) for key in COLUMN_KEYWORDS},
        **cohort_options,
    )
    if settings.dry_run and model:
        cohort, target = model.select(dataset, recipe_overrides(analysis_options).get("horizon"))
        model.adapted_in(cohort, target, settings.local_controls, settings.resources, same_site=settings.same_site)
        log_cohort(cohort, [target])
        _list_work(cohort)
        return None
    if settings.dry_run:
        plan = plan_analysis(dataset, settings.recipe, analysis_options)
        log_cohort(plan.cohort, plan.targets)
        _list_work(plan.cohort)
        plan.check_models()
        return None

    result = evaluate(
        dataset,
        recipe=settings.recipe,
        apply_model=model,
        ids_are_new=settings.ids_are_new,
        same_site=settings.same_site,
        local_controls=settings.local_controls,
        output_dir=settings.output_dir,
        name=settings.name,
        work_dir=settings.work_dir,
        **analysis_options,
        **vars(settings.resources),
    )
    for headline in result.headlines:
        log.info("%s", headline)
    folder = AnalysisFolder(settings.output_dir, result.summary.name)
    if model and result.models:
        log.info("The adapted model is in %s", folder.path / f"{result.summary.target.prefix}model")
    if model:
        log.info("Each person's page is in %s", folder.path / PEOPLE_FOLDER)
    return folder.report


def run_comparison(comparison: Comparison, settings: CompareSettings) -> Path | None:
    """Write a comparison, and return its page's path, or None after a dry run."""
    for note in comparison.notes:
        log.info("%s", note)
    if settings.dry_run:
        for name in settings.analyses:
            print(f"would read {AnalysisFolder(settings.output_dir, name).path}")
        for pair in comparison.differences.itertuples():
            print(f"would pair {pair.analysis} with {pair.reference} for {pair.contrast}, on {pair.n} people")
        return None
    report = comparison.write(settings.output_dir, settings.name)
    for headline in comparison.headlines:
        log.info("%s", headline)
    return report


def _list_work(cohort: Cohort) -> None:
    for path in cohort.study.tables:
        print(f"would read {path}")
    for use in cohort.column_uses:
        print(f"would take the column {use.column} of {use.table} as: {use}")
    for visit in cohort.levels.visits:
        scans = ", ".join(record.name for record in visit.records)
        row = f"the row of {visit.session_id}" if visit.session else "their row"
        print(f"would include {visit.participant_id} ({visit.label or 'no label'}): {scans or row}")
        for join in inexact_joins(visit):
            print(f"would join {visit.title} to {join}")
    for exclusion in cohort.reported_exclusions():
        print(f"would leave out {exclusion.visit.title}: {exclusion.reason}")
