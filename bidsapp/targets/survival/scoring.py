"""How the risk of an event is judged. Every metric and table allows for censoring, and for a competing event.

Matching uses overlap weights at each event's time, from a Cox model of the confounders. Whoever has the event is set
against those who are still free of it. Each of these counts in proportion to the chance that it would have been them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pandas as pd
from scipy import stats

from bidsapp.stats.auc import placements
from bidsapp.stats.calibration import share_interval
from bidsapp.stats.concordance import concordance, pair_counts
from bidsapp.stats.regression import Regression, cox_regression
from bidsapp.stats.risk_sets import ComparablePairs, RiskSets, cox_coefficients
from bidsapp.stats.shuffling import Likelihood, shuffled_rows
from bidsapp.stats.survival import (
    CENSORED,
    COMPETING,
    EVENT,
    cumulative_incidence,
    ending_in,
    is_event,
    state_at_horizon,
)
from bidsapp.targets.matching import LEAST_EFFECTIVE_PEOPLE, MOST_LEFTOVER, PENALTY, Confounder, Matching
from bidsapp.targets.metrics import Estimate, Metric, Predictions, Ratio
from bidsapp.targets.scoring import (
    LEAST_PENALTY,
    RISK_THRESHOLDS,
    Misses,
    Scorer,
    net_benefit,
    person_means,
    person_outcomes,
    slopes_of_risks,
)
from bidsapp.targets.survival.answers import risks_in
from bidsapp.wording import years_in_words

RISK_GROUPS = ("highest third", "middle third", "lowest third")
_CALIBRATION_BINS = (3, 8)
_EVENTS_PER_BIN = 10


@dataclass(frozen=True, eq=False)
class SurvivalMatching(Matching):
    """The entries are people, and their outcomes are those of `survival_outcomes`."""

    @cached_property
    def hazard_ratios(self) -> np.ndarray:
        """Return each person's hazard ratio by the confounders."""
        return np.exp(self._centred @ self._coefficients)

    @property
    def adjustment(self) -> np.ndarray:
        return self.hazard_ratios[:, None]

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {"stratum": self.strata + 1, "hazard_ratio": self.hazard_ratios}

    @cached_property
    def effective_sizes(self) -> np.ndarray:
        """Multiply each group's size by the precision that matching leaves to its part in the pairs."""
        has_event = is_event(self.outcomes)
        pairs = (self.outcomes["time"], self.outcomes, self.weights)
        plain = pair_counts(*pairs)[1]
        matched = pair_counts(*pairs, self.strata, self.hazard_ratios)[1]
        sizes = []
        for members in (has_event, ~has_event):
            kept = _kish(matched[members]) / (_kish(plain[members]) or 1)
            sizes.append(members.sum() * min(kept, 1))
        return np.array(sizes)

    @property
    def residuals(self) -> np.ndarray:
        """Return the martingale residuals of the Cox model of the confounders."""
        return is_event(self.outcomes)[:, None] - self.variances

    @cached_property
    def variances(self) -> np.ndarray:
        """Return the number of events that the Cox model of the confounders expects of each person."""
        return RiskSets(self.outcomes[None], self.weights).expected_events(self._log_ratios(self.outcomes)).T

    @cached_property
    def overlaps(self) -> bool:
        if self.effective_sizes[0] < min(LEAST_EFFECTIVE_PEOPLE, is_event(self.outcomes).sum() / 2):
            return False
        # Rounding keeps people with the same confounders tied.
        by_confounders = np.log(self.hazard_ratios).round(9)
        leftover = concordance(by_confounders, self.outcomes, self.weights, self.strata, self.hazard_ratios)
        return bool(leftover <= MOST_LEFTOVER)

    def p_value(self) -> float:
        """Test the confounders by the partial likelihood ratio."""
        risk_sets = RiskSets(self.outcomes[None], self.weights)
        log_ratios = self._log_ratios(self.outcomes)
        gain = risk_sets.log_likelihood(log_ratios) - risk_sets.log_likelihood(0 * log_ratios)
        return float(stats.chi2.sf(2 * gain.item(), np.linalg.matrix_rank(self._centred)))

    def permuted(
        self, strata: np.ndarray, people: np.ndarray, families: np.ndarray, n_permutations: int, seed: list[int]
    ) -> np.ndarray:
        """Permute under a Cox model of each way in which follow-up ends, since the old also die or leave sooner."""
        linear_predictors = []
        traits = []
        residuals = []
        codes = (EVENT, CENSORED, COMPETING) if COMPETING in self.outcomes["event"] else (EVENT, CENSORED)
        for outcomes in (ending_in(code, self.outcomes) for code in codes):
            log_ratios = self._log_ratios(outcomes)
            expected = RiskSets(outcomes[None], self.weights).expected_events(log_ratios)[0]
            linear_predictors += [log_ratios[0], -np.exp(log_ratios[0])]
            traits += [is_event(outcomes), expected / np.exp(log_ratios[0])]
            residuals.append(is_event(outcomes) - expected)
        likelihood = Likelihood(np.column_stack(linear_predictors), np.column_stack(traits), residuals[0])
        return self.outcomes.take(shuffled_rows(likelihood, strata, people, families, n_permutations, seed))

    def statistic(
        self, scores: np.ndarray, labelings: np.ndarray, entries: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        ratios = np.exp(self._balancing(labelings, self._coefficients) @ self._centred.T)[:, entries]
        outcomes = labelings.take(entries, axis=1)
        return concordance(scores[..., 0], outcomes, weights, self.strata[entries], ratios)

    @cached_property
    def _centred(self) -> np.ndarray:
        return self.design - self.design.mean(axis=0)

    def _log_ratios(self, outcomes: np.ndarray) -> np.ndarray:
        """Return the (1, n_people) log hazard ratios of the usual Cox model."""
        return cox_coefficients(self._centred, outcomes[None], self.weights, PENALTY) @ self._centred.T

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return self._balancing(self.outcomes[None], 0.0)[0]

    def _balancing(self, labelings: np.ndarray, start: np.ndarray | float) -> np.ndarray:
        """Return for each labeling the coefficients under which the two sides of the pairs are alike."""
        # An event counts once for each of its pairs, which are about half of its stratum.
        penalty = PENALTY * np.bincount(self.strata)[self.strata].mean() / 2
        return cox_coefficients(self._centred, labelings, self.weights, penalty, self.strata, ComparablePairs, start)


def _kish(weights: np.ndarray) -> float:
    """Return the number of equally weighted people who would give the same precision."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _c_index(predictions: Predictions) -> list[Ratio]:
    adjustment = predictions.adjustment if predictions.is_matched else None
    hazard_ratios = None if adjustment is None else adjustment[:, 0]
    concordant, comparable = pair_counts(
        predictions.scores[:, 0], predictions.outcomes, predictions.weights, predictions.pair_strata, hazard_ratios
    )
    return [Ratio(concordant, comparable, rows_per_term=2)]


def _states(predictions: Predictions, horizon: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the states at the horizon, or None unless some had the event by then and some are known not to have."""
    has_event, stands_for = state_at_horizon(predictions.outcomes, predictions.weights, horizon)
    return (has_event, stands_for) if has_event.any() and stands_for[~has_event].any() else None


def _auc(horizon: float, position: int | None, predictions: Predictions) -> list[Ratio]:
    """Set those who had the event by the horizon against all who did not (Uno et al. 2007; Blanche et al. 2013).

    They are ranked by their risks at the horizon of this `position`, or with None by their scores.
    """
    states = _states(predictions, horizon)
    if states is None or (position is not None and predictions.probabilities is None):
        return []
    has_event, stands_for = states
    ranking = predictions.scores[:, 0] if position is None else risks_in(predictions, position)
    concordant, comparable = placements(ranking, has_event, predictions.weights * stands_for)
    return [Ratio(stands_for * concordant, stands_for * comparable, rows_per_term=2)]


def _brier(horizon: float, position: int, predictions: Predictions) -> list[Ratio]:
    """Give the mean squared error of the risks (Graf et al. 1999)."""
    states = _states(predictions, horizon)
    if states is None or predictions.probabilities is None:
        return []
    has_event, stands_for = states
    return [Ratio(stands_for * (has_event - risks_in(predictions, position)) ** 2, np.ones(len(has_event)))]


@dataclass(frozen=True)
class SurvivalScorer(Scorer):
    """This scorer judges a score that is higher for an earlier event, and its risks at the `horizons`, in years.

    `sides` names those who have the event by the first of them, and those who do not.
    """

    horizons: tuple[float, ...]
    sides: tuple[str, str]

    main = Metric("c_index", "C-index", _c_index, chance=0.5)
    chance = 0.5
    subgroup_metrics = ("c_index", "auc_at_horizon", "brier_at_horizon")
    regression_name = "Cox regression"
    ratio_name = "hazard ratio"

    @property
    def horizon(self) -> float:
        """Return the main horizon."""
        return self.horizons[0]

    @property
    def metrics(self) -> tuple[Metric, ...]:
        first, *further = map(self.metrics_at, self.horizons)
        return self.main, *first, self.main.matched("Matched C-index"), *chain(*further)

    def metrics_at(self, horizon: float) -> tuple[Metric, Metric, Metric]:
        """Return the AUC of the score, the Brier score and the AUC of the risk, at one of the horizons."""
        position = self.horizons.index(horizon)
        name, years = f"{horizon:g}" if position else "horizon", years_in_words(horizon)
        metric = partial(Metric, is_minor=position > 0)
        return (
            metric(f"auc_at_{name}", f"AUC at {years}", partial(_auc, horizon, None), chance=0.5),
            metric(f"brier_at_{name}", f"Brier score at {years}", partial(_brier, horizon, position)),
            metric(f"risk_auc_at_{name}", f"AUC of the risk at {years}", partial(_auc, horizon, position), chance=0.5),
        )

    def statistic(self, scores: np.ndarray, labelings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return concordance(scores[..., 0], labelings, weights)

    def matching(self, outcomes: np.ndarray, confounders: Sequence[Confounder], weights: np.ndarray) -> Matching:
        return SurvivalMatching(outcomes, confounders)

    def states(self, outcomes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return state_at_horizon(outcomes, weights, self.horizon)

    def regression(self, design: np.ndarray, predictions: Predictions) -> Regression:
        """Give each repeat risk sets of its own, so that nobody's event is tied with itself."""
        repeats = np.zeros(len(design), dtype=int) if predictions.repeats is None else predictions.repeats
        return cox_regression(design, predictions.outcomes, predictions.weights, LEAST_PENALTY, repeats)

    def misses(self, predictions: Predictions) -> Misses:
        """Call a risk wrong if it lies on the wrong side of the cohort's. Those lost before the horizon are not judged.

        The error is the distance of the risk from 1 for those who had the event, and from 0 for the others.
        """
        outcomes = person_outcomes(predictions)
        has_event, stands_for = self.states(outcomes, np.ones(len(outcomes)))
        is_known = stands_for > 0
        overall = np.mean(stands_for * has_event)
        risks = person_means(predictions, risks_in(predictions))
        high_share = person_means(predictions, risks_in(predictions) >= overall)
        is_high = np.where(high_share == 0.5, risks >= overall, high_share > 0.5)
        groups = np.array([*self.sides, None], dtype=object)[np.where(is_known, ~has_event, 2)]
        return Misses(
            np.where(is_known, np.abs(has_event - risks), np.nan),
            is_known & (is_high != has_event),
            groups,
            has_event.astype(int),
            {"wrong_share": np.where(is_known, np.abs(has_event - high_share), np.nan)},
        )

    def calibration_slopes(self, predictions: Predictions) -> dict[str, dict[str, Estimate]]:
        if predictions.probabilities is None:
            return {}
        states = self.states(predictions.outcomes, predictions.weights)
        return {self.names[0]: slopes_of_risks(predictions, risks_in(predictions), *states)}

    def calibration(self, predictions: Predictions) -> pd.DataFrame:
        """Set the mean risk against the cumulative incidence, in bins of equal size."""
        risks = risks_in(predictions)
        outcomes, weights = predictions.outcomes, predictions.weights
        n_units = predictions.units.max() + 1
        overall = np.full((len(risks), 1), _observed_risk(predictions, self.horizon))
        metric = self.metric("brier_at_horizon")
        brier = metric.estimate(predictions, n_units)
        brier_of_overall = metric.estimate(replace(predictions, probabilities=overall), n_units)
        if brier is None or brier_of_overall is None:
            return pd.DataFrame()
        n_events = weights @ (is_event(outcomes) & (outcomes["time"] <= self.horizon))
        n_bins = min(int(np.clip(n_events // _EVENTS_PER_BIN, *_CALIBRATION_BINS)), len(risks))
        bins = np.array_split(np.argsort(risks, kind="stable"), n_bins)
        observed, lows, highs = np.transpose([_observed(predictions, self.horizon, rows) for rows in bins])
        return pd.DataFrame(
            {
                "predicted_share": [np.average(risks[rows], weights=weights[rows]) for rows in bins],
                "observed_share": observed,
                "ci_low": lows,
                "ci_high": highs,
                "brier": brier.value,
                "brier_of_overall_risk": brier_of_overall.value,
            }
        )

    def observed_risks(self, predictions: Predictions) -> pd.DataFrame:
        """Set the mean risk against the cumulative incidence, at each horizon."""
        rows = [
            (years, np.average(risks_in(predictions, at), weights=predictions.weights), *_observed(predictions, years))
            for at, years in enumerate(self.horizons)
        ]
        return pd.DataFrame(rows, columns=["horizon", "predicted_share", "observed_share", "ci_low", "ci_high"])

    def own_tables(self, predictions: Predictions) -> dict[str, pd.DataFrame]:
        """Give the cumulative incidence in each third of the people, by their mean held-out score."""
        scores = person_means(predictions, predictions.scores[:, 0])
        outcomes = person_outcomes(predictions)
        # People with the same score stay together.
        thirds = (scores <= np.quantile(scores, [2 / 3, 1 / 3], method="inverted_cdf")[:, None]).sum(axis=0)
        tables = []
        for third in np.unique(thirds):
            own = outcomes[thirds == third]
            curve = cumulative_incidence(own, np.ones(len(own)))
            low, high = curve.interval()
            counts = {"at_risk": curve.at_risk, "events": curve.events, "competing_events": curve.competing}
            columns = {"years": curve.years} | {name: values.astype(int) for name, values in counts.items()}
            columns |= {"event_free": 1 - curve.incidence, "ci_low": 1 - high, "ci_high": 1 - low}
            columns |= {"incidence": curve.incidence, "competing_incidence": curve.competing_incidence}
            tables.append(pd.DataFrame({"risk_group": RISK_GROUPS[third], **columns}))
        return {"survival": pd.concat(tables, ignore_index=True)}

    def decision_curve(
        self, predictions: Predictions, prevalence: float | None, training_sizes: Sequence[int]
    ) -> pd.DataFrame:
        """Count the cases above each threshold by their cumulative incidence, which is NaN if all were lost early."""
        overall = _observed_risk(predictions, self.horizon)
        if not 0 < overall < 1:
            return pd.DataFrame()
        is_positive = risks_in(predictions) >= RISK_THRESHOLDS[:, None]
        positives = np.average(is_positive, axis=1, weights=predictions.weights)
        ppv = np.array([_observed_risk(predictions, self.horizon, rows) if rows.any() else 0 for rows in is_positive])
        return net_benefit(positives * ppv, positives * (1 - ppv), overall)


def _observed_risk(predictions: Predictions, horizon: float, rows: np.ndarray | slice = slice(None)) -> float:
    curve = cumulative_incidence(predictions.outcomes[rows], predictions.weights[rows])
    return curve.at(horizon, curve.incidence)


def _observed(
    predictions: Predictions, horizon: float, rows: np.ndarray | slice = slice(None)
) -> tuple[float, float, float]:
    """Return `_observed_risk` with its interval. It is the share of cases once the lost are made up for."""
    risk = _observed_risk(predictions, horizon, rows)
    if np.isnan(risk):
        return np.nan, np.nan, np.nan
    weights = predictions.weights[rows]
    has_event, stands_for = state_at_horizon(predictions.outcomes[rows], weights, horizon)
    return risk, *share_interval(has_event, weights * stands_for, predictions.units[rows])
