"""A study of realistic size: several 2 mm runs for a person, and `auto` on ten 3 mm maps for 30 and for 300 people."""

import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from participant import decompress, write_run
from simulated_maps import write_features, write_participants
from timing import measured_command, timed
from voxel_scaling import MAPS

N_RUNS, FEW, MANY, MOST_GROWTH = 3, 30, 300, 12


def several_runs(root):
    path = Path(write_run(root / "in", 2.0, 200, 2.0))
    reading = N_RUNS * timed(lambda: decompress(path))[0]
    for file in list(path.parent.iterdir()):
        for run in range(1, N_RUNS + 1):
            file.with_name(file.name.replace("task-rest", f"task-rest_run-{run}")).hardlink_to(file)
        file.unlink()
    seconds, peak = measured_command(root / "in", root / "out", "participant")
    print(f"{N_RUNS} runs of 2 mm: {seconds:.0f} s, {peak:.0f} MB; {seconds / reading:.1f} times reading", flush=True)


def many_maps(study):
    """Return the growth of the time and of the memory."""
    output = study / "output"
    write_features(output, MANY, MAPS)
    reading, _ = timed(lambda: sum(nib.load(path).get_fdata(dtype="f4").size for path in output.rglob("*.nii.gz")))
    costs = []
    for n_people in (FEW, MANY):
        write_participants(study, n_people)
        options = ["--contrast", "AD:CN", "--features", "reho", "alff", "falff", "dc", "seedfc"]
        seconds, peak = measured_command(study, output, "group", *options)
        ratio = seconds / (reading * n_people / MANY)
        print(f"ten maps of {n_people} people: {seconds:.0f} s, {peak:.0f} MB; {ratio:.1f} times reading", flush=True)
        costs.append((seconds, peak))
    return np.divide(costs[1], costs[0])


def main():
    with tempfile.TemporaryDirectory() as name:
        several_runs(Path(name))
        growths = many_maps(Path(name))
    print("time grows {:.1f} times, and memory {:.1f} times".format(*growths))
    return int(growths.max() > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
