"""What graphc generates for two small models, and the numbers that they give.

After an intended change, `./dev golden` rewrites the files here. Review them with `git diff`.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest

from support.models import llama
from support.tool import ROOT, reference_outputs

DIGITS = ROOT / "examples/digits"


def digits():
    return onnx.load(DIGITS / "digits.onnx"), dict(np.load(DIGITS / "input.npz"))


def decoder():
    return llama(4), {"tokens": np.arange(10).reshape(2, 5) * 7}


@pytest.mark.parametrize(
    ("make", "options"),
    [(digits, ["--host-ops", "Softmax"]), (decoder, ["--precision", "fp16"])],
    ids=["digits", "decoder"],
)
def test_code_and_numbers(graphc, request, tmp_path, make, options):
    golden = Path(__file__).with_name(make.__name__)
    source, given = tmp_path / "model.onnx", tmp_path / "input.npz"
    model, inputs = make()
    onnx.save(model, source)
    np.savez(given, **inputs)
    if request.config.getoption("--update-golden"):
        graphc("compile", source, *options, "--check", golden, "--update")
        if not (golden / "expected.npz").exists():  # The numbers are never graphc's own.
            np.savez(golden / "expected.npz", *reference_outputs(source, inputs))
    artifact = graphc.compile(source, tmp_path / "out", *options, "--check", golden)
    files = ["-i", given, "--expect", golden / "expected.npz"]
    graphc("run", artifact, *files, "--device", graphc.device)
