"""What a tool's module provides.

The participant level asks a source, in this order: whether a folder `holds` its outputs, to `find_people` there, to
`find_scans` of each person, and to `extract` each scan that is not up to date. The page and the group level then ask
what the written records mean. A source keeps no state, since its methods run in several processes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.registry import registered_specs
from bidsapp.clinical.identifiers import Roster
from bidsapp.settings import ParticipantSettings
from bidsapp.sources.output import ScanOutput
from bidsapp.sources.search import session_of
from bidsapp.store.dataset import generator_of, participant_labels
from bidsapp.store.names import Entities, as_label
from bidsapp.store.records import Record
from bidsapp.wording import in_words

# The key in a scan's settings for the sessions whose T1 images it was made from, where its name has no session.
T1_SESSIONS = "t1_sessions"
PEOPLE_TO_LOOK_AT = 20  # to recognise a tool's folder, at the same cost in a study of any size


@dataclass(frozen=True, eq=False)
class Scan:
    """One scan, as it was found among a tool's outputs. A change to its files or settings has it processed again.

    Parameters
    ----------
    entities : dict of str
        The BIDS entities that name its record and files. They begin with "sub", and are unique within a datatype.
    files : list of Path
        Every file that is read for it, within the tool's folder.
    settings : dict, optional
        The JSON values that decide the meaning of its features.
    inputs : object, optional
        Anything else that the source needs to read it.
    """

    entities: Entities
    files: list[Path]
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: Any = None


@dataclass(frozen=True)
class RegionalTable:
    """A table for a person's page, in which each row holds a region's name and its formatted values."""

    caption: str
    columns: list[str]
    rows: list[list[str]]


class Source(ABC):
    """A source finds one tool's outputs, and turns each scan into blocks and quality measures.

    A tool that writes `derivatives/<kind>/sub-<label>/` needs only `kind`, `title`, `blocks`, `file_pattern` and
    `extract`. In all methods, `folder` is the tool's, and a label is a person's without "sub-".

    Attributes
    ----------
    kind : str
        The name that its records store. It never changes.
    title : str
        The name that reports give the tool.
    blocks : tuple of str
        The names in `blocks.registry.BLOCKS` of the blocks that it gives.
    file_pattern : str
        A glob for the names of a person's files, at any depth in their folder.
    datatype : str, default="anat"
        The BIDS folder in which its features are written.
    has_runs : bool, default=False
        Whether a visit may have several scans, which are averaged and whose `desc` entity names the denoising.
    acquisition : str or None, default=None
        Sources that name the same acquisition hold the same scans, so only one of them is read.
    folder_option : str or None, default=None
        The flag in `options.OPTIONS` that points to its folder or its files, if it has one.
    folder_hint : str or None, default=None
        The advice to give when that flag points to a folder without its outputs.
    options : tuple of str, default=()
        The flags that say how its scans are processed. A run warns of one that no chosen scan's source has.
    has_bids_labels : bool, default=True
        Whether its `sub-*` folders spell people's labels as the study does.
    """

    kind: ClassVar[str]
    title: ClassVar[str]
    blocks: ClassVar[tuple[str, ...]] = ()
    file_pattern: ClassVar[str] = "sub-*.tsv"
    datatype: ClassVar[str] = "anat"
    has_runs: ClassVar[bool] = False
    acquisition: ClassVar[str | None] = None
    folder_option: ClassVar[str | None] = None
    folder_hint: ClassVar[str | None] = None
    options: ClassVar[tuple[str, ...]] = ()
    has_bids_labels: ClassVar[bool] = True

    @property
    def dataset_name(self) -> str:
        """Return the name of its folder in BIDS URIs and in the log."""
        return self.kind

    @property
    def contents(self) -> str:
        """Return what messages call the contents of its folder."""
        return f"{self.title} output"

    def measures(self) -> list[str]:
        """Return the names that `--measures` can ask of it."""
        return list(self.blocks)

    def chosen_measures(self, settings: ParticipantSettings) -> list[str]:
        """Return those of its measures that this run asks for."""
        return [name for name in self.measures() if not settings.measures or name in settings.measures]

    # Finding the tool's folder, its people and their scans

    def further_folders(self, folders: list[Path], settings: ParticipantSettings) -> list[Path]:
        """Return where else this tool may put outputs, given the study's root and the folders in its `derivatives`."""
        return []

    def holds(self, folder: Path) -> bool:
        """Return whether a folder holds this tool's outputs. By default, its name or its generator must say so."""
        is_named = self.dataset_name.lower() in (folder.name.lower(), generator_of(folder))
        return is_named and any(folder.glob("sub-*/"))

    def is_pointed_to(self, settings: ParticipantSettings) -> bool:
        """Return whether the user gave its `folder_option`, so that it is read in place of its rivals."""
        return self.folder_option in settings.tool_folders

    def folders_among(self, candidates: list[Path], settings: ParticipantSettings) -> list[Path]:
        """Return the folders that could be read, where no option names one. More than one is an error."""
        return [folder for folder in candidates if self.holds(folder)]

    def passed_over(self, folder: Path) -> list[str]:
        """Return sentences for the log about files that look like the tool's, but are not read."""
        return []

    def find_people(self, folder: Path, roster: Roster, settings: ParticipantSettings) -> dict[str, Any]:
        """Return, by label, what `find_scans` gets as `found`. By default that is the person's folder.

        It is called once for the whole study. `roster` turns other spellings of an ID into the study's label.
        """
        return {label: folder / f"sub-{label}" for label in participant_labels(folder)}

    def find_scans(self, folder: Path, label: str, found: Any, settings: ParticipantSettings) -> list[Scan]:
        """Return one person's chosen scans. By default each session has one, of the files that match `file_pattern`."""
        by_session: dict[str | None, list[Path]] = {}
        for path in sorted(found.rglob(self.file_pattern)):
            by_session.setdefault(session_of(path.relative_to(found), depth=len(path.parts)), []).append(path)
        # The tool's name keeps its files apart from those of other tools at the same visit.
        tool = {"proc": as_label(self.kind)}
        return [
            Scan(visit_entities(label, session) | tool, files)
            for session, files in by_session.items()
            if is_chosen_session(session, settings)
        ]

    # Processing a scan

    def check_settings(self, settings: ParticipantSettings) -> None:  # noqa: B027 - optional
        """Raise `InputError` for a mistake that would otherwise fail everyone in turn."""

    def memory_mb(self, folder: Path, labels: list[str], settings: ParticipantSettings) -> float:
        """Estimate the peak memory of these people's largest scan, beyond that of the process itself."""
        return 0

    def check(self, scan: Scan, record: Record, settings: ParticipantSettings) -> None:  # noqa: B027 - optional
        """Raise in a dry run what `extract` would, as far as that is known without reading an image's data."""

    @abstractmethod
    def extract(self, scan: Scan, output: ScanOutput, settings: ParticipantSettings) -> None:
        """Write the blocks in `output.record.measures`, and enter quality measures in `output.record.quality`.

        Sentences in `output.record.warnings` reach the log and the person's page. Raise `InputError` for a fault in
        the files, which fails only this scan, and `Excluded` for a scan of too poor a quality. Before that, write the
        pictures by which a reader can judge the exclusion, and no block.
        """

    def was_removed(self, record: Record, current: list[Scan], settings: ParticipantSettings) -> bool:
        """Return whether this run looked for an earlier scan whose input is still there, and is not among `current`.

        That is so when the user deleted its row from a table.
        """
        return set(self.chosen_measures(settings)) >= set(record.measures)

    def completed(self, record: Record, scan: Scan) -> Record:
        """Return a finished scan's record, with any facts that it lacks and that its unchanged inputs tell."""
        return record

    def lacks_pictures(self, record: Record) -> bool:
        """Return whether a scan that gave no features is worth reading again, for pictures that its record lacks."""
        return False

    # Saying what a written record means

    def blocks_of(self, record: Record) -> set[str]:
        """Return the names of the blocks that a record's files can give."""
        return set(record.blocks)

    def specs_of(self, record: Record) -> list[BlockSpec]:
        """Return the specs of a record's blocks."""
        return registered_specs(self.blocks_of(record))

    def implied_session(self, record: Record) -> str | None:
        """Return the session of a scan whose name has none, if it was made from the T1 images of just one."""
        sessions = record.settings.get(T1_SESSIONS, [])
        return sessions[0] if len(sessions) == 1 else None

    def decisive_settings(self, record: Record, specs: list[BlockSpec]) -> dict[str, Any]:
        """Return the settings on which the meaning of these blocks of a record depends.

        People are pooled only where these agree. Saved models store them, so keys and values never change. Those of
        all sources are merged, which is why each key has the prefix `kind` by default.
        """
        return {f"{self.kind}_{name}": value for name, value in record.settings.items()}

    def methods_sentences(self, settings: dict[str, Any], specs: list[BlockSpec]) -> list[str]:
        """Return the methods text for this source's blocks, given the merged `decisive_settings` of all sources.

        The sentences cite as "(Author Year)". It is called only if some of its blocks are in use.
        """
        return [f"{self.title} gave {in_words(spec.phrase for spec in specs)}."]

    def scan_title(self, record: Record) -> str:
        """Return what the quality overview and the person's page call this kind of scan."""
        return self.title

    def describe_regions(self, record: Record, values: dict[str, dict[str, float]]) -> list[str | RegionalTable]:
        """Return the sentences and tables that show a scan's values, by block and region, on the person's page."""
        return [
            RegionalTable(
                f"{spec.title} ({spec.units})",
                ["Region", "Value"],
                [[region, f"{value:,.6g}"] for region, value in values[spec.name].items()],
            )
            for spec in registered_specs(values)
        ]


def visit_entities(label: str, session: str | None) -> Entities:
    """Return the BIDS entities of one visit, from labels without "sub-" and "ses-"."""
    return {"sub": label, "ses": session} if session else {"sub": label}


def is_chosen_session(session: str | None, settings: ParticipantSettings) -> bool:
    """Return whether `--session-label` admits a scan. One without a session may belong to any, and is always taken."""
    return not session or not settings.sessions or session in settings.sessions
