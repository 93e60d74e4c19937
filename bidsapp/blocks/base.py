"""What every block has: a spec, a geometry, and a place in the feature matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from nibabel import Nifti1Image
from scipy import sparse

from bidsapp.blocks.choice import Choice
from bidsapp.errors import listing
from bidsapp.measures.runs import RegionSeries
from bidsapp.wording import in_words

# Features are held in single precision, in which the square of a far larger number would overflow.
LARGEST_VALUE = 1e15
_MOST_NAMED = 3  # features, in the title of a part


class CohortData(Protocol):
    """What a geometry may ask of a cohort, to find out which features it has."""

    settings: Mapping[str, Any]

    def measured_names(self, spec: "BlockSpec") -> list[str]:
        """Return the names of a tabular block's columns that have any value."""

    def series_regions(self) -> tuple[tuple[str, ...], np.ndarray | None]:
        """Return the regions of the runs' time series, and their centres in mm if the files state them."""


class VisitData(Protocol):
    """What a geometry may ask of one visit's files."""

    def volumes(self, name: str) -> list[np.ndarray]:
        """Read each of the visit's maps of this name."""

    def runs(self, regions: tuple[str, ...]) -> list[RegionSeries]:
        """Read each run's time series of these regions."""


class Regions(NamedTuple):
    """How features add up to named regions. `shares` is (n_regions, n_features), and each column adds up to 1."""

    names: tuple[str, ...]
    shares: sparse.csr_array

    @classmethod
    def of(cls, names: Sequence[str], membership: sparse.csr_array) -> "Regions":
        """Divide each feature evenly among the regions that it belongs to, and leave out the empty regions."""
        filled = np.flatnonzero(membership.sum(axis=1))
        shares = membership[filled] @ sparse.diags_array(1 / membership.sum(axis=0).astype(float))
        return cls(tuple(names[row] for row in filled.tolist()), shares.tocsr())


class Geometry(ABC):
    """Where each of a block's features lies, and all that follows from it.

    A geometry is a frozen dataclass of arrays and plain values, which a saved model stores. Callers never ask which
    one they have: a method that does not apply returns nothing.

    Attributes
    ----------
    is_tabular : bool
        The features are named columns of a table. Others are stacked from each visit's files.
    is_map : bool
        The features are the voxels of an image.
    is_connectome : bool
        The features are connections between regions. They are made from time series, and get no centiles.
    """

    is_tabular: ClassVar[bool] = False
    is_map: ClassVar[bool] = False
    is_connectome: ClassVar[bool] = False

    def __deepcopy__(self, memo: dict) -> Self:
        # It never changes, so the clones of an estimator can all hold the same object.
        return self

    @classmethod
    @abstractmethod
    def of(cls, spec: "BlockSpec", cohort: CohortData) -> "Geometry":
        """Return the geometry of all the features that a cohort has of a block."""

    @property
    def names(self) -> tuple[str, ...]:
        """Return the features' names, in the order of the columns. Voxels have none."""
        return ()

    @property
    def n_columns(self) -> int:
        """Return the number of features."""
        return len(self.names)

    def n_stored(self, spec: "BlockSpec") -> int:
        """Return the number of columns that the block takes in the feature matrix."""
        return self.n_columns

    def stack(self, block: "Block", visit: VisitData) -> np.ndarray | None:
        """Compute one visit's columns from its files. Return None if it has none."""
        return None

    def imputed_by_preparation(self, block: "Block", columns: np.ndarray) -> np.ndarray:
        """Mark the features that were not measured in one visit's columns, but that their preparation fills in."""
        return np.zeros(self.n_columns, dtype=bool)

    def made_consistent(self, block: "Block", columns: np.ndarray) -> np.ndarray:
        """Return one visit's columns after each was adapted alone, with those that follow from others made anew."""
        return columns

    @abstractmethod
    def part(self, choice: Choice) -> Self:
        """Return the geometry of the features that a choice's pattern matches."""

    def positions_of(self, part: Self, spec: "BlockSpec") -> np.ndarray:
        """Return the positions of a part's features among those that the block's columns give."""
        return np.flatnonzero(np.isin(self.names, part.names))

    @cached_property
    def by_region(self) -> Regions:
        """Return how the features add up to regions. By default each stands for itself."""
        return Regions(self.names, sparse.eye_array(self.n_columns, format="csr"))

    def region_centres(self, spec: "BlockSpec") -> Mapping[str, np.ndarray]:
        """Return the centres in mm of the regions that it may have, as far as their place is known."""
        return {}

    def table(self, **columns: Any) -> pd.DataFrame:
        """Return a row for each named feature, with these further columns."""
        return pd.DataFrame({"feature": self.names, **columns})

    def frame(self, block: "Block", columns: np.ndarray) -> pd.DataFrame:
        """Return the visits' stored columns under names that say where each lies, and in which block."""
        return pd.DataFrame(columns, columns=[f"{name}_{block.name}" for name in self.names])

    def images(self, **values: np.ndarray) -> dict[str, Nifti1Image]:
        """Return an image of each array of one value per feature, if the features have a place on a grid."""
        return {}

    def connections(self, values: np.ndarray, most: int) -> pd.DataFrame | None:
        """Return the `table` of the connections whose values lie furthest from 0, with the column `value`."""
        return None

    @property
    def contents(self) -> str:
        """Return a few words that say which features it has."""
        return listing(self.names)


# The geometry of each kind of block. A saved model stores a geometry under the last of its kinds.
GEOMETRIES: dict[str, type[Geometry]] = {}


@dataclass(frozen=True)
class ValidRange:
    """The values that a block can have. It must admit the worst real disease, since a scan outside it is left out.

    Where the lowest value is above 0, every brain has the structure, and a 0 means that it was not measured.

    Parameters
    ----------
    low, high : float, optional
        The limits, in the block's units. By default it is any number that can be computed with.
    by_region : tuple of (str, float, float), default=()
        The limits of the regions whose FreeSurfer names match a glob, in place of `low` and `high`.
    least_median : float, default=0.0
        The lowest median of the structures that every brain has. It shows other units where one region can be tiny.
    """

    low: float = -LARGEST_VALUE
    high: float = LARGEST_VALUE
    by_region: tuple[tuple[str, float, float], ...] = ()
    least_median: float = 0.0


@dataclass(frozen=True)
class BlockSpec:
    """A spec says what one kind of feature is. Code asks the spec, and never reads anything into a block's name.

    Parameters
    ----------
    name : str
        What options, recipes and files call it.
    title : str
        What reports call it.
    kind : str
        A key of `GEOMETRIES`: "voxels" for a map, "edges" for a connectome, "regions" for one value per brain region,
        or "variables" for numbers that have no place in the brain.
    units : str
        The units of the stored values.
    phrase : str
        What the methods text calls it.
    compute : callable, optional
        For a map, from a `measures.runs.VoxelSeries` to an array of shape (n_voxels,). For a connectome, from a
        `measures.runs.RegionSeries` to an array of shape (n_regions, n_regions). None where a tool or a table gives
        the values.
    description : str, optional
        What its files' sidecars say; by default the title.
    is_imaging : bool, default=True
        Whether it comes from a scan.
    is_automatic : bool, default=True
        Whether a recipe that names no blocks takes it.
    defines_diagnosis : bool, default=False
        Whether clinicians use it to make the diagnosis, which makes its accuracy partly circular.
    score_columns : tuple of str, default=()
        The test scores among the columns of a table that also holds other features. They come last in its block.
    scales_with_head_size : bool, default=False
        Whether head size is regressed out of it.
    is_harmonized : bool, default=True
        Whether `--harmonize` removes the differences between sites from it.
    is_cortical : bool, default=False
        Whether its regions are those of a cortical parcellation.
    is_unfiltered : bool, default=False
        Whether a map is computed from the series before they are band-passed.
    per_seed : bool, default=False
        Whether `compute` gives one map per seed, of shape (n_seeds, n_voxels). These are not z-scored.
    is_directed : bool, default=False
        Whether a connectome has a value for each direction.
    in_tangent_space : bool, default=False
        Whether `compute` gives a covariance matrix, which each fold projects at its own training set's mean.
    variables : tuple of str, default=()
        For a clinical block, the known variables that it holds.
    valid_range : ValidRange, optional
        The values that its regions or variables can have. Maps and connectomes are bounded by their formulas, so
        their runs are judged instead.
    image : str, default=""
        For the voxels or the regional means of a 3-D image, that image's name.
    part : str, default=""
        For a part of a block, the words that say which features it has. Its title ends with them.
    """

    name: str
    title: str
    kind: str
    units: str
    phrase: str
    compute: Callable[[Any], np.ndarray] | None = None
    description: str | None = None
    is_imaging: bool = True
    is_automatic: bool = True
    defines_diagnosis: bool = False
    scales_with_head_size: bool = False
    is_harmonized: bool = True
    is_cortical: bool = False
    is_unfiltered: bool = False
    per_seed: bool = False
    is_directed: bool = False
    in_tangent_space: bool = False
    variables: tuple[str, ...] = ()
    valid_range: ValidRange = ValidRange()
    score_columns: tuple[str, ...] = ()
    image: str = ""
    part: str = ""

    @property
    def noun(self) -> str:
        """Return its title as it stands within a sentence. An abbreviation and a user's own name keep their case."""
        is_word = self.title.split(" ")[0][1:].islower() and not self.title.startswith(self.name)
        return self.title[0].lower() + self.title[1:] if is_word else self.title

    def of_part(self, names: Sequence[str]) -> Self:
        """Return the spec of the part that has these features or regions. Of many, its title names only the first."""
        part = in_words(names) if len(names) <= _MOST_NAMED else listing(names, most=1)
        return replace(self, title=f"{self.title.removesuffix(f' ({self.part})')} ({part})", part=part)

    @property
    def geometry(self) -> type[Geometry]:
        """Return the class of its blocks' geometries."""
        return GEOMETRIES[self.kind]

    @property
    def is_regional(self) -> bool:
        """Return whether it has one value for each region of the brain."""
        return self.kind == "regions"

    def setting(self, name: str) -> str:
        """Return the key of one of its settings, such as "fwhm", among an analysis's. Each image has its own."""
        return f"{self.image}_{name}" if self.image else name

    def map_name(self, seed: str = "") -> str:
        """Return the name of one of its maps. That is the spec's own, unless there is a map per seed."""
        return f"{self.name}_{seed}" if seed else self.name

    def map_title(self, seed: str = "") -> str:
        """Return what reports call one of its maps."""
        return f"Seed {seed}" if seed else self.title


@dataclass(frozen=True)
class Block:
    """A block is a spec, a geometry and a range of columns in a cohort's feature matrix.

    Parameters
    ----------
    spec : BlockSpec
        What the features are. Several blocks share one where a measure makes a map per seed.
    columns : range
        Its columns in the matrix.
    geometry : Geometry
        The features that models see. In the tangent space these are derived from `columns` inside each fold;
        otherwise they are the columns themselves.
    seed : str, default=""
        The seed's name, for a map that has one.
    kept : tuple of int, default=()
        If the columns give more features than `geometry` has, the positions of those that models see.
    """

    spec: BlockSpec
    columns: range
    geometry: Geometry
    seed: str = ""
    kept: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return self.spec.map_name(self.seed)

    @property
    def title(self) -> str:
        return self.spec.map_title(self.seed)

    @property
    def noun(self) -> str:
        """Return its title as it stands within a sentence."""
        return f"seed {self.seed}" if self.seed else self.spec.noun

    @property
    def score_columns(self) -> list[str]:
        """Return the names of the cognitive tests in this block."""
        tests = self.spec.score_columns
        return [name for name in self.geometry.names if name in tests] if tests else []

    @property
    def span(self) -> slice:
        """Return its columns as a slice of the matrix."""
        return slice(self.columns.start, self.columns.stop)

    def part(self, spec: BlockSpec, geometry: Geometry) -> "Block":
        """Return a block that reads these columns, and keeps only the features of a narrower geometry."""
        kept = self.geometry.positions_of(geometry, spec)
        return replace(self, spec=spec, geometry=geometry, kept=tuple(kept.tolist()))

    def table(self, **columns: Any) -> pd.DataFrame:
        """Return its geometry's table, with the block's name as the first column."""
        table = self.geometry.table(**columns)
        if len(table.columns):
            table.insert(0, "block", self.name)
        return table
