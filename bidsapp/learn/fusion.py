"""Stacking: one model for each block, and a weighted sum of their scores.

`Stacking` fits the members and gathers their scores. Its subclasses only choose how those are combined, from the
functions in `bidsapp.learn.blending`.
"""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.learn.base import ProbabilisticClassifier, Regressor, Step, are_numbers, as_columns
from bidsapp.learn.blending import (
    MIN_CLASS_WEIGHT,
    Blend,
    Moments,
    blend_classes,
    blend_incomplete_classes,
    blend_numbers,
)
from bidsapp.learn.constraints import RANDOM_STATE, SEQUENCE, Constraint, RandomStateLike, as_seed
from bidsapp.learn.fitting import decide_shared, fit_shared, held_out_scores, score_batch, takes_batches
from bidsapp.learn.holders import NAMED_CLASSIFIERS, NAMED_REGRESSORS, NamedMembers
from bidsapp.learn.preprocessing import reciprocal
from bidsapp.learn.samples import Samples

Members = Sequence[tuple[str, BaseEstimator]]
Spans = Sequence[tuple[int, int]]

SHARE_NOTE = "share of {}"  # what a fit calls a member's share of the weight
_MIN_PEOPLE = 2  # of each class, so that one can be held out
_MOMENTS = ("gains_", "validities_", "correlations_")


def _are_spans(spans: object) -> bool:
    return isinstance(spans, list | tuple) and all(np.shape(span) == (2,) and 0 <= span[0] < span[1] for span in spans)


_SPANS = Constraint("a list of (start, stop) pairs", _are_spans)


class Stacking(NamedMembers, Step):
    """Stacking combines its members' scores, with weights learned from people whom the members had not seen."""

    allows_missing = True
    members_parameter = "members"
    spans: Spans = ()
    joined: Sequence[str] = ()
    # A saved model holds only those of these that its subclass exports.
    centres_: np.ndarray | None = None
    gains_: np.ndarray | None = None
    odds_factor_: Any
    least_weight_: float = MIN_CLASS_WEIGHT

    @staticmethod
    @abstractmethod
    def _fit_blend(
        scores: np.ndarray, has_block: np.ndarray, labelings: np.ndarray, row_weights: np.ndarray, teams: np.ndarray
    ) -> Blend:
        """Learn how to combine the members from their held-out scores."""

    @property
    def takes_batches(self) -> bool:
        return all(takes_batches(member) for _, member in self.members)

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        has_block = self._has_block(samples, len(self.members))
        seed = as_seed(self.random_state)
        held_out = np.zeros((len(self.members), 1, *as_columns(y).shape))
        self.members_ = []
        for position, (_, member) in enumerate(self.members):
            rows = has_block[:, position]
            if self._is_learnable(y[None], rows, samples.people)[0]:
                holders = _among(samples, rows)
                self.members_.append(fit_shared(member, holders, y[rows]))
                held_out[position, 0, rows] = held_out_scores(member, holders, y[rows], seed)
            else:
                # It only holds the member's place: without held-out scores, its gain is 0.
                self.members_.append(fit_shared(member, samples, y))

        blend = self._fit_blend(held_out, has_block, y[None], samples.weights, self._teams())
        self._store(blend)
        self.held_out_scores_ = blend.apply(held_out, has_block)[0]
        spreads = _spreads(held_out[:, 0], samples.weights) if self.gains_ is None else reciprocal(self.gains_)
        influence = self.weights_ * spreads
        self.shares_ = influence * reciprocal(influence.sum(keepdims=True))

    def decide(self, samples: Samples) -> np.ndarray:
        has_block = self._has_block(samples, len(self.members_))
        scores = np.zeros((len(self.members_), 1, len(samples), len(self.slope_)))
        for position, member in enumerate(self.members_):
            rows = has_block[:, position]
            if rows.any():
                scores[position, 0, rows] = decide_shared(member, _among(samples, rows))
        return self._stored_blend().apply(scores, has_block)[0]

    def score_batch(self, train: Samples, test: Samples, labelings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the held-out training scores and the test scores, each (n_labelings, n_rows, n_scores)."""
        train_has = self._has_block(train, len(self.members))
        test_has = self._has_block(test, len(self.members))
        held_out = np.zeros((len(self.members), *as_columns(labelings).shape))
        scores = np.zeros((len(self.members), len(labelings), len(test), held_out.shape[-1]))
        for position, (_, member) in enumerate(self.members):
            rows = train_has[:, position]
            test_rows = test_has[:, position]
            learnable = self._is_learnable(labelings, rows, train.people)
            if learnable.all() and rows.all() and test_rows.all():
                held_out[position], scores[position] = score_batch(member, train, test, labelings)
            elif learnable.any():
                holders = _among(train, rows)
                # A member cannot score nobody, and its held-out scores are still needed.
                scored = _among(test, test_rows) if test_rows.any() else holders
                own, others = score_batch(member, holders, scored, labelings[np.ix_(learnable, rows)])
                held_out[position][np.ix_(learnable, rows)] = own
                scores[position][np.ix_(learnable, test_rows)] = others[:, : test_rows.sum()]
        blend = self._fit_blend(held_out, train_has, labelings, train.weights, self._teams())
        return blend.apply(held_out, train_has), blend.apply(scores, test_has)

    def for_blocks(self, has_block: np.ndarray) -> Self:
        """Return a fitted copy with only the members that `has_block` marks, for people who have just their blocks."""
        moments = self._stored_blend().moments
        assert moments
        reduced = copy.copy(self)
        reduced.spans = ()
        reduced.members_ = [self.members_[position] for position in np.flatnonzero(has_block)]
        reduced.weights_ = moments.weights(has_block)[0, has_block]
        reduced.centres_ = None if self.centres_ is None else self.centres_[has_block]
        return reduced

    def notes(self) -> dict[str, float]:
        notes = super().notes()
        if len(self.members) > 1:
            notes |= {
                SHARE_NOTE.format(name): share for (name, _), share in zip(self.members, self.shares_, strict=True)
            }
        if self.gains_ is not None and not self.gains_.all():
            notes["unused blocks"] = float(np.count_nonzero(self.gains_ == 0))
        return notes

    def holders(self, samples: Samples) -> list[Samples]:
        """Return, for each fitted member, the rows that have its block."""
        return [_among(samples, rows) for rows in self._has_block(samples, len(self.members_)).T]

    def _teams(self) -> np.ndarray:
        """Mark the members in each set that is weighed by itself, as (teams, members)."""
        names = np.array([name for name, _ in self.members])
        if not set(self.joined) <= set(names[:-1]):
            raise ValueError(f"joined must name members before the last, not {self.joined!r}.")
        if not self.joined:
            return np.ones((1, len(names)), dtype=bool)
        return np.array([names != names[-1], ~np.isin(names, self.joined)])

    def _store(self, blend: Blend) -> None:
        """Keep the blend of one labeling as fitted attributes."""
        self.weights_ = blend.weights[0]
        self.slope_ = np.ravel(blend.slope)
        self.intercept_ = np.ravel(blend.intercept)
        self.converged_ = blend.converged
        if blend.odds_factor is not None:
            self.odds_factor_ = float(blend.odds_factor[0])
        if blend.centres is not None:
            self.centres_ = blend.centres[0]
        if blend.moments:
            self.gains_ = blend.moments.gains[0]
            self.validities_ = blend.moments.validities[0]
            self.correlations_ = blend.moments.correlations[0]
            self.least_weight_ = blend.moments.least_weight

    def _stored_blend(self) -> Blend:
        moments = None
        if self.gains_ is not None:
            moments = Moments(self.gains_[None], self.validities_[None], self.correlations_[None], self.least_weight_)
        centres = None if self.centres_ is None else self.centres_[None]
        return Blend(self.weights_[None], moments, centres, self.slope_, self.intercept_)

    def _has_block(self, samples: Samples, n_members: int) -> np.ndarray:
        """Return whether each row has any value in each member's span of columns, as (rows, members)."""
        if not self.spans:
            return np.ones((len(samples), n_members), dtype=bool)
        if len(self.spans) != n_members or max(stop for _, stop in self.spans) > samples.n_columns:
            raise ValueError(f"spans needs one pair for each member, within the {samples.n_columns} feature(s) of X.")
        return np.column_stack([_has_any(samples.take_columns(range(start, stop))) for start, stop in self.spans])

    def _is_learnable(self, labelings: np.ndarray, rows: np.ndarray, people: np.ndarray) -> np.ndarray:
        """Return, for each labeling, whether the rows that have a block hold enough people of every class."""
        if not self.spans or not rows.any():
            return np.full(len(labelings), rows.any())
        order = np.flatnonzero(rows)[np.argsort(people[rows], kind="stable")]
        starts = np.unique(people[order], return_index=True)[1]
        if are_numbers(labelings):
            return np.full(len(labelings), len(starts) >= _MIN_PEOPLE)
        in_class = labelings[:, order, None] == np.arange(labelings.max() + 1)
        return np.logical_or.reduceat(in_class, starts, axis=1).sum(axis=1).min(axis=1) >= _MIN_PEOPLE


class Fusion(Stacking, ProbabilisticClassifier):
    """Classify by a weighted sum of classifiers' scores, with calibrated probabilities.

    Weights and calibration are fitted to scores that the members gave to people whom they had not seen. With
    one member, it only calibrates.

    Its scores are in standard deviations, not in log-odds. A training set looks surest when the held-out people
    contradict it most, so pooling log-odds over folds would push AUC below 0.5 on noise.

    Parameters
    ----------
    members : list of (str, classifier), default=()
        Each gets all of X. It may be a pipeline, or come from another library. Its parameters are `name__parameter`.
    random_state : int, RandomState or None, default=0
        The seed of the inner folds of members that give no held-out scores of their own.
    joined : list of str, default=()
        The names of members whose features the last member reads together. It then gets half of their say: the weights
        are the mean of those without it and of those with it in their place.

    Attributes
    ----------
    members_ : list of classifiers
        The members, fitted to all rows.
    weights_ : ndarray of shape (n_members,)
        The non-negative weight of each member's score.
    shares_ : ndarray of shape (n_members,)
        Each member's share of the weight, after scaling the members' scores alike.
    slope_, intercept_ : ndarray of shape (n_scores,)
        The calibration of the weighted sum. n_scores is 1 for two classes, and otherwise n_classes.
    odds_factor_ : float
        The scores times this factor are log-odds.
    held_out_scores_ : ndarray of shape (n_samples, n_scores)
        The fused held-out scores of the training rows.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    References
    ----------
    Breiman (1996), for stacking; Platt (1999), for the calibration.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from bidsapp.learn import Fusion, GramRidge
    >>> X, y = make_blobs(60, centers=[[-3, -3], [3, 3]], random_state=0)
    >>> fusion = Fusion([("ridge", GramRidge()), ("knn", KNeighborsClassifier())])
    >>> fusion.set_params(knn__n_neighbors=3).fit(X, y).predict_proba([[3, 3]]).round(2)
    array([[0.03, 0.97]])
    """

    exported: ClassVar[tuple[str, ...]] = ("members_", "weights_", "slope_", "intercept_", "odds_factor_")
    constraints: ClassVar = {"members": NAMED_CLASSIFIERS, "random_state": RANDOM_STATE, "joined": SEQUENCE}
    _fit_blend = staticmethod(blend_classes)

    def __init__(self, members: Members = (), random_state: RandomStateLike = 0, joined: Sequence[str] = ()) -> None:
        self.members = members
        self.random_state = random_state
        self.joined = joined


class PartialFusion(Stacking, ProbabilisticClassifier):
    """Classify as `Fusion` does, but score each person from the blocks that they have.

    A member is fitted only to those who have its block, so nothing is imputed. A person's weights are those of
    non-negative least squares on their own blocks. They follow from each member's correlation with the class and with
    every other member, among the training people who have both. So a combination of blocks that nobody had in training
    can be scored too.

    Parameters
    ----------
    members : list of (str, classifier), default=()
        Each gets all columns of X, for the rows that have its block.
    spans : list of (int, int), default=()
        Where each member's block starts and stops among the columns. A row lacks the block if all of these are NaN.
        By default every row has every block.
    random_state : int, RandomState or None, default=0
        The seed of the inner folds of members that give no held-out scores of their own.

    Attributes
    ----------
    members_ : list of classifiers
        The fitted members.
    gains_ : ndarray of shape (n_members,)
        1 / the root mean square of each member's held-out scores. It is 0, and the member is not used, if fewer than
        two people of some class have its block.
    validities_ : ndarray of shape (n_members,)
        The correlation of each member's held-out scores with the class.
    correlations_ : ndarray of shape (n_members, n_members)
        The correlations between the members' held-out scores.
    weights_, shares_ : ndarray of shape (n_members,)
        Each member's weight for someone who has every block, and its share after scaling the members' scores alike.
    slope_, intercept_ : ndarray of shape (n_scores,)
        The calibration of the weighted sum. n_scores is 1 for two classes, and otherwise n_classes.
    odds_factor_ : float
        The scores times this factor are log-odds.
    held_out_scores_ : ndarray of shape (n_samples, n_scores)
        The fused held-out scores of the training rows.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.pipeline import make_pipeline
    >>> from bidsapp.learn import ColumnRange, GramRidge, PartialFusion
    >>> X, y = make_blobs(60, centers=[[-3, -3], [3, 3]], random_state=0)
    >>> X[:20, 1] = float("nan")
    >>> members = [(str(start), make_pipeline(ColumnRange(start, start + 1), GramRidge())) for start in (0, 1)]
    >>> PartialFusion(members, spans=[(0, 1), (1, 2)]).fit(X, y).predict([[float("nan"), 3]])
    array([1])
    """

    exported = (*Fusion.exported, "spans", *_MOMENTS)
    constraints: ClassVar = {"members": NAMED_CLASSIFIERS, "spans": _SPANS, "random_state": RANDOM_STATE}
    _fit_blend = staticmethod(blend_incomplete_classes)

    def __init__(self, members: Members = (), spans: Spans = (), random_state: RandomStateLike = 0) -> None:
        self.members = members
        self.spans = spans
        self.random_state = random_state


class RegressionFusion(Stacking, Regressor):
    """Predict a number by a weighted sum of regressors' predictions.

    The weights are fitted to predictions that the members made for people whom they had not seen. With one member, it
    only corrects that one's scale.

    Parameters
    ----------
    members : list of (str, regressor), default=()
        Each gets all columns of X. It may be a pipeline, or come from another library.
    spans : list of (int, int), default=()
        Where each member's block starts and stops among the columns. A row lacks the block if all of these are NaN, and
        is then predicted from its other blocks. By default every row has every block.
    random_state : int, RandomState or None, default=0
        The seed of the inner folds of members that give no held-out predictions of their own.
    joined : list of str, default=()
        They are as for `Fusion`.

    Attributes
    ----------
    members_ : list of regressors
        The fitted members.
    centres_ : ndarray of shape (n_members,)
        The mean of y among those who have each member's block.
    gains_, validities_, correlations_ : ndarray
        They are those of `PartialFusion`, with y in place of the class.
    least_weight_ : float
        The weights, for members scaled alike, add up to at least this.
    weights_, shares_ : ndarray of shape (n_members,)
        Each member's weight for someone who has every block, and its share after scaling the members alike.
    slope_, intercept_ : ndarray of shape (1,)
        The standard deviation and the mean of y, which turn the weighted sum into its units.
    held_out_scores_ : ndarray of shape (n_samples, 1)
        The fused held-out predictions of the training rows.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from bidsapp.learn import GramRidgeRegressor, RegressionFusion
    >>> X, y = make_regression(60, n_features=5, random_state=0)
    >>> RegressionFusion([("ridge", GramRidgeRegressor()), ("knn", KNeighborsRegressor())]).fit(X, y).shares_.round(2)
    array([1., 0.])
    """

    exported = ("members_", "weights_", "slope_", "intercept_", "spans", *_MOMENTS, "centres_", "least_weight_")
    constraints: ClassVar = Fusion.constraints | {"members": NAMED_REGRESSORS, "spans": _SPANS}
    _fit_blend = staticmethod(blend_numbers)

    def __init__(
        self, members: Members = (), spans: Spans = (), random_state: RandomStateLike = 0, joined: Sequence[str] = ()
    ) -> None:
        self.members = members
        self.spans = spans
        self.random_state = random_state
        self.joined = joined


def _has_any(block: Samples) -> np.ndarray:
    def compute() -> np.ndarray:
        is_empty = [np.isnan(block.values(block.matrix.dtype, strip)).all(axis=1) for strip in block.strips()]
        return ~np.all(is_empty, axis=0)

    return block.remember("has any value", compute)


def _among(samples: Samples, rows: np.ndarray) -> Samples:
    return samples if rows.all() else samples.take_rows(np.flatnonzero(rows), transient=False)


def _spreads(scores: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Return each member's standard deviation, from scores of shape (members, rows, scores)."""
    shares = row_weights / row_weights.sum()
    deviations = scores - (shares @ scores).mean(axis=1)[:, None, None]
    return np.sqrt((shares @ deviations**2).mean(axis=1))
