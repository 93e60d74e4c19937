"""An analysis's name, its scratch space, and the account of its cohort that the log gives."""

import hashlib
import logging
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bidsapp.cohort.funnel import (
    Cohort,
)
from bidsapp.errors import InputError
from bidsapp.settings import GroupSettings

log = logging.getLogger(__name__)


def analysis_name(settings: GroupSettings) -> str:
    if settings.name is None:
        return (
            "applied" if settings.apply_model else re.sub(r"[^A-Za-z0-9_-]", "", Path(settings.recipe).stem) or "custom"
        )
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_+-]{0,99}", settings.name):
        raise InputError(f"--name '{settings.name}' becomes a file name. Use letters, digits, - and _ only.")
    return settings.name


@contextmanager
def matrix_file(settings: GroupSettings, name: str) -> Iterator[Path]:
    """A place for the feature matrix. Its name is fixed, so the next run clears what a killed one left."""
    parent = settings.work_dir or settings.output_dir / "group"
    owner = (
        hashlib.sha256(str(settings.output_dir.resolve()).encode()).hexdigest()[:8] if settings.work_dir else "features"
    )
    folder = parent / f".{name}.{owner}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder / "matrix.npy"
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def describe_cohort(cohort: Cohort, *, in_full: bool) -> None:
    exclusions = cohort.reported_exclusions()
    log.info(
        "Cohort: %d people, with the blocks %s",
        len({v.person for v in cohort.visits}),
        ", ".join(cohort.families),
    )
    for contrast in cohort.contrasts:
        log.info(
            "Contrast %s: %s",
            contrast.text,
            ", ".join(f"{n} {name}" for name, n in cohort.class_sizes(contrast).items()),
        )
    for stage, count in Counter(exclusion.stage for exclusion in exclusions).items():
        log.info("Left out (%s): %d", stage.lower(), count)
    for note in cohort.all_notes:
        log.warning("%s", note)
    if in_full:
        for sheet in cohort.clinical.sheets:
            print(f"would read {sheet.path}")
        for visit in cohort.visits:
            print(
                f"would include {visit.participant_id} ({visit.label or 'no label'}): "
                f"{', '.join(r.name for r in visit.records)}"
            )
        for exclusion in exclusions:
            visit = exclusion.visit
            print(
                f"would leave out {' '.join(filter(None, (visit.participant_id, visit.session_id)))}: "
                f"{exclusion.reason}"
            )
