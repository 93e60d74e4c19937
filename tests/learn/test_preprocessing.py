import numpy as np
import pandas as pd
from neuroCombat import neuroCombat
from nilearn.connectome import ConnectivityMeasure
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

from bidsapp.learn import ComBat, PrincipalComponents, RegressOut, Standardize, TangentSpace, tangent_input
from bidsapp.measures.connectomes import shrunk_covariance


def test_standardize_imputes_the_training_mean_and_ignores_constants(make_data):
    X = make_data()[0] * 7 + 100
    X[::5, 1], X[:40, 2], X[:40, 3] = np.nan, 0.1, np.nan
    with np.errstate(all="ignore"):
        expected = np.nan_to_num(StandardScaler().fit(X[:40]).transform(X[40:]))
    expected[:, 2] = 0
    assert_allclose(Standardize().fit(X[:40]).transform(X[40:]), expected, atol=1e-10)


def test_head_size_is_regressed_out_with_the_training_slope(make_data):
    X = make_data(n_features=3)[0]
    X[:, 2] = X[:, 2] * 1e5 + 1.5e6
    X[:10, 1] = np.nan
    result = RegressOut().fit(X[:40]).transform(X[40:])
    for column, rows in ((0, slice(40)), (1, slice(10, 40))):
        slope = LinearRegression().fit(X[rows, 2:], X[rows, column]).coef_[0]
        assert_allclose(result[:, column], X[40:, column] - slope * (X[40:, 2] - X[:40, 2].mean()))


def test_principal_components_equal_scikit_learns_up_to_one_factor(make_data):
    X = make_data()[0]
    ours, theirs = PrincipalComponents(6).fit(X[:40]), PCA(6).fit(X[:40])
    factor = np.sqrt(theirs.transform(X[:40]).var(axis=0).mean())
    assert_allclose(ours.transform(X[40:]), theirs.transform(X[40:]) / factor, atol=1e-10)


def region_series(n_people=25):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_people, 150, 8)) @ (np.eye(8) + 0.3 * rng.normal(size=(8, 8)))


def test_tangent_space_equals_its_definition_and_is_close_to_nilearn():
    series = region_series()
    covariances = [shrunk_covariance(own) for own in series]
    rows = np.array([tangent_input(covariance) for covariance in covariances])
    ours = TangentSpace().fit(rows[:20]).transform(rows[20:])
    whitening = linalg.expm(-np.mean([linalg.logm(c) for c in covariances[:20]], axis=0) / 2)
    lower = np.tril_indices(8, -1)
    assert_allclose(ours, [linalg.logm(whitening @ c @ whitening)[lower] for c in covariances[20:]], atol=1e-4)

    standard = list(series / series.std(axis=1, keepdims=True))
    theirs = ConnectivityMeasure(kind="tangent").fit(standard[:20]).transform(standard[20:])
    assert np.corrcoef(ours.ravel(), theirs[:, *lower].ravel())[0, 1] > 0.999


def test_an_empty_region_does_not_mark_a_person_out():
    series = region_series()
    series[-1, :, 3] = 0
    rows = np.array([tangent_input(shrunk_covariance(own)) for own in series])
    norms = np.linalg.norm(TangentSpace().fit_transform(rows), axis=1)
    assert norms[-1] < norms[:-1].max()


def three_sites(make_data):
    rng = np.random.default_rng(4)
    site, age = np.repeat([0, 1, 2], [15, 20, 25]), rng.normal(70, 8, 60)
    X = make_data()[0] * rng.uniform(0.5, 2, (3, 30))[site] + rng.normal(size=(3, 30))[site] + 0.1 * age[:, None]
    return X, site, age


def test_combat_equals_neurocombat(make_data):
    X, site, age = three_sites(make_data)
    theirs = neuroCombat(X.T, pd.DataFrame({"site": site, "age": age}), "site", continuous_cols=["age"])["data"].T
    assert_allclose(ComBat(3, 1).fit_transform(np.column_stack([X, np.eye(3)[site], age])), theirs, atol=1e-4)


def test_a_covariates_unit_does_not_matter(make_data):
    X, site, age = three_sites(make_data)
    small, large = (np.column_stack([X, np.eye(3)[site], age * unit]) for unit in (1, 1e6))
    for step in (ComBat(3, 1), RegressOut(3)):
        assert_allclose(step.fit_transform(large), step.fit_transform(small), atol=1e-8)


def test_combat_leaves_an_unseen_site_unchanged(make_data):
    X, site, age = three_sites(make_data)
    columns = np.column_stack([X, np.eye(3)[site], age])
    result = ComBat(3, 1).fit(columns[site < 2]).transform(columns)
    assert_allclose(result[site == 2], X[site == 2])
    assert np.abs(result[site < 2] - X[site < 2]).mean() > 0.3
