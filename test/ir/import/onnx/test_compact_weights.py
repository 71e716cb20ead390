"""Quantized weights stay as small as in the file, and the product that reads them expands them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support.onnx_text import model_from, normal, uniform

DEPTH, WIDTH = 256, 128
EXPANDED = "e = DequantizeLinear <axis = 1> (w, s) y = MatMul (x, e)"
IN_BLOCKS = "e = DequantizeLinear <axis = 0, block_size = 64> (w, s) y = MatMul (x, e)"
N_BITS = (
    f"y = com.microsoft.MatMulNBits <K = {DEPTH}, N = {WIDTH}, bits = 4, block_size = 64> (x, w, s)"
)


def levels(dtype):
    return helper.make_tensor("", dtype, [DEPTH, WIDTH], uniform(-7, 7, DEPTH * WIDTH, dtype=int))


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@pytest.mark.parametrize(
    ("nodes", "weight", "scales", "bits"),
    [
        (EXPANDED, levels(TensorProto.INT8), normal(WIDTH), 8),
        (EXPANDED, levels(TensorProto.FLOAT8E4M3FN), normal(WIDTH), 8),
        (IN_BLOCKS, levels(TensorProto.INT4), normal(4, WIDTH), 4),
        (N_BITS, uniform(0, 256, WIDTH, 4, 32, dtype=np.uint8), normal(4 * WIDTH), 4),
    ],
    ids=["int8", "fp8", "int4", "MatMulNBits"],
)
def test_one_kernel_reads_the_stored_bits(graphc, tmp_path, target, nodes, weight, scales, bits):
    model = model_from(nodes, {"x": normal(3, DEPTH)}, {"w": weight, "s": scales})
    onnx.save(model, tmp_path / "model.onnx")
    plan = graphc.inspect(tmp_path / "model.onnx", "--target", target)
    assert plan["memory"]["weights_bytes"] <= 1.1 * (DEPTH * WIDTH * bits / 8 + scales.nbytes)
    assert len(plan["kernels"]) == 1
