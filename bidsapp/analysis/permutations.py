"""Runs the permutation tests. Given a folder, each unit of work is saved as it ends, so an interrupted test resumes."""

import hashlib
import heapq
import io
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bidsapp.analysis.tasks import Task
from bidsapp.learn.fitting import takes_batches
from bidsapp.parallel import timed_results, warn_of_memory, worker_count
from bidsapp.progress import Pace, Progress, duration
from bidsapp.settings import Resources
from bidsapp.store.files import array_bytes, write_bytes
from bidsapp.targets import Target
from bidsapp.validation.permutation import (
    Unit,
    as_good,
    batch_statistics,
    can_permute,
    enough_to_stop,
    labelings,
    permutation_units,
    score_labelings,
    stopping_point,
)
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import Split

log = logging.getLogger(__name__)

# A batch of labelings costs a few fits, and more as the rows' own arithmetic outgrows a fit's fixed costs.
_BATCH_COST_IN_FITS = 3
_ROWS_PER_FURTHER_FIT = 300
_UNITS_PER_WORKER = 3  # in a round, at whose end some workers wait for the others
_DIGEST_BYTES = hashlib.sha256().digest_size


def why_no_test(problem: Problem, n_permutations: int, *, has_covariates: bool = False) -> str | None:
    """Return the reason why there will be no permutation test, or None if there will be one."""
    if not problem.matching.overlaps:
        return "too few people are alike"
    if has_covariates:
        return "the covariates alone could beat chance, so only the added value of the features was tested"
    if not n_permutations:
        return "the permutation test was switched off"
    if not can_permute(problem):
        return "outcomes are permuted within a site, and no site holds more than one"
    return None


@dataclass(frozen=True)
class PermutationTest:
    """Runs one contrast's test. `seconds` is what one fit of each model took in cross-validation."""

    task: Task
    seconds: Mapping[str, float]
    checkpoints: Path | None

    @property
    def estimators(self) -> dict[str, BaseEstimator]:
        """Return the models that are tested, by name."""
        tested = self.task.models if self.task.recipe.validation.test_comparisons else [self.task.primary]
        return {model.name: model.estimator for model in tested if model.part not in ("baseline", "combined")}

    @property
    def splits(self) -> list[Split]:
        """Return the folds, which were drawn without the outcomes."""
        return self.task.permutation_splits

    @cached_property
    def units(self) -> list[Unit]:
        """Return the units of work, each of which is one split and some labelings."""
        return permutation_units(self.splits, self.estimators, self.n_planned)

    @cached_property
    def saved(self) -> dict[Unit, np.ndarray]:
        """Return the scores that an earlier run left. A damaged file counts as missing."""
        saved = {}
        for unit in self.units:
            if self.checkpoints and self._path(unit).is_file():
                content = self._path(unit).read_bytes()
                if content == self._sealed(unit, content[:-_DIGEST_BYTES]):
                    saved[unit] = np.load(io.BytesIO(content))
        return saved

    @property
    def pending(self) -> list[Unit]:
        """Return the units that no earlier run has saved."""
        return [unit for unit in self.units if unit not in self.saved]

    @property
    def n_planned(self) -> int:
        """Return the number of permutations that the recipe asks for."""
        return self.task.recipe.validation.permutations

    @property
    def can_stop(self) -> list[str]:
        """Return the models whose test may end early. That saves nothing if labelings are answered in batches."""
        if enough_to_stop(self.n_planned) >= self.n_planned:
            return []
        return [name for name, model in self.estimators.items() if not takes_batches(model)]

    def cpu_seconds_left(self) -> float:
        """Estimate the CPU time that the test still needs, if no model's test ends early."""
        pending = self.pending
        n_rows = len(self.task.members.problem.rows)
        batched_fits = (_BATCH_COST_IN_FITS + n_rows / _ROWS_PER_FURTHER_FIT) * len(pending)
        single_fits = sum(len(unit.numbers) for unit in pending)
        return sum(
            self.seconds[name] * (batched_fits if takes_batches(model) else single_fits)
            for name, model in self.estimators.items()
        )

    def run(self, matrix: np.ndarray, resources: Resources) -> pd.DataFrame:
        """Return the rows of null.tsv. A model's rows end at its stopping point, however far the workers had got."""
        problem = self.task.members.problem
        outcomes = labelings(problem, self.n_planned, self.task.recipe.validation.seed)
        tally = _Tally(self)
        description = f"Permuting {problem.target.text}"
        warn_of_memory(description, resources, self.task.worker_mb)
        n_workers = worker_count(resources, self.task.worker_mb)
        pace = Pace(len(self.pending), n_workers, self.cpu_seconds_left() / max(len(self.pending), 1))
        with Progress(description, self.n_planned, "permutations", pace) as progress:
            while tally.running:
                units = tally.next_round(n_workers)
                saved = [(unit, self.saved[unit]) for unit in units if unit in self.saved]
                pending = [unit for unit in units if unit not in self.saved]
                computed = self._scores(pending, tally.running, outcomes, matrix, resources, progress)
                scored = heapq.merge(saved, computed, key=lambda pair: pair[0].place)
                for numbers, statistics in batch_statistics(problem, scored, outcomes):
                    tally.add(numbers, statistics)
                tally.end_round(units[-1].numbers.stop)
                expected = tally.expected_end()
                pace.n_tasks = sum(unit.numbers.start <= expected for unit in self.pending)
                progress.done = tally.n_scored - 1
            null = tally.null
            progress.done = int(null["permutation"].max())
        for name, last in null.groupby("model", sort=False)["permutation"].max().items():
            if last < self.n_planned:
                log.info("The test of %s stopped after %d permutations: it is plainly not significant", name, last)
        return null

    def _scores(
        self,
        pending: list[Unit],
        running: list[str],
        outcomes: np.ndarray,
        matrix: np.ndarray,
        resources: Resources,
        progress: Progress,
    ) -> Iterator[tuple[Unit, np.ndarray]]:
        """Compute, save and yield each unit's scores. Those of a model that is no longer `running` are zero."""
        jobs = [(unit.split, outcomes[unit.numbers.start : unit.numbers.stop]) for unit in pending]
        score = partial(_score_unit, self.task.members.problem, {name: self.estimators[name] for name in running})
        results = timed_results(score, jobs, resources, matrix=matrix, task_mb=self.task.worker_mb)
        for unit, (own_scores, seconds) in zip(pending, results, strict=True):
            scores = np.zeros((len(self.estimators), *own_scores.shape[1:]))
            scores[[name in running for name in self.estimators]] = own_scores
            if self.checkpoints:
                write_bytes(self._path(unit), self._sealed(unit, array_bytes(scores)))
            # Labelings that have some of their folds count in part.
            share = (self.splits.index(unit.split) + 1) / len(self.splits)
            progress.advance(max(int(unit.numbers.start + share * len(unit.numbers)) - 1, 0), seconds)
            yield unit, scores

    def _sealed(self, unit: Unit, content: bytes) -> bytes:
        """Append a digest to the content, which covers the analysis's fingerprint and the unit too."""
        place = "/".join(self._path(unit).parts[-2:])
        return content + hashlib.sha256(place.encode() + content).digest()

    def _path(self, unit: Unit) -> Path:
        assert self.checkpoints
        name = f"{self.task.members.prefix}{'-'.join(map(str, unit.place))}_{len(unit.numbers)}.npy"
        return self.checkpoints / name


class _Tally:
    """Keeps the results so far. Labelings are scored in rounds, after each of which some models' tests may end."""

    def __init__(self, test: PermutationTest) -> None:
        self._test = test
        self._target = test.task.members.target
        self._statistics: dict[str, np.ndarray] = {}  # by metric, each of the shape (models, labelings)
        self._n_as_good = dict.fromkeys(test.can_stop, 0)
        self._enough = enough_to_stop(test.n_planned)
        self.n_scored = 0  # labelings in the rounds that have ended, the true one included
        self.running = list(test.estimators)  # the models that need more
        self.null = pd.DataFrame()

    def next_round(self, n_workers: int) -> list[Unit]:
        """Return the units that are sure to be needed, and enough others to keep the workers busy."""
        left = [unit for unit in self._test.units if unit.numbers.start >= self.n_scored]
        counts = [self._n_as_good[name] for name in self.running if name in self._n_as_good]
        if not counts:
            return left
        n_needed = max(self._enough - min(counts), self._enough // 2)
        busy = left[: _UNITS_PER_WORKER * n_workers]
        end = max(self.n_scored + n_needed, busy[-1].numbers.stop)
        return [unit for unit in left if unit.numbers.start < end]

    def add(self, numbers: range, statistics: Mapping[str, np.ndarray]) -> None:
        """Keep the statistics of these labelings."""
        for name, values in statistics.items():
            of_all = self._statistics.setdefault(name, np.zeros((len(values), self._test.n_planned + 1)))
            of_all[:, numbers.start : numbers.stop] = values

    def end_round(self, n_scored: int) -> None:
        """End the tests that have reached their stopping point, or the last labeling."""
        self.n_scored = n_scored
        null = null_table(self._target, list(self._test.estimators), self._statistics)
        self.running = []
        kept = []
        for name in self._test.estimators:
            rows = null[null["model"] == name].iloc[:n_scored]
            last = self._test.n_planned
            if name in self._n_as_good:
                statistics = rows[self._target.scorer.matched.name].to_numpy()
                self._n_as_good[name] = int(as_good(statistics).sum())
                last = stopping_point(statistics, self._test.n_planned) or last
            if last >= n_scored:
                self.running.append(name)
            kept.append(rows.iloc[: last + 1])
        self.null = pd.concat(kept, ignore_index=True)

    def expected_end(self) -> float:
        """Return the labeling at which the last test will end, if permutations go on doing as well as they have."""
        counts = [self._n_as_good.get(name, 0) for name in self.running]
        return max((self.n_scored * self._enough / count if count else np.inf for count in counts), default=0)


def announce(tests: list[PermutationTest], resources: Resources) -> None:
    """Log what the tests will cost."""
    total = sum(len(test.units) for test in tests)
    n_pending = sum(len(test.pending) for test in tests)
    seconds = sum(test.cpu_seconds_left() for test in tests)
    n_workers = max(min(worker_count(resources, tests[0].task.worker_mb), *(len(test.units) for test in tests)), 1)
    cost = f"{tests[0].n_planned} permutations"
    if len(tests) > 1:
        cost += f" for each of {len(tests)} contrasts"
    cost += f" will take about {duration(seconds / n_workers)}"
    if n_workers > 1:
        cost += f" on {n_workers} cores, or {duration(seconds)} of CPU time"
    if n_pending < total:
        cost += f" ({total - n_pending} of {total} parts are saved already)"
    sentences = [f"{cost}."]
    if any(test.can_stop for test in tests):
        sentences.append("A test that is plainly not significant ends sooner.")
    if tests[0].checkpoints:
        sentences.append("If interrupted, the same command resumes.")
    log.info("%s", " ".join(sentences))


def null_table(target: Target, models: Sequence[str], statistics: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Return the rows of null.tsv, from each metric's values in the shape (models, labelings)."""
    n_labelings = statistics[target.scorer.main.name].shape[1]
    columns = {
        "contrast": target.name,
        "model": np.repeat(models, n_labelings),
        "permutation": np.tile(np.arange(n_labelings), len(models)),
    }
    return pd.DataFrame(columns | {name: values.ravel() for name, values in statistics.items()})


def _score_unit(
    problem: Problem, estimators: Mapping[str, BaseEstimator], job: tuple[Split, np.ndarray], matrix: np.ndarray
) -> np.ndarray:
    split, outcomes = job
    return score_labelings(problem, estimators, split, outcomes, matrix)
