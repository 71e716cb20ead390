"""Runs one node on ONNX Runtime, and judges whether its result is fit to be compared.

Two correct programs may round differently, and a subtraction or a comparison can magnify that
without limit. So each value has two shadows, computed with noise well above rounding. A node whose
shadows drift from it is rejected, and what remains has one right answer within the tolerance.
Drift is judged element by element, by the rule that judges graphc.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from support.closeness import Array, yardsticks

OPSETS = [
    helper.make_opsetid("", 21),
    *(helper.make_opsetid(d, 1) for d in ("local", "com.microsoft")),
]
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
# A lower precision rounds their operands.
PRODUCTS = {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", "MatMulNBits"}
NESTING = {"If", "Loop", "Scan"}  # they may hold a product, as a function may
# Their error follows the size of their terms, however small those are, or their sum.
SUMS = PRODUCTS | {"AveragePool", "CumSum", "ReduceL2", "ReduceMean", "ReduceSum"}
# ONNX Runtime's own sums drift on long rows and overflow in float16, so there they run in float64.
WIDENED = {"CumSum", "LayerNormalization", "LogSoftmax", "MatMul", "Softmax"}
WIDENED |= {"ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare"}
LONG_ROW = 5000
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
    """Each figure is a share of an element's yardstick."""

    noise: float  # of products and of all that follows one; elsewhere it is FULL's
    drift: float  # allowed in a shadow
    tolerance: float  # allowed in graphc
    operand_bits: int | None = None  # the significant ones that a product keeps, if not all


FULL = Accuracy(noise=4e-6, drift=2e-4, tolerance=1e-4)
REDUCED = Accuracy(noise=5e-4, drift=1e-2, tolerance=2e-2, operand_bits=11)


@dataclass(frozen=True)
class Samples:
    """One array for each call of the model."""

    exact: Sequence[Array]
    above: Sequence[Array]
    below: Sequence[Array]
    follows_product: bool = False


def magnitude(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def has_bits_to_spare(array: Array) -> bool:
    """Whether all are multiples of so large a unit that no partial sum can have been rounded."""
    unit = 2.0 ** np.floor(np.log2(max(magnitude(array), 1e-30)) - 20)
    return bool((array % unit == 0).all())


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


def check_drift(exact: Array, shadow: Array, allowed: Array) -> None:
    with np.errstate(invalid="ignore", over="ignore"):
        near = np.abs(shadow - exact) <= allowed
    require((near | (shadow == exact) | (np.isnan(shadow) & np.isnan(exact))).all())


def shifted(array: Array, noise: Array) -> Array:
    """Noise takes no finite value to infinity."""
    limit = np.finfo(array.dtype).max
    moved = np.clip(array + noise.astype(np.float64), -limit, limit)
    return np.asarray(np.where(np.isfinite(array), moved, array), array.dtype)


def roughened(x: Samples, noise: float) -> Samples:
    """The noise alternates in sign, so that no mean takes it away."""

    def ripple(array: Array, share: float) -> Array:
        parities = sum(np.indices(array.shape, sparse=True), np.zeros((), int)) % 2
        return np.asarray(array * (1 + share - 2 * share * parities), array.dtype)

    above, below = [ripple(a, noise) for a in x.above], [ripple(a, -noise) for a in x.below]
    return replace(x, above=above, below=below)


def narrowed(x: Samples, bits: int) -> Samples:
    """One shadow is rounded as tensor cores round, since a ripple may happen to cancel in a sum."""

    def rounded(array: Array) -> Array:
        fraction, exponent = np.frexp(array.astype(np.float64))
        with np.errstate(over="ignore"):
            return np.asarray(np.ldexp(np.round(fraction * 2**bits), exponent - bits), array.dtype)

    return replace(x, below=list(map(rounded, x.below))) if x.exact[0].dtype.kind == "f" else x


def needs_doubles(node: onnx.NodeProto, first: Samples) -> bool:
    return node.op_type in WIDENED and any(
        array.dtype == np.float16 or max(array.shape) > LONG_ROW for array in first.exact
    )


class Oracle:
    def __init__(self, accuracy: Accuracy, random: np.random.Generator) -> None:
        self._accuracy = accuracy
        self._random = random
        self.is_exact = False  # while nothing is expected to round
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
        first = operands[node.input[0]]
        follows_product = (
            node.op_type in PRODUCTS | NESTING
            or bool(node.domain)
            or any(x.follows_product or x.exact[0].dtype == np.float16 for x in operands.values())
        )
        noise = self._accuracy.noise if follows_product else FULL.noise
        if self.is_exact:
            return self._evaluate_exactly(node, operands, functions)
        if node.op_type in PRODUCTS and (bits := self._accuracy.operand_bits):
            factors = {name: narrowed(operands[name], bits) for name in node.input[:2]}
            operands = {**operands, **factors}
        if node.op_type in CENTERING | SUMS:
            operands = {**operands, node.input[0]: roughened(operands[node.input[0]], noise)}
        run = self._runner(node, operands, functions)
        exact = run([samples.exact for samples in operands.values()])
        require(all(array.size <= LARGEST_TENSOR for result in exact for array in result))
        if all(x.above is x.exact for x in operands.values()):
            above = below = exact
        else:
            above = run([samples.above for samples in operands.values()])
            below = run([samples.below for samples in operands.values()])
        results = (
            Samples(*each, follows_product) for each in zip(exact, above, below, strict=True)
        )
        return [self._disturb(node.op_type, first, result, noise) for result in results]

    def _evaluate_exactly(
        self,
        node: onnx.NodeProto,
        operands: Mapping[str, Samples],
        functions: Sequence[onnx.FunctionProto],
    ) -> list[Samples]:
        require(all(x.above is x.exact for x in operands.values()))
        results = self._runner(node, operands, functions)([x.exact for x in operands.values()])
        for array in (array for result in results for array in result):
            require(array.size <= LARGEST_TENSOR)
            require(node.op_type not in ARITHMETIC | SUMS or has_bits_to_spare(array))
        return [Samples(result, result, result) for result in results]

    def _runner(
        self,
        node: onnx.NodeProto,
        operands: Mapping[str, Samples],
        functions: Sequence[onnx.FunctionProto],
    ) -> Callable[[Sequence[Sequence[Array]]], list[list[Array]]]:
        """It takes each operand's arrays, and gives each result's."""
        first = operands[node.input[0]]
        widens = needs_doubles(node, first)

        def given(array: Array) -> Array:
            return array.astype(np.float64) if widens and array.dtype.kind == "f" else array

        inputs = [declare(name, given(samples.exact[0])) for name, samples in operands.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        model = make_model(helper.make_graph([node], "node", inputs, outputs), functions)
        session = onnxruntime.InferenceSession(model.SerializeToString(), self._options)

        def run_once(arrays: Sequence[Array]) -> list[Array]:
            try:
                results = session.run(None, dict(zip(operands, map(given, arrays), strict=True)))
            except (errors.Fail, errors.InvalidArgument, errors.RuntimeException) as error:
                raise Rejected from error  # such as a window that is larger than its image
            return [y.astype(first.exact[0].dtype) for y in results] if widens else list(results)

        def run(arrays: Sequence[Sequence[Array]]) -> list[list[Array]]:
            calls = map(run_once, zip(*arrays, strict=True))
            return [list(result) for result in zip(*calls, strict=True)]

        return run

    def _scatter(self, array: Array, alike: bool) -> Array:
        """From -1 to 1 for each element. If `alike`, equal elements get equal numbers."""
        if not alike:
            return np.asarray(self._random.uniform(-1, 1, array.shape))
        factor, offset = self._random.integers(2**32, size=2, dtype=np.uint32)
        bits = array.astype(np.float32).ravel().view(np.uint32)
        return np.asarray((bits * (factor | 1) + offset) / 2**31 - 1).reshape(array.shape)

    def _disturb(self, operator: str, first: Samples, result: Samples, noise: float) -> Samples:
        is_float = result.exact[0].dtype.kind == "f"
        rounds = is_float and operator not in EXACT
        if result.above is result.exact and not rounds:
            return result
        above, below = list(result.above), list(result.below)
        for call, exact in enumerate(result.exact):
            require(exact.shape == above[call].shape == below[call].shape)
            if not is_float:
                require(np.array_equal(exact, above[call]) and np.array_equal(exact, below[call]))
                continue
            yardstick = np.nan_to_num(yardsticks(exact))
            if rounds:
                # One rounding keeps equal values equal, as a row that is all masked relies on.
                rounds_once = operator in ARITHMETIC
                least = min(magnitude(first.exact[call]), 1) if operator in SUMS else 1
                scale = np.nan_to_num(exact) if rounds_once else np.maximum(yardstick, least)
                error = self._scatter(exact, rounds_once) * noise * scale
                above[call], below[call] = shifted(above[call], error), shifted(below[call], -error)
            check_drift(exact, above[call], self._accuracy.drift * yardstick)
            check_drift(exact, below[call], self._accuracy.drift * yardstick)
        if not is_float:
            return Samples(result.exact, result.exact, result.exact)
        return replace(result, above=above, below=below)
