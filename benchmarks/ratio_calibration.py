"""False alarms, coverage and width of `estimate_ratio` on simulated events and counts.

    python -m benchmarks.ratio_calibration [--kinds rare,counts] [--tables 300] [--json]

Each kind is drawn without an effect, for the false alarms, and with one of 0.5 on the link's
scale, for the rest. Coverage is of the ratio standardised to all units. Width is the mean width
over that of the true model, and bias is in standard deviations of the error.
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.effect_calibration import EFFECT, report
from benchmarks.ratio_tables import KINDS, oracle_width
from covjax.statistics import estimate_ratio


def errors(kind: str, effect: float, num_tables: int, seed: int) -> np.ndarray:
    """For each table, the estimate and its limits less the truth, and the true model's width."""
    rows = []
    for index in range(num_tables):
        table = KINDS[kind](np.random.default_rng([seed, index, effect > 0]), effect)
        found = estimate_ratio(table.events, table.treated, table.covariates, **table.options)
        misses = np.array([found.estimate, found.low, found.high]) - table.truth
        rows.append([*misses, oracle_width(table)])
    return np.transpose(rows)


def calibrate(kind: str, num_tables: int, seed: int = 0) -> dict[str, float]:
    start = time.process_time()
    _, null_low, null_high, _ = errors(kind, 0.0, num_tables, seed)
    error, low, high, oracle = errors(kind, EFFECT, num_tables, seed)
    return {
        "false_alarms": np.mean((null_low > 0) | (null_high < 0)),
        "coverage": np.mean((low <= 0) & (high >= 0)),
        "width": np.mean(high - low) / oracle.mean(),
        "bias": error.mean() / error.std(),
        "cpu_seconds": (time.process_time() - start) / num_tables / 2,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", default=",".join(KINDS))
    parser.add_argument("--tables", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with threadpool_limits(1):
        for kind in options.kinds.split(","):
            report(kind, calibrate(kind, options.tables, options.seed), options.json)


if __name__ == "__main__":
    main()
