"""A cohort on its way from everyone in a study to those who are analysed. Nobody leaves it without a reason."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bidsapp.cohort.contrasts import (
    Contrast,
)
from bidsapp.cohort.plan import CohortPlan
from bidsapp.cohort.variables import clinical_block, covariates_of
from bidsapp.cohort.visits import Visit, gather_visits
from bidsapp.derivatives.dataset import participant_labels
from bidsapp.errors import InputError, listing
from bidsapp.inputs.clinical import Clinical
from bidsapp.inputs.study import study_root

# The stages of the funnel, as reports name them.
NO_LABEL, CRITERIA, OTHER_LABEL = "No label", "Inclusion criteria", "In no contrast"
NO_FEATURES, LACKS_BLOCK, CHANGED, DUPLICATE = (
    "No usable scan",
    "Lacks a block",
    "Label changed",
    "Same data twice",
)
STAGES = (NO_LABEL, CRITERIA, CHANGED, OTHER_LABEL, NO_FEATURES, LACKS_BLOCK, DUPLICATE)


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

    @property
    def label_column(self) -> str:
        return self.labels.name if self.labels else ""

    @property
    def all_notes(self) -> list[str]:
        return list(dict.fromkeys([*self.clinical.notes, *self.notes]))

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

    def covariates(self) -> pd.DataFrame:
        """Without the one that is the label, as when sex is classified: it would give itself away."""
        table = covariates_of(self.visits, self.clinical)
        return table.drop(columns=[name for name in table if self.clinical.is_read_from(name, self.label_column)])

    def clinical_block(self, name: str) -> pd.DataFrame:
        return clinical_block(name, self.visits, self.clinical, self.label_column)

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


def open_cohort(
    bids_dir: Path,
    output_dir: Path,
    plan: CohortPlan,
    preferred_denoise: str | None,
    preferred_labels: str | None = None,
) -> Cohort:
    """Everyone whom the outputs or participants.tsv know, with each visit's label."""
    processed = participant_labels(output_dir)
    only_session = plan.session_labels[0] if len(plan.session_labels) == 1 else None
    clinical = Clinical(
        study_root(bids_dir), map(Path, plan.clinical), processed, plan.columns, plan.visit_window, only_session
    )
    if not plan.label_column and preferred_labels and clinical.has(preferred_labels):
        plan = plan.model_copy(update={"label_column": preferred_labels})
    everyone = {*processed, *clinical.listed}
    if unknown := [f"sub-{label}" for label in plan.participants if label not in everyone]:
        raise InputError(f"{listing(unknown)} not found in {output_dir} or participants.tsv.")
    by_person = gather_visits(output_dir, sorted(set(plan.participants) or everyone), plan, preferred_denoise)
    cohort = Cohort(plan, clinical, [visit for visits in by_person.values() for visit in _by_date(visits, clinical)])
    if cohort.labels:
        for visit in cohort.visits:
            visit.label_cell = visit.look_up(cohort.labels, clinical)
            visit.label = visit.label_cell.value if visit.label_cell else None
    return cohort


def _by_date(visits: list[Visit], clinical: Clinical) -> list[Visit]:
    if len(visits) == 1:
        return visits
    dates = {visit: clinical.scan_moment(visit.person, visit.session).date for visit in visits}
    return visits if any(map(math.isnan, dates.values())) else sorted(visits, key=dates.__getitem__)
