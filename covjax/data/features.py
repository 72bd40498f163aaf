"""Which columns are features, and how they become numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from covjax.data import cells
from covjax.data.cells import NO_TEXT, fold, quote
from covjax.data.limits import ADVICE
from covjax.data.numerals import with_word
from covjax.data.table import Kind, Table
from covjax.errors import InputError
from covjax.memory import require_memory
from covjax.threads import in_threads

MAX_LEVELS = 1000
_MAX_LEVELS_UNASKED = 50
_COUNTER = "it counts the rows"
_FREE_TEXT = "it holds names or free text"

# Column names, as lower-case words joined by single spaces.
_ID = re.compile(
    r"(.* )?([fpsu]?id|uuid|guid|fips|ags|zip|zipcode|plz|postcode|postal code|mrn)( \d+)?"
    r"|id .*|index level \d+"
    r"|(row|user|case|patient|subject|person|record|sample|unit|district|county|object|geo)id"
)
_ID_IF_MANY = re.compile(
    r"(.* )?(code|key|nr|identifier|kennziffer)|.*(schlüssel|nummer)|index|idx|rownames?"
    r"|(patient|subject|participant|person|respondent|unit|district|county|site|row|record)"
    r"( number| num| no| index)?|(case|sample|serial|line|obs) (number|num|no|index)"
)
_DATED = re.compile("date|datum|day|tag|time")
_NAME = re.compile(
    r"(.* )?(name|surname|comments?|notes?|remarks?|description|url|email"
    r"|(be|an)merkung(en)?|kommentare?|notiz(en)?|hinweise?)"
)
_UNNAMED = re.compile(r"unnamed \d+")
_AXIS = re.compile(
    r"[xyzt]( ?\d+)?|(.* )?(time|days?|weeks?|months?|years?|hours?|tag|woche|jahr|step|age|dose|"
    r"temp|temperature|distance|depth|size|length|percent|level)( .*)?"
)


def choose_features(
    table: Table, requested: Sequence[str] | None, exclude: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """The feature columns, and the reason for each one that was left out.

    Requested columns are taken as they are. Otherwise every column outside `exclude` is a
    feature, unless it is empty or constant, or holds ids, row numbers, names, free text or dates,
    or its gaps would cost most of the rows.
    """
    excluded = {table.column(name) for name in exclude if name is not None and table.has(name)}
    if requested is not None:
        names = [requested] if isinstance(requested, str) else requested
        chosen = list(dict.fromkeys(map(table.column, names)))
        if clash := [name for name in chosen if name in excluded]:
            raise InputError(
                f"{quote(clash[0])} cannot be a feature, because it already has another role, "
                "such as the target. Take it out of --features."
            )
        return chosen, {}
    gaps = _gaps(table, excluded)
    reasons = {name: _sparseness(gaps[name]) or _objection(table, name) for name in gaps}
    reasons |= _costly({name: gaps[name] for name, why in reasons.items() if not why})
    # A counter with nothing beside it is the axis along which the target was measured.
    if all(reasons.values()):
        reasons = {name: "" if why == _COUNTER else why for name, why in reasons.items()}
    left_out = {name: why for name, why in reasons.items() if why}
    return [name for name in reasons if name not in left_out], left_out


def _gaps(table: Table, roles: set[str]) -> dict[str, np.ndarray]:
    """Where each column without a role lacks a value, among the rows that can be used at all."""
    usable = np.ones(len(table), bool)
    for name in roles:
        usable &= ~table.missing(name)
    rows = usable if usable.any() else slice(None)
    return {name: table.missing(name)[rows] for name in table.columns if name not in roles}


def _sparseness(gaps: np.ndarray) -> str:
    if gaps.all():
        return "it is empty"
    return f"it has no value in {gaps.sum():,} of {len(gaps):,} rows" if gaps.mean() > 0.5 else ""


def _costly(gaps: dict[str, np.ndarray]) -> dict[str, str]:
    """The emptiest columns, as many as must go for a tenth of the rows to be complete.

    Losing rows costs precision, but losing a confounder gives a wrong answer, so rows go first.
    """
    reasons, lost = {}, np.zeros(1, bool)
    for name in sorted(gaps, key=lambda name: (gaps[name].sum(), name)):
        if (lost | gaps[name]).mean() > 0.9:
            count = gaps[name].sum()
            reasons[name] = f"with its {count:,} gaps, nearly all rows would be incomplete"
        else:
            lost = lost | gaps[name]
    return reasons


def _objection(table: Table, name: str) -> str:
    """Why a column should not become a feature unasked, or "" if it should."""
    kind = table.kind(name)
    words = cells.words(name)
    if _UNNAMED.fullmatch(words):
        return "it has no name"
    if kind == "date":
        return "it holds dates"
    if kind == "number":
        return _objection_to_numbers(table, name, words)
    rows = table.take(~table.missing(name))
    count = len(_categories(rows, name))
    if count < 2:
        return "it is constant"
    if _ID.fullmatch(words):
        return "it holds ids"
    if _NAME.fullmatch(words):
        return _FREE_TEXT
    if count > min(_MAX_LEVELS_UNASKED, max(2, len(rows) / 2)):
        _refuse_units(rows, name)
        return _FREE_TEXT
    return ""


def _refuse_units(rows: Table, name: str) -> None:
    """Measurements such as 72.5 kg must not vanish as free text."""
    codes, levels = rows.levels(name)
    measured = with_word(pa.array(levels, pa.string()))[codes]
    if measured.mean() > 0.5:
        problem = "is a number with a unit. Keep the number alone, or name the inputs in --features"
        raise rows.error(name, np.argmax(measured), problem)


def _objection_to_numbers(table: Table, name: str, words: str) -> str:
    named_id, maybe_id = _ID.fullmatch(words), _ID_IF_MANY.fullmatch(words)
    if (named_id or maybe_id) and not table.is_numeric(name):
        return "it holds ids"
    numbers = table.numbers(name)
    values = np.unique(numbers[~np.isnan(numbers)])
    if len(values) < 2:
        return "it is constant"
    if (values != np.round(values)).any():
        return ""
    all_differ = len(values) == len(table)
    if named_id or (maybe_id and (all_differ or len(values) > 10)):
        return "it holds ids"
    if any(
        re.fullmatch(r"0\d{3,}", key) for key in table.take(numbers == values[0]).keys(name)[:1]
    ):
        return "it holds codes with leading zeros"
    if values[0] > 20_000 and _DATED.search(words) and table.times(name).dtype.kind == "M":
        return "it holds dates"
    counts_rows = (
        all_differ
        and (values[0] == 0 or values[0] % 100 == 1)
        and np.ptp(values) == len(values) - 1
    )
    # A short shuffled run, such as 3, 1, 2, comes about by chance. R names its row numbers X.
    if counts_rows and (len(values) > 9 or (numbers == values).all()):
        return _COUNTER if name == "X" or not _AXIS.fullmatch(words) else ""
    return ""


def _categories(table: Table, name: str) -> tuple[str, ...]:
    """One spelling of each category, in an order that depends on neither rows nor letter case."""
    spellings = {fold(level): level for level in table.levels(name)[1][::-1]}
    return tuple(spellings[key] for key in sorted(spellings))


class Feature(NamedTuple):
    """One column's encoding. Only text has levels."""

    column: str
    kind: Kind
    levels: tuple[str, ...] = ()

    @property
    def indicators(self) -> tuple[str, ...]:
        """The levels that get a column. Of two, the second says all."""
        return self.levels[1:] if len(self.levels) == 2 else self.levels

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.indicators] or [self.column]


@dataclass(frozen=True)
class Encoding:
    """How feature columns become a matrix, fixed at training time and saved with the model.

    Numbers stay as they are, yes and no become 1 and 0, dates become days since 1970, and text
    categories are one-hot.

    >>> import pandas as pd
    >>> from covjax.data import as_table
    >>> table = as_table(pd.DataFrame({"age": [30, 60, 45], "side": ["East", "West", " west"]}))
    >>> encoding = Encoding.fit(table, ["age", "side"])
    >>> encoding.names, encoding.encode(table).tolist()
    (['age', 'side=West'], [[30.0, 0.0], [60.0, 1.0], [45.0, 1.0]])
    """

    features: tuple[Feature, ...]

    @classmethod
    def fit(cls, table: Table, columns: Sequence[str]) -> "Encoding":
        return cls(tuple(_fit(table, table.column(name)) for name in columns))

    @property
    def columns(self) -> list[str]:
        """The table's columns that are read."""
        return [feature.column for feature in self.features]

    @property
    def names(self) -> list[str]:
        """The matrix's columns."""
        return [name for feature in self.features for name in feature.names]

    def encode(self, table: Table) -> np.ndarray:
        """A float64 matrix of shape (rows, names), with NaN for missing values."""
        require_memory(table.name, 2 * 8 * len(table) * len(self.names), ADVICE)
        blocks = in_threads(lambda feature: _encode(table, feature), self.features)
        return np.column_stack(blocks) if blocks else np.empty((len(table), 0))


def _fit(table: Table, name: str) -> Feature:
    kind = table.kind(name)
    if kind == "empty":
        raise InputError(
            f"{table.name}: column {quote(name)} is empty. Leave it out of --features."
        )
    if kind != "text":
        return Feature(name, kind)
    levels = _categories(table.take(~table.missing(name)), name)
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{table.name}: column {quote(name)} has {len(levels):,} categories, and a feature "
            f"can have at most {MAX_LEVELS:,}. Group them, or leave it out of --features."
        )
    return Feature(name, kind, levels)


def _encode(table: Table, feature: Feature) -> np.ndarray:
    name = feature.column
    if feature.kind == "date":
        return (table.dates(name) - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    if feature.kind == "text":
        return _one_hot(table, feature)
    # A model trained on a DataFrame's booleans meets them as True and False in a CSV file.
    return table.flags(name) if "flag" in (feature.kind, table.kind(name)) else table.numbers(name)


def _one_hot(table: Table, feature: Feature) -> np.ndarray:
    indicators = np.array(feature.levels)[:, None] == np.array(feature.indicators)
    known = dict.fromkeys(NO_TEXT, np.full(len(feature.indicators), np.nan))
    known |= dict(zip(map(fold, feature.levels), indicators.astype(float), strict=True))
    codes, levels = table.levels(feature.column)
    unseen = np.array([fold(level) not in known for level in levels], bool)
    if unseen.any():
        listed = ", ".join(map(quote, feature.levels[:10])) + ", …" * (len(feature.levels) > 10)
        problem = f"is not a category that the model was trained on. Use one of {listed}"
        raise table.error(feature.column, np.argmax(unseen[codes]), problem)
    rows = np.array([known[fold(level)] for level in levels]).reshape(-1, len(feature.indicators))
    return rows[codes]
