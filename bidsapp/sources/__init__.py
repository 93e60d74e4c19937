"""The tools whose outputs can be read. A new tool is one module with a `Source`, and one entry in `SOURCES`."""

from bidsapp.errors import InputError, listing
from bidsapp.sources.base import Scan, Source
from bidsapp.sources.fmriprep import FMRIPrep
from bidsapp.sources.freesurfer import FreeSurfer
from bidsapp.sources.grey_matter import Cat12, ClinicaGreyMatter, ModulatedMaps, TissueProbability
from bidsapp.sources.imported import ImportedSeries
from bidsapp.sources.named_images import NamedImages
from bidsapp.sources.pet import ClinicaPet, PetPrep
from bidsapp.sources.plain_series import PlainSeries

__all__ = ["SOURCES", "Scan", "Source", "source_of"]

# Of two sources that hold the same acquisition the earlier is read: fMRIPrep's runs give every measure.
SOURCES: dict[str, Source] = {
    source.kind: source
    for source in (
        *(FMRIPrep(), ImportedSeries(), PlainSeries(), FreeSurfer()),
        *(TissueProbability(), Cat12(), ClinicaGreyMatter(), ModulatedMaps()),
        *(ClinicaPet(), PetPrep(), NamedImages()),
    )
}


def source_of(kind: str) -> Source:
    """The source that writes records of this kind.

    Parameters
    ----------
    kind : str
        The `kind` of a scan's record.

    Returns
    -------
    Source

    Raises
    ------
    InputError
        If no registered source has this kind.
    """
    for source in SOURCES.values():
        if source.kind == kind:
            return source
    known = listing(source.kind for source in SOURCES.values())
    raise InputError(
        f"The output folder holds features of the kind '{kind}', but this alzlearn reads only {known}. "
        "Use the version that wrote them."
    )
