"""Raises the flags on each visit's answer. Each visit is judged alone, against what the model stores."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import compress

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bidsapp.blocks import Block
from bidsapp.clinical.dictionary import NONE
from bidsapp.clinical.freesurfer_names import version_dependent_among
from bidsapp.clinical.missing_values import looks_like_code
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import COVARIATES, covariate_spec
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.layout import Layout
from bidsapp.cohort.scans import judged_scans
from bidsapp.cohort.visits import Visit
from bidsapp.findings.base import Finding
from bidsapp.findings.flags import (
    AgeOutsideTraining,
    AlreadyHadEvent,
    DoubtfulScan,
    FailedQualityCheck,
    ImplausibleValues,
    KnownToModel,
    LocalControl,
    MissingBlocks,
    MissingCode,
    MissingFeatures,
    NewAcquisition,
    UncheckedSite,
    UnknownCovariate,
    VersionDependentLabels,
)
from bidsapp.findings.saved_model import FarFromTraining
from bidsapp.learn.fitting import apply_shared
from bidsapp.learn.inspection import FORCED
from bidsapp.learn.samples import Samples
from bidsapp.models.card import Card
from bidsapp.models.contributions import feature_shares
from bidsapp.models.eligibility import unusable_data
from bidsapp.models.prepared import PreparedModel, absent_blocks
from bidsapp.models.recognition import Recognition
from bidsapp.models.saved_model import SavedModel
from bidsapp.models.shifts import left_out
from bidsapp.models.sites import Site, SiteStatus, differences
from bidsapp.sources.quality import Verdict
from bidsapp.targets import Target

_MOST_MISSING = 0.5  # of a block, before a person is far from the training data
_FAR_FOR_A_CODE = 3.5  # SDs from the training mean
_FAR_BELOW_ZERO = 2
_FAR_COVARIATE = 5  # SDs from the training mean
_ABSURD_SDS = 20  # from the training mean
_ABSURD_DISTANCE = 10  # times the distance beyond which a map or a connectome is far
_ABSURD_SHARE = 0.02  # of the training mean
_ZERO = 1e-5  # a true 0, up to rounding, is a value below an assay's limit
_LEAST_SDS_TO_ZERO = 2
_LEAST_PULL = 0.5  # SDs, weighted by the features' shares of the model
_LEAST_PULL_IF_TINY = 0.1
_KEY_MEASURE = 2  # times the average feature's share of the model


def flags_of(
    model: SavedModel,
    cohort: Cohort,
    target: Target,
    measured: FeatureMatrix,
    matrix: FeatureMatrix,
    prepared: Callable[[tuple[str, ...]], PreparedModel],
    recognition: Recognition,
    sites: Sequence[Site],
) -> list[list[Finding]]:
    """Return each visit's flags.

    `matrix` is what the model reads, which at an adapted site is not what was `measured`. `prepared` gives the model
    for someone who lacks certain blocks.
    """
    card, layout = model.card, matrix.layout
    samples = Samples.of(matrix.values)
    unusable = unusable_data(cohort.levels, layout)
    far = {
        block.name: distances(model.typical[block.name], samples) / card.far[block.name]
        for block in layout.features
        if card.far[block.name]
    }
    z = {
        block.name: standard_scores(model.typical[block.name], samples)
        for block in layout.features
        if block.geometry.is_tabular
    }
    if card.model_covariates:
        z[FORCED] = standard_scores(model.typical[FORCED], samples)
    samples.memo.clear()
    far_in = _unusual_blocks(matrix, far)
    codes = _missing_codes(card, cohort, measured, z)
    covariates = cohort.descriptors.to_dict("records") or [{}] * len(cohort.visits)
    past_the_question = target.visits_after_event(cohort)
    shares = cache(lambda absent: feature_shares(prepared(absent), model.covariances))
    unsteady = version_dependent_labels(layout)

    flags = []
    for position, (visit, row, site) in enumerate(zip(cohort.visits, matrix.values, sites, strict=True)):
        levels = cohort.timelines[visit.row].visits if cohort.timelines else [visit]
        absent = absent_blocks(row, layout)
        own: list[Finding] = [flag for level in levels for flag in unusable.get(level, [])]
        own = own or [*codes.get(position, [])]
        if not own:
            names = [name for name, ratios in far.items() if name not in z and ratios[position] > _ABSURD_DISTANCE]
            names += _implausible(
                {name: scores[position] for name, scores in z.items()}, prepared(absent), partial(shares, absent)
            )
            own += [ImplausibleValues(names=tuple(dict.fromkeys(names)))] if names else []
            if any(np.isnan(row[block.span]).any() for block in layout.features if block.name not in absent):
                # What the site's controls could not place is left out for everyone there, and is no gap of this person.
                gaps = row if site.local is None else np.where(left_out(layout, model.shifts[site.local]), 1, row)
                own += _missing_features(prepared(absent), layout, shares(absent), gaps)
            if absent:
                own.append(MissingBlocks(blocks=absent, titles=layout.nouns_of(absent)))
            if far_in[position]:
                own.append(FarFromTraining(blocks=tuple(far_in[position]), titles=layout.nouns_of(far_in[position])))
            is_read = (card.model_covariates or card.has_norm_for_age) and FORCED in prepared(absent).inputs
            carried = _covariate_shares(prepared(absent), shares(absent)) if is_read else {}
            own += _unknown_covariates(card, measured.values[position], layout, absent, carried)
            own += _far_covariates(card, layout, z[FORCED][position]) if card.model_covariates and not names else []
        own += [flag for level in levels for flag in _poor_scans(level, cohort.specs)]
        if visit in past_the_question:
            own.append(AlreadyHadEvent(event=target.name))
        age = covariates[position].get("age", np.nan)
        if card.cohort.age and pd.notna(age) and not card.cohort.age[0] <= age <= card.cohort.age[1]:
            own.append(AgeOutsideTraining(age=age, ages=card.cohort.age))
        new = {} if site.status is SiteStatus.ADAPTED else differences(card.cohort.acquisition, covariates[position])
        own += [NewAcquisition(title=COVARIATES[name].title, value=value) for name, value in new.items()]
        if site.status is SiteStatus.UNCHECKED:
            own.append(UncheckedSite())
        if unsteady and (new or site.status is SiteStatus.UNCHECKED):
            own.append(VersionDependentLabels(names=unsteady))
        if visit.person in recognition.trained_on or recognition.is_relative(visit):
            own.append(KnownToModel(is_relative=visit.person not in recognition.trained_on))
        if visit.person in recognition.local_controls:
            own.append(LocalControl())
        flags.append(own)
    return flags


def version_dependent_labels(layout: Layout) -> tuple[str, ...]:
    """Return those of a model's features that are artefacts of FreeSurfer, or change between its versions."""
    blocks = (block for block in layout.features if block.spec.is_regional)
    return tuple(name for block in blocks for name in version_dependent_among(block.geometry.names))


def _implausible(z: Mapping[str, np.ndarray], model: PreparedModel, shares: Callable[[], np.ndarray]) -> Iterator[str]:
    """Yield the regions and variables that are absurdly large or small, if the model leans on them enough to matter."""
    for name in (name for name in z if name in model.inputs):
        part, size = model.inputs[name], np.abs(z[name])
        # A measure that cannot be negative is never many SDs too small, however wrong its units are.
        sds_to_zero = model.mean[part.span] / np.where(model.sd[part.span] > 0, model.sd[part.span], np.inf)
        share_of_mean = 1 + z[name] / np.where(sds_to_zero > _LEAST_SDS_TO_ZERO, sds_to_zero, np.nan)
        is_tiny = (share_of_mean > _ZERO) & (share_of_mean < _ABSURD_SHARE)
        is_absurd = is_tiny | (size > _ABSURD_SDS)
        least_pull = _LEAST_PULL_IF_TINY if is_tiny.any() else _LEAST_PULL
        if is_absurd.any() and (shares()[part.span] * size) @ is_absurd > least_pull:
            yield from compress(part.geometry.names, is_absurd)


def needed_covariates(card: Card, layout: Layout, absent: tuple[str, ...] = ()) -> list[str]:
    """Return the covariates that enter the answer of someone who lacks these blocks."""
    needed = list(card.covariates)
    if any(block.spec.scales_with_head_size and block.name not in absent for block in layout.features):
        needed.append("head_size")
    return [name for name in dict.fromkeys(needed) if name in layout.covariates]


def _missing_features(model: PreparedModel, layout: Layout, shares: np.ndarray, row: np.ndarray) -> Iterator[Finding]:
    is_missing = model.is_missing(row)
    lost = shares * is_missing
    is_key_measure = shares * len(model.used) > _KEY_MEASURE
    places = {}
    for name, part in sorted(model.inputs.items(), key=lambda item: -lost[item[1].span].sum()):
        is_key_measure[part.span] &= part.geometry.is_tabular
        if is_missing[part.span].any():
            regions = part.geometry.by_region
            by_region = regions.shares @ lost[part.span]
            affected = np.flatnonzero(regions.shares @ is_missing[part.span])
            places[name] = tuple(
                regions.names[region] for region in sorted(affected, key=lambda region: -by_region[region])
            )
    if places:
        yield MissingFeatures(
            regions=places,
            titles=layout.nouns_of(places),
            share=float(lost.sum()),
            share_in_key_measures=float(lost[is_key_measure].sum()),
        )


def _poor_scans(visit: Visit, blocks: Collection[str]) -> Iterator[Finding]:
    for scan, judgement in judged_scans(visit, blocks).items():
        for fault in judgement.faults:
            flag = FailedQualityCheck if fault.verdict == Verdict.FAIL else DoubtfulScan
            yield flag(scan=scan, fault=fault.text)


def _missing_codes(
    card: Card, cohort: Cohort, matrix: FeatureMatrix, z: Mapping[str, np.ndarray]
) -> dict[int, list[MissingCode]]:
    """Find the cells that hold codes, by the visit's position. One row is too few to show that, but the model knows."""
    flags: dict[int, list[MissingCode]] = {}
    real = {row["column"] for row in card.columns if row.get("missing_codes") == NONE}
    tables = [
        (block, cohort.entries_of(block.spec.name), z[block.name])
        for block in matrix.layout.features
        if block.spec.name in cohort.block_tables and not block.kept
    ]
    tables += [
        (block, {block.name: cohort.entry_of(block.name)}, z[FORCED][:, [place]])
        for block, place in _numbers_among_covariates(card, matrix.layout)
    ]
    for block, entries, scores in tables:
        values = matrix.values[:, block.span]
        if scores.shape != values.shape:
            continue
        # A skewed marker's SD is large beside its distance from 0, so a negative code seems less far.
        for row, column in np.argwhere(np.abs(scores) > np.where(values <= -9, _FAR_BELOW_ZERO, _FAR_FOR_A_CODE)):
            name, value = block.geometry.names[column], float(f"{values[row, column]:.7g}")
            is_real = name in real or (name in entries and entries[name].stated.missing_codes == ())
            # A single digit is as likely to be a value.
            if looks_like_code(value) and not 0 < value < 10 and not is_real:
                written = entries[name].name if name in entries else name
                flags.setdefault(int(row), []).append(MissingCode(block=block.spec.name, column=written, value=value))
    return flags


def _unusual_blocks(matrix: FeatureMatrix, far: Mapping[str, np.ndarray]) -> list[list[str]]:
    """Return, for each visit, the blocks in which it is far from the training data or mostly missing."""
    unusual: list[list[str]] = [[] for _ in matrix.values]
    for block in matrix.layout.features:
        is_far = far.get(block.name, 0) > 1
        is_sparse = matrix.is_missing(block).mean(axis=1) > _MOST_MISSING
        for row in np.flatnonzero((is_far | is_sparse) & ~matrix.is_absent(block)):
            unusual[row].append(block.name)
    return unusual


def _covariate_shares(model: PreparedModel, shares: np.ndarray) -> dict[str, float]:
    """Return how much of the model each covariate carries. A new site or scanner has flags and rules of its own."""
    part = model.inputs[FORCED]
    covariates = part.geometry.by_region
    totals = zip(covariates.names, (covariates.shares @ shares[part.span]).tolist(), strict=True)
    return {name: share for name, share in totals if not covariate_spec(name).is_acquisition}


def _numbers_among_covariates(card: Card, layout: Layout) -> Iterator[tuple[Block, int]]:
    """Yield each of the model's covariates that is a number, with its place among their prepared columns."""
    place = 0
    for block in map(layout.covariates.__getitem__, card.model_covariates):
        if len(block.columns) == 1:
            yield block, place
        place += max(len(block.columns) - 1, 1)  # a category's first level has no column


def _far_covariates(card: Card, layout: Layout, z: np.ndarray) -> Iterator[Finding]:
    far = [block for block, place in _numbers_among_covariates(card, layout) if abs(z[place]) > _FAR_COVARIATE]
    if far:
        yield FarFromTraining(
            blocks=tuple(block.name for block in far), titles={block.name: block.title for block in far}
        )


def _unknown_covariates(
    card: Card, row: np.ndarray, layout: Layout, absent: tuple[str, ...], shares: Mapping[str, float]
) -> Iterator[Finding]:
    for name in needed_covariates(card, layout, absent):
        block = layout.covariates[name]
        if np.isnan(row[block.span]).all():
            yield UnknownCovariate(title=block.title, share=shares.get(name, 0.0))


def usual_distance(typical: BaseEstimator, samples: Samples) -> float:
    """Return the distance that 95% of the rows stay within. Those without the block lie at 0, and do not count."""
    values = distances(typical, samples)
    return float(np.quantile(values[values > 0], 0.95)) if values.any() else 0.0


def standard_scores(typical: BaseEstimator, samples: Samples) -> np.ndarray:
    """Return each feature's distance from the training mean in SDs, of shape (n_rows, n_features)."""
    return apply_shared(typical, samples).values()


def distances(typical: BaseEstimator, samples: Samples) -> np.ndarray:
    """Return the root mean square of each row's standardised features, which is about 1 in the training data."""
    features = apply_shared(typical, samples)
    squares = sum(np.square(features.values(part=strip)).sum(axis=1) for strip in features.strips())
    return np.sqrt(squares / features.n_columns)
