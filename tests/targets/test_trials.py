"""The trial planner, against statsmodels."""

import math

import numpy as np
import pytest
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.power import NormalIndPower
from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

from bidsapp.stats.slopes import fit_line
from bidsapp.stats.survival import survival_outcomes
from bidsapp.targets import Classes, Decline, TimeToEvent
from bidsapp.targets.trials import enrichment
from bidsapp.validation.problem import Problem

N_PEOPLE = 200
SCORES = np.random.default_rng(0).normal(size=N_PEOPLE).round(1)  # with ties


def plans(target, outcomes, scores=SCORES, lines=None, prevalence=None):
    """Each person is scored alike in two repeats, which must change nothing."""
    people = np.arange(N_PEOPLE)
    problem = Problem(target, people, outcomes, people, 0 * people, lines=lines)
    predictions = problem.predictions(np.tile(scores, 2)[:, None], np.tile(people, 2))
    return enrichment(target.endpoint, target.scorer, predictions, prevalence)


def for_rate(rate):
    return 2 * math.ceil(samplesize_proportions_2indep_onetail(-0.25 * rate, rate, 0.8))


def lines_of(slopes):
    rng = np.random.default_rng(1)
    times = [np.arange(count) for count in rng.integers(2, 7, N_PEOPLE)]
    return np.array([fit_line(t, slope * t + rng.normal(size=len(t))) for t, slope in zip(times, slopes, strict=True)])


def test_events_allow_for_censoring_among_the_admitted():
    rng = np.random.default_rng(1)
    onset, last = np.ceil(rng.exponential(6 * np.exp(-SCORES))), np.ceil(rng.exponential(8, N_PEOPLE))
    outcomes = survival_outcomes((onset <= last).astype(int), np.minimum(onset, last))
    table = plans(TimeToEvent("dementia", "years", 3), outcomes)
    assert table["share"].tolist() == pytest.approx(np.linspace(1, 0.1, 10))
    for row in table.itertuples():
        admitted = outcomes[row.threshold <= SCORES]
        assert np.mean(row.threshold < SCORES) < row.share <= len(admitted) / N_PEOPLE
        curve = SurvfuncRight(admitted["time"], admitted["event"])
        rate = 1 - curve.surv_prob[curve.surv_times <= 3][-1]
        assert (row.value, row.n) == (pytest.approx(rate), len(admitted))
        assert (row.enrolled_low, row.enrolled, row.enrolled_high) == tuple(
            map(for_rate, (row.ci_high, rate, row.ci_low))
        )
        assert row.screened == -(-row.enrolled * N_PEOPLE // len(admitted))


def test_of_contrasts_only_conversion_has_a_trial_whichever_class_is_first():
    def contrast(*names):
        return Classes({name: frozenset([name]) for name in names})

    assert contrast("AD", "CN").endpoint is contrast("MCIc", "CN").endpoint is None
    converts = SCORES + np.random.default_rng(1).normal(size=N_PEOPLE) > 0.5
    forward = plans(contrast("MCIc", "MCIs"), 1 - converts)
    backward = plans(contrast("MCIs", "MCIc"), 1 * converts, -SCORES)
    expected = [for_rate(converts[threshold <= SCORES].mean()) for threshold in forward["threshold"]]
    assert forward["enrolled"].tolist() == backward["enrolled"].tolist() == expected
    assert plans(contrast("MCIc", "MCIs"), 1 - converts, prevalence=0.1)["value"][0] == pytest.approx(0.1)


@pytest.mark.parametrize("sign", [1, -1])
def test_decline_is_planned_for_the_trials_own_visits_in_the_direction_of_the_data(sign):
    lines = lines_of(sign * (1 + 0.5 * SCORES + np.random.default_rng(2).normal(size=N_PEOPLE)))
    table = plans(Decline("score", "score", horizon=1.5), lines["slope"], sign * SCORES, lines)
    assert len(table) == 10
    for row in table.itertuples():
        own = lines[sign * row.threshold <= SCORES]
        residual = own["squares"].sum() / own["freedom"].sum()
        # With a tighter tolerance, statsmodels can overshoot by rounding, and then returns a variance of 0.
        pooled = combine_effects(own["slope"], residual / own["spread"], method_re="iterated", atol=1e-5)
        sd = np.sqrt(pooled.tau2 + residual / (2 * 0.75**2))
        in_arm = NormalIndPower().solve_power(
            0.25 * abs(pooled.mean_effect_re) / sd, alpha=0.025, power=0.8, alternative="larger"
        )
        assert row.value == pytest.approx(pooled.mean_effect_re)
        assert row.enrolled_low < row.enrolled == 2 * math.ceil(in_arm) < row.enrolled_high


def test_a_decline_that_may_be_none_has_no_upper_limit():
    lines = lines_of(-0.4 * SCORES - 0.02)
    table = plans(Decline("score", "score"), lines["slope"], -SCORES, lines)
    may_be_none = table["ci_high"] >= 0
    assert 0 < may_be_none.sum() < len(table)
    assert (np.isinf(table["enrolled_high"]) == may_be_none).all()
