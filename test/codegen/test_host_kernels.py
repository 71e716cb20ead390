"""The host's matmul, convolution, attention and vector math, at each vector width."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from, normal, reseed
from support.tool import Graphc, assert_close, reference_outputs


def build(graphc, tmp_path, cpu, *model, **options):
    path = tmp_path / "model.onnx"
    onnx.save(model_from(*model, **options), path)
    return path, graphc.compile(path, tmp_path / "out", "--target", "cpu", "--cpu", cpu)


def schedules(artifact):
    kernels = json.loads((artifact / "manifest.json").read_text())["kernels"]
    return {variant["schedule"] for kernel in kernels for variant in kernel["variants"]}


def check(graphc, model, artifact, inputs):
    outputs = graphc.run(artifact, inputs, "--threads", 1).outputs
    assert_close(outputs, reference_outputs(model, inputs), 2e-5)
    for alone, shared in zip(
        outputs, graphc.run(artifact, inputs, "--threads", 3).outputs, strict=True
    ):
        np.testing.assert_array_equal(alone, shared)


def test_products_of_ragged_sizes(graphc, tmp_path, cpu):
    reseed()
    widths = [3, 17, 65, 130, 600]
    weights = {f"w{n}": normal(1100, n) for n in widths} | {
        "bias": normal(65),
        "up": normal(1100, 17),
    }
    nodes = """a = MatMul(x, w3)  b = MatMul(x, w130)  c = MatMul(x, w600)
        p = MatMul(x, w65)  d = Add(p, bias)
        g = MatMul(x, w17)  u = MatMul(x, up)  s = Sigmoid(g)  e = Mul(s, u)
        t = Transpose(x)  f = MatMul(x, t)"""
    model, artifact = build(
        graphc,
        tmp_path,
        cpu,
        nodes,
        {"x": normal(1, 1100)},
        weights,
        outputs="a, b, c, d, e, f",
        dynamic={"x": ["rows", 1100]},
    )
    assert "matmul, packed weights" in schedules(artifact)
    for rows in (1, 7, 301):
        check(graphc, model, artifact, {"x": normal(rows, 1100) / 30})


def test_weights_that_are_read_again_give_the_same_bits(graphc, tmp_path):
    """Every other reading goes backwards, here through several pieces and a ragged last round."""
    reseed()
    model, artifact = build(
        graphc,
        tmp_path,
        "native",
        "y = MatMul(x, w)",
        {"x": normal(1, 301)},
        {"w": normal(301, 6100)},
        dynamic={"x": ["rows", 301]},
    )
    for rows in (1, 2, 4):
        inputs = {"x": normal(rows, 301)}
        [first] = graphc.run(artifact, inputs).outputs
        assert_close([first], reference_outputs(model, inputs), 2e-5)
        for runs in (2, 3):
            [last] = graphc.run(artifact, inputs, "--threads", 2, "--repeat", runs).outputs
            np.testing.assert_array_equal(last, first)


def test_convolutions(graphc, tmp_path, cpu):
    reseed()
    weights = {
        "stem": normal(18, 3, 5, 5) / 9,
        "wide": normal(70, 18, 3, 3) / 13,
        "each": normal(70, 1, 3, 3),
        "deep": normal(40, 70, 3, 3) / 25,
    }
    nodes = """a = Conv<pads = [2, 2, 2, 2]>(x, stem)  b = Conv<pads = [1, 0, 2, 1]>(a, wide)
        c = Conv<group = 70, pads = [1, 1, 1, 1], strides = [2, 2]>(b, each)
        d = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(c)
        y = Conv<pads = [1, 1, 1, 1]>(d, deep)"""
    model, artifact = build(
        graphc,
        tmp_path,
        cpu,
        nodes,
        {"x": normal(1, 3, 1, 1)},
        weights,
        dynamic={"x": ["n", 3, "h", "w"]},
    )
    assert "Winograd convolution, 4x4 tiles" in schedules(artifact)
    for shape in ((1, 3, 1, 2), (2, 3, 37, 22)):
        check(graphc, model, artifact, {"x": normal(*shape)})


@pytest.mark.parametrize(("side", "tile"), [(12, 2), (30, 4)])
def test_winograd_keeps_an_infinity_to_its_window(graphc, tmp_path, side, tile):
    reseed()
    x = normal(1, 256, side, side)
    x[0, 5, 3, 4], x[0, 9, 10, 0] = np.inf, np.nan
    nodes = "y = Conv<pads = [1, 1, 1, 1]>(x, w)"
    model, artifact = build(
        graphc, tmp_path, "native", nodes, {"x": x}, {"w": normal(256, 256, 3, 3)}
    )
    assert f"Winograd convolution, {tile}x{tile} tiles" in schedules(artifact)
    check(graphc, model, artifact, {"x": x})


@pytest.mark.parametrize(("side", "channels", "tile"), [(12, 256, 2), (30, 67, 4)])
def test_winograd_keeps_a_large_value_to_its_windows(graphc, tmp_path, cpu, side, channels, tile):
    reseed()
    x, w = normal(1, channels, side, side), normal(channels, channels, 3, 3) / 16
    w[:, :, 1:, 1:] = 0  # so that some large pixels reach no result of a tile that holds them
    clean = x.copy()
    x[0, :, :, -3:], x[0, 7, 3, 3], x[0, 9, 8, 0] = -32768, -1e9, 3e38
    model, artifact = build(
        graphc, tmp_path, cpu, "y = Conv<pads = [1, 1, 1, 1]>(x, w)", {"x": x}, {"w": w}
    )
    assert f"Winograd convolution, {tile}x{tile} tiles" in schedules(artifact)
    (wanted,) = reference_outputs(model, {"x": x})
    untouched = wanted == reference_outputs(model, {"x": clean})[0]
    (y,) = graphc.run(artifact, {"x": x}).outputs
    np.testing.assert_allclose(y[untouched], wanted[untouched], atol=1e-4)


@pytest.mark.parametrize(
    ("image", "window", "attributes", "tile"),
    [
        ((29, 30), (5, 5), "pads = [2, 1, 2, 3]", "4x4"),
        ((30, 47), (3, 3), "pads = [2, 3, 2, 3], dilations = [2, 3]", "4x4"),
        ((30, 30), (2, 2), "pads = [1, 1, 0, 0]", "4x4"),
        ((5, 61), (1, 7), "pads = [0, 3, 0, 3]", "1x4"),
        ((333,), (11,), "pads = [25, 25], dilations = [5]", "1x4"),
    ],
)
def test_winograd_takes_other_windows(graphc, tmp_path, image, window, attributes, tile):
    reseed()
    x, w = normal(2, 131, *image), normal(144, 131, *window) / 16
    nodes = f"y = Conv<{attributes}>(x, w)"
    model, artifact = build(graphc, tmp_path, "native", nodes, {"x": x}, {"w": w})
    assert f"Winograd convolution, {tile} tiles" in schedules(artifact)
    check(graphc, model, artifact, {"x": x})
    x[0, 5, ..., 9], x[1, 7, ..., 20] = np.nan, 1e9
    (wanted,), (y,) = reference_outputs(model, {"x": x}), graphc.run(artifact, {"x": x}).outputs
    ordinary = np.abs(wanted) < 20
    np.testing.assert_array_equal(np.isnan(y), np.isnan(wanted))
    np.testing.assert_allclose(y[ordinary], wanted[ordinary], atol=2e-4)


def test_convolutions_to_a_few_colours(graphc, tmp_path, cpu):
    reseed()
    nodes = """image = Transpose<perm = [0, 3, 1, 2]>(x)
        mirrored = Pad<mode = "reflect">(image, pads)  colours = Conv(mirrored, wide)
        mask = Conv<pads = [1, 1, 1, 1]>(image, one)  four = Conv<strides = [2, 2]>(image, some)"""
    weights = {"wide": normal(3, 112, 9, 9), "one": normal(1, 112, 3, 3)}
    weights |= {"some": normal(4, 112, 2, 2), "pads": np.array([0, 0, 4, 4] * 2)}
    x = normal(1, 13, 23, 112)
    outputs = "colours, mask, four"
    model, artifact = build(graphc, tmp_path, cpu, nodes, {"x": x}, weights, outputs)
    assert not any(each.startswith("rows") for each in schedules(artifact))
    check(graphc, model, artifact, {"x": x})


def test_taps_that_meet_only_padding(graphc, tmp_path):
    reseed()
    nodes = """image = Transpose<perm = [0, 3, 1, 2]>(x)
        y = Conv<pads = [6, 12, 6, 12], dilations = [6, 12]>(image, w)"""
    x, w = normal(2, 9, 20, 40), normal(40, 40, 3, 3)
    w[33, 7, 0, 1] = np.inf  # times the zeros above the image
    model, artifact = build(graphc, tmp_path, "native", nodes, {"x": x}, {"w": w})
    assert "matmul, packed weights" in schedules(artifact)
    check(graphc, model, artifact, {"x": x})
    assert np.isnan(graphc.run(artifact, {"x": x}).outputs[0][:, 33, :6]).all()


@pytest.mark.parametrize(("layer", "gates"), [("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("hidden", [24, 600])
def test_recurrent_weights_are_packed(graphc, tmp_path, layer, gates, hidden):
    reseed()
    reset = ", linear_before_reset = 1" * (layer == "GRU")
    nodes = f"y = {layer}<hidden_size = {hidden}{reset}>(x, w, r)"
    weights = {"w": normal(1, gates * hidden, 8) / 4, "r": normal(1, gates * hidden, hidden) / 32}
    x = normal(4, 7, 8)
    model, artifact = build(graphc, tmp_path, "native", nodes, {"x": x}, weights)
    assert {each for each in schedules(artifact) if "matmul" in each} == {"matmul, packed weights"}
    check(graphc, model, artifact, {"x": x})


def test_a_concatenation_is_read_piece_by_piece(graphc, tmp_path, cpu):
    reseed()
    inputs = {name: normal(2, 9, n) for name, n in zip("abcd", (16, 3, 0, 29), strict=True)}
    nodes = "all = Concat<axis = 2>(a, b, c, d, a)  scaled = Mul(all, w)  y = Relu(scaled)"
    model, artifact = build(graphc, tmp_path, cpu, nodes, inputs, {"w": normal(64)})
    assert schedules(artifact) == {"elementwise, in 4 pieces"}
    check(graphc, model, artifact, inputs)


def test_an_enlarged_result_is_written_in_vectors(graphc, tmp_path):
    reseed()
    x = normal(1, 8, 30, 33)
    weights = {"w": normal(21, 8, 1, 1), "scales": np.array([1, 1, 4, 4], np.float32)}
    nodes = 'c = Conv(x, w)  y = Resize<mode = "linear">(c, , scales)'
    model, artifact = build(graphc, tmp_path, "portable", nodes, {"x": x}, weights)
    assert graphc.inspect(artifact)["kernels"][-1]["schedule"] == "elementwise, 4 at a time"
    check(graphc, model, artifact, {"x": x})


def test_winograd_takes_16_bit_floats(graphc, tmp_path):
    reseed()
    x, w = normal(1, 64, 30, 30, dtype=np.float16), normal(64, 64, 3, 3, dtype=np.float16)
    nodes = "c = Conv<pads = [1, 1, 1, 1]>(x, w)  y = Relu(c)"
    model, artifact = build(graphc, tmp_path, "native", nodes, {"x": x}, {"w": w})
    assert "Winograd convolution, 4x4 tiles" in schedules(artifact)
    assert_close(graphc.run(artifact, {"x": x}).outputs, reference_outputs(model, {"x": x}), 1e-3)


def test_attention_over_several_blocks_of_keys(graphc, tmp_path, cpu):
    reseed()
    nodes = """plain = Attention(q, v, k)  causal = Attention<is_causal = 1>(q, k, v)"""

    def inputs(queries, keys):
        return {
            "q": normal(1, 4, queries, 20),
            "k": normal(1, 2, keys, 20),
            "v": normal(1, 2, keys, 20),
        }

    shapes = {"q": [1, 4, "m", 20], "k": [1, 2, "n", 20], "v": [1, 2, "n", 20]}
    model, artifact = build(
        graphc,
        tmp_path,
        cpu,
        nodes,
        inputs(1, 1),
        outputs="plain, causal",
        opset=23,
        dynamic=shapes,
    )
    assert schedules(artifact) == {"blocked attention"}
    for lengths in ((1, 1), (5, 70), (300, 531)):
        check(graphc, model, artifact, inputs(*lengths))


def test_vector_math_is_accurate_everywhere(graphc, tmp_path, cpu):
    every_float = np.arange(0, 1 << 32, 8191, dtype=np.uint64).astype(np.uint32).view(np.float32)
    edges = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 88.72, 88.73, -103.9, -87.4], np.float32)
    x = np.concatenate([edges, every_float, np.linspace(-10, 10, 100_001, dtype=np.float32)])
    nodes = "a = Exp(x)  b = Erf(x)  c = Tanh(x)  d = Sigmoid(x)"
    _, artifact = build(graphc, tmp_path, cpu, nodes, {"x": x}, outputs="a, b, c, d")
    *outputs, sigmoid = graphc.run(artifact, {"x": x}).outputs
    with np.errstate(over="ignore", invalid="ignore"):
        exact = 1 / (1 + np.exp(-x.astype(np.float64)))
    np.testing.assert_allclose(sigmoid, exact, rtol=5e-7, atol=5e-39)
    np.testing.assert_array_equal(sigmoid[2:4], [1, 0])
    for got, function in zip(outputs, (np.exp, np.vectorize(math.erf), np.tanh), strict=True):
        with np.errstate(over="ignore", invalid="ignore"):
            wanted = function(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(got, wanted, rtol=5e-7, atol=2e-45)
        np.testing.assert_array_equal(np.signbit(got[:4]), np.signbit(wanted[:4]))


def test_a_lack_of_memory_for_workspaces_is_an_error(graphc: Graphc, tmp_path: Path) -> None:
    x = normal(256, 256)
    _, artifact = build(graphc, tmp_path, "native", "y = MatMul(x, x)", {"x": x})
    capped = replace(graphc, prefix=["prlimit", f"--as={3 << 30}"])
    capped("run", artifact, "--threads", 2)
    # Each thread has 4 MiB.
    assert "out of host memory" in capped("run", artifact, "--threads", 1024, status=3).stderr
