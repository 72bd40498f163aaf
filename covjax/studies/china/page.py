"""The China study's report."""

from typing import Any

import pandas as pd

from covjax.data.sources import file_hashes
from covjax.reports import Figure, Report, Section
from covjax.reports.figures import COLOURS
from covjax.reports.forecast_figures import small_multiples
from covjax.reports.report import number
from covjax.studies.china.study import NETWORKS, TEST_DAYS, ChinaStudy

_CHOICES = (
    "The paper's cities, window, inputs, test days and layer sizes could not be recovered from "
    "its text. Those used here are covjax's own choices."
)
_PROTOCOL = (
    "Each city has its own networks. They see five days of total and new confirmed cases, deaths "
    "and recoveries, or with one input the confirmed total alone, and give the next day's total. "
    f"They are trained once, without the last {TEST_DAYS} days. Persistence is yesterday's total, "
    "and drift adds yesterday's rise. covjax forecast pools the cities, works on growth rates, "
    "and is trained anew each day. Errors are means over seeds, beside their standard deviation."
)
_HEADINGS = {"mae": "MAE", "mae_sd": "SD of MAE", "rmse": "RMSE", "rmse_sd": "SD of RMSE"}
_DRAWN = 12
_ANSWERS = 2


def report(study: ChinaStudy) -> Report:
    errors, by_city = study.errors(), study.errors("city")
    source, usage = study.source, study.usage.notes()
    # The row numbers of a published file mean little to someone who has never opened it.
    notes, background = (usage[:1], [*usage[1:], source.credit]) if source else (usage, [])
    if study.diverged:
        notes.append(f"Networks that diverged, whose seeds are left out: {study.diverged}.")
    tables = [
        Section(str(city), [own.drop(columns="city").rename(columns=_HEADINGS)])
        for city, own in by_city.groupby("city", sort=False)
    ]
    findings = _findings(study, errors)
    return Report(
        title="Tomorrow's confirmed cases, by CNN, LSTM, GRU and MLP",
        findings=findings[:_ANSWERS],
        details=findings[_ANSWERS:],
        table=errors.sort_values("mae").rename(columns=_HEADINGS),
        summary=study.summary(),
        sections=[Section("The forecasts", [_PROTOCOL, _curves(study)]), *tables],
        files={"errors.csv": by_city, "predictions.csv": study.predictions},
        model=study.model,
        notes=[*notes, _CHOICES],
        background=background,
        data=file_hashes([source]),
    )


def _findings(study: ChinaStudy, errors: pd.DataFrame) -> list[str]:
    mae = errors.set_index(["model", "inputs"])["mae"]
    networks = mae[list(NETWORKS)].unstack()
    (best, _), others = mae.idxmin(), mae.drop(list(NETWORKS), level="model").droplevel("inputs")
    ranked = networks[6].sort_values()
    gains = list(networks.index[networks[6] < networks[1]])
    return [
        f"The lowest MAE over the last {TEST_DAYS} days is that of {best}, {number(mae.min())}.",
        f"The paper's networks with six inputs: {_listed(ranked)}. The paper ranks the CNN first.",
        f"Beside them: {_listed(others.sort_values())}.",
        f"Networks that did better with six inputs than with one: {', '.join(gains) or 'none'}.",
        f"{_falling(study):.0%} of the six-input CNN's forecasts lie below the day before's total.",
    ]


def _listed(errors: pd.Series) -> str:
    return ", ".join(f"{name} {number(error)}" for name, error in errors.items())


def _falling(study: ChinaStudy) -> float:
    rows = study.predictions.set_index(["city", "date"])
    cnn = rows[(rows["model"] == "CNN") & (rows["inputs"] == 6)]["prediction"].dropna()
    before = rows[rows["model"] == "persistence"]["prediction"]
    return float((cnn < before.reindex(cnn.index)).mean())


def _curves(study: ChinaStudy) -> Figure:
    rows, cities = study.predictions, list(study.totals)[:_DRAWN]
    rows = rows[(rows["inputs"] == 6) | (rows["model"] == "drift")]

    def draw(axes: Any, i: int) -> None:
        axes.plot(study.totals[cities[i]]["confirmed"][-3 * TEST_DAYS :], "k.-", label="reported")
        models = rows[rows["city"] == cities[i]].groupby("model", sort=False)
        for (name, own), colour in zip(models, COLOURS, strict=False):
            days = own.groupby("date")["prediction"].agg(["mean", "min", "max"])
            axes.plot(days["mean"], color=colour, label=name, lw=1)
            axes.fill_between(days.index, days["min"], days["max"], color=colour, alpha=0.12, lw=0)
        axes.set_title(cities[i][:40])
        if i == 0:
            axes.figure.legend(loc="outside lower center", ncols=7)

    caption = "Confirmed totals and their forecasts. Bands span the seeds of six-input networks."
    return small_multiples("curves", caption, len(cities), draw)
