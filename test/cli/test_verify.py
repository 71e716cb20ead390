"""`graphc verify` passes what is right, and finds where a result goes wrong."""

import shlex

import numpy as np
import onnx
import pytest

from support.models import ModelBuilder, llama


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_a_transformer_agrees_with_the_evaluator(graphc, tmp_path, target):
    onnx.save(llama(layers=2), tmp_path / "model.onnx")
    result = graphc("verify", tmp_path / "model.onnx", "--target", target)
    assert result.stdout.splitlines()[1].endswith("ok")
    assert "the inputs are random" in result.stderr


def test_a_model_that_computes_in_fp16_is_held_to_fp16(graphc, tmp_path):
    b = ModelBuilder()
    x = b.op("Cast", b.input("x", [64]), to=onnx.TensorProto.FLOAT16)
    y = b.op("Cast", b.op("Mul", b.op("Exp", x), x), to=onnx.TensorProto.FLOAT)
    onnx.save(b.finish({y: [64]}), tmp_path / "model.onnx")
    assert graphc("verify", tmp_path / "model.onnx").stdout.splitlines()[1].split()[-2] == "2e-02"


def test_the_layer_that_overflows_in_fp16_is_named_and_can_be_spared(graphc, tmp_path):
    b = ModelBuilder()
    tame = b.op("Tanh", b.linear(b.input("x", [8, 16]), 16, 16))
    huge = b.op("MatMul", tame, b.weight(16, 16, deviation=15_000))
    back = b.op("MatMul", huge, b.weight(16, 16, deviation=1e-3))
    onnx.save(b.finish({b.linear(back, 16, 16): [8, 16]}), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).standard_normal((8, 16), np.float32))
    command = ["verify", tmp_path / "model.onnx", "-i", tmp_path / "x.npy", "--precision", "fp16"]

    lines = graphc(*command, status=1).stdout.splitlines()
    assert lines[1].endswith("DIFFERS")
    assert next(line for line in lines if "nodes" in line).split() == ["nodes", huge]
    assert lines[-1].split() == ["--keep-fp32", back]
    graphc(*command, "--keep-fp32", back)


def test_the_advice_covers_every_layer_that_overflows_and_suits_a_shell(graphc, tmp_path):
    b = ModelBuilder()
    value = b.input("x", [8, 16])
    layers = ["/layer.0", "/layer.1", "/layer.12", "it's [a, b]"]
    for _ in layers:
        huge = b.op("Abs", b.op("MatMul", value, b.weight(16, 16, deviation=15_000)))
        value = b.op(
            "Softsign", b.op("MatMul", b.op("Add", huge, huge), b.weight(16, 16, deviation=5e-4))
        )
    model = b.finish({value: [8, 16]})
    products = [node for node in model.graph.node if node.op_type == "MatMul"]
    for layer, up, down in zip(layers, products[::2], products[1::2], strict=True):
        up.name, down.name = f"{layer}/up", f"{layer}/down"
    onnx.save(model, tmp_path / "model.onnx")
    command = ["verify", tmp_path / "model.onnx", "--precision", "fp16", "--arch", "compute_80"]
    advice = shlex.split(graphc(*command, status=1).stdout.splitlines()[-1])
    assert advice == ["--keep-fp32", "/layer.*/down,it's ?a? b]/down"]
    graphc(*command, *advice)


def test_a_pass_is_named_when_no_kernel_is_at_fault(graphc, tmp_path):
    b = ModelBuilder()
    vanishing = b.weight(16, 16, deviation=1e-10)  # all zeros in fp16
    y = b.op("MatMul", b.input("x", [8, 16]), vanishing)
    onnx.save(b.finish({y: [8, 16]}), tmp_path / "model.onnx")
    result = graphc("verify", tmp_path / "model.onnx", "--precision", "fp16", status=1)
    assert "after the pass 'precision'" in result.stdout
