"""--predict and --train-on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

import bidsapp
from bidsapp.analysis.verdict import Conclusion
from bidsapp.cohort.scans import NO_VALUE
from bidsapp.errors import InputError
from bidsapp.wording import quantity
from tests.facts import naming
from tests.questions.frames import HIPPOCAMPI, evaluate, people, reloaded, value
from tests.studies import STRUCTURES, alzlearn, first_screen, read_tsv, write_tsv


def aging(n_people=80, seed=0, years_older=8):
    """Brains shrink with age, and those with AD look older. The patients are older too."""
    rng = np.random.default_rng([seed, 1])
    table = people(n_people, seed)
    has_ad = table["diagnosis"] == "AD"
    age = (rng.uniform(55, 85, n_people) + 5 * has_ad).round(1)
    looks = age + years_older * has_ad
    table[STRUCTURES[:6]] = table[STRUCTURES[:6]].mul(np.exp(-0.012 * (looks - 70)), axis=0)
    mmse = np.minimum(28 - 0.2 * (looks - 70) + rng.normal(0, 1.5, n_people), 30).round()
    return table.assign(age=age, MMSE=mmse, sex=rng.choice(["F", "M"], n_people), site=rng.choice(["a", "b"], n_people))


def test_r2_is_that_of_the_pooled_predictions_and_the_unknown_are_listed():
    table = aging()
    table.loc[:2, "MMSE"] = np.nan
    result = evaluate(bidsapp.Dataset.from_frame(table), predict="mmse", permutations=19)
    rows = result.predictions.query("model == 'fusion'")
    assert value(result, metric="r2") == pytest.approx(r2_score(rows["truth"], rows["predicted"]))
    assert result.exclusions["stage"].tolist() == [NO_VALUE] * 3
    assert result.metrics.dropna()[["contrast", "metric"]].to_numpy().tolist() == [["mmse", "r_matched"]]


@pytest.mark.parametrize("column", ["age", "Age_at_scan"])
def test_a_predicted_age_is_in_no_baseline_matching_or_harmonisation(column):
    dataset = bidsapp.Dataset.from_frame(aging().rename(columns={"age": column}))
    result = evaluate(dataset, predict=column, harmonize="combat")
    (contrast,) = result.summary.contrasts
    assert contrast.matching.confounders == ["sex", "site"]
    assert "age" not in result.summary.covariates
    assert value(result, "baseline", "r2") < 0.1 < 0.5 < value(result, metric="r2")
    with pytest.raises(InputError, match="age is the label"):
        evaluate(dataset, predict=column, adjust="age")


def test_the_target_and_its_kin_are_no_features(tmp_path):
    table = aging()
    rng = np.random.default_rng(0)
    noisy = {name: table["MMSE"] + rng.normal(size=80) for name in ("MMSE_m12", "MoCA", "nfl", "nfl ratio")}
    table = table.assign(**noisy, errors=30 - table["MMSE"], glucose=rng.normal(size=80))

    def features(column, block=None, **options):
        result = evaluate(bidsapp.Dataset.from_frame(table, block=block), predict=column, **options)
        (weights,) = (rows for stem, rows in result.tables.items() if stem.endswith("_weights"))
        return set(weights["feature"]) - set(STRUCTURES)

    assert features("mmse") == {"nfl", "nfl ratio", "glucose"}
    assert features("nfl") == {"errors", "glucose"}
    assert features("mmse", {"tests": "M*,errors"}) == {"MoCA"}
    assert features("MMSE_m12", {"tests": "MMSE"}) == {"MMSE"}
    with pytest.raises(InputError, match="holds only mmse"):
        features("mmse", features="mmse")


def test_a_number_that_follows_the_site_alone_allows_no_claim():
    table = aging().assign(site=np.arange(80) % 4, dose=lambda rows: 10.0 * rows["site"])
    result = evaluate(bidsapp.Dataset.from_frame(table), predict="dose", permutations=19)
    assert [verdict.conclusion for verdict in result.verdicts.values()] == [Conclusion.CONFOUNDED]
    assert result.summary.contrasts[0].matching.inseparable_from == ["site"]
    assert result.metrics["p_value"].isna().all()


@pytest.mark.parametrize("years_older", [0, 8])
def test_the_gap_finds_the_disease_and_not_the_patients_age(years_older):
    table = aging(300, years_older=years_older)
    result = evaluate(bidsapp.Dataset.from_frame(table), predict="age", train_on="diagnosis=control", repeats=2)
    rows = result.predictions.query("model == 'fusion'")
    assert rows.groupby("participant_id").size().tolist() == [2] * 300
    controls = rows[rows["trained_on"]]
    assert controls["truth"].corr(controls["predicted"] - controls["truth"]) < -0.25
    assert abs(controls["truth"].corr(controls["gap"])) < 0.05
    assert value(result, metric="mae", column="n") == 150
    gap = result.tables["gaps"].set_index("group").loc["AD"]
    # Predictions are drawn towards the mean, and so is the gap.
    expected = years_older * np.polyfit(controls["truth"], controls["predicted"], 1)[0]
    assert gap["difference_low"] < expected < gap["difference_high"] < gap["difference_low"] + 3


def test_those_who_do_not_train_change_no_model_and_stay_with_their_relatives():
    table = aging().assign(family=np.arange(80) // 2)
    changed = table.copy()
    changed.loc[table["diagnosis"] == "AD", [*HIPPOCAMPI, "age"]] *= 1.2
    first, second = (
        evaluate(bidsapp.Dataset.from_frame(rows), predict="age", train_on="diagnosis=CN").predictions
        for rows in (table, changed)
    )
    pd.testing.assert_frame_equal(first[first["trained_on"]], second[second["trained_on"]])
    assert first.merge(table, on="participant_id").groupby("family")["fold"].nunique().max() == 1


def test_classes_can_be_trained_on_one_site():
    result = evaluate(bidsapp.Dataset.from_frame(aging()), train_on="site=a")
    n_others = (aging()["site"] == "b").sum()
    assert value(result, column="n") == 80 - n_others
    assert result.tables["subgroups"].query("level == 'who did not train'")["n"].unique().tolist() == [n_others]


def test_every_visit_has_its_own_number():
    first = aging(40).assign(visit="m00")
    later = first.assign(visit="m24", age=first["age"] + 2, **{name: first[name] * 0.97 for name in STRUCTURES})
    dataset = bidsapp.Dataset.from_frame(pd.concat([first, later.iloc[::2]]), sessions="all")
    rows = evaluate(dataset, predict="age", permutations=19).predictions.query("model == 'fusion'")
    by_person = rows.groupby("participant_id")
    assert_allclose((by_person["truth"].max() - by_person["truth"].min()).iloc[:4], [2, 0, 2, 0])
    assert by_person["fold"].nunique().max() == 1


@pytest.mark.parametrize("cv", ["loo", "holdout", "site"])
def test_every_scheme(cv):
    result = evaluate(bidsapp.Dataset.from_frame(aging(44)), predict="age", train_on="diagnosis=CN", cv=cv)
    assert value(result, metric="r") > 0.5
    assert (~result.predictions.query("model == 'fusion'")["trained_on"]).sum() == 22


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predict": "site"}, "which must be a number"),
        ({"predict": "flag"}, "only two values"),
        ({"predict": "agee"}, "Did you mean 'age'"),
        ({"predict": "age", "horizon": 2}, "no effect with `predict`"),
        (
            {"predict": "age", "train_on": "diagnosis=MCI"},
            "nobody has the value 'MCI'. The values of diagnosis are: AD",
        ),
        ({"predict": "age", "train_on": "age>88"}, "Only those who meet `train_on` count"),
        ({"predict": "age", "train_on": "CN"}, "is not a column, a comparison and a value"),
    ],
)
def test_what_cannot_be_answered_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(bidsapp.Dataset.from_frame(aging().assign(flag=np.arange(80) // 3 % 2)), **options)


def test_the_command_reports_and_its_recipe_and_model_do_the_same_again(tmp_path):
    study = write_tsv(tmp_path / "study.tsv", aging())
    output = tmp_path / "out"
    options = ("--predict", "age", "--train-on", "diagnosis=CN", "--repeats", 1, "--folds", 3, "--permutations", 0)
    assert alzlearn(study, output, "group", *options) == 0
    gap = read_tsv(output / "group/auto/gaps.tsv").set_index("group").at["AD", "difference"]
    assert gap > 0
    assert naming(first_screen((output / "group_auto.html").read_text()), "older", "AD", "CN", quantity(gap))
    figures = {path.name for path in (output / "group/auto/figures").glob("*.svg")}
    assert figures >= {
        f"contrast-age_{name}.svg" for name in ("predicted", "desc-age_residuals", "desc-site_residuals")
    }

    result = bidsapp.Result.read(output)
    recipe = output / "group/auto/recipe.toml"
    again = bidsapp.evaluate(bidsapp.load_dataset(study, recipe=recipe), recipe=recipe, n_cpus=1)
    assert_allclose(again.predictions[["truth", "predicted", "gap"]], result.predictions[["truth", "predicted", "gap"]])

    new = aging(seed=1)
    model = reloaded(result, tmp_path / "model")
    scored = model.predict(bidsapp.Dataset.from_frame(new))
    assert scored["gap"][new["diagnosis"] == "AD"].mean() > 4 > abs(scored["gap"][new["diagnosis"] == "CN"].mean())
    without_age = model.predict(bidsapp.Dataset.from_frame(new.drop(columns="age")))
    assert_allclose(without_age["predicted"], scored["predicted"])
    assert without_age[["truth", "gap"]].isna().all(axis=None)
