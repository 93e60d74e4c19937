"""Imputation, scaling, logarithms and the removal of covariates, all learned without labels."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import linalg

from bidsapp.learn.base import Transformer
from bidsapp.learn.constraints import POSITIVE, SEQUENCE, integer
from bidsapp.learn.samples import Samples

# float32 features that agree to six digits differ by rounding alone.
MIN_RELATIVE_STD = 1e-6
_ROUNDING = 1e-10


def column_moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and standard deviation of each column's known values. Both are 0 if there is none."""
    missing = np.isnan(values)
    total: np.ndarray | float = float(weights.sum())
    has_missing = missing.any()
    if has_missing:
        total = np.maximum(np.einsum("i,ij->j", weights, ~missing), 1e-300)
        values = np.where(missing, 0, values)
    # One row for each person is the usual case, and spares a pass over the values.
    is_weighted = (weights != 1).any()
    mean = (np.einsum("i,ij->j", weights, values) if is_weighted else values.sum(axis=0, dtype=np.float64)) / total
    deviations = values - mean.astype(values.dtype)
    if has_missing:
        deviations[missing] = 0
    if is_weighted:
        deviations *= np.sqrt(weights).astype(values.dtype)[:, None]
    std = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / total)
    return mean, np.where(std > MIN_RELATIVE_STD * np.abs(mean), std, 0)


def varies(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return whether each column's known values differ by more than rounding."""
    return column_moments(values, weights)[1] > 0


def by_feature(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Return the values as (n_features, n_rows), so that a feature is quick to fetch, and whether each one varies."""
    features = np.empty((samples.n_columns, len(samples)))
    is_varying = np.empty(samples.n_columns, dtype=bool)
    for strip in samples.strips():
        values = samples.values(part=strip)
        features[strip] = values.T
        is_varying[strip] = varies(values, samples.weights)
    return features, is_varying


def reciprocal(values: np.ndarray) -> np.ndarray:
    """Return 1 / values, with 0 where a value is 0."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values != 0)


def without_rounding(values: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """Return the values with 0 for those that are only rounding error beside `size`, lest scaling blow them up."""
    return np.where(np.abs(values) > _ROUNDING * size, values, 0)


class Standardize(Transformer):
    """Scale each feature to zero mean and unit variance.

    A missing value becomes the mean, and a constant column becomes zero.

    Parameters
    ----------
    widths : list of int, default=()
        The numbers of columns in the blocks that X consists of. Each block then gets a total variance of 1, so that a
        wide one does not drown the others.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each feature's known values.
    gain_ : ndarray of shape (n_features,)
        1 / standard deviation, with the number of people as divisor; 0 for a constant feature.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> from bidsapp.learn import Standardize
    >>> Standardize().fit_transform([[1.0], [3.0], [float("nan")]]).ravel()
    array([-1.,  1.,  0.])
    """

    exported = ("mean_", "gain_")
    allows_missing = True
    keeps_columns = True
    uses_labels = False
    constraints: ClassVar = {"widths": SEQUENCE}
    _is_one_persons_mean = False

    def __init__(self, widths: Sequence[int] = ()) -> None:
        self.widths = widths

    @property
    def holds_individuals(self) -> bool:
        return self._is_one_persons_mean

    def learn(self, samples: Samples, y: None) -> None:
        dtype = samples.matrix.dtype if is_wide(samples) else np.float64
        moments = []
        self._is_one_persons_mean = False
        for strip in samples.strips():
            values = samples.values(dtype, strip)
            moments.append(column_moments(values, samples.weights))
            self._is_one_persons_mean |= _has_column_of_one_person(values, samples.people)
        means, stds = zip(*moments, strict=True)
        self.mean_ = np.concatenate(means)
        self.gain_ = reciprocal(np.concatenate(stds))
        if len(self.widths):
            if sum(self.widths) != samples.n_columns:
                raise ValueError(f"widths must add up to the {samples.n_columns} feature(s) of X.")
            self.gain_ /= np.sqrt(np.repeat(self.widths, self.widths))

    def apply(self, samples: Samples, transient: bool) -> Samples:
        return samples.standardized(self.mean_, self.gain_, transient=transient)


def _has_column_of_one_person(values: np.ndarray, people: np.ndarray) -> bool:
    """Return whether all of some column's known values are one person's."""
    # Only a column that the first or the last person lacks can be, which spares a pass over most values.
    candidates = np.isnan(values[[people.argmin(), people.argmax()]]).any(axis=0)
    is_known = ~np.isnan(values[:, candidates])
    first_holder = people[is_known.argmax(axis=0)]
    has_other_holder = (is_known & (people[:, None] != first_holder)).any(axis=0)
    return bool((is_known.any(axis=0) & ~has_other_holder).any())


def is_wide(samples: Samples) -> bool:
    """Return whether there are so many columns that single precision is worth its speed."""
    return samples.n_columns > 20_000


class RegressOut(Transformer):
    """Remove from each feature what a linear model of the covariates explains, and keep its mean.

    The covariates are the last `n_covariates` columns of X, and are not returned. A missing covariate counts as
    its training mean; a missing feature stays missing.

    Parameters
    ----------
    n_covariates : int, default=1
        The number of columns at the end of X whose effects are removed.

    Attributes
    ----------
    covariate_mean_ : ndarray of shape (n_covariates,)
        The training means, which also stand in for missing covariates.
    slopes_ : ndarray of shape (n_covariates, n_features)
        The change in each feature per unit of each covariate.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> import pandas as pd
    >>> from bidsapp.learn import RegressOut
    >>> table = pd.DataFrame({"volume": [4.0, 3.0, 2.0], "age": [60, 70, 80]})
    >>> RegressOut(n_covariates=1).set_output(transform="pandas").fit_transform(table)
       volume
    0     3.0
    1     3.0
    2     3.0
    """

    exported = ("n_covariates", "covariate_mean_", "slopes_")
    allows_missing = True
    keeps_columns = True
    uses_labels = False
    constraints: ClassVar = {"n_covariates": integer(at_least=0)}
    _fits_someone_exactly = False

    def __init__(self, n_covariates: int = 1) -> None:
        self.n_covariates = n_covariates

    @property
    def holds_individuals(self) -> bool:
        return self._fits_someone_exactly

    def learn(self, samples: Samples, y: None) -> None:
        features, covariates = split_covariates(samples, self.n_covariates)
        self.covariate_mean_, std = column_moments(covariates, samples.weights)
        design = np.column_stack([np.nan_to_num(covariates - self.covariate_mean_) * (std > 0), np.ones(len(samples))])
        fits = [least_squares(design, features.values(part=strip), samples.weights)[:-1] for strip in features.strips()]
        self.slopes_ = np.hstack(fits)
        self._fits_someone_exactly = _singles_someone_out(design, samples)

    def apply(self, samples: Samples, transient: bool) -> Samples:
        features, covariates = split_covariates(samples, self.n_covariates)
        values = features.values(samples.matrix.dtype)
        deviations = np.nan_to_num(covariates - self.covariate_mean_)
        for strip in features.strips():
            values[:, strip] -= deviations @ self.slopes_[:, strip]
        return samples.holding(values, transient=transient)

    def _output_names(self, input_names: np.ndarray) -> np.ndarray:
        return input_names[: len(input_names) - self.n_covariates]


def _singles_someone_out(design: np.ndarray, samples: Samples) -> bool:
    """Return whether someone has a leverage of 1, as a site's only person has. Their fit is then their own values."""
    sqrt_weights = np.sqrt(samples.weights)[:, None]
    basis = linalg.orth(design * reciprocal(np.linalg.norm(design, axis=0)) * sqrt_weights)
    by_person = np.array([np.bincount(samples.people, column) for column in (basis * sqrt_weights).T])
    return bool(np.square(by_person).sum(axis=0).max() > 1 - 1e-6)


def split_covariates(samples: Samples, n_covariates: int) -> tuple[Samples, np.ndarray]:
    """Return a view of the features, and the values of the covariates that follow them."""
    n_features = samples.n_columns - n_covariates
    if n_features < 1:
        raise ValueError(f"X has {samples.n_columns} feature(s), so none beside its {n_covariates} covariates.")
    return samples.take_columns(range(n_features)), samples.values(part=slice(n_features, None))


def check_n_forced(n_forced: int, samples: Samples, n_free: int) -> None:
    """Raise a ValueError unless `n_free` columns or more are left beside the forced ones."""
    if n_forced + n_free > samples.n_columns:
        raise ValueError(f"n_forced is {n_forced}, which is too many for the {samples.n_columns} feature(s) of X.")


def least_squares(design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted least-squares coefficients (regressors, columns), each column fitted where it is known."""
    known = ~np.isnan(values)
    sqrt_weights = np.sqrt(weights)[:, None]
    design = design * sqrt_weights
    # Beside head size in mm^3, an indicator would otherwise look like rounding error.
    inverse_norms = reciprocal(np.linalg.norm(design, axis=0))
    design = design * inverse_norms
    moments = (design * sqrt_weights).T @ np.where(known, values, 0)
    coefficients = np.linalg.pinv(design.T @ design, hermitian=True, rtol=1e-10) @ moments
    incomplete = np.flatnonzero(~known.all(axis=0))
    if len(incomplete):
        normal = np.einsum("nc,ni,nj->cij", known[:, incomplete].astype(float), design, design, optimize=True)
        inverse = np.linalg.pinv(normal, hermitian=True, rtol=1e-10)
        coefficients[:, incomplete] = np.einsum("cij,jc->ic", inverse, moments[:, incomplete])
    return coefficients * inverse_norms[:, None]


class Logarithm(Transformer):
    """Take log(x + offset) of each feature, where the offset is a share of the feature's training mean.

    The offset keeps values near zero from becoming outliers. A missing value stays missing. A column with a negative
    training value, or with no positive one, passes unchanged. In the other columns a negative value counts as 0.

    Parameters
    ----------
    offset_share : float, default=0.05
        The offset as a share of the mean, in which each person weighs 1.

    Attributes
    ----------
    offset_ : ndarray of shape (n_features,)
        What is added before the logarithm; 0 for a column that passes unchanged.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> from bidsapp.learn import Logarithm
    >>> Logarithm().fit_transform([[0.0, -1.0], [40.0, 1.0]]).round(2).tolist()
    [[0.0, -1.0], [3.71, 1.0]]
    """

    exported = ("offset_",)
    allows_missing = True
    keeps_columns = True
    uses_labels = False
    constraints: ClassVar = {"offset_share": POSITIVE}

    def __init__(self, offset_share: float = 0.05) -> None:
        self.offset_share = offset_share

    def learn(self, samples: Samples, y: None) -> None:
        values = samples.values()
        mean = column_moments(values, samples.weights)[0]
        self.offset_ = np.where((values < 0).any(axis=0), 0, self.offset_share * mean)

    def apply(self, samples: Samples, transient: bool) -> Samples:
        values = samples.values()
        np.log(np.maximum(values, 0) + self.offset_, out=values, where=self.offset_ > 0)
        return samples.holding(values.astype(samples.matrix.dtype, copy=False), transient=transient)
