"""How one person's answer is formed from a model's output, and how it is written in predictions.tsv.

Intervals and sets come from conformal prediction. A set holds the classes that cannot be ruled out (Vovk 2012).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from bidsapp.stats.calibration import conformal_limit
from bidsapp.targets.metrics import Predictions, Ratio

SEPARATOR = "|"
Limits = Mapping[str, float | None]  # None stands where the training people were too few


class Background(NamedTuple):
    """This is what a probability may use beside the scores.

    Attributes
    ----------
    matrix : ndarray
        This is the feature matrix, which holds the covariates.
    rows : ndarray of int, shape (n_rows,)
        These of its rows were scored.
    score_variances : ndarray of shape (n_rows,)
        Adapting to a site has left each score this uncertain.
    """

    matrix: np.ndarray
    rows: np.ndarray
    score_variances: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, rows: np.ndarray) -> Self:
        """Return the background of rows that were measured as the training people were."""
        return cls(matrix, rows, np.zeros(len(rows)))

    def among(self, positions: Any) -> Self:
        """Return the background of some of the rows."""
        return self._replace(rows=self.rows[positions], score_variances=self.score_variances[positions])

    def values(self, columns: Sequence[int]) -> np.ndarray:
        """Return the rows' values in these columns of the matrix."""
        return self.matrix[np.ix_(self.rows, np.array(columns, dtype=int))]


@dataclass(frozen=True)
class AnswerRules:
    """These rules lead from a recipe's estimator to a person's answer. By default that is a number with an interval.

    Parameters
    ----------
    names : tuple of str
        Each score speaks for one of these.
    """

    names: tuple[str, ...]
    wider: ClassVar[int] = 1  # the direction in which a limit rules out less
    covariates: ClassVar[tuple[str, ...]] = ()  # that the probabilities use beside the score

    @property
    def n_scores(self) -> int:
        """Return the number of scores that each row gets."""
        return len(self.names)

    @property
    def score_names(self) -> tuple[str, ...]:
        """Return the names of the scores that have weights of their own. Of two, the second only mirrors the first."""
        return self.names[:1] if self.n_scores == 2 else self.names

    def step_arguments(self, step: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return a recipe's arguments for one step, with those that depend on the question filled in."""
        return dict(arguments)

    def wrap_estimator(self, estimator: BaseEstimator, covariate_columns: Sequence[int] = ()) -> BaseEstimator:
        """Return the model that takes this question's outcomes and `covariates`, around a recipe's estimator."""
        return estimator

    def scores(self, decisions: np.ndarray) -> np.ndarray:
        """Turn what an estimator's `decide` gives into the scores that users see."""
        return decisions

    def probabilities(
        self, fitted: BaseEstimator, scores: np.ndarray, group_sizes: np.ndarray, background: Background | None = None
    ) -> np.ndarray | None:
        """Return a probability for each score in a population with these group sizes, or None if there are none."""
        return None

    def conformal_limits(self, predictions: Predictions) -> dict[str, float | None]:
        """Learn the limits that `conformal_columns` needs from the out-of-fold predictions of all repeats."""
        errors = np.abs(predictions.scores[:, 0] - predictions.outcomes)
        return {"error": conformal_limit(errors, predictions.people, predictions.units)}

    def limits_in_use(self, limits: Limits) -> dict[str, float | None]:
        """Return the limits behind `conformal_columns`, by the answer that each can rule out."""
        return {f"any {self.names[0]}": limits["error"]}

    def conformal_columns(self, scores: np.ndarray, limits: Limits) -> dict[str, np.ndarray]:
        """Return the columns that say how sure each answer is."""
        error = np.nan if limits["error"] is None else limits["error"]
        return {"interval_low": scores[:, 0] - error, "interval_high": scores[:, 0] + error}

    def reconciled(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Return the `prediction_columns` and `conformal_columns` so that they do not contradict each other."""
        return answers

    def widened(self, limits: Limits, margin: float) -> Limits:
        """Return limits that rule out less, by this much of the score."""
        return {name: None if limit is None else limit + self.wider * margin for name, limit in limits.items()}

    def coverage(self, answers: pd.DataFrame, predictions: Predictions) -> dict[str, Ratio]:
        """Return how often the `conformal_columns` hold the truth, for each group that they make a promise to."""
        is_inside = (answers["interval_low"] <= predictions.outcomes) & (
            predictions.outcomes <= answers["interval_high"]
        )
        return {"people": Ratio(is_inside.to_numpy(), answers["interval_low"].notna().to_numpy())}

    @property
    def ranking_columns(self) -> list[str]:
        """Return those of the `prediction_columns` that hold only scores, and rest on no threshold or calibration."""
        return ["predicted"]

    def prediction_columns(self, scores: np.ndarray, probabilities: np.ndarray | None) -> dict[str, np.ndarray]:
        """Return the columns that hold a model's answers."""
        return {"predicted": scores[:, 0]}

    def truth_columns(self, outcomes: Sequence[Any]) -> dict[str, Sequence]:
        """Return the columns that hold the true outcomes. An unknown outcome is given as None."""
        return {"truth": [np.nan if value is None else value for value in outcomes]}

    def fit_columns(self, fitted: BaseEstimator, scores: np.ndarray, outcomes: ArrayLike) -> dict[str, np.ndarray]:
        """Return any further columns that need the fitted model and the truth. An unknown outcome is given as None."""
        return {}

    def answer_tables(self, predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Return further tables, from one model's rows of predictions.tsv. `Target.table_descriptions` has them."""
        return {}

    def scores_in(self, predictions: pd.DataFrame) -> np.ndarray:
        """Read the (n_rows, n_scores) scores back from the `prediction_columns`."""
        return predictions[["predicted"]].to_numpy(dtype=float)

    def outcomes_in(self, predictions: pd.DataFrame) -> np.ndarray:
        """Read the outcomes back from the `truth_columns`. All of them must be known."""
        return predictions["truth"].to_numpy(dtype=float)


def members_of(prediction_set: str, classes: Sequence[str]) -> list[str]:
    """Return the classes in one cell of the column `prediction_set`. A class's own name may hold the separator."""
    return [name for name in classes if f"{SEPARATOR}{name}{SEPARATOR}" in f"{SEPARATOR}{prediction_set}{SEPARATOR}"]


def set_coverage(answers: pd.DataFrame, name: str, stands_for: np.ndarray) -> Ratio:
    """Return the share of sets that hold a class, among rows that each stand for so many of its people."""
    holds = np.array([bool(members_of(members, [name])) for members in answers["prediction_set"]])
    return Ratio(stands_for * holds, stands_for)


def conforms(scores: np.ndarray, lowest: Limits) -> np.ndarray:
    """Tell for each row and class whether the score is a usual one for the class."""
    return scores >= np.array([-np.inf if score is None else score for score in lowest.values()])


def set_columns(scores: np.ndarray, lowest: Limits) -> dict[str, np.ndarray]:
    """Return each row's prediction set, from the lowest usual score of each class.

    A set never lacks the predicted class, and someone who is unlike every class gets them all. Both rules only add
    classes, so the coverage holds.
    """
    is_in_set = conforms(scores, lowest)
    is_unlike_all = is_in_set.sum(axis=1) == 0
    is_in_set[is_unlike_all] = True
    is_in_set[np.arange(len(scores)), scores.argmax(axis=1)] = True
    classes = np.array(list(lowest))
    sets = np.array([SEPARATOR.join(classes[row]) for row in is_in_set], dtype=object)
    return {"prediction_set": sets, "unlike_every_class": is_unlike_all}
