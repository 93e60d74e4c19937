"""The metrics of numbers and times against other libraries, and their influences against the jackknife."""

import itertools
from collections import Counter

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as reference
from sksurv.metrics import brier_score, concordance_index_censored, cumulative_dynamic_auc
from sksurv.util import Surv

from bidsapp.stats.shuffling import Likelihood, shuffled_rows
from bidsapp.stats.survival import survival_outcomes
from bidsapp.targets import Number, TimeToEvent
from bidsapp.targets.matching import Confounder
from bidsapp.targets.metrics import Estimate, estimate_metrics
from bidsapp.validation.permutation import labelings, null_statistics
from bidsapp.validation.problem import Problem

NUMBER = Number("score", "score")
TIME = TimeToEvent("dementia", "years", 3.0)
N = 150


def cohort(target, seed=0, n=N):
    """Outcomes and scores that both follow age. Everything is rounded, and so full of ties."""
    rng = np.random.default_rng(seed)
    age, own = rng.normal(size=(2, n))
    scores = (age + own + rng.normal(size=n)).round(1)[:, None]
    outcomes = (2 * age + own).round()
    if target is TIME:
        onset, last_visit = np.ceil(rng.lognormal(1.4 - 0.6 * age - 0.4 * own, 0.6)), rng.integers(1, 9, n)
        outcomes = survival_outcomes(onset <= last_visit, np.minimum(onset, last_visit))
    rows = np.arange(n)
    problem = Problem(target, rows, outcomes, rows, np.zeros(n, int), None, [Confounder.of_numbers("age", age)])
    return problem, scores


def estimates(problem, scores, rows=slice(None)):
    predictions = problem.predictions(scores[rows], rows, stats.norm.cdf(scores[rows] / 2))
    return estimate_metrics(problem.target.scorer.metrics, [predictions], problem.n_units)


def test_metrics_of_a_number_equal_scikit_learn_and_statsmodels():
    problem, scores = cohort(NUMBER)
    truth, predicted = problem.outcomes, scores[:, 0]
    design = sm.add_constant(problem.matching.design)
    expected = {
        "r2": reference.r2_score(truth, predicted),
        "mae": reference.mean_absolute_error(truth, predicted),
        "rmse": reference.root_mean_squared_error(truth, predicted),
        "r": stats.pearsonr(truth, predicted)[0],
        "r_matched": stats.pearsonr(sm.OLS(truth, design).fit().resid, sm.OLS(predicted, design).fit().resid)[0],
    }
    assert {name: found.value for name, found in estimates(problem, scores).items()} == pytest.approx(expected)


def test_metrics_of_a_time_equal_scikit_survival():
    problem, scores = cohort(TIME)
    is_event, years = problem.outcomes["event"] == 1, problem.outcomes["time"]
    # scikit-survival takes a last contact to come before anything else at that time, unless it is a moment later.
    survival = Surv.from_arrays(is_event, years + 1e-6 * ~is_event)
    found = estimates(problem, scores)
    assert found["c_index"].value == pytest.approx(concordance_index_censored(is_event, years, scores[:, 0])[0])
    assert found["auc_at_horizon"].value == pytest.approx(
        cumulative_dynamic_auc(survival, survival, scores[:, 0], 3)[0][0]
    )
    assert found["brier_at_horizon"].value == pytest.approx(
        brier_score(survival, survival, 1 - stats.norm.cdf(scores / 2), 3)[1][0]
    )


@pytest.mark.parametrize("target", [NUMBER, TIME], ids=["number", "time"])
def test_influences_give_the_jackknifes_variance(target):
    problem, scores = cohort(target)
    without_each = [estimates(problem, scores, np.delete(np.arange(N), row)) for row in range(N)]
    for name, found in estimates(problem, scores).items():
        jackknife = (N - 1) * np.var([others[name].value for others in without_each])
        # The censoring weights count as given, which errs on the wide side.
        assert 0.85 < np.sum(found.influence**2) / jackknife < (1.3 if "horizon" in name else 1.15), name
        low, high = found.interval()
        assert low < found.value < high


def test_an_error_that_few_people_carry_has_a_wider_interval_than_its_variance_says():
    even = Estimate(1.0, np.resize([0.01, -0.01], 100), 100, "error", luck=np.empty((0, 100)))
    carried = Estimate(1.0, np.r_[0.05, 0.05, -0.05, -0.05, np.zeros(96)], 100, "error", luck=even.luck)
    assert np.log(even.interval()[1]) == pytest.approx(0.1 * stats.t.ppf(0.975, 200))
    assert np.log(carried.interval()[1]) == pytest.approx(0.1 * stats.t.ppf(0.975, 8))


@pytest.mark.parametrize("target", [NUMBER, TIME], ids=["number", "time"])
def test_a_score_that_only_knows_age_wins_nothing_and_permutations_keep_age(target):
    problem, _ = cohort(target, n=600)
    rises_with_age = problem.outcomes["event"] if target is TIME else problem.outcomes
    age = problem.matching.design[:, :1] * np.sign(np.cov(problem.matching.design[:, 0], rises_with_age)[0, 1])
    scores = age + np.random.default_rng(1).normal(0, 0.3, age.shape)
    found = estimates(problem, scores)
    assert found[target.scorer.main.name].value > 0.7
    assert found[target.scorer.matched.name].value == pytest.approx(target.scorer.chance, abs=0.05)

    null = null_statistics(problem, scores[None, None], labelings(problem, 60, 0))
    for name in (target.scorer.main.name, target.scorer.matched.name):
        assert null[name][0, 0] == pytest.approx(found[name].value)
        assert null[name][0, 1:].mean() == pytest.approx(found[name].value, abs=0.05)
        assert null[name][0, 1:].std() > 0


def test_permutations_come_as_often_as_their_likelihood_says():
    rng = np.random.default_rng(0)
    likelihood = Likelihood(rng.normal(0, 0.8, (4, 2)), rng.normal(size=(4, 2)), np.ones(4))
    rows = np.arange(4)
    drawn = Counter(map(tuple, shuffled_rows(likelihood, 0 * rows, rows, rows, 20_000, 0)[1:]))
    orders = list(itertools.permutations(rows))
    odds = np.exp([np.sum(likelihood.linear_predictors * likelihood.traits[list(order)]) for order in orders])
    assert_allclose([drawn[order] / 20_000 for order in orders], odds / odds.sum(), atol=0.012)


def test_a_persons_visits_move_together_and_in_order():
    people = np.repeat(np.arange(12), [1, 2, 3] * 4)
    families = np.array([0, 1, 2, 0, 1, 2, 3, 4, 5, 6, 7, 8])[people]
    likelihood = Likelihood(np.zeros((24, 1)), np.zeros((24, 1)), np.arange(24.0) - 11.5)
    sources = shuffled_rows(likelihood, np.zeros(24, int), people, families, 50, 0)
    assert len(np.unique(sources, axis=0)) > 20
    for person in range(12):
        taken = sources[:, people == person]
        assert (np.diff(taken) == 1).all()
        assert (np.bincount(people)[people[taken]] == taken.shape[1]).all()
    assert (np.ptp(families[sources[:, families == 2]], axis=1) == 0).all()
