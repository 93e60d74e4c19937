"""The question "how fast will this person's score change?", from what was known at the scan.

A first score that is high by luck is followed by a fall. Among people alike in that score, any feature that tells the
true level would foretell this fall (Glymour and others 2005). So a slope is fitted to the later scores alone.
Where most people have only one of those, the slope needs the first score, which then may play no other part.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bidsapp.clinical.courses import Course
from bidsapp.clinical.joins import DAYS_OF_A_VISIT
from bidsapp.clinical.moments import DAYS_PER_YEAR
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import later_values_notes, until_scan
from bidsapp.cohort.covariates import FIRST_SCORE
from bidsapp.cohort.scans import NO_FOLLOW_UP
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.measures.across_scans import LEAST_DAYS, LEAST_YEARS
from bidsapp.settings import DEFAULT_HORIZON
from bidsapp.stats.slopes import fit_line
from bidsapp.targets.base import Request, Target, TargetTraits, TargetWording, require_clear_columns
from bidsapp.targets.decline.scoring import DeclineScorer
from bidsapp.targets.leakage import (
    columns_as_good_as,
    follow_up_columns,
    foretelling_columns,
    refuse_named_leaks,
    why_not_known_before_follow_up,
    without_leaks,
)
from bidsapp.targets.number.target import Number, NumberAnswers
from bidsapp.targets.trials import SlopeEndpoint

_AFTER_THE_SCAN = (DAYS_OF_A_VISIT + 1) / DAYS_PER_YEAR  # an earlier score may be the scan's own
_ROUNDING = 1e-3  # of the slopes' size


@dataclass(frozen=True)
class Decline(Number):
    """This target predicts the slope of a column over the years after the scan.

    Parameters
    ----------
    horizon : float, default=3
        A planned trial lasts so many years.
    counts_first : bool, default=False
        If true, the slopes include the first score, because most of the study's people have only one more.
    """

    horizon: float = DEFAULT_HORIZON
    counts_first: bool = False

    kind = "decline"

    @property
    def traits(self) -> TargetTraits:
        return TargetTraits()

    @property
    def scorer(self) -> DeclineScorer:
        return DeclineScorer((self.text,))

    @property
    def answers(self) -> NumberAnswers:
        return NumberAnswers((self.text,), self.possible_range, has_gap=False)

    @property
    def endpoint(self) -> SlopeEndpoint:
        return SlopeEndpoint(self.horizon)

    @property
    def wording(self) -> TargetWording:
        wording = super().wording
        return replace(
            wording,
            title=f"Yearly change in {self.column}",
            log_title=f"Yearly change in {self.column}",
            question=f"the prediction of the {self.text}",
            claim=f"predicts the {self.text}",
            high_score=f"a faster rise or a slower fall in {self.column}",
            metric_note=f"Errors are in {self.units}. People with more visits over a longer time count for more.",
        )

    @property
    def text(self) -> str:
        return f"yearly change in {self.column}"

    @property
    def units(self) -> str:
        return f"{super().units or 'units'} a year"

    @property
    def possible_range(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @classmethod
    def is_requested(cls, cohort: Cohort, request: Request) -> bool:
        return bool(request.decline)

    @classmethod
    def from_request(cls, cohort: Cohort, request: Request, *, strict: bool) -> tuple[Cohort, list[Target]]:
        require_clear_columns(cohort, request, foretells=True)
        column = str(request.decline)
        wide = cohort.study.courses.wide_columns(column)
        if not wide:
            cohort.cells_of(column)  # which says so if no table has it
        target = cls(column, cohort.covariate_name(column), horizon=request.horizon_years)
        cohort, target = target._with_slopes(target.known_beforehand(cohort))
        target._check_slopes(cohort, [name for name, years in wide.items() if np.isnan(years)])
        leaking = foretelling_columns(cohort, request.blocks) | _restating_columns(cohort, column, request.blocks)
        in_slopes = [name for name, years in wide.items() if years != 0 or target.counts_first]
        if target.counts_first and not wide:
            in_slopes = [column]
        cohort = without_leaks(cohort, request.blocks, in_slopes, leaking.__contains__)
        cohort = cohort.without(NO_FOLLOW_UP, lambda visit: visit.outcome_note if visit.outcome is None else None)
        return cohort, [target]

    def bind_to_dataset(self, cohort: Cohort) -> tuple[Cohort, Self]:
        """Give only a person's first scan an outcome, since later ones share its scores. Any scan gets an answer."""
        cohort, target = self._with_slopes(cohort)
        first_of = cohort.first_visits
        visits = (
            visit if first_of[visit.person] is visit else replace(visit, outcome=None, outcome_note=None, line_fit=None)
            for visit in cohort.visits
        )
        return replace(cohort, visits=tuple(visits)), target

    def known_beforehand(self, cohort: Cohort) -> Cohort:
        return until_scan(cohort)

    def leak_in(self, cohort: Cohort, covariate: str) -> str | None:
        return why_not_known_before_follow_up(_as_followed(cohort), covariate) or super().leak_in(cohort, covariate)

    def checked_against(self, cohort: Cohort) -> Cohort:
        refuse_named_leaks(cohort, self)
        if self.counts_first:
            return cohort.noting(*later_values_notes(cohort))
        n_unknown = sum(np.isnan(cohort.derived[FIRST_SCORE][visit.row]) for visit in cohort.visits)
        unknown = f"{n_unknown} of the people have no first {self.column}, so they were not matched on it."
        return cohort.noting(*later_values_notes(cohort), *[unknown] * bool(n_unknown))

    def at_horizons(self, years: Sequence[float], fitted: BaseEstimator) -> Self:
        return replace(self, horizon=years[0])

    def lines_of(self, visits: Sequence[Visit]) -> np.ndarray:
        return np.array([visit.line_fit for visit in visits])

    def demographics(self, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        return {self.text: outcomes}

    def _with_slopes(self, cohort: Cohort) -> tuple[Cohort, Self]:
        """Return the cohort with each visit's slope and first score, and the question as its follow-up allows it."""
        courses = [course.since(-cohort.plan.visit_window / DAYS_PER_YEAR) for course in cohort.courses_of(self.column)]
        of_people = {visit.person: course for visit, course in zip(cohort.visits[::-1], courses[::-1], strict=True)}
        n_later = np.array([len(course.since(_AFTER_THE_SCAN).years) for course in of_people.values()])
        target = replace(self, counts_first=bool(np.sum(n_later == 1) > np.sum(n_later > 1)))
        first = pd.Series([dict(zip(*course, strict=True)).get(0, np.nan) for course in courses], dtype=float)
        if cohort.has_column(self.variable) and not cohort.study.courses.wide_columns(self.column):
            first = pd.to_numeric(cohort.cells_of(self.variable), errors="coerce").astype(float)
        derived = {**cohort.derived, FIRST_SCORE: dict(zip((visit.row for visit in cohort.visits), first, strict=True))}
        if target.counts_first:
            cohort = replace(cohort, label_covariates=(*cohort.label_covariates, FIRST_SCORE))
        return replace(cohort, visits=tuple(map(target._with_slope, cohort.visits, courses)), derived=derived), target

    def _with_slope(self, visit: Visit, course: Course) -> Visit:
        later = course.since(_AFTER_THE_SCAN)
        years, values = course if self.counts_first else later
        if not len(later.years):
            return replace(visit, outcome_note=f"has no later {self.column} whose time is known")
        if np.ptp(years) < LEAST_YEARS:
            which = "values" if self.counts_first else "later values"
            return replace(visit, outcome_note=f"has no two {which} of {self.column} that are {LEAST_DAYS} days apart")
        # The first score does tell how noisy scores are.
        line, of_all = fit_line(years, values), fit_line(*course)
        line["squares"], line["freedom"] = of_all["squares"], of_all["freedom"]
        note = f"{len(years)} values, from {years[0]:z.1f} to {years[-1]:.1f} years into follow-up"
        return replace(visit, outcome=float(line["slope"]), outcome_note=note, line_fit=line)

    def _check_slopes(self, cohort: Cohort, untimed: Sequence[str]) -> None:
        slopes = np.array([visit.outcome for visit in cohort.visits if visit.outcome is not None])
        if untimed and not len(slopes):
            raise InputError(
                f"--decline {self.column} needs to know when {listing(untimed)} were measured. Give each its months "
                "since the first visit, as in m12: in its name, or as its visit in a --dictionary."
            )
        if not len(slopes):
            raise InputError(
                f"--decline {self.column} needs each person's {self.column} at later visits, with their dates, days "
                f"or ages, in sessions named by month, as in ses-M12, or in columns such as {self.column}_m12. Nobody "
                "has those. If a column counts the time since the first visit, name it with --columns years=NAME or "
                "months=NAME. If one holds the yearly change already, use --predict."
            )
        if len(slopes) > 1 and np.ptp(slopes) <= _ROUNDING * np.abs(slopes).max():
            raise InputError(f"{self.column} changes alike in everyone, if at all. Give --decline another column.")


def _restating_columns(cohort: Cohort, column: str, features: Sequence[str]) -> set[str]:
    """Return the features that hold the length of the follow-up, or a slope: ours, or that of all the scores."""
    firsts = replace(cohort, visits=tuple(cohort.first_visits.values()))
    ours = np.array([visit.outcome for visit in firsts.visits], dtype=float)
    of_all = np.array([fit_line(*own)["slope"] if len(own.years) > 1 else np.nan for own in firsts.courses_of(column)])
    found = follow_up_columns(_as_followed(firsts))
    return found | columns_as_good_as(firsts, features, ours) | columns_as_good_as(firsts, features, of_all)


def _as_followed(cohort: Cohort) -> Cohort:
    """Return the cohort with outcomes that have the `time` of the last score, as `follow_up_columns` takes them."""
    return replace(cohort, visits=tuple(replace(visit, outcome=visit.line_fit) for visit in cohort.visits))
