"""The parts of a contrast's chapter that say what the model used, and where the groups differ."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.analysis.tasks import SIGNIFICANCE
from bidsapp.blocks import block_title
from bidsapp.derivatives.dataset import read_json
from bidsapp.derivatives.files import read_surface, read_table, read_volume
from bidsapp.derivatives.names import as_label, sidecar_of
from bidsapp.inputs.surfaces import SURFACE_MEASURES, region_centres
from bidsapp.recipes.schema import BASELINE, COMBINED
from bidsapp.report import brains, charts
from bidsapp.report.pages import Picture, Section, Table, in_words, number, p_text
from bidsapp.report.slices import draw_maps
from bidsapp.report.view import ContrastView
from bidsapp.stats.corrected import CLUSTER_FORMING_P

_TOP = 20
_EDGES_DRAWN = 50
_PATTERN = "Activation pattern (r)"


def features_section(view: ContrastView) -> Section:
    section = Section("What the primary model uses", [*_voxel_weights(view), *_named_weights(view)])
    if section.items:
        section.items.insert(
            0,
            "A weight says how the model uses a feature, and can be large only to cancel noise. The activation pattern "
            "(Haufe et al. 2014) says how the feature goes with the score, and is the one to interpret. "
            f"Red means higher in {view.classes[0]}. Both are means over the folds.",
        )
    section.items += _selection(view)
    return section


def differences_section(view: ContrastView) -> Section:
    return Section(
        "Where the groups differ",
        [*_t_maps(view), *_surfaces(view), *_clusters(view), *_regions(view), *_edges(view)],
    )


def _map_files(view: ContrastView, statistic: str) -> dict[str, Path]:
    """By block title; with several classes, the first class's."""
    pattern = "stat-{}_desc-{}_statmap.nii.gz"
    names = {block_title(block): pattern.format(statistic, as_label(block)) for block in view.primary.blocks}
    return {
        title: paths[0] for title, name in names.items() if (paths := view.files(name) + view.files(f"class-1_{name}"))
    }


def _draw_volumes(view: ContrastView, maps: dict[str, np.ndarray], label: str, path: Path, **style: object) -> None:
    draw_maps(path, maps, view.analysis.summary.settings["voxel_size"], label, **style)  # type: ignore[arg-type]


def _voxel_weights(view: ContrastView) -> Iterator[Picture]:
    def draw(statistic: str, label: str, path: Path) -> None:
        stable = _map_files(view, f"{statistic}stability")
        maps = {
            title: np.where(read_volume(stable[title]) >= 0.9, read_volume(file), np.nan)
            for title, file in _map_files(view, statistic).items()
        }
        _draw_volumes(view, maps, label, path)

    for statistic, label in (("pattern", _PATTERN), ("weight", "Weight")):
        if _map_files(view, statistic):
            caption = (
                f"{label.removesuffix(' (r)')}s, where the sign is the same in 90% of the folds or more. Left is left."
            )
            yield view.picture(f"stat-{statistic}_maps", partial(draw, statistic, label), caption)


def _named_weights(view: ContrastView) -> Iterator[Picture | Table]:
    table = view.own_table("weights")
    if table.empty:
        return
    table = table[table["class"] == view.classes[0]]
    is_edge = table["feature"].str.contains(" [->] ") & (table["block"].map(table["block"].value_counts()) > _TOP)
    for block, own in table[is_edge].groupby("block", sort=False):
        if "x1" in own and own["x1"].notna().any():
            strongest = {column.capitalize(): _strongest_edges(own, column) for column in ("pattern", "weight")}
            draw = partial(brains.draw_edges, panels=strongest, label="Relative to the largest")
            yield view.picture(
                f"desc-{as_label(str(block))}_weights",
                draw,
                f"{block_title(str(block))}: the {_EDGES_DRAWN} strongest connections.",
            )
        yield _top_weights(own, block_title(str(block)))
    if len(named := table[~is_edge]):
        yield from _on_glass(view, named, "pattern", _PATTERN, "Each region's strongest activation pattern.")
        top = named.loc[named["pattern"].abs().nlargest(_TOP).index]
        panels = {
            _PATTERN: top["pattern"].to_numpy(),
            "Weight per standard deviation": top["weight"].to_numpy(),
        }
        yield view.picture(
            "weights",
            partial(charts.draw_bars, names=_names(top), panels=panels),
            "The strongest patterns, and their weights.",
        )
        yield _top_weights(named, "Regions and variables")


def _strongest_edges(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    top = rows.loc[rows[column].abs().nlargest(_EDGES_DRAWN).index]
    return top.assign(value=top[column] / top[column].abs().max()).dropna(subset="value")


def _top_weights(rows: pd.DataFrame, subject: str) -> Table:
    top = rows.loc[rows["pattern"].abs().nlargest(_TOP).index]
    cells = [
        [
            name,
            f"{row.pattern:+.2f}",
            f"{row.pattern_stability:.0%}",
            f"{row.weight:+.2g}",
            f"{row.weight_stability:.0%}",
        ]
        for name, row in zip(_names(top), top.itertuples(), strict=True)
    ]
    columns = ["Feature", "Pattern", "Folds with this sign", "Weight", "Folds with this sign"]
    return Table(f"{subject}: the strongest patterns and their stability", columns, cells, is_folded=True)


def _names(rows: pd.DataFrame) -> list[str]:
    several = rows["block"].nunique() > 1
    return [f"{r.feature} ({r.block})" if several and r.feature != r.block else r.feature for r in rows.itertuples()]


def _on_glass(view: ContrastView, rows: pd.DataFrame, column: str, label: str, caption: str) -> Iterator[Picture]:
    centres = region_centres()
    placed = (
        rows[rows["feature"].isin(centres.index)]
        .sort_values(column, key=np.abs)
        .drop_duplicates("feature", keep="last")
    )
    if len(placed):
        draw = partial(
            brains.draw_regions,
            centres=centres.loc[placed["feature"]].to_numpy(),
            values=placed[column].to_numpy(),
            label=label,
        )
        yield view.picture(f"stat-{column}_regions", draw, f"{caption} Positions are approximate.")


def _selection(view: ContrastView) -> Iterator[Picture]:
    label = "Share of folds"
    if files := _map_files(view, "selection"):

        def draw(path: Path) -> None:
            maps = {title: np.where((volume := read_volume(file)) > 0, volume, np.nan) for title, file in files.items()}
            _draw_volumes(view, maps, label, path, limits=(0, 1), colours="YlOrRd")

        yield view.picture("stat-selection_maps", draw, "How often each voxel was selected. Left is left.")

    table = view.own_table("selection")
    if table.empty or (own := table[table["model"] == view.primary.name]).empty:
        return
    top = own.nlargest(_TOP, "frequency")
    bars = partial(charts.draw_bars, names=_names(top), panels={label: top["frequency"].to_numpy()})
    yield view.picture("selection", bars, "The features that were selected most often.")
    yield from _on_glass(view, own, "frequency", label, "How often each region was selected.")
    rivals = [m for m in view.summary.models if m.blocks == view.primary.blocks and m.name not in (BASELINE, COMBINED)]
    sizes = {m.title: view.rows("fits", model=m.name, quantity="features")["value"].to_numpy() for m in rivals}
    if len({tuple(own) for own in sizes.values() if len(own)}) > 1:
        ranked = {m.title: np.sort(table.loc[table["model"] == m.name, "frequency"])[::-1][:100] for m in rivals}
        lines = {title: (np.arange(len(values)) + 1, values) for title, values in ranked.items() if len(values)}
        curves = partial(charts.draw_lines, lines=lines, x_label="Features, ranked within each model", y_label=label)
        yield view.picture("selectionranks", curves, "How consistently each model selects.")
        boxes = partial(
            charts.draw_distributions,
            samples={title: own for title, own in sizes.items() if len(own)},
            label="Features",
        )
        yield view.picture("sizes", boxes, "Features per fitted model. Boxes hold half of the fits, and whiskers 95%.")


def _t_maps(view: ContrastView) -> Iterator[Picture]:
    if files := _map_files(view, "t"):

        def draw(path: Path) -> None:
            by_cluster, by_voxel = _map_files(view, "pcluster"), _map_files(view, "pvoxel")
            least = {title: np.minimum(read_volume(by_cluster[title]), read_volume(by_voxel[title])) for title in files}
            _draw_volumes(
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
        for r in table.head(_TOP).itertuples()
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
            for r in table.head(_TOP).itertuples()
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
        block, threshold, top = table["block"].iloc[0], about["StrengthThreshold"], table.head(_TOP)
        rows = [[row.feature, f"{row.t:+.1f}", f"{row.p:.1g}", p_text(row.p_corrected)] for row in top.itertuples()]
        caption = (
            f"{block_title(block)}: the {_TOP} connections that differ most, {about['Cases']} minus {about['Controls']}"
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
