"""Long sums neither drift nor stall. Equal terms are the hardest: their errors never cancel."""

import json

import numpy as np
import onnx
import pytest

from support.onnx_text import ints, model_from, normal, reseed

TARGETS = pytest.mark.parametrize("target", ["cpu", "cuda"])
TENTH = np.float32(0.1)


def results(graphc, tmp_path, target, nodes, inputs, *more, flags=(), **options):
    onnx.save(model_from(nodes, inputs, *more, **options), tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", target, *flags)
    outputs = graphc.run(artifact, inputs, "--threads", 1).outputs
    if target == "cpu":
        np.testing.assert_equal(graphc.run(artifact, inputs, "--threads", 3).outputs, outputs)
    return outputs


@TARGETS
def test_running_sums_and_rows(graphc, tmp_path, target):
    x = np.full((2, 400_000), TENTH)
    x[1, 200_000] = np.inf
    inputs = {"x": x, "tall": np.full((100_000, 4), TENTH)}
    nodes = "a = CumSum(x, one)  b = ReduceSum(x, along)  c = ReduceSum(tall, down)"
    weights = {"one": np.array(1), "along": ints(1), "down": ints(0)}
    options = {"outputs": "a, b, c", "dynamic": {"x": [2, "n"], "tall": ["m", "columns"]}}
    a, b, c = results(graphc, tmp_path, target, nodes, inputs, weights, **options)
    np.testing.assert_allclose(a, x.cumsum(1, float), rtol=1e-6)
    np.testing.assert_allclose(b[:, 0], x.sum(1, float), rtol=1e-5)
    np.testing.assert_allclose(c, 1e4, rtol=1e-5)


@TARGETS
@pytest.mark.parametrize(("rows", "columns"), [(7, 37), (2, 8)])
def test_a_deep_matmul(graphc, tmp_path, target, rows, columns):
    depth = 100_004
    a = np.repeat(np.arange(1, rows + 1, dtype=np.float32)[:, None], depth, 1)
    b = np.full((columns, depth), TENTH)
    b[3, 5000] = np.inf
    nodes = "p = Gemm<transB = 1>(a, b)  y = Neg(p)"
    shapes = {"a": [rows, "k"], "b": [columns, "k"]}
    (y,) = results(graphc, tmp_path, target, nodes, {"a": a, "b": b}, dynamic=shapes)
    np.testing.assert_allclose(y, -a[:, :1] * b.sum(1, float), rtol=2e-5)


def test_a_deep_convolution_reads_whole_runs(graphc, tmp_path):
    reseed()
    x, w = normal(1, 50, 21, 22), normal(20, 50, 19, 19)
    (y,) = results(graphc, tmp_path, "cpu", "y = Conv(x, w)", {"x": x}, {"w": w})
    windows = np.lib.stride_tricks.sliding_window_view(x[0].astype(float), (19, 19), (1, 2))
    np.testing.assert_allclose(y[0], np.einsum("cyxij,ocij->oyx", windows, w), atol=1e-3)


@TARGETS
def test_attention_over_many_keys(graphc, tmp_path, target):
    keys = 200_000
    k = np.ones((4, keys), np.float32)
    k[:, keys // 2 :] = 1.25  # so that the peak rises while sums are in the bank
    v = np.full((keys, 4), TENTH)
    v[keys // 2 :] *= 3
    inputs = {"q": np.float32([[1, 1, 1, 1], [-1, 0, 0, 0]]), "k": k, "v": v}
    nodes = "s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)"
    shapes = {"k": [4, "n"], "v": ["n", 4]}
    (y,) = results(graphc, tmp_path, target, nodes, inputs, dynamic=shapes)
    weights = np.exp(inputs["q"].astype(float) @ k)
    np.testing.assert_allclose(y, weights @ v / weights.sum(1, keepdims=True), rtol=2e-5)
    assert len(json.loads((tmp_path / "out/manifest.json").read_text())["kernels"]) == 1
