"""`covjax.branches` on tables whose answer is known: python -m benchmarks.branches [PART ...]"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_iris

import covjax
from benchmarks.branch_peers import linear_mixture, ransac
from benchmarks.branch_tables import (
    FAMILIES,
    RECORDINGS,
    SINGLES,
    Known,
    branched,
    counts,
    parallel_lines,
    recorded,
    single,
)
from benchmarks.timing import measure


def accuracy(found: np.ndarray, truth: np.ndarray) -> float:
    """In per cent, under the best matching of the labels."""
    counts = pd.crosstab(np.asarray(found), truth).to_numpy()
    return 100 * counts[linear_sum_assignment(-counts)].sum() / len(truth)


def tables(
    seed: int, rows: int, widths: tuple, repeats: int = 1, gaps: tuple = (5, 10)
) -> Iterator[tuple[dict, Known]]:
    for inputs, family, count, turn in itertools.product(widths, FAMILIES, (2, 3), range(repeats)):
        rng = np.random.default_rng([seed, rows, inputs, FAMILIES.index(family), count, turn])
        about = {"rows": rows, "inputs": inputs, "family": family, "branches": count}
        yield about, branched(family, count, inputs, rows, rng, gaps)


def judge(about: dict, known: Known, exposure: str | None = None) -> dict:
    found = covjax.branches(known.table, "y", exposure=exposure)
    bayes, own = (accuracy(a, known.truth) for a in (known.bayes, found.assignments["branch"]))
    return about | {
        "right_count": 100 * (found.branches == about["branches"]),
        "too_many": 100 * (found.branches > about["branches"]),
        "bayes": bayes,
        "covjax": own,
        "within_2": 100 * (bayes - own <= 2),
    }


def peers(about: dict, known: Known) -> dict:
    problem = (
        known.table.drop(columns="y").to_numpy(),
        known.table["y"].to_numpy(),
        about["branches"],
    )
    return {
        "linear_mixture": partial(linear_mixture, *problem),
        "ransac": partial(ransac, *problem, known.noise),
    }


def run_accuracy(seed: int, repeats: int = 2, gaps: tuple = (5, 10)) -> Iterator[dict]:
    for about, known in tables(seed, 2000, (1, 2, 5, 10), repeats, gaps):
        others = {name: accuracy(peer(), known.truth) for name, peer in peers(about, known).items()}
        yield judge(about, known) | others


def run_close(seed: int) -> Iterator[dict]:
    return run_accuracy(seed + 1, repeats=1, gaps=(3, 5))


def run_small(seed: int) -> Iterator[dict]:
    for rows in 100, 400:
        yield from itertools.starmap(judge, tables(seed + 2, rows, (1, 3, 10)))


def run_lines(seed: int) -> Iterator[dict]:
    for share, turn in itertools.product((50, 35), range(100)):
        known = parallel_lines(56, share / 100, np.random.default_rng([seed, share, turn]))
        yield judge({"share": share, "branches": 2}, known)


def run_counts(seed: int) -> Iterator[dict]:
    designs = (0.5, 1), (3, 1), (40, 1), (3, 8), (40, 4)
    for rows, (mean, ratio), turn in itertools.product((100, 600), designs, range(3)):
        known = counts(rows, mean, ratio, np.random.default_rng([seed, rows, ratio, turn]))
        design = f"{rows} rows, {mean} cases, ratio {ratio}"
        yield judge({"design": design, "branches": 1 + (ratio > 1)}, known, "population")


def run_recorded(seed: int) -> Iterator[dict]:
    for (rows, turns), kind in itertools.product([(100, 5), (1000, 2)], RECORDINGS):
        for turn in range(turns):
            rng = np.random.default_rng([seed, rows, RECORDINGS.index(kind), turn])
            found = covjax.branches(recorded(kind, rows, rng), "y")
            yield {"rows": rows, "kind": kind, "false_split": 100 * (found.branches > 1)}


def run_large(seed: int) -> Iterator[dict]:
    for rows, inputs in (10_000, 5), (100_000, 3):
        yield from itertools.starmap(judge, tables(seed, rows, (inputs,)))


def run_singles(seed: int) -> Iterator[dict]:
    return _singles(seed, [(100, 1), (400, 3), (2000, 1), (2000, 5), (2000, 10)], SINGLES, 2)


def run_small_singles(seed: int) -> Iterator[dict]:
    """The kinds without units, at the sizes that simple experts count."""
    return _singles(seed + 1, [(30, 1), (56, 1), (100, 3), (100, 10), (200, 1)], SINGLES[:-2], 5)


def _singles(seed: int, shapes: list, kinds: tuple, turns: int) -> Iterator[dict]:
    for (rows, inputs), kind, turn in itertools.product(shapes, kinds, range(turns)):
        rng = np.random.default_rng([seed, rows, inputs, SINGLES.index(kind), turn])
        table = single(kind, inputs, rows, rng)
        found = covjax.branches(table, "y", unit="unit" if "unit" in table else None)
        yield {"rows": rows, "kind": kind, "false_split": 100 * (found.branches > 1)}


def run_scales(seed: int) -> Iterator[dict]:
    for _, (table, *_) in tables(seed, 400, (3,)):
        found = {f: covjax.branches(table.assign(y=f * table["y"]), "y") for f in (1, 1e-3, 1e6)}
        for factor in 1e-3, 1e6:
            same = found[factor].assignments["branch"] == found[1].assignments["branch"]
            yield {"factor": factor, "same_branch": 100 * same.mean()}


def run_iris(seed: int) -> Iterator[dict]:
    x, species = load_iris(return_X_y=True)
    table = pd.DataFrame({"sepal_length": x[:, 0], "petal_length": x[:, 2]})
    for turn in range(5):
        found = covjax.branches(table, "petal_length", seed=seed + turn)
        assigned = found.assignments["branch"]
        yield {
            "branches": found.branches,
            "setosa": accuracy(assigned, species == 0),
            "species": accuracy(assigned, species),
            "linear_mixture_setosa": accuracy(linear_mixture(x[:, :1], x[:, 2], 2), species == 0),
        }


def run_time(seed: int) -> Iterator[dict]:
    """The whole command from a cold start, on three crossing curves of ten inputs."""
    for rows in 2000, 20_000, 100_000:
        known = branched("curves", 3, 10, rows, np.random.default_rng(seed))
        with tempfile.TemporaryDirectory() as folder:
            known.table.to_csv(file := Path(folder, "table.csv"), index=False)
            arguments = "branches", str(file), "--target", "y", "--out", f"{folder}/run", "--json"
            cold = measure(["-m", "covjax", *arguments])
        row = {"rows": rows, "covjax": cold.seconds, "megabytes": cold.peak_megabytes}
        for name, peer in peers({"branches": 3}, known).items() if rows <= 20_000 else ():
            start = time.perf_counter()
            peer()
            row[name] = time.perf_counter() - start
        yield row


# Each part, and the columns by which its results are averaged.
PARTS = {
    "accuracy": (run_accuracy, ["rows", "family", "inputs", "branches"]),
    "close": (run_close, ["rows", "family", "inputs", "branches"]),
    "small": (run_small, ["rows", "inputs", "branches"]),
    "lines": (run_lines, ["share"]),
    "counts": (run_counts, ["design"]),
    "recorded": (run_recorded, ["rows", "kind"]),
    "small_singles": (run_small_singles, ["rows", "kind"]),
    "large": (run_large, ["rows", "inputs", "branches"]),
    "singles": (run_singles, ["rows", "kind"]),
    "scales": (run_scales, ["factor"]),
    "iris": (run_iris, ["branches"]),
    "time": (run_time, ["rows"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--seed", type=int, default=2024)
    parser.add_argument("--out", type=Path, help="a folder for every run's result, as CSV")
    options = parser.parse_args()
    covjax.configure()
    for part in options.parts or PARTS:
        run, groups = PARTS[part]
        results = pd.DataFrame(run(options.seed))
        if options.out:
            results.to_csv(options.out / f"{part}.csv", index=False)
        for group in groups:
            scores = results.drop(columns=groups).groupby(results[group])
            means = scores.mean(numeric_only=True).round(1).assign(runs=scores.size())
            print(f"\n{part}, by {group}\n{means.to_string()}", flush=True)


if __name__ == "__main__":
    main()
