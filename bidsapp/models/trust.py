"""Raises the flags on each visit's answer. Each visit is judged alone, against what the model stores."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bidsapp.blocks import Variables
from bidsapp.clinical.dictionary import NONE
from bidsapp.clinical.missing_values import looks_like_code
from bidsapp.cohort.covariates import COVARIATES
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.layout import Layout
from bidsapp.cohort.poor_scans import judged_scans
from bidsapp.cohort.visits import Visit
from bidsapp.learn.samples import Samples
from bidsapp.models.card import Card
from bidsapp.models.distances import distances, standard_scores
from bidsapp.models.eligibility import unusable_data
from bidsapp.models.flags import (
    AgeOutsideTraining,
    AlreadyHadEvent,
    DoubtfulScan,
    FailedQualityCheck,
    Flag,
    KnownToModel,
    MissingBlocks,
    MissingCode,
    MissingFeatures,
    NewAcquisition,
    UnknownCovariate,
    UnusualData,
)
from bidsapp.models.importance import feature_shares
from bidsapp.models.prepared import PreparedModel
from bidsapp.models.recognition import is_of_training_family, training_people
from bidsapp.models.regions import regions_of
from bidsapp.quality import Verdict
from bidsapp.targets import Target

if TYPE_CHECKING:
    from bidsapp.models.fitted import FittedModel

_MOST_MISSING = 0.5  # of a block, before a person is far from the training data
_FAR_FOR_A_CODE = 3.5  # SDs from the training mean
_FAR_BELOW_ZERO = 2
_KEY_MEASURE = 2  # times the average feature's share of the model


def flags_of(
    model: "FittedModel",
    dataset: Dataset,
    target: Target,
    matrix: FeatureMatrix,
    samples: Samples,
    prepared: Callable[[tuple[str, ...]], PreparedModel],
    ids_are_new: bool,
) -> list[list[Flag]]:
    """For each visit. `prepared` gives the model for someone who lacks these blocks."""
    card = model.card
    unusable = unusable_data(dataset.levels, matrix.layout)
    far_in = _unusual_blocks(model, matrix, samples)
    codes = _missing_codes(model, dataset, matrix, samples)
    trained_on = training_people(card, dataset, matrix, ids_are_new)
    covariates = dataset.descriptors
    past_the_question = target.past_the_question(dataset)
    shares = cache(lambda absent: feature_shares(prepared(absent), model.covariances))

    flags = []
    for position, (visit, row) in enumerate(zip(dataset.visits, matrix.values, strict=True)):
        measured = dataset.timelines[visit.row].visits if dataset.timelines else [visit]
        own: list[Flag] = [flag for level in measured for flag in unusable.get(level, [])]
        if not own:
            own += codes.get(position, [])
        if not own:
            absent = absent_blocks(row, matrix.layout)
            if any(np.isnan(row[block.span]).any() for block in matrix.layout.features if block.name not in absent):
                own += _missing_features(prepared(absent), shares(absent), row)
            if absent:
                own.append(MissingBlocks(absent))
            if far_in[position]:
                own.append(UnusualData(tuple(far_in[position])))
            own += _unknown_covariates(card, row, matrix.layout, absent)
        own += [flag for level in measured for flag in _poor_scans(level, dataset.specs)]
        if visit in past_the_question:
            own.append(AlreadyHadEvent(target.name))
        own += _unlike_training_cohort(card, dict(covariates.iloc[position]))
        if visit.person in trained_on or is_of_training_family(card, visit, ids_are_new):
            own.append(KnownToModel(is_relative=visit.person not in trained_on))
        flags.append(own)
    return flags


def absent_blocks(row: np.ndarray, layout: Layout) -> tuple[str, ...]:
    """The blocks that the model does without for this row of the matrix. Nothing is imputed for them."""
    if not layout.keeps_incomplete:
        return ()
    present = {block.spec.name for block in layout.features if not np.isnan(row[block.span]).all()}
    return tuple(block.name for block in layout.features if block.spec.name not in present)


def needed_covariates(card: Card, layout: Layout, absent: tuple[str, ...] = ()) -> list[str]:
    """Those that enter the scores of someone who lacks these blocks."""
    needed = list(card.covariates)
    if any(block.spec.scales_with_head_size and block.name not in absent for block in layout.features):
        needed.append("head_size")
    return [name for name in dict.fromkeys(needed) if name in layout.covariates]


def _missing_features(model: PreparedModel, shares: np.ndarray, row: np.ndarray) -> Iterator[Flag]:
    is_missing = model.is_missing(row)
    lost = shares * is_missing
    is_key_measure = shares * len(model.used) > _KEY_MEASURE
    places = {}
    for name, part in sorted(model.inputs.items(), key=lambda item: -lost[item[1].span].sum()):
        is_key_measure[part.span] &= isinstance(part.geometry, Variables)
        if is_missing[part.span].any():
            regions = regions_of(part.geometry)
            by_region = regions.shares @ lost[part.span]
            affected = np.flatnonzero(regions.shares @ is_missing[part.span])
            places[name] = tuple(
                regions.names[region] for region in sorted(affected, key=lambda region: -by_region[region])
            )
    if places:
        yield MissingFeatures(places, float(lost.sum()), float(lost[is_key_measure].sum()))


def _poor_scans(visit: Visit, blocks: Collection[str]) -> Iterator[Flag]:
    for scan, judgement in judged_scans(visit, blocks).items():
        for fault in judgement.faults:
            yield FailedQualityCheck(scan, fault) if fault.verdict == Verdict.FAIL else DoubtfulScan(scan, fault)


def _missing_codes(
    model: "FittedModel", dataset: Dataset, matrix: FeatureMatrix, samples: Samples
) -> dict[int, list[MissingCode]]:
    """Find the cells that hold codes, by the visit's position. One row is too few to show that, but the model knows."""
    flags: dict[int, list[MissingCode]] = {}
    real = {row["column"] for row in model.card.columns if row.get("missing_codes") == NONE}
    for block in matrix.layout.features:
        if block.spec.name not in dataset.block_tables or not isinstance(block.geometry, Variables) or block.kept:
            continue
        values = matrix.values[:, block.span]
        entries = dataset.entries_of(block.spec.name)
        scores = standard_scores(model.typical[block.name], samples)
        if scores.shape != values.shape:
            continue
        # A skewed marker's SD is large beside its distance from 0, so a negative code seems less far.
        for row, column in np.argwhere(np.abs(scores) > np.where(values <= -9, _FAR_BELOW_ZERO, _FAR_FOR_A_CODE)):
            name, value = block.geometry.names[column], float(f"{values[row, column]:.7g}")
            is_real = name in real or (name in entries and entries[name].stated.missing_codes == ())
            # A single digit is as likely to be a value.
            if looks_like_code(value) and not 0 < value < 10 and not is_real:
                flags.setdefault(int(row), []).append(
                    MissingCode(block.spec.name, entries[name].name if name in entries else name, value)
                )
    return flags


def _unusual_blocks(model: "FittedModel", matrix: FeatureMatrix, samples: Samples) -> list[list[str]]:
    """For each visit, the blocks in which it is far from the training data or mostly missing."""
    unusual: list[list[str]] = [[] for _ in matrix.values]
    for block in matrix.layout.features:
        is_far = distances(model.typical[block.name], samples) > model.card.far[block.name]
        is_sparse = matrix.is_missing(block).mean(axis=1) > _MOST_MISSING
        for row in np.flatnonzero((is_far | is_sparse) & ~matrix.is_absent(block)):
            unusual[row].append(block.name)
    return unusual


def _unknown_covariates(card: Card, row: np.ndarray, layout: Layout, absent: tuple[str, ...]) -> Iterator[Flag]:
    for name in needed_covariates(card, layout, absent):
        block = layout.covariates[name]
        if np.isnan(row[block.span]).all():
            yield UnknownCovariate(block.title)


def _unlike_training_cohort(card: Card, covariates: Mapping[Any, Any]) -> Iterator[Flag]:
    age = covariates.get("age", np.nan)
    if card.cohort.age and pd.notna(age) and not card.cohort.age[0] <= age <= card.cohort.age[1]:
        yield AgeOutsideTraining(float(age), *card.cohort.age)
    for name, levels in card.cohort.known_acquisition.items():
        value = covariates.get(name, np.nan)
        if pd.notna(value) and _plain(value) not in map(_plain, levels):
            yield NewAcquisition(COVARIATES[name].title, value)


def _plain(level: str) -> str:
    return level.casefold().rstrip(".")
