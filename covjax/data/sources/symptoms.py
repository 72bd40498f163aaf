"""People tested for COVID-19 in Israel in 2020: their symptoms, and the test's result."""

from functools import partial

import numpy as np
import pandas as pd

from covjax.data.downloads import PublishedFile, fetch, github_url
from covjax.data.reading import read_table
from covjax.data.sources.source import Source
from covjax.data.table import Table

_COMMIT = "4013af18309ee94711a197d7a3c7ae062500d67e"
_CREDIT = (
    "Test records: Israeli Ministry of Health (data.gov.il), put into English by Zoabi, Deri-Rozov "
    "and Shomron (npj Digital Medicine, doi 10.1038/s41746-020-00372-6)."
)
_FLAGS = {
    "fever": "fever",
    "breathing_difficulty": "shortness_of_breath",
    "sore_throat": "sore_throat",
    "cough": "cough",
    "age_60_or_over": "age_60_and_above",
    "headache": "head_ache",
}
_CHOICES = {
    "travel": ("test_indication", "Abroad", ["Contact with confirmed", "Other"]),
    "contact": ("test_indication", "Contact with confirmed", ["Abroad", "Other"]),
    "female": ("gender", "female", ["male"]),
    "outcome": ("corona_result", "positive", ["negative"]),
}
# The Ministry's column behind each tidy one.
PUBLISHED_NAMES = {"date": "test_date", **_FLAGS} | {name: c[0] for name, c in _CHOICES.items()}


def has_published_layout(table: Table) -> bool:
    """Whether these are the Ministry's columns, which `tidy` takes."""
    return all(map(table.has, PUBLISHED_NAMES.values()))


def tidy(table: Table) -> pd.DataFrame:
    """A row per test: its date, and 1, 0 or nothing for each answer and for the outcome.

    The outcome is empty for a result of "other". Travel and contact come from the one reason
    for the test that was recorded, so nobody has both.
    """
    columns = {name: _choice(table, *choice) for name, choice in _CHOICES.items()}
    outcome = columns.pop("outcome")
    columns |= {name: table.flags(column).astype(np.float32) for name, column in _FLAGS.items()}
    return pd.DataFrame({"date": table.dates("test_date"), **columns, "outcome": outcome})


def _choice(table: Table, column: str, yes: str, no: list[str]) -> np.ndarray:
    codes, levels = table.levels(column)
    values = np.select([levels == yes, np.isin(levels, no)], [1, 0], np.nan)
    return values.astype(np.float32)[codes]


def _load(file: PublishedFile) -> pd.DataFrame:
    return tidy(read_table(fetch(file)))


def _source(name: str, description: str, version: str, sha256: str) -> Source:
    file_name = f"corona_tested_individuals_ver_{version}.english.csv.zip"
    file = PublishedFile(
        folder="symptoms",
        name=file_name,
        url=github_url("nshomron/covidpred", _COMMIT, f"data/{file_name}"),
        sha256=sha256,
        publisher="Israeli Ministry of Health; translated by Zoabi, Deri-Rozov and Shomron",
        licence="none stated; the portal's terms are at info.data.gov.il/datagov/rools",
    )
    return Source(name, description, (file,), _CREDIT, partial(_load, file))


ISRAEL = _source(
    "israel",
    "Symptoms and results of 278,848 COVID-19 tests in Israel, 2020-03-11 to 2020-04-30.",
    "006",
    "671ba95d09f3bca5023f455d7190aa06284b45370f6ff27fe6ca0c43ea43218b",
)
ISRAEL_LONG = _source(
    "israel-long",
    "Symptoms and results of 2,742,596 COVID-19 tests in Israel, 2020-03-11 to 2020-11-12.",
    "0083",
    "219f4a3027763481326c4063cc19dd0ebef3db1b065e76d6753d49185abb3b44",
)
