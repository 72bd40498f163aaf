"""A progress bar on standard error, for terminals and notebooks alike."""

from typing import Any

from covjax.errors import printable

_LAYOUT = "{desc} {percentage:3.0f}% |{bar:30}| {elapsed}, {remaining} left"


class ProgressBar:
    """A callback that takes a stage's label and the share of it that is done.

    It shows one stage at a time, and clears its line when that stage ends.
    """

    def __init__(self) -> None:
        self._label: str | None = None
        self._bar: Any = None

    def __call__(self, label: str, share: float) -> None:
        from tqdm import tqdm

        if label != self._label or share >= 1:
            self.close()
        if share >= 1:
            return
        if self._bar is None:
            self._label = label
            self._bar = tqdm(
                desc=printable(label), total=1, leave=False, miniters=0, bar_format=_LAYOUT
            )
        self._bar.update(max(share, 0) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._label = self._bar = None
