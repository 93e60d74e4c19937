"""The geometry of a connectome: one feature for each pair of regions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bidsapp.blocks.base import Block, BlockSpec, CohortData, Geometry, Regions, VisitData
from bidsapp.blocks.choice import Choice
from bidsapp.blocks.voxels import aal
from bidsapp.measures.across_scans import mean_of_known
from bidsapp.measures.connectomes import matrix_function, tangent_input


@dataclass(frozen=True, eq=False)
class Edges(Geometry):
    """One column per pair of regions, in the order of `pairs`.

    Parameters
    ----------
    regions : tuple of str
        These are the regions' names.
    centres : ndarray of shape (n_regions, 3), optional
        These are in mm, and are given where the atlas is known.
    directed : bool, default=False
        Whether a pair has two columns. A directed edge runs from the pair's first region to its second.
    kept : ndarray of int, optional
        For a part of a connectome, these are the ascending positions of its columns among those of the whole.
    """

    regions: tuple[str, ...]
    centres: np.ndarray | None = None
    directed: bool = False
    kept: np.ndarray | None = None
    is_connectome = True

    @classmethod
    def of(cls, spec: BlockSpec, cohort: CohortData) -> Self:
        regions, centres = cohort.series_regions()
        if centres is None and set(regions) <= set(aal().regions):
            centres = aal().centres[[aal().regions.index(name) for name in regions]]
        return cls(regions, centres, directed=spec.is_directed)

    @property
    def pairs(self) -> tuple[np.ndarray, ...]:
        """Return the positions of the edges' first regions, and those of their second."""
        size = len(self.regions)
        pairs = np.nonzero(~np.eye(size, dtype=bool) if self.directed else np.tri(size, k=-1))
        return pairs if self.kept is None else tuple(end[self.kept] for end in pairs)

    @property
    def names(self) -> tuple[str, ...]:
        link = " > " if self.directed else " - "
        return tuple(self.regions[i] + link + self.regions[j] for i, j in zip(*self.pairs, strict=True))

    @property
    def n_columns(self) -> int:
        return len(self.pairs[0])

    def n_stored(self, spec: BlockSpec) -> int:
        # The tangent space takes two lower triangles with their diagonals; see `tangent_input`.
        return 2 * (self.n_columns + len(self.regions)) if spec.in_tangent_space else self.n_columns

    def stack(self, block: Block, visit: VisitData) -> np.ndarray | None:
        assert block.spec.compute
        matrices = [block.spec.compute(run) for run in visit.runs(self.regions)]
        if not matrices:
            return None
        if block.spec.in_tangent_space:
            # Over the regions that all runs have: a mean with other gaps in each need not be positive definite.
            return tangent_input(np.mean(matrices, axis=0))
        return mean_of_known([matrix[self.pairs] for matrix in matrices])

    def imputed_by_preparation(self, block: Block, columns: np.ndarray) -> np.ndarray:
        if not block.spec.in_tangent_space:
            return super().imputed_by_preparation(block, columns)
        # The projection fills in a missing region's connections. Its input starts with a lower triangle.
        lacks_region = np.isnan(columns[np.cumsum(np.arange(len(self.regions)) + 1) - 1])
        first, second = self.pairs
        return lacks_region[first] | lacks_region[second]

    def made_consistent(self, block: Block, columns: np.ndarray) -> np.ndarray:
        if not block.spec.in_tangent_space:
            return columns
        # A shifted logarithm gives a valid covariance matrix, which shifted covariances need not be.
        logarithm = np.zeros((len(self.regions), len(self.regions)))
        lower = np.tril_indices(len(self.regions))
        logarithm[lower] = logarithm.T[lower] = columns[len(columns) // 2 :]
        covariance = np.full(logarithm.shape, np.nan)
        known = np.ix_(*[np.isfinite(np.diag(logarithm))] * 2)
        covariance[known] = matrix_function(np.nan_to_num(logarithm[known]), np.exp)
        return np.concatenate([covariance[lower], logarithm[lower]])

    def part(self, choice: Choice) -> Self:
        """Return the edges that match by their name, or by either of their regions."""
        first, second = (np.array(self.regions, dtype=object)[end].tolist() for end in self.pairs)
        aliases: list[Sequence[str]] = [self.names, first, second]
        if not self.directed:
            aliases.append([f"{other} - {one}" for one, other in zip(first, second, strict=True)])
        return replace(self, kept=self._positions[choice.among(self.regions, "region or connection", aliases)])

    def positions_of(self, part: Self, spec: BlockSpec) -> np.ndarray:
        # The tangent space always gives all pairs.
        return part._positions if spec.in_tangent_space else np.searchsorted(self._positions, part._positions)

    @cached_property
    def by_region(self) -> Regions:
        """Return the regions, each with half of every connection that it has."""
        ends = np.concatenate(self.pairs)
        edges = np.tile(np.arange(self.n_columns), 2)
        shape = (len(self.regions), self.n_columns)
        return Regions.of(self.regions, sparse.csr_array((np.ones(len(ends)), (ends, edges)), shape=shape))

    def region_centres(self, spec: BlockSpec) -> Mapping[str, np.ndarray]:
        placed = () if self.centres is None else zip(self.regions, self.centres, strict=True)
        return {name: centre for name, centre in placed if np.isfinite(centre).all()}

    def table(self, **columns: Any) -> pd.DataFrame:
        """Return a row for each edge, with its two regions and, where they are known, their centres in mm."""
        table = super().table()
        if self.centres is not None:
            for end, regions in zip("12", self.pairs, strict=True):
                table[[axis + end for axis in "xyz"]] = self.centres[regions].round(1)
        table["region_1"], table["region_2"] = np.array(self.regions)[np.array(self.pairs)]
        return table.assign(**columns)

    def frame(self, block: Block, columns: np.ndarray) -> pd.DataFrame:
        if not block.spec.in_tangent_space:
            return super().frame(block, columns)
        # A tangent space lies at a group's mean. One person has only covariances, in a triangle with its diagonal.
        first, second = np.tril_indices(len(self.regions))
        is_kept = (first == second) & np.isin(first, self.pairs)
        is_kept[np.flatnonzero(first != second)[self._positions]] = True
        kept = np.flatnonzero(is_kept)
        names = [f"{self.regions[first[place]]} - {self.regions[second[place]]}_covariance" for place in kept]
        return pd.DataFrame(columns[:, kept], columns=names)

    def connections(self, values: np.ndarray, most: int) -> pd.DataFrame:
        largest = np.argsort(-np.abs(values), stable=True)[: min(most, np.count_nonzero(values))]
        return Edges(self.regions, None, self.directed, self._positions[largest]).table(value=values[largest])

    @property
    def _positions(self) -> np.ndarray:
        return np.arange(self.n_columns) if self.kept is None else self.kept
