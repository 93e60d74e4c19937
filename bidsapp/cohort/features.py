"""The cohort's feature matrix: where each block stands in it, and each visit's row."""

import shutil
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.blocks import COVARIATES, Block, Edges, Geometry, Variables, Voxels
from bidsapp.cohort.connectomes import (
    Lengths,
    SeriesFile,
    connectome_features,
    edges_of,
    series_files,
)
from bidsapp.cohort.funnel import (
    Cohort,
)
from bidsapp.cohort.variables import BASELINE_COVARIATES, CATEGORIES, as_columns
from bidsapp.cohort.visits import shared_settings
from bidsapp.derivatives.files import read_volume
from bidsapp.errors import InputError
from bidsapp.inputs.images import reading
from bidsapp.inputs.template import grey_matter
from bidsapp.measures.averaging import mean_of_known
from bidsapp.parallel import run_tasks
from bidsapp.settings import CONNECTOME_BLOCKS, MAP_BLOCKS, MORPHOMETRY_BLOCKS, Resources


@dataclass(frozen=True)
class Layout:
    """All that another cohort needs to build the same columns.

    `settings` are the participant level's.
    """

    blocks: tuple[Block, ...]
    settings: dict[str, Any]
    lengths: Lengths

    @property
    def features(self) -> list[Block]:
        return [block for block in self.blocks if block.family != COVARIATES]

    @property
    def covariates(self) -> dict[str, Block]:
        return {block.name: block for block in self.blocks if block.family == COVARIATES}


def plan_layout(cohort: Cohort, covariates: pd.DataFrame) -> Layout:
    settings = shared_settings(cohort.visits, cohort.families)
    geometries: list[tuple[str, str, Geometry]] = []
    for family in cohort.families:
        if family in MAP_BLOCKS:
            voxels = _smoothed_grid(settings["voxel_size"], settings["fwhm"])
            names = [f"seedfc_{seed}" for seed in settings["seeds"]] if family == "seedfc" else [family]
            geometries += [(name, family, voxels) for name in names]
        elif family in CONNECTOME_BLOCKS:
            geometries.append((family, family, edges_of(cohort.visits, family)))
        else:
            geometries.append((family, family, Variables(tuple(_table(cohort, family).dropna(axis=1, how="all")))))
    for name in BASELINE_COVARIATES:
        if name in covariates and covariates[name].nunique() > 1:
            levels = sorted(covariates[name].dropna().unique()) if name in CATEGORIES else [name]
            geometries.append((name, COVARIATES, Variables(tuple(levels))))

    blocks, start = [], 0
    for name, family, geometry in geometries:
        width = geometry.n_columns
        if family == "tangent" and isinstance(geometry, Edges):
            width = 2 * (width + len(geometry.regions))  # see `tangent_input`
        blocks.append(Block(name, family, range(start, start + width), geometry))
        start += width
    return Layout(tuple(blocks), settings, Lengths.of(cohort.visits, covariates))


@cache
def _smoothed_grid(voxel_size: float, fwhm: float) -> Voxels:
    """One object for all maps, so that they share neighbour tables and cluster sizes."""
    return replace(grey_matter(voxel_size), fwhm=fwhm)


def load_matrix(
    cohort: Cohort, covariates: pd.DataFrame, layout: Layout, path: Path, resources: Resources
) -> np.ndarray:
    """(visits, columns) in float32, written to `path` and mapped from there for all workers to share."""
    shape = (len(cohort.visits), layout.blocks[-1].columns.stop)
    matrix = np.lib.format.open_memmap(path, mode="w+", dtype=np.float32, shape=shape)
    # A full disk would otherwise end the process with a bus error, at the first page that does not fit.
    if shutil.disk_usage(path).free < matrix.nbytes:
        raise InputError(
            f"The features need {matrix.nbytes / 1e6:.0f} MB in {path.parent}. Free some, or give --work-dir."
        )
    from_files = [block for block in layout.blocks if block.family in (*MAP_BLOCKS, *CONNECTOME_BLOCKS)]
    if from_files:
        has_series = any(block.family in CONNECTOME_BLOCKS for block in from_files)
        tasks = [
            _VisitFiles(
                {block.name: visit.files(block.name) for block in from_files},
                series_files(visit, site, layout.lengths) if has_series else [],
            )
            for visit, site in zip(cohort.visits, covariates.get("site", [None] * shape[0]), strict=True)
        ]
        rows = run_tasks(partial(_read_row, blocks=from_files), tasks, resources, "Reading features")
        for row, parts in enumerate(rows):
            for block, values in zip(from_files, parts, strict=True):
                matrix[row, block.columns.start : block.columns.stop] = values
    for block in layout.blocks:
        if isinstance(block.geometry, Variables):
            names = block.geometry.names
            if block.family == COVARIATES:
                values = as_columns(covariates.reindex(columns=[block.name])[block.name], names)
            else:
                values = _table(cohort, block.family).reindex(columns=list(names)).to_numpy()
            matrix[:, block.columns.start : block.columns.stop] = values
    matrix.flush()
    return np.load(path, mmap_mode="r")


@dataclass(frozen=True)
class _VisitFiles:
    maps: dict[str, list[Path]]
    series: list[SeriesFile]


def _read_row(files: _VisitFiles, blocks: list[Block]) -> list[np.ndarray]:
    edges = {block.family: block.geometry for block in blocks if isinstance(block.geometry, Edges)}
    values = connectome_features(files.series, edges) if edges else {}
    for block in blocks:
        if isinstance(block.geometry, Voxels):
            values[block.name] = mean_of_known([_masked(path, block.geometry) for path in files.maps[block.name]])
    return [values[block.name].astype(np.float32) for block in blocks]


def _masked(path: Path, voxels: Voxels) -> np.ndarray:
    with reading(path):
        return read_volume(path)[voxels.mask]


def _table(cohort: Cohort, family: str) -> pd.DataFrame:
    if family in MORPHOMETRY_BLOCKS:
        return pd.DataFrame([visit.morphometry[family].to_dict() for visit in cohort.visits]).sort_index(axis=1)
    return cohort.clinical_block(family)
