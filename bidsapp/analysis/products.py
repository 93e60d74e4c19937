"""Holds an analysis's tables and images under the names of their files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from bidsapp.store.files import Image, as_stored, read_json, read_table, save_image, write_table
from bidsapp.store.names import PERSON_PAGE, sidecar_of
from bidsapp.targets import target_tables

# Each table's description and units.
TABLES = {
    "metrics": (
        "Metrics of out-of-fold predictions, pooled in each repeat and averaged, with 95% intervals.",
        "fraction; errors of a number are in its units",
    ),
    "predictions": (
        "Out-of-fold predictions. A higher score means the contrast's first class, or an earlier event.",
        "arbitrary for scores; a number's own; years",
    ),
    "gaps": (
        "Each group's mean gap between the predicted and the true number, and its difference from the training group's "
        "among people who are alike, with 95% intervals.",
        "the number's own",
    ),
    "models": ("Each model's name in the other tables, and its title in the report.", "none"),
    "contributions": (
        "What each region or variable adds to an applied model's score. With the row `constant`, a visit's rows add up "
        "to its score. They describe the model, and not a cause.",
        "as the score",
    ),
    "connections": ("The connections that add most to each visit's score, in either direction.", "as the score"),
    "norms": ("Each measure against the training controls of the same age, sex, head size and site.", "by block; z; %"),
    "flags": ("Reasons to doubt or withhold a visit's answer.", "none"),
    "visits": ("An applied model's answer at every visit, with the years since the person's first.", "arbitrary"),
    "exclusions": ("Who was left out, and why.", "none"),
    "columns": (
        "What each column of the tables was taken for, and why. Corrected, it serves as a dictionary (--dictionary).",
        "none",
    ),
    "cohort": ("The analysed visits, with their covariates and the source of each label.", "as the sources"),
    "demographics": (
        "The covariates in use and the features of small clinical blocks, by group, with a test of their difference.",
        "as the sources",
    ),
    "findings": ("What the checks of the cohort found, and what to do about it.", "none"),
    "differences": (
        "`metric` of `model` minus that of `reference`, on the same folds, with 95% intervals. The p value of the "
        "baseline or the covariates with the features, against those alone, is that of the test of added value.",
        "fraction",
    ),
    "coefficients": (
        "Odds ratios, hazard ratios or slopes, with 95% intervals, from one regression of the outcome on the "
        "covariates and the features' held-out score. `n` counts the people who have the value or the level.",
        "ratio, or the number's own; for each `unit`",
    ),
    "subgroups": (
        "The primary model's metrics in subgroups, with 95% intervals. Each subgroup is matched anew. `p_difference` "
        "tests whether a metric differs between a grouping's levels.",
        "fraction; errors of a number are in its units",
    ),
    "spread": (
        "Mean and percentiles of the main metric over the repeats. A spread, not a confidence interval.",
        "fraction",
    ),
    "repeats": ("The main metric in each repeat.", "fraction"),
    "calibration": (
        "Observed against predicted shares, in bins of equal size, with 95% intervals and the Brier score.",
        "fraction",
    ),
    "prevalence": ("Predictive values at a given prevalence, with 95% intervals.", "fraction"),
    "slopes": (
        "The calibration slope, and the intercept at a slope of 1, with 95% intervals. The ideals are 1 and 0.",
        "ratio; log-odds, or the number's own",
    ),
    "benefit": ("Decision curves: the net benefit of acting at each threshold of risk.", "cases per person"),
    "calls": (
        "What the primary model's calls at each threshold, and at both, achieve, with 95% intervals.",
        "fraction",
    ),
    "enrichment": (
        "A trial that admits each share of the people, from the worst held-out score on: their event rate or mean "
        "yearly change, and how many it must enrol and screen to find an effect of 25%, with 95% intervals.",
        "fraction; the score's; people",
    ),
    "errors": (
        "Each person's held-out prediction by the primary model, over their visits and repeats, worst first.",
        "as the predictions",
    ),
    "traits": (
        "How the people whom the primary model gets wrong differ from others like them. p allows for all of a "
        "contrast's rows.",
        "as the sources; fraction",
    ),
    "learning": (
        "The primary model's metric with a share of each training set, and what the whole set gains over that, with "
        "95% intervals.",
        "people; fraction",
    ),
    "fits": ("What each fold's fit chose and noted.", "by quantity"),
    "variants": ("Held-out metrics of single random draws, of each number of features, and of each node.", "fraction"),
    "null": (
        "The plain and the matched metric in the permutation test. Permutation 0 has the true outcomes. "
        "A model's rows end where its test stopped.",
        "fraction",
    ),
    "matching": (
        "How each person enters the matched metrics: their weight, or the hazard ratio or the number that the "
        "confounders alone give them. Only pairs within one stratum count.",
        "people; ratio; the number's own",
    ),
    "transfer": (
        "Whether a saved model's ranking, threshold, calibration and sets held in these people, with 95% intervals. An "
        "adapted model stands beside the frozen one.",
        "as each measure",
    ),
    "weights": ("The primary model's weights and activation patterns, averaged over folds.", "per SD; correlation"),
    "selection": ("The share of folds in which a feature was selected.", "fraction"),
    "edges": ("Two-sample t-tests per connection, with p corrected by the largest |t| of each permutation.", "t; p"),
    "networks": ("Connections per pair of networks, direction ignored.", "count"),
    "regions": ("The effect of group per region beside the covariates, with FDR control within each block.", "t; p"),
    "clusters": ("Clusters of significant voxels or vertices.", "mm; t; p"),
}


@dataclass
class Products:
    """Holds `tables` by their file's stem, `images` by their file's name, and the `sidecars` of both.

    `settings_file` is the file that the sidecars name for the analysis's settings. `pages` give each person's page
    by its file's name. They are made only when they are written, since a cohort's would fill the memory.
    """

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    images: dict[str, Image] = field(default_factory=dict)
    sidecars: dict[str, dict[str, Any]] = field(default_factory=dict)
    settings_file: str = "recipe.toml"
    pages: dict[str, Callable[[], str]] = field(default_factory=dict)

    def add_rows(self, kind: str, parts: list[pd.DataFrame], prefix: str = "", **metadata: Any) -> None:
        """Append rows to one of the `TABLES`. A table without rows is kept only if it has columns."""
        stem = prefix + kind
        parts = [self.tables[stem], *parts] if stem in self.tables else parts
        filled = [part for part in parts if len(part)] or [part for part in parts if len(part.columns)][:1]
        if filled:
            self.tables[stem] = as_stored(pd.concat(filled, ignore_index=True))
            self.sidecars[stem] = self._sidecar(*(TABLES | target_tables())[kind]) | metadata

    def rows(self, kind: str, /, **equal: str) -> pd.DataFrame:
        """Return the rows of a table that have these values in these columns. A missing table is empty."""
        table = self.tables.get(kind, pd.DataFrame())
        if table.empty:
            return table
        return table[np.all([table[column].isin([value]) for column, value in equal.items()], axis=0)]

    def add_image(self, name: str, image: Image, description: str, units: str, **metadata: Any) -> None:
        """Add an image under the name of its file."""
        self.images[name] = image
        self.sidecars[name] = self._sidecar(description, units) | metadata

    def copy(self) -> "Products":
        """Return a copy to which things can be added without changing the original."""
        return Products(dict(self.tables), dict(self.images), dict(self.sidecars), self.settings_file, dict(self.pages))

    def write_table(self, folder: Path, stem: str) -> None:
        """Write one table with its sidecar."""
        write_table(folder / f"{stem}.tsv", self.tables[stem], self.sidecars[stem])

    def write_image(self, folder: Path, name: str) -> None:
        """Write one image with its sidecar."""
        save_image(folder / name, self.images[name], self.sidecars[name])

    @classmethod
    def read(cls, folder: Path, names: Iterable[str], *, answers_are_numbers: bool) -> "Products":
        """Read the tables, images and pages among these files of a folder."""
        products = cls()
        for name in sorted(names):
            path = folder / name
            is_table = (
                path.parent == folder
                and path.suffix == ".tsv"
                and path.stem.rpartition("_")[2] in (TABLES | target_tables())
            )
            is_image = path.name.endswith(("_statmap.nii.gz", "_statmap.shape.gii"))
            if is_table and sidecar_of(path).is_file():
                products.tables[path.stem] = read_table(path, answers_are_numbers=answers_are_numbers)
                products.sidecars[path.stem] = read_json(sidecar_of(path))
            elif is_image and sidecar_of(path).is_file():
                products.images[name] = nib.load(path)
                products.sidecars[name] = read_json(sidecar_of(path))
            elif PERSON_PAGE.fullmatch(name):
                products.pages[name] = path.read_bytes().decode
        return products

    def _sidecar(self, description: str, units: str) -> dict[str, Any]:
        return {"Description": description, "Units": units, "Sources": ["cohort.tsv"], "Settings": self.settings_file}
