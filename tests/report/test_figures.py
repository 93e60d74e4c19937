"""Figures for a paper."""

import json
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from PIL import Image

from bidsapp.report.brains import GlassEdges
from bidsapp.report.charts import Axis, Bars, Flow, Forest, Histogram, Intervals, Lines, Matrix, Spreads
from bidsapp.report.figure_files import journal_style, lacks_letters, laid_out, write_figure
from tests.studies import read_tsv

NAMES = [
    "Probable Alzheimer's disease with cerebrovascular pathology, confirmed at a second visit",
    "健忘型の軽度認知障害を有する高齢の参加者のグループ全体",
    "W" * 45,
    "_<b>$x$</b> & Деменция",
]
ROWS = pd.DataFrame({"name": NAMES, "x": [0.2, 0.4, 0.6, 0.8], "ci_low": 0.1, "ci_high": 0.9, "people": 12})
X = Axis("x", NAMES[0])
ENDS = {"x1": -30, "y1": 0, "z1": 0, "x2": -10, "y2": 40, "z2": 20}
STEPS = pd.concat([ROWS[:1].assign(step="study"), ROWS.assign(step="left out"), ROWS[:1].assign(step="included")])
CHARTS = {
    "lines": (Lines(X, X, "name", "steps", band=("ci_low", "ci_high"), has_diagonal=True), ROWS),
    "points": (Lines(X, X, "name", "points"), ROWS),
    "histogram": (Histogram(X, "Count", *NAMES[:2]), ROWS),
    "bars": (Bars("name", (X, X)), ROWS),
    "intervals": (Intervals("name", X, 0.5), ROWS),
    "forest": (Forest("name", X, 0.5), ROWS.assign(grouping=[None, *NAMES[:1], *NAMES[2:]], n=12345, p_difference=0)),
    "spreads": (Spreads("name", X), ROWS),
    "matrix": (
        Matrix(Axis("name", "True"), Axis("other", "Predicted"), "x", lambda cell: "1,234\n100%"),
        ROWS.merge(pd.DataFrame({"other": NAMES}), how="cross"),
    ),
    "flow": (Flow(), pd.concat([STEPS, ROWS.assign(step="label")])),
    "brain": (GlassEdges("x", NAMES[0], "name"), ROWS.assign(**ENDS)),
}


@pytest.mark.parametrize("kind", CHARTS)
def test_long_and_foreign_labels_neither_collide_nor_leave_the_figure(kind):
    with journal_style():
        figure = laid_out(*CHARTS[kind])
        drawn = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Text, "draw", lambda text, renderer: drawn.append(text))
            figure.draw_without_rendering()
        boxes = {text: text.get_window_extent() for text in drawn if text.get_visible() and text.get_text()}
    assert len(boxes) >= 4
    assert [text for text, box in boxes.items() if figure.bbox.padded(1).count_contains(box.corners()) < 4] == []
    assert [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])] == []


@pytest.mark.parametrize(("kind", "millimetres"), [("lines", 90), ("intervals", 190)])
def test_a_figure_has_all_its_parts_and_the_same_bytes_again(tmp_path, kind, millimetres):
    chart, numbers = CHARTS[kind]
    for folder in ("first", "second"):
        svg = write_figure(tmp_path / folder, "figure", "A caption.", numbers, chart)
    files = {path.suffix: path for path in (tmp_path / "first").iterdir()}
    assert all(path.read_bytes() == (tmp_path / "second" / path.name).read_bytes() for path in files.values())

    with Image.open(files[".png"]) as png:
        assert (round(png.info["dpi"][0]), round(png.width / 300 * 25.4)) == (300, millimetres)
    root = ElementTree.fromstring(svg)
    assert round(float(root.get("width").removesuffix("pt")) / 72 * 25.4) == millimetres
    assert NAMES[3] in [text.text for text in root.findall(".//{*}text")]
    pd.testing.assert_frame_equal(read_tsv(files[".tsv"]), numbers)
    assert json.loads(files[".json"].read_text())["Description"] == "A caption."
    assert lacks_letters(svg)
    assert not lacks_letters(NAMES[3].encode())


def test_a_figure_is_drawn_again_only_for_other_numbers(tmp_path):
    def time_of_drawing(values):
        write_figure(tmp_path, "figure", "", pd.DataFrame({"x": values}), Lines(X, X))
        return (tmp_path / "figure.png").stat().st_mtime_ns

    first = time_of_drawing(np.array([0.1, 0.2]))
    assert time_of_drawing(np.array([0.1, 0.2])) == first
    assert time_of_drawing(np.array([0.1, 0.3])) > first
