"""The words of verdicts, findings, notes and people's pages. Other tests assert on the facts behind them."""

import re
from dataclasses import replace

import pytest

import bidsapp
from bidsapp.analysis.summary import BestColumn
from bidsapp.cohort.evidence import Gaps, VisitMatching
from bidsapp.findings.features import ClassGivenAway, PoorScans
from bidsapp.findings.flags import AgeOutsideTraining, KnownToModel
from bidsapp.findings.people import GroupsDiffer, IncompletePeople, UnevenExclusions
from bidsapp.findings.saved_model import AbsentFeatures, NewSites, OtherLabels
from bidsapp.models.card import ControlGroup
from tests.analysis.verdicts import verdict_of, with_figures
from tests.comparing.cohorts import QUESTIONS, analyse, analysis_of, applied, cohort, edited, inseparable
from tests.explaining import cohorts as patients
from tests.explaining import conftest as explaining
from tests.facts import text_of
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.questions.frames import evaluate, only_model
from tests.studies import first_screen

ALIKE = "among people alike in age, sex, site and scanned_on"

model, stored = explaining.model, explaining.stored  # fixtures


def screen(result):
    return result._repr_html_()


def with_facts(result, **facts):
    """Return the result with these fields of its contrast's summary."""
    contrasts = [result.summary.contrasts[0].model_copy(update=facts)]
    return replace(result, summary=result.summary.model_copy(update={"contrasts": contrasts}))


def test_a_clear_verdict(tmp_path):
    result = with_figures()
    verdict = verdict_of(result)
    sentence = f"The model tells AD from CN: AUC 0.80 (95% interval 0.70 to 0.90) {ALIKE}, p = 0.050."
    assert result.headlines == [f"AD against CN: {sentence}"]
    assert result.tripod.set_index("item").at["23a", "answer"].startswith(result.headlines[0])
    page = first_screen(result.write(tmp_path).read_text())
    assert sentence in page
    assert f"right for {verdict.metrics['sensitivity_matched'].value:.0%} of AD" in page
    baseline = verdict.gain.baseline
    row = f"{baseline.value:.2f} {baseline.ci_low:.2f} to {baseline.ci_high:.2f} Both together"
    assert row in text_of(page)
    for words in (
        "Of 90 people, 30 were excluded and 60 analysed.",
        "the AUC was 0.80 (95% CI 0.70 to 0.90; p = 0.050, 19 permutations), which is evidence that the model tells AD",
        'for "b" (difference -',
    ):
        assert words in result.results_text


@pytest.mark.parametrize(("figures", "words"), [({"p": 0.1}, "No clear"), ({"primary": (0.8, 0.5, 0.9)}, "Weak")])
def test_an_unclear_verdict(figures, words):
    result = with_figures(**figures)
    assert f"{words} evidence that the model tells AD from CN: AUC 0.80" in result.headlines[0]
    assert f"which is {words.lower()} evidence that the model tells AD from CN" in result.results_text


def test_a_confounded_verdict():
    result = inseparable()
    for text in (result.headlines[0], result.results_text):
        assert "Diagnosis cannot be told apart from site: too few people are alike." in text
    assert not re.search("evidence|add", result.results_text)


@pytest.mark.parametrize(
    ("figures", "adds", "added"),
    [
        ({}, "add", "added"),
        ({"p": 0.1}, "may add", "may have added"),
        ({"gain_p": 0.1}, "do not clearly add", "did not"),
    ],
)
def test_the_gain_over_the_baseline_is_given_once(figures, adds, added):
    result = with_figures(**figures)
    assert f"The features {adds} to the baseline (p = " in screen(result)
    assert f"the features {added}" in result.results_text
    assert [text.count("+0.10 to +0.30") for text in (screen(result), result.results_text)] == [1, 1]


@pytest.mark.parametrize(("auc", "words"), [(0.99, "age alone gets"), (0.5, "the baseline alone gets")])
def test_a_baseline_that_explains_the_plain_figure(auc, words, tmp_path):
    result = edited(
        analysis_of("classes", "ab"),
        metrics=lambda rows: rows.assign(value=rows["value"].mask(rows["model"] == "baseline", 0.99)),
        demographics=lambda rows: rows.assign(auc=auc),
    )
    assert f"{words} most of the way" in result.write(tmp_path).read_text()


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"permutations": 0}, "no p value: the permutations have not ended yet."),
        ({"permutations": 9}, "With 9 permutations, its p cannot reach 0.05."),
    ],
)
def test_a_test_that_is_missing_or_short(facts, words):
    assert words in screen(with_facts(with_figures(), **facts))


def test_unknown_ages_and_confounders():
    result = applied("a")
    assert "The ages are unknown, so age may explain this result." in result.headlines[0]
    assert "No age, sex or site is known" in screen(result)
    assert "No age, sex or site was known" in result.results_text


def test_a_holdout_names_the_people_it_tested():
    result = analyse(cohort(), "a", contrast="AD:CN", cv="holdout", folds=None)
    people = "{AD} AD and {CN} CN".format(**result.predictions.query("model == 'a'")["truth"].value_counts())
    assert f"({people})" in screen(result)
    assert f" people ({people})." in result.results_text
    assert result.tripod.set_index("item").at["10", "answer"].startswith(f"The metrics count {people}.")
    assert "The participants (30 AD and 30 CN) were split" in result.methods


def test_the_ranking_of_two_analyses():
    good, useless = analysis_of("classes", "ab"), analysis_of("classes", "b")
    for first, second, words in (
        (good, useless, "second does worse than first"),
        (useless, good, "second does better than first"),
        (good, good, "No clear difference between second and first"),
        (inseparable(), useless, "second and first cannot be ranked"),
    ):
        assert words in bidsapp.compare({"first": first, "second": second}).headlines[0]


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_results_of_each_kind_of_question(question):
    result = analysis_of(question, "ab")
    verdict, text = verdict_of(result), result.results_text
    assert f"which is evidence that the model {result.summary.target.wording.claim}." in text
    for figure in (verdict.matched, verdict.plain):
        assert f"{figure.value:.2f} (95% CI {figure.ci_low:.2f} to {figure.ci_high:.2f}" in text
    assert ("No permutation test" in text) == (verdict.test is None)


def test_the_results_of_a_saved_model():
    assert "the saved model" in applied("a").results_text


def test_a_rating_among_the_features():
    table = cohort().assign(CDR=lambda rows: (rows["diagnosis"] == "AD") * 1)
    result = evaluate(bidsapp.Dataset.from_frame(table, block={"master": "b0,CDR"}), contrast="AD:CN", folds=2)
    without = verdict_of(result).circularity.without
    assert f"The model without CDR {without.value:.2f}" in text_of(screen(result))
    assert "CDR helps define the diagnosis" in screen(result)
    assert "no clear evidence that the rest tells AD from CN" in screen(result)


def test_a_column_that_does_as_well():
    result = with_facts(with_figures(), best_column=BestColumn(name="nfl", value=1))
    assert "The column nfl alone does as well as the model: AUC 1.00" in screen(result)


def test_a_gap_in_age():
    table = cohort().assign(a0=lambda rows: rows["age"] + rows["a0"] + 8 * (rows["diagnosis"] == "AD"))
    result = analyse(table, "a", predict="age", train_on="diagnosis=CN")
    assert re.search(r"AD look [\d.]+( years)? older than CN of the same age", result.headlines[0])
    assert "AD looked " in result.results_text


def test_a_threshold_gives_the_reports_one_sensitivity(tmp_path):
    result = analyse(cohort(), "a", contrast="AD:CN", at_sensitivity=0.9)
    assert "A threshold set in training for 90% sensitivity finds" in screen(result)
    assert "right for" not in screen(result)
    assert result.results_text.count("sensitivity was") == 1
    page = result.write(tmp_path).read_text()
    assert "Matched sensitivity" not in page


def test_the_notes_of_a_comparison():
    first = analysis_of("classes", "ab")
    table = cohort().drop(columns="family_id")
    table.loc[table.index[table["diagnosis"] == "AD"][:3], "diagnosis"] = "CN"
    assert bidsapp.compare([first, analyse(table, "b", contrast="AD:CN", match_on="scanned_on")]).notes == [
        "The outcomes of a and b differ for 3 people, whom the paired difference leaves out.",
        "b did not keep relatives together in its folds, which can flatter it.",
    ]
    fewer = analyse(cohort().query("diagnosis != 'MCI'")[:50], "b", contrast="AD:CN")
    cohorts, confounders = bidsapp.compare([first, fewer]).notes[:2]
    assert "60 people in a and 50 people in b. They share 50." in cohorts
    assert "matched on different confounders" in confounders
    assert bidsapp.compare([first, analysis_of("time", "b")]).notes == [
        "The questions differ, and only answers to the same one are paired: AD against CN in a; the time to event "
        "(with a horizon of 2 years) in b."
    ]


def test_how_near_the_clinical_visits_lay():
    text = str(VisitMatching(window_days=180, labels=Gaps(n_joins=12, median=42.5, largest=179), others=None))
    assert "within 180 days" in text
    assert "a median of 42.5 days from the scan, and at most 179" in text


@pytest.mark.parametrize(
    ("finding", "words"),
    [
        (ClassGivenAway(columns={"dose": "is 0 in CN"}), "dose gives the answer away, so it is no feature (dose is 0"),
        (
            GroupsDiffer(variable="site", title="the site", means={}, decimals=0, p_value=0.01, remedy="Harmonise."),
            "The groups differ in the site",
        ),
        (
            IncompletePeople(participants=["sub-01", "sub-02"], recipe_can_keep=True, stages={"Lacks a block": 2}),
            "2 people who had only some of the blocks could be brought back",
        ),
        (UnevenExclusions(excluded={"AD": 0, "CN": 9}, analysed={"AD": 30, "CN": 21}, p_value=0.001), "remain of CN"),
        (PoorScans(reasons={"sub-01": "the head moved"}), "a failed quality check (sub-01: the head moved)"),
        (NewSites(n_visits=3), "Some sites were not in the training set"),
        (OtherLabels(question="AD:CN", labels=["1", "2"]), "The labels do not fill AD:CN (1, 2)"),
        (AbsentFeatures(features=["Left-Hippocampus"]), "the model's features (Left-Hippocampus)"),
        (AgeOutsideTraining(age=12, ages=(60, 85)), "The age of 12 is outside the training people's 60 to 85."),
        (KnownToModel(is_relative=False), "This person was in the training set"),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_a_finding(finding, words):
    assert words in str(finding)


def test_the_report_of_a_saved_model_with_and_without_metrics(model, tmp_path):
    new = patients.frame(patients.troubled()[[True, *[False] * 11, True, True]])
    report = bidsapp.evaluate(new, apply_model=model, n_cpus=1).write(tmp_path / "few").read_text()
    assert "2 people were scored for AD:CN, and the answer is withheld for 1 more." in first_screen(report)
    assert "Every figure is from" not in first_screen(report)
    assert "Every figure is from" in first_screen(applied("a").write(tmp_path / "many").read_text())


def test_a_persons_class(model):
    explanation = model.explain(patients.frame(patients.cohort(16, seed=1)), prevalence=0.2, n_cpus=1)
    ill, well = "Alzheimer's disease (AD)", "normal cognition (CN)"
    headlines = {
        "AD": f"The data fit {ill}, not {well}",
        "CN": f"The data fit {well}, not {ill}",
        "AD|CN": f"Cannot tell {ill} from {well}",
    }
    assert set(explanation.predictions.prediction_set) == set(headlines)
    for row in explanation.predictions.itertuples():
        text = text_of(explanation.people[row.participant_id].page)
        assert headlines[row.prediction_set] in text
        if 0.01 < row.probability < 0.99:
            assert f"Probability of AD: {row.probability:.0%}, at a prevalence of 20%." in text
        assert f"the call is {row.call_at_sensitivity} (in validation: sensitivity" in text
        assert "towards CN towards AD" in text
        assert f"the score of {row.score:+z.2f}." in text
    assert all(words in text for words in ("For research, not for diagnosis", "40 AD and 40 CN", "its AUC was"))


def test_a_person_who_is_withheld_or_flagged(model):
    *withheld, young, elsewhere, unknown, sound = map(text_of, patients.pages_of(model, patients.troubled()[:7]))
    for text in withheld:
        assert "The answer is withheld" in text
        assert not re.search("Probability|the call|data fit|Cannot tell|towards|How sure|the score of", text)
    assert "The age of 25 is outside" in young
    assert "There are no centiles, since this age is far outside" in young
    assert "No verdict at this site, only a score" in elsewhere
    assert "never checked with this site (west) and scanner (Signa)" in elsewhere
    assert "The age could not be compared" in unknown
    assert "No check raised a doubt" in sound
    assert "may not hold" not in sound


def test_a_persons_risk():
    training = patients.frame(patients.with_outcomes(patients.cohort(60)))
    timed = only_model(evaluate(training, features="subcortical", folds=2, time_to="dementia", follow_up="years"))
    new = patients.with_outcomes(patients.cohort(2, seed=1))
    new.loc[1, ["dementia", "years"]] = 1, 0
    at_risk, ill = map(text_of, patients.pages_of(timed, new, horizon=2))
    assert re.search(r"Risk of dementia within 2 years: \d+%", at_risk)
    assert "Has already reached dementia" in ill
    assert "Risk of" not in ill
    assert "only for whole years" in patients.pages_of(timed, new, horizon=2.5)[0]


@pytest.mark.parametrize(
    ("reason", "words"), [("not_healthy", "MCI, is not named as healthy controls"), ("too_few", "has only 8 people")]
)
def test_why_there_are_no_norms(reason, words):
    assert words in ControlGroup(name="MCI", n_people=8, no_norms=reason).text


def test_a_model_of_format_1_says_what_needs_training_again(stored):
    models, dataset = stored
    for name in ("fusion", "hierarchy", "rbf"):
        text = text_of(next(iter(models[name].explain(dataset, same_site=True, n_cpus=1).people.values())).page)
        for words in ("The model leans to", "to learn how sure", "to get norms", "To spot new equipment", "simulated"):
            assert words in text
