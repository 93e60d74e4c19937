"""Real processes that are killed, run out of space or run side by side."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster

import bidsapp
from bidsapp import parallel
from bidsapp.errors import InputError
from bidsapp.overview import refresh_overview
from bidsapp.report.headline import no_test_reason
from bidsapp.settings import Resources
from bidsapp.store.records import read_records
from tests.facts import naming, text_of
from tests.studies import COARSE, TableStudy, alzlearn, metric, one_run, snapshot, start_alzlearn

SLOW_RECIPE = """[validation]
folds = 3
permutations = 59
[[models]]
name = "elm"
role = "primary"
steps = [{step = "standardize"}, {step = "elm", n_draws = 20}]
"""


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.005)


def kill_when(condition, *arguments):
    process = start_alzlearn(*arguments)
    wait_for(condition, process)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three people's runs, the options to process them, and the undisturbed result."""
    root = tmp_path_factory.mktemp("runs")
    for number in (1, 2, 3):
        one_run(root / "fmriprep", number)
    options = ("participant", "--voxel-size", COARSE)
    assert alzlearn(root / "fmriprep", root / "whole", *options) == 0
    return root / "fmriprep", options, snapshot(root / "whole")


def test_after_a_kill_the_same_command_gives_the_same_files(runs, tmp_path):
    inputs, options, whole = runs
    kill_when(lambda: any(tmp_path.glob("sub-002/**/sub*_stat-alff*.nii.gz")), inputs, tmp_path, *options)
    assert all(record.is_intact(tmp_path) for record in read_records(tmp_path, "002"))
    unfinished = next(tmp_path.glob("sub-002/**/sub*alff*.nii.gz"))
    unfinished.with_name(f".partial-0a1b2c3d-{unfinished.name}").write_text("as if the kill had come here")
    figure = next(tmp_path.glob("sub-001/figures/*_run.png"))
    first = figure.stat().st_mtime_ns
    assert alzlearn(inputs, tmp_path, *options) == 0
    assert snapshot(tmp_path) == whole
    assert figure.stat().st_mtime_ns == first


def test_after_a_full_disk_the_same_command_gives_the_same_files(runs, tmp_path, monkeypatch, capsys):
    inputs, options, whole = runs
    write_text = Path.write_text

    def fill_up(path, text, **details):
        if "sub-002" in str(path) and "Precentral_L" in text:
            write_text(path, text[:100])
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return write_text(path, text, **details)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", fill_up)
        assert alzlearn(inputs, tmp_path, *options) == 2
    assert "No space left" in capsys.readouterr().err
    assert not read_records(tmp_path, "002")
    assert alzlearn(inputs, tmp_path, *options) == 0
    assert snapshot(tmp_path) == whole


def test_jobs_share_one_output_folder(runs, tmp_path):
    inputs, options, whole = runs
    jobs = [start_alzlearn(inputs, tmp_path, *options, "--participant-label", label) for label in ("001", "002", "003")]
    assert [(job.communicate(), job.returncode)[1] for job in jobs] == [0, 0, 0]
    refresh_overview(inputs, tmp_path)  # as the group level does
    assert snapshot(tmp_path) == whole


def test_one_bad_participant_stops_nobody_and_is_in_the_exclusions(volumes):
    stats = volumes.root / "derivatives/freesurfer/sub-05/stats"
    stats.mkdir(parents=True)
    (stats / "aseg.stats").write_text("# ColHeaders StructName Volume_mm3\nLeft-Hippocampus\n")
    assert alzlearn(volumes.root, volumes.output, "participant") == 1
    assert volumes.group() == 0
    (row,) = volumes.table("exclusions").itertuples()
    assert row.participant_id == "sub-05"
    assert "aseg.stats, line 2" in row.reason


@pytest.fixture(scope="module")
def slow_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "slow.toml"
    path.write_text(SLOW_RECIPE)
    return path


@pytest.fixture(scope="module")
def undisturbed(slow_recipe, tmp_path_factory):
    study = TableStudy(tmp_path_factory.mktemp("undisturbed"))
    assert alzlearn(study.root, study.output, "group", "--recipe", slow_recipe) == 0
    return study


@pytest.fixture
def slow_analysis(volumes, slow_recipe):
    return volumes.root, volumes.output, "group", "--recipe", slow_recipe


def assert_same_tables(study, other):
    for kind in ("metrics", "null", "predictions"):
        pd.testing.assert_frame_equal(study.table(kind, "slow"), other.table(kind, "slow"), check_exact=True)


def test_killed_permutations_leave_a_report_and_resume(volumes, slow_analysis, undisturbed, capsys):
    kill_when(lambda: len(list(volumes.output.glob("group/.slow.permutations/*/contrast*.npy"))) > 5, *slow_analysis)
    assert pd.isna(metric(volumes.output / "group/slow").p_value)
    (contrast,) = bidsapp.Result.read(volumes.output, "slow").summary.contrasts
    assert contrast.awaits_permutations
    assert no_test_reason(contrast) in text_of(volumes.report("slow"))
    capsys.readouterr()
    assert alzlearn(*slow_analysis) == 0
    log = capsys.readouterr().err
    assert naming(log, "parts", "saved")
    assert "Validating" not in log
    assert_same_tables(volumes, undisturbed)
    assert sorted(path.name for path in (volumes.output / "group").iterdir()) == ["slow"]


def test_a_killed_rerun_leaves_the_previous_analysis_whole(volumes):
    assert volumes.group() == 0
    folder = volumes.output / "group/auto"
    before = snapshot(folder), volumes.report()
    kill_when(
        (volumes.output / "group/.auto.draft/metrics.tsv").exists, volumes.root, volumes.output, "group", "--seed", 1
    )
    assert (snapshot(folder), volumes.report()) == before
    assert volumes.group("--seed", 1) == 0
    assert snapshot(folder) != before[0]


def test_a_dask_cluster_gives_the_local_results_though_a_worker_is_killed(
    volumes, slow_analysis, undisturbed, tmp_path
):
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = ("--dask-scheduler", cluster.scheduler_address)
        process = start_alzlearn(*slow_analysis, *remote)
        wait_for(lambda: any(volumes.output.glob("group/.slow.permutations/*/contrast*.npy")), process)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert (process.communicate(), process.returncode)[1] == 0
        uploads = {key for key, *_ in cluster.scheduler.transition_log if key.startswith("asarray")}
        process = start_alzlearn(volumes.root, tmp_path / "remote", "participant", *remote)
        assert (process.communicate(), process.returncode)[1] == 0
    assert len(uploads) == 1
    assert_same_tables(volumes, undisturbed)
    assert snapshot(tmp_path / "remote/sub-07") == snapshot(volumes.output / "sub-07")


def test_a_killed_worker_is_a_message():
    with pytest.raises(InputError, match="A worker was killed"):
        list(parallel.run_tasks(os._exit, [9, 9], Resources(2), "Dying"))


def test_workers_follow_the_allocation_and_the_memory(monkeypatch):
    monkeypatch.setattr(parallel.joblib, "cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert parallel.worker_count(Resources()) == 8
    assert parallel.worker_count(Resources(n_cpus=3)) == 3
    assert parallel.worker_count(Resources(mem_mb=4000), task_mb=800) == 3
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "350")
    assert parallel.worker_count(Resources(), task_mb=800) == 2


def test_help_loads_no_scientific_library():
    command = [sys.executable, "-X", "importtime", Path(__file__).parents[2] / "run.py", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--participant-label" in result.stdout
    assert not any(library in result.stderr for library in ("numpy", "pandas", "sklearn", "pydantic"))
