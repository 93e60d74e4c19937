"""One person's place in the output folder."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bidsapp.store.files import is_partial, is_sidecar, remove_files, remove_partial_files
from bidsapp.store.locks import locked
from bidsapp.store.manifest import Manifest, fingerprint_of
from bidsapp.store.names import sidecar_of
from bidsapp.store.records import read_records

_ENDINGS = (".json", ".tsv", ".nii.gz", ".gii", ".npy")
_FIGURES = ("run", "maps", "volume", "coverage")


@dataclass(frozen=True)
class PersonFolder:
    """This stands for the folder `sub-<label>` under `root`, and the page that goes with it.

    Each record is the manifest of its scan's files. The person's manifest lists the records, the page and its figures.
    """

    root: Path
    label: str

    @property
    def path(self) -> Path:
        """Return the folder's path."""
        return self.root / f"sub-{self.label}"

    @property
    def page(self) -> Path:
        """Return the page's path."""
        return self.root / f"{self.path.name}.html"

    def lock(self, refusal: str | None = None) -> AbstractContextManager[None]:
        """Keep other jobs from this person, as `locked` does."""
        return locked(self.root, self.path.name, refusal)

    def manifest(self) -> Manifest:
        """Read the person's manifest."""
        return Manifest.read(self.path / f"{self.path.name}_digests.json", self.root.joinpath)

    def fingerprint(self) -> str:
        """Return a digest that changes whenever the person's records or page are written with another content."""
        return fingerprint_of(self.manifest().digests or read_records(self.root, self.label))

    def withdraw_page(self) -> None:
        """Keep the user's edits, and delete the manifest and the page. Call this before any file changes."""
        manifest = self.manifest()
        manifest.keep_edits(manifest.digests)
        manifest.path.unlink(missing_ok=True)
        self.page.unlink(missing_ok=True)

    def remove_partial_page(self) -> None:
        """Delete what a killed job left of the page. This lists everyone's pages, so its cost grows with the study."""
        remove_partial_files(self.root, self.page.name)

    def write_manifest(self) -> None:
        """List the files as they are now. Call this when the page has been written."""
        paths = [self.page, *self._records(), *self._figures()]
        self.manifest().listing(path.relative_to(self.root).as_posix() for path in paths).write()

    def edit_page(self, edit: Callable[[str], str]) -> None:
        """Change the text of the page if it is current. Any other is left for the participant level."""
        if self.has_current_page():
            page = self.page.read_text(encoding="utf-8")
            if (edited := edit(page)) != page:
                self.manifest().amend_files({self.page.name: edited.encode()})

    def has_current_page(self) -> bool:
        """Return whether the page is whole, and shows the records as they are."""
        manifest = self.manifest()
        return self.page.name in manifest.digests and manifest.is_current()

    def lost_records(self) -> list[Path]:
        """Return the records that were deleted, unless their whole folder went with them."""
        records = [self.root / name for name in self.manifest().digests if name.endswith("_record.json")]
        return [path for path in records if not path.exists() and path.parent.is_dir()]

    def own_files(self) -> list[Path]:
        """Return all files that we wrote for the person, with what failed or killed jobs left."""
        present = [path for path in self.path.rglob("*") if not path.is_dir()]
        recorded = {
            self.root / file for record in read_records(self.root, self.label) for file in record.files.values()
        }
        own = {self.manifest().path, *self._records(), *self._figures(), *recorded, *map(sidecar_of, recorded)}
        for path in present:
            is_named_by_us = path.name.startswith(f"{self.path.name}_") and path.name.endswith(_ENDINGS)
            if is_partial(path) or (is_named_by_us and is_sidecar(sidecar_of(path))):
                own.add(path)
        pages = [path for path in self.root.glob("*.html") if is_partial(path, self.page.name) or path == self.page]
        return [*pages, *(path for path in present if path in own)]

    def remove(self) -> None:
        """Delete `own_files`. The folder stays only if the user has files in it."""
        # A file is known by its record or its sidecar, so those go last, and a killed run can be repeated.
        remove_files(sorted(self.own_files(), key=lambda path: path.suffix == ".json"), self.root)

    def _records(self) -> list[Path]:
        return list(self.path.rglob("sub-*_record.json"))

    def _figures(self) -> list[Path]:
        return [path for kind in _FIGURES for path in self.path.glob(f"figures/sub-*_{kind}.png")]
