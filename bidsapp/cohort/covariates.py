"""What is known about a visit besides its features: who the person is, and how they were scanned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bidsapp.blocks import BlockSpec
from bidsapp.clinical.acquisition import SPELLINGS, freesurfer_version
from bidsapp.cohort.lookups import Lookup
from bidsapp.cohort.visits import Visit


@dataclass(frozen=True)
class CovariateSpec:
    """How one covariate is named, compared between the groups, and used.

    Parameters
    ----------
    name, title : str
        What files and what reports call it.
    units : str
        Shown after the title in tables.
    is_category : bool
        Whether its values are names.
    is_normal : bool
        Whether the groups are compared by their means, and not by ranks.
    in_baseline : bool
        Whether the baseline model takes it.
    advice : str
        What to do if the groups differ in it. Without any, a difference is no finding.
    is_acquisition : bool
        Whether it is a category that says where or how the scans were made or processed.
    """

    name: str
    title: str
    units: str = ""
    is_category: bool = False
    is_normal: bool = False
    in_baseline: bool = False
    advice: str = ""
    is_acquisition: bool = False

    @property
    def block_spec(self) -> BlockSpec:
        """For its columns in the feature matrix."""
        return BlockSpec(self.name, self.title, "variables", self.units, self.title, is_imaging=False)


MISSING_SHARE = "missing_share"
MISSING_BLOCKS = "missing_blocks"
INTERVAL = "change_interval"
ACQUISITION_CHANGED = "change_of_acquisition"
_ADJUST = "Read the result beside the baseline, or rerun with --adjust {}."
_SCANNER = "Harmonise or match the groups on it; the model may be telling scanners apart."


def _acquired(name: str, title: str, advice: str = _SCANNER, *, in_baseline: bool = False) -> CovariateSpec:
    return CovariateSpec(name, title, is_category=True, in_baseline=in_baseline, advice=advice, is_acquisition=True)


COVARIATES = {
    spec.name: spec
    for spec in (
        CovariateSpec(
            "age",
            "age",
            is_normal=True,
            in_baseline=True,
            advice="Match the groups with --include, or rerun with --adjust age.",
        ),
        CovariateSpec("sex", "sex", is_category=True, in_baseline=True, advice=_ADJUST.format("sex")),
        CovariateSpec("education", "education", is_normal=True, in_baseline=True, advice=_ADJUST.format("education")),
        _acquired(
            "site",
            "site",
            "The headline counts only pairs from one site. Test transfer with --cv site.",
            in_baseline=True,
        ),
        _acquired("scanner", "scanner", _ADJUST.format("scanner"), in_baseline=True),
        _acquired("manufacturer", "manufacturer", _ADJUST.format("manufacturer"), in_baseline=True),
        _acquired("field_strength", "field strength", _ADJUST.format("field_strength"), in_baseline=True),
        _acquired("protocol", "protocol", _ADJUST.format("protocol"), in_baseline=True),
        CovariateSpec("head_size", "head size", "mm³", is_normal=True, in_baseline=True),
        CovariateSpec(
            "mean_fd",
            "head motion",
            "mean framewise displacement, mm",
            in_baseline=True,
            advice=_ADJUST.format("mean_fd"),
        ),
        CovariateSpec(
            "retained_volumes", "retained volumes", in_baseline=True, advice=_ADJUST.format("retained_volumes")
        ),
        CovariateSpec("coverage", "brain coverage", in_baseline=True, advice="Look at the coverage in quality.html."),
        _acquired("repetition_time", "repetition time"),
        _acquired("source_voxel_size", "voxel size"),
        _acquired("fmri_protocol", "fMRI protocol"),
        _acquired("freesurfer_version", "FreeSurfer version", "Process everyone with one version."),
        _acquired("freesurfer_stream", "FreeSurfer stream", "Process everyone with one stream."),
        _acquired(MISSING_BLOCKS, "missing blocks"),
        CovariateSpec(INTERVAL, "interval", "years from the first visit to the last", in_baseline=True),
        _acquired(ACQUISITION_CHANGED, "change of scanner or protocol"),
        CovariateSpec("mmse", "MMSE"),
        CovariateSpec(
            MISSING_SHARE,
            "missing features",
            "share",
            advice="Imputed values can hint at the group. Leave out the block with the gaps.",
        ),
    )
}
FROM_TABLES = ("age", "sex", "education", "site", "mean_fd")
_FROM_ACQUISITION = ("repetition_time", "source_voxel_size", "freesurfer_version", "freesurfer_stream")


def covariate_spec(name: str, values: pd.Series | None = None) -> CovariateSpec:
    """The spec of any column of `Dataset.covariates`. Only its `values` tell whether a user's column is a category."""
    if name in COVARIATES:
        return COVARIATES[name]
    return CovariateSpec(name, name, is_category=values is not None and not pd.api.types.is_float_dtype(values))


def covariates_of(visits: Sequence[Visit], lookups: Mapping[str, Lookup]) -> pd.DataFrame:
    """One row per visit. A covariate that nobody has gets no column."""

    def from_tables(name: str) -> pd.Series:
        return lookups[name].of(visits).iloc[:, 0] if name in lookups else pd.Series(np.nan, range(len(visits)))

    def measured(name: str) -> pd.Series:
        return pd.Series([visit.quality(name) for visit in visits], dtype=float)

    table = pd.DataFrame({name: from_tables(name) for name in FROM_TABLES})
    table["site"] = one_spelling(table["site"])
    for name in SPELLINGS:
        table[name] = one_spelling(from_tables(name))
    table["head_size"] = pd.Series([visit.head_size for visit in visits], dtype=float).fillna(from_tables("head_size"))
    table["mean_fd"] = measured("mean_fd").fillna(table["mean_fd"])
    table["retained_volumes"] = measured("retained_volumes")
    table["coverage"] = measured("coverage").fillna(measured("region_coverage"))
    for name in _FROM_ACQUISITION:
        of_scans = pd.Series([_acquisition(visit, name) for visit in visits], dtype=object)
        table[name] = of_scans.where(of_scans.notna(), table[name]) if name in table else of_scans
    return table.dropna(axis=1, how="all")


def beside(table: pd.DataFrame, covariates: pd.DataFrame) -> pd.DataFrame:
    """The table, and then the covariates. A user's column that is named like one of the table's gets a suffix."""
    return table.join(covariates.rename(columns={name: f"{name}_column" for name in table.columns}))


def as_columns(values: pd.Series, levels: tuple[str, ...]) -> np.ndarray:
    """(visits, columns): a number as it is, or a category, which has several levels, as one indicator for each."""
    if len(levels) == 1:
        return values.to_numpy(dtype=float)[:, None]
    # A saved model's levels are spelt as its own cohort spelt them.
    names = np.array([value.casefold() if isinstance(value, str) else None for value in values], dtype=object)
    indicators = (names[:, None] == np.array([level.casefold() for level in levels], dtype=object)).astype(float)
    indicators[~indicators.any(axis=1)] = np.nan  # unknown, or new to a saved model
    return indicators


def _acquisition(visit: Visit, name: str) -> str | None:
    values = {str(record.acquisition[name]) for record in visit.records if record.acquisition.get(name)}
    if name == "freesurfer_version":
        values = set(map(freesurfer_version, values))
    return ", ".join(sorted(values)) or None


def one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in letter case, or by a full stop at the end, become one."""
    spelling = {name.casefold().rstrip("."): name for name in sorted(names.dropna(), reverse=True)}
    return names.map(lambda name: spelling[name.casefold().rstrip(".")], na_action="ignore").astype(object)
