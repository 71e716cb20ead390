"""Pretrained ONNX files from Hugging Face against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper

from support.cases import target_options
from support.closeness import assert_close, assert_telling, worst_error
from support.hub import download
from support.tool import reference_outputs

pytestmark = pytest.mark.slow

MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def sentences(batch, length):
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    mask = np.arange(length) < np.linspace(length, length // 2, batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}


def phonemes(count):
    ids = np.zeros((1, 2 * count + 3), np.int64)  # between a start and an end, with pads between
    ids[0, ::2] = [1, *np.random.default_rng(0).integers(14, 60, count), 2]
    without_noise = np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.array(ids.shape[1:]), "scales": without_noise}


def error_of(got, wanted):
    assert_telling([wanted], 1e-1)
    return worst_error(got, wanted)


@pytest.fixture(params=["cuda", "cpu"])
def errors(graphc, request, tmp_path):
    """A model's error on each input. The simulator gets only the short ones."""

    def measure(model, short, long):
        options = target_options(graphc, request.param, assembles=False)
        artifact = graphc.compile(model, tmp_path / "out", *options)
        simulated = request.param == "cuda" and graphc.device == "sim"
        return [
            error_of(graphc.run(artifact, inputs).outputs[0], reference_outputs(model, inputs)[0])
            for inputs in (short if simulated else [*short, long])
        ]

    return measure


@pytest.mark.parametrize(("file", "tolerance"), [("model", 1e-4), ("model_fp16", 2e-2)])
def test_minilm(errors, file, tolerance):
    model = download(MINILM, f"onnx/{file}.onnx")
    assert max(errors(model, [sentences(1, 9)], sentences(3, 70))) < tolerance


def test_quantized_minilm(errors):
    """An activation that rounds to the next level moves the result by percents, in ONNX Runtime
    too. Where none does, the results agree."""
    model = download(MINILM, "onnx/model_quantized.onnx")
    short = [sentences(1, length) for length in (3, 4, 5, 9)]
    assert min(errors(model, short, sentences(2, 3))) < 1e-5


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_each_layer_of_quantized_minilm(graphc, tmp_path, target):
    """Each quantizer is given ONNX Runtime's own floats, so no level can round the other way."""
    model = onnx.load(download(MINILM, "onnx/model_quantized.onnx"))
    quantizers = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    assert len(quantizers) == 24
    model.graph.output.extend(helper.make_empty_tensor_value_info(q.input[0]) for q in quantizers)
    simulated = target == "cuda" and graphc.device == "sim"
    inputs = sentences(2, 5) if simulated else sentences(3, 70)
    expected = reference_outputs(model, inputs)
    for quantizer, floats in zip(quantizers, expected[1:], strict=True):
        name = quantizer.input[0] = f"given_{len(inputs)}"
        inputs[name] = floats
        shape = ["batch_size", "sequence_length", floats.shape[-1]]
        model.graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    onnx.save(model, tmp_path / "model.onnx")
    options = target_options(graphc, target, assembles=False)
    artifact = graphc.compile(tmp_path / "model.onnx", tmp_path / "out", *options)
    assert_close(graphc.run(artifact, inputs).outputs, expected, 1e-4)


def test_piper(errors):
    """Changing the weights' last bits moves ONNX Runtime's own long waveform by 1e-4."""
    found = errors(download(*PIPER), [phonemes(1)], phonemes(30))
    assert found[0] < 1e-4
    assert max(found) < 1e-3
