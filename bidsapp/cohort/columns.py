"""Any column of the clinical tables as a covariate, under whichever name the user gives it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from bidsapp.clinical.cells import number
from bidsapp.clinical.dictionary import Role
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import MEASUREMENTS, VARIABLES
from bidsapp.cohort.covariates import COVARIATES
from bidsapp.cohort.lookups import Lookup, look_up, look_up_each
from bidsapp.cohort.sheet_columns import SheetColumn
from bidsapp.cohort.sheet_reading import SheetReader
from bidsapp.cohort.visits import Visit


def look_up_columns(
    visits: Sequence[Visit],
    clinical: Clinical,
    reader: SheetReader,
    label_column: str | None,
    wanted: Collection[str] | None,
) -> dict[str, Lookup | SheetColumn]:
    """Look up the `wanted` columns, or all if that is None. A cell is a float if it is a number, and else text."""
    keys = None if wanted is None else set(map(column_key, wanted))
    if keys:
        keys |= _ends_of_follow_up(clinical, keys)
    known = set(map(column_key, VARIABLES.keys() - {"family", "birth_date"}))
    numeric = _plain_columns(clinical, reader) if keys is None else {}
    lookups: dict[str, Lookup | SheetColumn] = {}
    for key, column in {column_key(column): column for column in reversed(clinical.columns)}.items():
        if key not in known and (keys is None or key in keys):
            lookups[column] = numeric.get(column) or _look_up_column(column, visits, clinical)
    for name in MEASUREMENTS:
        if label_column and clinical.is_read_from(name, label_column):
            lookups[name] = Lookup.refused(visits, is_the_label(name))
        elif keys is None or name in keys:
            lookups[name] = look_up([clinical.variable(name)], visits, clinical)
    return lookups


def known_names(clinical: Clinical, family_column: str | None) -> dict[str, str]:
    """By `column_key`: the known variables, under their own names and those of the columns that gave them."""
    names: dict[str, str] = {}
    # Several columns together can name a scanner, so each of them stays a column of its own.
    for name in sorted(COVARIATES.keys() & VARIABLES.keys() - {"scanner"}):
        names |= {column_key(column): name for column in clinical.columns_of(name)[:1]}
    if family_column:
        names |= dict.fromkeys(("family", column_key(family_column)), "family")
    return names | {column_key(name): name for name in (*COVARIATES, *MEASUREMENTS)}


def is_the_label(name: str) -> str:
    """The message for a covariate that is the label."""
    return f"{name} is the label, so it cannot be matched on, adjusted for or put in the baseline. Name another column."


def _ends_of_follow_up(clinical: Clinical, keys: Collection[str]) -> set[str]:
    """Return the keys of the columns that a time to an event may need, although no option names them."""
    dates = {column_key(name) for sheet in clinical.sheets for name in sheet.date_columns}
    declared = (
        name for sheet in clinical.sheets for name, said in sheet.declared.items() if said.role is Role.LAST_CONTACT
    )
    return set(map(column_key, declared)) | (set() if dates.isdisjoint(keys) else dates)


def _plain_columns(clinical: Clinical, reader: SheetReader) -> dict[str, SheetColumn]:
    """Return the columns of plain numbers that one table alone has. Their table is read at once, as for a block."""
    n_tables = Counter(column_key(name) for sheet in clinical.sheets for name in sheet.table.columns)
    return {
        column.name: column
        for sheet in clinical.sheets
        if not sheet.owner
        for column in reader.columns_of(sheet)
        if column.source and sheet.table.is_plain(column.name) and n_tables[column_key(column.name)] == 1
    }


def _look_up_column(column: str, visits: Sequence[Visit], clinical: Clinical) -> Lookup:
    earlier = {}

    def value_at(visit: Visit) -> str | float | None:
        cell = clinical.column_at_scan(column, visit.person, visit.session, _number_or_text)
        if cell and clinical.is_after_scan(cell, visit.person, visit.session):
            history = clinical.cells_in(column, visit.person, _number_or_text)
            known = clinical.until_scan(history, visit.person, visit.session)
            earlier[visit.row, column] = known.value if known else None
        return cell.value if cell else None

    lookup = look_up_each(column, value_at, visits)
    return replace(lookup, earlier=earlier)


def _number_or_text(text: str, has_decimal_commas: bool) -> str | float:
    value = number(text, has_decimal_commas)
    return text if value is None else value
