"""A study as one data frame, for other tools. No value in it depends on another person."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from bidsapp.blocks import Block
from bidsapp.clinical.dictionary import Role
from bidsapp.clinical.freesurfer_names import regional_feature
from bidsapp.clinical.tables import column_key
from bidsapp.cohort.availability import with_only_features
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.connectomes import Lengths
from bidsapp.cohort.features import load_matrix
from bidsapp.cohort.layout import plan_layout
from bidsapp.errors import InputError
from bidsapp.settings import Resources

log = logging.getLogger(__name__)

# A measurement that is no feature here would become one if the frame were read again.
_NOT_GIVEN = (Role.MEASUREMENT, Role.ID, Role.LABEL, Role.EMPTY, Role.IGNORED, Role.UNTRUSTED)


def frame_of(cohort: Cohort, people: pd.DataFrame, features: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """Return `people`, then the tables' other columns, and then the features, which `attrs["blocks"]` names."""
    taken = set(map(column_key, people))
    blocks: dict[str, list[str]] = {}
    tables = []
    for block, table in _feature_tables(cohort, features or _usual_blocks(cohort)):
        table.columns = pd.Index([_free_name(name, block, taken) for name in table.columns])
        blocks.setdefault(block.spec.name, []).extend(table.columns)
        tables.append(table)
    named = {name: cohort.cells_of(name).infer_objects() for name in columns if column_key(name) not in taken}
    others = dict(_other_columns(cohort, people, taken.union(map(column_key, named)))) | named
    frame = pd.concat([people, pd.DataFrame(others, index=people.index), *tables], axis=1)
    frame.attrs["blocks"] = blocks
    return frame


def _usual_blocks(cohort: Cohort) -> list[str]:
    """Return the regional and the automatic blocks that anyone has. Maps would add tens of thousands of columns."""
    usual = [spec for spec in cohort.specs.values() if spec.is_regional or spec.is_automatic]
    # A study whose columns are no features unasked has a block without any, which only says so.
    hollow = {name for name, lookup in cohort.block_tables.items() if lookup.values.columns.empty}
    names = [spec.name for spec in usual if not spec.geometry.is_map and spec.name not in hollow]
    return list(filter(cohort.holders, names))


def _feature_tables(cohort: Cohort, features: Sequence[str]) -> Iterator[tuple[Block, pd.DataFrame]]:
    """Yield each block with its values, under names that say which block they are of."""
    if not features:
        return
    cohort = with_only_features(cohort, features)
    no_covariates = pd.DataFrame(index=range(len(cohort.visits)))
    # An analysis cuts runs to a length that depends on the other people.
    layout = replace(plan_layout(cohort, no_covariates), lengths=Lengths())
    from_files = not all(block.geometry.is_tabular for block in layout.features)
    matrix = load_matrix(cohort, no_covariates, layout, Resources(n_cpus=1)) if from_files else None
    for block in layout.features:
        if block.geometry.is_tabular:
            # The matrix has only single precision.
            table = cohort.table_of(block.name)[list(block.geometry.names)].astype(float)
            yield block, table.set_axis([_written_name(cohort, block, name) for name in table.columns], axis=1)
        else:
            assert matrix
            yield block, block.geometry.frame(block, matrix.values[:, block.span])


def _written_name(cohort: Cohort, block: Block, feature: str) -> str:
    """Return a table's own name for a feature. A tool's region is named as FreeSurfer's group tables would."""
    entries = cohort.entries_of(block.name)
    if feature in entries:
        return entries[feature].name
    region = regional_feature(feature)
    says_block = block.name in cohort.block_tables or (region and region.measure == block.name)
    return feature if says_block else f"{feature}_{block.name}"


def _free_name(name: str, block: Block, taken: set[str]) -> str:
    """Return the name, or one with the block's added if it is among those `taken`, which it then joins."""
    while name in taken or (column_key(name) in taken and block.geometry.is_tabular):
        name = f"{name}_{block.name}"
    taken.update((name, column_key(name)))
    return name


def _other_columns(cohort: Cohort, people: pd.DataFrame, taken: Collection[str]) -> Iterator[tuple[str, pd.Series]]:
    """Yield the loaded columns that the frame has under no other name, such as outcomes, dates and test scores."""
    given = set(taken)
    for entry in cohort.dictionary.columns:
        lookup = cohort.study.lookup_of(entry.name)
        is_there = column_key(entry.name) in given or entry.variable in people or cohort.is_label(entry.name)
        if lookup and entry.role not in _NOT_GIVEN and not is_there:
            given.add(column_key(entry.name))
            try:
                yield entry.name, lookup.column_of(cohort.visits).infer_objects()
            except InputError as error:
                log.warning("The data frame lacks the column %s: %s", entry.name, error)
