"""The examples work as their READMEs say."""

import os
import re
import shutil
import subprocess
import sys
import wave

import numpy as np
import onnx
import pytest

from support.hub import download
from support.tool import BINARY, ROOT, TORCH_PYTHON, assert_close, needs_pytorch, reference_outputs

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
    download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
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


def test_the_workflows_steps_pass_until_the_model_changes(graphc, tmp_path):
    workflow = (ROOT / "examples/ci/model.yml").read_text()
    steps = re.findall(r"run: (graphc .*)", workflow)
    variables = dict(re.findall(r"^  ([A-Z]+): (\S+)", workflow, re.M))
    shutil.copytree(DIGITS, tmp_path / variables["SAMPLES"])
    environment = {**os.environ, **variables, "PATH": f"{BINARY.parent}:{os.environ['PATH']}"}

    def statuses():
        options = {"cwd": tmp_path, "env": environment, "shell": True, "capture_output": True}
        return [subprocess.run(step, **options).returncode for step in steps]

    path = tmp_path / variables["MODEL"]
    graphc("compile", path, "--check", tmp_path / variables["GOLDEN"], "--update")
    assert statuses() == [0, 0, 0]
    model = onnx.load(path)
    weight = max(model.graph.initializer, key=lambda each: len(each.raw_data))
    weight.raw_data = bytes(len(weight.raw_data))
    onnx.save(model, path)
    assert statuses() == [1, 1, 0]


def run_with_pytorch(example, *options):
    command = [TORCH_PYTHON, ROOT / "examples" / example, *options, "--check"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@needs_pytorch
def test_resnet_sees_a_cat_with_pytorch(graphc):
    download("timm/resnet18.a1_in1k", "model.safetensors")
    printed = run_with_pytorch("resnet/classify.py", "--device", graphc.device)
    assert "cat" in printed.splitlines()[1]


@needs_pytorch
def test_gpt2_writes_the_same_30_tokens_with_pytorch():
    download("openai-community/gpt2", "model.safetensors")
    assert "All 30 tokens equal" in run_with_pytorch("gpt2/generate.py", "--target", "cpu")


@needs_pytorch
def test_a_gpt2_step_copies_only_its_token_position_and_logits_with_pytorch(graphc):
    download("openai-community/gpt2", "model.safetensors")
    printed = run_with_pytorch("gpt2/generate.py", "Hi", "--tokens", "2", "--device", graphc.device)
    assert f"16 B to the device, {50257 * 4} B from it" in printed


@needs_pytorch
def test_a_chat_of_two_turns_has_the_same_tokens_with_pytorch():
    download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    turns = ["Tell me about rivers.", "And about mountains?"]
    printed = run_with_pytorch("chat/chat.py", *turns, "--tokens", "40", "--target", "cpu")
    assert printed.count("All 40 tokens equal") == 2


@needs_pytorch
def test_whisper_writes_the_same_tokens_with_pytorch(tmp_path):
    download("openai/whisper-tiny", "model.safetensors")
    seconds = np.arange(5 * 22_050) / 22_050
    tune = np.sin(2 * np.pi * seconds * 220 * 2 ** (np.floor(3 * seconds) % 7 / 7))
    with wave.open(str(tmp_path / "tune.wav"), "wb") as file:
        file.setparams((1, 2, 22_050, 0, "NONE", ""))
        file.writeframes((9000 * tune).astype("<i2").tobytes())
    options = [tmp_path / "tune.wav", "--tokens", "40", "--target", "cpu"]
    assert re.search(
        r"All [1-9]\d* tokens equal", run_with_pytorch("whisper/transcribe.py", *options)
    )
