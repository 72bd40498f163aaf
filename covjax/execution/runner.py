"""Running chunks of work: in threads or on a Dask cluster, with progress and resuming."""

import concurrent.futures as futures
import dataclasses
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from covjax.execution.compiling import Program, program
from covjax.execution.devices import Device, local_slots
from covjax.execution.store import Store

Arrays = list[np.ndarray]
Progress = Callable[[str, float], None]


class Worker:
    """What a chunk runs with: a device, a compiler, and a way to say how far it has come."""

    def __init__(self, device: Device, report: Callable[[float], None] = lambda _: None) -> None:
        self.device = device
        self.report = report
        self.compile_seconds = 0.0

    def compile(self, function: Callable[..., Any], *arguments: Any) -> Program:
        """`function`, compiled for pytrees of arrays like these. Pass the same object each time."""
        start = time.perf_counter()
        compiled = program(function, self.device, arguments)
        self.compile_seconds += time.perf_counter() - start
        return compiled

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.compile(function, *arguments)(*arguments)


class Job(NamedTuple):
    """The pure call `function(worker, shared, chunk)`, which gives a list of NumPy arrays.

    `shared` is what many jobs have in common, and travels to a cluster once. `cost` is in any
    unit: dearer jobs start first, and count for more of the progress. A job `on_host` computes
    with NumPy, and leaves the worker's device alone.
    """

    function: Callable[[Worker, Any, Any], Arrays]
    shared: Any
    chunk: Any
    cost: float = 1.0
    on_host: bool = False


class _Done(NamedTuple):
    arrays: Arrays
    compile_seconds: float
    seconds: float


@dataclasses.dataclass
class Runner:
    """Where and how work runs. By default: on every local core or GPU, silently.

    Attributes:
        progress: called with a label and the share of that work which is done.
        store: keeps finished chunks, and gives them back to a run that is resumed.
        client: a `distributed.Client`, to run chunks on its cluster.
        lanes: how many variants `vmap` trains at once; by default, what suits the device.
        seconds: the wall time spent so far, split into compiling and training.
    """

    progress: Progress | None = None
    store: Store | None = None
    client: Any = None
    lanes: int | None = None
    seconds: dict[str, float] = dataclasses.field(
        default_factory=lambda: {"compiling": 0.0, "training": 0.0}, init=False
    )

    def capacity(self) -> tuple[int, str]:
        """How many chunks run at once, and on which platform."""
        if self.client is None:
            return len(local_slots()), jax.default_backend()
        platform = self.client.submit(jax.default_backend).result()
        return sum(self.client.nthreads().values()), platform

    def map(self, jobs: Sequence[Job], label: str = "Training") -> list[Arrays]:
        """Run the jobs, and give their results in order."""
        start = time.perf_counter()
        names = self.store.names(label, jobs) if self.store else []
        results = {i: self.store.get(name) for i, name in enumerate(names) if self.store}
        results = {i: arrays for i, arrays in results.items() if arrays is not None}
        waiting = sorted(set(range(len(jobs))) - set(results), key=lambda i: -jobs[i].cost)
        report = self._reporter(label, [job.cost for job in jobs])
        for i in results:
            report(i, 1.0)
        compiling = busy = 0.0
        run = _in_threads if self.client is None else self._on_cluster
        for i, done in run({i: jobs[i] for i in waiting}, report):
            results[i] = done.arrays
            compiling, busy = compiling + done.compile_seconds, busy + done.seconds
            if self.store:
                self.store.put(names[i], done.arrays)
            report(i, 1.0)
        wall, share = time.perf_counter() - start, compiling / (busy or 1)
        self.seconds["compiling"] += wall * share
        self.seconds["training"] += wall * (1 - share)
        return [results[i] for i in range(len(jobs))]  # type: ignore[misc]

    def _reporter(self, label: str, costs: list[float]) -> Callable[[int, float], None]:
        shares, done, lock = np.divide(costs, sum(costs)), np.zeros(len(costs)), threading.Lock()

        def report(index: int, fraction: float) -> None:
            if self.progress:
                with lock:
                    done[index] = fraction
                    self.progress(label, 1 - float(shares @ (1 - done)))

        return report

    def _on_cluster(self, jobs: dict[int, Job], _: Any) -> Iterator[tuple[int, _Done]]:
        from distributed import as_completed

        # Submitted, not scattered: the scheduler can then make it again if a worker dies.
        common = {id(job.shared): job.shared for job in jobs.values()}
        sent = {key: self.client.submit(_Parcel(shared).open) for key, shared in common.items()}
        pending = {
            self.client.submit(_Parcel(job._replace(shared=None)).run, sent[id(job.shared)]): i
            for i, job in jobs.items()
        }
        try:
            for future in as_completed(pending):
                yield pending[future], future.result()
        finally:
            self.client.cancel([*pending, *sent.values()])


@dataclasses.dataclass(eq=False)
class _Parcel:
    """Hides a value from Dask, which would otherwise walk through it and rebuild its tuples."""

    content: Any

    def open(self) -> "_Parcel":
        return self

    def run(self, shared: "_Parcel") -> _Done:
        return _run(self.content._replace(shared=shared.content), Worker(jax.local_devices()[0]))


def _run(job: Job, worker: Worker) -> _Done:
    start = time.perf_counter()
    with jax.default_device(worker.device):
        arrays = job.function(worker, job.shared, job.chunk)
    return _Done(arrays, worker.compile_seconds, time.perf_counter() - start)


def _in_threads(
    jobs: dict[int, Job], report: Callable[[int, float], None]
) -> Iterator[tuple[int, _Done]]:
    slots: queue.SimpleQueue[Device] = queue.SimpleQueue()
    for device in local_slots(all(job.on_host for job in jobs.values())):
        slots.put(device)
    abandoned = threading.Event()

    def run(index: int) -> tuple[int, _Done]:
        def tell(fraction: float) -> None:
            if abandoned.is_set():  # by Ctrl-C, or by an error in another chunk
                raise futures.CancelledError
            report(index, fraction)

        device = slots.get()
        try:
            return index, _run(jobs[index], Worker(device, tell))
        finally:
            slots.put(device)

    pool = futures.ThreadPoolExecutor(slots.qsize())
    try:
        for future in futures.as_completed([pool.submit(run, index) for index in jobs]):
            yield future.result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
