"""What a run used of a table, and by name what it did not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from covjax.data.table import Table
from covjax.options import option

# These keep a note to a line or two. The summary has more.
_SHOWN, _RANGES_SHOWN = 12, 6


@dataclass(frozen=True)
class Usage:
    """The record that every analysis gives of its table.

    Attributes:
        table: the rows that were used.
        roles: each used column's role, such as "target" or "feature".
        reasons: why a column was left out, where that is not for want of being named.
    """

    table: Table
    roles: dict[str, str]
    reasons: dict[str, str] = field(default_factory=dict)

    @property
    def columns_left_out(self) -> dict[str, str]:
        table = self.table
        used = {part for name in self.roles if table.has(name) for part in table.parts(name)}
        unused = {
            n: self.reasons.get(n, "no option names it") for n in table.columns if n not in used
        }
        ignored = dict.fromkeys(table.conventions.ignore, f"it is in {option('ignore')}")
        return unused | {name: why for name, why in ignored.items() if name not in used}

    def summary(self) -> dict[str, Any]:
        return {
            "rows_read": self.table.rows_read,
            "rows_used": len(self.table),
            "rows_left_out": [
                {"reason": why, "count": len(rows), "rows": ", ".join(_ranges(rows, 1000))}
                for why, rows in self.table.left_out
            ],
            "columns": dict(self.roles),
            "columns_left_out": self.columns_left_out,
            "notes": list(self.table.notes),
        }

    def notes(self) -> list[str]:
        """The same in sentences, for the terminal and the page."""
        roles = "; ".join(f"{role}: {listed(names)}" for role, names in _by_value(self.roles))
        notes = [f"Used {len(self.table):,} of {self.table.rows_read:,} rows; {roles}."]
        notes += self.table.notes
        for why, rows in self.table.left_out:
            where = f"row{'s' * (len(rows) > 1)} {', '.join(_ranges(rows, _RANGES_SHOWN))}"
            notes.append(f"Rows left out because {why}: {len(rows):,} ({where}).")
        if unused := _by_value(self.columns_left_out):
            reasons = "; ".join(f"{listed(names)} ({why})" for why, names in unused)
            notes.append(f"Columns left out: {reasons}.")
        return notes


def listed(names: list[str]) -> str:
    """Names for a sentence. The summary has all of them."""
    more = len(names) - _SHOWN
    return ", ".join(names[:_SHOWN]) + f" and {more:,} more" * (more > 0)


def _by_value(mapping: Mapping[str, str]) -> list[tuple[str, list[str]]]:
    values = dict.fromkeys(mapping.values())
    return [(value, [key for key in mapping if mapping[key] == value]) for value in values]


def _ranges(rows: np.ndarray, most: int) -> list[str]:
    """Row numbers as ranges.

    >>> _ranges(np.array([9, 2, 3, 4, 20]), most=2)
    ['2–4', '9', '…']
    """
    rows = np.sort(rows)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1)[:most] + 1)
    texts = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:most]]
    return texts + ["…"] * (len(runs) > most)
