"""Matmuls of few rows, from a model file to the simulator's counts."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.tool import assert_close

DEPTH, COLUMNS, BLOCK = 1024, 512, 32


def nibbles(levels):
    """Neighbours along the last axis share a byte, the first in its low half."""
    return ((levels[..., 0::2] & 15) | (levels[..., 1::2] << 4)).astype(np.uint8)


def product(kind, random):
    """The nodes and initializers of y = x @ weight, the weight's values, and its stored bytes."""
    matmul = helper.make_node("MatMul", ["x", "weight"], ["y"])
    if kind == "float":
        weight = random.standard_normal((DEPTH, COLUMNS), np.float32)
        return [matmul], [numpy_helper.from_array(weight, "weight")], weight, None
    blocks = 1 if kind == "int8" else DEPTH // BLOCK
    scale = random.uniform(0.5, 1, (blocks, COLUMNS)).astype(np.float32)
    limit = 128 if kind == "int8" else 8
    levels = random.integers(-limit, limit, (DEPTH, COLUMNS))
    weight = (levels * scale.repeat(DEPTH // blocks, 0)).astype(np.float32)
    if kind == "nbits":
        packed = nibbles(levels.T + 8).reshape(COLUMNS, blocks, -1)
        stored = numpy_helper.from_array(packed, "levels")
        scale = scale.T.ravel()
        sizes = {"K": DEPTH, "N": COLUMNS, "bits": 4, "block_size": BLOCK}
        inputs = ["x", "levels", "scale"]
        nodes = [helper.make_node("MatMulNBits", inputs, ["y"], domain="com.microsoft", **sizes)]
    else:
        if kind == "int8":
            stored = numpy_helper.from_array(levels.astype(np.int8), "levels")
            scale, along = scale[0], {"axis": 1}
        else:
            packed = nibbles(levels).tobytes()
            stored = helper.make_tensor("levels", TensorProto.INT4, levels.shape, packed, raw=True)
            along = {"axis": 0, "block_size": BLOCK}
        nodes = [
            helper.make_node("DequantizeLinear", ["levels", "scale"], ["weight"], **along),
            matmul,
        ]
    scales = numpy_helper.from_array(scale, "scale")
    return nodes, [stored, scales], weight, len(stored.raw_data) + scale.nbytes


@pytest.mark.parametrize(
    ("kind", "precision"),
    [("float", "fp32"), ("int8", "fp16"), ("int4", "fp16"), ("nbits", "fp16"), ("int4", "fp32")],
)
def test_one_row_streams_compact_weights(graphc, tmp_path, kind, precision):
    random = np.random.default_rng(0)
    nodes, initializers, weight, stored_bytes = product(kind, random)
    graph = helper.make_graph(
        nodes,
        "product",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", DEPTH])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", COLUMNS])],
        initializers,
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), tmp_path / "model.onnx")
    options = ["--precision", precision, "--arch", "sm_80", "--dim", "rows=1..64"]
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)

    manifest = json.loads((artifact / "manifest.json").read_text())
    (kernel,) = manifest["kernels"]
    assert manifest["weights_bytes"] == (stored_bytes or weight.nbytes)
    assert "few rows" in kernel["variants"][0]["schedule"]
    assert kernel.get("spill_bytes", 0) == 0
    if kind != "float":
        assert "matmul_panels_few_rows" in (artifact / kernel["source"]).read_text()
    for rows in (1, 3, 40):
        x = random.standard_normal((rows, DEPTH), np.float32)
        run = graphc.run(artifact, {"x": x})
        assert_close(run.outputs, [x @ weight], 1e-5 if precision == "fp32" else 2e-3)
