"""The example of serving works as its README says."""

import os
import subprocess
import sys

import pytest

from support.hub import download
from support.tool import BINARY, ROOT
from support.triton import WHEELS, free_ports


@pytest.mark.slow
def test_minilm_is_served_and_ranks_sentences():
    download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    sentences = ["A cat sleeps.", "Interest rates rose again today.", "The kitten naps."]
    options = ["--graphc", BINARY, "--port", str(*free_ports(1))]
    result = subprocess.run(
        [sys.executable, ROOT / "examples/triton/serve.py", *options, *sentences],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(WHEELS)},
    )
    assert result.returncode == 0, result.stdout + result.stderr
    ranking = [line.split(maxsplit=1)[1] for line in result.stdout.splitlines()[:3]]
    assert ranking == [sentences[0], sentences[2], sentences[1]]
    assert "Requests: 3." in result.stdout
