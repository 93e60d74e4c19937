"""Names and writes one scan's files, and enters each in the scan's record."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.derivatives.files import write_image, write_table
from bidsapp.derivatives.names import stem, without
from bidsapp.derivatives.records import Record


@dataclass(frozen=True)
class ScanOutput:
    root: Path
    record: Record

    def table(self, key: str, entities: str, suffix: str, table: pd.DataFrame, **metadata: Any) -> None:
        write_table(self.enter(key, entities, f"{suffix}.tsv"), table, self.sidecar(metadata))

    def image(
        self, key: str, entities: str, suffix: str, volume: np.ndarray, affine: np.ndarray, **metadata: Any
    ) -> None:
        write_image(self.enter(key, entities, f"{suffix}.nii.gz"), volume, affine, self.sidecar(metadata))

    def enter(self, key: str, entities: str, ending: str) -> Path:
        own = self.record.entities
        description = f"desc-{own['desc']}" if "desc" in own else ""
        name = "_".join(filter(None, (stem(without(own, "desc")), entities, description, ending)))
        self.record.files[key] = (self.record.folder / name).as_posix()
        return self.root / self.record.files[key]

    def sidecar(self, metadata: dict[str, Any]) -> dict[str, Any]:
        return {**metadata, "Sources": list(self.record.sources), "Settings": self.record.settings}
