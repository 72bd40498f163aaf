"""Time every feature through the command line and through Python, beside its peers.

    python -m benchmarks [WORD ...] [--peer-python PYTHON] [--no-peers] [--out FOLDER]

Words choose cases, as in `search` or `small`. Everything runs in turn, in fresh processes, on the
GPU if there is one. The forecasting peers need pandas 2, and so an interpreter of their own.
"""

import argparse
import functools
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.results import Machine, publish, ratio_bars
from benchmarks.timing import measure
from benchmarks.wide.cases import CASES
from benchmarks.wide.phases import PHASES

_OWN_INTERPRETER = "statsforecast", "neuralforecast"
_SHOWN = ["cold", "warm", "first", "again", "MB", "peer first", "peer again", "peer MB"]


def _child(name: str, role: str, folder: str, **settings: Any) -> dict[str, Any]:
    start = time.time()
    run = measure(["-m", "benchmarks.wide.child", name, role], folder=folder, **settings)
    found = json.loads(run.output.splitlines()[-1])
    seconds = found.pop("ended") - start if "ended" in found else run.seconds
    if phases := found.get("phases"):  # starting and ending Python come before and after them
        phases["other"] += seconds - sum(phases.values())
    return found | {"seconds": seconds, "MB": run.peak_megabytes}


def time_covjax(name: str, folder: str) -> dict[str, Any]:
    """Seconds for the command with an empty and a filled cache, and for two Python calls."""
    _child(name, "inputs", folder)
    python = _child(name, "python", folder)
    row = {"first": python["seconds"], "again": python["again"], "MB": python["MB"]}
    row |= {"compiled again": python["compiled"], "phases": python["phases"]}
    if CASES[name].command:
        (cache := Path(folder, "cache")).mkdir()
        cold, cached = _child(name, "command", folder, cache=str(cache)), set(cache.iterdir())
        warm = _child(name, "command", folder, cache=str(cache))
        row |= {"cold": cold["seconds"], "warm": warm["seconds"], "MB": cold["MB"]}
        row |= {"phases": cold["phases"], "warm phases": warm["phases"]}
        row["compiled warm"] = len(set(cache.iterdir()) - cached)
    return row


def time_peers(name: str, folder: str, peer_python: str) -> dict[str, Any]:
    """Each peer's figures, and the fastest one's for the first call and for the second."""
    found = {}
    for peer in CASES[name].peers:
        python = peer_python if peer in _OWN_INTERPRETER else sys.executable
        try:
            found[peer] = _child(name, peer, folder, python=python)
        except ChildProcessError as error:
            print(f"There is no ratio, since {error}", file=sys.stderr)
            return {"peers": found}
    if not found:
        return {}
    first = min(found.values(), key=lambda peer: peer["seconds"])
    again = min(peer["again"] for peer in found.values())
    return {
        "peer first": first["seconds"],
        "peer again": again,
        "peer MB": first["MB"],
        "peers": found,
    }


def tabulate(rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows.values(), list(rows))
    table = table.reindex(columns=list(dict.fromkeys([*_SHOWN, *table.columns])))
    table["from a cold start"] = table["peer first"] / table["cold"].fillna(table["first"])
    table["called again"] = table["peer again"] / table["again"]
    return table


def draw(figure: Any, table: pd.DataFrame) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    ratio_bars(left, table[["from a cold start", "called again"]])
    phases = pd.DataFrame(table["phases"].tolist())[list(PHASES)]
    shares, edge = phases.div(phases.sum(axis=1), axis=0), 0
    for phase, share in shares.items():
        bars = right.barh(range(len(table)), share, left=edge, label=phase)
        edge = edge + share
    right.bar_label(bars, [f"{total:.1f} s" for total in phases.sum(axis=1)], padding=3)
    right.set(xlabel="share of covjax's time from a cold start", xlim=(0, 1.13))
    for axes in left, right:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    options, rows = parser.parse_args(), {}
    names = [name for name in CASES if any(word in name for word in options.words or [""])]
    if not names:
        parser.error(f"no case has that word; there are: {'; '.join(CASES)}")
    machine = Machine.find()
    for name in names:
        print(name, file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            try:
                rows[name] = time_covjax(name, folder)
            except ChildProcessError as error:  # as when a study's data are missing
                print(error, file=sys.stderr)
                continue
            if not options.no_peers:
                rows[name] |= time_peers(name, folder, options.peer_python)
        table = tabulate(rows)  # after each case, so that breaking off loses nothing
        chart = functools.partial(draw, table=table)
        publish(options.out, machine, table, chart, (10, 1.5 + len(table) / 3))
    if rows:
        print(table.select_dtypes("number").round(2).to_string(na_rep=""))
        print(f"Wrote results.json and chart.png to {options.out}")
    if failed := [name for name in names if name not in rows]:
        sys.exit(f"These failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
