"""A report uses the reader's words, says what it left out, and describes what it used."""

import re

import numpy as np
import pytest

import bidsapp
from bidsapp.analysis.plan import Plan
from bidsapp.blocks.registry import BLOCKS
from bidsapp.cohort.criteria import criterion_in_words
from bidsapp.cohort.passed_over import Reason, passed_over
from bidsapp.recipes.schema import load_recipe
from tests.comparing.cohorts import QUESTIONS, cohort
from tests.facts import naming, read_in, text_of
from tests.questions.frames import evaluate, only_model

# A key that is also a word counts unless it stands in its own title or phrase.
KEYS = "|".join(BLOCKS.keys() - {"correlation", "area", "volume"})
PHRASES = "|".join(re.escape(words) for spec in BLOCKS.values() for words in (spec.phrase, spec.noun, spec.title))
JARGON = rf"--[a-z]|\*|[<>]=|\b(mean_fd|pet_\w+|n_[a-z]+|{KEYS})\b"
TESTS = ["ADAS13", "MMSE"]


def jargon_in(page):
    texts = [text for text in read_in(page) if " " in text.strip()]  # a cell may hold a name in the files
    return [text for text in texts if re.search(JARGON, re.sub(PHRASES, "", text))]


def clinic(seed=0):
    """A spreadsheet with no trace of a scan. Someone had the event before, and someone lacks a value."""
    table = cohort(seed=seed).drop(columns=["scanned_on", "family_id", "b0", "b1"])
    rng = np.random.default_rng(seed)
    table = table.assign(MMSE=rng.integers(20, 31, len(table)), ADAS13=rng.uniform(5, 40, len(table)))
    table.loc[0, ["event", "years"]] = 1, 0
    table.loc[1, "a0"] = np.nan
    return table


@pytest.fixture(scope="module")
def forecast():
    return evaluate(bidsapp.Dataset.from_frame(clinic()), folds=2, **QUESTIONS["time"])


def test_a_study_without_scans_never_reads_of_them(forecast, tmp_path):
    page = forecast.write(tmp_path).read_text()
    answers = only_model(forecast).explain(bidsapp.Dataset.from_frame(clinic(1)[:3]), n_cpus=1)
    texts = [*read_in(page), *(text for person in answers.people.values() for text in read_in(person.page))]
    texts += [path.read_text() for path in tmp_path.glob("group/*/*.tsv")]
    assert [text for text in texts if re.search(r"(?i)\bscan|\bbrain", text)] == []
    assert jargon_in(page) == []


def test_a_report_has_no_options_patterns_or_keys(study, features, tmp_path):
    dataset = bidsapp.load_dataset(study, features, include=["age>=60", "mean_fd<0.4"])
    blocks = ["subcortical", "subcortical:*Hippocampus*", "thickness:lh_*", "tangent", "csf"]
    result = evaluate(dataset, contrast="AD:CN", features=blocks, folds=2)
    titles = {model.title for model in result.summary.contrasts[0].models}
    assert "Subcortical volumes (Left-Hippocampus and Right-Hippocampus)" in titles
    assert re.fullmatch(r"Cortical thickness \(lh_\w+ and \d+ more\)", result.summary.title_of("thickness"))
    assert result.summary.passed_over == []
    default = Plan.of(dataset, load_recipe("auto", {}), strict=False, folds_are_asked=False).cohort
    left_out = {item.block: item.reason for item in passed_over(default, [], scores_are_circular=True)}
    assert left_out == {"mmse": Reason.CIRCULAR, "apoe": Reason.NOT_AUTOMATIC, "csf": Reason.NOT_AUTOMATIC}
    assert jargon_in(result.write(tmp_path).read_text()) == []


@pytest.mark.parametrize(
    ("criterion", "words"),
    [
        ("age>=60", "age of at least 60"),
        ("mean_fd < 0.3", "head motion below 0.3 mm"),
        ("site=A, B", "site A or B"),
        ("CDR!=0.5", "CDR other than 0.5"),
    ],
)
def test_a_criterion_in_words(criterion, words):
    assert criterion_in_words(criterion) == words


def test_what_the_default_left_out_is_on_the_first_screen(forecast):
    left_out = {name: item.reason for item in forecast.summary.passed_over for name in item.columns}
    assert left_out == dict.fromkeys(TESTS, Reason.TESTS)
    assert naming(text_of(forecast._repr_html_()), "Left out", *TESTS)
    diagnosis = evaluate(bidsapp.Dataset.from_frame(clinic()), folds=2, contrast="AD:CN", baseline="MMSE")
    assert [(item.reason, item.columns) for item in diagnosis.summary.passed_over] == [(Reason.CIRCULAR, ["ADAS13"])]


def test_the_first_table_has_what_was_used(forecast):
    table = clinic()
    result = evaluate(bidsapp.Dataset.from_frame(table, block={"a": "a0,a1"}), contrast="AD:CN", folds=2)
    rows = result.tables["demographics"].set_index(["variable", "class"])
    assert set(rows.index.get_level_values(0)) == {"age", "sex", "site", "missing_share", "a0", "a1"}
    expected = table.groupby("diagnosis").a0.agg(["count", "mean", "std"]).loc[["AD", "CN"]]
    np.testing.assert_allclose(rows.loc["a0", ["n", "mean", "sd"]], expected)
    assert rows.p_value["a0", "AD"] < 0.001
    assert {"a0", "a1"}.isdisjoint(getattr(finding, "variable", "") for finding in result.findings)
    assert {"years followed", "a0"} < set(forecast.tables["demographics"].variable)
