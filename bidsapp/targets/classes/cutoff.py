"""The question "is this person's number beyond a cutoff?", as in amyloid positivity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bidsapp.clinical.cells import ends_of_bound
from bidsapp.clinical.column_roles import is_test_score, words_of
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.criteria import Inequality
from bidsapp.cohort.scans import CHANGED, NO_VALUE
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError
from bidsapp.targets.base import Controls, Request, Target, TargetTraits, TargetWording, require_clear_columns
from bidsapp.targets.classes.target import Classes
from bidsapp.targets.leakage import (
    holds_words_of,
    is_as_good_as,
    refuse_named_leaks,
    restating_columns,
    without_leaks,
    without_source_scans,
)
from bidsapp.targets.operating_points import NEGATIVE, POSITIVE

_FLAG = "--cutoff"
_IN_NAMES = {">": "Above", ">=": "AtLeast", "<": "Below", "<=": "AtMost"}
_OF_BLOOD = {"plasma", "serum", "blood"}


@dataclass(frozen=True, kw_only=True)
class Cutoff(Classes):
    """Those who meet a criterion on a number are positive, and the others negative. No diagnosis plays a part.

    A visit's `outcome` is its number, where that gives it a class.

    Parameters
    ----------
    criterion : Inequality
        It has the column's name as the user wrote it.
    variable : str
        This is what the dataset calls that column.
    """

    criterion: Inequality
    variable: str

    kind = "cutoff"

    @classmethod
    def of(cls, criterion: Inequality, variable: str) -> Self:
        """Return the target of a criterion."""
        return cls(dict.fromkeys((POSITIVE, NEGATIVE), frozenset()), criterion=criterion, variable=variable)

    @property
    def traits(self) -> TargetTraits:
        is_test = self.variable == "mmse" or is_test_score(self.criterion.column)
        return replace(super().traits, scores_are_circular=is_test)

    @property
    def meanings(self) -> dict[str, str]:
        """Return what each class means, as in "centiloid above 24"."""
        return {POSITIVE: self.criterion.words, NEGATIVE: self.criterion.opposite.words}

    @property
    def definition(self) -> str:
        """Return the sentence that says what the classes mean."""
        return f"Positive means {self.meanings[POSITIVE]}, and negative {self.meanings[NEGATIVE]}."

    @property
    def sides(self) -> tuple[str, str]:
        return f"those with {self.meanings[POSITIVE]}", f"those with {self.meanings[NEGATIVE]}"

    @property
    def wording(self) -> TargetWording:
        positive = self.meanings[POSITIVE]
        return replace(
            super().wording,
            title=f"Predicting {positive}",
            log_title=f"Cutoff {self.text}",
            question=f"the prediction of {positive}",
            subject=positive,
            claim=f"tells who has {positive}",
            high_score=positive,
            remedy=f"Include more people, or choose another {_FLAG} or other --features.",
        )

    @property
    def name(self) -> str:
        number = self.criterion.number.replace(".", "p").replace("-", "Minus")
        return f"{self.variable}{_IN_NAMES[self.criterion.comparison]}{number}"

    @property
    def text(self) -> str:
        return str(self.criterion)

    @property
    def key(self) -> tuple:
        return self.kind, self.variable.casefold(), self.criterion.comparison, self.criterion.limit

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.variable,)

    def as_record(self) -> dict[str, Any]:
        return {"kind": self.kind, "criterion": self.text, "variable": self.variable}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls.of(Inequality.parse(record["criterion"], _FLAG), record["variable"])

    @classmethod
    def is_requested(cls, cohort: Cohort, request: Request) -> bool:
        return bool(request.cutoff)

    @classmethod
    def from_request(cls, cohort: Cohort, request: Request, *, strict: bool) -> tuple[Cohort, list[Target]]:
        require_clear_columns(cohort, request)
        criterion = Inequality.parse(str(request.cutoff), _FLAG)
        target = cls.of(criterion, cohort.covariate_name(criterion.column))
        cohort = target._with_numbers(cohort)
        target._require_both_classes(cohort)
        cohort = cohort.without(NO_VALUE, _why_no_class)
        if cohort.plan.sessions == "all":
            cohort = target.for_change(cohort)
        numbers = _numbers_of(cohort)
        cohort = without_source_scans(cohort, request.blocks, criterion.column, numbers)
        restating = restating_columns(cohort, request.blocks, target, numbers)
        measure = target._measure_in(cohort)

        def leaks(column: str) -> bool:
            return column in restating or _is_named_for(column, measure)

        return without_leaks(cohort, request.blocks, [criterion.column], leaks), [target]

    def bind_to_dataset(self, cohort: Cohort) -> tuple[Cohort, Self]:
        if not cohort.has_column(self.variable):
            return cohort.noting(f"No table has {self.criterion.column}, so nobody's true class is known."), self
        cohort = self._with_numbers(cohort)
        hidden = (*cohort.label_covariates, cohort.covariate_name(self.variable))
        cohort = replace(cohort, label_covariates=hidden)
        return self._with_first_classes(cohort) if cohort.plan.sessions == "all" else cohort, self

    def leak_in(self, cohort: Cohort, covariate: str) -> str | None:
        values = pd.to_numeric(cohort.covariates[covariate], errors="coerce").to_numpy(float)
        if is_as_good_as(values, _numbers_of(cohort)):
            return f"it all but repeats {self.criterion.column}"
        if _is_named_for(covariate, self._measure_in(cohort)) and not cohort.entry_of(covariate).is_declared:
            return f"by its name, it measures the same as {self.criterion.column}"
        return None

    def checked_against(self, cohort: Cohort) -> Cohort:
        refuse_named_leaks(cohort, self)
        return cohort

    def for_change(self, cohort: Cohort) -> Cohort:
        return self._with_first_classes(cohort).without(CHANGED, _why_no_class)

    def outcome_of(self, visit: Visit) -> int | None:
        return None if visit.outcome is None else int(not self.criterion.holds(float(visit.outcome)))

    def composition(self, visits: Sequence[Visit]) -> dict[str, list[str]]:
        return {}

    def controls(self, visits: Sequence[Visit]) -> Controls:
        """Take the negative people for the healthy ones, whatever their diagnosis."""
        return super().controls(visits)._replace(name=self.meanings[NEGATIVE], is_healthy=True)

    def _with_numbers(self, cohort: Cohort) -> Cohort:
        """Give each visit its number, or the reason why it has no class."""
        column = self.criterion.column
        bounds = cohort.bounds_of(self.variable)
        visits = []
        for visit, cell in zip(cohort.visits, cohort.cells_of(self.variable), strict=True):
            if isinstance(cell, str):
                raise InputError(
                    f"{visit.title} has '{cell}' as {column}, which must be a number for {_FLAG}. Write a number "
                    "there, or n/a. For classes that a column names, use --label-column and --contrast."
                )
            bound = bounds.get(visit.row)
            nearest, furthest = ends_of_bound(bound, cell) if bound else (cell, cell)
            if pd.isna(cell):
                visits.append(replace(visit, outcome_note=f"has no {column}"))
            elif self.criterion.holds(nearest) != self.criterion.holds(furthest):
                visits.append(replace(visit, outcome_note=f"has {column} only as {bound}, which leaves the class open"))
            else:
                visits.append(replace(visit, outcome=nearest, outcome_note=f"{column} is {bound or f'{cell:.10g}'}"))
        return replace(cohort, visits=tuple(visits))

    def _require_both_classes(self, cohort: Cohort) -> None:
        column, numbers = self.criterion.column, _numbers_of(cohort)
        if np.isnan(numbers).all():
            raise InputError(f"Nobody in this cohort has a value of {column}. Fill it in, or choose another {_FLAG}.")
        codes = set(map(self.outcome_of, cohort.visits))
        for code, (name, meaning) in enumerate(self.meanings.items()):
            if code not in codes:
                raise InputError(
                    f"Nobody has {meaning}, so nobody is {name}. In this cohort {column} runs from "
                    f"{np.nanmin(numbers):g} to {np.nanmax(numbers):g}. Choose a {_FLAG} within that, in its units."
                )

    def _with_first_classes(self, cohort: Cohort) -> Cohort:
        """Take the class from a visit that has another one than the person's first, as a person is in one class."""
        first_codes: dict[str, int] = {}
        for visit in sorted(cohort.visits, key=lambda visit: not visit.blocks):
            if (code := self.outcome_of(visit)) is not None:
                first_codes.setdefault(visit.person, code)

        def settled(visit: Visit) -> Visit:
            code = self.outcome_of(visit)
            if code is None or code == first_codes[visit.person]:
                return visit
            note = f"is {self.groups[code]}, but {self.groups[1 - code]} at the first visit"
            return replace(visit, outcome=None, outcome_note=note)

        return replace(cohort, visits=tuple(map(settled, cohort.visits)))

    def _measure_in(self, cohort: Cohort) -> str:
        """Return the column's name without any visit, as centiloid for centiloid_bl."""
        visit = words_of(cohort.entry_of(self.variable).visit)
        words = f" {words_of(self.variable)} "
        return words.replace(f" {visit} ", " ").strip() if visit and f" {visit} " in words else self.variable


def _why_no_class(visit: Visit) -> str | None:
    return visit.outcome_note if visit.outcome is None else None


def _numbers_of(cohort: Cohort) -> np.ndarray:
    return np.array([visit.outcome for visit in cohort.visits], dtype=float)


def _is_named_for(column: str, measure: str) -> bool:
    """Tell whether a column is named for the measure. The same analyte in the blood is another measure."""
    in_blood = [not _OF_BLOOD.isdisjoint(words_of(name).split()) for name in (column, measure)]
    return holds_words_of(column, measure) and in_blood[0] == in_blood[1]
