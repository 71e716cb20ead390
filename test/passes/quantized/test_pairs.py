"""Quantize-dequantize pairs become integer layers, with levels between them.

The scales are powers of two, so ONNX Runtime's floats are exact, and so must the results be.
"""

import numpy as np
import pytest
from numpy import float32, int8, int32, uint8

from support.bundle import Bundle
from support.onnx_text import ints, normal, reseed, uniform

both_targets = pytest.mark.parametrize("target", ["cuda", "cpu"])


class Network:
    def __init__(self, dtype=uint8):
        reseed()
        self.dtype, self.nodes, self.weights = dtype, "", {}

    def store(self, array):
        self.weights[f"c{len(self.weights)}"] = np.asarray(array)
        return f"c{len(self.weights) - 1}"

    def __call__(self, operator, *operands, name=None):
        name = name or f"v{self.nodes.count(chr(10))}"
        self.nodes += f"{name} = {operator} ({', '.join(operands)})\n"
        return name

    def pair(self, x, scale, zero, name=None):
        """`zero` counts from the lowest level."""
        level = self.dtype(zero + np.iinfo(self.dtype).min)
        parameters = self.store(float32(scale)), self.store(level)
        return self(
            "DequantizeLinear", self("QuantizeLinear", x, *parameters), *parameters, name=name
        )

    def weight(self, *shape, axis):
        scales = 2 ** -uniform(8, 10, shape[axis], dtype=int).astype(float32)
        levels = self.store(uniform(-128, 128, *shape, dtype=int8))
        return self(f"DequantizeLinear <axis = {axis}>", levels, self.store(scales))

    def bias(self, count):
        levels = self.store(uniform(-99, 99, count, dtype=int32))
        return self("DequantizeLinear", levels, self.store(float32(2**-8)))

    def conv(self, x, filters, channels, side, group=1):
        weight = self.weight(filters, channels // group, side, side, axis=0)
        window = f"Conv <pads = {[side // 2] * 4}, group = {group}>"
        return self(window, x, weight, self.bias(filters))

    def linear(self, x, depth, columns):
        return self(
            "Add", self("MatMul", x, self.weight(depth, columns, axis=1)), self.bias(columns)
        )

    def check(self, graphc, folder, target, x, tolerance=0, dynamic=None):
        """Gives the types that the kernels write."""
        case = Bundle()
        case.add("net", self.nodes, {"x": x}, self.weights, dynamic=dynamic)
        main = (case.check(graphc, folder, target, tolerance) / "graph.ir").read_text()
        launches = [line for line in main.splitlines() if "= fusion " in line]
        return [line.split(": ")[1].split("[")[0] for line in launches]


@both_targets
@pytest.mark.parametrize("dtype", [uint8, int8])
def test_a_residual_network_stores_only_levels(graphc, tmp_path, target, dtype):
    net = Network(dtype)
    x = net.pair(net("Relu", net.conv(net.pair("x", 2**-5, 120), 16, 3, 3)), 2**-5, 0)
    x = net.pair(net("MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]>", x), 2**-5, 0)
    y = net.pair(net.conv(x, 16, 16, 3, group=16), 2**-4, 131)
    y = net("Clip", net.conv(y, 32, 16, 1), net.store(float32(0)), net.store(float32(3)))
    y = net.pair(net.conv(net.pair(y, 2**-5, 9), 16, 32, 3), 2**-3, 100)
    y = net.pair(net("Relu", net("Add", x, y)), 2**-3, 0)
    y = net("Flatten", net.pair(net("GlobalAveragePool", y), 2**-4, 0))
    net.pair(net.linear(y, 16, 12), 2**-4, 128, name="y")
    *inner, last = net.check(graphc, tmp_path, target, normal(2, 3, 8, 8))
    assert last == "f32"
    assert inner == ["i8" if (target, dtype) == ("cuda", int8) else "u8"] * 7


@both_targets
def test_projections_of_one_input_merge(graphc, tmp_path, target):
    net = Network()
    x = net.pair("x", 2**-5, 128)
    q, k, v = (net.pair(net.linear(x, 32, 16), 2**-steps, 120 + steps) for steps in (3, 4, 5))
    mixed = net.pair(net("Concat <axis = 1>", q, k, v), 2**-3, 128)
    gate, up = (net.pair(net.linear(mixed, 16, 24), 2**-2, 128) for _ in range(2))
    gated = net.pair(net("Mul", net("Relu", gate), up), 2**-1, 100)
    net("MatMul", gated, net("Transpose <perm = [0, 2, 1]>", gated), name="y")
    written = net.check(graphc, tmp_path, target, normal(2, 8, 32), dynamic={"x": ["n", 8, 32]})
    kernels = graphc.inspect(tmp_path / "out")["kernels"]
    products = [kernel["encoding"] for kernel in kernels if kernel["encoding"]]
    assert products == ["u8 x i8"] * 3
    assert written.count("f32") == 1


@both_targets
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_dynamically_quantized_projections_merge(graphc, tmp_path, target, dtype):
    net = Network()
    net.nodes = "levels, scale, zero = DynamicQuantizeLinear (x)\n"
    limits, results = np.iinfo(dtype), []
    for has_bias in (True, False, True):
        # Weights of 7 bits keep ONNX Runtime's signed products from saturating.
        weight = uniform(limits.min, limits.max, 48, 16, dtype=dtype) // (2 if limits.min else 1)
        zero = uniform(0, 0 if limits.min else 255, 16, dtype=dtype)
        sums = net("MatMulInteger", "levels", net.store(weight), "zero", net.store(zero))
        scales = net("Mul", "scale", net.store(uniform(0.01, 0.02, 16)))
        y = net("Mul", net("Cast <to = 1>", sums), scales)
        y = net("Add", net.store(normal(16)), y) if has_bias else y
        results.append(net("Reshape", y, net.store(ints(0, 0, 2, 8))))
    net("Concat <axis = 2>", *results, name="y")
    net.check(graphc, tmp_path, target, normal(2, 5, 48), 1e-6, {"x": ["batch", "length", 48]})
    kernels = graphc.inspect(tmp_path / "out")["kernels"]
    assert [kernel["launches"] for kernel in kernels if kernel["encoding"]] == [1]


def test_a_product_in_floats_says_why(graphc, tmp_path):
    net = Network()
    net("MatMul", net.pair("x", 2**-5, 128), net.weight(32, 16, axis=0), name="y")
    net.check(graphc, tmp_path, "cuda", normal(4, 32))
    shown = graphc("inspect", tmp_path / "out", "--kernels").stdout
    assert "in floats because a scale or a zero point changes along the summed axis" in shown
