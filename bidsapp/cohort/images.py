"""Check what only the whole cohort shows of its images: whether they share a scale, and which are outliers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.registry import QUANTITIES
from bidsapp.cohort.availability import COMMON_SHARE
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.findings.features import UnlikeImages
from bidsapp.measures.across_scans import mean_of_known
from bidsapp.sources import source_of
from bidsapp.sources.images.normalised import LEVEL

_MOST_LEVEL_RATIO = 3  # of the brightest image's level to the dimmest's
_MOST_VOXELS = 5000  # evenly spaced; more give the same correlation
_LEAST_IMAGES = 8
# Images count as volumes if their level follows head size this closely and this surely.
_VOLUME_CORRELATION = 0.5
_VOLUME_SIGNIFICANCE = 0.001
# An outlier lies this many robust SDs below the cohort's median likeness, in Fisher z,
_OUTLIER_SDS = 4
# and this many times as far from a correlation of 1, lest a uniform cohort have outliers that nobody could see.
_OUTLIER_DISTANCE = 2


def with_image_blocks(cohort: Cohort) -> Cohort:
    """Add the blocks that the records describe. A table of the same name gives way, as it does to any block."""
    images = _image_specs(cohort.visits)
    specs = dict(cohort.specs)
    tables = dict(cohort.block_tables)
    for name in sorted(images.keys() & tables.keys()):
        other = f"{name}_table"
        specs[other] = replace(specs.pop(name), name=other, title=f"{name} table", phrase=f"{name} table")
        tables[other] = tables.pop(name)
        cohort = cohort.noting(f"The block {name} is made of images; the table of that name is the block {other}.")
    return replace(cohort, specs=specs | images, block_tables=tables)


def without_unmatched_images(cohort: Cohort) -> Cohort:
    """Keep images from being taken unasked if they are of other visits than the other blocks."""

    def n_people(visits: Iterable[Visit]) -> int:
        return len({visit.person for visit in visits})

    holders = {name: cohort.holders(name) for name, spec in cohort.specs.items() if spec.is_automatic}
    common = [name for name in holders if n_people(holders[name]) >= COMMON_SHARE * cohort.n_people]
    complete = set(cohort.visits)
    specs = dict(cohort.specs)
    for name in sorted(common, key=lambda name: bool(specs[name].image)):
        with_block = complete & holders[name]
        lost = n_people(complete) - n_people(with_block)
        if specs[name].image and n_people(with_block) < COMMON_SHARE * n_people(complete):
            specs[name] = replace(specs[name], is_automatic=False)
            cohort = cohort.noting(
                f"The block {specs[name].title} was skipped: {lost} people have none at a visit with the other blocks. "
                f"To use it, name it (--features {name})."
            )
        else:
            complete = with_block
    return replace(cohort, specs=specs)


def with_images_on_one_scale(cohort: Cohort) -> Cohort:
    """Describe the images that remain. Raise `InputError` if unscaled ones differ severalfold in level."""
    levels: dict[str, dict[str, float | None]] = {}
    used = {spec.image for spec in cohort.specs.values()}
    for visit in cohort.visits:
        for record in visit.records:
            settings = record.settings
            if settings.get("block") in used and not (settings["scale"] or _has_own_scale(settings)):
                levels.setdefault(settings["block"], {})[visit.title] = record.quality[LEVEL]
    for block, level_of in levels.items():
        _check_levels(block, pd.Series(level_of))
    remaining = _image_specs(cohort.visits)
    specs = dict(cohort.specs)
    for name in (name for name, spec in cohort.specs.items() if spec.image and name in remaining):
        kept = cohort.kept_columns.get(name)
        specs[name] = remaining[name].of_part(kept) if kept else remaining[name]
    return _with_volumes_marked(replace(cohort, specs=specs))


def _likeness_table(visits: Sequence[Visit], matrix: FeatureMatrix) -> pd.DataFrame:
    """Return each image's correlation with the mean of all, of shape (n_visits, n_blocks). It sees no label."""
    rows = matrix.rows_of(visits)
    table = pd.DataFrame(index=range(len(rows)))
    if matrix.layout.is_change:
        return table  # changes are mostly noise, so sound images need not agree in them
    # An image's regional means stand in only where its voxels are not in use.
    for block in sorted(matrix.layout.features, key=lambda block: not block.spec.geometry.is_map):
        if block.spec.image and block.spec.image not in table:
            step = len(block.columns) // _MOST_VOXELS + 1
            values = pd.DataFrame(matrix.values[:, block.span][:, ::step][rows].T, dtype=float)
            # In SDs, a bright image weighs no more than a dim one.
            typical = mean_of_known(((values - values.mean()) / values.std()).to_numpy().T)
            table[block.spec.image] = values.corrwith(pd.Series(typical))
    return table


def with_image_outliers(cohort: Cohort, matrix: FeatureMatrix) -> Cohort:
    """Measure how like the cohort each image is, and add a finding for each block that has outliers."""
    likeness = _likeness_table(cohort.visits, matrix)
    findings = []
    for block, column in likeness.items():
        known = column.dropna()
        if len(known) < _LEAST_IMAGES:
            continue
        fisher_z = np.arctanh(known.clip(-0.9999, 0.9999))
        least_z = fisher_z.median() - _OUTLIER_SDS * stats.median_abs_deviation(fisher_z, scale="normal")
        unlike = known[(fisher_z < least_z) & (1 - known > _OUTLIER_DISTANCE * (1 - known.median()))].sort_values()
        if len(unlike):
            scans = {cohort.visits[row].title: value for row, value in unlike.items()}
            title = image_noun(cohort, str(block))
            findings.append(UnlikeImages(block=str(block), title=title, likeness=scans, median=known.median()))
    return replace(cohort, image_likeness=likeness).with_findings(*findings)


def image_noun(cohort: Cohort, image: str) -> str:
    """Return what a sentence calls an image, of which the cohort uses the voxels or only the regional means."""
    return next(spec.noun for spec in cohort.specs.values() if spec.image == image)


def _image_specs(visits: Iterable[Visit]) -> dict[str, BlockSpec]:
    examples = {tuple(record.blocks): record for visit in visits for record in visit.records}
    specs = (spec for _, record in sorted(examples.items()) for spec in source_of(record.kind).specs_of(record))
    return {spec.name: spec for spec in specs if spec.image}


def _with_volumes_marked(cohort: Cohort) -> Cohort:
    """Mark the unscaled images whose level follows head size, as modulated maps do whatever they are called."""
    unmarked = {spec.image for spec in cohort.specs.values() if spec.image and not spec.scales_with_head_size}
    covariates = cohort.levels.covariates if unmarked else pd.DataFrame()
    if "head_size" not in covariates:
        return cohort
    rows = [
        (record.settings["block"], visit.person, record.quality[LEVEL], head_size)
        for visit, head_size in zip(cohort.levels.visits, covariates["head_size"], strict=True)
        for record in visit.records
        if record.settings.get("block") in unmarked and not record.settings["scale"]
    ]
    table = pd.DataFrame(rows, columns=["block", "person", "level", "head_size"]).dropna()
    for block, people in table.drop_duplicates(["block", "person"]).groupby("block"):
        if len(people) < _LEAST_IMAGES or people[["level", "head_size"]].nunique().min() == 1:
            continue
        r, p_value = stats.pearsonr(people["level"], people["head_size"])
        if r > _VOLUME_CORRELATION and p_value < _VOLUME_SIGNIFICANCE:
            own = {name: spec for name, spec in cohort.specs.items() if spec.image == block}
            marked = {name: replace(spec, scales_with_head_size=True) for name, spec in own.items()}
            cohort = replace(cohort, specs={**cohort.specs, **marked}).noting(
                f"The images of {next(iter(own.values())).noun} grow with the head (r = {r:.2f}), as modulated grey "
                "matter does, so they are corrected for head size. To prevent that, run the participant level again "
                f"(--image-scale {block}=none)."
            )
    return cohort


def _has_own_scale(settings: dict) -> bool:
    """Tell whether images have units, as tissue maps and uptake ratios do, which disease alone may change much."""
    return bool(QUANTITIES[settings["image_of"]].levels) or "reference" in settings


def _check_levels(block: str, levels: pd.Series) -> None:
    if levels.max() <= _MOST_LEVEL_RATIO * levels.min():
        return
    farthest = np.log(levels / levels.median()).abs().nlargest(3).index
    examples = listing(f"{levels[person]:.3g} for {person}" for person in farthest)
    raise InputError(
        f"The images of {block} differ {levels.max() / levels.min():.0f}-fold in their level: the median is "
        f"{levels.median():.3g}, but it is {examples}. A model would learn doses and units. Run the participant level "
        f"again with --image-scale {block}=mean or {block}=REGION, or with {block}=none if the difference is real."
    )
