"""`covjax compare`, cold, on simulated long and wide tables.

    python -m benchmarks.compare_scaling [--units 400 4000] [--json]
    python -m benchmarks.compare_scaling --wide [--ratio]

The long tables are panels of 130 days. The wide ones have 2,000 rows, and 500 covariates or one
of 950 categories.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd

from benchmarks.timing import measure, show

OPTIONS = "--target=y --group=group --unit=unit --time=day --coords=lon,lat --json"


def panel(units: int, days: int = 130) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(units, 3)), columns=["a", "b", "c"])
    table = table.assign(
        unit=range(units), lon=rng.uniform(6, 15, units), lat=rng.uniform(47, 55, units)
    )
    table["group"] = np.where(table["lon"] > 13, "east", "west")
    table["y"] = np.sin(table["a"]) + table["b"] * table["c"] / 2 + rng.normal(0, 0.4, units)
    table = table.merge(pd.DataFrame({"day": range(days)}), how="cross")
    return table.assign(y=table["y"] + np.log1p(table["day"]) + rng.normal(0, 0.1, len(table)))


def wide(categories: bool, events: bool, size: int = 2000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    if categories:
        codes = rng.permutation(size) % 950
        table, confounder = pd.DataFrame({"job": codes}), rng.normal(size=950)[codes]
        table["job"] = "job " + table["job"].astype(str)
    else:
        table = pd.DataFrame(rng.normal(size=(size, 500))).add_prefix("x")
        confounder = table["x0"] + np.abs(table["x1"])
    group = confounder + 2 * rng.normal(size=size) > 0
    outcome = confounder + group / 2 + rng.normal(size=size)
    return table.assign(group=group, y=outcome > 1 if events else outcome)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--units", type=int, nargs="+", default=[400, 4000])
    parser.add_argument("--wide", action="store_true")
    parser.add_argument("--ratio", action="store_true", help="with --wide: a yes/no outcome")
    parser.add_argument("--json", action="store_true")
    options, results = parser.parse_args(), {}
    if options.wide:
        flags = "--target=y --group=group --json" + " --ratio" * options.ratio
        cases = {
            "500 covariates": (wide(False, options.ratio), flags),
            "950 categories": (wide(True, options.ratio), f"{flags} --features=job"),
        }
    else:
        cases = {f"{units} units": (panel(units), OPTIONS) for units in options.units}
    for name, (table, flags) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(file := f"{folder}/table.csv", index=False)
            run = measure(["-m", "covjax", "compare", file, *flags.split(), f"--out={folder}/run"])
        results |= {f"{name}, seconds": run.seconds, f"{name}, MB": run.peak_megabytes}
    show(results, options.json)


if __name__ == "__main__":
    main()
