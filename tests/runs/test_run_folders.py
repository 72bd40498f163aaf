import errno
import io
import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import covjax
from covjax.cli.common import Options, Run
from covjax.execution.store import Store
from covjax.reports import runs

COMPARE = ["compare", "t.csv", "--target=y", "--group=arm"]
QUICK = [*COMPARE, "--no-networks"]


def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    return pd.DataFrame({"x": x, "arm": ["a", "b"] * 30, "y": x + rng.normal(size=60)})


@pytest.fixture
def cli(cli):
    table().to_csv("t.csv", index=False)
    return cli


def test_runs_get_new_folders_with_a_manifest(cli):
    assert [cli(*QUICK, "--seed=4").status for _ in range(2)] == [0, 0]
    assert sorted(path.name for path in Path("runs").iterdir()) == ["compare", "compare-2"]
    manifest = json.loads(Path("runs/compare/manifest.json").read_text())
    assert (manifest["format_version"], manifest["seed"]) == (2, 4)
    assert manifest["data"] == {"t.csv": covjax.read_table("t.csv").sha256}
    assert manifest["settings"]["target"] == "y"
    assert manifest["versions"]["jax"] == jax.__version__


def test_nothing_is_overwritten_unasked(cli):
    Path("mine").mkdir()
    assert cli(*QUICK, "--out=mine").status == 0
    assert "--overwrite" in cli(*QUICK, "--out=mine").err
    assert cli(*QUICK, "--out=mine", "--overwrite", "--reference=b", "--json").json
    Path("mine/thesis.txt").write_text("years of work")
    assert "thesis.txt" in cli(*QUICK, "--out=mine", "--overwrite").err
    Path("mine/manifest.json").unlink()
    for out in "mine", "t.csv", ".", "t.csv/run":
        assert cli(*QUICK, f"--out={out}", "--overwrite").status == 2
    assert Path("mine/thesis.txt").read_text() == "years of work"
    assert sorted(path.name for path in Path().iterdir()) == ["mine", "t.csv"]


def test_what_a_file_browser_leaves_does_not_block_overwriting(cli):
    Path("run").mkdir()
    for again in [], ["--overwrite"]:
        for name in ".DS_Store", "Thumbs.db", "desktop.ini":
            Path("run", name).touch()
        assert cli(*QUICK, "--out=run", *again).status == 0


def test_a_run_never_replaces_its_own_input(cli):
    assert cli(*QUICK, "--out=y").status == 0
    before = Path("y/manifest.json").read_bytes()
    for command in (
        ["predict", "y", "t.csv"],
        ["risk", "t.csv", "--model=y"],
        ["compare", "y/../y/intervals.csv", "--target=low", "--group=method"],
        ["score", "t.csv", "y/intervals.csv", "--truth=t.csv"],
    ):
        assert "which this command reads" in cli(*command, "--out=y", "--overwrite").err
    assert Path("y/manifest.json").read_bytes() == before
    assert cli(*QUICK, "--out=y", "--overwrite").status == 0  # --target=y names no folder


def test_files_of_one_name_keep_their_hashes(cli):
    Path("old").mkdir()
    table()[1:].to_csv("old/t.csv", index=False)
    run = Run(Options(), {}, None, None)
    tables = [run.read(Path(path)) for path in ("t.csv", "old/t.csv")]
    assert run.hashes({"t.csv": "published"}) == {
        "./t.csv": tables[0].sha256,
        "./old/t.csv": tables[1].sha256,
        "t.csv": "published",
    }


def test_a_name_that_is_a_source_and_a_file_or_neither_is_refused(cli):
    Path("bundled").touch()
    assert "./bundled" in cli("train", "--study=germany", "--data=bundled").err
    assert "none of the sources" in cli("forecast", "bundeld").err


def test_output_in_a_code_page_spells_out_what_it_lacks(cli, monkeypatch):
    table().assign(arm=["武汉", "Köln"] * 30).to_csv("t.csv", index=False)
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert cli(*QUICK).status == 0
    out.flush()
    assert rb"\u6b66\u6c49" in out.buffer.getvalue()


def test_the_run_folder_loads_neither_jax_nor_matplotlib():
    loaded = "import sys, covjax.cli, covjax.reports.runs; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", loaded], text=True).split()
    assert not {"jax", "matplotlib"} & set(modules)


def test_two_runs_never_share_a_folder(cli):
    with runs.draft(None, "compare", overwrite=False):
        assert "Another covjax" in cli(*QUICK, "--out=runs/compare").err
        assert cli(*QUICK).status == 0
    assert [path.name for path in Path("runs").iterdir()] == ["compare-2"]


def test_a_mistake_exits_with_2_one_message_and_no_folder(cli):
    status, out, err = cli("compare", "t.csv", "--target=yy", "--group=arm", "--out=run")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "Did you mean 'y'" in err
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
    assert "from 1 to 1,000" in cli(*COMPARE, "--seeds=1000000").err
    assert "does not take --city" in cli("train", "--study=germany", "--city=Wuhan").err


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_asking_for_a_missing_gpu_gives_the_install_command(cli):
    status, _, err = cli(*QUICK, "--device=gpu")
    assert status == 2
    assert "pip install" in err


def results(folder):
    names = "summary.json", "errors.csv", "model.safetensors"
    return [Path(folder, name).read_bytes() for name in names]


def test_a_broken_run_resumes_to_the_same_results(cli, monkeypatch):
    assert cli(*COMPARE, "--out=whole").status == 0
    put, written = Store.put, []

    def failing(error, after):
        def put_until(store, name, arrays):
            if len(written) == after:
                raise error
            written.append(name)
            put(store, name, arrays)

        monkeypatch.setattr(Store, "put", put_until)

    # A real kill -9, as soon as three chunks are on disk.
    killed = f"""
import os, covjax.cli
from covjax.execution.store import Store
put = Store.put
def put_then_die(store, name, arrays):
    put(store, name, arrays)
    if len(os.listdir(store.folder)) == 3:
        os.kill(os.getpid(), 9)
Store.put = put_then_die
covjax.cli.main({[*COMPARE, "--out=run"]})
"""
    assert subprocess.run([sys.executable, "-c", killed], capture_output=True).returncode == -9
    kept = {path.name for path in Path(".run.partial/chunks").iterdir()}
    again = [*COMPARE, "--out=run", "--resume"]

    assert "changed since it began: seed" in cli(*again, "--seed=1").err
    table()[1:].to_csv("t.csv", index=False)
    assert "changed since it began: the data" in cli(*again).err
    table().to_csv("t.csv", index=False)

    failing(KeyboardInterrupt(), after=4)
    assert cli(*again).status == 130
    failing(OSError(errno.ENOSPC, "No space left on device"), after=8)
    assert "--resume" in cli(*again).err
    assert not Path("run").exists()
    failing(None, after=None)
    assert cli(*again).status == 0
    assert len(kept | set(written)) == 3 + len(written)  # no chunk was trained twice
    assert results("run") == results("whole")
    assert not Path(".run.partial").exists()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_text_stays_text(cli):
    units = ["=1+1", "@SUM(A1)", "01001", "NA", *(f"u{i}" for i in range(56))]
    hostile = table().assign(unit=units, arm=["<script>[bold]x", "$x_{ $\x1b[2J"] * 30)
    hostile.to_csv("t.csv", index=False)
    status, out, _ = cli(*COMPARE, "--unit=unit", "--out=run")
    assert status == 0
    assert "<script>[bold]x" in out
    assert "\x1b" not in out
    page = Page(Path("run/report.html").read_text())
    assert "script" not in page.tags
    assert "<script>[bold]x" in page.text
    assert not pd.read_csv("run/errors.csv")["unit"].str.match("[=@]").any()
    assert set(covjax.read_table("run/errors.csv").keys("unit")) == set(units)
