"""An analysis that the user has not named finds a folder in which it replaces only an earlier run of itself."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

from bidsapp.errors import InputError
from bidsapp.recipes.schema import Recipe, load_recipe
from bidsapp.settings import DEFAULT_HORIZON
from bidsapp.store.analysis_folder import AnalysisFolder
from bidsapp.store.files import read_json
from bidsapp.store.names import RECIPE_FILE, SUMMARY_FILE, as_label

log = logging.getLogger(__name__)

_LONGEST_DERIVED_NAME = 90  # leaves room for a number
# These parts of a recipe choose whom a model learns from, and from what. The others test it, or correct its inputs.
_CHOICES = (
    *("follow_up", "competing", "train_on"),
    *("blocks", "change", "missing_blocks", "covariates", "adjust", "harmonize"),
)
_COHORT_CHOICES = ("participants", "include", "sessions", "session_labels", "blocks", "task", "space", "denoise")


@dataclass(frozen=True)
class Questions:
    """These are the questions that an analysis asks, as far as they decide whether it may replace another unasked.

    Attributes
    ----------
    study : str
        The questions are asked of the study of this name.
    label_column : str or None
        The classes were read from this column.
    targets : dict of str to tuple
        By its name, each target that is trained for has its kind and horizon here.
    choices : list
        These are the recipe's choices of people and features.
    card : dict or None
        An applied model is known by this part of its card, and by the local controls that adapt it here.
    """

    study: str
    label_column: str | None
    targets: Mapping[str, tuple[str, float]]
    choices: list[Any]
    card: Mapping[str, Any] | None

    @classmethod
    def of(cls, summary: Mapping[str, Any], recipe: Recipe | None = None) -> "Questions":
        """Return the questions in the content of an `analysis.json`, of any release, and in its recipe."""
        if summary.get("card"):
            card = {key: summary["card"][key] for key in ("contrast", "dataset", "blocks", "performance")}
            card["local_controls"] = (summary.get("explanation") or {}).get("local_controls", [])
            return cls(summary["dataset"], None, {}, [], card)
        asked = {contrast["name"]: contrast.get("question", {}) for contrast in summary["contrasts"]}
        targets = {
            name: (question.get("kind", "classes"), question.get("horizon", DEFAULT_HORIZON))
            for name, question in asked.items()
        }
        return cls(summary["dataset"], summary.get("label_column"), targets, _choices(recipe) if recipe else [], None)

    @property
    def label(self) -> str:
        """Return the questions as part of a file's name."""
        return "-".join(map(as_label, [self.card["contrast"].replace(":", "vs")] if self.card else self.targets))

    def include(self, other: "Questions") -> bool:
        """Return whether every one of the other's questions is among these."""
        return replace(other, targets=self.targets) == self and other.targets.items() <= self.targets.items()


def folder_for(questions: Questions, default: AnalysisFolder) -> AnalysisFolder:
    """Return the default folder, or one named after the questions if that one answers others."""
    derived = f"{default.name}-{questions.label}"[:_LONGEST_DERIVED_NAME]
    names = chain([default.name, derived], (f"{derived}-{number}" for number in count(2)))
    candidates = (AnalysisFolder(default.root, name) for name in names)
    folder = next(folder for folder in candidates if _is_free(folder, questions))
    if folder != default:
        level = logging.INFO if folder.path.exists() else logging.WARNING
        log.log(level, "This analysis is named '%s', since '%s' holds another one.", folder.name, default.name)
    return folder


def _choices(recipe: Recipe) -> list[Any]:
    chosen = [*(getattr(recipe, key) for key in _CHOICES), *(getattr(recipe.cohort, key) for key in _COHORT_CHOICES)]
    return [set(value) if isinstance(value, list) else value for value in chosen]


def _is_free(folder: AnalysisFolder, questions: Questions) -> bool:
    try:
        answered = Questions.of(read_json(folder.path / SUMMARY_FILE))
    except (OSError, InputError, KeyError, TypeError, AttributeError):
        # A damaged analysis is repaired by a run that makes all of its models again. A comparison is never free.
        listed = folder.manifest().digests
        models = {name for name in listed if name.endswith("_model/model.json")}
        ours = {f"contrast-{as_label(name)}_model/model.json" for name in questions.targets}
        return not listed or (folder.holds_analysis() and models <= ours)
    if answered.card and questions.card and folder.is_outdated():
        # After --forget, the model that is applied again has been trained again.
        is_same = (answered.study, answered.label) == (questions.study, questions.label)
        return is_same and answered.card["local_controls"] == questions.card["local_controls"]
    try:
        choices = _choices(load_recipe(str(folder.path / RECIPE_FILE)))
    except (OSError, InputError):
        choices = questions.choices  # an applied model has no recipe, and a lost one is written again
    return questions.include(replace(answered, choices=choices))
