"""Where the groups differ, in voxels and connections. This describes the cohort; no model uses it.

Of more than two classes, the first is set against the last.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import ndimage

from bidsapp.analysis.feature_maps import feature_table, write_statmap
from bidsapp.analysis.networks import networks_of
from bidsapp.analysis.tasks import SIGNIFICANCE, Task
from bidsapp.blocks import Block, Edges, Voxels
from bidsapp.derivatives.results import Results, sidecar
from bidsapp.inputs.atlas import load_atlas
from bidsapp.learn import Concatenate
from bidsapp.learn.fitting import apply_shared, fit_shared
from bidsapp.measures.averaging import mean_of_known
from bidsapp.measures.neighbours import structure
from bidsapp.measures.spatial import voxel_coordinates
from bidsapp.parallel import run_tasks
from bidsapp.settings import DEFAULT_ATLAS, Resources
from bidsapp.stats.corrected import CLUSTER_FORMING_P, CorrectedTest, corrected_t_test
from bidsapp.validation.problem import Problem
from bidsapp.validation.splits import labelings


@dataclass(frozen=True)
class _Job:
    problem: Problem
    permutations: int
    seed: int
    features: Concatenate
    voxels: Voxels | None


def write_group_differences(
    results: Results, task: Task, matrix: np.ndarray, resources: Resources
) -> list[pd.DataFrame]:
    """Returns the tables of clusters."""
    recipe, members = task.preparation.recipe, task.members
    kinds = {Voxels: "voxels", Edges: "edges"}
    blocks = [block for block in task.primary.blocks if kinds.get(type(block.geometry)) in recipe.statistics.kinds]
    job = partial(_Job, members.problem, recipe.statistics.permutations, recipe.validation.seed)
    jobs = [job(task.preparation.inputs([b]), b.geometry if isinstance(b.geometry, Voxels) else None) for b in blocks]
    outcomes = run_tasks(_test, jobs, resources, "Group differences", matrix=matrix, task_mb=task.worker_mb)
    compared = {
        "Cases": members.class_names[0],
        "Controls": members.class_names[-1],
        "Permutations": recipe.statistics.permutations,
    }
    clusters = []
    for block, (test, means) in zip(blocks, outcomes, strict=True):
        if isinstance(block.geometry, Voxels):
            clusters.append(_write_voxels(results, members.prefix, block, test, compared))
        else:
            _write_edges(results, task, block, test, means, compared)
    return clusters


def per_person(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Each person's mean over their visits."""
    if len(people) == people.max() + 1:
        return values[np.argsort(people)]
    return np.array([mean_of_known(values[people == person]) for person in range(people.max() + 1)])


def _test(job: _Job, matrix: np.ndarray) -> tuple[CorrectedTest, np.ndarray]:
    """The test, and each class's mean."""
    problem, samples = job.problem, job.problem.samples(matrix)
    values = per_person(
        apply_shared(fit_shared(job.features, samples, None), samples).values(np.float32), problem.people
    )
    samples.memo.clear()
    classes, sites = problem.classes[problem.first_rows], problem.sites[problem.first_rows]
    means = np.array([mean_of_known(values[classes == code]) for code in range(problem.n_classes)])
    ends = np.flatnonzero((classes == 0) | (classes == problem.n_classes - 1))
    pair = Problem(ends, np.sign(classes[ends]), np.arange(len(ends)), sites[ends])
    return corrected_t_test(
        values[ends], labelings(pair, range(job.permutations + 1), job.seed) == 0, job.voxels
    ), means


def _write_voxels(results: Results, prefix: str, block: Block, test: CorrectedTest, compared: dict) -> pd.DataFrame:
    voxels = block.geometry
    assert isinstance(voxels, Voxels) and test.p_cluster is not None
    maps = {
        "t": (test.t, "Two-sample t; positive where the cases are higher.", "t"),
        "pvoxel": (test.p_corrected, "p corrected within the map, by each permutation's largest |t|.", "p"),
        "pcluster": (
            test.p_cluster,
            f"p corrected within the map, for the size of clusters at p < {CLUSTER_FORMING_P}.",
            "p",
        ),
    }
    for statistic, (values, description, units) in maps.items():
        write_statmap(results, prefix, block, statistic, values, sidecar(description, units, **compared))

    atlas, places = (
        load_atlas(DEFAULT_ATLAS, float(voxels.voxel_size[0])),
        voxel_coordinates(voxels.mask, voxels.affine),
    )
    significant = np.minimum(test.p_cluster, test.p_corrected) < SIGNIFICANCE
    rows = []
    for sign in (1, -1):
        labels, count = ndimage.label(voxels.volume(significant & (sign * test.t > 0)) > 0, structure(18))
        for number in range(1, count + 1):
            inside = np.flatnonzero(labels[voxels.mask] == number)
            peak, overlap = (
                inside[np.abs(test.t[inside]).argmax()],
                atlas.membership @ (labels == number).ravel(),
            )
            rows.append(
                {"block": block.name, "region": atlas.regions[overlap.argmax()] if overlap.any() else None}
                | {"size": len(inside), "size_unit": "voxels", "peak_t": test.t[peak]}
                | dict(zip("xyz", places[peak], strict=True))
                | {"p_corrected": test.p_corrected[peak], "p_cluster": test.p_cluster[peak]}
            )
    return pd.DataFrame(rows)


def _write_edges(
    results: Results, task: Task, block: Block, test: CorrectedTest, means: np.ndarray, compared: dict
) -> None:
    edges, names = block.geometry, task.members.class_names
    assert isinstance(edges, Edges)
    threshold = float(np.nanquantile(means, 1 - task.preparation.recipe.statistics.strongest_edges))
    table = feature_table(block).assign(t=test.t, p=test.p, p_corrected=test.p_corrected)
    table = table.assign(**{f"mean_{name}": own.astype("f4") for name, own in zip(names, means, strict=True)})
    prefix = f"{task.members.prefix}desc-{block.name.replace('_', '')}_"
    results.write("edges", table.sort_values("p", kind="stable"), prefix, StrengthThreshold=threshold, **compared)

    if networks := networks_of(edges.regions):
        ends = np.sort(edges.pairs, axis=0)
        pairs = np.sort(np.array(networks)[ends], axis=0)
        counted = {f"strong_{name}": own > threshold for name, own in zip(names, means, strict=True)}
        marks = pd.DataFrame(counted | {"significant": test.p_corrected < SIGNIFICANCE})
        undirected = marks.groupby([*pairs, *ends]).any()
        counts = undirected.groupby(level=[0, 1]).sum().rename_axis(["network_1", "network_2"]).reset_index()
        results.write("networks", counts, prefix, StrengthThreshold=threshold, **compared)
