"""The `light` networks of the onnx package, with weights that make their results tell something.

As shipped, each weight is one repeated number, so every class comes out equally likely.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.tool import Array


def factors_of(graph: onnx.GraphProto) -> set[str]:
    """The scales and variances of norms, some of which are spelled with Unsqueeze and Mul."""
    factors: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type == "BatchNormalization":
            factors |= {node.input[1], node.input[4]}
        elif node.op_type == "Mul" or (node.op_type == "Unsqueeze" and node.output[0] in factors):
            factors |= set(node.input)
    return factors


def random_weight(random: np.random.Generator, shape: list[int], is_factor: bool) -> Array:
    noise = random.random(shape, np.float32)
    noise -= 0.5
    if is_factor:
        return 1 + noise / 2
    sizes = [size for size in shape if size > 1]
    # A variance of 2 / fan-in carries a signal through any depth. Small biases do not drown it.
    noise *= (24 / np.prod(sizes[1:])) ** 0.5 if len(sizes) > 1 else 0.1
    return noise


def with_random_weights(path: Path) -> onnx.ModelProto:
    """Gives the logits, since a softmax of random weights saturates."""
    light = onnx.load(path)
    graph, random = light.graph, np.random.default_rng(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {name: list(array.shape) for name, array in stored.items() if array.dtype.kind == "f"}
    nodes = []
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            shapes[node.output[0]] = stored.pop(node.input[0]).tolist()
        elif node.op_type == "Softmax":
            nodes.append(helper.make_node("Identity", node.input, node.output))
        else:
            nodes.append(node)
    read = {name for node in nodes for name in node.input}
    inputs = [info for info in graph.input if info.name in read - {*stored, *shapes}]
    model = helper.make_model(
        helper.make_graph(nodes, graph.name, inputs, graph.output),
        ir_version=4,
        opset_imports=light.opset_import,
    )
    factors = factors_of(graph)
    for name in sorted(read & {*stored, *shapes}):
        if name in shapes:
            stored[name] = random_weight(random, shapes[name], name in factors)
        model.graph.initializer.append(numpy_helper.from_array(stored.pop(name), name))
    return model
