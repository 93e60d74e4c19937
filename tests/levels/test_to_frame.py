"""`Dataset.to_frame` gives a study's values as they are stored."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import ledoit_wolf

import bidsapp
from bidsapp import Dataset, InputError
from tests.studies import STRUCTURES, read_tsv

QUICK = {"folds": 3, "repeats": 1, "permutations": 0, "n_cpus": 1}


def test_a_table_comes_back_whole_and_gives_the_same_answers():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 3)), columns=["marker_a", "marker_b", "marker_c"]).assign(
        subject=[f"s{number:02d}" for number in range(40)],
        DX=["AD", "CN"] * 20,
        Age=rng.normal(70, 5, 40),
        MMSE=rng.integers(15, 30, 40),
        lh_entorhinal_thickness=rng.normal(3, 0.2, 40),
    )
    table.loc[3, "marker_a"] = np.nan
    dataset = Dataset.from_frame(table)
    frame = dataset.to_frame()
    markers = ["marker_a", "marker_b", "marker_c"]
    assert frame.attrs["blocks"] == {"thickness": ["lh_entorhinal_thickness"], "features": markers}
    assert list(frame.columns[:5]) == ["participant_id", "session_id", "label", "age", "MMSE"]
    pd.testing.assert_frame_equal(frame[markers], table[markers])
    for question in ({"contrast": "AD:CN"}, {"predict": "MMSE"}):
        ours, again = (bidsapp.evaluate(each, **question, **QUICK) for each in (dataset, Dataset.from_frame(frame)))
        pd.testing.assert_frame_equal(ours.predictions, again.predictions)

    part = dataset.to_frame("features:*_b", columns="marker_c")
    assert list(part.columns[5:]) == ["marker_c", "marker_b"]
    with pytest.raises(InputError, match="Nobody has alff"):
        dataset.to_frame("alff")


def test_a_tools_regions_are_not_corrected_and_form_their_block_again(volumes):
    frame = bidsapp.load_dataset(volumes.root, volumes.output).to_frame()
    np.testing.assert_allclose(frame[STRUCTURES], volumes.volumes[STRUCTURES])
    assert Dataset.from_frame(frame).to_frame().attrs == frame.attrs


def test_maps_and_connectomes_are_named_by_their_place(study, features):
    dataset = bidsapp.load_dataset(study, features, participant_label=["001", "002", "003"])
    blocks = dataset.to_frame().attrs["blocks"]
    assert {"tangent", "thickness"} <= set(blocks)
    assert "alff" not in blocks

    frame = dataset.to_frame(["alff", "thickness", "area", "tangent:Hippocampus_L"])
    assert frame.columns.is_unique
    assert len(frame) == len(dataset.visits)
    row, visit = next((row, visit) for row, visit in enumerate(dataset.visits) if len(visit.files("alff")) == 1)
    name = frame.loc[row, frame.attrs["blocks"]["alff"]].astype(float).idxmax()
    image = nib.load(visit.files("alff")[0])
    place = [float(part[1:]) for part in name.split("_")[:3]]
    voxel = np.rint(nib.affines.apply_affine(np.linalg.inv(image.affine), place)).astype(int)
    assert image.get_fdata()[tuple(voxel)] == pytest.approx(frame.loc[row, name])

    series = read_tsv(visit.files("timeseries")[0]).dropna(how="all").dropna(axis=1).astype(float)
    covariance = pd.DataFrame(
        ledoit_wolf((series - series.mean()) / series.std(ddof=0))[0], series.columns, series.columns
    )
    expected = covariance.loc["Hippocampus_R", "Hippocampus_L"]
    assert frame.loc[row, "Hippocampus_R - Hippocampus_L_covariance"] == pytest.approx(expected, abs=1e-3)
