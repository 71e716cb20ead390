"""A value is rounded the same way for all its readers, on both targets."""

import re

import numpy as np
import onnx
import pytest

from support.onnx_text import ints, model_from, normal, reseed

TARGETS = pytest.mark.parametrize("target", ["cpu", "cuda"])


def build(graphc, tmp_path, target, *model, **options):
    onnx.save(model_from(*model, **options), tmp_path / "model.onnx")
    return graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", target)


@TARGETS
def test_a_product_is_rounded_before_it_is_added(graphc, tmp_path, target):
    reseed()
    x, scale = normal(8, 96), np.float32(0.3)
    nodes = """z = Mul(x, scale)  low = ReduceMin(z, axes)  shared = Sub(z, low)
        own = Mul(x, x)  flipped = Neg(x)  opposite = Mul(x, flipped)  zero = Add(own, opposite)"""
    weights = {"scale": np.array(scale), "axes": ints(1)}
    options = {"outputs": "shared, zero", "dynamic": {"x": [8, "n"]}}
    artifact = build(graphc, tmp_path, target, nodes, {"x": x}, weights, **options)
    shared, zero = graphc.run(artifact, {"x": x}).outputs
    np.testing.assert_array_equal(shared, x * scale - (x * scale).min(1, keepdims=True))
    assert not zero.any()


@TARGETS
def test_attention_takes_a_scaled_row_of_the_lowest_float(graphc, tmp_path, target):
    reseed()
    mask = np.full((5, 40), np.finfo(np.float32).min, np.float32)
    inputs = {"q": normal(5, 8), "k": normal(8, 40), "v": normal(40, 8), "mask": mask}
    nodes = (
        "s = MatMul(q, k)  m = Add(s, mask)  z = Mul(m, scale)  p = Softmax(z)  y = MatMul(p, v)"
    )
    artifact = build(graphc, tmp_path, target, nodes, inputs, {"scale": np.array(0.3, np.float32)})
    (y,) = graphc.run(artifact, inputs).outputs
    np.testing.assert_allclose(y, np.tile(inputs["v"].mean(0), (5, 1)), atol=1e-6)


@TARGETS
def test_a_half_that_several_kernels_compute_is_one_value(graphc, tmp_path, target):
    reseed()
    inputs = {"a": normal(16, 1, dtype=np.float16), "b": normal(1, 16, dtype=np.float16)}
    nodes = "z = Mul(a, b)  low = ReduceMin(z, axes)  y = Sub(z, low)"
    artifact = build(graphc, tmp_path, target, nodes, inputs, {"axes": ints(0)}, outputs="y, low")
    y, _ = graphc.run(artifact, inputs).outputs
    np.testing.assert_array_equal(y.min(0), 0)


def test_ptx_fuses_its_sums_of_products_and_leaves_the_assembler_no_choice(graphc, tmp_path):
    inputs = {"x": normal(64, 64)}
    nodes = """s = MatMul(x, x)  p = Softmax(s)  a = MatMul(p, x)  e = Erf(a)  t = Tanh(e)
        y = Sin(t)  squares = ReduceSumSquare(x, axes)"""
    weights = {"axes": ints(1)}
    artifact = build(graphc, tmp_path, "cuda", nodes, inputs, weights, outputs="y, squares")
    files = list(artifact.rglob("*.ptx"))
    assert len(files) == 2
    for file in files:
        assert "fma.rn.f32" in file.read_text()
        assert not re.findall(r"\b(?:mul|add|sub)(?:\.ftz|\.sat)*\.f(?:32|64)", file.read_text())


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_lower_precision_spares_other_readers_and_computed_matrices(graphc, tmp_path, precision):
    reseed()
    inputs = {"x": np.full((4, 16), 2048, np.float32), "s": normal(2, 96)}
    nodes = """a = Add(x, one)  m = MatMul(a, w)  d = Sub(a, x)
        i = Range(start, limit, step)  row = Cast<to = 1>(i)  column = Unsqueeze(row, last)
        angles = Mul(row, column)  cosines = Cos(angles)  y = MatMul(s, cosines)"""
    weights = {"one": np.array(1, np.float32), "w": normal(16, 16), "last": ints(1)}
    weights |= {"start": np.array(0), "limit": np.array(96), "step": np.array(1)}
    model = model_from(nodes, inputs, weights, outputs="m, d, y")
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--precision", precision)
    run = graphc.run(artifact, inputs)
    np.testing.assert_array_equal(run.outputs[1], 1)
    wanted = inputs["s"] @ np.cos(np.outer(range(96), range(96)))
    np.testing.assert_allclose(run.outputs[2], wanted, atol=2e-5)
