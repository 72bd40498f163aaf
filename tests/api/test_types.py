"""What an editor sees of covjax once it is installed."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

import covjax

ROOT = Path(__file__).parents[2]
# With --strict, a line that ignores an error fails if it has none.
SCRIPT = """
from pathlib import Path
from typing import assert_type

import covjax
from covjax import InputError, Table, forecast
from covjax.analyses.compare import Comparison
from covjax.studies.china import ChinaStudy

table = assert_type(covjax.read_table("cases.csv", decimal=","), Table)
found = assert_type(covjax.compare(table, "cases", "region", log=True), Comparison)
assert_type(covjax.risk(table).write_report("run"), Path)
assert_type(covjax.train("china", seeds=2), ChinaStudy)
assert_type(covjax.__version__, str)
error: ValueError = InputError()


def best(recipe: covjax.Recipe) -> covjax.Fit:
    return covjax.fit_many(recipe, None, None, [covjax.Variant(key=0)], progress=True)[0]


covjax.compair  # type: ignore[attr-defined]
found.summery()  # type: ignore[attr-defined]
forecast(table, horizon="4")  # type: ignore[arg-type]
covjax.search(table, "cases", fold=3)  # type: ignore[call-arg]
"""


def test_a_users_script_is_checked_against_the_wheel(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    assert Path(wheel).name == f"covjax-{covjax.__version__}-py3-none-any.whl"
    # The environment holds the wheel alone, so mypy finds no other copy, and need not read JAX.
    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    places = sysconfig.get_paths("venv", {"base": tmp_path / "env"})
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(places["purelib"])
    (tmp_path / "script.py").write_text(SCRIPT)
    python = Path(places["scripts"], "python")
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", f"--python-executable={python}", "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_every_public_name_can_be_imported():
    assert {"compare", "fit_many", "losses"} < set(covjax.__all__)
    for name in covjax.__all__:
        assert getattr(covjax, name).__doc__, name
