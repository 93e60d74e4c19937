"""Finds a saved model's features among a spreadsheet's columns, whatever their order, spelling and block there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bidsapp.blocks import Block
from bidsapp.clinical.declarations import Declaration, statement_of
from bidsapp.clinical.dictionary import BY_MODEL, SIZE, Role, Statement
from bidsapp.clinical.freesurfer_names import Feature, regional_feature
from bidsapp.clinical.sheet_columns import SheetColumn, joined, placed_in
from bidsapp.clinical.study_tables import NAMED_ROLES
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import MEASUREMENTS
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.layout import Layout
from bidsapp.errors import InputError, listing

# A name as it is written; or a measure and the `column_key` of a region, with "" for a column of any kind.
Spelling = str | tuple[str, str]


def with_models_columns(cohort: Cohort, block: Block) -> Cohort:
    """Make one of the model's blocks from the sheet's columns, unless scans or a whole table give it."""
    if not block.geometry.is_tabular or any(block.name in visit.blocks for visit in cohort.visits):
        return cohort
    names = block.geometry.names
    own = cohort.block_tables.get(block.name)
    is_of_columns = any(block.name in column.blocks for column in cohort.sheet_columns)
    is_whole = own is not None and set(names) <= {*own.values, *own.spare}
    if set(names) <= set(block.spec.variables) or (is_whole and not is_of_columns):
        return cohort

    by_spelling: dict[Spelling, list[SheetColumn]] = {}
    for column in cohort.sheet_columns:
        if column.source:
            for spelling in _spellings(column.name, column.region) | {f"{column.name} ({column.table})"}:
                by_spelling.setdefault(spelling, []).append(column)
    matches = {name: _columns_of(name, block.name, by_spelling) for name in names}
    # CD4+ is not CD4-, if the model has both.
    own_names = {name for name, columns in matches.items() if any(column.name == name for column in columns)}
    found = {
        name: columns
        for name, columns in matches.items()
        if columns and (name in own_names or own_names.isdisjoint(column.name for column in columns))
    }
    if not found:
        return cohort
    used = [column for columns in found.values() for column in columns]
    return replace(
        cohort,
        specs={block.name: block.spec, **cohort.specs},
        block_tables={**cohort.block_tables, block.name: joined(found)},
        sheet_columns=tuple(placed_in(block.name, used, cohort.sheet_columns)),
    )


def declarations_of_model(columns: Sequence[Mapping[str, str]], layout: Layout) -> list[Declaration]:
    """Return what a model says of the columns of any table: the rows on its card, and which ones are its features."""
    rows = [Declaration("", row["column"], statement_of(row, BY_MODEL, NAMED_ROLES)) for row in columns]
    names = (name for block in layout.features if block.geometry.is_tabular for name in block.geometry.names)
    return [*rows, *(Declaration("", name, Statement(BY_MODEL)) for name in names)]


def check_units(cohort: Cohort, columns: Sequence[Mapping[str, str]], covariates: Sequence[str]) -> None:
    """Refuse a measurement or one of the `covariates` that is declared in other units than the model's `columns`."""
    named = set(map(column_key, covariates))
    trained = {column_key(row["column"]): row["units"] for row in columns if "units" in row}
    for entry in cohort.dictionary.columns if trained else ():
        units = trained.get(column_key(entry.name), entry.units)
        # The usual covariates, such as age, are converted as they are read.
        is_covariate = entry.variable in (None, "", *MEASUREMENTS) and column_key(entry.variable or entry.name) in named
        if (
            (entry.role is Role.MEASUREMENT or is_covariate)
            and SIZE not in (units, entry.units)
            and entry.units
            and column_key(units) != column_key(entry.units)
        ):
            raise InputError(
                f"{entry.name} of {entry.table} is in {entry.units}, and the model's in {units}. Convert it."
            )


def _spellings(name: str, region: Feature | None) -> set[Spelling]:
    spellings: set[Spelling] = {name, ("", column_key(name))}
    return spellings | {(region.measure, column_key(region.region))} if region else spellings


def _columns_of(name: str, block: str, by_spelling: Mapping[Spelling, list[SheetColumn]]) -> list[SheetColumn]:
    """Return the columns that hold one feature. Only a region can have several, under its old and new names."""
    of_region = by_spelling.get((block, column_key(name)), [])
    if of_region:
        return [column for column in of_region if block in column.blocks] or of_region
    found = by_spelling.get(name) or by_spelling.get(("", column_key(name)), [])
    region = regional_feature(name)
    if region and not found:
        found = by_spelling.get((region.measure, column_key(region.region)), [])
    if len(found) > 1:
        places = listing(f"{column.name} of {column.table}" for column in found)
        raise InputError(f"{places} could each be the model's {name}. Rename all but one.")
    return found
