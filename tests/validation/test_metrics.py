from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from bidsapp.targets.classes.scoring import CLASS_METRICS
from bidsapp.targets.metrics import Predictions, estimate_metrics
from bidsapp.validation.comparison import difference, holm
from tests.studies import classes as classes_target


def estimates_of(repeats):
    return estimate_metrics(CLASS_METRICS, repeats, 60)


def predictions(n_classes=2, most_visits=1, seed=0, effect=1.0):
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(60), rng.integers(1, most_visits + 1, 60))
    classes, sites = rng.integers(n_classes, size=60)[people], rng.integers(3, size=60)[people]
    scores = np.round(
        np.random.default_rng(seed).normal(size=(len(people), n_classes)) + effect * np.eye(n_classes)[classes], 1
    )
    if n_classes == 2:
        scores[:, 1] = -scores[:, 0]
    overlap = rng.uniform(0.1, 1, 60)[people]
    return Predictions(scores, classes, classes, people, people, sites, overlap, sites)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("most_visits", [1, 3])
def test_values_equal_scikit_learns_with_each_person_weighing_one(n_classes, most_visits):
    own = predictions(n_classes, most_visits)
    weights = {"sample_weight": 1 / np.bincount(own.people)[own.people]}
    truth, called, codes = own.outcomes, own.scores.argmax(axis=1), range(n_classes if n_classes > 2 else 1)
    expected = {
        "accuracy": metrics.accuracy_score(truth, called, **weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called, **weights),
        "sensitivity": np.mean([metrics.recall_score(truth == c, called == c, **weights) for c in codes]),
        "specificity": np.mean([metrics.recall_score(truth != c, called != c, **weights) for c in codes]),
        "ppv": np.mean([metrics.precision_score(truth == c, called == c, **weights) for c in codes]),
        "npv": np.mean([metrics.precision_score(truth != c, called != c, **weights) for c in codes]),
        "auc": np.mean([metrics.roc_auc_score(truth == c, own.scores[:, c], **weights) for c in codes]),
    }
    estimates = estimates_of([own])
    assert {name: estimates[name].value for name in expected} == pytest.approx(expected)
    assert classes_target(n_classes).scorer.statistic(
        own.scores[None], own.outcomes[None], own.weights
    ) == pytest.approx([expected["auc"]])


def wins(own):
    """(cases, controls): 1 where the case scores higher, and a half for a tie."""
    return np.sign(own.scores[own.outcomes == 0, :1] - own.scores[own.outcomes == 1, 0]) / 2 + 0.5


def delong_variance(pairs):
    return sum(pairs.mean(axis=axis).var() / pairs.shape[1 - axis] for axis in (0, 1))


def test_within_site_auc_counts_same_site_pairs_only():
    own = predictions()
    same = own.sites[own.outcomes == 0, None] == own.sites[own.outcomes == 1]
    assert estimates_of([own])["auc_within_site"].value == pytest.approx(wins(own)[same].mean())


def test_matched_metrics_weigh_people_and_count_pairs_within_strata():
    own = predictions()
    is_case, is_called = own.outcomes == 0, own.scores.argmax(axis=1) == 0
    pairs = np.outer(own.overlap[is_case], own.overlap[~is_case]) * (own.strata[is_case, None] == own.strata[~is_case])
    expected = {
        "auc_matched": np.average(wins(own), weights=pairs),
        "sensitivity_matched": metrics.recall_score(is_case, is_called, sample_weight=own.overlap),
        "specificity_matched": metrics.recall_score(~is_case, ~is_called, sample_weight=own.overlap),
        "balanced_accuracy_matched": metrics.balanced_accuracy_score(is_case, is_called, sample_weight=own.overlap),
    }
    estimates = estimates_of([own])
    assert {name: estimates[name].value for name in expected} == pytest.approx(expected)


def test_identical_twins_give_the_interval_of_one_person_each():
    single = predictions()
    twins = replace(single.among(np.repeat(np.arange(60), 2)), people=np.arange(120))
    for name, estimate in estimates_of([single]).items():
        assert_allclose(estimates_of([twins])[name].interval(), estimate.interval(), err_msg=name)


def test_where_the_luck_is_unknown_the_interval_doubles_delongs_variance_averaged_over_repeats():
    repeats = [predictions(seed=seed) for seed in range(3)]
    pairs = np.mean([wins(own) for own in repeats], axis=0)
    auc = pairs.mean()
    margin = 1.959964 * np.sqrt(2 * delong_variance(pairs)) / (auc * (1 - auc))
    expected = special.expit(special.logit(auc) + np.array([-margin, margin]))
    assert_allclose(estimates_of(repeats)["auc"].interval(), expected, rtol=1e-6)


def test_a_perfect_result_has_wilsons_interval_for_half_the_people_counted():
    own = predictions()
    own.scores[:] = np.eye(2)[own.outcomes]
    estimates = estimates_of([own])
    for metric in CLASS_METRICS:
        low, high = estimates[metric.name].interval()
        assert metric.is_matched or 0.7 < low < 0.95, metric.name
        assert high == pytest.approx(1)

    # Overlap weights leave fewer people, so the matched intervals are wider. A pair counts half under each of its two.
    cases, controls = np.bincount(own.outcomes, own.overlap)
    counted = {
        "sensitivity": np.sum(own.outcomes == 0),
        "sensitivity_matched": cases,
        "specificity_matched": controls,
        "balanced_accuracy_matched": cases + controls,
        "auc_matched": (cases + controls) / 2,
    }
    for name, n in counted.items():
        assert_allclose(estimates[name].interval(), proportion_confint(n / 2, n / 2, method="wilson"), err_msg=name)


def test_differences_use_the_paired_variance():
    first, second = predictions(seed=1), predictions(seed=2, effect=0.2)
    result = difference(*(estimates_of([own])["auc"] for own in (first, second)))
    gaps = wins(first) - wins(second)
    assert result.value == pytest.approx(gaps.mean())
    assert result.ci_high - result.value == pytest.approx(1.959964 * np.sqrt(3 * delong_variance(gaps)))


def test_holm_equals_statsmodels():
    p = np.array([0.04, 0.001, 0.3, 0.012, 0.9, 0.011])
    assert_allclose(holm(p), multipletests(p, method="holm")[1])
