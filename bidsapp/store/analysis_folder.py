"""An analysis's place in the output folder, and how a new analysis replaces its predecessor.

The new analysis is written whole into a draft. Only then do our old files go and the new ones move in, in steps that
the next run can finish if this one is killed. The user's own files stay where they are.
"""

import filecmp
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from bidsapp.errors import InputError
from bidsapp.store.dataset import check_output_folder, description_of, write_description
from bidsapp.store.files import files_in, remove_files, write_json
from bidsapp.store.locks import locked
from bidsapp.store.manifest import OUTDATED, Manifest, fingerprint_of
from bidsapp.store.migrations import upgrade_analysis_manifest
from bidsapp.store.names import ENTRY_FILE, FIGURES_FOLDER, REPORT, TRIPOD_FILE, sidecar_of

_NAME = r"[A-Za-z0-9_][A-Za-z0-9_+-]{0,99}"
_MANIFEST_FILE = "digests.json"
_RESULTS = ("cohort.tsv", "metrics.tsv", "predictions.tsv")  # which no comparison has
_TEXTS = (".md", ".bib", REPORT, ENTRY_FILE, TRIPOD_FILE, sidecar_of(Path(TRIPOD_FILE)).name)


class Answer(BaseModel):
    """An answer is one question of an analysis, as its first screen has it."""

    question: str
    people: str
    headline: str


class IndexEntry(BaseModel):
    """An entry holds what the index says of an analysis, so that listing one computes nothing.

    In a comparison's entry, `compared` gives the `results_digest` of each analysis that it read, by name.
    """

    answers: list[Answer]
    compared: dict[str, str] = {}

    def write(self, folder: Path) -> None:
        """Write the entry into an analysis's folder."""
        write_json(folder / ENTRY_FILE, self.model_dump())


@dataclass(frozen=True)
class AnalysisFolder:
    """This stands for the folder `group/<name>` under `root`, and the report that goes with it."""

    root: Path
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME, self.name):
            raise InputError(f"--name '{self.name}' becomes a file name. Use letters, digits, - and _ only.")

    @classmethod
    def all_in(cls, root: Path) -> list["AnalysisFolder"]:
        """Return every analysis, including those of which a killed job left only hidden folders."""
        matches = [re.fullmatch(rf"\.?({_NAME})(\.[a-z]+)?", path.name) for path in root.glob("group/*/")]
        return [cls(root, name) for name in sorted({match[1] for match in matches if match})]

    @property
    def path(self) -> Path:
        """Return the folder's path."""
        return self.root / "group" / self.name

    @property
    def report(self) -> Path:
        """Return the report's path."""
        return self.root / f"group_{self.name}.html"

    @property
    def checkpoints(self) -> Path:
        """Return the folder in which unfinished permutations are kept."""
        return self._hidden("permutations")

    def scratch(self, work_dir: Path | None) -> Path:
        """Return a folder for the feature matrix. Its name is fixed, so the next run clears what a killed one left."""
        if work_dir is None:
            return self._hidden("features")
        return work_dir / f".{self.name}.{fingerprint_of(str(self.root.resolve()))[:8]}"

    def manifest(self) -> Manifest:
        """Read the manifest of the folder's files and of the report, which it calls `REPORT`."""
        return upgrade_analysis_manifest(Manifest.read(self.path / _MANIFEST_FILE, self._locate))

    def entry(self) -> IndexEntry | None:
        """Read the entry for the index, or return None if it is missing or damaged."""
        try:
            return IndexEntry.model_validate_json((self.path / ENTRY_FILE).read_bytes())
        except (OSError, ValidationError):
            return None

    def compared(self) -> dict[str, str]:
        """Return the analyses that a comparison read, each with the `results_digest` that it had then."""
        entry = self.entry()
        return entry.compared if entry else {}

    def results_digest(self) -> str:
        """Return a digest that changes whenever the analysis is written with other results."""
        digests = self.manifest().digests
        return fingerprint_of({name: digests[name] for name in _RESULTS if name in digests})

    def is_outdated(self) -> bool:
        """Return whether the analysis must be run again, as after it has lost a person or its manifest."""
        return self.manifest().fingerprint == OUTDATED

    def damaged_results(self) -> list[str]:
        """Return the missing or changed files that take computing. Figures and texts follow from the others."""
        damaged = self.manifest().damaged()
        return [name for name in damaged if not (name.startswith(f"{FIGURES_FOLDER}/") or name.endswith(_TEXTS))]

    def holds_analysis(self) -> bool:
        """Return whether an analysis, and not a comparison, was written here, however damaged it is now."""
        listed = self.manifest().digests
        return any(name in listed or (self.path / name).exists() for name in _RESULTS)

    def is_from_earlier_version(self) -> bool:
        """Return whether the folder holds an analysis that never had an entry for the index."""
        return self.holds_analysis() and ENTRY_FILE not in self.manifest().digests

    @contextmanager
    def lock(self, refusal: str | None = None) -> Iterator[None]:
        """Keep other jobs from this name, and finish what a killed one began. All that writes needs this."""
        check_output_folder(self.root, [])
        refusal = refusal or f"Another job is writing {self.path}. Wait until it has ended, or choose another --name."
        with locked(self.root, f"group/{self.name}", refusal):
            self._move_in()
            for purpose in ("draft", "features"):
                shutil.rmtree(self._hidden(purpose), ignore_errors=True)
            yield

    @contextmanager
    def replacement(self, fingerprint: str = "", reused: Iterable[str] = ()) -> Iterator[Path]:
        """Yield a draft folder, whose files replace ours only if the block ends without an error.

        The draft starts with copies of the files named in `reused`. Its file `REPORT` becomes the report.
        """
        if not description_of(self.root):
            write_description(self.root, {})
        draft = self._hidden("draft")
        draft.mkdir(parents=True)
        try:
            for name in reused:
                (draft / name).parent.mkdir(exist_ok=True)
                shutil.copy2(self._locate(name), draft / name)
            yield draft
            Manifest(draft / _MANIFEST_FILE, draft.joinpath).listing(files_in(draft), fingerprint).write()
            draft.rename(self._hidden("ready"))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self._move_in()

    def _move_in(self) -> None:
        ready = self._hidden("ready")
        if not ready.is_dir():
            return
        if (ready / _MANIFEST_FILE).exists():
            old = self.manifest()
            affected = {*old.digests, *files_in(ready)} - {_MANIFEST_FILE}
            old.keep_edits(
                name
                for name in sorted(affected)
                if not old.is_intact(name) and not _are_equal(ready / name, self._locate(name))
            )
            # Without a manifest the old files are known by their sidecars, so those go last.
            names = sorted(old.digests.keys() - {REPORT}, key=lambda name: name.endswith(".json"))
            remove_files([self.path / name for name in names if (self.path / name).is_file()], self.path)
            self.path.mkdir(exist_ok=True)
            shutil.move(ready / _MANIFEST_FILE, old.path)
        for name in files_in(ready):
            self._locate(name).parent.mkdir(exist_ok=True, parents=True)
            shutil.move(ready / name, self._locate(name))
        shutil.rmtree(ready)
        (self.path / _MANIFEST_FILE).touch()  # it must be newer than its files, which have just moved

    def _locate(self, name: str) -> Path:
        return self.report if name == REPORT else self.path / name

    def _hidden(self, purpose: str) -> Path:
        return self.path.with_name(f".{self.name}.{purpose}")


def _are_equal(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)
