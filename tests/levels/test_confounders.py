"""No confounder can win the headline. The volumes are OASIS-1's; the labels are drawn from a confounder alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import bidsapp
from bidsapp import Dataset
from bidsapp.analysis.verdict import Conclusion
from bidsapp.findings.people import GroupsDiffer, SpreadsDiffer
from tests.analysis.verdicts import verdict_of
from tests.facts import naming

QUICK = {"repeats": 2, "permutations": 99, "n_cpus": 1}
VOLUMES = {"subcortical": "Left-*,Right-*"}


@pytest.fixture(scope="module")
def people(data):
    volumes = pd.read_csv(data / "oasis1/derivatives/freesurfer/aseg_table.tsv", sep="\t", index_col=0).dropna(axis=1)
    table = pd.read_csv(data / "oasis1/participants.tsv", sep="\t", index_col=0)[["age", "sex"]]
    return table.join(volumes.astype(float), how="inner").rename_axis("participant_id").reset_index()


def labelled(table, chance_of_case, seed=0):
    is_case = np.random.default_rng(seed).random(len(table)) < chance_of_case
    return table.assign(diagnosis=np.where(is_case, "AD", "CN"))


def shrunk(table, is_shrunk):
    table = table.copy()
    table.loc[is_shrunk, table.filter(regex="Caudate|Putamen|Hippo").columns] *= 0.75
    return table


def standardised_age(table):
    return (table.age - table.age.mean()) / table.age.std()


def age(table):
    return labelled(table, special.expit(2 * standardised_age(table)))


def middle_age(table):
    return labelled(table, special.expit(2.5 - 2.5 * (standardised_age(table) - 0.1) ** 2))


def by_column(name, first, second):
    def draw(table):
        is_first = np.arange(len(table)) % 2 == 0
        table = shrunk(table, is_first).assign(**{name: np.where(is_first, first, second)})
        return labelled(table, np.where(is_first, 0.85, 0.15))

    return draw


def twins(table, n_pairs):
    first = labelled(table[:n_pairs], 0.5).assign(family_id=lambda rows: [f"f{number}" for number in rows.index])
    second = first.assign(participant_id=first.participant_id + "b")
    structures = second.filter(regex="Left-|Right-").columns
    second[structures] *= np.random.default_rng(1).lognormal(0, 0.01, second[structures].shape)
    return pd.concat([first, second], ignore_index=True)


def primary(result):
    return result.metrics.query("role == 'primary'").set_index("metric")


@pytest.mark.parametrize(
    ("draw", "named"),
    [
        (age, "age"),
        (middle_age, "age"),
        (by_column("scanner", "Trio", "Prisma"), "scanner"),
        (by_column("MagneticFieldStrength", 1.5, 3), "field strength"),
        (by_column("site", "north", "south"), "site"),
    ],
)
def test_labels_that_follow_a_confounder_are_not_called_disease(people, draw, named):
    result = bidsapp.evaluate(Dataset.from_frame(draw(people), block=VOLUMES), **QUICK)
    metrics, verdict = primary(result), verdict_of(result)
    assert metrics.ci_low["auc"] > 0.55
    assert metrics.ci_low["auc_matched"] < 0.5 < metrics.ci_high["auc_matched"]
    assert metrics.value["balanced_accuracy_matched"] == pytest.approx(0.5, abs=0.08)
    assert metrics.p_value["auc"] == metrics.p_value["auc_matched"] > 0.05
    assert verdict.conclusion is Conclusion.INTERVAL_REACHES_CHANCE
    assert verdict.matched.value == metrics.value["auc_matched"]
    assert named in [finding.title for finding in result.findings if isinstance(finding, GroupsDiffer | SpreadsDiffer)]
    assert not verdict.gain.is_clear


def test_any_column_can_be_matched_on(people):
    dataset = Dataset.from_frame(by_column("coil", "head", "body")(people), block=VOLUMES)
    assert primary(bidsapp.evaluate(dataset, **QUICK)).p_value["auc_matched"] == 0.01
    metrics = primary(bidsapp.evaluate(dataset, match_on="coil", **QUICK))
    assert metrics.ci_low["auc_matched"] < 0.5 < metrics.ci_high["auc_matched"]


@pytest.mark.parametrize("unknown", [[], ["family_id"]])
def test_twins_do_not_tell_each_others_labels(people, unknown):
    table = twins(people, 30)
    result = bidsapp.evaluate(Dataset.from_frame(table.drop(columns=unknown), block=VOLUMES), **QUICK)
    metrics = primary(result)
    assert metrics.p_value["auc"] > 0.05
    assert ("look_alikes" in [finding.kind for finding in result.findings]) == bool(unknown)
    assert metrics.ci_low["auc"] < 0.5
    folds = result.predictions.merge(table).groupby(["repeat", "family_id"]).fold.nunique()
    assert (len(folds), folds.max()) == (2 * 30, 1)


def test_groups_without_overlap_claim_nothing(people):
    result = bidsapp.evaluate(Dataset.from_frame(labelled(people, people.age > 60), block=VOLUMES), **QUICK)
    metrics = primary(result)
    assert metrics.value["auc"] > 0.9
    assert "auc_matched" not in metrics.index
    assert metrics.p_value.isna().all()
    assert verdict_of(result).conclusion is Conclusion.CONFOUNDED
    assert result.summary.contrasts[0].matching.inseparable_from == ["age"]
    assert result.models["ADvsCN"].card.inseparable_from == ["age"]
    assert naming(result.models["ADvsCN"].facts["Warning"], "age")


def test_the_matched_figures_can_be_recomputed_and_p_stands_beside_its_auc(people):
    table = age(people)
    table = shrunk(table, (table.diagnosis == "AD") & (table.index % 3 > 0))
    table.loc[::9, "age"] = np.nan
    result = bidsapp.evaluate(Dataset.from_frame(table, block=VOLUMES), **QUICK)
    rows = result.predictions.query("model == 'fusion'").merge(result.tables["matching"])
    aucs = [roc_auc_score(own.truth == "AD", own.score, sample_weight=own.weight) for _, own in rows.groupby("repeat")]
    assert primary(result).loc["auc_matched", ["value", "n"]].tolist() == pytest.approx([np.mean(aucs), len(table)])
    assert result.tables["null"].auc_matched[0] == pytest.approx(np.mean(aucs))
    assert verdict_of(result).test.p_value == 0.01


def test_an_applied_model_is_matched_and_tested_too(people):
    table = age(people)
    model = bidsapp.evaluate(Dataset.from_frame(table[::2], block=VOLUMES), **QUICK).models["ADvsCN"]
    result = bidsapp.evaluate(Dataset.from_frame(table[1::2], block=VOLUMES), apply_model=model, n_cpus=1)
    metrics = primary(result)
    assert metrics.ci_low["auc"] > 0.7
    assert metrics.ci_low["auc_matched"] < 0.5
    assert metrics.p_value["auc_matched"] > 0.05
    assert verdict_of(result).conclusion is Conclusion.INTERVAL_REACHES_CHANCE


def test_relatives_of_training_people_do_not_count_in_an_external_validation(people):
    table = twins(people, 120)
    model = bidsapp.evaluate(Dataset.from_frame(table[:80], block=VOLUMES), **QUICK).models["ADvsCN"]
    new = Dataset.from_frame(table[120:], block=VOLUMES)
    result = bidsapp.evaluate(new, apply_model=model, n_cpus=1)
    assert result.predictions.relative_in_training_set.tolist() == [True] * 80 + [False] * 40
    assert primary(result).n["auc"] == 40
    assert "relatives_in_training" in [finding.kind for finding in result.findings]
    assert primary(bidsapp.evaluate(new, apply_model=model, ids_are_new=True, n_cpus=1)).n["auc"] == 120


def test_a_baseline_that_matching_leaves_below_chance_does_not_inflate_the_gain(people):
    table = labelled(people[:80], 0.5)
    result = bidsapp.evaluate(Dataset.from_frame(shrunk(table, table.diagnosis == "AD"), block=VOLUMES), **QUICK)
    matched = result.metrics.query("metric == 'auc_matched'").set_index("model").value
    assert matched["baseline"] < 0.5
    gain = verdict_of(result).gain
    assert gain.is_clear
    plain = result.metrics.query("metric == 'auc'").set_index("model").value
    assert gain.difference.value == pytest.approx(plain["baseline_plus_imaging"] - plain["baseline"])
    assert plain["baseline"] > matched["baseline"]
