"""Whether prediction sets cover, and norms hold, in people whom the model has not seen.

The argument is the folder that holds oasis1, fcon1000 and paquid. Each half of a cohort trains a model as `auto` does,
but with one repeat of the ten folds, and the other half is scored.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import bidsapp
from bidsapp.cohort.availability import require_blocks
from bidsapp.cohort.features import load_matrix
from bidsapp.cohort.layout import plan_layout
from bidsapp.evaluation import plan_analysis
from bidsapp.learn.fitting import decide_shared, fit_shared
from bidsapp.models.norms import Norm, covariates_in
from bidsapp.settings import Resources
from bidsapp.stats.survival import state_at_horizon
from bidsapp.targets.answers import Background
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import outer_splits

SET_HALVES = 200
OUTCOME_HALVES = 100
AGE_MODEL_HALVES = 10
NORM_HALVES = 40
LEAST_COVERAGE = 0.88
ONE_CORE = Resources(n_cpus=1)


def oasis1(data):
    people = pd.read_csv(data / "oasis1/participants.tsv", sep="\t")
    volumes = pd.read_csv(data / "oasis1/derivatives/freesurfer/aseg_table.tsv", sep="\t")
    table = people.merge(volumes, left_on="participant_id", right_on=volumes.columns[0])
    return table[["participant_id", "age", "sex", "diagnosis", "diagnosis_all_ages", "mmse", *volumes.columns[1:]]]


def halves(dataset, options, n_halves):
    """Yields the target, a function from its rules to one half's answers by the other's model, and their outcomes."""
    analysis = plan_analysis(dataset, "auto", options).load("", ONE_CORE, None)
    (task,) = analysis.tasks
    whole = task.members.problem
    target = whole.target
    samples = whole.samples(analysis.matrix.values)

    def scores(train, test):
        fitted = fit_shared(task.primary.estimator, samples.take_rows(train), whole.outcomes[train])
        decisions = decide_shared(fitted, samples.take_rows(test))
        samples.memo.clear()
        return fitted, target.answers.scores(decisions)

    def answers(fitted, scores, limits, test, rules):
        background = Background.of(analysis.matrix.values, whole.rows[test])
        columns = rules.prediction_columns(scores, rules.probabilities(fitted, scores, np.ones(2), background))
        return rules.reconciled(pd.DataFrame(columns | rules.conformal_columns(scores, limits)))

    for seed in range(n_halves):
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(samples)), 2)
        people = np.arange(len(train))
        half = Problem(target, train, whole.outcomes[train], people, np.zeros_like(people))
        splits = outer_splits(half, "kfold", folds=10, repeats=1, test_share=0, seed=seed)
        held_out = np.concatenate([scores(train[split.train], train[split.test])[1] for split in splits])
        limits = target.answers.conformal_limits(
            half.predictions(held_out, np.concatenate([split.test for split in splits]))
        )
        yield target, partial(answers, *scores(train, test), limits, test), whole.outcomes[test]


def sets_hold(dataset):
    results = []
    for target, answers, outcomes in halves(dataset, {"contrast": "AD:CN", "features": "subcortical"}, SET_HALVES):
        sets = answers(target.answers)["prediction_set"]
        is_in_set = np.array([[name in labels.split("|") for name in target.groups] for labels in sets])
        coverage = [is_in_set[outcomes == code, code].mean() for code in range(2)]
        results.append([*coverage, np.mean(is_in_set.sum(axis=1) == 1)])
    cases, controls, single = np.mean(results, axis=0)
    print(
        f"oasis1, {SET_HALVES} halves: sets cover {cases:.1%} of AD, {controls:.1%} of CN; {single:.1%} get one label"
    )
    return min(cases, controls) >= LEAST_COVERAGE


def intervals_hold(dataset, column):
    results = []
    for target, answers, truth in halves(dataset, {"predict": column, "features": "subcortical"}, OUTCOME_HALVES):
        low, high = answers(target.answers)[["interval_low", "interval_high"]].to_numpy().T
        results.append([np.mean((low <= truth) & (truth <= high)), np.mean(high - low)])
    coverage, width = np.mean(results, axis=0)
    print(f"oasis1, {column}, {OUTCOME_HALVES} halves: intervals cover {coverage:.1%}, and are {width:.1f} wide")
    return coverage >= LEAST_COVERAGE


def time_sets_hold(paquid):
    """At the horizon of the training, and at two others, as --horizon gives them. Censoring is weighed for."""
    options = {"time_to": "dementia", "follow_up": "years", "features": "tests", "horizon": 5}
    results = {5: [], 3: [], 10: []}
    for target, answers, outcomes in halves(paquid, options, OUTCOME_HALVES):
        for horizon, rows in results.items():
            sets = answers(replace(target, horizon=horizon).answers)["prediction_set"]
            has_event, weights = state_at_horizon(outcomes, np.ones(len(outcomes)), horizon)
            covers_event = np.average(sets != "no dementia", weights=weights * has_event)
            covers_none = np.average(sets != "dementia", weights=weights * ~has_event)
            rows.append([covers_event, covers_none, np.mean(sets != "dementia|no dementia")])
    means = {horizon: np.mean(rows, axis=0) for horizon, rows in results.items()}
    for horizon, (events, others, single) in means.items():
        print(
            f"paquid, {horizon} years, {OUTCOME_HALVES} halves: sets cover {events:.1%} of those with dementia, "
            f"{others:.1%} of the others; {single:.1%} get one label"
        )
    return all(min(events, others) >= LEAST_COVERAGE for events, others, _ in means.values())


def age_models_norms_hold(sheet):
    """Through the calls that a user makes. Such a model has no age among its covariates, but its norms must."""
    people = bidsapp.load_dataset(sheet).people.set_index("participant_id")
    norms = []
    for seed in range(AGE_MODEL_HALVES):
        train, test = (
            bidsapp.load_dataset(sheet, participant_label=list(half))
            for half in np.array_split(np.random.default_rng(seed).permutation(people.index), 2)
        )
        result = bidsapp.evaluate(train, predict="age", folds=2, repeats=1, permutations=0, n_cpus=1)
        norms.append(result.models["age"].explain(test, same_site=True, n_cpus=1).norms.assign(half=seed))
    z = pd.concat(norms).pivot(index=["participant_id", "half"], columns="feature", values="z").droplevel("half")
    return are_standard("fcon1000, by a model of age", without_rare(z), people["age"])


def norms_hold(title, dataset, name, *, holds_out_sites=False):
    covariates = dataset.covariates
    layout = plan_layout(require_blocks(dataset.everyone, [name]), covariates)
    matrix = load_matrix(dataset.everyone, covariates, layout, ONE_CORE).values
    (block,) = layout.features
    is_patient = np.array([visit.label == "AD" for visit in dataset.visits])
    is_control = ~is_patient & ~np.isnan(matrix[:, block.span]).all(axis=1)
    units = pd.factorize(covariates["site"])[0] if holds_out_sites else np.arange(len(matrix))
    ages = covariates["age"].to_numpy()
    rows = []
    z = []
    for seed in range(NORM_HALVES):
        is_training = is_control & (np.random.default_rng(seed).permutation(units.max() + 1)[units] % 2 == 0)
        train = np.flatnonzero(is_training)
        norm = Norm.fit(block, matrix[train, block.span], covariates_in(matrix, layout, train, ages[train]))
        for row in np.flatnonzero(~is_training & (is_control | is_patient)):
            rows.append(row)
            z.append(norm.z_scores(matrix[row, block.span], covariates_in(matrix, layout, [row], ages[row])))
    z = without_rare(pd.DataFrame(z, rows, block.geometry.names))
    holds = are_standard(title, z[is_control[rows]], covariates["age"])
    if is_patient.any():
        hippocampi = z[is_patient[rows]].filter(like="Hippocampus").mean(axis=None)
        print(f"  patients' hippocampi: {hippocampi:+.2f}")
        holds &= hippocampi < -0.5
    return holds


def without_rare(z):
    """A measure that is 0 in many people gets a norm in only a few halves, whose mean is mostly chance."""
    z = z.dropna(axis=1, how="all")
    is_rare = z.notna().mean() < 0.5
    for measure in z.columns[is_rare]:
        print(f"({measure} has a norm in {z[measure].notna().mean():.0%} of cases, and is not judged)")
    return z.loc[:, ~is_rare]


def are_standard(title, controls, ages):
    """Whether held-out controls' z scores, which have a row for each person and half, are as they should be."""
    means, sds = controls.mean(), controls.std()
    by_person = controls.groupby(level=0).mean().dropna(how="all")
    ages = ages[by_person.index]
    trend = stats.linregress(ages, by_person.mean(axis=1))
    print(
        f"{title}, {controls.shape[1]} measures: means {means.min():+.2f} to {means.max():+.2f}, SDs {sds.min():.2f} "
        f"to {sds.max():.2f}; trend {10 * trend.slope:+.3f} a decade (p {trend.pvalue:.2f}), largest |r| with age "
        f"{by_person.corrwith(ages).abs().max():.2f}"
    )
    return means.abs().max() <= 0.15 and sds.between(0.85, 1.2).all() and trend.pvalue > 0.05


def main(data):
    table = oasis1(data)
    older = bidsapp.Dataset.from_frame(table, include=["age>=60"])
    all_ages = bidsapp.Dataset.from_frame(table, label_column="diagnosis_all_ages")
    fcon1000 = bidsapp.load_dataset(data / "fcon1000/fcon1000.csv")
    results = [
        norms_hold("oasis1, age 60 and over", older, "subcortical"),
        norms_hold("oasis1, all ages", all_ages, "subcortical"),
        *(norms_hold(f"fcon1000, {name}", fcon1000, name) for name in ("subcortical", "thickness")),
    ]
    for name in ("subcortical", "thickness"):
        norms_hold(f"fcon1000, {name}, at new sites (no target)", fcon1000, name, holds_out_sites=True)
    results += [
        age_models_norms_hold(data / "fcon1000/fcon1000.csv"),
        sets_hold(older),
        intervals_hold(older, "mmse"),
        intervals_hold(all_ages, "age"),
        time_sets_hold(bidsapp.load_dataset(data / "paquid")),
    ]
    return all(results)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(int(not main(Path(sys.argv[1]))))
