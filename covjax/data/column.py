"""One column, typed by its own values and the file's format, and only on request."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covjax.data.cells import Parsed, among, is_text, matching, spell_all, tidy
from covjax.data.conventions import Conventions
from covjax.data.dates import parse_dates
from covjax.data.numerals import parse_numbers, plain_numbers

Method = TypeVar("Method", bound=Callable[..., Any])

_NUMBER_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)


class CodedTexts(NamedTuple):
    """A column as its distinct texts, and each row's position among them. Missing is ""."""

    codes: np.ndarray
    texts: pa.Array

    def respelt(self, texts: pa.Array) -> "CodedTexts":
        """The column with other texts, of which some may now be equal."""
        merged = texts.dictionary_encode()
        if len(merged.dictionary) == len(texts):
            return CodedTexts(self.codes, texts)
        return CodedTexts(merged.indices.to_numpy()[self.codes], merged.dictionary)


def _once(method: Method) -> Method:
    """Remember a method's results. On Python 3.11, `cached_property` holds up other threads."""

    def remembered(self: "Column", *arguments: bool) -> Any:
        if (method, arguments) not in self.known:
            self.known[method, arguments] = method(self, *arguments)
        return self.known[method, arguments]

    return remembered  # type: ignore[return-value]


class Column:
    """The whole column is parsed at once, so a cell has one value in every selection of rows."""

    def __init__(
        self,
        name: str,
        load: Callable[[], pa.ChunkedArray],
        given: Conventions,
        separator: str | None = None,
        file_uses: Callable[[str], bool] = lambda mark: False,
    ) -> None:
        self.name, self.load, self.given, self.separator = name, load, given, separator
        self.file_uses = file_uses
        self.known: dict[object, Any] = {}

    @_once
    def cells(self) -> pa.ChunkedArray:
        return self.load()

    def without_codes(self) -> CodedTexts:
        """The column as written, with the user's codes for a missing value as empty texts."""
        codes, texts = self.written()
        if not self.given.missing:
            return CodedTexts(codes, texts)
        coded = among(texts, [code.lower() for code in self.given.missing])
        return CodedTexts(codes, pc.if_else(coded, "", texts))

    @_once
    def written(self) -> CodedTexts:
        # Each chunk has the whole dictionary, which `combine_chunks` would compare for each.
        chunks = self.cells().dictionary_encode().chunks
        texts = pa.concat_arrays([tidy(spell_all(chunks[-1].dictionary)), pa.array([""])])
        codes = [chunk.indices.fill_null(len(texts) - 1).to_numpy() for chunk in chunks]
        return CodedTexts(np.concatenate(codes, dtype=np.intp), texts).respelt(texts)

    @_once
    def keys(self) -> CodedTexts:
        """Among codes of digits, 01001, 1001 and 1001.0 are one key, in its longest spelling."""
        written = self.written()
        if not is_text(self.cells()) or not matching(written.texts, r"(\d+(\.0+)?)?").all():
            return written
        if not matching(written.texts, r"0\d.*|.*\..*").any():
            return written
        digits = written.texts.to_pandas().str.replace(r"\.0+$", "", regex=True)
        value = digits.str.lstrip("0").where(digits != "", "none")
        # Where two spellings both have leading zeros, as the state 01 and the county 00001 do,
        # no spreadsheet has stripped any, and they are different keys.
        padded = digits.str.startswith("0").groupby(value).transform("sum")
        longest = digits.str.len().groupby(value).transform("idxmax")
        spelt = np.where(padded > 1, digits, digits[longest])
        return written.respelt(pa.array(spelt, pa.string()))

    @_once
    def numbers(self) -> Parsed:
        cells = self.cells()
        if any(check(cells.type) for check in _NUMBER_TYPES):
            parsed = Parsed(cells.cast(pa.float64(), safe=False).to_numpy())
        elif is_text(cells) and (values := plain_numbers(cells)) is not None:
            parsed = Parsed(values)
        else:
            codes, texts = self.without_codes()
            parsed = parse_numbers(texts, self.given.decimal, self.separator, self.file_uses)
            parsed = parsed.take(codes)
        if not self.given.missing:
            return parsed
        coded = np.isin(parsed.values, pd.to_numeric(self.given.missing, errors="coerce"))
        return parsed._replace(values=np.where(coded, np.nan, parsed.values))

    @_once
    def dates(self, serials: bool) -> Parsed:
        codes, texts = self.without_codes()
        return parse_dates(texts, self.given, serials=serials, name=self.name).take(codes)


def joined(parts: Sequence[Column]) -> Column:
    """Several columns as one key or date: "North, 00-14" or "2020, 53"."""

    def load() -> pa.ChunkedArray:
        texts = [texts.take(codes) for codes, texts in (part.keys() for part in parts)]
        whole = pc.binary_join_element_wise(*texts, ", ")
        if all(matching(part.keys().texts, r"\d*").all() for part in parts):
            # A year without its week is no time at all.
            return pa.chunked_array([pc.if_else(matching(whole, r"\d+(, \d+)+"), whole, None)])
        short = pc.utf8_trim(whole, ", ")
        distinct = len(short.unique()) == len(whole.unique())
        return pa.chunked_array([short if distinct else whole])

    return Column(",".join(part.name for part in parts), load, parts[0].given)
