"""Bad models, options and inputs each give one clear message, and lose nothing."""

import numpy as np
import onnx
import pytest

from support.models import ModelBuilder


def small_model(*operators):
    b = ModelBuilder()
    value = b.linear(b.input("x", ["rows", 4]), 4, 4)
    for operator in operators:
        value = b.op(operator, value)
    return b.finish({value: ["rows", 4]})


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(small_model("Relu"), path)
    return path


def refusal(graphc, *arguments):
    result = graphc(*arguments, status=2)
    assert result.stdout == ""
    assert result.stderr.count("graphc: error: ") == 1
    return result.stderr


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("command", ["compile", "inspect", "verify"])
@pytest.mark.parametrize(
    ("share", "cause"), [(None, "no such file"), (0, "empty"), (0.5, "truncated")]
)
def test_a_missing_empty_or_truncated_model(graphc, model, tmp_path, command, share, cause):
    data = model.read_bytes()
    model.unlink()
    if share is not None:
        model.write_bytes(data[: int(len(data) * share)])
    output = ["-o", tmp_path / "out"] if command == "compile" else []
    message = refusal(graphc, command, model, *output)
    assert str(model) in message
    assert cause in message.replace(str(model), "").lower()
    assert not (tmp_path / "out").exists()


def test_unsupported_operators_are_listed_at_once_with_counts(graphc, model, tmp_path):
    onnx.save(small_model("Frobnicate", "Relu", "Twiddle", "Frobnicate"), model)
    message = refusal(graphc, "compile", model, "-o", tmp_path / "out")
    assert "Frobnicate (2 nodes)" in message
    assert "Twiddle (1 node)" in message


@pytest.mark.parametrize(
    ("option", "value", "named"),
    [
        ("--precision", "fp8", "fp16"),
        ("--disable", "partition", "fuse"),
        ("--arch", "sm_12", "sm_12"),
        ("--shape", "y=1x4", "no input 'y'"),
        ("--shape", "x=1x5", "input 'x' is 5"),
        ("--dim", "columns=4", "rows"),
        ("--plugin", "missing.so", "missing.so"),
    ],
)
def test_a_bad_option_is_named(graphc, model, tmp_path, option, value, named):
    assert named in refusal(graphc, "compile", model, "-o", tmp_path / "out", option, value)


def test_a_failed_compile_leaves_the_previous_folder_whole(graphc, model, tmp_path):
    artifact = graphc.compile(model, tmp_path / "out")
    before = contents(artifact)
    refusal(graphc, "compile", model, "-o", artifact, "--arch", "sm_12")  # fails while building
    onnx.save(small_model("Frobnicate"), model)
    refusal(graphc, "compile", model, "-o", artifact)  # fails while importing
    assert contents(artifact) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "out"]


def test_the_same_model_gives_the_same_bytes_in_any_folder_with_any_threads(
    graphc, model, tmp_path, monkeypatch
):
    onnx.save(small_model("Relu", "Erf", "Softmax"), model)
    first = graphc.compile(model, tmp_path / "first", "--host-ops", "Erf", "--threads", 1)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    model.rename("renamed.onnx")
    options = ["--host-ops", "Erf", "--threads", 4, "--no-cache"]
    graphc("compile", "renamed.onnx", "-o", "second", *options)
    assert contents(first) == contents(tmp_path / "elsewhere/second")


def test_a_wrong_input_name_type_or_shape(graphc, model, tmp_path):
    artifact = graphc.compile(model, tmp_path / "out", "--dim", "rows=1..8")
    rows = np.ones((2, 4), np.float32)
    for inputs, words in [
        ({"y": rows}, ["'y'", "'x'"]),
        ({"x": rows.astype(bool)}, ["'x'", "bool", "f32"]),
        ({"x": rows.T}, ["'x'", "[4, 2]"]),
        ({"x": rows[0]}, ["'x'", "[4]"]),
        ({"x": np.ones((9, 4), np.float32)}, ["rows", "9", "8"]),
    ]:
        np.savez(tmp_path / "in.npz", **inputs)
        files = ["-i", tmp_path / "in.npz", "-o", tmp_path / "result.npz"]
        message = refusal(graphc, "run", artifact, *files, "--device", graphc.device)
        assert all(word in message for word in words), message
        assert not (tmp_path / "result.npz").exists()


def test_time_passes_reports_on_stderr(graphc, model, tmp_path):
    result = graphc("compile", model, "-o", tmp_path / "out", "--emit-only", "--time-passes")
    steps = [line.split()[0] for line in result.stderr.splitlines()]
    assert {"import", "partition", "generate"} <= set(steps)
    assert result.stdout == ""
    assert not list((tmp_path / "out").rglob("*.ptx"))
