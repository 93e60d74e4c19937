"""Writes the whole simulated study."""

from functools import partial
from pathlib import Path

from bidsapp import __version__
from bidsapp.demo.anatomy import write_reconstruction
from bidsapp.demo.fmri import write_run
from bidsapp.demo.people import Person, draw_people, write_clinical_tables
from bidsapp.derivatives.dataset import SIMULATOR, description_of, generator_of
from bidsapp.derivatives.files import write_json
from bidsapp.errors import InputError
from bidsapp.parallel import run_tasks
from bidsapp.settings import Resources

VOXEL_SIZE = 6.0


def simulate_study(root: Path, n_people: int, seed: int, resources: Resources, voxel_size: float = VOXEL_SIZE) -> None:
    """A finished simulation with the same size and seed is kept as it is."""
    generator = {"Name": SIMULATOR, "Version": __version__, "Description": f"{n_people} people, seed {seed}"}
    description = {"Name": "Simulated study", "BIDSVersion": "1.11.1", "GeneratedBy": [generator]}
    finished = root / "derivatives" / "fmriprep" / "dataset_description.json"
    if root.exists() and any(root.iterdir()):
        if generator_of(root) != SIMULATOR or description_of(root) != description:
            raise InputError(f"{root} holds other data. Give the demo a new folder.")
        if finished.exists():
            return
    write_json(root / "dataset_description.json", description)
    people = draw_people(n_people, seed)
    write_clinical_tables(root, people)
    list(run_tasks(partial(_write_scans, root / "derivatives", voxel_size), people, resources, "Simulating"))
    write_json(finished, description | {"DatasetType": "derivative"})


def _write_scans(derivatives: Path, voxel_size: float, person: Person) -> None:
    write_run(derivatives / "fmriprep", person, voxel_size)
    write_reconstruction(derivatives / "freesurfer", person)
