"""Compares people who are alike in the confounders, without dropping anyone. No model sees any of this."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.stats.confounding import spline_basis

_PEOPLE_PER_SPLINE_COLUMN = 20
_SPLINE_COLUMNS = (2, 5)
# It keeps the coefficients finite where a confounder settles the outcome, and hardly shrinks them elsewhere.
PENALTY = 0.1
# Too few people are alike if the confounders alone still order this share of pairs rightly after matching,
MOST_LEFTOVER = 0.7
# or if matching leaves less than this of a group, in people, and under half of it.
LEAST_EFFECTIVE_PEOPLE = 5
PEER_COLUMN = "predicted_for_peers"  # holds `Matching.peer_scores` in predictions.tsv


@dataclass(frozen=True, eq=False)
class Confounder:
    """A confounder is held as the columns of a regression.

    Parameters
    ----------
    name : str
    design : ndarray of shape (n_people, n_columns)
        It holds a spline for a number, and indicators for a category. Being unknown is one more column.
    levels : ndarray of int, shape (n_people,), optional
        A site or scanner has these. If it predicts the outcome, only people of one level are compared.
    """

    name: str
    design: np.ndarray
    levels: np.ndarray | None = None

    @classmethod
    def of_numbers(cls, name: str, values: np.ndarray) -> "Confounder":
        """Return the confounder that has this number for each person, with NaN where it is unknown."""
        is_known = np.isfinite(values)
        if not is_known.any():
            return cls(name, np.empty((len(values), 0)))
        basis = spline_basis(
            values[is_known], int(np.clip(is_known.sum() // _PEOPLE_PER_SPLINE_COLUMN, *_SPLINE_COLUMNS))
        )
        design = np.zeros((len(values), basis.shape[1]))
        design[is_known] = basis
        return cls(name, design if is_known.all() else np.column_stack([design, ~is_known]))

    @classmethod
    def of_categories(cls, name: str, values: np.ndarray, *, is_acquisition: bool = False) -> "Confounder":
        """Return the confounder of one category for each person, with None or NaN where that is unknown."""
        levels = pd.factorize(values, sort=True, use_na_sentinel=False)[0]
        sizes = np.bincount(levels)
        # A level of one person says nothing about anyone else.
        shared = np.flatnonzero((sizes > 1) & (sizes < len(levels)))
        return cls(name, (levels[:, None] == shared).astype(float), levels if is_acquisition else None)


@dataclass(frozen=True, eq=False)
class Matching(ABC):
    """A matching models how one question's outcomes follow from the confounders. Each kind of outcome has its own.

    An *entry* is whatever has one outcome: a person, or a visit where the outcome can change.

    Parameters
    ----------
    outcomes : ndarray of shape (n_entries,)
        These are the true outcomes.
    confounders : sequence of Confounder
    """

    outcomes: np.ndarray
    confounders: Sequence[Confounder]

    has_peer_scores: ClassVar[bool] = False

    @property
    def names(self) -> list[str]:
        """Return the names of the confounders that vary."""
        return [confounder.name for confounder in self.confounders if confounder.design.shape[1]]

    @cached_property
    def design(self) -> np.ndarray:
        """Return all confounders' columns, in an array of the shape (n_entries, n_columns)."""
        return np.column_stack([np.empty((len(self.outcomes), 0)), *(item.design for item in self.confounders)])

    @cached_property
    def stratified_by(self) -> list[str]:
        """Return the sites and scanners that predict the outcome."""
        return [item.name for item in self.confounders if item.levels is not None and self._predicts(item)]

    @cached_property
    def strata(self) -> np.ndarray:
        """Return each entry's stratum. Only pairs within one count."""
        columns = [np.zeros(len(self.outcomes), dtype=int)]
        for confounder in self.confounders:
            if confounder.levels is not None and confounder.name in self.stratified_by:
                columns.append(confounder.levels)
        return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]

    @property
    def weights(self) -> np.ndarray:
        """Return each entry's weight in the matched metrics."""
        return np.ones(len(self.outcomes))

    @property
    def adjustment(self) -> np.ndarray:
        """Return the (n_entries, n_columns) values that matched metrics need besides weights and strata."""
        return self.design[:, :0]

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Return the columns of matching.tsv."""
        return {"stratum": self.strata + 1, "weight": self.weights}

    @property
    @abstractmethod
    def residuals(self) -> np.ndarray:
        """Return each entry's outcome less what the confounders foretell, in a column for each positive score."""

    @property
    def variances(self) -> np.ndarray:
        """Return the variances of the `residuals`, up to a common factor."""
        return np.ones(self.residuals.shape)

    @property
    def balance(self) -> np.ndarray:
        """Return each entry's part in the (n_entries, n) imbalances that the matching makes zero.

        Whatever follows these varies from cohort to cohort in a plain metric, but not in a matched one.
        """
        parts = [
            residuals[:, None] * (self.design - np.average(self.design, axis=0, weights=variances))
            for residuals, variances in zip(self.residuals.T, self.variances.T, strict=True)
        ]
        return np.hstack(parts)

    def peer_scores(self, scores: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Return the first score that one fold's model gives to training people who are like each `test` entry.

        `scores` are the (..., n_train) held-out ones of the `train` entries. What a fold learns of the confounders
        errs in the opposite direction to its held-out people, so pooled folds would look worse than each of them is.
        They are 0 unless the matching `has_peer_scores`, which spares the others the cost of those `scores`.
        """
        return np.zeros((*scores.shape[:-1], len(test)))

    @property
    @abstractmethod
    def effective_sizes(self) -> np.ndarray:
        """Return for each group how many people would give the same precision without confounding."""

    @property
    @abstractmethod
    def overlaps(self) -> bool:
        """Tell whether enough people are alike to tell the outcome from the confounders."""

    @abstractmethod
    def p_value(self) -> float:
        """Test the null that the confounders are unrelated to the outcome."""

    @abstractmethod
    def permuted(
        self, strata: np.ndarray, people: np.ndarray, families: np.ndarray, n_permutations: int, seed: list[int]
    ) -> np.ndarray:
        """Return a row of the true outcomes, and rows of permuted ones that follow the confounders as closely."""

    @abstractmethod
    def statistic(
        self, scores: np.ndarray, labelings: np.ndarray, entries: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return the matched metric of each of the (n_labelings, n_entries) labelings, with the matching refitted.

        `scores` is (..., labelings, n_rows, n_scores). `entries` and `weights` have one value for each row.
        """

    def inseparable_from(self) -> list[str]:
        """Return the confounders that each leave no overlap, or else those that do so together."""
        if self.overlaps:
            return []
        alone = [name for name in self.names if not self.on([name]).overlaps]
        related = [name for name in self.names if self.on([name]).p_value() < SIGNIFICANCE]
        return alone or related or self.names or self.stratified_by

    def on(self, names: Collection[str]) -> Self:
        """Return the matching on only these confounders."""
        return replace(self, confounders=[item for item in self.confounders if item.name in names])

    def _predicts(self, confounder: Confounder) -> bool:
        return bool(confounder.design.shape[1] and self.on([confounder.name]).p_value() < SIGNIFICANCE)
