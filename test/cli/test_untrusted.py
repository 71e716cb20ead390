"""Whatever a model calls things, the names stay text, and its indices stay inside their tensors."""

import json
import os
import re
import shutil
import subprocess
import unicodedata
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from support.onnx_text import ints, model_from, normal
from support.tool import Graphc, Inputs, assert_close, reference_outputs

NAMES = {
    "lines": b"a\n#error injected\r\n*/ b /* \\",
    "trigraph": b"a??/",
    "quotes": b'"\'\\" ); ${HOME} `id` {0} %s </script><b> &amp; \\N',
    "terminal": "\x1b[2J\x1b]0;title\x07\x9b31m\x7f\u202egnp\u2028".encode(),
    "not_utf8": b"\xff\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\x00\xe2\x80",
    "path": b"../../../escaped",
    "long": b"n" * 20_000,
}
TARGETS = {"cuda": ("--host-ops", "Erf"), "cpu": ("--target", "cpu")}


def save_with_name(model: onnx.ModelProto, name: bytes, path: Path) -> Path:
    """Puts `name` for each @ in the model's names. Protobuf's own setters insist on UTF-8."""
    stand_in = "@" * len(name)
    renamed = onnx.ModelProto()
    renamed.CopyFrom(model)
    graph = renamed.graph
    for item in (*graph.input, *graph.output, *graph.initializer, *graph.node):
        item.name = item.name.replace("@", stand_in)
    for node in graph.node:
        node.op_type = node.op_type.replace("@", stand_in)
        for names in (node.input, node.output):
            names[:] = [value.replace("@", stand_in) for value in names]
    for value in graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = dim.dim_param.replace("@", stand_in)
    path.write_bytes(renamed.SerializeToString().replace(stand_in.encode(), name))
    return path


def named_model() -> onnx.ModelProto:
    """Each input, output, weight, node and dimension has a name that ends in @."""
    nodes = '"p@" = MatMul("x@", "w@")  "e@" = Erf("p@")  "y@" = Add("e@", "p@")'
    weights = {"w@": np.arange(64, dtype=np.float32).reshape(8, 8) / 100}
    model = model_from(nodes, {"x@": normal(3, 8)}, weights, '"y@"', dynamic={"x@": ["rows@", 8]})
    for node in model.graph.node:
        node.name = f"{node.op_type}@"
    return model


def assert_harmless(text: str) -> None:
    """`text` was decoded strictly, so it is UTF-8."""
    kinds = {unicodedata.category(character) for character in text.replace("\n", "")}
    assert not kinds & {"Cc", "Cf", "Zl", "Zp"}, ascii(text)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_names_stay_out_of_the_code(graphc: Graphc, tmp_path: Path, name: str, target: str) -> None:
    model = save_with_name(named_model(), NAMES[name], tmp_path / "model.onnx")
    artifact = graphc.compile(model, tmp_path / "a/b/c/out", *TARGETS[target])
    for source in (artifact / "kernels").glob("*.c*"):
        assert re.fullmatch(rb"[ -\[\]-~\n]*", source.read_bytes()), "not plain ASCII"
        assert not re.search(rb"^\s*#error", source.read_bytes(), re.MULTILINE)
    assert all(path == model or artifact in path.parents for path in tmp_path.rglob("*.*"))
    json.loads((artifact / "manifest.json").read_text())

    x = normal(3, 8)
    np.save(tmp_path / "x.npy", x)
    files = ("-i", tmp_path / "x.npy", "-o", tmp_path / "y.npy", "--trace", tmp_path / "trace")
    for form in ((), ("--json",)):
        result = graphc("run", artifact, *files, "--profile", "--device", graphc.device, *form)
        assert_harmless(result.stdout + result.stderr)
    assert json.loads(result.stdout)["profile"]
    assert json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert_close([np.load(tmp_path / "y.npy")], reference_outputs(named_model(), {"x@": x}), 1e-5)
    graphc("refit", artifact, model)


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_reports(graphc: Graphc, tmp_path: Path, name: str) -> None:
    model = save_with_name(named_model(), NAMES[name], tmp_path / "model.onnx")
    artifact = graphc.compile(model, tmp_path / "out", *TARGETS["cuda"], "--emit-only")
    page, drawing = tmp_path / "page.html", tmp_path / "graph.dot"
    sections = ("--partitions", "--subgraphs", "--kernels", "--memory", "--ops", "--ir", "--all")
    for subject in ((model, *TARGETS["cuda"]), (artifact,)):
        assert_harmless(graphc("inspect", *subject).stdout)
        assert_harmless(graphc("inspect", *subject, *sections).stdout)
        text = graphc("inspect", *subject, *sections, "--json").stdout
        assert_harmless(text)
        (shown,) = json.loads(text)["partitions"][1]["nodes"]
        wanted = "Erf" + NAMES[name].decode(errors="replace")
        assert shown.replace("\ufffd", "") == wanted.replace("\ufffd", "")

        graphc("inspect", *subject, "--html", page, "--dot", drawing)
        (data,) = re.findall(r'type="application/json">([^<]*)</script>', page.read_text())
        assert json.loads(data)["plan"]["partitions"][1]["nodes"] == [shown]
        assert_harmless(drawing.read_text())
        if shutil.which("dot"):
            svg = subprocess.run(["dot", "-Tsvg", drawing], capture_output=True, check=True)
            assert svg.stderr == b""
            boxes = ElementTree.fromstring(svg.stdout).findall(".//{*}g[@class='node']")
            assert len(boxes) == len(re.findall(r"^    b\d+_\d+ ", drawing.read_text(), re.M))


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_messages(graphc: Graphc, tmp_path: Path, name: str) -> None:
    path = tmp_path / "model.onnx"
    save_with_name(named_model(), NAMES[name], path)
    assert_harmless(graphc("verify", path, "--device", graphc.device).stdout)

    unknown, unconnected = named_model(), named_model()
    unknown.graph.node[1].op_type = "Unknown@"
    unconnected.graph.node[1].input[0] = "missing@\ngraphc: forged"
    for model in (unknown, unconnected):
        save_with_name(model, NAMES[name], path)
        message = graphc("compile", path, "-o", tmp_path / "out", status=2).stderr
        assert_harmless(message)
        assert all(line.startswith(" ") for line in message.splitlines()[1:])


def test_inputs_that_differ_in_bytes_that_are_not_utf8_stay_apart(
    graphc: Graphc, tmp_path: Path
) -> None:
    a, b = normal(4), normal(4)
    model = model_from('y = Sub("x@", "x#")', {"x@": a, "x#": b}).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(model.replace(b"x@", b"x\xfe").replace(b"x#", b"x\xff"))
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out")
    inputs = json.loads((artifact / "manifest.json").read_text())["inputs"]
    named = {spec["name"]: value for spec, value in zip(inputs, (a, b), strict=True)}
    assert_close(graphc.run(artifact, named).outputs, [a - b], 0)


def test_names_stay_text_in_an_importers_notices(graphc: Graphc, tmp_path: Path) -> None:
    model = tmp_path / "model.onnx"
    onnx.save(named_model(), model)
    notice = graphc("inspect", model, "--host-ops", NAMES["terminal"].decode()).stderr
    assert "\\x1b[2J" in notice
    assert_harmless(notice)


def test_a_name_in_an_option_is_recorded_as_one_option(graphc: Graphc, tmp_path: Path) -> None:
    name = "\n--precision fp16"
    model = save_with_name(named_model(), name.encode(), tmp_path / "model.onnx")
    artifact = graphc.compile(model, tmp_path / "out", "--host-ops", "Erf" + name, "--emit-only")
    before = (artifact / "weights.safetensors").read_bytes()
    graphc("refit", artifact, model)
    assert (artifact / "weights.safetensors").read_bytes() == before


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_names_cannot_shadow_a_kernels_own(graphc: Graphc, tmp_path: Path, target: str) -> None:
    """A kernel calls its buffers in_NAME, its sizes n_NAME, and what it loads NAME_1 and so on."""
    inputs = {name: normal(3, 5) for name in ("n_rows", "in_x", "x_1", "x_2", "by_rows", "int")}
    nodes = """a = Sub(n_rows, in_x)  b = Mul(a, x_2)  c = Add(b, x_1)  t = Transpose(by_rows)
        u = Transpose(t)  d = Add(c, u)  e = Add(d, "int")  y = Transpose(e)"""
    shapes = {name: ["rows_1", "rows_2"] for name in inputs}
    model = model_from(nodes, inputs, dynamic=shapes)
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", target)
    assert_close(graphc.run(artifact, inputs).outputs, reference_outputs(model, inputs), 1e-6)


def test_the_host_compiler_is_started_with_no_shell(
    graphc: Graphc, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CXX", os.environ.get("CXX", "c++") + " -DUNUSED=$(;'")
    inputs = {"x": normal(4)}
    onnx.save(model_from("y = Neg(x)", inputs), "model.onnx")
    folder = tmp_path / "a b;'\"$(touch ran)`touch ran`"
    artifact = graphc.compile(Path("model.onnx"), folder / "out", "--target", "cpu", "--no-cache")
    assert_close(graphc.run(artifact, inputs).outputs, [-inputs["x"]], 0)
    assert not list(tmp_path.rglob("ran"))


INDEXING = {
    "Gather": ("x, i", (2,)),
    "GatherElements": ("x, i", (2, 1)),
    "GatherND": ("x, i", (2, 1)),
    "ScatterElements": ("x, i, u", (2, 1)),
    "ScatterND": ("x, i, u", (2, 1)),
}


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("operator", INDEXING)
def test_an_index_out_of_range_names_its_node(
    graphc: Graphc, tmp_path: Path, operator: str, is_constant: bool, target: str
) -> None:
    operands, shape = INDEXING[operator]
    data: Inputs = {"x": normal(3, 1), "u": normal(2, 1)}
    index: Inputs = {"i": ints(0, 3).reshape(shape)}
    inputs = data if is_constant else {**data, **index}
    model = model_from(f"y = {operator}({operands})", inputs, index if is_constant else None)
    model.graph.node[0].name = "lookup"
    onnx.save(model, tmp_path / "model.onnx")
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", target)
    np.savez(tmp_path / "in.npz", allow_pickle=False, **inputs)
    files = ("-i", tmp_path / "in.npz", "-o", tmp_path / "y.npz")
    message = graphc("run", artifact, *files, "--device", graphc.device, status=2).stderr
    assert "out of range" in message
    assert "lookup" in message
    assert not (tmp_path / "y.npz").exists()
