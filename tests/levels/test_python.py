"""The Python calls: datasets, results and fitted models."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import bidsapp
from bidsapp import Dataset, InputError, Result
from tests.facts import naming
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.studies import STRUCTURES, snapshot, write_tsv

QUICK = {"permutations": 0, "repeats": 1, "n_cpus": 1}


@pytest.fixture
def dataset(volumes):
    return bidsapp.load_dataset(volumes.root, volumes.output)


@pytest.fixture
def table(volumes):
    """The same study as one data frame."""
    return volumes.people.join(volumes.volumes.drop(columns="Measure:volume"))


def test_importing_the_package_is_light():
    code = "import bidsapp, sys; assert not {'numpy', 'pandas'} & set(sys.modules); assert 'evaluate' in dir(bidsapp)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_evaluating_writes_nothing_needs_no_table_and_leaves_the_dataset_as_it_was(volumes):
    write_tsv(volumes.root / "phenotype/pet.tsv", volumes.people[["participant_id"]].assign(suvr=np.arange(40) % 3))
    dataset = bidsapp.load_dataset(volumes.root, volumes.output)
    people = dataset.people
    (volumes.root / "participants.tsv").unlink()
    (volumes.root / "phenotype/pet.tsv").unlink()
    before = snapshot(volumes.root.parent)
    with threadpool_limits(2):
        threads = threadpool_info()
        result = bidsapp.evaluate(dataset, features=["subcortical", "pet"], **QUICK | {"permutations": 19})
        assert threadpool_info() == threads
    assert result.metrics.query("role == 'primary' and metric == 'auc'").p_value.item() == 0.05
    assert snapshot(volumes.root.parent) == before
    pd.testing.assert_frame_equal(dataset.people, people)


def test_a_dataset_cannot_be_changed_but_can_be_pickled(dataset):
    with pytest.raises(dataclasses.FrozenInstanceError):
        dataset.visits = ()
    with pytest.raises(TypeError):
        dataset.specs["other"] = None
    covariates = dataset.covariates
    covariates["age"] = 0
    assert dataset.covariates.age.min() > 50
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(dataset)).people, dataset.people)


def test_a_result_reads_back_as_it_was_written(dataset, tmp_path):
    result = bidsapp.evaluate(dataset, **QUICK | {"permutations": 9})
    assert result.write(tmp_path / "first", name="mine") == tmp_path / "first/group_mine.html"
    again = Result.read(tmp_path / "first", "mine")
    for stem in ("metrics", "predictions", "fits", "null"):
        pd.testing.assert_frame_equal(again.tables[stem], result.tables[stem], check_exact=True, obj=stem)
    again.write(tmp_path / "second")
    assert snapshot(tmp_path / "second") == snapshot(tmp_path / "first")


def test_findings_are_facts(volumes):
    volumes.people["age"] += 14 * (volumes.people.diagnosis == "AD")
    volumes.write()
    (finding,) = bidsapp.evaluate(bidsapp.load_dataset(volumes.root, volumes.output), **QUICK).findings
    assert (finding.kind, finding.contrast, finding.variable) == ("groups_differ", "ADvsCN", "age")
    assert finding.means == pytest.approx(volumes.people.groupby("diagnosis").age.mean().to_dict())


def test_a_data_frame_gives_the_folders_result(dataset, table):
    from_frame = Dataset.from_frame(table.sample(frac=1, random_state=0), block={"subcortical": "left-*,right-*"})
    ours, theirs = (bidsapp.evaluate(own, **QUICK) for own in (from_frame, dataset))
    pd.testing.assert_frame_equal(ours.predictions, theirs.predictions)
    assert_allclose(ours.models["ADvsCN"].predict(dataset).score, theirs.models["ADvsCN"].predict(from_frame).score)


def test_a_data_frames_leaks_are_no_features(table):
    is_case = table.diagnosis == "AD"
    table = table.reset_index().assign(
        MMSE=29 - 8 * is_case + table.index % 2, ill=is_case * 1, mean_fd=table.age / 300
    )
    dataset = Dataset.from_frame(table, include="age>65")
    assert [use.column for use in dataset.column_uses if use.role == "measurement"] == STRUCTURES
    assert set(dataset.people.participant_id) == set(table.participant_id[table.age > 65])
    assert {"head_size", "mean_fd", "age", "sex", "site"} == set(dataset.covariates)


def test_a_data_frames_visits_stay_with_their_person(table):
    later = table.assign(session_id="ses-M12", **{"Left-Caudate": table["Left-Caudate"] + 1})
    visits = pd.concat([later, table.assign(session_id="ses-M00")])
    assert set(bidsapp.evaluate(Dataset.from_frame(visits), **QUICK).predictions.session_id) == {"ses-M00"}
    rows = bidsapp.evaluate(Dataset.from_frame(visits, sessions="all"), **QUICK).predictions.query("model == 'fusion'")
    assert (len(rows), rows.groupby("participant_id").fold.nunique().max()) == (80, 1)


def test_a_loaded_model_is_also_an_estimator(dataset, table, tmp_path):
    bidsapp.evaluate(dataset, **QUICK).models["ADvsCN"].save(tmp_path / "model")
    model = bidsapp.load_model(tmp_path / "model")
    columns = [table[sorted(STRUCTURES)], table.age, pd.get_dummies(table.sex), pd.get_dummies(table.site), table.eTIV]
    X = pd.concat(columns, axis=1).to_numpy("f4")
    assert list(model.estimator.predict(X)) == list(model.predict(dataset).predicted)
    assert model.card.groups == {"AD": 20, "CN": 20}


def test_notebooks_show_the_verdict_and_keep_users_text_as_text(table):
    dataset = Dataset.from_frame(table.replace({"diagnosis": {"AD": "<b>ill</b>"}}))
    result = bidsapp.evaluate(dataset, **QUICK)
    for shown in (dataset, result, *result.models.values()):
        assert "&lt;b&gt;ill" in shown._repr_html_()
        assert "<b>" not in shown._repr_html_()
        assert len(repr(shown)) < 500
    auc = result.metrics.query("role == 'primary' and metric == 'auc'").value.item()
    assert f"{auc:.2f}</strong>" in result._repr_html_()


def test_a_recipes_cohort_is_never_ignored(volumes, dataset, tmp_path):
    bidsapp.evaluate(bidsapp.load_dataset(volumes.root, volumes.output, include="age>70"), **QUICK).write(
        tmp_path / "o"
    )
    recipe = tmp_path / "o/group/auto/recipe.toml"
    with pytest.raises(InputError, match="Give load_dataset the recipe too"):
        bidsapp.evaluate(dataset, recipe=recipe)
    again = bidsapp.evaluate(bidsapp.load_dataset(volumes.root, volumes.output, recipe=recipe), recipe=recipe, n_cpus=1)
    pd.testing.assert_frame_equal(again.metrics, Result.read(tmp_path / "o").metrics)


def test_mistakes_are_named(dataset, table):
    with pytest.raises(TypeError, match="Did you mean 'permutations'"):
        bidsapp.evaluate(dataset, permutation=0)
    with pytest.raises(TypeError, match=r"Dataset\.from_frame"):
        bidsapp.evaluate(table)
    with pytest.raises(InputError, match=r"`folds`: '1' .* 2 or more"):
        bidsapp.evaluate(dataset, folds=1)
    with pytest.raises(InputError, match=r"'Left-Hipocampus' matches no column .* Did you mean 'Left-Hippocampus'"):
        Dataset.from_frame(table, block={"mine": ["Left-Hipocampus"]})


def test_the_methods_say_only_what_ran(table):
    alone = Dataset.from_frame(table.drop(columns=["site", "eTIV"]), block={"subcortical": "*-*"})
    methods = bidsapp.evaluate(alone, **QUICK | {"permutations": 9}).methods
    assert not any(words in methods for words in ("site", "head size", "stacking", "FreeSurfer", "ComBat"))
    in_mm = table.assign(**table.filter(like="Right-") / 1500)
    whole = Dataset.from_frame(in_mm, block={"subcortical": "Left-*", "thickness": "Right-*"})
    methods = bidsapp.evaluate(whole, harmonize="combat", **QUICK | {"permutations": 9}).methods
    assert naming(methods, "log head size", "removed", "subcortical volumes")
    assert not naming(methods, "log head size", "removed", "cortical thickness")
    assert naming(methods, "harmonised", "cortical thickness", "sites", "without the labels", "preserved", "age")
    assert all(words in methods for words in ("within sites", "stacking"))
