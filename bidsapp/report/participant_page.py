"""One person's page: the quality of each scan, and what was made from it."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from bidsapp.blocks import block_title
from bidsapp.derivatives.files import read_table, read_volume, write_text
from bidsapp.derivatives.records import Record, read_records
from bidsapp.inputs.freesurfer_stats import HEAD_SIZE
from bidsapp.measures.spatial import zscore
from bidsapp.report.canvas import BLUE, RED, figure_file
from bidsapp.report.pages import Picture, Section, Table, render
from bidsapp.report.slices import draw_maps
from bidsapp.settings import CORTICAL_BLOCKS, MAP_BLOCKS

_QUALITY = {
    "volumes": ("Volumes", "{:.0f}"),
    "retained_volumes": ("Retained", "{:.0f}"),
    "retained_minutes": ("Minutes retained", "{:.1f}"),
    "mean_fd": ("Mean FD (mm)", "{:.2f}"),
    "max_fd": ("Largest FD (mm)", "{:.2f}"),
    "degrees_of_freedom": ("Degrees of freedom", "{:.0f}"),
    "coverage": ("Grey matter covered", "{:.0%}"),
    "region_coverage": ("Regions with data", "{:.0%}"),
}


def page_path(root: Path, label: str) -> Path:
    return root / f"sub-{label}.html"


def write_participant_page(root: Path, label: str) -> None:
    records = sorted(read_records(root, label), key=lambda record: record.kind == "morphometry")
    problems = [record for record in records if record.status != "done"]
    sections = [
        _morphometry(root, r) if r.kind == "morphometry" else _run(root, r) for r in records if r.kind != "participant"
    ]
    page = render(
        "participant.html", title=f"sub-{label}", problems=problems, sections=[s for s in sections if s.items]
    )
    write_text(page_path(root, label), page)


def _run(root: Path, record: Record) -> Section:
    section = Section(record.name)
    known = {_QUALITY[name]: value for name in _QUALITY if (value := record.quality.get(name)) is not None}
    if known:
        section.items.append(
            Table("Quality", [title for title, _ in known], [[form.format(v) for (_, form), v in known.items()]])
        )
    files = {key: root / file for key, file in record.files.items()}
    figures = root / record.participant_id / "figures"
    maps = {key: read_volume(path) for key, path in files.items() if key.split("_")[0] in MAP_BLOCKS}
    if record.kind == "bold" and "motion" in files:
        _draw_run(path := figures / f"{record.name}_run.png", files, record.settings["denoising"]["fd_threshold"])
        caption = "Framewise displacement, with censored volumes marked"
        caption += "; grey-matter voxels before and after denoising" if "carpet" in files else ""
        section.items.append(
            Picture(path, caption + ("; correlations between regions" if "relmat" in files else "") + ".")
        )
    if maps or "coverage" in files:
        # One scale serves all rows.
        shown = {
            block_title(key): zscore(volume) if np.isfinite(volume).any() else volume for key, volume in maps.items()
        }
        if "coverage" in files:
            shown = {"Coverage": np.array([np.nan, 3, -1.2])[read_volume(files["coverage"])]} | shown
        draw_maps(
            path := figures / f"{record.name}_maps.png",
            shown,
            record.settings["voxel_size"],
            "z-score",
            limits=(-3, 3),
        )
        legend = "Coverage is blue where the run has signal in the template's grey matter, and red where it has none. "
        section.items.append(
            Picture(path, (legend if "coverage" in files else "") + "Each map is z-scored for display. Left is left.")
        )
    return section


def _draw_run(path: Path, files: dict[str, Path], threshold: float | None) -> None:
    motion = read_table(files["motion"])
    displacement, censored = (
        motion["framewise_displacement"].to_numpy(),
        np.flatnonzero(motion["retained"] == 0),
    )
    height = 4.2 if "carpet" in files else 1.6
    with figure_file(path, 11, height, layout=None, dpi=100) as figure:
        trace = figure.add_axes((0.06, 0.76, 0.55, 0.21) if "carpet" in files else (0.06, 0.3, 0.9, 0.65))
        trace.plot(displacement, color=BLUE, linewidth=1)
        trace.plot(censored, displacement[censored], ".", color=RED)
        if threshold is not None:
            trace.axhline(threshold, color=RED, linewidth=0.7, linestyle="--")
        trace.set(xlim=(-0.5, len(motion) - 0.5), ylim=(0, None), ylabel="FD (mm)")
        trace.locator_params(axis="y", nbins=3)
        last: Axes = trace
        if "carpet" in files:
            trace.set_xticks([])
            for carpet, bottom, name in zip(np.load(files["carpet"]), (0.44, 0.12), ("Before", "After"), strict=True):
                last = figure.add_axes((0.06, bottom, 0.55, 0.3), ylabel=name, yticks=[])
                last.imshow(
                    carpet.astype(float),
                    cmap="gray",
                    vmin=-2.5,
                    vmax=2.5,
                    aspect="auto",
                    interpolation="nearest",
                )
                last.tick_params(bottom=name == "After", labelbottom=name == "After")
        last.set_xlabel("Volume")
        if "relmat" in files:
            axes = figure.add_axes((0.63, 0.12, 0.31, 0.85), xlabel="Region", yticks=[])
            image = axes.imshow(
                read_table(files["relmat"]).iloc[:, 1:],
                cmap="RdBu_r",
                vmin=-1,
                vmax=1,
                interpolation="nearest",
            )
            figure.colorbar(image, figure.add_axes((0.945, 0.25, 0.01, 0.6)), ticks=[-1, 0, 1], label="r")


def _morphometry(root: Path, record: Record) -> Section:
    section = Section(f"{record.name}: morphometry")
    if "morph" not in record.files:
        return section
    values: dict[str, dict[str, float]] = {}
    for measure, region, value, _ in read_table(root / record.files["morph"]).itertuples(index=False):
        values.setdefault(measure, {})[region] = value
    head = values.get(HEAD_SIZE, {}).get("eTIV")
    section.items.append(f"Head size (eTIV): {head / 1000:,.0f} ml." if head else "Head size is unknown.")
    if volumes := values.get("subcortical"):
        names = dict.fromkeys(name.removeprefix("Left-").removeprefix("Right-") for name in volumes)
        rows = [
            [name, *(_cell(volumes.get(side + name), ",.0f") for side in ("Left-", "Right-", ""))] for name in names
        ]
        section.items.append(Table("Subcortical volumes (mm³)", ["Structure", "Left", "Right", "Midline"], rows))
    if measures := [measure for measure in CORTICAL_BLOCKS if measure in values]:
        names = dict.fromkeys(region[3:] for measure in measures for region in values[measure])
        forms = {measure: ".3f" if measure in ("thickness", "curvature") else ",.0f" for measure in measures}
        rows = [
            [
                name,
                *(
                    " / ".join(_cell(values[m].get(f"{side}_{name}"), forms[m]) for side in ("lh", "rh"))
                    for m in measures
                ),
            ]
            for name in names
        ]
        caption = f"Cortex ({record.acquisition['parcellation']}), left / right, in mm, mm² and mm³"
        section.items.append(Table(caption, ["Region", *map(block_title, measures)], rows))
    return section


def _cell(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
