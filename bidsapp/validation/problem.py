"""One contrast's data, as validation sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidsapp.learn.samples import Samples


@dataclass(frozen=True, eq=False)
class Problem:
    """`rows` picks from the cohort's matrix. The other arrays give one code from 0 for each of those rows.

    Class 0 is the first of the contrast. All rows of a person have the same class and site.
    """

    rows: np.ndarray
    classes: np.ndarray
    people: np.ndarray
    sites: np.ndarray

    @property
    def n_classes(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def n_people(self) -> int:
        return int(self.people.max()) + 1

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Each person's first row."""
        return np.unique(self.people, return_index=True)[1]

    def samples(self, matrix: np.ndarray) -> Samples:
        """A view of the rows, with a memory of its own."""
        whole = Samples.of(matrix)
        return Samples(whole.matrix, self.rows, whole.columns, self.people, whole.memo)
