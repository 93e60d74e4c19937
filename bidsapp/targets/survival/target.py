"""The question "how soon will this person have the event?", and who is at risk of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.clinical.deaths import is_about_death, is_death
from bidsapp.clinical.dictionary import NONE, Question
from bidsapp.clinical.variables import is_dementia
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import later_values_notes, until_scan
from bidsapp.cohort.scans import HAD_EVENT, NO_FOLLOW_UP, NO_LABEL
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, choices_hint, listing
from bidsapp.findings.people import FewAtHorizon
from bidsapp.stats.survival import COMPETING, events_first, is_event
from bidsapp.targets.base import FEWEST_FOR_VALIDATION, Controls, Request, Target, TargetWording, require_clear_columns
from bidsapp.targets.labels import unmatched_names
from bidsapp.targets.leakage import (
    follow_up_columns,
    foretelling_columns,
    refuse_named_leaks,
    why_not_known_before_follow_up,
    without_leaks,
)
from bidsapp.targets.survival.answers import SurvivalAnswers
from bidsapp.targets.survival.competing import DEATH, Competing
from bidsapp.targets.survival.event_columns import EventColumns
from bidsapp.targets.survival.event_times import (
    EventTime,
    event_labels,
    labels_in_histories,
    questions_on_history,
    times_from_columns,
    times_from_labels,
)
from bidsapp.targets.survival.scoring import SurvivalScorer
from bidsapp.targets.trials import EventEndpoint
from bidsapp.wording import counted, percent, years_in_words

_FEW_AT_HORIZON = 10  # people


@dataclass(frozen=True)
class TimeToEvent(Target):
    """An outcome is a record of `survival_outcomes`, whose `time` is in years since the scan.

    Parameters
    ----------
    event : str
        This is a label, or with `follow_up` the column that says who had the event.
    follow_up : str or None
        This column holds the times. With None they come from the labels at later visits.
    horizon : float
        Risks are given for so many years.
    further_horizons : tuple of float
        They are also given for these.
    competing_option : str or None
        The user named this as ruling out the event. See `Competing`.
    competing : str
        This names what rules out the event in the training people. It is empty if nothing does.
    """

    event: str
    follow_up: str | None
    horizon: float
    further_horizons: tuple[float, ...] = ()
    competing_option: str | None = None
    competing: str = ""

    kind = "time"
    table_descriptions: ClassVar = {
        "survival": (
            "The cumulative incidence in thirds of the held-out scores. `event_free` is one less that, and has the 95% "
            "interval.",
            "years; people; fraction",
        ),
        "risks": (
            "Each person's risk of the event by each horizon, with its 95% interval, and of the competing event first.",
            "years; fraction",
        ),
        "ages": (
            "The mean risk against the cumulative incidence, with its 95% interval, overall and in thirds of age.",
            "years; people; fraction",
        ),
    }

    @property
    def horizons(self) -> tuple[float, ...]:
        """Return all horizons, with the main one first."""
        return tuple(dict.fromkeys((self.horizon, *self.further_horizons)))

    @property
    def scorer(self) -> SurvivalScorer:
        return SurvivalScorer((self.event,), self.horizons, self.sides)

    @property
    def answers(self) -> SurvivalAnswers:
        return SurvivalAnswers((self.event,), self.horizons)

    @property
    def endpoint(self) -> EventEndpoint:
        return EventEndpoint(f"reach {self.event} within {years_in_words(self.horizon)}")

    @property
    def wording(self) -> TargetWording:
        competing = f", and {self.competing} as a competing event" if self.competing else ""
        return TargetWording(
            title=f"Time to {self.event}",
            log_title=f"Time to {self.event}",
            question=f"{self.text} (with a horizon of {years_in_words(self.horizon)}{competing})",
            subject=self.text,
            claim=f"foresees who reaches {self.event} sooner",
            high_score=f"reaching {self.event} sooner",
            explanation="The C-index is the chance that, of two people, the one who has the event first scores higher: "
            "0.5 is a coin toss, and 1 is perfect.",
            in_plain_words=self._in_plain_words,
            sample_size=lambda count: f"The cohort has only {count} people who reach {self.event}",
            metric_note="All allow for censoring. A lower Brier score is better. Risks use age and sex too.",
        )

    def _in_plain_words(self, values: Mapping[str, float]) -> str:
        share = percent(values["c_index_matched"])
        return f"Of two such people, it picks the one who reaches {self.event} first in {share} of pairs."

    @property
    def name(self) -> str:
        return self.event

    @property
    def text(self) -> str:
        return f"the time to {self.event}"

    @property
    def key(self) -> tuple:
        return self.kind, self.event.casefold(), self.horizon, bool(self.competing)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.event, self.follow_up) if self.follow_up else ()

    @property
    def competing_columns(self) -> tuple[str, ...]:
        return (self.competing_option,) if self.competing_option else ()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        target = cls(**{field.name: record[field.name] for field in fields(cls) if field.name in record})
        return replace(target, further_horizons=tuple(target.further_horizons))

    @classmethod
    def is_requested(cls, cohort: Cohort, request: Request) -> bool:
        return bool(request.time_to)

    @classmethod
    def from_request(cls, cohort: Cohort, request: Request, *, strict: bool) -> tuple[Cohort, list[Target]]:
        further = tuple(request.horizon[1:])
        target = cls(str(request.time_to), request.follow_up, request.horizon_years, further, request.competing)
        target._check_competing(cohort)
        require_clear_columns(cohort, request, target.open_questions(cohort), foretells=True)
        cohort = target._at_risk(cohort, request.blocks)
        return cohort, [replace(target, competing=target._competing_name(cohort))]

    def bind_to_dataset(self, cohort: Cohort) -> tuple[Cohort, Self]:
        """Give only a person's first scan an outcome, since later ones exist by surviving. Any scan can get a risk."""
        if not self._is_recorded_in(cohort):
            return cohort, self
        first_of = cohort.first_visits
        times = [
            time if first_of[visit.person] is visit else replace(time, outcome=None)
            for visit, time in zip(cohort.visits, self._as_trained._times(cohort), strict=True)
        ]
        cohort = _with_times(cohort, times)
        if self.competing and not self._competing_name(cohort) and any(time.outcome is not None for time in times):
            cohort = cohort.noting(
                f"The model's risks allow for {self.competing}, which this study records for nobody. If it did "
                "happen, the observed risks here are too high."
            )
        return cohort, self

    @property
    def _as_trained(self) -> Self:
        """Return the question for another study. Risks for someone who stays alive are judged as such."""
        return self if self.competing else replace(self, competing_option=NONE)

    def open_questions(self, cohort: Cohort) -> list[Question]:
        if not self._is_recorded_in(cohort):
            return []
        if self.follow_up is None:
            return list(questions_on_history(cohort, self.event, self.competing_option))
        return self._event_columns(cohort).questions

    def known_beforehand(self, cohort: Cohort) -> Cohort:
        return until_scan(cohort)

    def leak_in(self, cohort: Cohort, covariate: str) -> str | None:
        return why_not_known_before_follow_up(cohort, covariate)

    def checked_against(self, cohort: Cohort) -> Cohort:
        refuse_named_leaks(cohort, self)
        outcomes = np.array([visit.outcome for visit in cohort.trainers])
        for horizon in self.horizons:
            has_event = is_event(outcomes) & (outcomes["time"] <= horizon)
            n_events, n_followed = int(has_event.sum()), int((~has_event & (outcomes["time"] >= horizon)).sum())
            if not n_followed:
                raise InputError(
                    f"The horizon of {years_in_words(horizon)} lies beyond the follow-up, which ends after "
                    f"{outcomes['time'].max():.3g} years. Choose an earlier --horizon."
                )
            if min(n_events, n_followed) < _FEW_AT_HORIZON:
                finding = FewAtHorizon(contrast=self.name, n_events=n_events, n_followed=n_followed, horizon=horizon)
                cohort = cohort.with_findings(finding)
        return cohort.noting(*self._competing_notes(cohort), *later_values_notes(cohort))

    def at_horizons(self, years: Sequence[float], fitted: BaseEstimator) -> Self:
        if max(years) > fitted.longest_years_:
            raise InputError(
                f"--horizon {max(years):g} lies beyond the model's follow-up, which ended after "
                f"{fitted.longest_years_:.3g} years. Choose an earlier one."
            )
        return replace(self, horizon=years[0], further_horizons=tuple(years[1:]))

    def visits_after_event(self, cohort: Cohort) -> set[Visit]:
        if not self._is_recorded_in(cohort):
            return set()
        timed = zip(cohort.visits, self._as_trained._times(cohort), strict=True)
        return {visit for visit, time in timed if time.stage == HAD_EVENT}

    @property
    def groups(self) -> tuple[str, ...]:
        return "with the event", "without it" if self.competing else "censored"

    @property
    def sides(self) -> tuple[str, str]:
        years = years_in_words(self.horizon)
        others = f"those who stay free of {self.event} for {years}"
        others += f" or until {self.competing}" if self.competing else ""
        return f"those who reach {self.event} within {years}", others

    def group_codes(self, outcomes: np.ndarray) -> np.ndarray:
        return (~is_event(outcomes)).astype(int)

    def demographics(self, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        return {"years followed": outcomes["time"]}

    def controls(self, visits: Sequence[Visit]) -> Controls:
        if any(visit.label for visit in visits):
            return super().controls(visits)
        is_free = ~is_event(np.array([visit.outcome for visit in visits]))
        return Controls(f"never seen with {self.event}", is_free, is_healthy=True)

    def is_learnable(self, labelings: np.ndarray, units: np.ndarray) -> np.ndarray:
        return super().is_learnable(labelings, units) & is_event(labelings).any(axis=1)

    def limiting_sample_size(self, outcomes: np.ndarray, units: np.ndarray) -> int:
        """Count the units with an event that someone else outlasted."""
        years = events_first(outcomes)
        return len(np.unique(units[is_event(outcomes) & (years < years.max(initial=0))]))

    def _shortfall_in_words(self, sizes: Mapping[str, int]) -> str:
        return (
            f"{sizes[self.groups[0]]} of {sum(sizes.values())} reach {self.event}; validation needs "
            f"{FEWEST_FOR_VALIDATION} who do so while others have not"
        )

    def _at_risk(self, cohort: Cohort, features: Sequence[str]) -> Cohort:
        """Return those who are at risk after their scan, with only what was known at it."""
        if self.follow_up is None:
            self._check_labels(cohort)
        times = self._times(cohort)
        notes = self._event_columns(cohort).notes if self.follow_up else self._label_notes(cohort)
        competing = self._competing(cohort)
        cohort = self.known_beforehand(_with_times(cohort, times))
        leaking = follow_up_columns(cohort) | foretelling_columns(cohort, features) | set(competing.columns)
        cohort = without_leaks(cohort, features, self.columns, leaking.__contains__)
        time_of = dict(zip(cohort.visits, times, strict=True))
        if self.follow_up is None and all(time.outcome is None for time in times):
            raise InputError(
                f"--time-to {self.event} needs each person's {cohort.label_column} at later visits, with "
                "their dates, days or ages, or in sessions named by month, as in ses-M12. Nobody who is free of it at "
                "the scan has those. If a column counts the time since the first visit, name it with --columns "
                "years=NAME or months=NAME. If one gives the time to the event, use "
                "--time-to COLUMN --follow-up COLUMN."
            )
        for stage in (NO_LABEL, HAD_EVENT, NO_FOLLOW_UP):
            reasons = {visit: time.note for visit, time in time_of.items() if time.stage == stage}
            cohort = cohort.without(stage, reasons.get)
        n_reverted = len({visit.person for visit, time in time_of.items() if time.has_reverted})
        if n_reverted:
            cohort = cohort.noting(
                f"{n_reverted} of the people had another label again after {self.event}. Their event is the first "
                "visit that showed it; cohort.tsv names them."
            )
        first_times = {visit.person: time for visit, time in reversed(time_of.items())}
        if n_late := sum(time.has_late_death for time in first_times.values()):
            cohort = cohort.noting(
                f"For {counted(n_late, 'person', 'people')}, {self._competing_name(cohort) or DEATH} came well after "
                f"the last contact, so {self.event} may have come first. Their follow-up ends at that contact."
            )
        return cohort.noting(*notes)

    def _competing_notes(self, cohort: Cohort) -> Iterator[str]:
        if count := sum(map(_had_competing, cohort.visits)):
            source = [*self._competing(cohort).columns, *self.columns, cohort.label_column][0]
            yield (
                f"For {counted(count, 'person', 'people')}, {self.competing} came before {self.event}, as the column "
                f"{source} records it. That is a competing event, unless you turn it off (--competing none)."
            )

    def _competing_name(self, cohort: Cohort) -> str:
        """Name what has ruled out the event for some of these people."""
        if not any(map(_had_competing, cohort.visits)):
            return ""
        named = self.competing_option or DEATH
        competing = self._competing(cohort)
        if is_death(named) or is_about_death(named) or any(map(competing.names, competing.death_columns)):
            return DEATH
        name = f"status {named}" if named.isdigit() else named
        has_deaths = competing.death_columns or any(map(is_death, labels_in_histories(cohort)))
        return f"{name} or {DEATH}" if has_deaths else name

    def _check_competing(self, cohort: Cohort) -> None:
        competing = self._competing(cohort)
        if competing.is_off or not competing.asked:
            return
        if any(map(competing.names, (self.event, self.follow_up or self.event))):
            raise InputError(f"--competing {competing.asked} names the outcome itself. Name what rules it out.")
        is_status = self.follow_up is not None and self._event_columns(cohort).named_status
        labels = () if self.follow_up else labels_in_histories(cohort)
        if not (is_status or any(map(competing.names, (*competing.columns, *labels)))):
            what = f"a value of {self.event}" if self.follow_up else "anyone's label"
            hint = choices_hint(competing.asked, [*cohort.study.columns, *labels, NONE])
            raise InputError(f"--competing {competing.asked} is neither a column nor {what}. {hint}")

    def _competing(self, cohort: Cohort) -> Competing:
        return Competing(cohort, self.competing_option, self.columns or (self.event, cohort.label_column or self.event))

    def _event_columns(self, cohort: Cohort) -> EventColumns:
        return EventColumns(cohort, self.event, str(self.follow_up), self.competing_option)

    def _check_labels(self, cohort: Cohort) -> None:
        by_columns = f"If {self.event} is a column of 1 and 0, name the column of the years with --follow-up."
        if cohort.study.label_doubt:
            raise InputError(cohort.study.label_doubt)
        if cohort.label_column is None:
            raise InputError(
                f"--time-to {self.event} found no column called diagnosis, group or dx. Name the labels with "
                f"--label-column. {by_columns}"
            )
        labels = labels_in_histories(cohort)
        unmatched = [
            name
            for name in unmatched_names(self.event, labels)
            if not is_dementia(name) or not event_labels(name, labels)
        ]
        if unmatched:
            raise InputError(
                f"Nobody is labelled {listing(unmatched)} at any visit. The labels are "
                f"{listing(sorted(labels), most=20)}. {by_columns}"
            )

    def _label_notes(self, cohort: Cohort) -> list[str]:
        events = sorted(event_labels(self.event, labels_in_histories(cohort)))
        return [f"These labels count as {self.event}: {listing(events, most=20)}."] if len(events) > 1 else []

    def _is_recorded_in(self, cohort: Cohort) -> bool:
        return all(column and cohort.has_column(column) for column in self.columns or [cohort.label_column])

    def _times(self, cohort: Cohort) -> list[EventTime]:
        if self.follow_up is None:
            return times_from_labels(cohort, self.event, self._competing(cohort))
        return times_from_columns(cohort, self.event, self.follow_up, self._event_columns(cohort))


def _had_competing(visit: Visit) -> bool:
    return isinstance(visit.outcome, np.void) and visit.outcome["event"] == COMPETING


def _with_times(cohort: Cohort, times: Sequence[EventTime]) -> Cohort:
    timed = zip(cohort.visits, times, strict=True)
    visits = (replace(visit, outcome=time.outcome, outcome_note=time.note or None) for visit, time in timed)
    return replace(cohort, visits=tuple(visits))
