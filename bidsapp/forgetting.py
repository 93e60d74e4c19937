"""`--forget` takes people who have withdrawn out of the output folder."""

import logging
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from bidsapp.clinical.identifiers import bare_id, labels_by_person
from bidsapp.errors import InputError, listing
from bidsapp.overview import refresh_overview
from bidsapp.report.index_page import write_index
from bidsapp.settings import ForgetSettings
from bidsapp.store.analysis_folder import AnalysisFolder
from bidsapp.store.dataset import GENERATOR, generator_of, participant_labels
from bidsapp.store.files import read_json, write_bytes
from bidsapp.store.manifest import OUTDATED
from bidsapp.store.mentions import Mentions, id_columns_in, labels_with_rows_in
from bidsapp.store.migrations import id_digest
from bidsapp.store.names import INDEX_PAGE, OVERVIEW_PAGE, OVERVIEW_TABLE, as_label, record_beside
from bidsapp.store.person_folder import PersonFolder

log = logging.getLogger(__name__)

# These files of ours can name people, and no manifest lists them.
_UNLISTED = (
    *("logs/*_participant_*.log", "logs/*_group_*.log", "logs/slurm-*.txt", "logs/people-*.txt"),
    *("dictionary.tsv", "dictionary[0-9]*.tsv", OVERVIEW_TABLE),
)


def forget(settings: ForgetSettings) -> None:
    """Remove the people's files and every mention of them, and print what must be run again."""
    root = settings.output_dir
    if generator_of(root) != GENERATOR:
        raise InputError(f"{root} is not an output folder of alzlearn, so --forget leaves it alone.")
    stored = labels_by_person(participant_labels(root))
    analyses = AnalysisFolder.all_in(root)
    known = {*stored, *_labels_in(analyses)}
    asked = [_label_of(text, known) for text in settings.labels]
    labels = list(dict.fromkeys(own for label in asked for own in (*stored.get(label, []), label)))
    people = [PersonFolder(root, label) for label in labels]
    id_columns = dict(item for one in analyses for item in id_columns_in(one.path / "columns.tsv").items())
    mentions = Mentions(labels, id_columns)
    _require_traces([PersonFolder(root, label) for label in asked if label not in known], analyses, id_columns)
    with ExitStack() as locks:
        if not settings.dry_run:
            # A job that is running could write the people back.
            folders: list[PersonFolder | AnalysisFolder] = [*people, *analyses]
            for folder in folders:
                locks.enter_context(folder.lock(f"Another job is writing {folder.path}. Wait until it has ended."))

        models = _models_trained_on(root, people)
        tables = ("cohort.tsv", "predictions.tsv")
        outdated = [one for one in analyses if any(mentions.have_rows_in(one.path / name) for name in tables)]
        names = {analysis.name for analysis in outdated}
        comparisons = [one for one in analyses if not names.isdisjoint(one.compared())]
        storing = [folder for folder, holds_individuals in models.items() if holds_individuals]

        def is_theirs(path: Path) -> bool:
            return mentions.are_in_name_of(path) or path.parent in storing

        if settings.dry_run:
            _list_work(root, people, analyses, mentions, is_theirs)
        else:
            for analysis in analyses:
                _clean_analysis(analysis, mentions, is_theirs, is_outdated=analysis in outdated)
            for person in people:
                person.remove()
            _clean_root(settings, mentions)
            _report_removal(root, people, mentions)
    _list_reruns(outdated, comparisons, models)


def _labels_in(analyses: list[AnalysisFolder]) -> set[str]:
    """Return the labels of everyone who was analysed or left out. The people of a spreadsheet have no folders."""
    tables = [analysis.path / name for analysis in analyses for name in ("cohort.tsv", "exclusions.tsv")]
    return {label for path in tables for label in labels_with_rows_in(path)}


def _label_of(text: str, known: set[str]) -> str:
    """Return the label of an ID, which may be given as the study's table has it, as in 002_S_0413."""
    label = text if text in known else as_label(bare_id(text))
    if not label:
        raise InputError(f"--forget: '{text}' has no letters or digits. Nobody was removed.")
    alike = sorted(f"sub-{other}" for other in known if other.casefold() == label.casefold())
    if alike and label not in known:
        raise InputError(f"--forget: did you mean {listing(alike)} by '{text}'? Write it so; nobody was removed.")
    return label


def _unlisted_files(root: Path) -> list[Path]:
    return sorted({path for pattern in _UNLISTED for path in root.glob(pattern)})


def _shared_files(root: Path, analyses: Iterable[AnalysisFolder]) -> list[Path]:
    """Return all files of ours that can name people, outside the people's own folders."""
    manifests = (analysis.manifest() for analysis in analyses)
    listed = [manifest.locate(name) for manifest in manifests for name in manifest.digests]
    return [*listed, *_unlisted_files(root), root / OVERVIEW_PAGE, root / INDEX_PAGE]


def _require_traces(people: list[PersonFolder], analyses: list[AnalysisFolder], id_columns: dict[str, str]) -> None:
    """Raise `InputError` for people of whom nothing is there, so that a mistyped label does not pass for removed."""
    unknown = [
        person.path.name
        for person in people
        if not (person.path.exists() or person.page.exists() or _models_trained_on(person.root, [person]))
        and not any(map(Mentions([person.label], id_columns).without_them, _shared_files(person.root, analyses)))
    ]
    if unknown:
        raise InputError(f"{people[0].root} holds nothing of {listing(unknown)}. Check the label; nobody was removed.")


def _models_trained_on(root: Path, people: list[PersonFolder]) -> dict[Path, bool]:
    """Return the folder of each model that was trained on any of the people, and whether it stores their features."""
    labels = {person.label for person in people}
    digests = {id_digest(person.path.name) for person in people}
    labels |= digests  # the record of a model that came in an earlier format has only these
    models = {}
    for path in sorted(root.glob("group/**/model.json")):
        try:
            card = read_json(path).get("card", {})
        except InputError:
            log.warning("%s is damaged, so whom it was trained on is not known. Delete that model.", path)
            continue
        is_recorded = not labels.isdisjoint(labels_with_rows_in(record_beside(path.parent)))
        if is_recorded or not digests.isdisjoint(card.get("training_ids", [])):
            models[path.parent] = bool(card.get("holds_individuals"))
    return models


def _clean_analysis(
    analysis: AnalysisFolder, mentions: Mentions, is_theirs: Callable[[Path], bool], *, is_outdated: bool
) -> None:
    """Delete the people's own pages and the models that store their features, and edit the other files."""
    manifest = analysis.manifest()
    contents: dict[str, bytes | None] = {}
    for name in manifest.digests:
        if is_theirs(manifest.locate(name)):
            contents[name] = None
        elif (content := mentions.without_them(manifest.locate(name))) is not None:
            contents[name] = content
    if is_outdated:
        shutil.rmtree(analysis.checkpoints, ignore_errors=True)
        manifest = replace(manifest, fingerprint=OUTDATED)
    if contents:
        manifest.amend_files(contents)


def _clean_root(settings: ForgetSettings, mentions: Mentions) -> None:
    """Make the overview and the index anew, since plots show the people too, and edit the logs and drafts."""
    root = settings.output_dir
    if (root / OVERVIEW_PAGE).exists() or (root / OVERVIEW_TABLE).exists():
        refresh_overview(settings.bids_dir, root, with_pages=False)
    if (root / "group").exists() or (root / INDEX_PAGE).exists():
        write_index(root)
    for path in _unlisted_files(root):
        if (content := mentions.without_them(path)) is not None:
            write_bytes(path, content)


def _list_work(
    root: Path,
    people: list[PersonFolder],
    analyses: list[AnalysisFolder],
    mentions: Mentions,
    is_theirs: Callable[[Path], bool],
) -> None:
    for person in people:
        for path in person.own_files():
            print(f"would delete {path}")
    for path in _shared_files(root, analyses):
        if is_theirs(path):
            print(f"would delete {path}")
        elif mentions.without_them(path) is not None:
            print(f"would take the IDs out of {path}")


def _report_removal(root: Path, people: list[PersonFolder], mentions: Mentions) -> None:
    print(f"Removed from {root}: {', '.join(person.path.name for person in people)}")
    print("Take them out of the study's inputs and tables too, or the next run brings them back.")
    folders = [path for path in root.glob("*/") if not path.name.startswith(("sub-", "."))]
    files = [
        path for path in (*root.glob("*"), *(path for one in folders for path in one.rglob("*"))) if path.is_file()
    ]
    for path in [*(person.path for person in people if person.path.exists()), *filter(mentions.may_be_in, files)]:
        log.warning("%s may still name them. Look at it, and edit or delete it yourself.", path)


def _list_reruns(analyses: list[AnalysisFolder], comparisons: list[AnalysisFolder], models: dict[Path, bool]) -> None:
    for analysis in analyses:
        print(f"Run again: the analysis '{analysis.name}', whose figures rest on them")
    for comparison in comparisons:
        print(f"Run again, after its analyses: the comparison '{comparison.name}'")
    for folder, holds_individuals in models.items():
        holding = ", and whose copies store their features" if holds_individuals else ""
        print(f"Run again, and replace every copy: the model {folder}, which was trained on them{holding}")
    if not analyses and not models:
        print("No analysis or model here used them.")
