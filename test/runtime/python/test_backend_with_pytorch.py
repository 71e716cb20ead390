"""Runs torch_backend_checks.py in the interpreter that has PyTorch."""

import os
import subprocess
import tomllib
from pathlib import Path

from support.tool import ROOT, TORCH_PYTHON, needs_pytorch


@needs_pytorch
def test_torch_compile(tmp_path):
    # What installing the package would leave, so that PyTorch finds the backend by itself.
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    metadata = tmp_path / "graphc-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: graphc\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {target}\n"
            for group, entries in groups.items()
            for name, target in entries.items()
        )
    )
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}"}
    checks = Path(__file__).with_name("torch_backend_checks.py")
    subprocess.run([TORCH_PYTHON, checks], env=environment, check=True)
