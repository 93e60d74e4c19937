"""Which columns hold the tests and ratings that help define a diagnosis. They are known by whole words."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

from bidsapp.clinical.tables import column_key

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


@lru_cache(maxsize=2**18)
def is_test_score(name: str) -> bool:
    """Whether a column or a table is named like a test or rating of the kind that helps define a diagnosis."""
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
