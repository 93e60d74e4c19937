"""How often the test between subgroups rejects, where performance is equal and where it differs.

Each cohort has 30 features that follow age, as the outcome does. A ridge model is validated by five folds, twice, and
each subgroup is matched anew on age, sex and site. Give a number to simulate other than 300 cohorts of each kind.
"""

import sys
from dataclasses import replace

import numpy as np

from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.stats.confounding import Adjustment
from bidsapp.stats.survival import is_event, survival_outcomes
from bidsapp.targets import Classes, Number, TimeToEvent
from bidsapp.targets.base import FEWEST_FOR_VALIDATION
from bidsapp.targets.heterogeneity import heterogeneity_p
from bidsapp.targets.matching import Confounder
from bidsapp.targets.metrics import estimate_metrics
from bidsapp.validation.problem import Problem

N_FEATURES, N_SITES, N_FOLDS, N_REPEATS, PENALTY = 30, 5, 5, 2, 100
CLASSES = Classes.parse("AD:CN", ["AD", "CN"])
NUMBER = Number("score", "score")
TIME = TimeToEvent("dementia", "years", 2.0)
# The question, the people, the visits of each, and the strength of the features' signal in each subgroup.
SCENARIOS = [
    *((CLASSES, n, 1, [effect] * k) for n, k in ((80, 2), (200, 3)) for effect in (0, 1.2)),
    *((NUMBER, n, n_visits, [effect] * 3) for n, n_visits in ((60, 1), (120, 3)) for effect in (0, 1.2)),
    *((TIME, 200, 1, [effect] * 2) for effect in (0, 1.2)),
    (CLASSES, 200, 1, [0.4, 1.6]),
    (NUMBER, 120, 1, [0.4, 1.6]),
    (TIME, 200, 1, [0.4, 1.6]),
]


def cohort(target, n_people, n_visits, effects, rng):
    """Each visit's person, subgroup, age, features and outcome, and the number that the model learns."""
    people = np.repeat(np.arange(n_people), n_visits)
    levels = rng.integers(len(effects), size=len(people))

    def lasting(*shape):
        return 0.9 * rng.normal(size=(n_people, *shape))[people] + 0.44 * rng.normal(size=(len(people), *shape))

    ages, severity = lasting(), lasting()
    risk = severity + 0.5 * ages
    features = lasting(N_FEATURES)
    features[:, :4] += (np.array(effects)[levels] * severity / 2)[:, None]
    features[:, 2:6] += 0.3 * ages[:, None]
    if target is CLASSES:
        return people, levels, ages, features, (risk < 0).astype(int), np.sign(risk)
    if target is NUMBER:
        return people, levels, ages, features, risk, risk
    years, followed = rng.exponential(3 * np.exp(-risk)), rng.uniform(1, 6, len(people))
    outcomes = survival_outcomes(years <= followed, np.minimum(years, followed))
    return people, levels, ages, features, outcomes, is_event(outcomes) - 0.2 * outcomes["time"]


def held_out(features, learned, people, rng):
    folds = (rng.permutation(people.max() + 1) % N_FOLDS)[people]
    scores = np.empty(len(people))
    for fold in range(N_FOLDS):
        x, y = features[folds != fold], learned[folds != fold]
        weights = np.linalg.solve(x.T @ x + PENALTY * np.eye(N_FEATURES), x.T @ (y - y.mean()))
        scores[folds == fold] = features[folds == fold] @ weights
    return scores


def p_values(target, n_people, n_visits, effects, rng):
    people, levels, ages, features, outcomes, learned = cohort(target, n_people, n_visits, effects, rng)
    repeats = [held_out(features, learned, people, rng) for _ in range(N_REPEATS)]
    repeats = [np.outer(scores, [1, -1] if target is CLASSES else [1]) for scores in repeats]
    names = [target.scorer.matched.name, *target.scorer.subgroup_metrics]
    metrics = [target.scorer.metric(name) for name in names]
    sexes, sites = rng.integers(2, size=n_people)[people], rng.integers(N_SITES, size=n_people)[people]
    by_level = []
    for level in range(len(effects)):
        rows = np.flatnonzero(levels == level)
        if target.limiting_sample_size(outcomes[rows], people[rows]) >= FEWEST_FOR_VALIDATION:
            own = np.unique(people[rows], return_inverse=True)[1]
            confounders = [
                Confounder.of_numbers("age", ages[rows]),
                Confounder.of_categories("sex", sexes[rows]),
                Confounder.of_categories("site", sites[rows], is_acquisition=True),
            ]
            problem = Problem(target, rows, outcomes[rows], own, 0 * own, None, confounders)
            predictions = [replace(problem.predictions(scores[rows]), units=people[rows]) for scores in repeats]
            n_columns = Adjustment(problem.matching.adjustment, problem.weights).rank
            by_level.append((estimate_metrics(metrics, predictions, n_people), n_columns))
    found = {}
    for metric in metrics:
        compared = [(each[metric.name], n * metric.is_matched) for each, n in by_level if metric.name in each]
        found[metric.name] = heterogeneity_p([estimate for estimate, _ in compared], [n for _, n in compared])
    return found


def main(n_cohorts=300):
    for seed, (target, n_people, n_visits, effects) in enumerate(SCENARIOS):
        rng = np.random.default_rng(seed)
        found = [p_values(target, n_people, n_visits, effects, rng) for _ in range(n_cohorts)]
        shares = {name: np.mean([each[name] <= SIGNIFICANCE for each in found]) for name in found[0]}
        rates = ", ".join(f"{name} {share:.1%}" for name, share in shares.items() if not np.isnan(found[0][name]))
        print(f"{target.kind}, {n_people} people x {n_visits}, signal {effects}: {rates}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
