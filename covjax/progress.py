"""A progress bar: on standard error in a terminal, and in the cell's output in a notebook."""

import contextlib
import html
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from covjax.errors import printable

_LAYOUT = "{desc} {percentage:3.0f}% |{bar:30}| {elapsed}, {remaining} left"
_REDRAW_SECONDS = 0.1  # as often as tqdm draws


class ProgressBar:
    """A callback that takes a stage's label and the share of it that is done.

    It shows one stage at a time, and disappears when that stage ends.
    """

    def __init__(self) -> None:
        self._line = _NotebookLine() if _in_notebook() else _TerminalLine()
        self._label: str | None = None

    def __call__(self, label: str, share: float) -> None:
        if label != self._label or share >= 1:
            self.close()
        if share < 1:
            self._label = label
            self._line.show(printable(label), max(share, 0))

    def close(self) -> None:
        if self._label is not None:
            self._line.clear()
        self._label = None


@contextlib.contextmanager
def counting(label: str, total: int, shown: bool) -> Iterator[Callable[[], None]]:
    """A bar for `total` pieces of work. Any thread calls the function when it has done one."""
    if not shown:
        yield lambda: None
        return
    done, lock = itertools.count(1), threading.Lock()
    with contextlib.closing(ProgressBar()) as bar:

        def count_one() -> None:
            with lock:
                bar(label, next(done) / total)

        bar(label, 0)
        yield count_one


class _TerminalLine:
    def __init__(self) -> None:
        self._bar: Any = None

    def show(self, label: str, share: float) -> None:
        from tqdm import tqdm

        if self._bar is None:
            self._bar = tqdm(desc=label, total=1, leave=False, miniters=0, bar_format=_LAYOUT)
        self._bar.update(share - self._bar.n)

    def clear(self) -> None:
        self._bar.close()
        self._bar = None


class _NotebookLine:
    """One output that is rewritten in place. tqdm's own notebook bar would need ipywidgets."""

    def __init__(self) -> None:
        self._output: Any = None
        self._next_redraw = 0.0

    def show(self, label: str, share: float) -> None:
        if time.monotonic() >= self._next_redraw:
            self._next_redraw = time.monotonic() + _REDRAW_SECONDS
            bar = f'<progress value="{share:.3f}"></progress> {share:.0%} {html.escape(label)}'
            self._write({"text/html": bar, "text/plain": f"{label} {share:.0%}"})

    def clear(self) -> None:
        self._next_redraw = 0.0
        self._write({"text/html": "", "text/plain": ""})

    def _write(self, forms: dict[str, str]) -> None:
        if self._output is None:
            from IPython.display import display

            self._output = display(forms, raw=True, display_id=True)
        else:
            self._output.update(forms, raw=True)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
