"""The written features, gathered by person and visit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.cohort.plan import CohortPlan
from bidsapp.derivatives.files import read_table
from bidsapp.derivatives.records import Record, read_records
from bidsapp.errors import InputError, listing
from bidsapp.inputs.clinical import Cell, Clinical, UndatedScan
from bidsapp.inputs.freesurfer_stats import HEAD_SIZE
from bidsapp.inputs.identifiers import session_key, session_order
from bidsapp.inputs.variables import Variable
from bidsapp.settings import CONNECTOME_BLOCKS, CORTICAL_BLOCKS


@dataclass(eq=False)
class Visit:
    """One person at one session. `problems` are the reasons of the scans that were excluded or failed."""

    root: Path
    person: str
    session: str | None
    records: list[Record] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    label: str | None = None
    label_cell: Cell | None = None
    conversion: str | None = None  # MCIc or MCIs
    conversion_note: str | None = None

    @property
    def participant_id(self) -> str:
        return f"sub-{self.person}"

    @property
    def session_id(self) -> str | None:
        return f"ses-{self.session}" if self.session else None

    @property
    def blocks(self) -> set[str]:
        return {block for record in self.records for block in record.blocks}

    @property
    def runs(self) -> list[Record]:
        return [record for record in self.records if record.kind != "morphometry"]

    def look_up(self, variable: Variable, clinical: Clinical) -> Cell | None:
        """Someone without a usable scan has none to date: their first clinical visit describes them."""
        try:
            return clinical.at_scan(variable, self.person, self.session)
        except UndatedScan:
            if self.records:
                raise
        history = clinical.history(variable, self.person)
        return min(history, key=lambda cell: session_order(cell.sheet.describe_visit(cell.line)))

    def files(self, key: str) -> list[Path]:
        return [self.root / record.files[key] for record in self.records if key in record.files]

    @cached_property
    def morphometry(self) -> dict[str, pd.Series]:
        """Values by measure and region."""
        tables = [read_table(path) for path in self.files("morph")]
        groups = tables[0].groupby("measure") if tables else ()
        return {str(measure): rows.set_index("region")["value"] for measure, rows in groups}

    @property
    def head_size(self) -> float:
        return float(self.morphometry[HEAD_SIZE].iloc[0]) if HEAD_SIZE in self.morphometry else np.nan

    def quality(self, measure: str) -> float:
        """The mean over the runs."""
        values = [value for run in self.runs if (value := run.quality.get(measure)) is not None]
        return float(np.mean(values)) if values else np.nan


def gather_visits(
    root: Path, people: Iterable[str], plan: CohortPlan, preferred_denoise: str | None
) -> dict[str, list[Visit]]:
    """Each person's visits, in the order of their sessions' names."""
    records = {person: [r for r in read_records(root, person) if _is_chosen(r, plan)] for person in people}
    runs = [record for own in records.values() for record in own if record.kind in ("bold", "imported")]
    with_preferred = {run.participant_id for run in runs if run.entities["desc"] == preferred_denoise}
    if with_preferred == {run.participant_id for run in runs}:
        for own in records.values():
            own[:] = [record for record in own if record.entities.get("desc") in (None, preferred_denoise)]
    if plan.denoise and not runs:
        raise InputError(f"No run in {root} was denoised with '{plan.denoise}'. Run the participant level with it.")
    return {
        person: _in_sessions(_by_session(root, person, own), plan.session_labels) for person, own in records.items()
    }


def shared_settings(visits: list[Visit], families: Iterable[str]) -> dict[str, Any]:
    """The settings behind these blocks, which must be the same for everyone."""
    wanted = set(families)
    who: dict[str, dict[str, tuple[Any, set[str]]]] = {}
    for visit in visits:
        for record in visit.records:
            if wanted.intersection(record.blocks):
                for name, value in _decisive(record, wanted).items():
                    who.setdefault(name, {}).setdefault(repr(value), (value, set()))[1].add(visit.participant_id)
    for name, variants in who.items():
        if len(variants) > 1:
            parts = "; ".join(f"{value} for {listing(sorted(ids), most=4)}" for value, ids in variants.values())
            raise InputError(
                f"Features that differ in their {name.replace('_', ' ')} cannot be pooled: {parts}. "
                "Process everyone alike, or choose with --denoise, --task, --space or --participant-label."
            )
    return {name: next(iter(variants.values()))[0] for name, variants in who.items()}


def _decisive(record: Record, families: set[str]) -> dict[str, Any]:
    """The settings on which these blocks' meaning depends."""
    if record.kind == "morphometry":
        is_cortical = families.intersection(CORTICAL_BLOCKS).intersection(record.blocks)
        return {"parcellation": record.acquisition["parcellation"]} if is_cortical else {}
    task = record.entities.get("task", "")
    settings: dict[str, Any] = {"source": record.kind, "task": "rest" if re.match(r"(?i)rest|rsfmri|$", task) else task}
    settings |= record.settings
    settings |= {f"denoising_{key}": value for key, value in settings.pop("denoising", {}).items()}
    if "denoising_fwhm" in settings:
        settings["fwhm"] = settings.pop("denoising_fwhm")
    functional = families.intersection(record.blocks)
    unused = [] if "seedfc" in functional else ["seeds", "seeds_checksum"]
    if functional.isdisjoint(CONNECTOME_BLOCKS):
        unused += ["atlas", "atlas_checksum"]
    elif record.kind == "imported" and functional.issubset(CONNECTOME_BLOCKS):
        unused += ["voxel_size", "fwhm"]
    return {name: value for name, value in settings.items() if name not in unused}


def _is_chosen(record: Record, plan: CohortPlan) -> bool:
    entities = record.entities
    wanted = {"task": plan.task, "space": plan.space, "desc": plan.denoise}
    return all(value is None or entities.get(key, value) == value for key, value in wanted.items())


def _in_sessions(visits: list[Visit], labels: list[str]) -> list[Visit]:
    """A person with none of these sessions keeps one empty visit, which says so."""
    keys = {session_key(label) for label in labels}
    chosen = [visit for visit in visits if not (keys and visit.session) or session_key(visit.session) in keys]
    problem = f"has no scan in the sessions {listing(labels)}"
    return chosen or [Visit(visits[0].root, visits[0].person, labels[0], problems=[problem])]


def _by_session(root: Path, person: str, records: list[Record]) -> list[Visit]:
    """A scan without a session, such as fMRIPrep's one reconstruction per person, joins the first visit."""
    key_of = {record.path: session_key(record.entities.get("ses", "")) for record in records}
    # Tools may spell one session differently, as M00 and M000.
    names = {key_of[record.path]: record.entities["ses"] for record in records if "ses" in record.entities}
    visits = {key: Visit(root, person, names.get(key)) for key in sorted(names, key=session_order) or [""]}
    scanned = {key_of[record.path] for record in records if record.status == "done"}
    first = visits[next((key for key in visits if key in scanned), next(iter(visits)))]
    for record in sorted(records, key=lambda record: "ses" not in record.entities):
        visit = visits.get(key_of[record.path], first)
        if record.status != "done":
            visit.problems.append(f"{record.name} {record.status}: {record.reason}")
        elif not record.is_intact(root):
            visit.problems.append(f"{record.name}: some of its files are gone; run the participant level again")
        elif record.kind != "morphometry" or not visit.files("morph"):
            visit.records.append(record)
    return list(visits.values())
