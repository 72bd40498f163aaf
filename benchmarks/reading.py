"""Time covjax's table reader and writer against pandas: `python -m benchmarks.reading`.

covjax ends with every column in its type, in the way of its analyses. pandas is timed
doing the same, which takes it a date format and a map of the answers, and also with a bare
`read_csv`, which leaves those columns as text. Each time is the best of five, in seconds.
"""

import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from covjax.data import read_table, write_csv
from covjax.threads import in_threads

ROWS = 1_000_000


def tables() -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-22", periods=1000)
    panel = pd.DataFrame(
        {
            "unit": np.repeat([f"district {i}" for i in range(ROWS // 1000)], 1000),
            "date": np.tile(days.strftime("%Y-%m-%d"), ROWS // 1000),
            "cases": rng.poisson(300, ROWS),
            **{f"x{i}": rng.normal(size=ROWS).round(6) for i in range(3)},
        }
    )
    answers = pd.DataFrame({f"q{i}": rng.choice(["yes", "no", ""], ROWS) for i in range(10)})
    wide = pd.DataFrame(rng.poisson(3000, (3000, 1000)), columns=days.strftime("%m/%d/%y"))
    return {"panel": panel, "answers": answers.assign(age=40), "wide": wide}


def with_covjax(path: Path) -> object:
    table = read_table(path)
    if dates := table.header_dates():
        return [table.numbers(name) for name in dates]
    typed = {"unit": table.levels, "date": table.dates}
    typed |= {name: table.flags for name in table.columns if name.startswith("q")}
    return in_threads(lambda name: typed.get(name, table.numbers)(name), table.columns)


def with_pandas(path: Path) -> object:
    with path.open() as file:
        names = file.readline().strip().split(",")
    answers = [name for name in names if name.startswith("q")]
    frame = pd.read_csv(path, dtype=dict.fromkeys(["unit", "date", *answers], "category"))
    if "date" in frame:
        frame["date"] = pd.to_datetime(frame["date"].cat.categories)[frame["date"].cat.codes]
    return frame, [frame[name].map({"yes": 1.0, "no": 0.0}).astype(float) for name in answers]


def best(job: Callable[..., object], *args: object) -> float:
    return min(timeit.repeat(partial(job, *args), number=1, repeat=5))


def main() -> None:
    print("table     read: covjax  pandas  bare pandas   write: covjax  pandas")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame in tables().items():
            writes = best(write_csv, frame, path), best(partial(frame.to_csv, index=False), path)
            reads = [best(read, path) for read in (with_covjax, with_pandas, pd.read_csv)]
            times = zip([*reads, *writes], [14, 8, 13, 16, 8], strict=True)
            print(f"{name:8}" + "".join(f"{seconds:{width}.3f}" for seconds, width in times))


if __name__ == "__main__":
    main()
