"""Products of levels equal exact integer arithmetic, also at the ends of the levels' ranges.

ONNX Runtime's own integer kernels saturate on some processors, so NumPy gives the expected values.
"""

import itertools

import numpy as np
import pytest
from numpy import float32, int8, int32, int64, uint8

from support.bundle import Bundle

both_targets = pytest.mark.parametrize("target", ["cuda", "cpu"])


def extreme(random, dtype, *shape):
    """Mostly the lowest and the highest level, with whole rows and columns of each."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    levels = np.where(random.random(shape) < 0.7, random.choice([low, high], shape), 0)
    levels = np.where(levels == 0, random.integers(low, high + 1, shape), levels)
    if len(shape) > 1:
        levels[0], levels[-1] = high, low
        levels[..., 0], levels[..., -1] = high, low
    return np.asarray(levels, dtype)


def centred(levels, zero):
    return levels.astype(int64) - np.asarray(zero, int64)


def convolve(x, w, strides, pads, dilations, group):
    """Of centred levels, in two dimensions."""
    x = np.pad(x, [(0, 0), (0, 0), (pads[0], pads[2]), (pads[1], pads[3])])
    spans = [
        (taps - 1) * dilation + 1 for taps, dilation in zip(w.shape[2:], dilations, strict=True)
    ]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    pairs = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", a, b) for a, b in pairs], 1)


def requantized(sums, factor, zero):
    limits = np.iinfo(zero.dtype)
    levels = np.rint(sums.astype(float32) * factor) + zero
    return np.clip(levels, limits.min, limits.max).astype(zero.dtype)


@both_targets
def test_matmuls(graphc, tmp_path, target):
    random, cases = np.random.default_rng(0), Bundle()
    nodes = "y = MatMulInteger (x, w, xz, wz)"
    for left, right in itertools.product((uint8, int8), repeat=2):
        x, w = extreme(random, left, 9, 100), extreme(random, right, 100, 24)
        zeros = {"xz": np.array(np.iinfo(left).max, left), "wz": extreme(random, right, 24)}
        expected = (centred(x, zeros["xz"]) @ centred(w, zeros["wz"])).astype(int32)
        cases.add(f"{left.__name__}_{right.__name__}", nodes, {"x": x}, zeros | {"w": w}, expected)

    x, w = extreme(random, uint8, 5, 1024), extreme(random, int8, 1024, 17)
    expected = (centred(x, 0) @ centred(w, 0)).astype(int32)
    cases.add("plain", "y = MatMulInteger (x, w)", {"x": x}, {"w": w}, expected)

    x, w = extreme(random, uint8, 7, 40), extreme(random, uint8, 40, 16) // 2
    zeros = {"xz": np.array(3, uint8), "wz": extreme(random, uint8, 16) // 2}
    expected = (centred(x, 3) @ centred(w, zeros["wz"])).astype(int32)
    cases.add("reduced_range", nodes, {"x": x}, zeros | {"w": w}, expected)

    given = {"x": extreme(random, int8, 2, 6, 33), "w": extreme(random, uint8, 2, 33, 20)}
    given |= {"xz": extreme(random, int8, 6), "wz": np.array(255, uint8)}
    expected = (centred(given["x"], given["xz"][:, None]) @ centred(given["w"], 255)).astype(int32)
    open_sizes = {"x": [2, 6, "depth"], "w": [2, "depth", 20]}
    cases.add("all_inputs", nodes, given, {}, expected, open_sizes)

    x, w = extreme(random, int8, 6, 64), extreme(random, int8, 64, 32)
    stored = {"w": w, "xz": np.array(-7, int8), "wz": np.array(0, int8), "yz": np.array(5, int8)}
    stored |= {"xs": np.array(0.02, float32), "ws": np.array(0.003, float32)}
    stored |= {"ys": np.array(0.15, float32)}
    factor = stored["xs"] * stored["ws"] / stored["ys"]
    expected = requantized(centred(x, -7) @ centred(w, 0), factor, stored["yz"])
    nodes = "y = QLinearMatMul (x, xs, xz, w, ws, wz, ys, yz)"
    cases.add("requantized", nodes, {"x": x}, stored, expected)
    cases.check(graphc, tmp_path, target)


# The input's shape, the weight's, and strides, pads and dilations.
WINDOWS = {
    "padded": ((2, 16, 6, 7), (24, 16, 3, 3), [1, 1], [1, 1, 1, 1], [1, 1]),
    "stem": ((1, 3, 13, 12), (16, 3, 7, 7), [2, 2], [3, 3, 3, 3], [1, 1]),
    "lopsided": ((1, 8, 9, 8), (16, 4, 3, 2), [2, 3], [0, 3, 4, 1], [2, 1]),
    "small_image": ((1, 4, 2, 1), (8, 4, 5, 5), [1, 1], [2, 2, 2, 2], [1, 1]),
    "depthwise": ((1, 24, 7, 7), (24, 1, 3, 3), [2, 2], [1, 1, 1, 1], [1, 1]),
    "depthwise_7x7": ((1, 8, 8, 8), (8, 1, 7, 7), [1, 1], [3, 3, 3, 3], [1, 1]),
    "depthwise_13x13": ((1, 4, 7, 7), (4, 1, 13, 13), [1, 1], [6, 6, 6, 6], [1, 1]),
}


@both_targets
def test_convolutions(graphc, tmp_path, target):
    random, cases = np.random.default_rng(1), Bundle()
    kinds = itertools.cycle([(uint8, int8), (int8, uint8), (uint8, uint8), (int8, int8)])
    for index, (name, (image, filters, strides, pads, dilations)) in enumerate(WINDOWS.items()):
        left, right = next(kinds)
        x, w = extreme(random, left, *image), extreme(random, right, *filters)
        xz = np.array(np.iinfo(left).max - index, left)
        wz = extreme(random, right, filters[0]) if index else np.zeros(filters[0], right)
        group = image[1] // filters[1]
        window = f"<strides = {strides}, pads = {pads}, dilations = {dilations}, group = {group}>"
        centred_weight = centred(w, wz[:, None, None, None])
        sums = convolve(centred(x, xz), centred_weight, strides, pads, dilations, group)
        if index % 2 == 0:  # with the zero point and the image's size known only at run time
            sizes = {"x": [*image[:2], f"height{index}", f"width{index}"]}
            nodes = f"y = ConvInteger {window} (x, w, xz, wz)"
            cases.add(
                name, nodes, {"x": x, "xz": xz}, {"w": w, "wz": wz}, sums.astype(int32), sizes
            )
            continue
        bias = random.integers(-9999, 9999, filters[0], int32)
        ws = random.uniform(0.5, 1, filters[0]).astype(float32)
        stored = {"w": w, "xz": xz, "wz": wz, "ws": ws, "yz": np.array(100, left), "bias": bias}
        stored |= {"xs": np.array(0.1, float32), "ys": np.array(np.abs(sums).max() / 999, float32)}
        factor = (stored["xs"] * ws / stored["ys"])[:, None, None]
        expected = requantized(sums + bias[:, None, None], factor, stored["yz"])
        nodes = f"y = QLinearConv {window} (x, xs, xz, w, ws, wz, ys, yz, bias)"
        cases.add(name, nodes, {"x": x}, stored, expected)

    given = {"x": extreme(random, uint8, 1, 8, 5, 5), "w": extreme(random, uint8, 8, 8, 3, 3)}
    given |= {"xz": np.array(200, uint8), "wz": np.array(9, uint8)}
    sums = convolve(centred(given["x"], 200), centred(given["w"], 9), [1, 1], [1] * 4, [1, 1], 1)
    nodes = "y = ConvInteger <pads = [1, 1, 1, 1]> (x, w, xz, wz)"
    cases.add("all_inputs", nodes, given, {}, sums.astype(int32))
    cases.check(graphc, tmp_path, target)
