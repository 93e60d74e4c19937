"""The parts of a contrast's chapter that say how well the models did."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from bidsapp.analysis.performance import MIN_PER_CLASS_IN_SUBGROUP
from bidsapp.derivatives.names import as_label
from bidsapp.recipes.building import WITHOUT_SCORES
from bidsapp.recipes.schema import BASELINE, COMBINED
from bidsapp.report import charts
from bidsapp.report.pages import Picture, Section, Table, number, p_text, percent
from bidsapp.report.view import ContrastView

METRIC_TITLES = {
    "auc": "AUC",
    "auc_within_site": "AUC within site",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
}
_MOST_CURVES = 12


def performance_section(view: ContrastView) -> Section:
    primary = view.primary.name
    main = [name for name in (primary, primary + WITHOUT_SCORES, BASELINE, COMBINED) if name in view.models]
    section = Section("Performance", [_metrics_table(view, "The primary model and the baseline", main)])
    section.items += [*_main_pictures(view), *_other_confusions(view), *_fallbacks(view)]
    if len(rows := view.rows("prevalence")):
        cells = [[METRIC_TITLES[row.metric], _interval(row)] for row in rows.itertuples()]
        section.items.append(
            Table(f"Predictive values at a prevalence of {rows['prevalence'].iloc[0]:.3g}", ["", "Value"], cells)
        )
    section.items += [*_nodes(view), *_spread(view), *_subgroups(view)]
    return section


def comparison_section(view: ContrastView) -> Section:
    section = Section("Comparison models")
    for title in dict.fromkeys(title for model in view.summary.models for title in model.tables):
        names = [model.name for model in view.summary.models if title in model.tables]
        if len(names) > 1:
            section.items.append(_metrics_table(view, title, names))
            if len(view.classes) == 2 and len(names) <= _MOST_CURVES:
                draw = partial(_draw_models_roc, view, {view.models[name].title: name for name in names}, True)
                section.items.append(
                    view.picture(f"desc-{as_label(title.title())[:60]}_roc", draw, f"ROC curves: {title}.")
                )
    shown = (view.primary.name, view.primary.name + WITHOUT_SCORES, BASELINE, COMBINED)
    if loose := [model.name for model in view.summary.models if not model.tables and model.name not in shown]:
        section.items.append(_metrics_table(view, "Further models", loose))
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


def _interval(row: pd.Series | None, sign: str = "") -> tuple[str, str] | str:
    return "n/a" if row is None else (f"{row.value:{sign}.3f}", f"{row.ci_low:{sign}.2f} to {row.ci_high:{sign}.2f}")


def _metrics_table(view: ContrastView, caption: str, names: list[str]) -> Table:
    metrics = view.rows("metrics")
    present = [metric for metric in METRIC_TITLES if metric in set(metrics["metric"])]
    cells = {(row.model, row.metric): row for row in metrics.itertuples()}
    training = view.rows("fits", quantity="training accuracy")
    rows = []
    for name in names:
        row = [view.models[name].title, *(_interval(cells.get((name, metric))) for metric in present)]
        if len(training):
            own = training.loc[training["model"] == name, "value"]
            row += [(number(own.mean(), 3), f"± {own.std():.2f}"), p_text(cells[name, "auc"].p_value)]
        rows.append(row)
    columns = [
        "Model",
        *(METRIC_TITLES[metric] for metric in present),
        *(["Training accuracy", "p"] if len(training) else []),
    ]
    note = "Under each value is its 95% interval. " + (
        "Each class is set against the rest, and the results are averaged." if len(view.classes) > 2 else ""
    )
    return Table(caption, columns, rows, note, tuple(i for i, name in enumerate(names) if name == view.primary.name))


def _labelled(view: ContrastView, model: str) -> pd.DataFrame:
    rows = view.rows("predictions", model=model).dropna(subset="truth")
    return rows[~rows["in_training_set"]] if "in_training_set" in rows else rows


def _draw_models_roc(view: ContrastView, models: dict[str, str], legend_beside: bool, path: Path) -> None:
    curves = {title: charts.mean_roc(_labelled(view, name), view.classes[0], "score") for title, name in models.items()}
    charts.draw_roc(path, curves, legend_beside)


def _main_pictures(view: ContrastView) -> Iterator[Picture]:
    primary = view.primary.name

    def draw_roc(path: Path) -> None:
        if len(view.classes) == 2:
            shown = {
                "Primary model": primary,
                "Without test scores": primary + WITHOUT_SCORES,
                "Baseline": BASELINE,
            }
            _draw_models_roc(view, {title: name for title, name in shown.items() if name in view.models}, False, path)
        else:
            rows = _labelled(view, primary)
            charts.draw_roc(
                path,
                {f"{name} against the rest": charts.mean_roc(rows, name, f"score_{name}") for name in view.classes},
            )

    yield view.picture("roc", draw_roc, "ROC curves of held-out people.", wide=False)
    yield _confusion(view, primary)
    if len(null := view.rows("null", model=primary)):
        caption = f"{len(null) - 1} permutations, each refitted on folds that were drawn without the labels."
        yield view.picture("null", lambda path: charts.draw_null(path, null["auc"].to_numpy()), caption, wide=False)
    if len(bins := view.rows("calibration", model=primary)):
        scores = bins.iloc[0]
        caption = (
            f"Calibration. The Brier score is {scores.brier:.3f}; "
            f"the class shares alone give {scores.brier_of_class_shares:.3f}."
        )
        yield view.picture("calibration", lambda path: charts.draw_calibration(path, bins), caption, wide=False)


def _confusion(view: ContrastView, model: str) -> Picture:
    caption = f"{view.models[model].title}: shares of each true class (and people)."
    name = f"model-{list(view.models).index(model) + 1}_confusion"
    return view.picture(
        name,
        lambda path: charts.draw_confusion(path, _labelled(view, model), view.classes),
        caption,
        wide=False,
    )


def _other_confusions(view: ContrastView) -> list[Picture]:
    """With several classes, other schemes on the primary model's features can err quite differently."""
    rivals = [m.name for m in view.summary.models[1:] if m.blocks == view.primary.blocks and len(view.classes) > 2]
    return [_confusion(view, name) for name in rivals[:3]]


def _fallbacks(view: ContrastView) -> Iterator[str]:
    for quantity, event in (
        ("fallback", "no feature passed a selector, which then kept its few strongest"),
        ("separated", "the regression separated the training set perfectly"),
    ):
        own = view.rows("fits", model=view.primary.name, quantity=quantity)
        if len(own) and own["value"].any():
            yield f"In {int(own['value'].sum())} of the primary model's {len(own)} fits, {event}."


def _nodes(view: ContrastView) -> Iterator[Table]:
    if len(view.classes) > 2 and len(nodes := view.rows("variants", kind="node")):
        rows = [[view.models[row.model].title, row.variant, number(row.accuracy, 3)] for row in nodes.itertuples()]
        yield Table(
            "Accuracy per node",
            ["Model", "Node", "Accuracy"],
            rows,
            "Each node is judged on the held-out people of its own classes.",
        )


def _spread(view: ContrastView) -> Iterator[Table | Picture]:
    if len(spread := view.rows("spread")):
        rows = [[view.models[own[1]].title, *(number(value, 3) for value in own[2:5])] for own in spread.to_numpy()]
        note = "This is the spread over splits of one cohort. It is not a confidence interval."
        yield Table(
            f"AUC over {spread['splits'].iloc[0]} splits",
            ["Model", "Mean", "2.5th percentile", "97.5th percentile"],
            rows,
            note,
        )
        aucs = {model.title: view.rows("repeats", model=name)["auc"].to_numpy() for name, model in view.models.items()}
        caption = "AUC over the splits. Boxes hold half of them, and whiskers 95%."
        yield view.picture("spread", lambda path: charts.draw_distributions(path, aucs, "AUC", 0.5), caption)


def _subgroups(view: ContrastView) -> Iterator[Table]:
    if len(table := view.rows("subgroups")):
        metrics, rows = ["auc", "balanced_accuracy", "sensitivity", "specificity"], []
        for (grouping, level, n), own in table.groupby(["grouping", "level", "n"], sort=False):
            by_metric = {row.metric: row for row in own.itertuples()}
            rows.append(
                [
                    f"{grouping.capitalize()} {level}",
                    n,
                    *(_interval(by_metric.get(metric)) for metric in metrics),
                ]
            )
        note = f"Subgroups with fewer than {MIN_PER_CLASS_IN_SUBGROUP} people in a class are not shown."
        yield Table(
            "The primary model by sex, site and age",
            ["Subgroup", "People", *(METRIC_TITLES[metric] for metric in metrics)],
            rows,
            note,
        )


def _differences(view: ContrastView) -> Iterator[Table]:
    if len(table := view.rows("differences")):
        rows = [
            [
                view.models[row.model].title,
                view.models[row.reference].title,
                _interval(row, "+"),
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
