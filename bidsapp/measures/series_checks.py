"""What the values of regional series show of their layout and of their cleaning."""

import numpy as np
from scipy import fft

_LEAST_VOLUMES = 8
_RAW_LEVEL = 10  # of a region's mean over its SD; raw BOLD has about a hundred, and cleaned BOLD none
_RAW_TREND = 0.25  # of a region's variance
_STOP_BAND = 0.42  # cycles per volume; the usual low-pass filters leave nothing up there
_FILTERED_POWER = 0.001  # in the stop band, as a share of the mean power
_CENTRED = 0.1  # the regions' means, as a share of the volumes' means
_LEAST_GLOBAL = 0.05  # the size of the global signal, in SDs, below which it may have been removed


def is_counter(table: np.ndarray) -> np.ndarray:
    """Find the columns that rise in equal steps, as times and the numbers of volumes do.

    Parameters
    ----------
    table : ndarray of shape (n_volumes, n_columns)

    Returns
    -------
    is_counter : ndarray of bool, shape (n_columns,)
    """
    if len(table) < _LEAST_VOLUMES:
        return np.zeros(table.shape[1], dtype=bool)
    steps = np.diff(np.nan_to_num(table, posinf=0, neginf=0), axis=0)
    # The numbers of censored volumes may be missing, which lengthens some steps.
    is_usual = np.isclose(steps, np.median(steps, axis=0), rtol=0.01, atol=0)
    return (steps > 0).all(axis=0) & (is_usual.mean(axis=0) > 0.5)


def is_transposed(table: np.ndarray) -> bool:
    """Tell whether the rows of a table are plainly regions, and not volumes.

    A cleaned region has a mean near 0, and a raw one has a level of its own. Other series give no sign.

    Parameters
    ----------
    table : ndarray of shape (n_rows, n_columns)

    Returns
    -------
    is_transposed : bool
    """
    rows = table[np.isfinite(table).all(axis=1)]
    rows = rows[np.ptp(rows, axis=1) > 0]
    if min(rows.shape) < _LEAST_VOLUMES:
        return False
    means = rows.mean(axis=1)
    spread = np.median(rows.std(axis=1))
    levels = np.median(np.abs(rows.mean(axis=0)))
    if np.median(np.abs(means)) < _CENTRED * levels:
        # Volumes are centred too once the global signal is removed. The columns' means are then tiny, or raw levels.
        return bool(_LEAST_GLOBAL * spread < levels < np.median(rows.std(axis=0)))
    # A drift moves the mean of the volumes too, but not from each to the next.
    return bool(means.min() > _RAW_LEVEL * spread and np.median(np.abs(np.diff(means))) > 3 * spread)


def looks_raw(series: np.ndarray, retained: np.ndarray) -> bool:
    """Tell whether most regions still drift, or have the scanner's level and were never low-passed.

    The level alone is not enough, since DPABI adds the mean back after filtering.

    Parameters
    ----------
    series : ndarray of shape (n_retained, n_regions)
        The retained volumes of the regions that vary.
    retained : ndarray of bool, shape (n_volumes,)
        False for censored volumes.

    Returns
    -------
    looks_raw : bool
    """
    times = np.flatnonzero(retained)
    slopes, intercepts = np.polyfit(times, series, 1)
    residuals = series - np.outer(times, slopes) - intercepts
    if np.median(1 - residuals.var(axis=0) / series.var(axis=0)) > _RAW_TREND:
        return True
    if np.median(series.mean(axis=0) / series.std(axis=0)) < _RAW_LEVEL:
        return False
    is_stopped = fft.rfftfreq(len(series)) > _STOP_BAND
    power = np.abs(fft.rfft(residuals * np.hanning(len(series))[:, None], axis=0)) ** 2
    return bool(np.median(power[is_stopped].mean(axis=0) / power.mean(axis=0)) > _FILTERED_POWER)
