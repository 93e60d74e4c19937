"""Narrows a block that comes from a table to some of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bidsapp.clinical.dictionary import Role
from bidsapp.cohort.clinical_blocks import with_scores
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.sheet_columns import without_features


def without_columns(dataset: Dataset, block: str, reasons: Mapping[str, str], role: Role) -> Dataset:
    """Take columns out of a block, and enter them in the dictionary in another role, each with its reason."""
    whole = dataset.block_tables[block]
    entries = (
        whole.entries[name]._replace(role=role, evidence=why) for name, why in reasons.items() if name in whole.entries
    )
    dataset = replace(dataset, dictionary=dataset.dictionary.revised(entries))
    return keeping_columns(dataset, block, [name for name in whole.values.columns.tolist() if name not in reasons])


def keeping_columns(dataset: Dataset, block: str, kept: Sequence[str]) -> Dataset:
    """Return the dataset with only these columns in the block, or without the block if there are none."""
    specs = dict(dataset.specs)
    if not kept:
        del specs[block]
        return replace(dataset, specs=specs)
    whole = dataset.block_tables[block]
    lookup = whole.with_columns(kept)
    specs[block] = with_scores(specs[block], lookup.values, specs[block].score_columns)
    columns = without_features(block, set(whole.values.columns) - set(kept), dataset.sheet_columns)
    return replace(dataset, specs=specs, block_tables={**dataset.block_tables, block: lookup}, sheet_columns=columns)
