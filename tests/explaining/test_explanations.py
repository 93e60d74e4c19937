"""What a saved model says of new people, from Python and from the command."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special

import bidsapp
from bidsapp.models.prepared import PreparedModel
from tests.explaining.cohorts import check_sums, cohort, frame, troubled, visits_of
from tests.facts import naming, text_of
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.questions.frames import HIPPOCAMPI, evaluate, only_model, reloaded
from tests.studies import STRUCTURES, TableStudy, alzlearn, read_tsv


def test_contributions_add_up_and_each_is_what_its_feature_changes(model):
    new = cohort(6, seed=1)
    explanation = model.explain(frame(new), n_cpus=1)
    assert np.ptp(check_sums(explanation)) < 1e-6
    # The model fills in a missing feature with the mean, so the score loses just that contribution.
    without = model.predict(frame(new.assign(**{"Left-Caudate": [np.nan] * 5 + [4000]})), n_cpus=1)
    caudate = explanation.contributions.query("feature == 'Left-Caudate'").contribution
    assert_allclose((explanation.predictions.score - without.score)[:5], caudate[:5], atol=1e-6)
    assert without.flagged_for[:5].str.contains("missing_features").all()


def test_patients_hippocampi_are_low_and_sets_hold_the_truth(model):
    explanation = model.explain(frame(cohort(100, seed=2)), n_cpus=1)
    rows = explanation.predictions
    assert (
        np.mean([truth in row.split("|") for truth, row in zip(rows.truth, rows.prediction_set, strict=True)]) >= 0.85
    )
    assert 0.4 < (rows.prediction_set != "AD|CN").mean() < 1
    z = explanation.norms.merge(rows)[lambda norms: norms.feature.isin(HIPPOCAMPI)].groupby("truth").z.mean()
    assert z["AD"] < -1
    assert abs(z["CN"]) < 0.3
    standing = explanation.predicted_visits[0].norms["subcortical"]
    assert (standing.hippocampi, standing.allows_for) == (HIPPOCAMPI, ("age", "sex", "head_size", "site"))


def test_the_prevalence_moves_the_odds_by_bayes_rule(model):
    dataset = frame(cohort(4, seed=1))
    usual = model.predict(dataset, n_cpus=1)
    rare = model.predict(dataset, prevalence=0.1, n_cpus=1)
    assert (set(usual.prevalence), set(rare.prevalence)) == ({0.5}, {0.1})
    assert_allclose(special.logit(rare.probability), special.logit(usual.probability) + np.log(1 / 9))
    assert rare.prediction_set.equals(usual.prediction_set)
    with pytest.raises(bidsapp.InputError, match="prevalence"):
        model.predict(dataset, prevalence=10)


def test_answers_are_withheld_or_flagged_and_stay_out_of_the_metrics(model):
    result = bidsapp.evaluate(frame(troubled()), apply_model=model, permutations=0, n_cpus=1)
    rows = result.predictions
    assert rows.withheld.notna().tolist() == [True] * 3 + [False] * 11
    assert rows[["score", "predicted", "probability", "prediction_set"]][:3].isna().all(axis=None)
    assert all(name in rows.withheld[row] for row, name in enumerate([*HIPPOCAMPI[::-1], "Left-Putamen"]))
    for row, kind in {3: "age_outside_training", 4: "new_acquisition", 5: "unknown_covariate"}.items():
        assert kind in rows.flagged_for[row]
    assert result.metrics.set_index("metric").n["auc"] == 11
    findings = {finding.kind: finding for finding in result.findings}
    assert list(findings["answers_withheld"].reasons) == rows.participant_id[:3].tolist()
    assert findings["new_acquisitions"].levels == {"site": ["west"], "scanner": ["Signa"]}
    assert set(result.tables["contributions"].participant_id) == set(rows.participant_id[3:])
    assert set(result.tables["norms"].participant_id) == set(rows.participant_id.drop(2))
    assert result.explanation.predicted_visits[3].norms["subcortical"].is_extrapolated


def test_everything_is_the_same_alone_as_with_others(model):
    new = troubled()[:7]
    together = model.explain(frame(new), n_cpus=1)
    tables = {name: getattr(together, name) for name in ("predictions", "contributions", "norms", "flags")}
    for row, person in enumerate(new.participant_id):
        alone = model.explain(frame(new[row : row + 1]), n_cpus=1)
        for name, table in tables.items():
            own = table[table.participant_id == person].reset_index(drop=True)
            assert_frame_equal(getattr(alone, name), own, check_dtype=False, atol=1e-6)


def test_every_visit_is_scored_whatever_its_label_and_an_impossible_first_one_is_passed_over(model):
    new = visits_of(cohort(2, seed=1), 3, loss=0.05)
    new.loc[5, "diagnosis"] = "AD"
    new.loc[1, "Left-Putamen"] = -1
    explanation = model.explain(frame(new), n_cpus=1)
    assert explanation.predictions.session_id.tolist() == ["ses-0", "ses-1"]
    visits = explanation.visits
    assert_allclose(visits.years, [0, 1, 2] * 2)
    assert visits.score[:3].is_monotonic_increasing
    assert visits.withheld.notna().tolist() == [False, False, False, True, False, False]
    assert [own.is_in_predictions for own in explanation.people["sub-1x001"]] == [False, True, False]


def test_a_model_of_change_is_explained(tmp_path):
    model = reloaded(evaluate(frame(visits_of(cohort(44), 2, loss=0.03)), change=True, folds=2), tmp_path)
    new = visits_of(cohort(4, seed=1), 2, loss=0.03)
    new.loc[3, "Left-Putamen"] = -1
    explanation = model.explain(frame(new), n_cpus=1)
    check_sums(explanation)
    assert explanation.predictions.withheld.notna().tolist() == [False, False, False, True]
    assert explanation.norms.query("feature == 'Left-Hippocampus'").z.iloc[0] < -2
    person = explanation.people["sub-1x000"]
    assert (len(person.shown.timeline.visits), person.shown.timeline.interval) == (2, pytest.approx(1))
    assert naming(person.page, "2 visits", "1.0 years")
    assert "% a year" in person.page


def test_three_classes_and_missing_blocks_are_explained(tmp_path):
    table = cohort(60).assign(diagnosis=["AD", "CN", "MCI"] * 20)
    table[["a", "b"]] = np.random.default_rng(0).normal(size=(60, 2)) + (table.diagnosis == "AD").to_numpy()[:, None]
    table.loc[::4, ["a", "b"]] = np.nan
    table.loc[1::8, STRUCTURES] = np.nan
    block = {"subcortical": STRUCTURES, "panel": ["a", "b"]}
    result = evaluate(frame(table, block=block), contrast="AD:CN:MCI", missing_blocks="keep", folds=2)
    model = reloaded(result, tmp_path)
    explanation = model.explain(frame(table[:8], block=block), n_cpus=1)
    check_sums(explanation)
    assert [list(own.contributions.by_block) for own in explanation.predicted_visits[:2]] == [
        ["subcortical"],
        ["panel"],
    ]
    assert (model.card.controls.name, model.card.controls.no_norms) == ("MCI", "not_healthy")
    assert explanation.norms.empty
    assert model.card.controls.text in text_of(explanation.people["sub-0x001"].page)


def test_a_small_study_says_what_it_cannot_give_and_forced_covariates_are_named(tmp_path):
    recipe = tmp_path / "forced.toml"
    steps = '[{ step = "standardize" }, { step = "elastic_net", n_lambdas = 5, n_folds = 2, n_repeats = 1 }]'
    model = f'name = "m"\nrole = "primary"\nforced = ["age", "sex"]\nsteps = {steps}'
    recipe.write_text(f'format_version = 1\ntitle = "Forced"\n[[models]]\n{model}\n')
    model = only_model(evaluate(frame(cohort(16)), recipe=recipe, folds=2))
    result = bidsapp.evaluate(frame(cohort(3, seed=1)), apply_model=model, n_cpus=1)
    assert set(result.predictions.prediction_set) == {"AD|CN"}
    assert (model.card.controls.n_people, model.card.controls.no_norms) == (8, "too_few")
    assert model.card.controls.text in result.summary.notes
    assert model.card.conformal.limits == {"AD": None, "CN": None}
    assert naming(result.summary.notes, "90%", "limit", "AD", "CN")
    check_sums(result.explanation)
    assert result.tables["contributions"].feature[-2:].tolist() == ["age", "sex"]
    assert naming(result.explanation.people["sub-1x000"].page, "too few", "AD", "CN")


def test_every_kind_of_model_adds_up_and_shapley_values_equal_the_linear_ones(stored, monkeypatch):
    models, dataset = stored
    methods = set()
    for model in models.values():
        assert model.card.needs_retraining == ["confidence", "norms", "scanners"]
        explanation = model.explain(dataset, n_cpus=1)
        check_sums(explanation)
        own = explanation.predicted_visits[0]
        methods.add(own.contributions.method)
        for block, image in own.contribution_maps().items():
            assert np.nansum(image.get_fdata()) == pytest.approx(own.contributions.by_block[block], abs=1e-5)
        if own.contributions.method == "linear":
            with monkeypatch.context() as patch:
                patch.setattr(PreparedModel, "weights_towards", lambda self, values: None)
                sampled = model.explain(dataset, n_cpus=1).predicted_visits[0].contributions
            assert sampled.method == "shapley"
            assert_allclose(pd.concat(sampled.by_region), pd.concat(own.contributions.by_region), atol=1e-5)
    assert methods == {"linear", "shapley"}


def test_a_curved_model_says_so_and_its_contributions_add_up(tmp_path):
    table = cohort(120)
    size = np.log(table[HIPPOCAMPI].mean(axis=1) / table.eTIV)
    table["memory"] = 10 * np.tanh(3 * (size - size.median()) / size.std())
    result = evaluate(frame(table), predict="memory", output_dir=tmp_path)
    assert result.summary.contrasts[0].fit_events["fusion"]["curved"] == result.summary.contrasts[0].n_splits
    assert "mean slope" in text_of((tmp_path / "group_auto.html").read_text())
    applied = bidsapp.evaluate(frame(cohort(3, seed=1)), apply_model=only_model(result), n_cpus=1)
    check_sums(applied.explanation)
    assert applied.explanation.predicted_visits[0].contributions.method == "slopes"
    assert "Sundararajan 2017" in applied.methods


def test_a_measure_without_a_slope_or_an_age_that_matters_is_missed(tmp_path):
    def people(n_people, seed):
        both_ends, straight, age, noise = np.random.default_rng(seed).normal(size=(4, n_people))
        table = pd.DataFrame({"both_ends": both_ends, "straight": straight + age, "age": 70 + 6 * age})
        return table.assign(
            participant_id=[f"s{seed}x{number}" for number in range(n_people)],
            diagnosis=np.where(both_ends**2 + straight + noise / 3 > 1, "AD", "CN"),
        )

    result = evaluate(frame(people(500, 0), block={"features": ["both_ends", "straight"]}))
    only_model(result).save(tmp_path)
    new = people(3, 1)
    new.loc[1, "both_ends"] = new.loc[2, "age"] = np.nan
    applied = bidsapp.evaluate(frame(new), apply_model=tmp_path, same_site=True, n_cpus=1)
    assert applied.predictions["withheld"].notna().tolist() == [False, True, True]
    assert "norm for age" in applied.methods
    check_sums(applied.explanation)
    assert "Allowance for age" in text_of(applied.explanation.people["sub-s1x0"].page)


def test_the_command_withholds_a_scan_that_the_participant_level_excluded(model, tmp_path):
    model.save(tmp_path / "model")
    study = TableStudy(tmp_path, 3, prefix="n")
    study.volumes.loc[0, "Left-Hippocampus"] = 4e6
    study.write()
    folder = study.output / "group/applied"
    for options in ([], ["--participant-label", "n01"]):
        assert alzlearn(study.root, study.output, "group", "--apply-model", tmp_path / "model", *options) == 0
        rows = read_tsv(folder / "predictions.tsv").set_index("participant_id")
        assert "Left-Hippocampus is 4000000" in rows.withheld["sub-n01"]
        assert "withheld" in study.report("applied")
        totals = read_tsv(folder / "contributions.tsv").groupby("participant_id").contribution.sum()
        assert_allclose(totals.to_numpy(float), rows.score.dropna(), atol=1e-5)
    assert bidsapp.Result.read(study.output, "applied").predictions.withheld.notna().all()


def test_a_persons_maps_are_written_and_forgotten_with_them(stored, tmp_path, tmp_path_factory):
    models, dataset = stored
    model = next(
        model for model in models.values() if any(block.spec.geometry.is_map for block in model.used_layout.features)
    )
    result = bidsapp.evaluate(dataset, apply_model=model, output_dir=tmp_path, n_cpus=1)
    first, second, *_ = result.predictions.participant_id
    assert bidsapp.Result.read(tmp_path, "applied").images.keys() == result.images.keys()
    assert alzlearn(tmp_path_factory.mktemp("study"), tmp_path, "group", "--forget", first) == 0
    assert [any(tmp_path.rglob(f"{person}_*statmap*")) for person in (first, second)] == [False, True]
