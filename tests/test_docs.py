"""The manual's examples run, and it keeps up with the product."""

import inspect
import os
import re
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import bidsapp
from bidsapp import __version__
from bidsapp.blocks.registry import BLOCKS
from bidsapp.cli.arguments import build_parser
from bidsapp.findings.base import finding_classes
from bidsapp.models.answers import ExplainedVisit
from bidsapp.prediction import Explanation
from bidsapp.recipes.registry import RECIPE_STEPS
from bidsapp.sources import SOURCES
from bidsapp.store.files import read_table
from tests.facts import naming
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.studies import COARSE, QUICK, alzlearn, metric, read_tsv, write_tsv

ROOT = Path(__file__).parents[1]


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def example(page, language):
    return examples(page, language)[0]


def test_the_example_recipe_runs(volumes, tmp_path):
    (tmp_path / "mine.toml").write_text(example("guides/own-recipe.md", "toml"))
    assert volumes.group("--recipe", tmp_path / "mine.toml") == 0
    assert metric(volumes.output / "group/mine").value > 0.7


def test_the_python_examples_give_the_commands_figures(volumes, monkeypatch):
    monkeypatch.chdir(volumes.root.parent)
    volumes.output.rename("out")
    names = {}
    for code in examples("guides/python.md", "python"):
        exec(code, names)
    options = ("--include", "age>=60", "--contrast", "AD:CN", "--permutations", 0)
    assert alzlearn("study", "out", "group", *options) == 0
    assert alzlearn("study", "out", "group", "--apply-model", "out/group/auto/contrast-ADvsCN_model", *options[:2]) == 0
    for kind in ("metrics", "predictions"):
        assert Path(f"out/group/mine/{kind}.tsv").read_text() == Path(f"out/group/auto/{kind}.tsv").read_text()
        pd.testing.assert_frame_equal(getattr(names["result"], kind), read_table(Path(f"out/group/auto/{kind}.tsv")))
    pd.testing.assert_frame_equal(names["scores"], read_table(Path("out/group/applied/predictions.tsv")))


@pytest.mark.parametrize(
    "owner", [bidsapp.Comparison, bidsapp.Dataset, bidsapp.FittedModel, bidsapp.Result, Explanation, ExplainedVisit]
)
def test_an_object_has_every_attribute_that_its_docstring_names(owner):
    entries = re.findall(r"^(\w[\w, ]*) : ", inspect.getdoc(owner).partition("Attributes\n")[2], re.M)
    names = {name for entry in entries for name in entry.split(", ")}
    assert names
    assert names - {*dir(owner), *owner.__dataclass_fields__} == set()


def test_the_toy_measure_and_tool_of_the_architecture_reach_the_report(study, tmp_path):
    inputs = tmp_path / "study"
    shutil.copytree(study, inputs, ignore=shutil.ignore_patterns("freesurfer"), copy_function=os.link)
    for sessions in sorted(inputs.glob("sub-*/*_sessions.tsv")):
        person = sessions.parent.name
        iron = (
            50 + 20 * (read_tsv(sessions).diagnosis[0] == "AD") + np.random.default_rng(int(person[4:])).normal(size=2)
        )
        table = {"region": ["putamen", "caudate"], "iron": iron}
        write_tsv(inputs / "derivatives/irontool" / person / f"{person}_iron.tsv", table)

    output = tmp_path / "out"
    with patch.dict(BLOCKS), patch.dict(SOURCES):
        for code in examples("../CONTRIBUTING.md", "python")[:2]:
            exec(code, {})
        assert alzlearn(inputs, output, "participant", "--voxel-size", COARSE, "--measures", "sd", "iron") == 0
        assert alzlearn(inputs, output, "group", "--contrast", "AD:CN", *QUICK) == 0

    folder = output / "group/auto"
    assert metric(folder, model="iron").value == 1
    assert metric(folder, model="sd").n == metric(folder).n
    assert set(read_tsv(folder / "contrast-ADvsCN_weights.tsv").feature) == {"putamen", "caudate"}
    assert (folder / "contrast-ADvsCN_stat-pattern_desc-sd_statmap.nii.gz").is_file()
    assert re.search(r"Variability \([\d,]+\).*Iron content \(2\)", (output / "group_auto.html").read_text())
    methods = (folder / "methods.md").read_text()
    assert naming(methods, "Maps", "signal variability")
    assert naming(methods, "IronTool", "regional iron")


def test_links_lead_somewhere():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/*.md")):
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("name", bidsapp.__all__)
def test_the_python_api_documents_its_parameters(name):
    public = getattr(bidsapp, name)
    methods = ("from_frame", "to_frame", "write", "read", "predict", "save", "load")
    functions = (
        [getattr(public, name) for name in methods if hasattr(public, name)] if isinstance(public, type) else [public]
    )
    assert public.__doc__
    for function in functions:
        documented = set(re.findall(r"^(?:\*\*)?(\w+)(?: :|$)", inspect.getdoc(function), re.M))
        assert set(inspect.signature(function).parameters) - documented <= {"self"}


def test_every_option_and_step_is_documented():
    options = set(re.findall(r"^  (--[a-z-]+)", build_parser()[0].format_help(), re.M))
    assert options - set(re.findall(r"--[a-z-]+", (ROOT / "docs/reference/options.md").read_text())) == {"--version"}
    assert [
        step for step in RECIPE_STEPS if f"`{step}`" not in (ROOT / "docs/reference/estimators.md").read_text()
    ] == []


def test_every_kind_of_finding_is_documented():
    findings = (ROOT / "docs/reference/outputs.md").read_text().split("### Findings")[1].split("\n#")[0]
    flags = (ROOT / "docs/reference/saved-models.md").read_text().split("| Flag |")[1].split("\n\n")[0]
    rows = " ".join(re.findall(r"^\|.*", findings + flags, re.M))
    assert set(re.findall(r"`(\w+)`", rows)) == set(finding_classes())


@pytest.mark.parametrize("name", ["Dockerfile", "Singularity.def", "CITATION.cff", "CHANGELOG.md"])
def test_one_version_everywhere(name):
    assert __version__ in (ROOT / name).read_text()
