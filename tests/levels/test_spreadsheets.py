"""A spreadsheet as the whole study."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bidsapp
from bidsapp import Dataset, InputError
from bidsapp.cohort.availability import require_blocks
from bidsapp.evaluation import plan_analysis
from tests.analysis.verdicts import verdict_of
from tests.facts import naming
from tests.studies import QUICK, STRUCTURES, alzlearn, metric, read_tsv, snapshot, write_tsv
from tests.test_docs import examples

FAST = {"permutations": 0, "repeats": 1, "folds": 3, "n_cpus": 1}
N = 40
IS_CASE = np.arange(N) % 2 == 0


def noise(seed, mean=0.0, sd=1.0):
    return np.random.default_rng(seed).normal(mean, sd, N).round(4)


def sheet(**columns):
    people = {
        "participant_id": [f"sub-p{number:02d}" for number in range(N)],
        "diagnosis": np.where(IS_CASE, "AD", "CN"),
        "age": noise(0, 72, 6),
        "nfl": noise(1) + IS_CASE,
        "GFAP (pg/ml)": noise(2),
    }
    return pd.DataFrame(people | columns)


def automatic(dataset):
    used = require_blocks(dataset.everyone, [])
    return {name: list(used.table_of(name)) for name in used.specs}


def roles(cohort):
    return {use.column: str(use.role) for use in cohort.column_uses}


def test_the_csf_panel_reaches_its_baseline(data):
    dataset = bidsapp.load_dataset(data / "csf_panel/csf_panel.csv", recipe="auto")
    result = bidsapp.evaluate(dataset, contrast="Impaired:Control", n_cpus=1)
    assert verdict_of(result).plain.value >= 0.88
    assert result.tables["contrast-ImpairedvsControl_weights"].feature.nunique() == 127
    assert set(result.tables["cohort"].sex) == {"F", "M"}


def test_oasis_in_one_workbook_gives_the_folders_result(data, tmp_path):
    study = data / "oasis1"
    volumes = read_tsv(study / "derivatives/freesurfer/aseg_table.tsv")
    merged = read_tsv(study / "participants.tsv").merge(
        volumes, how="left", left_on="participant_id", right_on="Measure:volume"
    )
    merged.to_excel(tmp_path / "oasis.xlsx", index=False)
    labelled = merged.participant_id[merged.diagnosis.notna() & merged.IntraCranialVol.notna()]
    assert alzlearn(study, tmp_path / "out", "participant", "--participant-label", *labelled) == 0
    ours, theirs = (
        bidsapp.evaluate(bidsapp.load_dataset(path, tmp_path / "out"), contrast="AD:CN", **FAST)
        for path in (tmp_path / "oasis.xlsx", study)
    )
    pd.testing.assert_frame_equal(ours.predictions, theirs.predictions)
    pd.testing.assert_frame_equal(ours.metrics, theirs.metrics)


def test_the_command_from_the_dry_run_to_forgetting(tmp_path, capsys):
    path = tmp_path / "study.csv"
    sheet(MMSE=29 - 6 * IS_CASE + noise(3).round().clip(-1, 1), hand="left").to_csv(path, index=False, sep=";")
    out = tmp_path / "out"
    assert alzlearn(path, out, "participant") == 0
    assert "participant level is not needed" in capsys.readouterr().err
    assert alzlearn(path, out, "group", "--dry-run") == 0
    printed = capsys.readouterr().out
    assert re.search(r"nfl .*study.csv.*: measurement, .* features\n", printed)
    assert re.search(r"MMSE .*study.csv.*: test or rating\n", printed)
    assert not out.exists()

    assert alzlearn(path, out, "group", *QUICK, "--folds", 3, "--block", "mine=N*,mmse") == 0
    assert ">Test or rating</td><td>mine</td>" in (out / "group_auto.html").read_text()
    assert naming((out / "group/auto/methods.md").read_text(), "7 columns", "study.csv", 2, "features")
    assert metric(out / "group/auto", model="fusion_without_scores").value < metric(out / "group/auto").value
    recipe = out / "group/auto/recipe.toml"
    again = bidsapp.evaluate(bidsapp.load_dataset(path, recipe=recipe), recipe=recipe, n_cpus=1)
    pd.testing.assert_frame_equal(again.metrics, bidsapp.Result.read(out).metrics)

    assert alzlearn(path, out, "group", "--forget", "p07") == 0
    assert not [path for path, content in snapshot(out).items() if b"sub-p07" in content]


def test_the_manuals_example_is_what_the_dry_run_prints(tmp_path, capsys):
    sheet_text, printed = examples("guides/spreadsheet.md", "text")
    header, *rows = sheet_text.split()
    table = pd.DataFrame([row.split(",") for row in rows] * (N // 2), columns=header.split(","))
    varied = {name: table[name].astype(float) * noise(len(name), 1, 0.5) for name in table.columns[5:]}
    table.assign(id=sheet().participant_id, **varied).to_csv(tmp_path / "clinic.csv", index=False)
    assert alzlearn(tmp_path / "clinic.csv", tmp_path / "out", "group", "--dry-run") == 0
    assert printed in capsys.readouterr().out


LEAKS = {
    "ID or row number": ["Unnamed: 0", "IMAGEUID", "Scan No", "counter"],
    "visit, date or time": ["Years_bl", "mri_date", "birth_year"],
    "other diagnosis or outcome": ["converted", "time_to_AD", "follow_up_years", "last_dx", "AgeAtOnset"],
    "test or rating": ["CDR_SB", "FAQ", "MoCA"],
    "background": ["SES", "age_x", "batch"],
    "scan quality": ["euler_number", "lhSurfaceHoles", "CNR", "OVERALLQC", "avg_en"],
    "whole-brain summary": ["BrainSegVolNotVent", "lh_MeanThickness_thickness", "LSurfArea"],
    "value of another visit": ["nfl_bl", "nfl_m24"],
    "measurement": ["EN_RAGE", "IL_6", "wmh_vol", "ctx-lh-entorhinal_SUVR", "brain_age_gap", "CXCL13_BL", "CSF"],
}


def test_only_measurements_are_features_unasked():
    names = [name for group in LEAKS.values() for name in group]
    table = sheet(**{name: noise(seed) for seed, name in enumerate(names, 10)}).assign(
        counter=np.arange(N)[::-1] + 100,
        ill=np.where(np.arange(N) < 3, np.nan, IS_CASE),
        nearly=np.where(np.arange(N) < 2, ~IS_CASE, IS_CASE) * 1,
        severity=IS_CASE * (1 + np.arange(N) % 3),
        dose=np.where(IS_CASE, noise(4), np.nan),
        carrier=(np.arange(N) % 10 < 6) & IS_CASE | (np.arange(N) % 10 == 1),
        genotype="3/4",
    )
    expected = {name: role for role, group in LEAKS.items() for name in group}
    expected |= dict.fromkeys(("ill", "nearly", "severity"), "recodes the label")
    expected |= {"dose": "known in one group only", "genotype": "text", "diagnosis": "label", "age": "covariate"}
    dataset = Dataset.from_frame(table)
    assert {name: roles(dataset.everyone)[name] for name in expected} == expected
    assert automatic(dataset) == {"features": sorted([*LEAKS["measurement"], "carrier", "nfl", "GFAP (pg/ml)"])}

    wild = Dataset.from_frame(table, block={"all": "*"})
    assert not {"ill", "counter", "CNR", "converted", "Years_bl"} & set(wild.everyone.table_of("all"))
    named = Dataset.from_frame(table, block={"mine": ["nfl", "ill", "CNR"]})
    assert automatic(named) == {"mine": ["CNR", "ill", "nfl"]}
    assert named.specs["mine"].score_columns == ("ill",)
    with pytest.raises(InputError, match="diagnosis has the role 'label'"):
        Dataset.from_frame(table, block="mine=diagnosis")


@pytest.mark.parametrize("form", ["({:.2f})", "{:.2f}-", "{:.2f} pg/ml"])
def test_badly_written_numbers_are_an_error_and_no_text(form):
    table = sheet(tau=[form.format(value) for value in noise(3, 5000, 100)])
    with pytest.raises(InputError, match="row 1, column tau"):
        automatic(Dataset.from_frame(table))


def test_dates_and_minus_signs_are_known_by_their_cells():
    dataset = Dataset.from_frame(sheet(MRT="12.03.2020", z=[f"\N{MINUS SIGN}{n}.5" for n in range(N)]))
    assert roles(dataset.everyone)["MRT"] == "visit, date or time"
    assert_allclose(dataset.everyone.table_of("features").z, -0.5 - np.arange(N))


def test_a_column_that_is_named_as_a_covariate_is_no_feature():
    dataset = Dataset.from_frame(sheet(Coil=np.arange(N) % 3, APOE4=np.arange(N) % 5 // 2))
    used = plan_analysis(dataset, "auto", {"match_on": "coil", "baseline": "apoe"}).cohort
    assert list(used.table_of("features")) == ["GFAP (pg/ml)", "nfl"]
    assert roles(used)["Coil"] == roles(used)["APOE4"] == "covariate"
    assert {"Coil", "apoe"} <= set(used.covariates)


def test_a_column_called_male_is_the_sex_unless_it_is_a_block():
    table = sheet(male=np.arange(N) % 3 // 2)
    dataset = Dataset.from_frame(table)
    assert dataset.covariates.sex[:3].tolist() == ["F", "F", "M"]
    assert automatic(dataset) == {"features": ["GFAP (pg/ml)", "nfl"]}
    assert automatic(Dataset.from_frame(table, block="own=male")) == {"own": ["male"]}


def test_adnimerge(tmp_path):
    tests = (
        "CDRSB ADAS11 ADAS13 ADASQ4 RAVLT_immediate RAVLT_perc_forgetting LDELTOTAL DIGITSCOR TRABSCOR FAQ MOCA "
        "EcogPtMem EcogSPTotal mPACCdigit mPACCtrailsB"
    )
    volumes = ["Entorhinal", "Fusiform", "Hippocampus", "MidTemp", "Ventricles", "WholeBrain"]
    names = [*tests.split(), *volumes, "AV45", "FDG", "IMAGEUID", "TAU"]
    values = {name: noise(seed, 3000, 200) for seed, name in enumerate(names)}
    values |= {"ABETA": [">1700", *noise(1, 900, 100)[1:]], "ICV": noise(2, 1.5e6, 1e5), "MMSE": 20 + np.arange(N) % 7}
    first = pd.DataFrame(values | {f"{name}_bl": column for name, column in values.items()}).assign(
        RID=np.arange(N) + 2,
        PTID=[f"011_S_{number + 2:04d}" for number in range(N)],
        COLPROT="ADNI1",
        DX_bl=np.where(IS_CASE, "AD", "CN"),
        DX=np.where(IS_CASE, "Dementia", "CN"),
        AGE=70.0,
        PTMARRY="Married",
        APOE4=np.arange(N) % 3,
    )
    times = ("Month", "M", "Month_bl", "Years_bl")
    later = first.assign(VISCODE="m24", EXAMDATE="2008-01-05", FDG=1.0, **dict.fromkeys(times, 24))
    first = first.assign(VISCODE="bl", EXAMDATE="2006-01-05", **dict.fromkeys(times, 0))
    pd.concat([later, first]).to_csv(tmp_path / "merge.csv", index=False)

    dataset = bidsapp.load_dataset(tmp_path / "merge.csv", recipe="auto")
    assert automatic(dataset) == {"brain_volumes": volumes, "features": ["ABETA", "APOE4", "AV45", "FDG", "TAU"]}
    assert [dataset.specs[name].scales_with_head_size for name in ("brain_volumes", "features")] == [True, False]
    assert_allclose(dataset.covariates.age[:2], [70, 72])
    assert_allclose(dataset.everyone.with_planned_sessions().table_of("features").FDG, first.FDG)
    assert naming(require_blocks(dataset.everyone.with_planned_sessions(), []).notes, "1 values", ">1700")


def test_enigma_and_freesurfer_names_fall_into_their_blocks():
    table = sheet(
        Lhippo=noise(3, 4000, 300),
        L_entorhil_thickavg=noise(4, 3, 0.2),
        R_insula_surfavg=noise(5, 2000, 100),
        ICV=noise(6, 1500, 100),
        **{"rh_G_and_S_subcentral_thickness": noise(7, 3, 0.2), "lh.insula.volume": noise(8, 6000, 300)},
        **{"Left-Thalamus": IS_CASE * 7000, "Left-Thalamus-Proper": ~IS_CASE * 6000},
    )
    dataset = Dataset.from_frame(table)
    assert automatic(dataset) == {
        "thickness": ["lh_entorhinal", "rh_G&S_subcentral"],
        "area": ["rh_insula"],
        "volume": ["lh_insula"],
        "subcortical": ["Left-Hippocampus", "Left-Thalamus"],
        "features": ["GFAP (pg/ml)", "nfl"],
    }
    assert dataset.everyone.table_of("subcortical")["Left-Thalamus"].tolist() == [7000, 6000] * 20
    assert_allclose(dataset.covariates.head_size, 1000 * table.ICV)
    with pytest.raises(InputError, match="both hold Left-Hippocampus, but differ"):
        automatic(Dataset.from_frame(table.assign(Hippocampus_L=3000)))
    in_ml = Dataset.from_frame(sheet(Lhippo=noise(3, 4, 0.3)))
    assert automatic(in_ml) == {"features": ["GFAP (pg/ml)", "Lhippo", "nfl"]}
    assert naming(in_ml.notes, "Lhippo", "subcortical volumes", "mm^3")


def test_models_pass_between_sheets_and_studies(volumes, tmp_path):
    thickness = {f"lh_{name}_thickness": noise(len(name), 2.5, 0.2) for name in ("insula", "entorhinal", "fusiform")}
    cortex = pd.DataFrame({"lh.aparc.thickness": volumes.people.participant_id, **thickness})
    write_tsv(volumes.root / "derivatives/freesurfer/lh.txt", cortex)
    volumes.write()
    study = bidsapp.load_dataset(volumes.root, volumes.output)
    table = volumes.people.join(volumes.volumes[[*STRUCTURES, "eTIV"]]).assign(**thickness)
    spellings = {"Left-Hippocampus": "Lhippo", "Left-Thalamus": "Left.Thalamus.Proper", "eTIV": "ICV"}
    other = table.rename(columns=spellings | {"lh_insula_thickness": "L_insula_thickavg"}).iloc[:, ::-1]
    sheets = [Dataset.from_frame(table), bidsapp.load_dataset(write_tsv(tmp_path / "other.tsv", other))]

    scores = []
    for trained_on in (study, sheets[1]):
        model = bidsapp.evaluate(trained_on, **FAST).models["ADvsCN"]
        scores += [model.predict(dataset, n_cpus=1).score for dataset in (study, *sheets)]
    assert_allclose(scores, [scores[0]] * 6, atol=1e-6)


def test_a_model_finds_its_columns_in_a_sheet_without_ids_or_labels(tmp_path):
    table = sheet().drop(columns="participant_id")
    dataset = Dataset.from_frame(table, block={"plasma": ["nfl", "GFAP (pg/ml)"]})
    model = bidsapp.evaluate(dataset, **FAST).models["ADvsCN"]
    path = write_tsv(tmp_path / "new.tsv", {"gfap_pg_ml": table["GFAP (pg/ml)"][:1], "x": 5, "NfL": table.nfl[:1]})
    scored = model.predict(bidsapp.load_dataset(path), n_cpus=1)
    assert scored.score[0] == pytest.approx(model.predict(dataset, n_cpus=1).score[0])
    assert not scored.in_training_set[0]
    with pytest.raises(InputError, match="needs plasma"):
        model.predict(Dataset.from_frame(table[["age"]].assign(x=noise(5))))
    with pytest.raises(InputError, match="has no ID column"):
        bidsapp.load_dataset(path, clinical=write_tsv(tmp_path / "more.tsv", {"id": [1], "sex": "F"}))
    with pytest.raises(InputError, match="no IDs that say whose"):
        Dataset.from_frame(table.assign(visit=IS_CASE + 1))


def test_a_file_is_its_data_frame_and_dates_tell_visits_apart(tmp_path):
    table = pd.concat([sheet(date="2021-03-01", nfl=noise(5)), sheet(date="2020-01-31")])
    with pd.ExcelWriter(tmp_path / "visits.xlsx") as workbook:
        table.to_excel(workbook, index=False, startrow=2)
    from_file, from_frame = bidsapp.load_dataset(tmp_path / "visits.xlsx"), Dataset.from_frame(table)
    pd.testing.assert_frame_equal(from_file.people, from_frame.people)
    pd.testing.assert_frame_equal(from_file.everyone.table_of("features"), from_frame.everyone.table_of("features"))
    first = from_file.everyone.with_planned_sessions()
    assert {visit.session_id for visit in first.visits} == {"ses-20200131"}
    assert_allclose(first.table_of("features").nfl, sheet().nfl)


def test_clinical_tables_join_a_sheet_by_id(tmp_path):
    table = sheet(pet=noise(3))
    path = write_tsv(tmp_path / "study.tsv", table[["participant_id", "nfl"]])
    beside = write_tsv(tmp_path / "visits.tsv", table[["participant_id", "diagnosis", "age", "pet"]][::-1])
    dataset = bidsapp.load_dataset(path, clinical=beside)
    assert dataset.people.label.tolist() == table.diagnosis.tolist()
    assert automatic(dataset) == {"features": ["nfl"]}
    assert_allclose(dataset.everyone.table_of("visits").pet, table.pet)
    mixed = bidsapp.load_dataset(path, clinical=beside, block="both=nfl,PET")
    assert_allclose(mixed.everyone.table_of("both"), table[["nfl", "pet"]])


def test_a_folder_of_phenotype_tables_needs_no_participant_level(tmp_path):
    table = sheet(MMSE=25)
    root = tmp_path / "study"
    write_tsv(root / "participants.tsv", table[["participant_id", "diagnosis", "age"]])
    write_tsv(root / "phenotype/blood.tsv", table.drop(columns=["diagnosis", "age"]))
    write_tsv(root / "phenotype/cognition.tsv", table[["participant_id"]].assign(words=noise(3)))
    dataset = bidsapp.load_dataset(root)
    assert automatic(dataset) == {"features": ["GFAP (pg/ml)", "nfl"]}
    pd.testing.assert_frame_equal(
        dataset.everyone.table_of("features"), Dataset.from_frame(table).everyone.table_of("features")
    )
    assert alzlearn(root, root / "derivatives/out", "group", "--dry-run") == 0
    assert alzlearn(root, root, "group") == 2
    (root / "derivatives/freesurfer").mkdir(parents=True)
    with pytest.raises(InputError, match="Run the participant level first"):
        bidsapp.load_dataset(root, tmp_path / "out")


def test_a_block_joins_the_scans_of_a_study(volumes):
    write_tsv(volumes.root / "phenotype/blood.tsv", volumes.people[["participant_id"]].assign(a=noise(1), b=noise(2)))
    dataset = bidsapp.load_dataset(volumes.root, volumes.output, block="plasma=a")
    assert automatic(dataset) == {"subcortical": sorted(STRUCTURES), "plasma": ["a"]}
    with pytest.raises(InputError, match="something else of that name"):
        bidsapp.load_dataset(volumes.root, volumes.output, block="subcortical=a")


def test_a_clinics_own_names_give_the_ids_and_the_volumes():
    volumes = {"Temporal horn L (ml)": noise(3, 3.5, 0.3), "Amygdala_R_cm3": noise(4, 1.5, 0.1)}
    others = {"ttau_pg_ml": noise(5, 900, 99), "Thalamus flow (ml/min)": noise(6, 5)}
    dataset = Dataset.from_frame(sheet(**volumes, **others).rename(columns={"participant_id": "Patient No"}))
    assert dataset.people["participant_id"].tolist() == sheet()["participant_id"].tolist()
    assert automatic(dataset)["brain_volumes"] == sorted(volumes)


def test_yes_and_no_are_one_and_zero_where_they_are_named():
    smokes = np.where(np.arange(N) == 5, np.nan, np.arange(N) % 3 == 0)
    table = sheet(smoker=pd.Series(smokes).map({1: "Yes", 0: "no"}))
    assert automatic(Dataset.from_frame(table)) == {"features": ["GFAP (pg/ml)", "nfl"]}
    assert_allclose(Dataset.from_frame(table, block="mine=nfl,smoker").everyone.table_of("mine")["smoker"], smokes)


@pytest.mark.parametrize(
    "question",
    [{}, {"predict": "age"}, {"cutoff": "age>72"}, {"time_to": "dementia", "follow_up": "years"}],
    ids=["classes", "number", "cutoff", "time"],
)
def test_a_sheet_without_measurements_is_told_so(question):
    table = sheet(dementia=np.arange(N) % 3 == 0, years=noise(3, 5)).drop(columns=["nfl", "GFAP (pg/ml)"])
    with pytest.raises(InputError, match="no numeric columns that are features unasked"):
        bidsapp.evaluate(Dataset.from_frame(table), **question, **FAST)
