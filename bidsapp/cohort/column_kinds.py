"""Whether a user's column holds numbers or categories."""

import pandas as pd

from bidsapp.clinical.variables import MEASUREMENTS
from bidsapp.cohort.covariates import COVARIATES
from bidsapp.errors import InputError

MOST_CODES = 8  # different whole numbers, for a column to be a category


def holds_categories(name: str, values: pd.Series) -> bool:
    """Whether a column's values are text, or a few whole-number codes. Raises `InputError` if they suit no use."""
    if name in COVARIATES or name in MEASUREMENTS:
        return name in COVARIATES and COVARIATES[name].is_category
    known = values.dropna().tolist()
    numbers = [value for value in known if not isinstance(value, str)]
    texts = [value for value in known if isinstance(value, str)]
    n_codes = len(set(numbers))
    are_codes = n_codes <= MOST_CODES and all(value.is_integer() for value in numbers)
    if not texts:
        return are_codes and len(numbers) >= 2 * n_codes
    if n_codes > MOST_CODES and len(numbers) > len(texts):
        raise InputError(f"The column {name} holds numbers, but also '{texts[0]}'. Write a number there, or n/a.")
    n_levels = len(set(known))
    if n_levels > max(MOST_CODES, len(known) / 2):
        raise InputError(
            f"The column {name} has {n_levels} different texts among {len(known)} visits, too many for categories. "
            "Pool them, or write them as numbers."
        )
    return True


def as_kind(values: pd.Series, *, is_category: bool) -> pd.Series:
    """As text, or as floats, among which text is unknown. Each value is converted on its own."""
    if is_category:
        return values.map(lambda value: value if isinstance(value, str) else f"{value:.15g}", na_action="ignore")
    return pd.Series([None if isinstance(value, str) else value for value in values], dtype=float)
