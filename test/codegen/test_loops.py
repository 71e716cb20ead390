"""A recurrent layer's step is one kernel, with no copy beside it."""

import numpy as np
import onnx
import pytest

from support.cases import target_options
from support.onnx_text import ints, model_from, normal, reseed
from support.tool import assert_close, reference_outputs


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("op", "attributes", "batch", "hidden", "launches"),
    [
        ("LSTM", "", 1, 32, 1),
        ("LSTM", ', direction = "reverse"', 19, 5, 1),
        ("LSTM", ', direction = "bidirectional"', 1, 32, 1),
        ("GRU", ', direction = "bidirectional", linear_before_reset = 1', 11, 20, 1),
        ("GRU", ", linear_before_reset = 1", 2, 24, 1),
        ("GRU", "", 3, 7, 2),  # its second product needs all of the first
    ],
)
def test_a_step_copies_nothing(graphc, tmp_path, target, op, attributes, batch, hidden, launches):
    reseed()
    rows = (4 if op == "LSTM" else 3) * hidden
    ways = 2 if "bidirectional" in attributes else 1
    weights = {"w": normal(ways, rows, 6), "r": normal(ways, rows, hidden) / 4}
    weights["b"] = normal(ways, 2 * rows)
    outputs = "y, h, c" if op == "LSTM" else "y, h"
    nodes = f"{outputs} = {op} <hidden_size = {hidden}{attributes}> (x, w, r, b, n)"
    runs = [
        {"x": normal(steps, batch, 6), "n": ints(*steps - np.arange(batch) % 2, dtype=np.int32)}
        for steps in (2, 7)
    ]
    model = model_from(nodes, runs[0], weights, outputs, dynamic={"x": ["steps", batch, 6]})
    onnx.save(model, tmp_path / "model.onnx")
    options = target_options(graphc, target, assembles=False)
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)
    short, long = results = [graphc.run(artifact, inputs) for inputs in runs]
    for inputs, result in zip(runs, results, strict=True):
        assert_close(result.outputs, reference_outputs(model, inputs), 1e-5)
    assert long.counts["kernel_launches"] - short.counts["kernel_launches"] == 5 * launches
    assert long.counts["device_to_device_bytes"] <= 2 * 4 * ways * batch * hidden
    (loop,) = graphc.inspect(artifact, "--costs")["costs"]["loops"]
    assert (loop["turns"], loop["launches"], loop["waits"]) == ("steps", launches, 0)


def test_values_that_trade_places_come_out_right(graphc, tmp_path):
    """After an odd number of turns, an even one, and none."""
    reseed()
    nodes = """a, b, stack = Loop(turns, , x, z) <body = turn (int64 i, bool go, float[4, 4] p,
        float[4, 4] q) => (bool on, float[4, 4] s, float[4, 4] p2, float[4, 4] t) {
          on = Identity(go)  m = MatMul(p, q)  s = Tanh(m)  p2 = Identity(p)  t = Neg(s) }>"""
    runs = [{"turns": np.array(n), "x": normal(4, 4), "z": normal(4, 4)} for n in (3, 4, 1, 0)]
    model = model_from(nodes, runs[0], outputs="a, b, stack")
    onnx.save(model, tmp_path / "model.onnx")
    options = target_options(graphc, "cuda", assembles=False)
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)
    for inputs in runs:
        assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(model, inputs), 1e-5)


def test_a_weight_that_is_made_before_a_loop_is_packed_inside_it(graphc, tmp_path):
    reseed()
    nodes = """w = Concat <axis = 1> (left, right)
        y = Loop(turns, , x) <body = turn (int64 i, bool go, float[4, 32] p)
          => (bool on, float[4, 32] q) {
            on = Identity(go)
            q = If(flag) <then_branch = a () => (float[4, 32] t) { m = MatMul(p, w)  t = Tanh(m) },
                          else_branch = b () => (float[4, 32] e) { e = Neg(p) }> }>"""
    weights = {"left": normal(32, 16) / 4, "right": normal(32, 16) / 4}
    runs = [{"turns": np.array(3), "flag": np.array(f), "x": normal(4, 32)} for f in (True, False)]
    model = model_from(nodes, runs[0], weights)
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", "cpu")
    assert "matmul, packed weights" in graphc("inspect", artifact, "--kernels").stdout
    for inputs in runs:
        assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(model, inputs), 1e-5)
