"""A saved model promises only what was checked at another site, and local controls place it there."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bidsapp
from tests.explaining.cohorts import check_sums, cohort, frame, with_outcomes
from tests.questions.frames import HIPPOCAMPI, evaluate, only_model
from tests.studies import COARSE, QUICK, STRUCTURES, alzlearn, read_tsv, snapshot, write_tsv

CONTROLS = "role=volunteer"


def elsewhere(n_people=200, seed=5, site="west", hippocampi=0.85, n_controls=20):
    """The first healthy people are volunteers. The scanner makes hippocampi smaller, by more than AD does."""
    table = cohort(n_people, seed).assign(site=site, scanner=f"Signa {site}", role="referred")
    table[HIPPOCAMPI] *= hippocampi
    table.loc[table.index[table.diagnosis == "CN"][:n_controls], "role"] = "volunteer"
    return table


def scored(model, table, **options):
    return model.predict(frame(table), n_cpus=1, **options)


def share_of(rows, truth, column, value):
    return (rows.loc[rows.truth == truth, column] == value).mean()


@pytest.fixture(scope="module")
def training():
    table = cohort(200)
    return table.assign(scanner=table.site.map({"north": "Prisma", "south": "Skyra"}))


@pytest.fixture(scope="module")
def plain(training):
    return only_model(evaluate(frame(training), at_sensitivity=0.9))


@pytest.fixture(scope="module")
def adapted(plain):
    return plain.adapt(frame(elsewhere()), CONTROLS, n_cpus=1)


@pytest.mark.parametrize(
    ("recorded", "status"),
    [
        ({"site": "north", "scanner": "Prisma"}, "known"),
        ({"site": "North"}, "known"),
        ({"site": "north", "scanner": "Skyra"}, "unchecked"),
        ({"site": "west", "scanner": "Prisma"}, "unchecked"),
        ({"scanner": "Prisma"}, "unchecked"),
        ({}, "unchecked"),
    ],
)
def test_a_site_is_known_by_its_name_and_its_own_scanner(plain, recorded, status):
    new = cohort(4, seed=2).drop(columns=["site", "scanner"]).assign(**recorded)
    assert set(scored(plain, new).site_status) == {status}
    assert set(scored(plain, new, same_site=True).site_status) == {"known"}


def test_the_training_study_is_known_also_for_those_who_did_not_train():
    table = cohort(60).drop(columns=["site", "scanner"])
    table.loc[:9, "diagnosis"] = "MCI"
    model = only_model(evaluate(frame(table), contrast="AD:CN"))
    alone = frame(table, participant_label=[table.participant_id[0]])
    assert model.predict(alone, n_cpus=1).site_status.tolist() == ["known"]
    same_ids = cohort(60, seed=1).drop(columns=["site", "scanner"]).assign(participant_id=table.participant_id)
    assert set(scored(model, same_ids).site_status) == {"unchecked"}


def test_a_training_person_is_known_though_the_card_omits_their_site():
    table = cohort(40)
    table.loc[0, "site"] = "island"
    assert set(scored(only_model(evaluate(frame(table))), table).site_status) == {"known"}


def test_at_an_unchecked_site_a_model_only_ranks(plain):
    new = frame(elsewhere(40))
    explanation, told = plain.explain(new, n_cpus=1), plain.explain(new, same_site=True, n_cpus=1)
    assert share_of(told.predictions, "CN", "prediction_set", "AD") > 0.5
    rows = explanation.predictions
    assert set(rows.prediction_set) == {"AD|CN"}
    assert rows[["predicted", "probability", "call_at_sensitivity"]].isna().all(axis=None)
    assert_allclose(rows.score, told.predictions.score)
    pd.testing.assert_frame_equal(explanation.contributions, told.contributions)
    assert explanation.norms[["z", "centile"]].isna().all(axis=None)
    assert_allclose(explanation.norms.value, told.norms.value)


def test_an_external_validation_says_what_held(plain):
    def held(table, **options):
        result = bidsapp.evaluate(frame(table), apply_model=plain, permutations=0, n_cpus=1, **options)
        (verdict,) = result.verdicts.values()
        return result, verdict.held

    shifted, failed = held(elsewhere(400))
    assert failed == dict.fromkeys(["threshold", "calibration", "sets"], "no")
    assert "no" not in held(elsewhere(400, hippocampi=1))[1].values()

    placed, mended = held(elsewhere(400, n_controls=100), local_controls=CONTROLS)
    assert "no" not in mended.values()
    rows = placed.predictions
    assert rows.local_control.sum() == 100
    specificity = placed.tables["transfer"].query("measure == 'specificity'").set_index("model").value
    assert specificity["adapted"] == pytest.approx(share_of(rows[~rows.local_control], "CN", "predicted", "CN"))
    assert specificity["frozen"] < 0.3
    assert shifted.metrics.query("metric == 'auc'").value.item() > 0.85


@pytest.mark.parametrize("options", [{}, {"harmonize": "combat", "adjust": ["age"]}])
def test_controls_place_a_model_at_each_of_several_sites(training, options):
    model = only_model(evaluate(frame(training), **options))
    sites = {"west": (5, 0.85), "east": (6, 1.2)}
    new = pd.concat(elsewhere(200, seed, site, size, n_controls=80) for site, (seed, size) in sites.items())
    rows = scored(model, pd.concat([new, elsewhere(10, 7, "far")]), local_controls=CONTROLS)
    assert set(rows[rows.participant_id.str.startswith("sub-7")].site_status) == {"unchecked"}
    for site, (seed, _) in sites.items():
        own = rows[rows.participant_id.str.startswith(f"sub-{seed}")]
        unshifted = scored(model, elsewhere(200, seed, site, hippocampi=1), same_site=True)
        assert set(own.site_status) == {"adapted"}
        assert np.abs(own.score.to_numpy() - unshifted.score).mean() < 0.3 * unshifted.score.std()


@pytest.mark.parametrize("measured", [lambda own: own + 700, lambda own: 1.2 * own, lambda own: 1.3 * own - 900])
def test_centiles_hold_after_adapting(plain, measured):
    new = elsewhere(400, hippocampi=1).query("diagnosis == 'CN'").copy()
    new[STRUCTURES] = measured(new[STRUCTURES])
    norms = plain.explain(frame(new), local_controls=CONTROLS, n_cpus=1).norms
    others = norms[norms.participant_id.isin(new.participant_id[new.role == "referred"])]
    assert 1 - others.centile.between(5, 95).mean() == pytest.approx(0.1, abs=0.035)


def test_an_assay_on_another_scale_is_placed():
    def assays(seed, factor):
        rng = np.random.default_rng(seed)
        table = elsewhere(200, seed).drop(columns=[*STRUCTURES, "eTIV", "site", "scanner"])
        is_ad = table.diagnosis == "AD"
        return table.assign(
            ptau217=factor * rng.lognormal(0.9 * is_ad - 1.5, 0.4), nfl=rng.lognormal(0.3 * is_ad + 3, 0.4)
        )

    model = only_model(evaluate(frame(assays(1, 1))))
    rows = scored(model, assays(2, 40), local_controls=CONTROLS)
    unshifted = scored(model, assays(2, 1), same_site=True)
    assert rows.withheld.isna().all()
    assert (rows.predicted == unshifted.predicted).mean() > 0.88


@pytest.mark.parametrize(
    ("question", "answer", "promise"),
    [
        ({"predict": "mmse"}, "predicted", "interval_low"),
        ({"time_to": "dementia", "follow_up": "years"}, "score", "risk"),
    ],
)
def test_other_targets_rank_and_are_placed(training, question, answer, promise):
    model = only_model(evaluate(frame(with_outcomes(training)), features="subcortical", **question))
    frozen = scored(model, elsewhere())
    assert frozen[promise].isna().all()
    explanation = model.explain(frame(elsewhere(n_controls=80)), local_controls=CONTROLS, n_cpus=1)
    check_sums(explanation)
    assert explanation.predictions[promise].notna().all()
    truth = scored(model, elsewhere(hippocampi=1))[answer]
    assert (explanation.predictions[answer] - truth).abs().mean() < (frozen[answer] - truth).abs().mean() / 4


def test_controls_must_be_healthy_and_ten(plain):
    new = elsewhere(60)
    with pytest.raises(bidsapp.InputError, match=r"healthy, unlike sub-5x000 \(AD\)"):
        scored(plain, new.assign(role=["volunteer", *new.role[1:]]), local_controls=CONTROLS)
    with pytest.raises(bidsapp.InputError, match="9 at west"):
        scored(plain, elsewhere(60, n_controls=9), local_controls=CONTROLS)
    with pytest.raises(bidsapp.InputError, match="same_site"):
        scored(plain, new, local_controls=CONTROLS, same_site=True)


def test_two_undiagnosed_patients_among_the_controls_count_for_little(plain, adapted):
    new = elsewhere().drop(columns="diagnosis")
    new.loc[[0, 2], "role"] = "volunteer"
    new.loc[[0, 2], HIPPOCAMPI] *= 0.75
    model = plain.adapt(frame(new), CONTROLS, n_cpus=1)
    assert [site.n_set_aside for site in model.card.local_sites] == [2]
    assert_allclose(scored(model, new).score[3:], scored(adapted, new).score[3:], atol=0.2)


def test_young_controls_do_not_place_a_model_for_the_old(plain):
    new = elsewhere(60)
    new.loc[new.role == "volunteer", "age"] = np.linspace(25, 40, 20)
    new.loc[[0, 2], "age"] = 44, 75
    assert scored(plain, new, local_controls=CONTROLS).site_status[:3].tolist() == ["adapted", "adapted", "unchecked"]


def test_sets_are_wider_with_fewer_controls(plain, adapted):
    margins = [
        plain.adapt(frame(elsewhere(n_controls=count)), CONTROLS, n_cpus=1).card.local_sites[0].margin
        for count in (10, 100)
    ]
    assert margins[0] > adapted.card.local_sites[0].margin > margins[1] > 0


def test_an_adapted_model_is_saved_and_scores_one_patient_alone(plain, tmp_path):
    new = elsewhere(60)
    plain.save(tmp_path / "model")
    before = snapshot(tmp_path / "model")
    new.to_csv(tmp_path / "clinic.csv", index=False)
    apply = (tmp_path / "out", "group", "--apply-model")
    assert alzlearn(tmp_path / "clinic.csv", *apply, tmp_path / "model", "--local-controls", CONTROLS, *QUICK[:2]) == 0
    assert snapshot(tmp_path / "model") == before
    saved = tmp_path / "out/group/applied/contrast-ADvsCN_model"
    assert not any(b"5x001" in content for content in snapshot(saved).values())

    new.iloc[[10]].drop(columns=["role", "diagnosis"]).to_csv(tmp_path / "one.csv", index=False)
    assert alzlearn(tmp_path / "one.csv", *apply, saved, "--name", "one") == 0
    columns = ["participant_id", "score", "probability", "prediction_set", "site_status"]
    together, alone = (read_tsv(tmp_path / f"out/group/{name}/predictions.tsv")[columns] for name in ("applied", "one"))
    pd.testing.assert_frame_equal(alone, together.iloc[[10]].reset_index(drop=True), atol=1e-5)

    new.iloc[[10]].drop(columns="site").to_csv(tmp_path / "nowhere.csv", index=False)
    assert alzlearn(tmp_path / "nowhere.csv", *apply, saved, "--name", "nowhere") == 0
    (page,) = tmp_path.glob("out/group/nowhere/people/*.html")
    assert "only if the person was measured at west" in page.read_text()

    model = bidsapp.load_model(saved)
    assert scored(model, new).local_control.tolist() == (new.role == "volunteer").tolist()
    assert set(scored(model, new.assign(scanner="Vida")).site_status) == {"unchecked"}
    assert set(scored(model, cohort(4, seed=2).assign(site="north")).site_status) == {"known"}


def test_no_centile_is_given_far_outside_the_controls_ages(plain):
    new = cohort(3, seed=2).assign(age=[25, 58, 70])
    norms = plain.explain(frame(new), same_site=True, n_cpus=1).norms
    assert norms.centile.notna().groupby(norms.participant_id).all().tolist() == [False, True, True]
    assert norms.centile[norms.participant_id == "sub-2x000"].isna().all()


@pytest.mark.parametrize("is_stored", [True, False], ids=["format 3", "format 2"])
def test_controls_are_placed_as_new_people_by_a_model_with_more_features_than_people(is_stored):
    def panel(n_people, seed, shift):
        table = elsewhere(n_people, seed, n_controls=40).drop(columns=[*STRUCTURES, "eTIV", "site", "scanner"])
        effects = np.outer(table.diagnosis == "AD", np.arange(600) < 60) * 0.45
        values = np.random.default_rng(seed).normal(10 + shift + effects)
        return table.join(pd.DataFrame(values).add_prefix("protein_"))

    model = only_model(evaluate(frame(panel(100, 1, 0)), folds=10))
    assert model.card.controls.optimism[-1] > 0.5
    if not is_stored:
        model.card.controls.optimism = []
    rows = scored(model, panel(400, 2, 1), local_controls=CONTROLS).query("not local_control")
    assert share_of(rows, "AD", "prediction_set", "CN") < 0.2
    assert share_of(rows, "CN", "prediction_set", "AD") < 0.2


def test_maps_and_connectomes_are_placed(tmp_path):
    """The second scanner adds to every voxel and connection what AD adds to a few."""
    rng = np.random.default_rng(0)
    people = cohort(140)[["participant_id", "diagnosis", "age"]].assign(site=["north"] * 60 + ["west"] * 80)
    study, output = tmp_path / "study", tmp_path / "output"
    write_tsv(study / "participants.tsv", people)
    affine = np.diag([COARSE, COARSE, COARSE, 1])
    affine[:3, 3] = -90, -126, -72
    for person in people.itertuples():
        is_ad, is_west = person.diagnosis == "AD", person.site == "west"
        series = rng.normal(size=(200, 8)) + (0.6 + 0.4 * is_west) * rng.normal(size=(200, 1))
        series[:, :3] += 0.8 * is_ad * rng.normal(size=(200, 1))
        np.save(study / f"{person.participant_id}.npy", series)
        image = rng.normal(10 + is_west, 1, (19, 22, 19))
        image[:9] += 0.3 * is_ad
        nib.Nifti1Image(image.astype(np.float32), affine).to_filename(study / f"{person.participant_id}.nii")
    files = ("--timeseries", "{participant}.npy", "--repetition-time", 2, "--images", "scan={participant}.nii")
    assert alzlearn(study, output, "participant", "--voxel-size", COARSE, *files) == 0

    north, west = (bidsapp.load_dataset(study, output, include=[f"site={site}"]) for site in ("north", "west"))
    controls = "participant_id=" + ",".join(people.query("site == 'west' and diagnosis == 'CN'").participant_id[:20])
    for block in ("scan", "correlation", "tangent"):
        model = only_model(evaluate(north, features=block))
        rows = model.predict(west, local_controls=controls, n_cpus=1).query("not local_control")
        assert min(share_of(rows, name, "predicted", name) for name in ("AD", "CN")) >= 0.75, block
