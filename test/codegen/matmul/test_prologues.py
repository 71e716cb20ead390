"""On the GPU, a matmul's blocks compute the norm of a row or two themselves."""

import json

import numpy as np
import onnx
import pytest

from support.onnx_text import model_from, normal, reseed
from support.tool import assert_close, reference_outputs

NODES = "n = LayerNormalization(x, gain)  m = MatMul(n, w)  y = Tanh(m)"


def compiled(graphc, tmp_path, depth, columns, rows, *flags, nodes=NODES, outputs="y"):
    reseed()
    weights = {"gain": normal(depth), "w": normal(depth, columns) / np.float32(depth**0.5)}
    shapes = {"x": [rows, depth]}
    model = model_from(nodes, {"x": normal(1, depth)}, weights, outputs, dynamic=shapes)
    onnx.save(model, tmp_path / "model.onnx")
    return model, graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *flags)


def launches(graphc, model, artifact, x, tolerance=1e-4):
    run = graphc.run(artifact, {"x": x})
    assert_close(run.outputs, reference_outputs(model, {"x": x}), tolerance)
    return run.counts["kernel_launches"]


@pytest.mark.parametrize(
    ("depth", "columns", "flags", "tolerance"),
    [(37, 21, [], 1e-4), (512, 160, ["--precision", "fp16", "--arch", "sm_90a"], 2e-2)],
)
def test_the_norm_is_launched_only_for_more_rows(
    graphc, tmp_path, depth, columns, flags, tolerance
):
    model, artifact = compiled(graphc, tmp_path, depth, columns, "rows", *flags)
    counts = [launches(graphc, model, artifact, normal(n, depth), tolerance) for n in (1, 2, 3, 70)]
    assert counts == [1, 1, 2, 2]


def test_one_row_needs_no_kernel_for_the_norm(graphc, tmp_path):
    model, artifact = compiled(graphc, tmp_path, 256, 512, 1)
    assert len(graphc.inspect(artifact)["kernels"]) == 1
    assert launches(graphc, model, artifact, normal(1, 256)) == 1


def test_a_norm_that_is_needed_elsewhere_is_stored(graphc, tmp_path):
    model, artifact = compiled(graphc, tmp_path, 64, 48, 1, outputs="y, n")
    assert launches(graphc, model, artifact, normal(1, 64)) == 2


def test_tuning_keeps_the_prologue(graphc, tmp_path):
    model, artifact = compiled(graphc, tmp_path, 256, 256, "rows")
    np.savez(tmp_path / "in.npz", x=normal(1, 256))
    options = "--device", graphc.device, "--candidates", 2, "--json"
    report = graphc("tune", artifact, "-i", tmp_path / "in.npz", *options).stdout
    assert "wrong" not in report and json.dumps(json.loads(report)).count('"matmul ') >= 3
    assert [launches(graphc, model, artifact, normal(n, 256)) for n in (1, 5)] == [1, 2]
