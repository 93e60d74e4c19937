"""The primary model, refitted on everyone and saved."""

import hashlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bidsapp.analysis.tasks import Task
from bidsapp.cohort.duplicates import data_digests
from bidsapp.derivatives.results import Results, Summary
from bidsapp.learn.fitting import apply_shared, fit_shared, fitted_steps, reseeded
from bidsapp.learn.samples import Samples
from bidsapp.parallel import run_tasks
from bidsapp.recipes.saving import SavedModel, encode_model, save_model
from bidsapp.settings import Resources
from bidsapp.validation.problem import Problem

# A person is far from the training data at this multiple of the distance that 95% of it stays within.
_FAR = 1.5


def id_digest(participant_id: str) -> str:
    return hashlib.sha256(participant_id.encode()).hexdigest()[:20]


def distances(typical: BaseEstimator, samples: Samples) -> np.ndarray:
    """The root mean square of each row's standardised features: about 1 in the training data."""
    features = apply_shared(typical, samples)
    return np.sqrt(sum(np.square(features.values(part=s)).sum(axis=1) for s in features.strips()) / features.n_columns)


def save_final_model(
    results: Results,
    task: Task,
    summary: Summary,
    metrics: pd.DataFrame,
    matrix: np.ndarray,
    resources: Resources,
) -> None:
    members, layout, recipe = task.members, task.preparation.layout, task.preparation.recipe
    contrast = next(own for own in summary.contrasts if own.name == members.contrast.name)
    primary = metrics[metrics["model"] == task.primary.name].set_index("metric")
    digests = [data_digests(matrix[row], layout).values() for row in members.problem.rows]
    card = {
        "contrast": members.contrast.text,
        "label_column": summary.label_column,
        "classes": contrast.classes,
        "model": task.primary.name,
        "title": task.primary.title,
        "recipe": recipe.title,
        "dataset": summary.dataset,
        "is_simulated": summary.is_simulated,
        "blocks": [block.name for block in task.primary.blocks],
        "harmonize": recipe.harmonize,
        "covariates": list(dict.fromkeys([*recipe.adjust, *recipe.primary.forced])),
        "cohort": {
            name: _extent(values) for name, values in members.covariates.items() if name in ("age", "sex", "site")
        },
        "validation": recipe.validation.model_dump(include={"cv", "repeats"}) | {"folds": contrast.folds},
        "headline_metric": contrast.headline_metric,
        "performance": primary[["value", "ci_low", "ci_high"]].to_dict("index"),
        "versions": summary.versions,
        "training_ids": sorted({id_digest(visit.participant_id) for visit in members.visits}),
        "training_data": sorted({digest for own in digests for digest in own}),
    }
    typical = {block.name: task.preparation.standardized(block) for block in task.primary.blocks}
    unfitted = SavedModel(reseeded(task.primary.estimator, recipe.validation.seed), layout, typical, card)
    fit = partial(_fit, members.problem)
    for encoded in run_tasks(fit, [unfitted], resources, "Fitting on everyone", matrix=matrix, task_mb=task.worker_mb):
        save_model(results.folder / f"{members.prefix}model", *encoded)


def _fit(problem: Problem, model: SavedModel, matrix: np.ndarray) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    samples = problem.samples(matrix)
    estimator = fit_shared(model.estimator, samples, problem.classes)
    typical = {name: fit_shared(steps, samples, None) for name, steps in model.typical.items()}
    card = model.card | {
        "holds_individuals": any(step.holds_individuals for step in fitted_steps(estimator)),
        "far": {name: _FAR * float(np.quantile(distances(steps, samples), 0.95)) for name, steps in typical.items()},
    }
    samples.memo.clear()
    return encode_model(replace(model, estimator=estimator, typical=typical, card=card))


def _extent(values: pd.Series) -> Any:
    if values.dtype == float:
        return [values.min(), values.max()] if values.notna().any() else None
    return {str(level): int(count) for level, count in sorted(values.value_counts().items())}
