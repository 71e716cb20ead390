"""The examples work as their READMEs say."""

import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest

from support.tool import BINARY, ROOT, assert_close, reference_outputs

DIGITS = ROOT / "examples/digits"


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 2e-2)])
def test_digits(graphc, tmp_path, precision, tolerance):
    inputs = dict(np.load(DIGITS / "input.npz"))
    expected = list(np.load(DIGITS / "expected.npz").values())
    assert_close(reference_outputs(DIGITS / "digits.onnx", inputs), expected, 1e-5)
    artifact = graphc.compile(DIGITS / "digits.onnx", tmp_path / "out", "--precision", precision)
    assert_close(graphc.run(artifact, inputs).outputs, expected, tolerance)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_minilm_ranks_sentences_and_matches_onnx_runtime(graphc, precision):
    try:
        huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"cannot download the model: {error}")
    sentences = ["A cat sleeps.", "Interest rates rose again today.", "The kitten naps."]
    options = ["--graphc", BINARY, "--device", graphc.device, "--precision", precision, "--check"]
    result = subprocess.run(
        [sys.executable, ROOT / "examples/minilm/embed.py", *options, *sentences],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    ranking = [line.split(maxsplit=1)[1] for line in result.stdout.splitlines()[:3]]
    assert ranking == [sentences[0], sentences[2], sentences[1]]
