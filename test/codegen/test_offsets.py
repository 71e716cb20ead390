"""Kernels that differ only in an offset are compiled once."""

import json

import numpy as np
import onnx
import pytest

from support.onnx_text import ints, model_from, normal, reseed
from support.tool import assert_close, reference_outputs

TARGETS = pytest.mark.parametrize("target", ["cpu", "cuda"])
STEPS = 24


def schedules(graphc, tmp_path, model, inputs, *flags, tolerance=1e-5):
    """One for each kernel of a model that gives the right results."""
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *flags)
    assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(model, inputs), tolerance)
    kernels = json.loads((artifact / "manifest.json").read_text())["kernels"]
    return [kernel["variants"][0]["schedule"] for kernel in kernels]


@TARGETS
def test_the_pieces_of_a_split_keep_their_vectors(graphc, tmp_path, target):
    inputs = {"x": normal(3, 4 * STEPS)}
    pieces = ", ".join(f"y{index}" for index in range(STEPS))
    nodes = f"{pieces} = Split<axis = 1, num_outputs = {STEPS}>(x)"
    model = model_from(nodes, inputs, outputs=pieces)
    (only,) = schedules(graphc, tmp_path, model, inputs, "--target", target)
    assert only.startswith("elementwise, 4 ")


def test_misaligned_slices_do_not_narrow_the_others(graphc, tmp_path):
    inputs = {"x": normal(200)}
    starts = [*range(0, 128, 8), *range(1, 32, 2)]
    weights = {f"at{at}": ints(at) for start in starts for at in (start, start + 8)}
    nodes = " ".join(f"y{at} = Slice(x, at{at}, at{at + 8})" for at in starts)
    model = model_from(nodes, inputs, weights, outputs=", ".join(f"y{at}" for at in starts))
    found = sorted(schedules(graphc, tmp_path, model, inputs))
    assert found == ["elementwise, 1 a thread", "elementwise, 4 a thread"]


@TARGETS
def test_a_traced_recurrence_of_any_batch(graphc, tmp_path, target):
    reseed()
    inputs = {"x": normal(STEPS, 5, 16), "h0": normal(5, 16)}
    weights = {"w": normal(16, 16) / 4, "u": normal(16, 16) / 8}
    nodes = ""
    for t in range(STEPS):
        weights |= {f"t{t}": np.array(t), f"decay{t}": np.array(1 - t / 100, np.float32)}
        nodes += f"""x{t} = Gather(x, t{t})  a{t} = MatMul(x{t}, w)  b{t} = MatMul(h{t}, u)
            c{t} = Add(a{t}, b{t})  d{t} = Mul(c{t}, decay{t})  h{t + 1} = Tanh(d{t}) """
    shapes = {"x": [STEPS, "batch", 16], "h0": ["batch", 16]}
    model = model_from(nodes, inputs, weights, outputs=f"h{STEPS}", dynamic=shapes)
    assert len(schedules(graphc, tmp_path, model, inputs, "--target", target)) <= 4


@TARGETS
def test_pads_that_place_a_piece_elsewhere(graphc, tmp_path, target):
    inputs = {"x": normal(2, 8)}
    weights = {f"p{t}": ints(t, 0, STEPS - t, 0) for t in range(STEPS)}
    nodes = " ".join(f"y{t} = Pad(x, p{t})" for t in range(STEPS))
    model = model_from(nodes, inputs, weights, outputs=", ".join(f"y{t}" for t in range(STEPS)))
    assert len(schedules(graphc, tmp_path, model, inputs, "--target", target)) == 1


@TARGETS
def test_slices_of_a_flattened_transpose(graphc, tmp_path, target):
    inputs = {"x": normal(7, 9)}
    weights = {f"at{t}": ints(t) for t in range(STEPS + 30)} | {"flat": ints(63)}
    nodes = "t = Transpose(x)  f = Reshape(t, flat) "
    nodes += " ".join(f"y{t} = Slice(f, at{t}, at{t + 30})" for t in range(STEPS))
    model = model_from(nodes, inputs, weights, outputs=", ".join(f"y{t}" for t in range(STEPS)))
    assert len(schedules(graphc, tmp_path, model, inputs, "--target", target)) <= 4


def test_hopper_gathers_an_operand_whose_offset_it_loads(graphc, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHC_SIM_ARCH", "sm_90")
    reseed()
    inputs = {"x": normal(8, 4096, 128, dtype=np.float16)}
    weights = {f"t{t}": np.array(t) for t in range(8)}
    weights["w"] = normal(128, 256, dtype=np.float16)
    nodes = " ".join(f"x{t} = Gather(x, t{t})  y{t} = MatMul(x{t}, w)" for t in range(8))
    model = model_from(nodes, inputs, weights, outputs=", ".join(f"y{t}" for t in range(8)))
    assert len(schedules(graphc, tmp_path, model, inputs, "--arch", "sm_90a", tolerance=1e-2)) == 1
    assert "Gathered{}, b_map" in next((tmp_path / "out/kernels").glob("*.cu")).read_text()
