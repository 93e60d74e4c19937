"""Our maps against DPABI's, on the run that both were given."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage, stats

from bidsapp.measures.denoising import Denoiser, bandpass
from bidsapp.measures.voxel_maps import (
    _ranks,
    degree_centrality,
    low_frequency_amplitude,
    regional_homogeneity,
    seed_connectivity,
)

TR = 3.0
BAND = (0.01, 0.08)
FLOAT32_LIMIT = 1e-5


@pytest.fixture(scope="module")
def mask(data):
    return nib.load(data / "reference_maps/input_mask.nii.gz").get_fdata() > 0


@pytest.fixture(scope="module")
def load(data, mask):
    return lambda name: nib.load(data / f"reference_maps/{name}.nii.gz").get_fdata(dtype="f4")[mask]


def error(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


def off_the_faces(mask):
    return ndimage.binary_erosion(np.ones_like(mask))[mask]


def test_filter(load):
    assert error(bandpass(load("input_bold").astype(float), TR, BAND), load("input_filtered_bold")) < 1e-6


def test_denoiser_without_confounds_is_the_filter(load):
    denoiser = Denoiser.design(np.empty((130, 0)), np.ones(130, bool), TR, BAND)
    theirs = load("input_filtered_bold")
    assert error(denoiser.clean(load("input_bold")), theirs - theirs.mean(axis=1)[:, None]) < FLOAT32_LIMIT


def test_alff_and_falff(load):
    alff, falff = low_frequency_amplitude(load("input_bold"), TR, BAND)
    assert error(alff, load("dpabi_alff")) < FLOAT32_LIMIT
    assert error(falff, load("dpabi_falff")) < FLOAT32_LIMIT


@pytest.mark.parametrize("size", [7, 19, 27])
def test_reho(load, mask, size):
    inside = off_the_faces(mask)
    ours = regional_homogeneity(load("input_filtered_bold"), mask, size)
    assert error(ours[inside], load(f"dpabi_reho{size}")[inside]) < 1e-6


def test_reho_on_the_faces_equals_junifer(load, mask):
    ours = regional_homogeneity(load("input_filtered_bold"), mask)
    assert error(ours, load("junifer_reho27")) < FLOAT32_LIMIT


def test_ties_and_a_constant_voxel(load, mask):
    series = load("input_ties_bold")
    varying = np.ptp(series, axis=1) > 0
    reho, degree = regional_homogeneity(series, mask), degree_centrality(series)
    for values in (
        reho,
        degree,
        *low_frequency_amplitude(series, TR),
        seed_connectivity(series, series[:1])[0],
    ):
        assert np.array_equal(np.isfinite(values), varying)
    compared = varying & off_the_faces(mask)
    assert error(reho[compared], load("dpabi_reho27_ties")[compared]) < 1e-6
    compared = varying & clear_of_threshold(series)
    assert error(degree[compared], load("dpabi_dc_weighted_ties")[compared]) < FLOAT32_LIMIT


def clear_of_threshold(series):
    """Voxels with no correlation that float32 could move across 0.25."""
    with np.errstate(invalid="ignore"):
        clear = ~(np.abs(np.corrcoef(series.astype(float)) - 0.25) < 1e-6).any(axis=1)
    assert clear.mean() > 0.98
    return clear


def test_degree_centrality(load):
    series = load("input_filtered_bold")
    clear = clear_of_threshold(series)
    assert error(degree_centrality(series)[clear], load("dpabi_dc_weighted")[clear]) < FLOAT32_LIMIT
    assert np.array_equal(degree_centrality(series, weighted=False)[clear], load("dpabi_dc_binary")[clear])


@pytest.mark.parametrize("threshold", [0.25, -0.1])
def test_degree_centrality_over_several_tiles_is_that_of_the_whole_matrix(threshold):
    series = np.random.default_rng(0).normal(size=(1000, 30))
    correlations = np.corrcoef(series)
    strong = (correlations > threshold) & ~np.eye(len(series), dtype=bool)
    assert np.allclose(degree_centrality(series, threshold), (correlations * strong).sum(axis=1), atol=1e-4)
    assert np.array_equal(degree_centrality(series, threshold, weighted=False), strong.sum(axis=1))


def test_degree_centrality_of_compressed_series(load):
    denoiser = Denoiser.design(np.empty((130, 0)), np.ones(130, bool), TR, BAND)
    clear = clear_of_threshold(load("input_filtered_bold"))
    ours = degree_centrality(denoiser.compress(load("input_bold")), centre=False)
    assert error(ours[clear], load("dpabi_dc_weighted")[clear]) < FLOAT32_LIMIT


def test_seed_connectivity(load):
    series = load("input_filtered_bold")
    seed = series[load("input_seed") > 0].mean(axis=0, keepdims=True)
    assert error(seed_connectivity(series, seed)[0], load("dpabi_seed_z")) < FLOAT32_LIMIT


def test_ranks_equal_scipys():
    series = np.random.default_rng(0).normal(size=(6, 64))
    series[:3] = series[:3].round(1)
    series[0] = 1
    assert np.array_equal(_ranks(np.asfortranarray(series)), stats.rankdata(series, axis=1))
