"""A case is a folder with a model, its inputs and its expected outputs.

The reference evaluator checks a case in milliseconds, so importers can be tested widely. Compiling
the same folder then tests the passes and the emitters.
"""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from support.closeness import assert_close, assert_each_close
from support.tool import BINARY, Array, Graphc, Inputs

Call = tuple[Inputs, Sequence[Array]]


def write_case(
    folder: Path,
    model: onnx.ModelProto,
    calls: Sequence[Call],
    tolerance: float,
    flags: Sequence[str] = (),
    each: tuple[float, float] | None = None,
) -> Path:
    """`each`, an rtol and an atol, judges every element on its own instead of by `tolerance`."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    description = {"model": "model.onnx", "tolerance": tolerance, "flags": flags}
    (folder / "case.json").write_text(json.dumps(description | ({"each": each} if each else {})))
    for index, (inputs, outputs) in enumerate(calls):
        by_position = {str(position): output for position, output in enumerate(outputs)}
        np.savez(folder / f"in{index}.npz", allow_pickle=False, **inputs)
        np.savez(folder / f"out{index}.npz", allow_pickle=False, **by_position)
    return folder


def evaluator_failures(folder: Path) -> dict[str, str]:
    """The message of each failing case under `folder`, by name."""
    command = [BINARY.with_name("evaluate_cases"), folder]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    lines = result.stdout.splitlines()
    if result.returncode not in (0, 1) or lines[-1].startswith("0 passed, 0 "):
        raise AssertionError(f"evaluate_cases exited with {result.returncode}: {result.stderr}")
    failures = (line.removeprefix("FAIL ").partition(": ") for line in lines[:-1])
    return {name: message for name, _, message in failures}


def target_options(graphc: Graphc, target: str, assembles: bool = True) -> list[str]:
    """The simulator runs the PTX, so a cubin only shows that ptxas takes it. One is enough."""
    simulated = target == "cuda" and graphc.device == "sim"
    return [
        "--target",
        target,
        *(["--arch", "sm_80" if assembles else "compute_80"] if simulated else []),
    ]


def check_compiled(
    graphc: Graphc, case: Path, artifact: Path, target: str, assembles: bool = True
) -> None:
    description = json.loads((case / "case.json").read_text())
    options = [*target_options(graphc, target, assembles), *description["flags"]]
    graphc.compile(case / "model.onnx", artifact, *options)
    for given in sorted(case.glob("in*.npz")):
        wanted = given.with_name(given.name.replace("in", "out"))
        with np.load(given) as inputs, np.load(wanted) as outputs:
            results, expected = graphc.run(artifact, dict(inputs)).outputs, list(outputs.values())
        if "each" in description:
            assert_each_close(results, expected, *description["each"])
        else:  # Some of a case's calls may be flat, as an empty or a fully masked one is.
            assert_close(results, expected, description["tolerance"], flat=True)
