"""German districts by the Robert Koch-Institut's reports: the first wave, and the long series.

Every count is dated by the day on which the case was reported to the local health office, deaths
and recoveries too: the RKI published no date for either.
"""

from datetime import date
from functools import partial

import pandas as pd

from covjax.data.downloads import PublishedFile, fetch
from covjax.data.sources import rki_districts
from covjax.data.sources.districts import BOROUGHS, to_panel
from covjax.data.sources.rki_files import DAILY_CASES, DAILY_DEATHS, LINE_LIST
from covjax.data.sources.source import Source

FIRST_WAVE = pd.date_range("2020-01-28", "2020-06-05")
# The long series counts Eisenach in Wartburgkreis, which it joined in 2021, from the start.
EISENACH_MERGER = {"16056": "16063"}

# For each outcome, the line list's count and the flag that says whether the count stands.
OUTCOMES = {
    "cases": ("AnzahlFall", "NeuerFall"),
    "deaths": ("AnzahlTodesfall", "NeuerTodesfall"),
    "recovered": ("AnzahlGenesen", "NeuGenesen"),
}
AGE_GROUPS = {
    "0_34": ["A00-A04", "A05-A14", "A15-A34"],
    "35_79": ["A35-A59", "A60-A79"],
    "80_plus": ["A80+"],
}


def load_first_wave() -> pd.DataFrame:
    """Days 0 to 129 of arXiv:2011.07332. Cases of unknown age count in the totals only."""
    districts = rki_districts.load_districts(mergers={})
    reports = _read_line_list()

    def accumulate(rows: pd.DataFrame, outcome: str) -> pd.DataFrame:
        daily = rows.groupby(["district", "date"])[outcome].sum().unstack(fill_value=0)
        return daily.reindex(districts.index, columns=FIRST_WAVE, fill_value=0).cumsum(axis=1)

    counts = {outcome: accumulate(reports, outcome) for outcome in OUTCOMES}
    for outcome in ("cases", "deaths"):
        for group, ages in AGE_GROUPS.items():
            counts[f"{outcome}_{group}"] = accumulate(reports[reports["age"].isin(ages)], outcome)
    return to_panel(districts, counts)


def load_waves() -> pd.DataFrame:
    """Cases and deaths since 2020-01-01. Late reports leave the last weeks incomplete."""
    counts = {"cases": _read_daily(DAILY_CASES), "deaths": _read_daily(DAILY_DEATHS)}
    cumulative = {outcome: daily.cumsum(axis="columns") for outcome, daily in counts.items()}
    return to_panel(rki_districts.load_districts(EISENACH_MERGER), cumulative)


def _read_line_list() -> pd.DataFrame:
    """A row per group of like cases, with its district, date, age and count of each outcome."""
    labels = ["IdLandkreis", "Meldedatum", "Altersgruppe"]
    table = pd.read_csv(
        fetch(LINE_LIST),
        usecols=[*labels, *(column for pair in OUTCOMES.values() for column in pair)],
        dtype=dict.fromkeys(labels, str),
    )
    reports = pd.DataFrame(
        {
            "district": table["IdLandkreis"].replace(BOROUGHS),
            "date": pd.to_datetime(table["Meldedatum"], format="%Y/%m/%d"),
            "age": table["Altersgruppe"],
        }
    )
    # A flag of -1 marks a withdrawal that the other rows already reflect; -9 means no such outcome.
    for outcome, (count, flag) in OUTCOMES.items():
        reports[outcome] = table[count].where(table[flag] >= 0, 0)
    return reports


def _read_daily(file: PublishedFile) -> pd.DataFrame:
    """New counts by district and day. The file has ordinal dates and keys without a leading 0."""
    matrix = pd.read_csv(fetch(file), index_col=0)
    matrix.columns = pd.to_datetime([date.fromordinal(int(day)) for day in matrix.columns])
    return matrix.rename("{:05}".format).rename(BOROUGHS | EISENACH_MERGER).groupby(level=0).sum()


RKI = Source(
    name="rki",
    description="Cases, deaths and recoveries by date of report in 401 German districts, with age "
    "groups, 2020-01-28 to 2020-06-05.",
    files=(LINE_LIST, *rki_districts.FILES),
    credit=f"Cases: Robert Koch-Institut, 2020-09-17 (dl-de/by-2-0). {rki_districts.CREDIT}",
    load=load_first_wave,
    outlines=partial(rki_districts.load_outlines, mergers={}),
)

RKI_WAVES = Source(
    name="rki-waves",
    description="Cases and deaths by date of report in 400 German districts, "
    "2020-01-01 to 2022-02-12.",
    files=(DAILY_CASES, DAILY_DEATHS, *rki_districts.FILES),
    credit="Cases: Robert Koch-Institut, 2022-02-14, aggregated by Jonas Loos (dl-de/by-2-0). "
    + rki_districts.CREDIT,
    load=load_waves,
    outlines=partial(rki_districts.load_outlines, EISENACH_MERGER),
)
