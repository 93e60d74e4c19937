"""Say which covariates bear on the blocks in use. Only those are matched on, enter the baseline, and are described."""

from collections.abc import Collection, Sequence

from bidsapp.clinical.column_roles import is_test_score, volume_columns
from bidsapp.clinical.dictionary import Role
from bidsapp.clinical.freesurfer_names import regional_feature
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import (
    ACQUISITION_CHANGED,
    FIRST_SCORE,
    INTERVAL,
    MISSING_BLOCKS,
    CovariateSpec,
    Origin,
    covariate_spec,
)
from bidsapp.cohort.scans import source_kinds
from bidsapp.cohort.table_blocks import known_block_of
from bidsapp.sources import source_of

_CONFOUNDERS = (
    *("age", "sex", FIRST_SCORE, "site", "scanner", "manufacturer", "field_strength", "protocol"),
    *("freesurfer_version", "freesurfer_stream"),
    *(INTERVAL, ACQUISITION_CHANGED, MISSING_BLOCKS),
    *("mean_fd", "repetition_time", "source_voxel_size", "fmri_protocol"),
)


def relevant_covariates(cohort: Cohort, named: Collection[str] = ()) -> list[str]:
    """Return the names of the cohort's covariates that bear on its blocks, or that are among the `named` ones."""
    covariates = cohort.covariates
    sources = source_kinds(cohort.levels.visits)
    origins = {block: _origin_of(cohort, block, sources.get(block)) for block in cohort.specs}
    origin = max(origins.values(), default=Origin.PERSON)
    lacks_sites = "site" not in covariates or covariates["site"].isna().any()
    in_tables = {entry.variable for entry in cohort.dictionary.columns}
    # A table's protocol can be a phase of the study, as ADNI's is, with assays and raters of its own.
    stated = {"protocol"} & in_tables
    # Motion that the user gives beside their own measures of scans may be that of those very scans.
    if any(origins[block] is Origin.SCAN for block in origins.keys() & cohort.block_tables.keys()):
        stated |= {"mean_fd"} & in_tables

    def bears(spec: CovariateSpec) -> bool:
        return spec.origin <= origin or (spec.tells_site and lacks_sites) or spec.name in stated

    return [name for name in covariates.columns.tolist() if name in named or bears(covariate_spec(name))]


def confounders_of(cohort: Cohort, match_on: Sequence[str]) -> list[CovariateSpec]:
    """Return the covariates that could pass for disease in the blocks in use, on which the groups are matched.

    `match_on` names further columns, which `Cohort.using_columns` must have taken. The label is never among them.
    """
    relevant = relevant_covariates(cohort)
    names = [*(name for name in _CONFOUNDERS if name in relevant), *map(cohort.covariate_name, match_on)]
    covariates = cohort.covariates
    return [covariate_spec(name, covariates[name]) for name in dict.fromkeys(names) if name in covariates]


def _origin_of(cohort: Cohort, block: str, source: str | None) -> Origin:
    """Return what a block's values come from. A column that is not understood could come from anything."""
    spec = cohort.specs[block]
    if spec.variables:
        return Origin.PERSON
    if source and block not in cohort.block_tables:
        return Origin.FMRI if source_of(source).has_runs else Origin.SCAN
    if spec.is_imaging:
        return Origin.SCAN if spec.geometry.is_tabular else Origin.FMRI

    values, entries = cohort.table_of(block), cohort.entries_of(block)
    clinical = {name for name, entry in entries.items() if entry.role is Role.TEST or known_block_of(entry)}
    others = {name for name in values.columns.tolist() if name not in clinical and not is_test_score(name)}
    structural = {*volume_columns(block, values, entries), *filter(regional_feature, others)}
    if others - structural:
        return Origin.FMRI
    return Origin.SCAN if others or spec.scales_with_head_size else Origin.PERSON
