"""Models that run on both devices: their plans, their copies and their results."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support.models import HOST_OPERATOR, ModelBuilder, deep_chain, tangled_graph
from support.tool import assert_close, reference_outputs

ON_HOST = ("--host-ops", HOST_OPERATOR)


@pytest.fixture
def check(graphc, tmp_path):
    """Compiles and runs a model, checks its results, and gives its partitions and counts."""

    def compile_and_run(model, shape, options=ON_HOST, flat=False):
        path = tmp_path / "model.onnx"
        onnx.save(model, path)
        artifact = graphc.compile(path, tmp_path / "out", *options)
        inputs = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
        run = graphc.run(artifact, inputs)
        assert_close(run.outputs, reference_outputs(path, inputs), 1e-4, flat)
        return graphc.inspect(artifact)["partitions"], run.counts

    return compile_and_run


def devices(partitions):
    return [partition["device"] for partition in partitions]


def test_unconnected_branches_share_three_partitions(check):
    b = ModelBuilder()
    x = b.input("x", ["n", 8])
    ends = [b.linear(b.op(HOST_OPERATOR, b.linear(x, 8, 8)), 8, 8) for _ in range(4)]
    partitions, counts = check(b.finish(dict.fromkeys(ends, ("n", 8))), (3, 8))
    assert devices(partitions) == ["cuda", "host", "cuda"]
    assert [partition["after"] for partition in partitions] == [[], [0], [1]]
    assert partitions[1]["nodes"] == ["atan1", "atan4", "atan7", "atan10"]
    assert counts["graph_launches"] == 2
    assert counts["synchronizations"] == 2


@pytest.mark.parametrize(
    ("options", "device"),
    [(("--target", "cpu"), "host"), (("--host-ops", "ConstantOfShape"), "cuda")],
)
def test_a_model_that_only_fills_its_output(check, options, device):
    b = ModelBuilder()
    zeros = b.op("ConstantOfShape", b.op("Shape", b.input("x", ["n", 8])))
    partitions, _ = check(b.finish({zeros: ["n", 8]}), (3, 8), options, flat=True)
    assert devices(partitions) == [device]


def test_only_what_the_other_side_reads_is_copied_and_once(check):
    b = ModelBuilder()
    large = b.linear(b.input("x", [16, 8]), 8, 256)
    peaks = b.op("ReduceMax", large, b.integers(1))
    scale = b.op("Asinh", b.op("Hardmax", b.op(HOST_OPERATOR, peaks)))
    shifted = b.op("Add", b.op("Mul", large, scale), b.op("Cosh", peaks))
    result = b.op("ReduceSum", shifted, b.integers(1))
    options = ("--host-ops", f"{HOST_OPERATOR},Hardmax,Asinh,Cosh")
    partitions, counts = check(b.finish({result: [16, 1]}), (16, 8), options)
    column = 16 * 4
    assert [partition["bytes_in"] for partition in partitions] == [0, column, 2 * column]
    assert counts["device_to_host_bytes"] == 2 * column  # the peaks, and the result
    assert counts["host_to_device_bytes"] == 16 * 8 * 4 + 2 * column


def test_a_node_is_placed_by_its_name(check):
    b = ModelBuilder()
    first = b.op("Tanh", b.input("x", [5]))
    partitions, counts = check(b.finish({b.op("Tanh", first): [5]}), (5,), ("--host-ops", first))
    assert devices(partitions) == ["host", "cuda"]
    assert counts["host_to_device_bytes"] == 5 * 4  # the input itself never goes to the device


def test_a_size_from_data_reads_back_a_scalar(check):
    b = ModelBuilder()
    x = b.input("x", [1000])
    found = b.op("Cast", b.op("NonZero", b.op("Relu", x)), to=TensorProto.FLOAT)
    partitions, counts = check(b.finish({b.op("ReduceMax", found): [1, 1]}), (1000,), ())
    assert devices(partitions) == ["cuda"]
    assert counts["device_to_host_bytes"] <= 16


def test_a_loop_body_may_visit_the_host(check):
    def typed(name, dtype=TensorProto.FLOAT, shape=(6,)):
        return helper.make_tensor_value_info(name, dtype, shape)

    go = typed("go", TensorProto.BOOL, ())
    steps = [
        helper.make_node(HOST_OPERATOR, ["v"], ["squashed"]),
        helper.make_node("Add", ["squashed", "x"], ["next"]),
    ]
    inputs = [typed("i", TensorProto.INT64, ()), go, typed("v")]
    body = helper.make_graph(steps, "body", inputs, [go, typed("next")])
    b = ModelBuilder()
    x = b.input("x", [6])
    last = b.op("Loop", b.constant(100, np.int64), b.constant(True, bool), x, body=body)
    partitions, _ = check(b.finish({last: [6]}), (6,))
    assert "loop body" in partitions[0]["reason"]


def fewest_partitions(model):
    """The most device changes on any path, for the better first device."""

    def count(host_first):
        stage = {}
        for node in model.graph.node:
            earliest = max(stage.get(name, 0) for name in node.input)
            on_host = (earliest % 2 == 0) == host_first
            stage[node.output[0]] = earliest + (on_host != (node.op_type == HOST_OPERATOR))
        return max(stage.values()) + 1

    return min(count(True), count(False))


@pytest.mark.parametrize("make", [tangled_graph, deep_chain])
def test_a_large_graph_gets_the_fewest_partitions(graphc, tmp_path, make):
    model = make(20_000)
    onnx.save(model, tmp_path / "model.onnx")
    plan = graphc.inspect(tmp_path / "model.onnx", "--partitions", *ON_HOST)
    assert len(plan["partitions"]) == fewest_partitions(model)

    place = {name: p["id"] for p in plan["partitions"] for name in p["nodes"]}
    assert sum(len(p["nodes"]) for p in plan["partitions"]) == len(place)
    for node in model.graph.node:
        if node.name in place:
            assert all(place.get(name, 0) <= place[node.name] for name in node.input)


def test_patterns_choose_the_nodes_for_the_host(graphc, tmp_path):
    b = ModelBuilder()
    value = b.input("x", [5])
    for operator in ("Sin", "Cos", "Tanh", "ReduceMax"):
        value = b.op(operator, value)
    model = b.finish({value: [1]})
    names = ["/layer[3]/a", "/layer[3]/b/c", "/layer3/a", "last"]
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    onnx.save(model, tmp_path / "model.onnx")
    plan = graphc.inspect(tmp_path / "model.onnx", "--host-ops", "/layer[?]/*,Reduce*")
    placed = [(each["device"], each["nodes"]) for each in plan["partitions"]]
    assert placed == [("host", names[:2]), ("cuda", names[2:3]), ("host", names[3:])]
