"""Logistic regression with the elastic net, as in R's glmnet, or with stepwise selection, as in R's `step`."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, get_args

import numpy as np
from scipy import special

from bidsapp.compiled import compiled
from bidsapp.learn.base import LinearScores, ProbabilisticClassifier, memberships
from bidsapp.learn.constraints import FRACTION, NON_NEGATIVE, RANDOM_STATE, RandomStateLike, as_seed, integer, one_of
from bidsapp.learn.elastic_net_solver import elastic_net_steps
from bidsapp.learn.folds import Split, inner_splits
from bidsapp.learn.logistic_solver import derivatives, fit_logistic, least_losses, loss_of
from bidsapp.learn.preprocessing import check_n_forced, reciprocal
from bidsapp.learn.samples import Samples

_MOST_LOG_ODDS = special.logit(1 - 1e-5)  # as in glmnet, no held-out probability counts as nearer to 0 or 1
Start = Literal["null", "full"]


class Logistic(LinearScores, ProbabilisticClassifier):
    """A logistic regression fits each class against the rest. A subclass writes `_fit_each`.

    The training set's log-odds, `prior_log_odds_`, are taken out of `intercept_`, so that scores are centred.
    """

    exported = ("coef_", "intercept_")

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        targets = np.ascontiguousarray(memberships(y).T, dtype=float)
        fits = np.array(self._fit_each(samples, targets))
        shares = targets @ samples.weights / samples.weights.sum()
        self.prior_log_odds_ = np.log(shares / (1 - shares))
        self.coef_ = fits[:, 1:]
        self.intercept_ = fits[:, 0] - self.prior_log_odds_
        self.kept_ = np.flatnonzero(self.coef_.any(axis=0))

    @abstractmethod
    def _fit_each(self, samples: Samples, targets: np.ndarray) -> list[np.ndarray]:
        """Return the intercept followed by the coefficients, for each row of `targets`."""


class StandardDesign:
    """The solver's design holds a row of ones, and then each feature standardised with divisor n."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        shares = weights / weights.sum()
        self._mean = shares @ values
        self._gain = reciprocal(np.sqrt(shares @ (values - self._mean) ** 2)) * (values != values[0]).any(axis=0)
        self.design = self.design_of(values)

    def design_of(self, values: np.ndarray) -> np.ndarray:
        """Return the design of any rows, in the shape (1 + n_features, n_rows)."""
        design = np.ones((values.shape[1] + 1, len(values)))
        design[1:] = ((values - self._mean) * self._gain).T
        return design

    def on_original_scale(self, coefficients: np.ndarray) -> np.ndarray:
        """Return coefficients (..., 1 + n_features) in the features' own units, with the intercept first."""
        slopes = coefficients[..., 1:] * self._gain
        return np.concatenate([coefficients[..., :1] - (slopes @ self._mean)[..., None], slopes], axis=-1)


@dataclass(frozen=True)
class ElasticNetPath:
    """This is one regression problem. `values` is (rows, features), of which the last `n_forced` are unpenalised."""

    values: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    alpha: float = 0.5
    n_forced: int = 0
    tol: float = 1e-8

    def lambdas(self, count: int = 100) -> np.ndarray:
        """Return penalties that fall geometrically from the smallest that keeps no penalised feature."""
        design = StandardDesign(self.values, self.weights).design
        shares = self._shares()
        factors = self._factors
        unpenalised = design[factors == 0]
        zeros = np.zeros(self.n_forced + 1)
        fitted = special.expit(fit_logistic(unpenalised, self.y, self.weights, zeros, zeros, np.inf)[0] @ unpenalised)
        lambda_max = np.abs(design @ (shares * (self.y - fitted)))[factors > 0].max() / (
            max(self.alpha, 1e-3) * factors.max()
        )
        n_people = round(self.weights.sum())
        return max(lambda_max, 1e-12) * np.geomspace(1, 1e-4 if n_people >= self.values.shape[1] else 1e-2, count)

    def coefficients(self, lambdas: np.ndarray) -> np.ndarray:
        """Return the coefficients (lambdas, 1 + features) on the original scale, with the intercept first."""
        return self.solve(lambdas)[0]

    def solve(self, lambdas: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the `coefficients`, and whether those of the last lambda converged."""
        standard, path, converged = self._standard_path(lambdas, slice(None))
        return standard.on_original_scale(path), converged

    def deviance(self, lambdas: np.ndarray, splits: Iterable[Split]) -> np.ndarray:
        """Return the mean held-out deviance at each lambda."""
        total = np.zeros(len(lambdas))
        weight = 0.0
        for train, test in splits:
            standard, path, _ = self._standard_path(lambdas, train)
            wrong_log_odds = path @ (standard.design_of(self.values[test]) * (1 - 2 * self.y[test]))
            total += 2 * np.log1p(np.exp(wrong_log_odds.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS))) @ self.weights[test]
            weight += self.weights[test].sum()
        return total / weight

    def _standard_path(self, lambdas: np.ndarray, rows: np.ndarray | slice) -> tuple[StandardDesign, np.ndarray, bool]:
        standard = StandardDesign(self.values[rows], self.weights[rows])
        penalties = self.alpha * self._factors, (1 - self.alpha) * self._factors
        problem = standard.design, self.y[rows], self._shares(rows)
        path, has_converged = elastic_net_steps(*problem, *penalties, lambdas, self.tol)
        return standard, path, has_converged

    def _shares(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.weights[rows] / self.weights[rows].sum()

    @cached_property
    def _factors(self) -> np.ndarray:
        """Return each design column's penalty factor. glmnet rescales those of the features to a mean of 1."""
        n_features = self.values.shape[1]
        n_penalised = n_features - self.n_forced
        return np.concatenate([[0], np.full(n_penalised, n_features / n_penalised), np.zeros(self.n_forced)])


class LogisticElasticNet(Logistic):
    """Classify by logistic regression with the elastic-net penalty, as R's glmnet defines it.

    The penalty, lambda, is the mean over repeats of inner cross-validation of the value with the least deviance.

    Parameters
    ----------
    alpha : float, default=0.5
        The L1 share of the penalty: 1 is the LASSO, and 0 is ridge regression.
    n_lambdas : int, default=100
        The number of candidates. They fall geometrically from the smallest lambda that keeps no feature.
    n_folds : int, default=10
        The number of inner folds of people, at least 2. Fewer are used if a class is small.
    n_repeats : int, default=1
        The number of repeats of inner cross-validation.
    n_forced : int, default=0
        The number of columns at the end of X that are not penalised.
    tol : float, default=1e-8
        Newton's method stops when a step would lower the objective by less than this.
    random_state : int, RandomState or None, default=0
        The seed of the inner folds. An integer gives the same fit every time.

    Attributes
    ----------
    coef_ : ndarray of shape (n_scores, n_features)
        Log-odds per unit of each feature. n_scores is 1 for two classes, and otherwise n_classes.
    intercept_ : ndarray of shape (n_scores,)
        It holds for equally common classes. R's intercept is this plus `prior_log_odds_`.
    prior_log_odds_ : ndarray of shape (n_scores,)
        The log-odds of the class in the training set.
    kept_ : ndarray of int, shape (n_kept,)
        The positions of the features that have a coefficient.
    lambda_ : list of float
        The chosen penalty: one for two classes, and otherwise one for each class against the rest.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    References
    ----------
    Friedman et al. (2010).
    """

    constraints: ClassVar = {
        "alpha": FRACTION,
        "n_lambdas": integer(at_least=1),
        "n_folds": integer(at_least=2),
        "n_repeats": integer(at_least=1),
        "n_forced": integer(at_least=0),
        "tol": NON_NEGATIVE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        alpha: float = 0.5,
        n_lambdas: int = 100,
        n_folds: int = 10,
        n_repeats: int = 1,
        n_forced: int = 0,
        tol: float = 1e-8,
        random_state: RandomStateLike = 0,
    ) -> None:
        self.alpha = alpha
        self.n_lambdas = n_lambdas
        self.n_folds = n_folds
        self.n_repeats = n_repeats
        self.n_forced = n_forced
        self.tol = tol
        self.random_state = random_state

    def notes(self) -> dict[str, float]:
        return super().notes() | {"lambda": float(np.mean(self.lambda_))}

    def _fit_each(self, samples: Samples, targets: np.ndarray) -> list[np.ndarray]:
        check_n_forced(self.n_forced, samples, n_free=1)
        random_state = as_seed(self.random_state)
        self.lambda_ = []
        self.converged_ = True
        fits = []
        for y in targets:
            path = ElasticNetPath(samples.values(), y, samples.weights, self.alpha, self.n_forced, self.tol)
            lambdas = path.lambdas(self.n_lambdas)
            seeds = ([random_state, repeat] for repeat in range(self.n_repeats))
            repeats = (inner_splits(samples.people, y.astype(int), self.n_folds, seed) for seed in seeds)
            chosen = np.mean([lambdas[path.deviance(lambdas, splits).argmin()] for splits in repeats])
            self.lambda_.append(chosen)
            coefficients, converged = path.solve(np.append(lambdas[lambdas > chosen], chosen))
            self.converged_ &= converged
            fits.append(coefficients[-1])
        return fits


class StepwiseLogistic(Logistic):
    """Classify by logistic regression with stepwise selection by AIC, as R's `step` does.

    Each round makes the one addition or removal that lowers the AIC most, until none does.

    Parameters
    ----------
    start : {"null", "full"}, default="null"
        Whether to start from no features or from all.
    n_forced : int, default=0
        The number of columns at the end of X that may not be removed.

    Attributes
    ----------
    coef_ : ndarray of shape (n_scores, n_features)
        Log-odds per unit of each feature. n_scores is 1 for two classes, and otherwise n_classes.
    intercept_ : ndarray of shape (n_scores,)
        It holds for equally common classes. R's intercept is this plus `prior_log_odds_`.
    prior_log_odds_ : ndarray of shape (n_scores,)
        The log-odds of the class in the training set.
    kept_ : ndarray of int, shape (n_kept,)
        The positions of the features that have a coefficient.
    moves_ : list of list of (str, int)
        For each score, the additions ("+", feature) and removals ("-", feature) in order.
    aic_trace_ : list of list of float
        For each score, the AIC at the start and after each move.
    vif_ : list of dict
        For each score, the variance inflation factor of each kept feature, as R's `car::vif`. The forced columns share
        one generalised factor, under "forced".
    separated_ : bool
        Whether the training classes were perfectly separated, which makes the coefficients' size arbitrary.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    References
    ----------
    Fox and Monette (1992), for the generalised variance inflation factor.
    """

    constraints: ClassVar = {"start": one_of(*get_args(Start)), "n_forced": integer(at_least=0)}

    def __init__(self, start: Start = "null", n_forced: int = 0) -> None:
        self.start = start
        self.n_forced = n_forced

    def notes(self) -> dict[str, float]:
        factors = [value for by_term in self.vif_ for term, value in by_term.items() if term != "forced"]
        notes = super().notes() | {"separated": self.separated_}
        return notes | ({"VIF": float(np.median(factors))} if factors else {})

    def _fit_each(self, samples: Samples, targets: np.ndarray) -> list[np.ndarray]:
        check_n_forced(self.n_forced, samples, n_free=0)
        standard = StandardDesign(samples.values(), samples.weights)
        weights = samples.weights
        design = standard.design
        n_free = samples.n_columns - self.n_forced
        self.moves_ = []
        self.aic_trace_ = []
        self.vif_ = []
        self.separated_ = False
        self.converged_ = True
        fits = []
        for y in targets:
            included = np.ones(len(design), dtype=bool)
            included[1 : n_free + 1] = self.start == "full"
            coef = np.zeros(len(design))
            zeros = np.zeros(included.sum())
            coef[included], loss, converged = fit_logistic(design[included], y, weights, zeros, zeros, np.inf)
            moves = []
            trace = [2 * loss + 2 * len(zeros)]
            while True:
                column, next_coef, aic, next_converged = _best_move(design, y, weights, included, coef, n_free)
                if aic >= trace[-1] - 1e-7:
                    break
                moves.append(("-" if included[column] else "+", column - 1))
                included[column] = not included[column]
                coef = next_coef
                converged = next_converged
                trace.append(aic)

            loss = loss_of(coef @ design, y, weights)
            variances = derivatives(coef @ design, y, weights)[1]
            kept = np.flatnonzero(included[1 : n_free + 1]).tolist()
            factors = variance_inflation(design[included][1:].T, variances, self.n_forced)
            self.moves_.append(moves)
            self.aic_trace_.append(trace)
            self.vif_.append(dict(zip([*kept, "forced"], factors, strict=False)))
            is_separated = loss < 1e-3
            self.separated_ |= is_separated
            self.converged_ &= converged or is_separated
            fits.append(standard.on_original_scale(coef))
        return fits


def variance_inflation(values: np.ndarray, weights: np.ndarray, n_joint: int = 0) -> np.ndarray:
    """Return each column's variance inflation factor.

    The last `n_joint` columns share a generalised one (Fox and Monette 1992).
    `weights` are p(1 - p) for a logistic model, and ones for a linear one.
    """
    weights = weights + 1e-300
    centred = values - weights @ values / weights.sum()
    information = centred.T @ (weights[:, None] / weights.sum() * centred)
    inverse = np.linalg.pinv(information, hermitian=True)
    single = (np.diag(information) * np.diag(inverse))[: values.shape[1] - n_joint]
    if not n_joint:
        return single
    return np.append(single, np.linalg.det(information[-n_joint:, -n_joint:] @ inverse[-n_joint:, -n_joint:]))


def _best_move(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray, included: np.ndarray, coef: np.ndarray, n_free: int
) -> tuple[int, np.ndarray, float, bool]:
    """Return the column whose addition or removal is best, with its fit's coefficients, AIC and convergence."""
    candidates = slice(1, n_free + 1)
    floors, is_proven = least_losses(design[included], coef[included], design[candidates], y, weights)
    least_aics = np.where(is_proven & ~included[candidates], 2 * (floors + included.sum() + 1), -np.inf)
    # The most promising additions go first. Most of thousands are then proven worse at once, or after a step or two.
    order = np.argsort(np.where(included[candidates], np.inf, floors), kind="stable")
    return _best_among(order + 1, least_aics[order], design, y, weights, included.copy(), coef)


@compiled
def _best_among(
    moves: np.ndarray,
    least_aics: np.ndarray,
    design: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    included: np.ndarray,
    coef: np.ndarray,
) -> tuple[int, np.ndarray, float, bool]:
    best_move, best_coef, best_aic, best_converged = 0, coef, np.inf, True
    for turn, move in enumerate(moves):
        if least_aics[turn] > best_aic:
            continue
        included[move] = not included[move]
        columns = np.flatnonzero(included)
        included[move] = not included[move]
        loss_to_beat = best_aic / 2 - len(columns)
        no_ridge = np.zeros(len(columns))
        fitted, loss, converged = fit_logistic(design[columns], y, weights, no_ridge, coef[columns], loss_to_beat)
        aic = 2 * loss + 2 * len(columns)
        if aic < best_aic or (aic == best_aic and move < best_move):
            best_move, best_coef, best_aic, best_converged = move, np.zeros(len(design)), aic, converged
            for place, column in enumerate(columns):
                best_coef[column] = fitted[place]
    return best_move, best_coef, best_aic, best_converged
