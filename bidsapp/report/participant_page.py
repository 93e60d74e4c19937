"""One person's page: the quality of each scan, and what was made from it.

A study has thousands of these pictures, so they are plain mosaics of pixels that need no nilearn.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from PIL import Image
from scipy import ndimage

from bidsapp.blocks.registry import specs_of_kind
from bidsapp.blocks.template import anatomy, axial_slices, template_brain
from bidsapp.measures.placement import overview_slices
from bidsapp.measures.spatial import zscore
from bidsapp.report.figure_files import BLUE, RED, SLICE_HEIGHTS_MM, figure_file
from bidsapp.report.pages import Picture, Section, Table, render
from bidsapp.report.quality_pages import opening, picture_path, quality_pictures
from bidsapp.sources import source_of
from bidsapp.sources.output import SLICES
from bidsapp.sources.peers import EVIDENCE, MEASURES, Measure, Standing
from bidsapp.store.files import read_table, read_volume, replacing, write_text
from bidsapp.store.person_folder import PersonFolder
from bidsapp.store.records import REMOVED, Record, read_records

# The width and margins of the picture of maps, in inches.
_WIDTH = 11.0
_LEFT = 1.75
_RIGHT = 0.95
_BOTTOM = 0.25
_TOP = 0.05
_PIXEL_MM = 1.5
_OUTLINE = 255  # the last of the palette's colours
_PALETTE = bytes([shade for shade in range(_OUTLINE) for _ in "RGB"] + [255, 120, 40])
_COVERAGE_PALETTE = bytes([255, 255, 255, 213, 94, 0, 169, 199, 220])  # outside, no signal, signal


def write_participant_page(root: Path, label: str) -> None:
    """Write a person's page and its figures, from their records and files alone."""
    records = read_records(root, label)
    # Runs come first, with their pictures; the long tables of regional values follow.
    records.sort(key=lambda record: record.is_scan and not source_of(record.kind).has_runs)
    removed = [record for record in records if record.reason == REMOVED]
    standings = [Standing.alone(record) for record in records if record not in removed]
    sections = [_section(root, record) for record in records if record.is_scan]
    sections = [section for section in sections if section.items]
    page = render(
        "participant.html",
        title=f"sub-{label}",
        opening=opening(standings, is_compared=False),
        removed=removed,
        records=records,
        sections=sections,
    )
    write_text(PersonFolder(root, label).page, page)


def _section(root: Path, record: Record) -> Section:
    """Return the section on whatever the record holds, whichever source wrote it."""
    files = {key: root / file for key, file in record.files.items()}
    _draw_placement(root, record, files)
    if "motion" in files:
        _draw_run(picture_path(root, record, "run"), files, record.settings.get("denoising", {}).get("fd_threshold"))
    items = [
        _quality_table(record),
        *quality_pictures(root, record),
        _maps_picture(record, files, picture_path(root, record, "maps")),
        *_regional_items(record, files),
    ]
    return Section(f"{record.name}: {source_of(record.kind).scan_title(record)}", [item for item in items if item])


def _quality_table(record: Record) -> Table | None:
    headings = []
    cells = []
    for name in dict.fromkeys([*MEASURES, *record.quality]):
        value = record.quality.get(name)
        if value is not None and name not in EVIDENCE:
            measure = MEASURES.get(name, Measure(name.replace("_", " ").capitalize(), "{:.3g}"))
            headings.append(measure.title)
            cells.append(measure.text(value))
    return Table("Quality", headings, [cells]) if cells else None


def _draw_placement(root: Path, record: Record, files: dict[str, Path]) -> None:
    """Draw an image under the template's outline, and where a run has signal. matplotlib would be ten times slower."""
    if SLICES in files:
        voxel_size = record.settings["voxel_size"]
        pixels = _enlarged(np.minimum(np.load(files[SLICES]), _OUTLINE - 1), voxel_size)
        pixels[_outline(voxel_size)] = _OUTLINE
        _save(picture_path(root, record, "volume"), pixels, _PALETTE)
    if "coverage" in files:
        pixels = _enlarged(overview_slices(read_volume(files["coverage"])), record.settings["voxel_size"])
        _save(picture_path(root, record, "coverage"), pixels, _COVERAGE_PALETTE)


def _maps_picture(record: Record, files: dict[str, Path], path: Path) -> Picture | None:
    rows = {}
    titles = _map_titles(record)
    for key, file in files.items():
        if key in titles:
            volume = read_volume(file)
            # As z-scores, all maps can share one colour scale.
            rows[titles[key]] = zscore(volume) if np.isfinite(volume).any() else volume
    if not rows:
        return None
    draw_maps(path, rows, record.settings["voxel_size"])
    return Picture(path, "Each map is z-scored for display. Left is left.")


def _map_titles(record: Record) -> dict[str, str]:
    """Return a title for each of the record's maps, by its key in `record.files`."""
    titles: dict[str, str] = {}
    for spec in specs_of_kind("voxels"):
        seeds = record.settings.get("seeds", []) if spec.per_seed else [""]
        for seed in seeds:
            if spec.map_name(seed) in record.files:
                title = spec.map_title(seed)
                # Two measures of the same seed would otherwise share a title.
                titles[spec.map_name(seed)] = f"{spec.title} {seed}" if title in titles.values() else title
    return titles


def _regional_items(record: Record, files: dict[str, Path]) -> list[Table | str]:
    # An image has its picture, which says more than its means would.
    if "morph" not in files or SLICES in files:
        return []
    values: dict[str, dict[str, float]] = {}
    for measure, region, value, _ in read_table(files["morph"]).itertuples(index=False):
        values.setdefault(measure, {})[region] = value
    items = source_of(record.kind).describe_regions(record, values)
    return [item if isinstance(item, str) else Table(item.caption, item.columns, item.rows) for item in items]


def _draw_run(path: Path, files: dict[str, Path], threshold: float | None) -> None:
    motion = read_table(files["motion"])
    displacement = motion["framewise_displacement"].to_numpy()
    censored = np.flatnonzero(motion["retained"] == 0)
    height = 4.2 if "carpet" in files else 1.6
    width = 0.55 if "relmat" in files else 0.9
    with figure_file(path, 11, height) as figure:
        trace = figure.add_axes((0.06, 0.76, width, 0.21) if "carpet" in files else (0.06, 0.3, width, 0.65))
        trace.plot(displacement, color=BLUE, linewidth=1)
        trace.plot(censored, displacement[censored], ".", color=RED)
        if threshold is not None:
            trace.axhline(threshold, color=RED, linewidth=0.7, linestyle="--")
        trace.set(xlim=(-0.5, len(motion) - 0.5), ylim=(0, None), ylabel="FD (mm)")
        trace.locator_params(axis="y", nbins=3)
        lowest: Axes = trace
        if "carpet" in files:
            trace.set_xticks([])
            # A run that was excluded before it was denoised has only the first carpet.
            carpets = np.load(files["carpet"])
            step = 0.64 / len(carpets)
            for row, (carpet, name) in enumerate(zip(carpets, ("Before denoising", "After"), strict=False), start=1):
                lowest = figure.add_axes((0.06, 0.76 - row * step, width, step - 0.02), ylabel=name, yticks=[])
                lowest.imshow(
                    carpet.astype(float), cmap="gray", clim=(-2.5, 2.5), aspect="auto", interpolation="nearest"
                )
                lowest.tick_params(bottom=row == len(carpets), labelbottom=row == len(carpets))
        lowest.set_xlabel("Volume")
        if "relmat" in files:
            axes = figure.add_axes((0.63, 0.12, 0.31, 0.85), xlabel="Region", yticks=[])
            image = axes.imshow(
                read_table(files["relmat"]).iloc[:, 1:], cmap="RdBu_r", clim=(-1, 1), interpolation="nearest"
            )
            figure.colorbar(image, figure.add_axes((0.945, 0.25, 0.01, 0.6)), ticks=[-1, 0, 1], label="r")


def draw_maps(path: Path, maps: Mapping[str, np.ndarray], voxel_size: float) -> None:
    """Draw a row of slices over the template for each map of z-scores, by the row's title. NaN is transparent."""
    rows = [axial_slices(volume, voxel_size, SLICE_HEIGHTS_MM) for volume in maps.values()]
    scale = ScalarMappable(Normalize(-3, 3), "RdBu_r")
    # One layer of ready colours is drawn much sooner than two of values.
    mosaic = np.vstack(rows)
    background = np.tile(axial_slices(anatomy(voxel_size), voxel_size, SLICE_HEIGHTS_MM), (len(rows), 1))
    pixels = ScalarMappable(Normalize(-1.2, 1.1), "gray").to_rgba(background, bytes=True)
    pixels[background <= 0.05] = 255
    has_value = np.isfinite(mosaic)
    pixels[has_value] = scale.to_rgba(mosaic, bytes=True)[has_value]

    row_height, row_width = rows[0].shape
    axes_height = (_WIDTH - _LEFT - _RIGHT) * row_height / row_width * len(rows)
    height = axes_height + _BOTTOM + _TOP
    with figure_file(path, _WIDTH, height, dpi=110) as figure:
        axes = figure.add_axes((_LEFT / _WIDTH, _BOTTOM / height, 1 - (_LEFT + _RIGHT) / _WIDTH, axes_height / height))
        axes.imshow(pixels, interpolation="nearest")
        slice_centres = (np.arange(len(SLICE_HEIGHTS_MM)) + 0.5) * row_width / len(SLICE_HEIGHTS_MM)
        axes.set_xticks(slice_centres, [f"z = {z}" for z in SLICE_HEIGHTS_MM])
        axes.set_yticks((np.arange(len(rows)) + 0.5) * row_height, list(maps))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        bar_height = min(0.9 * axes_height, 2.5) / height
        bar_bottom = (_BOTTOM + axes_height / 2) / height - bar_height / 2
        bar_axes = figure.add_axes((1 - (_RIGHT - 0.1) / _WIDTH, bar_bottom, 0.012, bar_height))
        figure.colorbar(scale, bar_axes, label="z-score")


def _save(path: Path, pixels: np.ndarray, palette: bytes) -> None:
    picture = Image.fromarray(pixels)
    picture.putpalette(palette)
    with replacing(path) as partial:
        picture.save(partial, compress_level=1)


def _enlarged(slices: np.ndarray, voxel_size: float) -> np.ndarray:
    factor = round(voxel_size / _PIXEL_MM)
    return slices.repeat(factor, axis=0).repeat(factor, axis=1)


@cache
def _outline(voxel_size: float) -> np.ndarray:
    brain = _enlarged(ndimage.binary_fill_holes(overview_slices(template_brain(voxel_size))), voxel_size)
    return ndimage.binary_dilation(brain) & ~brain
