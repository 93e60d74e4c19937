import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bidsapp
from bidsapp import Dataset
from bidsapp.analysis.checks import covariates_in_use
from bidsapp.analysis.plan import Plan
from bidsapp.cohort.availability import require_blocks
from bidsapp.cohort.relevance import confounders_of
from bidsapp.errors import InputError
from bidsapp.learn.fitting import apply_shared, fit_shared
from bidsapp.learn.samples import Samples
from bidsapp.recipes.registry import describe_corrections
from bidsapp.recipes.schema import load_recipe
from bidsapp.settings import Resources
from tests.facts import naming
from tests.folder.conftest import plain_figures  # noqa: F401
from tests.studies import STRUCTURES, write_tsv

QUICK = {"permutations": 0, "repeats": 1, "folds": 3, "n_cpus": 1}
ROWS = np.arange(40)


@pytest.fixture
def table(volumes):
    return volumes.people.join(volumes.volumes.drop(columns="Measure:volume"))


def analysis_of(dataset, **overrides):
    plan = Plan.of(dataset, load_recipe("auto", overrides), strict=True, folds_are_asked=False)
    return plan.load("auto", Resources(n_cpus=1), None)


def test_confounders_and_families_are_found_unasked_and_are_no_features(table):
    table = table.assign(scanner=ROWS % 3, MagneticFieldStrength=[3, 2.89, 1.5, None] * 10, Family_ID=ROWS // 2)
    dataset = Dataset.from_frame(table)
    assert [use.column for use in dataset.column_uses if use.role == "measurement"] == STRUCTURES
    analysis = analysis_of(dataset)
    assert analysis.cohort_table.family.tolist() == [str(row // 2) for row in ROWS]
    assert analysis.cohort_table.field_strength.value_counts().to_dict() == {"3T": 20, "1.5T": 10}
    assert analysis.matrix.layout.baseline == ["age", "sex", "site", "scanner", "field_strength", "head_size"]
    specs = confounders_of(analysis.cohort, [])
    assert [spec.name for spec in specs] == ["age", "sex", "site", "scanner", "field_strength"]
    assert [spec.is_acquisition for spec in specs] == [False, False, True, True, True]
    assert Dataset.from_frame(table, include="MagneticFieldStrength>2").n_people == 20
    assert "scanner" not in Dataset.from_frame(table, label_column="scanner").covariates


OF_SCANS = ["scanner", "head_size", "freesurfer_version"]


@pytest.mark.parametrize(
    ("options", "dropped", "further"),
    [
        ({"blocks": ["subcortical"]}, [], [*OF_SCANS, "mean_fd"]),
        ({"blocks": ["sizes"]}, [], [*OF_SCANS, "mean_fd"]),
        ({"blocks": ["unknown"]}, [], [*OF_SCANS, "mean_fd"]),
        ({"blocks": ["csf", "battery"]}, [], []),
        ({"blocks": ["csf"]}, ["site"], ["scanner"]),
        ({"blocks": ["csf"], "match_on": ["mean_fd"], "baseline": ["head_size"]}, [], ["head_size", "mean_fd"]),
    ],
)
def test_only_covariates_that_bear_on_the_blocks_play_a_part(table, options, dropped, further):
    noise = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (40, 4)), columns=["abeta", "ADAS13", "x", "mean_fd"])
    table = table.join(noise).assign(scanner=ROWS // 2 % 2, freesurfer_version=["6.0"] * 20 + ["7.1"] * 20)
    block = {"subcortical": STRUCTURES, "sizes": STRUCTURES, "unknown": "x", "battery": "ADAS13"}
    analysis = analysis_of(Dataset.from_frame(table.drop(columns=dropped), block=block), **options)
    members = analysis.tasks[0].members
    expected = {"age", "sex", "site", *further} - set(dropped)
    assert set(analysis.matrix.layout.baseline) == expected - {"freesurfer_version"}
    assert {spec.name for spec in members.confounders} == expected - {"head_size"}
    assert set(covariates_in_use(analysis.cohort, members, analysis.summary)) == expected | {"missing_share"}


def test_a_structural_analysis_ignores_the_quality_of_fmri(study, features):
    dataset = bidsapp.load_dataset(study, features)
    options = {"contrast": "AD:CN", "permutations": 0, "repeats": 1, "folds": 3, "n_cpus": 1}
    of_fmri = {"mean_fd", "retained_volumes", "coverage", "repetition_time"}
    result = bidsapp.evaluate(dataset, features="thickness", **options)
    assert of_fmri < set(result.tables["cohort"])
    assert of_fmri.isdisjoint({*result.summary.covariates, *result.tables["demographics"].variable})
    layout = analysis_of(dataset, blocks=["thickness"], adjust=["mean_fd"]).matrix.layout
    assert of_fmri & set(layout.covariates) == {"mean_fd"}
    assert "mean_fd" in analysis_of(dataset, blocks=["thickness", "alff"]).matrix.layout.baseline


@pytest.mark.parametrize(
    ("column", "values", "n_families", "has_note"),
    [
        ("FID", [0] * 36 + [7, 7, 8, 8], 2, False),
        ("family", ["yes", "no"] * 20, 0, True),
        ("family", [1, 0, 0, 0] * 10, 0, True),
        ("family_id", ROWS % 3 + 1, 0, True),
        ("family_history", ROWS % 2, 0, False),
    ],
)
def test_what_cannot_be_family_ids_is_passed_over(table, column, values, n_families, has_note):
    dataset = Dataset.from_frame(table.assign(**{column: values}))
    assert len({visit.family for visit in dataset.visits} - {None}) == n_families
    assert any("family IDs" in note for note in dataset.notes) == has_note


def test_a_person_has_one_family(table):
    visits = pd.concat([table.assign(session="1", kin=ROWS // 2 + 1), table.assign(session="2")], ignore_index=True)
    dataset = Dataset.from_frame(visits, columns={"family": "kin"})
    assert [visit.family for visit in dataset.visits[:6]] == ["1", "1", "1", "1", "2", "2"]
    with pytest.raises(InputError, match="family is no covariate"):
        dataset.everyone.using_columns(["kin"])
    visits.loc[40, "kin"] = 9
    with pytest.raises(InputError, match="two families"):
        Dataset.from_frame(visits, columns={"family": "kin"})


def test_any_column_is_a_covariate_of_its_kind(volumes):
    people = volumes.people.assign(
        Batch=ROWS % 3, dose=np.where(ROWS, ROWS / 4, np.nan), hand=["l", "R", "r", "L"] * 10
    )
    write_tsv(volumes.root / "participants.tsv", people.assign(mmse=ROWS % 3 + 25, mean_fd=ROWS / 99, empty=None))
    dataset = bidsapp.load_dataset(volumes.root, volumes.output)
    analysis = analysis_of(dataset, match_on=["batch"], baseline=["MMSE", "hand"], adjust=["DOSE"])
    covariates = analysis.cohort.covariates
    assert (set(covariates.Batch), set(covariates.hand)) == ({"0", "1", "2"}, {"L", "R"})
    assert_allclose(covariates.dose, people.dose)
    assert covariates.mmse.dtype == float
    baseline = next(model for model in analysis.tasks[0].models if model.part == "baseline")
    assert [block.name for block in baseline.blocks][-3:] == ["Batch", "mmse", "hand"]
    specs = confounders_of(analysis.cohort, ["BATCH", "dose"])
    assert [(spec.name, spec.is_category) for spec in specs[-2:]] == [("Batch", True), ("dose", False)]
    assert "mean_fd" not in [spec.name for spec in specs]
    assert volumes.group("--match-on", "batch", "--baseline", "mmse", "--features", "subcortical", "mmse") == 0
    assert volumes.table("cohort").Batch.tolist() == people.Batch.tolist()

    errors = {"BATSH": "Did you mean 'Batch'", "empty": "Nobody", "Diagnosis": "is the label", "scanner": "Nobody"}
    for name, message in errors.items():
        with pytest.raises(InputError, match=message):
            dataset.everyone.using_columns([name])
    with pytest.raises(InputError, match="was not loaded"):
        bidsapp.load_dataset(volumes.root, volumes.output, recipe="auto").everyone.using_columns(["dose"])


def test_a_table_of_volumes_is_prepared_as_freesurfers_are(volumes, table):
    own = table[["participant_id", *STRUCTURES]].assign(TIV=table.eTIV / 1000)
    write_tsv(volumes.root / "phenotype/mine.tsv", own)
    volumes.volumes = volumes.volumes.drop(columns="eTIV")
    volumes.write()
    dataset = bidsapp.load_dataset(volumes.root, volumes.output)
    assert_allclose(dataset.covariates.head_size, table.eTIV)
    ours, theirs = (
        bidsapp.evaluate(dataset, features=name, harmonize="combat", **QUICK).predictions.query("model == 'fusion'")
        for name in ("subcortical", "mine")
    )
    assert_allclose(ours.score, theirs.score, atol=1e-5)
    analysis = analysis_of(dataset, blocks=["mine"], harmonize="combat")
    assert naming(analysis.cohort.notes, "mine", "volumes", "is corrected")
    corrections = [
        (step.step, step.block, step.logged) for step in describe_corrections(analysis.tasks[0].primary.estimator)
    ]
    assert corrections == [
        ("log", "mine", []),
        ("combat", "mine", ["head_size"]),
        ("regress_out", "mine", ["head_size"]),
    ]


def test_what_is_not_corrected_is_said(table):
    notes = analysis_of(Dataset.from_frame(table.drop(columns="eTIV"))).cohort.notes
    assert naming(notes, "head size", "skipped")
    scores = Dataset.from_frame(table.assign(ADAS13=ROWS, moca=ROWS % 7), block={"tests": "adas13,moca"})
    assert not require_blocks(scores.everyone, ["tests"]).specs["tests"].is_harmonized
    with pytest.raises(InputError, match="would change nothing"):
        analysis_of(scores, harmonize="combat")


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_volumes_are_freed_of_head_size_on_the_recipes_scale(table, scale):
    analysis = analysis_of(Dataset.from_frame(table), volumes=scale)
    samples = Samples.of(analysis.matrix.values)
    inputs = analysis.tasks[0].preparation.inputs(analysis.matrix.layout.features)
    prepared = apply_shared(fit_shared(inputs, samples, None), samples).values()[:, 0]
    volume = table[min(STRUCTURES)]
    head_size = table.eTIV
    if scale == "log":
        volume = np.log(volume + 0.05 * volume.mean())
        head_size = np.log(head_size)
    slope = np.polyfit(head_size, volume, 1)[0]
    assert_allclose(prepared, volume - slope * (head_size - head_size.mean()), rtol=1e-5)
