"""`--diagnostics json`: an error in parts, for a program to read."""

import json

import numpy as np
import onnx
import pytest

import graphc as package
from support.fx_cases import write_graph
from support.onnx_text import model_from


def diagnostic(graphc, command, *arguments, status=2):
    result = graphc(command, "--diagnostics", "json", *arguments, status=status)
    assert result.stdout == ""
    assert result.stderr.isascii()
    return json.loads(result.stderr)


@pytest.fixture
def model(tmp_path):
    """Its second node is refused, and has a name that looks like the parts of a message."""
    x = {"x": np.ones((2, 4), np.float32)}
    proto = model_from("a = Relu(x)  y = Sin(a)", x, {})
    proto.graph.node[1].name = "it's (Sin): odd; \x1b"
    proto.graph.node[1].attribute.append(onnx.helper.make_attribute("phase", 1))
    onnx.save(proto, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_refusal_has_its_node_its_cause_and_its_way_out(graphc, model):
    found = diagnostic(graphc, "inspect", model)
    assert (found["kind"], found["node"]) == ("input", "it's (Sin): odd; \x1b")
    assert found["context"] == f"{model}: node '{found['node']}' (Sin)"
    assert found["cause"] == "attribute 'phase' is not supported"
    assert found["way_out"] == "export the model without it"
    assert graphc("inspect", model, status=2).stderr == f"graphc: error: {found['message']}\n"


def test_python_gets_the_same_parts(graphc, model, tmp_path):
    with pytest.raises(package.InputError) as raised:
        package.compile(model, tmp_path / "out")
    found = diagnostic(graphc, "inspect", model)
    assert str(raised.value) == found.pop("message")
    assert raised.value.diagnostic == package.Diagnostic(**found)


def test_a_value_that_cannot_be_had_is_blamed_on_the_node_that_gives_it(graphc, tmp_path):
    statements = ["pair = aten.log_sigmoid_forward.default(x)", "kept = pair[1]"]
    statements += ["y = aten.abs.default(kept)", "return (y,)"]
    dump = write_graph(tmp_path / "graph.py", 'x: "f32[4]"', *statements)
    found = diagnostic(graphc, "inspect", dump)
    assert (found["node"], found["cause"]) == ("kept", "only a backward pass needs this value")
    assert "torch.no_grad()" in found["way_out"]


def test_bad_usage_and_a_lacking_machine_have_their_kinds(graphc, tmp_path, monkeypatch):
    found = diagnostic(graphc, "compile", "--precision", "fp4", "model.onnx")
    assert (found["kind"], found["node"], found["context"]) == ("input", None, None)
    assert found["way_out"] == "see `graphc compile --help`"

    monkeypatch.setenv("CXX", "/nowhere")
    dump = write_graph(
        tmp_path / "graph.py", 'x: "f32[4]"', "y = aten.abs.default(x)", "return (y,)"
    )
    options = ["--target", "cpu", "-o", tmp_path / "out"]
    assert diagnostic(graphc, "compile", dump, *options, status=3)["kind"] == "machine"
