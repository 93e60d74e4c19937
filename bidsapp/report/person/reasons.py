"""Why: the largest contributions by name, each block's, and their places on a glass brain."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bidsapp.blocks import Block
from bidsapp.clinical.freesurfer_names import current_name
from bidsapp.cohort.covariates import covariate_spec
from bidsapp.models.answers import Contributions
from bidsapp.report.brain_outline import VIEWS, outline
from bidsapp.report.person.names import anatomical_name

_MOST_BLOCKS = 5
_MOST_DOTS = 24
_MOST_LINKS = 8
_ALLOWANCE = "Allowance for age"
_LARGEST_RADIUS = 13  # mm


class Bar(NamedTuple):
    """A contribution. `source` is its block's title, where there are several."""

    name: str
    source: str
    value: float
    is_rest: bool = False


class Dot(NamedTuple):
    """A region in one view. Its area shows its contribution."""

    name: str
    x: float
    y: float
    radius: float
    is_positive: bool


class Link(NamedTuple):
    """A connection in one view, with its `ends` as x1, y1, x2 and y2."""

    name: str
    ends: list[float]
    is_positive: bool


@dataclass(frozen=True)
class Reasons:
    """`regions` and `blocks` each add up to the score less the constant. The last may stand for all others."""

    regions: list[Bar]
    blocks: list[Bar]
    strongest_connection: str | None
    dots: list[Dot]
    links: list[Link]
    unplaced: list[str]  # the titles of blocks whose regions the picture lacks


class ReasonMaker:
    """It gives the reasons for the answers of one model, whose blocks it knows."""

    def __init__(self, blocks: Mapping[str, Block], *, has_norm_for_age: bool = False) -> None:
        self._has_norm_for_age = has_norm_for_age
        self._blocks = blocks
        self._centres = {name: _centres_of(block) for name, block in blocks.items()}

    def reasons(self, contributions: Contributions, n_named: int) -> Reasons:
        """Return the reasons for one answer, with its `n_named` largest regions or variables by name."""
        has_several = len(contributions.by_region) > 1
        names_blocks = len(contributions.by_region.keys() & self._blocks.keys()) > 1
        regions = [
            Bar(self._name(name, block), self._title(block) if names_blocks and block in self._blocks else "", value)
            for block, values in contributions.by_region.items()
            for name, value in zip(values.index.tolist(), values.tolist(), strict=True)
        ]
        blocks = [Bar(self._title(block), "", value) for block, value in contributions.by_block.items()]
        tables = contributions.connection_tables.items()
        edges = [(block, edge) for block, table in tables for edge in table.to_dict("records")]
        edges = sorted(edges, key=lambda item: -abs(item[1]["value"]))[:_MOST_LINKS]
        blocks_in_brain = [
            block
            for block in map(self._blocks.get, contributions.by_region)
            if block and (block.spec.is_regional or not block.geometry.is_tabular)
        ]
        return Reasons(
            _with_rest(regions, n_named, "others"),
            _with_rest(blocks, _MOST_BLOCKS - 1, "other blocks") if has_several else [],
            edges[0][1]["feature"] if edges else None,
            self._dots(contributions),
            [link for block, edge in edges for link in self._links(block, edge)],
            [block.title for block in blocks_in_brain if not self._centres[block.name]],
        )

    def _name(self, name: str, block: str) -> str:
        if block in self._blocks:
            return anatomical_name(name, self._blocks[block])
        return _ALLOWANCE if self._has_norm_for_age else covariate_spec(name).title

    def _title(self, name: str) -> str:
        """Return a block's title. Covariates that were forced into a model are no block."""
        if name in self._blocks:
            return self._blocks[name].title
        return _ALLOWANCE if self._has_norm_for_age else "Covariates"

    def _dots(self, contributions: Contributions) -> list[Dot]:
        """Place the largest contributions on the brain. A region that several blocks measure gets their sum."""
        totals: dict[str, float] = {}
        centres: dict[str, np.ndarray] = {}
        for block, values in contributions.by_region.items():
            for name, value in zip(values.index.tolist(), values.tolist(), strict=True):
                if value and name in self._centres.get(block, ()):
                    title = anatomical_name(name, self._blocks[block])
                    totals[title] = totals.get(title, 0) + value
                    centres.setdefault(title, self._centres[block][name])
        largest = _largest_first([Bar(name, "", total) for name, total in totals.items()])[:_MOST_DOTS]
        dots = []
        for name, _, value, _ in largest:
            radius = round(_LARGEST_RADIUS * abs(value / largest[0].value) ** 0.5, 1)
            for view in (view for view in VIEWS if view.shows(centres[name])):
                x, y = view.projected(centres[name]).round().tolist()
                dots.append(Dot(name, x, y, radius, value > 0))
        return dots

    def _links(self, block: str, edge: Mapping[Any, Any]) -> list[Link]:
        centres = self._centres[block]
        regions = edge["region_1"], edge["region_2"]
        if not all(region in centres for region in regions):
            return []
        ends = np.array([centres[region] for region in regions])
        views = [view for view in VIEWS if view.shows(ends).all()]
        return [
            Link(edge["feature"], view.projected(ends).round().ravel().tolist(), edge["value"] > 0) for view in views
        ]


@cache
def outline_paths() -> dict[bool, str]:
    """Return SVG paths in half mm, by whether they are the strong lines. Whole numbers keep the page small."""
    paths = {True: "", False: ""}
    for (colour, _), strokes in outline().items():
        pen = None
        for points in ((2 * stroke).round().astype(int) for stroke in strokes):
            move = "" if np.array_equal(pen, points[0]) else "M{} {}".format(*points[0])  # type: ignore[arg-type]
            steps = " ".join(map(str, (points[1:] - points[0]).ravel())).replace(" -", "-")
            paths[colour == "#000000"] += move + ("l" if len(points) == 2 else "c") + steps
            pen = points[-1]
    return paths


def _centres_of(block: Block) -> dict[str, np.ndarray]:
    """Return the centres in mm of the block's regions, some of which may have FreeSurfer's older names."""
    known = block.geometry.region_centres(block.spec)
    keys = {name: name if name in known else current_name(name) for name in block.geometry.by_region.names}
    return {name: known[key] for name, key in keys.items() if key in known}


def _largest_first(bars: list[Bar]) -> list[Bar]:
    return sorted(bars, key=lambda bar: -abs(bar.value))


def _with_rest(bars: list[Bar], n_named: int, others: str) -> list[Bar]:
    bars = _largest_first([bar for bar in bars if bar.value])
    if len(bars) <= n_named + 1:
        return bars
    rest = bars[n_named:]
    return [*bars[:n_named], Bar(f"{len(rest)} {others}, together", "", sum(bar.value for bar in rest), is_rest=True)]
