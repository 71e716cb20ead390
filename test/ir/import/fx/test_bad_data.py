"""Data for which eager PyTorch raises must fail the run."""

import numpy as np
import pytest

from support.cases import evaluator_failures, target_options
from support.fx_cases import write_graph

PARAMETERS = 'w: "f32[4, 2]", v: "f32[4]", n: "i64[2]", i: "i64[2]"'
INPUTS = {"w": np.ones((4, 2), np.float32), "v": np.ones(4, np.float32), "n": np.int64([7, -7])}
RANGE, ZERO = "out of range", "divided by zero"

# A call, an element of `i` for which PyTorch raises, and the cause.
CALLS = {
    "embedding": ("embedding.default(w, i)", -1, RANGE),
    "bag": (
        "embedding_bag.padding_idx(w, i, zeros, False, 0, False, None, False, None)[0]",
        -1,
        RANGE,
    ),
    "gather": ("gather.default(v, 0, i)", -1, RANGE),
    "index_select": ("index_select.default(w, 0, i)", -1, RANGE),
    "take_along_dim": ("take_along_dim.default(w, i)", -1, RANGE),
    "scatter": ("scatter.value(v, 0, i, 2.0)", -1, RANGE),
    "scatter_add": ("scatter_add.default(v, 0, i, v)", -1, RANGE),
    "index_add": ("index_add.default(n, 0, i, n)", -1, RANGE),
    "index_copy": ("index_copy.default(n, 0, i, n)", -1, RANGE),
    "bincount": ("bincount.default(i)", -1, RANGE),
    "repeat_interleave": ("repeat_interleave.Tensor(i)", -1, RANGE),
    "cross_entropy": ("cross_entropy_loss.default(t, i)", -1, RANGE),
    "nll_loss": ("nll_loss.default(t, i)", -1, RANGE),
    "one_hot_below": ("one_hot.default(i, 4)", -1, RANGE),
    "one_hot": ("one_hot.default(i, 4)", 4, RANGE),
    "floor_divide": ("floor_divide.default(n, i)", 0, ZERO),
    "div": ("div.Tensor_mode(n, i, rounding_mode = 'trunc')", 0, ZERO),
    "remainder": ("remainder.Tensor(n, i)", 0, ZERO),
    "fmod": ("fmod.Tensor(n, i)", 0, ZERO),
}


def graph_of(folder, call):
    call, is_item, _ = call.partition("[0]")
    statements = [
        "t = aten.t.default(w)",
        "zeros = aten.mul.Tensor(n, 0)",
        f"culprit = aten.{call}",
    ]
    statements += ["y = culprit[0]", "return (y,)"] if is_item else ["return (culprit,)"]
    return write_graph(folder / "graph.py", PARAMETERS, *statements)


def test_the_evaluator_refuses_them_all(tmp_path):
    for name, (call, bad, _) in CALLS.items():
        (tmp_path / name).mkdir()
        graph_of(tmp_path / name, call)
        (tmp_path / name / "case.json").write_text('{"model": "graph.py"}')
        np.savez(tmp_path / name / "in0.npz", **INPUTS, i=[1, bad])
    failures = evaluator_failures(tmp_path)
    for name, (_, _, cause) in CALLS.items():
        assert cause in failures[name]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ["embedding", "one_hot", "floor_divide"])
def test_the_one_kernel_names_the_node_and_the_cause(graphc, tmp_path, name, target):
    call, bad, cause = CALLS[name]
    options = target_options(graphc, target)
    artifact = graphc.compile(graph_of(tmp_path, call), tmp_path / "out", *options)
    counts = graphc.run(artifact, {**INPUTS, "i": [1, 3]}).counts
    assert counts["kernel_launches"] == 1
    assert counts["synchronizations"] <= 1
    np.savez(tmp_path / "in.npz", **INPUTS, i=[1, bad])
    message = graphc("run", artifact, "-i", tmp_path / "in.npz", status=2).stderr
    assert cause in message
    assert "culprit" in message.partition("made from")[2]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_padding_is_no_zero_divisor(graphc, tmp_path, target):
    statements = [
        "q = aten.floor_divide.default(n, i)",
        "y = aten.constant_pad_nd.default(q, [1, 1])",
    ]
    dump = write_graph(tmp_path / "graph.py", PARAMETERS, *statements, "return (y,)")
    artifact = graphc.compile(dump, tmp_path / "out", *target_options(graphc, target))
    assert graphc.run(artifact, {**INPUTS, "i": [2, 2]}).outputs[0].tolist() == [0, 3, -4, 0]


def test_a_constant_divisor_is_not_checked(graphc, tmp_path):
    dump = graph_of(tmp_path, "floor_divide.default(n, 3)")
    artifact = graphc.compile(dump, tmp_path / "out", "--emit-only")
    assert "fault" not in (artifact / "manifest.json").read_text().replace(".default", "")


def test_sizes_are_not_divided_by_zero(graphc, tmp_path):
    statements = ["k = aten.sym_size.int(x, 0)", "q = 12 // k", "return (q,)"]
    dump = write_graph(tmp_path / "graph.py", 'x: "f32[s0]"', *statements)
    artifact = graphc.compile(dump, tmp_path / "out", "--target", "cpu")
    np.save(tmp_path / "x.npy", np.float32([]))
    graphc("run", artifact, "-i", tmp_path / "x.npy", status=2)
