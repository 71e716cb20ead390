"""Convolutions whose narrow groups share the tensor cores."""

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from, normal, reseed
from support.tool import assert_close, reference_outputs

OPTIONS = ("--precision", "fp16", "--arch", "sm_80")


@pytest.mark.parametrize(("inputs", "outputs", "kernel"), [(4, 4, 3), (8, 8, 3), (2, 4, 2)])
def test_a_group_keeps_its_infinities_to_itself(graphc, tmp_path, inputs, outputs, kernel):
    reseed()
    x = normal(2, 11, 13, 48 * inputs)
    x[0, 3, 4, 1], x[1, 7, 0, -1] = np.inf, np.nan
    nodes = """
        image = Transpose <perm = [0, 3, 1, 2]> (x)
        c = Conv <group = 48, pads = [1, 1, 1, 1]> (image, w, b)
        y = Transpose <perm = [0, 2, 3, 1]> (c)"""
    weights = {"w": normal(48 * outputs, inputs, kernel, kernel), "b": normal(48 * outputs)}
    model = model_from(nodes, {"x": x}, weights, dynamic={"x": ["batch", *x.shape[1:]]})
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *OPTIONS)
    assert any("merge_batches<" in path.read_text() for path in artifact.glob("kernels/*.cu"))
    assert_close(graphc.run(artifact, {"x": x}).outputs, reference_outputs(model, {"x": x}), 5e-3)
    assert graphc.run(artifact, {"x": x[:0]}).outputs[0].size == 0


def test_groups_of_integers_are_exact(graphc, tmp_path):
    random = np.random.default_rng(0)
    inputs = {"x": random.integers(0, 256, (1, 9, 10, 64), np.uint8)}
    nodes = """
        image = Transpose <perm = [0, 3, 1, 2]> (x)
        c = ConvInteger <group = 8, pads = [1, 1, 1, 1]> (image, w)
        y = Transpose <perm = [0, 2, 3, 1]> (c)"""
    model = model_from(nodes, inputs, {"w": random.integers(0, 256, (64, 8, 3, 3), np.uint8) // 2})
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *OPTIONS)
    assert any("merge_batches<" in path.read_text() for path in artifact.glob("kernels/*.cu"))
    outputs = graphc.run(artifact, inputs).outputs
    np.testing.assert_array_equal(outputs[0], reference_outputs(model, inputs)[0])
