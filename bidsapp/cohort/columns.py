"""Decide which columns are features: divide them into blocks, drop some, and ask the open questions."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.choice import Choice
from bidsapp.blocks.registry import BLOCKS, VOLUMES_BLOCK, table_spec
from bidsapp.clinical.column_roles import is_size, is_test_score
from bidsapp.clinical.dictionary import BY_USER, SIZE, Column, OpenQuestions, Question, Role, stated_cells
from bidsapp.clinical.lookups import Lookup
from bidsapp.clinical.sheet_columns import (
    SheetColumn,
    by_feature,
    joined,
    judged_by_values,
    placed_in,
    without_features,
)
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.variables import MEASUREMENTS, VARIABLES
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import COVARIATES
from bidsapp.cohort.table_blocks import spec_of_table, table_block_name, with_scores
from bidsapp.errors import InputError, choices_hint, listing
from bidsapp.sources.valid_values import why_impossible

DEFAULT_BLOCK = "features"
# A wildcard takes the others only if it matches none of these.
_FOR_WILDCARDS = (Role.MEASUREMENT, Role.TEST, Role.SUMMARY, Role.OTHER_VISIT, Role.CONSTANT)
_CIRCULAR = (Role.TEST, Role.LABEL_COPY, Role.OUTCOME)
_NEEDS_NO_NOTE = (Role.ID, Role.TIME, Role.LABEL, Role.COVARIATE, Role.EMPTY, Role.IGNORED, Role.EVENT, Role.CENSORED)


def with_sheet_blocks(
    cohort: Cohort, own: Sequence[SheetColumn], further: Sequence[SheetColumn], whole: Collection[str] = ()
) -> Cohort:
    """Divide columns into blocks, as `--block` says or else by their names, and settle every column's role.

    The study's `own` columns become features unasked, unless the plan names blocks. Only those blocks can take the
    `further` ones. `whole` names the files that are asked for as blocks of their own.
    """
    labels = [visit.label for visit in cohort.visits]
    own = judged_by_values(own, cohort.visits, labels)
    columns = [*own, *judged_by_values(further, cohort.visits, labels)]
    named = {name: _matching(name, pattern, columns) for name, pattern in cohort.plan.blocks.items()}
    taken = {column.key for members in named.values() for column in members}
    usual, notes = _usual_blocks([column for column in own if column.key not in taken])
    others = [name for name in usual if name not in named]

    reserved = {*COVARIATES.keys() - BLOCKS.keys(), "baseline"}
    for name, members in (named | {name: usual[name] for name in others}).items():
        if name in reserved or any(name in visit.blocks for visit in cohort.visits):
            raise InputError(f"--block {name}: the study has something else of that name. Choose another.")
        cohort = cohort.with_blocks(_block_of_columns(name, members, is_automatic=name in named or not named))
        columns = placed_in(name, members, columns)
    if own and not (named or others):
        message = (
            f"{cohort.study.name} has no numeric columns that are features unasked. {' '.join(_left_out(own))} "
            "Name some with --block NAME=COLUMN,COLUMN."
        )
        spec = table_spec(DEFAULT_BLOCK, is_automatic=True)
        cohort = cohort.with_blocks({spec: Lookup.refused(cohort.visits, message)})
    for file in whole:
        name = table_block_name(Path(file).stem)
        values = cohort.block_tables[name].values
        columns = placed_in(name, [each for each in columns if each.table == file and each.name in values], columns)

    if named and others:
        notes.append(f"The measurements that no named block holds can be added (--features {' '.join(others)}).")
    notes += _left_out([column for column in own if column.key not in taken and column.table not in whole])
    dictionary = cohort.dictionary.revised(column.entry for column in columns)
    return replace(cohort, dictionary=dictionary, sheet_columns=tuple(columns)).noting(*notes)


def _usual_blocks(columns: Sequence[SheetColumn]) -> tuple[dict[str, list[SheetColumn]], list[str]]:
    """Return FreeSurfer's blocks, one for the other stated volumes, and one for the other measurements."""
    measurements = [column for column in columns if column.role is Role.MEASUREMENT and column.source]
    regions: dict[tuple[str, str], list[SheetColumn]] = {}
    for column in measurements:
        if column.region and _may_be_in(BLOCKS[column.region.measure], column.entry.units):
            regions.setdefault((column.region.measure, column.table), []).append(column)
    division: dict[str, list[SheetColumn]] = {}
    notes = []
    for (name, _), members in regions.items():
        # Alone, a column called CSF is hardly FreeSurfer's.
        if all(column_key(column.name) == "csf" for column in members):
            continue
        if _has_units_of(BLOCKS[name], joined(by_feature(name, members))):
            division.setdefault(name, []).extend(members)
        else:
            notes.append(
                f"The columns {listing((column.name for column in members), most=3)} have FreeSurfer's names, but "
                f"most rows cannot be {BLOCKS[name].phrase} in {BLOCKS[name].units}, so they are not in that block."
            )
    regional = {column.key for members in division.values() for column in members}
    for column in measurements:
        if column.key not in regional:
            is_volume = column.entry.units not in ("", SIZE) and is_size(column.entry.units)
            division.setdefault(VOLUMES_BLOCK if is_volume else DEFAULT_BLOCK, []).append(column)
    # The order of a file's columns must not change a result.
    return dict(sorted(division.items())), notes


def _may_be_in(spec: BlockSpec, units: str) -> bool:
    return not units or is_size(units) == spec.scales_with_head_size


def _has_units_of(spec: BlockSpec, lookup: Lookup) -> bool:
    table = lookup.values.dropna(how="all")
    n_impossible = sum(bool(why_impossible(spec, list(table.columns), row)) for row in table.to_numpy())
    return n_impossible <= len(table) / 2


def _matching(block: str, pattern: str, columns: Sequence[SheetColumn]) -> list[SheetColumn]:
    usable = [column for column in columns if column.source]
    chosen: list[SheetColumn] = []
    for part in map(str.strip, re.split(r"(?<!\[),", pattern)):
        literal = part.replace("[,]", ",")
        matches = [column for column in usable if column.name == literal] or [
            column for column in usable if fnmatchcase(column.name.lower(), part.lower())
        ]
        if not matches:
            barred = [column for column in columns if fnmatchcase(column.name.lower(), part.lower())]
            hint = choices_hint(part, (column.name for column in usable))
            if barred:
                hint = f"{barred[0].name} has the role '{barred[0].role}'. Leave it out."
            raise InputError(f"In the block {block}, '{part}' matches no column that can be a feature. {hint}")
        chosen += [column for column in matches if column.role in _FOR_WILDCARDS] or matches
    chosen = [
        column
        for column in {column.key: column for column in chosen}.values()
        if column.role not in (Role.TEXT, Role.EMPTY)
    ] or chosen
    # Head size and the scanner are features only in a block of their own.
    return [column for column in chosen if column.role is not Role.COVARIATE] or chosen


def _left_out(columns: Sequence[SheetColumn]) -> list[str]:
    """Return a note on the columns that someone could take for features."""
    others = [column for column in columns if column.role not in (Role.MEASUREMENT, *_NEEDS_NO_NOTE)]
    parts = []
    for role in Role:
        names = sorted(column.name for column in others if column.role is role)
        if names:
            parts.append(f"{listing(names, most=4)} ({role})")
    return [f"These columns are no features unless they are named: {'; '.join(parts)}."] if parts else []


def _block_of_columns(name: str, members: Sequence[SheetColumn], *, is_automatic: bool) -> dict[BlockSpec, Lookup]:
    """Return the block that these columns make, with its values."""
    features = by_feature(name, members)
    lookup = joined(features)
    spec = BLOCKS.get(name)
    if spec and not spec.geometry.is_tabular:
        raise InputError(f"The block {name} holds {spec.kind}, which a table cannot give. Choose another name.")
    circular = [feature for feature, columns in features.items() if columns[0].role in _CIRCULAR]
    if spec:
        spec = with_scores(spec, lookup.values, circular)
    else:
        spec = spec_of_table(name, lookup.values, lookup.entries, circular)
    return {replace(spec, is_automatic=is_automatic): lookup}


def require_answers(
    cohort: Cohort,
    features: Sequence[str],
    columns: Collection[str],
    on_outcome: Iterable[Question] = (),
    *,
    trains: bool = True,
    foretells: bool = False,
) -> None:
    """Stop the analysis once, by raising `OpenQuestions` with every question that bears on it.

    `features` are the blocks and parts that it names, if any, and `columns` its further covariates and its outcome.
    `on_outcome` are its target's questions. It `foretells` if its outcome lies after the scan.
    """
    used = _used_keys(cohort, blocks_in_use(cohort, features), columns) if cohort.dictionary.questions else set()

    def matters(question: Question) -> bool:
        is_used = column_key(question.column) in used
        return {"always": True, "training": trains, "if used": is_used, "forecast": is_used and foretells}[
            question.matters
        ]

    questions = list(dict.fromkeys((*filter(matters, cohort.dictionary.questions), *on_outcome)))
    if questions:
        raise OpenQuestions(questions, cohort.dictionary.draft(questions))


def blocks_in_use(cohort: Cohort, features: Sequence[str]) -> list[str]:
    """Return the blocks from tables among those that are named, or else among the automatic ones."""
    named = {name for choice in map(Choice.parse, features) for name in (choice.block, table_block_name(choice.block))}
    candidates = named or {name for name, spec in cohort.specs.items() if spec.is_automatic}
    return sorted(candidates & cohort.block_tables.keys() & cohort.specs.keys())


def columns_for_model(cohort: Cohort) -> list[dict[str, str]]:
    """Return the rows of the dictionary that a model of this cohort needs to read another study's tables alike."""
    used = _used_keys(cohort, cohort.specs, cohort.named_covariates)
    rows: dict[str, dict[str, str]] = {}
    for entry in cohort.dictionary.columns:
        is_outcome = entry.role in (Role.LABEL, Role.EVENT, Role.CENSORED, Role.LAST_CONTACT, Role.OUTCOME, Role.TIME)
        is_needed = column_key(entry.name) in used or (is_outcome and entry.stated.source == BY_USER)
        if is_needed and (cells := _cells_for_model(entry)):
            rows.setdefault(entry.name, {"column": entry.name} | cells)
    return list(rows.values())


def _cells_for_model(entry: Column) -> dict[str, str]:
    cells = stated_cells(entry.stated)
    if entry.role is Role.MEASUREMENT:
        cells.pop("role", None)  # the model finds its features by their names
    # Words and dates are found again, and could be someone's own.
    numbers = [code for code in entry.missing_codes if code.lstrip("-").replace(".", "", 1).isdigit()]
    return cells | ({"missing_codes": "; ".join(numbers)} if numbers else {})


def _used_keys(cohort: Cohort, blocks: Iterable[str], columns: Collection[str]) -> set[str]:
    """Return the `column_key` of the columns that give these blocks, these further columns or a usual covariate."""
    names = [*columns, *cohort.plan.columns.values(), cohort.label_column or ""]
    variables = {name.casefold() for name in columns}
    for block in blocks:
        names += (entry.name for entry in cohort.entries_of(block).values())
        variables.update(cohort.specs[block].variables)
    names += (column for name in variables & VARIABLES.keys() for column in VARIABLES[name].columns)
    names += (
        entry.name for entry in cohort.dictionary.columns if entry.variable and entry.variable not in MEASUREMENTS
    )
    criteria = column_key(" ".join(cohort.plan.include))
    names += (question.column for question in cohort.dictionary.questions if column_key(question.column) in criteria)
    return set(map(column_key, names))


def without_covariates_as_features(cohort: Cohort, covariates: Sequence[str]) -> Cohort:
    """Take the columns that an analysis names as covariates out of the block of other measurements."""
    known = [VARIABLES[name.casefold()].columns for name in covariates if name.casefold() in VARIABLES]
    keys = {column_key(name) for names in (covariates, *known) for name in names}
    members = [column for column in cohort.sheet_columns if DEFAULT_BLOCK in column.blocks]
    moved = [column for column in members if column_key(column.name) in keys]
    if not moved or DEFAULT_BLOCK in cohort.plan.blocks:
        return cohort
    kept = [column for column in members if column_key(column.name) not in keys]
    if kept:
        is_automatic = cohort.specs[DEFAULT_BLOCK].is_automatic
        cohort = cohort.with_blocks(_block_of_columns(DEFAULT_BLOCK, kept, is_automatic=is_automatic))
    else:
        tables = {name: lookup for name, lookup in cohort.block_tables.items() if name != DEFAULT_BLOCK}
        cohort = replace(keeping_columns(cohort, DEFAULT_BLOCK, []), block_tables=tables)
    return replace(
        cohort,
        dictionary=cohort.dictionary.with_covariates(column.entry for column in moved),
        sheet_columns=tuple(placed_in(DEFAULT_BLOCK, kept, cohort.sheet_columns)),
    ).noting(f"As covariates, these are no features: {listing(column.name for column in moved)}.")


def without_model_covariates(
    cohort: Cohort, features: Sequence[str], covariates: Sequence[str]
) -> tuple[Cohort, list[str]]:
    """Take a model's covariates out of every block in use, even a named one. Also return the `features` left."""
    keys = {key for name in covariates for key in _keys_of(cohort.covariate_name(name), cohort.entry_of(name))}
    emptied = []
    for block in blocks_in_use(cohort, features) if covariates else ():
        entries = cohort.entries_of(block)
        columns = cohort.block_tables[block].values.columns.tolist()
        moved = [name for name in columns if not keys.isdisjoint(_keys_of(name, entries.get(name)))]
        if moved:
            cohort = without_columns(cohort, block, dict.fromkeys(moved, "an option of the analysis"), Role.COVARIATE)
            cohort = cohort.noting(f"As covariates, these are no features: {listing(moved)}.")
        if block not in cohort.specs:
            emptied.append(block)
    left = [
        text for text in features if {(name := Choice.parse(text).block), table_block_name(name)}.isdisjoint(emptied)
    ]
    if emptied and not (left if features else any(spec.is_automatic for spec in cohort.specs.values())):
        raise InputError(
            f"No features are left, since {listing(emptied)} holds only --covariates. Name other --features."
        )
    return cohort, left


def _keys_of(name: str, entry: Column | None) -> set[str]:
    """Return the `column_key` of each name by which a column or its known variable goes."""
    names = [name, *((entry.name, entry.variable or name) if entry else ())]
    known = [VARIABLES[each.casefold()] for each in names if each.casefold() in VARIABLES]
    return {column_key(each) for each in (*names, *(column for variable in known for column in variable.columns))}


def is_test(cohort: Cohort, covariate: str) -> bool:
    """Tell whether a covariate is a cognitive test or rating, by the dictionary or else by its name."""
    entry = cohort.entry_of(covariate)
    if entry.is_declared and entry.stated.role in (Role.TEST, Role.MEASUREMENT):
        return entry.stated.role is Role.TEST
    return is_test_score(covariate) or is_test_score(entry.name)


def without_columns(cohort: Cohort, block: str, reasons: Mapping[str, str], role: Role) -> Cohort:
    """Take columns out of a block, and enter them in the dictionary in another role, each with its reason."""
    whole = cohort.block_tables[block]
    entries = (
        whole.entries[name]._replace(role=role, evidence=why) for name, why in reasons.items() if name in whole.entries
    )
    cohort = replace(cohort, dictionary=cohort.dictionary.revised(entries))
    return keeping_columns(cohort, block, [name for name in whole.values.columns.tolist() if name not in reasons])


def keeping_columns(cohort: Cohort, block: str, kept: Sequence[str]) -> Cohort:
    """Return the cohort with only these columns in the block, or without the block if there are none."""
    if not kept:
        return replace(cohort, specs={name: spec for name, spec in cohort.specs.items() if name != block})
    whole, spec = cohort.block_tables[block], cohort.specs[block]
    lookup = whole.with_columns(kept)
    columns = without_features(block, set(whole.values.columns) - set(kept), cohort.sheet_columns)
    cohort = cohort.with_blocks({with_scores(spec, lookup.values, spec.score_columns): lookup})
    return replace(cohort, sheet_columns=columns)


def until_scan(cohort: Cohort) -> Cohort:
    """Drop every value of the tables that was measured after its scan, which a forecast may not use."""

    def each(lookups: Mapping[str, Any]) -> dict[str, Any]:
        return {name: lookup.until_scan() for name, lookup in lookups.items()}

    visits = [
        replace(visit, other_joins=tuple(join for join in visit.other_joins if not join.is_after_scan))
        for visit in cohort.visits
    ]
    study = cohort.study
    return replace(
        cohort,
        visits=tuple(visits),
        study=replace(study, variables=each(study.variables), further_columns=each(study.further_columns)),
        block_tables=each(cohort.block_tables),
        sheet_columns=tuple(column.until_scan() for column in cohort.sheet_columns),
    )


def later_values_notes(cohort: Cohort) -> list[str]:
    """Say which of the features and covariates of these visits `until_scan` has replaced."""
    rows = {visit.row for visit in cohort.visits}
    lookups = [lookup for name, lookup in cohort.block_tables.items() if name in cohort.specs]
    lookups += filter(None, map(cohort.study.lookup_of, cohort.named_covariates))
    cells = {cell for lookup in lookups for cell in lookup.earlier if cell[0] in rows}
    if not cells:
        return []
    names = listing(sorted({column for _, column in cells}), most=6)
    return [
        f"{len(cells)} values ({names}) were measured after follow-up began, and not used. Where there was an "
        f"earlier one within {cohort.plan.visit_window:g} days, it took their place."
    ]
