"""Which columns tell rows or units apart instead of measuring them.

The thresholds in this file are judgements, not fitted values. The tables in tests/door hold them
to cases on either side.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data.cells import matching
from covjax.data.patterns import (
    FEWEST_CODES,
    Profile,
    balanced,
    differs_between,
    fixes,
    follows,
    long_codes,
    never_repeats,
    numbers_rows,
    sorted_along,
    spacing,
    wanders,
)
from covjax.data.table import Table
from covjax.data.vocabulary import suggests

_MOST_CATEGORIES = 60  # the states and territories of a large country
# This many units are enough for five folds and a held-out part.
FEWEST_UNITS = 6
IDS = "it holds ids"
NUMBERED = "its labels are numbered like ids"
COUNTER = "it numbers the rows"
_NAMES = "it holds names or free text"
NESTED = "each of its values lies within one group"


class Scene(NamedTuple):
    """What a column is judged against.

    Attributes:
        columns: all that vary, but the target.
        group: the two groups of a comparison.
        units: each row's unit, if the user named one.
        features: the inputs, if the user named them.
        for_folds: whether rows that belong together decide what a model is tested on.
    """

    table: Table
    columns: list[Profile]
    targets: np.ndarray
    group: Profile | None
    units: np.ndarray | None
    features: list[str] | None
    for_folds: bool

    @property
    def outcome(self) -> np.ndarray:
        """The targets, less their group's mean: a table sorted by group has no trend."""
        if self.group is None:
            return self.targets
        means = pd.Series(self.targets).groupby(self.group.codes).transform("mean")
        return self.targets - means.to_numpy()


def reasons_to_leave_out(scene: Scene, free: list[Profile], units_wanted: bool) -> dict[str, str]:
    """The `free` columns that are no features, each with its reason.

    Args:
        units_wanted: whether the analysis needs to know which rows belong to one individual.
    """

    def reason(column: Profile) -> str:
        could_be_labels = not column.numeric or (column.whole and not column.years)
        if could_be_labels and _lies_within_groups(scene, column):
            return NESTED
        if column.kind == "text":
            return _about_labels(scene, column, units_wanted)
        if column.whole:
            return _about_numbers(scene, column)
        has_letters = column.kind == "number" and not column.numeric
        return IDS if has_letters and _mostly_codes(scene.table, column) else ""

    reasons = {column.name: why for column in free if (why := reason(column))}
    # A counter with nothing beside it is the axis along which the target was measured.
    counters = [name for name, why in reasons.items() if why == COUNTER]
    nothing_else = scene.features is None and len(reasons) == len(free) and not scene.group
    if len(counters) == 1 and nothing_else:
        del reasons[counters[0]]
    return reasons


def find_cluster(scene: Scene, free: list[Profile], reasons: dict[str, str]) -> str | None:
    """The column, among those left out, whose rows belong together."""
    left_out = [one for one in free if one.name in reasons]
    left_out.sort(key=lambda one: (one.count, one.numeric))
    if scene.group:
        # The largest clusters hold the others, and leave the fewest independent draws.
        found = [one for one in left_out if reasons[one.name] == NESTED]
        # Clusters without a label may still show in a trait that they share, such as a longitude.
        decimals = [one for one in scene.columns if one.numeric and not one.whole]
        decimals.sort(key=lambda one: one.count)
        found += [one for one in decimals if _lies_within_groups(scene, one)]
    else:
        # A model is asked about new individuals, who are the smallest clusters.
        found = [one for one in left_out[::-1] if makes_clusters(scene, one)]
        # If a named input is constant within each label, a model could recognise the label by it.
        named = [one for one in scene.columns if one.name in (scene.features or ())]
        found += [
            one for one in sorted(free, key=lambda one: -one.count) if _given_away(one, named)
        ]
    return found[0].name if found else None


def _given_away(column: Profile, inputs: list[Profile]) -> bool:
    """Whether a measured input is a trait of the column's labels, and not a number's rescaling."""
    if column.count < FEWEST_UNITS or column.years or (column.numeric and not column.whole):
        return False
    traits = fixes(column, [one for one in inputs if _is_measured(one)])
    return any(not (column.numeric and sorted_along(column, one.values)) for one in traits)


def _about_labels(scene: Scene, column: Profile, units_wanted: bool) -> str:
    rows = column.known.sum()
    if column.count > min(_MOST_CATEGORIES, max(2, rows / 2)):
        return IDS if makes_clusters(scene, column) else _NAMES
    if not units_wanted or column.count < max(FEWEST_CODES, np.sqrt(rows)):
        return ""
    # Many labels with few rows each are individuals, if they have traits or a visit schedule.
    numbered = all(re.fullmatch(r"\D*\d+", label) for label in _labels(scene.table, column))
    if fixes(column, scene.columns):
        return IDS
    return NUMBERED if numbered and balanced(column) else ""


def _labels(table: Table, column: Profile) -> np.ndarray:
    return table.take(column.known).levels(column.name)[1]


def _about_numbers(scene: Scene, column: Profile) -> str:
    if re.fullmatch(r"0\d{3,}", scene.table.cell(column.name, np.argmax(column.codes == 0))):
        return "it holds codes with leading zeros"
    if column.count < 3 or column.years:
        return ""
    # In a short table, neighbouring values may be chance, unless they run 1, 2, 3, … in order.
    counting = np.arange(len(column.codes))
    if numbers_rows(column) or any(np.array_equal(column.values, counting + i) for i in (0, 1)):
        return "" if _is_axis(scene, column) else COUNTER
    if column.count < FEWEST_CODES:
        return ""
    step = spacing(column)
    if never_repeats(column):
        return IDS if (step or long_codes(column)) and not _tells(scene, column) else ""
    traits = [one for one in fixes(column, scene.columns) if wanders(one, column)]
    # Ids have more distinct values than rows for each, or come with measurements of their own,
    # such as a height. A column of months has neither.
    if column.count**2 < column.known.sum() and not any(_is_measured(one) for one in traits):
        return ""
    has_traits = bool(traits)
    if has_traits and (step or np.sum(np.diff(column.levels) == 1) >= 2 * FEWEST_CODES):
        return "" if _is_trait(scene, column) else IDS
    if not (has_traits or balanced(column)) or not differs_between(column, scene.outcome):
        return ""
    return "" if _tells(scene, column) or _is_trait(scene, column) else IDS


def _is_measured(column: Profile) -> bool:
    return column.numeric and column.count >= FEWEST_UNITS


def _is_axis(scene: Scene, column: Profile) -> bool:
    """Whether a counter is a day or the like. Its values cannot tell that from a serial number."""
    is_trend = follows(column, scene.outcome) and not sorted_along(column, scene.outcome)
    return named_as_axis(column) and is_trend


def named_as_axis(column: Profile) -> bool:
    return suggests(column.name, "axis") and not suggests(column.name, "id") and column.name != "X"


def named_as_code(column: Profile) -> bool:
    return suggests(column.name, "id or code") or column.name == "X"  # R's name for row numbers


def _mostly_codes(table: Table, column: Profile) -> bool:
    """Whether these are codes of digits, some with a letter. A measurement's typo is an error."""
    coded = matching(pa.array(table.levels(column.name)[1], pa.string()), r"\w*").all()
    return bool(coded and column.count >= FEWEST_CODES and named_as_code(column))


def _tells(scene: Scene, column: Profile) -> bool:
    """Whether the size of the number says something about the outcome or the group."""
    about_group = scene.group is not None and follows(column, scene.group.values)
    return about_group or follows(column, scene.outcome)


def _is_trait(scene: Scene, column: Profile) -> bool:
    """Whether it belongs to units that another column names, as an age does to patients."""

    def names_units(other: Profile) -> bool:
        finer = other.count > column.count and (other.whole or not other.numeric)
        if finer or other.count != column.count:
            return finer
        # Of two columns that tell the same units apart, the one that looks like codes names them.
        return not other.numeric or (other.whole and spacing(other) > 0 and not spacing(column))

    return any(fixes(one, [column]) for one in scene.columns if names_units(one))


def makes_clusters(scene: Scene, column: Profile) -> bool:
    """Whether rows with one value have so much in common that a model could recognise them."""
    if not FEWEST_UNITS <= column.count < column.known.sum():
        return False
    return bool(differs_between(column, scene.targets) or fixes(column, scene.columns))


def _lies_within_groups(scene: Scene, column: Profile) -> bool:
    """Whether these are labels, such as hospitals, of which each group has several of its own."""
    group = scene.group
    if group is None or column.known.mean() <= 0.9 or column.count > column.known.sum() / 1.5:
        return False
    units = np.arange(len(column.codes)) if scene.units is None else scene.units
    rows = pd.DataFrame({"label": column.codes, "group": group.codes, "unit": units})[column.known]
    pairs = rows.drop_duplicates(["label", "group"])
    if not pairs["label"].is_unique or pairs["group"].value_counts().min() < 2:
        return False
    members = rows.drop_duplicates()
    if not members["unit"].is_unique or len(pairs) > len(members) / 1.5:
        return False
    first = members.index.to_numpy()
    label, group = (one.take(first) for one in (column, group))
    return bool(fixes(label, [group]))
