"""Who is wrong and what they share; and the learning curve."""

import numpy as np
import pytest
from scipy import stats

import bidsapp
from bidsapp.report.targets.classes import confusion_counts
from bidsapp.report.understanding_sections import learning_in_words, shared_in_words
from bidsapp.stats.group_tests import adjusted_p_values
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import outer_splits, thinned_splits
from tests.facts import naming
from tests.questions.frames import HIPPOCAMPI, evaluate, people, value
from tests.studies import classes
from tests.targets.test_time_to_event import followed


def view(result):
    return result._view().contrasts[0]


def test_one_trait_gets_the_p_of_the_rank_sum_test():
    values = np.random.default_rng(0).normal(size=40) + 0.6 * (np.arange(40) < 12)
    (ours,) = adjusted_p_values(values[:, None], np.arange(40) < 12, np.zeros(40, int), 0)
    assert ours == pytest.approx(stats.mannwhitneyu(values[:12], values[12:], method="exact").pvalue, abs=0.02)


def test_many_traits_that_go_with_the_strata_raise_few_false_alarms():
    rng = np.random.default_rng(0)
    strata = np.arange(60) % 2
    alarms = [
        adjusted_p_values(
            rng.normal(size=(60, 15)) + strata[:, None], rng.random(60) < 0.2 + 0.4 * strata, strata, seed
        )
        for seed in range(200)
    ]
    assert 0.01 < np.mean(np.min(alarms, axis=1) <= 0.05) < 0.09


def test_the_missed_patients_share_their_label_and_not_what_marks_the_class():
    table = people(160)
    is_patient = table["diagnosis"] == "AD"
    table.loc[is_patient & (table.index % 8 == 0), "diagnosis"] = "MCI"
    table.loc[table["diagnosis"] == "AD", HIPPOCAMPI] *= 0.7
    table["mmse"] = np.random.default_rng(1).integers(24, 31, 160) - 8 * is_patient
    result = evaluate(bidsapp.Dataset.from_frame(table), contrast="AD+MCI:CN", features="subcortical", repeats=2)
    found = result.tables["traits"].query("p_adjusted <= 0.05")
    assert found[["group", "trait"]].to_numpy().tolist() == [["AD+MCI", "label"]]
    assert naming(shared_in_words(view(result)), "AD+MCI", "label")
    counts = confusion_counts(result.predictions.query("model == 'fusion'"), ("AD+MCI", "CN"))
    assert result.tables["errors"]["is_wrong"].sum() == counts.query("truth != predicted")["people"].sum()


def test_errors_at_the_extremes_of_a_number_are_not_blamed_on_what_goes_with_it():
    rng = np.random.default_rng(0)
    score = 30 - rng.exponential(4, 300)
    table = people(300).drop(columns="diagnosis").assign(memory=score, age=100 - score + rng.normal(0, 3, 300))
    result = evaluate(bidsapp.Dataset.from_frame(table), predict="memory", features="subcortical")
    errors = result.tables["errors"].merge(table)
    assert stats.mannwhitneyu(errors["age"][errors["is_wrong"]], errors["age"][~errors["is_wrong"]]).pvalue < 0.05
    assert result.tables["traits"].set_index("trait").at["age", "p_adjusted"] > 0.05


def test_those_lost_before_the_horizon_are_not_judged():
    result = evaluate(bidsapp.Dataset.from_frame(followed()), time_to="dementia", follow_up="years", horizon=4)
    errors = result.tables["errors"].astype({"event": bool})
    is_lost = ~errors["event"] & (errors["years"] < 4)
    assert is_lost.any()
    assert (errors["error"].isna() == is_lost).all()
    assert not errors["is_wrong"][is_lost].any()


def test_smaller_training_sets_are_nested_balanced_and_keep_families_whole():
    rows = np.arange(240)
    problem = Problem(classes(), rows, 1 * (rows >= 80), rows, np.zeros(240, int), families=rows // 2)
    splits = outer_splits(problem, "kfold", folds=5, repeats=1, test_share=0.3, seed=0)
    for whole, half, eighth in zip(splits, *(thinned_splits(problem, splits, kept, 8) for kept in (4, 1)), strict=True):
        assert set(eighth.train) < set(half.train) < set(whole.train)
        assert np.array_equal(half.test, whole.test)
        assert np.bincount(problem.outcomes[half.train]).tolist() == [32, 64]
        assert set(np.bincount(problem.families[half.train])) == {0, 2}


def test_the_learning_curve_ends_at_the_headline_and_says_what_it_shows():
    table = people(80)
    table.loc[table["diagnosis"] == "AD", HIPPOCAMPI] *= 0.85
    result = evaluate(bidsapp.Dataset.from_frame(table), learning_curve=True)
    curve = result.products.tables["learning"]
    assert curve["n_training"].tolist() == pytest.approx([15, 30, 45, 60], abs=1)  # an eighth is too few
    assert curve["value"].iloc[-1] == value(result, metric="auc_matched")
    assert curve["gain"].tolist() == pytest.approx((curve["value"].iloc[-1] - curve["value"]).tolist())
    assert result.summary.fingerprint != evaluate(bidsapp.Dataset.from_frame(table)).summary.fingerprint

    for ends, verdict in (
        ((0.01, 0.09, 0.7), "would probably help"),
        ((-0.01, 0.01, 0.7), "levelled off"),
        ((-0.01, 0.05, 0.7), "cannot tell"),
        ((-0.01, 0.01, 0.45), "cannot tell"),
    ):
        curve[["gain_low", "gain_high", "ci_low"]] = ends
        assert verdict in learning_in_words(view(result))[0]


def test_a_cohort_too_small_for_a_learning_curve_is_told_so():
    result = evaluate(bidsapp.Dataset.from_frame(people(16)), learning_curve=True)
    assert naming(result.summary.notes, "learning curve", "AD:CN", "too few")
    assert "learning curve" not in result.methods
