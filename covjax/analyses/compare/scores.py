"""Errors by unit, and their summary by group."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from covjax.analyses.compare.sample import Sample
from covjax.analyses.ensemble import mean_of_healthy

TRAINED, HELD_OUT = "trained on", "held out"
ALL = "all units"
Key = tuple[str, str, str]
"""Model, network and view."""

_KEY = ["model", "network", "view"]


def tolerance(sample: Sample) -> float:
    """The largest mean error that counts as accurate.

    It is 0.2 in a logarithm, which is about a fifth, or else a fifth of the spread between units.
    """
    return 0.2 if sample.log else 0.2 * float(sample.unit_means(sample.targets).mean(1).std())


def unit_errors(sample: Sample, predictions: Mapping[Key, np.ndarray]) -> pd.DataFrame:
    """Each unit's mean of predicted minus observed, and of its size.

    The default model is its members' mean. The paper's network is judged seed by seed.
    """
    groups = np.array([*sample.group_names, "neither"], object)[sample.groups]
    parts = []
    for key, members in predictions.items():
        for seed, values in enumerate(members if key[0] == "paper" else [mean_of_healthy(members)]):
            errors = values - sample.targets
            columns = {"seed": seed, "unit": sample.keys, "group": groups}
            columns["signed_error"] = sample.unit_means(errors).mean(-1)
            columns["absolute_error"] = sample.unit_means(abs(errors)).mean(-1)
            parts.append(pd.DataFrame(dict(zip(_KEY, key, strict=True)) | columns))
    return pd.concat(parts, ignore_index=True)


def summarise(
    sample: Sample, predictions: Mapping[Key, np.ndarray], errors: pd.DataFrame, tolerance: float
) -> pd.DataFrame:
    """Mean errors and shares by group, with the standard deviation of the errors over seeds."""
    groups = {name: sample.groups == code for code, name in enumerate(sample.group_names)}
    groups[ALL] = np.ones(len(sample.keys), bool)
    rows = []
    for key, part in errors.groupby(_KEY, sort=False):
        signed, size = (
            part[name].to_numpy().reshape(-1, len(sample.keys))
            for name in ("signed_error", "absolute_error")
        )
        by_seed = predictions[key] - sample.targets
        biases, maes = (sample.unit_means(values).mean(-1) for values in (by_seed, abs(by_seed)))
        for group, units in groups.items():
            found = pd.Series(signed[:, units].ravel()).dropna()
            row = dict(zip(_KEY, key, strict=True)) | {"group": group, "units": int(units.sum())}
            row["mae"] = pd.Series(size[:, units].ravel()).mean()
            row["mae_seed_sd"] = pd.Series(maes[:, units].mean(1)).std()
            row["bias"] = found.mean()
            row["bias_seed_sd"] = pd.Series(biases[:, units].mean(1)).std()
            row["over"] = (found > tolerance).mean()
            row["accurate"] = (found.abs() <= tolerance).mean()
            row["under"] = (found < -tolerance).mean()
            rows.append(row)
    return pd.DataFrame(rows)
