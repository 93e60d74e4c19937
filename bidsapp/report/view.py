"""An analysis as the report reads it: from its written files alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from bidsapp.derivatives.results import ContrastSummary, ModelSummary, Results, Summary
from bidsapp.recipes.schema import Recipe, load_recipe
from bidsapp.report.pages import Picture


@dataclass
class AnalysisView:
    results: Results
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def summary(self) -> Summary:
        summary = self.results.summary
        assert summary
        return summary

    @cached_property
    def recipe(self) -> Recipe | None:
        """None where a saved model was applied."""
        return None if self.summary.model_card else load_recipe(str(self.results.folder / "recipe.toml"))

    @property
    def contrasts(self) -> list["ContrastView"]:
        return [ContrastView(self, summary) for summary in self.summary.contrasts]

    def table(self, kind: str, prefix: str = "") -> pd.DataFrame:
        """Empty if it was not written."""
        if prefix + kind not in self._tables:
            table = self.results.read(kind, prefix)
            self._tables[prefix + kind] = pd.DataFrame() if table is None else table
        return self._tables[prefix + kind]

    def picture(self, name: str, draw: Callable[[Path], None], caption: str, *, wide: bool = True) -> Picture:
        """Drawn unless it is there: what a figure shows never changes within one analysis's folder."""
        path = self.results.folder / "figures" / f"{name}.png"
        if not path.exists():
            draw(path)
        return Picture(path, caption, wide)


@dataclass(frozen=True)
class ContrastView:
    analysis: AnalysisView
    summary: ContrastSummary

    @property
    def prefix(self) -> str:
        return f"contrast-{self.summary.name}_"

    @property
    def classes(self) -> list[str]:
        return list(self.summary.classes)

    @property
    def title(self) -> str:
        return " against ".join(self.classes) if len(self.classes) == 2 else ", ".join(self.classes)

    @property
    def primary(self) -> ModelSummary:
        return self.summary.models[0]

    @property
    def models(self) -> dict[str, ModelSummary]:
        return {model.name: model for model in self.summary.models}

    def rows(self, kind: str, /, **equal: str) -> pd.DataFrame:
        """This contrast's rows of a table that all contrasts share."""
        table = self.analysis.table(kind)
        for column, value in ({"contrast": self.summary.name} | equal).items() if len(table) else ():
            table = table[table[column] == value]
        return table

    def row(self, kind: str, /, **equal: str) -> pd.Series | None:
        rows = self.rows(kind, **equal)
        return rows.iloc[0] if len(rows) else None

    def own_table(self, kind: str) -> pd.DataFrame:
        return self.analysis.table(kind, self.prefix)

    def files(self, pattern: str) -> list[Path]:
        return sorted(self.analysis.results.folder.glob(self.prefix + pattern))

    def picture(self, name: str, draw: Callable[[Path], None], caption: str, *, wide: bool = True) -> Picture:
        return self.analysis.picture(self.prefix + name, draw, caption, wide=wide)
