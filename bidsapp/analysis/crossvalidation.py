"""Fits a task's models on its outer splits, pools their held-out predictions, and tabulates the fits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from bidsapp.analysis.differences import differences_table
from bidsapp.analysis.error_tables import gaps_table, with_gap_groups
from bidsapp.analysis.performance import Scored, Tables, predictions_table, with_intervals
from bidsapp.analysis.subgroups import grouping_rows
from bidsapp.analysis.tasks import Members, Task
from bidsapp.learn.inspection import CURVED_NOTE, NORMED_NOTE, ByBlock
from bidsapp.parallel import run_tasks
from bidsapp.recipes.building import Model
from bidsapp.settings import Resources
from bidsapp.targets.base import FEWEST_FOR_VALIDATION
from bidsapp.validation.comparison import difference
from bidsapp.validation.evaluation import Answers, Fit, Models, evaluate_split
from bidsapp.validation.splits import Split, thinned_splits

_FIT_EVENTS = ("fallback", "separated", "unconverged")
# The learning curve deals each training set into parts, and keeps some of them.
_PARTS = 8
_PARTS_KEPT = (1, 2, 4, 6)
HALF = 0.5


@dataclass
class FoldSums:
    """Keeps running sums over the folds, as whole-brain maps of every fold would not fit in memory."""

    count: int = 0
    total: ByBlock = field(default_factory=dict)
    signs: ByBlock = field(default_factory=dict)

    def add(self, by_block: ByBlock | None) -> None:
        """Add one fold's array of the shape (features, scores) for each block. A model that has none gives None."""
        if by_block is None:
            return
        self.count += 1
        for block, values in by_block.items():
            self.total[block] = self.total.get(block, 0) + values
            self.signs[block] = self.signs.get(block, 0) + np.stack([values > 0, values < 0]).astype(np.float32)

    def mean(self, block: str) -> np.ndarray:
        """Return a block's mean over the folds."""
        return self.total[block] / self.count

    def stability(self, block: str) -> np.ndarray:
        """Return the share of folds in which the sign is that of the mean."""
        positive, negative = self.signs[block]
        return np.where(self.total[block] > 0, positive, negative) / self.count


@dataclass
class CrossValidation:
    """Holds each model's fit on each split. `selections` counts the folds that kept a feature, by model and block."""

    splits: list[Split]
    fits: dict[str, list[Fit]]
    selections: dict[str, ByBlock] = field(default_factory=dict)
    weights: FoldSums = field(default_factory=FoldSums)
    patterns: FoldSums = field(default_factory=FoldSums)

    def event_counts(self) -> dict[str, dict[str, int]]:
        """Count, by model and event, the splits in which a fit curved, used a norm, or could not do as planned."""
        return {
            name: Counter(
                event for fit in fits for event in (*_FIT_EVENTS, CURVED_NOTE, NORMED_NOTE) if fit.notes.get(event)
            )
            for name, fits in self.fits.items()
        }

    def median_seconds(self) -> dict[str, float]:
        """Return how long one fit of each model took."""
        return {name: float(np.median([fit.seconds for fit in fits])) for name, fits in self.fits.items()}


def cross_validate(task: Task, matrix: np.ndarray, resources: Resources) -> CrossValidation:
    """Fit every model on every split."""
    models = Models(
        {model.name: model.estimator for model in task.models},
        {block.name: task.preparation.standardized(block) for block in task.primary.blocks},
        task.aims,
    )
    sizes = {block.name: block.geometry.n_columns for block in task.preparation.layout.features}
    validation = CrossValidation(task.splits, {name: [] for name in models.estimators})
    others = task.others.problem if task.others else None
    evaluate = partial(evaluate_split, task.members.problem, models, others=others)
    description = f"Validating {task.members.target.text}"
    folds = run_tasks(evaluate, task.splits, resources, description, "folds", matrix=matrix, task_mb=task.worker_mb)
    for fits in folds:
        for name, fit in fits.items():
            validation.weights.add(fit.weights)
            validation.patterns.add(fit.patterns)
            for block, kept in (fit.selected or {}).items():
                counts = validation.selections.setdefault(name, {})
                if block not in counts:
                    counts[block] = np.zeros(sizes[block], dtype=np.float32)
                counts[block][kept] += 1
            fit.weights = fit.patterns = fit.selected = None
            validation.fits[name].append(fit)
    return validation


def scored_models(task: Task, validation: CrossValidation) -> list[Scored]:
    """Return each model's held-out predictions, with the primary model's first."""
    models = []
    for model in task.models:
        scored = _pooled(task, task.members, model, task.splits, validation.fits[model.name])
        models.append(scored.of_only(task.holders.get(model.name, task.members)))
    return models


def validation_tables(task: Task, validation: CrossValidation, models: list[Scored]) -> Tables:
    """Return the tables that need the splits and their fits, and that a saved model therefore lacks."""
    baseline = task.preparation.layout.baseline
    tables = {
        "differences": [differences_table(models, [model.part for model in task.models], baseline)],
        "fits": [_fits_table(scored, validation) for scored in models],
        "variants": [_variants_table(scored, validation.fits[scored.model]) for scored in models],
    }
    if task.recipe.validation.cv == "holdout":
        tables["repeats"] = [_repeats_table(scored) for scored in models]
        tables["spread"] = [_spread_table(repeats) for repeats in tables["repeats"]]
    if task.recipe.train_on:
        return tables | _tables_with_others(task, validation, models)
    return tables | {"predictions": [predictions_table(scored) for scored in models]}


def _tables_with_others(task: Task, validation: CrossValidation, models: list[Scored]) -> Tables:
    """Return the predictions for those who trained and those who did not, and the tables that compare the two."""
    splits = [replace(split, test=split.others) for split in task.splits if len(split.others)]
    tables: Tables = {"predictions": []}
    for model, scored in zip(task.models, models, strict=True):
        others = None
        if task.others and splits and model.name not in task.holders:
            answers = [fit.others for fit in validation.fits[model.name] if fit.others]
            others = _pooled(task, task.others, model, splits, answers)
        if "gap" in scored.columns:
            scored, others = with_gap_groups(scored, others)
            if model is task.primary:
                tables["gaps"] = [gaps_table(scored, others)]
        tables["predictions"].append(predictions_table(scored).assign(trained_on=True))
        if others:
            tables["predictions"].append(predictions_table(others).assign(trained_on=False))
        if others and model is task.primary:
            everyone = np.ones(len(others.members.visits), dtype=bool)
            tables["subgroups"] = [pd.DataFrame(grouping_rows(others, "people", {"who did not train": everyone}))]
    return tables


def _pooled(task: Task, members: Members, model: Model, splits: Sequence[Split], answers: Sequence[Answers]) -> Scored:
    """Join a model's answers for the test rows of all splits."""
    by_split = [part.probabilities for part in answers if part.probabilities is not None]
    return Scored(
        members,
        model.name,
        model.role,
        rows=np.concatenate([split.test for split in splits]),
        repeat=np.concatenate([np.full(len(split.test), split.repeat) for split in splits]),
        fold=np.concatenate([np.full(len(split.test), split.fold) for split in splits]),
        scores=np.concatenate([part.scores for part in answers]),
        probabilities=np.concatenate(by_split) if by_split else None,
        training_ratio=task.training_ratio,
        columns={name: np.concatenate([part.columns[name] for part in answers]) for name in answers[0].columns},
    )


def _fits_table(scored: Scored, validation: CrossValidation) -> pd.DataFrame:
    return pd.DataFrame(
        scored.keys | {"repeat": split.repeat + 1, "fold": split.fold + 1, "quantity": name, "value": value}
        for split, fit in zip(validation.splits, validation.fits[scored.model], strict=True)
        for name, value in fit.notes.items()
    )


def _variants_table(scored: Scored, fits: list[Fit]) -> pd.DataFrame:
    variants = {
        key: np.concatenate([fit.variants.get(key, np.full(fit.scores.shape, np.nan)) for fit in fits])
        for key in dict.fromkeys(key for fit in fits for key in fit.variants)
    }
    return scored.keyed(scored.members.target.scorer.variant_metrics(scored.pooled, variants))


def _repeats_table(scored: Scored) -> pd.DataFrame:
    """Return the main metric of each repeat, in the last column."""
    target = scored.members.target
    values = [
        target.scorer.statistic(repeat.scores[None], repeat.outcomes[None], repeat.weights)[0]
        for repeat in scored.by_repeat()
    ]
    return pd.DataFrame(scored.keys | {"repeat": np.arange(len(values)) + 1, target.scorer.main.name: values})


def _spread_table(repeats: pd.DataFrame) -> pd.DataFrame:
    """Return the mean and the percentiles of the rows of `_repeats_table`."""
    values = repeats.groupby(["contrast", "model"], sort=False)[repeats.columns[-1]]
    columns = {
        "mean": values.mean(),
        "percentile_2.5": values.quantile(0.025),
        "percentile_97.5": values.quantile(0.975),
        "splits": values.size(),
    }
    return pd.DataFrame(columns).reset_index()


def learning_table(
    task: Task, validation: CrossValidation, whole: Scored, matrix: np.ndarray, resources: Resources
) -> pd.DataFrame:
    """Return the primary model's metric on the same held-out people, as its training sets are thinned.

    `whole` holds its predictions with the whole training sets. The table is empty if half of the people are too few.
    """
    problem = task.members.problem
    target = problem.target
    name = task.primary.name

    def is_enough(split: Split) -> bool:
        return (
            target.limiting_sample_size(problem.outcomes[split.train], problem.units[split.train])
            >= FEWEST_FOR_VALIDATION
        )

    by_share = {kept / _PARTS: thinned_splits(problem, task.splits, kept, _PARTS) for kept in _PARTS_KEPT}
    by_share = {share: splits for share, splits in by_share.items() if all(map(is_enough, splits))}
    if HALF not in by_share:
        return pd.DataFrame()
    metric = (
        task.members.headline_metric if task.members.headline_metric in whole.estimates else target.scorer.main.name
    )

    def row(share: float, splits: list[Split], fits: list[Fit]) -> dict:
        scored = _pooled(task, task.members, task.primary, splits, fits)
        estimate = scored.estimates[metric]
        gain = difference(whole.estimates[metric], estimate)
        return {
            **whole.keys,
            "training_share": share,
            "n_training": round(np.mean([len(np.unique(problem.people[split.train])) for split in splits])),
            **with_intervals({metric: estimate})[0],
            **{"gain": gain.value, "gain_low": gain.ci_low, "gain_high": gain.ci_high},
            "fits_not_as_planned": sum(any(fit.notes.get(event) for event in _FIT_EVENTS) for fit in fits),
        }

    evaluate = partial(evaluate_split, problem, Models({name: task.primary.estimator}))
    rows = []
    for share, splits in by_share.items():
        description = f"Learning curve of {target.text}, at {share:.0%}"
        folds = run_tasks(evaluate, splits, resources, description, "folds", matrix=matrix, task_mb=task.worker_mb)
        rows.append(row(share, splits, [replace(fits[name], selected=None) for fits in folds]))
    return pd.DataFrame([*rows, row(1.0, task.splits, validation.fits[name])])
