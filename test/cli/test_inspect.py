"""`graphc inspect`, on models and on artifacts."""

import json

import numpy as np
import onnx
import pytest

from support.models import HOST_OPERATOR, ModelBuilder, llama, tangled_graph
from support.onnx_text import ints, model_from, normal, reseed
from support.tool import assert_close, reference_outputs

ON_HOST = ("--host-ops", HOST_OPERATOR)


def diamond(middle=HOST_OPERATOR):
    b = ModelBuilder()
    product = b.linear(b.input("x", ["rows", 16]), 16, 16)
    return b.finish({b.op("Add", product, b.op(middle, product)): ["rows", 16]})


@pytest.fixture
def save(tmp_path):
    def write(model):
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


@pytest.fixture(scope="module")
def artifact(graphc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("diamond")
    onnx.save(diamond(), folder / "model.onnx")
    return graphc.compile(folder / "model.onnx", folder / "out", *ON_HOST)


def test_a_model_and_its_artifact_have_one_plan(graphc, save, artifact):
    built, planned = graphc.inspect(artifact), graphc.inspect(save(diamond()), *ON_HOST)
    assert list(built) == ["partitions", "subgraphs", "kernels", "costs", "memory"]
    for kernel in built["kernels"]:
        assert (kernel["registers"] > 0) == (kernel["device"] == "cuda")
        kernel.update(registers=None, spill_bytes=None)  # unknown until something is built
    assert planned == built


def test_only_the_asked_sections_and_their_passes_run(graphc, save):
    result = graphc("inspect", save(diamond()), "--partitions", "--json", "--time-passes")
    assert list(json.loads(result.stdout)) == ["partitions"]
    assert result.stderr.splitlines()[-1].startswith("partition")


def test_the_table_explains_each_boundary(graphc, artifact):
    lines = graphc("inspect", artifact, "--partitions").stdout.splitlines()
    assert lines[0] == "Partitions: 3, 1 on the host"
    row = next(index for index, line in enumerate(lines) if line.split()[:2] == ["1", "host"])
    assert "64*rows B" in lines[row]
    assert lines[row + 1].split(maxsplit=1) == [
        "why",
        "'atan1' (Atan) runs on the host, as --host-ops asks, "
        "and needs 'matmul0' (MatMul) from partition 0",
    ]
    assert [line.split()[0] for line in lines[row + 2 : row + 4]] == ["nodes", "kernels"]


def test_kernels_name_their_nodes_and_why_they_end(graphc, artifact):
    kernels = graphc.inspect(artifact, "--kernels")["kernels"]
    assert [kernel["nodes"] for kernel in kernels] == [["matmul0"], ["atan1"], ["add2"]]
    table = graphc("inspect", artifact, "--kernels").stdout
    for kernel in kernels:
        assert kernel["fusion_stop"] != ""
        assert kernel["fusion_stop"] in table


def test_memory_waits_for_sizes(graphc, artifact):
    unknown = graphc.inspect(artifact, "--memory")["memory"]
    assert unknown["weights_bytes"] == 16 * 16 * 4
    assert unknown["arena_bytes"] is None
    assert unknown["peak_live_bytes"] is None
    known = graphc.inspect(artifact, "--memory", "--dim", "rows=100")["memory"]
    assert 2 * 6400 <= known["peak_live_bytes"] <= known["arena_bytes"] <= 3 * 6400
    assert graphc.inspect(artifact, "--memory", "--shape", "x=100x16")["memory"] == known


@pytest.mark.parametrize(
    "options",
    [("--precision", "fp16"), ("--dim", "n=1"), ("--dim", "rows=1..4"), ("--shape", "x=2x3")],
)
def test_an_artifact_refuses_options_that_cannot_apply(graphc, artifact, options):
    assert graphc("inspect", artifact, *options, status=2).stdout == ""


def test_the_ir_is_shown_after_any_pass(graphc, save, artifact):
    model = save(diamond())
    assert "fusion" not in graphc("inspect", model, "--ir-after", "import").stdout
    assert "transfer" in graphc("inspect", model, "--ir-after", "partition", *ON_HOST).stdout
    assert "fusion" in graphc("inspect", model, "--ir").stdout
    assert graphc("inspect", artifact, "--ir").stdout == (artifact / "graph.ir").read_text()
    assert "partition" in graphc("inspect", model, "--ir-after", "nothing", status=2).stderr


def test_an_unknown_operator_is_marked_in_the_plan(graphc, save):
    model = save(diamond("Frobnicate"))
    result = graphc("inspect", model)
    assert "'frobnicate1' (Frobnicate) is an unknown operator" in result.stdout
    assert "Frobnicate (1 node)" in result.stderr
    ops = graphc.inspect(model, "--ops")["ops"]
    assert [op["name"] for op in ops if not op["supported"]] == ["Frobnicate"]


def test_an_unknown_operator_is_marked_even_if_it_is_dead(graphc, save):
    model = diamond()
    model.graph.node.append(onnx.helper.make_node("Frobnicate", ["x"], ["unused"]))
    ops = graphc.inspect(save(model), "--ops")["ops"]
    assert [(op["name"], op["removed"]) for op in ops if not op["supported"]] == [("Frobnicate", 1)]


def test_repeated_layers_are_one_subgraph(graphc, save):
    subgraphs = graphc.inspect(save(llama(layers=6)), "--subgraphs")["subgraphs"]
    assert max(subgraph["calls"] for subgraph in subgraphs if subgraph["nodes"] >= 40) >= 5


def test_long_tables_are_cut_short(graphc, save):
    model = save(tangled_graph(2000))
    short = graphc("inspect", model, "--partitions", *ON_HOST).stdout
    assert "more (--all shows them)" in short
    assert len(short.splitlines()) <= 60
    assert max(map(len, short.splitlines())) <= 130
    whole = graphc("inspect", model, "--partitions", "--all", *ON_HOST).stdout
    assert "more" not in whole


def test_names_stay_text(graphc, save):
    model, name = diamond(), 'é"\\\x1b[2J\n\x9b'
    model.graph.node[1].name = name
    path = save(model)
    assert graphc.inspect(path, *ON_HOST)["partitions"][1]["nodes"] == [name]
    table = graphc("inspect", path, "--all", *ON_HOST).stdout
    assert 'é"\\\\x1b[2J\\x0a\\x9b' in table
    assert all(c.isprintable() or c == "\n" for c in table)


def test_costs_name_each_wait_and_match_the_run(graphc, save, tmp_path):
    reseed()
    nodes = """[nms] kept = NonMaxSuppression(boxes, scores, limit, overlap)
        top, where = TopK(logits, limit)  [erf] e = Erf(top)  y = Neg(e)"""
    inputs = {"boxes": normal(1, 70, 4), "scores": normal(1, 2, 70), "logits": normal(5000)}
    model = model_from(nodes, inputs, {"limit": ints(9), "overlap": np.float32([0.3])}, "kept, y")
    artifact = graphc.compile(save(model), tmp_path / "out", "--host-ops", "Erf")
    costs, counts = graphc.inspect(artifact)["costs"], graphc.run(artifact, inputs).counts
    assert costs["launches"] == counts["kernel_launches"]
    assert costs["waits"] == counts["synchronizations"] == 3
    assert costs["loops"] == []
    assert [wait["cause"] for wait in costs["wait_causes"]] == [
        "a value that node 'nms' (NonMaxSuppression) reads",
        "fused_erf runs on the host, and reads from the GPU",
        "the end of the run",
    ]


def test_costs_show_a_loop_that_waits_in_every_turn(graphc, save):
    nodes = """y = Loop(, go, x) <body = turn (int64 i, bool on, float p) => (bool next, float q) {
        q = Add(p, p)  next = Less(q, most) }>"""
    weights = {"go": np.array(True), "most": np.array(9, np.float32)}
    model = save(model_from(nodes, {"x": np.array(1, np.float32)}, weights))
    (loop,) = graphc.inspect(model, "--costs")["costs"]["loops"]
    assert (loop["turns"], loop["launches"], loop["waits"]) == (None, len(loop["kernels"]), 1)
    text = graphc("inspect", model, "--costs").stdout
    assert "the turns that the data asks for" in text
    assert "a loop's condition, in a loop" in text


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_branch_whose_size_is_measured_suppresses_once(graphc, save, tmp_path, target):
    """torchvision guards suppression against having no boxes in this way."""
    reseed()
    nodes = """n = Size(scores)  none = Equal(n, zero)
        y = If(none) <then_branch = no () => (int64[0, 3] e) { e = Identity(nothing) },
          else_branch = yes () => (k) { k = NonMaxSuppression(boxes, scores, limit, overlap) }>"""
    weights = {"limit": ints(30), "overlap": np.float32([0.1]), "zero": np.array(0)}
    weights["nothing"] = np.zeros((0, 3), np.int64)
    runs = [{"boxes": normal(1, n, 4), "scores": normal(1, 2, n)} for n in (40, 0)]
    shapes = {"boxes": [1, "n", 4], "scores": [1, 2, "n"]}
    model = model_from(nodes, runs[0], weights, dynamic=shapes)
    artifact = graphc.compile(save(model), tmp_path / "out", "--target", target)
    for inputs in runs:
        assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(model, inputs), 0)
    kernels = graphc.inspect(artifact)["kernels"]
    assert [k["launches"] for k in kernels if k["schedule"].startswith("suppression")] == [1]
