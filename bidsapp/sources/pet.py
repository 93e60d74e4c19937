"""PET images in an MNI space. Each tracer is a block of its own."""

from pathlib import Path

from bidsapp.derivatives.dataset import read_json
from bidsapp.derivatives.names import as_label, entities_of, sidecar_of
from bidsapp.derivatives.records import Record
from bidsapp.errors import InputError
from bidsapp.extraction.quality import Excluded
from bidsapp.input_files import require_file
from bidsapp.inputs.choosing import in_one_space
from bidsapp.inputs.image_files import ImageFile, session_of
from bidsapp.settings import ParticipantSettings
from bidsapp.sources.base import Scan
from bidsapp.sources.images import ToolImages

_UNKNOWN = "UNKNOWN"


class PetImages(ToolImages):
    """What the tools for PET share. `--measures pet` means every tracer."""

    quantity = "PET"
    acquisition = "PET"
    datatype = "pet"
    blocks = ("pet",)

    def chosen_image(self, scan: Scan, record: Record) -> ImageFile:
        if scan.settings["tracer"] == _UNKNOWN:
            raise Excluded(
                f"neither the name nor a sidecar of {scan.files[0]} tells its tracer, and tracers are never pooled. "
                "Fetch or mend the sidecar, or name the images with --images"
            )
        return super().chosen_image(scan, record)


class ClinicaPet(PetImages):
    """The unsmoothed uptake ratios (SUVR) of Clinica's pet-volume, or else of its pet-linear."""

    kind = "clinica_pet"
    title = "Clinica"
    contents = "Clinica's PET images"
    origin = "Clinica (Routier 2021)"
    people_folder = "subjects"
    patterns = (
        "ses-*/pet/preprocessing/group-*/sub-*_space-Ixi549Space*_suvr-*_mask-brain_pet.nii*",
        "ses-*/pet_linear/sub-*_space-MNI*_suvr-*_pet.nii*",
    )

    def described(self, paths: list[Path], settings: ParticipantSettings) -> list[ImageFile]:
        images = []
        for path in _uncorrected_first(paths):
            entities = entities_of(path)
            if "desc" in entities and path.with_name(path.name.replace("_desc-Crop", "")) in set(paths) - {path}:
                continue  # the same image, cropped
            # Older releases name the tracer by acq.
            image = _pet_image(path, entities.get("trc") or entities.get("acq", ""))
            image.variant.update(reference=entities["suvr"], registration=path.parent.name)
            images.append(image)
        return images


class PetPrep(PetImages):
    """PETPrep's preprocessed images, which are in the scanner's units."""

    kind = "petprep"
    title = "PETPrep"
    origin = "PETPrep"
    patterns = tuple(f"{level}pet/sub-*_desc-preproc_pet.nii*" for level in ("", "ses-*/"))
    tool_names = ("petprep",)

    def described(self, paths: list[Path], settings: ParticipantSettings) -> list[ImageFile]:
        return [_pet_image(path, _tracer(path)) for path in _uncorrected_first(in_one_space(paths, settings.space))]


def _uncorrected_first(paths: list[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: "pvc" in entities_of(path))


def _tracer(path: Path) -> str:
    """BIDS needs no trc in the names of a study that has one tracer, but always its name in the sidecar."""
    try:
        return entities_of(path).get("trc") or str(read_json(require_file(sidecar_of(path))).get("TracerName", ""))
    except InputError:
        return ""


def _pet_image(path: Path, tracer: str) -> ImageFile:
    entities = entities_of(path)
    label = as_label(tracer).upper() or _UNKNOWN
    variant = {"tracer": label, "pvc": entities.get("pvc", "none")}
    return ImageFile(path, f"pet_{label.lower()}", session_of(path), entities.get("space", "native"), variant)
