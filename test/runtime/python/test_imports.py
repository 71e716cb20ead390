"""The package's modules form layers."""

import ast
import graphlib
from pathlib import Path

import graphc


def imported_by(path):
    """Imports that only a type checker follows count too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module == "graphc":
            yield from (f"graphc.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_no_modules_import_each_other():
    paths = Path(graphc.__file__).parent.glob("*.py")
    imports = {f"graphc.{path.stem}": set(imported_by(path)) for path in paths}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("graphc._tensor") < order.index("graphc._model")
