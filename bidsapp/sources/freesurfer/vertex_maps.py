"""Bringing thickness, area and volume per vertex to fsaverage5 and smoothing them, without FreeSurfer installed."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np

from bidsapp.blocks.registry import BLOCKS
from bidsapp.blocks.template import HEMISPHERES, fsaverage5
from bidsapp.errors import InputError
from bidsapp.input_files import is_listed, require_file
from bidsapp.measures.surface import SphereResampler, SurfaceSmoother
from bidsapp.sources.freesurfer.stats_files import PARCELLATIONS
from bidsapp.sources.nifti import load_volume, reading
from bidsapp.sources.output import ScanOutput
from bidsapp.store.files import write_surface

SURFACE_MEASURES = ("thickness", "area", "volume")
SURFACE_FWHM = 10
_FSAVERAGE5_VERTICES = 10242
_FSAVERAGE_VERTICES = 163842


@dataclass(frozen=True)
class Hemisphere:
    """This reads one hemisphere's files in a FreeSurfer subject's folder."""

    folder: Path
    name: str

    def file(self, ending: str) -> Path:
        """Return the path of a file in `surf/`, such as lh.thickness for "thickness"."""
        return self.folder / "surf" / f"{self.name}.{ending}"

    @property
    def is_registered(self) -> bool:
        """Return whether it has the files that resampling to fsaverage5 needs."""
        return all(is_listed(self.file(ending)) for ending in ("sphere.reg", "thickness", "area"))

    @property
    def annotation(self) -> Path | None:
        """Return the file of the most preferred parcellation that it has."""
        names = [name for spellings in PARCELLATIONS.values() for name in spellings]
        return next(filter(is_listed, (self.folder / "label" / f"{self.name}.{name}.annot" for name in names)), None)

    def cached(self, measure: str) -> Path | None:
        """Return the file from `recon-all -qcache`. The smoothed one loses less when only some vertices are taken."""
        endings = (f"{measure}.fwhm{SURFACE_FWHM}.fsaverage.mgh", f"{measure}.fsaverage.mgh")
        return next(filter(is_listed, map(self.file, endings)), None)

    @property
    def sources(self) -> list[Path]:
        """Return the files that its vertex maps are made from."""
        native = [self.file(ending) for ending in ("sphere.reg", *SURFACE_MEASURES)]
        paths = [*native, self.annotation] if self.is_registered else list(map(self.cached, SURFACE_MEASURES))
        return [path for path in paths if path and is_listed(path)]

    def sphere(self) -> np.ndarray:
        """Read the vertices of the registered sphere, of shape (n_vertices, 3), in mm."""
        path = require_file(self.file("sphere.reg"))
        with reading(path):
            return nib.freesurfer.read_geometry(path)[0]

    def values(self, measure: str, n_vertices: int) -> np.ndarray:
        """Read thickness (mm), area (mm^2) or volume (mm^3) on the person's own mesh, of shape (n_vertices,)."""
        path = require_file(self.file(measure))
        with reading(path):
            return _of_length(nib.freesurfer.read_morph_data(path).astype(float), n_vertices, path)

    def labels(self, n_vertices: int) -> tuple[np.ndarray, list[str]] | None:
        """Read each vertex's region, of shape (n_vertices,), and the regions' names, if there is an annotation."""
        path = self.annotation
        if path is None:
            return None
        with reading(require_file(path)):
            labels, _, names = nib.freesurfer.read_annot(path)
        return _of_length(labels, n_vertices, path), [name.decode() for name in names]


def _of_length(values: np.ndarray, n_vertices: int, path: Path) -> np.ndarray:
    if len(values) != n_vertices:
        raise InputError(f"{path} has {len(values)} vertices where {n_vertices} are needed. Run recon-all again.")
    return values


def extract_surfaces(output: ScanOutput, folder: Path) -> None:
    """Write both hemispheres' maps from a FreeSurfer subject's folder, where it has the surfaces."""
    for name, letter in HEMISPHERES.items():
        hemisphere = Hemisphere(folder, name)
        entities = f"hemi-{letter}_space-fsaverage5"
        maps = _through_sphere(output, hemisphere, entities) if hemisphere.is_registered else _from_qcache(hemisphere)
        for measure, values in maps.items():
            path = output.enter(
                f"surface_{measure}_{name}", f"{entities}_desc-fwhm{SURFACE_FWHM}", f"{measure}.shape.gii"
            )
            description = f"Cortical {measure} per vertex, smoothed along the surface by {SURFACE_FWHM} mm."
            write_surface(
                path, values, name, output.sidecar({"Description": description, "Units": BLOCKS[measure].units})
            )


def _through_sphere(output: ScanOutput, hemisphere: Hemisphere, entities: str) -> dict[str, np.ndarray]:
    sphere = hemisphere.sphere()
    smoother = _smoother(hemisphere.name)
    resampler = SphereResampler(sphere, fsaverage5("sphere", hemisphere.name).points)
    thickness = hemisphere.values("thickness", len(sphere))
    area = hemisphere.values("area", len(sphere))
    has_volume = is_listed(hemisphere.file("volume"))
    output.record.acquisition["vertex_volume"] = "from FreeSurfer" if has_volume else "area times thickness"
    volume = hemisphere.values("volume", len(sphere)) if has_volume else area * thickness

    annotation = hemisphere.labels(len(sphere))
    if annotation:
        labels, names = annotation
        path = output.enter(f"surface_labels_{hemisphere.name}", entities, "dseg.label.gii")
        metadata = output.sidecar(
            {"Description": "The person's own parcellation, by nearest vertex.", "Units": "label"}
        )
        write_surface(path, labels[resampler.nearest_source], hemisphere.name, metadata, names)
    smooth_thickness = smoother.average(resampler.mean(_without_medial_wall(thickness), area))
    smooth_area, smooth_volume = smoother.spread(np.stack([resampler.total(area), resampler.total(volume)]))
    return {"thickness": smooth_thickness, "area": smooth_area, "volume": smooth_volume}


def _from_qcache(hemisphere: Hemisphere) -> dict[str, np.ndarray]:
    """Read the maps that `recon-all -qcache` put on fsaverage, whose first vertices are those of fsaverage5."""
    maps = {}
    for measure in SURFACE_MEASURES:
        path = hemisphere.cached(measure)
        if path:
            whole = _of_length(load_volume(path)[0].ravel(order="F").astype(float), _FSAVERAGE_VERTICES, path)
            values = whole[:_FSAVERAGE5_VERTICES]
            smoother = _smoother(hemisphere.name)
            is_thickness = measure == "thickness"
            values = _without_medial_wall(values) if is_thickness else values * whole.sum() / values.sum()
            if ".fwhm" not in path.name:
                values = smoother.average(values) if is_thickness else smoother.spread(values)
            maps[measure] = values
    return maps


def _without_medial_wall(thickness: np.ndarray) -> np.ndarray:
    return np.where(thickness > 0, thickness, np.nan)


@cache
def _smoother(hemisphere: str) -> SurfaceSmoother:
    return SurfaceSmoother(fsaverage5("white_matter", hemisphere), SURFACE_FWHM)
