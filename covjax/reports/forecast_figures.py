"""Fan charts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.forecast import Forecasts
from covjax.metrics import LEVELS, MEDIAN
from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure, number

_SHOWN = 9
_SHARES = 0.95, 0.8, 0.5
_FANS = "The line is the median, and the bands hold 50%, 80% and 95%."
_SHEET_COLUMNS, _SHEET_ROWS = 6, 20


def largest(result: Forecasts, among: Collection[str] | None = None) -> np.ndarray:
    """The positions of the largest few locations that have a current forecast."""
    return _by_size(result, among)[:_SHOWN]


def _by_size(result: Forecasts, among: Collection[str] | None) -> np.ndarray:
    panel, current = result.panel, _current(result)["location"]
    recent = panel.values[0, -56 // panel.step :]
    order = np.argsort(-np.nansum(np.abs(recent), axis=0), kind="stable")
    wanted = set(current if among is None else among) & set(current)
    return np.array([place for place in order if panel.locations[place] in wanted], int)


def _current(result: Forecasts) -> pd.DataFrame:
    return result.cases[result.cases["reference_date"] == result.cases["reference_date"].max()]


def band(quantiles: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the central interval that holds `share`."""
    low = int(np.abs(LEVELS - (1 - share) / 2).argmin())
    return quantiles[..., low], quantiles[..., -1 - low]


def fans(
    result: Forecasts,
    names: Mapping[str, str],
    among: Collection[str] | None = None,
    name: str = "forecast",
) -> list[Figure]:
    """The current forecast: the largest locations in full, and if there are more, every one small.

    `names` replace the locations' codes, and `among` are the locations to show; by default, all.
    """
    panel, places = result.panel, _by_size(result, among)
    first = max(panel.length - max(3 * result.model.horizon, 42 if panel.step == 1 else 26), 0)
    current = _current(result)
    past = current, result.quantiles[current.index]
    figures = [_grid(name, "Reports, and the forecast", result, names, places, first, past)]
    if len(places) > _SHOWN:
        ordered = sorted(places, key=lambda place: _title(result, names, place).casefold())
        size = _SHEET_COLUMNS * _SHEET_ROWS
        for start in range(0, len(ordered), size):
            sheet = f"{name}-all" + f"-{start // size + 1}" * (start > 0)
            figures.append(_sheet(sheet, result, names, ordered[start : start + size], first))
    return figures


def backtest_fans(
    results: Sequence[Forecasts],
    names: Mapping[str, str],
    among: Collection[str] | None = None,
    name: str = "backtest",
) -> Figure:
    """Origins far enough apart that their fans do not overlap, on the last result's data."""
    result, panel = results[-1], results[-1].panel
    cases = pd.concat([one.cases for one in results], ignore_index=True)
    dates = np.unique(cases["reference_date"]).astype("datetime64[D]")
    dates = dates[: max(len(dates) - 1, 1)]
    days = (dates - dates[0]).astype(int)
    apart = max((result.model.horizon + 1) * panel.step, days[-1] // 16)
    origins = dates[np.unique(days // apart, return_index=True)[1]]
    chosen = cases["reference_date"].isin(origins).to_numpy()
    past = cases[chosen], np.concatenate([one.quantiles for one in results])[chosen]
    first = max((dates[0] - panel.start).astype(int) // panel.step - result.model.horizon, 0)
    what = "Some past forecasts, and what happened"
    return _grid(name, what, result, names, _by_size(result, among), first, past)


def _title(result: Forecasts, names: Mapping[str, str], place: int) -> str:
    return names.get(location := result.panel.locations[place], location)


def _grid(
    name: str,
    what: str,
    result: Forecasts,
    names: Mapping[str, str],
    places: np.ndarray,
    first: int,
    forecasts: tuple[pd.DataFrame, np.ndarray],
) -> Figure:
    panel, (cases, quantiles) = result.panel, forecasts
    times = np.arange(first, panel.length)

    def draw(axes: Any, i: int) -> None:
        own = np.flatnonzero(cases["location"] == panel.locations[places[i]])
        for rows in cases.iloc[own].groupby("reference_date").indices.values():
            _fan(axes, cases["target_end_date"].to_numpy()[own[rows]], quantiles[own[rows]])
        axes.plot(panel.date(times), panel.values[0, times, places[i]], "k.-", lw=0.7, ms=2.5)
        alone = len(panel.locations) == 1
        axes.set_title(result.model.target[:80] if alone else _title(result, names, places[i])[:40])

    which = f", for the {_SHOWN} largest locations" * (len(places) > _SHOWN)
    return small_multiples(name, f"{what}{which}. {_FANS}", min(len(places), _SHOWN), draw)


def _sheet(
    name: str, result: Forecasts, names: Mapping[str, str], places: Sequence[int], first: int
) -> Figure:
    """Many small fans. They share one pair of axes, since a hundred pairs would take seconds."""
    from matplotlib.collections import LineCollection, PolyCollection

    panel, current, horizon = result.panel, _current(result), result.model.horizon
    rows = current.groupby("location").indices
    quantiles = result.quantiles[current.index][[rows[panel.locations[place]] for place in places]]
    if horizon == 1:  # a band needs some width
        quantiles = quantiles.repeat(2, axis=1)
    reports = panel.values[0, first:, places]
    ends = np.hstack([reports, *band(quantiles, _SHARES[1])])
    low, high = np.minimum(np.nanmin(ends, axis=1), 0), np.nanmax(ends, axis=1)
    row, column = np.divmod(np.arange(len(places)), _SHEET_COLUMNS)
    past = reports.shape[1]
    ahead = past + np.linspace(0, max(horizon - 1, 0.6), quantiles.shape[1])

    def points(steps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each series' values in its own cell, as (series, steps, 2)."""
        heights = (values - low[:, None]) / np.where(high > low, high - low, 1)[:, None]
        x = column[:, None] + 0.88 * steps / ahead[-1]
        return np.stack([x, 0.7 * np.clip(heights, 0, 1) - row[:, None]], axis=-1)

    def draw(figure: Any) -> None:
        figure.set_layout_engine("none")
        axes = figure.add_axes(
            (0.01, 0, 0.99, 1), xlim=(0, _SHEET_COLUMNS), ylim=(-row[-1] - 0.1, 0.95)
        )
        axes.axis("off")
        for share in _SHARES:
            below, above = (points(ahead, end) for end in band(quantiles, share))
            outline = np.concatenate([below, above[:, ::-1]], axis=1)
            axes.add_collection(PolyCollection(list(outline), color=COLOURS[0], alpha=0.2, lw=0))
        lines = {
            GREY: points(np.array([0, ahead[-1]]), np.zeros((len(places), 2))),
            "black": points(np.arange(past), reports),
            COLOURS[0]: points(ahead, quantiles[..., MEDIAN]),
        }
        for (colour, own), width in zip(lines.items(), (0.3, 0.8, 1.1), strict=True):
            axes.add_collection(LineCollection(list(own), color=colour, lw=width))
        for i, place in enumerate(places):
            label = f"{_title(result, names, place)[:20]} · {number(high[i]).removesuffix('.0')}"
            axes.text(column[i], 0.75 - row[i], label, size=7)

    caption = (
        f"Every location, from {panel.date(first)} to {panel.date(panel.length - 1 + horizon)}. "
        "Each has its own scale, from zero up to the number beside its name."
    )
    return Figure(name, caption, draw, (9, 0.85 * (row[-1] + 1)))


def small_multiples(
    name: str, caption: str, count: int, draw: Callable[[Any, int], None]
) -> Figure:
    """`count` plots of counts over dates, three to a row."""
    from matplotlib import dates

    columns = min(count, 3)
    rows = -(-count // columns)

    def draw_all(figure: Any) -> None:
        for i in range(count):
            draw(axes := figure.add_subplot(rows, columns, i + 1), i)
            ticks = dates.AutoDateLocator(minticks=2, maxticks=15 // columns)
            axes.xaxis.set_major_locator(ticks)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
            axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.12g}")

    return Figure(name, caption, draw_all, (9, max(2.3 * rows, 3.5)))


def _fan(axes: Any, dates: np.ndarray, quantiles: np.ndarray) -> None:
    if len(dates) == 1:  # a band needs some width
        dates, quantiles = dates + np.array([-8, 8], "timedelta64[h]"), quantiles[[0, 0]]
    for share in _SHARES:
        axes.fill_between(dates, *band(quantiles, share), color=COLOURS[0], alpha=0.2, lw=0)
    axes.plot(dates, band(quantiles, 0)[0], color=COLOURS[0], lw=1.2)
