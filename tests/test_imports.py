import ast
from pathlib import Path

import pytest

import covjax

PACKAGE = Path(covjax.__file__).parent
# A module may import from its own layer and from those after it.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["studies"],
    ["reports"],
    ["analyses"],
    ["saving"],
    ["data"],
    ["execution"],
    ["simulation"],
    ["training"],
    ["statistics", "solvers", "metrics", "models", "losses"],
    ["xla"],
    ["results", "progress"],
    ["cache", "errors", "folds", "memory", "options", "scaling", "writing", "threads", "__init__"],
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def is_for_type_checkers(node):
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def imports(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    if path == PACKAGE / "results.py":
        # It names the types of higher layers, for editors alone.
        tree.body = [node for node in tree.body if not is_for_type_checkers(node)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", RANKS)
def test_imports_point_one_way(layer):
    files = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    assert files
    for file in files:
        for name in imports(file):
            package, *parts = name.split(".")
            if package == "covjax" and parts:
                assert RANKS[parts[0]] >= RANKS[layer], f"{file} imports {name}"
            if RANKS[layer] >= RANKS["execution"]:
                assert package not in ("pandas", "matplotlib", "typer"), f"{file} imports {name}"
