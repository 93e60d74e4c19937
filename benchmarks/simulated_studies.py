"""Studies of any size for each reader and each question, with correlated, confounded and incomplete measures."""

import nibabel as nib
import numpy as np
import pandas as pd

from bidsapp.demo.people import draw_people
from bidsapp.demo.simulation import STRUCTURES, write_images, write_reconstruction, write_run

N_VISITS, N_SITES, N_REGIONS = 4, 6, 100
VOLUMES = [f"{side}-{name}" for side in ("Left", "Right") for name in STRUCTURES]


def visits_table(n_people, n_measures=40, seed=0):
    """Return yearly visits, with drop-outs and deaths. The brain's volumes and `n_measures` proteins are features."""
    rng = np.random.default_rng(seed)
    shared = np.random.default_rng(0)  # what is the same in every cohort
    age = rng.normal(72, 7, n_people)
    site = rng.integers(N_SITES, size=n_people)
    first_severity = rng.normal((age - 72) / 20 + site / 15, 1)
    n_seen = np.minimum(rng.geometric(0.1, n_people), N_VISITS)
    first_date = pd.Timestamp("2010-01-01") + pd.to_timedelta(rng.integers(2000, size=n_people), "D")
    has_died = (n_seen < N_VISITS) & (rng.random(n_people) < 0.6)
    death = (first_date + pd.to_timedelta(365 * n_seen - 100, "D")).where(has_died)
    person = np.repeat(np.arange(n_people), n_seen)
    year = np.concatenate([np.arange(count) for count in n_seen])
    severity = first_severity[person] + year * rng.gamma(2, 0.1 * np.exp(first_severity / 3))[person]

    causes = np.column_stack([severity, (age[person] + year - 72) / 7, np.eye(N_SITES)[site[person]]])
    causes = np.hstack([causes, rng.normal(size=(n_people, 8))[person]])
    n_columns = len(VOLUMES) + n_measures
    values = 0.25 * causes @ shared.normal(size=(causes.shape[1], n_columns))
    values += rng.normal(size=(n_people, n_columns))[person] + 0.2 * rng.normal(size=values.shape)
    usual = np.tile([size for size, _ in STRUCTURES.values()], 2)
    volumes = pd.DataFrame(usual * np.exp(0.08 * values[:, : len(VOLUMES)]), columns=VOLUMES)
    proteins = pd.DataFrame(values[:, len(VOLUMES) :]).add_prefix("protein")
    proteins[(rng.random(n_people) < 0.1)[person]] = np.nan
    people = {
        "participant_id": [f"sub-{seed}{number:05d}" for number in person],
        "session_id": [f"ses-M{12 * number:02d}" for number in year],
        "date": (first_date[person] + pd.to_timedelta(365 * year, "D")).date,
        "diagnosis": np.array(["CN", "MCI", "AD"])[np.digitize(severity, [0, 1])],
        "age": (age[person] + year).round(1),
        "sex": rng.choice(["F", "M"], n_people)[person],
        "education": rng.integers(8, 21, n_people)[person],
        "site": [f"site{seed}{number}" for number in site[person]],
        "date_of_death": death[person].date,
        "mmse": np.minimum(27 - 2 * severity + rng.normal(size=len(person)), 30).round(),
        "centiloid": (25 + 25 * severity + rng.normal(0, 15, len(person))).round(1),
        "EstimatedTotalIntraCranialVol": rng.normal(1.5e6, 1.3e5, n_people)[person].round(),
    }
    return pd.concat([pd.DataFrame(people), volumes.round(1), proteins.round(4)], axis=1)


def write_people(study, n_people):
    """Write participants.tsv, and return the IDs."""
    ids = [f"sub-{number:05d}" for number in range(n_people)]
    study.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"participant_id": ids, "diagnosis": np.resize(["AD", "CN"], n_people)})
    table.to_csv(study / "participants.tsv", sep="\t", index=False)
    return ids


def write_copies(study, n_people, write):
    """Let `write(folder, person)` simulate one of the demo's people, and give everyone links to their files."""
    person = draw_people(1, 0)[0]
    original = study.with_name(f"{study.name}_original")
    write(original, person)
    files = [path.relative_to(original) for path in original.rglob("*") if path.is_file()]
    for name in write_people(study, n_people):
        for file in files:
            copy = study / "derivatives" / str(file).replace(person.id, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not copy.exists():
                copy.hardlink_to(original / file)


def write_fmriprep(study, n_people):
    write_copies(study, n_people, lambda folder, person: write_run(folder / "fmriprep", person, 6.0))


def write_freesurfer_folders(study, n_people):
    write_copies(study, n_people, lambda folder, person: write_reconstruction(folder / "freesurfer", person))


def write_grey_matter_and_pet(study, n_people):
    write_copies(study, n_people, lambda folder, person: write_images(folder, person, 3.0))


def write_freesurfer_table(study, n_people):
    first = visits_table(n_people, 0).drop_duplicates("participant_id")
    table = first[[*VOLUMES, "EstimatedTotalIntraCranialVol"]].set_axis(write_people(study, n_people))
    (study / "derivatives/freesurfer").mkdir(parents=True)
    table.to_csv(study / "derivatives/freesurfer/aseg.tsv", sep="\t", index_label="Measure:volume")


def write_series(study, n_people, name):
    """Write regional series, under a `name` with a field for the ID."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(N_REGIONS, N_REGIONS)) + 8 * np.eye(N_REGIONS)
    for person in write_people(study, n_people):
        path = study / name.format(participant=person)
        path.parent.mkdir(parents=True, exist_ok=True)
        series = pd.DataFrame(rng.normal(size=(200, N_REGIONS)) @ mixing).add_prefix("region")
        series.to_csv(path, sep="\t", index=False, float_format="%.5f")


def read_inputs(study):
    """Read each of a study's tables and images with the usual library, and any other file as bytes."""
    for path in study.rglob("*"):
        if path.suffix == ".tsv":
            pd.read_csv(path, sep="\t")
        elif ".nii" in path.suffixes:
            np.asarray(nib.load(path).dataobj)
        elif path.is_file():
            path.read_bytes()
