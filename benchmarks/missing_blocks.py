"""Whether --missing-blocks keep learns nothing from the gaps and loses nothing, and whether --change finds atrophy.

    python benchmarks/missing_blocks.py TEST_DATA

Each cohort is a draw of OASIS-1's real volumes, cut into three blocks. Labels, gaps and later visits are drawn here.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from confounded_cohorts import Cohort, Population, standardised
from scipy import special
from sklearn.metrics import roc_auc_score
from validity import evaluated

from bidsapp.parallel import run_tasks
from bidsapp.settings import Resources

# The test's level depends on none of these numbers.
OPTIONS = {"contrast": "AD:CN", "permutations": 19, "folds": 5, "repeats": 2}
MOST_FROM_CHANCE = 0.03
MOST_AUC_LOST = 0.005


def one_block(cohort):
    return np.outer(cohort.rng.random(len(cohort.X)) < 0.4, [False, False, True])


def one_block_by_age(cohort):
    """The old lack it, so the other blocks can tell who does."""
    chances = special.expit(1.5 * standardised(cohort.known.age))
    return np.outer(cohort.rng.random(len(cohort.X)) < chances, [False, False, True])


def any_block(cohort):
    lacks = cohort.rng.random((len(cohort.X), 3)) < 0.2
    lacks[lacks.all(axis=1), 0] = False
    return lacks


GAPS = {"one block": one_block, "one block, by age": one_block_by_age, "any block": any_block}


def labelled(cohort, is_patient):
    return cohort.table({"diagnosis": np.where(is_patient, "AD", "CN")})


def with_gaps(cohort, is_patient, lacks, rule, seed):
    """The result of one rule for missing blocks, and its verdict. `lacks` is (people, blocks)."""
    table = labelled(cohort, is_patient)
    parts = np.array_split(table.filter(like="structure_").columns, 3)
    blocks = {f"volumes{number}": list(columns) for number, columns in enumerate(parts)}
    for columns, rows in zip(blocks.values(), lacks.T, strict=True):
        table.loc[rows, columns] = np.nan
    result = evaluated(table, blocks, features=list(blocks), missing_blocks=rule, seed=seed, **OPTIONS)
    return result, result.verdicts["ADvsCN"]


def is_significant(verdict):
    return verdict.test is not None and verdict.test.p_value <= 0.05


def null_cohort(population, n_people, gaps, seed):
    """80% of those who lack a block are patients, and 20% of the others."""
    cohort = Cohort(population, n_people, [1, list(GAPS).index(gaps), seed])
    lacks = GAPS[gaps](cohort)
    _, verdict = with_gaps(cohort, cohort.rng.random(n_people) < 0.2 + 0.6 * lacks.any(axis=1), lacks, "keep", seed)
    return {
        "plain AUC": verdict.plain.value,
        "matched AUC": verdict.matched.value if verdict.matched else np.nan,
        "significant": is_significant(verdict),
    }


def effect_cohort(population, n_people, gaps, seed):
    """Patients have lost 8% of a few structures. The complete cases are the people whom both ways can score."""
    cohort = Cohort(population, n_people, [2, list(GAPS).index(gaps), seed])
    is_patient = cohort.rng.random(n_people) < 0.5
    cohort.X[is_patient, :-1:6] *= 0.92
    lacks = GAPS[gaps](cohort)
    (kept, keep), (complete, exclude) = (with_gaps(cohort, is_patient, lacks, way, seed) for way in ("keep", "exclude"))
    rows = kept.predictions.query("model == 'fusion'")
    rows = rows[rows.participant_id.isin(complete.predictions.participant_id)]
    aucs = [roc_auc_score(own.truth == "AD", own.score) for _, own in rows.groupby("repeat")]
    return {
        "AUC in complete cases, keep": np.mean(aucs),
        "AUC in complete cases, exclude": exclude.plain.value,
        "AUC in everyone, keep": keep.plain.value,
        "significant, keep": is_significant(keep),
        "significant, exclude": is_significant(exclude),
    }


def change_cohort(population, n_people, seed):
    """Three visits over 1 to 3 years, each with 2% of noise. Patients lose 1% a year of a few structures."""
    cohort = Cohort(population, n_people, [3, seed])
    is_patient = cohort.rng.random(n_people) < 0.5
    first = labelled(cohort, is_patient).assign(participant_id=[f"sub-{row:03d}" for row in range(n_people)])
    structures = first.filter(like="structure_").columns
    visits = []
    for number, years in enumerate(np.outer([0, 0.5, 1], cohort.rng.uniform(1, 3, n_people)), start=1):
        visit = first.assign(session_id=f"ses-{number}", age=first.age + years)
        visit[structures] *= cohort.rng.lognormal(0, 0.02, (n_people, len(structures)))
        visit[structures[::6]] *= (0.99 ** (years * is_patient))[:, None]
        visits.append(visit)
    inputs = {"last visit": (visits[-1], {}), "change": (pd.concat(visits), {"change": True})}
    aucs = {}
    for name, (table, options) in inputs.items():
        result = evaluated(table, {"volumes": "structure_*"}, seed=seed, **OPTIONS | {"permutations": 0} | options)
        aucs[name] = result.verdicts["ADvsCN"].matched.value
    return aucs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the test data")
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--people", type=int, default=188)
    parser.add_argument("--n-cpus", type=int)
    arguments = parser.parse_args()
    population = Population.of_oasis(arguments.data / "oasis1")

    def means(title, function, *settings):
        study = partial(function, population, arguments.people, *settings)
        results = run_tasks(study, range(arguments.cohorts), Resources(arguments.n_cpus), title)
        values = pd.DataFrame(results).astype(float).mean()
        print(f"{title}: " + "; ".join(f"{name} {value:.3f}" for name, value in values.items()), flush=True)
        return values

    most_rejected = 0.05 + 2 * np.sqrt(0.05 * 0.95 / arguments.cohorts)
    passes = []
    for gaps in GAPS:
        null = means(f"Labels follow the gaps ({gaps})", null_cohort, gaps)
        passes += [abs(null["matched AUC"] - 0.5) <= MOST_FROM_CHANCE, null["significant"] <= most_rejected]
    for gaps in ("one block", "any block"):
        effect = means(f"A real effect ({gaps})", effect_cohort, gaps)
        passes += [
            effect["AUC in complete cases, keep"] >= effect["AUC in complete cases, exclude"] - MOST_AUC_LOST,
            effect["significant, keep"] >= effect["significant, exclude"],
        ]
    change = means("Matched AUC for planted atrophy", change_cohort)
    passes.append(change["change"] > change["last visit"] + 0.1)
    sys.exit(0 if all(passes) else "A criterion was missed.")


if __name__ == "__main__":
    main()
