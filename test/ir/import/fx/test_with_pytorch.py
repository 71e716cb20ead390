"""Exports real architectures afresh, and compares the compiled models with eager PyTorch."""

import json
import subprocess

import pytest

from support.cases import target_options
from support.closeness import worst_error
from support.fx_cases import CASES, arrays
from support.tool import TORCH_PYTHON, assert_close, needs_pytorch

ARCHITECTURES = [
    "hf.bart",
    "hf.bloom",
    "hf.deberta-v2",
    "hf.gptj",
    "hf.mixtral",
    "hf.wav2vec2",
    "timm.convnext_atto",
    "timm.edgenext_xx_small",
    "timm.efficientnet_b0",
    "timm.mobilevit_xxs",
]


@needs_pytorch
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_matches_eager_pytorch(graphc, tmp_path, name):
    subprocess.run([TORCH_PYTHON, "-m", "make_cases", tmp_path, name], cwd=CASES.parent, check=True)
    case, options = tmp_path / name, target_options(graphc, "cuda", assembles=False)
    expected, other = (list(arrays(case / f"out{call}.npz").values()) for call in (0, 1))
    assert worst_error(other[0], expected[0]) > 2e-3, "the input hardly reaches the result"
    artifact = graphc.compile(case / "model.pt2", tmp_path / "out", *options)
    assert_close(graphc.run(artifact, arrays(case / "in0.npz")).outputs, expected, 1e-4)


@needs_pytorch
def test_a_detector_and_an_audio_front_end_match_by_each_route(graphc, tmp_path):
    names = [f"routes.stft.{route}" for route in ("export", "dynamo", "torchscript")]
    names += [f"routes.mask_rcnn.{route}" for route in ("export", "torchscript")]
    command = [TORCH_PYTHON, "-m", "make_cases", tmp_path, *names]
    subprocess.run(command, cwd=CASES.parent, check=True)
    for case in (tmp_path / name for name in names):
        model = case / json.loads((case / "case.json").read_text())["model"]
        artifact = graphc.compile(model, case / "out", "--target", "cpu")
        for call in (0, 1):
            expected = list(arrays(case / f"out{call}.npz").values())
            assert_close(
                graphc.run(artifact, arrays(case / f"in{call}.npz")).outputs, expected, 1e-4
            )
