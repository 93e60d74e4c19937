"""Gather the written features by person and visit, and choose the visits that the options name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from bidsapp.clinical.dialects import Dialect
from bidsapp.clinical.freesurfer_names import HEAD_SIZE
from bidsapp.clinical.identifiers import session_key, session_order, split_visit
from bidsapp.clinical.joins import Cell, Join, UndatedScan
from bidsapp.clinical.lookups import VisitKey
from bidsapp.clinical.moments import Moment
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.timeline import Clock, place
from bidsapp.clinical.variables import Variable
from bidsapp.errors import InputError, listing
from bidsapp.settings import Sessions
from bidsapp.sources import source_of
from bidsapp.sources.valid_values import is_possible_head_size
from bidsapp.store.files import read_table
from bidsapp.store.records import REMOVED, Record


class CohortPlan(BaseModel):
    """A plan holds what a recipe or the options say about the cohort. An empty choice means everything."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    participants: list[str] = []
    session_labels: list[str] = []
    task: str | None = None
    space: str | None = None
    denoise: str | None = None
    clinical: list[str] = []
    columns: dict[str, str] = {}
    dictionary: str | None = None  # the path of a table
    blocks: dict[str, str] = {}  # each one's patterns for columns, joined by commas
    label_column: str | None = None
    include: list[str] = []
    exclude: str | None = None  # the path of a table
    sessions: Sessions = "first"
    visit_window: NonNegativeFloat = 180.0  # days between a scan and the clinical visit that describes it


@dataclass(frozen=True)
class LabelOrigin:
    """This gives the table, column, clinical visit and text behind a label, and how its row was joined."""

    table: str
    column: str
    visit: str | None
    text: str
    join: Join


@dataclass(frozen=True, eq=False)
class Visit(VisitKey):
    """A visit is one person at one session, with their scans and what the tables say of them then.

    Attributes
    ----------
    root : Path
        The records' files lie in this output folder.
    records : tuple of Record
        These are the usable scans.
    problems : tuple of str
        They say why the visit has no scans, where no scan's record does.
    label, written_label : str or None
        They hold the diagnosis, and the code or text that stands for it in the table. Without one, `why_unlabelled`
        gives the reason.
    conversion : str or None
        It is MCIc or MCIs, where a contrast asks for them, and `conversion_note` gives the evidence.
    family : str or None
        Relatives share it, where a column names families. It is the same at all of a person's visits.
    other_joins : tuple of Join
        These rows, besides the label's, gave the scan a value.
    scan_date : str or None
        It is written as YYYY-MM-DD, where the scan has a date of its own.
    outcome : float, record with named fields, or None
        It answers a question that is not about labels, once that is settled. `outcome_note` gives the evidence, or
        says why there is none.
    line_fit : record of `stats.slopes.LINE` or None
        Where the outcome is a slope, this says how well it is known.
    trains : bool
        It says whether models may learn from the visit.
    unusable : tuple of Record
        The participant level left these scans out or failed on them, or they are `failing`.
    listed : tuple of (Record, str)
        `--exclude` leaves these scans out, each for its reason.
    """

    root: Path = Path()
    records: tuple[Record, ...] = ()
    problems: tuple[str, ...] = ()
    label: str | None = None
    label_origin: LabelOrigin | None = None
    why_unlabelled: str | None = None
    conversion: str | None = None
    conversion_note: str | None = None
    family: str | None = None
    written_label: str | None = None
    other_joins: tuple[Join, ...] = ()
    scan_date: str | None = None
    outcome: float | np.void | None = None
    outcome_note: str | None = None
    line_fit: np.void | None = None
    trains: bool = True
    unusable: tuple[Record, ...] = ()
    listed: tuple[tuple[Record, str], ...] = ()

    @property
    def participant_id(self) -> str:
        """Return the person's label with "sub-"."""
        return f"sub-{self.person}"

    @property
    def session_id(self) -> str | None:
        """Return the session's label with "ses-", if there is one."""
        return f"ses-{self.session}" if self.session else None

    @property
    def title(self) -> str:
        """Return the visit's name in messages, as in "sub-01 ses-A"."""
        return " ".join(filter(None, (self.participant_id, self.session_id)))

    @cached_property
    def blocks(self) -> frozenset[str]:
        """Return the names of the blocks that its scans give."""
        return frozenset(name for record in self.records for name in source_of(record.kind).blocks_of(record))

    def has_several_runs_of(self, blocks: Collection[str]) -> bool:
        """Tell whether more than one of its runs gives one of these blocks."""
        given = [name for run in self.runs for name in source_of(run.kind).blocks_of(run) if name in blocks]
        return len(given) > len(set(given))

    @property
    def rejected(self) -> list[Record]:
        """Return the scans that were read, and left out for their quality."""
        return [record for record in self.unusable if record.status != "failed" and record.reason != REMOVED]

    @property
    def failing(self) -> list[Record]:
        """Return the scans that have features, but are left out because they fail a quality check."""
        return [record for record in self.unusable if record.status == "done"]

    @property
    def runs(self) -> list[Record]:
        """Return the usable scans that are fMRI runs."""
        return [record for record in self.records if is_run(record)]

    def files(self, key: str) -> list[Path]:
        """Return each scan's file of one kind."""
        return [self.root / record.files[key] for record in self.records if key in record.files]

    @cached_property
    def regional_values(self) -> dict[str, pd.Series]:
        """Return the values of its morphometry, by measure and region."""
        values = {}
        for path in self.files("morph"):
            for measure, rows in read_table(path).groupby("measure"):
                values[str(measure)] = rows.set_index("region")["value"]
        return values

    @property
    def head_size(self) -> float:
        """Return the head size in mm^3, or NaN if no scan gives a possible one."""
        size = float(self.regional_values[HEAD_SIZE].iloc[0]) if HEAD_SIZE in self.regional_values else np.nan
        return size if is_possible_head_size(size) else np.nan

    def quality(self, measure: str) -> float:
        """Return the mean of a quality measure over the runs, or NaN if none has it."""
        values = [run.quality.get(measure) for run in self.runs]
        known = [value for value in values if value is not None]
        return float(np.mean(known)) if known else np.nan


@dataclass(frozen=True, eq=False)
class Timeline:
    """A timeline holds some visits of one person, the earliest first, with the `years` since then and their clock."""

    visits: tuple[Visit, ...]
    years: np.ndarray
    clock: Clock

    @classmethod
    def of(cls, visits: Sequence[Visit], moments: Sequence[Moment], ages: Sequence[float]) -> "Timeline | None":
        """Place the visits on the study's timeline. Return None unless some clock tells two of them apart."""
        times, clock = place(moments, ages)
        if clock is None:
            return None
        order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
        return cls(tuple(visits[position] for position in order), times[order] - times[order[0]], clock)

    @property
    def interval(self) -> float:
        """Return the years from the first visit to the last."""
        return float(self.years[-1])


def gather_visits(
    root: Path,
    written: Mapping[str, list[Record]],
    people: Mapping[str, Dialect],
    plan: CohortPlan,
    preferred_denoise: str | None,
) -> dict[str, list[Visit]]:
    """Return each person's visits, in the order of their sessions' names. `people` gives the dialect of those.

    Runs with the preferred denoising are taken alone if everyone who has a run has one of those.
    """
    _check_runs_exist([record for records in written.values() for record in records if is_run(record)], root, plan)
    records_of = {
        person: [record for record in records if is_chosen(record, plan)] for person, records in written.items()
    }
    runs = [record for records in records_of.values() for record in records if is_run(record)]
    with_preferred = {run.participant_id for run in runs if run.entities.get("desc") == preferred_denoise}
    everyone_has_preferred = with_preferred == {run.participant_id for run in runs}

    visits = {}
    for person, records in records_of.items():
        if everyone_has_preferred:
            records = [record for record in records if record.entities.get("desc") in (None, preferred_denoise)]
        visits[person] = _by_session(root, person, records, people[person])
    return visits


def is_run(record: Record) -> bool:
    """Tell whether a record is that of an fMRI run."""
    return record.is_scan and source_of(record.kind).has_runs


def is_chosen(record: Record, plan: CohortPlan) -> bool:
    """Tell whether a scan is of the plan's task, space and denoising."""
    wanted = {"task": plan.task, "space": plan.space, "desc": plan.denoise}
    return all(value is None or record.entities.get(key, value) == value for key, value in wanted.items())


def _check_runs_exist(runs: list[Record], root: Path, plan: CohortPlan) -> None:
    """Refuse a task, space or denoising that no run has, which would leave the fMRI out unnoticed."""
    for key, value in (("task", plan.task), ("space", plan.space)):
        present = sorted({run.entities[key] for run in runs if key in run.entities})
        runs = [run for run in runs if value is None or run.entities.get(key, value) == value]
        if value and not runs:
            hint = f"Choose from: {listing(present)}." if present else "There are no fMRI runs, so leave it out."
            raise InputError(f"--{key} {value} matches no run in {root}. {hint}")
    if plan.denoise and not any(is_chosen(run, plan) for run in runs):
        raise InputError(f"No run in {root} was denoised with '{plan.denoise}'. Run the participant level with it.")


def _by_session(root: Path, person: str, records: list[Record], dialect: Dialect) -> list[Visit]:
    """Gather one person's scans into visits.

    A scan without a session, such as fMRIPrep's one reconstruction per person, joins the first scanned visit, unless it
    is known to be from another.
    """
    # Tools may spell one session differently, as M00 and M000.
    names = {_session_key(record): _session(record) for record in records if _session(record)}
    implied = {record.name: _implied_session(record, names) for record in records}
    names = {session_key(session): session for session in implied.values() if session} | names
    keys = sorted(names, key=lambda key: session_order(key, dialect)) or [""]
    scanned = {_session_key(record) for record in records if record.status == "done"}
    first_key = next((key for key in keys if key in scanned), keys[0])

    records_of: dict[str, list[Record]] = {key: [] for key in keys}
    for record in sorted(records, key=lambda record: not _session(record)):
        key = _session_key(record) or session_key(implied[record.name] or "")
        records_of[key if key in records_of else first_key].append(record)
    return [_visit(root, person, names.get(key), records_of[key]) for key in keys]


def _implied_session(record: Record, known_keys: Collection[str]) -> str | None:
    """Return the session that a scan implies, unless, like "anat", it has no other scan and tells no time."""
    session = source_of(record.kind).implied_session(record) if record.is_scan else None
    return session if session_key(session or "") in known_keys or Moment.of_session(session).is_known else None


def _session(record: Record) -> str:
    return record.entities.get("ses") or split_visit(record.entities.get("sub", ""))[1] or ""


def _session_key(record: Record) -> str:
    return session_key(_session(record))


def _is_same_scan(record: Record, other: Record) -> bool:
    """Tell whether two records compete. A visit takes one scan of a source, or one for each of its images."""
    return record.kind == other.kind and record.entities.get("stat") == other.entities.get("stat")


def _visit(root: Path, person: str, session: str | None, records: list[Record]) -> Visit:
    usable: list[Record] = []
    unusable = []
    for record in records:
        if record.status != "done":
            unusable.append(record)
        elif is_run(record) or not any(_is_same_scan(record, other) for other in usable):
            usable.append(record)
    return Visit(person, session, root, tuple(usable), unusable=tuple(unusable))


def cell_of(variable: Variable, visit: Visit, clinical: Clinical) -> Cell | None:
    """Do as `Clinical.at_scan`, but describe someone without any features by their first clinical visit."""
    try:
        return clinical.at_scan(variable, visit.person, visit.session)
    except UndatedScan:
        if visit.records or visit.line:
            raise
    return clinical.earliest(clinical.history(variable, visit.person), visit.person)


def chosen_people(clinical: Clinical, plan: CohortPlan, where: str) -> list[str]:
    """Return the people whom the plan names, in any spelling, or else everyone. `where` is for the message."""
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
    """Return the visits of the plan's sessions, and those that have no session."""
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


def is_of_session(visit: Visit, label: str, clinical: Clinical) -> bool:
    """Tell whether the user's label for a session means this visit's."""
    if not visit.session:
        return False
    dialect = clinical.tables.dialect_of(visit.person)
    # MIRIAD's visit 2 means both of its scans, but 2MR1 only the first.
    wanted = session_key(label) if dialect.has_rescans else session_key(label, dialect)
    return wanted in (session_key(visit.session), session_key(visit.session, dialect))


def _names_a_clinical_visit(label: str, visits: Sequence[Visit], clinical: Clinical) -> bool:
    """Tell whether the label can say when the scans without a session were."""
    for person in {visit.person for visit in visits if not visit.session}:
        is_timed = Moment.of_session(label, clinical.tables.dialect_of(person)).is_known
        if is_timed or any(sheet.lines_of_session(person, label) for sheet in clinical.tables.sheets_of(person)):
            return True
    return False
