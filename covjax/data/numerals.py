"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.data.cells import NO_VALUE, Parsed, among, matching

Decimal = Literal[".", ","]

_GROUPING = {".": ",", ",": "."}
_SPACES = " \xa0\u2009\u202f'’"
_EITHER = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
_UNITS = ("%", "€", "$", "£", "¥", "EUR", "USD")
_UNIT = "|".join(map(re.escape, _UNITS))
_DIGITS = rf"[-+−]?[.,]?\d[\d.,{_SPACES}]*"
_COMMON_GAPS = pa.array(["NA", "N/A", "n/a", "None", "null"])
_NOT_A_NUMBER = "is not a number. Correct the cell, or empty it if the value is missing"
_OTHER_MARK = "is not written like the other numbers, whose decimal mark is"
AMBIGUOUS = (
    "could hold a decimal mark or a thousands mark, and the other numbers do not settle it. "
    "Name the decimal mark with --decimal '.' or --decimal ','"
)


def _pattern(decimal: str) -> str:
    """A number with this decimal mark. Thousands marks must stand every three digits."""
    mark = f"[{_GROUPING[decimal]}{_SPACES}]"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+{indian}"
    point = re.escape(decimal)
    return rf"[-+−]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


def plain_numbers(cells: pa.ChunkedArray) -> np.ndarray | None:
    """The fast path: the values, if every cell is written as a program would write it."""
    head = cells[:100]
    # Arrow is slow to fail on a long column, so the first cells say what is worth trying.
    if _cast(head) is not None and (values := _cast(cells)) is not None:
        return values
    return None if _cast(_without_gaps(head)) is None else _cast(_without_gaps(cells))


def _cast(cells: pa.ChunkedArray) -> np.ndarray | None:
    try:
        return cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _without_gaps(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(cells, _COMMON_GAPS), None, cells)


def points_may_group(cells: pa.ChunkedArray) -> bool:
    """Whether the points in a column of plain numbers may be thousands marks, as in 1.234."""
    if not any(b"." in text.to_pybytes() for text in _text_buffers(cells)):
        return False
    for part in (cells[:1000], cells[1000:]):
        if pc.any(has_point := pc.match_substring(part, ".")).as_py():
            return bool(undecided(part.filter(has_point)[:100]).mean() >= 0.5)
    return False


def _text_buffers(cells: pa.ChunkedArray) -> Iterator[pa.Buffer]:
    """The cells' text end to end, which is far quicker to search than cell by cell."""
    return filter(None, (chunk.buffers()[-1] for chunk in cells.chunks))


def _lead(texts: pa.Array) -> int:
    """How many more texts need a decimal point than a decimal comma: 1.5 does, 1.500 does not."""
    if not _has_marks(texts):
        return 0
    point, comma = matching(texts, _pattern(".")), matching(texts, _pattern(","))
    # A stray "1.2" among names or dates says nothing about the file's numbers.
    if 2 * np.sum(point | comma) <= np.sum(~among(texts, NO_VALUE)):
        return 0
    return int(np.sum(point & ~comma)) - int(np.sum(comma & ~point))


def _has_marks(texts: pa.Array) -> bool:
    return any(pc.any(pc.match_substring(texts, mark)).as_py() for mark in _GROUPING)


def shown_decimal(columns: Iterable[pa.Array], margin: int = 0) -> Decimal | None:
    """The decimal mark that most telling cells use, if it leads by more than the margin."""
    lead = sum(map(_lead, columns))
    return None if abs(lead) <= margin else "." if lead > 0 else ","


def decimal_from_zeros(texts: pa.Array) -> Decimal | None:
    """Whoever writes 7 and not 7,000 for seven does not write 1,200 for 1.2."""
    padded = texts.filter(matching(texts, r"[-+−]?[1-9]\d{0,2}[.,]\d\d0"))
    if not len(padded) or not matching(texts, r"[1-9]\d{0,2}").any():
        return None
    return "." if "," in padded[0].as_py() else ","


def has_stray_wholes(texts: pa.Array) -> bool:
    """Whether whole numbers stand among three decimals, as 987 beside 1.234, with no 1.5 or 0.25.

    Decimals seldom look so, unless they are `simple_fractions`.
    """
    return bool(matching(texts, r"[1-9]\d{0,2}").any())


def simple_fractions(doubtful: pa.Array) -> bool:
    """Whether all are thirds, sevenths or eighths, such as the weekly means 12.143 and 9.286."""
    digits = pc.utf8_slice_codeunits(doubtful, -3).cast(pa.int64()).to_numpy()
    fractions = (np.round(1000 * np.arange(parts) / parts) for parts in (6, 7, 8, 9))
    return bool((digits % 10).all() and any(np.isin(digits, one).all() for one in fractions))


def undecided(texts: pa.Array) -> np.ndarray:
    """Which texts, like 1,234, have a different value under each decimal mark."""
    return matching(texts, _EITHER)


def nearly_numbers(texts: pa.Array) -> np.ndarray:
    """Which texts are a bound, such as <5, or an amount, such as 5%."""
    amount = rf"(?:{_UNIT}) ?{_DIGITS}|{_DIGITS}(?:{_UNIT})"
    return matching(texts, rf"[<>≤≥]=? ?(?:{_DIGITS}|{amount})|{amount}")


def with_word(texts: pa.Array) -> np.ndarray:
    """Which texts are a number and a unit of measurement, such as 72.5 kg."""
    # Without a space or a decimal mark, as in 12a, it may be an id.
    return matching(texts, r"[-+−]?\d+(?:[.,]\d+\pZ?|\pZ)[\pL°/²³]{1,8}")


def shared_unit(texts: pa.Array) -> str:
    """The per cent or currency sign that most of the filled texts have, or ""."""
    filled = texts.filter(~among(texts, (*NO_VALUE, "0")))
    if not pc.any(pc.match_substring_regex(filled, _UNIT)).as_py():
        return ""
    return next((unit for unit in _UNITS if _has_unit(filled, unit).mean() > 0.5), "")


def _has_unit(texts: pa.Array, unit: str) -> np.ndarray:
    sign = re.escape(unit)
    return matching(texts, f"[-+−]?{sign}.*|.*{sign}")


def without_unit(texts: pa.Array, unit: str) -> pa.Array:
    gap = "[ \xa0\u2009\u202f]?"
    return pc.replace_substring_regex(texts, gap + re.escape(unit) + gap, "", max_replacements=1)


def in_unit(parsed: Parsed, texts: pa.Array, unit: str) -> Parsed:
    """Numbers whose `texts` had a unit. 12% is 0.12, as a workbook stores it."""
    bare = (np.abs(parsed.values) > 0) & ~_has_unit(texts, unit)
    values = np.where(bare, np.nan, parsed.values / (100 if unit == "%" else 1))
    problem = f"lacks the {unit} that the other numbers have. Write them all alike"
    return Parsed(values, parsed.faults).with_fault(bare, problem)


def parse_numbers(texts: pa.Array, decimal: Decimal) -> Parsed:
    valid = matching(texts, _pattern(decimal))
    digits = pc.replace_substring_regex(
        texts.filter(valid), f"[{_GROUPING[decimal]}{_SPACES}+]", ""
    )
    digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "−", "-")
    values = np.full(len(texts), np.nan)
    values[valid] = digits.cast(pa.float64()).to_numpy()
    bad = ~valid & ~among(texts, NO_VALUE)
    other_mark = bad & matching(texts, _pattern(_GROUPING[decimal]))
    return (
        Parsed(values)
        .with_fault(bad & ~other_mark, _NOT_A_NUMBER)
        .with_fault(other_mark, f"{_OTHER_MARK} '{decimal}'. Correct the cell, or pass --decimal")
    )
