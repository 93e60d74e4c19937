"""A saved model, applied to another dataset's participants."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.analysis import performance
from bidsapp.analysis.final_model import distances, id_digest
from bidsapp.analysis.findings import COLUMNS
from bidsapp.analysis.tasks import Members
from bidsapp.blocks import COVARIATES, Variables, block_title
from bidsapp.cohort.availability import require_blocks
from bidsapp.cohort.contrasts import parse_contrast
from bidsapp.cohort.duplicates import data_digests
from bidsapp.cohort.features import Layout
from bidsapp.cohort.funnel import (
    Cohort,
)
from bidsapp.cohort.selection import apply_criteria, derive_conversions, exclude_changed_labels, keep_visits
from bidsapp.cohort.visits import Visit, shared_settings
from bidsapp.errors import InputError, listing
from bidsapp.learn.base import per_class, probabilities
from bidsapp.learn.fitting import decide_shared, odds_factor
from bidsapp.learn.samples import Samples
from bidsapp.recipes.preparation import SCALE_WITH_HEAD_SIZE
from bidsapp.recipes.saving import SavedModel

_MOST_MISSING = 0.5


def used_layout(model: SavedModel) -> Layout:
    """The training layout without the blocks that only comparison models read."""
    blocks = tuple(b for b in model.layout.blocks if b.name in model.card["blocks"] or b.family == COVARIATES)
    return replace(model.layout, blocks=blocks)


def select_for_model(cohort: Cohort, model: SavedModel) -> None:
    """Everyone who has the model's blocks, made with its settings. No label is needed."""
    families = list(dict.fromkeys(block.family for block in used_layout(model).features))
    apply_criteria(cohort)
    require_blocks(cohort, families)
    if absent := [family for family in families if family not in cohort.families]:
        raise InputError(f"The model needs {listing(absent)}, which nobody here has.")
    labels = derive_conversions(cohort, [model.card["contrast"]], {v.label for v in cohort.visits if v.label})
    cohort.contrasts = [parse_contrast(model.card["contrast"], labels)]
    exclude_changed_labels(cohort)
    keep_visits(cohort)
    for name, value in shared_settings(cohort.visits, families).items():
        if (trained := model.layout.settings.get(name)) != value:
            raise InputError(
                f"The model was trained on features whose {name.replace('_', ' ')} is {trained}, but these have "
                f"{value}. Run the participant level with the settings on the model's card."
            )


def score_people(model: SavedModel, cohort: Cohort, matrix: np.ndarray, ids_are_new: bool) -> pd.DataFrame:
    """One row per visit, in the columns of predictions.tsv."""
    card, contrast, samples = model.card, cohort.contrasts[0], Samples.of(matrix)
    names = np.array(list(contrast.classes), dtype=object)
    scores = per_class(decide_shared(model.estimator, samples))
    factor = odds_factor(model.estimator)
    shifted = probabilities(scores * factor, np.array(list(card["classes"].values()))) if factor else None

    layout, known_data, known_ids = used_layout(model), set(card["training_data"]), set(card["training_ids"])
    seen = {
        visit.person
        for visit, row in zip(cohort.visits, matrix, strict=True)
        if known_data.intersection(data_digests(row, layout).values())
        or (not ids_are_new and id_digest(visit.participant_id) in known_ids)
    }
    far = np.array([distances(steps, samples) > card["far"][name] for name, steps in model.typical.items()])
    gaps = np.array([np.isnan(matrix[:, b.columns.start : b.columns.stop]).mean(axis=1) for b in layout.features])
    unusual = far | (gaps > _MOST_MISSING)
    return pd.DataFrame(
        {
            "contrast": contrast.name,
            "model": card["model"],
            "repeat": 1,
            "fold": 1,
            "participant_id": [visit.participant_id for visit in cohort.visits],
            "session_id": [visit.session_id for visit in cohort.visits],
            "truth": [None if code is None else names[code] for code in cohort.codes(contrast)],
            **performance.prediction_columns(scores, shifted, names),
            "in_training_set": [visit.person in seen for visit in cohort.visits],
            "far_from_training": unusual.any(axis=0),
            "far_in": [", ".join(np.array(list(model.typical))[own]) or None for own in unusual.T],
        }
    )


def external_validation(
    cohort: Cohort, covariates: pd.DataFrame, predictions: pd.DataFrame, rows: dict[Visit, int]
) -> performance.Scored | None:
    """The labelled people whom the model never saw, if they fill every class."""
    contrast = cohort.contrasts[0]
    unseen = replace(cohort, visits=[v for v in cohort.visits if not predictions["in_training_set"].iloc[rows[v]]])
    if min(unseen.class_sizes(contrast).values()) < 2:
        return None
    members = Members.of(unseen, contrast, covariates, rows)
    own, names = predictions.iloc[members.problem.rows], members.class_names

    def per_class_columns(word: str, complement: float) -> Any:
        if word not in own:
            return None
        if len(names) > 2:
            return own[[f"{word}_{name}" for name in names]].to_numpy()
        return np.column_stack([own[word], complement - own[word]])

    positions, zeros = np.arange(len(own)), np.zeros(len(own), dtype=int)
    scores, shares = per_class_columns("score", 0), per_class_columns("probability", 1)
    # The model is fixed, so only the test people's luck enters the intervals.
    return performance.Scored(members, own["model"].iloc[0], "primary", positions, zeros, zeros, scores, shares, 1.0)


def scoring_findings(model: SavedModel, cohort: Cohort, predictions: pd.DataFrame, matrix: np.ndarray) -> pd.DataFrame:
    found = []
    if len(seen := predictions.loc[predictions["in_training_set"], "participant_id"].unique()):
        advice = "They are scored, but left out of the metrics. If this study only reuses the IDs, add --ids-are-new."
        found.append((f"{len(seen)} of these people were in the training set", listing(seen, most=4), advice))
    if len(far := predictions.loc[predictions["far_from_training"], "participant_id"].unique()):
        advice = "Their scores are extrapolations. Check their scans and their processing."
        found.append((f"{len(far)} of these people are far from the training data", listing(far, most=4), advice))
    labels = sorted({visit.label for visit in cohort.visits if visit.label})
    if labels and predictions["truth"].nunique() < len(model.card["classes"]):
        advice = "Check --label-column if you expected metrics."
        found.append((f"The labels do not fill {model.card['contrast']}", listing(labels), advice))

    gaps = {b.name: np.isnan(matrix[:, b.columns.start : b.columns.stop]) for b in used_layout(model).blocks}
    named = {b.name: b.geometry.names for b in used_layout(model).features if isinstance(b.geometry, Variables)}
    absent = [name for block, names in named.items() for name in np.array(names)[gaps[block].all(axis=0)]]
    if absent:
        found.append(("Nobody here has some of the model's features", listing(absent), "The training mean stood in."))
    if model.card["harmonize"] and (count := gaps["site"][:, 0].sum()):
        found.append(
            ("Some sites were not in the training set", f"{count} visits", "Their features were not harmonised.")
        )
    needed = [
        *model.card["covariates"],
        *(["head_size"] if set(SCALE_WITH_HEAD_SIZE) & set(model.card["blocks"]) else []),
    ]
    if unknown := [
        f"{block_title(name)} for {gaps[name][:, 0].sum()}" for name in needed if gaps.get(name, np.zeros(1)).any()
    ]:
        advice = "The training mean stood in. Supply them, spelt as on the model's card."
        found.append(("The model's covariates are unknown or new here", listing(unknown), advice))
    return pd.DataFrame([(None, *finding) for finding in found], columns=COLUMNS)
