"""Estimators that hold others: their bases and constraints, the brain-age gap, and the hierarchy of classifiers."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor

from bidsapp.learn.base import Classifier, Regressor, Step, Variants
from bidsapp.learn.constraints import RANDOM_STATE, SEQUENCE, Constraint, RandomStateLike, as_seed, optional
from bidsapp.learn.fitting import decide_shared, fit_shared, held_out_scores, score_batch, steps_of, takes_batches
from bidsapp.learn.preprocessing import reciprocal
from bidsapp.learn.samples import Samples


class NamedMembers(BaseEstimator):
    """This mixin lets `get_params` and `set_params` reach into (name, estimator) pairs, as a pipeline's do."""

    members_parameter: ClassVar[str]  # the constructor's argument that holds the pairs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and with `deep` also each member as `name` and its own as `name__parameter`."""
        params = super().get_params(deep=False)
        pairs = params[self.members_parameter]
        if deep and _are_pairs(pairs):
            for name, member in pairs:
                params.setdefault(name, member)
                if hasattr(member, "get_params"):
                    params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace a member by its `name`, or set a member's `name__parameter`.

        A changed member is a clone in a new list, so that other estimators that hold it are not affected.
        """
        for name in self.get_params(deep=False):
            if name in params:
                setattr(self, name, params.pop(name))
        pairs = getattr(self, self.members_parameter)
        if params and _are_pairs(pairs):
            changed = []
            for name, member in pairs:
                member = params.pop(name, member)
                prefix = f"{name}__"
                nested = {key.removeprefix(prefix): params.pop(key) for key in list(params) if key.startswith(prefix)}
                changed.append((name, clone(member).set_params(**nested) if nested else member))
            setattr(self, self.members_parameter, changed)
        # Whatever is left is unknown, and scikit-learn words that error.
        return super().set_params(**params)


def _are_pairs(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in value
    )


def _can(step: Any, method: str) -> bool:
    return not isinstance(step, type) and hasattr(step, "fit") and hasattr(step, method)


def _is_transformer(estimator: Any) -> bool:
    return estimator is not None and all(_can(step, "transform") for step in steps_of(estimator))


def _is_classifier(estimator: Any) -> bool:
    steps = steps_of(estimator)
    if not steps or not all(map(_is_transformer, steps[:-1])):
        return False
    return _can(steps[-1], "decision_function") or _can(steps[-1], "predict_proba")


def _is_regressor(estimator: Any) -> bool:
    steps = steps_of(estimator)
    if not steps or not all(map(_is_transformer, steps[:-1])):
        return False
    return _can(steps[-1], "predict") and is_regressor(steps[-1])


def _named(kind: str, is_of_kind: Callable[[Any], bool]) -> Constraint:
    def accepts(pairs: Any) -> bool:
        if not _are_pairs(pairs) or not pairs:
            return False
        return len(dict(pairs)) == len(pairs) and all(is_of_kind(member) for _, member in pairs)

    return Constraint(f"a list of one or more (name, {kind}) pairs with distinct names", accepts)


CLASSIFIER = Constraint(
    "a classifier with decision_function or predict_proba, or a pipeline that ends in one", _is_classifier
)
REGRESSOR = Constraint("a regressor, or a pipeline that ends in one", _is_regressor)
NAMED_REGRESSORS = _named("regressor", _is_regressor)
NAMED_CLASSIFIERS = _named("classifier", _is_classifier)
NAMED_TRANSFORMERS = _named("transformer", _is_transformer)


class Wrapper(Step):
    """A wrapper puts a regressor to a further use. Its scores are `scale_` times the predictions of `members_[0]`."""

    allows_missing = True
    constraints: ClassVar = {"estimator": REGRESSOR, "random_state": RANDOM_STATE}
    members_: list[BaseEstimator]
    scale_: float = 1.0

    def __init__(self, estimator: BaseEstimator = None, random_state: RandomStateLike = 0) -> None:
        self.estimator = estimator
        self.random_state = random_state

    @property
    def takes_batches(self) -> bool:
        return takes_batches(self.estimator)


class GapRegressor(Wrapper, Regressor):
    """Fit a regressor, and also learn what it predicts on average for each true value, as brain age needs.

    Any regressor draws its predictions towards the mean, so the young look older and the old younger. The gap counts
    from that line, and not from the true value. The line is fitted to held-out predictions of the training people. The
    predictions themselves stay as they are, since correcting them would put the truth into them.

    Parameters
    ----------
    estimator : regressor
        It may be a pipeline, or come from another library.
    random_state : int, RandomState or None, default=0
        The seed of the inner folds of an estimator that gives no held-out predictions of its own.

    Attributes
    ----------
    members_ : list of one regressor
        The estimator, fitted to all rows.
    held_out_scores_ : ndarray of shape (n_samples, 1)
        Each training row's prediction from a fit without its person.
    trend_ : ndarray of shape (2,)
        The intercept and the slope of the predicted on the true value.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from bidsapp.learn import GapRegressor, GramRidgeRegressor
    >>> rng = np.random.default_rng(0)
    >>> age = rng.normal(70, 8, 2000)
    >>> X = rng.normal(age, 8)[:, None]
    >>> model = GapRegressor(GramRidgeRegressor()).fit(X, age)
    >>> print(model.gap(model.predict([[90], [106]]), [90, 90]).round())
    [0. 8.]
    """

    exported = ("members_", "trend_")

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        self.members_ = [fit_shared(self.estimator, samples, y)]
        self.held_out_scores_ = held_out_scores(self.estimator, samples, y, as_seed(self.random_state))
        held_out = self.held_out_scores_[:, 0]
        shares = samples.weights / samples.weights.sum()
        centred = y - shares @ y
        slope = shares @ (centred * held_out) * reciprocal(shares @ centred**2)
        self.trend_ = np.array([shares @ (held_out - slope * y), slope])

    def decide(self, samples: Samples) -> np.ndarray:
        return decide_shared(self.members_[0], samples)

    def score_batch(self, train: Samples, test: Samples, labelings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the held-out training predictions and the test predictions, each (n_labelings, n_rows, 1)."""
        return score_batch(self.estimator, train, test, labelings)

    def gap(self, predicted: Any, y: Any) -> np.ndarray:
        """Return how far each prediction lies above that of training people with the same true value.

        Parameters
        ----------
        predicted, y : array-like of shape (n_samples,)
            What `predict` gave, and the true values.

        Returns
        -------
        gap : ndarray of shape (n_samples,)
            The values are in the units of y.
        """
        intercept, slope = self.trend_
        return np.asarray(predicted) - intercept - slope * np.asarray(y)


class Hierarchy(Classifier):
    """Classify by a tree of two-class decisions, each of which is learned from the people of its own classes.

    A class's score is the weakest margin on the way to it, so only the class that is reached scores above zero.

    Parameters
    ----------
    estimator : classifier
        The two-class classifier or pipeline of every node.
    tree : nested pairs of labels, optional
        An example is ("AD", ("CN", ("EMCI", "LMCI"))). Labels that y lacks are pruned. By default each class in
        turn is split from the remaining ones.
    class_names : sequence of str, default=()
        The names of the classes in reports.

    Attributes
    ----------
    members_ : list of classifiers
        There is one for each node, parents first. It predicts 0 for the first branch and 1 for the second.
    branches_ : ndarray of int, shape (n_nodes, n_classes)
        It is -1 or 1 for the branch that holds the class, and 0 if the node never sees it.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from bidsapp.learn import Hierarchy, LinearSVM
    >>> X = np.array([[0.0], [1], [4], [5], [8], [9]])
    >>> y = ["CN", "CN", "MCI", "MCI", "AD", "AD"]
    >>> Hierarchy(LinearSVM(), tree=("AD", ("CN", "MCI"))).fit(X, y).predict([[4.5], [10]]).tolist()
    ['MCI', 'AD']
    """

    exported = ("members_", "branches_")
    allows_missing = True
    constraints: ClassVar = {"estimator": CLASSIFIER, "tree": optional(SEQUENCE), "class_names": SEQUENCE}

    def __init__(
        self,
        estimator: BaseEstimator = None,
        tree: Sequence[Any] | None = None,
        class_names: Sequence[str] = (),
    ) -> None:
        self.estimator = estimator
        self.tree = tree
        self.class_names = class_names

    def learn(self, samples: Samples, y: np.ndarray) -> None:
        labels = list(range(y.max() + 1)) if samples.classes is None else samples.classes.tolist()
        if self.tree is None or len(labels) == 2:
            # Each class in turn against those after it.
            nodes = list(np.triu(1 - 2 * np.eye(len(labels)))[:-1])
        else:
            nodes = []
            if sorted(_prune(self.tree, labels, nodes)) != list(range(len(labels))):
                raise ValueError(f"The tree {self.tree} must hold each of {labels} once.")
        self.branches_ = np.array(nodes, dtype=int)
        self.members_ = []
        for node in self.branches_:
            rows = np.flatnonzero(node[y])
            node_samples = samples if len(rows) == len(samples) else samples.take_rows(rows)
            if samples.classes is not None:
                # A node's classes are its two branches, not the user's labels.
                node_samples = node_samples.with_classes(np.arange(2))
            self.members_.append(fit_shared(self.estimator, node_samples, (node[y[rows]] > 0).astype(int)))

    def decide(self, samples: Samples) -> np.ndarray:
        margins = np.array([decide_shared(member, samples) for member in self.members_]) * self.branches_[:, None]
        scores = np.where(self.branches_[:, None] != 0, margins, np.inf).min(axis=0)
        return scores[:, 1:] if scores.shape[1] == 2 else scores

    def predict_variants(self, train: Samples, y: np.ndarray, test: Samples) -> Variants:
        """Return each node's own decisions, judged on the people of its classes."""
        names = np.array(self.class_names or np.arange(self.branches_.shape[1]), dtype=str)
        variants = {}
        for member, node in zip(self.members_, self.branches_, strict=True):
            title = " against ".join(" + ".join(names[node == side]) for side in (-1, 1))
            variants["node", title] = np.where(node == 0, np.nan, (decide_shared(member, test) > 0) == (node > 0))
        return variants


def _prune(tree: Any, labels: list[Any], nodes: list[np.ndarray]) -> list[int]:
    """Return the codes of the labels under `tree`, and add its nodes with labels on both sides to `nodes`."""
    if not isinstance(tree, list | tuple):
        return [labels.index(tree)] if tree in labels else []
    if len(tree) != 2:
        raise ValueError(f"Each node of the tree needs two branches, unlike {tree}.")
    position = len(nodes)
    left, right = (_prune(branch, labels, nodes) for branch in tree)
    if left and right:
        nodes.insert(position, np.zeros(len(labels)))
        nodes[position][left] = -1
        nodes[position][right] = 1
    return left + right
