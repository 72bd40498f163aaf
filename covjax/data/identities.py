"""Which columns tell rows or units apart instead of measuring them."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data.cells import matching, quote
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
from covjax.errors import InputError

_MOST_CATEGORIES = 60  # the states and territories of a large country
# Enough for five folds and a held-out part.
_FEWEST_UNITS = 6
_IDS = "it holds ids"
_NUMBERED = "its labels are numbered like ids"
_COUNTER = "it numbers the rows"
_NAMES = "it holds names or free text"
_NESTED = "each of its values lies within one group"


class Scene(NamedTuple):
    """What a column is judged against.

    Attributes:
        columns: all that vary, but the target.
        group: the two groups of a comparison.
        units: each row's unit, if the user named one.
        features: the inputs, if the user named them.
    """

    table: Table
    columns: list[Profile]
    targets: np.ndarray
    group: Profile | None
    units: np.ndarray | None
    features: list[str] | None

    @property
    def outcome(self) -> np.ndarray:
        """The targets, less their group's mean: a table sorted by group has no trend."""
        if self.group is None:
            return self.targets
        return (
            self.targets
            - pd.Series(self.targets).groupby(self.group.codes).transform("mean").to_numpy()
        )

    def question(self, column: Profile, doubt: str) -> InputError:
        name = quote(column.name)
        together = "--unit" if self.group else "--group (--unit in branches)"
        repeats = "" if never_repeats(column) else f"it to {together} if its rows belong together, "
        return InputError(
            f"{self.table.name}: column {name} {doubt}. Pass {repeats}--ignore {name} to leave it "
            "out, or name the inputs with --features."
        )


def find(
    scene: Scene, free: list[Profile], clusters: str | None
) -> tuple[dict[str, str], str | None]:
    """The reason for each `free` column that is no feature, and the one that makes clusters."""
    nested = [one for one in free if scene.group and _lies_within_groups(scene, one)]
    reasons = dict.fromkeys((one.name for one in nested), _NESTED)
    for one in (one for one in free if one.name not in reasons):
        if one.kind == "text":
            reasons[one.name] = _about_labels(scene, one, clusters == "any")
        elif one.whole:
            reasons[one.name] = _about_numbers(scene, one)
        elif one.kind == "number" and not one.numeric and _mostly_codes(scene.table, one):
            reasons[one.name] = _IDS
    reasons = {name: why for name, why in reasons.items() if why}
    # A counter with nothing beside it is the axis along which the target was measured.
    lone = [name for name, why in reasons.items() if why == _COUNTER]
    if scene.features is None and len(lone) == 1 and len(reasons) == len(free) and not scene.group:
        del reasons[lone[0]]
    for one in free if scene.features is None else ():
        if one.name in reasons:
            _confirm_left_out(scene, one, reasons[one.name])
        else:
            _confirm_feature(scene, one, clusters == "any")
    if clusters == "any":
        repeated = [one for one in free if one.name in reasons and _makes_clusters(scene, one)]
        # Few large clusters hold the others, but a model is asked about new individuals.
        finest = max(repeated, key=lambda one: (one.count, one.numeric), default=None)
        return reasons, finest.name if finest else None
    for one in nested if scene.units is None else ():
        _refuse_repeated_units(scene, one)
    coarsest = min(nested, key=lambda one: (one.count, one.numeric), default=None)
    return reasons, coarsest.name if coarsest and clusters else None


def _about_labels(scene: Scene, column: Profile, units_wanted: bool) -> str:
    rows = column.known.sum()
    if column.count > min(_MOST_CATEGORIES, max(2, rows / 2)):
        return _IDS if _makes_clusters(scene, column) else _NAMES
    if not units_wanted or column.count < max(FEWEST_CODES, np.sqrt(rows)):
        return ""
    # Many labels with few rows each are individuals, if they have traits or a visit schedule.
    numbered = all(re.fullmatch(r"\D*\d+", label) for label in _labels(scene.table, column))
    if fixes(column, scene.columns):
        return _IDS
    return _NUMBERED if numbered and balanced(column) else ""


def _labels(table: Table, column: Profile) -> np.ndarray:
    return table.take(column.known).levels(column.name)[1]


def _about_numbers(scene: Scene, column: Profile) -> str:
    if re.fullmatch(r"0\d{3,}", scene.table.cell(column.name, np.argmax(column.codes == 0))):
        return "it holds codes with leading zeros"
    if column.count < 3 or column.years:
        return ""
    # Among a few rows, only 1, 2, 3, … in that order is no chance.
    counting = np.arange(len(column.codes))
    if numbers_rows(column) or any(np.array_equal(column.values, counting + i) for i in (0, 1)):
        return "" if _is_axis(scene, column) else _COUNTER
    if column.count < FEWEST_CODES:
        return ""
    step = spacing(column)
    if never_repeats(column):
        return _IDS if (step or long_codes(column)) and not _tells(scene, column) else ""
    few_rows_each = column.count**2 >= column.known.sum()
    if not (few_rows_each or balanced(column)):
        return ""
    has_traits = any(wanders(one, column) for one in fixes(column, scene.columns))
    if has_traits and (step or np.sum(np.diff(column.levels) == 1) >= 2 * FEWEST_CODES):
        return "" if _is_trait(scene, column) else _IDS
    if not (has_traits or balanced(column)) or not differs_between(column, scene.outcome):
        return ""
    return "" if _tells(scene, column) or _is_trait(scene, column) else _IDS


def _is_axis(scene: Scene, column: Profile) -> bool:
    """Whether a counter is a day or the like. Its values cannot tell that from a serial number."""
    named = suggests(column.name, "axis") and not _named_as_code(column)
    return named and follows(column, scene.outcome) and not sorted_along(column, scene.outcome)


def _named_as_code(column: Profile) -> bool:
    return suggests(column.name, "id or code") or column.name == "X"  # R's name for row numbers


def _mostly_codes(table: Table, column: Profile) -> bool:
    """Whether these are codes of digits, some with a letter. A measurement's typo is an error."""
    coded = matching(pa.array(table.levels(column.name)[1], pa.string()), r"\w*").all()
    return bool(coded and column.count >= FEWEST_CODES and _named_as_code(column))


def _tells(scene: Scene, column: Profile) -> bool:
    """Whether the size of the number says something about the outcome or the group."""
    about_group = scene.group is not None and follows(column, scene.group.values)
    return about_group or follows(column, scene.outcome)


def _is_trait(scene: Scene, column: Profile) -> bool:
    """Whether it belongs to units that another column names, as an age does to patients."""

    def names_units(other: Profile) -> bool:
        finer = other.count > column.count and (other.whole or not other.numeric)
        codes = not other.numeric or (other.whole and spacing(other) > 0 == spacing(column))
        return finer or (other.count == column.count and codes)

    return any(fixes(one, [column]) for one in scene.columns if names_units(one))


def _makes_clusters(scene: Scene, column: Profile) -> bool:
    """Whether rows with one value have so much in common that a model could recognise them."""
    if not _FEWEST_UNITS <= column.count < column.known.sum():
        return False
    return bool(differs_between(column, scene.targets) or fixes(column, scene.columns))


def _lies_within_groups(scene: Scene, column: Profile) -> bool:
    """Whether these are labels, such as hospitals, of which each group has several of its own."""
    group = scene.group
    if (
        group is None
        or (column.numeric and not column.whole)
        or column.years
        or column.known.mean() <= 0.9
    ):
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


def _confirm_feature(scene: Scene, column: Profile, units_wanted: bool) -> None:
    """Stop if a column that would be a feature is named like an id."""
    could_be_id = column.whole or (column.kind == "text" and units_wanted)
    if could_be_id and column.count >= _FEWEST_UNITS and suggests(column.name, "id"):
        raise scene.question(column, "is named like an id, but its values could be an input")


def _confirm_left_out(scene: Scene, column: Profile, reason: str) -> None:
    """Stop if a column that would be left out may be an input that matters."""
    if column.kind == "text":
        _refuse_measurements(scene.table, column)
    if reason != _NESTED and _confounds(scene, column):
        doubt = f"has {column.count:,} labels, which go with both the group and the target"
        raise scene.question(column, doubt)
    if _named_as_code(column):
        return
    if reason == _NUMBERED and differs_between(column, scene.outcome):
        raise scene.question(column, "could hold ids or categories")
    if column.numeric and reason in (_COUNTER, _IDS) and _would_be_missed(scene, column):
        raise scene.question(column, "looks like a numbering, yet the target goes with it")
    if column.numeric and reason == _NESTED and scene.group and not balanced(column):
        # Sites 1 to 6 against 7 to 12 look just like a dose or an age that decides the group.
        groups = pd.Series(scene.group.codes).groupby(column.codes).first().loc[0:]
        if np.count_nonzero(np.diff(groups)) == 1:
            doubt = "decides the group, like a dose or like clusters (for which there is --block)"
            raise scene.question(column, doubt)


def _would_be_missed(scene: Scene, column: Profile) -> bool:
    """Ids often drift a little with the target. That matters if it is much, or if it confounds."""
    confounding = scene.group is not None and follows(column, scene.group.values)
    any_drift = confounding or suggests(column.name, "axis")
    return follows(column, scene.outcome, at_least=0 if any_drift else 0.6)


def _confounds(scene: Scene, column: Profile) -> bool:
    """Whether labels such as sites differ in their share of each group, and in their outcome."""
    if scene.group is None or scene.units is not None or column.count > column.known.sum() / 3:
        return False
    return differs_between(column, scene.group.values) and differs_between(column, scene.outcome)


def _refuse_measurements(table: Table, column: Profile) -> None:
    """Measurements such as 72.5 kg must not vanish as free text."""
    codes, levels = table.levels(column.name)
    # Without a space or a decimal mark, as in 12a, it may be an id.
    with_unit = r"[-+−]?\d+(?:[.,]\d+\pZ?|\pZ)[\pL°/²³]{1,8}"
    measured = matching(pa.array(levels, pa.string()), with_unit)[codes]
    if np.sum(table.readable(column.name) % 1 > 0) > column.known.sum() / 10:
        table.numbers(column.name)  # no id has decimals, so this names the cell that is no number
    if measured.sum() > column.known.sum() / 2:
        problem = "is a number with a unit. Keep the number alone, or pass the column to --ignore"
        raise table.error(column.name, np.argmax(measured), problem)


def _refuse_repeated_units(scene: Scene, column: Profile) -> None:
    """Repeated rows that are taken for units would make the interval far too narrow."""
    graded = [one for one in scene.columns if one.numeric and one.count > 2 and one is not column]
    inputs = [one for one in graded if scene.features is None or one.name in scene.features]
    fixed = fixes(column, inputs)
    individuals = suggests(column.name, "id") or (fixed and 2 * len(fixed) >= len(inputs))
    if individuals and column.count >= _FEWEST_UNITS:
        name = quote(column.name)
        raise InputError(
            f"Rows of {scene.table.name} repeat for each {name}, so they are not independent. Add "
            f"--unit {name}, with --time if they form a series; or --block {name}, if they are "
            "different units of one region."
        )
