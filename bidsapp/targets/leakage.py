"""Finds the columns that would give the answer away, and takes them out of the blocks."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.choice import Choice
from bidsapp.blocks.registry import REGIONS_SUFFIX
from bidsapp.clinical.column_roles import is_about_the_future, words_of
from bidsapp.clinical.dictionary import NONE, Column, OpenQuestions, Question, Role
from bidsapp.clinical.leakage import roles_by_values, separating_columns
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import VARIABLES
from bidsapp.clinical.visit_columns import is_after_first_visit
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import blocks_in_use, without_columns
from bidsapp.cohort.table_blocks import table_block_name
from bidsapp.errors import InputError, listing
from bidsapp.findings.features import ClassGivenAway
from bidsapp.targets.base import Target

_LEAST_ROWS = 12  # for a column to rise with another by no accident
_AS_GOOD_AS_EQUAL = 0.95  # a correlation that leaves room for ages in whole years
_PARTS_TRIED = 10
_ROUNDED = 0.15  # of the SD of a ratio's logarithm
_OF_THE_ANSWER = (Role.LABEL_COPY, Role.ONE_GROUP, Role.SEPARATES, Role.OUTCOME, Role.EVENT, Role.LAST_CONTACT)


def without_leaks(
    cohort: Cohort,
    features: Sequence[str],
    answers: Collection[str],
    leaks_outcome: Callable[[str], bool],
) -> Cohort:
    """Take the answers out of the covariates, and the columns that leak them out of the features.

    Parameters
    ----------
    cohort : Cohort
    features : sequence of str
        The analysis names these blocks and parts. Without any, it takes the automatic ones.
    answers : collection of str
        These columns hold the outcome. They go, with any column that only recodes one.
    leaks_outcome : callable
        It tells from a column's name whether it leaks the outcome. Such a column stays only if the user spelt it out.
    """
    names = [cohort.covariate_name(answer) for answer in answers]
    keys = {column_key(spelling) for name in (*answers, *names) for spelling in _spellings(name)}
    truths = [pd.to_numeric(cohort.cells_of(answer), errors="coerce").to_numpy(float) for answer in answers]
    rows = [visit.row for visit in cohort.visits]
    choices = list(map(Choice.parse, features))
    patterns = [*cohort.plan.blocks.values(), *(choice.pattern for choice in choices)]
    spelt_out = {column_key(glob) for pattern in patterns for glob in pattern.split(",") if "*" not in glob}
    named = {name for choice in choices for name in (choice.block, table_block_name(choice.block))}

    dropped = []
    for block in blocks_in_use(cohort, features):
        table = cohort.block_tables[block].values
        gone = [
            column
            for column, values in zip(table.columns.tolist(), table.to_numpy(float)[rows].T, strict=True)
            if column_key(column) in keys
            or any(_recodes(values, truth) for truth in truths)
            or (column_key(column) not in spelt_out and leaks_outcome(column))
        ]
        if gone:
            cohort = without_columns(cohort, block, dict.fromkeys(gone, "it would give the answer away"), Role.OUTCOME)
            dropped += gone
        if block in named and block not in cohort.specs:
            raise InputError(
                f"The block {block} holds only {listing(gone)}, which would give the answer away. "
                "Choose other --features."
            )
    if dropped and not features and not _has_automatic_features(cohort):
        raise InputError(
            f"No features are left, since {listing(dropped)} would give the answer away. Add other measurements, or "
            "name some with --features."
        )
    if dropped:
        cohort = cohort.noting(f"These would give the answer away, and are no features: {listing(dropped, most=12)}.")
    return replace(cohort, label_covariates=(*cohort.label_covariates, *names))


def without_separators(cohort: Cohort, features: Sequence[str], targets: Sequence[Target]) -> Cohort:
    """Leave out the columns that alone give a class away, unless the user asked for them or for their block."""
    blocks = [] if features else [name for name in blocks_in_use(cohort, []) if name not in cohort.plan.blocks]
    found: dict[str, str] = {}
    questions = []
    for block in blocks:
        lookup = cohort.block_tables[block]
        reasons = {}
        for target in targets if lookup.entries else ():
            visits = [visit for visit in reversed(cohort.visits) if target.outcome_of(visit) is not None]
            firsts = list({visit.person: visit for visit in visits}.values())
            classes = target.group_codes(np.array([target.outcome_of(visit) for visit in firsts]))
            values = lookup.values.to_numpy(float)[[visit.row for visit in firsts]].T
            for position, reason in separating_columns(values, classes, target.groups).items():
                if not lookup.entries[lookup.values.columns[position]].is_declared:
                    reasons[lookup.values.columns[position]] = reason
        if reasons:
            cohort = without_columns(
                cohort, block, {name: f"it {why}" for name, why in reasons.items()}, Role.SEPARATES
            )
            found |= reasons
            text = "it {}, and no other feature is left. If it did not define the groups, give it the role measurement."
            questions += [
                Question(*lookup.entries[name].key, "role", text.format(why)) for name, why in reasons.items()
            ]
    if not found:
        return cohort
    if not _has_automatic_features(cohort):
        raise OpenQuestions(questions, cohort.dictionary.draft(questions))
    return cohort.with_findings(ClassGivenAway(columns=found))


def _has_automatic_features(cohort: Cohort) -> bool:
    return any(spec.is_automatic and cohort.holders(name) for name, spec in cohort.specs.items())


def refuse_leaks(cohort: Cohort, covariates: Iterable[str], target: Target, options: str = "--covariates") -> None:
    """Raise `InputError` if one of the covariates, which these `options` named, gives the outcome away."""
    cohort = replace(cohort, visits=tuple(visit for visit in cohort.visits if target.outcome_of(visit) is not None))
    for name in map(cohort.covariate_name, covariates):
        entry = cohort.entry_of(name)
        why, remedy = target.leak_in(cohort, name), f"Leave it out of {options}"
        if entry.is_declared and entry.stated.role in _OF_THE_ANSWER:
            why = f"the dictionary gives it the role {entry.stated.role}"
        elif not why and not entry.is_declared:
            why = _why_it_tells_the_groups(cohort, name, target)
            remedy += f" or, if it did not define the groups, declare the role of {entry.name} (--dictionary)"
        if why:
            raise InputError(f"The covariate {name} would give the answer away: {why}. {remedy}.")


def refuse_named_leaks(cohort: Cohort, target: Target) -> None:
    """Refuse a leak in any role, since adjusting for one would put it into every feature."""
    refuse_leaks(cohort, cohort.named_covariates, target, "--adjust, --baseline and --match-on")


def _why_it_tells_the_groups(cohort: Cohort, covariate: str, target: Target) -> str | None:
    """Judge a covariate as a table's columns are judged, by each person's first visit."""
    if len(target.groups) < 2:
        return None
    firsts = np.unique([visit.person for visit in cohort.visits], return_index=True)[1]
    groups = target.group_codes(np.array([target.outcome_of(cohort.visits[row]) for row in firsts]))
    cells = cohort.covariates[covariate].iloc[firsts]
    codes = np.where(cells.isna(), np.nan, pd.factorize(cells)[0])
    reasons = [why for role, why in roles_by_values(codes[None], groups).values() if role in _OF_THE_ANSWER]
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    reasons += [f"it {why}" for why in separating_columns(numbers[None], groups, target.groups).values()]
    return reasons[0] if reasons else None


def is_as_good_as(values: np.ndarray, truth: np.ndarray) -> bool:
    """Tell whether the values only recode a number, or follow it as closely as a year of birth follows the age."""
    return _recodes(values, truth) or _runs_with(values, truth) or _runs_with(-values, truth)


def columns_as_good_as(cohort: Cohort, features: Sequence[str], numbers: np.ndarray) -> set[str]:
    """Return the features that all but repeat each visit's number: alone, or as two whose ratio it is."""
    rows = [visit.row for visit in cohort.visits]
    tables = [cohort.block_tables[block].values for block in blocks_in_use(cohort, features)]
    columns = {
        name: values for table in tables for name, values in zip(table, table.to_numpy(float)[rows].T, strict=True)
    }
    found = {name for name, values in columns.items() if is_as_good_as(values, numbers)}
    others = {name: values for name, values in columns.items() if name not in found}
    return set(map(str, found | _parts_of_ratio(others, numbers)))


def _parts_of_ratio(columns: Mapping[Hashable, np.ndarray], numbers: np.ndarray) -> set[Hashable]:
    """One part of a ratio goes with it, so each of the columns that do so most is tried against all the others."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.ma.masked_invalid(np.log([numbers, *columns.values()]))
    ratio, logs = logs[0], logs[1:]
    if not columns or ratio.count() < _LEAST_ROWS:
        return set()
    strengths = abs((logs * (ratio - ratio.mean())).mean(axis=1)) / logs.std(axis=1)
    names = list(columns)
    for first in np.argsort(-strengths.filled(0))[:_PARTS_TRIED]:
        for sign in (1, -1):
            errors = sign * (logs[first] - logs) - ratio
            is_exact = (errors.std(axis=1) < _ROUNDED * ratio.std()).filled(False)
            for second in np.flatnonzero(is_exact & (errors.count(axis=1) >= _LEAST_ROWS)):
                return {names[first], names[second]}
    return set()


def restating_columns(cohort: Cohort, features: Sequence[str], target: Target, numbers: np.ndarray) -> set[str]:
    """Return the features that all but repeat each visit's number, or the class that the target makes of it.

    Those classes were not known when the tables were read, so their columns have been judged only by the labels.
    """
    rows = [visit.row for visit in cohort.visits]
    firsts = np.unique([visit.person for visit in cohort.visits], return_index=True)[1]
    classes = target.group_codes(np.array([target.outcome_of(cohort.visits[row]) for row in firsts]))
    found = columns_as_good_as(cohort, features, numbers)
    for block in blocks_in_use(cohort, features):
        table, entries = cohort.block_tables[block].values, cohort.entries_of(block)
        verdicts = roles_by_values(table.to_numpy(float)[rows].T[:, firsts], classes)
        copies = (table.columns[position] for position, (role, _) in verdicts.items() if role in _OF_THE_ANSWER)
        found |= {name for name in copies if not (name in entries and entries[name].is_declared)}
    return found


def without_source_scans(cohort: Cohort, features: Sequence[str], column: str, numbers: np.ndarray) -> Cohort:
    """Leave out the scans' blocks in which a region all but repeats each visit's number, unless they are named."""

    def repeats(spec: BlockSpec) -> bool:
        regions = spec.name if spec.geometry.is_tabular else spec.name + REGIONS_SUFFIX
        values = cohort.table_of(regions).to_numpy(float) if regions in cohort.specs else np.empty((0, 0))
        return any(is_as_good_as(region, numbers) for region in values.T)

    of_scans = (spec for name, spec in cohort.specs.items() if spec.is_automatic and name not in cohort.block_tables)
    found = {} if features else {spec.name: replace(spec, is_automatic=False) for spec in filter(repeats, of_scans)}
    if not found:
        return cohort
    cohort = replace(cohort, specs={**cohort.specs, **found})
    why = f"{column} seems to have been measured in {listing(found)}, which would give the answer away"
    if not _has_automatic_features(cohort):
        raise InputError(f"No features are left, since {why}. Add other measurements, or name some with --features.")
    return cohort.noting(f"{why}. That is used only if --features names it.")


def foretelling_columns(cohort: Cohort, features: Sequence[str]) -> set[str]:
    """Return the features that were not known at the scan: those of a later visit, and those named like outcomes."""
    entries = (item for block in blocks_in_use(cohort, features) for item in cohort.entries_of(block).items())
    return {name for name, entry in entries if _foretells(name, entry)}


def why_not_known_at_scan(cohort: Cohort, covariate: str) -> str | None:
    """Say so if a covariate is of a later visit, or named like an outcome."""
    why = "it seems to come from after the scan, as no dictionary gives it the role measurement"
    return why if _foretells(covariate, cohort.entry_of(covariate)) else None


def why_not_known_before_follow_up(cohort: Cohort, covariate: str) -> str | None:
    """Say so too if a covariate tells how long people were followed. The outcomes must have a `time`."""
    values = pd.to_numeric(cohort.covariates[covariate], errors="coerce")
    if follow_up_columns(cohort, [values.set_axis([visit.row for visit in cohort.visits]).to_frame()]):
        return "it holds how long people were followed, or their age by then"
    return why_not_known_at_scan(cohort, covariate)


def _foretells(name: str, entry: Column) -> bool:
    is_cleared = entry.visit.casefold() == NONE or (entry.is_declared and entry.role is Role.MEASUREMENT)
    return is_after_first_visit(entry) or (not is_cleared and is_about_the_future(name))


def follow_up_columns(cohort: Cohort, tables: Iterable[pd.DataFrame] | None = None) -> set[str]:
    """Return the columns that hold how long people were followed for an event, or their age by then.

    The `tables` of numbers are indexed by `Visit.row`. By default they are those of the blocks.
    """
    followed = tuple(visit for visit in cohort.visits if visit.outcome is not None)
    if not followed:
        return set()
    years = np.array([visit.outcome for visit in followed])["time"]
    ages = replace(cohort, visits=followed).cells_of("age").to_numpy(float)
    rows = [visit.row for visit in followed]
    found = set()
    for table in tables or (lookup.values for lookup in cohort.block_tables.values()):
        for column, values in zip(table.columns.tolist(), table.reindex(rows).to_numpy(float).T, strict=True):
            if _runs_with(values, years) or _runs_with(values - ages, years):
                found.add(str(column))
    return found


def holds_words_of(column: str, other: str) -> bool:
    """Tell whether a column's name holds another's as whole words, as MMSE_m12 holds mmse."""
    return any(f" {words_of(spelling)} " in f" {words_of(column)} " for spelling in _spellings(other))


def _spellings(name: str) -> tuple[str, ...]:
    known = VARIABLES.get(name.casefold())
    return (name, *known.columns, *known.entry_columns) if known else (name,)


def _runs_with(values: np.ndarray, truth: np.ndarray) -> bool:
    values, truth = _known_pairs(values, truth)
    return _can_be_compared(values, truth) and bool(np.corrcoef(values, truth)[0, 1] > _AS_GOOD_AS_EQUAL)


def _recodes(values: np.ndarray, truth: np.ndarray) -> bool:
    """Tell whether the values never fall, or never rise, with the truth, as in a copy, other units, or bands of it."""
    values, truth = _known_pairs(values, truth)
    if not _can_be_compared(values, truth):
        return False
    return any((np.diff(signed[np.lexsort([signed, truth])]) >= 0).all() for signed in (values, -values))


def _known_pairs(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_known = np.isfinite(values) & np.isfinite(truth)
    return values[is_known], truth[is_known]


def _can_be_compared(values: np.ndarray, truth: np.ndarray) -> bool:
    return bool(len(values) >= _LEAST_ROWS and np.ptp(values) and np.ptp(truth))
