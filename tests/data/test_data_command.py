import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from covjax.cli.data import app
from covjax.data import read_table
from covjax.data.downloads import PublishedFile
from covjax.data.sources import SOURCES, Source
from covjax.errors import InputError


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """An empty working folder, cache and mirror, and no way to download."""

    def retrieve(*_, **__):
        raise ConnectionError("offline")

    monkeypatch.setattr("pooch.HTTPDownloader.__call__", retrieve)
    monkeypatch.setattr("covjax.data.downloads._PAUSES", ())
    monkeypatch.setenv("COVJAX_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("COVJAX_DATA_DIR", str(tmp_path / "mirror"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mirrored_source(tmp_path, monkeypatch):
    path = tmp_path / "mirror" / "land" / "a.csv"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"1")
    file = PublishedFile("land", "a.csv", "", hashlib.sha256(b"1").hexdigest(), "Office", "CC0")
    monkeypatch.setitem(SOURCES, "tiny", Source("tiny", "One file.", (file,), "", pd.DataFrame))
    return path


def test_list_shows_licences_and_what_is_missing(mirrored_source):
    listing = run("list")
    assert "bundled (ready)" in listing
    assert "rki (5 of 5 files to download)" in listing
    assert "tiny (ready)\n  One file.\n  - a.csv: Office; CC0" in listing


def test_list_as_json(mirrored_source):
    sources = {source["name"]: source for source in json.loads(run("list", "--json"))}
    assert list(sources) == list(SOURCES)
    assert [file["at_hand"] for file in sources["tiny"]["files"]] == [True]
    line_list = sources["rki"]["files"][0]
    assert line_list["url"].endswith("/September/RKI_COVID19_2020-09-17.zip")
    assert not line_list["at_hand"]


def test_fetch_prints_each_path_once(mirrored_source):
    assert run("fetch", "bundled", "tiny", "tiny") == f"{mirrored_source}\n"


def test_fetch_names_every_missing_file():
    with pytest.raises(InputError) as failure:
        run("fetch")
    for source in SOURCES.values():
        assert all(file.url in str(failure.value) for file in source.files)


def test_export_holds_the_whole_panel():
    assert "30,400 rows" in run("export", "bundled")
    types = {"district": str, "state": str, "income": float}
    exported = pd.read_csv("bundled.csv", dtype=types, parse_dates=["date"])
    pd.testing.assert_frame_equal(exported, SOURCES["bundled"].load())


def test_export_reads_back_as_a_users_table():
    run("export", "bundled", "--out", "new/panel.csv")
    table, panel = read_table("new/panel.csv"), SOURCES["bundled"].load()
    for column in ("district", "name", "state"):
        assert table.keys(column).tolist() == panel[column].tolist()
    for column in panel.select_dtypes("number"):
        assert table.numbers(column).tolist() == panel[column].tolist()
    assert (table.dates("date") == panel["date"]).all()


def test_export_overwrites_only_when_asked():
    path = Path("mine.csv")
    path.write_text("precious")
    with pytest.raises(InputError, match="--overwrite"):
        run("export", "bundled", "--out", "mine.csv")
    assert path.read_text() == "precious"
    run("export", "bundled", "--out", "mine.csv", "--overwrite")
    assert len(pd.read_csv(path)) == 30_400


def test_export_to_an_impossible_path():
    Path("file").touch()
    with pytest.raises(InputError, match="--out"):
        run("export", "bundled", "--out", "file/panel.csv")


def test_no_source_stands_in_for_a_missing_one():
    with pytest.raises(InputError, match="no intact copy"):
        run("export", "rki")
    assert not Path("rki.csv").exists()


def test_importing_the_commands_is_light():
    code = "import sys, covjax.cli.data; print({'pandas', 'jax', 'pooch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
