"""Why: the largest contributions by name, each block's, and their places on a glass brain."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from bidsapp.blocks import Block, Edges, Voxels
from bidsapp.clinical.freesurfer_names import current_name
from bidsapp.inputs.atlas import load_atlas
from bidsapp.inputs.brain_outline import VIEWS, outline
from bidsapp.inputs.surfaces import region_centres
from bidsapp.models.explained_visit import Contributions
from bidsapp.settings import DEFAULT_ATLAS

_MOST_BLOCKS = 5
_MOST_DOTS = 24
_MOST_LINKS = 8
_LARGEST_RADIUS = 13  # mm
_ATLAS_VOXEL_SIZE = 3.0  # mm

Centres = Mapping[str, np.ndarray]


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
    strongest_connection: Bar | None
    dots: list[Dot]
    links: list[Link]
    unplaced: list[str]  # the titles of blocks whose regions the picture lacks


class ReasonMaker:
    """For the blocks of one model."""

    def __init__(self, blocks: Mapping[str, Block]) -> None:
        self._blocks = blocks
        self._centres = {name: _centres_of(block) for name, block in blocks.items()}

    def reasons(self, contributions: Contributions, n_named: int) -> Reasons:
        """With the `n_named` largest regions or variables."""
        has_several = len(contributions.by_region) > 1
        regions = [
            Bar(name, self._title(block) if has_several else "", value)
            for block, values in contributions.by_region.items()
            for name, value in zip(values.index.tolist(), values.tolist(), strict=True)
        ]
        blocks = [Bar(self._title(block), "", value) for block, value in contributions.by_block.items()]
        connections = [
            Bar(str(name), block, value)
            for block, values in contributions.connections.items()
            for name, value in values.items()
        ]
        connections = _largest_first(connections)[:_MOST_LINKS]
        has_regions = [
            name
            for name in contributions.by_region
            if name in self._blocks and self._blocks[name].spec.kind != "variables"
        ]
        return Reasons(
            _with_rest(regions, n_named, "others"),
            _with_rest(blocks, _MOST_BLOCKS - 1, "other blocks") if has_several else [],
            connections[0] if connections else None,
            self._dots(contributions),
            [link for connection in connections for link in self._links(connection)],
            [self._title(name) for name in has_regions if not self._centres[name]],
        )

    def _title(self, name: str) -> str:
        """Covariates that were forced into a model are no block."""
        return self._blocks[name].title if name in self._blocks else name.capitalize()

    def _dots(self, contributions: Contributions) -> list[Dot]:
        """A region that several blocks measure gets the sum."""
        totals: dict[str, float] = {}
        centres = {}
        for block, values in contributions.by_region.items():
            for name, value in zip(values.index.tolist(), values.tolist(), strict=True):
                if value and name in self._centres.get(block, ()):
                    totals[name] = totals.get(name, 0) + value
                    centres[name] = self._centres[block][name]
        largest = _largest_first([Bar(name, "", total) for name, total in totals.items()])[:_MOST_DOTS]
        dots = []
        for name, _, value, _ in largest:
            radius = round(_LARGEST_RADIUS * abs(value / largest[0].value) ** 0.5, 1)
            for view in (view for view in VIEWS if view.shows(centres[name])):
                x, y = view.projected(centres[name]).round().tolist()
                dots.append(Dot(name, x, y, radius, value > 0))
        return dots

    def _links(self, connection: Bar) -> list[Link]:
        edges = self._blocks[connection.source].geometry
        assert isinstance(edges, Edges)
        centres = self._centres[connection.source]
        regions = _ends_by_name(edges)[connection.name]
        if not all(region in centres for region in regions):
            return []
        ends = np.array([centres[region] for region in regions])
        views = [view for view in VIEWS if view.shows(ends).all()]
        return [
            Link(connection.name, view.projected(ends).round().ravel().tolist(), connection.value > 0) for view in views
        ]


@cache
def outline_paths() -> dict[bool, str]:
    """SVG paths in half mm, by whether they are the strong lines. Whole numbers keep the page small."""
    paths = {True: "", False: ""}
    for (colour, _), strokes in outline().items():
        pen = None
        for points in ((2 * stroke).round().astype(int) for stroke in strokes):
            move = "" if np.array_equal(pen, points[0]) else "M{} {}".format(*points[0])  # type: ignore[arg-type]
            steps = " ".join(map(str, (points[1:] - points[0]).ravel())).replace(" -", "-")
            paths[colour == "#000000"] += move + ("l" if len(points) == 2 else "c") + steps
            pen = points[-1]
    return paths


def _largest_first(bars: list[Bar]) -> list[Bar]:
    return sorted(bars, key=lambda bar: -abs(bar.value))


def _with_rest(bars: list[Bar], n_named: int, others: str) -> list[Bar]:
    bars = _largest_first([bar for bar in bars if bar.value])
    if len(bars) <= n_named + 1:
        return bars
    rest = bars[n_named:]
    return [*bars[:n_named], Bar(f"{len(rest)} {others}, together", "", sum(bar.value for bar in rest), is_rest=True)]


@cache
def _ends_by_name(edges: Edges) -> dict[str, tuple[str, str]]:
    ends = zip(edges.names, *edges.pairs, strict=True)
    return {name: (edges.regions[first], edges.regions[second]) for name, first, second in ends}


def _centres_of(block: Block) -> Centres:
    """In mm, for those of its regions whose place is known."""
    geometry = block.geometry
    if isinstance(geometry, Edges):
        centres = {} if geometry.centres is None else dict(zip(geometry.regions, geometry.centres, strict=True))
    elif isinstance(geometry, Voxels):
        centres = _atlas_centres(float(geometry.voxel_size[0]))
    else:
        table = region_centres()
        known = (
            _atlas_centres(_ATLAS_VOXEL_SIZE)
            if block.spec.image
            else dict(zip(table.index, table.to_numpy(), strict=True))
        )
        centres = {name: known[current_name(name)] for name in geometry.names if current_name(name) in known}
    return {name: centre for name, centre in centres.items() if np.isfinite(centre).all()}


@cache
def _atlas_centres(voxel_size: float) -> dict[str, np.ndarray]:
    atlas = load_atlas(DEFAULT_ATLAS, voxel_size)
    return dict(zip(atlas.regions, atlas.centres, strict=True))
