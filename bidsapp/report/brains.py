"""The group report's figures of the brain, and the interactive viewers of its maps.

nilearn draws slices, connections and viewers. It is imported only then, so that a study of tables never loads it.
We draw regions ourselves, since a table can hold them. We draw the cortex too: nilearn takes several times as long
(see benchmarks/cortex.py), and cannot fade single vertices.
"""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import nibabel as nib
import numpy as np
import pandas as pd
from markupsafe import escape
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from PIL import Image, ImageDraw

from bidsapp.analysis.networks import edges_by_network, map_by_region
from bidsapp.blocks.template import HEMISPHERES, anatomy, axial_slices, common_grid, fsaverage5, sulcal_depth
from bidsapp.report.brain_outline import HEIGHT, VIEWS, WIDTH, outline
from bidsapp.report.charts import Axis, Matrix, tallest, width_of, wrapped
from bidsapp.report.figure_files import FONT_POINTS, MM, SLICE_HEIGHTS_MM, Chart
from bidsapp.report.pages import Item, Link, ReportFigure, Viewers
from bidsapp.report.view import ContrastView
from bidsapp.store.files import write_text
from bidsapp.store.names import FIGURES_FOLDER, as_label
from bidsapp.wording import in_words, signed, statistic

# In mm.
_TITLE_WIDTH = 30
_MARGIN = 1.5
_HEAD = 6
_FOOT = 15
_BAR_WIDTH = 50

REGIONS_NOTE = "AAL's regions. The TSV beside a figure of the maps has all of them."

_MOST_ROWS = 8  # on a journal's page
_QUANTILE = 0.998  # of the colours' limit, so that a few extreme voxels do not wash out the rest
_NOT_ZERO = 1e-30  # nilearn's own threshold would hide the small weights of a large map
_COARSEST_VIEWER_MM = 3.0  # a viewer has the resolution of its background
_SLICE_ASPECT = 1.17  # a slice's height over its width
_ENDS = ["x1", "y1", "z1", "x2", "y2", "z2"]
# How a network's mean is written, and the least size at which it has full colour.
_MEANS = {"t": (statistic, 2.0), "pattern": (signed, 0.1)}
_INK = "#555555"
_STROKE_CODES = {2: [Path.MOVETO, Path.LINETO], 4: [Path.MOVETO, *[Path.CURVE4] * 3]}  # by the number of points
_GLASS_HEADINGS = {view.title: view.projected(np.array([0, -17, 0]))[0] / WIDTH for view in VIEWS}
# Each view's hemisphere, and the side from which it is seen: -1 is the person's left, and 1 their right.
_CORTEX_VIEWS = {
    "Left lateral": ("lh", -1),
    "Left medial": ("lh", 1),
    "Right medial": ("rh", -1),
    "Right lateral": ("rh", 1),
}
_VIEW_PIXELS = (480, 340)


@dataclass(frozen=True)
class Maps:
    """Maps hold one statistic for each of a contrast's blocks of voxels. Only the `marked` voxels are drawn.

    `marked` is keyed by the blocks' titles, as `ContrastView.maps` is. A statistic that `is_share` runs from 0 to 1.
    """

    view: ContrastView
    statistic: str
    marked: Mapping[str, np.ndarray]
    is_share: bool = False

    @property
    def voxel_size(self) -> float:
        return self.view.analysis.summary.settings["voxel_size"]

    @cached_property
    def volumes(self) -> dict[str, np.ndarray]:
        return self.view.maps(self.statistic)

    @cached_property
    def regions(self) -> pd.DataFrame:
        """Return `map_by_region` of every map, with the map's title in `map` and its file in `image`."""
        tables = {
            title: map_by_region(self.volumes[title], self.marked[title], self.voxel_size).assign(image=name)
            for title, name in self.view.map_names(self.statistic).items()
        }
        return pd.concat(tables, names=["map", None]).reset_index("map").reset_index(drop=True)

    def figures(self, caption: str, label: str) -> Iterator[Item]:
        """Yield as many figures as the maps need. A map with nothing in the slices is named, and has no row."""
        volumes = {title: self._marked_volume(title) for title in self.volumes}
        rows = {title: axial_slices(volume, self.voxel_size, SLICE_HEIGHTS_MM) for title, volume in volumes.items()}
        shown = [title for title, row in rows.items() if np.isfinite(row).any()]
        blank = in_words(title for title in rows if title not in shown)
        remark = f" These slices have no such voxel in {blank}." if blank else ""
        if not shown:
            yield f"{caption} The slices hold no such voxel, so there is no figure."
            return
        scale = _colour_scale(np.array([rows[title] for title in shown]), _QUANTILE, is_share=self.is_share)
        parts = np.array_split(shown, math.ceil(len(shown) / _MOST_ROWS))
        for number, titles in enumerate(parts, start=1):
            chart = Slices({title: _image(volumes[title], self.voxel_size) for title in titles}, scale, label)
            # The first part's table also has the maps without a row.
            is_listed = self.regions["map"].isin(titles) | ((number == 1) & ~self.regions["map"].isin(shown))
            entity, part = (f"part-{number}_", f" Part {number} of {len(parts)}.") if len(parts) > 1 else ("", "")
            name = f"stat-{self.statistic}_{entity}maps"
            yield self.view.figure(name, f"{caption}{remark} Left is left.{part}", self.regions[is_listed], chart)

    def viewers(self, caption: str) -> Iterator[Viewers]:
        """Write a viewer beside the figures for each map that has a marked voxel, and yield the links to them."""
        analysis = self.view.analysis
        assert analysis.figures
        links = []
        for title, image in self.view.map_names(self.statistic).items():
            volume = self._marked_volume(title)
            if np.nan_to_num(volume).any():
                path = analysis.figures / image.replace("statmap.nii.gz", "viewer.html")
                if not path.exists():
                    heading = f"{self.view.target.wording.title}: {title}. {caption}"
                    write_text(path, viewer_page(heading, volume, self.voxel_size, is_share=self.is_share))
                links.append(Link(title, f"{analysis.address}/{FIGURES_FOLDER}/{path.name}"))
        if links:
            yield Viewers(links)

    def _marked_volume(self, title: str) -> np.ndarray:
        return np.where(self.marked[title], self.volumes[title], np.nan)


def viewer_page(heading: str, volume: np.ndarray, voxel_size: float, *, is_share: bool = False) -> str:
    """Return an offline page on which the reader moves through a map on the template's grid, starting at its peak."""
    from nilearn import plotting

    image = _image(volume, voxel_size)
    peak = np.unravel_index(np.nanargmax(np.abs(volume)), volume.shape)
    scale = _colour_scale(volume, is_share=is_share)
    resolution = min(voxel_size, _COARSEST_VIEWER_MM)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*'partition' will ignore the 'mask'")  # nilearn's own call causes it
        page = plotting.view_img(
            image,
            _image(anatomy(resolution), resolution),
            cut_coords=nib.affines.apply_affine(image.affine, peak),
            threshold=_NOT_ZERO,
            black_bg=False,
            cmap=scale.get_cmap(),
            symmetric_cmap=not is_share,
            vmax=scale.get_clim()[1],
            resampling_interpolation="nearest",
        ).html
    # nilearn's page fetches an icon from the web, and has random IDs that would make each run's file differ.
    page = re.sub(r'<link[^>]*href="http[^>]*>|-[0-9a-f]{32}\b', "", page)
    return page.replace("<body>", f'<body style="font-family: sans-serif"><p>{escape(heading)}</p>', 1)


@dataclass(frozen=True)
class Slices(Chart):
    """This chart draws a row of axial slices for each image, by its title. Zeros are not coloured.

    The table is not drawn: it gives the maps' regions and files.
    """

    images: Mapping[str, nib.Nifti1Image]
    scale: ScalarMappable
    label: str
    is_wide = True

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        from nilearn import plotting

        headings = _evenly_spaced([f"z = {z}" for z in SLICE_HEIGHTS_MM])
        rows = _add_rows(figure, list(self.images), headings, _SLICE_ASPECT / len(headings), self.scale, self.label)
        vmin, vmax = self.scale.get_clim()
        for axes, image in zip(rows, self.images.values(), strict=True):
            display = plotting.plot_stat_map(
                image,
                display_mode="z",
                cut_coords=list(SLICE_HEIGHTS_MM),
                threshold=_NOT_ZERO,
                cmap=self.scale.get_cmap(),
                vmin=vmin,
                vmax=vmax,
                axes=axes,
                annotate=False,
                colorbar=False,
                interpolation="none",
            )
            if axes is rows[0]:
                display.annotate(positions=False, size=FONT_POINTS)


@dataclass(frozen=True)
class GlassEdges(Chart):
    """This chart draws a line for each row from `x1`, `y1`, `z1` to `x2`, `y2`, `z2` (MNI, mm) on a glass brain.

    The column `value` gives its colour. There is a row of views for each value of the column `by`.
    """

    value: str
    label: str
    by: str | None = None
    is_wide = True

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        from nilearn import plotting

        panels = dict(list(numbers.groupby(self.by, sort=False))) if self.by else {"": numbers}
        scale = _colour_scale(numbers[self.value].to_numpy())
        rows = _add_rows(figure, list(panels), _GLASS_HEADINGS, HEIGHT / WIDTH, scale, self.label)
        for axes, edges in zip(rows, panels.values(), strict=True):
            nodes, ends = np.unique(edges[_ENDS].to_numpy().reshape(-1, 3), axis=0, return_inverse=True)
            matrix = np.zeros((len(nodes), len(nodes)))
            # Where a connection has two directions, the stronger one is drawn.
            for value, (start, end) in zip(edges[self.value], ends.reshape(-1, 2), strict=True):
                matrix[start, end] = matrix[end, start] = max(value, matrix[start, end], key=abs)
            display = plotting.plot_connectome(
                matrix,
                nodes,
                node_color=_INK,
                node_size=5,
                edge_cmap=scale.get_cmap(),
                edge_vmax=scale.get_clim()[1],
                display_mode="lzr",
                alpha=0.35,
                axes=axes,
                annotate=False,
                colorbar=False,
                edge_kwargs={"linewidth": 1.1},
                node_kwargs={"linewidths": 0},
            )
            display.annotate(size=FONT_POINTS)


def placed_edges(edges: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the numbers for `GlassEdges`: the connections with values in these columns and a place in the brain."""
    return edges.reindex(columns=["feature", *columns, *_ENDS]).dropna()


def network_figure(
    view: ContrastView, block: str, edges: pd.DataFrame, column: str, subject: str
) -> Iterator[ReportFigure]:
    """Yield the mean of "t" or "pattern" for each pair of networks, if those are known. `subject` names the column."""
    pairs = edges_by_network(edges, column)
    if len(pairs):
        written, least_vmax = _MEANS[column]
        chart = Matrix(Axis("network_1", ""), Axis("network_2", ""), "mean", lambda row: written(row.mean), least_vmax)
        title = view.analysis.summary.title_of(block)
        caption = f"{title}: {subject}, averaged over the connections within and between networks."
        yield view.figure(f"stat-{column}_desc-{as_label(block)}_networks", caption, pairs, chart)


@dataclass(frozen=True)
class GlassRegions(Chart):
    """This chart draws a dot for each row at `x`, `y` and `z` (MNI, mm). The column `value` sizes and colours it."""

    value: str
    label: str
    is_share: bool = False
    is_wide = True

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        weakest_first = numbers.sort_values(self.value, key=np.abs)
        values = weakest_first[self.value].to_numpy()
        centres = weakest_first[["x", "y", "z"]].to_numpy()
        scale = _colour_scale(values, is_share=self.is_share)
        (axes,) = _add_rows(figure, [""], _GLASS_HEADINGS, HEIGHT / WIDTH, scale, self.label)
        axes.set(xlim=(0, WIDTH), ylim=(0, HEIGHT))
        for (colour, width), strokes in outline().items():
            path = Path(np.vstack(strokes), [code for points in strokes for code in _STROKE_CODES[len(points)]])
            axes.add_artist(PathPatch(path, fill=False, color=colour, alpha=0.5, linewidth=width / 2, zorder=0))
        for view in VIEWS:
            is_seen = view.shows(centres)
            across, up = view.projected(centres[is_seen]).T
            sizes = 8 + 90 * np.abs(values[is_seen]) / scale.get_clim()[1]
            axes.scatter(across, up, s=sizes, c=scale.to_rgba(values[is_seen]), edgecolors=_INK, linewidths=0.3)
            if not view.side:
                for letter, x in (("L", -62), ("R", 62)):
                    axes.text(view.origin[0] + x, view.origin[1] + 62, letter, ha="center")


@dataclass(frozen=True)
class CortexMaps(Chart):
    """This chart draws four views of the inflated cortex for each map. The table only names the maps' files.

    `maps` gives each row's values, and which are significant, by the row's title. Both are lists of the left and the
    right hemisphere's array, of shape (10242,) on fsaverage5. Other vertices are faint, and NaN is not coloured.
    """

    maps: Mapping[str, tuple[list[np.ndarray], list[np.ndarray]]]
    label: str
    is_wide = True

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        scale = _colour_scale(np.array([values for values, _ in self.maps.values()]))
        headings = _evenly_spaced(list(_CORTEX_VIEWS))
        width, height = _VIEW_PIXELS
        rows = _add_rows(figure, list(self.maps), headings, height / width / len(headings), scale, self.label)
        for axes, (values, significant) in zip(rows, self.maps.values(), strict=True):
            colours = {
                hemisphere: _vertex_colours(hemisphere, values[index], significant[index], scale)
                for index, hemisphere in enumerate(HEMISPHERES)
            }
            views = [_side_view(side, seen_from, colours[side]) for side, seen_from in _CORTEX_VIEWS.values()]
            axes.imshow(np.hstack(views), interpolation="none")


def _vertex_colours(hemisphere: str, values: np.ndarray, significant: np.ndarray, scale: ScalarMappable) -> np.ndarray:
    """Return (n_vertices, 3) RGB: the values' colours over a grey that is darker in the sulci."""
    opacity = (np.where(significant, 1, 0.25) * np.isfinite(values))[:, None]
    grey = np.where(sulcal_depth(hemisphere) > 0, 0.72, 0.86)[:, None]
    return opacity * scale.to_rgba(np.nan_to_num(values))[:, :3] + (1 - opacity) * grey


def _side_view(hemisphere: str, seen_from: int, vertex_colours: np.ndarray) -> np.ndarray:
    """Return the shaded triangles on white, as (height, width, 3) bytes of RGB."""
    face_at, facing = _projection(hemisphere, seen_from)
    shaded = vertex_colours[fsaverage5("inflated", hemisphere).faces].mean(axis=1) * (0.7 + 0.3 * facing[:, None])
    return (255 * np.vstack([shaded, (1, 1, 1)])).astype(np.uint8)[face_at]


@cache
def _projection(hemisphere: str, seen_from: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the triangle that each pixel shows, or -1, and the cosine of each triangle's normal with the viewer."""
    mesh = fsaverage5("inflated", hemisphere)
    corners = mesh.points[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = seen_from * normals[:, 0] / np.linalg.norm(normals, axis=1)
    visible = np.flatnonzero(facing > 0)
    back_to_front = visible[np.argsort(seen_from * corners[visible, :, 0].mean(axis=1))]

    flat = corners[..., 1:] * (seen_from, -1)
    lowest = flat.min(axis=(0, 1))
    highest = flat.max(axis=(0, 1))
    pixels_per_mm = 0.95 * np.min(_VIEW_PIXELS / (highest - lowest))
    triangles = (flat - (lowest + highest) / 2) * pixels_per_mm + np.divide(_VIEW_PIXELS, 2)
    image = Image.new("I", _VIEW_PIXELS, -1)
    pen = ImageDraw.Draw(image)
    for face in back_to_front.tolist():
        pen.polygon(triangles[face].ravel().tolist(), fill=face)
    return np.asarray(image), facing


def _image(volume: np.ndarray, voxel_size: float) -> nib.Nifti1Image:
    return nib.Nifti1Image(np.nan_to_num(volume), common_grid(voxel_size)[1])


def _colour_scale(values: np.ndarray, quantile: float = 1.0, *, is_share: bool = False) -> ScalarMappable:
    """Return blue below zero and red above, up to a quantile of the magnitudes. Shares run from yellow to red."""
    if is_share:
        return ScalarMappable(Normalize(0, 1), "YlOrRd")
    magnitudes = np.abs(values[np.isfinite(values)])
    vmax = float(np.quantile(magnitudes, quantile)) if magnitudes.any() else 1.0
    return ScalarMappable(Normalize(-vmax, vmax), "RdBu_r")


def _evenly_spaced(headings: Sequence[str]) -> dict[str, float]:
    return {heading: (position + 0.5) / len(headings) for position, heading in enumerate(headings)}


def _add_rows(
    figure: Figure, titles: Sequence[str], views: Mapping[str, float], aspect: float, scale: ScalarMappable, label: str
) -> list[Axes]:
    """Lay out a row for each title above a colour bar, set the figure's height, and return the rows' empty axes.

    `views` gives the middle of each heading as a share of a row's width. `aspect` is a row's height over its width.
    """
    texts = [wrapped(title, _TITLE_WIDTH) for title in titles]
    label = wrapped(label, 3 * _BAR_WIDTH)
    width = figure.get_figwidth() / MM
    left = max(map(width_of, texts)) + 2 * _MARGIN
    row_width = width - left - _MARGIN
    row_height = aspect * row_width
    step = max(row_height, tallest(texts) + _MARGIN)
    foot = _FOOT + tallest([label]) - tallest([""])
    height = _HEAD + step * len(titles) + foot
    figure.set_layout_engine(None)
    figure.set_figheight(height * MM)

    rows = []
    for position, text in enumerate(texts):
        middle = height - _HEAD - (position + 0.5) * step
        figure.text((left - _MARGIN) / width, middle / height, text, ha="right", va="center")
        place = (left / width, (middle - row_height / 2) / height, row_width / width, row_height / height)
        rows.append(figure.add_axes(place))
        rows[-1].set_axis_off()
    for heading, share in views.items():
        figure.text((left + share * row_width) / width, 1 - _MARGIN / height, heading, ha="center", va="top")

    bar_left = left + (row_width - _BAR_WIDTH) / 2
    bar = figure.add_axes((bar_left / width, (foot - 4.5) / height, _BAR_WIDTH / width, 2.5 / height), frame_on=False)
    vmin, vmax = scale.get_clim()
    gradient = scale.to_rgba(np.linspace(vmin, vmax, 256)[None], bytes=True)
    bar.imshow(gradient, extent=(vmin, vmax, 0, 1), aspect="auto", interpolation="none")
    bar.set(yticks=[], xlabel=label)
    ticks = [vmin, (vmin + vmax) / 2, vmax]
    bar.set_xticks(ticks, [f"{tick:.2g}" if abs(tick) < 10 else f"{tick:.0f}" for tick in ticks])
    return rows
