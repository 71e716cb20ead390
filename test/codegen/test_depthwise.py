"""The host's depthwise template, at the edges of its strips, vectors and blocks of channels."""

import numpy as np

from support.bundle import Bundle
from support.onnx_text import normal, reseed

# Channels, the image, the window, and the attributes.
LAYERS = {
    "ragged": (19, (5, 16), (3, 3), "pads = [1, 1, 1, 1]"),
    "strided": (24, (9, 15), (5, 5), "pads = [2, 1, 2, 3], strides = [2, 2]"),
    "dilated": (16, (8, 9), (2, 7), "pads = [4, 9, 0, 9], dilations = [3, 2]"),
    "sparse": (17, (9, 30), (3, 3), "pads = [4, 12, 4, 12], dilations = [4, 12]"),
    "sparse_strided": (16, (5, 50), (1, 2), "strides = [1, 3], dilations = [1, 20]"),
    "wide": (16, (4, 20), (3, 17), "pads = [1, 8, 1, 8]"),
    "two_blocks": (2056, (3, 4), (3, 3), "pads = [1, 1, 1, 1]"),
}


def test_windows_and_layouts(graphc, tmp_path, cpu):
    reseed()
    cases = Bundle()
    for name, (channels, image, window, attributes) in LAYERS.items():
        nodes = f"""first = Transpose <perm = [0, 3, 1, 2]> (x)
            y = Conv <group = {channels}, {attributes}> (first, w, bias)"""
        weights = {"w": normal(channels, 1, *window), "bias": normal(channels)}
        sizes = {"x": ["n", f"{name}_height", f"{name}_width", channels]}
        cases.add(name, nodes, {"x": normal(2, *image, channels)}, weights, dynamic=sizes)
    nodes = "y = Conv <group = 72, pads = [1, 1, 1, 1]> (x, w)"
    cases.add("channels_first", nodes, {"x": normal(1, 72, 4, 8)}, {"w": normal(72, 1, 3, 3)})
    # Small whole numbers, which halves hold exactly.
    x, w = (np.rint(2 * normal(*shape)) for shape in ((1, 72, 4, 8), (72, 1, 3, 3)))
    cases.add("halves", nodes, {"x": x.astype(np.float16)}, {"w": w.astype(np.float16)})
    plan = graphc.inspect(cases.check(graphc, tmp_path, "cpu", 1e-5, "--cpu", cpu))
    assert sum("depthwise" in kernel["schedule"] for kernel in plan["kernels"]) == 9


def test_one_axis_and_narrow_groups(graphc, tmp_path, cpu):
    reseed()
    cases = Bundle()
    for group, channels, stride in ((2, 16, 1), (4, 48, 2), (8, 80, 1), (16, 32, 1), (32, 96, 2)):
        attributes = f"group = {channels // group}, pads = [1, 1, 1, 1], strides = [1, {stride}]"
        x, w = normal(2, channels, 3, 17), normal(channels, group, 3, 3)
        x[0, 5, 1, 8] = np.nan  # which must stay in its group
        cases.add(f"groups_{group}", f"y = Conv <{attributes}> (x, w)", {"x": x}, {"w": w})
    nodes = """first = Transpose <perm = [0, 2, 1]> (x)
        y = Conv <group = 20, pads = [30, 0]> (first, w)"""
    sizes = {"x": [2, "length", 20]}
    cases.add("causal", nodes, {"x": normal(2, 45, 20)}, {"w": normal(20, 1, 31)}, dynamic=sizes)
    plan = graphc.inspect(cases.check(graphc, tmp_path, "cpu", 1e-5, "--cpu", cpu))
    schedules = [kernel["schedule"] for kernel in plan["kernels"]]
    assert (schedules.count("narrow groups"), schedules.count("depthwise convolution")) == (5, 1)
