"""Running chunks of work: in threads or on a Dask cluster, with progress and resuming."""

import concurrent.futures as futures
import contextlib
import copy
import dataclasses
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from covjax.errors import InputError
from covjax.execution.compiling import KEPT_PROGRAMS, Program, program
from covjax.execution.devices import Device, TracingSettings, local_slots
from covjax.execution.store import Store
from covjax.progress import ProgressBar

Arrays = list[np.ndarray]
Progress = Callable[[str, float], None]

# Jobs with the same `shared` are a family, and this many families run at a time.
# Each has up to three programs, which must all stay among the `KEPT_PROGRAMS`.
_WAVE = KEPT_PROGRAMS // 4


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
        return self.compile(function, *arguments).run(*arguments)


class Job(NamedTuple):
    """The pure call `function(worker, shared, chunk)`, which gives a list of NumPy arrays.

    `shared` is what many jobs have in common, and travels to a cluster once. `cost` is in any
    unit: dearer jobs start first, and count for more of the progress. A job `on_host` computes
    with NumPy, and leaves the worker's device alone. `prepare` takes the same arguments as
    `function`, and compiles its programs without running them, while a GPU is still busy.
    """

    function: Callable[[Worker, Any, Any], Arrays]
    shared: Any
    chunk: Any
    cost: float = 1.0
    on_host: bool = False
    prepare: Callable[[Worker, Any, Any], Any] | None = None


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

    def __post_init__(self) -> None:
        if self.lanes is not None and self.lanes < 1:
            raise InputError(f"lanes must be at least 1, not {self.lanes}")

    def capacity(self) -> tuple[int, str]:
        """How many chunks run at once, and on which platform."""
        if self.client is None:
            return len(local_slots()), jax.default_backend()
        platform = self.client.submit(jax.default_backend).result()
        return sum(self.client.nthreads().values()), platform

    def map(self, jobs: Sequence[Job], label: str = "Training") -> list[Arrays]:
        """Run the jobs, and give their results in order."""
        results = dict(self.stream(jobs, label))
        return [results[index] for index in range(len(jobs))]

    def stream(self, jobs: Sequence[Job], label: str) -> Iterator[tuple[int, Arrays]]:
        """Run the jobs, and give each one's position and result as it ends."""
        start = time.perf_counter()
        names = self.store.names(label, jobs) if self.store else []
        report = self._reporter(label, [job.cost for job in jobs])
        if self.progress and jobs:
            self.progress(label, 0.0)  # compiling comes first, and may take a while
        waiting = []
        for index in range(len(jobs)):
            if self.store and (kept := self.store.get(names[index])) is not None:
                report(index, 1.0)
                yield index, kept
            else:
                waiting.append(index)
        compiling = busy = 0.0
        run = _in_threads if self.client is None else self._on_cluster
        with contextlib.closing(run(_in_starting_order(jobs, waiting), report)) as results:
            for index, done in results:
                compiling, busy = compiling + done.compile_seconds, busy + done.seconds
                if self.store:
                    self.store.put(names[index], done.arrays)
                report(index, 1.0)
                yield index, done.arrays
        wall, share = time.perf_counter() - start, compiling / (busy or 1)
        self.seconds["compiling"] += wall * share
        self.seconds["training"] += wall * (1 - share)

    def _reporter(self, label: str, costs: list[float]) -> Callable[[int, float], None]:
        shares, done, lock = np.divide(costs, sum(costs)), np.zeros(len(costs)), threading.Lock()

        def report(index: int, fraction: float) -> None:
            if self.progress:
                with lock:
                    done[index] = fraction
                    self.progress(label, 1 - float(shares @ (1 - done)))

        return report

    def _on_cluster(self, jobs: dict[int, Job], _: Any) -> Generator[tuple[int, _Done]]:
        from distributed import as_completed

        # Submitted, not scattered: the scheduler can then make it again if a worker dies.
        common = {id(job.shared): job.shared for job in jobs.values()}
        sent = {key: self.client.submit(_Parcel(shared).open) for key, shared in common.items()}
        settings, pending = TracingSettings.current(), {}
        for index, job in jobs.items():
            parcel = _Parcel((job._replace(shared=None), settings))
            pending[self.client.submit(parcel.run, sent[id(job.shared)])] = index
        try:
            for future in as_completed(pending):
                yield pending.pop(future), future.result()
        finally:
            self.client.cancel([*pending, *sent.values()])


def with_progress(runner: Runner | None, progress: bool) -> Runner:
    """The runner for a call with these two arguments. The caller's own is left as it is."""
    runner = runner or Runner()
    if not progress:
        return runner
    callbacks = [callback for callback in (runner.progress, ProgressBar()) if callback]

    def tell_all(label: str, share: float) -> None:
        for callback in callbacks:
            callback(label, share)

    shown = copy.copy(runner)  # which shares `seconds` with the original
    shown.progress = tell_all
    return shown


def _in_starting_order(jobs: Sequence[Job], waiting: list[int]) -> dict[int, Job]:
    """Dear jobs start first, so that the workers end together.

    Jobs with the same `shared` need the same programs. So a few such families run at a time,
    whose programs all stay in memory. Each one's first job goes ahead, to compile side by side.
    """
    waves: dict[int, int] = {}
    places = {}
    for index in sorted(waiting, key=lambda index: -jobs[index].cost):
        family = id(jobs[index].shared)
        is_known = family in waves
        places[index] = waves.setdefault(family, len(waves) // _WAVE), is_known
    return {index: jobs[index] for index in sorted(places, key=places.__getitem__)}


@dataclasses.dataclass(eq=False)
class _Parcel:
    """Hides a value from Dask, which would otherwise walk through it and rebuild its tuples."""

    content: Any

    def open(self) -> "_Parcel":
        return self

    def run(self, shared: "_Parcel") -> _Done:
        job, settings = self.content
        return _run(job._replace(shared=shared.content), Worker(jax.local_devices()[0]), settings)


def _run(job: Job, worker: Worker, settings: TracingSettings) -> _Done:
    start = time.perf_counter()
    with jax.default_device(worker.device), settings.applied():
        arrays = job.function(worker, job.shared, job.chunk)
    return _Done(arrays, worker.compile_seconds, time.perf_counter() - start)


def _in_threads(
    jobs: dict[int, Job], report: Callable[[int, float], None]
) -> Generator[tuple[int, _Done]]:
    devices = local_slots(all(job.on_host for job in jobs.values()))
    slots: queue.SimpleQueue[Device] = queue.SimpleQueue()
    for device in devices:
        slots.put(device)
    abandoned, settings = threading.Event(), TracingSettings.current()
    ahead = _CompilingAhead(jobs.values(), devices, settings)

    def run(index: int) -> tuple[int, _Done]:
        def tell(fraction: float) -> None:
            if abandoned.is_set():  # by Ctrl-C, or by an error in another chunk
                raise futures.CancelledError
            report(index, fraction)

        ahead.note_start(jobs[index])
        device = slots.get()
        try:
            return index, _run(jobs[index], Worker(device, tell), settings)
        finally:
            slots.put(device)

    pool = futures.ThreadPoolExecutor(slots.qsize())
    try:
        for future in futures.as_completed([pool.submit(run, index) for index in jobs]):
            yield future.result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
        ahead.pool.shutdown(cancel_futures=True)


class _CompilingAhead:
    """While GPUs train, the idle cores compile for the families of jobs that come next."""

    def __init__(
        self, jobs: Iterable[Job], devices: list[Device], settings: TracingSettings
    ) -> None:
        self.pool = futures.ThreadPoolExecutor(len(local_slots(True)))
        self._gpus = [device for device in devices if device.platform != "cpu"]
        self._settings, self._lock = settings, threading.Lock()
        self._waiting = {
            id(job.shared): job._replace(function=job.prepare) for job in jobs if job.prepare
        }
        self._started: set[int] = set()
        self._prepared = 0

    def note_start(self, job: Job) -> None:
        """Stay a wave ahead, and no more, so that no program is dropped before it has run."""
        with self._lock:
            self._started.add(id(job.shared))
            while self._gpus and self._waiting and self._prepared < len(self._started) + _WAVE:
                coming = self._waiting.pop(next(iter(self._waiting)))
                self._prepared += 1
                for gpu in self._gpus:  # an error is raised again when the job itself runs
                    self.pool.submit(_run, coming, Worker(gpu), self._settings)
