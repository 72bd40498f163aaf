"""What a column's values show about it. Nothing here looks at a name.

All arrays have a value for each row. NaN is missing, and a label is its number in sorted order.

A threshold that cites no source is a judgement, not a fitted value. The tables in tests/door hold
each to cases on either side.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from covjax.data.cells import category
from covjax.data.table import Kind, Table

# A table has many columns, so one test in a thousand may go wrong by chance and no more.
_CHANCE = 1e-3
# Fewer different values show no pattern in their spacing or order.
FEWEST_CODES = 12
# What surveys and registers write for "refused", "not asked" and "unknown".
_CODES = [9, 99.9, 999.9, 98, 998, 9998, *(int(d * n) for d in "789" for n in range(2, 7))]


@dataclass(frozen=True, eq=False)
class Profile:
    """One column. `codes` counts its distinct values from 0 in sorted order, and is -1 for none."""

    name: str
    kind: Kind
    codes: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, table: Table, name: str) -> "Profile":
        kind = table.kind(name)
        if kind in ("number", "empty") and (kind == "empty" or table.is_numeric(name)):
            return cls(name, kind, *pd.factorize(table.readable(name), sort=True))
        codes, spellings = table.levels(name)
        folded, levels = categories(spellings)
        # Where letter case is all that differs, as in AA and aa, it is what the column says.
        labels = folded[codes] if len(levels) > 1 else codes
        known = pd.array(labels, "Int64")
        known[table.missing(name)] = None
        codes, levels = pd.factorize(known, sort=True)
        return cls(name, kind, codes, np.asarray(levels, object))

    def take(self, rows: np.ndarray) -> "Profile":
        return replace(self, codes=self.codes[rows])

    @property
    def count(self) -> int:
        return len(self.levels)

    @property
    def known(self) -> np.ndarray:
        return self.codes >= 0

    @property
    def numeric(self) -> bool:
        return self.levels.dtype.kind == "f"

    @property
    def whole(self) -> bool:
        return self.numeric and not np.any(self.levels % 1)

    @property
    def values(self) -> np.ndarray:
        """The numbers, or for labels their codes."""
        levels = self.levels if self.numeric else np.arange(self.count)
        return np.append(levels, np.nan)[self.codes]

    @property
    def sizes(self) -> np.ndarray:
        """How many rows have each value."""
        return np.bincount(self.codes[self.known], minlength=self.count)

    @property
    def years(self) -> bool:
        return self.whole and self.count > 1 and 1500 <= self.levels[0] <= self.levels[-1] <= 2100


def categories(spellings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each spelling's category, and the categories. Thousands of labels are ids, and not merged."""
    forms = [category(one) for one in spellings] if len(spellings) < 5000 else spellings
    return pd.factorize(np.array(forms, object), sort=True)


def fixes(label: Profile, others: list[Profile]) -> list[Profile]:
    """The columns that stay the same within each label, as a patient's sex does, beyond chance."""
    first = np.zeros(label.count + 1, int)
    first[label.codes[::-1]] = np.arange(len(label.codes))[::-1]
    rows = np.flatnonzero(label.known & (first[label.codes] != np.arange(len(label.codes))))
    partners, fixed = first[label.codes[rows]], []
    for other in others:
        # A few rows rule most columns out.
        if other is label or np.sum(other.codes[rows[:50]] != other.codes[partners[:50]]) > 25:
            continue
        both = other.known[rows] & other.known[partners]
        slips = np.sum(both & (other.codes[rows] != other.codes[partners]))
        alike = np.sum((other.sizes / max(other.known.sum(), 1)) ** 2)
        beyond_chance = alike ** both.sum() < _CHANCE**2
        if beyond_chance and slips <= 0.02 * (1 - alike) * both.sum():
            fixed.append(other)
    return fixed


def differs_between(label: Profile, outcome: np.ndarray, chance: float = _CHANCE) -> bool:
    """Whether rows with one label are more alike in their outcome than others, by an F test."""
    codes, ranks = _ranks(label, outcome)
    sizes = np.bincount(codes)
    between = np.sum(np.bincount(codes, ranks) ** 2 / np.maximum(sizes, 1))
    within = max(np.sum(ranks**2) - between, 1e-12)
    labels = np.count_nonzero(sizes)
    if labels < 2 or len(codes) < labels + 5:
        return False
    ratio = between / (labels - 1) / (within / (len(codes) - labels))
    return bool(scipy.special.fdtrc(labels - 1, len(codes) - labels, ratio) < chance)


def follows(
    number: Profile, outcome: np.ndarray, at_least: float = 0, chance: float = _CHANCE
) -> bool:
    """Whether the outcome goes with the number's size, as a trend or as any smooth curve.

    Each distinct number counts once, so a patient's many rows are not mistaken for a trend.
    `at_least` is the correlation that it takes, beyond being less likely than `chance`.
    """
    codes, ranks = _ranks(number, outcome)
    # Where one branch rises and another falls, the mean stays level, and only the spread changes.
    means = pd.DataFrame({"level": ranks, "spread": np.abs(ranks)}).groupby(codes).mean()
    return any(_is_smooth(means[name].to_numpy(), at_least, chance) for name in means)


def _is_smooth(means: np.ndarray, at_least: float, chance: float) -> bool:
    if len(means) < 4 or np.ptp(means[1:-1]) < 1e-9:
        return False
    trend = np.corrcoef(means, np.arange(len(means)))[0, 1]
    likeness = np.corrcoef(means[1:], means[:-1])[0, 1]
    strongest = min(max(abs(trend), likeness), 0.999999)
    likelihood = 2 * scipy.special.ndtr(-np.arctanh(strongest) * np.sqrt(len(means) - 3))
    # So few means, such as twelve months, could never reach the usual level of significance.
    return bool(strongest > at_least and likelihood < max(chance, 0.04 * (len(means) < 20)))


def sorted_along(number: Profile, values: np.ndarray) -> bool:
    """Whether the values only ever move one way as the number goes up."""
    steps = np.diff(values[np.argsort(number.codes, kind="stable")])
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def wanders(trait: Profile, number: Profile) -> bool:
    """Whether the trait goes up and down along the number, as no square or age band would."""
    means = pd.Series(trait.values[number.known]).groupby(number.codes[number.known]).mean()
    steps = np.sign(np.diff(means.dropna()))
    turns = np.count_nonzero(np.diff(steps[steps != 0]))
    return bool(turns > max(3, number.count / 20))


def spacing(number: Profile) -> float:
    """The step between neighbouring values, if most share it as codes do. Else 0."""
    steps, counts = np.unique(np.diff(number.levels), return_counts=True)
    return float(steps[0]) if counts[0] > number.count / 2 else 0.0


def numbers_rows(number: Profile) -> bool:
    """Whether the values number the rows: many differ by exactly 1, and hardly any repeats.

    Measurements that lie so close together would also repeat, about once for every two such
    neighbours.
    """
    neighbours = np.sum(np.diff(number.levels) == 1)
    ties = number.known.sum() - number.count
    return bool(neighbours >= min(24, max(number.count / 2, 10)) and ties <= neighbours / 20)


def never_repeats(number: Profile) -> bool:
    return bool(number.known.sum() == number.count)


def long_codes(number: Profile) -> bool:
    """Whether all have equally many digits, and more than most measurements, as case numbers do."""
    least, most = number.levels[0], number.levels[-1]
    long = least >= 100_000 or (least >= 10_000 and most > 5 * least)
    return bool(long and int(np.log10(least)) == int(np.log10(most)))


def balanced(label: Profile) -> bool:
    """Whether the labels have about equally many rows, by design: chance would vary them more."""
    return label.sizes.var() < label.sizes.mean() / 4


def codes_for_missing(values: np.ndarray) -> list[float]:
    """Values such as -99 or 9999 that lie apart from all the others."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    nines = np.isin(np.abs(levels), _CODES)
    negative = levels < 0
    # Among amounts, a whole negative value that is more common than zero is a code.
    common = counts > max(2, counts[levels == 0].sum())
    odd = negative & common & (levels % 1 == 0) & (negative.sum() <= 3) & (np.sum(levels >= 0) > 4)
    rest = levels[~(nines | odd)]
    if not len(rest):
        return []
    reach = 3 * max(np.ptp(rest), 10)
    below = (levels < rest[0] - reach) | ((levels < 5 * min(rest[0], 0)) & (counts > 1))
    below |= (levels < -9) & (rest[0] >= 0)
    above = (levels > rest[-1] + np.where(counts > 1, reach, 10 * reach)) & (levels >= 99)
    return levels[(nines & (below | above)) | (odd & (rest[0] >= 0))].tolist()


def omits_zeros(values: np.ndarray, gaps: int, at_most: float = np.inf) -> bool:
    """Whether these are counts whose zeros were left out, which made that many `gaps`.

    Any mixture of Poisson counts has at least ones² / (2 · twos) zeros (Chao 1984). The answer is
    yes if several zeros are due, none is written, and the gaps are enough to stand for them. There
    may be `at_most` that many gaps for each zero that is due.
    """
    if not gaps or np.any(values < 1) or np.any(values % 1 > 0):
        return False
    due = np.sum(values == 1) ** 2 / (2 * np.sum(values == 2) + 2)
    return bool(3 <= due <= 3 * gaps and gaps <= at_most * due)


def _ranks(label: Profile, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ranks around zero, so that a wild outcome decides nothing."""
    rows = label.known & ~np.isnan(outcome)
    ranks = pd.Series(outcome[rows]).rank().to_numpy()
    return label.codes[rows], ranks - (len(ranks) + 1) / 2
