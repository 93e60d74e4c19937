"""Are risks true where people also die? Each simulated cohort is a table, and goes through `evaluate`.

null       The features foretell death and not dementia. The headline's test may not reject.
intervals  Each person's true risk is known. The intervals of risks.tsv must hold it.
"""

import argparse
import logging
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from bidsapp import Dataset, evaluate
from bidsapp.parallel import run_tasks
from bidsapp.settings import Resources

MOST_REJECTED = 0.077  # the upper end of chance, for 300 cohorts at 0.05
LEAST_COVERED = 0.9
HORIZONS = [5, 2, 10]
SHAPE = 1.5  # of both Weibull hazards, which rise with time


@dataclass(frozen=True)
class Design:
    """The effects are log hazard ratios per SD of a mixture of the features, which go with each other and age."""

    people: int
    features: int
    on_dementia: float
    on_death: float = 0.0
    has_deaths: bool = True
    yearly: bool = False

    def draw(self, rng):
        """Return a table, and each person's hazards of dementia and of death."""
        age, is_male = rng.normal(size=self.people), rng.random(self.people) < 0.45
        own = rng.normal(size=(self.people, self.features)) + 0.7 * rng.normal(size=(self.people, 1))
        first, second = (own @ rng.normal(0.5, 1, self.features) for _ in range(2))
        dementia = 0.012 * np.exp(0.6 * age - 0.2 * is_male + self.on_dementia * first / first.std())
        death = self.has_deaths * 0.016 * np.exp(0.7 * age + 0.4 * is_male + self.on_death * second / second.std())
        ending = (rng.exponential(size=self.people) / (dementia + death)) ** (1 / SHAPE)
        is_dementia = rng.random(self.people) < dementia / (dementia + death)
        lost = rng.uniform(2, 16, self.people)
        if self.yearly:
            ending, lost = np.ceil(ending), np.ceil(lost)
        table = pd.DataFrame(own + 0.4 * age[:, None]).add_prefix("marker_")
        table = table.assign(
            participant_id=[f"sub-{number}" for number in range(self.people)],
            age=75 + 6 * age,
            sex=np.where(is_male, "M", "F"),
            dementia=1 * (is_dementia & (ending <= lost)),
            death=1 * (~is_dementia & (ending <= lost)),
            years=np.minimum(ending, lost),
        )
        return table, pd.DataFrame({"dementia": dementia, "death": death}, index=table["participant_id"])


STUDIES = {
    "null": [Design(200, 10, 0, 1), Design(200, 10, 0, 1, yearly=True)],
    "intervals": [
        Design(150, 10, 0.7),
        Design(500, 1, 0.7),
        Design(500, 10, 0),
        Design(500, 10, 0.3),
        Design(500, 10, 0.7, has_deaths=False),
        Design(500, 10, 1, yearly=True),
        Design(500, 100, 0.7),
        Design(500, 10, 0.7, 0.5),
        Design(2000, 10, 0.7),
    ],
}


def one_cohort(study, design, seed):
    logging.getLogger("bidsapp").setLevel(logging.ERROR)
    table, hazards = design.draw(np.random.default_rng([STUDIES[study].index(design), seed]))
    result = evaluate(
        Dataset.from_frame(table),
        time_to="dementia",
        follow_up="years",
        horizon=HORIZONS,
        permutations=19 * (study == "null"),
        folds=5,
        repeats=2,
        seed=seed,
        n_cpus=1,
    )
    if study == "null":
        (verdict,) = result.verdicts.values()
        return {"matched C-index": verdict.matched.value, "significant": verdict.test.p_value <= 0.05}
    risks = result.products.tables["risks"].join(hazards, on="participant_id")
    either = risks.dementia + risks.death
    truth = risks.dementia / either * -np.expm1(-either * risks.horizon**SHAPE)
    covered = truth.between(risks.ci_low, risks.ci_high).groupby(risks.horizon).mean().add_prefix("covered at ")
    return {"bias": (risks.risk - truth).mean(), "width": (risks.ci_high - risks.ci_low).median(), **covered}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--cohorts", type=int, help="in each row; by default 300 for the null, and else 40")
    parser.add_argument("--n-cpus", type=int)
    arguments = parser.parse_args()
    has_failed = False
    for study in arguments.studies:
        seeds = range(arguments.cohorts or (300 if study == "null" else 40))
        for design in STUDIES[study]:
            cohorts = run_tasks(
                partial(one_cohort, study, design), seeds, Resources(arguments.n_cpus), study, "cohorts"
            )
            means = pd.DataFrame(cohorts).mean()
            print(design, means.round(3).to_dict(), flush=True)
            has_failed |= means.get("significant", 0) > MOST_REJECTED
            has_failed |= (means.filter(like="covered") < LEAST_COVERED).any()
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()
