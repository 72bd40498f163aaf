"""Running the German study."""

import contextlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.branches import Branches
from covjax.analyses.compare import Comparison, CrossFit, Verdict, cross_fit
from covjax.analyses.compare.analysis import predict_columns, saved_ensembles
from covjax.analyses.compare.recipes import paper_recipe
from covjax.analyses.ensemble import Ensemble
from covjax.data import Table, TableLike, as_table
from covjax.data.dates import option_date
from covjax.data.patterns import Profile
from covjax.data.sources import Source, open_data
from covjax.data.sums import without_sums
from covjax.errors import InputError
from covjax.execution import Runner, with_progress
from covjax.options import option
from covjax.results import Result, SavedModel
from covjax.studies.germany import samples
from covjax.studies.germany.panel import DistrictPanel, MissingColumn
from covjax.studies.germany.strategies import CORRELATIONS, DEFAULT, HEAT_MAPS, STRATEGIES

GERMAN_SOURCES = ("bundled", "rki", "rki-waves")
WAVES = {"first": ("2020-01-01", "2020-06-05"), "second": ("2020-10-01", "2021-02-28")}


@dataclass(frozen=True, repr=False)
class GermanyModel(SavedModel):
    """A strategy's networks. `start` is the date of day 0; if `windowed`, counts begin there."""

    inputs: list[str]
    targets: list[str]
    start: str
    windowed: bool
    ensembles: dict[str, Ensemble]

    def predict(self, table: TableLike) -> pd.DataFrame:
        """The strategy's target for each row of a panel, or of a table of the model's inputs."""
        table = as_table(table)
        if all(map(table.has, self.inputs)):
            inputs = np.column_stack([table.numbers(name) for name in self.inputs])
        else:
            inputs = self._from_panel(table)
        keys = {name: table.keys(name) for name in ("district", "date") if table.has(name)}
        predictions = predict_columns(self.ensembles, inputs, self.targets)
        return table.aligned(pd.concat([pd.DataFrame(keys), predictions], axis=1))

    def _from_panel(self, table: Table) -> np.ndarray:
        start, dated = np.datetime64(self.start), table.complete(["date"], keys=["district"])[0]
        if not len(dated := dated if self.windowed else dated.take(dated.dates("date") >= start)):
            raise InputError(f"{table.name} ends before {start}, the model's first day.")
        # A window needs the day before it, to subtract the cases up to there.
        needed = start - np.timedelta64(int(self.windowed), "D")
        from_counts = any(name.startswith(("first_day", "active")) for name in self.inputs)
        from_counts |= self.windowed and any(name.startswith("cases") for name in self.inputs)
        if from_counts and (first := dated.dates("date").min()) > needed:
            raise InputError(
                f"{table.name} begins on {first}. The model needs its rows from {needed}, or else "
                f"the columns {', '.join(self.inputs)}."
            )
        panel = DistrictPanel.read(dated, start)
        inputs = np.full((table.rows.max() + 1, len(self.inputs)), np.nan)
        inputs[panel.table.rows] = panel.matrix(self.inputs)
        return inputs[table.rows]


class Trial(NamedTuple):
    """One strategy's networks, on these rows of the panel."""

    networks: CrossFit
    rows: np.ndarray
    unusable: int


@dataclass(frozen=True, repr=False)
class GermanStudy(Result):
    """What the study found.

    Attributes:
        source: the published source, or None for a user's panel.
        rows: the number of rows in the table.
        comparison: the verdict on the last day, the same for every strategy.
        rate_ratio: the same question, answered from the counts; None if a region has no case.
        trials: by strategy; `main` names the one that the summary and model are of.
        skipped: why each other strategy that was asked for could not run.
        correlations: the heat maps' matrices.
        waves: for an RKI source, the verdict and its linear cross-check by wave.
        branches: the search for hidden branches among the districts, with the default strategy.
    """

    reported_by = "studies.germany.page:report"

    name: str
    source: Source | None
    rows: int
    panel: DistrictPanel
    comparison: Comparison
    rate_ratio: Verdict | None
    trials: dict[str, Trial]
    skipped: dict[str, str]
    correlations: dict[str, pd.DataFrame]
    waves: dict[str, tuple[Verdict, Verdict]]
    branches: Branches | None

    @property
    def main(self) -> str | None:
        return DEFAULT if DEFAULT in self.trials else next(iter(self.trials), None)

    @property
    def model(self) -> GermanyModel | None:
        if self.main is None:
            return None
        strategy, networks = STRATEGIES[self.main], self.trials[self.main].networks
        inputs, start = self.panel.expand(strategy.inputs), str(self.panel.start)
        windowed = bool(self.panel.days.min() < 0)
        return GermanyModel(
            inputs, list(strategy.targets), start, windowed, saved_ensembles(networks)
        )

    def summary(self) -> dict[str, Any]:
        errors = {name: trial.networks.held_out_mae for name, trial in self.trials.items()}
        window = {"from": self.panel.start, "to": self.panel.date(self.panel.days.max())}
        return {
            "data": {
                "name": self.name,
                "rows": self.rows,
                **{k: str(v) for k, v in window.items()},
            },
            "used": self.panel.usage().summary(),
            "strategy": self.main,
            "effect": self.comparison.verdict.summary(),
            "rate_ratio": self.rate_ratio and self.rate_ratio.summary(),
            "held_out_mae": errors[self.main] if self.main else None,
            "strategies": errors,
            "skipped": self.skipped,
            "waves": {
                wave: {"effect": smooth.summary(), "linear": linear.summary()}
                for wave, (smooth, linear) in self.waves.items()
            },
            "hidden_branches": self.branches and self.branches.summary(),
        }


def run(
    *,
    data: TableLike = "bundled",
    strategy: str = DEFAULT,
    start: str | None = None,
    end: str | None = None,
    seeds: int = 1,
    epochs: int | None = None,
    seed: int = 0,
    runner: Runner | None = None,
    progress: bool = False,
) -> GermanStudy:
    """Train the paper's networks beside covjax's default, and give a verdict.

    Args:
        data: "bundled", "rki", "rki-waves", or a panel in their layout.
        strategy: a name from `STRATEGIES`, "correlations", or "all".
        start, end: the window, as 2020-10-01. Cases before `start` do not count.
        seeds: how many of each of the paper's networks.
        epochs: in place of the paper's, for a trial.
        seed: decides the folds, the placebos and the starting weights.
        runner: where the networks are trained.
        progress: whether to show a progress bar.

    Returns:
        A `GermanStudy`. Its `comparison.effect` is the verdict, in natural-log units.
    """
    runner = with_progress(runner, progress)
    known = [*STRATEGIES, CORRELATIONS]
    if strategy not in [*known, "all"]:
        raise InputError(f"There is no strategy {strategy!r}. Choose all, {', '.join(known)}.")
    window = option_date(start, "start"), option_date(end, "end")
    table, source = open_data(data, GERMAN_SOURCES)
    name = table.name
    for column in "district", "region", "date", "cases", "population", "area", "income":
        table.column(column)
    panel = DistrictPanel.read(table if source else _without_totals(table), *window)
    if (lead := panel.days.min()) > 0:
        raise InputError(f"{name} begins on {panel.date(lead)}. Choose a later {option('start')}.")

    selections, correlations, skipped = {}, {}, {}
    for chosen in known if strategy == "all" else [strategy]:
        try:
            if chosen == CORRELATIONS:
                correlations = _correlations(panel)
            else:
                selections[chosen] = samples.select(panel, STRATEGIES[chosen])
        except MissingColumn as error:
            skipped[chosen] = (
                f"{name} has no column {error.column!r}; {option('data', 'rki')} has it"
            )
    if strategy in skipped:
        raise InputError(f"The strategy {strategy} cannot run: {skipped[strategy]}.")

    comparison, rate_ratio = samples.verdict(panel, seed), samples.rate_ratio(panel, seed)
    waves = _waves(seed) if name in ("rki", "rki-waves") and source else {}
    hidden = samples.hidden_branches(panel, seed, runner) if DEFAULT in selections else None
    trials = {}
    for chosen, (sample, rows, unusable) in selections.items():
        settings = STRATEGIES[chosen]
        recipe = paper_recipe(len(rows), len(settings.targets), settings.series, epochs)
        label = f"Strategy {chosen}"
        networks = cross_fit(
            sample, recipe, settings.networks, seeds=seeds, seed=seed, runner=runner, label=label
        )
        trials[chosen] = Trial(networks, rows, unusable)
    return GermanStudy(
        name,
        source,
        len(table),
        panel,
        comparison,
        rate_ratio,
        trials,
        skipped,
        correlations,
        waves,
        hidden,
    )


def _without_totals(table: Table) -> Table:
    """A state's or the country's rows would otherwise count as one more district."""
    columns = [Profile.of(table, name) for name in table.columns]
    return without_sums(table, table.column("cases"), columns)


def _correlations(panel: DistrictPanel) -> dict[str, pd.DataFrame]:
    """Pearson's r between districts on the last day, among the quantities that the table has."""
    last, found = panel.days == panel.days.max(), {}
    for title, names in HEAT_MAPS.items():
        columns = {}
        for name in panel.expand(names):
            with contextlib.suppress(MissingColumn):
                columns[name] = panel[name][last]
        if len(columns) > 2:
            found[title] = pd.DataFrame(columns).corr()
    return found


def _waves(seed: int) -> dict[str, tuple[Verdict, Verdict]]:
    table, found = open_data("rki-waves", GERMAN_SOURCES)[0], {}
    for wave, (start, end) in WAVES.items():
        panel = DistrictPanel.read(table, np.datetime64(start), np.datetime64(end))
        found[wave] = (
            samples.verdict(panel, seed).verdict,
            samples.verdict(panel, seed, True).verdict,
        )
    return found
