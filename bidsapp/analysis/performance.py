"""Tabulates how well models did, from their predictions for people whom they had not seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bidsapp.analysis.tasks import Members
from bidsapp.recipes.schema import BASELINE, COMBINED, COVARIATES_ALONE
from bidsapp.targets.matching import PEER_COLUMN
from bidsapp.targets.metrics import Estimate, Predictions
from bidsapp.targets.operating_points import (
    BOTH,
    CALL,
    INTERMEDIATE,
    NEGATIVE,
    POSITIVE,
    Aim,
    call_estimates,
    has_zone,
    intermediate_share,
)

Tables = dict[str, list[pd.DataFrame]]  # the parts of each kind of table


@dataclass(frozen=True, eq=False)
class Scored:
    """Holds one model's predictions. `rows` are positions among the members, and the other arrays run beside it."""

    members: Members
    model: str
    role: str
    rows: np.ndarray
    repeat: np.ndarray
    fold: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray | None
    training_ratio: float  # see `Predictions`
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def keys(self) -> dict[str, str]:
        """Return the columns that name this contrast and model in a table."""
        return {"contrast": self.members.target.name, "model": self.model}

    def keyed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the table with the `keys` as its first columns. A table without rows gets no columns."""
        return pd.DataFrame(self.keys | dict(table.items())) if len(table) else pd.DataFrame()

    @cached_property
    def pooled(self) -> Predictions:
        """Return the predictions of all repeats together."""
        return self.members.problem.predictions(
            self.scores,
            self.rows,
            self.probabilities,
            peer_scores=self.columns.get(PEER_COLUMN),
            repeats=self.repeat,
            training_ratio=self.training_ratio,
        )

    def of_only(self, members: Members) -> "Scored":
        """Return the predictions for only these of its members."""
        if members is self.members:
            return self
        positions = pd.Index(members.problem.rows).get_indexer(pd.Index(self.members.problem.rows))[self.rows]
        kept = positions >= 0
        return replace(
            self,
            members=members,
            rows=positions[kept],
            repeat=self.repeat[kept],
            fold=self.fold[kept],
            scores=self.scores[kept],
            probabilities=None if self.probabilities is None else self.probabilities[kept],
            columns={name: values[kept] for name, values in self.columns.items()},
        )

    def by_repeat(self) -> Iterator[Predictions]:
        """Return each repeat's predictions."""
        starts = np.flatnonzero(np.diff(self.repeat)) + 1
        return map(self.pooled.among, np.split(np.arange(len(self.rows)), starts))

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Return every metric that is defined, averaged over the repeats."""
        return self.members.problem.estimates(self.members.target.scorer.metrics, self.by_repeat())


def performance_tables(
    models: list[Scored], aims: Sequence[Aim], prevalence: float | None, training_sizes: Sequence[int]
) -> Tables:
    """Return the tables that need only predictions, however those were made.

    The primary model comes first. `aims` are those of its operating points, and `training_sizes` those of the groups
    that it was trained on.
    """
    primary = models[0]
    target = primary.members.target
    rivals = [primary, *(scored for scored in models if scored.model in (BASELINE, COMBINED, COVARIATES_ALONE))]
    curves = [] if primary.probabilities is None else [one for one in rivals if one.probabilities is not None]
    tables = {
        "metrics": [_metrics_table(scored) for scored in models],
        "matching": [primary.members.matching_table()],
        "calibration": [
            scored.keyed(target.scorer.calibration(scored.pooled))
            for scored in models
            if scored.probabilities is not None
        ],
        "slopes": [_slopes_table(scored) for scored in models],
        "benefit": [one.keyed(target.scorer.decision_curve(one.pooled, prevalence, training_sizes)) for one in curves],
        "calls": [_calls_table(primary, aim, prevalence) for aim in aims],
    }
    if has_zone(aims):
        tables["calls"].append(_zone_table(primary, prevalence))
    tables |= {kind: [primary.keyed(table)] for kind, table in target.scorer.own_tables(primary.pooled).items()}
    if prevalence is not None:
        values = target.scorer.at_prevalence(primary.estimates, prevalence)
        tables["prevalence"] = [primary.keyed(values)]
    return tables


def predictions_table(scored: Scored) -> pd.DataFrame:
    """Return the rows of predictions.tsv, one for each visit and repeat."""
    members = scored.members
    participants = np.array([visit.participant_id for visit in members.visits], dtype=object)
    sessions = np.array([visit.session_id for visit in members.visits], dtype=object)
    return pd.DataFrame(
        {
            **scored.keys,
            "repeat": scored.repeat + 1,
            "fold": scored.fold + 1,
            "participant_id": participants[scored.rows],
            "session_id": sessions[scored.rows],
            **members.target.answers.truth_columns(members.problem.outcomes[scored.rows].tolist()),
            **members.target.answers.prediction_columns(scored.scores, scored.probabilities),
            **scored.columns,
        }
    )


def _metrics_table(scored: Scored) -> pd.DataFrame:
    """Return a row for each metric. The p values are filled in when the permutation test ends."""
    n_people = scored.members.count_people(scored.rows)
    rows = with_intervals(scored.estimates)
    return pd.DataFrame(scored.keys | {"role": scored.role} | row | {"p_value": np.nan, "n": n_people} for row in rows)


def _slopes_table(scored: Scored) -> pd.DataFrame:
    return pd.DataFrame(
        scored.keys | {"outcome": name} | row
        for name, estimates in scored.members.target.scorer.calibration_slopes(scored.pooled).items()
        for row in with_intervals(estimates)
    )


def _calls_table(scored: Scored, aim: Aim, prevalence: float | None) -> pd.DataFrame:
    estimates = _call_estimates(scored, scored.columns[aim.column])
    rows = with_intervals(estimates)
    if prevalence is not None:
        rows += _at_prevalence(scored, estimates, prevalence).values()
    return pd.DataFrame(scored.keys | {"aim": aim.metric, "aimed_at": aim.share} | row for row in rows)


def _zone_table(scored: Scored, prevalence: float | None) -> pd.DataFrame:
    """Return the rows of the three-way call. Everyone has a call, so the zone's share counts even a censored person."""
    predictions, calls, n_units = scored.pooled, scored.columns[CALL], scored.members.problem.n_units
    outside = _call_estimates(scored, calls)
    rows = with_intervals(
        {INTERMEDIATE: intermediate_share(predictions, calls, np.ones(len(calls)), n_units)} | outside
    )
    if prevalence is not None:
        is_case, stands_for = scored.members.target.scorer.states(predictions.outcomes, predictions.weights)
        own = np.average(is_case, weights=predictions.weights * stands_for)
        moved = stands_for * np.where(is_case, prevalence / own, (1 - prevalence) / (1 - own))
        rows += with_intervals(
            {f"{INTERMEDIATE}_at_prevalence": intermediate_share(predictions, calls, moved, n_units)}
        )
        # Bayes' rule needs a call's chance among all cases and controls, so the zone joins the other side.
        for name, other_side in (("ppv", NEGATIVE), ("npv", POSITIVE)):
            if name in outside:
                estimates = _call_estimates(scored, np.where(calls == INTERMEDIATE, other_side, calls))
                rows.append(_at_prevalence(scored, estimates, prevalence)[name])
    return pd.DataFrame(scored.keys | {"aim": BOTH, "aimed_at": np.nan} | row for row in rows)


def _call_estimates(scored: Scored, calls: np.ndarray) -> dict[str, Estimate]:
    problem, predictions = scored.members.problem, scored.pooled
    is_case, stands_for = problem.target.scorer.states(predictions.outcomes, predictions.weights)
    return call_estimates(predictions, calls, is_case, stands_for, problem.n_units)


def _at_prevalence(scored: Scored, estimates: dict[str, Estimate], prevalence: float) -> dict[str, dict]:
    """Return the row of each predictive value at the prevalence, by its plain name."""
    values = scored.members.target.scorer.at_prevalence(estimates, prevalence).drop(columns="prevalence")
    return {row["metric"]: row | {"metric": f"{row['metric']}_at_prevalence"} for row in values.to_dict("records")}


def with_intervals(estimates: dict[str, Estimate]) -> list[dict]:
    """Return a row for each estimate, with its `metric`, `value`, `ci_low` and `ci_high`."""
    rows = []
    for name, estimate in estimates.items():
        low, high = estimate.interval()
        rows.append({"metric": name, "value": estimate.value, "ci_low": low, "ci_high": high})
    return rows
