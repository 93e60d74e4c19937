"""What the report says of a trial that admits people by their score: a sentence, a figure and the methods."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bidsapp.analysis.summary import ContrastSummary
from bidsapp.report.charts import Axis, Lines
from bidsapp.report.pages import ReportFigure, Section
from bidsapp.report.targets import presentation_of
from bidsapp.report.view import ContrastView
from bidsapp.stats.sample_size import EFFECT, LEVEL, POWER
from bidsapp.targets.trials import EventEndpoint, SlopeEndpoint
from bidsapp.wording import percent, quantity, years_in_words

TOLD_SHARE = 0.3  # it is fixed, since the best share of a cohort would flatter the model
_DESIGN = f"two equal arms, {percent(POWER)} power and a two-sided level of {percent(LEVEL)}"
_VERBS = {"enrolled": "enrol", "screened": "screen"}  # by their columns


@dataclass(frozen=True)
class _Counts(Lines):
    """This chart has a logarithmic axis of people. An interval without an end runs off its top."""

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        assert self.y.limits
        shown = numbers.replace({"ci_high": {math.inf: 2 * self.y.limits[1]}, self.y.column: {math.inf: np.nan}})
        # The two series stand side by side, so that their intervals do not hide each other.
        shown[self.x.column] += pd.factorize(shown[self.by])[0] * 1.6 - 0.8
        super().draw(figure, shown)
        axes = figure.axes[0]
        low, high = self.y.limits
        axes.set(yscale="log", ylim=(low, high))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()


def trial_section(view: ContrastView) -> Section:
    """Return the section on a planned trial, which is empty unless the question foretells something."""
    rows = view.rows("enrichment")
    return Section("Planning a trial", [_in_words(view, rows), *_figure(view, rows)] if len(rows) else [])


def trial_methods(contrast: ContrastSummary) -> Iterator[str]:
    """Yield how the trial was planned, if it was."""
    endpoint = contrast.target.endpoint
    if "enrichment" not in contrast.tables:
        return
    if isinstance(endpoint, SlopeEndpoint):
        basis = (
            f"{percent(EFFECT)} less decline, from their mean slope and the variance of a slope through "
            f"{len(endpoint.schedule)} evenly spaced visits over {years_in_words(endpoint.years)} (Ard 2011)"
        )
    else:
        assert isinstance(endpoint, EventEndpoint)
        basis = f"{percent(EFFECT)} fewer who {endpoint.happens}, by the normal test of two proportions"
    yield (
        f"For each share of the people, taken from the worst held-out score on, a trial with {_DESIGN} was sized to "
        f"find {basis}, not counting those who {endpoint.uncounted}."
    )


def _in_words(view: ContrastView, rows: pd.DataFrame) -> str:
    endpoint = view.target.endpoint
    if isinstance(endpoint, SlopeEndpoint):
        change = "rise" if rows["admits"].iloc[0] == "at least" else "fall"
        aim = f"a {percent(EFFECT)} slower {change} in {view.target.name} over {years_in_words(endpoint.years)}"
        units = presentation_of(view.target).units
        outlooks = [f"they change by {quantity(value, '+')} {units}" for value in rows["value"]]
    else:
        assert isinstance(endpoint, EventEndpoint)
        aim = f"that {percent(EFFECT)} fewer {endpoint.happens}"
        outlooks = [f"{percent(value)} do so" for value in rows["value"]]

    def needs(position: int, *counts: str) -> str:
        row = rows.iloc[position]
        sizes = " and ".join(f"{_VERBS[name]} {_count(row, name)}" for name in counts)
        verdict = f"must {sizes}" if math.isfinite(row["enrolled"]) else "can never be large enough"
        return f"{verdict}, as {outlooks[position]} untreated"

    text = f"To show {aim} with {percent(POWER)} power, a trial that admits everyone {needs(0, 'enrolled')}"
    for position in np.flatnonzero(np.isclose(rows["share"], TOLD_SHARE)).tolist():
        share = percent(rows["share_admitted"].iloc[position])
        text += f"; one that admits the {share} with the worst outlook {needs(position, *_VERBS)}"
    return f"{text} (not counting those who {endpoint.uncounted})."


def _count(row: pd.Series, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    limits = f"{low:,.0f} to {high:,.0f}" if math.isfinite(high) else f"from {low:,.0f}, with no upper limit"
    return f"{row[name]:,.0f} (95% interval {limits})"


def _figure(view: ContrastView, rows: pd.DataFrame) -> Iterator[ReportFigure]:
    columns = {"people": "", "ci_low": "_low", "ci_high": "_high"}
    numbers = pd.concat(
        pd.DataFrame(
            {"count": f"To {verb}", "percent_admitted": 100 * rows["share_admitted"]}
            | {column: rows[name + suffix] for column, suffix in columns.items()}
        )
        for name, verb in _VERBS.items()
    )
    finite = numbers[np.isfinite(numbers["people"])].reset_index(drop=True)
    if finite.empty:
        return
    x = Axis("percent_admitted", "People admitted (%)", (0, 105))
    y = Axis("people", "People", (0.8 * finite["ci_low"].min(), 3 * finite["people"].max()))
    caption = (
        f"{view.primary.title}: how many people a trial must enrol and screen if it admits those with the worst "
        f"outlook, for an effect of {percent(EFFECT)} with {_DESIGN}. Bars are 95% intervals, and may run off the top. "
        "The lowest point is low partly by luck."
    )
    yield view.figure("enrichment", caption, finite, _Counts(x, y, "count", "joined points", ("ci_low", "ci_high")))
