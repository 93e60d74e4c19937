"""Where a study's inputs lie."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bidsapp.derivatives.dataset import GENERATOR, generator_of
from bidsapp.errors import InputError, listing
from bidsapp.inputs.freesurfer import holds_freesurfer
from bidsapp.inputs.imported import is_importable
from bidsapp.settings import ParticipantSettings

_PEOPLE_TO_LOOK_AT = 20


@dataclass(frozen=True)
class Study:
    fmriprep: Path | None
    freesurfer: Path | None
    timeseries: Path | None

    @property
    def folders(self) -> dict[str, Path]:
        return {name: folder for name, folder in vars(self).items() if folder}


def study_root(bids_dir: Path) -> Path:
    """The folder with the clinical tables: `bids_dir`, or the study among whose derivatives it lies."""
    if not any(bids_dir.glob("participants.*")):
        for parent in bids_dir.resolve().parents[:3]:
            if parent.name == "derivatives":
                return parent.parent
    return bids_dir


def locate_study(settings: ParticipantSettings) -> Study:
    root = settings.bids_dir
    tools = [root, *sorted(root.glob("derivatives/*/"))]
    nested = [folder / name for folder in tools for name in ("fmriprep", "freesurfer", "sourcedata/freesurfer")]
    if _holds_fmriprep(root):
        nested.append(root.resolve().parent / "freesurfer")  # fMRIPrep's layout before 21.0
    if settings.fmriprep_dir:
        nested += [settings.fmriprep_dir / "sourcedata/freesurfer"]
    distinct = {folder.resolve(): folder for folder in reversed(tools + nested) if folder.is_dir()}
    candidates = sorted(folder for folder in distinct.values() if generator_of(folder) != GENERATOR)

    def locate(given: Path | None, holds: Callable[[Path], bool], tool: str, option: str) -> Path | None:
        if given and not holds(given):
            raise InputError(f"{given} holds no {tool}. Check {option}.")
        found = [given] if given else [folder for folder in candidates if holds(folder)]
        if len(found) > 1:
            raise InputError(f"{listing(found)} each hold {tool}. Choose one with {option}.")
        return found[0] if found else None

    # One source of fMRI only: the same run must not count twice. fMRIPrep's gives every measure.
    fmriprep = timeseries = None
    if not settings.timeseries_dir:
        fmriprep = locate(settings.fmriprep_dir, _holds_fmriprep, "fMRIPrep output", "--fmriprep-dir")
    if not fmriprep:
        timeseries = locate(settings.timeseries_dir, _holds_imports, "region time series", "--timeseries-dir")
    freesurfer = locate(settings.freesurfer_dir, holds_freesurfer, "FreeSurfer output", "--freesurfer-dir")
    study = Study(fmriprep, freesurfer, timeseries)
    if not study.folders:
        raise InputError(
            f"Found no fMRIPrep output, FreeSurfer output or region time series in {root} or its derivatives "
            "folder. Point to them with --fmriprep-dir, --freesurfer-dir or --timeseries-dir."
        )
    return study


def _functional_files(folder: Path) -> list[Path]:
    people = islice(folder.glob("sub-*/"), _PEOPLE_TO_LOOK_AT)
    return [path for person in people for path in person.glob("**/func/sub-*")]


def _holds_fmriprep(folder: Path) -> bool:
    if "fmriprep" in generator_of(folder):
        return any(folder.glob("sub-*/"))
    return any("_desc-preproc_bold.nii" in path.name for path in _functional_files(folder))


def _holds_imports(folder: Path) -> bool:
    return generator_of(folder) != GENERATOR and any(map(is_importable, _functional_files(folder)))
