"""Taking a covariate's trend off a score, against least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from bidsapp.learn import ColumnRange, GramRidge, GramRidgeRegressor, Standardize
from bidsapp.learn.fitting import chain, decide_shared, fit_shared, score_batch
from bidsapp.learn.samples import Samples
from bidsapp.learn.trends import Detrended, Winsorize

AGE = chain([ColumnRange(1, 2), Winsorize(), Standardize()])


def cohort(age_in_outcome, n_people=2000):
    """A measure that follows a disease and age, with the age beside it, and an outcome."""
    disease, age, noise, other_noise = np.random.default_rng(0).normal(size=(4, n_people))
    return np.column_stack([disease + age + noise / 2, 70 + 8 * age]), disease + age_in_outcome * age + other_noise / 2


def held(X):
    """The ages, held within two SDs."""
    return X[:, 1:].clip(*(X[:, 1].mean() + X[:, 1].std() * np.array([-2, 2])))


def detrended(ridge=GramRidgeRegressor, **options):
    return Detrended(chain([ColumnRange(0, 1), ridge()]), AGE, **options)


def fitted(X, y, **options):
    return fit_shared(detrended(**options), Samples.of(X), y)


def test_where_age_is_noise_the_score_is_that_of_a_regression_on_both():
    X, y = cohort(0.3)
    both = np.column_stack([X[:, 0], held(X)])
    scores = decide_shared(fitted(X, y), Samples.of(X))[:, 0]
    assert np.corrcoef(scores, LinearRegression().fit(both, y).predict(both))[0, 1] > 0.9999
    assert np.corrcoef(scores, X[:, 0])[0, 1] < 0.95


def test_a_score_never_gains_a_trend():
    assert not fitted(*cohort(2)).reads_covariates
    X, y = cohort(-0.5)
    assert np.corrcoef(fitted(X, y).held_out_scores_[:, 0], held(X)[:, 0])[0, 1] == pytest.approx(0, abs=0.01)


def test_in_full_the_whole_trend_goes():
    X, y = cohort(2)
    model = fitted(X, y, in_full=True)
    held_out = model.members_[0][-1].held_out_scores_
    residuals = held_out - LinearRegression().fit(held(X), held_out).predict(held(X))
    assert_allclose(model.held_out_scores_ - held_out.mean(), residuals, atol=1e-9)


def test_the_trend_ends_at_two_sds_and_an_unknown_age_counts_as_their_mean():
    X, y = cohort(0)
    ages = [20, X[:, 1].mean() - 2 * X[:, 1].std(), np.nan, held(X).mean()]
    scores = decide_shared(fitted(X, y), Samples.of(np.column_stack([np.zeros(4), ages])))[:, 0]
    assert_allclose(scores[::2], scores[1::2])
    assert scores[0] > scores[2] + 0.5


def test_a_batch_gives_each_labeling_its_own_fit():
    X = cohort(0, 300)[0]
    labelings = np.array([np.digitize(cohort(effect, 300)[1], [-0.5, 0.5]) for effect in (0, 0.4, 3)])
    train, test = Samples.of(X, np.arange(300) % 250), Samples.of(X[:5] + 1)
    estimator = detrended(GramRidge)
    for y, held_out, scores in zip(labelings, *score_batch(estimator, train, test, labelings), strict=True):
        model = fit_shared(estimator, train, y)
        assert_allclose(held_out, model.held_out_scores_, atol=1e-9)
        assert_allclose(scores, decide_shared(model, test), atol=1e-9)
