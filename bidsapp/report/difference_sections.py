"""The part of a contrast's chapter that says where the groups differ."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bidsapp.analysis.tasks import SIGNIFICANCE
from bidsapp.blocks import block_title
from bidsapp.derivatives.dataset import read_json
from bidsapp.derivatives.files import read_surface, read_table, read_volume
from bidsapp.derivatives.names import as_label, sidecar_of
from bidsapp.inputs.surfaces import SURFACE_MEASURES
from bidsapp.report import brains
from bidsapp.report.feature_sections import TOP, draw_volumes, map_files
from bidsapp.report.pages import Picture, Section, Table, in_words, number, p_text
from bidsapp.report.view import ContrastView
from bidsapp.stats.corrected import CLUSTER_FORMING_P


def differences_section(view: ContrastView) -> Section:
    return Section(
        "Where the groups differ",
        [*_t_maps(view), *_surfaces(view), *_clusters(view), *_regions(view), *_edges(view)],
    )


def _t_maps(view: ContrastView) -> Iterator[Picture]:
    if files := map_files(view, "t"):

        def draw(path: Path) -> None:
            by_cluster, by_voxel = map_files(view, "pcluster"), map_files(view, "pvoxel")
            least = {title: np.minimum(read_volume(by_cluster[title]), read_volume(by_voxel[title])) for title in files}
            draw_volumes(
                view,
                {t: np.where(least[t] < SIGNIFICANCE, read_volume(file), np.nan) for t, file in files.items()},
                "t",
                path,
            )

        about = read_json(sidecar_of(next(iter(files.values()))))
        caption = (
            f"t for {about['Cases']} minus {about['Controls']}, "
            "where a voxel's height or its cluster's size (formed at p < "
            f"{CLUSTER_FORMING_P}) has p < {SIGNIFICANCE}, "
            f"corrected within each map by {about['Permutations']} permutations."
        )
        yield view.picture("stat-t_maps", draw, caption)


def _model_text(about: dict) -> str:
    covariates = in_words([block_title(name) for name in about["Covariates"]]) or "no covariates"
    return f"{about['Cases']} minus {about['Controls']} in {about['People']} people, with {covariates}"


def _surfaces(view: ContrastView) -> Iterator[Picture]:
    files = {m: [view.files(f"hemi-*_stat-{s}_desc-{m}_statmap.shape.gii") for s in "tq"] for m in SURFACE_MEASURES}
    if present := {measure: pair for measure, pair in files.items() if pair[0]}:

        def draw(path: Path) -> None:
            maps = {
                block_title(m): ([read_surface(f) for f in t], [read_surface(f) < SIGNIFICANCE for f in q])
                for m, (t, q) in present.items()
            }
            brains.draw_cortex(path, maps, "t")

        about = _model_text(read_json(sidecar_of(next(iter(present.values()))[0][0])))
        yield view.picture(
            "surfaces",
            draw,
            f"t for {about}. Full colour marks vertices that pass an FDR of {SIGNIFICANCE} over both hemispheres.",
        )


def _clusters(view: ContrastView) -> Iterator[Table | str]:
    table = view.own_table("clusters")
    if table.empty:
        if view.files("*stat-t_*_statmap.json"):
            yield "No voxel, vertex or cluster survives correction."
        return
    table = table.reindex(columns=[*dict.fromkeys([*table, "hemisphere", "p_cluster"])])
    table = table.astype({"hemisphere": object, "region": object}).fillna({"hemisphere": "", "region": "n/a"})
    rows = [
        [
            block_title(r.block),
            f"{r.hemisphere} {r.region}",
            f"{r.size} {r.size_unit.replace('^2', '²')}",
            f"{r.peak_t:+.1f}",
            f"{r.x:.0f}, {r.y:.0f}, {r.z:.0f}",
            p_text(r.p_corrected),
        ]
        + ([p_text(r.p_cluster)] if table["p_cluster"].notna().any() else [])
        for r in table.head(TOP).itertuples()
    ]
    columns = [
        "Measure",
        "Region",
        "Size",
        "Peak t",
        "Peak (mm)",
        "Corrected p at the peak",
        "Corrected p for the size",
    ]
    yield Table(f"The largest of {len(table)} clusters", columns[: len(rows[0])], rows)


def _regions(view: ContrastView) -> Iterator[Table]:
    if len(table := view.own_table("regions")):
        rows = [
            [r.feature, block_title(r.block), f"{r.effect:+.4g}", number(r.t, 1), p_text(r.p), p_text(r.q)]
            for r in table.head(TOP).itertuples()
        ]
        about = _model_text(read_json(view.files("regions.json")[0]))
        note = (
            f"{about}. {(table['q'] < SIGNIFICANCE).sum()} of {table['q'].notna().sum()} "
            f"regional measures pass an FDR of {SIGNIFICANCE}."
        )
        yield Table("The regions that differ most", ["Region", "Measure", "Difference", "t", "p", "FDR q"], rows, note)


def _edges(view: ContrastView) -> Iterator[Picture | Table]:
    for path in view.files("desc-*_edges.tsv"):
        table, about = read_table(path), read_json(sidecar_of(path))
        block, threshold, top = table["block"].iloc[0], about["StrengthThreshold"], table.head(TOP)
        rows = [[row.feature, f"{row.t:+.1f}", f"{row.p:.1g}", p_text(row.p_corrected)] for row in top.itertuples()]
        caption = (
            f"{block_title(block)}: the {TOP} connections that differ most, {about['Cases']} minus {about['Controls']}"
        )
        yield Table(
            caption,
            ["Connection", "t", "p", "Corrected p"],
            rows,
            f"Corrected by the largest |t| of {about['Permutations']} permutations.",
        )
        if "x1" in table:
            draw = partial(brains.draw_edges, panels={"": top.assign(value=top["t"])}, label="t")
            yield view.picture(f"desc-{as_label(block)}_edges", draw, "The same connections on the brain.")
            # A class's picture would repeat in every contrast that it is part of.
            if view.summary.name == view.analysis.summary.contrasts[0].name:
                groups = {
                    name: table.assign(value=table[f"mean_{name}"])[table[f"mean_{name}"] > threshold]
                    for name in view.classes
                }
                draw = partial(brains.draw_edges, panels=groups, label=block_title(block))
                yield view.picture(
                    f"desc-{as_label(block)}_groups",
                    draw,
                    f"Each group's mean connections above {threshold:.2f}.",
                )
        if (counts_path := path.with_name(path.name.replace("_edges", "_networks"))).exists():
            counts = read_table(counts_path)
            columns = ["Network", "Network", *(f"Strong in {name}" for name in view.classes), "Differing"]
            note = (
                f"Strong means a group mean above {threshold:.2f}; "
                f"differing means a corrected p below {SIGNIFICANCE}. Direction is ignored."
            )
            yield Table("Connections per pair of networks", columns, counts.to_numpy().tolist(), note)
