"""Where a process spends its time, by looking at its threads' stacks every few milliseconds.

Imports are lazy and reading is too, so the phases interleave, and no stopwatch could part them.
"""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType

# A stack belongs to the first phase that has one of its files.
_FILES = {
    "import": ("<frozen importlib",),
    "compiling": (
        "jax/_src/compiler.py",
        "jax/_src/interpreters/",
        "jax/_src/stages.py:lower",
        "compiling.py:compile",
    ),
    "report": ("covjax/reports/",),
    "reading": ("covjax/data/",),
    "training": ("covjax/execution/",),
}
PHASES = ("import", "reading", "compiling", "training", "report", "other")


def _phase(frame: FrameType | None) -> str:
    calls = []
    while frame:
        calls.append(f"{frame.f_code.co_filename}:{frame.f_code.co_name}")
        frame = frame.f_back
    stack = "\n".join(calls)
    return next((name for name, marks in _FILES.items() if any(m in stack for m in marks)), "other")


def _busy() -> list[str]:
    """The main thread's phase or, while it waits for workers, theirs."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]  # a cycle, which would keep every thread's arrays alive
    main = _phase(frames.pop(threading.main_thread().ident))
    workers = [phase for phase in map(_phase, frames.values()) if phase != "other"]
    return workers if main == "training" and workers else [main]


@contextlib.contextmanager
def sampled() -> Iterator[dict[str, float]]:
    """Seconds in each phase, complete once the block ends."""
    seconds, done = dict.fromkeys(PHASES, 0.0), threading.Event()

    def watch() -> None:
        last = time.perf_counter()
        while not done.wait(0.02):
            phases, now = _busy(), time.perf_counter()
            for phase in phases:
                seconds[phase] += (now - last) / len(phases)
            last = now

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield seconds
    finally:
        done.set()
        watcher.join()
