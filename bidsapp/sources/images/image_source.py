"""What the sources of 3-D images share. Each image gives a block of voxels, and one of regional means."""

import logging
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.registry import image_specs
from bidsapp.blocks.voxels import Atlas, aal
from bidsapp.clinical.identifiers import Roster
from bidsapp.errors import InputError, listing
from bidsapp.settings import DEFAULT_ATLAS, ParticipantSettings
from bidsapp.sources.atlas import given_atlas
from bidsapp.sources.base import PEOPLE_TO_LOOK_AT, T1_SESSIONS, Scan, Source, is_chosen_session, visit_entities
from bidsapp.sources.images.normalised import ImageFile, Reference, checked_image, extract_image, load_reference
from bidsapp.sources.output import ScanOutput
from bidsapp.sources.valid_values import Excluded
from bidsapp.store.dataset import generator_of, participant_labels
from bidsapp.store.names import as_label, entities_of, natural_order
from bidsapp.store.records import Record
from bidsapp.wording import in_words

log = logging.getLogger(__name__)

RECONSTRUCTION = {"rec": "reconstruction"}
OWN_PROCESSING = "the study's own processing"
_MADE_BY = "made_by"
_OTHER_IMAGES = "To read others, name them with --images."


class ImageSource(Source):
    """A source of 3-D images in an MNI space has a list of `ImageFile` as each scan's `inputs`.

    A scan's settings describe its blocks, so those need no entry in `blocks.registry.BLOCKS`.

    Attributes
    ----------
    quantity : str
        What its images show, as a key of `blocks.registry.QUANTITIES`.
    origin : str
        What the methods text says that they came from, unless a scan's settings name another tool.
    pooled_entities : mapping of str to str
        The entities of its files' names in which people must agree, each with the name of its setting.
    """

    quantity: ClassVar[str]
    origin: ClassVar[str]
    pooled_entities: ClassVar[Mapping[str, str]] = {}
    options = ("--atlas", "--voxel-size", "--fwhm")

    def images_of(self, found: Any, settings: ParticipantSettings) -> list[ImageFile]:
        """Return the images in a person's entry from `find_people`, with the best for each block and visit first."""
        return found

    def check_settings(self, settings: ParticipantSettings) -> None:
        _atlas(settings)
        for block in settings.image_scales:
            _reference(block, settings)

    def find_scans(self, folder: Path, label: str, found: Any, settings: ParticipantSettings) -> list[Scan]:
        candidates: dict[tuple[str, str | None], list[ImageFile]] = {}
        for image in self.images_of(found, settings):
            if is_chosen_session(image.session, settings):
                candidates.setdefault((image.block, image.session), []).append(image)
        scans = []
        for (block, session), images in candidates.items():
            entities = visit_entities(label, session) | {"proc": as_label(self.kind), "stat": as_label(block)}
            own_settings = self._scan_settings(images[0], settings) | self.maker_settings(folder)
            scans.append(Scan(entities, images[0].files, own_settings, images))
        return scans

    def maker_settings(self, folder: Path) -> dict[str, str]:
        """Return the setting that says who made a folder's images, if `origin` does not."""
        return {}

    def check(self, scan: Scan, record: Record, settings: ParticipantSettings) -> None:
        checked_image(self.chosen_image(scan, record), record)

    def extract(self, scan: Scan, output: ScanOutput, settings: ParticipantSettings) -> None:
        image = self.chosen_image(scan, output.record)
        atlas = _atlas(settings)
        if settings.atlas and not given_atlas(settings.atlas, settings.voxel_size):
            output.record.warnings.append(f"The atlas {settings.atlas} is no file, so the image's regions are AAL's.")
        extract_image(output, image, self.specs_of(output.record), atlas, _reference(image.block, settings))

    @abstractmethod
    def chosen_image(self, scan: Scan, record: Record) -> ImageFile:
        """Return the one of a scan's images that is read, and enter any warning about the choice in the record."""

    def specs_of(self, record: Record) -> list[BlockSpec]:
        return list(image_specs(self.decisive_settings(record, [])).values())

    def decisive_settings(self, record: Record, specs: list[BlockSpec]) -> dict[str, Any]:
        own = {"source": self.kind} | record.settings
        own["scale"] = own["scale"] or "none"
        named = entities_of(Path(next(iter(record.sources), "")))
        for entity, setting in self.pooled_entities.items():
            # Releases of fMRIPrep differ in whether they call the same map desc-preproc.
            own[setting] = named.get(entity, "").removesuffix("preproc") or "none"
        unused = ["block", "voxel_size", T1_SESSIONS]
        if not any(spec.geometry.is_map for spec in specs):
            unused.append("fwhm")
        if not any(spec.is_regional for spec in specs):
            unused += ["atlas", "atlas_checksum"]
        # All maps of an analysis lie on one grid; the rest may differ from block to block.
        shared = {"voxel_size": own["voxel_size"]}
        return shared | {f"{own['block']}_{name}": value for name, value in own.items() if name not in unused}

    def methods_sentences(self, settings: dict[str, Any], specs: list[BlockSpec]) -> list[str]:
        sentences = []
        for image in dict.fromkeys(spec.image for spec in specs):
            own = [spec for spec in specs if spec.image == image]
            sentences += self._image_sentences(settings, own)
        return sentences

    def scan_title(self, record: Record) -> str:
        return self.specs_of(record)[0].title

    def _scan_settings(self, image: ImageFile, settings: ParticipantSettings) -> dict[str, Any]:
        atlas = _atlas(settings)
        reference = _reference(image.block, settings)
        # A scale of None was never chosen, whereas "none" says that the images need none.
        scale = {"scale": settings.image_scales.get(image.block)}
        if reference:
            scale = {"scale": reference.name, "scale_checksum": reference.checksum}
        return {
            "block": image.block,
            "image_of": image.quantity or self.quantity,
            "space": image.space,
            **image.variant,
            **scale,
            "voxel_size": settings.voxel_size,
            "fwhm": settings.image_fwhm,
            "atlas": atlas.name,
            "atlas_checksum": atlas.checksum,
        }

    def _image_sentences(self, settings: dict[str, Any], specs: list[BlockSpec]) -> list[str]:
        def setting(name: str) -> Any:
            return settings.get(specs[0].setting(name), "none")

        notes = [f"in {setting('space')} space"]
        if setting("reference") != "none":
            notes.append(f"as ratios to the reference region {setting('reference')}")
        if setting("pvc") != "none":
            notes.append(f"with the partial volume correction {setting('pvc')}")
        if setting("reconstruction") != "none":
            notes.append(f"of the reconstruction {setting('reconstruction')}")
        steps = [f"averaged onto a {settings['voxel_size']:g} mm grid"]
        if setting("scale") != "none":
            steps.append(
                f"divided by their mean in {'grey matter' if setting('scale') == 'mean' else setting('scale')}"
            )

        uses = []
        for spec in specs:
            if spec.is_regional:
                citation = " (Tzourio-Mazoyer 2002)" if setting("atlas") == DEFAULT_ATLAS else ""
                uses.append(f"the means in the regions of the atlas {setting('atlas')}{citation}")
            else:
                smoothing = f"smoothed by {setting('fwhm'):g} mm FWHM" if setting("fwhm") else "not smoothed"
                uses.append(f"the voxels of the template's grey matter ({smoothing})")
        phrase = image_specs(settings)[specs[0].image].phrase
        origin = settings.get(specs[0].setting(_MADE_BY), self.origin)
        return [
            f"Images of {phrase} from {origin}, {in_words(notes)}, were {in_words(steps)}.",
            f"Their features were {in_words(uses)}.",
        ]


class ToolImages(ImageSource):
    """These images are found by a tool's names. Nobody asked for them, so a faulty one is only left out.

    Attributes
    ----------
    patterns : tuple of str
        Globs for its images within a person's folder.
    entities : mapping of str to str
        Globs for the entities that their names must have. An empty one forbids the entity. Others may be there too.
    shared_patterns : tuple of str, default=()
        Globs for images that lie with other people's, within the tool's folder. Their names hold `sub-<label>`.
    people_folder : str, default=""
        Where the `sub-*` folders lie within the tool's.
    tool_names : tuple of str, default=()
        What the name of its folder, or of that folder's generator, usually holds. A `people_folder` is sign enough.
    """

    patterns: ClassVar[tuple[str, ...]]
    entities: ClassVar[Mapping[str, str]] = {}
    shared_patterns: ClassVar[tuple[str, ...]] = ()
    people_folder: ClassVar[str] = ""
    tool_names: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def described(self, paths: list[Path], settings: ParticipantSettings) -> list[ImageFile]:
        """Describe one person's files, with the best for each block and visit first.

        `paths` are those that `is_own` accepts, in the order of the patterns and then of their names.
        """

    def is_own(self, path: Path) -> bool:
        """Return whether a file that matches a pattern is one of the tool's images."""
        named = entities_of(path)
        has_entities = all(fnmatchcase(named.get(key, ""), value) for key, value in self.entities.items())
        return has_entities and path.name.endswith((".nii", ".nii.gz"))

    def holds(self, folder: Path) -> bool:
        is_named = self.people_folder or self._is_named_in(f"{folder.name.lower()} {generator_of(folder)}")
        # Every job looks into every folder, so a stranger's gets only a glance.
        people = islice(sorted((folder / self.people_folder).glob("sub-*/")), None if is_named else PEOPLE_TO_LOOK_AT)
        return bool(self._paths(folder, self.shared_patterns)) or any(self._paths(own, self.patterns) for own in people)

    def maker_settings(self, folder: Path) -> dict[str, str]:
        # Other tools borrow these names for their files.
        generator = generator_of(folder)
        if self.people_folder or self._is_named_in(generator or folder.name.lower()):
            return {}
        return {_MADE_BY: generator or OWN_PROCESSING}

    def folders_among(self, candidates: list[Path], settings: ParticipantSettings) -> list[Path]:
        if not self.chosen_measures(settings):
            return []
        found = super().folders_among(candidates, settings)
        if len(found) > 1:
            found.sort(key=lambda folder: -len(self._places(folder)))
            log.warning(
                "Of %s, those in %s are read, and not those in %s. %s",
                *(self.contents, found[0], listing(found[1:]), _OTHER_IMAGES),
            )
        return found[:1]

    def find_people(self, folder: Path, roster: Roster, settings: ParticipantSettings) -> dict[str, list[Path]]:
        return self._places(folder)

    def images_of(self, found: list[Path], settings: ParticipantSettings) -> list[ImageFile]:
        paths = [path for place in found for path in (self._paths(place, self.patterns) if place.is_dir() else [place])]
        # The user's own images take the place of a tool's of the same name.
        return [image for image in self.described(paths, settings) if image.block not in settings.images]

    def chosen_image(self, scan: Scan, record: Record) -> ImageFile:
        first, *others = scan.inputs
        if others:
            unread = listing((image.path.name for image in others), most=2)
            record.warnings.append(f"{first.path.name} was read, and not {unread}. {_OTHER_IMAGES}")
        return first

    def check(self, scan: Scan, record: Record, settings: ParticipantSettings) -> None:
        with _excluding_faults():
            super().check(scan, record, settings)

    def extract(self, scan: Scan, output: ScanOutput, settings: ParticipantSettings) -> None:
        with _excluding_faults():
            super().extract(scan, output, settings)

    def _is_named_in(self, text: str) -> bool:
        return any(name in text for name in self.tool_names)

    def _places(self, folder: Path) -> dict[str, list[Path]]:
        """Return each person's own folder and their images among other people's, by label."""
        people = folder / self.people_folder
        places = {label: [people / f"sub-{label}"] for label in participant_labels(people)}
        for path in self._paths(folder, self.shared_patterns):
            label = re.split(r"[_.]", path.name.partition("sub-")[2])[0]
            places.setdefault(as_label(label), []).append(path)
        return places

    def _paths(self, folder: Path, patterns: tuple[str, ...]) -> list[Path]:
        paths = []
        for pattern in patterns:
            paths += sorted(filter(self.is_own, folder.glob(pattern)), key=lambda path: natural_order(path.as_posix()))
        return paths


@contextmanager
def _excluding_faults() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Excluded(str(error).removesuffix(".")) from error


def _atlas(settings: ParticipantSettings) -> Atlas:
    return given_atlas(settings.atlas, settings.voxel_size) or aal(settings.voxel_size)


def _reference(block: str, settings: ParticipantSettings) -> Reference | None:
    scale = settings.image_scales.get(block, "none")
    return None if scale == "none" else load_reference(scale, _atlas(settings))
