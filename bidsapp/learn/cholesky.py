"""Cholesky's method for the many small symmetric systems of tuning and selection, compiled.

A call of LAPACK from Python costs more than such a system's arithmetic. A `system` has the shape (n, n + n_sides): the
matrix, of which only the upper triangle is read, and then its right-hand sides as further columns.
"""

import numpy as np

from bidsapp.compiled import compiled

_PANEL = 64  # rows; what earlier panels explain is taken out by one matrix product


@compiled
def subtract_rows(target: np.ndarray, rows: np.ndarray, factors: np.ndarray, first: int, stop: int, start: int) -> None:
    """Subtract `factors[first:stop] @ rows[first:stop, start:]` from `target[start:]`."""
    columns = range(np.uint64(start), np.uint64(len(target)))
    last_four = stop - (stop - first) % 4
    # Four rows at a time spare three of four passes over the target.
    for k in range(first, last_four, 4):
        a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for j in columns:
            target[j] -= a * rows[k, j] + b * rows[k + 1, j] + c * rows[k + 2, j] + d * rows[k + 3, j]
    for k in range(last_four, stop):
        a = factors[k]
        for j in columns:
            target[j] -= a * rows[k, j]


@compiled
def factorise(system: np.ndarray, least_pivot: float) -> None:
    """Turn the matrix into its upper factor U, and each right-hand side b into the z with U'z = b.

    A row becomes zero if the earlier ones explain all but `least_pivot` of its diagonal element.
    """
    size, width = system.shape
    diagonal = np.empty(size)
    for i in range(size):
        diagonal[i] = system[i, i]
    for first in range(0, size, _PANEL):
        stop = min(first + _PANEL, size)
        if first:
            explained = system[:first, first:stop].copy().T @ system[:first, first:].copy()
            for i in range(first, stop):
                row = system[i, first:]
                for j in range(width - first):
                    row[j] -= explained[i - first, j]
        for i in range(first, stop):
            subtract_rows(system[i], system, system[:, i], first, i, i)
            gain = 1 / np.sqrt(system[i, i]) if system[i, i] > least_pivot * diagonal[i] else 0.0
            for j in range(np.uint64(i), np.uint64(width)):
                system[i, j] *= gain


@compiled
def solve_system(system: np.ndarray, least_pivot: float) -> np.ndarray:
    """Return the solutions (n_sides, n), and overwrite the system. An unknown that earlier ones explain gets 0."""
    factorise(system, least_pivot)
    size, width = system.shape
    solutions = np.zeros((width - size, size))
    for side in range(width - size):
        for i in range(size - 1, -1, -1):
            remainder = system[i, size + side]
            for j in range(np.uint64(i + 1), np.uint64(size)):
                remainder -= system[i, j] * solutions[side, j]
            solutions[side, i] = remainder / system[i, i] if system[i, i] else 0.0
    return solutions


@compiled
def ridge_system(gram: np.ndarray, ridge: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return the system of `gram + diag(ridge)`, with the right-hand sides (n, n_sides)."""
    size = len(gram)
    system = np.empty((size, size + sides.shape[1]))
    for i in range(size):
        for j in range(size):
            system[i, j] = gram[i, j]
        system[i, i] += ridge[i]
        for side in range(sides.shape[1]):
            system[i, size + side] = sides[i, side]
    return system


@compiled
def part_system(matrix: np.ndarray, members: np.ndarray, n_sides: int) -> np.ndarray:
    """Return the system of some of a matrix's rows and columns. The caller fills in its right-hand sides."""
    size = len(members)
    system = np.zeros((size, size + n_sides))
    for i in range(size):
        row = matrix[members[i]]
        for j in range(np.uint64(i), np.uint64(size)):
            system[i, j] = row[np.uint64(members[j])]
    return system


@compiled
def solve_side_by_side(systems: np.ndarray) -> None:
    """Solve positive definite systems (n, n + n_sides, n_systems), and leave each solution in place of its side.

    Rows of 25 are too short to fill the processor's vectors, so here each lane of a vector works on its own system.
    """
    size, width, n_systems = systems.shape
    gains = np.empty((size, n_systems))
    for i in range(size):
        last_four = i - i % 4
        for j in range(i, width):
            for k in range(0, last_four, 4):
                for lane in range(n_systems):
                    systems[i, j, lane] -= (
                        systems[k, i, lane] * systems[k, j, lane]
                        + systems[k + 1, i, lane] * systems[k + 1, j, lane]
                        + systems[k + 2, i, lane] * systems[k + 2, j, lane]
                        + systems[k + 3, i, lane] * systems[k + 3, j, lane]
                    )
            for k in range(last_four, i):
                for lane in range(n_systems):
                    systems[i, j, lane] -= systems[k, i, lane] * systems[k, j, lane]
            if j == i:
                for lane in range(n_systems):
                    gains[i, lane] = 1 / np.sqrt(systems[i, i, lane])
            for lane in range(n_systems):
                systems[i, j, lane] *= gains[i, lane]
    for side in range(size, width):
        for i in range(size - 1, -1, -1):
            for j in range(i + 1, size):
                for lane in range(n_systems):
                    systems[i, side, lane] -= systems[i, j, lane] * systems[j, side, lane]
            for lane in range(n_systems):
                systems[i, side, lane] *= gains[i, lane]
