"""The `covjax` command. Each command parses, calls its Python twin, and prints."""

import atexit
import errno
import gc
import io
import sys
from collections.abc import Sequence

import typer

import covjax
from covjax.cli import data
from covjax.cli.branches import branches
from covjax.cli.compare import compare
from covjax.cli.forecast import forecast
from covjax.cli.predict import predict
from covjax.cli.risk import risk
from covjax.cli.score import score
from covjax.cli.search import search
from covjax.cli.train import train
from covjax.errors import InputError, printable
from covjax.options import command_line

app = typer.Typer(
    help="Train thousands of small epidemic models at once, and learn what they really show.\n\n"
    "Example: covjax train --study germany",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in train, compare, branches, search, forecast, score, risk, predict:
    app.command()(command)
app.add_typer(data.app, name="data")


@app.callback(invoke_without_command=True)
def _options(
    version: bool = typer.Option(False, "--version", metavar="", help="Show the version."),
) -> None:
    if version:
        typer.echo(f"covjax {covjax.__version__}")
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> None:
    # By default, the collector spends a fifth of a second on the objects of JAX's imports.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # and twice that on taking them apart at the end
    # Output that Windows redirects is in a code page, which lacks most characters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with command_line():
            app(arguments, prog_name="covjax")
    except InputError as error:
        _fail(str(error), 2)
    except MemoryError:
        _fail("This job does not fit in memory. Use fewer rows, features or variants.", 2)
    except PermissionError as error:
        # Windows refuses to replace a file, or its folder, while a program such as Excel has it.
        advice = "If another program has it or a file in it open, close that and try again."
        _fail(f"Cannot use {error.filename}: {error.strerror}. {advice}", 1)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        _fail("The disk is full. Free some space, and repeat the command with --resume.", 1)


def _fail(message: str, status: int) -> None:
    typer.echo(f"Error: {printable(message)}", err=True)
    sys.exit(status)
