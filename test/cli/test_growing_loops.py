"""What a loop that grows costs, and how it fails."""

import json

import numpy as np
import onnx
import pytest

from support.cases import target_options
from support.onnx_text import ints, model_from, normal

WEIGHTS = {"yes": np.array(True), "forever": np.array(2**63 - 1), "end": ints(-1)}

# Each turn continues the two rows of x from their last column. One branch reads, and one appends.
DECODING = """y = Loop (forever, yes, x) <body = b (int64 i, bool c, v) => (go, w) {
    go = Less (i, last_turn)
    latest = If (go) <then_branch = read () => (r) { r = Gather <axis = 1> (v, end) },
                      else_branch = idle () => (s) { s = Identity (x) }>
    next = Neg (latest)
    w = If (go) <then_branch = grow () => (g) { g = Concat <axis = 1> (v, next) },
                 else_branch = keep () => (h) { h = Identity (v) }> }>"""


@pytest.fixture
def build(graphc, tmp_path):
    def run(nodes, inputs, *options, target="cpu", **layout):
        onnx.save(model_from(nodes, inputs, WEIGHTS, **layout), tmp_path / "model.onnx")
        flags = [*target_options(graphc, target, assembles=False), *options]
        return graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *flags)

    return run


@pytest.fixture
def refusal(graphc, tmp_path):
    def run(artifact, inputs):
        np.savez(tmp_path / "in.npz", **inputs)
        files = ["-i", tmp_path / "in.npz", "--device", graphc.device]
        return graphc("run", artifact, *files, status=2).stderr

    return run


def decoding(turns):
    return {"x": np.float32([[1], [2]]), "last_turn": np.array(turns)}


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_loop_appends_in_place_up_to_its_limit(graphc, build, refusal, target):
    artifact = build(DECODING, decoding(0), "--max-turns", 301, target=target)
    run = graphc.run(artifact, decoding(300))
    assert np.array_equal(run.outputs[0], np.outer([1, 2], (-1) ** np.arange(301)))
    assert run.counts["device_to_device_bytes"] < 8 * run.outputs[0].nbytes
    if target == "cuda" and graphc.device == "sim":
        assert run.counts["simulated"]["global_store_bytes"] < 10 * run.outputs[0].nbytes
    assert "bind_steps" in json.loads((artifact / "manifest.json").read_text())["needs"]
    message = refusal(artifact, decoding(301))
    assert all(words in message for words in ("node 'y' (Loop)", "301 turns", "--max-turns"))


def test_a_value_that_doubles_stops_at_the_limit_on_memory(build, refusal):
    nodes = """y = Loop (forever, yes, x) <body = b (int64 i, bool c, v) => (go, w) {
        go = Identity (c)  w = Concat <axis = 0> (v, v) }>"""
    inputs = {"x": normal(3)}
    assert "limit of 2 MiB" in refusal(build(nodes, inputs, "--max-growth", 2), inputs)


def test_a_counted_loop_stacks_what_it_only_appends_to(graphc, build):
    nodes = """none = SequenceEmpty ()  n = Shape <end = 1> (x)
        all = Loop (n, yes, none) <body = b (int64 i, bool c, seq(float[?]) old) => (go, new) {
            go = Identity (c)  row = Gather (x, i)  minus = Neg (row)
            new = SequenceInsert (old, minus) }>
        y = ConcatFromSequence <axis = 0> (all)"""
    inputs = {"x": normal(20, 4)}
    artifact = build(nodes, inputs, "--max-turns", 3, target="cuda", dynamic={"x": ["n", 4]})
    run = graphc.run(artifact, inputs)
    assert np.array_equal(run.outputs[0], -inputs["x"].ravel())
    counts = [run.counts[key] for key in ("kernel_launches", "synchronizations")]
    assert (counts, run.counts["device_to_device_bytes"]) == ([20, 1], 0)


def test_a_stacked_result_must_keep_its_shape(build, refusal):
    nodes = """y = Loop (n, yes) <body = b (int64 i, bool c) => (go, found) {
        go = Identity (c)  row = Gather (x, i)  found = NonZero (row) }>"""
    inputs = {"x": np.float32([[1, 0], [1, 1]]), "n": np.array(2)}
    assert "one shape in every turn" in refusal(build(nodes, inputs), inputs)


def test_taking_a_branch_that_cannot_run_names_its_node(graphc, build, refusal, tmp_path):
    nodes = """y = If (c) <then_branch = a () => (t) { t = Neg (x) },
                           else_branch = b () => (wrong) { wrong = MatMul (x, x) }>"""
    inputs = {"x": normal(2, 3), "c": np.array(False)}
    message = refusal(build(nodes, inputs), inputs)
    assert all(words in message for words in ("cannot run", "node 'wrong' (MatMul)"))

    for other in ("MatMul (x, x)", "Neg <unknown = 1> (x)"):
        onnx.save(model_from(nodes.replace("Neg (x)", other), inputs), tmp_path / "model.onnx")
        graphc("inspect", tmp_path / "model.onnx", status=2)


def test_a_loop_on_the_host_and_a_branch_on_the_gpu_each_make_their_own_constant(graphc, build):
    nodes = """y = Loop (forever, yes, x) <body = b (int64 i, bool c, v) => (go, w) {
        early = Less (i, last_turn)  w = Concat <axis = 1> (v, x)
        go = If (early) <then_branch = on () => (t) { t = Identity (yes) },
                         else_branch = off () => (e) { e = Not (yes) }> }>"""
    artifact = build(nodes, decoding(0), "--host-ops", "Loop", target="cuda")
    assert graphc.run(artifact, decoding(2)).outputs[0].tolist() == [[1] * 4, [2] * 4]
