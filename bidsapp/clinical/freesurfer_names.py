"""Tell what the column names of FreeSurfer's and ENIGMA's tables mean, however they are spelt."""

import re
from collections.abc import Sequence
from functools import lru_cache
from importlib import resources
from typing import NamedTuple

from bidsapp.clinical.tables import column_key

HEAD_SIZE = "head_size"
# The first cell of the tables of asegstats2table and aparcstats2table.
CORNER = re.compile(r"measure:volume|([lr]h)\.(aparc[\w.]*)\.(thickness|area|volume|foldind|meancurv)", re.I)

_PAIRED = (
    *("Lateral-Ventricle", "Inf-Lat-Vent", "Cerebellum-White-Matter", "Cerebellum-Cortex", "Thalamus", "Caudate"),
    *("Putamen", "Pallidum", "Hippocampus", "Amygdala", "Accumbens-area", "VentralDC", "vessel", "choroid-plexus"),
    *("Cerebral-White-Matter", "Cerebral-Cortex", "WM-hypointensities", "non-WM-hypointensities"),
)
_MIDLINE = (
    *("3rd-Ventricle", "4th-Ventricle", "5th-Ventricle", "Brain-Stem", "CSF", "Optic-Chiasm"),
    *("CC_Posterior", "CC_Mid_Posterior", "CC_Central", "CC_Mid_Anterior", "CC_Anterior"),
    *("WM-hypointensities", "non-WM-hypointensities"),
)
# ENIGMA puts L or R before these.
_ENIGMA_STRUCTURES = {
    "LatVent": "Lateral-Ventricle",
    "thal": "Thalamus",
    "caud": "Caudate",
    "put": "Putamen",
    "pal": "Pallidum",
    "hippo": "Hippocampus",
    "amyg": "Amygdala",
    "accumb": "Accumbens-area",
}
_SPELT_OUT = {"Accumbens": "Accumbens-area", "inferior lateral ventricle": "Inf-Lat-Vent"}  # the second is SynthSeg's
_ENIGMA_CORTEX = re.compile(r"([lr])([a-z]+)(thickavg|surfavg)")
_ENIGMA_MEASURES = {"thickavg": "thickness", "surfavg": "area"}
# What aparcstats2table calls each measure, and its block.
APARC_MEASURES = {
    "thickness": "thickness",
    "area": "area",
    "volume": "volume",
    "foldind": "folding",
    "meancurv": "curvature",
}
_APARC_COLUMN = re.compile(rf"(?i)([lr]h)[\W_](.+)[\W_]({'|'.join(APARC_MEASURES)})")
_DESTRIEUX_REGION = re.compile(r"(?i)([GS]|Lat_Fis|Pole)[\W_]")
# Widely used templates have lost the letters "na" from two names.
_ENIGMA_MISSPELLINGS = {"entorhil": "entorhinal", "supramargil": "supramarginal"}

# These are spelt as `column_key` spells them.
_HEAD_SIZES = ("etiv", "estimatedtotalintracranialvol", "icv", "intracranialvol", "totalintracranial")
_TOTAL = re.compile(
    r".*(vol|nvox|volnotvent.*|surfaceholes|tiv)|ctx.*|([lr]h)?(meanthickness|whitesurfarea|unknown)(thickness|area)?"
    r"|[lr](thickness|surfarea)"
)
_WHOLE_BRAIN_SUMMARY = re.compile(
    r"(brainseg|(brain)?mask|supratentorial|subcortgray|totalgray|ventriclechoroid)(vol|nvox).*"
    r"|([lr]h)?(cortex|cerebralwhitematter|corticalwhitematter)vol"
    r"|[lr]h(meanthickness|whitesurfarea)(thickness|area)?|[lr](thickness|surfarea)"
)
_WHITE_MATTER_PARCEL = re.compile(r"wm[lr]h.+|(left|right)unsegmentedwhitematter")
# These are spelt without their sides. docs/reference/features.md gives the reason for each.
_VERSION_DEPENDENT = (
    *("5th-Ventricle", "CSF", "Optic-Chiasm", "vessel", "choroid-plexus"),
    *("WM-hypointensities", "non-WM-hypointensities", "Cerebral-Cortex", "Cerebral-White-Matter"),
)


class Feature(NamedTuple):
    """This says what a column holds: a block's name or `HEAD_SIZE`, and FreeSurfer's current name for the region."""

    measure: str
    region: str


def is_subject_column(column: str) -> bool:
    """Tell whether a column is the first of asegstats2table or aparcstats2table, which names the subjects."""
    return bool(CORNER.fullmatch(column))


def is_head_size(column: str) -> bool:
    """Tell whether a column holds eTIV. The newer estimate sTIV does not count."""
    return column_key(column) in _HEAD_SIZES


def is_surface_holes(column: str) -> bool:
    """Tell whether a column counts the holes in both hemispheres' surfaces, before FreeSurfer mended them."""
    return column_key(column) == "surfaceholes"


def is_total(column: str) -> bool:
    """Tell whether a column holds head size, a total or a summary, and so no region."""
    return is_head_size(column) or bool(_TOTAL.fullmatch(column_key(column)))


def is_whole_brain_summary(column: str) -> bool:
    """Tell whether a column is one of FreeSurfer's or ENIGMA's own totals. Unlike `is_total`, it suits any table."""
    return bool(_WHOLE_BRAIN_SUMMARY.fullmatch(column_key(column)))


def is_white_matter_parcel(column: str) -> bool:
    """Tell whether a column comes from wmparc.stats, which divides the white matter by the cortex above it."""
    return bool(_WHITE_MATTER_PARCEL.fullmatch(column_key(column)))


def aseg_structure(column: str) -> str | None:
    """Return FreeSurfer's current name for a structure of its segmentation, or None for any other column.

    Left-Thalamus-Proper, left_thalamus, Thalamus_L and ENIGMA's Lthal all give Left-Thalamus.
    """
    return _structures_by_key().get(re.sub(r"proper|(volume|vol)$", "", column_key(column)))


def enigma_feature(column: str) -> Feature | None:
    """Return what a column such as Lhippo or L_bankssts_thickavg holds. ENIGMA's cortical regions are Desikan's."""
    key = column_key(column)
    cortex = _ENIGMA_CORTEX.fullmatch(key)
    if cortex:
        side, region, measure = cortex.groups()
        return Feature(_ENIGMA_MEASURES[measure], f"{side}h_{_ENIGMA_MISSPELLINGS.get(region, region)}")
    if key.startswith(("l", "r")) and key[1:] in map(column_key, _ENIGMA_STRUCTURES):
        return Feature("subcortical", _structures_by_key()[key])
    return None


@lru_cache(maxsize=2**18)
def regional_feature(column: str) -> Feature | None:
    """Return what a column holds, if its name alone shows it to be a region of FreeSurfer's or ENIGMA's."""
    structure = aseg_structure(column)
    if structure:
        return Feature("subcortical", structure)
    cortex = _APARC_COLUMN.fullmatch(column)
    if not cortex or is_whole_brain_summary(column):
        return enigma_feature(column)
    hemisphere, region, measure = cortex.groups()
    name = current_name(f"{hemisphere.lower()}_{region}")
    known = name if _DESTRIEUX_REGION.match(region) else _desikan_regions_by_key().get(column_key(name))
    return Feature(APARC_MEASURES[measure.lower()], known) if known else None


def cortical_region(column: str, hemisphere: str, measure: str) -> str:
    """Return the region in a column of aparcstats2table, given the "lh" or "rh" and the measure in its first cell.

    The column is lh_entorhinal_thickness, or with --parcid-only just entorhinal. Totals get no hemisphere.
    """
    if is_total(column):
        return column
    region = re.sub(f"(?i)[_ ]{measure}$", "", column)
    own_side = re.match(r"(?i)([lr]h)[_ ](.+)", region)
    if own_side:
        hemisphere, region = own_side.groups()
    # Only Destrieux's names have capitals, and they have punctuation too.
    return f"{hemisphere.lower()}_{region.lower() if region.isalpha() else region}"


def is_version_dependent(region: str) -> bool:
    """Tell whether one of FreeSurfer's labels is an artefact, or means another thing in another version."""
    structure = (aseg_structure(region) or "").removeprefix("Left-").removeprefix("Right-")
    # The total lhCerebralWhiteMatterVol is spelt like a label, but comes from the surfaces.
    return structure in _VERSION_DEPENDENT and not is_whole_brain_summary(region)


def version_dependent_among(features: Sequence[str]) -> list[str]:
    """Return the version-dependent labels among a block's features. Other tools have a volume called CSF too."""
    is_freesurfers = not set(map(aseg_structure, features)) <= {None, "CSF"}
    return list(filter(is_version_dependent, features)) if is_freesurfers else []


def current_name(region: str) -> str:
    """Return a region under the name that FreeSurfer gives it now. One that we do not know stays as it is."""
    return aseg_structure(region) or region.replace("_and_", "&")


@lru_cache(maxsize=1)
def _desikan_regions_by_key() -> dict[str, str]:
    """Read Desikan's regions from the table of centres. The DKT atlas has no other names."""
    lines = resources.files("bidsapp.blocks").joinpath("centres.tsv").read_text().splitlines()
    names = [line.partition("\t")[0] for line in lines if line.startswith(("lh_", "rh_"))]
    return {column_key(name): name for name in names}


@lru_cache(maxsize=1)
def _structures_by_key() -> dict[str, str]:
    names = {column_key(name): name for name in _MIDLINE}
    spellings = {name: name for name in _PAIRED} | _ENIGMA_STRUCTURES | _SPELT_OUT
    for spelling, structure in spellings.items():
        for side in ("Left", "Right"):
            for mark in (side, side[0], f"{side[0]}h"):
                names[column_key(mark + spelling)] = f"{side}-{structure}"
                names[column_key(spelling + mark)] = f"{side}-{structure}"
    return names
