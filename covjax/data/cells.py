"""Cells as text: what counts as missing, and how a key is spelt."""

import datetime
import re
import unicodedata
from typing import NamedTuple

import numpy as np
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
            faulty |= cells
        return faulty & np.isnan(self.values)

    def with_fault(self, cells: np.ndarray, problem: str) -> "Parsed":
        return Parsed(self.values, (*self.faults, (cells, problem))) if cells.any() else self

    def take(self, rows: np.ndarray) -> "Parsed":
        return Parsed(
            self.values.take(rows), tuple((cells[rows], why) for cells, why in self.faults)
        )


class Distinct(NamedTuple):
    """A column as its distinct texts, and each row's position among them. Missing is ""."""

    codes: np.ndarray
    texts: pa.Array


def is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def fold(text: str) -> str:
    """The form in which names and categories are compared: no letter case, no stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def words(name: str) -> str:
    """A column's name as lower-case words: PatientID and patient_id are both "patient id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def quote(text: str) -> str:
    """A user's text for a message: short, and with control characters spelt out."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def spell(value: object) -> str:
    """A typed cell as the text that a CSV file would hold: 1001.0 is "1001"."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def spell_all(values: pa.Array) -> pa.Array:
    """`spell` for a column, in Arrow where it spells alike."""
    if pa.types.is_timestamp(values.type):
        texts = pc.local_timestamp(values).cast(pa.string())
        return pc.replace_substring_regex(texts, r"( 00:00:00)?(\.0+)?$", "")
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


def distinct(cells: pa.ChunkedArray) -> Distinct:
    """Reduce a column to its distinct texts, so that parsing costs little on long tables."""
    # Each chunk has the whole dictionary, which `combine_chunks` would compare for each.
    chunks = cells.dictionary_encode(null_encoding="encode").chunks
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks], dtype=np.intp)
    texts = tidy(spell_all(chunks[-1].dictionary))
    if texts.equals(chunks[-1].dictionary):
        return Distinct(codes, texts)
    merged = texts.dictionary_encode()
    if len(merged.dictionary) < len(texts):
        codes = merged.indices.to_numpy().astype(np.intp)[codes]
    return Distinct(codes, merged.dictionary)


def among(texts: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    """Which texts are one of these lower-case words, in any letter case."""
    return to_mask(pc.is_in(pc.utf8_lower(texts), pa.array(words)))


def matching(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which texts match the pattern from end to end."""
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def to_mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)
