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
    [
        (37, 21, [], 1e-4),
        (4001, 8, [], 1e-4),
        (512, 160, ["--precision", "fp16", "--arch", "sm_90a"], 2e-2),
    ],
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


def llama(layers):
    """As ONNX Runtime GenAI's builder spells it."""
    inputs = {"x0": normal(1, 1, 64), "last": np.zeros(1, np.int32), "total": np.array(1, np.int32)}
    shapes = {"x0": [1, "new", 64]}
    weights, nodes, outputs = {"cos": normal(9, 8), "sin": normal(9, 8)}, "", [f"x{layers}"]
    sizes = {"q": (64, 64), "k": (64, 32), "v": (64, 32), "o": (64, 64)}
    sizes |= {"gate": (64, 96), "up": (64, 96), "down": (96, 64)}
    for i in range(layers):
        weights |= {f"w{name}{i}": normal(*shape) / 8 for name, shape in sizes.items()}
        weights |= {f"{name}{i}": normal(64) for name in ("first", "second")}
        for part in ("key", "value"):
            inputs[f"past{i}_{part}"] = normal(1, 2, 0, 16)
            shapes[f"past{i}_{part}"] = [1, 2, "past", 16]
            outputs.append(f"present{i}_{part}")
        nodes += f"""n{i} = SimplifiedLayerNormalization(x{i}, first{i})
            q{i} = MatMul(n{i}, wq{i})  k{i} = MatMul(n{i}, wk{i})  v{i} = MatMul(n{i}, wv{i})
            a{i}, present{i}_key, present{i}_value = com.microsoft.GroupQueryAttention
                <num_heads = 4, kv_num_heads = 2, do_rotary = 1>
                (q{i}, k{i}, v{i}, past{i}_key, past{i}_value, last, total, cos, sin)
            o{i} = MatMul(a{i}, wo{i})  h{i} = Add(x{i}, o{i})
            m{i} = SimplifiedLayerNormalization(h{i}, second{i})
            g{i} = MatMul(m{i}, wgate{i})  u{i} = MatMul(m{i}, wup{i})
            s{i} = Sigmoid(g{i})  t{i} = Mul(g{i}, s{i})  r{i} = Mul(t{i}, u{i})
            d{i} = MatMul(r{i}, wdown{i})  x{i + 1} = Add(h{i}, d{i}) """
    return model_from(nodes, inputs, weights, ", ".join(outputs), dynamic=shapes), inputs


def test_a_llama_layer_takes_five_launches_for_a_token(graphc, tmp_path):
    counts = []
    for layers in (2, 3):
        model, inputs = llama(layers)
        onnx.save(model, tmp_path / "model.onnx")
        flags = "--carry", "auto", "--arch", "sm_80"
        artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *flags)
        run = graphc.run(artifact, {name: inputs[name] for name in ("x0", "last", "total")})
        assert_close(run.outputs, reference_outputs(model, inputs)[:1], 1e-4)
        counts.append(run.counts["kernel_launches"])
    assert counts[1] - counts[0] == 5
