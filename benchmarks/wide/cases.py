"""Each feature on a small and a large input. They differ in size from the studies."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from benchmarks.wide import peers
from benchmarks.wide.files import MODEL, TABLE, TRUTH


class Case(NamedTuple):
    """`inputs` names a function of `benchmarks.wide.inputs`, followed by its arguments."""

    inputs: tuple[Any, ...]
    command: list[str] | None
    twin: Callable[[Any], Any]
    """The Python call, given a runner."""
    peers: Mapping[str, Callable[[], Any]]


def _replays(*contenders: str) -> dict[str, Callable[[], None]]:
    return {name: functools.partial(peers.networks, name) for name in contenders}


_ENSEMBLES = _replays("PyTorch, eager ensemble", "PyTorch, compiled ensemble")


def _analysis(name: str, inputs: tuple[Any, ...], rivals: Any, **options: Any) -> Case:
    def twin(runner: Any) -> Any:
        import covjax

        settings = options if name in ("score", "risk") else options | {"runner": runner}
        return getattr(covjax, name)(TABLE, **settings)

    flags = (f"--{k}={','.join(v) if isinstance(v, list) else v}" for k, v in options.items())
    return Case(inputs, [name, TABLE, *flags], twin, rivals)


def _compare(units: int, features: int, days: int) -> Case:
    options = {"target": "y", "group": "region", "unit": "unit", "coords": ["lon", "lat"]}
    time = {"time": "day"} if days > 1 else {}
    return _analysis("compare", ("groups", units, features, days), _ENSEMBLES, **options, **time)


def _branches(*size: int) -> Case:
    return _analysis("branches", ("branches", *size), _ENSEMBLES, target="y")


def _search(*size: int) -> Case:
    rivals = {"scikit-learn": peers.grid_search}
    return _analysis("search", ("regression", *size), rivals, target="y", metric="mae")


def _forecast(series: int, days: int, horizon: int) -> Case:
    rivals = {
        "statsforecast": functools.partial(peers.autoets, horizon),
        "neuralforecast": functools.partial(peers.neuralforecast, horizon),
    }
    columns = {"target": "cases", "time": "date", "unit": "location"}
    return _analysis("forecast", ("counts", series, days), rivals, **columns, horizon=horizon)


def _score(*size: int) -> Case:
    rivals = {"pandas": peers.weighted_interval_score}
    return _analysis("score", ("forecasts", *size), rivals, truth=TRUTH)


def _risk(rows: int) -> Case:
    return _analysis("risk", ("people", rows), {"scikit-learn": peers.risks})


def _predict(*size: int) -> Case:
    def twin(_: Any) -> Any:
        import covjax

        return covjax.load(MODEL).predict(TABLE)

    rivals = {"scikit-learn": peers.predictions}
    return Case(("new_rows", *size), ["predict", MODEL, TABLE], twin, rivals)


def _networks(network: str, hidden: tuple[int, ...], **fields: int) -> Case:
    def twin(runner: Any) -> Any:
        from benchmarks.networks.workloads import Workload, by_covjax

        return by_covjax(Workload(network, hidden, **fields), runner)()

    own = _replays("PyTorch, own layers") if network != "mlp" else {}
    return Case((), None, twin, _ENSEMBLES | own)


def _study(name: str, rivals: Any) -> Case:
    def twin(runner: Any) -> Any:
        import covjax

        return covjax.train(name, runner=runner)

    return Case((), ["train", f"--study={name}"], twin, rivals)


_FEW = {"batches": 40, "epochs": 25, "models": 16}
_MANY = {"batches": 60, "epochs": 4, "models": 32}

CASES = {
    "mlp, small": _networks("mlp", (24,) * 3, features=5, batch=48, **_FEW),
    "mlp, large": _networks("mlp", (144,) * 4, features=40, batch=192, **_MANY),
    "cnn, small": _networks("cnn", (12,), features=2, window=9, batch=24, **_FEW),
    "cnn, large": _networks("cnn", (40,) * 3, features=9, window=21, batch=80, **_MANY),
    "lstm, small": _networks("lstm", (20,), features=2, window=8, batch=24, **_FEW),
    "lstm, large": _networks("lstm", (56,), features=9, window=28, batch=80, **_MANY),
    "gru, small": _networks("gru", (20,), features=2, window=8, batch=24, **_FEW),
    "gru, large": _networks("gru", (56,), features=9, window=28, batch=80, **_MANY),
    "compare, small": _compare(units=250, features=4, days=1),
    "compare, large": _compare(units=1200, features=9, days=20),
    "branches, small": _branches(700, 2, 2),
    "branches, large": _branches(30_000, 6, 3),
    "search, small": _search(350, 4),
    "search, large": _search(6000, 14),
    "forecast, small": _forecast(series=12, days=200, horizon=10),
    "forecast, large": _forecast(series=900, days=500, horizon=21),
    "score, small": _score(10, 8),
    "score, large": _score(300, 40),
    "risk, small": _risk(300),
    "risk, large": _risk(1_500_000),
    "predict, small": _predict(300, 5),
    "predict, large": _predict(800_000, 12),
    "study, germany": _study("germany", _replays("PyTorch, compiled ensemble")),
    "study, toy": _study("toy", _ENSEMBLES),
    "study, china": _study("china", _ENSEMBLES),
    "study, vaccination": _study("vaccination", {}),
    "study, risk": _study("risk", {}),
}
