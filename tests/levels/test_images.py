"""Grey matter, PET and the user's own images, through both levels."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from nilearn.image import resample_img

import bidsapp
from bidsapp.analysis.group_statistics import covered_regions, peak_region
from bidsapp.cohort.images import without_unmatched_images
from bidsapp.demo.people import draw_people, write_clinical_tables
from bidsapp.demo.simulation import ATROPHY, HYPOMETABOLISM, write_images
from bidsapp.errors import InputError
from bidsapp.sources.atlas import load_atlas
from bidsapp.sources.images.named import matching_images
from bidsapp.store.records import read_records
from tests.facts import naming
from tests.studies import COARSE, QUICK, alzlearn, metric, one_run, read_tsv, write_tsv

GRID = ("--voxel-size", COARSE)
PROBSEG = "space-MNI152NLin2009cAsym_label-GM_probseg.nii.gz"


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """The demo's images, of patients and controls alone."""
    root = tmp_path_factory.mktemp("images") / "study"
    people = [person for person in draw_people(60, 0) if person.diagnosis in ("AD", "CN")]
    write_clinical_tables(root, people)
    for person in people:
        write_images(root / "derivatives", person, COARSE)
    return root


@pytest.fixture(scope="module")
def brain(simulated):
    return nib.load(min(simulated.rglob("*_probseg.nii.gz")))


def save(path, like, values=None, shift=0, kind=nib.Nifti1Image):
    affine = like.affine.copy()
    affine[:3, 3] += shift
    path.parent.mkdir(parents=True, exist_ok=True)
    kind(np.asarray(like.dataobj if values is None else values, "f4"), affine).to_filename(path)


def records(output, label="01"):
    return {record.entities.get("stat"): record for record in read_records(output, label)}


def means(output, record):
    return read_tsv(output / record.files["morph"]).set_index("region").value


def test_the_maps_find_the_planted_effects_and_the_model_scores_another_grid(simulated, tmp_path):
    output = tmp_path / "out"
    assert alzlearn(simulated, output, "participant", *GRID) == 0
    recipe = tmp_path / "maps.toml"
    recipe.write_text(
        'format_version = 1\ntitle = "Maps"\n[statistics]\nkinds = ["voxels"]\npermutations = 60\n[[models]]\n'
        'name = "ridge"\nrole = "primary"\nsteps = [{ step = "standardize" }, { step = "ridge" }]\n'
    )
    assert alzlearn(simulated, output, "group", "--recipe", recipe, "--folds", 3, *QUICK) == 0
    folder = output / "group/maps"
    assert metric(folder).value > 0.8
    clusters = read_tsv(folder / "contrast-ADvsCN_clusters.tsv")
    for block, planted in (("gm", ATROPHY), ("pet_18ffdg", HYPOMETABOLISM)):
        largest = clusters[clusters.block == block].iloc[0]
        assert largest.peak_t < 0
        assert largest.region.startswith(planted)
        assert largest.covers.startswith(planted)
    methods = (folder / "methods.md").read_text()
    assert naming(methods, "18FFDG PET", "Clinica", "Routier 2021", "MNI152NLin2009cSym", "ratios")
    assert "data:image/png" in min(output.glob("sub-*.html")).read_text()

    other = tmp_path / "other"
    shutil.copytree(simulated, other)
    finer_and_turned = np.array([[0, 0, -5, 90], [5, 0, 0, -126], [0, 5, 0, -72], [0, 0, 0, 1.0]])
    labels = [path.name for path in sorted(other.glob("sub-*"))[:8]]
    for path in (path for label in labels for path in other.rglob(f"{label}*.nii.gz")):
        resample_img(path, finer_and_turned, (44, 37, 37), "nearest").to_filename(path)
    assert alzlearn(other, tmp_path / "out2", "participant", *GRID, "--participant-label", *labels) == 0
    model = bidsapp.load_model(folder / "contrast-ADvsCN_model")
    assert model.facts["Features"] == "Grey matter, 18FFDG PET"
    before = model.predict(bidsapp.load_dataset(simulated, output, participant_label=labels)).score
    after = model.predict(bidsapp.load_dataset(other, tmp_path / "out2", participant_label=labels)).score
    assert np.corrcoef(before, after)[0, 1] > 0.95


def test_dim_scans_stop_the_analysis_until_they_are_scaled_and_an_odd_one_is_named(simulated, tmp_path):
    paths = sorted(simulated.rglob("*_pet.nii.gz"))
    ids = [path.name.split("_")[0] for path in paths]
    for position, path in enumerate(paths):
        image = nib.load(path)
        values = np.where(image.get_fdata() > 0.01, image.get_fdata(), np.nan) * (1 if position < 3 else 400)
        if position == 5:
            values[:, 12:] *= 0.3
        save(tmp_path / f"pet/w{ids[position][4:]}.img", image, values, kind=nib.Nifti1Pair)
    output = tmp_path / "out"
    command = (simulated, output, "participant", *GRID, "--measures", "fdg")
    command += ("--images", f"fdg={tmp_path}/pet/w{{participant}}.hdr")
    assert alzlearn(*command) == 0
    options = {"contrast": "AD:CN", "permutations": 0, "repeats": 1, "folds": 3, "n_cpus": 1}
    with pytest.raises(InputError, match=rf"{ids[0]}.*--image-scale fdg=mean"):
        bidsapp.evaluate(bidsapp.load_dataset(simulated, output), **options)

    scale = ("--image-scale", "fdg=cerebelum_*,Vermis_*")
    assert alzlearn(*command, *scale, "--participant-label", ids[0]) == 0
    with pytest.raises(InputError, match="differ in their fdg scale cannot be pooled"):
        bidsapp.evaluate(bidsapp.load_dataset(simulated, output), **options)

    assert alzlearn(*command, *scale) == 0
    result = bidsapp.evaluate(bidsapp.load_dataset(simulated, output), features=["fdg", "fdg_regions"], **options)
    (finding,) = (finding for finding in result.summary.findings if finding.kind == "unlike_images")
    assert list(finding.likeness) == [ids[5]]

    atlas = load_atlas("AAL", COARSE)
    volume = nib.load(paths[0]).get_fdata().ravel()
    volume[volume <= 0.01] = np.nan
    cerebellum = [row for row, name in enumerate(atlas.regions) if name.startswith(("Cerebelum", "Vermis"))]
    reference = np.nanmean(volume[np.unique(atlas.membership[cerebellum].indices)])
    precuneus = np.nanmean(volume[atlas.membership[[atlas.regions.index("Precuneus_L")]].indices])
    stored = means(output, records(output, ids[0][4:])["fdg"])
    assert stored["Precuneus_L"] == pytest.approx(precuneus / reference, rel=1e-5)


def test_each_tools_images_are_found_and_no_others(brain, tmp_path):
    caps = "caps/subjects/sub-01/ses-M000"
    t1 = "sub-01_ses-M000_T1w_segm-graymatter_space-Ixi549Space_modulated"
    pet = f"{caps}/pet/preprocessing/group-A/sub-01_ses-M000_trc-18FAV45_pet_space-Ixi549Space"
    linear = f"{caps}/pet_linear/sub-01_ses-M000_trc-18FFDG_pet_space-MNI152NLin2009cSym"
    studies = {
        "first": {
            f"smriprep/sub-01/anat/sub-01_{PROBSEG}": "gm",
            "smriprep/sub-01/anat/sub-01_space-MNI152NLin6Asym_res-02_label-GM_probseg.nii.gz": None,
            "smriprep/sub-01/anat/sub-01_label-GM_probseg.nii.gz": None,
            "CAT12.9/sub-01/anat/mri/mwp1sub-01_T1w.nii": "gm_modulated",
            "CAT12.9/sub-01/anat/mri/s6mwp1sub-01_T1w.nii": None,
            "CAT12.9/sub-01/anat/mri/wp1sub-01_T1w.nii": None,
            "petprep/sub-01/pet/sub-01_space-MNI152NLin2009cAsym_desc-preproc_pet.nii.gz": "pet_11cpib",
            "petprep/sub-01/pet/sub-01_space-T1w_desc-preproc_pet.nii.gz": None,
        },
        "second": {
            f"{caps}/t1/spm/dartel/group-A/{t1}-on_probability.nii.gz": "gm_modulated",
            f"{caps}/t1/spm/dartel/group-A/{t1}-on_fwhm-8mm_probability.nii.gz": None,
            f"{caps}/t1/spm/segmentation/normalized_space/{t1}-on_probability.nii.gz": None,
            f"{caps}/t1/spm/segmentation/normalized_space/{t1}-off_probability.nii.gz": None,
            f"{pet}_suvr-cerebellumPons_mask-brain_pet.nii.gz": "pet_18fav45",
            f"{pet}_suvr-cerebellumPons_mask-brain_fwhm-8mm_pet.nii.gz": None,
            f"{linear}_res-1x1x1_suvr-pons_pet.nii.gz": "pet_18ffdg",
            f"{linear}_desc-Crop_res-1x1x1_suvr-pons_pet.nii.gz": None,
        },
    }
    for study, files in studies.items():
        for name in files:
            path = tmp_path / study / "derivatives" / name
            save(path, brain)
            if name.startswith("petprep"):
                path.with_suffix("").with_suffix(".json").write_text(json.dumps({"TracerName": "[11C]PiB"}))
        assert alzlearn(tmp_path / study, tmp_path / f"{study}_out", "participant", *GRID) == 0
        written = records(tmp_path / f"{study}_out").values()
        read = {record.blocks[0]: next(iter(record.sources)).split(":")[2] for record in written}
        assert read == {block: name.partition("/")[2] for name, block in files.items() if block}
        assert not any(record.warnings for record in written)


def test_reference_regions_and_tracers_are_never_pooled(simulated, tmp_path):
    study = tmp_path / "study"
    shutil.copytree(simulated, study, ignore=shutil.ignore_patterns("fmriprep"))
    first, second, third = sorted(study.rglob("*_pet.nii.gz"))[:3]
    first.rename(first.with_name(first.name.replace("pons", "cerebellum")))
    second.rename(second.with_name(second.name.replace("FDG", "AV45")))
    labels = [path.name.split("_")[0] for path in (first, second, third)]
    assert alzlearn(study, tmp_path / "out", "participant", *GRID, "--participant-label", *labels) == 0
    dataset = bidsapp.load_dataset(study, tmp_path / "out")
    assert dataset.blocks.set_index("block").people[["pet_18fav45", "pet_18ffdg"]].tolist() == [1, 2]
    with pytest.raises(InputError, match="differ in their pet 18ffdg reference cannot be pooled"):
        bidsapp.evaluate(dataset, contrast="AD:CN", features=["pet_18ffdg"])
    with pytest.raises(InputError, match="trc-18FAV45, trc-18FFDG, which cannot be pooled"):
        matching_images("pet", "derivatives/clinica/subjects/{participant}/**/*.nii.gz", study)


def test_impossible_images_are_left_out_with_the_reason_and_fail_nobody(brain, tmp_path):
    def path(label):
        return tmp_path / f"study/derivatives/smriprep/sub-{label}/anat/sub-{label}_{PROBSEG}"

    values = brain.get_fdata()
    save(path("empty"), brain, 0 * values)
    save(path("unknown"), brain, np.nan * values)
    save(path("shifted"), brain, shift=45)
    save(path("away"), brain, shift=500)
    save(path("frames"), brain, np.stack([values, values], axis=-1))
    save(path("bytes"), brain, 255 * values)
    save(tmp_path / "study/derivatives/petprep/sub-pet/pet/sub-pet_space-MNI305_desc-preproc_pet.nii.gz", brain)
    for label in ("cut", "link", "merged"):
        save(path(label), brain)
    path("cut").write_bytes(path("cut").read_bytes()[:900])
    path("link").unlink()
    path("link").symlink_to("annex")
    for session in "AB":
        transform = path("merged").parents[1] / f"ses-{session}/anat/sub-merged_from-orig_to-T1w_mode-image_xfm.txt"
        transform.parent.mkdir(parents=True)
        transform.touch()
    save(path("sound"), brain)
    assert alzlearn(tmp_path / "study", tmp_path / "out", "participant", *GRID) == 0
    reasons = {
        "empty": "is empty",
        "unknown": "is empty",
        "shifted": "not in MNI space",
        "away": "wholly outside",
        "frames": "3-D image is needed",
        "bytes": "0.05 to 1",
        "cut": "damaged or cut short",
        "link": "not downloaded",
        "merged": "of no one visit",
    }
    for label, reason in reasons.items():
        record = records(tmp_path / "out", label)["gm"]
        assert record.status == "excluded"
        assert reason in record.reason
    assert "tells its tracer" in records(tmp_path / "out", "pet")["petunknown"].reason
    assert "data:image/png" in (tmp_path / "out/sub-shifted.html").read_text()


@pytest.mark.parametrize(("session", "is_taken"), [("anat", True), ("M012", False)])
def test_grey_matter_of_another_session_does_not_cost_a_study_its_people(brain, tmp_path, session, is_taken):
    fmriprep = tmp_path / "study/derivatives/fmriprep"
    one_run(fmriprep)
    save(fmriprep / f"sub-001/ses-{session}/anat/sub-001_ses-{session}_{PROBSEG}", brain)
    write_tsv(tmp_path / "study/participants.tsv", {"participant_id": ["sub-001"], "diagnosis": ["CN"]})
    assert alzlearn(tmp_path / "study", tmp_path / "out", "participant", *GRID, "--measures", "alff", "gm") == 0
    dataset = without_unmatched_images(bidsapp.load_dataset(tmp_path / "study", tmp_path / "out").everyone)
    assert dataset.specs["gm"].is_automatic == is_taken
    assert any("was skipped" in note and "--features gm" in note for note in dataset.notes) != is_taken


@pytest.mark.parametrize(
    ("pattern", "name", "person", "session"),
    [
        ("w{participant}_{session}.nii", "w011_ses-M12.nii", "011", "M12"),
        ("{participant}_fdg.nii", "011_S_0002_fdg.nii", "011_S_0002", None),
        ("{participant}/pet/{participant}*.nii", "sub-07/pet/sub-07_run-1.nii", "sub-07", None),
        ("a[1]/**/sub-{participant}*.nii", "a[1]/b/c/sub-123_pet.nii", "123", None),
    ],
)
def test_a_pattern_tells_whose_an_image_is(tmp_path, pattern, name, person, session):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).touch()
    ((found, image),) = matching_images("pet", pattern, tmp_path)
    assert (found, image.session, image.path) == (person, session, tmp_path / name)


def test_a_cluster_is_named_by_its_peak_and_by_what_it_covers():
    atlas = load_atlas("AAL", 3.0)
    assert peak_region(atlas, np.array([-27, -21, -15])) == "Hippocampus_L"
    assert peak_region(atlas, np.array([-90, 90, 108])) is None
    assert covered_regions({"A": 1, "B": 150, "C": 0, "D": 40}, 200) == "B 75%; D 20%; A <1%"
