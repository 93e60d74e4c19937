"""How predicted classes are judged: by metrics, among people whom overlap weights make alike, and in tables.

Of two classes the first is the positive one. More are each set against the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special, stats

from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.learn.base import Variants
from bidsapp.stats.auc import auc, placements
from bidsapp.stats.calibration import share_interval
from bidsapp.stats.confounding import overlap_weights, propensity_scores
from bidsapp.stats.group_tests import compare_counts
from bidsapp.stats.regression import Regression, logistic_regression
from bidsapp.stats.shuffling import shuffled_groups
from bidsapp.targets.matching import LEAST_EFFECTIVE_PEOPLE, MOST_LEFTOVER, PENALTY, Confounder, Matching
from bidsapp.targets.metrics import Z_95, Estimate, Metric, Predictions, Ratio
from bidsapp.targets.operating_points import CALL_METRICS, call_ratio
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

CALIBRATION_BINS = 8


def positive_classes(n_classes: int) -> np.ndarray:
    """Return the codes of the classes that take a turn as the positive one."""
    return np.arange(n_classes if n_classes > 2 else 1)


def mean_auc(
    scores: np.ndarray, labelings: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None
) -> np.ndarray:
    """Average the AUC over the positive classes, from scores of the shape (..., n_labelings, n_rows, n_classes)."""
    codes = positive_classes(scores.shape[-1])
    return np.mean([auc(scores[..., code], labelings == code, weights, strata) for code in codes], axis=0)


def _auc(predictions: Predictions) -> list[Ratio]:
    return _concordance(predictions, predictions.pair_strata)


def _concordance(predictions: Predictions, strata: np.ndarray | None) -> list[Ratio]:
    ratios = []
    for code in positive_classes(predictions.scores.shape[1]):
        is_case = predictions.outcomes == code
        concordant, comparable = placements(predictions.scores[:, code], is_case, predictions.weights, strata)
        ratios.append(Ratio(concordant, comparable, rows_per_term=2))
    return ratios


def _auc_within_site(predictions: Predictions) -> list[Ratio]:
    return _concordance(predictions, predictions.sites) if np.ptp(predictions.sites) else []


def _balanced_accuracy(predictions: Predictions) -> list[Ratio]:
    is_right = predictions.scores.argmax(axis=1) == predictions.outcomes
    members = [predictions.outcomes == code for code in range(predictions.scores.shape[1])]
    if not all(predictions.weights @ is_member for is_member in members):
        return []
    return [Ratio(is_right & is_member, is_member) for is_member in members]


def _accuracy(predictions: Predictions) -> list[Ratio]:
    is_right = predictions.scores.argmax(axis=1) == predictions.outcomes
    return [Ratio(is_right, np.ones(len(is_right)))]


def _of_calls(name: str, predictions: Predictions) -> list[Ratio]:
    predicted = predictions.scores.argmax(axis=1)
    codes = positive_classes(predictions.scores.shape[1])
    return [call_ratio(name, predictions.outcomes == code, predicted == code) for code in codes]


AUC = Metric("auc", "AUC", _auc, chance=0.5)
BALANCED_ACCURACY = Metric("balanced_accuracy", "Balanced accuracy", _balanced_accuracy)
SENSITIVITY, SPECIFICITY, PPV, NPV = (
    Metric(name, title, partial(_of_calls, name)) for name, title in CALL_METRICS.items()
)
CLASS_METRICS = (
    AUC,
    Metric("auc_within_site", "AUC within site", _auc_within_site),
    BALANCED_ACCURACY,
    Metric("accuracy", "Accuracy", _accuracy),
    SENSITIVITY,
    SPECIFICITY,
    PPV,
    NPV,
    AUC.matched("Matched AUC"),
    BALANCED_ACCURACY.matched("Matched balanced accuracy"),
    SENSITIVITY.matched("Matched sensitivity"),
    SPECIFICITY.matched("Matched specificity"),
)


@dataclass(frozen=True, eq=False)
class ClassMatching(Matching):
    """The entries are people, and an outcome is one of `n_groups`."""

    n_groups: int

    @cached_property
    def chances(self) -> np.ndarray:
        """Return each person's propensity score for each group, given the confounders."""
        return self._chances(self.outcomes[None])[0]

    @cached_property
    def weights(self) -> np.ndarray:
        """Return each person's overlap weight under the true groups."""
        return self.weights_of(self.outcomes[None])[0]

    def weights_of(self, labelings: np.ndarray) -> np.ndarray:
        """Return the overlap weights, refitted to each of the (n_labelings, n_people) labelings.

        Each group's weights add up to its effective number of people, (sum w)^2 / sum w^2. Someone whose stratum
        holds no other group has nobody to be compared with, and weighs nothing.
        """
        n_groups_in_stratum = np.bincount(np.unique([self.strata, self.outcomes], axis=1)[0])
        weights = overlap_weights(self._chances(labelings), labelings) * (n_groups_in_stratum[self.strata] > 1)
        scaled = np.zeros(weights.shape)
        for code in range(self.n_groups):
            within = weights * (labelings == code)
            squares = np.maximum(np.vecdot(within, within), 1e-300)
            scaled += within * (within.sum(axis=1) / squares)[:, None]
        return scaled

    @property
    def effective_sizes(self) -> np.ndarray:
        return np.bincount(self.outcomes, self.weights, self.n_groups)

    @property
    def residuals(self) -> np.ndarray:
        codes = positive_classes(self.n_groups)
        return (self.outcomes[:, None] == codes) - self.chances[:, codes]

    @property
    def variances(self) -> np.ndarray:
        return (self.chances * (1 - self.chances))[:, positive_classes(self.n_groups)]

    @cached_property
    def overlaps(self) -> bool:
        enough = np.minimum(LEAST_EFFECTIVE_PEOPLE, np.bincount(self.outcomes) / 2)
        if (self.effective_sizes < enough).any():
            return False
        is_member = self.outcomes == np.arange(self.n_groups)[:, None]
        # Rounding keeps people with the same confounders tied.
        leftover = auc(self.chances.T.round(9), is_member, self.weights, self.strata)
        return bool(leftover.max() <= MOST_LEFTOVER)

    def p_value(self) -> float:
        """Test the confounders by the likelihood ratio."""
        shares = np.bincount(self.outcomes) / len(self.outcomes)
        fitted = self.chances[np.arange(len(self.outcomes)), self.outcomes]
        rank = np.linalg.matrix_rank(self.design - self.design.mean(axis=0))
        return float(stats.chi2.sf(2 * np.log(fitted / shares[self.outcomes]).sum(), rank * (self.n_groups - 1)))

    def permuted(
        self, strata: np.ndarray, people: np.ndarray, families: np.ndarray, n_permutations: int, seed: list[int]
    ) -> np.ndarray:
        return shuffled_groups(self.outcomes, strata, families, n_permutations, seed, self.chances)

    def statistic(
        self, scores: np.ndarray, labelings: np.ndarray, entries: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        matched_weights = weights * self.weights_of(labelings)[:, entries]
        return mean_auc(scores, labelings[:, entries], matched_weights, self.strata[entries])

    def _chances(self, labelings: np.ndarray) -> np.ndarray:
        return propensity_scores(self.design, labelings, self.n_groups, PENALTY)

    def _predicts(self, confounder: Confounder) -> bool:
        assert confounder.levels is not None
        by_group = [confounder.levels[self.outcomes == code] for code in range(self.n_groups)]
        return bool(confounder.levels.any() and compare_counts(by_group).p_value < SIGNIFICANCE)


@dataclass(frozen=True)
class ClassScorer(Scorer):
    """This scorer judges one score for each of the classes in `names`."""

    main = AUC
    chance = 0.5
    subgroup_metrics = ("auc", "balanced_accuracy", "sensitivity", "specificity")
    metrics = CLASS_METRICS
    tested_metrics = ("auc", "auc_matched")
    training_note = "training accuracy"
    regression_name = "logistic regression"
    ratio_name = "odds ratio"

    def statistic(self, scores: np.ndarray, labelings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return mean_auc(scores, labelings, weights)

    def matching(self, outcomes: np.ndarray, confounders: Sequence[Confounder], weights: np.ndarray) -> ClassMatching:
        return ClassMatching(outcomes.astype(int, copy=False), confounders, len(self.names))

    def training_fit(self, scores: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> float:
        return np.average(scores.argmax(axis=1) == outcomes, weights=weights)

    def regressed(self, predictions: Predictions) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Set each class against the last, among the people of those two, by the difference between their scores."""
        scores, last = predictions.scores, len(self.names) - 1
        return {
            f"{name} against {self.names[last]}": (
                np.isin(predictions.outcomes, (code, last)),
                scores[:, code] - scores[:, last],
            )
            for code, name in enumerate(self.names[:last])
        }

    def regression(self, design: np.ndarray, predictions: Predictions) -> Regression:
        design = np.column_stack([design, np.ones(len(design))])
        is_case = predictions.outcomes < len(self.names) - 1
        return logistic_regression(design, is_case, predictions.weights, LEAST_PENALTY)

    def misses(self, predictions: Predictions) -> Misses:
        """Take as a person's error the lead of another class's mean score over that of their own class."""
        is_given = predictions.scores.argmax(axis=1)[:, None] == np.arange(len(self.names))
        votes = person_means(predictions, is_given)
        scores = person_means(predictions, predictions.scores)
        truth = person_outcomes(predictions).astype(int)
        # As in the confusion matrix: the class given most often, and of several the one with the highest mean score.
        given = np.where(votes == votes.max(axis=1, keepdims=True), scores, -np.inf).argmax(axis=1)
        is_own = truth[:, None] == np.arange(len(self.names))
        errors = np.where(is_own, -np.inf, scores).max(axis=1) - scores[is_own]
        names = np.array(self.names, dtype=object)
        columns = {"predicted": names[given], "wrong_share": 1 - votes[is_own]}
        return Misses(errors, given != truth, names[truth], truth, columns)

    def calibration_slopes(self, predictions: Predictions) -> dict[str, dict[str, Estimate]]:
        codes = positive_classes(len(self.names)).tolist()
        risks = predictions.probabilities
        if risks is None:
            return {}
        return {
            self.names[code]: slopes_of_risks(predictions, risks[:, code], predictions.outcomes == code)
            for code in codes
        }

    def calibration(self, predictions: Predictions) -> pd.DataFrame:
        """Set observed against predicted shares, in bins of equal size. Each positive class is one forecast."""
        probabilities = predictions.probabilities
        assert probabilities is not None
        codes = positive_classes(probabilities.shape[1])
        is_member = predictions.outcomes[:, None] == codes
        predicted = probabilities[:, codes].ravel()
        observed = is_member.ravel()
        weights = np.repeat(predictions.weights, len(codes))
        class_shares = np.average(is_member, axis=0, weights=predictions.weights)
        bins = np.array_split(np.argsort(predicted, kind="stable"), min(CALIBRATION_BINS, len(predicted)))
        units = np.repeat(predictions.units, len(codes))
        lows, highs = np.transpose([share_interval(observed[rows], weights[rows], units[rows]) for rows in bins])
        return pd.DataFrame(
            {
                "predicted_share": [np.average(predicted[rows], weights=weights[rows]) for rows in bins],
                "observed_share": [np.average(observed[rows], weights=weights[rows]) for rows in bins],
                "ci_low": lows,
                "ci_high": highs,
                "brier": np.average((predicted - observed) ** 2, weights=weights),
                "brier_of_class_shares": np.mean(class_shares * (1 - class_shares)),
            }
        )

    def variant_metrics(self, predictions: Predictions, variants: Variants) -> pd.DataFrame:
        """Judge each variant on the rows about which it says something."""
        classes = predictions.outcomes
        n_classes = predictions.scores.shape[1]
        rows = []
        for (kind, variant), credit in variants.items():
            is_right = credit[np.arange(len(classes)), classes]
            weights = np.isfinite(is_right) * predictions.weights
            totals = np.bincount(classes, weights, n_classes)
            correct = np.bincount(classes, weights * np.nan_to_num(is_right), n_classes)
            row = {"kind": kind, "variant": variant, "accuracy": correct.sum() / totals.sum()}
            row["balanced_accuracy"] = np.mean(correct[totals > 0] / totals[totals > 0])
            if n_classes == 2:
                true_positives, true_negatives = correct
                false_negatives, false_positives = totals - correct
                with np.errstate(invalid="ignore"):
                    row["sensitivity"] = true_positives / (true_positives + false_negatives)
                    row["specificity"] = true_negatives / (true_negatives + false_positives)
                    row["ppv"] = true_positives / (true_positives + false_positives)
                    row["npv"] = true_negatives / (true_negatives + false_negatives)
            rows.append(row)
        return pd.DataFrame(rows)

    def at_prevalence(self, estimates: Mapping[str, Estimate], prevalence: float) -> pd.DataFrame:
        """Give PPV and NPV by Bayes' rule, with the interval of the likelihood ratio (Mercaldo et al. 2007)."""
        if len(self.names) > 2:
            return pd.DataFrame()
        sensitivity = estimates["sensitivity"]
        specificity = estimates["specificity"]
        ppv = _predictive_value(prevalence, sensitivity, specificity)
        npv = _predictive_value(1 - prevalence, specificity, sensitivity)
        rows = [(prevalence, "ppv", *ppv), (prevalence, "npv", *npv)]
        return pd.DataFrame(rows, columns=["prevalence", "metric", "value", "ci_low", "ci_high"])

    def decision_curve(
        self, predictions: Predictions, prevalence: float | None, training_sizes: Sequence[int]
    ) -> pd.DataFrame:
        """Move the probabilities to any `prevalence` by Bayes' rule, and then count the calls at each threshold."""
        if len(self.names) > 2:
            return pd.DataFrame()
        assert predictions.probabilities is not None
        risks = predictions.probabilities[:, 0]
        is_case = predictions.outcomes == 0
        weights = predictions.weights
        if prevalence is None:
            prevalence = float(np.average(is_case, weights=weights))
        else:
            training_share = training_sizes[0] / sum(training_sizes)
            risks = special.expit(special.logit(risks) + special.logit(prevalence) - special.logit(training_share))
        is_positive = risks >= RISK_THRESHOLDS[:, None]
        sensitivity = np.average(is_positive[:, is_case], axis=1, weights=weights[is_case])
        false_positive_rate = np.average(is_positive[:, ~is_case], axis=1, weights=weights[~is_case])
        return net_benefit(prevalence * sensitivity, (1 - prevalence) * false_positive_rate, prevalence)


def _predictive_value(prior: float, recall: Estimate, other_recall: Estimate) -> np.ndarray:
    """Return the chance that a call for one class is right, and the ends of its interval."""
    # Half a person keeps the ratio finite where nobody was misclassified.
    true_rate = max(recall.value, 0.5 / recall.n_counted)
    false_rate = max(1 - other_recall.value, 0.5 / other_recall.n_counted)
    variance = recall.variance_factor() * (1 - true_rate) / (true_rate * recall.n_counted)
    variance += other_recall.variance_factor() * (1 - false_rate) / (false_rate * other_recall.n_counted)
    margin = Z_95 * np.sqrt(variance)
    return special.expit(special.logit(prior) + np.log(true_rate / false_rate) + np.array([0, -margin, margin]))
