"""Tables of how well models did, from their out-of-fold predictions."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bidsapp.analysis.tasks import Members
from bidsapp.recipes.schema import BASELINE, COMBINED
from bidsapp.validation.comparison import difference, holm
from bidsapp.validation.metrics import VARIANCE_FACTOR, Estimate, Predictions, Z, estimate_metrics, pooled_auc

CALIBRATION_BINS = 8
MIN_PER_CLASS_IN_SUBGROUP = 5


@dataclass(frozen=True, eq=False)
class Scored:
    """One model's predictions. `rows` are positions among the members; the other arrays run beside it."""

    members: Members
    model: str
    role: str
    rows: np.ndarray
    repeat: np.ndarray
    fold: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray | None
    variance_factor: float = VARIANCE_FACTOR

    @property
    def keys(self) -> dict[str, str]:
        return {"contrast": self.members.contrast.name, "model": self.model}

    def by_repeat(self, among: np.ndarray | None = None) -> Iterator[Predictions]:
        problem = self.members.problem
        whole = Predictions(
            self.scores, problem.classes[self.rows], problem.people[self.rows], problem.sites[self.rows]
        )
        chosen = np.arange(len(self.rows)) if among is None else np.flatnonzero(among[self.rows])
        return map(whole.among, np.split(chosen, np.flatnonzero(np.diff(self.repeat[chosen])) + 1))

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return estimate_metrics(self.by_repeat(), self.members.problem.n_people)


def prediction_columns(
    scores: np.ndarray, probabilities: np.ndarray | None, names: np.ndarray
) -> dict[str, np.ndarray]:
    columns = {"predicted": names[scores.argmax(axis=1)], "score": scores[:, 0]}
    for word, values in (("score", scores), ("probability", probabilities)):
        if values is not None:
            columns[word] = values[:, 0]
            columns |= {f"{word}_{name}": own for name, own in zip(names, values.T, strict=True) if len(names) > 2}
    return columns


def predictions_table(scored: Scored) -> pd.DataFrame:
    members, rows = scored.members, scored.rows
    ids = np.array([(visit.participant_id, visit.session_id) for visit in members.visits], dtype=object)[rows]
    columns = {
        "repeat": scored.repeat + 1,
        "fold": scored.fold + 1,
        "participant_id": ids[:, 0],
        "session_id": ids[:, 1],
    }
    columns["truth"] = members.class_names[members.problem.classes[rows]]
    return pd.DataFrame(
        scored.keys | columns | prediction_columns(scored.scores, scored.probabilities, members.class_names)
    )


def metrics_table(scored: Scored) -> pd.DataFrame:
    n_people = len(np.unique(scored.members.problem.people[scored.rows]))
    rows = _with_intervals(scored.estimates, scored.variance_factor)
    return pd.DataFrame(
        [scored.keys | {"role": scored.role} | row | {"p_value": np.nan, "n": n_people} for row in rows]
    )


def differences_table(models: list[Scored]) -> pd.DataFrame:
    """The primary and the combined model against the baseline, and the rest against the primary model."""
    primary, by_name = models[0], {scored.model: scored for scored in models}
    metric = (
        "auc_within_site" if primary.members.site_predicts_label and "auc_within_site" in primary.estimates else "auc"
    )

    def compare(first: Scored, second: Scored) -> dict:
        result = difference(first.estimates[metric], second.estimates[metric])
        return first.keys | {
            "reference": second.model,
            "metric": metric,
            **asdict(result),
            "p_adjusted": result.p_value,
        }

    planned = [compare(own, by_name[BASELINE]) for own in (primary, by_name[COMBINED])] if BASELINE in by_name else []
    others = [compare(scored, primary) for scored in models[1:] if scored.model not in (BASELINE, COMBINED)]
    for row, adjusted in zip(others, holm(np.array([row["p_value"] for row in others])), strict=True):
        row["p_adjusted"] = adjusted
    return pd.DataFrame(planned + others)


def subgroups_table(scored: Scored) -> pd.DataFrame:
    members, problem = scored.members, scored.members.problem
    groupings = {name: members.covariates[name] for name in ("sex", "site") if name in members.covariates}
    if "age" in members.covariates and members.covariates["age"].nunique() > 2:
        ages = members.covariates["age"]
        bands = pd.qcut(ages, 3, labels=False, duplicates="drop")
        titles = {band: f"{own.min():.3g} to {own.max():.3g}" for band, own in ages.groupby(bands)}
        groupings["age"] = bands.map(titles).astype(pd.CategoricalDtype(list(dict.fromkeys(titles.values()))))
    rows = []
    for grouping, values in groupings.items():
        for level in values.dropna().sort_values().unique() if values.nunique() > 1 else ():
            among = (values == level).to_numpy()
            counts = [len(np.unique(problem.people[among & (problem.classes == c)])) for c in range(problem.n_classes)]
            if min(counts) >= MIN_PER_CLASS_IN_SUBGROUP and among[scored.rows].any():
                estimates = estimate_metrics(scored.by_repeat(among), problem.n_people)
                keys = scored.keys | {"grouping": grouping, "level": level, "n": sum(counts)}
                rows += [keys | row for row in _with_intervals(estimates, scored.variance_factor)]
    return pd.DataFrame(rows)


def repeats_table(scored: Scored) -> pd.DataFrame:
    aucs = [pooled_auc(own.scores[None], own.classes[None], own.people)[0] for own in scored.by_repeat()]
    return pd.DataFrame(scored.keys | {"repeat": np.arange(len(aucs)) + 1, "auc": aucs})


def spread_table(repeats: pd.DataFrame) -> pd.DataFrame:
    aucs = repeats.groupby(["contrast", "model"], sort=False)["auc"]
    columns = {
        "mean": aucs.mean(),
        "percentile_2.5": aucs.quantile(0.025),
        "percentile_97.5": aucs.quantile(0.975),
    }
    return pd.DataFrame(columns | {"splits": aucs.size()}).reset_index()


def calibration_table(scored: Scored) -> pd.DataFrame:
    """With more than two classes, every class's probability is one forecast."""
    if scored.probabilities is None:
        return pd.DataFrame()
    problem = scored.members.problem
    codes = np.arange(problem.n_classes if problem.n_classes > 2 else 1)
    predicted = scored.probabilities[:, codes].ravel()
    observed = (problem.classes[scored.rows, None] == codes).ravel()
    people = problem.people[scored.rows]
    weights = np.repeat(1 / np.bincount(people)[people], len(codes))
    brier = np.average((predicted - observed) ** 2, weights=weights)
    shares = np.average(observed.reshape(-1, len(codes)), axis=0, weights=weights[:: len(codes)])
    bins = np.array_split(np.argsort(predicted, kind="stable"), min(CALIBRATION_BINS, len(predicted)))
    return pd.DataFrame(
        scored.keys
        | {
            "predicted_share": [np.average(predicted[own], weights=weights[own]) for own in bins],
            "observed_share": [np.average(observed[own], weights=weights[own]) for own in bins],
            "brier": brier,
            "brier_of_class_shares": np.mean(shares * (1 - shares)),
        }
    )


def prevalence_table(scored: Scored, prevalence: float | None) -> pd.DataFrame:
    """Bayes' rule, with the interval of the likelihood ratio (Mercaldo et al. 2007)."""
    if prevalence is None or scored.members.problem.n_classes > 2:
        return pd.DataFrame()
    hit, pass_ = (scored.estimates[name] for name in ("sensitivity", "specificity"))
    rows = []
    for metric, prior, right, other in (("ppv", prevalence, hit, pass_), ("npv", 1 - prevalence, pass_, hit)):
        # Half a person keeps the ratio finite where nobody was misclassified.
        true_rate, false_rate = (
            max(right.value, 0.5 / right.n_counted),
            max(1 - other.value, 0.5 / other.n_counted),
        )
        variance = (1 - true_rate) / (true_rate * right.n_counted) + (1 - false_rate) / (false_rate * other.n_counted)
        reach = Z * np.sqrt(scored.variance_factor * variance)
        value, low, high = special.expit(
            special.logit(prior) + np.log(true_rate / false_rate) + np.array([0, -reach, reach])
        )
        rows.append(
            scored.keys | {"prevalence": prevalence, "metric": metric, "value": value, "ci_low": low, "ci_high": high}
        )
    return pd.DataFrame(rows)


def performance_tables(models: list[Scored], prevalence: float | None) -> dict[str, list[pd.DataFrame]]:
    """The tables that cross-validation and external validation share. The primary model comes first."""
    return {
        "metrics": [metrics_table(scored) for scored in models],
        "subgroups": [subgroups_table(models[0])],
        "calibration": [calibration_table(scored) for scored in models],
        "prevalence": [prevalence_table(models[0], prevalence)],
    }


def _with_intervals(estimates: dict[str, Estimate], variance_factor: float) -> list[dict]:
    intervals = {name: estimate.interval(variance_factor) for name, estimate in estimates.items()}
    return [
        {"metric": name, "value": estimates[name].value, "ci_low": low, "ci_high": high}
        for name, (low, high) in intervals.items()
    ]
