"""Quantile forecasts of daily, weekly or monthly series, with a backtest."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from covjax.analyses.forecast.analysis import MODELS, forecast
    from covjax.analyses.forecast.model import ForecastModel
    from covjax.analyses.forecast.results import Forecasts

__all__ = ["MODELS", "ForecastModel", "Forecasts", "forecast"]


def __getattr__(name: str) -> Any:
    # On first use, because `score` shares this package's panels and baselines but needs no JAX.
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.analysis"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
