"""What a recipe file may hold, how it is checked, and how it is read and written."""

import math
import tomllib
from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_type_hints

import tomli_w
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from bidsapp.blocks.choice import Choice
from bidsapp.blocks.registry import BLOCKS
from bidsapp.clinical.files import read_text
from bidsapp.cohort.criteria import Inequality, columns_in
from bidsapp.cohort.visits import CohortPlan
from bidsapp.errors import InputError, choices_hint
from bidsapp.learn.base import Classifier
from bidsapp.recipes.registry import HOLDERS, RECIPE_STEPS, STEPS, SUPPLIED, step_for_numbers
from bidsapp.settings import DEFAULT_HORIZON, RECIPES, Covariate, Scheme
from bidsapp.targets.operating_points import Aim
from bidsapp.wording import in_words

MAX_CANDIDATES = 100_000

RECIPE_FORMAT = 1
BASELINE = "baseline"
COMBINED = "baseline_plus_imaging"
CLINICAL = "covariates_plus_features"
COVARIATES_ALONE = "covariates_alone"
_QUESTIONS = {"contrasts", "cutoff", "predict", "decline", "time_to"}
_KEEP_FORCED = {"standardize", "correlation_filter", "elastic_net", "stepwise", "tune", "hierarchy"}
Share = Annotated[float, Field(gt=0, lt=1)]
StatisticsKind = Literal["voxels", "edges", "regions", "surface"]


class StepSpec(BaseModel):
    """A step names an estimator, and further keys are its arguments. `tune` lists values, or gives a range."""

    model_config = ConfigDict(extra="allow", frozen=True)

    step: str
    tune: dict[str, list[Any] | dict[str, int]] = {}
    steps: list["StepSpec"] = []

    @property
    def arguments(self) -> dict[str, Any]:
        """Return the estimator's arguments, as the recipe gives them."""
        arguments = dict(self.model_extra or {})
        if arguments.get("n_folds") == 1:
            arguments["n_folds"] = 2  # in recipe format 1, one inner fold stands for the fewest possible
        return arguments

    @property
    def grid(self) -> dict[str, list[Any]]:
        return {name: _values(name, values) for name, values in self.tune.items()}

    @property
    def is_classifier(self) -> bool:
        return issubclass(STEPS[self.step].estimator, Classifier)

    @property
    def settings(self) -> dict[str, Any]:
        """Return the arguments that are not tuned, defaults included."""
        values = STEPS[self.step].estimator(**self.arguments).get_params(deep=False)
        return {
            name: value for name, value in values.items() if value is not None and name not in {*SUPPLIED, *self.tune}
        }

    def spelt_out(self) -> dict[str, Any]:
        """Return the step as a recipe file holds it, with the defaults written out."""
        inner = {"tune": self.tune, "steps": [step.spelt_out() for step in self.steps]}
        return {"step": self.step, **self.settings} | {key: value for key, value in inner.items() if value}

    def walk(self) -> Iterator["StepSpec"]:
        """Yield this step, and every step within it."""
        yield self
        for inner in self.steps:
            yield from inner.walk()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.step not in RECIPE_STEPS:
            raise ValueError(f"there is no step called '{self.step}'. {choices_hint(self.step, RECIPE_STEPS)}")
        estimator = STEPS[self.step].estimator
        hints = get_type_hints(estimator.__init__)
        settable = [name for name in hints if name not in (*SUPPLIED, "return")]
        given = {name: [value] for name, value in self.arguments.items()} | self.grid
        for name, values in given.items():
            if name not in settable:
                hint = choices_hint(name, [*settable, "tune", "steps"])
                raise ValueError(f"the step {self.step} has no setting '{name}'. {hint}")
            _check_types(f"{name} of {self.step}", values, TypeAdapter(hints[name]))
            for value in values:
                estimator.check_value(name, value)
        if (self.step in HOLDERS) != bool(self.steps):
            raise ValueError(f"{self.step} {'needs' if self.step in HOLDERS else 'cannot hold'} further steps.")
        return self


def check_pipeline(steps: list[StepSpec], *, in_tuner: bool = False, before: tuple[str, ...] = ()) -> None:
    """Raise a ValueError if the steps cannot run in this order. `before` names the steps that precede them."""
    if not steps or [step.is_classifier for step in steps] != [False] * (len(steps) - 1) + [True]:
        raise ValueError("the steps must end in a classifier, and hold no other.")
    for step in steps:
        if step.tune and not in_tuner:
            raise ValueError(f'{step.step} has settings to tune, so it belongs in the steps of a "tune" step.')
        if not STEPS[step.step].estimator.allows_missing and "standardize" not in before:
            raise ValueError(f'{step.step} cannot take missing values. Put a "standardize" step before it.')
        if step.step == "fusion" and before:
            raise ValueError("fusion takes the blocks apart, so it must be the model's only step.")
        if step.step == "cluster_ttest" and set(before) - {"standardize", "tune", "hierarchy"}:
            raise ValueError("cluster_ttest needs whole maps, so it must come before any other selection.")
        if step.steps:
            if math.prod(len(values) for inner in step.steps for values in inner.grid.values()) > MAX_CANDIDATES:
                raise ValueError(f"the grid has over {MAX_CANDIDATES:,} candidates.")
            inherited = () if step.step == "fusion" else (*before, step.step)
            check_pipeline(step.steps, in_tuner=step.step == "tune", before=inherited)
        before = (*before, step.step)


def _values(name: str, values: list[Any] | dict[str, int]) -> list[Any]:
    if isinstance(values, dict):
        if not {"from", "to"} <= values.keys() <= {"from", "to", "by"} or values.get("by", 1) < 1:
            raise ValueError(f"the range of {name} needs the keys from and to, and may have a positive by.")
        values = list(range(values["from"], values["to"] + 1, values.get("by", 1))[: MAX_CANDIDATES + 1])
    if not values:
        raise ValueError(f"{name} has no values to choose from.")
    return values


def _check_types(subject: str, values: list[Any], adapter: TypeAdapter) -> None:
    for value in values:
        try:
            adapter.validate_python(value, strict=True)
        except ValidationError as error:
            raise ValueError(f"{subject} is {value!r}. {error.errors()[0]['msg']}.") from None


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelSpec(_Section):
    """This is a recipe's model, or with `for_each` one model per block or map. "{block}" in its texts is filled in."""

    name: str = Field(pattern=r"^[A-Za-z0-9_{}.-]+$")
    title: str = ""
    role: Literal["primary", "comparison"] = "comparison"
    tables: list[str] = []  # the report's tables in which it has a row
    blocks: list[str] = []  # among the recipe's; all of them by default
    for_each: Literal["block", "map"] | None = None
    min_classes: int = 2
    forced: list[Covariate] = []
    joins_tables: bool = False  # whether a fusion has one more member, for all blocks of regions and variables
    norm_for_age: bool = False  # whether a fusion's members may count from what is usual for the age
    steps: list[StepSpec]

    @property
    def fuses_blocks(self) -> bool:
        """Return whether each block has a model of its own, so that a person may lack a block."""
        return self.steps[0].step == "fusion"

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_pipeline(self.steps)
        if self.for_each and (self.role == "primary" or "{block}" not in self.name):
            raise ValueError('a model with for_each is a comparison, and has "{block}" in its name.')
        if (self.joins_tables or self.norm_for_age) and not self.fuses_blocks:
            raise ValueError('joins_tables and norm_for_age need a "fusion" step.')
        used = {inner.step for step in self.steps for inner in step.walk()}
        if self.forced and used - _KEEP_FORCED:
            raise ValueError("only correlation_filter, elastic_net and stepwise can keep forced covariates.")
        return self


class Validation(_Section):
    """This section says how people are split, and how many permutations test the result."""

    cv: Scheme = "kfold"
    folds: int = Field(default=10, ge=2)
    repeats: Annotated[int, Field(ge=1, le=100_000)] | Literal["auto"] = 1
    test_share: Share = 0.3
    permutations: int = Field(default=99, ge=0, le=1_000_000)
    test_comparisons: bool = False
    learning_curve: bool = False
    seed: int = Field(default=0, ge=0)

    @field_validator("repeats", mode="wrap")
    @classmethod
    def _check_repeats(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise ValueError(f'{value!r} is neither "auto" nor a whole number from 1 to 100,000.') from None


class Statistics(_Section):
    """This section says which group differences are described beside the models."""

    kinds: list[StatisticsKind] = []
    permutations: int = Field(default=1000, ge=1, le=1_000_000)
    covariates: list[Covariate] = ["age", "sex", "education"]
    strongest_edges: Share = 0.01  # the share of edges that the pictures of each group show


class Departure(_Section):
    """A departure is a difference from the paper. If `only_with` is given, it is listed only with one of those."""

    text: str
    only_with: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, content: Any) -> Any:
        return {"text": content} if isinstance(content, str) else content

    @model_serializer(mode="wrap")
    def _as_text(self, as_table: SerializerFunctionWrapHandler) -> Any:
        return as_table(self) if self.only_with else self.text

    @model_validator(mode="after")
    def _check(self) -> Self:
        choices = [*get_args(StatisticsKind), *get_args(Scheme), *get_args(Covariate)]
        known = [*BLOCKS, *STEPS, *choices, "permutations", "conversion"]
        for name in self.only_with:
            if name not in known:
                raise ValueError(f"only_with cannot name '{name}'. {choices_hint(name, known)}")
        return self


class Recipe(_Section):
    """A recipe is the plan of an analysis. If `contrasts` or `blocks` are empty, they follow from the data."""

    format_version: int = RECIPE_FORMAT
    title: str = "A custom recipe"
    reference: str = ""
    departures: list[Departure] = []
    paper_denoising: str | None = None
    contrasts: list[str] = []
    cutoff: str | None = None
    predict: str | None = None
    decline: str | None = None
    time_to: str | None = None
    follow_up: str | None = None
    competing: str | None = None
    horizon: list[Annotated[float, Field(gt=0)]] = []  # years
    train_on: list[str] = []
    blocks: list[str] = []
    change: bool = False
    missing_blocks: Literal["exclude", "keep"] = "exclude"
    harmonize: Literal["combat"] | None = None
    covariates: list[str] = []
    adjust: list[str] = []
    match_on: list[str] = []
    baseline: list[str] = []
    subgroups: list[str] = []
    volumes: Literal["linear", "log"] = "linear"
    version_dependent_labels: Literal["keep", "exclude"] = "keep"
    prevalence: Share | None = None
    at_sensitivity: Share | None = None
    at_specificity: Share | None = None
    cohort: CohortPlan = CohortPlan()
    validation: Validation = Validation()
    statistics: Statistics = Statistics()
    models: list[ModelSpec]

    @property
    def primary(self) -> ModelSpec:
        return next(model for model in self.models if model.role == "primary")

    @property
    def block_names(self) -> list[str]:
        """Return the blocks that the recipe names, in whole or in part."""
        return list(dict.fromkeys(Choice.parse(text).block for text in self.blocks))

    @property
    def keeps_incomplete(self) -> bool:
        """Return whether people who lack some of the blocks stay in the analysis."""
        return self.missing_blocks == "keep"

    @property
    def columns(self) -> list[str]:
        """Return the covariates that the recipe names."""
        return [*self.covariates, *self.match_on, *self.baseline, *self.adjust]

    @property
    def question_columns(self) -> list[str]:
        """Return the columns that may hold the outcome, or say who trains."""
        columns = filter(None, (self.predict, self.decline, self.time_to, self.follow_up))
        divided = [Inequality.parse(self.cutoff, "--cutoff").column] if self.cutoff else []
        return [*columns, *divided, *columns_in(self.train_on)]

    @property
    def horizon_years(self) -> float:
        """Return the main horizon, which is the first."""
        return self.horizon[0] if self.horizon else DEFAULT_HORIZON

    @property
    def aims(self) -> list[Aim]:
        """Return the sensitivity and the specificity for which thresholds are to be learned."""
        aims = [Aim("sensitivity", self.at_sensitivity)] if self.at_sensitivity else []
        return aims + ([Aim("specificity", self.at_specificity)] if self.at_specificity else [])

    def with_column_names(self, name_of: Callable[[str], str]) -> Self:
        """Return a copy that names each column once, by the name that a dataset has for it."""
        lists = {key: getattr(self, key) for key in ("covariates", "match_on", "baseline", "adjust", "subgroups")}
        return self.model_copy(update={key: list(dict.fromkeys(map(name_of, names))) for key, names in lists.items()})

    @field_validator("horizon", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(model.role == "primary" for model in self.models) != 1:
            raise ValueError('exactly one model must have role = "primary".')
        names = [BASELINE, COMBINED, CLINICAL, COVARIATES_ALONE, *(model.name for model in self.models)]
        taken = [name for name in names if names.count(name) > 1]
        if taken:
            raise ValueError(f"the model name '{taken[0]}' is taken.")
        if self.covariates and self.primary.forced:
            raise ValueError(
                f"the primary model already keeps {in_words(self.primary.forced)} as forced, so it cannot take "
                "--covariates too. Name them all in one of the two."
            )
        return self

    def as_toml(self) -> str:
        """Return the recipe as TOML with every setting spelt out, so that a new default cannot change a rerun."""
        explicit = self.model_dump(exclude_none=True)
        for model, spec in zip(explicit["models"], self.models, strict=True):
            model["steps"] = [step.spelt_out() for step in spec.steps]
        return tomli_w.dumps(explicit)


def load_recipe(name_or_path: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a built-in recipe or a file. `overrides` has the file's shape, and replaces single keys of its sections."""
    if name_or_path in RECIPES:
        text = resources.files("bidsapp.recipes").joinpath(f"{name_or_path}.toml").read_text(encoding="utf-8")
    elif Path(name_or_path).is_file():
        text = read_text(Path(name_or_path))
    else:
        raise InputError(f"'{name_or_path}' is neither a recipe nor a file. {choices_hint(name_or_path, RECIPES)}")
    try:
        content = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{name_or_path} is not valid TOML: {error}.") from error
    if content.get("format_version", RECIPE_FORMAT) != RECIPE_FORMAT:
        raise InputError(f"{name_or_path} has format_version {content['format_version']}. Upgrade alzlearn to read it.")
    _validated(name_or_path, content)
    return _validated(name_or_path, _overridden(content, overrides or {}))


def _overridden(content: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    changed = {
        key: content.get(key, {}) | value if isinstance(value, dict) else value for key, value in overrides.items()
    }
    if overrides.keys() & _QUESTIONS:
        # An option's question takes the place of the recipe's own.
        replaced = _QUESTIONS | {"follow_up", "competing"}
        replaced |= set() if overrides.keys() & {"contrasts", "decline", "time_to"} else {"horizon"}
        content = {key: value for key, value in content.items() if key not in replaced}
    scheme = overrides.get("validation", {}).get("cv")
    if (
        scheme
        and scheme != content.get("validation", {}).get("cv", "kfold")
        and "repeats" not in overrides["validation"]
    ):
        # A recipe's repeats suit its own scheme: 1000 holdout splits are not 1000 rounds of leave-one-out.
        changed["validation"]["repeats"] = 100 if scheme == "holdout" else 1
    return content | changed


def _validated(source: str, content: dict[str, Any]) -> Recipe:
    try:
        return Recipe.model_validate(content)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"{source}: {_explain(problems[0])}") from None


def _explain(problem: Mapping[str, Any]) -> str:
    keys = problem["loc"]
    if problem["type"] == "extra_forbidden":
        sections: dict[str, type[BaseModel]] = {
            "cohort": CohortPlan,
            "validation": Validation,
            "statistics": Statistics,
            "models": ModelSpec,
            "departures": Departure,
        }
        section = sections[keys[0]] if len(keys) > 1 else Recipe
        message = f"unknown key '{keys[-1]}'. {choices_hint(keys[-1], section.model_fields)}"
        keys = keys[:-1]
    else:
        message = problem["msg"].removeprefix("Value error, ").removesuffix(".") + "."
    place = " ".join(f"no. {key + 1}" if isinstance(key, int) else key for key in keys)
    return f"in {place}: {message}" if place else message


def check_question(recipe: Recipe) -> None:
    """Raise an `InputError`, before any table is read, if the recipe's question conflicts with its other choices."""
    questions = {
        "--contrast": recipe.contrasts,
        "--cutoff": recipe.cutoff,
        "--predict": recipe.predict,
        "--decline": recipe.decline,
        "--time-to": recipe.time_to,
    }
    asked = [flag for flag, value in questions.items() if value]
    if len(asked) > 1:
        raise InputError(f"{in_words(asked)} ask different questions. Run each under a --name of its own.")
    if recipe.follow_up and not recipe.time_to:
        raise InputError("--follow-up needs --time-to, with the column that says who had the event.")
    if recipe.competing and not recipe.time_to:
        raise InputError("--competing needs --time-to, with the event that it rules out.")
    if (recipe.predict or recipe.cutoff) and recipe.horizon:
        raise InputError(f"--horizon has no effect with {asked[0]}. Leave it out.")
    if len(recipe.horizon) > 1 and not recipe.time_to:
        raise InputError("Only --time-to takes several values of --horizon. Give one.")
    if recipe.time_to and recipe.change:
        raise InputError("--change reads later scans, but --time-to may use nothing from after the first. Choose one.")
    if recipe.time_to and recipe.cohort.sessions == "all":
        raise InputError(
            "--time-to counts from one scan a person, as only those who stay well have later ones. "
            "Leave out --sessions all."
        )
    if recipe.decline and recipe.change:
        raise InputError("--change reads later scans, but --decline may use nothing from after the first. Choose one.")
    if recipe.decline and recipe.cohort.sessions == "all":
        raise InputError(
            "--decline counts from one scan a person, and finds the later scores. Leave out --sessions all."
        )
    if recipe.predict or recipe.decline or recipe.time_to:
        _check_no_classes(recipe, asked[0])


def _check_no_classes(recipe: Recipe, flag: str) -> None:
    if recipe.prevalence:
        raise InputError(f"--prevalence needs classes, so it cannot go with {flag}. Leave it out.")
    for model in sorted(recipe.models, key=lambda model: model.role != "primary"):
        for step in (inner.step for outer in model.steps for inner in outer.walk()):
            if not step_for_numbers(step):
                usable = in_words(filter(step_for_numbers, RECIPE_STEPS))
                raise InputError(
                    f"The step {step} of the recipe's model {model.name} needs classes, so {flag} needs the recipe "
                    f"auto, or one made of the steps {usable}."
                )
