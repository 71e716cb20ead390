"""Chains of views and pads whose index arithmetic cancels late or never."""

from pathlib import Path

import onnx
import pytest

from support.onnx_text import ints, model_from, normal, reseed
from support.tool import Graphc, assert_close, reference_outputs

# Each follows an unpadded convolution, whose sizes h - 2 and w - 2 have no known sign until the
# `sizes` pass has narrowed h and w.
CHAINS = {
    "windows": """p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c)
        d = Conv <group = 8> (p, depthwise)  y = Conv(d, taps)""",
    "blocks": """u = DepthToSpace <blocksize = 2> (c)  p = Pad(u, pads)
        v = SpaceToDepth <blocksize = 2> (p)  y = Conv(v, taps)""",
    "tiles": """t = Tile(c, repeats)  p = Pad <mode = "reflect"> (t, pads)
        y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (p)""",
    "scrambles": """cs = Shape(c)  ct = Transpose <perm = [0, 3, 1, 2]> (c)  cr = Reshape(ct, cs)
        d = Pad(cr, pads)  ds = Shape(d)  dt = Transpose <perm = [0, 3, 1, 2]> (d)
        dr = Reshape(dt, ds)  e = Pad(dr, pads)  y = Transpose(e)""",
}


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@pytest.mark.parametrize("options", [(), ("--disable", "sizes")], ids=["narrowed", "wide"])
@pytest.mark.parametrize("chain", CHAINS)
def test_indices_stay_short(
    graphc: Graphc, tmp_path: Path, chain: str, options: tuple[str, ...], target: str
) -> None:
    reseed()
    weights = {
        "taps": normal(8, 8, 3, 3),
        "depthwise": normal(8, 1, 3, 3),
        "pads": ints(0, 0, 1, 1, 0, 0, 1, 1),
        "repeats": ints(1, 1, 2, 2),
    }
    inputs = {"x": normal(2, 8, 13, 16)}
    nodes = "c = Conv(x, taps) " + CHAINS[chain]
    model = model_from(nodes, inputs, weights, dynamic={"x": ["n", 8, "h", "w"]})
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(
        tmp_path / "model.onnx", tmp_path / "out", "--target", target, *options
    )
    assert sum(path.stat().st_size for path in (artifact / "kernels").glob("*.c*")) < 40_000
    assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(model, inputs), 1e-4)
