import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import bidsapp
from bidsapp.analysis.verdict import Conclusion
from bidsapp.cohort.connectomes import Lengths, series_files
from tests.analysis.verdicts import verdict_of
from tests.facts import naming
from tests.questions.frames import value
from tests.studies import (
    COARSE,
    QUICK,
    TableStudy,
    alzlearn,
    first_screen,
    metric,
    one_run,
    snapshot,
    write_tsv,
)


def test_the_outputs_keep_their_contract(volumes):
    assert volumes.group("--repeats", 3, "--permutations", 49, "--prevalence", 0.1) == 0
    metrics, predictions, folder = volumes.table("metrics"), volumes.table("predictions"), volumes.output / "group/auto"
    assert list(metrics) == ["contrast", "model", "role", "metric", "value", "ci_low", "ci_high", "p_value", "n"]
    assert list(predictions)[:9] == [
        "contrast",
        "model",
        "repeat",
        "fold",
        "participant_id",
        "session_id",
        "truth",
        "predicted",
        "score",
    ]
    assert list(volumes.table("exclusions"))[:4] == ["participant_id", "session_id", "label", "reason"]
    assert ((metrics.ci_low < metrics.value) & (metrics.value <= metrics.ci_high)).all()
    assert predictions.groupby(["repeat", "participant_id"])["fold"].nunique().max() == 1
    for model, rows in predictions.groupby("model"):
        repeats = [own for _, own in rows.groupby("repeat")]
        assert metric(folder, "auc", model).value == pytest.approx(
            np.mean([roc_auc_score(r.truth == "AD", r.score) for r in repeats])
        )
        assert metric(folder, "balanced_accuracy", model).value == pytest.approx(
            np.mean([balanced_accuracy_score(r.truth, r.predicted) for r in repeats])
        )
    null = volumes.table("null")["auc_matched"]
    assert metric(folder).p_value == pytest.approx((1 + (null[1:] >= null[0]).sum()) / 50) == pytest.approx(0.02)

    sensitivity, specificity = (metric(folder, name).value for name in ("sensitivity", "specificity"))
    assert volumes.table("prevalence").value[0] == pytest.approx(
        0.1 * sensitivity / (0.1 * sensitivity + 0.9 * (1 - specificity))
    )
    own = predictions.query("model == 'fusion'")
    assert volumes.table("calibration").brier[0] == pytest.approx(((own.probability - (own.truth == "AD")) ** 2).mean())
    assert set(volumes.table("subgroups").grouping) == {"sex", "site", "age"}
    weights = volumes.table("contrast-ADvsCN_weights").nsmallest(2, "pattern")
    assert set(weights.feature) == {"Left-Hippocampus", "Right-Hippocampus"}
    assert (weights.weight < 0).all()

    assert all("FormatVersion" in json.loads(path.with_suffix(".json").read_text()) for path in folder.glob("*.tsv"))
    verdict = verdict_of(bidsapp.Result.read(volumes.output))
    assert (verdict.conclusion, verdict.test.p_value) == (Conclusion.CLEAR, pytest.approx(0.02))
    assert verdict.gain.baseline.value == metric(folder, "auc", "baseline").value
    assert not re.search(
        r"""src="(?!data:)|href="(?!#|group/|sub-|quality|index|https://doi)|url\(""", volumes.report()
    )
    assert naming((folder / "methods.md").read_text(), "10-fold", "3 times")


@pytest.mark.parametrize(("scheme", "n_splits", "tested"), [("loo", 40, 40), ("holdout", 5, 60), ("site", 2, 40)])
def test_other_schemes(volumes, scheme, n_splits, tested):
    result = volumes.evaluate(cv=scheme, repeats=5 if scheme == "holdout" else 1)
    rows = result.predictions.query("model == 'fusion'").merge(volumes.people)
    assert (rows.groupby(["repeat", "fold"]).ngroups, len(rows)) == (n_splits, tested)
    assert scheme != "site" or rows.groupby("fold")["site"].nunique().max() == 1


def test_workers_and_the_order_of_rows_change_nothing_and_the_recipe_reruns_it(volumes, tmp_path):
    assert volumes.group("--seed", 5, "--include", "age>60", "--adjust", "age", "--permutations", 9) == 0
    shuffled = TableStudy(tmp_path / "shuffled")
    shuffled.people, shuffled.volumes = shuffled.people[::-1], shuffled.volumes.iloc[::-1, [0, *range(13, 0, -1)]]
    shuffled.write()
    recipe = volumes.output / "group/auto/recipe.toml"
    assert alzlearn(shuffled.root, shuffled.output, "group", "--recipe", recipe, "--name", "auto", "--n-cpus", 2) == 0
    for kind in ("predictions", "metrics", "null", "exclusions"):
        pd.testing.assert_frame_equal(shuffled.table(kind), volumes.table(kind), check_exact=True)


def test_nobody_leaves_silently(volumes):
    volumes.people.loc[0, "diagnosis"], volumes.people.loc[1, "age"], volumes.people.loc[2, "age"] = None, 40, None
    volumes.people.loc[3, "diagnosis"] = "FTD"
    volumes.people.loc[40] = ["sub-99", "AD", 70, "F", "north"]
    volumes.volumes.iloc[6, 1:] = volumes.volumes.iloc[4, 1:]
    volumes.volumes.iloc[9, 1:] = volumes.volumes.iloc[8, 1:]
    volumes.write()
    result = volumes.evaluate(contrast="AD:CN", include="age>=50")
    assert result.exclusions.set_index("participant_id")["reason"].to_dict() == {
        "sub-01": "has no diagnosis",
        "sub-02": "does not have age of at least 50 (it is 40)",
        "sub-03": "age is unknown, so a criterion cannot be checked: age of at least 50",
        "sub-04": "the label FTD is in no contrast",
        "sub-07": "has the same values of subcortical volumes as sub-05",
        "sub-09": "has the same values of subcortical volumes as sub-10, but another label",
        "sub-10": "has the same values of subcortical volumes as sub-09, but another label",
        "sub-99": "has no features: no input was found, or the participant level has not run",
    }
    assert value(result, column="n") == 33
    assert "duplicate_data" in [finding.kind for finding in result.findings]


def test_the_checks_find_a_confounded_cohort(tmp_path):
    study = TableStudy(tmp_path, 80)
    is_case = study.people.diagnosis == "AD"
    study.people["age"] += 14 * is_case
    study.people.loc[is_case & (study.people.index % 16 > 2), "site"] = "south"
    study.volumes = study.volumes[~(is_case & (study.people.index > 50))]
    study.write()
    assert study.group() == 0
    result = bidsapp.Result.read(study.output)
    assert {finding.variable for finding in result.findings if finding.kind == "groups_differ"} >= {"age", "site"}
    assert "uneven_exclusions" in [finding.kind for finding in result.findings]
    assert all(finding.text in first_screen(study.report()) for finding in result.findings)
    assert result.summary.contrasts[0].matching.covariates == ["age", "sex", "site"]
    assert verdict_of(result).shortcut.covariate == "age"


def test_labels_that_are_the_site_have_no_p_value(volumes):
    volumes.people["site"] = volumes.people["diagnosis"]
    volumes.write()
    assert volumes.group("--permutations", 9) == 0
    assert np.isnan(metric(volumes.output / "group/auto").p_value)
    result = bidsapp.Result.read(volumes.output)
    assert verdict_of(result).conclusion is Conclusion.CONFOUNDED
    assert result.summary.contrasts[0].matching.inseparable_from == ["site"]


def test_all_visits_keep_a_person_together_and_list_a_changed_label(tmp_path):
    study = TableStudy(tmp_path, 20, sessions=("_ses-M012", "_ses-M000"))
    for id, diagnosis in study.people[["participant_id", "diagnosis"]].to_numpy():
        later = "AD" if id == "sub-02" else diagnosis
        write_tsv(
            study.root / id / f"{id}_sessions.tsv",
            {"session_id": ["ses-M012", "ses-M000"], "diagnosis": [later, diagnosis]},
        )
    assert study.group("--sessions", "all") == 0
    assert set(study.evaluate().predictions.session_id) == {"ses-M000"}
    rows = study.table("predictions").query("model == 'fusion'")
    assert (
        len(rows),
        rows.groupby("participant_id")["fold"].nunique().max(),
        metric(study.output / "group/auto").n,
    ) == (39, 1, 20)
    assert study.table("exclusions").iloc[:, :4].to_numpy().tolist() == [
        ["sub-02", "ses-M012", "AD", "labelled AD, but CN at the first visit"]
    ]
    assert study.table("cohort").iloc[1][["label_table", "label_column", "label_visit"]].tolist() == [
        "sub-01_sessions.tsv",
        "diagnosis",
        "ses-M012",
    ]


def test_a_phenotype_table_is_a_block_joined_by_key_and_without_the_label(volumes):
    pet = volumes.people[["participant_id"]].assign(
        suvr=np.where(volumes.people.diagnosis == "AD", 1.5, 1.0) + np.linspace(0, 0.3, 40)
    )
    pet = pet.assign(
        group=(volumes.people.diagnosis == "AD").astype(int),
        tracer="PiB",
        DXCURREN=np.arange(40) % 2,
        SITEID=3,
        other=np.where(np.arange(40) % 7, np.arange(40) % 3, np.nan),
    )
    write_tsv(volumes.root / "phenotype/thickness.tsv", pet.sample(frac=1, random_state=0)[:-1])
    result = volumes.evaluate(features="thickness", label_column="diagnosis")
    assert (value(result), value(result, column="n")) == (1, 39)
    assert set(result.tables["contrast-ADvsCN_weights"].feature) == {"suvr", "other"}


def test_users_text_stays_text(volumes):
    hostile = "=1+<script>$\\x$../"
    volumes.people["diagnosis"] = volumes.people["diagnosis"].replace("AD", hostile)
    volumes.people["site"] = volumes.people["site"].replace("north", "@<img src=x>")
    volumes.write()
    assert volumes.group() == 0
    assert volumes.report().count("<script") == 1  # the page's own
    assert "<img src=x" not in volumes.report()
    assert "&lt;script&gt;" in volumes.report()
    assert set(volumes.table("predictions").truth) == {f"'{hostile}", "CN"}
    assert all(re.fullmatch(r"[\w.+-]+", path.name) for path in (volumes.output / "group").rglob("*"))


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    study = TableStudy(tmp_path_factory.mktemp("analysed"))
    assert study.group() == 0
    return study


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--contrast", "MCI:CN"], "nobody is labelled MCI. The labels are AD, CN"),
        (["--include", "age>79"], "validation needs 5 people in each class"),
        (["--include", "__import__('os')>1"], "no clinical table has the column"),
        (["--include", "agee>1"], "Did you mean 'age'"),
        (["--recipe", "nguyen2019"], "Nobody has any of the blocks reho"),
        (["--features", "subcorticl"], "Did you mean 'subcortical'"),
        (["--adjust", "education"], "has a value of education"),
        (["--folds", "21"], "has 20 people, too few for 21 folds"),
        (["--name", "../up"], "becomes a file name"),
        (["--fwhm", "4"], "belongs to the participant level"),
    ],
)
def test_an_analysis_that_cannot_start_says_why_and_leaves_the_last_one(analysed, capsys, options, message):
    before = snapshot(analysed.output)
    assert analysed.group(*options) == 2
    assert message in capsys.readouterr().err
    assert snapshot(analysed.output) == before


def test_different_parcellations_are_never_pooled(volumes, capsys):
    ids = volumes.people["participant_id"]
    for name, own in (("aparc", ids[:37]), ("aparc.DKTatlas", ids[37:])):
        write_tsv(
            volumes.root / f"derivatives/freesurfer/{name}.txt",
            {f"lh.{name}.thickness": own, "lh_insula_thickness": 3.0},
        )
    volumes.write()
    assert volumes.group() == 2
    assert "DKT for sub-38, sub-39, sub-40" in capsys.readouterr().err
    assert list(volumes.evaluate(features="subcortical").summary.blocks) == ["subcortical"]


def test_different_denoising_is_never_pooled(study, features, tmp_path, capsys):
    shutil.copytree(features, tmp_path / "out", ignore=shutil.ignore_patterns("group*", "*.png"))
    assert (
        alzlearn(
            study,
            tmp_path / "out",
            "participant",
            "--participant_label",
            "sub-002",
            "--denoise",
            "teipel2017",
            "--voxel-size",
            COARSE,
        )
        == 0
    )
    options = (study, tmp_path / "out", "group", "--dry-run", "--features", "reho")
    assert alzlearn(*options) == 2
    assert "teipel2017 for sub-002" in capsys.readouterr().err


def test_connectomes_of_one_protocol_are_cut_to_one_length(tmp_path):
    for number, n_volumes in ((1, 140), (2, 120), (3, 130)):
        one_run(tmp_path / "in", number, n_volumes=n_volumes)
    assert (
        alzlearn(
            tmp_path / "in",
            tmp_path / "out",
            "participant",
            "--voxel-size",
            COARSE,
            "--measures",
            "tangent",
            "--fd-threshold",
            0,
        )
        == 0
    )
    visits = bidsapp.load_dataset(tmp_path / "in", tmp_path / "out").visits
    sites = ["a", "a", "b"]
    lengths = Lengths.of(visits, pd.DataFrame({"site": sites}))
    assert [series_files(visit, site, lengths)[0].length for visit, site in zip(visits, sites, strict=True)] == [
        119,
        119,
        129,
    ]
    assert series_files(visits[2], "new", lengths)[0].length == round(129 * 119 / 139)


def test_a_persons_class_does_not_depend_on_the_other_contrasts(tmp_path):
    study = TableStudy(tmp_path, 24, sessions=("_ses-M00", "_ses-M24"))
    for number, (id, diagnosis) in enumerate(study.people[["participant_id", "diagnosis"]].to_numpy()):
        history = ["MCI", "AD"] if number < 6 else [diagnosis] * 2
        write_tsv(
            study.root / id / f"{id}_sessions.tsv", {"session_id": ["ses-M000", "ses-M024"], "diagnosis": history}
        )
    write_tsv(
        study.root / "sub-99/sub-99_sessions.tsv", {"session_id": ["ses-M024", "ses-M000"], "diagnosis": ["AD", "MCI"]}
    )
    write_tsv(
        study.root / "participants.tsv", {"participant_id": [*study.people.participant_id, "sub-99"]}
    )  # not scanned
    result = study.evaluate(contrast="AD:CN")
    assert result.tables["cohort"].label.value_counts().to_dict() == {"AD": 9, "CN": 9}
    assert set(result.exclusions.reason) == {"the label MCI is in no contrast"}


def test_the_label_is_never_a_covariate_or_a_feature(volumes, tmp_path, capsys):
    volumes.people["apoe4"] = volumes.people.index % 2
    volumes.write()
    volumes.evaluate(label_column="sex", contrast="M:F", harmonize="combat").models["MvsF"].save(tmp_path / "model")
    model = json.loads((tmp_path / "model/model.json").read_text())
    assert [block["name"] for block in model["blocks"]] == ["subcortical", "age", "site", "head_size"]
    assert volumes.group("--label-column", "apoe4", "--contrast", "1:0", "--features", "apoe") == 2
    assert "holds the label" in capsys.readouterr().err


def test_tables_and_columns_that_are_not_needed_do_not_stop_an_analysis(volumes):
    volumes.people = volumes.people.assign(education="high school", mmse=99).replace({"CN": "none"})
    volumes.people.loc[:3, "site"] = None
    write_tsv(volumes.root / "phenotype/codebook.tsv", {"variable": ["age"], "meaning": ["years"]})
    volumes.write()
    assert volumes.group("--contrast", "AD:none", "--cv", "site") == 0
    assert all(words in volumes.report() for words in ("codebook.tsv", "holds categories"))
    assert naming(volumes.report(), "MMSE", "not described")
    assert set(volumes.table("exclusions").reason) == {"has no site, so no fold can hold it"}


def test_a_row_that_is_taken_out_of_a_table_leaves_the_analysis_until_it_returns(volumes):
    whole, volumes.volumes = volumes.volumes, volumes.volumes[1:]
    volumes.write()
    assert volumes.group() == 0
    assert volumes.table("exclusions").reason.tolist() == [
        "FreeSurfer cannot be used: it is no longer among the inputs"
    ]
    volumes.volumes = whole
    volumes.write()
    assert volumes.group() == 0
    assert volumes.table("exclusions").empty


def test_a_dry_run_lists_and_writes_nothing(study, features, tmp_path, capsys):
    assert alzlearn(study, tmp_path / "out", "participant", "--dry-run", "--participant-label", "001", "040") == 0
    listed = capsys.readouterr().out
    assert re.search(r"would read .*sub-001.*preproc_bold.nii.gz", listed)
    assert re.search(r"leave out sub-040.*motion", listed)
    assert not (tmp_path / "out").exists()
    before = set(features.rglob("*"))
    assert alzlearn(study, features, "group", "--dry-run", *QUICK) == 0
    assert re.search(r"leave out sub-040.*motion", capsys.readouterr().out)
    assert set(features.rglob("*")) == before


def test_inputs_are_never_the_output(volumes):
    assert alzlearn(volumes.root, volumes.root, "participant") == 2
    assert alzlearn(volumes.root, volumes.root / "derivatives/freesurfer", "participant") == 2
    assert len(snapshot(volumes.root)) == 2
