"""Death as a competing event, however a study records it, and risks that use age and sex."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sksurv.nonparametric import cumulative_incidence_competing_risks

import bidsapp
from bidsapp.errors import InputError
from bidsapp.evaluation import plan_analysis
from tests.facts import naming
from tests.questions.frames import evaluate, only_model, reloaded, value
from tests.studies import first_screen, write_tsv
from tests.targets.test_time_to_event import followed, with_visits

COLUMNS = {"time_to": "dementia", "follow_up": "years"}
START = pd.Timestamp("2015-03-01")


def with_deaths(n_people=60, seed=0):
    """The old die sooner. Whoever had dementia may die later, which changes nothing."""
    table = followed(n_people, seed)
    rng = np.random.default_rng([seed, 2])
    dies = np.ceil(rng.exponential(7 * np.exp(-(table["age"] - 72) / 5)))
    is_first = dies < table["years"]
    return table.assign(
        years=table["years"].mask(is_first, dies),
        dementia=table["dementia"].mask(is_first, 0),
        death=1 * (is_first | (table["dementia"] & (dies < 7))),
    )


def codes_of(table):
    return np.where(table["dementia"] == 1, 1, 2 * table["death"])


def as_dates(years):
    return (START + pd.to_timedelta((years * 365.25).round(), "D")).dt.date


def planned(dataset, **options):
    """Each person's event and time, without any validation."""
    plan = plan_analysis(dataset, "auto", options)
    (target,) = plan.targets
    return pd.DataFrame(np.array([visit.outcome for visit in plan.cohort.visits])), target, plan.cohort


def timed(table):
    """The time of each death, which comes after any dementia."""
    return (table["years"] + table["dementia"]).where(table["death"] == 1)


LAYOUTS = {
    "a flag": lambda t: (t, COLUMNS),
    "words": lambda t: (t.assign(vital_status=t.pop("death").map({0: "Alive", 1: "Deceased"})), COLUMNS),
    "an age": lambda t: (t.assign(AgeAtDeath=(t.age + timed(t)).fillna(999)).drop(columns="death"), COLUMNS),
    "months for everyone": lambda t: (t.assign(months_to_death=12 * timed(t).fillna(9)), COLUMNS),
    "a named column": lambda t: (t.rename(columns={"death": "stroke"}), COLUMNS | {"competing": "stroke"}),
    "a named code": lambda t: (t.assign(dementia=codes_of(t)).drop(columns="death"), COLUMNS | {"competing": 2}),
    "a status in words": lambda t: (
        t.assign(dementia=np.array(["censored", "AD", "died without dementia"])[codes_of(t)]).drop(columns="death"),
        COLUMNS,
    ),
    "a short name": lambda t: (t.rename(columns={"death": "DTHFL"}), COLUMNS),
    "the living": lambda t: (t.assign(alive=1 - t.pop("death")), COLUMNS),
    "reasons": lambda t: (t.assign(exit_reason=t.pop("death").map({0: "Moved away", 1: "Died"})), COLUMNS),
    "yes or empty": lambda t: (t.assign(years_to_death=timed(t).fillna(9), death=t.death.where(t.death == 1)), COLUMNS),
    "beside a symptom": lambda t: (t.assign(thoughts_of_death=np.arange(len(t)) % 2), COLUMNS),
    "a negated status": lambda t: (t.assign(dementia=t.dementia.map({0: "No dementia", 1: "Dementia"})), COLUMNS),
    "a registry": lambda t: (t.assign(years_to_death=timed(t).fillna(t.years + 1)[:-1]).drop(columns="death"), COLUMNS),
    "three dates": lambda t: (
        t.assign(
            scan_date=START.date(),
            dementia_date=as_dates(t.years.where(t.dementia == 1)),
            date_of_death=as_dates(timed(t)),
            last_seen=as_dates(t.years.where(codes_of(t) == 0)),
        ).drop(columns=["death", "years"]),
        {"time_to": "dementia", "follow_up": "dementia_date"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_way_of_recording_deaths_in_columns_gives_the_same_outcomes(layout):
    table = with_deaths()
    frame, options = LAYOUTS[layout](table.copy())
    found, target, cohort = planned(bidsapp.Dataset.from_frame(frame), **options)
    assert found["event"].tolist() == codes_of(table).tolist()
    assert_allclose(found["time"], table["years"], atol=0.011)
    assert target.competing == {"a named column": "stroke", "a named code": "status 2"}.get(layout, "death")
    assert list(cohort.specs) == ["subcortical"]


def test_the_note_counts_only_the_deaths_of_people_who_are_analysed():
    table = with_deaths()
    lacking = table.index[codes_of(table) == 2][:3]
    table.loc[lacking, table.columns.difference(["participant_id", "age", "sex", "years", "dementia", "death"])] = None
    found, _, cohort = planned(bidsapp.Dataset.from_frame(table), **COLUMNS)
    n_died = (codes_of(table) == 2).sum() - 3
    assert (found["event"] == 2).sum() == n_died
    assert any(f"For {n_died} people, death" in note for note in cohort.notes)


@pytest.mark.parametrize("layout", ["a flag", "a status in words"])
def test_none_makes_a_death_a_last_contact(layout):
    table = with_deaths()
    frame, options = LAYOUTS[layout](table.copy())
    found, target, _ = planned(bidsapp.Dataset.from_frame(frame), **options, competing="none")
    assert found["event"].tolist() == table["dementia"].tolist() and not target.competing


@pytest.mark.parametrize("layout", ["label", "date", "flag at the last row"])
def test_each_way_of_recording_deaths_among_visits_gives_the_same_outcomes(layout):
    table = with_deaths()
    dead = table[codes_of(table) == 2]
    visits = with_visits(table.drop(columns="death"))
    is_end = visits["participant_id"].isin(dead["participant_id"]) & ~visits["participant_id"].duplicated(keep="last")
    if layout == "label":
        visits.loc[is_end, "diagnosis"] = "Deceased"
    elif layout == "date":
        visits["dod"] = visits["participant_id"].map(visits[is_end].set_index("participant_id")["date"])
        visits = visits[~is_end]
    else:
        visits = visits.assign(died=1 * is_end, diagnosis=visits["diagnosis"].mask(is_end))
    found, target, _ = planned(bidsapp.Dataset.from_frame(visits), time_to="AD")
    assert found["event"].tolist() == codes_of(table).tolist() and target.competing == "death"
    assert_allclose(found["time"], table["years"])


def test_a_death_before_the_second_visit_counts_and_a_time_may_count_down():
    table = with_deaths()
    table["left"] = timed(table)
    visits = with_visits(table.drop(columns=["death", "left"]))
    left = visits["participant_id"].map(table.set_index("participant_id")["left"])
    dead = table["participant_id"][codes_of(table) == 2]
    is_seen = ~visits["participant_id"].isin(dead) | visits["participant_id"].duplicated(keep="last")
    flagged, _, _ = planned(bidsapp.Dataset.from_frame(visits.assign(died=1 * left.notna())[is_seen]), time_to="AD")
    assert flagged["event"].tolist() == codes_of(table).tolist()
    counting_down = visits.assign(years_to_death=left - visits.groupby("participant_id").cumcount())[is_seen]
    found, _, _ = planned(bidsapp.Dataset.from_frame(counting_down), time_to="AD")
    assert_allclose(found["time"], table["years"], atol=0.011)


def test_a_sidecar_says_what_the_statuses_mean(tmp_path):
    table = with_deaths()
    write_tsv(
        tmp_path / "participants.tsv", table.assign(status=codes_of(table) + 1).drop(columns=["death", "dementia"])
    )
    levels = {"1": "Censored", "2": "Dementia", "3": "Death"}
    (tmp_path / "participants.json").write_text(json.dumps({"status": {"Levels": levels}}))
    found, _, _ = planned(bidsapp.load_dataset(tmp_path / "participants.tsv"), time_to="status", follow_up="years")
    assert found["event"].tolist() == codes_of(table).tolist()


def test_a_death_long_after_the_last_contact_ends_no_follow_up_and_death_can_be_the_event():
    table = with_deaths()
    is_dead = codes_of(table) == 2
    later = np.where(is_dead.cumsum() % 2, 0.5, 6)
    frame = table.assign(years_to_death=timed(table) + later)
    found, _, cohort = planned(bidsapp.Dataset.from_frame(frame), **COLUMNS)
    assert found["event"].tolist() == np.where(is_dead & (later > 1), 0, codes_of(table)).tolist()
    assert_allclose(found["time"], table["years"] + is_dead * (later < 1) * later)
    assert naming(cohort.notes, np.sum(is_dead & (later > 1)), "after the last contact")

    found, target, _ = planned(bidsapp.Dataset.from_frame(frame), time_to="death", follow_up="years")
    assert found["event"].tolist() == table["death"].tolist() and not target.competing


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(dementia=codes_of(t)), {}, "'2' as dementia.*--competing 2"),
        (lambda t: t.assign(death=t.death + 1), {}, "column death .* holds 1, 2.*--competing none"),
        (lambda t: t.assign(age_at_death=t.age + t.years + 0 * t.pop("death")), {}, "everyone died"),
        (lambda t: t.assign(dod=as_dates(timed(t))).drop(columns="death"), {}, "dod has nothing to count from"),
        (lambda t: t.rename(columns={"death": "vital_status"}), {}, "which of its codes means dead"),
        (lambda t: t.rename(columns={"death": "thoughts_of_death"}), {}, "may record who died"),
        (lambda t: t, {"baseline": ["death"]}, "death would give the answer away"),
        (lambda t: t, {"competing": "deaht"}, "neither a column nor a value of dementia.*death"),
        (lambda t: t, {"competing": "dementia"}, "names the outcome itself"),
        (lambda t: t, {"horizon": [2, 40]}, "horizon of 40 years lies beyond"),
    ],
)
def test_what_is_unclear_is_asked(change, options, message):
    with pytest.raises(InputError, match=message):
        planned(bidsapp.Dataset.from_frame(change(with_deaths())), **COLUMNS | options)


@pytest.fixture(scope="module")
def analysed():
    table = with_deaths(200).assign(sex=["F", "M"] * 100)
    return table, evaluate(bidsapp.Dataset.from_frame(table), **COLUMNS, horizon=[3.5, 1.5])


def test_the_metrics_equal_sums_over_all_pairs(analysed):
    _, result = analysed
    rows = result.predictions.query("model == 'fusion'")
    years, event = rows["years"].to_numpy(), rows["event"].to_numpy(int)
    # Those who are lost at a time were still followed when the others' events came.
    staying = {t: 1 - np.mean((years == t)[(years > t) | ((years == t) & (event == 0))]) for t in range(1, 4)}
    for name, horizon, risk in (("horizon", 3.5, rows["risk"]), ("1.5", 1.5, rows["risk_at_1.5"])):
        followed_until = np.array([np.prod([staying[t] for t in staying if t < min(own, horizon)]) for own in years])
        weights = ((event > 0) | (years > horizon)) / followed_until
        is_case = (event == 1) & (years <= horizon)
        pairs = np.outer(weights * is_case, weights * ~is_case)
        for metric, ranking in (("auc", rows["score"].to_numpy()), ("risk_auc", risk.to_numpy())):
            expected = np.average(ranking[:, None] > ranking, weights=pairs)
            assert value(result, metric=f"{metric}_at_{name}") == pytest.approx(expected)
        assert value(result, metric=f"brier_at_{name}") == pytest.approx(np.mean(weights * (is_case - risk) ** 2))

    times, incidences = cumulative_incidence_competing_risks(event, years)
    ages = result.products.tables["ages"].query("ages == 'all'").set_index("horizon")
    assert_allclose(ages.loc[[1.5, 3.5], "observed_share"], incidences[1, np.isin(times, [1, 3])])
    assert result.products.tables["benefit"]["prevalence"].iloc[0] == pytest.approx(incidences[1, times == 3].item())


def test_a_saved_model_gives_risks_by_age_with_intervals(analysed, tmp_path):
    table, result = analysed
    risks = result.products.tables["risks"]
    assert risks.groupby("horizon").size().to_dict() == {1.5: 200, 3.5: 200}
    assert (risks["ci_low"] < risks["risk"]).all() and (risks["risk"] < risks["ci_high"]).all()

    twins = table.iloc[[0] * 3].assign(participant_id=["sub-a", "sub-b", "sub-c"], age=[65, 82, np.nan])
    dataset = bidsapp.Dataset.from_frame(twins.drop(columns=["dementia", "years", "death"]))
    answers = reloaded(result, tmp_path / "model").predict(dataset, same_site=True, n_cpus=1)
    pd.testing.assert_frame_equal(answers, only_model(result).predict(dataset, same_site=True, n_cpus=1))
    young, old, _ = answers.itertuples()
    assert young.score == old.score and old.competing_risk > 3 * young.competing_risk and old.risk < young.risk
    assert answers["flagged_for"].fillna("").str.contains("unknown_covariate").tolist() == [False, False, True]
    observed = result.products.tables["ages"].query("ages == 'all' and horizon == 3.5")["observed_share"]
    assert young.cohort_risk == pytest.approx(observed.item(), abs=0.005)

    applied = bidsapp.evaluate(
        dataset, apply_model=tmp_path / "model", same_site=True, horizon=[2, 4], output_dir=tmp_path, n_cpus=1
    )
    assert applied.products.tables["risks"]["horizon"].tolist() == [2, 4] * 3
    page = (tmp_path / "group/applied/people/sub-a.html").read_text()
    assert all(words in page for words in ("95% interval is", "death comes first", "Within 4 years the risk is"))


def test_a_set_never_contradicts_the_risk(analysed):
    table, result = analysed
    answers = only_model(result).predict(bidsapp.Dataset.from_frame(table), n_cpus=1)
    is_high = answers["risk"] > answers["cohort_risk"]
    assert set(answers["prediction_set"][is_high]) == {"dementia", "dementia|no dementia"}
    assert set(answers["prediction_set"][~is_high]) == {"no dementia", "dementia|no dementia"}


def test_the_first_screen_gives_the_rates_with_intervals(analysed, tmp_path):
    _, result = analysed
    screen = first_screen(result.write(tmp_path).read_text())
    for row in result.products.tables["ages"].query("ages == 'all'").itertuples():
        assert f"{row.observed_share:.0%} (" in screen
        assert f"{row.ci_low:.0%} to {row.ci_high:.0%}) within {row.horizon:g} years" in screen
    assert "before death" in screen and "stays alive" not in screen


@pytest.mark.parametrize(
    ("study", "options", "overall", "in_thirds"),
    [("paq1000/paq1000.csv", {}, 0.01, 0.03), ("paquid", {"features": "tests"}, 0.05, 0.05)],
)
def test_real_risks_are_true_in_each_third_of_age(data, study, options, overall, in_thirds):
    result = evaluate(bidsapp.load_dataset(data / study), **COLUMNS, horizon=10, folds=10, **options)
    ages = result.products.tables["ages"]
    errors = (ages["predicted_share"] - ages["observed_share"]).abs()
    assert len(errors) == 4 and errors.iloc[0] < overall and errors.max() < in_thirds
