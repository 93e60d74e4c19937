"""A user's own estimator as a step of a recipe. The recipe holds only its description, so that it stays data."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

from bidsapp.errors import InputError
from bidsapp.learn import Fusion
from bidsapp.learn.fitting import steps_of
from bidsapp.learn.foreign import ForeignClassifier, ForeignRegressor
from bidsapp.recipes.schema import ModelSpec, Recipe, StepSpec, Validation
from bidsapp.targets import Target

GIVEN = "estimator"  # the name of the step, and of the primary model that it makes
_TITLE = "An estimator from Python"
_CITED_ANYWAY = {"bidsapp", "sklearn", "__main__"}
_LONGEST_DESCRIPTION = 5000  # characters


@dataclass(frozen=True, eq=False)
class GivenEstimator:
    """This holds an unfitted copy of the estimator that a user gave."""

    template: Any

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Copy the estimator without what it has learned. Raise `InputError` if no question could use it."""
        for part in [estimator, *steps_of(estimator)]:
            if isinstance(part, type):
                raise InputError(f"estimator has the class {part.__name__}. Give an instance: {part.__name__}().")
        if not all(hasattr(estimator, method) for method in ("fit", "get_params", "__sklearn_tags__")):
            raise InputError(
                f"estimator is a {type(estimator).__name__}, which is no scikit-learn estimator. Give a classifier, a "
                "regressor or a pipeline, such as RandomForestClassifier(). A class of your own derives from "
                "BaseEstimator, and a recipe's name goes in --recipe."
            )
        for part in _parts(estimator):
            if isinstance(part, FrozenEstimator):
                raise InputError(
                    "estimator holds a FrozenEstimator, which may have seen the people who are held out. Give the "
                    "estimator within it, which is then fitted to each training set."
                )
        try:
            given = cls(clone(estimator))
            is_usable = is_classifier(given.template) or is_regressor(given.template)
        except (TypeError, RuntimeError, AttributeError) as error:
            raise InputError(f"estimator does not keep to scikit-learn's conventions: {error}") from error
        if not is_usable:
            raise InputError(
                f"The estimator {given.title} is neither a classifier nor a regressor. Classes need the one, and a "
                "number or a time to an event the other. A class of your own derives from ClassifierMixin or "
                "RegressorMixin, before BaseEstimator."
            )
        return given

    @property
    def title(self) -> str:
        """Return the name of its class, or that of a pipeline's last step."""
        return type([self.template, *steps_of(self.template)][-1]).__name__

    @property
    def versions(self) -> dict[str, str]:
        """Return the versions of the further libraries that it comes from."""
        packages = {type(part).__module__.partition(".")[0] for part in _parts(self.template) if hasattr(part, "fit")}
        versions = {
            name: getattr(sys.modules.get(name), "__version__", "") for name in sorted(packages - _CITED_ANYWAY)
        }
        return {name: str(version) for name, version in versions.items() if version}

    @cached_property
    def description(self) -> str:
        """Return the estimator with its settings, as one line that is the same in every session."""
        with config_context(print_changed_only=True):
            text = BaseEstimator.__repr__(self.template, _LONGEST_DESCRIPTION)
        return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", text).split())

    def placed_in(self, recipe: Recipe, *, keeps_permutations: bool) -> Recipe:
        """Return the recipe with this estimator in the place of its models, or else in its steps for an estimator."""
        step = StepSpec.model_validate({"step": GIVEN, "description": self.description})
        if description_in(recipe) is None:
            recipe = _with_only(step, recipe, keeps_permutations)
        if recipe.keeps_incomplete and not recipe.primary.fuses_blocks:
            raise InputError(
                "--missing-blocks keep needs a model for each block, and an estimator takes all features at once. "
                "Leave it out, or name the blocks that most people have (--features)."
            )

        def filled(spec: StepSpec) -> StepSpec:
            return step if spec.step == GIVEN else spec.model_copy(update={"steps": list(map(filled, spec.steps))})

        models = [model.model_copy(update={"steps": list(map(filled, model.steps))}) for model in recipe.models]
        # The titles that were written with another estimator would name that one.
        titled = [model.model_copy(update={"title": self.title}) if model.name == GIVEN else model for model in models]
        return recipe.model_copy(update={"models": titled})

    def step_for(self, target: Target) -> BaseEstimator:
        """Return the step that runs it. A classifier is calibrated, as it may lean towards the larger class."""
        if not target.traits.uses_classifiers:
            return ForeignRegressor(self._copier, self.description)
        return Fusion([(GIVEN, ForeignClassifier(self._copier, self.description))])

    def check_against(self, target: Target) -> None:
        """Raise `InputError` if it cannot answer this question."""
        if is_classifier(self.template) != target.traits.uses_classifiers:
            has, needs = ("regressor", "classifier") if target.traits.uses_classifiers else ("classifier", "regressor")
            raise InputError(
                f"The estimator {self.title} is a {has}, but {target.wording.question} needs a {needs}, such as "
                f"RandomForest{needs.title()}()."
            )
        shapes = [getattr(part, "decision_function_shape", None) for part in _parts(self.template)]
        if target.answers.n_scores > 2 and "ovo" in shapes:
            raise InputError('The estimator must score each class. Give it decision_function_shape="ovr".')

    @cached_property
    def _copier(self) -> partial:
        """Return the one function that copies it. Steps that hold the same one share their fits."""
        return partial(clone, self.template)


def description_in(recipe: Recipe) -> str | None:
    """Return what the recipe says of the estimator that it needs, or None if it needs none."""
    steps = (inner for model in recipe.models for step in model.steps for inner in step.walk())
    return next((step.arguments.get("description", "") for step in steps if step.step == GIVEN), None)


def check_needs_none(recipe: Recipe) -> None:
    """Raise `InputError` if the recipe cannot run without an estimator."""
    description = description_in(recipe)
    if description is not None:
        raise InputError(
            f"The recipe needs the estimator {description or 'of its step'}, but a file holds no code. Run it from "
            "Python, and give evaluate the keyword estimator too."
        )


def _with_only(step: StepSpec, recipe: Recipe, keeps_permutations: bool) -> Recipe:
    if recipe.reference or recipe.primary.forced:
        why = "follows a paper's method" if recipe.reference else "forces covariates into its own primary model"
        raise InputError(
            f"The recipe {why}, which estimator would replace. Leave out one of them; compare can pair the two results."
        )
    # The recipe's other models go too. On a small block alone, a pipeline that selects features could not even run.
    steps = [StepSpec(step="standardize"), step]
    model = ModelSpec(name=GIVEN, role="primary", blocks=recipe.primary.blocks, steps=steps)
    plan = recipe.validation
    if not keeps_permutations:
        plan = plan.model_copy(update={"permutations": min(plan.permutations, Validation().permutations)})
    return recipe.model_copy(update={"title": _TITLE, "models": [model], "validation": plan, "departures": []})


def _parts(value: Any) -> Iterator[Any]:
    """Yield the value and all that it holds, such as a pipeline's steps and the candidates in a grid."""
    yield value
    if hasattr(value, "get_params") and not isinstance(value, type | FrozenEstimator):
        value = value.get_params(deep=False)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from _parts(item)
