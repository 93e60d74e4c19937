"""A dataset becomes a `Result` by validating a recipe, or by applying a saved model."""

import hashlib
import logging
import re
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from bidsapp.analysis.assembly import ExternalPlan, validate, validate_externally
from bidsapp.analysis.naming import Questions, folder_for
from bidsapp.analysis.permutations import PermutationTest, announce
from bidsapp.analysis.plan import Analysis, Plan
from bidsapp.analysis.subgroups import subgroup_columns
from bidsapp.analysis.summary import Summary
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.dataset import Dataset
from bidsapp.errors import InputError, listing
from bidsapp.models.scoring import Application
from bidsapp.options import ANALYSIS_KEYWORDS, RESOURCE_KEYWORDS, check_keywords, recipe_overrides, resources_of
from bidsapp.options.keywords import flag_of, keyword_errors
from bidsapp.prediction import FittedModel
from bidsapp.recipes.given import GivenEstimator, check_needs_none
from bidsapp.recipes.schema import load_recipe
from bidsapp.report.index_page import write_index
from bidsapp.result import Result, check_holds_no_model
from bidsapp.settings import RECIPES, Resources
from bidsapp.store.analysis_folder import AnalysisFolder
from bidsapp.store.files import read_table
from bidsapp.store.names import SUMMARY_FILE
from bidsapp.targets import Target
from bidsapp.wording import counted

log = logging.getLogger(__name__)


@keyword_errors
def evaluate(
    dataset: Dataset,
    *,
    recipe: str | Path = "auto",
    estimator: BaseEstimator | None = None,
    apply_model: str | Path | FittedModel | None = None,
    ids_are_new: bool = False,
    same_site: bool = False,
    local_controls: str | Sequence[str] | None = None,
    output_dir: str | Path | None = None,
    name: str | None = None,
    work_dir: str | Path | None = None,
    **options: Any,
) -> Result:
    """Find out how well the features answer a question, in people whom the model has not seen.

    Parameters
    ----------
    dataset : Dataset
        Get it from `load_dataset` or `Dataset.from_frame`.
    recipe : str or path, default="auto"
        This is a built-in recipe's name, or a TOML file.
    estimator : scikit-learn classifier, regressor or pipeline, optional
        Copies of it take the place of the recipe's models. They get all prepared and standardised features as one
        array, on the folds that `auto` gets. A time to an event takes a regressor. There are 99 permutations by
        default, and no model is saved.
    apply_model : path or FittedModel, optional
        Score the dataset with this model, and train nothing. Of the analysis's options, only `match_on`,
        `subgroups`, `prevalence`, `horizon`, `permutations` and `seed` then apply.
    ids_are_new : bool, default=False
        With `apply_model`, this says that an ID from the training set is another person here.
    same_site : bool, default=False
        With `apply_model`: whether these data were measured as the training data were.
    local_controls : str or list of str, optional
        With `apply_model`: the criteria of healthy people who were measured here. The model is adapted by them, and
        is then in the result's `models`.
    output_dir : path, optional
        Write the result there as soon as its predictions are complete, and save the permutations as they end, so
        that the same call resumes after an interruption. By default nothing is written.
    name : str, optional
        This names the analysis. The default is the recipe's name, the estimator's class, or "applied". If an analysis
        of another question, other people or other features has that name in `output_dir`, the question is added to it;
        `Result.summary.name` gives it.
    work_dir : path, optional
        Keep the feature matrix in a file there while the call lasts. By default it is in `output_dir`, or without
        that in memory.
    **options
        `contrast`, `cutoff`, `time_to`, `follow_up`, `competing`, `horizon`, `predict`, `decline`, `train_on`,
        `features`, `change`, `missing_blocks`,
        `covariates`, `match_on`, `baseline`, `subgroups`, `harmonize`, `adjust`, `cv`, `folds`, `repeats`,
        `permutations`, `test_comparisons`, `learning_curve`, `seed`, `prevalence`, `at_sensitivity`, `at_specificity`,
        `n_cpus`, `mem_mb` and `dask_scheduler` mean the same as the options of the command.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        Its message names the problem and the remedy.
    """
    check_keywords("evaluate", options, (*ANALYSIS_KEYWORDS, *RESOURCE_KEYWORDS))
    if not isinstance(dataset, Dataset):
        raise TypeError("evaluate takes a Dataset. Get one from load_dataset or Dataset.from_frame.")
    resources = resources_of(options)
    choices = {key: value for key, value in options.items() if key in ANALYSIS_KEYWORDS and value is not None}

    is_named = name is not None
    criteria = [local_controls] if isinstance(local_controls, str) else list(local_controls or ())
    if apply_model is None:
        if same_site or criteria:
            raise InputError(f"{'--same-site' if same_site else '--local-controls'} needs --apply-model.")
        given = None if estimator is None else GivenEstimator.of(estimator)
        plan = plan_analysis(dataset, recipe, choices, given)
        log_cohort(plan.cohort, plan.targets)
        default = re.sub(r"[^A-Za-z0-9_-]", "", given.title if given else Path(recipe).stem).strip("-") or "custom"
        contrasts = [{"name": target.name, "question": target.as_record()} for target in plan.targets]
        asked: dict[str, Any] = {
            "dataset": plan.cohort.study.name,
            "label_column": dataset.label_column,
            "contrasts": contrasts,
        }
        name, folder = _place(output_dir, name, default, Questions.of(asked, plan.preparation.recipe))
        if given and folder:
            check_holds_no_model(folder)
        with _lock(folder), _matrix_file(folder, work_dir) as path:
            return replace(_run(plan.load(name, resources, path), folder, resources), is_named=is_named)

    if estimator is not None:
        raise InputError("estimator has no effect with --apply-model, which trains nothing.")
    external_plan = replace(_external_plan(recipe, choices), same_site=same_site, local_controls=criteria)
    model = apply_model if isinstance(apply_model, FittedModel) else FittedModel.load(apply_model)
    chosen, target = model.select(dataset, external_plan.horizon)
    chosen = chosen.using_columns(external_plan.match_on)
    subgroup_columns(chosen, target, external_plan.subgroups)  # to stop before anyone is scored
    log_cohort(chosen, [target])
    application = Application(external_plan.prevalence, ids_are_new, same_site)
    model = model.adapted_in(chosen, target, criteria, resources, same_site=same_site)
    for site in model.card.local_sites if criteria else ():
        log.info("Adapted by %s, of whom %d stood out too far to count", site.text, site.n_set_aside)
    asked = {"dataset": chosen.study.name, "card": model.card.model_dump(mode="json")}
    name, folder = _place(
        output_dir, name, "applied", Questions.of(asked | {"explanation": {"local_controls": criteria}})
    )
    with _lock(folder), _matrix_file(folder, work_dir) as path:
        explanation = model.explain_selected(dataset, chosen, target, application, resources, path)
        summary, products, null = validate_externally(explanation, name, external_plan)
        products.pages |= explanation.page_files
        result = Result(summary, None, products, {target.name: model} if criteria else {}, explanation, is_named)
        return _kept(result if null is None else result.with_null(null), folder)


def _external_plan(recipe: str | Path, choices: Mapping[str, Any]) -> ExternalPlan:
    allowed = [field.name for field in fields(ExternalPlan)]
    unused = [key for key in choices if key not in allowed] + (["recipe"] if recipe != "auto" else [])
    if unused:
        raise InputError(f"{flag_of(unused[0])} has no effect with --apply-model, which trains nothing.")
    checked = recipe_overrides(choices)
    return ExternalPlan(**{key: value for key, value in (checked | checked["validation"]).items() if key in allowed})


def plan_analysis(
    dataset: Dataset, recipe: str | Path, choices: Mapping[str, Any], given: GivenEstimator | None = None
) -> Plan:
    """Plan an analysis. `choices` are the keywords of `evaluate` that replace parts of the recipe."""
    loaded = load_recipe(str(recipe), recipe_overrides(choices))
    if given:
        loaded = given.placed_in(loaded, keeps_permutations="permutations" in choices)
    else:
        check_needs_none(loaded)
    # Of a built-in recipe's contrasts, or of several, those that the study cannot fill are skipped.
    strict = "contrast" in choices or (recipe not in RECIPES and len(loaded.contrasts) == 1)
    return Plan.of(dataset, loaded, strict=strict, folds_are_asked="folds" in choices, given=given)


def log_cohort(cohort: Cohort, targets: Sequence[Target]) -> None:
    """Log who is in the analysis, who is out, and what was passed over."""
    log.info("Cohort: %s, with the blocks %s", counted(cohort.n_people, "person", "people"), ", ".join(cohort.specs))
    for target in targets:
        sizes = target.group_sizes(cohort.trainers)
        title = target.wording.log_title
        if sum(sizes.values()) > 1:  # a saved model also scores one patient, and people whose outcome is unknown
            log.info("%s: %s", title, ", ".join(f"{size} {group}" for group, size in sizes.items()))
    if len(cohort.trainers) < len(cohort.visits):
        log.info("Scored, but not trained on: %d", len({visit.person for visit in cohort.visits if not visit.trains}))
    for stage, count in Counter(exclusion.stage for exclusion in cohort.reported_exclusions()).items():
        log.info("Left out (%s): %d", stage.lower(), count)
    for note in cohort.notes:
        log.info("%s", note)
    for finding in cohort.findings:
        log.warning("%s", finding)


def _run(analysis: Analysis, folder: AnalysisFolder | None, resources: Resources) -> Result:
    """Compute and write the predictions first, and then each contrast's p value as soon as its test ends."""
    result = _predictions(analysis, folder, resources)
    checkpoints = folder.checkpoints / result.fingerprint if folder else None
    tests = [
        PermutationTest(task, contrast.seconds_per_fit, checkpoints)
        for task, contrast in zip(analysis.tasks, result.summary.contrasts, strict=True)
        if contrast.awaits_permutations
    ]
    if tests and folder:
        log.info("The report is at %s; p values will follow", folder.report)
    if tests:
        announce(tests, resources)
    for test in tests:
        null = test.run(analysis.matrix.values, resources)
        result = _kept(result.with_null(null), folder)
    if folder:
        shutil.rmtree(folder.checkpoints, ignore_errors=True)
    return result


def _predictions(analysis: Analysis, folder: AnalysisFolder | None, resources: Resources) -> Result:
    """Return the result before its permutations. It is read from the folder if it is there, whole and up to date."""
    # Nothing but running it tells what a user's code does, so only its permutations can be spared.
    fresh = _validated(analysis, resources) if analysis.summary.estimator else None
    is_same = folder is not None and folder.manifest().fingerprint == (fresh or analysis).summary.fingerprint
    if folder and is_same:
        damaged = folder.manifest().damaged()
        if damaged:
            log.warning("Missing or changed, and made again: %s", listing(damaged))
        if not folder.damaged_results():
            log.info("The predictions in %s are up to date", folder.path)
            result = Result.read(folder.root, folder.name)
            if damaged or result.summary.name != folder.name:
                return _kept(result, folder)
            write_index(folder.root)  # another analysis may have been deleted
            return result

    result = fresh or _validated(analysis, resources)
    if folder and is_same and all(map(folder.manifest().is_intact, ("null.tsv", SUMMARY_FILE))):
        # The permutations, which take longest, need not be repeated for the sake of another file.
        null = read_table(folder.path / "null.tsv")
        for contrast in Summary.model_validate_json((folder.path / SUMMARY_FILE).read_bytes()).contrasts:
            if contrast.permutations:
                result = result.with_null(null[null["contrast"] == contrast.name])
    return _kept(result, folder)


def _validated(analysis: Analysis, resources: Resources) -> Result:
    """Cross-validate the models. With a user's estimator, the fingerprint also covers what it predicted."""
    summary, products, models = validate(analysis, resources)
    if summary.estimator:
        content = summary.fingerprint + "".join(products.tables[stem].to_csv() for stem in ("predictions", "fits"))
        summary.fingerprint = hashlib.sha256(content.encode()).hexdigest()[:16]
    return Result(summary, analysis.recipe, products, {name: FittedModel.of(model) for name, model in models.items()})


def _lock(folder: AnalysisFolder | None) -> AbstractContextManager[None]:
    return folder.lock() if folder else nullcontext()


def _kept(result: Result, folder: AnalysisFolder | None) -> Result:
    """Write the result to the folder, if there is one, and return it."""
    if folder and result.recipe is None and folder.manifest().is_current(result.fingerprint):
        log.info("The answers in %s are up to date", folder.path)
        write_index(folder.root)
    elif folder:
        result.replace_analysis(folder)
    return result


def _place(
    output_dir: str | Path | None, name: str | None, default: str, questions: Questions
) -> tuple[str, AnalysisFolder | None]:
    """Return the analysis's name and folder. Under a name that nobody chose, it replaces only its own earlier run."""
    if output_dir is None:
        return name or default, None
    folder = AnalysisFolder(Path(output_dir), default if name is None else name)
    if name is None:
        folder = folder_for(questions, folder)
    return folder.name, folder


@contextmanager
def _matrix_file(folder: AnalysisFolder | None, work_dir: str | Path | None) -> Iterator[Path | None]:
    """Yield a path for the feature matrix while the block lasts, or None to keep it in memory."""
    if folder:
        scratch = folder.scratch(None if work_dir is None else Path(work_dir))
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
    elif work_dir:
        Path(work_dir).mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".alzlearn-", dir=work_dir))
    else:
        yield None
        return
    try:
        # Workers open it by name. Even where there are no locks, they must never get another job's.
        yield scratch / f"matrix-{uuid.uuid4().hex[:8]}.npy"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
