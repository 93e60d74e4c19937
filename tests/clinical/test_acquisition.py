import json
import shutil

import pandas as pd
import pytest

import bidsapp
from bidsapp.clinical import acquisition
from bidsapp.clinical.column_roles import volume_columns
from bidsapp.cohort.availability import require_blocks
from bidsapp.cohort.relevance import confounders_of
from tests.facts import naming
from tests.studies import COARSE, alzlearn, one_run, write_tsv


def write_json(path, **content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("field_strength", ["3T", "3.0", "2.89362", "3 Tesla MRI", "30000"], "3T"),
        ("field_strength", ["1,5", "1.494", "1.5 Tesla MRI"], "1.5T"),
        ("manufacturer", ["SIEMENS", "Siemens Healthineers"], "Siemens"),
        ("manufacturer", ["GE MEDICAL SYSTEMS", "ge"], "GE"),
        ("freesurfer_version", ["6", "v6.0.0", "Cross-Sectional FreeSurfer (6.0)"], "6.0"),
    ],
)
def test_spellings_agree(name, spellings, expected):
    assert set(map(acquisition.SPELLINGS[name], spellings)) == {expected}


def test_sidecars_are_inherited_and_give_way_to_tables(volumes):
    root = volumes.root
    write_json(root / "T1w.json", Manufacturer="SIEMENS", MagneticFieldStrength=2.89362, SequenceName="*tfl3d1")
    write_json(root / "acq-fast_T1w.json", MagneticFieldStrength=7)
    write_json(root / "sub-01/anat/sub-01_T1w.json", RepetitionTime=2.3, EchoTime=0.00298, FlipAngle=9)
    write_json(root / "sub-02/anat/sub-02_acq-fast_T1w.json", ManufacturersModelName="Terra", DeviceSerialNumber=7)
    write_json(root / "sub-03/anat/sub-03_run-1_T1w.json", MagneticFieldStrength=1.5)
    write_json(root / "sub-03/anat/sub-03_run-2_T1w.json")
    write_json(root / "sub-04/anat/sub-04_T1w.json")
    (root / "sub-04/anat/sub-04_T1w.json").write_text("{")
    write_tsv(root / "participants.tsv", volumes.people.assign(FLDSTRENG=[None] * 4 + ["1.5", "high"] + [None] * 34))

    dataset = bidsapp.load_dataset(root, volumes.output)
    known = dataset.covariates.fillna("?")
    assert known.field_strength[:7].tolist() == ["3T", "7T", "?", "?", "1.5T", "?", "3T"]
    assert known.protocol[0] == "tfl3d1, TR 2300 ms, TE 3 ms, flip 9"
    assert (known.scanner[1], known.manufacturer[0], dataset.n_people) == ("Terra 7", "Siemens", 40)
    assert naming(dataset.notes[:1], "field strength", "2 visits")
    assert naming(dataset.notes[1:2], "sub-04_T1w.json", "JSON")
    assert bidsapp.load_dataset(root, volumes.output, include="field_strength=7.0").n_people == 1


def test_a_runs_protocol_comes_from_the_study_and_then_from_the_tool(tmp_path):
    root = tmp_path / "study"
    sidecar = one_run(root / "derivatives/fmriprep").with_suffix("").with_suffix(".json")
    write_json(sidecar, RepetitionTime=2.0, EchoTime=0.03, Manufacturer="Philips Medical Systems")
    assert alzlearn(root, tmp_path / "out", "participant", "--voxel-size", COARSE, "--measures", "reho") == 0
    dataset = require_blocks(bidsapp.load_dataset(root, tmp_path / "out").everyone, ["reho"])
    assert dataset.covariates.loc[0, ["fmri_protocol", "manufacturer"]].tolist() == ["TR 2000 ms, TE 30 ms", "Philips"]
    assert {"mean_fd", "fmri_protocol"} < {spec.name for spec in confounders_of(dataset, [])}

    write_json(root / "task-rest_bold.json", EchoTime=0.025, MultibandAccelerationFactor=8)
    write_json(root / "task-other_bold.json", EchoTime=0.05)
    assert bidsapp.load_dataset(root, tmp_path / "out").covariates.fmri_protocol[0] == "TE 25 ms, multiband 8"
    shutil.rmtree(root / "derivatives")
    assert "manufacturer" not in bidsapp.load_dataset(root, tmp_path / "out").covariates


@pytest.mark.parametrize(
    ("block", "column", "value", "expected"),
    [
        ("mri", "Left-Hippocampus", 3500, True),
        ("mri", "Lhippo", 3500, True),
        ("mri", "GM_vol", 0.6, True),
        ("mri", "L_insula_surfavg", 2000, True),
        ("volumes", "roi1", 3.5, True),
        ("mri", "Left-Hippocampus", 1.2, False),
        ("pet", "Left-Hippocampus", 3500, False),
        ("volumes", "lh_insula_thickness", 2.5, False),
        ("mri", "hippocampus_volume", -0.3, False),
        ("mri", "volunteer", 100, False),
    ],
)
def test_volumes_are_known_by_their_names(block, column, value, expected):
    assert bool(volume_columns(block, pd.DataFrame({column: [value]}), {})) == expected
