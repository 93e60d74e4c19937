"""An analysis as the report reads it: its summary, tables and images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.analysis.assembly import counts_in_metrics
from bidsapp.analysis.feature_maps import statmap_name
from bidsapp.analysis.products import Products
from bidsapp.analysis.summary import ContrastSummary, ModelSummary, Summary
from bidsapp.analysis.verdict import Verdict
from bidsapp.recipes.building import Part
from bidsapp.recipes.schema import Recipe
from bidsapp.report.figure_files import Chart, lacks_letters, write_figure
from bidsapp.report.pages import ReportFigure
from bidsapp.store.names import FIGURES_FOLDER
from bidsapp.targets import Target
from bidsapp.targets.metrics import Metric
from bidsapp.targets.operating_points import CALL_METRICS


@dataclass(frozen=True)
class AnalysisView:
    """This view holds what the report reads of an analysis. `recipe` is None where a saved model was applied.

    Figures can be drawn only with a folder for `figures`. `pages` are the stems of the HTML files that lie beside the
    report, such as "sub-01".
    """

    summary: Summary
    recipe: Recipe | None
    products: Products
    figures: Path | None = None
    pages: frozenset[str] = frozenset()

    @property
    def address(self) -> str:
        """Return the path of the analysis's folder, relative to the report."""
        return f"group/{self.summary.name}"

    @property
    def contrasts(self) -> list["ContrastView"]:
        return [ContrastView(self, summary) for summary in self.summary.contrasts]

    def table(self, stem: str) -> pd.DataFrame:
        """Return a table by the stem of its file. It is empty if the analysis has none."""
        return self.products.tables.get(stem, pd.DataFrame())

    def figure(self, name: str, caption: str, numbers: pd.DataFrame, chart: Chart) -> ReportFigure:
        """Draw the numbers with a chart, write the figure's files under the stem `name`, and return a section's item.

        `numbers` must hold all that the figure shows, and the caption must make sense in a paper, away from the report.
        """
        assert self.figures
        return written_figure(self.figures, self.address, name, caption, numbers, chart)


def metric_cell(metric: Metric, row: Any) -> tuple[str, str] | str:
    """Return the cell for a row of metrics.tsv, or for None."""
    if row is None:
        return "n/a"
    return metric.written(row.value), f"{metric.written(row.ci_low)} to {metric.written(row.ci_high)}"


def written_figure(
    figures: Path, address: str, name: str, caption: str, numbers: pd.DataFrame, chart: Chart
) -> ReportFigure:
    """Do as `AnalysisView.figure` for any page. `address` is the analysis's folder, relative to that page."""
    svg = write_figure(figures, name, caption, numbers, chart)
    stem = f"{address}/{FIGURES_FOLDER}/{name}"
    return ReportFigure(svg, stem, caption, chart.is_wide, png_lacks_letters=lacks_letters(svg))


@dataclass(frozen=True)
class ContrastView:
    """This view holds one question's part of the analysis."""

    analysis: AnalysisView
    summary: ContrastSummary

    @property
    def prefix(self) -> str:
        return self.target.prefix

    @property
    def anchor(self) -> str:
        """Return the HTML ID of the contrast's chapter."""
        return self.prefix.removesuffix("_")

    @property
    def target(self) -> Target:
        return self.summary.target

    @property
    def primary(self) -> ModelSummary:
        return self.summary.models[0]

    @property
    def reference_in_words(self) -> str:
        """Return what a sentence calls the model against which the other models of the features are set."""
        return "the primary model without covariates" if self.summary.covariates else "the primary model"

    @cached_property
    def verdict(self) -> Verdict:
        return Verdict.of(self.analysis.summary, self.summary, self.analysis.products)

    @property
    def models(self) -> dict[str, ModelSummary]:
        return {model.name: model for model in self.summary.models}

    @property
    def shown_metrics(self) -> list[Metric]:
        """Return the metrics that a report shows, so that it has one sensitivity. metrics.tsv has them all.

        Only the main metric is shown both with and without matching. If the user asked for a threshold, the calls at
        the model's own threshold are left out.
        """
        scorer = self.target.scorer
        metrics = [metric for metric in scorer.metrics if metric.name in self.summary.metrics and not metric.is_minor]
        hidden = {metric.plain_name for metric in metrics if metric.is_matched} - {scorer.main.name}
        replaced = CALL_METRICS if self.summary.points else {}
        return [metric for metric in metrics if metric.name not in hidden and metric.plain_name not in replaced]

    def rows(self, kind: str, /, **equal: str) -> pd.DataFrame:
        """Return this contrast's rows of a table that all contrasts share, narrowed to those with these values."""
        return self.analysis.products.rows(kind, contrast=self.summary.name, **equal)

    def row(self, kind: str, /, **equal: str) -> pd.Series | None:
        """Return the first of `rows`, if there is one."""
        rows = self.rows(kind, **equal)
        return rows.iloc[0] if len(rows) else None

    def with_titles(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add each row's `model_title`, which is the name that the report gives to its `model`."""
        return rows.assign(model_title=rows["model"].map({name: model.title for name, model in self.models.items()}))

    @property
    def table_titles(self) -> list[str]:
        """Return the titles of the recipe's tables of models."""
        return list(dict.fromkeys(title for model in self.summary.models for title in model.tables))

    def table_entity(self, title: str) -> str:
        """Return the entity that stands for a table of models in the names of its figures."""
        return f"table-{self.table_titles.index(title) + 1}"

    def metric_row(self, part: Part, metric: str) -> pd.Series | None:
        """Return one metric's row for the model that plays this part."""
        model = self.summary.model(part)
        return self.row("metrics", model=model.name, metric=metric) if model else None

    def judged(self, model: str) -> pd.DataFrame:
        """Return the predictions that the metrics count, which are held out and have a known outcome."""
        rows = self.rows("predictions", model=model).dropna(subset=list(self.target.answers.truth_columns([])))
        if "trained_on" in rows:
            return rows[rows["trained_on"]]
        if not self.analysis.summary.card:
            return rows
        # An external validation also judges the threshold where a person is given no class.
        rows, rules = rows[counts_in_metrics(rows)], self.target.answers
        return rows.assign(**rules.prediction_columns(rules.scores_in(rows), None))

    def own_table(self, kind: str) -> pd.DataFrame:
        """Return a table that each contrast has to itself."""
        return self.analysis.table(self.prefix + kind)

    def map_names(self, statistic: str) -> dict[str, str]:
        """Return the names of one statistic's images by block title. Of several scores, the first one's are taken."""
        names = {}
        for block in self.primary.blocks:
            for prefix in (self.prefix, f"{self.prefix}class-1_"):
                name = statmap_name(prefix, statistic, block)
                if name in self.analysis.products.images:
                    names[self.analysis.summary.title_of(block)] = name
        return names

    def maps(self, statistic: str) -> dict[str, np.ndarray]:
        """Return the volumes of `map_names`, by block title."""
        images = self.analysis.products.images
        return {title: np.asarray(images[name].dataobj) for title, name in self.map_names(statistic).items()}

    def figure(self, name: str, caption: str, numbers: pd.DataFrame, chart: Chart) -> ReportFigure:
        """Do as `AnalysisView.figure`, with this contrast in the name and the caption."""
        return self.analysis.figure(self.prefix + name, f"{self.target.wording.title}. {caption}", numbers, chart)
