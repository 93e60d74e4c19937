"""Load a study with its features, or a saved model, from files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.loading import Wanted, read_scanned_study, read_table_study
from bidsapp.cohort.visits import CohortPlan
from bidsapp.errors import InputError
from bidsapp.models.columns import declarations_of_model
from bidsapp.options import COHORT_KEYWORDS, COLUMN_KEYWORDS, check_keywords, recipe_overrides
from bidsapp.options.keywords import keyword_errors
from bidsapp.prediction import FittedModel
from bidsapp.recipes.schema import load_recipe
from bidsapp.sources.search import is_only_tables
from bidsapp.store.dataset import require_features


@keyword_errors
def load_dataset(
    bids_dir: str | Path,
    output_dir: str | Path | None = None,
    *,
    recipe: str | Path | None = None,
    features: str | Sequence[str] | None = None,
    apply_model: str | Path | FittedModel | None = None,
    **options: Any,
) -> Dataset:
    """Gather a study's people, with their labels, covariates and features.

    Parameters
    ----------
    bids_dir : path
        This is the study's folder, with its clinical tables, or a spreadsheet that is the whole study.
    output_dir : path, optional
        The participant level wrote the features here. Nothing is written to it. A study of tables needs none.
    recipe : str or path, optional
        Load the study as this recipe would: with its ``[cohort]`` section, and with its paper's denoising if
        everyone has that. Of the tables' further columns, only those that the recipe or the options name can then
        be covariates. Without a recipe, all can.
    features : str or list of str, optional
        These blocks will be used, in place of the recipe's. Of the clinical tables, only those among them are read
        as blocks. Without a recipe or features, all are.
    apply_model : path or FittedModel, optional
        Load the study for this model: with its denoising and its label column, if the study has them.
    **options
        `include`, `exclude`, `label_column`, `clinical`, `columns`, `dictionary`, `block`, `participant_label`,
        `session_label`, `sessions`, `visit_window`, `task`, `space` and `denoise` work as in the command.
        `block` may be a dict, as in `Dataset.from_frame`. With a recipe, `covariates`, `match_on`, `baseline`,
        `adjust`, `subgroups`, `cutoff`, `predict`, `decline`, `time_to`, `follow_up`, `competing` and `train_on`
        name further columns to look up;
        `evaluate` must be given them too.

    Returns
    -------
    Dataset
        It holds everyone who meets the criteria of `include`.

    Raises
    ------
    InputError
        Its message names the file, the problem and the remedy.
    """
    check_keywords("load_dataset", options, (*COHORT_KEYWORDS, *COLUMN_KEYWORDS))
    bids_dir = Path(bids_dir).absolute()
    features_dir = None if output_dir is None else Path(output_dir).absolute()
    if not bids_dir.exists():
        raise InputError(f"{bids_dir} is not a folder or a file.")
    if is_only_tables(bids_dir, features_dir):
        features_dir = None
    elif features_dir is None:
        raise InputError(f"{bids_dir} is not a study of tables alone. Give the participant level's output folder too.")
    else:
        require_features(features_dir)
    overrides = recipe_overrides({**options, "features": features})

    if apply_model is None:
        loaded = load_recipe(str(recipe or "auto"), overrides)
        plan = loaded.cohort
        named = [*loaded.columns, *loaded.question_columns, *loaded.subgroups]
        wanted = Wanted(
            tables=loaded.block_names if recipe or features else None,
            columns=named if recipe else None,
            endings=list(filter(None, [loaded.competing])),
            denoise=loaded.paper_denoising,
        )
    else:
        model = apply_model if isinstance(apply_model, FittedModel) else load_model(apply_model)
        plan = CohortPlan(**overrides.get("cohort", {}))
        named = [*model.card.covariates, *model.card.asked.columns, *overrides.get("match_on", [])]
        named += overrides.get("subgroups", [])
        wanted = Wanted(
            tables=model.block_names,
            columns=named if recipe else None,
            endings=model.card.asked.competing_columns,
            denoise=model.layout.settings.get("denoising_name"),
            label_column=model.card.label_column,
            declarations=declarations_of_model(model.card.columns, model.used_layout),
        )
    if features_dir is None:
        return Dataset(read_table_study(bids_dir, plan, wanted))
    return Dataset(read_scanned_study(bids_dir, features_dir, plan, wanted))


@keyword_errors
def load_model(path: str | Path) -> FittedModel:
    """Read a saved model. No code from its files is run.

    Parameters
    ----------
    path : path
        This is the model's folder, such as ``out/group/auto/contrast-ADvsCN_model``.

    Returns
    -------
    FittedModel
    """
    return FittedModel.load(path)
