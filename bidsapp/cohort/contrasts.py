"""Contrasts such as AD:CN, matched with the labels that a study really uses."""

from collections.abc import Collection
from dataclasses import dataclass

from bidsapp.derivatives.names import as_label
from bidsapp.errors import InputError, listing
from bidsapp.inputs.diagnoses import MCI_KINDS, severity_order, standard_diagnosis
from bidsapp.inputs.variables import plain_code

MIN_PEOPLE_PER_CLASS = 5
_INCLUDES = {"MCI": MCI_KINDS, "CN": ("SMC",)}


@dataclass(frozen=True)
class Contrast:
    """`classes` maps each class, as the user wrote it, to its labels. Cases come first."""

    classes: dict[str, frozenset[str]]

    @property
    def text(self) -> str:
        return ":".join(self.classes)

    @property
    def name(self) -> str:
        return "vs".join(as_label(name.replace(".", "p")) or f"class{i + 1}" for i, name in enumerate(self.classes))

    def code_of(self, *labels: str | None) -> int | None:
        """The position of the class that holds the first of these labels that any holds."""
        codes = (code for label in labels for code, held in enumerate(self.classes.values()) if label in held)
        return next(codes, None)


def names_in(text: str) -> list[str]:
    return [name.strip() for side in text.split(":") for name in side.split("+")]


def parse_contrast(text: str, labels: Collection[str]) -> Contrast:
    """A class for which the study has no label is left empty."""
    sides = [side.strip() for side in text.split(":")]
    if len(sides) < 2 or not all(sides):
        raise InputError(f"'{text}' is no contrast. Write the cases first, as in AD:CN or EMCI+LMCI:CN.")
    # A label such as "amyloid+" is one name, not a sum.
    names = [[side] if _exact(side, labels) else [name.strip() for name in side.split("+")] for side in sides]
    direct = [{label for name in side for label in _exact(name, labels)} for side in names]
    if len(set(sides)) < len(sides) or sum(map(len, direct)) > len(set().union(*direct)):
        raise InputError(f"The contrast {text} has a label on two sides.")
    taken = set().union(*direct)
    # Synonyms join next, and only then the kinds of a diagnosis, so that MCIc:MCI keeps them apart.
    for related in (_synonyms, _kinds):
        for side, held in zip(names, direct, strict=True):
            held.update({label for name in side for label in related(name, labels)} - taken)
            taken |= held
    return Contrast({side: frozenset(held) for side, held in zip(sides, direct, strict=True)})


def unmatched_names(text: str, labels: Collection[str]) -> list[str]:
    sides = [side.strip() for side in text.split(":")]
    names = [name for side in sides if not _exact(side, labels) for name in names_in(side)]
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
        if (standard := standard_diagnosis(label)) not in ("CN", "SMC"):
            cases.setdefault(standard or label.casefold(), label)
    return [f"{label}:{controls[0]}" for label in cases.values()]


def _exact(name: str, labels: Collection[str]) -> set[str]:
    return {label for label in labels if label.casefold() == plain_code(name).casefold()}


def _synonyms(name: str, labels: Collection[str]) -> set[str]:
    standard = standard_diagnosis(name)
    return {label for label in labels if standard and standard_diagnosis(label) == standard}


def _kinds(name: str, labels: Collection[str]) -> set[str]:
    kinds = _INCLUDES.get(standard_diagnosis(name) or "", ())
    return {label for label in labels if standard_diagnosis(label) in kinds}
