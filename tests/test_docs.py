"""The manual's code runs, its commands are valid, and its links lead somewhere.

A page's `python` blocks run in order, in one namespace. A `py` block is only a sketch.
"""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer
from PIL import Image

from covjax.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#\s]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def commands(page):
    blocks = re.findall(r"^```(?:sh|shell)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", " ")
    return re.findall(r"^(?:bin/)?covjax (.*)", lines, re.M)


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=name)
def test_commands_parse(page):
    for line in commands(page):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("covjax", words)


def test_refreshing_fills_in_the_output_and_the_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (2200, 100), "white").save("wide.png")
    page = tmp_path / "page.md"
    text = (
        "```python\nprint(6 * 7)\n```\n\n```text output\nstale\n```\n\n"
        '```py\nsketch()\n```\n\n![A figure](small.png "wide.png")\n\n```python\nbelow()\n```\n'
    )
    page.write_text(text)
    runpy.run_path(ROOT / "docs/refresh.py")["refresh"](page)
    assert page.read_text() == text.replace("stale", "42")
    with Image.open("small.png") as small:
        assert small.size == (1100, 50)
