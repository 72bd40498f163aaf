"""Forecast hubs in the hubverse's layout: their rules, their files, and submissions to them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from covjax.analyses.hubs.submission import Submission, submit

__all__ = ["Submission", "submit"]


def __getattr__(name: str) -> Any:
    # On first use, because `score` reads hubs too, and needs no JAX.
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.submission"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
