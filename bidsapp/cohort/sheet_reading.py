"""Reads the columns of a study's tables at its visits, and gives each one its role."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bidsapp.block_specs import BLOCKS
from bidsapp.clinical.cells import is_bound
from bidsapp.clinical.column_roles import Role, role_by_cells, role_by_name, role_by_values
from bidsapp.clinical.freesurfer_names import regional_feature
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.scores import is_test_score
from bidsapp.clinical.sheets import KEYS, Sheet
from bidsapp.clinical.study_sheet import StudySheet
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import as_number
from bidsapp.cohort.clinical_blocks import candidate_columns, has_numbers, is_circumstance, of_one_sheet
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.lookups import Lookup, look_up
from bidsapp.cohort.sheet_columns import SheetColumn
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError


def read_columns(
    sheet: Sheet, clinical: Clinical, dataset: Dataset, lines: Mapping[Visit, int] | None = None
) -> list[SheetColumn]:
    """A table's columns, with the roles that their names tell.

    `dataset` must still have all of its visits. `lines` are their rows, in order, if each visit is one of this table.
    """
    candidates = set(candidate_columns(sheet, clinical, dataset.label_column))
    keys = set(map(column_key, sheet.table.columns))
    holds_tests = not isinstance(sheet, StudySheet) and is_test_score(sheet.path.stem)
    label_columns = {visit.label_origin.column for visit in dataset.visits if visit.label_origin}

    def read(name: str) -> SheetColumn:
        if name in label_columns:
            return SheetColumn(sheet.path.name, name, Role.LABEL)
        if not sheet.dialect.trusts(name):
            return SheetColumn(sheet.path.name, name, Role.UNTRUSTED)
        if name not in candidates:
            return SheetColumn(sheet.path.name, name, _fixed_role(sheet, name, clinical))
        cells = sheet.texts(name).values()
        region = regional_feature(name)
        named = None if region else _named_role(sheet, name, keys, clinical)
        role = named or role_by_cells(cells)
        if role is Role.MEASUREMENT and holds_tests and not region:
            role = Role.TEST
        # A column that is empty here can still be one of a saved model's.
        has_values = role in (Role.MEASUREMENT, Role.EMPTY) or not cells or has_numbers(sheet, name)
        values = _numbers(sheet, name, clinical, dataset.visits, lines) if has_values else None
        blocks = [spec.name for spec in BLOCKS.values() if _gives_any(sheet, name, spec.variables, clinical)]
        return SheetColumn(sheet.path.name, name, role, values, region, tuple(blocks))

    return list(map(read, sheet.written_columns if isinstance(sheet, StudySheet) else sheet.table.columns))


def judged_by_values(columns: Sequence[SheetColumn], visits: Sequence[Visit]) -> list[SheetColumn]:
    """With the roles that the values of these visits give away. A region's name is proof enough of a measurement."""
    rows = [visit.row for visit in visits]
    labels = pd.Series([visit.label for visit in visits], index=rows, dtype=object)
    people = pd.Series([visit.person for visit in visits], index=rows)
    is_first = ~people.duplicated()
    judged = []
    for column in columns:
        role = None
        if column.values and column.role is Role.MEASUREMENT and not column.region:
            values = column.values.values.iloc[rows, 0]
            role = role_by_values(values, labels)
            # What is repeated at every visit, such as a number for each person, shows in one row a person.
            if not role and not is_first.all() and values.groupby(people).nunique().max() == 1:
                role = role_by_values(values[is_first], labels[is_first])
        judged.append(replace(column, role=role) if role else column)
    return judged


def _fixed_role(sheet: Sheet, column: str, clinical: Clinical) -> Role:
    """Of a column that no block can take."""
    if any(clinical.is_read_from(name, column) for name in ("age", "sex", "education", "site")):
        return Role.COVARIATE
    ids = map(column_key, (*KEYS["participant_id"], *sheet.dialect.id_columns, sheet.keys["participant_id"] or ""))
    if column_key(column) in ids:
        return Role.ID
    is_key = column in sheet.key_columns or any(column_key(column) in map(column_key, names) for names in KEYS.values())
    return Role.TIME if is_key else Role.OUTCOME


def _named_role(sheet: Sheet, column: str, keys: set[str], clinical: Clinical) -> Role | None:
    if is_circumstance(column, clinical) or clinical.is_read_from("mean_fd", column):
        return Role.COVARIATE
    if column_key(column) in sheet.dialect.time_columns or (sheet.clock and column == sheet.clock.name):
        return Role.TIME
    return role_by_name(column, keys) or (Role.TEST if clinical.is_read_from("mmse", column) else None)


def _gives_any(sheet: Sheet, column: str, variables: Sequence[str], clinical: Clinical) -> bool:
    for variable in map(clinical.variable, variables):
        names = variable.columns if sheet.table.has(*variable.columns) else variable.entry_columns
        if column_key(column) in map(column_key, names):
            return True
    return False


def _numbers(
    sheet: Sheet, column: str, clinical: Clinical, visits: Sequence[Visit], lines: Mapping[Visit, int] | None
) -> Lookup:
    if lines is None:
        return look_up([of_one_sheet(sheet, column)], visits, clinical)
    try:
        values = as_number(sheet, column).reindex(lines.values()).to_numpy()
    except InputError as error:
        unknown = pd.DataFrame({column: np.full(len(visits), np.nan)})
        return replace(Lookup.refused(visits, str(error)), values=unknown)
    texts = sheet.texts(column)
    n_bounds = {row: 1 for row, line in enumerate(lines.values()) if is_bound(texts.get(line, ""))}
    return Lookup(pd.DataFrame({column: values}, dtype=float), n_bounds=n_bounds)
