"""Survival statistics against scikit-survival, lifelines and statsmodels, with ties and censoring."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import stats
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from statsmodels.duration.survfunc import CumIncidenceRight

from bidsapp import learn
from bidsapp.stats.absolute_risk import RiskModel
from bidsapp.stats.concordance import concordance, pair_counts
from bidsapp.stats.risk_sets import ComparablePairs, RiskSets, cox_coefficients, martingale_residuals
from bidsapp.stats.survival import cumulative_incidence, survival_outcomes

N = 90
ONES = np.ones(N)


def yearly_visits(seed=0):
    """A design, and times in whole years: many events and last contacts share one."""
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(N, 3))
    onset = np.ceil(rng.lognormal(1.3 - 0.7 * design[:, 0], 0.7))
    last_visit = rng.integers(1, 8, N)
    return design, np.minimum(onset, last_visit), onset <= last_visit


def test_concordance_equals_scikit_survivals_for_each_labeling():
    cohorts = [yearly_visits(seed) for seed in range(3)]
    scores = np.array([design[:, 0].round() for design, _, _ in cohorts])
    years, is_event = (np.array(values) for values in list(zip(*cohorts, strict=True))[1:])
    expected = [concordance_index_censored(*row)[0] for row in zip(is_event, years, scores, strict=True)]
    assert_allclose(concordance(scores, survival_outcomes(is_event, years), ONES), expected)


def test_matched_pairs_equal_a_loop_over_all_pairs():
    design, years, is_event = yearly_visits()
    scores, ratios, strata = design[:, 1].round(), np.exp(design[:, 0]), np.arange(N) % 3
    weights = np.random.default_rng(0).uniform(0.5, 1, N)
    outlasts = (years > years[:, None]) | ((years == years[:, None]) & ~is_event)
    is_pair = is_event[:, None] & outlasts & (strata == strata[:, None])
    own_set = (is_pair | np.eye(N, dtype=bool)) * weights
    pairs = is_pair * ratios * (own_set.sum(axis=1) / (own_set @ ratios))[:, None]
    credit = pairs * (np.sign(scores[:, None] - scores) + 1) / 2

    concordant, comparable = pair_counts(scores, survival_outcomes(is_event, years), weights, strata, ratios)
    assert_allclose(concordant, (credit + credit.T) @ weights)
    assert_allclose(comparable, (pairs + pairs.T) @ weights)


def test_the_two_sides_of_the_matched_pairs_have_the_same_means():
    design, years, is_event = yearly_visits()
    strata = np.arange(N) % 2
    (coefficients,) = cox_coefficients(
        design, survival_outcomes(is_event, years)[None], ONES, 1e-9, strata, ComparablePairs
    )
    ratios = np.exp(design @ coefficients)
    outlasts = (years > years[:, None]) | ((years == years[:, None]) & ~is_event)
    is_pair = is_event[:, None] & outlasts & (strata == strata[:, None])
    pairs = is_pair * ratios * ((is_pair.sum(axis=1) + 1) / (is_pair @ ratios + ratios))[:, None]
    assert abs((is_pair.sum(axis=1) - is_pair.sum(axis=0)) @ design[:, 0]) / is_pair.sum() > 0.5
    assert_allclose((pairs.sum(axis=1) - pairs.sum(axis=0)) @ design / pairs.sum(), 0, atol=1e-5)


@pytest.mark.parametrize("penalty", [1e-9, 3.0])
def test_cox_coefficients_equal_scikit_survivals(penalty):
    design, years, is_event = yearly_visits()
    labelings = [(years, is_event), yearly_visits(1)[1:]]
    reference = CoxPHSurvivalAnalysis(alpha=penalty, ties="efron", tol=1e-12)
    expected = [reference.fit(design, Surv.from_arrays(event, time)).coef_.copy() for time, event in labelings]
    years, is_event = map(np.array, zip(*labelings, strict=True))
    assert_allclose(cox_coefficients(design, survival_outcomes(is_event, years), ONES, penalty), expected, atol=1e-5)


def test_strata_and_weights_equal_lifelines():
    design, years, is_event = yearly_visits()
    strata, weights = np.arange(N) % 3, 1.0 + np.arange(N) % 2
    table = pd.DataFrame(design, columns=list("abc")).assign(years=years, event=is_event, site=strata, w=weights)
    expected = CoxPHFitter().fit(table, "years", "event", strata="site", weights_col="w").params_
    found = cox_coefficients(design, survival_outcomes(is_event, years)[None], weights, 1e-9, strata)
    assert_allclose(found[0], expected, atol=1e-4)


def test_martingale_residuals_are_the_score_of_coxs_model():
    design, years, is_event = yearly_visits()
    weights = 1 / (1.0 + np.arange(N) % 3)
    residuals = martingale_residuals(survival_outcomes(is_event, years)[None], weights)
    risk_sets = RiskSets(survival_outcomes(is_event, years)[None], weights)
    assert_allclose(residuals * weights @ design, risk_sets.derivatives(design, np.zeros((1, N)))[0])
    assert_allclose(residuals, is_event - risk_sets.expected_events(np.zeros((1, N))))

    untied = years + np.linspace(0, 0.1, N)
    fitted = CoxPHSurvivalAnalysis(alpha=1e12).fit(design, Surv.from_arrays(is_event, untied))
    expected = is_event - fitted.cum_baseline_hazard_(untied)
    assert_allclose(martingale_residuals(survival_outcomes(is_event, untied)[None], ONES)[0], expected, atol=1e-6)


def test_the_curve_and_its_interval_equal_lifelines():
    _, years, is_event = yearly_visits()
    curve = cumulative_incidence(survival_outcomes(is_event, years), ONES)
    expected = KaplanMeierFitter().fit(years, is_event)
    assert_allclose(1 - curve.incidence, expected.survival_function_.loc[curve.years].iloc[:, 0])
    assert_allclose(1 - np.transpose(curve.interval()[::-1]), expected.confidence_interval_.loc[curve.years])
    assert_allclose(curve.at_risk, expected.event_table.loc[curve.years, "at_risk"])
    assert curve.at(2.5, curve.incidence) == pytest.approx(1 - expected.predict(2.5))
    assert np.isnan(curve.at(7.5, curve.incidence))


def test_a_group_without_events_or_of_events_alone_has_an_exact_interval():
    for code, side in ((0, 1), (1, 0)):
        curve = cumulative_incidence(survival_outcomes(np.full(20, code), np.full(20, 3)), np.ones(20))
        assert curve.interval()[side] == pytest.approx(stats.binomtest(20 * code, 20).proportion_ci()[side])


def with_deaths():
    design, years, is_event = yearly_visits()
    dies = ~is_event & (design[:, 1] + np.random.default_rng(1).normal(size=N) > 0)
    return design, years, is_event + 2 * dies


def test_the_cumulative_incidence_and_its_variance_equal_statsmodels():
    _, years, codes = with_deaths()
    curve = cumulative_incidence(survival_outcomes(codes, years), ONES)
    expected = CumIncidenceRight(years, codes)
    assert_allclose([curve.incidence, curve.competing_incidence], expected.cinc)
    assert_allclose(np.sqrt(curve.variance), expected.cinc_se[0])


def test_absolute_risks_equal_those_from_scikit_survivals_hazards():
    design, years, codes = with_deaths()
    years = (np.argsort(np.argsort(years)) + 1) / 12  # a month to each
    design = np.column_stack([design[:, 0], stats.zscore(design[:, 1])])
    model = RiskModel.fit(design[:, 0], 70 + 5 * design[:, 1:], survival_outcomes(codes, years), ONES, 0)
    event, death = (
        CoxPHSurvivalAnalysis(alpha=1)
        .fit(design, Surv.from_arrays(codes == code, years))
        .predict_survival_function(design, return_array=True)[:, :48]
        for code in (1, 2)
    )
    risks = model.risks(design[:, 0], 70 + 5 * design[:, 1:], 4)
    assert_allclose(risks.risk, np.sum(-np.diff(event, prepend=1) * death, axis=1), rtol=1e-4)
    assert_allclose(risks.competing, np.sum(-np.diff(death, prepend=1) * event, axis=1), rtol=1e-4)

    # An unknown covariate and a doubtful score each widen the interval, and nobody is safe before the first event.
    usual, unknown, doubtful = (
        model.risks(np.zeros(1), np.array([[age]]), 4, doubt) for age, doubt in ((70, 0), (np.nan, 0), (70, 1))
    )
    assert usual.risk == pytest.approx(unknown.risk) and usual.risk == pytest.approx(doubtful.risk)
    assert max(unknown.low, doubtful.low) < usual.low < usual.risk < usual.high < min(unknown.high, doubtful.high)
    early = model.risks(np.zeros(1), np.array([[70]]), 0)
    assert early.low == early.risk == 0 < early.high


def test_the_risk_model_takes_scikit_survivals_outcomes_and_refuses_what_it_would_misread():
    design, years, is_event = yearly_visits()

    def scores(y):
        return learn.MartingaleRisk(learn.GramRidgeRegressor()).fit(design, y).predict(design)

    theirs = Surv.from_arrays(is_event, years, name_event="dementia", name_time="years")
    assert_allclose(scores(theirs), scores(survival_outcomes(is_event, years)))
    assert_allclose(scores(years), scores(survival_outcomes(ONES, years)))
    assert not np.allclose(scores(theirs), scores(years))
    with pytest.raises(ValueError, match="negative times"):
        scores(np.where(is_event, years, -years))
    for fields in ([years, is_event], [3 * is_event, years]):
        with pytest.raises(ValueError, match="the event, as a boolean"):
            scores(np.rec.fromarrays(fields))
