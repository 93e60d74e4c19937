"""Rows and columns of a feature matrix, without a copy, and a memory of what was computed from them.

Selecting rows, selecting columns and standardising only describe a view. The numbers are read in narrow
strips when a step needs them, so one memory-mapped matrix serves every fold and every worker.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")
Columns = range | np.ndarray

STRIP_CELLS = 1 << 19
_FEW_CELLS = 1 << 15  # a view of no more keeps its numbers once they are read
_LONG_ROW = 1000  # from this many scattered columns, reading row by row is the quicker way


@dataclass(eq=False)
class Memo:
    """A memo holds computed results. Those in `transient` serve one labeling, and those in `lasting` serve all."""

    lasting: dict[Hashable, Any] = field(default_factory=dict)
    transient: dict[Hashable, Any] = field(default_factory=dict)
    lasting_steps: set[Any] = field(default_factory=set)

    def clear(self) -> None:
        for store in (self.lasting, self.transient, self.lasting_steps):
            store.clear()


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples are a view of `matrix[rows][:, columns]`, which is standardised if `centre` and `gain` are given.

    Equal views of one source are the same object, which lets models share the steps that they have in common.

    Attributes
    ----------
    matrix : ndarray of shape (n_all_rows, n_all_columns)
        The source, which is never changed.
    rows, columns : ndarray of int
        The positions in `matrix`. `columns` may be a range.
    people : ndarray of int, shape (n_samples,)
        The person of each row.
    memo : Memo
        What was computed from the source's views.
    is_transient : bool
        Whether the view depends on the labels, so that results from it serve one labeling only.
    centre, gain : ndarray of shape (n_columns,) or None
        Values are read as `(value - centre) * gain`, and missing ones as 0.
    cut_from : (Samples, columns) or None
        The wider view, if this one is a selection of its columns.
    classes : ndarray of shape (n_classes,) or None
        The user's label for each class code. `fit` sets it; validation works on codes alone.
    feature_names : ndarray of str, shape (n_columns,), or None
        The columns' names, while they are those of a data frame.
    precisions : ndarray of shape (n_samples,) or None
        How well each row's outcome is known, if that differs. The mean is about 1.
    """

    matrix: np.ndarray
    rows: np.ndarray
    columns: Columns
    people: np.ndarray
    memo: Memo
    is_transient: bool = False
    centre: np.ndarray | None = None
    gain: np.ndarray | None = None
    cut_from: tuple["Samples", Columns] | None = None
    classes: np.ndarray | None = None
    feature_names: np.ndarray | None = None
    precisions: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        matrix: np.ndarray,
        people: np.ndarray | None = None,
        *,
        classes: np.ndarray | None = None,
        feature_names: np.ndarray | None = None,
    ) -> "Samples":
        """Return a view of a whole (n_samples, n_features) matrix. Without `people`, each row is a person."""
        rows = np.arange(len(matrix))
        codes = rows if people is None else np.unique(people, return_inverse=True)[1]
        columns = range(matrix.shape[1])
        return cls(np.asarray(matrix), rows, columns, codes, Memo(), classes=classes, feature_names=feature_names)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @cached_property
    def weights(self) -> np.ndarray:
        """Return the rows' weights, under which each person's rows weigh 1 together, or their `precisions`."""
        return (1 if self.precisions is None else self.precisions) / np.bincount(self.people)[self.people]

    def balanced_weights(self, y: np.ndarray) -> np.ndarray:
        """Return `weights` rescaled so that all classes weigh the same. The total is the number of people."""
        totals = np.bincount(y, self.weights)
        return self.weights * totals.sum() / (np.count_nonzero(totals) * totals[y])

    def values(self, dtype: Any = np.float64, part: slice = slice(None)) -> np.ndarray:
        """Return a new array with the view's numbers, or with those of a slice of its columns."""
        if len(self.rows) * len(self.columns) > _FEW_CELLS:
            return self._read(dtype, part)
        if dtype not in self._kept_values:
            self._kept_values[dtype] = self._read(dtype, slice(None))
        return self._kept_values[dtype][:, part].copy(order="K")

    @cached_property
    def _kept_values(self) -> dict[Any, np.ndarray]:
        return {}

    def _read(self, dtype: Any, part: slice) -> np.ndarray:
        columns = self.columns[part]
        if isinstance(columns, range):
            values = self.matrix[self.rows, columns.start : columns.stop]
        elif len(columns) < _LONG_ROW:
            values = self.matrix[self.rows[:, None], columns]
        else:
            values = np.empty((len(self), len(columns)), dtype)
            for position, row in enumerate(self.rows):
                values[position] = self.matrix[row].take(columns)
        values = values.astype(dtype, copy=False)
        if self.centre is not None and self.gain is not None:
            values -= self.centre[part].astype(dtype, copy=False)
            values *= self.gain[part].astype(dtype, copy=False)
            values[np.isnan(values)] = 0
        return values

    def strips(self) -> Iterator[slice]:
        """Yield slices of the columns that are small enough to stay in the processor's cache."""
        width = max(STRIP_CELLS // len(self), 1024)
        return (slice(start, start + width) for start in range(0, self.n_columns, width))

    def inner_products(self, other: "Samples", dtype: Any = np.float64) -> np.ndarray:
        """Return the inner products (our rows, the other's rows), multiplied in `dtype` and summed in float64."""

        def compute() -> np.ndarray:
            products = np.zeros((len(self), len(other)))
            for strip in other.strips():
                strip_values = self.values(dtype, strip)
                products += strip_values @ (strip_values if other is self else other.values(dtype, strip)).T
            return products

        return self.remember(("inner products", other, dtype), compute, other.is_transient)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Return `values @ coefficients`."""
        return reduce(np.add, (self.values(part=strip) @ coefficients[strip] for strip in self.strips()))

    def combine(self, row_weights: np.ndarray) -> np.ndarray:
        """Return `values.T @ row_weights`."""
        return np.concatenate([self.values(part=strip).T @ row_weights for strip in self.strips()])

    def take_rows(self, rows: np.ndarray, *, transient: bool = True) -> "Samples":
        """Return a view of these rows. Pass `transient=False` if their choice does not depend on the labels."""
        if self.cut_from:
            source, columns = self.cut_from
            return source.take_rows(rows, transient=transient).take_columns(columns, transient=self.is_transient)
        transient = transient or self.is_transient

        def view() -> "Samples":
            precisions = None if self.precisions is None else self.precisions[rows]
            return replace(
                self, rows=self.rows[rows], people=self.people[rows], precisions=precisions, is_transient=transient
            )

        return self.remember(("rows", rows.tobytes()), view, transient)

    def take_columns(self, columns: Columns, *, transient: bool = False) -> "Samples":
        """Return a view of these columns. Pass `transient=True` if their choice depends on the labels."""
        transient = transient or self.is_transient
        if self.cut_from:
            source, earlier = self.cut_from
            return source.take_columns(_pick(earlier, columns), transient=transient)
        index = _as_index(columns)
        return self.remember(
            ("columns", columns if isinstance(columns, range) else columns.tobytes()),
            lambda: replace(
                self,
                columns=_pick(self.columns, columns),
                centre=None if self.centre is None else self.centre[index],
                gain=None if self.gain is None else self.gain[index],
                is_transient=transient,
                cut_from=(self, columns),
                feature_names=None,
            ),
            transient,
        )

    def gathered(self) -> "Samples":
        """Return the same samples with scattered columns copied side by side, if they fit in a strip.

        Each later step would otherwise collect them from all over a large matrix again.
        """
        if self.centre is not None or not len(self) * self.n_columns <= STRIP_CELLS < self.matrix.size:
            return self
        return self.remember("gathered", lambda: self.holding(self.values(self.matrix.dtype), transient=False))

    def standardized(self, centre: np.ndarray, gain: np.ndarray, *, transient: bool) -> "Samples":
        """Return a view of `(values - centre) * gain`, with 0 for what is missing."""
        plain = self if self.centre is None else self.holding(self.values(), transient=transient)
        transient = transient or self.is_transient
        return replace(plain, centre=centre, gain=gain, cut_from=None, is_transient=transient, feature_names=None)

    def holding(self, matrix: np.ndarray, *, transient: bool, feature_names: np.ndarray | None = None) -> "Samples":
        """Return samples of the same people, with this matrix as their features."""
        return Samples(
            matrix,
            np.arange(len(self)),
            range(matrix.shape[1]),
            self.people,
            self.memo,
            is_transient=transient or self.is_transient,
            classes=self.classes,
            feature_names=feature_names,
            precisions=self.precisions,
        )

    def with_classes(self, classes: np.ndarray) -> "Samples":
        """Return the same rows and columns, with class codes that stand for these labels."""
        return replace(self, classes=classes, cut_from=None)

    def remember(self, key: Hashable, compute: Callable[[], Value], transient: bool = False) -> Value:
        """Return `compute()`, which runs once for each key. Pass `transient` if it depends on labels."""
        store = self.memo.transient if transient or self.is_transient else self.memo.lasting
        if (self, key) not in store:
            store[self, key] = compute()
        return store[self, key]


def side_by_side(parts: list[Samples]) -> Samples:
    """Join the columns of the same rows. Views of one source stay a view."""
    if len(parts) == 1:
        return parts[0]
    transient = any(part.is_transient for part in parts)
    cuts = [part.cut_from for part in parts if part.cut_from]
    if len(cuts) == len(parts) and all(source is cuts[0][0] for source, _ in cuts):
        columns = np.concatenate([np.arange(c.start, c.stop) if isinstance(c, range) else c for _, c in cuts])
        is_contiguous = (np.diff(columns) == 1).all()
        return cuts[0][0].take_columns(
            range(columns[0], columns[-1] + 1) if is_contiguous else columns, transient=transient
        )
    dtype = np.result_type(*(part.matrix for part in parts))
    return parts[0].holding(np.hstack([part.values(dtype) for part in parts]), transient=transient)


def _as_index(columns: Columns) -> slice | np.ndarray:
    return slice(columns.start, columns.stop) if isinstance(columns, range) else columns


def _pick(columns: Columns, positions: Columns) -> Columns:
    if isinstance(positions, range):
        return columns[positions.start : positions.stop]
    return columns.start + positions if isinstance(columns, range) else columns[positions]
