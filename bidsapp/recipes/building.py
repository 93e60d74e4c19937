"""From a recipe and a cohort's layout to the estimators of one contrast."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from bidsapp.blocks import Block, Voxels, block_title
from bidsapp.cohort.contrasts import Contrast, names_in
from bidsapp.errors import InputError, listing
from bidsapp.inputs.diagnoses import standard_diagnosis
from bidsapp.learn import Fusion, GramRidge, Standardize
from bidsapp.learn.fitting import chain, fingerprint
from bidsapp.recipes.preparation import Preparation, is_cognitive_block
from bidsapp.recipes.registry import STEPS
from bidsapp.recipes.schema import BASELINE, COMBINED, ModelSpec
from bidsapp.recipes.steps import StepSpec
from bidsapp.settings import IMAGING_BLOCKS
from bidsapp.stats.clusters import monte_carlo_size

WITHOUT_SCORES = "_without_scores"


@dataclass
class Model:
    name: str
    title: str
    role: str
    blocks: list[Block]
    estimator: BaseEstimator
    tables: list[str] = field(default_factory=list)


def build_models(preparation: Preparation, contrast: Contrast) -> tuple[list[Model], list[str]]:
    """The contrast's models, the primary one first, and notes on those that the cohort does not allow."""
    recipe, layout = preparation.recipe, preparation.layout
    models: dict[Any, Model] = {}
    notes = []
    for spec in sorted(recipe.models, key=lambda spec: spec.role != "primary"):
        blocks = [block for block in layout.features if block.family in spec.blocks or not spec.blocks]
        lacking = [name for name in spec.forced if name not in layout.covariates] or ([] if blocks else spec.blocks)
        if spec.role == "primary" and lacking:
            raise InputError(f"The primary model, {spec.name}, needs {listing(lacking)}, which this analysis lacks.")
        if lacking:
            notes.append(f"Skipped the model {spec.name}, which needs {' or '.join(lacking)}.")
        elif len(contrast.classes) >= spec.min_classes or spec.role == "primary":
            for model in _expanded(spec, blocks, preparation, contrast):
                # With few blocks, "each block alone" and "all blocks" can be one model.
                same = models.setdefault(fingerprint(model.estimator), model)
                same.tables = list(dict.fromkeys([*same.tables, *model.tables]))
    built = list(models.values())
    return built + _baselines(built, preparation), notes


def _expanded(spec: ModelSpec, blocks: list[Block], preparation: Preparation, contrast: Contrast) -> Iterator[Model]:
    groups: dict[str, list[Block]] = {}
    for block in blocks:
        groups.setdefault({"block": block.family, "map": block.name, None: ""}[spec.for_each], []).append(block)
    for key, own in groups.items():
        builder = _Builder(preparation, contrast, own, tuple(spec.forced))
        name = spec.name.replace("{block}", key)
        title = (spec.title or spec.name).replace("{block}", block_title(key) if key else _titles(own))
        yield Model(name, title, spec.role, own, builder.model(spec.steps), spec.tables)
        # A cognitive score helps define the diagnosis, so its accuracy is partly circular.
        rest = [block for block in own if not is_cognitive_block(block)]
        if rest and rest != own:
            scores = _titles([block for block in own if block not in rest])
            estimator = replace(builder, blocks=rest).model(spec.steps)
            yield Model(
                name + WITHOUT_SCORES,
                f"{title}, without {scores}",
                "comparison",
                rest,
                estimator,
                spec.tables,
            )


def _titles(blocks: list[Block]) -> str:
    return " and ".join(block_title(family) for family in dict.fromkeys(block.family for block in blocks))


def _baselines(models: list[Model], preparation: Preparation) -> list[Model]:
    covariates = list(preparation.layout.covariates.values())
    if not covariates:
        return []
    ridge = chain([preparation.inputs(covariates), Standardize(), GramRidge()])
    added = next((model for model in models if model.name == models[0].name + WITHOUT_SCORES), models[0])
    what = "imaging" if all(block.family in IMAGING_BLOCKS for block in added.blocks) else "features"
    combined = Fusion([(BASELINE, ridge), (what, added.estimator)])
    return [
        Model(BASELINE, "Baseline", "baseline", covariates, Fusion([(BASELINE, ridge)])),
        Model(COMBINED, f"Baseline plus {what}", "comparison", covariates + added.blocks, combined),
    ]


@dataclass(frozen=True)
class _Builder:
    preparation: Preparation
    contrast: Contrast
    blocks: list[Block]
    forced: tuple[str, ...]

    def model(self, steps: list[StepSpec]) -> BaseEstimator:
        if steps[0].step == "fusion":
            families = dict.fromkeys(block.family for block in self.blocks)
            alone = {name: replace(self, blocks=[b for b in self.blocks if b.family == name]) for name in families}
            return Fusion([(name, builder.model(steps[0].steps)) for name, builder in alone.items()])
        return chain([self.preparation.inputs(self.blocks, self.forced), *map(self._step, steps)])

    def _step(self, spec: StepSpec) -> BaseEstimator:
        arguments = spec.arguments
        if spec.steps:
            kinds = [step.step for step in spec.steps]
            names = [kind + (str(position) if kind in kinds[:position] else "") for position, kind in enumerate(kinds)]
            arguments["estimator"] = Pipeline(list(zip(names, map(self._step, spec.steps), strict=True)))
            if spec.step == "tune":
                grids = zip(names, (step.grid for step in spec.steps), strict=True)
                arguments["grid"] = {f"{name}__{key}": values for name, grid in grids for key, values in grid.items()}
        if spec.step == "hierarchy":
            arguments["class_names"] = list(self.contrast.classes)
            arguments["tree"] = _tree_of_codes(arguments["tree"], self.contrast) if "tree" in arguments else None
        estimator = STEPS[spec.step].estimator(**arguments)
        if "n_forced" in estimator.get_params(deep=False):
            estimator.n_forced = self.preparation.width(self.forced)
        if spec.step == "cluster_ttest":
            self._give_maps(estimator, spec)
        return estimator

    def _give_maps(self, selector: Any, spec: StepSpec) -> None:
        selector.maps = [block.geometry for block in self.blocks]
        if others := [block.family for block in self.blocks if not isinstance(block.geometry, Voxels)]:
            raise InputError(f"cluster_ttest needs maps of voxels, unlike {listing(others)}. Choose other --features.")
        if selector.min_size is None and not spec.tune:
            # Once here, and not in every worker.
            selector.min_size = monte_carlo_size(selector.maps[0], selector.p, selector.connectivity)


def _tree_of_codes(tree: Any, contrast: Contrast) -> Any:
    """Each class takes the first leaf that names it or one of its labels; MCI takes the place of its stages."""
    if len(contrast.classes) == 2:
        return None

    def key(label: str) -> str:
        return standard_diagnosis(label) or label.casefold()

    unplaced = {
        code: {key(label) for label in (*names_in(name), *labels)}
        for code, (name, labels) in enumerate(contrast.classes.items())
    }

    def place(branch: Any) -> Any:
        if isinstance(branch, list):
            if len(branch) != 2:
                raise InputError(f"Each node of the recipe's tree needs two branches, unlike {branch}.")
            return [place(part) for part in branch]
        leaf = key(str(branch))
        wanted = (leaf, "MCI") if leaf in ("EMCI", "LMCI") else (leaf,)
        code = next((code for name in wanted for code, labels in unplaced.items() if name in labels), -1)
        unplaced.pop(code, None)
        return code

    placed = place(tree)
    if unplaced:
        missing = listing(list(contrast.classes)[code] for code in unplaced)
        raise InputError(f"The recipe's tree {tree} has no place for {missing}. Copy the recipe and edit its tree.")
    return placed
