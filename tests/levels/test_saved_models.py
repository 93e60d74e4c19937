import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import bidsapp
from bidsapp.errors import InputError
from bidsapp.findings.saved_model import NewSites
from bidsapp.models.card import WARNING
from bidsapp.models.encoding import write_model_files
from bidsapp.recipes.schema import load_recipe
from tests.facts import naming, of_class, text_of
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.questions.frames import evaluate, only_model
from tests.studies import COARSE, TableStudy, alzlearn, metric, read_tsv, write_tsv


@pytest.fixture(scope="module")
def analysis(tmp_path_factory, plain_figures):  # noqa: F811
    """The folder of an analysis of the people of `volumes`."""
    study = TableStudy(tmp_path_factory.mktemp("trained"))
    assert study.group("--harmonize", "combat") == 0
    return study.output / "group/auto"


@pytest.fixture
def model(analysis, tmp_path):
    return shutil.copytree(analysis, tmp_path / "analysis") / "contrast-ADvsCN_model"


def apply(study, model, *options):
    return alzlearn(study.root, study.output, "group", "--apply-model", model, *options)


def test_external_validation_leaves_out_training_people_and_flags_far_ones(volumes, model, tmp_path):
    new = TableStudy(tmp_path / "new", 30, seed=1, prefix="n")
    new.volumes.iloc[0, 1:] = volumes.volumes.iloc[0, 1:]  # a training person under another ID
    new.volumes.iloc[1, 1:-1] *= 1.5
    new.people.loc[2, "diagnosis"], new.people.loc[3, "site"] = "MCI", "west"
    new.write()
    assert apply(new, model) == 0
    rows = new.table("predictions", "applied").set_index("participant_id")
    assert (list(rows.index[rows.in_training_set]), list(rows.index[rows.far_from_training])) == (
        ["sub-n01"],
        ["sub-n02"],
    )
    judged = rows.drop(["sub-n01", "sub-n03"])
    result = metric(new.output / "group/applied")
    assert (result.n, result.value) == (28, pytest.approx(roc_auc_score(judged.truth == "AD", judged.score)))
    assert result.value > 0.8
    (finding,) = of_class(NewSites, bidsapp.Result.read(new.output, "applied").findings)
    assert finding.text in text_of(new.report("applied"))

    write_tsv(new.root / "participants.tsv", new.people.drop(columns="diagnosis"))
    assert apply(new, model, "--participant-label", "n09") == 0
    assert new.table("predictions", "applied").score.tolist() == pytest.approx([rows.score["sub-n09"]])
    assert not (new.output / "group/applied/metrics.tsv").exists()


def test_a_training_id_counts_as_that_person_unless_the_user_denies_it(model, tmp_path):
    new = TableStudy(tmp_path / "new", 20, seed=1)
    assert apply(new, model) == 0
    assert new.table("predictions", "applied").in_training_set.all()
    assert apply(new, model, "--ids-are-new") == 0
    assert metric(new.output / "group/applied").n == 20


def test_missing_features_and_other_labels_are_named(model, tmp_path):
    new = TableStudy(tmp_path / "new", 20, seed=1, prefix="n")
    new.volumes = new.volumes.drop(columns="Left-Hippocampus")
    new.people = new.people.assign(group=new.people["diagnosis"], diagnosis="1")
    new.write()
    assert apply(new, model) == 0
    findings = {finding.kind: finding for finding in bidsapp.Result.read(new.output, "applied").findings}
    assert (findings["other_labels"].labels, findings["absent_features"].features) == (["1"], ["Left-Hippocampus"])
    assert new.table("predictions", "applied").withheld.str.contains("Left-Hippocampus").all()


def test_each_person_alone_gets_what_they_get_in_the_cohort(volumes, tmp_path):
    rows = np.arange(40)
    table = volumes.people.join(volumes.volumes).assign(mmse=22 + rows % 5 + 3 * (rows % 2), Batch=rows % 3, dose=rows)
    block = {"mine": "*-*"}
    options = {"features": ["mine", "mmse"], "harmonize": "combat", "adjust": ["batch", "dose"], "n_cpus": 1}
    result = bidsapp.evaluate(bidsapp.Dataset.from_frame(table, block=block), permutations=0, repeats=1, **options)
    result.models["ADvsCN"].save(tmp_path / "model")
    model = bidsapp.load_model(tmp_path / "model")

    def predict(people):
        return model.predict(bidsapp.Dataset.from_frame(people, block=block), n_cpus=1).set_index("participant_id")

    # Here the doses look like codes, and the batches like measurements.
    new = table[:8].rename(columns={"Batch": "BATCH"}).assign(dose=[1, 2] * 4, BATCH=[0, 1, 2, 0.5, 1, 2, 0, 1])
    new.loc[0, "site"] = "NORTH"
    new.loc[1:4, "mmse"] = np.nan
    new.loc[5, "Left-Caudate"] = np.nan
    new.loc[6, new.columns.str.contains("-")] = np.nan
    together = predict(new)
    assert list(together.index) == [f"sub-0{number}" for number in (1, 2, 3, 4, 5, 6, 8)]
    assert together.far_in.fillna("").str.contains("mmse").tolist() == [False, True, True, True, True, False, False]
    for row in (0, 1, 2, 3, 4, 5, 7):
        alone = predict(new[row : row + 1])
        assert_allclose(alone.score, together.score[alone.index], atol=1e-5)
    with pytest.raises(InputError, match="needs mine"):
        predict(new[6:7])
    as_trained = table[:2].assign(dose=[1, 2], mmse=[table.mmse[0], table.mmse.mean()])
    assert predict(as_trained).score.iloc[0] == pytest.approx(together.score.iloc[0], abs=1e-5)
    assert predict(as_trained.assign(dose=39)).score.iloc[0] != pytest.approx(together.score.iloc[0], abs=1e-5)


def test_the_command_finds_a_models_columns_and_features_that_are_now_covariates(volumes):
    own = volumes.volumes.rename(columns={"Measure:volume": "participant_id", "eTIV": "skull"})
    write_tsv(volumes.root / "phenotype/mine.tsv", own)
    write_tsv(volumes.root / "participants.tsv", volumes.people.assign(dose=np.arange(40) % 2 + np.arange(40) / 50))
    assert volumes.group("--features", "mine", "--adjust", "Dose") == 0
    model = volumes.output / "group/auto/contrast-ADvsCN_model"
    expected = bidsapp.load_model(model).predict(bidsapp.load_dataset(volumes.root, volumes.output), n_cpus=1)
    assert apply(volumes, model, "--columns", "head_size=skull") == 0
    assert_allclose(volumes.table("predictions", "applied").score, expected.score, atol=1e-5)


def test_someone_with_other_settings_stops_nobody_else(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1/output.tar.gz", tmp_path, filter="data")
    models = map(bidsapp.load_model, sorted((tmp_path / "models").iterdir()))
    model = next(model for model in models if "voxel_size" in model.layout.settings)
    before = model.predict(bidsapp.load_dataset(tmp_path / "study", tmp_path / "output"), n_cpus=1)
    for path in (tmp_path / "output" / before.participant_id[0]).glob("**/func/*_record.json"):
        record = json.loads(path.read_text())
        record["Settings"]["voxel_size"] += 1
        path.write_text(json.dumps(record))
    after = model.predict(bidsapp.load_dataset(tmp_path / "study", tmp_path / "output"), n_cpus=1)
    assert_allclose(after.score, before.score[1:], atol=1e-5)


def test_the_card_says_what_the_model_is_and_holds(volumes, model, tmp_path):
    card = (model / "README.md").read_text()
    assert WARNING in card
    assert naming(card, "20 AD", "20 CN")
    assert f"{metric(model.parent).value:.2f} (95% interval" in card
    assert not bidsapp.load_model(model).card.holds_individuals
    assert "features**: No" in card
    assert "sub-" not in (model / "model.json").read_text()
    holder = volumes.evaluate(recipe="lama2017", folds=2).models["ADvsCN"]
    holder.save(tmp_path / "holder")
    assert holder.card.holds_individuals
    assert "features**: Yes" in (tmp_path / "holder/README.md").read_text()


def test_features_made_with_other_settings_are_refused(study, features, tmp_path, capsys):
    dataset = bidsapp.load_dataset(study, features, features="reho")
    only_model(evaluate(dataset, features="reho", contrast="AD:CN")).save(tmp_path / "model")
    output = tmp_path / "out"
    assert (
        alzlearn(study, output, "participant", "--participant-label", "001", "--voxel-size", COARSE, "--fwhm", 4) == 0
    )
    assert alzlearn(study, output, "group", "--apply-model", tmp_path / "model") == 2
    assert "trained on features whose" in capsys.readouterr().err


def test_a_file_can_name_only_our_steps_and_hold_only_numbers(volumes, model, capsys):
    text = (model / "model.json").read_text()
    # Whoever edits a model can give it a new digest too.
    content = json.loads(text.replace('"step": "curved_ridge"', '"step": "os.system"'))
    del content["digest"], content["arrays_digest"]
    write_model_files(model, content, dict(np.load(model / "arrays.npz")))
    assert apply(volumes, model) == 2
    (model / "model.json").write_text(json.dumps(json.loads(text) | {"format_version": 99}))
    assert apply(volumes, model) == 2
    (model / "model.json").write_text(text)
    np.savez(model / "arrays.npz", array0=np.array([{}], dtype=object))
    assert apply(volumes, model) == 2
    messages = capsys.readouterr().err
    assert all(words in messages for words in ("KeyError: 'os.system'", "Upgrade alzlearn", "allow_pickle=False"))


@pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parents[1] / "stored").glob("format-*")), ids=lambda path: path.name
)
def test_what_a_release_stored_still_opens(stored, tmp_path):
    """Simulated features, a recipe, and models that between them use every step, as that format has them."""
    shutil.unpack_archive(stored / "output.tar.gz", tmp_path, filter="data")
    study, output = tmp_path / "study", tmp_path / "output"
    for model in sorted((tmp_path / "models").iterdir()):
        assert alzlearn(study, output, "group", "--apply-model", model, "--name", "applied") == 0
        assert_allclose(
            read_tsv(output / "group/applied/predictions.tsv").score,
            read_tsv(model / "scores.tsv").score,
            rtol=1e-3,
            atol=1e-4,
        )
    assert load_recipe(str(tmp_path / "recipe.toml")).primary.steps[0].steps[-1].grid == {"n_hidden": [5, 9]}
