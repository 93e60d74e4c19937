"""From the command line to frozen settings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bidsapp.cli.parser import build_parser
from bidsapp.errors import InputError, choices_hint
from bidsapp.settings import DENOISING_PRESETS, Denoising, GroupSettings, ParticipantSettings, Resources

Given = Mapping[str, Any]


def parse_settings(argv: Sequence[str] | None) -> ParticipantSettings | GroupSettings:
    parser, groups = build_parser()
    given = vars(parser.parse_args(argv))

    def refuse(group: str, reason: str) -> None:
        if misplaced := [flag for name, flag in groups[group].flags.items() if name in given]:
            raise InputError(f"{misplaced[0]} {reason}")

    shared = {
        "bids_dir": given["bids_dir"],
        "output_dir": given["output_dir"].absolute(),
        "resources": Resources(**_picked(given, "n_cpus", "mem_mb", "dask_scheduler")),
        **_picked(given, "dry_run"),
    }
    if given["level"] == "participant":
        refuse("group", "belongs to the group level.")
        refuse("training", "belongs to the group level.")
        return ParticipantSettings(**shared, **_participant_options(given))
    refuse("participant", "belongs to the participant level; the group level reads what that wrote.")
    if "apply_model" in given:
        refuse("training", "has no effect with --apply-model, which trains nothing.")
    own = _picked(given, "recipe", "name", "apply_model", "ids_are_new", "work_dir")
    return GroupSettings(**shared, **own, overrides=_overrides(given))


def _picked(given: Given, *names: str, **renamed: str) -> dict[str, Any]:
    return {
        ours: given[theirs]
        for ours, theirs in (dict(zip(names, names, strict=True)) | renamed).items()
        if theirs in given
    }


def _labels(given: Given, name: str, prefix: str) -> list[str]:
    return [label.removeprefix(prefix) for label in given.get(name, [])]


def _participant_options(given: Given) -> dict[str, Any]:
    folders = ("fmriprep_dir", "freesurfer_dir", "timeseries_dir")
    if "fmriprep_dir" in given and "timeseries_dir" in given:
        raise InputError("Give either --fmriprep-dir or --timeseries-dir: with both, a run would count twice.")
    return {
        **_picked(given, *folders, "bids_filter_file", "task", "space", "atlas", "voxel_size", "list_participants"),
        **{name: tuple(items) for name, items in _picked(given, "measures", "seed_regions").items()},
        "participants": tuple(_labels(given, "participant_label", "sub-")),
        "sessions": tuple(_labels(given, "session_label", "ses-")),
        "denoising": _denoising(given),
    }


def _denoising(given: Given) -> Denoising:
    name = given.get("denoise", "default")
    if name not in DENOISING_PRESETS:
        raise InputError(f"There is no denoising preset called '{name}'. {choices_hint(name, DENOISING_PRESETS)}")
    changes = _picked(given, "drop_volumes", "fwhm")
    if "confounds" in given:
        changes["confounds"] = tuple(dict.fromkeys(own for own in given["confounds"] if own != "none"))
    if "fd_threshold" in given:
        changes["fd_threshold"] = given["fd_threshold"] or None
    if "band" in given:
        changes["band"] = low, high = tuple(given["band"])
        if low >= high:
            raise InputError("--band takes the lower frequency first, as in --band 0.01 0.1.")
    preset = DENOISING_PRESETS[name]
    changed = replace(preset, **changes)
    return preset if changed == preset else replace(changed, name=f"{name}Custom")


def _overrides(given: Given) -> dict[str, Any]:
    cohort = _picked(given, "task", "space", "denoise", "label_column", "include", "sessions", "visit_window")
    lists = {
        "participants": _labels(given, "participant_label", "sub-"),
        "session_labels": _labels(given, "session_label", "ses-"),
        "clinical": [str(path) for path in given.get("clinical", [])],
        "columns": dict(given.get("columns", [])),
    }
    return {
        **_picked(given, "harmonize", "adjust", "prevalence", contrasts="contrast", blocks="features"),
        "cohort": cohort | {name: items for name, items in lists.items() if items},
        "validation": _picked(given, "cv", "folds", "repeats", "permutations", "test_comparisons", "seed"),
    }
