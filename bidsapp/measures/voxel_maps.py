"""Resting-state maps: ALFF and fALFF as DPABI scales them, ReHo, degree centrality and seed connectivity."""

from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from scipy import fft, linalg, sparse

from bidsapp.measures.denoising import band_bins, padded_length
from bidsapp.measures.spatial import neighbour_table

FALFF_CEILING_HZ = 0.25  # keeps fast and slow repetition times comparable
_SPECTRA_AT_ONCE = 256  # they stay in the processor's cache

_RANKS_AT_ONCE = 1024

# A tile of correlations stays in the processor's cache.
TILE = 384
_LARGEST_R = 1 - 1e-7


def low_frequency_amplitude(
    series: np.ndarray,
    tr: float,
    band: tuple[float, float] = (0.01, 0.08),
    retained: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the amplitude of low-frequency fluctuations (ALFF), and its fraction of the whole spectrum (fALFF).

    Censored volumes count as zero after detrending, and the amplitude is rescaled for their number. Cutting or
    interpolating them would change the spectrum with the amount of motion.

    Parameters
    ----------
    series : ndarray of shape (n_voxels, n_retained)
        The retained volumes, not band-passed.
    tr : float
        The repetition time, in seconds.
    band : (float, float), default=(0.01, 0.08)
        The lowest and the highest frequency, in Hz.
    retained : ndarray of bool, shape (n_volumes,), optional
        Marks the retained volumes within the whole run. By default none was censored.

    Returns
    -------
    alff : ndarray of shape (n_voxels,)
        The mean amplitude in the band, in the series' units. NaN for a constant voxel.
    falff : ndarray of shape (n_voxels,)
        The band's share of the amplitude up to 0.25 Hz. NaN for a constant voxel.

    References
    ----------
    Zang et al. (2007), for ALFF; Zou et al. (2008), for fALFF.
    """
    if retained is None:
        retained = np.ones(series.shape[1], dtype=bool)
    n_volumes = len(retained)
    times = np.flatnonzero(retained)
    trend_basis = linalg.orth(np.column_stack([np.ones(len(times)), times])).astype(np.result_type(series, "f4"))
    in_band = band_bins(n_volumes, tr, band)
    full_band = slice(1, band_bins(n_volumes, tr, (0, FALFF_CEILING_HZ)).stop)

    alff, falff = np.full((2, len(series)), np.nan)
    varying = np.flatnonzero(np.ptp(series, axis=1) > 0)
    for start in range(0, len(varying), _SPECTRA_AT_ONCE):
        voxels = varying[start : start + _SPECTRA_AT_ONCE]
        chunk = series[voxels]
        centred = chunk - chunk.mean(axis=1, keepdims=True)
        padded = np.zeros((len(voxels), padded_length(n_volumes)), dtype=trend_basis.dtype)
        padded[:, times] = centred - centred @ trend_basis @ trend_basis.T
        amplitude = np.abs(fft.rfft(padded))
        alff[voxels] = amplitude[:, in_band].mean(axis=1) * 2 / np.sqrt(n_volumes * len(times))
        falff[voxels] = amplitude[:, in_band].sum(axis=1) / amplitude[:, full_band].sum(axis=1)
    return alff, falff


def regional_homogeneity(series: np.ndarray, mask: np.ndarray, neighbourhood: int = 27) -> np.ndarray:
    """Compute regional homogeneity (ReHo): Kendall's W of each voxel and its neighbours within the mask.

    As in DPABI, tied values share their mean rank, and W is not corrected for ties.

    Parameters
    ----------
    series : ndarray of shape (n_voxels, n_volumes)
        The time series of the mask's voxels, in C order.
    mask : ndarray of bool, shape (x, y, z)
        The voxels that have data.
    neighbourhood : {7, 19, 27}, default=27
        The number of voxels that are compared, the central one included.

    Returns
    -------
    reho : ndarray of shape (n_voxels,)
        Kendall's W, from 0 to 1. It is NaN for a constant voxel.

    References
    ----------
    Zang et al. (2004).
    """
    n_voxels, n_volumes = series.shape
    chunks = [slice(start, start + _RANKS_AT_ONCE) for start in range(0, n_voxels, _RANKS_AT_ONCE)]
    ranks = np.empty(series.shape, dtype=np.float32)
    for chunk in chunks:
        ranks[chunk] = _ranks(series[chunk]) - (n_volumes + 1) / 2

    table = neighbour_table(mask, neighbourhood - 1)
    present = table >= 0
    n_raters = present.sum(axis=1)
    adjacency = sparse.csr_array(
        (np.ones(n_raters.sum(), dtype=np.float32), table[present], np.append(0, n_raters.cumsum())),
        shape=(n_voxels, n_voxels),
    )
    sum_of_squares = np.concatenate([np.square(adjacency[chunk] @ ranks).sum(axis=1) for chunk in chunks])
    concordance = 12 * sum_of_squares / (n_raters**2 * (float(n_volumes) ** 3 - n_volumes))
    return np.where(ranks.any(axis=1), concordance, np.nan)


def _ranks(series: np.ndarray) -> np.ndarray:
    n_voxels, n_volumes = series.shape
    order = series.argsort(axis=1)
    order += n_volumes * np.arange(n_voxels)[:, None]  # one flat index is several times faster than two
    ranks = np.empty(series.shape, dtype=np.float32)
    ranks.ravel()[order] = np.arange(1, n_volumes + 1, dtype=np.float32)
    # Ties are rare in filtered data, and handling them everywhere is several times slower.
    ordered = series.take(order)
    for voxel in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)):
        below = ordered[voxel].searchsorted(series[voxel], "left")
        up_to = ordered[voxel].searchsorted(series[voxel], "right")
        ranks[voxel] = (below + 1 + up_to) / 2
    return ranks


def unit_rows(series: np.ndarray, *, centre: bool = True) -> np.ndarray:
    """Scale each series so that inner products are Pearson correlations.

    Parameters
    ----------
    series : ndarray of shape (n_voxels, n_volumes)
        Each voxel's time series.
    centre : bool, default=True
        Whether to subtract each row's mean. Pass False for weights of orthonormal zero-mean time courses, such as
        `Denoiser.compress` gives.

    Returns
    -------
    rows : ndarray of float32, shape (n_voxels, n_volumes)
        Rows of length 1. A constant row becomes zero.
    """
    rows = series - series.mean(axis=1, keepdims=True) if centre else series
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    norms[np.ptp(series, axis=1) == 0] = np.inf
    return np.ascontiguousarray(rows / norms, dtype=np.float32)


def degree_centrality(
    series: np.ndarray, threshold: float = 0.25, *, weighted: bool = True, centre: bool = True
) -> np.ndarray:
    """Compute each voxel's sum, or count, of strong correlations with all other voxels.

    Parameters
    ----------
    series : ndarray of shape (n_voxels, n_volumes)
        Each voxel's time series.
    threshold : float, default=0.25
        Only correlations (Pearson's r) above this count.
    weighted : bool, default=True
        Whether to sum the correlations. If false, they are counted.
    centre : bool, default=True
        Whether to subtract each row's mean. Pass False for weights of orthonormal zero-mean time courses, such as
        `Denoiser.compress` gives.

    Returns
    -------
    degree : ndarray of shape (n_voxels,)
        The sum or the count. It is NaN for a constant voxel.

    References
    ----------
    Buckner et al. (2009).
    """
    rows = unit_rows(series, centre=centre)
    degree = np.zeros(len(rows))
    add_strong = _compiled_add_strong()
    buffer = np.empty(TILE * TILE, dtype=np.float32)
    spans = [slice(start, start + TILE) for start in range(0, len(rows), TILE)]
    # The upper triangle of the correlation matrix is computed tile by tile, and never held whole.
    for first, second in combinations_with_replacement(spans, 2):
        left, right = rows[first], rows[second]
        tile = np.matmul(left, right.T, out=buffer[: len(left) * len(right)].reshape(len(left), len(right)))
        if first == second:
            tile[np.tri(len(tile), dtype=bool)] = -np.inf  # each pair once, and no voxel with itself
        add_strong(tile, np.float32(threshold), bool(weighted), degree[first], degree[second])
    return np.where(rows.any(axis=1), degree, np.nan)


@cache
def _compiled_add_strong() -> Callable[..., None]:
    # numba is slow to load, and only a study with fMRI needs it at this level.
    from bidsapp.compiled import compiled

    return compiled(_add_strong)


def _add_strong(
    tile: np.ndarray, threshold: np.float32, weighted: bool, of_rows: np.ndarray, of_columns: np.ndarray
) -> None:
    """Add each correlation above the threshold to the degrees of both its voxels, in one pass over the tile."""
    n_rows, n_columns = tile.shape
    column_sums = np.zeros(n_columns, np.float32)
    for i in range(n_rows):
        row_sum = np.float32(0)
        for j in range(n_columns):
            weight = tile[i, j] if weighted else np.float32(1)
            strong = weight if tile[i, j] > threshold else np.float32(0)
            row_sum += strong
            column_sums[j] += strong
        of_rows[i] += row_sum
    for j in range(n_columns):
        of_columns[j] += column_sums[j]


def seed_connectivity(series: np.ndarray, seed_series: np.ndarray, *, centre: bool = True) -> np.ndarray:
    """Correlate each voxel with each seed.

    Parameters
    ----------
    series : ndarray of shape (n_voxels, n_volumes)
        Each voxel's time series.
    seed_series : ndarray of shape (n_seeds, n_volumes)
        Each seed's time series.
    centre : bool, default=True
        Whether to subtract each row's mean; see `unit_rows`.

    Returns
    -------
    z : ndarray of shape (n_seeds, n_voxels)
        Fisher's z. NaN where the voxel or the seed is constant.
    """
    rows = unit_rows(series, centre=centre)
    seeds = unit_rows(seed_series, centre=centre)
    z = fisher_z(seeds @ rows.T)
    return np.where(np.outer(seeds.any(axis=1), rows.any(axis=1)), z, np.nan)


def fisher_z(correlations: np.ndarray) -> np.ndarray:
    """Apply Fisher's transformation, atanh(r).

    Parameters
    ----------
    correlations : ndarray
        Pearson's r, of any shape.

    Returns
    -------
    z : ndarray
        Fisher's z, of the same shape. It stays finite at r = 1 and r = -1.
    """
    return np.arctanh(np.clip(correlations, -_LARGEST_R, _LARGEST_R))
