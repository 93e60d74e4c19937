import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from bidsapp.recipes.schema import load_recipe
from tests.studies import COARSE, QUICK, TableStudy, alzlearn, metric, read_tsv, write_tsv


@pytest.fixture
def model(volumes):
    assert volumes.group("--harmonize", "combat") == 0
    return volumes.output / "group/auto/contrast-ADvsCN_model"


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
    assert "Some sites were not in the training set" in new.report("applied")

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
    assert new.table("findings", "applied").evidence.tolist() == ["1", "Left-Hippocampus"]


def test_the_card_says_what_the_model_is_and_holds(volumes, model):
    card = (model / "README.md").read_text()
    assert "For research, not for diagnosis" in card
    assert "20 AD and 20 CN" in card
    assert f"{metric(model.parent).value:.2f} (95% interval" in card
    assert "Holds individuals' features**: No" in card
    assert "sub-" not in (model / "model.json").read_text()
    assert volumes.group("--recipe", "lama2017", "--folds", 2) == 0
    assert (
        "Holds individuals' features**: Yes"
        in (volumes.output / "group/lama2017/contrast-ADvsCN_model/README.md").read_text()
    )


def test_features_made_with_other_settings_are_refused(study, features, tmp_path, capsys):
    assert (
        alzlearn(study, features, "group", "--name", "reho", "--features", "reho", "--contrast", "AD:CN", *QUICK) == 0
    )
    assert (
        alzlearn(study, tmp_path, "participant", "--participant-label", "001", "--voxel-size", COARSE, "--fwhm", 4) == 0
    )
    assert alzlearn(study, tmp_path, "group", "--apply-model", features / "group/reho/contrast-ADvsCN_model") == 2
    assert "The model was trained on features whose" in capsys.readouterr().err


def test_a_file_can_name_only_our_steps_and_hold_only_numbers(volumes, model, capsys):
    text = (model / "model.json").read_text()
    (model / "model.json").write_text(text.replace('"step": "ridge"', '"step": "os.system"'))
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
        assert alzlearn(study, output, "group", "--apply-model", model) == 0
        assert_allclose(
            read_tsv(output / "group/applied/predictions.tsv").score,
            read_tsv(model / "scores.tsv").score,
            rtol=1e-3,
            atol=1e-4,
        )
    assert load_recipe(str(tmp_path / "recipe.toml")).primary.steps[0].steps[-1].grid == {"n_hidden": [5, 9]}
