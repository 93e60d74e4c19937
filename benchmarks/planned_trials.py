"""Do trials of the planned size reach their power, and do the planner's intervals hold the true size?

Each simulated cohort goes through `evaluate`. Its saved model then scores a large population, of which a trial admits
those beyond the planned threshold. The trial enrols the planned number, treats half, and is tested as usual.
"""

import argparse
import logging
import sys
from functools import cache
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import stats

from bidsapp import Dataset, evaluate
from bidsapp.learn.fitting import decide_shared
from bidsapp.learn.samples import Samples
from bidsapp.stats.sample_size import EFFECT, LEVEL, POWER, enrolled_for_decline, enrolled_for_rate

MARKERS = [f"marker_{letter}" for letter in "abcd"]
SHARES = (1, 0.3)
SCHEDULE = np.arange(4)  # years; the default horizon is the last
NOISE = 1.5  # of a score
N_TRIALS = 200  # for each plan
MOST_OFF = 0.05
LEAST_COVERED = 0.9


def people(rng, n_people):
    """Each person's markers, true slope and years to the event. The slopes are skewed."""
    markers = rng.normal(size=(n_people, len(MARKERS)))
    impairment = markers @ [0.5, 0.3, 0.2, 0]
    return pd.DataFrame(markers, columns=MARKERS).assign(
        participant_id=[f"sub-{row:05d}" for row in range(n_people)],
        slope=-rng.gamma(2, 0.4 * np.exp(0.7 * impairment)),
        onset=rng.exponential(9 * np.exp(-1.2 * impairment)),
    )


@cache
def population():
    return people(np.random.default_rng(0), 50_000)


class Events:
    """People are seen every half year, so times are tied, and a third are lost before the horizon."""

    options: ClassVar = {"time_to": "dementia", "follow_up": "years"}

    def table(self, rng, cohort):
        onset, last = np.ceil(2 * cohort["onset"]) / 2, np.ceil(2 * rng.exponential(7, len(cohort))) / 2
        last = np.minimum(last, 10)
        return cohort[MARKERS].assign(dementia=(onset <= last).astype(int), years=np.minimum(onset, last))

    def true_size(self, admitted):
        return enrolled_for_rate((admitted["onset"] <= SCHEDULE[-1]).mean())

    def p_values(self, rng, admitted, n_arm):
        rate = (admitted["onset"] <= SCHEDULE[-1]).mean()
        events = rng.binomial(n_arm, [rate, rate * (1 - EFFECT)], (N_TRIALS, 2))
        return np.array([stats.chi2_contingency([own, n_arm - own], correction=False).pvalue for own in events])


class Decline:
    """People have two to six later visits, at irregular times."""

    options: ClassVar = {"decline": "memory"}

    def table(self, rng, cohort):
        visits = cohort.loc[cohort.index.repeat(rng.integers(3, 8, len(cohort)))]
        gaps = pd.Series(rng.uniform(0.3, 1.5, len(visits)), visits.index) * visits.index.duplicated()
        years = gaps.groupby(level=0).cumsum()
        memory = 50 + visits["slope"] * years + rng.normal(0, NOISE, len(visits))
        return visits[["participant_id", *MARKERS]].assign(years_bl=years, memory=memory).reset_index(drop=True)

    def true_size(self, admitted):
        variance = admitted["slope"].var() + NOISE**2 / np.sum((SCHEDULE - SCHEDULE.mean()) ** 2)
        return enrolled_for_decline(-admitted["slope"].mean() / np.sqrt(variance))

    def p_values(self, rng, admitted, n_arm):
        slopes = rng.choice(admitted["slope"], (2, N_TRIALS, n_arm))
        slopes[1] -= EFFECT * admitted["slope"].mean()
        scores = slopes[..., None] * SCHEDULE + rng.normal(0, NOISE, (*slopes.shape, len(SCHEDULE)))
        fitted = scores @ np.linalg.pinv(np.vander(SCHEDULE, 2))[0]
        return stats.ttest_ind(*fitted, axis=1).pvalue


def planned_and_run(design, n_people, seed):
    rng = np.random.default_rng([1, seed])
    dataset = Dataset.from_frame(design.table(rng, people(rng, n_people)), block={"markers": MARKERS})
    result = evaluate(dataset, permutations=0, folds=5, repeats=2, seed=seed, n_cpus=1, **design.options)
    (model,) = result.models.values()
    # The markers are the matrix's only columns, and `predict` would take minutes for so many.
    scores = decide_shared(model.estimator, Samples.of(population()[MARKERS].to_numpy("f4")))[:, 0]
    for plan in result.tables["enrichment"].query("share in @SHARES").itertuples():
        gets_in = scores >= plan.threshold if plan.admits == "at least" else scores <= plan.threshold
        admitted = population()[gets_in]
        yield {
            "share": plan.share,
            "admitted": gets_in.mean(),
            "enrolled": plan.enrolled,
            "power": np.mean(design.p_values(rng, admitted, int(plan.enrolled) // 2) <= LEVEL),
            "covered": plan.enrolled_low <= design.true_size(admitted) <= plan.enrolled_high,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--people", type=int, default=300)
    arguments = parser.parse_args()
    logging.getLogger("bidsapp").setLevel(logging.ERROR)
    are_met = []
    for design in (Events(), Decline()):
        rows = [row for seed in range(arguments.cohorts) for row in planned_and_run(design, arguments.people, seed)]
        means = pd.DataFrame(rows).groupby("share").mean()
        print(type(design).__name__, means.round(3), sep="\n", flush=True)
        are_met += [(means["power"] - POWER).abs().max() <= MOST_OFF, means["covered"].min() >= LEAST_COVERED]
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
