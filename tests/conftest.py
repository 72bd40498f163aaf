import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def mirror():
    """The folder of published files, for the tests that check figures on real data."""
    folder = os.environ.get("COVJAX_DATA_DIR")
    if not folder:
        pytest.skip("needs the published data: set COVJAX_DATA_DIR to a mirror (docs/data.md)")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["COVJAX_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _exact_products():
    """Tests compare with oracles to float32's precision, which a GPU's TF32 products lack."""
    import jax

    if jax.default_backend() != "cpu":
        jax.config.update("jax_default_matmul_precision", "highest")


@pytest.fixture
def compilations():
    """The names of the programs that any thread compiles during the test."""
    from jax import monitoring

    names = []

    def note(event, _, fun_name=None, **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    monitoring.register_event_duration_secs_listener(note)
    yield names
    monitoring.unregister_event_duration_listener(note)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a covjax command in this process, in an empty folder."""
    from covjax.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
