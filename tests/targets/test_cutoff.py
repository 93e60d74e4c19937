"""Classes from a number, the intermediate zone, and thresholds in a marker's own units, against counts by hand."""

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import special

import bidsapp
from bidsapp import Dataset
from bidsapp.analysis.naming import Questions
from bidsapp.analysis.plan import Plan
from bidsapp.errors import InputError
from bidsapp.recipes.schema import load_recipe
from bidsapp.report.methods import methods_of
from tests.facts import naming, text_of
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.questions.frames import evaluate, only_model, reloaded
from tests.studies import TableStudy, first_screen

AMYLOID = "centiloid>24"
AIMS = {"at_sensitivity": 0.9, "at_specificity": 0.9}
CALLS = ("positive", "intermediate", "negative")


def clinic(n_people=90, seed=0, noise=0.5):
    """Two markers in the blood follow the amyloid in the brain, one upwards and one downwards."""
    rng = np.random.default_rng(seed)
    centiloid = np.where(np.arange(n_people) % 5 < 2, rng.normal(70, 25, n_people), rng.normal(3, 10, n_people))
    return pd.DataFrame(
        {
            "participant_id": [f"sub-{seed}x{number:03d}" for number in range(n_people)],
            "centiloid": centiloid.round(1),
            "ptau217": np.exp(0.013 * centiloid + rng.normal(-1.7, noise, n_people)).round(3),
            "ratio": 0.1 - 0.0002 * centiloid + rng.normal(0, 0.01, n_people),
        }
    )


def planned(table, cutoff=AMYLOID, block=None, sessions=None, **overrides):
    dataset = Dataset.from_frame(table, block=block, sessions=sessions)
    return Plan.of(dataset, load_recipe("auto", {"cutoff": cutoff, **overrides}), strict=True, folds_are_asked=False)


def classes_in(plan):
    (target,) = plan.targets
    return {visit.title: target.groups[target.outcome_of(visit)] for visit in plan.cohort.visits}


def of_marker(table, column="ptau217", **options):
    return evaluate(Dataset.from_frame(table, block={"marker": column}), **{"cutoff": AMYLOID} | AIMS | options)


def by_hand(marker, values):
    sign = 1 if marker.is_rising else -1
    is_beyond = [sign * values >= sign * limit for limit in (marker.positive_from, marker.not_negative_from)]
    return np.select(is_beyond, CALLS[:2], CALLS[2]).tolist()


def zone_of(result):
    return result.tables["calls"].query("aim == 'both'").set_index("metric")


@pytest.fixture(scope="module")
def trained():
    return of_marker(clinic())


@pytest.mark.parametrize("column", ["abeta", "assay"])
@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        (">1700", ["positive", "negative", "negative"]),
        (">=200", ["positive", "negative", "positive"]),
        ("<977", ["negative", "positive", "negative"]),
        ("<1800", [None, "positive", "positive"]),
    ],
)
def test_a_limit_counts_where_it_settles_the_class_and_a_gap_never(column, criterion, expected):
    table = clinic(40).drop(columns="centiloid")
    numbers = np.geomspace(60, 3000, 35).round(1)
    cells = [">1700", "<200", "1700", "n/a", "-999", *map(str, numbers)]
    plan = planned(table.assign(**{column: cells}), column + criterion)
    found = classes_in(plan)
    assert [found.get(person) for person in table.participant_id[:5]] == [*expected, None, None]
    is_positive = pd.DataFrame({"x": numbers}).eval(f"x {criterion}")
    assert [found[person] == "positive" for person in table.participant_id[5:]] == is_positive.tolist()
    reasons = plan.cohort.exclusions.reason
    assert (len(naming(reasons, "has no", column)), len(naming(reasons, ">1700"))) == (2, expected.count(None))


def test_what_restates_the_number_is_neither_a_feature_nor_a_covariate():
    table, rng = clinic().rename(columns={"centiloid": "tau_bl"}), np.random.default_rng(1)
    copies = {
        "suvr": (1 + table.tau_bl / 190 + rng.normal(0, 0.01, 90)).round(2),
        "visual_read": 1 * ((table.tau_bl > 24) ^ (table.index < 2)),
        "tau_m24": (table.tau_bl + rng.normal(0, 30, 90)).round(1),
    }
    table = table.assign(**copies, plasma_tau=rng.normal(size=90))
    plan = planned(table, "tau_bl>24", {"all": "*"})
    assert list(plan.cohort.table_of("all")) == ["plasma_tau", "ptau217", "ratio"]
    for option, name in zip(("covariates", "adjust", "baseline", "match_on"), (*copies, "tau_bl"), strict=True):
        with pytest.raises(InputError, match=f"{name} (would give the answer away|is the label)"):
            planned(table, "tau_bl>24", **{option: [name]})
    with pytest.raises(InputError, match="No features are left"):
        planned(table[["tau_bl", "suvr"]], "tau_bl>24")


def test_the_two_parts_of_a_ratio_are_no_features():
    table = clinic().drop(columns="centiloid")
    table["abeta40"] = np.random.default_rng(1).normal(12000, 2500, len(table)).round()
    table["abeta42"] = (table["ratio"] * table["abeta40"]).round()
    cohort = planned(table.round({"ratio": 3}), "ratio<0.09").cohort
    assert [name for block in cohort.specs for name in cohort.table_of(block)] == ["ptau217"]


def test_a_cutoff_that_divides_nobody_is_refused():
    table = clinic()
    span = f"{table.centiloid.min():g} to {table.centiloid.max():g}"
    with pytest.raises(InputError, match=f"nobody is positive.* {span}"):
        planned(table, "centiloid>240")
    for text in ("centiloid", "centiloid=24", "centiloid>high"):
        with pytest.raises(InputError, match=f"--cutoff '{text}' is not"):
            planned(table, text)


def test_a_person_keeps_the_class_of_their_first_visit():
    first = clinic(40).assign(session="1")
    later = first.assign(session="2", centiloid=first.centiloid + 15, ptau217=first.ptau217 + 0.01)
    plan = planned(pd.concat([first, later]), sessions="all")
    has_crossed = (first.centiloid <= 24) & (later.centiloid > 24)
    assert plan.cohort.exclusions.participant_id.tolist() == first.participant_id[has_crossed].tolist() != []


def test_a_diagnosis_only_chooses_and_divides_people():
    table = clinic(120).assign(diagnosis=["CN", "MCI", "AD"] * 39 + [None] * 3)
    result = evaluate(Dataset.from_frame(table, include="diagnosis!=AD"), cutoff=AMYLOID, subgroups="diagnosis")
    chosen = table[table.diagnosis.isin(["CN", "MCI"])]
    truth = result.predictions.query("model == 'fusion'").sort_values("participant_id").truth
    assert (truth == "positive").tolist() == (chosen.centiloid > 24).tolist()
    assert set(result.tables["subgroups"].level) == {"CN", "MCI"}
    assert naming(methods_of(result.summary, result.recipe).markdown(), "positive", "centiloid above 24")


def test_each_cutoff_is_a_question_of_its_own():
    texts = ("centiloid>24", "Centiloid > 24.0", "centiloid>=24", "centiloid>2.4", "centiloid>-2.4", "centiloid<24")
    targets = [planned(clinic(), text).targets[0] for text in texts]
    asked = ([{"name": target.name, "question": target.as_record()}] for target in targets)
    stored = [Questions.of({"dataset": "a", "contrasts": contrasts}).targets for contrasts in asked]
    for values in ([target.key for target in targets], [target.prefix for target in targets], stored):
        assert [values.index(value) for value in values] == [0, 0, 2, 3, 4, 5]


def test_the_zone_follows_each_folds_thresholds(trained):
    rows = trained.predictions.query("model == 'fusion'")
    thresholds = trained.fits.query("quantity.str.startswith('threshold')").set_index(["quantity", "fold"]).value
    low, high = (rows.fold.map(thresholds[f"threshold for {aim}"]) for aim in ("sensitivity", "specificity"))
    assert (low < high).all()
    assert rows.call.tolist() == np.select([rows.score >= high, rows.score >= low], CALLS[:2], CALLS[2]).tolist()
    outside = rows[rows.call != "intermediate"]
    is_right = outside.call == outside.truth
    expected = [1 - len(outside) / len(rows)]
    expected += [is_right[outside[column] == name].mean() for column in ("truth", "call") for name in CALLS[::2]]
    assert_allclose(zone_of(trained).value[["intermediate", "sensitivity", "specificity", "ppv", "npv"]], expected)


def test_a_saved_model_is_validated_where_the_number_is_known(trained, tmp_path):
    model, table = reloaded(trained, tmp_path / "model"), clinic(40, seed=1, noise=0.8)
    applied = bidsapp.evaluate(
        Dataset.from_frame(table), apply_model=model, same_site=True, prevalence=0.1, permutations=0, n_cpus=1
    )
    calls = pd.Series(by_hand(model.card.marker, table.ptau217))
    assert applied.predictions.call.tolist() == calls.tolist()
    is_case = table.centiloid > 24
    chances = pd.crosstab(calls, is_case, normalize="columns")
    joint = chances * [0.9, 0.1]
    zone = zone_of(applied)
    assert_allclose(
        zone.value[["intermediate_at_prevalence", "ppv_at_prevalence", "npv_at_prevalence"]],
        [
            joint.loc["intermediate"].sum(),
            joint.loc["positive", True] / joint.loc["positive"].sum(),
            joint.loc["negative", False] / joint.loc["negative"].sum(),
        ],
    )
    share, within = joint.loc["intermediate"].sum(), chances.loc["intermediate"]
    error = np.sqrt(np.sum(np.square([0.9, 0.1]) * within * (1 - within) / is_case.groupby(is_case).size()))
    ends = special.expit(special.logit(share) + np.array([-1.96, 1.96]) * error / (share * (1 - share)))
    assert_allclose(zone.loc["intermediate_at_prevalence", ["ci_low", "ci_high"]].tolist(), ends, atol=1e-4)

    report = applied.write(tmp_path / "out").read_text()
    limits = model.card.marker.not_negative_from, model.card.marker.positive_from
    assert naming(first_screen(report), "intermediate", f"{(calls == 'intermediate').mean():.0%}")
    assert naming(first_screen(report), "ptau217", *limits)
    assert naming(model.facts.values(), "ptau217", *limits)
    assert set(calls) == set(CALLS)
    for person, call in zip(table.participant_id, calls, strict=True):
        page = text_of((tmp_path / f"out/group/applied/people/{person}.html").read_text())
        assert [name for name in CALLS if name in page.lower()] == [call]
        assert naming(page, "ptau217", *limits)
        assert naming(page, "Positive", "centiloid above 24") or call != "positive"
        (row,) = naming(report, person, "centiloid above 24" if is_case[int(person[-3:])] else "of at most 24", call)
        assert [name for name in CALLS if name in row] == [call]


def test_a_saved_model_scores_without_the_number_and_adapts_by_negative_people(trained):
    model, table = only_model(trained), clinic(100, seed=2).assign(diagnosis="MCI")
    lacking = Dataset.from_frame(table.drop(columns="centiloid"))
    scored = bidsapp.evaluate(lacking, apply_model=model, same_site=True, n_cpus=1)
    assert scored.predictions.truth.isna().all()
    assert scored.predictions.call.tolist() == by_hand(model.card.marker, table.ptau217)
    assert "other_labels" not in [finding.kind for finding in scored.findings]

    elsewhere = Dataset.from_frame(table.assign(ptau217=2 * table.ptau217 + 0.2))
    assert model.predict(elsewhere).call.isna().all()
    adapted = model.adapt(elsewhere, "centiloid<=24")
    false_alarms = [
        (one.predict(elsewhere, **options).call[table.centiloid <= 24] == "positive").mean()
        for one, options in ((model, {"same_site": True}), (adapted, {}))
    ]
    assert false_alarms[0] > 0.5
    assert false_alarms[1] == pytest.approx(0.1, abs=0.07)
    with pytest.raises(InputError, match=r"must be healthy.*\(positive\)"):
        model.adapt(elsewhere, "centiloid<60")


def test_thresholds_that_cross_leave_nobody_intermediate():
    table = clinic(noise=0.1)
    result = of_marker(table, at_sensitivity=0.7, at_specificity=0.7)
    model = only_model(result)
    for_sensitivity, for_specificity = (point.threshold for point in model.card.points)
    assert for_sensitivity > for_specificity
    rows = model.predict(Dataset.from_frame(table))
    assert (rows.call_at_sensitivity != rows.call_at_specificity).any()
    assert ((rows.call == "positive") == (rows.score >= (for_sensitivity + for_specificity) / 2)).all()
    assert rows.call.tolist() == by_hand(model.card.marker, table.ptau217)
    zone = zone_of(result).value
    assert zone["intermediate"] == 0
    assert min(zone["sensitivity"], zone["specificity"]) >= 0.7


def test_a_falling_marker_has_thresholds_unless_something_else_counts():
    table, others = clinic(), clinic(300, seed=3)
    model = only_model(of_marker(table, "ratio"))
    assert not model.card.marker.is_rising
    calls = model.predict(Dataset.from_frame(others), same_site=True).call
    assert calls.tolist() == by_hand(model.card.marker, others.ratio)
    assert only_model(of_marker(table.assign(weight=np.arange(90) % 17 + 60.5), adjust="weight")).card.marker is None
    at_both_ends = table.assign(ratio=table.centiloid.clip(lower=0) * (-1) ** table.index + 100 * table.ratio)
    assert only_model(of_marker(at_both_ends, "ratio")).card.marker is None


def test_the_zone_of_a_time_allows_for_censoring():
    table, rng = clinic(120), np.random.default_rng(0)
    onset, last_contact = rng.exponential(12 * np.exp(-table.centiloid / 30)), rng.uniform(1, 9, 120)
    table = table.assign(dementia=1 * (onset < last_contact), years=np.minimum(onset, last_contact))
    result = of_marker(table, cutoff=None, time_to="dementia", follow_up="years", horizon=3)
    rows = result.predictions.query("model == 'fusion'").merge(table[["participant_id", "dementia"]])
    followed_on = KaplanMeierFitter().fit(rows.years, 1 - rows.dementia)
    is_case = (rows.dementia == 1) & (rows.years <= 3)
    weights = (is_case | (rows.years > 3)) / followed_on.predict(rows.years.clip(upper=3)).to_numpy()
    cases = (weights * is_case).groupby(rows.call).sum() / weights.groupby(rows.call).sum()
    expected = [(rows.call == "intermediate").mean(), cases["positive"], 1 - cases["negative"]]
    assert_allclose(zone_of(result).value[["intermediate", "ppv", "npv"]], expected)
    model = only_model(result)
    assert model.predict(Dataset.from_frame(table)).call.tolist() == by_hand(model.card.marker, table.ptau217)


def test_the_scan_in_which_the_number_was_measured_is_no_feature_unless_it_is_named(tmp_path):
    study = TableStudy(tmp_path)
    study.people["atrophy"] = (study.volumes["Left-Hippocampus"] + study.people["age"]).round(-1) / 1000
    study.write()
    dataset = bidsapp.load_dataset(study.root, study.output)
    with pytest.raises(InputError, match="atrophy seems to have been measured in subcortical"):
        evaluate(dataset, cutoff="atrophy<3.8")
    assert evaluate(dataset, cutoff="atrophy<3.8", features="subcortical").summary.blocks.keys() == {"subcortical"}
    assert evaluate(dataset, cutoff="age>72").summary.blocks.keys() == {"subcortical"}
