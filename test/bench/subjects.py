"""The full-size models that are measured. They are made or downloaded once, and then kept."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from support.pytorch import torch_python
from support.tool import ROOT, Inputs

FOLDER = Path(os.environ.get("GRAPHC_BENCH_MODELS", ROOT / "build/models"))


@dataclass(frozen=True)
class Subject:
    path: Path
    inputs: Inputs


def environment_with(*python_path: Path) -> dict[str, str]:
    """One in which a Python finds this checkout's graphc."""
    folders = (*python_path, ROOT / "runtime/python", ROOT / "test")
    chosen = {"PYTHONPATH": ":".join(map(str, folders)), "GRAPHC_HOME": str(ROOT / "build")}
    return os.environ | chosen


def run_with_torch(module: str, *arguments: object) -> str:
    """Runs a module of this package in the Python that has PyTorch, and gives what it prints."""
    command = [torch_python(), "-m", f"bench.{module}", *map(str, arguments)]
    result = subprocess.run(
        command, env=environment_with(), capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def exported(file: str) -> Subject:
    """A model of zoo.py, such as bert.onnx."""
    path = FOLDER / file
    if not path.exists():
        run_with_torch("zoo", FOLDER.resolve(), file)
    with np.load(FOLDER / f"{path.stem}.inputs.npz") as inputs:
        return Subject(path, dict(inputs))


def minilm() -> Subject:
    tokens = np.random.default_rng(0).integers(1000, 30_000, (1, 128))
    inputs = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }
    return Subject(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), inputs)
