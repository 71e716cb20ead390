"""What the recorded cases cannot show of vmap, flex_attention, inverses and istft."""

import numpy as np
import pytest

from support.cases import evaluator_failures, target_options
from support.fx_cases import compile_arguments, write_graph
from support.onnx_text import normal, reseed
from support.tool import assert_close

MARKER = "torch._functorch.predispatch."


def in_vmap(*statements, result="y", out_dim=0):
    """They see each of the three slices of x as `a`."""
    return [
        f"opened = {MARKER}_vmap_increment_nesting(3, 'different')",
        f"a = {MARKER}_add_batch_dim(x, 0, 1)",
        *statements,
        f"all = {MARKER}_remove_batch_dim({result}, 1, 3, {out_dim})",
        f"closed = {MARKER}_vmap_decrement_nesting()",
        "return (all,)",
    ]


def evaluated(folder, parameters, statements, inputs, expected):
    """The evaluator's objection, if it has one."""
    write_graph(folder / "graph.py", parameters, *statements)
    (folder / "case.json").write_text('{"model": "graph.py"}')
    np.savez(folder / "in0.npz", **inputs)
    np.savez(folder / "out0.npz", **{"0": expected})
    return evaluator_failures(folder).get(folder.name, "")


def test_vmap_puts_the_batch_where_it_is_asked_to(tmp_path):
    x = np.arange(12, dtype="f").reshape(3, 2, 2)
    statements = in_vmap("y = aten.cumsum.default(a, 0)", out_dim=-1)
    expected = np.moveaxis(x.cumsum(1), 0, -1)
    assert not evaluated(tmp_path, 'x: "f32[3, 2, 2]"', statements, {"x": x}, expected)


def test_each_element_of_a_vmap_draws_its_own_numbers(tmp_path):
    statements = in_vmap("y = aten.rand.default([])")
    statements[-1:] = ["spread = aten.std.default(all)", "y = aten.gt.Scalar(spread, 0.001)"]
    inputs = {"x": np.zeros(3, "f")}
    assert not evaluated(tmp_path, 'x: "f32[3]"', [*statements, "return (y,)"], inputs, True)


def test_a_size_from_one_element_of_a_vmap_is_refused(graphc, tmp_path):
    statements = in_vmap("n = aten.item.default(a)", "y = aten.full.default([2], n)")
    graph = write_graph(tmp_path / "graph.py", 'x: "i64[3]"', *statements)
    assert "node 'a': a size" in graphc("inspect", graph, status=2).stderr


@pytest.mark.parametrize(
    "statements",
    [
        ["y = aten.linalg_inv.default(x)", "return (y,)"],
        ["y = aten.linalg_solve.default(x, x)", "return (y,)"],
        ["y = aten.linalg_inv_ex.default(x, check_errors = True)", "return y"],
        in_vmap("y = aten.linalg_inv.default(a)"),
    ],
)
def test_a_singular_matrix_fails_the_run(tmp_path, statements):
    x = np.float32([[[1, 2], [3, 4]], [[0, 1], [1, 0]], [[1, 2], [2, 4]]])
    objection = evaluated(tmp_path, 'x: "f32[3, 2, 2]"', statements, {"x": x}, x)
    assert "node 'y'" in objection
    assert "singular" in objection


def test_pivoting_keeps_a_large_system_accurate(tmp_path):
    reseed()
    x = np.linalg.qr(normal(48, 48))[0]
    x[0, 0] = 1e-9
    statements = ["y = aten.linalg_inv.default(x)", "return (y,)"]
    assert not evaluated(tmp_path, 'x: "f32[48, 48]"', statements, {"x": x}, np.linalg.inv(x))


def test_istft_fails_where_no_window_covers_a_sample(tmp_path):
    statements = [
        "z = aten.view_as_complex.default(x)",
        "window = aten.hann_window.default(8)",
        "y = aten.istft.default(z, 8, 4, None, window, False)",
        "return (y,)",
    ]
    x = np.ones((5, 3, 2), "f")
    assert "must overlap" in evaluated(tmp_path, 'x: "f32[5, 3, 2]"', statements, {"x": x}, x)


def test_flex_attention_is_one_attention_kernel(graphc):
    kernels = graphc.inspect(*compile_arguments("text_flex_attention"), "--kernels")["kernels"]
    # The fourth call's scores are read again, for their log-sum-exp.
    assert sum(kernel["schedule"].startswith("attention") for kernel in kernels) == 3


FUNCTIONS = """
    class score(torch.nn.Module):
        def forward(self, s, b, h, i, j):
            return s

    class mask(torch.nn.Module):
        def forward(self, b, h, i, j):
            last = aten.add.Tensor(i, 3)
            seen = aten.ge.Tensor(last, j)
            return seen
"""


def test_flex_attention_skips_the_keys_that_its_mask_hides(graphc, tmp_path):
    graph = write_graph(
        tmp_path / "graph.py",
        'q: "f32[1, 1, 8, 16]", k: "f32[1, 1, 512, 16]", v: "f32[1, 1, 512, 16]"',
        "score = self.score",
        "mask = self.mask",
        "all = torch.ops.higher_order.flex_attention(q, k, v, score, (mask,), 0.25, {}, (), ())",
        "y = all[0]",
        "return (y,)\n" + FUNCTIONS,
    )
    reseed()
    q, k, v = normal(1, 1, 8, 16), normal(1, 1, 512, 16), normal(1, 1, 512, 16)
    weights = np.exp(q @ k.mT / 4) * np.tri(8, 512, 3, "f")
    expected = weights / weights.sum(-1, keepdims=True) @ v
    v[:, :, 256:] = np.nan  # times a weight of 0, these would spoil every result
    artifact = graphc.compile(graph, tmp_path / "out", *target_options(graphc, "cuda", False))
    assert_close(graphc.run(artifact, {"q": q, "k": k, "v": v}).outputs, [expected], 1e-4)
