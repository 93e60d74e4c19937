"""The question "what is this person's number?": a cognitive score, say, or their age."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from bidsapp.clinical.column_roles import is_test_score
from bidsapp.clinical.tables import column_key
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.scans import NO_VALUE
from bidsapp.errors import InputError
from bidsapp.learn import GapRegressor
from bidsapp.targets.answers import AnswerRules, Limits
from bidsapp.targets.base import Request, Target, TargetTraits, TargetWording, require_clear_columns
from bidsapp.targets.leakage import holds_words_of, is_as_good_as, without_leaks
from bidsapp.targets.number.scoring import NumberScorer
from bidsapp.wording import estimate, percent, quantity

_UNITS = {"age": "years", "mmse": "points", "head_size": "mm³", "mean_fd": "mm"}
_RANGES = {"age": (0, np.inf), "mmse": (0, 30)}
_TELL_THE_AGE = ("birth", "birthdate", "birthyear", "dob", "yob")


@dataclass(frozen=True)
class NumberAnswers(AnswerRules):
    """An interval stays within the `possible_range`. With `has_gap`, an answer includes its gap to the truth."""

    possible_range: tuple[float, float]
    has_gap: bool

    def wrap_estimator(self, estimator: BaseEstimator, covariate_columns: Sequence[int] = ()) -> BaseEstimator:
        return GapRegressor(estimator) if self.has_gap else estimator

    def conformal_columns(self, scores: np.ndarray, limits: Limits) -> dict[str, np.ndarray]:
        ends = super().conformal_columns(scores, limits)
        return {name: np.clip(end, *self.possible_range) for name, end in ends.items()}

    def fit_columns(self, fitted: BaseEstimator, scores: np.ndarray, outcomes: ArrayLike) -> dict[str, np.ndarray]:
        return {"gap": fitted.gap(scores[:, 0], np.asarray(outcomes, dtype=float))} if self.has_gap else {}


@dataclass(frozen=True)
class Number(Target):
    """This target predicts a numeric column. An outcome is its value at a visit, and the one score is the prediction.

    Parameters
    ----------
    column : str
        This is the column's name as the user wrote it.
    variable : str
        This is what the dataset calls it, such as "age" for any column that holds the age.
    has_gap : bool, default=False
        If true, models also give the gap to the truth, as in brain age.
    """

    column: str
    variable: str
    has_gap: bool = False

    kind = "number"

    @property
    def traits(self) -> TargetTraits:
        is_test = self.variable == "mmse" or is_test_score(self.column)
        return TargetTraits(is_per_visit=True, scores_are_circular=is_test)

    @property
    def scorer(self) -> NumberScorer:
        return NumberScorer((self.column,))

    @property
    def answers(self) -> NumberAnswers:
        return NumberAnswers((self.column,), self.possible_range, self.has_gap)

    @property
    def wording(self) -> TargetWording:
        return replace(
            super().wording,
            explanation="A correlation of 0 means that the predictions say nothing, and 1 that they are perfect. "
            "R² is the share of the differences between people that they explain.",
            in_plain_words=self._in_plain_words,
            metric_note=f"Errors are in {self.units or f'the units of {self.column}'}.",
            matched_note="A model that knows only the confounders gets 0 or less.",
        )

    def _in_plain_words(self, values: Mapping[str, float]) -> str:
        error = f"{quantity(values['mae'])} {self.units}".rstrip()
        r2 = values["r2"]
        verdict = (
            f"explains {percent(r2)} of the differences between people" if r2 > 0 else "does no better than the mean"
        )
        return f"It is off by {error} on average, and {verdict} (R² {estimate(r2)})."

    @property
    def name(self) -> str:
        return self.column

    @property
    def key(self) -> tuple:
        return self.kind, self.variable.casefold()

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.variable,)

    @property
    def units(self) -> str:
        """Return the number's units, or an empty string where they are not known."""
        return units_of(self.variable, self.column)

    @property
    def possible_range(self) -> tuple[float, float]:
        """Return the ends of the number's scale, which are infinite where they are not known."""
        return _RANGES.get(self.variable, (-np.inf, np.inf))

    @classmethod
    def is_requested(cls, cohort: Cohort, request: Request) -> bool:
        return bool(request.predict)

    @classmethod
    def from_request(cls, cohort: Cohort, request: Request, *, strict: bool) -> tuple[Cohort, list[Target]]:
        require_clear_columns(cohort, request)
        column = str(request.predict)
        target = cls(column, cohort.covariate_name(column), has_gap=bool(request.train_on))
        cohort = with_numbers(cohort, column)
        values = {visit.outcome for visit in cohort.visits} - {None}
        if not values:
            raise InputError(f"Nobody in this cohort has a value of {column}. Fill it in, or predict another column.")
        if len(values) <= 2:
            raise InputError(
                f"{column} has only {'two values' if len(values) == 2 else 'one value'} in this cohort. "
                "To tell two classes apart, use --label-column and --contrast."
            )
        cohort = cohort.without(NO_VALUE, lambda visit: visit.outcome_note)
        return without_leaks(cohort, request.blocks, [column], target._measures_the_same), [target]

    def bind_to_dataset(self, cohort: Cohort) -> tuple[Cohort, Self]:
        if not cohort.has_column(self.variable):
            return cohort, self
        cohort = with_numbers(cohort, self.variable)
        hidden = (*cohort.label_covariates, cohort.covariate_name(self.variable))
        return replace(cohort, label_covariates=hidden), self

    def leak_in(self, cohort: Cohort, covariate: str) -> str | None:
        values = pd.to_numeric(cohort.covariates[covariate], errors="coerce").to_numpy(float)
        truth = np.array([visit.outcome for visit in cohort.visits], dtype=float)
        return f"it all but repeats {self.column}" if is_as_good_as(values, truth) else None

    def for_change(self, cohort: Cohort) -> Cohort:
        """Refuse a number that moves with the visits, since the first would be predicted from what came after it."""
        wide = cohort.study.courses.wide_columns(self.column)
        is_first = not any(years for name, years in wide.items() if column_key(name) == column_key(self.column))
        moves = any(len(set(course.values)) > 1 for course in cohort.courses_of(self.column))
        if moves and is_first and self.variable != "age":
            raise InputError(
                f"--predict {self.column} with --change would predict the first {self.column} from changes that came "
                f"after it. Leave both out, and predict how it changes after the scan with --decline {self.column}."
            )
        return cohort

    def demographics(self, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        return {self.variable: outcomes}

    def _measures_the_same(self, column: str) -> bool:
        names = (self.column, self.variable, *(_TELL_THE_AGE if self.variable == "age" else ()))
        return any(holds_words_of(column, name) for name in names)


def units_of(variable: str, column: str) -> str:
    """Return the units that follow from a variable's name or its column's, or an empty string if none do."""
    return _UNITS.get(variable, "points" if is_test_score(column) else "")


def with_numbers(cohort: Cohort, column: str) -> Cohort:
    """Return the cohort with a column's value as each visit's outcome, or with a note where it has none."""
    visits = []
    for visit, cell in zip(cohort.visits, cohort.cells_of(column), strict=True):
        if isinstance(cell, str):
            raise InputError(
                f"{visit.title} has '{cell}' as {column}, which must be a number to be predicted. Write a number "
                "there, or n/a. For classes, use --label-column and --contrast."
            )
        if pd.isna(cell):
            visits.append(replace(visit, outcome_note=f"has no {column}"))
        else:
            visits.append(replace(visit, outcome=float(cell)))
    return replace(cohort, visits=tuple(visits))
