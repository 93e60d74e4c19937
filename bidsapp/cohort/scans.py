"""Say whether a visit's scans can be used and pooled, and at which stage and why a visit is left out."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from bidsapp.blocks import BlockSpec
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.sources import source_of
from bidsapp.sources.quality import Judgement, Verdict, judge_scan
from bidsapp.store.records import Record

# The stages at which people leave, as reports name them.
NO_LABEL = "No label"
CRITERIA = "Inclusion criteria"
CHANGED = "Label changed"
OTHER_LABEL = "In no contrast"
NO_VALUE = "No value to predict"
HAD_EVENT = "Already had the event"
NO_FOLLOW_UP = "No follow-up"
LISTED = "On the exclusion list"
FAILED_CHECK = "Failed a quality check"
MOTION = "Too much motion"
NO_FEATURES = "No usable scan"
LACKS_BLOCK = "Lacks a block"
IMPOSSIBLE = "Impossible value"
NO_CHANGE = "Change unknown"
DUPLICATE = "Same data twice"
FOR_THEIR_DATA = (LISTED, FAILED_CHECK, MOTION, NO_FEATURES, LACKS_BLOCK, IMPOSSIBLE, NO_CHANGE)
STAGES = (NO_LABEL, CRITERIA, CHANGED, OTHER_LABEL, NO_VALUE, NO_FOLLOW_UP, HAD_EVENT, *FOR_THEIR_DATA, DUPLICATE)


@dataclass(frozen=True)
class Exclusion:
    """An exclusion records a visit that was left out, at one of the `STAGES`."""

    visit: Visit
    stage: str
    reason: str


def exclusion_for_blocks(visit: Visit, specs: Sequence[BlockSpec]) -> Exclusion:
    """Return the exclusion of a visit that lacks these blocks. The fault of a scan that was lost is its reason."""
    causes = visit.with_losses_of(lambda record: would_give(record, [spec.name for spec in specs]))
    blocks = [spec.noun for spec in specs]
    if not causes.losses:
        return Exclusion(visit, LACKS_BLOCK, f"has no {', '.join(blocks)}")
    return Exclusion(visit, _stage(causes), f"{'; '.join(causes.losses)} (so it has no {', '.join(blocks)})")


def exclusion_for_scans(visit: Visit) -> Exclusion:
    """Return the exclusion of a visit that has no usable scan at all."""
    return Exclusion(visit, _stage(visit), visit.why_no_features)


def would_give(record: Record, blocks: Sequence[str]) -> bool:
    """Tell whether a scan that was lost would have given any of these blocks."""
    if not record.is_scan:
        return True  # the search for the person's scans failed
    names = {*record.measures, *(spec.name for spec in source_of(record.kind).specs_of(record))}
    return not names.isdisjoint(blocks)


def _stage(visit: Visit) -> str:
    if visit.listed:
        return LISTED
    if visit.failing:
        return FAILED_CHECK
    return MOTION if any(judge_scan(record).has("motion") for record in visit.unusable) else NO_FEATURES


def failing_scans(visit: Visit) -> list[Record]:
    """Return those of a visit's scans in use that fail `judge_scan`."""
    return [record for record in visit.records if judge_scan(record).verdict == Verdict.FAIL]


def scans_giving(visit: Visit, blocks: Collection[str]) -> list[Record]:
    """Return those of a visit's scans that give one of these blocks."""
    return [record for record in visit.records if not source_of(record.kind).blocks_of(record).isdisjoint(blocks)]


def judged_scans(visit: Visit, blocks: Collection[str]) -> dict[str, Judgement]:
    """Judge each of a visit's scans that gives one of these blocks, and return the judgements by name."""
    return {record.name: judge_scan(record) for record in scans_giving(visit, blocks)}


def shared_settings(visits: Iterable[Visit], specs: Sequence[BlockSpec]) -> dict[str, Any]:
    """Return the participant level's settings behind these blocks. Raise `InputError` unless all have the same."""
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
    """Return the kind of source of each block that scans give."""
    records = (record for visit in visits for record in visit.records)
    return {name: record.kind for record in records for name in source_of(record.kind).blocks_of(record)}
