"""The question "how soon will this person have the event?", and its answer as a risk and a prediction set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bidsapp.clinical.dictionary import Question
from bidsapp.clinical.variables import is_dementia
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import later_values_notes, until_scan
from bidsapp.cohort.scans import HAD_EVENT, NO_FOLLOW_UP, NO_LABEL
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.findings.people import FewAtHorizon
from bidsapp.learn import MartingaleRisk
from bidsapp.stats.calibration import conformal_limit
from bidsapp.stats.survival import events_first, is_event, state_at_horizon, survival_outcomes
from bidsapp.targets.answers import AnswerRules, Limits, set_columns, set_coverage
from bidsapp.targets.base import FEWEST_FOR_VALIDATION, Controls, Request, Target, TargetWording, require_clear_columns
from bidsapp.targets.labels import unmatched_names
from bidsapp.targets.leakage import follow_up_columns, foretelling_columns, why_not_known_at_scan, without_leaks
from bidsapp.targets.metrics import Predictions, Ratio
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
from bidsapp.wording import percent, years_in_words

_SIGNS = {"event": 1, "none": -1}  # of the score that speaks for each state
_FEW_AT_HORIZON = 10  # people


@dataclass(frozen=True)
class SurvivalAnswers(AnswerRules):
    """The one score is higher for an earlier event. Its probability is the risk at the `horizon`, which is in years.

    The prediction sets are those of two classes. The people whose state is known stand for those who were lost.
    """

    horizon: float
    wider = -1

    def step_arguments(self, step: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        # Cox's model already curves the score into a risk, and a second curve would distort it.
        return {**arguments, "bends": False} if step == "curved_ridge" else dict(arguments)

    def wrap_estimator(self, estimator: BaseEstimator) -> BaseEstimator:
        return MartingaleRisk(estimator)

    def probabilities(self, fitted: BaseEstimator, scores: np.ndarray, group_sizes: np.ndarray) -> np.ndarray:
        return fitted.risk(scores, self.horizon)

    def conformal_limits(self, predictions: Predictions) -> dict[str, float | None]:
        """Learn the score below which each state is ruled out, at the horizon and at every whole year of follow-up."""
        lowest = {}
        for years in sorted({self.horizon, *range(1, int(predictions.outcomes["time"].max()) + 1)}):
            has_event, stands_for = state_at_horizon(predictions.outcomes, predictions.weights, years)
            for state, sign in _SIGNS.items():
                rows = (has_event == (sign > 0)) & (stands_for > 0)
                members = predictions.among(rows)
                errors, weights = -sign * members.scores[:, 0], stands_for[rows]
                limit = conformal_limit(errors, members.people, members.units, weights=weights) if rows.any() else None
                lowest[_key(state, years)] = None if limit is None else -limit
        return lowest

    def limits_in_use(self, limits: Limits) -> dict[str, float | None]:
        """Return the limits of the event and of its absence, or nothing for a horizon that has none."""
        if _key("event", self.horizon) not in limits:
            return {}
        (event,) = self.names
        return {event: limits[_key("event", self.horizon)], f"no {event}": limits[_key("none", self.horizon)]}

    def conformal_columns(self, scores: np.ndarray, limits: Limits) -> dict[str, np.ndarray]:
        by_state = self.limits_in_use(limits)
        if not by_state:
            return {}
        of_event, of_none = by_state.values()
        # Every set holds the state with the higher score, so scores count from a point where neither adds to a set.
        ends = [sign * end for sign, end in zip(_SIGNS.values(), (of_event, of_none), strict=True) if end is not None]
        middle = np.mean(ends) if ends else 0.0
        shifted = (None if of_event is None else of_event - middle, None if of_none is None else of_none + middle)
        lowest = dict(zip(by_state, shifted, strict=True))
        return set_columns(np.outer(scores[:, 0] - middle, list(_SIGNS.values())), lowest)

    def prediction_columns(self, scores: np.ndarray, probabilities: np.ndarray | None) -> dict[str, np.ndarray]:
        return {"score": scores[:, 0]} | ({} if probabilities is None else {"risk": probabilities[:, 0]})

    def coverage(self, answers: pd.DataFrame, predictions: Predictions) -> dict[str, Ratio]:
        if "prediction_set" not in answers:
            return {}
        has_event, stands_for = state_at_horizon(predictions.outcomes, predictions.weights, self.horizon)
        (event,) = self.names
        states = {event: stands_for * has_event, f"no {event}": stands_for * ~has_event}
        return {name: set_coverage(answers, name, weights) for name, weights in states.items()}

    @property
    def ranking_columns(self) -> list[str]:
        return ["score"]

    def truth_columns(self, outcomes: Sequence[Any]) -> dict[str, Sequence]:
        records = [(None, np.nan) if outcome is None else outcome for outcome in outcomes]
        events = pd.array([event for event, _ in records], dtype="Int64")
        return {"event": events, "years": [years for _, years in records]}

    def scores_in(self, predictions: pd.DataFrame) -> np.ndarray:
        return predictions[["score"]].to_numpy(dtype=float)

    def outcomes_in(self, predictions: pd.DataFrame) -> np.ndarray:
        return survival_outcomes(predictions["event"].to_numpy(dtype=int), predictions["years"].to_numpy(dtype=float))


def _key(state: str, horizon: float) -> str:
    return f"{state} at {horizon:g}"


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
    """

    event: str
    follow_up: str | None
    horizon: float

    kind = "time"
    table_descriptions: ClassVar = {
        "survival": (
            "Kaplan-Meier curves of the thirds of the held-out scores, with 95% intervals.",
            "years; people; fraction",
        )
    }

    @property
    def scorer(self) -> SurvivalScorer:
        return SurvivalScorer((self.event,), self.horizon, self.sides)

    @property
    def answers(self) -> SurvivalAnswers:
        return SurvivalAnswers((self.event,), self.horizon)

    @property
    def endpoint(self) -> EventEndpoint:
        return EventEndpoint(f"reach {self.event} within {years_in_words(self.horizon)}")

    @property
    def wording(self) -> TargetWording:
        return TargetWording(
            title=f"Time to {self.event}",
            log_title=f"Time to {self.event}",
            question=f"{self.text} (with a horizon of {years_in_words(self.horizon)})",
            subject=self.text,
            claim=f"foresees who reaches {self.event} sooner",
            high_score=f"reaching {self.event} sooner",
            explanation="The C-index is the chance that, of two people, the one who has the event first scores higher: "
            "0.5 is a coin toss, and 1 is perfect.",
            in_plain_words=self._in_plain_words,
            sample_size=lambda count: f"The cohort has only {count} people who reach {self.event}",
            metric_note="All allow for censoring. A lower Brier score is better.",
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
        return self.kind, self.event.casefold(), self.horizon

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.event, self.follow_up) if self.follow_up else ()

    @classmethod
    def is_requested(cls, cohort: Cohort, request: Request) -> bool:
        return bool(request.time_to)

    @classmethod
    def from_request(cls, cohort: Cohort, request: Request, *, strict: bool) -> tuple[Cohort, list[Target]]:
        target = cls(str(request.time_to), request.follow_up, request.horizon_years)
        require_clear_columns(cohort, request, target.open_questions(cohort), foretells=True)
        return target._at_risk(cohort, request.blocks), [target]

    def bind_to_dataset(self, cohort: Cohort) -> tuple[Cohort, Self]:
        """Give only a person's first scan an outcome, since later ones exist by surviving. Any scan can get a risk."""
        if not self._is_recorded_in(cohort):
            return cohort, self
        first_of = {visit.person: visit for visit in reversed(cohort.visits)}
        times = [
            time if first_of[visit.person] is visit else replace(time, outcome=None)
            for visit, time in zip(cohort.visits, self._times(cohort), strict=True)
        ]
        return _with_times(cohort, times), self

    def open_questions(self, cohort: Cohort) -> list[Question]:
        if not self._is_recorded_in(cohort):
            return []
        if self.follow_up is None:
            return list(questions_on_history(cohort, self.event))
        return EventColumns(cohort, self.event, self.follow_up).questions

    def known_beforehand(self, cohort: Cohort) -> Cohort:
        return until_scan(cohort)

    def leak_in(self, cohort: Cohort, covariate: str) -> str | None:
        values = pd.to_numeric(cohort.covariates[covariate], errors="coerce")
        if follow_up_columns(cohort, [values.set_axis([visit.row for visit in cohort.visits]).to_frame()]):
            return "it holds how long people were followed, or their age by then"
        return why_not_known_at_scan(cohort, covariate)

    def checked_against(self, cohort: Cohort) -> Cohort:
        outcomes = np.array([visit.outcome for visit in cohort.trainers])
        has_event = is_event(outcomes) & (outcomes["time"] <= self.horizon)
        n_followed = int((~has_event & (outcomes["time"] >= self.horizon)).sum())
        if not n_followed:
            raise InputError(
                f"The horizon of {years_in_words(self.horizon)} lies beyond the follow-up, which ends after "
                f"{outcomes['time'].max():.3g} years. Choose an earlier --horizon."
            )
        if min(has_event.sum(), n_followed) < _FEW_AT_HORIZON:
            n_events = int(has_event.sum())
            finding = FewAtHorizon(contrast=self.name, n_events=n_events, n_followed=n_followed, horizon=self.horizon)
            cohort = cohort.with_findings(finding)
        return cohort.noting(*later_values_notes(cohort))

    def at_horizon(self, years: float, fitted: BaseEstimator) -> Self:
        if years > fitted.longest_years_:
            raise InputError(
                f"--horizon {years:g} lies beyond the model's follow-up, which ended after "
                f"{fitted.longest_years_:.3g} years. Choose an earlier one."
            )
        return replace(self, horizon=years)

    def visits_after_event(self, cohort: Cohort) -> set[Visit]:
        if not self._is_recorded_in(cohort):
            return set()
        timed = zip(cohort.visits, self._times(cohort), strict=True)
        return {visit for visit, time in timed if time.stage == HAD_EVENT}

    @property
    def groups(self) -> tuple[str, ...]:
        return ("with the event", "censored")

    @property
    def sides(self) -> tuple[str, str]:
        years = years_in_words(self.horizon)
        return f"those who reach {self.event} within {years}", f"those who stay free of {self.event} for {years}"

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
        notes = EventColumns(cohort, self.event, self.follow_up).notes if self.follow_up else self._label_notes(cohort)
        cohort = self.known_beforehand(_with_times(cohort, times))
        leaking = follow_up_columns(cohort) | foretelling_columns(cohort, features)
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
        return cohort.noting(*notes)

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
            return times_from_labels(cohort, self.event)
        return times_from_columns(cohort, self.event, self.follow_up)


def _with_times(cohort: Cohort, times: Sequence[EventTime]) -> Cohort:
    timed = zip(cohort.visits, times, strict=True)
    visits = (replace(visit, outcome=time.outcome, outcome_note=time.note or None) for visit, time in timed)
    return replace(cohort, visits=tuple(visits))
