"""A real scheduler and two worker processes, on loopback."""

from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

from covjax import MLP, Recipe, Runner, Variant, fit_many, losses
from covjax.execution.cluster import connect


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_results_equal_the_local_ones_although_a_worker_is_killed(client):
    x = np.random.default_rng(0).normal(size=(500, 3))
    recipe = Recipe(MLP([8]), losses.log_cosh, optax.adam, 200, hyper={"learning_rate": 0.01})
    setup = (
        recipe,
        x,
        np.sin(x).sum(1),
        [Variant(i, rows=np.arange(200 + 9 * i)) for i in range(32)],
    )
    victims = [psutil.Process(next(iter(client.run(lambda: psutil.Process().pid).values())))]

    def kill_midway(_, fraction):
        if fraction > 0.3 and victims:
            victims.pop().kill()

    remote = fit_many(*setup, runner=Runner(progress=kill_midway, client=client))
    assert not victims
    jax.tree.map(np.testing.assert_array_equal, remote, fit_many(*setup))


@pytest.mark.slow
def test_the_command_line_uses_the_cluster(client, cli):
    x = np.random.default_rng(1).normal(size=(40, 2))
    pd.DataFrame({"x": x[:, 0], "y": x.sum(1), "g": ["a", "b"] * 20}).to_csv("t.csv", index=False)
    command = ["compare", "t.csv", "--target=y", "--group=g"]
    scheduler = client.cluster.scheduler
    before = scheduler.n_tasks
    assert cli(*command, "--out=far", f"--cluster={scheduler.address}").status == 0
    assert scheduler.n_tasks > before + 10
    assert cli(*command, "--out=near").status == 0
    assert Path("far/errors.csv").read_bytes() == Path("near/errors.csv").read_bytes()


def test_a_worker_that_joins_later_is_configured(client):
    def settings():
        import jax

        return jax.config.jax_platforms, Path(jax.config.jax_compilation_cache_dir).name

    with connect(client.cluster.scheduler.address, "cpu"):
        client.cluster.scale(3)
        client.wait_for_workers(3)
        assert list(client.run(settings).values()) == [("cpu", "compiled")] * 3
