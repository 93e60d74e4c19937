"""Clusters of voxels, and family-wise p values from simulated noise (Ward 2000) or from permutations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from bidsapp.blocks import Voxels
from bidsapp.compiled import compiled
from bidsapp.measures.across_scans import mean_of_known
from bidsapp.measures.spatial import SIGMA_PER_FWHM, neighbour_table
from bidsapp.stats.ttest import exceeds, t_from_sums, two_sided_p

CLUSTER_FORMING_P = 0.001
_LABELINGS_AT_ONCE = 128


def cluster_sizes(signs: np.ndarray, voxels: Voxels, connectivity: int = 18) -> np.ndarray:
    """Return the size of each voxel's cluster of equal sign.

    Parameters
    ----------
    signs : ndarray of int8, shape (n_voxels,)
        It is 1 or -1 for a voxel that passed a threshold, and otherwise 0.
    voxels : bidsapp.blocks.Voxels
        Where the voxels lie, and how smooth their maps are.
    connectivity : {6, 18, 26}, default=18
        Neighbours share a face (6), at least an edge (18) or at least a corner (26).

    Returns
    -------
    sizes : ndarray of int, shape (n_voxels,)
        The size is in voxels, and 0 where the sign is 0.
    """
    return _flood(np.append(signs, np.int8(0)), _neighbours(voxels, connectivity))


def largest_noise_clusters(
    voxels: Voxels, p_values: Sequence[float], connectivity: int = 18, n_fields: int = 1000, seed: int = 0
) -> np.ndarray:
    """Simulate Gaussian noise of the voxels' smoothness, and measure its largest cluster of one sign.

    Parameters
    ----------
    voxels : bidsapp.blocks.Voxels
        Where the voxels lie, and how smooth their maps are.
    p_values : sequence of float
        The two-sided thresholds for each voxel.
    connectivity : {6, 18, 26}, default=18
        Neighbours share a face (6), at least an edge (18) or at least a corner (26).
    n_fields : int, default=1000
        The number of noise fields.
    seed : int, default=0
        The seed of the noise.

    Returns
    -------
    largest : ndarray of int, shape (n_fields, n_p_values)
        The size is in voxels.

    References
    ----------
    Ward (2000), AFNI's AlphaSim.
    """
    rng = np.random.default_rng(seed)
    kernels = [_smoother(n, voxels.fwhm / size) for n, size in zip(voxels.mask.shape, voxels.voxel_size, strict=True)]
    thresholds = -special.ndtri(np.asarray(p_values) / 2)
    largest = np.empty((n_fields, len(thresholds)), dtype=int)
    for sizes in largest:
        field = rng.standard_normal([kernel.shape[1] for kernel in kernels], dtype=np.float32)
        for kernel in kernels:
            field = np.tensordot(field, kernel, axes=(0, 1))
        z = field[voxels.mask] / np.sqrt(np.mean(field**2))
        for position, threshold in enumerate(thresholds):
            signs = (z > threshold).view(np.int8) - (z < -threshold).view(np.int8)
            sizes[position] = cluster_sizes(signs, voxels, connectivity).max()
    return largest


def least_significant_size(largest: np.ndarray, alpha: float = 0.05) -> int:
    """Return the smallest cluster size that no more than `alpha` of the noise fields reach.

    Parameters
    ----------
    largest : ndarray of int, shape (n_fields,)
        The largest cluster of each noise field.
    alpha : float, default=0.05
        The family-wise error rate.

    Returns
    -------
    size : int
        The size is in voxels.
    """
    return int(np.sort(largest)[::-1][int(alpha * len(largest))]) + 1


@lru_cache(maxsize=32)
def monte_carlo_size(voxels: Voxels, p: float, connectivity: int = 18) -> int:
    """Return the smallest cluster size that no more than 5% of 1000 simulated noise fields reach.

    Parameters
    ----------
    voxels : bidsapp.blocks.Voxels
        Where the voxels lie, and how smooth their maps are.
    p : float
        The two-sided threshold for each voxel.
    connectivity : {6, 18, 26}, default=18
        Neighbours share a face (6), at least an edge (18) or at least a corner (26).

    Returns
    -------
    size : int
        The size is in voxels.

    References
    ----------
    Ward (2000), AFNI's AlphaSim.
    """
    # The usual thresholds share one simulation.
    usual = (0.05, 0.01, 0.001)
    p_values = usual if p in usual else (p,)
    return least_significant_size(_simulated(voxels, p_values, connectivity)[:, p_values.index(p)])


_simulated = lru_cache(maxsize=4)(largest_noise_clusters)


@lru_cache(maxsize=4)
def _neighbours(voxels: Voxels, connectivity: int) -> np.ndarray:
    return neighbour_table(voxels.mask, connectivity)


def _smoother(size: int, fwhm_voxels: float) -> np.ndarray:
    """Return a matrix (size, padded size) that smooths with a voxel-averaged Gaussian, and crops the padding."""
    sigma = max(fwhm_voxels * SIGMA_PER_FWHM, 1e-6)
    padding = int(np.ceil(3 * sigma))
    distance = np.arange(size + 2 * padding) - padding - np.arange(size)[:, None]
    kernel = special.ndtr((distance + 0.5) / sigma) - special.ndtr((distance - 0.5) / sigma)
    return np.where(kernel > 1e-8, kernel, 0).astype(np.float32)


@compiled
def _flood(unseen: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Return the cluster sizes, and erase the signs in `unseen`. Its last is 0, as a missing neighbour is -1."""
    sizes = np.zeros(len(neighbours), dtype=np.int32)
    members = np.empty(len(unseen), dtype=np.int32)
    for seed in range(len(neighbours)):
        sign = unseen[seed]
        if not sign:
            continue
        members[0] = seed
        unseen[seed] = 0
        visited = 0
        found = 1
        while visited < found:
            # Whether a neighbour joins cannot be foreseen, so the loop has no branch.
            for other in neighbours[members[visited]]:
                joins = unseen[other] == sign
                members[found] = other
                unseen[other] *= not joins
                found += joins
            visited += 1
        for member in members[:found]:
            sizes[member] = found
    return sizes


@dataclass(frozen=True)
class CorrectedTest:
    """This record holds the result of `corrected_t_test`.

    Attributes
    ----------
    t : ndarray of shape (n_columns,)
        Student's t, positive where the cases are higher.
    p : ndarray of shape (n_columns,)
        The two-sided p value, uncorrected.
    p_corrected : ndarray of shape (n_columns,)
        The family-wise p value, against the largest |t| of each labeling.
    p_cluster : ndarray of shape (n_columns,) or None
        The family-wise p value of each voxel's cluster, against the largest cluster of each labeling.
    """

    t: np.ndarray
    p: np.ndarray
    p_corrected: np.ndarray
    p_cluster: np.ndarray | None


def corrected_t_test(values: np.ndarray, cases: np.ndarray, voxels: Voxels | None = None) -> CorrectedTest:
    """Run a two-sample t-test of each column, with family-wise p values from permutations.

    Parameters
    ----------
    values : ndarray of shape (n_people, n_columns)
        It is NaN where a person has no value.
    cases : ndarray of bool, shape (n_labelings, n_people)
        It is true for cases. The true labeling comes first, and then the permuted ones.
    voxels : bidsapp.blocks.Voxels, optional
        If the columns are voxels, where they lie. Clusters are then formed at p < 0.001 and tested by their size.

    Returns
    -------
    test : CorrectedTest
        It holds one value of each kind for each column.

    References
    ----------
    Nichols and Holmes (2002).
    """
    known = np.isfinite(values)
    incomplete = np.flatnonzero(~known.all(axis=0))
    centred = np.where(known, values - mean_of_known(values), 0)
    squares = np.square(centred).sum(axis=0)
    present = known[:, incomplete].astype(float)
    totals = known.sum(axis=0)
    zeros = np.zeros(len(totals))

    largest_t: list[float] = []
    largest_cluster: list[float] = []
    for start in range(0, len(cases), _LABELINGS_AT_ONCE):
        batch = cases[start : start + _LABELINGS_AT_ONCE].astype(float)
        for labels, case_sums, incomplete_counts in zip(batch, batch @ centred, batch @ present, strict=True):
            counts = np.full(len(totals), labels.sum())
            counts[incomplete] = incomplete_counts
            # Only the total of the squares matters, and it does not depend on the labels.
            t, dof = t_from_sums((counts, case_sums, squares), (totals - counts, -case_sums, zeros))
            sizes = cluster_sizes(exceeds(t, dof, CLUSTER_FORMING_P), voxels) if voxels else np.zeros(1)
            if not largest_t:
                true_t = t
                true_dof = dof
                true_sizes = sizes
            largest_t.append(np.abs(t).max())
            largest_cluster.append(sizes.max())
    return CorrectedTest(
        true_t,
        two_sided_p(true_t, true_dof),
        _share_at_least(largest_t, np.abs(true_t)),
        _share_at_least(largest_cluster, true_sizes) if voxels else None,
    )


def _share_at_least(maxima: list[float], observed: np.ndarray) -> np.ndarray:
    return 1 - np.searchsorted(np.sort(maxima), observed * (1 - 1e-9)) / len(maxima)
