"""Whole models on an emulated Arm processor. The `cpu` fixture runs the kernels' tests there."""

import numpy as np
import onnx
import pytest

from differential.backends import check
from differential.generator import generate
from support import models
from support.arm import OnArm
from support.onnx_text import normal
from support.tool import assert_close, reference_outputs

pytestmark = pytest.mark.slow

NETWORKS = {
    "resnet": lambda: (
        models.resnet(blocks=(1, 1), width=16, pixels=48, classes=10),
        {"image": normal(1, 3, 48, 48)},
    ),
    "llama": lambda: (models.llama(layers=2), {"tokens": np.arange(66).reshape(2, 33)}),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_networks(tmp_path, name):
    model, inputs = NETWORKS[name]()
    onnx.save(model, tmp_path / "model.onnx")
    artifact = OnArm().compile(tmp_path / "model.onnx", tmp_path / "out", "--target", "cpu")
    alone, shared = (OnArm().run(artifact, inputs, "--threads", count).outputs for count in (1, 11))
    assert_close(alone, reference_outputs(model, inputs), 1e-4)
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs(tmp_path, seed):
    assert check(OnArm(), generate(seed).write(tmp_path / "case"), "cpu") is None
