"""The part of a contrast's chapter that compares its models."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from bidsapp.derivatives.names import as_label
from bidsapp.recipes.building import WITHOUT_SCORES
from bidsapp.recipes.schema import BASELINE, COMBINED
from bidsapp.report import charts
from bidsapp.report.pages import Picture, Section, Table, p_text, percent
from bidsapp.report.performance_sections import METRIC_TITLES, draw_models_roc, interval_cell, metrics_table
from bidsapp.report.view import ContrastView

_MOST_CURVES = 12


def comparison_section(view: ContrastView) -> Section:
    section = Section("Comparison models")
    for title in dict.fromkeys(title for model in view.summary.models for title in model.tables):
        names = [model.name for model in view.summary.models if title in model.tables]
        if len(names) > 1:
            section.items.append(metrics_table(view, title, names))
            if len(view.classes) == 2 and len(names) <= _MOST_CURVES:
                draw = partial(draw_models_roc, view, {view.models[name].title: name for name in names}, True)
                section.items.append(
                    view.picture(f"desc-{as_label(title.title())[:60]}_roc", draw, f"ROC curves: {title}.")
                )
    shown = (view.primary.name, view.primary.name + WITHOUT_SCORES, BASELINE, COMBINED)
    if loose := [model.name for model in view.summary.models if not model.tables and model.name not in shown]:
        section.items.append(metrics_table(view, "Further models", loose))
    section.items += [*_differences(view), *_single_draws(view), *_feature_curves(view), *_choices(view)]
    if section.items:
        section.items.insert(
            0,
            (
                "The primary model was named before any result. The best row of a table is partly lucky, "
                "and is no estimate of what to expect."
            ),
        )
    return section


def _differences(view: ContrastView) -> Iterator[Table]:
    if len(table := view.rows("differences")):
        rows = [
            [
                view.models[row.model].title,
                view.models[row.reference].title,
                interval_cell(row, "+"),
                p_text(row.p_value),
                p_text(row.p_adjusted),
            ]
            for row in table.itertuples()
        ]
        note = (
            "On the same folds, allowing for overlapping training sets. "
            "Comparisons with the primary model are adjusted for their number (Holm)."
        )
        caption = f"Differences in {METRIC_TITLES[table['metric'].iloc[0]]}"
        yield Table(
            caption,
            ["Model", "Against", "Difference", "p", "Adjusted p"],
            rows,
            note,
            is_folded=len(rows) > 14,
        )


def _single_draws(view: ContrastView) -> Iterator[Table]:
    if len(draws := view.rows("variants", kind="draw")):
        metrics = [metric for metric in METRIC_TITLES if metric in draws and draws[metric].notna().any()]
        rows = [
            [
                view.models[str(name)].title,
                *(f"{100 * own[m].mean():.1f} ± {100 * own[m].std():.1f}" for m in metrics),
            ]
            for name, own in draws.groupby("model", sort=False)
        ]
        note = "Mean ± SD in percent over the random hidden layers. The tables above are for their averaged output."
        yield Table("Single draws of the ELM", ["Model", *(METRIC_TITLES[metric] for metric in metrics)], rows, note)


def _feature_curves(view: ContrastView) -> Iterator[Picture]:
    table = view.rows("variants", kind="features")
    lines: dict[tuple[str, ...], tuple[str, tuple]] = {}
    for name, own in table.groupby("model", sort=False) if len(table) else ():
        model = view.models[str(name)]
        # Models that differ only in their classifier share one selection.
        lines.setdefault(
            tuple(model.blocks),
            (model.title, (own["variant"].to_numpy(int), own["balanced_accuracy"].to_numpy())),
        )
    if lines:
        draw = partial(charts.draw_lines, lines=dict(lines.values()), x_label="Features", y_label="Balanced accuracy")
        yield view.picture(
            "features",
            draw,
            "Held-out accuracy of forward selection's own ELM, against the number of features.",
        )


def _choices(view: ContrastView) -> Iterator[Table]:
    def describe(quantity: str, values: pd.Series) -> str:
        if quantity in ("fallback", "separated"):
            return f"{quantity} in {int(values.sum())} of {len(values)}"
        if quantity.startswith("share of"):
            return f"{quantity} {percent(values.mean())}"
        extent = f" ({values.min():.4g} to {values.max():.4g})" if values.nunique() > 1 else ""
        return f"{quantity} {values.median():.4g}{extent}"

    if len(fits := view.rows("fits")):
        noted = fits[(fits["quantity"] != "training accuracy") & (fits["model"] != COMBINED)]
        # The settings of several blocks' models have no common median.
        is_share = noted["quantity"].str.startswith("share of")
        noted = noted[is_share | ~noted["model"].isin(noted.loc[is_share, "model"])]
        rows = [
            [
                view.models[str(name)].title,
                "; ".join(describe(str(q), values) for q, values in own.groupby("quantity", sort=False)["value"]),
            ]
            for name, own in noted.groupby("model", sort=False)
        ]
        yield Table(
            "What the folds chose",
            ["Model", "Median over the fits (and range)"],
            rows,
            is_folded=len(rows) > 8,
        )
