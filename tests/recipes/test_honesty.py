"""What every recipe must go through."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from bidsapp.learn import Fusion, GramRidge, Standardize
from bidsapp.learn.fitting import decide_shared
from bidsapp.learn.inspection import has_curved
from bidsapp.learn.samples import Samples
from bidsapp.models.encoding import Encoder, decode, read_model_files, write_model_files
from bidsapp.settings import RECIPES
from bidsapp.stats.survival import survival_outcomes
from bidsapp.targets import Number, TimeToEvent
from bidsapp.targets.operating_points import Aim
from bidsapp.validation.evaluation import Models, evaluate_split, fit_models
from bidsapp.validation.permutation import labelings, score_labelings
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import outer_splits
from tests.studies import classes as classes_target

WAYS = [*((recipe, "exclude") for recipe in RECIPES), ("auto", "keep")]
PLAIN = {}
HARD = {"contrast": "AD:MCI:CN", "visits": 2, "harmonize": "combat", "adjust": ["age"]}

SELECTING = Path(__file__).with_name("selecting.toml")
REGRESSIONS = [
    pytest.param(recipe, missing_blocks, {"target": target, **options}, id=f"{target.kind}-{name}")
    for target in (Number("age", "age", has_gap=True), TimeToEvent("AD", None, 3.0))
    for name, recipe, missing_blocks, options in (
        ("plain", "auto", "exclude", {}),
        ("visits-combat-keep", "auto", "keep", {"visits": 2, "harmonize": "combat"}),
        ("selecting", SELECTING, "exclude", {}),
    )
]


def state(model):
    encoder = Encoder()
    return encoder.encode(model), {name: array.tobytes() for name, array in encoder.arrays.items()}


def through_files(model, folder):
    encoder = Encoder()
    write_model_files(folder, {"model": encoder.encode(model)}, encoder.arrays)
    content, arrays = read_model_files(folder)
    return decode(content["model"], arrays)


def other_outcomes(problem, rows):
    outcomes = problem.outcomes[rows]
    if isinstance(problem.target, TimeToEvent):
        return survival_outcomes(1 - outcomes["event"], 9 * outcomes["time"])
    return -9 * outcomes if isinstance(problem.target, Number) else (outcomes + 1) % problem.n_groups


def fitted_states(models, problem, split, matrix):
    fitted = fit_models(problem, models, split, matrix)[2]
    return {name: state(model) for name, (model, _) in fitted.items()}


@pytest.mark.parametrize(
    ("recipe", "missing_blocks", "options"),
    [*((*way, options) for way in WAYS for options in (PLAIN, HARD)), *REGRESSIONS],
)
def test_held_out_people_change_nothing_and_saved_models_score_alike(
    noise_cohort, tmp_path, recipe, missing_blocks, options
):
    cohort = noise_cohort(recipe, missing_blocks=missing_blocks, **options)
    problem, split = cohort.problem, cohort.splits()[0]
    _, test, fitted = fit_models(problem, cohort.models, split, cohort.matrix)
    original = {name: state(model) for name, (model, _) in fitted.items()}

    matrix, classes = cohort.matrix.copy(), problem.outcomes.copy()
    matrix[split.test] = 5 * matrix[split.train[: len(split.test)]] + 1
    matrix[split.test[0]] = np.nan
    classes[split.test] = other_outcomes(problem, split.test)
    assert fitted_states(cohort.models, replace(problem, outcomes=classes), split, matrix) == original

    matrix[split.train[:4]] = matrix[split.train[4:8]]  # whereas training people do matter
    (name, changed), *_ = fitted_states(cohort.primary, problem, split, matrix).items()
    assert changed != original[name]

    # From its file, and given each person alone, every model gives the scores that it gave in validation.
    for name, (model, _) in fitted.items():
        loaded = through_files(model, tmp_path / name)
        alone = [decide_shared(loaded, Samples.of(cohort.matrix[[row]]))[0] for row in split.test[:2]]
        assert_allclose(alone, decide_shared(model, test)[:2], rtol=1e-3, atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        *(("auto", {"missing_blocks": way}) for way in ("exclude", "keep")),
        *((recipe, {}) for recipe in ("khatri2020", "mousa2022")),  # these are refitted in inner folds
        *((recipe, {"target": TimeToEvent("AD", None, 3.0)}) for recipe in ("auto", SELECTING)),
    ],
)
def test_held_out_people_change_no_threshold(noise_cohort, recipe, options, monkeypatch):
    monkeypatch.setattr("bidsapp.validation.thresholds.THRESHOLD_FOLDS", 2)
    cohort = noise_cohort(recipe, **options)
    split = cohort.splits()[0]
    models = replace(cohort.primary, aims=[Aim("sensitivity", 0.8), Aim("specificity", 0.8)])

    def thresholds(outcomes, matrix):
        (fit,) = evaluate_split(replace(cohort.problem, outcomes=outcomes), models, split, matrix).values()
        return [fit.notes["threshold for sensitivity"], fit.notes["threshold for specificity"]]

    matrix, outcomes = cohort.matrix.copy(), cohort.problem.outcomes.copy()
    original = thresholds(outcomes, matrix)
    matrix[split.test] = 5 * matrix[split.train[: len(split.test)]] + 1
    outcomes[split.test] = other_outcomes(cohort.problem, split.test)
    assert thresholds(outcomes, matrix) == original
    assert original[0] != original[1]


def out_of_fold_auc(cohort, splits):
    scores = np.zeros((len(cohort.matrix), 2))
    for split in splits:
        scores[split.test] = next(
            iter(evaluate_split(cohort.problem, cohort.primary, split, cohort.matrix).values())
        ).scores
    return roc_auc_score(cohort.problem.outcomes == 0, scores[:, 0], sample_weight=cohort.problem.weights)


@pytest.mark.parametrize("recipe", RECIPES)
def test_auc_on_noise_centres_on_a_half(noise_cohort, recipe):
    """One cohort's AUC has a standard deviation near 0.12. Selecting before the split scores above 0.8."""
    n_cohorts = {"nguyen2019": 20, "khatri2020": 20, "lama2017": 20}.get(recipe, 60)
    cohorts = (noise_cohort(recipe, seed=seed, visits=1 + seed % 2) for seed in range(n_cohorts))
    aucs = [out_of_fold_auc(cohort, cohort.splits(folds=3)) for cohort in cohorts]
    assert np.mean(aucs) == pytest.approx(0.5, abs=3 * 0.12 / np.sqrt(n_cohorts))


def test_leave_one_out_on_noise_centres_on_a_half(noise_cohort):
    cohorts = (noise_cohort("auto", n_people=21, seed=seed, blocks=["volume"]) for seed in range(80))
    assert np.mean([out_of_fold_auc(cohort, cohort.splits("loo")) for cohort in cohorts]) == pytest.approx(
        0.5, abs=0.06
    )


@pytest.mark.parametrize(
    ("recipe", "missing_blocks", "options"), [*((*way, {"visits": 2}) for way in WAYS), *REGRESSIONS]
)
def test_permutations_refit_all_that_saw_a_label(noise_cohort, recipe, missing_blocks, options):
    cohort = noise_cohort(recipe, missing_blocks=missing_blocks, **options)
    split, labels = cohort.splits()[0], labelings(cohort.problem, 2, 0)
    shared = score_labelings(cohort.problem, cohort.primary.estimators, split, labels, cohort.matrix)[0]
    for scores, own in zip(shared[..., : cohort.problem.target.answers.n_scores], labels, strict=True):
        _, test, fitted = fit_models(replace(cohort.problem, outcomes=own), cohort.primary, split, cohort.matrix)
        assert_allclose(
            scores, cohort.problem.target.answers.scores(decide_shared(next(iter(fitted.values()))[0], test)), atol=1e-6
        )


@pytest.mark.parametrize("missing_blocks", ["exclude", "keep"])
@pytest.mark.parametrize("target", [None, Number("age", "age", has_gap=True), TimeToEvent("AD", None, 3.0)])
def test_a_curved_model_is_as_honest(noise_cohort, tmp_path, target, missing_blocks):
    blocks = ["reho", "volume", "mmse"]
    cohort = noise_cohort("auto", n_people=160, visits=2, target=target, missing_blocks=missing_blocks, blocks=blocks)
    problem, split, matrix = cohort.problem, cohort.splits()[0], cohort.matrix
    # Cases lie at both ends of the scale, which no line can tell.
    is_case = problem.outcomes["event"] if problem.outcomes.dtype.names else problem.outcomes > 0
    matrix[:, cohort.layout.features[-1].span] += (4 * is_case * (-1.0) ** (problem.people // 3))[:, None]
    _, test, fitted = fit_models(problem, cohort.primary, split, matrix)
    ((name, (model, _)),) = fitted.items()
    scores = decide_shared(model, test)
    assert has_curved(model)

    changed, outcomes = matrix.copy(), problem.outcomes.copy()
    changed[split.test] = 5 * matrix[split.train[: len(split.test)]] + 1
    outcomes[split.test] = other_outcomes(problem, split.test)
    assert fitted_states(cohort.primary, replace(problem, outcomes=outcomes), split, changed) == {name: state(model)}

    loaded = through_files(model, tmp_path)
    assert_allclose([decide_shared(loaded, Samples.of(matrix[[row]]))[0] for row in split.test], scores, atol=1e-4)
    batch = score_labelings(problem, cohort.primary.estimators, split, labelings(problem, 3, 0), matrix)[0, 0]
    assert_allclose(batch[:, : problem.target.answers.n_scores], problem.target.answers.scores(scores), atol=1e-3)


def test_sharing_steps_changes_no_model(noise_cohort):
    cohort = noise_cohort("nguyen2019")
    split = cohort.splits()[0]
    together = evaluate_split(cohort.problem, cohort.models, split, cohort.matrix)
    for name in ("rbf_svm", "elm_dc", "rfe_elm_p01"):
        alone = replace(cohort.models, estimators={name: cohort.models.estimators[name]})
        assert_array_equal(
            evaluate_split(cohort.problem, alone, split, cohort.matrix)[name].scores, together[name].scores
        )
    assert together["rfe_elm_p001"].notes["fallback"]  # no cluster passed, and it went on


def test_selection_peaks_where_the_effect_is(noise_cohort):
    cohort = noise_cohort("nguyen2019", n_people=60)
    effect = np.zeros((9, 9, 9), bool)
    effect[1:5, 4:8, 2:6] = True
    cohort.matrix[np.ix_(cohort.problem.outcomes == 0, 729 + np.flatnonzero(effect))] += 0.25
    counts = {"reho": np.zeros(729), "dc": np.zeros(729)}
    for split in cohort.splits():
        for block, kept in evaluate_split(cohort.problem, cohort.primary, split, cohort.matrix)[
            "rfe_elm"
        ].selected.items():
            counts[block][kept] += 1
    assert effect.ravel()[counts["dc"].argmax()]
    assert counts["dc"][effect.ravel()].sum() > 0.7 * (counts["dc"].sum() + counts["reho"].sum())


def test_pooling_calibrated_folds_does_not_bias_auc():
    """Pooled log-odds would average about 0.47; see `Fusion`."""
    rows, aucs = np.arange(64), []
    problem = Problem(classes_target(), rows, rows % 2, rows, np.zeros(64, int))
    splits = outer_splits(problem, "kfold", folds=10, repeats=1, test_share=0.3, seed=0)
    primary = Models({"auto": Fusion([("ridge", make_pipeline(Standardize(), GramRidge()))])})
    for seed in range(300):
        matrix = np.random.default_rng(seed).normal(size=(64, 20))
        aucs.append(out_of_fold_auc(SimpleNamespace(problem=problem, primary=primary, matrix=matrix), splits))
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.015)
