"""What a model family consists of."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import numpy as np

from covjax.analyses.search.filling import InputLayout
from covjax.analyses.search.folds import Task
from covjax.analyses.search.outcomes import Outcome
from covjax.execution import Runner

Params = dict[str, Any]
Weights = dict[str, Any]


class Setup(NamedTuple):
    """What all fits of a search have in common.

    Attributes:
        layout: which inputs hold categories and gaps, or None if all are plain numbers.
        module: the user's own Flax module, if there is one.
    """

    metric: str
    seed: int
    runner: Runner
    outcome: Outcome = Outcome()
    layout: InputLayout | None = None
    module: nn.Module | None = None


class Trainer(Protocol):
    """Fits one family on some tasks. Folds are numbered across all tasks, and so are refits."""

    def test(self, settings: Sequence[Params]) -> Iterator[tuple[int, int, np.ndarray]]:
        """For each fit that did not diverge: its settings' place, its fold, and its predictions."""

    def refit(self, pairs: Sequence[tuple[Params, int]]) -> list[Weights | None]:
        """The weights for each pair of tested settings and a refit's number; None if diverged."""


class Setting(NamedTuple):
    default: Any
    allows: Callable[[Any], bool]
    expected: str


class Family(NamedTuple):
    """A kind of model. Any file in this package that holds such a record adds it to `search`.

    Attributes:
        rank: of two candidates that tie, the lower rank wins. Simpler families have lower ones.
        predict: gives numbers or probabilities from the settings, the weights and some inputs.
        unread: gives the names of those of a candidate's settings that cannot change its fit.
        complexity: a sort key that puts the family's simpler settings first.
        objection: why some settings cannot be fitted on so many rows, or "".
        program: the settings that shape a compiled program, if the family needs one.
        pool: the settings that it adds to the default blend.
        takes_classes: whether it can predict more than two labels.
        takes_codes: whether it reads categories and gaps itself. Others get them filled in.
        most_rows: if a table has more training rows than this, it learns from a sample of them.
    """

    name: str
    rank: int
    settings: dict[str, Setting]
    trainer: Callable[[Sequence[Task], Setup], Trainer]
    predict: Callable[[Params, Weights, np.ndarray], np.ndarray]
    unread: Callable[[Params], set[str]] = lambda params: set()
    complexity: Callable[[Params], tuple[float, ...]] = lambda params: ()
    objection: Callable[[Params, int], str] = lambda params, rows: ""
    program: Callable[[Params], Params] | None = None
    pool: Callable[[Outcome, int], list[Params]] | None = None
    takes_classes: bool = False
    takes_codes: bool = False
    most_rows: int | None = None


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e30


def is_count(value: Any, most: int) -> bool:
    return is_number(value) and isinstance(value, int) and 1 <= value <= most


def switch(default: bool) -> Setting:
    return Setting(default, lambda value: isinstance(value, bool), "true or false")


def choice(default: str, *others: str) -> Setting:
    names = (default, *others)
    return Setting(default, names.__contains__, "one of " + ", ".join(names))


def positive(default: float) -> Setting:
    return Setting(default, lambda value: is_number(value) and value > 0, "a number above 0")


def not_negative(default: float) -> Setting:
    return Setting(default, lambda value: is_number(value) and value >= 0, "a number, 0 or more")


def share(default: float) -> Setting:
    return Setting(default, lambda v: is_number(v) and 0 < v <= 1, "a share above 0, at most 1")


def count(default: int, most: int) -> Setting:
    return Setting(default, lambda v: is_count(v, most), f"a whole number from 1 to {most:,}")
