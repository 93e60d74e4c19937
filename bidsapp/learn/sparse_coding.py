"""Classification by sparse representation (Wright et al. 2009), with a code that is not negative.

Rows and atoms have unit length. The atoms are the training rows, in the shape (n_atoms, n_features).
"""

import numpy as np

from bidsapp.compiled import compiled
from bidsapp.learn.cholesky import solve_system, subtract_rows

_TOLERANCE = 1e-12  # of the slope at which an atom is still worth adding
_STEPS_PER_ATOM = 3  # as in Lawson and Hanson's program


@compiled
def class_residuals(atoms: np.ndarray, classes: np.ndarray, rows: np.ndarray, sparsity: float) -> np.ndarray:
    """Return how far each row lies from the part of its code that each class gives, in the shape (rows, classes)."""
    by_feature = atoms.T.copy()
    residuals = np.empty((len(rows), classes.max() + 1))
    for row in range(len(rows)):
        members, code = sparse_code(atoms, by_feature, rows[row], sparsity)
        for label in range(residuals.shape[1]):
            errors = rows[row].copy()
            for member in members:
                if classes[member] == label:
                    subtract_rows(errors, atoms, code, member, member + 1, 0)
            residuals[row, label] = np.sqrt(errors @ errors)
    return residuals


@compiled
def sparse_code(
    atoms: np.ndarray, by_feature: np.ndarray, row: np.ndarray, sparsity: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the atoms in use, and the c >= 0 that minimises |row - c @ atoms|^2 / 2 + sparsity * sum(c).

    `by_feature` is a transposed copy of the atoms. The dual is a least-distance problem, which non-negative least
    squares solves exactly (Lawson and Hanson 1974): with q = atoms @ row - sparsity, it finds the x >= 0 with the least
    |x @ atoms|^2 + (1 - q'x)^2, and the code is x / (1 - q'x).
    """
    n_atoms, n_features = atoms.shape
    products = atoms @ row - sparsity
    sizes, slopes, fit = np.zeros(n_atoms), np.empty(n_atoms), np.zeros(n_features)
    members = np.empty(n_atoms, dtype=np.int64)
    count = 0
    shortfall = 1.0
    for _ in range(_STEPS_PER_ATOM * n_atoms):
        for atom in range(n_atoms):
            slopes[atom] = shortfall * products[atom]
        subtract_rows(slopes, by_feature, fit, 0, n_features, 0)
        best, steepest = -1, _TOLERANCE
        for atom in range(n_atoms):
            if slopes[atom] > steepest and not sizes[atom]:
                best, steepest = atom, slopes[atom]
        if best < 0:
            break
        members[count] = best
        count = _settle(atoms, products, members, count + 1, sizes)
        shortfall = 1.0
        fit[:] = 0
        for member in members[:count]:
            shortfall -= products[member] * sizes[member]
            for feature in range(n_features):
                fit[feature] += sizes[member] * atoms[member, feature]
        if not sizes[best]:  # its slope was rounding error
            break
    return members[:count], sizes / shortfall


@compiled
def _settle(atoms: np.ndarray, products: np.ndarray, members: np.ndarray, count: int, sizes: np.ndarray) -> int:
    """Move the first `count` members to their best sizes, and return how many stay. One that reaches zero leaves."""
    while count:
        system = np.zeros((count, count + 1))
        for i in range(count):
            system[i, count] = products[members[i]]
            for j in range(i, count):
                first, second = members[i], members[j]
                total = products[first] * products[second]
                for feature in range(atoms.shape[1]):
                    total += atoms[first, feature] * atoms[second, feature]
                system[i, j] = total
        best = solve_system(system, 1e-14)[0]
        length, leaving = 1.0, -1
        for i in range(count):
            size = sizes[members[i]]
            if best[i] <= 0 and size <= length * (size - best[i]):
                length, leaving = (size / (size - best[i]) if size else 0.0), i
        for i in range(count):
            sizes[members[i]] += length * (best[i] - sizes[members[i]])
        if leaving < 0:
            break
        sizes[members[leaving]] = 0
        count -= 1
        members[leaving] = members[count]
    return count
