"""Which blocks an analysis uses, and who lacks them."""

from collections.abc import Sequence

from bidsapp.cohort.funnel import (
    LACKS_BLOCK,
    NO_FEATURES,
    Cohort,
)
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, choices_hint, listing
from bidsapp.settings import CLINICAL_BLOCKS, CONNECTOME_BLOCKS, IMAGING_BLOCKS

COMMON_SHARE = 0.9  # of the cohort, for a block to be taken unasked, or a clinical one to be imputed
_AUTOMATIC_BLOCKS = [name for name in IMAGING_BLOCKS if name == "tangent" or name not in CONNECTOME_BLOCKS]


def require_blocks(cohort: Cohort, wanted: Sequence[str]) -> None:
    """Settle the blocks. People who lack one leave, since the gap itself could tell their diagnosis."""
    present = {block for visit in cohort.visits for block in visit.blocks}
    wanted = [_unambiguous(name, cohort, present) for name in wanted]
    known = [*IMAGING_BLOCKS, *CLINICAL_BLOCKS, *cohort.clinical.tables]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"There is no block called '{unknown[0]}'. {choices_hint(unknown[0], known)}")
    imaging = [name for name in wanted if name in IMAGING_BLOCKS]
    if imaging or not wanted:
        if imaging and present and present.isdisjoint(imaging):
            raise InputError(
                f"Nobody has any of the blocks {listing(imaging)}; there are {listing(sorted(present), most=20)}. "
                "Choose another recipe, or other --features."
            )
        cohort.exclude(NO_FEATURES, lambda visit: None if visit.blocks else why_no_features(visit))

    n_people = len({visit.person for visit in cohort.visits})
    holders = {name: _holders(cohort, name) for name in dict.fromkeys(wanted or _AUTOMATIC_BLOCKS)}
    shares = {name: len({visit.person for visit in own}) / n_people for name, own in holders.items()}
    least = 1e-9 if wanted else max(min(COMMON_SHARE, max(shares.values())), 1e-9)
    cohort.families = [name for name, share in shares.items() if share >= least]
    if not cohort.families:
        raise InputError(f"Nobody has any of the blocks {listing(holders)}. Choose other --features.")
    if absent := [name for name in wanted if not shares[name]]:
        cohort.notes.append(f"Skipped the blocks that nobody has: {', '.join(absent)}.")
    if rare := [f"{name} ({share:.0%})" for name, share in shares.items() if 0 < share < least]:
        cohort.notes.append(f"Skipped the blocks that too few people have: {', '.join(rare)}.")
    required = [name for name in cohort.families if name not in CLINICAL_BLOCKS or shares[name] < COMMON_SHARE]

    def gap(visit: Visit) -> str | None:
        lacking = [name for name in required if visit not in holders[name]]
        return "; ".join([f"has no {', '.join(lacking)}", *visit.problems]) if lacking else None

    cohort.exclude(LACKS_BLOCK, gap)
    for name in cohort.families:
        if name not in (*IMAGING_BLOCKS, *CLINICAL_BLOCKS):
            cohort.notes.append(f"The block {name} holds the columns {listing(cohort.clinical_block(name), most=12)}.")
        if name not in IMAGING_BLOCKS and (bounds := cohort.clinical_block(name).attrs["bounds"]):
            cohort.notes.append(
                f"In {name}, {bounds} values such as >1700 lie beyond the assay's range; the bound was used."
            )


def _unambiguous(name: str, cohort: Cohort, present: set[str]) -> str:
    """A table that is named like an imaging block, such as another tool's thickness.tsv, gets a name of its own."""
    if name not in IMAGING_BLOCKS or name not in cohort.clinical.tables:
        return name
    sheet = cohort.clinical.tables[name]
    if name in present:
        raise InputError(f"'{name}' could mean the imaging block or {sheet.path}. Rename that file.")
    cohort.clinical.tables[f"{name}_table"] = sheet
    return f"{name}_table"


def _holders(cohort: Cohort, block: str) -> set[Visit]:
    if block in IMAGING_BLOCKS:
        return {visit for visit in cohort.visits if block in visit.blocks}
    has_any = cohort.clinical_block(block).notna().any(axis=1)
    return {visit for visit, held in zip(cohort.visits, has_any, strict=True) if held}


def why_no_features(visit: Visit) -> str:
    return "; ".join(visit.problems) or "has no features: no input was found, or the participant level has not run"
