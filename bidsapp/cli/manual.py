"""The manual's tables of options, and the Boutiques descriptor by which CBRAIN, Nipoppy and `bosh` run the command.

Run `python -m bidsapp.cli.manual` in the repository's root to bring both up to date.
"""

import inspect
import json
from pathlib import Path
from typing import Any

from bidsapp.cli.arguments import LEVELS, STUDY_HELP, build_parser, help_of
from bidsapp.cli.session import INTERRUPTED, NOT_STARTED, SOME_FAILED, TERMINATED
from bidsapp.options import OPTIONS, Option, Topic
from bidsapp.version import __version__

Input = dict[str, Any]

_TYPES: dict[Any, Input] = {
    int: {"type": "Number", "integer": True},
    float: {"type": "Number"},
    Path: {"type": "File"},
}
_EXIT_STATUSES = {
    SOME_FAILED: "Some participants failed and the rest were finished, or every scan was excluded.",
    NOT_STARTED: "Nothing could start.",
    INTERRUPTED: "It was interrupted. The same command goes on from there.",
    TERMINATED: "It was terminated, as at a job's time limit. The same command goes on from there.",
}


def descriptor_text() -> str:
    """Return the Boutiques descriptor of the parser as it is now, in JSON."""
    parser, options = build_parser()
    inputs = _positional_inputs()
    groups: list[dict[str, Any]] = [
        {
            "id": "output",
            "name": "Where are the results written?",
            "members": ["output_dir", "existing_output_dir"],
            "mutually-exclusive": True,
            "one-is-required": True,
        }
    ]
    for topic in Topic:
        members = [item for option in options.values() if option.topic is topic for item in _inputs_for(option)]
        inputs += members
        ids = [item["id"] for item in members]
        groups.append({"id": f"topic_{topic.name.lower()}", "name": topic.value, "members": ids})

    descriptor = {
        "name": parser.prog,
        "tool-version": __version__,
        "schema-version": "0.5",
        "author": "The alzlearn developers",
        "description": parser.description,
        "command-line": " ".join([parser.prog, *(item["value-key"] for item in inputs)]),
        "container-image": {"type": "docker", "image": parser.prog},
        # Boutiques would start /bin/sh as a login shell, which drops alzlearn from the image's PATH.
        "shell": "/bin/bash",
        "inputs": inputs,
        "groups": groups,
        "output-files": [{"id": "results", "name": "Output folder", "path-template": "[OUTPUT_DIR]", "optional": True}],
        "error-codes": [{"code": code, "description": text} for code, text in _EXIT_STATUSES.items()],
        "tags": {"domain": ["neuroimaging", "bids"]},
        "custom": {"cbrain:save_back_inputs": ["existing_output_dir"]},
    }
    return json.dumps(descriptor, indent=2) + "\n"


def _input(keyword: str, name: str, description: str, details: Input) -> Input:
    return {"id": keyword, "name": name, "description": description, "value-key": f"[{keyword.upper()}]"} | details


def _positional_inputs() -> list[Input]:
    # A platform brings to a job only inputs of the type File, and these must exist. So the output folder has two forms.
    return [
        _input("bids_dir", "Study", f"Give {STUDY_HELP}.", {"type": "File"}),
        _input(
            "output_dir",
            "Output folder",
            "Where features and analyses are written.",
            {"type": "String", "optional": True},
        ),
        _input(
            "existing_output_dir",
            "Existing output folder",
            "In place of the output folder: one that an earlier run wrote, and that the platform must fetch.",
            {"type": "File", "optional": True},
        ),
        _input(
            "analysis_level",
            "Level",
            "Run participant first, and then group.",
            {"type": "String", "value-choices": LEVELS},
        ),
    ]


def _inputs_for(option: Option) -> list[Input]:
    """Return one input for an option, and a second of the type File if it takes a name or a path."""
    shared = {"command-line-flag": option.flag, "optional": True}
    inputs = [_input(option.keyword, option.flag, help_of(option), shared | _values(option))]
    if option.may_be_path:
        description = f"In place of {option.flag}: a file or folder that the platform must fetch."
        details = shared | {"type": "File", "disables-inputs": [option.keyword]}
        inputs.append(_input(f"{option.keyword}_file", f"{option.flag} (file)", description, details))
    return inputs


def _values(option: Option) -> Input:
    if option.is_switch:
        return {"type": "Flag"}
    parsed_type = option.parse if inspect.isclass(option.parse) else inspect.signature(option.parse).return_annotation
    details = dict(_TYPES.get(parsed_type, {"type": "String"}))
    if option.choices:
        details["value-choices"] = option.choices
    if option.many:
        details |= {"list": True, "min-list-entries": 1}
    elif isinstance(option.metavar, tuple):
        details |= {"list": True, "min-list-entries": len(option.metavar), "max-list-entries": len(option.metavar)}
    return details


def with_current_tables(page: str) -> str:
    """Return the page's introduction, followed by a section with a table for each topic."""
    introduction = page.partition("\n## ")[0].rstrip()
    parts = [introduction]
    for topic in Topic:
        rows = [_row(option) for option in OPTIONS if option.topic is topic]
        parts.append(f"## {topic.value}")
        parts.append("\n".join(["| Option | Level | Meaning |", "|---|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


def _row(option: Option) -> str:
    meaning = option.help
    for alias in option.aliases:
        meaning += f" `{alias}` means the same."
    if option.see:
        meaning += f" See {option.see}."
    cells = (f"`{_usage(option)}`", option.level, meaning)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _usage(option: Option) -> str:
    if option.is_switch:
        return option.flag
    if isinstance(option.metavar, tuple):
        return " ".join([option.flag, *option.metavar])
    value = option.metavar or "|".join(option.choices or [option.keyword.upper()])
    return f"{option.flag} {value} ..." if option.many else f"{option.flag} {value}"


if __name__ == "__main__":
    manual = Path("docs/reference/options.md")
    manual.write_text(with_current_tables(manual.read_text(encoding="utf-8")), encoding="utf-8")
    Path("cluster/boutiques.json").write_text(descriptor_text(), encoding="utf-8")
