"""The usual ways to draw a table of numbers, and labels that fit them. A chart's fields name the table's columns."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import cycle, product
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps, font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import LoadFlags
from matplotlib.transforms import blended_transform_factory

from bidsapp.report.figure_files import BLUE, COLOURS, FONT, FONT_POINTS, GREY, MM, RED, Chart
from bidsapp.wording import estimate, interval, p_equals

# In mm.
_PLOT_HEIGHT = 72
_TITLE_WIDTH = 54  # of an axis
_TEXT_WIDTH = 64  # of a legend's entry or a row's name
_ROW_GAP = 1.2
_MATRIX_WIDTH = 56
_FOREST_NAME_WIDTH = 50
_FOREST_PLOT = (76, 150)  # its left and right ends
_STEM = 22  # the middle of the flow chart's stem
_BRANCH_END = 34
_PADDING = 2
_GAP = 4
LINE_MM = 3.6  # from one line of text to the next
_EM_MM = FONT_POINTS / 72 / MM

_GUIDE: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 0.8}
_DASHES = ("-", "-.", (0, (1, 1)))
_MARKERS = "os^Dv"
_FEWEST_UNMARKED = 5  # points of a line; a shorter one is hard to see without marks
_STEM_BOX = {"boxstyle": "round,pad=0.55", "facecolor": "#e6f0f7", "edgecolor": BLUE, "linewidth": 0.8}
_BRANCH_BOX = _STEM_BOX | {"facecolor": "#f4f4f4", "edgecolor": GREY}
_ARROW = {"arrowstyle": "->", "color": GREY, "shrinkA": 0, "shrinkB": 0, "linewidth": 0.8}
_WIDEST_LETTER = 1.2  # in em; the box that stands for a letter which the font lacks


@dataclass(frozen=True)
class Axis:
    """An axis names a column of numbers, with its title and any fixed limits."""

    column: str
    title: str
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Lines(Chart):
    """This chart draws a curve or points for each value of the column `by`, the first in bold.

    A step holds its value until the next x, as a survival curve does. `band` names the columns with the ends of an
    interval of y, which points get as bars. The series among the `references`, such as the baseline, are grey.
    `has_diagonal` adds the line y = x, and `level` a horizontal line at that y. The legend names each series, or has
    the `entry` of its first row.
    """

    x: Axis
    y: Axis
    by: str | None = None
    style: Literal["line", "steps", "joined points", "points"] = "line"
    band: tuple[str, str] | None = None
    references: tuple[str, ...] = ()
    has_diagonal: bool = False
    level: float | None = None
    entry: Callable[[Any], str] | None = None
    legend_title: str = ""

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        axes = figure.add_subplot()
        # Series differ in more than colour wherever the colours run out.
        looks = cycle(product(_DASHES, COLOURS))
        reference_looks = cycle(product(("--", *_DASHES[1:]), [GREY]))
        handles: dict[str, Artist] = {}
        series = numbers.groupby(self.by, sort=False) if self.by else [("", numbers)]
        for (name, rows), marker in zip(series, cycle(_MARKERS)):
            dashes, colour = next(reference_looks if name in self.references else looks)
            (handles[self.entry(rows.iloc[0]) if self.entry else str(name)],) = axes.plot(
                rows[self.x.column],
                rows[self.y.column],
                color=colour,
                linestyle="none" if self.style == "points" else dashes,
                linewidth=1 if handles else 1.6,
                drawstyle="steps-post" if self.style == "steps" else "default",
                marker=marker if self.style in ("points", "joined points") or len(rows) < _FEWEST_UNMARKED else "",
                markersize=3 if self.style == "points" else 4,
                markeredgewidth=0,
                alpha=0.6 if self.style == "points" else 1,
            )
            if self.band and self.style in ("points", "joined points"):
                axes.vlines(rows[self.x.column], rows[self.band[0]], rows[self.band[1]], color=colour, linewidth=0.8)
            elif self.band:
                low, high = (rows[column] for column in self.band)
                step: Literal["post"] | None = "post" if self.style == "steps" else None
                axes.fill_between(rows[self.x.column], low, high, step=step, color=colour, alpha=0.15, linewidth=0)
        _set_axis(axes, "x", self.x)
        _set_axis(axes, "y", self.y)
        if self.has_diagonal:
            start = max(axes.get_xlim()[0], axes.get_ylim()[0])
            end = min(axes.get_xlim()[1], axes.get_ylim()[1])
            axes.plot([start, end], [start, end], scalex=False, scaley=False, zorder=1, **_GUIDE)
        if self.level is not None:
            axes.axhline(self.level, zorder=1, **_GUIDE)
        _finish_plot(figure, handles if self.by else {}, self.legend_title)


@dataclass(frozen=True)
class Histogram(Chart):
    """This chart counts the values of all rows but the first, which is drawn as a line. The titles are the legend's."""

    x: Axis
    counted: str
    bars_title: str
    line_title: str

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        values = numbers[self.x.column]
        others = values.iloc[1:].dropna()
        axes = figure.add_subplot(ylabel=self.counted)
        counts, edges = np.histogram(others, bins=min(30, max(len(others) // 6, 5)))
        bars = axes.stairs(counts, edges, fill=True, color="#b8c4cc")
        line = axes.axvline(values.iloc[0], color=RED, linewidth=1.6)
        axes.use_sticky_edges = False
        axes.set_ylim(bottom=0)
        axes.locator_params(axis="y", integer=True)
        _set_axis(axes, "x", self.x)
        _finish_plot(figure, {self.bars_title: bars, self.line_title: line})


@dataclass(frozen=True)
class Bars(Chart):
    """This chart draws a bar for each row, in a panel for each axis. Without fixed limits, positive values are red."""

    names: str
    panels: tuple[Axis, ...]
    is_wide = True

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        panels = figure.subplots(1, len(self.panels), squeeze=False)[0]
        levels = _name_rows(figure, list(panels), numbers[self.names])
        for axes, axis in zip(panels, self.panels, strict=True):
            values = numbers[axis.column]
            colours = np.where((values > 0) & (axis.limits is None), RED, BLUE)
            axes.hlines(levels, 0, values, colors=list(colours), linewidth=9)
            axes.axvline(0, color="black", linewidth=0.6)
            _set_axis(axes, "x", axis)


@dataclass(frozen=True)
class _Dots(Chart):
    """These charts have named rows with a dot on each, and a dotted line at `chance`."""

    names: str
    x: Axis
    chance: float | None = None
    is_wide = True

    def add_dots(self, axes: Axes, values: pd.Series, levels: np.ndarray) -> None:
        axes.plot(values, levels, "o", color=BLUE, markersize=5.5, markeredgecolor="white")
        if self.chance is not None:
            axes.axvline(self.chance, zorder=1, **_GUIDE)
        _set_axis(axes, "x", self.x)


class Intervals(_Dots):
    """This chart draws a dot for each row, on a line from its `ci_low` to its `ci_high`."""

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        axes = figure.add_subplot()
        levels = _name_rows(figure, [axes], numbers[self.names])
        axes.hlines(levels, numbers["ci_low"], numbers["ci_high"], color=BLUE, linewidth=1.2)
        self.add_dots(axes, numbers[self.x.column], levels)


class Forest(_Dots):
    """This chart draws intervals under the heading of their `grouping`, with its `p_difference`, and their figures.

    Each row has `n` people. The first is that of everyone, and has no grouping.
    """

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        figure.set_layout_engine(None)
        axes = figure.add_axes((0, 0, 1, 1))
        across = blended_transform_factory(figure.transFigure, axes.transData)
        width = figure.get_figwidth() / MM
        depth = 0.0

        def add_row(name: str, indent: float, cells: tuple[str, str], weight: str = "normal") -> float:
            nonlocal depth
            text = wrapped(name, _FOREST_NAME_WIDTH)
            level = depth + (height_of(text) + _ROW_GAP) / 2
            depth += height_of(text) + _ROW_GAP
            axes.text(indent / width, level, text, transform=across, va="center", weight=weight)
            for end, cell in zip((_FOREST_PLOT[0] - _GAP, width - 1), cells, strict=True):
                axes.text(end / width, level, cell, transform=across, va="center", ha="right", weight=weight)
            return level

        add_row("Subgroup", 1, ("People", "Estimate (95% CI)"), "bold")
        levels = []
        grouping = None
        for row in numbers.to_dict("records"):
            if pd.notna(row["grouping"]) and row["grouping"] != grouping:
                grouping, p_value = row["grouping"], row["p_difference"]
                depth += _ROW_GAP
                add_row(grouping, 1, ("", p_equals(p_value) if pd.notna(p_value) else ""), "bold")
            figures = f"{estimate(row[self.x.column])} ({interval(row['ci_low'], row['ci_high'])})"
            levels.append(add_row(row[self.names], _GAP if grouping else 1, (str(row["n"]), figures)))
        axes.axvline(numbers[self.x.column].iloc[0], color=BLUE, linewidth=0.6, alpha=0.5, zorder=1)
        axes.hlines(levels, numbers["ci_low"], numbers["ci_high"], color=BLUE, linewidth=1.2)
        self.add_dots(axes, numbers[self.x.column], np.array(levels))
        axes.set(yticks=[], ylim=(depth + _ROW_GAP, 0))
        axes.spines["left"].set_visible(False)
        foot = 7 + height_of(axes.get_xlabel())
        height = depth + _ROW_GAP + foot
        left, right = _FOREST_PLOT
        axes.set_position((left / width, foot / height, (right - left) / width, 1 - foot / height))
        figure.set_figheight(height * MM)


class Spreads(_Dots):
    """This chart shows how the values of each name are spread. Its caption needs the `KEY`."""

    KEY: ClassVar[str] = "A dot is the median, a thick line holds the middle half, and a thin one the middle 95%."

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        values = numbers.groupby(self.names, sort=False)[self.x.column]
        medians = values.median().reset_index()
        axes = figure.add_subplot()
        levels = _name_rows(figure, [axes], medians[self.names])
        for share, linewidth in ((0.025, 1), (0.25, 3)):
            axes.hlines(levels, values.quantile(share), values.quantile(1 - share), color=BLUE, linewidth=linewidth)
        self.add_dots(axes, medians[self.x.column], levels)


@dataclass(frozen=True)
class Matrix(Chart):
    """This chart draws a cell for each row, coloured by the column `shade` and inscribed with `inscribe(row)`.

    Shades are shares from 0 to 1, unless there is a `least_vmax`. Then they are red above zero and blue below, and
    fullest at that size or at the largest value's, so that small values stay pale.
    """

    rows: Axis
    columns: Axis
    shade: str
    inscribe: Callable[[Any], str]
    least_vmax: float | None = None

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        row_of, row_names = numbers[self.rows.column].factorize()
        column_of, column_names = numbers[self.columns.column].factorize()
        vmax = max(numbers[self.shade].abs().max(), self.least_vmax or 1)
        strengths = numbers[self.shade].fillna(0).to_numpy() / vmax
        colours = colormaps["RdBu_r"]((strengths + 1) / 2) if self.least_vmax else colormaps["Blues"](strengths)
        axes = figure.add_subplot(xlabel=self.columns.title, ylabel=self.rows.title, frame_on=False)
        axes.bar(column_of, 1, width=1, bottom=row_of - 0.5, color=colours, edgecolor="white")
        cell_width = _MATRIX_WIDTH / len(column_names)
        texts = [self.inscribe(row) for row in numbers.itertuples()]
        points = FONT_POINTS * min(1, 0.95 * cell_width / max(map(width_of, texts)))
        for column, row, text, strength in zip(column_of, row_of, texts, strengths, strict=True):
            ink = "white" if abs(strength) > 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", color=ink, size=points, in_layout=False)

        side_labels = [wrapped(name, 22) for name in row_names]
        foot_labels = [wrapped(name, cell_width - 1) for name in column_names]
        foot_height = tallest(foot_labels)
        # Names stand upright where they would have to be broken within a word.
        is_upright = any(width_of(word) > cell_width - 1 for name in column_names for word in str(name).split())
        if is_upright:
            n_lines = max(int(cell_width // LINE_MM), 1)
            foot_height = max(22, 1.3 * max(width_of(str(name)) for name in column_names) / n_lines)
            foot_labels = [wrapped(name, foot_height) for name in column_names]
        axes.set_xticks(range(len(column_names)), foot_labels, rotation=90 if is_upright else 0)
        axes.set_yticks(range(len(row_names)), side_labels)
        axes.set(xlim=(-0.5, len(column_names) - 0.5), ylim=(len(row_names) - 0.5, -0.5))
        axes.tick_params(length=0)
        cell_height = max(62 / len(row_names), tallest([*side_labels, *texts]) + _ROW_GAP)
        figure.set_figheight((cell_height * len(row_names) + foot_height + 8) * MM)


def _set_axis(axes: Axes, which: Literal["x", "y"], axis: Axis) -> None:
    axes.set(**{f"{which}label": wrapped(axis.title, _TITLE_WIDTH)})
    axes.locator_params(axis=which, nbins=5)
    axes.ticklabel_format(axis=which, scilimits=(-3, 5), useOffset=False)
    if axis.limits:
        low, high = axis.limits
        margin = 0.02 * (high - low)  # so that a line along the edge is seen whole
        axes.set(**{f"{which}lim": (low - margin, high + margin)})


def _finish_plot(figure: Figure, handles: dict[str, Artist], title: str = "") -> None:
    """Put the legend below the plot, where it can cover nothing, and enlarge the figure to hold it."""
    entries = [wrapped(name, _TEXT_WIDTH) for name in handles]
    n_columns = 2 if all(width_of(entry) < 28 for entry in entries) else 1
    legend_height = sum(height_of(entry) + 1 for entry in entries[::n_columns]) + (LINE_MM + 1 if title else 0)
    if entries:
        figure.legend(list(handles.values()), entries, loc="outside lower center", ncols=n_columns, title=title or None)
    figure.set_figheight((_PLOT_HEIGHT + legend_height) * MM)


def _name_rows(figure: Figure, panels: list[Axes], names: pd.Series) -> np.ndarray:
    """Give each row the height that its name needs, and return the rows' levels on the y axis."""
    texts = [wrapped(name, _TEXT_WIDTH) for name in names]
    heights = np.array([height_of(text) + _ROW_GAP for text in texts])
    levels = heights.cumsum() - heights / 2
    for axes in panels:
        axes.set(yticks=[], ylim=(heights.sum() + _ROW_GAP, -_ROW_GAP))
    # Plain text is drawn in a fraction of the time of a tick with a label.
    for level, text in zip(levels, texts, strict=True):
        panels[0].text(-0.02, level, text, ha="right", va="center", transform=panels[0].get_yaxis_transform())
    figure.set_figheight((heights.sum() + 16) * MM)
    return levels


class Flow(Chart):
    """This chart draws the flow of people from a table with the columns `step`, `name` and `people`.

    The steps are "study", "left out" for each stage, "included", and "label" for each label among the included.
    """

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        people = numbers.groupby("step")["people"].sum()
        branches = [f"{row.name}: {row.people}" for row in numbers[numbers["step"] == "left out"].itertuples()]
        labels = [f"{row.people} {row.name}" for row in numbers[numbers["step"] == "label"].itertuples()]
        first = wrapped(f"{people['study']} people in the study", 38)
        last = "\n".join(wrapped(line, 38) for line in [f"{people['included']} included", *labels])

        figure.set_layout_engine(None)
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        axes.text(_STEM, 1 + _PADDING, first, ha="center", va="top", bbox=_STEM_BOX)
        stem_top = 1 + height_of(first) + _PADDING
        top = stem_top + _GAP
        for branch in (wrapped(text, 50) for text in branches):
            middle = top + _PADDING + height_of(branch) / 2
            axes.annotate("", (_BRANCH_END, middle), (_STEM, middle), arrowprops=_ARROW)
            axes.text(_BRANCH_END + _PADDING, middle, branch, va="center", bbox=_BRANCH_BOX)
            top += height_of(branch) + 2 * _PADDING + _GAP / 2
        top += _GAP
        axes.annotate("", (_STEM, top), (_STEM, stem_top), arrowprops=_ARROW, zorder=1)
        axes.text(_STEM, top + _PADDING, last, ha="center", va="top", bbox=_STEM_BOX)
        height = top + height_of(last) + 2 * _PADDING + 1
        axes.set(xlim=(0, figure.get_figwidth() / MM), ylim=(height, 0))
        figure.set_figheight(height * MM)


def wrapped(text: object, width_mm: float) -> str:
    """Break a label into lines after spaces and underscores, and within any word that is wider than a line."""
    printable = "".join(letter if letter.isprintable() else " " for letter in str(text))
    lines = [""]
    for word in re.split(r"(?<=[ _])", printable):
        for piece in [word] if width_of(word.rstrip()) <= width_mm else word:
            if lines[-1] and width_of((lines[-1] + piece).rstrip()) > width_mm:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.strip() for line in lines)


def width_of(text: str) -> float:
    """Return the width of the text's longest line, in mm."""
    return _EM_MM * max(sum(map(_advance, line)) for line in text.split("\n"))


def height_of(text: str) -> float:
    """Return the text's height, in mm."""
    return LINE_MM * (text.count("\n") + 1)


def tallest(texts: Iterable[str]) -> float:
    """Return the height of the tallest text, in mm."""
    return max(map(height_of, texts))


@cache
def _advance(letter: str) -> float:
    """Return a letter's width, in em."""
    font = font_manager.get_font(font_manager.findfont(FONT))
    if not font.get_char_index(ord(letter)):
        return _WIDEST_LETTER
    return font.load_char(ord(letter), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM
