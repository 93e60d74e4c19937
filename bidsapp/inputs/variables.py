"""The clinical variables that we know: their columns' usual names, and how their values are written."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bidsapp.inputs.diagnoses import standard_diagnosis
from bidsapp.inputs.sheets import Sheet
from bidsapp.inputs.tables import column_key

log = logging.getLogger(__name__)

Decoder = Callable[[Sheet, str], pd.Series]

LABEL_COLUMNS = ("diagnosis", "group", "dx")
ENTRY_LABEL_COLUMNS = ("dx_bl", "diagnosis_sc", "diagnosis_bl")
OTHER_LABEL_COLUMNS = ("dxchange", "dx1")

_ADNI_MISSING = (-1, -4)
_ADNI_DIAGNOSES = {
    "diagnosis": {"1": "CN", "2": "MCI", "3": "AD"},
    "dxchange": dict(zip("179248356", ["CN"] * 3 + ["MCI"] * 3 + ["AD"] * 3, strict=True)),
}
_SEXES = {"m": "M", "male": "M", "man": "M", "f": "F", "female": "F", "woman": "F", "o": "O", "other": "O"}
_COGNITIVE = re.compile(r"mms|moca|adas|cdr|sumbox|ravlt|faq|ecog|pacc|cognit|memory|recall|fluency")


def plain_code(text: str) -> str:
    """1, 1.0 and 1,0 are one code."""
    if re.fullmatch(r"-?\d+[.,]\d+", text):
        return text.replace(",", ".").rstrip("0").removesuffix(".")
    return text


def as_text(sheet: Sheet, column: str) -> pd.Series:
    codes = sheet.table.frame[column].dropna().map(plain_code)
    return codes[~codes.isin([str(code) for code in _ADNI_MISSING])] if sheet.is_adni else codes


def as_number(sheet: Sheet, column: str) -> pd.Series:
    """In ADNI's tables -1 and -4 are missing, except in a column that has other negative values."""
    numbers = sheet.table.numbers(column).dropna()
    coded = numbers.isin(_ADNI_MISSING)
    return numbers[~coded] if sheet.is_adni and (numbers[~coded] >= 0).all() else numbers


def as_amount(sheet: Sheet, column: str) -> pd.Series:
    """For what cannot be negative, so that ADNI's codes are safe to know in any table."""
    numbers = sheet.table.numbers(column).dropna()
    numbers = numbers[~numbers.isin(_ADNI_MISSING)]
    for line, value in numbers[numbers < 0].items():
        raise sheet.table.error(line, column, f"{value:g} cannot be right. Write n/a if it is missing.")
    return numbers


def as_mmse(sheet: Sheet, column: str) -> pd.Series:
    scores = as_amount(sheet, column)
    for line, value in scores[scores > 30].items():
        raise sheet.table.error(line, column, f"the MMSE ends at 30, not {value:g}. Write n/a if it is missing.")
    return scores


def as_sex(sheet: Sheet, column: str) -> pd.Series:
    levels = sheet.levels(column) or ({"1": "M", "2": "F"} if sheet.is_adni else {})
    return as_text(sheet, column).map(lambda code: _SEXES.get(str(levels.get(code, code)).casefold(), code.upper()))


def as_label(sheet: Sheet, column: str) -> pd.Series:
    codes = as_text(sheet, column)
    if not codes.map(str.isdigit).all():
        # Early ADNIMERGE files write a change as "MCI to Dementia".
        return codes.map(lambda text: text.split(" to ")[-1]) if sheet.is_adni else codes
    meanings = {code: standard_diagnosis(text) for code, text in sheet.levels(column).items()}
    if sheet.is_adni and not meanings:
        meanings |= _ADNI_DIAGNOSES.get(column_key(column), {})
    return codes.map(meanings) if all(meanings.get(code) for code in codes.unique()) else codes


def as_e4_carrier(sheet: Sheet, column: str) -> pd.Series:
    """1 or 0, from copies of e4 (APOE4), from two allele columns (APGEN1 and 2) or from a genotype (3/4)."""
    key, table = column_key(column), sheet.table
    if key in ("apgen1", "apoegen1"):
        if table.find("apoe4"):
            return pd.Series()
        second = table.find(column[:-1] + "2")
        if second is None:
            raise table.error(table.frame.index[0], column, "the second allele's column is missing.")
        alleles = pd.concat([as_amount(sheet, column), as_amount(sheet, second)], axis=1).dropna()
        return (alleles == 4).any(axis=1).astype(float)

    carriers = {}
    for line, code in as_text(sheet, column).items():
        genotype = re.fullmatch(r"(?i)[eε]?([234])\s*[/,_ -]?\s*[eε]?([234])", code)
        if genotype:
            carriers[line] = float("4" in genotype.groups())
        elif code in ("0", "1") or (code == "2" and "4" in key):
            carriers[line] = float(code != "0")
        elif code.casefold() in ("yes", "no", "true", "false") and "4" in key:
            carriers[line] = float(code.casefold() in ("yes", "true"))
        elif code not in ("-1", "-4"):
            raise table.error(
                line,
                column,
                f"'{code}' could count copies of e4 or name an allele. Write genotypes as 3/4, "
                "or call the column APOE4 if it counts copies.",
            )
    _cross_check_clinica(sheet, carriers)
    return pd.Series(carriers)


def _cross_check_clinica(sheet: Sheet, carriers: dict[Any, float]) -> None:
    """Clinica attaches apoe_gen1 and apoe_gen2 by row position, so they can be someone else's."""
    columns = [column for name in ("apoe_gen1", "apoe_gen2") if (column := sheet.table.find(name))]
    if len(columns) == 2:
        alleles = pd.concat([as_amount(sheet, column) for column in columns], axis=1).dropna()
        implied = (alleles == 4).any(axis=1)
        if wrong := sum(carriers.get(line, carrier) != carrier for line, carrier in implied.items()):
            log.warning("%s: apoe_gen1 and apoe_gen2 contradict apoe4 in %d rows; using apoe4", sheet.path, wrong)


@dataclass(frozen=True)
class Variable:
    """`columns` hold the value at the row's visit; `entry_columns` hold that at entry, on any row."""

    name: str
    decode: Decoder
    columns: tuple[str, ...]
    entry_columns: tuple[str, ...] = ()
    is_constant: bool = False
    tolerance: float = 1e-6  # within which two tables agree


VARIABLES = {
    variable.name: variable
    for variable in (
        Variable(
            "age", as_amount, ("age", "age_at_scan", "age_at_visit", "age_years"), ("age_bl", "ageatentry"), tolerance=1
        ),
        Variable("sex", as_sex, ("sex", "gender", "ptgender", "m/f"), is_constant=True),
        Variable(
            "education",
            as_amount,
            ("education", "education_years", "education_level", "pteducat", "educ"),
            is_constant=True,
        ),
        Variable("site", as_text, ("site", "site_id", "centre", "center")),
        Variable("mean_fd", as_amount, ("mean_fd", "fd_mean", "func_mean_fd")),
        Variable("mmse", as_mmse, ("mmse", "mmscore", "mms", "mmse_total"), ("mmse_bl",)),
        Variable("abeta", as_amount, ("abeta", "abeta42", "csf_abeta", "csf_abeta42", "adni_abeta"), ("abeta_bl",)),
        Variable("tau", as_amount, ("tau", "ttau", "total_tau", "csf_tau", "csf_ttau", "adni_tau"), ("tau_bl",)),
        Variable("ptau", as_amount, ("ptau", "ptau181", "csf_ptau", "adni_ptau"), ("ptau_bl",)),
        Variable(
            "apoe",
            as_e4_carrier,
            ("apoe4", "apoe_e4", "apoe", "apoe_genotype", "genotype", "apgen1", "apoe_gen1"),
            is_constant=True,
        ),
    )
}
BLOCK_VARIABLES = {"csf": ("abeta", "tau", "ptau"), "apoe": ("apoe",), "mmse": ("mmse",)}


def is_cognitive(column: str) -> bool:
    """Whether a column is named like a test score of the kind that helps define a diagnosis."""
    return bool(_COGNITIVE.search(column_key(column)))
