"""--decline."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from statsmodels.stats.meta_analysis import combine_effects

import bidsapp
from bidsapp.cohort.scans import NO_FOLLOW_UP
from bidsapp.errors import InputError
from bidsapp.evaluation import plan_analysis
from bidsapp.learn import GramRidgeRegressor
from bidsapp.stats.slopes import SlopeVariance
from bidsapp.validation.problem import Problem
from tests.facts import read_in
from tests.methods import assert_bibliography_matches
from tests.questions.frames import evaluate, reloaded, value
from tests.report.test_plain_words import jargon_in

MONTHS = np.array([0, 6, 12, 24, 36])


def visits(n_people=50, seed=0):
    """ADAS rises faster with a higher marker. Each person has from one visit to all five."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "participant_id": [f"sub-{seed}x{number:02d}" for number in range(n_people)],
            "age": rng.uniform(60, 85, n_people).round(1),
            "sex": rng.choice(["F", "M"], n_people),
            "marker": rng.normal(size=n_people),
            "level": rng.normal(20, 5, n_people),
        }
    )
    table = table.loc[table.index.repeat(np.resize([1, 2, 3, 4, 5, 5, 5], n_people))]
    months = MONTHS[table.groupby(level=0).cumcount()]
    adas = table.pop("level") + (2 + table["marker"]) * months / 12 + rng.normal(0, 0.7, len(table))
    return table.assign(month=months, age=table["age"] + months / 12, ADAS=adas).reset_index(drop=True)


def wide(table, name="ADAS_m{:02d}"):
    scores = table.pivot(index="participant_id", columns="month", values="ADAS").rename(columns=name.format)
    return table.query("month == 0").drop(columns=["month", "ADAS"]).join(scores, on="participant_id")


def slopes_of(table):
    return table.groupby("participant_id").apply(lambda own: np.polyfit(own["month"] / 12, own["ADAS"], 1)[0])


def planned(table, **options):
    return plan_analysis(bidsapp.Dataset.from_frame(table), "auto", {"decline": "ADAS", "folds": 3} | options)


def outcomes(plan):
    return pd.Series({visit.participant_id: visit.outcome for visit in plan.cohort.visits})


@pytest.fixture(scope="module")
def result():
    return evaluate(bidsapp.Dataset.from_frame(visits()), decline="ADAS", permutations=19)


@pytest.fixture(scope="module")
def later():
    """The later scores of those who have two."""
    return visits().query("month > 0").groupby("participant_id").filter(lambda own: len(own) > 1)


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table,
        lambda table: table.drop(columns="month"),
        lambda table: table.assign(
            date=pd.Timestamp("2011-01-01") + pd.to_timedelta(table.pop("month") * 30.4375, "D")
        ),
        wide,
    ],
    ids=["months", "ages", "dates", "wide"],
)
def test_the_outcome_is_the_slope_of_the_later_scores(form, later):
    plan = planned(form(visits()))
    assert outcomes(plan).to_dict() == pytest.approx(slopes_of(later).to_dict(), rel=0.01, abs=0.01)
    first = visits().query("month == 0").set_index("participant_id")["ADAS"]
    assert_allclose(plan.cohort.covariates["first_score"], first[outcomes(plan).index])
    assert plan.cohort.table_of("features").columns.tolist() == ["marker"]
    assert set(plan.cohort.exclusions["stage"]) == {NO_FOLLOW_UP}


def test_the_first_score_is_in_the_slope_only_where_most_have_just_one_more():
    two = visits().query("month <= 6")
    plan = planned(two)
    assert plan.targets[0].counts_first
    expected = slopes_of(two.groupby("participant_id").filter(lambda own: len(own) > 1))
    assert outcomes(plan).to_dict() == pytest.approx(expected.to_dict(), rel=1e-3)


def test_people_weigh_their_slopes_precision_in_the_metrics(result, later):
    followed = visits()[visits()["participant_id"].isin(later["participant_id"])].groupby("participant_id")
    fits = [sm.OLS(own["ADAS"], sm.add_constant(own["month"])).fit() for _, own in followed]
    residual = sum(fit.ssr for fit in fits) / sum(fit.df_resid for fit in fits)
    noise = residual / later.groupby("participant_id")["month"].agg(lambda own: own.var() * (len(own) - 1) / 144)
    weights = 1 / (
        noise + combine_effects(slopes_of(later).to_numpy(), noise.to_numpy(), method_re="iterated", atol=1e-9).tau2
    )
    assert_allclose(result.tables["matching"]["weight"], weights / weights.mean(), rtol=1e-3)

    rows = result.predictions.query("model == 'fusion'")
    r2 = r2_score(rows["truth"], rows["predicted"], sample_weight=weights[rows["participant_id"]])
    assert value(result, metric="r2") == pytest.approx(r2, abs=1e-3)
    assert value(result, metric="r_matched", column="p_value") == 0.05
    (contrast,) = result.summary.contrasts
    assert contrast.matching.covariates == contrast.model("baseline").blocks == ["age", "sex", "first_score"]


def test_the_report_plans_a_trial_for_a_rise_in_plain_words(result, tmp_path):
    page = result.write(tmp_path).read_text()
    assert set(result.tables["enrichment"]["admits"]) == {"at least"}
    assert "25% slower rise in ADAS over 3 years" in page
    assert jargon_in(page) == [text for text in read_in(page) if "scan" in text] == []
    (methods,) = tmp_path.glob("group/*/methods.md")
    assert_bibliography_matches(methods.read_text(), methods.with_name("references.bib").read_text())
    assert_frame_equal(bidsapp.Result.read(tmp_path).tables["enrichment"], result.tables["enrichment"])


def test_a_ridge_is_fitted_and_left_out_under_the_precisions():
    plan = planned(visits())
    lines, y = plan.targets[0].lines_of(plan.cohort.visits), outcomes(plan).to_numpy()
    rows = np.arange(len(y))
    X = np.random.default_rng(0).normal(size=(len(y), 3))
    samples = Problem(plan.targets[0], rows, y, rows, 0 * rows, lines=lines).samples(X)
    weights = 1 / SlopeVariance.of(lines).at(lines["spread"])
    weights /= weights.mean()
    ridge = GramRidgeRegressor([0.5])
    ridge.learn(samples, y)
    stock = Ridge(0.5 * np.trace(np.cov(X.T, aweights=weights, ddof=0)))
    assert_allclose(ridge.coef_[0], stock.fit(X, y, weights).coef_)
    others = stock.fit(X[1:], y[1:], weights[1:])
    slope_alone = others.predict(X[:1]) - np.average(y[1:], weights=weights[1:])
    assert_allclose(ridge.held_out_scores_[0], slope_alone + np.average(y, weights=weights))


def test_held_out_peoples_scores_change_neither_the_fit_nor_its_weights(result):
    rows = result.predictions.query("model == 'fusion' and fold == 1")
    table = visits()
    is_changed = table["participant_id"].isin(rows["participant_id"]) & (table["month"] == 12)
    table.loc[is_changed, "ADAS"] += 9
    again = evaluate(bidsapp.Dataset.from_frame(table), decline="ADAS").predictions.loc[rows.index]
    assert_allclose(again["predicted"], rows["predicted"], rtol=1e-6)
    assert not np.allclose(again["truth"], rows["truth"])


def test_nothing_from_after_the_scan_is_a_feature_or_a_covariate():
    long = visits()
    table = wide(long).assign(marker_m12=lambda own: own["marker"] + np.sin(own["age"]))
    table["seen"] = table["participant_id"].map(long.groupby("participant_id")["age"].max())
    dataset = bidsapp.Dataset.from_frame(table, block={"all": ["marker*", "se*n", "ADAS_m00", "ADAS_m24"]})
    plan = plan_analysis(dataset, "auto", {"decline": "ADAS", "folds": 3})
    assert plan.cohort.table_of("all").columns.tolist() == ["ADAS_m00", "marker"]
    for covariate in ("ADAS_m24", "marker_m12", "seen"):
        with pytest.raises(InputError, match=f"{covariate} (would give the answer away|is the label)"):
            planned(table, covariates=covariate)


@pytest.mark.parametrize("first_month", [0, 1])
def test_a_column_that_holds_the_slopes_already_is_no_feature(first_month):
    table = visits()
    scores = table.query("month >= @first_month").groupby("participant_id").filter(lambda own: len(own) > 1)
    table["tempo"] = table["participant_id"].map(-12 * slopes_of(scores)).round(1)
    assert planned(table).cohort.table_of("features").columns.tolist() == ["marker"]


def test_a_saved_model_answers_after_one_visit_and_is_judged_after_more(tmp_path):
    model = reloaded(evaluate(bidsapp.Dataset.from_frame(visits()), decline="ADAS", covariates="ADAS"), tmp_path)
    others = visits(seed=1)
    followed = model.predict(bidsapp.Dataset.from_frame(others), same_site=True).set_index("participant_id")
    patient = others.query("participant_id == 'sub-1x04'")
    assert followed.loc["sub-1x04", "truth"] == pytest.approx(slopes_of(patient[1:]).item(), rel=1e-3)
    new = model.predict(bidsapp.Dataset.from_frame(patient[:1]), same_site=True).iloc[0]
    assert np.isnan(new["truth"])
    assert new["interval_low"] < new["predicted"] == pytest.approx(followed.loc["sub-1x04", "predicted"])
    person = model.explain(bidsapp.Dataset.from_frame(patient), same_site=True).people["sub-1x04"]
    assert len(person) == len(MONTHS)
    assert "Predicted yearly change in ADAS" in person.page


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (visits(), {"decline": None, "predict": "ADAS", "change": True}, "with --decline ADAS"),
        (visits(), {"change": True}, "nothing from after the first"),
        (visits(), {"decline": "ADSA"}, "No clinical table has the column 'ADSA'"),
        (visits(), {"decline": "marker"}, "changes alike in everyone"),
        (visits().query("month == 0"), {}, "at later visits"),
        (wide(visits(), "ADAS_visit{}"), {}, "when ADAS_visit6"),
    ],
)
def test_what_cannot_be_asked_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        planned(table, **options)


@pytest.mark.parametrize(("form", "first"), [(lambda table: table, "ADAS"), (wide, "ADAS_m00")], ids=["long", "wide"])
def test_a_first_score_that_is_in_the_slope_plays_no_other_part(form, first):
    table = form(visits().query("month <= 6"))
    dataset = bidsapp.Dataset.from_frame(table, block={"all": ["marker", first]})
    result = evaluate(dataset, decline="ADAS")
    (contrast,) = result.summary.contrasts
    assert contrast.matching.covariates == contrast.model("baseline").blocks == ["age", "sex"]
    assert plan_analysis(dataset, "auto", {"decline": "ADAS", "folds": 3}).cohort.table_of("all").shape[1] == 1
    with pytest.raises(InputError, match=f"{first} (would give the answer away|is the label)"):
        planned(table, covariates=first)
