"""The command line is parsed into frozen settings. Defaults live in the settings, and not in the parser."""

import argparse
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bidsapp.errors import InputError, choices_hint
from bidsapp.options import (
    ANALYSIS_KEYWORDS,
    COHORT_KEYWORDS,
    OPTIONS,
    Level,
    Option,
    Topic,
    existing_study,
    resources_of,
)
from bidsapp.settings import (
    DENOISING_PRESETS,
    CompareSettings,
    Denoising,
    ForgetSettings,
    GroupSettings,
    ParticipantSettings,
)
from bidsapp.version import __version__

LEVELS = ("participant", "group")
STUDY_HELP = "the study's root, an fMRIPrep output folder, or a spreadsheet (xlsx, CSV or TSV)"
_LEVEL_NOTES = {"both": "", "participant": " [participant]", "group": " [group]", "training": " [group]"}


class _HelpFormatter(argparse.HelpFormatter):
    """This keeps flags whole at the ends of lines, and puts no colon after a heading that is a question."""

    def _split_lines(self, text: str, width: int) -> list[str]:
        return textwrap.wrap(text, width, break_on_hyphens=False)

    def format_help(self) -> str:
        return super().format_help().replace("?:\n", "?\n")


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, Option]]:
    """Return the parser, and its options by the names under which it stores their values."""
    parser = argparse.ArgumentParser(
        prog="alzlearn",
        usage="%(prog)s BIDS_DIR OUTPUT_DIR {participant,group} [options]",
        description="Turns fMRIPrep and FreeSurfer derivatives into features (participant), and tells how well these "
        "answer a clinical question in people whom the model has not seen (group). A spreadsheet needs only the "
        "second. An option that belongs to one of these levels is marked with it.",
        epilog=(
            "Exit status: 0 when done, 1 when some participants failed and the rest were finished, "
            "2 when nothing could start, 130 or 143 when it was interrupted or terminated."
        ),
        formatter_class=_HelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("bids_dir", type=existing_study, metavar="BIDS_DIR", help=STUDY_HELP)
    parser.add_argument("output_dir", type=Path, metavar="OUTPUT_DIR", help="where features and analyses are written")
    parser.add_argument("level", choices=LEVELS, help="run participant first, and then group")
    parser.add_argument("--version", action="version", version=f"alzlearn {__version__}")
    common = parser.add_argument_group("What do most studies need?")
    groups = {topic: parser.add_argument_group(topic.value) for topic in Topic}
    for option in OPTIONS:
        group = common if option.is_common else groups[option.topic]
        details = _argparse_details(option)
        group.add_argument(option.flag, help=help_of(option).replace("%", "%%"), **details)
        # BIDS-Apps also spell their options with underscores. The help shows one spelling only.
        other_spellings = {*option.aliases, f"--{option.keyword}"} - {option.flag}
        if other_spellings:
            group.add_argument(*sorted(other_spellings), help=argparse.SUPPRESS, **details)
    return parser, {option.keyword: option for option in OPTIONS}


def help_of(option: Option) -> str:
    """Return an option's help as plain text, marked with its level."""
    return option.help.replace("`", "") + _LEVEL_NOTES[option.level]


def _argparse_details(option: Option) -> dict[str, Any]:
    if option.is_switch:
        return {"dest": option.keyword, "action": "store_true"}
    details = {"dest": option.keyword, "type": option.parse, "choices": option.choices, "metavar": option.metavar}
    if option.many:
        return details | {"nargs": "+", "action": "extend"}
    if isinstance(option.metavar, tuple):
        return details | {"nargs": len(option.metavar)}
    return details


Given = Mapping[str, Any]  # the values on the command line, by their options' keywords
# Launchers of BIDS-Apps pass the last three to every run.
_WITH_COMPARE = ("compare", "name", "dry_run", "n_cpus", "mem_mb", "skip_bids_validator")


def parse_settings(
    argv: Sequence[str] | None,
) -> ParticipantSettings | GroupSettings | CompareSettings | ForgetSettings:
    """Return the settings of the level that the arguments name. An option of the other level is an `InputError`."""
    parser, options = build_parser()
    given = vars(parser.parse_args(argv))
    used = [option for keyword, option in options.items() if keyword in given]
    shared = {
        "bids_dir": given["bids_dir"],
        "output_dir": given["output_dir"].absolute(),
        "resources": resources_of(given),
        **_picked(given, "dry_run"),
    }
    if "forget" in given:
        unused = [option.flag for option in used if option.keyword != "forget" and option.topic is not Topic.RUNNING]
        unused += [options["list_participants"].flag] if "list_participants" in given else []
        if unused:
            raise InputError(f"--forget only removes people. Give {unused[0]} to another run.")
        return ForgetSettings(**shared, labels=tuple(dict.fromkeys(given["forget"])))
    if given["level"] == "participant":
        _refuse(used, "group", "belongs to the group level.")
        _refuse(used, "training", "belongs to the group level.")
        return ParticipantSettings(**shared, **_participant_options(given, used))
    _refuse(used, "participant", "belongs to the participant level; the group level reads what that wrote.")
    if "compare" in given:
        for option in used:
            if option.keyword not in _WITH_COMPARE:
                raise InputError(f"{option.flag} has no effect with --compare, which only reads finished analyses.")
        return CompareSettings(**shared, analyses=tuple(given["compare"]), **_picked(given, "name"))
    if "apply_model" in given:
        _refuse(used, "training", "has no effect with --apply-model, which trains nothing.")
    group_options = _picked(
        given, "recipe", "name", "apply_model", "ids_are_new", "same_site", "local_controls", "work_dir"
    )
    return GroupSettings(**shared, **group_options, options=_picked(given, *COHORT_KEYWORDS, *ANALYSIS_KEYWORDS))


def _refuse(used: list[Option], level: Level, reason: str) -> None:
    for option in used:
        if option.level == level:
            raise InputError(f"{option.flag} {reason}")


def _picked(given: Given, *keywords: str) -> dict[str, Any]:
    return {keyword: given[keyword] for keyword in keywords if keyword in given}


def _participant_options(given: Given, used: list[Option]) -> dict[str, Any]:
    return {
        **_picked(given, "bids_filter_file", "task", "space", "atlas", "voxel_size"),
        **_picked(given, "timeseries", "repetition_time", "list_participants", "keep_features"),
        **{keyword: tuple(values) for keyword, values in _picked(given, "measures", "seed_regions").items()},
        "tool_folders": {option.flag: given[option.keyword] for option in used if option.is_tool_folder},
        "participants": tuple(label.removeprefix("sub-") for label in given.get("participant_label", [])),
        "sessions": tuple(label.removeprefix("ses-") for label in given.get("session_label", [])),
        "denoising": _denoising(given),
        "images": _by_name("--images", given.get("images", [])),
        "image_scales": _by_name("--image-scale", given.get("image_scale", [])),
        "image_fwhm": given.get("fwhm", ParticipantSettings.image_fwhm),
    }


def _by_name(flag: str, assignments: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, value in (text.split("=", 1) for text in assignments):
        if values.setdefault(name, value) != value:
            raise InputError(f"{flag} names {name} twice. Give each name once.")
    return values


def _denoising(given: Given) -> Denoising:
    name = given.get("denoise", "default")
    if name not in DENOISING_PRESETS:
        raise InputError(f"There is no denoising preset called '{name}'. {choices_hint(name, DENOISING_PRESETS)}")
    changes = _picked(given, "drop_volumes", "fwhm")
    if "confounds" in given:
        changes["confounds"] = tuple(dict.fromkeys(confound for confound in given["confounds"] if confound != "none"))
    if "fd_threshold" in given:
        changes["fd_threshold"] = given["fd_threshold"] or None
    if "band" in given:
        low, high = given["band"]
        changes["band"] = (low, high)
        if low >= high:
            raise InputError("--band takes the lower frequency first, as in --band 0.01 0.1.")
    preset = DENOISING_PRESETS[name]
    changed = replace(preset, **changes)
    return preset if changed == preset else replace(changed, name=f"{name}Custom")
