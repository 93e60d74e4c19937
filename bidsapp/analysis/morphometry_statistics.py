"""The effect of group on each region and each vertex, beside age, sex and education."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsapp.analysis.feature_maps import feature_table
from bidsapp.analysis.tasks import SIGNIFICANCE, Task
from bidsapp.cohort.availability import COMMON_SHARE
from bidsapp.derivatives.files import read_surface, write_surface
from bidsapp.derivatives.results import Results, sidecar
from bidsapp.inputs.surfaces import HEMISPHERES, SURFACE_MEASURES, fsaverage5
from bidsapp.settings import MORPHOMETRY_BLOCKS
from bidsapp.stats.linear_model import GroupEffect, group_effect

_LEAST_PEOPLE_PER_CLASS = 3


@dataclass(frozen=True)
class _Design:
    """The first visits of the first and the last class. `rows` are positions among the task's members."""

    rows: np.ndarray
    cases: np.ndarray
    covariates: np.ndarray
    metadata: dict

    def fit(self, values: np.ndarray) -> GroupEffect:
        return group_effect(values, self.cases, self.covariates)


def write_region_statistics(results: Results, task: Task, matrix: np.ndarray) -> None:
    design = _design(task, matrix, task.members.problem.first_rows)
    tables = []
    for block in task.primary.blocks:
        if block.family in MORPHOMETRY_BLOCKS:
            effect = design.fit(
                matrix[task.members.problem.rows[design.rows], block.columns.start : block.columns.stop]
            )
            tables.append(feature_table(block).assign(**vars(effect)))
    if tables:
        results.write(
            "regions",
            pd.concat(tables).sort_values("p", kind="stable"),
            task.members.prefix,
            **design.metadata,
        )


def write_surface_statistics(results: Results, task: Task, matrix: np.ndarray) -> tuple[list[pd.DataFrame], list[str]]:
    """Returns the tables of clusters, and notes on what could not be done."""
    members, clusters, notes = task.members, [], []
    cortex = names = None
    for measure in SURFACE_MEASURES:
        keys = [f"surface_{measure}_{hemisphere}" for hemisphere in HEMISPHERES]
        rows = [row for row in members.problem.first_rows if all(map(members.visits[row].files, keys))]
        design = _design(task, matrix, np.array(rows, dtype=int))
        if np.bincount(design.cases, minlength=2).min() < _LEAST_PEOPLE_PER_CLASS:
            notes.append(
                "No surface statistics: they need FreeSurfer's surf folders, with sphere.reg or -qcache files."
            )
            continue
        visits = [members.visits[row] for row in design.rows]
        made = {r.acquisition.get("vertex_volume") for visit in visits for r in visit.records} - {None}
        if measure == "volume" and len(made) > 1:
            notes.append("No surface statistics of volume: only some people have FreeSurfer's lh.volume and rh.volume.")
            continue
        values = np.array([np.concatenate([read_surface(visit.files(key)[0]) for key in keys]) for visit in visits])
        if cortex is None:
            # Thickness comes first, and has no value on the medial wall.
            cortex, names = np.isfinite(values).mean(axis=0) >= 0.5, _majority_labels(task, design.rows)
        effect = design.fit(np.where(cortex, values, np.nan))
        for side, (hemisphere, letter) in enumerate(HEMISPHERES.items()):
            t, q = (np.split(both, 2)[side] for both in (effect.t, effect.q))
            for statistic, own, text in (
                ("t", t, "t for the effect of group"),
                ("q", q, "p under FDR control over both hemispheres"),
            ):
                name = (
                    f"{members.prefix}hemi-{letter}_space-fsaverage5_stat-{statistic}_desc-{measure}_statmap.shape.gii"
                )
                write_surface(results.folder / name, own, hemisphere, sidecar(f"{text}.", statistic, **design.metadata))
            clusters.append(_clusters(measure, hemisphere, t, q, names[side] if names else None))
    return clusters, notes


def _design(task: Task, matrix: np.ndarray, rows: np.ndarray) -> _Design:
    members, problem = task.members, task.members.problem
    rows = rows[np.isin(problem.classes[rows], (0, problem.n_classes - 1))]
    known = task.preparation.layout.covariates
    blocks = [known[name] for name in task.preparation.recipe.statistics.covariates if name in known]
    columns = {block.name: matrix[problem.rows[rows], block.columns.start : block.columns.stop] for block in blocks}
    used = {name: own for name, own in columns.items() if np.isfinite(own[:, 0]).sum() >= COMMON_SHARE * len(rows)}
    covariates = np.column_stack([np.empty((len(rows), 0)), *used.values()])
    complete = np.isfinite(covariates).all(axis=1)
    metadata = {"Cases": members.class_names[0], "Controls": members.class_names[-1]}
    metadata |= {"Covariates": list(used), "People": int(complete.sum())}
    return _Design(rows[complete], problem.classes[rows[complete]] == 0, covariates[complete], metadata)


def _majority_labels(task: Task, rows: np.ndarray) -> list[np.ndarray] | None:
    """Per hemisphere, the region that most people's own parcellations give each vertex."""
    labels = []
    for hemisphere in HEMISPHERES:
        paths = [path for row in rows for path in task.members.visits[row].files(f"surface_labels_{hemisphere}")]
        if not paths:
            return None
        votes: dict[str, np.ndarray] = {}
        for own in map(read_surface, paths):
            for name in np.unique(own):
                votes[name] = votes.get(name, 0) + (own == name)
        labels.append(np.array(sorted(votes))[np.argmax([votes[name] for name in sorted(votes)], axis=0)])
    return labels


def _clusters(measure: str, hemisphere: str, t: np.ndarray, q: np.ndarray, names: np.ndarray | None) -> pd.DataFrame:
    mesh, rows = fsaverage5("white_matter", hemisphere), []
    for sign in (1, -1):
        labels = mesh.clusters((q < SIGNIFICANCE) & (sign * t > 0))
        for number in range(labels.max() + 1):
            inside = np.flatnonzero(labels == number)
            peak = inside[np.abs(t[inside]).argmax()]
            regions = Counter(names[inside].tolist() if names is not None else ()).most_common(3)
            rows.append(
                {
                    "block": measure,
                    "hemisphere": hemisphere,
                    "region": ", ".join(name for name, _ in regions) or None,
                }
                | {"size": round(mesh.vertex_areas[inside].sum()), "size_unit": "mm^2", "peak_t": t[peak]}
                | dict(zip("xyz", mesh.points[peak].round(1), strict=True))
                | {"p_corrected": q[peak]}
            )
    return pd.DataFrame(rows)
