"""Steps that add one operator, or a few, to tensors of any shape."""

from typing import Any

import numpy as np
from onnx import TensorProto

from differential.graph import Graph, Shape, Size, Value, fixed, in_call, largest, smallest
from differential.oracle import require

ODD_SIZES = (0, *(1, 2, 3, 4, 5, 7, 8, 16, 17, 33) * 3)


def any_tensor(g: Graph, least_rank: int = 0) -> Value:
    def shape() -> Shape:
        rank = max(least_rank, g.one_of(0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5))
        sizes = [g.size(*ODD_SIZES, dynamic=0.35) for _ in range(rank)]
        if 0 < rank < 3 and g.chance(0.3):
            sizes[g.random.randrange(rank)] = g.size(64, 100, 257, 1024, 2051)
        return sizes

    return g.pick(lambda x: x.rank >= least_rank, shape)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, other) for size, other in pairs)


def partner(g: Graph, x: Value) -> Value:
    """A value that broadcasts with `x`."""
    shape = [size if g.chance(0.7) else 1 for size in x.shape[g.random.randint(0, x.rank) :]]
    if g.chance(0.15):
        return g.constant(g.one_of(0, 1, -1, 0.5, 2, 3))
    if g.chance(0.25):
        return g.weight(*(size if isinstance(size, int) else 1 for size in shape))
    if g.chance(0.15):  # 1 in some calls only, or larger than `x`
        return g.input([stretchable(g, size) for size in shape])
    return g.pick(lambda y: y is not x and broadcasts_to(y.shape, x.shape), lambda: shape)


def stretchable(g: Graph, size: Size) -> Size:
    if size == 1:
        return g.size(1, 2, 5)
    return tuple(g.one_of(1, in_call(size, call)) for call in range(g.calls))


def positive(g: Graph, x: Value) -> Value:
    return g.op("Add", g.op("Abs", x), g.constant(0.5))


def activate(g: Graph, x: Value) -> Value:
    kind = g.one_of("Relu", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "Elu", "Softplus")
    match g.random.randrange(7):
        case 0:
            return g.op("Mul", x, g.op("Sigmoid", x))
        case 1:
            return g.op("Gelu", x, approximate=g.one_of("none", "tanh"))
        case 2:
            return g.op("Clip", x, g.constant(g.one_of(0, -1)), g.constant(g.one_of(1, 6)))
    return g.op(kind, x)


def unary(g: Graph) -> Value:
    x = any_tensor(g)
    match g.random.randrange(4):
        case 0:
            return g.op(g.one_of("Abs", "Neg", "Exp", "Erf", "Sin", "Cos", "Atan", "Softsign"), x)
        case 1:
            return g.op(g.one_of("Sqrt", "Log", "Reciprocal"), positive(g, x))
        case 2:
            return g.op("Pow", positive(g, x), g.constant(g.one_of(2, 3, 0.5, -1, -0.5, 1.7)))
    return activate(g, x)


def binary(g: Graph) -> Value:
    x = any_tensor(g)
    y = partner(g, x)
    if g.chance(0.15):
        return g.op("Div", x, positive(g, y))
    return g.op(
        g.one_of("Add", "Add", "Mul", "Mul", "Sub", "Max", "Min"), *g.one_of((x, y), (y, x))
    )


def repair(g: Graph) -> Value:
    x = any_tensor(g)
    return g.op("Where", g.op(g.one_of("IsNaN", "IsInf"), x), g.constant(0.25), x)


def select(g: Graph) -> Value:
    x = any_tensor(g)
    chosen = g.op(g.one_of("Less", "Greater", "LessOrEqual", "Equal"), x, partner(g, x))
    if g.chance(0.3):
        other = g.op("Not", g.op("Less", x, g.constant(0.3)))
        chosen = g.op(g.one_of("And", "Or", "Xor"), chosen, other)
    if g.chance(0.3):
        return g.op("Cast", chosen, to=TensorProto.FLOAT)
    return g.op("Where", chosen, x, partner(g, x))


def round_off(g: Graph) -> Value:
    return g.op(g.one_of("Floor", "Ceil", "Round", "Sign"), any_tensor(g))


def integer_arithmetic(g: Graph) -> Value:
    x = any_tensor(g, 1)
    dtype = g.one_of(np.int32, np.int64)
    if g.chance(0.5):
        n = g.input_of(x.shape[-1:], lambda sizes, _: g.data.integers(-20, 20, sizes, dtype))
    else:
        length = g.op("Squeeze", g.extent(x, -1), g.integers(0))
        n = g.op("Range", g.constant(0, np.int64), length, g.constant(1, np.int64))
        dtype = np.int64
    for _ in range(g.random.randint(1, 3)):
        kind = g.one_of("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min")
        n = g.op(kind, n, g.constant(g.one_of(-3, 2, 3, 4, 7), dtype))
    return g.op("Add", x, g.op("Cast", n, to=TensorProto.FLOAT))


def reduce(g: Graph) -> Value:
    x = any_tensor(g, 1)
    axes = g.random.sample(range(x.rank), g.one_of(1, 1, g.random.randint(1, x.rank)))
    kind = g.one_of("Sum", "Sum", "Mean", "Mean", "Max", "Min", "L2", "SumSquare", "LogSumExp")
    require(kind == "Sum" or all(smallest(x.shape[axis]) > 0 for axis in axes))
    y = g.op(f"Reduce{kind}", x, g.integers(*axes), keepdims=g.one_of(0, 1, 1))
    return g.op("Sub", x, y) if y.rank == x.rank and g.chance(0.4) else y


def along_axis(g: Graph) -> Value:
    x = any_tensor(g, 1)
    if g.chance(0.3):
        flags: dict[str, Any] = {"exclusive": g.one_of(0, 1), "reverse": g.one_of(0, 1)}
        return g.op("CumSum", x, g.constant(g.axis(x), np.int64), **flags)
    return g.op(g.one_of("Softmax", "LogSoftmax"), x, axis=g.one_of(-1, g.axis(x)))


def rank_elements(g: Graph) -> Value:
    x = any_tensor(g, 1)
    axis = g.axis(x)
    require(smallest(x.shape[axis]) > 0)
    if g.chance(0.5):
        index = g.op(g.one_of("ArgMax", "ArgMin"), x, axis=axis, select_last_index=g.one_of(0, 1))
    else:
        require(min(map(smallest, x.shape)) > 0)  # an empty TopK can crash ONNX Runtime
        count = g.integers(g.random.randint(1, min(8, smallest(x.shape[axis]))))
        index = g.results("TopK", 2, x, count, axis=axis, largest=g.one_of(0, 1))[1]
    if g.chance(0.5):
        return g.op("Cast", index, to=TensorProto.FLOAT)
    return g.op("GatherElements", g.op("Neg", x), index, axis=axis)


def transpose(g: Graph) -> Value:
    x = any_tensor(g, 2)
    return g.op("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


def reshape(g: Graph) -> Value:
    x = any_tensor(g, 1)
    axis = g.random.randrange(x.rank)
    if g.chance(0.2):
        return g.op("Flatten", x, axis=axis)
    if x.shape[axis] == 1:
        return g.op("Squeeze", x, g.integers(axis))
    extents = [g.extent(x, each) for each in range(x.rank)]
    if axis > 0 and g.chance(0.5):
        extents[axis - 1 : axis + 1] = [g.op("Mul", extents[axis - 1], extents[axis])]
    else:
        sizes = [in_call(x.shape[axis], call) for call in range(g.calls)]
        factors = [f for f in range(1, 9) if all(size % f == 0 for size in sizes)]
        factor = g.integers(g.one_of(*factors[-2:]))
        parts = [g.op("Div", extents[axis], factor), factor]
        extents[axis : axis + 1] = g.random.sample(parts, 2)
    require(len(extents) <= 6)
    if g.chance(0.2):  # a size of 0 now stands for the operand's own
        return g.op("Reshape", x, g.shape_of(*extents))
    return g.reshape(x, *extents)


def take_part(g: Graph) -> Value:
    x = any_tensor(g, 1)
    axis = g.axis(x)
    if g.chance(0.25):
        first = g.random.randint(0, fixed(x.shape[axis]))
        sizes = g.integers(first, fixed(x.shape[axis]) - first)
        return g.one_of(*g.results("Split", 2, x, sizes, axis=axis))
    step = g.one_of(1, 1, 1, 2, 3, -1, -2)
    ends = [g.one_of(0, 0, 1, 2, -3, -1000), g.one_of(-1, 4, largest(x.shape[axis]) + 1, 2**62)]
    start, end = ends if step > 0 else reversed(ends)
    return g.op("Slice", x, *map(g.integers, (start, end, axis, step)))


def joinable(g: Graph, x: Value, axis: int, *lengths: int) -> Value:
    """A value with the shape of `x`, but for `axis`."""

    def resized(y: Value, size: Size) -> Shape:
        return [size if each == axis % x.rank else old for each, old in enumerate(y.shape)]

    return g.pick(lambda y: resized(y, 1) == resized(x, 1), lambda: resized(x, g.size(*lengths)))


def concat(g: Graph) -> Value:
    x = any_tensor(g, 1)
    axis = g.axis(x)
    parts = [x, *(joinable(g, x, axis, *ODD_SIZES) for _ in range(g.one_of(1, 1, 2, 4)))]
    return g.op("Concat", *g.random.sample(parts, len(parts)), axis=axis)


def pad(g: Graph) -> Value:
    x = any_tensor(g, 1)
    require(all(smallest(size) > 0 for size in x.shape))
    axis = g.axis(x)
    mode = g.one_of("constant", "constant", "edge", "reflect", "wrap")
    most = min(4, smallest(x.shape[axis]) - 1)
    least = -(most // 2) if mode == "constant" else 0
    pads = g.integers(g.random.randint(least, most), g.random.randint(least, most))
    return g.op("Pad", x, pads, g.constant(g.one_of(0, 1.5)), g.integers(axis), mode=mode)


def pad_and_crop(g: Graph) -> Value:
    """The amounts come from an input or from sizes, and a negative pad crops."""
    x = any_tensor(g, 1)
    require(all(smallest(size) > 0 for size in x.shape))
    axis = g.axis(x)
    length = g.extent(x, axis)
    if g.chance(0.5):
        pads = g.input_of([2], lambda sizes, _: g.data.integers(-1, 5, sizes))
        require(smallest(x.shape[axis]) > 2)
    else:
        half = g.op("Div", length, g.integers(g.one_of(2, 3)))
        pads = g.op("Concat", *g.random.sample([half, g.op("Neg", half), length], 2), axis=0)
    y = activate(g, g.op("Pad", x, pads, g.constant(g.one_of(0, 1.5)), g.integers(axis)))
    if g.chance(0.3):
        start = g.input_of([1], lambda sizes, _: g.data.integers(-3, 4, sizes))
    else:
        start = g.op("Div", g.op("Sub", g.extent(y, axis), length), g.integers(2))
    return g.op("Slice", y, start, g.op("Add", start, length), g.integers(axis))


def shifted_windows(g: Graph) -> Value:
    """As in Swin: each stage pads to whole windows, shifts, works on each, crops and halves."""
    x = g.input([g.size(9, 14, 23, 30, dynamic=1), g.size(8, 13, 28, dynamic=0.7), 4])
    side = g.one_of(2, 3, 4, 7)
    window, zero, axes = g.integers(side), g.integers(0), g.integers(0, 1)

    def roll(y: Value, by: int) -> Value:
        for axis in (0, 1):
            cuts = ((by, 2**62), (0, by))
            parts = (g.op("Slice", y, *map(g.integers, (*cut, axis))) for cut in cuts)
            y = g.op("Concat", *parts, axis=axis)
        return y

    for stage in range(g.one_of(1, 1, 2, 3)):
        if stage > 0:
            x = g.op("Slice", x, g.integers(0, 0), g.integers(2**62, 2**62), axes, g.integers(2, 2))
        sizes = [g.extent(x, axis) for axis in (0, 1)]
        gaps = [g.op("Mod", g.op("Sub", window, g.op("Mod", n, window)), window) for n in sizes]
        y = g.op("Pad", x, g.shape_of(zero, zero, *gaps), None, axes)
        shift = g.one_of(0, side // 2)
        y = roll(y, shift) if shift else y
        padded = [g.extent(y, axis) for axis in (0, 1)]
        down, across = (g.op("Div", n, window) for n in padded)
        y = g.reshape(y, down, side, across, side, 4)
        y = g.reshape(g.op("Sub", y, g.op("ReduceMean", y, g.integers(1, 3))), *padded, 4)
        y = roll(y, -shift) if shift else y
        x = g.op("Add", x, g.op("Slice", y, g.integers(0, 0), g.shape_of(*sizes), axes))
    return x


def enlarge(g: Graph) -> Value:
    x = any_tensor(g, 1)
    if g.chance(0.4):
        return g.op("Tile", x, g.integers(*(g.one_of(1, 1, 2, 3) for _ in x.shape)))
    require(x.rank < 5)
    x = g.op("Unsqueeze", x, g.integers(g.random.randint(0, x.rank)))
    return g.op("Expand", x, g.integers(*(g.one_of(1, 3, 4) if n == 1 else 1 for n in x.shape)))


def triangle(g: Graph) -> Value:
    diagonal = g.constant(g.one_of(0, 0, 1, -2), np.int64)
    return g.op("Trilu", any_tensor(g, 2), diagonal, upper=g.one_of(0, 1))


def indices(g: Graph, shape: Shape, limit: Size) -> Value:
    def fill(sizes: list[int], call: int) -> Any:
        return g.data.integers(-in_call(limit, call), in_call(limit, call), sizes)

    require(smallest(limit) > 0)
    if g.chance(0.4) and all(isinstance(size, int) for size in shape):
        sizes = [largest(size) for size in shape]
        return g.constant(g.data.integers(-smallest(limit), smallest(limit), sizes), np.int64)
    return g.input_of(shape, fill)


def gather(g: Graph) -> Value:
    x = any_tensor(g, 1)
    axis = g.axis(x)
    shape = [g.size(0, 1, 2, 3, 5, 8) for _ in range(g.one_of(0, 1, 1, 2))]
    return g.op("Gather", x, indices(g, shape, x.shape[axis]), axis=axis)


def scatter(g: Graph) -> Value:
    x = any_tensor(g, 1)
    if g.chance(0.5):
        axis = g.axis(x)
        index = indices(g, x.shape, x.shape[axis])
        reduction = g.one_of("add", "max", "min")
        return g.op("ScatterElements", x, index, g.input(x.shape), axis=axis, reduction=reduction)
    count = min(3, smallest(x.shape[0]))
    rows = g.input_of(
        [count, 1], lambda _, call: g.data.permutation(in_call(x.shape[0], call))[:count, None]
    )
    return g.op("ScatterND", x, rows, g.input([count, *x.shape[1:]]))


def compress(g: Graph) -> Value:
    """Its result's size depends on data."""
    x = any_tensor(g, 1)
    axis = g.axis(x)
    kept = g.input_of([x.shape[axis]], lambda sizes, _: g.data.random(sizes) < 0.6)
    if g.chance(0.5):
        return g.op("Compress", x, kept, axis=axis)
    return g.op("Gather", x, g.op("Squeeze", g.op("NonZero", kept), g.integers(0)), axis=axis)
