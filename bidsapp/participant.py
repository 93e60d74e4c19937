"""The participant level: other tools' derivatives in, each person's features and page out."""

import errno
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bidsapp.derivatives.dataset import check_output_folder, participant_labels, write_description
from bidsapp.derivatives.records import Record, read_records
from bidsapp.errors import InputError, listing
from bidsapp.extraction.bold import memory_mb, regions_of
from bidsapp.extraction.output import ScanOutput
from bidsapp.extraction.quality import Excluded
from bidsapp.extraction.scans import Scan, functional_scans, structural_scans
from bidsapp.inputs.fmriprep import read_bids_filter
from bidsapp.inputs.freesurfer import Reconstruction, find_reconstructions
from bidsapp.inputs.identifiers import Roster
from bidsapp.inputs.sources import NOT_DOWNLOADED, is_listed
from bidsapp.inputs.study import Study, locate_study
from bidsapp.parallel import allowed_mb, run_tasks
from bidsapp.report.participant_page import page_path, write_participant_page
from bidsapp.settings import ParticipantSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Participant:
    label: str
    reconstructions: list[Reconstruction]


def find_participants(settings: ParticipantSettings) -> tuple[Study, list[Participant]]:
    """Checks all that could stop the whole run, and writes nothing."""
    study = locate_study(settings)
    check_output_folder(settings.output_dir, [settings.bids_dir, *study.folders.values()])
    participants = _participants(study, settings)
    if study.fmriprep:
        # A mistake in these would otherwise fail everyone in turn.
        regions_of(settings)
        read_bids_filter(settings.bids_filter_file)
    return study, participants


def process_participants(study: Study, participants: list[Participant], settings: ParticipantSettings) -> list[str]:
    """Returns the IDs of those who failed."""
    for name, folder in study.folders.items():
        log.info("Reading %s from %s", name, folder)
    write_description(settings.output_dir, study.folders)
    process = partial(_process, study=study, settings=settings)
    records = []
    task_mb = _largest_need(study, participants, settings) if allowed_mb(settings.resources) else 0
    for own in run_tasks(process, participants, settings.resources, "Participants", task_mb=task_mb):
        records += own
        for record in own:
            if record.status != "done":
                level = logging.ERROR if record.status == "failed" else logging.WARNING
                log.log(level, "%s %s: %s", record.name, record.status, record.reason)
    _summarise(records, participants, settings)
    return sorted({record.participant_id for record in records if record.status == "failed"})


def describe_work(study: Study, participants: list[Participant], settings: ParticipantSettings) -> None:
    """The dry run. It reads headers and tables, but no image's data."""
    for participant in participants:
        scans, failures = _find_scans(participant, study, settings)
        if not scans and not failures:
            print(f"would leave out sub-{participant.label}: no scan matches")
        for record in [
            *failures,
            *(_attempt(scan.record, partial(scan.check, scan.record)) for scan in scans),
        ]:
            for source in record.sources:
                _, dataset, path = source.split(":", 2)
                print(f"would read {study.folders[dataset] / path}")
            verb = {"done": "process", "excluded": "leave out", "failed": "fail on"}[record.status]
            print(f"would {verb} {record.name}" + (f": {record.reason}" if record.reason else ""))


def _participants(study: Study, settings: ParticipantSettings) -> list[Participant]:
    functional = study.fmriprep or study.timeseries
    labels = participant_labels(functional) if functional else []
    roster = Roster(labels + participant_labels(settings.bids_dir))
    reconstructions = find_reconstructions(study.freesurfer, roster) if study.freesurfer else {}
    everyone = {*labels, *reconstructions}
    if unknown := [f"sub-{label}" for label in settings.participants if label not in everyone]:
        raise InputError(
            f"{listing(unknown)} not found in {listing(study.folders.values())}. "
            f"The labels there are {listing(sorted(everyone), most=4)}."
        )
    chosen = sorted(set(settings.participants) or everyone)
    return [Participant(label, reconstructions.get(label, [])) for label in chosen]


def _largest_need(study: Study, participants: list[Participant], settings: ParticipantSettings) -> float:
    """In MB, from the number of volumes of the longest run."""
    folders = [study.fmriprep / f"sub-{person.label}" for person in participants] if study.fmriprep else []
    tables = [path for folder in folders for path in folder.glob("**/*_desc-confounds_*.tsv") if path.is_file()]
    longest = max((path.read_bytes().count(b"\n") for path in tables), default=0)
    return memory_mb(longest, settings) if longest else 0


def _find_scans(
    participant: Participant, study: Study, settings: ParticipantSettings
) -> tuple[list[Scan], list[Record]]:
    """The scans, and the record of a failure to find them."""
    scans: list[Scan] = []

    def find() -> None:
        scans.extend(structural_scans(participant.label, participant.reconstructions, study, settings))
        scans.extend(functional_scans(participant.label, study, settings))

    search = _attempt(Record(kind="participant", entities={"sub": participant.label}), find)
    return scans, [search] if search.status == "failed" else []


def _process(participant: Participant, study: Study, settings: ParticipantSettings) -> list[Record]:
    root, label = settings.output_dir, participant.label
    earlier = {record.path: record for record in read_records(root, label)}
    scans, records = _find_scans(participant, study, settings)
    # A scan whose input is gone was withdrawn. Failures are tried afresh.
    obsolete = [r for r in earlier.values() if r.kind == "participant" or _was_withdrawn(r, scans, study)]
    pending = [scan for scan in scans if not _is_finished(scan, earlier.get(scan.record.path), root)]
    if obsolete or pending or records:
        page_path(root, label).unlink(missing_ok=True)
    for record in obsolete:
        record.withdraw(root)
    for record in records:
        record.write(root)
    for scan in scans:
        previous = earlier.get(scan.record.path)
        records.append(_extract(scan, previous, root) if scan in pending or not previous else previous)
    if records and not page_path(root, label).exists():
        page = _attempt(
            Record(kind="participant", entities={"sub": label}), partial(write_participant_page, root, label)
        )
        records += [page] if page.status == "failed" else []
    return records


def _was_withdrawn(record: Record, scans: list[Scan], study: Study) -> bool:
    """Whether the person still has scans in the record's source dataset, but none of its files is left there."""
    if not record.sources or any(scan.record.path == record.path for scan in scans):
        return False
    places = [source.split(":", 2)[1:] for source in record.sources]
    folder = study.folders.get(places[0][0])
    has_siblings = any(scan.record.kind == record.kind for scan in scans)
    return folder is not None and has_siblings and not is_listed(folder / places[0][1])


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
    if earlier:
        # Asking for one more measure must not take away those that are there.
        record.measures = sorted({*record.measures, *earlier.measures})
        earlier.withdraw(root)
    _attempt(record, partial(scan.extract, ScanOutput(root, record))).write(root)
    if earlier and record.status != "failed":
        earlier.remove_files(root, keep=record.files.values())
    return record


def _attempt(record: Record, work: Callable[[], object]) -> Record:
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


def _summarise(records: list[Record], participants: list[Participant], settings: ParticipantSettings) -> None:
    if not records:
        raise InputError(
            "No scan matches the choice of participants, sessions, task and measures. Check those options."
        )
    processed = {record.entities["sub"] for record in records}
    if idle := [f"sub-{person.label}" for person in participants if person.label not in processed]:
        log.warning("No scan matches for %s", listing(idle))
    for entity in ("task", "space"):
        if used := sorted({record.entities[entity] for record in records if entity in record.entities}):
            log.info("Used the %s %s", entity, listing(used))
    done, excluded, failed = (sum(r.status == status for r in records) for status in ("done", "excluded", "failed"))
    log.info(
        "Scans: %d done, %d excluded for quality, %d failed. See %s",
        done,
        excluded,
        failed,
        settings.output_dir,
    )
