"""ONNX models past a limit are refused under a memory cap, and those just inside it compile."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from support.capped import capped, refusal
from support.onnx_text import ints, model_from, normal
from support.tool import Array, Graphc, assert_close

X = normal(4)
CARDS = normal(210)
NODES = "1000000 nodes"
NESTING = "100 levels of nested"
RANK = "64 axes"
LIST = "100000 items"


def encoded(
    nodes: str,
    weights: Mapping[str, Array | TensorProto] | None = None,
    x: Array = X,
    **options: Any,
) -> bytes:
    return model_from(nodes, {"x": x}, weights, **options).SerializeToString()


def field(number: int, payload: bytes) -> bytes:
    """Protobuf's Python library refuses to nest messages as deeply as these tests do."""
    head = bytearray()
    for value in (number << 3 | 2, len(payload)):
        while value >= 0x80:
            head.append(value & 0x7F | 0x80)
            value >>= 7
        head.append(value)
    return bytes(head) + payload


def many_nodes(count: int) -> bytes:
    node = field(1, helper.make_node("Neg", ["x"], []).SerializeToString())
    return encoded("y = Neg (x)") + field(7, node * count)


def nested_branches(depth: int) -> bytes:
    output = field(12, field(1, b"y"))
    plain = field(1, helper.make_node("Neg", ["x"], ["y"]).SerializeToString()) + output
    graph = plain
    for _ in range(depth):
        node = helper.make_node("If", ["c"], ["y"]).SerializeToString()
        for name, branch in ((b"then_branch", graph), (b"else_branch", plain)):
            node += field(5, field(1, name) + field(6, branch))
        graph = field(1, node) + output
    model = model_from("z = Neg (x)", {"x": X, "c": np.array(True)}, outputs="z")
    return model.SerializeToString() + field(7, graph)


def call_chain(depth: int, calls: int, name: str = "") -> bytes:
    """Each function calls the next `calls` times."""
    model = model_from("y = local.F0 (x)", {"x": X})
    model.graph.node[0].name = name
    model.opset_import.append(helper.make_opsetid("local", 1))
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    for level in range(depth):
        callee = f"local.F{level + 1}" if level + 1 < depth else "Neg"
        body = " ".join(f"v{i + 1} = {callee} (v{i})" for i in range(calls))
        function = f"{header} F{level} (v0) => (v{calls}) {{ {body} }}"
        model.functions.append(parser.parse_function(function))
    return model.SerializeToString()


def nested_loops(depth: int, turns: int) -> bytes:
    nodes = f"r{depth} = Neg (v{depth})"
    for level in reversed(range(depth)):
        k = level + 1
        body = f"g (int64 i{k}, bool c{k}, float[4] v{k}) => (c{k}, r{k}) {{ {nodes} }}"
        nodes = f"r{level} = Loop (n, , v{level}) <body = {body}>"
    return encoded(f"v0 = Neg (x) {nodes} y = Neg (r0)", {"n": np.array(turns)})


def chain(first: str, step: str, count: int, last: str) -> str:
    """`step` makes `{b}` from `{a}`, and may name its own values with `{i}`."""
    steps = (step.format(a=f"v{i}", b=f"v{i + 1}", i=i) for i in range(count))
    return " ".join([first, *steps, last.format(a=f"v{count}")])


def in_loop(nodes: str) -> str:
    """Elsewhere a long size becomes a symbol. `nodes` give `z`."""
    return f"y = Loop (one, , x) <body = g (int64 i, bool c, float[?] w) => (c, z) {{ {nodes} }}>"


def slices(count: int) -> bytes:
    nodes = chain("v0 = Neg (x)", "{b} = Slice ({a}, one, minus)", count, "z = Neg ({a})")
    return encoded(in_loop(nodes), {"one": ints(1), "minus": ints(-1)}, dynamic={"x": ["n"]})


def squares(count: int, dynamic: Mapping[str, list[str]] | None) -> bytes:
    step = "c{i} = Unsqueeze ({a}, one) o{i} = Mul ({a}, c{i}) {b} = Reshape (o{i}, all)"
    nodes = chain("v0 = Neg (x)", step, count, "z = Neg ({a})")
    return encoded(in_loop(nodes), {"one": ints(1), "all": ints(-1)}, dynamic=dynamic)


def shuffles(count: int) -> bytes:
    step = "r{i} = Reshape ({a}, p) t{i} = Transpose (r{i}) s{i} = Reshape (t{i}, q) "
    nodes = chain("v0 = Neg (x)", step + "{b} = Transpose (s{i})", count, "y = Neg ({a})")
    return encoded(nodes, {"p": ints(6, 35), "q": ints(10, 21)}, x=CARDS)


def shuffled(x: Array, count: int) -> Array:
    for _ in range(count):
        x = x.reshape(6, 35).T.reshape(10, 21).T
    return x


def concatenated_inputs(count: int) -> bytes:
    names = [f"x{i}" for i in range(count)]
    nodes = f"y = Concat <axis = 0> ({', '.join(names)})"
    model = model_from(nodes, dict.fromkeys(names, X), dynamic={name: [name] for name in names})
    return model.SerializeToString()


def sparse(*sizes: int) -> bytes:
    model = model_from("y = Neg (x)", {"x": X})
    for i, size in enumerate(sizes):
        values = numpy_helper.from_array(X[:1], f"w{i}")
        tensor = helper.make_sparse_tensor(values, numpy_helper.from_array(ints(0)), [size])
        model.graph.sparse_initializer.append(tensor)
    return model.SerializeToString()


def weight(*shape: int) -> bytes:
    return encoded("y = Add (x, w)", {"w": TensorProto(data_type=1, dims=shape)})


def with_huge(nodes: str) -> bytes:
    return encoded("h = Expand (one, n) " + nodes, {"one": ints(1), "n": ints(10**10)})


OVER = {
    "nodes": (lambda: many_nodes(1_000_000), NODES),
    "far_more_nodes": (lambda: many_nodes(10_000_000), NODES),
    "calls": (lambda: call_chain(60, 2), "node 'y' (local.F0): over the limit of " + NODES),
    "unrolled_loops": (lambda: nested_loops(25, 2), NODES),
    "names": (lambda: call_chain(16, 2, "n" * 10**6), "bytes of node names"),
    "call_depth": (lambda: call_chain(101, 1), NESTING),
    "far_deeper_calls": (lambda: call_chain(20_000, 1), NESTING),
    "subgraph_depth": (lambda: nested_branches(101), NESTING),
    "far_deeper_subgraphs": (lambda: nested_branches(5000), NESTING),
    "input_rank": (lambda: encoded("y = Neg (x)", dynamic={"x": [1] * 65}), RANK),
    "weight_rank": (lambda: weight(*[1] * 100_000), RANK),
    "reshape_rank": (lambda: encoded("y = Reshape (x, s)", {"s": ints(4, *[1] * 64)}), RANK),
    "unsqueeze_rank": (lambda: with_huge("y = Unsqueeze (x, h)"), RANK),
    "list_of_sizes": (lambda: with_huge("y = ConstantOfShape (h)"), LIST),
    "sequence": (lambda: with_huge("s = SplitToSequence (x, h) y = SequenceLength (s)"), LIST),
    "size_nesting": (lambda: slices(1000), "in a size"),
    "size_factors": (lambda: squares(40, {"x": ["n"]}), "256 factors"),
    "size_terms": (lambda: concatenated_inputs(2049), "2048 terms"),
    "shape_from_data": (
        lambda: model_from(
            "y = Reshape (x, s)", {"x": X, "s": ints(*[1] * 64)}
        ).SerializeToString(),
        "100000 operations",
    ),
    "sparse": (lambda: sparse(2**50), "tensor 'w0': over the limit of"),
    "many_sparse": (lambda: sparse(*[2**26] * 100), "bytes once expanded"),
    "element_count": (lambda: squares(40, None), "64 bits"),
    "weight_bytes": (lambda: weight(2**31, 2**31), "64 bits"),
    "empty_weight_strides": (lambda: weight(0, 2**40, 2**40), "64 bits"),
    "tensor_bytes": (lambda: encoded("y = Neg (x)", dynamic={"x": [2**62]}), "64 bits"),
    "block_size": (
        lambda: encoded(f"y = DepthToSpace <blocksize = {2**32}> (x)", x=normal(1, 1, 1, 1)),
        "64 bits",
    ),
}


@pytest.mark.parametrize("name", OVER)
def test_over_a_limit_is_refused(tmp_path: Path, name: str) -> None:
    make, words = OVER[name]
    assert words in refusal(tmp_path, make())


INSIDE = {
    "call_depth": (lambda: call_chain(100, 1), {"x": X}, [-X]),
    "subgraph_depth": (lambda: nested_branches(100), {"x": X, "c": np.array(True)}, [-X, -X]),
    "unrolled_loops": (lambda: nested_loops(3, 3), {"x": X}, [-X]),
    "index_length": (lambda: shuffles(60), {"x": CARDS}, [shuffled(CARDS, 60)]),
    "rank": (
        lambda: encoded("r = Reshape (x, s) y = Neg (r)", {"s": ints(*[1] * 63, 4)}),
        {"x": X},
        [-X.reshape(*[1] * 63, 4)],
    ),
}


@pytest.mark.parametrize("name", INSIDE)
def test_inside_a_limit_compiles(graphc: Graphc, tmp_path: Path, name: str) -> None:
    make, inputs, outputs = INSIDE[name]
    (tmp_path / "model").write_bytes(make())
    artifact = graphc.compile(tmp_path / "model", tmp_path / "out", "--arch", "sm_80")
    assert_close(graphc.run(artifact, inputs).outputs, outputs, 0)


def test_a_huge_dilation_compiles(tmp_path: Path) -> None:
    nodes = f"y = ConvTranspose <dilations = [{2**40}]> (x, w)"
    (tmp_path / "model").write_bytes(encoded(nodes, {"w": normal(1, 1, 2)}, x=normal(1, 1, 3)))
    options = ["--target", "cpu", "--emit-only"]
    capped("compile", tmp_path / "model", "-o", tmp_path / "out", *options, status=0)
    [output] = json.loads((tmp_path / "out/manifest.json").read_text())["outputs"]
    assert output["shape"] == [1, 1, 2**40 + 3]


SUM = "s = ReduceSum ({a}) y = Add (x, s)"
UNFOLDED = {
    "doubling": chain("v0 = Neg (w)", "{b} = Concat <axis = 0> ({a}, {a})", 18, SUM),
    "broadcast": "e = Expand (w, large) v = Exp (e) " + SUM.format(a="v"),
    "broadcast_weight": "e = Expand (w, large) r = Expand (s0, row) v = MatMul (r, e) "
    + SUM.format(a="v"),
    "long_convolution": "e = Expand (w, image) i = Exp (e) "
    "v = Conv <pads = [255, 511, 255, 511]> (i, i) " + SUM.format(a="v"),
}


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@pytest.mark.parametrize("name", UNFOLDED)
def test_a_large_constant_is_left_to_the_run(tmp_path: Path, name: str, target: str) -> None:
    weights = {
        "w": normal(1024),
        "large": ints(2**20, 1024),
        "row": ints(16, 2**20),
        "image": ints(1, 1, 512, 1024),
    }
    (tmp_path / "model").write_bytes(encoded("s0 = ReduceSum (x) " + UNFOLDED[name], weights))
    options = ["--target", target, "--emit-only"]
    capped("compile", tmp_path / "model", "-o", tmp_path / "out", *options, status=0)
    assert (tmp_path / "out/weights.safetensors").stat().st_size < 65 * 2**20
    assert json.loads((tmp_path / "out/manifest.json").read_text())["kernels"]


def test_what_is_left_to_the_run_is_right(graphc: Graphc, tmp_path: Path) -> None:
    nodes = chain("v0 = Neg (w)", "{b} = Concat <axis = 0> ({a}, {a})", 15, SUM)
    w = np.arange(1024, dtype=np.int32) % 3
    (tmp_path / "model").write_bytes(encoded(nodes, {"w": w}, x=w))
    artifact = graphc.compile(tmp_path / "model", tmp_path / "out", "--target", "cpu")
    assert graphc.inspect(artifact)["memory"]["weights_bytes"] < w.nbytes * 2**15
    assert_close(graphc.run(artifact, {"x": w}).outputs, [w - 1023 * 2**15], 0)
