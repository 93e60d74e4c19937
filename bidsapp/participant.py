"""The participant level: other tools' derivatives in, each person's features and page out."""

import logging
from functools import partial

from bidsapp.derivatives.dataset import check_output_folder, participant_labels, write_description
from bidsapp.derivatives.records import Record
from bidsapp.errors import InputError, listing
from bidsapp.extraction.bold import memory_mb, regions_of
from bidsapp.extraction.processing import Participant, attempt, find_scans, update_features
from bidsapp.inputs.fmriprep import read_bids_filter
from bidsapp.inputs.freesurfer import find_reconstructions
from bidsapp.inputs.identifiers import Roster
from bidsapp.inputs.study import Study, locate_study
from bidsapp.parallel import allowed_mb, run_tasks
from bidsapp.report.participant_page import page_path, write_participant_page
from bidsapp.settings import ParticipantSettings

log = logging.getLogger(__name__)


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
        scans, failures = find_scans(participant, study, settings)
        if not scans and not failures:
            print(f"would leave out sub-{participant.label}: no scan matches")
        for record in [
            *failures,
            *(attempt(scan.record, partial(scan.check, scan.record)) for scan in scans),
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
    # People who were processed earlier may have been taken out of a table since.
    earlier = participant_labels(settings.output_dir) if not settings.list_participants else []
    chosen = sorted(set(settings.participants) or {*everyone, *earlier})
    return [Participant(label, reconstructions.get(label, [])) for label in chosen]


def _largest_need(study: Study, participants: list[Participant], settings: ParticipantSettings) -> float:
    """In MB, from the number of volumes of the longest run."""
    folders = [study.fmriprep / f"sub-{person.label}" for person in participants] if study.fmriprep else []
    tables = [path for folder in folders for path in folder.glob("**/*_desc-confounds_*.tsv") if path.is_file()]
    longest = max((path.read_bytes().count(b"\n") for path in tables), default=0)
    return memory_mb(longest, settings) if longest else 0


def _process(participant: Participant, study: Study, settings: ParticipantSettings) -> list[Record]:
    root, label = settings.output_dir, participant.label
    page = page_path(root, label)
    records = update_features(participant, study, settings, before_change=partial(page.unlink, missing_ok=True))
    if records and not page.exists():
        drawing = attempt(
            Record(kind="participant", entities={"sub": label}), partial(write_participant_page, root, label)
        )
        if drawing.status == "failed":
            records.append(drawing)
    return records


def _summarise(records: list[Record], participants: list[Participant], settings: ParticipantSettings) -> None:
    if not records:
        raise InputError(
            "No scan matches the choice of participants, sessions, task and measures. Check those options."
        )
    processed = {record.entities["sub"] for record in records}
    if idle := [f"sub-{person.label}" for person in participants if person.label not in processed]:
        log.warning("No scan matches for %s. Any features that they already have stay in use.", listing(idle))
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
