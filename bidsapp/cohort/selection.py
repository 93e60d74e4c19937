"""Narrows a cohort by labels, criteria, contrasts and visits."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from bidsapp.cohort.availability import require_blocks, why_no_features
from bidsapp.cohort.contrasts import (
    MIN_PEOPLE_PER_CLASS,
    against_controls,
    names_in,
    parse_contrast,
    unmatched_names,
)
from bidsapp.cohort.conversion import CONVERTING, STABLE, conversion_of
from bidsapp.cohort.criteria import parse_criterion
from bidsapp.cohort.funnel import (
    CHANGED,
    CRITERIA,
    LACKS_BLOCK,
    NO_LABEL,
    OTHER_LABEL,
    Cohort,
)
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.inputs.diagnoses import same_diagnosis, standard_diagnosis


def select_cohort(
    cohort: Cohort, contrasts: Sequence[str], blocks: Sequence[str], *, strict: bool, by_site: bool
) -> None:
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
    exclude_changed_labels(cohort)
    _exclude_other_labels(cohort)
    require_blocks(cohort, blocks)
    _settle_unknown_sites(cohort, exclude=by_site)
    keep_visits(cohort)
    drop_small_contrasts(cohort, strict=strict)


def apply_criteria(cohort: Cohort) -> None:
    for text in cohort.plan.include:
        criterion = parse_criterion(text, cohort.clinical)
        cohort.exclude(CRITERIA, lambda visit: criterion.failure(visit, cohort.clinical))  # noqa: B023


def exclude_changed_labels(cohort: Cohort) -> None:
    """A person's label is that of their first scanned visit, whichever contrasts are asked for."""
    first: dict[str, Visit] = {}
    for visit in sorted(cohort.visits, key=lambda visit: not visit.blocks):
        if visit.label:
            first.setdefault(visit.person, visit)

    def change(visit: Visit) -> str | None:
        earlier = first.get(visit.person, visit)
        if not visit.label or same_diagnosis(visit.label, str(earlier.label)):
            visit.conversion, visit.conversion_note = earlier.conversion, earlier.conversion_note
            return None
        return f"labelled {visit.label}, but {earlier.label} at the first visit"

    cohort.exclude(CHANGED, change)


def keep_visits(cohort: Cohort) -> None:
    if cohort.plan.sessions == "first":
        cohort.visits = [next(own) for _, own in groupby(cohort.visits, key=lambda visit: visit.person)]


def _settle_unknown_sites(cohort: Cohort, *, exclude: bool) -> None:
    unknown = {visit for visit in cohort.visits if cohort.clinical.value("site", visit.person, visit.session) is None}
    if 0 < len(unknown) < len(cohort.visits):
        if exclude:
            cohort.exclude(CRITERIA, lambda visit: "has no site, which --cv site needs" if visit in unknown else None)
        else:
            cohort.notes.append(
                f"{len(unknown)} visits have no site. Folds and permutations treat them as one more site."
            )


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
        lost = Counter(e.reason if e.stage == LACKS_BLOCK else e.stage.lower() for e in cohort.reported_exclusions())
        left_out = f" Left out: {listing((f'{n} ({why})' for why, n in lost.most_common()), most=4)}." if lost else ""
        remedy = "Pool labels, or choose another --contrast or other --features."
        raise InputError(f"Too few people: {'; '.join(shortfalls)}.{left_out} {remedy}")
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


def _why_unlabelled(visit: Visit, cohort: Cohort) -> str:
    assert cohort.labels
    name, clinical = cohort.labels.name, cohort.clinical
    if not clinical.history(cohort.labels, visit.person):
        return f"has no {name}"
    if not visit.blocks:
        return why_no_features(visit)
    moment = clinical.scan_moment(visit.person, visit.session)
    if math.isnan(moment.date) and math.isnan(moment.elapsed):
        return f"{name} is given per visit, but none has this scan's session, and the scan has no date (acq_time)"
    return f"has no {name} within {clinical.window_days:g} days of the scan"
