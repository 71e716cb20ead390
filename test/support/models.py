"""ONNX models of any size with seeded random weights, for tests and benchmarks."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Dimensions = Sequence[int | str]

# The operator that the synthetic graphs expect `--host-ops` to name.
HOST_OPERATOR = "Atan"


class ModelBuilder:
    """Values are names. Each method adds to the graph and returns the new value."""

    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def __len__(self) -> int:
        return len(self._nodes)

    def input(self, name: str, shape: Dimensions, dtype: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"w{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def weight(self, *shape: int, mean: float = 0.0, deviation: float = 1.0) -> str:
        return self.constant(mean + deviation * self._random.standard_normal(shape, np.float32))

    def op(self, kind: str, *operands: str, **attributes: Any) -> str:
        name = f"{kind.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, operands, [name], name, **attributes))
        return name

    def linear(self, value: str, inputs: int, outputs: int) -> str:
        return self.op("MatMul", value, self.weight(inputs, outputs, deviation=inputs**-0.5))

    def finish(self, outputs: dict[str, Dimensions]) -> onnx.ModelProto:
        infos = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in outputs.items()
        ]
        graph = helper.make_graph(self._nodes, "model", self._inputs, infos, self._weights)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])


def resnet(
    blocks: Sequence[int] = (3, 4, 6, 3), width: int = 64, pixels: int = 224, classes: int = 1000
) -> onnx.ModelProto:
    """A bottleneck ResNet, by default ResNet-50 v1.5, with its batch norms unfolded."""
    b = ModelBuilder()

    def convolve(x: str, inputs: int, outputs: int, size: int, stride: int, gain: float) -> str:
        kernel = b.weight(outputs, inputs, size, size, deviation=(2 / inputs / size**2) ** 0.5)
        x = b.op("Conv", x, kernel, strides=[stride] * 2, pads=[size // 2] * 4)
        scale = b.weight(outputs, mean=gain, deviation=gain / 10)
        bias, mean = (b.weight(outputs, deviation=0.1) for _ in range(2))
        variance = b.weight(outputs, mean=1, deviation=0.1)
        return b.op("BatchNormalization", x, scale, bias, mean, variance)

    def bottleneck(x: str, inputs: int, middle: int, stride: int) -> str:
        y = b.op("Relu", convolve(x, inputs, middle, 1, 1, gain=1))
        y = b.op("Relu", convolve(y, middle, middle, 3, stride, gain=1))
        # A small gain keeps the sum of many blocks within float16's range.
        y = convolve(y, middle, 4 * middle, 1, 1, gain=0.25)
        if stride != 1 or inputs != 4 * middle:
            x = convolve(x, inputs, 4 * middle, 1, stride, gain=0.7)
        return b.op("Relu", b.op("Add", x, y))

    x = b.op("Relu", convolve(b.input("image", [1, 3, pixels, pixels]), 3, width, 7, 2, gain=1))
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = width
    for stage, count in enumerate(blocks):
        for block in range(count):
            x = bottleneck(x, channels, width << stage, stride=2 if stage and not block else 1)
            channels = 4 * width << stage
    x = b.op("Flatten", b.op("GlobalAveragePool", x))
    head = b.weight(classes, channels, deviation=channels**-0.5)
    return b.finish({b.op("Gemm", x, head, b.weight(classes), transB=1): [1, classes]})


def llama(
    layers: int, heads: int = 4, key_heads: int = 2, head_size: int = 16, vocabulary: int = 96
) -> onnx.ModelProto:
    """A flat Llama-style decoder: RMS norm, rotary embedding, grouped queries and a gated MLP."""
    b = ModelBuilder()
    hidden, half = heads * head_size, head_size // 2
    tokens = b.input("tokens", ["batch", "length"], TensorProto.INT64)

    length = b.op("Gather", b.op("Shape", tokens), b.constant(1, np.int64))
    positions = b.op("Range", b.constant(0, np.int64), length, b.constant(1, np.int64))
    column = b.op("Unsqueeze", positions, b.integers(1))
    mask = b.op("Where", b.op("Less", column, positions), b.constant(-np.inf), b.constant(0))
    frequencies = b.constant(np.tile(10_000 ** (-np.arange(half) / half), 2))
    angles = b.op("Mul", b.op("Cast", column, to=TensorProto.FLOAT), frequencies)
    cosines, sines = b.op("Cos", angles), b.op("Sin", angles)

    def normalize(x: str) -> str:
        power = b.op("ReduceMean", b.op("Pow", x, b.constant(2)), b.integers(-1))
        root = b.op("Sqrt", b.op("Add", power, b.constant(1e-5)))
        return b.op("Mul", b.op("Div", x, root), b.weight(hidden, mean=1, deviation=0.1))

    def project(x: str, count: int) -> str:
        x = b.linear(x, hidden, count * head_size)
        x = b.op("Reshape", x, b.integers(0, 0, count, head_size))
        return b.op("Transpose", x, perm=[0, 2, 1, 3])

    def rotate(x: str) -> str:
        front, back = (
            b.op("Slice", x, b.integers(start), b.integers(start + half), b.integers(3))
            for start in (0, half)
        )
        turned = b.op("Concat", b.op("Neg", back), front, axis=3)
        return b.op("Add", b.op("Mul", x, cosines), b.op("Mul", turned, sines))

    def share_among_queries(x: str) -> str:
        x = b.op("Unsqueeze", x, b.integers(2))
        x = b.op("Expand", x, b.integers(heads // key_heads, 1, 1))
        return b.op("Reshape", x, b.integers(0, heads, -1, head_size))

    def attend(x: str) -> str:
        queries = rotate(project(x, heads))
        keys = share_among_queries(rotate(project(x, key_heads)))
        values = share_among_queries(project(x, key_heads))
        scores = b.op("MatMul", queries, b.op("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = b.op("Add", b.op("Mul", scores, b.constant(head_size**-0.5)), mask)
        x = b.op("MatMul", b.op("Softmax", scores, axis=-1), values)
        x = b.op("Reshape", b.op("Transpose", x, perm=[0, 2, 1, 3]), b.integers(0, 0, hidden))
        return b.linear(x, hidden, hidden)

    def feed_forward(x: str) -> str:
        gate, up = (b.linear(x, hidden, 3 * hidden) for _ in range(2))
        gate = b.op("Mul", gate, b.op("Sigmoid", gate))
        return b.linear(b.op("Mul", gate, up), 3 * hidden, hidden)

    x = b.op("Gather", b.weight(vocabulary, hidden), tokens)
    for _ in range(layers):
        x = b.op("Add", x, attend(normalize(x)))
        x = b.op("Add", x, feed_forward(normalize(x)))
    return b.finish({b.linear(normalize(x), hidden, vocabulary): ["batch", "length", vocabulary]})


def tangled_graph(nodes: int) -> onnx.ModelProto:
    """Thirty-two lanes of values that keep mixing at random. One node in twenty is for the host."""
    b, chance = ModelBuilder(), random.Random(0)
    x = b.input("x", [4, 32])
    lanes = [b.op("Mul", x, b.weight(32)) for _ in range(32)]
    while len(b) < nodes:
        lane, other = chance.sample(range(len(lanes)), 2)
        mixed = b.op(chance.choice(["Add", "Sub"]), lanes[lane], lanes[other])
        squash = HOST_OPERATOR if chance.random() < 0.1 else chance.choice(["Sigmoid", "Cos"])
        lanes[lane] = b.op(squash, mixed)
    return b.finish(dict.fromkeys(lanes, (4, 32)))


def deep_chain(nodes: int) -> onnx.ModelProto:
    """One path through every node. One node in a thousand is for the host."""
    b, chance = ModelBuilder(), random.Random(0)
    value = x = b.input("x", [4, 32])
    while len(b) < nodes:
        squash = HOST_OPERATOR if len(b) % 1000 == 0 else chance.choice(["Sigmoid", "Cos", "Tanh"])
        value = b.op("Sub", x, b.op(squash, value))
    return b.finish({value: [4, 32]})
