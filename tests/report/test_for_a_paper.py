"""The results paragraph and the TRIPOD+AI items."""

import pytest

from tests.analysis.verdicts import verdict_of
from tests.comparing.cohorts import QUESTIONS, analyse, analysis_of, applied, cohort
from tests.facts import naming

ONLY_DEVELOPMENT = ["9a", "12a", "12b", "12c", "15", "22", "27a", "27b"]
ONLY_EVALUATION = ["12f", "12g", "20c", "24"]


@pytest.fixture
def result():
    return analysis_of("classes", "ab")


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_results_are_those_of_the_tables(question):
    result = analysis_of(question, "ab")
    target = result.summary.target
    rows = result.metrics.query("role == 'primary'").set_index("metric")
    for metric in (target.scorer.matched.name, target.scorer.main.name):
        figures = (f"{figure:.2f}" for figure in rows.loc[metric, ["value", "ci_low", "ci_high"]])
        assert naming(result.results_text, *figures)
    assert verdict_of(result).is_clear
    assert (verdict_of(result).test is None) == rows["p_value"].isna().all()
    assert not result.tripod["answer"].str.contains(r"\bnan\b|None|\{").any()


def test_the_items_differ_for_development_and_evaluation(result):
    for items, skipped in ((result.tripod, ONLY_EVALUATION), (applied("a").tripod, ONLY_DEVELOPMENT)):
        assert len(items) == 52
        assert items.query("status == 'not applicable'")["item"].tolist() == skipped
        assert items.query("item == '17'")["status"].tolist() == ["for the author"]
        assert ((items["left_to_add"] != "") == items["status"].isin(["partly answered", "for the author"])).all()
    answers = result.tripod.set_index("item")["answer"]
    assert naming(answers["12a"], "without the outcomes", "2-fold", "2 times")
    assert "2 sites" in answers["6a"]
    assert naming(applied("a").tripod.set_index("item").at["16", "answer"], "trained", "30 AD", "30 CN")


@pytest.mark.parametrize(("ids", "words"), [("sub-000\nsub-001", "on the exclusion list: 2"), ("", "left out nothing")])
def test_the_methods_mention_a_list_of_exclusions(result, tmp_path, ids, words):
    path = tmp_path / "mine.tsv"
    path.write_text("participant_id\texclude\n" + "".join(f"{id}\tyes\n" for id in ids.split()) + "sub-002\tno\n")
    methods = analyse(cohort()[["participant_id", "level", "a0", "a1", "b0", "b1"]], "a", path, predict="level").methods
    assert naming(methods, "mine.tsv", "exclusions")
    assert words in methods
    assert "--exclude" not in result.methods
