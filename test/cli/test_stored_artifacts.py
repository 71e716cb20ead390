"""Artifacts, state files and tunings that earlier versions wrote.

Never make these folders again: they stand for those that users have. Files that a run on the
simulator does not load are left out.
"""

import platform
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.tool import Graphc, assert_close

HERE = Path(__file__).parent
SIM = Graphc("sim")
SQUARES = np.arange(8, dtype=np.int32) ** 2
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="its kernels are for x86-64")


@pytest.fixture(autouse=True)
def _lenient(monkeypatch):
    """The PTX of format 1 leaves some rounding to ptxas."""
    monkeypatch.delenv("GRAPHC_SIM_STRICT")


@on_x86
@pytest.mark.parametrize("threads", [0, 1, 3])
def test_host_kernels_of_format_1(threads):
    """They start their own threads, with OpenMP."""
    x = np.random.default_rng(0).standard_normal((256, 256), np.float32) / 4
    rows = np.exp(x.astype(float) @ x)
    run = Graphc().run(HERE / "version_1_cpu", {"x": x}, "--threads", threads)
    assert_close(run.outputs, [(rows / rows.sum(-1, keepdims=True)).astype(np.float32)], 1e-4)


def test_cuda_kernels_of_format_1(graphc):
    ids = np.array([[5, 0, 2], [1, 1, -2]])
    rows = np.exp(np.arange(24, dtype=np.float32).reshape(6, 4) ** 2 / 99)[ids.T]
    outputs = graphc.run(HERE / "version_1", {"ids": ids}).outputs
    assert_close(outputs, [rows / rows.sum(-1, keepdims=True)], 1e-5)


@pytest.mark.parametrize("folder", ["version_1_state", pytest.param("version_2", marks=on_x86)])
def test_a_state_file_of_format_1_resumes(folder, tmp_path):
    """Both add x to one state and multiply another by 1.5. The file is from after one run."""
    state = shutil.copy(HERE / "version_1_state/state.safetensors", tmp_path)
    for runs in (2, 3):
        total, scaled = SIM.run(HERE / folder, {"x": SQUARES}, "--state", state).outputs
        np.testing.assert_array_equal(total, np.arange(8) + runs * SQUARES)
        np.testing.assert_array_equal(scaled, np.arange(8) * 1.5**runs)


@pytest.mark.parametrize(("rows", "tile"), [(256, "128x64x64"), (257, "64x16x64")])
def test_a_tuning_and_hoppers_variants_of_format_1(rows, tile, monkeypatch):
    """It was tuned at 256 rows."""
    monkeypatch.setenv("GRAPHC_SIM_ARCH", "sm_90")
    x = (np.arange(rows * 64).reshape(rows, 64) % 5 - 2).astype(np.float16)
    w = (np.arange(64 * 64).reshape(64, 64) % 7 - 3).astype(np.float16)
    run = SIM.run(HERE / "version_1_tuned", {"x": x}, "--profile")
    np.testing.assert_array_equal(run.outputs[0], x @ w)
    (launch,) = run.counts["profile"]
    assert tile in launch["schedule"] and "warpgroup" in launch["schedule"]
