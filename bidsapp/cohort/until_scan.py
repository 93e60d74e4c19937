"""What was known at the scan. A forecast may use nothing else."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bidsapp.cohort.dataset import Dataset
from bidsapp.errors import listing


def until_scan(dataset: Dataset) -> Dataset:
    """Without any value of the tables that was measured after its scan."""

    def each(lookups: Mapping[str, Any]) -> dict[str, Any]:
        return {name: lookup.until_scan() for name, lookup in lookups.items()}

    visits = [
        replace(visit, other_joins=tuple(join for join in visit.other_joins if not join.is_after_scan))
        for visit in dataset.visits
    ]
    columns = [column.until_scan() for column in dataset.sheet_columns]
    return replace(
        dataset,
        visits=tuple(visits),
        variables=each(dataset.variables),
        block_tables=each(dataset.block_tables),
        columns=each(dataset.columns),
        sheet_columns=tuple(columns),
    )


def later_values_notes(dataset: Dataset) -> list[str]:
    """Which of the features and covariates of these visits `until_scan` has replaced."""
    rows = {visit.row for visit in dataset.visits}
    lookups = [lookup for name, lookup in dataset.block_tables.items() if name in dataset.specs]
    lookups += filter(None, map(dataset.lookup_of, dataset.chosen))
    cells = {cell for lookup in lookups for cell in lookup.earlier if cell[0] in rows}
    if not cells:
        return []
    names = listing(sorted({column for _, column in cells}), most=6)
    return [
        f"{len(cells)} values ({names}) were measured after the scan and not used. Where there was an earlier one "
        f"within {dataset.plan.visit_window:g} days, it took their place."
    ]
