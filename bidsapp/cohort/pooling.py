"""Whether everyone's features were made alike, so that they can stand in one matrix."""

from collections.abc import Iterable, Sequence
from typing import Any

from bidsapp.blocks import BlockSpec
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.sources import source_of


def shared_settings(visits: Iterable[Visit], specs: Sequence[BlockSpec]) -> dict[str, Any]:
    """The participant level's settings behind these blocks. Raises `InputError` unless everyone has the same."""
    values: dict[str, dict[str, Any]] = {}  # by setting, and by the value's text
    people: dict[tuple[str, str], set[str]] = {}
    for visit in visits:
        for record in visit.records:
            source = source_of(record.kind)
            given = source.blocks_of(record)
            used = [spec for spec in specs if spec.name in given]
            if not used:
                continue
            for name, value in source.decisive_settings(record, used).items():
                values.setdefault(name, {})[repr(value)] = value
                people.setdefault((name, repr(value)), set()).add(visit.participant_id)

    for name, variants in values.items():
        if len(variants) > 1:
            parts = [f"{value} for {listing(sorted(people[name, text]), most=10)}" for text, value in variants.items()]
            raise InputError(
                f"Features that differ in their {name.replace('_', ' ')} cannot be pooled: {'; '.join(parts)}. "
                "Process everyone alike, or choose with --denoise, --task, --space, --images or --participant-label."
            )
    return {name: next(iter(variants.values())) for name, variants in values.items()}


def source_kinds(visits: Iterable[Visit]) -> dict[str, str]:
    """For each block that scans give, the kind of source that it came from."""
    records = (record for visit in visits for record in visit.records)
    return {name: record.kind for record in records for name in source_of(record.kind).blocks_of(record)}
