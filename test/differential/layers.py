"""Steps that add the layers of real networks, at the sizes where kernels change their plan."""

from typing import Any

import numpy as np
from onnx import TensorProto

from differential.graph import Graph, Shape, Value, fixed, largest, smallest
from differential.operators import activate, indices, joinable
from differential.oracle import require

ROWS = (1, 1, 2, 3, 4, 5, 8, 13, 16, 17, 37, 64, 130)
WIDTHS = (1, 3, 8, 10, 16, 16, 24, 31, 32, 32, 48, 64, 64, 72, 100, 128, 257)
LONG_DEPTHS = (512, 1000, 1536, 2051, 4096)
CHANNELS = (1, 3, 4, 8, 8, 12, 16, 16, 19, 32, 40, 64)
MASKS = (-np.inf, -1e4, -1e9, -1e30, np.finfo(np.float32).min)
MOST_PRODUCTS = 6_000_000  # in one node, which the simulator and the evaluator must get through


def matrix(g: Graph) -> Value:
    def shape() -> Shape:
        batch = [g.size(1, 1, 2, 3) for _ in range(g.one_of(0, 1, 1, 2))]
        depth = g.one_of(*LONG_DEPTHS) if g.chance(0.2) else g.one_of(*WIDTHS)
        return [*batch, g.size(0, *ROWS, dynamic=0.8), depth]

    return g.pick(lambda x: x.rank > 1 and isinstance(x.shape[-1], int), shape)


def tokens(g: Graph) -> Value:
    return g.pick(
        lambda x: x.rank == 3 and isinstance(x.shape[-1], int),
        lambda: [g.size(1, 1, 2, 3), g.size(*ROWS, dynamic=0.8), g.one_of(*WIDTHS)],
    )


def image(g: Graph) -> Value:
    def shape() -> Shape:
        rank = g.one_of(1, 2, 2, 2, 2, 2, 2, 3)
        sides = (3, 4, 7) if rank == 3 else (1, 4, 7, 8, 9, 14, 15, 16, 28)
        space = [g.size(*sides, dynamic=0.3) for _ in range(rank)]
        return [g.size(1, 1, 2, 3), g.one_of(*CHANNELS), *space]

    def fits(x: Value) -> bool:
        return 3 <= x.rank <= 5 and isinstance(x.shape[1], int) and min(map(smallest, x.shape)) > 0

    return g.pick(fits, shape)


def quantized_weight(g: Graph, depth: int, width: int) -> Value:
    levels = g.constant(g.data.integers(-127, 128, (depth, width)), np.int8)
    scales = g.weight(width, mean=depth**-0.5 / 64, deviation=depth**-0.5 / 640)
    return g.op("DequantizeLinear", levels, scales, axis=1)


def linear(g: Graph, x: Value, width: int) -> Value:
    depth = fixed(x.shape[-1])
    require(x.elements * width <= MOST_PRODUCTS)
    bias = g.weight(width, deviation=0.3) if g.chance(0.5) else None
    if x.rank == 2 and g.chance(0.3):
        weight = g.weight(width, depth, deviation=depth**-0.5)
        return g.op("Gemm", x, weight, bias, transB=1, alpha=g.one_of(1.0, 0.5))
    weight = g.weight(depth, width, deviation=depth**-0.5)
    y = g.op("MatMul", x, quantized_weight(g, depth, width) if g.chance(0.1) else weight)
    return g.op("Add", y, bias) if bias else y


def normalize(g: Graph, x: Value) -> Value:
    gain = g.weight(fixed(x.shape[-1]), mean=1, deviation=0.2)
    if g.chance(0.5):
        return g.op("LayerNormalization", x, gain, g.weight(fixed(x.shape[-1]), deviation=0.2))
    last = g.integers(x.rank - 1)  # ONNX Runtime ignores a negative axis of an empty tensor
    mean = g.op("ReduceMean", g.op("Pow", x, g.constant(2)), last)
    scale = g.op("Reciprocal", g.op("Sqrt", g.op("Add", mean, g.constant(1e-5))))
    return g.op("Mul", gain, g.op("Mul", x, scale))


def feed_forward(g: Graph, x: Value) -> Value:
    width = g.one_of(*WIDTHS, *LONG_DEPTHS[:3])
    y = normalize(g, x) if g.chance(0.5) else x
    match g.random.randrange(4):
        case 0:
            hidden = activate(g, linear(g, y, width))
        case 1:
            gate, up = g.results("Split", 2, linear(g, y, 2 * width), axis=-1, num_outputs=2)
            hidden = g.op("Mul", activate(g, gate), up)
        case _:
            hidden = g.op("Mul", activate(g, linear(g, y, width)), linear(g, y, width))
    return g.op("Add", x, linear(g, hidden, fixed(x.shape[-1])))


def rotate(g: Graph, x: Value, angles: Value) -> Value:
    low, high = g.results("Split", 2, x, axis=-1, num_outputs=2)
    turned = g.op("Concat", g.op("Neg", high), low, axis=-1)
    return g.op(
        "Add", g.op("Mul", x, g.op("Cos", angles)), g.op("Mul", turned, g.op("Sin", angles))
    )


def hide(g: Graph, scores: Value, visible: Value) -> Value:
    hidden = g.constant(g.one_of(*MASKS))
    if g.chance(0.5):
        return g.op("Where", visible, scores, hidden)
    return g.op("Add", scores, g.op("Where", visible, g.constant(0), hidden))


def mask_scores(g: Graph, scores: Value) -> Value:
    def positions(start: Value, end: Value) -> Value:
        bounds = (g.op("Squeeze", bound, g.integers(0)) for bound in (start, end))
        return g.op("Range", *bounds, g.constant(1, np.int64))

    def padding(sizes: list[int], _: int) -> Any:
        return np.arange(sizes[-1]) < g.data.integers(fewest, sizes[-1] + 1, (*sizes[:-1], 1))

    fewest = g.one_of(1, 1, -8)  # keys; below 1, some sequences have none
    batch, heads, queries, keys = scores.shape
    form = g.one_of("none", "bias", "padding", "causal", "causal", "window")
    if form == "none":
        return scores
    if form == "bias":
        return g.op("Add", scores, g.input([1, heads, queries, keys]))
    if form == "padding":
        visible = g.input_of([batch, 1, 1, keys], padding)
    else:
        total = g.extent(scores, 3)
        rows = positions(g.op("Sub", total, g.extent(scores, 2)), total)
        rows, columns = g.op("Unsqueeze", rows, g.integers(1)), positions(g.integers(0), total)
        visible = g.op("LessOrEqual", columns, rows)
        if form == "window":
            near = g.op("Greater", columns, g.op("Sub", rows, g.integers(g.one_of(2, 9, 40))))
            visible = g.op("And", visible, near)
    return hide(g, scores, visible)


def attend(g: Graph, x: Value) -> Value:
    # A fused attention never reads what a mask hides, so NaN there has no single right answer.
    require(x.rank == 3 and all(np.isfinite(a).all() and a.size for a in x.samples.exact))
    groups, sharing = g.one_of(1, 2, 3), g.one_of(1, 1, 2, 3)
    head = g.one_of(4, 8, 10, 16, 32, 64, 80)
    batch, length = g.extent(x, 0), g.extent(x, 1)

    def project(heads: int) -> Value:
        split = g.reshape(linear(g, x, heads * head), batch, length, heads, head)
        return g.op("Transpose", split, perm=[0, 2, 1, 3])

    def share(y: Value) -> Value:
        total = g.extent(y, 2)
        shape = g.shape_of(batch, groups, sharing, total, head)
        copies = g.op("Expand", g.op("Unsqueeze", y, g.integers(2)), shape)
        return g.reshape(copies, batch, groups * sharing, total, head)

    q, k, v = project(groups * sharing), project(groups), project(groups)
    if g.chance(0.3):
        angles = g.finite_input([x.shape[1], head])
        q, k = rotate(g, q, angles), rotate(g, k, angles)
    if g.chance(0.4):
        past = [x.shape[0], groups, g.size(0, 1, 7, 32, 63, 200, dynamic=0.9), head]
        k, v = (g.op("Concat", g.finite_input(past), new, axis=2) for new in (k, v))
    if sharing > 1:
        k, v = share(k), share(v)
    require(q.elements * largest(k.shape[2]) <= MOST_PRODUCTS)
    k = g.op("Transpose", k, perm=[0, 1, 3, 2])
    match g.random.randrange(5):
        case 0 | 1:
            scores = mask_scores(g, g.op("Div", g.op("MatMul", q, k), g.constant(head**0.5)))
        case 2 | 3:
            scaled = (g.op("Mul", y, g.constant(head**-0.25)) for y in (q, k))
            scores = mask_scores(g, g.op("MatMul", *scaled))
        case _:
            scores = g.op("Mul", mask_scores(g, g.op("MatMul", q, k)), g.constant(head**-0.5))
    mixed = g.op("MatMul", g.op("Softmax", scores, axis=-1), v)
    mixed = g.op("Transpose", mixed, perm=[0, 2, 1, 3])
    merged = g.reshape(mixed, batch, length, groups * sharing * head)
    return g.op("Add", x, linear(g, merged, fixed(x.shape[2])))


def batch_norm(g: Graph, x: Value) -> Value:
    channels = fixed(x.shape[1])
    gain, variance = (g.weight(channels, mean=1, deviation=0.15) for _ in range(2))
    bias, mean = (g.weight(channels, deviation=0.3) for _ in range(2))
    return g.op("BatchNormalization", x, gain, bias, mean, variance)


def convolve(g: Graph, x: Value, outputs: int, window: list[int], **attributes: Any) -> Value:
    inputs = fixed(x.shape[1]) // attributes.get("group", 1)
    depth = inputs * int(np.prod(window))
    require(x.elements // fixed(x.shape[1]) * outputs * depth <= MOST_PRODUCTS)
    weight = g.weight(outputs, inputs, *window, deviation=depth**-0.5)
    bias = g.weight(outputs, deviation=0.3) if g.chance(0.4) else None
    y = g.op("Conv", x, weight, bias, **attributes)
    y = batch_norm(g, y) if g.chance(0.5) else y
    return activate(g, y) if g.chance(0.6) else y


def residual_block(g: Graph, x: Value) -> Value:
    require(x.rank >= 3)
    space, channels, width = x.rank - 2, fixed(x.shape[1]), g.one_of(*CHANNELS)
    y = convolve(g, x, width, [1] * space)
    y = convolve(g, y, width, [3] * space, pads=[1, 1] * space, group=g.one_of(1, width))
    if g.chance(0.3):
        y = g.op("Mul", y, g.op("Sigmoid", g.op("GlobalAveragePool", y)))
    return g.op("Add", x, convolve(g, y, channels, [1] * space))


def window_over(g: Graph, x: Value, *sides: int) -> tuple[list[int], dict[str, Any]]:
    """A window that fits, with its strides and pads."""
    space = x.rank - 2
    regular = g.chance(0.7)
    window = [g.one_of(*sides)] * space if regular else g.random.choices(sides, k=space)
    strides = [g.one_of(1, 1, 2)] * space if regular else g.random.choices((1, 2, 3), k=space)
    pads = [side // 2 if regular else g.random.randrange(side) for side in window * 2]
    for axis, side in enumerate(window):
        require(smallest(x.shape[2 + axis]) + pads[axis] + pads[space + axis] >= side)
    return window, {"strides": strides, "pads": pads}


def convolution(g: Graph) -> Value:
    x = image(g)
    channels = fixed(x.shape[1])
    window, attributes = window_over(g, x, 1, 1, 2, 3, 3, 3, 3, 5, 7)
    group = g.one_of(1, 1, 1, channels, g.one_of(*(n for n in (1, 2, 3, 4) if channels % n == 0)))
    outputs = group * (g.one_of(1, 1, 1, 2) if group == channels > 1 else g.one_of(*CHANNELS))
    if g.chance(0.15) and min(map(smallest, x.shape[2:])) >= 2 * max(window):
        attributes["dilations"] = [2] * len(window)
    return convolve(g, x, outputs, window, group=group, **attributes)


def wide_convolution(g: Graph) -> Value:
    """3x3 over many channels and pixels, where Winograd's algorithm pays."""
    channels = (16, 16, 19, 24, 32, 40)
    sides = (11, 12, 14, 17, 20, 23, 28)
    x = g.pick(
        lambda y: y.rank == 4 and y.shape[1] in channels and min(map(smallest, y.shape[2:])) > 10,
        lambda: [g.size(1, 1, 2), g.one_of(*channels), g.size(*sides), g.size(*sides)],
    )
    if g.chance(0.3):
        x = g.one_of(batch_norm, activate)(g, x)
    pads = g.one_of([1] * 4, [1] * 4, [0] * 4, g.random.choices(range(3), k=4))
    y = convolve(g, x, g.one_of(fixed(x.shape[1]), g.one_of(*channels)), [3, 3], pads=pads)
    return g.op("Add", x, y) if y.shape == x.shape and g.chance(0.5) else y


def pooling(g: Graph) -> Value:
    x = image(g)
    if g.chance(0.2):
        return g.op(g.one_of("GlobalAveragePool", "GlobalMaxPool"), x)
    window, attributes = window_over(g, x, 2, 3, 3)
    if g.chance(0.5):
        return g.op("MaxPool", x, kernel_shape=window, **attributes)
    if len(set(attributes["pads"])) == 1:  # ONNX Runtime miscounts pads that differ
        attributes["count_include_pad"] = g.one_of(0, 1)
    return g.op("AveragePool", x, kernel_shape=window, **attributes)


def upsampling(g: Graph) -> Value:
    x = image(g)
    require(x.rank == 4)
    if g.chance(0.5):
        scales = g.constant([1, 1, 2, g.one_of(1, 2, 3)])
        mode = g.one_of("nearest", "linear")
        origin = g.one_of("half_pixel", "asymmetric")
        return g.op("Resize", x, None, scales, mode=mode, coordinate_transformation_mode=origin)
    channels, outputs, side = fixed(x.shape[1]), g.one_of(*CHANNELS), g.one_of(2, 3, 4)
    require(x.elements * outputs * side**2 * 4 <= MOST_PRODUCTS)
    weight = g.weight(channels, outputs, side, side, deviation=channels**-0.5)
    return g.op("ConvTranspose", x, weight, strides=[2, 2], pads=[(side - 1) // 2] * 4)


def image_norm(g: Graph) -> Value:
    x = image(g)
    if g.chance(0.5):
        return batch_norm(g, x)
    channels = fixed(x.shape[1])
    return g.op("InstanceNormalization", x, g.weight(channels, mean=1), g.weight(channels))


def projection(g: Graph) -> Value:
    y = linear(g, matrix(g), g.one_of(*WIDTHS, *LONG_DEPTHS[:2]))
    return activate(g, y) if g.chance(0.4) else y


def joined_projection(g: Graph) -> Value:
    """A concatenation that feeds a product, as in DenseNet, U-Net or a recurrent cell."""
    if g.chance(0.4):
        x = image(g)
        joined = g.op("Concat", x, joinable(g, x, 1, g.one_of(*CHANNELS)), axis=1)
        window, attributes = window_over(g, joined, 1, 3)
        return convolve(g, joined, g.one_of(*CHANNELS), window, **attributes)
    x = matrix(g)
    axis, lengths = g.one_of((-1, (g.one_of(*WIDTHS),)), (-2, ROWS))
    joined = g.op("Concat", joinable(g, x, axis, *lengths), x, axis=axis)
    return linear(g, joined, g.one_of(*WIDTHS))


def product(g: Graph) -> Value:
    """Both operands are computed, and any size may be dynamic or 0."""

    def shape() -> Shape:
        return [*(g.size(1, 2, 3) for _ in range(g.one_of(0, 1, 2))), g.size(*ROWS), depth]

    depth = g.size(0, *WIDTHS, *LONG_DEPTHS[:2])
    x = g.pick(lambda y: y.rank > 1, shape)
    batch = [g.one_of(size, size, 1) for size in x.shape[:-2]][g.one_of(0, 0, 1) :]
    width = g.size(*ROWS)
    require(x.elements * largest(width) <= MOST_PRODUCTS)
    match g.random.randrange(4):
        case 0 if smallest(x.shape[-1]) > 0:  # ONNX Runtime leaves such an empty sum unwritten
            y = g.op("MatMul", x, g.input(x.shape[-1:]))
        case 1 if min(map(smallest, x.shape)) > 0:  # an empty Einsum crashes ONNX Runtime
            other = g.input([*x.shape[:-2], width, x.shape[-1]])
            y = g.op(
                "Einsum", x, other, equation=g.one_of("...ik,...jk->...ij", "...ik,...jk->...ji")
            )
        case _:
            y = g.op("MatMul", x, g.input([*batch, x.shape[-1], width]))
    return g.op("Mul", y, g.constant((1 + largest(x.shape[-1])) ** -0.5))


def embedding(g: Graph) -> Value:
    words, width = g.one_of(5, 50), g.one_of(*WIDTHS)
    table = g.weight(words, width)
    if g.chance(0.3):
        halves = g.constant(g.data.standard_normal((words, width)), np.float16)
        table = g.op("Cast", halves, to=TensorProto.FLOAT)
    return g.op("Gather", table, indices(g, [g.size(1, 2), g.size(*ROWS)], words))


def norm(g: Graph) -> Value:
    return normalize(g, matrix(g))


def mlp(g: Graph) -> Value:
    return feed_forward(g, matrix(g))


def attention(g: Graph) -> Value:
    return attend(g, tokens(g))


def attention_chain(g: Graph) -> Value:
    """Products and softmaxes in turn, so that a product could belong to either neighbour."""
    x = tokens(g)
    require(all(np.isfinite(a).all() and a.size for a in x.samples.exact))
    for link in range(g.one_of(3, 3, 4, 5)):
        if link > 0:
            x = g.op("Softmax", x, axis=-1)
        width = g.size(4, 8, 16, 17, 32, 64, dynamic=0.3)
        require(x.elements * largest(width) <= MOST_PRODUCTS)
        deviation = largest(x.shape[-1]) ** -0.5 if link == 0 else 3
        other = g.finite_input([x.shape[0], x.shape[-1], width], deviation)
        x = g.op("MatMul", x, other)
    return x


def bottleneck(g: Graph) -> Value:
    return residual_block(g, image(g))
