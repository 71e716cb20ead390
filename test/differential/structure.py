"""Steps that repeat a block, call it as a function, or put it under control flow."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import helper

from differential import layers
from differential.graph import Graph, Value, names_read, smallest
from differential.operators import activate, any_tensor
from differential.oracle import OPSETS, Samples, require

Block = Callable[[Graph, Value], Value]  # keeps the shape


def mix(g: Graph, x: Value) -> Value:
    y = g.op("Softmax", x, axis=g.axis(x)) if g.chance(0.5) else activate(g, x)
    return g.op("Sub", g.op("Mul", x, g.weight(mean=0.8, deviation=0.1)), y)


def any_block(g: Graph) -> tuple[Block, Value]:
    match g.random.randrange(6):
        case 0 | 1:
            return layers.feed_forward, layers.matrix(g)
        case 2:
            return layers.residual_block, layers.image(g)
        case 3:
            return layers.attend, layers.tokens(g)
    return mix, any_tensor(g, 1)


def subgraph(
    nodes: Sequence[onnx.NodeProto], inputs: Sequence[Value], outputs: Sequence[Value]
) -> onnx.GraphProto:
    given, made = ([x.declaration() for x in values] for values in (inputs, outputs))
    return helper.make_graph(nodes, "body", given, made)


def repeat(g: Graph) -> Value:
    block, x = any_block(g)
    count = g.one_of(2, 3, 4)
    start = g.random.getstate()
    for _ in range(count):
        g.random.setstate(start)
        x = block(g, x)
    return x


def call_function(g: Graph) -> Value:
    def redrawn(operand: Value) -> Value:
        array = operand.samples.exact[0]
        if not operand.is_weight or array.dtype.kind != "f" or array.ndim == 0:
            return operand
        return g.constant(g.data.permutation(array), array.dtype)

    block, x = any_block(g)
    with g.body() as nodes:
        y = block(g, x)
    name, others = g.name("block"), names_read(nodes, [x.name])
    parameters = [x.name, *others]
    g.functions.append(helper.make_function("local", name, parameters, [y.name], nodes, OPSETS))
    for _ in range(g.one_of(1, 2, 3)):
        x = g.op(name, x, *(redrawn(g.values[other]) for other in others), domain="local")
    return x


def branch(g: Graph) -> Value:
    block, x = any_block(g)
    branches = {}
    for name, make in (("then_branch", block), ("else_branch", g.one_of(block, activate))):
        with g.body() as nodes:
            y = make(g, x)
        branches[name] = subgraph(nodes, [], [y])
    if g.chance(0.3):
        condition = g.op("Greater", g.extent(x, g.axis(x)), g.integers(4))
    else:
        condition = g.input_of([], lambda *_: g.data.random() < 0.5)
    return g.op("If", condition, **branches)


def loop(g: Graph) -> Value:
    block, x = any_block(g)
    yes = g.constant(True, np.bool_)
    turn = g.define("turn", g.constant(0, np.int64).samples)
    going, carried = g.define("going", yes.samples), g.define("carried", x.samples)
    with g.body() as nodes:
        y = block(g, carried)
        early = g.chance(0.3)
        again = g.op("Less", turn, g.constant(1, np.int64)) if early else g.op("Identity", going)
        results = [again, y, *([g.op("Neg", y)] if g.chance(0.4) else [])]
    body = subgraph(nodes, [turn, going, carried], results)
    least = 1 if len(results) > 2 else 0  # no turns leave the stacked result's shape open
    if g.chance(0.5):
        count = g.constant(g.one_of(2, 3, 9), np.int64)
    else:
        count = g.input_of([], lambda *_: g.data.integers(least, 4))
    return g.results("Loop", len(results) - 1, count, yes, x, body=body)[-1]


def scan(g: Graph) -> Value:
    x = layers.tokens(g)
    require(all(smallest(size) > 0 for size in x.shape) and x.elements < 4000)
    first = g.op("Gather", x, g.constant(0, np.int64), axis=1)
    zeros = [np.zeros_like(array) for array in first.samples.exact]
    state, row = g.define("state", Samples(zeros, zeros, zeros)), g.define("row", first.samples)
    with g.body() as nodes:
        y = g.op("Tanh", layers.linear(g, g.op("Add", row, state), first.samples.exact[0].shape[1]))
        results = [y, g.op("Mul", y, row)]
    attributes = {"scan_input_axes": [1], "scan_input_directions": [g.one_of(0, 1)]}
    body = subgraph(nodes, [state, row], results)
    return g.one_of(*g.results("Scan", 2, first, x, body=body, num_scan_inputs=1, **attributes))
