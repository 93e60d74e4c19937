"""How numerical loops are compiled, where numpy would spend its time on calls and not on sums.

A loop runs on the processor's vectors only if its index cannot be negative. So it starts at 0, or counts in `uint64`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numba import njit

# Sums may be reordered and fused. NaN and infinity keep their meaning.
_FREEDOMS = {"reassoc", "contract", "nsz"}
LANES = 8  # doubles in the widest vector, and in a line of the cache


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function at its first call, and cache it unless no folder is writable, as in some containers."""
    dispatcher = njit(**options)(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


# Each function is copied into its callers. If it were linked, a process would run whichever compiled copy it met first,
# and a first run would round otherwise than a run from the cache.
compiled = partial(_compile, error_model="numpy", fastmath=_FREEDOMS, forceinline=True)
compiled_in_order = partial(_compile)  # sums keep the order in which they are written


@compiled
def aligned_empty(n_rows: int, n_columns: int) -> np.ndarray:
    """Return an array whose rows are lengthened to whole lines of the cache, which are the quickest to update.

    Parameters
    ----------
    n_rows, n_columns : int
        The shape that is needed.

    Returns
    -------
    array : ndarray of shape (n_rows, n_columns or up to 7 more)
        Each row begins a line.
    """
    width = -(-n_columns // LANES) * LANES
    buffer = np.empty(n_rows * width + LANES)
    start = -np.int64(buffer.ctypes.data) // buffer.itemsize % LANES
    return buffer[start : start + n_rows * width].reshape(n_rows, width)


@compiled
def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Return `aligned_empty`, filled with zeros.

    Parameters
    ----------
    n_rows, n_columns : int
        The shape that is needed.

    Returns
    -------
    zeros : ndarray of shape (n_rows, n_columns or up to 7 more)
        Each row begins a line of the cache.
    """
    zeros = aligned_empty(n_rows, n_columns)
    zeros.reshape(-1)[:] = 0
    return zeros
