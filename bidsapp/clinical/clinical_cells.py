"""A value with the place that it was read from, and the rule that cells about one thing must agree."""

from dataclasses import dataclass
from typing import Any

from bidsapp.clinical.diagnoses import same_diagnosis
from bidsapp.clinical.sheets import Sheet
from bidsapp.errors import InputError


@dataclass(frozen=True)
class Cell:
    """A value, and where it was read.

    Attributes
    ----------
    value : str or float
        The decoded value.
    sheet, column, line
        Its place.
    at_entry : bool
        Whether it is the value at entry into the study, whichever visit's row holds it.
    """

    value: Any
    sheet: Sheet
    column: str
    line: int
    at_entry: bool

    @property
    def text(self) -> str:
        """The cell as it is written."""
        return self.sheet.texts(self.column)[self.line]

    @property
    def is_of_a_visit(self) -> bool:
        """Whether the value belongs to its row's visit, and not to the person as a whole."""
        return self.sheet.has_visits and not self.at_entry

    def __str__(self) -> str:
        return f"{self.sheet.table.locate(self.line, self.column)} ('{self.text}')"


def agreed(cells: list[Cell], tolerance: float) -> Cell | None:
    """One of several cells that must all give the same value, whatever their order; None if there are none."""
    if len(cells) < 2:
        return next(iter(cells), None)
    if any(isinstance(cell.value, str) for cell in cells):
        least = min(cells, key=lambda cell: str(cell.value))
        others = [cell for cell in cells if not same_diagnosis(str(least.value), str(cell.value))]
    else:
        least = min(cells, key=lambda cell: cell.value)
        others = [cell for cell in cells if cell.value - least.value > tolerance]
    if others:
        first, second = sorted((least, others[0]), key=cells.index)
        raise InputError(
            f"{first} and {second} give one person different values. Correct or remove one"
            + (", or choose a column with --columns or --label-column." if first.column != second.column else ".")
        )
    return least
