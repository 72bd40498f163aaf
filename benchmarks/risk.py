"""Time the risk study on the source israel-long, beside pandas: `python -m benchmarks.risk`.

Times are in seconds, without imports: the first call, which compiles, and the best of two more.
"""

import timeit
import zipfile
from collections.abc import Callable

import pandas as pd

import covjax
import covjax.studies.risk
from covjax.data.downloads import fetch
from covjax.data.sources.symptoms import ISRAEL_LONG


def show(name: str, job: Callable[[], object]) -> None:
    first, *later = timeit.repeat(job, number=1, repeat=3)
    print(f"{name:40}{first:8.2f}{min(later):8.2f}")


def main() -> None:
    path = fetch(ISRAEL_LONG.files[0])

    def read() -> None:
        with zipfile.ZipFile(path) as archive:
            pd.read_csv(archive.open(path.stem), low_memory=False)

    print(f"{'first':>48}{'again':>8}")
    show("pandas, read_csv", read)
    show("covjax, read", ISRAEL_LONG.load)
    table = ISRAEL_LONG.load()
    show("covjax, count, train and evaluate", lambda: covjax.train("risk", data=table))


if __name__ == "__main__":
    main()
