"""`covjax data`: list the sources, download them, and export tidy copies."""

import json
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from covjax.errors import InputError

app = typer.Typer(
    help="List, download and export the public data sets.\n\nExample: covjax data list",
    no_args_is_help=True,
)


@app.command("list")
def list_sources(
    as_json: Annotated[
        bool,
        typer.Option(
            "--json", metavar="", help="Print JSON, with every file's address and SHA-256."
        ),
    ] = False,
) -> None:
    """Show every source with its files, publishers and licences. Downloads nothing.

    Example: covjax data list
    """
    from covjax.data.downloads import is_at_hand
    from covjax.data.sources import SOURCES

    listing = [
        {
            "name": source.name,
            "description": source.description,
            "credit": source.credit,
            "files": [file._asdict() | {"at_hand": is_at_hand(file)} for file in source.files],
        }
        for source in SOURCES.values()
    ]
    typer.echo(json.dumps(listing, indent=2) if as_json else "\n\n".join(map(_describe, listing)))


@app.command("fetch")
def fetch_sources(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME...]", help="Sources; by default, all.")
    ] = None,
) -> None:
    """Download the sources' files into the cache, check them, and print where they lie.

    Example: covjax data fetch vaccination china
    """
    from covjax.data.downloads import fetch
    from covjax.data.sources import SOURCES, find_source

    sources = [find_source(name) for name in names or SOURCES]
    files = dict.fromkeys(file for source in sources for file in source.files)
    if not files:
        typer.echo("Nothing to download: these data ship with covjax.", err=True)

    # Carry on after a failure, so that someone offline learns of every missing file at once.
    failures = []
    for file in files:
        try:
            typer.echo(fetch(file))
        except InputError as error:
            failures.append(str(error))
    if failures:
        raise InputError("\n\n".join(failures))


@app.command("export")
def export_source(
    name: Annotated[str, typer.Argument(help="A source from `covjax data list`.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write; by default, NAME.csv.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", metavar="", help="Replace an existing file.")
    ] = False,
) -> None:
    """Write a source's tidy table as CSV.

    Example: covjax data export bundled --out districts.csv
    """
    from covjax.data import write_csv
    from covjax.data.sources import find_source

    source = find_source(name)
    path = out or Path(f"{name}.csv")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Name another file with --out, or add --overwrite.")
    table = source.load()
    try:
        write_csv(table, path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Name another file with --out."
        ) from error
    typer.echo(f"Wrote {len(table):,} rows to {path}\n{_paragraph(source.credit)}")


def _describe(source: dict[str, Any]) -> str:
    files = source["files"]
    missing = sum(not file["at_hand"] for file in files)
    status = f"{missing} of {len(files)} files to download" if missing else "ready"
    terms = [f"{file['name']}: {file['publisher']}; {file['licence']}" for file in files]
    paragraphs = [source["description"], *(f"- {line}" for line in terms or [source["credit"]])]
    heading = f"{typer.style(source['name'], bold=True)} ({status})"
    return "\n".join([heading, *map(_paragraph, paragraphs)])


def _paragraph(text: str) -> str:
    return textwrap.fill(
        text, width=100, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )
