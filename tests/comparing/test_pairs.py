"""The paired differences between analyses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import bidsapp
from bidsapp.analysis.verdict import Ranking
from tests.comparing.cohorts import QUESTIONS, analyse, analysis_of, applied, cohort, edited, inseparable
from tests.facts import naming
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.questions.frames import evaluate, value

FIGURES = ["value", "ci_low", "ci_high", "p_value"]


@pytest.fixture
def first():
    return analysis_of("classes", "ab")


@pytest.fixture
def second():
    return analysis_of("classes", "b")


def primary_rows(result):
    model = result.summary.contrasts[0].models[0].name
    return result.predictions[result.predictions["model"] == model].set_index("participant_id")


@pytest.mark.parametrize("question", QUESTIONS)
def test_two_models_of_one_analysis_have_its_own_difference(question):
    both, second = analysis_of(question, "ab"), analysis_of(question, "b")
    own = both.tables["differences"].set_index("model").loc["b"]
    (paired,) = bidsapp.compare([both, second]).differences.itertuples()
    assert both.summary.contrasts[0].n_families
    assert paired.metric == own["metric"] == both.summary.target.scorer.matched.name
    assert [getattr(paired, name) for name in FIGURES] == pytest.approx(own[FIGURES].tolist(), abs=1e-6)


def test_the_matching_is_fitted_to_the_shared_people():
    table = cohort().drop(columns=["site", "age"])
    one = analyse(table[:70], "a", predict="level")
    other = analyse(table[20:], "b", predict="level", seed=5, folds=3, match_on="scanned_on")
    comparison = bidsapp.compare([one, other])
    shared = table[20:70].set_index("participant_id")
    design = pd.get_dummies(shared[["sex", "scanned_on"]]).to_numpy(dtype=float)

    def residuals(values):
        return values - LinearRegression().fit(design, values).predict(design)

    expected = [
        stats.pearsonr(residuals(shared["level"]), residuals(rows["predicted"] - rows["predicted_for_peers"]))[0]
        for rows in (primary_rows(result).loc[shared.index] for result in (other, one))
    ]
    (row,) = comparison.differences.itertuples()
    assert [row.analysis_value, row.reference_value] == pytest.approx(expected, abs=1e-6)
    assert row.n == 50
    assert naming(comparison.notes[:1], "70 people", "share 50")
    assert naming(comparison.notes[1:2], "confounders")
    assert set(filter(str.islower, comparison.settings["setting"])) == {"seed", "folds", "match_on"}


def test_two_saved_models_get_delongs_test():
    rows = [primary_rows(applied(block)).dropna(subset="truth") for block in "ab"]
    is_case = (rows[0]["truth"] == "AD").to_numpy()
    wins = [np.subtract.outer(one["score"].to_numpy()[is_case], one["score"].to_numpy()[~is_case]) > 0 for one in rows]
    gains = wins[1].astype(float) - wins[0]
    error = np.sqrt(gains.mean(axis=1).var() / is_case.sum() + gains.mean(axis=0).var() / (~is_case).sum())
    comparison = bidsapp.compare([applied("a"), applied("b")])
    (row,) = comparison.differences.itertuples()
    assert row.reference_value == pytest.approx(roc_auc_score(is_case, rows[0]["score"]))
    assert row.p_value == pytest.approx(2 * stats.norm.sf(abs(gains.mean()) / error))
    assert "tripled" not in comparison.methods

    fresh = analyse(cohort(seed=1), "b", contrast="AD:CN")
    mixed = bidsapp.compare([applied("a"), fresh])
    assert (mixed.differences["n"].tolist(), "tripled" in mixed.methods) == ([60], True)


def test_the_order_of_the_classes_changes_nothing_and_p_is_adjusted(first, second):
    turned = analyse(cohort(), "a", contrast="CN:AD", match_on="scanned_on")
    table = bidsapp.compare({"a": first, "b": second, "turned": turned}).differences
    assert table["analysis_value"][1] == pytest.approx(value(turned, "a", "auc_matched"))
    least = table.loc[table["p_value"].idxmin()]
    assert least["p_adjusted"] == pytest.approx(3 * least["p_value"])


def test_people_with_another_label_are_left_out(first):
    table = cohort()
    table.loc[table.index[table["diagnosis"] == "AD"][:3], "diagnosis"] = "CN"
    other = analyse(table.drop(columns="family_id"), "b", contrast="AD:CN", match_on="scanned_on")
    comparison = bidsapp.compare([first, other])
    assert comparison.differences["n"].tolist() == [57]
    outcomes, relatives = comparison.notes
    assert naming([outcomes], "outcomes", "3 people")
    assert naming([relatives], "b", "relatives")
    assert not naming([relatives], "a")


def test_shared_people_who_are_not_alike_rank_nothing(second):
    comparison = bidsapp.compare([inseparable(), second])
    assert comparison.differences["metric"].tolist() == ["auc"]
    assert [pair.ranking for pair in comparison._view.pairs] == [Ranking.CONFOUNDED]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"predictions": lambda rows: rows[rows["participant_id"] < "sub-008"]}, "which is too few"),
        ({"cohort": lambda rows: rows.assign(age=rows["age"].to_numpy()[::-1])}, "these seem to be other people"),
        ({"predictions": lambda rows: rows.replace({"AD": "CN", "CN": "AD"})}, "other outcomes to most of the 60"),
    ],
)
def test_what_cannot_be_paired_is_skipped(first, second, changes, reason):
    comparison = bidsapp.compare([first, edited(second, **changes)])
    assert comparison.differences.empty
    assert [reason in note for note in comparison.notes] == [True]


def test_another_question_or_horizon_is_not_paired(first):
    sooner = analyse(cohort(), "a", **QUESTIONS["time"] | {"horizon": 1})
    comparison = bidsapp.compare({"a": first, "b": analysis_of("time", "b"), "c": sooner})
    assert comparison.differences.empty
    (note,) = comparison.notes
    assert naming([note], "questions", "AD against CN", "2 years", "1 year")


def test_an_unfinished_analysis_is_refused(first):
    waiting = replace(first, summary=first.summary.model_copy(deep=True))
    waiting.summary.contrasts[0].permutations = 0
    with pytest.raises(bidsapp.InputError, match="'waiting' is unfinished"):
        bidsapp.compare({"done": first, "waiting": waiting})
    with pytest.raises(bidsapp.InputError, match="the name 'a' twice"):
        bidsapp.compare([first, first])


@pytest.mark.parametrize("question", ["classes", "number"])
def test_analyses_of_all_visits_and_of_the_first(question):
    visits = pd.concat([cohort().assign(session_id=session) for session in ("ses-1", "ses-2")])
    dataset = bidsapp.Dataset.from_frame(visits.drop(columns=["site", "age"]), block={"a": "a0,a1"}, sessions="all")
    every = evaluate(dataset, folds=2, **QUESTIONS[question] | {"permutations": 0})
    only_first = edited(every, predictions=lambda rows: rows[rows["session_id"] == "ses-1"])
    comparison = bidsapp.compare({"every": every, "first": only_first})
    (row,) = comparison.differences.itertuples()
    # Each person's second visit repeats their first.
    assert [row.analysis_value, row.reference_value] == pytest.approx([value(every, metric=row.metric)] * 2, abs=1e-6)
    assert row.n == sum(every.summary.contrasts[0].groups.values())
    assert any("took different visits" in note for note in comparison.notes) == (question == "classes")
