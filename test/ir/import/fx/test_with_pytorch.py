"""Exports real architectures afresh, and compares the compiled models with eager PyTorch.

Set GRAPHC_TORCH_PYTHON to an interpreter that has torch, transformers and timm.
"""

import subprocess

import pytest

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
    artifact = graphc.compile(tmp_path / name / "model.pt2", tmp_path / "out")
    run = graphc.run(artifact, arrays(tmp_path / name / "in0.npz"))
    assert_close(run.outputs, list(arrays(tmp_path / name / "out0.npz").values()), 1e-4)
