"""What the command finds in the real cohorts. Each row runs `alzlearn STUDY OUT group` with its options."""

import argparse
import shlex
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import bidsapp
from bidsapp.cli.main import main as alzlearn

TO_DEMENTIA = "--time-to dementia --follow-up years --horizon 10"
ANALYSES = [
    ("oasis1", '--contrast AD:CN --include "age>=60" --features subcortical "subcortical:*hippocampus*"'),
    ("oasis1", "--contrast AD:CN --label-column diagnosis_all_ages"),
    ("oasis1", '--contrast AD:CN --include "age>=60" "cdr<1" --covariates mmse'),
    ("oasis1", '--predict mmse --include "age>=60"'),
    ("oasis1", "--predict age --train-on diagnosis=CN"),
    ("abide", "--contrast ASD:control"),
    ("fcon1000/fcon1000.csv", "--predict age"),
    ("paquid", f"{TO_DEMENTIA} --features tests"),
    ("paq1000/paq1000.csv", TO_DEMENTIA),
]


def run(*arguments):
    with redirect_stdout(sys.stderr):
        if status := alzlearn(list(map(str, arguments))):
            sys.exit(status)


def figure(metric):
    return f"{metric.metric} {metric.value:.2f} ({metric.ci_low:.2f} to {metric.ci_high:.2f})"


def describe(result):
    (verdict,) = result.verdicts.values()
    yield f"{result.predictions['participant_id'].nunique()} people"
    yield f"{figure(verdict.matched)}; {figure(verdict.plain)}"
    if verdict.test:
        yield f"p {verdict.test.p_value:.3g}"
    if "mae" in verdict.metrics:
        yield figure(verdict.metrics["mae"])
    if gain := verdict.gain:
        yield f"baseline {figure(gain.baseline)}; gain {figure(gain.difference)}, p {gain.p_value:.2g}"
    for part in verdict.parts:
        yield f"{part.title}: {figure(part.figure)}, p of the difference {part.p_value:.2g}"
    for gap in verdict.gaps:
        yield f"{gap.group} against {gap.reference}: {figure(gap.difference)}"
    for row in result.tables["ages"].itertuples() if "ages" in result.tables else ():
        yield f"ages {row.ages}: mean risk {row.predicted_share:.1%}, incidence {row.observed_share:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the test data")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        for number, (study, options) in enumerate(ANALYSES):
            output = Path(folder, Path(study).stem)
            if (data / study / "derivatives").is_dir() and not output.exists():
                run(data / study, output, "participant")
            run(data / study, output, "group", "--name", number, *shlex.split(options))
            print(study, options)
            print(*(f"    {line}" for line in describe(bidsapp.Result.read(output, str(number)))), sep="\n", flush=True)


if __name__ == "__main__":
    main()
