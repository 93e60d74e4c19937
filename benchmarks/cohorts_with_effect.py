"""Gaussian cohorts with a real effect, and the true performance of the models that are fitted to them.

The features are one block, of which `PART` is a part. A model's true performance is that in 20,000 new people.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from confounded_cohorts import QUESTIONS, Population, outcomes_of

from bidsapp import Dataset
from bidsapp.evaluation import plan_analysis
from bidsapp.learn.fitting import decide_shared, fit_shared
from bidsapp.settings import Resources
from bidsapp.targets.answers import Background
from bidsapp.targets.metrics import estimate_metrics

BLOCK = {"marker": "part_*,rest_*"}
PART = "marker:part_*"
N_NEW_PEOPLE = 20_000


@dataclass(frozen=True)
class OlderPatients:
    """The impaired are older, and 20 correlated features change with age and site. The part is half of them."""

    kind: str
    effect: float

    def draw(self, rng, n_people):
        if self.kind == "classes":
            impairment = np.arange(n_people) % 2
            outcomes = {"diagnosis": np.where(impairment, "AD", "CN")}
        else:
            impairment = rng.normal(size=n_people)
            outcomes = outcomes_of(rng, self.kind, impairment)
        sites = rng.integers(2, size=n_people)
        age = rng.normal(0.7 * impairment)
        X = rng.normal(size=(n_people, 20)) + 0.5 * (rng.normal(size=n_people) + sites + 0.5 * age)[:, None]
        X[:, ::4] += self.effect * impairment[:, None]
        people = {"age": 70 + 6 * age, "site": np.array(["east", "west"])[sites]}
        return _table(X, np.arange(20) < 10).assign(**people, **outcomes)


@dataclass(frozen=True)
class LikeOasis:
    """The features correlate as OASIS-1's volumes do, and the part is the hippocampi.

    Patients have lost volume in those and in all that goes with them, and more in every sixth structure. The losses
    are in standard deviations, and give true AUCs of about 0.90 and 0.77.
    """

    root: Path
    hippocampal_loss: float = 1.06
    other_loss: float = 0.295
    kind = "classes"

    def draw(self, rng, n_people):
        correlations, is_hippocampus = _oasis(self.root)
        X = rng.multivariate_normal(np.zeros(len(correlations)), correlations, n_people)
        is_patient = np.arange(n_people) % 2 == 1
        with_hippocampi = correlations[:, is_hippocampus].mean(axis=1)
        X[is_patient] -= self.hippocampal_loss * with_hippocampi / with_hippocampi[is_hippocampus].mean()
        X[is_patient] -= self.other_loss * (~is_hippocampus & (np.arange(len(correlations)) % 6 == 0))
        people = {"age": rng.normal(75, 6, n_people), "sex": rng.choice(["F", "M"], n_people)}
        return _table(X, is_hippocampus).assign(diagnosis=np.where(is_patient, "AD", "CN"), **people)


def options_for(design):
    return QUESTIONS[design.kind] | {"features": ["marker", PART]}


def true_metrics(design, table):
    """The metrics in new people of each model, by its name, when it is fitted on the whole table."""
    task, matrix = _task(design, table)
    population, new_matrix = _new_people(design)
    problem = task.members.problem
    answers, scorer = problem.target.answers, problem.target.scorer
    samples, new_samples = problem.samples(matrix), population.samples(new_matrix)
    truth = {}
    for model in task.models:
        fitted = fit_shared(model.estimator, samples, problem.outcomes)
        scores = answers.scores(decide_shared(fitted, new_samples))
        probabilities = answers.probabilities(fitted, scores, np.ones(2), Background.of(new_matrix, population.rows))
        predictions = population.predictions(scores, probabilities=probabilities)
        metrics = {"primary": scorer.metrics, None: [scorer.matched]}.get(model.part, [scorer.gain])
        estimates = estimate_metrics(metrics, [predictions], population.n_units)
        truth[model.name] = {name: estimate.value for name, estimate in estimates.items()}
    return truth


def _table(X, is_in_part):
    return pd.DataFrame(X, columns=[f"{'part' if own else 'rest'}_{k}" for k, own in enumerate(is_in_part)])


@cache
def _oasis(root):
    population = Population.of_oasis(root)
    return np.corrcoef(population.volumes[:, :-1].T), population.structures.str.contains("Hippocampus")


def _task(design, table):
    """The task and the matrix that `evaluate` makes of a table."""
    plan = plan_analysis(Dataset.from_frame(table, block=BLOCK), "auto", options_for(design))
    analysis = plan.load("", Resources(1), None)
    return analysis.tasks[0], analysis.matrix.values


@lru_cache(1)
def _new_people(design):
    task, matrix = _task(design, design.draw(np.random.default_rng(0), N_NEW_PEOPLE))
    return task.members.problem, matrix
