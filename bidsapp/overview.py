"""Keeping the quality overview, and the cohort's part of each person's page, up to date.

A job for some people cannot know the cohort, and never comes here. A participant level for everyone does, and so does
the group level. Where nothing has changed, that costs one small file for each person.
"""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bidsapp.errors import InputError
from bidsapp.report.quality_pages import COLUMNS, overview_page, overview_table, with_opening
from bidsapp.sources.peers import Standing, compare_scans
from bidsapp.sources.quality import Verdict, holds_decisions, stated_motion, with_stated_motion
from bidsapp.store.dataset import extend_bidsignore, participant_labels
from bidsapp.store.files import remove_partial_files, sidecar_text, table_text
from bidsapp.store.locks import locked
from bidsapp.store.manifest import Manifest, fingerprint_of
from bidsapp.store.names import OVERVIEW_PAGE, OVERVIEW_TABLE, sidecar_of
from bidsapp.store.person_folder import PersonFolder
from bidsapp.store.records import REMOVED, Record, read_records
from bidsapp.version import __version__

log = logging.getLogger(__name__)


def refresh_overview(bids_dir: Path, root: Path, *, with_pages: bool = True) -> None:
    """Make the overview of everyone in the output folder `root`, unless it is up to date.

    Without `with_pages`, the people's pages are left for the next call.
    """
    with locked(root, OVERVIEW_PAGE):
        people = [PersonFolder(root, label) for label in participant_labels(root)]
        # Taken before the records are read, so that what a running job changes meanwhile is never taken for shown.
        fingerprints = {person.label: person.fingerprint() for person in people}
        motion = stated_motion(bids_dir, fingerprints)
        has_decisions = _has_decisions(root / OVERVIEW_TABLE)
        other_inputs = (__version__, motion, has_decisions)
        manifest = Manifest.read(root / "quality_digests.json", root.joinpath)
        if manifest.is_current(fingerprint_of((fingerprints, other_inputs))):
            return

        records = [record for person in people for record in _scans_of(person, motion.get(person.label))]
        standings = compare_scans(root, records)
        texts = {OVERVIEW_PAGE: overview_page(root, standings)}
        if has_decisions:
            log.warning(
                "%s holds your decisions, so it is not brought up to date. Rename it to get a new one.",
                root / OVERVIEW_TABLE,
            )
        else:
            texts[OVERVIEW_TABLE] = table_text(overview_table(standings))
            texts[sidecar_of(Path(OVERVIEW_TABLE)).name] = sidecar_text(COLUMNS)
        remove_partial_files(root, "quality[._]*")
        extend_bidsignore(root)
        manifest = manifest.replace_files(texts)
        if with_pages:
            fingerprints |= _update_pages(root, standings, fingerprints)
            replace(manifest, fingerprint=fingerprint_of((fingerprints, other_inputs))).write()
            _summarise(standings, root / OVERVIEW_PAGE)


def _scans_of(person: PersonFolder, stated_fd: float | None) -> list[Record]:
    records = [record for record in read_records(person.root, person.label) if record.reason != REMOVED]
    return with_stated_motion(records, stated_fd)


def _has_decisions(table: Path) -> bool:
    """Return whether the user has filled in the table, which then stays in place for --exclude."""
    try:
        return table.is_file() and table.stat().st_size > 0 and holds_decisions(table)
    except InputError:
        return False


def _update_pages(root: Path, standings: list[Standing], fingerprints: dict[str, str]) -> dict[str, str]:
    """Update the pages and return the people's new fingerprints, or an empty one where the next call must try again."""
    by_person: dict[str, list[Standing]] = {}
    for standing in standings:
        by_person.setdefault(standing.record.entities.get("sub", ""), []).append(standing)
    updated = dict.fromkeys(by_person.keys() & fingerprints.keys(), "")
    for label in updated:
        person = PersonFolder(root, label)
        # Another job may have the person, or another user own their folder. Their page says what it lacks.
        with suppress(InputError, PermissionError), person.lock(refusal="busy"):
            if person.fingerprint() == fingerprints[label]:
                person.edit_page(partial(with_opening, standings=by_person[label]))
                updated[label] = person.fingerprint()
    return updated


def _summarise(standings: list[Standing], page: Path) -> None:
    counts = Counter(standing.judgement.verdict for standing in standings)
    log.log(
        logging.WARNING if counts[Verdict.FAIL] else logging.INFO,
        "Quality of the scans: %d fail, %d need a check, %d pass. See %s",
        *(counts[Verdict.FAIL], counts[Verdict.CHECK], counts[Verdict.PASS], page),
    )
