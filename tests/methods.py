"""Holds a methods text against what was seen to run. The words here are written apart from the product's."""

import re
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

from bidsapp import learn
from bidsapp.analysis import (
    crossvalidation,
    differences,
    error_tables,
    group_statistics,
    permutations,
)
from bidsapp.learn.fitting import fitted_steps
from bidsapp.learn.inspection import has_normed
from bidsapp.learn.trends import Detrended
from bidsapp.targets import scoring
from bidsapp.targets.classes import scoring as class_scoring
from bidsapp.validation import evaluation


def of_class(name, condition=lambda step: True):
    return lambda step: type(step) is getattr(learn, name) and condition(step)


def is_fusion(step):
    return isinstance(step, learn.Fusion | learn.PartialFusion)


# By the words that stand for it: whether a fitted step did this.
STEPS = {
    "standardisation": of_class("Standardize"),
    "two-sample t-test filter": of_class("TTestFilter"),
    "least cluster size": of_class("ClusterTTest"),
    "filter on the correlation": of_class("CorrelationFilter"),
    "recursive feature elimination": of_class("SVMRFE"),
    "LASSO": of_class("LassoSelector"),
    "minimum-redundancy": of_class("MRMR"),
    "forward selection": of_class("ForwardSelector"),
    "principal component": of_class("PrincipalComponents"),
    "ridge (regression|model)": lambda step: isinstance(step, learn.GramRidge),
    "allowed for nonlinear effects": of_class("CurvedRidge"),
    "(?<!around )an extreme learning machine": of_class("ELM"),
    "sparse representation": of_class("SparseFallbackELM"),
    "linear support vector": of_class("LinearSVM"),
    "Gaussian kernel": of_class("RBFSVM"),
    "import vector": of_class("ImportVectorMachine"),
    "elastic net": of_class("LogisticElasticNet"),
    "stepwise logistic": of_class("StepwiseLogistic"),
    "grid search": of_class("Tuned", lambda step: len(step.mean_scores_) > 1),
    "threshold centred": of_class("Tuned", lambda step: step.odds_factor_ is None),
    "tree of two-class": of_class("Hierarchy", lambda step: len(step.members_) > 1),
    "stack(ing|ed)": lambda step: is_fusion(step) and len(step.members_) > 1,
}
PREPARATION = {
    "tangent space": of_class("TangentSpace"),
    "The logarithm of": of_class("Logarithm"),
    "were removed from": of_class("RegressOut"),
    "ComBat": of_class("ComBat"),
    "always (kept|keeping)": lambda step: getattr(step, "n_forced", 0) > 0,
    "random Fourier": of_class("CurvedRidge"),
    "One more model": lambda step: is_fusion(step) and bool(step.joined),
    "trend with age was removed": lambda step: isinstance(step, Detrended) and not step.in_full,
    "the model allowed for age": has_normed,
    "the model curved": lambda step: not getattr(step, "is_linear", True),
    "no feature passed": lambda step: getattr(step, "fell_back_", False),
    "before it had converged": lambda step: not getattr(step, "converged_", True),
}
# By the start of a block's name. None of these words may stand for a block that was skipped, but in saying so.
BLOCKS = {
    "reho": "regional homogeneity",
    "alff": r"\bALFF",
    "falff": "fALFF",
    "dc": "degree centrality",
    "seedfc": "seed",
    "correlation": "Fisher-z correlations",
    "corrtf": "transfer functions",
    "thickness": "cortical thickness",
    "area": "cortical area",
    "volume": r"\bcortical volume",
    "subcortical": "subcortical volumes",
    "csf": "CSF markers",
    "apoe": "APOE",
    "mmse": "MMSE",
    "gm": "grey-matter probability",
    "pet": "PET",
}
# By the words that stand for it: a function, and whether a call of it did this.
CALLS = {
    "Voxel-wise t-tests": (group_statistics, "corrected_t_test", lambda values, labels, voxels: voxels is not None),
    "t-tests per connection": (group_statistics, "corrected_t_test", lambda values, labels, voxels: voxels is None),
    "Regional group differences": (group_statistics, "_design", lambda *_: True),
    "per vertex": (group_statistics, "surface_image", lambda *_: True),
    "Decision curves": (class_scoring, "net_benefit", lambda *_: True),
    "calibration slope": (scoring, "logistic_calibration", lambda *_: True),
    "a threshold was learned": (evaluation, "learn_points", lambda aims, *_: bool(aims)),
    "rank-sum tests": (error_tables, "adjusted_p_values", lambda *_: True),
    "learning curve": (crossvalidation, "difference", lambda *_: True),
    "Added value was tested": (differences, "added_value_p", lambda *_: True),
    "Holm": (differences, "holm", lambda p_values: len(p_values) > 1),
    "activation patterns": (evaluation, "_pattern", lambda *_: True),
    r"\d permutations of": (permutations, "labelings", lambda *_: True),
}


@dataclass
class Observed:
    """The fitted steps of every model in every outer fold, those of the primary models, and what was called."""

    steps: list = field(default_factory=list)
    primary_steps: list = field(default_factory=list)
    calls: set = field(default_factory=set)


@contextmanager
def watching():
    """For an analysis on one core, which runs in this process."""
    observed = Observed()
    fit_models = evaluation.fit_models

    def fit_and_keep(*arguments):
        train, test, fitted = fit_models(*arguments)
        by_model = [list(fitted_steps(model)) for model, _ in fitted.values()]
        observed.primary_steps += by_model[0]
        observed.steps += [step for steps in by_model for step in steps]
        return train, test, fitted

    def noting(words, function, did_it):
        def call(*arguments):
            if did_it(*arguments):
                observed.calls.add(words)
            return function(*arguments)

        return call

    with ExitStack() as stack:
        stack.enter_context(patch.object(evaluation, "fit_models", fit_and_keep))
        for words, (module, name, did_it) in CALLS.items():
            stack.enter_context(patch.object(module, name, noting(words, getattr(module, name), did_it)))
        yield observed


def assert_methods_match(methods, observed):
    """All that ran is named, and all that is named ran."""
    text = re.sub(r"The analysis skipped the .*?\.(?=\s)", "", methods.partition("\n## ")[0])

    def named(vocabulary, within):
        return {words for words in vocabulary if re.search(words, within)}

    def ran(vocabulary, steps):
        return {words for words, did_it in vocabulary.items() if any(map(did_it, steps))}

    assert observed.steps
    assert named(STEPS | PREPARATION, text) == ran(STEPS | PREPARATION, observed.steps)
    primary = " ".join(re.findall(r"The primary model, named in advance, .*?\.(?=\s)", text))
    assert named(STEPS, primary) == ran(STEPS, observed.primary_steps)
    assert named(CALLS, text) == observed.calls

    read = {name for step in observed.steps if isinstance(step, learn.Concatenate) for name, _ in step.parts}
    expected = {words for block, words in BLOCKS.items() if any(name.startswith(block) for name in read)}
    assert named(BLOCKS.values(), text) == expected


def assert_bibliography_matches(methods, bibliography):
    """Every citation in the text has an entry in the list and in the BibTeX file, and there are no others."""
    text, _, entries = methods.partition("## References")
    surname = r"((?:Van |de )?[A-Z][A-Za-z-]+)"
    cited = {name + year for name, year in re.findall(rf"{surname} ((?:19|20)\d\d)[);]", text)}
    listed = {name + year for name, year in re.findall(rf"^- {surname} .*?\((\d{{4}})\)\.", entries, re.M)}
    assert cited == listed
    assert set(re.findall(r"^@\w+\{(\w+),", bibliography, re.M)) == {re.sub("[ -]", "", key) for key in cited}
