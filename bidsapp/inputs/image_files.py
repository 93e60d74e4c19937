"""The 3-D images of a study, as found by a tool's names or by the user's pattern."""

import glob
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from bidsapp.derivatives.names import as_label, entities_of
from bidsapp.errors import InputError, listing
from bidsapp.input_files import is_listed

_ENDINGS = (".nii", ".nii.gz", ".img", ".img.gz", ".mgh", ".mgz")
# Files whose names differ in one of these entities hold different things.
_KINDS = ("trc", "suvr", "pvc", "modulated", "space")
_TOKENS = re.compile(r"(\{participant\}|\{session\}|\*\*/|\*|\?)")
_WILDCARDS = {"**/": "(?:[^/]+/)*?", "*": "[^/]*?", "?": "[^/]"}
# One whole word, and further ones only where the rest of the pattern needs them, as for 011_S_0002.
_LABEL = r"(?:sub-|ses-)?[A-Za-z0-9+]+(?:[^/A-Za-z0-9+]+[A-Za-z0-9+]+)*?"


@dataclass(frozen=True)
class ImageFile:
    """One image of one person.

    Parameters
    ----------
    path : Path
        The file with its voxels.
    block : str
        The name of the block that it gives.
    session : str or None
        Without "ses-".
    space : str
        The template that its name states; by default one of the MNI's.
    variant : dict of str
        What else must agree between people, such as a PET image's reference region.
    """

    path: Path
    block: str
    session: str | None
    space: str = "MNI"
    variant: dict[str, str] = field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        """With the header of a pair, and the .mat file in which SPM may keep its orientation."""
        if ".img" not in self.path.suffixes[-2:]:
            return [self.path]
        start, _, compression = self.path.name.rpartition(".img")
        orientation = self.path.with_name(f"{start}.mat")
        return [self.path, self.path.with_name(f"{start}.hdr{compression}"), *filter(is_listed, [orientation])]


def is_mni(space: str) -> bool:
    """Whether a BIDS label names a template in MNI space. Ixi549Space is SPM's."""
    return space.casefold().startswith(("mni", "ixi549", "icbm"))


def session_of(path: Path) -> str | None:
    """The session in a tool's file name, or else in the name of one of its nearest folders."""
    folders = [part.removeprefix("ses-") for part in path.parts[-4:-1] if part.startswith("ses-")]
    return entities_of(path).get("ses") or next(iter(folders), None)


def matching_images(block: str, pattern: str, study: Path) -> list[tuple[str, ImageFile]]:
    """The images of one `--images` entry, each with the text that stands for its person.

    A relative pattern starts in the current folder, or else in `study`. The paths all begin with `study`.
    """
    pattern = os.path.normpath(Path(pattern).expanduser())
    for start in (Path.cwd(), study):
        found = _matches(block, pattern, start, study)
        if found:
            _check_one_kind(block, [image.path for _, image in found])
            return found
    raise InputError(
        f"--images {block}: no image matches {pattern}, in the current folder or in {study}. Check the pattern; "
        f"the files must end in one of {listing(_ENDINGS)}."
    )


def _matches(block: str, pattern: str, start: Path, study: Path) -> list[tuple[str, ImageFile]]:
    wildcard, expression = _translated(pattern)
    root = study.resolve()
    found = {}
    for name in sorted(glob.glob(wildcard, root_dir=start, recursive=True)):  # noqa: PTH207 - it may be absolute
        match = expression.fullmatch(name)
        path = start / re.sub(r"\.hdr(?=(\.gz)?$)", ".img", name)
        if match and path.name.endswith(_ENDINGS):
            # Records name inputs relative to the study. DataLad's links to a file's content must not be followed.
            path = study / os.path.relpath(path.parent.resolve(), root) / path.name
            session = as_label(match.groupdict().get("session", "").removeprefix("ses-"))
            found[path] = match["participant"], ImageFile(path, block, session or None)
    return list(found.values())


def _translated(pattern: str) -> tuple[str, re.Pattern]:
    """The pattern as a glob, and as an expression with the groups `participant` and `session`."""
    wildcard = ""
    expression = ""
    for part in _TOKENS.split(pattern):
        if part in ("{participant}", "{session}"):
            group = part.strip("{}")
            expression += f"(?P={group})" if f"(?P<{group}>" in expression else f"(?P<{group}>{_LABEL})"
            wildcard += "?*"
        elif part in _WILDCARDS:
            expression += _WILDCARDS[part]
            wildcard += part
        else:
            expression += re.escape(part)
            wildcard += glob.escape(part)
    return wildcard, re.compile(expression)


def _check_one_kind(block: str, paths: list[Path]) -> None:
    names = [entities_of(path) for path in paths]
    for key in _KINDS:
        kinds = sorted({f"{key}-{entities[key]}" for entities in names if key in entities})
        if len(kinds) > 1:
            raise InputError(
                f"--images {block} matches files named {listing(kinds)}, which cannot be pooled. "
                "Narrow the pattern to one of these."
            )
