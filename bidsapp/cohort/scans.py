"""Say whether a visit's scans can be used and pooled, and at which stage and why a visit is left out."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bidsapp.blocks import BlockSpec
from bidsapp.cohort.visits import Visit, is_run
from bidsapp.errors import InputError, listing
from bidsapp.sources import source_of
from bidsapp.sources.quality import Judgement, Verdict, judge_scan
from bidsapp.store.records import REMOVED, Record
from bidsapp.wording import in_words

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
# Where several stages apply to a person, the last is reported. So a fault comes after the gaps that it can cause.
FOR_THEIR_DATA = (LACKS_BLOCK, NO_CHANGE, NO_FEATURES, IMPOSSIBLE, MOTION, FAILED_CHECK, LISTED)
STAGES = (NO_LABEL, CRITERIA, CHANGED, OTHER_LABEL, NO_VALUE, NO_FOLLOW_UP, HAD_EVENT, *FOR_THEIR_DATA, DUPLICATE)

_NEVER_PROCESSED = "has no features: no input was found, or the participant level has not run"
_ENTITY_WORDS = {"acq": "acquisition", "dir": "direction", "run": "run"}


@dataclass(frozen=True)
class Exclusion:
    """An exclusion records a visit that was left out, at one of the `STAGES`. `scan` is the scan at fault, if any."""

    visit: Visit
    stage: str
    reason: str
    scan: Record | None = field(default=None, compare=False)

    def is_about(self, blocks: Sequence[str]) -> bool:
        """Tell whether it bears on any of these blocks, as that of a whole visit always does."""
        return self.scan is None or would_give(self.scan, blocks)


def lost_scans(visit: Visit) -> list[Exclusion]:
    """Return why each of a visit's listed or unusable scans is not used."""
    losses = [(record, LISTED, f"is on the exclusion list: {reason}") for record, reason in visit.listed]
    for record in visit.unusable:
        if record.status == "done":
            stage, outcome = FAILED_CHECK, "fails a quality check"
        elif record.status == "failed":
            stage, outcome = NO_FEATURES, "could not be processed"
        else:
            stage, outcome = MOTION if judge_scan(record).has("motion") else NO_FEATURES, "cannot be used"
        losses.append((record, stage, f"{outcome}: {record.reason}"))
    return [Exclusion(visit, stage, f"{_scan_name(record)} {text}", record) for record, stage, text in losses]


def foremost(losses: Sequence[Exclusion]) -> Exclusion:
    """Return the one of a visit's lost scans that is reported for it."""
    # A scan that has left the inputs may only have been renamed to one of the others.
    present = [loss for loss in losses if loss.scan and loss.scan.reason != REMOVED]
    return max(present or losses, key=lambda loss: STAGES.index(loss.stage))


def exclusion_for_blocks(visit: Visit, lacking: Sequence[BlockSpec], *, needs_all: bool) -> Exclusion:
    """Return the exclusion of a visit that lacks these blocks, and `needs_all` of them or else any one.

    A lost scan is the reason only if the visit would have stayed with its scans in order.
    """
    losses = [loss for loss in lost_scans(visit) if loss.is_about([spec.name for spec in lacking])]
    never_had = [spec for spec in lacking if not any(loss.is_about([spec.name]) for loss in losses)]
    if losses and not (needs_all and never_had):
        return foremost(losses)
    has_run = any(map(is_run, (*visit.records, *(loss.scan for loss in losses if loss.scan))))
    titles = dict.fromkeys("fMRI" if spec.compute and not has_run else spec.noun for spec in never_had)
    return Exclusion(visit, LACKS_BLOCK, f"has no data for {in_words(titles, 'or')}")


def exclusion_for_scans(visit: Visit, wanted: Sequence[BlockSpec], *, needs_all: bool) -> Exclusion:
    """Do as `exclusion_for_blocks` for a visit that has no usable scan at all."""
    if not visit.listed and not visit.unusable:
        return Exclusion(visit, NO_FEATURES, "; ".join(visit.problems) or _NEVER_PROCESSED)
    if not wanted:
        return Exclusion(visit, NO_FEATURES, "has no usable scan")
    return exclusion_for_blocks(visit, wanted, needs_all=needs_all)


def would_give(record: Record, blocks: Sequence[str]) -> bool:
    """Tell whether a scan that was lost would have given any of these blocks."""
    if not record.is_scan:
        # The search for the person's scans failed. It names measures only if it had found all other scans by then.
        return not record.measures or not set(record.measures).isdisjoint(blocks)
    names = {*record.measures, *(spec.name for spec in source_of(record.kind).specs_of(record))}
    return not names.isdisjoint(blocks)


def _scan_name(record: Record) -> str:
    """Return what tells a scan from the visit's others, as in "fMRI (run 2)"."""
    if not record.is_scan:
        return "the scans"
    which = ", ".join(f"{word} {record.entities[key]}" for key, word in _ENTITY_WORDS.items() if key in record.entities)
    return source_of(record.kind).scan_title(record) + (f" ({which})" if which else "")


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
