"""Finds the columns of a wide table that are one measure at several visits, such as nfl_T1 and nfl_T2."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bidsapp.clinical.dictionary import NONE, Column, Role
from bidsapp.clinical.tables import Table, column_key

_FIRST = "bl|base|baseline|pre|screening|entry"
_LATER = r"post|fu|fup|follow[\W_]?up|last|final|change|delta|slope"
_COUNTED = r"visit|vis|wave|tp|time[\W_]?point|time|ses|session|round"  # from 0 or from 1
_TIMED = "m|mo|mos|mth|months?|y|yr|yrs|years?|wk|wks|weeks?|days?"
_LETTER = "t|v|w"  # which name relaxation times and visual areas too
_VISIT = rf"{_FIRST}|(?:{_LATER})[\W_]?\d*|(?:{_COUNTED}|{_TIMED}|{_LETTER})[\W_]?\d{{1,3}}|\d{{1,3}}[\W_]?(?:{_TIMED})"
_AT_END = re.compile(rf"(?i)(?P<measure>.*?[^\W_])[\W_]+(?P<visit>{_VISIT})\W*")
_AT_START = re.compile(rf"(?i)(?P<visit>{_VISIT})[\W_]+(?P<measure>.+)")
_HAS_PARTS = re.compile(r"[\W_]")
_NUMBERED = re.compile(r"(?P<stem>.*[^\W\d_])[\W_]*(?P<number>\d{1,2})")
_LETTERED = re.compile(r".+([\W_][^\W\d_]+|[a-z][A-Z])[\W_]*\d+")
# Numbered, these are different measures.
_COLLECTIVE = re.compile(
    r"(bio)?marker|feat(ure)?|protein|region|roi|gene|item|var|analyte|measure|comp(onent)?|.{1,2}"
)
_MOST_VISITS = 8
_CORRELATED = 0.5


class OfVisit(NamedTuple):
    """A column's visit, as its name writes it, and the column that has the same measure at an earlier one, if any."""

    visit: str
    earlier: str | None = None


def is_after_first_visit(column: Column) -> bool:
    """Tell whether the dictionary's entry is of a later visit than the first."""
    if not column.visit or column.visit.casefold() == NONE or re.fullmatch(f"(?i){_FIRST}|first", column.visit):
        return False
    counts_visits = re.fullmatch(rf"(?i)(?:{_COUNTED}|{_LETTER})?[\W_]?0*1", column.visit)
    return column.role is Role.OTHER_VISIT or not (counts_visits or _rank(column.visit) == 0)


def visits_in_names(table: Table, columns: Sequence[str]) -> tuple[dict[str, OfVisit], dict[str, str]]:
    """Return the columns whose names give a visit, and those that may be of a later one, each with the doubt."""
    measures: dict[str, list[tuple[float, str, str]]] = {}
    for column in filter(_HAS_PARTS.search, columns):
        match = _AT_END.fullmatch(column) or _AT_START.fullmatch(column)
        # follow_up_years is no measure called years.
        if match and not re.fullmatch(f"(?i){_TIMED}|time", match["measure"]):
            measures.setdefault(column_key(match["measure"]), []).append(
                (_rank(match["visit"]), match["visit"], column)
            )

    found: dict[str, OfVisit] = {}
    alone: dict[str, str] = {}
    for measure, members in measures.items():
        plain = [(-1.0, "", name) for name in table.columns_by_key.get(measure, [])]
        (_, first_visit, first), *others = sorted([*plain, *members])
        is_proven = False
        for _, visit, column in others:
            if not _is_letter(visit) or _have_one_scale(table, first, column):
                found[column] = OfVisit(visit, first)
                is_proven = True
        if first_visit and (is_proven or not _is_letter(first_visit)):
            found[first] = OfVisit(first_visit)
        elif first_visit and not others:
            alone[first] = first_visit
    # Once T1 and T2 are visits of one measure, they are visits of every measure.
    letters = {of.visit[0].casefold() for of in found.values() if _is_letter(of.visit)}
    found |= {column: OfVisit(visit) for column, visit in alone.items() if visit[0].casefold() in letters}
    doubts = {
        column: f"{visit} may name a later visit"
        for column, visit in alone.items()
        if column not in found and _rank(visit) > 1
    }
    return found, dict(_repeats(table, [column for column in columns if column not in found])) | doubts


def _repeats(table: Table, columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the columns whose names and values are like another's, although no known word names their visit."""
    stems: dict[str, dict[int, str]] = {}
    by_name = set(columns)
    for column in columns:
        if match := _NUMBERED.fullmatch(column):
            stems.setdefault(column_key(match["stem"]), {})[int(match["number"])] = column
        shorter = _HAS_PARTS.split(column[::-1], maxsplit=1)[-1][::-1]
        if shorter != column and shorter in by_name and _are_alike(table, shorter, column):
            yield column, f"it may be {shorter} at a later visit"
    series = {
        stem: [members[number] for number in sorted(members)]
        for stem, members in stems.items()
        if len(members) <= _MOST_VISITS and min(members) <= 2 and not _COLLECTIVE.fullmatch(stem)
    }
    lengths = Counter(map(len, series.values()))
    for stem, members in series.items():
        plain = [name for name in table.columns_by_key.get(stem, []) if name in by_name]
        first, *others = [*plain, *members]
        is_pattern = plain or lengths[len(members)] > 1 or _LETTERED.fullmatch(first)
        for column in others:
            if _are_alike(table, first, column) or (is_pattern and _have_one_scale(table, first, column)):
                yield column, f"it may be {first} at a later visit"


def _rank(visit: str) -> float:
    """Return a sort key in which the first visit has 0 or 1."""
    number = int(digits[0]) if (digits := re.search(r"\d+", visit)) else 0
    if re.fullmatch(f"(?i){_FIRST}", visit):
        return 0
    return 1000 + number if re.match(f"(?i){_LATER}", visit) or not digits else number


def _is_letter(visit: str) -> bool:
    return bool(re.fullmatch(rf"(?i)(?:{_LETTER})[\W_]?\d+", visit))


def _have_one_scale(table: Table, first: str, second: str) -> bool:
    """Tell whether two columns could be in one unit. A column without numbers could be in any."""
    known = [values[np.isfinite(values)] for values in map(table.values_of, (first, second))]
    if not all(map(len, known)):
        return True
    medians = [float(np.median(values)) for values in known]
    return abs(medians[0] - medians[1]) <= 2 * max(values.std() for values in known) or math.isclose(
        *medians, rel_tol=0.5
    )


def _are_alike(table: Table, first: str, second: str) -> bool:
    pairs = np.array([table.values_of(first), table.values_of(second)])
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    can_correlate = pairs.shape[1] > _MOST_VISITS and np.ptp(pairs, axis=1).all()
    return bool(can_correlate and np.corrcoef(pairs)[0, 1] > _CORRELATED and _have_one_scale(table, first, second))
