"""Passes that rework weights and operands save launches and memory, and change no result."""

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from, normal, reseed, uniform
from support.tool import assert_close, reference_outputs

both_targets = pytest.mark.parametrize("target", ["cuda", "cpu"])


@pytest.fixture
def launches(graphc, tmp_path):
    reseed()

    def count(nodes, inputs, weights, *options, outputs="y", tolerance=1e-5):
        model = tmp_path / "model.onnx"
        onnx.save(model_from(nodes, inputs, weights, outputs), model)
        run = graphc.run(
            graphc.compile(model, tmp_path / "out", "--arch", "sm_80", *options), inputs
        )
        assert_close(run.outputs, reference_outputs(model, inputs), tolerance)
        return run.counts["kernel_launches"]

    return count


GATE = """g = Gemm<transB = 1>(x, wg, bias)  s = Sigmoid(g)  a = Mul(g, s)
    u = Gemm<transB = 1>(x, wu)  y = Mul(a, u)"""


@both_targets
def test_a_gated_unit_is_one_kernel(launches, target):
    weights = {"wg": normal(48, 32), "wu": normal(48, 32), "bias": normal(48)}
    assert launches(GATE, {"x": normal(9, 32)}, weights, "--target", target) == 1


def test_a_gate_that_is_also_an_output_stays_apart(launches):
    weights = {"wg": normal(48, 32), "wu": normal(48, 32), "bias": normal(48)}
    assert launches(GATE, {"x": normal(9, 32)}, weights, outputs="y, a") == 2


def test_gates_share_a_kernel_whichever_projection_comes_first(launches, graphc, tmp_path):
    weights = {name: normal(16, 16) for name in ("w1", "v1", "w2", "v2")}
    nodes = """g1 = MatMul(x, w1)  u1 = MatMul(x, v1)  s1 = Tanh(g1)  h = Mul(s1, u1)
        u2 = MatMul(h, v2)  g2 = MatMul(h, w2)  s2 = Tanh(g2)  y = Mul(s2, u2)"""
    assert launches(nodes, {"x": normal(5, 16)}, weights) == 2
    assert len(graphc.inspect(tmp_path / "out")["kernels"]) == 1


@pytest.mark.parametrize(
    ("options", "tolerance"), [(("--target", "cpu"), 1e-5), (("--precision", "fp16"), 1e-2)]
)
def test_a_matmul_reads_a_concatenation_in_place(launches, options, tolerance):
    weights = {"wa": normal(16, 8), "wb": normal(16, 24), "wc": normal(32, 16)}
    nodes = (
        """a = MatMul(x, wa)  b = MatMul(z, wb)  c = Concat<axis = 1>(a, b)  y = MatMul(c, wc)"""
    )
    inputs = {"x": normal(20, 16), "z": normal(20, 16)}
    assert launches(nodes, inputs, weights, *options, tolerance=tolerance) == 3


@pytest.mark.parametrize("operands", ["x, w", "x, w, offset"])
def test_batch_norm_leaves_only_a_bias(launches, tmp_path, operands):
    weights = {"w": normal(16, 8, 3, 3), "variance": uniform(0.5, 2, 16)}
    weights |= {name: normal(16) for name in ("gain", "bias", "mean", "offset")}
    nodes = f"c = Conv({operands})  y = BatchNormalization(c, gain, bias, mean, variance)"
    launches(nodes, {"x": normal(1, 8, 6, 6)}, weights)
    assert "= mul " not in (tmp_path / "out/graph.ir").read_text()


@both_targets
def test_a_tied_embedding_is_stored_once(launches, graphc, tmp_path, target):
    table = normal(1001, 64)
    nodes = "e = Gather(table, ids)  h = Tanh(e)  y = Gemm<transB = 1>(h, table)"
    launches(nodes, {"ids": np.array([0, 1000, 17])}, {"table": table}, "--target", target)
    assert graphc.inspect(tmp_path / "out")["memory"]["weights_bytes"] < 1.02 * table.nbytes
