"""Blocks whose values come from clinical tables: the known ones such as `csf`, and whole tables by their name."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from bidsapp.block_specs import BLOCKS, table_spec
from bidsapp.blocks import BlockSpec
from bidsapp.clinical.cells import looks_numeric
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.scores import is_test_score
from bidsapp.clinical.sheets import KEYS, Sheet
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import (
    CIRCUMSTANCES,
    LABEL_COLUMNS,
    OTHER_LABEL_COLUMNS,
    SEX_INDICATORS,
    Variable,
    as_number,
)
from bidsapp.clinical.volumes import volume_columns
from bidsapp.cohort.lookups import Lookup, look_up
from bidsapp.cohort.visits import Visit


def known_blocks(visits: Sequence[Visit], clinical: Clinical, label_column: str | None) -> dict[BlockSpec, Lookup]:
    """The registered blocks that are made of known variables."""
    blocks = {}
    for spec in BLOCKS.values():
        if label_column and any(clinical.is_read_from(name, label_column) for name in spec.variables):
            message = f"The block {spec.name} holds the label, {label_column}. Leave it out with --features."
            blocks[spec] = Lookup.refused(visits, message)
        elif spec.variables:
            blocks[spec] = look_up([clinical.variable(name) for name in spec.variables], visits, clinical)
    return blocks


def table_blocks(
    visits: Sequence[Visit], clinical: Clinical, label_column: str | None, wanted: Collection[str] | None
) -> dict[BlockSpec, Lookup]:
    """A block for each further table. Only the `wanted` ones are read, or all if that is None."""
    blocks = {}
    for stem, (sheet, *namesakes) in clinical.tables.by_stem.items():
        name = table_block_name(stem)
        if namesakes:
            message = f"The block {stem} could be {sheet.path} or {namesakes[0].path}. Rename one."
            blocks[table_spec(name)] = Lookup.refused(visits, message)
            continue
        if wanted is not None and stem not in wanted and f"{stem}_table" not in wanted:
            message = f"The table {stem} was not loaded as a block. Name it in the features of load_dataset."
            blocks[table_spec(name)] = Lookup.refused(visits, message)
            continue
        candidates = candidate_columns(sheet, clinical, label_column)
        columns = feature_columns(sheet, clinical, candidates)
        if not columns:
            blocks[table_spec(name)] = Lookup.refused(
                visits, f"{sheet.path} has no numeric columns to use as features."
            )
            continue
        lookup = look_up([of_one_sheet(sheet, column) for column in columns], visits, clinical)
        spare = {
            column: look_up([of_one_sheet(sheet, column)], visits, clinical)
            for column in set(candidates).difference(columns)
            if has_numbers(sheet, column)
        }
        blocks[spec_of_table(name, lookup.values)] = replace(lookup, spare=spare)
    return blocks


def table_block_name(stem: str) -> str:
    """A table that is named like a registered block, such as another tool's thickness.tsv, gets a name of its own."""
    return f"{stem}_table" if stem in BLOCKS else stem


def spec_of_table(name: str, values: pd.DataFrame, circular: Collection[str] = ()) -> BlockSpec:
    """What a table's name and columns say about how it must be prepared."""
    holds_volumes = 2 * len(volume_columns(name, values)) >= max(values.notna().any().sum(), 1)
    is_named_for_scores = is_test_score(name) and not holds_volumes
    spec = table_spec(name, defines_diagnosis=is_named_for_scores, scales_with_head_size=bool(holds_volumes))
    spec = with_scores(spec, values, circular)
    return replace(spec, is_harmonized=not spec.defines_diagnosis)


def with_scores(spec: BlockSpec, values: pd.DataFrame, circular: Collection[str] = ()) -> BlockSpec:
    """The spec, saying whether all of the columns are test scores, or else which are. The `circular` count as such."""
    scores = tuple(column for column in values.columns if is_test_score(column) or column in circular)
    if spec.defines_diagnosis or len(scores) == len(values.columns):
        return replace(spec, defines_diagnosis=True, score_columns=())
    return replace(spec, score_columns=scores)


def candidate_columns(sheet: Sheet, clinical: Clinical, label_column: str | None) -> list[str]:
    """A table's columns, sorted, without keys, diagnoses, age, sex, education and site."""
    keys = [*sheet.key_columns, *(name for names in KEYS.values() for name in names)]
    left_out = {column_key(column) for column in (label_column or "", *LABEL_COLUMNS, *OTHER_LABEL_COLUMNS, *keys)}

    def is_feature(column: str) -> bool:
        if column_key(column) in SEX_INDICATORS and column_key(column) not in left_out:
            return True  # a saved model may have it, or a block of its own
        is_covariate = any(clinical.is_read_from(name, column) for name in ("age", "sex", "education", "site"))
        return not (is_covariate or column_key(column) in left_out or column_key(column).startswith(("dx", "diagnos")))

    return sorted(filter(is_feature, sheet.table.columns))


def feature_columns(sheet: Sheet, clinical: Clinical, candidates: Sequence[str]) -> list[str]:
    """The numeric candidates. Head size, scanner and family are left out, unless there is nothing else."""
    numeric = [column for column in candidates if _is_numeric(sheet, column)]
    return [column for column in numeric if not is_circumstance(column, clinical)] or numeric


def is_circumstance(column: str, clinical: Clinical) -> bool:
    """Whether a column holds sex, head size, the family, or how the scan was made."""
    return any(clinical.is_read_from(name, column) for name in ("sex", *CIRCUMSTANCES))


def has_numbers(sheet: Sheet, column: str) -> bool:
    """Whether any of a column's cells is a number."""
    return any(map(looks_numeric, sheet.texts(column).values()))


def _is_numeric(sheet: Sheet, column: str) -> bool:
    # A column of numbers with a typo must reach the decoder, which names the cell.
    text = sheet.table.frame[column].dropna()
    return text.map(looks_numeric).sum() > len(text) / 2


def of_one_sheet(sheet: Sheet, column: str) -> Variable:
    """A column as numbers. Another table's column of the same name is another variable."""

    def decode(other: Sheet, column: str) -> pd.Series:
        return as_number(sheet, column) if other is sheet else pd.Series()

    return Variable(column, decode, (column,))
