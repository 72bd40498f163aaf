"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.data.cells import NO_VALUE, Parsed, among, matching
from covjax.options import option

_OTHER = {".": ",", ",": "."}
_SPACES = " \xa0\u2009\u202f'’"
# These have another value under each decimal mark.
_EITHER = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
_UNITS = ("%", "€", "$", "£", "¥", "EUR", "USD")
_UNIT = "|".join(map(re.escape, _UNITS))


def plain_numbers(cells: pa.ChunkedArray) -> np.ndarray | None:
    """The fast path: the values, if all cells are written as a program would write them."""
    try:
        if len(cells) > 10_000:
            cells[:100].cast(pa.float64())  # Arrow is slow to fail on a long column
        values = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    # Without any point there is no question, and texts like 1.5 prove a decimal point.
    pointed = any(b"." in bytes(chunk.buffers()[-1] or b"") for chunk in cells.chunks)
    proved = not pointed or matching(cells[:100], r".*\.(\d\d?|\d{4,})").sum() > 1
    return values if proved else None


def parse_numbers(
    texts: pa.Array, decimal: str | None, separator: str | None, file_uses: Callable[[str], bool]
) -> Parsed:
    """Distinct texts as numbers. 12% is 0.12, as a workbook stores it.

    Args:
        file_uses: whether another column has a decimal mark. That settles nothing, but it can
            call the format's habit into question.
    """
    filled = ~among(texts, NO_VALUE)
    unit = _shared_unit(texts.filter(filled & ~among(texts, ["0"])))
    digits = pc.replace_substring_regex(texts, rf"\pZ?{re.escape(unit)}\pZ?", "") if unit else texts
    found = _decimal_mark(digits, decimal, separator, file_uses)
    mark = found or "."
    valid = matching(digits, _pattern(mark))
    plain = pc.replace_substring_regex(digits.filter(valid), f"[{_OTHER[mark]}{_SPACES}+]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
    values = np.full(len(texts), np.nan)
    values[valid] = plain.cast(pa.float64()).to_numpy() / (100 if unit == "%" else 1)
    bare = (np.abs(values) > 0) & ~_has_unit(texts, unit)
    other_mark = ~valid & matching(digits, _pattern(_OTHER[mark]))
    not_a_number = (
        f"is not a number. Correct the cell, pass it to {option('missing')} if it stands for no "
        f"value, or pass the column to {option('categories')} if it holds labels"
    )
    ambiguous = (
        "could hold a decimal mark or a thousands mark, and the column's other numbers do not "
        f"settle it. Name the decimal mark with {option('decimal', '.')} or "
        f"{option('decimal', ',')}"
    )
    return (
        Parsed(np.where(bare, np.nan, values))
        .with_fault(filled & ~valid & ~other_mark, not_a_number)
        .with_fault(other_mark, f"lacks the decimal mark '{mark}' of the others. Correct it")
        .with_fault(bare, f"lacks the {unit} that the other numbers have. Write them all alike")
        .with_fault(matching(digits, _EITHER) & (not found), ambiguous)
    )


def nearly_numbers(texts: pa.Array) -> np.ndarray:
    """Which texts are a bound, such as <5, an amount, such as 5%, or an accountant's (5)."""
    digits = rf"[-+−]?[.,]?\d[\d.,{_SPACES}]*"
    amount = rf"(?:{_UNIT}) ?{digits}|{digits}(?:{_UNIT})"
    return matching(texts, rf"[<>≤≥]=? ?(?:{digits}|{amount})|{amount}|\({digits}\)|{digits}-")


def _pattern(decimal: str) -> str:
    """A number with this decimal mark. Thousands marks must stand every three digits."""
    mark = f"[{_OTHER[decimal]}{_SPACES}]"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+{indian}"
    point = re.escape(decimal)
    return rf"[-+−]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


def _decimal_mark(
    texts: pa.Array, given: str | None, separator: str | None, file_uses: Callable[[str], bool]
) -> str | None:
    """The column's decimal mark, from its own values and the file's format. None if it is open."""
    doubtful = texts.filter(matching(texts, _EITHER))
    point, comma = matching(texts, _pattern(".")), matching(texts, _pattern(","))
    votes = point.astype(int) - comma
    # Numbers like 1.234,5 or 0,123 prove their mark. A single 4.50 among many like 35.000 does
    # not, because it may be a typing error.
    sure = votes[matching(texts, r".*[.,].*[.,].*|[-+−]?0[.,].*")].sum()
    lone = abs(votes.sum()) == 1 and len(doubtful) > 1
    if lead := sure or (0 if lone else votes.sum()):
        return "." if lead > 0 else ","
    if given or not len(doubtful):
        return given or "."
    mark = doubtful[0].as_py()[-4]
    if matching(texts, r"[1-9]\d{0,2}").any() and not lone:
        # A column that has 7 does not pad its decimals with zeros, so its 1,200 is no 1.2.
        if separator in (";", None) and matching(doubtful, ".*0").any():
            return _OTHER[mark]
        if separator != "," or mark == ".":
            return None  # 987 beside 1.234 looks like a count
    habits = {(",", "."): ".", (",", ","): ".", (";", ","): ",", (None, "."): "."}
    usual = habits.get((separator, mark))
    return None if usual and file_uses(_OTHER[usual]) else usual


def _shared_unit(texts: pa.Array) -> str:
    """The per cent or currency sign that most of the texts have, or ""."""
    if not pc.any(pc.match_substring_regex(texts, _UNIT)).as_py():
        return ""
    return next((unit for unit in _UNITS if _has_unit(texts, unit).mean() > 0.5), "")


def _has_unit(texts: pa.Array, unit: str) -> np.ndarray:
    sign = re.escape(unit)
    return matching(texts, f"[-+−]?{sign}.*|.*{sign}")
