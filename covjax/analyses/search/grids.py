"""From a preset, a TOML file or a dictionary to checked candidates."""

import dataclasses
import difflib
import itertools
import math
import os
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np

from covjax.analyses.search.families import FAMILIES, Candidate
from covjax.analyses.search.outcomes import Outcome
from covjax.analyses.search.presets import COMPACT, MODULE, PAPER
from covjax.data.conventions import as_names
from covjax.errors import InputError
from covjax.options import option

GridLike = str | os.PathLike | Mapping[str, Any]

BLEND = "blend"
# These limits are judgements. They refuse a mistaken grid before it takes hours.
MAX_CANDIDATES = 200_000
MAX_PROGRAMS = 500
_MAX_FILE_BYTES = 2**20
_PRESETS = {"compact": COMPACT, "paper": PAPER}
# Beyond this many rows, the compact grid skips SVR unless it is asked for by name. A judgement.
# It would take longer than all the rest of that grid.
_SVR_ROWS_UNASKED = 3_000


class Grid(NamedTuple):
    """The candidates as they were named, and the distinct models among them.

    Attributes:
        fitted_as: each candidate's position in `distinct`, or -1 if it is skipped.
        reasons: why a candidate is skipped, or "".
    """

    candidates: list[Candidate]
    distinct: list[Candidate]
    fitted_as: np.ndarray
    reasons: list[str]


def make_grid(
    source: GridLike,
    rows: int,
    models: Sequence[str] | None = None,
    module: nn.Module | None = None,
    outcome: Outcome = Outcome(),  # noqa: B008 (a tuple, which nothing can change)
) -> Grid:
    """Expand a grid for data of so many `rows`, keeping only the families in `models`."""
    spec = _pool(outcome, rows, models) if source == BLEND else _read(source)
    parts = _parts(spec, models, module)
    count = sum(math.prod(map(len, axes.values())) for _, axes in parts)
    if count > MAX_CANDIDATES:
        raise InputError(
            f"The grid has {count:,} candidates, and a search takes at most {MAX_CANDIDATES:,}. "
            "List fewer values, or search a coarse grid first and a fine one around its winner."
        )
    candidates = [
        Candidate(model, dict(zip(axes, values, strict=True)))
        for model, axes in parts
        for values in itertools.product(*axes.values())
    ]
    is_unasked = source == "compact" and models is None
    grid = _merge(candidates, [_objection(one, rows, outcome, is_unasked) for one in candidates])
    _check_programs(grid.distinct)
    return grid


def default_grid(models: Sequence[str] | None, module: nn.Module | None) -> str:
    """The blend, unless the user asks only for families that take no part in it."""
    if models is None:
        return BLEND if module is None else "compact"
    unpooled = {name for name, family in FAMILIES.items() if not family.pool}
    return "compact" if unpooled.issuperset(as_names(models)) else BLEND


def _pool(outcome: Outcome, rows: int, models: Sequence[str] | None) -> Mapping[str, Any]:
    """The blend's candidates. Families that `models` adds bring those of the compact grid."""
    pool = {name: one.pool(outcome, rows) for name, one in FAMILIES.items() if one.pool}
    return pool if models is None else COMPACT | pool


def _read(source: GridLike) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if source in _PRESETS:
        return _PRESETS[str(source)]
    path = Path(source).expanduser()
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"{path} is over 1 MiB, too large for a grid. List fewer values.")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read the grid {path}: {error.strerror}. "
            "Give blend, compact, paper or a TOML file."
        ) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct the file.") from None


def _parts(
    spec: Mapping[str, Any], models: Sequence[str] | None, module: nn.Module | None
) -> list[tuple[str, dict[str, list[Any]]]]:
    """Each family's tables, as the values to try for each setting."""
    for model in spec:
        _require_known(model, FAMILIES, "model")
    if module is not None:
        spec = {"module": MODULE, **spec}
    elif "module" in spec:
        raise InputError("The grid's module table needs a Flax module: covjax.search(module=…).")
    chosen = list(spec if models is None else as_names(models))
    for model in chosen:
        _require_known(model, spec, "model in this grid")
    parts = [
        (model, _axes(model, table, module))
        for model, tables in spec.items()
        if model in chosen
        for table in (tables if isinstance(tables, list) else [tables])
    ]
    if not parts:
        raise InputError("The grid has no models. Add a table such as [linear] or [mlp].")
    return parts


def _axes(model: str, table: Any, module: nn.Module | None) -> dict[str, list[Any]]:
    if not isinstance(table, Mapping):
        raise InputError(f"In the grid, {model} must be a table of settings: [{model}].")
    settings, axes = FAMILIES[model].settings, {}
    fields = [f.name for f in dataclasses.fields(module)] if module and model == "module" else []
    for name, given in table.items():
        _require_known(name, [*settings, *fields], f"{model} setting")
        values = given if isinstance(given, list | tuple | range | np.ndarray) else [given]
        axes[name] = [_plain(value) for value in values]
        if not axes[name]:
            raise InputError(f"The grid lists no value for {model}.{name}. Add one, or drop it.")
        if name == "hidden_layer_sizes":
            axes[name] = [v if isinstance(v, tuple) else (v,) for v in axes[name]]
        for value in axes[name] if name in settings else ():
            if not settings[name].allows(value):
                expected = settings[name].expected
                raise InputError(f"In the grid, {model}.{name} must be {expected}, not {value!r}.")
    return axes


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def _require_known(name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        near = difflib.get_close_matches(str(name), list(known), n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise InputError(
            f"There is no {what} named {name!r}.{hint} Choose from {', '.join(known)}."
        )


def _objection(candidate: Candidate, rows: int, outcome: Outcome, is_unasked: bool) -> str:
    """Why a candidate is skipped, or ""."""
    if len(outcome.labels) > 2 and not candidate.family.takes_classes:
        others = ", ".join(name for name, family in FAMILIES.items() if family.takes_classes)
        return f"{candidate.model} cannot predict several classes, as {others} can"
    if is_unasked and candidate.model == "svr" and rows > _SVR_ROWS_UNASKED:
        limit = f"SVR is too slow beyond {_SVR_ROWS_UNASKED:,} rows"
        return f"{limit}, unless {option('models')} or your own grid names it"
    return candidate.family.objection(candidate.params, rows)


def _merge(candidates: list[Candidate], reasons: list[str]) -> Grid:
    positions: dict[Any, int] = {}
    fitted_as = np.full(len(candidates), -1)
    for i, (candidate, reason) in enumerate(zip(candidates, reasons, strict=True)):
        if not reason:
            fitted_as[i] = positions.setdefault(candidate.effective().key(), len(positions))
    if not positions:
        raise InputError(f"No candidate can be fitted: {reasons[0]}. Add another to the grid.")
    distinct = [Candidate(model, dict(params)) for model, *params in positions]
    return Grid(candidates, distinct, fitted_as, reasons)


def _check_programs(distinct: list[Candidate]) -> None:
    programs = {
        Candidate(one.model, program(one.params)).key()
        for one in distinct
        if (program := one.family.program)
    }
    if len(programs) > MAX_PROGRAMS:
        raise InputError(
            f"The grid has {len(programs):,} kinds of network to compile, and a search takes at "
            f"most {MAX_PROGRAMS}. List fewer layer sizes, batch sizes or stopping rules."
        )
