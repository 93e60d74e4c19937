"""Performance by subgroup, and the test between subgroups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.oneway import anova_oneway

import bidsapp
from bidsapp.analysis.subgroups import levels_of
from bidsapp.errors import InputError
from bidsapp.report.subgroup_section import subgroup_methods, subgroup_sentences
from bidsapp.report.view import AnalysisView
from bidsapp.targets.heterogeneity import heterogeneity_p, welch_p
from bidsapp.targets.metrics import Estimate
from tests.questions.frames import evaluate, only_model
from tests.studies import people_frame

NAMED = ["Ward", "measure1", "rare"]


def wards(seed=0):
    """The diagnosis shows in the east ward alone. Few people have the rare trait."""
    table = people_frame(n_people=120)
    is_east = np.arange(120) % 4 < 2
    table["measure0"] = np.random.default_rng(seed).normal(size=120) + 3 * is_east * (table["diagnosis"] == "AD")
    table["participant_id"] += f"x{seed}"
    return table.assign(
        ward=np.where(is_east, "east", "west"),
        rare=np.where(np.arange(120) < 4, "some", "none at all"),
        country="Peru",
        remark=[f"seen by {number}" for number in range(120)],
    )


@pytest.fixture(scope="module")
def dataset():
    return bidsapp.Dataset.from_frame(wards(), block={"measures": "measure*"})


@pytest.fixture(scope="module")
def result(dataset):
    return evaluate(dataset, subgroups=NAMED, folds=2)


def test_a_named_column_changes_nothing_else():
    dataset = bidsapp.Dataset.from_frame(people_frame().assign(batch=[1, 1, 2, 2] * 10))
    plain, named = (evaluate(dataset, folds=2, subgroups=names) for names in (None, ["batch", "measure1"]))
    for kind in plain.tables.keys() - {"subgroups", "cohort"}:
        pd.testing.assert_frame_equal(named.tables[kind], plain.tables[kind])
    assert named.summary.blocks == plain.summary.blocks
    assert set(named.tables["cohort"]) - set(plain.tables["cohort"]) == {"subgroup_batch", "subgroup_measure1"}


def test_each_level_has_its_own_people_and_matching(result):
    table = result.tables["subgroups"].set_index(["grouping", "metric", "level"]).sort_index()
    rows = result.predictions.query("model == 'fusion'").merge(wards()[["participant_id", "ward"]])
    for ward, own in rows.groupby("ward"):
        assert table.loc[("ward", "auc", ward), "value"] == pytest.approx(roc_auc_score(own.truth == "AD", own.score))
    assert table.loc[("measure1", "auc"), "n"].tolist() == [40, 40, 40]
    assert table.loc[("ward", "auc_matched"), "p_difference"].max() < 0.05
    assert table.loc["rare", "p_difference"].isna().all()
    assert result.summary.contrasts[0].compared_groupings == ["ward", "measure1", "age"]


def test_the_paper_gets_each_named_grouping(result):
    (view,) = AnalysisView(result.summary, result.recipe, result.products).contrasts
    east = view.row("subgroups", level="east", metric="auc_matched")
    by_ward, evidence, *_, by_rare = subgroup_sentences(view)
    assert f"AUC was {east.value:.2f} (95% CI {east.ci_low:.2f} to {east.ci_high:.2f}; n = 60) for ward east" in by_ward
    assert evidence.startswith("There was evidence")
    assert by_rare.startswith("By rare, too few")
    assert "by ward, measure1 and age, with the matching refitted" in next(subgroup_methods(view.summary))


def test_an_applied_model_takes_subgroups(result):
    others = wards(seed=1)
    others[["measure1", "measure2"]] += 0.01
    dataset = bidsapp.Dataset.from_frame(others, block={"measures": "measure*"})
    applied = bidsapp.evaluate(dataset, apply_model=only_model(result), subgroups="ward", permutations=0, n_cpus=1)
    rows = applied.tables["subgroups"].query("grouping == 'ward' and metric == 'auc_matched'")
    assert rows["level"].tolist() == ["east", "west"]
    assert rows["p_difference"].max() < 0.05


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("wart", "No clinical table has the column 'wart'.*ward"),
        ("country", "country is the same for everyone"),
        ("sex", "sex is unknown for everyone"),
        ("remark", "too many for categories"),
        ("diagnosis", "`subgroups` cannot take diagnosis"),
    ],
)
def test_an_unusable_column_is_refused(dataset, column, message):
    with pytest.raises(InputError, match=message):
        evaluate(dataset, subgroups=column)


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ([1.0, 2, 3, 4, 5, 6, np.nan], {"1 to 2": 2, "3 to 4": 2, "5 to 6": 2}),
        ([30.0] * 8 + [25, 28], {"25 to 28": 2, "30": 8}),
        ([2001.0, 2004, 2012], {"2001": 1, "2004": 1, "2012": 1}),
        ([1.0001, 1.0002, 1.0003], {"1.0001": 1, "1.0002": 1, "1.0003": 1}),
        (["10", "9", None, "9"], {"9": 2, "10": 1}),
    ],
)
def test_levels(values, sizes):
    assert [(level, among.sum()) for level, among in levels_of(pd.Series(values)).items()] == list(sizes.items())


def test_the_test_equals_welchs_of_statsmodels():
    rng = np.random.default_rng(0)
    samples = [rng.normal(mean, sd, n) for mean, sd, n in ((0, 1, 12), (1, 3, 30), (0.5, 2, 8))]
    means, variances, freedoms = np.transpose([(x.mean(), stats.sem(x) ** 2, len(x) - 1) for x in samples])
    assert_allclose(welch_p(means, np.diag(variances), freedoms), anova_oneway(samples, use_var="unequal").pvalue)


def test_people_in_two_levels_are_paired():
    rng = np.random.default_rng(0)
    first = rng.normal(size=400)
    second = first + rng.normal(0.03, 0.3, 400)
    estimates = [Estimate(x.mean(), (x - x.mean()) / 400, 400, "unbounded") for x in (first, second)]
    assert heterogeneity_p(estimates) == pytest.approx(stats.ttest_rel(first, second).pvalue, rel=0.1)


def test_a_subgroup_without_any_error_is_compared():
    perfect = Estimate(1.0, np.zeros(200), 100)
    guessing = Estimate(0.5, np.repeat([0, 0.005, -0.005], [100, 50, 50]), 100)
    assert heterogeneity_p([perfect, guessing]) < 0.01
    assert heterogeneity_p([perfect, replace(perfect)]) == 1
    assert np.isnan(heterogeneity_p([perfect]))


def test_correlations_of_few_people_get_fishers_test():
    estimates = [
        Estimate(r, np.repeat(np.eye(2)[side], 20) / 1000, 20, "correlation") for side, r in enumerate((0.2, 0.7))
    ]
    z = (np.arctanh(0.7) - np.arctanh(0.2)) / np.sqrt(2 / (20 - 3 - 4))
    assert heterogeneity_p(estimates, [4, 4]) == pytest.approx(2 * stats.t.sf(z, 80))


def test_subgroups_of_which_a_holdout_tests_few_are_not_compared():
    dataset = bidsapp.Dataset.from_frame(people_frame(n_people=48))
    table = evaluate(dataset, cv="holdout", folds=None, repeats=3).tables["subgroups"]
    assert "auc" in set(table["metric"])
    assert "auc_matched" not in set(table["metric"])
    assert table["p_difference"].isna().all()
