"""What every computing command shares: its options, its run folder and its output."""

import collections
import contextlib
import csv
import dataclasses
import functools
import hashlib
import inspect
import json
import os
import time
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from covjax.errors import InputError
from covjax.options import READING_KEYWORDS

if TYPE_CHECKING:
    from covjax.data import Table
    from covjax.data.sources import Source
    from covjax.execution import Runner
    from covjax.reports import Report
    from covjax.reports.runs import Draft

File = Annotated[Path, typer.Argument(help="A CSV, TSV, Excel or Parquet file.")]
Target = Annotated[str, typer.Option(help="The column to explain.")]
Features = Annotated[
    str | None,
    typer.Option(metavar="A,B,…", help="The input columns; by default, all but ids and free text."),
]


def names(listed: str | None) -> list[str] | None:
    """The names in a comma-separated option. As in a CSV file, quotation marks protect a comma.

    >>> names('sex, "age, years"')
    ['sex', 'age, years']
    """
    if listed is None:
        return None
    rows = csv.reader(listed.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _run(help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Run", **settings)


def _reading(help: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(
        *flags, help=help, metavar=metavar, rich_help_panel="Reading (only if a message asks)"
    )


def _checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed must be from 0 to {2**31 - 1:,}, not {seed:,}.")
    return seed


@dataclasses.dataclass
class Options:
    out: Annotated[
        Path | None, _run("The run folder; by default, a new one in runs/.", metavar="DIR")
    ] = None
    seed: Annotated[int, _run("Decides folds and starting weights.", callback=_checked_seed)] = 0
    device: Annotated[Literal["auto", "cpu", "gpu"], _run("Where to compute.")] = "auto"
    as_json: Annotated[bool, _run("Print the summary alone, as JSON.", "--json")] = False
    overwrite: Annotated[bool, _run("Replace the run in --out.", "--overwrite")] = False
    resume: Annotated[bool, _run("Go on with a run that broke off.", "--resume")] = False
    cluster: Annotated[str | None, _run("A Dask scheduler to train on.", metavar="ADDRESS")] = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, _reading("How to read 03/04/20.")] = None
    decimal: Annotated[Literal[".", ","] | None, _reading("The decimal mark.")] = None
    encoding: Annotated[str | None, _reading("The text encoding.")] = None
    sheet: Annotated[str | None, _reading("The worksheet.")] = None
    weeks: Annotated[Literal["iso", "mmwr"] | None, _reading("The calendar of weeks.")] = None
    timezone: Annotated[str | None, _reading("The zone whose days count.", "ZONE")] = None
    missing: Annotated[str | None, _reading("Codes for no value, such as -99.", "CODE,…")] = None
    real: Annotated[str | None, _reading("Values that only look like codes.", "VALUE,…")] = None
    categories: Annotated[str | None, _reading("Columns that are labels.", "A,B,…")] = None
    ignore: Annotated[str | None, _reading("Columns that take no part.", "A,B,…")] = None
    keep_sums: Annotated[
        bool, _reading("Rows that sum up others are data.", None, "--keep-sums")
    ] = False


_VALUE_NAMES = {str: "NAME", list[str]: "NAME", int: "N", float: "NUMBER", Path: "PATH", bool: ""}
_READING_LISTS = ("missing", "real", "categories", "ignore")


class Run:
    """A command's access to the shared options. Read all files before asking for the runner."""

    def __init__(
        self,
        options: Options,
        settings: dict[str, Any],
        draft: "Draft",
        stack: contextlib.ExitStack,
    ) -> None:
        self.seed = options.seed
        self.conventions = {name: getattr(options, name) for name in READING_KEYWORDS}
        self.conventions |= {name: names(getattr(options, name)) for name in _READING_LISTS}
        self.settings: dict[str, Any] = settings | self.conventions | {"seed": options.seed}
        self.tables: list[Table] = []
        self._options, self._draft, self._stack = options, draft, stack

    @property
    def folder(self) -> Path:
        """Where the run will appear."""
        return self._draft.folder

    def read(self, path: Path) -> "Table":
        from covjax.data import read_table

        self.tables.append(read_table(path, **self.conventions))
        return self.tables[-1]

    def hashes(self, published: Mapping[str, str]) -> dict[str, str]:
        """The SHA-256 of all data by name, or by path where files share a name."""
        uses = collections.Counter([*published, *(table.name for table in self.tables)])
        return {
            table.name if uses[table.name] == 1 else table.origin: table.sha256
            for table in self.tables
        } | dict(published)

    @functools.cached_property
    def runner(self) -> "Runner":
        from covjax.execution import Runner
        from covjax.execution.cluster import connect
        from covjax.execution.store import Store
        from covjax.reports.terminal import progress_bars

        hashes = {"the data": [table.sha256 for table in self.tables]}
        for name, value in self.settings.items():
            if str(value).lower().endswith(".toml") and Path(value).is_file():
                hashes[f"the {name} file"] = [hashlib.sha256(Path(value).read_bytes()).hexdigest()]
        self._draft.begin(self.settings | hashes, self._options.resume)
        address = self._options.cluster
        return Runner(
            progress=self._stack.enter_context(progress_bars()),
            store=Store(self._draft.chunks),
            client=self._stack.enter_context(connect(address, self._options.device))
            if address
            else None,
        )


def read_file_or_source(run: Run, name: str) -> tuple["Table", list["Source"]]:
    """The file of that name, or the source, which is then listed too."""
    from covjax.data import as_table
    from covjax.data.sources import named_source

    source = named_source(name)
    if source is None:
        return run.read(Path(name)), []
    run.tables.append(as_table(source.load(), name, **run.conventions))
    return run.tables[-1], [source]


def credited(report: "Report", sources: list["Source"]) -> "Report":
    from covjax.data.sources import file_hashes

    report.background = [*report.background, *(source.credit for source in sources)]
    report.data = file_hashes(sources)
    return report


def command(function: Callable[..., "Report"], uses_jax: bool = True) -> Callable[..., None]:
    """Make a command of `function(run, …)`, which gives a `Report`."""
    shared = inspect.signature(Options).parameters
    own = list(inspect.signature(function).parameters.values())[1:]

    def wrapper(**arguments: Any) -> None:
        options = Options(**{name: arguments.pop(name) for name in shared})
        if options.out:
            _spare_inputs(options.out, [path for p in own for path in _paths(p, arguments[p.name])])
        _execute(function, arguments, options, uses_jax)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    for parameter in parameters:
        _name_value(parameter)
    wrapper.__name__, wrapper.__doc__ = function.__name__, function.__doc__
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return wrapper


command_without_jax = functools.partial(command, uses_jax=False)


def _name_value(parameter: inspect.Parameter) -> None:
    """Let the help call an option's value NAME or N, where it would show a Python type."""
    kind, settings = get_args(parameter.annotation)
    kinds = get_args(kind) if isinstance(kind, types.UnionType) else [kind]
    if isinstance(settings, typer.models.OptionInfo) and settings.metavar is None:
        settings.metavar = _VALUE_NAMES.get(kinds[0])


def _paths(parameter: inspect.Parameter, value: Any) -> list[Path]:
    """The files and the run folder that an argument names. A column may share a folder's name."""
    takes_run = "RUN" in (get_args(parameter.annotation)[1].metavar or "")
    exists = os.path.exists if takes_run else os.path.isfile
    values = value if isinstance(value, list) else [value]
    paths = [os.path.expanduser(one) for one in values if isinstance(one, str | Path)]
    return [Path(path) for path in paths if exists(path)]


def _spare_inputs(out: Path, inputs: list[Path]) -> None:
    if not os.path.isdir(folder := os.path.expanduser(out)):
        return
    for path in inputs:
        if any(place.samefile(folder) for place in (path, *path.resolve().parents)):
            raise InputError(
                f"A run in {out} would replace {path}, which this command reads. "
                "Name a new folder with --out."
            )


def _unsaid(tables: list["Table"], report: "Report") -> list[str]:
    """The notes on how the tables were read, but for those that the report has already."""
    notes = dict.fromkeys(note for table in tables for note in table.notes)
    return [note for note in notes if not any(note in said for said in report.notes)]


def _execute(
    function: Callable[..., "Report"], arguments: dict[str, Any], options: Options, uses_jax: bool
) -> None:
    start = time.perf_counter()
    from covjax.reports import runs, terminal
    from covjax.reports.report import plain

    if uses_jax or options.device == "gpu":
        from covjax.execution import configure

        # With a cluster, --device is about the workers; this process needs no GPU of its own.
        configure("cpu" if options.cluster else options.device)
    name, settings = function.__name__, {"command": function.__name__, **arguments}
    with runs.draft(options.out, arguments.get("study", name), options.overwrite) as draft:
        with contextlib.ExitStack() as stack:
            run = Run(options, settings, draft, stack)
            report = function(run, **arguments)
            device = run.runner.capacity()[1] if uses_jax else "cpu"
            seconds = run.runner.seconds if uses_jax else {"compiling": 0.0, "training": 0.0}
        report.notes = [*_unsaid(run.tables, report), *report.notes]
        report.data = run.hashes(report.data)
        seconds = seconds | {"before_report": time.perf_counter() - start}
        manifest = {"settings": run.settings, "seed": run.seed, "data": report.data}
        draft.publish(report, manifest | {"device": device, "seconds": seconds})
    if options.as_json:
        typer.echo(json.dumps(plain(report.summary), indent=2))
    else:
        terminal.show(report, draft.folder)
