"""Each feature on made-up inputs, with the peers that do the same work."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from benchmarks.networks.workloads import Workload, by_covjax
from benchmarks.wide import peers
from benchmarks.wide.files import HUB, MODEL, TABLE, TRUTH

Peers = Mapping[str, Callable[[], Any]]


class TimedFeature(NamedTuple):
    """One case of the benchmark.

    Attributes:
        inputs: the name of a function in `benchmarks.wide.inputs`, followed by its arguments.
        command: the arguments of `covjax`, or None if the feature has no command.
        twin: the Python call, given a runner.
    """

    inputs: tuple[Any, ...]
    command: list[str] | None
    twin: Callable[[Any], Any]
    peers: Peers


def _analysis(name: str, inputs: tuple[Any, ...], rivals: Peers, **options: Any) -> TimedFeature:
    def twin(runner: Any) -> Any:
        import covjax

        settings = options if name in ("score", "risk") else options | {"runner": runner}
        return getattr(covjax, name)(TABLE, **settings)

    return TimedFeature(inputs, [name, TABLE, *map(_flag, options.items())], twin, rivals)


def _flag(option: tuple[str, Any]) -> str:
    name, value = option
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name}={','.join(value) if isinstance(value, list) else value}"


def _compare(units: int, features: int, days: int) -> TimedFeature:
    options = {"target": "y", "group": "region", "unit": "unit", "coords": ["lon", "lat"]}
    time = {"time": "day"} if days > 1 else {}
    return _analysis("compare", ("groups", units, features, days), {}, **options, **time)


def _ratio(*size: int) -> TimedFeature:
    options = {"target": "cases", "group": "arm", "ratio": True, "exposure": "years"}
    return _analysis("compare", ("cohort", *size), {}, **options)


def _grid(*size: int) -> TimedFeature:
    models = ["linear", "lasso", "mlp", *["svr"] * (size[0] <= peers.MOST_SVR_ROWS)]
    options = {"target": "y", "metric": "mae", "grid": "compact", "models": models}
    return _analysis(
        "search", ("regression", *size), {"scikit-learn": peers.grid_search}, **options
    )


def _forecast(series: int, days: int, horizon: int) -> TimedFeature:
    columns = {"target": "cases", "time": "date", "unit": "location"}
    return _analysis("forecast", ("counts", series, days), {}, **columns, horizon=horizon)


def _submission(rounds: int) -> TimedFeature:
    def twin(runner: Any) -> Any:
        import covjax

        return covjax.submit(HUB, target=peers.HUB_TARGET, round=peers.HUB_ROUND, runner=runner)

    options = f"--hub={HUB}", f"--target={peers.HUB_TARGET}", f"--round={peers.HUB_ROUND}"
    return TimedFeature(("hub", rounds, rounds), ["forecast", *options], twin, {})


def _score(*size: int) -> TimedFeature:
    rivals = {"pandas": peers.scores_with_pandas, "Polars": peers.scores_with_polars}
    return _analysis("score", ("forecasts", *size), rivals, truth=TRUTH)


def _ranking(files: int, rounds: int) -> TimedFeature:
    def twin(_: Any) -> Any:
        import covjax

        return covjax.score(hub=HUB).ranking()

    rivals = {name: functools.partial(peers.ranking, name) for name in ("pandas", "Polars")}
    return TimedFeature(("hub", files, rounds), ["score", f"--hub={HUB}"], twin, rivals)


def _predict(*size: int) -> TimedFeature:
    def twin(_: Any) -> Any:
        import covjax

        return covjax.load(MODEL).predict(TABLE)

    rivals = {"scikit-learn": peers.predictions}
    return TimedFeature(("new_rows", *size), ["predict", MODEL, TABLE], twin, rivals)


def _networks(work: Workload) -> TimedFeature:
    forms = "PyTorch, eager ensemble", "PyTorch, compiled ensemble"
    rivals = {form: functools.partial(peers.networks, form, work) for form in forms}
    return TimedFeature((), None, lambda runner: by_covjax(work, runner)(), rivals)


def _study(name: str) -> TimedFeature:
    def twin(runner: Any) -> Any:
        import covjax

        return covjax.train(name, runner=runner)

    return TimedFeature((), ["train", f"--study={name}"], twin, {})


CASES = {
    "fit_many": _networks(
        Workload("mlp", (112,) * 4, features=30, batch=160, batches=70, epochs=8, models=32)
    ),
    "compare, small": _compare(units=310, features=5, days=1),
    "compare, large": _compare(units=900, features=8, days=16),
    "compare --ratio": _ratio(20_000, 10),
    "branches, small": _analysis("branches", ("branches", 240, 1, 2), {}, target="y"),
    "branches, large": _analysis("branches", ("branches", 24_000, 5, 3), {}, target="y"),
    "search, numbers": _analysis("search", ("regression", 900, 9), {}, target="y"),
    "search, classes": _analysis("search", ("classes", 2500, 12), {}, target="y"),
    "search a grid, small": _grid(420, 5),
    "search a grid, large": _grid(5200, 13),
    "forecast, small": _forecast(series=15, days=230, horizon=14),
    "forecast, large": _forecast(series=700, days=420, horizon=21),
    "forecast for a hub": _submission(rounds=80),
    "score, small": _score(12, 9),
    "score, large": _score(250, 36),
    "score a hub": _ranking(files=1200, rounds=40),
    "risk": _analysis("risk", ("people", 1_200_000), {"scikit-learn": peers.risks}),
    "predict": _predict(700_000, 14),
} | {f"study, {name}": _study(name) for name in ("germany", "toy", "china", "vaccination", "risk")}
