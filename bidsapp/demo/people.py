"""The simulated people, and their clinical tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from bidsapp.store.files import write_text

# Each diagnosis's share of the people, and its mean severity. Severities overlap, so no model can be perfect.
DIAGNOSES = {"CN": (0.3, 0.0), "EMCI": (0.2, 0.45), "LMCI": (0.25, 0.75), "AD": (0.25, 1.0)}
SEVERITY_SPREAD = 0.42
SITES = ("north", "south", "west")
VISIT_MONTHS = (0, 12, 24, 36)
SCAN_SESSION = "M000"


@dataclass(frozen=True)
class Person:
    """A person is one simulated participant.

    Attributes
    ----------
    number : int
        The number in the participant's label.
    seed : int
        The study's seed.
    diagnosis : str
        One of `DIAGNOSES`, at the first visit.
    severity : float
        The hidden cause of every effect: 0 in the average control, and 1 in the average person with AD.
    site : int
        The position of the person's site in `SITES`.
    age : float
        The age in years.
    is_male : bool
        The person's sex.
    """

    number: int
    seed: int
    diagnosis: str
    severity: float
    site: int
    age: float
    is_male: bool

    @property
    def id(self) -> str:
        """Return the BIDS participant_id."""
        return f"sub-{self.number:03d}"

    def random(self, stream: int) -> np.random.Generator:
        """Return one of the person's independent random streams, so that each kind of file can be written alone."""
        return np.random.default_rng([self.seed, self.number, stream])


def draw_people(count: int, seed: int) -> list[Person]:
    """Draw people in the shares of `DIAGNOSES`, with each diagnosis spread evenly over the sites."""
    rng = np.random.default_rng(seed)
    bounds = np.cumsum([share for share, _ in DIAGNOSES.values()])
    people = []
    for position, number in enumerate(rng.permutation(count) + 1):
        diagnosis = list(DIAGNOSES)[np.searchsorted(bounds, (position + 0.5) / count)]
        _, mean_severity = DIAGNOSES[diagnosis]
        severity = rng.normal(mean_severity, SEVERITY_SPREAD)
        age = round(rng.normal(72 + 2 * mean_severity, 6), 1)
        is_male = rng.random() < 0.5
        people.append(Person(int(number), seed, diagnosis, severity, position % len(SITES), age, is_male))
    return sorted(people, key=lambda person: person.number)


def write_clinical_tables(root: Path, people: list[Person]) -> None:
    """Write participants.tsv, each person's sessions file, and a phenotype table of CSF values."""
    participants = []
    csf = []
    for person in people:
        rng = person.random(0)
        row = _participant_row(person, rng)
        csf.append(_csf_row(person, rng))
        visits = _history(person, rng)
        participants.append(row | {"date_of_death": _date_of_death(person, visits, rng)})
        _write(root / person.id / f"{person.id}_sessions.tsv", visits)
    _write(root / "participants.tsv", participants)
    _write(root / "phenotype" / "lumbar_puncture.tsv", csf)


def _participant_row(person: Person, rng: np.random.Generator) -> dict:
    e4_frequency = np.clip(0.15 + 0.25 * person.severity, 0.05, 0.6)
    alleles = sorted(rng.choice([3, 4], 2, p=[1 - e4_frequency, e4_frequency]))
    return {
        "participant_id": person.id,
        "site": SITES[person.site],
        "age": person.age,
        "sex": "M" if person.is_male else "F",
        "education": round(rng.normal(15.5, 2.5)),
        "apoe": "{}/{}".format(*alleles),
    }


def _csf_row(person: Person, rng: np.random.Generator) -> dict:
    """Draw CSF values in pg/mL. As in real tables, the amyloid assay has an upper limit, and a few are missing."""
    amyloid = rng.lognormal(7.1 - 0.5 * person.severity, 0.4)
    tau = rng.lognormal(5.4 + 0.35 * person.severity, 0.35)
    return {
        "participant_id": person.id,
        "session_id": f"ses-{SCAN_SESSION}",
        "abeta": ">1700" if amyloid > 1700 else round(amyloid),
        "tau": round(tau) if rng.random() > 0.04 else None,
        "ptau": round(tau * rng.lognormal(-2.35, 0.15), 1),
    }


def _history(person: Person, rng: np.random.Generator) -> list[dict]:
    """Draw yearly visits. The more severe MCI cases convert, and a few people drop out early."""
    converts = "MCI" in person.diagnosis and person.severity + rng.normal(0, 0.2) > 0.65
    onset = rng.choice(VISIT_MONTHS[1:]) if converts else np.inf
    start = pd.Timestamp("2015-01-01") + pd.Timedelta(days=int(rng.integers(900)))
    drops_out = rng.random() < 0.1
    visits = []
    for month in VISIT_MONTHS[:2] if drops_out else VISIT_MONTHS:
        diagnosis = "AD" if month >= onset else person.diagnosis
        mmse = min(30, round(rng.normal(29 - 5.5 * DIAGNOSES[diagnosis][1] ** 2, 1.8)))
        date = (start + pd.DateOffset(months=month)).date()
        visits.append(
            {
                "session_id": f"ses-M{month:03d}",
                "acq_time": f"{date}T10:00:00",
                "diagnosis": diagnosis,
                "mmse": mmse,
            }
        )
    return visits


def _date_of_death(person: Person, visits: list[dict], rng: np.random.Generator) -> str | None:
    """Let most of those who drop out die before their next visit, and the old more surely than the young."""
    if len(visits) == len(VISIT_MONTHS) or rng.random() > special.expit((person.age - 62) / 6):
        return None
    return str((pd.Timestamp(visits[-1]["acq_time"]) + pd.Timedelta(days=int(rng.integers(30, 360)))).date())


def _write(path: Path, rows: list[dict]) -> None:
    write_text(path, pd.DataFrame(rows, dtype=object).to_csv(sep="\t", index=False, na_rep="n/a"))
