"""Seconds to train many small models, beside `jit(vmap(scan))` by hand and PyTorch, on a CPU.

    python -m benchmarks.small [WORD ...] [--only CONTENDER] [--out FOLDER]

Words choose cases by their names, or by "seen" and "unseen". Each contender runs in a fresh process
without a compilation cache. Its first call includes compiling, but not imports.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.results import Machine, publish, ratio_bars
from benchmarks.small.cases import CASES, SEEN
from benchmarks.small.contenders import CONTENDERS
from benchmarks.timing import measure


def race(name: str, contenders: list[str]) -> dict[str, float]:
    """Each contender's seconds, and the fastest peer's over covjax's."""
    row = {}
    for contender in contenders:
        seconds = json.loads(measure(["-m", "benchmarks.small.contenders", contender, name]).output)
        row |= {f"{contender}: {call}": value for call, value in seconds.items()}
    for call in "first", "again":
        peers = [row[f"{one}: {call}"] for one in contenders if one != "covjax"]
        row[call] = min(peers, default=np.nan) / row.get(f"covjax: {call}", np.nan)
    return row


def summary(ratios: pd.DataFrame) -> pd.DataFrame:
    mean = np.exp(np.log(ratios).mean())
    return pd.DataFrame({"geometric mean": mean, "worst": ratios.min()}).round(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--only", choices=CONTENDERS, action="append")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark-small"))
    options, rows = parser.parse_args(), {}
    for name, case in CASES.items():
        half = "seen" if case in SEEN else "unseen"
        if all(word in name or word == half for word in options.words):
            rows[name] = race(name, options.only or list(CONTENDERS))
    if not rows:
        parser.error("no case has those words; the cases are: " + "; ".join(CASES))
    table = pd.DataFrame(rows).T
    ratios = table[["first", "again"]]
    print(table.to_string(float_format="{:.3g}".format))
    print("\nThe fastest peer's time over covjax's:", summary(ratios), sep="\n")
    if {"by hand: first", "covjax: first"} <= set(table):
        by_hand = {call: table[f"by hand: {call}"] / table[f"covjax: {call}"] for call in ratios}
        print("\nThe time by hand over covjax's:", summary(pd.DataFrame(by_hand)), sep="\n")
    inches = (8, 1 + len(table) / 2.5)

    def draw(figure: object) -> None:
        ratio_bars(axes := figure.subplots(), ratios)
        axes.legend()

    publish(options.out, Machine.find(), table, draw, inches)


if __name__ == "__main__":
    main()
