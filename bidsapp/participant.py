"""The participant level turns other tools' derivatives into each person's features and page."""

import logging
from collections import Counter
from dataclasses import replace
from functools import partial

from bidsapp.errors import InputError, listing
from bidsapp.overview import refresh_overview
from bidsapp.parallel import allowed_mb, release_workers, run_tasks
from bidsapp.settings import ParticipantSettings
from bidsapp.sources.processing import attempt, plan_scans, update_features
from bidsapp.sources.provenance import Provenance
from bidsapp.sources.quality import Verdict, judge_scan
from bidsapp.sources.study import Participant, Study, check_measures, choose_participants, input_warnings, locate_study
from bidsapp.store.dataset import check_output_folder, write_description
from bidsapp.store.person_folder import PersonFolder
from bidsapp.store.records import REMOVED, Record, participant_record, read_records

log = logging.getLogger(__name__)


def find_participants(settings: ParticipantSettings) -> tuple[Study, list[Participant]]:
    """Find the inputs and the people, and check all that could stop the whole run. Nothing is written."""
    check_measures(settings)
    study = locate_study(settings)
    check_output_folder(settings.output_dir, [settings.bids_dir, *study.folders.values()])
    participants = choose_participants(study, settings)
    for source, _ in study.sources:
        source.check_settings(settings)
    return study, participants


def process_participants(study: Study, participants: list[Participant], settings: ParticipantSettings) -> list[Record]:
    """Bring everyone's features and page up to date, and return the records of all that was asked for."""
    for name, folder in study.folders.items():
        log.info("Reading %s from %s", name, folder)
    write_description(settings.output_dir, study.folders)
    process = partial(_process, study=study, settings=settings)
    records = []
    task_mb = _peak_memory_mb(study, participants, settings) if allowed_mb(settings.resources) else 0
    resources = settings.resources if len(participants) > 1 else replace(settings.resources, n_cpus=1)
    release_workers(resources)
    done = run_tasks(process, participants, resources, "Processing", "participants", task_mb=task_mb)
    for person_records in done:
        records += person_records
        for record in person_records:
            if record.status != "done":
                level = logging.ERROR if record.status == "failed" else logging.WARNING
                log.log(level, "%s %s: %s", record.name, record.status, record.reason)
            elif judge_scan(record).verdict == Verdict.FAIL:
                log.warning(
                    "%s fails a quality check, so analyses leave it out: %s", record.name, judge_scan(record).reasons
                )
    release_workers(resources)
    for warning in input_warnings(study, records, settings):
        log.warning("%s", warning)
    _summarise(records, participants, settings)
    if not settings.participants:
        refresh_overview(settings.bids_dir, settings.output_dir)
    return records


def gave_nothing(records: list[Record]) -> bool:
    """Return whether scans were read, and none of them gave features."""
    read = [record for record in records if record.reason != REMOVED]
    return bool(read) and all(record.status != "done" for record in read)


def describe_work(study: Study, participants: list[Participant], settings: ParticipantSettings) -> None:
    """Print what a run would do. This reads headers and tables, but no image's data."""
    checked = []
    for participant in participants:
        planned, records = plan_scans(participant, study, settings)
        for plan in planned:
            records.append(attempt(plan.record, partial(plan.source.check, plan.scan, plan.record, settings)))
        checked += records
        if not records:
            print(f"would leave out sub-{participant.label}: no scan matches")
        for record in records:
            for uri in record.sources:
                _, dataset, path = uri.split(":", 2)
                print(f"would read {study.folders[dataset] / path}")
            verb = {"done": "process", "excluded": "leave out", "failed": "fail on"}[record.status]
            print(f"would {verb} {record.name}" + (f": {record.reason}" if record.reason else ""))
    for warning in input_warnings(study, checked, settings):
        log.warning("%s", warning)


def _peak_memory_mb(study: Study, participants: list[Participant], settings: ParticipantSettings) -> float:
    labels = [participant.label for participant in participants]
    return max(source.memory_mb(folder, labels, settings) for source, folder in study.sources)


def _has_lost_inputs(participants: list[Participant], settings: ParticipantSettings) -> bool:
    root = settings.output_dir
    records = [record for participant in participants for record in read_records(root, participant.label)]
    provenance = Provenance(settings.bids_dir, root, records)
    return any(record.status == "done" and record.sources and provenance.is_gone(record) for record in records)


def _process(participant: Participant, study: Study, settings: ParticipantSettings) -> list[Record]:
    person = PersonFolder(settings.output_dir, participant.label)
    # A job that has had to wait then finds the person's work done.
    with person.lock():
        is_new = not person.path.exists()
        records = update_features(participant, study, settings, before_change=person.withdraw_page)
        if records and not person.has_current_page():
            person.withdraw_page()
            if not is_new:
                person.remove_partial_page()
            drawing = attempt(participant_record(person.label), partial(_write_page, person))
            if drawing.status == "failed":
                return [*records, drawing]
            person.write_manifest()
    return records


def _write_page(person: PersonFolder) -> None:
    from bidsapp.report.participant_page import write_participant_page  # only a process that draws loads matplotlib

    write_participant_page(person.root, person.label)


def _summarise(records: list[Record], participants: list[Participant], settings: ParticipantSettings) -> None:
    if not records and not _has_lost_inputs(participants, settings):
        raise InputError(
            "No scan matches the choice of participants, sessions, task and measures. Check those options."
        )
    processed = {record.entities["sub"] for record in records}
    without_scans = [f"sub-{person.label}" for person in participants if person.label not in processed]
    if without_scans:
        log.warning(
            "No scan matches for %s. Any features that they already have stay in use. If they have left the study, "
            "remove them with --forget.",
            listing(without_scans),
        )
    for entity in ("task", "space"):
        used = sorted({record.entities[entity] for record in records if entity in record.entities})
        if used:
            log.info("Used the %s %s", entity, listing(used))
    counts = Counter(record.status for record in records if record.reason != REMOVED)
    log.info(
        "Scans: %d done, %d excluded for quality, %d failed. See %s",
        counts["done"],
        counts["excluded"],
        counts["failed"],
        settings.output_dir,
    )
