"""Small ONNX models from a few lines of ONNX's text syntax and the arrays that they take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

from support.tool import Array, Inputs

_random = np.random.default_rng(0)


def reseed() -> None:
    """Makes a test's arrays independent of the tests that ran before it."""
    _random.bit_generator.state = np.random.default_rng(0).bit_generator.state


def normal(*shape: int, dtype: Any = np.float32) -> Array:
    return np.asarray(_random.standard_normal(shape), dtype)


def uniform(low: float, high: float, *shape: int, dtype: Any = np.float32) -> Array:
    return np.asarray(_random.uniform(low, high, shape)).astype(dtype)


def ints(*values: int, dtype: Any = np.int64) -> Array:
    return np.array(values, dtype)


def model_from(
    nodes: str,
    inputs: Inputs,
    weights: Mapping[str, Array | onnx.TensorProto] | None = None,
    outputs: str = "y",
    opset: int = 21,
    dynamic: Mapping[str, Sequence[int | str]] | None = None,
) -> onnx.ModelProto:
    """`dynamic` gives the declared shape of any input that should differ from its array's."""
    graph = parser.parse_graph(f"model () => ({outputs}) {{ {nodes} }}")
    for name, array in inputs.items():
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        shape = (dynamic or {}).get(name, array.shape)
        graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
    for name, weight in (weights or {}).items():
        stored = weight if isinstance(weight, onnx.TensorProto) else numpy_helper.from_array(weight)
        graph.initializer.append(stored)
        graph.initializer[-1].name = name
    domains = {"": opset, "com.microsoft": 1, "ai.onnx.ml": 3}
    imports = [helper.make_opsetid(domain, version) for domain, version in domains.items()]
    return helper.make_model(graph, ir_version=11, opset_imports=imports)
