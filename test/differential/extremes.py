"""Steps at the edges of float arithmetic: masks, huge and tiny values, long sums, shared values.

Each ends with a result of ordinary size, which later steps can read.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from differential import layers
from differential.graph import Graph, Value, fixed, smallest
from differential.operators import any_tensor, partner
from differential.oracle import FULL, require

NO_DATA = (-32768, -9999, 65535, -1e9, 1e20)
LONG_ROWS = (8_191, 20_000, 65_537, 149_000)


def masked_softmax(g: Graph) -> Value:
    """Scores are scaled before or after their mask, which may hide a whole row."""
    x = any_tensor(g, 1)
    require(smallest(x.shape[-1]) > 0)

    def fill(sizes: list[int], _: int) -> Any:
        return g.data.random(sizes) < g.data.choice([0, 0.5, 0.9], (*sizes[:-1], 1))

    visible = g.input_of([*(g.one_of(size, size, 1) for size in x.shape[:-1]), x.shape[-1]], fill)
    scale = g.constant(g.one_of(0.3, 0.125, 0.7, 0.088))
    if g.chance(0.3):
        x = layers.hide(g, g.op("Mul", x, scale), visible)
    else:
        x = g.op("Mul", layers.hide(g, x, visible), scale)
    if g.chance(0.7):
        return g.op("Softmax", x, axis=-1)
    last = g.integers(x.rank - 1)
    powers = g.op("Exp", g.op("Sub", x, g.op("ReduceMax", x, last)))
    return g.op("Div", powers, g.op("ReduceSum", powers, last))


def distance_from_extreme(g: Graph) -> Value:
    """It is right only if the reduction and the other reader see a product rounded alike."""
    x = any_tensor(g, 1)
    require(min(map(smallest, x.shape)) > 0)
    z = g.op("Mul", x, g.constant(0.3) if g.chance(0.5) else partner(g, x))
    if g.chance(0.3):
        z = g.op("Add", z, partner(g, z))
    kind = g.one_of("ReduceMin", "ReduceMax")
    extreme = g.op(kind, z, g.integers(g.axis(z)))
    if g.chance(0.3):
        return g.op("Where", g.op("Equal", z, extreme), g.constant(5), z)
    distance = g.op("Sub", *((z, extreme) if kind == "ReduceMin" else (extreme, z)))
    return g.op(g.one_of("Sqrt", "Sqrt", "Sign"), distance)


def several_readers(g: Graph) -> Value:
    """A product may round what it reads. The value's other readers must not see that."""
    spread = 3 if g.accuracy is FULL else 200
    shape = [g.size(*layers.ROWS), g.one_of(*layers.WIDTHS)]
    x = g.op(g.one_of("Mul", "Add"), g.input(shape), g.constant(spread))
    layers.linear(g, x, g.one_of(*layers.WIDTHS))
    readers: tuple[Callable[[], Value], ...] = (
        lambda: g.op("Sin", g.op("Mul", x, g.weight(fixed(shape[1]), mean=1, deviation=0.1))),
        lambda: g.op("Softmax", x, axis=g.axis(x)),
        lambda: g.op("Cos", g.op("Transpose", x)),
        lambda: g.op("Sin", g.op("ReduceMax", x, g.integers(1))),
        lambda: g.op("Cos", g.op("Concat", x, g.op("Neg", x), axis=1)),
    )
    return [read() for read in g.random.sample(readers, g.one_of(1, 2))][-1]


def missing_pixels(g: Graph) -> Value:
    """A no-data value must reach only the results whose windows hold it."""
    channels, side = g.one_of(3, 16, 16, 24, 32), g.one_of(14, 17, 20, 28)
    no_data, border = g.one_of(*NO_DATA), g.one_of(0, 2, 3)

    def fill(sizes: list[int], _: int) -> Any:
        pixels = g.data.standard_normal(sizes, np.float32)
        pixels[..., side - border :] = no_data
        if border == 0:
            pixels[:, :, g.data.integers(sizes[2]), g.data.integers(side)] = no_data
        return pixels

    x = g.input_of([g.size(1, 1, 2), channels, g.size(12, 14, 23), side], fill)
    if g.chance(0.2):
        y = g.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4)
    else:
        weight = g.weight(g.one_of(16, 24, 32), channels, 3, 3, deviation=(9 * channels) ** -0.5)
        y = g.op("Conv", x, weight, pads=[1] * 4)
    if border > 0:
        return g.op("Slice", y, *map(g.integers, (0, side - border - 1, 3)))
    return g.op("Clip", y, g.constant(-6), g.constant(6))


def saturation(g: Graph) -> Value:
    """Functions far out on their tails."""
    x = g.op("Mul", any_tensor(g), g.constant(g.one_of(30, 200, 1e5, 1e18, 1e30)))
    kind = g.one_of("Sigmoid", "Tanh", "Erf", "Softsign", "Atan", "Softplus", "Elu", "Gelu")
    y = g.op(kind, x) if g.chance(0.8) else g.op("Exp", g.op("Neg", g.op("Abs", x)))
    return g.op("Clip", y, g.constant(-3), g.constant(3))


def change_of_units(g: Graph) -> Value:
    """Work on huge or tiny values, whose scale is then taken out again."""
    unit = g.one_of(1e-15, 1e-7, 1e6, 1e15)
    x = g.op("Mul", layers.matrix(g), g.constant(unit))
    last = g.integers(x.rank - 1)
    match g.random.randrange(4):
        case 0:
            return g.op("Div", x, g.op("ReduceL2", x, last))
        case 1 if unit > 1:
            return layers.normalize(g, x)
        case 2:
            y = g.op("CumSum", x, g.constant(-1, np.int64))
        case _:
            depth = fixed(x.shape[-1])
            require(x.elements * 48 <= layers.MOST_PRODUCTS)
            y = g.op("MatMul", x, g.weight(depth, g.one_of(3, 16, 48), deviation=depth**-0.5))
    return g.op("Div", y, g.constant(unit))


def half_statistics(g: Graph) -> Value:
    """The result fits float16, and the squares or sums on the way do not."""
    width = g.one_of(*layers.WIDTHS[2:], 1000)

    def fill(sizes: list[int], _: int) -> Any:
        return g.data.normal(500, 1000, sizes).astype(np.float16)

    x = g.input_of([g.size(*layers.ROWS), width], fill)
    if g.chance(0.3):
        y = g.op("LayerNormalization", x, g.constant([100] * width, np.float16))
    else:
        y = g.op(g.one_of("ReduceL2", "ReduceMean"), x, g.integers(1))
    return g.op("Mul", g.op("Cast", y, to=TensorProto.FLOAT), g.constant(1e-3))


def long_row(g: Graph) -> Value:
    """Terms of one sign and nearly one size, whose rounding errors do not cancel."""
    length = g.size(*LONG_ROWS)
    rows = g.one_of(1, 1, 2, 7)
    step, jitter = g.one_of(0.1, 0.013, 1.1), g.one_of(0, 1e-3, 0.3)
    axis = g.one_of(0, 1, 1)

    def fill(sizes: list[int], _: int) -> Any:
        return step * (1 + jitter * g.data.standard_normal(sizes, np.float32))

    x = g.input_of([rows, length] if axis == 1 else [length, rows], fill)
    match g.random.randrange(5):
        case 0 | 1:
            y = g.op("CumSum", x, g.constant(axis, np.int64), reverse=g.one_of(0, 0, 1))
        case 2:
            y = g.op(g.one_of("ReduceSum", "ReduceSumSquare", "ReduceL2"), x, g.integers(axis))
        case 3:
            other = g.op("Transpose", g.op("Sqrt", x))
            y = g.op("MatMul", *((x, other) if axis == 1 else (other, x)))
        case _:
            y = g.op("Softmax", x, axis=axis)
    y = g.op("Slice", y, *map(g.integers, (-1, -(2**62), axis, -997)))
    top = max(float(array.max()) for array in y.samples.exact)
    return g.op("Div", y, g.constant(top))
