"""Do p values and intervals mean what they say? Each simulated cohort is a table, and goes through `evaluate`.

null      Outcomes follow a confounder; see confounded_cohorts.py. Neither the headline's test nor that of the gain over
          the baseline may reject, and the intervals must hold chance.
decline   Slopes follow age or the first score, as the features do. It is judged as null is; see `DECLINE_FOLLOWS`.
covariate Outcomes and features both follow a covariate that is in the model. The verdict must not be clear.
coverage  There is a real effect; see cohorts_with_effect.py. The intervals must hold the true performance of the model
          fitted on the whole cohort, which is the one that is saved.
power     All volumes do better than the hippocampi, and the comparison must find that.
"""

import argparse
import logging
import sys
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts_with_effect import BLOCK, PART, LikeOasis, OlderPatients, options_for, true_metrics
from confounded_cohorts import (
    DECLINE_FOLLOWS,
    QUESTIONS,
    SCENARIOS,
    Cohort,
    Population,
    covariate,
    outcomes_of,
    visits_of,
)

from bidsapp import Dataset, evaluate
from bidsapp.parallel import run_tasks
from bidsapp.settings import Resources

MOST_REJECTED = 0.077  # the upper end of chance, for 300 cohorts at 0.05
LEAST_COVERED = 0.92
MOST_COVERED_ON_AVERAGE = 0.975
LEAST_FOUND = 0.9
KINDS = ("classes", "number", "time")
NULL_STUDIES = [*product(KINDS, SCENARIOS), ("three classes", "age")]
# A test's level depends on none of these numbers. Two repeats are the fewest that `auto` takes.
NULL_OPTIONS = {"permutations": 19, "folds": 5, "repeats": 2}


def evaluated(table, block, **options):
    logging.getLogger("bidsapp").setLevel(logging.ERROR)
    return evaluate(Dataset.from_frame(table, block=block), n_cpus=1, **options)


def holds(row, truth):
    return row.ci_low <= truth <= row.ci_high


def null_cohort(population, n_people, kind, scenario, seed):
    cohort = Cohort(population, n_people, [1, NULL_STUDIES.index((kind, scenario)), seed])
    table = cohort.table(outcomes_of(cohort.rng, kind, SCENARIOS[scenario](cohort)))
    result = evaluated(table, {"volumes": "structure_*"}, seed=seed, **QUESTIONS[kind], **NULL_OPTIONS)
    return null_figures(result)


def decline_cohort(population, n_people, follows, seed):
    table = visits_of(Cohort(population, n_people, [4, list(DECLINE_FOLLOWS).index(follows), seed]), follows)
    return null_figures(evaluated(table, {"volumes": "structure_*"}, seed=seed, decline="memory", **NULL_OPTIONS))


def null_figures(result):
    (verdict,) = result.verdicts.values()
    figures = {"plain": verdict.plain.value, "no overlap": verdict.matched is None}
    if verdict.matched is None:
        return figures
    return figures | {
        "matched": verdict.matched.value,
        "significant": verdict.test.p_value <= 0.05,
        "gain significant": verdict.gain.p_value <= 0.05,
        "covered": holds(verdict.matched, result.summary.target.scorer.chance),
    }


def covariate_cohort(population, n_people, kind, seed):
    cohort = Cohort(population, n_people, [3, list(QUESTIONS).index(kind), seed])
    table = cohort.table(outcomes_of(cohort.rng, kind, covariate(cohort)))
    options = QUESTIONS[kind] | NULL_OPTIONS
    result = evaluated(table, {"volumes": "structure_*"}, seed=seed, covariates="marker", **options)
    (verdict,) = result.verdicts.values()
    figures = {"plain": verdict.plain.value, "no overlap": verdict.matched is None, "clear": verdict.is_clear}
    if verdict.gain is None:
        return figures
    gain = verdict.gain
    return figures | {"gain": gain.difference.value, "gain significant": gain.p_value <= 0.05}


def effect_cohort(design, n_people, seed):
    table = design.draw(np.random.default_rng([2, n_people, seed]), n_people)
    result = evaluated(table, BLOCK, permutations=0, seed=seed, **options_for(design))
    (verdict,) = result.verdicts.values()
    if verdict.matched is None:
        return {"no overlap": True}
    truth = true_metrics(design, table)
    primary, gain, (part,) = truth["fusion"], verdict.gain.difference, verdict.parts
    matched = verdict.matched.metric
    true_difference = truth[PART][matched] - primary[matched]
    true_gain = truth["baseline_plus_imaging"][gain.metric] - truth["baseline"][gain.metric]
    return {
        "no overlap": False,
        "true matched": primary[matched],
        "bias": verdict.matched.value - primary[matched],
        "true difference": true_difference,
        "difference found": part.difference.ci_high < 0,
        "gain significant": verdict.gain.p_value <= 0.05,
        "covered": holds(verdict.matched, primary[matched]),
        "difference covered": holds(part.difference, true_difference),
        "gain covered": holds(gain, true_gain),
        **{f"{name} holds": holds(row, primary[name]) for name, row in verdict.metrics.items() if name != matched},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the test data")
    studies = ("null", "decline", "covariate", "coverage", "power")
    parser.add_argument("--studies", nargs="+", choices=studies, default=studies)
    parser.add_argument("--targets", nargs="+", choices=QUESTIONS, default=list(QUESTIONS))
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), help="of the null study")
    parser.add_argument("--follows", nargs="+", choices=DECLINE_FOLLOWS, default=list(DECLINE_FOLLOWS), help="decline")
    parser.add_argument("--cohorts", type=int, default=300)
    parser.add_argument("--people", type=int, default=188, help="in each cohort, but for the coverage study")
    parser.add_argument("--n-cpus", type=int)
    arguments = parser.parse_args()
    root = arguments.data / "oasis1"

    def means(title, function):
        results = run_tasks(function, range(arguments.cohorts), Resources(arguments.n_cpus), title, "cohorts")
        shares = pd.DataFrame(results).astype(float).mean()
        print(f"{title}: " + ", ".join(f"{name} {share:.3f}" for name, share in shares.items()), flush=True)
        return shares

    def with_effect(title, design, n_people):
        return means(f"{title}, {n_people} people", partial(effect_cohort, design, n_people))

    def is_asked(study, kind):
        return study in arguments.studies and kind in arguments.targets

    are_met, effects = [], []
    if is_asked("power", "classes"):
        effects.append(with_effect("like OASIS-1", LikeOasis(root), arguments.people))
        are_met.append(effects[0]["difference found"] >= LEAST_FOUND)
    for kind, effect, n_people in product(KINDS, (0.3, 0.8), (64, 200)):
        if is_asked("coverage", kind):
            effects.append(with_effect(f"{kind}, effect {effect}", OlderPatients(kind, effect), n_people))
    if effects:
        covered = pd.DataFrame(effects).filter(like="covered")
        print("On average: " + ", ".join(f"{name} {share:.3f}" for name, share in covered.mean().items()), flush=True)
        are_met += [covered.min(axis=None) >= LEAST_COVERED, covered.mean().max() <= MOST_COVERED_ON_AVERAGE]
    for kind, scenario in NULL_STUDIES:
        if is_asked("null", kind) and scenario in arguments.scenarios:
            cohorts = partial(null_cohort, Population.of_oasis(root), arguments.people, kind, scenario)
            shares = means(f"{kind}, following {scenario}", cohorts)
            are_met.append(shares["gain significant"] <= MOST_REJECTED)
            if scenario != "education":
                are_met += [shares["significant"] <= MOST_REJECTED, shares["covered"] >= LEAST_COVERED]
    for follows in arguments.follows if "decline" in arguments.studies else ():
        cohorts = partial(decline_cohort, Population.of_oasis(root), arguments.people, follows)
        shares = means(f"decline, following {follows}", cohorts)
        if DECLINE_FOLLOWS[follows]:
            are_met.append(max(shares["significant"], shares["gain significant"]) <= MOST_REJECTED)
            are_met.append(shares["covered"] >= LEAST_COVERED)
    for kind in QUESTIONS:
        if is_asked("covariate", kind):
            cohorts = partial(covariate_cohort, Population.of_oasis(root), arguments.people, kind)
            shares = means(f"{kind}, following a covariate of the model", cohorts)
            are_met.append(max(shares["clear"], shares["gain significant"]) <= MOST_REJECTED)
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
