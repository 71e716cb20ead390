"""Small models that take each GPU schedule of reductions, scans, transposes and windows.

The tests run them on the simulator, and gpu-check on a GPU.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from support.cases import Call
from support.onnx_text import ints, model_from, normal, reseed, uniform
from support.tool import Array, Inputs, reference_outputs


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    calls: Sequence[Call]
    schedules: Sequence[str]  # parts of the names of those that it is meant to launch
    tolerance: float = 1e-4
    flags: Sequence[str] = ()


def with_ties(*shape: int) -> Array:
    return np.asarray(np.round(4 * normal(*shape)) / 4)


def spoiled(x: Array, *where: int) -> Array:
    x[where] = np.nan
    return x


def against_runtime(
    nodes: str, runs: Sequence[Inputs], weights: Mapping[str, Array] | None = None, **options: Any
) -> tuple[onnx.ModelProto, list[Call]]:
    model = model_from(nodes, runs[0], weights, **options)
    return model, [(inputs, reference_outputs(model, inputs)) for inputs in runs]


def long_rows() -> Case:
    """Split among blocks, a block for each, a warp for each, and none at all."""

    def expected(x: Array) -> list[Array]:
        weights = np.exp(x.astype(float) - x.max(1, keepdims=True))
        softmax = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
        last = x.shape[1] - 1 - x[:, ::-1].argmin(1)
        return [softmax, x.argmax(1), last, np.abs(x).mean(1, float).astype(np.float32)]

    nodes = """p = Softmax(x)  best = ArgMax<axis = 1, keepdims = 0>(x)
        last = ArgMin<axis = 1, keepdims = 0, select_last_index = 1>(x)
        size = Abs(x)  mean = ReduceMean<keepdims = 0>(size, along)"""
    runs = [spoiled(with_ties(3, 9001), 1, 7000), np.minimum(with_ties(1, 20011), 1)]
    runs += [with_ties(2, 700), with_ties(5, 3), with_ties(0, 9000)]
    options: dict[str, Any] = {"outputs": "p, best, last, mean", "dynamic": {"x": ["n", "w"]}}
    model = model_from(nodes, {"x": runs[0]}, {"along": ints(1)}, **options)
    calls = [({"x": x}, expected(x)) for x in runs]
    return Case(model, calls, ["256 threads each, in parts", "32 threads each"])


def range_of_a_tensor() -> Case:
    runs = [{"x": normal(length)} for length in (61 * 384, 384)]
    options: dict[str, Any] = {"outputs": "y, scale, zero", "dynamic": {"x": ["n"]}}
    nodes = "y, scale, zero = DynamicQuantizeLinear(x)"
    return Case(*against_runtime(nodes, runs, **options), ["in parts"])


def running_sums() -> Case:
    def call(x: Array) -> Call:
        whole = (np.nan_to_num(x) * 2**40).astype(np.int64)
        short = x[:, :5].copy() if x.shape[1] >= 5 else np.ones((len(x), 5), np.float32)
        sums = [x.cumsum(1, float).astype(np.float32), whole[:, ::-1].cumsum(1)[:, ::-1]]
        return {"x": x, "whole": whole, "short": short}, [*sums, short.cumsum(1) - short]

    nodes = """a = CumSum(x, one)  b = CumSum<reverse = 1>(whole, one)
        c = CumSum<exclusive = 1>(short, one)"""
    shapes = [(3, 9001), (1, 20011), (2, 1500), (7, 131), (0, 9000), (2, 0)]
    runs = [with_ties(*shape) for shape in shapes]
    spoiled(runs[0], 1, 5000)
    calls = [call(x) for x in runs]
    sizes: dict[str, list[int | str]] = {"x": ["n", "w"], "whole": ["n", "w"], "short": ["n", 5]}
    model = model_from(nodes, calls[0][0], {"one": np.array(1)}, "a, b, c", dynamic=sizes)
    return Case(model, calls, ["a block for each row, in parts", "a warp for", "a thread for"])


def columns() -> Case:
    def call(x: Array) -> Call:
        return {"x": x}, [x.sum(0, float).astype(np.float32), x.max(0, initial=-np.inf)]

    nodes = "a = ReduceSum<keepdims = 0>(x, down)  b = ReduceMax<keepdims = 0>(x, down)"
    runs = [with_ties(*shape) for shape in [(1003, 37), (40, 70), (3, 300), (0, 9), (900, 0)]]
    calls = [call(x) for x in [spoiled(runs[0], 700, 35), *runs[1:]]]
    model = model_from(nodes, calls[0][0], {"down": ints(0)}, "a, b", dynamic={"x": ["h", "w"]})
    return Case(model, calls, ["interleaved", "1 thread each"])


def global_pooling() -> Case:
    shapes = {"a": (37, 41, 3), "b": (23, 29, 40), "c": (7, 7, 72)}
    runs = [
        {name: uniform(0, 1, batch, *shape, dtype=np.float16) for name, shape in shapes.items()}
        for batch in (3, 1)
    ]
    nodes = " ".join(f"mean_{name} = ReduceMean({name}, pixels)" for name in shapes)
    options: dict[str, Any] = {
        "outputs": "mean_a, mean_b, mean_c",
        "dynamic": {name: ["batch", *shape] for name, shape in shapes.items()},
    }
    return Case(
        *against_runtime(nodes, runs, {"pixels": ints(1, 2)}, **options), ["in parts"], 1e-3
    )


def image_norm(channels: int, groups: int) -> Case:
    """As PyTorch spells it, after a convolution. The large bias would spoil a sum of squares."""
    nodes = """x = Transpose<perm = [0, 3, 1, 2]>(image)  c = Conv(x, w, bias)
        rows = Reshape(c, grouped)  n = InstanceNormalization(rows, ones, zeros)  shape = Shape(c)
        back = Reshape(n, shape)  z = Mul(back, gain)  y = Transpose<perm = [0, 2, 3, 1]>(z)"""
    weights = {"w": normal(channels, 8, 1, 1), "bias": 50 + normal(channels)}
    weights |= {"ones": np.ones(groups, np.float32), "zeros": np.zeros(groups, np.float32)}
    weights |= {"grouped": ints(0, groups, -1), "gain": normal(channels, 1, 1)}
    runs = [{"image": normal(*shape, 8)} for shape in [(1, 29, 31), (3, 3, 2)]]
    spoiled(runs[1]["image"], 1, 2, 1, 0)
    shapes: dict[str, list[int | str]] = {"image": ["batch", "h", "w", 8]}
    return Case(*against_runtime(nodes, runs, weights, dynamic=shapes), ["interleaved"], 1e-3)


def centred_columns() -> Case:
    """Each column's statistic is applied by the kernel that finds it."""

    def call(x: Array) -> Call:
        return {"x": x}, [np.exp(x - x.max(0, initial=-np.inf))]

    nodes = "top = ReduceMax(x, down)  below = Sub(x, top)  y = Exp(below)"
    runs = [with_ties(*shape) for shape in [(1003, 36), (5, 36), (0, 36)]]
    calls = [call(x) for x in [spoiled(runs[0], 700, 35), *runs[1:]]]
    model = model_from(nodes, calls[0][0], {"down": ints(0)}, dynamic={"x": ["h", 36]})
    return Case(model, calls, ["interleaved", "1 thread each"])


def narrow_groups() -> Case:
    """They share the tensor cores, and must keep their infinities to themselves."""
    runs = [{"image": normal(batch, 11, 13, 192)} for batch in (2, 0)]
    spoiled(runs[0]["image"], 1, 7, 0, 191)[0, 3, 4, 1] = np.inf
    layer = "z = Conv<group = 48, pads = [1, 1, 1, 1]>(x, w, b)"
    weights = {"w": normal(192, 4, 3, 3), "b": normal(192)}
    shapes: dict[str, list[int | str]] = {"image": ["batch", 11, 13, 192]}
    parts = against_runtime(on_image(layer), runs, weights, dynamic=shapes)
    return Case(*parts, ["matmul"], 5e-3, ["--precision=fp16"])


def transposes() -> Case:
    inputs = {
        "even": normal(72, 104, dtype=np.float16),
        "odd": normal(2, 67, 45, dtype=np.float16),
        "colours": uniform(0, 255, 2, 33, 35, 3, dtype=np.uint8),
        "pairs": normal(50, 47, 2),
        "planes": normal(1, 40, 9, 13, dtype=np.float64),
    }
    nodes = """a = Transpose(even)  b = Transpose<perm = [0, 2, 1]>(odd)
        c = Transpose<perm = [0, 3, 1, 2]>(colours)  d = Transpose<perm = [1, 0, 2]>(pairs)
        t = Transpose<perm = [0, 2, 3, 1]>(planes)  e = Flatten(t)"""
    return Case(*against_runtime(nodes, [inputs], outputs="a, b, c, d, e"), ["transpose"], 0)


def transposed_operands() -> Case:
    nodes = """s = Transpose(a)  t = Transpose(b)  difference = Sub(s, t)  y = Mul(difference, c)"""
    runs = [
        {"a": normal(h, w), "b": normal(h, w), "c": normal(w, h)}
        for h, w in [(70, 33), (1, 5), (0, 40)]
    ]
    spoiled(runs[0]["a"], 69, 32)
    shapes: dict[str, list[int | str]] = {"a": ["h", "w"], "b": ["h", "w"], "c": ["w", "h"]}
    return Case(
        *against_runtime(nodes, runs, outputs="y, difference", dynamic=shapes), ["transpose"]
    )


def on_image(layer: str, rank: int = 4) -> str:
    """From a channels-last `image` to a channels-last `y`, by nodes that make `z` of `x`."""
    first, last = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]
    return f"x = Transpose<perm = {first}>(image)  {layer}  y = Transpose<perm = {last}>(z)"


def depthwise(
    image: Sequence[int], taps: Sequence[int], form: str, multiplier: int = 1, half: bool = False
) -> Case:
    """The image's sizes are left open."""
    channels = image[-1]
    layer = f"c = Conv<group = {channels}, {form}>(x, w, bias)  z = LeakyRelu(c)"
    weights = {"w": normal(multiplier * channels, 1, *taps), "bias": normal(multiplier * channels)}
    runs = [{"image": normal(batch, *image)} for batch in (2, 0)]
    spoiled(runs[0]["image"], 1, *(size - 1 for size in image))
    shapes: dict[str, list[int | str]] = {"image": ["batch", *image]}
    if not half:
        shapes["image"][1:-1] = ["d", "h", "w"][-len(taps) :]
    parts = against_runtime(on_image(layer, len(image) + 1), runs, weights, dynamic=shapes)
    return Case(*parts, ["windows"], 2e-2 if half else 1e-4, ["--precision=fp16"] * half)


def depthwise_levels() -> Case:
    layer = "z = ConvInteger<group = 32, pads = [1, 1, 1, 1]>(x, w, x_zero, w_zero)"
    weights = {"w": uniform(0, 255, 32, 1, 3, 3, dtype=np.uint8)}
    weights |= {"x_zero": np.array(99, np.uint8), "w_zero": np.array(130, np.uint8)}
    runs = [{"image": uniform(0, 255, 1, 9, 11, 32, dtype=np.uint8)}]
    return Case(*against_runtime(on_image(layer), runs, weights), ["windows"])


def pooling() -> Case:
    """ONNX Runtime's maximum drops NaN."""
    layer = "z = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)"
    image = spoiled(with_ties(2, 13, 18, 12) - 5, 1, 5, 7, 3)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    model = model_from(on_image(layer), {"image": image})
    return Case(model, [({"image": image}, [windows.max((4, 5))])], ["windows"])


def average_pooling() -> Case:
    layer = """z = AveragePool<kernel_shape = [5, 4], strides = [1, 3], pads = [2, 1, 2, 1],
        ceil_mode = 1>(x)"""
    return Case(*against_runtime(on_image(layer), [{"image": normal(1, 9, 16, 10)}]), ["windows"])


def pooled_squares() -> Case:
    """The window lies over the products, so they are made as its lines are loaded."""
    layer = "square = Mul(x, x)  z = ReduceSum(square, axes)"
    runs = [{"image": normal(2, 14, 13, 32)}]
    return Case(*against_runtime(on_image(layer), runs, {"axes": np.array([3])}), ["windows"])


CASES: dict[str, Callable[[], Case]] = {
    "long_rows": long_rows,
    "range_of_a_tensor": range_of_a_tensor,
    "running_sums": running_sums,
    "columns": columns,
    "global_pooling": global_pooling,
    "groups_of_10": lambda: image_norm(40, 4),
    "groups_of_3": lambda: image_norm(15, 5),
    "instance_norm": lambda: image_norm(24, 24),
    "centred_columns": centred_columns,
    "narrow_groups": narrow_groups,
    "transposes": transposes,
    "transposed_operands": transposed_operands,
    "depthwise_7x7": lambda: depthwise([9, 15, 32], [7, 7], "pads = [3, 3, 3, 3]", half=True),
    "strided_depthwise": lambda: depthwise(
        [12, 9, 9], [5, 3], "strides = [2, 1], pads = [2, 0, 1, 2]"
    ),
    "dilated_depthwise": lambda: depthwise(
        [17, 21, 8], [3, 3], "dilations = [4, 3], strides = [2, 2]", 2
    ),
    "long_depthwise": lambda: depthwise([53, 16], [37], "pads = [18, 18]"),
    "depthwise_volume": lambda: depthwise([4, 5, 6, 8], [3, 3, 3], "pads = [1, 1, 1, 1, 1, 1]"),
    "depthwise_levels": depthwise_levels,
    "pooling": pooling,
    "average_pooling": average_pooling,
    "pooled_squares": pooled_squares,
}


def make(name: str) -> Case:
    reseed()
    return CASES[name]()
