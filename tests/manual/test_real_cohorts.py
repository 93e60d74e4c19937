"""The figures that the docs promise, on real cohorts."""

import re
import shutil

import numpy as np
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import bidsapp
from bidsapp.analysis.verdict import Conclusion
from bidsapp.clinical.freesurfer_names import is_version_dependent
from tests.analysis.verdicts import verdict_of
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.studies import QUICK, alzlearn, metric, read_tsv, start_alzlearn, write_tsv

SENIORS = ("--include", "age>=60")


class RealCohort:
    def __init__(self, root, output):
        self.root, self.output = root, output
        assert alzlearn(root, output, "participant", "--n-cpus", 1) == 0

    def analyse(self, name, *options):
        assert alzlearn(self.root, self.output, "group", "--name", name, "--n-cpus", 1, *options) == 0
        return self.output / "group" / name, bidsapp.Result.read(self.output, name)


@pytest.fixture(scope="module")
def oasis(data, tmp_path_factory):
    return RealCohort(data / "oasis1", tmp_path_factory.mktemp("oasis"))


@pytest.fixture(scope="module")
def abide(data, tmp_path_factory):
    return RealCohort(data / "abide", tmp_path_factory.mktemp("abide"))


def test_dementia_in_oasis(oasis):
    folder, result = oasis.analyse("auto", "--contrast", "AD:CN", *SENIORS)
    assert metric(folder).value >= 0.85
    assert metric(folder).p_value < 0.01
    assert (metric(folder).n, len(read_tsv(folder / "exclusions.tsv"))) == (188, 416 - 188)
    gain = verdict_of(result).gain
    assert gain.is_clear
    assert gain.is_imaging


def test_mmse_and_brain_age_in_oasis(oasis):
    def analysed(include, **question):
        dataset = bidsapp.load_dataset(oasis.root, oasis.output, recipe="auto", include=include, **question)
        return bidsapp.evaluate(dataset, **question, repeats=1, permutations=0, n_cpus=1)

    assert analysed("age>=60", predict="mmse").metrics.set_index(["model", "metric"])["value"]["fusion", "r2"] >= 0.2
    of_age = analysed("diagnosis_all_ages=CN", predict="age").metrics.set_index(["model", "metric"])["value"]
    assert of_age["fusion", "mae"] <= 7.8
    gaps = analysed(None, predict="age", train_on="diagnosis=CN").tables["gaps"].set_index("group")
    assert gaps.loc["AD", "difference_low"] > 3


def test_age_in_fcon1000(data):
    dataset = bidsapp.load_dataset(data / "fcon1000/fcon1000.csv", recipe="auto", predict="age")
    metrics = bidsapp.evaluate(dataset, predict="age", repeats=1, permutations=0, n_cpus=1).metrics
    assert metrics.set_index(["model", "metric"])["value"]["fusion", "mae"] <= 4.6


def test_time_to_dementia_in_paquid_is_as_good_as_coxs_model(data):
    question = {"time_to": "dementia", "follow_up": "years", "horizon": 10}
    result = bidsapp.evaluate(
        bidsapp.load_dataset(data / "paquid"), features="tests", permutations=0, n_cpus=1, **question
    )
    ours = result.metrics.set_index(["model", "metric"]).loc["fusion", "c_index"]
    assert (ours["n"], len(result.exclusions)) == (420, 80)
    assert ours["value"] >= 0.73

    tests = read_tsv(data / "paquid/phenotype/tests.tsv").set_index("participant_id")
    of_cox = []
    for _, rows in result.predictions.query("model == 'fusion'").groupby("repeat"):
        X, y = tests.loc[rows["participant_id"]], Surv.from_arrays(rows["event"] == 1, rows["years"])
        scores = np.zeros(len(rows))
        for fold in rows["fold"].unique():
            held_out = (rows["fold"] == fold).to_numpy()
            centred = (X - X[~held_out].mean()).fillna(0)
            scores[held_out] = CoxPHSurvivalAnalysis().fit(centred[~held_out], y[~held_out]).predict(centred[held_out])
        of_cox.append(concordance_index_censored(y["event"], y["time"], scores)[0])
    assert ours["value"] == pytest.approx(np.mean(of_cox), abs=0.01)


def test_young_controls_are_called_out(oasis):
    folder, result = oasis.analyse("ages", "--label-column", "diagnosis_all_ages", *QUICK)
    assert metric(folder).value > 0.93
    assert 0.8 < metric(folder, "auc_matched").value < 0.89
    assert verdict_of(result).shortcut.covariate == "age"


def test_the_structural_recipes_in_oasis(oasis):
    def analysed(recipe, **options):
        dataset = bidsapp.load_dataset(oasis.root, oasis.output, recipe=recipe, include="age>=60")
        return bidsapp.evaluate(dataset, recipe=recipe, repeats=1, permutations=0, n_cpus=1, **options)

    assert verdict_of(analysed("lama2017", contrast="AD:CN")).plain.value >= 0.78
    result = analysed("khatri2020", folds=2)
    assert list(result.summary.skipped_blocks) == ["thickness", "area", "volume", "csf", "apoe"]
    assert [set(found.shares.values()) for found in result.findings if found.kind == "skipped_blocks"] == [{0}]


def test_autism_in_abide(abide):
    folder, _ = abide.analyse("auto", "--contrast", "ASD:control", *QUICK)
    assert metric(folder).n == 386  # twelve moved too much
    assert metric(folder).value >= 0.69
    assert metric(folder).value == pytest.approx(metric(folder, model="tangent").value, abs=0.02)


def test_a_model_from_three_sites_scores_the_fourth_in_a_new_process(abide):
    folder, _ = abide.analyse("three", "--include", "site!=NYU", "--features", "tangent", *QUICK, "--folds", 2)
    process = start_alzlearn(
        abide.root,
        abide.output,
        "group",
        "--apply-model",
        folder / "contrast-ASDvscontrol_model",
        "--include",
        "site=NYU",
    )
    process.communicate()
    assert metric(abide.output / "group/applied").value > 0.6


def test_labels_that_depend_only_on_site_give_a_headline_at_chance(abide, tmp_path):
    people = read_tsv(abide.root / "participants.tsv")
    is_case = np.random.default_rng(0).random(398) < people.site.map({"NYU": 0.2, "PITT": 0.2, "UCLA": 0.8, "USM": 0.8})
    sham = write_tsv(tmp_path / "sham.tsv", people[["participant_id"]].assign(sham=np.where(is_case, "AD", "CN")))
    folder, result = abide.analyse(
        "sham", "--clinical", sham, "--label-column", "sham", "--features", "thickness", "subcortical", *QUICK
    )
    assert metric(folder).value > 0.65
    matched = metric(folder, "auc_matched")
    assert matched.ci_low < 0.5 < matched.ci_high
    verdict = verdict_of(result)
    assert (verdict.conclusion, verdict.matched.value) == (Conclusion.INTERVAL_REACHES_CHANCE, matched.value)


def test_a_model_of_oasis_scores_later_versions_of_freesurfer(oasis, data, tmp_path):
    folder, _ = oasis.analyse("versions", "--contrast", "AD:CN", *SENIORS, *QUICK)
    model = bidsapp.load_model(folder / "contrast-ADvsCN_model")

    def explained(root):
        output = tmp_path / f"{root.name}_out"
        assert alzlearn(root, output, "participant", "--n-cpus", 1) == 0
        return model.explain(bidsapp.load_dataset(root, output, apply_model=model))

    # Version 8 counts the fluid around the brain too, and leaves some small labels empty.
    version_8 = shutil.copytree(data / "ds004604", tmp_path / "version_8", copy_function=shutil.copyfile)
    for path in version_8.glob("derivatives/freesurfer/*/stats/aseg.stats"):
        text = re.sub(r"cvs_version .*", "cvs_version 8.2.0", path.read_text())
        text = re.sub(r"\S+(?= +CSF )", "310000", text)
        path.write_text(re.sub(r"\S+(?= +(\w+-vessel|\w+-choroid-plexus|Optic-Chiasm) )", "0", text))

    as_7, as_8 = explained(data / "ds004604"), explained(version_8)
    for explanation in (as_7, as_8):
        assert not any(map(is_version_dependent, explanation.contributions["feature"]))
        assert "missing_features" not in set(explanation.flags["kind"])
    assert as_7.predictions["score"].notna().sum() == 50
    assert as_8.predictions["score"].tolist() == as_7.predictions["score"].tolist()
