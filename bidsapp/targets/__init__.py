"""The questions that can be asked. Code outside this package asks a target for what it needs, and never for its kind.

A new kind of question is one subclass of `Target`, and one entry in `TARGETS`.
"""

from collections.abc import Mapping
from typing import Any

from bidsapp.cohort.cohort import Cohort
from bidsapp.targets.base import Request, Target
from bidsapp.targets.classes.cutoff import Cutoff
from bidsapp.targets.classes.target import Classes
from bidsapp.targets.decline.target import Decline
from bidsapp.targets.number.target import Number
from bidsapp.targets.survival.target import TimeToEvent

# Later entries have the first say on a recipe, so the more specific kinds come last.
TARGETS: dict[str, type[Target]] = {kind.kind: kind for kind in (Classes, Cutoff, Number, Decline, TimeToEvent)}

__all__ = [
    "TARGETS",
    "Classes",
    "Cutoff",
    "Decline",
    "Number",
    "Target",
    "TimeToEvent",
    "target_from",
    "target_tables",
    "targets_for",
]


def targets_for(cohort: Cohort, request: Request, *, strict: bool) -> tuple[Cohort, list[Target]]:
    """Return the cohort with each person's outcome settled, and the targets that a recipe asks of it."""
    kind = next(kind for kind in reversed(TARGETS.values()) if kind.is_requested(cohort, request))
    return kind.from_request(cohort, request, strict=strict)


def target_from(record: Mapping[str, Any]) -> Target:
    """Return the target that `Target.as_record` described."""
    return TARGETS[record["kind"]].from_record(record)


def target_tables() -> dict[str, tuple[str, str]]:
    """Return the description and the units of each table that only some kind of target has."""
    return {name: text for kind in TARGETS.values() for name, text in kind.table_descriptions.items()}
