"""Everything that a user can set, as frozen values. Each setting is defined here and nowhere else."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

MAP_BLOCKS = ("reho", "alff", "falff", "dc", "seedfc")
CONNECTOME_BLOCKS = ("correlation", "tangent")
CORTICAL_BLOCKS = ("thickness", "area", "volume", "folding", "curvature")
MORPHOMETRY_BLOCKS = (*CORTICAL_BLOCKS, "subcortical")
IMAGING_BLOCKS = (*MAP_BLOCKS, *CONNECTOME_BLOCKS, *MORPHOMETRY_BLOCKS)

DEFAULT_ATLAS = "AAL"
DEFAULT_SEEDS = (
    "Cingulum_Post_L",
    "Cingulum_Post_R",
    "Hippocampus_L",
    "Hippocampus_R",
    "Precuneus_L",
    "Precuneus_R",
)

ConfoundSet = Literal[
    "motion", "motion_derivatives", "motion_derivatives2", "friston24", "wm_csf", "global", "acompcor"
]
Scheme = Literal["kfold", "loo", "holdout", "site"]
Sessions = Literal["first", "all"]


@dataclass(frozen=True)
class Denoising:
    """How a BOLD run is cleaned, and how its maps are smoothed."""

    name: str
    drop_volumes: int  # non-steady volumes are dropped even where there are more of them
    confounds: tuple[ConfoundSet, ...]
    band: tuple[float, float]  # Hz
    fd_threshold: float | None  # mm; None censors nothing
    fwhm: float  # mm
    smooth_regions: bool = False


DENOISING_PRESETS = {
    preset.name: preset
    for preset in (
        Denoising("default", 0, ("motion", "motion_derivatives", "wm_csf"), (0.01, 0.08), 0.5, 6.0),
        Denoising("nguyen2019", 10, ("motion", "wm_csf"), (0.01, 0.08), None, 6.0),
        Denoising("mousa2022", 10, (), (0.01, 0.08), None, 4.0, smooth_regions=True),
        Denoising(
            "teipel2017",
            6,
            ("motion", "motion_derivatives", "motion_derivatives2", "global", "wm_csf"),
            (0.01, 0.1),
            None,
            0.0,
        ),
    )
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What both levels share. An empty selection means everything."""

    bids_dir: Path
    output_dir: Path
    participants: tuple[str, ...] = ()  # labels, without "sub-"
    sessions: tuple[str, ...] = ()  # labels, without "ses-"
    task: str | None = None
    space: str | None = None
    n_cpus: int | None = None


@dataclass(frozen=True, kw_only=True)
class ParticipantSettings(Settings):
    fmriprep_dir: Path | None = None
    freesurfer_dir: Path | None = None
    timeseries_dir: Path | None = None
    bids_filter_file: Path | None = None
    denoising: Denoising = DENOISING_PRESETS["default"]
    atlas: str | None = None
    seed_regions: tuple[str, ...] = DEFAULT_SEEDS
    voxel_size: float = 3.0
    measures: tuple[str, ...] = IMAGING_BLOCKS


@dataclass(frozen=True, kw_only=True)
class GroupSettings(Settings):
    """None leaves the choice to the recipe, or to the data."""

    recipe: str = "auto"
    name: str | None = None
    clinical: tuple[Path, ...] = ()
    label_column: str | None = None
    contrasts: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    visits: Sessions | None = None
    denoise: str | None = None
    cv: Scheme | None = None
    folds: int | None = None
    repeats: int | None = None
    permutations: int | None = None
    seed: int | None = None
    test_comparisons: bool | None = None
    work_dir: Path | None = None
