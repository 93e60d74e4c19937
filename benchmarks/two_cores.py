"""The wall time of a permutation test on two cores, against one. The workers are running, as they are after the folds.

`khatri2020` refits its model for each labeling, and `auto` fits all labelings at once. Cores that share their
caches slow each other, so it also runs two whole tests side by side.
Half their time is the best that the machine allows.
"""

import logging
import multiprocessing
import sys
import time

from many_people import simulated_table
from simulated_studies import visits_table
from threadpoolctl import threadpool_limits

from bidsapp import Dataset
from bidsapp.analysis.permutations import PermutationTest
from bidsapp.evaluation import plan_analysis
from bidsapp.settings import Resources

MOST_RATIO = 0.6


def wall_seconds(analysis, n_cpus):
    (task,) = analysis.tasks
    started = time.perf_counter()
    with threadpool_limits(1):
        PermutationTest(task, {task.primary.name: 0}, None).run(analysis.matrix.values, Resources(n_cpus))
    return time.perf_counter() - started


def side_by_side_seconds(analysis):
    processes = [multiprocessing.get_context("fork").Process(target=wall_seconds, args=(analysis, 1)) for _ in range(2)]
    started = time.perf_counter()
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return time.perf_counter() - started


def ratio(title, table, recipe, **asked):
    plan = plan_analysis(Dataset.from_frame(table), recipe, {"contrast": "AD:CN", **asked})
    analysis = plan.load("", Resources(1), None)
    two, one = (min(wall_seconds(analysis, n_cpus) for _ in range(2)) for n_cpus in (2, 1))
    best = side_by_side_seconds(analysis) / 2
    print(f"{title}: {two:.1f} s against {one:.1f} s, ratio {two / one:.2f}; at best {best / one:.2f}", flush=True)
    return two / one


def main():
    logging.disable(logging.WARNING)
    ratios = [
        ratio("khatri2020, 200 people", visits_table(200), "khatri2020", features="subcortical", permutations=39),
        ratio("auto, 300 people", simulated_table(300), "auto"),
        ratio("auto, 2000 people", simulated_table(2000), "auto"),
    ]
    return int(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
