"""The many ways to write one person or one visit."""

import re
from collections.abc import Iterable

from bidsapp.derivatives.names import as_label, natural_order
from bidsapp.errors import InputError, listing

_ADNI = re.compile(r"(?:adni)?\d{3}_?s_?(\d{4,5})", re.IGNORECASE)
_OASIS = re.compile(r"oas(?:is)?([1-4])_?(\d{4})", re.IGNORECASE)
_WITH_VISIT = (
    re.compile(r"(.+?)_ses-([A-Za-z0-9+]+)(?:_.+)?", re.IGNORECASE),
    re.compile(r"(sub-[A-Za-z0-9+]+)()(?:_[a-z]+-[A-Za-z0-9]+)*(?:_T1w)?"),
    re.compile(r"(OAS\d{5})_\w+_(d-?\d+)", re.IGNORECASE),
    re.compile(r"(OAS\d_\d{4})_(MR\d)", re.IGNORECASE),
)
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d+e\+\d+", re.IGNORECASE)


def split_visit(name: str) -> tuple[str, str | None]:
    """The person and the session within a name such as sub-01_ses-A or OAS30001_MR_d0129."""
    for pattern in _WITH_VISIT:
        if match := pattern.fullmatch(name):
            return match[1], match[2] or None
    return name, None


def adni_id(roster_number: str) -> str:
    """An ADNI participant's ID from the RID, which lacks the site."""
    digits = roster_number.removesuffix(".0")
    return f"000_S_{digits:0>4}" if digits.isdigit() else roster_number


def is_adni_id(text: str) -> bool:
    return bool(_ADNI.fullmatch(text))


class Roster:
    """Known participant labels, against which other spellings of an ID are resolved."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._labels = set(labels)
        self._by_key: dict[str, list[str]] = {}
        for label in sorted(self._labels):
            self._by_key.setdefault(_person_key(label), []).append(label)

    def resolve(self, text: str) -> str:
        """The label of the known person that is meant, or else the text as a label."""
        bare = re.sub(r"(?i)^sub[-_]", "", text)
        if _ROUNDED_BY_A_SPREADSHEET.fullmatch(bare):
            raise InputError(f"the ID '{text}' was rounded by a spreadsheet. Format the column as text.")
        label = as_label(re.sub(r"^(\d+)[.,]0+$", r"\1", bare))
        if not label:
            raise InputError(f"the ID '{text}' has no letters or digits.")
        if label in self._labels:
            return label
        key = _person_key(label)
        # An ADNI participant may go by the bare RID.
        matches = self._by_key.get(key) or self._by_key.get(key.removeprefix("adni "), [label])
        if len(matches) > 1:
            candidates = listing(f"sub-{match}" for match in matches)
            raise InputError(f"the ID '{text}' could be any of {candidates}. Write it in full.")
        return matches[0]


def session_key(text: str) -> str:
    """One spelling per visit: bl, M00 and ses-M000 agree, as do 1 and ses-01."""
    bare = re.sub(r"^ses-|\.0$", "", text.casefold())
    return "m0" if bare in ("bl", "baseline") else re.sub(r"(?<!\d)0+(?=\d)", "", bare)


def session_order(text: str | None) -> list[tuple[int, str]]:
    """A sort key for visits without dates: screening, then baseline and the rest by number."""
    key = session_key(text or "")
    return [] if key in ("sc", "screening") else natural_order(key)


def session_day(text: str | None) -> float | None:
    """Days since entry, for OASIS-3's sessions (d0129)."""
    match = re.fullmatch(r"d(-?\d+)", session_key(text or ""))
    return float(match[1]) if match else None


def session_month(text: str | None) -> float | None:
    """Months since baseline, for ADNI's and Clinica's sessions (m06, M024)."""
    match = re.fullmatch(r"m(\d+)", session_key(text or ""))
    return float(match[1]) if match else None


def _person_key(label: str) -> str:
    if match := _ADNI.fullmatch(label):
        return f"adni {int(match[1])}"
    if match := _OASIS.fullmatch(label):
        return f"oasis {match[1]} {match[2]}"
    return label.lstrip("0") if label.isdigit() else label.casefold()
