"""What makes the verdict sharp: its own folds for the test, the training sets' luck, and the test of added value."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.duration.hazard_regression import PHReg

import bidsapp
from bidsapp.stats.survival import survival_outcomes
from bidsapp.targets import Number, TimeToEvent
from bidsapp.targets.matching import Confounder
from bidsapp.targets.metrics import Estimate
from bidsapp.validation.comparison import added_value_p, difference
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import outer_splits, repeats_for
from tests.analysis.verdicts import verdict_of
from tests.comparing.cohorts import QUESTIONS, analyse, cohort
from tests.questions.frames import evaluate, value
from tests.studies import classes

NUMBER, TIME = Number("score", "score"), TimeToEvent("dementia", "years", 2.0)


def problem_of(target, outcomes, age=None):
    rows = np.arange(len(outcomes))
    return Problem(
        target, rows, outcomes, rows, 0 * rows, None, [] if age is None else [Confounder("age", age[:, None])]
    )


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_test_is_of_the_headlines_own_figure(question):
    dataset = bidsapp.Dataset.from_frame(cohort(), block={"a": "a0,a1,b0"})
    result = evaluate(dataset, **QUESTIONS[question] | {"permutations": 3, "repeats": 2, "folds": 3})
    verdict, with_true_outcomes = verdict_of(result), result.tables["null"].iloc[0]
    for figure in (verdict.matched, verdict.plain):
        assert with_true_outcomes[figure.metric] == pytest.approx(figure.value, abs=1e-6)
    assert verdict.test.value_on_own_folds is None


def test_a_figure_from_other_folds_stays_out_of_the_headline():
    result = analyse(cohort(), "b", contrast="AD:CN", cv="holdout", folds=None, permutations=3)
    verdict = verdict_of(result)
    other = f"{verdict.test.value_on_own_folds:.2f}"
    assert other != f"{verdict.matched.value:.2f}"
    assert f"{other}," not in result.headlines[0]
    assert result.headlines[0].endswith(f"p = {verdict.test.p_value:.3f}.")


def test_blind_folds_ignore_the_labels_unless_a_training_set_would_lack_a_class():
    def folds(labels, repeats):
        problem = problem_of(classes(), labels)
        return outer_splits(problem, "kfold", folds=5, repeats=repeats, test_share=0, seed=0, is_blind=True)

    labels = np.arange(40) % 2
    pairs = zip(folds(labels, 3), folds(np.sort(labels), 3), strict=True)
    assert all(np.array_equal(ours.test, theirs.test) for ours, theirs in pairs)
    rare = np.ones(40, dtype=int)
    rare[folds(labels, 1)[0].test[:5]] = 0
    assert all((rare[split.train] == 0).sum() >= 2 for split in folds(rare, 1))


@pytest.mark.parametrize(
    ("n_cases", "n_controls", "repeats"), [(30, 30, 5), (30, 3000, 5), (200, 200, 3), (999, 999, 2)]
)
def test_large_cohorts_are_split_less_often(n_cases, n_controls, repeats):
    assert repeats_for(problem_of(classes(), np.repeat([0, 1], [n_cases, n_controls]))) == repeats


def estimate_from(influences, ratio):
    return Estimate.of_repeats(0, influences, np.ones(influences.shape, dtype=bool), ratio, influences.shape[1])


def test_the_luck_is_the_variance_over_the_repeats_times_the_training_ratio():
    rng = np.random.default_rng(0)
    first, second = (rng.normal(size=50) + 0.2 * rng.normal(size=(5, 50)) for _ in range(2))

    def variance(influences):
        return np.sum(influences.mean(axis=0) ** 2) + 9 * influences.var(axis=0, ddof=1).sum()

    assert estimate_from(first, 9).variance == pytest.approx(variance(first))
    assert replace(estimate_from(first, 9), scale="error").variance_factor() == 2
    paired = difference(*(replace(estimate_from(each / 100, 9), scale="share") for each in (first, second)))
    assert paired.ci_high == pytest.approx(stats.norm.ppf(0.975) * np.sqrt(variance(first - second)) / 100)


def test_the_luck_is_none_for_a_saved_model_and_the_most_where_it_is_unknown_or_wild():
    influences = np.random.default_rng(0).normal(size=(5, 50))
    designs = [(influences[:1], 0), (influences[:1], 9), (influences, np.nan), (influences, 9)]
    assert [estimate_from(*design).variance_factor() for design in designs] == [1, 2, 2, 2]


def test_an_auc_below_chance_does_not_rule_out_chance_unless_the_model_was_fixed():
    estimate = Estimate(0.3, np.full(100, 0.003), 100, chance=0.5)
    assert estimate.interval()[1] > 0.5 > replace(estimate, luck=np.empty((0, 100))).interval()[1]


def test_the_risks_of_a_useless_model_are_not_said_to_be_worse_than_chance():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(60, 3))).add_prefix("marker")
    table = table.assign(dementia=np.arange(60) % 2, years=rng.uniform(0.5, 8, 60))
    table["participant_id"] = [f"sub-{number}" for number in range(60)]
    result = evaluate(bidsapp.Dataset.from_frame(table), time_to="dementia", follow_up="years", repeats=2)
    assert value(result, metric="risk_auc_at_horizon") < 0.3
    assert value(result, metric="risk_auc_at_horizon", column="ci_high") > 0.5


def older_patients(target, rng, n_people, effect=0.0):
    """Return a problem, and scores that follow age and say this much beyond it."""
    age, signal = rng.normal(size=(2, n_people))
    risk = 1.2 * age + effect * signal
    onset, last_seen = rng.exponential(3 * np.exp(-risk)), rng.uniform(1, 6, n_people)
    outcomes = {
        "classes": (rng.random(n_people) > special.expit(risk)).astype(int),
        "number": risk + rng.normal(size=n_people),
        "time": survival_outcomes(onset <= last_seen, np.minimum(onset, last_seen)),
    }[target.kind]
    return problem_of(target, outcomes, age), np.outer(2 * age + signal, [1, -1][: target.answers.n_scores])


@pytest.mark.parametrize("target", [classes(), TIME], ids=["classes", "time"])
def test_a_matched_interval_is_as_wide_as_the_figure_varies(target):
    rng = np.random.default_rng(0)
    estimates = []
    for problem, scores in (older_patients(target, rng, 200) for _ in range(100)):
        estimates += problem.estimates(
            [target.scorer.matched], [problem.predictions(scores, training_ratio=0)]
        ).values()
    errors = np.sqrt([estimate.variance for estimate in estimates])
    assert 0.85 < errors.mean() / np.std([estimate.value for estimate in estimates]) < 1.25


@pytest.mark.parametrize("target", [classes(), NUMBER, TIME], ids=["classes", "number", "time"])
def test_added_value_agrees_with_the_scores_coefficient_beside_the_baseline(target):
    problem, scores = older_patients(target, np.random.default_rng(1), 2000, effect=0.08)
    design = np.column_stack([scores[:, 0], problem.matching.design])
    if target is TIME:
        model = PHReg(problem.outcomes["time"], design, problem.outcomes["event"])
    elif target is NUMBER:
        model = sm.OLS(problem.outcomes, sm.add_constant(design, prepend=False))
    else:
        model = sm.GLM(1 - problem.outcomes, sm.add_constant(design, prepend=False), sm.families.Binomial())
    fit = model.fit()
    p_value = added_value_p(problem.predictions(scores, training_ratio=0), problem.matching, problem.entries, 2000)
    assert stats.norm.isf(p_value) == pytest.approx(fit.params[0] / fit.bse[0], rel=0.1)


def test_features_that_only_repeat_the_baseline_add_nothing():
    table = cohort(150).assign(rating=lambda rows: rows["level"] + np.random.default_rng(0).normal(size=len(rows)))
    table = table.assign(a0=table["rating"] + table["b0"] / 100, a1=table["rating"] + table["b1"] / 100)
    plain, given_rating = (
        verdict_of(analyse(table, "a", contrast="AD:CN", repeats=2, **options))
        for options in ({}, {"baseline": "rating"})
    )
    assert (plain.gain.is_clear, given_rating.gain.is_clear) == (True, False)
    assert given_rating.matched == plain.matched
    assert plain.gain.difference.value == pytest.approx(plain.gain.combined.value - plain.gain.baseline.value)


def test_a_matched_correlation_can_be_recomputed_from_the_files():
    result = analyse(cohort(), "a", predict="level")
    rows = result.predictions.query("model == 'a'").merge(cohort(), on="participant_id")
    age = Confounder.of_numbers("age", rows["age"].to_numpy()).design
    design = sm.add_constant(
        np.column_stack([age, pd.get_dummies(rows[["sex", "site"]], drop_first=True, dtype=float)])
    )
    rests = [sm.OLS(values, design).fit().resid for values in (rows.truth, rows.predicted - rows.predicted_for_peers)]
    assert_allclose(verdict_of(result).matched.value, np.corrcoef(rests)[0, 1], atol=1e-6)


def test_peers_are_the_training_people_with_the_same_confounders():
    problem, scores = older_patients(NUMBER, np.random.default_rng(0), 50)
    design = sm.add_constant(problem.matching.design)
    expected = sm.OLS(scores[:40, 0], design[:40]).fit().predict(design[40:])
    assert_allclose(problem.matching.peer_scores(scores[:40, 0], np.arange(40), np.arange(40, 50)), expected)


@pytest.mark.parametrize("question", ["classes", "number", "time"])
def test_a_constant_block_neither_hides_a_result_nor_makes_one(question):
    dataset = bidsapp.Dataset.from_frame(cohort().assign(b0=1.5), block={"a": "a0,a1", "b": "b0"})
    result = evaluate(dataset, **QUESTIONS[question] | {"permutations": 0})
    scorer = result.summary.target.scorer
    values = result.metrics.query("metric == @scorer.matched.name").set_index("model")["value"]
    assert values["b"] == pytest.approx(scorer.chance)
    assert values["fusion"] == pytest.approx(values["a"], abs=1e-6)


def test_the_least_gain_over_a_baseline_below_chance_is_counted_from_chance():
    table = cohort().drop(columns=["age", "site"])
    gains = (verdict_of(analyse(table, "a", contrast="AD:CN", seed=seed)).gain for seed in range(20))
    gain = next(gain for gain in gains if gain.is_flattered)
    below, above = gain.difference.value - gain.difference.ci_low, gain.difference.ci_high - gain.difference.value
    assert below - above == pytest.approx(0.5 - gain.baseline.value)
