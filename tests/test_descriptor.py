"""The Boutiques descriptor is current and valid, and what it makes of an invocation is what the parser takes."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from boutiques import bosh
from boutiques.invocationSchemaHandler import InvocationValidationError

from bidsapp.cli.arguments import build_parser, parse_settings
from bidsapp.cli.manual import descriptor_text

ROOT = Path(__file__).parents[1]
DESCRIPTOR = ROOT / "cluster/boutiques.json"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Boutiques keeps a cache in the home folder."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my study").mkdir()
    (tmp_path / "Anna's visits.csv").touch()


def arguments_of(invocation):
    """What a shell passes to the command."""
    command = bosh(["exec", "simulate", str(DESCRIPTOR), "-i", json.dumps(invocation)]).shell_command
    script = f'alzlearn() {{ printf "%s\\0" "$@"; }}; {command}'
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.split("\0")[:-1]


def test_it_is_up_to_date():
    assert DESCRIPTOR.read_text(encoding="utf-8") == descriptor_text(), "run: python -m bidsapp.cli.manual"


def test_it_validates_and_has_every_option_of_the_help():
    bosh(["validate", str(DESCRIPTOR)])  # raises for an invalid one
    flags = {item.get("command-line-flag") for item in json.loads(DESCRIPTOR.read_text())["inputs"]}
    assert flags - {None} == set(re.findall(r"^  (--[a-z-]+)", build_parser()[0].format_help(), re.M)) - {"--version"}


PARTICIPANT = {
    "participant_label": ["01", "sub-02"],
    "freesurfer_dir": "my study",
    "images": ["fdg=PET scans/w{participant}*.nii"],
    "seed_regions": ["pcc=-5,-49,40", "Hippocampus_L"],
    "confounds": ["motion", "wm_csf"],
    "band": [0.01, 0.1],
    "fd_threshold": 0,
    "voxel_size": 2.5,
    "keep_features": True,
}
GROUP = {
    "contrast": ["EMCI+LMCI:CN", "Lewy bodies:CN"],
    "include": ["age>=60", "mean_fd<0.3", "site=St Mary's,$HOME"],
    "features": ["subcortical:*"],
    "clinical": ["Anna's visits.csv"],
    "label_column": "Diagnose (ärztlich)",
    "recipe": "lama2017",
    "cv": "loo",
    "permutations": 0,
    "prevalence": 1e-05,
    "test_comparisons": True,
}


@pytest.mark.parametrize(("level", "options"), [("participant", PARTICIPANT), ("group", GROUP)])
def test_an_invocation_reaches_the_parser_unchanged(level, options, tmp_path):
    invocation = {"bids_dir": "my study", "output_dir": "out > here", "analysis_level": level, "dry_run": False}
    arguments = arguments_of(invocation | options)
    parsed = json.dumps(vars(build_parser()[0].parse_args(arguments)), default=lambda path: path.name)
    assert json.loads(parsed) == {"bids_dir": "my study", "output_dir": "out > here", "level": level} | options
    assert parse_settings(arguments).output_dir == tmp_path / "out > here"


def test_what_a_platform_must_fetch_can_be_given_as_a_file():
    invocation = {"bids_dir": "a", "existing_output_dir": "b", "analysis_level": "group", "recipe_file": "c.toml"}
    assert arguments_of(invocation) == ["a", "b", "group", "--recipe", "c.toml"]
    types = {item["id"]: item["type"] for item in json.loads(DESCRIPTOR.read_text())["inputs"]}
    fetched = ("bids_dir", "existing_output_dir", "recipe_file", "clinical", "fmriprep_dir", "apply_model")
    assert {types[name] for name in fetched} == {"File"}


@pytest.mark.parametrize("fault", [{"existing_output_dir": "b"}, {"folds": 2.5}, {"cv": "kfolds"}, {"band": [0.1]}])
def test_a_wrong_invocation_is_refused(fault):
    with pytest.raises(InvocationValidationError):
        arguments_of({"bids_dir": "a", "output_dir": "out", "analysis_level": "group"} | fault)


def test_the_manuals_invocations_are_taken():
    examples = re.findall(r"```json\n(.*?)```", (ROOT / "docs/guides/clusters.md").read_text(), re.S)
    assert [arguments_of(json.loads(text))[2] for text in examples] == ["group", "participant"]
