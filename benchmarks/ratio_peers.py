"""`estimate_ratio` beside DoubleML with LightGBM, on the same simulated independent units.

    python -m benchmarks.ratio_peers [--kinds rare,counts] [--tables 40] [--size ROWS] [--json]

DoubleML fits its interactive model with five folds. The ratio and its interval come from the
doubly robust scores of the two potential outcomes. It is run with LightGBM's defaults, and with
small, slow trees that suit these tables better. All run on one thread.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from doubleml import DoubleMLData, DoubleMLIRM
from lightgbm import LGBMClassifier, LGBMRegressor
from threadpoolctl import threadpool_limits

from benchmarks.effect_calibration import EFFECT, report
from benchmarks.ratio_tables import KINDS, EventTable
from covjax.statistics import estimate_ratio

INDEPENDENT = "common,rare,nonlinear,varying,counts,varying_counts,strong"
SMALL_TREES = {"num_leaves": 4, "learning_rate": 0.05, "min_child_samples": 20}


def covjax(table: EventTable) -> tuple[float, float]:
    """The logarithm of the ratio, and the width of its 95% interval."""
    found = estimate_ratio(table.events, table.treated, table.covariates, **table.options)
    return found.estimate, found.high - found.low


def double_ml(table: EventTable, **settings: float) -> tuple[float, float]:
    settings |= {"n_jobs": 1, "verbose": -1}
    x, y, treated = table.covariates, table.events, 1.0 * table.treated
    outcome = LGBMClassifier(**settings)
    if table.exposure is not None:
        x = np.column_stack([x, np.log(table.exposure)])
        outcome = LGBMRegressor(objective="poisson", **settings)
    data = DoubleMLData.from_arrays(x, y, treated)
    fitted = DoubleMLIRM(data, outcome, LGBMClassifier(**settings)).fit().predictions
    without, within, chance = (fitted[name].ravel() for name in ("ml_g0", "ml_g1", "ml_m"))
    reference = without + (1 - treated) * (y - without) / (1 - chance)
    other = within + treated * (y - within) / chance
    influence = other / other.mean() - reference / reference.mean()
    return np.log(other.mean() / reference.mean()), 2 * 1.96 * influence.std() / np.sqrt(len(y))


CONTENDERS = {
    "covjax": covjax,
    "DoubleML, defaults": double_ml,
    "DoubleML, small trees": partial(double_ml, **SMALL_TREES),
}


def race(tables: list[EventTable], name: str) -> dict[str, float]:
    """DoubleML's mean of a rare outcome can be negative. Such a failure is counted and left out."""
    np.random.seed(0)  # noqa: NPY002 (DoubleML draws its folds from the global generator)
    start = time.process_time()
    estimates, widths = np.transpose([CONTENDERS[name](table) for table in tables])
    seconds = (time.process_time() - start) / len(tables)
    errors, kept = estimates - [table.truth for table in tables], np.isfinite(estimates)
    return {
        "rmse": np.sqrt(np.mean(errors[kept] ** 2)),
        "median_width": np.median(widths[kept]),
        "coverage": np.mean(np.abs(errors[kept]) <= widths[kept] / 2),
        "failed": np.mean(~kept),
        "cpu_seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", default=INDEPENDENT)
    parser.add_argument("--tables", type=int, default=40)
    parser.add_argument("--size", type=int, help="in place of each kind's own number of units")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    size = {"size": options.size} if options.size else {}
    warnings.simplefilter("ignore")  # DoubleML warns of every extreme propensity
    with threadpool_limits(1):
        for kind in options.kinds.split(","):
            rngs = (np.random.default_rng([options.seed, i]) for i in range(options.tables))
            tables = [KINDS[kind](rng, EFFECT, **size) for rng in rngs]
            for name in CONTENDERS:
                report(f"{kind}, {name}", race(tables, name), options.json)


if __name__ == "__main__":
    main()
