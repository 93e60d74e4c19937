"""How often an untidy export of a clean cohort gives the clean result, and how often alzlearn has to ask."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.clinical.untidy import try_export

MOST_WRONG = 0.01  # since a code at the edge of a column's range cannot be told from a value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", nargs="?", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=30_000)
    arguments = parser.parse_args()
    outcomes = Counter()
    by_way = {}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.exports):
            outcome, ways = try_export(seed, Path(folder))
            if outcome not in ("same", "asked"):
                print(f"seed {seed} {ways}: {' '.join(outcome.split())[:300]}", flush=True)
                outcome = "wrong"
            outcomes[outcome] += 1
            if len(ways) < 2:
                by_way.setdefault("".join(ways) or "random names alone", Counter())[outcome] += 1
    for way, counts in sorted(by_way.items()):
        print(f"{way}: {dict(counts)}")
    print(", ".join(f"{outcome} {count} ({count / arguments.exports:.1%})" for outcome, count in outcomes.items()))
    return int(outcomes["wrong"] > MOST_WRONG * arguments.exports)


if __name__ == "__main__":
    sys.exit(main())
