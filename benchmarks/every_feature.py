"""Each feature on a small study and on one of ten times the size, from Python and through the command.

It prints the table of `every_feature.md`. Arguments choose the rows whose names hold one of those words. Each call from
Python runs in a fork of a process that has done the same on the small study, so imports and compiling do not count.
"""

import ctypes
import gc
import logging
import multiprocessing
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path

import pandas as pd
import simulated_studies as studies
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import compile_package, measured_command, timed

import bidsapp
from bidsapp.cli.main import main as alzlearn

MOST_GROWTH = 12
LEAST_MB = 20  # less memory is within the allocator's noise
PEOPLE, MEASURES = 120, 40
FEATURES = {"features": ["subcortical", "features"]}
CLASSES = {"contrast": "AD:CN", **FEATURES}
XCPD = "derivatives/xcp_d/{participant}/func/{participant}_task-rest_seg-Toy_stat-mean_timeseries.tsv"
PLAIN = "signals/{participant}.tsv"
SCRATCH = tempfile.TemporaryDirectory()
NUMBERS = count()


@dataclass(frozen=True)
class Job:
    """`python(output)` does what the command's `arguments(output)` do, and `reference()` is the yardstick."""

    python: Callable
    arguments: Callable
    reference: Callable
    before: Path | None = None  # an output folder to start from


def new_folder():
    return Path(SCRATCH.name) / f"folder{next(NUMBERS)}"


def flags(options):
    """Return keywords as the command's options."""
    words = []
    for name, value in options.items():
        values = value if isinstance(value, list) else [value]
        words += ["--" + name.replace("_", "-"), *([] if value is True else values)]
    return words


def quietly(*arguments):
    with redirect_stdout(sys.stderr):
        if status := alzlearn([*map(str, arguments), "--n-cpus", "1"]):
            sys.exit(status)


def command_job(study, level, options, reference, before=None):
    """Return a job that Python can only do by calling the command's `main`."""
    return Job(
        lambda output: quietly(study, output, level, *flags(options)),
        lambda output: [study, output, level, *flags(options)],
        reference,
        before,
    )


@cache
def scans(write, n_people):
    study = new_folder()
    write(study, n_people)
    return study


@cache
def sheet(n_people, n_measures=MEASURES, seed=0, suffix=".csv"):
    path = new_folder().with_suffix(suffix)
    table = studies.visits_table(n_people, n_measures, seed)
    (table.to_csv if suffix == ".csv" else table.to_excel)(path, index=False)
    return path


@cache
def output_of(*commands):
    """Return an output folder in which these commands have run, each given as its study and its other arguments."""
    output = new_folder()
    for study, *arguments in commands:
        quietly(study, output, *arguments)
    return output


def stock_validation(path):
    """Read the sheet, and cross-validate a ridge as often as `auto` does, without any permutation."""
    first = pd.read_csv(path).drop_duplicates("participant_id")
    X = first.filter(regex="^(Left|Right|protein)").fillna(0).to_numpy()
    for repeat in range(5):
        folds = KFold(10, shuffle=True, random_state=repeat)
        cross_val_predict(make_pipeline(StandardScaler(), RidgeCV()), X, first["mmse"], cv=folds)


def reading(write, n_people, scale, **options):
    study = scans(write, n_people * scale)
    return command_job(study, "participant", options, partial(studies.read_inputs, study))


def loading(suffix, scale):
    path = sheet(PEOPLE * scale, suffix=suffix)
    return Job(
        lambda _: bidsapp.load_dataset(path),
        lambda output: [path, output, "group", "--dry-run"],
        partial(pd.read_csv if suffix == ".csv" else pd.read_excel, path),
    )


def analysing(asked, scale, *, loaded=None, grows_in_columns=False):
    path = sheet(PEOPLE, 50 * MEASURES * scale) if grows_in_columns else sheet(PEOPLE * scale)
    loaded = loaded or {}
    return Job(
        lambda output: bidsapp.evaluate(bidsapp.load_dataset(path, **loaded), **asked, output_dir=output, n_cpus=1),
        lambda output: [path, output, "group", *flags(asked | loaded)],
        partial(stock_validation, path),
    )


def applying(scale, *, adapts):
    trained = output_of((sheet(PEOPLE), "group", *map(str, flags(CLASSES))))
    options = {"apply_model": trained / "group/auto/contrast-ADvsCN_model"}
    options |= {"local_controls": "diagnosis=CN"} if adapts else {"same_site": True}
    path = sheet(PEOPLE * scale, seed=1)
    return command_job(path, "group", options, partial(stock_validation, path))


def comparing(scale):
    path = sheet(PEOPLE * scale)
    asked = (path, "group", "--contrast", "AD:CN", "--permutations", "0")
    before = output_of((*asked, "--name", "all"), (*asked, "--name", "volumes", "--features", "subcortical"))
    return command_job(path, "group", {"compare": ["all", "volumes"]}, partial(stock_validation, path), before)


def on_features(level, options, scale):
    study = scans(write_xcpd, 50 * scale)
    before = output_of((study, "participant"), (study, "group", "--permutations", "0", "--repeats", "1"))
    return command_job(study, level, options, partial(studies.read_inputs, study), before)


write_xcpd = partial(studies.write_series, name=XCPD)
write_plain = partial(studies.write_series, name=PLAIN)
READING, STOCK = "reading", "one stock validation"
# Each row's name, its small size, its yardstick, and what makes its job at a scale of 1 or 10.
ROWS = [
    ("fMRIPrep, 6 mm", "3 people", READING, partial(reading, studies.write_fmriprep, 3, voxel_size=6)),
    ("FreeSurfer folders", "10 people", READING, partial(reading, studies.write_freesurfer_folders, 10)),
    ("FreeSurfer table", "200 people", READING, partial(reading, studies.write_freesurfer_table, 200)),
    ("Grey matter and PET", "10 people", READING, partial(reading, studies.write_grey_matter_and_pet, 10)),
    ("XCP-D series", "50 people", READING, partial(reading, write_xcpd, 50)),
    ("`--timeseries`", "50 people", READING, partial(reading, write_plain, 50, timeseries=PLAIN, repetition_time=2)),
    ("CSV of visits", f"{PEOPLE} people", READING, partial(loading, ".csv")),
    ("Excel of visits", f"{PEOPLE} people", READING, partial(loading, ".xlsx")),
    ("Two classes, columns", "2000 columns", STOCK, partial(analysing, CLASSES, grows_in_columns=True)),
    *(
        (name, f"{PEOPLE} people", STOCK, partial(analysing, asked, loaded=loaded))
        for name, asked, loaded in [
            ("Two classes", CLASSES, {}),
            ("Three classes", {"contrast": "AD:MCI:CN", **FEATURES}, {}),
            ("Conversion", {"contrast": "MCIc:MCIs", **FEATURES}, {}),
            ("`--cutoff`", {"cutoff": "centiloid>24", **FEATURES}, {}),
            ("`--predict`", {"predict": "mmse", **FEATURES}, {}),
            ("`--train-on`", {"predict": "age", "train_on": "diagnosis=CN", **FEATURES}, {}),
            ("`--decline`", {"decline": "mmse", **FEATURES}, {}),
            ("`--time-to`, deaths, two horizons", {"time_to": "AD", "horizon": [2, 1], **FEATURES}, {}),
            ("`--change`", CLASSES | {"change": True}, {}),
            ("`--sessions all`", CLASSES, {"sessions": "all"}),
            ("`--missing-blocks keep`", CLASSES | {"missing_blocks": "keep"}, {}),
            ("`--covariates`, `--adjust`", CLASSES | {"covariates": ["age", "sex"], "adjust": "education"}, {}),
            ("`--harmonize`", CLASSES | {"harmonize": "combat"}, {}),
            ("`--match-on`, `--subgroups`", CLASSES | {"match_on": "education", "subgroups": "education"}, {}),
            ("Both thresholds", CLASSES | {"at_sensitivity": 0.9, "at_specificity": 0.9, "prevalence": 0.2}, {}),
            ("`--learning-curve`", CLASSES | {"learning_curve": True}, {}),
            ("`--test-comparisons`", CLASSES | {"test_comparisons": True}, {}),
            ("`--cv site`", CLASSES | {"cv": "site"}, {}),
        ]
    ),
    ("`--apply-model`, with pages", f"{PEOPLE} people", STOCK, partial(applying, adapts=False)),
    ("`--local-controls`, with pages", f"{PEOPLE} people", STOCK, partial(applying, adapts=True)),
    ("`--compare`", f"{PEOPLE} people", STOCK, comparing),
    ("`--forget`", "50 people", READING, partial(on_features, "participant", {"forget": "00001"})),
    ("Quality overview, nothing new", "50 people", READING, partial(on_features, "participant", {})),
]


def in_new_output(job, run):
    output = new_folder()
    if job.before:
        shutil.copytree(job.before, output)
    try:
        return run(output)
    finally:
        shutil.rmtree(output, ignore_errors=True)


def resident_mb(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def in_a_fork(function):
    """Return a call's CPU seconds, and the memory in MB that it added at its peak."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def measure():
        # Memory that was freed but kept would be used again unseen.
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = resident_mb("VmRSS")
        sender.send((timed(function)[0], resident_mb("VmHWM") - before))

    process = context.Process(target=measure)
    process.start()
    sender.close()
    process.join()
    return receiver.recv()


def measure(job):
    """Return the seconds and MB from Python, the command's seconds, and the yardstick's."""
    seconds, megabytes = in_new_output(job, lambda output: in_a_fork(partial(job.python, output)))
    command = in_new_output(job, lambda output: measured_command(*job.arguments(output))[0])
    return seconds, megabytes, command, timed(job.reference, repeats=2)[0]


def main(words):
    compile_package()
    logging.disable(logging.WARNING)
    print("| Feature | Small | Python, s | Command, s | Growth of time | Of memory | Large against |")
    print("|---|---|---|---|---|---|---|")
    growths = []
    for name, size, yardstick, make_job in ROWS:
        if words and not any(word in name for word in words):
            continue
        small_job = make_job(1)
        in_new_output(small_job, small_job.python)
        small, small_mb, small_command, _ = measure(small_job)
        large, large_mb, large_command, reference = measure(make_job(10))
        time_growth, memory_growth = large / small, max(large_mb, LEAST_MB) / max(small_mb, LEAST_MB)
        growths += [time_growth, memory_growth]
        cells = [name, size, f"{small:.2f}; {large:.1f}", f"{small_command:.1f}; {large_command:.1f}"]
        cells += [f"{time_growth:.1f}", f"{memory_growth:.1f}", f"{large / reference:.1f} times {yardstick}"]
        print("|", " | ".join(cells), "|", flush=True)
    return int(max(growths) > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
