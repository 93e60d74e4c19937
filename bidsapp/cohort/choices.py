"""The options that choose people, sessions and tables. One that matches nothing is an error."""

from collections.abc import Sequence

from bidsapp.clinical.identifiers import session_key, session_order
from bidsapp.clinical.identity import column_of_labels
from bidsapp.clinical.moments import Moment
from bidsapp.clinical.records import Clinical
from bidsapp.cohort.plan import CohortPlan
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing


def chosen_people(clinical: Clinical, plan: CohortPlan, where: str) -> list[str]:
    """The people whom the plan names, in any spelling, or else everyone. `where` says where they were looked for."""
    roster = clinical.tables.roster
    try:
        labels = {text: roster.find(text) for text in plan.participants}
    except InputError as error:
        raise InputError(f"--participant-label: {error}") from None
    unknown = [f"sub-{text}" for text, label in labels.items() if label not in roster.labels]
    if unknown:
        raise InputError(f"{listing(unknown)} not found in {where}.")
    return sorted(set(labels.values()) or roster.labels)


def in_sessions(visits: Sequence[Visit], plan: CohortPlan, clinical: Clinical) -> list[Visit]:
    """The visits of the plan's sessions, and those that have no session."""
    if not plan.session_labels:
        return list(visits)
    chosen = {visit for visit in visits if not visit.session}
    for label in plan.session_labels:
        matching = [visit for visit in visits if is_of_session(visit, label, clinical)]
        if not matching and not (len(plan.session_labels) == 1 and _names_a_clinical_visit(label, visits, clinical)):
            scanned = {visit.session for visit in visits if visit.session}
            in_tables = {session for sheet in clinical.sheets for session in sheet.sessions.values() if session}
            sessions = listing(sorted(scanned or in_tables, key=session_order), most=20)
            hint = f"The sessions are: {sessions}." if sessions else "The study has no sessions, so leave it out."
            if sessions and not scanned:
                hint = f"Scans without a session can be of one visit only. Choose one of: {sessions}."
            raise InputError(f"--session-label {label} matches nothing. {hint}")
        chosen.update(matching)
    return [visit for visit in visits if visit in chosen]


def check_tables_join(clinical: Clinical) -> list[str]:
    """Raise `InputError` if a table that the user named is about nobody here. Returns notes on the study's own."""
    roster = clinical.tables.roster
    notes = []
    for sheet in clinical.sheets:
        if sheet.owner or not roster.labels.isdisjoint(sheet.lines):
            continue
        ids = listing((sheet.written_id(lines[0]) for lines in sheet.lines.values()), most=3) or "no IDs"
        labels = listing((f"sub-{label}" for label in sorted(roster.labels)), most=3)
        column = column_of_labels(sheet, roster) or "NAME"
        problem = (
            f"{sheet.path} is about nobody in the study: its column {sheet.keys['participant_id']} has {ids}, and the "
            f'study has {labels}. If another column has their IDs, add --columns "participant_id={column}".'
        )
        if sheet in clinical.tables.further:
            raise InputError(problem)
        notes.append(problem)
    return notes


def is_of_session(visit: Visit, label: str, clinical: Clinical) -> bool:
    """Whether the user's label for a session means this visit's."""
    if not visit.session:
        return False
    dialect = clinical.tables.dialect_of(visit.person)
    # MIRIAD's visit 2 means both of its scans, but 2MR1 only the first.
    wanted = session_key(label) if dialect.has_rescans else session_key(label, dialect)
    return wanted in (session_key(visit.session), session_key(visit.session, dialect))


def _names_a_clinical_visit(label: str, visits: Sequence[Visit], clinical: Clinical) -> bool:
    """Whether the label can say when the scans without a session were."""
    for person in {visit.person for visit in visits if not visit.session}:
        is_timed = Moment.of_session(label, clinical.tables.dialect_of(person)).is_known
        if is_timed or any(sheet.lines_of_session(person, label) for sheet in clinical.tables.sheets_of(person)):
            return True
    return False
