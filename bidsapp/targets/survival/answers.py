"""One person's answer about an event: a score, risks with their intervals, and a prediction set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bidsapp.learn import MartingaleRisk
from bidsapp.stats.absolute_risk import Risks
from bidsapp.stats.calibration import conformal_limit
from bidsapp.stats.survival import state_at_horizon, survival_outcomes
from bidsapp.targets.answers import SEPARATOR, AnswerRules, Background, Limits, set_columns, set_coverage
from bidsapp.targets.metrics import Predictions, Ratio

_SIGNS = {"event": 1, "none": -1}  # of the score that speaks for each state
_COLUMNS = dict(zip(Risks._fields, ("risk", "risk_low", "risk_high", "competing_risk", "cohort_risk"), strict=True))


@dataclass(frozen=True)
class SurvivalAnswers(AnswerRules):
    """The one score is higher for an earlier event. Its probabilities are the risks at the `horizons`, in years.

    The first horizon is the main one. The other fields of `Risks` follow in further columns, again for each horizon.
    The prediction sets are those of two classes. The people whose state is known stand for those who were lost.
    """

    horizons: tuple[float, ...]
    wider = -1
    covariates = ("age", "sex")

    @property
    def horizon(self) -> float:
        """Return the main horizon."""
        return self.horizons[0]

    def step_arguments(self, step: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        # Cox's model already curves the score into a risk, and a second curve would distort it.
        return {**arguments, "bends": False} if step == "curved_ridge" else dict(arguments)

    def wrap_estimator(self, estimator: BaseEstimator, covariate_columns: Sequence[int] = ()) -> BaseEstimator:
        return MartingaleRisk(estimator, covariate_columns=tuple(covariate_columns))

    def probabilities(
        self, fitted: BaseEstimator, scores: np.ndarray, group_sizes: np.ndarray, background: Background | None = None
    ) -> np.ndarray:
        covariates = background.values(fitted.covariate_columns) if background else None
        doubts = background.score_variances if background else 0.0
        risks = [fitted.risks(scores[:, 0], years, covariates, doubts) for years in self.horizons]
        return np.transpose(risks).reshape(len(scores), -1)

    def conformal_limits(self, predictions: Predictions) -> dict[str, float | None]:
        """Learn the score below which each state is ruled out, at the horizon and at every whole year of follow-up."""
        lowest = {}
        for years in sorted({self.horizon, *range(1, int(predictions.outcomes["time"].max()) + 1)}):
            has_event, stands_for = state_at_horizon(predictions.outcomes, predictions.weights, years)
            for state, sign in _SIGNS.items():
                rows = (has_event == (sign > 0)) & (stands_for > 0)
                members = predictions.among(rows)
                errors, weights = -sign * members.scores[:, 0], stands_for[rows]
                limit = conformal_limit(errors, members.people, members.units, weights=weights) if rows.any() else None
                lowest[_key(state, years)] = None if limit is None else -limit
        return lowest

    def limits_in_use(self, limits: Limits) -> dict[str, float | None]:
        """Return the limits of the event and of its absence, or nothing for a horizon that has none."""
        if _key("event", self.horizon) not in limits:
            return {}
        (event,) = self.names
        return {event: limits[_key("event", self.horizon)], f"no {event}": limits[_key("none", self.horizon)]}

    def conformal_columns(self, scores: np.ndarray, limits: Limits) -> dict[str, np.ndarray]:
        by_state = self.limits_in_use(limits)
        if not by_state:
            return {}
        of_event, of_none = by_state.values()
        # Every set holds the state with the higher score, so scores count from a point where neither adds to a set.
        ends = [sign * end for sign, end in zip(_SIGNS.values(), (of_event, of_none), strict=True) if end is not None]
        middle = np.mean(ends) if ends else 0.0
        shifted = (None if of_event is None else of_event - middle, None if of_none is None else of_none + middle)
        lowest = dict(zip(by_state, shifted, strict=True))
        return set_columns(np.outer(scores[:, 0] - middle, list(_SIGNS.values())), lowest)

    def reconciled(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Rule a state out only if the risk agrees with the score, since age can outweigh the score."""
        if "prediction_set" not in answers:
            return answers
        (event,) = self.names
        against = np.where(answers["risk"] > answers["cohort_risk"], f"no {event}", event)
        sets = answers["prediction_set"].mask(answers["prediction_set"] == against, f"{event}{SEPARATOR}no {event}")
        return answers.assign(prediction_set=sets)

    def prediction_columns(self, scores: np.ndarray, probabilities: np.ndarray | None) -> dict[str, np.ndarray]:
        if probabilities is None:
            return {"score": scores[:, 0]}
        by_field = probabilities.reshape(len(scores), len(Risks._fields), len(self.horizons))
        return {"score": scores[:, 0]} | {
            self.column(field, years): by_field[:, place, position]
            for position, years in enumerate(self.horizons)
            for place, field in enumerate(Risks._fields)
        }

    def column(self, field: str, years: float) -> str:
        """Return the column that holds a field of `Risks` at one of the horizons."""
        return _COLUMNS[field] + ("" if years == self.horizon else f"_at_{years:g}")

    def answer_tables(self, predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Give each visit's risks at each horizon, averaged over the repeats."""
        names = {"risk": "risk", "low": "ci_low", "high": "ci_high", "competing": "competing_risk"}
        by_visit = predictions.dropna(subset="risk").groupby(["participant_id", "session_id"], dropna=False)
        tables = []
        for years in self.horizons:
            columns = {self.column(field, years): name for field, name in names.items()}
            means = by_visit[list(columns)].mean().astype(float).rename(columns=columns)
            tables.append(means.assign(horizon=years)[["horizon", *names.values()]])
        return {"risks": pd.concat(tables).sort_index(kind="stable").reset_index()}

    def coverage(self, answers: pd.DataFrame, predictions: Predictions) -> dict[str, Ratio]:
        if "prediction_set" not in answers:
            return {}
        has_event, stands_for = state_at_horizon(predictions.outcomes, predictions.weights, self.horizon)
        (event,) = self.names
        states = {event: stands_for * has_event, f"no {event}": stands_for * ~has_event}
        return {name: set_coverage(answers, name, weights) for name, weights in states.items()}

    @property
    def ranking_columns(self) -> list[str]:
        return ["score"]

    def truth_columns(self, outcomes: Sequence[Any]) -> dict[str, Sequence]:
        records = [(None, np.nan) if outcome is None else outcome for outcome in outcomes]
        events = pd.array([event for event, _ in records], dtype="Int64")
        return {"event": events, "years": [years for _, years in records]}

    def scores_in(self, predictions: pd.DataFrame) -> np.ndarray:
        return predictions[["score"]].to_numpy(dtype=float)

    def outcomes_in(self, predictions: pd.DataFrame) -> np.ndarray:
        return survival_outcomes(predictions["event"].to_numpy(dtype=int), predictions["years"].to_numpy(dtype=float))


def risks_in(predictions: Predictions, position: int = 0) -> np.ndarray:
    """Return the risks at the horizon of this position, from `SurvivalAnswers.probabilities`."""
    assert predictions.probabilities is not None
    return predictions.probabilities[:, position]


def _key(state: str, horizon: float) -> str:
    return f"{state} at {horizon:g}"
