"""The permutation test stops where it is plainly not significant, and p stays valid."""

import numpy as np
import pandas as pd
import pytest

import bidsapp
from bidsapp.analysis import permutations
from bidsapp.validation.permutation import enough_to_stop, p_value, stopping_point
from tests.analysis.verdicts import verdict_of
from tests.facts import naming

PLANNED = 79
RECIPE = """
[[models]]
name = "noise"
role = "primary"
blocks = ["noise"]
steps = [{step = "standardize"}, {step = "elm", n_draws = 1, n_hidden = 4}]
[[models]]
name = "signal"
blocks = ["signal"]
steps = [{step = "standardize"}, {step = "elm", n_draws = 1, n_hidden = 4}]
[[models]]
name = "batched"
blocks = ["noise"]
steps = [{step = "standardize"}, {step = "ridge"}]
"""


def sequential_p(statistics):
    n_planned = len(statistics) - 1
    return p_value(statistics[: (stopping_point(statistics, n_planned) or n_planned) + 1], n_planned)


def by_the_paper(statistics, h):
    """Besag and Clifford's closed scheme, one draw at a time."""
    g = 0
    for drawn, statistic in enumerate(statistics[1:], start=1):
        g += statistic >= statistics[0]
        if g == h and drawn < len(statistics) - 1:
            return h / drawn
    return (g + 1) / len(statistics)


@pytest.mark.parametrize("n_values", [30, 10**9])
def test_p_is_valid_and_unchanged_where_it_could_be_significant(n_values):
    draws = np.random.default_rng(0).integers(n_values, size=(10_000, 1001))
    p = np.array([sequential_p(statistics) for statistics in draws])
    full = (draws >= draws[:, :1]).mean(axis=1)
    assert p[:200].tolist() == [by_the_paper(statistics, 51) for statistics in draws[:200]]
    assert ((p <= 0.05) == (full <= 0.05)).all()
    assert (p == full)[full <= 0.05].all()
    for level in (0.01, 0.05, 0.06, 0.1, 0.25, 0.5, 0.9):
        error = 3 * np.sqrt(level * (1 - level) / len(p))
        assert np.mean(p <= level) <= level + error
        assert n_values == 30 or np.mean(p <= level) >= level - error - 0.02 * level


def test_a_stopped_test_is_never_significant_however_many_were_planned():
    for n_planned in range(1, 3000):
        assert enough_to_stop(n_planned) / n_planned > 0.05


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopping")
    (folder / "recipe.toml").write_text(RECIPE)
    rng = np.random.default_rng(1)
    is_case = np.arange(24) % 2
    table = pd.DataFrame({"participant_id": [f"sub-{number}" for number in range(24)]})
    table = table.assign(diagnosis=np.where(is_case, "AD", "CN"), a=rng.normal(size=24), b=rng.normal(4 * is_case))
    dataset = bidsapp.Dataset.from_frame(table, block={"noise": ["a"], "signal": ["b"]})
    options = {"permutations": PLANNED, "test_comparisons": True, "folds": 2, "repeats": 1, "n_cpus": 1}
    return lambda **more: bidsapp.evaluate(dataset, recipe=folder / "recipe.toml", **options, **more)


@pytest.fixture(scope="module")
def stopped(run):
    return run()


def test_each_model_stops_at_its_own_point_of_the_full_test(run, stopped, monkeypatch):
    monkeypatch.setattr(permutations.PermutationTest, "can_stop", [])
    full = run().tables["null"].groupby("model")["auc_matched"]
    null = stopped.tables["null"].groupby("model")["auc_matched"]
    p = stopped.metrics.query("metric == 'auc_matched'").set_index("model")["p_value"]
    n_run = len(null.get_group("noise")) - 1
    assert stopped.summary.contrasts[0].stopped_after == {"noise": n_run}
    assert null.get_group("noise").tolist() == full.get_group("noise").tolist()[: n_run + 1]
    assert p["noise"] == by_the_paper(full.get_group("noise").to_numpy(), 20) == 20 / n_run
    for model in ("signal", "batched"):
        assert null.get_group(model).tolist() == full.get_group(model).tolist()
        assert p[model] == by_the_paper(full.get_group(model).to_numpy(), None)
    assert naming(stopped.methods, f"{PLANNED} planned", f"after {n_run}")
    assert "Besag J" in stopped.methods


def test_other_rounds_and_a_resume_give_the_same(run, stopped, monkeypatch, tmp_path):
    """More workers make longer rounds, and change nothing else."""
    end_round = permutations._Tally.end_round

    def interrupt(tally, n_scored):
        end_round(tally, n_scored)
        if "noise" not in tally.running:
            raise KeyboardInterrupt

    monkeypatch.setattr("bidsapp.report.view.AnalysisView.figure", lambda *arguments, **keywords: "")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(permutations._Tally, "end_round", interrupt)
        run(output_dir=tmp_path)
    monkeypatch.setattr(permutations, "worker_count", lambda *arguments: 64)
    resumed = run(output_dir=tmp_path)
    pd.testing.assert_frame_equal(resumed.tables["null"], stopped.tables["null"], check_exact=True)
    assert resumed.metrics["p_value"].equals(stopped.metrics["p_value"])
    n_run = stopped.summary.contrasts[0].stopped_after["noise"]
    test = verdict_of(resumed).test
    assert (test.stopped_early, test.n_permutations) == (True, n_run)
    assert f"stopped at {n_run}" in (tmp_path / "group_recipe.html").read_text()
