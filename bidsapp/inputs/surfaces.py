"""FreeSurfer's vertex-wise files, the fsaverage5 meshes, and where FreeSurfer's regions lie."""

import gzip
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from bidsapp.errors import InputError
from bidsapp.input_files import is_listed, require_file
from bidsapp.inputs.freesurfer_stats import PARCELLATIONS
from bidsapp.inputs.images import load_volume, reading
from bidsapp.inputs.template import nilearn_file
from bidsapp.measures.surface import Mesh

HEMISPHERES = {"lh": "L", "rh": "R"}
SURFACE_MEASURES = ("thickness", "area", "volume")
SURFACE_FWHM = 10
FSAVERAGE5_VERTICES = 10242
_FSAVERAGE_VERTICES = 163842
_MESH_FILES = {"white_matter": "white", "pial": "pial", "inflated": "infl", "sphere": "sphere"}


@cache
def fsaverage5(kind: str, hemisphere: str) -> Mesh:
    """The mesh of "lh" or "rh", in mm. `kind` is white_matter, pial, inflated or sphere."""
    return Mesh(*_fsaverage5_arrays(_MESH_FILES[kind], hemisphere))


@cache
def sulcal_depth(hemisphere: str) -> np.ndarray:
    """FreeSurfer's sulc on fsaverage5, of shape (10242,): positive in sulci, negative on gyri."""
    return _fsaverage5_arrays("sulc", hemisphere)[0]


def _fsaverage5_arrays(name: str, hemisphere: str) -> list[np.ndarray]:
    path = nilearn_file(f"fsaverage5/{name}_{'left' if hemisphere == 'lh' else 'right'}.gii.gz")
    return [array.data for array in nib.GiftiImage.from_bytes(gzip.decompress(path.read_bytes())).darrays]


@cache
def region_centres() -> pd.DataFrame:
    """x, y and z in mm by region, for pictures only. The cortical ones are Desikan's centroids on fsaverage5."""
    with resources.files("bidsapp.inputs").joinpath("centres.tsv").open() as file:
        return pd.read_csv(file, sep="\t", index_col="region")


@dataclass(frozen=True)
class Hemisphere:
    """One hemisphere's files in a FreeSurfer subject's folder."""

    folder: Path
    name: str

    def file(self, ending: str) -> Path:
        """The path of a file in `surf/`, such as lh.thickness for "thickness"."""
        return self.folder / "surf" / f"{self.name}.{ending}"

    @property
    def is_registered(self) -> bool:
        """Whether it has the files that resampling to fsaverage5 needs."""
        return all(is_listed(self.file(ending)) for ending in ("sphere.reg", "thickness", "area"))

    @property
    def annotation(self) -> Path | None:
        """The file of the most preferred parcellation that it has."""
        names = [name for spellings in PARCELLATIONS.values() for name in spellings]
        return next(filter(is_listed, (self.folder / "label" / f"{self.name}.{name}.annot" for name in names)), None)

    def cached(self, measure: str) -> Path | None:
        """What `recon-all -qcache` wrote; the smoothed file loses less when only some vertices are taken."""
        endings = (f"{measure}.fwhm{SURFACE_FWHM}.fsaverage.mgh", f"{measure}.fsaverage.mgh")
        return next(filter(is_listed, map(self.file, endings)), None)

    @property
    def sources(self) -> list[Path]:
        """The files that its vertex maps are made from."""
        native = [self.file(ending) for ending in ("sphere.reg", *SURFACE_MEASURES)]
        paths = [*native, self.annotation] if self.is_registered else list(map(self.cached, SURFACE_MEASURES))
        return [path for path in paths if path and is_listed(path)]

    def sphere(self) -> np.ndarray:
        """The vertices on the registered sphere, of shape (n_vertices, 3), in mm."""
        path = require_file(self.file("sphere.reg"))
        with reading(path):
            return nib.freesurfer.read_geometry(path)[0]

    def values(self, measure: str, n_vertices: int) -> np.ndarray:
        """Thickness (mm), area (mm^2) or volume (mm^3) on the person's own mesh, of shape (n_vertices,)."""
        path = require_file(self.file(measure))
        with reading(path):
            return _of_length(nib.freesurfer.read_morph_data(path).astype(float), n_vertices, path)

    def labels(self, n_vertices: int) -> tuple[np.ndarray, list[str]] | None:
        """Each vertex's region, of shape (n_vertices,), and the regions' names. None without an annotation."""
        path = self.annotation
        if path is None:
            return None
        with reading(require_file(path)):
            labels, _, names = nib.freesurfer.read_annot(path)
        return _of_length(labels, n_vertices, path), [name.decode() for name in names]


def read_cached(path: Path) -> np.ndarray:
    """The values on fsaverage that `recon-all -qcache` wrote, of shape (163842,)."""
    return _of_length(load_volume(path)[0].ravel(order="F").astype(float), _FSAVERAGE_VERTICES, path)


def _of_length(values: np.ndarray, n_vertices: int, path: Path) -> np.ndarray:
    if len(values) != n_vertices:
        raise InputError(f"{path} has {len(values)} vertices where {n_vertices} are needed. Run recon-all again.")
    return values
