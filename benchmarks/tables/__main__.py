"""`python -m benchmarks.tables`: each contender's error and time on each table.

Every fit runs in a new process with empty caches, and its time includes all imports.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.tables.contenders import CONTENDERS
from benchmarks.tables.sources import DEVELOPMENT, REPORTING, RealTable

TABLES = {table.name: table for table in (*DEVELOPMENT, *REPORTING)}


def run_here(contender: str, name: str, split: int) -> None:
    table = TABLES[name]
    train, test = list(table.splits())[split]
    start = time.perf_counter()
    predicted = CONTENDERS[contender](table, train, test)
    seconds = time.perf_counter() - start
    metric = log_loss if table.has_labels else root_mean_squared_error
    print(json.dumps({"error": metric(test[table.target], predicted), "seconds": seconds}))


def run_fresh(contender: str, table: RealTable, splits: int, python: str) -> dict[str, float]:
    """The mean error and time over the table's first splits."""
    found = []
    for split, _ in zip(range(splits), table.splits(), strict=False):
        command = [python, "-m", "benchmarks.tables", "--one", contender, table.name, str(split)]
        with tempfile.TemporaryDirectory() as cache:
            cold = os.environ | {"XDG_CACHE_HOME": cache}
            done = subprocess.run(command, env=cold, stdout=subprocess.PIPE, text=True, check=True)
        found.append(json.loads(done.stdout.splitlines()[-1]))
    return pd.DataFrame(found).mean().to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="the tables for tuning")
    parser.add_argument("--tables", nargs="+", choices=TABLES, help="only these")
    parser.add_argument("--peers", nargs="+", choices=list(CONTENDERS)[1:], default=["catboost"])
    parser.add_argument("--splits", type=int, default=3, help="at most so many of a small table")
    parser.add_argument("--peer-python", default=sys.executable, help="where the peers are")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        run_here(*options.one[:2], int(options.one[2]))
        return
    tables = DEVELOPMENT if options.development else REPORTING
    rows = {}
    for table in [TABLES[name] for name in options.tables] if options.tables else tables:
        own = run_fresh("covjax", table, options.splits, sys.executable)
        row = {"rows": len(table.load()), "error": own["error"], "seconds": own["seconds"]}
        for peer in options.peers:
            other = run_fresh(peer, table, options.splits, options.peer_python)
            row[f"error over {peer}'s"] = own["error"] / other["error"]
            row[f"{peer}'s time over covjax's"] = other["seconds"] / own["seconds"]
        rows[table.name] = row
        print(table.name, {key: round(value, 3) for key, value in row.items()}, flush=True)
    results = pd.DataFrame(rows).T
    results.loc["geometric mean"] = np.exp(np.log(results.filter(like=" over ")).mean())
    print(results.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
