"""A participant's scans, each with the record that it will leave and the function that processes it."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bidsapp.derivatives.dataset import generator_of
from bidsapp.derivatives.names import Entities
from bidsapp.derivatives.records import Kind, Record
from bidsapp.extraction.bold import bold_settings, extract_bold, plan_bold
from bidsapp.extraction.imported import extract_imported, imported_settings, plan_imported
from bidsapp.extraction.morphometry import extract_morphometry
from bidsapp.extraction.output import ScanOutput
from bidsapp.inputs.fmriprep import find_runs
from bidsapp.inputs.freesurfer import Reconstruction, one_per_visit
from bidsapp.inputs.imported import find_imported
from bidsapp.inputs.sources import stamp
from bidsapp.inputs.study import Study
from bidsapp.settings import CONNECTOME_BLOCKS, MAP_BLOCKS, MORPHOMETRY_BLOCKS, SURFACE, ParticipantSettings


@dataclass(frozen=True, eq=False)
class Scan:
    """`check` raises what `extract` would, as far as that is known without reading images."""

    record: Record
    check: Callable[[Record], object]
    extract: Callable[[ScanOutput], None]


def functional_scans(participant: str, study: Study, settings: ParticipantSettings) -> list[Scan]:
    measures = [name for name in (*MAP_BLOCKS, *CONNECTOME_BLOCKS) if name in settings.measures]
    scans = []
    if measures and (root := study.fmriprep):
        for run in find_runs(root, participant, settings):
            entities = run.entities | {"desc": settings.denoising.name}
            sources = _sources("fmriprep", root, run.sources)
            record = _record("bold", entities, sources, measures, bold_settings(run, settings))
            scans.append(
                Scan(
                    record,
                    partial(plan_bold, run=run, settings=settings),
                    partial(extract_bold, run=run, settings=settings),
                )
            )
    if measures and (root := study.timeseries):
        for other in find_imported(root, participant, settings):
            entities = other.entities | {"desc": "imported"}
            sources = _sources("timeseries", root, other.sources)
            used = imported_settings(other, generator_of(root), settings)
            record = _record("imported", entities, sources, measures, used)
            scans.append(
                Scan(
                    record,
                    partial(plan_imported, run=other),
                    partial(extract_imported, run=other, settings=settings),
                )
            )
    return scans


def structural_scans(
    participant: str, reconstructions: list[Reconstruction], study: Study, settings: ParticipantSettings
) -> list[Scan]:
    measures = [name for name in (*MORPHOMETRY_BLOCKS, SURFACE) if name in settings.measures]
    if not measures or not study.freesurfer:
        return []
    scans = []
    for reconstruction in one_per_visit(reconstructions):
        session = reconstruction.visit[1]
        if not (session and settings.sessions) or session in settings.sessions:
            entities = {"sub": participant} | ({"ses": session} if session else {})
            sources = _sources("freesurfer", study.freesurfer, reconstruction.sources)
            record = _record("morphometry", entities, sources, measures, {})
            scans.append(
                Scan(
                    record,
                    partial(_read, reconstruction),
                    partial(extract_morphometry, reconstruction=reconstruction),
                )
            )
    return scans


def _read(reconstruction: Reconstruction, record: Record) -> None:
    reconstruction.read()


def _sources(dataset: str, root: Path, paths: Iterable[Path]) -> dict[str, str]:
    return {f"bids:{dataset}:{path.relative_to(root).as_posix()}": stamp(path) for path in paths}


def _record(
    kind: Kind, entities: Entities, sources: dict[str, str], measures: list[str], settings: dict[str, Any]
) -> Record:
    # As they will be read back, so that a finished record compares equal.
    stored = json.loads(json.dumps(settings))
    return Record(kind=kind, entities=entities, sources=sources, measures=measures, settings=stored)
