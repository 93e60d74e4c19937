"""Which column, or which columns together, hold the diagnosis."""

import pandas as pd

from bidsapp.clinical.dictionary import Role
from bidsapp.clinical.sheets import Sheet
from bidsapp.clinical.study_tables import StudyTables
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import ENTRY_LABEL_COLUMNS, LABEL_COLUMNS, OTHER_LABEL_COLUMNS, Variable, as_label
from bidsapp.errors import InputError, listing


class AmbiguousLabels(InputError):
    """Several columns have a usual name for the diagnosis."""


def label_variable(tables: StudyTables, column: str | None) -> Variable | None:
    """The named column, or the one usual diagnosis column that there is."""
    if column:
        tables.require(column)
    column = column or _declared_column(tables) or _usual_column(tables)
    if column is None:
        return None
    for sheet in tables.holding(column):
        sheet.blank_words(str(sheet.table.find(column)))
    if column_key(column) in map(column_key, ENTRY_LABEL_COLUMNS):
        return Variable(column, as_label, (), entry_columns=(column,), is_constant=True)
    further = _spread_over(tables, column)
    if not further:
        return Variable(column, as_label, (column,))

    def decode(sheet: Sheet, found: str) -> pd.Series:
        is_label = column_key(found) in (column_key(column), *sheet.dialect.label_columns)
        return as_label(sheet, found) if is_label else pd.Series()

    return Variable(column, decode, (column, *further), reads_every_column=True)


def _spread_over(tables: StudyTables, column: str) -> list[str]:
    """The further columns in which cohorts keep the diagnosis of that name, unless the name is the user's own."""
    sheets = tables.holding(column) or tables.sheets
    groups = [sheet.dialect.label_columns for sheet in sheets]
    return list(dict.fromkeys(name for group in groups if group[:1] == (column_key(column),) for name in group[1:]))


def _declared_column(tables: StudyTables) -> str | None:
    """Several columns may be declared to hold the label, if a cohort spreads it over them."""
    declared = {
        column_key(name): name
        for sheet in tables.sheets
        for name, said in sheet.declared.items()
        if said.role is Role.LABEL
    }
    groups = [group for sheet in tables.sheets if declared.keys() <= set(group := sheet.dialect.label_columns)]
    if len(declared) > 1 and not groups:
        raise AmbiguousLabels(f"The dictionary gives {listing(declared.values())} the role label. Give it to one.")
    return next(iter(declared.values()), None) if len(declared) < 2 else groups[0][0]


def _usual_column(tables: StudyTables) -> str | None:
    for names in (LABEL_COLUMNS, OTHER_LABEL_COLUMNS, ENTRY_LABEL_COLUMNS):
        found = [name for name in names if any(_may_hold_labels(sheet, name) for sheet in tables.holding(name))]
        if len(found) == 1:
            return found[0]
        if found:
            groups = (sheet.dialect.label_columns for sheet in tables.sheets)
            group = next((group for group in groups if set(found) <= set(group)), None)
            if group is None:
                raise AmbiguousLabels(f"The labels could be in {listing(found)}. Choose with --label-column.")
            return group[0]
    return None


def _may_hold_labels(sheet: Sheet, name: str) -> bool:
    return not sheet.is_declared_otherwise(str(sheet.table.find(name)), "")
