"""`cnnlab tune` against random search, with equal trials, as a mean over seeds.

    python scripts/bench_tune.py --seeds 101 102 103 -- "data=digits model=mnist_cnn epochs=4"

Both search the default space and begin with the default values. Random search trains every trial
to its end. Each picks its winner on the validation images, and only winners meet the test set.
"""

import argparse
import csv
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, stdev

METHODS = {"tune": [], "random": ["sampler=random", "prune=false"]}
Figures = dict[str, float]


def run_search(words: list[str]) -> Figures:
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "cnnlab", "tune", *words, f"run_dir={home}"]
        started = time.perf_counter()
        subprocess.run(
            [*command, "report=false", "logger=none"], check=True, stdout=subprocess.DEVNULL
        )
        seconds = time.perf_counter() - started
        winner = json.loads(Path(home, "winner", "metrics.json").read_text())
        trials = list(csv.DictReader(Path(home, "trials.csv").read_text().splitlines()))
    return {
        "default val %": 100 * float(trials[0]["val_accuracy"]),
        "val %": 100 * winner["val"]["accuracy"],
        "val loss": winner["val"]["loss"],
        "test %": 100 * winner["test"]["accuracy"],
        "test loss": winner["test"]["loss"],
        "pruned": sum(trial["state"] == "pruned" for trial in trials),
        "seconds": seconds,
    }


def with_error(values: list[float]) -> str:
    error = f" ± {stdev(values) / len(values) ** 0.5:.3f}" if len(values) > 1 else ""
    return f"{mean(values):.3f}{error}"


def print_summary(case: str, results: dict[str, list[Figures]]) -> None:
    print(f"\n{case}: mean ± standard error over {len(results['tune'])} seeds")
    for name in results["tune"][0]:
        tuned, random = ([each[name] for each in results[method]] for method in METHODS)
        leads = [first - second for first, second in zip(tuned, random, strict=True)]
        print(
            f"  {name:14} tune {with_error(tuned):18} random {with_error(random):18} difference"
            f" {with_error(leads):18} higher on {sum(lead > 0 for lead in leads)}, lower on"
            f" {sum(lead < 0 for lead in leads)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "cases", nargs="+", help="for each data set, its keys in one pair of quotes"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(101, 109)))
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    results: dict[str, dict[str, list[Figures]]] = defaultdict(lambda: defaultdict(list))
    for seed in options.seeds:
        for case in options.cases:
            for method, keys in METHODS.items():  # In turn, so that both meet the same load.
                words = [*shlex.split(case), *keys, f"seed={seed}", f"trials={options.trials}"]
                results[case][method].append(figures := run_search(words))
                print(
                    json.dumps({"case": case, "method": method, "seed": seed} | figures), flush=True
                )
    for case in options.cases:
        print_summary(case, results[case])


if __name__ == "__main__":
    main()
