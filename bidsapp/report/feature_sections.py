"""The part of a contrast's chapter that says what the primary model uses."""

from collections.abc import Iterator

import pandas as pd

from bidsapp.analysis.networks import edges_by_region
from bidsapp.blocks.template import region_centres
from bidsapp.learn.inspection import CURVED_NOTE
from bidsapp.report.brains import REGIONS_NOTE, GlassEdges, GlassRegions, Maps, network_figure, placed_edges
from bidsapp.report.charts import Axis, Bars, Lines, Spreads
from bidsapp.report.pages import Columns, Item, ReportFigure, Section, Table, folded, largest, largest_of_each, ranking
from bidsapp.report.view import ContrastView
from bidsapp.store.names import as_label
from bidsapp.wording import estimate, percent, quantity, signed

_EDGES_DRAWN = 50
_LEAST_STABILITY = 0.9
_STABLE = f"the same sign in {percent(_LEAST_STABILITY)} of the folds or more"
_CURVED = (
    "A feature's effect then differs from person to person, and its weight here is its mean slope "
    "among the training people. Weights and patterns can both be near zero for a feature that matters only at both "
    "of its extremes, or only together with another. Each person's own contributions still add up to their score."
)
_PATTERN = "Activation pattern (r)"
_WEIGHT = "Weight per standard deviation"
_FREQUENCY = "Share of folds"
_PLACE: Columns = {"map": ("Map", str), "region": ("Region", str), "network": ("Network", str)}


def features_section(view: ContrastView) -> Section:
    """Return the section on the model's weights and patterns, and on how often features were selected."""
    section = Section("What the model uses", [*_named_weights(view), *_voxel_weights(view)])
    n_curved = view.summary.fit_events.get(view.primary.name, {}).get(CURVED_NOTE)
    if section.items and n_curved:
        section.items.insert(0, f"The model curved in {n_curved} of its {view.summary.n_splits} fits. {_CURVED}")
    if section.items:
        section.items.insert(
            0,
            "A weight says how the model uses a feature, and can be large only to cancel noise. The activation pattern "
            "(Haufe et al. 2014) says how the feature goes with the score, and is the one to interpret. "
            f"Red means that higher values go with {view.target.wording.high_score}. Both are means over the folds.",
        )
    section.items += [*_voxel_selection(view), *_named_selection(view)]
    if section.items:
        section.items.insert(0, f"This is about the primary model: {view.primary.title}.")
    return section


def _voxel_weights(view: ContrastView) -> Iterator[Item]:
    if not view.map_names("pattern"):
        return
    patterns = _stable_maps(view, "pattern")
    columns: Columns = {**_PLACE, "mean": ("Mean pattern", signed), "share_marked": ("Stable voxels", percent)}
    top = largest_of_each(patterns.regions, "mean", "map")
    note = f"{REGIONS_NOTE} A stable voxel has {_STABLE}."
    yield from ranking("Each map's regions with the strongest patterns", top, columns, note)
    yield _map_networks(patterns.regions)
    caption = f"Activation patterns of the voxels that have {_STABLE}."
    figures = list(patterns.figures(caption, _PATTERN))
    yield from folded("Maps of the patterns", figures) if len(figures) > 1 else figures
    yield from patterns.viewers(caption)
    caption = f"Weights of the voxels that have {_STABLE}."
    yield from folded("Maps of the weights", _stable_maps(view, "weight").figures(caption, _WEIGHT))


def _stable_maps(view: ContrastView, statistic: str) -> Maps:
    stability = view.maps(f"{statistic}_stability")
    marked = {
        title: (stability[title] >= _LEAST_STABILITY) & (volume != 0) for title, volume in view.maps(statistic).items()
    }
    return Maps(view, statistic, marked)


def _map_networks(regions: pd.DataFrame) -> Table:
    sums = (
        regions.assign(total=regions["mean"] * regions["voxels"]).groupby(["map", "network"])[["total", "voxels"]].sum()
    )
    means = (sums["total"] / sums["voxels"]).unstack().reindex(regions["map"].unique())
    rows = [[title, *map(signed, values)] for title, values in means.iterrows()]
    return Table("Maps: the mean pattern in each network", ["Map", *means], rows, is_folded=True, is_sortable=True)


def _named_weights(view: ContrastView) -> Iterator[Item]:
    table = view.own_table("weights")
    if table.empty:
        return
    blocks = view.analysis.summary.blocks
    table = _with_names(view, table[table["class"] == view.target.answers.score_names[0]])
    is_edge = table["block"].isin([name for name, block in blocks.items() if block.geometry.is_connectome])
    named = table[~is_edge]
    top = largest_of_each(named, "pattern", "block")
    if len(top):
        chart = Bars("name", (Axis("pattern", _PATTERN), Axis("weight", _WEIGHT)))
        caption = f"The features with the strongest activation patterns{_in_each_block(top)}, and their weights."
        yield view.figure("weights", caption, top[["name", "pattern", "weight"]], chart)
        yield from _top_weights(view, top, "Regions and variables")
        yield from _on_glass(
            view, named, GlassRegions("pattern", _PATTERN), "Each region's strongest activation pattern."
        )
    for block, edges in table[is_edge].groupby("block", sort=False):
        yield from _edge_weights(view, str(block), edges.assign(name=edges["feature"]))


def _edge_weights(view: ContrastView, block: str, edges: pd.DataFrame) -> Iterator[Item]:
    title = view.analysis.summary.title_of(block)
    panels = []
    for column in ("pattern", "weight"):
        top = largest(edges, column, _EDGES_DRAWN)
        panels.append(
            top.assign(panel=column.capitalize(), value=top[column], relative=top[column] / top[column].abs().max())
        )
    drawn = placed_edges(pd.concat(panels), "panel", "value", "relative")
    if len(drawn):
        chart = GlassEdges("relative", "Relative to the largest", by="panel")
        caption = f"{title}: the strongest connections, {_EDGES_DRAWN} at most."
        yield view.figure(f"desc-{as_label(block)}_weights", caption, drawn, chart)
    yield from network_figure(view, block, edges, "pattern", "the activation pattern")

    regions = edges_by_region(edges, "pattern", edges["pattern_stability"] >= _LEAST_STABILITY)
    columns: Columns = {
        **_PLACE,
        "magnitude": ("Mean |pattern|", estimate),
        "mean": ("Mean pattern", signed),
        "connections": ("Connections", quantity),
        "marked": ("Stable", quantity),
    }
    caption = f"{title}: the regions whose connections have the strongest patterns"
    note = f"A stable connection has {_STABLE}."
    yield from ranking(caption, largest(regions, "magnitude"), columns, note, is_folded=True)
    yield from _top_weights(view, largest(edges, "pattern"), title)


def _top_weights(view: ContrastView, top: pd.DataFrame, subject: str) -> Iterator[Table]:
    columns: Columns = {
        "name": ("Feature", str),
        "pattern": ("Pattern", signed),
        "pattern_stability": ("Folds with this sign", percent),
        "weight": ("Weight", lambda weight: quantity(weight, "+")),
        "weight_stability": ("Folds with this sign", percent),
    }
    caption = f"{subject}: the strongest patterns{_in_each_block(top)}, and their stability"
    return ranking(caption, top, columns, f"{view.prefix}weights.tsv has every feature.", is_folded=True)


def _in_each_block(rows: pd.DataFrame) -> str:
    return " in each block" if rows["block"].nunique() > 1 else ""


def _with_names(view: ContrastView, rows: pd.DataFrame) -> pd.DataFrame:
    """Add each feature's `name`, which includes its block's title where there are several."""
    titles = rows["block"].map(view.analysis.summary.title_of)
    features = rows["feature"].where(rows["feature"] != rows["block"], titles)
    is_plain = (features == titles) | (titles.nunique() == 1)
    return rows.assign(name=features.where(is_plain, features + " (" + titles + ")"))


def _on_glass(view: ContrastView, rows: pd.DataFrame, chart: GlassRegions, caption: str) -> Iterator[ReportFigure]:
    strongest = largest(rows, chart.value, len(rows)).drop_duplicates("feature")[["feature", "block", chart.value]]
    numbers = strongest.join(region_centres(), on="feature", how="inner")
    if len(numbers):
        yield view.figure(f"stat-{chart.value}_regions", f"{caption} Positions are approximate.", numbers, chart)


def _voxel_selection(view: ContrastView) -> Iterator[Item]:
    if view.map_names("selection"):
        was_selected = {title: volume > 0 for title, volume in view.maps("selection").items()}
        maps = Maps(view, "selection", was_selected, is_share=True)
        caption = "How often each voxel was selected, if it ever was."
        yield from maps.figures(caption, _FREQUENCY)
        yield from maps.viewers(caption)
        columns: Columns = {
            **_PLACE,
            "mean": ("Voxels selected in a fold", percent),
            "share_marked": ("Voxels ever selected", percent),
        }
        caption = "Each map's regions whose voxels were selected most often"
        yield from ranking(caption, largest_of_each(maps.regions, "mean", "map"), columns, REGIONS_NOTE)


def _named_selection(view: ContrastView) -> Iterator[Item]:
    table = view.own_table("selection")
    selected = table[table["model"] == view.primary.name] if len(table) else table
    if selected.empty:
        return
    top = _with_names(view, largest_of_each(selected, "frequency", "block"))
    n_always = (selected["frequency"] == 1).sum()
    has_hidden_ties = n_always > (top["frequency"] == 1).sum()
    if has_hidden_ties:
        yield f"{n_always:,} features were selected in every fold, and {len(selected):,} in at least one."
    # A chart of full bars, chosen among equals, would say nothing.
    if not has_hidden_ties or (top["frequency"] < 1).any():
        chart = Bars("name", (Axis("frequency", _FREQUENCY, (0, 1)),))
        caption = f"The features that were selected most often{_in_each_block(top)}."
        yield view.figure("selection", caption, top[["name", "frequency"]], chart)
    glass = GlassRegions("frequency", _FREQUENCY, is_share=True)
    yield from _on_glass(view, selected, glass, "How often each region was selected.")
    if "region_1" in selected:
        yield from _selected_edges(view, selected.dropna(subset="region_1"))
    yield from folded("How the models differ in what they select", _rival_selections(view, table))


def _selected_edges(view: ContrastView, selected: pd.DataFrame) -> Iterator[Table]:
    for block, edges in selected.groupby("block", sort=False):
        regions = edges_by_region(edges, "frequency", edges["frequency"] == 1)
        columns: Columns = {
            **_PLACE,
            "per_fold": ("Connections selected in a fold", quantity),
            "connections": ("Ever selected", quantity),
            "marked": ("Always selected", quantity),
        }
        top = largest(regions.assign(per_fold=regions["mean"] * regions["connections"]), "per_fold")
        title = view.analysis.summary.title_of(str(block))
        yield from ranking(f"{title}: the regions whose connections were selected most often", top, columns)


def _rival_selections(view: ContrastView, table: pd.DataFrame) -> Iterator[ReportFigure]:
    """Yield figures of what the models of the same blocks select, if they select differently."""
    rivals = [model.name for model in view.summary.models if model.blocks == view.primary.blocks]
    fits = view.rows("fits", quantity="features")
    if fits.empty:
        return
    sizes = view.with_titles(fits[fits["model"].isin(rivals)]).rename(columns={"value": "features"})
    if sizes.groupby("model")["features"].agg(tuple).nunique() < 2:
        return
    ranked = pd.concat(table[table["model"] == name].sort_values("frequency", ascending=False) for name in rivals)
    ranked = view.with_titles(ranked).assign(rank=ranked.groupby("model").cumcount() + 1)
    numbers = ranked.loc[ranked["rank"] <= 3 * sizes["features"].max(), ["model_title", "rank", "frequency"]]
    chart = Lines(
        Axis("rank", "Features, ranked within each model"), Axis("frequency", _FREQUENCY, (0, 1)), "model_title"
    )
    yield view.figure("selectionranks", "How consistently each model selects.", numbers, chart)
    numbers = sizes[["model_title", "repeat", "fold", "features"]]
    spreads = Spreads("model_title", Axis("features", "Features"))
    yield view.figure("sizes", f"Features per fitted model. {Spreads.KEY}", numbers, spreads)
