"""The manual's `console` examples run as they are typed, in one folder, and print what the pages show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md"))]
FRACTION = r"\d+\.\d+"
ROUNDING = 0.021  # another processor may move the last digit of a figure


def commands_on(page):
    """Yield each command with the lines that it should print. An indented line continues the one before."""
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.S):
        for example in re.split(r"^\$ ", re.sub(r" ?\\?\n +", " ", block), flags=re.M)[1:]:
            command, *lines = example.splitlines()
            yield command, lines


def is_printed(line, output):
    """Return whether the output has the line, in which three dots stand for any text."""
    pattern = ".*".join(f"({FRACTION})".join(map(re.escape, re.split(FRACTION, part))) for part in line.split("..."))
    found = re.search(pattern, output)
    expected = [float(figure) for figure in re.findall(FRACTION, line)]
    return bool(found) and list(map(float, found.groups())) == pytest.approx(expected, abs=ROUNDING)


def test_a_line_is_found_only_with_its_words_and_figures():
    output = "12:00:01 AUC 0.89 (0.72 to 0.96) among 66 people."
    assert is_printed("AUC 0.88 ... 66 people.", output)
    assert not is_printed("AUC 0.80 ... 66 people.", output)
    assert not is_printed("AUC 0.89 ... 65 people.", output)


def test_the_commands_print_what_the_pages_show_and_write_the_files_that_they_name(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for page in PAGES:
        for command, lines in commands_on(page):
            run = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
            output = (run.stderr + run.stdout).replace(f"{tmp_path}{os.sep}", "")
            assert run.returncode == 0, output
            assert [line for line in lines if not is_printed(line, output)] == [], output

    tutorial = PAGES[0].read_text()
    for_a_paper = tutorial.partition("## 6.")[2].partition("## 7.")[0]
    named = re.findall(r"`((?:demo|clinic)/\S+)`", tutorial)
    named += [f"demo/output/group/anatomy/{name}" for name in re.findall(r"`(\w+(?:\.\w+|/))`", for_a_paper)]
    assert len(named) > 10
    assert [name for name in named if not (tmp_path / name).exists()] == []
