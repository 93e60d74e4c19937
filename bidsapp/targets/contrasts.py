"""Contrasts such as AD:CN, matched with the labels that a study really uses."""

import re
from collections.abc import Collection, Sequence

from bidsapp.clinical.cells import plain_code
from bidsapp.clinical.diagnoses import MCI_KINDS, severity_order, standard_diagnosis
from bidsapp.errors import InputError, listing

_INCLUDES = {"MCI": MCI_KINDS, "CN": ("SMC",)}


def names_in(text: str, labels: Collection[str] = ()) -> list[str]:
    """Every name in a contrast: EMCI, LMCI and CN in EMCI+LMCI:CN. One of the `labels` is never taken apart."""
    return [name.strip() for name in _names_and_marks(text, labels)[::2]]


def sides_of(text: str, labels: Collection[str]) -> list[str]:
    """A contrast's classes, as it writes them. A colon within one of the study's labels separates nothing."""
    sides = [""]
    for part in _names_and_marks(text, labels):
        pieces = part.split(":")
        if len(pieces) > 1 and all(_exact(piece.strip(), labels) for piece in pieces):
            raise InputError(
                f"In the contrast {text}, {part} could be one label, or {listing(pieces)} against each other. "
                "Rename that label in the table."
            )
        if part == ":":
            sides.append("")
        else:
            sides[-1] += part
    sides = [side.strip() for side in sides]
    if len(sides) < 2 or not all(sides):
        raise InputError(f"'{text}' is no contrast. Write the cases first, as in AD:CN or EMCI+LMCI:CN.")
    return sides


def labels_by_class(sides: Sequence[str], labels: Collection[str]) -> dict[str, frozenset[str]]:
    """Maps each class, as the contrast writes it, to the study's labels that it holds. A class may hold none."""
    names_of = {side: names_in(side, labels) for side in sides}
    held = {side: {label for name in names for label in _exact(name, labels)} for side, names in names_of.items()}
    taken = set().union(*held.values())
    if len(held) < len(sides) or sum(map(len, held.values())) > len(taken):
        raise InputError(f"The contrast {':'.join(sides)} has a label on two sides.")
    # Synonyms join next, and only then the kinds of a diagnosis, so that MCIc:MCI keeps them apart.
    for related in (_synonyms, _kinds):
        for side, names in names_of.items():
            held[side] |= {label for name in names for label in related(name, labels)} - taken
            taken |= held[side]
    return {side: frozenset(held[side]) for side in sides}


def unmatched_names(text: str, labels: Collection[str]) -> list[str]:
    """The contrast's names for which the study has no label."""
    names = names_in(text, labels)
    return [name for name in names if not (_exact(name, labels) or _synonyms(name, labels) or _kinds(name, labels))]


def against_controls(labels: Collection[str]) -> list[str]:
    """Each diagnosis against the controls."""
    controls = sorted(label for label in labels if standard_diagnosis(label) == "CN")
    if not controls:
        raise InputError(
            f"None of the labels ({listing(sorted(labels))}) is known to mean controls. "
            "Say what to compare, cases first, with --contrast."
        )
    cases: dict[str, str] = {}
    for label in sorted(labels, key=severity_order):
        standard = standard_diagnosis(label)
        if standard not in ("CN", "SMC"):
            cases.setdefault(standard or label.casefold(), label)
    return [f"{label}:{controls[0]}" for label in cases.values()]


def _names_and_marks(text: str, labels: Collection[str]) -> list[str]:
    """Names, with the colon or plus sign between each two. A label such as "amyloid+" is one name, not a sum."""
    parts = re.split(r"([:+])", text)
    result = []
    while parts:
        lengths = range(len(parts), 1, -2)
        length = next((length for length in lengths if _exact("".join(parts[:length]).strip(), labels)), 1)
        result += ["".join(parts[:length]), *parts[length : length + 1]]
        parts = parts[length + 1 :]
    return result


def _exact(name: str, labels: Collection[str]) -> set[str]:
    return {label for label in labels if label.casefold() == plain_code(name).casefold()}


def _synonyms(name: str, labels: Collection[str]) -> set[str]:
    standard = standard_diagnosis(name)
    return {label for label in labels if standard and standard_diagnosis(label) == standard}


def _kinds(name: str, labels: Collection[str]) -> set[str]:
    kinds = _INCLUDES.get(standard_diagnosis(name) or "", ())
    return {label for label in labels if standard_diagnosis(label) in kinds}
