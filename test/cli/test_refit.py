"""`graphc refit`: new weights for built kernels, or a refusal that says why not."""

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from
from support.tool import assert_close, reference_outputs

X = {"x": np.random.default_rng(0).standard_normal((2, 4, 3, 3), np.float32)}
# The norm folds into the convolution, the two projections merge, and both are packed.
NODES = """
    c = Conv(x, kernel)  n = BatchNormalization(c, gain, shift, mean, variance)
    f = Flatten(n)  s = Mul(f, scale)  p = MatMul(s, left)  q = MatMul(s, right)
    u = Add(p, first)  v = Tanh(u)  w = Add(v, second)  y = Mul(w, q)
"""
SHAPES = {
    "kernel": (8, 4, 3, 3),
    **dict.fromkeys(["gain", "shift", "mean", "variance"], (8,)),
    **dict.fromkeys(["left", "right"], (8, 16)),
    **dict.fromkeys(["first", "second"], (16,)),
}
TIED = {"first": np.arange(16, dtype=np.float32), "second": np.arange(16, dtype=np.float32)}


def save(path, seed, nodes=NODES, inputs=X, **fixed):
    random = np.random.default_rng(seed)
    weights = {name: random.random(shape, np.float32) / 4 + 0.1 for name, shape in SHAPES.items()}
    weights |= {"scale": np.array(0.75, np.float32), **fixed}
    onnx.save(model_from(nodes, inputs, weights, dynamic={"x": ["n", 4, 3, 3]}), path)
    return path


def contents(folder):
    return {
        file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()
    }


@pytest.mark.parametrize(
    "options", [("--precision", "fp16", "--arch", "sm_80"), ("--target", "cpu")]
)
def test_a_refit_equals_a_compile_and_needs_no_compiler(graphc, tmp_path, monkeypatch, options):
    options = (*options, "--dim", "n=2")
    old, new = save(tmp_path / "old.onnx", 1), save(tmp_path / "new.onnx", 2)
    artifact = graphc.compile(old, tmp_path / "out", *options)
    before, compiled = (
        contents(artifact),
        contents(graphc.compile(new, tmp_path / "compiled", *options)),
    )
    monkeypatch.setenv("GRAPHC_NVRTC", "/nowhere")
    monkeypatch.setenv("CXX", "/nowhere")

    graphc("refit", artifact, new, "-o", tmp_path / "copy")
    assert contents(artifact) == before != compiled == contents(tmp_path / "copy")
    (artifact / "notes.txt").write_text("mine")
    graphc("refit", artifact, new)
    assert (artifact / "notes.txt").read_text() == "mine"
    assert_close(graphc.run(artifact, X).outputs, reference_outputs(new, X), 2e-2)


def test_weights_may_have_other_names(graphc, tmp_path):
    artifact = graphc.compile(save(tmp_path / "old.onnx", 1), tmp_path / "out", "--target", "cpu")
    renamed = np.ones((8, 16), np.float32).cumsum(0) / 9
    new = save(tmp_path / "new.onnx", 2, NODES.replace("left", "other"), other=renamed)
    graphc("refit", artifact, new)
    assert_close(graphc.run(artifact, X).outputs, reference_outputs(new, X), 1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (TIED, {}, "equal weights are stored once"),
        ({}, {"nodes": NODES.replace("Mul(w, q)", "Mul(w, p)")}, "the new model needs"),
        ({"scale": np.array(1, np.float32)}, {}, "all 0 or all 1"),
        ({}, {"nodes": NODES.replace("Tanh", "Sin")}, "the new model needs"),
        ({}, {"inputs": {**X, "z": X["x"]}}, "this is another model"),
    ],
)
def test_what_cannot_be_right_is_refused(graphc, tmp_path, old, new, message):
    artifact = graphc.compile(
        save(tmp_path / "old.onnx", 1, **old), tmp_path / "out", "--emit-only"
    )
    before = contents(artifact)
    refusal = graphc("refit", artifact, save(tmp_path / "new.onnx", 2, **new), status=2)
    assert message in refusal.stderr
    assert contents(artifact) == before


def chain(path, factor, first, second):
    """Two kernels, which each add a vector. The second also scales."""
    nodes = """a = Add(x, first)  s = Softmax(a)
               m = MatMul(s, w)  t = Add(m, second)  u = Sin(t)  y = Mul(u, factor)"""
    weights = {"first": first, "second": second, "w": np.tri(3), "factor": factor}
    arrays = {name: np.array(value, np.float32) for name, value in weights.items()}
    onnx.save(model_from(nodes, X, arrays), path)
    return path


def test_weights_may_become_equal_but_may_not_part(graphc, tmp_path):
    apart = chain(tmp_path / "apart.onnx", 2.5, [1, 2, 3], [4, 5, 7])
    equal = chain(tmp_path / "equal.onnx", 2.5, [3, 1, 2], [3, 1, 2])
    artifact = graphc.compile(apart, tmp_path / "out", "--target", "cpu")
    graphc("refit", artifact, equal)
    assert_close(graphc.run(artifact, X).outputs, reference_outputs(equal, X), 1e-4)
    merged = graphc.compile(equal, tmp_path / "merged", "--emit-only")
    assert "'first' and 'second' now differ" in graphc("refit", merged, apart, status=2).stderr


def test_a_scalar_that_became_a_literal_is_shown(graphc, tmp_path):
    old = chain(tmp_path / "old.onnx", 2.5, [1, 2, 3], [4, 5, 7])
    new = chain(tmp_path / "new.onnx", 3.5, [1, 2, 3], [4, 5, 7])
    artifact = graphc.compile(old, tmp_path / "out", "--emit-only")
    was, needed = graphc("refit", artifact, new, status=2).stderr.split("the new model needs")
    assert "2.5f" in was
    assert "3.5f" in needed


def test_operands_that_have_changed_places_are_followed_or_refused(graphc, tmp_path):
    inputs = {"x": X["x"], "z": X["x"] + 1}
    weights = {"a": np.array([1, 2, 4], np.float32), "b": np.array([3, 5, 6], np.float32)}

    def export(name, x, z, a, b):
        nodes = f"p = Mul({x}, {a})  q = Sub(p, {z})  y = Div(q, {b})"
        onnx.save(model_from(nodes, inputs, weights), tmp_path / name)
        return tmp_path / name

    artifact = graphc.compile(export("old", *"xzab"), tmp_path / "out", "--arch", "sm_80")
    graphc("refit", artifact, export("inputs", *"zxab"), status=2)
    new = export("weights", *"xzba")
    graphc("refit", artifact, new)
    assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(new, inputs), 1e-4)


def test_a_pytorch_graph_takes_its_new_weights_from_a_file(graphc, tmp_path):
    (tmp_path / "graph.py").write_text("""
class M(torch.nn.Module):
    def forward(self, x: "f32[2, 4, 3, 3]", w: "f32[5, 3]"):
        t: "f32[3, 5]" = torch.ops.aten.t.default(w)
        y: "f32[2, 4, 3, 5]" = torch.ops.aten.matmul.default(x, t)
        return (y,)
""")
    old, new = np.random.default_rng(0).random((2, 5, 3), np.float32)
    np.savez(tmp_path / "old.npz", w=old)
    np.savez(tmp_path / "new.npz", w=new)
    options = ["--weights", tmp_path / "old.npz", "--arch", "sm_80"]
    artifact = graphc.compile(tmp_path / "graph.py", tmp_path / "out", *options)
    graphc("refit", artifact, tmp_path / "graph.py", "--weights", tmp_path / "new.npz")
    assert_close(graphc.run(artifact, X).outputs, [X["x"] @ new.T], 1e-5)
