"""Make blocks from clinical tables: the known ones such as `csf`, and whole tables by their name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.registry import BLOCKS, table_spec
from bidsapp.clinical.column_roles import is_test_score, volume_columns
from bidsapp.clinical.dictionary import Column, Role
from bidsapp.clinical.lookups import Lookup, look_up
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.sheet_columns import SheetColumn, SheetReader, joined
from bidsapp.clinical.sheets import Sheet
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import VARIABLES
from bidsapp.cohort.visits import Visit

# A table that is asked for gives all its numbers, but not these.
_NO_MEASURES = (Role.ID, Role.IGNORED, Role.OUTCOME, Role.EVENT, Role.CENSORED, Role.LAST_CONTACT)


def known_blocks(visits: Sequence[Visit], clinical: Clinical, label_column: str | None) -> dict[BlockSpec, Lookup]:
    """Return the registered blocks that are made of known variables."""
    blocks = {}
    for spec in BLOCKS.values():
        if label_column and any(clinical.is_read_from(name, label_column) for name in spec.variables):
            message = f"The block {spec.name} holds the label, {label_column}. Leave it out with --features."
            blocks[spec] = Lookup.refused(visits, message)
        elif spec.variables:
            blocks[spec] = look_up([clinical.variable(name) for name in spec.variables], visits, clinical)
    return blocks


def known_block_of(entry: Column) -> BlockSpec | None:
    """Return the registered block whose variable a column holds, by the dictionary or else by its name."""
    for spec in BLOCKS.values():
        variables = [VARIABLES[name] for name in spec.variables]
        names = (name for variable in variables for name in (*variable.columns, *variable.entry_columns))
        if entry.variable in spec.variables or column_key(entry.name) in map(column_key, names):
            return spec
    return None


def table_blocks(
    visits: Sequence[Visit], clinical: Clinical, reader: SheetReader, wanted: Collection[str] | None
) -> dict[BlockSpec, Lookup]:
    """Return a block for each further table. Only the `wanted` ones are read, or all if that is None."""
    blocks = {}
    for stem, (sheet, *namesakes) in clinical.tables.by_stem.items():
        name = table_block_name(stem)
        if namesakes:
            problem = f"The block {stem} could be {sheet.path} or {namesakes[0].path}. Rename one."
        elif wanted is not None and stem not in wanted and f"{stem}_table" not in wanted:
            problem = f"The table {stem} was not loaded as a block. Name it in the features of load_dataset."
        elif lookup := _features_of(sheet, reader):
            blocks[spec_of_table(name, lookup.values, lookup.entries)] = lookup
            continue
        else:
            problem = f"{sheet.path} has no numeric columns to use as features."
        blocks[table_spec(name)] = Lookup.refused(visits, problem)
    return blocks


def _features_of(sheet: Sheet, reader: SheetReader) -> Lookup | None:
    """Return a whole table's features, with its other columns as spare ones, or None if it has no numbers."""
    candidates = sorted((column for column in reader.columns_of(sheet) if column.source), key=lambda each: each.name)
    numeric = [column for column in candidates if sheet.table.is_numeric(column.name)]
    # Head size, scanner and family are features only where a table has nothing else.
    columns = [column for column in numeric if _is_measure(column, sheet.statement_on(column.name).role)]
    columns = columns or [column for column in numeric if column.role is Role.COVARIATE]
    if not columns:
        return None
    lookup = joined({column.name: [column] for column in columns})
    spare = {column.name: joined({column.name: [column]}) for column in candidates if column.name not in lookup.entries}
    return replace(lookup, spare=spare)


def table_block_name(stem: str) -> str:
    """Return a table's block. One named like a registered block, as a tool's thickness.tsv is, gets a suffix."""
    return f"{stem}_table" if stem in BLOCKS else stem


def spec_of_table(
    name: str, values: pd.DataFrame, entries: Mapping[str, Column], circular: Collection[str] = ()
) -> BlockSpec:
    """Return the spec of a table's block. Its name and columns say how it must be prepared."""
    holds_volumes = 2 * len(volume_columns(name, values, entries)) >= max(values.notna().any().sum(), 1)
    is_named_for_scores = is_test_score(name) and not holds_volumes
    spec = table_spec(name, defines_diagnosis=is_named_for_scores, scales_with_head_size=bool(holds_volumes))
    spec = with_scores(
        spec, values, [*circular, *(feature for feature, entry in entries.items() if entry.stated.role is Role.TEST)]
    )
    return replace(spec, is_harmonized=not spec.defines_diagnosis)


def with_scores(spec: BlockSpec, values: pd.DataFrame, circular: Collection[str] = ()) -> BlockSpec:
    """Mark in the spec that all of the columns are test scores, or else which are. The `circular` count as such."""
    scores = tuple(column for column in values.columns.tolist() if is_test_score(column) or column in circular)
    if spec.defines_diagnosis or len(scores) == len(values.columns):
        return replace(spec, defines_diagnosis=True, score_columns=())
    return replace(spec, score_columns=scores)


def _is_measure(column: SheetColumn, stated: Role | None) -> bool:
    """Tell whether a column of a table that is asked for is a feature. `stated` is its role, if anyone says so."""
    if column.role is Role.COVARIATE:
        return column.entry.variable == "mean_fd"
    return column.role not in _NO_MEASURES and stated in (None, Role.MEASUREMENT, Role.TEST, Role.SUMMARY)
