"""Joining a Dask cluster, whose workers may come and go."""

from typing import Any

from covjax.errors import InputError
from covjax.execution.devices import configure


def connect(address: str, device: str) -> Any:
    """A `distributed.Client` for the scheduler at `address`, once it has a worker.

    Every worker is configured for `device`, also one that a batch queue starts later.
    """
    try:
        from distributed import Client, WorkerPlugin
    except ImportError:
        message = 'A cluster needs Dask. In a clone, run: pip install ".[cluster]"'
        raise InputError(message) from None

    class Configure(WorkerPlugin):
        name = "covjax"  # so that it replaces that of an earlier run

        def setup(self, worker: Any) -> None:
            configure(device)

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}).") from None
    client.wait_for_workers(1)
    try:
        client.register_plugin(Configure())
    except InputError:
        # Left in place, the plugin would also stop the workers that join for other runs.
        client.unregister_worker_plugin(Configure.name)
        client.close()
        raise
    return client
