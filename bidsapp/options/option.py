"""What an option is, and the functions that parse its values. A wrong value raises `argparse.ArgumentTypeError`."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Literal

Level = Literal["both", "participant", "group", "training"]


class Topic(Enum):
    """The help and the manual list the options under these questions."""

    QUESTION = "What do you want to find out?"
    PEOPLE = "Who takes part?"
    TABLES = "Where are the diagnoses and other clinical data?"
    SCANS = "Which scans are read?"
    FEATURES = "What is measured in each scan?"
    DENOISING = "How is the fMRI signal cleaned?"
    VALIDATION = "How is the model tested?"
    SAVED_MODEL = "How do you score new people with a saved model?"
    RUNNING = "How does the work run?"


@dataclass(frozen=True)
class Option:
    """An option defines a flag of the command, and the Python keyword of the same name.

    Parameters
    ----------
    flag : str
        The flag as it is typed, such as "--label-column".
    topic : Topic
        Where the help and the manual list it.
    level : {"both", "participant", "group", "training"}
        Where it is accepted. "training" is the group level without `--apply-model`.
    help : str
        The help is whole sentences, in which backticks mark what the user types.
    metavar : str or tuple of str, optional
        What stands for its value. A tuple means exactly that many values.
    parse : callable, default=str
        It turns one value's text into the value, and raises `argparse.ArgumentTypeError` for a wrong one.
    choices : tuple of str, optional
        The values that it admits.
    many : bool, default=False
        Whether it takes one or more values.
    is_switch : bool, default=False
        Whether it takes no value.
    is_common : bool, default=False
        Whether it is one of the dozen that the help shows first.
    is_tool_folder : bool, default=False
        Whether it is a source's `folder_option`.
    may_be_path : bool, default=False
        Whether its value is a name or a path, so that it is parsed as text.
    is_command_only : bool, default=False
        Whether no Python call takes it, although the group level does.
    aliases : tuple of str, default=()
        Other flags that mean the same.
    recipe_key : str, optional
        What it replaces in the recipe, as "key" or "section.key".
    to_recipe : callable, optional
        It turns the checked value, or list of values, into what the recipe holds.
    see : str, optional
        A Markdown link to the page of the manual that says more.
    """

    flag: str
    topic: Topic
    level: Level
    help: str
    metavar: str | tuple[str, ...] | None = None
    parse: Callable[[str], Any] = str
    choices: tuple[str, ...] | None = None
    many: bool = False
    is_switch: bool = False
    is_common: bool = False
    is_tool_folder: bool = False
    may_be_path: bool = False
    is_command_only: bool = False
    aliases: tuple[str, ...] = ()
    recipe_key: str | None = None
    to_recipe: Callable[[Any], Any] | None = None
    see: str | None = None

    @property
    def keyword(self) -> str:
        """Return the option's name in Python, such as "label_column"."""
        return self.flag.removeprefix("--").replace("-", "_")

    @property
    def has_keyword(self) -> bool:
        """Return whether a Python call takes the option."""
        return self.level != "participant" and not self.is_command_only


def whole_number(least: int) -> Callable[[str], int]:
    """Return a `parse` function for a whole number of `least` or more."""

    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit()) or int(text) < least:
            raise ArgumentTypeError(f"'{text}' is not a whole number of {least} or more")
        return int(text)

    return parse


def number_between(least: float, most: float) -> Callable[[str], float]:
    """Return a `parse` function for a number in a range."""

    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise ArgumentTypeError(f"'{text}' is not a number from {least:g} to {most:g}")
        return value

    return parse


def existing_folder(text: str) -> Path:
    """Return the absolute path of a folder that must exist."""
    if not Path(text).is_dir():
        raise ArgumentTypeError(f"{text} is not a folder")
    return Path(text).absolute()


def existing_study(text: str) -> Path:
    """Return the absolute path of a study's folder or spreadsheet, which must exist."""
    if not Path(text).exists():
        raise ArgumentTypeError(f"{text} is not a folder or a file")
    return Path(text).absolute()


def existing_file(text: str) -> Path:
    """Return the absolute path of a file that must exist."""
    # A link to a file that was not downloaded gets its own remedy when it is read.
    if not (Path(text).is_file() or Path(text).is_symlink()):
        raise ArgumentTypeError(f"{text} is not a file")
    return Path(text).absolute()


def assignment(text: str) -> str:
    """Check that the text has the form NAME=COLUMN."""
    name, _, column = text.partition("=")
    if not (name and column):
        raise ArgumentTypeError(f"'{text}' is not of the form NAME=COLUMN")
    return text


def block_patterns(assignments: list[str]) -> dict[str, str]:
    """Return each block's patterns, joined by commas."""
    patterns: dict[str, list[str]] = {}
    for text in assignments:
        name, _, pattern = text.partition("=")
        patterns.setdefault(name, []).append(pattern)
    return {name: ",".join(parts) for name, parts in patterns.items()}


def image_pattern(text: str) -> str:
    """Check that the text has the form NAME=PATTERN, as `--images` takes it."""
    name, _, pattern = text.partition("=")
    if not (name.isascii() and name.isidentifier() and name[0].isalpha() and "{participant}" in pattern):
        raise ArgumentTypeError(
            f"'{text}' is not of the form NAME=PATTERN, with a name of letters, digits and underscores, "
            "and with {participant} in the pattern"
        )
    return text


def file_pattern(text: str) -> str:
    """Check a pattern for each person's files, as `--timeseries` takes it."""
    if "{participant}" not in text:
        raise ArgumentTypeError(f"'{text}' lacks {{participant}}, which stands for each person's ID")
    return text


def image_scale(text: str) -> str:
    """Check that the text has the form NAME=SCALE, and make a mask file's path absolute."""
    name, _, scale = text.partition("=")
    if not (name and scale):
        raise ArgumentTypeError(f"'{text}' is not of the form NAME=none, NAME=mean or NAME=REGION")
    return f"{name}={Path(scale).absolute()}" if Path(scale).is_file() and scale not in ("none", "mean") else text


def bids_label(text: str) -> str:
    """Return a participant's label without `sub-`."""
    label = text.removeprefix("sub-")
    if not label or "/" in label or "\\" in label:
        raise ArgumentTypeError(f"'{text}' is not a participant's label")
    return label


def without_prefix(prefix: str) -> Callable[[list[str]], list[str]]:
    """Return a `to_recipe` function that strips a prefix such as `sub-` from labels."""

    def strip(labels: list[str]) -> list[str]:
        if not labels:
            # The recipe would read an empty list as "all of them".
            raise ArgumentTypeError("the list is empty; give at least one label, or None for all")
        return [label.removeprefix(prefix) for label in labels]

    return strip
