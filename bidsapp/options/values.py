"""From the text of an option's value to the value. A wrong one raises `argparse.ArgumentTypeError`."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path


def whole_number(least: int) -> Callable[[str], int]:
    """A `parse` function for a count.

    Parameters
    ----------
    least : int
        The smallest value that it admits.

    Returns
    -------
    callable
    """

    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit()) or int(text) < least:
            raise ArgumentTypeError(f"'{text}' is not a whole number of {least} or more")
        return int(text)

    return parse


def number_between(least: float, most: float) -> Callable[[str], float]:
    """A `parse` function for a number in a range."""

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
    """A `parse` function for a folder that must exist.

    Parameters
    ----------
    text : str

    Returns
    -------
    Path
        Absolute.
    """
    if not Path(text).is_dir():
        raise ArgumentTypeError(f"{text} is not a folder")
    return Path(text).absolute()


def existing_study(text: str) -> Path:
    """A `parse` function for a study's folder or spreadsheet.

    Parameters
    ----------
    text : str

    Returns
    -------
    Path
        Absolute.
    """
    if not Path(text).exists():
        raise ArgumentTypeError(f"{text} is not a folder or a file")
    return Path(text).absolute()


def existing_file(text: str) -> Path:
    """A file that must exist."""
    # A link to a file that was not downloaded gets its own remedy when it is read.
    if not (Path(text).is_file() or Path(text).is_symlink()):
        raise ArgumentTypeError(f"{text} is not a file")
    return Path(text).absolute()


def assignment(text: str) -> str:
    """NAME=COLUMN."""
    name, _, column = text.partition("=")
    if not (name and column):
        raise ArgumentTypeError(f"'{text}' is not of the form NAME=COLUMN")
    return text


def block_patterns(assignments: list[str]) -> dict[str, str]:
    """By block: its patterns, joined by commas."""
    patterns: dict[str, list[str]] = {}
    for text in assignments:
        name, _, pattern = text.partition("=")
        patterns.setdefault(name, []).append(pattern)
    return {name: ",".join(parts) for name, parts in patterns.items()}


def image_pattern(text: str) -> str:
    """NAME=PATTERN, for `--images`."""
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
    """NAME=SCALE, with a mask file's path made absolute."""
    name, _, scale = text.partition("=")
    if not (name and scale):
        raise ArgumentTypeError(f"'{text}' is not of the form NAME=none, NAME=mean or NAME=REGION")
    return f"{name}={Path(scale).absolute()}" if Path(scale).is_file() and scale not in ("none", "mean") else text


def bids_label(text: str) -> str:
    """A participant's label, with or without `sub-`."""
    label = text.removeprefix("sub-")
    if not label or "/" in label or "\\" in label:
        raise ArgumentTypeError(f"'{text}' is not a participant's label")
    return label


def without_prefix(prefix: str) -> Callable[[list[str]], list[str]]:
    """A `to_recipe` function that strips a prefix such as `sub-` from labels."""

    def strip(labels: list[str]) -> list[str]:
        if not labels:
            # The recipe would read an empty list as "all of them".
            raise ArgumentTypeError("the list is empty; give at least one label, or None for all")
        return [label.removeprefix(prefix) for label in labels]

    return strip
