"""Drives build/bin/graphc, and compares its results with ONNX Runtime's."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest

from support.closeness import Array as Array
from support.closeness import assert_close as assert_close

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "build/bin/graphc"

# An interpreter that has torch, transformers, timm and scikit-image. `./dev test-slow` makes one.
TORCH_PYTHON = os.environ.get("GRAPHC_TORCH_PYTHON", "")
needs_pytorch = pytest.mark.pytorch

Inputs = Mapping[str, Array]


@dataclass(frozen=True)
class Run:
    outputs: list[Array]
    counts: dict[str, Any]  # what `run --json` prints


@dataclass(frozen=True)
class Graphc:
    device: str = "sim"
    prefix: Sequence[str] = ()  # a program that starts graphc, such as `time`

    def __call__(self, *arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
        """Run any command, and insist on its exit status."""
        command = [*self.prefix, str(BINARY), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != status:
            raise AssertionError(
                f"{' '.join(command)} exited with {result.returncode}, not {status}:\n"
                f"{result.stdout}{result.stderr}"
            )
        return result

    def compile(self, model: Path, artifact: Path, *options: object) -> Path:
        self("compile", model, "-o", artifact, *options)
        return artifact

    def inspect(self, path: Path, *options: object) -> dict[str, Any]:
        return dict(json.loads(self("inspect", path, "--json", *options).stdout))

    def run(self, artifact: Path, inputs: Inputs, *options: object) -> Run:
        with tempfile.TemporaryDirectory() as folder:
            given, written = Path(folder, "in.npz"), Path(folder, "out.npz")
            np.savez(given, allow_pickle=False, **inputs)
            files = ["-i", given, "-o", written]
            result = self("run", artifact, *files, "--device", self.device, "--json", *options)
            with np.load(written) as outputs:
                return Run(list(outputs.values()), json.loads(result.stdout))


def reference_outputs(model: Path | onnx.ModelProto, inputs: Inputs) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return list(session.run(None, dict(inputs)))
