"""Clinical blocks and covariates of the cohort's visits, as tables with one row per visit."""

from typing import get_args

import numpy as np
import pandas as pd

from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError
from bidsapp.inputs import variables
from bidsapp.inputs.cells import is_bound, looks_numeric
from bidsapp.inputs.clinical import Clinical
from bidsapp.inputs.sheets import KEYS
from bidsapp.inputs.tables import column_key
from bidsapp.inputs.variables import BLOCK_VARIABLES, Variable
from bidsapp.settings import Covariate

CATEGORIES = ("sex", "site")
BASELINE_COVARIATES = get_args(Covariate)
SCANNER_SETTINGS = ("repetition_time", "source_voxel_size", "freesurfer_version", "freesurfer_stream")
_RUN_COVARIATES = ("mean_fd", "retained_volumes", "coverage", "region_coverage")


def clinical_block(name: str, visits: list[Visit], clinical: Clinical, label_column: str) -> pd.DataFrame:
    """`csf`, `apoe`, `mmse`, or a table by its file's stem. `attrs["bounds"]` counts values such as >1700."""
    if name in BLOCK_VARIABLES:
        members = [clinical.variable(member) for member in BLOCK_VARIABLES[name]]
        if any(clinical.is_read_from(member, label_column) for member in BLOCK_VARIABLES[name]):
            raise InputError(f"The block {name} holds the label, {label_column}. Leave it out with --features.")
    else:
        members = _table_variables(name, clinical, label_column)
    cells = {
        member.name: [clinical.at_scan(member, visit.person, visit.session) for visit in visits] for member in members
    }
    table = pd.DataFrame({key: [cell and cell.value for cell in own] for key, own in cells.items()}, dtype=float)
    table.attrs["bounds"] = sum(is_bound(cell.text) for own in cells.values() for cell in own if cell)
    return table


def covariates_of(visits: list[Visit], clinical: Clinical) -> pd.DataFrame:
    """Whatever is known about the visits besides their features. Unknown columns are left out."""
    table = pd.DataFrame(
        {
            name: [clinical.value(name, visit.person, visit.session) for visit in visits]
            for name in ("age", "sex", "education", "site", "mean_fd")
        },
        dtype=object,
    )
    for name in ("age", "education", "mean_fd"):
        table[name] = table[name].astype(float)
    table["site"] = _one_spelling(table["site"])
    table["head_size"] = [visit.head_size for visit in visits]
    measured = pd.DataFrame({name: [visit.quality(name) for visit in visits] for name in _RUN_COVARIATES})
    table["mean_fd"] = measured["mean_fd"].fillna(table["mean_fd"])
    table["retained_volumes"] = measured["retained_volumes"]
    table["coverage"] = measured["coverage"].fillna(measured["region_coverage"])
    for name in SCANNER_SETTINGS:
        table[name] = [_setting(visit, name) for visit in visits]
    return table.dropna(axis=1, how="all")


def as_columns(values: pd.Series, levels: tuple[str, ...]) -> np.ndarray:
    """A covariate as feature columns: itself, or one indicator per level."""
    if values.name not in CATEGORIES:
        return values.to_numpy(dtype=float)[:, None]
    indicators = (values.to_numpy()[:, None] == np.array(levels, dtype=object)).astype(float)
    indicators[~indicators.any(axis=1)] = np.nan  # unknown, or new to a saved model
    return indicators


def _setting(visit: Visit, name: str) -> str | None:
    values = {str(value) for record in visit.records if (value := record.acquisition.get(name))}
    return ", ".join(sorted(values)) or None


def _one_spelling(names: pd.Series) -> pd.Series:
    spelling = {name.casefold(): name for name in sorted(names.dropna(), reverse=True)}
    return names.map(lambda name: spelling[name.casefold()], na_action="ignore").astype(object)


def _table_variables(name: str, clinical: Clinical, label_column: str) -> list[Variable]:
    sheet = clinical.tables[name]
    keys = [*filter(None, sheet.keys.values()), *(name for names in KEYS.values() for name in names)]
    left_out = {column_key(column) for column in (label_column, *variables.LABEL_COLUMNS, *keys)}

    def is_feature(column: str) -> bool:
        is_covariate = any(clinical.is_read_from(name, column) for name in ("age", "sex", "education", "site"))
        return not (is_covariate or column_key(column) in left_out or column_key(column).startswith(("dx", "diagnos")))

    def only_here(other: object, column: str) -> pd.Series:
        return variables.as_number(sheet, column) if other is sheet else pd.Series()

    def is_numeric(column: str) -> bool:
        # A column of numbers with a typo must reach the decoder, which names the cell.
        text = sheet.table.frame[column].dropna()
        return text.map(looks_numeric).sum() > len(text) / 2

    columns = [column for column in sheet.table.columns if is_feature(column) and is_numeric(column)]
    if not columns:
        raise InputError(f"{sheet.path} has no numeric columns to use as features.")
    return [Variable(column, only_here, (column,)) for column in sorted(columns)]
