"""Steps that add quantized layers, in the spellings that quantizers write.

A level that rounds the other way has no single right answer. So activations start as levels or as
inputs, and scales are powers of two, with which floats are exact.
"""

from typing import Any

import numpy as np
from onnx import TensorProto

from differential.graph import Graph, Shape, Value, fixed
from differential.layers import CHANNELS, MOST_PRODUCTS, ROWS, WIDTHS, matrix, window_over
from differential.operators import activate
from differential.oracle import require


def random_levels(g: Graph, dtype: Any, *shape: int) -> Value:
    limits = np.iinfo(dtype)
    return g.constant(g.data.integers(limits.min, limits.max + 1, shape), dtype)


def zero_point(g: Graph, dtype: Any, *shape: int) -> Value:
    middle = 128 if dtype == np.uint8 else 0
    spread = g.one_of(0, 9, 100)
    return g.constant(middle + g.data.integers(-spread, spread + 1, shape), dtype)


def powers_of_two(g: Graph, near: float, *shape: int) -> Value:
    return g.constant(2.0 ** (round(np.log2(near)) + g.data.integers(-1, 1, shape)))


def pair(g: Graph, x: Value, dtype: Any) -> Value:
    spread = max(float(np.abs(array).max(initial=0)) for array in x.samples.exact)
    require(0 < spread < np.inf)
    parameters = powers_of_two(g, spread / 64), zero_point(g, dtype)
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, *parameters), *parameters)


def weight(g: Graph, shape: list[int], axis: int, depth: int) -> Value:
    dtype = g.one_of(np.int8, np.int8, np.uint8)
    each = [shape[axis]] if g.chance(0.6) else []
    parameters = powers_of_two(g, depth**-0.5 / 64, *each), zero_point(g, dtype, *each)
    return g.op("DequantizeLinear", random_levels(g, dtype, *shape), *parameters, axis=axis)


def finish(g: Graph, y: Value, bias_shape: list[int], dtype: Any) -> Value:
    if g.chance(0.5):
        y = g.op("Add", y, g.constant(g.data.integers(-64, 64, bias_shape) / 64))
    if g.chance(0.3):
        y = g.op("Relu", y) if g.chance(0.5) else g.op("Clip", y, g.constant(-0.5), g.constant(1))
    return pair(g, y, dtype)


def paired_matmuls(g: Graph) -> Value:
    def project(x: Value, width: int) -> Value:
        depth = fixed(x.shape[-1])
        require(x.elements * width <= MOST_PRODUCTS)
        return finish(g, g.op("MatMul", x, weight(g, [depth, width], 1, depth)), [width], dtype)

    dtype = g.one_of(np.int8, np.uint8)
    shape = [g.size(1, 2, 3), g.size(*ROWS, dynamic=0.8), g.one_of(*WIDTHS)]
    with g.exactly():
        x, width = pair(g, g.finite_input(shape), dtype), g.one_of(*WIDTHS)
        first, second = project(x, width), project(x, width)
        match g.random.randrange(3):
            case 0:
                return g.op("Mul", first, second)
            case 1:
                return g.op("MatMul", first, g.op("Transpose", second, perm=[0, 2, 1]))
            case _:
                return project(pair(g, g.op("Concat", first, second, axis=-1), dtype), width)


def any_image(g: Graph) -> Shape:
    space = [g.size(1, 4, 7, 8, 14, dynamic=0.3) for _ in range(g.one_of(1, 2, 2, 2))]
    return [g.size(1, 1, 2), g.one_of(*CHANNELS), *space]


def filters_over(g: Graph, x: Value) -> tuple[list[int], dict[str, Any]]:
    channels = fixed(x.shape[1])
    group = g.one_of(1, 1, channels, 2 if channels % 2 == 0 else 1)
    outputs = g.one_of(*CHANNELS) if group == 1 else channels * g.one_of(1, 1, 2)
    window, attributes = window_over(g, x, 1, 3, 3, 5)
    shape = [outputs, channels // group, *window]
    require(x.elements // channels * int(np.prod(shape)) <= MOST_PRODUCTS)
    return shape, attributes | {"group": group}


def paired_convolutions(g: Graph) -> Value:
    dtype = g.one_of(np.int8, np.uint8)
    with g.exactly():
        x = pair(g, g.finite_input(any_image(g)), dtype)
        for _ in range(g.one_of(1, 2)):
            shape, attributes = filters_over(g, x)
            y = g.op("Conv", x, weight(g, shape, 0, int(np.prod(shape[1:]))), **attributes)
            y = finish(g, y, [shape[0]] + [1] * (x.rank - 2), dtype)
            if y.shape == x.shape:
                y = pair(g, g.op("Add", x, y), dtype)
            elif g.chance(0.4):
                space = x.rank - 2
                pooled = g.op("MaxPool", y, kernel_shape=[3] * space, pads=[1, 1] * space)
                y = pair(g, pooled, dtype)
            x = y
        return x


def integer_product(g: Graph) -> Value:
    """ONNX Runtime does not saturate where both operands are unsigned."""
    attributes: dict[str, Any]
    if g.chance(0.5):
        x = g.finite_input([g.size(1, 2), g.size(*ROWS, dynamic=0.8), g.one_of(*WIDTHS, 1000)])
        kind, shape, attributes = "MatMulInteger", [fixed(x.shape[-1]), g.one_of(*WIDTHS)], {}
        depth = shape[0]
    else:
        x = g.finite_input(any_image(g))
        kind, (shape, attributes) = "ConvInteger", filters_over(g, x)
        depth = int(np.prod(shape[1:]))
    with g.exactly():
        levels, scale, zero = g.results("DynamicQuantizeLinear", 3, x)
        stored = random_levels(g, np.uint8, *shape)
        sums = g.op(kind, levels, stored, zero, zero_point(g, np.uint8), **attributes)
    factor = g.op("Mul", scale, g.constant(depth**-0.5 / 64))
    return g.op("Mul", g.op("Cast", sums, to=TensorProto.FLOAT), factor)


def weights_in_blocks(g: Graph) -> Value:
    def project() -> Value:
        blocks = -(-depth // block), width
        scales = g.weight(*blocks, mean=depth**-0.5 / 64, deviation=depth**-0.5 / 640)
        operands = [random_levels(g, dtype, depth, width), scales]
        operands += [zero_point(g, dtype, *blocks)] if has_zeros else []
        return g.op("MatMul", x, g.op("DequantizeLinear", *operands, axis=0, block_size=block))

    x = matrix(g)
    depth, width, block = fixed(x.shape[-1]), g.one_of(*WIDTHS), g.one_of(4, 16, 32, 128)
    require(x.elements * width <= MOST_PRODUCTS)
    dtype, has_zeros = g.one_of((np.int8, False), (np.int8, True), (np.uint8, True))
    return g.op("Mul", activate(g, project()), project()) if g.chance(0.4) else project()


def four_bit_weights(g: Graph) -> Value:
    x = matrix(g)
    depth, width, block = fixed(x.shape[-1]), g.one_of(*WIDTHS), g.one_of(16, 32, 128)
    require(0 < x.elements * width <= MOST_PRODUCTS)
    require(all(np.isfinite(array).all() for array in x.samples.exact))
    blocks = -(-depth // block)
    scales = g.weight(width, blocks, mean=depth**-0.5 / 4, deviation=depth**-0.5 / 40)
    operands = [random_levels(g, np.uint8, width, blocks, block // 2), scales]
    operands += [random_levels(g, np.uint8, width, (blocks + 1) // 2)] if g.chance(0.5) else []
    sizes = {"K": depth, "N": width, "bits": 4, "block_size": block}
    return g.op("MatMulNBits", x, *operands, domain="com.microsoft", **sizes)
