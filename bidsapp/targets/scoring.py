"""How held-out predictions are judged: by metrics, by a test statistic, and by tables of calibration and errors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from bidsapp.learn.base import Variants
from bidsapp.stats.calibration import Coefficient, linear_calibration, logistic_calibration
from bidsapp.stats.regression import Regression, linear_regression
from bidsapp.targets.matching import Confounder, Matching
from bidsapp.targets.metrics import Estimate, Metric, Predictions

RISK_THRESHOLDS = np.arange(1, 100) / 100
_WORST_SHARE = 0.2  # of the people, for a number
LEAST_PENALTY = 1e-6  # it only keeps the fit finite where a column settles the outcome
_NEIGHBOURS = 8  # people who count as alike in a number


@dataclass(frozen=True, eq=False)
class Misses:
    """This record says whom a model gets wrong. Each array has one value for each person, in their codes' order.

    Attributes
    ----------
    errors : ndarray
        An error is larger for a worse prediction, and NaN for someone who cannot be judged.
    is_wrong : ndarray of bool
    groups : ndarray of str or None
        Each group's wrong people are described apart, as they err in another direction. It is None without an error.
    strata : ndarray of int
        Within a group, only people of one stratum are compared.
    columns : dict of str to ndarray
        These are further columns of errors.tsv.
    """

    errors: np.ndarray
    is_wrong: np.ndarray
    groups: np.ndarray
    strata: np.ndarray
    columns: dict[str, np.ndarray]


@dataclass(frozen=True)
class Scorer(ABC):
    """A scorer has one question's metrics, matching and test statistic. Its tables take all repeats' predictions.

    Parameters
    ----------
    names : tuple of str
        Each score speaks for one of these.

    Attributes
    ----------
    main : Metric
        This metric sums a model up.
    chance : float
        This is the main metric of a model that knows nothing.
    subgroup_metrics : tuple of str
        A report's table of subgroups shows these.
    regression_name : str
        This names its `regression` within a sentence.
    ratio_name : str or None
        This names the exponential of that one's coefficients. It is None if they are plain slopes.
    """

    names: tuple[str, ...]

    main: ClassVar[Metric]
    chance: ClassVar[float]
    subgroup_metrics: ClassVar[tuple[str, ...]]
    regression_name: ClassVar[str] = "linear regression"
    ratio_name: ClassVar[str | None] = None

    @property
    @abstractmethod
    def metrics(self) -> tuple[Metric, ...]:
        """Return the metrics in the order of the tables. They include the main one and its matched form."""

    @abstractmethod
    def statistic(self, scores: np.ndarray, labelings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the main metric of each labeling's scores, in an array of the shape (..., n_labelings)."""

    @abstractmethod
    def matching(self, outcomes: np.ndarray, confounders: Sequence[Confounder], weights: np.ndarray) -> Matching:
        """Return the matching. Each argument has one value for each person, or for each visit if outcomes can vary."""

    def metric(self, name: str) -> Metric:
        """Return the metric of this name."""
        return next(metric for metric in self.metrics if metric.name == name)

    @property
    def matched(self) -> Metric:
        """Return the main metric's matched form, which gives the verdict, the test and the comparisons of models."""
        return self.metric(f"{self.main.name}_matched")

    @property
    def gain(self) -> Metric:
        """Return the metric in which a model is set against the baseline."""
        return self.main

    @property
    def tested_metrics(self) -> tuple[str, ...]:
        """Return the names of the metrics whose rows carry the test's p value."""
        return (self.matched.name,)

    @property
    def training_note(self) -> str:
        """Return what `training_fit` is called in fits.tsv."""
        return f"training {self.main.words}"

    def training_fit(self, scores: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> float:
        """Return how well a model fits its own training rows."""
        return float(self.statistic(scores, outcomes, weights))

    def misses(self, predictions: Predictions) -> Misses:
        """Return whom the model gets wrong.

        Every model of a number errs most at the extremes, so a person is compared only with their neighbours in it.
        """
        errors = person_means(predictions, np.abs(predictions.scores[:, 0] - predictions.outcomes))
        ranks = np.argsort(np.argsort(person_outcomes(predictions), kind="stable"))
        is_wrong = errors > np.quantile(errors, 1 - _WORST_SHARE)
        return Misses(errors, is_wrong, np.full(len(errors), "people", dtype=object), ranks // _NEIGHBOURS, {})

    def calibration_slopes(self, predictions: Predictions) -> dict[str, dict[str, Estimate]]:
        """Return the "slope" and the "intercept" for each score that has them, by the score's name."""
        found = linear_calibration(predictions.scores[:, 0], predictions.outcomes, predictions.weights)
        return {self.names[0]: _estimates(found, predictions, predictions.weights)}

    def regressed(self, predictions: Predictions) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return, by the name of each outcome that has a `regression`, which rows enter it and every row's score."""
        return {self.names[0]: (np.ones(len(predictions.scores), dtype=bool), predictions.scores[:, 0])}

    def regression(self, design: np.ndarray, predictions: Predictions) -> Regression:
        """Regress the outcomes of some `regressed` rows on the design. The coefficient of any constant comes last."""
        design = np.column_stack([design, np.ones(len(design))])
        return linear_regression(design, predictions.outcomes, predictions.weights)

    def calibration(self, predictions: Predictions) -> pd.DataFrame:
        """Return the rows of calibration.tsv, from predictions that have probabilities."""
        return pd.DataFrame()

    def own_tables(self, predictions: Predictions) -> dict[str, pd.DataFrame]:
        """Return the primary model's tables that only this target has. `Target.table_descriptions` describes them."""
        return {}

    def observed_risks(self, predictions: Predictions) -> pd.DataFrame:
        """Return some people's rows of ages.tsv, where the probabilities use age."""
        return pd.DataFrame()

    def variant_metrics(self, predictions: Predictions, variants: Variants) -> pd.DataFrame:
        """Return the rows of variants.tsv."""
        return pd.DataFrame()

    # Decisions, for a question that has `Target.sides`

    def states(self, outcomes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which rows are cases, by default code 0, and for how many each stands. An unknown state counts 0."""
        return outcomes == 0, np.ones(len(outcomes))

    def at_prevalence(self, estimates: Mapping[str, Estimate], prevalence: float) -> pd.DataFrame:
        """Return the rows of prevalence.tsv."""
        return pd.DataFrame()

    def decision_curve(
        self, predictions: Predictions, prevalence: float | None, training_sizes: Sequence[int]
    ) -> pd.DataFrame:
        """Return the rows of benefit.tsv, from probabilities that assume groups of the training sizes."""
        return pd.DataFrame()


def person_means(predictions: Predictions, values: np.ndarray) -> np.ndarray:
    """Average (n_rows, ...) values over each person's visits and repeats."""
    _, people, counts = np.unique(predictions.people, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), *values.shape[1:]))
    np.add.at(sums, people, values)
    return (sums.T / counts).T


def person_outcomes(predictions: Predictions) -> np.ndarray:
    """Return each person's outcome, or its mean if it changes from visit to visit."""
    _, first_rows, people = np.unique(predictions.people, return_index=True, return_inverse=True)
    first = predictions.outcomes[first_rows]
    if np.array_equal(predictions.outcomes, first[people]):
        return first
    return first + person_means(predictions, predictions.outcomes - first[people])


def slopes_of_risks(
    predictions: Predictions, risks: np.ndarray, is_case: np.ndarray, stands_for: np.ndarray | float = 1.0
) -> dict[str, Estimate]:
    """Return the calibration slope and intercept of the predictions' risks of one outcome. See `Scorer.states`."""
    weights = predictions.weights * stands_for
    found = logistic_calibration(risks, is_case, weights)
    return _estimates(found, predictions, weights)


def _estimates(found: dict[str, Coefficient], predictions: Predictions, weights: np.ndarray) -> dict[str, Estimate]:
    total = weights.sum()
    n_units = predictions.units.max() + 1
    return {
        name: Estimate.of_rows(value, weights * influences / total, predictions, n_units, total)
        for name, (value, influences) in found.items()
    }


def net_benefit(true_positives: np.ndarray, false_positives: np.ndarray, prevalence: float) -> pd.DataFrame:
    """Return the cases found per person, less the false alarms at each threshold's odds (Vickers and Elkin 2006)."""
    odds = RISK_THRESHOLDS / (1 - RISK_THRESHOLDS)
    return pd.DataFrame(
        {
            "prevalence": prevalence,
            "threshold": RISK_THRESHOLDS,
            "net_benefit": true_positives - odds * false_positives,
            "net_benefit_of_treating_all": prevalence - odds * (1 - prevalence),
        }
    )
