"""Screen a cohort for impossible values, poor scans, gaps, duplicates and look-alikes.

The participant level excludes impossible scans too, but stored features and tables have not all been through it.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, groupby

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bidsapp.blocks import BlockSpec
from bidsapp.clinical.freesurfer_names import HEAD_SIZE
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import MISSING_BLOCKS
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.layout import Layout
from bidsapp.cohort.scans import (
    DUPLICATE,
    FAILED_CHECK,
    IMPOSSIBLE,
    NO_FEATURES,
    judged_scans,
    lost_scans,
)
from bidsapp.cohort.visits import Visit
from bidsapp.errors import listing
from bidsapp.findings.base import AnyFinding
from bidsapp.findings.features import ImputedValues, PoorScans, RawSeries
from bidsapp.findings.people import LookAlikes
from bidsapp.sources.denoised.imported import RAW_BAND, WAS_RAW
from bidsapp.sources.denoised.xcpd import positions
from bidsapp.sources.fmri import median_correlation, why_too_alike
from bidsapp.sources.quality import Verdict
from bidsapp.sources.valid_values import is_unmeasured, why_impossible
from bidsapp.stats.likeness import alike_pairs
from bidsapp.store.files import read_header, read_table
from bidsapp.store.records import Record

_LEAST_DISTINCT_VALUES = 10  # fewer can agree by chance
_MOST_VALUES_COUNTED = 2000

_MOST_COLUMNS = 500  # of a block, evenly spaced; more tell people apart no better
_LARGEST_SHARE = 0.25  # of the cohort; a larger set of alike scans is a site or a diagnosis, and no person


def without_impossible_values(cohort: Cohort) -> Cohort:
    """Leave out the visits that have a value outside the valid range of one of the cohort's blocks."""
    for name in cohort.specs:
        cohort = cohort.without(IMPOSSIBLE, impossible_in(cohort, name).get)
    return without_impossible_runs(cohort)


def without_impossible_runs(cohort: Cohort, *, keeps_visits: bool = False) -> Cohort:
    """Drop impossible runs, and note values that count as unknown. `keeps_visits` spares visits with no other."""
    for name, spec in cohort.specs.items():
        if spec.geometry.is_tabular:
            cohort = cohort.noting(*_zero_notes(spec, cohort.table_of(name)))
    if any(spec.compute for spec in cohort.specs.values()):
        cohort = _without_runs(cohort, _why_regions_are_too_alike, keeps_visits=keeps_visits)
    if any(spec.scales_with_head_size for spec in cohort.specs.values()):
        cohort = cohort.noting(*_head_size_notes(cohort))
    return cohort


def impossible_in(cohort: Cohort, block: str) -> dict[Visit, str]:
    """Return the visits whose regions or variables in this block cannot be right, each with the reason."""
    spec = cohort.specs[block]
    if not spec.geometry.is_tabular:
        return {}
    table = cohort.table_of(block)
    names = list(table.columns)
    # A table may be in other units on purpose.
    is_own_table = spec.is_imaging and block in cohort.block_tables
    remedy = ". If these are other units, give the block another name" if is_own_table else ""
    reasons = {}
    for visit, values in zip(cohort.visits, table.to_numpy(dtype=float), strict=True):
        reason = why_impossible(spec, names, values)
        if reason:
            reasons[visit] = f"has {reason}{remedy}"
    return reasons


def why_no_sound_run(visit: Visit) -> str | None:
    """Return why none of a visit's runs can be right, or None if one can or it has none."""
    reasons = [_why_regions_are_too_alike(visit, run) for run in visit.runs]
    return f"has no usable run: {reasons[0]}" if reasons and all(reasons) else None


def with_matching_regions(cohort: Cohort, regions: Sequence[str] | None = None) -> Cohort:
    """Drop the runs whose series cannot be matched with these regions, by default those of the widest table.

    Some tools number the columns by position. Where a parcel is lost, all later ones then move up by one.
    """
    if not any(spec.geometry.is_connectome for spec in cohort.specs.values()):
        return cohort
    headers = {path: tuple(read_header(path)) for visit in cohort.visits for path in visit.files("timeseries")}
    counts = Counter(headers.values())
    wanted = tuple(regions or max(counts, key=lambda header: (len(header), counts[header]), default=()))

    def mismatch(visit: Visit, run: Record) -> str | None:
        header = headers[visit.root / run.files["timeseries"]] if "timeseries" in run.files else wanted
        if header == wanted or not any(names == positions(len(names)) for names in (header, wanted)):
            return None
        whose = "the model" if regions else "the others"
        difference = f"{len(header)} columns against {len(wanted)}"
        if len(header) == len(wanted):
            difference = f"the columns {listing(header, most=2)} against {listing(wanted, most=2)}"
        return f"its series have {difference} in {whose}, and regions that are only numbered cannot be matched"

    return _without_runs(cohort, mismatch)


def _without_runs(
    cohort: Cohort, reason_of: Callable[[Visit, Record], str | None], *, keeps_visits: bool = False
) -> Cohort:
    """Drop the runs for which `reason_of` gives a reason. A visit stays while it has another run."""
    visits = []
    lost = {}
    notes = []
    for visit in cohort.visits:
        reasons = {run.name: reason_of(visit, run) for run in visit.runs}
        problems = [f"{name} is not used: {reason}" for name, reason in reasons.items() if reason]
        if problems and all(reasons.values()):
            lost[visit] = "; ".join(problems)
        elif problems:
            notes += [f"{problem}." for problem in problems]
            visit = replace(visit, records=tuple(record for record in visit.records if not reasons.get(record.name)))
        visits.append(visit)
    cohort = replace(cohort, visits=tuple(visits)).noting(*notes)
    return cohort if keeps_visits else cohort.without(NO_FEATURES, lost.get)


def _why_regions_are_too_alike(visit: Visit, run: Record) -> str | None:
    if "median_correlation" in run.quality or "relmat" not in run.files:
        return None  # it was judged when it was written, or has no regions
    matrix = read_table(visit.root / run.files["relmat"]).iloc[:, 1:]
    return why_too_alike(median_correlation(matrix.to_numpy(dtype=float)))


def _zero_notes(spec: BlockSpec, table: pd.DataFrame) -> list[str]:
    is_zero = is_unmeasured(spec, list(table.columns), table.to_numpy(dtype=float))
    absent = table.columns[is_zero.any(axis=0) & (is_zero | table.isna().to_numpy(dtype=bool)).all(axis=0)]
    return [f"In {spec.noun}, {listing(absent)} is 0 for everyone, so it was not measured."] if len(absent) else []


def _head_size_notes(cohort: Cohort) -> list[str]:
    impossible = [
        f"{visit.participant_id} ({visit.regional_values[HEAD_SIZE].iloc[0]:.10g} mm^3)"
        for visit in cohort.visits
        if HEAD_SIZE in visit.regional_values and np.isnan(visit.head_size)
    ]
    return [f"An impossible head size counts as unknown: {listing(impossible, most=20)}."] if impossible else []


def naming_poor_scans(cohort: Cohort) -> Cohort:
    """Add what an analysis must say of its blocks' scans: which were lost, kept though they fail, or raw."""
    visits = cohort.levels.visits
    blocks = [*cohort.specs, *(spec.name for spec in cohort.skipped_blocks)]
    # `Cohort.exclusions` shows these parts for the people who stay.
    losses = (*cohort.left_out, *(loss for visit in visits for loss in lost_scans(visit)))
    failing = (loss for loss in losses if loss.stage == FAILED_CHECK)
    parts = tuple(part for part in (*cohort.listed_parts, *failing) if part.is_about(blocks))

    findings: list[AnyFinding] = []
    reasons = {
        name: judgement.faults[0].text
        for visit in visits
        for name, judgement in judged_scans(visit, cohort.specs).items()
        if judgement.verdict == Verdict.FAIL
    }
    if reasons:
        findings.append(PoorScans(reasons=reasons))
    runs = [run for visit in visits for run in visit.runs if "timeseries" in run.files]
    raw = [run.name for run in runs if run.acquisition.get(WAS_RAW)]
    if raw and any(spec.geometry.is_connectome for spec in cohort.specs.values()):
        findings.append(RawSeries(scans=raw, n_runs=len(runs), band=RAW_BAND))
    return replace(cohort, listed_parts=parts).with_findings(*findings)


def with_imputation_finding(cohort: Cohort, matrix: FeatureMatrix, is_answered: Sequence[bool] | None = None) -> Cohort:
    """Add a finding on who lacks some regions or variables. Those that nobody has are not counted."""
    # Nothing stands in for the values of someone who gets no answer.
    visits = cohort.visits if is_answered is None else list(compress(cohort.visits, is_answered))
    rows = matrix.rows_of(visits)
    lacking: dict[str, list[str]] = {}
    has_structures = False
    for block in matrix.layout.features:
        if block.geometry.is_tabular:
            is_missing = matrix.is_missing(block)[rows]
            is_imputed = is_missing & ~is_missing.all(axis=0) & ~matrix.is_absent(block)[rows, None]
            has_structures |= block.spec.is_imaging and bool(is_imputed.any())
            for row, column in np.argwhere(is_imputed):
                lacking.setdefault(visits[row].participant_id, []).append(block.geometry.names[column])
    if not lacking:
        return cohort
    finding = ImputedValues(
        features={person: list(dict.fromkeys(lacking[person])) for person in sorted(lacking)},
        has_structures=has_structures,
    )
    if len(lacking) > finding.most_named:
        cohort = cohort.noting(f"Missing values were imputed for {', '.join(finding.features)}.")
    return cohort.with_findings(finding)


def missing_blocks(matrix: FeatureMatrix) -> list[str]:
    """Return, for each row, the names of the blocks that it lacks, or "none"."""
    names = np.array([block.name for block in matrix.layout.features])
    is_absent = np.column_stack([matrix.is_absent(block) for block in matrix.layout.features])
    return [" + ".join(names[row]) or "none" for row in is_absent]


def with_missing_blocks_noted(cohort: Cohort, matrix: FeatureMatrix) -> Cohort:
    """Add the pattern of missing blocks as a covariate. The matrix is made by now, so no model can read it."""
    if not matrix.layout.keeps_incomplete:
        return cohort
    patterns = dict(zip(matrix.row_of, missing_blocks(matrix), strict=True))
    return replace(cohort, derived={**cohort.derived, MISSING_BLOCKS: patterns})


def data_digests(row: np.ndarray, layout: Layout) -> dict[str, str]:
    """Return a digest of one visit's values in each block, from which they cannot be recovered."""
    digests = {}
    for block in layout.features:
        values = np.nan_to_num(row[block.span])
        sample = values[:: len(values) // _MOST_VALUES_COUNTED + 1]
        if len(np.unique(sample)) >= _LEAST_DISTINCT_VALUES:
            digests[block.name] = hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:20]
    return digests


def without_duplicates(cohort: Cohort, matrix: FeatureMatrix) -> Cohort:
    """Keep the first of the IDs that have the same data, or none of them if their labels differ."""
    alike: dict[tuple[str, str], list[Visit]] = {}
    for visit, row in zip(cohort.visits, matrix.rows_of(cohort.visits), strict=True):
        for block_and_digest in data_digests(matrix.values[row], matrix.layout).items():
            alike.setdefault(block_and_digest, []).append(visit)

    nouns = {block.name: block.noun for block in matrix.layout.features}
    reasons: dict[Visit, str] = {}
    for (block, _), visits in alike.items():
        labels_differ = len({visit.label for visit in visits}) > 1
        for visit in visits:
            twin = next((other for other in visits if other.person != visit.person), None)
            if twin and (labels_differ or visit.person != visits[0].person):
                ending = ", but another label" if labels_differ else ""
                reasons.setdefault(visit, f"has the same values of {nouns[block]} as {twin.participant_id}{ending}")
    return cohort.without(DUPLICATE, reasons.get)


def with_look_alikes_together(cohort: Cohort, matrix: FeatureMatrix) -> Cohort:
    """Make one family of alike IDs and their relatives, so that no split divides them, and add a finding."""
    first_visits = [next(visits) for _, visits in groupby(cohort.visits, key=lambda visit: visit.person)]
    alike = _alike_people(first_visits, matrix)
    related = _related_people(first_visits)
    known_sets = _sets(related, len(first_visits))
    alike = alike[known_sets[alike[:, 0]] != known_sets[alike[:, 1]]]
    if not len(alike):
        return cohort

    sets = _sets(np.concatenate([alike, related]), len(first_visits))
    family_of: dict[str, str] = {}
    participants = []
    for code in np.unique(sets[alike[:, 0]]):
        members = [first_visits[position] for position in np.flatnonzero(sets == code)]
        family = next((visit.family for visit in members if visit.family), f"like {members[0].participant_id}")
        family_of |= {visit.person: family for visit in members}
        participants.append([visit.participant_id for visit in members])
    visits = tuple(replace(visit, family=family_of.get(visit.person, visit.family)) for visit in cohort.visits)
    return replace(cohort, visits=visits).with_findings(LookAlikes(participants=participants))


def _alike_people(visits: list[Visit], matrix: FeatureMatrix) -> np.ndarray:
    """Return the positions of the visits that are alike in any block, of shape (n_pairs, 2)."""
    rows = matrix.rows_of(visits)
    found = [np.empty((0, 2), dtype=int)]
    for block in matrix.layout.features:
        step = len(block.columns) // _MOST_COLUMNS + 1
        holders = np.flatnonzero(~matrix.is_absent(block)[rows])
        if not len(holders):
            continue
        pairs = holders[alike_pairs(matrix.values[:, block.span][:, ::step][rows[holders]])]
        sets = _sets(pairs, len(visits))
        is_small = np.bincount(sets) <= _LARGEST_SHARE * len(visits)
        found.append(pairs[is_small[sets[pairs[:, 0]]]])
    return np.concatenate(found)


def _related_people(visits: list[Visit]) -> np.ndarray:
    """Pair each person of a named family with its first, as positions of shape (n_pairs, 2)."""
    first_of: dict[str, int] = {}
    pairs = []
    for position, visit in enumerate(visits):
        if visit.family:
            pairs.append((first_of.setdefault(visit.family, position), position))
    return np.array(pairs, dtype=int).reshape(-1, 2)


def _sets(pairs: np.ndarray, n_people: int) -> np.ndarray:
    """Return a code for each person, which is equal for those whom a chain of pairs connects."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(n_people, n_people))
    return connected_components(links, directed=False)[1]
