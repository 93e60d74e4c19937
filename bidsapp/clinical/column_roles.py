"""What a column is for, as far as its name or the look of its cells tell."""

import re
from collections.abc import Collection

from bidsapp.clinical.cells import looks_like_date, looks_numeric
from bidsapp.clinical.dictionary import Role
from bidsapp.clinical.freesurfer_names import is_subject_column, is_whole_brain_summary
from bidsapp.clinical.scores import is_test_score

_QC = "(overall|temp|front|par|insula|occ|bg|cwm|vent|[lr]hip|hippo|mri|fs|t1|visual|scan|image)?qc"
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
        *(r"euler\w*", "(surface)?holes", "defects", "avg en", "qa", _QC, "iqr"),
        "(scan|image|imaging|mri?|t1w?|data|segmentation) quality|^quality( (rating|score|control|check))?$",
        *("cnr", "t?snr", "cjv", "efc", "fber", "fwhm", "dvars", "motion", "(mean|max) ?fd", "fd (mean|max|perc)"),
    ),
    Role.TEST: (),
    Role.OUTCOME: (
        *("dx", "diagnos[a-z]+", "dementia", "demented", "outcome", "event", "incident", "censor(ed|ing)?", "cnsr"),
        *("conver(ts?|ted|ter|sion)", "progress(ed|or|ion)", "decline", "follow ?up", "fu", "(time|years) to"),
        *("death", "died", "dead", "deceased", "survival", "onset", "(disease|illness|symptom) duration"),
        "age ?(at ?)?(dem(entia)?|dx|diag(nosis)?|death|onset|event|conv(ersion)?|censor(ing)?|exit)",
        "^(status|stage|class|label|target|case|patient|dem|conv)$",
    ),
    Role.TIME: (
        *(
            "[a-z]*(?<!cau)date",
            "dob",
            "yob",
            "birth(?! weight)",
            "(time)?stamp",
            "(?<!pack )(?<!per )(years?|months?|days?)",
            "time since",
        ),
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
# Words that are harmless in other questions. Whoever has many visits was followed for long.
_LATER = re.compile(
    r"\b(last|latest|final|(n|no|num|number|total) ?(of )?visits|visit count|"
    r"(year|yr|month) ?0*[1-9]\d*|(visit|wave) ?0*([2-9]|[1-9]\d+))\b"
)
# (1.5), 1.5-, 1.5% and 1.5 pg/ml
_DRESSED_NUMBER = re.compile(r"\(\d[\d.,eE+-]*\)|\d[\d.,]*-|[+-]?\d[\d.,]*(\s*%|\s+\S+)|[+-]?\d+[.,]\d+[^\W\d]\S*")

_MOST_CODES = 8
_WORD = re.compile(r"[^\W_]+")
_BEFORE_A_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")


def role_by_name(column: str) -> Role | None:
    """Return the role that a column's name gives away, if any."""
    name = _MERGE_SUFFIX.sub("", column)
    if is_subject_column(name):
        return Role.ID
    if is_whole_brain_summary(name):
        return Role.SUMMARY
    words = words_of(name)
    for role in _NAMES:
        if is_test_score(name) if role is Role.TEST else _PATTERNS[role].search(words):
            return role
    return None


def is_about_the_future(column: str) -> bool:
    """Tell whether a column's name says that it holds an outcome, or something else that only time will tell."""
    words = words_of(column)
    return bool(_PATTERNS[Role.OUTCOME].search(words) or _LATER.search(words))


def role_by_cells(cells: Collection[str]) -> Role:
    """What a column's filled cells look like. Numbers that are badly written are a measurement, and so an error."""
    if not cells:
        return Role.EMPTY
    if 2 * sum(map(looks_like_date, cells)) > len(cells):
        return Role.TIME
    numbers = [cell for cell in cells if looks_numeric(cell)]
    dressed = [cell for cell in cells if _DRESSED_NUMBER.fullmatch(cell) and not looks_numeric(cell)]
    # A few recurring texts such as "5 mg" are categories.
    if len({*numbers, *dressed}) > _MOST_CODES:
        numbers += dressed
    return Role.MEASUREMENT if 2 * len(numbers) > len(cells) else Role.TEXT


def words_of(name: str) -> str:
    """Return a column's name in lower case, with a space between its words."""
    return " ".join(_WORD.findall(_BEFORE_A_CAPITAL.sub(" ", name).casefold()))
