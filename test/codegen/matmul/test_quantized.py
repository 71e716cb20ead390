"""Quantized products, from a model file to what their CUDA code gives and costs."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest

from support import quantized_layers as layers
from support.onnx_text import model_from
from support.tool import Graphc, assert_close, reference_outputs

BYTE_FLOATS = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


@pytest.fixture
def build(graphc, tmp_path, monkeypatch):
    def compile_model(model, architecture="compute_80", precision="fp16", *options):
        simulated = architecture.replace("compute", "sm").rstrip("a")
        monkeypatch.setenv("GRAPHC_SIM_ARCH", simulated)
        onnx.save(model, tmp_path / "model.onnx")
        options = ("--precision", precision, "--arch", architecture, *options)
        return graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)

    return compile_model


@pytest.fixture
def counts(build):
    """Checks a layer's result, and gives the simulator's counts."""

    def run_layer(layer, architecture="compute_80"):
        artifact = build(layer.model, architecture, "fp16", layer.fixed_shape)
        return layers.checked_counts(Graphc("sim"), artifact, layer)

    return run_layer


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    "make", [lambda: layers.integers(128, 256, 768), lambda: layers.integer_convolution(14, 128)]
)
def test_integers_use_tensor_cores(counts, make, architecture):
    layer = make()
    counted = counts(layer, architecture)
    assert counted["tensor_core_flops"] >= 2 * layer.products
    assert counted["instructions"] < layer.products / 80
    assert counted["sector_efficiency"] > 0.9


@pytest.mark.parametrize(
    ("make", "architecture", "most_bytes"),
    [
        (lambda: layers.four_bits(1, 2048, 2048), "sm_80", 1.4),
        (lambda: layers.four_bits(12, 2040, 4000, block=128, has_zeros=True), "sm_80", 2.5),
        (lambda: layers.byte_floats(1, 2048, 4096), "sm_90a", 1.3),
    ],
)
def test_few_rows_cost_little_more_than_their_weights(counts, make, architecture, most_bytes):
    layer = make()
    counted = counts(layer, architecture)
    assert counted["bytes"] < most_bytes * layer.weight_bytes
    assert counted["instructions"] < 4 * layer.weights / 32
    assert counted["sector_efficiency"] > 0.9


def test_warpgroups_widen_four_bits(counts):
    layer = layers.four_bits(512, 2048, 1024)
    counted = counts(layer, "sm_90a")
    assert "warpgroup" in counted["schedules"]
    assert counted["instructions"] < layer.products / 500
    assert counted["sector_efficiency"] > 0.9


@pytest.mark.parametrize(("architecture", "instruction"), [("sm_80", "f16"), ("sm_89", "e4m3")])
def test_byte_floats_use_the_tensor_cores_that_there_are(
    counts, tmp_path, architecture, instruction
):
    counts(layers.byte_floats(40, 72, 208, rounds_rows=True), architecture)
    texts = [path.read_text() for path in (tmp_path / "out").rglob("*.ptx")]
    assert any(f".f32.{instruction}.{instruction}.f32" in text for text in texts)


@pytest.mark.parametrize("make", [layers.integers, layers.four_bits])
def test_any_number_of_rows(graphc, build, make):
    artifact = build(make(1, 70, 208).model)
    for rows in (0, 1, 17, 130):
        layer = make(rows, 70, 208)
        layer.check(graphc.run(artifact, layer.inputs).outputs)


@pytest.mark.parametrize("dtype", BYTE_FLOATS)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_every_byte_float_widens_to_its_value(graphc, build, dtype, precision):
    codes = np.zeros((16, 256), np.uint8)
    codes[np.arange(256) % 16, np.arange(256)] = np.arange(256)
    # Each of its three pieces meets the infinities.
    x = np.full((2, 16), 1 + 2**-9 + 2**-20 if precision == "fp32" else 1, np.float32)
    stored = {"codes": codes.view(dtype), "scale": np.array(0.5, np.float32)}
    model = model_from("w = DequantizeLinear (codes, scale) y = MatMul (x, w)", {"x": x}, stored)
    (y,) = graphc.run(build(model, "compute_80", precision), {"x": x}).outputs
    values = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    np.testing.assert_allclose(y, x[:, :1] * values / 2, rtol=2e-7)


def test_float_rows_keep_their_infinities_and_their_range(graphc, build):
    x = np.zeros((5, 64), np.float32)
    x[:, 3] = [np.inf, -np.inf, np.nan, 1.7e38, 1.2345678e-30]
    levels = np.tile(np.array([1, -1, 0, 2], np.int8), (64, 4))
    stored = {"levels": levels, "scale": np.array(1, np.float32)}
    model = model_from("w = DequantizeLinear (levels, scale) y = MatMul (x, w)", {"x": x}, stored)
    (y,) = graphc.run(build(model, "compute_80", "fp32"), {"x": x}).outputs
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(y, x[:, 3:4] * levels[3])


def test_scales_that_are_too_small_for_a_half_keep_their_bits(graphc, build):
    random = np.random.default_rng(0)
    x = (1000 * random.standard_normal((200, 128))).astype(np.float32)
    levels = random.integers(-128, 128, (128, 48), np.int8)
    scales = random.uniform(1e-6, 2e-6, (4, 48)).astype(np.float32)
    nodes = "w = DequantizeLinear <axis = 0, block_size = 32> (levels, scales) y = MatMul (x, w)"
    model = model_from(nodes, {"x": x}, {"levels": levels, "scales": scales})
    run = graphc.run(build(model), {"x": x})
    assert_close(run.outputs, [x @ (levels * scales.repeat(32, 0))], 3e-3)


@pytest.mark.parametrize("make", [layers.integers, layers.four_bits])
def test_tuning_tries_other_schedules(graphc, build, tmp_path, make):
    layer = make(4, 128, 512)
    artifact = build(layer.model, "sm_80", "fp16", layer.fixed_shape)
    np.savez(tmp_path / "inputs.npz", **layer.inputs)
    options = ("--device", graphc.device, "--candidates", 2, "--json")
    report = json.loads(graphc("tune", artifact, "-i", tmp_path / "inputs.npz", *options).stdout)
    (kernel,) = report["kernels"]
    assert [trial["rejection"] or "" for trial in kernel["trials"]] == [""] * 3
    layer.check(graphc.run(artifact, layer.inputs).outputs)


def test_a_norm_is_computed_in_a_product_of_few_rows(graphc, build):
    layer = layers.four_bits(2, 256, 512)
    model = layer.model
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(512, np.float16), "gain"))
    model.graph.node[0].input[0] = "normed"
    model.graph.node.insert(
        0, onnx.helper.make_node("LayerNormalization", ["x", "gain"], ["normed"])
    )
    run = graphc.run(build(model, "compute_80", "fp16", layer.fixed_shape), layer.inputs)
    assert run.counts["kernel_launches"] == 1
    assert_close(run.outputs, reference_outputs(model, layer.inputs), layers.TOLERANCE)
