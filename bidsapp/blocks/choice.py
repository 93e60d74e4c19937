"""A choice names a block or a part of one, as in `subcortical:*hippocampus*`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np

from bidsapp.errors import InputError, listing


@dataclass(frozen=True)
class Choice:
    """One entry of `--features`: a block, and the globs that choose a part of it. Without any, it is the whole."""

    block: str
    pattern: str = ""

    @classmethod
    def parse(cls, text: str) -> "Choice":
        block, colon, pattern = text.partition(":")
        choice = cls(block, pattern.strip())
        if colon and not all(choice.globs):
            raise InputError(f"'{text}' lacks a pattern. Write one such as {block}:*hippocampus*, or only {block}.")
        return choice

    @property
    def globs(self) -> list[str]:
        return [glob.strip() for glob in self.pattern.split(",")]

    def __str__(self) -> str:
        return f"{self.block}:{self.pattern}" if self.pattern else self.block

    def among(self, names: Sequence[str], noun: str, aliases: Sequence[Sequence[str]] = ()) -> np.ndarray:
        """Mark the names that any glob matches, in any letter case. A glob that matches nothing is an error.

        With `aliases`, which are lists of one length, an item matches by any of its aliases. The `names` then only
        serve for the error's hint.
        """
        aliases = aliases or [names]
        found = np.zeros(len(aliases[0]), dtype=bool)
        for glob in self.globs:
            matches = np.any([[_matches(name, glob) for name in alias] for alias in aliases], axis=0)
            if not matches.any():
                raise InputError(f"In the block {self.block}, '{glob}' matches no {noun}. {_hint(glob, names)}")
            found |= matches
        return found


def united(choices: Iterable[Choice], block: str) -> Choice:
    """Join all choices of one block into one, so that no feature counts twice in a model."""
    patterns = [choice.pattern for choice in choices if choice.block == block]
    return Choice(block, ",".join(dict.fromkeys(patterns)) if all(patterns) else "")


def _matches(name: str, glob: str) -> bool:
    return name.casefold() == glob.casefold() or fnmatchcase(name.casefold(), glob.casefold())


def _hint(glob: str, names: Sequence[str]) -> str:
    word = glob.strip("*").casefold()
    containing = [name for name in names if word in name.casefold()]
    if containing:
        return f"Did you mean '*{glob.strip('*')}*', which matches {listing(containing, most=4)}?"
    by_key = {name.casefold(): name for name in names}
    close = [by_key[key] for key in get_close_matches(word, by_key, n=4, cutoff=0.5)]
    return f"The nearest are {listing(close)}." if close else f"Choose from: {listing(names, most=20)}."
