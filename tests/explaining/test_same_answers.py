"""An answer rests on the measurements alone, and is withheld where they cannot be right."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bidsapp
from bidsapp.findings.flags import ImplausibleValues
from tests.explaining.cohorts import cohort, frame, visits_of
from tests.facts import of_class
from tests.questions.frames import evaluate, only_model

MARKERS = ["tau", "nfl", "gfap"]
ANSWER = ["participant_id", "session_id", "score", "predicted", "probability", "prediction_set"]


def assays(n_people=40, n_visits=1, seed=0):
    """Yearly visits. The markers of every second person are higher, and rise."""
    person, year = np.divmod(np.arange(n_people * n_visits), n_visits)
    is_ill = person % 2 == 0
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(30, 2, (len(person), 3)) + (3 * is_ill * (1 + year))[:, None], columns=MARKERS)
    return table.assign(
        participant_id=[f"sub-{seed}x{number}" for number in person],
        session_id=[f"ses-M{12 * number:02d}" for number in year],
        age=65 + person % 15 + year,
        diagnosis=np.where(is_ill, "AD", "CN"),
        ADAS13=(table.tau / 2 + rng.normal(size=len(table))).round(1),
    )


def panel(table):
    return frame(table, block={"panel": MARKERS})


def explained(model, table, **options):
    return model.explain(panel(table), same_site=True, n_cpus=1, **options)


def sessions_read(explanation):
    return [[visit.session_id for visit in own.timeline.visits] for own in explanation.predicted_visits]


def test_a_model_of_conversion_reads_the_same_visits_with_and_without_diagnoses():
    table = assays(n_visits=4)
    table["diagnosis"] = np.where((table.diagnosis == "AD") & (table.session_id == "ses-M36"), "AD", "MCI")
    model = only_model(evaluate(panel(table), contrast="MCIc:MCIs", change=True, features="panel", folds=2))
    courses = [["MCI"] * 5 + ["AD"], ["MCI"] * 3 + ["AD"] * 3, ["MCI"] + ["AD"] * 5, ["MCI", None] + ["MCI"] * 4]
    new = assays(4, n_visits=6, seed=1).assign(diagnosis=[label for course in courses for label in course])
    labelled, unlabelled = explained(model, new), explained(model, new.drop(columns="diagnosis"))
    assert sessions_read(labelled) == sessions_read(unlabelled) == [["ses-M00", "ses-M12", "ses-M24"]] * 4
    assert labelled.predictions.predicted.notna().all()
    assert_frame_equal(labelled.predictions[ANSWER], unlabelled.predictions[ANSWER])
    # The third had converted by a visit that the model read, so the answer foretells nothing.
    assert labelled.predictions.truth.fillna("").tolist() == ["MCIs", "MCIc", "", "MCIs"]


@pytest.mark.parametrize(("question", "column"), [({}, "diagnosis"), ({"predict": "ADAS13"}, "ADAS13")])
def test_a_model_of_change_reads_visits_whose_outcome_is_missing_or_has_changed(question, column):
    training = assays(n_visits=2)
    training["ADAS13"] = training.groupby("participant_id")["ADAS13"].transform("first")
    model = only_model(evaluate(panel(training), change=True, features="panel", folds=2, **question))
    new = assays(3, n_visits=3, seed=1)
    new.loc[[2, 6], column] = np.nan
    new.loc[5, "diagnosis"] = "AD"
    labelled, unlabelled = explained(model, new), explained(model, new.drop(columns=["diagnosis", "ADAS13"]))
    assert sessions_read(labelled) == sessions_read(unlabelled) == [["ses-M00", "ses-M12", "ses-M24"]] * 3
    assert labelled.predictions.predicted.notna().all()
    assert_frame_equal(labelled.predictions.filter(ANSWER), unlabelled.predictions.filter(ANSWER))


@pytest.mark.parametrize("sessions", ["first", "all"])
def test_the_latest_visit_is_shown_though_its_label_has_changed(model, sessions):
    new = visits_of(cohort(12, seed=1), 2, loss=0.02)
    new.loc[13, "diagnosis"] = "AD"
    result = bidsapp.evaluate(frame(new, sessions=sessions), apply_model=model, permutations=0, n_cpus=1)
    unlabelled = model.explain(frame(new.drop(columns="diagnosis"), sessions=sessions), n_cpus=1)
    assert {person.shown.visit.session_id for person in result.explanation.people.values()} == {"ses-1"}
    assert_frame_equal(result.explanation.visits[ANSWER], unlabelled.visits[ANSWER])
    assert_frame_equal(result.explanation.predictions[ANSWER], unlabelled.predictions[ANSWER])
    rows = result.predictions
    changed = [["sub-1x001", "ses-1"]] if sessions == "all" else []
    assert rows.loc[rows.truth.isna(), ["participant_id", "session_id"]].to_numpy().tolist() == changed
    judged = rows.dropna(subset="truth")
    is_right = (judged.predicted == judged.truth).groupby(judged.participant_id).mean()
    assert result.metrics.set_index("metric").value["accuracy"] == pytest.approx(is_right.mean(), abs=1e-5)


def test_a_model_of_a_number_scores_each_of_a_persons_visits():
    model = only_model(evaluate(panel(assays()), predict="ADAS13", features="panel", folds=2))
    new = assays(1, n_visits=2, seed=1)
    explanation = explained(model, new)
    assert [own.visit.outcome for own in explanation.people["sub-1x0"]] == new.ADAS13.tolist()
    assert explanation.visits.predicted.notna().tolist() == [True, True]
    assert_frame_equal(explanation.visits, explained(model, new.drop(columns="ADAS13")).visits)


@pytest.fixture(scope="module")
def panel_model():
    return only_model(evaluate(panel(assays()), features="panel", folds=2))


@pytest.mark.parametrize("same_site", [True, False])
@pytest.mark.parametrize("names", [MARKERS, ["nfl"]], ids=["all", "one"])
@pytest.mark.parametrize("factor", [1000, 1 / 1000])
def test_values_in_other_units_are_withheld(panel_model, factor, names, same_site):
    new = assays(6, seed=1)
    new.loc[0, names] *= factor
    explanation = panel_model.explain(panel(new), same_site=same_site, n_cpus=1)
    rows = explanation.predictions
    assert rows.withheld.notna().tolist() == rows.score.isna().tolist() == [True] + [False] * 5
    (flag,) = of_class(ImplausibleValues, explanation.predicted_visits[0].flags)
    assert set(flag.names) == set(names)
