"""Runs a task's outer splits, and keeps of each fit what the tables need."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bidsapp.analysis.tasks import Task
from bidsapp.learn.inspection import ByBlock
from bidsapp.parallel import run_tasks
from bidsapp.settings import Resources
from bidsapp.validation.evaluation import Fit, Models, evaluate_split
from bidsapp.validation.splits import Split


@dataclass
class Moments:
    """Running sums over the folds, as whole-brain maps of every fold would not fit in memory."""

    count: int = 0
    total: ByBlock = field(default_factory=dict)
    signs: ByBlock = field(default_factory=dict)

    def add(self, values: ByBlock | None) -> None:
        self.count += values is not None
        for block, own in (values or {}).items():
            self.total[block] = self.total.get(block, 0) + own
            self.signs[block] = self.signs.get(block, 0) + np.stack([own > 0, own < 0]).astype(np.float32)

    def mean(self, block: str) -> np.ndarray:
        return self.total[block] / self.count

    def stability(self, block: str) -> np.ndarray:
        """The share of folds in which the sign is that of the mean."""
        positive, negative = self.signs[block]
        return np.where(self.total[block] > 0, positive, negative) / self.count


@dataclass
class Outcome:
    """`fits` has, by model, one entry per split. `selections` counts, by model and block, each feature's folds."""

    splits: list[Split]
    fits: dict[str, list[Fit]]
    selections: dict[str, ByBlock] = field(default_factory=dict)
    weights: Moments = field(default_factory=Moments)
    patterns: Moments = field(default_factory=Moments)


def cross_validate(task: Task, matrix: np.ndarray, resources: Resources) -> Outcome:
    models = Models(
        {model.name: model.estimator for model in task.models},
        {block.name: task.preparation.standardized(block) for block in task.primary.blocks},
    )
    sizes = {block.name: block.geometry.n_columns for block in task.preparation.layout.blocks}
    outcome = Outcome(task.splits, {name: [] for name in models.estimators})
    evaluate = partial(evaluate_split, task.members.problem, models)
    description = f"Validating {task.members.contrast.text}"
    for fits in run_tasks(evaluate, task.splits, resources, description, matrix=matrix, task_mb=task.worker_mb):
        for name, fit in fits.items():
            outcome.weights.add(fit.weights)
            outcome.patterns.add(fit.patterns)
            for block, kept in (fit.selected or {}).items():
                counts = outcome.selections.setdefault(name, {})
                if block not in counts:
                    counts[block] = np.zeros(sizes[block], dtype=np.float32)
                counts[block][kept] += 1
            fit.weights = fit.patterns = fit.selected = None
            outcome.fits[name].append(fit)
    return outcome
