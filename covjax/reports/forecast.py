"""The report of `covjax forecast`."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from covjax.analyses.forecast import Forecasts
from covjax.analyses.forecast.baselines import BASELINES
from covjax.analyses.forecast.history import STALE_WEEKS
from covjax.analyses.forecast.records import ONLY_LOCATION
from covjax.data.usage import listed
from covjax.options import option
from covjax.reports.forecast_figures import backtest_fans, band, fans, largest
from covjax.reports.report import Report, Section, number
from covjax.reports.score import SCORES_EXPLAINED, compared, headed
from covjax.reports.score_figures import by_horizon

_MAIN_SCORES = ["model", "wis", "wis_log", "coverage_50", "coverage_95"]
_RULES = {
    "unplaced_rows": "Rows left out for want of a date or a location",
    "summed_rows": "Rows added to another of the same location",
    "incomplete_weeks": "Series whose incomplete last week was left out",
    "filled_zeros": "Dates without a row, which count as zero unless you pass {no_zeros}",
    "missing_values": "Missing values, bridged by earlier ones and never learnt from",
    "corrections": "Negative corrections and rebounds from them, which count as a missing amount",
    "completed_reports": "Recent values that were corrected by how earlier versions were revised",
    "faulty_feature_values": "Missing values and corrections among the features",
    "all_zero_series": "Series with no new count so far, which are forecast to have none",
    "signed_series": "Series that are often negative, whose forecasts may be negative too",
    "series_left_out": f"Series without a forecast, having too short a history "
    f"or no value in the last {STALE_WEEKS} weeks, or months if monthly",
    "origins_read_otherwise": "Backtest dates by which the data did not yet show how to read them "
    "({cumulative} and {zeros}, or their opposites, settle that for the target)",
}


def report(result: Forecasts, names: Mapping[str, str] | None = None) -> Report:
    """The page and the short form of a forecast. `names` replace the locations' codes in them."""
    outlook, names = _outlook(result), names or {}
    outlook["location"] = [names.get(code, code) for code in outlook["location"]]
    sections = [Section("The forecast", fans(result, names))]
    files = {"forecast.csv": result.forecast}
    findings, table = [_headline(result, outlook)], outlook
    if len(result.scores):
        means = result.backtest()
        table = headed(means[_MAIN_SCORES])
        chart = by_horizon(result.backtest("horizon"))
        sections[0] = Section("The forecast", [*sections[0].items, outlook])
        past = backtest_fans([result], names)
        sections.append(Section("The backtest", [SCORES_EXPLAINED, headed(means), chart, past]))
        files["backtest.csv"] = result.scores
        findings += _backtest(result)
    else:
        findings.append(
            f"To see how such forecasts have done on these data, add {option('backtest_from')}."
        )
    if len(everywhere := every_location(result, names)) > outlook["location"].nunique():
        sections.append(Section("Every location", [everywhere]))
    return Report(
        title=f"Forecast of {result.model.target} in {result.data['name']}",
        findings=findings,
        table=table,
        summary=result.summary(),
        sections=sections,
        files=files,
        model=result.model,
        notes=_notes(result),
    )


def _outlook(result: Forecasts) -> pd.DataFrame:
    """The largest locations at the furthest horizon; or a single one at every horizon."""
    cases, places = result.cases, result.panel.locations[largest(result)]
    latest = cases[cases["reference_date"] == cases["reference_date"].max()]
    if len(places) > 1:
        furthest = latest[latest["horizon"] == result.model.horizon]
        latest = furthest.iloc[pd.Index(furthest["location"]).get_indexer(places)]
    return _intervals(result, latest)


def every_location(
    result: Forecasts, names: Mapping[str, str], among: Collection[str] | None = None
) -> pd.DataFrame:
    """The current forecast at the furthest horizon, for all locations or those `among`."""
    cases = result.cases
    rows = cases[cases["target_end_date"] == cases["target_end_date"].max()]
    table = _intervals(result, rows if among is None else rows[rows["location"].isin(among)])
    if names:
        table.insert(1, "name", table["location"].map(names).fillna(""))
    return table


def _intervals(result: Forecasts, latest: pd.DataFrame) -> pd.DataFrame:
    quantiles = result.quantiles[latest.index]
    low, high = band(quantiles, 0.95)
    values = {"median": band(quantiles, 0)[0], "2.5%": low, "97.5%": high}
    if np.array_equal(quantiles, quantiles.round()) and np.abs(quantiles).max() < 2**53:
        values = {name: column.astype(int) for name, column in values.items()}
    return pd.DataFrame(
        {"location": latest["location"], "date": latest["target_end_date"]} | values
    )


def _headline(result: Forecasts, outlook: pd.DataFrame) -> str:
    panel, horizon = result.panel, result.model.horizon
    place, date, *values = outlook[outlook["date"] == outlook["date"].max()].iloc[0]
    median, low, high = (number(v) if isinstance(v, float) else f"{v:,}" for v in values)
    count = len(panel.locations) - result.rules["series_left_out"]
    return (
        f"{count:,} series forecast from {panel.date(panel.length - 1)}, up to {horizon} "
        f"{panel.period}{'s' * (horizon > 1)} ahead. The median"
        f"{f' for {place}' * (place != ONLY_LOCATION)} on {date:%Y-%m-%d} is {median} "
        f"(95% interval {low} to {high})."
    )


def _backtest(result: Forecasts) -> list[str]:
    means, name = result.backtest().set_index("model"), result.model.name
    own = means.loc[name]
    others = means["wis"].filter(BASELINES).drop(name, errors="ignore")
    rivals = [f"{compared(own['wis'], wis)} {other}'s" for other, wis in others.items()]
    listing = " and ".join(filter(None, [", ".join(rivals[:-1]), *rivals[-1:]]))
    return [
        f"Over {own['forecasts']:,.0f} past forecasts, the WIS of {name} is "
        f"{listing}. Lower is better.",
        f"Its 50% intervals held {own['coverage_50']:.0%} of the outcomes, and its 95% "
        f"intervals {own['coverage_95']:.0%}.",
        versions_used("as_of" in result.scores),
    ]


def versions_used(versioned: bool) -> str:
    """Whether a backtest saw the data as they were."""
    if versioned:
        return "Each past forecast saw the data as they were then. Outcomes are the latest figures."
    return (
        "The backtest had no versions of the data (a column as_of), so it saw any later "
        "revisions. That can make it look better than it would have been at the time."
    )


def _notes(result: Forecasts) -> list[str]:
    absent = result.locations_left_out
    return [
        *(result.panel.usage.notes() if result.panel.usage else []),
        *([f"No forecast for: {listed(absent)}."] if absent else []),
        *reading_notes(result),
    ]


def reading_notes(result: Forecasts) -> list[str]:
    """How the values were read, and which rules for faulty data applied."""
    model = result.model
    kinds = {True: "a running total", False: f"an amount per {result.panel.period}"}
    other = option("cumulative", not model.totals[0])
    options = {
        "cumulative": option("cumulative", True),
        "zeros": option("fill_zeros", True),
        "no_zeros": option("fill_zeros", False),
    }
    applied = {rule.format(**options): result.rules[key] for key, rule in _RULES.items()}
    features = zip(model.features, model.totals[1:], strict=True)
    return [
        f"{model.target} is read as {kinds[model.totals[0]]}; if it is not, pass {other}.",
        *(f"The latest version of the data is that of {day}." for day in result.versions[-1:]),
        *(f"The feature {name} is read as {kinds[total]}." for name, total in features),
        *(f"{rule}: {count:,}." for rule, count in applied.items() if count),
    ]
