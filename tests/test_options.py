"""One table of options serves the command line, Python and the manual."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bidsapp
from bidsapp.cli import arguments
from bidsapp.cli.arguments import parse_settings
from bidsapp.cli.main import main
from bidsapp.cli.manual import with_current_tables
from bidsapp.clinical.dictionary import OpenQuestions
from bidsapp.errors import InputError
from bidsapp.options import (
    ANALYSIS_KEYWORDS,
    COHORT_KEYWORDS,
    OPTIONS,
    RESOURCE_KEYWORDS,
    Option,
    Topic,
    check_keywords,
    keyword_errors,
    keywords,
    recipe_overrides,
    resources_of,
)
from bidsapp.options.keywords import with_keywords
from bidsapp.settings import Resources

PAGE = Path(__file__).parents[1] / "docs/reference/options.md"


def settings_of(*arguments):
    return parse_settings([".", "out", *map(str, arguments)])


def test_the_manual_is_up_to_date():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_current_tables(page), "run: python -m bidsapp.cli.manual"


def test_the_help_shows_a_dozen_common_options_before_the_rest():
    first_topic = re.split(r"^\w.*\?$", arguments.build_parser()[0].format_help(), flags=re.M)[1]
    flags = re.findall(r"^  (--[a-z-]+)", first_topic, re.M)
    assert len(flags) == 12
    assert {"--contrast", "--apply-model", "--dry-run"} < set(flags)


def test_python_values_and_the_command_line_give_the_same_overrides():
    expected = {
        "contrasts": ["AD:CN"],
        "blocks": ["reho", "thickness"],
        "prevalence": 0.25,
        "cohort": {"participants": ["01", "02"], "clinical": [str(PAGE)], "columns": {"age": "a=b"}},
        "validation": {"permutations": 0, "test_comparisons": True},
    }
    from_python = recipe_overrides(
        {
            "contrast": "AD:CN",
            "features": ("reho", "thickness"),
            "prevalence": np.float32(0.25),
            "participant_label": np.array(["sub-01", "02"]),
            "clinical": PAGE,
            "columns": {"age": "a=b"},
            "permutations": np.int64(0),
            "test_comparisons": np.True_,
            "folds": None,
            "n_cpus": 2,
        }
    )
    assert json.loads(json.dumps(from_python)) == expected
    command = (
        "group --contrast AD:CN --features reho --features thickness --prevalence 0.25 --participant_label sub-01 02 "
        "--columns age=a=b --permutations 0 --test-comparisons --nprocs 2 --clinical"
    )
    settings = settings_of(*command.split(), PAGE)
    assert recipe_overrides(settings.options) == expected
    assert settings.resources == resources_of({"n_cpus": np.int32(2), "mem_mb": None}) == Resources(n_cpus=2)


@pytest.mark.parametrize(
    ("keyword", "value", "message"),
    [
        ("folds", 1, "whole number of 2 or more"),
        ("permutations", True, "whole number"),
        ("prevalence", float("nan"), "not a number from"),
        ("cv", "kfolds", "Did you mean 'kfold'"),
        ("clinical", "absent.tsv", "not a file"),
        ("columns", "age", "NAME=COLUMN"),
        ("include", {"age": 60}, "not a dict"),
        ("label_column", ["dx", "group"], "not a single value"),
        ("test_comparisons", "no", "neither True nor False"),
        ("participant_label", [], "empty"),
    ],
)
def test_a_wrong_value_is_named(keyword, value, message):
    with pytest.raises(InputError, match=f"^`{keyword}`: .*{message}"):
        keyword_errors(recipe_overrides)({keyword: value})


def test_a_misspelt_keyword_gets_a_suggestion():
    check_keywords("load_dataset", {"include": "age>60"}, COHORT_KEYWORDS)
    with pytest.raises(TypeError, match=r"load_dataset\(\) .* 'inclde'. Did you mean 'include'"):
        check_keywords("load_dataset", {"inclde": "age>60"}, COHORT_KEYWORDS)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("participant --folds 3", "--folds belongs to the group level"),
        ("participant --include age>60", "--include belongs to the group level"),
        ("group --fs-subjects-dir .", "--freesurfer-dir belongs to the participant level"),
        ("group --apply-model model --folds 3", "--folds has no effect with --apply-model"),
    ],
)
def test_an_option_is_refused_where_it_would_do_nothing(command, message):
    with pytest.raises(InputError, match=message):
        settings_of(*command.split())


def test_a_new_entry_reaches_the_recipe(monkeypatch):
    added = Option(
        "--test-share", Topic.VALIDATION, "training", "30%.", parse=float, recipe_key="validation.test_share"
    )
    for module in (keywords, arguments):
        monkeypatch.setattr(module, "OPTIONS", (*module.OPTIONS, added))
    given = arguments.build_parser()[0].parse_args([".", "out", "group", "--test_share", "0.2"])
    assert recipe_overrides(vars(given))["validation"] == {"test_share": 0.2}
    assert "30%. [group]" in arguments.build_parser()[0].format_help()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Lower --folds, or use --cv loo.", 'Lower `folds`, or use cv="loo".'),
        ("--cv site needs two sites.", 'cv="site" needs two sites.'),
        (
            "--harmonize and --adjust need age. Use --adjust site.",
            '`harmonize` and `adjust` need age. Use adjust="site".',
        ),
        ("--change needs two visits.", "change=True needs two visits."),
        ("--horizon 7.5 lies beyond the follow-up.", "horizon=7.5 lies beyond the follow-up."),
        ("--session-label 01 matches nothing.", 'session_label="01" matches nothing.'),
        ("Use --time-to COLUMN --follow-up COLUMN.", 'Use time_to="COLUMN" follow_up="COLUMN".'),
        ("--time-to dementia needs visits.", 'time_to="dementia" needs visits.'),
        ("--time-to counts from one scan.", "`time_to` counts from one scan."),
        ("Add --columns years=NAME or day=NAME.", 'Add columns="years=NAME" or "day=NAME".'),
        ("The model's --include 'age > x': it isn't a number.", "The model's include='age > x': it isn't a number."),
    ],
)
def test_flags_are_spelt_as_keywords_with_their_values(message, expected):
    assert with_keywords(message, {"time_to": "dementia"}) == expected


@pytest.mark.parametrize(
    "message",
    [
        "Run the participant level with --image-scale fdg=mean.",
        "--forget leaves it alone, as does --compare.",
        "Run asegstats2table without --transpose, or with --folds-of-theirs.",
        "'a --folds b' matches no column, and neither does \"--cv loo\".",
        "/data/--seed/a.tsv, my--name and --name_1.tsv are not files.",
    ],
)
def test_other_flags_and_the_users_own_text_are_left_alone(message):
    assert with_keywords(message, {}) == message


def test_an_option_has_a_keyword_if_a_python_call_takes_it():
    taken = {*ANALYSIS_KEYWORDS, *COHORT_KEYWORDS, *RESOURCE_KEYWORDS, *inspect.signature(bidsapp.evaluate).parameters}
    assert {option.keyword for option in OPTIONS if option.has_keyword} == taken & {
        option.keyword for option in OPTIONS
    }


def test_every_public_call_names_keywords():
    calls = [bidsapp.load_dataset, bidsapp.load_model, bidsapp.evaluate, bidsapp.compare, bidsapp.Dataset.from_frame]
    calls += [getattr(bidsapp.FittedModel, name) for name in ("predict", "explain", "save", "load")]
    calls += [bidsapp.Result.write, bidsapp.Result.read, bidsapp.Comparison.write]
    assert [call.__qualname__ for call in calls if call.__code__ is not keyword_errors(print).__code__] == []


def test_one_mistake_names_keywords_in_python_and_flags_in_the_command(tmp_path, capsys):
    table = pd.DataFrame({"participant_id": range(20), "diagnosis": ["AD", "CN"] * 10, "tau": np.sqrt(range(20))})
    with pytest.raises(InputError, match=r'^`time_to` counts .* sessions="all"') as error:
        bidsapp.evaluate(bidsapp.Dataset.from_frame(table, sessions="all"), time_to="AD")
    assert "--" not in str(error.value)

    table.to_csv(tmp_path / "study.csv", index=False)
    assert main([str(tmp_path / "study.csv"), str(tmp_path / "out"), "group", "--time-to", "AD", "--sessions", "all"])
    assert error.value.message.startswith("--time-to counts")
    assert error.value.message in " ".join(capsys.readouterr().err.split())


def test_open_questions_name_keywords_too():
    question = OpenQuestions([], pd.DataFrame({"column": ["sex"], "evidence": [""]}), "draft.tsv")

    @keyword_errors
    def ask():
        raise question

    with pytest.raises(InputError, match=r'dictionary="draft\.tsv"'):
        ask()
    assert "--dictionary draft.tsv" in question.message
