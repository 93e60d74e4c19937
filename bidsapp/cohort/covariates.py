"""Describe and look up what is known of a visit besides its features: the person, and how they were scanned."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial

import numpy as np
import pandas as pd

from bidsapp.blocks import BlockSpec
from bidsapp.clinical import acquisition
from bidsapp.clinical.acquisition import (
    DEVICE_FIELDS,
    MODEL_FIELDS,
    SPELLINGS,
    field_of,
    freesurfer_version,
    is_unknown,
)
from bidsapp.clinical.cells import number, plain_code
from bidsapp.clinical.lookups import Lookup
from bidsapp.clinical.records import CellReader, Clinical
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import MEASUREMENTS, VARIABLES
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.sources.nifti import Metadata, Sidecars
from bidsapp.sources.valid_values import LARGEST_HEAD, SMALLEST_HEAD
from bidsapp.wording import counted

MISSING_SHARE = "missing_share"
MISSING_BLOCKS = "missing_blocks"
INTERVAL = "change_interval"
FIRST_SCORE = "first_score"
ACQUISITION_CHANGED = "change_of_acquisition"
_ADJUST = "Read the result beside the baseline, or adjust for it (--adjust {})."
_SCANNER = "Harmonise or match the groups on it; the model may be telling scanners apart."
FROM_TABLES = ("age", "sex", "education", "site", "mean_fd")
_FROM_ACQUISITION = ("repetition_time", "source_voxel_size", "freesurfer_version", "freesurfer_stream")

_TITLES = {"apoe": "APOE e4", "abeta": "amyloid β", "ptau": "p-tau"}  # of the known measurements
_MOST_CODES = 8  # different whole numbers, for a column to be a category

# No head is under 300 or over 3000 mL, so a value's size tells its unit.
_MM3_PER_UNIT = (1, 1e3, 1e6)  # mm^3, mL, L

_IN_SIDECAR: dict[str, Callable[[Metadata], str | None]] = {
    "scanner": lambda metadata: acquisition.scanner(partial(field_of, metadata)),
    "manufacturer": partial(field_of, name="Manufacturer"),
    "field_strength": partial(field_of, name="MagneticFieldStrength"),
    "protocol": acquisition.protocol,
    "fmri_protocol": acquisition.protocol,
}


class Origin(IntEnum):
    """This is what a value comes from. Whatever bears on values of one origin also bears on those of the later ones."""

    PERSON = 0
    SCAN = 1
    FMRI = 2


@dataclass(frozen=True)
class CovariateSpec:
    """A spec says how one covariate is named, compared between the groups, and used.

    Attributes
    ----------
    name, title, units : str
        Files use the name. Reports use the title, and their tables add the units.
    is_category : bool
        It says that the values are names.
    is_normal : bool
        It says that the groups are compared by their means, and not by ranks.
    in_baseline : bool
        It says that the baseline model takes the covariate.
    advice : str
        It says what to do if the groups differ. Without any, a difference is no finding.
    is_acquisition : bool
        It marks a category that says where or how the scans were made or processed.
    origin : Origin
        The covariate bears on the blocks of this origin, and of the later ones.
    tells_site : bool
        It says that the covariate may be the only trace of a site that was not recorded.
    """

    name: str
    title: str
    units: str = ""
    is_category: bool = False
    is_normal: bool = False
    in_baseline: bool = False
    advice: str = ""
    is_acquisition: bool = False
    origin: Origin = Origin.PERSON
    tells_site: bool = False

    @property
    def block_spec(self) -> BlockSpec:
        """Return the spec of its columns in the feature matrix."""
        return BlockSpec(self.name, self.title, "variables", self.units, self.title, is_imaging=False)


def _acquired(name: str, title: str, origin: Origin, advice: str = _SCANNER) -> CovariateSpec:
    return CovariateSpec(name, title, is_category=True, advice=advice, is_acquisition=True, origin=origin)


def _of_scanner(name: str, title: str) -> CovariateSpec:
    return replace(_acquired(name, title, Origin.SCAN, _ADJUST.format(name)), in_baseline=True, tells_site=True)


def _of_runs(name: str, title: str, units: str = "", advice: str = "") -> CovariateSpec:
    advice = advice or _ADJUST.format(name)
    return CovariateSpec(name, title, units, in_baseline=True, advice=advice, origin=Origin.FMRI)


COVARIATES = {
    spec.name: spec
    for spec in (
        CovariateSpec(
            "age",
            "age",
            is_normal=True,
            in_baseline=True,
            advice="Narrow the ages (--include), or adjust for age (--adjust age).",
        ),
        CovariateSpec("sex", "sex", is_category=True, in_baseline=True, advice=_ADJUST.format("sex")),
        CovariateSpec("education", "education", is_normal=True, in_baseline=True, advice=_ADJUST.format("education")),
        CovariateSpec(
            "site",
            "site",
            is_category=True,
            in_baseline=True,
            advice="The headline counts only pairs from one site. Test transfer (--cv site).",
            is_acquisition=True,
        ),
        _of_scanner("scanner", "scanner"),
        _of_scanner("manufacturer", "manufacturer"),
        _of_scanner("field_strength", "field strength"),
        _of_scanner("protocol", "protocol"),
        CovariateSpec("head_size", "head size", "mm³", is_normal=True, in_baseline=True, origin=Origin.SCAN),
        _of_runs("mean_fd", "head motion", "mean framewise displacement, mm"),
        _of_runs("retained_volumes", "retained volumes"),
        _of_runs("coverage", "brain coverage", advice="Look at the coverage in quality.html."),
        _acquired("repetition_time", "repetition time", Origin.FMRI),
        _acquired("source_voxel_size", "voxel size", Origin.FMRI),
        _acquired("fmri_protocol", "fMRI protocol", Origin.FMRI),
        _acquired("freesurfer_version", "FreeSurfer version", Origin.SCAN, "Process everyone with one version."),
        _acquired("freesurfer_stream", "FreeSurfer stream", Origin.SCAN, "Process everyone with one stream."),
        _acquired(MISSING_BLOCKS, "missing blocks", Origin.PERSON),
        CovariateSpec(INTERVAL, "interval", "years from the first visit to the last", in_baseline=True),
        _acquired(ACQUISITION_CHANGED, "change of site or method", Origin.PERSON),
        CovariateSpec(FIRST_SCORE, "first score", in_baseline=True),
        CovariateSpec("mmse", "MMSE"),
        CovariateSpec(
            MISSING_SHARE,
            "missing features",
            "share",
            advice="Imputed values can hint at the group. Leave out the block with the gaps.",
        ),
    )
}


def covariate_spec(name: str, values: pd.Series | None = None) -> CovariateSpec:
    """Return the spec of any column of `Cohort.covariates`. Only `values` tell whether a user's is a category."""
    if name in COVARIATES:
        return COVARIATES[name]
    is_category = values is not None and not pd.api.types.is_float_dtype(values)
    return CovariateSpec(name, _TITLES.get(name, name), is_category=is_category)


def covariates_of(visits: Sequence[Visit], lookups: Mapping[str, Lookup]) -> pd.DataFrame:
    """Return the usual covariates, with a row for each visit. One that nobody has gets no column."""

    def from_tables(name: str) -> pd.Series:
        return lookups[name].column_of(visits) if name in lookups else pd.Series(np.nan, range(len(visits)))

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
    """Join the covariates to a table. A user's column that is named like one of the table's gets a suffix."""
    return table.join(covariates.rename(columns={name: f"{name}_column" for name in table.columns}))


def as_columns(values: pd.Series, levels: tuple[str, ...]) -> np.ndarray:
    """Return a number as one column, or a category as an indicator for each level, with a row for each visit."""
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
    """Give one spelling to the names that differ only in letter case, or by a full stop at the end."""
    spelling = {name.casefold().rstrip("."): name for name in sorted(names.dropna(), reverse=True)}
    return names.map(lambda name: spelling[name.casefold().rstrip(".")], na_action="ignore").astype(object)


def known_names(clinical: Clinical, family_column: str | None) -> dict[str, str]:
    """Map the `column_key` of each known variable's own name, and of the column that gave it, to the variable."""
    names: dict[str, str] = {}
    # Several columns together can name a scanner, so each of them stays a column of its own.
    for name in sorted(COVARIATES.keys() & VARIABLES.keys() - {"scanner"}):
        names |= {column_key(column): name for column in clinical.columns_of(name)[:1]}
    if family_column:
        names |= dict.fromkeys(("family", column_key(family_column)), "family")
    return names | {column_key(name): name for name in (*COVARIATES, *MEASUREMENTS)}


def holds_categories(name: str, values: pd.Series) -> bool:
    """Tell whether a column holds text, or a few whole-number codes. Raise `InputError` if it suits no use."""
    if name in COVARIATES or name in MEASUREMENTS:
        return name in COVARIATES and COVARIATES[name].is_category
    known = values.dropna().tolist()
    numbers = [value for value in known if not isinstance(value, str)]
    texts = [value for value in known if isinstance(value, str)]
    n_codes = len(set(numbers))
    are_codes = n_codes <= _MOST_CODES and all(value.is_integer() for value in numbers)
    if not texts:
        return are_codes and len(numbers) >= 2 * n_codes
    if n_codes > _MOST_CODES and len(numbers) > len(texts):
        raise InputError(f"The column {name} holds numbers, but also '{texts[0]}'. Write a number there, or n/a.")
    n_levels = len(set(known))
    if n_levels > max(_MOST_CODES, len(known) / 2):
        raise InputError(
            f"The column {name} has {n_levels} different texts among {len(known)} visits, too many for categories. "
            "Pool them, or write them as numbers."
        )
    return True


def as_kind(values: pd.Series, *, is_category: bool) -> pd.Series:
    """Convert each value on its own to text, or to a float. Among floats, text is unknown."""
    if is_category:
        return values.map(lambda value: value if isinstance(value, str) else f"{value:.15g}", na_action="ignore")
    return pd.Series([None if isinstance(value, str) else value for value in values], dtype=float)


def look_up_acquisition(
    visits: Sequence[Visit], clinical: Clinical, sidecars: Sidecars
) -> tuple[dict[str, Lookup], list[str]]:
    """Look up head size and each of `SPELLINGS`, from the clinical tables or else from the sidecars.

    Nobody asked for these, so a fault in one stops nothing. The value is unknown, and a note says why.
    """
    columns = {name: clinical.columns_of(name) for name in (*SPELLINGS, "head_size")}
    values: dict[str, list] = {name: [] for name in columns}
    faults: dict[str, list[str]] = {name: [] for name in columns}
    for visit in visits:
        anatomy = list(sidecars.of_anatomy(visit.person, visit.session))
        runs = [list(sidecars.of_run(run.entities)) for run in visit.runs]
        for name, names in columns.items():
            value = None
            try:
                value = _from_tables(name, names, visit, clinical) or _from_sidecars(name, anatomy, runs)
            except InputError as error:
                if name != "head_size" or math.isnan(visit.head_size):
                    faults[name].append(str(error))
            except ValueError as error:
                faults[name].append(f"In the sidecars of {visit.participant_id}: {error}")
            values[name].append(value)

    notes = [
        f"The {COVARIATES[name].title} of {counted(len(found), 'visit', 'visits')} could not be read, and counts as "
        f"unknown. {found[0]}"
        for name, found in faults.items()
        if found
    ]
    if sidecars.faults:
        first = next(iter(sidecars.faults.values()))
        notes.append(f"Sidecars that could not be read were passed over ({len(sidecars.faults)} in all). {first}")
    lookups = {
        name: Lookup(pd.DataFrame({name: column}, dtype=object if name in SPELLINGS else float))
        for name, column in values.items()
    }
    return lookups, notes


def _from_tables(name: str, columns: list[str], visit: Visit, clinical: Clinical) -> str | float | None:
    def value_in(column: str) -> str | None:
        read: CellReader = _head_size if name == "head_size" else partial(_spelt, name)
        cell = clinical.column_at_scan(column, visit.person, visit.session, read, name) if column in columns else None
        return cell.value if cell else None

    if not columns:
        return None
    if name == "scanner" and columns[0] in (*MODEL_FIELDS, *DEVICE_FIELDS):
        return acquisition.scanner(value_in)
    # One column for everyone, because two may name the same thing differently.
    return value_in(columns[0])


def _spelt(name: str, text: str, has_decimal_commas: bool) -> str | None:
    return None if is_unknown(text) else SPELLINGS[name](plain_code(text) if text.endswith(".0") else text)


def _head_size(text: str, has_decimal_commas: bool) -> float | None:
    value = number(text, has_decimal_commas)
    if is_unknown(text) or value in (0, -1, -4):
        return None
    for factor in _MM3_PER_UNIT:
        if value and SMALLEST_HEAD <= value * factor < LARGEST_HEAD:
            return value * factor
    raise ValueError(f"'{text}' is not a head size in mm^3, mL or litres.")


def _from_sidecars(name: str, anatomy: list[list[Metadata]], runs: list[list[Metadata]]) -> str | None:
    """Read the first root that knows. `anatomy` goes by root and then by scan, and `runs` by run and then by root."""
    if name not in _IN_SIDECAR:
        return None

    def known(scans: Iterable[Metadata]) -> Iterable[str]:
        return map(SPELLINGS[name], filter(None, map(_IN_SIDECAR[name], filter(None, scans))))

    if name != "fmri_protocol":
        for scans in anatomy:
            value = _agreed(known(scans))
            if value:
                return value
    if name == "protocol":
        return None
    of_runs = sorted({next(iter(known(by_root)), "") for by_root in runs} - {""})
    # A visit's features are the mean over its runs, so a mixture of protocols is a protocol too.
    return " + ".join(of_runs) or None if name == "fmri_protocol" else _agreed(of_runs)


def _agreed(values: Iterable[str]) -> str | None:
    distinct = {value.casefold(): value for value in values}
    if len(distinct) > 1:
        raise ValueError(f"the scans disagree: {listing((repr(value) for value in distinct.values()), most=3)}.")
    return next(iter(distinct.values()), None)
