"""One question's data, as validation sees it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from bidsapp.learn.samples import Samples
from bidsapp.stats import slopes
from bidsapp.targets import Target
from bidsapp.targets.matching import Confounder, Matching
from bidsapp.targets.metrics import Estimate, Metric, Predictions, estimate_metrics


@dataclass(frozen=True, eq=False)
class Problem:
    """A problem holds the rows of the feature matrix that a target concerns.

    Parameters
    ----------
    target : Target
    rows : ndarray of int, shape (n_rows,)
        These are positions in the feature matrix.
    outcomes : ndarray of shape (n_rows,)
        All rows of a person have the same outcome, unless the target `is_per_visit`.
    people, sites : ndarray of int, shape (n_rows,)
        These are codes from 0. All rows of a person have the same site.
    families : ndarray of int, shape (n_rows,), optional
        These are codes from 0, and someone without relatives has one of their own. By default nobody is related.
    confounders : sequence of Confounder
        Each has one value for each of the `entries`.
    lines : ndarray of `slopes.LINE`, shape (n_rows,), optional
        Outcomes that are slopes have these, and each then weighs its precision.
    """

    target: Target
    rows: np.ndarray
    outcomes: np.ndarray
    people: np.ndarray
    sites: np.ndarray
    families: np.ndarray | None = None
    confounders: Sequence[Confounder] = ()
    lines: np.ndarray | None = None

    @property
    def groups(self) -> np.ndarray:
        """Return each row's position among the target's groups."""
        return self.target.group_codes(self.outcomes)

    @property
    def units(self) -> np.ndarray:
        """Return each row's unit, which no split may divide. It is the family, or else the person."""
        return self.people if self.families is None else self.families

    @property
    def n_groups(self) -> int:
        """Return the number of the target's groups."""
        return len(self.target.groups)

    @property
    def n_people(self) -> int:
        """Return the number of people."""
        return int(self.people.max()) + 1

    @property
    def n_units(self) -> int:
        """Return the number of units."""
        return int(self.units.max()) + 1

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Return each person's first row."""
        return np.unique(self.people, return_index=True)[1]

    @cached_property
    def entries(self) -> np.ndarray:
        """Return each row's entry, as a code from 0. An entry is whatever has one outcome."""
        return entries_of(self.target, self.people)

    @cached_property
    def entry_rows(self) -> np.ndarray:
        """Return each entry's first row."""
        return np.unique(self.entries, return_index=True)[1]

    @cached_property
    def unit_rows(self) -> np.ndarray:
        """Return each unit's first row."""
        return np.unique(self.units, return_index=True)[1]

    @cached_property
    def weights(self) -> np.ndarray:
        """Return each row's weight. A person's rows weigh 1 together, or their slope's precision."""
        return (1 if self.lines is None else slopes.precisions(self.lines)) / np.bincount(self.people)[self.people]

    @cached_property
    def matching(self) -> Matching:
        """Return the matching of the entries on the confounders."""
        weights = np.bincount(self.entries, self.weights)
        return self.target.scorer.matching(self.outcomes[self.entry_rows], self.confounders, weights)

    def estimates(self, metrics: Sequence[Metric], repeats: Iterable[Predictions]) -> dict[str, Estimate]:
        """Return each metric that is defined, averaged over the repeats' predictions."""
        estimates = estimate_metrics(metrics, repeats, self.n_units)
        matched = [metric.name for metric in metrics if metric.is_matched and metric.name in estimates]
        return estimates | {name: estimates[name].without(self._balance) for name in matched}

    @cached_property
    def _balance(self) -> np.ndarray:
        """Return orthonormal (n_units, n) columns for `Matching.balance`."""
        balance = self.matching.balance
        by_unit = np.zeros((self.n_units, balance.shape[1]))
        np.add.at(by_unit, self.units[self.entry_rows], balance)
        return linalg.orth(by_unit)

    def samples(self, matrix: np.ndarray, train: np.ndarray | slice = slice(None)) -> Samples:
        """Return a view of the rows, with a memory of its own, in which only the `train` rows shape any weights.

        Models take each unit for one person.
        """
        precisions = None if self.lines is None else slopes.precisions(self.lines, train)
        whole = Samples.of(matrix)
        return Samples(whole.matrix, self.rows, whole.columns, self.units, whole.memo, precisions=precisions)

    def predictions(
        self,
        scores: np.ndarray,
        rows: np.ndarray | slice = slice(None),
        probabilities: np.ndarray | None = None,
        *,
        peer_scores: np.ndarray | None = None,
        repeats: np.ndarray | None = None,
        training_ratio: float = math.nan,
    ) -> Predictions:
        """Return the predictions that these scores make for these positions among the problem's rows."""
        entries = self.entries[rows]
        matching = self.matching
        return Predictions(
            scores=scores,
            outcomes=self.outcomes[rows],
            groups=self.groups[rows] * self.target.traits.compares_groups,  # who has an event is left to chance
            people=self.people[rows],
            units=self.units[rows],
            sites=self.sites[rows],
            overlap=matching.weights[entries] * matching.overlaps,
            strata=matching.strata[entries],
            adjustment=matching.adjustment[entries],
            lines=None if self.lines is None else self.lines[rows],
            precisions=None if self.lines is None else self.weights[rows],
            probabilities=probabilities,
            peer_scores=peer_scores,
            repeats=repeats,
            training_ratio=training_ratio,
        )


def entries_of(target: Target, people: np.ndarray) -> np.ndarray:
    """Return each row's person, or the row itself where the outcome can change from visit to visit."""
    return np.arange(len(people)) if target.traits.is_per_visit else people
