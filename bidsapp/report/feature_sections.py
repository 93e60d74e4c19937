"""The part of a contrast's chapter that says what the primary model uses."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.blocks import block_title
from bidsapp.derivatives.files import read_volume
from bidsapp.derivatives.names import as_label
from bidsapp.inputs.surfaces import region_centres
from bidsapp.recipes.schema import BASELINE, COMBINED
from bidsapp.report import brains, charts
from bidsapp.report.pages import Picture, Section, Table
from bidsapp.report.slices import draw_maps
from bidsapp.report.view import ContrastView

TOP = 20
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


def map_files(view: ContrastView, statistic: str) -> dict[str, Path]:
    """By block title; with several classes, the first class's."""
    pattern = "stat-{}_desc-{}_statmap.nii.gz"
    names = {block_title(block): pattern.format(statistic, as_label(block)) for block in view.primary.blocks}
    return {
        title: paths[0] for title, name in names.items() if (paths := view.files(name) + view.files(f"class-1_{name}"))
    }


def draw_volumes(view: ContrastView, maps: dict[str, np.ndarray], label: str, path: Path, **style: object) -> None:
    draw_maps(path, maps, view.analysis.summary.settings["voxel_size"], label, **style)  # type: ignore[arg-type]


def _voxel_weights(view: ContrastView) -> Iterator[Picture]:
    def draw(statistic: str, label: str, path: Path) -> None:
        stable = map_files(view, f"{statistic}stability")
        maps = {
            title: np.where(read_volume(stable[title]) >= 0.9, read_volume(file), np.nan)
            for title, file in map_files(view, statistic).items()
        }
        draw_volumes(view, maps, label, path)

    for statistic, label in (("pattern", _PATTERN), ("weight", "Weight")):
        if map_files(view, statistic):
            caption = (
                f"{label.removesuffix(' (r)')}s, where the sign is the same in 90% of the folds or more. Left is left."
            )
            yield view.picture(f"stat-{statistic}_maps", partial(draw, statistic, label), caption)


def _named_weights(view: ContrastView) -> Iterator[Picture | Table]:
    table = view.own_table("weights")
    if table.empty:
        return
    table = table[table["class"] == view.classes[0]]
    is_edge = table["feature"].str.contains(" [->] ") & (table["block"].map(table["block"].value_counts()) > TOP)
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
        top = named.loc[named["pattern"].abs().nlargest(TOP).index]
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
    top = rows.loc[rows["pattern"].abs().nlargest(TOP).index]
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


def _selection(view: ContrastView) -> Iterator[Picture | str]:
    label = "Share of folds"
    if files := map_files(view, "selection"):

        def draw(path: Path) -> None:
            maps = {title: np.where((volume := read_volume(file)) > 0, volume, np.nan) for title, file in files.items()}
            draw_volumes(view, maps, label, path, limits=(0, 1), colours="YlOrRd")

        yield view.picture("stat-selection_maps", draw, "How often each voxel was selected. Left is left.")

    table = view.own_table("selection")
    if table.empty or (own := table[table["model"] == view.primary.name]).empty:
        return
    top, always = own.nlargest(TOP, "frequency"), (own["frequency"] == 1).sum()
    if always > TOP:
        yield f"{always} features were selected in every fold, and {len(own)} in at least one."
    else:
        bars = partial(charts.draw_bars, names=_names(top), panels={label: top["frequency"].to_numpy()})
        yield view.picture("selection", bars, "The features that were selected most often.")
    yield from _on_glass(view, own, "frequency", label, "How often each region was selected.")
    rivals = [m for m in view.summary.models if m.blocks == view.primary.blocks and m.name not in (BASELINE, COMBINED)]
    sizes = {m.title: view.rows("fits", model=m.name, quantity="features")["value"].to_numpy() for m in rivals}
    if len({tuple(own) for own in sizes.values() if len(own)}) > 1:
        most = int(3 * max(own.max() for own in sizes.values() if len(own)))
        ranked = {m.title: np.sort(table.loc[table["model"] == m.name, "frequency"])[::-1][:most] for m in rivals}
        lines = {title: (np.arange(len(values)) + 1, values) for title, values in ranked.items() if len(values)}
        curves = partial(charts.draw_lines, lines=lines, x_label="Features, ranked within each model", y_label=label)
        yield view.picture("selectionranks", curves, "How consistently each model selects.")
        boxes = partial(
            charts.draw_distributions,
            samples={title: own for title, own in sizes.items() if len(own)},
            label="Features",
        )
        yield view.picture("sizes", boxes, "Features per fitted model. Boxes hold half of the fits, and whiskers 95%.")
