"""Saving a benchmark's results as JSON and a chart, with the machine that gave them."""

import contextlib
import json
import os
import platform
from collections.abc import Callable
from importlib import metadata, util
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from benchmarks.timing import PLATFORM, measure
from covjax.reports.figures import GREY
from covjax.reports.report import Figure

_LIBRARIES = "covjax", "jax", "torch", "keras", "scikit-learn", "pandas"
_JAX_DEVICE = "import jax; d = jax.devices()[0]; print(d.platform, d.device_kind)"
_TORCH_DEVICE = "import torch; print('gpu' if torch.cuda.is_available() else 'cpu')"


class Machine(NamedTuple):
    platform: str
    device: str
    cores: int
    versions: dict[str, str]

    @classmethod
    def find(cls) -> "Machine":
        """Asked of other processes, so that this one holds no GPU memory."""
        kind, device = measure(["-c", _JAX_DEVICE]).output.strip().split(" ", 1)
        if util.find_spec("torch") and measure(["-c", _TORCH_DEVICE]).output.strip() != kind:
            raise SystemExit(
                "Only one of JAX and PyTorch finds the GPU. Install both for CUDA, or time the "
                "CPU with CUDA_VISIBLE_DEVICES=''."
            )
        os.environ[PLATFORM] = kind
        versions = {"python": platform.python_version()}
        for name in _LIBRARIES:
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
        return cls(kind, device, joblib.cpu_count(), versions)


def publish(
    folder: Path,
    machine: Machine,
    table: pd.DataFrame,
    draw: Callable[[Any], None],
    inches: tuple[float, float],
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    found = {"machine": machine._asdict(), "results": json.loads(table.to_json(orient="index"))}
    (folder / "results.json").write_text(json.dumps(found, indent=2) + "\n")
    (folder / "chart.png").write_bytes(Figure("chart", "", draw, inches).drawn().png())


def ratio_bars(axes: Any, ratios: pd.DataFrame) -> None:
    """A bar from 1× for each row and column, with the goal of 2× marked."""
    height = 0.8 / len(ratios.columns)
    for i, (name, values) in enumerate(ratios.items()):
        places = np.arange(len(values)) - 0.4 + (i + 0.5) * height
        bars = axes.barh(places, values.fillna(1) - 1, height, left=1, label=name)
        labels = ["" if np.isnan(value) else f"{value:.2f}"[:4].rstrip(".") for value in values]
        axes.bar_label(bars, labels, padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvline(2, color=GREY, linestyle=":", zorder=0)
    known = np.append(ratios.stack().dropna().to_numpy(float), [1, 2])
    axes.set(
        xscale="log", xlim=(known.min() / 1.6, known.max() * 1.6), ylim=(len(ratios) - 0.5, -0.5)
    )
    axes.set_yticks(range(len(ratios)), ratios.index)
    axes.set_xlabel("the fastest peer's time ÷ covjax's")
