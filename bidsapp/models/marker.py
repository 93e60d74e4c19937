"""Finds the values of a model's one marker at which its call changes, so that a clinic needs only the marker."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bidsapp.clinical.dictionary import SIZE
from bidsapp.cohort.cohort import Cohort
from bidsapp.models.card import Marker
from bidsapp.models.saved_model import SavedModel
from bidsapp.targets.operating_points import call_limits

_FINEST = 1e-4  # of the marker's SD, for values that were never rounded
_PROBES = 2000
_SAME_SCORE = 1e-5  # of the scores' SD


def with_marker(model: SavedModel, matrix: np.ndarray, rows: np.ndarray, cohort: Cohort) -> SavedModel:
    """Return the model with a `Marker` on its card, if the value of one feature alone settles its calls.

    `rows` are the training people's rows of the feature matrix. The model is judged by what it does with them, so that
    any recipe and any correction are covered.
    """
    card, (block, *others) = model.card, model.used_layout.features
    if not card.points or others or len(block.columns) > 1 or not block.geometry.is_tabular or card.is_change:
        return model
    rows = rows[~np.isnan(matrix[rows, block.columns.start])]
    values = matrix[rows, block.columns.start]

    def scores_at(numbers: np.ndarray) -> np.ndarray:
        alone = np.full((len(numbers), matrix.shape[1]), np.nan, dtype=np.float32)
        alone[:, block.columns.start] = numbers
        return model.scores(alone, card.asked)[:, 0].astype(float)

    scores = model.scores(matrix[rows], card.asked)[:, 0]
    if not (np.ptp(scores) and np.allclose(scores_at(values), scores, rtol=0, atol=_SAME_SCORE * scores.std())):
        return model
    decimals = _decimals_of(values)
    low, high = (_first_positive(scores_at, limit, values, decimals) for limit in call_limits(card.points))
    if low is None or high is None or low[1] != high[1]:
        return model
    (name,) = block.geometry.names
    entry = cohort.entries_of(block.name).get(name)
    stated = entry.units if entry and entry.units != SIZE else ""
    units = stated or (block.spec.units if block.spec.is_imaging else "")
    marker = Marker(name=name, units=units, is_rising=low[1], not_negative_from=low[0], positive_from=high[0])
    return replace(model, card=card.model_copy(update={"marker": marker}))


def _decimals_of(values: np.ndarray) -> int:
    """Return the decimal places with which the values are written. A threshold needs no more to divide them."""
    most = max(int(np.ceil(-np.log10(_FINEST * values.std()))), 0)
    rounded = (np.round(values.astype(float), places).astype(np.float32) for places in range(most))
    return next((places for places, own in enumerate(rounded) if np.array_equal(own, values)), most)


def _first_positive(
    scores_at: Callable[[np.ndarray], np.ndarray], threshold: float, values: np.ndarray, decimals: int
) -> tuple[float, bool] | None:
    """Return the mildest number of so many decimals that reaches the threshold, and whether higher ones do too.

    The result is None unless the score crosses the threshold just once, within the values' range and as far again.
    """
    scale, span = 10**decimals, float(np.ptp(values))
    lowest, highest = float(values.min()) - span, float(values.max()) + span
    before, after = scale * (max(lowest, 0) if values.min() >= 0 else lowest), scale * highest
    while True:
        steps = np.unique(np.linspace(before, after, _PROBES).round())
        is_reached = scores_at(steps / scale) >= threshold
        changes = np.flatnonzero(np.diff(is_reached))
        if len(changes) != 1:
            return None
        before, after = steps[changes[0]], steps[changes[0] + 1]
        if after - before == 1:
            is_rising = bool(is_reached[-1])
            return float((after if is_rising else before) / scale), is_rising
