"""The part of a report that breaks performance down by subgroup, and its sentences for a paper."""

from collections.abc import Iterator

import pandas as pd

from bidsapp.analysis.summary import ContrastSummary
from bidsapp.cohort.covariates import covariate_spec
from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.report.charts import Axis, Forest
from bidsapp.report.pages import Item, ReportFigure, Section, Table
from bidsapp.report.view import ContrastView, metric_cell
from bidsapp.targets.metrics import Metric
from bidsapp.wording import in_words, p_equals, p_text

_COLUMNS = ["grouping", "level", "n", "metric", "value", "ci_low", "ci_high", "p_difference"]
_MOST_LISTED = 6  # levels in a sentence; of more it gives the range


def subgroup_items(view: ContrastView) -> Iterator[Section]:
    """Yield the forest plot and the table of subgroups, folded unless some were asked for or clearly differ."""
    compared = _compared(view)
    differing = compared.loc[compared["p_difference"] <= SIGNIFICANCE, "grouping"].unique()
    items: list[Item] = []
    if len(compared):
        items += [_forest(view, compared), _differences_in_words(view, compared, list(differing))]
    if uncompared := [name for name in view.summary.named_groupings if name not in set(compared["grouping"])]:
        items.append(f"By {in_words(map(_title, uncompared))}, too few subgroups have enough people to be compared.")
    items += _table(view)
    if items:
        yield Section("Subgroups", items, is_folded=not (view.summary.named_groupings or len(differing)))


def subgroup_sentences(view: ContrastView) -> Iterator[str]:
    """Yield, for a paper's results, how the headline's metric varied over each grouping that was asked for."""
    metric = _metric(view)
    compared = _compared(view)
    for name in view.summary.named_groupings:
        rows = compared[compared["grouping"] == name]
        if rows.empty:
            yield f"By {_title(name)}, too few subgroups had enough people to be compared."
            continue
        is_long = len(rows) > _MOST_LISTED
        figures = [
            f"{metric.written(row.value)} (95% CI {metric.written(row.ci_low)} to {metric.written(row.ci_high)}; "
            f"n = {row.n}) for {_title(name)} {row.level}"
            for row in (rows.sort_values("value").iloc[[0, -1]] if is_long else rows).itertuples()
        ]
        values = f"was {in_words(figures)}"
        if is_long:
            values = f"ranged over {len(rows)} subgroups from {' to '.join(figures)}"
        unmatched = "" if metric.is_matched else " without matching"
        yield f"The {metric.words}{unmatched} {values}."
        p_value = rows["p_difference"].iloc[0]
        if pd.notna(p_value):
            evidence = "evidence" if p_value <= SIGNIFICANCE else "no clear evidence"
            yield f"There was {evidence} that it differed between these subgroups ({p_equals(p_value)})."


def subgroup_methods(contrast: ContrastSummary) -> Iterator[str]:
    """Yield, for the methods text, how the subgroups were formed and compared, if any were."""
    if not contrast.compared_groupings:
        return
    metric = contrast.target.scorer.metric(contrast.headline_metric)
    matched = ", with the matching refitted in each" if metric.is_matched else ""
    yield (
        f"The {metric.words} was estimated within subgroups by {in_words(map(_title, contrast.compared_groupings))}"
        f"{matched}."
    )
    yield (
        "For subgroups, numbers were cut into thirds. Those of each variable were compared by a Wald test on the "
        "intervals' scale, from the tested people's influences, with an allowance for small samples (Welch 1951) and "
        "none for the number of variables."
    )


def _metric(view: ContrastView) -> Metric:
    return view.target.scorer.metric(view.summary.headline_metric)


def _title(grouping: str) -> str:
    return covariate_spec(grouping).title


def _heading(grouping: str) -> str:
    title = _title(grouping)
    return title[0].upper() + title[1:]


def _compared(view: ContrastView) -> pd.DataFrame:
    """Return the rows of the headline's metric, for the groupings that have it in several subgroups."""
    rows = view.rows("subgroups", metric=view.summary.headline_metric).reindex(columns=_COLUMNS)
    return rows[rows["grouping"].isin(view.summary.compared_groupings)]


def _forest(view: ContrastView, compared: pd.DataFrame) -> ReportFigure:
    metric = _metric(view)
    everyone = view.rows("metrics", model=view.primary.name, metric=metric.name).assign(level="Everyone")
    subgroups = compared.assign(grouping=compared["grouping"].map(_heading))
    numbers = pd.concat([everyone, subgroups]).reindex(columns=_COLUMNS).drop(columns="metric")
    matching = "each matched anew" if metric.is_matched else "without matching"
    caption = (
        f"{view.primary.title}: the {metric.words} in subgroups, {matching}, with 95% intervals. Each p tests whether "
        "one variable's subgroups differ. The dotted line is chance, and the solid one is everyone's figure. Subgroups "
        f"with too few people{' who are alike' if metric.is_matched else ''} are left out."
    )
    chart = Forest("level", Axis("value", metric.title), view.target.scorer.chance)
    return view.figure("subgroups", caption, numbers, chart)


def _differences_in_words(view: ContrastView, compared: pd.DataFrame, differing: list[str]) -> str:
    measure = _metric(view).words
    tested = compared.dropna(subset="p_difference")["grouping"].unique()
    if not len(tested):
        return f"These subgroups are too small or too uniform for a test of whether the {measure} differs."
    if not differing:
        return (
            f"The {measure} does not clearly differ by {in_words(map(_title, tested), 'or')}. "
            "That does not show it to be equal: subgroups are small, as their intervals tell."
        )
    luck = f" Among {len(tested)} tests, one small p may be chance." if len(tested) > 1 else ""
    return f"The {measure} differs by {in_words(map(_title, differing))}.{luck}"


def _table(view: ContrastView) -> Iterator[Table]:
    """Yield the table of plain metrics, in which a row of p values follows each grouping that was tested."""
    table = view.rows("subgroups").reindex(columns=_COLUMNS)
    if table.empty:
        return
    shown = {metric.plain_name for metric in view.shown_metrics}
    metrics = [view.target.scorer.metric(name) for name in view.target.scorer.subgroup_metrics if name in shown]
    rows = []
    for grouping, own in table.groupby("grouping", sort=False):
        heading = _heading(str(grouping))
        for (level, n_people), subgroup in own.groupby(["level", "n"], sort=False):
            by_metric = {row.metric: row for row in subgroup.itertuples()}
            cells = [metric_cell(metric, by_metric.get(metric.name)) for metric in metrics]
            rows.append([f"{heading}: {level}", n_people, *cells])
        p_values = own.groupby("metric")["p_difference"].first().reindex([metric.name for metric in metrics])
        if p_values.notna().any():
            rows.append([f"{heading}: p for a difference", "", *map(p_text, p_values)])
    note = (
        "Each row holds for its subgroup alone. Without matching, a difference may be owed to the confounders. "
        "Subgroups that are too small to judge are not shown."
    )
    columns = ["Subgroup", "People", *(metric.title for metric in metrics)]
    yield Table(f"{view.primary.title}: within each subgroup, without matching", columns, rows, note, is_folded=True)
