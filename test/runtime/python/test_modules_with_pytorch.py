"""Runs module_checks.py in the interpreter that has PyTorch."""

import subprocess
from pathlib import Path

from support.tool import TORCH_PYTHON, needs_pytorch


@needs_pytorch
def test_compiling_modules():
    subprocess.run([TORCH_PYTHON, Path(__file__).with_name("module_checks.py")], check=True)
