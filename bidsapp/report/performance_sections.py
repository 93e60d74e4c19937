"""The part of a contrast's chapter that says how well the primary model did."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from bidsapp.analysis.performance import MIN_PER_CLASS_IN_SUBGROUP
from bidsapp.recipes.building import WITHOUT_SCORES
from bidsapp.recipes.schema import BASELINE, COMBINED
from bidsapp.report import charts
from bidsapp.report.pages import Picture, Section, Table, number, p_text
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


def performance_section(view: ContrastView) -> Section:
    primary = view.primary.name
    main = [name for name in (primary, primary + WITHOUT_SCORES, BASELINE, COMBINED) if name in view.models]
    caption = "The primary model and the baseline" if BASELINE in main else "The model"
    section = Section("Performance", [metrics_table(view, caption, main)])
    section.items += [*_main_pictures(view), *_other_confusions(view), *_fallbacks(view)]
    if len(rows := view.rows("prevalence")):
        cells = [[METRIC_TITLES[row.metric], interval_cell(row)] for row in rows.itertuples()]
        section.items.append(
            Table(f"Predictive values at a prevalence of {rows['prevalence'].iloc[0]:.3g}", ["", "Value"], cells)
        )
    section.items += [*_nodes(view), *_spread(view), *_subgroups(view)]
    return section


def interval_cell(row: pd.Series | None, sign: str = "") -> tuple[str, str] | str:
    return "n/a" if row is None else (f"{row.value:{sign}.3f}", f"{row.ci_low:{sign}.2f} to {row.ci_high:{sign}.2f}")


def metrics_table(view: ContrastView, caption: str, names: list[str]) -> Table:
    metrics = view.rows("metrics")
    present = [metric for metric in METRIC_TITLES if metric in set(metrics["metric"])]
    cells = {(row.model, row.metric): row for row in metrics.itertuples()}
    training = view.rows("fits", quantity="training accuracy")
    rows = []
    for name in names:
        row = [view.models[name].title, *(interval_cell(cells.get((name, metric))) for metric in present)]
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


def draw_models_roc(view: ContrastView, models: dict[str, str], legend_beside: bool, path: Path) -> None:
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
            draw_models_roc(view, {title: name for title, name in shown.items() if name in view.models}, False, path)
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
                    *(interval_cell(by_metric.get(metric)) for metric in metrics),
                ]
            )
        note = f"Subgroups with fewer than {MIN_PER_CLASS_IN_SUBGROUP} people in a class are not shown."
        yield Table(
            "The primary model by sex, site and age",
            ["Subgroup", "People", *(METRIC_TITLES[metric] for metric in metrics)],
            rows,
            note,
        )
