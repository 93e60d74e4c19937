"""Read numbers and dates as people write them. What could be read in two ways is refused."""

import math
import re
import unicodedata
from datetime import date, datetime
from numbers import Integral, Real

import numpy as np
import pandas as pd
from dateutil import parser

MISSING = frozenset({"", "n/a", "na", "nan", "#n/a", "null", ".", "-"})

YES = {"yes", "y", "true"}
NO = {"no", "n", "false"}
YES_OR_NO = dict.fromkeys(YES, 1.0) | dict.fromkeys(NO, 0.0)

# Assays report values beyond their range as ">1700", and BIDS caps ages as "89+". The bound is kept.
_BOUND = re.compile(r"^[<>≤≥]=?\s*|(?<=\d)\+$")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_MAY_GROUP_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# These marks can only group thousands: there are two of them, or the other mark follows.
_GROUPS_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?=[.,])(\1\d{3})*((?!\1)[.,]\d+)?")
_FULL_WIDTH = re.compile("[\uff0e\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]")  # the point, digits and Latin letters
_YEAR_FIRST = re.compile(r"\d{4}")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DATE = re.compile(
    r"\d{1,2}([./-])\d{1,2}\1\d{2}|\d{4}([./-])\d{1,2}\2\d{1,2}(?!\d)|\d{1,2}[ -]?[A-Za-z]{3}[ -]?\d{2}(\d\d)?\b"
)


class BadCell(ValueError):
    """A cell cannot be read. The table adds its own name and the column to the message."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def one_form(text: str) -> str:
    """Return one text for what looks the same, whichever keyboard wrote its accents, letters and padding."""
    text = text.strip("\0")
    if text.isascii():
        return text
    return _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), unicodedata.normalize("NFC", text))


def cell_text(value: object) -> str | None:
    """Return a cell as the text that reads back as exactly its value, or None if it is missing."""
    if isinstance(value, str):
        text = one_form(value.strip())
        return None if text.casefold() in MISSING else text
    if pd.isna(value) is True:
        return None
    if isinstance(value, Integral | np.bool_):
        return str(int(value))
    if isinstance(value, Real):
        text = repr(float(value)).removesuffix(".0")
        # 1.2340 cannot be mistaken for 1234, as 1.234 can.
        return f"{text}0" if _MAY_GROUP_THOUSANDS.fullmatch(text) else text
    return value.isoformat() if isinstance(value, date) else cell_text(str(value))


def plain_code(text: str) -> str:
    """Return a code in one spelling, so that 1, 1.0 and 1,0 agree."""
    text = one_form(text)
    if re.fullmatch(r"-?\d+[.,]\d+", text):
        return text.replace(",", ".").rstrip("0").removesuffix(".")
    return text


def is_bound(text: str) -> bool:
    """Tell whether the text gives a limit, such as >1700 or 89+, in place of a value."""
    return bool(_BOUND.search(text))


def ends_of_bound(text: str, limit: float) -> tuple[float, float]:
    """Return the nearest and the furthest value that a bound such as >1700 allows. `limit` is its number."""
    furthest = -math.inf if text.startswith(("<", "≤")) else math.inf
    is_strict = bool(re.match("[<>](?!=)", text))
    return math.nextafter(limit, furthest) if is_strict else limit, furthest


def looks_numeric(text: str) -> bool:
    """Tell whether the text is meant as a number, even one that `numbers` would refuse."""
    return bool(re.fullmatch(r"[+\N{MINUS SIGN}-]?[\d.,\s]*\d([eE][+\N{MINUS SIGN}-]?\d+)?", _BOUND.sub("", text)))


def has_decimal_comma(text: str) -> bool:
    """Tell whether the text is a number whose comma can only be a decimal mark: 1,5 but not 1,500."""
    return _proves_decimal_mark(text, ",")


def numbers(column: pd.Series, table_has_decimal_commas: bool) -> pd.Series:
    """Read a column of text, indexed by line, as floats with NaN where a value is missing.

    `table_has_decimal_commas` counts only if the column itself does not settle what a number such as 1,234 means.
    """
    texts = {
        line: _BOUND.sub("", text).replace("\N{MINUS SIGN}", "-")
        for line, text in column.items()
        if isinstance(text, str) and text not in ("none", "None")
    }
    grouping = {match[1] for match in map(_GROUPS_THOUSANDS.fullmatch, texts.values()) if match}
    if len(grouping) == 1:
        texts = {line: _without_grouping(text, *grouping) for line, text in texts.items()}
    proven = {mark for mark in ".," if any(_proves_decimal_mark(text, mark) for text in texts.values())}
    for line, text in texts.items():
        if not _NUMBER.fullmatch(text):
            raise BadCell(line, f"'{text}' is not a number. Write digits and a decimal point, or n/a.")
        if _MAY_GROUP_THOUSANDS.fullmatch(text):
            marks = proven or {"," if table_has_decimal_commas else "."}
            if marks != {text[-4]}:
                whole = text[:-4] + text[-3:]
                decimal = text.replace(",", ".")
                raise BadCell(
                    line,
                    f"'{text}' could mean {whole} or {decimal}. "
                    "Save the table with decimal points and no thousands separators.",
                )
    values = [float(texts.get(line, "nan").replace(",", ".")) for line in column.index]
    return pd.Series(values, index=column.index, dtype=float)


def number(text: str, has_decimal_commas: bool) -> float | None:
    """Read one cell as a number, in a table that has decimal commas or not. Return None for text or if in doubt."""
    text = _BOUND.sub("", text).replace("\N{MINUS SIGN}", "-")
    grouped = _GROUPS_THOUSANDS.fullmatch(text)
    if grouped:
        text = _without_grouping(text, grouped[1])
    if not _NUMBER.fullmatch(text):
        return None
    if _MAY_GROUP_THOUSANDS.fullmatch(text) and (text[-4] == ",") != has_decimal_commas:
        return None
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def dates(column: pd.Series) -> pd.Series:
    """Read a column of text as days since 1970. One date such as 25/03/2020 settles the order for all."""
    texts = column.dropna().drop_duplicates()
    readings = {text: _readings(line, text) for line, text in texts.items()}
    proven = {next(iter(by_order)) for by_order in readings.values() if len(by_order) == 1}
    days = {}
    for line, text in texts.items():
        possible = set(readings[text].values())
        if len(possible) > 1 and len(proven) != 1:
            raise BadCell(line, f"'{text}' could have the day or the month first. Write dates as YYYY-MM-DD.")
        moment = possible.pop() if len(possible) == 1 else readings[text][next(iter(proven))]
        days[text] = (moment.date() - date(1970, 1, 1)).days
    return column.map(days).astype(float)


def looks_like_date(text: str) -> bool:
    """Tell whether the text begins with a day, a month and a year, in any usual order."""
    return bool(_DATE.match(text))


def _without_grouping(text: str, mark: str) -> str:
    if not (_GROUPS_THOUSANDS.fullmatch(text) or (_MAY_GROUP_THOUSANDS.fullmatch(text) and mark in text)):
        return text
    return str(cell_text(float(text.replace(mark, "").replace(",", "."))))


def _proves_decimal_mark(text: str, mark: str) -> bool:
    return mark in text and bool(_NUMBER.fullmatch(text)) and not _MAY_GROUP_THOUSANDS.fullmatch(text)


def _readings(line: int, text: str) -> dict[bool, datetime]:
    """Return the date under each order (day first or not) that the text allows."""
    try:
        if _ISO_DATE.fullmatch(text):
            return dict.fromkeys((True, False), datetime.fromisoformat(text))
        # A part that the text leaves out shows as a difference between the two defaults.
        first, second = (parser.parse(text, default=datetime(2000 + i, 1 + 2 * i, 1 + i)) for i in (0, 1))
        if first != second or (text.isdigit() and len(text) != 8):
            raise ValueError("incomplete")
        swapped = parser.parse(text, dayfirst=True)
    except (ValueError, OverflowError):
        raise BadCell(line, f"'{text}' is not a date. Write dates as YYYY-MM-DD.") from None
    numeric = re.match(r"(\d{1,2})[./-](\d{1,2})[./-]\d", text)
    if _YEAR_FIRST.match(text) or not numeric:
        return {True: first, False: first}
    day_first = int(numeric[2]) <= 12
    month_first = int(numeric[1]) <= 12
    return ({True: swapped} if day_first else {}) | ({False: first} if month_first else {})
