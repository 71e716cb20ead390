"""What the simulator's checks mean for compiled models."""

import json

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from
from support.tool import ROOT

OLD_ARTIFACT = ROOT / "test/cli/version_1"


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.bool_])
def test_a_scatter_with_equal_indices_is_no_race(graphc, tmp_path, dtype):
    indices = np.arange(3000) % 2
    updates = (np.arange(3000) % 7 * (1 - indices)).astype(dtype)
    inputs = {"x": np.ones(3, dtype), "indices": indices, "updates": updates}
    onnx.save(model_from("y = ScatterElements(x, indices, updates)", inputs), tmp_path / "m.onnx")
    run = graphc.run(graphc.compile(tmp_path / "m.onnx", tmp_path / "out"), inputs)
    first, *rest = run.outputs[0]
    assert first in updates and rest == [0, 1]


def test_ptx_that_leaves_rounding_open_runs_with_a_notice(graphc, monkeypatch):
    arguments = ("run", OLD_ARTIFACT, "--device", "sim", "--json")
    monkeypatch.setenv("GRAPHC_SIM_STRICT", "0")
    result = graphc(*arguments)
    assert json.loads(result.stdout)["simulated"]["contractible_launches"] == 1
    assert "compile the model again" in result.stderr

    monkeypatch.setenv("GRAPHC_SIM_STRICT", "1")
    with pytest.raises(AssertionError, match="neither names its rounding"):
        graphc(*arguments)
