"""What covjax writes appears whole or not at all, and replaces only what covjax wrote."""

import contextlib
import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax.scaling import Scaler
from covjax.writing import whole

resource = pytest.importorskip("resource")

RISK = ["risk", "people.csv", "--model=paper"]
OLD_RUN = Path(__file__).with_name("format-1") / "search-linear"


@pytest.fixture
def cli(cli):
    pd.DataFrame({"cough": [0, 1] * 20, "fever": 1}).to_csv("people.csv", index=False)
    return cli


def snapshot(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@contextlib.contextmanager
def full_disk(after):
    """The kernel refuses to let any file grow beyond so many bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (after, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "manifest",
    [
        {"title": "My study data", "files": ["dose.csv"]},
        {"format_version": 1, "versions": {"mine": "1.0"}, "files": ["dose.csv"]},
        ["dose.csv"],
    ],
)
def test_a_users_own_manifest_proves_nothing(cli, manifest):
    Path("mine").mkdir()
    Path("mine/dose.csv").write_text("years of work")
    Path("mine/manifest.json").write_text(json.dumps(manifest))
    before = snapshot()
    assert "no covjax run" in cli(*RISK, "--out=mine", "--overwrite").err
    assert snapshot() == before


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("run/risk.csv").write_text("with my own remarks"),
        lambda: Path("run/plans").mkdir(),
        lambda: Path("run/link").symlink_to(Path.cwd(), target_is_directory=True),
    ],
)
def test_a_run_that_was_changed_is_kept(cli, change):
    assert cli(*RISK, "--out=run").status == 0
    change()
    before = snapshot("run")
    assert "added or changed" in cli(*RISK, "--out=run", "--overwrite").err
    assert snapshot("run") == before


def test_a_run_of_format_1_is_replaced_unless_a_file_is_newer_than_its_manifest(cli):
    shutil.copytree(OLD_RUN, "run", ignore=shutil.ignore_patterns("expected.csv"))
    for path in Path("run").rglob("*"):
        os.utime(path, (1e9, 1e9))
    os.utime("run/results.csv", (1e9, 1e9 + 60))
    assert "results.csv" in cli(*RISK, "--out=run", "--overwrite").err
    Path("run/results.csv").unlink()
    assert cli(*RISK, "--out=run", "--overwrite").status == 0
    assert not Path("run/model.json").exists()


@pytest.mark.parametrize("mode", [0o700, 0o2770])
def test_a_folder_keeps_its_permissions(cli, mode):
    Path("run").mkdir()
    Path("run").chmod(mode)
    for again in [], ["--overwrite"]:
        assert cli(*RISK, "--out=run", *again).status == 0
        assert stat.S_IMODE(Path("run").stat().st_mode) == mode


def test_a_full_disk_leaves_the_earlier_run(cli):
    assert cli(*RISK, "--out=run").status == 0
    before = snapshot()
    with full_disk(after=1000):
        assert "disk is full" in cli(*RISK, "--out=run", "--overwrite").err
    assert snapshot() == before


def test_a_run_that_is_open_elsewhere_stays_and_is_named(cli, monkeypatch):
    def refuse(path, _):  # as Windows does while Excel has one of the folder's files open
        raise PermissionError(13, "Access is denied", str(path))

    assert cli(*RISK, "--out=run").status == 0
    before = snapshot()
    monkeypatch.setattr(Path, "rename", refuse)
    assert "run: Access is denied. If another" in cli(*RISK, "--out=run", "--overwrite").err
    assert snapshot() == before


def test_a_full_disk_leaves_no_shorter_export(cli):
    Path("old.csv").write_text("a\n1\n")
    before = snapshot()
    with full_disk(after=50_000):
        for out in "new.csv", "old.csv":
            assert cli("data", "export", "bundled", f"--out={out}", "--overwrite").status
    assert snapshot() == before


@pytest.mark.parametrize("model", [Scaler(np.ones(500), 1), Scaler(np.ones(1), "long" * 500)])
def test_a_full_disk_leaves_no_half_of_a_model(tmp_path, model):
    with full_disk(after=1000), pytest.raises(OSError, match="too large"):
        covjax.save(model, tmp_path)
    assert not snapshot(tmp_path)


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (file := tmp_path / "file").touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    with whole(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), file.read_text()) == (True, "new")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_stays(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with whole(pipe) as draft:
        draft.write_text("rows")
    assert (os.read(reader, 9), pipe.is_fifo()) == (b"rows", True)
    os.close(reader)


def test_a_folder_comes_back_if_the_new_one_cannot_take_its_place(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/old").write_text("old")
    before, rename = snapshot(tmp_path), Path.rename

    def interrupted(path, place):
        if path.name == "new":
            raise KeyboardInterrupt
        rename(path, place)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt), whole(tmp_path / "run", folder=True):
        pass
    assert snapshot(tmp_path) == before
