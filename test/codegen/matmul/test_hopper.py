"""Models whose products run on Hopper's warpgroups: on the simulator as an H100, or on a real one."""

import json

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from, normal, reseed
from support.tool import assert_close, reference_outputs

MULTIPROCESSORS = 132
TOLERANCES = {"fp16": 3e-3, "bf16": 2e-2}
both_precisions = pytest.mark.parametrize("precision", TOLERANCES)


@pytest.fixture(autouse=True)
def hopper(graphc, monkeypatch):
    monkeypatch.setenv("GRAPHC_SIM_ARCH", "sm_90")
    reseed()
    if graphc.device == "cuda" and "sm_90" not in graphc("doctor").stdout:
        pytest.skip("the GPU is not a Hopper")


@pytest.fixture
def check(graphc, tmp_path):
    """Compares each run with ONNX Runtime's, and returns the variants of the last one's products."""

    def compile_and_run(model, runs, precision, *options):
        onnx.save(model, tmp_path / "model.onnx")
        options = ("--precision", precision, "--arch", "sm_90", *options)
        artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)
        manifest = json.loads((artifact / "manifest.json").read_text())
        products = {each["name"]: each for each in manifest["kernels"] if each.get("tensor_cores")}
        assert products
        for inputs in runs:
            run = graphc.run(artifact, inputs, "--profile")
            assert_close(run.outputs, reference_outputs(model, inputs), TOLERANCES[precision])
            launched = {each["name"]: each["schedule"] for each in run.counts["profile"]}
            assert all("warpgroup" in launched[name] for name in products), launched
        return [
            next(each for each in kernel["hopper_variants"] if each["schedule"] == launched[name])
            for name, kernel in products.items()
        ]

    return compile_and_run


def weight(*shape):
    """Scaled so that the sums stay near 1."""
    return normal(*shape) / np.float32(np.sqrt(np.prod(shape) / shape[0]))


def mapped_operands(variant):
    return len(variant.get("tensor_maps", []))


@both_precisions
def test_layers_with_ragged_edges_and_fused_epilogues(check, precision):
    inputs = {"x": normal(333, 200)}
    weights = {"w": weight(392, 200), "b": normal(392), "v": weight(200, 392), "c": normal(200)}
    nodes = """
        h = Gemm <transB = 1> (x, w, b)
        g = Gelu (h)
        p = Gemm <transB = 1> (g, v, c)
        y = Add (p, x)"""
    variants = check(model_from(nodes, inputs, weights), [inputs], precision)
    assert [mapped_operands(each) for each in variants] == [2, 2]


def test_more_tiles_than_multiprocessors(check):
    inputs = {"x": normal(2900, 136)}
    nodes = "h = Gemm <transB = 1> (x, w) y = Relu (h)"
    (variant,) = check(model_from(nodes, inputs, {"w": weight(1540, 136)}), [inputs], "fp16")
    assert variant["persistent"]
    assert int(variant["blocks"]) > MULTIPROCESSORS


@both_precisions
def test_dynamic_rows(check, precision):
    runs = [{"x": normal(batch, length, 264)} for batch, length in [(2, 77), (3, 401), (5, 512)]]
    model = model_from(
        "h = Transpose (w) y = MatMul (x, h)",
        runs[0],
        {"w": weight(520, 264)},
        dynamic={"x": ["batch", "length", 264]},
    )
    check(model, runs, precision, "--dim", "batch=1..8", "--dim", "length=1..512")


@pytest.mark.parametrize(("start", "maps"), [(72, 2), (4, 1)])
def test_an_operand_that_is_a_slice(check, start, maps):
    inputs = {"x": normal(700, 400, dtype=np.float16)}
    weights = {
        "w": weight(328, 264).astype(np.float16),
        "start": np.array([start]),
        "end": np.array([start + 264]),
        "axis": np.array([1]),
    }
    nodes = "s = Slice (x, start, end, axis) y = Gemm <transB = 1> (s, w)"
    (variant,) = check(model_from(nodes, inputs, weights), [inputs], "fp16")
    assert mapped_operands(variant) == maps


def test_batches_of_interleaved_heads(check):
    inputs = {name: normal(2, 300, 3, 136, dtype=np.float16) for name in "qk"}
    nodes = """
        a = Transpose <perm = [0, 2, 1, 3]> (q)
        b = Transpose <perm = [0, 2, 3, 1]> (k)
        y = MatMul (a, b)"""
    (variant,) = check(model_from(nodes, inputs), [inputs], "fp16")
    assert mapped_operands(variant) == 0


@both_precisions
def test_convolutions_of_a_dynamic_batch(check, precision):
    runs = [{"x": normal(batch, 40, 37, 29)} for batch in (2, 5)]
    weights = {
        "w": weight(72, 40, 3, 3),
        "b": normal(72),
        "v": weight(136, 72, 3, 3),
        "u": weight(136, 136, 1, 1),
    }
    nodes = """
        c = Conv <pads = [1, 1, 1, 1]> (x, w, b)
        r = Relu (c)
        d = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (r, v)
        e = Conv (d, u)
        y = Add (e, d)"""
    model = model_from(nodes, runs[0], weights, dynamic={"x": ["batch", 40, 37, 29]})
    variants = check(model, runs, precision, "--dim", "batch=1..8")
    assert [mapped_operands(each) for each in variants] == [1, 1, 2]
