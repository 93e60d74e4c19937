"""The curved ridge against scikit-learn's ridges, SciPy's splines and numerical integration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate, optimize
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

from bidsapp.learn import (
    ColumnRange,
    CurvedRidge,
    CurvedRidgeRegressor,
    Fusion,
    GramRidge,
    GramRidgeRegressor,
    RegressionFusion,
    Standardize,
    fourier,
)
from bidsapp.learn.curved import RisingCurves
from bidsapp.learn.fourier import WaveRidge, Waves
from bidsapp.learn.samples import Samples


def features(n_rows, n_features=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, n_features)), rng.normal(size=n_rows)


def curved(X, noise):
    return np.exp(X[:, 0] / 2) + X[:, 1] * X[:, 2] + X[:, 3] ** 2 / 2 + 0.3 * noise


def test_the_waves_stand_in_for_a_gaussian_kernel():
    X = 7 + 3 * features(300)[0].clip(-2.5, 2.5)
    waves = Waves(X.mean(axis=0), X.std(axis=0), 4096)
    products = waves.at(X) @ waves.at(X).T / waves.n_frequencies
    assert_allclose(products, rbf_kernel(X, gamma=0.5 / X.var(axis=0).sum()), atol=0.05)


@pytest.mark.parametrize("n_frequencies", [8, 64])
def test_the_ridge_on_waves_equals_refitting_without_each_person(n_frequencies, monkeypatch):
    monkeypatch.setattr(fourier, "n_frequencies", lambda *size: n_frequencies)
    X, noise = features(50)
    people = np.arange(50) % 22
    samples = Samples.of(X, people)
    weights = samples.weights
    y = curved(X, noise) - np.average(curved(X, noise), weights=weights)
    ridge = WaveRidge(samples)
    Z = ridge.waves.at(X).astype(float)
    reference = Ridge(fourier.PENALTY * np.trace(np.cov(Z.T, aweights=weights, ddof=0)))

    expected = np.zeros(50)
    for person in range(22):
        rest = people != person
        predicted = reference.fit(Z[rest], y[rest], weights[rest]).predict(Z[~rest])
        expected[~rest] = predicted - np.average(y[rest], weights=weights[rest])
    assert_allclose(ridge.held_out(y[:, None])[:, 0], expected, atol=1e-4)
    predicted = reference.fit(Z, y, weights).predict(ridge.waves.at(X + 1))
    assert_allclose(ridge.scores(Samples.of(X + 1), y[:, None])[:, 0], predicted, atol=1e-4)


@pytest.mark.parametrize("shape", [(40, 8), (300, 2), (150, 30)])
def test_a_model_keeps_too_few_numbers_to_give_its_rows_away(shape):
    assert 2 * Waves.of(Samples.of(features(*shape)[0])).n_frequencies <= np.prod(shape) / 4


def test_a_rising_curve_is_the_least_squares_spline():
    X, noise = features(200, 1)
    x, weights = np.sort(X[:, 0]), np.tile([1, 0.5], 100)
    y = x + np.exp(x / 2) + 0.1 * noise
    curves = RisingCurves.fit(x[:, None], y[:, None], weights)
    spline = interpolate.make_lsq_spline(x, y, np.r_[x[[0, 0]], curves.knots[0], x[[-1, -1]]], 1, np.sqrt(weights))
    beyond = np.linspace(-6, 6, 50)
    assert_allclose(curves(beyond[:, None])[:, 0], spline(beyond), atol=1e-5)


def test_a_rising_curve_keeps_the_order_even_of_a_falling_outcome():
    x = np.linspace(-2, 2, 60)[:, None]
    assert (np.diff(RisingCurves.fit(x, x**2, np.ones(60))(3 * x)[:, 0]) > 0).all()


@pytest.mark.parametrize("effect", [0, 1, 4])
def test_straight_effects_mostly_keep_the_plain_ridge(effect):
    n_curved = 0
    for seed in range(15):
        X, noise = features(120, seed=seed)
        number = effect * X[:, 0] + noise
        for curving, plain, y in (
            (CurvedRidge, GramRidge, number > 0),
            (CurvedRidgeRegressor, GramRidgeRegressor, number),
        ):
            model = curving().fit(X, y)
            n_curved += not model.is_linear
            if model.is_linear:
                assert_array_equal(model.coef_, plain().fit(X, y).coef_)
    assert n_curved <= 3


@pytest.mark.parametrize("X", [np.arange(300)[:, None] % 2, np.ones((300, 2))], ids=["two values", "constant"])
def test_features_that_allow_no_curve_get_none(X):
    y = X[:, 0] + features(300)[1]
    assert CurvedRidgeRegressor().fit(X, y).is_linear
    assert CurvedRidge().fit(X, y > y.mean()).is_linear


def test_a_curved_effect_is_learned():
    (X, noise), (new, new_noise) = features(400), features(1000, seed=1)
    assert CurvedRidgeRegressor().fit(X, curved(X, noise)).score(new, curved(new, new_noise)) > 0.85
    assert GramRidgeRegressor().fit(X, curved(X, noise)).score(new, curved(new, new_noise)) < 0.3
    bands = np.digitize(X[:, 0], [-0.5, 0.5])
    assert CurvedRidge().fit(X, bands).score(new, np.digitize(new[:, 0], [-0.5, 0.5])) > 0.8


def test_repeating_someones_rows_changes_no_curve():
    X, noise = features(120)
    people = np.repeat(np.arange(120), np.where(np.arange(120) % 4, 1, 5))
    once = CurvedRidgeRegressor().fit(X, curved(X, noise))
    repeated = CurvedRidgeRegressor().fit(X[people], curved(X, noise)[people], people)
    assert once.wave_coef_.size
    assert_allclose(repeated.predict(X), once.predict(X), atol=1e-3)


def test_among_many_features_only_the_rising_curve_is_tried():
    rng = np.random.default_rng(0)
    age = rng.normal(size=600)
    X = age[:, None] + 3 * rng.normal(size=(600, 1001))
    model = CurvedRidgeRegressor().fit(X[:200], np.exp(age[:200] / 1.5))
    assert (model.wave_coef_.size, model.is_linear) == (0, False)
    assert r2_score(np.exp(age[200:] / 1.5), model.predict(X[200:])) > 0.92
    assert CurvedRidgeRegressor(bends=False).fit(X[:200], np.exp(age[:200] / 1.5)).is_linear


@pytest.mark.parametrize("n_rows", [200, 1500], ids=["more waves than rows", "fewer"])
@pytest.mark.parametrize("estimator", [CurvedRidge(), CurvedRidgeRegressor()], ids=["classes", "number"])
def test_a_batch_gives_each_labeling_its_own_fit(estimator, n_rows, monkeypatch):
    monkeypatch.setattr(fourier, "n_frequencies", lambda *size: 150)
    X, noise = features(n_rows)
    labelings = np.array([noise, 50 + curved(X, noise), X[:, 0] + noise, np.exp(X[:, 0])])
    if isinstance(estimator, CurvedRidge):
        labelings = np.array([np.digitize(y, np.quantile(y, [0.3, 0.7])) for y in labelings])
    people = np.arange(n_rows) % (n_rows - 20)
    held_out, scores = estimator.score_batch(Samples.of(X, people), Samples.of(X[:9] + 1), labelings)
    are_linear = []
    for y, own_held_out, own_scores in zip(labelings, held_out, scores, strict=True):
        are_linear.append(estimator.fit(X, y, people).is_linear)
        assert_allclose(own_held_out, estimator.held_out_scores_, atol=1e-3)
        assert_allclose(own_scores, estimator.decide(Samples.of(X[:9] + 1)), atol=1e-3)
    assert are_linear[:2] == [True, False]


@pytest.mark.parametrize("bends", [False, True])
def test_slopes_times_distances_add_up_to_the_score(bends):
    X, noise = features(300)
    model = CurvedRidgeRegressor(bends=bends).fit(X, curved(X, noise))
    mean = X.mean(axis=0)
    rows = np.array([X[0], 9 * X[1], np.r_[mean[:2], X[2, 2:]]])  # the second is clipped
    slopes = np.array([model.mean_slopes(Samples.of(row[None]))[:, 0] for row in rows])
    assert_allclose(np.vecdot(slopes, rows - mean), model.predict(rows) - model.predict([mean]), atol=1e-4)
    assert_allclose(model.mean_slopes(Samples.of(rows))[:, 0], slopes.mean(axis=0), atol=1e-6)
    if not bends:
        way = mean + np.linspace(0.005, 0.995, 100)[:, None] * (rows[0] - mean)
        gradients = [(model.predict(way + step) - model.predict(way - step)).mean() / 0.02 for step in 0.01 * np.eye(5)]
        assert_allclose(slopes[0], gradients, atol=1e-3)


@pytest.mark.parametrize("is_number", [False, True])
def test_a_member_that_joins_others_gets_half_of_their_say(is_number):
    X, noise = features(300, 6)
    y = X.sum(axis=1) + noise if is_number else X.sum(axis=1) + noise > 0
    ridge, fusion = (GramRidgeRegressor, RegressionFusion) if is_number else (GramRidge, Fusion)
    spans = {"a": (0, 2), "b": (2, 4), "c": (4, 6), "a and b": (0, 4)}
    members = [(name, make_pipeline(ColumnRange(*span), ridge())) for name, span in spans.items()]
    model = fusion(members, joined=["a", "b"]).fit(X, y)

    scores = np.hstack([member[-1].held_out_scores_ for member in model.members_])
    roots = np.ones(300) if is_number else np.where(y, y.mean(), 1 - y.mean()) ** -0.5
    scores, targets = (scores - y.mean(), (y - y.mean()) / y.std()) if is_number else (scores, 2 * y - 1)
    expected = np.zeros(4)
    for team in ([0, 1, 2], [2, 3]):
        expected[team] += optimize.nnls(scores[:, team] * roots[:, None], targets * roots)[0] / 2
    assert_allclose(model.weights_, expected, rtol=0.15 if is_number else 1e-6)
    with pytest.raises(ValueError, match="joined must name"):
        fusion(members, joined=["d"]).fit(X, y)


def test_blocks_of_any_width_can_get_the_same_variance():
    X = 5 * features(50, 7)[0]
    variances = Standardize(widths=[1, 6]).fit_transform(X).var(axis=0)
    assert_allclose([variances[0], variances[1:].sum()], 1)
    with pytest.raises(ValueError, match="must add up to the 7"):
        Standardize(widths=[1, 5]).fit(X)
