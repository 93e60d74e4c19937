"""The funnel from everyone in a study to the cohort. Nobody leaves it without a reason."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bidsapp.cohort.contrasts import (
    MIN_PEOPLE_PER_CLASS,
    Contrast,
    against_controls,
    names_in,
    parse_contrast,
    unmatched_names,
)
from bidsapp.cohort.conversion import CONVERTING, STABLE, conversion_of
from bidsapp.cohort.criteria import parse_criterion
from bidsapp.cohort.plan import CohortPlan
from bidsapp.cohort.variables import clinical_block
from bidsapp.cohort.visits import Visit, gather_visits
from bidsapp.derivatives.dataset import participant_labels
from bidsapp.errors import InputError, choices_hint, listing
from bidsapp.inputs.clinical import Clinical
from bidsapp.inputs.diagnoses import standard_diagnosis
from bidsapp.inputs.study import study_root
from bidsapp.settings import CLINICAL_BLOCKS, CONNECTOME_BLOCKS, IMAGING_BLOCKS

COMMON_SHARE = 0.9  # of the cohort, for a block to be taken unasked, or a clinical one to be imputed
_AUTOMATIC_BLOCKS = [name for name in IMAGING_BLOCKS if name == "tangent" or name not in CONNECTOME_BLOCKS]
# The stages of the funnel, as reports name them.
NO_LABEL, CRITERIA, OTHER_LABEL = "No label", "Inclusion criteria", "In no contrast"
NO_FEATURES, LACKS_BLOCK, CHANGED, DUPLICATE = (
    "No usable scan",
    "Lacks a block",
    "Label changed",
    "Same data twice",
)
STAGES = (NO_LABEL, CRITERIA, OTHER_LABEL, NO_FEATURES, LACKS_BLOCK, CHANGED, DUPLICATE)


@dataclass(frozen=True)
class Exclusion:
    visit: Visit
    stage: str
    reason: str


@dataclass
class Cohort:
    """`visits` are sorted by person and then by time. `notes` tell of what was skipped or assumed."""

    plan: CohortPlan
    clinical: Clinical
    visits: list[Visit]
    contrasts: list[Contrast] = field(default_factory=list)
    families: list[str] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.labels = self.clinical.label_variable(self.plan.label_column)

    def exclude(self, stage: str, reason_of: Callable[[Visit], str | None]) -> None:
        reasons = [reason_of(visit) for visit in self.visits]
        self.exclusions += [Exclusion(v, stage, why) for v, why in zip(self.visits, reasons, strict=True) if why]
        self.visits = [visit for visit, why in zip(self.visits, reasons, strict=True) if not why]
        if reasons and not self.visits:
            commonest = Counter(reasons).most_common(1)[0][0]
            raise InputError(f"Nobody is left to analyse. The commonest reason: {commonest}.")

    def codes(self, contrast: Contrast) -> list[int | None]:
        return [contrast.code_of(visit.conversion, visit.label) for visit in self.visits]

    def class_sizes(self, contrast: Contrast) -> dict[str, int]:
        people = {(visit.person, code) for visit, code in zip(self.visits, self.codes(contrast), strict=True)}
        counts = Counter(code for _, code in people)
        return {name: counts[code] for code, name in enumerate(contrast.classes)}

    def clinical_block(self, name: str) -> pd.DataFrame:
        return clinical_block(name, self.visits, self.clinical, self.labels.name if self.labels else None)

    def reported_exclusions(self) -> list[Exclusion]:
        """With one visit per person: one row for each person who is out, from the visit that got furthest."""
        ordered = sorted(self.exclusions, key=lambda exclusion: exclusion.visit.person)
        if self.plan.sessions == "all":
            return ordered
        included = {visit.person for visit in self.visits}
        furthest: dict[str, Exclusion] = {}
        for exclusion in sorted(ordered, key=lambda exclusion: -STAGES.index(exclusion.stage)):
            furthest.setdefault(exclusion.visit.person, exclusion)
        return [furthest[person] for person in sorted(furthest.keys() - included)]


def open_cohort(bids_dir: Path, output_dir: Path, plan: CohortPlan, preferred_denoise: str | None) -> Cohort:
    """Everyone whom the outputs or participants.tsv know, with each visit's label."""
    processed = participant_labels(output_dir)
    clinical = Clinical(study_root(bids_dir), map(Path, plan.clinical), processed, plan.columns, plan.visit_window)
    everyone = {*processed, *clinical.listed}
    if unknown := [f"sub-{label}" for label in plan.participants if label not in everyone]:
        raise InputError(f"{listing(unknown)} not found in {output_dir} or participants.tsv.")
    by_person = gather_visits(output_dir, sorted(set(plan.participants) or everyone), plan, preferred_denoise)
    cohort = Cohort(plan, clinical, [visit for visits in by_person.values() for visit in _by_date(visits, clinical)])
    if cohort.labels:
        for visit in cohort.visits:
            visit.label_cell = clinical.at_scan(cohort.labels, visit.person, visit.session)
            visit.label = visit.label_cell.value if visit.label_cell else None
    return cohort


def select_cohort(cohort: Cohort, contrasts: Sequence[str], blocks: Sequence[str], *, strict: bool) -> None:
    """Narrow the cohort to the people of these contrasts who have these blocks.

    Without `strict` the contrasts are a recipe's, and those that the study cannot fill are skipped.
    """
    if cohort.labels is None:
        raise InputError(
            f"Found no column called diagnosis, group or dx in the tables of {cohort.clinical.root}. Name the "
            f"labels with --label-column, or add a table with --clinical. Columns: {listing(cohort.clinical.columns)}."
        )
    cohort.exclude(NO_LABEL, lambda visit: None if visit.label else _why_unlabelled(visit, cohort))
    known = {str(visit.label) for visit in cohort.visits}
    apply_criteria(cohort)
    _choose_contrasts(cohort, contrasts, known, strict)
    _exclude_other_labels(cohort)
    require_blocks(cohort, blocks)
    keep_visits(cohort)
    drop_small_contrasts(cohort, strict=strict)


def apply_criteria(cohort: Cohort) -> None:
    for text in cohort.plan.include:
        criterion = parse_criterion(text, cohort.clinical)
        cohort.exclude(CRITERIA, lambda visit: criterion.failure(visit, cohort.clinical))  # noqa: B023


def require_blocks(cohort: Cohort, wanted: Sequence[str]) -> None:
    """Settle the blocks. People who lack one leave, since the gap itself could tell their diagnosis."""
    known = [*IMAGING_BLOCKS, *CLINICAL_BLOCKS, *cohort.clinical.tables]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"There is no block called '{unknown[0]}'. {choices_hint(unknown[0], known)}")
    imaging = [name for name in wanted if name in IMAGING_BLOCKS]
    if imaging or not wanted:
        present = {block for visit in cohort.visits for block in visit.blocks}
        if imaging and present and present.isdisjoint(imaging):
            raise InputError(
                f"Nobody has any of the blocks {listing(imaging)}; there are {listing(sorted(present), most=20)}. "
                "Choose another recipe, or other --features."
            )
        cohort.exclude(NO_FEATURES, lambda visit: None if visit.blocks else _why_no_features(visit))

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
        if name not in IMAGING_BLOCKS and (bounds := cohort.clinical_block(name).attrs["bounds"]):
            cohort.notes.append(
                f"In {name}, {bounds} values such as >1700 lie beyond the assay's range; the bound was used."
            )


def keep_visits(cohort: Cohort) -> None:
    """Each person's first remaining visit, or all that share its label."""
    first: dict[str, Visit] = {}
    for visit in cohort.visits:
        first.setdefault(visit.person, visit)
    if cohort.plan.sessions == "first":
        cohort.visits = list(first.values())
        return

    def classes(visit: Visit) -> list[int | None]:
        return [contrast.code_of(visit.conversion, visit.label) for contrast in cohort.contrasts]

    def change(visit: Visit) -> str | None:
        earlier = first[visit.person]
        if classes(visit) == classes(earlier):
            return None
        return (
            f"labelled {visit.conversion or visit.label}, but {earlier.conversion or earlier.label} at the first visit"
        )

    cohort.exclude(CHANGED, change)


def drop_small_contrasts(cohort: Cohort, *, strict: bool) -> None:
    shortfalls = []
    for contrast in list(cohort.contrasts):
        sizes = cohort.class_sizes(contrast)
        if min(sizes.values()) < MIN_PEOPLE_PER_CLASS:
            counts = ", ".join(f"{size} {name}" for name, size in sizes.items())
            shortfalls.append(
                f"{contrast.text} has {counts}; validation needs {MIN_PEOPLE_PER_CLASS} people in each class"
            )
            cohort.contrasts.remove(contrast)
    if shortfalls and (strict or not cohort.contrasts):
        lost = Counter(exclusion.stage.lower() for exclusion in cohort.reported_exclusions())
        left_out = f" Left out: {', '.join(f'{n} ({stage})' for stage, n in lost.items())}." if lost else ""
        raise InputError(
            f"Too few people: {'; '.join(shortfalls)}.{left_out} Pool labels, or choose another --contrast."
        )
    cohort.notes += [f"Skipped a contrast: {shortfall}." for shortfall in shortfalls]
    _exclude_other_labels(cohort)


def derive_conversions(cohort: Cohort, contrasts: Sequence[str], labels: set[str]) -> set[str]:
    """Works out MCIc and MCIs if a contrast names them and the study does not. Returns all labels."""
    derived = {CONVERTING, STABLE}
    named = {standard_diagnosis(name) for text in contrasts for name in names_in(text)}
    if cohort.labels and named & derived and not derived & set(map(standard_diagnosis, labels)):
        for visit in cohort.visits:
            visit.conversion, visit.conversion_note = conversion_of(visit, cohort.labels, cohort.clinical)
    return labels | derived if any(visit.conversion_note for visit in cohort.visits) else labels


def _choose_contrasts(cohort: Cohort, texts: Sequence[str], labels: set[str], strict: bool) -> None:
    labels = derive_conversions(cohort, texts, labels)
    for text in texts or against_controls(labels):
        contrast = parse_contrast(text, labels)
        if unmatched := unmatched_names(text, labels):
            problem = f"nobody is labelled {listing(unmatched)}"
            if strict:
                raise InputError(
                    f"In the contrast {text}, {problem}. The labels are {listing(sorted(labels), most=20)}."
                )
            cohort.notes.append(f"Skipped the contrast {text}: {problem}.")
        elif contrast.name not in (other.name for other in cohort.contrasts):
            cohort.contrasts.append(contrast)
    if not cohort.contrasts:
        raise InputError(
            f"The labels ({listing(sorted(labels))}) fill none of the contrasts {listing(texts)}. "
            "Give one with --contrast."
        )


def _exclude_other_labels(cohort: Cohort) -> None:
    def outside(visit: Visit) -> str | None:
        if any(contrast.code_of(visit.conversion, visit.label) is not None for contrast in cohort.contrasts):
            return None
        return (not visit.conversion and visit.conversion_note) or f"the label {visit.label} is in no contrast"

    cohort.exclude(OTHER_LABEL, outside)


def _holders(cohort: Cohort, block: str) -> set[Visit]:
    if block in IMAGING_BLOCKS:
        return {visit for visit in cohort.visits if block in visit.blocks}
    has_any = cohort.clinical_block(block).notna().any(axis=1)
    return {visit for visit, held in zip(cohort.visits, has_any, strict=True) if held}


def _by_date(visits: list[Visit], clinical: Clinical) -> list[Visit]:
    if len(visits) == 1:
        return visits
    dates = {visit: clinical.scan_moment(visit.person, visit.session).date for visit in visits}
    return visits if any(map(math.isnan, dates.values())) else sorted(visits, key=dates.__getitem__)


def _why_unlabelled(visit: Visit, cohort: Cohort) -> str:
    assert cohort.labels
    name, clinical = cohort.labels.name, cohort.clinical
    if not clinical.history(cohort.labels, visit.person):
        return f"has no {name}"
    if not visit.blocks:
        return _why_no_features(visit)
    moment = clinical.scan_moment(visit.person, visit.session)
    if math.isnan(moment.date) and math.isnan(moment.elapsed):
        return f"{name} is given per visit, but none has this scan's session, and the scan has no date (acq_time)"
    return f"has no {name} within {clinical.window_days:g} days of the scan"


def _why_no_features(visit: Visit) -> str:
    return "; ".join(visit.problems) or "has no features: no input was found, or the participant level has not run"
