"""Weights, activation patterns and selection frequencies, each in its block's own geometry."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bidsapp.analysis.crossvalidation import CrossValidation
from bidsapp.analysis.products import Products
from bidsapp.analysis.tasks import Task
from bidsapp.blocks import Block
from bidsapp.stats.clusters import CLUSTER_FORMING_P
from bidsapp.store.names import as_label

# These are each map's description and units.
STATMAPS = {
    "weight": (
        "The primary model's weight, or its mean slope where it is curved, averaged over folds.",
        "score per standard deviation",
    ),
    "weight_stability": ("The share of folds in which the weight has the sign of its mean.", "fraction"),
    "pattern": ("The activation pattern: each voxel's correlation with the training scores, averaged over folds.", "r"),
    "pattern_stability": ("The share of folds in which the pattern has the sign of its mean.", "fraction"),
    "selection": ("The share of folds in which the primary model selected the voxel.", "fraction"),
    "t": ("Two-sample t; positive where the cases are higher.", "t"),
    "pvoxel": ("p corrected within the map, by each permutation's largest |t|.", "p"),
    "pcluster": (f"p corrected within the map, for the size of clusters at p < {CLUSTER_FORMING_P}.", "p"),
    "contribution": ("What each voxel adds to this visit's score.", "as the score"),
    "z": ("Each voxel against the training controls of the same age, sex, head size and site.", "z"),
}


def add_weights(products: Products, task: Task, validation: CrossValidation) -> None:
    """Add the primary model's weights and patterns, if it has any."""
    if not validation.weights.count:
        return
    score_names = task.members.target.answers.score_names
    tables = []
    for block in task.primary.blocks:
        statistics = {
            "weight": validation.weights.mean(block.name),
            "weight_stability": validation.weights.stability(block.name),
            "pattern": validation.patterns.mean(block.name),
            "pattern_stability": validation.patterns.stability(block.name),
        }
        for score, name in enumerate(score_names):
            columns = {statistic: values[:, score] for statistic, values in statistics.items()}
            tables.append(block.table(**{"class": name}, **columns))
            prefix = task.members.prefix + (f"class-{score + 1}_" if len(score_names) > 1 else "")
            add_statmaps(products, prefix, block, columns, PositiveMeans=name)
    products.add_rows("weights", tables, task.members.prefix)


def add_selections(products: Products, task: Task, validation: CrossValidation) -> None:
    """Add how often each model that selects kept each feature. Only the primary model gets maps."""
    prefix = task.members.prefix
    tables = []
    for model in task.models:
        if model.name not in validation.selections:
            continue
        for block in model.blocks:
            counts = validation.selections[model.name].get(block.name, np.zeros(block.geometry.n_columns))
            frequency = counts / len(validation.splits)
            table = block.table(model=model.name, frequency=frequency)
            tables.append(table[frequency > 0] if len(table) else table)
            if model is task.primary:
                add_statmaps(products, prefix, block, {"selection": frequency})
    products.add_rows("selection", tables, prefix)


def statmap_name(prefix: str, statistic: str, block: str) -> str:
    """Return the name of the file with one statistic of one block's voxels."""
    return f"{prefix}stat-{as_label(statistic)}_desc-{as_label(block)}_statmap.nii.gz"


def add_statmaps(
    products: Products, prefix: str, block: Block, statistics: Mapping[str, np.ndarray], **metadata: Any
) -> None:
    """Add a map of each of these `STATMAPS`, if the block's geometry has maps."""
    for statistic, image in block.geometry.images(**statistics).items():
        name = statmap_name(prefix, statistic, block.name)
        products.add_image(name, image, *STATMAPS[statistic], **metadata, Block=block.name)
