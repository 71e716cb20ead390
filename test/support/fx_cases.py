"""Finds the cases that test/ir/import/fx/make_cases recorded from PyTorch."""

import json
from pathlib import Path

import numpy as np

from support.tool import ROOT, Array

CASES = ROOT / "test/ir/import/fx/cases"


def arrays(path: Path) -> dict[str, Array]:
    with np.load(path) as file:
        return dict(file)


def compile_arguments(name: str) -> list[Path | str]:
    """The model, and then its options."""
    case = json.loads((CASES / name / "case.json").read_text())
    arguments: list[Path | str] = [CASES / name / case["model"]]
    if "weights" in case:
        arguments += ["--weights", CASES / name / case["weights"]]
    for link in case.get("links", []):
        arguments += ["--link", link]
    return arguments + list(case.get("flags", []))


def write_graph(path: Path, parameters: str, *statements: str) -> Path:
    """A text dump, as `print_readable` gives it."""
    lines = ["class <lambda>(torch.nn.Module):", f"    def forward(self, {parameters}):"]
    body = [" " * 8 + line.replace("aten.", "torch.ops.aten.") for line in statements]
    path.write_text("\n".join(lines + body))
    return path
