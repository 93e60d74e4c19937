"""Each person's labels over time, counted from each of their scans."""

import math
from collections.abc import Sequence

from bidsapp.clinical.clinical_cells import Cell
from bidsapp.clinical.moments import DAYS_PER_YEAR
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.variables import Variable
from bidsapp.cohort.lookups import Lookup, look_up_each
from bidsapp.cohort.visits import Visit

# For each clinical visit, the years since the scan and the label. The scan's own visit is at 0, and NaN is unknown.
History = tuple[tuple[float, str], ...]


def look_up_history(
    labels: Variable, cells: Sequence[Cell | None], visits: Sequence[Visit], clinical: Clinical
) -> Lookup:
    """One column of `History`. `cells` are those that gave the visits their labels."""

    def history_at(visit: Visit) -> History:
        own = cells[visit.row]
        dated = [cell for cell in clinical.history(labels, visit.person) if cell.is_of_a_visit]
        if own is None or not dated:
            return ()
        start = clinical.scan_moment(visit.person, visit.session)
        if own.is_of_a_visit:
            start = start.completed_by(own.sheet.moment(own.line))

        def years_until(cell: Cell) -> float:
            if own.is_of_a_visit and _is_same_visit(cell, own, visit):
                return 0.0
            years = cell.sheet.moment(cell.line).since(start) / DAYS_PER_YEAR
            # To a hundredth of a year, an anniversary is a whole year whether or not a leap day lay between.
            return round(_years_by_age(cell, own, clinical, visit) if math.isnan(years) else years, 2)

        return tuple((years_until(cell), cell.value) for cell in dated)

    return look_up_each("history", history_at, visits)


def _is_same_visit(cell: Cell, own: Cell, visit: Visit) -> bool:
    if cell.line in cell.sheet.lines_of_session(visit.person, visit.session):
        return True
    is_same_row = cell.sheet is own.sheet and cell.line == own.line
    return is_same_row or cell.sheet.moment(cell.line).since(own.sheet.moment(own.line)) == 0


def _years_by_age(cell: Cell, own: Cell, clinical: Clinical, visit: Visit) -> float:
    """One age for two visits is the age at entry, and tells nothing."""
    cells = clinical.history(clinical.variable("age"), visit.person)
    ages = {(age.sheet, age.line): age.value for age in cells if age.is_of_a_visit}
    return ages.get((cell.sheet, cell.line), math.nan) - ages.get((own.sheet, own.line), math.nan) or math.nan
