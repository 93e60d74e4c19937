"""The manual's examples run, and it keeps up with the product."""

import re
from pathlib import Path

import pytest

from bidsapp import __version__
from bidsapp.cli.parser import build_parser
from bidsapp.recipes.registry import RECIPE_STEPS
from tests.studies import metric

ROOT = Path(__file__).parents[1]


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_example_recipe_runs(volumes, tmp_path):
    (tmp_path / "mine.toml").write_text(example("writing-a-recipe.md", "toml"))
    assert volumes.group("--recipe", tmp_path / "mine.toml") == 0
    assert metric(volumes.output / "group/mine").value > 0.7


def test_the_python_example_runs(capsys):
    exec(example("python.md", "python"), {})
    assert float(capsys.readouterr().out) > 0.6


def test_every_option_and_step_is_documented():
    options = set(re.findall(r"^  (--[a-z-]+)", build_parser()[0].format_help(), re.M))
    assert options - set(re.findall(r"--[a-z-]+", (ROOT / "docs/options.md").read_text())) == {"--version"}
    assert [step for step in RECIPE_STEPS if f"`{step}`" not in (ROOT / "docs/python.md").read_text()] == []


@pytest.mark.parametrize("name", ["Dockerfile", "Singularity.def", "CITATION.cff", "CHANGELOG.md"])
def test_one_version_everywhere(name):
    assert __version__ in (ROOT / name).read_text()
