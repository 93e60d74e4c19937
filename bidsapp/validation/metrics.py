"""Metrics of out-of-fold predictions, with intervals.

Every metric is a ratio of sums over people, so each person has an influence on it: for AUC, DeLong's
placement. Influences are averaged over repeats. Their variance is doubled, because people also act through
the training sets, and the interval is formed on the logit scale.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

VARIANCE_FACTOR = 2.0
Z = float(stats.norm.ppf(0.975))
METRICS = (
    "auc",
    "auc_within_site",
    "balanced_accuracy",
    "accuracy",
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
)


@dataclass(frozen=True, eq=False)
class Predictions:
    """One repeat's predictions. `scores` is (rows, classes); the others hold one code per row."""

    scores: np.ndarray
    classes: np.ndarray
    people: np.ndarray
    sites: np.ndarray

    def among(self, rows: np.ndarray) -> "Predictions":
        return Predictions(self.scores[rows], self.classes[rows], self.people[rows], self.sites[rows])


@dataclass(frozen=True, eq=False)
class Estimate:
    """`influence` has one value per person, such that its sum of squares is the sampling variance."""

    value: float
    influence: np.ndarray
    n_counted: float  # people in the ratio's denominator; stands in where the variance says nothing

    def interval(self, variance_factor: float = VARIANCE_FACTOR) -> tuple[float, float]:
        value, variance = self.value, variance_factor * np.sum(self.influence**2)
        if 1e-9 < value < 1 - 1e-9 and variance > 1e-12:
            reach = Z * np.sqrt(variance) / (value * (1 - value))
            low, high = special.expit(special.logit(value) + np.array([-reach, reach]))
        else:
            n = self.n_counted / variance_factor  # Wilson's interval
            reach = Z * np.sqrt(max(value * (1 - value), 0) / n + Z**2 / (4 * n**2))
            low, high = (value + Z**2 / (2 * n) + np.array([-reach, reach])) / (1 + Z**2 / n)
        return max(float(low), 0), min(float(high), 1)


def estimate_metrics(repeats: Iterable[Predictions], n_people: int) -> dict[str, Estimate]:
    """Each metric that is defined in at least one repeat, averaged over those."""
    found: dict[str, list[Estimate]] = {name: [] for name in METRICS}
    tested: dict[str, list[np.ndarray]] = {name: [] for name in METRICS}
    for predictions in repeats:
        seen = np.bincount(predictions.people, minlength=n_people) > 0
        for name, estimate in _one_repeat(predictions, n_people).items():
            found[name].append(estimate)
            tested[name].append(seen)
    return {name: _over_repeats(found[name], np.array(tested[name])) for name in METRICS if found[name]}


def pooled_auc(scores: np.ndarray, labelings: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The AUC for each labeling, from scores of the shape (labelings, rows, classes)."""
    weights = 1 / np.bincount(people)[people]
    codes = _scored_classes(scores.shape[2])
    if (weights == 1).all():
        members = labelings[..., None] == codes
        inside = members.sum(axis=1)
        wins = (stats.rankdata(scores[..., codes], axis=1) * members).sum(axis=1) - inside * (inside + 1) / 2
        return (wins / (inside * (len(people) - inside))).mean(axis=1)

    def auc(score: np.ndarray, cases: np.ndarray) -> float:
        below = _weight_below(score[cases], score[~cases], weights[~cases])
        return np.average(below, weights=weights[cases]) / weights[~cases].sum()

    pairs = zip(scores, labelings, strict=True)
    return np.array([np.mean([auc(own[:, code], labels == code) for code in codes]) for own, labels in pairs])


def _scored_classes(n_classes: int) -> np.ndarray:
    """Of two classes only the first counts as positive; more are each set against the rest."""
    return np.arange(n_classes if n_classes > 2 else 1)


def _one_repeat(predictions: Predictions, n_people: int) -> dict[str, Estimate]:
    scores, classes, people = predictions.scores, predictions.classes, predictions.people
    weights = 1 / np.bincount(people)[people]
    class_weights = np.maximum(np.bincount(classes, weights), 1e-300)
    predicted = scores.argmax(axis=1)

    def ratio(hits: np.ndarray, counted: np.ndarray, sides: int = 1) -> Estimate | None:
        """`sides` is 2 for sums over pairs, in which every pair appears under both of its rows."""
        if not (total := weights @ counted):
            return None
        value = weights @ hits / total
        influence = (hits - value * counted) * sides / total
        # Folds are stratified, so the class sizes are not left to chance.
        influence -= (np.bincount(classes, weights * influence) / class_weights)[classes]
        n_counted = weights @ (counted > 0) / sides
        return Estimate(value, np.bincount(people, weights * influence, n_people), n_counted)

    by_metric: dict[str, list[Estimate | None]] = {name: [] for name in METRICS}
    by_metric["accuracy"].append(ratio(predicted == classes, np.ones(len(classes))))
    for code in range(scores.shape[1]):
        by_metric["balanced_accuracy"].append(ratio((predicted == code) & (classes == code), classes == code))
    for code in _scored_classes(scores.shape[1]):
        cases, called = classes == code, predicted == code
        by_metric["sensitivity"].append(ratio(cases & called, cases))
        by_metric["specificity"].append(ratio(~cases & ~called, ~cases))
        by_metric["ppv"].append(ratio(cases & called, called))
        by_metric["npv"].append(ratio(~cases & ~called, ~called))
        by_metric["auc"].append(ratio(*_placements(scores[:, code], cases, weights, np.zeros_like(people)), 2))
        if np.ptp(predictions.sites):
            within = _placements(scores[:, code], cases, weights, predictions.sites)
            by_metric["auc_within_site"].append(ratio(*within, 2))
    if None in by_metric["balanced_accuracy"]:
        del by_metric["balanced_accuracy"]
    defined = {name: [part for part in parts if part] for name, parts in by_metric.items()}
    return {name: _over_classes(parts) for name, parts in defined.items() if parts}


def _placements(
    scores: np.ndarray, cases: np.ndarray, weights: np.ndarray, strata: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per row, the weight of its rightly ordered pairs and of all its pairs, within its stratum."""
    ordered, pairs = np.zeros((2, len(scores)))
    for stratum in np.unique(strata):
        inside, outside = (strata == stratum) & cases, (strata == stratum) & ~cases
        ordered[inside] = _weight_below(scores[inside], scores[outside], weights[outside])
        ordered[outside] = _weight_below(-scores[outside], -scores[inside], weights[inside])
        pairs[inside], pairs[outside] = weights[outside].sum(), weights[inside].sum()
    return ordered, pairs


def _weight_below(values: np.ndarray, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each value, the weight of the others below it. Ties count half."""
    order = np.argsort(others)
    running = np.append(0, np.cumsum(weights[order]))
    return (
        running[np.searchsorted(others[order], values)] + running[np.searchsorted(others[order], values, "right")]
    ) / 2


def _over_classes(parts: list[Estimate]) -> Estimate:
    return Estimate(
        float(np.mean([part.value for part in parts])),
        np.mean([part.influence for part in parts], axis=0),
        sum(part.n_counted for part in parts),
    )


def _over_repeats(parts: list[Estimate], tested: np.ndarray) -> Estimate:
    """`tested` is (repeats, people). A holdout repeat tests only some, each of whom then weighs more in it."""
    share = tested.sum(axis=1) / tested.any(axis=0).sum()
    influence = share @ np.array([part.influence for part in parts]) / np.maximum(tested.sum(axis=0), 1)
    n_counted = np.mean(np.array([part.n_counted for part in parts]) / share)
    return Estimate(float(np.mean([part.value for part in parts])), influence, float(n_counted))
