"""Rows that sum up others. They are known by their arithmetic, and a label only confirms it.

The thresholds in this file are judgements, not fitted values. The tables in tests/door hold them
to cases on either side.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy

from covjax.data.patterns import Profile
from covjax.data.table import Table
from covjax.data.vocabulary import suggests
from covjax.options import option

# A sum counts as proved if chance would give it less than once in 2¹² tables.
_PROOF = 12
# Suppressed or rounded parts leave this much of a labelled total unexplained.
_SLACK = 0.05
# Without a label, a sum may be off by this share, as when each part was rounded.
_ROUNDING = 0.002
# These two bound the time that the search takes on large tables.
_SAMPLED_GROUPS = 30
_MOST_KEYS = 6
# A quick search of many labels, before the vocabulary looks at those that it finds.
_SUM_HINT = "total|sum|gesamt|ergebnis|all|ensemble|计"


def without_sums(table: Table, target: str, columns: list[Profile]) -> Table:
    """The table without its totals and subtotals, however they are labelled."""
    if table.conventions.keep_sums:
        return table
    amounts = [one for one in columns if one.numeric and one.count > 1 and one.levels[0] >= 0]
    values = np.nan_to_num(np.array([one.values for one in amounts]).reshape(-1, len(table)).T)
    labelled, label_column = labelled_as_sums(table, [c.name for c in columns if c.kind == "text"])
    sums = _find_sums(values, [one for one in columns if one.name != target], labelled)
    _refuse_total_with_gaps(table.take(~sums), target)
    outcome, doubtful = table.readable(target), labelled & ~sums
    if doubtful.any() and not doubtful.all():
        own, others = np.nan_to_num(outcome[doubtful]), np.nan_to_num(outcome[~labelled])
        # A sum has two parts or more, and exceeds them.
        larger = 2 * len(own) <= len(others) and own.mean() > 1.5 * others.mean() > 0
        if larger or (labelled.sum() == 1 and (doubtful[0] or doubtful[-1])):
            problem = (
                "looks like a total, but the other rows do not add up to it. Delete such rows, "
                f"or pass {option('keep_sums', True)} if they are observations"
            )
            raise table.error(label_column, np.argmax(doubtful), problem)
    return table.take(~sums, f"they sum up other rows ({option('keep_sums', True)} keeps them)")


def _refuse_total_with_gaps(table: Table, target: str) -> None:
    """A total exceeds the sum of its parts by those that were suppressed."""
    values = table.readable(target)
    known, gaps = np.sort(values[~np.isnan(values)]), np.isnan(values).sum()
    if gaps and len(known) > 8 and known[0] >= 0 and known[-1] > 4 * known[-2]:
        unexplained = known[-1] - known[:-1].sum()
        if 0 <= unexplained <= min(gaps * known[-2], known[-1] / 5):
            problem = (
                "could be the total of the other rows, some of which have no value. Delete its "
                f"row, or pass {option('keep_sums', True)} if it is an observation"
            )
            raise table.error(target, np.nanargmax(values), problem)


def addable_rows(
    table: Table, values: np.ndarray, units: np.ndarray, labels: list[str]
) -> np.ndarray:
    """Which rows of a wide table add up to their units, so that nothing counts twice.

    A unit's own total stands for it, since it also holds what was suppressed in its parts.

    Args:
        values: (rows, dates).
        labels: the columns that describe a row.
    """
    added = np.ones(len(table), bool)
    members = [rows for rows in pd.Series(units).groupby(units).indices.values() if len(rows) > 1]
    if table.conventions.keep_sums or not members:
        return added
    keys, values = [Profile.of(table, name) for name in labels], np.nan_to_num(values)
    labelled = labelled_as_sums(table, [one.name for one in keys if one.kind == "text"])[0]
    for rows in members:
        top = rows[np.lexsort([labelled[rows], values[rows].sum(axis=1)])[-1]]
        own, parts = values[top], values[rows[rows != top]]
        # Parts by age and parts by sex each add up to the total.
        times = max(round(parts.sum() / own.sum()), 1) if own.sum() > 0 else 1
        misfit = (parts.sum(axis=0)[own > 0] / (times * own[own > 0])) - 1
        largest = len(misfit) > 2 and np.all(parts <= own)
        exact = largest and np.mean(np.abs(misfit) < 1e-9) > 0.5
        near = largest and abs(np.median(misfit)) < _SLACK * (5 if labelled[top] else 2)
        # Cases of unknown age make a total exceed its parts on nearly every date.
        exceeds = times == 1 and len(parts) > 1 and near and np.mean(misfit <= 0) > 0.9
        if exact or (near and labelled[top]):
            added[rows] = rows == top
        elif labelled[top] or exceeds:
            problem = (
                "looks like the total of its unit's other rows, but they do not add up to it. "
                f"Delete it or them, or pass {option('keep_sums', True)} to add them all"
            )
            raise table.error(table.column(labels), top, problem)
        else:
            own_keys = [one.take(rows) for one in keys]
            added[rows] = ~_find_sums(values[rows, -_SAMPLED_GROUPS:], own_keys, labelled[rows])
    return added


def labelled_as_sums(table: Table, labels: list[str]) -> tuple[np.ndarray, str]:
    """The rows that have a label such as Total, and a column with such a label."""
    labelled, column = np.zeros(len(table), bool), ""
    for name in labels:
        codes, levels = table.levels(name)
        hinted = pd.Series(levels, dtype=str).str.contains(_SUM_HINT, case=False)
        if said := [i for i in np.flatnonzero(hinted) if suggests(levels[i], "sum")]:
            labelled, column = labelled | np.isin(codes, said), name
    return labelled, column


def _find_sums(values: np.ndarray, keys: list[Profile], labelled: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(values), bool)
    # Subtotals go first. Only then is the grand total the sum of what is left.
    while values.size:
        rows = np.flatnonzero(~sums)
        parts, marked, found = values[rows], labelled[rows], np.zeros(len(rows), bool)
        for groups in _groupings([one.take(rows) for one in keys], parts):
            found |= _proved(parts, groups, marked)
        if not found.any():
            break
        sums[rows[found]] = True
    return sums


def _groupings(keys: list[Profile], values: np.ndarray) -> Iterator[np.ndarray]:
    """Ways to put rows into groups, of which each might have one row that sums up the others."""
    yield np.zeros(len(values), int)
    keys = [one for one in keys if 1 < one.count <= len(values) / 3]
    yield from (one.codes + 1 for one in keys if one.whole or not one.numeric)
    strata = [one for one in keys if one.years or not one.numeric]
    for size in (2, 3) if len(strata) <= _MOST_KEYS else ():
        for chosen in itertools.combinations(strata, size):
            shape = [one.count + 1 for one in chosen]
            yield pd.factorize(np.ravel_multi_index([one.codes + 1 for one in chosen], shape))[0]
    for column, direction in itertools.product(values.T, (1, -1)):
        if (runs := _runs(column[::direction])) is not None:
            yield runs[::direction]


def _runs(values: np.ndarray) -> np.ndarray | None:
    """Each row's run, if the rows come in runs that each end in their own sum."""
    through = np.cumsum(values).round(6)
    # At a run's last row, the running total has grown by twice that row's value: once for the
    # parts, and once for their sum.
    began = (through - 2 * values).round(6)
    possible = np.flatnonzero((values > 0) & (values > np.roll(values, 1)))
    if not np.any(began[possible] == 0):
        return None
    end_of = dict(zip(began[possible[::-1]], possible[::-1], strict=True))
    ends = [end_of[0]]
    while end_of.get(through[ends[-1]], -1) > ends[-1]:
        ends.append(end_of[through[ends[-1]]])
    covered = ends[-1] >= len(values) - 2  # a grand total may follow
    return np.searchsorted(ends, np.arange(len(values))) if covered else None


def _proved(values: np.ndarray, groups: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """The rows that are their group's sum, in so many columns or groups that it is no chance."""
    found, count = np.zeros(len(values), bool), groups.max() + 1
    if count > 2 * _SAMPLED_GROUPS and not labelled.any():
        sample = np.flatnonzero(groups % (count // _SAMPLED_GROUPS) == 0)
        if np.count_nonzero(_evidence(values[sample], groups[sample], labelled[sample])[0]) < 5:
            return found
    # If each group had a sum, those rows would hold half of the column's total. That cannot be
    # where even the largest value is small.
    possible = 4 * count * values.max(axis=0) >= values.sum(axis=0)
    if not possible.any():
        return found
    bits, eligible = _evidence(values[:, possible], groups, labelled)
    best = pd.Series(bits).groupby(groups).idxmax().to_numpy()
    best = best[bits[best] > 0]
    # Small counts such as 1 + 1 = 2 often add up by chance, so each amount of evidence counts once.
    proved = np.unique(bits[best]).sum() >= _PROOF
    # A label such as Total is a category if most of the rows that have it are no sums.
    confirmed = 2 * labelled[best].sum() > labelled.sum() > 0
    regular = 2 * len(best) > eligible and (proved or confirmed)
    found[best] = regular | (bits[best] >= _PROOF + np.log2(count))
    return found


def _evidence(
    values: np.ndarray, groups: np.ndarray, labelled: np.ndarray
) -> tuple[np.ndarray, int]:
    """Bits of evidence that each row is its group's sum, and how many groups could have one."""
    codes = pd.factorize(groups)[0]
    totals = pd.DataFrame(values).groupby(codes).sum().to_numpy()
    parts = pd.DataFrame(values > 0).groupby(codes).sum().to_numpy() - 1
    misfit = np.abs(totals[codes] - 2 * values)
    # Beside a huge value, the other parts would be lost in rounding.
    hits = (parts[codes] >= 2) & (values > 0) & (values < 1e15)
    hits &= misfit <= values * np.where(labelled, _SLACK, _ROUNDING)[:, None]
    # Two large rows beside a few tiny ones each make up half of the group, and neither is a sum.
    hits &= pd.DataFrame(hits).groupby(codes).sum().to_numpy()[codes] == 1
    # The doses 1, 2 and 3 add up in every group, but always to the same value. Real sums vary.
    for column in np.flatnonzero(hits.sum(axis=0) > 2):
        repeats = np.unique(values[hits[:, column], column], return_counts=True)[1]
        hits[:, column] &= repeats.max() < 0.8 * repeats.sum()
    bits, rows = np.zeros(len(values)), np.flatnonzero(hits.any(axis=1))
    if rows.size:
        largest = pd.DataFrame(np.where(hits, 0, values)).groupby(codes).max().to_numpy()
        sums, hits, own = values[rows], hits[rows], codes[rows]
        # An exact hit is the less likely, the larger the sum and the more it exceeds every part.
        steps = np.where(sums % 1 == 0, sums, 100 * sums)
        steps = np.where(misfit[rows] <= 1e-12 * sums, steps, 1)
        excess = np.maximum(sums / np.maximum(largest[own], 1e-300) - 1, 1)
        each = 1 + np.log2(np.maximum(steps, 1)) / 2 + 3 * np.log2(np.where(hits, excess, 1))
        # With many columns, some row is bound to fit in a few of them.
        tried = np.minimum((parts[own] >= 2).sum(1), 1000)
        choices = np.log2(scipy.special.comb(tried, hits.sum(1)) + 1)
        bits[rows] = np.maximum((each * hits).sum(1) - choices + 1, labelled[rows])
    return bits, int(np.sum((parts >= 2).any(axis=1)))
