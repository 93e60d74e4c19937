"""What a spreadsheet's column is for, as far as its name or its values tell."""

import re
from collections.abc import Collection
from enum import StrEnum

import pandas as pd

from bidsapp.clinical.cells import looks_numeric
from bidsapp.clinical.freesurfer_names import is_subject_column, is_whole_brain_summary
from bidsapp.clinical.scores import is_test_score
from bidsapp.clinical.tables import column_key


class Role(StrEnum):
    """As reports name them. Only a measurement becomes a feature unasked."""

    MEASUREMENT = "measurement"
    ID = "ID or row number"
    TIME = "visit, date or time"
    LABEL = "label"
    OUTCOME = "other diagnosis or outcome"
    LABEL_COPY = "recodes the label"
    ONE_GROUP = "known in one group only"
    TEST = "test or rating"
    COVARIATE = "covariate"
    BACKGROUND = "background"
    QUALITY = "scan quality"
    SUMMARY = "whole-brain summary"
    OTHER_VISIT = "value of another visit"
    TEXT = "text"
    CONSTANT = "same for everyone"
    EMPTY = "empty"
    UNTRUSTED = "cannot be trusted"


# Regular expressions for a name's words, in lower case and joined by spaces. Each must match whole words, and one
# between ^ and $ the whole name. The first role that fits wins.
_NAMES = {
    Role.ID: (
        *(
            "id",
            "[a-z]*(?<!fl)(?<!liq)uid",
            "rid",
            "ptid",
            "mrn",
            "(subj(ect)?|patient|participant|scan|image|sample|site)id",
        ),
        "(subject|patient|participant|case|scan|sample|record|study|row) (no|nr|num|number|code)",
        # What pandas, R and spreadsheets call row numbers. In a table that is sorted by diagnosis, they give it away.
        r"^(unnamed( \d+)*|index|level \d+|row ?(names|number)?|no|nr|number)$",
    ),
    Role.QUALITY: (
        *(r"euler\w*", "(surface)?holes", "defects", "avg en", "qa", "[a-z]*qc", "quality", "iqr"),
        *("cnr", "t?snr", "cjv", "efc", "fber", "fwhm", "dvars", "motion", "(mean|max) ?fd", "fd (mean|max|perc)"),
    ),
    Role.TEST: (),
    Role.OUTCOME: (
        *("dx", "diagnos[a-z]+", "dementia", "demented", "outcome", "event", "incident", "censor(ed|ing)?"),
        *("conver(ts?|ted|ter|sion)", "progress(ed|or|ion)", "decline", "follow ?up", "fu", "(time|years) to"),
        *("death", "died", "dead", "deceased", "survival", "onset", "(disease|illness|symptom) duration"),
        "age ?(at ?)?(dem(entia)?|dx|diag(nosis)?|death|onset|event|conv(ersion)?|censor(ing)?|exit)",
        "^(status|stage|class|label|target|case|patient|dem|conv)$",
    ),
    Role.TIME: (
        *("[a-z]*(?<!cau)date", "dob", "yob", "birth", "(time)?stamp", "years?", "months?", "days?", "time since"),
        "^(time|time ?point|wave|delay|interval|visit (no|nr|num|number))$",
    ),
    Role.BACKGROUND: (
        *("(?<!brain )age", "sex(?! hormone)", "gender", "(fe)?male", "educ(ation)?", "ses", "race", "ethnicity"),
        *("hand(edness)?$", "site", "cent(re|er)$", "scanner", "batch", "plate", "cohort", "^(phase|study)$"),
        *("[es]?tiv", "e?icv", "asf", "(estimated ?total ?)?intra ?cranial ?(vol(ume)?)?"),
    ),
}
_PATTERNS = {role: re.compile(rf"\b({'|'.join(words)})\b") for role, words in _NAMES.items() if words}
_MERGE_SUFFIX = re.compile(r"([_.][xy]|\.\d)$")  # what pandas and R add to a name that two tables share
_FIRST_VISIT = ("", "bl", "baseline", "m0", "m00", "m000", "y0", "0m", "0y")
_OF_A_VISIT = re.compile(r"(?i)(.+)[_. ](bl|baseline|[my]\d+|\d+[my]|change|delta|slope)")
# Words that are harmless in other questions. Whoever has many visits was followed for long.
_LATER = re.compile(
    r"\b(last|latest|final|(n|no|num|number|total) ?(of )?visits|visit count|"
    r"(year|yr|month) ?0*[1-9]\d*|(visit|wave) ?0*([2-9]|[1-9]\d+))\b"
)
_DATE = re.compile(r"\d{1,2}([./-])\d{1,2}\1\d{2}|\d{4}([./-])\d{1,2}\2\d{1,2}\b")
# (1.5), 1.5-, 1.5% and 1.5 pg/ml
_DRESSED_NUMBER = re.compile(r"\(\d[\d.,eE+-]*\)|\d[\d.,]*-|[+-]?\d[\d.,]*(\s*%|\s+\S+)|[+-]?\d+[.,]\d+[^\W\d]\S*")

_LEAST_AGREEMENT = 0.8  # Goodman and Kruskal's lambda; between two equal groups, nine rows in ten
_MOST_CODES = 8
_LEAST_ROWS_PER_CODE = 3
_LEAST_GAPS = 8  # for a column to be missing from the other groups by design
_LEAST_ROWS = 30  # for a pattern in a column's values to be no accident


def role_by_name(column: str, keys: Collection[str]) -> Role | None:
    """The role that a column's name gives away, if any. `keys` are the `column_key` of all columns of its table."""
    name = _MERGE_SUFFIX.sub("", column)
    if is_subject_column(name):
        return Role.ID
    if is_whole_brain_summary(name):
        return Role.SUMMARY
    if _is_of_another_visit(name, keys):
        return Role.OTHER_VISIT
    words = words_of(name)
    for role in _NAMES:
        if is_test_score(name) if role is Role.TEST else _PATTERNS[role].search(words):
            return role
    return None


def is_about_the_future(column: str) -> bool:
    """Whether a column's name says that it holds an outcome, a later visit's value, or a change."""
    match = _OF_A_VISIT.fullmatch(_MERGE_SUFFIX.sub("", column))
    is_later = match is not None and match[2].casefold() not in _FIRST_VISIT
    words = words_of(column)
    return is_later or bool(_PATTERNS[Role.OUTCOME].search(words) or _LATER.search(words))


def role_by_cells(cells: Collection[str]) -> Role:
    """What a column's filled cells look like. Numbers that are badly written are a measurement, and so an error."""
    if not cells:
        return Role.EMPTY
    if 2 * sum(bool(_DATE.match(cell)) for cell in cells) > len(cells):
        return Role.TIME
    numbers = [cell for cell in cells if looks_numeric(cell)]
    dressed = [cell for cell in cells if _DRESSED_NUMBER.fullmatch(cell) and not looks_numeric(cell)]
    # A few recurring texts such as "5 mg" are categories.
    if len({*numbers, *dressed}) > _MOST_CODES:
        numbers += dressed
    return Role.MEASUREMENT if 2 * len(numbers) > len(cells) else Role.TEXT


def role_by_values(values: pd.Series, labels: pd.Series) -> Role | None:
    """The role that a column's numbers give away, if any. Both series are (visits,), with NaN or None for a gap."""
    known = values.dropna()
    if known.nunique() == 1 and len(values) > 1:
        return Role.CONSTANT
    is_counter = known.is_unique and (known % 1 == 0).all() and known.max() - known.min() < 1.2 * len(known)
    if is_counter and len(known) >= _LEAST_ROWS:
        return Role.ID

    both = pd.DataFrame({"value": values, "label": labels}).dropna()
    n_in_other_groups = (labels.notna() & ~labels.isin(both["label"])).sum()
    if both["label"].nunique() == 1 and n_in_other_groups >= _LEAST_GAPS:
        return Role.ONE_GROUP
    if _follows_from(both["value"], both["label"]):
        return Role.LABEL_COPY
    # A finer code, such as a stage, tells the label though the label does not tell it.
    is_code = both["value"].nunique() <= min(_MOST_CODES, len(both) / _LEAST_ROWS_PER_CODE)
    return Role.LABEL_COPY if is_code and _follows_from(both["label"], both["value"]) else None


def words_of(name: str) -> str:
    """A column's name in lower case, with a space between its words."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _is_of_another_visit(name: str, keys: Collection[str]) -> bool:
    """As Hippocampus_bl is beside Hippocampus, and Hippocampus_m24 beside either."""
    match = _OF_A_VISIT.fullmatch(name)
    if not match:
        return False
    suffixes = ("",) if match[2].casefold() in _FIRST_VISIT else _FIRST_VISIT
    return any(column_key(match[1] + suffix) in keys for suffix in suffixes)


def _follows_from(guessed: pd.Series, given: pd.Series) -> bool:
    """Whether knowing `given` saves most of the errors that always guessing the commonest value makes."""
    # Where each value of `given` has one row, everything would seem to follow from it.
    if guessed.nunique() < 2 or given.is_unique:
        return False
    counts = guessed.groupby([given, guessed]).size()
    errors_without = len(guessed) - guessed.value_counts().max()
    errors_with = len(guessed) - counts.groupby(level=0).max().sum()
    return bool(errors_without - errors_with >= _LEAST_AGREEMENT * errors_without)
