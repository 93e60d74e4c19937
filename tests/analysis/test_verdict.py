"""What an analysis concludes, and whom it counts."""

from dataclasses import astuple, replace

import pytest

import bidsapp
from bidsapp.analysis.verdict import Conclusion, GainConclusion
from tests.analysis.verdicts import FIGURES, verdict_of, with_figures
from tests.comparing.cohorts import QUESTIONS, analyse, analysis_of, applied, cohort, inseparable
from tests.facts import naming
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.questions.frames import evaluate


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_verdict_has_the_figures_of_the_tables(question):
    result = analysis_of(question, "ab")
    verdict, target = verdict_of(result), result.summary.target
    rows = result.metrics.query("role == 'primary'").set_index("metric")
    for figure, metric in ((verdict.matched, target.scorer.matched.name), (verdict.plain, target.scorer.main.name)):
        assert astuple(figure) == (metric, *rows.loc[metric, FIGURES])
    assert verdict.conclusion is Conclusion.CLEAR
    assert (verdict.test is None) == rows["p_value"].isna().all()


@pytest.mark.parametrize(
    ("figures", "conclusion"),
    [
        ({}, Conclusion.CLEAR),
        ({"primary": (0.7, 0.5, 0.9)}, Conclusion.SUGGESTIVE),
        ({"primary": (0.7, 0.5, 0.9), "p": 0.1}, Conclusion.INTERVAL_REACHES_CHANCE),
        ({"p": 0.1}, Conclusion.NOT_SIGNIFICANT),
    ],
)
def test_a_claim_needs_both_the_interval_and_the_test(figures, conclusion):
    assert verdict_of(with_figures(**figures)).conclusion is conclusion


def test_a_test_that_cannot_be_significant_does_not_overrule_the_interval():
    result = with_figures(p=0.1)
    result = replace(result, summary=result.summary.model_copy(deep=True))
    result.summary.contrasts[0].permutations = 9
    verdict = verdict_of(result)
    assert (verdict.conclusion, verdict.test.can_be_significant) == (Conclusion.CLEAR, False)


def test_a_confounded_verdict_claims_nothing():
    verdict = verdict_of(inseparable())
    assert (verdict.conclusion, verdict.matched, verdict.test, verdict.gain) == (
        Conclusion.CONFOUNDED,
        None,
        None,
        None,
    )


@pytest.mark.parametrize(
    ("figures", "conclusion"),
    [
        ({}, GainConclusion.CLEAR),
        ({"gain": (0.05, -0.01, 0.1)}, GainConclusion.CLEAR),
        ({"gain": (-0.01, -0.1, 0.1)}, GainConclusion.SUGGESTIVE),
        ({"p": 0.1}, GainConclusion.SUGGESTIVE),
        ({"gain_p": 0.06}, GainConclusion.NOT_SIGNIFICANT),
    ],
)
def test_a_clear_gain_needs_its_test_and_a_clear_headline(figures, conclusion):
    assert verdict_of(with_figures(**figures)).gain.conclusion is conclusion


def test_a_result_that_is_read_back_has_the_same_verdicts(tmp_path):
    for name, result in (("trained", analysis_of("classes", "ab")), ("applied", applied("a"))):
        result.write(tmp_path, name)
        read = bidsapp.Result.read(tmp_path, name)
        assert read.verdicts.keys() == {"ADvsCN"}
        assert read.verdicts == result.verdicts


@pytest.mark.parametrize("question", ["classes", "number", "time"])
def test_a_holdout_counts_only_the_people_it_tested(question):
    table = cohort()
    options = QUESTIONS[question] | {"permutations": 0}
    result = analyse(table, "a", cv="holdout", folds=None, **options)
    (contrast,) = result.summary.contrasts
    (of_everyone,) = analyse(table, "a", **options).summary.contrasts
    tested = table[table["participant_id"].isin(result.predictions["participant_id"])]

    assert contrast.groups == of_everyone.groups == of_everyone.tested
    assert sum(contrast.tested.values()) == len(tested) == result.metrics["n"][0] < sum(contrast.groups.values())
    assert contrast.n_families == tested["family_id"].nunique()
    for group, size in contrast.matching.effective_sizes.items():
        share_left_by_matching = of_everyone.matching.effective_sizes[group] / contrast.groups[group]
        assert size == pytest.approx(share_left_by_matching * contrast.tested[group], abs=0.001)
    by_sex = result.tables["subgroups"].query("grouping == 'sex'").groupby("level")["n"].first()
    assert by_sex.to_dict() == tested["sex"].value_counts().to_dict()


def test_a_holdout_counts_only_the_tested_among_those_who_have_a_block():
    table = cohort().drop(columns="family_id")
    table.loc[:29, ["b0", "b1"]] = None
    dataset = bidsapp.Dataset.from_frame(table, block={"a": "a0,a1", "b": "b0,b1"})
    result = evaluate(dataset, predict="level", missing_blocks="keep", cv="holdout", folds=None)
    n_tested = result.predictions.query("model == 'b'")["participant_id"].nunique()
    (model,) = (model for model in result.summary.contrasts[0].models if model.is_judged_on_holders)
    assert 0 < n_tested < 60
    assert naming([model.title], n_tested)


def test_a_model_is_skipped_if_a_holdout_tests_too_few_who_have_its_block():
    table = cohort().drop(columns=["family_id", "site", "age", "sex"])
    table.loc[:66, ["b0", "b1"]] = None
    dataset = bidsapp.Dataset.from_frame(table, block={"a": "a0,a1", "b": "b0,b1"})
    options = {"contrast": "AD:CN", "features": ["a", "b"], "missing_blocks": "keep"}
    assert "b" in set(evaluate(dataset, **options).metrics["model"])
    (contrast,) = evaluate(dataset, cv="holdout", folds=None, **options).summary.contrasts
    assert [model.title for model in contrast.skipped_models] == ["b"]


def test_a_holdout_counts_only_the_others_whom_it_scored():
    result = analyse(cohort(), "a", predict="age", train_on="sex=F", cv="holdout", folds=None)
    scored = result.predictions.query("not trained_on")["participant_id"].nunique()
    assert result.summary.contrasts[0].n_others == scored < (cohort()["sex"] == "M").sum()
