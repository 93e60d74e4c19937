"""The record of one scan's processing.

A record is removed before its files change and written after the last of them. Everything downstream finds
files through records, so a stale or unfinished file is never taken for a current one.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_pascal

from bidsapp.derivatives import FORMAT_VERSION
from bidsapp.derivatives.files import write_json
from bidsapp.derivatives.names import Entities, entities_of, folder, natural_order, sidecar_of, stem
from bidsapp.errors import InputError

Kind = Literal["bold", "imported", "morphometry", "participant"]
_DATATYPES: dict[Kind, str] = {"bold": "func", "imported": "func", "morphometry": "anat", "participant": ""}


class Record(BaseModel):
    """The kind `participant` records a failure that came before any scan was found."""

    model_config = ConfigDict(alias_generator=to_pascal, populate_by_name=True)

    format_version: int = FORMAT_VERSION
    kind: Kind
    entities: Entities
    status: Literal["done", "excluded", "failed"] = "done"
    reason: str | None = None
    settings: dict[str, Any] = {}
    measures: list[str] = []  # the blocks that were asked for
    blocks: list[str] = []  # those that the scan gave
    sources: dict[str, str] = {}  # BIDS URI: size and time of change
    acquisition: dict[str, Any] = {}
    quality: dict[str, float | None] = {}
    files: dict[str, str] = {}  # what it holds: path within the output folder

    @property
    def participant_id(self) -> str:
        return f"sub-{self.entities['sub']}"

    @property
    def session_id(self) -> str | None:
        return f"ses-{self.entities['ses']}" if "ses" in self.entities else None

    @property
    def name(self) -> str:
        return stem(self.entities)

    @property
    def folder(self) -> Path:
        return folder(self.entities, _DATATYPES[self.kind])

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}_record.json"

    def is_intact(self, root: Path) -> bool:
        return all((root / file).is_file() for file in self.files.values())

    def write(self, root: Path) -> None:
        write_json(root / self.path, self.model_dump(by_alias=True))

    def withdraw(self, root: Path) -> None:
        """The files stay, but nothing reads them any more."""
        (root / self.path).unlink(missing_ok=True)

    def remove_files(self, root: Path, keep: Iterable[str]) -> None:
        for file in set(self.files.values()).difference(keep):
            (root / file).unlink(missing_ok=True)
            sidecar_of(root / file).unlink(missing_ok=True)


def read_records(root: Path, participant: str) -> list[Record]:
    """All records of one participant (a label without "sub-"), in natural order."""
    paths = (root / f"sub-{participant}").rglob("sub-*_record.json")
    return [_read_record(path) for path in sorted(paths, key=lambda path: natural_order(str(path)))]


def _read_record(path: Path) -> Record:
    try:
        record = Record.model_validate(json.loads(path.read_bytes()))
    except ValueError:
        entities = entities_of(path)
        kind: Kind = next(
            (kind for kind, datatype in _DATATYPES.items() if datatype == path.parent.name), "participant"
        )
        reason = f"{path} is damaged. Run the participant level again."
        return Record(kind=kind, entities=entities, status="failed", reason=reason)
    if record.format_version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer alzlearn. Upgrade to read it.")
    return record
