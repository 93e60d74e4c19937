"""What is declared comes first, a guess is checked against the values, and what stays open is asked once."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from sklearn.metrics import roc_auc_score

import bidsapp
from bidsapp import Dataset, InputError
from bidsapp.clinical import files
from bidsapp.clinical.dictionary import OpenQuestions
from bidsapp.clinical.missing_values import suspect_codes
from bidsapp.evaluation import plan_analysis
from bidsapp.findings.features import ClassGivenAway
from tests.analysis.verdicts import verdict_of
from tests.clinical.untidy import clean_cohort, save, try_export, what_is_analysed
from tests.facts import naming, of_class, text_of
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.studies import QUICK, alzlearn, first_screen, read_tsv, write_tsv

FAST = {"permutations": 0, "repeats": 1, "folds": 3, "n_cpus": 1}
N = 60
IS_CASE = np.arange(N) % 2 == 0
TIME = {"time_to": "dementia", "follow_up": "years", "horizon": 2}


def noise(seed, mean=20.0, sd=3.0):
    return np.random.default_rng(seed).normal(mean, sd, N).round(2)


def sheet(**columns):
    people = {
        "id": [f"P{number:02}" for number in range(N)],
        "diagnosis": np.where(IS_CASE, "AD", "CN"),
        "age": noise(0, 72, 6),
        "sex": np.where(noise(1) > 20, "F", "M"),
        "nfl": noise(2) + 4 * IS_CASE,
        "gfap": noise(3, 200, 30),
    }
    return pd.DataFrame({name: values for name, values in (people | columns).items() if values is not None})


def followed(**columns):
    years = np.where(IS_CASE, noise(4, 3, 0.8), noise(5, 6, 0.8))
    return sheet(**{"diagnosis": None, "dementia": IS_CASE.astype(int), "years": years} | columns)


def visits(labels, **columns):
    """Return three yearly visits of people with MCI. Every second person then has the `labels`, in turn."""
    later = np.where(IS_CASE, np.resize(np.repeat(labels, 2), N), "MCI")
    first = sheet(diagnosis="MCI")
    rows = [first.assign(visit=f"V{n}", age=first.age + n, diagnosis=later if n else "MCI") for n in range(3)]
    return pd.concat(rows, ignore_index=True).assign(**columns)


@pytest.fixture
def plan(tmp_path):
    """Gives what an analysis of a table would use. `declared` maps columns to cells of a dictionary."""

    def planned(table, declared=None, **question):
        options = {}
        if declared:
            rows = pd.DataFrame([{"column": column} | cells for column, cells in declared.items()])
            rows.to_csv(tmp_path / "mine.csv", index=False)
            options["dictionary"] = tmp_path / "mine.csv"
        is_frame = isinstance(table, pd.DataFrame)
        dataset = Dataset.from_frame(table, **options) if is_frame else bidsapp.load_dataset(table, **options)
        return plan_analysis(dataset, "auto", question).cohort

    return planned


def features(cohort):
    return {block: list(cohort.table_of(block)) for block in cohort.specs}


def roles(cohort):
    return dict(cohort.column_table[["column", "role"]].to_numpy())


def outcomes(dataset):
    return np.array([visit.outcome.item() for visit in dataset.visits])


def asked(plan, table, **question):
    with pytest.raises(OpenQuestions) as raised:
        plan(table, **question)
    return [(item.column, item.field) for item in raised.value.questions]


@pytest.mark.parametrize("seed", range(30))
def test_an_untidy_export_gives_the_clean_result_or_names_its_column(seed, tmp_path):
    assert try_export(seed, tmp_path)[0] in ("same", "asked")


def test_the_property_can_fail(tmp_path):
    table, question = clean_cohort(np.random.default_rng(0))
    clean = what_is_analysed(save(table, tmp_path, "csv"), question, {})
    assert not clean.equals(
        what_is_analysed(save(table.fillna({"nfl": 20}).assign(gfap=table.gfap + 1), tmp_path, "csv"), question, {})
    )


def test_questions_come_together_with_a_draft_whose_answers_hold(tmp_path, capsys):
    counts = np.random.default_rng(0).integers(5, 25, N)
    table = followed(age=None, q7=noise(0, 72, 6), lesions=[99, *counts[1:]], dementia=None, cnsr=1 - IS_CASE)
    table.to_csv(tmp_path / "study.csv", index=False)
    command = (tmp_path / "study.csv", tmp_path / "out", "group", "--time-to", "cnsr", "--follow-up", "years", *QUICK)
    assert alzlearn(*command, "--dry-run") == 2
    assert "study.csv\tq7\t?" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()

    assert alzlearn(*command) == 2
    path = tmp_path / "out/dictionary.tsv"
    assert sorted(read_tsv(path).column) == ["cnsr", "lesions", "q7"]
    # One answer is given. The next draft keeps it, and does not replace the file that was edited.
    path.write_text(path.read_text().replace("q7\t?", "q7\tage"))
    assert alzlearn(*command, "--dictionary", path) == 2
    path = tmp_path / "out/dictionary2.tsv"
    path.write_text(path.read_text().replace("cnsr\t?", "cnsr\tcensored").replace("\t?\t", "\t99\t"))
    assert alzlearn(*command, "--dictionary", path) == 0

    folder = tmp_path / "out/group/auto"
    assert read_tsv(folder / "cohort.tsv").age.tolist() == table.q7.tolist()
    assert read_tsv(folder / "predictions.tsv").groupby("participant_id").event.first().tolist() == IS_CASE.tolist()
    columns = read_tsv(folder / "columns.tsv").set_index("column")
    assert columns.columns.tolist() == ["table", "role", "units", "visit", "missing_codes", "evidence"]
    assert columns.loc["lesions", "missing_codes"] == 99

    # The saved model reads the next table alike, without being told.
    table[:3].drop(columns=["cnsr", "years"]).to_csv(tmp_path / "new.csv", index=False)
    new = bidsapp.load_dataset(tmp_path / "new.csv", apply_model=next(folder.glob("*_model")))
    assert new.people.age.tolist() == table.q7[:3].tolist()
    assert new.everyone.table_of("features").lesions.isna().tolist() == [True, False, False]


def test_an_analysis_own_dictionary_changes_nothing(tmp_path, plan):
    untidy = {"Age at baseline": noise(0, 72, 6), "nfl_T2": noise(7), "nfl": None, "nfl_T1": noise(8), "age": None}
    sizes = {"eTIV": noise(5, 1.5e6, 1e5), "hippocampus_vol": noise(6, 3500, 300), "Left-Amygdala": noise(9, 1500, 99)}
    sheet(**untidy, **sizes, gfap=[-99, *noise(3, 200, 30)[1:]]).to_csv(tmp_path / "study.csv", index=False)
    first = bidsapp.evaluate(bidsapp.load_dataset(tmp_path / "study.csv"), output_dir=tmp_path / "out", **FAST)
    dataset = bidsapp.load_dataset(tmp_path / "study.csv", dictionary=tmp_path / "out/group/auto/columns.tsv")
    again = bidsapp.evaluate(dataset, **FAST)
    pd.testing.assert_frame_equal(first.predictions, again.predictions)
    pd.testing.assert_frame_equal(*(result.tables["columns"].drop(columns="evidence") for result in (first, again)))


def test_a_dictionary_overrules_names(plan):
    table = sheet(
        site=noise(4), Proband=np.arange(N) + 500, Gruppe=1 + IS_CASE, diagnosis=None, hippocampus=noise(5, 900)
    )
    declared = {
        "site": {"role": "measurement"},
        "id": {"role": "ignore"},
        "Proband": {"role": "participant_id"},
        "Gruppe": {"role": "label", "units": "1=CN; 2=AD"},
        "gfap": {"role": "ignore"},
        "nfl": {"units": "mL"},
        "hippocampus": {"units": "ms"},
    }
    cohort = plan(table, declared)
    assert features(cohort) == {"brain_volumes": ["nfl"], "features": ["hippocampus", "site"]}
    assert [spec.scales_with_head_size for spec in cohort.specs.values()] == [True, False]
    assert (cohort.visits[0].participant_id, cohort.visits[0].label) == ("sub-500", "AD")
    assert "site" not in cohort.covariates


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"nfl": {"role": "mesurement"}}, "line 2: 'mesurement' is no role. Did you mean 'measurement'"),
        ({"nlf": {"role": "ignore"}}, "line 2: there is no column nlf"),
        ({"nfl": {"rolle": "ignore"}}, "Did you mean 'role'"),
        ({"nfl": {"table": "other.csv", "role": "ignore"}}, "no table is called other.csv"),
    ],
)
def test_a_mistyped_dictionary_is_refused(plan, declared, message):
    with pytest.raises(InputError, match=message):
        plan(sheet(), declared)


@pytest.mark.parametrize("form", ["sav", "dta", "xpt", "json"])
def test_labels_and_missing_values_within_files_count(tmp_path, plan, form):
    table = sheet(age=None, v1=noise(0, 72, 6), diagnosis=1.0 + IS_CASE, nfl=[21.0, *noise(2)[1:]])
    path = tmp_path / f"study.{form}"
    levels = {"diagnosis": {1: "Control", 2: "AD"}, "nfl": {21: "not done"}}
    if form == "sav":
        del levels["nfl"]
        pyreadstat.write_sav(
            table, path, column_labels={"v1": "Age at scan"}, variable_value_labels=levels, missing_ranges={"nfl": [21]}
        )
    elif form == "dta":
        pyreadstat.write_dta(table, path, column_labels={"v1": "Age at scan"}, variable_value_labels=levels)
    elif form == "xpt":
        table = table.assign(diagnosis=sheet().diagnosis, nfl=[np.nan, *table.nfl[1:]])
        pyreadstat.write_xport(table, path, column_labels={"v1": "Age at scan"})
    else:
        path.write_text(
            json.dumps({name: {"Levels": codes} for name, codes in levels.items()} | {"v1": {"LongName": "Age"}})
        )
        path = path.with_suffix(".tsv")
        write_tsv(path, table)
    cohort = plan(path)
    assert [visit.label == "AD" for visit in cohort.visits] == IS_CASE.tolist()
    assert cohort.covariates.age.tolist() == pytest.approx(table.v1.tolist())
    assert np.flatnonzero(cohort.table_of("features").nfl.isna()).tolist() == [0]


def test_clean_measurements_of_many_kinds_raise_no_suspicion():
    rng = np.random.default_rng(0)
    shape = (80, 500)
    kinds = [
        rng.normal(0, 1, shape).round(1),
        rng.normal(85, 8, shape).round(),
        rng.lognormal(3, 0.7, shape).round(1),
        rng.poisson(3, shape),
        rng.normal(1, 2, shape).round(),
        rng.normal(98, 3, shape).round().clip(None, 99),
        rng.negative_binomial(0.3, 0.3, shape),
        rng.integers(-1, 2, shape),
        rng.binomial(2, 0.2, shape),
    ]
    assert [suspect_codes(values.astype(float)) for values in kinds] == [{}] * len(kinds)


def test_doubtful_values_are_asked_about_only_if_they_are_used(plan):
    abeta = np.where(np.arange(N) < 6, 999, noise(4, 900, 250))
    assert asked(plan, sheet(ab=abeta)) == [("ab", "missing_codes")]
    assert (plan(sheet(ab=abeta), {"ab": {"missing_codes": "none"}}).table_of("features").ab == abeta).all()
    assert features(plan(sheet(MoCA=abeta))) == {"features": ["gfap", "nfl"]}
    assert asked(plan, sheet(age=[172, *noise(0, 72, 6)[1:]])) == [("age", "missing_codes")]
    assert asked(plan, sheet(age=noise(0, 72, 6) * 12)) == [("age", "units")]
    assert plan(sheet(age=[99, 88, *noise(0, 65, 2)[2:]])).covariates.age[:2].tolist() == [99, 88]


def test_a_new_patients_code_withholds_the_answer():
    model = bidsapp.evaluate(Dataset.from_frame(sheet()), **FAST).models["ADvsCN"]
    for code, is_withheld in ((999, True), (-99, True), (35, False)):
        scores = model.predict(Dataset.from_frame(sheet()[:1].assign(id="new", nfl=code)))
        assert scores.score.isna().item() == is_withheld


def test_a_model_judges_each_row_of_a_table_alone(tmp_path):
    model = bidsapp.evaluate(Dataset.from_frame(sheet(shift=noise(6, 0, 1))), **FAST).models["ADvsCN"]
    new = sheet(id=[f"N{number}" for number in range(N)], shift=[-1, -1, *noise(7, 1, 0.2)[2:]])
    scores = []
    for rows in (new[:1], new):
        rows.to_csv(tmp_path / "new.csv", index=False)
        scores.append(model.predict(bidsapp.load_dataset(tmp_path / "new.csv", apply_model=model)).score[0])
    assert scores[0] == pytest.approx(scores[1])


def test_rows_that_are_visits_are_asked_about(plan):
    table = visits(["MCI"]).assign(diagnosis=np.tile(sheet().diagnosis, 3))
    assert asked(plan, table.drop(columns="visit").rename(columns={"id": "wer"})) == [("wer", "role")]
    assert asked(plan, table.assign(id=table.id + "_" + table.visit).drop(columns="visit")) == [("id", "role")]
    assert plan(table.rename(columns={"id": "wer"})).n_people == N
    with pytest.raises(InputError, match="write the ID in one way"):
        plan(table.assign(id=table.id.mask(table.visit == "V2", table.id.str.lower())))
    assert plan(sheet(id=None, plate_id=np.arange(N) // 6)).n_people == N


def test_the_order_of_visits_is_known_or_asked(plan):
    table = visits(["AD"], age=70).assign(diagnosis=lambda rows: rows.diagnosis.mask(rows.sex == "F", "CN"))
    table["visit"] = table.visit.map({"V0": "intake", "V1": "check", "V2": "end"})
    assert {visit.session for visit in plan(table, contrast="MCI:CN").visits} == {"intake"}
    assert asked(plan, table.sort_values("visit"), contrast="MCI:CN") == [("visit", "visit")]
    told = plan(table.sort_values("visit"), {"visit": {"visit": "intake; check; end"}}, contrast="MCI:CN")
    assert {visit.session for visit in told.visits} == {"intake"}


def test_an_undated_row_takes_no_diagnosis_from_visits_that_differ(tmp_path):
    visits(["AD"])[["id", "visit", "diagnosis"]].to_csv(tmp_path / "visits.csv", index=False)
    with pytest.raises(InputError, match="no session or date to choose by"):
        Dataset.from_frame(sheet(diagnosis=None), clinical=tmp_path / "visits.csv")


def test_redcaps_export_is_read_as_it_comes(plan):
    people = sheet().rename(columns={"id": "mrn"}).assign(redcap_data_access_group=np.where(noise(6) > 20, "a", "b"))
    described = people.assign(nfl=np.nan, gfap=np.nan, intake_complete=2 * IS_CASE)
    bloods = [people[["mrn", "nfl", "gfap"]].assign(redcap_repeat_instance=n, nfl=people.nfl * n) for n in (1, 2)]
    cohort = plan(pd.concat([described, *bloods]).sort_values("mrn", kind="stable"))
    assert cohort.table_of("features").to_dict("list") == people[["gfap", "nfl"]].to_dict("list")
    assert cohort.covariates.site.tolist() == people.redcap_data_access_group.tolist()


@pytest.mark.parametrize(
    ("columns", "expected", "volumes"),
    [
        (
            {"RID": range(1, N + 1), "COLPROT": "ADNI2", "ST10CV": 1.5e6, "ST29SV": 3e3, "LONISID": 4e4},
            "ST10CV",
            "ST29SV",
        ),
        ({"NACCID": [f"NACC{n:06}" for n in range(N)], "NACCICV": 1500, "LHIPPO": 3, "LENTM": 3}, "NACCICV", "LHIPPO"),
        ({"total intracranial": 1.5e6, "ctx-lh-insula": 6e3}, "total intracranial", "ctx-lh-insula"),
        ({"Tissue IC cm3": 1500, "Scale factor": 0.8, "Caudate Total cm3": 7}, "Tissue IC cm3", "Caudate Total cm3"),
    ],
)
def test_other_programs_head_sizes_and_volumes_are_known(plan, columns, expected, volumes):
    varied = {
        name: value * noise(seed, 1, 0.08) if isinstance(value, int | float) else value
        for seed, (name, value) in enumerate(columns.items())
    }
    cohort = plan(sheet(id=None, **varied))
    assert roles(cohort)[expected] == "head_size"
    assert features(cohort)["brain_volumes"] == [volumes]
    assert set(features(cohort)["features"]) <= {"nfl", "gfap", "LENTM"}


def test_the_first_screen_names_what_gives_the_result_away(tmp_path):
    table = sheet(
        age=None, cut=noise(4, 0, 1) + 10 * IS_CASE, dose=IS_CASE * (noise(5) > 19) * 5, nfl=noise(2) + 5 * IS_CASE
    )
    result = bidsapp.evaluate(Dataset.from_frame(table), output_dir=tmp_path, **FAST)
    (finding,) = of_class(ClassGivenAway, result.findings)
    assert naming([finding.columns["cut"]], "separates", "AD", "CN")
    assert naming([finding.columns["dose"]], 0, "everyone", "CN")
    rival = verdict_of(result).rival_column
    assert (rival.name, rival.value) == ("nfl", pytest.approx(roc_auc_score(IS_CASE, table.nfl)))
    screen = first_screen((tmp_path / "group_auto.html").read_text())
    assert finding.evidence in text_of(screen)
    assert naming(screen, "nfl", f"{rival.value:.2f}")
    assert not result.summary.knows_age


def test_a_column_that_separates_is_a_feature_if_asked_for(plan):
    table = sheet(cut=noise(4, 0, 1) + 10 * IS_CASE)
    assert "cut" in features(plan(table, {"cut": {"role": "measurement"}}))["features"]
    assert asked(plan, table.drop(columns=["nfl", "gfap"])) == [("cut", "role")]


@pytest.mark.parametrize("suffix", ["V2", "v02", "w2", "tp2", "ses2", "FU1", "24mo", "2yr", "post", "m24"])
def test_only_the_first_visits_columns_foretell(plan, suffix):
    table = followed(**{f"gfap_{suffix}": noise(6, 210, 30), "lh_V1_thickness": noise(7, 2, 0.1)})
    assert features(plan(table, **TIME)) == {"features": ["gfap", "lh_V1_thickness", "nfl"]}


def test_a_repeat_under_an_unknown_name_is_asked_about_in_a_forecast(plan):
    table = followed(gfap_spaeter=noise(3, 200, 30) + noise(6, 0, 9))
    assert asked(plan, table, **TIME) == [("gfap_spaeter", "visit")]
    assert features(plan(table, {"gfap_spaeter": {"visit": "later"}}, **TIME)) == {"features": ["gfap", "nfl"]}
    assert "gfap_spaeter" in features(plan(table, {"gfap_spaeter": {"visit": "none"}}, **TIME))["features"]


@pytest.mark.parametrize(
    "names", [("tau_2012", "tau_2016"), ("r1bmi", "r2bmi"), ("ptau", "ptauM12"), ("tau_z1", "tau_z2")]
)
def test_numbered_repeats_are_asked_about_and_other_namesakes_are_not(plan, names):
    first = noise(6)
    repeated = dict(zip(names, (first, first + noise(7, 0, 1)), strict=True))
    assert asked(plan, followed(**repeated), **TIME) == [(names[1], "visit")]
    others = {
        "TREM1": noise(6),
        "TREM2": noise(7),
        "theta_T3": noise(8),
        "theta_T4": noise(9),
        "gfap_left": noise(3, 200, 30),
    }
    assert set(features(plan(followed(**others), **TIME))["features"]) == {*others, "nfl", "gfap"}


def test_each_later_label_is_the_event_or_not_or_no_diagnosis(plan):
    def counts(dataset):
        return sum(event for event, _ in outcomes(dataset)), dataset.n_people

    table = visits(["AD", "Vascular dementia", "Lost to follow-up"])
    assert counts(plan(table, time_to="Dementia", horizon=1)) == (20, 50)
    assert asked(plan, table, time_to="AD", horizon=1) == [("diagnosis", "units")]
    other = {"diagnosis": {"units": "Vascular dementia=Vascular dementia"}}
    assert counts(plan(table, other, time_to="AD", horizon=1)) == (10, 50)
    assert counts(plan(table, {"diagnosis": {"units": "Vascular dementia=AD"}}, time_to="AD", horizon=1)) == (20, 50)


def test_conversion_and_time_to_event_share_one_timeline(plan):
    table = visits(["AD"])
    dates = [f"{2010 + year}-03-04" for year in range(3) for _ in range(N)]
    assert asked(plan, table.assign(date=[*dates[:-1], "2112-03-04"]), time_to="AD") == [("date", "missing_codes")]
    converters = [visit.conversion == "MCIc" for visit in plan(table, contrast="MCIc:MCIs", horizon=2).visits]
    assert converters == IS_CASE.tolist()
    assert outcomes(plan(table, time_to="AD", horizon=2)).tolist() == [[1, 1] if case else [0, 2] for case in IS_CASE]


def test_every_way_to_write_a_follow_up_gives_the_same_times(plan):
    clean = followed()
    expected = pytest.approx(np.column_stack([IS_CASE, clean.years]), abs=0.011)
    start = pd.Timestamp("2015-03-04")
    ends = start + pd.to_timedelta((365.25 * clean.years).round(), "D")
    dated = followed(years=ends.where(IS_CASE), mri=start, seen=ends + pd.to_timedelta(400 * IS_CASE, "D"))
    assert outcomes(plan(dated, **TIME)) == expected

    assert outcomes(plan(dated.fillna({"years": pd.Timestamp("2025-12-31")}), **TIME)) == expected

    split = followed(years=clean.years.where(IS_CASE), seen=clean.years + IS_CASE)
    intervals = pd.concat([clean.assign(visit=1, years=0.5, dementia=0), clean.assign(visit=2)])
    for table, column, cells in (
        (followed(years=None, fu=clean.years * 12), "fu", {"units": "months"}),
        (followed(dementia=1 - IS_CASE), "dementia", {"role": "censored"}),
        (intervals, "dementia", {"role": "event"}),
        (split, "seen", {"role": "last contact"}),
    ):
        question = TIME | ({} if "years" in table else {"follow_up": "fu"})
        assert len(asked(plan, table, **question)) == 1
        assert outcomes(plan(table, {column: cells}, **question)) == expected
    assert asked(plan, followed(dementia=np.where(IS_CASE, 1, np.nan)), **TIME) == [("dementia", "role")]


def test_thousands_separators_are_read_where_they_can_be_nothing_else(plan):
    sizes = noise(4, 1.5e6, 1e5).round()
    cohort = plan(sheet(eTIV=[f"{size:,.0f}" for size in sizes], gfap=[f"{size:,.1f}" for size in sizes / 1500]))
    assert cohort.covariates.head_size.tolist() == sizes.tolist()
    assert cohort.table_of("features").gfap.tolist() == pytest.approx(sizes / 1500, abs=0.051)


def test_a_stray_cell_is_passed_over_and_the_limits_are_stated(tmp_path, monkeypatch):
    sheet().to_excel(tmp_path / "study.xlsx", index=False)
    book = openpyxl.load_workbook(tmp_path / "study.xlsx")
    book.active["XFD1048576"] = " "
    book.save(tmp_path / "study.xlsx")
    assert bidsapp.load_dataset(tmp_path / "study.xlsx").n_people == N
    sheet().to_csv(tmp_path / "study.csv", index=False)
    for limit in ("MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="over the limit of 5 "):
            patch.setattr(files, limit, 5)
            bidsapp.load_dataset(tmp_path / "study.csv")


def test_a_large_table_is_parsed_as_a_small_one(tmp_path):
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 500)).round(6)).add_prefix("gene_x").astype(object)
    values.iloc[[3, 40], [7, 8]] = "NA"
    values.iloc[50, 9] = "<0.5"
    sheet().join(values).to_csv(tmp_path / "study.csv", index=False)
    expected = values.replace({"NA": np.nan, "<0.5": 0.5}).astype(float)
    found = bidsapp.load_dataset(tmp_path / "study.csv").everyone.table_of("features")
    np.testing.assert_array_equal(found[expected.columns], expected)
