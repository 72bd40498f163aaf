"""`covjax.compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from covjax.analyses.compare.crossfit import FLAGGED, JOINT, CrossFit, cross_fit, with_flag
from covjax.analyses.compare.reading import Design, Prepared, network_inputs, per_unit, prepare
from covjax.analyses.compare.recipes import paper_recipe
from covjax.analyses.compare.verdict import Verdict, group_effect
from covjax.analyses.ensemble import Ensemble
from covjax.data import Encoding, TableLike, as_table
from covjax.errors import InputError
from covjax.execution import Runner
from covjax.statistics import Effect


@dataclass(frozen=True)
class CompareModel:
    """The networks of a comparison, by the name of the column that each predicts."""

    encoding: Encoding
    time: str | None
    log: bool
    ensembles: dict[str, Ensemble]

    def predict(self, table: TableLike) -> pd.DataFrame:
        """In the target's units. `prediction` is that of the default model's joint network."""
        table = as_table(table)
        predictions = predict_columns(
            self.ensembles, network_inputs(table, self.encoding, self.time)
        )
        return table.aligned(np.exp(predictions) if self.log else predictions)


def saved_ensembles(networks: CrossFit) -> dict[str, Ensemble]:
    """The networks that need no group, the default model's joint one first."""
    return {"prediction": networks.ensembles["default", JOINT]} | {
        f"{model}: {network}": ensemble
        for (model, network), ensemble in networks.ensembles.items()
        if network != FLAGGED and (model, network) != ("default", JOINT)
    }


def predict_columns(
    ensembles: dict[str, Ensemble], inputs: np.ndarray, outputs: Sequence[str] = ()
) -> pd.DataFrame:
    """A column for each ensemble; with several `outputs`, their sum and then each of them."""
    columns = {}
    for name, ensemble in ensembles.items():
        values = ensemble.predict(with_flag(inputs))
        columns[name] = values.sum(axis=1)
        if len(outputs) > 1:
            columns |= {f"{name}: {output}": values[:, i] for i, output in enumerate(outputs)}
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class Comparison:
    """What `compare` found.

    Attributes:
        verdict: the effect, with its interval, power and diagnostics.
        networks: the networks' errors and predictions; None if they were not trained.
        model: the networks that were trained on all units; None likewise.
        prepared: the rows that were used, and how they were read.
        rows: the number of rows in the table.
        over: how a unit's rows became one value.
        units_not_at_end: units left out of the effect for having no row at the last time.
    """

    verdict: Verdict
    networks: CrossFit | None
    model: CompareModel | None
    prepared: Prepared
    target: str
    rows: int
    over: Literal["last", "mean"]
    units_not_at_end: int

    @property
    def effect(self) -> Effect:
        return self.verdict.effect

    def summary(self) -> dict[str, Any]:
        prepared = self.prepared
        return {
            "data": {
                "name": prepared.table.name,
                "rows": self.rows,
                "rows_used": len(prepared.table),
                "missing": prepared.missing,
                "rows_in_other_groups": prepared.other_groups,
                "zeros_under_log": prepared.zeros,
                "units_not_at_last_time": self.units_not_at_end,
            },
            "used": prepared.usage.summary(),
            "target": self.target,
            "over": self.over,
            "cluster": prepared.cluster,
            "derived_features": prepared.derived,
            "effect": self.verdict.summary(),
            "held_out_mae": self.networks.held_out_mae if self.networks else None,
        }


def compare(
    table: TableLike,
    target: str,
    group: str,
    *,
    reference: str | None = None,
    groups: Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    derived: Sequence[str] | None = None,
    unit: str | None = None,
    time: str | None = None,
    over: Literal["last", "mean"] = "last",
    coords: Sequence[str] | None = None,
    block: str | None = None,
    log: bool = False,
    linear: bool = False,
    networks: bool = True,
    seeds: int = 1,
    seed: int = 0,
    runner: Runner | None = None,
) -> Comparison:
    """Estimate how two groups differ in `target` at equal covariates.

    Args:
        reference: the group that is subtracted; by default, the first in sorted order.
        groups: the two to compare, if the column has more.
        features: the covariates; by default, all columns but ids, free text and dates.
        derived: inputs that derive from the outcome. The networks see them; the effect does not,
            since holding them equal would hold part of the outcome equal.
        unit, time: a unit's rows count as one unit, and are held out together.
        over: for a panel, whether the effect is that at the last time, or of the mean over time.
        coords: longitude and latitude, to allow for spatial correlation.
        block: a column such as the state, for placebos made of whole blocks. By default, and
            without `coords`, labels such as hospitals that each lie within one group.
        log: compare natural logarithms, so that the effect stands for a ratio.
        linear: allow the covariates a linear influence only, as a cross-check.
        networks: also train a network for each group and a joint one.
        seeds: how many of each of the paper's networks.

    >>> rng = np.random.default_rng(0)
    >>> age = rng.uniform(20, 80, 300)
    >>> arm = np.where(age + rng.normal(0, 20, 300) > 50, "treated", "control")
    >>> score = (age / 30) ** 2 + (arm == "treated") + rng.normal(0, 0.5, 300)
    >>> table = pd.DataFrame({"age": age, "arm": arm, "score": score})
    >>> found = compare(table, "score", "arm", networks=False)
    >>> round(found.verdict.crude), round(found.effect.estimate)
    (3, 1)
    """
    if over not in ("last", "mean"):
        raise InputError(f"--over must be last or mean, not {over!r}.")
    table = as_table(table)
    unit, time, block = map(table.optional, (unit, time, block))
    over = over if time else "mean"
    design = Design(
        target, group, reference, groups, features, derived, unit, time, coords, block, log
    )
    prepared = prepare(table, design)
    verdict = _verdict(prepared, design, over, linear, seed)
    sample, fitted, model = prepared.sample, None, None
    if networks:
        panel = len(sample.units) > len(sample.keys)
        # The paper leaves its target unscaled, which suits a logarithm but not any unit at all.
        paper = paper_recipe(len(sample.units), 1, panel).replace(scale_targets=not log)
        fitted = cross_fit(sample, paper, seeds=seeds, seed=seed, runner=runner)
        model = CompareModel(prepared.encoding, time, log, saved_ensembles(fitted))
    absent = len(sample.keys) - len(verdict.outcome)
    return Comparison(
        verdict, fitted, model, prepared, table.column(target), len(table), over, absent
    )


def _verdict(prepared: Prepared, design: Design, over: str, linear: bool, seed: int) -> Verdict:
    """Reduce each unit to one row, and estimate the effect."""
    sample, table = prepared.sample, prepared.table
    encoding = prepared.encoding.only(prepared.covariates)
    names, values = encoding.names, np.column_stack([sample.targets, encoding.encode(table)])
    if over == "last" and sample.times is not None:
        at_end = sample.times == sample.times.max()
        units, values = sample.units[at_end], values[at_end]
        if len(units) < len(sample.keys) / 2:
            raise InputError(
                f"Only {len(units):,} of {len(sample.keys):,} units have a row at the last time. "
                "End the table at a time that most of them share, or use --over mean."
            )
    else:
        units = np.arange(len(sample.keys))
        if sample.times is not None and len(table) < len(units) * len(np.unique(sample.times)):
            # Units seen at different times would otherwise differ by the trend alone.
            names, values = [*names, "mean time"], np.column_stack([values, sample.times])
        values = sample.unit_means(values)
    coordinates = blocks = None
    if design.coords is not None:
        points = np.column_stack([table.numbers(name) for name in design.coords])
        coordinates = sample.unit_means(points)[units]
    if block := design.block or prepared.cluster:
        blocks = per_unit(table, block, table.keys(block), sample.units)[units]
    return group_effect(
        values[:, 0],
        sample.groups[units] == 1,
        values[:, 1:],
        group_names=sample.group_names,
        covariate_names=names,
        log=sample.log,
        coordinates=coordinates,
        blocks=blocks,
        linear=linear,
        seed=seed,
    )
