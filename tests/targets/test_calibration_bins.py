"""The intervals of the calibration plot's bins."""

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.stats.proportion import proportion_confint

from bidsapp.stats.survival import survival_outcomes
from bidsapp.targets import TimeToEvent
from bidsapp.validation.problem import Problem
from tests.studies import classes

ENDS = ["ci_low", "ci_high"]
ROWS = np.arange(800)
TIME = TimeToEvent("AD", None, 3.0)
RNG = np.random.default_rng(0)
SCORES = np.sort(RNG.normal(size=800))
ONSET, LAST_CONTACT = RNG.exponential(4 * np.exp(-SCORES)), RNG.uniform(1, 12, 800)
OUTCOMES = {
    "classes": 1 * (ONSET > 3),
    "time": survival_outcomes(ONSET < LAST_CONTACT, np.minimum(ONSET, LAST_CONTACT)),
}


def bins_of(target, n_repeats=1):
    rows = np.tile(ROWS, n_repeats)
    problem = Problem(target, ROWS, OUTCOMES[target.kind], ROWS, 0 * ROWS)
    scores = SCORES[rows, None]
    return target.scorer.calibration(problem.predictions(scores, rows, special.expit(scores)))


def test_those_of_classes_are_wilsons():
    cases = (ONSET <= 3).reshape(8, 100).sum(axis=1)
    assert_allclose(bins_of(classes())[ENDS].T, proportion_confint(cases, 100, method="wilson"))


def test_those_of_a_time_are_close_to_greenwoods():
    expected = []
    for outcomes in OUTCOMES["time"].reshape(8, 100):
        curve = KaplanMeierFitter().fit(outcomes["time"], outcomes["event"])
        expected.append(sorted(curve.confidence_interval_cumulative_density_.loc[:3].iloc[-1]))
    assert_allclose(bins_of(TIME)[ENDS], expected, atol=0.02)


@pytest.mark.parametrize("target", [classes(), TIME])
def test_repeats_are_no_further_people(target):
    assert_allclose(bins_of(target, 5)[ENDS], bins_of(target)[ENDS])
