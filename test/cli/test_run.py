"""`graphc run` and `graphc doctor`, as a user drives them."""

import json
import zipfile

import numpy as np
import onnx
import pytest

from support.fx_cases import write_graph
from support.models import ModelBuilder
from support.onnx_text import model_from
from support.tool import Graphc

X = np.arange(12, dtype=np.float32).reshape(3, 4) - 5
Y = np.full((3, 4), 2, np.float32)
RESULT = np.maximum(X + Y, 0)


@pytest.fixture(scope="module")
def artifact(graphc: Graphc, tmp_path_factory):
    b = ModelBuilder()
    result = b.op("Relu", b.op("Add", b.input("x", ["n", 4]), b.input("y", ["n", 4])))
    folder = tmp_path_factory.mktemp("run")
    onnx.save(b.finish({result: ["n", 4]}), folder / "model.onnx")
    return graphc.compile(folder / "model.onnx", folder / "out", "--dim", "n=1..8")


def test_a_repeated_run_is_one_graph_launch(graphc, artifact):
    run = graphc.run(artifact, {"x": X, "y": Y}, "--repeat", 3)
    np.testing.assert_array_equal(run.outputs[0], RESULT, strict=True)
    simulated, latency = run.counts.pop("simulated"), run.counts.pop("latency_ms")
    assert run.counts == {
        "device": graphc.device,
        "kernel_launches": 1,
        "graph_launches": 1,
        "synchronizations": 1,
        "allocations": 0,
        "host_to_device_bytes": 96,
        "device_to_host_bytes": 48,
        "device_to_device_bytes": 0,
        "graph_captures": 0,
    }
    if graphc.device == "sim":
        assert latency is None
        assert (simulated["global_load_bytes"], simulated["global_store_bytes"]) == (96, 48)


def test_inputs_are_read_however_numpy_saved_them(graphc, artifact, tmp_path):
    np.savez_compressed(tmp_path / "x.npz", x=np.asfortranarray(X))
    with open(tmp_path / "y.npy", "wb") as file:
        np.lib.format.write_array(file, Y.astype(">f4"), version=(3, 0))
    inputs = ["-i", tmp_path / "x.npz", "-i", f"y={tmp_path / 'y.npy'}"]
    graphc("run", *inputs, artifact, "-o", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), RESULT, strict=True)


def test_a_file_of_one_tensor_needs_a_name_among_several_inputs(graphc, artifact, tmp_path):
    path = tmp_path / "n=3.npy"
    np.save(path, X)
    assert "give it as NAME=" in graphc("run", artifact, "-i", path, status=2).stderr
    twice = ["-i", f"x={path}"] * 2
    assert "'x' is given twice" in graphc("run", artifact, *twice, status=2).stderr


def test_bfloat16_comes_as_float32_or_from_the_seed(graphc, tmp_path):
    dump = write_graph(
        tmp_path / "graph.py", 'x: "bf16[s0]"', "y = aten.neg.default(x)", "return y"
    )
    built = graphc.compile(dump, tmp_path / "out", "--target", "cpu")
    np.save(tmp_path / "n=2.npy", np.float32([1.5, 1.001]))
    graphc("run", built, "-i", tmp_path / "n=2.npy", "-o", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [-1.5, -1]
    graphc("run", built, "-o", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").shape == (8,)


def test_float64_is_converted_with_a_notice_unless_it_overflows(graphc, artifact, tmp_path):
    wide = X.astype(np.float64)
    wide[0, 0] = -np.inf
    np.savez(tmp_path / "in.npz", x=wide, y=Y)
    command = ["run", artifact, "-i", tmp_path / "in.npz", "-o", tmp_path / "out.npy"]
    assert "input 'x' is f64, so it is converted to the model's f32" in graphc(*command).stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), RESULT, strict=True)
    np.savez(tmp_path / "in.npz", x=np.full(X.shape, 1e39), y=Y)
    assert "holds 1e+39" in graphc(*command, status=2).stderr


def test_integers_change_width_if_they_fit(graphc, tmp_path):
    narrow, wide = np.array(-7, np.int32), np.array(2**31 - 1, np.int64)
    nodes = "a = Identity(narrow)  b = Identity(wide)"
    onnx.save(model_from(nodes, {"narrow": narrow, "wide": wide}, outputs="a, b"), tmp_path / "m")
    built = graphc.compile(tmp_path / "m", tmp_path / "out")
    a, b = graphc.run(built, {"narrow": wide, "wide": narrow}).outputs
    assert (a.dtype, a, b.dtype, b) == (np.int32, 2**31 - 1, np.int64, -7)
    np.savez(tmp_path / "in.npz", narrow=wide + 1, wide=narrow)
    assert "holds 2147483648" in graphc("run", built, "-i", tmp_path / "in.npz", status=2).stderr


def test_a_zip64_archive_is_read(graphc, artifact, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    np.savez(tmp_path / "in.npz", x=X, y=Y)
    assert b"PK\x06\x06" in (tmp_path / "in.npz").read_bytes()
    graphc("run", artifact, "-i", tmp_path / "in.npz", "-o", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), RESULT)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_input_is_refused(graphc, artifact, tmp_path, save):
    path = tmp_path / "in.npz"
    save(path, x=X, y=Y)
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\x03\x04", 1) - 8] ^= 1
    path.write_bytes(data)
    assert "x.npy" in graphc("run", artifact, "-i", path, status=2).stderr


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X, "z": Y}, "no input 'z'; it has 'x', 'y'"),
        ({"x": X}, "no value is given for the input 'y'"),
        ({"x": X, "y": Y.astype(np.int64)}, "input 'y' is i64[3, 4], but the model expects f32"),
        ({"x": X, "y": Y[:2]}, "n is 3 in input 'x'"),
        ({"x": X.T, "y": Y.T}, "axis 1 must be 4"),
        ({"x": np.tile(X, (3, 1)), "y": np.tile(Y, (3, 1))}, "n is 9, but must be at most 8"),
    ],
)
def test_a_wrong_input_gives_one_message_and_keeps_the_old_output(
    graphc, artifact, tmp_path, inputs, message
):
    np.savez(tmp_path / "in.npz", **inputs)
    (tmp_path / "out.npz").write_text("earlier")
    files = ["-i", tmp_path / "in.npz", "-o", tmp_path / "out.npz"]
    result = graphc("run", artifact, *files, "--device", graphc.device, status=2)
    assert message in result.stderr
    assert (len(result.stderr.splitlines()), result.stdout) == (1, "")
    assert (tmp_path / "out.npz").read_text() == "earlier"


def test_random_inputs_are_the_same_each_time(graphc, artifact, tmp_path):
    for name in ["a.npz", "b.npz"]:
        assert "random" in graphc("run", artifact, "-o", tmp_path / name).stderr
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    graphc("run", artifact, "--expect", tmp_path / "a.npz", "--tolerance", 0)


def test_expect_names_the_worst_element(graphc, artifact, tmp_path):
    wrong = RESULT.copy()
    wrong[2, 1] += 0.5
    np.savez(tmp_path / "in.npz", x=X, y=Y)
    np.savez(tmp_path / "wrong.npz", wrong)
    command = ["run", artifact, "-i", tmp_path / "in.npz", "--expect", tmp_path / "wrong.npz"]
    assert "at [2, 1]: 6, expected 6.5" in graphc(*command, status=1).stderr
    assert json.loads(graphc(*command, "--tolerance", 0.1, "--json").stdout)["comparisons"]


def test_the_profile_names_source_nodes(graphc, artifact):
    (kernel,) = graphc.run(artifact, {"x": X, "y": Y}, "--profile").counts["profile"]
    assert (kernel["launches"], kernel["nodes"]) == (1, ["add0", "relu1"])
    assert (kernel["bytes"], kernel["operations"]) == (3 * X.nbytes, 2 * X.size)
    assert (kernel["milliseconds"] is None) == (graphc.device == "sim")
    assert "add0, relu1" in graphc("run", artifact, "--profile").stdout


def test_a_trace_lays_the_launches_end_to_end(graphc, tmp_path):
    b = ModelBuilder()
    result = b.linear(b.op("Relu", b.linear(b.input("x", [3, 4]), 4, 8)), 8, 2)
    onnx.save(b.finish({result: [3, 2]}), tmp_path / "model.onnx")
    built = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", "--target", "cpu")
    graphc.run(built, {"x": X}, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    first, second = (event for event in events if event["ph"] == "X")
    assert first["ts"] == 0 < first["dur"] == second["ts"]
    assert [first["args"]["nodes"], second["args"]["nodes"]] == [["matmul0", "relu1"], ["matmul2"]]


def test_a_trace_from_the_simulator_claims_no_time(graphc, artifact, tmp_path):
    graphc("run", artifact, "--device", "sim", "--trace", tmp_path / "trace.json")
    title, *_, launch = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "not a time" in title["args"]["name"]
    assert launch["dur"] > 0


def test_bad_usage_exits_with_2(graphc, artifact, tmp_path):
    assert "no command 'runn'" in graphc("runn", status=2).stderr
    assert "not an artifact" in graphc("run", tmp_path, status=2).stderr
    assert "--device" in graphc("run", artifact, "--device", "tpu", status=2).stderr
    assert "--repeat" in graphc("run", artifact, "--repeat", 0, status=2).stderr


def test_doctor_says_what_is_missing(graphc, monkeypatch):
    monkeypatch.setenv("CXX", "/no/such/compiler")
    lines = [line.split() for line in graphc("doctor").stdout.splitlines()]
    assert ["compile", "for", "the", "CPU", "no"] in lines
    assert ["run", "on", "the", "simulator", "yes"] in lines
