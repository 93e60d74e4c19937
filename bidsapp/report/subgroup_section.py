"""The part of a report that breaks performance down by subgroup."""

from collections.abc import Iterator

from bidsapp.report.pages import Table, metric_cell
from bidsapp.report.view import ContrastView


def subgroup_items(view: ContrastView) -> Iterator[Table]:
    """Yield the table of the primary model's metrics in each subgroup."""
    table = view.rows("subgroups")
    if table.empty:
        return
    metrics = view.target.scorer.subgroup_metrics
    rows = []
    for (grouping, level, n_people), subgroup in table.groupby(["grouping", "level", "n"], sort=False):
        by_metric = {row.metric: row for row in subgroup.itertuples()}
        cells = [metric_cell(view.target.scorer.metric(metric), by_metric.get(metric)) for metric in metrics]
        rows.append([f"{grouping.capitalize()} {level}", n_people, *cells])
    columns = ["Subgroup", "People", *(view.target.scorer.metric(name).title for name in metrics)]
    note = "Subgroups that are too small to judge are not shown."
    caption = f"{view.primary.title}: by sex, site and age, without matching"
    yield Table(caption, columns, rows, note, is_folded=True, is_sortable=True)
