"""Weights, activation patterns and selection frequencies, written in each block's own geometry."""

import numpy as np
import pandas as pd

from bidsapp.analysis.crossvalidation import Outcome
from bidsapp.analysis.tasks import Task
from bidsapp.blocks import Block, Edges, Variables, Voxels
from bidsapp.derivatives.files import write_image
from bidsapp.derivatives.names import as_label
from bidsapp.derivatives.results import Results, sidecar

_MAPS = {
    "weight": ("The primary model's weight, averaged over folds.", "score per standard deviation"),
    "weight_stability": ("The share of folds in which the weight has the sign of its mean.", "fraction"),
    "pattern": (
        "The activation pattern: each voxel's correlation with the training scores, averaged over folds.",
        "r",
    ),
    "pattern_stability": ("The share of folds in which the pattern has the sign of its mean.", "fraction"),
    "selection": ("The share of folds in which the primary model selected the voxel.", "fraction"),
}


def write_feature_maps(results: Results, task: Task, outcome: Outcome) -> None:
    members, weights, patterns = task.members, outcome.weights, outcome.patterns
    tables = []
    for block in task.primary.blocks if weights.count else ():
        columns = {
            "weight": weights.mean(block.name),
            "weight_stability": weights.stability(block.name),
            "pattern": patterns.mean(block.name),
            "pattern_stability": patterns.stability(block.name),
        }
        for code, name in enumerate(members.class_names[: columns["weight"].shape[1]]):
            own = {statistic: values[:, code] for statistic, values in columns.items()}
            if isinstance(block.geometry, Voxels):
                for statistic, values in own.items():
                    _write_map(
                        results,
                        members.prefix + (f"class-{code + 1}_" if len(members.class_names) > 2 else ""),
                        block,
                        statistic,
                        values,
                        name,
                    )
            else:
                tables.append(feature_table(block).assign(**{"class": name}, **own))
    if tables:
        results.write("weights", pd.concat(tables), members.prefix)

    tables = []
    for model in task.models:
        for block in model.blocks if model.name in outcome.selections else ():
            frequency = outcome.selections[model.name].get(block.name, np.zeros(0)) / len(outcome.splits)
            if not isinstance(block.geometry, Voxels):
                chosen = np.flatnonzero(frequency)
                tables.append(feature_table(block).iloc[chosen].assign(model=model.name, frequency=frequency[chosen]))
            elif model is task.primary:
                _write_map(results, members.prefix, block, "selection", frequency)
    if tables:
        results.write("selection", pd.concat(tables), members.prefix)


def feature_table(block: Block) -> pd.DataFrame:
    """A named block's features, with the two ends' coordinates for edges that have them."""
    geometry = block.geometry
    assert isinstance(geometry, Edges | Variables)
    table = pd.DataFrame({"block": block.name, "feature": geometry.names})
    if isinstance(geometry, Edges) and geometry.centres is not None:
        for end, regions in zip("12", geometry.pairs, strict=True):
            table[[axis + end for axis in "xyz"]] = geometry.centres[regions].round(1)
    return table


def write_statmap(
    results: Results, prefix: str, block: Block, statistic: str, values: np.ndarray, metadata: dict
) -> None:
    assert isinstance(block.geometry, Voxels)
    path = results.folder / f"{prefix}stat-{as_label(statistic)}_desc-{as_label(block.name)}_statmap.nii.gz"
    write_image(path, block.geometry.volume(values), block.geometry.affine, metadata | {"Block": block.name})


def _write_map(
    results: Results, prefix: str, block: Block, statistic: str, values: np.ndarray, towards: str = ""
) -> None:
    metadata = sidecar(*_MAPS[statistic]) | ({"PositiveMeans": towards} if towards else {})
    write_statmap(results, prefix, block, statistic, values, metadata)
