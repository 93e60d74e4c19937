"""Operating points, calibration slopes and decision curves, against other packages."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dcurves import dca
from lifelines import KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import special

import bidsapp
from bidsapp.errors import InputError
from bidsapp.report.understanding_sections import _benefit_in_words
from bidsapp.report.view import AnalysisView
from bidsapp.stats.survival import survival_outcomes
from bidsapp.targets import Number, TimeToEvent
from bidsapp.targets.operating_points import Aim
from bidsapp.targets.scoring import RISK_THRESHOLDS
from bidsapp.validation.problem import Problem
from tests.facts import naming
from tests.questions.frames import HIPPOCAMPI, evaluate, only_model, people, reloaded
from tests.studies import classes, first_screen
from tests.targets.test_time_to_event import followed

TIME = {"time_to": "dementia", "follow_up": "years", "horizon": 3}


def patients(n_people=80, seed=0):
    table = people(n_people, seed)
    table.loc[table["diagnosis"] == "AD", HIPPOCAMPI] *= 0.9
    return table.assign(age=np.random.default_rng(seed).normal(72, 5, n_people).round(1))


@pytest.fixture(scope="module")
def diagnosed():
    return evaluate(bidsapp.Dataset.from_frame(patients()), at_sensitivity=0.9, at_specificity=0.8)


@pytest.fixture(scope="module")
def timed():
    return evaluate(bidsapp.Dataset.from_frame(followed(100)), at_sensitivity=0.8, **TIME)


def assert_curves_equal_dcurves(result, rows_of, step=2, **arguments):
    for model, ours in result.tables["benefit"].iloc[::step].groupby("model"):
        rows = rows_of(result.predictions[result.predictions["model"] == model]).reset_index(drop=True)
        theirs = dca(rows, "event", ["risk"], thresholds=ours["threshold"].tolist(), **arguments)
        for name, column in (("risk", "net_benefit"), ("all", "net_benefit_of_treating_all")):
            expected = theirs.loc[theirs["model"] == name, "net_benefit"].to_numpy(dtype=float)
            # dcurves gives none where all who are above a threshold had the event before the horizon.
            is_given = ~np.isnan(expected)
            assert is_given.mean() > 0.7
            assert_allclose(ours[column][is_given], expected[is_given], atol=1e-9)


def test_the_decision_curve_of_classes_equals_dcurves(diagnosed):
    assert set(diagnosed.tables["benefit"]["model"]) == {"fusion", "baseline", "baseline_plus_imaging"}
    assert_curves_equal_dcurves(diagnosed, lambda rows: rows.assign(event=rows.truth == "AD", risk=rows.probability))


def test_the_decision_curve_of_a_time_equals_dcurves(timed):
    assert_curves_equal_dcurves(
        timed, lambda rows: rows.astype({"event": int}), step=14, time=3, time_to_outcome_col="years"
    )


def test_a_saved_model_keeps_its_threshold_and_its_curve_moves_to_the_prevalence(diagnosed, tmp_path):
    model = reloaded(diagnosed, tmp_path / "model")
    assert model.card.points == only_model(diagnosed).card.points
    others = bidsapp.Dataset.from_frame(patients(90, seed=1).drop(index=range(0, 40, 2)))
    applied = bidsapp.evaluate(others, apply_model=model, same_site=True, prevalence=0.1, permutations=0, n_cpus=1)
    rows = applied.predictions
    is_positive = rows["score"] >= model.card.points[0].threshold
    calls = model.predict(others, same_site=True)["call_at_sensitivity"]
    assert calls.tolist() == np.where(is_positive, "positive", "negative").tolist()

    ours = applied.tables["calls"].query("aim == 'sensitivity'").set_index("metric")["value"]
    found, false_alarms = is_positive.groupby(rows["truth"]).mean()
    assert_allclose(ours[["sensitivity", "specificity"]], [found, 1 - false_alarms])
    assert ours["ppv_at_prevalence"] == pytest.approx(0.1 * found / (0.1 * found + 0.9 * false_alarms))
    assert_curves_equal_dcurves(
        applied, lambda rows: rows.assign(event=rows.truth == "AD", risk=rows.probability), prevalence=0.1
    )
    report = applied.write(tmp_path / "out").read_text()
    assert naming(report, "90% sensitivity", f"{found:.0%}", f"{1 - false_alarms:.0%}")
    assert naming(first_screen(report), "90% sensitivity", "80% specificity", "intermediate")
    pd.testing.assert_frame_equal(
        bidsapp.Result.read(tmp_path / "out", "applied").tables["calls"], applied.tables["calls"]
    )


def test_calls_follow_each_folds_threshold(diagnosed):
    thresholds = diagnosed.fits.query("quantity == 'threshold for specificity'").set_index("fold")["value"]
    rows = diagnosed.predictions.query("model == 'fusion'")
    is_positive = rows["score"] >= rows["fold"].map(thresholds)
    assert (is_positive == (rows["call_at_specificity"] == "positive")).all()
    ours = diagnosed.tables["calls"].query("aim == 'specificity'").set_index("metric")["value"]
    assert ours["ppv"] == pytest.approx((rows["truth"][is_positive] == "AD").mean())
    assert ours["npv"] == pytest.approx((rows["truth"][~is_positive] == "CN").mean())


def test_calls_at_the_horizon_allow_for_censoring(timed):
    rows = timed.predictions.query("model == 'fusion'").astype({"event": bool})
    # At equal times, events come first.
    followed_on = KaplanMeierFitter().fit(rows["years"] + 0.1 * ~rows["event"], ~rows["event"])
    cases = rows[rows["event"] & (rows["years"] <= 3)]
    found = np.average(cases["call_at_sensitivity"] == "positive", weights=1 / followed_on.predict(cases["years"]))
    assert timed.tables["calls"].set_index("metric")["value"]["sensitivity"] == pytest.approx(found)


@pytest.mark.parametrize("metric", ["sensitivity", "specificity"])
def test_a_threshold_from_few_people_meets_its_aim_on_average(metric):
    """Of uniform scores, the share below a threshold is the threshold. The usual quantile would give 84%."""
    samples = np.random.default_rng(0).random((3000, 12))
    below = np.mean([Aim(metric, 0.9).threshold(scores, np.ones(12)) for scores in samples])
    assert below == pytest.approx(0.1 if metric == "sensitivity" else 0.9, abs=0.005)


def test_tied_scores_fall_on_the_side_of_the_aim():
    scores = np.repeat([0.0, 1.0], 10)
    assert Aim("sensitivity", 0.8).threshold(scores, np.ones(20)) <= 0
    assert Aim("specificity", 0.8).threshold(scores, np.ones(20)) > 1


@pytest.mark.parametrize("question", [{"predict": "age"}, {"contrast": "AD:MCI:CN"}])
def test_an_operating_point_is_refused_where_it_has_no_meaning(question):
    dataset = bidsapp.Dataset.from_frame(patients(30).assign(diagnosis=["AD", "MCI", "CN"] * 10))
    with pytest.raises(InputError, match="`at_specificity` needs two classes"):
        evaluate(dataset, at_specificity=0.9, **question)


@pytest.mark.parametrize("target", [classes(), Number("age", "age"), TimeToEvent("AD", None, 3.0)])
def test_calibration_slopes_equal_statsmodels(target):
    rng = np.random.default_rng(0)
    rows = np.arange(300)
    x = rng.normal(size=300)
    onset, last_contact = rng.exponential(4 * np.exp(-x)), rng.uniform(1, 8, 300)
    outcomes = {
        "classes": 1 * (onset > 3),
        "number": 70 - np.log(onset),
        "time": survival_outcomes(onset < last_contact, np.minimum(onset, last_contact)),
    }[target.kind]
    predicted = 2 * x - 3
    problem = Problem(target, rows, outcomes, rows, np.zeros(300, int))
    predictions = problem.predictions(
        predicted[:, None], probabilities=special.expit(predicted)[:, None], training_ratio=0
    )
    (ours,) = target.scorer.calibration_slopes(predictions).values()

    y, weights = target.scorer.states(outcomes, np.ones(300)) if target.sides else (outcomes, np.ones(300))
    family = sm.families.Binomial() if target.sides else sm.families.Gaussian()
    known = weights > 0
    for name, design, offset in (("slope", [predicted, np.ones(300)], 0 * x), ("intercept", [np.ones(300)], predicted)):
        model = sm.GLM(1.0 * y[known], np.transpose(design)[known], family, offset[known], var_weights=weights[known])
        theirs = model.fit(cov_type="HC0")
        assert_allclose(
            [ours[name].value, *ours[name].interval()], [theirs.params[0], *theirs.conf_int()[0]], rtol=1e-5
        )


@pytest.mark.parametrize(
    ("ahead", "words"),
    [
        ([*range(9, 20)], "at 11 of 99 thresholds, from 10% to 20%."),
        ([4, *range(9, 20)], "at 12 of 99 thresholds, in 2 separate ranges, the longest from 10% to 20%."),
        ([4], "at 1 of 99 thresholds, at 5%."),
    ],
)
def test_the_sentence_on_the_decision_curve_counts_its_ranges(diagnosed, ahead, words):
    products = diagnosed.products.copy()
    curves = products.tables["benefit"]
    is_ahead = (curves["model"] == "fusion") & curves["threshold"].isin(RISK_THRESHOLDS[ahead])
    products.tables["benefit"] = curves.assign(net_benefit=1.0 * is_ahead)
    (view,) = AnalysisView(diagnosed.summary, diagnosed.recipe, products).contrasts
    assert words in _benefit_in_words(view)
