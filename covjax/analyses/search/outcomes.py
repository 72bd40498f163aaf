"""What kind of thing a search predicts."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.data import Table
from covjax.data.cells import YES, category, quote
from covjax.data.roles import measurements
from covjax.errors import InputError
from covjax.options import option

KINDS = ("number", "amount", "count", "yes/no", "classes")
MAX_CLASSES = 50
# No model is trusted to be surer than this, which also keeps the log loss finite.
_LEAST_PROBABILITY = 1e-6


class Outcome(NamedTuple):
    """The kind of a target, and its labels if it has any.

    Targets are floats. For labels they are positions in `labels`, and of two labels the second
    is the event.

    Attributes:
        kind: "number", "amount" (which is never negative), "count", "yes/no" or "classes".
    """

    kind: str = "number"
    labels: tuple[str, ...] = ()

    @property
    def has_labels(self) -> bool:
        return bool(self.labels)

    @property
    def is_never_negative(self) -> bool:
        return self.kind in ("amount", "count")

    def bounded(self, predicted: np.ndarray) -> np.ndarray:
        """A model's output as values that can occur.

        Numbers come as (rows,), and probabilities as (rows, labels). For two labels, a model may
        give only the probability of the second.

        >>> Outcome("count").bounded(np.array([-0.2, 3.5]))
        array([0. , 3.5])
        >>> Outcome("yes/no", ("no", "yes")).bounded(np.array([0.25, 1.2])).round(3)
        array([[0.75, 0.25],
               [0.  , 1.  ]])
        """
        if not self.has_labels:
            return np.maximum(predicted, 0) if self.is_never_negative else predicted
        if predicted.ndim == 1:
            predicted = np.column_stack([1 - predicted, predicted])
        probabilities = np.clip(predicted, _LEAST_PROBABILITY, 1)
        return probabilities / probabilities.sum(1, keepdims=True)

    def values(self, targets: np.ndarray) -> np.ndarray:
        """Targets as a user reads them: labels as text, but yes and no as 1 and 0."""
        if self.kind != "classes":
            return targets
        return np.array(self.labels, object)[targets.astype(int)]

    def columns(self, predicted: np.ndarray) -> pd.DataFrame:
        """`prediction`, and for labels a `probability_LABEL` for each."""
        if not self.has_labels:
            return pd.DataFrame({"prediction": predicted})
        frame = pd.DataFrame(predicted, columns=[f"probability_{one}" for one in self.labels])
        is_yes_no = self.kind == "yes/no"
        first = predicted[:, 1] if is_yes_no else self.values(predicted.argmax(1))
        frame.insert(0, "prediction", first)
        return frame


def kind_of_numbers(values: np.ndarray) -> str:
    """Counts are whole, and start at 0 or 1. A blood pressure is whole too, but an amount.

    >>> [kind_of_numbers(np.array(one)) for one in ([0, 2, 7], [110, 125], [-1.5, 2])]
    ['count', 'amount', 'number']
    """
    if values.min() < 0:
        return "number"
    return "count" if values.min() <= 1 and not np.any(values % 1) else "amount"


def read_outcome(
    table: Table, target: str, kind: str | None = None, event: str | None = None
) -> tuple[Outcome, np.ndarray]:
    """The outcome and the targets of rows that all have a value.

    Args:
        kind: the kind, if the user chose it. Otherwise the values decide.
        event: of two labels, the one whose risk matters. By default it is the rarer.
    """
    if kind is not None and kind not in KINDS:
        raise InputError(f"{option('outcome')} must be one of {', '.join(KINDS)}, not {kind!r}.")
    if kind is None:
        kind = _kind(table, target)
        if kind == "yes/no" and category(str(event)) in YES:
            event = None  # It is the event anyway.
        elif event is not None and len(table.levels(target)[1]) == 2:
            kind = "classes"
    if kind == "classes":
        return _classes(table, target, event)
    if event is not None:
        raise InputError(
            f"{option('event')} chooses one of two classes, but {quote(target)} is read as "
            f"{kind}. Leave it out, or add {option('outcome')} classes."
        )
    if kind == "yes/no":
        targets = table.flags(target)
        spelt = ("0", "1") if table.is_numeric(target) else ("no", "yes")
        return Outcome(kind, _own_spellings(table, target, targets) or spelt), targets
    targets = measurements(table, target)
    if kind != "number" and (targets < 0).any():
        problem = f"is negative, which no {kind} is. Correct it, or use {option('outcome')} number"
        raise table.error(target, np.argmax(targets < 0), problem)
    return Outcome(kind), targets


def _kind(table: Table, target: str) -> str:
    held = table.kind(target)
    if held == "text":
        answers = {category(level) for level in table.levels(target)[1]}
        return "yes/no" if answers in ({"y", "n"}, {"0", "1"}) else "classes"
    if held == "flag":
        return "yes/no"
    values = measurements(table, target)
    return "yes/no" if np.isin(values, (0, 1)).all() else kind_of_numbers(values)


def _own_spellings(table: Table, target: str, targets: np.ndarray) -> tuple[str, ...]:
    """The table's words for no and yes, if it has just one for each."""
    codes, levels = table.levels(target)
    each = [np.unique(codes[targets == answer]) for answer in (0, 1)]
    return tuple(levels[own[0]] for own in each) if all(len(own) == 1 for own in each) else ()


def _classes(table: Table, target: str, event: str | None) -> tuple[Outcome, np.ndarray]:
    codes, levels = table.levels(target)
    keys = levels if _case_tells(table, target, levels) else np.array([*map(category, levels)])
    if table.is_numeric(target):
        keys = table.numbers(target)[np.unique(codes, return_index=True)[1]]
    # "Mild" and "mild" are one class, which goes by its commonest spelling.
    # Classes are ordered by their keys, since the folds follow that order and must not
    # depend on spelling.
    spellings = pd.Series(np.bincount(codes), levels).groupby(keys)
    labels, positions = spellings.idxmax().to_numpy(), spellings.ngroup().to_numpy()[codes]
    sizes = np.bincount(positions)
    if len(labels) > MAX_CLASSES or (len(labels) > 10 and np.median(sizes) == 1):
        raise InputError(
            f"{table.name}: {quote(target)} has {len(labels):,} different values in "
            f"{len(table):,} rows, such as {quote(labels[0])}, so it holds free text or ids. A "
            f"target has numbers, or at most {MAX_CLASSES} classes. Group its values, or choose "
            f"another {option('target')}."
        )
    if event is not None:
        named = [i for i, one in enumerate(labels) if category(one) == category(str(event))]
        if len(labels) != 2 or len(named) != 1:
            raise InputError(
                f"{option('event')} must name one of two classes, and {quote(target)} has "
                f"{', '.join(map(quote, labels))}."
            )
    # Of two classes, the event comes second. It is the named one, or else the rarer.
    if len(labels) == 2 and (named[0] == 0 if event is not None else sizes[0] < sizes[1]):
        labels, positions = labels[::-1], 1 - positions
    return Outcome("classes", tuple(labels)), positions.astype(float)


def _case_tells(table: Table, target: str, levels: np.ndarray) -> bool:
    """Whether spellings such as AA, Aa and aa are classes of their own."""
    all_alike = len({category(level) for level in levels}) == 1
    return all_alike or target in table.conventions.categories
