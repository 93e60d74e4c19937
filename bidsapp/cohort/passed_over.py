"""Say which measurements a study has that the default choice of blocks did not take, and why."""

from collections.abc import Collection, Iterator
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel

from bidsapp.blocks.registry import spec_named
from bidsapp.clinical.dictionary import Column, Role
from bidsapp.clinical.tables import column_key
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.table_blocks import known_block_of, table_block_name


class Reason(StrEnum):
    """This is why the default passed something over."""

    CIRCULAR = "circular"  # tests that help define the outcome
    TESTS = "tests"  # tests that do not
    NOT_AUTOMATIC = "not_automatic"  # a clinical block or a further table
    INCOMPLETE = "incomplete"  # an automatic block that too few people have


class PassedOver(BaseModel):
    """This was not used, though the study has it. Naming the `block` adds it; `columns` without one need `--block`."""

    reason: Reason
    title: str
    block: str | None
    columns: list[str] = []


def passed_over(cohort: Cohort, outcomes: Collection[str], *, scores_are_circular: bool) -> list[PassedOver]:
    """Return what a cohort with the default blocks leaves unused. `outcomes` are the columns of its question."""
    tests: dict[str | None, list[str]] = {}
    others: dict[str, list[str]] = {}
    # The default takes a spreadsheet's own measurements, and says why if it drops one again.
    taken = {column.key for column in cohort.sheet_columns if column.role is Role.MEASUREMENT}
    for entry in _unused(cohort, outcomes):
        spec = known_block_of(entry)
        known = spec.name if spec else None
        table = table_block_name(Path(entry.table).stem)
        of_table = table if table in cohort.block_tables else None
        if entry.role is Role.TEST:
            tests.setdefault(of_table or known, []).append(entry.name)
        elif (block := known or of_table) and entry.key not in taken:
            others.setdefault(block, []).append(entry.name)
    reason = Reason.CIRCULAR if scores_are_circular else Reason.TESTS
    return [
        *(PassedOver(reason=reason, title="Tests", block=block, columns=names) for block, names in tests.items()),
        *(
            PassedOver(reason=Reason.NOT_AUTOMATIC, title=spec_named(block).title, block=block, columns=names)
            for block, names in others.items()
        ),
        *(PassedOver(reason=Reason.INCOMPLETE, title=spec.title, block=spec.name) for spec in cohort.skipped_blocks),
    ]


def _unused(cohort: Cohort, outcomes: Collection[str]) -> Iterator[Column]:
    """Yield the tests and measurements that are neither features, covariates nor the outcome."""
    features = [entry.name for block in cohort.specs for entry in cohort.entries_of(block).values()]
    used = set(map(column_key, (*features, *cohort.named_covariates, *outcomes)))
    for entry in cohort.dictionary.columns:
        known = known_block_of(entry)
        # A genotype is text.
        is_measure = entry.role in (Role.TEST, Role.MEASUREMENT) or (known and entry.role is Role.TEXT)
        keys = {column_key(entry.name), column_key(entry.variable or entry.name)}
        if is_measure and keys.isdisjoint(used) and not (known and known.name in cohort.specs):
            used |= keys  # several tables may hold one column
            yield entry
