"""The numbers and names that the report shows."""

import re

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import bidsapp
from bidsapp import wording
from bidsapp.analysis.networks import edges_by_network, edges_by_region, map_by_region
from bidsapp.blocks.voxels import aal_file, grey_matter
from bidsapp.report.pages import largest, largest_of_each
from bidsapp.report.targets import presentation_of
from bidsapp.report.targets.classes import confusion_counts
from bidsapp.report.view import AnalysisView
from bidsapp.store.mentions import Mentions
from tests.questions.frames import evaluate, value
from tests.studies import people_frame, read_tsv


def test_each_person_is_in_one_cell_of_the_confusion_matrix():
    scores = {"a": [1, 1, -9], "b": [1, -2], "c": [2, -1], "d": [-1]}
    rows = pd.Series(scores).explode().astype(float).rename_axis("participant_id").reset_index(name="score")
    rows = rows.assign(truth=np.where(rows.participant_id == "d", "CN", "AD"))
    counts = confusion_counts(rows.assign(predicted=np.where(rows.score > 0, "AD", "CN")), ("AD", "CN"))
    assert counts.to_numpy().tolist() == [
        ["AD", "AD", 2, 2 / 3],
        ["AD", "CN", 1, 1 / 3],
        ["CN", "AD", 0, 0],
        ["CN", "CN", 1, 1],
    ]


def test_a_maps_regions_are_those_of_the_atlas_file():
    grid = grey_matter(10.0)
    atlas = nib.load(aal_file("AAL.nii"))
    points = nib.affines.apply_affine(np.linalg.inv(atlas.affine) @ grid.affine, np.argwhere(grid.mask))
    labels = np.asarray(atlas.dataobj)[tuple(points.round().astype(int).T)]
    precuneus = next(line for line in aal_file("AAL.txt").read_text().splitlines() if "Precuneus_L" in line)
    inside = labels == int(re.search(r"\d+", precuneus)[0])
    values = np.random.default_rng(0).normal(size=len(labels))

    volume = grid.volume(values)
    row = map_by_region(volume, volume > 0, 10.0).set_index("region").loc["Precuneus_L"]
    assert (row["network"], row["voxels"]) == ("Default mode", inside.sum())
    assert [row["mean"], row["share_marked"]] == pytest.approx([values[inside].mean(), (values[inside] > 0).mean()])


def test_connections_by_region_and_network():
    rows = [
        ("Precuneus_L", "Calcarine_L", 4.0),
        ("Calcarine_R", "Precuneus_L", -2.0),
        ("Precuneus_R", "Precuneus_L", 1.0),
        ("Precuneus_L", "Vermis_3", np.nan),
    ]
    edges = pd.DataFrame(rows, columns=["region_1", "region_2", "t"])
    regions = edges_by_region(edges, "t", edges.t > 3).set_index("region")
    assert regions.loc["Precuneus_L"].tolist() == [3, 1, 1, pytest.approx(7 / 3), "Default mode"]
    assert "Vermis_3" not in regions.index
    pairs = edges_by_network(edges, "t").to_numpy().tolist()
    assert pairs == [["Default mode", "Default mode", 1, 1], ["Visual", "Default mode", 2, 1]]
    assert edges_by_network(edges.assign(region_1="parcel 7"), "t").empty


def test_a_ranking_has_no_blank_rows():
    assert largest(pd.DataFrame({"t": [0, 1, np.nan, -2]}), "t").t.tolist() == [-2, 1]


@pytest.mark.parametrize(
    ("sizes", "shown"), [([50], [20]), ([50, 50], [10, 10]), ([1, 50, 50], [1, 9, 9]), ([50] * 12, [3] * 12), ([], [])]
)
def test_no_block_crowds_the_others_out_of_a_ranking(sizes, shown):
    # Each block's weakest value is stronger than the next block's strongest.
    rows = [(f"b{block}", rank, rank - 100 * (20 - block)) for block, size in enumerate(sizes) for rank in range(size)]
    top = largest_of_each(pd.DataFrame(rows[::-1], columns=["block", "rank", "t"]).astype({"t": float}), "t", "block")
    expected = [[f"b{block}", rank] for block, count in enumerate(shown) for rank in range(count)]
    assert top[["block", "rank"]].to_numpy().tolist() == expected


def test_formats():
    assert [wording.estimate(-0.001), wording.signed(-0.001), wording.estimate(np.nan)] == ["0.00", "+0.00", "n/a"]
    assert list(map(wording.quantity, [0.012345, 99.99, 1234.5678])) == ["0.0123", "100", "1,235"]


def test_ids_are_links_only_to_pages_that_exist(tmp_path):
    people = people_frame()
    people.loc[[1, 2], "diagnosis"] = None
    people.loc[[3, 4], "measure0"] = np.nan
    result = bidsapp.evaluate(bidsapp.Dataset.from_frame(people), permutations=0, repeats=1, folds=2, n_cpus=1)
    assert re.findall(r'href="([^"]*\.html)', result.write(tmp_path).read_text().replace("index.html", "")) == []

    for page in ("sub-01", "sub-03", "quality"):
        (tmp_path / f"{page}.html").touch()
    report = result.write(tmp_path)
    assert re.findall(r'href="([^"]*)\.html', report.read_text().replace("index.html", "")) == [
        "sub-03",
        "quality",
        "sub-01",
        "sub-03",
    ]
    forgotten = Mentions(["01", "03"]).without_them(report).decode()
    assert re.findall(r'href="([^"]*)\.html', forgotten.replace("index.html", "")) == ["quality"]

    assert read_tsv(tmp_path / "group/auto/models.tsv").iloc[0].tolist() == ["ADvsCN", "fusion", "All blocks"]
    # A figure's numbers have the name of this table too.
    assert "pattern_stability" in bidsapp.Result.read(tmp_path).tables["contrast-ADvsCN_weights"]


@pytest.mark.parametrize("labels", [("AD", "CN"), ("AD", "MCI", "CN")])
def test_the_legend_of_the_roc_curves_gives_the_plain_aucs(tmp_path, labels):
    result = evaluate(bidsapp.Dataset.from_frame(people_frame(labels)), contrast=":".join(labels), folds=2, repeats=2)
    (view,) = AnalysisView(result.summary, result.recipe, result.products, tmp_path).contrasts
    figure = next(presentation_of(view.target).performance(view))
    aucs = read_tsv(next(tmp_path.glob("*_roc.tsv"))).groupby("curve", sort=False)["auc"].first()
    assert (aucs.iloc[0] if len(labels) == 2 else aucs.mean()) == pytest.approx(value(result), rel=1e-5)
    assert re.findall(r"AUC (\d\.\d\d)", figure.svg.decode()) == [f"{auc:.2f}" for auc in aucs]
