"""Cells as text: what counts as missing, and how a typed value is spelt."""

import datetime
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = ("", "na", "n/a", "#n/a", "#nv", "<na>", "nan", "nat", "null")
# Among numbers or dates these stand for a gap too, but "none" can be a category.
NO_VALUE = (*NO_TEXT, "none", "n.a.", "k.a.", "-", "–", "—", ".", "..", "...", "…", "?")
YES = ("yes", "y", "true", "t", "ja", "j", "wahr", "1", "1.0", "1,0")
NO = ("no", "n", "false", "f", "nein", "falsch", "0", "0.0", "0,0")

# What a spreadsheet would run. Apostrophes are included so that guarding can be undone.
FORMULA = r"'*\s*[=+\-@]"
_PADDING = " \t\r\n\0\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
_DAY = datetime.timedelta(days=1)


class Parsed(NamedTuple):
    """A column's values, and its faults as (which cells, what is wrong with them).

    Faults are kept and not raised, because only those in the rows that are used matter.
    """

    values: np.ndarray
    faults: tuple[tuple[np.ndarray, str], ...] = ()

    @property
    def unread(self) -> np.ndarray:
        """The filled cells that have no value. An ambiguous cell has one of its two."""
        faulty = np.zeros(len(self.values), bool)
        for cells, _ in self.faults:
            faulty |= cells & np.isnan(self.values)
        return faulty

    def with_fault(self, cells: np.ndarray, problem: str) -> "Parsed":
        return Parsed(self.values, (*self.faults, (cells, problem))) if cells.any() else self

    def take(self, rows: np.ndarray | slice) -> "Parsed":
        return Parsed(self.values[rows], tuple((cells[rows], why) for cells, why in self.faults))


def is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def fold(text: str) -> str:
    """The form in which names are compared: no letter case, no stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def category(label: str) -> str:
    """The form in which labels are compared: "Urban.", " urban" and full-width letters are one."""
    return fold(unicodedata.normalize("NFKC", label)).removesuffix(".") or label


def quote(text: str) -> str:
    """A user's text for a message: short, and with control characters spelt out."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def spell(value: object) -> str:
    """A typed cell as the text that a CSV file would hold: 1001.0 is "1001"."""
    if value is None or value is pd.NaT or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value).removesuffix(" 00:00:00")


def spell_all(values: pa.Array) -> pa.Array:
    """`spell` for a column, in Arrow where it spells alike."""
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"( 00:00:00)?(\.0+)?$", "")
    if is_text(values) or pa.types.is_integer(values.type) or pa.types.is_date(values.type):
        return values.cast(pa.string())
    return pa.array([spell(value) for value in values.to_pylist()], pa.string())


def tidy(texts: pa.Array) -> pa.Array:
    """Trim, compose accents, and take off the apostrophe that guards a formula."""
    texts = pc.utf8_trim(texts.fill_null(""), _PADDING)
    if pc.any(pc.starts_with(texts, "'")).as_py():
        texts = pc.utf8_trim(pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1"), _PADDING)
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    return pa.array([unicodedata.normalize("NFC", text) for text in texts.to_pylist()], texts.type)


def among(texts: pa.Array, words: Collection[str]) -> np.ndarray:
    """Which texts are one of these lower-case words, in any letter case."""
    return to_mask(pc.is_in(pc.utf8_lower(texts), pa.array(words, pa.string())))


def matching(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which texts match the pattern from end to end."""
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def changes(cells: pa.ChunkedArray) -> np.ndarray:
    """Which cells differ from the next one. The last has no entry."""
    if cells.null_count == len(cells):  # Arrow cannot compare a column that has no type
        return np.zeros(len(cells) - 1, bool)
    before, after = cells[:-1], cells[1:]
    differs = pc.not_equal(before, after)
    if cells.null_count:
        differs = pc.coalesce(differs, pc.xor(before.is_null(), after.is_null()))
    return differs.to_numpy()


def to_mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def from_series(series: pd.Series) -> pa.ChunkedArray:
    """A column of any pandas type as text, numbers, booleans or dates. Durations count in days."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        values = series.cat.categories.to_series()
        codes = series.cat.codes.to_numpy()
        return from_series(values).take(pa.array(codes, mask=codes < 0))
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    if series.dtype.kind == "m":
        series = series / _DAY
    if isinstance(kind := series.dtype, np.dtype) and kind.kind in "iuf":
        # Arrow takes neither a foreign byte order nor more than double precision.
        series = series.astype(np.float64 if kind.itemsize > 8 else kind.newbyteorder("="))
    if series.dtype.kind in "biufM" or pd.api.types.is_string_dtype(series):
        values = series.to_numpy() if isinstance(series.dtype, pd.SparseDtype) else series
        cells = pa.table({"cells": pa.array(values, from_pandas=True)})[0]
        # By way of its digits, 0.1 in single precision stays 0.1.
        narrow = pa.types.is_float32(cells.type)
        return cells.cast(pa.string()).cast(pa.float64()) if narrow else cells
    return pa.chunked_array([from_objects(series.astype(object).where(series.notna(), None))])


def from_objects(values: Sequence[object]) -> pa.Array:
    """Python values as a column: numbers if all are floats or durations, or else text."""
    values = [one / _DAY if isinstance(one, datetime.timedelta) else one for one in values]
    if all(value is None or type(value) is float for value in values):
        return pa.array(values, pa.float64())
    return pa.array([_spell_among_text(value) or None for value in values], pa.string())


def _spell_among_text(value: object) -> str:
    """A further zero keeps the number 1.234 from being taken for a thousand and more."""
    text = spell(value)
    is_number = value is not None and not isinstance(value, str)
    return text + "0" if is_number and text[-4:-3] == "." else text
