"""The pieces of a page, and the templates that lay them out. All text is escaped there."""

import base64
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, get_args

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from bidsapp.version import __version__
from bidsapp.wording import estimate, in_words, interval, quantity, signed, signed_interval, statistic

_PARTICIPANT_ID = re.compile(r"(?<![A-Za-z0-9])sub-[A-Za-z0-9+]++(?![^\W_])")  # an underscore may follow
_TO_TYPE = re.compile(r"(?<=\()--[a-z](?:[^()]|\([^()]*\))*(?=\))|(?<![\w-])--[a-z][a-z-]*")
_LONGEST_UNBROKEN = 12  # characters
TOP = 20
_LEAST_OF_EACH = 3
# By a data frame's column: its heading, and the function that writes a value.
Columns = Mapping[str, tuple[str, Callable[[Any], str]]]


@dataclass(frozen=True)
class Picture:
    """A picture is a PNG file that the page embeds."""

    path: Path
    caption: str

    @property
    def source(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.path.read_bytes()).decode()}"


@dataclass(frozen=True)
class ReportFigure:
    """A figure has all its files, and the page embeds its SVG. Get one from `AnalysisView.figure`.

    `address` is the files' path from the page, without a suffix.
    """

    svg: bytes = field(repr=False)
    address: str
    caption: str
    is_wide: bool
    png_lacks_letters: bool

    @property
    def source(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


@dataclass(frozen=True)
class Link:
    """A link is a cell or a paragraph that leads to another file. `target` is a path relative to this page."""

    text: str
    target: str


@dataclass(frozen=True)
class Viewers:
    """These links lead to the interactive viewers of some maps. They are not printed."""

    links: list[Link]


@dataclass(frozen=True)
class Table:
    """A table's cell is text, a `Link`, or a pair of a value and a remark in smaller type. `marked` rows stand out.

    A reader can sort one that `is_sortable` by any column. Cells that begin with numbers are sorted as numbers.
    """

    caption: str
    columns: list[str]
    rows: list[list[Any]]
    note: str = ""
    marked: tuple[int, ...] = ()
    is_folded: bool = False
    is_sortable: bool = False


@dataclass
class Section:
    """A section holds items under a heading. A folded one shows only the heading until it is opened, also in print."""

    title: str
    items: list["Item"] = field(default_factory=list)
    is_folded: bool = False


Item = Picture | ReportFigure | Table | Section | Link | Viewers | str  # a string is a paragraph


@dataclass(frozen=True)
class Chapter:
    """A chapter is listed in the page's contents, as is each of its sections that has a title."""

    anchor: str
    title: str
    sections: list[Section]


def render(template: str, **context: Any) -> str:
    """Fill in a template of the folder `templates`. An ID becomes a link if the context's `pages` holds it."""
    return _environment().get_template(template).render(version=__version__, **context)


def folded(title: str, items: Iterable[Item]) -> list[Section]:
    """Return a folded section of these items in a list, which is empty if there are no items."""
    section = Section(title, list(items), is_folded=True)
    return [section] if section.items else []


def interval_cell(row: Any, sign: str = "") -> tuple[str, str] | str:
    """Return the cell for a row with `value`, `ci_low` and `ci_high`, or for None. `sign` may be "+"."""
    if row is None:
        return "n/a"
    if sign:
        return signed(row.value), signed_interval(row.ci_low, row.ci_high)
    return estimate(row.value), interval(row.ci_low, row.ci_high)


def _with_options(text: object) -> Markup:
    """Set as code each option, and all of a parenthesis that starts with one, as in "(--adjust age)"."""
    return Markup(_TO_TYPE.sub(r"<code>\g<0></code>", str(escape(text))))


@pass_context
def _with_links(context: Context, text: object) -> Markup:
    """Link each ID to its person's page, if there is one."""
    escaped = escape(text)
    if "sub-" not in escaped:
        return escaped
    pages = context.get("pages", ())

    def link(match: re.Match) -> str:
        return f'<a href="{match[0]}.html">{match[0]}</a>' if match[0] in pages else match[0]

    return Markup(_PARTICIPANT_ID.sub(link, str(escaped)))


def _is_long(cell: object) -> bool:
    """Return whether a cell's text may take several lines. In print it may even be broken within a word."""
    text = cell.text if isinstance(cell, Link) else cell[0] if isinstance(cell, tuple) else cell
    return len(str(text)) > _LONGEST_UNBROKEN


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bidsapp.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A template asks `item is Table`.
    for kind in get_args(Item):
        environment.tests[kind.__name__] = lambda item, kind=kind: isinstance(item, kind)
    environment.tests["long"] = _is_long
    environment.filters["with_options"] = _with_options
    environment.filters["with_links"] = _with_links
    environment.filters["estimate"] = estimate
    environment.filters |= {written.__name__: written for written in (in_words, quantity, signed, statistic)}
    environment.tests["known"] = math.isfinite
    return environment


def largest(rows: pd.DataFrame, column: str, count: int = TOP) -> pd.DataFrame:
    """Return the rows whose values are furthest from zero. Those with zero or no value are never among them."""
    return rows[rows[column].abs() > 0].sort_values(column, key=abs, ascending=False, kind="stable").head(count)


def largest_of_each(rows: pd.DataFrame, column: str, by: str) -> pd.DataFrame:
    """Return the `largest` rows for each value of `by`, so that no block or map crowds out the others.

    Each gets equally many: as many as fit in `TOP` rows, but three at least. The one with the largest comes first.
    """
    ranked = largest(rows, column, len(rows))
    groups = ranked.groupby(by, sort=False)
    ranks = groups.cumcount().to_numpy()
    count = max(_LEAST_OF_EACH, sorted(ranks)[TOP]) if len(ranks) > TOP else TOP
    return ranked[ranks < count].iloc[groups.ngroup().to_numpy()[ranks < count].argsort(kind="stable")]


def ranking(
    caption: str, rows: pd.DataFrame, columns: Columns, note: str = "", *, is_folded: bool = False
) -> Iterator[Table]:
    """Yield a sortable table of those of the columns that the rows have, unless there are no rows."""
    if len(rows):
        shown = {name: column for name, column in columns.items() if name in rows}
        cells = [[write(row[name]) for name, (_, write) in shown.items()] for row in rows.to_dict("records")]
        headings = [heading for heading, _ in shown.values()]
        yield Table(caption, headings, cells, note, is_folded=is_folded, is_sortable=True)
