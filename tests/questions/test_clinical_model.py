"""A primary model that holds covariates: its verdict, its refusals, and its answers for new people."""

import numpy as np
import pandas as pd
import pytest

import bidsapp
from bidsapp.errors import InputError
from bidsapp.findings.flags import ImplausibleValues, MissingCode, UnknownCovariate
from bidsapp.findings.saved_model import FarFromTraining
from tests.analysis.verdicts import verdict_of
from tests.explaining.cohorts import check_sums, cohort, frame, visits_of, with_outcomes
from tests.facts import naming, of_class
from tests.methods import assert_methods_match, watching
from tests.questions.frames import HIPPOCAMPI

QUICK = {"folds": 3, "repeats": 1, "n_cpus": 1}
QUESTIONS = {"number": {"predict": "mmse"}, "time": {"time_to": "dementia", "follow_up": "years", "horizon": 3}}


def clinic(n_people=120, seed=0):
    """The patients' hippocampi are smaller. Apart from that, they recall less, and more of them smoke."""
    table, rng = cohort(n_people, seed), np.random.default_rng(seed)
    is_patient = table.diagnosis == "AD"
    smoking = np.where(
        rng.random(n_people) < 0.2 + 0.5 * is_patient, "current", rng.choice(["never", "past"], n_people)
    )
    return table.assign(moca=(24 - 3 * is_patient + rng.normal(0, 2, n_people)).round(), smoking=smoking)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    output = tmp_path_factory.mktemp("clinical")
    with watching() as observed:
        options = {"covariates": ["moca", "smoking"], "at_sensitivity": 0.9, "harmonize": "combat"}
        result = bidsapp.evaluate(frame(clinic()), output_dir=output, **options, **QUICK)
    assert_methods_match((output / "group/auto/methods.md").read_text(), observed)
    return result, bidsapp.load_model(output / "group/auto/contrast-ADvsCN_model")


def test_the_verdict_is_that_of_the_gain_over_the_covariates(trained):
    result, model = trained
    verdict = verdict_of(result)
    auc = result.metrics.query("metric == 'auc'").set_index("model").value
    assert (verdict.is_clear, verdict.test, verdict.covariates) == (True, None, ["moca", "smoking"])
    assert verdict.gain.difference.value == pytest.approx(auc["covariates_plus_features"] - auc["covariates_alone"])
    assert verdict.circularity.covariates == ["moca"]
    assert model.card.added_value.is_clear
    assert model.card.levels == {"smoking": ["current", "never", "past"]}
    assert result.tables["coefficients"].term.tolist() == ["moca", "smoking", "smoking", "held_out_score"]


def test_a_strong_covariate_is_no_result_for_features_that_only_follow_it(tmp_path):
    table = clinic()
    table.loc[table.diagnosis == "AD", HIPPOCAMPI] /= 0.88
    table[HIPPOCAMPI] = table[HIPPOCAMPI].mul(table.moca / 24, axis=0)
    result = bidsapp.evaluate(frame(table), covariates="moca", output_dir=tmp_path, **QUICK)
    verdict, (model,) = verdict_of(result), result.models.values()
    assert verdict.matched.ci_low > 0.5
    assert not verdict.is_clear
    assert not model.card.added_value.is_clear
    assert result.metrics.p_value.isna().all()
    for name in (
        "index.html",
        "group_auto.html",
        "group/auto/results.md",
        "group/auto/contrast-ADvsCN_model/README.md",
    ):
        assert naming((tmp_path / name).read_text(), "not clearly add", "moca")
    applied = bidsapp.evaluate(
        frame(table.assign(participant_id="new" + table.index.astype(str)).pipe(jittered)), apply_model=model, n_cpus=1
    )
    assert verdict_of(applied).matched.ci_low > 0.5
    assert not verdict_of(applied).is_clear


def jittered(table):
    """Other people with much the same values, whom no model recognises."""
    volumes = table.filter(regex="^(Left|Right)-").columns
    return table.assign(**(table[volumes] * np.random.default_rng(1).lognormal(0, 0.03, table[volumes].shape)))


def test_new_people_get_contributions_of_covariates_and_the_flags_that_features_get(trained):
    _, model = trained
    new = clinic(40, seed=1)
    new.loc[:3, "moca"] = [np.nan, 999, 240, 5]
    new.loc[4, "smoking"] = "pipe"
    explanation = model.explain(frame(new), n_cpus=1)
    check_sums(explanation)
    flags = [visits[0].flags for visits in explanation.by_person.values()]
    assert of_class(UnknownCovariate, flags[0])[0].withholds
    assert of_class(ImplausibleValues, flags[2])[0].names == ("moca",)
    assert of_class(FarFromTraining, flags[3])[0].blocks == ("moca",)
    assert of_class(UnknownCovariate, flags[4])[0].title == "smoking"
    person = new.participant_id[5]
    own = explanation.contributions.query("participant_id == @person and block == 'forced covariates'")
    assert own.feature.tolist() == ["moca", "smoking"]
    assert all(words in explanation.people[person].page for words in ("moca", "Covariates"))
    assert model.predict(frame(new.iloc[:1])).withheld.tolist() == [flags[0][0].text]
    assert model.predict(frame(new.iloc[[1]])).flagged_for.tolist() == [MissingCode.model_fields["kind"].default]
    with pytest.raises(InputError, match="covariate smoking"):
        model.predict(frame(new.drop(columns="smoking")))


def test_a_declared_covariate_is_trusted_and_keeps_its_units(tmp_path):
    table = clinic(40).assign(amyloid=lambda rows: 60 * (rows.diagnosis == "AD") + np.sin(rows.index))
    for units in ("centiloid", "SUVR"):
        (tmp_path / f"{units}.tsv").write_text(f"column\trole\tunits\namyloid\tcovariate\t{units}\n")
    result = bidsapp.evaluate(frame(table, dictionary=tmp_path / "centiloid.tsv"), covariates="amyloid", **QUICK)
    assert not verdict_of(result).is_clear
    assert result.tables["coefficients"].ratio.isna().all()
    with pytest.raises(InputError, match="SUVR"):
        result.models["ADvsCN"].predict(frame(table, dictionary=tmp_path / "SUVR.tsv"))


def test_local_controls_need_no_covariates_to_adapt_it(trained):
    _, model = trained
    new = clinic(60, seed=2).assign(site="west", is_local=lambda rows: (rows.diagnosis == "CN") & (rows.index < 30))
    new.loc[new.is_local, "moca"] = np.nan
    new[HIPPOCAMPI] *= 0.85
    result = bidsapp.evaluate(
        frame(new.astype({"is_local": int})), apply_model=model, local_controls="is_local==1", n_cpus=1
    )
    verdict = verdict_of(result)
    assert verdict.metrics["specificity"].value > 0.7
    assert verdict.gain.difference.value > 0


@pytest.mark.parametrize("kind", QUESTIONS)
def test_a_number_and_a_time_take_incomplete_covariates(kind, tmp_path):
    def people(seed):
        table = with_outcomes(clinic(seed=seed)).drop(columns="diagnosis")
        return table.assign(weight=np.where(table.index % 10, table.age + table.moca, np.nan))

    result = bidsapp.evaluate(frame(people(0)), covariates=["weight", "sex"], **QUESTIONS[kind], **QUICK)
    (model,) = result.models.values()
    assert verdict_of(result).is_clear
    assert result.tables["coefficients"].set_index("term").n["weight"] == 108
    assert not any("weight" in block.geometry.names for block in model.layout.features)
    applied = bidsapp.evaluate(frame(people(1)), apply_model=model, output_dir=tmp_path, n_cpus=1)
    check_sums(applied.explanation)
    assert verdict_of(applied).is_clear


def test_a_covariate_leaves_even_a_block_that_was_named():
    table = visits_of(clinic(60), 2, loss=0).assign(extra=lambda rows: np.sin(rows.index))
    blocks = {"volumes": "Left-*", "tests": "moca", "others": "extra,Right-Putamen"}
    dataset = frame(table, block=blocks, sessions="all")
    result = bidsapp.evaluate(
        dataset, features=list(blocks), covariates=["moca", "extra"], missing_blocks="keep", **QUICK
    )
    assert {name: block.n_features for name, block in result.summary.blocks.items() if name != "volumes"} == {
        "others": 1
    }
    with pytest.raises(InputError, match="No features are left"):
        bidsapp.evaluate(dataset, features="tests", covariates="moca", **QUICK)


@pytest.mark.parametrize(
    ("kind", "column", "problem"),
    [
        ("classes", "diagnosis", "is the label"),
        ("classes", "stage", "give the answer away"),
        ("classes", "treatment", "give the answer away"),
        ("classes", "ward", "same ward"),
        ("number", "mmse", "is the label"),
        ("number", "errors", "repeats mmse"),
        ("time", "years", "is the label"),
        ("time", "final", "how long people were followed"),
        ("time", "moca_m24", "after the scan"),
    ],
)
def test_covariates_that_give_the_outcome_away_are_refused(kind, column, problem):
    table = with_outcomes(clinic(60))
    is_patient = table.diagnosis == "AD"
    columns = {
        "stage": is_patient * (1 + table.index % 2) / 2,
        "treatment": pd.Series(np.where(is_patient, "drug", "none of them")),
        "ward": 3,
        "errors": 30 - table.mmse,
        "final": table.age + table.years,
        "moca_m24": table.moca,
    }
    table = table.assign(**{name: values for name, values in columns.items() if name == column})
    with pytest.raises(InputError, match=problem):
        bidsapp.evaluate(frame(table), covariates=column, **QUESTIONS.get(kind, {}), **QUICK)
