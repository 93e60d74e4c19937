"""`--exclude`: the people, sessions and scans that the user has decided to leave out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bidsapp.clinical.identifiers import bare_id, split_visit
from bidsapp.clinical.records import Clinical
from bidsapp.cohort.choices import is_of_session
from bidsapp.cohort.dataset import LISTED, Dataset, Exclusion
from bidsapp.cohort.visits import Visit
from bidsapp.derivatives.names import entities_of, for_output, without
from bidsapp.derivatives.records import Record, read_records
from bidsapp.errors import InputError, listing
from bidsapp.inputs.exclusion_list import Entry, read_exclusion_list


def without_listed(dataset: Dataset, clinical: Clinical) -> Dataset:
    """Without what the plan's list names. A row that matches nothing in the study is an `InputError`."""
    if not dataset.plan.exclude:
        return dataset
    path = Path(dataset.plan.exclude)
    visits_of: dict[str, list[Visit]] = {}
    for visit in dataset.visits:
        visits_of.setdefault(visit.person, []).append(visit)

    whole_visits: dict[Visit, str] = {}
    parts: list[Exclusion] = []
    scans: dict[Path, str] = {}
    for entry in read_exclusion_list(path):
        reason = entry.reason or f"listed in {path.name}, without a reason"
        try:
            visits, is_whole_person = _named_visits(entry, visits_of, clinical, dataset)
            if entry.scan or entry.run:
                scans |= {record.path: reason for record in _named_scans(entry, visits, dataset)}
            else:
                whole_visits |= dict.fromkeys(visits, reason)
                parts += [Exclusion(visit, LISTED, reason) for visit in visits if not is_whole_person]
        except InputError as error:
            raise InputError(f"{entry.place}: {error}") from None

    for visit in (visit for visit in dataset.visits if visit not in whole_visits):
        reasons = [f"{record.name}: {scans[record.path]}" for record in visit.records if record.path in scans]
        parts += [Exclusion(visit, LISTED, reason) for reason in reasons]
    if not whole_visits and not parts:
        return dataset.noting(f"{path.name}, which --exclude names, leaves out nothing that this analysis would use.")
    dataset = dataset.without(LISTED, whole_visits.get)
    visits = [_without_scans(visit, scans) for visit in dataset.visits]
    return replace(dataset, visits=tuple(visits), listed_parts=tuple(parts))


def _named_visits(
    entry: Entry, visits_of: dict[str, list[Visit]], clinical: Clinical, dataset: Dataset
) -> tuple[list[Visit], bool]:
    """The row's visits among those that were chosen, and whether it means the whole person."""
    roster = clinical.tables.roster
    written, session_in_id = split_visit(entry.person)
    person = roster.find(written)
    if person not in roster.labels and not clinical.tables.sheets_of(person):
        examples = listing((f"sub-{label}" for label in sorted(roster.labels)), most=3)
        raise InputError(f"nobody has the ID '{entry.person}'. Mend or delete the row. The IDs are {examples}.")
    visits = visits_of.get(person, [])
    session = entry.session or session_in_id
    if not session or not visits:
        return visits, True
    matching = [visit for visit in visits if is_of_session(visit, session, clinical)]
    if not matching and not dataset.plan.session_labels:
        sessions = listing(visit.session_id for visit in visits if visit.session)
        hint = f"Their sessions are {sessions}." if sessions else "Their data have no session, so leave it empty."
        raise InputError(f"sub-{person} has no session '{session}'. {hint}")
    return matching or [visit for visit in visits if not visit.session], False


def _named_scans(entry: Entry, visits: Sequence[Visit], dataset: Dataset) -> list[Record]:
    """A scan's whole name means that scan alone. Otherwise all are meant that have the row's entities."""
    if not visits:
        return []
    if not dataset.origin.has_scans:
        raise InputError("the row names a scan or a run, but the study has only tables. Leave those cells empty.")
    at_visits = [record for visit in visits for record in (*visit.records, *visit.unusable)]
    # The analysis may have chosen another task, denoising or session than the row's.
    written = [*at_visits, *read_records(visits[0].root, visits[0].person)]
    named = [record for record in written if record.name == entry.scan]
    if named and not entry.run:
        return named

    # An input's file name has the scan's entities too, but with its tool's own description.
    wanted = for_output(entities_of(Path(f"{entry.scan or ''}_suffix")))
    if wanted.get("desc") == "preproc":
        wanted = without(wanted, "desc")
    is_readable = bool(wanted) or not entry.scan
    if entry.run:
        wanted["run"] = bare_id(entry.run.removeprefix("run-"))
    matching = [record for record in written if is_readable and _has_entities(record, wanted)]
    if not matching:
        names = listing(dict.fromkeys(record.name for record in written), most=6) or "none"
        asked = " ".join(filter(None, (entry.scan, entry.run and f"run {entry.run}")))
        raise InputError(f"{visits[0].participant_id} has no scan that matches '{asked}'. Their scans are: {names}.")
    return [record for record in matching if record in at_visits]


def _has_entities(record: Record, wanted: dict[str, str]) -> bool:
    """A spreadsheet turns run 01 into 1."""
    return all(
        key in record.entities and record.entities[key].lstrip("0") == value.lstrip("0")
        for key, value in wanted.items()
    )


def _without_scans(visit: Visit, reasons: dict[Path, str]) -> Visit:
    listed = [record for record in visit.records if record.path in reasons]
    if not listed:
        return visit
    return replace(
        visit,
        records=tuple(record for record in visit.records if record.path not in reasons),
        listed=tuple((record, reasons[record.path]) for record in listed),
    )
