"""The values that a parameter may take, which each estimator lists in `constraints`, and the seeds of random steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

RandomStateLike = int | np.random.RandomState | None


@dataclass(frozen=True)
class Constraint:
    """A constraint tests a parameter's value. Its `description` completes the sentence "It must be ..."."""

    description: str
    accepts: Callable[[Any], bool]


def is_sequence(value: Any) -> bool:
    """Return whether the value is a list, tuple, range or array. A string counts as one value."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str)


def integer(at_least: int) -> Constraint:
    """Return a constraint that accepts whole numbers from a lower bound."""
    return Constraint(
        f"an integer of at least {at_least}",
        lambda value: _is_number(value) and isinstance(value, Integral) and int(value) >= at_least,
    )


def one_of(*choices: Any) -> Constraint:
    """Return a constraint that accepts only these strings or numbers."""
    return Constraint(
        "one of " + ", ".join(map(repr, choices)),
        lambda value: isinstance(value, str | Real) and value in choices,
    )


def optional(constraint: Constraint) -> Constraint:
    """Return a constraint that also accepts None."""
    return Constraint(f"None or {constraint.description}", lambda value: value is None or constraint.accepts(value))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


POSITIVE = Constraint("a positive number", lambda value: _is_number(value) and value > 0)
NON_NEGATIVE = Constraint("a number of at least 0", lambda value: _is_number(value) and value >= 0)
FRACTION = Constraint("a number from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1)
POSITIVE_FRACTION = Constraint("a number above 0 and at most 1", lambda value: _is_number(value) and 0 < value <= 1)
BOOLEAN = Constraint("True or False", lambda value: isinstance(value, bool | np.bool_))
SEQUENCE = Constraint("a list or tuple", is_sequence)
RANDOM_STATE = Constraint(
    "None, an integer of at least 0 or a RandomState",
    lambda value: value is None or isinstance(value, np.random.RandomState) or integer(0).accepts(value),
)


def as_seed(random_state: RandomStateLike) -> int:
    """Return an integer seed for scikit-learn's `random_state`. Unless it is an integer, the seed is drawn from it."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))
