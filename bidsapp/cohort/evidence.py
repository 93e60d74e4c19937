"""Record what was joined to each scan by anything but equality, and how many days lay between them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from statistics import median
from typing import Any

from pydantic import BaseModel

from bidsapp.clinical.joins import Join
from bidsapp.clinical.records import Clinical
from bidsapp.cohort.visits import CohortPlan, Visit
from bidsapp.wording import counted


class Gaps(BaseModel):
    """These are the days between scans and their clinical visits, either way, for the `n_joins` that are dated."""

    n_joins: int
    median: float
    largest: int

    @classmethod
    def of(cls, joins: Sequence[Join]) -> "Gaps | None":
        """Summarise the gaps of these joins, or return None if none is known."""
        days = [abs(join.gap_days) for join in joins if join.gap_days is not None]
        return cls(n_joins=len(days), median=median(days), largest=max(days)) if days else None

    def in_words(self, origin: str) -> str:
        """Say how far the visits lay from their origin, such as the "scan"."""
        return f"a median of {self.median:g} days from the {origin}, and at most {self.largest}"


class VisitMatching(BaseModel):
    """This says how near the clinical visits lay that gave the `labels`, and the `others` that gave more values."""

    window_days: float
    labels: Gaps | None
    others: Gaps | None
    has_scans: bool = True

    @classmethod
    def of(cls, visits: Sequence[Visit], window_days: float, *, has_scans: bool = True) -> "VisitMatching | None":
        """Summarise these visits' joins, or return None if none was matched by time and no gap is known."""
        of_labels = [visit.label_origin.join for visit in visits if visit.label_origin]
        others = [join for visit in visits for join in visit.other_joins]
        if not any(join.rule == "nearest visit" or join.gap_days is not None for join in (*of_labels, *others)):
            return None
        return cls(window_days=window_days, labels=Gaps.of(of_labels), others=Gaps.of(others), has_scans=has_scans)

    def __str__(self) -> str:
        origin = "scan" if self.has_scans else "assessment"
        sentences = [
            f"Each {origin} took its values from the clinical visit of its own session, or else from the nearest "
            f"within {self.window_days:g} days."
        ]
        if self.labels:
            known = counted(self.labels.n_joins, origin, f"{origin}s")
            gaps = self.labels.in_words(origin)
            sentences.append(f"For the {known} whose gap is known, the visit that gave the label lay {gaps}.")
        if self.others:
            sentences.append(f"Visits that gave only other values lay {self.others.in_words(origin)}.")
        return " ".join(sentences)


def with_evidence(visit: Visit, clinical: Clinical) -> Visit:
    """Return the visit with its scan's date, and with the joins of all look-ups so far but the label's."""
    joins = clinical.joins(visit.person, visit.session)
    if visit.label_origin:
        of_label = visit.label_origin.join
        repeats = (of_label, replace(of_label, rule="person", visit=None, gap_days=None))
        joins = [join for join in joins if join not in repeats]
    days = clinical.joiner.readable_scan_date(visit.person, visit.session)
    scan_date = None if math.isnan(days) else str(date(1970, 1, 1) + timedelta(days))
    return replace(visit, other_joins=tuple(joins), scan_date=scan_date)


def window_notes(visits: Sequence[Visit], plan: CohortPlan) -> list[str]:
    """Return a note if the user chose a window that nothing needed."""
    if plan.visit_window == CohortPlan().visit_window or VisitMatching.of(visits, plan.visit_window):
        return []
    return [
        f"No visits were matched by time, so the window of {plan.visit_window:g} days was not used (--visit-window)."
    ]


def evidence_columns(visits: Sequence[Visit]) -> dict[str, list[Any]]:
    """Return the further columns of cohort.tsv. Each is there only if it tells something about someone."""
    origins = [visit.label_origin for visit in visits]
    joins = [origin.join if origin else None for origin in origins]
    columns: dict[str, list[Any]] = {}
    if any(visit.label_origin and visit.label_origin.text != visit.label for visit in visits):
        columns["label_text"] = [origin.text if origin else None for origin in origins]
    if any(join and not join.is_same_id for join in joins):
        columns["label_id"] = [join.written_id if join else None for join in joins]
    if any(join and join.rule not in ("person", "same session") for join in joins):
        columns["label_match"] = [join.rule if join else None for join in joins]
    if any(join and join.gap_days is not None for join in joins):
        columns["label_gap_days"] = [join.gap_days if join else None for join in joins]
    if any(visit.scan_date for visit in visits):
        columns["scan_date"] = [visit.scan_date for visit in visits]
    others = ["; ".join(str(join) for join in visit.other_joins if not join.is_plain) or None for visit in visits]
    if any(others):
        columns["other_joins"] = others
    return columns


def inexact_joins(visit: Visit) -> list[Join]:
    """Return the label's join and the others, except those by equality."""
    of_label = [visit.label_origin.join] if visit.label_origin else []
    return [join for join in (*of_label, *visit.other_joins) if not join.is_plain]
