"""The base classes of our estimators.

Each has scikit-learn's methods, which check their input, on top of two that take `Samples`: `learn`, and then `apply`
or `decide`. Validation calls the latter, so both ways run the same code. `learn` gets class codes 0 to k - 1 as
integers, and numbers as floats.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from bidsapp.learn.constraints import Constraint
from bidsapp.learn.samples import Samples

# The predictions of a model's variants (one random draw of an ELM, say), from a step's `predict_variants`.
# The key is a kind and a name. The value is (n_samples, n_classes): 1 if the prediction would be right were the row
# of that class, 0 if wrong, and NaN if the variant does not judge that class.
Variants = dict[tuple[str, str], np.ndarray]


class Step(BaseEstimator, ABC):
    """Every estimator in this package derives from this class.

    Attributes
    ----------
    constraints : dict of str to Constraint
        The values that each parameter may take.
    exported : tuple of str
        The attributes that prediction needs. They are all that a saved model holds.
    allows_missing : bool
        Whether X may hold NaN.
    allows_numbers : bool
        Whether y may hold numbers in place of classes. `fit` takes it so if any value is not whole.
    converged_ : bool
        It is false if an iterative solver stopped short of the solution.
    """

    constraints: ClassVar[dict[str, Constraint]] = {}
    exported: ClassVar[tuple[str, ...]] = ()
    allows_missing: ClassVar[bool] = False
    allows_numbers: ClassVar[bool] = False
    converged_: bool = True

    @property
    def uses_labels(self) -> bool:
        """Return whether fitting needs y. If it does not, one fit serves every permutation of the labels."""
        return True

    @property
    def holds_individuals(self) -> bool:
        """Return whether a training person's own values are among the exported attributes, or follow from them."""
        return False

    @abstractmethod
    def learn(self, samples: Samples, y: Any) -> None:
        """Set the fitted attributes. `y` is None for a step that does not use labels."""

    def notes(self) -> dict[str, float]:
        """Return what a report should know about this fit. A subclass adds its own entries."""
        return {} if self.converged_ else {"unconverged": 1.0}

    def check_parameters(self) -> None:
        """Check the parameters without data, and those of our estimators within this one. `fit` calls it.

        Raises
        ------
        ValueError
            If a value is impossible. The message names the parameter.
        """
        for name in self.constraints:
            self.check_value(name, getattr(self, name))
        _check_steps_within(list(self.get_params(deep=False).values()))

    @classmethod
    def check_value(cls, name: str, value: Any) -> None:
        """Raise a ValueError if the parameter `name` cannot take this value."""
        constraint = cls.constraints.get(name)
        if constraint and not constraint.accepts(value):
            raise ValueError(f"{name} of {cls.__name__} must be {constraint.description}, not {value!r}.")

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Check the parameters and the data, and fit the estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,), optional
            The class labels, or the numbers. Steps that do not use labels ignore it.
        groups : array-like of shape (n_samples,), optional
            The person of each row. One person's rows share a weight of 1 and an inner fold. By default each row is a
            person. A group may also be a family, with rows of several classes.

        Returns
        -------
        self : object
            The fitted estimator.

        Warns
        -----
        ConvergenceWarning
            If the solver of this estimator, or of one of ours within it, stopped short of the solution.
        """
        self.check_parameters()
        if self.uses_labels:
            X, y, classes = self._encoded(X, y)
        else:
            y = classes = None
            X = validate_data(self, X, **self._checks)
        check_consistent_length(X, groups)
        samples = Samples.of(X, groups, classes=classes, feature_names=getattr(self, "feature_names_in_", None))
        self.learn(samples, y)
        samples.memo.clear()
        for name in sorted(_unconverged_within(self)):
            message = f"{name} did not converge. Standardise the features, or regularise more."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _encoded(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the checked X, y as `learn` takes it, and the classes if there are any."""
        X, y = validate_data(self, X, y, ensure_min_samples=2, **self._checks)
        if self.allows_numbers and type_of_target(y) == "continuous":
            return X, y.astype(float), None
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"{type(self).__name__} needs two classes, but y has one class.")
        return X, y, self.classes_

    def _checked(self, X: Any) -> Samples:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **self._checks)
        return Samples.of(X, feature_names=getattr(self, "feature_names_in_", None))

    @property
    def _checks(self) -> dict[str, Any]:
        return {
            "dtype": [np.float64, np.float32],
            "ensure_all_finite": "allow-nan" if self.allows_missing else True,
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.uses_labels
        tags.input_tags.allow_nan = self.allows_missing
        return tags


def _knows_its_input(step: Step) -> bool:
    """Return False for a step loaded from a file, which has no record of its input.

    It cannot name its output, and so scikit-learn leaves that an array whatever `transform_output` is.
    """
    has_learned = any(name.endswith("_") and name in vars(step) for name in step.exported)
    return hasattr(step, "n_features_in_") or not has_learned


def _unconverged_within(fitted: Any) -> set[str]:
    if isinstance(fitted, Pipeline):
        return {name for _, step in fitted.steps for name in _unconverged_within(step)}
    if not isinstance(fitted, Step):
        return set()
    names = {name for member in getattr(fitted, "members_", []) for name in _unconverged_within(member)}
    return names if fitted.converged_ else names | {type(fitted).__name__}


def _check_steps_within(value: Any) -> None:
    if isinstance(value, Step):
        value.check_parameters()
    elif isinstance(value, BaseEstimator):
        _check_steps_within(list(value.get_params(deep=False).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            _check_steps_within(item)


class Transformer(OneToOneFeatureMixin, TransformerMixin, Step):
    """A transformer computes new columns. A subclass writes `learn` and `apply`.

    It writes `_output_names` too, unless its columns keep their names. `keeps_columns` promises that each output column
    stands for the input column in its place.
    """

    keeps_columns: ClassVar[bool] = False

    @abstractmethod
    def apply(self, samples: Samples, transient: bool) -> Samples:
        """Return the transformed samples. `transient` is true if this fit, and so the result, depends on labels."""

    def transform(self, X: Any) -> np.ndarray:
        """Transform X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features_out)
            It is in float64, and a data frame after `set_output(transform="pandas")`.
        """
        return self.apply(self._checked(X), transient=True).values()

    @available_if(_knows_its_input)
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output columns.

        Parameters
        ----------
        input_features : array-like of str, optional
            The input's names. By default they are those seen in `fit`, or else x0, x1 and so on.

        Returns
        -------
        names : ndarray of str, shape (n_features_out,)
            There is one for each column that `transform` returns.
        """
        # The mixin checks the input's names, and makes up x0, x1, ... where there are none.
        input_names = super().get_feature_names_out(input_features)
        return np.asarray(self._output_names(input_names), dtype=object)

    def _output_names(self, input_names: np.ndarray) -> Sequence[str] | np.ndarray:
        return input_names


class Selector(SelectorMixin, Step):
    """A selector keeps some columns. A subclass's `learn` sets `kept_`, their positions in ascending order.

    It chooses among `_candidates`, so never a constant column. If all are constant, the first is kept so that later
    steps have an input, and `all_constant_` is set.
    """

    exported = ("kept_",)
    kept_: np.ndarray
    all_constant_: bool = False

    def _candidates(self, is_varying: np.ndarray) -> np.ndarray:
        self.all_constant_ = not is_varying.any()
        return np.array([0]) if self.all_constant_ else np.flatnonzero(is_varying)

    def apply(self, samples: Samples, transient: bool) -> Samples:
        """Return a view of the kept columns."""
        return samples.take_columns(self.kept_, transient=transient).gathered()

    def transform(self, X: Any) -> Any:
        """Return the kept columns of X, in the shape (n_samples, n_kept)."""
        if _knows_its_input(self):
            return super().transform(X)
        # A loaded selector knows which columns to keep, but not how many there were, so it has no mask.
        return self.apply(self._checked(X), transient=True).values()

    @available_if(_knows_its_input)
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the kept columns."""
        return super().get_feature_names_out(input_features)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self.kept_] = True
        return mask


class Classifier(ClassifierMixin, Step):
    """A classifier gives each row a score for each class. A subclass writes `learn` and `decide`.

    Scores are centred: at zero the classes are equally likely, whatever their shares in training. `n_scores` in a shape
    is 1 for two classes, and otherwise the number of classes.
    """

    odds_factor_: float | None = None  # turns the scores into log-odds, where that can be done

    @abstractmethod
    def decide(self, samples: Samples) -> np.ndarray:
        """Return scores of shape (rows, classes), or for two classes (rows, 1) in favour of the second."""

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, a positive score favours `classes_[1]`. Otherwise each class is scored against the rest.
        """
        scores = self.decide(self._checked(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The label with the highest score.
        """
        codes = predicted_codes(self.decide(self._checked(X)))
        return self.classes_[codes]


class ProbabilisticClassifier(Classifier):
    """This classifier's scores, times `odds_factor_`, are log-odds."""

    odds_factor_: float = 1.0

    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate probabilities for a population in which all classes are equally common.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        return probabilities(per_class(self.decide(self._checked(X))) * self.odds_factor_)


class Regressor(RegressorMixin, Step):
    """A regressor gives each row a number. A subclass writes `learn` and `decide`."""

    allows_numbers = True

    @abstractmethod
    def decide(self, samples: Samples) -> np.ndarray:
        """Return the predictions, in the shape (rows, 1)."""

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's number.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Returns
        -------
        predicted : ndarray of shape (n_samples,)
            The values are in the units of y.
        """
        return self.decide(self._checked(X))[:, 0]

    def _encoded(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, None]:
        X, y = validate_data(self, X, y, ensure_min_samples=2, y_numeric=True, **self._checks)
        return X, y.astype(float), None


class LinearScores:
    """This mixin computes scores from `coef_` (scores, features) and `intercept_` (scores,)."""

    coef_: np.ndarray
    intercept_: np.ndarray

    def decide(self, samples: Samples) -> np.ndarray:
        return samples.times(self.coef_.T) + self.intercept_


def are_numbers(y: np.ndarray) -> bool:
    """Return whether the targets that `learn` got are numbers, and not class codes."""
    return y.dtype.kind == "f"


def as_columns(y: np.ndarray) -> np.ndarray:
    """Return the target of each score on a new last axis: the number itself, or the class `memberships`."""
    return y[..., None] if are_numbers(y) else memberships(y)


def memberships(y: np.ndarray) -> np.ndarray:
    """Return, on a new last axis, whether each row is in each score's class."""
    n_classes = y.max() + 1
    return y[..., None] == (np.arange(n_classes) if n_classes > 2 else 1)


def per_class(scores: np.ndarray) -> np.ndarray:
    """Return the scores with one column per class, also for two classes."""
    return np.concatenate([-scores, scores], axis=-1) if scores.shape[-1] == 1 else scores


def predicted_codes(scores: np.ndarray) -> np.ndarray:
    """Return the code of the class with the highest score, for scores of shape (..., n_scores)."""
    return (scores[..., 0] > 0).astype(int) if scores.shape[-1] == 1 else scores.argmax(axis=-1)


def one_hot(answers: np.ndarray, n_classes: int) -> np.ndarray:
    """Return predicted class codes as indicator columns, which is the form that `Variants` holds."""
    return (answers[:, None] == np.arange(n_classes)).astype(np.float32)


def probabilities(log_odds: np.ndarray, class_sizes: np.ndarray | float = 1.0) -> np.ndarray:
    """Turn each class's centred log-odds against the rest into probabilities, given these class sizes."""
    return special.softmax(special.log_expit(log_odds) + np.log(class_sizes), axis=-1)
