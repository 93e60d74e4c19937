"""Plans a trial that admits only the people whose held-out scores foretell the worst."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsapp.stats.sample_size import enrolled_for_decline, enrolled_for_rate
from bidsapp.stats.slopes import SlopeVariance
from bidsapp.targets.metrics import Z_95, Estimate, Predictions
from bidsapp.targets.scoring import Scorer

SHARES = np.arange(10, 0, -1) / 10
FEWEST_ADMITTED = 10  # people, for a share to have a row


class Outlook(NamedTuple):
    """This holds what the untreated can expect, and how many a trial of them must enrol. Each has its 95% limits."""

    untreated: tuple[float, float, float]
    enrolled: tuple[float, float, float]


class Endpoint(ABC):
    """An endpoint is what a trial would measure."""

    measure: str  # in enrichment.tsv
    uncounted: str  # what the people do whom a trial must add to those planned

    @abstractmethod
    def worse(self, predictions: Predictions) -> int | None:
        """Return 1 if a high score foretells the worst and -1 if a low one does, or None if nothing can be planned."""

    @abstractmethod
    def outlook(self, scorer: Scorer, admitted: Predictions, shares: np.ndarray, worse: int) -> Outlook:
        """Return the outlook of the admitted rows, of which each stands for its share of one person."""


@dataclass(frozen=True)
class EventEndpoint(Endpoint):
    """A trial counts those who do what `happens` says, as in "convert". They are the scorer's cases, or the others."""

    happens: str
    is_case: bool = True
    uncounted: str = "drop out"

    measure = "event rate"

    def worse(self, predictions: Predictions) -> int:
        return 1 if self.is_case else -1

    def outlook(self, scorer: Scorer, admitted: Predictions, shares: np.ndarray, worse: int) -> Outlook:
        # The admitted may be lost sooner than the rest, so they stand only for each other.
        is_case, stands_for = scorer.states(admitted.outcomes, shares)
        has_event, weights = is_case == self.is_case, shares * stands_for / shares.sum()
        rate = min(float(weights @ has_event), 1)
        n_known = len(np.unique(admitted.people[stands_for > 0]))
        estimate = _estimate(rate, weights * (has_event - rate), admitted)
        low, high = replace(estimate, scale="share", n_counted=n_known).interval() if n_known else (0, 1)
        return Outlook((rate, low, high), (enrolled_for_rate(rate), enrolled_for_rate(high), enrolled_for_rate(low)))


@dataclass(frozen=True)
class SlopeEndpoint(Endpoint):
    """A trial of so many `years` compares the arms' mean slopes."""

    years: float

    measure = "yearly change"
    uncounted = "drop out or die"

    @property
    def schedule(self) -> np.ndarray:
        """Return the years of the trial's visits. They are evenly spaced, and at most a year apart."""
        return np.linspace(0, self.years, math.ceil(self.years) + 1)

    def worse(self, predictions: Predictions) -> int | None:
        """Take the direction in which people change on average. Without residuals, no other schedule can be judged."""
        assert predictions.lines is not None
        if not predictions.lines["freedom"].any():
            return None
        return 1 if predictions.weights @ predictions.outcomes > 0 else -1

    def outlook(self, scorer: Scorer, admitted: Predictions, shares: np.ndarray, worse: int) -> Outlook:
        lines = admitted.lines
        assert lines is not None
        variance = SlopeVariance.of(lines, shares)
        precisions = 1 / variance.at(lines["spread"])
        weights = shares * precisions / (shares @ precisions)
        deviations = lines["slope"] - weights @ lines["slope"]
        mean = _estimate(weights @ lines["slope"], weights * deviations, admitted)

        # Each row's influence on the two variances, and so on the standard deviation of a slope in the trial.
        on_residual = shares * (lines["squares"] - lines["freedom"] * variance.residual)
        on_residual /= max(shares @ lines["freedom"], 1)
        on_between = weights * (deviations**2 - 1 / precisions) - on_residual * (weights @ (1 / lines["spread"]))
        spread = self.schedule.var() * len(self.schedule)
        sd = math.sqrt(variance.at(spread))
        of_sd = _estimate(sd, (on_between + on_residual / spread) / (2 * sd), admitted)

        decline = replace(mean, value=worse * mean.value, influence=worse * mean.influence)
        low, high = _limits_of_ratio(decline, of_sd)
        fewest, enrolled, most = map(enrolled_for_decline, (high, decline.value / sd, low))
        return Outlook((mean.value, *mean.interval()), (enrolled, fewest, most))


def enrichment(endpoint: Endpoint, scorer: Scorer, predictions: Predictions, prevalence: float | None) -> pd.DataFrame:
    """Return the rows of enrichment.tsv, from all repeats' predictions. People with equal scores get in together."""
    worse = endpoint.worse(predictions)
    if worse is None:
        return pd.DataFrame()
    shares = of_person = 1 / np.bincount(predictions.people)[predictions.people]
    if prevalence is not None:
        totals = np.bincount(predictions.groups, shares)
        shares = shares * (np.array([prevalence, 1 - prevalence]) * totals.sum() / totals)[predictions.groups]
    severity = worse * predictions.scores[:, 0]
    order = np.argsort(-severity)
    reached = np.cumsum(shares[order]) / shares.sum()
    rows = []
    for share in SHARES:
        threshold = severity[order[np.searchsorted(reached, share - 1e-9)]]
        is_admitted = severity >= threshold
        n_admitted = round(of_person[is_admitted].sum())
        if n_admitted < FEWEST_ADMITTED:
            break
        outlook = endpoint.outlook(scorer, predictions.among(is_admitted), shares[is_admitted], worse)
        admitted = shares[is_admitted].sum() / shares.sum()
        screened = np.ceil(np.array(outlook.enrolled) / admitted - 1e-6)
        rows.append(
            {
                "share": share,
                "admits": "at least" if worse > 0 else "at most",
                "threshold": worse * threshold,
                "share_admitted": admitted,
                "n": n_admitted,
                "measure": endpoint.measure,
                **dict(zip(("value", "ci_low", "ci_high"), outlook.untreated, strict=True)),
                **dict(zip(("enrolled", "enrolled_low", "enrolled_high"), outlook.enrolled, strict=True)),
                **dict(zip(("screened", "screened_low", "screened_high"), screened, strict=True)),
            }
        )
    return pd.DataFrame(rows)


def _estimate(value: float, influences: np.ndarray, admitted: Predictions) -> Estimate:
    """Sum each person's or family's influence over the repeats that admit them."""
    # The spread of a few people around their own mean is too small.
    n_units = max(len(np.unique(admitted.units)), 2)
    by_unit = np.bincount(admitted.units, influences) * math.sqrt(n_units / (n_units - 1))
    return Estimate(float(value), by_unit, n_units, "unbounded", luck=np.empty((0, len(by_unit))))


def _limits_of_ratio(top: Estimate, bottom: Estimate) -> tuple[float, float]:
    """Return Fieller's 95% limits of a ratio whose denominator is positive. They hold 0 if the numerator's do."""
    values, influences = np.array([top.value, bottom.value]), np.array([top.influence, bottom.influence])
    (constant, mixed), (_, square) = np.outer(values, values) - Z_95**2 * influences @ influences.T
    root = math.sqrt(max(mixed**2 - constant * square, 0))
    if square > 0:
        return (mixed - root) / square, (mixed + root) / square
    return constant / (mixed + root) if constant > 0 and top.value > 0 else -math.inf, math.inf
