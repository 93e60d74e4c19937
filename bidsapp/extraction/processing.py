"""Brings one person's outputs up to date: skips what is finished, and records what fails."""

import errno
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bidsapp.derivatives.files import remove_partial_files
from bidsapp.derivatives.names import stem, without
from bidsapp.derivatives.records import Record, read_records
from bidsapp.errors import InputError
from bidsapp.extraction.output import ScanOutput
from bidsapp.extraction.quality import Excluded
from bidsapp.extraction.scans import Scan, functional_scans, structural_scans
from bidsapp.inputs.freesurfer import Reconstruction
from bidsapp.inputs.sources import NOT_DOWNLOADED, is_listed
from bidsapp.inputs.study import Study
from bidsapp.settings import ParticipantSettings


@dataclass(frozen=True)
class Participant:
    label: str
    reconstructions: list[Reconstruction]


def find_scans(
    participant: Participant, study: Study, settings: ParticipantSettings
) -> tuple[list[Scan], list[Record]]:
    """The scans, and the record of a failure to find them."""
    scans: list[Scan] = []

    def find() -> None:
        scans.extend(structural_scans(participant.label, participant.reconstructions, study, settings))
        scans.extend(functional_scans(participant.label, study, settings))

    search = attempt(Record(kind="participant", entities={"sub": participant.label}), find)
    return scans, [search] if search.status == "failed" else []


def update_features(
    participant: Participant, study: Study, settings: ParticipantSettings, before_change: Callable[[], None]
) -> list[Record]:
    """The records of the scans that were asked for. `before_change` is called first, if any file will change."""
    root = settings.output_dir
    earlier = {record.path: record for record in read_records(root, participant.label)}
    scans, records = find_scans(participant, study, settings)
    failure = [record for record in earlier.values() if record.kind == "participant"]  # it was just tried afresh
    withdrawn = [] if records else [r for r in earlier.values() if _was_withdrawn(r, scans, study, settings)]
    pending = [scan for scan in scans if not _is_finished(scan, earlier.get(scan.record.path), root)]
    if failure or withdrawn or pending or records:
        before_change()
    for record in failure:
        record.withdraw(root)
    # Without sources it counts as unfinished, should the input come back.
    gone = {"status": "excluded", "reason": "it is no longer among the inputs", "sources": {}}
    records += [record.model_copy(update=gone) for record in withdrawn]
    for record in records:
        record.write(root)
    for scan in scans:
        previous = earlier.get(scan.record.path)
        records.append(_extract(scan, previous, root) if scan in pending or not previous else previous)
    return records


def _was_withdrawn(record: Record, scans: list[Scan], study: Study, settings: ParticipantSettings) -> bool:
    """Whether the user took the scan out: its row from a table, or a run from beside the person's others.

    A person whose whole folder is gone keeps their features, since inputs are often deleted to save space.
    """
    if not record.sources or any(scan.record.path == record.path for scan in scans):
        return False
    _, dataset, path = next(iter(record.sources)).split(":", 2)
    if dataset not in study.folders or (settings.sessions and record.entities.get("ses") not in settings.sessions):
        return False
    is_there = is_listed(study.folders[dataset] / path)
    siblings = [scan.record.entities for scan in scans if scan.record.kind == record.kind]
    if record.kind == "morphometry":
        return set(settings.measures) >= set(record.measures) and (is_there or bool(siblings))
    chosen_alike = any(
        all(own.get(k) == record.entities.get(k) for k in ("ses", "task", "space", "desc")) for own in siblings
    )
    return chosen_alike or (bool(siblings) and not is_there)


def _is_finished(scan: Scan, earlier: Record | None, root: Path) -> bool:
    new = scan.record
    return (
        earlier is not None
        and earlier.status != "failed"
        and earlier.settings == new.settings
        # `datalad drop` takes a file's content away, but changes nothing that was computed from it.
        and earlier.sources.keys() == new.sources.keys()
        and all(stamp in (earlier.sources[name], NOT_DOWNLOADED) for name, stamp in new.sources.items())
        and set(new.measures) <= set(earlier.measures)
        and earlier.is_intact(root)
    )


def _extract(scan: Scan, earlier: Record | None, root: Path) -> Record:
    record = scan.record
    ending = f"*desc-{record.entities['desc']}_*" if "desc" in record.entities else "*"
    remove_partial_files(root / record.folder, f"{stem(without(record.entities, 'desc'))}_{ending}")
    if earlier:
        # Asking for one more measure must not take away those that are there.
        record.measures = sorted({*record.measures, *earlier.measures})
        earlier.withdraw(root)
    attempt(record, partial(scan.extract, ScanOutput(root, record))).write(root)
    if earlier and record.status != "failed":
        earlier.remove_files(root, keep=record.files.values())
    return record


def attempt(record: Record, work: Callable[[], object]) -> Record:
    """Enters a failure in the record, so that one bad scan never stops the others."""
    try:
        work()
    except Excluded as shortfall:
        record.status, record.reason = "excluded", str(shortfall)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # it would fail everyone after this too
        record.status = "failed"
        record.reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return record
