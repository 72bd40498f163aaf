"""Run a page's own commands, and bring its figures and printed output up to date.

    python docs/refresh.py docs/risk.md docs/studies/china.md

A page's `sh` and `python` blocks run in order in an empty folder, down to the last thing that
needs refreshing. `shell` and `py` blocks never run. Two things are refreshed:

- A block marked `text output` gets what the block before it printed, or its last command.
- An image such as `![…](figures/risk.png "runs/risk/figures/risk.png")` gets a small copy of the
  file that its title names.
"""

import argparse
import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from rich.text import Text

WIDTH = 1100  # pixels: half as much again as the site's column, so that text stays sharp
COLOURS = 128  # enough for a map's colour scale, at about a third of the size of full colour
# Commands print as on a terminal of the pages' own width, but without progress bars.
TERMINAL = {"COLUMNS": "100", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "0"}
BLOCK = r"^```(?P<kind>[^\n]*)\n(?P<body>.*?)^```$"
IMAGE = r'^!\[[^\]]*\]\((?P<copy>[^\s)]+) "(?P<original>[^"]+)"\)'
PART = re.compile(f"{BLOCK}|{IMAGE}", re.MULTILINE | re.DOTALL)


def run_shell(commands: str) -> str:
    """What the last `covjax` command prints, when this script's own Python runs it."""
    # Each call of `covjax` starts with a form feed, at which the output is cut.
    python = shlex.quote(sys.executable)
    define = f'exec 3>&1; covjax() {{ printf "\\f" >&3; {python} -m covjax "$@"; }}\n'
    printed = subprocess.check_output(
        ["bash", "-ec", define + commands], env=os.environ | TERMINAL, encoding="utf-8"
    )
    return Text.from_ansi(printed.rpartition("\f")[2]).plain


def run_python(code: str, namespace: dict) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    return printed.getvalue()


def shrink(original: Path, copy: Path) -> None:
    if not original.exists():
        made = "\n".join(str(path) for path in sorted(Path().rglob("*.png")))
        sys.exit(f"The commands did not write {original}. They wrote:\n{made}")
    image = Image.open(original).convert("RGB")
    image.thumbnail((WIDTH, 2 * WIDTH), Image.Resampling.LANCZOS)
    image.quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(copy, optimize=True)


def refresh(page: Path) -> None:
    """Run the page in the current folder, and rewrite it."""
    text = page.read_text(encoding="utf-8")
    parts = list(PART.finditer(text))
    while parts and not (parts[-1]["copy"] or parts[-1]["kind"] == "text output"):
        parts.pop()

    namespace, printed, outputs = {"__name__": "__main__"}, "", []
    for part in parts:
        if part["kind"] == "sh":
            printed = run_shell(part["body"])
        elif part["kind"] == "python":
            printed = run_python(part["body"], namespace)
        elif part["kind"] == "text output":
            outputs.append((part.span("body"), printed.replace(f"{Path.cwd()}{os.sep}", "")))
        elif part["copy"]:
            shrink(Path(part["original"]), page.parent / part["copy"])

    # From the bottom up, so that the places of the earlier blocks stay the same.
    for (start, end), printed in reversed(outputs):
        lines = [line.rstrip() + "\n" for line in printed.strip("\n").splitlines()]
        text = text[:start] + "".join(lines) + text[end:]
    page.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--hub", type=Path, help="a clone of FluSight, for the pages that use one")
    options = parser.parse_args()
    for page in [page.resolve() for page in options.pages]:
        with tempfile.TemporaryDirectory() as folder:
            if options.hub:
                Path(folder, "FluSight-forecast-hub").symlink_to(options.hub.resolve())
            with contextlib.chdir(folder):
                refresh(page)


if __name__ == "__main__":
    main()
