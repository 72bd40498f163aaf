"""The migration of format 1, which covjax 0.1.0 wrote. Its tags were class names."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

_TAGS = {
    "MLP": "mlp",
    "CNN": "cnn",
    "LSTM": "lstm",
    "GRU": "gru",
    "QuantileNetwork": "quantile network",
    "Experts": "experts",
    "Network": "network",
    "Fit": "fit",
    "Scaler": "scaler",
    "Expansion": "expansion",
    "Ensemble": "ensemble",
    "Feature": "feature",
    "Encoding": "encoding",
    "CompareModel": "compare model",
    "BranchModel": "branch model",
    "SearchModel": "search model",
    "ForecastModel": "forecast model",
    "RiskModel": "risk model",
    "GermanyModel": "germany model",
    "VaccinationModel": "vaccination model",
    "ChinaModel": "china model",
}
# Training leaves none of these arrays zero throughout.
_NEVER_ZERO = {"epochs", "columns", "kernel", "bias", "scale", "spread", "span", "dual"}


def migrate(model: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The content of `model.json` as format 2 has it. Any new arrays are added to `arrays`."""
    if isinstance(model, list):
        return [migrate(item, arrays) for item in model]
    if not isinstance(model, dict):
        return model
    tag, value = _TAGS.get(model["type"], model["type"]), model["value"]
    if not isinstance(value, dict):
        return {"type": tag, "value": migrate(value, arrays)}
    fields = {name: migrate(item, arrays) for name, item in value.items()}
    if tag == "branch model":
        fields["scaler"] = _scaler(fields.pop("centre"), fields.pop("spread"))
    elif tag == "china model":
        fields["scaler"] = _scaler(fields.pop("low"), fields.pop("span"))
    elif tag == "ensemble":
        for side in "input", "target":
            units = fields.pop(f"{side}_units")["value"]  # one array of two rows
            names = f"{units} center", f"{units} scale"
            arrays.update(zip(names, arrays[units], strict=True))
            fields[f"{side}_scaler"] = _scaler(*({"type": "array", "value": n} for n in names))
    return {"type": tag, "value": fields}


def _scaler(center: Any, scale: Any) -> dict[str, Any]:
    return {"type": "scaler", "value": {"center": center, "scale": scale}}


def ends_in_zeros(model: Any, weights: bytes) -> bool:
    """Whether the file of `weights` has lost its end, as after a crash or an unfinished copy.

    There is no checksum, and some weights are rightly zero. So the zeros at the end must cover
    an array that cannot be.
    """
    zeros = len(weights) - len(weights.rstrip(b"\0"))
    header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
    spans = {name: about["data_offsets"] for name, about in header.items()}
    first_zero = max((end for _, end in spans.values()), default=0) - zeros
    fields = list(_fields(model))
    # Only a LASSO, or a model that is kept positive, can put every coefficient at zero.
    shrinks = ("family", "lasso") in fields or ("positive", True) in fields
    never_zero = _NEVER_ZERO if shrinks else {*_NEVER_ZERO, "coefficients"}
    return any(
        first_zero <= spans[value["value"]][0] < spans[value["value"]][1]
        for name, value in fields
        if name in never_zero and isinstance(value, dict) and value["type"] == "array"
    )


def _fields(model: Any) -> Iterator[tuple[str, Any]]:
    """The name and content of every field, at any depth."""
    value = model["value"] if isinstance(model, dict) else model
    if isinstance(value, dict):
        yield from value.items()
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _fields(item)
