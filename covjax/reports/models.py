"""What a saved model shows of itself: its settings, and its predictions for some rows."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from covjax.data import Encoding, Table, TableLike, as_table
from covjax.data.usage import Usage, listed
from covjax.reports.figures import COLOURS
from covjax.reports.report import Figure, Report, number
from covjax.results import SavedModel

# These keep the figure legible.
_MOST_PANELS, _MOST_LABELS, _MOST_POINTS = 6, 20, 3000


def description(model: SavedModel) -> Report:
    """The model's fields that can be said in a line. Weights cannot, and are left out."""
    fields = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}  # type: ignore[arg-type]
    settings = [
        ("inputs" if isinstance(value, Encoding) else name.replace("_", " "), text)
        for name, value in fields.items()
        if (text := _in_words(value))
    ]
    return Report(
        title=_title(model),
        findings=["Its predict(table) applies it to new rows, matching columns by name."],
        table=pd.DataFrame(settings, columns=["setting", "value"]),
        summary=dict(settings),
    )


def applied(model: SavedModel, rows: TableLike) -> Report:
    """The description, with the predictions for `rows` as a file and a figure."""
    table = as_table(rows)
    predictions = model.predict(table)
    unneeded = dict.fromkeys(table.columns, "the model does not need it")
    usage = Usage(table, dict.fromkeys(table.columns_read, "input"), unneeded)
    made = int(predictions["prediction"].notna().sum())
    caption = "The predictions, and how they go with each input. That shows no cause."
    inputs = _inputs(model, table, predictions)
    draw = functools.partial(_draw, predictions["prediction"].reset_index(drop=True), inputs)
    notice = getattr(model, "notice", None)
    return dataclasses.replace(
        description(model),
        title=f"{_title(model)} applied to {table.name}",
        findings=[f"{made:,} predictions are in predictions.csv.", *filter(None, [notice])],
        files={"predictions.csv": predictions},
        model=model,
        notes=usage.notes(),
        opening=Figure("predictions", caption, draw, (9, 2.8 * (1 + len(inputs) // 3))),
    )


def _title(model: SavedModel) -> str:
    """The class's name as words, such as "Search model"."""
    return re.sub(r"\B([A-Z])", r" \1", type(model).__name__).capitalize()


def _in_words(value: Any) -> str:
    """A plain value as text, and "" for anything else."""
    if isinstance(value, Encoding):
        value = [feature.column for feature in value.features]
    if isinstance(value, str | int):
        return str(value)
    if isinstance(value, float):
        return number(value)
    if isinstance(value, Mapping):
        items = {key: _in_words(item) for key, item in value.items()}
        plain = all(isinstance(item, str | int | float | list | tuple) for item in value.values())
        return listed([f"{key}={text}" for key, text in items.items() if text]) if plain else ""
    if type(value) in (list, tuple) and all(isinstance(item, str | int) for item in value):
        return listed([str(item) for item in value])
    return ""


def _inputs(model: SavedModel, table: Table, predictions: pd.DataFrame) -> dict[str, np.ndarray]:
    """The model's first numeric inputs, if it makes one prediction from each row's own."""
    encoding = getattr(model, "encoding", None)
    if not isinstance(encoding, Encoding):
        return {}
    names = [feature.column for feature in encoding.features if feature.kind == "number"]
    values = pd.DataFrame({name: table.readable(name) for name in names[: _MOST_PANELS - 1]})
    if values.empty or len(aligned := table.aligned(values)) != len(predictions):
        return {}
    return {name: aligned[name].to_numpy(float) for name in values if name != "row"}


def _draw(predictions: pd.Series, inputs: dict[str, np.ndarray], canvas: Any) -> None:
    count = 1 + len(inputs)
    first, *others = (
        canvas.add_subplot(-(-count // 3), min(count, 3), place + 1) for place in range(count)
    )
    known = predictions.dropna()
    if pd.api.types.is_float_dtype(predictions):
        first.hist(known[np.isfinite(known)], 30, color=COLOURS[0])
    else:
        counts = known.astype(str).value_counts().head(_MOST_LABELS)
        first.bar(counts.index, counts, color=COLOURS[0])
    first.set(xlabel="prediction", ylabel="rows")
    shown = known.iloc[:: 1 + len(known) // _MOST_POINTS]
    for axes, (name, values) in zip(others, inputs.items(), strict=True):
        axes.scatter(values[shown.index], shown, 8, alpha=0.6, linewidths=0)
        axes.set(xlabel=name, ylabel="prediction")
