"""The target as a comparison needs it: as logarithms, or as events with their exposure."""

import numpy as np
import pandas as pd

from covjax.analyses.compare.design import Design
from covjax.data import Table
from covjax.data.cells import quote
from covjax.data.roles import measurements, target_values
from covjax.errors import InputError
from covjax.options import option


def logarithms(
    table: Table, column: str, values: np.ndarray, times: np.ndarray | None
) -> np.ndarray:
    """A zero counts as half the smallest positive value at its time, or failing that of all."""
    _refuse_negatives(table, column, values, "has no logarithm", "log")
    positive = pd.Series(values).where(values > 0)
    least = positive.groupby(np.zeros(len(values)) if times is None else times).transform("min")
    return np.log(positive.fillna(least.fillna(positive.min()) / 2).to_numpy())


def rows_at_risk(table: Table, design: Design) -> Table:
    """Check the events and their exposure, and leave out the rows that have neither."""
    events = target_values(table, design.target)
    _refuse_negatives(table, design.target, events, "is no number of events", "ratio")
    if set(np.unique(events)) == {1, 2}:
        raise InputError(
            f"The target {quote(table.column(design.target))} holds only 1 and 2, which look like "
            "codes and not like numbers of events. Write the event as 1 or yes, and its absence "
            "as 0 or no."
        )
    if not design.exposure:
        return table
    exposure = measurements(table, design.exposure)
    if (exposure < 0).any():
        problem = "is negative, which an exposure cannot be. Correct it, or leave it empty"
        raise table.error(design.exposure, np.argmax(exposure < 0), problem)
    if (impossible := (exposure == 0) & (events > 0)).any():
        problem = (
            "is no exposure, but the row has an event, so its rate is infinite. Give the exposure "
            "that it had, such as half a day, or leave it empty"
        )
        raise table.error(design.exposure, np.argmax(impossible), problem)
    return table.take(exposure > 0, "they have no exposure and no event")


def _refuse_negatives(
    table: Table, column: str, values: np.ndarray, reason: str, setting: str
) -> None:
    if (values < 0).any():
        problem = f"is negative, and {reason}. Leave out {option(setting, True)}, or correct it"
        raise table.error(column, np.argmax(values < 0), problem)
