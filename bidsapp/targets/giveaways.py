"""Columns that would give a number or a time away. They leave the blocks, even those that the user named."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bidsapp.clinical.column_roles import words_of
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import VARIABLES
from bidsapp.cohort.clinical_blocks import table_block_name
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.dropped_columns import keeping_columns
from bidsapp.cohort.parts import Choice
from bidsapp.errors import InputError, listing

_LEAST_ROWS = 12  # for a column to rise with another by no accident
_AS_GOOD_AS_EQUAL = 0.95  # a correlation that leaves room for ages in whole years


def without_giveaways(
    dataset: Dataset,
    features: Sequence[str],
    answers: Collection[str],
    is_related: Callable[[str], bool],
) -> Dataset:
    """Without the answers among the covariates, and without the columns that tell them among the features.

    Parameters
    ----------
    dataset : Dataset
    features : sequence of str
        The blocks and parts that the analysis names; none for the automatic ones.
    answers : collection of str
        The columns that hold the outcome. They go, with any column that only recodes one.
    is_related : callable
        Whether a column's name suggests that it tells the outcome. Such a column stays only if the user spelt it out.
    """
    names = [dataset.covariate_name(answer) for answer in answers]
    keys = {column_key(spelling) for name in (*answers, *names) for spelling in _spellings(name)}
    truths = [pd.to_numeric(dataset.cells_of(answer), errors="coerce").to_numpy(float) for answer in answers]
    rows = [visit.row for visit in dataset.visits]
    choices = list(map(Choice.parse, features))
    patterns = [*dataset.plan.blocks.values(), *(choice.pattern for choice in choices)]
    spelt_out = {column_key(glob) for pattern in patterns for glob in pattern.split(",") if "*" not in glob}
    named = {name for choice in choices for name in (choice.block, table_block_name(choice.block))}
    candidates = named or {name for name, spec in dataset.specs.items() if spec.is_automatic}

    dropped = []
    for block in sorted(candidates & dataset.block_tables.keys()):
        table = dataset.block_tables[block].values
        gone = [
            column
            for column in table
            if column_key(column) in keys
            or any(_recodes(table[column].to_numpy(float)[rows], truth) for truth in truths)
            or (column_key(column) not in spelt_out and is_related(column))
        ]
        if gone:
            dataset = keeping_columns(dataset, block, table.columns.drop(gone).tolist())
            dropped += gone
        if block in named and block not in dataset.specs:
            raise InputError(
                f"The block {block} holds only {listing(gone)}, which would give the answer away. "
                "Choose other --features."
            )
    if dropped:
        dataset = dataset.noting(f"These would give the answer away, and are no features: {listing(dropped, most=12)}.")
    return replace(dataset, label_covariates=(*dataset.label_covariates, *names))


def telling_the_end(dataset: Dataset) -> set[str]:
    """For a time to an event: the columns that hold how long people were followed, or their age by then."""
    followed = tuple(visit for visit in dataset.visits if visit.outcome is not None)
    if not followed:
        return set()
    years = np.abs(np.array([visit.outcome for visit in followed]))
    ages = replace(dataset, visits=followed).cells_of("age").to_numpy(float)
    rows = [visit.row for visit in followed]
    telling = set()
    for lookup in dataset.block_tables.values():
        for column, cells in lookup.values.items():
            values = cells.to_numpy(float)[rows]
            if _runs_with(values, years) or _runs_with(values - ages, years):
                telling.add(str(column))
    return telling


def holds_words_of(column: str, other: str) -> bool:
    """Whether a column's name holds another's as whole words, as MMSE_m12 holds mmse."""
    return any(f" {words_of(spelling)} " in f" {words_of(column)} " for spelling in _spellings(other))


def _spellings(name: str) -> tuple[str, ...]:
    known = VARIABLES.get(name.casefold())
    return (name, *known.columns, *known.entry_columns) if known else (name,)


def _runs_with(values: np.ndarray, truth: np.ndarray) -> bool:
    values, truth = _known_pairs(values, truth)
    return _can_be_compared(values, truth) and bool(np.corrcoef(values, truth)[0, 1] > _AS_GOOD_AS_EQUAL)


def _recodes(values: np.ndarray, truth: np.ndarray) -> bool:
    """Whether the values never fall, or never rise, with the truth: a copy, a change of units, or a band of it."""
    values, truth = _known_pairs(values, truth)
    if not _can_be_compared(values, truth):
        return False
    return any((np.diff(signed[np.lexsort([signed, truth])]) >= 0).all() for signed in (values, -values))


def _known_pairs(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_known = np.isfinite(values) & np.isfinite(truth)
    return values[is_known], truth[is_known]


def _can_be_compared(values: np.ndarray, truth: np.ndarray) -> bool:
    return bool(len(values) >= _LEAST_ROWS and np.ptp(values) and np.ptp(truth))
