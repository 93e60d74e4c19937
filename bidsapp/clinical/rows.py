"""What a table's rows are: people, visits of people, REDCap's repeated forms, or summaries of the others."""

import re
import warnings
from dataclasses import replace

import numpy as np

from bidsapp.clinical.cells import cell_text
from bidsapp.clinical.tables import Table

_SUMMARY_WORD = re.compile(
    r"(?i)\b(mean|average|avg|median|sd|std|stdev|deviation|sem|total|sum|count|min(imum)?|max(imum)?)\b"
)
_STATISTICS = (np.nanmean, np.nanmedian, np.nanstd, np.nanvar, np.nansum, np.nanmin, np.nanmax)
_ROWS_AT_AN_END = 12  # that may be summaries
_LEAST_ROWS = 4
_LEAST_GROUPS = 6
_MOST_VISITS = 15  # on average
_YEARS_BETWEEN_VISITS = 4
_LEAST_BITS = 15  # so that chance gives one false alarm in 30,000 columns


def without_summary_rows(table: Table, id_column: str | None) -> tuple[Table, list[int]]:
    """Return the table without rows such as "Mean" above or below the people, and those rows' lines.

    Such a row stands out, as its ID has no digit or it lacks the text that people have. Then it must be called a
    statistic, or else hold one of the other rows.
    """
    n_rows = len(table.lines)
    ends = sorted({*range(min(_ROWS_AT_AN_END, n_rows)), *range(max(n_rows - _ROWS_AT_AN_END, 0), n_rows)})
    ids = table.texts(id_column) if id_column else {}
    has_digit = np.array([bool(re.search(r"\d", ids.get(line, ""))) for line in table.lines])
    texts = [name for name in table.columns if not table.is_plain(name) and name != id_column][:_ROWS_AT_AN_END]
    words = [table.texts(name) for name in texts if not table.is_numeric(name)]
    usual = [column for column in words if len(column) > 0.7 * n_rows]

    def name_of(row: int) -> str:
        line = table.lines[row]
        return ids.get(line, "") if id_column else " ".join(table.texts(name).get(line, "") for name in texts)

    def stands_out(row: int) -> bool:
        if has_digit.mean() > 0.7:
            return not has_digit[row]
        lacks_text = not usual or any(table.lines[row] not in column for column in usual)
        return lacks_text and (bool(usual) or bool(_SUMMARY_WORD.fullmatch(name_of(row).strip())))

    odd = list(filter(stands_out, ends))
    if not odd or n_rows - len(odd) < _LEAST_ROWS:
        return table, []
    body = np.delete(table.values, odd, axis=0)
    with warnings.catch_warnings(action="ignore"):  # of columns without numbers
        statistics = np.array([*(compute(body, axis=0) for compute in _STATISTICS), np.nanstd(body, axis=0, ddof=1)])
    summaries = [row for row in odd if _SUMMARY_WORD.search(name_of(row)) or _holds_any(table.values[row], statistics)]
    kept = sorted(set(range(n_rows)) - set(summaries))
    return (table.with_rows(kept) if summaries else table), [table.lines[row] for row in summaries]


def _holds_any(row: np.ndarray, statistics: np.ndarray) -> bool:
    """Tell whether the row is one of the `statistics`, of shape (n_statistics, n_columns), as far as it is rounded."""
    is_filled = np.isfinite(row)
    rounding = np.select([row % 1 == 0, np.isclose(row, row.round(1))], [0.5, 0.05], 0.005)
    matches = (np.abs(statistics - row) <= rounding + 1e-3 * np.abs(row)).sum(axis=1)
    return bool(matches.max() >= max(2, 0.6 * is_filled.sum()))


def with_repeated_forms_as_visits(table: Table, id_column: str) -> Table:
    """Make one row of each instance of REDCap's repeated forms, filled in from the row that has no instance.

    That row describes the person, or the event. The instance is the visit, or is added to the event's name.
    """
    instance = table.find("redcap_repeat_instance", "repeat_instance")
    if not instance or not table.texts(instance):
        return table
    event = table.find("redcap_event_name", "event_name")
    rows_of: dict[tuple[str | None, str | None], dict[str | None, list[int]]] = {}
    for row, line in enumerate(table.lines):
        owner = table.texts(id_column).get(line), table.texts(event).get(line) if event else None
        rows_of.setdefault(owner, {}).setdefault(table.texts(instance).get(line), []).append(row)

    lines, merged = [], []
    for (_, event_name), instances in rows_of.items():
        shared = instances.pop(None, [])
        if len(shared) > 1:
            raise table.error(table.lines[shared[1]], id_column, "the record has another such row. Keep one.")
        for position, (number, rows) in enumerate(instances.items() or [(None, [])]):
            cells = table.written[[*rows, *shared]]
            is_filled = np.vectorize(lambda cell: cell_text(cell) is not None)(cells)
            merged.append(cells[is_filled.argmax(axis=0), np.arange(cells.shape[1])])
            lines.append(table.lines[(rows or shared)[0]])
            if event and position:
                merged[-1][table.position[event]] = f"{event_name}_repeat_{number}"
    return replace(table, lines=lines, written=np.array(merged, dtype=object))


def may_name_people(groups: np.ndarray, sex: np.ndarray | None, age: np.ndarray | None, *, is_named: bool) -> bool:
    """Tell whether the rows that share a value of some column look like the visits of one person.

    Parameters
    ----------
    groups : ndarray of int, shape (n_rows,)
        The column's values as codes, with -1 for a gap.
    sex : ndarray of int, shape (n_rows,), or None
        The codes of something that a person keeps, with -1 for a gap.
    age : ndarray of float, shape (n_rows,), or None
    is_named : bool
        Whether the column is named like an ID, which is enough where nothing speaks against it.
    """
    order = np.argsort(groups, kind="stable")
    order = order[groups[order] >= 0]
    is_pair = groups[order[1:]] == groups[order[:-1]]
    first, second = order[:-1][is_pair], order[1:][is_pair]
    n_groups = len(order) - len(first)
    if len(order) < 0.9 * len(groups) or not len(first) or n_groups < max(_LEAST_GROUPS, len(order) / _MOST_VISITS):
        return False
    bits = float(_LEAST_BITS * is_named)
    if sex is not None and (is_known := (sex[first] >= 0) & (sex[second] >= 0)).any():
        if (sex[first] != sex[second])[is_known].mean() > 0.05:
            return False
        shares = np.bincount(sex[sex >= 0]) / (sex >= 0).sum()
        bits -= is_known.sum() * np.log2(shares @ shares)
    if age is not None and (is_known := np.isfinite(age[first] + age[second])).any():
        is_near = np.abs(age[first] - age[second])[is_known] <= _YEARS_BETWEEN_VISITS
        if is_near.mean() < 0.5:
            return False
        ages = np.sort(age[np.isfinite(age)])
        n_near = ages.searchsorted(ages + _YEARS_BETWEEN_VISITS, "right") - ages.searchsorted(
            ages - _YEARS_BETWEEN_VISITS
        )
        bits -= (2 * is_near.sum() - len(is_near)) * np.log2(n_near.mean() / len(ages))
    return bool(bits >= _LEAST_BITS)
