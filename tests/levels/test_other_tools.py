"""Images and reconstructions under other tools' names, and scans that fail their checks."""

import json

import nibabel as nib
import numpy as np
import pytest

import bidsapp
from bidsapp.blocks.voxels import grey_matter
from bidsapp.cohort.availability import require_blocks
from bidsapp.cohort.images import with_images_on_one_scale
from bidsapp.cohort.scans import FAILED_CHECK, lost_scans, shared_settings
from bidsapp.cohort.screening import naming_poor_scans
from bidsapp.measures.spatial import blur
from bidsapp.sources import source_of
from bidsapp.sources.images.grey_matter import names_modulated_grey_matter
from bidsapp.store.records import read_records
from tests.facts import naming
from tests.folder.conftest import original, plain_figures, tiny  # noqa: F401
from tests.folder.tiny import LABELS, RECIPE
from tests.studies import COARSE, alzlearn, read_tsv, write_tsv

# ruff: noqa: F811

MNI = "space-MNI152NLin2009cAsym"


def save(path, scale=1.0, is_flipped=False):
    grid = grey_matter(6.0)
    values = scale * blur(grid.mask.astype("f4"), 1.5)
    values *= np.random.default_rng(list(path.name.encode())).normal(1, 0.03, values.shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(values[:, :, ::-1] if is_flipped else values, grid.affine).to_filename(path)


def process(folder, *options):
    return alzlearn(folder / "study", folder / "out", "participant", "--voxel-size", COARSE, *options)


def load(folder, **options):
    return bidsapp.load_dataset(folder / "study", folder / "out", **options)


def test_names_that_say_modulated():
    yes = ["mwp1s.nii", "s8mwp1s.nii", "smwc1s.img", "m0wrp1s.nii", "gm_modulated", "s_GM_to_template_GM_mod.nii"]
    yes += ["s_label-GM_desc-longModulated.nii", "s_segm-graymatter_modulated-on_probability.nii"]
    no = ["wp1s.nii", "mwp2s.nii", "gm_unmodulated", "gm_non-modulated", "s_segm-graymatter_modulated-off.nii"]
    no += ["s_label-WM_mod.nii", "gm_model", "s_mod-T1w_label-GM_probseg.nii"]
    assert list(filter(names_modulated_grey_matter, yes + no)) == yes


@pytest.mark.parametrize(
    ("name", "block", "origin"),
    [
        ("cat12/mri/mwp1sub-01_ses-A_T1w.nii", "gm_modulated", "CAT12"),
        ("vbm/mwp1sub-01.nii", "gm_modulated", "the study's own"),
        (f"T1Prep/sub-01/anat/sub-01_{MNI}-nonlinear-modulated_label-GM_probseg.nii", "gm_modulated", "T1Prep"),
        (f"mine/sub-01/anat/sub-01_{MNI}_label-GM_desc-modulated_probseg.nii", "gm_modulated", "the study's own"),
        (f"fmriprep/sub-01/anat/sub-01_{MNI}_label-GM_desc-preproc_probseg.nii", "gm", "sMRIPrep"),
        (f"mine/sub-01/anat/sub-01_label-GM_{MNI}_probseg.nii", "gm", "the study's own"),
    ],
)
def test_grey_matter_is_known_by_its_name_and_credited_to_its_maker(tmp_path, name, block, origin):
    save(tmp_path / "study/derivatives" / name)
    assert process(tmp_path) == 0
    (record,) = read_records(tmp_path / "out", "01")
    source = source_of(record.kind)
    specs = source.specs_of(record)
    assert (specs[0].name, specs[0].scales_with_head_size) == (block, block == "gm_modulated")
    assert f" from {origin}" in source.methods_sentences(source.decisive_settings(record, specs), specs)[0]


def test_named_images_are_volumes_by_their_name_or_by_following_head_size(tmp_path):
    sizes = np.linspace(0.8, 1.2, 10)
    people = {"participant_id": LABELS[:10], "diagnosis": ["AD", "CN"] * 5, "eTIV": 1.5e6 * sizes}
    write_tsv(tmp_path / "study/participants.tsv", people)
    for label, size in zip(LABELS, sizes, strict=False):
        save(tmp_path / f"study/a{label}.nii", size)
        save(tmp_path / f"study/b{label}.nii")
    images = ("vbm=a{participant}.nii", "flow=b{participant}.nii", "gm_modulated=b{participant}.nii")
    assert process(tmp_path, "--images", *images) == 0
    dataset = with_images_on_one_scale(require_blocks(load(tmp_path).everyone, ["vbm", "flow", "gm_modulated"]))
    assert [spec.scales_with_head_size for spec in dataset.specs.values()] == [True, False, True]

    (tmp_path / "recipe.toml").write_text(RECIPE.replace("subcortical", "vbm_regions"))
    assert alzlearn(tmp_path / "study", tmp_path / "out", "group", "--recipe", tmp_path / "recipe.toml") == 0
    model = bidsapp.load_model(tmp_path / "out/group/recipe/contrast-ADvsCN_model")
    assert model.layout.features[0].spec.scales_with_head_size


def test_a_studys_own_template_is_taken_if_it_can_be_checked(tmp_path):
    save(tmp_path / "study/01_space-Ours_map.nii")
    save(tmp_path / "study/02_space-T1w_map.nii")
    grid = grey_matter(6.0)
    noise = np.random.default_rng(0).uniform(1, 2, grid.mask.shape)
    nib.Nifti1Image(noise, grid.affine).to_filename(tmp_path / "study/03_space-Ours_map.nii")
    assert process(tmp_path, "--images", "own={participant}_space-T1w_map.nii") == 1
    assert process(tmp_path, "--images", "own={participant}_space-Ours_map.nii") == 0
    first, third = (read_records(tmp_path / "out", label)[0] for label in ("01", "03"))
    assert (first.status, first.settings["space"]) == ("done", "Ours")
    assert "too little anatomy" in third.reason


@pytest.mark.parametrize("other", ["_rec-smooth", ""])
def test_reconstructions_are_not_pooled_and_the_raw_scan_tells_the_tracer(tmp_path, other):
    tool = tmp_path / "study/derivatives/petprep"
    save(tool / f"sub-01/pet/sub-01_rec-sharp_{MNI}_desc-preproc_pet.nii")
    save(tool / f"sub-02/pet/sub-02{other}_{MNI}_desc-preproc_pet.nii")
    (tmp_path / "study/rec-sharp_pet.json").write_text('{"TracerName": "FDG"}')
    (tool / "dataset_description.json").write_text('{"DatasetLinks": {"raw": "../../../raw"}}')
    sources = {"Sources": ["bids:raw:sub-02/pet/sub-02_run-1_pet.nii.gz"]}
    (tool / f"sub-02/pet/sub-02{other}_{MNI}_desc-preproc_pet.json").write_text(json.dumps(sources))
    (tmp_path / "raw/sub-02/pet").mkdir(parents=True)
    (tmp_path / "raw/sub-02/pet/sub-02_run-1_pet.json").write_text('{"TracerName": "FDG"}')
    assert process(tmp_path) == 0
    dataset = load(tmp_path)
    with pytest.raises(bidsapp.InputError, match="pet fdg reconstruction cannot be pooled: sharp for sub-01"):
        shared_settings(dataset.visits, [dataset.specs["pet_fdg"]])


def test_the_clinical_stream_gives_volumes_and_a_hash_names_no_sessions(tmp_path):
    subjects = tmp_path / "study/derivatives/freesurfer"
    for name in ("sub-01", "sub-02_ses-multi-0a1b"):
        (subjects / name / "stats").mkdir(parents=True)
        table = "subject,total intracranial,left inferior lateral ventricle,ctx-lh-insula\nscan,1400000,650,7000\n"
        (subjects / name / "stats/synthseg.vol.csv").write_text(table)
    save(tmp_path / f"study/derivatives/smriprep/sub-03/ses-A-B/anat/sub-03_ses-A-B_{MNI}_label-GM_probseg.nii")
    assert process(tmp_path) == 0
    first, second, third = load(tmp_path).visits
    assert first.regional_values["subcortical"].to_dict() == {"Left-Inf-Lat-Vent": 650}
    assert (first.head_size, first.records[0].acquisition["freesurfer_stream"]) == (1.4e6, "clinical")
    (of_hash,), (of_names,) = lost_scans(second), lost_scans(third)
    assert "of several sessions" in of_hash.reason
    assert "multi" not in of_hash.reason
    assert naming([of_names.reason], "A and B", "merged")


def test_a_brain_that_is_upside_down_is_left_out_unless_the_table_keeps_it(tiny):
    for label in LABELS:
        save(tiny.root / f"maps/{label}.nii", is_flipped=label == "07")
    assert tiny.participant("--images", "own=maps/{participant}.nii") == 0
    assert tiny.group("--features", "own_regions") == 0
    (row,) = tiny.table("exclusions").itertuples()
    assert (row.participant_id, row.stage) == ("sub-07", FAILED_CHECK)
    assert "upside down" in row.reason
    assert "upside down" in (tiny.output / "group_main.html").read_text()
    assert naming_poor_scans(
        require_blocks(bidsapp.load_dataset(tiny.root, tiny.output).everyone, ["subcortical"])
    ).exclusions.empty

    model = bidsapp.load_model(tiny.analysis / "contrast-ADvsCN_model")
    scores = model.predict(bidsapp.load_dataset(tiny.root, tiny.output)).set_index("participant_id")["score"]
    assert scores.index[scores.isna()].tolist() == ["sub-07"]

    table = read_tsv(tiny.output / "quality.tsv")
    table["exclude"] = table["judgement"].map({"fail": "no"})
    dataset = bidsapp.load_dataset(tiny.root, tiny.output, exclude=write_tsv(tiny.folder / "decisions.tsv", table))
    dataset = naming_poor_scans(require_blocks(dataset.everyone, ["own"]))
    assert dataset.exclusions.empty
    assert [finding.kind for finding in dataset.findings] == ["poor_scans"]


def test_motion_that_a_table_states_fails_a_run_and_a_lost_run_is_listed(tiny):
    people = read_tsv(tiny.root / "participants.tsv")
    write_tsv(tiny.root / "participants.tsv", people.assign(mean_fd=[0.1, 0.9] + [0.1] * 14))
    for run, mean_fd in ((1, 0.1), (2, 0.8)):
        path = tiny.series("03").with_name(tiny.series("03").name.replace("rest", f"rest_run-{run}"))
        path.write_bytes(tiny.series("03").read_bytes())
        path.with_suffix(".json").write_text(json.dumps({"MeanFramewiseDisplacement": mean_fd}))
    tiny.series("03").unlink()
    assert tiny.participant("--participant-label", "03") == 0
    dataset = bidsapp.load_dataset(tiny.root, tiny.output, participant_label=LABELS[:4])
    dataset = naming_poor_scans(require_blocks(dataset.everyone, ["correlation"]))
    assert [visit.person for visit in dataset.visits] == ["01", "03", "04"]
    stated, run = dataset.exclusions["reason"]
    assert "moved 0.90 mm" in stated
    assert run.startswith("fMRI (run 2)")
