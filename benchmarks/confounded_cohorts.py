"""Cohorts whose outcomes follow a confounder, and about which the features say nothing more.

The features are real: the subcortical volumes of people drawn from OASIS-1, with their own age and sex. So they shrink
with age and go with each other as real ones do. The outcomes are drawn here. No number or time follows the model by
which alzlearn matches and permutes, just as no real one does.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

# The keywords with which `evaluate` asks about each kind of outcome.
QUESTIONS = {
    "classes": {"contrast": "AD:CN"},
    "three classes": {"contrast": "AD:MCI:CN"},
    "number": {"predict": "memory"},
    "time": {"time_to": "dementia", "follow_up": "years", "horizon": 3},
}
# By what decline follows: whether the features then say nothing of it, among people alike in age and first score.
# They do tell the true level better than one noisy score.
DECLINE_FOLLOWS = {"age": True, "first score": True, "true level": False, "age, with two visits": True}


@dataclass(frozen=True)
class Population:
    """`volumes` is (people, structures), with head size in the last column."""

    volumes: np.ndarray
    age: np.ndarray
    sex: np.ndarray
    structures: pd.Index

    @classmethod
    def of_oasis(cls, root):
        volumes = pd.read_csv(root / "derivatives/freesurfer/aseg_table.tsv", sep="\t", index_col=0).dropna(axis=1)
        people = pd.read_csv(root / "participants.tsv", sep="\t", index_col=0).join(volumes, how="inner")
        structures = [
            name for name in volumes.filter(regex="^(?!Brain(Mask|Seg)|Intra)") if volumes[name].nunique() > 1
        ]
        X = people[[*structures, "IntraCranialVol"]].to_numpy(float)
        return cls(X, people.age.to_numpy(float), people.sex.to_numpy(), pd.Index(structures))


class Cohort:
    """A draw of people. A scenario adds columns to `known`, and returns each person's impairment."""

    def __init__(self, population, n_people, seed):
        self.rng = np.random.default_rng(seed)
        chosen = self.rng.choice(len(population.age), n_people, replace=False)
        self.X = population.volumes[chosen]
        self.known = pd.DataFrame({"age": population.age[chosen], "sex": population.sex[chosen]})
        self.known["education"] = self.rng.integers(8, 19, n_people)

    def distort(self, amount):
        """Each structure changes by a share of its own, of about 10% for an amount of 1."""
        self.X[:, :-1] *= np.exp(np.outer(amount, self.rng.normal(0, 0.1, self.X.shape[1] - 1)))

    def table(self, outcomes):
        # In mL, since whole numbers that recur under unknown names can pass for IDs.
        volumes = pd.DataFrame(self.X[:, :-1] / 1000).add_prefix("structure_").add_suffix("_volume")
        return pd.concat([self.known.assign(eTIV=self.X[:, -1], **outcomes), volumes], axis=1)


def standardised(values):
    return np.asarray((values - values.mean()) / values.std())


def outcomes_of(rng, kind, impairment):
    """The columns of one kind of outcome. `impairment` has a standard deviation of about 1."""
    severity = 1.5 * impairment + rng.logistic(size=len(impairment))
    if kind == "classes":
        return {"diagnosis": np.where(severity > 0, "AD", "CN")}
    if kind == "three classes":
        return {"diagnosis": np.array(["CN", "MCI", "AD"])[np.digitize(severity, [-1, 1])]}
    if kind == "number":
        # Like the MMSE: whole points, with a ceiling, and more spread out among the impaired.
        lost = rng.poisson(np.exp(0.5 + 0.6 * (impairment + rng.normal(size=len(impairment)))))
        return {"memory": np.maximum(30.0 - lost, 0)}
    # Seen at yearly visits for up to 8 years. The impaired are lost sooner.
    onset = np.ceil(rng.lognormal(1.9 - 0.7 * impairment, 0.8))
    last_visit = np.minimum(np.ceil(rng.exponential(9 * np.exp(-0.5 * impairment))), 8)
    return {"dementia": (onset <= last_visit).astype(int), "years": np.minimum(onset, last_visit)}


def visits_of(cohort, follows):
    """A table with a row for each visit, whose noisy memory score declines as one of `DECLINE_FOLLOWS` says.

    The features tell each person's true level, as real ones do. Slopes are skewed, visits are irregular, and the
    impaired are lost sooner.
    """
    rng, n_people = cohort.rng, len(cohort.X)
    level = rng.normal(size=n_people)
    cohort.distort(level)
    first = level + rng.normal(0, 0.6, n_people)
    impairment = {"first score": -standardised(first), "true level": -level}.get(follows, age(cohort))
    slopes = -rng.gamma(2, 0.08 * np.exp(0.4 * impairment)) - 0.05 * impairment
    n_later = 1 + (follows != "age, with two visits") * rng.binomial(6, special.expit(-0.5 * impairment))
    person = np.repeat(np.arange(n_people), n_later)
    years = pd.Series(rng.uniform(0.1, 2, len(person))).groupby(person).cumsum().to_numpy()
    later = level[person] + slopes[person] * years + rng.normal(0, 0.6, len(person))
    people = cohort.table({"participant_id": [f"sub-{row:03d}" for row in range(n_people)], "memory": first})
    visits = {"participant_id": people["participant_id"].to_numpy()[person], "years_bl": years, "memory": later}
    return pd.concat([people.assign(years_bl=0.0), pd.DataFrame(visits)], ignore_index=True)


def nothing(cohort):
    return np.zeros(len(cohort.X))


def age(cohort):
    return standardised(np.exp(cohort.known.age / 40))


def middle_age(cohort):
    return 1 - 1.3 * standardised(cohort.known.age) ** 2


def scanner(cohort):
    scanners = cohort.rng.integers(2, size=len(cohort.X))
    cohort.distort(scanners)
    cohort.known["scanner"] = np.array(["Prisma", "Achieva"])[scanners]
    return special.logit(0.2 + 0.6 * scanners) / 1.5


def site(cohort):
    sites = cohort.rng.permutation(len(cohort.X)) % 4
    for code in range(4):
        cohort.distort(sites == code)
    cohort.known["site"] = np.array(["north", "east", "south", "west"])[sites]
    return np.array([-1.2, -0.7, 0.7, 1.2])[sites]


def motion(cohort):
    """The impaired move more, and motion changes the features."""
    impairment = cohort.rng.normal(size=len(cohort.X))
    cohort.known["mean_fd"] = cohort.rng.lognormal(np.log(0.2) + 0.35 * impairment, 0.45)
    cohort.distort(standardised(cohort.known.mean_fd))
    return impairment


def twins(cohort):
    """Every second person becomes the twin of the one before, with nearly the same volumes and much the same fate."""
    families = np.arange(len(cohort.X)) // 2
    cohort.X = cohort.X[2 * families] * cohort.rng.lognormal(0, 0.02, cohort.X.shape)
    cohort.known = cohort.known.iloc[2 * families].reset_index(drop=True).assign(family=[f"F{k}" for k in families])
    return 1.5 * cohort.rng.normal(size=len(cohort.X))[families]


def education(cohort):
    """Education is in the baseline but is not matched on, so the headline is rightly positive and the gain is not."""
    cohort.distort(standardised(cohort.known.education))
    return -standardised(cohort.known.education)


def covariate(cohort):
    """A skewed marker, which the model is given. It is not matched on, and the features follow it too."""
    impairment = cohort.rng.normal(size=len(cohort.X))
    cohort.known["marker"] = np.exp(0.5 * impairment)
    cohort.distort(impairment)
    return impairment


SCENARIOS = {
    "nothing": nothing,
    "age": age,
    "middle age": middle_age,
    "scanner": scanner,
    "site": site,
    "motion": motion,
    "twins": twins,
    "education": education,
}
