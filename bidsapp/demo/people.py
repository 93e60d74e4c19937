"""The simulated people, and their clinical tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.derivatives.files import write_text

# Each diagnosis's share of the people, and its mean severity. Severities overlap, so no model can be perfect.
DIAGNOSES = {"CN": (0.3, 0.0), "EMCI": (0.2, 0.45), "LMCI": (0.25, 0.75), "AD": (0.25, 1.0)}
SEVERITY_SPREAD = 0.42
SITES = ("north", "south", "west")
VISIT_MONTHS = (0, 12, 24, 36)
SCAN_SESSION = "M000"


@dataclass(frozen=True)
class Person:
    number: int
    seed: int
    diagnosis: str
    severity: float
    site: int
    age: float
    is_male: bool

    @property
    def id(self) -> str:
        return f"sub-{self.number:03d}"

    def random(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.number, purpose])


def draw_people(count: int, seed: int) -> list[Person]:
    rng = np.random.default_rng(seed)
    bounds = np.cumsum([share for share, _ in DIAGNOSES.values()])
    people = []
    for place, number in enumerate(rng.permutation(count) + 1):
        diagnosis = list(DIAGNOSES)[np.searchsorted(bounds, (place + 0.5) / count)]
        mean = DIAGNOSES[diagnosis][1]
        severity, age = rng.normal(mean, SEVERITY_SPREAD), round(rng.normal(72 + 2 * mean, 6), 1)
        people.append(Person(int(number), seed, diagnosis, severity, place % len(SITES), age, rng.random() < 0.5))
    return sorted(people, key=lambda person: person.number)


def write_clinical_tables(root: Path, people: list[Person]) -> None:
    participants, csf = [], []
    for person in people:
        rng, severity = person.random(0), person.severity
        alleles = sorted(rng.choice([3, 4], 2, p=[1 - (risk := np.clip(0.15 + 0.25 * severity, 0.05, 0.6)), risk]))
        participants.append(
            {
                "participant_id": person.id,
                "site": SITES[person.site],
                "age": person.age,
                "sex": "FM"[person.is_male],
            }
            | {"education": round(rng.normal(15.5, 2.5)), "apoe": "{}/{}".format(*alleles)}
        )
        amyloid, tau = rng.lognormal(7.1 - 0.5 * severity, 0.4), rng.lognormal(5.4 + 0.35 * severity, 0.35)
        csf.append(
            {"participant_id": person.id, "session_id": f"ses-{SCAN_SESSION}"}
            | {
                "abeta": ">1700" if amyloid > 1700 else round(amyloid),
                "tau": round(tau) if rng.random() > 0.04 else None,
            }
            | {"ptau": round(tau * rng.lognormal(-2.35, 0.15), 1)}
        )
        _write(root / person.id / f"{person.id}_sessions.tsv", _history(person, rng))
    _write(root / "participants.tsv", participants)
    _write(root / "phenotype" / "lumbar_puncture.tsv", csf)


def _history(person: Person, rng: np.random.Generator) -> list[dict]:
    """Yearly visits. The more severe MCI cases convert; a few people drop out early."""
    converts = "MCI" in person.diagnosis and person.severity + rng.normal(0, 0.2) > 0.65
    onset = rng.choice(VISIT_MONTHS[1:]) if converts else np.inf
    start = pd.Timestamp("2015-01-01") + pd.Timedelta(days=int(rng.integers(900)))
    visits = []
    for month in VISIT_MONTHS[: 2 if rng.random() < 0.1 else None]:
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


def _write(path: Path, rows: list[dict]) -> None:
    write_text(path, pd.DataFrame(rows, dtype=object).to_csv(sep="\t", index=False, na_rep="n/a"))
