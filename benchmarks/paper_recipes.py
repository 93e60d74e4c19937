"""The four papers' recipes with their defaults, from the command to the report.

Each runs on the demo, and on a real cohort or on simulated correlated maps. That takes about 25 minutes, and an hour
more against version 0.2.0.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from simulated_maps import write_features, write_participants
from timing import CHECKOUT, measured_command

LEAST_GAIN = 4
MAPPED_PEOPLE = 64
RUNS = (
    ("khatri2020", "demo"),
    ("khatri2020", "oasis1"),
    ("lama2017", "demo"),
    ("lama2017", "oasis1"),
    ("teipel2017", "demo"),
    ("teipel2017", "abide"),
    ("nguyen2019", "demo"),
    ("nguyen2019", "maps"),
)
QUESTIONS = {
    "demo": ["--contrast", "AD:CN"],
    "maps": ["--contrast", "AD:CN"],
    "oasis1": ["--contrast", "AD:CN", "--include", "age>=60"],
    "abide": ["--contrast", "ASD:control"],
}
BRIEFLY = ["--cv", "holdout", "--repeats", 2, "--permutations", 0, "--name", "warmup"]


def seconds_of(checkout, demo, data):
    """Yield the CPU seconds of each of the runs. A brief run goes first, so that no time is spent on compiling."""
    with tempfile.TemporaryDirectory() as name:
        outputs = Path(name)
        studies = {"demo": demo / "study", "maps": outputs, "oasis1": data / "oasis1", "abide": data / "abide"}
        shutil.copytree(demo / "output", outputs / "demo", ignore=shutil.ignore_patterns("group*"))
        write_features(outputs / "maps", MAPPED_PEOPLE, [("alff", "")])
        write_participants(outputs, MAPPED_PEOPLE)
        for cohort in ("oasis1", "abide"):
            measured_command(studies[cohort], outputs / cohort, "participant", checkout=checkout)
        for recipe, study in RUNS:
            command = [studies[study], outputs / study, "group", "--recipe", recipe, *QUESTIONS[study]]
            if study == "demo":
                measured_command(*command, *BRIEFLY, checkout=checkout)
            yield measured_command(*command, checkout=checkout)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path, help="the folder that alzlearn-demo made")
    parser.add_argument("data", type=Path, help="the folder of the test data")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="a checkout of version 0.2.0")
    arguments = parser.parse_args()
    ours = []
    for (recipe, study), seconds in zip(RUNS, seconds_of(CHECKOUT, arguments.demo, arguments.data), strict=True):
        print(f"{recipe} on {study}: {seconds:.0f} s", flush=True)
        ours.append(seconds)
    if not arguments.against:
        return 0
    gains = []
    others = seconds_of(arguments.against, arguments.demo, arguments.data)
    for (recipe, study), seconds, other in zip(RUNS, ours, others, strict=True):
        gains.append(other / seconds)
        print(f"{recipe} on {study}, the other checkout: {other:.0f} s, {gains[-1]:.1f} times as long", flush=True)
    return int(min(gains) < LEAST_GAIN)


if __name__ == "__main__":
    sys.exit(main())
