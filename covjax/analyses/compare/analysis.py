"""`covjax.compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from covjax.analyses.compare.crossfit import FLAGGED, JOINT, CrossFit, cross_fit, with_flag
from covjax.analyses.compare.design import Design
from covjax.analyses.compare.reading import Prepared, network_inputs, prepare
from covjax.analyses.compare.recipes import paper_recipe
from covjax.analyses.compare.verdict import Verdict, reach_verdict
from covjax.analyses.ensemble import Ensemble
from covjax.data import Encoding, TableLike, as_table
from covjax.execution import Runner, with_progress
from covjax.results import Result, SavedModel
from covjax.statistics import Effect


@dataclass(frozen=True, repr=False)
class CompareModel(SavedModel):
    """The networks of a comparison, by the name of the column that each predicts."""

    encoding: Encoding
    time: str | None
    log: bool
    ensembles: dict[str, Ensemble]

    def predict(self, table: TableLike) -> pd.DataFrame:
        """Predict in the target's units. `prediction` is the default model's joint network's."""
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


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """What `compare` found.

    Attributes:
        verdict: the effect, with its interval, power and diagnostics.
        networks: the networks' errors and predictions; None if they were not trained.
        model: the networks that were trained on all units; None likewise.
        prepared: the rows that were used, and how they were read.
        rows: the number of rows in the table.
        over: how a unit's rows became one value.
        units_not_at_end: units left out of the effect for having no row at the last time.
        exposure: the column that a rate is out of, if there is one.
    """

    reported_by = "reports.compare:report"

    verdict: Verdict
    networks: CrossFit | None
    model: CompareModel | None
    prepared: Prepared
    target: str
    rows: int
    over: Literal["last", "mean"]
    units_not_at_end: int
    exposure: str | None

    @property
    def effect(self) -> Effect:
        """The estimate and its interval. Under `ratio` it is a `covjax.statistics.Ratio`."""
        return self.verdict.effect

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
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
            "exposure": self.exposure,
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
    ratio: bool = False,
    exposure: str | None = None,
    linear: bool = False,
    networks: bool | None = None,
    seeds: int = 1,
    seed: int = 0,
    runner: Runner | None = None,
    progress: bool = False,
) -> Comparison:
    """Estimate how two groups differ in `target` at equal covariates.

    Args:
        table: a DataFrame, or the path of a file.
        target: the outcome's column.
        group: the column with the groups.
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
        log: compare natural logarithms, so that the effect stands for a ratio of geometric means.
        ratio: give the ratio of the risks of a yes/no target, or of the means or rates of counts.
            The effect is its natural logarithm.
        exposure: with `ratio`, the column that the counts are out of, such as person-years.
        linear: allow the covariates a linear influence only, as a cross-check.
        networks: also train a network for each group and a joint one. They are trained by default,
            except under `ratio`: they predict medians, which say little about events.
        seeds: how many of each of the paper's networks.
        seed: decides the placebos, the folds and the networks' starting weights.
        runner: where the networks are trained.
        progress: whether to show a progress bar.

    Returns:
        A `Comparison`. Its `effect` has the estimate for the other group against the reference,
        with `low`, `high` and `p`.

    >>> rng = np.random.default_rng(0)
    >>> age = rng.uniform(20, 80, 300)
    >>> arm = np.where(age + rng.normal(0, 20, 300) > 50, "treated", "control")
    >>> score = (age / 30) ** 2 + (arm == "treated") + rng.normal(0, 0.5, 300)
    >>> table = pd.DataFrame({"age": age, "arm": arm, "score": score})
    >>> found = compare(table, "score", "arm", networks=False)
    >>> round(found.verdict.crude), round(found.effect.estimate)
    (3, 1)
    """
    runner, table = with_progress(runner, progress), as_table(table)
    unit, time, block, exposure = map(table.optional, (unit, time, block, exposure))
    design = Design(
        target=target,
        group=group,
        reference=reference,
        groups=groups,
        features=features,
        derived=derived,
        unit=unit,
        time=time,
        over=over,
        coords=coords,
        block=block,
        log=log,
        ratio=ratio,
        exposure=exposure,
        linear=linear,
    )
    prepared = prepare(table, design)
    tell = runner.progress or (lambda label, share: None)
    verdict = reach_verdict(prepared, design, seed, partial(tell, "Estimating the effect"))
    sample, fitted, model = prepared.sample, None, None
    if networks or (networks is None and not ratio):
        panel = len(sample.units) > len(sample.keys)
        # The paper leaves its target unscaled. That suits a logarithm, but not arbitrary units.
        paper = paper_recipe(len(sample.units), 1, panel).replace(scale_targets=not log)
        fitted = cross_fit(sample, paper, seeds=seeds, seed=seed, runner=runner)
        model = CompareModel(prepared.encoding, time, log, saved_ensembles(fitted))
    return Comparison(
        verdict=verdict,
        networks=fitted,
        model=model,
        prepared=prepared,
        target=table.column(target),
        rows=len(table),
        over=over if time else "mean",
        units_not_at_end=len(sample.keys) - len(verdict.outcome),
        exposure=exposure,
    )
