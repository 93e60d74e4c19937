"""coefficients.tsv against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import bidsapp
from bidsapp.stats.regression import cox_regression
from bidsapp.stats.survival import survival_outcomes
from tests.explaining.cohorts import cohort, frame, visits_of, with_outcomes

QUICK = {"folds": 3, "repeats": 1, "permutations": 0, "n_cpus": 1}
FIGURES = ["ratio", "ci_low", "ci_high"]


def design_of(rows, score):
    return pd.DataFrame({"age": rows.age, "sex": (rows.sex == "M") * 1.0, "score": score / score.std(ddof=0)})


def held_out(result, table, model="fusion"):
    rows = result.predictions.query("model == @model")
    keys = ["participant_id", "session_id"] if "session_id" in table else ["participant_id"]
    return rows.merge(table[[*keys, "age", "sex", *table.filter(["family"])]], on=keys)


def expected(values, robust, plain, n_units, n_terms):
    """One repeat cannot show the training sets' luck, so the variance of the score, which comes last, is doubled."""
    freedom = n_units - n_terms - 1
    variances = np.maximum(np.asarray(robust) * n_units / freedom, np.asarray(plain))[:n_terms] * [
        *[1] * (n_terms - 1),
        2,
    ]
    return np.asarray(values)[:n_terms, None] + np.sqrt(variances)[:, None] * stats.t.ppf([0.5, 0.025, 0.975], freedom)


def test_odds_ratios_of_each_class_against_the_last_allow_for_families():
    table = cohort(150).assign(family=lambda rows: [f"F{row // 3}" for row in rows.index])
    table.loc[::3, "diagnosis"] = "MCI"
    result = bidsapp.evaluate(frame(table), contrast="AD:MCI:CN", covariates=["age", "sex"], **QUICK)
    for name in ("AD", "MCI"):
        rows = held_out(result, table).query("truth in [@name, 'CN']")
        design = sm.add_constant(design_of(rows, rows[f"score_{name}"] - rows.score_CN), prepend=False)
        model = sm.Logit(rows.truth == name, design)
        clusters = {"groups": rows.family.factorize()[0], "use_correction": False}
        plain, robust = model.fit(disp=0), model.fit(disp=0, cov_type="cluster", cov_kwds=clusters)
        ours = result.tables["coefficients"].query(f"outcome == '{name} against CN'")
        assert ours.unit.tolist() == ["per year", "M against F", "per SD"]
        theirs = expected(plain.params, robust.bse**2, plain.bse**2, rows.family.nunique(), 3)
        assert_allclose(np.log(ours[FIGURES]), theirs, atol=1e-4)


def test_slopes_allow_for_several_visits():
    table = visits_of(with_outcomes(cohort(60)), 3, loss=0)
    result = bidsapp.evaluate(frame(table, sessions="all"), predict="mmse", covariates=["age", "sex"], **QUICK)
    rows = held_out(result, table)
    model = sm.OLS(rows.truth, sm.add_constant(design_of(rows, rows.predicted), prepend=False))
    robust = model.fit(
        cov_type="cluster", cov_kwds={"groups": rows.participant_id.factorize()[0], "use_correction": False}
    )
    assert (robust.bse > model.fit().bse).all()
    assert_allclose(result.tables["coefficients"][FIGURES], expected(robust.params, robust.bse**2, 0, 60, 3), atol=1e-4)


def test_hazard_ratios_are_those_of_cox():
    table = with_outcomes(cohort(100)).assign(years=lambda rows: np.ceil(rows.years))
    question = {"time_to": "dementia", "follow_up": "years", "horizon": 3}
    result = bidsapp.evaluate(frame(table), covariates=["age", "sex"], **question, **QUICK)
    rows = held_out(result, table)
    theirs = sm.PHReg(rows.years, design_of(rows, rows.score), rows.event, ties="efron").fit()
    ours = np.log(result.tables["coefficients"][FIGURES].to_numpy())
    assert_allclose(ours[:, 0], theirs.params, atol=1e-4)
    assert_allclose((ours[:2, 2] - ours[:2, 0]) / stats.t.ppf(0.975, 96), theirs.bse[:2], rtol=0.15)


@pytest.mark.parametrize("has_ties", [False, True])
def test_influences_on_a_cox_regression_are_its_derivatives_by_the_weights(has_ties):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(80, 2))
    years, events = rng.exponential(np.exp(-design[:, 0])), rng.random(80) < 0.7
    outcomes = survival_outcomes(events.astype(int), np.ceil(4 * years) if has_ties else years)

    def fit(weights):
        return cox_regression(design, outcomes, weights, 1e-9, np.zeros(80, dtype=int))

    slopes = [(fit(1 + 0.01 * row).coefficients - fit(1 - 0.01 * row).coefficients) / 0.02 for row in np.eye(80)]
    # Tied events share their weight, which moves each one's derivative a little.
    assert_allclose(fit(np.ones(80)).influences, slopes, atol=0.006 if has_ties else 1e-4)


def test_the_baselines_terms_that_separate_or_repeat_others_get_a_note_in_place_of_a_figure():
    table = cohort(100)
    table.loc[table.index[table.diagnosis == "AD"][:6], "site"] = "west"
    table["scanner"] = np.where(table.site == "north", "Prisma", "Signa")
    rows = bidsapp.evaluate(frame(table), **QUICK).tables["coefficients"]
    assert rows.term.tolist() == ["age", "sex", "site", "site", "scanner", "head_size", "held_out_score"]
    assert rows.note.notna().tolist() == rows.ratio.isna().tolist() == [False, False, False, True, True, False, False]
    assert rows.unit.iloc[-2] == "per 100,000 mm³"
    assert rows.ratio.dropna().between(0.1, 50).all()
