"""Read criteria, and apply the user's choice of people: `--include`, `--train-on` and `--exclude`.

No criterion is run as code.
"""

import math
import operator
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import pandas as pd

from bidsapp.clinical.acquisition import SPELLINGS
from bidsapp.clinical.cells import plain_code
from bidsapp.clinical.identifiers import Roster, bare_id, session_key, split_visit
from bidsapp.clinical.lookups import Lookup
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import LABEL_COLUMNS, VARIABLES, Variable, as_number, as_text, standard_diagnosis
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import COVARIATES, as_kind
from bidsapp.cohort.scans import CRITERIA, LISTED, Exclusion, failing_scans, foremost, lost_scans
from bidsapp.cohort.visits import Visit, cell_of, is_of_session, is_run
from bidsapp.errors import InputError, listing
from bidsapp.sources.quality import Entry, judge_scan, read_exclusion_list
from bidsapp.store.names import entities_of, for_output, natural_order, without
from bidsapp.store.records import Record, read_records
from bidsapp.wording import in_words

_ORDERINGS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_OPPOSITES = {">=": "<", "<=": ">", ">": "<=", "<": ">="}
_SEX_WORDS = {"male": "m", "female": "f"}
_FORM = re.compile(r"\s*([^<>=!]+?)\s*(>=|<=|==|!=|=|>|<)\s*(.+?)\s*")

_COMPARISONS = {">=": "of at least ", "<=": "of at most ", ">": "above ", "<": "below ", "!=": "other than "}
_TITLES = {
    "max_fd": "largest head motion",
    "retained_minutes": "retained minutes",
    "degrees_of_freedom": "degrees of freedom",
}
_IN_MM = ("mean_fd", "max_fd")

RUN_MEASURES = ("mean_fd", "max_fd", "retained_volumes", "retained_minutes", "degrees_of_freedom", "coverage")

_TRAIN_ON = "--train-on"


@dataclass(frozen=True)
class Inequality:
    """This criterion divides a numeric column at a limit, as "centiloid>24" does."""

    column: str
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: str, flag: str) -> Self:
        """Read the text of the option `flag`."""
        match = _FORM.fullmatch(text)
        if match and match[2] in _ORDERINGS and re.fullmatch(r"[+-]?\d*\.?\d+([eE][+-]?\d{1,2})?", match[3]):
            return cls(match[1], match[2], float(match[3]))
        raise InputError(
            f"{flag} '{text}' is not a column, one of >, >=, < and <=, and a number with a decimal point. Write it as "
            '"centiloid>24", with the quotes.'
        )

    def __str__(self) -> str:
        return f"{self.column}{self.comparison}{self.number}"

    @property
    def number(self) -> str:
        """Return the limit with all its digits."""
        return f"{self.limit:z.15g}"

    @property
    def words(self) -> str:
        """Return it as `criterion_in_words` does."""
        return criterion_in_words(str(self))

    @property
    def opposite(self) -> Self:
        """Return the criterion that the other numbers meet."""
        return replace(self, comparison=_OPPOSITES[self.comparison])

    def holds(self, value: float) -> bool:
        """Tell whether a known value meets it."""
        return _ORDERINGS[self.comparison](value, self.limit)


@dataclass(frozen=True)
class Criterion:
    """A criterion compares a variable with a value, as the user wrote it in `text`."""

    text: str
    variable: Variable
    comparison: str
    values: tuple[str, ...] = ()  # several, for = and !=
    found: Lookup | None = None  # the variable's values, where they need not come from a table

    def failure(self, visit: Visit, clinical: Clinical) -> str | None:
        """Return why the visit does not meet the criterion, or None if it does."""
        name = self.variable.name
        words = criterion_in_words(self.text)
        value = self._value(visit, clinical)
        if value is None:
            return f"{_title_of(name)} is unknown, so a criterion cannot be checked: {words}"
        if self.comparison in _ORDERINGS:
            holds = _ORDERINGS[self.comparison](value, float(self.values[0]))
        else:
            holds = (_shown(value).casefold() in self.values) == (self.comparison != "!=")
        return None if holds else f"does not have {words} (it is {_shown(value)})"

    def lost_runs(self, visit: Visit, clinical: Clinical) -> list[Exclusion]:
        """Return the lost runs for want of which the criterion cannot be checked."""
        if self.variable.name not in RUN_MEASURES:
            return []
        losses = [loss for loss in lost_scans(visit) if loss.scan and is_run(loss.scan)]
        return losses if losses and not visit.why_unlabelled and self._value(visit, clinical) is None else []

    def possible_values(self, visits: Sequence[Visit], clinical: Clinical) -> set[str]:
        """Return every value that a scan, or any row of a table, has."""
        values = set(map(self._measured, visits))
        if not self.found:
            values |= {
                cell.value for person in clinical.tables.people for cell in clinical.history(self.variable, person)
            }
        return {_shown(value) for value in values if value is not None}

    def _value(self, visit: Visit, clinical: Clinical) -> str | float | None:
        value = self._measured(visit)
        if value is not None or self.found:
            return value
        cell = cell_of(self.variable, visit, clinical)
        return cell.value if cell else None

    def _measured(self, visit: Visit) -> str | float | None:
        name = self.variable.name
        value = visit.quality(name) if name in RUN_MEASURES else None
        if self.found:
            value = self.found.values.iloc[:, 0].get(visit.row)
        return None if isinstance(value, float) and math.isnan(value) else value


@dataclass(frozen=True)
class IdCriterion:
    """This criterion keeps, or leaves out, the named people. A name that holds a session means that visit alone."""

    text: str
    keeps: bool
    named: frozenset[tuple[str, str | None]]  # the person, and the key of the session

    def failure(self, visit: Visit, clinical: Clinical) -> str | None:
        """Return why the visit does not meet the criterion, or None if it does."""
        is_named = not self.named.isdisjoint({(visit.person, None), (visit.person, session_key(visit.session or ""))})
        return None if is_named == self.keeps else "is left out by ID"


def apply_criteria(cohort: Cohort, clinical: Clinical) -> Cohort:
    """Leave out what `--exclude` lists, the scans that fail a quality check, and the visits that fail `--include`."""
    criteria = [_parse_criterion(text, cohort, clinical) for text in cohort.plan.include]
    cohort = _without_listed(cohort, clinical)
    for criterion in criteria:
        if isinstance(criterion, Criterion):
            losses = [criterion.lost_runs(visit, clinical) for visit in cohort.visits]
            cohort = cohort.excluding([foremost(runs) for runs in losses if runs])
        cohort = cohort.without(CRITERIA, partial(_failure, criterion, clinical))
    return cohort


def _parts_of(flag: str, text: str) -> tuple[str, str, str]:
    """Return the column, the comparison and the value. `flag` is the option that gave the text."""
    match = _FORM.fullmatch(text)
    if not match:
        raise InputError(f"{flag} '{text}' is not a column, a comparison and a value, such as \"age>=60\".")
    return match[1], match[2], match[3]


def criterion_in_words(text: str) -> str:
    """Put a criterion into words that can follow "with" or "had", as in "age of at least 60" and "site A or B"."""
    name, comparison, value = _parts_of("--include", text)
    values = in_words((part.strip(" '\"") for part in value.split(",")), "or")
    units = " mm" if name.casefold() in _IN_MM else ""
    return f"{_title_of(name)} {_COMPARISONS.get(comparison, '')}{values}{units}"


def criteria_in_words(texts: Iterable[str]) -> str:
    """Join several criteria, each as `criterion_in_words` gives it."""
    return in_words(map(criterion_in_words, texts))


def _title_of(name: str) -> str:
    """Return what a sentence calls a known variable. Any other column keeps the user's spelling."""
    key = name.casefold()
    return _TITLES.get(key) or (COVARIATES[key].title if key in COVARIATES else name)


def _failure(criterion: Criterion | IdCriterion, clinical: Clinical, visit: Visit) -> str | None:
    try:
        return criterion.failure(visit, clinical)
    except InputError as error:
        # Someone without a label is in no analysis, so a fault in their rows must not stop one.
        if visit.why_unlabelled:
            return str(error)
        raise


def _parse_criterion(text: str, cohort: Cohort, clinical: Clinical) -> Criterion | IdCriterion:
    """Read a criterion, and check that its column and its values exist."""
    parts = _parts_of("--include", text)
    try:
        return _criterion(text.strip(), *parts, cohort, clinical)
    except InputError as error:
        problem = re.sub("^(No|The) ", lambda start: start[0].lower(), str(error))
        raise InputError(f"--include '{text}': {problem}") from None


def _criterion(
    text: str, name: str, comparison: str, value: str, cohort: Cohort, clinical: Clinical
) -> Criterion | IdCriterion:
    visits, variables = cohort.visits, cohort.study.variables
    id_columns = {"participant_id", *(sheet.keys["participant_id"] or "" for sheet in clinical.sheets)}
    if comparison not in _ORDERINGS and column_key(name) in set(map(column_key, id_columns)):
        named = frozenset(_named_scan(part.strip(" '\""), clinical, visits) for part in value.split(","))
        return IdCriterion(text, comparison != "!=", named)
    if name.casefold() not in (*VARIABLES, *RUN_MEASURES):
        clinical.tables.require(name, RUN_MEASURES)

    variable = clinical.variable(name, as_number if comparison in _ORDERINGS else as_text)
    if comparison in _ORDERINGS:
        if variable.name in ("sex", "site") or not re.fullmatch(r"-?\d*\.?\d+", value):
            raise InputError(f"{comparison} needs a numeric column, and a number such as 0.5.")
        return Criterion(text, variable, comparison, (value,))
    is_spelt = name.casefold() in SPELLINGS and not clinical.tables.holding(name)
    criterion = Criterion(text, variable, comparison, found=variables[name.casefold()] if is_spelt else None)
    return replace(criterion, values=_values(value, criterion, criterion.possible_values(visits, clinical)))


def _values(text: str, criterion: Criterion, possible: Collection[str]) -> tuple[str, ...]:
    """Split a list into values in lower case. A comma separates two, unless it is part of one that someone has."""
    known = {value.casefold() for value in possible}
    name = criterion.variable.name
    parts = text.split(",")
    values = []
    while parts:
        spellings = [_spelt(",".join(parts[:length]), criterion) for length in range(1, len(parts) + 1)]
        lengths = [length for length, spelling in enumerate(spellings, start=1) if spelling in known]
        if not lengths:
            choices = listing(sorted(possible, key=natural_order), most=20)
            hint = f"The values of {name} are: {choices}." if possible else f"Nobody has any value of {name}."
            raise InputError(f"nobody has the value '{parts[0].strip()}'. {hint}")
        # 1,2 is a list before it is a number with a decimal comma.
        length = 1 if lengths[0] == 1 and parts[0].strip().isdigit() else lengths[-1]
        values.append(spellings[length - 1])
        parts = parts[length:]
    return tuple(values)


def _spelt(text: str, criterion: Criterion) -> str:
    """Return a value as the tables' values are spelt once they are read."""
    value = plain_code(text.strip(" '\"")).casefold()
    if criterion.variable.name == "sex":
        return _SEX_WORDS.get(value, value)
    if criterion.found:
        try:
            return SPELLINGS[criterion.variable.name.casefold()](value).casefold()
        except ValueError:
            return value  # which nobody has
    return value


def _named_person(text: str, clinical: Clinical, remedy: str = "") -> tuple[str, str | None]:
    """Return the person whom an ID means, and the session if the ID holds one."""
    roster = clinical.tables.roster
    written, session = split_visit(text)
    person = roster.find(written)
    if person not in roster.labels and not clinical.tables.sheets_of(person):
        examples = listing((f"sub-{label}" for label in sorted(roster.labels)), most=4)
        raise InputError(f"nobody has the ID '{text}'.{remedy} The IDs are {examples}.")
    return person, session


def _named_scan(text: str, clinical: Clinical, visits: Sequence[Visit]) -> tuple[str, str | None]:
    person, session = _named_person(text, clinical)
    sessions = [visit.session for visit in visits if visit.person == person and visit.session]
    if session is None or not sessions:
        return person, None
    if session_key(session) not in map(session_key, sessions):
        raise InputError(f"sub-{person} has no scan in the session {session}, only in {listing(sessions)}.")
    return person, session_key(session)


def _shown(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def columns_in(criteria: Sequence[str]) -> list[str]:
    """Return the columns that the criteria compare."""
    return [_parts_of(_TRAIN_ON, text)[0] for text in criteria]


def with_trainers(cohort: Cohort, criteria: Sequence[str]) -> Cohort:
    """Mark those who fail a criterion, or whose value is unknown, as people who are only scored."""
    if not criteria:
        return cohort
    meets_all = meeting(cohort, criteria, _TRAIN_ON)
    if not meets_all.any():
        raise InputError(f"Nobody meets {_TRAIN_ON} {listing(criteria)}, so no model can be trained.")
    visits = (replace(visit, trains=bool(meets)) for visit, meets in zip(cohort.visits, meets_all, strict=True))
    return replace(cohort, visits=tuple(visits))


def meeting(cohort: Cohort, criteria: Sequence[str], flag: str) -> pd.Series:
    """Mark the visits that meet every criterion of the option `flag`. An unknown value meets none."""
    meets_all = pd.Series(True, range(len(cohort.visits)))
    for text in criteria:
        name, comparison, value = _parts_of(flag, text)
        try:
            meets_all &= _meets(cohort, name, comparison, value)
        except InputError as error:
            raise InputError(f"{flag} '{text}': {error}") from None
    return meets_all


def _is_among_ids(cohort: Cohort, ids: str) -> pd.Series:
    roster = Roster({visit.person for visit in cohort.visits})
    people = {roster.find(written.strip()): written for written in ids.split(",")}
    unknown = [written.strip() for person, written in people.items() if person not in roster.labels]
    if unknown:
        raise InputError(f"nobody here who has the features has the ID {listing(unknown)}.")
    return pd.Series([visit.person in people for visit in cohort.visits])


def _meets(cohort: Cohort, name: str, comparison: str, value: str) -> pd.Series:
    if cohort.label_column and name.casefold() in LABEL_COLUMNS and not cohort.has_column(name):
        name = cohort.label_column
    if comparison not in _ORDERINGS and column_key(name) == column_key("participant_id"):
        return _is_among_ids(cohort, value) ^ (comparison == "!=")
    cells = cohort.cells_of(name)
    if comparison in _ORDERINGS:
        numbers = pd.to_numeric(cells, errors="coerce")
        bound = pd.to_numeric(value, errors="coerce")
        if pd.isna(bound) or numbers.isna().all():
            raise InputError(f"{comparison} needs a numeric column, and a number such as 0.5.")
        return _ORDERINGS[comparison](numbers, bound)

    texts = as_kind(cells, is_category=True)
    spellings = [texts]
    if cohort.is_label(name):
        spellings.append(pd.Series([visit.written_label for visit in cohort.visits], dtype=object))
    keys = pd.concat([spelling.map(_key, na_action="ignore") for spelling in spellings], axis=1)
    # A comma separates values, unless it is part of one that someone has.
    wanted = [value] if keys.eq(_key(value)).any(axis=None) else value.split(",")
    for part in wanted:
        if not keys.eq(_key(part)).any(axis=None):
            present: list[str] = sorted(texts.dropna().unique(), key=natural_order)
            choices = listing(present, most=20) or "none"
            raise InputError(f"nobody has the value '{part.strip()}'. The values of {name} are: {choices}.")
    is_among = keys.isin(list(map(_key, wanted))).any(axis=1)
    return texts.notna() & ~is_among if comparison == "!=" else is_among


def _key(text: str) -> str:
    """Return one key for all spellings of a value, such as Control and CN."""
    value = plain_code(text.strip(" '\"")).casefold()
    return standard_diagnosis(value) or _SEX_WORDS.get(value, value)


def _without_listed(cohort: Cohort, clinical: Clinical) -> Cohort:
    """Leave out what the plan's list names, and the scans that fail a quality check unless the list keeps them."""
    if not cohort.plan.exclude:
        return _without_failing_scans(cohort, kept=())
    path = Path(cohort.plan.exclude)
    entries = read_exclusion_list(path)
    kept = _kept_scans([entry for entry in entries if entry.is_kept], cohort, clinical)
    listed = _without_entries([entry for entry in entries if not entry.is_kept], path, cohort, clinical)
    if listed is cohort and not kept:
        listed = cohort.noting(f"The exclusion list {path.name} leaves out nothing that this analysis would use.")
    return _without_failing_scans(listed, kept)


def _kept_scans(entries: Sequence[Entry], cohort: Cohort, clinical: Clinical) -> set[Path]:
    """Return the paths of the failing scans' records that these rows name."""
    visits_of = _by_person([visit for visit in cohort.visits if failing_scans(visit)])
    kept: set[Path] = set()
    for entry in entries:
        # Most rows keep what is in use anyway, so one that matches nothing is no fault.
        with suppress(InputError):
            visits, _ = _named_visits(entry, visits_of, clinical, cohort)
            failing = {record.path for visit in visits for record in failing_scans(visit)}
            if entry.scan or entry.run:
                failing &= {record.path for record in _named_scans(entry, visits, cohort)}
            kept |= failing
    return kept


def _by_person(visits: Sequence[Visit]) -> dict[str, list[Visit]]:
    visits_of: dict[str, list[Visit]] = {}
    for visit in visits:
        visits_of.setdefault(visit.person, []).append(visit)
    return visits_of


def _without_entries(entries: Sequence[Entry], path: Path, cohort: Cohort, clinical: Clinical) -> Cohort:
    """Leave out what these rows name. A row that matches nothing in the study is an `InputError`."""
    visits_of = _by_person(cohort.visits)
    whole_visits: dict[Visit, str] = {}
    sessions: dict[Visit, Exclusion] = {}
    scans: dict[Path, str] = {}
    for entry in entries:
        reason = entry.reason or f"listed in {path.name}, without a reason"
        try:
            visits, is_whole_person = _named_visits(entry, visits_of, clinical, cohort)
            if entry.scan or entry.run:
                scans |= {record.path: reason for record in _named_scans(entry, visits, cohort)}
            else:
                whole_visits |= dict.fromkeys(visits, reason)
                sessions |= {visit: Exclusion(visit, LISTED, reason) for visit in visits if not is_whole_person}
        except InputError as error:
            raise InputError(f"{entry.place}: {error}") from None

    rest = cohort.without(LISTED, whole_visits.get)
    visits = [_without_scans(visit, scans) for visit in rest.visits]
    parts = [*sessions.values(), *(loss for visit in visits for loss in lost_scans(visit) if loss.stage == LISTED)]
    return replace(rest, visits=tuple(visits), listed_parts=tuple(parts)) if whole_visits or parts else cohort


def _named_visits(
    entry: Entry, visits_of: dict[str, list[Visit]], clinical: Clinical, cohort: Cohort
) -> tuple[list[Visit], bool]:
    """Return the row's visits among those that were chosen, and whether it means the whole person."""
    person, session_in_id = _named_person(entry.person, clinical, remedy=" Mend or delete the row.")
    visits = visits_of.get(person, [])
    session = entry.session or session_in_id
    if not session or not visits:
        return visits, True
    matching = [visit for visit in visits if is_of_session(visit, session, clinical)]
    if not matching and not cohort.plan.session_labels:
        sessions = listing(visit.session_id for visit in visits if visit.session)
        hint = f"Their sessions are {sessions}." if sessions else "Their data have no session, so leave it empty."
        raise InputError(f"sub-{person} has no session '{session}'. {hint}")
    return matching or [visit for visit in visits if not visit.session], False


def _named_scans(entry: Entry, visits: Sequence[Visit], cohort: Cohort) -> list[Record]:
    """Return the scan that has the row's whole name, or else all that have its entities."""
    if not visits:
        return []
    if not cohort.study.has_scans:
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
    """Tell whether a scan has these entities, though a spreadsheet turns run 01 into 1."""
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


def _without_failing_scans(cohort: Cohort, kept: Collection[Path]) -> Cohort:
    """Take the failing scans out of use, except those whose records have these paths.

    Their visits stay. One leaves later, with the scan's fault as the reason, if an analysis needs what it then lacks.
    """
    visits = []
    names = []
    for visit in cohort.visits:
        failing = [record for record in failing_scans(visit) if record.path not in kept]
        if failing:
            lost = [record.model_copy(update={"reason": judge_scan(record).reasons}) for record in failing]
            records = tuple(record for record in visit.records if record not in failing)
            visit = replace(visit, records=records, unusable=(*visit.unusable, *lost))
            names += [record.name for record in failing]
        visits.append(visit)
    if not names:
        return cohort
    return replace(cohort, visits=tuple(visits)).noting(
        f"Not used, for failing a quality check: {listing(names)}. To keep a scan, write no under exclude in its row "
        "of quality.tsv, and give that table as the exclusion list (--exclude)."
    )
