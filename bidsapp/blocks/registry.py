"""The registry of blocks. A new measure is one array function and one entry in `BLOCKS`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bidsapp.blocks import BlockSpec, ValidRange
from bidsapp.measures import runs

_Z_SCORE = "z-score within the mask"

_MAPS = (
    BlockSpec(
        "reho",
        title="ReHo",
        kind="voxels",
        units=_Z_SCORE,
        phrase="regional homogeneity (Zang 2004)",
        description="Regional homogeneity: Kendall's W over 27 voxels",
        compute=runs.reho_map,
    ),
    BlockSpec(
        "alff",
        title="ALFF",
        kind="voxels",
        units=_Z_SCORE,
        phrase="ALFF (Zang 2007)",
        description="Amplitude of low-frequency fluctuation",
        compute=runs.alff_map,
        is_unfiltered=True,
    ),
    BlockSpec(
        "falff",
        title="fALFF",
        kind="voxels",
        units=_Z_SCORE,
        phrase="fALFF (Zou 2008)",
        description="Fractional amplitude of low-frequency fluctuation",
        compute=runs.falff_map,
        is_unfiltered=True,
    ),
    BlockSpec(
        "dc",
        title="Degree centrality",
        kind="voxels",
        units=_Z_SCORE,
        phrase="weighted degree centrality (Buckner 2009)",
        description="Degree centrality: sum of correlations above 0.25",
        compute=runs.degree_map,
    ),
    BlockSpec(
        "seedfc",
        title="Seed connectivity",
        kind="voxels",
        units="Fisher z",
        phrase="Fisher-z seed connectivity",
        description="Correlation with the seed's mean series",
        compute=runs.seed_maps,
        per_seed=True,
    ),
)

# Only one connectome is automatic: they are all made from the same series.
_CONNECTOMES = (
    BlockSpec(
        "correlation",
        title="Correlation",
        kind="edges",
        units="Fisher z",
        phrase="Fisher-z correlations",
        compute=runs.correlation_connectome,
        is_automatic=False,
    ),
    BlockSpec(
        "tangent",
        title="Tangent connectome",
        kind="edges",
        units="unitless",
        phrase="shrunk covariances (Ledoit 2004) in the tangent space (Varoquaux 2010) at the training set's "
        "log-Euclidean mean",
        compute=runs.covariance_connectome,
        in_tangent_space=True,
    ),
    BlockSpec(
        "corrtf",
        title="CorrTF",
        kind="edges",
        units="z-score within the person",
        phrase="correlation transfer functions (Mousa 2022)",
        compute=runs.spectral_ratio_connectome,
        is_automatic=False,
        is_directed=True,
    ),
    BlockSpec(
        "corrtf_welch",
        title="Welch CorrTF",
        kind="edges",
        units="z-score within the person",
        phrase="Welch transfer functions",
        compute=runs.welch_gain_connectome,
        is_automatic=False,
        is_directed=True,
    ),
)

_WHOLE_BRAIN = 2.5e6  # mm^3
# In mm^3. The lowest are under a quarter of the least in OASIS-1, ABIDE and the 1000 Functional Connectomes, and
# the highest over 1.7 times their most. Ventricles get far more room, for hydrocephalus.
_STRUCTURE_LIMITS = (
    ("*-Hippocampus", 200, 12_000),
    ("Hippocampus", 400, 24_000),  # both sides together, as in ADNI's tables
    ("*-Amygdala", 30, 10_000),
    ("*-Thalamus", 500, 20_000),
    ("*-Caudate", 100, 20_000),
    ("*-Putamen", 300, 20_000),
    ("*-Pallidum", 50, 10_000),
    ("*-Accumbens-area", 1, 10_000),
    ("*-VentralDC", 300, 12_000),
    ("Brain-Stem", 2000, 60_000),
    ("*-Cerebellum-Cortex", 2000, 160_000),
    ("*-Cerebellum-White-Matter", 500, 60_000),
    ("*-Cerebral-*", 20_000, 700_000),
    ("*-Lateral-Ventricle", 100, 600_000),
    ("*-Inf-Lat-Vent", 0, 100_000),
    ("[34]??-Ventricle", 50, 50_000),
    ("CC_*", 0, 10_000),
)

_MORPHOMETRY = (
    BlockSpec(
        "thickness",
        title="Cortical thickness",
        kind="regions",
        units="mm",
        phrase="cortical thickness",
        is_cortical=True,
        valid_range=ValidRange(0.1, 8, least_median=0.7),
    ),
    BlockSpec(
        "area",
        title="Cortical area",
        kind="regions",
        units="mm^2",
        phrase="cortical area",
        is_cortical=True,
        scales_with_head_size=True,
        valid_range=ValidRange(0.1, 300_000, by_region=(("[lr]h_*", 0.1, 60_000),), least_median=50),
    ),
    BlockSpec(
        "volume",
        title="Cortical volume",
        kind="regions",
        units="mm^3",
        phrase="cortical volume",
        is_cortical=True,
        scales_with_head_size=True,
        valid_range=ValidRange(0.1, _WHOLE_BRAIN, by_region=(("[lr]h_*", 0.1, 200_000),), least_median=100),
    ),
    # One faulty vertex can give a region of a sound brain a huge curvature or folding index.
    BlockSpec(
        "folding",
        title="Folding index",
        kind="regions",
        units="unitless",
        phrase="folding index",
        is_cortical=True,
        valid_range=ValidRange(0, 1e7),
    ),
    BlockSpec(
        "curvature",
        title="Mean curvature",
        kind="regions",
        units="mm^-1",
        phrase="mean curvature",
        is_cortical=True,
        valid_range=ValidRange(0.001, 50),
    ),
    BlockSpec(
        "subcortical",
        title="Subcortical volumes",
        kind="regions",
        units="mm^3",
        phrase="subcortical volumes",
        scales_with_head_size=True,
        valid_range=ValidRange(0, _WHOLE_BRAIN, by_region=_STRUCTURE_LIMITS),
    ),
)

_CLINICAL = (
    BlockSpec(
        "csf",
        title="CSF",
        kind="variables",
        units="as the assay",
        phrase="CSF markers",
        is_imaging=False,
        is_automatic=False,
        is_harmonized=False,
        variables=("abeta", "tau", "ptau"),
    ),
    BlockSpec(
        "apoe",
        title="APOE e4",
        kind="variables",
        units="1 for a carrier",
        phrase="APOE e4",
        is_imaging=False,
        is_automatic=False,
        is_harmonized=False,
        variables=("apoe",),
        valid_range=ValidRange(0, 4),  # a data frame may count copies, or name alleles
    ),
    BlockSpec(
        "mmse",
        title="MMSE",
        kind="variables",
        units="points",
        phrase="MMSE",
        is_imaging=False,
        is_automatic=False,
        is_harmonized=False,
        defines_diagnosis=True,
        variables=("mmse",),
        valid_range=ValidRange(0, 30),
    ),
)

BLOCKS: dict[str, BlockSpec] = {spec.name: spec for spec in (*_MAPS, *_CONNECTOMES, *_MORPHOMETRY, *_CLINICAL)}


def specs_of_kind(*kinds: str) -> list[BlockSpec]:
    """Return the registered specs of these kinds, in the registry's order."""
    return [spec for spec in BLOCKS.values() if spec.kind in kinds]


def registered_specs(names: Iterable[str]) -> list[BlockSpec]:
    """Return the specs of those names that are registered, in the registry's order."""
    wanted = set(names)
    return [spec for spec in BLOCKS.values() if spec.name in wanted]


@dataclass(frozen=True)
class Quantity:
    """A quantity is what a 3-D image shows.

    Parameters
    ----------
    title, phrase, units : str
        As in `BlockSpec`. {name} stands for the image's tracer, or else for its name.
    levels : tuple of float, optional
        The least and the most that its mean in grey matter can be, where its units are fixed.
    zero_is_unknown : bool, default=False
        Whether a 0 means that the voxel was masked out, or lay outside the scanner's view.
    scales_with_head_size : bool, default=False
        Whether it is a volume.
    """

    title: str
    phrase: str
    units: str
    levels: tuple[float, float] | None = None
    zero_is_unknown: bool = False
    scales_with_head_size: bool = False


# Records and saved models store these keys.
QUANTITIES = {
    "grey matter probability": Quantity("Grey matter", "grey-matter probability", "probability", levels=(0.05, 1)),
    "modulated grey matter": Quantity(
        "Grey-matter volume", "modulated grey matter", "mm^3 per mm^3", levels=(0.05, 2), scales_with_head_size=True
    ),
    "PET": Quantity("{name} PET", "{name} PET", "as the image", zero_is_unknown=True),
    "other": Quantity("{name}", "{name}", "as the image"),
}
REGIONS_SUFFIX = "_regions"
VOLUMES_BLOCK = "brain_volumes"  # of a spreadsheet
_OWN_NAMES = {VOLUMES_BLOCK: "brain volumes"}


def image_specs(settings: Mapping[str, Any]) -> dict[str, BlockSpec]:
    """Return the specs of the 3-D images that some settings describe.

    A tracer or the user gives these their names, so they cannot be in `BLOCKS`.

    Parameters
    ----------
    settings : mapping
        The decisive settings of a record, an analysis or a saved model. Each image has the key `<name>_image_of`.

    Returns
    -------
    dict of BlockSpec
        By name: for each image its voxels, and then its regional means. Only the voxels are automatic.
    """
    specs: dict[str, BlockSpec] = {}
    for name in (key.removesuffix("_image_of") for key in settings if key.endswith("_image_of")):
        quantity = QUANTITIES[settings[f"{name}_image_of"]]
        shown = settings.get(f"{name}_tracer", name)
        is_scaled = settings[f"{name}_scale"] != "none"
        voxels = BlockSpec(
            name,
            title=quantity.title.format(name=shown),
            kind="voxels",
            units="ratio to the reference" if is_scaled or f"{name}_reference" in settings else quantity.units,
            phrase=quantity.phrase.format(name=shown),
            scales_with_head_size=quantity.scales_with_head_size and not is_scaled,
            image=name,
        )
        regions = replace(
            voxels,
            name=name + REGIONS_SUFFIX,
            title=f"{voxels.title} by region",
            kind="regions",
            phrase=f"regional means of {voxels.phrase}",
            is_automatic=False,
        )
        specs |= {voxels.name: voxels, regions.name: regions}
    return specs


def spec_named(name: str) -> BlockSpec:
    """Return the registered spec of this name, or else that of a table."""
    return BLOCKS.get(name) or table_spec(name)


def table_spec(
    name: str,
    *,
    defines_diagnosis: bool = False,
    is_automatic: bool = False,
    is_harmonized: bool = True,
    scales_with_head_size: bool = False,
) -> BlockSpec:
    """Return the spec of a block that is some numeric columns of a user's table."""
    title = _OWN_NAMES.get(name) or re.sub("_table$", " table", name)
    return BlockSpec(
        name,
        title=title,
        kind="variables",
        units="as the table",
        phrase=title,
        is_imaging=False,
        is_automatic=is_automatic,
        defines_diagnosis=defines_diagnosis,
        is_harmonized=is_harmonized,
        scales_with_head_size=scales_with_head_size,
    )
