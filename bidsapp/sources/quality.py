"""Judging one scan by fixed limits, and reading the user's own decisions about scans.

The judgement sees no label.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Literal

from bidsapp.clinical.files import read_table
from bidsapp.clinical.identifiers import Roster
from bidsapp.clinical.sheets import KEYS, Sheet
from bidsapp.clinical.tables import Table, column_key
from bidsapp.clinical.variables import VARIABLES
from bidsapp.errors import InputError
from bidsapp.sources import source_of
from bidsapp.sources.fmri import MAX_CENSORED_SHARE
from bidsapp.sources.search import study_root
from bidsapp.store.records import REMOVED, Record
from bidsapp.wording import in_words

Topic = Literal["unusable", "motion", "flip", "shift", "overlap", "coverage", "surface", "values", "likeness"]

_MOST_MEAN_FD = 0.5  # mm
_DOUBTFUL_CENSORED_SHARE = 0.2
_MOST_SHIFT_MM = 8
# By how many times a shift or a flip must improve the match with the template to count.
_LEAST_GAIN = 1.2
_MOST_CUT_OFF = 0.15
_DOUBTFUL_CUT_OFF_AT_TOP = 0.05  # at the bottom, sound fMRI loses as much beside the sinuses and the ears
_LEAST_COVERAGE = 1 - _MOST_CUT_OFF
_DOUBTFUL_EULER_NUMBER = -200
_MOSTLY = 0.8

log = logging.getLogger(__name__)

# The columns of an exclusion list that the quality overview's table has too.
MARK = "exclude"
REASON = "reason"
SCAN = "scan"
JUDGEMENT = "judgement"
_YES = ("yes", "y", "x", "1", "1.0", "true")
_NO = ("no", "n", "0", "0.0", "false")
_LIST_COLUMNS = {
    "person": KEYS["participant_id"],
    "session": (*KEYS["session_id"], "ses"),
    "run": ("run", "run_id"),
    "scan": (SCAN,),
    "reason": (REASON, "reasons"),
}


class Verdict(IntEnum):
    """Verdicts run from best to worst. A failed scan has features, which the user may keep. One left out has none."""

    PASS = 0
    CHECK = 1
    LEFT_OUT = 2
    FAIL = 3

    @property
    def word(self) -> str:
        """Return the verdict as tables spell it."""
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Fault:
    """A fault is one reason to doubt a scan.

    Attributes
    ----------
    topic : str
        A fixed name for programs to test.
    verdict : Verdict
        The verdict that it gives the scan.
    text : str
        What is wrong, with its numbers, as a clause without a capital or a full stop.
    excess : float
        The measure as a multiple of its limit, by which scans of one verdict are ranked.
    """

    topic: Topic
    verdict: Verdict
    text: str
    excess: float = 1.0


@dataclass(frozen=True)
class Judgement:
    """A judgement holds a scan's faults, the worst first. A scan without any passes."""

    faults: tuple[Fault, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """Return the worst of the faults' verdicts, unless the scan is left out already."""
        verdicts = {fault.verdict for fault in self.faults}
        return Verdict.LEFT_OUT if Verdict.LEFT_OUT in verdicts else max(verdicts, default=Verdict.PASS)

    @property
    def reasons(self) -> str:
        """Return the faults' texts as one."""
        return "; ".join(fault.text for fault in self.faults)

    def has(self, *topics: Topic) -> bool:
        """Return whether any fault is of one of these topics."""
        return any(fault.topic in topics for fault in self.faults)

    def with_faults(self, *faults: Fault) -> "Judgement":
        """Return a judgement that also has these faults. Among equals, the earlier comes first."""
        return Judgement(tuple(sorted((*self.faults, *faults), key=lambda fault: -fault.verdict)))


def judge_scan(record: Record) -> Judgement:
    """Judge one scan by fixed limits, with no cohort and without reading any file.

    A check whose measure the record lacks is passed over. The verdict is `Verdict.FAIL` only for a scan that has
    features; analyses leave such a scan out unless it is kept.
    """
    quality = {name: value for name, value in record.quality.items() if value is not None}
    if record.status == "done":
        faults = (*_placement_faults(quality), *_motion_faults(quality), *_reconstruction_faults(quality))
        return Judgement().with_faults(*faults)
    has_moved = record.reason != REMOVED and _censored_share(quality) > MAX_CENSORED_SHARE
    reason = Fault("motion" if has_moved else "unusable", Verdict.LEFT_OUT, str(record.reason).removesuffix("."))
    return Judgement((reason, *_position_faults(quality)))


def with_stated_motion(records: list[Record], mean_fd: float | None) -> list[Record]:
    """Give one person's records the head motion that a table states, in mm, if their only run has none of its own."""
    runs = [record for record in records if record.is_scan and source_of(record.kind).has_runs]
    # One number for a person says nothing of which of several runs moved.
    if mean_fd is None or len(runs) != 1:
        return records
    moved = runs[0].model_copy(update={"quality": {"mean_fd": mean_fd} | runs[0].quality})
    return [moved if record is runs[0] else record for record in records]


def where_cut_off(quality: Mapping[str, float | None]) -> str:
    """Return words such as " at the top", or none if what a scan lacks is scattered."""
    above = quality.get("cut_off_above")
    if above is None or 1 - _MOSTLY < above < _MOSTLY:
        return ""
    return " at the top" if above >= _MOSTLY else " at the bottom"


def _position_faults(quality: Mapping[str, float]) -> Iterator[Fault]:
    gains = {
        "front to back": quality.get("gain_if_flipped_front_back", 1),
        "upside down": quality.get("gain_if_flipped_up_down", 1),
    }
    flips = [name for name, gain in gains.items() if gain >= _LEAST_GAIN]
    shift = quality.get("shift", 0)
    if flips:
        gain = max(gains.values())
        text = f"it is flipped {in_words(flips)}: flipped back, it matches the template {gain:.1f} times as well"
        yield Fault("flip", Verdict.FAIL, text, gain / _LEAST_GAIN)
    elif shift > _MOST_SHIFT_MM and quality["gain_if_shifted"] >= _LEAST_GAIN:
        text = f"it is shifted by {shift:.0f} mm from the template, where the limit is {_MOST_SHIFT_MM} mm"
        yield Fault("shift", Verdict.FAIL, text, shift / _MOST_SHIFT_MM)


def _placement_faults(quality: Mapping[str, float]) -> Iterator[Fault]:
    # An image that lies wrongly also misses part of the template. Only the cause is named.
    position = list(_position_faults(quality))
    cut_off = quality.get("cut_off", 0)
    # Imported series and the runs of version 0.1.0 have only a coverage.
    coverage = quality.get("coverage", 1)
    region_coverage = quality.get("region_coverage", 1)
    limit = f"where the limit is {_MOST_CUT_OFF:.0%}"
    if position:
        yield from position
    elif cut_off > _MOST_CUT_OFF:
        text = f"{cut_off:.0%} of the brain is cut off{where_cut_off(quality)}, {limit}"
        yield Fault("coverage", Verdict.FAIL, text, cut_off / _MOST_CUT_OFF)
    elif cut_off > _DOUBTFUL_CUT_OFF_AT_TOP and quality["cut_off_above"] >= _MOSTLY:
        text = f"{cut_off:.0%} of the brain is cut off at the top"
        yield Fault("coverage", Verdict.CHECK, text, cut_off / _DOUBTFUL_CUT_OFF_AT_TOP)
    elif "cut_off" not in quality and min(coverage, region_coverage) < _LEAST_COVERAGE:
        lacking = 1 - min(coverage, region_coverage)
        part = "the grey matter has" if coverage <= region_coverage else "its regions have"
        yield Fault("coverage", Verdict.FAIL, f"{lacking:.0%} of {part} no signal, {limit}", lacking / _MOST_CUT_OFF)
    elif "doubtful_overlap" in quality and "shift" not in quality:
        # Where the image's edges match the template's, a low overlap comes from its contrast, as disease changes it.
        text = f"it overlaps the template's brain by only {quality['doubtful_overlap']:.2f}"
        yield Fault("overlap", Verdict.CHECK, text)


def _censored_share(quality: Mapping[str, float]) -> float:
    return 1 - quality["retained_volumes"] / quality["volumes"] if quality.get("volumes") else 0


def _motion_faults(quality: Mapping[str, float]) -> Iterator[Fault]:
    mean_fd = quality.get("mean_fd", 0)
    censored = _censored_share(quality)
    if mean_fd > _MOST_MEAN_FD:
        text = f"the head moved {mean_fd:.2f} mm per volume on average, where the limit is {_MOST_MEAN_FD} mm"
        yield Fault("motion", Verdict.FAIL, text, mean_fd / _MOST_MEAN_FD)
    elif censored > _DOUBTFUL_CENSORED_SHARE:
        text = f"{censored:.0%} of its volumes are censored for motion"
        yield Fault("motion", Verdict.CHECK, text, censored / _DOUBTFUL_CENSORED_SHARE)


def _reconstruction_faults(quality: Mapping[str, float]) -> Iterator[Fault]:
    euler_number = quality.get("euler_number", 0)
    if euler_number < _DOUBTFUL_EULER_NUMBER:
        text = f"its surfaces had many defects: the Euler number is {euler_number:.0f}"
        yield Fault("surface", Verdict.CHECK, text, euler_number / _DOUBTFUL_EULER_NUMBER)
    if "impossible_head_size" in quality:
        text = f"its head size of {quality['impossible_head_size'] / 1000:,.0f} ml is impossible"
        yield Fault("values", Verdict.CHECK, text)
    if "empty_regions" in quality:
        text = f"it has a size of 0 for {quality['empty_regions']:.0f} of the structures that every brain has"
        yield Fault("values", Verdict.CHECK, text)


def stated_motion(bids_dir: Path, labels: Iterable[str]) -> dict[str, float]:
    """Return the mean framewise displacement, in mm, that participants.tsv states for people who have one row.

    It serves series that came without their confounds.
    """
    path = study_root(bids_dir) / "participants.tsv"
    if not path.is_file():
        return {}
    try:
        sheet = Sheet(path, Roster(labels), {})
    except InputError:
        return {}  # the group level, which has the options that such a table needs, reads it or says why not
    try:
        column = sheet.table.find(*VARIABLES["mean_fd"].columns)
        values = sheet.table.numbers(column).to_dict() if column else {}
    except InputError as error:
        log.warning("The quality overview goes without the head motion in %s", error)
        return {}
    stated = {person: values.get(lines[0], -1) for person, lines in sheet.lines.items() if len(lines) == 1}
    return {person: value for person, value in stated.items() if value >= 0}


@dataclass(frozen=True)
class Entry:
    """An entry holds the cells of one row of an exclusion list. `place` names the row for a message."""

    place: str
    person: str
    session: str | None
    run: str | None
    scan: str | None
    reason: str | None
    is_kept: bool = False


def read_exclusion_list(path: Path) -> list[Entry]:
    """Read the table that `--exclude` names, of people, sessions or scans to leave out or to keep.

    Only rows with a decision in the column `exclude` count. Without that column, every row leaves something out.
    """
    table = _read_list(path)
    columns = {role: table.find(*names) for role, names in _LIST_COLUMNS.items()}
    entries = []
    for line, is_kept in _decisions(table).items():
        cells = {role: table.texts(column).get(line) if column else None for role, column in columns.items()}
        person = cells.pop("person")
        if person is None and is_kept:
            continue
        if person is None:
            raise table.error(line, str(columns["person"]), "the row names nobody. Fill in the ID, or delete the row.")
        entries.append(Entry(f"{path}, line {line}", person, **cells, is_kept=is_kept))
    return entries


def holds_decisions(path: Path) -> bool:
    """Return whether anything is written in a table's columns `exclude` and `reason`."""
    table = _read_list(path)
    columns = [column for column in (table.find(MARK), table.find(REASON)) if column]
    return any(map(table.texts, columns))


def _read_list(path: Path) -> Table:
    ids = set(map(column_key, _LIST_COLUMNS["person"]))
    expected = "a column called participant_id. Put that name above the IDs"
    return read_table(path, lambda row: not ids.isdisjoint(map(column_key, row)), expected)


def _decisions(table: Table) -> dict[int, bool]:
    """Return, by line, whether a row that is marked keeps what it names."""
    mark_column = table.find(MARK, "excluded")
    reason_column = table.find(*_LIST_COLUMNS["reason"])
    remedy = f"Write yes in the column {MARK} of each row to leave out"
    if mark_column is None:
        if table.has(JUDGEMENT):
            raise InputError(f"{table.path} is a quality overview that has lost its column {MARK}. {remedy}.")
        return dict.fromkeys(table.lines, False)

    marks = table.text(mark_column)
    for line, mark in marks.items():
        if mark is None and reason_column and line in table.texts(reason_column):
            raise table.error(line, mark_column, "the row has a reason, but no decision. Write yes or no.")
        if mark is not None and mark.casefold() not in (*_YES, *_NO):
            raise table.error(line, mark_column, f"'{mark}' is neither yes nor no. Write one of those, or nothing.")
    if len(marks) and marks.isna().all():
        raise InputError(f"No row of {table.path} is marked. {remedy}, or run without --exclude.")
    return {line: mark.casefold() in _NO for line, mark in marks.dropna().items()}
