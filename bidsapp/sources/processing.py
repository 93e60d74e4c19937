"""Bringing one person's features up to date, which skips what is finished and records what fails.

Features stay in use until their inputs change, or the user excludes or forgets them. Deleting an input changes nothing.
"""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from bidsapp.errors import InputError, is_disk_full, is_out_of_memory, listing, memory_message
from bidsapp.input_files import is_listed, stamp
from bidsapp.settings import ParticipantSettings
from bidsapp.sources import Scan, Source, source_of
from bidsapp.sources.output import ScanOutput
from bidsapp.sources.provenance import (
    Provenance,
    changed_inputs,
    folder_as_recorded,
    input_digest,
    input_digests,
    input_path,
)
from bidsapp.sources.study import Participant, Study
from bidsapp.sources.valid_values import Excluded
from bidsapp.store.files import remove_partial_files
from bidsapp.store.names import stem, without
from bidsapp.store.records import Record, participant_record, read_records


@dataclass(frozen=True, eq=False)
class PlannedScan:
    """This is a scan that was asked for, with the source that found it and that tool's folder.

    So far its `record` holds only the inputs, the settings and the measures.
    """

    source: Source
    folder: Path
    scan: Scan
    record: Record


def plan_scans(
    participant: Participant, study: Study, settings: ParticipantSettings, emptied: Collection[str] = ()
) -> tuple[list[PlannedScan], list[Record]]:
    """Find one person's scans in every source.

    Return them, and a list with one record if the search failed. `emptied` names the kinds of source from which the
    person's processed scans were all deleted: what is left of them there need not make sense.
    """
    planned: list[PlannedScan] = []
    outcome = participant_record(participant.label)

    def search() -> None:
        # Runs come last, so that an ambiguous task or space leaves the other scans to be processed.
        for source, folder in sorted(study.sources, key=lambda pair: pair[0].has_runs):
            measures = source.chosen_measures(settings)
            if measures and source.kind in participant.found:
                outcome.measures = measures if source.has_runs else []  # all that a failure from here on costs
                try:
                    scans = source.find_scans(folder, participant.label, participant.found[source.kind], settings)
                except InputError:
                    if source.kind in emptied:
                        continue
                    raise
                for scan in scans:
                    record = _new_record(source, folder, scan, measures, settings)
                    planned.append(PlannedScan(source, folder, scan, record))

    attempt(outcome, search)
    return planned, [outcome] if outcome.status == "failed" else []


def update_features(
    participant: Participant,
    study: Study,
    settings: ParticipantSettings,
    before_change: Callable[[], None],
) -> list[Record]:
    """Process those of one person's scans that are not up to date.

    Return the records of a failed search, of scans that went out of use, and of all scans that were asked for.
    `before_change` is called first if any file will change.
    """
    root = settings.output_dir
    earlier = {record.path: record for record in read_records(root, participant.label)}
    earlier_failure = earlier.get(participant_record(participant.label).path)
    provenance = Provenance(settings.bids_dir, root, earlier.values())
    planned, failures = plan_scans(participant, study, settings, _emptied_sources(earlier.values(), provenance))

    revised = {}
    planned_paths = {plan.record.path for plan in planned}
    new_scans = [plan.scan for plan in planned if plan.record.path not in earlier]
    for record in earlier.values():
        if not record.sources or (settings.sessions and record.entities.get("ses") not in settings.sessions):
            continue
        is_gone = provenance.is_gone(record)
        if is_gone and settings.keep_features and (record.status == "done" or record.inputs == "removed"):
            revised[record.path] = record.as_cleared()
        elif failures or record.path in planned_paths or record.inputs == "removed":
            continue
        elif is_gone:
            # Neither loses anything: a failed scan has no features, and a renamed one gets them again.
            if record.status == "failed" or _was_renamed(record, new_scans):
                revised[record.path] = record.as_removed()
        elif _was_passed_over(record, planned, participant, study, settings):
            revised[record.path] = record.as_removed()

    known = earlier | revised
    pending = [plan for plan in planned if not _is_finished(plan, known.get(plan.record.path), root)]
    for plan in planned:
        if plan not in pending:
            revised[plan.record.path] = _refreshed(known[plan.record.path], plan)
    known |= revised

    changed = [record for path, record in revised.items() if record != earlier[path]]
    if earlier_failure or failures or changed or pending:
        before_change()
    if earlier_failure:
        earlier_failure.withdraw(root)
    for record in failures + changed:
        with record.manifest(root).rewriting():
            record.write(root)
    records = {record.path: record for record in (*failures, *revised.values())}
    for plan in planned:
        previous = known.get(plan.record.path)
        records[plan.record.path] = previous if previous and plan not in pending else _extract(plan, previous, settings)
    return list(records.values())


def attempt(record: Record, work: Callable[[], object]) -> Record:
    """Do some work and return its record, with any failure entered, so that one bad scan never stops the others."""
    try:
        work()
    except Excluded as exclusion:
        record.status = "excluded"
        record.reason = str(exclusion)
    except Exception as error:
        if is_disk_full(error):
            raise  # a full disk would fail every later scan too
        record.status = "failed"
        record.reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        if is_out_of_memory(error):
            record.reason = memory_message(error)
    return record


def _new_record(source: Source, folder: Path, scan: Scan, measures: list[str], settings: ParticipantSettings) -> Record:
    return Record(
        kind=source.kind,
        datatype=source.datatype,
        entities=scan.entities,
        sources={
            f"bids:{source.dataset_name}:{path.relative_to(folder).as_posix()}": stamp(path) for path in scan.files
        },
        source_folder=folder_as_recorded(folder, settings.bids_dir),
        measures=sorted(measures),
        # JSON turns tuples into lists, and these settings must equal those read back from a finished record.
        settings=json.loads(json.dumps(scan.settings)),
    )


def _emptied_sources(records: Iterable[Record], provenance: Provenance) -> set[str]:
    scans = [record for record in records if record.sources]
    # An input that changed means that the tool ran again, and then a fault in its output is news.
    remaining = [record for record in scans if not provenance.is_gone(record) or provenance.changes(record)[0]]
    return {record.kind for record in scans} - {record.kind for record in remaining}


def _was_renamed(record: Record, new_scans: list[Scan]) -> bool:
    """Return whether a new scan has the content of this one's main input, and so must not count twice."""
    digest = record.source_digests.get(next(iter(record.sources)))
    return any(input_digest(path) == digest for scan in new_scans for path in scan.files[:1] if path.is_file())


def _was_passed_over(
    record: Record, planned: list[PlannedScan], participant: Participant, study: Study, settings: ParticipantSettings
) -> bool:
    """Return whether an earlier scan's input is still there, but its table has lost the row or a filter drops it."""
    _, dataset, path = next(iter(record.sources)).split(":", 2)
    if dataset not in study.folders or not is_listed(study.folders[dataset] / path):
        return False
    source = source_of(record.kind)
    if source.was_removed(record, [plan.scan for plan in planned if plan.source.kind == record.kind], settings):
        return True
    if not (settings.bids_filter_file and source.chosen_measures(settings) and source.kind in participant.found):
        return False
    # The filter may be all that chooses among several tasks or spaces.
    unfiltered = replace(
        settings,
        bids_filter_file=None,
        task=settings.task or record.entities.get("task"),
        space=settings.space or record.entities.get("space"),
    )
    scans = source.find_scans(study.folders[dataset], participant.label, participant.found[source.kind], unfiltered)
    return any(scan.entities == record.entities for scan in scans)


def _refreshed(finished: Record, plan: PlannedScan) -> Record:
    # The group level looks for a finished scan's inputs where its record says that they are.
    if finished.source_folder:
        finished = finished.model_copy(update={"source_folder": plan.record.source_folder})
    return plan.source.completed(finished, plan.scan)


def _is_finished(plan: PlannedScan, earlier: Record | None, root: Path) -> bool:
    return (
        earlier is not None
        and earlier.status != "failed"
        and earlier.inputs != "removed"
        and earlier.settings == plan.record.settings
        and _has_same_inputs(plan, earlier)
        and set(plan.record.measures) <= set(earlier.measures)
        and earlier.is_intact(root)
        and not (plan.source.lacks_pictures(earlier) and not _lost_inputs(plan, earlier))
    )


def _has_same_inputs(plan: PlannedScan, earlier: Record) -> bool:
    """Return whether a scan has the inputs that it had, apart from any that were deleted."""
    added_or_dropped = plan.record.sources.keys() ^ earlier.sources.keys()
    if not earlier.sources or any(input_path(plan.folder, uri).exists() for uri in added_or_dropped):
        return False
    changed, unsure = changed_inputs(earlier, plan.folder)
    # Features that cannot be made again are not given up for what may only be the new times of a copy.
    return not changed and (not unsure or bool(_lost_inputs(plan, earlier)))


def _extract(plan: PlannedScan, earlier: Record | None, settings: ParticipantSettings) -> Record:
    root = settings.output_dir
    record = plan.record
    missing = _lost_inputs(plan, earlier) if earlier and earlier.status == "done" else []
    if earlier and missing and _has_same_inputs(plan, earlier) and earlier.is_intact(root):
        record.status = "failed"
        record.reason = (
            f"it cannot be processed as now asked without {listing(missing, most=2)}, so its features stay as they "
            "were. Fetch the inputs again, or give the earlier options."
        )
        return record

    ending = f"*desc-{record.entities['desc']}_*" if "desc" in record.entities else "*"
    remove_partial_files(root / record.folder, f"{stem(without(record.entities, 'desc'))}_{ending}")
    if earlier:
        # Asking for one more measure must not take away those that are there.
        record.measures = sorted({*record.measures, *earlier.measures})
        earlier.manifest(root).keep_edits(earlier.digests)
        earlier.withdraw(root)

    def extract() -> None:
        record.source_digests = input_digests(record, plan.folder)
        plan.source.extract(plan.scan, ScanOutput(root, record), settings)

    attempt(record, extract)
    record.take_digests(root)
    record.write(root)
    if earlier and record.status != "failed" and not missing:
        earlier.remove_files(root, keep=record.files.values())
    return record


def _lost_inputs(plan: PlannedScan, earlier: Record) -> list[Path]:
    paths = [input_path(plan.folder, uri) for uri, state in earlier.sources.items() if " bytes" in state]
    return [path for path in paths if not path.exists()]
