"""Who is related to whom, from a column of family IDs."""

from collections import Counter
from dataclasses import dataclass, field

from bidsapp.clinical.acquisition import is_unknown
from bidsapp.clinical.cells import plain_code
from bidsapp.clinical.clinical_cells import Cell
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.tables import column_key
from bidsapp.errors import InputError

_YES_OR_NO = {"0", "1", "y", "n", "yes", "no", "true", "false", "pos", "neg", "positive", "negative"}
_FEW_VALUES = 3
_LARGE_FAMILY = 8  # people


@dataclass
class Families:
    """By person: the family, or why it cannot be told. `column` gave them, and `notes` name those passed over."""

    column: str | None = None
    of_person: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_families(clinical: Clinical, label_column: str | None, *, is_asked: bool) -> Families:
    """From the column that the user named, or else the first usual one that can hold family IDs."""
    families = Families()
    for column in clinical.columns_of("family"):
        if column_key(column) == column_key(label_column or ""):
            if is_asked:
                raise InputError(f"{column} is the label, so it cannot name the families too. Change --columns.")
            continue
        cells_of = {person: clinical.cells_in(column, person, _family_id) for person in clinical.people}
        cells_of = _without_zeros(column, {person: cells for person, cells in cells_of.items() if cells})
        if not cells_of:
            continue
        if not is_asked and _cannot_be_ids(cells_of, len(clinical.people)):
            families.notes.append(
                f"The column {column} has too few different values to be family IDs, and was passed over. "
                f"If it does name families, add --columns family={column}."
            )
            continue
        families.column = column
        _assign(families, cells_of)
        break
    return families


def _family_id(text: str, has_decimal_commas: bool) -> str | None:
    return None if is_unknown(text) or text == "-9" else plain_code(text) if text.endswith((".0", ",0")) else text


def _sizes(cells_of: dict[str, list[Cell]]) -> Counter[str]:
    return Counter(value for cells in cells_of.values() for value in {cell.value.casefold() for cell in cells})


def _without_zeros(column: str, cells_of: dict[str, list[Cell]]) -> dict[str, list[Cell]]:
    """0 means no family in PLINK's FID, and where it is the commonest value. Otherwise it is the first family."""
    sizes = _sizes(cells_of)
    n_zeros = sizes.pop("0", 0)
    if column_key(column) != "fid" and n_zeros <= max(sizes.values(), default=0):
        return cells_of
    kept = {person: [cell for cell in cells if cell.value != "0"] for person, cells in cells_of.items()}
    return {person: cells for person, cells in kept.items() if cells}


def _cannot_be_ids(cells_of: dict[str, list[Cell]], n_people: int) -> bool:
    """Two pairs of twins among unrelated people have few values too, but those cover few people."""
    sizes = _sizes(cells_of)
    if sizes.keys() <= _YES_OR_NO:
        return True
    covers_most = len(cells_of) > max(n_people / 2, _LARGE_FAMILY)
    return len(sizes) <= _FEW_VALUES and (covers_most or max(sizes.values()) > _LARGE_FAMILY)


def _assign(families: Families, cells_of: dict[str, list[Cell]]) -> None:
    written = sorted((cell.value for cells in cells_of.values() for cell in cells), reverse=True)
    spelling = {value.casefold(): value for value in written}
    for person, (first, *others) in cells_of.items():
        families.of_person[person] = spelling[first.value.casefold()]
        for cell in others:
            if cell.value.casefold() != first.value.casefold():
                families.faults[person] = f"{first} and {cell} put one person in two families. Correct one."
