"""`graphc tune`. On the simulator it ranks by counts, but its other steps are a GPU's."""

import json
import shutil

import numpy as np
import onnx
import pytest

from support.models import llama
from support.onnx_text import model_from
from support.tool import ROOT, Graphc, assert_close, reference_outputs

FAKE_CUBLASLT = ROOT / "build/lib/libfake_cublaslt.so"
needs_fake = pytest.mark.skipif(not FAKE_CUBLASLT.exists(), reason="the toolkit has no cublasLt.h")
SIM = Graphc("sim")


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def save_layer(path, seed=0):
    weights = {"w": normal(64, 96, seed=seed), "b": normal(96, seed=seed)}
    nodes = "m = MatMul(x, w)  y = Add(m, b)"
    onnx.save(model_from(nodes, {"x": normal(1, 64)}, weights, dynamic={"x": ["n", 64]}), path)
    return path


def tune(graphc, artifact, inputs, candidates):
    np.savez(artifact / "inputs.npz", **inputs)
    options = ["--device", graphc.device, "--candidates", candidates, "--json"]
    return json.loads(graphc("tune", artifact, "-i", artifact / "inputs.npz", *options).stdout)


def checked_schedules(graphc, artifact, model, inputs, tolerance=1e-4):
    run = graphc.run(artifact, inputs, "--profile")
    assert_close(run.outputs, reference_outputs(model, inputs), tolerance)
    schedules = [kernel["schedule"] for kernel in run.counts["profile"]]
    assert run.counts["graph_launches"] == 1 + schedules.count("cuBLASLt")
    return schedules


@pytest.fixture
def layer(graphc, tmp_path):
    model = save_layer(tmp_path / "model.onnx")
    return model, graphc.compile(model, tmp_path / "out", "--dim", "n=256..384", "--arch", "sm_80")


def test_winners_serve_the_sizes_that_they_were_tried_at(graphc, layer):
    model, artifact = layer
    inputs = {rows: {"x": normal(rows, 64)} for rows in (256, 300, 384)}
    expected = {rows: checked_schedules(graphc, artifact, model, inputs[rows]) for rows in inputs}
    # The compiler spreads this matmul over many small blocks, which takes more instructions.
    untuned, manifest = dict(expected), (artifact / "manifest.json").read_bytes()
    for rows in (256, 384):
        report = tune(graphc, artifact, inputs[rows], 4)
        (kernel,) = report["kernels"]
        assert report["unit"] == ("warp_instructions" if graphc.device == "sim" else "milliseconds")
        assert (kernel["sizes"], kernel["launches"]) == ({"n": rows}, 1)
        assert [trial["rejection"] for trial in kernel["trials"][:5]] == [None] * 5
        costs = [trial["cost"] for trial in kernel["trials"] if not trial["rejection"]]
        assert kernel["trials"][kernel["winner"]]["cost"] <= min(costs) / 0.98
        expected[rows] = [kernel["trials"][kernel["winner"]]["schedule"]]
    assert expected != untuned or graphc.device != "sim"
    assert {
        rows: checked_schedules(graphc, artifact, model, inputs[rows]) for rows in inputs
    } == expected
    assert (artifact / "manifest.json").read_bytes() == manifest


@needs_fake
def test_cublaslt_can_win_and_is_done_without_where_it_is_missing(layer, monkeypatch):
    model, artifact = layer
    inputs = {"x": normal(256, 64)}
    monkeypatch.setenv("GRAPHC_CUBLASLT", str(FAKE_CUBLASLT))
    (kernel,) = tune(SIM, artifact, inputs, 4)["kernels"]
    assert checked_schedules(SIM, artifact, model, inputs) == ["cuBLASLt"]
    SIM("refit", artifact, save_layer(model, seed=1))
    assert checked_schedules(SIM, artifact, model, inputs) == ["cuBLASLt"]
    monkeypatch.delenv("GRAPHC_CUBLASLT")
    runner_up = min(kernel["trials"][:-1], key=lambda trial: trial["cost"])
    assert checked_schedules(SIM, artifact, model, inputs) == [runner_up["schedule"]]


@needs_fake
def test_a_candidate_with_a_wrong_result_is_rejected(layer, monkeypatch):
    model, artifact = layer
    inputs = {"x": normal(256, 64)}
    monkeypatch.setenv("GRAPHC_CUBLASLT", str(FAKE_CUBLASLT))
    monkeypatch.setenv("GRAPHC_TEST_WRONG_PRODUCT", "1")
    (kernel,) = tune(SIM, artifact, inputs, 0)["kernels"]
    assert "its result is wrong" in kernel["trials"][1]["rejection"]
    assert checked_schedules(SIM, artifact, model, inputs) != ["cuBLASLt"]


@needs_fake
@pytest.mark.parametrize(
    ("nodes", "a", "b", "dtype", "is_plain"),
    [
        ("y = Gemm<transA=1>(a, b)", (24, 40), (24, 48), np.float32, True),
        ("y = Gemm<transB=1>(a, b, bias)", (40, 24), (48, 24), np.float16, True),
        ("y = MatMul(a, b)", (2, 20, 24), (24, 48), np.float32, True),
        ("y = MatMul(a, b)", (2, 40, 24), (2, 24, 48), np.float32, False),
        ("m = MatMul(a, b)  y = Relu(m)", (40, 24), (24, 48), np.float32, False),
    ],
)
def test_cublaslt_is_tried_for_plain_matmuls(tmp_path, monkeypatch, nodes, a, b, dtype, is_plain):
    inputs = {"a": normal(*a, dtype=dtype), "b": normal(*b, dtype=dtype)}
    model = tmp_path / "model.onnx"
    onnx.save(model_from(nodes, inputs, {"bias": normal(48, dtype=dtype)}), model)
    artifact = SIM.compile(model, tmp_path / "out", "--arch", "sm_80")
    monkeypatch.setenv("GRAPHC_CUBLASLT", str(FAKE_CUBLASLT))
    assert len(tune(SIM, artifact, inputs, 0)["kernels"]) == is_plain
    assert (checked_schedules(SIM, artifact, model, inputs, 2e-3) == ["cuBLASLt"]) == is_plain


def test_a_whole_model_is_tuned_in_the_middle_of_its_run(graphc, tmp_path):
    model, inputs = tmp_path / "model.onnx", {"tokens": np.arange(40).reshape(2, 20)}
    onnx.save(llama(layers=2), model)
    options = [
        "--precision",
        "fp16",
        "--dim",
        "batch=2",
        "--dim",
        "length=17..32",
        "--arch",
        "sm_80",
    ]
    artifact = graphc.compile(model, tmp_path / "out", *options)
    kernels = tune(graphc, artifact, inputs, 1)["kernels"]
    schedules = [trial["schedule"] for kernel in kernels for trial in kernel["trials"]]
    assert any("attention" in schedule for schedule in schedules)
    assert max(kernel["launches"] for kernel in kernels) == 2
    assert not any(trial["rejection"] for kernel in kernels for trial in kernel["trials"][:2])
    checked_schedules(graphc, artifact, model, inputs, 2e-2)


def test_inputs_that_cannot_check_a_result_tune_nothing(graphc, layer):
    (kernel,) = tune(graphc, layer[1], {"x": np.full((256, 64), np.nan, np.float32)}, 1)["kernels"]
    (own,) = kernel["trials"]
    assert "nothing can be checked" in own["rejection"]


def test_tuning_never_outlives_its_kernels(layer, tmp_path):
    model, artifact = layer
    tune(SIM, artifact, {"x": normal(256, 64)}, 4)
    text = SIM(
        "tune", artifact, "-i", artifact / "inputs.npz", "--device", "sim", "--candidates", 4
    )
    assert "They are not times" in text.stdout
    shutil.copytree(artifact / "tuned", tmp_path / "saved")
    SIM.compile(model, artifact, "--dim", "n=256", "--arch", "sm_80")
    assert not (artifact / "tuned").exists()
    shutil.copytree(tmp_path / "saved", artifact / "tuned")
    assert "has changed since" in SIM("run", artifact, "--device", "sim", status=2).stderr


def test_a_cpu_artifact_is_refused(graphc, tmp_path):
    model = save_layer(tmp_path / "model.onnx")
    artifact = graphc.compile(model, tmp_path / "out", "--target", "cpu", "--emit-only")
    assert "--target cpu" in graphc("tune", artifact, status=2).stderr
