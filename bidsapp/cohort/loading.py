"""Read a study into the cohort of everyone who meets its criteria. Every look-up in the tables ends here."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from bidsapp.blocks.registry import BLOCKS
from bidsapp.clinical.cells import plain_code
from bidsapp.clinical.courses import Courses
from bidsapp.clinical.deaths import look_up_endings
from bidsapp.clinical.declarations import Declaration, read_dictionary
from bidsapp.clinical.identifiers import labels_by_person, session_key
from bidsapp.clinical.identity import check_one_is_not_several, check_tables_join, read_families
from bidsapp.clinical.joins import Cell
from bidsapp.clinical.lookups import Lookup, look_up, look_up_each
from bidsapp.clinical.meanings import check_values, dictionary_of
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.sheet_columns import SheetReader, look_up_columns
from bidsapp.clinical.sheets import Sheet
from bidsapp.clinical.study_sheet import StudySheet
from bidsapp.clinical.study_tables import NAMED_ROLES, AmbiguousLabels, StudyTables, label_variable
from bidsapp.clinical.timeline import VisitOrder, by_time, history_of
from bidsapp.clinical.variables import Variable
from bidsapp.cohort.cohort import Cohort, StudyData
from bidsapp.cohort.columns import with_sheet_blocks
from bidsapp.cohort.covariates import COVARIATES, FROM_TABLES, known_names, look_up_acquisition
from bidsapp.cohort.criteria import apply_criteria
from bidsapp.cohort.evidence import window_notes, with_evidence
from bidsapp.cohort.images import with_image_blocks
from bidsapp.cohort.staleness import WrittenFeatures
from bidsapp.cohort.table_blocks import known_blocks, table_blocks
from bidsapp.cohort.visits import CohortPlan, LabelOrigin, Visit, cell_of, chosen_people, gather_visits, in_sessions
from bidsapp.errors import InputError, listing
from bidsapp.sources.nifti import Sidecars, tool_folders
from bidsapp.sources.search import study_root
from bidsapp.store.dataset import SIMULATOR, description_of, generator_of, participant_labels


@dataclass(frozen=True)
class Wanted:
    """This is what a recipe or a saved model wants of a study, so that no more is read. By default all is."""

    tables: Collection[str] | None = None  # that may serve as blocks
    columns: Collection[str] | None = None  # that may serve as further covariates
    endings: Collection[str] = ()  # columns that may record a competing event, beside those about death
    denoise: str | None = None  # to take if the study has it, and the plan names none
    label_column: str | None = None  # likewise
    declarations: Sequence[Declaration] = ()  # what a saved model says of its columns


def read_scanned_study(bids_dir: Path, output_dir: Path, plan: CohortPlan, wanted: Wanted) -> Cohort:
    """Read everyone whom participants.tsv, or the participant level's `output_dir`, knows."""
    root = study_root(bids_dir)
    processed = labels_by_person(participant_labels(output_dir))
    tables = StudyTables.read(root, map(Path, plan.clinical), processed, plan.columns, _declarations(plan, wanted))
    only_session = plan.session_labels[0] if len(plan.session_labels) == 1 else None
    clinical, plan = _checked_tables(tables, plan, wanted, only_session)
    people = chosen_people(clinical, plan, f"{output_dir} or participants.tsv")

    dialects = {person: tables.dialect_of(person) for person in people}
    features = WrittenFeatures(bids_dir, output_dir, {person: processed.get(person, []) for person in people})
    by_person = gather_visits(output_dir, features.records_of, dialects, plan, wanted.denoise)
    visits = _in_chosen_sessions(by_person, plan, clinical)
    features.check(visits, plan, tables.listed)

    sidecars = Sidecars([root, *tool_folders(root, output_dir)])
    cohort, reader = _described(_study_in(root, plan), visits, clinical, sidecars, wanted)
    cohort = with_image_blocks(cohort)
    # A saved model may have a block that --block made, and finds its columns by their names.
    if not plan.blocks and cohort.specs.keys() >= set(wanted.tables or ()):
        return _meeting_criteria(cohort, clinical)
    offered = reader.columns_of(*(sheet for sheet in tables.sheets if not sheet.owner))
    return with_sheet_blocks(_meeting_criteria(cohort, clinical), [], offered)


def read_table_study(path: Path, plan: CohortPlan, wanted: Wanted) -> Cohort:
    """Read a spreadsheet, or a BIDS folder whose features are all in `phenotype/`."""
    for option, value in (("--task", plan.task), ("--space", plan.space), ("--denoise", plan.denoise)):
        if value:
            raise InputError(f"{option} chooses among fMRI runs, and {path} has only tables. Leave it out.")
    declarations = _declarations(plan, wanted)
    if not path.is_dir():
        sheet = StudySheet.read(path, plan.columns, plan.label_column or wanted.label_column, declarations)
        return _read_sheet(path.name, sheet, declarations, plan, wanted)
    tables = StudyTables.read(path, map(Path, plan.clinical), [], plan.columns, declarations)
    own = [sheet for sheet in tables.sheets if sheet.path.parent.resolve() == (path / "phenotype").resolve()]
    if not own:
        raise InputError(f"No table in {path / 'phenotype'} has a column participant_id. Add one.")
    return _read_rows(_study_in(path, plan), tables, own, wanted)


def read_frame(frame: pd.DataFrame, plan: CohortPlan) -> Cohort:
    """Read a data frame by the rules for a spreadsheet."""
    declarations = _declarations(plan, Wanted())
    sheet = StudySheet.from_frame(frame, plan.columns, declarations)
    return _read_sheet("A data frame", sheet, declarations, plan, Wanted())


def _read_sheet(
    name: str, sheet: StudySheet, declarations: Sequence[Declaration], plan: CohortPlan, wanted: Wanted
) -> Cohort:
    tables = StudyTables.of_sheet(sheet, map(Path, plan.clinical), plan.columns, declarations)
    return _read_rows(StudyData(name, plan, has_ids=sheet.has_ids), tables, [sheet], wanted)


def _read_rows(study: StudyData, tables: StudyTables, own: Sequence[Sheet], wanted: Wanted) -> Cohort:
    """Read a study without scans. The rows of its `own` tables are the visits, and their measurements the features."""
    clinical, plan = _checked_tables(tables, study.plan, wanted)
    study = replace(study, plan=plan, has_scans=False)
    cohort, reader = _described(study, _visits_in_rows(own, clinical, study), clinical, Sidecars([]), wanted)
    columns = reader.columns_of(*own)
    others = [sheet for sheet in tables.sheets if plan.blocks and sheet not in own and not sheet.owner]
    further = reader.columns_of(*others)
    whole = [sheet.path.name for sheet in own if sheet.path.stem in (wanted.tables or ())]
    return with_sheet_blocks(_meeting_criteria(cohort, clinical), columns, further, whole)


def _declarations(plan: CohortPlan, wanted: Wanted) -> list[Declaration]:
    """Return the rows of the plan's dictionary, and then a saved model's."""
    return [*(read_dictionary(Path(plan.dictionary), NAMED_ROLES) if plan.dictionary else ()), *wanted.declarations]


def _study_in(root: Path, plan: CohortPlan) -> StudyData:
    """Return what a study's folder says of itself."""
    description = description_of(root)
    return StudyData(
        str(description.get("Name") or root.resolve().name),
        plan,
        is_simulated=generator_of(root) == SIMULATOR,
        acknowledgement=str(description.get("HowToAcknowledge") or "") or None,
    )


def _checked_tables(
    tables: StudyTables, plan: CohortPlan, wanted: Wanted, default_session: str | None = None
) -> tuple[Clinical, CohortPlan]:
    """Make the tables ready for look-ups, and give the plan the wanted label column if it names none."""
    clinical = Clinical(tables, plan.visit_window, default_session)
    clinical.questions += check_values(clinical)
    clinical.notes += check_tables_join(tables)
    if not plan.label_column and wanted.label_column and tables.holding(wanted.label_column):
        plan = plan.model_copy(update={"label_column": wanted.label_column})
    return clinical, plan


def _described(
    study: StudyData, visits: Sequence[Visit], clinical: Clinical, sidecars: Sidecars, wanted: Wanted
) -> tuple[Cohort, SheetReader]:
    """Look up the visits' labels, families, covariates and clinical blocks. Also return the reader of other columns."""
    tables = clinical.tables
    visits = [replace(visit, row=row) for row, visit in enumerate(visits)]
    variables = {}
    for name in (*FROM_TABLES, "mmse"):
        dtype = object if COVARIATES[name].is_category else float
        variables[name] = look_up([clinical.variable(name)], visits, clinical, dtype)
    variables["scan_moment"] = look_up_each(
        "scan_moment", lambda visit: clinical.scan_moment(visit.person, visit.session), visits
    )
    try:
        labels = label_variable(tables, study.plan.label_column)
    except AmbiguousLabels as doubt:
        # Only a question that needs labels stops for this.
        labels = None
        study = replace(study, label_doubt=str(doubt))
        clinical.notes.append(f"No diagnoses were read, so patients are not told from controls. {doubt}")
    cells = [cell_of(labels, visit, clinical) if labels else None for visit in visits]
    if labels:
        variables["history"] = look_up_each(
            "history", lambda visit: history_of(clinical, labels, cells[visit.row], visit.person, visit.session), visits
        )
        visits = [_labelled(visit, cell, labels, clinical, study) for visit, cell in zip(visits, cells, strict=True)]

    label_column = labels.name if labels else None
    acquisition, notes = look_up_acquisition(visits, clinical, sidecars)
    families = read_families(clinical, label_column, is_asked="family" in study.plan.columns)
    if families.column:
        visits = [replace(visit, family=families.of_person.get(visit.person)) for visit in visits]
    variables["family"] = Lookup(
        pd.DataFrame({"family": [visit.family for visit in visits]}, dtype=object),
        {visit.row: families.faults[visit.person] for visit in visits if visit.person in families.faults},
    )
    dictionary = dictionary_of(clinical, labels)
    reader = SheetReader(clinical, dictionary, visits)
    courses = Courses.read(clinical, dictionary, visits, wanted.columns)
    named = wanted.columns and [
        *wanted.columns,
        *(wide for name in wanted.columns for wide in courses.wide_columns(name)),
    ]
    study = replace(
        study,
        tables=tuple(sheet.path for sheet in tables.sheets),
        columns=tuple(tables.columns),
        warnings=tuple(tables.warnings),
        label_column=label_column,
        variables=variables | acquisition,
        further_columns=look_up_columns(visits, clinical, reader, label_column, named),
        courses=courses,
        endings=look_up_endings(visits, clinical, cells, wanted.endings),
        row_digests=tables.row_digests(),
        known_names=known_names(clinical, families.column),
    )
    of_label = tuple(name for name in COVARIATES if labels and clinical.is_read_from(name, labels.name))
    cohort = Cohort(study, tuple(visits), BLOCKS, dictionary, label_covariates=of_label).noting(*notes, *families.notes)
    blocks = known_blocks(visits, clinical, label_column) | table_blocks(visits, clinical, reader, wanted.tables)
    return cohort.with_blocks(blocks), reader


def _meeting_criteria(cohort: Cohort, clinical: Clinical) -> Cohort:
    """Apply `--exclude` and `--include`, which are the last look-ups, and take over the tables' notes and joins."""
    cohort = apply_criteria(cohort, clinical)
    check_one_is_not_several(clinical.tables, {visit.person for visit in cohort.visits})
    # Someone in two families is an error, unless they have no label and so are in no analysis.
    cohort.study.variables["family"].of([visit for visit in cohort.visits if not visit.why_unlabelled])
    cohort = replace(cohort, visits=tuple(with_evidence(visit, clinical) for visit in cohort.visits))
    return cohort.noting(
        *clinical.notes, *clinical.tables.missing_code_notes(), *window_notes(cohort.visits, cohort.plan)
    )


def _visits_in_rows(own: Sequence[Sheet], clinical: Clinical, study: StudyData) -> list[Visit]:
    """Return a visit for each session of the tables' rows, by person and time."""
    plan = study.plan
    order = VisitOrder(clinical, next((sheet for sheet in own if any(sheet.sessions.values())), own[0]))
    visits = []
    for person in chosen_people(clinical, plan, study.name):
        rows: dict[str, tuple[str | None, int]] = {}
        for sheet in own:
            for line in sheet.lines.get(person, []):
                session = sheet.sessions[line]
                rows.setdefault(session_key(session or ""), (session and session.removeprefix("ses-"), line))
        if len(rows) > 1:
            rows.pop("", None)  # a table without sessions describes the person, and no further visit
        line_of = dict(rows.values()) or {None: 0}
        visits += [Visit(person, session, line=line_of[session]) for session in order.of(person, list(line_of))]
    clinical.notes += order.notes
    clinical.questions += order.questions if len(plan.session_labels) != 1 else []
    # A row without a session is of none of the chosen ones.
    chosen = [visit for visit in in_sessions(visits, plan, clinical) if visit.session or not plan.session_labels]
    if not chosen:
        raise InputError(f"{study.name}: no row is left. Check --participant-label and --session-label.")
    return chosen


def _in_chosen_sessions(by_person: Mapping[str, list[Visit]], plan: CohortPlan, clinical: Clinical) -> list[Visit]:
    """Return the chosen visits by person and time. Someone with none keeps one empty visit, which says so."""
    chosen = set(in_sessions([visit for visits in by_person.values() for visit in visits], plan, clinical))
    problem = f"has no scan in the sessions {listing(plan.session_labels)}"
    kept = []
    for person, visits in by_person.items():
        own = {visit.session: visit for visit in visits if visit in chosen}
        if own:
            kept += [own[session] for session in by_time(clinical, person, list(own)) or own]
        else:
            kept.append(Visit(person, plan.session_labels[0], visits[0].root, problems=(problem,)))
    return kept


def _labelled(visit: Visit, cell: Cell | None, labels: Variable, clinical: Clinical, study: StudyData) -> Visit:
    if cell is None:
        why = _why_unlabelled(visit, labels, clinical) if study.has_scans else f"has no {labels.name}"
        return replace(visit, why_unlabelled=why)
    when = "entry" if cell.at_entry else cell.sheet.describe_visit(cell.line)
    join = clinical.join_of(cell, labels, visit.person, visit.session)
    origin = LabelOrigin(cell.sheet.path.name, cell.column, when, plain_code(cell.text), join)
    return replace(visit, label=cell.value, written_label=origin.text, label_origin=origin)


def _why_unlabelled(visit: Visit, labels: Variable, clinical: Clinical) -> str:
    if not clinical.history(labels, visit.person):
        return f"has no {labels.name}"
    if not visit.records and not visit.unusable:
        return f"has no {labels.name} at this visit"
    moment = clinical.scan_moment(visit.person, visit.session)
    if not moment.is_known:
        return (
            f"{labels.name} is given per visit, but none has this scan's session, and the scan has no date (acq_time)"
        )
    return f"has no {labels.name} within {clinical.window_days:g} days of the scan"
