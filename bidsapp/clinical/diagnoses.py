"""The usual names of diagnoses."""

import re

from bidsapp.clinical.tables import column_key

MCI_KINDS = ("EMCI", "LMCI", "MCIc", "MCIs")
# From most to least impaired, which is the order of a report's contrasts.
_SYNONYMS = {
    "AD": "dementia demented dat addementia alzheimer alzheimers alzheimersdisease alzheimerdisease probablead "
    "alzheimersdementia alzheimerdementia alzheimersdiseasedementia dementiaduetoad",
    "MCIc": "cmci pmci progressivemci convertingmci",
    "LMCI": "latemci",
    "MCI": "mildcognitiveimpairment",
    "MCIs": "smci ncmci stablemci",
    "EMCI": "earlymci",
    "SMC": "",
    "CN": "nc hc nl cu ctl ctrl control controls normal healthy healthycontrol normalcontrol nondemented "
    "cognitivelynormal cognitivelyunimpaired",
}
_STANDARD = {spelling: name for name, others in _SYNONYMS.items() for spelling in (name.lower(), *others.split())}


def standard_diagnosis(label: str) -> str | None:
    """AD for Dementia, CN for HC, and so on; None for a label that is not one of the usual ones."""
    if re.search(r"[+?-]$", label):  # "MCI+" and "MCI-" are not just MCI
        return None
    return _STANDARD.get(column_key(label))


def is_dementia(label: str) -> bool:
    """Tell whether a label states a dementia of any cause, without doubt or denial."""
    is_hedged = re.search(
        r"(?i)\b(no|not|non|without|free|pre|possible|questionable|uncertain|suspected|risk)|\?", label
    )
    return standard_diagnosis(label) == "AD" or bool(re.search(r"(?i)\bdementia\b", label) and not is_hedged)


def same_diagnosis(first: str, second: str) -> bool:
    """Whether two labels differ only in letter case, or are synonyms."""
    return (standard_diagnosis(first) or first.casefold()) == (standard_diagnosis(second) or second.casefold())


def severity_order(label: str) -> tuple[int, str]:
    """A sort key: the most impaired first. Unknown labels rank with AD."""
    standard = standard_diagnosis(label)
    return list(_SYNONYMS).index(standard) if standard else 0, label
