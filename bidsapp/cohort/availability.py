"""Choose the blocks that an analysis uses, and leave out the people who lack them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.choice import Choice, united
from bidsapp.clinical.dictionary import Role
from bidsapp.clinical.freesurfer_names import version_dependent_among
from bidsapp.clinical.sheet_columns import without_features
from bidsapp.cohort.change import with_blocks_that_can_change, with_each_value_once, without_fixed_columns
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import without_columns
from bidsapp.cohort.layout import spec_of_columns
from bidsapp.cohort.scans import exclusion_for_blocks, exclusion_for_scans, shared_settings, would_give
from bidsapp.cohort.screening import with_matching_regions, without_impossible_values
from bidsapp.cohort.table_blocks import table_block_name
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, choices_hint, listing
from bidsapp.findings.features import ScoresAmongFeatures, SkippedBlocks
from bidsapp.wording import in_words

COMMON_SHARE = 0.9  # of the cohort, for a block to be taken unasked, or a clinical one to be imputed
_SHARE_WHERE_KEPT = 0.25  # for a block to be taken unasked, if that costs nobody their place
# This opens a note that the methods text repeats.
LABELS_LEFT_OUT = "FreeSurfer's labels that are artefacts, or differ in meaning between its versions, were left out"
_WHY_LABEL_IS_LEFT_OUT = "it is no feature unless it is named, since this label differs between FreeSurfer's versions"


def require_blocks(
    cohort: Cohort,
    wanted: Sequence[str],
    *,
    keeps_incomplete: bool = False,
    for_change: bool = False,
    scores_are_circular: bool = True,
) -> Cohort:
    """Keep these blocks or parts alone or, if none is named, the automatic ones that most people have.

    People who lack a block leave, since the gap itself could tell their diagnosis. With `keeps_incomplete`, only those
    leave who have none. With `for_change`, a block counts for someone who has it at two visits. Unless
    `scores_are_circular`, a table of cognitive tests is a clinical block like `mmse`, imputed if nearly all have it.
    """
    choices = _choices(cohort, wanted)
    names = list(dict.fromkeys(choice.block for choice in choices))
    if for_change:
        cohort = with_blocks_that_can_change(cohort, names)
    candidates = names or [name for name, spec in cohort.specs.items() if spec.is_automatic]
    n_earlier = len(cohort.left_out)
    cohort = _with_scans(cohort, candidates, is_asked=bool(names), keeps_incomplete=keeps_incomplete)
    earlier, unscanned = cohort.left_out[:n_earlier], cohort.left_out[n_earlier:]
    if for_change:
        cohort = without_fixed_columns(with_each_value_once(cohort, candidates), candidates)
        candidates = [name for name in candidates if name in cohort.specs]

    shares = _shares(cohort, candidates, least_visits=2 if for_change else 1)
    least_share = 0 if names else min(_SHARE_WHERE_KEPT if keeps_incomplete else COMMON_SHARE, max(shares.values()))
    used = {
        name: cohort.specs[name]
        for name, share in shares.items()
        if share > 0 and (share >= least_share or name in cohort.plan.blocks)
    }
    if not used:
        when = " at two visits, as --change needs" if for_change else ""
        raise InputError(f"Nobody has any of the blocks {listing(candidates)}{when}. Choose other --features.")
    skipped = {name: share for name, share in shares.items() if name not in used and (names or share)}
    if skipped:
        titles = {name: cohort.specs[name].noun for name in skipped}
        cohort = cohort.with_findings(SkippedBlocks(shares=skipped, titles=titles, keeps_incomplete=keeps_incomplete))
    # Only now is it known which of their lost scans would have been used.
    from_scans = _from_scans(cohort, list(used))
    explained = [exclusion_for_scans(item.visit, from_scans, needs_all=not keeps_incomplete) for item in unscanned]
    cohort = replace(cohort, specs=used, left_out=(*earlier, *explained))

    imputes_tests = not scores_are_circular
    clinical = {name for name, spec in used.items() if spec.variables or (imputes_tests and _holds_tests(spec))}
    required = [name for name in used if name not in clinical or shares[name] < COMMON_SHARE]
    # A scan with an impossible value is not trusted in its other regions either, so whole blocks are screened.
    cohort = without_impossible_values(_with_holders(cohort, required, keeps_incomplete))
    cohort = _with_parts(cohort, choices)
    if cohort.kept_columns:
        cohort = _with_holders(cohort, required, keeps_incomplete)
    scores = {name: list(spec.score_columns) for name, spec in cohort.specs.items() if spec.score_columns}
    if scores and scores_are_circular:
        cohort = cohort.with_findings(
            ScoresAmongFeatures(columns=scores, titles={name: used[name].noun for name in scores})
        )
    # Series of two atlases differ in their columns too, and the atlas is the better reason.
    shared_settings(cohort.visits, list(cohort.specs.values()))
    cohort = with_matching_regions(cohort)
    return cohort.noting(*table_notes(cohort))


def with_only_features(cohort: Cohort, wanted: Sequence[str]) -> Cohort:
    """Keep these blocks or parts alone, and everyone, whether or not they have them."""
    choices = _choices(cohort, wanted)
    specs = {choice.block: cohort.specs[choice.block] for choice in choices}
    if lacking := [name for name in specs if not cohort.holders(name)]:
        raise InputError(f"Nobody has {listing(lacking)}. Choose other --features.")
    return _with_parts(replace(cohort, specs=specs), choices)


def without_version_dependent(cohort: Cohort, wanted: Sequence[str]) -> Cohort:
    """Take FreeSurfer's version-dependent labels out of the wanted blocks, or else out of the automatic ones.

    A label stays if a pattern matches it, or if `--block` put it into its block.
    """
    choices = _choices(cohort, wanted)
    names = [choice.block for choice in choices] or [name for name, spec in cohort.specs.items() if spec.is_automatic]
    for name in dict.fromkeys(names):
        labels = _unasked_labels(cohort, name, choices)
        if not labels:
            continue
        remedy = f"To use such labels, name them (--features '{name}:{labels[0]}' or '{name}:*')."
        kept = tuple(feature for feature in _feature_names(cohort, name) if feature not in labels)
        others = (other for other in names if other != name and other in cohort.specs)
        if not kept and (choices or not any(map(cohort.holders, others))):
            raise InputError(
                f"The block {name} holds only {listing(labels)}, which FreeSurfer's versions do not measure alike. "
                + remedy
            )
        if name in cohort.block_tables:
            cohort = without_columns(cohort, name, dict.fromkeys(labels, _WHY_LABEL_IS_LEFT_OUT), Role.MEASUREMENT)
        else:
            cohort = replace(cohort, kept_columns={**cohort.kept_columns, name: kept})
        cohort = cohort.noting(f"{LABELS_LEFT_OUT}: {in_words(labels)}.", remedy)
    return cohort


def _unasked_labels(cohort: Cohort, block: str, choices: Sequence[Choice]) -> list[str]:
    """Return the version-dependent labels in a block of volumes that is taken whole, unless a pattern names them."""
    spec = cohort.specs[block]
    if not spec.scales_with_head_size or spec.image or block in cohort.plan.blocks or united(choices, block).pattern:
        return []
    features = _feature_names(cohort, block)
    parts = [choice for choice in choices if choice.block == block and choice.pattern]
    asked = {feature for part in parts for feature in compress(features, part.among(features, "region or column"))}
    return [feature for feature in version_dependent_among(features) if feature not in asked]


def _feature_names(cohort: Cohort, block: str) -> list[str]:
    """Return the names of a block's regions or variables, without reading their values."""
    if block in cohort.block_tables:
        return cohort.block_tables[block].values.columns.tolist()
    holders = (visit for visit in cohort.visits if block in visit.blocks and cohort.specs[block].geometry.is_tabular)
    return sorted({region for visit in holders for region in visit.regional_values[block].index})


def without_empty_blocks(cohort: Cohort) -> Cohort:
    """Drop the blocks that people have only at other visits than those that are analysed."""
    empty = [name for name in cohort.specs if not cohort.holders(name)]
    if not empty:
        return cohort
    problem = f"{listing(cohort.specs[name].noun for name in empty)} only at other visits than those analysed"
    remedy = "Give measurements that belong together one session, or analyse every visit (--sessions all)."
    if len(empty) == len(cohort.specs):
        raise InputError(f"People have {problem}. {remedy}")
    specs = {name: spec for name, spec in cohort.specs.items() if name not in empty}
    return replace(cohort, specs=specs).noting(f"Skipped, since people have {problem}. {remedy}")


def _holds_tests(spec: BlockSpec) -> bool:
    return (spec.defines_diagnosis or bool(spec.score_columns)) and not spec.scales_with_head_size


def _shares(cohort: Cohort, names: Sequence[str], least_visits: int) -> dict[str, float]:
    """Return the share who have each block at so many visits, among the people who have that many."""

    def n_people(visits: Collection[Visit]) -> int:
        return sum(count >= least_visits for count in Counter(visit.person for visit in visits).values())

    n_possible = n_people(cohort.visits)
    if not n_possible:
        raise InputError("--change needs two or more visits of a person with the same label, and nobody has them.")
    return {name: n_people(cohort.holders(name)) / n_possible for name in names}


def _with_holders(cohort: Cohort, required: Sequence[str], keeps_incomplete: bool) -> Cohort:
    holders = {name: cohort.holders(name) for name in (cohort.specs if keeps_incomplete else required)}
    lost = []
    for visit in cohort.visits:
        lacking = [cohort.specs[name] for name, visits in holders.items() if visit not in visits]
        if lacking and not (keeps_incomplete and len(lacking) < len(holders)):
            lost.append(exclusion_for_blocks(visit, lacking, needs_all=not keeps_incomplete))
    return cohort.excluding(lost)


def _with_parts(cohort: Cohort, choices: Sequence[Choice]) -> Cohort:
    """Narrow the blocks of regions and variables. Maps and connectomes are narrowed in the layout."""
    specs = dict(cohort.specs)
    kept_columns = dict(cohort.kept_columns)
    columns = cohort.sheet_columns
    for name, spec in cohort.specs.items():
        choice = united(choices, name)
        if choice.pattern and spec.geometry.is_tabular:
            whole = cohort.table_of(name)
            table = whole.dropna(axis=1, how="all")
            table = table.loc[:, choice.among(list(table.columns), "region or column")]
            kept_columns[name] = tuple(table.columns)
            columns = without_features(name, set(whole.columns) - set(table.columns), columns)
            specs[name] = spec.of_part(kept_columns[name])
            if name in cohort.block_tables:
                specs[name] = spec_of_columns(specs[name], table, cohort.entries_of(name))
    return replace(cohort, specs=specs, choices=tuple(choices), kept_columns=kept_columns, sheet_columns=columns)


def _choices(cohort: Cohort, wanted: Sequence[str]) -> list[Choice]:
    return [replace(choice, block=_block_name(choice.block, cohort)) for choice in map(Choice.parse, wanted)]


def _block_name(name: str, cohort: Cohort) -> str:
    """Return the block that a name means. That of an imaging block that nobody has can mean a table."""
    if name not in cohort.specs:
        raise InputError(f"There is no block called '{name}'. {choices_hint(name, cohort.specs)}")
    table_name = table_block_name(name)
    if name in cohort.block_tables or table_name not in cohort.block_tables:
        return name
    if cohort.holders(name):
        raise InputError(f"'{name}' could mean the imaging block or the table of that name. Rename that file.")
    return table_name


def _with_scans(cohort: Cohort, names: list[str], *, is_asked: bool, keeps_incomplete: bool) -> Cohort:
    """Leave out the visits that have no usable scan, unless tables give all the blocks."""
    from_scans = [name for name in names if name not in cohort.block_tables]
    if not from_scans or not cohort.study.has_scans:
        return cohort
    present = {name for visit in cohort.visits for name in visit.blocks}
    if is_asked and present and present.isdisjoint(from_scans):
        failing = [record for visit in cohort.visits for record in visit.failing if would_give(record, from_scans)]
        if failing:
            raise InputError(
                f"Every scan that gives {listing(from_scans)} fails a quality check, as {failing[0].name} does: "
                f"{failing[0].reason}. Look at quality.html. To keep scans, mark them no in the table of --exclude."
            )
        raise InputError(
            f"Nobody has any of the blocks {listing(from_scans)}; there are {listing(sorted(present), most=20)}. "
            "Choose another recipe, or other --features."
        )
    return with_scanned_visits(cohort, names, needs_all=False, keeps_unscanned=keeps_incomplete and from_scans != names)


def with_scanned_visits(
    cohort: Cohort, names: Sequence[str], *, needs_all: bool, keeps_unscanned: bool, spared: Collection[Visit] = ()
) -> Cohort:
    """Leave out the visits that have no usable scan, in an analysis that `needs_all` of these blocks or else any one.

    `keeps_unscanned` spares people who never have one.
    """
    scanned = {visit.person for visit in cohort.visits if visit.blocks}
    empty = [visit for visit in cohort.visits if not visit.blocks and visit not in spared]
    leaving = [visit for visit in empty if visit.person in scanned or not keeps_unscanned]
    wanted = _from_scans(cohort, names)
    return cohort.excluding([exclusion_for_scans(visit, wanted, needs_all=needs_all) for visit in leaving])


def _from_scans(cohort: Cohort, names: Sequence[str]) -> list[BlockSpec]:
    return [cohort.specs[name] for name in names if name not in cohort.block_tables]


def table_notes(cohort: Cohort) -> list[str]:
    """Say which columns the blocks from tables hold, and how many of their values are bounds."""
    notes = []
    for name, spec in cohort.specs.items():
        if name not in cohort.block_tables:
            continue
        lookup = cohort.block_tables[name]
        if not spec.variables and cohort.holders(name):
            columns = cohort.kept_columns.get(name, lookup.values)
            notes.append(f"The block {spec.title} holds the columns {listing(columns, most=12)}.")
        n_bounds = sum(lookup.n_bounds.get(visit.row, 0) for visit in cohort.visits)
        if n_bounds:
            notes.append(
                f"In {spec.noun}, {n_bounds} values such as >1700 lie beyond the assay's range; the bound was used."
            )
    return notes
