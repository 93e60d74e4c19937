"""How many people a trial with two equal arms must enrol, by the normal approximation to a two-sided test."""

import math

import numpy as np
from scipy import stats

EFFECT = 0.25  # the share by which the treatment lowers the rate of events, or slows the decline
POWER = 0.8
LEVEL = 0.05
_Z_LEVEL, _Z_POWER = stats.norm.ppf([1 - LEVEL / 2, POWER])


def enrolled_for_rate(rate: float) -> float:
    """Return the people in both arms, where this share of the untreated have the event.

    The test is that of two proportions, with their pooled variance and without a correction for continuity.

    Parameters
    ----------
    rate : float

    Returns
    -------
    enrolled : float
        It is infinite for a rate of 0.
    """
    if rate <= 0:
        return math.inf
    rates = rate * np.array([1, 1 - EFFECT])
    under_null, under_effect = 2 * rates.mean() * (1 - rates.mean()), rates @ (1 - rates)
    return _both_arms((_Z_LEVEL * math.sqrt(under_null) + _Z_POWER * math.sqrt(under_effect)) / (EFFECT * rate))


def enrolled_for_decline(ratio: float) -> float:
    """Return the people in both arms, where the untreated decline by this many standard deviations of a slope.

    The test is that of the arms' mean slopes (Ard and Edland 2011). Nothing slows a decline that is none.

    Parameters
    ----------
    ratio : float
        This is the mean decline, divided by the standard deviation of one person's fitted slope.

    Returns
    -------
    enrolled : float
        It is infinite unless the ratio is positive.
    """
    return _both_arms(math.sqrt(2) * (_Z_LEVEL + _Z_POWER) / (EFFECT * ratio)) if ratio > 0 else math.inf


def _both_arms(root_of_one: float) -> float:
    return 2.0 * max(math.ceil(root_of_one**2), 1)
