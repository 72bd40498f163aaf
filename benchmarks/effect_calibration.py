"""False alarms, coverage and width of `estimate_effect` on simulated tables.

    python -m benchmarks.effect_calibration [--kinds spatial,panel] [--tables 1000] [--json]
    python -m benchmarks.effect_calibration --time 50000 [--covariates 3]

Each table is fitted once, with an effect of 0.5 planted. Planting moves the interval by exactly
that much (a test holds it to this), so the same fit tells whether the table without the effect
would have raised a false alarm. Width is the mean width over that of GLS on the true terms.
"""

import argparse
import json
import resource
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.effect_tables import KINDS, oracle_width
from covjax.statistics import estimate_effect

EFFECT = 0.5
_PER_MEGABYTE = 1024**2 if sys.platform == "darwin" else 1024  # the unit of ru_maxrss


def calibrate(kind: str, num_tables: int, seed: int = 0) -> dict[str, float]:
    rows = []
    for index in range(num_tables):
        table = KINDS[kind](np.random.default_rng([seed, index]))
        outcome = table.outcome + EFFECT * table.treated
        effect = estimate_effect(outcome, table.treated, table.covariates, **table.options)
        rows.append((effect.estimate, effect.low, effect.high, effect.overlap.auc))
        rows[-1] += (oracle_width(table),)
    estimate, low, high, auc, oracle = np.transpose(rows)
    coverage = np.mean((low <= EFFECT) & (high >= EFFECT))
    return {
        "false_alarms": 1 - coverage,
        "coverage": coverage,
        "width": np.mean(high - low) / oracle.mean(),
        "recovered": estimate.mean() / EFFECT,
        "auc": auc.mean(),
    }


def time_estimate(size: int, num_covariates: int) -> dict[str, float]:
    """One table with coordinates, a contiguous group, bends, a product and rough spatial noise."""
    rng = np.random.default_rng(0)
    coordinates = rng.uniform((6, 47.5), (15, 55), (size, 2))
    treated = (coordinates > (10.5, 50.5)).all(axis=1)
    x = rng.normal(size=(size, num_covariates)) + 0.5 * treated[:, None]
    waves = (rng.normal(size=2) / rng.normal() for _ in range(200))  # an exponential's spectrum
    field = sum(np.cos(coordinates @ wave + rng.uniform(0, 2 * np.pi)) for wave in waves) / 20
    outcome = np.sin(x[:, 0]) + 0.2 * x[:, 0] * x[:, -1] + field + rng.normal(0, 0.25, size)
    start = time.perf_counter()
    estimate_effect(outcome, treated, x, coordinates=coordinates)
    return {
        "seconds": time.perf_counter() - start,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _PER_MEGABYTE,
    }


def report(name: str, figures: dict[str, float], as_json: bool) -> None:
    text = "  ".join(f"{key} {value:.3f}" for key, value in figures.items())
    print(json.dumps({name: figures}) if as_json else f"{name:12s} {text}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", default=",".join(kind for kind in KINDS if kind != "large"))
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time", type=int, metavar="UNITS", help="time one estimate instead")
    parser.add_argument("--covariates", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.time:
        report(str(options.time), time_estimate(options.time, options.covariates), options.json)
        return
    with threadpool_limits(1):
        for kind in options.kinds.split(","):
            report(kind, calibrate(kind, options.tables, options.seed), options.json)


if __name__ == "__main__":
    main()
