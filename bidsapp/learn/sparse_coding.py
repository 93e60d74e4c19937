"""Classification by sparse representation (Wright et al. 2009), with a code that is not negative.

Rows and atoms have unit length. The atoms are the training rows, in the shape (n_atoms, n_features).
"""

import numpy as np

from bidsapp.learn.cholesky import part_system, solve_system, subtract_rows
from bidsapp.stats.compiled import compiled

_TOLERANCE = 1e-12  # of the slope at which an atom is still worth adding
_STEPS_PER_ATOM = 3  # as in Lawson and Hanson's program


def class_residuals(atoms: np.ndarray, classes: np.ndarray, rows: np.ndarray, sparsity: float) -> np.ndarray:
    """Return how far each row lies from the part of its code that each class gives, in the shape (rows, classes)."""
    of_class = classes == np.arange(classes.max() + 1)[:, None]
    errors = rows - (of_class[:, None] * sparse_codes(atoms, rows, sparsity)) @ atoms
    return np.sqrt(np.vecdot(errors, errors)).T


def sparse_codes(atoms: np.ndarray, rows: np.ndarray, sparsity: float) -> np.ndarray:
    """Return for each row the c >= 0 that minimises |row - c @ atoms|^2 / 2 + sparsity * sum(c)."""
    return _codes(atoms @ atoms.T, rows @ atoms.T - sparsity)


@compiled
def _codes(gram: np.ndarray, penalised_products: np.ndarray) -> np.ndarray:
    """Solve each row's dual, a least-distance problem, by non-negative least squares (Lawson and Hanson 1974).

    With q for a row's penalised products, that minimises x'(gram + qq')x / 2 - q'x. The code is x / (1 - q'x).
    """
    n_atoms = len(gram)
    codes = np.zeros(penalised_products.shape)
    members = np.empty(n_atoms, dtype=np.int64)
    slopes = np.empty(n_atoms)
    for row in range(len(codes)):
        products, sizes = penalised_products[row], codes[row]
        count = 0
        shortfall = 1.0
        for _ in range(_STEPS_PER_ATOM * n_atoms):
            for atom in range(n_atoms):
                slopes[atom] = shortfall * products[atom]
            for member in members[:count]:
                subtract_rows(slopes, gram, sizes, member, member + 1, 0)
            best, steepest = -1, _TOLERANCE
            for atom in range(n_atoms):
                if slopes[atom] > steepest and not sizes[atom]:
                    best, steepest = atom, slopes[atom]
            if best < 0:
                break
            members[count] = best
            count = _settle(gram, products, members, count + 1, sizes)
            shortfall = 1.0
            for member in members[:count]:
                shortfall -= products[member] * sizes[member]
            if not sizes[best]:  # its slope was rounding error
                break
        for member in members[:count]:
            sizes[member] /= shortfall
    return codes


@compiled
def _settle(gram: np.ndarray, products: np.ndarray, members: np.ndarray, count: int, sizes: np.ndarray) -> int:
    """Move the first `count` members to their best sizes, and return how many stay. One that reaches zero leaves."""
    while count:
        system = part_system(gram, members[:count], 1)
        for i in range(count):
            system[i, count] = products[members[i]]
            for j in range(i, count):
                system[i, j] += products[members[i]] * products[members[j]]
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
