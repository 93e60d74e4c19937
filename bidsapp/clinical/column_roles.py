"""Tell from a column's name or cells what it is for, and whether it holds test scores or volumes."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import pairwise

import pandas as pd

from bidsapp.clinical.cells import looks_like_date, looks_numeric
from bidsapp.clinical.dictionary import SIZE, Column, Role
from bidsapp.clinical.freesurfer_names import is_subject_column, is_whole_brain_summary
from bidsapp.clinical.tables import column_key

_QC = "(overall|temp|front|par|insula|occ|bg|cwm|vent|[lr]hip|hippo|mri|fs|t1|visual|scan|image)?qc"
DEATH_WORDS = "deaths?|dead|died|deceased|mort(?:ality|stat)|vital ?stat(?:us)?|alive|dod|dth|nacc(?:died|yod|dage)"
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
        *("conver(ts?|ted|ter|sion)", "progress(ed|or|ion)", "decline(rs?)?", "follow ?up", "fu", "(time|years) to"),
        *(rf"(\w*to|tt)?({DEATH_WORDS})(\d\w*|date|dtc?|fl|age|time|days?|months?|years?)?", "survival"),
        *("onset", "(disease|illness|symptom) duration"),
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
    r"\b(last|latest|final|^(slope|change)$|(n|no|num|number|total) ?(of )?visits|visit count|"
    r"(year|yr|month) ?0*[1-9]\d*|(visit|wave) ?0*([2-9]|[1-9]\d+))\b"
)
# (1.5), 1.5-, 1.5% and 1.5 pg/ml
_DRESSED_NUMBER = re.compile(r"\(\d[\d.,eE+-]*\)|\d[\d.,]*-|[+-]?\d[\d.,]*(\s*%|\s+\S+)|[+-]?\d+[.,]\d+[^\W\d]\S*")

_MOST_CODES = 8
_WORD = re.compile(r"[^\W_]+")
_BEFORE_A_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")

# Regular expressions. Each must match a whole word of the name, or two neighbouring words run together.
TEST_SCORES = (
    # Screening tests, with the names of their items in ADNI and NACC
    *("(nacc|[sk])?mmse[a-z]*", "mms", "mmscore", "minimental", "(nacc)?moca[a-z]*", "mocbtots"),
    *("ace(iii|3|r|total|score)", "addenbrookes?", "minicog", "camcog", "rudas", "demtect", "mattis"),
    # Ratings of dementia and of daily life
    *("cdr(memory|lang)?", "cd(global|memory|orient|judge|commun|home|care)", "sumbox", "sumofboxes"),
    *("dementiarating", "homehobb", "perscare", "faq", "ecog((pt|sp)[a-z]*)?", "iqcode", "i?adl"),
    "functional(assessment|activities|status|impairment)",
    # Batteries and composites
    *("adas(cog|q)?", "m?pacc(digit|trailsb)?", "cerad", "rbans", "wais", "wms", "adni(mem|ef|lan|vs)"),
    # Memory
    *("r?avlt", "cvlt", "hvlt", "fcsrt", "bvrt", "logimem", "memunits", "l(imm|del)total", "avdel(30min|tot)"),
    *("craft(vrs|urs|dvr|dre|story)", "rey([1-6abd]rec|tcor|fpos)", "udsben(tc|td|rs)"),
    # Attention, speed and language
    *("tmt[ab]?", "o?trails?[ab](rr|li)?", "trails", "trailmaking", "tra[ab]scor", "stroop", "sdmt", "dsst"),
    *("digit(span|symbol|scor)", "dig(for|bac)(ct|sl|ls)", "digi[fb](len)?", "clockdrawing"),
    *("bnt", "bostonnaming", "minttots", "udsver[a-z]{2}", "catanimsc", "isaacs"),
    # What such tests measure
    *("(neuro)?cognit(ion|ive)", "neuropsych[a-z]*", "memory", "recall", "recognition", "fluency"),
    # These are tests only as a column's whole name.
    "^(boston|animals|veg|orient|judgment|commun|pentagon|ist)$",
)
_ENDINGS = "scores?|total|tots?|sum|sb|sob|glob|global|raw|bl|z"
_SCORE = re.compile(f"({'|'.join(word for word in TEST_SCORES if word[0] != '^')})({_ENDINGS})?")
_WHOLE_NAME = re.compile("|".join(word for word in TEST_SCORES if word[0] == "^"))
_ANY_WORD = re.compile("|".join(TEST_SCORES))
# With one of these, the name is about something else: PACC_suvr, memory_network, memory_clinic.
_OTHER_SUBJECT = re.compile(
    "suvr?|dvr|centiloids?|thick(ness|avg)?|vol(umes?)?|area|surfavg|fa|md|f?alff|reho|cbf|fc|connectivity|network"
    "|lh|rh|left|right|clinic"
)
_CINGULATE = "pACC"  # the pregenual anterior cingulate cortex, which only its letter case tells from the PACC
# Where a word ends within EcogPtMem, MMSEscore or ADAS13
_WORD_PART = re.compile(r"[A-Z][a-z]+|[A-Z]+(?=[A-Z][a-z])|[A-Z]+|[a-z]+|\d+")

_SIZES = {"volume", "volumes", "vol", "vols", "area", "areas", "surfarea", "surfavg", "grayvol", "aseg", "mm3"}
_ENDS_IN_VOLUME_UNITS = re.compile(r"(?i)[^/]+[ _(\[](?P<units>ml|cc|[cm]m3)(?P<bracket>[)\]]?)")
_OTHER_MEASURES = {
    *("thickness", "thick", "thickavg", "thk", "curv", "meancurv", "curvature", "foldind", "intensity"),
    *("suvr", "suv", "pet", "fdg", "pib", "av45", "centiloid", "cbf", "fa", "md", "adc", "alff", "reho"),
    *("ratio", "fraction", "percent", "pct", "norm", "normalised", "normalized", "adj", "adjusted", "z", "zscore"),
}
# FreeSurfer's names, ADNIMERGE's, and ENIGMA's short ones such as Lhippo, as `column_key` spells them.
_STRUCTURE = re.compile(
    r"hippocamp|amygdala|thalam|caudate|putamen|pallidum|accumbens|ventricle|latvent|ventraldc|cerebell|brainstem"
    r"|choroidplexus|whitematter|hypointensities|wholebrain|entorhinal|fusiform|midtemp"
    r"|^([lr](hippo|amyg|thal|caud|put|pal|accumb)|cc(mid)?(anterior|posterior|central)|(left|right)vessel|opticchiasm)$"
)
# Beside a structure's name, any other word than these may say what was measured in it, as T2 does.
_ANATOMICAL = re.compile(
    r"left|right|[lr]h?|bilat(eral)?|total|whole|mean|avg|sum|lateral|medial|inf(erior)?|sup(erior)?|anterior|posterior"
    r"|central|mid|head|body|tail|proper|cortex|gyrus|brain|stem|white|gr[ae]y|matter|[gw]m|cerebral|non|cc|choroid"
    r"|plexus|ventral|dc|lat|vent|optic|chiasm|vessel|third|fourth|bl|\d+(rd|th)?"
)
_SIZE_UNITS = re.compile(rf"[mc]m[23]|ml|cc|l|ul|μl|voxels?|(cubic|square)(milli|centi)met(re|er)s?|{column_key(SIZE)}")
_HINT = re.compile("vol|area|surf|aseg|mm3")
_LEAST_MM3 = 20  # a thickness or an uptake ratio is far smaller
_LEAST_MM3_IN_DOUBT = 2000  # and so is a relaxation time in ms, or a blood flow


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
    """Return the role that a column's filled cells suggest. Badly written numbers count as a measurement."""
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


@lru_cache(maxsize=2**18)
def is_test_score(name: str) -> bool:
    """Tell whether a column or a table is named like a test or rating of the kind that helps define a diagnosis."""
    if not _ANY_WORD.search(column_key(name)):
        return False  # as most names of a wide table are, at a tenth of the cost
    written = [word for word in re.split(r"[\W_]+", unicodedata.normalize("NFKC", name)) if word != _CINGULATE]
    words = {word.casefold() for word in written}
    words |= {letters.casefold() for word in written for letters in re.split(r"\d+", word)}
    parts = [part.casefold() for word in written for part in _WORD_PART.findall(word)]
    if any(map(_OTHER_SUBJECT.fullmatch, (*words, *parts))):
        return False
    pairs = [first + second for first, second in pairwise(parts)]
    return bool(_WHOLE_NAME.match(name.casefold())) or any(map(_SCORE.fullmatch, (*words, *parts, *pairs)))


def is_size(units: str) -> bool:
    """Tell whether these are units of volume or area."""
    return bool(_SIZE_UNITS.fullmatch(column_key(units))) and "/" not in units


def volume_units_in(column: str) -> str:
    """Return the units with which a name such as "Hippocampus L (ml)" ends, if they are those of a volume."""
    match = _ENDS_IN_VOLUME_UNITS.fullmatch(unicodedata.normalize("NFKC", column))
    # Without brackets, they may be the end of a concentration, as in nfl_pg_ml.
    return match["units"] if match and (match["bracket"] or _STRUCTURE.search(column_key(column))) else ""


def volume_columns(block: str, values: pd.DataFrame, entries: Mapping[str, Column]) -> list[str]:
    """Return the columns that hold volumes or areas: by their units, or else by their names or the block's."""
    block_words = _words(block)
    block_is_other = bool(block_words & _OTHER_MEASURES)
    block_is_sizes = bool(block_words & _SIZES)

    def is_volume(column: str) -> bool:
        units = entries[column].units if column in entries else ""
        if units:
            return is_size(units)
        key = column_key(column)
        is_structure = _STRUCTURE.search(key)
        if not (block_is_sizes or is_structure or _HINT.search(key)):
            return False
        words = _words(column)
        # Negative values are z-scores or residuals, which someone has corrected already.
        if words & _OTHER_MEASURES or "%" in column or (values[column] < 0).any():
            return False
        if words & _SIZES or (block_is_sizes and not block_is_other):
            return True
        visit = entries[column].visit if column in entries else ""
        others = (word for word in words_of(column.replace(visit, "")).split() if not _STRUCTURE.search(word))
        least = _LEAST_MM3 if all(map(_ANATOMICAL.fullmatch, others)) else _LEAST_MM3_IN_DOUBT
        return bool(is_structure) and not block_is_other and values[column].median() >= least

    return [column for column in values.columns[values.notna().any()].tolist() if is_volume(column)]


def _words(name: str) -> set[str]:
    """Split at punctuation, and also where a capital begins a word."""
    return {*words_of(name).split(), *words_of(name.casefold()).split()}
