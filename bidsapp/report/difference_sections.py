"""The part of a contrast's chapter that says where the groups differ."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.analysis.group_statistics import edges_prefix, surface_map_name
from bidsapp.analysis.networks import edges_by_region, network_by_region
from bidsapp.blocks.registry import BLOCKS
from bidsapp.blocks.template import HEMISPHERES
from bidsapp.errors import listing
from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.report.brains import REGIONS_NOTE, CortexMaps, GlassEdges, Maps, network_figure, placed_edges
from bidsapp.report.pages import Columns, Item, ReportFigure, Section, Table, folded, largest, largest_of_each, ranking
from bidsapp.report.view import ContrastView
from bidsapp.sources.freesurfer.vertex_maps import SURFACE_MEASURES
from bidsapp.stats.clusters import CLUSTER_FORMING_P
from bidsapp.store.names import as_label
from bidsapp.wording import counted, estimate, in_words, number, p_text, percent, quantity, statistic


def differences_section(view: ContrastView) -> Section:
    """Return the section on whichever group statistics ran."""
    section = Section("Where the groups differ", [*_t_maps(view), *_surfaces(view), *_clusters(view), *_regions(view)])
    for block in view.primary.blocks:
        section.items += _edges(view, block)
    return section


def _t_maps(view: ContrastView) -> Iterator[Item]:
    names = view.map_names("t")
    if not names:
        return
    by_height = view.maps("pvoxel")
    is_significant = {
        title: np.minimum(p, by_height[title]) < SIGNIFICANCE for title, p in view.maps("pcluster").items()
    }
    if not any(map(np.any, is_significant.values())):
        return
    maps = Maps(view, "t", is_significant)
    sidecar = view.analysis.products.sidecars[next(iter(names.values()))]
    caption = (
        f"t for {sidecar['Cases']} minus {sidecar['Controls']}, where a voxel's height or its cluster's size "
        f"(formed at p < {CLUSTER_FORMING_P}) has p < {SIGNIFICANCE}, "
        f"corrected within each map by {sidecar['Permutations']} permutations."
    )
    yield from maps.figures(caption, "t")
    yield from maps.viewers(caption)
    columns: Columns = {
        "map": ("Map", str),
        "region": ("Region", str),
        "network": ("Network", str),
        "share_marked": ("Voxels that differ", percent),
        "mean": ("Mean t", statistic),
    }
    # Several regions can differ in all their voxels, and then the mean decides.
    top = largest_of_each(largest(maps.regions, "mean", len(maps.regions)), "share_marked", "map")
    note = f"{REGIONS_NOTE} The mean is over all of a region's voxels."
    yield from ranking("Each map's regions with the most voxels that differ", top, columns, note)


def _model_text(view: ContrastView, sidecar: dict[str, Any]) -> str:
    covariates = in_words([view.analysis.summary.title_of(name) for name in sidecar["Covariates"]]) or "no covariates"
    return f"{sidecar['Cases']} minus {sidecar['Controls']} in {sidecar['People']} people, with {covariates}"


def _surfaces(view: ContrastView) -> Iterator[ReportFigure]:
    products = view.analysis.products
    name_of = partial(surface_map_name, view.prefix)
    measures = [measure for measure in SURFACE_MEASURES if name_of("lh", "t", measure) in products.images]
    if not measures:
        return

    def vertices(kind: str, measure: str) -> list[np.ndarray]:
        return [products.images[name_of(side, kind, measure)].darrays[0].data for side in HEMISPHERES]

    maps = {}
    rows = []
    for measure in measures:
        title = BLOCKS[measure].title
        is_significant = [q < SIGNIFICANCE for q in vertices("q", measure)]
        maps[title] = (vertices("t", measure), is_significant)
        for side, t, passes in zip(HEMISPHERES, *maps[title], strict=True):
            rows.append((title, side, np.isfinite(t).sum(), passes.sum(), name_of(side, "t", measure)))
    numbers = pd.DataFrame(rows, columns=["map", "hemisphere", "vertices", "significant", "image"])
    model = _model_text(view, products.sidecars[name_of("lh", "t", measures[0])])
    caption = f"t for {model}. Full colour marks vertices that pass an FDR of {SIGNIFICANCE} over both hemispheres."
    yield view.figure("surfaces", caption, numbers, CortexMaps(maps, "t"))


def _clusters(view: ContrastView) -> Iterator[Table | str]:
    table = view.own_table("clusters")
    if table.empty:
        if any(test.kind in ("voxels", "surface") for test in view.summary.statistics):
            yield "No voxel, vertex or cluster survives correction."
        return
    table = table.reindex(columns=list(dict.fromkeys([*table, "hemisphere", "covers", "p_cluster"])))
    blanks = {"hemisphere": "", "region": "unlabelled", "covers": "no labelled region"}
    table = table.astype(dict.fromkeys(blanks, object)).fillna(blanks)
    columns = [
        "Measure",
        "Region of the peak",
        "Regions covered",
        "Size",
        "Peak t",
        "Peak (mm)",
        "Corrected p at the peak",
    ]
    has_size_test = table["p_cluster"].notna().any()
    if has_size_test:
        columns.append("Corrected p for the size")
    rows = []
    for cluster in largest_of_each(table, "size", "block").itertuples():
        row = [
            BLOCKS[cluster.block].title if cluster.hemisphere else view.analysis.summary.title_of(cluster.block),
            _peak_cell(cluster.hemisphere, cluster.region),
            listing(cluster.covers.split("; "), most=4),
            f"{quantity(cluster.size)} mm²" if cluster.hemisphere else counted(int(cluster.size), "voxel", "voxels"),
            statistic(cluster.peak_t),
            f"{cluster.x:z.0f}, {cluster.y:z.0f}, {cluster.z:z.0f}",
            p_text(cluster.p_corrected),
        ]
        rows.append([*row, p_text(cluster.p_cluster)] if has_size_test else row)
    is_cut = len(rows) < len(table)
    caption = "The largest clusters of each measure" if is_cut else "The clusters"
    note = f"{view.prefix}clusters.tsv has all {len(table)}." if is_cut else ""
    yield Table(caption, columns, rows, note, is_folded=len(rows) > 8, is_sortable=True)


def _peak_cell(hemisphere: str, region: str) -> tuple[str, str] | str:
    """Return the cell for a peak's region. A voxel's region has its network beneath it."""
    network = network_by_region().get(region)
    return (region, network) if network else f"{hemisphere} {region}".strip()


def _regions(view: ContrastView) -> Iterator[Table]:
    table = view.own_table("regions")
    if table.empty:
        return
    title_of = view.analysis.summary.title_of
    rows = [
        [title_of(row.block), row.feature, quantity(row.effect, "+"), statistic(row.t), p_text(row.p), p_text(row.q)]
        for row in largest_of_each(table, "t", "block").itertuples()
    ]
    note = (
        f"{_model_text(view, view.analysis.products.sidecars[view.prefix + 'regions'])}. "
        f"{(table['q'] < SIGNIFICANCE).sum()} of {table['q'].notna().sum()} "
        f"regional measures pass an FDR of {SIGNIFICANCE}. {view.prefix}regions.tsv has them all."
    )
    columns = ["Measure", "Region", "Difference", "t", "p", "FDR q"]
    yield Table("The regions that differ most in each measure", columns, rows, note, is_sortable=True)


def _edges(view: ContrastView, block: str) -> Iterator[Item]:
    prefix = edges_prefix(view.prefix, block)
    table = view.analysis.table(f"{prefix}edges")
    if table.empty:
        return
    sidecar = view.analysis.products.sidecars[f"{prefix}edges"]
    title = view.analysis.summary.title_of(block)
    difference = f"{sidecar['Cases']} minus {sidecar['Controls']}"
    top = largest(table, "t")
    caption = f"{title}: the {len(top)} connections that differ most, {difference}"
    drawn = placed_edges(top, "t")
    if len(drawn):
        yield view.figure(f"desc-{as_label(block)}_edges", f"{caption}.", drawn, GlassEdges("t", "t"))
    yield from network_figure(view, block, table, "t", f"t for {difference}")

    note = f"Corrected by the largest |t| of {sidecar['Permutations']} permutations."
    columns: Columns = {
        "feature": ("Connection", str),
        "t": ("t", statistic),
        "p": ("p", p_text),
        "p_corrected": ("Corrected p", p_text),
    }
    yield from ranking(caption, top, columns, note)
    columns = {
        "region": ("Region", str),
        "network": ("Network", str),
        "magnitude": ("Mean |t|", partial(number, digits=1)),
        "mean": ("Mean t", statistic),
        "marked": ("Connections that differ", quantity),
    }
    regions = largest(edges_by_region(table, "t", table["p_corrected"] < SIGNIFICANCE), "magnitude")
    note = f"Means over all of a region's connections. One differs if its corrected p is below {SIGNIFICANCE}."
    yield from ranking(f"{title}: the regions whose connections differ most", regions, columns, note, is_folded=True)
    yield from folded(f"{title}: each group's strong connections", _strong_edges(view, block, table, sidecar))


def _strong_edges(view: ContrastView, block: str, table: pd.DataFrame, sidecar: dict[str, Any]) -> Iterator[Item]:
    threshold = sidecar["StrengthThreshold"]
    title = view.analysis.summary.title_of(block)
    # A group's figure would repeat in every contrast that it is part of.
    if view.summary.name == view.analysis.summary.contrasts[0].name:
        means = pd.concat(table.assign(group=group, mean=table[f"mean_{group}"]) for group in view.target.groups)
        strong = placed_edges(means[means["mean"] > threshold], "group", "mean")
        if len(strong):
            caption = f"{title}: each group's mean connections above {estimate(threshold)}."
            yield view.figure(f"desc-{as_label(block)}_groups", caption, strong, GlassEdges("mean", title, by="group"))

    counts = view.analysis.table(f"{edges_prefix(view.prefix, block)}networks")
    counts = counts[counts.select_dtypes("number").any(axis=1)]
    if len(counts):
        columns = ["Network", "Network", *(f"Strong in {group}" for group in view.target.groups), "Differing"]
        note = (
            f"Strong means a group mean above {estimate(threshold)}; differing means a corrected p below "
            f"{SIGNIFICANCE}. Direction is ignored, and pairs with no such connection are not listed."
        )
        yield Table("Connections per pair of networks", columns, counts.to_numpy().tolist(), note, is_sortable=True)
