"""Tomorrow's confirmed total in seven cities, by four networks for each.

The paper's cities, window, inputs, test days and layer sizes could not be recovered from its
text. Those here are covjax's own choices.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import optax
import pandas as pd

from covjax import losses
from covjax.analyses.forecast import forecast
from covjax.analyses.forecast.history import periods_needed
from covjax.data import Table, TableLike
from covjax.data.cells import fold
from covjax.data.sources import Source, open_data
from covjax.data.sources.china import CHINA
from covjax.data.usage import Usage
from covjax.errors import InputError, check_seeds
from covjax.execution import Runner, with_progress
from covjax.execution.many import fit_recipes
from covjax.metrics import MEDIAN
from covjax.models.mlp import MLP
from covjax.models.sequence import CNN, GRU, LSTM
from covjax.results import Result
from covjax.scaling import Scaler
from covjax.studies.china.model import (
    COUNTS,
    WINDOW,
    ChinaModel,
    city_ensemble,
    daily_totals,
    windows,
)
from covjax.studies.common import find_place
from covjax.training import Recipe, Variant

CITIES = ("Wuhan", "Huanggang", "Xiaogan", "Ezhou", "Yichang", "Wenzhou", "Shenzhen")
# The paper's data start on 23 January, whose new counts need the totals of the day before.
DAYS = pd.date_range("2020-01-22", "2020-03-02")
TEST_DAYS = 7
NETWORKS = {"CNN": CNN(), "LSTM": LSTM(), "GRU": GRU(), "MLP": MLP((32, 32), "relu")}
INPUTS = {6: np.ones(6, bool), 1: np.arange(6) == 0}


@dataclasses.dataclass(frozen=True, repr=False)
class ChinaStudy(Result):
    """`predictions` has a row for each model, number of inputs, city, seed and test day."""

    reported_by = "studies.china.page:report"

    predictions: pd.DataFrame
    totals: dict[str, pd.DataFrame]
    model: ChinaModel
    source: Source | None
    usage: Usage

    @property
    def diverged(self) -> int:
        """How many of the networks diverged."""
        return int(self.predictions["prediction"].isna().sum()) // TEST_DAYS

    def errors(self, *by: str) -> pd.DataFrame:
        """MAE and RMSE of each model, as the mean and standard deviation over seeds.

        A seed with a network that diverged is left out.
        """
        error = self.predictions["prediction"] - self.predictions["observed"]
        keys = ["model", "inputs", *by]
        rows = self.predictions.assign(mae=error.abs(), rmse=error**2)
        seeds = rows.groupby([*keys, "seed"], sort=False)[["mae", "rmse"]].mean(skipna=False)
        groups = seeds.assign(rmse=np.sqrt(seeds["rmse"])).groupby(keys, sort=False)
        table = groups.mean().join(groups.std().add_suffix("_sd"))
        return table[["mae", "mae_sd", "rmse", "rmse_sd"]].reset_index()

    def summary(self) -> dict[str, Any]:
        errors = self.errors()
        rows = sum(len(own) - 1 for own in self.totals.values())  # the first day has no rise
        return {
            "data": {"name": self.usage.table.name, "rows": rows},
            "used": self.usage.summary(),
            "cities": list(self.totals),
            "diverged": self.diverged,
            "best": errors.loc[errors["mae"].idxmin()].to_dict(),
            "errors": errors.to_dict("records"),
        }


def run(
    *,
    data: TableLike = CHINA.name,
    cities: Sequence[str] | None = None,
    seeds: int = 5,
    epochs: int = 200,
    seed: int = 0,
    runner: Runner | None = None,
    progress: bool = False,
) -> ChinaStudy:
    """Train on all days but the last seven, and forecast each of those from the days before it.

    Args:
        data: the published counts, or a table with the columns city, date, confirmed, deaths and
            recovered. Of a table, all days are used.
        cities: by default, seven chosen ones, or a table's seven largest.
        seeds: how many networks of each kind are trained for each city.
        epochs: how long each is trained.
        seed: decides the starting weights.
        runner: where the work runs.
        progress: whether to show a progress bar.

    Returns:
        Every model's `predictions` for the test days, and their `errors()`.
    """
    runner = with_progress(runner, progress)
    table, source = open_data(data, [CHINA.name])
    totals = _chosen(table, cities or (CITIES if source else None), DAYS if source else None)
    check_seeds(seeds)
    model, networks = _networks(totals, seeds, epochs, seed, runner)
    rows = pd.concat([*networks, *_baselines(totals), _default(totals, seed, runner)])
    observed = pd.concat(totals, names=["city", "date"])["confirmed"].rename("observed")
    predictions = rows.join(observed, on=["city", "date"]).reset_index(drop=True)
    return ChinaStudy(predictions, totals, model, source, _usage(table, totals))


def _usage(table: Table, totals: dict[str, pd.DataFrame]) -> Usage:
    days, (used, _) = next(iter(totals.values())).index, table.complete(["date"], ["city"])
    used = used.take(np.isin(used.keys("city"), list(totals)), "they are of other cities")
    used = used.take(np.isin(used.dates("date"), days), "they lie outside the paper's days")
    roles = {"confirmed": "target", "city": "unit", "date": "time"}
    roles |= dict.fromkeys(COUNTS[1:], "feature")
    return Usage(used, {table.column(name): role for name, role in roles.items()})


def _chosen(
    table: Table, cities: Sequence[str] | None, days: pd.DatetimeIndex | None
) -> dict[str, pd.DataFrame]:
    """The cities' totals on the same days, with none missing."""
    totals = daily_totals(table)
    largest = sorted(totals, key=lambda city: -totals[city]["confirmed"].max())[: len(CITIES)]
    names = [_find(city, table) for city in ([cities] if isinstance(cities, str) else cities or ())]
    totals = {city: totals[city] for city in names or largest}
    if days is None:
        dates = pd.concat(totals.values()).index
        days = pd.date_range(dates.min(), dates.max())
    if len(days) < (needed := 1 + periods_needed(7, 1) + TEST_DAYS):
        raise InputError(f"The study needs {needed} days, and {table.name} has {len(days)}.")
    totals = {city: own.reindex(days) for city, own in totals.items()}
    for city, own in totals.items():
        for day in days[own.isna().any(axis=1)]:
            raise InputError(
                f"{table.name} lacks a total for {city!r} on {day:%Y-%m-%d}. The paper's networks "
                "need every day. Fill it in, or use `covjax forecast`, which does not."
            )
    return totals


def _find(city: str, table: Table) -> str:
    """The city's name in the table, from any letter case or from its Chinese name."""
    names = table.keys("city")
    spellings = table.keys("chinese_name") if table.has("chinese_name") else names
    known = {fold(spelling): name for spelling, name in {*zip(spellings, names, strict=True)}}
    known = {spelling.removesuffix("市"): name for spelling, name in known.items()} | known
    return find_place(city, known | {fold(name): name for name in set(names)}, "city")


def _networks(
    totals: dict[str, pd.DataFrame], seeds: int, epochs: int, seed: int, runner: Runner
) -> tuple[ChinaModel, list[pd.DataFrame]]:
    """A network for each city and seed, on inputs scaled by that city's training days."""
    cities, dates = list(totals), next(iter(totals.values())).index[WINDOW + 1 :]
    inputs = np.stack([windows(own, dates) for own in totals.values()])
    targets = np.stack([own["confirmed"][dates] for own in totals.values()])
    low, span = inputs[:, :-TEST_DAYS].min((1, 2)), np.ptp(inputs[:, :-TEST_DAYS], (1, 2))
    scaler = Scaler(low, np.where(span > 0, span, 1))
    rows = np.arange(targets.size).reshape(targets.shape)
    identities = list(itertools.product(INPUTS, range(len(cities)), range(seeds)))
    variants = [
        Variant(
            (seed, cities[i], member),
            rows=rows[i, :-TEST_DAYS],
            test_rows=rows[i, -TEST_DAYS:],
            columns=INPUTS[count],
        )
        for count, i, member in identities
    ]
    recipes = [Recipe(net, losses.squared, optax.adam, epochs, 8) for net in NETWORKS.values()]
    fits = fit_recipes(
        [(recipe.replace(hyper={"learning_rate": 1e-3}), variants) for recipe in recipes],
        np.concatenate([scaler.take(i).apply(own) for i, own in enumerate(inputs)]),
        np.concatenate([scaler.take((i, 0)).apply(own) for i, own in enumerate(targets)]),
        runner=runner,
    )
    frames = []
    for name, networks in zip(NETWORKS, fits, strict=True):
        for place, (count, i, member) in enumerate(identities):
            one = city_ensemble(networks[[place]], scaler, i)
            [predicted] = one.restore(one.fits.test_predictions)
            frames.append(_rows(name, count, cities[i], member, dates[-TEST_DAYS:], predicted))
    return ChinaModel(tuple(cities), scaler, fits[0][: len(cities) * seeds]), frames


def _baselines(totals: dict[str, pd.DataFrame]) -> list[pd.DataFrame]:
    """Yesterday's total, and that plus yesterday's rise."""
    frames = []
    for (name, slope), city in itertools.product({"persistence": 0, "drift": 1}.items(), totals):
        confirmed = totals[city]["confirmed"]
        guess = (confirmed + slope * confirmed.diff()).shift()[-TEST_DAYS:]
        frames.append(_rows(name, 1, city, 0, guess.index, guess.to_numpy()))
    return frames


def _default(totals: dict[str, pd.DataFrame], seed: int, runner: Runner) -> pd.DataFrame:
    """The median of `covjax forecast`, pooled over the cities and trained anew each day."""
    table = pd.concat({city: own[1:] for city, own in totals.items()}, names=["city", "date"])
    days = table.index.unique("date")
    result = forecast(
        table.drop(days[-1], level="date"),
        target=COUNTS[0],
        time="date",
        unit="city",
        horizon=1,
        features=COUNTS[1:],
        cumulative=True,
        backtest_from=days[-TEST_DAYS - 1],
        every=1,
        seed=seed,
        runner=runner,
    )
    cities, dates = result.cases["location"], result.cases["target_end_date"]
    return _rows("covjax forecast", 6, cities, 0, dates, result.quantiles[:, MEDIAN])


def _rows(*columns: Any) -> pd.DataFrame:
    names = "model", "inputs", "city", "seed", "date", "prediction"
    return pd.DataFrame(dict(zip(names, columns, strict=True)))
