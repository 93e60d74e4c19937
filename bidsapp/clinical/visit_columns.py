"""Find the columns of a wide table that are one measure at several visits, such as nfl_T1 and nfl_T2."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bidsapp.clinical.dictionary import NONE, Column, Role
from bidsapp.clinical.moments import per_year
from bidsapp.clinical.tables import Table, column_key

_FIRST = "bl|base|baseline|pre|screening|entry"
_LATER = r"post|fu|fup|follow[\W_]?up|last|final|change|delta|slope"
_COUNTED = r"visit|vis|wave|tp|time[\W_]?point|time|ses|session|round"  # from 0 or from 1
_TIMED = "m|mo|mos|mth|months?|y|yr|yrs|years?|wk|wks|weeks?|days?"
_LETTER = "t|v|w"  # which name relaxation times and visual areas too
_VISIT = rf"{_FIRST}|(?:{_LATER})[\W_]?\d*|(?:{_COUNTED}|{_TIMED}|{_LETTER})[\W_]?\d{{1,3}}|\d{{1,3}}[\W_]?(?:{_TIMED})"
_AT_END = re.compile(rf"(?i)(?P<measure>.*?[^\W_])[\W_]+(?P<visit>{_VISIT})\W*")
_AT_START = re.compile(rf"(?i)(?P<visit>{_VISIT})[\W_]+(?P<measure>.+)")
# Within a name, as before a unit, only those count that can hardly be anything else.
_WITHIN = re.compile(
    rf"(?i)(?P<measure>.*?[^\W_])[\W_]+(?P<visit>bl|baseline|fu\d*|follow[\W_]?up\d*|m\d\d+|m0|\d+(?:mo|months?|yrs?)"
    rf"|(?:{_COUNTED}|months?|years?)[\W_]?\d+)[\W_]+(?P<rest>.+)"
)
_ALSO_ANATOMY = re.compile(r"(?i)(pre|post|delta)[\W_]")  # as in post_central and delta_power
_HAS_PARTS = re.compile(r"[\W_]")
_NUMBER = re.compile(r"\d+")
_SET_APART = re.compile(r".+([\W_][^\W\d_]*|[a-z][A-Z])[\W_]*\d+")  # the number, as in nfl_2 or nflR2
_SHORTER = re.compile(r"(.+?)(?:[\W_]+(?!(?i:left|right|[lr]h?)$)[^\W_]+|[A-Z]?\d+)")
# Numbered, these are different measures.
_COLLECTIVE = re.compile(
    r"((bio)?marker|feat(ure)?|protein|region|roi|gene|item|var|analyte|measure|comp(onent)?|.{0,2})"
)
_LARGEST_NUMBER = 60  # of a visit or its month, if it is no year
_MOST_VISITS = 8
_CORRELATED = 0.5


class OfVisit(NamedTuple):
    """This gives a column's visit as its name writes it, and any column with the same measure at an earlier one."""

    visit: str
    earlier: str | None = None


def is_after_first_visit(column: Column) -> bool:
    """Tell whether the dictionary's entry is of a later visit than the first."""
    if not column.visit or column.visit.casefold() == NONE or re.fullmatch(f"(?i){_FIRST}|first", column.visit):
        return False
    counts_visits = re.fullmatch(rf"(?i)(?:{_COUNTED}|{_LETTER})?[\W_]?0*1", column.visit)
    return column.role is Role.OTHER_VISIT or not (counts_visits or _rank(column.visit) == 0)


def years_of_visit(column: Column) -> float:
    """Return the years from the first visit to that of the dictionary's entry, or NaN if its name tells no time."""
    if not is_after_first_visit(column):
        return 0
    count, units = _NUMBER.search(column.visit), per_year(column.visit)
    return int(count[0]) / units if count and units else math.nan


def measure_in(column: str) -> str | None:
    """Return a column's name without its visit, or None if it names none."""
    match = _with_visit(column)
    return match["measure"] + (match.groupdict().get("rest") or "") if match else None


def _with_visit(column: str) -> re.Match[str] | None:
    return _AT_END.fullmatch(column) or _AT_START.fullmatch(column) or _WITHIN.fullmatch(column)


def visits_in_names(table: Table, columns: Sequence[str]) -> tuple[dict[str, OfVisit], dict[str, str]]:
    """Return the columns whose names give a visit, and those that may be of a later one, each with the doubt."""
    measures: dict[str, list[tuple[float, str, str]]] = {}
    for column in filter(_HAS_PARTS.search, columns):
        match = _with_visit(column)
        # follow_up_years is no measure called years.
        if match and not re.fullmatch(f"(?i){_TIMED}|time|central", match["measure"]):
            measure = column_key(measure_in(column) or column)
            measures.setdefault(measure, []).append((_rank(match["visit"]), match["visit"], column))

    found: dict[str, OfVisit] = {}
    alone: dict[str, str] = {}
    for measure, members in measures.items():
        plain = [(-1.0, "", name) for name in table.columns_by_key.get(measure, [])]
        (first_rank, first_visit, first), *others = sorted([*plain, *members])
        is_proven = False
        for _, visit, column in others:
            # T3 and T4 are electrodes, unless there is a T1 or a T2.
            if not _is_letter(visit) or (first_rank <= 2 and _have_one_scale(table, first, column)):
                found[column] = OfVisit(visit, first)
                is_proven = True
        if first_visit and (is_proven or not (_is_letter(first_visit) or _ALSO_ANATOMY.match(first))):
            found[first] = OfVisit(first_visit)
        elif first_visit and not others:
            alone[first] = first_visit
    # Once T1 and T2 are visits of one measure, they are visits of every measure.
    letters = {of.visit[0].casefold() for of in found.values() if _is_letter(of.visit)}
    found |= {
        column: OfVisit(visit)
        for column, visit in alone.items()
        if _is_letter(visit) and visit[0].casefold() in letters
    }
    doubts = {
        column: f"{visit} may name a later visit"
        for column, visit in alone.items()
        if column not in found and _rank(visit) > 1
    }
    return found, dict(_repeats(table, [column for column in columns if column not in found])) | doubts


def _repeats(table: Table, columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the columns whose names and values are like another's, although no known word names their visit."""
    series: dict[str, list[tuple[list[int], str]]] = {}
    by_name = set(columns)
    for column in columns:
        if numbers := list(map(int, _NUMBER.findall(column))):
            series.setdefault(_NUMBER.sub("#", column).casefold(), []).append((numbers, column))
        shorter = _SHORTER.fullmatch(column)
        if shorter and shorter[1] in by_name and _could_count_visits(numbers[-1:]):
            is_numbered = _SET_APART.fullmatch(column) and _have_one_scale(table, shorter[1], column)
            if is_numbered or _are_alike(table, shorter[1], column):
                yield column, f"it may be {shorter[1]} at a later visit"
    few = [
        sorted(members)
        for pattern, members in series.items()
        if 1 < len(members) <= _MOST_VISITS and not _COLLECTIVE.fullmatch(column_key(pattern))
    ]
    lengths = Counter(map(len, few))
    for (lowest, first), *others in few:
        # Without a correlation, the names must show more: a word before the number, or other measures numbered alike.
        is_shown = (
            lengths[len(others) + 1] > 1 or re.search(r"[\W_][^\W\d_]+\d+$", first) or lowest[-1] > _LARGEST_NUMBER
        )
        is_pattern = is_shown and _SET_APART.fullmatch(first) and not 2 < lowest[-1] <= _LARGEST_NUMBER
        for numbers, column in others:
            if _could_count_visits([other for own, other in zip(lowest, numbers, strict=True) if own != other]) and (
                _are_alike(table, first, column) or (is_pattern and _have_one_scale(table, first, column))
            ):
                yield column, f"it may be {first} at a later visit"


def _could_count_visits(numbers: Sequence[int]) -> bool:
    return all(number <= _LARGEST_NUMBER or 1950 < number < 2100 for number in numbers)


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
