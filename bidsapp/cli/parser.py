"""The options of `alzlearn`. An option that is not given is absent from the result; defaults live in the settings."""

import argparse
from pathlib import Path
from typing import Any, get_args

from bidsapp import __version__
from bidsapp.cli import values
from bidsapp.settings import DENOISING_PRESETS, MEASURES, RECIPES, ConfoundSet, Covariate, Scheme, Sessions


class Options:
    """A group of options. Each also answers to its spelling with underscores, as BIDS-Apps do."""

    def __init__(self, parser: argparse.ArgumentParser, title: str) -> None:
        self._group = parser.add_argument_group(title)
        self.flags: dict[str, str] = {}  # by the name under which the value is stored

    def add(self, flag: str, help: str, *aliases: str, many: bool = False, **details: Any) -> None:
        if many:
            details |= {"nargs": "+", "action": "extend"}
        action = self._group.add_argument(flag, help=help, **details)
        hidden = {*aliases, "--" + flag[2:].replace("-", "_")} - {flag}
        if hidden:
            self._group.add_argument(*sorted(hidden), help=argparse.SUPPRESS, dest=action.dest, **details)
        self.flags[action.dest] = flag


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, Options]]:
    """The parser, and the options that belong to one level only or to training only."""
    parser = argparse.ArgumentParser(
        prog="alzlearn",
        usage="%(prog)s BIDS_DIR OUTPUT_DIR {participant,group} [options]",
        description="Turns fMRIPrep and FreeSurfer derivatives into features (participant), and tells how well these "
        "separate diagnoses in people whom the model has not seen (group).",
        epilog=(
            "Exit status: 0 when done, 1 when some participants failed and the rest were finished, "
            "2 when nothing could start."
        ),
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument(
        "bids_dir",
        type=values.folder,
        metavar="BIDS_DIR",
        help="the study's root, or an fMRIPrep output folder",
    )
    parser.add_argument("output_dir", type=Path, metavar="OUTPUT_DIR", help="where features and analyses are written")
    parser.add_argument("level", choices=("participant", "group"))
    parser.add_argument("--version", action="version", version=f"alzlearn {__version__}")
    _add_selection(Options(parser, "what to read"))
    groups = {
        "participant": _add_participant(Options(parser, "participant level")),
        "group": _add_cohort(Options(parser, "group level: the cohort, and saved models")),
        "training": _add_training(Options(parser, "group level: the analysis")),
    }
    _add_resources(Options(parser, "resources and inspection"))
    return parser, groups


def _add_selection(options: Options) -> None:
    options.add("--participant-label", "with or without sub-; everyone by default", many=True, metavar="LABEL")
    options.add("--session-label", "with or without ses-; all by default", many=True, metavar="LABEL")
    options.add("--task", "by default the resting-state task, or the only one", "--task-id")
    options.add("--space", "by default MNI152NLin2009cAsym, or else another MNI space")
    presets = ", ".join(DENOISING_PRESETS)
    options.add("--denoise", f"the preset ({presets}); at the group level, which features to use", metavar="NAME")


def _add_participant(options: Options) -> Options:
    options.add("--fmriprep-dir", "if it is not under derivatives/", type=values.folder, metavar="DIR")
    options.add(
        "--freesurfer-dir",
        "subject folders, or group tables",
        "--fs-subjects-dir",
        type=values.folder,
        metavar="DIR",
    )
    options.add("--timeseries-dir", "denoised region series under XCP-D's names", type=values.folder, metavar="DIR")
    options.add(
        "--bids-filter-file",
        'a JSON file whose "bold" entry narrows the runs',
        type=values.file,
        metavar="FILE",
    )
    options.add(
        "--measures",
        f"all that the inputs allow by default: {', '.join(MEASURES)}",
        many=True,
        choices=MEASURES,
        metavar="BLOCK",
    )
    options.add(
        "--atlas",
        "AAL (default), a label image with a names table, or a folder of masks",
        metavar="NAME_OR_PATH",
    )
    options.add("--seed-regions", "AAL names, NAME=MASK_FILE or NAME=X,Y,Z[,RADIUS]", many=True, metavar="SEED")
    options.add("--list-participants", "print the IDs that have inputs, one per line, and stop", action="store_true")
    options.add("--voxel-size", "of the common grid (default: 3)", type=values.between(1, 12), metavar="MM")
    options.add("--drop-volumes", "at the start, in place of the preset's", type=values.whole(0), metavar="N")
    sets = (*get_args(ConfoundSet), "none")
    options.add("--confounds", f"in place of the preset's: {', '.join(sets)}", many=True, choices=sets, metavar="SET")
    options.add(
        "--band",
        "in Hz, in place of the preset's",
        nargs=2,
        type=values.between(0, 10),
        metavar=("LOW", "HIGH"),
    )
    options.add("--fd-threshold", "for censoring; 0 censors nothing", type=values.between(0, 100), metavar="MM")
    options.add("--fwhm", "smoothing of the maps; 0 for none", type=values.between(0, 30), metavar="MM")
    return options


def _add_cohort(options: Options) -> Options:
    options.add("--name", "of the analysis; by default the recipe's")
    options.add("--clinical", "further tables (TSV, CSV or xlsx)", many=True, type=values.file, metavar="FILE")
    options.add(
        "--columns",
        "your names for ours, as in age=Alter",
        many=True,
        type=values.assignment,
        metavar="NAME=COLUMN",
    )
    options.add("--label-column", "by default the one among diagnosis, group and dx", metavar="COLUMN")
    options.add("--include", 'criteria such as "age>=60" or site=A,B', many=True, metavar="CRITERION")
    options.add("--sessions", "one visit per person (default), or all", choices=get_args(Sessions))
    options.add(
        "--visit-window",
        "between a scan and its clinical visit (default: 180)",
        type=values.between(0, 36500),
        metavar="DAYS",
    )
    options.add(
        "--prevalence",
        "at which to give predictive values, such as 0.1",
        type=values.between(1e-6, 1 - 1e-6),
        metavar="SHARE",
    )
    options.add("--apply-model", "score these participants with a saved model", type=Path, metavar="PATH")
    options.add(
        "--ids-are-new",
        "with --apply-model: an ID from the training set is another person here",
        action="store_true",
    )
    return options


def _add_training(options: Options) -> Options:
    options.add("--recipe", f"{', '.join(RECIPES)}, or a TOML file (default: auto)", metavar="NAME_OR_TOML")
    options.add("--contrast", "cases first: AD:CN, EMCI+LMCI:CN or AD:MCI:CN", many=True)
    options.add("--features", "the blocks to use, in place of the recipe's", many=True, metavar="BLOCK")
    options.add("--harmonize", "remove site effects inside the folds", choices=("combat",))
    covariates = get_args(Covariate)
    options.add(
        "--adjust",
        f"regress these out inside the folds: {', '.join(covariates)}",
        many=True,
        choices=covariates,
        metavar="NAME",
    )
    options.add("--cv", "the validation scheme, in place of the recipe's", choices=get_args(Scheme))
    options.add("--folds", "for kfold", type=values.whole(2), metavar="N")
    options.add(
        "--repeats",
        "of the whole scheme; for holdout, the number of splits",
        type=values.whole(1),
        metavar="N",
    )
    options.add("--permutations", "0 skips the test", type=values.whole(0), metavar="N")
    options.add("--test-comparisons", "permute the comparison models too", action="store_true")
    options.add("--seed", "for all random choices (default: 0)", type=values.whole(0), metavar="N")
    return options


def _add_resources(options: Options) -> None:
    options.add("--n-cpus", "by default, what the job was allocated", "--nprocs", type=values.whole(1), metavar="N")
    options.add("--mem-mb", "fewer workers run if they would need more", type=values.whole(1), metavar="MB")
    options.add("--dask-scheduler", "run the work on this Dask cluster", metavar="ADDRESS")
    options.add(
        "--work-dir",
        "for the group level's feature matrix; by default the output folder",
        type=Path,
        metavar="DIR",
    )
    options.add("--dry-run", "list what would be read and left out, and write nothing", action="store_true")
    options.add(
        "--skip-bids-validator",
        "accepted and ignored: inputs are checked as they are read",
        "--skip-bids-validation",
        action="store_true",
    )
