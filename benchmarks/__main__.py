"""Time every feature through the command line and through Python, beside its peers.

    python -m benchmarks [WORD ...] [--no-peers] [--out FOLDER]

Words choose cases, as in `search` or `small`. Everything runs in turn, in fresh processes, on the
GPU if there is one. A case has a peer only if one does the same work.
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

_SHOWN = ["cold", "warm", "again", "MB", "peer first", "peer again", "peer MB"]


def _child(name: str, role: str, folder: str, cache: str | None = None) -> dict[str, Any]:
    """What a process reports. `first` is the time from its start to the end of its first call."""
    start = time.time()
    run = measure(["-m", "benchmarks.wide.child", name, role], cache, folder)
    found = json.loads(run.output.splitlines()[-1])
    first = found.pop("ended", start) - start
    if phases := found.get("phases"):  # Python starts before they do
        phases["other"] += first - sum(phases.values())
    return found | {"first": first, "MB": run.peak_megabytes}


def time_covjax(name: str, folder: str) -> dict[str, Any]:
    """Seconds with an empty compilation cache, with a filled one, and when called again."""
    _child(name, "inputs", folder)
    (cache := Path(folder, "cache")).mkdir()
    cold, cached = _child(name, "once", folder, str(cache)), set(cache.iterdir())
    warm = _child(name, "twice", folder, str(cache))
    row = {"cold": cold["first"], "warm": warm["first"], "again": warm["again"], "MB": cold["MB"]}
    row |= {"phases": cold["phases"], "warm phases": warm["phases"]}
    return row | {"compiled warm": len(set(cache.iterdir()) - cached)}


def time_peers(name: str, folder: str) -> dict[str, Any]:
    """Each peer's figures, and the fastest one's for the first call and for the second."""
    found = {}
    for peer in CASES[name].peers:
        try:
            found[peer] = _child(name, peer, folder)
        except ChildProcessError as error:
            print(f"There is no ratio, since {error}", file=sys.stderr)
            return {"peers": found}
    if not found:
        return {}
    first = min(found.values(), key=lambda peer: peer["first"])
    again = min(peer["again"] for peer in found.values())
    return {
        "peer first": first["first"],
        "peer again": again,
        "peer MB": first["MB"],
        "peers": found,
    }


def tabulate(rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows.values(), list(rows))
    table = table.reindex(columns=list(dict.fromkeys([*_SHOWN, *table.columns])))
    table["from a cold start"] = table["peer first"] / table["cold"]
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
                rows[name] |= time_peers(name, folder)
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
