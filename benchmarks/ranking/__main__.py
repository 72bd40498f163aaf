"""Rank a made-up hub of FluSight's size, beside the best scripts with Polars and with pandas.

    python -m benchmarks.ranking [--hub FOLDER] [--files 3000] [--repeats 3] [--json]

Every contender runs in a fresh process, in turn, and its best time counts. The hub takes 1.3 GB.
It is made in a temporary folder, or kept in --hub for the next run.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.ranking.made_up import write_hub
from benchmarks.timing import measure

_TWIN = """
import sys, covjax
table = covjax.score(hub=sys.argv[1]).ranking().set_index("model")
print('{"models": %s}' % table.to_json(orient="index"))
"""


def contest(hub: Path, out: Path, repeats: int) -> pd.DataFrame:
    """Seconds and peak memory, once every contender has been seen to give covjax's table."""
    peers = "-m", "benchmarks.ranking.peers"
    contenders = {
        "covjax.score": ["-c", _TWIN, hub],
        "covjax score": [
            "-m",
            "covjax",
            "score",
            "--json",
            "--overwrite",
            "--out",
            out,
            "--hub",
            hub,
        ],
        "Polars": [*peers, "polars", hub],
        "pandas": [*peers, "pandas", hub],
    }
    rows, tables = [], {}
    for _ in range(repeats):
        for name, arguments in contenders.items():
            run = measure(list(map(str, arguments)))
            rows.append({"contender": name, "seconds": run.seconds, "MB": run.peak_megabytes})
            tables[name] = pd.DataFrame(json.loads(run.output)["models"]).T
    expected = tables["Polars"]
    for table in tables.values():
        own = table.loc[expected.index, expected.columns].astype(float)
        pd.testing.assert_frame_equal(own, expected, rtol=1e-6)
    best = pd.DataFrame(rows).groupby("contender", sort=False).agg({"seconds": "min", "MB": "max"})
    return best.assign(speed=best["seconds"][["Polars", "pandas"]].min() / best["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hub", type=Path)
    parser.add_argument("--files", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        hub = (options.hub or Path(scratch, "hub")).resolve()
        if not hub.exists():
            write_hub(hub, options.files, rounds=min(60, options.files // 2))
        table = contest(hub, Path(scratch, "run"), options.repeats)
    print(table.to_json(orient="index") if options.json else table.round(2).to_string())


if __name__ == "__main__":
    main()
