"""Make a study's dictionary: each column's role from what is declared, then the dialect, then name and values."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from bidsapp.clinical.column_roles import is_test_score, role_by_cells, role_by_name, volume_units_in
from bidsapp.clinical.covariate_columns import ENTRY
from bidsapp.clinical.dictionary import (
    BY_MODEL,
    DATE,
    NOTHING_STATED,
    Column,
    Dictionary,
    Question,
    Role,
    written_levels,
)
from bidsapp.clinical.freesurfer_names import CORNER, regional_feature
from bidsapp.clinical.missing_values import OLDEST, impossible_amounts, suspect_codes
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.rows import may_name_people
from bidsapp.clinical.sheets import KEYS, Sheet
from bidsapp.clinical.study_sheet import StudySheet
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import (
    CIRCUMSTANCES,
    ENTRY_LABEL_COLUMNS,
    LABEL_COLUMNS,
    MEASUREMENTS,
    OTHER_LABEL_COLUMNS,
    SEX_INDICATORS,
    VARIABLES,
    Variable,
    units_per_year,
)
from bidsapp.clinical.visit_columns import OfVisit, visits_in_names
from bidsapp.errors import listing

_LABEL_KEYS = frozenset(map(column_key, (*LABEL_COLUMNS, *OTHER_LABEL_COLUMNS, *ENTRY_LABEL_COLUMNS)))
_KEY_OF = {column_key(name): key for key, names in KEYS.items() for name in names}
_DESCRIBE_PEOPLE = ("age", "sex", "education", "site")
_NEVER_FEATURES = frozenset(
    column_key(name) for each in _DESCRIBE_PEOPLE for name in (*VARIABLES[each].columns, *VARIABLES[each].entry_columns)
)
_CATEGORIES = frozenset(("site", *CIRCUMSTANCES)) - {"head_size"}
_MOST = {"age": OLDEST, "education": 50}  # years
_LAST_PART = r"(?<=\d)([\W_]+[^\W_]+|[^\W\d_]+\d*)$"  # of an ID such as P01_V2 or P01b
_FORM_STATUS = {f"{code}{decimals}" for code in "012" for decimals in ("", ".0", ",0")}
_MOST_CODES = 9  # as many as DXCHANGE has
_MOST_GROUPINGS = 100  # columns of a table that are tried as IDs


def check_values(clinical: Clinical) -> list[Question]:
    """Read the values that are surely codes as missing, and ask about the doubtful ones. Call it before any look-up."""
    sessions_files = [sheet for sheet in clinical.sheets if sheet.owner]
    groups = [*([sheet] for sheet in clinical.sheets if not sheet.owner), sessions_files]
    return [question for sheets in filter(None, groups) for question in _check_codes(sheets, clinical)]


def dictionary_of(clinical: Clinical, labels: Variable | None) -> Dictionary:
    """Describe every column of a study's tables."""
    label_keys = set(map(column_key, (*labels.columns, *labels.entry_columns))) if labels else set()
    entries: dict[tuple[str, str], Column] = {}
    questions = []
    for sheet in clinical.sheets:
        # A study's sessions files are described once.
        names = [name for name in sheet.written_columns if (sheet.name, name) not in entries or name in sheet.blanks]
        unknown = [name for name in names if not (clinical.variable_in(name) or name in sheet.key_columns)]
        markers = [name for name in names if clinical.variable_in(name) in MEASUREMENTS]
        visits, doubts = visits_in_names(sheet.table, [*unknown, *markers])
        describer = _Describer(sheet, clinical, label_keys)
        described = [describer.entry(name, visits.get(name)) for name in names]
        entries |= {(sheet.name, entry.name): entry for entry in described}
        questions += [
            Question(sheet.name, name, "visit", f"{doubt}. Give its visit, such as later, or else none.", "forecast")
            for name, doubt in doubts.items()
            if not (sheet.statement_on(name).visit or sheet.statement_on(name).names_role)
        ]
        if sheet.lists_participants:
            questions += _questions_on_ids(sheet, described, clinical)
    return Dictionary(tuple(entries.values()), (*clinical.questions, *questions))


class _Describer:
    """This writes the dictionary's entries for one table."""

    def __init__(self, sheet: Sheet, clinical: Clinical, label_keys: Collection[str]) -> None:
        self.sheet = sheet
        self.clinical = clinical
        self.label_keys = label_keys
        self.keys = {column: key for key, column in sheet.keys.items() if column}
        if sheet.clock:
            self.keys[sheet.clock.name] = sheet.clock.unit
        self.holds_tests = not isinstance(sheet, StudySheet) and is_test_score(sheet.path.stem)
        corner = CORNER.fullmatch(sheet.table.columns[0])
        self.units = {"volume": "mm3", "area": "mm2"}.get(corner[3] or "volume", "") if corner else ""

    def entry(self, name: str, of_visit: OfVisit | None) -> Column:
        """Return the entry for one column."""
        sheet = self.sheet
        stated = sheet.statement_on(name)
        declared = sheet.declared.get(name, NOTHING_STATED)
        key = column_key(name)
        known = self.clinical.variable_in(name)
        variable = self.keys.get(name) or (known if known and self.clinical.is_source_of(known, name) else "")
        if stated.visit or declared.role is Role.MEASUREMENT:
            of_visit = None
        role, evidence = self._role(name, key, known, of_visit)
        if variable in MEASUREMENTS and role is not Role.TEXT and key not in self.clinical.evidence:
            variable = ""  # its role says more

        is_numeric = sheet.table.is_numeric(name)
        units = written_levels(declared.levels) or stated.units or (DATE if name in sheet.date_columns else "")
        if not units and is_numeric and role is Role.MEASUREMENT:
            units = self.units or volume_units_in(name)
        is_at_entry = variable and key in map(column_key, self.clinical.variable(variable).entry_columns)
        visit = stated.visit or (of_visit.visit if of_visit else ENTRY if is_at_entry else "")
        blanks = sheet.blanks.get(name, ())
        for reason in dict.fromkeys(found.reason for found in blanks):
            evidence += f"; cells that {reason} are missing"
        codes = dict.fromkeys((*(declared.missing_codes or ()), *(code for found in blanks for code in found.codes)))

        describes_people = key in _NEVER_FEATURES or (variable in _DESCRIBE_PEOPLE and declared.names_role)
        is_barred = name in sheet.key_columns or key in _KEY_OF or describes_people or self._is_a_diagnosis(name, key)
        is_allowed = not is_barred or declared.role is Role.MEASUREMENT or key in SEX_INDICATORS
        is_usable = is_allowed and role not in (Role.LABEL, Role.UNTRUSTED)
        # A column that is empty here can still be one of a saved model's.
        has_numbers = is_numeric or role in (Role.MEASUREMENT, Role.EMPTY) or sheet.has_numbers_or_nothing(name)
        return Column(
            sheet.name,
            name,
            role,
            evidence,
            variable,
            units,
            visit,
            tuple(codes),
            declared,
            is_usable and (has_numbers or sheet.table.is_yes_or_no(name)),
            stated.levels,
        )

    def _is_a_diagnosis(self, name: str, key: str) -> bool:
        """Tell whether a column holds diagnoses. DXCURREN has a few codes, and a bone density by DXA does not."""
        if key in _LABEL_KEYS or not key.startswith(("dx", "diagnos")):
            return key in _LABEL_KEYS
        return not self.sheet.table.is_numeric(name) or len(set(self.sheet.texts(name).values())) <= _MOST_CODES

    def _role(self, name: str, key: str, known: str, of_visit: OfVisit | None) -> tuple[Role, str]:
        sheet = self.sheet
        stated = sheet.statement_on(name)
        by_name = self.clinical.evidence.get(key) or (stated.source if stated.names_role else "its name")
        if key in self.label_keys and sheet.dialect.trusts(name):
            return Role.LABEL, by_name
        if not sheet.dialect.trusts(name):
            return Role.UNTRUSTED, f"a known fault of {sheet.dialect.name} tables"
        if name in self.keys:
            return (Role.ID if self.keys[name] == "participant_id" else Role.TIME), by_name
        if stated.role and (name in sheet.declared or stated.role is not Role.MEASUREMENT or not of_visit):
            return (Role.OUTCOME if stated.role is Role.LABEL else stated.role), stated.source
        if known and known not in MEASUREMENTS:
            return (Role.TIME if known == "birth_date" else Role.COVARIATE), by_name
        if key in _KEY_OF or name in sheet.key_columns:
            is_id = _KEY_OF.get(key) == "participant_id" or key in sheet.dialect.id_columns
            return (Role.ID if is_id else Role.TIME), by_name
        if self._is_a_diagnosis(name, key):
            return Role.OUTCOME, by_name
        if of_visit and of_visit.earlier:
            return Role.OTHER_VISIT, f"its name and values, beside {of_visit.earlier}"
        is_region = regional_feature(name) is not None
        named = None if is_region else role_by_name(name) or (Role.TEST if known == "mmse" else None)
        if named:
            return named, by_name
        if stated.description and is_test_score(stated.description) and name in sheet.table.stated:
            return Role.TEST, stated.source
        if sheet.table.is_yes_or_no(name):
            return Role.BACKGROUND, "its values, which are yes and no"
        if not sheet.table.is_plain(name):
            role = role_by_cells(sheet.texts(name).values())
        elif key.endswith("complete") and set(sheet.texts(name).values()) <= _FORM_STATUS:
            return Role.BACKGROUND, "its name and values, which are REDCap's status of a form"
        else:
            role = Role.MEASUREMENT if sheet.table.is_numeric(name) else Role.EMPTY
        if role is Role.MEASUREMENT and self.holds_tests and not is_region:
            return Role.TEST, "the table's name"
        return role, "a region's name" if is_region else "its values"


def _check_codes(sheets: Sequence[Sheet], clinical: Clinical) -> Iterator[Question]:
    """Judge one table, or a study's sessions files together."""
    first = sheets[0]
    columns, values = first.table.columns, first.table.values
    if len(sheets) > 1:
        pooled = pd.concat([pd.DataFrame(sheet.table.values, columns=sheet.table.columns) for sheet in sheets])
        columns, values = list(pooled.columns), pooled.to_numpy()
    suspects = suspect_codes(values)
    for position, name in enumerate(columns):
        variable = clinical.variable_in(name)
        if variable in _MOST and clinical.is_source_of(variable, name):
            # An age of 99, or of 88, is an age.
            most = _MOST[variable] * (units_per_year(first, name) if variable == "age" else 1)
            suspects[position] = impossible_amounts(values[:, position], most)
            is_impossible = np.isin(values[:, position], suspects[position].doubtful)
            if variable == "age" and is_impossible.sum() > np.isfinite(values[:, position]).sum() / 2:
                del suspects[position]
                text = f"most of its values are over {most:g}. Give its units: months, weeks or days."
                yield Question(first.name, name, "units", text, "if used")

    for position, (sure, doubtful) in suspects.items():
        name = columns[position]
        holders = [sheet for sheet in sheets if name in sheet.table.position]
        is_name = name in holders[0].key_columns and name not in (first.keys["day"], first.clock and first.clock.name)
        if is_name or column_key(name) in _LABEL_KEYS or clinical.variable_in(name) in _CATEGORIES:
            continue
        # A saved model judges its own features, so that nobody's answer depends on who else is in the table.
        is_models = (
            holders[0].declared.get(name, NOTHING_STATED).source == BY_MODEL and clinical.variable_in(name) not in _MOST
        )
        if is_models or not holders[0].is_open_to_checks(name):
            continue
        for sheet in holders if sure else ():
            sheet.blank(name, map(repr, sure), "hold a code far from their column's other values")
        # FreeSurfer writes 0 for a structure that it did not find, which the blocks know.
        doubtful = tuple(value for value in doubtful if value or not regional_feature(name))
        if doubtful:
            yield _question_on_codes(holders, name, doubtful, values[:, position])


def _question_on_codes(sheets: Sequence[Sheet], name: str, doubtful: Sequence[float], values: np.ndarray) -> Question:
    is_suspect = np.isin(values, doubtful)
    others = values[np.isfinite(values) & ~is_suspect]
    sheet, rows = next(
        (sheet, rows) for sheet in sheets if len(rows := np.flatnonzero(np.isin(sheet.table.values_of(name), doubtful)))
    )
    place = f"{'row' if sheet.table.in_memory else 'line'} {sheet.table.lines[rows[0]]}"
    if sheet.owner:
        place += " of a sessions file"
    if is_suspect.sum() > 1:
        place += f", and {is_suspect.sum() - 1} more"
    beside = f" beside values from {others.min():g} to {others.max():g}" if len(others) else ""
    text = (
        f"it holds {listing((f'{value:g}' for value in doubtful), most=4)} ({place}){beside}. Mend the cell, "
        "or list what means missing as its missing_codes. Write none there if every value is real."
    )
    return Question(sheet.name, name, "missing_codes", text, "if used")


def _questions_on_ids(sheet: Sheet, entries: Sequence[Column], clinical: Clinical) -> Iterator[Question]:
    """Ask about a column whose recurring values seem to name people, where each row counts as a person."""
    if len(sheet.lines) < len(sheet.table.lines):
        return
    has_ids = not isinstance(sheet, StudySheet) or sheet.has_ids
    of_variable = {entry.variable: entry.name for entry in reversed(entries) if entry.variable}
    sex = _codes(sheet, of_variable["sex"]) if "sex" in of_variable else None
    age = sheet.table.values_of(of_variable["age"]) if "age" in of_variable else None
    if has_ids and (sex is None or age is None):
        return
    id_column = str(sheet.keys["participant_id"])
    if has_ids and id_column not in sheet.declared and "family" not in of_variable:
        ids = sheet.table.text(id_column)
        stems = ids.str.replace(_LAST_PART, "", regex=True)
        # P01a and P01b of one age are twins, whom the check for look-alikes keeps together.
        are_twins = (ids.str.len() - stems.str.len()).max() <= 1 and pd.Series(age).groupby(
            stems.tolist()
        ).nunique().max() <= 1
        if not are_twins and may_name_people(pd.factorize(stems)[0], sex, age, is_named=False):
            text = (
                "IDs that begin alike look like one person's visits, which would be on both sides of the validation. "
                "Put the person and the visit in a column each. If each ID is a person, give it the role "
                "participant_id."
            )
            yield Question(sheet.name, id_column, "role", text)
    label = next((_codes(sheet, entry.name) for entry in entries if entry.role is Role.LABEL), None)
    candidates = [entry for entry in entries if entry.role in (Role.ID, Role.TEXT)]
    candidates += [entry for entry in entries[:_MOST_GROUPINGS] if entry.role is Role.MEASUREMENT and sex is not None]
    for entry in candidates[:_MOST_GROUPINGS]:
        is_measure = regional_feature(entry.name) or (sheet.table.values_of(entry.name) % 1 > 0).any()
        if entry.variable or entry.is_declared or is_measure:
            continue
        kept = label if sex is None and age is None else sex
        if may_name_people(_codes(sheet, entry.name), kept, age, is_named=entry.role is Role.ID and not has_ids):
            text = (
                "its values recur in rows that look like one person's visits, which would be on both sides of the "
                "validation. Give it the role participant_id, or family, or else ignore."
            )
            yield Question(sheet.name, entry.name, "role", text)
            return


def _codes(sheet: Sheet, column: str) -> np.ndarray:
    is_plain = sheet.table.is_plain(column)
    return pd.factorize(sheet.table.values_of(column) if is_plain else sheet.table.text(column))[0]
