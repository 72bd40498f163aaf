"""Series of unequal length against equal ones with the same rows in all, and many variants' set-up.

python -m benchmarks.small.lengths
"""

import json
import sys
import time

import numpy as np
import pandas as pd

from benchmarks.small.cases import LEARNING_RATE, Case, flax_module
from benchmarks.small.contenders import seconds
from benchmarks.timing import measure

LENGTHS = {
    "30 series of 40 to 330 rows": np.arange(40, 340, 10),
    "400 series, log-normal": np.random.default_rng(0).lognormal(5, 0.8, 400).astype(int) + 9,
}


def train_series(name: str, batch: int | None, equal: bool) -> dict[str, float]:
    import optax

    from covjax import Recipe, Variant, fit_many, losses

    lengths = LENGTHS[name]
    lengths = np.full_like(lengths, round(lengths.mean())) if equal else lengths
    case = Case("regression", (8,), len(lengths), int(lengths.sum()), batch, 30 if batch else 300)
    series = zip(*(np.split(part, lengths.cumsum()[:-1]) for part in case.data()), strict=True)
    variants = [Variant(key, inputs=x, targets=y) for key, (x, y) in enumerate(series)]
    optimizer = optax.adam(LEARNING_RATE)
    recipe = Recipe(flax_module(case), losses.squared, optimizer, case.epochs, batch)
    return seconds(lambda: fit_many(recipe, None, None, variants))


def preparing(count: int = 100_000) -> dict[str, float]:
    """The seconds from the call until the first variant starts to train, once compiled."""
    import optax

    from covjax import Recipe, Runner, Variant, fit_many, losses

    case = Case("regression", (), count, 100, None, 1)
    recipe = Recipe(flax_module(case), losses.squared, optax.sgd(0.1), 1, None)
    (x, y), folds, found = case.data(), np.arange(100) % 5, {}
    for name, variant in {
        "seeds": Variant,
        "named, with a penalty and a fold": lambda i: Variant(
            ("fold", i), {"l2": i / count}, validation_rows=folds == i % 5
        ),
        "own series": lambda i: Variant(i, inputs=x[: 60 + i % 40], targets=y[: 60 + i % 40]),
    }.items():
        variants, reports = [variant(i) for i in range(count)], []
        fit_many(recipe, x, y, variants)
        runner = Runner(progress=lambda *_, reports=reports: reports.append(time.perf_counter()))
        start = time.perf_counter()
        fit_many(recipe, x, y, variants, runner=runner)
        found[name] = round(reports[0] - start, 2)
    return found


def main() -> None:
    rows = {}
    for name in LENGTHS:
        for batch in None, 32:
            equal, unequal = (
                json.loads(measure(["-m", __spec__.name, json.dumps([name, batch, even])]).output)
                for even in (True, False)
            )
            ratios = {f"{call} ÷ equal": unequal[call] / equal[call] for call in equal}
            rows[f"{name}, batch {batch or 'all'}"] = unequal | ratios
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format))
    print("Seconds to prepare 100,000 variants:", preparing())


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(train_series(*json.loads(sys.argv[1]))))
    else:
        main()
