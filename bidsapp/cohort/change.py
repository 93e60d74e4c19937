"""Turn several visits a person into one row a person, whose features are their yearly change.

The earliest visit stands for the person, and gives the label and the covariates.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
from pydantic import BaseModel

from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import keeping_columns
from bidsapp.cohort.covariates import ACQUISITION_CHANGED, INTERVAL, covariate_spec
from bidsapp.cohort.relevance import relevant_covariates
from bidsapp.cohort.scans import NO_CHANGE
from bidsapp.cohort.visits import Timeline, Visit
from bidsapp.errors import InputError, listing
from bidsapp.measures.across_scans import LEAST_DAYS, yearly_change
from bidsapp.wording import counted, in_words

_ONE_VISIT = "has one usable visit, and change needs two"
_UNTIMED = "has no dates, days or ages that tell its visits apart"
_TOO_CLOSE = f"has no block at two visits that are {LEAST_DAYS} days or more apart"
_INSTEAD_OF_TANGENT = "correlation"


class ChangeSummary(BaseModel):
    """This says over how many visits and years change was measured. `clocks` counts people by what timed them."""

    n_visits: int
    median_years: float
    shortest_years: float
    longest_years: float
    clocks: dict[str, int]

    @classmethod
    def of(cls, cohort: Cohort) -> "ChangeSummary | None":
        """Summarise a cohort's timelines, or return None unless its features are changes."""
        if not cohort.timelines:
            return None
        timelines = [cohort.timelines[visit.row] for visit in cohort.visits]
        intervals = [timeline.interval for timeline in timelines]
        return cls(
            n_visits=sum(len(timeline.visits) for timeline in timelines),
            median_years=float(np.median(intervals)),
            shortest_years=min(intervals),
            longest_years=max(intervals),
            clocks=dict(Counter(timeline.clock for timeline in timelines).most_common()),
        )

    def __str__(self) -> str:
        clocks = in_words(f"{clock} ({counted(count, 'person', 'people')})" for clock, count in self.clocks.items())
        return (
            f"Change was measured at {self.n_visits} visits, over a median of {self.median_years:.1f} years "
            f"({self.shortest_years:.1f} to {self.longest_years:.1f}), with times from {clocks}."
        )


def with_blocks_that_can_change(cohort: Cohort, named: Collection[str]) -> Cohort:
    """Replace the tangent space, which is learned from others, so that nobody has a slope in it before the folds."""
    specs = dict(cohort.specs)
    for name, spec in cohort.specs.items():
        if spec.in_tangent_space and name in named:
            raise InputError(f"--change cannot take the block {name}; use {_INSTEAD_OF_TANGENT} in its place.")
        if spec.in_tangent_space and not named and cohort.holders(name):
            specs[name] = replace(spec, is_automatic=False)
            specs[_INSTEAD_OF_TANGENT] = replace(specs[_INSTEAD_OF_TANGENT], is_automatic=True)
            cohort = cohort.noting(
                f"To measure change, the block {specs[_INSTEAD_OF_TANGENT].title} stands in for the {spec.noun}."
            )
    return replace(cohort, specs=specs)


def with_each_value_once(cohort: Cohort, names: Collection[str]) -> Cohort:
    """Count each value at one visit. A lumbar puncture that is nearest to two scans would pass for no change."""
    once = {
        name: table.with_each_value_once(cohort.visits) for name, table in cohort.block_tables.items() if name in names
    }
    return replace(cohort, block_tables={**cohort.block_tables, **once})


def without_fixed_columns(cohort: Cohort, names: Collection[str]) -> Cohort:
    """Drop the columns of these blocks that hold one value a person, as APOE does, and blocks of such alone."""
    people = [visit.person for visit in cohort.visits]
    if len(set(people)) == len(people):
        return cohort  # `require_blocks` says why this will not do
    skipped: list[str] = []
    for name in [name for name in names if name in cohort.block_tables]:
        table = cohort.table_of(name).dropna(axis=1, how="all")
        fixed = table.columns[(table.groupby(people).nunique() <= 1).all()].tolist()
        if fixed:
            noun = cohort.specs[name].noun
            cohort = keeping_columns(cohort, name, table.columns.drop(fixed).tolist())
            skipped += fixed if name in cohort.specs else [noun]
    if not skipped:
        return cohort
    problem = f"nobody's values of {listing(skipped)} differ between visits"
    if cohort.specs.keys().isdisjoint(names):
        raise InputError(f"There is no change to measure: {problem}. Choose other --features.")
    return cohort.noting(f"Skipped in measuring change, since {problem}.")


def timelines_of(cohort: Cohort) -> dict[str, Timeline | None]:
    """Return the timeline of each person who has several visits."""
    timelines = {}
    for person, group in groupby(cohort.visits, key=lambda visit: visit.person):
        visits = list(group)
        if len(visits) > 1:
            moments = cohort.study.variables["scan_moment"].column_of(visits).tolist()
            ages = cohort.study.variables["age"].column_of(visits).tolist()
            timelines[person] = Timeline.of(visits, moments, ages)
    return timelines


def as_changes(cohort: Cohort) -> Cohort:
    """Keep each person's earliest visit with their timeline, and leave out those whose change is unknown."""
    timelines = timelines_of(cohort)
    if timelines and not any(timelines.values()):
        raise InputError(
            "--change needs to know when the visits were, but no dates, days or ages tell them apart. Add acq_time "
            "or the age at each visit to the sessions files or the table, or name sessions by month, as in ses-M12. "
            "A column of dates or days under another name needs --columns date=NAME or day=NAME."
        )
    cohort = with_each_value_once(cohort, cohort.specs)
    timed = list(filter(None, timelines.values()))
    measurable = {person for name in cohort.specs for person in people_with_change(cohort, timed, name)}

    def why_not(visit: Visit) -> str | None:
        if visit.person not in timelines:
            return _ONE_VISIT
        timeline = timelines[visit.person]
        if timeline is None:
            return _UNTIMED
        if visit.person not in measurable:
            return _TOO_CLOSE
        return None if visit in timeline.visits else "is at an unknown time"

    cohort = cohort.without(NO_CHANGE, why_not)
    people = dict.fromkeys(visit.person for visit in cohort.visits)
    used = [timeline for timeline in map(timelines.get, people) if timeline]
    first_visits = tuple(timeline.visits[0] for timeline in used)
    by_row = {timeline.visits[0].row: timeline for timeline in used}
    derived: dict[str, dict] = {INTERVAL: {row: timeline.interval for row, timeline in by_row.items()}}
    switched = _with_other_acquisition(cohort)
    if switched:
        derived[ACQUISITION_CHANGED] = dict.fromkeys(by_row, "no")
        derived[ACQUISITION_CHANGED] |= {visit.row: "yes" for visit in first_visits if visit.person in switched}
    changes = replace(cohort, visits=first_visits, timelines=by_row, derived=derived)
    return changes.noting(*_unused_visit_notes(cohort, people), str(ChangeSummary.of(changes)))


def people_with_change(cohort: Cohort, timelines: Iterable[Timeline], block: str) -> set[str]:
    """Return who has a feature of the block at times far enough apart. The cohort has the timelines' visits."""
    if cohort.specs[block].geometry.is_tabular:
        levels = cohort.table_of(block)
    else:
        holders = cohort.holders(block)
        levels = pd.DataFrame({block: [0 if visit in holders else np.nan for visit in cohort.visits]})
    delays = cohort.years_after(block).reindex(columns=levels.columns, fill_value=0).to_numpy(dtype=float)
    values = levels.to_numpy(dtype=float)
    position_of = {visit: position for position, visit in enumerate(cohort.visits)}
    people = set()
    for timeline in timelines:
        rows = [position_of[visit] for visit in timeline.visits]
        if np.isfinite(yearly_change(values[rows], timeline.years[:, None] + delays[rows])).any():
            people.add(timeline.visits[0].person)
    return people


def _with_other_acquisition(cohort: Cohort) -> set[str]:
    """Return who has another site, scanner or processing at some visit, which looks like change in the brain."""
    covariates = cohort.covariates
    names = [name for name in relevant_covariates(cohort) if covariate_spec(name).is_acquisition]
    people = pd.Series([visit.person for visit in cohort.visits])
    return set(people[(covariates[names].groupby(people).transform("nunique") > 1).any(axis=1)]) if names else set()


def _unused_visit_notes(cohort: Cohort, people: Collection[str]) -> Sequence[str]:
    """Name the visits that included people lost, which exclusions.tsv does not show since it lists people."""
    lost = [item for item in cohort.left_out if item.visit.person in people]
    named = [f"{item.visit.participant_id} {item.visit.session_id or ''} ({item.reason})" for item in lost]
    return [f"{len(lost)} further visits of these people were not used: {listing(named, most=4)}."] if lost else []
