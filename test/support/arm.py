"""Runs artifacts on an emulated Arm processor, with the runtime that `./dev arm` builds."""

import io
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from graphc._c_api import DTYPES, INPUT, OUTPUT, STATE
from support.tool import ROOT, Array, Graphc, Inputs, Run

RUNNER = ROOT / "build/aarch64/bin/run_once"
# The oldest kind of core, so that an instruction of a later one is a fault.
EMULATOR = ("qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu")


@dataclass(frozen=True)
class Result:
    status: int
    message: str
    outputs: dict[str, Array] = field(default_factory=dict)
    states: dict[str, Array] = field(default_factory=dict)


def _record(role: int, name: str, array: Array) -> bytes:
    numbers = (role, DTYPES.index(array.dtype.name), array.nbytes, array.ndim, *array.shape)
    return f"{name}\n{' '.join(map(str, numbers))}\n".encode() + array.tobytes()


def run_on_arm(
    artifact: Path, inputs: Inputs, states: Inputs | None = None, threads: int = 0
) -> Result:
    """See run_once.cpp for what passes between the two."""
    assert RUNNER.exists(), "the runtime for Arm is missing: run ./dev arm"
    records = [_record(INPUT, *item) for item in inputs.items()]
    records += [_record(STATE, *item) for item in (states or {}).items()]
    command = [*EMULATOR, str(RUNNER), str(artifact), str(threads)]
    done = subprocess.run(command, input=b"".join(records), capture_output=True, check=False)
    result, written = Result(done.returncode, done.stderr.decode()), io.BytesIO(done.stdout)
    while name := written.readline().decode():
        role, dtype, size, _, *shape = map(int, written.readline().split())
        array = np.frombuffer(written.read(size), DTYPES[dtype]).reshape(shape)
        (result.outputs if role == OUTPUT else result.states)[name[:-1]] = array
    return result


class OnArm(Graphc):
    """Compiles here for Arm, and runs there. `run` takes `--threads` alone, and counts nothing."""

    def compile(self, model: Path, artifact: Path, *options: object) -> Path:
        return super().compile(model, artifact, *options, "--cpu", "neon")

    def run(self, artifact: Path, inputs: Inputs, *options: object) -> Run:
        option, threads = options or ("--threads", 0)
        assert option == "--threads"
        result = run_on_arm(artifact, inputs, threads=int(str(threads)))
        assert result.status == 0, result.message
        return Run(list(result.outputs.values()), {})
