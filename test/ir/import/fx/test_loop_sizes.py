"""Sizes that only `while_loop` or `cond` finds."""

import numpy as np
import pytest

from support.cases import target_options

PROGRAM = """
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[s0]", most: "i64[]"):
        goes_on = self.goes_on
        turn = self.turn
        loop = torch.ops.higher_order.while_loop(goes_on, turn, (x,), (most,))
        grown = loop[0]
        return (grown,)

    class goes_on(torch.nn.Module):
        def forward(self, v, most):
            total = torch.ops.aten.sum.default(v)
            more = torch.ops.aten.lt.Tensor(total, most)
            return more

    class turn(torch.nn.Module):
        def forward(self, v, most):
            top = torch.ops.aten.max.default(v)
            is_low = torch.ops.aten.lt.Scalar(top, 100)
            low = self.low
            high = self.high
            cond = torch.ops.higher_order.cond(is_low, low, high, (v,))
            piece = cond[0]
            longer = torch.ops.aten.cat.default([v, piece])
            return (longer,)

        class low(torch.nn.Module):
            def forward(self, v):
                good = torch.ops.aten.gt.Scalar(v, 1)
                chosen = torch.ops.aten.index.Tensor(v, [good])
                return (chosen,)

        class high(torch.nn.Module):
            def forward(self, v):
                pair = torch.ops.aten.ones.default([2])
                triple = torch.ops.aten.ones.default([3])
                impossible = torch.ops.aten.add.Tensor(pair, triple)
                return (impossible,)
"""


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
def test_a_loop_appends_what_a_branch_selects(graphc, tmp_path, target):
    (tmp_path / "graph.py").write_text(PROGRAM)
    options = target_options(graphc, target, assembles=False)
    artifact = graphc.compile(tmp_path / "graph.py", tmp_path / "out", *options)
    for most in (0, 40):
        expected = x = np.float32([3, 1, 2, 0.5])
        while expected.sum() < most:
            expected = np.concatenate([expected, expected[expected > 1]])
        (grown,) = graphc.run(artifact, {"x": x, "most": np.array(most)}).outputs
        assert np.array_equal(grown, expected)

    np.savez(tmp_path / "in.npz", x=np.float32([200]), most=np.array(1000))
    message = graphc("run", artifact, "-i", tmp_path / "in.npz", status=2).stderr
    assert "cannot run" in message
    assert "impossible" in message
