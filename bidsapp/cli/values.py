"""Checks of single option values, made while parsing."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise ArgumentTypeError(f"{text} is not a folder")
    return Path(text).absolute()


def file(text: str) -> Path:
    if not (Path(text).is_file() or Path(text).is_symlink()):
        raise ArgumentTypeError(f"{text} is not a file")
    return Path(text).absolute()


def whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit()) or int(text) < least:
            raise ArgumentTypeError(f"'{text}' is not a whole number of {least} or more")
        return int(text)

    return parse


def between(least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise ArgumentTypeError(f"'{text}' is not a number from {least:g} to {most:g}")
        return value

    return parse


def assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise ArgumentTypeError(f"'{text}' is not of the form NAME=COLUMN")
    return name, value
