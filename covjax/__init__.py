"""Train thousands of small epidemic models at once, and learn what they really show."""

import importlib
from typing import Any

# Names are imported on first use, so that `covjax --help` need not wait for JAX.
_HOMES = {
    "CNN": "models",
    "Fit": "training",
    "GRU": "models",
    "InputError": "errors",
    "LSTM": "models",
    "MLP": "models",
    "Recipe": "training",
    "Runner": "execution",
    "Stages": "training",
    "Status": "training",
    "Sweep": "execution",
    "Variant": "training",
    "branches": "analyses.branches",
    "compare": "analyses.compare",
    "configure": "execution",
    "fit": "training",
    "fit_in_parts": "execution",
    "fit_many": "execution",
    "forecast": "analyses.forecast",
    "load": "saving",
    "predict_many": "execution",
    "read_table": "data",
    "risk": "analyses.risk",
    "save": "saving",
    "score": "analyses.score",
    "search": "analyses.search",
    "submit": "analyses.hubs",
    "train": "studies",
}
_MODULES = ["data", "losses", "models", "training"]

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"covjax.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"covjax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'covjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
