"""An analysis's folder: its tables, its summary, and how it replaces its predecessor."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from bidsapp.derivatives import FORMAT_VERSION
from bidsapp.derivatives.files import read_table, write_json, write_table

# Each table's description and units.
TABLES = {
    "metrics": (("Metrics of out-of-fold predictions, pooled in each repeat and averaged, "
"with 95% intervals."), "fraction"),
    "predictions": ("Out-of-fold predictions. A higher score means the contrast's first class.", "arbitrary"),
    "exclusions": ("Who was left out, and why.", "none"),
    "cohort": ("The analysed visits, with their covariates and the source of each label.", "as the sources"),
    "demographics": ("Covariates by class, with a test of their difference.", "as the sources"),
    "findings": ("What the checks of the cohort found, and what to do about it.", "none"),
    "differences": ("AUC of `model` minus that of `reference`, on the same folds, with 95% intervals.", "fraction"),
    "subgroups": ("The primary model's metrics by sex, age band and site, with 95% intervals.", "fraction"),
    "spread": ("Mean and percentiles of AUC over the repeats. A spread, not a confidence interval.", "fraction"),
    "repeats": ("AUC in each repeat.", "fraction"),
    "calibration": ("Observed against predicted shares, in bins of equal size, with the Brier score.", "fraction"),
    "prevalence": ("Predictive values at a given prevalence, with 95% intervals.", "fraction"),
    "fits": ("What each fold's fit chose and noted.", "by quantity"),
    "variants": ("Held-out metrics of single random draws, of each number of features, and of each node.", "fraction"),
    "null": ("AUC on label-blind folds. Permutation 0 has the true labels.", "fraction"),
    "weights": ("The primary model's weights and activation patterns, averaged over folds.", "per SD; correlation"),
    "selection": ("The share of folds in which a feature was selected.", "fraction"),
    "edges": ("Two-sample t-tests per connection, with p corrected by the largest |t| of each permutation.", "t; p"),
    "networks": ("Connections per pair of networks, direction ignored.", "count"),
    "regions": ("The effect of group per region beside the covariates, with FDR control within each block.", "t; p"),
    "clusters": ("Clusters of significant voxels or vertices.", "mm; t; p"),
}  # fmt: skip


class ModelSummary(BaseModel):
    name: str
    title: str
    role: str
    blocks: list[str]
    tables: list[str] = []


class ContrastSummary(BaseModel):
    name: str
    classes: dict[str, int]  # people
    labels: dict[str, list[str]]
    models: list[ModelSummary]
    n_sites: int
    site_predicts_label: bool
    folds: int = 1
    seconds_per_fit: dict[str, float] = {}
    permutations: int = 0  # that have ended
    permutation_note: str | None = None  # why there will be no p

    @property
    def awaits_permutations(self) -> bool:
        return not self.permutations and not self.permutation_note

    @property
    def headline_metric(self) -> str:
        return "auc_within_site" if self.site_predicts_label else "auc"


class Summary(BaseModel):
    """What the report needs beside the tables. `fingerprint` changes whenever the results could."""

    format_version: int = FORMAT_VERSION
    name: str
    dataset: str
    is_simulated: bool
    acknowledgement: str | None
    versions: dict[str, str]
    settings: dict[str, Any]
    label_column: str | None
    blocks: dict[str, int]  # features
    contrasts: list[ContrastSummary]
    notes: list[str]
    fingerprint: str = ""
    model_card: dict[str, Any] | None = None  # of a saved model that was applied


@dataclass(frozen=True)
class Results:
    """The folder `group/<name>`, or the draft that will replace it."""

    folder: Path

    @classmethod
    def named(cls, root: Path, name: str) -> "Results":
        results = cls(root / "group" / name)
        if results._previous.is_dir() and not results.folder.exists():
            results._previous.rename(results.folder)  # a kill came between the two renames
        return results

    @property
    def summary(self) -> Summary | None:
        path = self.folder / "analysis.json"
        return Summary.model_validate_json(path.read_bytes()) if path.is_file() else None

    @property
    def checkpoints(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}.permutations")

    def holds(self, fingerprint: str) -> bool:
        """Whether this is the analysis with that fingerprint, and its main files are still there."""
        needed = ("metrics.tsv", "predictions.tsv", "exclusions.tsv", "recipe.toml", "methods.md")
        try:
            summary = self.summary
        except ValidationError:
            return False
        return bool(summary and summary.fingerprint == fingerprint) and all((self.folder / n).is_file() for n in needed)

    def write_summary(self, summary: Summary) -> None:
        write_json(self.folder / "analysis.json", summary.model_dump())

    def write(self, kind: str, table: pd.DataFrame, prefix: str = "", **metadata: Any) -> None:
        write_table(self.folder / f"{prefix}{kind}.tsv", table, sidecar(*TABLES[kind], **metadata))

    def write_all(self, tables: Mapping[str, list[pd.DataFrame]], **metadata: Any) -> None:
        """Joins each kind's parts. A table without rows is written only if it has columns."""
        for kind, parts in tables.items():
            joined = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
            if len(joined.columns):
                self.write(kind, joined, **metadata)

    def read(self, kind: str, prefix: str = "") -> pd.DataFrame | None:
        path = self.folder / f"{prefix}{kind}.tsv"
        return read_table(path) if path.is_file() else None

    @contextmanager
    def replacement(self) -> Iterator["Results"]:
        """An empty draft, which takes this folder's place only if the block ends without an error."""
        draft = self.folder.with_name(f".{self.folder.name}.draft")
        for leftover in (draft, self._previous):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            yield Results(draft)
            if self.folder.exists():
                self.folder.rename(self._previous)
            draft.rename(self.folder)
            shutil.rmtree(self._previous, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    @property
    def _previous(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}.previous")


def sidecar(description: str, units: str, **more: Any) -> dict[str, Any]:
    return {
        "Description": description,
        "Units": units,
        "Sources": ["cohort.tsv"],
        "Settings": "recipe.toml",
        **more,
    }
