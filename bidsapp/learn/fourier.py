"""Ridge regression on random Fourier features (Rahimi and Recht 2007), which stand in for a Gaussian kernel.

A kernel model must keep its training rows. This one keeps only a weight for each wave. Its penalty is fixed, so one
inverse serves every permutation, and no eigenvectors are needed.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import linalg, special

from bidsapp.learn.preprocessing import column_moments, reciprocal
from bidsapp.learn.ridge import LeaveOut, held_out_from
from bidsapp.learn.samples import Samples

PENALTY = 0.4  # as a multiple of the rows' mean squared distance from their centre, among the waves
CLIP = 3  # in SDs. Someone far out in one feature would otherwise be like nobody.
# The kernel's error falls with the frequencies for each person, and the work grows with their product.
_FREQUENCIES_PER_PERSON = 16
_MOST_PHASES = 1 << 20
_FREQUENCIES = (512, 4096)
# From several times as many weights as the training table has values, a search can find its rows. So there are fewer.
_VALUES_PER_FREQUENCY = 8
_ROWS_AT_ONCE = 512
_ROUNDING = 1e-5  # of the sum of squares. From 40,000 people on, a smaller penalty would drown in it.


def n_frequencies(n_people: int, n_features: int) -> int:
    """Return the number of frequencies for a training set of this size. Each gives a cosine and a sine."""
    useful = np.clip(min(_FREQUENCIES_PER_PERSON * n_people, _MOST_PHASES // n_people), *_FREQUENCIES)
    return int(min(useful, max(n_people * n_features // _VALUES_PER_FREQUENCY, 1)))


@lru_cache(maxsize=8)
def _normal_draws(n_features: int) -> np.ndarray:
    """Return (frequencies, n_features) draws. NumPy keeps this raw stream the same in every version."""
    integers = np.random.PCG64(0).random_raw((max(_FREQUENCIES), n_features)) >> 11
    return special.ndtri((integers + 0.5) / 2**53)


@dataclass(frozen=True, eq=False)
class Waves:
    """These are the cosines and the sines of some random frequencies, around a training set's mean.

    The mean product of two rows' waves is about exp(-their squared distance / twice the total variance).
    """

    mean: np.ndarray
    sd: np.ndarray
    n_frequencies: int

    @classmethod
    def of(cls, train: Samples) -> "Waves":
        """Return the waves for these training rows."""
        return cls(
            *column_moments(train.values(), train.weights), n_frequencies(round(train.weights.sum()), train.n_columns)
        )

    def at(self, values: np.ndarray) -> np.ndarray:
        """Return the waves (n_rows, 2 * n_frequencies) of these rows. Single precision makes them much quicker."""
        waves = np.empty((len(values), 2, self.n_frequencies), np.float32)
        frequencies = self._frequencies.T.astype(values.dtype, copy=False)
        for rows in _chunks(len(values)):
            phases = (self._deviations(values[rows]).astype(values.dtype) @ frequencies).astype(np.float32, copy=False)
            np.cos(phases, out=waves[rows, 0])
            np.sin(phases, out=waves[rows, 1])
        return waves.reshape(len(values), -1)

    def times(self, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the sums (n_rows, n_fits) of the rows' waves, with coefficients of the shape (n_waves, n_fits)."""
        return np.concatenate([self.at(values[rows]) @ coefficients for rows in _chunks(len(values))])

    def slopes(self, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the mean gradient (n_rows, n_features) of one sum of waves, on the way from the mean to each row."""
        of_cosines, of_sines = coefficients.reshape(2, -1).astype(np.float32)
        slopes = np.empty(values.shape)
        for rows in _chunks(len(values)):
            deviations = self._deviations(values[rows])
            # Half angles give (cos p - 1) / p and sin p / p without dividing by zero.
            halves = (deviations @ self._frequencies.T / 2).astype(np.float32)
            sines = np.sin(halves)
            per_phase = np.divide(sines, halves, out=np.ones_like(halves), where=halves != 0)
            per_phase *= of_sines * np.cos(halves) - of_cosines * sines
            unclipped = np.where(deviations == 0, self.sd > 0, deviations * reciprocal(values[rows] - self.mean))
            slopes[rows] = per_phase @ self._frequencies * unclipped
        return slopes

    def _deviations(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values - self.mean, -CLIP * self.sd, CLIP * self.sd)

    @cached_property
    def _frequencies(self) -> np.ndarray:
        return _normal_draws(len(self.mean))[: self.n_frequencies] / np.linalg.norm(self.sd)


def _chunks(n_rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, n_rows, _ROWS_AT_ONCE)]


class WaveRidge:
    """This is the part of a ridge regression on a training set's waves that holds no labels.

    It works in the smaller of two dimensions, rows or waves, and in single precision. Its methods take centred targets
    of the shape (n_rows, n_fits).
    """

    def __init__(self, train: Samples) -> None:
        self.waves = Waves.of(train)
        self._train = train
        self._roots = np.sqrt(train.weights, dtype=np.float32)[:, None]
        self._design = self.waves.at(train.values(np.float32))
        self.mean_waves = (train.weights / train.weights.sum()).astype(np.float32) @ self._design
        self._design -= self.mean_waves
        self._design *= self._roots
        self._is_tall = len(train) > self._design.shape[1]

        narrow = self._design if self._is_tall else self._design.T
        products = narrow.T @ narrow
        self._ridge = float(np.trace(products) * max(PENALTY / train.weights.sum(), _ROUNDING))
        products[np.diag_indices_from(products)] += self._ridge
        if self._is_tall:
            # With the factor taken out of the design, the hat matrix is the product of the design's rows.
            self._factor = linalg.cholesky(products.T, lower=True, overwrite_a=True, check_finite=False)
            self._design = linalg.solve_triangular(self._factor, self._design.T, lower=True, check_finite=False).T
        else:
            self._inverse = linalg.inv(products, assume_a="pos")
        (self._leave_out,) = LeaveOut.of(train, lambda rows, columns: self._hat(rows, columns)[None])

    @classmethod
    def of(cls, train: Samples) -> "WaveRidge":
        """Return the regression on these training rows, which is prepared once for each view."""
        return train.remember("wave ridge", lambda: cls(train))

    def held_out(self, targets: np.ndarray) -> np.ndarray:
        """Return each training row's predictions from fits without its person."""
        solution = self._solve(targets)
        residuals = self._roots * targets - self._design @ solution if self._is_tall else self._ridge * solution
        return held_out_from(self._leave_out @ residuals, targets, self._train)

    def coefficients(self, targets: np.ndarray) -> np.ndarray:
        """Return the coefficients (n_waves, n_fits) of the centred waves."""
        if self._is_tall:
            return linalg.solve_triangular(self._factor.T, self._solve(targets), check_finite=False)
        return self._design.T @ self._solve(targets)

    def scores(self, test: Samples, targets: np.ndarray) -> np.ndarray:
        """Return the predictions (n_test_rows, n_fits) for other rows."""

        def inputs() -> np.ndarray:
            centred = self.waves.at(test.values(np.float32)) - self.mean_waves
            return centred if self._is_tall else centred @ self._design.T

        weights = self.coefficients(targets) if self._is_tall else self._solve(targets)
        return test.remember(("wave inputs", self), inputs) @ weights

    def _solve(self, targets: np.ndarray) -> np.ndarray:
        """Return the weights of the design's columns if it is tall, and otherwise those of its rows."""
        return (self._design.T if self._is_tall else self._inverse) @ (self._roots * targets.astype(np.float32))

    def _hat(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self._is_tall:
            return np.vecdot(self._design[rows], self._design[columns])
        return (rows == columns) - self._ridge * self._inverse[rows, columns]
