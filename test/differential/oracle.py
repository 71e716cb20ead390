"""Runs one node on ONNX Runtime, and judges whether its result is fit to be compared.

Two correct programs may round differently, and a subtraction or a comparison can magnify that
without limit. So each value has two shadows, computed with noise well above rounding. A node whose
shadows drift from it is rejected, and what remains has one right answer within the tolerance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from support.tool import Array

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
LARGEST_TENSOR = 150_000

# They move, pick or compare elements, and round nothing.
MOVING = {"Compress", "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements"}
MOVING |= {"Identity", "Pad", "Reshape", "ScatterND", "Shape", "Slice", "Split", "Squeeze", "Tile"}
MOVING |= {"Transpose", "Trilu", "Unsqueeze", "Where", "Abs", "Neg"}
MOVING |= {"Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual"}
ORDERING = {"Max", "Min", "ReduceMax", "ReduceMin", "Relu"}
EXACT = MOVING | ORDERING | {"Cast", "Ceil", "Clip", "Floor", "MaxPool", "Round", "Sign", "TopK"}
# They round once, so their error is relative to each element.
ARITHMETIC = {"Add", "Div", "Mul", "Reciprocal", "Sqrt", "Sub"}
# They subtract a rounded mean, so they magnify their own error even if their operand is exact.
CENTERING = {"InstanceNormalization", "LayerNormalization"}

# ONNX does not say what the other operators do with NaN or infinity, and runtimes differ.
TAKES_NAN = MOVING | ARITHMETIC | {"AveragePool", "BatchNormalization", "Conv", "CumSum", "Einsum"}
TAKES_NAN |= {"Gemm", "GlobalAveragePool", "MatMul", "ReduceMean", "ReduceSum"}
TAKES_INFINITY = TAKES_NAN | ORDERING | {"LeakyRelu", "Sigmoid", "Softmax", "Tanh"}


class Rejected(Exception):
    """What was drawn does not fit the graph so far, or has no single right answer."""


def require(condition: object) -> None:
    if not condition:
        raise Rejected


@dataclass(frozen=True)
class Accuracy:
    """Each figure is a share of a tensor's largest magnitude."""

    noise: float
    drift: float  # allowed in a shadow
    tolerance: float  # allowed in graphc


FULL = Accuracy(noise=4e-6, drift=2e-4, tolerance=1e-4)
REDUCED = Accuracy(noise=5e-4, drift=1e-2, tolerance=2e-2)


@dataclass(frozen=True)
class Samples:
    """One array for each call of the model."""

    exact: Sequence[Array]
    above: Sequence[Array]
    below: Sequence[Array]


def magnitude(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def make_model(graph: onnx.GraphProto, functions: Sequence[onnx.FunctionProto]) -> onnx.ModelProto:
    return helper.make_model(graph, ir_version=10, opset_imports=OPSETS, functions=functions)


def declare(name: str, like: Array) -> onnx.ValueInfoProto:
    dtype = helper.np_dtype_to_tensor_dtype(like.dtype)
    return helper.make_tensor_value_info(name, dtype, [None] * like.ndim)


def check_operand(node: onnx.NodeProto, array: Array) -> None:
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return
    require(node.op_type in (TAKES_NAN if np.isnan(array).any() else TAKES_INFINITY))
    if node.op_type == "Softmax":  # only a mask that leaves something of each row
        require(np.isfinite(array.max(helper.get_node_attr_value(node, "axis"))).all())


def check_drift(exact: Array, shadow: Array, allowed: float) -> None:
    require(exact.shape == shadow.shape)
    if exact.dtype.kind != "f":
        require(np.array_equal(exact, shadow))
        return
    require(np.allclose(shadow, exact, rtol=0, atol=allowed * magnitude(exact), equal_nan=True))


class Oracle:
    def __init__(self, accuracy: Accuracy, random: np.random.Generator) -> None:
        self._accuracy = accuracy
        self._random = random
        self._options = onnxruntime.SessionOptions()
        self._options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._options.intra_op_num_threads = 1
        self._options.log_severity_level = 4

    def evaluate(
        self,
        node: onnx.NodeProto,
        operands: Mapping[str, Samples],
        functions: Sequence[onnx.FunctionProto],
    ) -> list[Samples]:
        for samples in operands.values():
            for array in samples.exact:
                check_operand(node, array)
        if node.op_type in CENTERING:
            operands = {**operands, node.input[0]: self._roughen(operands[node.input[0]])}
        inputs = [declare(name, samples.exact[0]) for name, samples in operands.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        model = make_model(helper.make_graph([node], "node", inputs, outputs), functions)
        session = onnxruntime.InferenceSession(model.SerializeToString(), self._options)

        def run(arrays: Sequence[Sequence[Array]]) -> list[tuple[Array, ...]]:
            feeds = (dict(zip(operands, call, strict=True)) for call in zip(*arrays, strict=True))
            try:
                return list(zip(*(session.run(None, feed) for feed in feeds), strict=True))
            except (errors.Fail, errors.InvalidArgument, errors.RuntimeException) as error:
                raise Rejected from error  # such as a window that is larger than its image

        exact = run([samples.exact for samples in operands.values()])
        require(all(array.size <= LARGEST_TENSOR for result in exact for array in result))
        above = run([samples.above for samples in operands.values()])
        below = run([samples.below for samples in operands.values()])
        results = zip(exact, above, below, strict=True)
        return [self._disturb(node.op_type, Samples(*result)) for result in results]

    def _roughen(self, x: Samples) -> Samples:
        """The noise alternates in sign, so that no mean takes it away."""

        def ripple(array: Array, noise: float) -> Array:
            signs = (-1) ** np.indices(array.shape).sum(axis=0)
            return np.asarray(array * (1 + noise * signs), array.dtype)

        noise = self._accuracy.noise
        above, below = [ripple(a, noise) for a in x.above], [ripple(a, -noise) for a in x.below]
        return Samples(x.exact, above, below)

    def _disturb(self, operator: str, result: Samples) -> Samples:
        above, below = list(result.above), list(result.below)
        for call, exact in enumerate(result.exact):
            if exact.dtype.kind == "f" and operator not in EXACT:
                require(exact.shape == above[call].shape == below[call].shape)
                finite = np.where(np.isfinite(exact), exact, 0)
                scale = finite if operator in ARITHMETIC else max(magnitude(exact), 1)
                noise = self._random.uniform(-1, 1, exact.shape) * self._accuracy.noise * scale
                above[call] = np.asarray(above[call] + noise, exact.dtype)
                below[call] = np.asarray(below[call] - noise, exact.dtype)
            check_drift(exact, above[call], self._accuracy.drift)
            check_drift(exact, below[call], self._accuracy.drift)
        return Samples(result.exact, above, below)
