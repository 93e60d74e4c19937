"""One contrast of one cohort, ready to be validated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bidsapp.cohort.contrasts import Contrast
from bidsapp.cohort.funnel import (
    Cohort,
)
from bidsapp.cohort.visits import Visit
from bidsapp.derivatives.results import ContrastSummary, ModelSummary
from bidsapp.recipes.building import Model, build_models
from bidsapp.recipes.preparation import Preparation
from bidsapp.stats.demographics import compare_counts
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import Split, outer_splits

SIGNIFICANCE = 0.05


@dataclass(frozen=True, eq=False)
class Members:
    """The visits of a contrast. `covariates` has one row for each."""

    contrast: Contrast
    visits: list[Visit]
    covariates: pd.DataFrame
    problem: Problem

    @classmethod
    def of(cls, cohort: Cohort, contrast: Contrast, covariates: pd.DataFrame, rows: dict[Visit, int]) -> "Members":
        """`rows` gives each visit's place in the feature matrix and in `covariates`."""
        coded = {
            visit: code for visit, code in zip(cohort.visits, cohort.codes(contrast), strict=True) if code is not None
        }
        own_rows = np.array([rows[visit] for visit in coded])
        own = covariates.iloc[own_rows].reset_index(drop=True)
        _, first, people = np.unique([visit.person for visit in coded], return_index=True, return_inverse=True)
        # Someone who changed site stays with their first, so that all their visits share a fold.
        sites = (
            own["site"].astype(object).fillna("").to_numpy(dtype=str)[first][people]
            if "site" in own
            else np.zeros(len(own))
        )
        problem = Problem(own_rows, np.array(list(coded.values())), people, np.unique(sites, return_inverse=True)[1])
        return cls(contrast, list(coded), own, problem)

    @property
    def prefix(self) -> str:
        return f"contrast-{self.contrast.name}_"

    @property
    def class_names(self) -> np.ndarray:
        return np.array(list(self.contrast.classes), dtype=object)

    def by_class(self, values: np.ndarray) -> list[np.ndarray]:
        """From one value per visit to each class's values, one per person."""
        first = self.problem.first_rows
        return [values[first][self.problem.classes[first] == code] for code in range(self.problem.n_classes)]

    @cached_property
    def site_predicts_label(self) -> bool:
        sites = self.problem.sites
        return bool(sites.any() and compare_counts(self.by_class(sites)).p_value < SIGNIFICANCE)

    def summary(self, models: list[ModelSummary], folds: int = 1) -> ContrastSummary:
        present = {label for visit in self.visits for label in (visit.label, visit.conversion)}
        return ContrastSummary(
            name=self.contrast.name,
            classes=dict(zip(self.contrast.classes, map(len, self.by_class(self.problem.people)), strict=True)),
            labels={name: sorted(labels & present) for name, labels in self.contrast.classes.items()},
            models=models,
            n_sites=int(self.problem.sites.max()) + 1,
            site_predicts_label=self.site_predicts_label,
            folds=folds,
        )


@dataclass(frozen=True, eq=False)
class Task:
    members: Members
    preparation: Preparation
    models: list[Model]
    splits: list[Split]
    notes: list[str]

    @classmethod
    def of(cls, members: Members, preparation: Preparation) -> "Task":
        plan = preparation.recipe.validation
        splits = outer_splits(
            members.problem,
            plan.cv,
            folds=plan.folds,
            repeats=plan.repeats,
            test_share=plan.test_share,
            seed=plan.seed,
        )
        models, notes = build_models(preparation, members.contrast)
        return cls(members, preparation, models, splits, notes)

    @property
    def primary(self) -> Model:
        return self.models[0]

    @property
    def worker_mb(self) -> float:
        """A generous guess: views need no memory, but each correction and the tangent space make a copy."""
        recipe, n_rows = self.preparation.recipe, len(self.members.visits)
        copies = 0.5 + 2 * bool(recipe.harmonize) + 2 * bool(recipe.adjust)
        return (copies * 4 * n_rows * self.preparation.layout.blocks[-1].columns.stop + 800 * n_rows**2) / 1e6

    def summary(self) -> ContrastSummary:
        models = [
            ModelSummary(name=m.name, title=m.title, role=m.role, blocks=[b.name for b in m.blocks], tables=m.tables)
            for m in self.models
        ]
        return self.members.summary(models, folds=sum(split.repeat == 0 for split in self.splits))
