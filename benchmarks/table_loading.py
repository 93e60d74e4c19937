"""How long load_dataset takes over a spreadsheet, as a ratio to pandas.read_csv on the same file."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp import Dataset, load_dataset

MOST = 5  # times as long as pandas
SHAPES = [(1000, 2000), (60, 50_000)]
LETTERS = np.array(list("ABCDEFGHKLMNPRSTUVWXYZ"))


def study(n_people, n_columns, share_missing, seed):
    """Return a table whose markers have names like those of genes. No name repeats between seeds, so no cache helps."""
    rng = np.random.default_rng(seed)
    letters = rng.choice(LETTERS, (n_columns, 4))
    names = [f"{''.join(row)}{seed}_{number}x" for number, row in enumerate(letters)]
    values = rng.normal(10, 1, (n_people, n_columns)).round(3)
    values[rng.random(values.shape) < share_missing] = np.nan
    people = {
        "id": [f"P{number:04}" for number in range(n_people)],
        "diagnosis": rng.choice(["AD", "CN"], n_people),
        "age": rng.uniform(60, 85, n_people).round(1),
        "sex": rng.choice(["F", "M"], n_people),
    }
    return pd.concat([pd.DataFrame(people), pd.DataFrame(values, columns=names)], axis=1)


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def main():
    is_met = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.csv"
        Dataset.from_frame(study(20, 5, 0, seed=0))  # loads the modules
        for shape in SHAPES:
            for share_missing in (0, 0.05):
                times = []
                for repeat in range(3):
                    seed = 1 + repeat + 3 * bool(share_missing)
                    study(*shape, share_missing, seed).to_csv(path, index=False)
                    times.append([seconds(pd.read_csv, path), seconds(load_dataset, path)])
                theirs, ours = np.median(times, axis=0)
                is_met &= ours <= MOST * theirs
                print(
                    f"{shape[0]} by {shape[1]}, {share_missing:.0%} missing: read_csv {theirs:.2f} s, "
                    f"load_dataset {ours:.2f} s, ratio {ours / theirs:.1f}",
                    flush=True,
                )
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
