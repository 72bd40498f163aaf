"""The columns and settings that are given to `compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from covjax.errors import InputError
from covjax.options import option


@dataclass(frozen=True, kw_only=True)
class Design:
    """See `compare` for each. Settings that do not go together raise `InputError`."""

    target: str
    group: str
    reference: str | None = None
    groups: Sequence[str] | None = None
    features: Sequence[str] | None = None
    derived: Sequence[str] | None = None
    unit: str | None = None
    time: str | None = None
    over: Literal["last", "mean"] = "last"
    coords: Sequence[str] | None = None
    block: str | None = None
    log: bool = False
    ratio: bool = False
    exposure: str | None = None
    linear: bool = False

    def __post_init__(self) -> None:
        if self.over not in ("last", "mean"):
            raise InputError(f"{option('over')} must be last or mean, not {self.over!r}.")
        if self.time and not self.unit:
            raise InputError(
                f"{option('time')} needs {option('unit')}, the column that says whose rows belong "
                "together."
            )
        if self.coords is not None and (isinstance(self.coords, str) or len(self.coords) != 2):
            raise InputError(
                f"{option('coords')} takes two columns, as in "
                f"{option('coords', ['longitude', 'latitude'])}."
            )
        if self.ratio and self.log:
            raise InputError(
                f"Choose {option('ratio', True)} for a ratio of risks, rates or means, or "
                f"{option('log', True)} for a ratio of geometric means, but not both."
            )
        if self.exposure and not self.ratio:
            raise InputError(
                f"{option('exposure')} is for a rate ratio. Add {option('ratio', True)}."
            )
