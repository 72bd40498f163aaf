"""One column, typed by its own values and the file's format, and only on request."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covjax.data.cells import Parsed, among, is_text, matching, spell_all, tidy
from covjax.data.conventions import Conventions
from covjax.data.dates import parse_dates
from covjax.data.numerals import parse_numbers, plain_numbers

_NUMBER_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)


class Distinct(NamedTuple):
    """A column as its distinct texts, and each row's position among them. Missing is ""."""

    codes: np.ndarray
    texts: pa.Array

    def respelt(self, texts: pa.Array) -> "Distinct":
        """The column with other texts, of which some may now be equal."""
        merged = texts.dictionary_encode()
        if len(merged.dictionary) == len(texts):
            return Distinct(self.codes, texts)
        return Distinct(merged.indices.to_numpy()[self.codes], merged.dictionary)


class Column:
    """The whole column is parsed at once, so a cell has one value in every selection of rows."""

    def __init__(
        self,
        name: str,
        load: Callable[[], pa.ChunkedArray],
        given: Conventions,
        separator: str | None = None,
    ) -> None:
        self.name, self.given, self.separator = name, given, separator
        # On Python 3.11, `cached_property` would let only one thread parse at a time.
        self.cells = cache(load)
        self.written = cache(self._written)
        self.keys = cache(self._keys)
        self.numbers = cache(self._numbers)
        self.dates = cache(self._dates)

    def without_codes(self) -> Distinct:
        """The column as written, with the user's codes for a missing value as empty texts."""
        codes, texts = self.written()
        if not self.given.missing:
            return Distinct(codes, texts)
        coded = among(texts, [code.lower() for code in self.given.missing])
        return Distinct(codes, pc.if_else(coded, "", texts))

    def _written(self) -> Distinct:
        # Each chunk has the whole dictionary, which `combine_chunks` would compare for each.
        chunks = self.cells().dictionary_encode().chunks
        texts = pa.concat_arrays([tidy(spell_all(chunks[-1].dictionary)), pa.array([""])])
        codes = [chunk.indices.fill_null(len(texts) - 1).to_numpy() for chunk in chunks]
        return Distinct(np.concatenate(codes), texts).respelt(texts)

    def _keys(self) -> Distinct:
        """Among codes of digits, 01001, 1001 and 1001.0 are one key, in its longest spelling."""
        written = self.written()
        if not matching(written.texts, r"(\d+(\.0+)?)?").all():
            return written
        digits = written.texts.to_pandas().str.replace(r"\.0+$", "", regex=True)
        value = digits.str.lstrip("0").where(digits != "", "none")
        longest = digits.str.len().groupby(value).transform("idxmax")
        return written.respelt(pa.array(digits[longest], pa.string()))

    def _numbers(self) -> Parsed:
        cells = self.cells()
        if any(check(cells.type) for check in _NUMBER_TYPES):
            parsed = Parsed(cells.cast(pa.float64(), safe=False).to_numpy())
        elif is_text(cells) and (values := plain_numbers(cells)) is not None:
            parsed = Parsed(values)
        else:
            codes, texts = self.without_codes()
            parsed = parse_numbers(texts, self.given.decimal, self.separator).take(codes)
        if not self.given.missing:
            return parsed
        coded = np.isin(parsed.values, pd.to_numeric(self.given.missing, errors="coerce"))
        return parsed._replace(values=np.where(coded, np.nan, parsed.values))

    def _dates(self, serials: bool) -> Parsed:
        codes, texts = self.without_codes()
        return parse_dates(texts, self.given, serials=serials, name=self.name).take(codes)


def joined(parts: Sequence[Column]) -> Column:
    """Several columns as one key or date: "North, 00-14" or "2020, 53"."""

    def load() -> pa.ChunkedArray:
        texts = [texts.take(codes) for codes, texts in (part.keys() for part in parts)]
        whole = pc.binary_join_element_wise(*texts, ", ")
        return pa.chunked_array([pc.utf8_trim(whole, ", ")])

    return Column(",".join(part.name for part in parts), load, parts[0].given)
