"""Building the estimators for one target from a recipe and a cohort's layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from bidsapp.blocks import Block, Variables
from bidsapp.blocks.registry import spec_named
from bidsapp.clinical.variables import VARIABLES
from bidsapp.cohort.covariates import COVARIATES
from bidsapp.cohort.layout import Layout
from bidsapp.errors import InputError, listing
from bidsapp.learn import (
    ColumnRange,
    ColumnSubset,
    ComBat,
    Concatenate,
    Fusion,
    GramRidge,
    GramRidgeRegressor,
    Logarithm,
    PartialFusion,
    RegressionFusion,
    RegressOut,
    Standardize,
    TangentSpace,
)
from bidsapp.learn.fitting import chain, fingerprint
from bidsapp.learn.inspection import FORCED
from bidsapp.learn.trends import Detrended, Winsorize
from bidsapp.recipes.given import GIVEN, GivenEstimator
from bidsapp.recipes.registry import STEPS, step_for_numbers
from bidsapp.recipes.schema import BASELINE, CLINICAL, COMBINED, COVARIATES_ALONE, ModelSpec, Recipe, StepSpec
from bidsapp.stats.clusters import monte_carlo_size
from bidsapp.targets import Target
from bidsapp.wording import in_words

KEPT_BY_COMBAT = ("age", "sex")
_HEAD_SIZE_OFFSET = 1e-6  # of the mean: no head is near zero, so it needs none to speak of

# The models that every report singles out. If the primary model holds covariates, it takes the place of "combined", and
# its two halves are "features", which is the recipe's own primary model, and "covariates".
Part = Literal["primary", "covariates", "features", "without_scores", "baseline", "combined"]
# These name the two members of such a model, in their order. No block has a name with a space.
HALVES = ("the covariates", "the features")
JOINED = "the tables together"  # a fusion's member that reads all blocks of regions and variables
_WITHOUT_SCORES = "_without_scores"
_MOST_SCORES_NAMED = 4
_MOST_COVARIATES_NAMED = 3  # in a model's title
_PARTS_TABLE = "The whole and its parts"


@dataclass(frozen=True)
class Preparation:
    """A preparation builds the steps that turn stored columns into the features that every model sees."""

    layout: Layout
    recipe: Recipe
    given: GivenEstimator | None = None  # for the recipe's step of that kind

    def __post_init__(self) -> None:
        needed = [*self.recipe.adjust, *(["site"] if self.recipe.harmonize else [])]
        absent = [name for name in needed if name not in self.layout.covariates]
        if absent:
            remedy = f"Add it to participants.tsv, or name its column with --columns {absent[0]}=NAME."
            raise InputError(
                f"--harmonize and --adjust need {absent[0]}, which is unknown, constant or the label. "
                f"{remedy if absent[0] in VARIABLES else 'Leave it out.'}"
            )
        constant = [name for name in self.recipe.covariates if name not in self.layout.covariates]
        if constant:
            raise InputError(f"Everyone here has the same {constant[0]}, so leave it out of --covariates.")
        if self.recipe.harmonize and not any(block.spec.is_harmonized for block in self.layout.features):
            raise InputError(
                f"--harmonize would change nothing: {listing(block.name for block in self.layout.features)} "
                "holds clinical measures, which are not harmonised. Leave it out, or use --adjust site."
            )

    def inputs(self, blocks: Sequence[Block], forced: tuple[str, ...] = ()) -> Concatenate:
        """Return a model's first step, which gives its blocks' features and then any forced covariates."""
        parts = [(block.name, self._prepared(block)) for block in blocks]
        if forced:
            parts.append((FORCED, Concatenate(self._regressors(forced))))
        return Concatenate(parts)

    def has_norm(self, spec: ModelSpec, target: Target) -> bool:
        """Return whether a model may count from the norm for age. Whoever names covariates has made that choice."""
        is_decided = self.recipe.covariates or "age" in self.recipe.adjust
        # It has gained only for classes. In real cohorts it cost a number a little, and did nothing for a time.
        return (
            spec.norm_for_age and target.traits.uses_classifiers and "age" in self.layout.covariates and not is_decided
        )

    def with_norm_for_age(self, estimator: BaseEstimator) -> Detrended:
        """Return the estimator with the choice to count its scores from what is usual for the age."""
        age = Concatenate([(name, chain([part, Winsorize()])) for name, part in self._regressors(["age"])])
        return Detrended(estimator, chain([Concatenate([(FORCED, age)]), Standardize()]))

    def covariate_inputs(self) -> Concatenate:
        """Return the baseline model's first step, which gives each of its covariates unchanged."""
        return Concatenate([(name, _columns(self.layout.covariates[name])) for name in self.layout.baseline])

    def standardized(self, block: Block) -> BaseEstimator:
        """Return a pipeline that gives one block's prepared and standardised features."""
        return chain([self.inputs([block]), Standardize()])

    def width(self, covariates: Sequence[str]) -> int:
        """Return the number of columns that these covariates have as regressors."""
        return len(self.columns_of(covariates))

    def columns_of(self, covariates: Sequence[str]) -> list[int]:
        """Return the columns of the matrix that these covariates have as regressors."""
        return [column for _, part in self._regressors(covariates) for column in range(part.start, part.stop)]

    def beside_score(self, target: Target) -> list[str]:
        """Return the covariates that this cohort's probabilities use beside the score."""
        return [name for name in target.answers.covariates if name in self.layout.covariates]

    def _prepared(self, block: Block) -> BaseEstimator:
        known = self.layout.covariates
        features = _columns(block)
        if block.spec.in_tangent_space:
            features = chain([features, TangentSpace()])
        if block.kept:
            features = chain([features, ColumnSubset(np.array(block.kept))])
        # A change can be negative. The logarithm was taken of its levels.
        is_logged = block.spec.scales_with_head_size and self.recipe.volumes == "log" and not self.layout.is_change
        if is_logged:
            features = chain([features, Logarithm()])

        def regressors(names: Sequence[str]) -> list[tuple[str, BaseEstimator]]:
            return [
                (name, chain([part, Logarithm(_HEAD_SIZE_OFFSET)]) if is_logged and name == "head_size" else part)
                for name, part in self._regressors(names)
            ]

        removed: list[str] = list(self.recipe.adjust)
        if block.spec.scales_with_head_size and "head_size" in known and "head_size" not in removed:
            removed.append("head_size")
        if self.recipe.harmonize and block.spec.is_harmonized:
            # What is regressed out next must keep its effect until then.
            kept = [name for name in dict.fromkeys([*KEPT_BY_COMBAT, *removed]) if name in known and name != "site"]
            joined = Concatenate([(block.name, features), ("site", _columns(known["site"])), *regressors(kept)])
            features = chain([joined, ComBat(len(known["site"].columns), self.width(kept))])
        if removed:
            joined = Concatenate([(block.name, features), *regressors(removed)])
            features = chain([joined, RegressOut(self.width(removed))])
        return features

    def _regressors(self, names: Sequence[str]) -> list[tuple[str, ColumnRange]]:
        regressors = []
        for name in names:
            columns = self.layout.covariates[name].columns
            if len(columns) > 1:
                columns = columns[1:]  # a category's first level is its reference
            regressors.append((name, ColumnRange(columns.start, columns.stop)))
        return regressors


def _columns(block: Block) -> BaseEstimator:
    return ColumnRange(block.columns.start, block.columns.stop)


@dataclass
class Model:
    """A model is an unfitted estimator, with the blocks that it reads and the report's tables in which it has a row.

    If it `is_named_part`, it is the primary model on a part of a block that the user named.
    """

    name: str
    title: str
    blocks: list[Block]
    estimator: BaseEstimator
    part: Part | None = None
    tables: list[str] = field(default_factory=list)
    is_named_part: bool = False
    forced: tuple[str, ...] = ()  # covariates that it keeps beside its blocks

    @property
    def role(self) -> str:
        """Return the model's role as metrics.tsv gives it."""
        return self.part if self.part in ("primary", "baseline") else "comparison"


class SkippedModel(BaseModel):
    """This model of the recipe was not fitted, for lack of what it `needs`."""

    title: str
    needs: str

    def __str__(self) -> str:
        return f'The model "{self.title}" was skipped: it needs {self.needs}.'


def build_models(preparation: Preparation, target: Target) -> tuple[list[Model], list[SkippedModel]]:
    """Return the target's models with the primary one first, and the models that the cohort does not allow."""
    layout = preparation.layout
    distinct: dict[Any, Model] = {}
    skipped = []
    for spec in sorted(preparation.recipe.models, key=lambda spec: spec.role != "primary"):
        blocks = [block for block in layout.features if block.spec.name in spec.blocks or not spec.blocks]
        lacking = [name for name in spec.forced if name not in layout.covariates] or ([] if blocks else spec.blocks)
        if spec.role == "primary" and lacking:
            raise InputError(f"The primary model, {spec.name}, needs {listing(lacking)}, which this analysis lacks.")
        title = (spec.title or spec.name).replace(
            "{block}", in_words(map(_needed_in_words, spec.blocks)) or "each block"
        )
        if lacking:
            skipped.append(SkippedModel(title=title, needs=" or ".join(map(_needed_in_words, lacking))))
        elif layout.keeps_incomplete and not spec.fuses_blocks and not spec.for_each and len(_by_spec(blocks)) > 1:
            skipped.append(SkippedModel(title=title, needs="all of its blocks from everyone"))
        elif max(len(target.groups), 2) >= spec.min_classes or spec.role == "primary":
            for model in _expanded(spec, _Builder(preparation, target, blocks, spec)):
                # With few blocks, "each block alone" and "all blocks" can be one model.
                first = distinct.setdefault(fingerprint(model.estimator), model)
                first.tables = list(dict.fromkeys([*first.tables, *model.tables]))
    primary = next(iter(distinct.values()))
    for model in _parts(preparation, target):
        first = distinct.setdefault(fingerprint(model.estimator), model)
        if first is not primary:
            first.is_named_part = True
            for compared in (primary, first):
                compared.tables = list(dict.fromkeys([*compared.tables, _PARTS_TABLE]))
    models = list(distinct.values())
    if preparation.recipe.covariates:
        models = _with_covariates(models, preparation, target)
    else:
        models += _baselines(models, preparation, target)
    columns = preparation.columns_of(preparation.beside_score(target))
    return [replace(one, estimator=target.answers.wrap_estimator(one.estimator, columns)) for one in models], skipped


def _needed_in_words(name: str) -> str:
    """Return what a sentence calls a block or a covariate that the cohort may lack."""
    return COVARIATES[name].title if name in COVARIATES else spec_named(name).noun


def _expanded(spec: ModelSpec, builder: "_Builder") -> Iterator[Model]:
    """Yield the spec's model, or one for each block or map. Each is followed by its version without test scores."""
    blocks_of: dict[str, list[Block]] = {}
    for block in builder.blocks:
        key = {"block": block.spec.name, "map": block.name, None: ""}[spec.for_each]
        blocks_of.setdefault(key, []).append(block)

    is_primary = spec.role == "primary"
    for key, blocks in blocks_of.items():
        name = spec.name.replace("{block}", key)
        subject = blocks[0].title if spec.for_each == "map" else _titles(blocks)
        title = (spec.title or spec.name).replace("{block}", subject)
        estimator = replace(builder, blocks=blocks).model(spec.steps)
        yield Model(
            name, title, blocks, estimator, "primary" if is_primary else None, spec.tables, forced=builder.forced
        )

        # A cognitive score helps define the diagnosis, so its accuracy is partly circular.
        scores = [block.spec.title for block in blocks if block.spec.defines_diagnosis]
        scores += [column for block in blocks for column in block.score_columns]
        others = list(filter(None, map(_without_scores, blocks)))
        if scores and others and builder.target.traits.scores_are_circular:
            yield Model(
                name + _WITHOUT_SCORES,
                f"{title}, without {names_of_scores(scores)}",
                others,
                replace(builder, blocks=others).model(spec.steps),
                "without_scores" if is_primary else None,
                spec.tables,
                forced=builder.forced,
            )


def _parts(preparation: Preparation, target: Target) -> Iterator[Model]:
    """Yield the primary model on each named part alone, so that only the features differ."""
    spec = preparation.recipe.primary
    for text, blocks in preparation.layout.parts.items():
        estimator = _Builder(preparation, target, list(blocks), spec).model(spec.steps)
        yield Model(text, in_words([block.title for block in blocks]), list(blocks), estimator)


def names_of_scores(scores: Sequence[str]) -> str:
    """Join the names of test scores for a title or a sentence. A whole battery is cut short."""
    return listing(scores, _MOST_SCORES_NAMED) if len(scores) > _MOST_SCORES_NAMED else in_words(scores)


def _without_scores(block: Block) -> Block | None:
    """Return the block without its test scores, or None if it has no other columns."""
    if not block.score_columns:
        return None if block.spec.defines_diagnosis else block
    names = block.geometry.names[: -len(block.score_columns)]
    return replace(block, columns=block.columns[: len(names)], geometry=Variables(names)) if names else None


def _by_spec(blocks: Sequence[Block]) -> dict[str, list[Block]]:
    names = dict.fromkeys(block.spec.name for block in blocks)
    return {name: [block for block in blocks if block.spec.name == name] for name in names}


def _titles(blocks: Sequence[Block]) -> str:
    return " and ".join(dict.fromkeys(block.spec.title for block in blocks))


def _baselines(models: list[Model], preparation: Preparation, target: Target) -> list[Model]:
    covariates = [preparation.layout.covariates[name] for name in preparation.layout.baseline]
    if not covariates:
        return []
    baseline = _ridge_on(preparation.covariate_inputs(), target)
    added = next((model for model in models if model.part == "without_scores"), models[0])
    what = "imaging" if all(block.spec.is_imaging for block in added.blocks) else "features"
    combined = _stacked([(BASELINE, baseline), (what, added.estimator)], target)
    return [
        Model(BASELINE, "Baseline", covariates, _stacked([(BASELINE, baseline)], target), "baseline"),
        Model(COMBINED, f"Baseline plus {what}", covariates + added.blocks, combined, "combined"),
    ]


def _with_covariates(models: list[Model], preparation: Preparation, target: Target) -> list[Model]:
    """Put a new primary model before the recipe's: its own, stacked with a ridge model of the named covariates."""
    layout, names = preparation.layout, preparation.recipe.covariates
    features, *others = models
    covariates = [layout.covariates[name] for name in names]
    titles = in_words(block.title for block in covariates) if len(names) <= _MOST_COVARIATES_NAMED else "covariates"
    inputs = preparation.inputs([], tuple(names))
    # Weights are never negative. Only without its own trend does the score let a covariate cancel noise in it.
    halves = [_ridge_on(inputs, target), Detrended(features.estimator, chain([inputs, Standardize()]), in_full=True)]
    members = list(zip(HALVES, halves, strict=True))
    # The baseline holds the covariates, and needs no model of its own unless it holds more.
    baseline = _baselines(models, preparation, target)[:1] if set(layout.baseline) > set(names) else []
    return [
        Model(CLINICAL, f"{features.title}, with {titles}", features.blocks, _stacked(members, target), "primary"),
        Model(COVARIATES_ALONE, "Covariates alone", covariates, _stacked(members[:1], target), "covariates"),
        replace(features, part="features"),
        *others,
        *baseline,
    ]


def _ridge_on(inputs: Concatenate, target: Target) -> BaseEstimator:
    return chain([inputs, Standardize(), GramRidge() if target.traits.uses_classifiers else GramRidgeRegressor()])


def _stacked(members: list[tuple[str, BaseEstimator]], target: Target) -> BaseEstimator:
    return Fusion(members) if target.traits.uses_classifiers else RegressionFusion(members)


@dataclass(frozen=True)
class _Builder:
    preparation: Preparation
    target: Target
    blocks: list[Block]
    spec: ModelSpec
    widths: tuple[int, ...] = ()  # of the blocks, if each is to have the same total variance

    @property
    def forced(self) -> tuple[str, ...]:
        return tuple(self.spec.forced)

    def model(self, steps: list[StepSpec]) -> BaseEstimator:
        if not self.preparation.layout.keeps_incomplete:
            return self._for_complete_rows(steps)
        # A model of one block is wrapped too, so that it is fitted only to those who have the block.
        members = self._members(steps[0].steps if steps[0].step == "fusion" else steps)
        spans = [(blocks[0].columns.start, blocks[-1].columns.stop) for blocks in _by_spec(self.blocks).values()]
        return (PartialFusion if self.target.traits.uses_classifiers else RegressionFusion)(members, spans)

    def _for_complete_rows(self, steps: list[StepSpec]) -> BaseEstimator:
        if steps[0].step == "fusion":
            return self._fusion(steps[0].steps)
        first, *later = map(self._step, steps)
        if isinstance(first, Standardize):
            first.widths = self.widths  # after any other step, the columns are no longer the blocks'
        return chain([self.preparation.inputs(self.blocks, self.forced), first, *later])

    def _fusion(self, steps: list[StepSpec]) -> BaseEstimator:
        members = self._members(steps)
        tables = [block for block in self.blocks if block.geometry.is_tabular]
        if not self.spec.joins_tables or len(tables) < 2:
            return self._estimator_of("fusion")(members)
        together = replace(self, blocks=tables, widths=tuple(block.geometry.n_columns for block in tables))
        members.append((JOINED, together._member(steps)))
        return self._estimator_of("fusion")(members, joined=list(_by_spec(tables)))

    def _members(self, steps: list[StepSpec]) -> list[tuple[str, BaseEstimator]]:
        blocks_of = _by_spec(self.blocks)
        return [(name, replace(self, blocks=blocks)._member(steps)) for name, blocks in blocks_of.items()]

    def _member(self, steps: list[StepSpec]) -> BaseEstimator:
        member = self._for_complete_rows(steps)
        return (
            self.preparation.with_norm_for_age(member) if self.preparation.has_norm(self.spec, self.target) else member
        )

    def _step(self, spec: StepSpec) -> BaseEstimator:
        if spec.step == GIVEN and self.preparation.given:
            return self.preparation.given.step_for(self.target)
        arguments = self.target.answers.step_arguments(spec.step, spec.arguments)
        if spec.steps:
            kinds = [step.step for step in spec.steps]
            names = [kind + (str(position) if kind in kinds[:position] else "") for position, kind in enumerate(kinds)]
            arguments["estimator"] = Pipeline(list(zip(names, map(self._step, spec.steps), strict=True)))
            if spec.step == "tune":
                grids = zip(names, (step.grid for step in spec.steps), strict=True)
                arguments["grid"] = {f"{name}__{key}": values for name, grid in grids for key, values in grid.items()}
        if not self.target.traits.uses_classifiers:
            arguments.pop("scoring", None)  # a tuner of numbers goes by the squared error
        estimator = self._estimator_of(spec.step)(**arguments)
        if "n_forced" in estimator.get_params(deep=False):
            estimator.n_forced = self.preparation.width(self.forced)
        if spec.step == "cluster_ttest":
            self._give_maps(estimator, spec)
        return estimator

    def _estimator_of(self, step: str) -> Any:
        name = step if self.target.traits.uses_classifiers else step_for_numbers(step)
        assert name
        return STEPS[name].estimator

    def _give_maps(self, selector: Any, spec: StepSpec) -> None:
        others = [block.spec.name for block in self.blocks if not block.geometry.is_map]
        if others:
            raise InputError(f"cluster_ttest needs maps of voxels, unlike {listing(others)}. Choose other --features.")
        selector.maps = [block.geometry for block in self.blocks]
        if selector.min_size is None and not spec.tune:
            largest = max(selector.maps, key=lambda voxels: voxels.n_columns)
            # Once here, and not in every worker.
            selector.min_size = monte_carlo_size(largest, selector.p, selector.connectivity)
