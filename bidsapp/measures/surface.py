"""Values on a triangle mesh: resampling between spheres, smoothing, and clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # which loads its other parts when they are first used
from scipy import sparse

from bidsapp.measures.spatial import SIGMA_PER_FWHM

_DIFFUSION_STEPS = 16


@dataclass(frozen=True, eq=False)
class Mesh:
    """A mesh is a surface of triangles.

    Parameters
    ----------
    points : ndarray of shape (n_vertices, 3)
        The vertices' positions, in mm.
    faces : ndarray of int, shape (n_triangles, 3)
        The vertices of each triangle.
    """

    points: np.ndarray
    faces: np.ndarray

    @cached_property
    def vertex_areas(self) -> np.ndarray:
        """Return a third of the area of each vertex's triangles, in mm^2, of shape (n_vertices,)."""
        a, b, c = self.points[self.faces.T].astype(float)
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
        return np.bincount(self.faces.ravel(), np.repeat(areas / 3, 3), len(self.points))

    def conductances(self) -> sparse.csr_array:
        """Return the cotangent weights of the Laplace-Beltrami operator.

        Returns
        -------
        weights : sparse array of shape (n_vertices, n_vertices)
            A symmetric matrix, with an entry for each edge.
        """
        tips, starts, ends = (np.roll(self.faces, shift, axis=1).ravel() for shift in range(3))
        first, second = (self.points[side].astype(float) - self.points[tips] for side in (starts, ends))
        cotangents = np.vecdot(first, second) / np.linalg.norm(np.cross(first, second), axis=1)
        half = sparse.csr_array((cotangents / 2, (starts, ends)), shape=(len(self.points),) * 2)
        return half + half.T

    def clusters(self, members: np.ndarray) -> np.ndarray:
        """Number the connected patches of marked vertices.

        Parameters
        ----------
        members : ndarray of bool, shape (n_vertices,)
            The marked vertices.

        Returns
        -------
        labels : ndarray of int, shape (n_vertices,)
            Each vertex's patch, from 0; -1 if it is not marked.
        """
        starts = self.faces.ravel()
        ends = np.roll(self.faces, 1, axis=1).ravel()
        touching = sparse.csr_array((np.ones(len(starts)), (starts, ends)), shape=(len(self.points),) * 2)
        labels = np.full(len(members), -1)
        labels[members] = sparse.csgraph.connected_components(touching[members][:, members], directed=False)[1]
        return labels


class SurfaceSmoother:
    """This smooths by a Gaussian along the surface, as the diffusion of heat.

    Parameters
    ----------
    mesh : Mesh
        The surface.
    fwhm : float
        The Gaussian's full width at half maximum, in mm.
    """

    def __init__(self, mesh: Mesh, fwhm: float) -> None:
        self._areas = mesh.vertex_areas
        weights = mesh.conductances().maximum(0)  # an obtuse triangle must not make a value negative
        step = (fwhm * SIGMA_PER_FWHM) ** 2 / 2 / _DIFFUSION_STEPS
        system = sparse.diags_array(self._areas) + step * sparse.csgraph.laplacian(weights)
        # The system is symmetric and positive definite, and an order that uses this keeps its factors sparse.
        options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        self._solve = sparse.linalg.splu(sparse.csc_array(system), **options).solve

    def spread(self, amounts: np.ndarray) -> np.ndarray:
        """Smooth a quantity that adds up, such as area or volume.

        Parameters
        ----------
        amounts : ndarray of shape (n_vertices,) or (n_maps, n_vertices)
            Each vertex's amount, which is never NaN.

        Returns
        -------
        smoothed : ndarray of the same shape
            The new amounts, which have the same total.
        """
        for _ in range(_DIFFUSION_STEPS):
            amounts = self._areas * self._solve(amounts.T).T
        return amounts

    def average(self, values: np.ndarray) -> np.ndarray:
        """Smooth a quantity that does not add up, such as thickness.

        Parameters
        ----------
        values : ndarray of shape (n_vertices,)
            The values. Vertices without one are NaN, and stay so.

        Returns
        -------
        smoothed : ndarray of shape (n_vertices,)
            The local mean of the known values, weighted by area.
        """
        weights = self._areas * np.isfinite(values)
        totals, total_weights = self.spread(np.stack([weights * np.nan_to_num(values), weights]))
        return totals / np.where(weights > 0, total_weights, np.nan)


class SphereResampler:
    """This links each vertex of two registered spheres with the nearest one of the other, so that none is missed.

    Parameters
    ----------
    source : ndarray of shape (n_source, 3)
        The vertices that have values, on a sphere of any radius around the origin.
    target : ndarray of shape (n_target, 3)
        The vertices that are to get values, likewise.

    Attributes
    ----------
    nearest_source : ndarray of int, shape (n_target,)
        The source vertex nearest to each target vertex.
    """

    def __init__(self, source: np.ndarray, target: np.ndarray) -> None:
        source, target = (points / np.linalg.norm(points, axis=1, keepdims=True) for points in (source, target))
        self.nearest_source = scipy.spatial.KDTree(source).query(target)[1]
        rows = np.append(scipy.spatial.KDTree(target).query(source)[1], np.arange(len(target)))
        columns = np.append(np.arange(len(source)), self.nearest_source)
        links = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(target), len(source))).minimum(1)
        self._shares = links @ sparse.diags_array(1 / links.sum(axis=0))

    def total(self, amounts: np.ndarray) -> np.ndarray:
        """Resample a quantity that adds up, such as area or volume.

        Parameters
        ----------
        amounts : ndarray of shape (n_source,)
            Each is shared among its vertex's targets.

        Returns
        -------
        resampled : ndarray of shape (n_target,)
            The new amounts, which have the same total.
        """
        return self._shares @ amounts

    def mean(self, values: np.ndarray, areas: np.ndarray) -> np.ndarray:
        """Resample a quantity that does not add up, such as thickness.

        Parameters
        ----------
        values : ndarray of shape (n_source,)
            The values. Vertices without one are NaN.
        areas : ndarray of shape (n_source,)
            The source vertices' areas, in mm^2.

        Returns
        -------
        resampled : ndarray of shape (n_target,)
            The mean weighted by area; NaN where half of the area or more has no value.
        """
        known = self.total(areas * np.isfinite(values))
        return self.total(areas * np.nan_to_num(values)) / np.where(known > self.total(areas) / 2, known, np.nan)
