"""Habits of the whole library that its users rely on."""

import ast
import collections
import inspect
import re
from pathlib import Path

import pytest
import typer

import covjax
from covjax.cli import app

PACKAGE = Path(covjax.__file__).parent
TREES = {path: ast.parse(path.read_text("utf-8")) for path in sorted(PACKAGE.rglob("*.py"))}


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in tree.body)
    names = (node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []


def test_only_the_command_line_spells_out_an_option():
    """Elsewhere `option()` does, which gives the keyword to a caller in Python."""
    found = []
    for path, tree in TREES.items():
        if "cli" in path.parts or path.name in ("options.py", "train.py"):
            continue
        exempt = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}  # docstrings
        keywords = (node for node in ast.walk(tree) if isinstance(node, ast.keyword))
        exempt |= {node.value for node in keywords if node.arg == "command"}  # of `either`
        texts = (n for n in ast.walk(tree) if isinstance(n, ast.Constant) and n not in exempt)
        found += [
            f"{path.relative_to(PACKAGE)}:{node.lineno}"
            for node in texts
            if isinstance(node.value, str) and re.search(r"(^|\s)--[a-z]", node.value)
        ]
    assert found == []


def leaves(command):
    inner = getattr(command, "commands", {}).values()
    return [leaf for one in inner for leaf in leaves(one)] or [command]


@pytest.mark.parametrize("command", leaves(typer.main.get_command(app)), ids=lambda one: one.name)
def test_each_commands_help_has_an_example(command):
    assert re.search(r"Example.*covjax ", f"{command.help} {command.epilog}", re.DOTALL)


@pytest.mark.parametrize(
    "name", [name for name in covjax.__all__ if inspect.isfunction(getattr(covjax, name))]
)
def test_a_public_function_can_be_used_from_its_help(name):
    function = getattr(covjax, name)
    text, signature = inspect.getdoc(function), inspect.signature(function)
    assert ">>>" in text
    assert re.search("Returns:|Yields:", text) or signature.return_annotation is None
    assert [one for one in signature.parameters if not re.search(rf"\b{one}\b", text)] == []
