"""What all the row selections of one table share: its columns, and where they came from."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data.cells import fold, is_text, matching, quote, tidy
from covjax.data.column import Column, joined
from covjax.data.conventions import Conventions, as_names
from covjax.errors import InputError


@dataclass(eq=False)
class Sheet:
    """A source's columns, found by name in any letter case, with a space for an underscore.

    Attributes:
        cells: gives the column at a position in the header.
        empty_rows: the numbers of the file's rows that have only empty cells.
        footer_rows: how many of the last rows sum up the others.
        index: the DataFrame's, if the source was one.
    """

    name: str
    header: Sequence[str]
    cells: Callable[[int], pa.ChunkedArray]
    row_numbers: np.ndarray
    given: Conventions
    separator: str | None = None
    digest: Callable[[], str] = str
    notes: tuple[str, ...] = ()
    empty_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    footer_rows: int = 0
    path: str | None = None
    index: pd.Index | None = None

    def __post_init__(self) -> None:
        self.all_rows = np.arange(len(self.row_numbers))
        names = tidy(pa.array(self.header, pa.string())).to_pylist()
        self.columns = [
            Column(
                name or f"Unnamed: {i}",
                partial(self.cells, i),
                self.given,
                self.separator,
                self._uses_mark,
            )
            for i, name in enumerate(names)
        ]
        self._found: dict[object, Column] = {}
        self._by_name: dict[str, list[Column]] = {}
        for column in self.columns:
            self._by_name.setdefault(_key(column.name), []).append(column)
        spelt = {
            option: [self._find(part).name for name in names for part in self.parts(name)]
            for option, names in (
                ("ignore", self.given.ignore),
                ("categories", self.given.categories),
            )
        }
        self.given = replace(self.given, ignore=spelt["ignore"], categories=spelt["categories"])

    @cached_property
    def sha256(self) -> str:
        return self.digest()

    def parts(self, name: object) -> list[str]:
        """The names that "A,B" or a list stands for, unless a column has that very name."""
        names = list(as_names(name))
        if len(names) == 1 and _key(names[0]) not in self._by_name:
            parts = names[0].split(",")
            return parts if all(_key(part) in self._by_name for part in parts) else names
        return names

    def has(self, name: object) -> bool:
        return all(_key(part) in self._by_name for part in self.parts(name) or [""])

    def find(self, name: object) -> Column:
        key = name if isinstance(name, str) else as_names(name)
        if key not in self._found:
            self._found[key] = self._join(name)
        return self._found[key]

    def _uses_mark(self, mark: str) -> bool:
        """Whether some column plainly has this decimal mark, as in 36,5."""
        samples = (column.cells()[:200].drop_null() for column in self.columns)
        decimals = rf"\s*-?\d+[{mark}]\d\d?\s*"
        return any(
            matching(one, decimals).mean() > 0.8 for one in samples if is_text(one) and len(one)
        )

    def asked_for(self) -> list[str]:
        """The columns that have been looked up so far."""
        return list(dict.fromkeys(column.name for column in self._found.values()))

    def _join(self, name: object) -> Column:
        columns = [self._find(part) for part in self.parts(name) or [""]]
        return columns[0] if len(columns) == 1 else joined(columns)

    def _find(self, name: str) -> Column:
        found = self._by_name.get(_key(name), [])
        if len(found) > 1:
            found = [column for column in found if column.name == name.strip()] or found
        if len(found) == 1:
            return found[0]
        if found:
            first, second = (self.columns.index(column) + 1 for column in found[:2])
            raise InputError(
                f"{self.name} has {len(found)} columns named {quote(name)} (columns {first} and "
                f"{second}). Rename or remove one."
            )
        names = {fold(column.name): column.name for column in self.columns}
        near = difflib.get_close_matches(fold(name), names, n=1)
        hint = f" Did you mean {quote(names[near[0]])}?" if near else ""
        if cut := [whole for key, whole in names.items() if key.startswith(f"{fold(name)},")]:
            hint = f" A list needs quotation marks around a name with a comma: '\"{cut[0]}\"'."
        listed = ", ".join(map(quote, [*names.values()][:12])) + (", …" if len(names) > 12 else ".")
        raise InputError(f"{self.name} has no column {quote(name)}.{hint} It has {listed}")


def _key(name: str) -> str:
    return fold(name).replace(" ", "_")
