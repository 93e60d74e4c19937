"""A run without a name never takes the place of another analysis, and does repair its own."""

import tomllib

import numpy as np
import pytest

import bidsapp
from tests.questions.frames import evaluate
from tests.studies import QUICK, alzlearn, people_frame, snapshot


@pytest.fixture
def group(tmp_path):
    def run(sheet, *options):
        quick = () if {"--apply-model", "--forget"} & set(options) else (*QUICK, "--folds", 2)
        assert alzlearn(tmp_path / sheet, tmp_path / "out", "group", *quick, *options) == 0
        return sorted(path.name for path in (tmp_path / "out/group").glob("[!.]*"))

    people = people_frame().assign(participant_id=[f"P{number:02d}" for number in range(40)])
    people.assign(family_id=np.repeat(people["participant_id"][::2].to_numpy(), 2)).to_csv(
        tmp_path / "a.csv", index=False
    )
    people.assign(participant_id=[f"Q{number:02d}" for number in range(40)])[:4].to_csv(tmp_path / "b.csv", index=False)
    events = people.drop(columns="diagnosis").assign(dementia=np.arange(40) % 2, years=np.arange(1, 41) / 4)
    events.to_csv(tmp_path / "events.csv", index=False)
    return run


def test_a_name_that_the_user_chose_is_left_alone(group):
    group("a.csv", "--predict", "age", "--name", "auto-age")
    assert group("a.csv", "--predict", "age") == ["auto", "auto-age"]


def test_another_horizon_is_another_question(group):
    question = ("--time-to", "dementia", "--follow-up", "years", "--horizon")
    assert group("events.csv", *question, 4) == ["auto"]
    assert len(group("events.csv", *question, 6)) == 2


@pytest.mark.parametrize(
    "choice", [{"include": "age>66"}, {"features": "features:measure0"}, {"covariates": "age"}, {"adjust": "age"}]
)
def test_other_people_or_features_spare_the_first_model(tmp_path, choice):
    def name_of(include=None, **options):
        dataset = bidsapp.Dataset.from_frame(people_frame(), include=include)
        return evaluate(dataset, folds=2, output_dir=tmp_path, **options).summary.name

    assert name_of() == "auto"
    first = snapshot(tmp_path / "group/auto")
    assert [name_of(**choice), name_of(**choice)] == ["auto-ADvsCN"] * 2
    assert snapshot(tmp_path / "group/auto") == first


def test_a_correction_or_another_test_replaces_the_analysis(group, tmp_path):
    (tmp_path / "exclude.tsv").write_text("participant_id\treason\nP03\tWrong scan\n")
    group("a.csv", "--features", "features:measure0", "features:measure1")
    again = ("--features", "features:measure1", "features:measure0", "--exclude", tmp_path / "exclude.tsv", "--seed", 1)
    assert group("a.csv", *again) == ["auto"]
    assert bidsapp.Result.read(tmp_path / "out").predictions["participant_id"].nunique() == 39


def test_another_study_keeps_the_first_ones_pages_and_a_retrained_model_renews_them(group, tmp_path):
    apply = ("--apply-model", tmp_path / "out/group/auto/contrast-ADvsCN_model")
    group("a.csv")
    group("b.csv", *apply)
    both = group("a.csv", *apply, "--participant-label", "P01")
    assert both == ["applied", "applied-ADvsCN", "auto"]
    group("a.csv", "--forget", "Q00")
    group("a.csv", "--seed", 1)
    assert group("b.csv", *apply, "--participant-label", "Q01") == both
    assert bidsapp.Result.read(tmp_path / "out", "applied").predictions["participant_id"].tolist() == ["sub-Q01"]


def test_a_lost_summary_is_made_again_by_its_own_question_alone(group, tmp_path):
    group("a.csv")
    (tmp_path / "out/group/auto/analysis.json").unlink()
    assert group("a.csv", "--predict", "age") == ["auto", "auto-age"]
    assert group("a.csv") == ["auto", "auto-age"]
    assert (tmp_path / "out/group/auto/analysis.json").is_file()


def test_a_lost_recipe_is_made_again_by_its_own_study_alone(group, tmp_path):
    group("a.csv")
    (tmp_path / "out/group/auto/recipe.toml").unlink()
    (tmp_path / "c.csv").write_text((tmp_path / "a.csv").read_text())
    assert group("c.csv") == ["auto", "auto-ADvsCN"]
    assert group("a.csv") == ["auto", "auto-ADvsCN"]
    assert (tmp_path / "out/group/auto/recipe.toml").is_file()


def test_a_name_that_evaluate_was_given_is_the_one_that_is_written(tmp_path):
    dataset = bidsapp.Dataset.from_frame(people_frame())
    for question in ({"contrast": "AD:CN"}, {"predict": "age"}):
        assert evaluate(dataset, folds=2, name="mine", **question).write(tmp_path).name == "group_mine.html"


def test_forgetting_never_widens_a_recipes_cohort(group, tmp_path):
    sheet = tmp_path / "a.csv"
    sheet.write_text(sheet.read_text().replace("\nP09,", "\nP06-x,"))
    group("a.csv", "--include", "family_id!=P06", "participant_id!=P06-x")
    group("a.csv", "--forget", "P06")
    recipe = tmp_path / "out/group/auto/recipe.toml"
    assert tomllib.loads(recipe.read_text())["cohort"]["include"] == ["family_id!=[forgotten]", "participant_id!=P06-x"]
    assert alzlearn(sheet, tmp_path / "out", "group", "--recipe", recipe) != 0
