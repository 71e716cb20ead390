"""examples/plugin, built and used as its README says."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from support.tool import ROOT

EXAMPLE = ROOT / "examples/plugin"


def build(source, library):
    flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/build/include"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return library


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    build(EXAMPLE / "plugin.c", folder / "plugin.so")
    subprocess.run([sys.executable, EXAMPLE / "make_model.py", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def artifact(graphc, folder):
    """Compiled with a copy of the plugin that is then deleted: the artifact must hold its own."""
    copy = folder / "copy.so"
    shutil.copy(folder / "plugin.so", copy)
    artifact = graphc.compile(folder / "model.onnx", folder / "out", "--plugin", copy)
    copy.unlink()
    return artifact


def test_both_operators_run(graphc, folder, artifact):
    options = ["--expect", folder / "expected.npz", "--repeat", 3]
    with np.load(folder / "inputs.npz") as inputs:
        run = graphc.run(artifact, inputs, *options)
    assert [output.shape for output in run.outputs] == [(5, 154), (5,)]
    assert run.counts["graph_launches"] == 3  # the plugin's launch cuts the first in two
    partitions = graphc.inspect(artifact)["partitions"]
    assert [p["nodes"] for p in partitions] == [["sin", "mix"], ["pick"], ["exp"]]
    assert "plugin" in partitions[1]["reason"]


def test_result_sizes_stay_symbolic(graphc, artifact):
    assert "f32[rows, 2*columns]" in graphc("inspect", artifact).stdout


def test_a_failing_operator_fails_the_run(graphc, artifact, tmp_path):
    np.savez(tmp_path / "short.npz", x=np.ones((2, 1), np.float32))
    result = graphc("run", artifact, "-i", tmp_path / "short.npz", status=2)
    assert "example.KthSmallest failed: k is outside the row" in result.stderr


def test_a_refused_node_is_named(graphc, folder, tmp_path):
    model = onnx.load(folder / "model.onnx")
    model.graph.node[1].input.pop()
    onnx.save(model, tmp_path / "model.onnx")
    plugin = ["--plugin", folder / "plugin.so"]
    message = graphc("inspect", tmp_path / "model.onnx", *plugin, status=2).stderr
    assert "'mix'" in message
    assert "it takes two float32 tensors" in message


def test_without_the_plugin_only_inspect_works(graphc, folder, tmp_path):
    message = graphc("compile", folder / "model.onnx", "-o", tmp_path / "out", status=2).stderr
    assert "example.Interleave" in message
    assert "example.KthSmallest" in message
    ops = graphc.inspect(folder / "model.onnx", "--ops")["ops"]
    assert sum(not op["supported"] for op in ops) == 2


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("{GRAPHC_PLUGIN_VERSION,", "{99,", "is for version 99"),
        ("* graphc_plugin(void)", "* other(void)", "is not a plugin"),
        ('"2*(%s)"', '"m*(%s)"', "no input has the symbol 'm'"),
        ("set_output(node, 0,", "set_output(node, 1,", "has no output 1"),
        ('"example.Interleave"', '"example.KthSmallest"', "is in both"),
    ],
)
def test_a_faulty_plugin_is_refused(graphc, folder, tmp_path, right, wrong, complaint):
    source = tmp_path / "plugin.c"
    source.write_text((EXAMPLE / "plugin.c").read_text().replace(right, wrong))
    plugin = ["--plugin", build(source, tmp_path / "plugin.so")]
    assert complaint in graphc("inspect", folder / "model.onnx", *plugin, status=2).stderr
