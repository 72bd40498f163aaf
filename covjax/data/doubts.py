"""The questions that covjax asks where a column's role is in doubt, and would change the answer."""

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data.cells import matching, quote
from covjax.data.identities import (
    COUNTER,
    FEWEST_UNITS,
    IDS,
    NESTED,
    NUMBERED,
    Scene,
    find_cluster,
    makes_clusters,
    named_as_axis,
    named_as_code,
)
from covjax.data.patterns import (
    FEWEST_CODES,
    Profile,
    balanced,
    differs_between,
    fixes,
    follows,
    never_repeats,
    numbers_rows,
    sorted_along,
    spacing,
)
from covjax.data.table import Table
from covjax.data.vocabulary import suggests
from covjax.errors import InputError
from covjax.options import option

# A numbering that has this correlation with the target may well be a measurement. A judgement.
_STRONG = 0.6


def ask_if_open(
    scene: Scene, free: list[Profile], reasons: dict[str, str], units_wanted: bool
) -> None:
    """Raise an `InputError` that shows each way to go on, unless every reading can stand."""
    for column in free:
        reason = reasons.get(column.name)
        if scene.features is None and reason:
            _confirm_left_out(scene, column, reason)
        elif scene.features is None:
            _confirm_feature(scene, column, units_wanted)
        elif scene.for_folds and units_wanted and not reason:
            _confirm_unused(scene, column)
        if reason == NESTED and scene.units is None:
            _refuse_repeated_units(scene, column)


def refuse_weeks_without_year(time: Profile, others: list[Profile]) -> None:
    """Week numbers alone would put this January before last December."""
    last = time.levels[-1] if time.whole and time.levels[0] >= 1 else 0
    if last in (12, 52, 53) or (0 < last < 52 and suggests(time.name, "week")):
        for year in (one for one in others if one.years and one.count <= 30):
            both = f"{year.name},{time.name}"
            raise InputError(
                f"{quote(time.name)} seems to start again in each {quote(year.name)}. Pass "
                f"{option('time', both)}, or if it does not, {option('ignore', year.name)}."
            )


def _question(scene: Scene, column: Profile, doubt: str) -> InputError:
    name = quote(column.name)
    ways = [
        f"{option('ignore', column.name)} to leave it out",
        f"{option('features')} to name the inputs yourself",
    ]
    if scene.group and not (never_repeats(column) or fixes(column, [scene.group])):
        # A unit belongs to one group, so labels that span both can only be adjusted for.
        ways.insert(0, f"{option('categories', column.name)} to adjust for each of its values")
    elif not never_repeats(column):
        ways.insert(0, f"{option('unit', column.name)} if its rows belong together")
    return InputError(f"{scene.table.name}: column {name} {doubt}. Pass {'; or '.join(ways)}.")


def _confirm_feature(scene: Scene, column: Profile, units_wanted: bool) -> None:
    """Stop if a column that would be a feature is named like an id."""
    if _numbers_sorted_rows(scene, column):
        raise _question(scene, column, "looks like a numbering, yet the target goes with it")
    could_be_id = column.whole or (column.kind == "text" and units_wanted)
    if could_be_id and column.count >= FEWEST_UNITS and suggests(column.name, "id"):
        raise _question(scene, column, "is named like an id, but its values could be an input")
    # Adjusting for the size of a hospital's number would leave its confounding in the effect.
    could_be_codes = column.whole and column.count >= FEWEST_UNITS and named_as_code(column)
    if could_be_codes and _confounds(scene, column) and not follows(column, scene.outcome):
        raise _question(scene, column, "could hold codes or amounts, and may confound")


def _numbers_sorted_rows(scene: Scene, column: Profile) -> bool:
    """Whether it may be a serial number such as 10, 20, 30, given after sorting by the target."""
    if not (column.whole and column.count >= FEWEST_CODES and never_repeats(column)):
        return False
    alone = len(scene.columns) == 1
    unexplained = spacing(column) and not (column.years or alone or named_as_axis(column))
    return bool(named_as_code(column) or unexplained) and sorted_along(column, scene.outcome)


def _confirm_unused(scene: Scene, column: Profile) -> None:
    """Stop if a column beside the named inputs is named like an id, and its rows are alike."""
    settled = find_cluster(scene, [column], {})
    if suggests(column.name, "id") and not settled and makes_clusters(scene, column):
        name = quote(column.name)
        raise InputError(
            f"{scene.table.name}: rows with the same {name} are alike. Pass "
            f"{option('unit', column.name)} to test on new ones, or {option('cv', 'shuffled')} "
            "to test on further rows of the same ones."
        )


def _confirm_left_out(scene: Scene, column: Profile, reason: str) -> None:
    """Stop if a column that would be left out may be an input that matters."""
    if column.kind == "text":
        _refuse_measurements(scene.table, column)
    if reason != NESTED and _confounds(scene, column):
        name = quote(column.name)
        raise InputError(
            f"{scene.table.name}: column {name} has {column.count:,} labels, which go with both "
            "the group and the target. To adjust for them, pass "
            f"{option('categories', column.name)} and name it in {option('features')}. Otherwise "
            f"pass {option('ignore', column.name)}."
        )
    if named_as_code(column) and not named_as_axis(column):
        return
    if reason == NUMBERED and differs_between(column, scene.outcome):
        raise _question(scene, column, "could hold ids or categories")
    if column.numeric and reason in (COUNTER, IDS) and _would_be_missed(scene, column):
        raise _question(scene, column, "looks like a numbering, yet the target goes with it")
    if column.numeric and reason == NESTED and scene.group and not balanced(column):
        # Sites 1 to 6 against 7 to 12 look just like a dose or an age that decides the group.
        groups = pd.Series(scene.group.codes).groupby(column.codes).first().loc[0:]
        if np.count_nonzero(np.diff(groups)) == 1:
            doubt = (
                "decides the group, like a dose or like clusters (for which there is "
                f"{option('block')})"
            )
            raise _question(scene, column, doubt)


def _would_be_missed(scene: Scene, column: Profile) -> bool:
    """Ids often drift a little with the target. That matters if it is much, or if it confounds."""
    confounding = scene.group is not None and follows(column, scene.group.values)
    if named_as_axis(column):
        return follows(column, scene.outcome) or differs_between(column, scene.outcome)
    if not (spacing(column) or numbers_rows(column)) and never_repeats(column):
        # Long numbers may be a population, so a mere hint of a trend is enough to ask.
        outcomes = [scene.outcome, *([scene.group.values] if scene.group else [])]
        return any(follows(column, outcome, chance=0.1) for outcome in outcomes)
    return follows(column, scene.outcome, at_least=0 if confounding else _STRONG)


def _confounds(scene: Scene, column: Profile) -> bool:
    """Whether labels such as sites differ in their share of each group, and in their outcome."""
    if scene.group is None:
        return False
    # Each unit counts once.
    units = np.arange(len(column.codes)) if scene.units is None else scene.units
    rows = np.unique(units, return_index=True)[1]
    labels = column.take(rows)
    if column.count > labels.known.sum() / 1.5:
        return False
    # A few rows for each label say little about its share of a group, so a hint of that is enough.
    goes_with_group = differs_between(labels, scene.group.values[rows], chance=0.05)
    return goes_with_group and differs_between(labels, scene.outcome[rows])


def _refuse_measurements(table: Table, column: Profile) -> None:
    """Measurements such as 72.5 kg must not vanish as free text."""
    codes, levels = table.levels(column.name)
    # Without a space or a decimal mark, as in 12a, it may be an id.
    with_unit = r"[-+−]?\d+(?:[.,]\d+\pZ?|\pZ)[\pL°/²³]{1,8}"
    measured = matching(pa.array(levels, pa.string()), with_unit)[codes]
    if np.sum(table.readable(column.name) % 1 > 0) > column.known.sum() / 10:
        table.numbers(column.name)  # no id has decimals, so this names the cell that is no number
    if measured.sum() > column.known.sum() / 2:
        problem = (
            "is a number with a unit. Keep the number alone, or pass "
            f"{option('ignore', column.name)}"
        )
        raise table.error(column.name, np.argmax(measured), problem)


def _refuse_repeated_units(scene: Scene, column: Profile) -> None:
    """Repeated rows that are taken for units would make the interval far too narrow."""
    graded = [one for one in scene.columns if one.numeric and one.count > 2 and one is not column]
    inputs = [one for one in graded if scene.features is None or one.name in scene.features]
    fixed = fixes(column, inputs)
    individuals = suggests(column.name, "id") or (fixed and 2 * len(fixed) >= len(inputs))
    if individuals and column.count >= FEWEST_UNITS:
        name = quote(column.name)
        raise InputError(
            f"Rows of {scene.table.name} repeat for each {name}, so they are not independent. Add "
            f"{option('unit', column.name)}, with {option('time')} if they form a series; or "
            f"{option('block', column.name)}, if they are different units of one region."
        )
