"""All tables that follow from a contrast's cross-validation."""

import numpy as np
import pandas as pd

from bidsapp.analysis import performance
from bidsapp.analysis.crossvalidation import Outcome
from bidsapp.analysis.performance import Scored
from bidsapp.analysis.tasks import Task
from bidsapp.validation.evaluation import Fit


def outcome_tables(task: Task, outcome: Outcome) -> dict[str, list[pd.DataFrame]]:
    splits, recipe = outcome.splits, task.preparation.recipe
    rows = np.concatenate([split.test for split in splits])
    repeat, fold = np.repeat([(s.repeat, s.fold) for s in splits], [len(s.test) for s in splits], axis=0).T
    models = []
    for model in task.models:
        fits = outcome.fits[model.name]
        probabilities = [fit.probabilities for fit in fits if fit.probabilities is not None]
        scores = np.concatenate([fit.scores for fit in fits])
        joined = np.concatenate(probabilities) if probabilities else None
        models.append(Scored(task.members, model.name, model.role, rows, repeat, fold, scores, joined))

    tables = performance.performance_tables(models, recipe.prevalence) | {
        "predictions": [performance.predictions_table(scored) for scored in models],
        "differences": [performance.differences_table(models)],
        "fits": [_fits_table(scored, outcome) for scored in models],
        "variants": [_variants_table(scored, outcome.fits[scored.model]) for scored in models],
    }
    if recipe.validation.cv == "holdout":
        tables["repeats"] = [performance.repeats_table(scored) for scored in models]
        tables["spread"] = [performance.spread_table(repeats) for repeats in tables["repeats"]]
    return tables


def _fits_table(scored: Scored, outcome: Outcome) -> pd.DataFrame:
    return pd.DataFrame(
        scored.keys | {"repeat": split.repeat + 1, "fold": split.fold + 1, "quantity": name, "value": value}
        for split, fit in zip(outcome.splits, outcome.fits[scored.model], strict=True)
        for name, value in fit.notes.items()
    )


def _variants_table(scored: Scored, fits: list[Fit]) -> pd.DataFrame:
    problem = scored.members.problem
    classes, people = problem.classes[scored.rows], problem.people[scored.rows]
    rows = []
    for kind, variant in dict.fromkeys(key for fit in fits for key in fit.variants):
        credit = np.concatenate([fit.variants.get((kind, variant), np.full(fit.scores.shape, np.nan)) for fit in fits])
        right = credit[np.arange(len(classes)), classes]
        weights = np.isfinite(right) / np.bincount(people)[people]
        totals, hits = (np.bincount(classes, w, problem.n_classes) for w in (weights, weights * np.nan_to_num(right)))
        row = {"kind": kind, "variant": variant, "accuracy": hits.sum() / totals.sum()}
        row["balanced_accuracy"] = np.mean(hits[totals > 0] / totals[totals > 0])
        if problem.n_classes == 2:
            with np.errstate(invalid="ignore"):
                predictive = hits / (hits + (totals - hits)[::-1])
                row |= dict(
                    zip(
                        ("sensitivity", "specificity", "ppv", "npv"),
                        [*(hits / totals), *predictive],
                        strict=True,
                    )
                )
        rows.append(scored.keys | row)
    return pd.DataFrame(rows)
