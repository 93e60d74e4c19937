"""How a predicted number is judged. Matching takes the confounders out of the truth and of the prediction alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats
from sklearn.linear_model import GammaRegressor

from bidsapp.stats.confounding import Adjustment
from bidsapp.stats.shuffling import Likelihood, shuffled_rows
from bidsapp.targets.matching import LEAST_EFFECTIVE_PEOPLE, Confounder, Matching
from bidsapp.targets.metrics import Metric, Predictions, Ratio
from bidsapp.targets.scoring import Scorer

# If the confounders explain more of the number than this, what is left is mostly the misfit of their model.
MOST_EXPLAINED = 0.95
_ROUNDING = 1e-8
_VARIANCE_PENALTY = 5.0  # in people: a site of five gets a variance halfway between its own and everyone's


def _errors(predictions: Predictions) -> np.ndarray:
    return predictions.scores[:, 0] - predictions.outcomes


def _r2(predictions: Predictions) -> list[Ratio]:
    if not np.ptp(predictions.outcomes):
        return []
    squares = (predictions.outcomes - np.average(predictions.outcomes, weights=predictions.weights)) ** 2
    return [Ratio(squares - _errors(predictions) ** 2, squares)]


def _mae(predictions: Predictions) -> list[Ratio]:
    errors = _errors(predictions)
    return [Ratio(np.abs(errors), np.ones(len(errors)))]


def _rmse(predictions: Predictions) -> list[Ratio]:
    squares = _errors(predictions) ** 2
    rmse = np.sqrt(np.average(squares, weights=predictions.weights))
    return [Ratio.of_influences(rmse, (squares - rmse**2) / (2 * rmse or 1))]


def _correlation(predictions: Predictions) -> list[Ratio]:
    """Give the correlation. When matched, it is the partial correlation given the confounders."""
    n_rows = len(predictions.outcomes)
    design = predictions.adjustment if predictions.is_matched else None
    adjustment = Adjustment(np.empty((n_rows, 0)) if design is None else design, predictions.weights)
    truth = adjustment.standardised(predictions.outcomes)
    predicted = adjustment.standardised(predictions.scores[:, 0])
    if not truth.any():
        return []
    r = np.average(truth * predicted, weights=predictions.weights)
    influences = truth * predicted - r / 2 * (truth**2 + predicted**2)
    # Each of the design's columns costs a degree of freedom, which the residuals do not show.
    return [Ratio.of_influences(r, influences * np.sqrt(n_rows / (n_rows - adjustment.rank)))]


R2 = Metric("r2", "R²", _r2, scale="explained")
CORRELATION = Metric("r", "Correlation", _correlation, scale="correlation", chance=0)
NUMBER_METRICS = (
    R2,
    Metric("mae", "Mean absolute error", _mae, scale="error"),
    Metric("rmse", "Root mean square error", _rmse, scale="error"),
    CORRELATION,
    CORRELATION.matched("Matched correlation"),
)


@dataclass(frozen=True, eq=False)
class NumberMatching(Matching):
    """The entries are visits. Each person's `shares` add up to 1."""

    shares: np.ndarray

    has_peer_scores = True

    @property
    def precisions(self) -> np.ndarray:
        """Return the factor by which each outcome varies less than others that have its confounders."""
        return np.ones(len(self.outcomes))

    @property
    def adjustment(self) -> np.ndarray:
        return self.design

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {"expected": self.outcomes - self._residuals}

    @property
    def effective_sizes(self) -> np.ndarray:
        return np.array([self.shares.sum() * self._unexplained])

    @property
    def residuals(self) -> np.ndarray:
        return self._residuals[:, None]

    @property
    def balance(self) -> np.ndarray:
        return self.design[:, :0]  # a partial correlation's influences are free of the confounders already

    def peer_scores(self, scores: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        design = np.column_stack([np.ones(len(self.design)), self.design])
        roots = np.sqrt(self.shares[train])
        return (scores * roots) @ (design[test] @ np.linalg.pinv(design[train] * roots[:, None], _ROUNDING)).T

    @property
    def overlaps(self) -> bool:
        enough = min(LEAST_EFFECTIVE_PEOPLE, self.shares.sum() / 2)
        return bool(self._unexplained >= 1 - MOST_EXPLAINED and self.effective_sizes[0] >= enough)

    def p_value(self) -> float:
        """Test the confounders by the F test."""
        rank = self._least_squares.rank
        freedom = max(self.shares.sum() - rank - 1, 1)
        return float(stats.f.sf((1 / max(self._unexplained, 1e-300) - 1) * freedom / max(rank, 1), rank, freedom))

    def permuted(
        self, strata: np.ndarray, people: np.ndarray, families: np.ndarray, n_permutations: int, seed: list[int]
    ) -> np.ndarray:
        """Permute under a normal model whose mean and variance follow the confounders, as scores spread with age."""
        scale = np.sqrt(np.average(self._residuals**2, weights=self.shares))
        values = (self.outcomes - self.outcomes.mean()) / scale
        residuals = self._residuals / scale
        variances = 1 / self.precisions
        if self.design.shape[1]:
            model = GammaRegressor(alpha=_VARIANCE_PENALTY / self.shares.sum(), solver="newton-cholesky")
            model.fit(self.design, residuals**2 * self.precisions + 1e-6, self.shares / self.precisions)
            variances = variances * model.predict(self.design)
        linear_predictors = np.column_stack([values - residuals, np.full(len(values), -0.5)]) / variances[:, None]
        likelihood = Likelihood(
            linear_predictors, np.column_stack([values, values**2]), residuals * np.sqrt(self.precisions)
        )
        return self.outcomes[shuffled_rows(likelihood, strata, people, families, n_permutations, seed)]

    def statistic(
        self, scores: np.ndarray, labelings: np.ndarray, entries: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return self._least_squares.correlation(scores[..., 0], labelings)

    @cached_property
    def _least_squares(self) -> Adjustment:
        return Adjustment(self.design, self.shares)

    @cached_property
    def _residuals(self) -> np.ndarray:
        return self._least_squares.residuals(self.outcomes)

    @cached_property
    def _unexplained(self) -> float:
        """Return the share of the number's variance that the confounders leave unexplained."""
        total = self.shares @ (self.outcomes - np.average(self.outcomes, weights=self.shares)) ** 2
        return float(self.shares @ self._residuals**2 / total) if total else 0.0

    def _predicts(self, confounder: Confounder) -> bool:
        return False  # a correlation has no pairs to keep within a site: each site's mean is taken out


@dataclass(frozen=True)
class NumberScorer(Scorer):
    """This scorer judges one predicted number, mainly by its correlation with the truth."""

    main = CORRELATION
    chance = 0.0
    subgroup_metrics = ("r2", "mae", "r")
    metrics = NUMBER_METRICS
    gain = R2
    training_note = "training R²"

    def statistic(self, scores: np.ndarray, labelings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return Adjustment(np.empty((len(weights), 0)), weights).correlation(scores[..., 0], labelings)

    def matching(self, outcomes: np.ndarray, confounders: Sequence[Confounder], weights: np.ndarray) -> NumberMatching:
        return NumberMatching(outcomes, confounders, weights)

    def training_fit(self, scores: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> float:
        total = weights @ (outcomes - np.average(outcomes, weights=weights)) ** 2
        return 1 - weights @ (scores[:, 0] - outcomes) ** 2 / (total or 1)
