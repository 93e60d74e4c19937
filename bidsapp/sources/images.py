"""What the sources of 3-D images share: each image gives a block of voxels, and one of regional means."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from bidsapp.block_specs import image_specs
from bidsapp.blocks import BlockSpec
from bidsapp.clinical.identifiers import Roster
from bidsapp.derivatives.dataset import generator_of
from bidsapp.derivatives.names import as_label, natural_order
from bidsapp.derivatives.records import Record
from bidsapp.errors import InputError, listing
from bidsapp.extraction.images import checked_image, extract_image
from bidsapp.extraction.output import ScanOutput
from bidsapp.extraction.quality import Excluded
from bidsapp.input_files import is_listed
from bidsapp.inputs.atlas import Atlas, load_atlas
from bidsapp.inputs.image_files import ImageFile
from bidsapp.inputs.reference_regions import Reference, load_reference
from bidsapp.settings import DEFAULT_ATLAS, ParticipantSettings
from bidsapp.sources.base import Scan, Source, is_chosen_session, visit_entities
from bidsapp.wording import in_words

log = logging.getLogger(__name__)

T1_SESSIONS = "t1_sessions"
_PEOPLE_TO_LOOK_AT = 20
_OTHER_IMAGES = "To read others, name them with --images."


class ImageSource(Source):
    """A source of 3-D images in an MNI space. Each scan's `inputs` is a list of `ImageFile`, whose first is read.

    A scan's settings describe its blocks, so those need no entry in `block_specs.BLOCKS`.

    Attributes
    ----------
    quantity : str
        What its images show, as a key of `block_specs.QUANTITIES`.
    origin : str
        What the methods text says that they came from.
    """

    quantity: ClassVar[str]
    origin: ClassVar[str]
    options = ("--atlas", "--voxel-size", "--fwhm")

    @abstractmethod
    def images_of(self, found: Any, settings: ParticipantSettings) -> list[ImageFile]:
        """One person's images.

        Parameters
        ----------
        found : object
            The person's entry from `find_people`.
        settings : ParticipantSettings

        Returns
        -------
        list of ImageFile
            Of those for one block and visit, the best comes first.
        """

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
            scans.append(Scan(entities, images[0].files, self._scan_settings(images[0], settings), images))
        return scans

    def check(self, scan: Scan, record: Record, settings: ParticipantSettings) -> None:
        checked_image(self.chosen_image(scan, record), record)

    def extract(self, scan: Scan, output: ScanOutput, settings: ParticipantSettings) -> None:
        image = self.chosen_image(scan, output.record)
        atlas = _atlas(settings)
        if settings.atlas and settings.atlas.upper() != DEFAULT_ATLAS and not is_listed(Path(settings.atlas)):
            output.record.warnings.append(f"--atlas {settings.atlas} is no file, so the image's regions are AAL's.")
        extract_image(output, image, self.specs_of(output.record), atlas, _reference(image.block, settings))

    @abstractmethod
    def chosen_image(self, scan: Scan, record: Record) -> ImageFile:
        """The one of a scan's images that is read.

        Parameters
        ----------
        scan : Scan
        record : Record
            Gets any warning.

        Returns
        -------
        ImageFile
        """

    def specs_of(self, record: Record) -> list[BlockSpec]:
        return list(image_specs(self.decisive_settings(record, [])).values())

    def decisive_settings(self, record: Record, specs: list[BlockSpec]) -> dict[str, Any]:
        own = {"source": self.kind} | record.settings
        own["scale"] = own["scale"] or "none"
        unused = ["block", "voxel_size", T1_SESSIONS]
        if not any(spec.kind == "voxels" for spec in specs):
            unused.append("fwhm")
        if not any(spec.kind == "regions" for spec in specs):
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

    def heading(self, record: Record) -> str:
        return f"{record.name}: {self.scan_title(record)}"

    def _scan_settings(self, image: ImageFile, settings: ParticipantSettings) -> dict[str, Any]:
        atlas = _atlas(settings)
        reference = _reference(image.block, settings)
        # A scale of None was never chosen, whereas "none" says that the images need none.
        scale = {"scale": settings.image_scales.get(image.block)}
        if reference:
            scale = {"scale": reference.name, "scale_checksum": reference.checksum}
        return {
            "block": image.block,
            "image_of": self.quantity,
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
        steps = [f"averaged onto a {settings['voxel_size']:g} mm grid"]
        if setting("scale") != "none":
            steps.append(
                f"divided by their mean in {'grey matter' if setting('scale') == 'mean' else setting('scale')}"
            )

        uses = []
        for spec in specs:
            if spec.kind == "regions":
                citation = " (Tzourio-Mazoyer 2002)" if setting("atlas") == DEFAULT_ATLAS else ""
                uses.append(f"the means in the regions of the atlas {setting('atlas')}{citation}")
            else:
                smoothing = f"smoothed by {setting('fwhm'):g} mm FWHM" if setting("fwhm") else "not smoothed"
                uses.append(f"the voxels of the template's grey matter ({smoothing})")
        phrase = image_specs(settings)[specs[0].image].phrase
        return [
            f"Images of {phrase} from {self.origin}, {in_words(notes)}, were {in_words(steps)}.",
            f"Their features were {in_words(uses)}.",
        ]


class ToolImages(ImageSource):
    """Images that are found unasked, by a tool's names. Nobody asked for them, so a faulty one is only left out.

    Attributes
    ----------
    patterns : tuple of str
        Globs for its images within a person's folder.
    people_folder : str, default=""
        Where the `sub-*` folders lie within the tool's.
    tool_names : tuple of str, default=()
        What the name of its folder, or of that folder's generator, usually holds. A `people_folder` is sign enough.
    """

    patterns: ClassVar[tuple[str, ...]]
    people_folder: ClassVar[str] = ""
    tool_names: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def described(self, paths: list[Path], settings: ParticipantSettings) -> list[ImageFile]:
        """What one person's files hold.

        Parameters
        ----------
        paths : list of Path
            Those that match `patterns`, in the order of these and then of their names.
        settings : ParticipantSettings

        Returns
        -------
        list of ImageFile
            Of those for one block and visit, the best comes first.
        """

    def holds(self, folder: Path) -> bool:
        names = f"{folder.name.lower()} {generator_of(folder)}"
        is_named = self.people_folder or any(name in names for name in self.tool_names)
        # Every job looks into every folder, so a stranger's gets only a glance.
        people = sorted((folder / self.people_folder).glob("sub-*/"))
        return any(map(self._paths, islice(people, None if is_named else _PEOPLE_TO_LOOK_AT)))

    def folders_among(self, candidates: list[Path], settings: ParticipantSettings) -> list[Path]:
        if not self.chosen_measures(settings):
            return []
        found = super().folders_among(candidates, settings)
        if len(found) > 1:
            found.sort(key=lambda folder: -len(list((folder / self.people_folder).glob("sub-*/"))))
            log.warning(
                "Of %s, those in %s are read, and not those in %s. %s",
                *(self.contents, found[0], listing(found[1:]), _OTHER_IMAGES),
            )
        return found[:1]

    def find_people(self, folder: Path, roster: Roster, settings: ParticipantSettings) -> dict[str, Path]:
        return super().find_people(folder / self.people_folder, roster, settings)

    def images_of(self, found: Path, settings: ParticipantSettings) -> list[ImageFile]:
        # The user's own images take the place of a tool's of the same name.
        return [image for image in self.described(self._paths(found), settings) if image.block not in settings.images]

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

    def _paths(self, person: Path) -> list[Path]:
        paths = []
        for pattern in self.patterns:
            images = (path for path in person.glob(pattern) if path.name.endswith((".nii", ".nii.gz")))
            paths += sorted(images, key=lambda path: natural_order(path.as_posix()))
        return paths


@contextmanager
def _excluding_faults() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Excluded(str(error).removesuffix(".")) from error


def _atlas(settings: ParticipantSettings) -> Atlas:
    """--atlas may also be the mere name of an atlas among another tool's series, which has no image here."""
    is_file = settings.atlas and is_listed(Path(settings.atlas))
    return load_atlas(str(settings.atlas) if is_file else DEFAULT_ATLAS, settings.voxel_size)


def _reference(block: str, settings: ParticipantSettings) -> Reference | None:
    scale = settings.image_scales.get(block, "none")
    return None if scale == "none" else load_reference(scale, _atlas(settings))
