"""The model families. Each file here that holds a `Family` adds one."""

import importlib
import pkgutil
from typing import Any, NamedTuple

from covjax.analyses.search.families.record import Family, Params, Setup, Weights

__all__ = ["FAMILIES", "Candidate", "Family", "Params", "Setup", "Weights"]


def _discover() -> dict[str, Family]:
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    values = (value for name in names for value in vars(importlib.import_module(name)).values())
    found = sorted((one for one in values if isinstance(one, Family)), key=lambda one: one.rank)
    return {family.name: family for family in found}


FAMILIES = _discover()


class Candidate(NamedTuple):
    """A family's name, and values for its settings."""

    model: str
    params: Params

    @property
    def family(self) -> Family:
        return FAMILIES[self.model]

    def filled(self) -> Params:
        """Every setting, with defaults for those that were not given."""
        defaults = {name: setting.default for name, setting in self.family.settings.items()}
        return defaults | self.params

    def effective(self) -> "Candidate":
        """The settings that can change the fit. Candidates that agree in them are one model."""
        params = self.filled()
        unread = self.family.unread(params)
        return Candidate(self.model, {k: v for k, v in params.items() if k not in unread})

    def key(self) -> tuple[Any, ...]:
        return self.model, *self.params.items()

    def complexity(self) -> tuple[float, ...]:
        """A sort key that puts simpler models first."""
        return self.family.rank, *self.family.complexity(self.filled())
