"""Runs the permutation tests. Each unit of work is saved as it ends, so an interrupted test resumes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bidsapp.analysis.tasks import Task
from bidsapp.derivatives.files import replacing
from bidsapp.learn.fitting import takes_batches
from bidsapp.parallel import run_tasks, worker_count
from bidsapp.progress import duration
from bidsapp.recipes.schema import BASELINE, COMBINED
from bidsapp.settings import Resources
from bidsapp.validation.permutation import Unit, null_aucs, permutation_units, score_labelings
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import blind_splits, can_permute, labelings

log = logging.getLogger(__name__)

_BATCH_COST_IN_FITS = 3


def why_no_test(task: Task) -> str | None:
    if not task.preparation.recipe.validation.permutations:
        return "the permutation test was switched off"
    if not can_permute(task.members.problem):
        return "labels are permuted within a site, and no site holds more than one class"
    return None


@dataclass(frozen=True)
class PermutationTest:
    """`seconds` is what one fit of each model took in cross-validation."""

    task: Task
    checkpoints: Path
    seconds: Mapping[str, float]

    @property
    def estimators(self) -> dict[str, BaseEstimator]:
        tested = self.task.models if self.task.preparation.recipe.validation.test_comparisons else [self.task.primary]
        return {model.name: model.estimator for model in tested if model.name not in (BASELINE, COMBINED)}

    @property
    def units(self) -> list[Unit]:
        plan = self.task.preparation.recipe.validation
        return permutation_units(
            blind_splits(self.task.members.problem, plan.cv, plan.seed), self.estimators, plan.permutations
        )

    @property
    def pending(self) -> list[Unit]:
        return [unit for unit in self.units if not self._path(unit).is_file()]

    def cpu_seconds_left(self) -> float:
        pending = self.pending
        fits = {True: _BATCH_COST_IN_FITS * len(pending), False: sum(len(unit.numbers) for unit in pending)}
        return sum(self.seconds[name] * fits[takes_batches(model)] for name, model in self.estimators.items())

    def run(self, matrix: np.ndarray, resources: Resources) -> pd.DataFrame:
        """The table of null AUCs."""
        members, plan = self.task.members, self.task.preparation.recipe.validation
        score, pending = partial(_score_unit, members.problem, self.estimators, plan.seed), self.pending
        description = f"Permuting {members.contrast.text}"
        done = run_tasks(score, pending, resources, description, matrix=matrix, task_mb=self.task.worker_mb)
        for unit, scores in zip(pending, done, strict=True):
            with replacing(self._path(unit)) as path:
                np.save(path, scores)

        units, numbers = self.units, range(plan.permutations + 1)
        saved = [np.load(self._path(unit)) for unit in units]
        aucs = null_aucs(members.problem, units, saved, labelings(members.problem, numbers, plan.seed))
        return pd.concat(
            pd.DataFrame({"contrast": members.contrast.name, "model": name, "permutation": numbers, "auc": own})
            for name, own in zip(self.estimators, aucs, strict=True)
        )

    def _path(self, unit: Unit) -> Path:
        return (
            self.checkpoints
            / f"{self.task.members.prefix}{unit.split.fold}_{unit.numbers.start}-{unit.numbers.stop}.npy"
        )


def announce(tests: list[PermutationTest], resources: Resources) -> None:
    total, left = (sum(len(getattr(test, which)) for test in tests) for which in ("units", "pending"))
    seconds = sum(test.cpu_seconds_left() for test in tests) / worker_count(resources, tests[0].task.worker_mb)
    resumed = f" ({total - left} of {total} parts are saved already)" if left < total else ""
    log.info(
        "The permutations will take about %s%s. If interrupted, the same command resumes.",
        duration(seconds),
        resumed,
    )


def _score_unit(
    problem: Problem, estimators: Mapping[str, BaseEstimator], seed: int, unit: Unit, matrix: np.ndarray
) -> np.ndarray:
    return score_labelings(problem, estimators, unit.split, labelings(problem, unit.numbers, seed), matrix)
