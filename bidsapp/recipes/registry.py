"""The stable names of steps, and descriptions of built models in those names.

Recipes and saved models use the names, so classes are free to move. The methods text is made from the descriptions,
which are read from the estimators, so it can only say what a model does.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from sklearn.base import BaseEstimator

from bidsapp import learn
from bidsapp.learn import ComBat, Concatenate, GramRidge, GramRidgeRegressor, Hierarchy, Logarithm, RegressOut, Tuned
from bidsapp.learn.base import Step
from bidsapp.learn.curved import MOST_FEATURES, Curved
from bidsapp.learn.fitting import steps_of
from bidsapp.learn.foreign import ForeignClassifier, ForeignRegressor
from bidsapp.learn.fusion import Stacking
from bidsapp.learn.holders import Wrapper
from bidsapp.learn.trends import Detrended, Winsorize
from bidsapp.learn.tuning import GridSearch

HOLDERS = ("tune", "fusion", "hierarchy")  # they hold further `steps`
# Arguments that come from the cohort or the split, not from a recipe.
SUPPLIED = frozenset(
    {"estimator", "grid", "members", "maps", "n_forced", "class_names", "spans", "random_state"}
    | {"joined", "widths", "bends"}
)


@dataclass(frozen=True)
class Entry:
    """An entry names a step's estimator, and gives the methods text its `phrase` and `cites`.

    A recipe may use a step that has a phrase, unless the step `is_placed` by alzlearn alone.
    `idle_phrase` is for a step that has nothing to choose between. `sentence` is for a step that corrects some
    {blocks} with the help of some {covariates}. `for_numbers` names the step that takes its place where there are no
    classes, if it cannot serve itself.
    """

    estimator: type[Step]
    phrase: str = ""
    cites: tuple[str, ...] = ()
    idle_phrase: str = ""
    sentence: str = ""
    is_placed: bool = False
    for_numbers: str = ""


STEPS = {
    "standardize": Entry(learn.Standardize, "standardisation"),
    "ttest": Entry(learn.TTestFilter, "a two-sample t-test filter"),
    "cluster_ttest": Entry(learn.ClusterTTest, "a t-test filter with a least cluster size", ("Ward 2000",)),
    "correlation_filter": Entry(learn.CorrelationFilter, "a filter on the correlation with the label"),
    "svm_rfe": Entry(learn.SVMRFE, "recursive feature elimination with a linear SVM", ("Guyon 2002",)),
    "lasso": Entry(learn.LassoSelector, "selection by the LASSO", ("Tibshirani 1996",)),
    "mrmr": Entry(learn.MRMR, "minimum-redundancy maximum-relevance selection", ("Peng 2005",)),
    "forward": Entry(learn.ForwardSelector, "forward selection around an extreme learning machine"),
    "pca": Entry(learn.PrincipalComponents, "principal component analysis"),
    "ridge": Entry(
        learn.GramRidge,
        "ridge regression on class-weighted targets, tuned by leaving out each person",
        for_numbers="ridge_regressor",
        idle_phrase="ridge regression on class-weighted targets, with a fixed penalty",
    ),
    "curved_ridge": Entry(
        learn.CurvedRidge,
        "ridge regression on class-weighted targets, which allowed for nonlinear effects and was tuned by leaving out "
        "each person",
        for_numbers="curved_ridge_regressor",
    ),
    "elm": Entry(learn.ELM, "an extreme learning machine", ("Huang 2006",)),
    "sparse_fallback_elm": Entry(
        learn.SparseFallbackELM,
        "a regularised extreme learning machine that defers doubtful cases to sparse representation",
        ("Huang 2012", "Wright 2009"),
    ),
    "linear_svm": Entry(learn.LinearSVM, "a class-weighted linear support vector machine"),
    "rbf_svm": Entry(learn.RBFSVM, "a class-weighted support vector machine with a Gaussian kernel"),
    "ivm": Entry(learn.ImportVectorMachine, "an import vector machine", ("Zhu 2005",)),
    "elastic_net": Entry(learn.LogisticElasticNet, "logistic regression with the elastic net", ("Friedman 2010",)),
    "stepwise": Entry(learn.StepwiseLogistic, "stepwise logistic regression by AIC"),
    "tune": Entry(learn.Tuned, "a grid search in inner folds", for_numbers="tune_regressor"),
    "fusion": Entry(
        learn.Fusion,
        "calibrated non-negative stacking of one model per block",
        ("Breiman 1996", "Platt 1999"),
        idle_phrase="calibration on held-out scores (Platt 1999)",
        for_numbers="regression_fusion",
    ),
    "partial_fusion": Entry(
        learn.PartialFusion,
        "calibrated non-negative stacking of one model for each block that a person had",
        ("Breiman 1996", "Platt 1999"),
        idle_phrase="calibration on held-out scores (Platt 1999)",
        is_placed=True,
    ),
    "hierarchy": Entry(learn.Hierarchy, "a tree of two-class decisions"),
    "ridge_regressor": Entry(
        learn.GramRidgeRegressor,
        "ridge regression, tuned by leaving out each person",
        idle_phrase="ridge regression with a fixed penalty",
        is_placed=True,
    ),
    "curved_ridge_regressor": Entry(
        learn.CurvedRidgeRegressor,
        "ridge regression, which allowed for nonlinear effects and was tuned by leaving out each person",
        is_placed=True,
    ),
    "tune_regressor": Entry(learn.TunedRegressor, "a grid search in inner folds, by the squared error", is_placed=True),
    "regression_fusion": Entry(
        learn.RegressionFusion,
        "non-negative stacking of one model per block",
        ("Breiman 1996",),
        idle_phrase="rescaling on held-out predictions",
        is_placed=True,
    ),
    "estimator": Entry(ForeignClassifier, "the authors' estimator", for_numbers="estimator_regressor"),
    "estimator_regressor": Entry(ForeignRegressor, "the authors' estimator", is_placed=True),
    "detrended": Entry(Detrended),
    "winsorize": Entry(Winsorize),
    "gap": Entry(learn.GapRegressor),
    "martingale_risk": Entry(learn.MartingaleRisk),
    "columns": Entry(learn.ColumnRange),
    "subset": Entry(learn.ColumnSubset),
    "concatenate": Entry(learn.Concatenate),
    "log": Entry(
        learn.Logarithm, sentence="The logarithm of {blocks} was taken, after adding 5% of each one's training mean."
    ),
    "regress_out": Entry(learn.RegressOut, sentence="Linear effects of {covariates} were removed from {blocks}."),
    "combat": Entry(
        learn.ComBat,
        sentence="ComBat (Johnson 2007; Fortin 2018) harmonised {blocks} between sites, without the labels; "
        "it preserved the effects of {covariates}.",
    ),
    "tangent": Entry(learn.TangentSpace),
}
STEP_NAMES = {entry.estimator: name for name, entry in STEPS.items()}
RECIPE_STEPS = [name for name, entry in STEPS.items() if entry.phrase and not entry.is_placed]


_SETTINGS = {
    "n_fallback": "features kept if none passes",
    "n_hidden": "hidden nodes",
    "n_lambdas": "penalties",
    "max_features": "most features",
    "min_size": "least size",
}


def setting_in_words(name: str) -> str:
    """Return what a sentence calls one of a step's settings, such as "folds" for `n_folds`."""
    return _SETTINGS.get(name, name.removeprefix("n_").replace("_", " "))


def step_for_numbers(name: str) -> str | None:
    """Return the step that does this one's work for a number or a time, or None if it needs classes."""
    estimator = STEPS[name].estimator
    serves = estimator.allows_numbers or not estimator().uses_labels
    return STEPS[name].for_numbers or (name if serves else None)


class StepDescription(BaseModel):
    """This describes a step by its registry name. `grid` holds its tuned settings, and `steps` the steps within it.

    A step with nothing to choose between is not `is_active`. A tuner `centres_scores` all the same, unless they
    are log-odds. `sentences` say what its phrase has no room for.
    """

    step: str
    settings: dict[str, Any] = {}
    grid: dict[str, list[Any]] = {}
    steps: list["StepDescription"] = []
    is_active: bool = True
    centres_scores: bool = False
    sentences: list[str] = []


class Correction(BaseModel):
    """A correction prepares one block with the help of covariates, which it either removes or preserves.

    `logged` names those of them that enter as their logarithm. The step "log" has no covariates.
    """

    step: str
    block: str
    covariates: list[str]
    logged: list[str] = []


def describe_steps(estimator: BaseEstimator, grid: Mapping[str, Sequence] | None = None) -> list[StepDescription]:
    """Describe the steps that follow the blocks' preparation. `grid` is that of the tuner which holds them."""
    if isinstance(estimator, Wrapper):
        return describe_steps(estimator.estimator)  # the target tells of the wrapper
    descriptions = []
    for name, step in getattr(estimator, "steps", [("", estimator)]):
        if isinstance(step, Concatenate):
            continue
        prefix = f"{name}__"
        given = {
            key.removeprefix(prefix): list(values) for key, values in (grid or {}).items() if key.startswith(prefix)
        }
        tuned = {key: values for key, values in given.items() if len(values) > 1}
        fixed = {key: values[0] for key, values in given.items() if key not in tuned}
        inner, is_active = _held_steps(step)
        settings = {
            key: value
            for key, value in (step.get_params(deep=False) | fixed).items()
            if isinstance(value, int | float | str) and key not in SUPPLIED and key not in tuned
        }
        descriptions.append(
            StepDescription(
                step=STEP_NAMES[type(step)],
                settings=settings,
                grid=tuned,
                steps=inner,
                is_active=is_active,
                centres_scores=isinstance(step, Tuned) and not hasattr(step, "predict_proba"),
                sentences=list(_further_sentences(step)),
            )
        )
    return descriptions


def _further_sentences(step: BaseEstimator) -> Iterator[str]:
    if isinstance(step, Stacking) and step.joined:
        yield "One more model read all tables of regions and variables together, and had half of their weight."
    if isinstance(step, Stacking) and isinstance(step.members[0][1], Detrended):
        yield (
            "From each block's score, a trend with age was removed if that lowered the error of left-out training "
            "people. Only the part that the outcome did not share was removed. The trend was a line, held level beyond "
            "two SDs of age."
        )
    if isinstance(step, Curved):
        yield (
            f"A ridge of up to {MOST_FEATURES} features was mixed with one on random Fourier features (Rahimi 2007) "
            "where that clearly lowered the error of left-out training people."
        )
        if step.bends:
            yield "Then, or where it gave a clear gain by itself, a rising curve was fitted to its predictions."


def describe_corrections(estimator: BaseEstimator, block: str = "") -> Iterator[Correction]:
    """Yield each block's logarithm, harmonisation and regression, in the order in which they run."""
    steps = steps_of(estimator)
    for position, step in enumerate(steps):
        if isinstance(step, Wrapper):
            yield from describe_corrections(step.estimator)
        elif isinstance(step, Stacking):
            for _, member in step.members:
                yield from describe_corrections(member)
        elif isinstance(step, Concatenate):
            # Within a block's preparation, the parts after the first are covariates.
            for name, part in step.parts[:1] if block else step.parts:
                yield from describe_corrections(part, name)
        elif isinstance(step, Logarithm) and block:
            yield Correction(step=STEP_NAMES[Logarithm], block=block, covariates=[])
        elif isinstance(step, ComBat | RegressOut):
            first_covariate = 2 if isinstance(step, ComBat) else 1  # after the block, and ComBat's sites
            parts = steps[position - 1].parts[first_covariate:]
            yield Correction(
                step=STEP_NAMES[type(step)],
                block=block,
                covariates=[name for name, _ in parts],
                logged=[name for name, part in parts if isinstance(steps_of(part)[-1], Logarithm)],
            )


def _held_steps(step: BaseEstimator) -> tuple[list[StepDescription], bool]:
    if isinstance(step, GridSearch):
        return describe_steps(step.estimator, step.grid), any(len(values) > 1 for values in (step.grid or {}).values())
    if isinstance(step, Hierarchy):
        return describe_steps(step.estimator), len(step.class_names) > 2
    if isinstance(step, Stacking):
        # A recipe gives every member the same steps.
        return describe_steps(step.members[0][1]), len(step.members) > 1
    if type(step) in (GramRidge, GramRidgeRegressor):
        return [], len(step.penalties) > 1
    return [], True
