"""Runs other_library_checks.py in processes that take the simulator for a GPU's driver."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAM = """ExportedProgram:
    class GraphModule(torch.nn.Module):
        def forward(self, b_total: "f32[4]", x: "f32[4]"):
            add: "f32[4]" = torch.ops.aten.add.Tensor(b_total, x)
            relu: "f32[4]" = torch.ops.aten.relu.default(x)
            return (add, relu)

Graph signature:
    b_total: BUFFER target='total' persistent=True
    x: USER_INPUT

    add: BUFFER_MUTATION target='total'
    relu: USER_OUTPUT
"""


@pytest.fixture(scope="module")
def artifact(graphc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("other_library")
    (folder / "graph.txt").write_text(PROGRAM)
    np.savez(folder / "weights.npz", total=np.zeros(4, np.float32))
    options = ["--weights", folder / "weights.npz", "--arch=sm_80"]
    return graphc.compile(folder / "graph.txt", folder / "out", *options)


@pytest.mark.parametrize(
    "check",
    [
        "foreign state in default",
        *(
            f"{use} in {stream}"
            for use in ("input", "state", "numpy")
            for stream in ("default", "own")
        ),
    ],
)
def test_what_another_library_is_still_writing_is_waited_for(driver_only, artifact, check):
    script = Path(__file__).with_name("other_library_checks.py")
    subprocess.run([sys.executable, script, artifact, check], check=True)
